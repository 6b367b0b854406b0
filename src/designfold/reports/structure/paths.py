"""The figure of the sections that a structure's search visited in each catalog."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.sparse import triu

from designfold._numerics import Floats
from designfold.reports.plot_style import (
    FIGURE_WIDTH,
    GRAY,
    MAX_POINTS,
    SERIES_COLORS,
    SERIES_MARKERS,
    CaptionedFigure,
    PointStyle,
    draw_lines,
    draw_points,
    truncate_label,
)
from designfold.reports.text import subsample_indices
from designfold.space import Catalog, Trial
from designfold.structures import SizedStructure

_MAX_CATALOGS = 4
_MAX_GROUPS_PER_CATALOG = 8
_MAX_STEPS = 40


def plot_search_paths(sized: SizedStructure) -> CaptionedFigure | None:
    """Plot one panel for each catalog of `sized`, with the search paths of its heaviest groups.

    Return None if no group has a choice of sections.
    """
    catalogs = sized.search.design.problem.catalogs
    groups_by_catalog: dict[Catalog, list[int]] = {}
    for index in np.argsort([-group.mass for group in sized.groups], kind="stable").tolist():
        if catalogs[index].features:
            groups_by_catalog.setdefault(catalogs[index], []).append(index)
    if not groups_by_catalog:
        return None
    panels = [(catalog, sorted(indices[:_MAX_GROUPS_PER_CATALOG])) for catalog, indices in groups_by_catalog.items()]
    panels = panels[:_MAX_CATALOGS]
    trials = _select_path_trials(sized)
    figure = Figure(figsize=(FIGURE_WIDTH, 2.9 * len(panels)))
    for panel_index, (catalog, group_indices) in enumerate(panels):
        axes = figure.add_axes((0.09, 1 - (panel_index + 0.84) / len(panels), 0.52, 0.74 / len(panels)))
        _draw_panel(axes, sized, catalog, group_indices, trials)
    direction = "from the start to the answer"
    if len(sized.front) > 1:
        direction = "along the front, from its far end to design 1"
    caption = f"The sections that each group took {direction}, which has the large mark."
    if sum(len(group_indices) for _, group_indices in panels) < sum(map(len, groups_by_catalog.values())):
        caption += " Only the heaviest groups are shown."
    return CaptionedFigure("The path through the catalogs", caption, figure)


def _select_path_trials(sized: SizedStructure) -> list[Trial]:
    """Return up to `_MAX_STEPS` trials along the Pareto front, or else along the search up to its best trial.

    From a long search, only the incumbents and the relaxed designs are selected.
    """
    result = sized.search
    trials = list(result.front[::-1])
    if len(trials) < 2:
        trials = []
        incumbent = None
        for trial in result.trials[: result.evaluations_to_best]:
            if trial.design.real and (incumbent is None or trial.sort_key <= incumbent.sort_key):
                incumbent = trial
            if trial is incumbent or not trial.design.real or result.evaluations_to_best <= _MAX_STEPS:
                trials.append(trial)
    return [trials[index] for index in subsample_indices(len(trials), _MAX_STEPS)]


def _draw_pca_background(axes: Axes, catalog: Catalog, visited_features: Floats) -> Floats | None:
    """Draw `catalog` in its first two principal components, and project `visited_features` onto them.

    PCA is linear, so an interpolated section has exact coordinates. `visited_features` has shape
    (group_count, step_count, feature_count), and the result (group_count, step_count, 2). If `catalog` is effectively
    one-dimensional, draw nothing and return None.
    """
    if len(catalog.features) == 1:
        return None
    from designfold.manifolds import neighbour_graph, weighted_pca
    from designfold.manifolds.attributes import Attribute

    row_count = len(catalog)
    features = np.vstack([catalog.feature_matrix, *visited_features])
    scaled_features = np.column_stack([Attribute("", "", column).scale_values() for column in features.T])
    pca = weighted_pca(scaled_features[:row_count])
    if pca.variances[1] <= 0.01 * pca.variances[0]:
        return None
    points = pca.project(scaled_features)
    edges = np.column_stack(triu(neighbour_graph(scaled_features[:row_count])).nonzero())
    draw_lines(axes, points[edges[subsample_indices(len(edges), MAX_POINTS)]], GRAY, 0.4)
    draw_points(axes, points[:row_count], PointStyle("o", "grey", 2.5, "sections"))
    axes.set(xlabel="First principal component of the attributes", ylabel="Second component", xticks=[], yticks=[])
    return points[row_count:].reshape(-1, visited_features.shape[1], 2)


def _draw_level_background(axes: Axes, catalog: Catalog, visited_features: Floats, area_label: str) -> Floats:
    """Draw a horizontal line at each value of the first feature of a one-dimensional `catalog`.

    Return the (step number, first feature) coordinates of `visited_features`, with shape (group_count, step_count, 2).
    """
    levels = np.unique(catalog.feature_matrix[:, 0])
    step_count = visited_features.shape[1]
    shown_levels = levels[subsample_indices(len(levels), 200)]
    draw_lines(axes, np.dstack(np.meshgrid([0.7, step_count + 0.3], shown_levels)), GRAY, 0.4)
    axes.set(xlabel="Step", ylabel=area_label if catalog.features[0] == "A" else truncate_label(catalog.features[0]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return np.dstack(np.broadcast_arrays(np.arange(1, step_count + 1), visited_features[:, :, 0]))


def _draw_panel(
    axes: Axes, sized: SizedStructure, catalog: Catalog, group_indices: list[int], trials: list[Trial]
) -> None:
    """Draw `catalog`, and the path of each group in `group_indices` through the designs of `trials`."""
    designs = [trial.design for trial in trials]
    visited_features = np.array(
        [
            [design.problem.catalogs[index].feature_matrix[design.rows[index]] for design in designs]
            for index in group_indices
        ]
    )
    paths = _draw_pca_background(axes, catalog, visited_features)
    if paths is None:
        paths = _draw_level_background(axes, catalog, visited_features, f"Area [{sized.structure.units.length}²]")
    handles = []
    for path, color, marker in zip(paths, SERIES_COLORS, SERIES_MARKERS, strict=False):
        axes.plot(*path.T, marker=marker, color=color, linewidth=1.1, markersize=3)
        handles += axes.plot(*path[-1], marker, color=color, markersize=9, markeredgecolor="black", zorder=4)
    groups = [sized.groups[index] for index in group_indices]
    labels = [f"{truncate_label(group.group)}: {truncate_label(group.section, 18)}" for group in groups]
    # The labels are set afterwards, because `legend` drops any that begins with an underscore.
    legend = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    axes.set_title(truncate_label(Path(catalog.table.source).name, 50))
