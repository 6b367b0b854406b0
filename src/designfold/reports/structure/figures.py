"""The figures of a structure: member utilizations, the deflected shape, and internal force diagrams."""

from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.markers import CARETUP
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from designfold._numerics import Floats
from designfold.files import Dimension
from designfold.reports.plot_style import (
    BLUE,
    FIGURE_WIDTH,
    GRAY,
    ORANGE,
    RED,
    TEXT_COLOR,
    CaptionedFigure,
    draw_lines,
    draw_ring,
    truncate_label,
)
from designfold.reports.structure.labels import draw_segment_labels
from designfold.reports.structure.summary import format_utilization
from designfold.structures import Assessment
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.model import Geometry
from designfold.structures.results.analysis_results import FORCE_COMPONENTS, ForceTable, ResponseProfile

# Indices into `FORCE_COMPONENTS`.
_AXIAL_FORCE = 0
_SHEAR_FORCE = 2
_STRONG_AXIS_MOMENT = 4
_WEAK_AXIS_MOMENT = 5
_DIAGRAM_TITLES = {
    _STRONG_AXIS_MOMENT: "Strong-axis moment",
    _WEAK_AXIS_MOMENT: "Weak-axis moment",
    _SHEAR_FORCE: "Shear",
    _AXIAL_FORCE: "Axial force",
}
# The bins are narrower near 1, where most members of a sized design are.
_UTILIZATION_BIN_EDGES = np.array([0, 0.25, 0.5, 0.7, 0.8, 0.9, 1])
_UTILIZATION_COLORS = colormaps["viridis_r"](np.linspace(0.1, 1, len(_UTILIZATION_BIN_EDGES) - 1))
_MAX_LABELED_MEMBERS = 80
_MAX_DETAILED_MEMBERS = 400


def plot_response(assessment: Assessment) -> Iterator[CaptionedFigure]:
    """Yield the deflected shape of a stable `assessment` and, for a frame, the diagram of each nonzero force."""
    if not assessment.analysis_results.is_stable:
        return
    station_results = assessment.analysis_results.compute_profile()
    yield _plot_deflected_shape(assessment, station_results)
    if assessment.structure.frame_topology:
        max_forces = np.abs(station_results.forces).max(axis=(1, 2, 3))
        force_table = assessment.analysis_results.compute_force_table()
        for component in _DIAGRAM_TITLES:
            if max_forces[component] > 1e-9 * max_forces.max():  # anything smaller is rounding error
                yield _plot_force_diagram(assessment, station_results, force_table, component)


def _project_points(points: Floats) -> Floats:
    """Return the axonometric projection of `points` with shape (..., 3). Planar points are returned unchanged."""
    if points.shape[-1] == 2:
        return points
    azimuth = np.radians(28)
    elevation = np.radians(24)
    right = [np.cos(azimuth), np.sin(azimuth), 0]
    up = [-np.sin(azimuth) * np.sin(elevation), np.cos(azimuth) * np.sin(elevation), np.cos(elevation)]
    return np.asarray(points @ np.transpose([right, up]))


def _create_structure_axes(
    assessment: Assessment, points: Floats, *, has_colorbar: bool = False
) -> tuple[Figure, Axes]:
    """Create equal-aspect axes that contain the projected `points`, and draw the supports.

    A tall frame gets a half-width figure, unless `has_colorbar`. Figure and axes dimensions are in inches.
    """
    structure = assessment.structure
    geometry = structure.geometry
    unit = structure.units.length
    x_span, y_span = np.ptp(_project_points(geometry.coordinates), axis=0)
    is_tall = y_span > 0.55 * x_span and (len(geometry.ends) <= _MAX_DETAILED_MEMBERS or y_span > x_span)
    is_half_width = bool(structure.frame_topology and not has_colorbar and is_tall)
    figure_width = FIGURE_WIDTH / (1 + is_half_width)
    low = points.min(axis=0)
    high = points.max(axis=0)
    extent = 1.1 * np.maximum(high - low, 0.15 * (high - low).max())
    colorbar_width = 1 if has_colorbar else 0
    max_width = figure_width - 0.8 - colorbar_width
    max_height = 5.6 if geometry.axes != "xy" or y_span > 1.5 * x_span else 4.2
    aspect_ratio = y_span / x_span if is_half_width and x_span else extent[1] / extent[0]
    height = float(np.clip(max_width * aspect_ratio, 1.5, max_height))
    length_per_inch = max(extent / (max_width, height))
    width = min(max_width, max(extent[0] / length_per_inch, 2))
    figure_size = np.array([figure_width, height + 0.65])
    figure = Figure(figsize=(figure_width, figure_size[1]))
    origin = np.array([0.7 + (max_width - width) / 2, 0.5])
    axes = figure.add_axes((*origin / figure_size, *(width, height) / figure_size))
    xlim, ylim = (low + high)[:, None] / 2 + length_per_inch * np.outer((width, height), (-0.5, 0.5))
    axes.set(xlim=xlim, ylim=ylim)
    supports = _project_points(geometry.coordinates[geometry.fixed.any(axis=1)])
    marker_size = np.clip(50 / np.sqrt(len(supports) + 1), 4, 9)
    axes.plot(
        *supports.T, linestyle="", marker=CARETUP, markersize=marker_size, color=TEXT_COLOR, zorder=4, clip_on=False
    )
    if geometry.axes == "xy":
        axes.set(xlabel=f"x [{unit}]", ylabel=f"y [{unit}]")
        axes.locator_params(axis="x", nbins=max(int(1.2 * width), 2))
    else:
        axes.set_axis_off()
        _draw_axis_triad(figure, axes, geometry, unit, np.array([max(origin[0] - 1.2, 0.1), 0.22]))
    return figure, axes


