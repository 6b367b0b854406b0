"""The continuous relaxation of a catalog problem, with derivatives.

In a *relaxed* design, each variable's part may lie anywhere in the bounding box of its catalog's attributes. In a
*discrete* design, each is a catalog row. Attributes are scaled to [0, 1] and rows are sorted canonically, so results
depend neither on the units nor on the row order of a catalog. Section numbers are those of Gao (2019).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds import UnitBox
from designfold.methods.registry import Evaluate
from designfold.methods.row_order import compute_row_orders
from designfold.space import (
    CandidateRows,
    Catalog,
    Design,
    PredictedResponses,
    Problem,
    Sensitivities,
    Trial,
    relax_problem,
)

# The finite-difference step, as a fraction of a coordinate's range.
_DIFFERENCE_STEP = 1e-6
# Further digits are rounding noise from the choice of units, which must not break ties.
_DECIMAL_COUNT = 12


class StageBudgetExhausted(Exception):
    """A relaxed design cannot be evaluated within `ContinuousRelaxation.stage_trial_limit`."""


class UnitCatalog:
    """A catalog's rows as points in the unit box (section 5.3.1).

    Attributes
    ----------
    rows : ndarray, shape (row_count,)
        The catalog row of each part index.
    points : ndarray, shape (row_count, attribute_count)
        The scaled attributes of each part index.
    box : UnitBox
        The scaling of the attributes.
    """

    def __init__(self, catalog: Catalog, rows: Ints) -> None:
        self.rows = rows
        self.box = UnitBox.of(catalog.feature_matrix)
        self.points = self.box.scale(catalog.feature_matrix[rows]).round(_DECIMAL_COUNT)

    def compute_distances(self, point: Floats) -> Floats:
        """Return the Euclidean distance from the scaled `point` to each part."""
        return np.linalg.norm(self.points - point, axis=1).round(_DECIMAL_COUNT - 2)

    def find_nearest_index(self, point: Floats) -> int:
        """Return the index of the part nearest to the scaled `point`."""
        return int(self.compute_distances(point).argmin())


class LinearizedResponses(NamedTuple):
    """Response `values`, shape (response_count,), and their `jacobian`, shape (response_count, coordinate_count)."""

    values: Floats
    jacobian: Floats


class LinearizedTrial(NamedTuple):
    """The trial of a relaxed design, with derivatives.

    Each objective is the maximum of its responses. A constraint is satisfied at or below 0.
    """

    trial: Trial
    objectives: list[LinearizedResponses]
    constraints: LinearizedResponses


class DesignRank(NamedTuple):
    """A lexicographic sort key. `violation` is 0 for a feasible design, and both fields are infinite after a crash."""

    violation: float
    objective: float


WORST_RANK = DesignRank(np.inf, np.inf)


class ContinuousRelaxation:
    """The evaluator of discrete and relaxed designs.

    A discrete design is given as `indices`: one part index into each of `catalogs`. A relaxed design is given as
    `points`: one array of scaled attributes for each variable.

    Attributes
    ----------
    catalogs : list of UnitCatalog
        One for each variable. Variables with the same catalog share one object.
    trials : list of Trial
        The trials so far, without duplicates.
    stage_trial_limit : int
        The trial count at which evaluating a relaxed design raises `StageBudgetExhausted`. Initially `budget` − 1,
        which reserves one evaluation for a discrete design.
    """

    def __init__(self, problem: Problem, evaluate: Evaluate, budget: int) -> None:
        self.problem = problem
        self.budget = budget
        self.stage_trial_limit = budget - 1
        self.trials: list[Trial] = []
        row_orders = dict(zip(problem.catalogs, compute_row_orders(problem), strict=True))
        unit_catalogs = {catalog: UnitCatalog(catalog, rows) for catalog, rows in row_orders.items()}
        self.catalogs = [unit_catalogs[catalog] for catalog in problem.catalogs]
        self._evaluate = evaluate
        self._row_counts = np.array([len(catalog.rows) for catalog in self.catalogs])
        self._flat_rows = np.concatenate([catalog.rows for catalog in self.catalogs])
        self._row_offsets = self._row_counts.cumsum() - self._row_counts
        self._constraint_scales: dict[int, float] = {}

    @property
    def remaining_budget(self) -> int:
        """The number of evaluations left."""
        return self.budget - len(self.trials)

    def find_initial_design(self, start: Ints | None, rng: np.random.Generator) -> Ints:
        """Return the indices of a design that does not crash: `start` or the default design, else a random one."""
        rows = self.problem.select_initial_rows() if start is None else start
        indices = np.array([np.argmax(catalog.rows == row) for catalog, row in zip(self.catalogs, rows, strict=True)])
        while self.evaluate_discrete(indices).crash is not None:
            indices = rng.integers(self._row_counts)
        return indices

    def get_points(self, indices: Ints) -> list[Floats]:
        """Return each variable's scaled attributes in the discrete design `indices`."""
        return [catalog.points[index] for catalog, index in zip(self.catalogs, indices, strict=True)]

    def split_by_variable(self, values: Floats) -> list[Floats]:
        """Split the last axis of `values`, which concatenates all variables' attributes, into one array for each."""
        return np.split(values, np.cumsum([catalog.points.shape[1] for catalog in self.catalogs])[:-1], axis=-1)

    def round_by_distance(self, points: Sequence[Floats]) -> Ints:
        """Return the indices of the discrete design nearest to the relaxed design `points` (section 5.4.1)."""
        pairs = zip(self.catalogs, points, strict=True)
        return np.array([catalog.find_nearest_index(point) for catalog, point in pairs])

    def evaluate_discrete(self, indices: Ints) -> Trial:
        """Evaluate the discrete design `indices`."""
        return self._evaluate_and_record(self._flat_rows[self._row_offsets + indices])[0]

    def evaluate_relaxed(self, points: Sequence[Floats]) -> Trial:
        """Evaluate the relaxed design `points`, without derivatives."""
        return self._evaluate_and_record(self._build_relaxed_design([point[None] for point in points]))[0]

    def linearize_design(
        self,
        points: Sequence[Floats],
        directions: Sequence[Floats] | None = None,
        *,
        force_finite_differences: bool = False,
    ) -> LinearizedTrial | None:
        """Evaluate a relaxed design with its derivatives, or return None if it crashes.

        Parameters
        ----------
        points : sequence of ndarray, shape (attribute_count,)
            Each variable's scaled attributes.
        directions : sequence of ndarray, shape (attribute_count, coordinate_count), optional
            The Jacobian of each variable's point with respect to its coordinates. By default the identity.
        force_finite_differences : bool
            Whether to use finite differences even if the function returns sensitivities.

        Raises
        ------
        StageBudgetExhausted
            If the evaluations would exceed `stage_trial_limit`.
        """
        directions = directions or [np.eye(len(point)) for point in points]
        steps = [_compute_inward_steps(point, jacobian) for point, jacobian in zip(points, directions, strict=True)]
        # In each variable's relaxed catalog, row 0 is its point and row k is the step along coordinate k.
        stencils = [
            np.vstack([point, point + (jacobian * step).T])
            for point, jacobian, step in zip(points, directions, steps, strict=True)
        ]
        trial, sensitivities = self._evaluate_and_record(self._build_relaxed_design(stencils))
        if trial.crash is not None:
            return None
        coordinate_counts = [len(step) for step in steps]
        perturbations = CandidateRows(
            np.repeat(np.arange(len(steps)), coordinate_counts),
            np.concatenate([1 + np.arange(count) for count in coordinate_counts]),
        )
        if sensitivities is None or force_finite_differences:
            responses = self._compute_finite_differences(trial, perturbations)
        else:
            responses = _predict_changes(sensitivities, len(trial.objectives), perturbations, len(steps))
        step_sizes = np.concatenate(steps)
        *objectives, constraints = (LinearizedResponses(values, changes / step_sizes) for values, changes in responses)
        return LinearizedTrial(trial, objectives, constraints)

    def try_linearize_design(
        self,
        points: Sequence[Floats],
        directions: Sequence[Floats] | None = None,
        *,
        force_finite_differences: bool = False,
    ) -> LinearizedTrial | None:
        """Call `linearize_design`, but return None instead of raising `StageBudgetExhausted`."""
        try:
            return self.linearize_design(points, directions, force_finite_differences=force_finite_differences)
        except StageBudgetExhausted:
            return None

    def compute_rank(self, trial: Trial) -> DesignRank:
        """Return the sort key of `trial`: the order of the penalized objective 5.18 for infinite penalty coefficients.

        Each constraint is divided by its mean magnitude over the trials so far. That scale is fixed the first time
        that a trial which violates the constraint is ranked.
        """
        if trial.crash is not None:
            return WORST_RANK
        if not trial.violation:
            return DesignRank(0.0, _round_significant(trial.objective))
        violation = 0.0
        for index in np.flatnonzero(trial.constraints > self.problem.tolerance).tolist():
            if index not in self._constraint_scales:
                values = [previous.constraints[index] for previous in self.trials if previous.crash is None]
                self._constraint_scales[index] = np.abs(values).mean()
            violation += trial.constraints[index] / self._constraint_scales[index]
        return DesignRank(_round_significant(violation), _round_significant(trial.objective))

    def _build_relaxed_design(self, scaled_rows: Sequence[Floats]) -> Design:
        """Build a problem whose catalogs are `scaled_rows`, and return its design with every variable at row 0."""
        unscaled_rows = [catalog.box.unscale(rows) for catalog, rows in zip(self.catalogs, scaled_rows, strict=True)]
        return Design(relax_problem(self.problem, unscaled_rows), np.zeros_like(self._row_counts))

    def _evaluate_and_record(self, design: Ints | Design) -> tuple[Trial, Sensitivities | None]:
        """Evaluate catalog rows or a relaxed `Design`, and append the trial to `trials` if it is new."""
        if isinstance(design, Design) and len(self.trials) >= self.stage_trial_limit:
            raise StageBudgetExhausted
        trial, sensitivities = self._evaluate(design)
        if trial.number > len(self.trials):
            self.trials.append(trial)
        return trial, sensitivities

    def _compute_finite_differences(self, base_trial: Trial, perturbations: CandidateRows) -> list[PredictedResponses]:
        """Return the changes in each objective, then in the constraints, by evaluating each of `perturbations`.

        A perturbation that crashes has changes of 0.
        """
        if len(self.trials) + len(perturbations.row_indices) > self.stage_trial_limit:
            raise StageBudgetExhausted
        values = np.concatenate([base_trial.objectives, base_trial.constraints])
        changes = np.zeros((len(values), len(perturbations.row_indices)))
        for column, (variable, row) in enumerate(zip(*perturbations, strict=True)):
            rows = row * (np.arange(len(self._row_counts)) == variable)
            trial, _ = self._evaluate_and_record(Design(base_trial.design.problem, rows))
            if trial.crash is None:
                changes[:, column] = np.concatenate([trial.objectives, trial.constraints]) - values
        split_indices = 1 + np.arange(len(base_trial.objectives))
        return list(map(PredictedResponses, np.split(values, split_indices), np.split(changes, split_indices)))


