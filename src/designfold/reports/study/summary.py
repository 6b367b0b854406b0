"""The text summary of a study."""

from __future__ import annotations

import re
from numbers import Real as Number
from typing import TYPE_CHECKING

import numpy as np

from designfold.files import format_list
from designfold.reports.text import (
    STOP_REASONS,
    Answer,
    Summary,
    TextTable,
    append_unit,
    build_front_table,
    format_count,
    format_partial_title,
    sort_tables,
)
from designfold.reports.trial_status import CRASHED, FEASIBLE, OUTSIDE, RELAXED, classify_trials, stack_objectives
from designfold.space import Choice, Integer, Trial, Variable

if TYPE_CHECKING:
    from designfold.study import Result

DEFAULT_TITLE = "Optimization study"
CRASHES_TITLE = "Crashes"
_MAX_ROWS = 40
_MAX_CRASH_REASONS = 8
_MAX_CELL_LENGTH = 400
# Matches floating-point numbers, and integers after "= ". Other integers may be error codes.
_MEASUREMENT_PATTERN = re.compile(r"-?\d+(\.\d+)?e[-+]?\d+|-?\d*\.\d+|(?<== )-?\d+")


def summarize_study(result: Result, *, title: str = DEFAULT_TITLE) -> Summary:
    """Summarize `result` under `title`: the best design with its limits and outputs, the front, and the crashes."""
    tables = []
    if result.best.crash is None:
        tables = [
            _tabulate_front(result),
            _tabulate_design(result),
            _tabulate_limits(result),
            _tabulate_outputs(result),
            _tabulate_noise(result),
        ]
    statuses = classify_trials(result).tolist()
    remarks = [_describe_search(result, statuses), *_list_notes(result, statuses)]
    answer = Answer(_format_headline(result, statuses), result.feasible, remarks)
    return Summary(title, answer, sort_tables([*tables, _tabulate_crashes(result)]))


def format_label(result: Result, name: str, display_name: str | None = None) -> str:
    """Return `display_name`, by default `name`, followed by the unit that `name` has in `result`."""
    return append_unit(name if display_name is None else display_name, result.problem.units.get(name, ""))


def format_variable_value(variable: Variable, encoded_value: float, *, full_precision: bool = False) -> str:
    """Format the `encoded_value` of `variable`. A real number has six significant digits, unless `full_precision`."""
    if isinstance(variable, Choice):
        return variable.catalog.names[int(encoded_value)]
    if isinstance(variable, Integer):
        return str(int(encoded_value))
    return repr(float(encoded_value)).removesuffix(".0") if full_precision else _format_value(encoded_value)


def _format_value(value: object) -> str:
    if isinstance(value, Number) and not isinstance(value, bool):
        return f"{float(value):z.6g}"
    return _truncate_text(str(value))


def _truncate_text(text: str) -> str:
    """Collapse the whitespace in `text`, and elide its middle if it is longer than `_MAX_CELL_LENGTH`."""
    text = " ".join(text.split())
    if len(text) <= _MAX_CELL_LENGTH:
        return text
    return f"{text[: _MAX_CELL_LENGTH // 2]} … {text[-_MAX_CELL_LENGTH // 2 :]}"


def _format_violation(violation: float) -> str:
    """Format `violation`, in words if it is the tiny value that marks a strict inequality with equal sides."""
    return _format_value(violation) if violation > 1e-300 else "a hair"


def _format_objectives(result: Result) -> str:
    """Return "name = value unit" for each objective of the best trial, with its predicted mean if it is noisy."""
    assignments = []
    for name, value, sign in zip(result.objective_names, result.objectives, result.signs, strict=True):
        remarks = ["maximized"] if sign < 0 else []
        if result.predicted and result.noise and result.noise[name]:
            remarks.append(f"in that run; about {result.predicted[name]:z.4g} on average")
        quantity = f"{_format_value(value)} {result.problem.units.get(name, '')}".rstrip()
        assignments.append(f"{name} = {quantity}" + f" ({'; '.join(remarks)})" * bool(remarks))
    return ", ".join(assignments)


