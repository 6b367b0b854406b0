"""Conversion of arrays, lists and DataFrames to the inputs and points of a region."""

from collections.abc import Sequence
from itertools import filterfalse, islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from designfold._numerics import Floats
from designfold.files import Column, InputError, Table, format_as_text, format_list
from designfold.files.numbers import MAX_MAGNITUDE, is_missing, parse_number_candidates
from designfold.regions.conditions import Input
from designfold.regions.samples import MAX_LEVEL_COUNT, build_input, encode_levels

_TYPE_INFERENCE_CELL_COUNT = 1000


class ArrayColumns:
    """The columns of `table`, the X of `fit` or `predict`, each with its own dtype.

    Attributes
    ----------
    headers : list of str
        The column labels of `table` if they are all strings, and otherwise x0, x1, ...
    """

    def __init__(self, table: Any) -> None:
        headers = list(getattr(table, "columns", ()))
        self._arrays: list[NDArray[Any]]
        if hasattr(table, "iloc") and table.ndim == 2 and table.size:
            all_series = [table.iloc[:, index] for index in range(len(headers))]
            self._arrays = [np.asarray(series) for series in all_series]
            self._has_category_dtype = [series.dtype.name == "category" for series in all_series]
        else:
            self._arrays = list(check_array(table, dtype=None, ensure_all_finite=False, input_name="X").T)
            self._has_category_dtype = [False] * len(self._arrays)
        is_named = headers and all(isinstance(header, str) for header in headers)
        self.headers: list[str] = headers if is_named else [f"x{index}" for index in range(len(self._arrays))]

    def infer_inputs(self) -> tuple[tuple[Input, ...], Floats]:
        """Infer each column's name, unit, and range or levels. Return these inputs and the encoded points."""
        names = Table("", tuple(map(Column.from_header, self.headers)), ()).build_unique_names()
        levels_by_column = [self._infer_levels(index) for index in range(len(names))]
        points = self.encode_points(levels_by_column)
        complete_points = points[~np.isnan(points).any(axis=1)]
        if not len(complete_points):
            raise InputError("X: every row has a blank or NaN. Drop the columns that are mostly blank.")
        inputs = tuple(
            build_input(
                name, column.unit if name == column.name else "", complete_points[:, index], levels_by_column[index]
            )
            for index, (column, name) in enumerate(names.items())
        )
        return inputs, points

    def encode_points(self, levels_by_column: Sequence[Sequence[str]]) -> Floats:
        """Encode the columns, shape (row_count, column_count). Those with `levels_by_column` are categorical."""
        points = np.empty((len(self._arrays[0]), len(levels_by_column)), order="F")
        for index, levels in enumerate(levels_by_column):
            points[:, index] = (
                encode_levels(self._arrays[index].tolist(), levels) if levels else self._read_numbers(index)
            )
        return points

    def _infer_levels(self, index: int) -> tuple[str, ...]:
        """Return the sorted levels of the column `index`, or none unless it has a category dtype or is mostly text."""
        values = self._arrays[index]
        if values.dtype.kind not in "OUS" and not self._has_category_dtype[index]:
            return ()
        cells = values.tolist()
        first_cells = list(islice(filterfalse(is_missing, cells), _TYPE_INFERENCE_CELL_COUNT))
        if not self._has_category_dtype[index] and 2 * sum(map(_is_non_numeric_text, first_cells)) <= len(first_cells):
            return ()
        levels = tuple(sorted({format_as_text(cell) for cell in set(cells) if not is_missing(cell)}))
        if len(levels) > MAX_LEVEL_COUNT:
            raise InputError(
                f'X, column "{self.headers[index]}": it holds {len(levels):,} different texts, and a category can have '
                f"{MAX_LEVEL_COUNT}. If it only names the rows, drop it."
            )
        return levels

    def _read_numbers(self, index: int) -> Floats:
        """Convert the column `index` to floats, with NaN for missing values. Raise `InputError` for invalid ones."""
        values = self._arrays[index]
        location = f'X, column "{self.headers[index]}"'
        if values.dtype.kind in "cmM":
            subject = "Complex data" if values.dtype.kind == "c" else "Dates and times are"
            raise InputError(f"{location}: {subject} not supported. Convert it to real numbers.")
        try:
            numbers = values.astype(float, copy=False)
        except (TypeError, ValueError):
            numbers = np.array([_convert_to_float(cell) for cell in values.tolist()])
        out_of_range_rows = np.flatnonzero(~(np.abs(numbers) <= MAX_MAGNITUDE)).tolist()
        if invalid_rows := [row for row in out_of_range_rows if not is_missing(values[row])]:
            example = str(values[invalid_rows[0]])
            raise InputError(
                f"{location}: the value is text, infinite or above {MAX_MAGNITUDE:g} in rows "
                f"{format_list(map(str, invalid_rows))}, counted from 0, such as {example!r:.60}. Correct them."
            )
        return numbers


def _is_non_numeric_text(cell: Any) -> bool:
    return isinstance(cell, str | bytes) and not parse_number_candidates(format_as_text(cell))


def _convert_to_float(cell: Any) -> float:
    """Return `cell` as a float, or NaN if it is missing or text. Any other non-numeric object raises `TypeError`."""
    try:
        return np.nan if not isinstance(cell, Real) and is_missing(cell) else float(cell)
    except ValueError:
        return np.nan
