"""Pareto fronts of trials."""

from collections.abc import Iterable

import numpy as np

from designfold._numerics import Floats
from designfold.space.trial import Trial

TIE_TOLERANCE = 1e-10  # objectives within this relative difference are equal, so that rounding error is not a trade-off


def compute_dense_ranks(objectives: Floats) -> Floats:
    """Return the dense rank, from 0, of each value in its column of `objectives` (design_count, objective_count)."""
    order = np.argsort(objectives, axis=0)
    sorted_values = np.take_along_axis(objectives, order, axis=0)
    is_increase = np.diff(sorted_values, axis=0, prepend=sorted_values[:1]) > TIE_TOLERANCE * np.abs(sorted_values)
    ranks = np.empty(objectives.shape)
    np.put_along_axis(ranks, order, is_increase.cumsum(axis=0), axis=0)
    return ranks


def find_pareto_front(trials: Iterable[Trial]) -> tuple[Trial, ...]:
    """Return the feasible, non-dominated `trials`, sorted by the first objective.

    Of trials that are equal in all objectives, only the first is kept.
    """
    import moocore

    feasible_trials = [trial for trial in trials if trial.feasible]
    if not feasible_trials:
        return ()
    ranks = compute_dense_ranks(np.array([trial.objectives for trial in feasible_trials]))
    ranks, first_indices = np.unique(ranks, axis=0, return_index=True)
    front_indices = first_indices[moocore.is_nondominated(ranks)] if ranks.shape[1] > 1 else first_indices[:1]
    return tuple(feasible_trials[index] for index in front_indices)
