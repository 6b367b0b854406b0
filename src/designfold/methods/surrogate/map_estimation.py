"""Maximum a posteriori (MAP) estimation of a Gaussian process's hyperparameters, by L-BFGS."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints, kernel
from designfold.methods.surrogate.gaussian_process import FAILED_LOSS, compute_negative_log_likelihood

_HISTORY_SIZE = 10  # correction pairs of L-BFGS
_MAX_STEP = 2.0  # in any one hyperparameter


class HierarchicalNormalPrior(NamedTuple):
    """A normal prior in which the hyperparameters of each group also share a normal offset with mean 0.

    Attributes
    ----------
    means, stds, group_indices : (hyperparameter_count,)
    offset_stds : (group_count,)
    """

    means: Floats
    stds: Floats
    group_indices: Ints
    offset_stds: Floats


@kernel
def _add_negative_log_prior(
    likelihood: tuple[float, Floats], hyperparameters: Floats, prior: HierarchicalNormalPrior
) -> tuple[float, Floats]:
    """Add the terms of `prior` to `likelihood`, the result of `compute_negative_log_likelihood`.

    That result is a parameter because each kernel that calls the likelihood takes another second to compile.
    """
    loss, gradient = likelihood
    # The posterior of each group's offset, in natural parameters.
    natural_means = np.zeros(len(prior.offset_stds))
    precisions = 1 / prior.offset_stds**2
    for index, group in enumerate(prior.group_indices):
        natural_means[group] += (hyperparameters[index] - prior.means[index]) / prior.stds[index] ** 2
        precisions[group] += 1 / prior.stds[index] ** 2
    for index, group in enumerate(prior.group_indices):
        deviation = hyperparameters[index] - prior.means[index]
        derivative = (deviation - natural_means[group] / precisions[group]) / prior.stds[index] ** 2
        loss += deviation * derivative / 2
        gradient[index] += derivative
    return (loss if abs(loss) < FAILED_LOSS else FAILED_LOSS), gradient


@kernel
def optimize_hyperparameters(
    hyperparameters: Floats,
    prior: HierarchicalNormalPrior,
    points: Floats,
    targets: Floats,
    log_ranges: Floats,
    is_rbf: bool,
    max_iterations: int,
) -> tuple[Floats, float]:
    """Minimize the negative log posterior under `prior`, from `hyperparameters`, for at most `max_iterations`.

    The other parameters are those of `compute_negative_log_likelihood`. Return the final hyperparameters and their
    loss. L-BFGS is implemented here because one iteration costs less than the overhead of a call from SciPy.
    """
    likelihood = compute_negative_log_likelihood(hyperparameters, points, targets, log_ranges, is_rbf)
    loss, gradient = _add_negative_log_prior(likelihood, hyperparameters, prior)
    # Ring buffers of the correction pairs: the steps s, the gradient changes y, and the curvatures s·y.
    steps = np.zeros((_HISTORY_SIZE, len(hyperparameters)))
    gradient_changes = np.zeros((_HISTORY_SIZE, len(hyperparameters)))
    alphas = np.zeros(_HISTORY_SIZE)
    curvatures = np.ones(_HISTORY_SIZE)
    pair_count = 0
    preconditioner = np.minimum(prior.stds, 2.0) ** 2
    scale = 0.1
    stall_count = 0
    for _ in range(max_iterations if loss < FAILED_LOSS else 0):
        # The two-loop recursion.
        step = -gradient
        for age in range(min(pair_count, _HISTORY_SIZE)):
            slot = (pair_count - 1 - age) % _HISTORY_SIZE
            alphas[slot] = steps[slot] @ step / curvatures[slot]
            step -= alphas[slot] * gradient_changes[slot]
        step *= scale * preconditioner
        for age in range(min(pair_count, _HISTORY_SIZE) - 1, -1, -1):
            slot = (pair_count - 1 - age) % _HISTORY_SIZE
            step += (alphas[slot] - gradient_changes[slot] @ step / curvatures[slot]) * steps[slot]
        step *= min(1.0, _MAX_STEP / (np.abs(step).max() + 1e-300))

        # A backtracking line search with the Armijo condition and quadratic interpolation.
        for _ in range(8):
            candidate = hyperparameters + step
            likelihood = compute_negative_log_likelihood(candidate, points, targets, log_ranges, is_rbf)
            new_loss, new_gradient = _add_negative_log_prior(likelihood, candidate, prior)
            predicted_change = gradient @ step
            if new_loss <= loss + 1e-4 * predicted_change:
                break
            step *= max(0.05, min(0.5, float(-predicted_change / (2 * (new_loss - loss - predicted_change)))))
        else:
            break

        gradient_change = new_gradient - gradient
        if step @ gradient_change > 1e-12:
            slot = pair_count % _HISTORY_SIZE
            for index in range(len(step)):  # assigning whole rows takes Numba seconds to compile
                steps[slot, index] = step[index]
                gradient_changes[slot, index] = gradient_change[index]
            curvatures[slot] = step @ gradient_change
            scale = curvatures[slot] / (gradient_change @ (preconditioner * gradient_change))
            pair_count += 1
        stall_count = stall_count + 1 if loss - new_loss < 0.01 else 0
        hyperparameters = candidate
        loss = new_loss
        gradient = new_gradient
        if stall_count == 3:
            break
    return hyperparameters, loss
