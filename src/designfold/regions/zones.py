"""Selection of the sample points near a region's boundary (section 3.2)."""

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.files import InputError

_BLOCK_PAIR_COUNT = 2_000_000  # neighbour pairs in one k-d tree query


def boundary_zone(points: Floats, passed: Bools, percentile: float = 1.0) -> Bools:
    """Select the rows in the boundary zone, by the rule of the thesis's appendix.

    A passing row is selected if it is among the k nearest to a failing row. A failing row is then selected if it is
    among the k nearest to a selected passing row.

    Parameters
    ----------
    points : ndarray, shape (row_count, input_count)
        The points. Distances are in their units, so scale columns that differ in magnitude.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    percentile : float
        k is this percentile of 1, 2, ... up to the size of the smaller class.

    Returns
    -------
    ndarray of bool, shape (row_count,)
        Whether each row is in the zone.

    Raises
    ------
    InputError
        If the shapes do not match, a value is not finite, `percentile` is not in (0, 100], or there is one class only.

    Examples
    --------
    >>> line = np.arange(6.0)[:, None]
    >>> boundary_zone(line, line[:, 0] < 3).tolist()
    [False, False, True, True, False, False]
    """
    points = np.asarray(points, float)
    passed = np.asarray(passed, bool)
    if points.ndim != 2 or passed.shape != points.shape[:1] or not np.isfinite(points).all():
        raise InputError("a boundary zone needs a table of finite numbers, and one label for each of its rows.")
    if not 0 < percentile <= 100:
        raise InputError(f"the zone's percentile is {percentile}. Give a number above 0 and up to 100.")
    passing_rows = np.flatnonzero(passed)
    failing_rows = np.flatnonzero(~passed)
    minority_count = min(len(passing_rows), len(failing_rows))
    if not minority_count:
        raise InputError("all rows have the same label, so there is no boundary. Add rows of the other kind.")
    neighbour_count = min(int(percentile * minority_count / 100) + 1, minority_count)
    passing_rows = passing_rows[_find_neighbours(points[passing_rows], points[failing_rows], neighbour_count)]
    failing_rows = failing_rows[_find_neighbours(points[failing_rows], points[passing_rows], neighbour_count)]
    is_in_zone = np.zeros(len(points), bool)
    is_in_zone[passing_rows] = True
    is_in_zone[failing_rows] = True
    return is_in_zone


def _find_neighbours(points: Floats, query_points: Floats, neighbour_count: int) -> Ints:
    """Return the indices of the `points` that are among the `neighbour_count` nearest to any of `query_points`."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    is_neighbour = np.zeros(len(points), bool)
    block_size = max(_BLOCK_PAIR_COUNT // neighbour_count, 1)
    for start in range(0, len(query_points), block_size):
        _, indices = tree.query(query_points[start : start + block_size], neighbour_count)
        is_neighbour[indices] = True
    return np.flatnonzero(is_neighbour)
