"""Write noisy-envelope.csv: the ethane-benzene two-phase region, with noise (section 12.3 of Aladağ, 2023)."""

from pathlib import Path

import numpy as np

from designfold.files import write_table
from designfold.regions.envelopes import envelope_rows

NOISE = 0.02  # the largest error in a mole fraction

if __name__ == "__main__":
    directory = Path(__file__).parent
    rng = np.random.default_rng(0)
    pressure, liquid_fraction, vapor_fraction = np.loadtxt(
        directory / "ethane-benzene.csv", delimiter=",", skiprows=1, unpack=True
    )
    points, is_inside = envelope_rows(
        pressure, liquid_fraction, vapor_fraction, [0, 0], [1, 110], 1600, rng, noise=NOISE
    )
    rows = zip(*points.round(5).T, np.where(is_inside, "pass", "fail"), strict=True)
    write_table(directory / "noisy-envelope.csv", ["ethane", "pressure [atm]", "result"], rows)
