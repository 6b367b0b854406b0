"""The catalog search for one objective: iterated local search with sequential approximation.

Each step evaluates a design, predicts the effect of every nearby change, and moves to the best predicted design. A
descent repeats that from the latest iterate while the predictions promise an unvisited design better than the
incumbent. Descents start from the incumbent until its predictions are exhausted, and then from perturbations of it,
whose predictions have other errors. The search ends only when no design that is cheaper in one variable is feasible.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.methods.catalog_search.local_search import (
    MIN_MOVE_LIMIT,
    NARROW_MOVE_LIMIT,
    WIDE_MOVE_LIMIT,
    Iterate,
    LocalSearch,
    compute_constraint_tightening,
)
from designfold.space import CandidateRows, PredictedResponses, SeparableModel

_MAX_FAILED_STEPS = 8  # steps without progress that end a descent
_ERROR_FACTOR = 10  # a design is skipped if its predicted violation exceeds the observed errors by this factor
_MIN_RELATIVE_IMPROVEMENT = 1e-4  # a smaller one does not reset the stall count


class Descent:
    """The minimization of the objective `objective_index`, starting from the iterate `initial`.

    Attributes
    ----------
    incumbent
        The best iterate so far. Its trial has only the minimized objective.
    """

    def __init__(self, local_search: LocalSearch, initial: Iterate, objective_index: int = 0) -> None:
        self._search = local_search
        self._objective_index = objective_index
        self._rng = local_search.rng
        self._variable_count = local_search.variable_count
        self._stall_count = 0
        self.incumbent = self._select_objective(initial)

    def run(self) -> None:
        """Search until neither restarts nor changes of a single variable improve the incumbent."""
        self.descend_from(self.incumbent, WIDE_MOVE_LIMIT)
        self._restart_until_stalled()
        while self._improve_single_variables():
            self._restart_until_stalled()

    def descend_from(self, iterate: Iterate, initial_move_limit: float) -> None:
        """Take steps from `iterate`, with move limits that shrink from `initial_move_limit`, until progress ends."""
        move_limits = np.full(self._variable_count, initial_move_limit)
        previous_step = np.zeros(self._variable_count)
        lowest_objective = iterate.trial.objective
        failed_step_count = 0
        max_change_count = self._variable_count
        while failed_step_count < self._compute_max_failed_steps(lowest_objective) and not self._is_stalled:
            design = None
            if failed_step_count:
                tightening = compute_constraint_tightening(failed_step_count)
                design = self._propose_design(iterate, move_limits, max_change_count, tightening)
            if design is None:
                design = self._propose_design(iterate, move_limits)
            if design is None:
                return
            change_count = int((design != iterate.design).sum())
            step = self._search.neighbourhood.compute_step(iterate.design, design)
            # A variable keeps its move limit while it takes long steps without reversing direction.
            is_advancing = (np.abs(step) > move_limits / 2) & (step * previous_step >= 0)
            min_move_limit = NARROW_MOVE_LIMIT if failed_step_count < 3 else MIN_MOVE_LIMIT
            move_limits = np.maximum(np.where(is_advancing, move_limits, move_limits / 2), min_move_limit)
            if (next_iterate := self._evaluate_design(design)) is None:
                return
            iterate = next_iterate
            previous_step = step
            objective = iterate.trial.objective
            if iterate is self.incumbent:
                lowest_objective = objective
                failed_step_count = 0
            elif objective < lowest_objective - 0.1 * abs(self.incumbent.trial.objective - lowest_objective):
                lowest_objective = objective
            else:
                failed_step_count += 1
            # Repeated failures also halve the number of variables that may change.
            violated_count = int((iterate.trial.constraints > 0).sum())
            if failed_step_count > 1:
                max_change_count = max(change_count // 2, violated_count + 2)
            else:
                max_change_count = self._variable_count

    @property
    def _is_stalled(self) -> bool:
        return self._stall_count >= self._search.max_stall_count

    def _select_objective(self, iterate: Iterate) -> Iterate:
        """Return `iterate` with the other objectives removed from its trial."""
        objectives = iterate.trial.objectives[[self._objective_index]]
        return iterate._replace(trial=replace(iterate.trial, objectives=objectives))

    def _compute_max_failed_steps(self, lowest_objective: float) -> int:
        """Return the limit on failed steps, which is higher if `lowest_objective` is far below the incumbent's."""
        is_promising = self.incumbent.trial.objective - lowest_objective > 0.03 * abs(lowest_objective)
        return 3 * _MAX_FAILED_STEPS if is_promising else _MAX_FAILED_STEPS

    def _improve_single_variables(self) -> bool:
        """Evaluate cheaper designs that differ from the incumbent in one variable. Return whether one was better."""
        costs = self._search.problem.costs
        if costs is None or not self.incumbent.trial.feasible:
            return False
        initial_incumbent = self.incumbent
        for variable in range(self._variable_count):
            incumbent = self.incumbent
            errors: list[float] = []
            for neighbour in self._search.list_cheaper_neighbours(incumbent, variable, costs[variable]):
                predicted = neighbour.predicted_max_constraint
                # A further row is skipped once the predictions for this variable have proved accurate enough.
                if not neighbour.is_next_cheaper and errors and predicted > _ERROR_FACTOR * max(errors):
                    continue
                iterate = self._evaluate_design(neighbour.design)
                if self.incumbent is not incumbent:
                    break
                errors.append(abs(iterate.trial.constraints.max(initial=-1) - predicted) if iterate else np.inf)
        return self.incumbent is not initial_incumbent

    def _restart_until_stalled(self) -> None:
        """Descend from each new incumbent, and then from perturbations of it."""
        exhausted_incumbent = None
        while not self._is_stalled:
            if self.incumbent is not exhausted_incumbent:
                exhausted_incumbent = self.incumbent
                self._restart_from_incumbent()
            elif (design := self._perturb_incumbent()) is None:
                return
            elif iterate := self._evaluate_design(design):
                self.descend_from(iterate, NARROW_MOVE_LIMIT if self._rng.random() < 0.7 else WIDE_MOVE_LIMIT)

    def _restart_from_incumbent(self) -> None:
        """Descend from the incumbent, halving the number of changed variables each time, until it is improved."""
        incumbent = self.incumbent
        max_change_count = self._variable_count
        while max_change_count and self.incumbent is incumbent and not self._is_stalled:
            design = self._propose_design(incumbent, np.full(self._variable_count, NARROW_MOVE_LIMIT), max_change_count)
            if design is None:
                return
            max_change_count = int((design != incumbent.design).sum()) // 2
            if iterate := self._evaluate_design(design):
                self.descend_from(iterate, NARROW_MOVE_LIMIT)

    def _perturb_incumbent(self) -> Ints | None:
        """Return an unvisited design near the incumbent: the optimum under relaxed constraints, or a random one."""
        if self._rng.random() < 0.5:
            move_limits = np.full(self._variable_count, NARROW_MOVE_LIMIT)
            relaxation = 0.2 * self._rng.random() ** 2
            design = self._propose_design(self.incumbent, move_limits, constraint_tightening=-relaxation)
            if design is not None:
                return design
        return self._search.perturb_design(self.incumbent.design)

    def _evaluate_design(self, design: Ints) -> Iterate | None:
        """Evaluate `design`, and update the incumbent and the stall count. Return None if it crashed."""
        self._stall_count += 1
        if (iterate := self._search.evaluate_design(design)) is None:
            return None
        iterate = self._select_objective(iterate)
        if iterate.trial.sort_key < self.incumbent.trial.sort_key:
            is_small = np.allclose(
                iterate.trial.sort_key, self.incumbent.trial.sort_key, rtol=_MIN_RELATIVE_IMPROVEMENT, atol=0
            )
            self.incumbent = iterate
            self._stall_count = max(0, self._stall_count - 4) if is_small else 0
        return iterate

    def _propose_design(
        self,
        iterate: Iterate,
        move_limits: Floats,
        max_change_count: int | None = None,
        constraint_tightening: float = 0.0,
    ) -> Ints | None:
        return self._search.propose_design(
            iterate,
            move_limits,
            partial(self._generate_goals, iterate),
            max_change_count=max_change_count,
            constraint_tightening=constraint_tightening,
        )

    def _generate_goals(self, iterate: Iterate, candidates: CandidateRows) -> Iterator[tuple[SeparableModel, float]]:
        """Yield the responses and the cutoff of each subproblem, in the order of preference of `Trial.sort_key`."""
        best_trial = self.incumbent.trial
        sensitivities = iterate.sensitivities
        constraints = sensitivities.predict_constraints(candidates)
        if best_trial.feasible:
            objective = sensitivities.predict_objective(candidates, self._objective_index, best_trial.objective)
            yield SeparableModel.from_responses(objective, constraints), best_trial.objective
            return

        # No feasible design is known. Look for any, or else reduce the maximum violation.
        objective = sensitivities.predict_objective(candidates, self._objective_index)
        yield SeparableModel.from_responses(objective, constraints), np.inf
        values, changes = sensitivities.predict_constraints(
            candidates, np.full(len(best_trial.constraints), best_trial.violation)
        )
        if not len(values):
            return
        min_reductions = 1e-8 * (np.abs(changes).max(axis=1) + np.abs(constraints.values)) + 1e-100
        yield SeparableModel(values + min_reductions, changes, len(values)), 0.0
        if iterate is self.incumbent:
            # The maximum violation is minimal. Without increasing any, reduce their sum, and then the objective.
            no_worse = sensitivities.predict_constraints(
                candidates, np.maximum(best_trial.constraints, 0) * (1 + 1e-11)
            )
            violation_changes = constraints.changes[constraints.values > 0].sum(axis=0, keepdims=True)
            yield (
                SeparableModel.from_responses(
                    PredictedResponses(min_reductions.max(keepdims=True), violation_changes), no_worse
                ),
                0.0,
            )
            yield SeparableModel.from_responses(objective, no_worse), best_trial.objective
