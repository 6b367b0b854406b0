"""The `SECTION_ATTRIBUTES` of a table's rows: read, completed from the shape, and checked against one another."""

import re
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Column, Dimension, InputError
from designfold.files.names import normalize_column_name
from designfold.structures.model.section_shapes import I_SECTION, OTHER_SHAPE, ROUND_HOLLOW
from designfold.structures.sections import shapes
from designfold.structures.sections.columns import ColumnReader
from designfold.structures.sections.expected_ranges import DIMENSION_NAMES, HOLLOW_SHAPES, list_expected_ranges
from designfold.structures.sections.headers import AREA_NAMES, SectionHeaders
from designfold.structures.sections.plausibility import ExpectedRange, validate_inertias, validate_range

# The power of length in the unit of each attribute.
LENGTH_POWERS = {"Iy": 4, "Iz": 4, "J": 4, "Cw": 6, "Wy": 3, "Wz": 3, "Zy": 3, "Zz": 3}
LENGTH_POWERS |= dict.fromkeys(DIMENSION_NAMES, 1)
_BOOLEAN_VALUES = {"1": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "no": 0.0, "false": 0.0, "": 0.0}


class PropertyReader:
    """A lazy reader of the standard section attributes in the table of `columns`.

    Each attribute is a (row_count,) array in the model's units, with y as the strong axis. Unknown values are NaN.

    Attributes
    ----------
    notes
        Sentences for the user on the assumptions that were made in reading the table.
    """

    def __init__(self, columns: ColumnReader) -> None:
        self.columns = columns
        self.table = columns.table
        self.headers = SectionHeaders(self.table)
        self.notes: list[str] = []
        self._tabulated_values: dict[str, Floats] = {}

    @cached_property
    def area_column(self) -> Column:
        """The column of the cross-sectional areas, which every table must have."""
        return self.columns.require_column("A", AREA_NAMES, "every member")

    @cached_property
    def areas(self) -> Floats:
        """The cross-sectional areas."""
        return self.read_positive_column(self.area_column, "A", 2)

    @cached_property
    def shape(self) -> Floats:
        """The shape that each row declares, else the one that its dimensions confirm, else `OTHER_SHAPE`."""
        declared = self._declared_shape
        if self._shape_column:
            self.columns.read_texts(self._shape_column, "shape")  # records the column as used
        if not np.isnan(declared).any():
            return declared
        if not (self.find_source_columns("depth") and self.find_source_columns("tw")):
            return np.nan_to_num(declared, nan=OTHER_SHAPE)
        return np.where(np.isnan(declared), shapes.infer_shapes(self._geometric_properties), declared)

    def read_attribute(self, name: str) -> Floats:
        """Return the attribute `name` as tabulated, with missing values derived from the shape where possible."""
        if name == "A":
            return self.areas
        if name == "shape":
            return self.shape
        if name == "hot":
            return self._read_hot_finished_flags()
        if name == "root":
            return np.where(self.shape == I_SECTION, self._root_radii, np.where(self._is_hollow, 0.0, np.nan))
        values = self.read_tabulated(name)
        is_missing = np.isnan(values)
        if name == "Cw":
            if is_missing.any():
                weak_inertia, depth, tf = map(self.read_attribute, ("Iz", "depth", "tf"))
                values = np.where(is_missing & (self.shape == I_SECTION), weak_inertia * (depth - tf) ** 2 / 4, values)
            return np.where(self._is_hollow, 0.0, values)
        if not is_missing.any():
            return values
        if name == "J":
            return np.where(is_missing & (self.shape == ROUND_HOLLOW), 2 * self.read_tabulated("Iy"), values)
        if name in ("Iz", "Wz", "Zz"):
            return np.where(is_missing & self._has_equal_axes, self.read_tabulated(name[0] + "y"), values)
        if name == "width":
            return np.where(is_missing & self._is_hollow & self._has_equal_axes, self.read_tabulated("depth"), values)
        return values

    def read_tabulated(self, name: str) -> Floats:
        """Return the attribute `name` from its columns only. An angle's Iz is about its minor principal axis."""
        if name not in self._tabulated_values:
            values = self.read_source_columns(name)
            self._tabulated_values[name] = self._reduce_to_minor_axis(values) if name == "Iz" else values
        return self._tabulated_values[name]

    def read_source_columns(self, name: str) -> Floats:
        """Return each row's first value among the columns of `name`. An angle's Iz is still about its leg."""
        values = self._build_nan_array()
        for column in self.find_source_columns(name):
            if np.isnan(values).any():
                new_values = np.where(np.isnan(values), self._read_column(column, name), np.nan)
                self._validate_values(name, column, new_values)
                values = np.fmin(values, new_values)
        return values

    def find_source_columns(self, name: str) -> list[Column]:
        """Return the columns that the attribute `name` is read from, in order of precedence."""
        columns = self.headers.find_attribute_columns(name) if name in LENGTH_POWERS else []
        column_without_axis = (
            self.headers.find_column_without_axis(name) if not columns and name in ("Iy", "Wy", "Zy") else None
        )
        return [column_without_axis] if column_without_axis else columns

    def read_positive_column(self, column: Column, name: str, power: int, *, allow_blanks: bool = False) -> Floats:
        """Return `column` as the attribute `name`, in length to the `power`. Reject values that are not positive.

        With `allow_blanks`, an empty cell or a zero is NaN.
        """
        values = self.columns.read_numbers(column, name, Dimension(length=power), allow_blanks=allow_blanks)
        if allow_blanks:
            values[values == 0] = np.nan
        if (row := find_first_row(values <= 0)) is not None:
            location = self.table.format_location(row, column)
            raise InputError(f'{location}: "{column.texts[row]}" is not positive. Correct it or remove the row.')
        return values

    def validate_declared_shapes(self) -> None:
        """Reject a row whose area or second moments contradict its dimensions in the shape that it declares."""
        for shape, shape_name in shapes.SHAPE_NAMES.items():
            has_shape = self._declared_shape == shape
            if not has_shape.any():
                continue
            properties = self._geometric_properties
            for name, is_inconsistent in shapes.find_inconsistent_properties(
                shape, properties, is_declared=True
            ).items():
                if (row := find_first_row(has_shape & is_inconsistent)) is not None:
                    unit = self.columns.units.format_unit(Dimension(length=LENGTH_POWERS.get(name, 2)))
                    location = self.table.format_location(row)
                    expected = shapes.compute_properties_from_dimensions(shape, properties)[name][row]
                    raise InputError(
                        f"{location}: its {name} is {properties[name][row]:.4g} {unit}, but {shape_name} of its "
                        f"dimensions has {expected:.4g} {unit}. Correct the row, its shape or the units of the columns."
                    )
            if (row := find_first_row(has_shape & (properties["Iz"] > 1.02 * properties["Iy"]))) is not None:
                location = self.table.format_location(row)
                raise InputError(
                    f"{location}: it is stiffer about its weak axis than its strong one. Exchange the axes, and give "
                    'the member "roll = 90" to lay it flat.'
                )

    def _build_nan_array(self) -> Floats:
        return np.full(len(self.table), np.nan)

    def _read_column(self, column: Column, name: str) -> Floats:
        """Return `column` as the attribute `name`, allowing for the conventions of tables with angles."""
        if name == "Iy" and self.headers.minor_principal_column and "Ix" in self.headers.inertia_columns:
            self._validate_three_axes()
        values = self.read_positive_column(column, name, LENGTH_POWERS[name], allow_blanks=True)
        if name in ("depth", "width") and column.name in ("d", "b") and self._is_aisc_angle.any():
            # AISC lists an angle's short leg as d, but its x axis lies across the long leg.
            legs = [
                self.read_positive_column(leg, name, 1, allow_blanks=True)
                for leg in self.headers.find_columns("d", "b")
            ]
            select_leg = np.max if name == "depth" else np.min
            values = np.where(self._is_aisc_angle, select_leg(legs, axis=0), values)
        return values

    def _read_reference(self, name: str) -> Floats:
        """Return the attribute `name` for validating another one, or NaN if it is invalid.

        Its own errors are raised only where it is required itself.
        """
        try:
            with self.columns.suspend_recording():
                reader = self._reference_reader
                return reader.read_tabulated(name) if name in LENGTH_POWERS else reader.read_attribute(name)
        except InputError:
            return self._build_nan_array()

    @cached_property
    def _reference_reader(self) -> "PropertyReader":
        """A second reader of the table, so that reference values leave no notes or cached values in this one."""
        reader = PropertyReader(self.columns)
        reader._reference_reader = reader
        return reader

    def _validate_values(self, name: str, column: Column, values: Floats) -> None:
        """Reject the `values` of the attribute `name` that are implausible, given the rest of their rows."""
        if name in ("Iy", "Iz"):
            validate_inertias(self.columns, column, 4, values, self._read_reference("A"))
            return
        for expected_range in list_expected_ranges(name, self._read_reference):
            validate_range(self.columns, column, LENGTH_POWERS[name], values, expected_range)

    def _reduce_to_minor_axis(self, weak_inertias: Floats) -> Floats:
        """Return `weak_inertias`, lowered to an angle's minor principal value. Add a note if the axes seem swapped."""
        if column := self.headers.minor_principal_column:
            minor_inertias = self.read_positive_column(column, "Iz", 4, allow_blanks=True)
            self._validate_values("Iz", column, minor_inertias)
            weak_inertias = np.where(minor_inertias < weak_inertias, minor_inertias, weak_inertias)
        if 2 * np.sum(weak_inertias > 1.02 * self._read_reference("Iy")) > len(weak_inertias):
            strong, weak = (self.find_source_columns(name)[0].header for name in ("Iy", "Iz"))
            self.notes.append(
                f'In {self.table.source}, "{strong}" is taken for the strong axis, but "{weak}" is larger. If the '
                'table names its axes the other way, exchange them in the catalog\'s "columns".'
            )
        return weak_inertias

    def _validate_three_axes(self) -> None:
        """Reject Ix, Iy and Iz that cannot be an angle's, since some programs call the torsion constant Ix."""
        columns = [column for axis in "xyz" if (column := self.headers.inertia_columns.get("I" + axis))]
        if len(columns) < 3:
            return
        with self.columns.suspend_recording():
            Ix, Iy, Iz = (self.read_positive_column(column, "I", 4, allow_blanks=True) for column in columns)
        if any(column.unit != columns[0].unit for column in columns):
            return
        if (row := find_first_row(Iz > 0.85 * np.minimum(Ix, Iy))) is not None:
            location = self.table.format_location(row)
            raise InputError(
                f"{location}: there are Ix, Iy and Iz, but Iz is not the least, as an angle's is. "
                'If Ix is the torsion constant, give the catalog columns = { J = "Ix" }.'
            )

    @cached_property
    def _shape_column(self) -> Column | None:
        """The first text column called "shape" or "type" that names a known shape."""
        has_diameter = np.zeros(len(self.table), dtype=bool)
        for column in self.headers.find_columns("shape", "type"):
            if not column.is_numeric and not np.isnan(shapes.parse_shape_names(column.texts, has_diameter)).all():
                return column
        return None

    @cached_property
    def _is_aisc_angle(self) -> Bools:
        """Which rows are single angles in a table with AISC's axis names."""
        if not self.headers.find_columns("Ix", "Ixx"):
            return np.zeros(len(self.table), dtype=bool)
        if self._shape_column:
            return np.array([text == "L" for text in self._shape_column.texts])
        return self._has_positive_value(
            [self.headers.minor_principal_column] if self.headers.minor_principal_column else []
        )

    @cached_property
    def _declared_shape(self) -> Floats:
        """The shape that the shape column declares for each row, else NaN."""
        if self._shape_column is None:
            return self._build_nan_array()
        side_columns = self.headers.find_columns("Ht", "B", "b", "width")
        diameter_columns = self.headers.find_columns("OD", "D", "diameter")
        is_round = self._has_positive_value(diameter_columns) & ~self._has_positive_value(side_columns)
        declared = shapes.parse_shape_names(self._shape_column.texts, is_round)
        # AISC's HSS is round or rectangular, so it declares a shape only if the dimensions show which.
        is_hss = np.array([normalize_column_name(text) == "hss" for text in self._shape_column.texts])
        is_rectangular = self._has_positive_value(side_columns[:2] if diameter_columns else [])
        return np.where(is_hss & ~is_round & ~is_rectangular, np.nan, declared)

    def _has_positive_value(self, columns: list[Column]) -> Bools:
        """Return which rows have a positive number in any of `columns`."""
        values = [self.table.parse_numbers(column, allow_blanks=True) for column in columns]
        return np.asarray(np.fmax.reduce([self._build_nan_array(), *values]) > 0)

    @cached_property
    def _geometric_properties(self) -> dict[str, Floats]:
        """The tabulated attributes that identify a shape."""
        properties = {name: self.read_tabulated(name) for name in ("Iy", "Iz", *DIMENSION_NAMES)}
        return properties | {"A": self.areas, "root": self._root_radii}

    @property
    def _is_hollow(self) -> Bools:
        return np.isin(self.shape, HOLLOW_SHAPES)

    @cached_property
    def _has_equal_axes(self) -> Bools:
        """Which rows are known to have equal properties about both axes."""
        has_tube_name = [
            bool(re.match("(hf|cf)?(chs|shs)|pipe", normalize_column_name(label))) for label in self.table.row_labels
        ] or False
        # Only a circle has J = 2 I.
        is_circular = np.isclose(self._read_reference("J"), 2 * self._read_reference("Iy"), rtol=0.015, atol=0)
        is_square = self._read_reference("depth") == self._read_reference("width")
        if not self.find_source_columns("width"):
            is_square = ~np.isnan(self._read_reference("depth")) & np.isnan(self._declared_shape)
        return np.asarray(has_tube_name | is_circular | (self.shape == ROUND_HOLLOW) | (self._is_hollow & is_square))

    def _read_hot_finished_flags(self) -> Floats:
        """Return 1 for each hollow section that the table marks as hot-finished, else 0."""
        column = self.table.find_column("hot", ["hot-finished"])
        texts = self.columns.read_texts(column, "hot") if column else [""] * len(self.table)
        for row, text in enumerate(texts):
            if text.casefold() not in _BOOLEAN_VALUES:
                location = self.table.format_location(row, column)
                raise InputError(f'{location}: "{text}" is neither yes nor no. Write 1 or 0.')
        return np.where(self._is_hollow, [_BOOLEAN_VALUES[text.casefold()] for text in texts], 0.0)

    @cached_property
    def _root_radii(self) -> Floats:
        """The root radii. A missing one is 0, which is conservative."""
        matches = self.headers.find_columns("root", "root radius", "r1", "kdes", "k", "r")
        column = next((match for match in matches if match not in self.headers.inertia_columns.values()), None)
        if column is None or not self.headers.find_columns("tf", "flange thickness"):
            return np.zeros(len(self.table))
        radii = self.read_positive_column(column, "root", 1, allow_blanks=True)
        if column.name == "r" and np.allclose(radii**2 * self.areas, self._read_reference("Iz"), rtol=0.04, atol=0):
            return np.zeros(len(self.table))  # the column is the radius of gyration
        nominal_radii = np.where(np.isin(self._declared_shape, HOLLOW_SHAPES), np.nan, 0.2 * np.sqrt(self.areas))
        validate_range(self.columns, column, 1, radii, ExpectedRange(nominal_radii, 0.05, 5, "the area"))
        # AISC's k dimensions include the flange thickness.
        return np.asarray(np.fmax(radii - (self.read_tabulated("tf") if column.name.startswith("k") else 0), 0))


def find_first_row(mask: Bools) -> int | None:
    """Return the index of the first true entry of `mask`, or None."""
    return int(mask.argmax()) if mask.any() else None
