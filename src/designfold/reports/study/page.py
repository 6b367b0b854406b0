"""The HTML page of a study."""

from designfold.reports.page import Block, render_page
from designfold.reports.plot_style import use_report_style
from designfold.reports.search_figures import plot_front, plot_history
from designfold.reports.study.figures import format_objective_labels, plot_variable_effects
from designfold.reports.study.summary import CRASHES_TITLE, summarize_study
from designfold.reports.text import FRONT_TITLE, Notes, format_count
from designfold.study import Result


@use_report_style()
def render_study_page(result: Result, title: str) -> str:
    """Render the page of `result` under the heading `title`."""
    summary = summarize_study(result, title=title)
    objective_labels = format_objective_labels(result)
    front_tables = [table for table in summary.tables if table.title.startswith(FRONT_TITLE)]
    crash_tables = [table for table in summary.tables if table.title.startswith(CRASHES_TITLE)]
    front_blocks: list[Block] = []
    design_heading = "The design" if result.feasible else "The least bad design"
    if front_tables:
        best_label = f"run {result.best.number}"
        front_blocks = [plot_front(result, objective_labels, best_label), *front_tables]
        design_heading = best_label.capitalize()
    file_note = f"trials.csv lists every run{', and front.csv the whole front' * bool(front_tables)}, with every digit."
    return render_page(
        summary,
        {
            FRONT_TITLE: front_blocks,
            design_heading: [table for table in summary.tables if table not in (*front_tables, *crash_tables)],
            "The search": [*crash_tables, plot_history(result, objective_labels[0], "Run"), Notes("", [file_note])],
            "The variables": plot_variable_effects(result),
        },
        f"{format_count(len(result.trials), 'run')} of {format_count(len(result.problem.variables), 'variable')}",
    )