def _format_headline(result: Result, statuses: list[str]) -> str:
    """State whether a feasible design was found, with its objectives and any violated limits."""
    if result.best.crash is not None:
        if statuses.count(CRASHED) < len(statuses):
            return "No design was found: every run within the bounds and rules crashed."
        runs = "the only run" if len(statuses) == 1 else f"all {len(statuses):,} runs"
        return f"No design was found: {runs} crashed."
    objectives = _format_objectives(result)
    if not result.feasible:
        violations = format_list(
            (f'"{name}" by {_format_violation(value)}' for name, value in result.broken.items()), 5
        )
        return f"No design was found that meets the limits. The least bad one, with {objectives}, breaks {violations}."
    predicate = "meets the limits, with" if result.constraint_names else "has"
    if len(result.objective_names) > 1:
        return (
            f"The front has {format_count(len(result.front), 'design')}. "
            f"The details are those of the one with the best {result.objective_names[0]}, "
            f"which {predicate} {objectives}."
        )
    return f"The best design found {predicate} {objectives}."


def _describe_search(result: Result, statuses: list[str]) -> str:
    """Describe why the search stopped, and how many trials crashed or were feasible."""
    stop_reason = STOP_REASONS[result.stopped]
    if result.best.crash is not None:
        return f"{stop_reason[0].upper()}{stop_reason[1:].replace('a better design', 'one that runs')}."
    counts = []
    if crash_count := statuses.count(CRASHED):
        counts.append(f"{crash_count:,} crashed")
    if result.constraint_names:
        counts.append(f"{statuses.count(FEASIBLE):,} met the limits")
    description = f"It is run {result.evaluations_to_best:,} of {len(statuses):,}; {stop_reason}."
    return f"{description} Of the runs, {' and '.join(counts)}." if counts else description


def _format_range(variable: Variable) -> str:
    if isinstance(variable, Choice):
        return format_count(variable.value_count, "part" if variable.options is None else "choice")
    bounds = (variable.low, variable.high)
    return " to ".join(format_variable_value(variable, bound, full_precision=True) for bound in bounds)


def _describe_active_bound(variable: Variable, encoded_value: float) -> str:
    if variable.value_count == 1:
        return "constant"
    if isinstance(variable, Choice):
        return ""
    return {variable.low: "at its lower bound", variable.high: "at its upper bound"}.get(encoded_value, "")


def _tabulate_design(result: Result) -> TextTable:
    """Tabulate the best design at full precision, because rounding may violate an active constraint."""
    rows = [
        [
            format_label(result, name),
            format_variable_value(variable, value, full_precision=True),
            _format_range(variable),
            _describe_active_bound(variable, value),
        ]
        for (name, variable), value in zip(result.problem.variables.items(), result.design.codes.tolist(), strict=True)
    ]
    header = ["Variable", "Value", "Range"]
    if any(remark for *_, remark in rows):
        header.append("Remark")
    title = "The design" if result.feasible else "The least bad design"
    return TextTable(title, header, [row[: len(header)] for row in rows])


def _tabulate_limits(result: Result) -> TextTable:
    """Tabulate the constraints, the violated ones first. If not all fit, the most frequently violated ones follow."""
    names = result.constraint_names
    tolerance = result.problem.tolerance
    violation_counts = np.sum([trial.constraints > tolerance for trial in result.trials if trial.crash is None], axis=0)
    order = np.argsort(-violation_counts, kind="stable").tolist() if len(names) > _MAX_ROWS else range(len(names))
    shown_indices = sorted(order, key=lambda index: names[index] not in result.broken)[:_MAX_ROWS]
    rows = []
    for index in shown_indices:
        name = names[index]
        is_violated = name in result.broken
        margin = "–" if is_violated else _format_value(-result.constraints[index])
        violation = _format_violation(result.broken[name]) if is_violated else "–"
        rows.append([name, margin, violation, f"{violation_counts[index]:,}"])
    header = ["Limit", "Margin", "Shortfall", "Runs that broke it"]
    failing_rows = [row for row, index in enumerate(shown_indices) if names[index] in result.broken]
    return TextTable(format_partial_title("Limits", len(rows), len(names)), header, rows, header[1:], failing_rows)


