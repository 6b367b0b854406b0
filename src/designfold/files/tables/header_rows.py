"""The parser of multi-row headers: which rows belong to the header, and each column's labels and unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, zip_longest

from designfold.files.errors import InputError
from designfold.files.names import normalize_column_name
from designfold.files.numbers import BLANK_CELLS, MISSING_VALUE_MARKERS, Cell, format_as_text, parse_number_candidates
from designfold.files.tables.table import Column
from designfold.files.units import parse_dimension

RowCells = tuple[Cell, ...]

_MAX_HEADER_ROWS = 6
_OTHER_UNIT_PATTERN = re.compile(r"[\[(].*[\])]|°.|%|[^\d\s]\S*/\S+|K|[mµ]?s|h|min|rpm|k?Hz|m?bar|[mk]?[VWJ]")
_MULTIPLIER_PATTERN = re.compile(r"[x×] ?10(\^?\d{1,2}|[⁰¹²³⁴⁵⁶⁷⁸⁹]+)")
_AXIS_LABEL_PATTERN = re.compile(r"(axis )?([xyzuv])-\2( axis)?", re.IGNORECASE)
_INVALID_VALUE_PATTERN = re.compile(r"[\d#=<>~+-]")  # the start of a mistyped number or of a spreadsheet error


def list_filled_cells(cells: Sequence[Cell]) -> list[Cell]:
    """Return the `cells` that are not empty."""
    return [cell for cell in cells if cell != ""]


def has_number(cells: Sequence[Cell]) -> bool:
    """Return whether any of `cells` parses as a number."""
    return any(map(parse_number_candidates, cells))


def transpose_rows(rows: Sequence[RowCells]) -> list[Column]:
    """Return `rows` as unnamed columns, padded with empty cells."""
    return [Column("", "", "", cells) for cells in zip_longest(*rows, fillvalue="")]


def is_unit_row(cells: RowCells, later_rows: Sequence[RowCells]) -> bool:
    """Return whether `cells` has no number, and has a unit above a numeric column of `later_rows` or only dashes.

    Above a text column, "N" or "m" is a name. Among symbols such as "A" and "Iy", so are "h" and "t".
    """
    if has_number(cells):
        return False
    texts = {index: str(cell) for index, cell in enumerate(cells) if _extract_unit(cell)}
    unit_indices = [
        index
        for index, text in texts.items()
        if parse_dimension(text) is not None or _OTHER_UNIT_PATTERN.fullmatch(text)
    ]
    if not unit_indices or any(text.casefold() in MISSING_VALUE_MARKERS for text in texts.values()):
        return not texts
    is_mostly_symbols = len(texts) > 2 and 2 * len(unit_indices) < len(texts)
    if is_mostly_symbols and not any(_is_unambiguous_unit(texts[index]) for index in unit_indices):
        return False
    columns = transpose_rows(later_rows)
    filled_indices = {index for index, column in enumerate(columns) if list_filled_cells(column.cells)}
    is_above_numbers = any(columns[index].is_numeric for index in unit_indices if index in filled_indices)
    return is_above_numbers or not filled_indices & texts.keys()


def parse_header(
    source: str, rows: Sequence[RowCells], line_numbers: Sequence[int], main_row: int
) -> tuple[list[Column], int]:
    """Return the columns, without cells, of the header around ``rows[main_row]``, and the index of the first data row.

    `rows` are the first rows of the file `source`, and `line_numbers` are their numbers in it.
    """
    end = _find_header_end(rows, main_row)
    unit_rows = [row for row in range(main_row + 1, end) if is_unit_row(rows[row], rows[end:])]
    # A row of symbols may contain a few that look like units.
    unit_row = max(unit_rows, key=lambda row: sum(map(_is_unambiguous_unit, rows[row])), default=None)
    label_rows = [row for row in range(main_row, end) if row != unit_row]
    start = main_row
    while (
        start > max(end - _MAX_HEADER_ROWS, 0)
        and line_numbers[start - 1] == line_numbers[start] - 1
        and list_filled_cells(rows[start - 1][1:])
        and not has_number(rows[start - 1])
    ):
        start -= 1
    columns = _compose_columns([rows[row] for row in (*range(start, main_row), *label_rows)])
    if len(label_rows) == 1 and not _needs_upper_rows(rows[start:main_row], rows[main_row], rows[end:]):
        # The rows above may be a title, so they only add labels.
        columns = [
            replace(
                Column.from_header(format_as_text(title)),
                header_labels=column.header_labels if title != "" and start < main_row else (),
            )
            for title, column in zip(rows[main_row], columns, strict=False)
        ]
    if unit_row is not None:
        for index, cell in enumerate(rows[unit_row][: len(columns)]):
            columns[index] = _apply_unit(source, columns[index], cell)
    return columns, end


def _apply_unit(source: str, column: Column, unit_cell: Cell) -> Column:
    """Return `column` with the unit in `unit_cell`, which must not conflict with a unit in its header."""
    unit = "" if unit_cell in (column.header, *column.header_labels) else _extract_unit(unit_cell)
    if _MULTIPLIER_PATTERN.fullmatch(column.unit):
        return replace(column, unit=f"{column.unit} {unit}")
    if unit and column.unit and normalize_column_name(unit) != normalize_column_name(column.unit):
        raise InputError(f'{source}, column "{column.header}": the row below says "{unit}". Keep one unit.')
    return replace(column, unit=column.unit or unit)


def _extract_unit(cell: Cell) -> str:
    """Return `cell` without enclosing brackets, or "" if it is a dash or the word "unit"."""
    unit = str(cell).strip()
    unit = unit[1:-1].strip() if unit[:1] + unit[-1:] in ("[]", "()") else unit
    return "" if unit.casefold() in (*BLANK_CELLS, "unit", "units") else unit


def _is_unambiguous_unit(cell: Cell) -> bool:
    """Return whether `cell` is a unit that could not also be a symbol."""
    text = str(cell)
    return len(text) > 1 and (parse_dimension(_extract_unit(text)) is not None or text[0] in "[(°" or text.isalpha())


def _find_header_end(rows: Sequence[RowCells], main_row: int) -> int:
    """Return the index after the last header row. A data row with text in place of numbers is never a header row."""
    data_row = next((row for row in range(main_row + 1, len(rows)) if has_number(rows[row])), len(rows))
    end = main_row + 1
    if end < data_row < min(main_row + _MAX_HEADER_ROWS + 1, len(rows)):
        columns = transpose_rows(rows[data_row:])
        numeric_indices = {index for index, column in enumerate(columns) if column.is_numeric}
        name_index = next(index for index, column in enumerate(columns) if column.cells[0] != "")
        for row in range(main_row + 1, data_row):
            cells = rows[row]
            texts = [
                str(cell) for index, cell in enumerate(cells) if index in numeric_indices and cell not in BLANK_CELLS
            ]
            if any(text.casefold() in MISSING_VALUE_MARKERS or _INVALID_VALUE_PATTERN.match(text) for text in texts):
                break
            previous_name = _get_cell(rows[row - 1], name_index)
            name = _get_cell(cells, name_index)
            other_cells = set(list_filled_cells(cells)) - {previous_name, name}
            is_unnamed = name in ("", previous_name) and len(texts) >= len(other_cells)
            has_units = is_unit_row(cells, rows[data_row:]) and (row == end or any(map(parse_dimension, texts)))
            has_labels = len(set(texts)) > 2 or (is_unnamed and len(texts) > 1)
            if has_units or (row == end and has_labels):
                end = row + 1
    if end == main_row + 1 and end < len(rows) and is_unit_row(rows[end], rows[end + 1 :]):
        return end + 1
    return end


def _get_cell(cells: RowCells, index: int) -> Cell:
    return cells[index] if index < len(cells) else ""


def _needs_upper_rows(upper_rows: Sequence[RowCells], titles: RowCells, data_rows: Sequence[RowCells]) -> bool:
    """Return whether `upper_rows` label a filled column whose entry in `titles` is blank or duplicated."""
    if not upper_rows:
        return False
    title_counts = Counter(list_filled_cells(titles))
    columns = zip(zip_longest(*upper_rows, fillvalue=""), titles, transpose_rows(data_rows), strict=False)
    return any(
        title_counts[title] != 1 and list_filled_cells(upper_cells) and list_filled_cells(column.cells)
        for upper_cells, title, column in columns
        if not str(upper_cells[-1]).endswith(":")
    )


def _compose_columns(rows: Sequence[RowCells]) -> list[Column]:
    """Return the columns that the header `rows` define. A label spans the blanks to its right, like a merged cell."""
    columns = []
    active_labels = [""] * len(rows)
    for cells in zip_longest(*rows, fillvalue=""):
        texts = [" ".join(format_as_text(cell).split()) for cell in cells]
        if filled_rows := [row for row, text in enumerate(texts) if text]:
            active_labels = active_labels[: filled_rows[0]] + texts[filled_rows[0] :]
        labels = [label for label, _ in groupby(filter(None, active_labels))] if filled_rows else []
        multiplier = next((label for label in labels if _MULTIPLIER_PATTERN.fullmatch(label)), "")
        parsed_labels = [Column.from_header(label) for label in labels if label != multiplier]
        unit = next((label.unit for label in reversed(parsed_labels) if label.unit), "")
        header = " ".join(label.header for label in parsed_labels[-2:])
        names = tuple(label.name for label in parsed_labels)
        columns.append(Column(header, "", f"{multiplier} {unit}".strip(), (), header_labels=names))
    # A column is named by its last label, or by its last two if the last is duplicated or only names an axis.
    last_label_counts = Counter(column.header_labels[-1:] for column in columns)
    is_sufficient = {
        last_label: count == 1 and not _AXIS_LABEL_PATTERN.fullmatch("".join(last_label))
        for last_label, count in last_label_counts.items()
    }
    return [
        replace(column, name=" ".join(column.header_labels[-1 if is_sufficient[column.header_labels[-1:]] else -2 :]))
        for column in columns
    ]
