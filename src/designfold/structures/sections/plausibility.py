"""Validation against values that are wrong by orders of magnitude, which usually indicates a wrong unit."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, Dimension, InputError, UnitSystem, parse_unit
from designfold.files.units import AREA, DENSITY, STRESS
from designfold.space.steel import STEEL_CATALOGS
from designfold.structures.sections.columns import ColumnReader

# Length units in metres.
_METRIC_UNITS = {"mm": 1e-3, "cm": 1e-2, "m": 1.0}
_CUSTOMARY_UNITS = {"in": 0.0254, "ft": 0.3048}
_SUPERSCRIPTS = {1: "", 2: "²", 3: "³", 4: "⁴", 6: "⁶"}
_DECIMAL_EXPONENTS = {3: (3,), 4: (3, 6), 6: (9,)}  # the powers of ten that metric tables put before mm³, mm⁴ and mm⁶
_TYPICAL_AREA = 2e-3  # m²

# I / A² is dimensionless: 0.08 for a solid round bar, 1e-3 across a flat of 80 to 1, and 10 for a thin tube.
_MIN_INERTIA_RATIO = 5e-4
_MAX_INERTIA_RATIO = 150.0
_TYPICAL_INERTIA_RATIO = 0.6


class _MaterialRanges(NamedTuple):
    """A quantity's range in SI for any structural material and for metals, and the units that it is often given in."""

    dimension: Dimension
    any_material: tuple[float, float]
    metals: tuple[float, float]
    common_units: tuple[str, ...]


_STRESS_UNITS = ("MPa", "GPa", "Pa", "kN/m²", "kN/cm²", "ksi", "psi")
_DENSITY_UNITS = ("kg/m³", "g/cm³", "kg/mm³", "t/mm³", "lb/in³", "lb/ft³")
_MATERIAL_RANGES = {
    "E": _MaterialRanges(STRESS, (5e8, 1.3e12), (6e10, 2.2e11), _STRESS_UNITS),
    "strength": _MaterialRanges(STRESS, (1e5, 1e10), (5e7, 1e9), _STRESS_UNITS),
    "density": _MaterialRanges(DENSITY, (100, 25e3), (2500, 8200), _DENSITY_UNITS),
}


class ExpectedRange(NamedTuple):
    """The plausible range of an attribute.

    Attributes
    ----------
    typical_values
        Each row's typical value, or NaN where there is none.
    min_ratio, max_ratio
        The bounds on a value over its typical value.
    basis
        What the typical values follow from, for the error message, such as "the area".
    """

    typical_values: Floats
    min_ratio: float
    max_ratio: float
    basis: str


def _suggest_unit(table_value: float, typical_si_value: float, power: int, units: UnitSystem, column: Column) -> str:
    """Return a hint with the unit of length to `power` in which `table_value` is nearest to `typical_si_value`."""
    is_customary = any(
        np.isclose(units.compute_si_scale(Dimension(length=1)), size) for size in _CUSTOMARY_UNITS.values()
    )
    superscript = _SUPERSCRIPTS[power]
    penalties = {}
    for name, size in (_METRIC_UNITS | _CUSTOMARY_UNITS).items():
        # Magnitude alone cannot separate in² from cm², so a unit of the model's own system is preferred.
        is_other_system = is_customary != (name in _CUSTOMARY_UNITS)
        penalties[name + superscript] = abs(np.log10(table_value * size**power / typical_si_value)) + is_other_system
    for exponent in _DECIMAL_EXPONENTS.get(power, ()):
        log_error = abs(np.log10(table_value * 10.0 ** (exponent - 3 * power) / typical_si_value))
        penalties[f"10^{exponent} mm{superscript}"] = log_error + is_customary + 0.1
    unit = min(penalties, key=penalties.__getitem__)
    return f'The column is probably in {unit}: if so, give the catalog units = {{ "{column.name}" = "{unit}" }}.'


def validate_areas(
    reader: ColumnReader, column: Column, areas: Floats, member_lengths: Floats, max_area: float
) -> None:
    """Raise `InputError` if the `areas` that `reader` read from `column` are implausible for `member_lengths`.

    Small areas are conservative and may represent soft springs, so the lower bound applies only to `max_area`,
    the largest area in any of the model's catalogs.
    """
    units = reader.units
    median_length = np.median(member_lengths)
    typical_area = float(np.exp(np.log(areas).mean()))
    si_area = typical_area * units.compute_si_scale(AREA)
    aspect_ratio = np.sqrt(typical_area) / median_length
    is_too_large = (
        si_area > 4 or (si_area > 0.15 and aspect_ratio > 0.1) or np.sqrt(areas.min()) > 0.3 * member_lengths.max()
    )
    is_too_small = np.sqrt(max_area) < 1e-4 * median_length
    if not (is_too_large or is_too_small):
        return
    if reader.table.source in STEEL_CATALOGS:
        raise InputError(
            f"the members are about {median_length:.3g} {units.length} long, which is far too "
            f'{"short" if is_too_large else "long"} for the sections of "{reader.table.source}". Check that the '
            f"coordinates are in {units.length}, as the units say."
        )
    row = int(np.abs(np.log(areas / typical_area)).argmin())
    table_value = reader.table.parse_numbers(column)[row]
    raise InputError(
        f"{reader.table.format_location(row, column)}: an area of {table_value:g} "
        f"{column.unit or units.format_unit(AREA)} is far "
        f"too {'large' if is_too_large else 'small'} for members about {median_length:.3g} {units.length} long. "
        f"{_suggest_unit(table_value, _TYPICAL_AREA, 2, units, column)} Otherwise check the unit of the coordinates."
    )