def _tabulate_outputs(result: Result) -> TextTable:
    rows = [[format_label(result, str(name)), _format_value(value)] for name, value in result.best.outputs.items()]
    title = format_partial_title("Outputs", min(len(rows), _MAX_ROWS), len(rows))
    return TextTable(title, ["Output", "Value"], rows[:_MAX_ROWS])


def _tabulate_noise(result: Result) -> TextTable:
    """Tabulate the observed value, predicted mean and standard deviation of each noisy objective and margin."""
    header = ["Quantity", "In its run", "Predicted mean", "Standard deviation of one run"]
    rows = []
    if result.noise and result.predicted:
        names = *result.objective_names, *result.constraint_names
        for index, (name, value) in enumerate(zip(names, np.r_[result.objectives, result.constraints], strict=True)):
            if result.noise[name]:
                is_objective = index < len(result.signs)
                label = name if is_objective else f"margin of {name}"
                sign = 1 if is_objective else -1
                predicted_mean = f"{sign * result.predicted[name]:z.4g}"
                rows.append([label, _format_value(sign * value), predicted_mean, f"{result.noise[name]:.2g}"])
    return TextTable("Noise", header, rows, header[1:])


def _tabulate_front(result: Result) -> TextTable:
    front = result.front if len(result.objective_names) > 1 else ()
    variables = result.problem.variables
    objective_values = stack_objectives(result, front)

    def format_row(index: int) -> list[str]:
        design = map(format_variable_value, variables.values(), front[index].design.codes)
        return [str(front[index].number), *map(_format_value, objective_values[index]), *design]

    objective_labels = [format_label(result, name) for name in result.objective_names]
    variable_labels = [format_label(result, name) for name in variables]
    return build_front_table(len(front), ["Run", *objective_labels], variable_labels, format_row)


def _tabulate_crashes(result: Result) -> TextTable:
    """Tabulate the crashed trials, grouped by their message without measured values and run directories."""
    trials_by_reason: dict[str, list[Trial]] = {}
    for trial in result.trials:
        if trial.crash is not None:
            reason = trial.crash.replace(trial.folder, "") if trial.folder else trial.crash
            trials_by_reason.setdefault(_MEASUREMENT_PATTERN.sub("", reason), []).append(trial)
    rows = [
        [
            f"{len(trials):,}",
            _truncate_text(trials[0].crash or ""),
            format_list((str(trial.number) for trial in trials), 4),
        ]
        for trials in sorted(trials_by_reason.values(), key=len, reverse=True)[:_MAX_CRASH_REASONS]
    ]
    title = CRASHES_TITLE
    if len(rows) < len(trials_by_reason):
        title += f": the {len(rows)} commonest of {len(trials_by_reason):,} reasons"
    return TextTable(title, ["Crashed", "Reason, as the first gave it", "Runs"], rows)


def _list_notes(result: Result, statuses: list[str]) -> list[str]:
    """Return notes on noise, the best trial's directory, the rules, and the trials that cannot be the best."""
    notes = []
    if result.noise:
        notes.append("The runs are noisy, so they are judged by their predicted means, and not by their luck.")
    if result.best.folder and result.best.crash is None:
        notes.append(f"The files of its run are in {result.best.folder}.")
    if result.problem.rules and result.best.crash is None:
        rules = format_list(f'"{rule}"' for rule in result.problem.rules)
        notes.append(f"The design meets the rules on the inputs: {rules}.")
    if count := statuses.count(OUTSIDE):
        notes.append(f"Outside the present bounds or rules, and so never the answer: {format_count(count, 'run')}.")
    if count := statuses.count(RELAXED):
        notes.append(f"With parts between the catalogs' rows, and so never the answer: {format_count(count, 'run')}.")
    if result.set_aside:
        notes.append(f"Left out, as they no longer fit the study: {format_count(result.set_aside, 'earlier run')}.")
    return notes
