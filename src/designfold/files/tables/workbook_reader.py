"""The reader of workbooks, which returns the cells as a spreadsheet displays them."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from designfold.files.errors import InputError, format_unknown_name
from designfold.files.names import normalize_name
from designfold.files.tables.grids import RawRows, validate_table_size
from designfold.files.text import read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED_BYTES = 2_000_000_000

_CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell, as (row, column) from 0
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

# A script that writes a formula omits its cached value or stores 0, and requests a recalculation on opening.
_UNCALCULATED_PATTERN = re.compile(rb'<c r="([A-Z]+)(\d+)"[^<]*<f[^<>]*>([^<]*)</f>(?:<v ?/>|<v>0?</v>)?</c>')


def read_sheets(path: Path, sheet: str | None) -> Iterator[tuple[str, RawRows]]:
    """Yield the name and the rows of `sheet` in the workbook at `path`, or of each visible sheet if it is None.

    An error such as #DIV/0!, or a formula that was never calculated, becomes text, because a blank could be
    mistaken for a zero load.
    """
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    content = read_bytes(path)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive and sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: the workbook unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Reduce its size."
            )
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        is_ods = archive is not None and "content.xml" in archive.namelist()
        worksheets = (metadata for metadata in book.sheets_metadata if metadata.typ == SheetTypeEnum.WorkSheet)
        names = [metadata.name for metadata in worksheets if metadata.visible == SheetVisibleEnum.Visible]
        if sheet is not None:
            names = [name for name in book.sheet_names if normalize_name(name) == normalize_name(sheet)]
            if not names:
                raise InputError(f"{path}: {format_unknown_name('sheet', sheet, book.sheet_names)}")
        for name in names:
            worksheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
            height, width = (last + 1 for last in worksheet.end or (0, 0))
            source = f'{path}, sheet "{name}"'
            validate_table_size(source, row_count=height, column_count=width, cell_count=height * width)
            rows: list[list[Any]] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            if archive:
                _mark_uncalculated_cells(rows, archive, book.sheet_names.index(name) + 1)
            merged_ranges = (
                _read_ods_merged_ranges(archive, name) if archive and is_ods else worksheet.merged_cell_ranges
            )
            _fill_merged_cells(rows, merged_ranges)
            yield name, iter(rows)
    except PasswordError as error:
        raise InputError(f"{path}: the workbook has a password. Save a copy without one.") from error
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        hint = "Delete the cells far from the table" if "limit" in str(error) else "Save it again"
        raise InputError(f"{path}: the workbook cannot be read ({error}). {hint}.") from error


def _mark_uncalculated_cells(rows: list[list[Any]], archive: zipfile.ZipFile, sheet_number: int) -> None:
    """Replace each formula without a cached value by a text, in place. `sheet_number` counts from 1."""
    with suppress(KeyError):  # these archive members exist only in an .xlsx file with the usual names
        if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"):
            content = archive.read(f"xl/worksheets/sheet{sheet_number}.xml")
            for letters, row_number, formula in _UNCALCULATED_PATTERN.findall(content) if b"</f>" in content else ():
                column_number = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
                with suppress(IndexError):
                    rows[int(row_number) - 1][column_number - 1] = f"={unescape(formula.decode())} (never calculated)"


def _read_ods_merged_ranges(archive: zipfile.ZipFile, sheet: str) -> list[_CellRange]:
    """Return the vertically merged ranges of `sheet`, which python-calamine does not provide for ODS files."""
    content = archive.read("content.xml")
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return []
    tables = ElementTree.fromstring(content).iter(f"{_ODS_NAMESPACE}table")
    ranges = []
    top = 0
    sheet_tables = (table for table in tables if table.get(f"{_ODS_NAMESPACE}name") == sheet)
    for row in (row for table in sheet_tables for row in table.iter(f"{_ODS_NAMESPACE}table-row")):
        left = 0
        for cell in row:
            if (height := int(cell.get(f"{_ODS_NAMESPACE}number-rows-spanned", 1))) > 1:
                ranges.append(((top, left), (top + height - 1, left)))
            left += int(cell.get(f"{_ODS_NAMESPACE}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS_NAMESPACE}number-rows-repeated", 1))
    return ranges


def _fill_merged_cells(rows: list[list[Any]], ranges: list[_CellRange]) -> None:
    """Copy the value of each vertically merged range into its other `rows`, in place, unless a row is blank."""
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and row.count("") < len(row):
                row[left] = rows[top][left]
