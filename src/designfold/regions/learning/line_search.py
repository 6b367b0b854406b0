"""Direct minimization of the error count by exact line searches along random directions in weight space."""

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import BasisInequality
from designfold.regions.learning.conjunction import ConjunctionModel, evaluate_conjunction

_DIRECTION_COUNT = 40  # per constraint and sweep
_MAX_STALL_COUNT = 6  # consecutive sweeps without an improvement


def refine_weights(model: ConjunctionModel, rng: np.random.Generator) -> ConjunctionModel:
    """Lower the error count of `model` by changing the weights of one constraint at a time.

    Maximum likelihood keeps a boundary soft where the terms cannot follow it, so it does not minimize the error count.
    """
    data = model.data
    stall_count = 0
    while model.error_count and stall_count < _MAX_STALL_COUNT:
        previous_error_count = model.error_count
        for index in range(len(model.constraints)):
            terms, weights = model.constraints[index]
            rows = np.flatnonzero(model.find_governed_rows(index))
            rows = rows[np.abs(model.values[index, rows]).argsort()[: 20 * len(terms) + 4 * previous_error_count]]
            if len(rows) > len(terms):
                weights = _search_lines(weights, data.get_design_matrix(terms)[:, rows], data.passed[rows], rng)
                trial = evaluate_conjunction(data, model.replace_constraints({index: BasisInequality(terms, weights)}))
                if trial.error_count <= model.error_count:
                    model = trial
        stall_count = 0 if model.error_count < previous_error_count else stall_count + 1
    return model


def _search_lines(weights: Floats, design_matrix: Floats, passed: Bools, rng: np.random.Generator) -> Floats:
    """Return `weights` moved to the midpoint of the interval with the fewest errors along any random direction."""
    values = weights @ design_matrix
    # Whiten the directions, so that each changes the values by a similar amount, and project out pure rescaling.
    left_vectors, singular_values, _ = np.linalg.svd(design_matrix, full_matrices=False)
    directions = rng.standard_normal((_DIRECTION_COUNT, len(singular_values)))
    directions = directions / np.maximum(singular_values, 1e-9 * singular_values[0]) @ left_vectors.T
    directions -= np.outer(directions @ design_matrix @ values / max(values @ values, 1e-300), weights)
    slopes = directions @ design_matrix
    slopes[np.abs(slopes) < 1e-100] = 1e-100
    order = (-values / slopes).argsort(axis=1)
    breakpoints = np.take_along_axis(-values / slopes, order, axis=1)
    becomes_error = (slopes > 0) == passed
    error_changes = np.take_along_axis(2 * becomes_error - 1, order, axis=1).cumsum(axis=1)
    tie_breakers = rng.random((_DIRECTION_COUNT, len(values) - 1))
    error_counts = (~becomes_error).sum(axis=1, keepdims=True) + error_changes[:, :-1] + tie_breakers
    best_index = np.where(np.diff(breakpoints) > 0, error_counts, np.inf).argmin()
    direction, interval = np.unravel_index(best_index, error_counts.shape)
    return weights + directions[direction] * breakpoints[direction, interval : interval + 2].mean()
