"""The depth of a point in a region, and the shrinking of a region by a given depth.

The *depth* is the approximate signed distance to the boundary, as a fraction of the inputs' ranges. It is at least 0
where a point passes, and has the same scale for all inequalities.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from math import floor, log10

import numpy as np

from designfold._numerics import Floats
from designfold.regions.conditions import Condition, Inequality, Input, Region, combine_constraint_values
from designfold.regions.inputs import scale_unit_points
from designfold.regions.notation import get_term_columns

_SAMPLE_COUNT = 2048
_BOUNDARY_SAMPLE_COUNT = 100  # the samples nearest to the boundary
_FINITE_DIFFERENCE_STEP = 1e-5  # as a fraction of each input's range


def _estimate_gradient_norm(inequality: Inequality, inputs: Sequence[Input]) -> float:
    """Estimate the median gradient norm of `inequality` near its boundary, with the ranges of `inputs` scaled to 1.

    It is 0 if the inequality depends on no numeric input.
    """
    unit_points = np.random.default_rng(0).random((_SAMPLE_COUNT, len(inputs)))
    points = scale_unit_points(Region(tuple(inputs), inequality), unit_points)
    values = inequality.evaluate_constraint(points)
    squared_norms = np.zeros(len(points))
    with np.errstate(all="ignore"):
        for column in get_term_columns(inequality.terms):
            if not inputs[column].levels:
                perturbed = points.copy()
                perturbed[:, column] += _FINITE_DIFFERENCE_STEP * (inputs[column].high - inputs[column].low)
                squared_norms += ((inequality.evaluate_constraint(perturbed) - values) / _FINITE_DIFFERENCE_STEP) ** 2
    has_gradient = np.isfinite(squared_norms) & (squared_norms > 0)
    if not has_gradient.any():
        return 0.0
    norms = np.sqrt(squared_norms[has_gradient])
    distances = np.abs(values[has_gradient]) / norms
    return float(np.median(norms[np.argsort(distances)[:_BOUNDARY_SAMPLE_COUNT]]))


def compute_depths(condition: Condition, inputs: Sequence[Input], points: Floats) -> Floats:
    """Return the depth of each row of `points` in `condition`, as a fraction of the ranges of `inputs`.

    An inequality on categorical inputs alone contributes ±inf.
    """

    def compute_signed_distances(inequality: Inequality) -> Floats:
        values = inequality.evaluate_constraint(points)
        gradient_norm = _estimate_gradient_norm(inequality, inputs)
        return values / gradient_norm if gradient_norm else np.where(values <= 0, -np.inf, np.inf)

    return -combine_constraint_values(condition, compute_signed_distances, len(points))


def shrink_condition(condition: Condition, inputs: Sequence[Input], margin: float) -> Condition:
    """Move each bound of `condition` inwards by `margin`, a fraction of the ranges of `inputs`, rounding inwards."""
    if not isinstance(condition, Inequality):
        return replace(condition, parts=tuple(shrink_condition(part, inputs, margin) for part in condition.parts))
    shift = margin * _estimate_gradient_norm(condition, inputs)
    if not shift:
        return condition
    is_upper_bound = condition.sense == "<="
    bound = condition.bound - shift if is_upper_bound else condition.bound + shift
    exponent = floor(log10(shift / 30))  # rounding adds at most 1/30 of the shift
    mantissa = Decimal(bound).scaleb(-exponent).to_integral_value(ROUND_FLOOR if is_upper_bound else ROUND_CEILING)
    return replace(condition, bound=float(mantissa.scaleb(exponent)) + 0.0)
