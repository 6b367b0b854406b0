"""Parsing and conversion of units of length, force and mass, and of their products."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from designfold.files.errors import InputError

GRAVITY = 9.80665  # m/s², the standard value
MAX_UNIT_LENGTH = 40  # characters


class Dimension(NamedTuple):
    """Exponents of length, force and mass. Statics has no time, so the three are independent."""

    length: int = 0
    force: int = 0
    mass: int = 0


LENGTH = Dimension(length=1)
FORCE = Dimension(force=1)
MASS = Dimension(mass=1)
AREA = Dimension(length=2)
STRESS = Dimension(length=-2, force=1)
DENSITY = Dimension(length=-3, mass=1)

_INCH = 0.0254  # m
_POUND = 0.45359237  # kg
_POUND_FORCE = _POUND * GRAVITY

# The SI scale of each unit, keyed by its space-separated spellings. The list is closed, so that no unit is misread:
# "Nm" is a moment, and "ton" is rejected as ambiguous.
_SCALES_BY_DIMENSION: dict[Dimension, dict[str, float]] = {
    LENGTH: {
        "m meter metre": 1.0,
        "dm": 0.1,
        "cm centimeter centimetre": 0.01,
        "mm millimeter millimetre": 0.001,
        "in inch inches": _INCH,
        "ft foot feet": 12 * _INCH,
    },
    FORCE: {
        "n newton": 1.0,
        "dan": 10.0,
        "kn kilonewton": 1e3,
        "mn": 1e6,
        "kgf kp": GRAVITY,
        "tf": 1e3 * GRAVITY,
        "lbf": _POUND_FORCE,
        "kip kips": 1e3 * _POUND_FORCE,
    },
    MASS: {
        "g gram": 1e-3,
        "kg kilogram": 1.0,
        "t tonne": 1e3,
        "lb lbs lbm pound": _POUND,
        "slug": _POUND_FORCE / (12 * _INCH),
    },
    STRESS: {
        "pa": 1.0,
        "kpa": 1e3,
        "mpa": 1e6,
        "gpa": 1e9,
        "psi": _POUND_FORCE / _INCH**2,
        "ksi": 1e3 * _POUND_FORCE / _INCH**2,
    },
    Dimension(length=1, force=1): {"nmm": 1e-3, "nm": 1.0, "kncm": 10.0, "knm": 1e3},
    Dimension(): {"- 1 ° deg degree degrees € $ £ eur usd gbp chf": 1.0},
}
_UNITS = {
    name: (scale, dimension)
    for dimension, scales in _SCALES_BY_DIMENSION.items()
    for spellings, scale in scales.items()
    for name in spellings.split()
}
_ASCII_TRANSLATION = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−×", "0123456789--x")
_MULTIPLIER_PATTERN = re.compile(r"x?\s*(?:10\^|1e)([+-]?\d{1,2})(?!\d)[\s*·x]*")
_FACTOR_PATTERN = re.compile(r"\s*([/*·]?)\s*([a-z°€$£]+|1|-$)\.?\^?(-?\d)?(?:-(?=[a-z]))?")


def _normalize_unit(text: str) -> str:
    """Return the unit `text` case-folded, with ^ for exponents and any power-of-ten multiplier at the front."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", r"^\g<0>", text).translate(_ASCII_TRANSLATION).replace("**", "^")
    text = text.replace("mN", "?").replace("Mg", "t").strip().casefold()
    text = re.sub(r"^sq\.?\s*([a-z]+)\.?$", r"\g<1>2", text)
    text = re.sub(r"^(.+?)\s*(x\s*10\^?\d{1,2})$", r"\2 \1", text)
    # Pasting turns superscripts into ordinary digits, as in "×106 mm4".
    return re.sub(r"^(x?\s*10)([1-9]|12)(?=\s*[cm]m\^?[2-6]$)", r"\1^\2", text)


