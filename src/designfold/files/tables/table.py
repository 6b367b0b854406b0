"""An in-memory table, with column lookup by name and lazy parsing of numbers."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files.errors import InputError, format_list, format_unknown_name
from designfold.files.names import group_by, normalize_column_name, normalize_name
from designfold.files.numbers import (
    BLANK_CELLS,
    MAX_MAGNITUDE,
    Cell,
    detect_decimal_marks,
    format_as_text,
    parse_column_candidates,
    parse_number_candidates,
)
from designfold.files.packed_column import PackedColumn
from designfold.files.units import MAX_UNIT_LENGTH, parse_dimension

_DEFAULT_HINT = "Fill in a number or remove the row."
_MAX_HEADER_LENGTH = 1_000  # a longer header is not searched for a unit in brackets
_BRACKETED_UNIT_PATTERN = re.compile(r"(.+?) ?[\[({]((?:[^\[({})\]]|\([^()]*\))*)[\])}]")  # as in "k [W/(m K)]"
# "b/t" and "F_t" are names, so a unit without brackets needs a preceding space or more than one letter.
_UNIT_SEPARATOR_PATTERN = re.compile(r",? (?:in |/ )?|(?:, ?|_)(?=..)|/(?=.*[2-6²³⁴⁶]$)")
_FUNCTION_CALL_PATTERN = re.compile(
    r"(?<![^\W\d])(a?(sin|cos|tan)h?|arc(sin|cos|tan)|ln|lg|log(2|10)?|exp|sqrt|abs)\(.*\)$", re.IGNORECASE
)
_STATISTIC_PATTERN = re.compile(r"(min|max|mean|avg|std|sum|f)\(.*\)", re.IGNORECASE)  # "max(mm)" states a unit


def _split_header(header: str) -> tuple[str, str]:
    """Return the name and the unit in `header`. The unit is "" if there is none."""
    if len(header) <= _MAX_HEADER_LENGTH and (match := _BRACKETED_UNIT_PATTERN.fullmatch(header)):
        name, unit = match.groups()
        if _FUNCTION_CALL_PATTERN.search(header) or (
            _STATISTIC_PATTERN.fullmatch(header) and not parse_dimension(unit)
        ):
            return header, ""
        return name, unit.strip()
    for separator in _UNIT_SEPARATOR_PATTERN.finditer(header, max(len(header) - MAX_UNIT_LENGTH - 5, 0)):
        name = header[: separator.start()]
        unit = header[separator.end() :]
        is_rate = name.casefold().rpartition(" ")[2] == "per"  # as in "mass per metre"
        if name and not is_rate and parse_dimension(unit) and unit != "1":
            return name, unit
    return header, ""


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes
    ----------
    header
        The header as written.
    name, unit
        The two parts of the header. The unit may be "".
    cells
        One cell for each row, "" where it is blank.
    unfiltered_cells
        If rows were filtered out, the cells of all rows, which may determine the decimal mark.
    header_labels
        The parts of a multi-row header, from the top. The column can also be looked up by them.
    file_position
        The column's position in the file, from 1, or 0 if there is no file.
    is_renamed
        Whether the user assigned the name.
    """

    header: str
    name: str
    unit: str
    cells: Sequence[Cell]
    unfiltered_cells: Sequence[Cell] = ()
    header_labels: tuple[str, ...] = ()
    file_position: int = 0
    is_renamed: bool = False

    @classmethod
    def from_header(cls, header: str, cells: Iterable[Cell] = ()) -> "Column":
        """Create a column of `cells`, splitting a `header` such as "A [cm²]" or "A_cm2" into name and unit."""
        header = " ".join(header.split())
        name, unit = _split_header(header)
        return cls(header, name, unit, cells if isinstance(cells, PackedColumn) else tuple(cells))

    @property
    def texts(self) -> list[str]:
        """The cells as text."""
        return list(map(format_as_text, self.cells))

    @cached_property
    def cell_counts(self) -> Counter[Cell]:
        """The number of occurrences of each distinct cell, in order of first appearance."""
        return Counter(self.cells)

    def map_cells(self, value_by_cell: Mapping[Cell, float]) -> Floats:
        """Return the entry of `value_by_cell` for each row's cell, with shape (row_count,)."""
        return np.fromiter(map(value_by_cell.__getitem__, self.cells), float, len(self.cells))

    @cached_property
    def values_by_decimal_mark(self) -> dict[str, Floats]:
        """The column's numbers for each decimal mark that parses all the cells, with NaN for blanks."""
        return parse_column_candidates(self.cells)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most non-blank cells are numbers. A dash is a blank."""
        if not self.unfiltered_cells and self.values_by_decimal_mark:
            return not np.isnan(next(iter(self.values_by_decimal_mark.values()))).all()
        counts = Counter(self.unfiltered_cells) if self.unfiltered_cells else self.cell_counts
        number_count = sum(count for cell, count in counts.items() if parse_number_candidates(cell))
        return 2 * number_count > counts.total() - sum(counts[blank] for blank in BLANK_CELLS)


class _ColumnIndex(NamedTuple):
    """The columns of a table by four lookup keys."""

    by_name: dict[Hashable, list[Column]]
    by_header: dict[Hashable, list[Column]]
    by_normalized_name: dict[Hashable, list[Column]]
    by_normalized_header: dict[Hashable, list[Column]]  # only those with a unit


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, with the locations that error messages need.

    Attributes
    ----------
    source : str
        The file, and the sheet of a workbook.
    columns : tuple of Column
        The columns, in file order.
    line_numbers : tuple of int
        Each row's number as the user's editor shows it.
    default_decimal_mark : str
        The decimal mark to assume if no cell determines it, or "" if none can be assumed.
    row_labels : tuple of str
        Each row's name. It is empty until names are assigned.
    """

    source: str
    columns: tuple[Column, ...]
    line_numbers: tuple[int, ...]
    default_decimal_mark: str = "."
    row_labels: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.line_numbers)

    def with_row_labels(self, row_labels: Iterable[str]) -> "Table":
        """Return a copy whose rows are named by `row_labels`."""
        return replace(self, row_labels=tuple(row_labels))

    def select_rows(self, rows: Sequence[int]) -> "Table":
        """Return only the `rows` at these indices. They keep their line numbers, and parse as in the full table."""
        columns = tuple(
            replace(
                column,
                cells=tuple(map(tuple(column.cells).__getitem__, rows)),
                unfiltered_cells=column.unfiltered_cells or column.cells,
            )
            for column in self.columns
        )
        row_labels = tuple(self.row_labels[row] for row in rows) if self.row_labels else ()
        return replace(
            self, columns=columns, line_numbers=tuple(self.line_numbers[row] for row in rows), row_labels=row_labels
        )

    def format_location(self, row: int, column: Column | None = None) -> str:
        """Return the location of the row at index `row`, or of its cell in `column`, for an error message."""
        row_label = f" ({self.row_labels[row]})" if self.row_labels and self.row_labels[row] else ""
        column_label = f', column "{column.header}"' if column else ""
        return f"{self.source}, row {self.line_numbers[row]}{row_label}{column_label}"

    @cached_property
    def _index(self) -> _ColumnIndex:
        return _ColumnIndex(
            group_by(self.columns, lambda column: column.name),
            group_by(self.columns, lambda column: column.header),
            group_by(self.columns, lambda column: normalize_column_name(column.name)),
            group_by((column for column in self.columns if column.unit), lambda column: normalize_name(column.header)),
        )

    def find_column(self, name: str, aliases: Sequence[str] = ()) -> Column | None:
        """Return the column called `name` or one of `aliases`, or None. An exact-case match takes precedence.

        Raise an `InputError` if several columns match equally well.
        """
        by_name, by_header, by_normalized_name, by_normalized_header = self._index
        if len(by_name.get(name, ())) == 1:
            return by_name[name][0]
        normalized_names = dict.fromkeys(map(normalize_column_name, (name, *aliases)))
        for matches in (
            [column for column in by_name.get(name, ()) if column.header == name],  # "T" beside "T_in"
            by_name.get(name, []),
            by_header.get(name, []),
            [column for alias in dict.fromkeys(aliases) for column in by_name.get(alias, ())],
            [column for key in normalized_names for column in by_normalized_name.get(key, ())],
            by_normalized_header.get(normalize_name(name), []),
        ):
            if len(matches) > 1:
                match_names = [self.build_unique_names()[column] for column in matches]
                quoted_names = format_list(f'"{match_name}"' for match_name in match_names)
                raise InputError(
                    f'{self.source}: the columns {quoted_names} could each be "{name}". Use one of those names: in a '
                    f'model, give the table columns = {{ "{name}" = "{match_names[0]}" }}.'
                )
            if matches:
                return matches[0]
        matches = self._fallback_index.get(normalize_column_name(name), [])
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _fallback_index(self) -> dict[str, list[Column]]:
        """The columns by their position, as in "A (column 6)", and by the trailing labels of a multi-row header."""
        index: dict[str, list[Column]] = {}
        for position, column in enumerate(self.columns, 1):
            position_key = f"column {column.file_position or position}"
            labels = () if column.is_renamed else column.header_labels
            label_keys = (" ".join(labels[start:]) for start in range(len(labels)))
            for key in set(
                map(normalize_column_name, [position_key, f"{column.header} ({position_key})", *label_keys])
            ):
                index.setdefault(key, []).append(column)
        return index

    def get_column(self, name: str, aliases: Sequence[str] = ()) -> Column:
        """Return the column called `name` or one of `aliases`, or raise an `InputError`."""
        column = self.find_column(name, aliases)
        if column is None:
            raise InputError(
                f"{self.source}: {format_unknown_name('column', name, [other.name for other in self.columns])}"
            )
        return column

    def get_distinct_columns(self, names: Iterable[str]) -> dict[str, Column]:
        """Return a distinct column for each of `names`, or raise an `InputError`."""
        name_by_column: dict[Column, str] = {}
        for name in names:
            column = self.get_column(name)
            if (other_name := name_by_column.setdefault(column, name)) != name:
                raise InputError(
                    f'{self.source}: "{column.header}" could be "{name}" or "{other_name}". Give each a column.'
                )
        return {name: column for column, name in name_by_column.items()}

    def build_unique_names(self) -> dict[Column, str]:
        """Return a unique name for each column: its name, else its header, else its header and position."""
        names = {}
        for position, column in enumerate(self.columns, 1):
            if column.name and len(self._index.by_name[column.name]) == 1:
                names[column] = column.name
            elif column.header and len(self._index.by_header[column.header]) == 1:
                names[column] = column.header
            else:
                names[column] = f"{column.header} (column {column.file_position or position})".strip()
        return names

    def map_names_to_columns(self) -> dict[str, Column]:
        """Return the named columns by unique name, and also by a header such as "T_in", whose suffix may be no unit."""
        by_name = {name: column for column, name in self.build_unique_names().items() if column.name}
        return by_name | {
            column.header: column
            for column in by_name.values()
            if column.header.startswith(f"{column.name}_") and column.header not in by_name
        }

    def split_column_names(self, options: Iterable[str]) -> list[str]:
        """Split repeated command-line `options` at commas, except an option that is exactly a column's name."""
        exact_names = {name for column in self.columns for name in (column.name, column.header)}
        names = (name for option in options for name in ([option] if option in exact_names else option.split(",")))
        return [name.strip() for name in names if name.strip()]

    def parse_numbers(
        self,
        column: Column,
        *,
        allow_blanks: bool = False,
        hint: str = _DEFAULT_HINT,
        max_magnitude: float = MAX_MAGNITUDE,
    ) -> Floats:
        """Parse the cells of `column` as numbers, without unit conversion.

        Parameters
        ----------
        column
            A column of this table.
        allow_blanks
            Whether an empty cell or a dash gives NaN. Otherwise it raises an `InputError`.
        hint
            The last sentence of the error message for a cell that is not a number.
        max_magnitude
            The largest valid absolute value.

        Returns
        -------
        ndarray of shape (row_count,)
            A new array.
        """
        values = self._parse_cells(column, allow_blanks, hint)
        if len(rows := np.flatnonzero(np.abs(values) > max_magnitude)):
            invalid_cells = {column.cells[row] for row in rows.tolist()}
            self.reject_cells(
                column, invalid_cells, f"within ±{max_magnitude:g}", "Correct the value or remove the row."
            )
        return values

    def _parse_cells(self, column: Column, allow_blanks: bool, hint: str) -> Floats:
        """Parse `column` at once if one decimal mark fits all its cells, and otherwise cell by cell."""
        if candidate_arrays := list(column.values_by_decimal_mark.values()):
            values = candidate_arrays[0]
            ambiguous_rows = np.flatnonzero(np.nan_to_num(values) != np.nan_to_num(candidate_arrays[-1]))
            if len(ambiguous_rows):
                values = column.values_by_decimal_mark[self._resolve_decimal_mark(column, int(ambiguous_rows[0]))]
            if not allow_blanks and np.isnan(values).any():
                blank_cells = {column.cells[row] for row in np.flatnonzero(np.isnan(values)).tolist()}
                self.reject_cells(column, blank_cells, "a number", hint)
            return values.copy()
        parsed = {cell: parse_number_candidates(cell) for cell in column.cell_counts}
        invalid_cells = {cell for cell in parsed if not parsed[cell] and not (allow_blanks and cell in BLANK_CELLS)}
        self.reject_cells(column, invalid_cells, "a number", hint)
        ambiguous_cell = next((cell for cell in parsed if len(set(parsed[cell].values())) > 1), None)
        mark = "."
        if ambiguous_cell is not None:
            mark = self._resolve_decimal_mark(column, list(column.cells).index(ambiguous_cell))
        return column.map_cells(
            {cell: candidates.get(mark, next(iter(candidates.values()), np.nan)) for cell, candidates in parsed.items()}
        )

    def reject_cells(self, column: Column, invalid_cells: Collection[Cell], expected: str, hint: str) -> None:
        """Raise an `InputError` that lists the rows of `column` with one of `invalid_cells`, if there are any.

        The message says that the cell is not `expected`, such as "a number", and ends with `hint`.
        """
        rows = [row for row, cell in enumerate(column.cells) if cell in invalid_cells] if invalid_cells else []
        if not rows:
            return
        first_text = format_as_text(column.cells[rows[0]])
        message = f'"{first_text}" is not {expected}.' if first_text else "the cell is empty."
        if others := [(self.line_numbers[row], format_as_text(column.cells[row])) for row in rows[1:]]:
            other_rows = format_list((f'{line} ("{text}")' if text else f"{line} (blank)" for line, text in others), 8)
            message += f" See also {'row' if len(others) == 1 else 'rows'} {other_rows}."
        raise InputError(f"{self.format_location(rows[0], column)}: {message} {hint}")

    def _resolve_decimal_mark(self, column: Column, row: int) -> str:
        """Infer the decimal mark of an ambiguous cell such as "1,138" from `column`, or else from the other columns."""
        cell = str(column.cells[row])
        marks = detect_decimal_marks(column.unfiltered_cells or column.cells)
        if not marks and self.default_decimal_mark and self.default_decimal_mark in cell:
            # If all other columns have decimal commas, a point may equally be a thousands separator.
            marks = set() if self._decimal_marks == {","} else {self.default_decimal_mark}
        else:
            marks = marks or self._decimal_marks
        if len(marks) != 1:
            smaller, larger = sorted(parse_number_candidates(cell).values(), key=abs)
            raise InputError(
                f'{self.format_location(row, column)}: "{cell}" could be {smaller:g} or {larger:g}. Write it without a '
                "thousands separator, or with one more decimal."
            )
        return next(iter(marks))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks that unambiguous cells use, in all numeric columns."""
        numeric_columns = (column for column in self.columns if column.is_numeric)
        return set().union(
            *(detect_decimal_marks(column.unfiltered_cells or column.cells) for column in numeric_columns)
        )
