"""The figures of a region: intervals on a line, contours in planes, and a 3D surface."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import Input
from designfold.regions.findings import Findings
from designfold.regions.samples import Sample
from designfold.reports.plot_style import (
    FAIL_STYLE,
    FIGURE_WIDTH,
    PASS_STYLE,
    CaptionedFigure,
    draw_points,
    truncate_label,
)
from designfold.reports.region.scene import RegionScene, build_scene
from designfold.reports.text import append_unit

_FILL_COLOR = "#dcebf9"
_BOUNDARY_COLOR = "#17497f"
_SURFACE_COLOR = "#6aa5de"
_GRID_NODES_PER_AXIS = 320
_VOXELS_PER_AXIS = 44
_LIGHT_DIRECTION = (0.3, -0.55, 0.78)
_SMOOTHING_ITERATIONS = 4


def plot_region(result: Findings, sample: Sample) -> Iterator[CaptionedFigure]:
    """Yield the figures of `result` with the rows of `sample`. There is none if all inputs are categorical."""
    scene = build_scene(result, sample)
    columns = scene.numeric_columns
    fixed_inputs = scene.describe_fixed_inputs([*columns, *scene.categorical_columns[:1]])
    default_caption = f"With the rows, or a sample of them if they are many.{fixed_inputs}"
    if len(columns) == 1:
        yield CaptionedFigure("The region", default_caption, _plot_intervals(scene))
    elif len(columns) == 2:
        figure = _plot_planes(scene, [(title, sorted(columns), point) for title, point in scene.list_level_slices()])
        caption = "The boundary, over the picture." if sample.is_image else default_caption
        yield CaptionedFigure("The region", caption, figure)
    elif columns:
        if len(columns) == 3:
            caption = f"Within the range of the data, from above and from below.{scene.describe_fixed_inputs(columns)}"
            yield CaptionedFigure("As a solid", caption, _plot_surface(scene))
        caption = "Through a passing point, with the nearest rows whose verdict is the same in the slice."
        figure = _plot_planes(scene, [("", pair, scene.anchor) for pair in scene.select_column_pairs()])
        yield CaptionedFigure("In slices", caption + scene.describe_fixed_inputs([]), figure)


def _format_axis_label(variable: Input) -> str:
    return append_unit(truncate_label(variable.name), truncate_label(variable.unit, 10))


def _add_legend(figure: Figure, sample: Sample) -> None:
    if sample.is_image:
        handles = [
            Patch(color="#c6c6c6", label="pixels that pass"),
            Line2D([], [], color=_BOUNDARY_COLOR, label="the boundary"),
        ]
    else:
        handles = [Patch(facecolor=_FILL_COLOR, edgecolor=_BOUNDARY_COLOR, label="the region")]
        for style in (PASS_STYLE, FAIL_STYLE):
            handles.append(Line2D([], [], ls="", marker=style.marker, color=style.color, mew=0, label=style.label))
    figure.legend(handles=handles, loc="outside upper right", ncols=3)


def _draw_rows(axes: Axes, points: Floats, passed: Bools, marker_scale: float) -> None:
    for is_selected, style in ((~passed, FAIL_STYLE), (passed, PASS_STYLE)):
        scaled_style = style._replace(size=marker_scale * style.size)
        draw_points(axes, points[is_selected], scaled_style, clip_on=False, in_layout=False, zorder=3)


def _plot_intervals(scene: RegionScene) -> Figure:
    """Plot the passing intervals of the only numeric input, in one strip for each level of a categorical input."""
    slices = scene.list_level_slices()
    sample = scene.sample
    column = scene.numeric_columns[0]
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(FIGURE_WIDTH, 1.3 + 0.6 * len(slices)), layout="constrained")
    axes = figure.add_subplot(xlabel=_format_axis_label(sample.inputs[column]))
    for y, (_, base_point) in enumerate(slices):
        (x,), is_inside = scene.evaluate_grid([column], base_point, 4 * _GRID_NODES_PER_AXIS)
        for start, stop in np.flatnonzero(np.diff(is_inside, prepend=False, append=False)).reshape(-1, 2):
            axes.fill_between(x[[start, stop - 1]], y - 0.4, y + 0.4, facecolor=_FILL_COLOR, edgecolor=_BOUNDARY_COLOR)
        rows = scene.find_nearest_rows([column], base_point)
        jittered_y = y + rng.uniform(-0.3, 0.3, len(rows))
        _draw_rows(axes, np.column_stack([sample.points[rows, column], jittered_y]), sample.passed[rows], 0.8)
    if scene.categorical_columns:
        category = sample.inputs[scene.categorical_columns[0]]
        axes.set_yticks(range(len(slices)), list(map(truncate_label, category.levels[: len(slices)])))
        axes.set_ylabel(_format_axis_label(category))
    else:
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
    _add_legend(figure, sample)
    return figure


def _plot_planes(scene: RegionScene, panels: Sequence[tuple[str, list[int], Floats]]) -> Figure:
    """Plot one planar slice for each (title, column pair, base point) in `panels`."""
    sample = scene.sample
    column_count = 2 if len(panels) == 4 else min(len(panels), 3)
    row_count = -(-len(panels) // column_count)
    height = 0.4 + row_count * min(4.8, 0.88 * FIGURE_WIDTH / column_count)
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained")
    for panel_number, (title, pair, base_point) in enumerate(panels, 1):
        x_input, y_input = (sample.inputs[column] for column in pair)
        axes = figure.add_subplot(
            row_count,
            column_count,
            panel_number,
            xlabel=_format_axis_label(x_input),
            ylabel=_format_axis_label(y_input),
        )
        axes.set_title(truncate_label(title, 78 // column_count))
        if sample.is_image:
            _draw_image(axes, sample)
        else:
            rows = scene.find_nearest_rows(pair, base_point, column_count)
            _draw_rows(axes, sample.points[rows][:, pair], sample.passed[rows], 0.9 if column_count == 1 else 0.75)
        if contours := scene.trace_boundary(pair, base_point, _GRID_NODES_PER_AXIS // column_count):
            boundary = Path.make_compound_path(*(Path(contour, closed=True) for contour in contours))
            axes.add_artist(
                PathPatch(boundary, facecolor=_FILL_COLOR, edgecolor=_BOUNDARY_COLOR, fill=not sample.is_image)
            )
        axes.set(xlim=(x_input.low, x_input.high), ylim=(y_input.low, y_input.high))
        axes.spines[["top", "right"]].set_visible(True)
        axes.locator_params(nbins=8 if column_count == 1 else 4)
    _add_legend(figure, sample)
    return figure


def _draw_image(axes: Axes, sample: Sample) -> None:
    """Draw the image that `sample` was read from, with its passing pixels in gray."""
    x_values, x_indices = np.unique(sample.points[:, 0], return_inverse=True)
    y_values, y_indices = np.unique(sample.points[:, 1], return_inverse=True)
    pixels = np.zeros((len(y_values), len(x_values)))
    pixels[y_indices, x_indices] = sample.passed
    x_input, y_input = sample.inputs
    extent = (x_input.low, x_input.high, y_input.low, y_input.high)
    axes.imshow(pixels, "Greys", vmin=0, vmax=3, origin="lower", extent=extent, aspect="auto")
    axes.set_box_aspect(len(y_values) / len(x_values))


def _plot_surface(scene: RegionScene) -> Figure:
    """Plot the shaded boundary surface of a region with three numeric inputs, from two opposite viewpoints."""
    columns = sorted(scene.numeric_columns)
    inputs = [scene.sample.inputs[column] for column in columns]
    figure = Figure(figsize=(FIGURE_WIDTH, 4.4))
    figure.subplots_adjust(0.03, 0.16, 0.9, 0.88, 0.3)
    _, is_inside = scene.evaluate_grid(columns, scene.anchor, _VOXELS_PER_AXIS)
    faces = _extract_surface(is_inside)
    low, high = np.array([(variable.low, variable.high) for variable in inputs]).T
    normals = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    colors = (0.45 + 0.55 * np.abs(normals @ _LIGHT_DIRECTION))[:, None] * to_rgb(_SURFACE_COLOR)
    for panel_number, (azimuth, elevation) in enumerate(((-60, 24), (120, -24)), 1):
        axes = figure.add_subplot(1, 2, panel_number, projection="3d", azim=azimuth, elev=elevation)
        surface = Poly3DCollection(low + faces * (high - low), facecolors=colors, linewidths=0, antialiaseds=False)
        surface.set_rasterized(True)
        axes.add_collection(surface, autolim=False)
        for name, variable in zip("xyz", inputs, strict=True):
            axes.set(**{f"{name}lim": (variable.low, variable.high), f"{name}label": _format_axis_label(variable)})
            getattr(axes, f"{name}axis").set_major_formatter("{x:g}")  # a shared power of ten would cover the label
        axes.locator_params(nbins=4)
        axes.zaxis.labelpad = 14
        axes.tick_params(axis="z", pad=6)
        axes.tick_params(labelsize=8)
    return figure


def _extract_surface(is_inside: Bools) -> Floats:
    """Return the quadrilaterals between inside and outside voxels of `is_inside`, after Laplacian smoothing.

    The result has shape (face_count, 4, 3), with coordinates in the unit cube.
    """
    padded = np.pad(is_inside, 1)
    basis = np.eye(3, dtype=int)
    quads = []
    for axis in range(3):
        u = basis[axis - 1]
        v = basis[axis - 2]
        origins = np.argwhere(np.diff(padded, axis=axis)) + basis[axis]
        quads.append(origins[:, None] + np.array([0 * u, u, u + v, v]))
    corners, faces = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    faces = faces.reshape(-1, 4)
    vertices = (corners - 1) / len(is_inside)
    is_on_box = (vertices == 0) | (vertices == 1)
    for _ in range(_SMOOTHING_ITERATIONS):
        centroid_sums = np.zeros_like(vertices)
        np.add.at(centroid_sums, faces, vertices[faces].mean(axis=1, keepdims=True))
        vertices = np.where(is_on_box, vertices, centroid_sums / np.bincount(faces.ravel())[:, None])
    return vertices[faces]
