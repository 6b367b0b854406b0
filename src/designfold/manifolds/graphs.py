"""Connected k-nearest-neighbour and radius graphs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from designfold._numerics import Floats, Ints
from designfold.manifolds.samples import find_unique_rows, validate_points

# Sparse graph routines treat a length of 0 as a missing edge.
_MIN_EDGE_LENGTH = 1e-12


def neighbour_graph(points: Floats, *, neighbours: int = 5, radius: float | None = None) -> csr_array:
    """Build the k-nearest-neighbour graph or the radius graph of `points` (section 3.3).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points.
    neighbours : int
        The number of nearest rows that each row is connected to. Edges are undirected, so a degree may be higher.
    radius : float, optional
        If given, rows at most this far apart are connected instead.

    Returns
    -------
    csr_array, shape (row_count, row_count)
        The Euclidean edge lengths, tiny but positive between duplicate rows. The graph is symmetric and connected:
        separate components are joined by the shortest edges between them.

    Raises
    ------
    ValueError
        If `neighbours` is less than 1, or `points` is not a finite two-dimensional array.

    Examples
    --------
    >>> neighbour_graph(np.array([[0.0], [1.0], [5.0], [7.0]]), neighbours=1).toarray()[1].tolist()
    [1.0, 0.0, 4.0, 0.0]
    """
    points = validate_points(points)
    row_count = len(points)
    if not points.shape[1]:
        points = np.zeros((row_count, 1))
    # Sorting makes the choice among equidistant rows independent of the input order.
    sort_order = np.argsort(find_unique_rows(points)[1], kind="stable")
    sorted_points = points[sort_order]
    if radius is None:
        edges = find_nearest_edges(sorted_points, neighbours)
    else:
        edges = KDTree(sorted_points).query_pairs(radius, output_type="ndarray").astype(np.int64)
    while (component_labels := label_components(edges, row_count)).any():
        edges = np.vstack([edges, _find_connecting_edges(sorted_points, component_labels)])
    flat_indices = np.unique(sort_order[np.vstack([edges, edges[:, ::-1]])] @ [row_count, 1])
    sources, targets = np.divmod(flat_indices, row_count)
    lengths = np.maximum(np.linalg.norm(points[sources] - points[targets], axis=1), _MIN_EDGE_LENGTH)
    return csr_array((lengths, (sources.astype(np.int32), targets.astype(np.int32))), shape=(row_count, row_count))


def find_nearest_edges(points: Floats, neighbour_count: int) -> Ints:
    """Return the edges, shape (edge_count, 2), from each row of `points` to its `neighbour_count` nearest others."""
    if neighbour_count < 1:
        raise ValueError(f"neighbours must be at least 1, not {neighbour_count}")
    query_count = min(neighbour_count + 1, len(points))
    nearest_indices = np.reshape(KDTree(points).query(points, query_count)[1], (len(points), query_count))
    is_other_row = nearest_indices != np.arange(len(points))[:, None]
    # Among many duplicates, a query may not return the row itself. The last match is dropped instead.
    is_other_row[is_other_row.all(axis=1), -1] = False
    return np.column_stack([np.nonzero(is_other_row)[0], nearest_indices[is_other_row]])


def label_components(edges: Ints, node_count: int) -> Ints:
    """Return the connected component, from 0, of each of `node_count` nodes; `edges` has shape (edge_count, 2)."""
    graph = csr_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _find_connecting_edges(points: Floats, component_labels: Ints) -> Ints:
    """Return the shortest edge out of each component: one round of Borůvka's minimum spanning tree algorithm."""
    min_distances = np.full(len(points), np.inf)
    nearest_targets = np.zeros(len(points), dtype=np.int64)
    # The labels of any two components differ in some bit, so two queries for each bit cover all pairs.
    for bit in range(int(component_labels.max()).bit_length()):
        has_bit = (component_labels >> bit) & 1 == 1
        for is_source in (has_bit, ~has_bit):
            sources = np.flatnonzero(is_source)
            targets = np.flatnonzero(~is_source)
            distances, matches = map(np.asarray, KDTree(points[targets]).query(points[sources]))
            is_closer = distances < min_distances[sources]
            min_distances[sources[is_closer]] = distances[is_closer]
            nearest_targets[sources[is_closer]] = targets[matches[is_closer]]
    distance_order = np.argsort(min_distances, kind="stable")
    best_sources = distance_order[np.unique(component_labels[distance_order], return_index=True)[1]]
    return np.column_stack([best_sources, nearest_targets[best_sources]])
