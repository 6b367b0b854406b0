"""The figures that apply to any search: its history and its Pareto front."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from designfold._numerics import Floats
from designfold.reports.plot_style import (
    BLUE,
    FAIL_STYLE,
    FIGURE_WIDTH,
    GRAY,
    MAX_POINTS,
    PASS_STYLE,
    TEXT_COLOR,
    CaptionedFigure,
    PointStyle,
    add_top_legend,
    create_wide_axes,
    draw_points,
    draw_ring,
)
from designfold.reports.text import FRONT_TITLE, format_count
from designfold.reports.trial_status import (
    CRASHED,
    FEASIBLE,
    INFEASIBLE,
    OUTSIDE,
    RELAXED,
    TrialStatuses,
    classify_trials,
    clip_objectives,
)

if TYPE_CHECKING:
    from designfold.study import Result

# In drawing order, so that feasible trials are on top.
STATUS_STYLES = {
    RELAXED: PointStyle(".", "dimgrey", 4, "between rows"),
    OUTSIDE: PointStyle("s", "dimgrey", 3.5, "outside bounds or rules"),
    CRASHED: PointStyle("v", TEXT_COLOR, 5.5, "crashed"),
    INFEASIBLE: FAIL_STYLE._replace(label="breaks a limit"),
    FEASIBLE: PASS_STYLE._replace(label="meets the limits"),
}


def get_status_style(result: "Result", status: str) -> PointStyle:
    """Return the style of trials with `status`. The feasible label mentions limits only if `result` has constraints."""
    if status == FEASIBLE and not result.constraint_names:
        return STATUS_STYLES[status]._replace(label="ran")
    return STATUS_STYLES[status]


def set_log_scale(axes: Axes, axis_name: str, values: Floats) -> None:
    """Make the axis `axis_name` ("x" or "y") logarithmic, with enough plain-number ticks for the range of `values`."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = getattr(axes, f"{axis_name}axis")
    decades = np.ptp(np.log10(values))
    if decades < 2.5:
        axis.set_major_locator(LogLocator(subs=(1, 3)) if decades > 1 else MaxNLocator(5))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _needs_log_scale(values: Floats) -> bool:
    return bool(len(values) and 0 < values.min() < values.max() / 30)


def draw_trials(axes: Axes, result: "Result", statuses: TrialStatuses, x_values: Floats) -> str:
    """Draw each trial's first objective against `x_values`, with the crashes along the top edge.

    `statuses` and `x_values` have shape (trial_count,). Return the sentences to append to the caption.
    """
    values = clip_objectives(result, result.trials)[:, 0]
    best_value = clip_objectives(result, [result.best])[0, 0]
    has_value = np.isfinite(values)
    is_outlier = np.zeros(len(values), dtype=bool)
    if _needs_log_scale(values[has_value]):
        set_log_scale(axes, "y", values[has_value])
    elif result.best.crash is None:
        # Outliers would compress the other values. A feasible trial that is better than `best_value` is always shown.
        differences = (values - best_value) * result.signs[0]
        outlier_threshold = 30 * (np.quantile(np.abs(differences[has_value]), 0.9, method="lower") or np.inf)
        is_outlier = np.where(statuses == FEASIBLE, differences, np.abs(differences)) > outlier_threshold
    for status in STATUS_STYLES:
        style = get_status_style(result, status)
        has_status = statuses == status
        if status == CRASHED:
            points = np.column_stack([x_values[has_status], np.full(has_status.sum(), 0.97)])
            draw_points(axes, points, style, transform=axes.get_xaxis_transform())
        else:
            draw_points(axes, np.column_stack([x_values, values])[has_status & ~is_outlier], style)
    if result.best.crash is None:
        draw_ring(axes, (x_values[result.trials.index(result.best)], best_value), "the answer")
    elif not has_value.any():
        axes.set_yticks([])
    axes.set_ymargin(0.05 if has_value.all() else 0.13)
    return (
        " Crashes have no value, and are set along the top." * (not has_value.all())
        + f" Far off the scale, and left out: {format_count(int(is_outlier.sum()), 'run')}." * bool(is_outlier.any())
        + " Only a sample is drawn." * bool(np.unique(statuses, return_counts=True)[1].max() > MAX_POINTS)
    )


def plot_history(result: "Result", objective_label: str, trial_label: str) -> CaptionedFigure:
    """Plot the first objective (`objective_label`) against the trial number (`trial_label`), with the incumbent."""
    figure, axes = create_wide_axes(trial_label, objective_label)
    statuses = classify_trials(result)
    trial_numbers = np.array([trial.number for trial in result.trials], dtype=float)
    remarks = draw_trials(axes, result, statuses, trial_numbers)
    is_feasible = statuses == FEASIBLE
    if is_feasible.any():
        sign = result.signs[0]
        minimized_values = clip_objectives(result, result.trials)[:, 0] * sign
        incumbents = np.fmin.accumulate(np.where(is_feasible, minimized_values, np.nan))
        is_vertex = np.r_[True, incumbents[1:-1] != incumbents[:-2], True][: len(incumbents)] & ~np.isnan(incumbents)
        axes.set_ylim(axes.get_ylim())  # disables autoscaling, so that an outlying incumbent does not extend the axis
        x = trial_numbers[is_vertex]
        y = incumbents[is_vertex] * sign
        axes.step(x, y, color=BLUE, linewidth=1, where="post", label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    add_top_legend(axes)
    if result.noise:
        remarks += " The line follows single runs, luck included."
    return CaptionedFigure("History", f"The designs in the order in which they were evaluated.{remarks}", figure)


def plot_front(result: "Result", objective_labels: Sequence[str], best_label: str) -> CaptionedFigure:
    """Plot the Pareto front and the trials near it, in one panel for each pair of `objective_labels`.

    `best_label` is the legend label of the front's first design.
    """
    statuses = classify_trials(result)
    front_values = clip_objectives(result, result.front)
    trial_values = clip_objectives(result, result.trials)
    margin = 0.1 * np.ptp(front_values, axis=0) + 0.05 * np.abs(front_values).min(axis=0)
    is_near_front = (trial_values * result.signs <= (front_values * result.signs).max(axis=0) + margin).all(axis=1)
    pairs = list(combinations(range(len(objective_labels)), 2))
    column_count = min(len(pairs), 3)
    row_count = (len(pairs) + 2) // 3
    figure = Figure(figsize=(FIGURE_WIDTH, 3.8 if column_count == 1 else 3 * row_count), layout="constrained")
    for panel_number, pair in enumerate(pairs, 1):
        xlabel, ylabel = (objective_labels[index] for index in pair)
        axes = figure.add_subplot(row_count, column_count, panel_number, xlabel=xlabel, ylabel=ylabel)
        for status in STATUS_STYLES:
            style = get_status_style(result, status)
            if status == FEASIBLE:
                style = style._replace(color=GRAY)
            draw_points(axes, trial_values[is_near_front & (statuses == status)][:, pair], style)
        draw_points(axes, front_values[:, pair], PointStyle("D", BLUE, 4.5, "the front"))
        draw_ring(axes, front_values[0, pair], best_label)
        axes.locator_params(axis="x", nbins=9 // column_count)
        for axis_name, values in zip("xy", front_values.T[list(pair)], strict=True):
            if _needs_log_scale(values):
                set_log_scale(axes, axis_name, values)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=7)
    caption = "No design that was found beats one of the front in one objective without losing in another."
    return CaptionedFigure(FRONT_TITLE, caption, figure)
