"""A one-variable catalog problem with gradients: the lightest tie bar whose stress ratio is at most 1."""

import numpy as np

from designfold import Catalog, Choice, Outcome

TIE_VARIABLES = {"bar": Choice(Catalog({"A": np.arange(1.0, 101)}))}


def evaluate_tie(design):
    area = design["bar"]["A"]
    gradients = {"bar": {"A": [1, -30.5 / area**2]}}
    return Outcome(area, [30.5 / area - 1], gradients=gradients, outputs={"stress": 30.5 / area})
