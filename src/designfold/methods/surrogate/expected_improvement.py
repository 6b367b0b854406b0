"""Log expected (hypervolume) improvement and log probability of feasibility, accurate far into the normal tail."""

from math import erfc, exp, log, pi, sqrt

import numpy as np

from designfold._numerics import Floats, kernel

_LOG_PDF_AT_ZERO = -log(2 * pi) / 2
_ASYMPTOTIC_THRESHOLD = -25.0  # asymptotic series are used below this z


@kernel
def compute_log_normal_cdf(z: float) -> float:
    """Return log P(Z ≤ `z`) for a standard normal Z."""
    if z > _ASYMPTOTIC_THRESHOLD:
        return 0.0 if z > 7 else log(erfc(-z / sqrt(2)) / 2)
    return _LOG_PDF_AT_ZERO - z * z / 2 - log(-z) - 1 / (z * z)


@kernel
def _compute_standard_log_ei(z: float) -> float:
    """Return log E[max(`z` − Z, 0)] = log(z·Φ(z) + φ(z)) for a standard normal Z."""
    if z > _ASYMPTOTIC_THRESHOLD:
        return log(z * erfc(-z / sqrt(2)) / 2 + exp(_LOG_PDF_AT_ZERO - z * z / 2))
    return _LOG_PDF_AT_ZERO - z * z / 2 - 2 * log(-z) - 3 / (z * z)


@kernel
def compute_log_feasibility(threshold: float, means: Floats, stds: Floats) -> Floats:
    """Return the log probability that each normal variable, given by `means` and `stds`, is at most `threshold`."""
    return np.array([compute_log_normal_cdf((threshold - means[i]) / stds[i]) for i in range(len(means))])


@kernel
def compute_log_ehvi(
    means: Floats, stds: Floats, lower_bounds: Floats, upper_bounds: Floats, log_weights: Floats
) -> Floats:
    """Return the log expected hypervolume improvement (LogEHVI) of each point.

    With one objective and one box, from −∞ to the best value, this is the log expected improvement (LogEI).

    Parameters
    ----------
    means, stds : (objective_count, point_count)
        The independent normal predictions of the minimized objectives.
    lower_bounds, upper_bounds : (box_count, objective_count)
        The corners of disjoint boxes that cover the non-dominated region.
    log_weights : (box_count,)
        The logarithm of a factor on each box's volume.
    """
    log_ehvi = np.empty(means.shape[1])
    log_volumes = np.empty(len(log_weights))
    for point in range(len(log_ehvi)):
        for box in range(len(log_weights)):
            log_volumes[box] = log_weights[box]
            for objective in range(len(means)):
                mean = means[objective, point]
                std = stds[objective, point]
                log_side = _compute_standard_log_ei((upper_bounds[box, objective] - mean) / std)
                if lower_bounds[box, objective] > -np.inf:
                    log_overshoot = _compute_standard_log_ei((lower_bounds[box, objective] - mean) / std)
                    log_side += log(max(1 - exp(log_overshoot - log_side), 1e-15))
                log_volumes[box] += log_side + log(std)
        max_log_volume = log_volumes.max()
        total = 0.0
        for log_volume in log_volumes:
            total += exp(log_volume - max_log_volume)
        log_ehvi[point] = max_log_volume + log(total)
    return log_ehvi
