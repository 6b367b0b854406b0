"""Rounding of a relaxed design to catalog rows, guided by the constraint gradients (section 5.4.1)."""

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.methods.published.relaxation import ContinuousRelaxation
from designfold.methods.published.smooth_problem import scale_constraints

# The number of nearest rows over which a linear prediction is trusted.
_CANDIDATE_COUNT = 12
# The relative increase in a row's distance for each unit of predicted violation of the scaled constraints.
_VIOLATION_WEIGHT = 1e3


def round_by_gradients(relaxation: ContinuousRelaxation, points: list[Floats]) -> Ints:
    """Round each of `points` to the nearest part index, with distances penalized by the predicted violation.

    The variables are rounded in sequence, and each prediction includes the earlier roundings. If `relaxation` cannot
    linearize the design, round by distance alone.
    """
    linearized = relaxation.try_linearize_design(points)
    if linearized is None:
        return relaxation.round_by_distance(points)
    constraint_values, full_jacobian = scale_constraints(linearized)
    jacobians = relaxation.split_by_variable(full_jacobian)
    indices = []
    for catalog, point, jacobian in zip(relaxation.catalogs, points, jacobians, strict=True):
        distances = catalog.compute_distances(point)
        candidates = np.argsort(distances, kind="stable")[:_CANDIDATE_COUNT]
        predicted_values = constraint_values + (catalog.points[candidates] - point) @ jacobian.T
        violations = np.maximum(predicted_values, 0).sum(axis=1)
        best_candidate = np.argmin(distances[candidates] * (1 + _VIOLATION_WEIGHT * (violations - violations.min())))
        constraint_values = predicted_values[best_candidate]
        indices.append(candidates[best_candidate])
    return np.array(indices)
