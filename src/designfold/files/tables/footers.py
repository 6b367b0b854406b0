"""Removal of totals and footnotes from the end of a table, keeping data rows that are merely named like them."""

import re
from dataclasses import replace
from math import isclose

import numpy as np

from designfold.files.errors import InputError
from designfold.files.numbers import BLANK_CELLS, parse_number_candidates
from designfold.files.tables.table import Column, Table

_SUMMARY_PATTERN = re.compile(
    r"(?:(?:grand |sub-?)?(?:totals?|sum|summe|gesamt)|(?P<mean>average|mean))\b\W*(?P<suffix>.*)", re.IGNORECASE
)
_FOOTNOTE_PATTERN = re.compile(r"```.*|[*†©].*|[^\W\d][\w ]*: .*|(\S+ ){5}.*", re.DOTALL)
_MAX_FOOTER_ROWS = 20
_TOTAL_TOLERANCE = 0.005  # relative, because a total is usually rounded


def remove_footer(table: Table) -> Table:
    """Return `table` without its trailing totals, means and footnotes."""
    end = len(table)
    while end > max(len(table) - _MAX_FOOTER_ROWS, 0) and _is_footer_candidate(table, end - 1):
        end -= 1
    if end == len(table):
        return table
    body = _truncate_table(table, end)
    data_rows = [row for row in range(end, len(table)) if not _is_footer(table, row, body)]
    return _truncate_table(table, data_rows[-1] + 1) if data_rows else body


def _truncate_table(table: Table, row_count: int) -> Table:
    columns = tuple(replace(column, cells=column.cells[:row_count]) for column in table.columns)
    return replace(table, columns=columns, line_numbers=table.line_numbers[:row_count])


def _list_filled_indices(table: Table, row: int) -> list[int]:
    return [index for index, column in enumerate(table.columns) if column.cells[row] not in BLANK_CELLS]


def _is_footer_candidate(table: Table, row: int) -> bool:
    """Return whether `row` starts with a unique summary label, or consists of a footnote in the first column."""
    if not (indices := _list_filled_indices(table, row)):
        return False
    column = table.columns[indices[0]]
    cell = column.cells[row]
    if _SUMMARY_PATTERN.fullmatch(str(cell)):
        return column.cell_counts[cell] == 1
    return indices == [0] and len(table.columns) > 1 and bool(_FOOTNOTE_PATTERN.fullmatch(str(cell)))


def _is_footer(table: Table, row: int, body: Table) -> bool:
    """Return whether most numbers in `row` summarize the columns of `body`, or it lacks text that all those rows have.

    Raise an `InputError` for a row that is labelled as a total but could equally be data.
    """
    label_index, *value_indices = _list_filled_indices(table, row)
    label = _SUMMARY_PATTERN.fullmatch(str(table.columns[label_index].cells[row]))
    if label is None or not len(body):
        return label is None and len(body) > 0
    is_mean = bool(label["mean"])
    parsed = {
        index: candidates
        for index in value_indices
        if (candidates := parse_number_candidates(table.columns[index].cells[row]))
    }
    match_count = sum(
        _matches_summary(candidates, body.columns[index], is_mean=is_mean) for index, candidates in parsed.items()
    )
    if 2 * match_count > len(parsed):
        return True
    if len(parsed) < len(value_indices) or not all(body.columns[index].is_numeric for index in parsed):
        return False
    if body.columns[label_index].is_numeric or not parsed:
        return len(table.columns) > 1
    if label["suffix"]:  # a name such as "Total Quartz"
        return False
    blank_columns = (
        column for index, column in enumerate(body.columns) if index != label_index and index not in parsed
    )
    lacks_text = any("" not in column.cell_counts and not column.is_numeric for column in blank_columns)
    if lacks_text or is_mean:
        return lacks_text
    location = table.format_location(row)
    raise InputError(
        f'{location}: it is called "{label[0]}", but its numbers are not the sums of the rows above. Remove it '
        "if it is a total, and otherwise rename it."
    )


def _matches_summary(candidates: dict[str, float], column: Column, *, is_mean: bool) -> bool:
    """Return whether one of `candidates`, by decimal mark, is the sum of `column`, or its mean if `is_mean`."""
    for mark, values in column.values_by_decimal_mark.items():
        filled_values = values[~np.isnan(values)]
        if len(filled_values):
            summary = filled_values.mean() if is_mean else filled_values.sum()
            if mark in candidates and isclose(candidates[mark], summary, rel_tol=_TOTAL_TOLERANCE):
                return True
    return False
