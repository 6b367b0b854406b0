"""The HTML page of a structure."""

from pathlib import PurePath

from designfold.reports.page import Block, render_page
from designfold.reports.plot_style import use_report_style
from designfold.reports.search_figures import plot_front, plot_history
from designfold.reports.structure.figures import plot_response, plot_utilizations
from designfold.reports.structure.paths import plot_search_paths
from designfold.reports.structure.summary import LOADS_TITLE, format_objective_labels, summarize_structure
from designfold.reports.text import FRONT_TITLE, MAX_SHORT_TABLE_ROWS, format_count, sort_tables
from designfold.structures import Assessment, SizedStructure


@use_report_style()
def render_structure_page(assessment: Assessment) -> str:
    """Render the page of `assessment`, including the search's figures if it is a `SizedStructure`."""
    summary = summarize_structure(assessment)
    structure = assessment.structure
    front_tables = [table for table in summary.tables if table.title.startswith(FRONT_TITLE)]
    load_tables = [table for table in summary.tables if table.title == LOADS_TITLE]
    design_tables = sort_tables(table for table in summary.tables if table not in (*front_tables, *load_tables))
    design_blocks: list[Block] = [*design_tables]
    # The figure follows the table of groups, unless that table is long and is therefore sorted last.
    design_blocks.insert(1 if len(assessment.groups) <= MAX_SHORT_TABLE_ROWS else 0, plot_utilizations(assessment))
    front_blocks: list[Block] = []
    search_blocks: list[Block | None] = []
    if isinstance(assessment, SizedStructure):
        objective_labels = format_objective_labels(assessment)
        if front_tables:
            front_blocks = [plot_front(assessment.search, objective_labels, "design 1"), *front_tables]
        else:
            search_blocks = [plot_history(assessment.search, objective_labels[0], "Analysis")]
        search_blocks.append(plot_search_paths(assessment))
    design_heading = "The design" if assessment.feasible else "The design that fails"
    if front_tables:
        design_heading = "Design 1"
    nodes = format_count(len(structure.geometry.nodes), "node")
    members = format_count(len(structure.geometry.members), "member")
    return render_page(
        summary,
        {
            FRONT_TITLE: front_blocks,
            design_heading: design_blocks,
            summary.notes.title: [summary.notes],
            "The analysis": [*load_tables, *plot_response(assessment)],
            "The search": search_blocks,
            "The input": summary.input_tables,
        },
        f"{PurePath(structure.source).name}: {nodes} and {members}",
    )
