"""Model selection for a GTM: the latent dimension and grid size, by validation error (section 4.1)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from designfold._numerics import Floats
from designfold.manifolds.gtm.grids import GtmShape
from designfold.manifolds.gtm.model import GtmModel, compute_mean_variance
from designfold.manifolds.gtm.training import GtmTrainingOptions, HoldoutSplit, train_gtm

# The shapes of table 1, by latent dimension.
PUBLISHED_SHAPES = {1: GtmShape(1, 240, 110), 2: GtmShape(2, 20, 9), 3: GtmShape(3, 15, 7), 4: GtmShape(4, 10, 4)}
_COARSER_NODES_PER_AXIS = {1: (30, 80), 2: (8, 14), 3: (6, 10), 4: (5, 7)}
# The smallest RMSE reduction that justifies a larger shape, in standard deviations of the predicted columns.
_RMSE_TOLERANCE = 0.02
_MAX_NODE_COUNT = 250_000
_MAX_BASIS_COUNT = 2_500


def describe_size_error(shape: GtmShape) -> str | None:
    """Return a message if `shape` is too large to train, and otherwise None."""
    node_count = shape.nodes_per_axis**shape.dimension
    basis_count = shape.bases_per_axis**shape.dimension
    if node_count <= _MAX_NODE_COUNT and basis_count <= _MAX_BASIS_COUNT:
        return None
    return (
        f"in {shape.dimension} dimensions they give {node_count:,} nodes and {basis_count:,} basis functions, "
        f"and the limits are {_MAX_NODE_COUNT:,} and {_MAX_BASIS_COUNT:,}"
    )


def list_candidate_shapes(
    dimension: int | None, nodes_per_axis: int | None, bases_per_axis: int | None, column_count: int
) -> list[GtmShape]:
    """List the shapes that vary those of `dimension`, `nodes_per_axis` and `bases_per_axis` that are None.

    The simplest comes first. The dimension varies up to `column_count`. The finest grid, and the ratio of basis
    functions to nodes, are those of table 1.
    """
    shapes = []
    for latent_dimension in [dimension] if dimension else range(1, min(column_count, len(PUBLISHED_SHAPES)) + 1):
        finest = PUBLISHED_SHAPES[latent_dimension]
        default_node_counts = (*_COARSER_NODES_PER_AXIS[latent_dimension], finest.nodes_per_axis)
        for node_count in [nodes_per_axis] if nodes_per_axis else default_node_counts:
            basis_count = bases_per_axis or max(round(node_count * finest.bases_per_axis / finest.nodes_per_axis), 2)
            shapes.append(GtmShape(latent_dimension, node_count, basis_count))
    return shapes


def compute_rmse(model: GtmModel, points: Floats, response_index: int | None) -> float:
    """Return the RMSE (equation 1) of column `response_index` of `points`, as `model` predicts it from the others.

    If `response_index` is None, return the RMSE of reconstructing whole rows.
    """
    if response_index is None:
        errors = model.map_to_data_space(model.project_to_latent(points)) - points
    else:
        input_indices = np.delete(np.arange(points.shape[1]), response_index)
        marginal = model.build_marginal(input_indices)
        predicted = marginal.compute_posterior_means(points[:, input_indices], model.centres[:, [response_index]])
        errors = predicted - points[:, [response_index]]
    return float(np.sqrt(np.square(errors).mean()))


def select_shape(
    shapes: Sequence[GtmShape],
    split: HoldoutSplit,
    options: GtmTrainingOptions,
    response_index: int | None,
    rng: np.random.Generator,
) -> GtmShape:
    """Select the first of `shapes` whose validation RMSE on `split` is within a tolerance of the lowest.

    Each is trained with `options`, without genetic refinement. `response_index` is as in `compute_rmse`.
    """
    if len(shapes) == 1:
        return shapes[0]
    models = (train_gtm(shape, split, replace(options, generation_count=0), rng).model for shape in shapes)
    errors = np.array([compute_rmse(model, split.validation, response_index) for model in models])
    targets = split.training if response_index is None else split.training[:, [response_index]]
    return shapes[int((errors <= errors.min() + _RMSE_TOLERANCE * np.sqrt(compute_mean_variance(targets))).argmax())]
