"""Detection of the header row among a file's rows, and construction of the `Table` below it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest

from designfold.files.errors import InputError
from designfold.files.names import normalize_column_name
from designfold.files.numbers import MISSING_VALUE_MARKERS, format_as_text, parse_number_candidates
from designfold.files.packed_column import PackedColumn
from designfold.files.tables.footers import remove_footer
from designfold.files.tables.grids import (
    RawRows,
    collect_columns,
    is_blank_or_comment,
    normalize_cells,
    validate_table_size,
)
from designfold.files.tables.header_rows import (
    RowCells,
    has_number,
    is_unit_row,
    list_filled_cells,
    parse_header,
    transpose_rows,
)
from designfold.files.tables.table import Column, Table

_MIN_PROSE_LENGTH = 100  # a cell with more characters is prose
_PREVIEW_ROW_COUNT = 60  # the header must be within this many rows


class TableParser:
    """A parser that previews the first rows of a file, and reads the rest only in `parse_table`.

    Parameters
    ----------
    source
        The file and sheet, for error messages.
    raw_rows
        All the rows.
    expected_names
        Normalized column names, of which the header should contain at least one.

    Attributes
    ----------
    preview_rows
        The first rows, normalized, without blank rows and comments.
    """

    def __init__(self, source: str, raw_rows: RawRows, expected_names: set[str]) -> None:
        self.source = source
        self.preview_rows: list[RowCells] = []
        self._remaining_rows = raw_rows
        self._expected_names = expected_names
        self._raw_preview_rows: list[Sequence[object]] = []
        self._preview_line_numbers: list[int] = []
        self._consumed_row_count = 0
        for raw_row in raw_rows:
            self._consumed_row_count += 1
            validate_table_size(source, column_count=len(raw_row))
            if any(cell != "" for cell in raw_row) and not is_blank_or_comment(cells := normalize_cells(raw_row)):
                self.preview_rows.append(cells)
                self._raw_preview_rows.append(raw_row)
                self._preview_line_numbers.append(self._consumed_row_count)
                if len(self.preview_rows) == _PREVIEW_ROW_COUNT:
                    break

    def find_header_by_names(self) -> int | None:
        """Return the index of the preview row with the most expected names, or None if no row has one.

        A tie goes to the first row that has no number and at least the usual width.
        """
        rows = self.preview_rows
        widths = [len(list_filled_cells(cells)) for cells in rows]
        min_width = min(max(widths, default=0), 2)
        match_counts = [
            len(_collect_names(cells) & self._expected_names) * (widths[row] >= min_width)
            for row, cells in enumerate(rows)
        ]
        if not any(match_counts):
            return None
        best_rows = [row for row, match_count in enumerate(match_counts) if match_count == max(match_counts)]
        usual_width = Counter(widths[best_rows[0] :]).most_common(1)[0][0]
        named_row = next(
            (row for row in best_rows if widths[row] >= usual_width and not has_number(rows[row])), best_rows[0]
        )
        # A single expected name, such as "profile", may be a value in a data row below the real header.
        earlier_row = _find_header_by_shape(rows) if has_number(rows[named_row]) else named_row
        if earlier_row < named_row and widths[earlier_row] >= widths[named_row] and match_counts[named_row] == 1:
            return earlier_row
        return named_row

    @property
    def is_prose(self) -> bool:
        """Whether the preview has long text and few numbers, as a sheet of explanations does."""
        return 4 * sum(map(has_number, self.preview_rows)) < len(self.preview_rows) and any(
            len(str(cell)) > _MIN_PROSE_LENGTH for cells in self.preview_rows for cell in cells
        )

    def parse_table(self, has_header: bool | None, delimiter: str) -> Table:
        """Consume the remaining rows and return the table.

        If `has_header` is None, it is inferred from the first row. `delimiter` is "" for a workbook.
        """
        rows = self.preview_rows
        if not rows:
            raise InputError(f"{self.source}: the table is empty. It needs a header and at least one row.")
        named_row = self.find_header_by_names() if has_header is not False else None
        first_row = _find_header_by_shape(rows) if named_row is None else named_row
        if has_header is False or (has_header is None and named_row is None and _starts_with_data(rows[first_row:])):
            width = Counter(map(len, rows[first_row:])).most_common(1)[0][0]
            columns = [Column.from_header(f"c{index + 1}") for index in range(width)]
            titles: RowCells = tuple(column.header for column in columns)
            data_start = first_row
        else:
            titles = rows[first_row]
            columns, data_start = parse_header(self.source, rows, self._preview_line_numbers, first_row)
        cell_columns, line_numbers = collect_columns(
            self.source,
            chain(self._raw_preview_rows[data_start:], self._remaining_rows),
            chain(self._preview_line_numbers[data_start:], count(self._consumed_row_count + 1)),
            titles,
        )
        if delimiter:
            _reject_shifted_cells(self.source, columns, cell_columns, line_numbers, delimiter)
        default_decimal_mark = "" if delimiter in ("", ";") else "."
        table = remove_footer(_build_table(self.source, columns, cell_columns, line_numbers, default_decimal_mark))
        if not len(table):
            raise InputError(f"{self.source}: there are no rows under the header. Add at least one.")
        return table


def _compute_header_width(columns: Sequence[Column]) -> int:
    """Return the number of `columns` up to the last one that has a header."""
    return max((index + 1 for index, column in enumerate(columns) if column.header), default=0)


def _reject_shifted_cells(
    source: str,
    columns: Sequence[Column],
    cell_columns: Sequence[PackedColumn],
    line_numbers: Sequence[int],
    delimiter: str,
) -> None:
    """Reject a value beyond the last header that an unquoted `delimiter`, such as a decimal comma, may have shifted."""
    header_width = _compute_header_width(columns)
    for index, extra_cells in enumerate(cell_columns[header_width:], header_width):
        filled_cells = {row: cell for row, cell in enumerate(extra_cells) if cell != ""}
        is_fractional_part = (
            index == header_width
            and delimiter == ","
            and all(str(cell).isdecimal() for cell in filled_cells.values())
            and all(
                str(cell).lstrip("+-").isdecimal()
                for row, cell in enumerate(cell_columns[index - 1])
                if row in filled_cells
            )
            and 2 * len(filled_cells) > len(line_numbers)
        )
        for row, cell in filled_cells.items():
            if (
                index >= len(columns)
                or is_fractional_part
                or (len(cell_columns) > len(columns) and parse_number_candidates(cell))
            ):
                row_label = format_as_text(cell_columns[0][row])
                raise InputError(
                    f'{source}, row {line_numbers[row]} ({row_label}): "{format_as_text(cell)}" lies '
                    "beyond the last header. Give its column a header, or quote the cells that hold a separator."
                )


def _build_table(
    source: str,
    columns: Sequence[Column],
    cell_columns: Sequence[PackedColumn],
    line_numbers: tuple[int, ...],
    default_decimal_mark: str,
) -> Table:
    """Fill `columns` with `cell_columns`, dropping side remarks and rows that are blank under all headers."""
    header_width = _compute_header_width(columns)
    kept_columns = []
    for index, (column, cells) in enumerate(zip_longest(columns, cell_columns)):
        column = replace(
            column or Column.from_header(""), cells=cells or ("",) * len(line_numbers), file_position=index + 1
        )
        if column.header or (
            list_filled_cells(column.cells) if index < header_width else has_number(list(column.cell_counts))
        ):
            kept_columns.append(column)
    table = Table(source, tuple(kept_columns), line_numbers, default_decimal_mark)
    titled_columns = [column for column in kept_columns if column.header]
    if len(titled_columns) == len(kept_columns) or not all("" in column.cell_counts for column in titled_columns):
        return table
    rows = zip(*(column.cells for column in titled_columns), strict=True)
    return table.select_rows([row for row, row_cells in enumerate(rows) if list_filled_cells(row_cells)])


def _collect_names(cells: RowCells) -> set[str]:
    """Return the normalized texts in `cells`, each with and without its unit."""
    texts = (cell for cell in set(cells) if isinstance(cell, str) and not parse_number_candidates(cell))
    return {normalize_column_name(name) for text in texts for name in (text, Column.from_header(text).name)}


def _find_header_by_shape(rows: Sequence[RowCells]) -> int:
    """Return the index of the last of the widest text `rows` above the first wide row with a number."""
    widths = [len(list_filled_cells(cells)) for cells in rows]
    wide_rows = [row for row, width in enumerate(widths) if 2 * width > max(widths)]
    header_row = None
    for row in wide_rows:
        if has_number(rows[row]):
            if header_row is not None:
                return header_row
        elif (
            header_row is None
            or (
                widths[row] >= widths[header_row] - (rows[row][0] == "")  # an index column has no header
                and not any(str(cell).casefold() in MISSING_VALUE_MARKERS for cell in list_filled_cells(rows[row]))
                and not is_unit_row(rows[row], rows[row + 1 :])
            )
        ):
            header_row = row
    return wide_rows[0]


def _starts_with_data(rows: Sequence[RowCells]) -> bool:
    """Return whether the first of `rows` resembles the rest: mostly numbers above numeric columns, or repeated text."""
    first_row, *later_rows = rows
    texts = list(map(format_as_text, list_filled_cells(first_row)))
    if len(texts) > 2 and any(texts == [str(start + index) for index in range(len(texts))] for start in (0, 1)):
        return False  # a header of column numbers
    if not later_rows:
        return has_number(first_row)
    pairs = [(cell, column) for cell, column in zip(first_row, transpose_rows(later_rows), strict=False) if cell != ""]
    if not has_number(first_row):
        return bool(pairs) and all(cell in column.cells for cell, column in pairs)
    # One text cell among numbers is an error in the data. Treating its row as the header would hide that error.
    is_number = [bool(parse_number_candidates(cell)) for cell, column in pairs if column.is_numeric]
    return 2 * sum(is_number) > len(is_number)
