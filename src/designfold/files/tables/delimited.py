"""The reader of text tables that are delimited by commas, semicolons, tabs or vertical bars."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from designfold.files.errors import InputError
from designfold.files.tables.grids import MAX_COLUMNS, RawRows, validate_table_size
from designfold.files.tables.whitespace_delimited import is_whitespace_delimited, iter_whitespace_rows
from designfold.files.text import read_text

_DELIMITERS = "\t;|,"  # the comma is last, and so loses ties, because it is also a decimal mark
_SAMPLE_ROW_COUNT = 120  # for detecting the delimiter


def read_delimited_rows(path: Path, *, allow_whitespace: bool) -> tuple[str, RawRows]:
    """Return the detected delimiter of the file at `path`, and an iterator over its rows.

    With `allow_whitespace`, the delimiter may be " ", which means runs of whitespace.
    """
    text = read_text(path)
    row_count = max(text.count("\n"), text.count("\r"))
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    first_lines = list(islice(lines, 10 * _SAMPLE_ROW_COUNT))
    validate_table_size(str(path), row_count=row_count, cell_count=max(map(text.count, _DELIMITERS)))
    for line in first_lines:
        if len(line) > MAX_COLUMNS:
            width = max(map(line.count, _DELIMITERS)) or len(line.split(None, 3 * MAX_COLUMNS)) * allow_whitespace
            validate_table_size(str(path), column_count=width // 2)  # each number may contain a decimal comma

    delimiter = max(_DELIMITERS, key=lambda candidate: _count_equal_width_rows(first_lines, candidate))
    if allow_whitespace and is_whitespace_delimited(first_lines[:_SAMPLE_ROW_COUNT], delimiter):
        return " ", iter_whitespace_rows(str(path), chain(first_lines, lines))
    return delimiter, _iter_rows(path, chain(first_lines, lines), delimiter)


def _count_equal_width_rows(lines: Sequence[str], delimiter: str) -> int:
    """Return how many sampled rows have the most common width above 1 when `delimiter` splits `lines`."""
    width_counts: Counter[int] = Counter()
    with suppress(csv.Error):  # with the wrong delimiter, a long line exceeds the field size limit
        rows = islice(_create_csv_reader(lines, delimiter), _SAMPLE_ROW_COUNT)
        width_counts.update(len(row) for row in rows if len(row) > 1)
    return max(width_counts.values(), default=0)


def _create_csv_reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _iter_rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the cells of each row, rejecting an unclosed quote or a ditto mark that would absorb the rows below."""
    reader = _create_csv_reader(chain(lines, ["\n"]), delimiter)
    row_count = 0
    line_number = 0
    try:
        for cells in reader:
            is_multiline = reader.line_num > line_number + 1
            if is_multiline and any(_contains_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error("a quoted cell runs on into the rows below it")
            row_count += 1
            line_number = reader.line_num
            yield cells
        if cells:  # the appended blank line ended up inside a quoted cell
            row_count -= 1
            raise csv.Error("a quotation mark is never closed")
    except csv.Error as error:
        raise InputError(
            f"{path}, row {row_count + 1}: it cannot be read ({error}). Check its quotation marks."
        ) from error


def _contains_rows(cell: str, delimiter: str, width: int) -> bool:
    """Return whether a later line of `cell` has the delimiters of a row of `width` cells.

    A delimiter that is followed by a space is punctuation, and is not counted.
    """
    lines = cell.replace(delimiter + " ", "").splitlines()[1:]
    return any(line.count(delimiter) >= max(width - 1, 1) for line in lines)
