"""The scikit-learn classifier."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from designfold._numerics import Bools, Floats
from designfold.files import Comparison, InputError, format_unknown_name
from designfold.regions import exports, measures, storage
from designfold.regions.class_labels import extract_classes, resolve_passing_label
from designfold.regions.conditions import Input, Region
from designfold.regions.findings import Findings
from designfold.regions.fitting import Recipe
from designfold.regions.flexibility.index import Flexibility, InputValues, best_setpoint, flexibility_index
from designfold.regions.formatting import describe
from designfold.regions.forms import Forms
from designfold.regions.reading.arrays import ArrayColumns
from designfold.regions.rules import build_region_comparison
from designfold.regions.samples import find_out_of_range
from designfold.regions.validation.leaks import LeakageCandidate, find_leakage_candidates
from designfold.regions.validation.margins import compute_depths
from designfold.regions.validation.validation import Trust
from designfold.space.rules import Quantities

_MAX_DECISION_VALUE = 1e6  # replaces an infinite distance, which scikit-learn's metrics reject


class _ParsedData(NamedTuple):
    inputs: tuple[Input, ...]
    points: Floats
    passed: Bools
    classes: NDArray[Any]
    passing_label: Any


class FeasibleRegion(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose model is a few inequalities, in the columns' own names and units.

    Parameters
    ----------
    forms : list, optional
        One entry per constraint: a name such as "bounds", "linear", "sphere", "tensor4" or "nn30x1", or a list of
        terms such as ``["x", "x*y"]``. By default the number of constraints and their forms are learned from the data.
    solver : {"newton", "differential-evolution", "cma-es"}
        The solver for `forms`.
    options : dict, optional
        The options of `solver`, see `fit_forms`.
    passing : optional
        The label that passes. By default True, 1, or a word such as "pass", "feasible", "ok" or "yes".
    failures_passed : float, optional
        Tighten the bounds until at most this fraction of new failing points would pass, at 95% confidence. This needs
        cross-validation, and about 3 / `failures_passed` failing rows.
    random_state : int, Generator or RandomState, optional
        The seed. The same data and seed give the same region. None means 0.

    Attributes
    ----------
    region_ : Region
        The inputs and the inequalities, which are the whole model.
    classes_ : ndarray, shape (2,)
        The two labels, sorted.
    passing_ : object
        The label that passes.
    trust_ : Trust or None
        The cross-validated error rates, if `failures_passed` is set. Otherwise see `validate`.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of str
        The column headers, if `fit` received a DataFrame with text headers.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(0, 10, (500, 2))
    >>> region = FeasibleRegion().fit(X, X[:, 0] + X[:, 1] <= 12)
    >>> region.predict([[2, 3], [9, 8]]).tolist()
    [True, False]
    >>> region.outside([[2, 3], [-5, 3]]).tolist()
    [False, True]
    """

    region_: Region
    trust_: Trust | None

    def __init__(
        self,
        forms: Forms | None = None,
        *,
        solver: str = "newton",
        options: Mapping[str, Any] | None = None,
        passing: object = None,
        failures_passed: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.forms = forms
        self.solver = solver
        self.options = options
        self.passing = passing
        self.failures_passed = failures_passed
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def __str__(self) -> str:
        if not hasattr(self, "region_"):
            return repr(self)
        is_supported = self.region_.is_supported and any(self.region_.condition.inequalities())
        return ("" if is_supported else "The data support no region. ") + describe(self.region_)

    def _repr_html_(self) -> str | None:
        """Show the inequalities in a notebook, instead of scikit-learn's diagram of the parameters."""
        region: Region | None = getattr(self, "region_", None)
        return Findings("", region.inputs, region.contains, region)._repr_html_() if region else None

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": str(self)} | ({"text/html": html} if html else {})

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the inequalities, and return the fitted classifier.

        Parameters
        ----------
        X : array, list of rows or DataFrame, shape (row_count, input_count)
            Headers may state units, as in "Torque [Nm]". Text and categorical columns are categories. An array's
            columns are called x0, x1, ... Rows with a missing input are dropped, with a warning.
        y : array, shape (row_count,)
            Labels of exactly two classes.

        Raises
        ------
        InputError
            If `X`, `y` or a constructor parameter is invalid.
        """
        data = self._parse_training_data(X, y)
        recipe = self._build_recipe()
        if self.failures_passed is None:
            self.region_ = recipe.fit_region(data.inputs, data.points, data.passed)
            self.trust_ = None
        else:
            self.region_, self.trust_ = recipe.fit_and_validate(data.inputs, data.points, data.passed)
        self.classes_ = data.classes
        self.passing_ = data.passing_label
        validate_data(self, X, skip_check_array=True)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the passing label where the inequalities hold, and the other label elsewhere.

        Parameters
        ----------
        X : array, list of rows or DataFrame, shape (row_count, input_count)
            A DataFrame's columns are matched by name. A missing value or an unknown category violates each inequality
            that uses it.

        Returns
        -------
        ndarray, shape (row_count,)
            One of `classes_` for each row.
        """
        points = self._parse_points(X)
        return self.classes_[self._is_second_class(points).astype(np.intp)]

    def decision_function(self, X: Any) -> Floats:
        """Estimate the signed distance of each row from the boundary.

        Parameters
        ----------
        X : array, list of rows or DataFrame
            As in `predict`.

        Returns
        -------
        ndarray, shape (row_count,)
            Distances as fractions of the inputs' ranges, positive on the side of ``classes_[1]``.
        """
        points = self._parse_points(X)
        depths = compute_depths(self.region_.condition, self.region_.inputs, points)
        distances = np.clip(np.abs(depths), 1e-300, _MAX_DECISION_VALUE)
        return np.where(self._is_second_class(points), distances, -distances)

    def outside(self, X: Any) -> Bools:
        """Flag the rows for which a prediction is an extrapolation.

        Parameters
        ----------
        X : array, list of rows or DataFrame
            As in `predict`.

        Returns
        -------
        ndarray of bool, shape (row_count,)
            True for a row with a value outside the range of the training data, or an unknown category.
        """
        points = self._parse_points(X)
        return np.any(find_out_of_range(self.region_.inputs, points), axis=1)

    def validate(self, X: Any, y: Any) -> Trust:
        """Cross-validate the classifier's settings, without changing its fitted state.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        Trust
            The error rate and the fraction of failing rows that pass, each with a confidence interval.
        """
        data = self._parse_training_data(X, y)
        _, trust = self._build_recipe().fit_and_validate(data.inputs, data.points, data.passed)
        return trust

    def leaks(self, X: Any, y: Any) -> list[LeakageCandidate]:
        """Detect target leakage: columns that determine the label on their own.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        list of Suspect
            Each such column, and whether it appears to be a result rather than a setting.
        """
        data = self._parse_training_data(X, y)
        return find_leakage_candidates(data.inputs, data.points, data.passed, self._build_recipe().seed)

    def export(self, format: str) -> str:
        """Export the region as source code that does not depend on designfold.

        Parameters
        ----------
        format : {"python", "latex", "scipy", "pyomo"}
            The target. "python" defines ``feasible(row) -> bool``.

        Returns
        -------
        str
            The source code.
        """
        return exports.export(self._fitted_region, format)

    def write_workbook(self, path: str | Path) -> None:
        """Write an Excel workbook to `path` whose formulas classify the points entered in it."""
        exports.write_workbook(path, self._fitted_region)

    def area_and_perimeter(self, at: Mapping[str, object] | None = None) -> tuple[float, float]:
        """Measure a two-dimensional region within the range of the training data.

        Parameters
        ----------
        at : mapping, optional
            Values for all inputs but two, by name, to measure a slice.

        Returns
        -------
        area, perimeter : float
            In the inputs' units.
        """
        return measures.area_and_perimeter(self._fitted_region, at)

    def flexibility_index(self, nominal: InputValues, deviations: InputValues | None = None) -> Flexibility:
        """Compute the largest multiple of `deviations` by which the inputs may differ from `nominal` and still pass.

        Parameters
        ----------
        nominal : mapping or sequence
            A value for every input, by name or in order.
        deviations : mapping or sequence, optional
            For each uncertain input, a deviation in its unit or a pair (down, up). By default half of each range.

        Returns
        -------
        Flexibility
            The index and the critical point.
        """
        return flexibility_index(self._fitted_region, nominal, deviations)

    def best_setpoint(
        self, deviations: InputValues | None = None, at: Mapping[str, object] | None = None
    ) -> Flexibility:
        """Search for the nominal point with the largest flexibility index.

        Parameters
        ----------
        deviations : mapping or sequence, optional
            As in `flexibility_index`.
        at : mapping, optional
            Inputs to fix, with their values.

        Returns
        -------
        Flexibility
            The point and its index.
        """
        return best_setpoint(self._fitted_region, deviations, at)

    def to_comparison(self, quantities: Quantities, extrapolate: bool) -> Comparison:
        """Express the region in a problem's `quantities`, for a `Rule`. Add the data's range unless `extrapolate`."""
        if not hasattr(self, "region_"):
            raise InputError("it is not fitted. Call fit, or take one from FeasibleRegion.load.")
        return build_region_comparison(self.region_, quantities, extrapolate)

    def save(self, path: str | Path) -> None:
        """Write the region, its labels and its column headers to `path` as versioned JSON, for `load`."""
        region = self._fitted_region
        classes = self.classes_.tolist()
        metadata = {
            "classes": classes,
            "passing": classes[int(self.classes_[1] == self.passing_)],
            "headers": list(getattr(self, "feature_names_in_", ())),
        }
        storage.save(path, region, metadata)

    @classmethod
    def from_region(cls, region: Region, classes: Sequence[Any] = (False, True), passing: Any = True) -> Self:
        """Create a fitted classifier from `region`, with the two labels `classes`, of which `passing` passes."""
        estimator = cls(passing=passing)
        estimator.region_ = region
        estimator.trust_ = None
        estimator.n_features_in_ = len(region.inputs)
        estimator.classes_ = np.array(classes)
        estimator.passing_ = passing
        return estimator

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load a saved region.

        Parameters
        ----------
        path : str or Path
            A file written by `save` or by the ``region`` command.

        Returns
        -------
        FeasibleRegion
            A classifier that predicts and prints like the saved one. Its fitting settings are the defaults.

        Raises
        ------
        InputError
            If the file is not a valid region.
        """
        region, metadata = storage.load(path)
        classes = metadata.get("classes", [False, True])
        passing = metadata.get("passing", True)
        headers = metadata.get("headers", [])
        has_valid_labels = isinstance(classes, list) and len(classes) == 2 and classes.count(passing) == 1
        has_valid_headers = isinstance(headers, list) and len(headers) in (0, len(region.inputs))
        if not has_valid_labels or not has_valid_headers:
            raise InputError(f"{path}: its labels or headers are damaged. Save the region again.")
        estimator = cls.from_region(region, classes, passing)
        if headers:
            estimator.feature_names_in_ = np.array(list(map(str, headers)), dtype=object)
        return estimator

    @property
    def _fitted_region(self) -> Region:
        check_is_fitted(self, "region_")
        return self.region_

    def _is_second_class(self, points: Floats) -> Bools:
        return self.region_.contains(points) == (self.classes_[1] == self.passing_)

    def _build_recipe(self) -> Recipe:
        """Return the settings, with `random_state` converted to an integer seed."""
        seed = self.random_state
        if isinstance(seed, np.random.Generator):
            seed = seed.integers(2**31)
        elif seed is not None and not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Recipe(self.forms, self.solver, self.options, self.failures_passed, int(seed or 0))

    def _parse_training_data(self, X: Any, y: Any) -> _ParsedData:
        """Validate and convert `X` and `y`, dropping the rows with a missing input."""
        if y is None:
            raise InputError("FeasibleRegion requires y to be passed, but the target y is None.")
        inputs, points = ArrayColumns(X).infer_inputs()
        labels = column_or_1d(y, warn=True)
        check_consistent_length(points, labels)
        is_complete = ~np.isnan(points).any(axis=1)
        if not is_complete.all():
            extract_classes(labels)  # before dropping rows, so that an error gives the original row indices
            message = f"{(~is_complete).sum():,} of {len(points):,} rows have a blank input, and are left out."
            warnings.warn(message, UserWarning, stacklevel=3)
            points = np.asfortranarray(points[is_complete])
            labels = labels[is_complete]
        classes = extract_classes(labels)
        passing_label = resolve_passing_label(classes, self.passing)
        return _ParsedData(inputs, points, labels == passing_label, classes, passing_label)

    def _parse_points(self, X: Any) -> Floats:
        """Convert `X` to shape (row_count, input_count), matching a DataFrame's columns by name."""
        inputs = self._fitted_region.inputs
        fitted_headers = list(getattr(self, "feature_names_in_", ()))
        expected_headers = fitted_headers or [column.name for column in inputs]
        headers = list(getattr(X, "columns", ()))
        has_expected_headers = set(expected_headers) <= set(headers)
        if has_expected_headers:
            X = X[expected_headers]
        columns = ArrayColumns(X)
        # scikit-learn checks only the names that `fit` has seen, and would match these columns by position.
        has_default_names = expected_headers == [f"x{index}" for index in range(len(expected_headers))]
        if not (has_expected_headers or fitted_headers or has_default_names) and columns.headers == headers:
            missing_header = next(name for name in expected_headers if name not in headers)
            raise InputError(f"X: {format_unknown_name('column', missing_header, headers)}")
        if not has_expected_headers:
            validate_data(self, X, reset=False, skip_check_array=True)
        return columns.encode_points([column.levels for column in inputs])
