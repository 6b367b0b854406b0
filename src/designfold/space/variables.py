"""The variable types. Each encodes a value as one number: the value itself, or the row index of a choice."""

import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from designfold._numerics import Floats
from designfold.files import InputError, format_as_text, format_unknown_name
from designfold.files.numbers import MAX_MAGNITUDE
from designfold.space.catalog import Catalog, Part

_MAX_EXACT_INTEGER = 2**52  # encoded values are floats


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(cast(float, value)) <= MAX_MAGNITUDE


def _validate_bounds(variable: "Real | Integer") -> None:
    if not (_is_number(variable.low) and _is_number(variable.high)):
        raise InputError(
            f"{variable!r:.80} has a bound that is not a finite number within ±{MAX_MAGNITUDE:g}. "
            "Give numbers for low and high."
        )
    if variable.low > variable.high:
        raise InputError(f"{variable} has low greater than high. Swap them.")


def _validate_value(variable: "Real | Integer", input_value: Any) -> float:
    """Return `input_value` as a float, which must lie within the bounds of `variable`."""
    if not _is_number(input_value) or not variable.low <= input_value <= variable.high:
        raise InputError(f"it is {input_value!r:.60}. Give a number from {variable.low} to {variable.high}.")
    return float(input_value)


def _compute_bin_indices(unit_values: Floats, bin_count: int) -> Floats:
    """Return the index, as a float, of each of `unit_values` among `bin_count` equal bins of [0, 1]."""
    return np.clip(np.floor(unit_values * bin_count), 0, bin_count - 1)


