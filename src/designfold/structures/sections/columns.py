"""Reading of a table's columns in a model's units, with a record of how each was read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from designfold._numerics import Floats
from designfold.files import (
    Column,
    Dimension,
    InputError,
    Table,
    UnitSystem,
    format_unknown_name,
    parse_unit,
    prefix_errors,
)
from designfold.files.names import normalize_column_name
from designfold.files.numbers import MAX_PHYSICAL_MAGNITUDE
from designfold.files.units import parse_dimension
from designfold.structures import schema
from designfold.structures.model import ColumnMapping


def apply_source_options(table: Table, source: schema.TableSource) -> Table:
    """Return `table` with the column names and units that `source` specifies, and without those that it ignores."""
    ignored = [table.get_column(name) for name in source.ignore]
    new_names = {table.get_column(header): name for name, header in source.columns.items()}
    # A renamed column replaces one that already had its new name.
    ignored += [column for column in table.columns if column.name in source.columns and column not in new_names]
    renamed_columns = {
        column: replace(
            column,
            name=new_names[column],
            is_renamed=normalize_column_name(new_names[column]) != normalize_column_name(column.name),
        )
        if column in new_names
        else column
        for column in table.columns
        if column not in ignored
    }
    table = replace(table, columns=tuple(renamed_columns.values()))
    specified_units = {table.get_column(name): unit for name, unit in source.units.items()}
    for column, unit in specified_units.items():
        if parse_dimension(column.unit) and parse_unit(column.unit) != parse_unit(unit):
            raise InputError(
                f'{table.source}, column "{column.header}": it is in {column.unit}, but the model says {unit}. '
                "Correct one of the two."
            )
    columns = tuple(replace(column, unit=specified_units.get(column, column.unit)) for column in table.columns)
    return replace(table, columns=columns)


class ColumnReader:
    """A reader that converts the columns of `table` to the model's `units`, and records how each was read."""

    def __init__(self, table: Table, units: UnitSystem) -> None:
        self.table = table
        self.units = units
        self._mappings: dict[int, ColumnMapping] = {}  # by column index

    def with_rows(self, row_subset: Table) -> "ColumnReader":
        """Return a reader for `row_subset`, some rows of this table, that shares this reader's records."""
        reader = ColumnReader(row_subset, self.units)
        reader._mappings = self._mappings
        return reader

    @contextmanager
    def suspend_recording(self) -> Iterator[None]:
        """Omit the columns that are read inside the context from `column_mappings`."""
        saved_mappings = self._mappings
        self._mappings = {}
        try:
            yield
        finally:
            self._mappings = saved_mappings

    def require_column(self, name: str, aliases: Sequence[str], required_by: str) -> Column:
        """Return the column called `name` or one of `aliases`, or raise an `InputError` that names `required_by`."""
        column = self.table.find_column(name, aliases)
        if column is None:
            suggestion = format_unknown_name("column", name, [column.name for column in self.table.columns])
            raise InputError(
                f'{required_by} needs "{name}", but in {self.table.source} {suggestion} '
                'Add it, or name it in the table\'s "columns".'
            )
        return column

    def read_texts(self, column: Column, used_as: str) -> list[str]:
        """Return the cells of `column` as text, and record that it supplies the attribute `used_as`."""
        self._mappings[self.table.columns.index(column)] = ColumnMapping(self.table.source, column.header, used_as)
        return column.texts

    def read_numbers(
        self, column: Column, used_as: str, dimension: Dimension | None, *, allow_blanks: bool = False
    ) -> Floats:
        """Return the cells of `column` in the model's units, and record how it was read.

        Parameters
        ----------
        column
            A column of this table. Without a unit, it is taken to be in the model's units.
        used_as
            The attribute that the column supplies.
        dimension
            The dimension that the column's unit must have, or None for any.
        allow_blanks
            Whether a blank cell gives NaN instead of an `InputError`.
        """
        with prefix_errors(f'{self.table.source}, column "{column.header}"'):
            if column.unit and parse_dimension(column.unit) is None:
                raise InputError(
                    f'"{column.unit}" is not a known unit. Give the table units = {{ "{column.name}" = "..." }}, with '
                    "one like mm, cm², 10^6 mm4, kN, kg/m or ksi."
                )
            factor = self.units.compute_conversion_factor(column.unit, dimension) if column.unit else 1.0
        unit = column.unit or (self.units.format_unit(dimension) if dimension else "")
        mapping = ColumnMapping(self.table.source, column.header, used_as, unit, bool(column.unit), factor)
        self._mappings.setdefault(self.table.columns.index(column), mapping)
        return factor * self.table.parse_numbers(
            column, allow_blanks=allow_blanks, max_magnitude=MAX_PHYSICAL_MAGNITUDE
        )

    @property
    def column_mappings(self) -> list[ColumnMapping]:
        """The record of each column, in table order. `used_as` is empty for a column that was not read."""
        return [
            self._mappings.get(index, ColumnMapping(self.table.source, column.header, ""))
            for index, column in enumerate(self.table.columns)
        ]
