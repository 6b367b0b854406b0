"""The reduction of a truss's critical load by initially bowed bars that approach their own Euler load."""

import numpy as np

from designfold._numerics import Floats

_BISECTION_COUNT = 16


def compute_bowed_load_ratios(
    load_ratios: Floats, energies: Floats, bow_squares: Floats, euler_ratios: Floats
) -> tuple[Floats, Floats]:
    """Return each mode's load ratio with bowed bars, and the fraction of it proportional to each bar's 1 / EI.

    A bar with a bow e has the axial flexibility (1 + (e/r)² / (2 (1 - N/Ncr)³)) / EA. `bow_squares` (member_count,)
    is (e/r)². `energies`, which add up to 1, and `euler_ratios`, N/Ncr, have the shape (member_count, mode_count).
    """
    weights = energies * bow_squares[:, None] / 2 * (euler_ratios > 0)
    # Bars that do not participate in a mode are covered by their member checks.
    euler_ratios = np.where(weights > 1e-6 * weights.sum(axis=0), euler_ratios, 0.0)
    lower = np.maximum(load_ratios, euler_ratios.max(axis=0))
    upper = 2 * lower * (1 + 8 * weights.sum(axis=0))
    for _ in range(_BISECTION_COUNT):
        middle = np.sqrt(lower * upper)
        is_stable = load_ratios * (1 + (weights / (1 - euler_ratios / middle) ** 3).sum(axis=0)) < middle
        lower = np.where(is_stable, lower, middle)
        upper = np.where(is_stable, middle, upper)
    slopes = 3 * load_ratios * weights * euler_ratios / upper**2 / (1 - euler_ratios / upper) ** 4
    return upper, slopes / (1 + slopes.sum(axis=0))
