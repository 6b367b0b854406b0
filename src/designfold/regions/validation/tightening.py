"""Tightening of a region to a maximum false pass rate: the fraction of failing points that it predicts to pass."""

from math import ceil, log, log1p
from numbers import Real

import numpy as np
from scipy.special import bdtr

from designfold._numerics import Bools, Floats
from designfold.files import InputError, prefix_errors
from designfold.files.numbers import parse_cli_number
from designfold.regions.conditions import Region
from designfold.regions.validation.margins import compute_depths, shrink_condition
from designfold.regions.validation.validation import CONFIDENCE, OutOfFoldPredictions

_DEPTH_TOLERANCE = 1e-6  # added to a failure's depth, so that it and all failures of equal depth are excluded


def parse_false_pass_rate(text: str | None) -> float | None:
    """Parse `text`, such as "0.05" or "5%", as a false pass rate. Return None if `text` is None."""
    if text is None:
        return None
    with prefix_errors("the share of failures that may pass"):
        return parse_cli_number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)


def compute_required_failure_count(max_rate: float) -> int:
    """Return the fewest failures that demonstrate the false pass rate `max_rate` at `CONFIDENCE` if none passes."""
    return ceil(log(1 - CONFIDENCE) / log1p(-max_rate))


def validate_false_pass_rate(max_rate: float, failure_count: int) -> None:
    """Raise `InputError` unless `max_rate` is in (0, 1) and `failure_count` distinct failures can demonstrate it."""
    if not isinstance(max_rate, Real) or not 0 < max_rate < 1:
        raise InputError(
            f"the share of failures that may pass is {max_rate!r}. Give one between 0 and 1, such as 0.05 or 5%."
        )
    required_count = compute_required_failure_count(max_rate)
    if failure_count < required_count:
        achievable_rate = ceil(1000 * (1 - (1 - CONFIDENCE) ** (1 / max(failure_count, 1)))) / 1000
        raise InputError(
            f"to show that at most {100 * max_rate:g}% of failures pass takes {required_count:,} different failing "
            f"rows, and there are {failure_count:,}. Add failing rows, or allow {100 * achievable_rate:g}% or more."
        )


def tighten_region(
    region: Region, points: Floats, passed: Bools, out_of_fold: OutOfFoldPredictions, max_rate: float
) -> tuple[Region, float]:
    """Shrink a region until its false pass rate is at most `max_rate`, at 95% confidence. It is never widened.

    The margin is a distribution-free tolerance limit on the out-of-fold depths of the failures.

    Parameters
    ----------
    region : Region
        The region that was fitted to all rows.
    points : ndarray, shape (row_count, input_count)
        Those rows.
    passed : ndarray of bool, shape (row_count,)
        Their labels.
    out_of_fold : `OutOfFoldPredictions`
        The cross-validation predictions of the same fitting method.
    max_rate : float
        The maximum probability that a new failure passes.

    Returns
    -------
    region : Region
        The tightened region.
    margin : float
        The distance by which its bounds were moved, as a fraction of the inputs' ranges.

    Raises
    ------
    InputError
        If there are too few distinct failures, or no passing row would remain in the region.
    """
    is_failure = ~out_of_fold.passed
    _, distinct_indices = np.unique(out_of_fold.groups[is_failure], return_index=True)
    failure_depths = out_of_fold.depths[is_failure][distinct_indices]
    failure_count = len(failure_depths)
    validate_false_pass_rate(max_rate, failure_count)
    allowed_count = int((bdtr(np.arange(failure_count), failure_count, max_rate) <= 1 - CONFIDENCE).sum()) - 1
    # The final fit may differ from those of the folds, so it must meet the same rate on its training rows.
    training_depths = compute_depths(region.condition, region.inputs, points[~passed])
    allowed_training_count = allowed_count * len(training_depths) // failure_count
    threshold = max(np.sort(failure_depths)[-1 - allowed_count], np.sort(training_depths)[-1 - allowed_training_count])
    if threshold < 0:
        return region, 0.0
    if threshold < np.inf:
        margin = float(threshold) * (1 + _DEPTH_TOLERANCE) + _DEPTH_TOLERANCE
        shrunk_region = Region(region.inputs, shrink_condition(region.condition, region.inputs, margin))
        if shrunk_region.contains(points[passed]).any():
            return shrunk_region, margin
    raise InputError(
        f"no region is left if at most {100 * max_rate:g}% of failures may pass: they lie as deep inside as the "
        "passing rows do. Allow a larger share, or add the inputs that explain those failures."
    )
