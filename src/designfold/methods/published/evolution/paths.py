"""Compiled shortest-path searches in a neighbour graph, with early termination."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints, kernel

NO_GOAL = -1

# The states of a node during a search.
_UNVISITED = 0
_OPEN = 1
_SETTLED = 2


class CsrGraph(NamedTuple):
    """A connected graph in compressed sparse row format.

    No edge is shorter than the distance between the `points` of its nodes, so that distance is an admissible heuristic.
    """

    edge_offsets: Ints
    edge_targets: Ints
    edge_lengths: Floats
    points: Floats


@kernel
def find_shortest_paths(graph: CsrGraph, source: int, goal: int, max_settled: int) -> tuple[Ints, Ints, Ints, int]:
    """Search from `source` until `goal` or `max_settled` nodes are settled: by A*, or by Dijkstra for `NO_GOAL`.

    Returns
    -------
    settled_nodes : ndarray
        The nodes whose shortest path is known. With `NO_GOAL`, they are sorted by distance.
    predecessors, hop_counts : ndarray, shape (node_count,)
        For each settled node, the previous node on its shortest path and the number of edges.
    min_unsettled_hops : int
        A lower bound on the number of edges on the shortest path to any other node.
    """
    edge_offsets, edge_targets, edge_lengths, points = graph
    node_count = len(points)
    distances = np.empty(node_count)
    states = np.zeros(node_count, np.int8)  # All are _UNVISITED.
    settled_nodes = np.empty(node_count, np.int64)
    predecessors = np.empty(node_count, np.int64)
    hop_counts = np.empty(node_count, np.int64)
    distances[source] = 0.0
    predecessors[source] = source
    hop_counts[source] = 0
    queue = [(0.0, source)]
    settled_count = 0
    while len(queue) and settled_count < max_settled:
        _, node = heappop(queue)
        if states[node] == _SETTLED:
            continue
        states[node] = _SETTLED
        settled_nodes[settled_count] = node
        settled_count += 1
        for edge in range(edge_offsets[node], edge_offsets[node + 1]):
            target = edge_targets[edge]
            distance = distances[node] + edge_lengths[edge]
            if states[target] == _UNVISITED or (states[target] == _OPEN and distance < distances[target]):
                states[target] = _OPEN
                distances[target] = distance
                predecessors[target] = node
                hop_counts[target] = hop_counts[node] + 1
                squared_heuristic = 0.0
                for axis in range(points.shape[1] if goal != NO_GOAL else 0):
                    squared_heuristic += (points[target, axis] - points[goal, axis]) ** 2
                heappush(queue, (distance + np.sqrt(squared_heuristic), target))
        if node == goal:
            break
    min_unsettled_hops = node_count
    for _, node in queue:
        if states[node] == _OPEN:
            min_unsettled_hops = min(min_unsettled_hops, hop_counts[node])
    return settled_nodes[:settled_count], predecessors, hop_counts, min_unsettled_hops


@kernel
def sample_path_nodes(graph: CsrGraph, waypoints: Ints, uniform_samples: Floats) -> Ints:
    """Select one of the distinct nodes on the shortest walk through each row of `waypoints`.

    `waypoints` has shape (route_count, waypoint_count). `uniform_samples` has one number in [0, 1) for each route.
    """
    node_count = len(graph.points)
    selected_nodes = np.empty(len(waypoints), np.int64)
    path_nodes = np.empty(node_count, np.int64)
    last_visiting_route = np.full(node_count, -1)
    for route in range(len(waypoints)):
        path_nodes[0] = waypoints[route, 0]
        last_visiting_route[waypoints[route, 0]] = route
        path_node_count = 1
        for segment in range(waypoints.shape[1] - 1):
            source = waypoints[route, segment]
            node = waypoints[route, segment + 1]
            if source == node:
                continue
            _, predecessors, _, _ = find_shortest_paths(graph, source, node, node_count)
            while node != source:
                if last_visiting_route[node] != route:
                    path_nodes[path_node_count] = node
                    last_visiting_route[node] = route
                    path_node_count += 1
                node = predecessors[node]
        selected_nodes[route] = path_nodes[int(uniform_samples[route] * path_node_count)]
    return selected_nodes
