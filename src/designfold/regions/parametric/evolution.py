"""The thesis's method: minimize J1 + J2 + mu J3 by differential evolution or CMA-ES (sections 5.2 and 5.3).

J1 uses the aggregated constraint. J2 counts the errors of the separate inequalities, because those are the result: at
small parameters, the aggregate excludes rows that satisfy every inequality.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from designfold._numerics import Bools, Floats, create_cma_strategy
from designfold.regions.aggregation import aggregate, count_misclassified, objective
from designfold.regions.parametric.constraints import ParametricModel
from designfold.regions.parametric.settings import FormSolverSettings

_CHUNK_SIZE = 8_000  # rows times samples per evaluation, which fits in the CPU cache
_MAX_COST = 1e100  # replaces infinity and NaN
_MAX_FULL_COVARIANCE_DIMENSION = 300  # with more parameters, CMA-ES adapts only a diagonal covariance


class _StopOptimization(Exception):
    """The signal that no row is misclassified, the budget is exhausted, or the run has stalled."""


class _TrackedObjective:
    """The objective of one run, which counts evaluations and records the sample with the fewest errors."""

    def __init__(self, model: ParametricModel, passed: Bools, settings: FormSolverSettings, budget: int) -> None:
        self.model = model
        self.passed = passed
        self.settings = settings
        self.remaining_budget = budget
        self.best_parameters = np.zeros(model.parameter_count)
        self.best_error_count = np.inf
        self._best_cost = np.inf
        self._stall_count = 0

    def __call__(self, samples: Floats) -> Floats:
        """Return the costs of `samples`, shape (sample_count, parameter_count), or raise `_StopOptimization`."""
        samples = samples[: self.remaining_budget]
        self.remaining_budget -= len(samples)
        chunks = np.array_split(samples, min(len(samples), 1 + len(samples) * len(self.passed) // _CHUNK_SIZE))
        costs = np.concatenate([self._compute_costs(chunk) for chunk in chunks])
        if costs.min() < self._best_cost - 0.1:
            self._best_cost = costs.min()
            self._stall_count = 0
        else:
            self._stall_count += 1
        has_stalled = self._stall_count > 100 + 10 * self.model.parameter_count
        if not self.best_error_count or not self.remaining_budget or has_stalled:
            raise _StopOptimization
        return costs

    def _compute_costs(self, samples: Floats) -> Floats:
        values = self.model.compute_values(samples)
        error_counts = count_misclassified(values.max(axis=0), self.passed)
        if error_counts.min() < self.best_error_count:
            self.best_parameters = samples[error_counts.argmin()].copy()
            self.best_error_count = error_counts.min()
        with np.errstate(all="ignore"):
            aggregated = aggregate(values, self.settings.rho, outer=self.settings.aggregation == "outer")
            return np.fmin(objective(aggregated, self.passed, samples, self.settings.mu, error_counts), _MAX_COST)


def _run_differential_evolution(tracker: _TrackedObjective, initial: Floats, rng: np.random.Generator) -> None:
    """Minimize `tracker` with a population drawn around the `initial` parameters."""
    from scipy.optimize import Bounds, differential_evolution

    limit = tracker.settings.limit
    population = initial + 0.1 * limit * rng.standard_normal((tracker.settings.population, len(initial)))
    population[0] = initial

    def compute_costs(samples: Any) -> Any:
        return tracker(samples.T)

    differential_evolution(
        compute_costs,
        Bounds(np.full(len(initial), -limit), np.full(len(initial), limit)),
        strategy="randtobest1bin",
        maxiter=tracker.remaining_budget,
        tol=0,
        recombination=0.95,
        seed=rng,
        polish=False,
        init=population.clip(-limit, limit),
        updating="deferred",
        vectorized=True,
    )


def _run_cma_es(tracker: _TrackedObjective, initial: Floats, rng: np.random.Generator) -> None:
    """Minimize `tracker` from the `initial` parameters, until the search distribution degenerates."""
    limit = tracker.settings.limit
    is_diagonal = len(initial) > _MAX_FULL_COVARIANCE_DIMENSION
    strategy = create_cma_strategy(initial, 0.03 * limit, tracker.settings.population, rng, is_diagonal, limit)
    while True:
        samples = strategy.ask()
        strategy.tell(samples, tracker(np.array(samples)[:, : len(initial)]).tolist())
        if strategy.stds.max() < 1e-10 * limit or strategy.condition_number > 1e14:
            return


_OPTIMIZERS: dict[str, Callable[[_TrackedObjective, Floats, np.random.Generator], None]] = {
    "differential-evolution": _run_differential_evolution,
    "cma-es": _run_cma_es,
}


def run_evolution(
    solver: str,
    create_model: Callable[[], ParametricModel],
    passed: Bools,
    is_working: Bools,
    settings: FormSolverSettings,
    rng: np.random.Generator,
) -> tuple[ParametricModel, Floats]:
    """Run `solver` with restarts until no row is misclassified or the evaluation budget is exhausted.

    Parameters
    ----------
    solver : {"differential-evolution", "cma-es"}
        The optimizer.
    create_model : callable
        Returns a new model, at the start and after each stalled run.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    is_working : ndarray of bool, shape (row_count,)
        The rows that the objective starts with. Once all are correct, the other misclassified rows join them.
    settings : FormSolverSettings
        The budget, the objective's weights and the optimizer's options.
    rng : numpy.random.Generator
        The source of all random draws.

    Returns
    -------
    model : ParametricModel
        The model of the run with the fewest errors on all rows.
    parameters : ndarray, shape (parameter_count,)
        Its parameters.
    """
    remaining_budget = settings.evaluations
    results = []
    initial_parameters = None
    while remaining_budget:
        if initial_parameters is None:
            model = create_model()
            initial_parameters = model.draw_initial_parameters(rng)
        tracker = _TrackedObjective(model.select_rows(is_working), passed[is_working], settings, remaining_budget)
        with suppress(_StopOptimization):
            _OPTIMIZERS[solver](tracker, initial_parameters, rng)
        is_misclassified = model.find_misclassified_rows(tracker.best_parameters, passed)
        results.append((is_misclassified.sum(), model, tracker.best_parameters))
        remaining_budget = tracker.remaining_budget if is_misclassified.any() else 0
        if tracker.best_error_count:
            initial_parameters = None
        else:
            is_working = is_working | is_misclassified
            initial_parameters = tracker.best_parameters
    _, best_model, best_parameters = min(results, key=lambda result: result[0])
    return best_model, best_parameters
