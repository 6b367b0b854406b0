"""The exception for invalid input, and functions that format its messages."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The exception for invalid input, or for a file that cannot be read or written.

    Parameters
    ----------
    message : str
        The location of the error, the invalid value, and a hint on how to correct it. Control characters are escaped.

    Examples
    --------
    >>> from designfold import Catalog, InputError
    >>> try:
    ...     Catalog({"area": [10.3, 13.2]})["aera"]
    ... except InputError as error:
    ...     print(error)
    the catalog: there is no column "aera". Did you mean "area"?
    """

    def __init__(self, message: str) -> None:
        # A value from a user's file must not inject line breaks or terminal escape sequences.
        super().__init__(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda control: repr(control[0])[1:-1], message))


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix `location` to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from error


def validate_unicode(text: str, location: str) -> None:
    """Raise an `InputError` at `location` if `text` contains a lone surrogate, which UTF-8 cannot encode."""
    if not text.isascii() and re.search(r"[\ud800-\udfff]", text):
        raise InputError(
            f'{location}: "{text[:60]}" holds a lone surrogate, which is not valid Unicode. Type it again.'
        )


def format_list(names: Iterable[str], max_count: int = 12) -> str:
    """Join the first `max_count` of `names` with commas, and append a count of the rest."""
    names = list(names)
    remainder = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder


def format_value(value: object) -> str:
    """Return `value` as JSON, truncated to 60 characters."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else text[:57] + "..."


def quote_shell_argument(argument: str) -> str:
    """Quote `argument` for a suggested command, with double quotes where they suffice, as every shell accepts them."""
    if re.search(r'["$`!%]|\\$', argument):
        return shlex.quote(argument)
    return argument if re.fullmatch(r"[\w./\\,=-]+", argument) else f'"{argument}"'


def format_unknown_name(name_type: str, name: str, valid_names: Iterable[str]) -> str:
    """Return the message that no `name_type` is called `name`, with the closest of `valid_names` or a list of them."""
    names_by_key = {valid_name.casefold(): valid_name for valid_name in valid_names}
    if matches := get_close_matches(name.casefold(), names_by_key, n=1, cutoff=0.7):
        hint = f'Did you mean "{names_by_key[matches[0]]}"?'
    else:
        hint = f"Those known are: {format_list(names_by_key.values())}." if names_by_key else "None is defined."
    return f'there is no {name_type} "{name}". {hint}'
