"""Labelled sample points for a process whose state is defined by equality constraints (12.1 and 12.2)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.space import Crash
from designfold.space.sampling import sample_box

StateFunction = Callable[[Floats, Floats], ArrayLike]  # of the parameters and the state
_FINITE_DIFFERENCE_STEP = 1e-6  # relative to the magnitude of each state variable
_RESIDUAL_TOLERANCE = 1e-8  # relative to the linearized change in the residual if the state doubled
_WARM_START_WINDOW = 2000  # the number of previous rows searched for the nearest solved point


class SolvedRows(NamedTuple):
    """Labelled sample points with their solved states.

    Attributes
    ----------
    points : ndarray, shape (row_count, parameter_count)
        The parameter values.
    passed : ndarray of bool, shape (row_count,)
        Whether a state was found and satisfies the limits.
    states : ndarray, shape (row_count, state_count)
        The states, which are NaN where none was found.
    """

    points: Floats
    passed: Bools
    states: Floats


def solved_rows(
    equations: StateFunction,
    limits: StateFunction,
    guess: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    count: int,
    rng: np.random.Generator,
    *,
    plan: str = "stratified",
    state_bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
) -> SolvedRows:
    """Sample a box of parameters, solve for the state at each point, and check the limits there.

    A point fails if no state is found, or if a limit is undefined. An `ArithmeticError` or a `Crash` from `equations`
    or `limits` counts as an undefined value.

    Parameters
    ----------
    equations : callable(parameters, state)
        Returns one residual for each state variable. All are 0 at a solution.
    limits : callable(parameters, state)
        Returns constraint values, which are at most 0 where satisfied.
    guess : array_like, shape (state_count,)
        A state of typical magnitude. The solver starts from the state of the nearest solved point, and then from here.
    low, high : array_like, shape (parameter_count,)
        The corners of the box.
    count : int
        The number of points. The grid plans round it up.
    rng : numpy.random.Generator
        The source of randomness.
    plan : {"stratified", "random", "mesh"}
        The sampling plan, as in `sample_box`.
    state_bounds : pair of array_like
        The lower and upper bounds of a physically meaningful state. They select among multiple roots.

    Returns
    -------
    SolvedRows
        The `points`, whether each `passed`, and their `states`.

    Raises
    ------
    InputError
        If `guess` is not within `state_bounds`, or the numbers of equations and state variables differ.

    Examples
    --------
    >>> rows = solved_rows(
    ...     lambda p, x: x**2 - p, lambda p, x: x - 1.5, [1], [-1], [3], 5, np.random.default_rng(0), plan="mesh"
    ... )
    >>> rows.passed.tolist()
    [False, True, True, True, False]
    """
    points = sample_box(plan, low, high, count, rng)
    guess = np.atleast_1d(np.asarray(guess, float))
    bounds = _validate_state_bounds(guess, state_bounds)
    states = np.full((len(points), len(guess)), np.nan)
    passed = np.zeros(len(points), bool)
    scaled_points = points / np.maximum(np.ptp(points, axis=0), 1e-300)
    with np.errstate(all="ignore"):
        for row, point in enumerate(points):
            previous_rows = np.arange(max(row - _WARM_START_WINDOW, 0), row)
            previous_rows = previous_rows[np.isfinite(states[previous_rows, 0])]
            squared_distances = np.square(scaled_points[previous_rows] - scaled_points[row]).sum(axis=1)
            warm_starts = states[previous_rows[squared_distances.argsort()[:1]]]
            state = _solve_state(_build_residual_function(equations, point), [*warm_starts, guess], guess, bounds)
            if state is not None:
                states[row] = state
                passed[row] = (_call_or_nan(limits, point, state) <= 0).all()
    return SolvedRows(points, passed, states)


def _validate_state_bounds(guess: Floats, state_bounds: tuple[ArrayLike, ArrayLike]) -> Floats:
    """Validate `guess` against `state_bounds`, and return the bounds with shape (2, state_count)."""
    if guess.ndim != 1 or not len(guess) or not np.isfinite(guess).all():
        raise InputError(f"the guess is {guess.tolist()}. Give a number for each state variable.")
    if any(np.size(bound) not in (1, len(guess)) for bound in state_bounds):
        raise InputError(f"the state has {len(guess)} variables. Give each state bound as one number or that many.")
    bounds = np.array([np.broadcast_to(bound, len(guess)) for bound in state_bounds], float)
    lower, upper = bounds
    if not ((lower <= guess) & (guess <= upper) & (lower < upper)).all():
        raise InputError(f"the guess {guess.tolist()} is not between the state's bounds. Move it or widen them.")
    return bounds


def _call_or_nan(function: StateFunction, point: Floats, state: Floats) -> Floats:
    """Call the user's `function` on copies of `point` and `state`. Return NaNs if its value is undefined."""
    try:
        return np.asarray(function(point.copy(), state.copy()), float).ravel()
    except (ArithmeticError, Crash):
        return np.full(len(state), np.nan)


def _build_residual_function(equations: StateFunction, point: Floats) -> Callable[[Floats], Floats]:
    """Return `equations` at the parameters `point` as a function of the state."""

    def compute_residuals(state: Floats) -> Floats:
        values = _call_or_nan(equations, point, state)
        if len(values) != len(state):
            raise InputError(f"there are {len(values)} equations for {len(state)} state variables. Give one for each.")
        return values

    return compute_residuals


def _solve_state(
    compute_residuals: Callable[[Floats], Floats], starts: list[Floats], guess: Floats, bounds: Floats
) -> Floats | None:
    """Find a root of `compute_residuals` within `bounds`, or return None.

    Powell's hybrid method runs from each of `starts` and, if those fail, from a bounded least-squares solution.
    """
    from scipy.optimize import least_squares, root

    def is_root(state: Floats) -> bool:
        magnitudes = np.where(guess == 0, np.abs(state) + 1, np.maximum(np.abs(state), np.abs(guess)))
        residuals = compute_residuals(state)
        steps = np.diag(_FINITE_DIFFERENCE_STEP * magnitudes)
        changes = [np.abs(compute_residuals(state + step) - residuals) for step in steps]
        scales = np.nansum(changes, axis=0) / _FINITE_DIFFERENCE_STEP
        return bool((np.abs(residuals) <= _RESIDUAL_TOLERANCE * scales).all() and np.isfinite([scales, state]).all())

    def compute_finite_residuals(state: Floats) -> Floats:
        return np.nan_to_num(compute_residuals(state), nan=1e100).clip(-1e100, 1e100)

    def solve_from(start: Floats) -> Floats | None:
        state = root(compute_residuals, start, tol=1e-12).x.clip(*bounds)
        return state if is_root(state) else None

    for start in starts:
        if (state := solve_from(start)) is not None:
            return state
    fit = least_squares(compute_finite_residuals, guess, bounds=tuple(bounds), x_scale="jac", gtol=1e-15, max_nfev=100)
    return solve_from(fit.x)
