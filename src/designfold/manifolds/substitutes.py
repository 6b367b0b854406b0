"""Nearest-neighbour search for substitutes of a part, with their differences from it."""

from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.manifolds.attributes import Attribute, ColumnSelection
from designfold.space import Part


@dataclass(frozen=True)
class Difference:
    """One attribute of a substitute, compared with the original part. The field names are JSON keys.

    Attributes
    ----------
    original, value : float or None
        The values of the original part and of the substitute. None is a missing value.
    change : float or None
        The relative change, value / original − 1. None if it is undefined or meaningless, as for signed values.
    """

    original: float | None
    value: float | None
    change: float | None


@dataclass(frozen=True)
class Substitute:
    """A part that is similar to a given part. The field names are JSON keys.

    Attributes
    ----------
    name : str
        The part name.
    distance : float
        The root mean square difference in the map's attributes, each scaled to [0, 1].
    differences : dict of str to Difference
        One for each numeric attribute that either part has, including those that the map does not use.
    texts : dict of str to str
        The part's value in each text column.
    """

    name: str
    distance: float
    differences: dict[str, Difference]
    texts: dict[str, str]


def find_substitutes(part: Part, columns: ColumnSelection, points: Floats, count: int) -> list[Substitute]:
    """Find the `count` parts nearest to `part`, measured in the attributes for which it has values.

    `points` has shape (row_count, attribute_count), and holds the scaled and imputed used attributes of `columns`.
    """
    if count < 1:
        raise InputError(f"the count of substitutes must be at least 1, not {count}.")
    has_value = ~np.isnan(np.reshape([attribute.values for attribute in columns.used_attributes], points.T.shape)).T
    is_compared = has_value[part.row]
    if is_compared.size and not is_compared.any():
        raise InputError(
            f"{part.catalog.table.format_location(part.row)}: the part has no values to compare. Fill some in."
        )
    squared_differences = np.square(points[:, is_compared] - points[part.row, is_compared])
    # An imputed value must not make a part look similar, so a missing value counts as the mean difference.
    squared_differences = np.where(has_value[:, is_compared], squared_differences, squared_differences.mean(axis=0))
    distances = np.sqrt(squared_differences.sum(axis=1) / max(is_compared.sum(), 1))
    is_comparable = has_value[:, is_compared].any(axis=1) | (not is_compared.size)
    candidate_rows = np.flatnonzero(is_comparable & (np.arange(len(points)) != part.row)).tolist()
    names = part.catalog.names
    sorted_rows = sorted(candidate_rows, key=lambda row: (round(float(distances[row]), 12), names[row]))
    return [
        Substitute(
            names[row],
            float(distances[row]),
            {
                attribute.name: _compute_difference(attribute, part.row, row)
                for attribute in (*columns.used_attributes, *columns.unused_attributes)
                if not np.isnan(attribute.values[[part.row, row]]).all()
            },
            {name: cells[row] for name, cells in columns.text_columns.items()},
        )
        for row in sorted_rows[:count]
    ]


def _compute_difference(attribute: Attribute, original_row: int, substitute_row: int) -> Difference:
    numbers = attribute.values[[original_row, substitute_row]]
    original, value = (None if np.isnan(number) else float(number) for number in numbers)
    change = value / original - 1 if original and value is not None and attribute.has_ratio_scale else None
    return Difference(original, value, change)
