"""Partitions of the rows into families, and the local search moves that improve them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.manifolds.description_length import DescriptionLength
from designfold.manifolds.residuals import build_memberships, compute_squared_residuals

# A move draws `_CANDIDATE_COUNT` candidates, iterates each `_SCREENING_ITERATIONS` times, and refines only the best.
_CANDIDATE_COUNT = 16
_SCREENING_ITERATIONS = 8
_REFINED_ADDITION_COUNT = 3
_REFINED_REMOVAL_COUNT = 2
_MAX_ALTERNATIONS = 20


@dataclass(frozen=True, eq=False)
class Partition:
    """An assignment of rows to families, with its description length.

    Attributes
    ----------
    labels : ndarray, shape (row_count,)
        The family of each row.
    dimensions : tuple of int
        The dimension of each family.
    row_costs : ndarray, shape (family_count, row_count)
        The cost of each row if it is assigned to each family.
    cost : float
        The total description length, in nats.
    """

    labels: Ints
    dimensions: tuple[int, ...]
    row_costs: Floats
    cost: float

    @classmethod
    def from_labels(cls, criterion: DescriptionLength, labels: Ints, dimensions: tuple[int, ...]) -> "Partition":
        """Fit charts of these `dimensions` to the families `labels`, and compute their costs by `criterion`."""
        memberships = build_memberships(labels, len(dimensions))
        row_costs = np.empty(memberships.shape)
        cost = 0.0
        for dimension in set(dimensions):
            has_dimension = np.equal(dimensions, dimension)
            costs = criterion.compute_costs(memberships[has_dimension], dimension)
            row_costs[has_dimension] = costs.row_costs
            cost += costs.total_costs.sum()
        return cls(labels, dimensions, row_costs, cost)

    @property
    def family_count(self) -> int:
        """The number of families."""
        return len(self.dimensions)


class _CandidateFamily(NamedTuple):
    """A family to add to a partition, with the estimated change in the description length."""

    cost_change: float
    dimension: int
    membership: Bools


def refine_partition(criterion: DescriptionLength, labels: Ints, dimensions: tuple[int, ...]) -> Partition:
    """Minimize `criterion` locally from `labels`, first with the given `dimensions` and then with the best ones."""
    partition = _alternate_fit_and_assignment(criterion, labels, dimensions)
    memberships = build_memberships(partition.labels, partition.family_count)
    best_dimensions, is_undersized = criterion.select_dimensions(memberships)
    if is_undersized.any() and partition.family_count > 1:
        return _remove_family(criterion, partition, int(is_undersized.argmax()))
    if best_dimensions == partition.dimensions:
        return partition
    return _alternate_fit_and_assignment(criterion, partition.labels, best_dimensions)


def _alternate_fit_and_assignment(criterion: DescriptionLength, labels: Ints, dimensions: tuple[int, ...]) -> Partition:
    """Refit the charts and reassign the rows, as in k-means, while the cost decreases. Drop too small families."""
    best = None
    for _ in range(_MAX_ALTERNATIONS):
        partition = Partition.from_labels(criterion, labels, dimensions)
        sizes = np.bincount(labels, minlength=partition.family_count)
        size_margins = sizes - [criterion.compute_min_family_size(dimension) for dimension in dimensions]
        kept_families = np.arange(partition.family_count)
        if partition.family_count > 1 and size_margins.min() < 0:
            kept_families = np.delete(kept_families, size_margins.argmin())
        elif best is None or partition.cost < best.cost:
            best = partition
        else:
            break
        log_sizes = np.log(np.maximum(sizes[kept_families, None], 1))
        new_labels = (partition.row_costs[kept_families] - log_sizes).argmin(axis=0)
        if best is partition and np.array_equal(new_labels, labels):
            break
        labels = new_labels
        dimensions = tuple(dimensions[family] for family in kept_families)
    return best or partition


def generate_additions(
    criterion: DescriptionLength, partition: Partition, rng: np.random.Generator
) -> Iterator[Partition]:
    """Yield `partition` refined with one more family, for the candidates that lower `criterion` most."""
    row_count, attribute_count = criterion.points.shape
    current_costs = partition.row_costs[partition.labels, np.arange(row_count)]
    candidates = []
    for dimension in criterion.allowed_dimensions:
        min_size = criterion.compute_min_family_size(dimension)
        if dimension > max(partition.dimensions) + 1 or dimension >= attribute_count or 2 * min_size > row_count:
            break
        max_size = max(min_size, row_count // (partition.family_count + 1))
        memberships = _sample_neighbourhoods(criterion.points, min_size, max_size, rng)
        for _ in range(_SCREENING_ITERATIONS):
            memberships = criterion.compute_costs(memberships, dimension).row_costs < current_costs
        cost_changes = criterion.compute_costs(memberships, dimension).total_costs - memberships @ current_costs
        for cost_change, index in zip(*np.unique(cost_changes, return_index=True), strict=True):
            if min_size <= memberships[index].sum() < row_count:
                candidates.append(_CandidateFamily(cost_change, dimension, memberships[index]))
    candidates.sort(key=lambda candidate: candidate.cost_change)
    for candidate in candidates[:_REFINED_ADDITION_COUNT]:
        labels = np.where(candidate.membership, partition.family_count, partition.labels)
        yield refine_partition(criterion, labels, (*partition.dimensions, candidate.dimension))


def _sample_neighbourhoods(points: Floats, min_size: int, max_size: int, rng: np.random.Generator) -> Bools:
    """Return masks of the rows nearest to random rows, with sizes spaced geometrically up to `max_size`."""
    squared_distances = np.square(points - points[rng.integers(len(points), size=_CANDIDATE_COUNT), None]).sum(axis=2)
    sizes = np.geomspace(min_size, max_size, _CANDIDATE_COUNT).round().astype(int)
    return squared_distances <= np.sort(squared_distances, axis=1)[np.arange(_CANDIDATE_COUNT), sizes - 1, None]


def generate_dimension_increase(
    criterion: DescriptionLength, partition: Partition, dimension: int
) -> Iterator[Partition]:
    """Yield `partition` refined with all families starting at `dimension`, so that families can merge.

    Yield nothing unless that increases some family's dimension.
    """
    if partition.family_count > 1 and min(partition.dimensions) < dimension < criterion.points.shape[1]:
        yield refine_partition(criterion, partition.labels, (dimension,) * partition.family_count)


def generate_removals(criterion: DescriptionLength, partition: Partition) -> Iterator[Partition]:
    """Yield `partition` refined without one family, for the families whose rows are cheapest to reassign."""
    if partition.family_count < 3:
        return
    remaining_costs = [
        np.delete(partition.row_costs, family, axis=0).min(axis=0).sum() for family in range(partition.family_count)
    ]
    for family in np.argsort(remaining_costs)[:_REFINED_REMOVAL_COUNT]:
        yield _remove_family(criterion, partition, family)


def _remove_family(criterion: DescriptionLength, partition: Partition, family: int) -> Partition:
    labels = np.delete(partition.row_costs, family, axis=0).argmin(axis=0)
    return refine_partition(criterion, labels, partition.dimensions[:family] + partition.dimensions[family + 1 :])


def generate_restart(
    criterion: DescriptionLength, family_count: int, dimension: int, rng: np.random.Generator
) -> Iterator[Partition]:
    """Yield the best of several random restarts, which lets the search leave a local minimum.

    Each starts from the Voronoi cells of `family_count` random rows. Yield nothing if there are too few rows or
    attributes for that many families of this `dimension`.
    """
    points = criterion.points
    if dimension >= points.shape[1] or family_count * criterion.compute_min_family_size(dimension) > len(points):
        return
    seed_rows = rng.integers(len(points), size=(_CANDIDATE_COUNT, family_count))
    squared_errors = np.square(points - points[seed_rows, None]).sum(axis=-1)  # (candidate, family, row)
    error_shape = squared_errors.shape
    for _ in range(_SCREENING_ITERATIONS):
        memberships = build_memberships(squared_errors.argmin(axis=1), family_count).reshape(-1, len(points))
        squared_errors = compute_squared_residuals(points, memberships, dimension, criterion.order).reshape(error_shape)
    best_candidate = squared_errors.min(axis=1).sum(axis=1).argmin()
    yield refine_partition(criterion, squared_errors[best_candidate].argmin(axis=0), (dimension,) * family_count)
