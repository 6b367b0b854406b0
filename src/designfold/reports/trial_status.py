"""The status, encoded design and objective values of a study's trials, as arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from designfold._numerics import Floats
from designfold.space import Trial

if TYPE_CHECKING:
    from designfold.study import Result

FEASIBLE = "feasible"
INFEASIBLE = "infeasible"
CRASHED = "crashed"
OUTSIDE = "outside"  # the design violates the current bounds or rules, so it cannot be the best trial
RELAXED = "between rows"  # the design has a part that is interpolated between catalog rows
TrialStatuses = NDArray[np.str_]
_MAX_PLOTTED_VALUE = 1e100


def stack_encoded_designs(result: "Result", trials: Sequence[Trial]) -> Floats:
    """Return the encoded designs of `trials`, with shape (trial_count, variable_count)."""
    return result.problem.stack_designs(trial.design.codes for trial in trials)


def classify_trials(result: "Result") -> TrialStatuses:
    """Return the status of each trial of `result`."""
    trials = result.trials
    flags = np.array([(trial.design.real, trial.crash is not None, trial.feasible) for trial in trials])
    is_real, is_crashed, is_feasible = flags.T
    is_outside = np.array([trial.number in result.outside for trial in trials])
    return np.select([is_crashed, ~is_real, is_outside, is_feasible], [CRASHED, RELAXED, OUTSIDE, FEASIBLE], INFEASIBLE)


def stack_objectives(result: "Result", trials: Sequence[Trial]) -> Floats:
    """Return the objectives of `trials` with the user's signs, and NaN for a crash.

    The shape is (trial_count, objective_count).
    """
    missing = np.full(len(result.signs), np.nan)
    values = [missing if trial.crash is not None else trial.objectives for trial in trials]
    return np.reshape(values, (-1, len(missing))) * result.signs + 0.0


def clip_objectives(result: "Result", trials: Sequence[Trial]) -> Floats:
    """Return `stack_objectives`, clipped to the range that an axis can show without overflow."""
    return np.clip(stack_objectives(result, trials), -_MAX_PLOTTED_VALUE, _MAX_PLOTTED_VALUE)
