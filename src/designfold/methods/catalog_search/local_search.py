"""The state and the step that all phases of the catalog search share.

A design is an array of indices into a `CatalogNeighbourhood`, one for each variable.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.methods.catalog_search.neighbourhood import CatalogNeighbourhood
from designfold.methods.catalog_search.subproblem import Subproblem
from designfold.methods.registry import Evaluate
from designfold.space import CandidateRows, Problem, Sensitivities, SeparableModel, Trial

# A move limit bounds the change of an attribute in one step, as the logarithm of a ratio.
WIDE_MOVE_LIMIT = 1.4
NARROW_MOVE_LIMIT = 0.25
MIN_MOVE_LIMIT = 0.05

# The largest predicted constraint value at which a cheaper row is still evaluated before a search ends.
_NEXT_ROW_MARGIN = 0.5
_OTHER_ROW_MARGIN = 0.02
_MAX_SCREENING_UTILIZATION = 1.5

_BASE_TIGHTENING = 0.015
_MAX_TIGHTENING = 0.5

# For given candidates, it yields subproblems in order of preference: the responses, and the objective's cutoff.
GoalGenerator = Callable[[CandidateRows], Iterable[tuple[SeparableModel, float]]]


class Iterate(NamedTuple):
    """An evaluated design with its local model."""

    trial: Trial
    sensitivities: Sensitivities
    design: Ints


class CheaperNeighbour(NamedTuple):
    """A design in which one variable has a cheaper row. `is_next_cheaper` marks the most expensive such row."""

    design: Ints
    predicted_max_constraint: float
    is_next_cheaper: bool


class LocalSearch:
    """The evaluation and the proposal of designs, with a tabu list of those already evaluated.

    Attributes
    ----------
    max_stall_count
        The number of evaluations without improvement after which a search stops.
    on_iterate
        A callback that receives each evaluated design that did not crash.
    """

    def __init__(
        self,
        problem: Problem,
        evaluate: Evaluate,
        rng: np.random.Generator,
        initial_trial: Trial,
        sensitivities: Sensitivities,
    ) -> None:
        self.problem = problem
        self.rng = rng
        self.neighbourhood = CatalogNeighbourhood(problem, sensitivities)
        self.variable_count = len(problem.variables)
        self.max_stall_count = 25 + min(int((self.neighbourhood.row_counts > 1).sum()), 60)
        self.on_iterate: Callable[[Iterate], object] = lambda iterate: None
        self._evaluate = evaluate
        self._zobrist_keys = rng.integers(2**62, size=len(self.neighbourhood.rows))
        self._visited_hashes = {self._hash_design(self.neighbourhood.get_indices(initial_trial.design.rows))}

    def _hash_design(self, design: Ints) -> int:
        return int(np.bitwise_xor.reduce(self._zobrist_keys[design]))

    def _is_unvisited(self, design: Ints) -> bool:
        return self._hash_design(design) not in self._visited_hashes

    def evaluate_design(self, design: Ints) -> Iterate | None:
        """Evaluate `design` and add it to the tabu list. Return None if it crashed."""
        self._visited_hashes.add(self._hash_design(design))
        trial, sensitivities = self._evaluate(self.neighbourhood.rows[design])
        if sensitivities is None:
            return None
        iterate = Iterate(trial, sensitivities, design)
        self.on_iterate(iterate)
        return iterate

    def perturb_design(self, design: Ints) -> Ints | None:
        """Return an unvisited random perturbation of `design`, or None if 100 attempts find none."""
        perturbations = (self.neighbourhood.perturb_design(design, self.rng) for _ in range(100))
        return next(filter(self._is_unvisited, perturbations), None)

    def list_cheaper_neighbours(self, iterate: Iterate, variable: int, costs: Floats) -> list[CheaperNeighbour]:
        """Return the unvisited designs that give `variable` a cheaper row than `iterate` does and may be feasible.

        `costs` are those of the variable's catalog rows. The next cheaper rows are included unless their predicted
        violation is large, and other rows only if it is small. The lowest predicted constraint value comes first.
        """
        neighbourhood = self.neighbourhood
        start = neighbourhood.starts[variable]
        indices = start + np.arange(neighbourhood.row_counts[variable])
        row_costs = costs[neighbourhood.rows[indices]]
        is_cheaper = row_costs < row_costs[iterate.design[variable] - start] * (1 - 1e-12)
        if not is_cheaper.any():
            return []
        is_next = row_costs == row_costs[is_cheaper].max()
        utilizations = iterate.sensitivities.estimate_utilizations()[start + neighbourhood.rows[indices]]
        is_candidate = is_cheaper & (is_next | (utilizations < _MAX_SCREENING_UTILIZATION))
        indices = indices[is_candidate]
        is_next = is_next[is_candidate]

        predicted_indices = np.union1d(indices, iterate.design)
        values, changes = iterate.sensitivities.predict_constraints(neighbourhood.get_candidates(predicted_indices))
        max_constraints = (values[:, None] + changes[:, np.isin(predicted_indices, indices)]).max(axis=0, initial=-1)
        may_be_feasible = max_constraints < np.where(is_next, _NEXT_ROW_MARGIN, _OTHER_ROW_MARGIN)
        is_variable = np.arange(self.variable_count) == variable
        neighbours = [
            CheaperNeighbour(np.where(is_variable, indices[i], iterate.design), max_constraints[i], is_next[i])
            for i in np.argsort(max_constraints, kind="stable")
            if may_be_feasible[i]
        ]
        return [neighbour for neighbour in neighbours if self._is_unvisited(neighbour.design)]

    def propose_design(
        self,
        iterate: Iterate,
        move_limits: Floats,
        generate_goals: GoalGenerator,
        *,
        max_change_count: int | None = None,
        constraint_tightening: float = 0.0,
        targets: Floats | None = None,
    ) -> Ints | None:
        """Solve subproblems around `iterate` until one has an unvisited solution.

        Parameters
        ----------
        iterate
            The design whose sensitivities give the predictions.
        move_limits : (variable_count,)
            The move limit of each variable.
        generate_goals
            The source of the subproblems.
        max_change_count
            The maximum number of variables that may change.
        constraint_tightening
            The fraction of its magnitude that is added to each predicted change of a constraint. A negative value
            relaxes the constraints.
        targets : (objective_count,)
            Upper bounds on the objectives, for screening the candidates.

        Returns
        -------
        Ints or None
            The proposed design, or None if no subproblem was solved.
        """
        utilizations = iterate.sensitivities.estimate_utilizations(targets)
        indices = self.neighbourhood.select_candidates(iterate.design, move_limits, utilizations, self.rng)
        candidates = self.neighbourhood.get_candidates(indices)
        is_current = indices == iterate.design[candidates.variable_indices]
        visited_hashes = np.array(sorted(self._visited_hashes))
        for responses, cutoff in generate_goals(candidates):
            responses = _restrict_step(responses, constraint_tightening, is_current, max_change_count)
            if subproblem := Subproblem.from_responses(responses, candidates.variable_indices, cutoff):
                keys = self._zobrist_keys[indices]
                chosen = subproblem.solve(
                    is_current, keys, visited_hashes, self.rng, use_annealing=not constraint_tightening
                )
                if chosen is not None:
                    return indices[chosen]
        return None


def compute_constraint_tightening(failed_step_count: int) -> float:
    """Return the safety fraction on predicted constraint changes.

    It doubles with `failed_step_count`, so that a step eventually ends inside the feasible region.
    """
    return min(_BASE_TIGHTENING * 2**failed_step_count, _MAX_TIGHTENING)


def _restrict_step(
    responses: SeparableModel, constraint_tightening: float, is_current: Bools, max_change_count: int | None
) -> SeparableModel:
    """Return `responses` with tightened constraints, and with one more that enforces `max_change_count`."""
    values = responses.values
    changes = responses.changes
    if constraint_tightening:
        changes = changes.copy()
        changes[responses.objective_response_count :] += constraint_tightening * np.abs(
            changes[responses.objective_response_count :]
        )
    if max_change_count is not None and max_change_count < is_current.sum():
        values = np.r_[values, -max_change_count - 0.5]
        changes = np.vstack([changes, ~is_current])
    return SeparableModel(values, changes, responses.objective_response_count)
