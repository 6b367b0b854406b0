"""The text summary of a structure that was sized or checked."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath

import numpy as np

from designfold.reports.structure.assumptions import describe_critical_load, list_assumptions, tabulate_lengths
from designfold.reports.text import (
    STOP_REASONS,
    Answer,
    Notes,
    Summary,
    TextTable,
    append_unit,
    build_front_table,
    format_count,
)
from designfold.structures import Assessment, SizedStructure
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.model import ColumnMapping
from designfold.structures.results.check_results import LighterSectionResult

LOADS_TITLE = "Total loads"
_SIZING_STOP_REASONS = STOP_REASONS | {
    "proven": "every lighter design fails",
    "exhausted": "every design was analysed",
    "unfinished": "it was interrupted, so a better design may exist",
}


def summarize_structure(assessment: Assessment) -> Summary:
    """Summarize `assessment`, including the search and its Pareto front if it is a `SizedStructure`."""
    structure = assessment.structure
    tables = [
        _tabulate_groups(assessment),
        _tabulate_lighter_sections(assessment),
        _tabulate_limits(assessment),
        tabulate_lengths(assessment),
        _tabulate_loads(assessment),
    ]
    headline = _format_headline(assessment)
    remarks = [f"Not checked: {', '.join(assessment.not_checked)}."] if assessment.not_checked else []
    remarks.append(describe_critical_load(assessment))
    if isinstance(assessment, SizedStructure):
        remarks.append(_describe_search(assessment))
        if assessment.front:
            first_objective = structure.objectives[0].replace("_", " ")
            headline = (
                f"The front has {format_count(len(assessment.front), 'design')}, listed in front.csv. "
                f"The details are those of design 1, which has the least {first_objective}. {headline}"
            )
            tables.insert(0, _tabulate_front(assessment))
        if assessment.search.stopped == "unfinished":
            headline = f"The search is unfinished. {headline}"
    warnings = [note for note in assessment.notes if note not in structure.limits.notes]
    return Summary(
        structure.title,
        Answer(headline, assessment.feasible if assessment.limits else None, remarks, warnings),
        [table for table in tables if table.rows],
        Notes("Not checked, and assumed", list_assumptions(assessment), structure.limits.notes),
        input_tables=_tabulate_column_mappings(structure.column_mappings),
    )


def describe_design(assessment: Assessment) -> str:
    """Return the headline of `assessment` and each group's section, to print when no file can be written."""
    lines = [f"  {group}: {section}" for group, section in _format_sections(assessment).items()]
    return "\n".join([_format_headline(assessment), *lines])


def format_utilization(value: float) -> str:
    """Format the utilization `value` with three decimals. A failing one is at least 1.001."""
    return f"{max(value, 1.001) if value > 1 + UTILIZATION_TOLERANCE else value:.3f}"


def format_objective_labels(assessment: Assessment) -> list[str]:
    """Return the capitalized name and unit of each objective of `assessment`."""
    names = assessment.structure.objectives
    return [append_unit(name.replace("_", " ").capitalize(), assessment.unit_of(name)) for name in names]


def describe_lighter_section(lighter: LighterSectionResult) -> str:
    """Describe the governing limit that the `lighter` section violates, or say that it violates none."""
    if lighter.worst is None or lighter.holds:
        return "every limit holds"
    governing = lighter.worst
    combination = f", under {governing.combination}" if governing.combination else ""
    return (
        f"{_format_limit_name(governing.limit, governing.clause)} reaches {format_utilization(governing.utilization)} "
        f"({governing.where}{combination})"
    )


def _format_number(value: float) -> str:
    return np.format_float_positional(value, precision=6, fractional=False, trim="-")


def _format_limit_name(limit: str, clause: str | None) -> str:
    return f"{limit}: {clause}" if clause else limit


def _format_sections(assessment: Assessment) -> dict[str, str]:
    """Return each group's section, followed by its material if that is a design variable."""
    suffixes = {group: f" in {material}" for group, material in assessment.materials.items()}
    return {group: section + suffixes.get(group, "") for group, section in assessment.design.items()}


def _format_headline(assessment: Assessment) -> str:
    """State whether the design is feasible, with its objectives, its mass and any violated limits."""
    values = {name: assessment.quantities[name] for name in (*assessment.objectives, "mass") if name != "utilization"}
    quantities = ", ".join(
        f"{name.replace('_', ' ')} {_format_number(value)} {assessment.unit_of(name)}".strip()
        for name, value in values.items()
    )
    if not assessment.limits:
        return f"The model has no limits to check: {quantities}."
    if assessment.feasible:
        max_utilization = format_utilization(assessment.utilization)
        return f"The design meets its limits: {quantities}, largest utilization {max_utilization}."
    violations = "; ".join(
        f"{limit.limit} at {format_utilization(limit.utilization)} ({limit.where})"
        for limit in assessment.limits
        if not limit.holds
    )
    if isinstance(assessment, SizedStructure):
        return f"No design was found that meets the limits. The least bad one, with {quantities}, breaks: {violations}."
    return f"The design, with {quantities}, breaks: {violations}."