def _draw_axis_triad(figure: Figure, axes: Axes, geometry: Geometry, unit: str, origin: Floats) -> None:
    """Draw the global axes at `origin`, in inches, each labeled with the span of `geometry` along it in `unit`."""
    spans = np.ptp(geometry.coordinates, axis=0)
    for name, direction, span in zip("xyz", _project_points(np.eye(3)), spans, strict=True):
        ends = np.array([origin, origin + 0.42 * direction]) / figure.get_size_inches()
        axes.plot(*ends.T, color="dimgrey", linewidth=1, transform=figure.transFigure, clip_on=False)
        label = f"\u2002{name}: {span:.5g} {unit}"
        figure.text(ends[1, 0], ends[1, 1], label, color="dimgrey", fontsize=8, va="center")


def _compute_line_width(geometry: Geometry) -> float:
    return float(np.clip(24 / np.sqrt(len(geometry.members)), 0.5, 2.6))


def plot_utilizations(assessment: Assessment) -> CaptionedFigure:
    """Plot the structure of `assessment`, with each member colored by its largest utilization."""
    geometry = assessment.structure.geometry
    utilizations = assessment.member_utilizations
    points = _project_points(geometry.coordinates)
    figure, axes = _create_structure_axes(assessment, points, has_colorbar=True)
    segments = points[geometry.ends]
    line_width = _compute_line_width(geometry)
    is_unchecked = np.isnan(utilizations)
    is_failing = utilizations > 1 + UTILIZATION_TOLERANCE
    bin_indices = np.where(is_unchecked | is_failing, -1, np.digitize(utilizations, _UTILIZATION_BIN_EDGES[1:-1]))
    draw_lines(axes, segments[is_unchecked], "grey", line_width / 2)
    for index in np.unique(bin_indices[bin_indices >= 0]):
        draw_lines(axes, segments[bin_indices == index], _UTILIZATION_COLORS[index], max(line_width, 0.6 + 0.1 * index))
    draw_lines(axes, segments[is_failing], RED, 1.8 * max(line_width, 1.2))
    draw_lines(axes, segments[is_failing], "white", 0.6 * max(line_width, 1.2), dashes=(2, 2))
    if geometry.axes == "xy" and len(segments) <= _MAX_LABELED_MEMBERS:
        labels = [[truncate_label(assessment.groups[group].section)] for group in geometry.group]
        for member in np.flatnonzero(~is_unchecked):
            labels[member].append(format_utilization(utilizations[member]))
        order = np.argsort(-utilizations, kind="stable")
        draw_segment_labels(axes, segments[order], [labels[member] for member in order])
    if is_unchecked.all():
        return CaptionedFigure("The structure", "No member has a utilization to show.", figure)
    colormap = ListedColormap(_UTILIZATION_COLORS).with_extremes(over=RED)
    mappable = ScalarMappable(BoundaryNorm(_UTILIZATION_BIN_EDGES, len(_UTILIZATION_COLORS)), colormap)
    axes_box = axes.get_position()
    colorbar_axes = figure.add_axes((axes_box.x1 + 0.025, axes_box.y0, 0.016, axes_box.height))
    figure.colorbar(mappable, cax=colorbar_axes, label="Utilization", extend="max", format="{x:g}")
    caption = "Each member's largest utilization over all limits and combinations."
    if is_failing.any():
        caption += " Thick red members with white dashes fail."
    if is_unchecked.any():
        caption += " Thin grey ones are not checked."
    return CaptionedFigure("Utilization", caption, figure)


def _select_stations(station_results: ResponseProfile) -> slice:
    """Select the stations to draw: every third one for a large structure, whose members are short in the figure."""
    is_subsampled = len(station_results.members) > _MAX_DETAILED_MEMBERS and station_results.points.shape[1] > 2
    return slice(None, None, 3 if is_subsampled else 1)


