"""The text summary of a catalog map."""

import math
from collections.abc import Sequence
from pathlib import PurePath

from designfold.files import format_list
from designfold.manifolds import CatalogMap
from designfold.manifolds.attributes import Attribute
from designfold.manifolds.substitutes import Difference, Substitute
from designfold.reports.text import Answer, Notes, Summary, TextTable, format_count

_SUBSTITUTE_WARNING = (
    "These parts are alike in the map's attributes. They are not equivalent: "
    "check the design again with the one that you take."
)


def summarize_map(catalog_map: CatalogMap, part_name: str | None = None, substitute_count: int = 5) -> Summary:
    """Summarize `catalog_map`, with `substitute_count` substitutes for `part_name` unless that is None.

    The first table lists the families.
    """
    tables = []
    if catalog_map.attributes:
        tables = [
            _tabulate_families(catalog_map),
            _tabulate_embeddings(catalog_map),
            _tabulate_redundant_attributes(catalog_map),
            _tabulate_attributes(catalog_map),
        ]
    exclusion_reasons = catalog_map.columns.exclusion_reasons
    notes = [
        f"Left out ({reason}): {', '.join(name for name in exclusion_reasons if exclusion_reasons[name] == reason)}."
        for reason in dict.fromkeys(exclusion_reasons.values())
    ]
    query_results: list[TextTable | Notes] = []
    if part_name is not None:
        substitutes = catalog_map.near(part_name, substitute_count)
        query_results = [
            _tabulate_substitutes(catalog_map, part_name, substitutes),
            Notes("", [], [_SUBSTITUTE_WARNING]),
        ]
    return Summary(
        f"Map of {PurePath(catalog_map.catalog.table.source).name}",
        Answer(_format_headline(catalog_map)),
        [table for table in tables if table.rows],
        Notes("Notes", [*notes, *catalog_map.notes]),
        query_results,
    )


def _format_headline(catalog_map: CatalogMap) -> str:
    parts = format_count(len(catalog_map.catalog), "part")
    if not catalog_map.attributes:
        return f"{parts}, and no attribute varies: the map is one point."
    return (
        f"{parts} with {format_count(len(catalog_map.attributes), 'attribute')}: "
        f"intrinsic dimension {catalog_map.dimension}, "
        f"{format_count(len(catalog_map.manifold.charts), 'family', 'families')}, "
        f"{format_count(len(catalog_map.redundant), 'redundant attribute')}."
    )


def _format_error(value: float) -> str:
    return "0" if value < 1e-20 else f"{value:.1e}"


def _tabulate_families(catalog_map: CatalogMap) -> TextTable:
    rows = []
    for number, family in enumerate(catalog_map.families, 1):
        row = [str(number), f"{len(family.parts):,}", str(family.dimension), _format_error(family.mean_error)]
        row.append("; ".join(family.parts[:3]))
        categories = (f"{category or 'blank'} {fraction:.0%}" for category, fraction in family.kinds.items())
        if composition := format_list(categories, 3):
            row.append(composition)
        rows.append(row)
    header = ["Family", "Parts", "Dimension", "Mean error", "Typical parts", "Made up of"][: len(rows[0])]
    return TextTable("Families", header, rows, header[1:4])


def _tabulate_embeddings(catalog_map: CatalogMap) -> TextTable:
    header = ["Embedding", "Mean error", "Largest error"]
    rows = [
        [
            name + " (best)" * (name == catalog_map.embedding),
            _format_error(chart.mean_error),
            _format_error(chart.largest_error),
        ]
        for name, chart in catalog_map.charts.items()
    ]
    return TextTable(
        "Embeddings: squared errors of a quadratic back to the scaled attributes", header, rows, header[1:]
    )


def _tabulate_redundant_attributes(catalog_map: CatalogMap) -> TextTable:
    rows = [
        [
            relation.attribute,
            relation.formula,
            f"{relation.error:.2%} of its {'value' if relation.relative else 'range'}",
        ]
        for relation in catalog_map.redundant
    ]
    return TextTable("Redundant attributes", ["Attribute", "Follows from", "Largest miss"], rows)


def _format_attribute_label(attribute: Attribute) -> str:
    """Return the name of `attribute`, with its unit unless the name already includes it."""
    if not attribute.unit or (attribute.unit in attribute.name[1:] and not attribute.name[-1].isalnum()):
        return attribute.name
    return f"{attribute.name} [{attribute.unit}]"


def _format_number(value: float | None) -> str:
    if value is None:
        return "blank"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e10 else f"{value:,.5g}"


def _tabulate_attributes(catalog_map: CatalogMap) -> TextTable:
    header = ["Attribute", "Scale", "From", "To", "Blanks"]
    rows = [
        [
            _format_attribute_label(attribute),
            "logarithmic" if attribute.is_logarithmic else "linear",
            _format_number(attribute.present_values.min()),
            _format_number(attribute.present_values.max()),
            f"{attribute.missing_count:,}",
        ]
        for attribute in catalog_map.columns.used_attributes
    ]
    return TextTable("Attributes", header, rows, header[2:])


def _format_difference(difference: Difference | None) -> str:
    """Return a substitute's value with its relative change, or its absolute change if no ratio is defined."""
    if difference is None or difference.value is None:
        return "blank"
    value = _format_number(difference.value)
    if difference.original is None:
        return value
    if difference.value == difference.original:
        return "same"
    if difference.change is None:
        return f"{value} ({difference.value - difference.original:+.3g})"
    decimal_count = 0 if abs(difference.change) >= 0.0995 else 1
    return f"{value} ({difference.change:+.{decimal_count}%})"


def _tabulate_substitutes(catalog_map: CatalogMap, part_name: str, substitutes: Sequence[Substitute]) -> TextTable:
    """Compare `substitutes` with the part `part_name`, with a column for each part and a row for each attribute."""
    part = catalog_map.catalog.part(part_name)
    columns = catalog_map.columns
    rows = [["distance", "", *(f"{substitute.distance:.3f}" for substitute in substitutes)]]
    for name, cells in columns.text_columns.items():
        if len(set(cells)) > 1 and cells[part.row] != part.name:
            rows.append([name, cells[part.row], *(substitute.texts[name] for substitute in substitutes)])
    for attribute in (*columns.used_attributes, *columns.unused_attributes):
        value = attribute.values[part.row]
        if not math.isnan(value):
            label = _format_attribute_label(attribute) + " *" * (attribute in columns.unused_attributes)
            differences = (substitute.differences.get(attribute.name) for substitute in substitutes)
            rows.append([label, _format_number(value), *map(_format_difference, differences)])
    header = ["", part.name, *(substitute.name for substitute in substitutes)]
    footnote = " (* not used for the distance)" if any(row[0].endswith(" *") for row in rows) else ""
    title = f"Nearest to {part.name}{footnote}" if substitutes else f"No other part can be compared with {part.name}"
    return TextTable(title, header, rows, header[1:])
