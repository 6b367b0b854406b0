"""Validation that a section table's unread columns hold no second moment that the buckling check needs."""

import re

import numpy as np

from designfold.files import Column, Dimension, InputError, format_list
from designfold.files.names import normalize_column_name
from designfold.files.tables.column_types import has_units_in_cells
from designfold.files.units import parse_dimension
from designfold.structures.model import MIN_INERTIA
from designfold.structures.sections.headers import SectionHeaders
from designfold.structures.sections.manufacturer_tables import SECOND_MOMENT_PATTERN
from designfold.structures.sections.section_catalog import SectionCatalog

_INERTIA_DIMENSION = Dimension(length=4)
_NON_GEOMETRIC_NAME = re.compile(r"(unit|linear|self)?(mass|weight|price|cost|stock)\w*")
_NON_FLEXURAL_HEADER = re.compile(r"tors|warp|product|\b(I[xyz][xyz]|Sw\d)\b", re.IGNORECASE)


def validate_unread_columns(sections: SectionCatalog) -> None:
    """Raise `InputError` if an unread column of `sections` could supply or lower the minimum second moment."""
    table = sections.columns.table
    unread_columns = [
        column
        for column, mapping in zip(table.columns, sections.columns.column_mappings, strict=True)
        if not mapping.used_as and (column.is_numeric or has_units_in_cells(column))
    ]
    if sections.inertia_columns:
        recognized = [*sections.inertia_columns.values(), *SectionHeaders(table).find_attribute_columns("J")]
        suspect_columns = [
            column for column in unread_columns if column not in recognized and _is_lower_inertia(sections, column)
        ]
        possible_content = "a lower second moment than those that were read"
    else:
        suspect_columns = [column for column in unread_columns if _may_be_geometric(column, len(table))]
        possible_content = "the second moment that the buckling check needs"
    if not suspect_columns:
        return
    example = max(suspect_columns, key=lambda column: parse_dimension(column.unit) == _INERTIA_DIMENSION)
    names = {column: column.name or f"column {column.file_position}" for column in suspect_columns}
    quoted_names = format_list(f'"{name}"' for name in names.values())
    example_key = "rv" if _is_radius_of_gyration(example) else "Imin" if sections.inertia_columns else "I"
    raise InputError(
        f"{table.source}: {quoted_names} could not be recognised, and may hold {possible_content}. "
        "Name that column in the catalog, "
        f'as in columns = {{ {example_key} = "{names[example]}" }}, '
        'or list the columns in its "ignore". To size without buckling, give the model skip = ["buckling"].'
    )


def _may_be_geometric(column: Column, row_count: int) -> bool:
    """Return whether `column` could be a section property, judging by its name, its unit and its blank cells."""
    dimension = parse_dimension(column.unit)
    is_mostly_blank = not column.name and 2 * column.cell_counts[""] > row_count
    has_other_unit = dimension is not None and (dimension.force or dimension.mass or not dimension.length)
    return not (is_mostly_blank or has_other_unit or _NON_GEOMETRIC_NAME.fullmatch(normalize_column_name(column.name)))


def _is_radius_of_gyration(column: Column) -> bool:
    return "gyration" in " ".join(column.header_labels or (column.name,)).casefold()


def _is_lower_inertia(sections: SectionCatalog, column: Column) -> bool:
    """Return whether `column` gives a flexural second moment that is unreadable or often below that of `sections`."""
    header = " ".join(column.header_labels or (column.name,))
    is_named_inertia = re.search(SECOND_MOMENT_PATTERN, header.casefold()) or re.fullmatch(
        r"I[_ ,]?\w{1,6}", column.name
    )
    is_inertia = parse_dimension(column.unit) == _INERTIA_DIMENSION or (not column.unit and is_named_inertia)
    is_radius = _is_radius_of_gyration(column)
    if (
        not (is_inertia or is_radius)
        or _NON_FLEXURAL_HEADER.search(header)
        or normalize_column_name(column.name) in ("id", "iw", "iω", "item", "index")
    ):
        return False
    if not column.unit and any(other.unit for other in sections.inertia_columns.values()):
        return True  # its unit is unknown, so it cannot be compared
    try:
        with sections.columns.suspend_recording():
            dimension = Dimension(length=1) if is_radius else _INERTIA_DIMENSION
            values = sections.columns.read_numbers(column, "", dimension, allow_blanks=True)
            if is_radius:
                values = sections.get_known_attribute("A") * values**2
            min_inertias = sections.get_known_attribute(MIN_INERTIA)
    except InputError:
        return True
    has_value = values > 0
    return bool(has_value.any() and np.mean((values < 0.95 * min_inertias)[has_value]) > 0.1)
