"""A region's inputs: the bounding box of the data, and the encoding of values that are given by input name."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError, format_as_text, format_unknown_name
from designfold.regions.conditions import Inequality, Region

_SCALE_SAMPLE_COUNT = 256


def scale_unit_points(region: Region, unit_points: Floats) -> Floats:
    """Map `unit_points` from the unit cube to the bounding box of `region`. Levels get intervals of equal width."""
    low, high, level_counts = np.reshape([(spec.low, spec.high, len(spec.levels)) for spec in region.inputs], (-1, 3)).T
    numeric_values = np.clip(low * (1 - unit_points) + high * unit_points, low, high)
    level_indices = np.minimum(np.floor(unit_points * level_counts), level_counts - 1)
    return np.where(level_counts > 0, level_indices, numeric_values)


def compute_box_centre(region: Region) -> Floats:
    """Return the centre of the bounding box of `region`, shape (input_count,)."""
    return scale_unit_points(region, np.full(len(region.inputs), 0.5))


def compute_constraint_scales(region: Region) -> dict[Inequality, float]:
    """Return each inequality's scale: the power of ten nearest to its interdecile range over the bounding box."""
    points = scale_unit_points(region, np.random.default_rng(0).random((_SCALE_SAMPLE_COUNT, len(region.inputs))))
    scales = {}
    for inequality in region.condition.inequalities():
        values = inequality.evaluate_constraint(points)
        values = values[np.isfinite(values)]
        spread = np.ptp(np.quantile(values, [0.1, 0.9])) if len(values) else 0
        scales[inequality] = float(f"1e{round(np.log10(spread))}") if 1e-300 < spread < 1e300 else 1.0
    return scales


def get_input_column(region: Region, name: str) -> int:
    """Return the column index of the input `name`, or raise `InputError`."""
    names = [spec.name for spec in region.inputs]
    if name not in names:
        raise InputError(format_unknown_name("input", str(name), names))
    return names.index(name)


def encode_value(region: Region, column: int, value: object) -> float:
    """Validate `value` for the input at `column`, and return it as a number or as a level index."""
    spec = region.inputs[column]
    if spec.levels:
        text = value if isinstance(value, str) and value in spec.levels else format_as_text(value)
        if text not in spec.levels:
            raise InputError(f'"{spec.name}": {format_unknown_name("level", text, spec.levels)}')
        return float(spec.levels.index(text))
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f'"{spec.name}" is {value!r:.60}. Give a finite number.')
    return float(value)


def encode_fixed_values(region: Region, values_by_name: Mapping[str, object] | None) -> dict[int, float]:
    """Encode `values_by_name`, the values of the fixed inputs, and key them by column index."""
    values_by_column = {get_input_column(region, name): value for name, value in (values_by_name or {}).items()}
    return {column: encode_value(region, column, value) for column, value in values_by_column.items()}


def get_free_columns(region: Region, fixed_values: Mapping[int, float]) -> list[int]:
    """Return the columns of the numeric inputs that have a nonzero range and are not in `fixed_values`."""
    return [
        column
        for column, spec in enumerate(region.inputs)
        if not spec.levels and spec.low < spec.high and column not in fixed_values
    ]
