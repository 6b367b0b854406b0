"""The graph coding: crossover along shortest paths, and mutation weighted by hop count (section 4.4)."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Floats, Ints
from designfold.manifolds import UnitBox, embed, intrinsic_dimension, neighbour_graph
from designfold.methods.published.evolution.paths import NO_GOAL, CsrGraph, find_shortest_paths, sample_path_nodes

# Coarser than the rounding noise from a change of units, which would otherwise break ties between distances.
_QUANTIZATION_STEP = 2.0**-30
# Added to each edge length, so that among equally long paths the one with the fewest edges is the shortest.
_EDGE_PENALTY = 1e-8
_LANDMARK_COUNT = 200
# The number of nearest rows that a mutation searches first.
_INITIAL_WHEEL_SIZE = 128
# The maximum total number of rows in the cached roulette wheels.
_MAX_CACHED_ROWS = 1_000_000


class _RouletteWheel(NamedTuple):
    """The selection weights of equation 4.15, truncated to the `rows` nearest to one row."""

    rows: Ints
    cumulative_weights: Floats
    total_weight_bound: float  # An upper bound on the total weight of the whole catalog.


def scale_attributes(points: Floats) -> Floats:
    """Scale `points` to [0, 1] and quantize them, so that the result is identical in any units."""
    return np.ascontiguousarray(np.round(UnitBox.of(points).scale(points) / _QUANTIZATION_STEP) * _QUANTIZATION_STEP)


class GraphCoding:
    """Rows as nodes of their neighbour graph, embedded by Isomap at the intrinsic dimension (sections 4.3.3, 4.3.4).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The result of `scale_attributes`.
    neighbour_count : int
        The number of nearest rows that each row is connected to.
    attenuation : float
        α of equation 4.14, in (0, 1].
    """

    def __init__(self, points: Floats, neighbour_count: int, attenuation: float) -> None:
        graph = neighbour_graph(points, neighbours=neighbour_count)
        dimension = intrinsic_dimension(points, neighbours=neighbour_count, landmarks=_LANDMARK_COUNT).dimension
        self.latent = embed(points, "isomap", dimension, neighbours=neighbour_count, landmarks=_LANDMARK_COUNT)
        self._latent_tree = KDTree(self.latent)
        edge_lengths = graph.data + _EDGE_PENALTY
        self._graph = CsrGraph(graph.indptr.astype(np.int64), graph.indices.astype(np.int64), edge_lengths, points)
        self._attenuation = float(attenuation)
        cache_size = _MAX_CACHED_ROWS // len(points)
        self._get_wheel: Callable[[int, int], _RouletteWheel] = lru_cache(cache_size)(self._build_wheel)

    def cross_genes(self, first_genes: Ints, second_genes: Ints, rng: np.random.Generator) -> Ints:
        """Sample a row on the shortest path through each pair of genes, extended by half at each end (4.4.1)."""
        first_latent = self.latent[first_genes]
        second_latent = self.latent[second_genes]
        extrapolated = np.array([1.5 * first_latent - 0.5 * second_latent, 1.5 * second_latent - 0.5 * first_latent])
        start_rows, end_rows = np.asarray(self._latent_tree.query(extrapolated)[1])
        waypoints = np.column_stack([start_rows, first_genes, second_genes, end_rows])
        return sample_path_nodes(self._graph, waypoints, rng.random(len(first_genes)))

    def mutate_genes(self, genes: Ints, rng: np.random.Generator) -> Ints:
        """Sample another row for each of `genes`, with weight α ** (hop count of the shortest path) (4.14, 4.15)."""
        return np.array([self._sample_mutation(row, rng) for row in genes.tolist()], dtype=np.int64)

    def _sample_mutation(self, row: int, rng: np.random.Generator) -> int:
        """Draw exactly by rejection sampling, extending the wheel only while the sample lies beyond its known part."""
        wheel_size = _INITIAL_WHEEL_SIZE
        wheel = self._get_wheel(row, wheel_size)
        sample = rng.random() * wheel.total_weight_bound
        while sample >= wheel.cumulative_weights[-1]:
            if sample >= wheel.total_weight_bound:
                sample = rng.random() * wheel.total_weight_bound
            else:
                wheel_size *= 4
                wheel = self._get_wheel(row, wheel_size)
        return int(wheel.rows[wheel.cumulative_weights.searchsorted(sample, "right")])

    def _build_wheel(self, row: int, wheel_size: int) -> _RouletteWheel:
        settled_nodes, _, hop_counts, min_unsettled_hops = find_shortest_paths(self._graph, row, NO_GOAL, wheel_size)
        other_rows = settled_nodes[1:]
        # Weights are relative to adjacent rows, so that a small α cannot underflow them all to 0.
        cumulative_weights = np.cumsum(self._attenuation ** (hop_counts[other_rows] - 1))
        unsettled_weight_bound = (len(self.latent) - len(settled_nodes)) * self._attenuation ** (min_unsettled_hops - 1)
        return _RouletteWheel(other_rows, cumulative_weights, float(cumulative_weights[-1] + unsettled_weight_bound))
