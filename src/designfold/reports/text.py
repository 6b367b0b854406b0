"""The text components of a report (answer, tables and notes), and shared formatting functions."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

FRONT_TITLE = "The front"
MAX_SHORT_TABLE_ROWS = 20
STOP_REASONS = {
    "converged": "the search found no more to gain",
    "budget": "the budget ran out, so a better design may exist",
    "exhausted": "the space is used up, as every design was run",
    "proven": "every better design was run, and fails",
    "unfinished": "the study is not finished",
}
_MAX_FRONT_ROWS = 15
_MAX_FRONT_VARIABLES = 8


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells.

    `numeric_columns` has the headers of the right-aligned columns, and `failing_rows` the row indices to highlight.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric_columns: Sequence[str] = ()
    failing_rows: Sequence[int] = ()


@dataclass(frozen=True)
class Answer:
    """The main conclusion of a report.

    `is_satisfied` is None if the result has no pass/fail criterion. `inequalities` has (indentation level, text) pairs.
    """

    headline: str
    is_satisfied: bool | None = None
    remarks: Sequence[str] = ()
    warnings: Sequence[str] = ()
    inequalities: Sequence[tuple[int, str]] = ()


@dataclass(frozen=True)
class Notes:
    """A bulleted list, in which `emphasized_lines` are displayed first. An empty list is falsy."""

    title: str
    lines: Sequence[str]
    emphasized_lines: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.lines or self.emphasized_lines)


@dataclass(frozen=True)
class Summary:
    """The text content of a report, shared by the terminal, the HTML page and notebooks.

    `query_results` describe the points or parts that the user named. `input_tables` show how the input was parsed.
    """

    title: str
    answer: Answer
    tables: Sequence[TextTable]
    notes: Notes = Notes("", ())
    query_results: Sequence[TextTable | Notes] = ()
    input_tables: Sequence[TextTable] = ()


def sanitize_text(text: str) -> str:
    """Replace control characters, bidirectional overrides and lone surrogates in `text` by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", text)


def sort_tables(tables: Iterable[TextTable]) -> list[TextTable]:
    """Return the non-empty `tables` with the long ones last, so that they do not push the short ones out of view."""
    return sorted((table for table in tables if table.rows), key=lambda table: len(table.rows) > MAX_SHORT_TABLE_ROWS)


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` followed by its noun. The default `plural` is `singular` with an "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def append_unit(name: str, unit: str) -> str:
    """Return "name [unit]", or `name` if `unit` is empty."""
    return f"{name} [{unit}]" if unit else name


def format_partial_title(title: str, shown_count: int, total_count: int) -> str:
    """Return `title`, followed by both row counts if `shown_count` differs from `total_count`."""
    return title if shown_count == total_count else f"{title}: {shown_count} of {total_count:,}"


def subsample_indices(count: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int).tolist()


def build_front_table(
    design_count: int, numeric_headers: list[str], variable_headers: list[str], format_row: Callable[[int], list[str]]
) -> TextTable:
    """Tabulate evenly spaced designs of a Pareto front with `design_count` designs.

    `format_row` maps a design's index to its cells under `numeric_headers` and then under `variable_headers`. The
    variable columns are omitted if there are too many.
    """
    header = numeric_headers + variable_headers * (len(variable_headers) <= _MAX_FRONT_VARIABLES)
    rows = [format_row(index)[: len(header)] for index in subsample_indices(design_count, _MAX_FRONT_ROWS)]
    return TextTable(format_partial_title(FRONT_TITLE, len(rows), design_count), header, rows, numeric_headers)
