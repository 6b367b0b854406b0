"""Generative topographic mapping (GTM): a latent variable model of one to four dimensions.

The model is that of Bishop, Svensén and Williams (1998). Its training, and the section and equation numbers, are those
of Viswanath, Forrester and Keane, *Design space reduction in optimization using generative topographic mapping*.
The scikit-learn transformer is in `estimator`, which is slow to import.
"""

from designfold.manifolds.gtm.genetic import run_genetic_algorithm
from designfold.manifolds.gtm.grids import GtmShape, LatentGrid
from designfold.manifolds.gtm.model import GtmModel
from designfold.manifolds.gtm.selection import PUBLISHED_SHAPES, list_candidate_shapes, select_shape
from designfold.manifolds.gtm.training import GtmTrainingOptions, HoldoutSplit, train_gtm

__all__ = [
    "PUBLISHED_SHAPES",
    "GtmModel",
    "GtmShape",
    "GtmTrainingOptions",
    "HoldoutSplit",
    "LatentGrid",
    "list_candidate_shapes",
    "run_genetic_algorithm",
    "select_shape",
    "train_gtm",
]
