"""The neighbourhood of a design: which catalog rows are candidates for the next step."""

import numpy as np
from scipy.sparse import csr_array

from designfold._numerics import Bools, Floats, Ints, kernel
from designfold.space import CandidateRows, Problem, Sensitivities

_ADJACENT_COUNT = 3  # rows on each side that are candidates at any distance
_GRAPH_NEIGHBOUR_COUNT = 20
_MAX_GRAPH_DIMENSION = 8  # more attributes are reduced to this many principal components
_NO_SHELL = -1


class CatalogNeighbourhood:
    """The rows of all variables in one array, with the distances between them.

    The catalog search represents a design by one *index* into that array for each variable. A variable's rows are
    sorted by their attributes and compared by logarithms, so results depend on neither file order nor units.

    Attributes
    ----------
    row_counts, starts : (variable_count,)
        The number of rows and the first index of each variable.
    variable_indices, rows : (index_count,)
        The variable and the catalog row at each index.
    coordinates : (attribute_count, index_count)
        The attributes on a logarithmic scale. A variable with fewer attributes repeats them.
    """

    def __init__(self, problem: Problem, sensitivities: Sensitivities) -> None:
        tables = [sensitivities.get_attribute_matrix(variable) for variable in range(len(problem.catalogs))]
        self.row_counts = np.array([len(table) for table in tables])
        self.starts = np.cumsum([0, *self.row_counts[:-1]])
        self.variable_indices = np.repeat(np.arange(len(tables)), self.row_counts)
        attribute_count = max(1, *(table.shape[1] for table in tables))
        row_orders = []
        blocks = []
        for table, catalog in zip(tables, problem.catalogs, strict=True):
            row_order = np.lexsort((np.argsort(np.argsort(catalog.names)), *table.T[::-1]))
            block = _compute_coordinates(table[row_order]) if table.size else np.zeros((len(table), 1))
            row_orders.append(row_order)
            blocks.append(block[:, np.arange(attribute_count) % block.shape[1]])
        self.rows = np.concatenate(row_orders)
        self._graphs = _build_graphs([block[:, : table.shape[1]] for block, table in zip(blocks, tables, strict=True)])
        self.coordinates = np.ascontiguousarray(np.concatenate(blocks).T)
        # The permutation to the same array with each variable's rows in file order, and its inverse.
        self._to_file_order = self.starts[self.variable_indices] + self.rows
        self._from_file_order = np.argsort(self._to_file_order)
        self._attribute_orders = np.array([np.lexsort((values, self.variable_indices)) for values in self.coordinates])
        self._attribute_ranks = np.argsort(self._attribute_orders, axis=1)
        self._shell_count = int(np.clip(200 // len(tables), 5 if len(tables) < 200 else 2, 24))

    def get_indices(self, rows: Ints) -> Ints:
        """Return the indices of the design that gives each variable its entry of `rows`."""
        return np.asarray(self._from_file_order[self.starts + rows])

    def get_candidates(self, indices: Ints) -> CandidateRows:
        """Return the variables and the catalog rows at the ascending `indices`."""
        return CandidateRows(self.variable_indices[indices], self.rows[indices])

    def compute_step(self, old_design: Ints, new_design: Ints) -> Floats:
        """Return, for each variable, the signed change from `old_design` to `new_design` of largest magnitude."""
        changes = self.coordinates[:, new_design] - self.coordinates[:, old_design]
        return np.asarray(changes[np.abs(changes).argmax(axis=0), np.arange(len(old_design))])

    def select_candidates(
        self, design: Ints, move_limits: Floats, screening_utilizations: Floats, rng: np.random.Generator
    ) -> Ints:
        """Return the ascending indices of the candidates around `design`, including its own.

        `move_limits` bound each variable's change of coordinates. `screening_utilizations` is the result of
        `Sensitivities.screen`. `rng` breaks ties.
        """
        is_selected = np.zeros(len(self.rows), dtype=bool)
        is_selected[design] = True
        utilizations = screening_utilizations[self._to_file_order]
        # Rows that appear feasible score equally. Among the others, the lowest utilization is best.
        scores = np.maximum(utilizations, 0.95) + 0.1 * rng.random(len(utilizations))
        ends = self.starts + self.row_counts
        for values, order, ranks in zip(self.coordinates, self._attribute_orders, self._attribute_ranks, strict=True):
            _select_along_attribute(
                values, order, ranks[design], self.starts, ends, move_limits, utilizations, scores,
                self._shell_count, is_selected,
            )  # fmt: skip
        indices = np.flatnonzero(is_selected)
        variables = self.variable_indices[indices]
        # A row that is near in one attribute may be far in another, where predictions are inaccurate.
        distances = np.abs(self.coordinates[:, indices] - self.coordinates[:, design[variables]])
        indices = indices[distances.max(axis=0) <= 3 * np.maximum(move_limits[variables], distances.min(axis=0))]
        graph_neighbours = (self._get_graph_neighbours(design[variable]) for variable in self._graphs)
        return np.unique(np.concatenate([indices, *graph_neighbours]))

    def perturb_design(self, design: Ints, rng: np.random.Generator) -> Ints:
        """Return `design` with one to four variables changed at random.

        They move along their sorted rows or, with probability 1/2, by a random walk on their nearest-neighbour graph.
        """
        variables = rng.permutation(np.flatnonzero(self.row_counts > 1))[: rng.integers(1, 5)]
        max_shifts = np.maximum(6, self.row_counts[variables] // 6)
        low = np.maximum(design[variables] - max_shifts, self.starts[variables])
        high = np.minimum(design[variables] + max_shifts, (self.starts + self.row_counts - 1)[variables])
        perturbed = design.copy()
        perturbed[variables] = rng.integers(low, high + 1)
        graph_variables = [variable for variable in variables if variable in self._graphs]
        if graph_variables and rng.random() < 0.5:
            perturbed[graph_variables] = design[graph_variables]
            for variable in np.repeat(graph_variables, rng.integers(1, 4, len(graph_variables))):
                perturbed[variable] = rng.choice(self._get_graph_neighbours(perturbed[variable]))
        return perturbed

    def _get_graph_neighbours(self, index: int) -> Ints:
        graph = self._graphs[self.variable_indices[index]]
        start = self.starts[self.variable_indices[index]]
        return start + graph.indices[graph.indptr[index - start] : graph.indptr[index - start + 1]]


def _build_graphs(blocks: list[Floats]) -> dict[int, csr_array]:
    """Return the nearest-neighbour graph of each variable whose coordinates in `blocks` have several attributes."""
    keys = {variable: (block.shape, block.tobytes()) for variable, block in enumerate(blocks) if min(block.shape) > 1}
    distinct_blocks = {key: blocks[variable] for variable, key in keys.items()}
    graphs = {}
    for key, points in distinct_blocks.items():
        from designfold.manifolds import neighbour_graph, weighted_pca

        if points.shape[1] > _MAX_GRAPH_DIMENSION:
            points = weighted_pca(points, dimension=_MAX_GRAPH_DIMENSION).project(points)
        graphs[key] = neighbour_graph(points, neighbours=_GRAPH_NEIGHBOUR_COUNT)
    return {variable: graphs[key] for variable, key in keys.items()}


def _compute_coordinates(attributes: Floats) -> Floats:
    """Return the logarithms of the positive columns of `attributes`, and the others scaled to a similar range."""
    is_positive = (attributes > 0).all(axis=0)
    ranges = np.ptp(attributes, axis=0)
    logarithms = np.log(np.where(is_positive, attributes, 1))
    return np.where(is_positive, logarithms, 4 * attributes / np.where(ranges > 0, ranges, 1))


@kernel
def _select_along_attribute(
    values: Floats,
    order: Ints,
    current_ranks: Ints,
    starts: Ints,
    ends: Ints,
    move_limits: Floats,
    utilizations: Floats,
    scores: Floats,
    shell_count: int,
    is_selected: Bools,
) -> None:
    """Scan one attribute in both directions from each variable's current row, and set `is_selected` in place.

    `order` sorts each variable's indices by `values`, and `current_ranks` are the design's positions in it. The scan
    selects the nearest rows that appear feasible, and the row of lowest score in each shell. Each of the nearest
    distinct values is a shell. The other shells widen out to the move limit, so there are steps of every size.
    """
    for variable in range(len(current_ranks)):
        current_value = values[order[current_ranks[variable]]]
        for direction in range(-1, 2, 2):
            rank = current_ranks[variable] + direction
            distinct_count = 0
            previous_distance = 0.0
            feasible_count = 0
            previous_shell = _NO_SHELL
            best_in_shell = -1
            while starts[variable] <= rank < ends[variable]:
                index = order[rank]
                distance = abs(values[index] - current_value)
                distinct_count += distance > previous_distance
                previous_distance = distance
                if utilizations[index] <= 1.02 and feasible_count < _ADJACENT_COUNT:
                    is_selected[index] = True
                    feasible_count += 1
                if distinct_count <= _ADJACENT_COUNT:
                    shell = -2 - distinct_count
                elif distance <= move_limits[variable]:
                    shell = int(shell_count * np.sqrt(distance / move_limits[variable]))
                elif feasible_count < _ADJACENT_COUNT:
                    shell = previous_shell = _NO_SHELL
                else:
                    break
                if shell != previous_shell and best_in_shell >= 0:
                    is_selected[best_in_shell] = True
                if shell != previous_shell or (shell != _NO_SHELL and scores[index] < scores[best_in_shell]):
                    previous_shell = shell
                    best_in_shell = index
                rank += direction
            if best_in_shell >= 0:
                is_selected[best_in_shell] = True
