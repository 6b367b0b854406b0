"""The writer of .xlsx workbooks."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from designfold.files.atomic_write import Writer, write_file

WorkbookSheets = Mapping[str, tuple[Sequence[str], Sequence[Sequence[object]]]]  # a header and rows by sheet name
_MAX_SHEET_ROWS = 1_048_575  # Excel's limit, minus the header


@dataclass(frozen=True)
class FormulaCell:
    """A cell with a `formula`, and its cached `value` for readers that do not recalculate."""

    formula: str
    value: float | bool


def format_column_letters(index: int) -> str:
    """Return the spreadsheet name of the column at `index`: A for 0, and AA for 26."""
    return (format_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def build_workbook_writer(sheets: WorkbookSheets) -> Writer:
    """Return a writer of `sheets`. Text never becomes a formula, and a long table continues on further sheets."""

    def write_archive(file: BinaryIO) -> None:
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError

        # The archive is built in memory, because a failed one writes to its file again when it is finalized.
        archive = io.BytesIO()
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            book = Workbook(archive, {"constant_memory": True, "tmpdir": directory})
            _add_sheets(book, sheets)
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
        file.write(archive.getvalue())

    return write_archive


def write_workbook(path: Path, sheets: WorkbookSheets) -> None:
    """Write `sheets` atomically to the .xlsx file at `path`."""
    write_file(path, build_workbook_writer(sheets))


def _add_sheets(book: Any, sheets: WorkbookSheets) -> None:
    bold = book.add_format({"bold": True})
    for name, (header, rows) in sheets.items():
        for sheet_number, start in enumerate(range(0, max(len(rows), 1), _MAX_SHEET_ROWS), 1):
            sheet = book.add_worksheet(name if sheet_number == 1 else f"{name} {sheet_number}")
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(header) - 1, 16)
            for row_index, row in enumerate([header, *rows[start : start + _MAX_SHEET_ROWS]]):
                for column_index, cell in enumerate(row):
                    _write_cell(sheet, row_index, column_index, cell, None if row_index else bold)


def _write_cell(sheet: Any, row: int, column: int, cell: object, style: object) -> None:
    # XlsxWriter's dispatch treats text such as "{=A1}" as a formula, and its handlers miss subclasses of str.
    if isinstance(cell, str):
        sheet.write_string(row, column, cell.encode("utf-8", "backslashreplace").decode(), style)
    elif isinstance(cell, FormulaCell):
        sheet.write_formula(row, column, "=" + cell.formula, style, cell.value if isfinite(cell.value) else "#N/A")
    else:
        sheet.write(row, column, cell, style)
