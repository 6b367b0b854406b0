"""Validation of the values of a method's options."""

from collections.abc import Collection

from designfold.files import InputError, format_unknown_name


def validate_option(option: str, value: object, is_valid: bool, expected: str) -> None:
    """Raise `InputError` unless `is_valid`. The message names the `option`, its `value` and what is `expected`."""
    if not is_valid:
        raise InputError(f"option {option}: it is {value!r}. Give {expected}.")


def validate_count_option(option: str, value: float | None, minimum: int) -> None:
    """Raise `InputError` unless the `value` of `option` is None (not given) or an integer of at least `minimum`."""
    is_valid = value is None or (value >= minimum and value % 1 == 0)
    validate_option(option, value, is_valid, f"a whole number of {minimum} or more")


def validate_choice_option(option: str, value: str, valid_values: Collection[str]) -> None:
    """Raise `InputError` unless the `value` of `option` is in `valid_values`."""
    if value not in valid_values:
        raise InputError(f"option {option}: {format_unknown_name(option, value, valid_values)}")
