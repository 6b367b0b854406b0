"""Clustering by the connected components of a k-nearest-neighbour graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from designfold._numerics import Bools, Floats

_NEIGHBOUR_COUNT = 6


def find_clusters(points: Floats, is_member: Bools, is_candidate: Bools, min_size: int = 4) -> list[Bools]:
    """Return a row mask for each cluster of at least `min_size` members, the largest first.

    `points` has shape (row_count, dimension). Two rows in `is_member` are connected if one is a nearest neighbour of
    the other among the rows in `is_candidate`.
    """
    candidates = np.flatnonzero(is_candidate)
    members = np.flatnonzero(is_member)
    ranks = range(1, min(_NEIGHBOUR_COUNT + 1, len(candidates)) + 1)
    neighbours = candidates[KDTree(points[candidates]).query(points[members], ranks)[1]]
    is_edge = is_member[neighbours]
    sources = np.repeat(members, is_edge.sum(axis=1))
    adjacency = coo_array((np.ones(len(sources)), (sources, neighbours[is_edge])), (len(points),) * 2)
    _, labels = connected_components(adjacency, directed=False)
    sizes = np.bincount(labels[members])
    return [is_member & (labels == label) for label in np.argsort(-sizes, kind="stable") if sizes[label] >= min_size]
