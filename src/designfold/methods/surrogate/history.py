"""The finished trials as arrays, with their ranking and the detection of penalty values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import is_

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.methods.surrogate.designs import make_design_key
from designfold.space import Problem, Trial

MIN_TRAINING_SIZE = 3  # successful trials
# The largest value is a penalty if it exceeds the others by this multiple of their range.
_REPEATED_PENALTY_FACTOR = 10
_SINGLE_PENALTY_FACTOR = 1e6
_MIN_VARYING_PENALTY = 1e9


@dataclass(frozen=True, eq=False)
class TrialHistory:
    """The trials of a study in chronological order.

    Attributes
    ----------
    trials
        The trials from which the arrays were built.
    designs : (trial_count, variable_count)
    outputs : (trial_count, objective_count + constraint_count)
        NaN for a crashed trial.
    objective_count
        0 until a trial has succeeded.
    is_admissible : (trial_count,)
        Whether the design satisfies the bounds and the rules, and so may be the result.
    design_keys
        The `make_design_key` of each design.
    constraint_tolerance
        The largest constraint value that is feasible.
    """

    trials: Sequence[Trial]
    designs: Floats
    outputs: Floats
    objective_count: int
    is_admissible: Bools
    design_keys: frozenset[bytes]
    constraint_tolerance: float

    @classmethod
    def from_trials(
        cls, problem: Problem, trials: Sequence[Trial], cached: "TrialHistory | None" = None
    ) -> "TrialHistory":
        """Build the history of the `trials` of `problem`. If `cached` holds a prefix of them, reuse its arrays."""
        if cached and not cached._is_reusable_for(trials):
            cached = None
        new_trials = trials[len(cached.trials) if cached else 0 :]
        first_success = next((trial for trial in trials if trial.crash is None), None)
        objective_count = len(first_success.objectives) if first_success else 0
        constraint_count = len(first_success.constraints) if first_success else 0
        designs = problem.stack_designs(trial.design.codes for trial in new_trials)
        outputs = np.full((len(new_trials), objective_count + constraint_count), np.nan)
        for row, trial in zip(outputs, new_trials, strict=True):
            if trial.crash is None:
                row[:objective_count] = trial.objectives
                row[objective_count:] = trial.constraints
        is_admissible = problem.allows(designs)
        design_keys = frozenset(map(make_design_key, designs))
        if cached:
            designs = np.vstack([cached.designs, designs])
            outputs = np.vstack([cached.outputs, outputs])
            is_admissible = np.concatenate([cached.is_admissible, is_admissible])
            design_keys = cached.design_keys | design_keys
        return cls(tuple(trials), designs, outputs, objective_count, is_admissible, design_keys, problem.tolerance)

    def _is_reusable_for(self, trials: Sequence[Trial]) -> bool:
        return self.objective_count > 0 and len(self.trials) <= len(trials) and all(map(is_, self.trials, trials))

    def mask_penalty_values(self) -> "TrialHistory":
        """Return the history with trials that returned a penalty value, such as 9999 or 1e30, marked as crashed."""
        if not self.is_success.any():
            return self
        is_penalized = np.zeros(len(self.designs), dtype=bool)
        for output, values in enumerate(self.outputs.T):
            min_penalty = _find_min_penalty(np.sort(values[self.is_success]))
            if output < self.objective_count or min_penalty > self.constraint_tolerance:
                is_penalized |= values >= min_penalty
        if not is_penalized.any():
            return self
        return replace(self, outputs=np.where(is_penalized[:, None], np.nan, self.outputs))

    @cached_property
    def is_success(self) -> Bools:
        """Whether each trial finished without a crash."""
        return ~np.isnan(self.outputs[:, 0]) if self.objective_count else np.zeros(len(self.designs), dtype=bool)

    @cached_property
    def violations(self) -> Floats:
        """The total constraint violation of each trial: 0 if it is feasible, infinite if crashed or inadmissible.

        Each constraint is divided by its median magnitude, so the result is independent of units.
        """
        constraint_values = self.outputs[:, self.objective_count :] - self.constraint_tolerance
        scales = np.median(np.abs(constraint_values[self.is_success][-200:]), axis=0) + 1e-300
        with np.errstate(over="ignore"):
            violations = np.log1p(np.maximum(constraint_values, 0) / scales).sum(axis=1)
        return np.where(self.is_success & self.is_admissible, violations, np.inf)

    @cached_property
    def pareto_indices(self) -> Ints:
        """The indices of the feasible, non-dominated trials."""
        import moocore

        feasible = np.flatnonzero(self.violations == 0)
        if not len(feasible):
            return feasible
        return feasible[moocore.is_nondominated(self.outputs[feasible, : self.objective_count])]

    @cached_property
    def ranking(self) -> Ints:
        """The trial indices, sorted by violation and then by the first objective."""
        return np.lexsort((self.outputs[:, 0], self.violations))

    @property
    def incumbent_index(self) -> int:
        """The index of the best trial."""
        return int(self.ranking[0])


def _find_min_penalty(sorted_values: Floats) -> float:
    """Return the smallest of `sorted_values` that stands for a failure, or infinity if none does."""
    # A huge penalty may vary between trials, so it is detected by a jump in magnitude.
    below = sorted_values[1:-1]
    above = sorted_values[2:]
    magnitudes = np.maximum(np.abs(sorted_values[0]), np.abs(below))
    is_jump = (
        (above >= _MIN_VARYING_PENALTY) & (above / _SINGLE_PENALTY_FACTOR > magnitudes) & (below > sorted_values[0])
    )
    count_below_jump = 2 + int(is_jump.argmax()) if is_jump.any() else len(sorted_values)
    largest = sorted_values[count_below_jump - 1]
    smaller = sorted_values[sorted_values < largest]
    factor = _REPEATED_PENALTY_FACTOR if count_below_jump - len(smaller) > 1 else _SINGLE_PENALTY_FACTOR
    if len(smaller) > 1 and 0 < np.ptp(smaller) < (largest - smaller[-1]) / factor:
        return float(largest)
    return float(sorted_values[count_below_jump]) if count_below_jump < len(sorted_values) else np.inf


def subsample_ranked(ranked_indices: Ints, max_count: int) -> Ints:
    """Return at most `max_count` of `ranked_indices`: three quarters from the start, the rest evenly spaced."""
    if len(ranked_indices) <= max_count:
        return ranked_indices
    head_count = 3 * max_count // 4
    tail = np.linspace(head_count, len(ranked_indices) - 1, max_count - head_count).astype(int)
    return np.concatenate([ranked_indices[:head_count], ranked_indices[tail]])
