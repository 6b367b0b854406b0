"""The reader of text tables that are delimited by runs of whitespace, as programs print them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from designfold.files.errors import InputError
from designfold.files.numbers import parse_number_candidates

_SAMPLE_LINE_COUNT = 1_000  # for detecting the number of columns


def is_whitespace_delimited(first_lines: Sequence[str], delimiter: str) -> bool:
    """Return whether whitespace splits most of `first_lines` better than the best other `delimiter` does."""
    lines = [line for line in first_lines if line.strip() and not line.lstrip().startswith("#")]

    def is_split_by_whitespace(line: str) -> bool:
        tokens = line.split()
        has_only_decimal_commas = delimiter == "," and all(
            parse_number_candidates(token) for token in tokens if "," in token
        )
        return len(tokens) > 1 and (has_only_decimal_commas or delimiter not in line)

    return 2 * sum(map(is_split_by_whitespace, lines)) > len(lines)


def iter_whitespace_rows(source: str, lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield the cells of each of `lines`, or [] for a title or a comment.

    The format cannot mark a missing cell, so a row of another width raises an `InputError` that names `source`.
    """
    lines = map(str.strip, lines)
    first_lines = list(islice(lines, _SAMPLE_LINE_COUNT))
    first_rows = list(map(_split_line, first_lines))
    width = Counter(len(cells) for cells in first_rows if cells).most_common(1)[0][0]
    start = next(index for index, cells in enumerate(first_rows) if len(cells) == width)
    if start and any(map(parse_number_candidates, first_rows[start])):
        commented_header = _split_line(first_lines[start - 1].lstrip("# "))
        if len(commented_header) == width:
            first_rows[start - 1] = commented_header
    for index, cells in enumerate(chain(first_rows, map(_split_line, lines))):
        is_title = index < start and not (
            cells and 2 * sum(bool(parse_number_candidates(cell)) for cell in cells) > len(cells)
        )
        if is_title:
            yield cells if len(cells) == width else []
        elif cells and len(cells) != width:
            raise InputError(
                f"{source}, row {index + 1}: it has {len(cells)} values between spaces, and the other rows have "
                f"{width}. Fill it in or remove it, and quote any text that holds a space."
            )
        else:
            yield cells


def _split_line(line: str) -> list[str]:
    """Split `line` at whitespace outside quotes, and attach each bracketed unit to the name before it."""
    if line.startswith("#"):
        return []
    cells = line.split()
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=" ", skipinitialspace=True))
    if "[" in line or "(" in line:
        for index in range(len(cells) - 1, 0, -1):
            if cells[index].startswith(("[", "(")):
                cells[index - 1 : index + 1] = [" ".join(cells[index - 1 : index + 1])]
    return cells