def _round_significant(value: float) -> float:
    """Drop the last digits of `value`, so that rounding errors do not break ties between designs."""
    return float(f"{value:.{_DECIMAL_COUNT}e}")


def _compute_inward_steps(point: Floats, directions: Floats) -> Floats:
    """Return a signed step for each column of `directions`: negative if the unit box clips a forward step more."""
    forward, backward = (
        np.clip(point + sign * _DIFFERENCE_STEP * directions.T, 0, 1) - np.clip(point, 0, 1) for sign in (1, -1)
    )
    use_backward = np.abs(backward).sum(axis=1) > 1.001 * np.abs(forward).sum(axis=1)
    return np.where(use_backward, -_DIFFERENCE_STEP, _DIFFERENCE_STEP)


def _predict_changes(
    sensitivities: Sensitivities, objective_count: int, perturbations: CandidateRows, variable_count: int
) -> list[PredictedResponses]:
    """Return the changes in each objective, then in the constraints, that `sensitivities` predicts."""
    # Row 0, the current point, is inserted so that every variable has at least one candidate.
    variables = np.arange(variable_count)
    insertion_indices = np.searchsorted(perturbations.variable_indices, variables)
    candidates = CandidateRows(
        np.insert(perturbations.variable_indices, insertion_indices, variables),
        np.insert(perturbations.row_indices, insertion_indices, 0),
    )
    objectives = [sensitivities.predict_objective(candidates, index) for index in range(objective_count)]
    predictions = [*objectives, sensitivities.predict_constraints(candidates)]
    return [PredictedResponses(values, changes[:, candidates.row_indices > 0]) for values, changes in predictions]