def _plot_deflected_shape(assessment: Assessment, station_results: ResponseProfile) -> CaptionedFigure:
    """Plot the case with the largest displacement, among the serviceability cases if there are any."""
    structure = assessment.structure
    geometry = structure.geometry
    displacements = station_results.displacements
    magnitudes = np.linalg.norm(displacements, axis=2)
    service_combinations = [
        name
        for name, use in zip(structure.loading.combinations, structure.loading.uses, strict=True)
        if use != "strength"
    ]
    is_service_case = np.isin(assessment.combinations, service_combinations)
    case = int((magnitudes.max(axis=(0, 1)) * (is_service_case if is_service_case.any() else 1)).argmax())
    element, station = np.unravel_index(magnitudes[:, :, case].argmax(), magnitudes.shape[:2])
    max_magnitude = magnitudes[element, station, case]
    scale = 1.0
    if max_magnitude:
        scale = float(f"{0.05 * np.ptp(geometry.coordinates, axis=0).max() / max_magnitude:.1g}")
    undeformed = _project_points(geometry.coordinates)
    deformed = _project_points(station_results.points + scale * displacements[..., case])
    figure, axes = _create_structure_axes(assessment, np.vstack([undeformed, deformed.reshape(-1, 2)]))
    draw_lines(axes, undeformed[geometry.ends], GRAY, 0.5 * _compute_line_width(geometry))
    draw_lines(axes, deformed[:, _select_stations(station_results)], BLUE, 0.7 * _compute_line_width(geometry))
    draw_ring(axes, deformed[element, station], "")
    components = zip(geometry.axes, displacements[element, station, :, case], strict=True)
    caption = (
        f"Under combination {assessment.combinations[case]}, drawn {scale:g} times as large. "
        f"Member {geometry.members[station_results.members[element]]} moves most, at the ring: "
        f"{', '.join(f'{axis} = {value:z.3g}' for axis, value in components)} {structure.units.length}."
    )
    return CaptionedFigure("Deflected shape", caption, figure)


def _plot_force_diagram(
    assessment: Assessment, station_results: ResponseProfile, force_table: ForceTable, component: int
) -> CaptionedFigure:
    """Plot the envelope of the internal force `component` over all combinations, perpendicular to the members."""
    geometry = assessment.structure.geometry
    forces = station_results.forces[component]
    is_moment = component in (_STRONG_AXIS_MOMENT, _WEAK_AXIS_MOMENT)
    scale = 0.3 * np.median(geometry.lengths) / np.abs(forces).max()
    normals = station_results.transverse_axes[:, 0 if component == _WEAK_AXIS_MOMENT else 1]
    if geometry.axes == "xy":
        normals = station_results.transverse_axes.sum(axis=1)  # only one of the two transverse axes lies in the plane
    offsets = normals[:, None] * scale * (-1 if is_moment else 1)
    envelopes = (forces.max(axis=2).clip(min=0), forces.min(axis=2).clip(max=0))
    stations = _select_stations(station_results)
    curves = [
        _project_points(station_results.points + offsets * envelope[:, :, None])[:, stations] for envelope in envelopes
    ]
    baselines = _project_points(station_results.points[:, [-1, 0]])
    figure, axes = _create_structure_axes(assessment, np.vstack([curve.reshape(-1, 2) for curve in curves]))
    for curve, envelope, color in zip(curves, envelopes, (BLUE, ORANGE), strict=True):
        is_visible = np.abs(envelope).max(axis=1) > 1e-3 * np.abs(forces).max()
        polygons = np.concatenate([curve, baselines], axis=1)[is_visible]
        if len(polygons):
            path = Path.make_compound_path_from_polys(polygons)
            axes.add_artist(PathPatch(path, color=color, alpha=0.55, linewidth=0.3))
    draw_lines(
        axes, _project_points(geometry.coordinates)[geometry.ends], TEXT_COLOR, 0.35 * _compute_line_width(geometry)
    )
    row = int(np.abs(force_table.forces[:, component]).argmax())
    member = force_table.members[row]
    start, end = _project_points(geometry.coordinates[geometry.ends[member]])
    draw_ring(axes, start + (end - start) * force_table.positions[row] / geometry.lengths[member], "")
    unit = assessment.structure.units.format_unit(Dimension(length=int(is_moment), force=1))
    peak = np.format_float_positional(force_table.forces[row, component], precision=5, fractional=False, trim="-")
    positive, negative = ("tension", "compression") if component == _AXIAL_FORCE else ("positive", "negative")
    caption = (
        f"Over all combinations: dark blue is {positive}, and light orange {negative}. The largest, at the ring, is "
        f"{peak} {unit}, in member {geometry.members[member]} under combination "
        f"{assessment.combinations[force_table.cases[row]]}."
    )
    if is_moment:
        caption += " Moments are drawn on the side in tension."
    return CaptionedFigure(f"{_DIAGRAM_TITLES[component]} {FORCE_COMPONENTS[component]} [{unit}]", caption, figure)
