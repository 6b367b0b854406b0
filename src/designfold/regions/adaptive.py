"""Active learning: the next designs to evaluate, where the pass/fail boundary is most uncertain.

Most of a batch lies on the currently fitted boundary, where both outcomes are equally likely and the boundary's
position is least certain. The rest tests that fit: far from all trials, and near the trials that it misclassifies.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Bools, Floats, Ints
from designfold.files import InputError, prefix_errors
from designfold.files.arguments import validate_integer
from designfold.regions.conditions import Condition
from designfold.regions.domains import Domain
from designfold.space import Design, Problem, Variable

# Fractions of a batch.
_INTERIOR_FRACTION = 0.08
_EXTERIOR_FRACTION = 0.04
_MISCLASSIFIED_FRACTION = 0.1
_EXPLORATION_PER_ERROR_RATE = 2  # times the fit's training error rate: a further fraction for exploration
# Candidates for each selected design. With many random candidates, maximin selection would favour the corners.
_OVERSAMPLING = 30
_RANDOM_OVERSAMPLING = 4
_POOL_SIZE = 4096
_BISECTION_COUNT = 12
_MAX_QUERY_COUNT = 600  # points in one nearest-neighbour query


class _BatchSelector:
    """The evaluated designs, and the greedy maximin selection of up to `batch_size` new ones."""

    def __init__(self, domain: Domain, evaluated_designs: Floats, batch_size: int, rng: np.random.Generator) -> None:
        self.domain = domain
        self.batch_size = batch_size
        self.rng = rng
        self.trial_points = domain.normalize_designs(evaluated_designs)  # unit points
        self.selected_designs: list[Floats] = []
        self._seen_designs = set(map(tuple, evaluated_designs.tolist()))
        self._seen_embeddings = domain.embed_points(self.trial_points)

    def draw_quota(self, fraction: float = 1.0) -> int:
        """Return `fraction` of the batch size, at most the remaining capacity.

        Rounding is stochastic, so that small batches also get each fraction on average.
        """
        return min(int(fraction * self.batch_size + self.rng.random()), self.batch_size - len(self.selected_designs))

    def select_designs(self, candidates: Floats, count: int) -> None:
        """Select up to `count` new designs from the encoded `candidates`, each the farthest from all earlier ones."""
        candidates = candidates[[tuple(row) not in self._seen_designs for row in candidates.tolist()]]
        embeddings = self.domain.embed_points(self.domain.normalize_designs(candidates))
        distances = np.asarray(KDTree(self._seen_embeddings).query(embeddings)[0])
        for _ in range(count):
            if distances.max(initial=-1) < 0:
                break
            farthest = distances.argmax()
            self.selected_designs.append(candidates[farthest])
            self._seen_designs.add(tuple(candidates[farthest].tolist()))
            self._seen_embeddings = np.vstack([self._seen_embeddings, embeddings[farthest]])
            distances = np.minimum(distances, np.linalg.norm(embeddings - embeddings[farthest], axis=1))
            distances[(candidates == candidates[farthest]).all(axis=1)] = -1

    def select_near_points(self, unit_points: Floats, count: int, oversampling: int = _OVERSAMPLING) -> None:
        """Select up to `count` of the designs nearest to a subsample of `oversampling` · `count` `unit_points`."""
        if count and len(unit_points):
            points = self.domain.denormalize_points(self.subsample_points(unit_points, oversampling * count))
            self.select_designs(self.domain.find_nearest_designs(points), count)

    def find_neighbours(self, unit_points: Floats, references: Floats, rank: int = 1) -> tuple[Floats, Ints]:
        """Return the distance from each of `unit_points` to the `rank`-th nearest of `references`, and its index."""
        tree = KDTree(self.domain.embed_points(references))
        distances, indices = tree.query(self.domain.embed_points(unit_points), [min(rank, len(references))])
        return np.ravel(distances), np.ravel(indices)

    def perturb_points(self, unit_points: Floats) -> Floats:
        """Move each of `unit_points` in a random direction, by up to its distance to the third nearest trial."""
        directions = self.rng.normal(size=unit_points.shape) * ~self.domain.is_categorical
        distances, _ = self.find_neighbours(unit_points, self.trial_points, 3)
        step_lengths = distances * self.rng.uniform(0.2, 1, len(unit_points))
        perturbed = unit_points + directions * (step_lengths / (np.linalg.norm(directions, axis=1) + 1e-100))[:, None]
        return np.where(self.domain.is_categorical, unit_points, perturbed.clip(0, 1))

    def subsample_points(self, unit_points: Floats, count: int = _MAX_QUERY_COUNT) -> Floats:
        """Return up to `count` of `unit_points`, in random order."""
        return unit_points[self.rng.permutation(len(unit_points))[:count]]

    def sample_near_trials(self, trial_indices: Ints) -> Floats:
        """Sample unit points in the neighbourhoods of the trials at `trial_indices`."""
        return self.perturb_points(self.subsample_points(self.trial_points[np.repeat(trial_indices, 20)]))

    def compute_midpoints(self, first: Floats, second: Floats) -> Floats:
        """Return the midpoints of the unit points `first` and `second`, with the levels of `first`."""
        return np.where(self.domain.is_categorical, first, (first + second) / 2)

    def is_satisfied(self, condition: Condition, unit_points: Floats) -> Bools:
        """Test `condition` at `unit_points`."""
        return condition.evaluate_constraint(self.domain.denormalize_points(unit_points)) <= 0


def _sample_boundary(selector: _BatchSelector, condition: Condition, pool: Floats) -> Floats:
    """Sample unit points on the boundary of `condition`, by bisection between neighbours in `pool` on its two sides."""
    trial_indices = selector.rng.integers(len(selector.trial_points), size=_POOL_SIZE // 4)
    pool = np.vstack([pool, selector.perturb_points(selector.trial_points[trial_indices])])
    is_inside = selector.is_satisfied(condition, pool)
    if is_inside.all() or not is_inside.any():
        return pool[:0]
    inside_pool = pool[is_inside]
    outside_pool = pool[~is_inside]
    inside_sample = selector.subsample_points(inside_pool)
    outside_sample = selector.subsample_points(outside_pool)
    _, nearest_inside = selector.find_neighbours(outside_sample, inside_pool)
    _, nearest_outside = selector.find_neighbours(inside_sample, outside_pool)
    inner = np.vstack([inside_sample, inside_pool[nearest_inside]])
    outer = np.vstack([outside_pool[nearest_outside], outside_sample])
    for _ in range(_BISECTION_COUNT):
        midpoints = selector.compute_midpoints(inner, outer)
        is_midpoint_inside = selector.is_satisfied(condition, midpoints)[:, None]
        inner = np.where(is_midpoint_inside, midpoints, inner)
        outer = np.where(is_midpoint_inside, outer, midpoints)
    return np.where(selector.rng.random((len(inner), 1)) < 0.5, inner, outer)


def _sample_class_midpoints(selector: _BatchSelector, passed: Bools) -> Floats:
    """Sample midpoints between neighbouring trials with different labels. They do not depend on the fitted region."""
    midpoints = []
    for is_in_class in (passed, ~passed):
        class_points = selector.subsample_points(selector.trial_points[is_in_class])
        other_points = selector.trial_points[~is_in_class]
        for rank in (1, 2):
            _, neighbours = selector.find_neighbours(class_points, other_points, rank)
            midpoints.append(selector.compute_midpoints(class_points, other_points[neighbours]))
    return np.vstack(midpoints)


def _select_with_fitted_region(selector: _BatchSelector, points: Floats, passed: Bools) -> None:
    """Fit a region to `points` and `passed`, and select the designs that test it and refine its boundary."""
    from designfold.regions.boundary_uncertainty import select_informative_points
    from designfold.regions.learning import learn_condition

    domain = selector.domain
    condition = learn_condition(domain.inputs, points, passed, selector.rng)
    pool = domain.normalize_designs(domain.sample_designs(_POOL_SIZE, selector.rng))
    is_inside = selector.is_satisfied(condition, pool)
    misclassified = np.flatnonzero((condition.evaluate_constraint(points) <= 0) != passed)
    # The interior may contain undetected holes, and the exterior undetected components.
    selector.select_near_points(pool[is_inside], selector.draw_quota(_INTERIOR_FRACTION), 4 * _RANDOM_OVERSAMPLING)
    selector.select_near_points(pool[~is_inside], selector.draw_quota(_EXTERIOR_FRACTION), 4 * _RANDOM_OVERSAMPLING)
    # The boundary of a poor fit is unreliable, and trials concentrated on it tell the next fit little about the shape.
    exploration_fraction = _EXPLORATION_PER_ERROR_RATE * len(misclassified) / len(passed)
    selector.select_near_points(pool, selector.draw_quota(exploration_fraction), _RANDOM_OVERSAMPLING)
    near_errors = selector.sample_near_trials(misclassified)
    selector.select_near_points(near_errors, min(selector.draw_quota(_MISCLASSIFIED_FRACTION), 3 * len(misclassified)))
    boundary_points = _sample_boundary(selector, condition, pool)
    if len(boundary_points):
        informative_points = select_informative_points(
            domain, condition, boundary_points, selector.trial_points, passed, selector.draw_quota(), selector.rng
        )
        selector.select_near_points(informative_points, len(informative_points))
        # Rounding to integers and catalog entries may have produced duplicates, which leave capacity.
        selector.select_near_points(boundary_points, selector.draw_quota())
    if remaining_count := selector.draw_quota():
        selector.select_near_points(_sample_class_midpoints(selector, passed), remaining_count)


def propose_designs(
    domain: Domain,
    evaluated_designs: Floats,
    passed: Bools,
    count: int,
    rng: np.random.Generator,
    constraint_values: Floats | None = None,
) -> Floats:
    """Propose new designs that reduce the uncertainty of the pass/fail boundary.

    Parameters
    ----------
    domain : Domain
        The design space.
    evaluated_designs : ndarray, shape (trial_count, variable_count)
        The encoded designs of the trials so far.
    passed : ndarray of bool, shape (trial_count,)
        Their labels.
    count : int
        The batch size.
    rng : numpy.random.Generator
        The source of randomness.
    constraint_values : ndarray, shape (trial_count,), optional
        Values that increase towards failure, or NaN. They guide the search while all trials have the same label.

    Returns
    -------
    ndarray, shape (design_count, variable_count)
        `count` encoded designs, or fewer if no more unevaluated ones are found.
    """
    selector = _BatchSelector(domain, evaluated_designs, count, rng)
    if passed.any() and not passed.all():
        _select_with_fitted_region(selector, domain.decode_designs(evaluated_designs), passed)
    elif constraint_values is not None and len(set(constraint_values[np.isfinite(constraint_values)])) > 1:
        nearest_to_boundary = np.argsort(-constraint_values if passed.all() else constraint_values)[:3]
        selector.select_near_points(selector.sample_near_trials(nearest_to_boundary), selector.draw_quota(0.5), 2)
    oversampling = _OVERSAMPLING if len(evaluated_designs) else _RANDOM_OVERSAMPLING
    for candidate_count in (oversampling * count, 16 * _POOL_SIZE):
        if remaining_count := selector.draw_quota():
            selector.select_designs(domain.sample_designs(candidate_count, rng), remaining_count)
    return np.reshape(selector.selected_designs, (-1, evaluated_designs.shape[1]))


def next_points(
    variables: Mapping[str, Variable],
    rows: Iterable[Mapping[str, Any] | Sequence[Any]] = (),
    passed: Iterable[bool] = (),
    count: int = 8,
    *,
    seed: int = 0,
) -> list[Design]:
    """Propose the experiments to run next in order to learn where designs pass.

    Parameters
    ----------
    variables : mapping of str to Real, Integer or Choice
        The design variables, by name.
    rows : DataFrame or iterable of rows
        The experiments so far. A row holds its values by name, or in the order of `variables`.
    passed : iterable of bool
        The outcome of each row.
    count : int
        The number of experiments to propose.
    seed : int
        The random seed.

    Returns
    -------
    list of Design
        `count` new designs, or fewer if the design space is exhausted.

    Raises
    ------
    InputError
        If a row does not match `variables`, or `passed` does not hold one bool for each row.

    Examples
    --------
    >>> from designfold import Real
    >>> rows = [[10], [35], [40], [45], [60], [65], [70], [90]]
    >>> designs = next_points({"T": Real(0, 100)}, rows, [T < 50 for T, in rows], count=4)
    >>> len(designs), any(45 < design["T"] < 60 for design in designs)
    (4, True)
    """
    validate_integer("count", count, 1)
    validate_integer("seed", seed, 0)
    validate_integer("the number of variables", len(variables), 1)
    problem = Problem(bool, dict(variables))
    evaluated_designs = _encode_rows(problem, rows)
    labels = list(passed)
    # Integer labels are rejected, because 1 could mean either outcome.
    if len(labels) != len(evaluated_designs) or not all(isinstance(label, bool | np.bool_) for label in labels):
        raise InputError(f"passed is {labels!r:.60}. Give True or False for each of the {len(evaluated_designs)} rows.")
    rng = np.random.default_rng([seed, len(evaluated_designs)])
    proposals = propose_designs(Domain(variables), evaluated_designs, np.array(labels, bool), count, rng)
    return [Design(problem, encoded_design) for encoded_design in proposals]


def _encode_rows(problem: Problem, rows: Any) -> Floats:
    """Encode `rows` as an array of shape (row_count, variable_count). Names that `problem` lacks are ignored."""
    names = list(problem.variables)
    encoded_designs = []
    for index, row in enumerate(rows.to_dict("records") if hasattr(rows, "columns") else rows):
        with prefix_errors(f"row {index}, counted from 0"):
            if not hasattr(row, "items") and (not hasattr(row, "__len__") or len(row) != len(names)):
                raise InputError(f"it is {row!r:.60}. Give a value for each of {', '.join(names)}.")
            pairs = row.items() if hasattr(row, "items") else zip(names, row, strict=True)
            encoded_designs.append(problem.encode({name: value for name, value in pairs if name in problem.variables}))
    return np.array(encoded_designs, dtype=float).reshape(-1, len(names))
