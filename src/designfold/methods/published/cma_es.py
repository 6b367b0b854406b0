"""The covariance matrix adaptation evolution strategy (CMA-ES) in attribute space (section 5.5.4 of Gao, 2019).

Samples are ranked by constraint violation and then by objective, so the search is independent of units. A run that
stalls is restarted with twice the population size.
"""

from collections.abc import Callable

import numpy as np

from designfold._numerics import Floats, Ints, create_cma_strategy
from designfold.methods.options import validate_choice_option, validate_count_option, validate_option
from designfold.methods.published.relaxation import (
    WORST_RANK,
    ContinuousRelaxation,
    DesignRank,
    StageBudgetExhausted,
    UnitCatalog,
)
from designfold.methods.registry import Evaluate, StopReason
from designfold.space import Problem, Trial

DEFAULT_BUDGET = 15_000
# Samples of already evaluated designs use no budget, so the sample count needs its own limit.
_MAX_SAMPLES_PER_EVALUATION = 5
# With more coordinates, the covariance matrix is diagonal.
_MAX_FULL_COVARIANCE_DIMENSION = 100


def run_cma_es(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    rounding: str = "each",
    spread: float = 0.3,
    population: int | None = None,
) -> StopReason:
    """Run CMA-ES in the bounding box of the attributes, from the initial design.

    Parameters
    ----------
    rounding : {"each", "end"}
        Round each sample to the nearest rows or, as the thesis does, evaluate relaxed designs and round only the best.
    spread : float
        The initial standard deviation of the samples, as a fraction of each attribute's range.
    population : int, optional
        The population size of the first run. By default 4 + 3 ln(coordinate_count).
    """
    validate_choice_option("rounding", rounding, ("each", "end"))
    validate_count_option("population", population, 3)
    validate_option("spread", spread, 0 < spread <= 1, "a fraction of the attributes' range, above 0 and at most 1")
    relaxation = ContinuousRelaxation(problem, evaluate, budget or DEFAULT_BUDGET)
    initial_indices = relaxation.find_initial_design(start, rng)
    run_search = _search_discrete_designs if rounding == "each" else _search_relaxed_designs
    return run_search(relaxation, initial_indices, _RestartCmaEs(relaxation, rng, spread, population))


class _RestartCmaEs:
    """CMA-ES with restarts, in the unit box. `best_position` is the best sample of all runs."""

    def __init__(
        self,
        relaxation: ContinuousRelaxation,
        rng: np.random.Generator,
        initial_std: float,
        population_size: int | None,
    ) -> None:
        self._relaxation = relaxation
        self._rng = rng
        self._initial_std = initial_std
        self._population_size = population_size
        self._remaining_samples = _MAX_SAMPLES_PER_EVALUATION * min(
            relaxation.budget, relaxation.problem.design_count + 1000
        )
        self._best_rank = WORST_RANK
        self.best_position: Floats | None = None

    def minimize(self, function: Callable[[Floats], Trial], start: Floats) -> None:
        """Minimize `function` from `start`, restarting from the best position with a doubled population size."""
        population_size = int(self._population_size or 4 + 3 * np.log(max(len(start), 2)))
        while self._remaining_samples > 0 and len(start):
            self._run_until_stalled(function, start, population_size)
            if self.best_position is not None:
                start = self.best_position
            population_size *= 2

    def _run_until_stalled(self, function: Callable[[Floats], Trial], start: Floats, population_size: int) -> None:
        dimension = len(start)
        is_diagonal = dimension > _MAX_FULL_COVARIANCE_DIMENSION
        strategy = create_cma_strategy(start, self._initial_std, population_size, self._rng, is_diagonal, 1.0)
        best_rank = WORST_RANK
        stall_count = 0
        max_stall_count = 10 + 10 * dimension // population_size
        while stall_count < max_stall_count and self._remaining_samples > 0:
            samples = strategy.ask()
            previous_trial_count = len(self._relaxation.trials)
            ranks = [self._evaluate_sample(function, _reflect_into_box(sample[:dimension])) for sample in samples]
            dense_ranks = np.unique(ranks, axis=0, return_inverse=True)[1].ravel()
            if (dense_ranks.max() == 0 and best_rank.violation < np.inf) or strategy.stds.max() < 1e-7:
                return
            strategy.tell(samples, dense_ranks.astype(float).tolist())
            new_trial_fraction = (len(self._relaxation.trials) - previous_trial_count) / population_size
            # A generation of mostly new designs is not a stall, because an early outlier can stay the best for long.
            stall_count = 0 if min(ranks) < best_rank or new_trial_fraction > 0.5 else stall_count + 1
            best_rank = min(best_rank, *ranks)

    def _evaluate_sample(self, function: Callable[[Floats], Trial], position: Floats) -> DesignRank:
        self._remaining_samples -= 1
        rank = self._relaxation.compute_rank(function(position))
        if rank < self._best_rank:
            self.best_position = position
            self._best_rank = rank
        return rank


def _reflect_into_box(sample: Floats) -> Floats:
    """Reflect `sample` at the faces of the unit box until it is inside."""
    return 1 - np.abs(sample % 2 - 1)


def _search_discrete_designs(
    relaxation: ContinuousRelaxation, initial_indices: Ints, solver: _RestartCmaEs
) -> StopReason:
    """Run `solver`, rounding each sample to the nearest catalog rows before evaluating it."""
    points_by_catalog = {catalog: _separate_duplicates(catalog) for catalog in dict.fromkeys(relaxation.catalogs)}
    tables = [points_by_catalog[catalog] for catalog in relaxation.catalogs]
    split_indices = np.cumsum([table.shape[1] for table in tables])[:-1]

    def evaluate_nearest(position: Floats) -> Trial:
        pairs = zip(tables, np.split(position, split_indices), strict=True)
        indices = np.array([np.square(table - point).sum(axis=1).argmin() for table, point in pairs])
        return relaxation.evaluate_discrete(indices)

    start = np.concatenate([table[index] for table, index in zip(tables, initial_indices, strict=True)])
    solver.minimize(evaluate_nearest, start)
    return "converged"


def _separate_duplicates(catalog: UnitCatalog) -> Floats:
    """Return the points of `catalog`, with an extra coordinate that numbers duplicates so that each is reachable."""
    occurrence_counts: dict[bytes, int] = {}
    duplicate_indices = np.zeros(len(catalog.points))
    for index, point in enumerate(catalog.points):
        earlier_count = occurrence_counts.get(point.tobytes(), 0)
        duplicate_indices[index] = earlier_count
        occurrence_counts[point.tobytes()] = earlier_count + 1
    if not duplicate_indices.any():
        return catalog.points
    return np.column_stack([catalog.points, duplicate_indices / duplicate_indices.max()])


def _search_relaxed_designs(
    relaxation: ContinuousRelaxation, initial_indices: Ints, solver: _RestartCmaEs
) -> StopReason:
    """Run `solver` on relaxed designs, then evaluate the discrete design nearest to the best one."""
    stop_reason: StopReason = "converged"
    start = np.concatenate(relaxation.get_points(initial_indices))
    try:
        solver.minimize(lambda position: relaxation.evaluate_relaxed(relaxation.split_by_variable(position)), start)
    except StageBudgetExhausted:
        stop_reason = "budget"
    if solver.best_position is not None:
        relaxation.evaluate_discrete(relaxation.round_by_distance(relaxation.split_by_variable(solver.best_position)))
    return stop_reason
