"""An exact test of whether one constraint can separate the labels, by linear programming with row generation."""

import numpy as np

from designfold._numerics import Floats
from designfold.regions.basis import BasisInequality
from designfold.regions.learning.training_set import TrainingSet

_MAX_ROUNDS = 40
_MAX_TERM_COUNT = 150
_MIN_MARGIN = 1e-9  # a smaller margin is rounding error


def find_separating_constraint(data: TrainingSet, initial: BasisInequality) -> BasisInequality | None:
    """Return a constraint with the terms of `initial` that classifies all of `data` correctly, or None.

    The margin is maximized on a working set, which starts with the rows nearest to the boundary of `initial` and grows
    by the worst rows. If the working set is not separable, neither is `data`. None also means a size limit was reached.
    """
    from scipy.optimize import linprog

    design_matrix = data.get_design_matrix(initial.terms)
    term_count = len(initial.terms)
    if term_count > _MAX_TERM_COUNT:
        return None
    whitening = _compute_whitening_matrix(design_matrix[:, :: 1 + len(data) // 20_000])
    signed_features = whitening @ design_matrix * np.where(data.passed, 1.0, -1.0)
    signed_features /= np.linalg.norm(signed_features, axis=0)
    is_working = np.zeros(len(data), bool)
    order = np.abs(data.evaluate_constraint(initial)).argsort()
    # The LP variables are the whitened weights and then the margin.
    costs = np.append(np.zeros(len(whitening)), -1)
    bounds = [(-1, 1)] * (len(whitening) + 1)
    for _ in range(_MAX_ROUNDS):
        is_working[order[~is_working[order]][: 6 * term_count]] = True
        lp_matrix = np.column_stack([signed_features[:, is_working].T, np.ones(is_working.sum())])
        solution = linprog(costs, lp_matrix, np.zeros(len(lp_matrix)), bounds=bounds).x
        if solution is None:
            return None
        weights = solution[:-1]
        margin = solution[-1]
        if margin < _MIN_MARGIN:
            return None
        violations = weights @ signed_features
        if violations.max() < -margin / 2:
            return BasisInequality(initial.terms, 4 / margin * weights @ whitening)
        order = (-violations).argsort()
    return None


def _compute_whitening_matrix(design_matrix: Floats) -> Floats:
    """Return the matrix that orthonormalizes the rows of `design_matrix`, whose high powers are nearly collinear."""
    vectors, singular_values, _ = np.linalg.svd(design_matrix / design_matrix.shape[1] ** 0.5, full_matrices=False)
    return (vectors / np.maximum(singular_values, 1e-300)).T[singular_values > 1e-12 * singular_values[0]]
