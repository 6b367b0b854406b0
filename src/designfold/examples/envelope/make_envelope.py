"""Write envelope.csv: the two-phase region of ethane and benzene at 160 °C (section 12.2 of Aladağ, 2023)."""

from pathlib import Path

import numpy as np

from designfold.files import write_table
from designfold.regions.envelopes import envelope_rows

if __name__ == "__main__":
    directory = Path(__file__).parent
    pressure, liquid_fraction, vapor_fraction = np.loadtxt(
        directory / "ethane-benzene.csv", delimiter=",", skiprows=1, unpack=True
    )
    points, is_inside = envelope_rows(
        pressure, liquid_fraction, vapor_fraction, [0, 0], [1, 110], 1600, np.random.default_rng(0)
    )
    rows = zip(*points.round(5).T, np.where(is_inside, "pass", "fail"), strict=True)
    write_table(directory / "envelope.csv", ["ethane", "pressure [atm]", "result"], rows)
