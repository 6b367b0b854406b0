"""The infill criteria of section 5: points on the GTM's manifold, or points far from the previous manifolds."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from designfold._numerics import Floats
from designfold.manifolds.gtm import GtmModel, run_genetic_algorithm
from designfold.methods.published.gtm.training_data import CONSTRAINT_COLUMN, OBJECTIVE_COLUMN, GtmTrainingData

_POPULATION_SIZE = 40
_GENERATION_COUNT = 20
# The number of nodes to fall back on if the best points decode to evaluated designs or violate a rule.
_FALLBACK_NODE_COUNT = 200
# Points closer than this to a running design are penalized.
_PENDING_EXCLUSION_RADIUS = 0.05
# The number of reference points whose distances are in memory at once.
_BLOCK_SIZE = 1_000
# The fraction of the design space that counts as far from the manifolds.
_EXPLORATION_FRACTION = 0.25


def _compute_min_distances(points: Floats, reference_points: Floats) -> Floats:
    """Return the distance from each of `points` to the nearest of `reference_points`, or infinity if there are none."""
    if not reference_points.size:
        return np.full(len(points), np.inf)
    blocks = (reference_points[start : start + _BLOCK_SIZE] for start in range(0, len(reference_points), _BLOCK_SIZE))
    return np.min([vq(points, block)[1] for block in blocks], axis=0)


def _compute_infill_costs(predictions: Floats, data: GtmTrainingData, pending_points: Floats, weight: float) -> Floats:
    """Return the weighted lower bound (equation 2) at `predictions`, which have the columns of ``data.matrix``.

    The objective is scaled, so its range is 1. A `weight` of 1 is pure exploitation. Lower bounds are mapped
    monotonically into (0, 1). A point that is predicted infeasible costs more than 1, increasing with the violation.
    A penalty of 2 is added if its nearest trial crashed, or if it is close to one of `pending_points`.
    """
    points = np.clip(predictions[:, : data.input_column_count], 0, 1)
    completed_distances = _compute_min_distances(points, data.completed_points)
    crash_distances = _compute_min_distances(points, data.crashed_points)
    pending_distances = _compute_min_distances(points, pending_points)
    min_distances = np.minimum.reduce([completed_distances, crash_distances, pending_distances])
    lower_bounds = weight * predictions[:, OBJECTIVE_COLUMN] - (1 - weight) * min_distances
    costs = 0.5 + np.arctan(lower_bounds) / np.pi
    if data.constraint_threshold is not None:
        constraint_values = predictions[:, CONSTRAINT_COLUMN] - data.constraint_threshold
        costs = np.where(constraint_values > 0, 1 + np.arctan(constraint_values) / np.pi, costs)
    return costs + 2 * ((crash_distances < completed_distances) | (pending_distances < _PENDING_EXCLUSION_RADIUS))


def find_infill_points(
    model: GtmModel, data: GtmTrainingData, pending_points: Floats, weight: float, rng: np.random.Generator
) -> Floats:
    """Minimize the weighted lower bound over the latent space of `model` by a genetic algorithm (step 3).

    Parameters
    ----------
    model : GtmModel
        The model trained on `data`.
    data : GtmTrainingData
    pending_points : ndarray, shape (pending_count, input_column_count)
        The encoded designs that are still running.
    weight : float
        w of equation 2, from 0 to 1.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray, shape (point_count, input_column_count)
        The minimizer, followed by the images of the best nodes as fallbacks.
    """

    def compute_costs(latent: Floats) -> Floats:
        return _compute_infill_costs(model.map_to_data_space(latent), data, pending_points, weight)

    node_costs = _compute_infill_costs(model.centres, data, pending_points, weight)
    sorted_nodes = model.grid.nodes[np.argsort(node_costs, kind="stable")]
    mutation_std = 4 / model.grid.shape.nodes_per_axis
    population = run_genetic_algorithm(
        compute_costs,
        sorted_nodes[:_POPULATION_SIZE],
        _GENERATION_COUNT,
        rng,
        max_mutation_std=mutation_std,
        gene_bound=1,
    )
    return model.map_to_data_space(np.vstack([population[:1], sorted_nodes[:_FALLBACK_NODE_COUNT]]))[
        :, : data.input_column_count
    ]


def find_exploration_points(models: Sequence[GtmModel], sample_points: Floats, cluster_count: int) -> Floats:
    """Return up to `cluster_count` k-means centroids of the `sample_points` farthest from all `models` (section 5.2).

    `sample_points` are encoded designs, shape (point_count, input_column_count).
    """
    manifold_points = np.vstack([model.centres[:, : sample_points.shape[1]] for model in models])
    distance_order = np.argsort(-_compute_min_distances(sample_points, np.clip(manifold_points, 0, 1)), kind="stable")
    distant_count = max(int(_EXPLORATION_FRACTION * len(sample_points)), cluster_count)
    distant_points = sample_points[np.sort(distance_order[:distant_count])]
    with warnings.catch_warnings():
        # An empty cluster keeps its previous centroid.
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        return kmeans2(distant_points, distant_points[:cluster_count], minit="matrix")[0]
