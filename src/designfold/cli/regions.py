"""The `region` subcommand."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import designfold
from designfold.cli.error_handling import handle_errors
from designfold.cli.options import (
    ColumnsOption,
    IgnoreOption,
    JsonOption,
    OptionalString,
    OptionalStrings,
    OutOption,
    SeedOption,
    SettingsOption,
    SheetOption,
    WorkersOption,
    declare_argument,
    declare_option,
    parse_method_options,
)
from designfold.cli.studies import resolve_study_directory

AxisRange = tuple[float, float] | None


def run_region(
    source: Annotated[
        Path, declare_argument("A table, a picture in two shades, a study or its folder, or a saved region.json.")
    ],
    label: Annotated[
        OptionalString, declare_option("COLUMN", "The column of outcomes, by name or by number from 1.")
    ] = None,
    passing: Annotated[
        OptionalStrings,
        declare_option(
            "VALUE", "A label that passes; for a picture, dark or light; for a study, feasible or ran.", "--pass"
        ),
    ] = None,
    limit: Annotated[
        OptionalStrings, declare_option("TEST", 'A limit such as "strength >= 35". May be repeated.')
    ] = None,
    inputs: ColumnsOption = None,
    ignore: IgnoreOption = None,
    categories: Annotated[OptionalStrings, declare_option("A,B", "Columns of numbers that only name kinds.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether the table has a header, if that is not plain.")] = None,
    sheet: SheetOption = None,
    x_range: Annotated[
        AxisRange, declare_option("LEFT RIGHT", "The values at a picture's left and right edges.")
    ] = None,
    y_range: Annotated[AxisRange, declare_option("BOTTOM TOP", "The values at its bottom and top edges.")] = None,
    x_name: Annotated[OptionalString, declare_option("NAME", 'The name of its horizontal axis, as in "T [K]".')] = None,
    y_name: Annotated[OptionalString, declare_option("NAME", "The name of its vertical axis.")] = None,
    invert: Annotated[bool, typer.Option("--invert", help="Let the picture's other shade pass.")] = False,
    form: Annotated[
        OptionalStrings, declare_option("NAME", "A constraint's form, such as linear or sphere. May be repeated.")
    ] = None,
    terms: Annotated[
        OptionalStrings, declare_option("A;B", 'A constraint of your own terms, as in "x; x*y". May be repeated.')
    ] = None,
    solver: Annotated[
        OptionalString,
        declare_option("NAME", "For given forms: newton, differential-evolution or cma-es.", "--solver", "--method"),
    ] = None,
    settings: SettingsOption = None,
    periphery: Annotated[
        OptionalString, declare_option("KIND", "A classifier with no equations: pnn, knn, svm, gpr or cart.")
    ] = None,
    failures_passed: Annotated[
        OptionalString, declare_option("SHARE", "Tighten until at most this share, such as 5%, passes.")
    ] = None,
    nominal: Annotated[
        OptionalStrings, declare_option("A=1,B=2", "Give the flexibility index around this point.")
    ] = None,
    deviation: Annotated[
        OptionalStrings, declare_option("A=1,B=2", "The deviations that the index is a multiple of.")
    ] = None,
    setpoint: Annotated[bool, typer.Option("--setpoint", help="Give the best-centred setpoint.")] = False,
    points: Annotated[Path | None, declare_option("TABLE", "New points to judge.")] = None,
    out: OutOption = None,
    json: JsonOption = False,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
) -> None:
    """Find the inequalities behind pass/fail data. Writes a report and exports, by default to SOURCE-region."""
    from designfold.cli.terminal import print_json, print_summary, show_spinner
    from designfold.files import prefix_errors
    from designfold.regions.findings import Findings, find_region
    from designfold.regions.fitting import Recipe
    from designfold.regions.flexibility.setpoints import FlexibilityRequest
    from designfold.regions.reading.images import IMAGE_SUFFIXES, read_image
    from designfold.regions.reading.tables import read_points, read_sample
    from designfold.regions.validation.tightening import parse_false_pass_rate
    from designfold.reports import check_output_directory, list_region_files, summarize_region, write_region

    # The values of the options that apply only to some types of source, by flag name.
    table_options = {"label": label, "limit": limit, "inputs": inputs, "ignore": ignore, "categories": categories}
    image_options = {"x-range": x_range, "y-range": y_range, "x-name": x_name, "y-name": y_name, "invert": invert}
    equation_options = {"form": form, "terms": terms, "solver": solver, "option": settings}
    fit_options = {"pass": passing, "periphery": periphery, "failures-passed": failures_passed} | equation_options
    file_options = {"header": header is not None, "sheet": sheet and not points}
    source = resolve_study_directory(source)
    suffix = source.suffix.casefold()
    sample = None
    with handle_errors(), show_spinner("Finding the region"):
        if source.is_dir() or suffix == ".jsonl":
            from designfold.study.journal_sample import read_study_sample

            _reject_options(table_options | image_options | file_options, source, "a study")
            sample = read_study_sample(source, " ".join(passing or ["feasible"]))
            out = out or Path(f"{source.resolve().stem}-region")
        elif suffix == ".json":
            _reject_options(table_options | image_options | fit_options | file_options, source, "a saved region")
            result = Findings.load(source)
        elif suffix in IMAGE_SUFFIXES:
            _reject_options(table_options | file_options, source, "a picture")
            shade = " ".join(passing) if passing else None
            names = (x_name or "x", y_name or "y")
            sample = read_image(source, x_range=x_range, y_range=y_range, names=names, passing=shade, invert=invert)
        else:
            _reject_options(image_options, source, "a table")
            list_options = {
                "passing": passing,
                "limits": limit,
                "inputs": inputs,
                "ignore": ignore,
                "categories": categories,
            }
            list_arguments = {name: values or [] for name, values in list_options.items()}
            sample = read_sample(source, label=label, sheet=sheet, header=header, **list_arguments)
        output_directory = out or Path(f"{source.stem}-region" if sample or not points else f"{points.stem}-verdicts")
        file_names = list_region_files(
            is_fitted=bool(sample), has_equations=not periphery, has_predictions=bool(points)
        )
        check_output_directory(output_directory, "region", file_names, [source, *filter(None, [points])])
        columns = sample.inputs if sample else result.inputs
        new_points = (
            read_points(points, columns, sheet=None if sample and not sample.is_image else sheet) if points else None
        )
        flexibility_query = FlexibilityRequest.from_options(columns, nominal or (), deviation or (), setpoint=setpoint)
        if periphery:
            _reject_options(
                equation_options | {"nominal": nominal, "setpoint": setpoint},
                source,
                "a periphery, which has no equations",
            )
        if sample:
            forms = [
                *(name.strip() for names in form or () for name in names.split(",")),
                *map(_split_terms, terms or ()),
            ]
            recipe = Recipe(
                forms, solver or "newton", parse_method_options(settings), parse_false_pass_rate(failures_passed), seed
            )
            result = find_region(sample, recipe, periphery=periphery, workers=workers)
        if result.is_supported:
            result = replace(
                result, flexibility_results=flexibility_query.compute_results(result.region) if result.region else ()
            )
            result = result.predict_table(*new_points) if new_points else result
        elif result.region and not sample and (new_points or nominal or setpoint):
            with prefix_errors(str(source)):
                result.region.require_supported()
        written_files = write_region(output_directory, result)
        summary = summarize_region(result)
    if json:
        print_json(
            result.to_json() | {"warnings": summary.answer.warnings, "notes": summary.notes.lines}, written_files
        )
    else:
        print_summary(summary, written_files)


def _split_terms(text: str) -> list[str]:
    return [term.strip() for term in text.split(";") if term.strip()]


def _reject_options(options: Mapping[str, object], source: Path, source_type: str) -> None:
    """Raise `InputError` for the first of `options` that is set, as none of them applies to `source_type`."""
    name = next((name for name, value in options.items() if value), None)
    if name is not None:
        raise designfold.InputError(f"{source}: --{name} does not apply to {source_type}. Leave it out.")
