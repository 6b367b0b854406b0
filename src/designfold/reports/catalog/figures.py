"""The figures of a catalog map: the embedded parts with their neighbor graph, and the dimension estimate."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.sparse import triu

from designfold._numerics import Floats
from designfold.manifolds import CatalogMap
from designfold.manifolds.dimension import DEFAULT_ERROR_THRESHOLD
from designfold.reports.plot_style import (
    BLUE,
    FIGURE_WIDTH,
    GRAY,
    SERIES_COLORS,
    SERIES_MARKERS,
    TEXT_COLOR,
    CaptionedFigure,
    add_top_legend,
    create_wide_axes,
    draw_lines,
    draw_ring,
    measure_text_width,
    truncate_label,
)

_MAX_VECTOR_PARTS = 600  # a larger catalog is rasterized, which limits the page's file size
_RELATIVE_AXIS_LIMITS = np.array([-0.58, 0.58])  # from the center, as fractions of the data's span
_MAX_LABELS = 30
_MAX_EDGES = 15_000
_MAX_TREND_WIDTH = 30  # characters


def plot_catalog_map(catalog_map: CatalogMap, highlighted_rows: Sequence[int]) -> CaptionedFigure:
    """Plot the embedded parts. `highlighted_rows` is empty, or has the row of a part and then of its substitutes."""
    embedding = catalog_map.embedding if catalog_map.dimension > 1 else "pca"
    caption = f"The parts by {embedding}, each linked to its five nearest. The axes have no units."
    if catalog_map.dimension > 2:
        caption += f" Two of {catalog_map.dimension} dimensions are shown, so parts that look close may not be."
    if highlighted_rows:
        caption += " The part asked about has a star, and its substitutes have rings."
    return CaptionedFigure("The map", caption, _create_map_figure(catalog_map, highlighted_rows))


def _create_map_figure(catalog_map: CatalogMap, highlighted_rows: Sequence[int]) -> Figure:
    """Draw the neighbor graph, the parts by family, and the markers of `highlighted_rows`."""
    figure = Figure(figsize=(FIGURE_WIDTH, 5.8), layout="constrained")
    axes = figure.add_subplot()
    points = catalog_map.picture
    is_rasterized = len(points) > _MAX_VECTOR_PARTS
    marker_area = float(np.clip(15_000 / len(points), 2, 36))
    edges = np.column_stack(triu(catalog_map.graph).nonzero())
    # The longest edges are kept, because in a dense map the markers cover the shortest.
    edges = edges[np.argsort(-np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1))[:_MAX_EDGES]]
    draw_lines(axes, points[edges], GRAY, 0.5, zorder=1, rasterized=is_rasterized)
    for family in range(len(catalog_map.manifold.charts)):
        x, y = points[catalog_map.manifold.family == family].T
        style = {"color": SERIES_COLORS[family], "marker": SERIES_MARKERS[family], "label": f"Family {family + 1}"}
        axes.scatter(x, y, marker_area, linewidths=0, zorder=2, rasterized=is_rasterized, **style)  # type: ignore[arg-type]
    if highlighted_rows:
        x, y = points[list(highlighted_rows)].T
        axes.scatter(x[1:], y[1:], 110, facecolors="none", edgecolors=TEXT_COLOR, zorder=3)
        axes.scatter(x[0], y[0], 170, color=TEXT_COLOR, marker="*", edgecolors="white", linewidths=0.5, zorder=4)
    if len(catalog_map.manifold.charts) > 1:
        figure.legend(loc="outside upper center", ncols=8, markerscale=6 / np.sqrt(marker_area))
    axes.set(xlabel=_format_axis_label(catalog_map, 0), ylabel=_format_axis_label(catalog_map, 1), xticks=[], yticks=[])
    # The second coordinate fills the height, unless it is only the scatter around a line.
    spans = np.maximum(np.ptp(points, axis=0), np.ptp(points[:, 0]) / 4 or 1)
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    axes.set(xlim=center[0] + spans[0] * _RELATIVE_AXIS_LIMITS, ylim=center[1] + spans[1] * _RELATIVE_AXIS_LIMITS)
    _label_parts(axes, points, spans, catalog_map.catalog.names, highlighted_rows[0] if highlighted_rows else None)
    return figure


def _format_axis_label(catalog_map: CatalogMap, axis: int) -> str:
    """Return the name of the coordinate `axis`, with the attributes that correlate most strongly with it."""
    coordinate = catalog_map.picture[:, axis]
    name = f"Coordinate {axis + 1}"
    if np.ptp(coordinate) <= 1e-9 * np.ptp(catalog_map.picture):
        return name
    correlations = np.array([np.corrcoef(coordinate, values)[0, 1] for values in catalog_map.points.T])
    trends = [
        f"{'more' if correlations[index] > 0 else 'less'} {truncate_label(catalog_map.attributes[index])}"
        for index in np.argsort(-np.abs(correlations))[:3]
        if abs(correlations[index]) > 0.5
    ]
    while measure_text_width("".join(trends)) > _MAX_TREND_WIDTH:
        trends.pop()
    return f"{name}: {', '.join(trends)} →" if trends else name


def _label_parts(axes: Axes, points: Floats, spans: Floats, names: Sequence[str], first_row: int | None) -> None:
    """Label parts chosen by farthest-point sampling, and skip labels that would overlap.

    The sampling starts at `first_row`, by default at the leftmost part. `spans` has the data's span along each axis.
    """
    scaled_points = points / spans
    row = int(scaled_points[:, 0].argmin()) if first_row is None else first_row
    min_distances = np.full(len(points), np.inf)
    label_boxes: list[tuple[float, float, float]] = []
    for _ in range(_MAX_LABELS):
        x, y = scaled_points[row]
        text = truncate_label(names[row])
        half_width = 0.005 * measure_text_width(text) + 0.005
        if all(
            abs(x - other_x) > half_width + other_half_width or abs(y - other_y) > 0.035
            for other_x, other_y, other_half_width in label_boxes
        ):
            label_boxes.append((x, y, half_width))
            box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5}
            position = (points[row, 0], points[row, 1])
            axes.annotate(text, position, (0, 7), textcoords="offset points", ha="center", size=8, bbox=box, zorder=5)
        min_distances = np.minimum(min_distances, np.linalg.norm(scaled_points - scaled_points[row], axis=1))
        row = int(min_distances.argmax())


def plot_dimension_estimate(catalog_map: CatalogMap) -> CaptionedFigure | None:
    """Plot the embedding loss against the dimension. Return None if `catalog_map` has fewer than two attributes."""
    if len(catalog_map.attributes) < 2:
        return None
    figure, axes = create_wide_axes("Dimension", "Loss [%]")
    errors = 100 * catalog_map.estimate.errors[: max(2 * catalog_map.dimension, 8)]
    axes.plot(np.arange(1, len(errors) + 1), errors, "o-", color=BLUE, linewidth=1, markersize=4)
    axes.axhline(
        100 * DEFAULT_ERROR_THRESHOLD,
        color="grey",
        linestyle="--",
        linewidth=1,
        label=f"a loss of {DEFAULT_ERROR_THRESHOLD:.0%}",
    )
    draw_ring(axes, (catalog_map.dimension, errors[catalog_map.dimension - 1]), "the intrinsic dimension")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_top_legend(axes)
    caption = (
        "How much of the correlation with distances along the graph is lost in fewer dimensions. "
        f"The intrinsic dimension is the first that loses at most {DEFAULT_ERROR_THRESHOLD:.0%}."
    )
    return CaptionedFigure("Dimension", caption, figure)
