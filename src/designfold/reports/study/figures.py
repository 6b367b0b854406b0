"""The figures of a study that show how its variables affect the objectives."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from designfold.methods.published.gtm import GtmEncoding
from designfold.methods.surrogate.variable_importance import MIN_R2, SobolIndices, estimate_sobol_indices
from designfold.reports.plot_style import (
    BLUE,
    FIGURE_WIDTH,
    CaptionedFigure,
    add_top_legend,
    create_wide_axes,
    truncate_label,
)
from designfold.reports.search_figures import draw_trials, set_log_scale
from designfold.reports.study.summary import format_label, format_variable_value
from designfold.reports.study.topography import plot_trial_map
from designfold.reports.text import Notes, subsample_indices
from designfold.reports.trial_status import classify_trials, stack_encoded_designs
from designfold.space import Choice, Integer, Real

if TYPE_CHECKING:
    from designfold.study import Result

_MAX_BARS = 15
_MAX_TICKS = 8
_MIN_MAPPED_TRIALS = 5


def format_objective_labels(result: "Result") -> list[str]:
    """Return an axis label for each objective of `result`."""
    return [
        format_label(result, name, truncate_label(name)) + " (maximized)" * bool(sign < 0)
        for name, sign in zip(result.objective_names, result.signs, strict=True)
    ]


def plot_variable_effects(result: "Result") -> Iterator[CaptionedFigure | Notes]:
    """Yield the variable importances, and the response curve or trial map, as far as `result` has enough trials."""
    coordinates = GtmEncoding(result.problem)
    free_count = len(coordinates.free_variable_indices)
    real_trial_count = sum(1 for trial in result.trials if trial.design.real)
    importance = estimate_sobol_indices(result.problem, result.trials) if free_count > 1 else None
    importance_fractions = None
    if importance is not None and (importance.r2_scores >= MIN_R2).any():
        importance_fractions = np.nan_to_num(importance.total_indices)
        yield _plot_importance(result, importance, coordinates)
    elif importance is not None:
        yield Notes("", ["No influences are shown, as no model predicts these runs well enough in cross-validation."])
    if free_count == 1 and real_trial_count == len(result.trials):
        yield _plot_response(result, coordinates, format_objective_labels(result)[0])
    elif free_count > 1 and real_trial_count >= _MIN_MAPPED_TRIALS:
        yield plot_trial_map(result, coordinates, importance_fractions)


def _plot_importance(result: "Result", importance: SobolIndices, coordinates: GtmEncoding) -> CaptionedFigure:
    """Plot a column of bars, with their intervals, for each objective whose model has an R² of at least `MIN_R2`."""
    objective_indices = np.flatnonzero(importance.r2_scores >= MIN_R2)
    column_count = len(objective_indices)
    supported_fractions = importance.total_indices[objective_indices]
    scale = 0.72 / (importance.upper_bounds[objective_indices].max() or 1)
    free_indices = coordinates.free_variable_indices
    shown_indices = sorted(free_indices, key=lambda index: -supported_fractions[:, index].max())[:_MAX_BARS]
    bar_count = len(shown_indices)
    names = list(result.problem.variables)
    height = 0.5 + 0.26 * bar_count
    figure = Figure(figsize=(FIGURE_WIDTH, height))
    axes = figure.add_axes((0.24, 0.02, 0.75, 1 - 0.4 / height), xlim=(0, column_count), ylim=(bar_count - 0.5, -0.5))
    axes.set_axis_off()
    for row, index in enumerate(shown_indices):
        axes.text(-0.01 * column_count, row, truncate_label(names[index]), ha="right", va="center")
    for column, objective_index in enumerate(objective_indices):
        name = result.objective_names[objective_index]
        fractions = importance.total_indices[objective_index, shown_indices]
        lower = importance.lower_bounds[objective_index, shown_indices]
        upper = importance.upper_bounds[objective_index, shown_indices]
        axes.barh(range(bar_count), scale * fractions, left=column, height=0.7, color=BLUE)
        axes.hlines(range(bar_count), column + scale * lower, column + scale * upper, color="black", linewidth=1)
        title = f"Influence on {truncate_label(name)}" if column_count < 3 else truncate_label(name, 72 // column_count)
        axes.text(column, -0.7, title)
        for row, (length, fraction) in enumerate(zip(scale * upper, fractions, strict=True)):
            axes.text(column + length + 0.01, row, f"{fraction:.0%}" if fraction >= 0.005 else "< 1%", va="center")
    caption = (
        "Each variable's share in the variation over the whole space, interactions included, as a model of the runs "
        "estimates it. The lines show their uncertainty. In cross-validation the model explains "
        f"{' and '.join(f'{score:.0%}' for score in importance.r2_scores[objective_indices])} "
        "of the variance of the runs. A variable with a small share may still decide a limit or a crash."
    )
    if column_count < len(importance.r2_scores):
        caption += " An objective that no model predicts well enough is left out."
    if bar_count < len(free_indices):
        caption += f" These are the {bar_count} largest of {len(free_indices)}."
    if _is_sparsely_sampled(result, coordinates):
        caption += " The runs are few, or cover little of the space, so the shares are rough."
    return CaptionedFigure("Influence", caption, figure)


def _is_sparsely_sampled(result: "Result", coordinates: GtmEncoding) -> bool:
    """Return whether the successful trials are fewer than five per free variable, or span under half of one's range."""
    designs = stack_encoded_designs(
        result, [trial for trial in result.trials if trial.crash is None and trial.design.real]
    )
    extents = [
        np.linalg.norm(np.ptp(coordinates.encode_designs(designs, [index]), axis=0))
        for index in coordinates.free_variable_indices
    ]
    return bool(len(designs) < 5 * len(coordinates.free_variable_indices) or min(extents) < 0.5)


def _plot_response(result: "Result", coordinates: GtmEncoding, objective_label: str) -> CaptionedFigure:
    """Plot the first objective against the only variable that is not constant."""
    (index,) = coordinates.free_variable_indices
    name, variable = list(result.problem.variables.items())[index]
    figure, axes = create_wide_axes(format_label(result, name, truncate_label(name)), objective_label)
    x_values = stack_encoded_designs(result, result.trials)[:, index]
    if isinstance(variable, Choice):
        order = coordinates.row_orders[index]
        x_values = np.argsort(order)[x_values.astype(int)].astype(float)
        ticks = subsample_indices(len(order), _MAX_TICKS)
        labels = [truncate_label(format_variable_value(variable, order[tick]), 88 // len(ticks)) for tick in ticks]
        axes.set_xticks(ticks, labels)
        axes.set_xmargin(0.5 / max(len(ticks) - 1, 1))
    elif isinstance(variable, Integer):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif isinstance(variable, Real) and variable.log and x_values.min() > 0:
        set_log_scale(axes, "x", x_values)
    remarks = draw_trials(axes, result, classify_trials(result), x_values)
    add_top_legend(axes)
    return CaptionedFigure("Response", f"The runs along the one variable that is not a constant.{remarks}", figure)
