"""The HTML page of a catalog map."""

from pathlib import PurePath

from designfold.manifolds import CatalogMap
from designfold.reports.catalog.figures import plot_catalog_map, plot_dimension_estimate
from designfold.reports.catalog.summary import summarize_map
from designfold.reports.page import render_page
from designfold.reports.plot_style import use_report_style


@use_report_style()
def render_map_page(catalog_map: CatalogMap, part_name: str | None, substitute_count: int) -> str:
    """Render the page of `catalog_map`, with `substitute_count` substitutes for `part_name` unless that is None."""
    summary = summarize_map(catalog_map, part_name, substitute_count)
    highlighted_names = []
    if part_name is not None:
        substitutes = catalog_map.near(part_name, substitute_count)
        highlighted_names = [part_name, *(substitute.name for substitute in substitutes)]
    map_figure = plot_catalog_map(catalog_map, [catalog_map.catalog.part(name).row for name in highlighted_names])
    return render_page(
        summary,
        {
            "Substitutes": summary.query_results,
            "The map": [map_figure, *summary.tables[:1]],
            "The evidence": [plot_dimension_estimate(catalog_map), *summary.tables[1:], summary.notes],
        },
        PurePath(catalog_map.catalog.table.source).name,
    )