def _describe_search(sized: SizedStructure) -> str:
    result = sized.search
    stop_reason = _SIZING_STOP_REASONS[result.stopped]
    if not sized.front:
        return f"Found at analysis {result.evaluations_to_best} of {result.evaluations}; {stop_reason}."
    if result.stopped == "converged":
        stop_reason = "the search ended by itself"
    return f"Found in {result.evaluations} analyses; {stop_reason}."


def _tabulate_front(sized: SizedStructure) -> TextTable:
    def format_row(index: int) -> list[str]:
        solution = sized.front[index]
        suffixes = {group: f" in {material}" for group, material in solution.materials.items()}
        sections = [section + suffixes.get(group, "") for group, section in solution.design.items()]
        return [str(index + 1), *map(_format_number, solution.objectives.values()), *sections]

    numeric_headers = ["Design", *format_objective_labels(sized)]
    return build_front_table(len(sized.front), numeric_headers, list(sized.design), format_row)


def _tabulate_groups(assessment: Assessment) -> TextTable:
    """Tabulate each group's section, mass and governing check."""
    groups = assessment.groups
    units = assessment.structure.units
    is_sized = isinstance(assessment, SizedStructure)
    mass_header = f"Mass [{units.mass}]"
    position_header = f"At [{units.length}]"
    columns = {
        "Group": [group.group for group in groups],
        "Section": [group.section + " (locked)" * (group.locked and is_sized) for group in groups],
        "Material": [group.material for group in groups],
        mass_header: [_format_number(group.mass) for group in groups],
        "Utilization": [
            "–" if group.utilization is None else format_utilization(group.utilization) for group in groups
        ],
        "Limit": [_format_limit_name(group.limit or "–", group.clause) for group in groups],
        "Member": [group.member or "–" for group in groups],
        position_header: [
            "–" if group.position is None else _format_number(float(f"{group.position:.4g}")) for group in groups
        ],
        "Combination": [group.combination or "–" for group in groups],
    }
    if len(set(columns["Material"])) == 1 and not assessment.materials:
        del columns["Material"]
    if not assessment.structure.frame_topology:
        del columns[position_header]
    rows = list(zip(*columns.values(), strict=True))
    failing_rows = [row for row, group in enumerate(groups) if (group.utilization or 0) > 1 + UTILIZATION_TOLERANCE]
    return TextTable("Groups", list(columns), rows, (mass_header, "Utilization", position_header), failing_rows)


def _tabulate_lighter_sections(assessment: Assessment) -> TextTable:
    rows = [
        [
            group,
            lighter.section + f" in {lighter.material}" * (group in assessment.materials),
            describe_lighter_section(lighter),
        ]
        for group, lighter in assessment.lighter.items()
    ]
    return TextTable("Why not lighter", ["Group", "Next lighter", "With it, and no other change"], rows)


def _tabulate_limits(assessment: Assessment) -> TextTable:
    limits = assessment.limits
    rows = [
        [
            _format_limit_name(limit.limit, limit.clause),
            format_utilization(limit.utilization),
            limit.where,
            limit.combination or "–",
        ]
        for limit in limits
    ]
    failing_rows = [row for row, limit in enumerate(limits) if not limit.holds]
    return TextTable("Limits", ["Limit", "Utilization", "Where", "Combination"], rows, ["Utilization"], failing_rows)


def _tabulate_loads(assessment: Assessment) -> TextTable:
    """Tabulate the resultant force of each load case. Sums at the level of rounding error are shown as 0."""
    structure = assessment.structure
    total_headers = [f"Σ f{axis} [{assessment.unit_of('load')}]" for axis in structure.geometry.axes]
    tolerance = 1e-12 * max(np.abs(structure.loading.forces).max(), np.abs(assessment.total_loads).max())
    rows = [
        [
            case,
            *(_format_number(total * (abs(total) > tolerance) + 0.0) for total in totals),
            "included" if has_self_weight else "–",
        ]
        for case, totals, has_self_weight in zip(
            structure.loading.cases, assessment.total_loads, structure.loading.gravity, strict=True
        )
    ]
    return TextTable(LOADS_TITLE, ["Case", *total_headers, "Self-weight"], rows, total_headers)


def _tabulate_column_mappings(mappings: Sequence[ColumnMapping]) -> list[TextTable]:
    """Return a table for each input file in `mappings`, with a row for each unit and one for the unused columns."""
    tables = []
    for source, source_mappings in groupby(mappings, key=lambda mapping: mapping.table):
        mappings_by_unit: dict[str, list[ColumnMapping]] = {}
        unused_columns = []
        for mapping in source_mappings:
            if mapping.used_as:
                mappings_by_unit.setdefault(_describe_unit(mapping), []).append(mapping)
            else:
                unused_columns.append(mapping.column or "(no header)")
        rows = [
            [", ".join(mapping.column for mapping in group), ", ".join(mapping.used_as for mapping in group), unit]
            for unit, group in mappings_by_unit.items()
        ]
        if unused_columns:
            rows.append([", ".join(unused_columns), "not used", "–"])
        tables.append(TextTable(f"Columns of {PurePath(source).name}", ["Column", "Read as", "Unit"], rows))
    return tables


def _describe_unit(mapping: ColumnMapping) -> str:
    if mapping.stated:
        return mapping.unit if np.isclose(mapping.factor, 1) else f"{mapping.unit}, times {mapping.factor:.6g}"
    return f"{mapping.unit} (the model's; none stated)" if mapping.unit else "–"
