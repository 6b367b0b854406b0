"""Training of networks, together with any explicit constraints, by damped Gauss-Newton (Levenberg-Marquardt) steps.

The probability that a row fails is the logistic function of the aggregated constraints. A ridge penalty on the
parameters is lowered until no row is misclassified, so that the boundary is as smooth as the data allow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.special import expit

from designfold._numerics import Bools, Floats
from designfold.regions.aggregation import aggregate
from designfold.regions.learning.subsampling import draw_stratified_sample
from designfold.regions.parametric.constraints import ParametricModel

_RIDGE_SCHEDULE = np.logspace(-2, -11, 10)
_MAX_STEPS_PER_RIDGE = 25
_INITIAL_SAMPLE_SIZE = 4_000
_MAX_STALL_COUNT = 8  # consecutive attempts without an improvement, before a full restart
_SATURATED_LOGIT = 12.0  # a correctly classified row with a larger logit is omitted from a step


class _Attempt(NamedTuple):
    model: ParametricModel
    parameters: Floats
    is_misclassified: Bools

    @property
    def error_count(self) -> int:
        return int(self.is_misclassified.sum())


def train_model(
    create_model: Callable[[], ParametricModel], passed: Bools, rng: np.random.Generator, max_attempts: int
) -> tuple[ParametricModel, Floats]:
    """Train on the labels `passed`, and return the model and parameters of the best of up to `max_attempts` attempts.

    An attempt redraws a few hidden nodes at misclassified rows. When that stalls, `create_model` gives a new model. A
    large table is trained on a sample, which misclassified rows join once the sample itself has no errors.
    """
    is_working = draw_stratified_sample(passed, _INITIAL_SAMPLE_SIZE, rng)
    stall_count = _MAX_STALL_COUNT
    history: list[_Attempt] = []
    while len(history) < max_attempts and not _should_stop([attempt.error_count for attempt in history]):
        if stall_count == _MAX_STALL_COUNT:
            model = create_model()
            current = _follow_ridge_path(model, model.draw_initial_parameters(rng), passed, is_working, _RIDGE_SCHEDULE)
            stall_count = 0
        else:
            model, parameters, is_misclassified = current
            has_working_errors = is_misclassified[is_working].any()
            if has_working_errors:
                model, parameters = model.reinitialize_nodes(parameters, is_misclassified, rng)
            else:
                is_working[rng.permutation(np.flatnonzero(is_misclassified))[: _INITIAL_SAMPLE_SIZE // 4]] = True
            trial = _follow_ridge_path(model, parameters, passed, is_working, _RIDGE_SCHEDULE[2:])
            stall_count = 0 if trial.error_count < current.error_count else stall_count + 1
            if trial.error_count <= current.error_count or not has_working_errors:
                current = trial
        history.append(current)
    best = min(history, key=lambda attempt: attempt.error_count)
    return best.model, best.parameters


def _should_stop(error_counts: list[int]) -> bool:
    """Return whether the last of `error_counts` is 0, or progress has stalled. Fewer errors allow more attempts."""
    if not error_counts:
        return False
    earlier_best = min(error_counts[: -2 * _MAX_STALL_COUNT], default=np.inf)
    return not error_counts[-1] or min(error_counts) > max(0.8 * earlier_best, 1000 / len(error_counts))


def _follow_ridge_path(
    model: ParametricModel, parameters: Floats, passed: Bools, is_working: Bools, ridges: Floats
) -> _Attempt:
    """Fit the rows in `is_working` at each of the decreasing `ridges`, and return the fit with the fewest errors."""
    working_model = model.select_rows(is_working)
    path = []
    error_counts = []
    damping = 1.0
    for ridge in ridges:
        parameters, damping = _minimize_loss(working_model, parameters, passed[is_working], ridge, damping)
        path.append(parameters)
        error_counts.append(working_model.find_misclassified_rows(parameters, passed[is_working]).sum())
        max_steps_from_best = 3 if min(error_counts) < 10 else 2
        if not error_counts[-1] or len(error_counts) - np.argmin(error_counts) > max_steps_from_best:
            break
    parameters = path[np.argmin(error_counts)]
    return _Attempt(model, parameters, model.find_misclassified_rows(parameters, passed))


def _minimize_loss(
    model: ParametricModel, parameters: Floats, passed: Bools, ridge: float, damping: float
) -> tuple[Floats, float]:
    """Minimize the logistic loss plus the `ridge` penalty, and return the parameters and the next initial `damping`."""
    signs = np.where(passed, 1.0, -1.0)

    def evaluate_loss(parameters: Floats) -> tuple[float, Floats, Floats]:
        """Return the penalized loss, the constraint values, and their aggregate, which is the logit of failure."""
        values = model.compute_values(parameters)
        logits = aggregate(values, 1.0)
        with np.errstate(all="ignore"):
            return np.logaddexp(0, signs * logits).sum() + ridge / 2 * parameters @ parameters, values, logits

    loss, values, logits = evaluate_loss(parameters)
    for _ in range(_MAX_STEPS_PER_RIDGE):
        rows = np.flatnonzero(signs * logits > -_SATURATED_LOGIT)
        if not len(rows):
            break
        jacobian = model.compute_gradients(parameters, rows, np.exp(values[:, rows] - logits[rows]))
        error_probabilities = expit(signs[rows] * logits[rows])
        gradient = jacobian @ (signs[rows] * error_probabilities) + ridge * parameters
        jacobian *= np.sqrt(error_probabilities * (1 - error_probabilities) + 1e-3 * error_probabilities)
        hessian = jacobian @ jacobian.T
        previous_loss = loss
        for _ in range(12):
            trial_parameters = parameters - _solve_damped_step(hessian, gradient, ridge + damping)
            trial_loss, trial_values, trial_logits = evaluate_loss(trial_parameters)
            if trial_loss < loss:
                parameters = trial_parameters
                loss = trial_loss
                values = trial_values
                logits = trial_logits
                damping = damping / 4
                break
            damping = 4 * max(damping, ridge / 4)
        if previous_loss - loss < 1e-3 * loss:
            break
    return parameters, min(damping, 1.0)


def _solve_damped_step(hessian: Floats, gradient: Floats, damping: float) -> Floats:
    """Solve ``(hessian + damping * I) @ step = gradient``. Return zeros if the Cholesky factorization fails."""
    try:
        factor = cho_factor(hessian + damping * np.eye(len(gradient)), check_finite=False)
    except LinAlgError:
        return np.zeros(len(gradient))
    return cho_solve(factor, gradient, check_finite=False)
