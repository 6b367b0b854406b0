"""Fast k-manifolds learning, which also selects the number of families and their dimensions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.alignment import align_families
from designfold.manifolds.description_length import DescriptionLength
from designfold.manifolds.graphs import find_nearest_edges
from designfold.manifolds.manifold import Manifold
from designfold.manifolds.partitions import (
    Partition,
    generate_additions,
    generate_dimension_increase,
    generate_removals,
    generate_restart,
    refine_partition,
)
from designfold.manifolds.pca import weighted_pca
from designfold.manifolds.residuals import build_memberships
from designfold.manifolds.samples import find_unique_rows, select_landmarks

MAX_FAMILY_COUNT = 8
MAX_DIMENSION = 8
# The search uses at most this many rows and principal components.
_MAX_SAMPLE_SIZE = 600
_MAX_COMPONENT_COUNT = 16
# The search stops after this many consecutive iterations without a significant improvement.
_MAX_STALL_COUNT = 3
_VOTING_NEIGHBOUR_COUNT = 8


class _PartitionRank(NamedTuple):
    """A sort key: the deviation from the required or maximum family count, then the description length."""

    count_violation: int
    cost: float


def learn_families(
    points: Floats,
    *,
    families: int | None = None,
    dimension: int | None = None,
    order: int = 2,
    rng: np.random.Generator | None = None,
    tolerance: float = 1e-3,
) -> Manifold:
    """Cluster the rows into families that each lie on one polynomial chart, and align these in one latent space.

    The model is that of section 6.2: a family's chart is fitted on its principal coordinates. A local search replaces
    the genetic algorithm. It grows candidate families from neighbourhoods of rows, assigns each row to the chart that
    fits it best, and keeps a family only if that lowers the description length. A manifold with more curvature than
    one chart can fit becomes several families.

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points. Duplicate rows count once, and get the same family.
    families : int, optional
        The number of families. Fewer are returned if there are too few rows. By default it is selected, up to 8.
    dimension : int, optional
        The dimension of every family. By default it is selected for each family, up to 8.
    order : int
        The polynomial degree of the charts.
    rng : numpy.random.Generator, optional
        Samples the candidate families. By default the seed is fixed.
    tolerance : float
        The fraction of the largest attribute range below which errors count as rounding. The default suits tables of
        three significant digits. A larger value gives fewer families with larger errors.

    Returns
    -------
    Manifold
        Each row's family and latent coordinates, and each family's chart.

    Raises
    ------
    ValueError
        If `families`, `dimension` or `order` is less than 1, or `tolerance` is not positive.

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)
    >>> arch = np.column_stack([x, 1 + x * (1 - x)])
    >>> line = np.column_stack([x, x / 2])
    >>> learn_families(np.vstack([arch, line])).dimensions
    (1, 1)
    """
    if any(count is not None and count < 1 for count in (families, dimension, order)) or not tolerance > 0:
        raise ValueError(
            "families, dimension and order must each be at least 1, and tolerance positive, "
            f"not {families=}, {dimension=}, {order=}, {tolerance=}"
        )
    unique_points, inverse_indices = find_unique_rows(points)
    points = np.asarray(points, dtype=float)
    resolution = tolerance * float(np.ptp(unique_points, axis=0).max(initial=0))
    pca = weighted_pca(unique_points, dimension=_MAX_COMPONENT_COUNT)
    reduced_points = pca.project(unique_points)[:, pca.variances > resolution**2]
    if len(reduced_points) == 1 or not reduced_points.size:
        return align_families(points, np.zeros_like(inverse_indices), [dimension or 1], order)
    max_dimension = min(reduced_points.shape[1], MAX_DIMENSION)
    allowed_dimensions = (dimension,) if dimension else tuple(range(1, max_dimension + 1))
    sample_indices = select_landmarks(len(reduced_points), _MAX_SAMPLE_SIZE)
    criterion = DescriptionLength(reduced_points[sample_indices], order, allowed_dimensions, resolution)
    partition = _search_partitions(criterion, families, rng or np.random.default_rng(0))
    labels = np.full(len(reduced_points), -1)
    labels[sample_indices] = partition.labels
    labels = _propagate_labels(replace(criterion, points=reduced_points), labels, partition.dimensions)
    return align_families(points, labels[inverse_indices], partition.dimensions, order)


def _search_partitions(criterion: DescriptionLength, family_count: int | None, rng: np.random.Generator) -> Partition:
    """Minimize `criterion`: in each iteration add a family or restart, then remove families while that helps."""

    def compute_rank(partition: Partition) -> _PartitionRank:
        if family_count:
            return _PartitionRank(abs(partition.family_count - family_count), partition.cost)
        return _PartitionRank(max(partition.family_count - MAX_FAMILY_COUNT, 0), partition.cost)

    def prune_families(partition: Partition) -> Partition:
        reduced = min(generate_removals(criterion, partition), key=compute_rank, default=partition)
        return prune_families(reduced) if compute_rank(reduced) < compute_rank(partition) else partition

    row_count = len(criterion.points)
    best = refine_partition(criterion, np.zeros(row_count, dtype=np.int64), criterion.allowed_dimensions[:1])
    stall_count = 0
    while stall_count < _MAX_STALL_COUNT and family_count != 1:
        extended = min(generate_additions(criterion, best, rng), key=compute_rank, default=best)
        restarts = generate_restart(criterion, family_count or best.family_count + 1, max(extended.dimensions), rng)
        candidate = prune_families(min([extended, *restarts], key=compute_rank))
        if stall_count:
            # Fewer families of a higher dimension may have a lower cost.
            dimension = min(max(best.dimensions) + stall_count % 2, criterion.allowed_dimensions[-1])
            merged = map(prune_families, generate_dimension_increase(criterion, best, dimension))
            candidate = min([candidate, *merged], key=compute_rank)
        # An improvement of less than one nat in a hundred rows counts as a stall.
        target_rank = _PartitionRank(compute_rank(best).count_violation, best.cost - row_count / 100)
        stall_count = 0 if compute_rank(candidate) < target_rank else stall_count + 1
        best = min(best, candidate, key=compute_rank)
    return best


def _propagate_labels(criterion: DescriptionLength, labels: Ints, dimensions: tuple[int, ...]) -> Ints:
    """Assign the rows outside the sample, labelled −1. Neighbours' votes decide a row that fits two charts."""
    if len(dimensions) == 1:
        return np.zeros_like(labels)
    neighbour_indices = find_nearest_edges(criterion.points, _VOTING_NEIGHBOUR_COUNT)[:, 1].reshape(len(labels), -1)
    for _ in range(3):
        row_costs = Partition.from_labels(criterion, labels, dimensions).row_costs
        labels = np.where(labels < 0, row_costs.argmin(axis=0), labels)
        vote_fractions = build_memberships(labels, len(dimensions))[:, neighbour_indices].mean(axis=2)
        labels = (row_costs - np.log(vote_fractions + 0.01)).argmin(axis=0)
    return labels
