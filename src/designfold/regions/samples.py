"""Labelled points, independent of the file format that they were read from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import format_as_text
from designfold.regions.conditions import Input

MAX_LEVEL_COUNT = 60  # of one categorical input


@dataclass(frozen=True, eq=False)
class Sample:
    """Points that pass or fail, as read from a table or an image.

    Attributes
    ----------
    source : str
        The name of the file.
    inputs : tuple of Input
        The input columns.
    points : ndarray, shape (row_count, input_count)
        In the user's units. A categorical value is its index in the input's levels.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    rule : str
        The pass criterion, as a sentence.
    headers : tuple of str
        The inputs' headers, as written in the file.
    left_out : mapping of str to str
        The reason for excluding each column that is not an input, by name.
    is_image : bool
        Whether the rows are pixels.
    incomplete_lines : tuple of int
        The line numbers of the rows that were dropped because an input is blank.

    Examples
    --------
    >>> x = np.array([1.0, 4.0, 9.0])
    >>> sample = Sample("runs", (Input("x", "mm", 1, 9),), x[:, None], x < 5, "A row passes where x < 5.")
    >>> sample.passed.tolist()
    [True, True, False]
    """

    source: str
    inputs: tuple[Input, ...]
    points: Floats
    passed: Bools
    rule: str
    headers: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    is_image: bool = False
    incomplete_lines: tuple[int, ...] = ()


def build_input(name: str, unit: str, values: Floats, levels: tuple[str, ...] = ()) -> Input:
    """Build the input `name` in `unit`: categorical if it has `levels`, and otherwise with the range of `values`."""
    return Input(name, unit, levels=levels) if levels else Input(name, unit, float(values.min()), float(values.max()))


def encode_levels(cells: Sequence[Hashable], levels: Sequence[str]) -> Floats:
    """Return the index in `levels` of each of `cells`, or NaN if it is not a level."""
    index_by_level = {level: float(index) for index, level in enumerate(levels)}
    index_by_cell = {cell: index_by_level.get(format_as_text(cell), np.nan) for cell in set(cells)}
    return np.fromiter(map(index_by_cell.__getitem__, cells), float, len(cells))


def find_out_of_range(inputs: Sequence[Input], points: Floats) -> Bools:
    """Test which entries of `points` are outside the ranges of `inputs`, blank, or unknown levels."""
    low = [0 if spec.levels else spec.low for spec in inputs]
    high = [len(spec.levels) if spec.levels else spec.high for spec in inputs]
    return ~((points >= np.array(low)) & (points <= np.array(high)))
