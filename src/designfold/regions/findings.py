"""The complete analysis of one sample: its region, cross-validation, leakage check, flexibility and predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from designfold._notebook import render_html
from designfold._numerics import Bools, Floats
from designfold.files import Column, InputError, Table
from designfold.files.arguments import validate_integer, validate_type
from designfold.regions import storage
from designfold.regions.conditions import Input, Region
from designfold.regions.fitting import Recipe
from designfold.regions.flexibility.setpoints import FlexibilityResult
from designfold.regions.formatting import describe
from designfold.regions.measures import area_and_perimeter
from designfold.regions.samples import Sample, find_out_of_range
from designfold.regions.validation.leaks import LeakageCandidate, find_leakage_candidates
from designfold.regions.validation.validation import Share, Trust, cross_validate

_MAX_JSON_POINT_COUNT = 1_000  # new points whose predictions are listed individually


@dataclass(frozen=True, eq=False)
class PointPredictions:
    """The predictions for a table of new points.

    Attributes
    ----------
    table : Table
        The table as it was read.
    numbers : mapping of Column to ndarray
        The values of its numeric input columns.
    passed : ndarray of bool, shape (row_count,)
        The predicted labels.
    is_out_of_range : ndarray of bool, shape (row_count, input_count)
        Whether each value is outside the range of the training data.
    """

    table: Table
    numbers: Mapping[Column, Floats]
    passed: Bools
    is_out_of_range: Bools

    @property
    def is_row_out_of_range(self) -> Bools:
        """Whether each row has a value outside the range of the training data."""
        return np.any(self.is_out_of_range, axis=1)


@dataclass(frozen=True, eq=False)
class Findings:
    """A fitted or loaded region, with the results of its analysis.

    Attributes
    ----------
    source : str
        The name of the file that the sample or the region was read from.
    inputs : tuple of Input
        The inputs.
    passes : callable
        Maps points of shape (row_count, input_count) to their predicted labels.
    region : Region or None
        None for a `periphery`, which has no equations.
    sample : Sample or None
        The training data. None for a loaded region.
    trust : Trust or None
        The cross-validated error rates. None for a loaded region.
    leakage_candidates : sequence
        The columns that alone determine the label, each with its `name` and whether it `leaks`.
    share : float or None
        The maximum fraction of failures passed to which the region was tightened.
    periphery : str or None
        The name of the classifier that was fitted in place of inequalities.
    flexibility_results : sequence
        The flexibility indices that were requested.
    predictions : object or None
        The predictions for a table of new points, if one was given.

    Examples
    --------
    >>> from designfold.regions import Inequality, Term
    >>> storage.save("limit.json", Region((Input("x", "", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5)))
    >>> Findings.load("limit.json").to_json()["region"]
    'x ≤ 5'
    """

    source: str
    inputs: tuple[Input, ...]
    passes: Callable[[Floats], Bools]
    region: Region | None
    sample: Sample | None = None
    trust: Trust | None = None
    leakage_candidates: Sequence[LeakageCandidate] = ()
    share: float | None = None
    periphery: str | None = None
    flexibility_results: Sequence[FlexibilityResult] = ()
    predictions: PointPredictions | None = None

    @classmethod
    def load(cls, path: str | Path) -> "Findings":
        """Load the region that is saved at `path`. The result has no `sample` and no `trust`."""
        region, _ = storage.load(path)
        return cls(str(path), region.inputs, region.contains, region)

    @property
    def is_supported(self) -> bool:
        """False if cross-validation has rejected the model, in this fit or before it was saved."""
        return self.trust.supported if self.trust else self.region is None or self.region.is_supported

    def predict_table(self, table: Table, values: Mapping[Column, Floats]) -> "Findings":
        """Return a copy with predictions for the new points in `table` and `values`, as `read_points` returns them."""
        points = np.array(list(values.values())).T
        numbers = {column: values[column] for column, spec in zip(values, self.inputs, strict=True) if not spec.levels}
        return replace(
            self,
            predictions=PointPredictions(table, numbers, self.passes(points), find_out_of_range(self.inputs, points)),
        )

    @cached_property
    def misclassified_count(self) -> int:
        """The number of rows of `sample` that the model misclassifies."""
        return int((self.passes(self.sample.points) != self.sample.passed).sum()) if self.sample else 0

    @cached_property
    def area_and_perimeter(self) -> tuple[float, float] | None:
        """The area and the perimeter of a supported region with two numeric inputs, and otherwise None."""
        is_planar = len(self.inputs) == 2 and all(spec.low < spec.high for spec in self.inputs)
        return area_and_perimeter(self.region) if self.region and is_planar and self.is_supported else None

    def _repr_html_(self) -> str:
        return render_html(self, "summarize_region")

    def to_json(self) -> dict[str, Any]:
        """Return the results as plain data, with the keys that ``designfold region --json`` prints."""
        content: dict[str, Any] = {"inputs": [asdict(spec) for spec in self.inputs]}
        if self.region:
            content["region"] = describe(self.region)
            content["inequalities"] = len(set(self.region.condition.inequalities()))
        if self.region and self.region.validation:
            content["supported"] = self.is_supported
            content["validation"] = asdict(self.region.validation)
        if self.periphery:
            content["periphery"] = self.periphery
        if self.sample and self.trust:
            content["rule"] = self.sample.rule
            content["rows"] = len(self.sample.passed)
            content["passing_rows"] = int(self.sample.passed.sum())
            content["left_out"] = dict(self.sample.left_out)
            content["misfits"] = self.misclassified_count
            content["incomplete_rows"] = len(self.sample.incomplete_lines)
            for key, value in vars(self.trust).items():
                content[key] = value._asdict() if isinstance(value, Share) else value
            content["leaking"] = [candidate.name for candidate in self.leakage_candidates if candidate.leaks]
        if self.area_and_perimeter:
            content["area"], content["perimeter"] = self.area_and_perimeter
        content |= {result.analysis_type: result.to_json() for result in self.flexibility_results}
        if self.predictions:
            content["points"] = {
                "rows": len(self.predictions.passed),
                "passing": int(self.predictions.passed.sum()),
                "outside": int(self.predictions.is_row_out_of_range.sum()),
                "passes": self.predictions.passed[:_MAX_JSON_POINT_COUNT].tolist(),
                "is_outside": self.predictions.is_row_out_of_range[:_MAX_JSON_POINT_COUNT].tolist(),
            }
        return content


def find_region(
    sample: Sample, recipe: Recipe | None = None, *, periphery: str | None = None, workers: int | None = None
) -> Findings:
    """Fit and cross-validate a region, and check the input columns for label leakage.

    Parameters
    ----------
    sample : Sample
        The labelled points, from `read_sample` or `read_image`.
    recipe : Recipe, optional
        The fitting options. By default the number and forms of the inequalities are learned.
    periphery : {"pnn", "knn", "svm", "gpr", "cart"}, optional
        A classifier to fit in place of inequalities.
    workers : int, optional
        The number of processes that fit the folds. By default one for each core, unless one fit of a region takes
        under a second. The result does not depend on it.

    Returns
    -------
    Findings
        The model, its cross-validated error rates and the leakage check.

    Raises
    ------
    InputError
        If `periphery` is combined with the `forms` or the `failures_passed` of `recipe`.

    Examples
    --------
    >>> x = np.linspace(0, 10, 40)
    >>> sample = Sample("runs", (Input("x", "", 0, 10),), x[:, None], x < 6, "A row passes where x < 6.")
    >>> findings = find_region(sample, periphery="knn")
    >>> findings.trust.supported, findings.passes(np.array([[2.0], [9.0]])).tolist()
    (True, [True, False])
    """
    validate_type("sample", sample, Sample, "Use read_sample or read_image or, for arrays, FeasibleRegion.")
    if workers is not None:
        validate_integer("workers", workers, 1)
    recipe = recipe or Recipe()
    inputs = sample.inputs
    points = sample.points
    passed = sample.passed
    if periphery and (recipe.forms or recipe.failures_passed is not None):
        raise InputError("a periphery has no equations, so it takes no forms and cannot be tightened. Leave one out.")
    candidates = () if sample.is_image else find_leakage_candidates(inputs, points, passed, recipe.seed)
    if not periphery:
        region, trust = recipe.fit_and_validate(inputs, points, passed, workers)
        share = recipe.failures_passed
        return Findings(sample.source, inputs, region.contains, region, sample, trust, candidates, share)

    def fit_and_predict(train_points: Floats, train_passed: Bools, test_points: Floats) -> Floats:
        return np.where(_fit_periphery(periphery, inputs, train_points, train_passed)(test_points), 1.0, -1.0)

    predict = _fit_periphery(periphery, inputs, points, passed)
    trust = cross_validate(fit_and_predict, points, passed, recipe.seed, workers=workers or 1).compute_error_rates()
    return Findings(sample.source, inputs, predict, None, sample, trust, candidates, periphery=periphery)


def _fit_periphery(name: str, inputs: Sequence[Input], points: Floats, passed: Bools) -> Callable[[Floats], Bools]:
    """Fit the classifier `name` with one-hot categorical `inputs`, and return its prediction function."""
    from designfold.regions.peripheries import Periphery

    def encode_one_hot(rows: Floats) -> Floats:
        return np.column_stack(
            [
                values[:, None] == np.arange(len(spec.levels)) if spec.levels else values
                for values, spec in zip(rows.T, inputs, strict=True)
            ]
        )

    classifier = Periphery(name).fit(encode_one_hot(points), passed)
    return lambda rows: classifier.predict(encode_one_hot(rows)) & ~np.isnan(rows).any(axis=1)
