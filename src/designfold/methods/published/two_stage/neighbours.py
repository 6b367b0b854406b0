"""The second stage: the r-order neighbourhood search (section 5.4.2), with optional gradient pruning (section 5.6).

Throughout, `candidates` holds one array for each variable: the part indices to which that variable may move.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, product

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds import neighbour_graph
from designfold.methods.published.relaxation import ContinuousRelaxation, DesignRank, UnitCatalog
from designfold.methods.published.smooth_problem import (
    compute_smooth_objectives,
    estimate_response_ranges,
    scale_constraints,
)

# The coefficient of equation 5.23, for scaled responses.
_PENALTY_COEFFICIENT = 1e6
# Best improvement is used only while the remaining budget covers this many full neighbourhoods.
_MIN_AFFORDABLE_NEIGHBOURHOODS = 3


class NeighbourSearch:
    """A local search whose moves change at most `order` variables, each to a neighbouring row.

    It uses best improvement while the budget covers a few full neighbourhoods. Otherwise it uses first improvement,
    changing as few variables as possible. It ends at an r-order local optimum, or when the budget is exhausted.

    Parameters
    ----------
    relaxation : ContinuousRelaxation
    order : int
        The maximum number r of variables that one move changes.
    neighbour_count, radius
        The definition of each catalog's `neighbour_graph`.
    use_pruning : bool
        Whether to skip the neighbours that the gradient predicts to be worse.
    """

    def __init__(
        self,
        relaxation: ContinuousRelaxation,
        order: int,
        neighbour_count: int,
        radius: float | None,
        use_pruning: bool,
    ) -> None:
        self._relaxation = relaxation
        self._order = min(order, len(relaxation.catalogs))
        self._use_pruning = use_pruning
        adjacency_by_catalog = {
            catalog: _build_adjacency_lists(catalog, neighbour_count, radius)
            for catalog in dict.fromkeys(relaxation.catalogs)
        }
        self._adjacency_lists = [adjacency_by_catalog[catalog] for catalog in relaxation.catalogs]

    def find_local_optimum(self, current: Ints) -> Ints:
        """Search from the discrete design `current` until no neighbour is better, and return the final design."""
        while True:
            rank = self.compute_rank(current)
            candidates = [adjacency[index] for adjacency, index in zip(self._adjacency_lists, current, strict=True)]
            promising = self._prune_candidates(current, candidates) if self._use_pruning else candidates
            neighbour = self._select_move(current, promising)
            if self._use_pruning and rank.violation and self.compute_rank(neighbour) >= rank:
                # A discontinuous constraint has no useful gradient, so the pruned candidates are tried too.
                neighbour = self._find_first_improvement(current, candidates)
            if self.compute_rank(neighbour) >= rank:
                return current
            current = neighbour

    def compute_rank(self, indices: Ints) -> DesignRank:
        """Evaluate the discrete design `indices`, and return its sort key."""
        return self._relaxation.compute_rank(self._relaxation.evaluate_discrete(indices))

    def _select_move(self, current: Ints, candidates: Sequence[Ints]) -> Ints:
        neighbourhood_size = count_neighbours(list(map(len, candidates)), self._order)
        if _MIN_AFFORDABLE_NEIGHBOURHOODS * neighbourhood_size > self._relaxation.remaining_budget:
            return self._find_first_improvement(current, candidates)
        return min(generate_neighbours(current, candidates, self._order), key=self.compute_rank, default=current)

    def _find_first_improvement(self, current: Ints, candidates: Sequence[Ints]) -> Ints:
        """Sweep the variables once and accept every improvement. If there is none, sweep their pairs, and so on."""
        best = current
        for subset_size in range(1, self._order + 1):
            for variables in _generate_variable_subsets(candidates, subset_size):
                if (best == current)[variables].all():
                    best = min(chain([best], _generate_moves(best, variables, candidates)), key=self.compute_rank)
            if best is not current:
                break
        return best

    def _prune_candidates(self, current: Ints, candidates: list[Ints]) -> list[Ints]:
        """Keep the `candidates` that the gradient at `current` does not predict to be worse (equation 5.33)."""
        relaxation = self._relaxation
        if relaxation.evaluate_discrete(current).crash is not None:
            return candidates
        gradients = self._compute_penalized_gradient(current)
        if gradients is None:
            return candidates
        return [
            indices[(catalog.points[indices] - catalog.points[current_index]) @ gradient <= 0]
            for indices, catalog, current_index, gradient in zip(
                candidates, relaxation.catalogs, current, gradients, strict=True
            )
        ]

    def _compute_penalized_gradient(self, current: Ints) -> list[Floats] | None:
        """Return the gradient of the penalized objective by variable. Only violated constraints count (5.30)."""
        relaxation = self._relaxation
        linearized = relaxation.try_linearize_design(relaxation.get_points(current))
        if linearized is None:
            return None
        objective = compute_smooth_objectives(linearized)
        constraints = scale_constraints(linearized)
        is_infeasible = not relaxation.evaluate_discrete(current).feasible
        penalty_weights = _PENALTY_COEFFICIENT * (constraints.values > 0) * is_infeasible
        objective_gradient = objective.jacobian[0] / estimate_response_ranges(objective)[0]
        return relaxation.split_by_variable(objective_gradient + penalty_weights @ constraints.jacobian)


def generate_neighbours(current: Ints, candidates: Sequence[Ints], order: int) -> Iterator[Ints]:
    """Yield each design that moves 1 to `order` variables of `current` to one of their `candidates` (equation 5.19)."""
    for subset_size in range(1, order + 1):
        for variables in _generate_variable_subsets(candidates, subset_size):
            yield from _generate_moves(current, variables, candidates)


def count_neighbours(candidate_counts: Sequence[int], order: int) -> int:
    """Count the designs that `generate_neighbours` yields for this `order` and these `candidate_counts`."""
    # Entry k is the number of designs that change exactly k of the variables processed so far.
    design_counts = [1] + [0] * order
    for candidate_count in candidate_counts:
        design_counts = [1, *(design_counts[k + 1] + candidate_count * design_counts[k] for k in range(order))]
    return sum(design_counts) - 1


def _generate_variable_subsets(candidates: Sequence[Ints], subset_size: int) -> Iterator[list[int]]:
    movable_variables = (variable for variable, indices in enumerate(candidates) if len(indices))
    return map(list, combinations(movable_variables, subset_size))


def _generate_moves(current: Ints, variables: list[int], candidates: Sequence[Ints]) -> Iterator[Ints]:
    """Yield a copy of `current` for each combination of the `candidates` of `variables`."""
    for indices in product(*(candidates[variable] for variable in variables)):
        neighbour = current.copy()
        neighbour[variables] = indices
        yield neighbour


def _build_adjacency_lists(catalog: UnitCatalog, neighbour_count: int, radius: float | None) -> list[Ints]:
    """Return the indices of each part's neighbours, excluding the part itself (equation 5.16)."""
    graph = neighbour_graph(catalog.points, neighbours=neighbour_count, radius=radius)
    return np.split(graph.indices.astype(np.int64), graph.indptr[1:-1])