def validate_inertias(reader: ColumnReader, column: Column, power: int, inertias: Floats, areas: Floats) -> None:
    """Raise `InputError` if no shape with these `areas` has the second moments `inertias`.

    `power` is the power of length in the `column` that `reader` read: 4 for second moments, or 1 for radii.
    """
    ratios = inertias / areas**2
    invalid_rows = np.flatnonzero((ratios < _MIN_INERTIA_RATIO) | (ratios > _MAX_INERTIA_RATIO))
    if not len(invalid_rows):
        return
    row = int(invalid_rows[0])
    units = reader.units
    table_values = reader.table.parse_numbers(column, allow_blanks=True)
    hint = "Correct the row."
    if _is_systematic_error(len(invalid_rows), ratios):
        si_areas = areas * units.compute_si_scale(AREA)
        typical = _TYPICAL_INERTIA_RATIO * si_areas**2 if power == 4 else np.sqrt(_TYPICAL_INERTIA_RATIO * si_areas)
        hint = _suggest_unit(float(np.nanmedian(table_values / typical)), 1.0, power, units, column)
        hint += " Otherwise check the unit of the areas."
    raise InputError(
        f"{reader.table.format_location(row, column)}: {table_values[row]:g} "
        f"{column.unit or units.format_unit(Dimension(length=power))} cannot belong to an area of {areas[row]:g} "
        f"{units.format_unit(AREA)}. {hint}"
    )


def validate_range(reader: ColumnReader, column: Column, power: int, values: Floats, expected: ExpectedRange) -> None:
    """Raise `InputError` if the `values` that `reader` read from `column` lie outside the range `expected`.

    `power` is the power of length in their unit.
    """
    ratios = values / expected.typical_values
    invalid_rows = np.flatnonzero((ratios < expected.min_ratio) | (ratios > expected.max_ratio))
    if not len(invalid_rows):
        return
    row = int(invalid_rows[0])
    units = reader.units
    dimension = Dimension(length=power)
    table_values = reader.table.parse_numbers(column, allow_blanks=True)
    hint = "Correct the row."
    if _is_systematic_error(len(invalid_rows), ratios):
        hint = 'Check what the column holds, and name the right one in the catalog\'s "columns".'
        if not 0.45 < np.median(ratios[invalid_rows]) < 2.2:
            median_ratio = float(np.nanmedian((table_values / expected.typical_values)[np.isfinite(ratios)]))
            hint = _suggest_unit(median_ratio / units.compute_si_scale(dimension), 1.0, power, units, column)
    model_unit = units.format_unit(dimension)
    raise InputError(
        f"{reader.table.format_location(row, column)}: {table_values[row]:g} {column.unit or model_unit} does not fit "
        f"{expected.basis}, by which it would be near {expected.typical_values[row]:.3g} {model_unit}. {hint}"
    )


def _is_systematic_error(invalid_count: int, ratios: Floats) -> bool:
    """Return whether over a quarter of the finite `ratios` are invalid, which points to the column and not a row."""
    return bool(4 * invalid_count > np.isfinite(ratios).sum())


def validate_material_property(location: str, quantity: str, value: float, units: UnitSystem) -> None:
    """Raise `InputError` if no material has `value` in `units`, but a metal has it in another unit.

    `quantity` is "E", "strength" or "density". `location` starts the error message.
    """
    ranges = _MATERIAL_RANGES[quantity]
    min_value, max_value = ranges.any_material
    if min_value <= value * units.compute_si_scale(ranges.dimension) <= max_value:
        return
    min_metal_value, max_metal_value = ranges.metals
    for unit in ranges.common_units:
        if min_metal_value <= value * parse_unit(unit)[0] <= max_metal_value:
            raise InputError(
                f"{location}: {value:g} {units.format_unit(ranges.dimension)} is out by orders of magnitude. "
                f"It is probably in {unit}: if so, write {value * units.compute_conversion_factor(unit):.6g}."
            )
