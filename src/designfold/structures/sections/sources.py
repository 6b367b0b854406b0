"""Loading of the tables that a model refers to, and selection of each group's catalog from them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.files import InputError, Table, UnitSystem, prefix_errors, read_table
from designfold.files.text import resolve_relative_path
from designfold.space import Catalog
from designfold.space.catalog import label_rows
from designfold.space.steel import find_bundled_table
from designfold.structures import schema
from designfold.structures.sections.columns import ColumnReader, apply_source_options
from designfold.structures.sections.filters import RowFilter
from designfold.structures.sections.headers import AREA_NAMES
from designfold.structures.sections.manufacturer_tables import normalize_section_table
from designfold.structures.sections.section_catalog import SectionAttributes, SectionCatalog


class TableLoader:
    """A loader of the tables that a model refers to.

    Attributes
    ----------
    directory
        The directory that the model's paths are relative to.
    files
        The paths of the files that were opened.
    column_readers
        The column reader of each table, which records how its columns were used.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.files: list[Path] = []
        self.column_readers: list[ColumnReader] = []

    def open_records(self, name: str, source: schema.TableSource, expected_headers: Collection[str]) -> Table:
        """Return the table of the records `name`, such as "nodes". `expected_headers` identify its header row."""
        if source.filter is not None:
            raise InputError('only a catalog takes a "filter". Remove it.')
        return apply_source_options(self._read_table(name, source, expected_headers), source)

    def open_catalog(self, name: str, source: schema.TableSource) -> Table:
        """Return the table of the catalog `name`, whose `source` is a bundled catalog, a file or a `Catalog`."""
        if isinstance(source.source, str):
            with prefix_errors(f'catalog "{name}"'):
                if bundled := find_bundled_table(
                    source.source, resolve_relative_path(self.directory, source.source), source.sheet
                ):
                    return apply_source_options(bundled, source)
        return apply_source_options(normalize_section_table(self._read_table(name, source, ("A", *AREA_NAMES))), source)

    def _read_table(self, name: str, source: schema.TableSource, expected_headers: Collection[str]) -> Table:
        if isinstance(source.source, Catalog):
            return replace(source.source.table, source=f'catalog "{name}"', row_labels=source.source.names)
        path = resolve_relative_path(self.directory, source.source)
        self.files.append(path)
        return read_table(path, sheet=source.sheet, expected_columns=[*expected_headers, *source.columns.values()])


class _CatalogSubsets:
    """One catalog of a model, with a cache of the subsets that its groups' filters select."""

    def __init__(self, name: str, source: schema.TableSource, units: UnitSystem, loader: TableLoader) -> None:
        table = loader.open_catalog(name, source)
        self._section_names = table.row_labels if isinstance(source.source, Catalog) else None
        self._columns = ColumnReader(label_rows(table, self._section_names), units)
        loader.column_readers.append(self._columns)
        self._rows = self._apply_filter(source.filter, np.arange(len(self._columns.table)), f'catalog "{name}"')
        self._subsets_by_filter: dict[str | None, SectionCatalog] = {}
        self._subsets_by_rows: dict[bytes, SectionCatalog] = {}

    def select_subset(self, group: schema.GroupDefinition) -> SectionCatalog:
        """Return the sections that pass the filters of both the catalog and `group`."""
        if group.filter not in self._subsets_by_filter:
            rows = self._apply_filter(group.filter, self._rows, f'group "{group.name}"')
            key = rows.tobytes()
            if key not in self._subsets_by_rows:
                catalog = Catalog(self._columns.table, names=self._section_names, rows=rows.tolist())
                self._subsets_by_rows[key] = SectionCatalog(catalog, self._columns.units, self._columns)
            self._subsets_by_filter[group.filter] = self._subsets_by_rows[key]
        return self._subsets_by_filter[group.filter]

    def _apply_filter(self, expression: str | None, rows: Ints, location: str) -> Ints:
        """Return the `rows` that satisfy `expression`, or all of them if it is None."""
        if expression is None:
            return rows
        with prefix_errors(f"{location}, filter"):
            row_filter = RowFilter(expression, self._columns.table, self._read_filter_attribute)
            # The second pass validates the remaining rows, as an error in a dropped row may have hidden a wrong unit.
            return row_filter.select_rows(row_filter.select_rows(rows))

    def _read_filter_attribute(self, name: str, rows: Ints) -> Floats:
        """Return the attribute `name` of `rows`. An unknown `name` is rejected even if `rows` is empty."""
        if len(rows):
            return SectionAttributes(
                self._columns.with_rows(self._columns.table.select_rows(rows.tolist()))
            ).require_attribute(name, "the filter")
        if not SectionAttributes(self._columns).has_attribute(name):
            self._columns.require_column(name, (), "the filter")
        return np.empty(0)


def load_group_catalogs(model: schema.ModelDefinition, units: UnitSystem, loader: TableLoader) -> list[SectionCatalog]:
    """Return the filtered catalog of each group of `model`. Groups with the same rows share one object."""
    catalog_names = dict.fromkeys(group.catalog for group in model.groups)
    subsets = {name: _CatalogSubsets(name, model.catalogs[name], units, loader) for name in catalog_names}
    return [subsets[group.catalog].select_subset(group) for group in model.groups]
