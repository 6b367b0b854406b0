"""Simulated annealing over neighbouring catalog rows, with an adaptive penalty on constraint violation.

The temperature is a decreasing multiple of a move's typical change in the objective, so the search is independent of
units. The penalty weight increases while the current design is infeasible and decreases while it is feasible, which
keeps the search near the constraint boundary.
"""

from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from designfold._numerics import Ints
from designfold.methods.registry import Evaluate, StopReason
from designfold.methods.row_order import compute_row_orders
from designfold.space import Problem, Trial

DEFAULT_BUDGET = 15_000
# Temperatures are relative to a move's typical change in the objective.
_INITIAL_TEMPERATURE = 0.7
_FINAL_TEMPERATURE = 0.01
# Moves to already evaluated designs use no budget, so the move count needs its own limit.
_MAX_MOVES_PER_EVALUATION = 10
# The fractions of the run at which the search restarts from the best design.
_RESTART_FRACTIONS = (0.8, 0.9, 0.97)


class _AnnealingState(NamedTuple):
    """An evaluated design. `violation` is 0 if it is feasible, and infinite if it crashed."""

    indices: Ints
    trial: Trial
    violation: float


def run_annealing(
    problem: Problem, evaluate: Evaluate, start: Ints | None, rng: np.random.Generator, *, budget: int | None
) -> StopReason | None:
    """Run simulated annealing from `start` or a random design, with a geometric cooling schedule over `budget`."""
    run_length = min(budget or DEFAULT_BUDGET, problem.design_count)
    space = _AnnealingSpace(problem, evaluate, rng)
    current = space.evaluate_design(space.sample_design() if start is None else space.find_indices(start))
    typical_change = 0.0
    log_penalty_weight = 0.0  # The penalty weight is typical_change · exp(log_penalty_weight).
    penalty_step = min(max(0.02, 30 / run_length), 0.5)
    restart_fractions = list(_RESTART_FRACTIONS)
    move_budget = _MAX_MOVES_PER_EVALUATION * run_length
    for move_index in range(move_budget + 100):
        progress = min(max(len(space.cache) / run_length, move_index / move_budget), 1.0)
        if restart_fractions and progress >= restart_fractions[0]:
            current = space.best
            del restart_fractions[0]
        if current.violation == inf:
            candidate = space.evaluate_design(space.sample_design())
        else:
            candidate = space.evaluate_design(space.sample_neighbour(current.indices, progress))
        if candidate.violation == inf:
            continue
        if current.violation == inf:
            current = candidate
            continue
        change = candidate.trial.objective - current.trial.objective
        if change:
            # A moving geometric mean, which rare large moves do not dominate.
            typical_change = (
                exp(0.98 * log(typical_change) + 0.02 * log(abs(change))) if typical_change else abs(change)
            )
        penalty_change = exp(log_penalty_weight) * (candidate.violation - current.violation)
        energy_change = change / (typical_change or 1.0) + penalty_change
        temperature = _INITIAL_TEMPERATURE * (_FINAL_TEMPERATURE / _INITIAL_TEMPERATURE) ** progress
        if energy_change <= temperature * rng.exponential():  # The Metropolis criterion.
            current = candidate
        log_penalty_weight += penalty_step if current.violation else -penalty_step
        log_penalty_weight = min(max(log_penalty_weight, -30.0), 30.0)
    return "converged"


class _AnnealingSpace:
    """The moves and the evaluation cache. A design is one index into each variable's `compute_row_orders`."""

    best: _AnnealingState

    def __init__(self, problem: Problem, evaluate: Evaluate, rng: np.random.Generator) -> None:
        self._evaluate = evaluate
        self._rng = rng
        self._row_orders = compute_row_orders(problem)
        self._row_counts = np.array([len(order) for order in self._row_orders])
        self._flat_rows = np.concatenate(self._row_orders)
        self._row_offsets = np.cumsum(self._row_counts) - self._row_counts
        self._free_variables = np.flatnonzero(self._row_counts > 1)
        self._consecutive_cache_hits = 0
        self.cache: dict[bytes, _AnnealingState] = {}

    def find_indices(self, rows: Ints) -> Ints:
        """Convert each variable's catalog row in `rows` to its index in the sorted order."""
        return np.array([np.flatnonzero(order == row)[0] for order, row in zip(self._row_orders, rows, strict=True)])

    def evaluate_design(self, indices: Ints) -> _AnnealingState:
        """Evaluate the design `indices` unless it is cached, and update `best`."""
        if (key := indices.tobytes()) in self.cache:
            self._consecutive_cache_hits += 1
            return self.cache[key]
        trial, _ = self._evaluate(self._flat_rows[self._row_offsets + indices])
        # The logarithm keeps one large violation from dominating all the others.
        violation = float(np.linalg.norm(np.log1p(np.maximum(trial.constraints, 0))))
        if trial.feasible:
            violation = 0.0
        elif trial.crash is not None:
            violation = inf
        state = _AnnealingState(indices, trial, violation)
        if not self.cache or trial.sort_key < self.best.trial.sort_key:
            self.best = state
        self.cache[key] = state
        self._consecutive_cache_hits = 0
        return state

    def sample_design(self) -> Ints:
        """Sample a design uniformly."""
        return self._rng.integers(self._row_counts)

    def sample_neighbour(self, indices: Ints, progress: float) -> Ints:
        """Perturb a few variables of `indices`, and more after repeated cache hits. Steps shorten with `progress`."""
        rng = self._rng
        variable_count = int(rng.geometric(0.6)) + self._consecutive_cache_hits // 4
        neighbour = indices.copy()
        for variable in rng.permutation(self._free_variables)[:variable_count].tolist():
            row_count = int(self._row_counts[variable])
            index = int(indices[variable])
            # Every step length stays possible, because rows of similar cost may differ in all other attributes.
            step = int(row_count ** (rng.random() ** (1 + progress)) + 0.4) * (1 if rng.random() < 0.5 else -1)
            if index == (row_count - 1 if step > 0 else 0):
                step = -step
            neighbour[variable] = min(max(index + step, 0), row_count - 1)
        return neighbour