@dataclass(frozen=True)
class Real:
    """A continuous variable.

    Attributes
    ----------
    low, high : float
        The inclusive bounds. If they are equal, the variable is a constant.
    log : bool, default False
        Whether to search on a logarithmic scale, which gives each decade equal weight. It requires ``low > 0``.

    Raises
    ------
    InputError
        If a bound is not a finite number, if `low` exceeds `high`, or if `log` is set and `low` is not positive.

    Examples
    --------
    >>> Real(1, 100, log=True)
    Real(low=1.0, high=100.0, log=True)
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _validate_bounds(self)
        if self.log and self.low <= 0:
            raise InputError(f"{self} has a log scale but low is not positive. Give a low above 0, or remove log.")
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))

    @property
    def value_count(self) -> int:
        """The number of floats within the bounds."""
        # The bit patterns of non-negative floats are consecutive integers.
        low, high = (
            int(np.sign(bound)) * int(np.float64(abs(bound)).view(np.int64)) for bound in (self.low, self.high)
        )
        return high - low + 1

    def decode(self, encoded_value: float) -> float:
        """Return `encoded_value` as a float."""
        return float(encoded_value)

    def encode(self, input_value: object) -> float:
        """Return `input_value` as a float, or raise an `InputError` unless it is a number within the bounds."""
        return _validate_value(self, input_value)

    def from_unit(self, unit_values: Floats) -> Floats:
        """Map `unit_values` from [0, 1] to the bounds, linearly or on the log scale. 0 and 1 map exactly."""
        low, high = np.log([self.low, self.high]) if self.log else (self.low, self.high)
        interpolated = low * (1 - unit_values) + high * unit_values
        values = np.clip(np.exp(interpolated) if self.log else interpolated, self.low, self.high)
        return np.select([unit_values <= 0, unit_values >= 1], [self.low, self.high], values)

    def to_unit(self, encoded_values: Floats) -> Floats:
        """Map `encoded_values` to [0, 1], inverting `from_unit`. A constant maps to 0.5."""
        low, high = np.log([self.low, self.high]) if self.log else (self.low, self.high)
        values = np.log(encoded_values) if self.log else encoded_values
        return (values - low) / (high - low) if low < high else np.full(np.shape(encoded_values), 0.5)


@dataclass(frozen=True)
class Integer:
    """An integer variable.

    Attributes
    ----------
    low, high : int
        The inclusive bounds. If they are equal, the variable is a constant.

    Raises
    ------
    InputError
        If a bound is not an integer within ±2^52, or if `low` exceeds `high`.

    Examples
    --------
    >>> Integer(1, 8)
    Integer(low=1, high=8)
    """

    low: int
    high: int

    def __post_init__(self) -> None:
        _validate_bounds(self)
        if any(bound % 1 or abs(bound) > _MAX_EXACT_INTEGER for bound in (self.low, self.high)):
            raise InputError(f"{self} needs whole ends within ±2^52. For other numbers use Real.")
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))

    @property
    def value_count(self) -> int:
        """The number of integers within the bounds."""
        return self.high - self.low + 1

    def decode(self, encoded_value: float) -> int:
        """Return `encoded_value` as an int."""
        return int(encoded_value)

    def encode(self, input_value: object) -> float:
        """Return `input_value` as a float, or raise an `InputError` unless it is an integer within the bounds."""
        if (encoded_value := _validate_value(self, input_value)) % 1:
            raise InputError(f"it is {input_value!r}. Give a whole number.")
        return encoded_value

    def from_unit(self, unit_values: Floats) -> Floats:
        """Map `unit_values` from [0, 1] to the integers, with an equal bin for each."""
        return self.low + _compute_bin_indices(unit_values, self.value_count)

    def to_unit(self, encoded_values: Floats) -> Floats:
        """Map `encoded_values` to the centres of their bins in [0, 1]."""
        return (encoded_values - self.low + 0.5) / self.value_count


@dataclass(frozen=True, init=False)
class Choice:
    """A discrete variable that takes one row of a catalog, or one of a list of plain values.

    Parameters
    ----------
    catalog : Catalog or sequence
        The parts to choose from, or plain values such as ``["water", "glycol"]``. A design has the chosen `Part`, or
        the plain value itself.

    Attributes
    ----------
    catalog : Catalog
        The parts or, for plain values, a catalog of their names.
    options : tuple or None
        The plain values, or None for a catalog.

    Raises
    ------
    InputError
        If `catalog` is empty, a string, a set or a mapping, or if two values have the same name.

    Examples
    --------
    >>> Choice(["water", "glycol"]).options
    ('water', 'glycol')
    >>> Choice(Catalog({"A": [2.5, 4.0]}, names=["S", "M"])).catalog.names
    ('S', 'M')
    """

    catalog: Catalog
    options: tuple[Any, ...] | None = field(compare=False)

    def __init__(self, catalog: Catalog | Iterable[Any]) -> None:
        options = None
        if not isinstance(catalog, Catalog):
            options = _validate_options(catalog)
            catalog = Catalog({"name": _list_option_names(options)})
        object.__setattr__(self, "options", options)
        object.__setattr__(self, "catalog", catalog)

    @property
    def value_count(self) -> int:
        """The number of rows or plain values."""
        return len(self.catalog)

    @property
    def numeric_options(self) -> Floats | None:
        """The plain values as an array if all are numbers, and otherwise None."""
        return np.array(self.options, dtype=float) if self.options and all(map(_is_number, self.options)) else None

    def decode(self, encoded_value: float) -> Any:
        """Return the `Part` or the plain value at the row index `encoded_value`."""
        return Part(self.catalog, int(encoded_value)) if self.options is None else self.options[int(encoded_value)]

    def encode(self, input_value: object) -> float:
        """Return the row index of `input_value`, which is a `Part`, a part's name or a plain value."""
        if self.options is None:
            return self.catalog.part(input_value.name if isinstance(input_value, Part) else input_value).row
        if (name := _format_option_name(input_value)) not in self.catalog.names:
            raise InputError(format_unknown_name("choice", name, self.catalog.names))
        return self.catalog.names.index(name)

    def from_unit(self, unit_values: Floats) -> Floats:
        """Map `unit_values` from [0, 1] to row indices, with an equal bin for each row."""
        return _compute_bin_indices(unit_values, self.value_count)

    def to_unit(self, encoded_values: Floats) -> Floats:
        """Map the row indices `encoded_values` to the centres of their bins in [0, 1]."""
        return (encoded_values + 0.5) / self.value_count


