"""Catalogs of parts: tables whose rows are named parts and whose columns are attributes."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from designfold._notebook import render_html
from designfold._numerics import Floats
from designfold.files import Column, InputError, Table, format_as_text, format_list, format_unknown_name, read_table
from designfold.files.errors import validate_unicode
from designfold.files.names import group_by, normalize_name, normalize_part_name
from designfold.files.numbers import Cell, is_missing, parse_number_candidates
from designfold.space.part_names import NAME_COLUMNS, find_name_column, join_designation, make_unique_names
from designfold.space.steel import find_bundled_table, read_steel_table


class ColumnSource(Protocol):
    """A mapping from names to columns, or a pandas DataFrame."""

    def items(self) -> Iterable[tuple[Any, Any]]:
        """Return the (name, values) pair of each column."""
        ...


class Catalog:
    """A table of parts to choose from.

    ``catalog["A"]`` is the attribute A of all parts, as a read-only array. Iteration yields each `Part`.

    Parameters
    ----------
    columns : mapping or DataFrame
        The values of each attribute, by name. A name may state its unit, as in "A [cm²]".
    names : iterable, optional
        The part names. By default they come from a column such as "name" or "section", a DataFrame's text index, the
        text column with the fewest duplicates, or else the row numbers. A duplicate name is extended with a value that
        distinguishes its rows, as in "M-10 (cells = 3)".
    rows : sequence of int, optional
        The indices of the rows to keep, from 0. By default all.

    Attributes
    ----------
    names : tuple of str
        The name of each part.
    attributes : tuple of str
        The names of the numeric columns.
    units : dict
        The unit of each column that states one. Values are not converted.

    Raises
    ------
    InputError
        If the columns are empty or differ in length, or if `names` has a blank or a duplicate.

    Examples
    --------
    >>> beams = Catalog({"A": [10.3, 13.2], "Iy": [171, 318]}, names=["IPE 100", "IPE 120"])
    >>> beams["A"].tolist()
    [10.3, 13.2]
    >>> beams.part("IPE 120")["Iy"]
    318.0
    """

    is_relaxed = False  # whether the parts are interpolated between rows, and so do not exist

    def __init__(
        self, columns: ColumnSource | Table, *, names: Iterable[object] | None = None, rows: Sequence[int] | None = None
    ) -> None:
        full_table = columns if isinstance(columns, Table) else _convert_to_table(columns)
        name_column = find_name_column(full_table) if names is None else None
        full_table = label_rows(full_table, names)
        self.table = full_table if rows is None else full_table.select_rows(rows)
        self.name_column = self.table.columns[full_table.columns.index(name_column)] if name_column else None
        self.names = self.table.row_labels
        self._unfiltered_names = full_table.row_labels
        self._row_by_name = _index_rows_by_name(self.table)
        self._attribute_cache: dict[str, Floats] = {}

    @classmethod
    def read(cls, path: str | Path, *, sheet: str | None = None, expect: Collection[str] = ()) -> "Catalog":
        r"""Read a catalog from a CSV, TSV or workbook file, or load a bundled one.

        Parameters
        ----------
        path : str or Path
            The file, or the name of a bundled catalog such as "ipe". An existing file takes precedence.
        sheet : str, optional
            The sheet of a workbook. It may be omitted if only one sheet has a catalog.
        expect : collection of str, optional
            Column names that identify the header row and the sheet.

        Returns
        -------
        Catalog
            The values as written. Its `units` are those that the header states.

        Raises
        ------
        InputError
            If the file is missing, malformed or ambiguous.

        Examples
        --------
        >>> from pathlib import Path
        >>> _ = Path("bars.csv").write_text("name;A [cm2]\nS;2,5\nM;4,0\n")
        >>> bars = Catalog.read("bars.csv")
        >>> bars.names, bars["A"].tolist(), bars.units
        (('S', 'M'), [2.5, 4.0], {'A': 'cm2'})
        """
        table = find_bundled_table(str(path), Path(path), sheet)
        return cls(table or join_designation(read_table(path, sheet=sheet, expected_columns=expect or NAME_COLUMNS)))

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        """The names of the numeric columns."""
        columns = (column for column in self.table.columns if column is not self.name_column)
        return tuple(column.name for column in columns if column.name and column.is_numeric)

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The attributes that distinguish parts: those that vary, and have a number in every row."""
        features = []
        for attribute in self.attributes:
            with suppress(InputError):  # a column with missing values, which the function may never read
                if np.ptp(self[attribute]):
                    features.append(attribute)
        return tuple(features)

    @cached_property
    def feature_matrix(self) -> Floats:
        """The values of the `features`, with shape (row_count, feature_count)."""
        return np.reshape([self[name] for name in self.features], (len(self.features), len(self))).T

    def find_nearest_row(self, point: Floats) -> int:
        """Return the row nearest to `point`, of shape (feature_count,), with each feature scaled by its range."""
        return int((((self.feature_matrix - point) / np.ptp(self.feature_matrix, axis=0)) ** 2).sum(axis=1).argmin())

    def find_upper_quartile_row(self, attributes: Iterable[str]) -> int:
        """Return the row at the upper quartile of the summed ranks of `attributes`, which is usually feasible."""
        ranks = sum((np.searchsorted(np.sort(self[name]), self[name]) for name in attributes), np.zeros(len(self)))
        name_ranks = np.argsort(np.argsort(self.names))
        return int(np.lexsort((name_ranks, ranks))[3 * len(self) // 4])

    def get_text(self, column: Column, row: int) -> str:
        """Return the cell of `column` at index `row` as text."""
        return format_as_text(column.cells[row])

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that states one, by column name."""
        return {column.name: column.unit for column in self.table.columns if column.unit}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator["Part"]:
        return (Part(self, row) for row in range(len(self)))

    def __getitem__(self, attribute: str) -> Floats:
        """Return `attribute` for all parts, read-only. Text or a blank in its column raises an `InputError`."""
        if attribute not in self._attribute_cache:
            self._attribute_cache[attribute] = self.table.parse_numbers(self.table.get_column(attribute))
            self._attribute_cache[attribute].flags.writeable = False
        return self._attribute_cache[attribute]

    def _repr_html_(self) -> str:
        return render_html(self, "summarize_catalog")

    def __repr__(self) -> str:
        return f"<Catalog of {len(self)} parts: {', '.join(self.attributes)}>"

    def part(self, name: object) -> "Part":
        """Look up a part by name.

        Parameters
        ----------
        name : str or number
            The part's name. Letter case, spacing and trailing decimal zeros are ignored, so "114.3x4" matches
            "114.3x4.0". The number 1.5 matches "1.50", because a spreadsheet may have converted it.

        Returns
        -------
        Part
            The matching row.

        Raises
        ------
        InputError
            If no part matches, or several do.

        Examples
        --------
        >>> Catalog({"A": [10.3, 13.2]}, names=["IPE 100", "IPE 120"]).part("ipe120")
        <Part IPE 120>
        """
        text = format_as_text(name)
        if text in self._row_by_name:
            return Part(self, self._row_by_name[text])
        matches = self._match_names(text)
        if not matches and (row := self.find_numbered_row(text)) is not None:
            return Part(self, row)
        source = self.table.source
        if len(matches) != 1:
            if variants := [
                other for other in self.names if normalize_part_name(other).startswith(normalize_part_name(f"{text} ("))
            ]:
                raise InputError(f'in {source} several rows are "{text}". Take one of: {format_list(variants)}.')
            raise InputError(f"in {source} {format_unknown_name('row', text, self.names)}")
        if matches[0] not in self._row_by_name:
            raise InputError(f'in {source} the filter leaves out "{matches[0]}". Take another, or widen it.')
        return Part(self, self._row_by_name[matches[0]])

    def find_numbered_row(self, text: str) -> int | None:
        """Return the row index for the row number `text`, from 1, if the name column has duplicates, or else None."""
        has_duplicates = self.name_column is not None and tuple(self.name_column.texts) != self.names
        if has_duplicates and text.isdecimal() and len(text) < 10 and 1 <= int(text) <= len(self._unfiltered_names):
            return self._row_by_name.get(self._unfiltered_names[int(text) - 1])
        return None

    def _match_names(self, text: str) -> list[str]:
        """Return the unfiltered names that match `text`: exactly, else ignoring case, else by a lookup key."""
        matches = self._names_by_normalized_name.get(normalize_name(text)) or {
            name for key in _build_lookup_keys(text) for name in self._names_by_lookup_key.get(key, ())
        }
        return [text] if text in matches else list(matches)

    @cached_property
    def _names_by_normalized_name(self) -> dict[Hashable, list[str]]:
        return group_by(self._unfiltered_names, normalize_name)

    @cached_property
    def _names_by_lookup_key(self) -> dict[Hashable, list[str]]:
        names: dict[Hashable, list[str]] = {}
        for name in self._unfiltered_names:
            for key in _build_lookup_keys(name):
                names.setdefault(key, []).append(name)
        return names


@dataclass(frozen=True, repr=False)
class Part:
    """One row of a catalog.

    ``part["A"]`` is a float for a numeric column, and the cell's text for any other column.

    Attributes
    ----------
    catalog : Catalog
        The catalog that contains the part.
    row : int
        The part's index in `catalog`, from 0.
    name : str
        The part's name.

    Examples
    --------
    >>> bolts = Catalog({"d": [8, 10], "head": ["hex", "cap"]}, names=["M8", "M10"])
    >>> bolt = bolts.part("M10")
    >>> bolt.name, bolt["d"], bolt["head"]
    ('M10', 10.0, 'cap')
    """

    catalog: Catalog
    row: int

    @property
    def name(self) -> str:
        """The part's name in its catalog."""
        return self.catalog.names[self.row]

    def __getitem__(self, attribute: str) -> Any:
        column = self.catalog.table.get_column(attribute)
        if column.is_numeric:
            return float(self.catalog[attribute][self.row])
        return self.catalog.get_text(column, self.row)

    def __repr__(self) -> str:
        return f"<Part {self.name}>"


def steel_catalog(name: str) -> Catalog:
    """Load a bundled catalog of steel sections.

    Parameters
    ----------
    name : str
        One of "aisc-w", "aisc-hss", "aisc-hss-round", "aisc-pipe", "ipe", "hea", "heb", "hem", "chs", "shs" and "rhs",
        in any letter case.

    Returns
    -------
    Catalog
        The sections, with y as the strong axis. Its `units` give each column's unit.

    Raises
    ------
    InputError
        If no bundled catalog is called `name`.

    Examples
    --------
    >>> beams = steel_catalog("ipe")
    >>> round(beams.part("IPE 300")["Iy"]), beams.units["Iy"]
    (8356, 'cm4')
    """
    return Catalog(read_steel_table(name))


def label_rows(table: Table, names: Iterable[object] | None = None) -> Table:
    """Return `table` with its rows labelled by `names`, or by default as a `Catalog` names them."""
    if names is None:
        name_column = find_name_column(table)
        names = make_unique_names(table, name_column) if name_column else range(1, len(table) + 1)
    labels = tuple(map(format_as_text, names))
    if len(labels) != len(table):
        raise InputError(f"the catalog has {len(table)} rows but {len(labels)} names. Name each row.")
    return table.with_row_labels(labels)


def _build_lookup_keys(name: str) -> set[Hashable]:
    """Return the normalized part name, and any numbers that `name` parses as."""
    return {normalize_part_name(name), *parse_number_candidates(name).values()}


def _convert_to_cell(value: object) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | int | Real):
        return float(value) if value == value else ""  # NaN is a blank
    return "" if is_missing(value) else str(value).strip()


def _convert_to_table(data: ColumnSource) -> Table:
    """Convert a mapping or a DataFrame to a table. A DataFrame's text index becomes the first column."""
    if not hasattr(data, "items"):
        raise InputError(f"a catalog is made of named columns, not {data!r:.60}. For a file, use Catalog.read.")
    columns = []
    for name, values in data.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(
                f'the catalog\'s column "{name}" is {values!r:.60}. Give a list with a value for each part.'
            )
        columns.append(Column.from_header(str(name), map(_convert_to_cell, values)))
    index = list(getattr(data, "index", ()))
    if index and all(isinstance(label, str) for label in index):
        columns.insert(0, Column.from_header("", index))
    lengths = {column.header: len(column.cells) for column in columns}
    if len(set(lengths.values())) != 1 or not columns[0].cells:
        raise InputError(f"the catalog's columns have lengths {lengths}. Give each one value for every part.")
    return Table("the catalog", tuple(columns), tuple(range(1, len(columns[0].cells) + 1)))


def _index_rows_by_name(table: Table) -> dict[str, int]:
    """Return the row index of each label of `table`, rejecting blank and duplicate labels."""
    row_by_name: dict[str, int] = {}
    for row, name in enumerate(table.row_labels):
        if not name.isascii():
            validate_unicode(name, f"{table.source}, row {table.line_numbers[row]}")
        if not name:
            raise InputError(f"{table.format_location(row)}: the row has no name. Give it one or remove it.")
        if row_by_name.setdefault(name, row) != row:
            first_line_number = table.line_numbers[row_by_name[name]]
            raise InputError(
                f'{table.format_location(row)}: the name "{name}" is repeated from row {first_line_number}. '
                "Rename or remove one of the two."
            )
    return row_by_name
