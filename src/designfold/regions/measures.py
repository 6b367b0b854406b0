"""The area, perimeter and volume of a region within the bounding box of its data."""

from collections.abc import Callable, Mapping
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.regions.conditions import Region
from designfold.regions.inputs import compute_box_centre, encode_fixed_values, get_free_columns, scale_unit_points

_GRID_CELL_COUNT = 1000  # along each side of the contouring grid
_BISECTION_COUNT = 20
_REPLICATE_COUNT = 8  # independently scrambled Sobol' sequences, which give the standard error
_LOG2_SOBOL_POINT_COUNT = 15


class Volume(NamedTuple):
    """A quasi-Monte Carlo estimate of a region's volume.

    Attributes
    ----------
    volume : float
        The estimate, in the product of the units of the free inputs.
    error : float
        Its standard error.
    share : float
        The fraction of the bounding box that the region fills.
    """

    volume: float
    error: float
    share: float


def trace_contours(is_inside: Bools) -> list[Floats]:
    """Trace closed curves of (column, row) coordinates around the true nodes of the grid `is_inside`.

    Outer boundaries run anticlockwise, and the boundaries of holes clockwise.
    """
    from contourpy import contour_generator

    contours: Any = contour_generator(z=is_inside.astype(float), fill_type="ChunkCombinedOffset").filled(0.5, 2.0)
    (vertices,), (offsets,) = contours
    return [] if vertices is None else np.split(vertices, offsets[1:-1])


def _trace_region_boundary(region: Region, at: Mapping[str, object] | None = None) -> list[Floats]:
    """Trace the boundary of the slice of `region` that `at` fixes, as in `trace_contours` but in the user's units."""
    fixed_values = encode_fixed_values(region, at)
    free_columns = get_free_columns(region, fixed_values)
    has_free_levels = any(
        len(spec.levels) > 1 and column not in fixed_values for column, spec in enumerate(region.inputs)
    )
    if len(free_columns) != 2 or has_free_levels:
        raise InputError("an area needs two inputs that vary, both numbers. Hold the others, as at={name: value}.")
    base_point = compute_box_centre(region)
    base_point[list(fixed_values)] = list(fixed_values.values())
    node_count = _GRID_CELL_COUNT + 1
    axes = [np.linspace(region.inputs[column].low, region.inputs[column].high, node_count) for column in free_columns]

    def to_user_units(grid_points: Floats) -> Floats:
        return np.column_stack([np.interp(grid_points[:, axis], np.arange(node_count), axes[axis]) for axis in (0, 1)])

    def is_inside(grid_points: Floats) -> Bools:
        points = np.tile(base_point[:, None], len(grid_points)).T
        points[:, free_columns] = to_user_units(grid_points)
        return region.contains(points)

    grid = np.indices((node_count, node_count), dtype=float)[::-1].transpose(1, 2, 0)
    mask = np.concatenate([is_inside(rows.reshape(-1, 2)) for rows in np.array_split(grid, 32)])
    contours = trace_contours(mask.reshape(node_count, -1))
    if not contours:
        return []
    vertices = to_user_units(_refine_vertices(np.vstack(contours), is_inside))
    return np.split(vertices, np.cumsum(list(map(len, contours)))[:-1])


def _refine_vertices(vertices: Floats, is_inside: Callable[[Floats], Bools]) -> Floats:
    """Move `vertices`, which are midpoints of grid edges, to where `is_inside` changes along the edge, by bisection."""
    starts = np.floor(vertices + 0.25)
    ends = np.ceil(vertices - 0.25)
    is_start_inside = is_inside(starts)
    for _ in range(_BISECTION_COUNT):
        midpoints = (starts + ends) / 2
        matches_start = (is_inside(midpoints) == is_start_inside)[:, None]
        starts = np.where(matches_start, midpoints, starts)
        ends = np.where(matches_start, ends, midpoints)
    return (starts + ends) / 2


def area_and_perimeter(region: Region, at: Mapping[str, object] | None = None) -> tuple[float, float]:
    """Measure a two-dimensional region within the bounding box of its data.

    Parts thinner than a thousandth of the box may be missed.

    Parameters
    ----------
    region : Region
        The region to measure.
    at : mapping of str to value, optional
        Fixed values for all inputs but two, to measure a slice.

    Returns
    -------
    area : float
        In the product of the two inputs' units.
    perimeter : float
        The length of the boundary, including that of holes and the parts along the edges of the box.

    Raises
    ------
    InputError
        Unless exactly two inputs are free, both numeric.

    Examples
    --------
    >>> from designfold.regions import Inequality, Input, Term
    >>> region = Region((Input("x", "", 0, 4), Input("y", "", 0, 2)), Inequality((Term(1, "x0"),), "<=", 3))
    >>> [round(value, 1) for value in area_and_perimeter(region)]
    [6.0, 10.0]
    """
    area = 0.0
    perimeter = 0.0
    for contour in _trace_region_boundary(region, at):
        x, y = (contour - contour[0]).T
        area += float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2  # the shoelace formula
        perimeter += float(np.hypot(np.diff(x), np.diff(y)).sum())
    return area, perimeter


def volume(region: Region, at: Mapping[str, object] | None = None, *, seed: int = 0) -> Volume:
    """Estimate a region's volume within the bounding box of its data, from 262,144 scrambled Sobol' points.

    Parameters
    ----------
    region : Region
        The region to measure.
    at : mapping of str to value, optional
        Fixed values for some inputs. The volume is averaged over the levels of the other categorical inputs.
    seed : int
        The seed of the scrambling.

    Returns
    -------
    Volume
        The `volume`, its standard `error`, and its `share` of the bounding box.

    Examples
    --------
    >>> from designfold.regions import Inequality, Input, Term
    >>> region = Region((Input("x", "", 0, 4), Input("y", "", 0, 2)), Inequality((Term(1, "x0"),), "<=", 3))
    >>> estimate = volume(region)
    >>> round(estimate.volume, 2), round(estimate.share, 2)
    (6.0, 0.75)
    """
    from scipy.stats import qmc

    fixed_values = encode_fixed_values(region, at)
    rng = np.random.default_rng(seed)
    fractions = []
    for _ in range(_REPLICATE_COUNT):
        unit_points = qmc.Sobol(len(region.inputs), seed=rng).random_base2(_LOG2_SOBOL_POINT_COUNT)
        points = scale_unit_points(region, unit_points)
        points[:, list(fixed_values)] = list(fixed_values.values())
        fractions.append(region.contains(points).mean())
    free_inputs = [region.inputs[column] for column in get_free_columns(region, fixed_values)]
    box_volume = prod(spec.high - spec.low for spec in free_inputs)
    fraction = float(np.mean(fractions))
    standard_error = box_volume * float(np.std(fractions, ddof=1)) / sqrt(_REPLICATE_COUNT)
    return Volume(box_volume * fraction, standard_error, fraction)
