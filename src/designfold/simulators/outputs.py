"""Parsing of a program's outputs, from `results.json` or from a file and a regular expression for each output."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import isnan, nan
from pathlib import Path

from designfold.files import InputError
from designfold.files.numbers import parse_cli_number
from designfold.simulators.templates import decode_text
from designfold.space import Crash

RESULTS_FILE = "results.json"

# The rest of an exponent, after a match that ends before it or inside it.
_EXPONENT_REMAINDER = re.compile(
    r"(?<=[\d.])[eEdD][+-]?\d+"  # after the mantissa
    r"|(?<=\d)[+-]\d{3}(?![\d.])"  # after the mantissa, without a letter
    r"|(?<=\d[eEdD])[+-]?\d+"  # after the letter
    r"|(?<=\d[eEdD][+-])\d+"  # after the sign
)
_THREE_DIGIT_EXPONENT = re.compile(r"(\.\d+)([+-]\d{3})$")  # Fortran omits the letter, as in 0.1234-100
_NEXT_TOKEN = re.compile(r"[\s=:]*(\S*)")
_LENIENT_JSON_TOKEN = re.compile(
    r'(?P<string>"(?:\\.|[^"\\])*")'
    r"|(?P<trailing_comma>,(?=\s*[]}]))"
    r"|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+|(?<=\d)[-+]\d{3})?"  # a number
    r"|(?P<non_finite>[-+]?\b(?i:nan|inf|infinity)\b)"
    r"|(?P<boolean>\b(?:True|False)\b)"
)


@dataclass(frozen=True)
class OutputPattern:
    """The source of one output: a file in the run directory, and a regular expression with at most one group."""

    file_name: str
    regex: re.Pattern[str]

    def extract_value(self, text: str) -> float | None:
        """Return the number at the last match in `text`: None without a match, and NaN if it is not a number.

        The number is the group or, without a group, the match itself or else the token after it.
        """
        last_matches = deque(self.regex.finditer(text), maxlen=1)
        if not last_matches:
            return None
        match = last_matches[0]
        group_index = self.regex.groups
        number_text = match[group_index] or ""
        # A pattern written for plain decimals must not read 1.0D+03 as 1. After an integer, a sign starts no exponent.
        group_end = match.end(group_index)
        remainder = _EXPONENT_REMAINDER.match(text, group_end) if group_end >= 0 else None
        if remainder and not (remainder[0][0] in "+-" and number_text.isdecimal()):
            number_text += remainder[0]
        value = _parse_number(number_text)
        if isnan(value) and not self.regex.groups and (next_token := _NEXT_TOKEN.match(text, match.end())):
            return _parse_number(next_token[1])
        return value


def _parse_number(text: str) -> float:
    """Parse `text` as one number, or return NaN. In a program's output, "15 200" is two numbers."""
    with suppress(InputError):
        tokens = text.strip().rstrip(",;").split()
        if len(tokens) == 1:
            return parse_cli_number(_THREE_DIGIT_EXPONENT.sub(r"\1e\2", tokens[0]))
    return nan


def read_outputs(
    run_directory: Path, patterns: Mapping[str, OutputPattern], *, include_results_file: bool
) -> dict[str, float]:
    """Read the outputs of a run, omitting those that are not found.

    Parameters
    ----------
    run_directory
        The directory in which the program ran.
    patterns
        The pattern of each output, by name. It takes precedence over `results.json`.
    include_results_file
        Whether to include all numbers in `results.json`. If so, a missing or malformed file raises `Crash`.
    """
    outputs = dict(_parse_results_json(_read_text(run_directory, RESULTS_FILE))) if include_results_file else {}
    texts_by_file: dict[str, str] = {}
    for name, pattern in patterns.items():
        if pattern.file_name not in texts_by_file:
            texts_by_file[pattern.file_name] = ""
            with suppress(Crash):  # the output may be optional
                texts_by_file[pattern.file_name] = _read_text(run_directory, pattern.file_name)
        outputs.pop(name, None)
        if (value := pattern.extract_value(texts_by_file[pattern.file_name])) is not None:
            outputs[name] = value
    return outputs


def _read_text(run_directory: Path, file_name: str) -> str:
    """Read a file with normalized line endings and no byte order mark. Raise `Crash` if it is missing."""
    try:
        content = (run_directory / file_name).read_bytes()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise Crash(f"the program wrote no {file_name}") from error
    return re.sub(r"\r\n?", "\n", decode_text(content).text.removeprefix("\ufeff"))


def _normalize_json_token(match: re.Match[str]) -> str:
    """Convert a match of `_LENIENT_JSON_TOKEN` to strict JSON. A number is quoted, for `_parse_number` to read."""
    if match["non_finite"]:
        return "null"
    if match["boolean"]:
        return match[0].lower()
    if match["trailing_comma"]:
        return ""
    return match["string"] or f'"{match[0]}"'


def _parse_results_json(text: str) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each output in `text`.

    Programs write JSON with print statements, so trailing commas and any notation for numbers are accepted.
    """
    try:
        content = json.loads(_LENIENT_JSON_TOKEN.sub(_normalize_json_token, text))
        if not isinstance(content, dict):
            raise ValueError("it should map names to numbers")
        yield from _flatten_outputs(content, "")
    except (ValueError, RecursionError) as error:
        raise Crash(f"{RESULTS_FILE} cannot be read ({getattr(error, 'msg', error)})") from error


def _flatten_outputs(content: Mapping[str, object], prefix: str) -> Iterator[tuple[str, float]]:
    """Yield the numbers in `content`, with nested names such as "stress.top". Skip lists and other strings."""
    for name, value in content.items():
        if isinstance(value, dict):
            yield from _flatten_outputs(value, f"{prefix}{name}.")
        elif value is None or isinstance(value, bool | float):
            yield prefix + name, nan if value is None else float(value)
        elif isinstance(value, str) and not isnan(parsed_value := _parse_number(value)):
            yield prefix + name, parsed_value
