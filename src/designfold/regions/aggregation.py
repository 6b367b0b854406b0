"""Constraint aggregation (chapter 4), and the objective that measures its mismatch with the labels (section 5.2)."""

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import InputError

_MIN_EXPONENT = -40.0  # exp of this vanishes when added to 1, and far lower exponents are slow to evaluate


def aggregate(values: Floats, rho: float = 500.0, *, outer: bool = False) -> Floats:
    """Aggregate constraint values with the Kreisselmeier-Steinhauser function, without overflow.

    Parameters
    ----------
    values : ndarray, shape (constraint_count, ...)
        Constraint values, which are at most 0 where satisfied.
    rho : float
        The sharpness. The result is within ln(constraint_count) / `rho` of the maximum of `values`.
    outer : bool
        If False, the result is never below the maximum, so its region is an inner approximation (4.3, 4.7). If True,
        it is never above the maximum (4.4, 4.6).

    Returns
    -------
    ndarray, shape (...)
        The aggregated constraint values.

    Raises
    ------
    InputError
        If `rho` is not positive and finite.

    Examples
    --------
    >>> float(aggregate(np.array([1e6, 1e6]), outer=True))
    1000000.0
    """
    if not 0 < rho < np.inf:
        raise InputError(f"rho is {rho}. Give a positive number.")
    values = np.asarray(values, float)
    maximum = values.max(axis=0)
    if len(values) == 1:
        return maximum
    with np.errstate(invalid="ignore", over="ignore"):
        exp_sum = np.exp(np.fmax(rho * (values - maximum), _MIN_EXPONENT)).sum(axis=0)
    return maximum + np.log(exp_sum / len(values) if outer else exp_sum) / rho


def count_misclassified(constraint_values: Floats, passed: Bools) -> Floats:
    """Count the rows, along the last axis, where the sign of `constraint_values` contradicts `passed` (J2, 5.8b)."""
    return np.asarray(np.count_nonzero((constraint_values <= 0) != passed, axis=-1), float)


def objective(aggregated: Floats, passed: Bools, parameters: Floats, mu: float, count: Floats | None = None) -> Floats:
    """Compute the fitting objective J1 + J2 + `mu` J3 (5.8).

    J1 sums the magnitudes of the misclassified rows' constraint values, J2 counts those rows, and J3 is the 1-norm of
    the parameters.

    Parameters
    ----------
    aggregated : ndarray, shape (..., row_count)
        The aggregated constraint values.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    parameters : ndarray, shape (..., parameter_count)
        The parameters of the constraints.
    mu : float
        The regularization weight.
    count : ndarray, shape (...), optional
        J2. By default it is counted from `aggregated`.

    Returns
    -------
    ndarray, shape (...)
        The objective values.

    Examples
    --------
    >>> float(objective(np.array([-1.0, 0.5]), np.array([True, True]), np.array([2.0, -2.0]), mu=0.25))
    2.5
    """
    hinge_loss = np.maximum(aggregated * np.where(passed, 1.0, -1.0), 0).sum(axis=-1)
    count = count_misclassified(aggregated, passed) if count is None else count
    return hinge_loss + count + mu * np.abs(parameters).sum(axis=-1)
