"""The self-contained HTML page of a report: the answer, followed by sections of tables, figures and notes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from designfold.reports.plot_style import FIGURE_WIDTH, CaptionedFigure, measure_text_width, render_svg
from designfold.reports.text import Notes, Summary, TextTable, sanitize_text

# Widths are in characters.
_MAX_UNWRAPPED_WIDTH = 20
_WRAPPED_COLUMN_WIDTH = 14
_MAX_TABLE_WIDTH = 112
_DECIMAL_PATTERN = re.compile(r"-?[\d,]+(?P<fraction>\.\d+)?")

Block = TextTable | CaptionedFigure | Notes


class _HtmlColumn(NamedTuple):
    """A table column, with its estimated `width` in characters."""

    name: str
    cells: Sequence[str]
    css_class: str
    width: int


def render_page(summary: Summary, sections: Mapping[str, Iterable[Block | None]], source: str) -> str:
    """Render a report as an HTML document.

    Parameters
    ----------
    summary
        Supplies the title and the answer.
    sections
        The blocks under each heading. Blocks that are None or empty notes are omitted, as are empty sections.
    source
        A description of the input, for the footer.
    """
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_sanitize_value, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"svg": render_svg, "split_columns": _split_columns}
    environment.tests |= {
        "table": lambda block: isinstance(block, TextTable),
        "figure": lambda block: isinstance(block, CaptionedFigure),
        "narrow": lambda block: block.figure.get_figwidth() < FIGURE_WIDTH,
    }
    nonempty_sections = {
        heading: shown_blocks for heading, blocks in sections.items() if (shown_blocks := list(filter(None, blocks)))
    }
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(
        title=summary.title,
        answer=summary.answer,
        sections=nonempty_sections,
        source=source,
        version=version("designfold"),
    )


def _sanitize_value(value: object) -> object:
    return sanitize_text(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _build_column(name: str, cells: Sequence[str], is_numeric: bool) -> _HtmlColumn:
    """Align the decimal points of numeric `cells`, and choose the column's CSS classes and width."""
    if is_numeric and all(matches := [_DECIMAL_PATTERN.fullmatch(cell) for cell in cells]):
        # U+2008 is as wide as a decimal point, and U+2007 as wide as a digit.
        fraction_widths = [len(match["fraction"] or "") for match in matches if match]
        padding = "\u2008" + "\u2007" * max(fraction_widths, default=0)
        cells = [cell + padding[width:-1] for cell, width in zip(cells, fraction_widths, strict=True)]
    max_cell_width = max(map(measure_text_width, cells), default=0)
    max_word_width = max((measure_text_width(word) for text in (name, *cells) for word in text.split()), default=0)
    is_short = max_cell_width <= _MAX_UNWRAPPED_WIDTH
    width = max(max_cell_width if is_short else _WRAPPED_COLUMN_WIDTH, min(max_word_width, _MAX_UNWRAPPED_WIDTH))
    css_classes = {"number": is_numeric, "short": is_short, "broken": max_word_width > _MAX_UNWRAPPED_WIDTH}
    css_class = " ".join(class_name for class_name, applies in css_classes.items() if applies)
    return _HtmlColumn(name, cells, css_class, width + 2)


def _split_columns(table: TextTable) -> Iterator[list[_HtmlColumn]]:
    """Yield the columns of `table` in groups that fit a printed page. Each group repeats the first column."""
    first_column, *other_columns = (
        _build_column(name, [row[index] for row in table.rows], name in table.numeric_columns)
        for index, name in enumerate(table.header)
    )
    group = [first_column]
    for column in other_columns:
        if sum(member.width for member in group) + column.width > _MAX_TABLE_WIDTH:
            yield group
            group = [first_column]
        group.append(column)
    yield group
