"""Write cstr.csv: the feasible region of a stirred tank with A + B -> C -> D + E (section 12.1 of Aladağ, 2023)."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designfold.files import write_table
from designfold.regions.states import SolvedRows, solved_rows

K1 = 0.31051  # L/(mol s)
K2 = 0.026650  # 1/s
FEED_A = 0.53  # mol/L of A


def compute_residuals(parameters: NDArray[np.float64], state: NDArray[np.float64]) -> ArrayLike:
    """Return the residuals of the steady-state mole balances for the concentrations of A to D in `state`."""
    residence_time, feed_ratio = parameters
    a, b, c, d = state
    extent_1 = residence_time * K1 * a * b
    extent_2 = residence_time * K2 * c
    return [FEED_A - a - extent_1, FEED_A * feed_ratio - b - extent_1, extent_1 - extent_2 - c, extent_2 - d]


def limits(parameters: NDArray[np.float64], state: NDArray[np.float64]) -> ArrayLike:
    """Return the constraints g <= 0 on the yield of D and on its ratio to the unreacted species in `state`."""
    a, b, c, d = state
    return [0.9 - d / (FEED_A - a), 0.2 - d / (a + b + c)]


def sample(count: int = 900) -> SolvedRows:
    """Solve the balances at `count` sampled points, and label each by the constraints."""
    rng = np.random.default_rng(0)
    return solved_rows(compute_residuals, limits, [0.1] * 4, [0, 0], [550, 6], count, rng, state_bounds=(0, np.inf))


if __name__ == "__main__":
    points, passed, _ = sample()
    rows = zip(*points.round(5).T, np.where(passed, "pass", "fail"), strict=True)
    write_table(Path(__file__).with_name("cstr.csv"), ["time [s]", "ratio", "result"], rows)
