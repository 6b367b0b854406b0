"""A study's trials on a 2D generative topographic map (GTM), with a component plane per objective and variable."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from designfold._numerics import Floats, Ints
from designfold.manifolds.gtm import GtmShape, GtmTrainingOptions, HoldoutSplit, LatentGrid, train_gtm
from designfold.methods.published.gtm import GtmEncoding
from designfold.reports.plot_style import FIGURE_WIDTH, CaptionedFigure, draw_ring, truncate_label
from designfold.reports.search_figures import STATUS_STYLES, get_status_style
from designfold.reports.study.summary import format_label, format_variable_value
from designfold.reports.text import subsample_indices
from designfold.reports.trial_status import TrialStatuses, classify_trials, clip_objectives, stack_encoded_designs
from designfold.space import Choice, Real, Variable

if TYPE_CHECKING:
    from designfold.study import Result

_MAX_VARIABLES = 23
_MAX_TRIALS = 300
_MAX_MARKERS = 3_000  # over all panels, which limits the page's file size
_GTM_SHAPE = GtmShape(2, 30, 5)
# Space-filling trials lie on no 2D manifold, so early stopping alone would end EM before the map has unfolded.
_GTM_TRAINING = GtmTrainingOptions(basis_widths=(1.0, 2.0), min_iterations=15, max_iterations=30, generation_count=0)
_PIXELS_PER_SIDE = 56
# The panel dimensions are in latent units.
_PANEL_HALF_WIDTH = 1.1
_COLUMN_SPACING = 2.45
_ROW_SPACING = 3.1
_COLORMAP = colormaps["viridis"]


class _ComponentPlane(NamedTuple):
    """The panel of one objective or variable.

    `color_values` has a value in [0, 1], or NaN, for each trial. `tick_labels` annotate the colorbar.
    `category_count` is 0 unless the variable is an unordered category.
    """

    name: str
    color_values: Floats
    tick_labels: list[str]
    category_count: int = 0


def plot_trial_map(result: "Result", coordinates: GtmEncoding, importances: Floats | None) -> CaptionedFigure:
    """Plot the trials of `result` on a GTM that is trained on their `coordinates` and objective ranks.

    `importances` has shape (objective_count, variable_count), and selects the variables if there are too many.
    """
    free_indices = coordinates.free_variable_indices
    ranked_indices = free_indices
    if importances is not None:
        ranked_indices = sorted(free_indices, key=lambda index: -importances[:, index].max())
    shown_indices = sorted(ranked_indices[:_MAX_VARIABLES])
    statuses = classify_trials(result)
    best_index = result.trials.index(result.best)
    is_real = np.array([trial.design.real for trial in result.trials])
    max_trial_count = min(_MAX_TRIALS, _MAX_MARKERS // (len(shown_indices) + 1))
    trial_indices = _subsample_trials(np.where(is_real, statuses, ""), best_index, max_trial_count)
    trials = [result.trials[index] for index in trial_indices]
    designs = stack_encoded_designs(result, trials)
    objective_values = clip_objectives(result, trials)
    objective_planes = []
    if not np.isnan(objective_values).all():
        objective_planes = list(map(_build_objective_plane, result.objective_names, objective_values.T))
    ranks = np.reshape([plane.color_values for plane in objective_planes], (len(objective_planes), len(trials))).T
    latent_points = embed_trials(coordinates.encode_designs(designs, shown_indices), ranks)
    names = list(result.problem.variables)
    variables = list(result.problem.variables.values())
    variable_planes = [
        _build_variable_plane(names[index], index, variables[index], designs, coordinates) for index in shown_indices
    ]
    best_point = latent_points[trial_indices == best_index][0] if result.best.crash is None else None
    planes = [*objective_planes, *variable_planes]
    figure = _draw_planes(result, planes, len(objective_planes), latent_points, statuses[trial_indices], best_point)
    caption = (
        "The runs on a generative topographic map. Each has the same place in every panel, near runs that are like it, "
        "and the axes have no units. A mark has its run's own value, and the ground that of the runs around it."
    )
    if objective_planes:
        caption += (
            " An objective is shaded by rank. A variable whose panel looks like it, or like its opposite, went with it "
            "in these runs, which need not be cause and effect."
        )
    shown_variables = [variables[index] for index in shown_indices]
    if any(isinstance(variable, Choice) and variable.catalog.features for variable in shown_variables):
        caption += " A catalog's parts are in the order of their attributes."
    if len(shown_indices) < len(free_indices):
        criterion = "first" if importances is None else "most influential"
        caption += f" The map is of the {len(shown_indices)} {criterion} of the {len(free_indices)} variables."
    if len(trials) < len(statuses):
        caption += f" It shows {len(trials)} of the {len(statuses):,} runs."
    return CaptionedFigure("Map of the runs", caption, figure)


def embed_trials(points: Floats, ranks: Floats) -> Floats:
    """Train a GTM on the trials, and return their latent coordinates, with shape (trial_count, 2).

    `points` has shape (trial_count, coordinate_count). `ranks` has shape (trial_count, objective_count), with values
    in [0, 1]. The NaN ranks of a crashed trial are imputed from its nearest neighbor that has ranks.
    """
    has_ranks = np.isfinite(ranks.sum(axis=1))
    if has_ranks.any():
        nearest_ranks = ranks[has_ranks][cdist(points, points[has_ranks]).argmin(axis=1)]
        points = np.hstack([points, np.where(has_ranks[:, None], ranks, nearest_ranks)])
    rng = np.random.default_rng(0)
    return train_gtm(
        _GTM_SHAPE, HoldoutSplit.from_points(points, 0.1, rng), _GTM_TRAINING, rng
    ).model.project_to_latent(points)


def _subsample_trials(statuses: TrialStatuses, best_index: int, target_count: int) -> Ints:
    """Return about `target_count` trial indices, stratified by `statuses` and including `best_index`."""
    strata = (np.flatnonzero(statuses == status) for status in STATUS_STYLES)
    samples = [
        stratum[subsample_indices(len(stratum), max(target_count * len(stratum) // len(statuses), 10))]
        for stratum in strata
    ]
    return np.unique(np.concatenate([[best_index], *samples]))


def _build_objective_plane(name: str, values: Floats) -> _ComponentPlane:
    """Color the objective `values` by rank, so that outliers do not compress the color scale."""
    sorted_values = np.sort(values[~np.isnan(values)])
    ranks = (np.searchsorted(sorted_values, values) + np.searchsorted(sorted_values, values, "right") - 1) / 2
    color_values = np.where(np.isnan(values), np.nan, ranks / max(len(sorted_values) - 1, 1))
    tick_labels = [f"{sorted_values[index]:z.4g}" for index in (0, len(sorted_values) // 2, -1)]
    return _ComponentPlane(name, color_values, tick_labels)


def _build_variable_plane(
    name: str, index: int, variable: Variable, designs: Floats, coordinates: GtmEncoding
) -> _ComponentPlane:
    """Color column `index` of the encoded `designs` by its position in the range or order of `variable`."""
    if not isinstance(variable, Choice):
        tick_labels = [format_variable_value(variable, bound) for bound in (variable.low, variable.high)]
        if isinstance(variable, Real) and variable.log:
            tick_labels.insert(1, f"{variable.from_unit(np.array(0.5)):.2g}")
        return _ComponentPlane(name, np.clip(coordinates.encode_designs(designs, [index])[:, 0], 0, 1), tick_labels)
    order = coordinates.row_orders[index]
    is_unordered = variable.numeric_options is None and not variable.catalog.features
    labeled_rows = order if len(order) <= (4 if is_unordered else 3) else order[[0, -1]]
    tick_labels = [format_variable_value(variable, row) for row in labeled_rows]
    color_values = np.argsort(order)[designs[:, index].astype(int)] / (len(order) - 1)
    return _ComponentPlane(name, color_values, tick_labels, len(order) if is_unordered else 0)


def _compute_background(plane: _ComponentPlane, kernel_weights: Floats) -> Floats:
    """Return an RGBA image of the kernel-weighted mean of `plane`, or of its mode for unordered categories.

    `kernel_weights` has shape (pixel_count, trial_count). The opacity decreases with the distance to the nearest trial.
    """
    has_value = ~np.isnan(plane.color_values)
    weights = kernel_weights[:, has_value]
    values = plane.color_values[has_value]
    if plane.category_count:
        categories = np.unique(values)
        pixel_values = categories[(weights @ (values[:, None] == categories)).argmax(axis=1)]
    else:
        pixel_values = weights @ values / weights.sum(axis=1)
    colors = _COLORMAP(pixel_values)
    colors[:, 3] = 0.55 * np.minimum(3 * weights.max(axis=1), 1)
    return colors.reshape(_PIXELS_PER_SIDE, _PIXELS_PER_SIDE, 4).swapaxes(0, 1)


def _draw_colorbar(axes: Axes, plane: _ComponentPlane, x: float, y: float, max_text_width: int) -> None:
    """Draw the colorbar of `plane` with its top center at (`x`, `y`). Its labels share `max_text_width` characters."""
    tick_count = len(plane.tick_labels)
    has_label_per_category = tick_count == plane.category_count
    color_values = np.linspace(0, 1, min(plane.category_count or 32, 32))
    extent = (x - _PANEL_HALF_WIDTH, x + _PANEL_HALF_WIDTH, y - 0.1, y)
    axes.imshow(_COLORMAP(color_values)[None], extent=extent, interpolation="none")
    for index, tick_label in enumerate(plane.tick_labels):
        fraction = (index + 0.5) / tick_count if has_label_per_category else index / (tick_count - 1)
        alignment = {0.0: "left", 1.0: "right"}.get(fraction, "center")
        label = truncate_label(tick_label, max(max_text_width // tick_count, 0 if has_label_per_category else 10))
        axes.text(x + _PANEL_HALF_WIDTH * (2 * fraction - 1), y - 0.14, label, ha=alignment, va="top", fontsize=8)


def _choose_column_count(panel_count: int) -> int:
    """Return the number of columns with which `panel_count` panels fit a printed page."""
    if panel_count in (2, 3, 5, 6):
        return 3
    return 4 if panel_count <= 16 else 5


def _draw_planes(
    result: "Result",
    planes: list[_ComponentPlane],
    objective_count: int,
    latent_points: Floats,
    statuses: TrialStatuses,
    best_point: Floats | None,
) -> Figure:
    """Draw `planes` in a grid, with bold titles for the first `objective_count`, and a ring at `best_point`.

    All panels share one `Axes`, which is several times faster than one for each.
    """
    column_count = _choose_column_count(len(planes))
    row_count = -(-len(planes) // column_count)
    height = FIGURE_WIDTH * row_count * _ROW_SPACING / (column_count * _COLUMN_SPACING)
    figure = Figure(figsize=(FIGURE_WIDTH, height + 0.35))
    axes = figure.add_axes((0, 0, 1, height / (height + 0.35)))
    pixels = _PANEL_HALF_WIDTH * LatentGrid(GtmShape(2, _PIXELS_PER_SIDE, 2), 1).nodes
    bandwidth = np.clip(1.3 / np.sqrt(len(latent_points)), 0.11, 0.25)
    kernel_weights = np.exp(-np.minimum(cdist(pixels, latent_points, "sqeuclidean") / (2 * bandwidth**2), 60))
    marker_area = np.clip(3_000 / len(latent_points), 12, 34) * 3 / column_count
    centers = []
    marker_colors = []
    for index, plane in enumerate(planes):
        center = np.array([index % column_count * _COLUMN_SPACING, -(index // column_count) * _ROW_SPACING])
        left, bottom = center - _PANEL_HALF_WIDTH
        right, top = center + _PANEL_HALF_WIDTH
        background = _compute_background(plane, kernel_weights)
        axes.imshow(background, extent=(left, right, bottom, top), origin="lower", interpolation="none")
        axes.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], color="grey", linewidth=0.5)
        title = format_label(result, plane.name, truncate_label(plane.name, 90 // column_count))
        axes.text(left, top + 0.07, title, fontweight="bold" if index < objective_count else "normal")
        _draw_colorbar(axes, plane, center[0], bottom - 0.05, 120 // column_count)
        centers.append(center)
        is_missing = np.isnan(plane.color_values)
        marker_colors.append(np.where(is_missing[:, None], 1.0, _COLORMAP(np.nan_to_num(plane.color_values))))
        if best_point is not None:
            axes.plot(*(best_point + center), "o", color="white", fillstyle="none", ms=11, markeredgewidth=3, zorder=3)
            draw_ring(axes, best_point + center, "the answer" if index == 0 else "")
    for status in STATUS_STYLES:
        if status not in statuses:
            continue
        style = get_status_style(result, status)
        has_status = statuses == status
        points = np.vstack([latent_points[has_status] + center for center in centers])
        colors = np.array(marker_colors)[:, has_status].reshape(-1, 4)
        options = {"s": marker_area * style.size / 4, "c": colors, "edgecolors": "black", "linewidths": 0.4}
        axes.scatter(*points.T, marker=style.marker, **options)
        # The legend shows an uncolored marker for each status.
        axes.plot([], [], style.marker, color="white", markeredgecolor="black", markeredgewidth=0.6, label=style.label)
    figure.legend(loc="upper right", ncols=6, borderaxespad=0)
    axes.set(
        xlim=(-_COLUMN_SPACING / 2, (column_count - 0.5) * _COLUMN_SPACING),
        ylim=(1.45 - row_count * _ROW_SPACING, 1.45),
    )
    axes.set_axis_off()
    return figure
