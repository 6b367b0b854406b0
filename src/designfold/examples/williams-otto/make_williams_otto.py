"""Write williams-otto.csv: the feasible region of the Williams-Otto plant (section 12.4 of Aladağ, 2023)."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designfold.files import write_table
from designfold.regions.states import SolvedRows, solved_rows

PREEXPONENTIAL_FACTORS = np.array([5.9755e9, 2.5962e12, 9.6283e15])  # 1/h
ACTIVATION_TEMPERATURES = np.array([12e3, 15e3, 20e3])  # °R
HOLDUP = 30 * 50  # lb
FEED_A = 13_000  # lb/h
RECYCLE_FRACTION = 0.1  # of the column's bottoms
AZEOTROPE_RATIO = 0.1  # P that stays in the bottoms, for each pound of E


def compute_residuals(parameters: NDArray[np.float64], flows: NDArray[np.float64]) -> ArrayLike:
    """Return the residuals of the reactor's mass balances for the outlet `flows` of six species (12.11 to 12.15)."""
    feed_b, temperature = parameters
    a, b, c, e, _, p = flows
    rate_constants = PREEXPONENTIAL_FACTORS * np.exp(-ACTIVATION_TEMPERATURES / temperature)
    r1, r2, r3 = rate_constants * HOLDUP / flows.sum() ** 2 * [a * b, b * c, c * p]
    net_supply = np.array([FEED_A - r1, feed_b - r1 - r2, 2 * r1 - 2 * r2 - r3, 2 * r2, 1.5 * r3, r2 - 0.5 * r3])
    return net_supply + RECYCLE_FRACTION * np.array([a, b, c, e, 0, AZEOTROPE_RATIO * e]) - flows


def limits(parameters: NDArray[np.float64], flows: NDArray[np.float64]) -> ArrayLike:
    """Return the constraints g <= 0 on the operating `parameters`, the fractions of A and G, and the output of P."""
    feed_b, temperature = parameters
    a, _, _, e, g, p = flows
    total = flows.sum()
    operating_limits = [feed_b - 65_000, 610 - temperature, temperature - 675]
    return [*operating_limits, a / total - 0.185, g / total - 0.045, p - AZEOTROPE_RATIO * e - 5000]


def sample(count: int = 900) -> SolvedRows:
    """Solve the balances at `count` sampled points, and label each by the constraints."""
    initial_flows = [8000, 30_000, 1000, 10_000, 1000, 4000]
    rng = np.random.default_rng(0)
    return solved_rows(
        compute_residuals, limits, initial_flows, [20_000, 600], [70_000, 690], count, rng, state_bounds=(0, np.inf)
    )


if __name__ == "__main__":
    points, passed, _ = sample()
    rows = zip(*points.round(3).T, np.where(passed, "pass", "fail"), strict=True)
    write_table(Path(__file__).with_name("williams-otto.csv"), ["feed [lb/h]", "temperature [°R]", "result"], rows)
