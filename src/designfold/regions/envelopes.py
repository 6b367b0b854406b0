"""Labelled sample points for the region between two measured curves (sections 12.2 and 12.3)."""

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.space.sampling import sample_box


def envelope_rows(
    heights: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    count: int,
    rng: np.random.Generator,
    *,
    plan: str = "stratified",
    noise: float = 0.0,
) -> tuple[Floats, Bools]:
    """Sample points (x, height) in a box, and label those that lie between two curves (12.8).

    The curves are interpolated linearly. A point above or below all of `heights` is outside.

    Parameters
    ----------
    heights : array_like, shape (measurement_count,)
        The distinct heights at which the curves were measured, such as pressures.
    first, second : array_like, shape (measurement_count,)
        The x of each curve at `heights`, such as the mole fractions of the liquid and of the vapour.
    low, high : array_like, shape (2,)
        The corners of the box.
    count : int
        The number of points. The grid plans round it up.
    rng : numpy.random.Generator
        The source of randomness.
    plan : {"stratified", "random", "mesh"}
        The sampling plan, as in `sample_box`.
    noise : float
        The amplitude of the uniform noise that is added to `first` and `second`.

    Returns
    -------
    points : ndarray, shape (row_count, 2)
        The sample points.
    is_inside : ndarray of bool, shape (row_count,)
        Whether each point lies between the curves.

    Raises
    ------
    InputError
        If the measurements differ in length or are not finite, a height is repeated, `noise` is negative, or the box
        is not two-dimensional.

    Examples
    --------
    >>> points, inside = envelope_rows([0, 2], [1, 0], [1, 2], [0, 0], [2, 2], 9, np.random.default_rng(0), plan="mesh")
    >>> points[inside].tolist()
    [[0.0, 2.0], [1.0, 0.0], [1.0, 1.0], [1.0, 2.0], [2.0, 2.0]]
    """
    series = [np.asarray(values, float) for values in (heights, first, second)]
    if any(values.shape != (series[0].size,) or len(values) < 2 or not np.isfinite(values).all() for values in series):
        raise InputError("the heights and the two curves must be equally long lists of two or more finite numbers.")
    measurements = np.array(series)[:, series[0].argsort()]
    sorted_heights = measurements[0]
    curves = measurements[1:]
    repeated_heights = sorted_heights[1:][np.diff(sorted_heights) == 0]
    if len(repeated_heights):
        raise InputError(f"the height {repeated_heights[0]:g} is given twice. Average its measurements, or keep one.")
    if not 0 <= noise < np.inf:
        raise InputError(f"the noise is {noise}. Give 0 or a positive number.")
    points = sample_box(plan, low, high, count, rng)
    if points.shape[1] != 2:
        raise InputError(f"the box's corners have {points.shape[1]} coordinates. Give two: x and the height.")
    x, point_heights = points.T
    curves = curves + rng.uniform(-noise, noise, curves.shape)
    left, right = np.sort([np.interp(point_heights, sorted_heights, curve, np.nan, np.nan) for curve in curves], axis=0)
    return points, (left <= x) & (x <= right)
