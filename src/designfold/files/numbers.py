"""Parsers of numbers with decimal commas, thousands separators and Fortran exponents."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from designfold._numerics import Floats
from designfold.files.errors import InputError
from designfold.files.packed_column import join_cells

Cell = str | float
BLANK_CELLS = ("", "-", "–", "—")
MISSING_VALUE_MARKERS = frozenset((*BLANK_CELLS, "?", "n/a", "#n/a", "na", "nan", "null", "tbd", "pending", "unknown"))
MAX_MAGNITUDE = 1e307  # the difference of two such numbers is still finite
MAX_PHYSICAL_MAGNITUDE = 1e60  # exceeds any quantity of a model in any unit, while its fifth power is still finite

_ASCII_TRANSLATION = str.maketrans("−–\u00a0\u202f\u2009’０１２３４５６７８９．，－", "--   '0123456789.,-")


def _compile_number_pattern(decimal_mark: str, thousands_separator: str) -> re.Pattern[str]:
    integer_part = rf"(?:[1-9]\d{{0,2}}(?:[{thousands_separator} ']\d{{3}})+|\d+)"
    mantissa = rf"(?:{integer_part}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return re.compile(rf"[+-]?{mantissa}(?:[eEdD][+-]?\d+)?", re.ASCII)


# These three are keyed by decimal mark.
_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_FLOAT_TRANSLATIONS = {".": str.maketrans("dD", "ee", ", '"), ",": str.maketrans(",dD", ".ee", ". '")}
_NON_NUMERIC_LINE_PATTERNS = {
    mark: re.compile(rf"\n(?!(?:{pattern.pattern}|[-—])?\n|\Z)", re.ASCII) for mark, pattern in _NUMBER_PATTERNS.items()
}
_BLANK_TO_NAN: dict[Cell, Cell] = dict.fromkeys(BLANK_CELLS, "nan")


def parse_number_candidates(cell: Cell) -> dict[str, float]:
    """Return the value of `cell` for each decimal mark that parses it. The result is empty if it is not a number."""
    if isinstance(cell, float):
        return dict.fromkeys(_NUMBER_PATTERNS, cell) if math.isfinite(cell) else {}
    if cell[:1].isalpha():
        return {}
    text = cell.translate(_ASCII_TRANSLATION)
    candidates = {
        mark: float(text.translate(_FLOAT_TRANSLATIONS[mark]))
        for mark, pattern in _NUMBER_PATTERNS.items()
        if pattern.fullmatch(text)
    }
    return {mark: value for mark, value in candidates.items() if math.isfinite(value)}


def parse_cli_number(text: str) -> float:
    """Parse `text` from the command line. An ambiguous point is a decimal mark, and an ambiguous comma is an error."""
    candidates = parse_number_candidates(text.strip())
    if not candidates or (len(set(candidates.values())) > 1 and "," in text):
        raise InputError(f'"{text}" is not a number, or is ambiguous. Write it like 1250.5.')
    return candidates["."] if "." in candidates else candidates[","]


def parse_column_candidates(cells: Sequence[Cell]) -> dict[str, Floats]:
    """Return the values of `cells` for each decimal mark that parses all of them. A blank cell gives NaN."""
    if (text := join_cells(cells)) is None:
        if any(cell not in BLANK_CELLS for cell in cells if isinstance(cell, str)):
            return {}
        values = _convert_to_floats(cells)
        return {} if values is None else dict.fromkeys(_NUMBER_PATTERNS, values)
    normalized_text = text if text.isascii() else text.translate(_ASCII_TRANSLATION)
    candidates: dict[str, Floats] = {}
    for mark, translation in _FLOAT_TRANSLATIONS.items():
        if candidates and "." not in text and "," not in text:
            return {".": candidates["."], ",": candidates["."]}
        # With only these characters, float() accepts exactly the valid numbers, so the slower pattern is skipped.
        is_plain = text.isascii() and not text.encode().translate(None, f"0123456789eE+-\n{mark}".encode())
        if is_plain or not _NON_NUMERIC_LINE_PATTERNS[mark].search(f"\n{normalized_text}\n"):
            literals = cells if is_plain and mark == "." else normalized_text.translate(translation).split("\n")
            if (values := _convert_to_floats(literals)) is not None:
                candidates[mark] = values
    return candidates


def _convert_to_floats(literals: Sequence[Cell]) -> Floats | None:
    """Return `literals` as floats, with NaN for blanks, or None if one is invalid or infinite."""
    # The first attempt is the fast path, for a column without blanks.
    for attempt in (literals, map(_BLANK_TO_NAN.get, literals, literals)):
        with suppress(ValueError):
            values = np.fromiter(map(float, attempt), float, len(literals))
            return None if np.isinf(values).any() else values
    return None


def detect_decimal_marks(cells: Sequence[Cell]) -> set[str]:
    """Return the decimal marks of those `cells` that only one mark parses."""
    column_candidates = parse_column_candidates(cells)
    candidate_sets = [column_candidates] if column_candidates else map(parse_number_candidates, set(cells))
    return {next(iter(candidates)) for candidates in candidate_sets if len(candidates) == 1}


def is_missing(cell: object) -> bool:
    """Return whether `cell` is None, NaN, pandas' NA or NaT, or blank text."""
    if isinstance(cell, str):
        return cell.strip() in BLANK_CELLS
    return cell is None or str(cell) in ("nan", "<NA>", "NaT")


def format_as_text(cell: object) -> str:
    """Return a cell or an id as stripped text. The float 7.0 gives "7"."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