def _parse_unit_product(text: str) -> tuple[float, Dimension] | None:
    """Return the SI scale and the dimension of the product of units `text`, or None if a factor is not a unit."""
    text = _normalize_unit(text)
    scale = 1.0
    exponents = [0, 0, 0]
    position = 0
    if multiplier := _MULTIPLIER_PATTERN.match(text):
        scale = 10.0 ** int(multiplier[1])
        position = multiplier.end()
    while position < len(text):
        match = _FACTOR_PATTERN.match(text, position)
        if match is None:
            return None
        operator, name, exponent_text = match.groups()
        if name not in _UNITS:
            return None
        factor_scale, dimension = _UNITS[name]
        # "N1", "M1" and "T2" are names: only a length has an exponent other than -1, and 1 only as in "kN/m1".
        if exponent_text not in (None, "-1") and (dimension != LENGTH or (exponent_text in "01" and operator != "/")):
            return None
        exponent = int(exponent_text or 1) * (-1 if operator == "/" else 1)
        scale *= factor_scale**exponent
        exponents = [total + exponent * base for total, base in zip(exponents, dimension, strict=True)]
        position = match.end()
    return scale, Dimension(*exponents)


def parse_dimension(text: str) -> Dimension | None:
    """Return the dimension of the unit `text`, or None if it is not a known unit."""
    if not 0 < len(text) <= MAX_UNIT_LENGTH or (parsed := _parse_unit_product(text)) is None:
        return None
    _, dimension = parsed
    return dimension


def parse_unit(text: str, expected: Dimension | None = None) -> tuple[float, Dimension]:
    """Return the scale of the unit `text` in metres, newtons and kilograms, and its dimension.

    Where the `expected` dimension has a force, a mass is converted to its weight, as in "kg/cm²" and "lb". Any other
    mismatch raises an `InputError`.
    """
    parsed = _parse_unit_product(text) if parse_dimension(text) else None
    if parsed is None:
        raise InputError(f'"{text}" is not a known unit. Write it like mm, cm², 10^6 mm4, kN, kg/m or ksi.')
    scale, dimension = parsed
    if expected is None and dimension.mass == 1 and dimension.length == -2:
        raise InputError(f'"{text}" could be a mass per area or a stress. For a stress, use kgf or lbf.')
    if expected is None or expected == dimension:
        return scale, dimension
    if expected == Dimension(dimension.length, dimension.force + dimension.mass):
        return scale * GRAVITY**dimension.mass, expected
    raise InputError(f'the unit "{text}" is of the wrong kind. Use one like {SI.format_unit(expected)}.')


@dataclass(frozen=True)
class UnitSystem:
    """The base units of all the numbers in a model. The field names are keys of the JSON output."""

    length: str
    force: str
    mass: str

    def compute_si_scale(self, dimension: Dimension) -> float:
        """Return the scale of this system's unit of `dimension`, in metres, newtons and kilograms."""
        scale = 1.0
        for unit, base, exponent in zip(
            (self.length, self.force, self.mass), (LENGTH, FORCE, MASS), dimension, strict=True
        ):
            if exponent:
                base_scale, _ = parse_unit(unit, base)
                scale *= base_scale**exponent
        return scale

    def compute_conversion_factor(self, unit: str, expected: Dimension | None = None) -> float:
        """Return the factor that converts a value in `unit`, of the `expected` dimension, to this system."""
        scale, dimension = parse_unit(unit, expected)
        return scale / self.compute_si_scale(dimension)

    def format_unit(self, dimension: Dimension) -> str:
        """Return this system's unit of `dimension` as text, such as "kN/m²"."""
        factors = ((self.force, dimension.force), (self.mass, dimension.mass), (self.length, dimension.length))
        superscripts = ("", "", *"²³⁴⁵⁶⁷⁸⁹")
        numerator = "·".join(name + superscripts[exponent] for name, exponent in factors if exponent > 0)
        denominator = "".join(f"/{name}{superscripts[-exponent]}" for name, exponent in factors if exponent < 0)
        return (numerator or ("1" if denominator else "")) + denominator


SI = UnitSystem("m", "N", "kg")
