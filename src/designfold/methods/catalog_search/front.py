"""The catalog search for several objectives: an adaptive ε-constraint method.

It minimizes each objective, and then repeatedly fills the largest gap of the Pareto front. To fill a gap, it minimizes
one objective while the others are bounded by the gap's centre or, if that fails, by its upper bound. The predictions
come from a design adjacent to the gap.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.methods.catalog_search.archive import ParetoArchive
from designfold.methods.catalog_search.descent import Descent
from designfold.methods.catalog_search.local_search import (
    NARROW_MOVE_LIMIT,
    WIDE_MOVE_LIMIT,
    Iterate,
    LocalSearch,
    compute_constraint_tightening,
)
from designfold.space import CandidateRows, PredictedResponses, Sensitivities, SeparableModel
from designfold.space.fronts import TIE_TOLERANCE

# Gaps are filled down to the size at which a smooth front would have about this many points.
_COARSE_POINT_COUNT = 12
_FINE_POINT_COUNT = 200
# This spans a whole catalog, because designs that are adjacent on the front may have no row in common.
_GLOBAL_MOVE_LIMIT = 6.0
_MAX_STEPS_PER_ATTEMPT = 3
_MAX_FAILED_STEPS = 9  # after which a gap is assumed to be empty
_MAX_CACHE_BYTES = 500_000_000  # for the sensitivities of the front's designs


class FrontSearch:
    """The search for the Pareto front, starting from the iterate `initial`."""

    def __init__(self, local_search: LocalSearch, initial: Iterate) -> None:
        self._search = local_search
        self._initial = initial
        self._objective_count = len(initial.trial.objectives)
        self._archive = ParetoArchive(self._objective_count)
        self._iterates: list[Iterate | None] = []  # one for each point of the archive; None if it was evicted
        self._stall_count = 0
        self._record_iterate(initial)
        local_search.on_iterate = self._record_iterate

    def run(self, *, refine_fully: bool) -> None:
        """Search until it stalls. With `refine_fully`, there is no minimum gap size and the stall limit is higher."""
        descent = Descent(self._search, self._initial)
        descent.descend_from(descent.incumbent, WIDE_MOVE_LIMIT)
        if not self._iterates:
            descent.run()
        if not self._iterates:
            return
        for objective_index in range(1, self._objective_count):
            descent = self._create_descent(objective_index)
            descent.descend_from(descent.incumbent, WIDE_MOVE_LIMIT)
        self._fill_gaps(self._compute_min_gap_size(_COARSE_POINT_COUNT))
        for objective_index in range(self._objective_count):
            self._create_descent(objective_index).run()
        min_gap_size = 0.0 if refine_fully else self._compute_min_gap_size(_FINE_POINT_COUNT)
        while self._stall_count < self._search.max_stall_count + refine_fully * 2 * len(self._iterates):
            self._fill_gaps(min_gap_size)
            if not self._retry_random_gap(min_gap_size):
                return

    def _compute_min_gap_size(self, point_count: int) -> float:
        return 0.7 * point_count ** (-1 / (self._objective_count - 1))

    def _record_iterate(self, iterate: Iterate) -> None:
        """Add `iterate` to the archive if it is feasible and non-dominated. If the cache is full, evict the nearest."""
        is_retained = self._archive.add_point(iterate.trial.objectives) if iterate.trial.feasible else None
        if is_retained is None:
            return
        self._iterates = [*(old for old, keep in zip(self._iterates, is_retained, strict=True) if keep), iterate]
        cached = self._get_cached_indices()
        if len(cached) > max(8, _MAX_CACHE_BYTES // iterate.sensitivities.memory_bytes):
            points = self._archive.normalize_objectives(self._archive.points[cached])
            self._iterates[cached[np.abs(points[:-1] - points[-1]).sum(axis=1).argmin()]] = None

    def _get_cached_indices(self) -> Ints:
        return np.flatnonzero([iterate is not None for iterate in self._iterates])

    def _find_adjacent_iterates(self, gap: int) -> list[Iterate]:
        """Return the cached iterates that define `gap`, nearest to its centre first, or else the nearest cached one."""
        archive = self._archive
        cached = self._get_cached_indices()
        centre = archive.normalize_objectives(archive.compute_gap_centre(gap))
        distances = np.abs(archive.normalize_objectives(archive.points[cached]) - centre).sum(axis=1)
        is_defining = archive.find_defining_points(archive.upper_bounds[gap])[cached]
        nearest = cached[np.lexsort((distances, ~is_defining))[: np.clip(is_defining.sum(), 1, self._objective_count)]]
        return [iterate for index in nearest if (iterate := self._iterates[index])]

    def _create_descent(self, objective_index: int) -> Descent:
        best = min(filter(None, self._iterates), key=lambda iterate: iterate.trial.objectives[objective_index])
        return Descent(self._search, best, objective_index)

    def _fill_gaps(self, min_gap_size: float) -> None:
        """Step into the largest gap, discounted by its failed steps, until none exceeds `min_gap_size`."""
        archive = self._archive
        while True:
            sizes = archive.compute_gap_sizes() * 0.8**archive.failed_step_counts
            gap = int(sizes.argmax())
            if sizes[gap] <= min_gap_size:
                return
            upper_bound = archive.upper_bounds[gap]
            failed_step_count = archive.failed_step_counts[gap]
            move_limits = (NARROW_MOVE_LIMIT if failed_step_count else WIDE_MOVE_LIMIT, _GLOBAL_MOVE_LIMIT)
            attempts = product(move_limits, self._find_adjacent_iterates(gap))
            step_counts = (self._step_into_gap(gap, iterate, move_limit) for move_limit, iterate in attempts)
            total = failed_step_count + next(filter(None, step_counts), np.inf)
            archive.failed_step_counts[archive.find_gap(upper_bound)] = total if total < _MAX_FAILED_STEPS else np.inf

    def _step_into_gap(self, gap: int, iterate: Iterate, initial_move_limit: float, relaxation: float = 0.0) -> int:
        """Take steps from `iterate` towards `gap`, and return their number.

        `relaxation` is a negative constraint tightening for the first step, which may then be predicted to miss.
        """
        upper_bound = self._archive.upper_bounds[gap]
        centre = self._archive.compute_gap_centre(gap)
        for step in range(_MAX_STEPS_PER_ATTEMPT):
            move_limits = np.full(self._search.variable_count, NARROW_MOVE_LIMIT if step else initial_move_limit)
            generate_goals = partial(_generate_epsilon_constraint_goals, iterate.sensitivities, centre, upper_bound)
            propose_design = partial(self._search.propose_design, iterate, move_limits, generate_goals, targets=centre)
            design = propose_design(constraint_tightening=compute_constraint_tightening(step)) if step else None
            if design is None:
                design = propose_design(constraint_tightening=0.0 if step else -relaxation)
            if design is None:
                return step
            next_iterate = self._search.evaluate_design(design)
            if next_iterate is None or not self._archive.find_gap(upper_bound).any():
                return step + 1
            iterate = next_iterate
        return _MAX_STEPS_PER_ATTEMPT

    def _retry_random_gap(self, min_gap_size: float) -> bool:
        """Retry a gap that is assumed to be empty, with relaxed constraints or from a perturbed design.

        Return False if no gap exceeds `min_gap_size`.
        """
        archive = self._archive
        rng = self._search.rng
        sizes = archive.compute_gap_sizes()
        weights = sizes * (sizes > min_gap_size)
        if not weights.any():
            return False
        gap = int(rng.choice(len(sizes), p=weights / weights.sum()))
        upper_bound = archive.upper_bounds[gap]
        adjacent = self._find_adjacent_iterates(gap)
        iterate = adjacent[rng.integers(len(adjacent))]
        step_count = 0
        if rng.random() >= 0.25:
            step_count = self._step_into_gap(gap, iterate, WIDE_MOVE_LIMIT, relaxation=0.3 * rng.random())
        if not step_count:
            step_count = 1
            design = self._search.perturb_design(iterate.design)
            perturbed = None if design is None else self._search.evaluate_design(design)
            if perturbed and (is_gap := archive.find_gap(upper_bound)).any():
                step_count += self._step_into_gap(int(is_gap.argmax()), perturbed, WIDE_MOVE_LIMIT)
        if archive.find_gap(upper_bound).any():
            self._stall_count += step_count
        else:
            self._stall_count = max(self._stall_count - 4, 0)
        return True


def _generate_epsilon_constraint_goals(
    sensitivities: Sensitivities, centre: Floats, upper_bound: Floats, candidates: CandidateRows
) -> Iterator[tuple[SeparableModel, float]]:
    """Yield subproblems that bound all objectives but one, first by a gap's `centre` and then by its `upper_bound`."""
    constraints = sensitivities.predict_constraints(candidates)
    bounded_indices = np.flatnonzero(np.isfinite(upper_bound)).tolist()
    for epsilons in (upper_bound,) if np.array_equal(centre, upper_bound) else (centre, upper_bound):
        predicted = {
            index: sensitivities.predict_objective(candidates, index, epsilons[index]) for index in bounded_indices
        }
        # A maximum of many responses leaves most variables undetermined, so it is better bounded than minimized.
        minimized_index = min(bounded_indices, key=lambda index: len(predicted[index].values))
        objective = predicted.pop(minimized_index)
        epsilon_constraints = (
            PredictedResponses(values - epsilons[index] + 10 * TIE_TOLERANCE * abs(epsilons[index]), changes)
            for index, (values, changes) in predicted.items()
        )
        yield SeparableModel.from_responses(objective, constraints, *epsilon_constraints), upper_bound[minimized_index]
