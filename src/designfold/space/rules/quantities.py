"""The names that a rule may use: the variables, and the attributes of their catalogs, as in "beam.A"."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, format_as_text
from designfold.space.variables import Choice, Variable


class _QuantitySource(NamedTuple):
    """The variable that determines a quantity, and the catalog column if the quantity is an attribute."""

    variable_index: int
    variable: Variable
    column: Column | None


class Quantities:
    """The collection of the names of `variables` and of their catalogs' attributes.

    A categorical value is encoded as a number that is the same for every name, so that two names can be compared.
    """

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables = variables
        self._row_value_cache: dict[str, Floats | None] = {}

    @cached_property
    def _sources(self) -> dict[str, _QuantitySource]:
        sources: dict[str, _QuantitySource] = {}
        for index, (name, variable) in enumerate(self.variables.items()):
            sources[name] = _QuantitySource(index, variable, None)
            if isinstance(variable, Choice) and variable.options is None:
                for attribute, column in variable.catalog.table.map_names_to_columns().items():
                    sources.setdefault(f"{name}.{attribute}", _QuantitySource(index, variable, column))
        return sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    @cached_property
    def _row_texts(self) -> dict[str, list[str]]:
        """The text in each catalog row, for each categorical name."""
        row_texts = {}
        for name, (_, variable, column) in self._sources.items():
            if isinstance(variable, Choice) and column is None and _get_numeric_options(variable) is None:
                row_texts[name] = list(variable.catalog.names)
            elif isinstance(variable, Choice) and column is not None and not column.is_numeric:
                row_texts[name] = [variable.catalog.get_text(column, row) for row in range(variable.value_count)]
        return row_texts

    @cached_property
    def categories(self) -> dict[str, dict[str, float]]:
        """The number that encodes each value, for each categorical name."""
        encoding: dict[str, float] = {}
        return {
            name: {text: encoding.setdefault(text, float(len(encoding))) for text in texts}
            for name, texts in self._row_texts.items()
        }

    def get_levels(self, name: str) -> dict[str, float]:
        """Return the encoded values by text if `name` is categorical or a choice of small integers, and else {}."""
        _, variable, column = self._sources[name]
        if (
            not isinstance(variable, Choice)
            or column is not None
            or (option_values := _get_numeric_options(variable)) is None
        ):
            return self.categories.get(name, {})
        pairs = zip(variable.options or (), option_values.tolist(), strict=True)
        levels = {format_as_text(option): value for option, value in pairs}
        return levels if all(0 <= value < 1e5 and not value % 1 for value in levels.values()) else {}

    def get_variable_index(self, name: str) -> int:
        """Return the index of the variable that determines `name`."""
        return self._sources[name].variable_index

    def get_unit(self, name: str) -> str:
        """Return the unit of `name`, from its catalog column or from the name itself, or ""."""
        return (self._sources[name].column or Column.from_header(name)).unit

    def get_row_values(self, name: str) -> Floats | None:
        """Return the value of `name` in each catalog row, or None if its variable is not a `Choice`."""
        if name not in self._row_value_cache:
            variable_index, variable, column = self._sources[name]
            if not isinstance(variable, Choice):
                row_values = None
            elif name in self.categories:
                row_values = np.array([self.categories[name][text] for text in self._row_texts[name]])
            elif column is None:
                row_values = _get_numeric_options(variable)
            else:
                row_values = variable.catalog[name.removeprefix(f"{list(self.variables)[variable_index]}.")]
            self._row_value_cache[name] = row_values
        return self._row_value_cache[name]

    def get_range(self, name: str) -> tuple[float, float]:
        """Return the minimum and the maximum of `name`."""
        if (row_values := self.get_row_values(name)) is not None:
            return float(row_values.min()), float(row_values.max())
        variable = self._sources[name].variable
        assert not isinstance(variable, Choice)
        return variable.low, variable.high

    def compute_values(self, names: Iterable[str], designs: Floats) -> dict[str, Floats]:
        """Return the value of each of `names` in the encoded `designs`, of shape (design_count, variable_count)."""
        values = {}
        for name in names:
            encoded_values = designs[:, self._sources[name].variable_index]
            row_values = self.get_row_values(name)
            values[name] = encoded_values if row_values is None else row_values[encoded_values.astype(int)]
        return values


def _get_numeric_options(choice: Choice) -> Floats | None:
    """Return the plain values of `choice` if all are numbers or all are Booleans, with True as 1, and else None."""
    if choice.options and all(isinstance(option, bool) for option in choice.options):
        return np.array(choice.options, dtype=float)
    return choice.numeric_options
