"""The non-dominated sorting and crowding distance of NSGA-II (Deb et al., 2002), with its constraint handling."""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.space import Trial
from designfold.space.fronts import compute_dense_ranks

# The statuses of a trial, in sort order.
_FEASIBLE = 0
_INFEASIBLE = 1
_CRASHED = 2


def argsort_trials(trials: Sequence[Trial]) -> Ints:
    """Return the indices that sort `trials` best first. The sort is stable.

    Feasible trials are sorted by front and then by crowding distance, infeasible ones by violation, and crashes last.
    """
    statuses = np.array([_get_status(trial) for trial in trials])
    feasible_indices = np.flatnonzero(statuses == _FEASIBLE).tolist()
    infeasible_indices = np.flatnonzero(statuses == _INFEASIBLE).tolist()
    ranks = np.zeros(len(trials))
    crowding_distances = np.zeros(len(trials))
    if feasible_indices:
        objectives = np.array([trials[index].objectives for index in feasible_indices])
        ranks[feasible_indices], crowding_distances[feasible_indices] = _sort_non_dominated(objectives)
    if infeasible_indices:
        constraint_values = np.array([trials[index].constraints for index in infeasible_indices])
        violations = np.where(constraint_values > trials[0].design.problem.tolerance, constraint_values, 0)
        ranks[infeasible_indices] = _sum_violation_ranks(violations)
    return np.lexsort((-crowding_distances, ranks, statuses))


def compute_objective_ranks(trials: Sequence[Trial]) -> Ints:
    """Return each trial's rank in each objective, shape (trial_count, objective_count).

    `trials` must be sorted best first. Those that are not feasible come last, and keep their index as their rank.
    """
    objectives = [trial.objectives for trial in trials if trial.feasible]
    ranks = np.tile(np.arange(len(trials))[:, None], len(trials[0].objectives))
    if objectives:
        ranks[: len(objectives)] = (
            compute_dense_ranks(np.array(objectives)).argsort(axis=0, kind="stable").argsort(axis=0)
        )
    return ranks


def compute_crowding_distances(objectives: Floats) -> Floats:
    """Return the crowding distance of each design on one front, from `objectives` of shape (design_count, count).

    It is the sum over the objectives of the gap between the design's two neighbours, as a fraction of the range.
    """
    distances = np.zeros(len(objectives))
    for values in objectives.T:
        order = np.argsort(values, kind="stable")
        sorted_values = values[order] / 2  # Halved so that no difference overflows.
        if sorted_values[-1] > sorted_values[0]:
            distances[order[1:-1]] += (sorted_values[2:] - sorted_values[:-2]) / (sorted_values[-1] - sorted_values[0])
            distances[order[[0, -1]]] = np.inf
    # Single precision keeps rounding noise from breaking ties.
    return distances.astype(np.float32).astype(float)


def _get_status(trial: Trial) -> int:
    if trial.feasible:
        return _FEASIBLE
    return _INFEASIBLE if trial.crash is None else _CRASHED


def _sort_non_dominated(objectives: Floats) -> tuple[Floats, Floats]:
    """Return each design's front index, from 0, and its crowding distance on that front."""
    dense_ranks = compute_dense_ranks(objectives)
    crowding_distances = np.zeros(len(objectives))
    if objectives.shape[1] == 1:
        return dense_ranks[:, 0], crowding_distances
    import moocore

    # Designs that tie in every objective are on the same front, and only the first gets a crowding distance.
    unique_ranks, first_indices, inverse_indices = np.unique(
        dense_ranks, axis=0, return_index=True, return_inverse=True
    )
    front_indices = moocore.pareto_rank(unique_ranks)
    for front_index in range(front_indices.max() + 1):
        members = first_indices[front_indices == front_index]
        crowding_distances[members] = compute_crowding_distances(objectives[members])
    return front_indices[inverse_indices.ravel()], crowding_distances


def _sum_violation_ranks(violations: Floats) -> Floats:
    """Sum each design's rank in each column of `violations`. Unlike a sum of values, this is independent of units."""
    violations = violations[:, violations.any(axis=0)]
    return compute_dense_ranks(np.vstack([violations, np.zeros(violations.shape[1])]))[:-1].sum(axis=1)
