"""Classification of a table's columns as numeric inputs, categorical inputs, or excluded columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, InputError, Table, format_as_text
from designfold.files.names import normalize_name
from designfold.files.numbers import BLANK_CELLS, MISSING_VALUE_MARKERS, Cell, parse_number_candidates
from designfold.files.tables.column_types import has_units_in_cells, is_identifier, is_inner_diameter
from designfold.regions.samples import MAX_LEVEL_COUNT

_ID_HEADER = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[Dd]")
_RUN_HEADER = re.compile(
    r"(run|trial|sample|specimen|test|experiment|case|simulation|serial|part)[ _]?(id|no\.?|number)?|"
    r"timestamp|date|unnamed: ?0",
    re.IGNORECASE,
)
_INDEX_HEADER = re.compile(
    r"|#|unnamed: ?\d+|(row|line|record|entry|obs|observation)[ _]?(id|no\.?|num|number|index)?|i(nde|d)x|n[or]\.?",
    re.IGNORECASE,
)
# Captures the currency prefix and the unit suffix of a number.
_NUMBER_WITH_AFFIXES = re.compile(r"([$€£]?) ?[-+−]?\d[\d.,]*( ?[^\d\s.,:/-]\S{0,8})?")
_MIN_COUNTING_FRACTION = 0.8
_MIN_COUNTER_PERIOD = 30  # a shorter cycle of 1, 2, 3, ... is more likely a factor of a grid
_IDENTIFIER_REASON = "an identifier"


class EncodedColumn(NamedTuple):
    """A column's `values`, NaN where blank, which are indices into its `levels` if it is categorical."""

    values: Floats
    levels: tuple[str, ...] = ()


def has_header(table: Table) -> bool:
    """Test whether the headers of `table` differ from the generated c1, c2, ..."""
    return any(column.header != f"c{number}" for number, column in enumerate(table.columns, 1))


def read_inputs(
    table: Table, columns: Sequence[Column], requested: Sequence[Column], categorical: Sequence[Column]
) -> tuple[dict[Column, EncodedColumn], dict[Column, str]]:
    """Encode the columns that can be inputs, and explain why the others cannot.

    Parameters
    ----------
    table : Table
        The table.
    columns : sequence of Column
        The candidate columns.
    requested : sequence of Column
        Those that the user named. They are excluded only if they are empty or constant.
    categorical : sequence of Column
        Those to treat as categorical even if they contain numbers.

    Returns
    -------
    inputs : dict of Column to EncodedColumn
        The usable columns.
    exclusion_reasons : dict of Column to str
        The other columns.
    """
    numeric = {column for column in columns if column not in categorical and _is_mostly_numeric(column)}
    hint = "Fill in a number or remove the row, or give the column to --ignore or --categories."
    encoded_columns: dict[Column, EncodedColumn] = {}
    reasons = {}
    for column in columns:
        if column in numeric:
            encoded_columns[column] = EncodedColumn(read_numbers(table, column, hint))
        elif column not in requested and (reason := _find_text_exclusion_reason(table, column)):
            reasons[column] = reason
        else:
            encoded_columns[column] = _encode_categorical_column(table, column)
    numbers = {column: encoded.values for column, encoded in encoded_columns.items() if column in numeric}
    optional = [column for column in numbers if column not in requested]
    reasons |= {column: "mostly blank" for column in optional if np.isnan(numbers[column]).mean() >= 0.5}
    identifiers = _find_identifier_columns(table, numbers, is_only_input=len(encoded_columns) == 1)
    reasons |= {column: _IDENTIFIER_REASON for column in identifiers if column not in requested}
    for column, encoded in encoded_columns.items():
        if np.isnan(encoded.values).all():
            reasons[column] = "empty"
        elif np.nanmin(encoded.values) == np.nanmax(encoded.values):
            reasons[column] = "constant"
    return {column: encoded for column, encoded in encoded_columns.items() if column not in reasons}, reasons


def read_numbers(table: Table, column: Column, hint: str = "Fill in a number or remove the row.") -> Floats:
    """Read `column` of `table` as numbers, with NaN for a blank or a word such as "n/a". An error ends with `hint`."""
    if not column.values_by_decimal_mark:
        column = replace(
            column,
            cells=tuple("" if normalize_name(str(cell)) in MISSING_VALUE_MARKERS else cell for cell in column.cells),
        )
    return table.parse_numbers(column, allow_blanks=True, hint=hint)


def read_level_indices(column: Column, levels: Sequence[str]) -> Floats:
    """Return the index in `levels` of each cell of `column`, or NaN. An exact match precedes a normalized one."""
    exact_indices = {level: index for index, level in enumerate(levels)}
    normalized_indices = {_normalize_level(level): index for index, level in enumerate(levels)}
    index_by_cell = {
        cell: exact_indices.get(format_as_text(cell), normalized_indices.get(_normalize_level(cell), np.nan))
        for cell in column.cell_counts
    }
    return column.map_cells(index_by_cell)


def _is_mostly_numeric(column: Column) -> bool:
    """Test whether most non-blank cells of `column` are numbers, or most of its many distinct values are."""
    if column.is_numeric:
        return True
    is_number = [
        bool(parse_number_candidates(cell))
        for cell in column.cell_counts
        if normalize_name(str(cell)) not in MISSING_VALUE_MARKERS
    ]
    return 2 * sum(is_number) > len(is_number) and (len(is_number) > 10 or all(is_number))


