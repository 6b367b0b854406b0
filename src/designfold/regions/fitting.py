"""The fitting procedure that the estimator and the command share: learn, cross-validate and tighten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.regions.conditions import Condition, Input, Region, Validation
from designfold.regions.forms import Forms
from designfold.regions.validation.margins import compute_depths
from designfold.regions.validation.tightening import (
    compute_required_failure_count,
    tighten_region,
    validate_false_pass_rate,
)
from designfold.regions.validation.validation import SUFFICIENT_CLASS_COUNT, Trust, cross_validate, is_clearly_supported

_MIN_PARALLEL_FIT_SECONDS = 1.0  # for a faster fit, starting worker processes costs more than it saves


@dataclass(frozen=True)
class Recipe:
    """The settings for fitting a region, as `find_region` takes them.

    Attributes
    ----------
    forms : list, optional
        One form name or list of terms per constraint, see `fit_forms`. By default they are learned from the data.
    solver : {"newton", "differential-evolution", "cma-es"}
        The solver for `forms`.
    options : mapping, optional
        The options of `solver`, see `fit_forms`.
    failures_passed : float, optional
        Tighten the bounds until at most this fraction of new failing points would pass, at 95% confidence.
    seed : int
        The seed of the fit and of the cross-validation folds.

    Raises
    ------
    InputError
        If `solver` or `options` is set without `forms`.

    Examples
    --------
    >>> points = np.arange(100.0)[:, None]
    >>> region = Recipe(["bounds"]).fit_region((Input("x", "", 0, 99),), points, points[:, 0] < 60)
    >>> region.contains(np.array([[10.0], [90.0]])).tolist()
    [True, False]
    """

    forms: Forms | None = None
    solver: str = "newton"
    options: Mapping[str, Any] | None = None
    failures_passed: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.forms and (self.solver != "newton" or self.options):
            raise InputError('a solver and its options apply to given forms. Specify forms too, such as "linear".')

    def fit_condition(self, inputs: Sequence[Input], points: Floats, passed: Bools) -> Condition:
        """Fit inequalities in `inputs` to `points`, shape (row_count, input_count), and their labels `passed`."""
        rng = np.random.default_rng(self.seed)
        # The learners load Numba, so they are imported on first use.
        if not self.forms:
            from designfold.regions.learning import learn_condition

            return learn_condition(inputs, points, passed, rng)
        from designfold.regions.parametric import fit_forms

        return fit_forms(self.forms, inputs, points, passed, rng, solver=self.solver, options=self.options)

    def fit_region(self, inputs: tuple[Input, ...], points: Floats, passed: Bools) -> Region:
        """Fit a region to all rows, and cross-validate it only if the fit is not clearly better than chance.

        The parameters are those of `fit_condition`. `failures_passed` is not applied.
        """
        region = Region(inputs, self.fit_condition(inputs, points, passed))
        if not any(region.condition.inequalities()):
            error_rate = float((region.contains(points) != passed).mean())
            baseline_error_rate = float(min(passed.mean(), 1 - passed.mean()))
            return replace(region, validation=Validation(False, error_rate, baseline_error_rate))
        if is_clearly_supported(region, points, passed):
            return region
        predictions = cross_validate(partial(self._predict_depths, inputs), points, passed, self.seed)
        return replace(region, validation=predictions.compute_error_rates().to_validation())

    def fit_and_validate(
        self, inputs: tuple[Input, ...], points: Floats, passed: Bools, workers: int | None = 1
    ) -> tuple[Region, Trust]:
        """Fit a region to all rows, cross-validate it, and tighten it if `failures_passed` is set.

        Parameters
        ----------
        inputs : tuple of Input
            The input of each column of `points`.
        points : ndarray, shape (row_count, input_count)
            Input values in the user's units.
        passed : ndarray of bool, shape (row_count,)
            The labels.
        workers : int or None
            The number of processes that fit the folds. None means one per core, unless a fit takes under a second.

        Returns
        -------
        region : Region
            The region, with its validation record.
        trust : Trust
            The cross-validated error rates.
        """
        target_rate = self.failures_passed
        start_time = perf_counter()
        if target_rate is not None:
            validate_false_pass_rate(target_rate, int((~passed).sum()))
        region = Region(inputs, self.fit_condition(inputs, points, passed))
        if workers is None and perf_counter() - start_time > _MIN_PARALLEL_FIT_SECONDS:
            from loky import cpu_count

            workers = cpu_count()
        min_class_size = max(
            SUFFICIENT_CLASS_COUNT, 10 * compute_required_failure_count(target_rate) if target_rate else 0
        )
        predict = partial(self._predict_depths, inputs)
        predictions = cross_validate(predict, points, passed, self.seed, min_class_size, workers or 1)
        margin = 0.0
        if target_rate is not None:
            region, margin = tighten_region(region, points, passed, predictions, target_rate)
        trust = predictions.compute_error_rates(margin)
        return replace(region, validation=trust.to_validation()), trust

    def _predict_depths(self, inputs: Sequence[Input], points: Floats, passed: Bools, test_points: Floats) -> Floats:
        """Fit `points` and `passed`, and return the signed distance of `test_points` from the boundary."""
        return compute_depths(self.fit_condition(inputs, points, passed), inputs, test_points)
