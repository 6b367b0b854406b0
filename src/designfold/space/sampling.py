"""Sampling plans for a box: those of section 3.1 of Aladağ (2023), and maximin Latin hypercubes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats, Ints
from designfold.files import InputError, format_unknown_name

MAX_POINTS = 20_000_000
_SWAPS_PER_STEP = 32
_MAX_SWAP_WORK = 500_000  # the limit on step_count * point_count


def _build_grid_indices(min_cell_count: int, dimension_count: int) -> Ints:
    """Return the cell indices, (cell_count, dimension_count), of the coarsest uniform grid with `min_cell_count`."""
    stratum_count = max(round(min_cell_count ** (1 / dimension_count)), 1)
    if stratum_count**dimension_count < min_cell_count:
        stratum_count += 1
    if stratum_count**dimension_count > MAX_POINTS:
        raise InputError(
            f"a grid of {stratum_count} steps in {dimension_count} dimensions has more than {MAX_POINTS:,} points. "
            'Use the plan "random".'
        )
    strides = stratum_count ** np.arange(dimension_count)[::-1]
    return np.arange(stratum_count**dimension_count)[:, None] // strides % stratum_count


def _sample_uniform(point_count: int, dimension_count: int, rng: np.random.Generator) -> Floats:
    return rng.random((point_count, dimension_count))


def _sample_stratified(point_count: int, dimension_count: int, rng: np.random.Generator) -> Floats:
    cells = _build_grid_indices(point_count, dimension_count)
    ranks = (cells + rng.random(cells.shape)).argsort(axis=0).argsort(axis=0)
    return (ranks + rng.random(cells.shape)) / len(cells)


def _sample_mesh(point_count: int, dimension_count: int, rng: np.random.Generator) -> Floats:
    cells = _build_grid_indices(point_count, dimension_count)
    return cells / cells.max() if len(cells) > 1 else np.full(cells.shape, 0.5)


_SAMPLERS: dict[str, Callable[[int, int, np.random.Generator], Floats]] = {
    "random": _sample_uniform,
    "stratified": _sample_stratified,
    "mesh": _sample_mesh,
}


def sample_box(plan: str, low: ArrayLike, high: ArrayLike, count: int, rng: np.random.Generator) -> Floats:
    """Sample points in an axis-aligned box (Aladağ 2023, 3.2).

    Parameters
    ----------
    plan : {"random", "stratified", "mesh"}
        Independent uniform points; a stratified Latin hypercube, with one point in each cell of a grid and one in each
        of as many intervals of every axis as there are points; or the nodes of a grid, corners included.
    low, high : array_like of shape (dimension_count,)
        The lower and the upper corner.
    count : int
        The number of points. "stratified" and "mesh" round it up to a grid with equally many steps on each axis.
    rng : numpy.random.Generator
        The source of random numbers.

    Returns
    -------
    ndarray of shape (point_count, dimension_count)
        The points.

    Raises
    ------
    InputError
        If `plan` is unknown, the corners are invalid, or the number of points is not from 1 to 20,000,000.

    Examples
    --------
    >>> sample_box("mesh", [0, 0], [1, 10], 500, np.random.default_rng(0)).shape
    (529, 2)
    """
    if plan not in _SAMPLERS:
        raise InputError(format_unknown_name("sampling plan", plan, _SAMPLERS))
    low = np.atleast_1d(np.asarray(low, float))
    high = np.atleast_1d(np.asarray(high, float))
    if low.shape != high.shape or low.ndim != 1 or not len(low) or not np.isfinite([low, high]).all():
        raise InputError(f"the corners are {low.tolist()} and {high.tolist()}. Give two equally long lists of numbers.")
    if (low > high).any():
        raise InputError(f"the low corner {low.tolist()} lies above the high one, {high.tolist()}. Swap the bounds.")
    if not 1 <= count <= MAX_POINTS or count % 1:
        raise InputError(f"count is {count}. Give a whole number from 1 to {MAX_POINTS:,}.")
    return np.minimum(low + _SAMPLERS[plan](int(count), len(low), rng) * (high - low), high)


def _compute_morris_mitchell_terms(squared_distances: Floats) -> Floats:
    """Return the terms d⁻ᵖ of Morris and Mitchell's criterion. With p = 16 the closest pairs dominate it."""
    return np.square(np.square(np.square(1 / squared_distances)))


def sample_maximin_hypercube(point_count: int, dimension_count: int, rng: np.random.Generator) -> Floats:
    """Return a maximin Latin hypercube in the unit cube, with shape (point_count, dimension_count).

    The optimization effort is capped, so a plan of thousands of points is little better than a random hypercube.

    Examples
    --------
    >>> points = sample_maximin_hypercube(5, 2, np.random.default_rng(0))
    >>> np.sort((5 * points).astype(int), axis=0).T.tolist()
    [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]]
    """
    if min(point_count, dimension_count) < 0:
        raise InputError(
            f"{point_count} points in {dimension_count} dimensions are requested. Give numbers of 0 or more."
        )
    ranks = rng.random((dimension_count, point_count)).argsort(axis=1).astype(float)
    if point_count > 2 and dimension_count > 1:
        _optimize_by_swaps(ranks, rng)
    return (ranks.T + rng.random(dimension_count)) / max(point_count, 1)


def _optimize_by_swaps(ranks: Floats, rng: np.random.Generator) -> None:
    """Reduce the Morris-Mitchell criterion of the hypercube `ranks`, (dimension_count, point_count), in place.

    Each step draws some points, each with an axis. The point with the largest criterion tries swapping that coordinate
    with each of the others, and the best swap is kept if it is an improvement.
    """
    dimension_count, point_count = ranks.shape
    step_count = min(max(point_count, point_count**2 // 25), 4 * point_count, _MAX_SWAP_WORK // point_count)
    squared_norms = np.square(ranks).sum(axis=0)
    swaps = np.arange(_SWAPS_PER_STEP)
    point_draws = rng.integers(point_count, size=(step_count, _SWAPS_PER_STEP))
    axis_draws = rng.integers(dimension_count, size=(step_count, _SWAPS_PER_STEP))
    for partners, axes in zip(point_draws, axis_draws, strict=True):
        squared_distances = squared_norms[partners, None] + squared_norms - 2 * ranks[:, partners].T @ ranks
        squared_distances[swaps, partners] = np.inf
        old_scores = _compute_morris_mitchell_terms(squared_distances).sum(axis=1)
        worst = old_scores.argmax()
        worst_point = partners[worst]
        coordinates = ranks[axes]
        changes = np.square(coordinates[swaps, partners, None] - coordinates)
        changes -= np.square(coordinates[:, worst_point, None] - coordinates)
        # A swap leaves the distance between its own two points unchanged.
        changes[swaps, partners] = 0
        changes[:, worst_point] = 0
        new_scores = (
            _compute_morris_mitchell_terms(squared_distances[worst] + changes)
            + _compute_morris_mitchell_terms(squared_distances - changes)
        ).sum(axis=1)
        best = (new_scores - old_scores).argmin()
        if new_scores[best] < old_scores[best] + old_scores[worst]:
            pair = [worst_point, partners[best]]
            ranks[axes[best], pair] = ranks[axes[best], pair[::-1]]
            squared_norms[pair] = np.square(ranks[:, pair]).sum(axis=0)
