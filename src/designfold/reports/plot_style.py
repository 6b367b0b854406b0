"""The style and drawing functions that all figures share, and their conversion to inline SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import numpy as np
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from designfold._numerics import Floats
from designfold.reports.text import subsample_indices

# Blue and orange differ in lightness, and are distinct under every type of color blindness. Passing and failing points
# also differ in marker shape, as do series.
BLUE = "#1f5fa8"
ORANGE = "#e8890c"
RED = "#c43c00"
GRAY = "#b5b9bf"
TEXT_COLOR = "#1c2128"
SERIES_COLORS = (BLUE, ORANGE, "#009e73", TEXT_COLOR, "#56b4e9", "#8a4a12", "#cc79a7", "#8b9097")
SERIES_MARKERS = "os^Dv<>P"
FIGURE_WIDTH = 9.0  # inches. Two figures of half this width are placed side by side
MAX_POINTS = 1_500  # per series, which limits the page's file size
_MAX_LABEL_WIDTH = 22  # characters
_RC_PARAMS = {
    # User-supplied names stay plain text: they are neither parsed as mathtext nor converted to paths.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "designfold",
    "figure.dpi": 150,
    "font.sans-serif": ["DejaVu Sans"],  # for measuring only. It is wider than the font that the page will use
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#545d68",
    "axes.formatter.limits": (-4, 7),
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.4,
}


class CaptionedFigure(NamedTuple):
    """A Matplotlib figure with its title and caption."""

    title: str
    caption: str
    figure: Figure


class PointStyle(NamedTuple):
    """The marker, color, size in points and legend label of a series of points."""

    marker: str
    color: str
    size: float
    label: str


PASS_STYLE = PointStyle("o", BLUE, 4, "passes")
FAIL_STYLE = PointStyle("X", ORANGE, 6.2, "fails")


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's Matplotlib settings. Figures must be both created and saved within this context."""
    defaults = {key: rcParamsDefault[key] for key in rcParamsDefault if key not in ("backend", "interactive")}
    with rc_context(defaults | _RC_PARAMS), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser renders the text, so glyphs and scripts that Matplotlib lacks are not a problem.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def create_wide_axes(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    """Create a full-width figure with one set of axes, labeled `xlabel` and `ylabel`."""
    figure = Figure(figsize=(FIGURE_WIDTH, 3))
    return figure, figure.add_axes((0.11, 0.16, 0.87, 0.71), xlabel=xlabel, ylabel=ylabel)


def add_top_legend(axes: Axes) -> None:
    """Add a one-row legend above `axes`."""
    axes.legend(ncols=7, loc="lower right", bbox_to_anchor=(1, 1.04), borderaxespad=0, columnspacing=0.8)


def draw_lines(axes: Axes, polylines: Floats, color: object, width: float, **plot_options: Any) -> None:
    """Draw `polylines`, of shape (line_count, point_count, 2), as one path, which limits the page's file size."""
    vertices = np.concatenate([polylines, np.full((len(polylines), 1, 2), np.nan)], axis=1)
    axes.plot(*vertices.reshape(-1, 2).T, color=color, linewidth=width, solid_capstyle="round", **plot_options)


def draw_points(axes: Axes, points: Floats, style: PointStyle, **plot_options: Any) -> None:
    """Draw `points`, of shape (point_count, 2), subsampled to at most `MAX_POINTS`."""
    if len(points):
        x, y = points[subsample_indices(len(points), MAX_POINTS)].T
        axes.plot(
            x, y, style.marker, color=style.color, ms=style.size, markeredgewidth=0, label=style.label, **plot_options
        )


def draw_ring(axes: Axes, point: Sequence[float] | Floats, label: str, color: str = TEXT_COLOR) -> None:
    """Highlight `point` with an unfilled circle, which has `label` in the legend."""
    axes.plot(*point, "o", color=color, fillstyle="none", markersize=11, label=label, clip_on=False, zorder=4)


def measure_text_width(text: str) -> int:
    """Return the display width of `text` in characters. An East Asian wide character counts as two."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(character) in "WF") for character in text)


def truncate_label(name: str, max_width: int = _MAX_LABEL_WIDTH) -> str:
    """Make `name` printable and at most `max_width` characters wide.

    The middle is elided, because the names of a series usually differ at their ends.
    """
    name = "".join(character if character.isprintable() else " " for character in name)
    if measure_text_width(name) <= max_width:
        return name
    head_length = sum(width <= max_width // 2 for width in accumulate(map(measure_text_width, name)))
    tail_length = sum(width <= (max_width - 1) // 2 for width in accumulate(map(measure_text_width, reversed(name))))
    return f"{name[:head_length]}…{name[len(name) - tail_length :]}"


def render_svg(captioned_figure: CaptionedFigure, id_prefix: str) -> str:
    """Render `captioned_figure` as an inline SVG element, whose ids `id_prefix` makes unique within the page."""
    buffer = io.StringIO()
    captioned_figure.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    markup = re.sub(r"<style.*?</style>", "", buffer.getvalue().partition("<svg")[2], flags=re.DOTALL)
    # Only tags are rewritten, and user-supplied text is never inside a tag.
    markup = re.sub(r"<(?:path|use|image|clipPath|g|text) [^>]*>", lambda tag: _rewrite_tag(tag[0], id_prefix), markup)
    return f'<svg role="img" aria-label="{escape(truncate_label(captioned_figure.title, 100))}"{markup}'


def _rewrite_tag(tag: str, id_prefix: str) -> str:
    """Minify an SVG `tag`, and add `id_prefix` to its id and references."""
    if tag.startswith(("<g", "<image", "<text")):
        tag = re.sub(r' id="[^"]*"', "", tag)  # these elements are never referenced
    else:
        tag = re.sub(r"(?<=\.\d\d)\d+", "", tag).replace(" \nL ", "L")  # a resolution of 0.01 points is sufficient
    tag = tag.replace(' id="', f' id="{id_prefix}')
    return tag.replace('href="#', f'href="#{id_prefix}').replace("(#", f"(#{id_prefix}")
