"""The subproblem of one step, a multiple-choice multidimensional knapsack problem.

Choose one candidate for each variable so that the predicted objective is minimal and the predicted constraints hold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.methods.catalog_search.branch_and_bound import KnapsackProblem, run_large_neighbourhood_search
from designfold.methods.catalog_search.lp_relaxation import compute_change_bounds, propagate_bounds, solve_lp_relaxation
from designfold.space import SeparableModel


@dataclass(frozen=True)
class Subproblem:
    """A knapsack problem whose responses must all end at or below zero.

    The objective responses are measured from a cutoff, so every solution improves on that.

    Attributes
    ----------
    changes, values, objective_count
        As described in `designfold.methods.catalog_search.lp_relaxation`.
    variable_indices : (candidate_count,)
        The variable of each candidate, in ascending order.
    original_indices : (candidate_count,)
        The index of each candidate before presolve removed any.
    """

    changes: Floats
    values: Floats
    objective_count: int
    variable_indices: Ints
    original_indices: Ints

    @classmethod
    def from_responses(cls, responses: SeparableModel, variable_indices: Ints, cutoff: float) -> "Subproblem | None":
        """Build the presolved and scaled problem of bringing the objective of `responses` below `cutoff`.

        `variable_indices` gives each candidate's variable. Return None if presolve proves the problem infeasible.
        """
        objective_count = responses.objective_response_count
        values = responses.values.copy()
        changes = np.ascontiguousarray(responses.changes.T)
        if np.isinf(cutoff):
            upper_bounds = np.abs(values[:objective_count]) + np.abs(changes[:, :objective_count]).sum(axis=0)
            cutoff = 2 * upper_bounds.max() or 1.0
        values[:objective_count] -= cutoff - 1e-10 * abs(cutoff) - 1e-300  # a tie is not an improvement
        # Rounding must not violate a constraint that holds with equality.
        values[objective_count:] -= 1e-12 * np.abs(values[objective_count:])
        original = cls(changes, values, objective_count, variable_indices, np.arange(len(variable_indices)))
        presolved = original._presolve(np.ones(len(variable_indices), dtype=bool))
        return presolved and presolved._scale_responses()

    def solve(
        self,
        is_current: Bools,
        zobrist_keys: Ints,
        visited_hashes: Ints,
        rng: np.random.Generator,
        *,
        use_annealing: bool,
    ) -> Ints | None:
        """Search heuristically for the best unvisited solution, with the cheapest attempt first.

        Parameters
        ----------
        is_current : (original_candidate_count,)
            The candidates of the design to start from.
        zobrist_keys : (original_candidate_count,)
            Random keys. The hash of a design is the exclusive or of its candidates' keys.
        visited_hashes
            The sorted hashes of the designs to exclude.
        rng
            The source of the search's seeds.
        use_annealing
            Whether to end with simulated annealing if the other attempts fail.

        Returns
        -------
        Ints or None
            The original index of each variable's candidate, or None if no solution was found.
        """
        if (relaxation := self._solve_relaxation()) is None:
            return None
        multipliers, fractions = relaxation
        arguments = (is_current, zobrist_keys, visited_hashes, rng)
        round_count = 20 + 3 * (int(self.variable_indices[-1]) + 1)
        chosen = self._search_solution(multipliers, *arguments, round_count, relative_temperature=0.0)
        if chosen is None and (restriction := self._fix_fractional_variables(is_current, fractions)):
            restricted, local_multipliers = restriction
            chosen = restricted._search_solution(local_multipliers, *arguments, round_count, relative_temperature=0.0)
        if chosen is None and use_annealing:
            round_count = min(4 * round_count, 1000)
            chosen = self._search_solution(multipliers, *arguments, round_count, relative_temperature=2.0)
        return chosen

    @cached_property
    def _starts(self) -> Ints:
        """The index of each variable's first candidate, followed by the candidate count."""
        return np.searchsorted(self.variable_indices, np.arange(self.variable_indices[-1] + 2))

    @cached_property
    def _change_ranges(self) -> Floats:
        """The range of each variable's changes of each response, of shape (variable_count, response_count)."""
        is_allowed = np.ones(len(self.variable_indices), dtype=bool)
        min_changes, max_changes = compute_change_bounds(self.changes, self._starts, is_allowed)
        return max_changes - min_changes

    def _presolve(self, is_allowed: Bools) -> "Subproblem | None":
        """Restrict the problem to `is_allowed`, and remove infeasible candidates and redundant constraints.

        `is_allowed` is updated in place. Return None if a variable has no candidate left.
        """
        is_needed = propagate_bounds(self.changes, self.values, self._starts, is_allowed) > 0
        if not np.logical_or.reduceat(is_allowed, self._starts[:-1]).all():
            return None
        is_needed[: self.objective_count] = True
        return Subproblem(
            self.changes[is_allowed].take(np.flatnonzero(is_needed), axis=1),
            self.values[is_needed],
            self.objective_count,
            self.variable_indices[is_allowed],
            self.original_indices[is_allowed],
        )

    def _scale_responses(self) -> "Subproblem":
        """Divide each response by its range, so that the solution does not depend on the user's units."""
        scales = np.sqrt((self._change_ranges**2).sum(axis=0))
        scales[: self.objective_count] = scales[: self.objective_count].max()
        scales = np.maximum(scales, 1e-9 * np.abs(self.values) + 1e-100)
        changes = self.changes / scales
        return Subproblem(
            changes, self.values / scales, self.objective_count, self.variable_indices, self.original_indices
        )

    def _solve_relaxation(self) -> tuple[Floats, Floats] | None:
        """Return the LP relaxation's multipliers and candidate fractions, or None if it is infeasible."""
        is_feasible, multipliers, fractions = solve_lp_relaxation(
            self.changes, self.values, self._starts, self.objective_count
        )
        return (multipliers, fractions) if is_feasible else None

    def _fix_fractional_variables(self, is_current: Bools, fractions: Floats) -> "tuple[Subproblem, Floats] | None":
        """Fix at their current candidate the variables whose LP `fractions` mix non-adjacent candidates.

        Such a mix makes the LP bound weak. Without it, the multipliers fit the nearby designs and prune well. Return
        the restricted problem and its multipliers, or None if it is infeasible or no variable was fixed.
        """
        problem = self
        restriction = None
        for _ in range(8):
            is_start = is_current[problem.original_indices]
            is_allowed = is_start | ~problem._find_fixable_candidates(fractions, is_start)
            if is_allowed.all():
                break
            if not (restricted := problem._presolve(is_allowed)) or not (relaxation := restricted._solve_relaxation()):
                return None
            problem = restricted
            multipliers, fractions = relaxation
            restriction = (restricted, multipliers)
        return restriction

    def _find_fixable_candidates(self, fractions: Floats, is_start: Bools) -> Bools:
        """Mark all candidates of the variables that mix non-adjacent ones and still have one in `is_start`."""
        support = np.flatnonzero(fractions > 1e-6)
        is_non_adjacent = (np.diff(self.variable_indices[support]) == 0) & (np.diff(support) > 1)
        is_mixed, has_start = np.zeros((2, self.variable_indices[-1] + 1), dtype=bool)
        is_mixed[self.variable_indices[support[1:][is_non_adjacent]]] = True
        has_start[self.variable_indices[is_start]] = True
        return np.asarray((is_mixed & has_start)[self.variable_indices])

    def _search_solution(
        self,
        multipliers: Floats,
        is_current: Bools,
        zobrist_keys: Ints,
        visited_hashes: Ints,
        rng: np.random.Generator,
        round_count: int,
        relative_temperature: float,
    ) -> Ints | None:
        """Run a large neighbourhood search that prunes by the Lagrangian bound of `multipliers`.

        `relative_temperature` is in units of the gap between that bound and the cutoff, per variable.
        """
        starts = self._starts
        lagrangian_costs = self.changes @ multipliers
        min_costs = np.minimum.reduceat(lagrangian_costs, starts[:-1])
        lower_bound = float(self.values @ multipliers + min_costs.sum())
        if lower_bound > 0:
            return None
        reduced_costs = lagrangian_costs - min_costs[self.variable_indices]
        order = np.lexsort((reduced_costs, self.variable_indices))
        is_start = is_current[self.original_indices][order]
        design = starts[:-1].copy()
        design[self.variable_indices[is_start]] = np.flatnonzero(is_start)

        ranges = self._change_ranges
        # An estimate of the objective's change per unit of each response, for those whose multiplier is zero.
        shadow_prices = ranges[:, : self.objective_count].max(axis=1) @ ranges / ((ranges**2).sum(axis=0) + 1e-300)
        couplings = ranges / (ranges.sum(axis=0) + 1e-300) + 1e-9
        response_weights = multipliers + shadow_prices + 1e-9
        if self.objective_count == 1:
            response_weights[0] = 1e-9
        problem = KnapsackProblem(
            changes=self.changes[order],
            values=self.values,
            starts=starts,
            objective_count=self.objective_count,
            multipliers=multipliers,
            reduced_costs=reduced_costs[order],
            lower_bound=lower_bound,
            zobrist_keys=zobrist_keys[self.original_indices[order]],
            visited_hashes=visited_hashes,
            cumulative_response_weights=np.cumsum(couplings * response_weights, axis=1),
            cumulative_variable_weights=np.cumsum(np.ascontiguousarray(couplings.T) ** 2, axis=1),
        )
        penalties = 3 * multipliers + shadow_prices + 1e-3
        temperature = relative_temperature * -lower_bound / len(design)
        seed = int(rng.integers(2**31))
        solution, objective = run_large_neighbourhood_search(problem, design, penalties, round_count, temperature, seed)
        return self.original_indices[order[solution]] if objective < 0 else None
