"""The gradient-based refinement of a proposal's real variables, by SLSQP on the surrogate models."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from designfold._numerics import Floats
from designfold.methods.surrogate.acquisition import AcquisitionFunction
from designfold.methods.surrogate.designs import DesignSampler

_FINITE_DIFFERENCE_STEP = 1e-5  # as a fraction of each range
_MAX_ITERATIONS = 20
# The columns of a linearization.
_VALUE = 0
_GRADIENT = slice(1, None)


def refine_design(
    sampler: DesignSampler, acquisition: AcquisitionFunction, design: Floats, low: Floats, high: Floats
) -> Floats:
    """Return `design` with its real variables at a local optimum of `acquisition.evaluate_smooth_problem`.

    The rules of `sampler` are further constraints. `low` and `high` bound the numeric variables.
    """
    encoding = sampler.encoding
    values = design[encoding.numeric_indices]
    real_count = len(encoding.real_indices)
    min_step = np.minimum(encoding.compute_steps(values, low)[encoding.is_real], 0)
    max_step = np.maximum(encoding.compute_steps(values, high)[encoding.is_real], 0)
    stencil_offsets = _FINITE_DIFFERENCE_STEP * np.eye(real_count + 1, real_count, -1)
    real_to_numeric = np.eye(len(values))[encoding.is_real]
    stencil = np.tile(design, (real_count + 1, 1))
    cache: dict[bytes, Floats] = {}

    def linearize(step: Floats) -> Floats:
        """Return the value and the gradient of each function at `step`, of shape (function_count, 1 + real_count)."""
        if (cache_key := step.tobytes()) not in cache:
            signs = np.copysign(1.0, max_step - _FINITE_DIFFERENCE_STEP - step)  # backward at the upper bound
            steps = (step + stencil_offsets * signs) @ real_to_numeric
            stencil[:, encoding.numeric_indices] = encoding.apply_steps(values, steps)
            model_rows = acquisition.evaluate_smooth_problem(encoding.encode_designs(stencil))
            rows = np.concatenate([model_rows, *sampler.compute_rule_residuals(stencil)])
            rows = np.fmax(np.fmin(rows, 1e6), -1e6)
            rows[:, _GRADIENT] = (rows[:, _GRADIENT] - rows[:, [_VALUE]]) * (signs / _FINITE_DIFFERENCE_STEP)
            cache[cache_key] = rows
        return cache[cache_key]

    def build_constraint(rows: slice, columns: int | slice) -> Callable[[Floats], Floats]:
        """Return a block of the linearization, negated because SciPy's inequalities must be at least 0."""
        return lambda step: -linearize(step)[rows, columns]

    function_count = len(linearize(np.zeros(real_count)))
    _, equalities = sampler.compute_rule_residuals(design[None])
    first_equality = function_count - len(equalities)
    constraint_rows = {"ineq": slice(1, first_equality), "eq": slice(first_equality, function_count)}
    with warnings.catch_warnings(action="ignore"):  # SLSQP warns when it steps slightly outside the bounds
        result = minimize(  # type: ignore[call-overload]
            lambda step: linearize(step)[0, _VALUE],
            np.zeros(real_count),
            jac=lambda step: linearize(step)[0, _GRADIENT].copy(),
            method="SLSQP",
            bounds=np.column_stack([min_step, max_step]),
            constraints=[
                {"type": name, "fun": build_constraint(rows, _VALUE), "jac": build_constraint(rows, _GRADIENT)}
                for name, rows in constraint_rows.items()
                if rows.stop > rows.start
            ],
            options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-7},
        )
    step = np.nan_to_num(result.x)
    # A step that nearly reaches a bound is moved past it, so that clipping gives the exact bound.
    step = np.select([step < min_step + 1e-9, step > max_step - 1e-9], [min_step - 1e-9, max_step + 1e-9], step)
    refined = design.copy()
    refined[encoding.numeric_indices] = np.clip(encoding.apply_steps(values, step @ real_to_numeric), low, high)
    return refined
