"""Compiled banded Cholesky factorization and substitution, for the band shapes on which LAPACK is slow.

Matrices are in lower band storage: ``band[j, i]`` is entry (j + i, j).
"""

import numpy as np

from designfold._numerics import Floats, Ints, kernel

# The number of right-hand sides in a tile. As a constant, it shows the compiler that the four sums do not overlap.
_TILE_WIDTH = 264


@kernel
def factor_band(band: Floats) -> bool:
    """Overwrite a narrow `band` with its Cholesky factor, and return whether it is positive definite.

    LAPACK applies the updates to such a band one column at a time. Applying four at a time is twice as fast.
    """
    size, width = band.shape
    # Zero padding around the factored columns lets every loop run over whole vectors, without bounds tests.
    stride = width + 12
    padded = np.zeros((size + 5) * stride)
    column = np.zeros(stride)
    row_step = np.uint64(stride - 1)
    for j in range(size):
        for k in range(width):
            column[k] = band[j, k]
        for i in range(1, min(width, j + 1), 4):
            # a to d are the offsets of row j in the factored columns j - i to j - i - 3, and wa to wd those entries.
            a = np.uint64((j + 4 - i) * stride + i)
            b = a - row_step
            c = b - row_step
            d = c - row_step
            wa = padded[a]
            wb = padded[b]
            wc = padded[c]
            wd = padded[d]
            if wa != 0 or wb != 0 or wc != 0 or wd != 0:
                for m in range(np.uint64((width - i + 7) // 8 * 8)):
                    column[m] -= wa * padded[a + m] + wb * padded[b + m] + wc * padded[c + m] + wd * padded[d + m]
        if not column[0] > 0:
            return False
        inverse_pivot = 1 / np.sqrt(column[0])
        start = np.uint64((j + 4) * stride)
        for m in range(np.uint64(width)):
            entry = column[m] * inverse_pivot
            padded[start + m] = entry
            band[j, m] = entry
    return True


@kernel
def solve_band(factor: Floats, loads: Floats) -> Floats:
    """Solve L Lᵀ x = `loads`, of shape (size, column_count), where `factor` is L in band storage.

    LAPACK solves one column at a time. Solving all together, in blocks of four rows, is several times faster.
    """
    size, width = factor.shape
    x = loads.copy()
    coupled_rows = np.empty(width + 3, np.int64)
    weights = np.empty((width + 3, 4))
    sums = np.zeros(4 * _TILE_WIDTH)
    for direction in range(1, -2, -2):  # forward substitution, then back substitution
        for solved_count in range(0, size, 4):
            j = solved_count if direction > 0 else size - 1 - solved_count
            block_size = min(4, size - solved_count)
            coupled_count = _find_coupled_rows(factor, j, direction, solved_count, block_size, coupled_rows, weights)
            for first_column in range(0, x.shape[1], _TILE_WIDTH):
                column_count = min(_TILE_WIDTH, x.shape[1] - first_column)
                _sum_coupled_rows(x, coupled_rows[:coupled_count], weights, first_column, column_count, sums)
                for r in range(block_size):
                    row = j + direction * r
                    target = x[row, first_column : first_column + column_count]
                    row_sum = sums[r * _TILE_WIDTH :]
                    for q in range(max(0, r - width + 1), r):
                        weight = factor[min(row, j + direction * q), r - q]
                        source = x[j + direction * q, first_column:]
                        for k in range(column_count):
                            row_sum[k] += weight * source[k]
                    inverse_pivot = 1 / factor[row, 0]
                    for k in range(column_count):
                        target[k] = (target[k] - row_sum[k]) * inverse_pivot
    return x


@kernel
def _find_coupled_rows(
    factor: Floats, j: int, direction: int, solved_count: int, block_size: int, rows: Ints, weights: Floats
) -> int:
    """Fill `rows` with the solved rows that couple to the block from row `j`, and `weights` with their entries.

    Return the row count, which is padded with zero weights to a multiple of four.
    """
    count = 0
    width = factor.shape[1]
    for i in range(1, min(width, solved_count + 1)):
        rows[count] = j - direction * i
        is_coupled = False
        for r in range(4):
            is_in_band = r < block_size and i + r < width
            weights[count, r] = factor[j - (i if direction > 0 else r), i + r] if is_in_band else 0.0
            is_coupled |= weights[count, r] != 0
        count += is_coupled
    while count % 4:
        rows[count] = rows[0]
        weights[count] = 0.0
        count += 1
    return count


@kernel
def _sum_coupled_rows(
    x: Floats, rows: Ints, weights: Floats, first_column: int, column_count: int, sums: Floats
) -> None:
    """Set part r of the four parts of `sums` to Σᵢ weights[i, r] · x[rows[i]], over one tile of columns."""
    for r in range(4):
        for k in range(np.uint64(column_count)):
            sums[np.uint64(r * _TILE_WIDTH) + k] = 0.0
    for i in range(0, len(rows), 4):
        a = x[rows[i], first_column:]
        b = x[rows[i + 1], first_column:]
        c = x[rows[i + 2], first_column:]
        d = x[rows[i + 3], first_column:]
        # The weights and entries are loaded before the stores, which the compiler must assume could overwrite them.
        a0, a1, a2, a3 = _get_four_weights(weights, i)
        b0, b1, b2, b3 = _get_four_weights(weights, i + 1)
        c0, c1, c2, c3 = _get_four_weights(weights, i + 2)
        d0, d1, d2, d3 = _get_four_weights(weights, i + 3)
        for m in range(column_count):
            am = a[m]
            bm = b[m]
            cm = c[m]
            dm = d[m]
            sums[m] += a0 * am + b0 * bm + c0 * cm + d0 * dm
            sums[m + _TILE_WIDTH] += a1 * am + b1 * bm + c1 * cm + d1 * dm
            sums[m + 2 * _TILE_WIDTH] += a2 * am + b2 * bm + c2 * cm + d2 * dm
            sums[m + 3 * _TILE_WIDTH] += a3 * am + b3 * bm + c3 * cm + d3 * dm


@kernel
def _get_four_weights(weights: Floats, row: int) -> tuple[float, float, float, float]:
    return weights[row, 0], weights[row, 1], weights[row, 2], weights[row, 3]
