"""Reading of a table as a sample: the label of each row, and the selection of the input columns."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Column, InputError, Table, format_as_text, format_list, format_unknown_name, read_table
from designfold.files.names import normalize_name
from designfold.files.numbers import MISSING_VALUE_MARKERS, Cell, parse_number_candidates
from designfold.regions.conditions import Input
from designfold.regions.reading.columns import EncodedColumn, has_header, read_inputs, read_level_indices, read_numbers
from designfold.regions.reading.labels import classify_label, infer_passing_labels
from designfold.regions.reading.limits import ColumnLimit, get_column_by_number
from designfold.regions.samples import MAX_LEVEL_COUNT, Sample, build_input


class _Criterion(NamedTuple):
    """Which rows `passed` a pass criterion, and its `description`."""

    passed: Bools
    description: str


def read_sample(
    path: str | Path,
    *,
    label: str | None = None,
    passing: Sequence[str] = (),
    limits: Sequence[str] = (),
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    sheet: str | None = None,
    header: bool | None = None,
) -> Sample:
    r"""Read a table of points that pass or fail. A column is given by its name, or by its number from 1.

    Parameters
    ----------
    path : str or Path
        A text table or a workbook.
    label : str, optional
        The column of outcomes. It is required unless `limits` are given.
    passing : sequence of str
        The values of `label` that mean a pass. Words such as "ok" and "failed" are recognized without it.
    limits : sequence of str
        Comparisons such as "strength >= 35". A row passes if its label does and it satisfies all of them.
    inputs : sequence of str
        The input columns. By default all that vary and are not identifiers, the label, or used in `limits`.
    ignore : sequence of str
        Columns to exclude.
    categories : sequence of str
        Numeric columns to treat as categorical. Text columns always are.
    sheet : str, optional
        The name of the sheet in a workbook.
    header : bool, optional
        Whether the table has a header row. By default this is inferred from its first row.

    Returns
    -------
    Sample
        The rows that have no blank input, with their labels.

    Raises
    ------
    InputError
        If a column is missing or unreadable, the labels are ambiguous, no input remains, or there is one class only.

    Examples
    --------
    >>> _ = Path("runs.csv").write_text("speed [rpm],result\n1200,ok\n1550,ok\n2100,failed\n")
    >>> sample = read_sample("runs.csv", label="result")
    >>> sample.inputs[0].name, sample.inputs[0].unit, sample.passed.tolist()
    ('speed', 'rpm', [True, True, False])
    """
    if label is None and (passing or not limits):
        raise InputError(f'{path}: say which rows pass, with --label COLUMN or a --limit such as "strength >= 35".')
    expected_names = [label] if label and not label.isdecimal() else []
    table = read_table(path, sheet=sheet, expected_columns=expected_names, header=header, allow_whitespace=True)
    label_column = None if label is None else _resolve_column(table, label)
    column_limits = [ColumnLimit.from_text(text, table) for text in limits]
    criterion = _evaluate_criteria(table, label_column, passing, column_limits)
    requested = _resolve_columns(table, inputs)
    ignored = _resolve_columns(table, ignore)
    categorical = _resolve_columns(table, categories)

    exclusion_reasons = dict.fromkeys(ignored, "ignored")
    exclusion_reasons |= {column: "limited" for limit in column_limits for column in limit.columns.values()}
    if label_column is not None:
        exclusion_reasons[label_column] = "the label"
    if conflicts := [column for column in requested if column in exclusion_reasons]:
        raise InputError(
            f'{table.source}: the column "{conflicts[0].header}" is {exclusion_reasons[conflicts[0]]}, so it cannot be '
            "an input. Leave it out of --inputs."
        )
    if requested:
        unrequested = [column for column in table.columns if column not in requested]
        exclusion_reasons = dict.fromkeys(unrequested, "not chosen") | exclusion_reasons
    candidates = [column for column in table.columns if column not in exclusion_reasons]
    encoded_columns, unusable_reasons = read_inputs(table, candidates, [*requested, *categorical], categorical)
    return _build_sample(table, encoded_columns, exclusion_reasons | unusable_reasons, criterion)


def _build_sample(
    table: Table, encoded_columns: dict[Column, EncodedColumn], reasons: dict[Column, str], criterion: _Criterion
) -> Sample:
    """Build the sample from the rows without blanks in `encoded_columns`. `reasons` explains the excluded columns."""
    names = table.build_unique_names()
    left_out = {names[column]: reasons[column] for column in table.columns if column in reasons}
    if not encoded_columns:
        summary = format_list(f"{name} ({reason})" for name, reason in left_out.items())
        raise InputError(f"{table.source}: no column is left as an input: {summary}. Add one, or choose with --inputs.")
    is_complete = ~np.isnan([encoded.values for encoded in encoded_columns.values()]).any(axis=0)
    passed = criterion.passed[is_complete]
    if passed.all() or not passed.any():
        blank_names = [names[column] for column, encoded in encoded_columns.items() if np.isnan(encoded.values).any()]
        raise InputError(
            f"{table.source}: the {is_complete.sum():,} rows with no blank input do not hold both outcomes. Fill in "
            f"{format_list(blank_names)}, or leave some of these out with --ignore."
        )
    points = np.array([encoded.values[is_complete] for encoded in encoded_columns.values()]).T
    inputs = tuple(
        build_input(names[column], column.unit if names[column] == column.name else "", values, encoded.levels)
        for (column, encoded), values in zip(encoded_columns.items(), points.T, strict=True)
    )
    rule = f"A row passes where {criterion.description}."
    headers = tuple(column.header for column in encoded_columns)
    incomplete_lines = tuple(table.line_numbers[row] for row in np.flatnonzero(~is_complete).tolist())
    return Sample(table.source, inputs, points, passed, rule, headers, left_out, incomplete_lines=incomplete_lines)


def read_points(
    path: str | Path, inputs: Sequence[Input], *, sheet: str | None = None
) -> tuple[Table, dict[Column, Floats]]:
    """Read new points from `path`, or its `sheet`. Return the table and the encoded column for each of `inputs`.

    Columns are matched by name, or by position if the table has no header.
    """
    table = read_table(
        path, sheet=sheet, expected_columns=[spec.name for spec in inputs], header=None, allow_whitespace=True
    )
    is_positional = not has_header(table) and len(table.columns) == len(inputs)
    columns = table.columns if is_positional else table.get_distinct_columns(spec.name for spec in inputs).values()
    values = {}
    for spec, column in zip(inputs, columns, strict=True):
        if spec.unit and column.unit and "".join(spec.unit.split()) != "".join(column.unit.split()):
            raise InputError(
                f'{table.source}, column "{column.header}": the region was fitted in "{spec.unit}". Convert the column.'
            )
        values[column] = read_level_indices(column, spec.levels) if spec.levels else read_numbers(table, column)
    return table, values


def _resolve_column(table: Table, name: str) -> Column:
    """Return the column of `table` that `name` refers to: by its name, or else as "7", "#7" or "column 7"."""
    number_match = re.fullmatch(r"(?:#|column )?(\d{1,9})", name.strip(), re.IGNORECASE)
    if table.find_column(name) is None:
        if number_match:
            return get_column_by_number(table, int(number_match[1]))
        if not has_header(table):
            raise InputError(
                f'{table.source}: the table has no header, so no column is called "{name}". Give its number, from 1 to '
                f"{len(table.columns)}."
            )
    return table.get_column(name)


def _resolve_columns(table: Table, arguments: Sequence[str]) -> list[Column]:
    """Return the columns of `table` that `arguments` list, as in "speed,torque" or "3-20"."""
    columns = []
    for name in table.split_column_names(arguments):
        range_match = (
            None if table.find_column(name.replace("-", "–")) else re.fullmatch(r"c?(\d{1,4})-c?(\d{1,4})", name)
        )
        if range_match:
            first, last = sorted(map(int, range_match.groups()))
            columns += [get_column_by_number(table, number) for number in range(first, last + 1)]
        else:
            columns.append(_resolve_column(table, name))
    return columns


def _evaluate_criteria(
    table: Table, label_column: Column | None, passing: Sequence[str], limits: Sequence[ColumnLimit]
) -> _Criterion:
    """Return the conjunction of `label_column` and `limits`. Raise `InputError` if all rows have the same outcome."""
    criteria = [_Criterion(limit.evaluate_rows(table), limit.text) for limit in limits]
    if label_column is not None:
        criteria.insert(0, _evaluate_labels(table, label_column, passing))
    passed = np.logical_and.reduce([criterion.passed for criterion in criteria])
    description = " and ".join(criterion.description for criterion in criteria)
    if passed.all() or not passed.any():
        raise InputError(
            f"{table.source}: all of rows {table.line_numbers[0]} to {table.line_numbers[-1]} "
            f"{'pass' if passed[0] else 'fail'}, "
            f"where passing means {description}. One class only shows no boundary: add rows that "
            f"{'fail' if passed[0] else 'pass'}, or check that rule."
        )
    return _Criterion(passed, description)


def _normalize_label(cell: Cell) -> Cell:
    """Return a key that is equal for all spellings of the label `cell`: its number, or else its caseless text."""
    numbers_by_decimal_mark = parse_number_candidates(cell)
    return numbers_by_decimal_mark.get(".", numbers_by_decimal_mark.get(",", normalize_name(format_as_text(cell))))


def _evaluate_labels(table: Table, column: Column, passing: Sequence[str]) -> _Criterion:
    """Evaluate the label `column`, whose `passing` values are inferred if none are given."""
    key_by_cell = {cell: _normalize_label(cell) for cell in column.cell_counts}
    passing_by_key = {_normalize_label(value.strip()): value for value in passing}

    def is_invalid_label(key: Cell) -> bool:
        # In a numeric column, a word is a data entry error unless it means pass or fail.
        is_stray_word = isinstance(key, str) and column.is_numeric and classify_label(key) is None
        return (key in MISSING_VALUE_MARKERS or is_stray_word) and key not in passing_by_key

    invalid_cells = {cell for cell, key in key_by_cell.items() if is_invalid_label(key)}
    table.reject_cells(column, invalid_cells, "a label", "Fill in the outcome or remove the row.")
    label_by_key = {
        key: format_as_text(cell) for cell, key in reversed(key_by_cell.items())
    }  # the first spelling of each
    labels = list(label_by_key.values())
    location = f'{table.source}, column "{column.header}"'
    if len(labels) > MAX_LEVEL_COUNT:
        hint = f'For a measured value, give a limit such as --limit "{column.name} >= 0" instead of --label.'
        raise InputError(f"{location}: it has {len(labels):,} different values, so it holds no labels. {hint}")
    if len(labels) == 1:
        raise InputError(
            f'{location}: all of rows {table.line_numbers[0]} to {table.line_numbers[-1]} say "{labels[0]}". '
            "One class only shows no boundary: the table needs rows that pass and rows that fail."
        )
    if absent_values := [value for key, value in passing_by_key.items() if key not in label_by_key]:
        raise InputError(f"{location}: {format_unknown_name('label', absent_values[0], sorted(labels))}")
    pass_labels = (
        {label_by_key[key] for key in passing_by_key} if passing_by_key else infer_passing_labels(labels, column.name)
    )
    if pass_labels is None:
        raise InputError(
            f"{location}: its labels ({format_list(sorted(labels))}) do not say which of them passes. "
            "Name that one with --pass VALUE."
        )
    description = f"{column.name} is {_format_alternatives(pass_labels) or 'none of its labels'}"
    fail_labels = set(labels) - pass_labels
    if len(labels) > 2 and fail_labels:
        description += f" (not {_format_alternatives(fail_labels)})"
    passed_by_cell = {cell: label_by_key[key] in pass_labels for cell, key in key_by_cell.items()}
    return _Criterion(column.map_cells(passed_by_cell) > 0, description)


def _format_alternatives(labels: Iterable[str]) -> str:
    return " or ".join(f'"{label}"' for label in sorted(labels))
