"""The entry points for reading CSV, TSV and workbook files, and for writing CSV files."""

import codecs
import csv
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from designfold.files.atomic_write import Writer, write_file
from designfold.files.errors import InputError, format_list
from designfold.files.names import normalize_column_name
from designfold.files.tables.delimited import read_delimited_rows
from designfold.files.tables.grids import FORMULA_PREFIX_PATTERN
from designfold.files.tables.header_detection import TableParser
from designfold.files.tables.table import Table
from designfold.files.tables.workbook_reader import WORKBOOK_SUFFIXES, read_sheets


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    expected_columns: Collection[str] = (),
    header: bool | None = True,
    allow_whitespace: bool = False,
) -> Table:
    """Read a table, skipping titles above the header, blank rows, and totals and footnotes at the end.

    Parameters
    ----------
    path
        A delimited text file or a workbook.
    sheet
        The sheet of a workbook. It may be omitted if only one sheet has a table with the expected columns.
    expected_columns
        Names of which the header should contain at least one. They distinguish it from a title.
    header
        Whether the table has a header. None infers it from the first row. Without one, the columns are c1, c2, ...
    allow_whitespace
        Whether runs of whitespace may delimit the columns too.

    Returns
    -------
    Table
        At least one row.
    """
    path = Path(path)
    expected_names = set(map(normalize_column_name, expected_columns))
    if path.suffix.casefold() in WORKBOOK_SUFFIXES:
        return _select_sheet(path, sheet, expected_names).parse_table(header, delimiter="")
    if sheet is not None:
        raise InputError(f'{path}: only a workbook has sheets. Remove the sheet "{sheet}".')
    delimiter, raw_rows = read_delimited_rows(path, allow_whitespace=allow_whitespace)
    return TableParser(str(path), raw_rows, expected_names).parse_table(header, delimiter=delimiter)


def _select_sheet(path: Path, sheet: str | None, expected_names: set[str]) -> TableParser:
    """Return the parser of `sheet`, or else of the only sheet with a table, preferably one with `expected_names`."""
    parsers = {
        name: TableParser(f'{path}, sheet "{name}"', raw_rows, expected_names)
        for name, raw_rows in read_sheets(path, sheet)
    }
    names = [name for name, parser in parsers.items() if len(parser.preview_rows) > 1]
    names = [name for name in names if parsers[name].find_header_by_names() is not None] or names
    names = [name for name in names if not parsers[name].is_prose] or names
    if len(names) > 1:
        raise InputError(f'{path}: the sheets {format_list(names)} each hold a table. Name one as "sheet".')
    if names:
        return parsers[names[0]]
    return next(iter(parsers.values()), TableParser(str(path), iter(()), expected_names))


def build_table_writer(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Writer:
    """Return a writer of `header` and `rows` as CSV, in the format of `write_table`."""

    def write_rows(file: BinaryIO) -> None:
        csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace")).writerows(
            [f"'{cell}" if isinstance(cell, str) and FORMULA_PREFIX_PATTERN.match(cell) else cell for cell in row]
            for row in chain([header], rows)
        )

    return write_rows


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a UTF-8 CSV file atomically.

    Text that a spreadsheet would evaluate as a formula is escaped with an apostrophe, which `read_table` removes.

    Parameters
    ----------
    path : Path
        The file to create or replace.
    header : sequence of str
        The column names.
    rows : iterable of sequences
        The cells of each row.

    Raises
    ------
    InputError
        If the file cannot be written. An existing file is then unchanged.

    Examples
    --------
    >>> from pathlib import Path
    >>> write_table(Path("bars.csv"), ["name", "A"], [["S", 2.5], ["=M", 4]])
    >>> Path("bars.csv").read_text().splitlines()
    ['name,A', 'S,2.5', "'=M,4"]
    """
    write_file(path, build_table_writer(header, rows))
