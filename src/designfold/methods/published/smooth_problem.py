"""The relaxed problem in the form that gradient-based solvers need: a fixed number of smooth, scaled responses."""

from collections.abc import Callable

import numpy as np

from designfold._numerics import Floats
from designfold.methods.published.relaxation import DesignRank, LinearizedResponses, LinearizedTrial

# Responses within about this fraction of the maximum contribute to a smoothed objective.
_KS_RELATIVE_WIDTH = 0.01
# A violation of a scaled constraint that is small compared with the effect of rounding to catalog rows.
FEASIBILITY_TOLERANCE = 1e-4
# The value of padding constraints. A scaled constraint this far from active is irrelevant.
_INACTIVE_CONSTRAINT_VALUE = -10.0

# The layout of the responses of a `SmoothProblem`.
OBJECTIVE_ROW = 0
CONSTRAINT_ROWS = slice(1, None)

# Maps a position and its trial to the single response to minimize.
ScalarObjective = Callable[[Floats, LinearizedTrial], LinearizedResponses]


def compute_ks_envelope(responses: LinearizedResponses, width: float) -> LinearizedResponses:
    """Compute the Kreisselmeier–Steinhauser envelope, at most ``width * log(response_count)`` above the maximum."""
    max_value = responses.values.max()
    weights = np.exp((responses.values - max_value) / width) if width else 1.0 * (responses.values == max_value)
    return LinearizedResponses(
        np.array([max_value + width * np.log(weights.sum())]), weights[None] @ responses.jacobian / weights.sum()
    )


def compute_smooth_objectives(linearized: LinearizedTrial) -> LinearizedResponses:
    """Return one response for each objective of `linearized`: the KS envelope of that objective's responses."""
    envelopes = [
        compute_ks_envelope(responses, _KS_RELATIVE_WIDTH * abs(responses.values.max()))
        for responses in linearized.objectives
    ]
    return LinearizedResponses(*map(np.concatenate, zip(*envelopes, strict=True)))


def estimate_response_ranges(responses: LinearizedResponses) -> Floats:
    """Return each response's linearized range over the unit box: the 1-norm of its gradient, or 1 if that is 0."""
    gradient_norms = np.abs(responses.jacobian).sum(axis=1)
    return np.where(gradient_norms > 0, gradient_norms, 1.0)


def scale_constraints(linearized: LinearizedTrial, reference: LinearizedTrial | None = None) -> LinearizedResponses:
    """Divide each constraint of `linearized` by its magnitude plus its range in `reference`, by default itself.

    This requires the same constraints in both. Responses that a sensitivity model selects for each design are returned
    unscaled; those of a structure are dimensionless.
    """
    reference = reference or linearized
    constraints = linearized.constraints
    if not (_has_trial_constraints(linearized) and _has_trial_constraints(reference)):
        return constraints
    scales = np.abs(reference.constraints.values) + np.abs(reference.constraints.jacobian).sum(axis=1)
    scales[scales == 0] = 1.0
    return LinearizedResponses(constraints.values / scales, constraints.jacobian / scales[:, None])


def _has_trial_constraints(linearized: LinearizedTrial) -> bool:
    """Return whether the linearized constraints are the trial's own, rather than a sensitivity model's selection."""
    return np.array_equal(linearized.constraints.values, linearized.trial.constraints)


class SmoothProblem:
    """An objective and constraints as functions of a position in the unit box, with tracking of the best position.

    At a position that crashes, every response is worse than at `initial_position`, so that a solver backtracks.

    Parameters
    ----------
    linearize : callable
        Evaluates a position, or returns None if it crashes. Consecutive calls at one position are cached.
    objective : ScalarObjective
    initial_position : ndarray, shape (coordinate_count,)
    initial : LinearizedTrial
        The result of `linearize` at `initial_position`.
    max_constraint_count : int
        The maximum number of constraints to pass to the solver. If there are more, the largest are passed.

    Attributes
    ----------
    constraint_count : int
        The number of constraints passed to the solver.
    best_position, best
        The best position so far, and its `LinearizedTrial`.
    """

    def __init__(
        self,
        linearize: Callable[[Floats], LinearizedTrial | None],
        objective: ScalarObjective,
        initial_position: Floats,
        initial: LinearizedTrial,
        max_constraint_count: int,
    ) -> None:
        self._linearize = linearize
        self._objective = objective
        self._initial = initial
        self.constraint_count = max_constraint_count
        if _has_trial_constraints(initial):
            self.constraint_count = min(len(initial.constraints.values), max_constraint_count)
        self._cached_position = initial_position.copy()
        self._cached_responses = self._assemble_responses(initial_position, initial)
        values = self._cached_responses.values
        zero_jacobian = np.zeros((len(values), len(initial_position)))
        self._crash_responses = LinearizedResponses(np.maximum(values, 0) + 10, zero_jacobian)
        self.best_position = initial_position.copy()
        self.best = initial
        self._initial_rank = _compute_rank(values)
        self._best_rank = self._initial_rank

    @property
    def is_feasible(self) -> bool:
        """Whether the best position satisfies the scaled constraints within `FEASIBILITY_TOLERANCE`."""
        return self._best_rank.violation <= FEASIBILITY_TOLERANCE

    @property
    def improvement(self) -> float:
        """The larger of the decreases in the maximum violation and in the objective, since the initial position."""
        return float(np.subtract(self._initial_rank, self._best_rank).max())

    def evaluate_responses(self, position: Floats) -> LinearizedResponses:
        """Return the objective and then the constraints at `position`."""
        if not np.array_equal(position, self._cached_position):
            linearized = self._linearize(position)
            responses = self._crash_responses if linearized is None else self._assemble_responses(position, linearized)
            self._cached_position = position.copy()
            self._cached_responses = responses
            if linearized is not None and (rank := _compute_rank(responses.values)) < self._best_rank:
                self.best_position = position.copy()
                self.best = linearized
                self._best_rank = rank
        return self._cached_responses

    def _assemble_responses(self, position: Floats, linearized: LinearizedTrial) -> LinearizedResponses:
        """Stack the objective on the scaled constraints, padded or truncated to `constraint_count`."""
        values, jacobian = scale_constraints(linearized, self._initial)
        if len(values) != self.constraint_count or not _has_trial_constraints(linearized):
            values = np.concatenate([values, np.full(self.constraint_count, _INACTIVE_CONSTRAINT_VALUE)])
            jacobian = np.vstack([jacobian, np.zeros((self.constraint_count, len(position)))])
            largest_indices = np.argsort(-values, kind="stable")[: self.constraint_count]
            values = values[largest_indices]
            jacobian = jacobian[largest_indices]
        objective = self._objective(position, linearized)
        return LinearizedResponses(
            np.concatenate([objective.values, values]), np.vstack([objective.jacobian, jacobian])
        )


def _compute_rank(values: Floats) -> DesignRank:
    """Return the sort key of response `values`. Its violation has a floor of `FEASIBILITY_TOLERANCE`, not 0."""
    return DesignRank(float(values[CONSTRAINT_ROWS].max(initial=FEASIBILITY_TOLERANCE)), float(values[OBJECTIVE_ROW]))
