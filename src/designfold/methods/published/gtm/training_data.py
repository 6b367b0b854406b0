"""The trials as the GTM's training matrix T (step 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats
from designfold.methods.published.gtm.encoding import GtmEncoding, scale_to_unit_interval
from designfold.space import Trial

# The columns of the responses in `GtmTrainingData.matrix`.
CONSTRAINT_COLUMN = -2
OBJECTIVE_COLUMN = -1


@dataclass(frozen=True, eq=False)
class GtmTrainingData:
    """The encoded trials.

    Attributes
    ----------
    matrix : ndarray
        One row for each trial that did not crash: its encoded design, then its maximum constraint value if any trial
        is infeasible, then its objective. Both responses are scaled to [0, 1].
    crashed_points : ndarray, shape (crash_count, input_column_count)
        The encoded designs of the crashed trials.
    constraint_threshold : float or None
        The largest feasible value in the constraint column, or None if there is no such column.
    """

    matrix: Floats
    crashed_points: Floats
    constraint_threshold: float | None

    @classmethod
    def from_trials(cls, trials: Sequence[Trial], encoding: GtmEncoding) -> "GtmTrainingData":
        """Encode `trials` with `encoding`. At least one trial must not have crashed."""
        points = encoding.encode_designs(np.array([trial.design.codes for trial in trials], dtype=float))
        is_completed = np.array([trial.crash is None for trial in trials])
        completed_trials = [trial for trial in trials if trial.crash is None]
        response_columns = [scale_to_unit_interval(np.array([trial.objective for trial in completed_trials]))]
        threshold = None
        if any(trial.violation for trial in completed_trials):
            tolerance = completed_trials[0].design.problem.tolerance
            constraint_values = np.array([trial.constraints for trial in completed_trials]) - tolerance
            # The appended 0 is scaled along with the values, and becomes the threshold.
            scaled_values = scale_to_unit_interval(np.append(_aggregate_constraints(constraint_values), 0))
            response_columns.insert(0, scaled_values[:-1])
            threshold = float(scaled_values[-1])
        return cls(np.column_stack([points[is_completed], *response_columns]), points[~is_completed], threshold)

    @property
    def input_column_count(self) -> int:
        """The number of columns in an encoded design."""
        return self.crashed_points.shape[1]

    @property
    def completed_points(self) -> Floats:
        """The encoded designs of the trials that did not crash."""
        return self.matrix[:, : self.input_column_count]


def _aggregate_constraints(constraint_values: Floats) -> Floats:
    """Return the arcsinh of each row's maximum, with columns divided by their median magnitude to remove the units."""
    scales = [np.median(np.abs(column[column != 0])) if column.any() else 1.0 for column in constraint_values.T]
    # A pass/fail constraint is exactly 0 where it is satisfied. Unless mapped to −1, it is never predicted feasible.
    with np.errstate(over="ignore"):
        scaled_values = np.where(constraint_values == 0, -1, constraint_values / scales)
    return np.arcsinh(np.clip(scaled_values.max(axis=1), -1e9, 1e9))