Variable = Real | Integer | Choice
EncodedDesign = NDArray[Any]  # one or more encoded designs, with the variables along the last axis


def validate_variables(variables: Mapping[str, object]) -> None:
    """Raise an `InputError` unless each of `variables` is a `Real`, an `Integer` or a `Choice`."""
    for name, variable in variables.items():
        if not isinstance(variable, Variable):
            raise InputError(
                f'variable "{name}" is {variable!r:.60}. Wrap a catalog as Choice(catalog), or give Real(low, high), '
                "Integer(low, high) or Choice([...])."
            )


def encode_unbounded(variable: Variable, input_value: object) -> float:
    """Encode `input_value` like ``variable.encode``, but allow numbers out of bounds (positive on a log scale)."""
    if isinstance(variable, Choice) or not _is_number(input_value):
        return variable.encode(input_value)
    encoded_value = float(cast(float, input_value))
    if isinstance(variable, Integer) and encoded_value % 1:
        raise InputError(f"it is {input_value!r}. Give a whole number.")
    return encoded_value if encoded_value > 0 or not getattr(variable, "log", False) else variable.encode(input_value)


def from_unit(variables: Iterable[Variable], unit: Floats) -> Floats:
    """Map points of the unit cube to encoded designs.

    Parameters
    ----------
    variables : iterable of Real, Integer or Choice
        One variable for each column of `unit`.
    unit : ndarray of shape (design_count, variable_count)
        Coordinates from 0 to 1. The values of an `Integer` and the rows of a `Choice` take equal bins of that range.

    Returns
    -------
    ndarray of shape (design_count, variable_count)
        The designs, each encoded as in `Design`.

    Examples
    --------
    >>> from_unit([Real(0, 10), Integer(1, 4)], np.array([[0.5, 0.6]])).tolist()
    [[5.0, 3.0]]
    """
    return np.column_stack([variable.from_unit(column) for variable, column in zip(variables, unit.T, strict=True)])


def to_unit(variables: Iterable[Variable], codes: Floats) -> Floats:
    """Map encoded designs to points of the unit cube, inverting `from_unit`.

    Parameters
    ----------
    variables : iterable of Real, Integer or Choice
        One variable for each column of `codes`.
    codes : ndarray of shape (design_count, variable_count)
        The designs, each encoded as in `Design`.

    Returns
    -------
    ndarray of shape (design_count, variable_count)
        The points. An integer or a row maps to the centre of its bin.

    Examples
    --------
    >>> to_unit([Real(0, 10), Integer(1, 4)], np.array([[5.0, 3.0]])).tolist()
    [[0.5, 0.625]]
    """
    return np.column_stack([variable.to_unit(column) for variable, column in zip(variables, codes.T, strict=True)])


def _validate_options(values: Iterable[Any]) -> tuple[Any, ...]:
    """Return `values` as a non-empty tuple. A set is rejected, because its order would differ between runs."""
    if (
        isinstance(values, str | bytes | Mapping | Set)
        or hasattr(values, "columns")
        or not isinstance(values, Iterable)
    ):
        raise InputError(f'Choice takes a Catalog or a list, not {values!r:.60}. Try Catalog({{"A": [...]}}).')
    if not (options := tuple(values.tolist() if isinstance(values, np.ndarray) else values)):
        raise InputError("Choice is given an empty list. Give at least one value.")
    return options


def _format_option_name(option: object) -> str:
    return format_as_text(getattr(option, "__name__", option)) or repr(option)


def _list_option_names(options: tuple[Any, ...]) -> list[str]:
    """Return the name of each of `options`, rejecting duplicates."""
    names = list(map(_format_option_name, options))
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(f'Choice has two values named "{duplicate}". Give each value once, with a distinct name.')
    return names
