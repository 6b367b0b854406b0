"""The HTML page of a region."""

from pathlib import PurePath

from designfold.regions.findings import Findings
from designfold.regions.samples import Sample
from designfold.reports.page import render_page
from designfold.reports.plot_style import use_report_style
from designfold.reports.region.figures import plot_region
from designfold.reports.region.summary import summarize_region


@use_report_style()
def render_region_page(result: Findings, sample: Sample) -> str:
    """Render the page of `result`, which was fitted to `sample`."""
    summary = summarize_region(result)
    validation_table, input_table = summary.tables
    return render_page(
        summary,
        {
            "How far to trust it": [validation_table, summary.notes],
            "Points": summary.query_results,
            "The region": [*plot_region(result, sample), input_table],
        },
        PurePath(result.source).name or result.source,
    )
