"""The section attributes of a catalog, in a model's units."""

from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Column, Dimension, InputError, UnitSystem
from designfold.space import Catalog
from designfold.structures.model import MIN_INERTIA
from designfold.structures.model.section_shapes import OTHER_SHAPE, SECTION_ATTRIBUTES
from designfold.structures.sections.columns import ColumnReader
from designfold.structures.sections.headers import INERTIA_ALIASES, RADIUS_ALIASES, get_axis_letters
from designfold.structures.sections.plausibility import validate_inertias
from designfold.structures.sections.properties import LENGTH_POWERS, PropertyReader, find_first_row

_INERTIA = Dimension(length=4)


class SectionAttributes:
    """The attributes of a table's sections, as (row_count,) arrays. A column is read only when it is required.

    Attributes
    ----------
    columns
        The table, with the record of how each column was read.
    notes
        Sentences for the user on the assumptions that were made in reading the table.
    """

    def __init__(self, columns: ColumnReader) -> None:
        self.columns = columns
        self._reader = PropertyReader(columns)
        self.notes = self._reader.notes
        self._values: dict[str, Floats] = {}

    @property
    def area_column(self) -> Column:
        """The column of the cross-sectional areas."""
        return self._reader.area_column

    @property
    def areas(self) -> Floats:
        """The cross-sectional areas."""
        return self._reader.areas

    @property
    def inertia_columns(self) -> dict[str, Column]:
        """The columns of second moments and radii of gyration, by their standard names."""
        return self._reader.headers.inertia_columns

    @property
    def has_weak_axis(self) -> bool:
        """Whether the weak axis is known. A table with only one axis may describe the strong one."""
        return bool(self.inertia_columns) and (
            len(self.inertia_columns) > 1 or get_axis_letters(self.inertia_columns) not in ({"x"}, {"y"})
        )

    @property
    def has_oblique_axis(self) -> bool:
        """Whether the table gives a third axis or a product of inertia, as for angles."""
        return (
            len(get_axis_letters(self.inertia_columns)) > 2
            or "r" in self.inertia_columns
            or "Imin" in self.inertia_columns
            or any(map(self.columns.table.find_column, ("Iyz", "Ixy")))
        )

    @cached_property
    def leg_inertias(self) -> Floats:
        """Iz as tabulated, or NaN. For an angle it is about the leg, and exceeds the minimum second moment."""
        try:
            return self._reader.read_source_columns("Iz")
        except InputError:
            return np.full(len(self.columns.table), np.nan)

    def require_attribute(self, name: str, required_by: str) -> Floats:
        """Return an attribute that every section must have.

        Parameters
        ----------
        name
            One of `SECTION_ATTRIBUTES`, in which y is the strong axis whatever the table calls it; `MIN_INERTIA`;
            or the name of any other column.
        required_by
            What requires the attribute, such as "a frame", for the error message if a value is missing.
        """
        if name not in self._values:
            self._values[name] = self._read_attribute(name, required_by)
        return self._values[name]

    def require_code_attribute(self, name: str, required_by: str) -> Floats:
        """Return `name` from `SECTION_ATTRIBUTES` for the code check `required_by`. Other shapes may have NaN."""
        return self._read_standard_attribute(name, required_by, self._has_code_shape)

    def get_known_attribute(self, name: str) -> Floats:
        """Return one of `SECTION_ATTRIBUTES` or `MIN_INERTIA`, with NaN wherever the table does not give it."""
        try:
            return (
                self.require_attribute(name, "buckling") if name == MIN_INERTIA else self._reader.read_attribute(name)
            )
        except InputError:
            return np.full(len(self.columns.table), np.nan)

    def has_attribute(self, name: str) -> bool:
        """Return whether `name` may be an attribute, based on the headers only."""
        return name in (*SECTION_ATTRIBUTES, "r") or bool(self._find_column(name))

    @cached_property
    def _has_code_shape(self) -> Bools:
        """Which rows have a shape that the design codes cover, after the declared shapes are validated."""
        self._reader.validate_declared_shapes()
        return np.asarray(self._reader.shape != OTHER_SHAPE)

    def _find_column(self, name: str) -> Column | None:
        return self.columns.table.find_column(name, (INERTIA_ALIASES | RADIUS_ALIASES).get(name, ()))

    def _read_standard_attribute(self, name: str, required_by: str, is_required: Bools) -> Floats:
        """Return `name` from `SECTION_ATTRIBUTES`. Reject a missing value in the rows that `is_required` marks."""
        table = self.columns.table
        values = self._reader.read_attribute(name)
        source_columns = self._reader.find_source_columns(name)
        if (row := find_first_row(np.isnan(values) & is_required)) is not None:
            if not source_columns:
                raise InputError(
                    f'{required_by} needs "{name}", but in {table.source} there is no column for it. '
                    'Add it, or name it in the table\'s "columns".'
                )
            text = source_columns[0].texts[row]
            reason = f'"{text}" is no value' if text else "the cell is empty"
            raise InputError(
                f'{table.format_location(row, source_columns[0])}: {reason}, and {required_by} needs "{name}". '
                'Fill in a number, or leave the row out with a "filter".'
            )
        if name in ("Iy", "Wy", "Zy") and source_columns and source_columns[0].name[-1] in "xX":
            note = (
                f"{table.source} calls the strong axis x and the weak axis y. In the model, and in its "
                "formulas, Iy, Wy and Zy are about the strong axis, and Iz, Wz and Zz about the weak."
            )
            if note not in self.notes:
                self.notes.append(note)
        return values

    def _read_attribute(self, name: str, required_by: str) -> Floats:
        """Read and validate the attribute `name` of every row, without caching."""
        if name in SECTION_ATTRIBUTES:
            return self._read_standard_attribute(name, required_by, np.ones(len(self.columns.table), dtype=bool))
        if name == MIN_INERTIA:
            if not self.inertia_columns:
                raise InputError(
                    f"{required_by} needs a second moment or a radius of gyration, but {self.columns.table.source} "
                    "has neither. Add the columns Iy and Iz, or r."
                )
            return self._compute_min_inertia()
        if name == "r" and "r" not in self.inertia_columns and self.has_weak_axis:
            return np.sqrt(self.require_attribute(MIN_INERTIA, required_by) / self.areas)
        column = self._find_column(name) or self.columns.require_column(name, (), required_by)
        if name in INERTIA_ALIASES or name in RADIUS_ALIASES:
            values = self._reader.read_positive_column(column, name, 1 if name in RADIUS_ALIASES else 4)
            self._convert_to_inertias(column, values, is_radius=name in RADIUS_ALIASES)  # only to validate them
            return values
        values = self.columns.read_numbers(column, name, None)
        # A column such as Sx is validated as its standard attribute, even if it is requested by its own name.
        for standard_name in LENGTH_POWERS:
            if column in self._reader.find_source_columns(standard_name):
                self._reader.read_tabulated(standard_name)
        return values

    def _convert_to_inertias(self, column: Column, values: Floats, *, is_radius: bool) -> Floats:
        """Return the validated second moments for the `values` of `column`, which are radii if `is_radius`."""
        inertias = self.areas * values**2 if is_radius else values
        validate_inertias(self.columns, column, 1 if is_radius else 4, inertias, self.areas)
        return inertias

    def _compute_min_inertia(self) -> Floats:
        """Return the smallest second moment that the table's second moments, radii or products of inertia imply."""
        axes = get_axis_letters(self.inertia_columns)
        inertias = {}
        for name, column in self.inertia_columns.items():
            # Only an angle has a third axis, and other shapes leave its column blank.
            is_third_axis = len(axes) > 2 and name[1:] == ("v" if "v" in axes else "z")
            power = 1 if name in RADIUS_ALIASES else 4
            values = self._reader.read_positive_column(column, name, power, allow_blanks=is_third_axis)
            inertias[name] = self._convert_to_inertias(column, values, is_radius=name in RADIUS_ALIASES)
        for first_axis, second_axis in ("yz", "xy"):
            product_column = self.columns.table.find_column(f"I{first_axis}{second_axis}")
            if product_column and {"I" + first_axis, "I" + second_axis} <= inertias.keys():
                first = inertias["I" + first_axis]
                second = inertias["I" + second_axis]
                product = self.columns.read_numbers(product_column, product_column.name, _INERTIA, allow_blanks=True)
                minor = (first + second) / 2 - np.hypot((first - second) / 2, product)  # Mohr's circle
                inertias[product_column.name] = self._convert_to_inertias(product_column, minor, is_radius=False)
        if "r" in inertias and len(inertias) > 1:
            other_minimum = np.fmin.reduce([values for name, values in inertias.items() if name != "r"])
            if np.median(inertias["r"] / other_minimum) < 0.35:  # an angle has 0.4
                self.notes.append(
                    f'In {self.columns.table.source}, "r" is much smaller than the second moments imply, and '
                    'governs buckling. If it is no radius of gyration, list it in the catalog\'s "ignore".'
                )
        return np.asarray(np.fmin.reduce(list(inertias.values())))


class SectionCatalog(SectionAttributes):
    """A `catalog` with its section attributes in `units`.

    If the catalog is a subset of a table's rows, `parent_columns` is that table's reader, which records the columns
    that are read.
    """

    def __init__(self, catalog: Catalog, units: UnitSystem, parent_columns: ColumnReader | None = None) -> None:
        super().__init__(
            parent_columns.with_rows(catalog.table) if parent_columns else ColumnReader(catalog.table, units)
        )
        self.catalog = catalog
        if catalog.name_column:
            self.columns.read_texts(catalog.name_column, "name")  # records the column as used
