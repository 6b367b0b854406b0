"""The text summary of a region."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from designfold.files import format_list
from designfold.files.errors import quote_shell_argument
from designfold.reports.text import Answer, Notes, Summary, TextTable, append_unit, format_count

if TYPE_CHECKING:
    from designfold.regions.findings import Findings, PointPredictions
    from designfold.regions.flexibility.setpoints import FlexibilityResult
    from designfold.regions.samples import Sample
    from designfold.regions.validation.validation import Trust

_MAX_PREDICTION_ROWS = 10
_HIGH_FALSE_PASS_RATE = 0.2  # above this fraction of failures predicted to pass, a note suggests tightening
_POINT_LABELS = {"flexibility": "nominal point", "setpoint": "best-centred setpoint"}


def summarize_region(result: Findings) -> Summary:
    """Summarize `result`. The tables are the cross-validation errors, unless the region was loaded, and the inputs."""
    tables = [_tabulate_cross_validation(result.trust, result.sample)] if result.trust and result.sample else []
    tables.append(_tabulate_inputs(result))
    query_results = [_tabulate_flexibility(result, flexibility) for flexibility in result.flexibility_results]
    if result.predictions:
        query_results.append(_tabulate_predictions(result, result.predictions))
    title = f"Region of {PurePath(result.source).name}"
    notes = Notes("", list(_generate_notes(result)))
    return Summary(title, _build_answer(result), tables, notes, query_results)


def _build_answer(result: Findings) -> Answer:
    from designfold.regions import formatting

    is_supported = result.is_supported
    is_satisfied = None if is_supported else False
    warnings = list(_generate_warnings(result))
    if not result.region:
        headline = f'The periphery "{result.periphery}" is a classifier. It has no equations.'
        return Answer(headline, is_satisfied, (), warnings)
    headline = "A point passes where:" if is_supported else "The best fit, which the data do not support:"
    inequalities = [
        (depth, line.text) for depth, line in formatting.flatten_lines(formatting.format_region_lines(result.region))
    ]
    return Answer(headline, is_satisfied, formatting.format_region_notes(result.region), warnings, inequalities)


def _format_percent(fraction: float) -> str:
    if fraction >= 1e-4:
        return f"{100 * fraction:.{1 if fraction >= 0.01 else 2}f}%"
    return f"{100 * fraction:.1g}%"


def _tabulate_cross_validation(cross_validation: Trust, sample: Sample) -> TextTable:
    error_rates = {
        "Error": cross_validation.error,
        "Failures passed": cross_validation.failures_passed,
        "Passes rejected": cross_validation.passes_failed,
    }
    header = ["", "Share", "95% interval", "Pixels" if sample.is_image else "Rows"]
    rows = [
        [
            name,
            _format_percent(rate.share),
            f"{_format_percent(rate.low)} to {_format_percent(rate.high)}",
            f"{rate.rows:,} of {rate.total:,}",
        ]
        for name, rate in error_rates.items()
    ]
    return TextTable(f"Cross-validated, on {header[-1].lower()} that the fit has not seen", header, rows, header[1:])


def _generate_warnings(result: Findings) -> Iterator[str]:
    """Yield warnings about an unsupported fit, label leakage, and extrapolation to new points."""
    validation = result.trust.to_validation() if result.trust else result.region and result.region.validation
    if validation and not validation.supported:
        yield (
            f"The data support no region: its error on unseen rows, {_format_percent(validation.error)}, "
            f"is not clearly below the {_format_percent(validation.baseline_error)} of always guessing the commoner "
            "outcome. So it gives no exports, setpoint or verdicts on new points. Add rows, or the inputs that matter."
        )
    if leaking_names := [candidate.name for candidate in result.leakage_candidates if candidate.leaks]:
        is_single = len(leaking_names) == 1
        options = " ".join(f"--ignore {quote_shell_argument(name)}" for name in leaking_names)
        yield (
            f"{format_list(leaking_names)} {'seems' if is_single else 'seem'} to leak the label: "
            f"{'it gives' if is_single else 'they give'} "
            "failures away, as a result of the run or the order of a sorted file would. The figures are then too good. "
            f"Unless you can set {'it' if is_single else 'them'} beforehand, run again with {options}."
        )
    if result.predictions and (count := int(result.predictions.is_row_out_of_range.sum())):
        line_numbers = format_list(
            str(result.predictions.table.line_numbers[row])
            for row in result.predictions.is_row_out_of_range.nonzero()[0]
        )
        yield (
            f"{count:,} of the new points {'is' if count == 1 else 'are'} outside the range of the data, where the "
            f"region is not known: {'row' if count == 1 else 'rows'} {line_numbers}."
        )


def _generate_notes(result: Findings) -> Iterator[str]:
    """Yield notes on the data, the validation, the flexibility results and the region's size."""
    if result.sample and result.trust:
        yield from _generate_sample_notes(result, result.sample)
        yield from _generate_validation_notes(result, result.trust, len(result.sample.passed))
    elif result.region and result.region.validation:
        yield f"Its cross-validated error was {_format_percent(result.region.validation.error)}."
    for candidate in result.leakage_candidates:
        if not candidate.leaks:
            yield (
                f"{candidate.name} alone marks failures. That is a true limit if you set it, and not if you measure it."
            )
    for flexibility in result.flexibility_results:
        point_label = _POINT_LABELS[flexibility.analysis_type]
        if flexibility.flexibility.index:
            yield f"What limits the {point_label}: {flexibility.flexibility.limit}."
        else:
            yield f"The {point_label} has no leeway: {flexibility.flexibility.limit}."
    if result.area_and_perimeter:
        area, perimeter = result.area_and_perimeter
        yield f"Within the range of the data, the area is {area:.5g} and the perimeter {perimeter:.5g}."


