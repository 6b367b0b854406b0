"""Preprocessing of a catalog's columns: attribute selection, scaling, and imputation of missing values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Floats
from designfold.files import Column, InputError, Table, format_as_text, format_list
from designfold.files.numbers import BLANK_CELLS, parse_number_candidates
from designfold.files.tables.column_types import has_units_in_cells, is_identifier
from designfold.manifolds.scaling import UnitBox
from designfold.space import Catalog

# A column with a larger fraction of missing values applies to only some types of part.
_MAX_MISSING_FRACTION = 0.25
_IMPUTATION_NEIGHBOUR_COUNT = 3
_TEMPERATURE_UNIT = re.compile(r"(°|º|deg ?)[CF]|C")


@dataclass(frozen=True, eq=False)
class Attribute:
    """A numeric column of a catalog.

    Attributes
    ----------
    name : str
        The column name, or the full header if two columns have the same name.
    unit : str
        The unit in the header, or an empty string.
    values : ndarray, shape (row_count,)
        The unscaled values, with NaN for a blank or text cell.
    unparsed_cells : tuple of str
        The content and row number of each text cell.
    """

    name: str
    unit: str
    values: Floats
    unparsed_cells: tuple[str, ...] = ()

    @cached_property
    def present_values(self) -> Floats:
        """The values that are not missing."""
        return self.values[~np.isnan(self.values)]

    @property
    def missing_count(self) -> int:
        """The number of missing values."""
        return len(self.values) - len(self.present_values)

    @cached_property
    def has_ratio_scale(self) -> bool:
        """Whether ratios of values are meaningful, which they are not for signed values or degrees Celsius."""
        return bool((self.present_values >= 0).all() and self.present_values.any()) and not _TEMPERATURE_UNIT.fullmatch(
            self.unit
        )

    @cached_property
    def is_logarithmic(self) -> bool:
        """Whether to use a logarithmic scale.

        The values must span a factor of 2 or more, and their logarithms must not be clearly more skewed. If some
        values are 0, the maximum must instead be ten times the median of the positive values.
        """
        if not self.has_ratio_scale:
            return False
        positive = self.present_values[self.present_values > 0]
        if self.present_values.all():
            has_wide_range = positive.max() / 2 >= positive.min()
        else:
            has_wide_range = positive.max() / 10 >= np.median(positive)
        if not has_wide_range:
            return False
        return _compute_abs_skewness(np.log(positive)) < _compute_abs_skewness(positive / positive.max()) + 0.5

    def scale_values(self) -> Floats:
        """Scale the values to [0, 1] (section 5.3.1). A logarithmic scale replaces 0 by half the smallest positive."""
        if self.is_logarithmic:
            values = np.log(np.maximum(self.values, self.present_values[self.present_values > 0].min() / 2))
        else:
            values = self.values / np.abs(self.present_values).max()
        return UnitBox.of(values[~np.isnan(values)]).scale(values)


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """A catalog's columns, classified by their use in a map.

    Attributes
    ----------
    used_attributes : tuple of Attribute
        The attributes from which the map is computed.
    unused_attributes : tuple of Attribute
        The remaining numeric attributes, which are only displayed with substitutes.
    text_columns : dict of str to list of str
        The cells of each text column, by name.
    exclusion_reasons : dict of str to str
        The reason for excluding each unused column, by name.
    """

    used_attributes: tuple[Attribute, ...]
    unused_attributes: tuple[Attribute, ...]
    text_columns: dict[str, list[str]]
    exclusion_reasons: dict[str, str]


def select_columns(
    catalog: Catalog, requested_names: Sequence[str] | None, ignored_names: Sequence[str]
) -> ColumnSelection:
    """Classify the columns of `catalog`, excluding `ignored_names`.

    Use `requested_names` or, if there are none, the numeric columns that vary and have few missing values.
    """
    table = catalog.table
    requested_columns = [table.get_column(name) for name in requested_names or ()]
    ignored_columns = [table.get_column(name) for name in ignored_names]
    for column in requested_columns:
        _validate_requested_column(table, column, ignored_columns)
    names = table.build_unique_names()
    columns = [column for column in table.columns if column in requested_columns or column is not catalog.name_column]
    exclusion_reasons = {names[column]: "ignored" for column in columns if column in ignored_columns}
    text_columns = {}
    attributes = {}
    for column in columns:
        if column in ignored_columns:
            continue
        if column.is_numeric:
            attributes[column] = _parse_attribute(table, column, names[column])
        elif set(column.cells) <= set(BLANK_CELLS):
            exclusion_reasons[names[column]] = "empty"
        else:
            reason = "units in the cells; move them to the header" if has_units_in_cells(column) else "text"
            exclusion_reasons[names[column]] = reason
            text_columns[names[column]] = column.texts
    for column in [column for column in attributes if column not in requested_columns]:
        if is_identifier(table, column, attributes[column].present_values, is_only_numeric_column=len(attributes) == 1):
            exclusion_reasons[attributes.pop(column).name] = "an identifier"
    if not attributes:
        summary = format_list(f"{name} ({reason})" for name, reason in exclusion_reasons.items()) or "only the names"
        raise InputError(f"{table.source}: a map needs a column of numbers, and there is {summary}. Add or choose one.")
    exclusion_reasons |= _find_excluded_attributes(attributes, requested_columns, len(table))
    return ColumnSelection(
        tuple(attribute for attribute in attributes.values() if attribute.name not in exclusion_reasons),
        tuple(attribute for attribute in attributes.values() if attribute.name in exclusion_reasons),
        text_columns,
        {name: exclusion_reasons[name] for name in names.values() if name in exclusion_reasons},
    )


def impute_missing_values(points: Floats) -> Floats:
    """Return a copy of `points` with each NaN imputed from the k nearest rows, measured in the other attributes."""
    is_missing = np.isnan(points)
    median_imputed = np.where(is_missing, np.nanmedian(points, axis=0), points) if is_missing.any() else points
    imputed = median_imputed.copy()
    for column in np.flatnonzero(is_missing.any(axis=0) & (points.shape[1] > 1)):
        predictors = np.delete(median_imputed, column, axis=1)
        has_value = ~is_missing[:, column]
        neighbour_count = min(_IMPUTATION_NEIGHBOUR_COUNT, has_value.sum())
        _, neighbours = KDTree(predictors[has_value]).query(predictors[~has_value], range(1, neighbour_count + 1))
        imputed[~has_value, column] = points[has_value, column][neighbours].mean(axis=1)
    return imputed


def _validate_requested_column(table: Table, column: Column, ignored_columns: Sequence[Column]) -> None:
    if column in ignored_columns or not column.is_numeric:
        reason = "is also to be ignored" if column in ignored_columns else "does not hold numbers"
        raise InputError(f'{table.source}: the column "{column.header}" {reason}. Remove it from the chosen columns.')


def _compute_abs_skewness(values: Floats) -> float:
    return abs(float(np.mean(((values - values.mean()) / values.std()) ** 3)))


def _parse_attribute(table: Table, column: Column, name: str) -> Attribute:
    """Parse a numeric `column`, treating its text cells as missing values."""
    text_cells = {cell for cell in set(column.cells).difference(BLANK_CELLS) if not parse_number_candidates(cell)}
    unparsed_cells = tuple(
        f'"{format_as_text(cell)}" in row {line}'
        for cell, line in zip(column.cells, table.line_numbers, strict=True)
        if cell in text_cells
    )
    numeric_column = replace(column, cells=tuple("" if cell in text_cells else cell for cell in column.cells))
    return Attribute(name, column.unit, table.parse_numbers(numeric_column, allow_blanks=True), unparsed_cells)


def _find_excluded_attributes(
    attributes: dict[Column, Attribute], requested_columns: Sequence[Column], row_count: int
) -> dict[str, str]:
    """Return the reason, by name, for each of `attributes` that is not requested, too incomplete or constant."""
    varying = [attribute for attribute in attributes.values() if len(np.unique(attribute.present_values)) > 1]
    min_missing_count = min((attribute.missing_count for attribute in varying), default=0)
    max_missing_count = max(_MAX_MISSING_FRACTION * row_count, min_missing_count)
    reasons = {}
    for column, attribute in attributes.items():
        if requested_columns and column not in requested_columns:
            reasons[attribute.name] = "not chosen"
        elif not requested_columns and attribute.missing_count > max_missing_count:
            reasons[attribute.name] = "too many blanks"
        elif attribute not in varying:
            reasons[attribute.name] = "constant"
    return reasons
