"""Conversion of a file's raw rows to columns of normalized cells, within the size limits."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, islice, zip_longest
from string import whitespace
from typing import Any

from designfold.files.errors import InputError
from designfold.files.numbers import Cell
from designfold.files.packed_column import PackedColumn

MAX_ROWS = 10_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 50_000_000
FORMULA_PREFIX_PATTERN = re.compile(r"[\s']*[=+\-@]|'*[\t\r]")  # of text that a spreadsheet would evaluate

RawRows = Iterator[Sequence[Any]]

_INVISIBLE_TRANSLATION = str.maketrans("\u00a0\u202f", "  ", "\0\x1a\u200b\ufeff")
_COMMENT_PATTERN = re.compile(r"#+ +[^\W\d]")  # a comment even if it contains delimiters; "#4" and "#N/A" are cells
_BATCH_SIZE = 500  # with more rows alive at once, garbage collection takes longer than parsing


def validate_table_size(source: str, *, row_count: int = 0, column_count: int = 0, cell_count: int = 0) -> None:
    """Raise an `InputError` that names `source` if a count exceeds its limit."""
    if row_count > MAX_ROWS:
        limit = f"{MAX_ROWS:,} rows"
    elif column_count > MAX_COLUMNS:
        limit = f"{MAX_COLUMNS:,} columns"
    elif cell_count > MAX_CELLS:
        limit = f"{MAX_CELLS:,} cells"
    else:
        return
    raise InputError(f"{source}: the table has more than {limit}, blank ones included. Reduce its size.")


def normalize_cells(cells: Sequence[Any]) -> tuple[Cell, ...]:
    """Convert numeric `cells` to floats, and the others to stripped text without invisible characters."""
    try:
        text = "".join(cells)
    except TypeError:
        return tuple(cell if type(cell) is float else _normalize_cell(cell) for cell in cells)
    if any(character in text for character in ("'", *map(chr, _INVISIBLE_TRANSLATION))):
        return tuple(map(_normalize_cell, cells))
    return tuple(cells if text.isascii() and not any(space in text for space in whitespace) else map(str.strip, cells))


def _normalize_cell(value: object) -> Cell:
    """Normalize one cell, and remove an apostrophe that escapes a formula prefix."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    text = str(value).translate(_INVISIBLE_TRANSLATION).lstrip()
    return (text[1:] if text.startswith("'") and FORMULA_PREFIX_PATTERN.match(text) else text).strip()


def is_blank_or_comment(cells: Sequence[Cell]) -> bool:
    """Return whether the row `cells` is blank, apart from a first cell that starts with "#"."""
    return not cells or cells.count("") >= len(cells) - str(cells[0]).startswith("#")


def collect_columns(
    source: str, raw_rows: RawRows, line_numbers: Iterator[int], header: Sequence[Cell]
) -> tuple[list[PackedColumn], tuple[int, ...]]:
    """Transpose `raw_rows` to normalized columns, dropping blank rows, comments and repeats of `header`.

    Return the columns, and the `line_numbers` of the remaining rows. Error messages name `source`.
    """
    columns: list[PackedColumn] = []
    data_line_numbers: list[int] = []
    titles = [title for title in header if title != ""]
    while batch := list(islice(raw_rows, _BATCH_SIZE)):
        width = max(len(columns), *map(len, batch))
        batch_line_numbers = list(islice(line_numbers, len(batch)))
        row_count = batch_line_numbers[-1]
        validate_table_size(source, row_count=row_count, column_count=width, cell_count=row_count * width)
        batch_columns = [normalize_cells(cells) for cells in zip_longest(*batch, fillvalue="")]
        # The first non-empty column shows whether any row may have to be dropped.
        first_column = next((cells for cells in batch_columns if cells.count("") < len(cells)), ("",))
        if "" in first_column or titles[0] in first_column or "#" in "".join(map(str, first_column)):
            is_data = [_is_data_row(cells, titles) for cells in zip(*batch_columns, strict=True)]
            batch_columns = [tuple(compress(cells, is_data)) for cells in batch_columns]
            batch_line_numbers = list(compress(batch_line_numbers, is_data))
        while len(columns) < width:
            columns.append(PackedColumn())
            columns[-1].extend([""] * len(data_line_numbers))
        for column, cells in zip_longest(columns, batch_columns):
            column.extend(cells or [""] * len(batch_line_numbers))
        data_line_numbers += batch_line_numbers
    return columns, tuple(data_line_numbers)


def _is_data_row(cells: Sequence[Cell], titles: list[Cell]) -> bool:
    is_header = len(titles) > 1 and titles[0] in cells and [cell for cell in cells if cell != ""] == titles
    return not (is_header or is_blank_or_comment(cells) or _COMMENT_PATTERN.match(str(cells[0])))
