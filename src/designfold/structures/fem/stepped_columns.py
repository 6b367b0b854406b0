"""The elastic critical load of columns whose section and axial force change between two restraints."""

import numpy as np

from designfold._numerics import Bools, Floats

CELL_COUNT = 48
_ITERATION_COUNT = 12


def compute_load_ratios(flexibility: Floats, compression: Floats, is_cantilever: Bools) -> Floats:
    """Return (column_count, case_count) loads over the critical load, by Stodola's iteration on the slope.

    `flexibility` (column_count, CELL_COUNT + 1) is L² / EI around each cell boundary, and `compression`
    (column_count, case_count, CELL_COUNT) is not negative. A column is pinned at both ends, or fixed at its start.
    """
    boundaries = np.linspace(0, 1, CELL_COUNT + 1)
    weights = flexibility[:, None, :-1] / CELL_COUNT**2
    weights[:, :, 0] /= 2
    is_pinned = ~is_cantilever[:, None, None]
    slopes = np.where(is_pinned, 0.5 - boundaries[:-1], boundaries[1:]) + 0 * compression
    load_ratios = np.zeros(compression.shape[:2])
    for _ in range(_ITERATION_COUNT):
        shears = compression * slopes
        moments = np.cumsum(shears[:, :, ::-1], axis=2)[:, :, ::-1]
        moments = moments - is_pinned * moments[:, :, :1] * (1 - boundaries[:-1])
        new_slopes = np.cumsum(moments * weights, axis=2)
        new_slopes -= is_pinned * new_slopes.mean(axis=2, keepdims=True)
        load_ratios = (compression * new_slopes**2).sum(axis=2) / ((shears * new_slopes).sum(axis=2) + 1e-300)
        slopes = new_slopes / (np.abs(new_slopes).max(axis=2, keepdims=True) + 1e-300)
    return load_ratios
