"""Identification of the column that holds each section attribute, in American and in European notation."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold.files import Column, Dimension, Table
from designfold.files.units import LENGTH, parse_dimension

AREA_NAMES = (
    "Area", "Ag", "Ax", "section area", "sectional area", "cross-section area", "cross-sectional area",
    "area of section", "gross area",
)  # fmt: skip

# The symbols of second moments and radii of gyration, with their aliases.
INERTIA_ALIASES = {
    "Ix": ("Ixx",),
    "Iy": ("Iyy",),
    "Iz": ("Izz",),
    "Iv": ("Ivv", "I2", "Iη", "Iζ"),
    "Imin": (),
    "I": ("inertia", "moment of inertia", "second moment", "second moment of area"),
}
RADIUS_ALIASES = {"rx": ("rxx",), "ry": ("ryy",), "rz": ("rzz",), "rv": ("rvv",), "r": ("rmin", "radius of gyration")}

# In order of preference, because tables also hold smaller dimensions: a web's clear depth, or a wall's flat width.
_DIAMETER_NAMES = ("OD", "diameter", "outside diameter", "outer diameter")
_WALL_THICKNESS_NAMES = ("tdes", "t", "thickness", "wall", "wall thickness")
_AMERICAN_NAMES = {
    "depth": ("depth", "height", "d", "Ht", *_DIAMETER_NAMES, "D", "h"),
    "width": ("width", "bf", "B", *_DIAMETER_NAMES, "b"),
    "tw": ("tw", "web thickness", *_WALL_THICKNESS_NAMES),
    "tf": ("tf", "flange thickness", *_WALL_THICKNESS_NAMES),
}
_EUROPEAN_NAMES = _AMERICAN_NAMES | {
    "depth": ("depth", "height", *_DIAMETER_NAMES, "h", "H", "D", "d"),
    "tw": (*_AMERICAN_NAMES["tw"], "T"),
    "tf": ("tf", "flange thickness", "T", *_WALL_THICKNESS_NAMES),
}
_TORSION_NAMES = {"J": ("J", "It", "torsion constant"), "Cw": ("Cw", "Iw", "Iω", "warping constant")}
_MAX_SHAPE_FACTOR = 2.5  # the plastic modulus over the elastic one


class _AxisColumns(NamedTuple):
    """The columns of one quantity about the strong axis and about the weak axis."""

    strong: Column | None
    weak: Column | None


class SectionHeaders:
    """The columns of a section `table` by attribute name. In those names, y is the strong axis and z the weak."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def find_columns(self, *names: str) -> list[Column]:
        """Return the distinct columns with these `names`, in that order. A one-letter name is case-sensitive."""
        exact_names = {column.name for column in self.table.columns}
        matches = (self.table.find_column(name) for name in names if len(name) > 1 or name in exact_names)
        return list(dict.fromkeys(column for column in matches if column))

    def find_attribute_columns(self, attribute: str) -> list[Column]:
        """Return the columns that may hold `attribute`. Each row takes its value from the first that is not blank."""
        if attribute in _TORSION_NAMES:
            matches = self.find_columns(*_TORSION_NAMES[attribute])[:1]
            return matches or [column for column in self.table.columns if column.name == attribute.lower()]
        if attribute in _AMERICAN_NAMES:
            is_american = bool(self.find_columns("bf", "Ht", "kdes", "tdes", "ro"))
            matches = self.find_columns(*(_AMERICAN_NAMES if is_american else _EUROPEAN_NAMES)[attribute])
            labels = self.table.row_labels or [""]
            is_square_depth = attribute == "depth" and all("shs" in label.casefold() for label in labels)
            return self.find_attribute_columns("width") if is_square_depth and not matches else matches
        quantity = self._axis_columns[attribute[0]]
        column = {"y": quantity.strong, "z": quantity.weak}[attribute[1]]
        return [column] if column else []

    def find_column_without_axis(self, attribute: str) -> Column | None:
        """Return the column that gives an `attribute` such as Wy without naming an axis, if there is one."""
        if attribute.startswith("I"):
            return self.inertia_columns.get("I")
        if attribute.startswith("Z"):
            columns = self.find_columns("Wpl", "Z")
        elif "Ix" in self.inertia_columns:  # in AISC's notation, W is the weight
            columns = self.find_columns("Wel", "S")
        else:
            columns = self.find_columns("Wel", "W", "S")
        moduli = (
            column for column in columns if not column.unit or parse_dimension(column.unit) == Dimension(length=3)
        )
        return next((column for column in moduli if column.is_numeric), None)

    @cached_property
    def minor_principal_column(self) -> Column | None:
        """The column of the second moment about an angle's minor principal axis, which other shapes leave blank."""
        return self.inertia_columns.get("Iz" if {"Ix", "Iy", "Iz"} <= self.inertia_columns.keys() else "Iv")

    @cached_property
    def _axis_columns(self) -> dict[str, _AxisColumns]:
        """The columns of the second moments "I", the elastic moduli "W" and the plastic moduli "Z"."""
        x, y, z = (self.inertia_columns.get("I" + axis) for axis in "xyz")
        S = self._find_axis_columns("S")
        Z = self._find_axis_columns("Z")
        # British tables call the elastic modulus Z, and the plastic one S.
        if S.strong and Z.strong and self._is_elastic_plastic_pair(Z.strong, S.strong):
            S, Z = Z, S
        return {
            "I": _AxisColumns(x, y or z) if x else _AxisColumns(y, z),
            "W": _merge_axis_columns(self._find_axis_columns("W"), self._find_axis_columns("Wel"), S),
            "Z": _merge_axis_columns(self._find_axis_columns("Wpl"), Z),
        }

    def _find_axis_columns(self, symbol: str) -> _AxisColumns:
        """Return the columns of `symbol` with the suffixes x and y in American notation, or y and z in European."""
        x, y, z = (self.table.find_column(symbol + axis, [symbol + 2 * axis]) for axis in "xyz")
        if y and y.is_renamed:
            return _AxisColumns(y, z)
        return _AxisColumns(x, y) if x or ("Ix" in self.inertia_columns and not z) else _AxisColumns(y, z)

    def _is_elastic_plastic_pair(self, elastic_column: Column, plastic_column: Column) -> bool:
        """Return whether `plastic_column` exceeds `elastic_column` in every row, by no more than a shape factor."""
        elastic = self.table.parse_numbers(elastic_column, allow_blanks=True)
        plastic = self.table.parse_numbers(plastic_column, allow_blanks=True)
        has_both = ~np.isnan(elastic + plastic)
        is_in_range = (elastic < plastic) & (plastic < _MAX_SHAPE_FACTOR * elastic)
        return bool(elastic_column.unit == plastic_column.unit and has_both.any() and is_in_range[has_both].all())

    @cached_property
    def inertia_columns(self) -> dict[str, Column]:
        """The columns of second moments and radii, by their symbols in `INERTIA_ALIASES` and `RADIUS_ALIASES`."""
        table = self.table
        matches = {
            symbol: table.find_column(symbol, aliases) for symbol, aliases in (INERTIA_ALIASES | RADIUS_ALIASES).items()
        }
        # A column that the model renamed no longer means what its header says.
        columns = {
            symbol: column
            for symbol, column in matches.items()
            if column and not (column.is_renamed and column.header == symbol)
        }
        has_uppercase_inertia = any(column.name.startswith("I") for column in columns.values())
        for symbol, column in list(columns.items()):
            # European tables write a radius of gyration as i.
            is_radius_by_case = has_uppercase_inertia and column.name.startswith("i") and not column.unit
            if symbol in INERTIA_ALIASES and (is_radius_by_case or parse_dimension(column.unit) == LENGTH):
                columns.setdefault("r" if symbol in ("I", "Imin") else "r" + symbol[1], columns.pop(symbol))
        for axis in "xyzv":
            # A second moment is preferred, because a radius is rounded more coarsely. But once a model renames
            # AISC's Iy to Iz, only rz describes an angle's minor principal axis.
            if "I" + axis in columns and not (axis == "z" and columns["Iz"].is_renamed and "rx" in columns):
                columns.pop("r" + axis, None)
        has_flanges = table.find_column("tw") and table.find_column("tf")
        has_european_radii = any(column.name in ("iy", "iz") for column in table.columns) and has_uppercase_inertia
        if "r" in columns and (has_flanges or has_european_radii) and len(get_axis_letters(columns)) > 1:
            del columns["r"]  # beside a profile's dimensions, r is its root radius
        return columns


def get_axis_letters(inertia_columns: dict[str, Column]) -> set[str]:
    """Return the axis letters in the keys of `inertia_columns`, such as "y" for "Iy" or "ry"."""
    return {symbol[1] for symbol in inertia_columns if len(symbol) == 2}


def _merge_axis_columns(*alternatives: _AxisColumns) -> _AxisColumns:
    """Return, for each axis, the first column that one of the `alternatives` has."""
    return _AxisColumns._make(next(filter(None, columns), None) for columns in zip(*alternatives, strict=True))