def _find_text_exclusion_reason(table: Table, column: Column) -> str | None:
    """Return why the text `column` is not a categorical input, or None. Raise `InputError` if its cells have units."""
    counts = Counter({cell: count for cell, count in column.cell_counts.items() if cell not in BLANK_CELLS})
    if 2 * counts.total() <= len(table):
        return "mostly blank" if counts else "empty"
    if _ID_HEADER.fullmatch(column.name):
        return _IDENTIFIER_REASON
    matches = map(_NUMBER_WITH_AFFIXES.fullmatch, map(format_as_text, counts))
    affix_counts = Counter(match.groups() for match in matches if match)
    if len(counts) > 3 and (2 * max(affix_counts.values(), default=0) > len(counts) or has_units_in_cells(column)):
        raise InputError(
            f'{table.source}, column "{column.header}": its cells hold units, as in "{next(iter(counts))}". Move the '
            "unit to the header, or give the column to --ignore or --categories."
        )
    if len(counts) == len(table):
        return _IDENTIFIER_REASON
    return "text with too many values" if len(counts) > min(MAX_LEVEL_COUNT, max(2, len(table) / 2)) else None


def _encode_categorical_column(table: Table, column: Column) -> EncodedColumn:
    """Encode `column` as categorical. Each level takes its most frequent spelling."""
    cells_by_rising_frequency = (cell for cell, _ in reversed(column.cell_counts.most_common()) if cell != "")
    spellings = {_normalize_level(cell): format_as_text(cell) for cell in cells_by_rising_frequency}
    levels = tuple(sorted(set(spellings.values())))
    if len(levels) > MAX_LEVEL_COUNT:
        raise InputError(
            f'{table.source}, column "{column.header}": it has {len(levels):,} different values, and a category can '
            f"have {MAX_LEVEL_COUNT}. Leave it out."
        )
    return EncodedColumn(read_level_indices(column, levels), levels)


def _normalize_level(cell: Cell) -> str:
    """Return a key that is equal for all spellings of the level `cell`. Symbols such as M or Co are case-sensitive."""
    text = normalize("NFC", format_as_text(cell))
    return normalize_name(text) if re.search(r"[^\W\d]{3}|^\d+[.,]0$", text) else text


def _is_row_number(table: Table, column: Column, values: Floats, *, is_only_input: bool) -> bool:
    """Test whether the integer `values` of `column` number the rows, despite duplicates, gaps or reordering."""
    if len(values) < 10 or is_inner_diameter(table, column):
        return False
    distinct_count = len(np.unique(values))
    is_mostly_unique = distinct_count >= _MIN_COUNTING_FRACTION * len(values)
    steps = np.diff(values)
    is_counting = max((steps == 1).mean(), (steps == -1).mean()) >= _MIN_COUNTING_FRACTION
    is_dense = distinct_count >= _MIN_COUNTING_FRACTION * (np.ptp(values) + 1)
    if _INDEX_HEADER.fullmatch(column.name):
        return bool(is_mostly_unique or is_counting)
    if _RUN_HEADER.fullmatch(column.name) or _ID_HEADER.fullmatch(column.name):
        return bool(is_mostly_unique)
    # Under any other header, a short random column of small integers could look the same.
    is_ordered = is_counting or (steps >= 0).all() or len(values) >= 2 * _MIN_COUNTER_PERIOD
    return bool(not is_only_input and values.min() in (0, 1) and is_mostly_unique and is_dense and is_ordered)


def _find_identifier_columns(table: Table, numbers: dict[Column, Floats], *, is_only_input: bool) -> list[Column]:
    """Find the columns of `numbers` that are IDs or row counters. A counter may restart with each batch number."""
    integers = {column: values for column, values in numbers.items() if not column.unit and not (values % 1 > 0).any()}
    identifiers = []
    for column, values_with_blanks in integers.items():
        values = values_with_blanks[~np.isnan(values_with_blanks)]
        has_run_header = bool(_RUN_HEADER.fullmatch(column.name))
        is_restart = np.diff(values) != 1
        if _is_row_number(table, column, values, is_only_input=is_only_input):
            identifiers.append(column)
        elif is_identifier(table, column, values, is_only_numeric_column=is_only_input):
            # Scattered values under a header such as "Reynolds number" are a physical quantity.
            is_scattered = np.ptp(values) >= len(table) and (np.diff(values) < 0).any()
            if has_run_header or not (is_scattered and re.fullmatch(r".+[ _]number", column.name.casefold())):
                identifiers.append(column)
        elif (has_run_header or _ID_HEADER.fullmatch(column.name)) and len(np.unique(values)) == len(values):
            identifiers.append(column)
        elif (has_run_header or not has_header(table)) and len(table) >= _MIN_COUNTER_PERIOD * (is_restart.sum() + 1):
            batch_columns = [
                other_column
                for other_column, other_values in integers.items()
                if is_restart.any() and np.array_equal(np.diff(other_values) != 0, is_restart)
            ]
            # Two nested integer counters with no other input are the axes of a grid.
            if (values[1:][is_restart] == values[0]).all() and len(numbers) > 1 + len(batch_columns):
                identifiers += [column, *batch_columns]
    return identifiers
