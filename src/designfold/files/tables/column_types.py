"""Detection of numeric columns that are identifiers, and of text columns that are numbers with units."""

import re

import numpy as np

from designfold._numerics import Floats
from designfold.files.names import normalize_column_name
from designfold.files.tables.table import Column, Table
from designfold.files.units import parse_dimension

_ID_HEADER_PATTERN = re.compile(r"(.*[\W_](id|code)|code|(.*[\W_])?(sku|ean|upc|gtin))", re.IGNORECASE)
# These suffixes also end the names of quantities, as in "tooth number", so the values must be unique too.
_SERIAL_HEADER_PATTERN = re.compile(
    r"(.*[\W_])?(no|nr|num|number|serial|article|item|ref)\.?|id|index|row|p/?n|.*#", re.IGNORECASE
)
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"[-+]?\d[\d.,]* ?([^\d.,\s]\S{0,8})")


def is_identifier(table: Table, column: Column, numbers: Floats, *, is_only_numeric_column: bool) -> bool:
    """Return whether `column` has unitless integers that are ids, judging by its header, or are row numbers.

    `numbers` are its values. If `is_only_numeric_column` of `table`, consecutive integers are treated as data.
    """
    if column.unit or (numbers % 1).any() or is_inner_diameter(table, column) or not numbers.size:
        return False
    if _ID_HEADER_PATTERN.fullmatch(column.name):
        return True
    is_unique = len(np.unique(numbers)) == len(numbers)
    if is_unique and (not column.name or _SERIAL_HEADER_PATTERN.fullmatch(column.name)):
        return True
    is_row_counter = is_unique and numbers.min() in (0, 1) and np.ptp(numbers) == len(table) - 1
    return bool(is_row_counter and not is_only_numeric_column and len(table) >= 10)


def is_inner_diameter(table: Table, column: Column) -> bool:
    """Return whether `column` is called ID and is an inner diameter: it has a unit or fractions, or `table` has OD."""
    if normalize_column_name(column.name) != "id" or not column.is_numeric:
        return False
    has_fractions = any((np.nan_to_num(values) % 1).any() for values in column.values_by_decimal_mark.values())
    return (
        bool(column.unit) or has_fractions or any(normalize_column_name(other.name) == "od" for other in table.columns)
    )


def has_units_in_cells(column: Column) -> bool:
    """Return whether most cells of `column` are a number with a unit, such as "12 mm"."""
    matches = (_NUMBER_WITH_UNIT_PATTERN.fullmatch(text) for text in column.texts)
    return 2 * sum(bool(match and parse_dimension(match[1])) for match in matches) > len(column.cells)
