"""Detection of label leakage: input columns that reveal the label because they are results of a run, not settings."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.conditions import Input
from designfold.regions.reading.labels import infer_passing_labels

_MAX_ROWS_PER_CLASS = 50_000
_MAX_REGRESSION_ROWS_PER_CLASS = 1_000
_MIN_ROWS_PER_CLASS = 8  # on each side of a single-column rule, so that it is unlikely to be chance
_MAX_ERROR_FRACTION = 0.05  # of the rows that may contradict a single-column rule
_MIN_R_SQUARED = 0.2  # out of bag, for a column to count as dependent on the others


class LeakageCandidate(NamedTuple):
    """An input column that alone determines the label, for all rows or for all that it flags.

    Attributes
    ----------
    name : str
        The name of the input.
    leaks : bool
        True if the column is a copy of the label, or is predictable from the other columns, as a result is. Otherwise
        it appears to be a setting with a true limit.
    """

    name: str
    leaks: bool


def find_leakage_candidates(
    inputs: tuple[Input, ...], points: Floats, passed: Bools, seed: int = 0
) -> list[LeakageCandidate]:
    """Find the `inputs` whose column of `points` alone predicts `passed`. `seed` controls the subsampling of rows."""
    rng = np.random.default_rng(seed)
    class_rows = [rng.permutation(np.flatnonzero(passed == label))[:_MAX_ROWS_PER_CLASS] for label in (True, False)]
    rows = np.concatenate(class_rows)
    points = points[rows]
    passed = passed[rows]
    is_flag = [_is_flag(spec, values) for spec, values in zip(inputs, points.T, strict=True)]
    candidates = []
    for column, spec in enumerate(inputs if len(inputs) > 1 else ()):
        values = points[:, column]
        is_discrete = bool(spec.levels) or is_flag[column]
        predicted = (
            _fit_level_rule(values, passed, is_flag[column]) if is_discrete else _fit_interval_rule(values, passed)
        )
        if predicted is None or min(predicted.sum(), (~predicted).sum()) < _MIN_ROWS_PER_CLASS:
            continue
        # Flags are excluded as predictors, because the one-hot flags of one category determine each other.
        predictors = points[:, [other for other in range(len(inputs)) if other != column and not is_flag[other]]]
        target = (predicted if is_discrete else _compute_ranks(values)).astype(float)
        is_label_copy = _matches_labels(predicted, passed) and (
            is_flag[column] or (not spec.levels and _is_separated_by_gap(values, predicted))
        )
        candidates.append(
            LeakageCandidate(spec.name, is_label_copy or _is_predictable(predictors, target, predicted, rng))
        )
    return candidates


def _compute_ranks(values: Floats) -> Ints:
    return np.searchsorted(np.sort(values), values)


def _is_flag(spec: Input, values: Floats) -> bool:
    """Test whether the input `spec` has pass/fail words as its levels, or only 0 and 1 as its `values`."""
    return infer_passing_labels(spec.levels) is not None if spec.levels else bool(np.isin(values, (0, 1)).all())


def _matches_labels(predicted: Bools, passed: Bools) -> bool:
    """Test whether the errors of `predicted` are few in comparison with the minority class of `passed`."""
    return bool((predicted != passed).sum() <= _MAX_ERROR_FRACTION * min(passed.sum(), (~passed).sum()))


def _fit_level_rule(values: Floats, passed: Bools, is_flag: bool) -> Bools | None:
    """Predict the majority label of each level in `values`, or return None if that does not explain `passed`.

    If `is_flag`, the flag may also mark one failure mode among several, or all the failures and some other rows.
    """
    level_indices = values.astype(int)
    row_counts = np.bincount(level_indices)
    pass_counts = np.bincount(level_indices, passed)
    predicted = (2 * pass_counts > row_counts)[level_indices]
    if _matches_labels(predicted, passed):
        return predicted
    flagged_count = (~predicted).sum()
    failure_count = (~passed).sum()
    false_alarm_count = (~predicted & passed).sum()
    miss_count = (predicted & ~passed).sum()
    marks_one_mode = false_alarm_count <= _MAX_ERROR_FRACTION * flagged_count and flagged_count < predicted.sum()
    marks_all_failures = (
        miss_count <= _MAX_ERROR_FRACTION * failure_count and 2 * (false_alarm_count + miss_count) < failure_count
    )
    return predicted if is_flag and (marks_one_mode or marks_all_failures) else None


def _fit_interval_rule(values: Floats, passed: Bools) -> Bools | None:
    """Predict a pass within the best interval of `values`, or return None if that does not explain `passed`."""
    _, ranks = np.unique(values, return_inverse=True)
    # The interval is the maximum subarray of passes minus failures, over the sorted distinct values.
    prefix_sums = np.concatenate([[0], np.cumsum(np.bincount(ranks, np.where(passed, 1, -1)))])
    stop = int((prefix_sums - np.minimum.accumulate(prefix_sums)).argmax())
    start = prefix_sums[: stop + 1].argmin()
    predicted = (ranks >= start) & (ranks < stop)
    return predicted if _matches_labels(predicted, passed) else None


def _is_separated_by_gap(values: Floats, predicted: Bools) -> bool:
    """Test whether many distinct `values` form two well-separated clusters, one for each `predicted` label."""
    passing_values = values[predicted]
    failing_values = values[~predicted]
    gap = max(passing_values.min() - failing_values.max(), failing_values.min() - passing_values.max())
    return bool(gap > 0.25 * np.ptp(values) and len(np.unique(values)) > 20)


def _is_predictable(predictors: Floats, target: Floats, strata: Bools, rng: np.random.Generator) -> bool:
    """Test whether extra trees predict `target` from `predictors` out of bag, on rows balanced over `strata`."""
    if not predictors.size:
        return False
    from sklearn.ensemble import ExtraTreesRegressor

    stratum_rows = [rng.permutation(np.flatnonzero(strata == stratum)) for stratum in (True, False)]
    max_row_count = min(_MAX_REGRESSION_ROWS_PER_CLASS, 2 * min(map(len, stratum_rows)))
    rows = np.concatenate([indices[:max_row_count] for indices in stratum_rows])
    # A duplicate of a training row would inflate the out-of-bag score.
    _, unique_indices = np.unique(np.column_stack([predictors[rows], target[rows]]), axis=0, return_index=True)
    rows = rows[unique_indices]
    ranks = np.column_stack([_compute_ranks(column) for column in predictors[rows].T])
    forest = ExtraTreesRegressor(50, min_samples_leaf=3, bootstrap=True, oob_score=True, random_state=0)
    return len(rows) >= 2 * _MIN_ROWS_PER_CLASS and bool(forest.fit(ranks, target[rows]).oob_score_ > _MIN_R_SQUARED)
