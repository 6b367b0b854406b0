"""Validation of the arguments of public functions, so that a wrong type fails early with a clear message."""

from numbers import Integral
from typing import Any

from designfold.files.errors import InputError


def validate_type(name: str, value: object, expected_type: Any, hint: str) -> None:
    """Raise an `InputError` that ends with `hint` unless the argument `name` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        is_scalar = isinstance(value, str | float | int | None)
        description = repr(value) if is_scalar else f"of type {type(value).__name__}"
        raise InputError(f"{name} is {description:.80}. {hint}")


def validate_integer(name: str, value: object, minimum: int) -> None:
    """Raise an `InputError` unless the argument `name` is an integer of at least `minimum`."""
    if not isinstance(value, Integral) or value < minimum:
        raise InputError(f"{name} is {value!r}. Give a whole number of {minimum} or more.")
