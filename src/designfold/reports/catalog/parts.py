"""The summary of a catalog's parts and columns."""

from pathlib import PurePath

from designfold.files import format_as_text
from designfold.reports.text import (
    Answer,
    Summary,
    TextTable,
    append_unit,
    format_count,
    format_partial_title,
    subsample_indices,
)
from designfold.space import Catalog

_MAX_PARTS = 30
_MAX_COLUMNS = 20


def summarize_catalog(catalog: Catalog) -> Summary:
    """Tabulate the parts of `catalog`. A long catalog is subsampled to evenly spaced rows."""
    data_columns = [column for column in catalog.table.columns if column is not catalog.name_column]
    shown_columns = data_columns[:_MAX_COLUMNS]
    shown_rows = subsample_indices(len(catalog), _MAX_PARTS)
    header = [append_unit(column.name, column.unit) for column in shown_columns]
    rows = [
        [catalog.names[row], *(format_as_text(column.cells[row]) for column in shown_columns)] for row in shown_rows
    ]
    numeric_columns = [name for name, column in zip(header, shown_columns, strict=True) if column.is_numeric]
    headline = f"{format_count(len(catalog), 'part')} with {format_count(len(data_columns), 'column')}."
    title = format_partial_title("Parts", len(shown_rows), len(catalog))
    table = TextTable(title, ["Name", *header], rows, numeric_columns)
    return Summary(PurePath(catalog.table.source).name, Answer(headline), [table])
