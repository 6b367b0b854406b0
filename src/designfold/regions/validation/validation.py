"""Stratified, grouped cross-validation of a fitting method, and the error rates that it estimates."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, rel_entr
from threadpoolctl import threadpool_limits

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.conditions import Region, Validation

FOLD_COUNT = 5
CONFIDENCE = 0.95
# A larger table is validated with fits to a subsample of this size, which makes the error estimate conservative.
_MAX_TRAINING_ROW_COUNT = 100_000
# No further folds are fitted once this many rows, and this many of each class, have been tested.
_SUFFICIENT_TEST_ROW_COUNT = 5_000
SUFFICIENT_CLASS_COUNT = 1_000
_MAX_FACTORIAL_LEVEL_COUNT = 5  # distinct values of each input in a replicated factorial experiment
_WORKER_IDLE_TIMEOUT = 10  # seconds, after which a worker exits even if its parent was killed

# Takes training points, their labels and test points. Returns the test points' depths: at least 0 where they pass.
FitAndPredict = Callable[[Floats, Bools, Floats], Floats]


class _FoldJob(NamedTuple):
    fit_and_predict: FitAndPredict
    train_points: Floats
    train_passed: Bools
    test_points: Floats


class Share(NamedTuple):
    """A proportion of rows, with its 95% confidence interval.

    Attributes
    ----------
    share : float
        The proportion, `rows` / `total`.
    low, high : float
        The bounds of the Clopper-Pearson interval.
    rows, total : int
        The numerator and the denominator.

    Examples
    --------
    >>> error = Share.from_indicators(np.arange(100) < 5, np.arange(100))
    >>> error.share, round(error.low, 3), round(error.high, 3)
    (0.05, 0.016, 0.113)
    """

    share: float
    low: float
    high: float
    rows: int
    total: int

    @classmethod
    def from_indicators(cls, indicators: Bools, groups: Ints) -> "Share":
        """Estimate the proportion of true `indicators`. Rows with equal `groups` are duplicates, and count as one."""
        if not len(indicators):
            return cls(0.0, 0.0, 1.0, 0, 0)
        proportion = float(indicators.mean())
        tail_probability = (1 - CONFIDENCE) / 2
        # Kish's effective sample size.
        effective_size = len(indicators) ** 2 / float((np.bincount(groups).astype(float) ** 2).sum())
        true_count = proportion * effective_size
        false_count = (1 - proportion) * effective_size
        low = float(betaincinv(true_count, false_count + 1, tail_probability)) if true_count else 0.0
        high = float(betaincinv(true_count + 1, false_count, 1 - tail_probability)) if false_count else 1.0
        return cls(proportion, low, high, int(indicators.sum()), len(indicators))


@dataclass(frozen=True)
class Trust:
    """The cross-validated error rates of a region. The field names are keys that ``--json`` prints.

    Attributes
    ----------
    error : Share
        The proportion of all rows that are misclassified.
    failures_passed : Share
        The proportion of the failing rows that are predicted to pass.
    passes_failed : Share
        The proportion of the passing rows that are predicted to fail.
    guessing : float
        The baseline error rate, of always predicting the majority class.
    supported : bool
        Whether the region, before any tightening, is significantly more accurate than that baseline.
    folds : int
        How many of the five folds were tested.
    fitted_rows : int
        The largest number of training rows of a fold.
    margin : float
        The distance by which the bounds were moved inwards, as a fraction of the inputs' ranges.

    Examples
    --------
    >>> from designfold.regions import Input, Sample, find_region
    >>> x = np.linspace(0, 10, 40)
    >>> sample = Sample("runs", (Input("x", "", 0, 10),), x[:, None], x < 6, "A row passes where x < 6.")
    >>> trust = find_region(sample, periphery="knn").trust
    >>> trust.supported, trust.guessing, trust.error.total
    (True, 0.4, 40)
    """

    error: Share
    failures_passed: Share
    passes_failed: Share
    guessing: float
    supported: bool
    folds: int
    fitted_rows: int
    margin: float = 0.0

    def to_validation(self) -> Validation:
        """Return the summary that is saved with a region."""
        return Validation(self.supported, self.error.share, self.guessing)


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """The out-of-fold predictions of the tested rows.

    Attributes
    ----------
    depths : ndarray, shape (row_count,)
        The predicted depths, which are at least 0 where a row is predicted to pass.
    passed : ndarray of bool, shape (row_count,)
        The true labels.
    groups : ndarray of int, shape (row_count,)
        The group indices, which are equal for duplicate points.
    fold_count : int
        The number of folds tested.
    max_training_row_count : int
        The largest number of training rows of a fold.
    """

    depths: Floats
    passed: Bools
    groups: Ints
    fold_count: int
    max_training_row_count: int

    def compute_error_rates(self, margin: float = 0.0) -> Trust:
        """Compute the error rates of predicting a pass where the depth is at least `margin`."""
        passed = self.passed
        is_error = (self.depths >= margin) != passed
        return Trust(
            error=Share.from_indicators(is_error, self.groups),
            failures_passed=Share.from_indicators(is_error[~passed], self.groups[~passed]),
            passes_failed=Share.from_indicators(is_error[passed], self.groups[passed]),
            guessing=float(min(passed.mean(), 1 - passed.mean())),
            supported=self._is_better_than_baseline(),
            folds=self.fold_count,
            fitted_rows=self.max_training_row_count,
            margin=margin,
        )

    def _is_better_than_baseline(self) -> bool:
        """Run a sign test on the groups where the prediction and the majority class disagree."""
        wins, losses = _count_wins_and_losses(self.depths >= 0, self.passed, self.groups)
        return bool(wins > losses and bdtr(losses, wins + losses, 0.5) < 1 - CONFIDENCE)


def _count_wins_and_losses(predicted: Bools, passed: Bools, groups: Ints) -> tuple[int, int]:
    """Count the `groups` in which `predicted` is more accurate than the majority class of `passed`, and less accurate.

    The first count is 0 unless `predicted` is more accurate in total.
    """
    row_gains = (predicted == passed).astype(float) - (passed == (passed.mean() >= 0.5))
    group_gains = np.bincount(groups, row_gains)
    wins = int((group_gains > 0).sum()) if group_gains.sum() > 0 else 0
    return wins, int((group_gains < 0).sum())


def is_clearly_supported(region: Region, points: Floats, passed: Bools) -> bool:
    """Test whether `region` predicts `passed` at its own training `points` too well for overfitting to explain it.

    The sign test's log-likelihood ratio must exceed the log of the number of labellings that a model with as many
    parameters can produce (Sauer's lemma), times the number of ways to choose its terms.
    """
    points = points[:_MAX_TRAINING_ROW_COUNT]
    groups = _group_duplicates(points)
    wins, losses = _count_wins_and_losses(region.contains(points), passed[:_MAX_TRAINING_ROW_COUNT], groups)
    inequalities = set(region.condition.inequalities())
    formulas = [term.formula for inequality in inequalities for term in inequality.terms]
    parameter_count = len(inequalities) + len(formulas) + len(set(re.findall(r"\d*\.\d+", " ".join(formulas))))
    capacity = parameter_count * (1 + np.log(max(len(groups) / max(parameter_count, 1), 1) * len(region.inputs)))
    log_likelihood_ratio = rel_entr([wins, losses], (wins + losses) / 2).sum()
    return bool(wins > losses and log_likelihood_ratio > capacity - np.log(1 - CONFIDENCE))


def cross_validate(
    fit_and_predict: FitAndPredict,
    points: Floats,
    passed: Bools,
    seed: int,
    sufficient_class_count: int = SUFFICIENT_CLASS_COUNT,
    workers: int = 1,
) -> OutOfFoldPredictions:
    """Cross-validate a fitting method with stratified folds that keep duplicate points together.

    Parameters
    ----------
    fit_and_predict : callable(train_points, train_passed, test_points)
        Fits a model, and returns the depths of the test points.
    points : ndarray, shape (row_count, input_count)
        The rows.
    passed : ndarray of bool, shape (row_count,)
        Their labels.
    seed : int
        The seed of the fold assignment and the subsampling.
    sufficient_class_count : int
        The remaining folds are skipped once 5,000 rows, and this many of each class, have been tested.
    workers : int
        The number of processes that fit the folds.

    Returns
    -------
    `OutOfFoldPredictions`
        The out-of-fold predictions of the tested rows.
    """
    rng = np.random.default_rng(seed)
    groups = _group_duplicates(points)
    folds = _assign_folds(groups, passed, rng)
    jobs = []
    for fold in range(folds.max() + 1):
        train_rows = _subsample_training_rows(np.flatnonzero(folds != fold), passed, rng)
        jobs.append(_FoldJob(fit_and_predict, points[train_rows], passed[train_rows], points[folds == fold]))
        is_tested = folds <= fold
        minority_count = min((is_tested & passed).sum(), (is_tested & ~passed).sum())
        if is_tested.sum() >= _SUFFICIENT_TEST_ROW_COUNT and minority_count >= sufficient_class_count:
            break
    depths = np.zeros(len(points))
    for fold, fold_depths in enumerate(_run_folds(jobs, min(workers, len(jobs)))):
        depths[folds == fold] = fold_depths
    max_training_row_count = max(len(job.train_points) for job in jobs)
    return OutOfFoldPredictions(
        depths[is_tested], passed[is_tested], groups[is_tested], len(jobs), max_training_row_count
    )


def _run_folds(jobs: list[_FoldJob], worker_count: int) -> list[Floats]:
    """Return the test depths of each of `jobs`, computed in this process if `worker_count` is 1."""
    if worker_count == 1:
        return list(map(_run_fold, jobs))
    from loky import ProcessPoolExecutor
    from loky.process_executor import TerminatedWorkerError

    executor = ProcessPoolExecutor(worker_count, timeout=_WORKER_IDLE_TIMEOUT)
    try:
        return list(executor.map(_run_fold, jobs))
    except TerminatedWorkerError as error:
        raise MemoryError("the system ended a worker process; --workers 1 needs less") from error
    finally:
        executor.shutdown(kill_workers=True)  # after Ctrl-C, a plain shutdown would wait for every fold


def _run_fold(job: _FoldJob) -> Floats:
    """Return the test depths of `job`, which are infinite if its training rows have one class only."""
    if job.train_passed.all() or not job.train_passed.any():
        return np.full(len(job.test_points), np.inf if job.train_passed.all() else -np.inf)
    with threadpool_limits(1):  # makes the rounding of sums independent of the number of workers
        return job.fit_and_predict(job.train_points, job.train_passed, job.test_points)


def _group_duplicates(points: Floats) -> Ints:
    """Return a group index for each row of `points`, which is equal for identical rows.

    In a replicated factorial experiment each row is its own group, because new rows will repeat the settings too.
    """
    groups = np.zeros(len(points), np.int64)
    max_level_count = 0
    for column in points.T:
        values, value_indices = np.unique(column, return_inverse=True)
        _, groups = np.unique(groups * len(values) + value_indices, return_inverse=True)
        max_level_count = max(max_level_count, len(values))
        if groups.max() == len(points) - 1:
            break  # all rows are already distinct
    is_factorial = max_level_count <= _MAX_FACTORIAL_LEVEL_COUNT and np.median(np.bincount(groups)) >= FOLD_COUNT
    return np.arange(len(points)) if is_factorial else groups


def _assign_folds(groups: Ints, passed: Bools, rng: np.random.Generator) -> Ints:
    """Return each row's fold. The `groups` are shuffled, sorted by their pass rate, and assigned round-robin."""
    pass_rates = np.bincount(groups, passed) / np.bincount(groups)
    order = rng.permutation(len(pass_rates))
    group_folds = np.empty(len(pass_rates), np.int64)
    group_folds[order[np.argsort(pass_rates[order], kind="stable")]] = np.arange(len(pass_rates)) % FOLD_COUNT
    return group_folds[groups]


def _subsample_training_rows(rows: Ints, passed: Bools, rng: np.random.Generator) -> Ints:
    """Subsample `rows` if there are too many, by the same fraction in each class, except that a rare class is kept."""
    if len(rows) <= _MAX_TRAINING_ROW_COUNT:
        return rows
    subsamples = []
    for class_rows in (rows[passed[rows]], rows[~passed[rows]]):
        count = max(len(class_rows) * _MAX_TRAINING_ROW_COUNT // len(rows), SUFFICIENT_CLASS_COUNT)
        subsamples.append(rng.permutation(class_rows)[:count])
    return np.sort(np.concatenate(subsamples))