def _generate_sample_notes(result: Findings, sample: Sample) -> Iterator[str]:
    """Yield the class counts of `sample`, and the rows and columns that were excluded from it."""
    noun = "pixels" if sample.is_image else "rows"
    yield (
        f"{sample.rule} Of {len(sample.passed):,} {noun}, {sample.passed.sum():,} pass; "
        f"the fit gets {result.misclassified_count:,} wrong."
    )
    if line_numbers := sample.incomplete_lines:
        row_count = format_count(len(line_numbers), "row")
        yield f"Left out (a blank input): {row_count}: {format_list(map(str, line_numbers))}."
    exclusion_reasons = sample.left_out
    for reason in dict.fromkeys(exclusion_reasons.values()):
        if reason not in ("the label", "limited"):
            names = (name for name in exclusion_reasons if exclusion_reasons[name] == reason)
            yield f"Left out ({reason}): {format_list(names)}."


def _generate_validation_notes(result: Findings, cross_validation: Trust, row_count: int) -> Iterator[str]:
    """Yield notes on the size of the training folds, and on the tightening that was applied or is advisable."""
    if 2 * cross_validation.fitted_rows < row_count:
        yield (
            f"Cross-validation fitted {cross_validation.fitted_rows:,} rows at a time, "
            "so the region of all should do better."
        )
    if result.share is not None:
        tightening = "No bound had to move:"
        if cross_validation.margin:
            margin = _format_percent(cross_validation.margin)
            tightening = f"The bounds are moved inwards by about {margin} of the inputs' ranges, so that"
        yield (
            f"{tightening} at most {100 * result.share:g}% of new failures "
            "pass, at 95% confidence, if they are drawn like these rows."
        )
    elif (
        result.region and cross_validation.supported and cross_validation.failures_passed.share > _HIGH_FALSE_PASS_RATE
    ):
        yield "Many failures pass. --failures-passed SHARE draws the region in, at the cost of rejecting more passes."


def _tabulate_inputs(result: Findings) -> TextTable:
    rows = [
        [
            append_unit(variable.name, variable.unit),
            format_list(variable.levels) if variable.levels else f"{variable.low:.6g} to {variable.high:.6g}",
        ]
        for variable in result.inputs
    ]
    return TextTable("Inputs: the region is known only within these ranges", ["Input", "Range"], rows)


def _format_value(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _tabulate_flexibility(result: Findings, flexibility: FlexibilityResult) -> TextTable:
    header = ["Input", "Value", "Deviation", "Limiting point"]
    columns = (flexibility.flexibility.nominal, flexibility.deviations, flexibility.flexibility.critical)
    rows = [
        [variable.name, *(_format_value(column.get(variable.name, "")) for column in columns)]
        for variable in result.inputs
    ]
    point_label = _POINT_LABELS[flexibility.analysis_type].capitalize()
    title = f"{point_label}: flexibility index {flexibility.flexibility.index:.4g}"
    return TextTable(title, header, rows, header[1:])


def _tabulate_predictions(result: Findings, predictions: PointPredictions) -> TextTable:
    line_numbers = predictions.table.line_numbers[:_MAX_PREDICTION_ROWS]
    rows = []
    for line_number, passed, is_out_of_range in zip(
        line_numbers, predictions.passed, predictions.is_out_of_range, strict=False
    ):
        out_of_range_names = ", ".join(result.inputs[index].name for index in is_out_of_range.nonzero()[0])
        rows.append([str(line_number), "passes" if passed else "fails", out_of_range_names])
    title = f"New points: {predictions.passed.sum():,} of {len(predictions.passed):,} pass"
    if len(predictions.passed) > _MAX_PREDICTION_ROWS:
        title += f" (the first {_MAX_PREDICTION_ROWS} are shown)"
    return TextTable(title, ["Row", "Verdict", "Outside the range of"], rows)
