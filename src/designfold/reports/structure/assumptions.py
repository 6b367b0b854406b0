"""The assumptions of a structure's checks: the analysis type, the buckling lengths, and the critical load factor."""

import numpy as np

from designfold.reports.text import TextTable, append_unit
from designfold.structures import Assessment
from designfold.structures.checks.truss_stability import SECOND_ORDER_THRESHOLD
from designfold.structures.codes.interface import LENGTH_KEYS
from designfold.structures.results.check_results import LENGTH_SOURCE_LABELS, format_members

_SOURCE_NOTES = {
    "cantilever": "A cantilever's length is doubled, and out of a frame's plane the span behind it is added.",
    "end free to twist": "Where nothing holds an end against twist, the unbraced length is doubled.",
    "stepped": "A stepped length is that of a uniform member which buckles when the whole stepped span does.",
}


def describe_critical_load(assessment: Assessment) -> str:
    """Return a sentence with the critical load factor of `assessment`, its combination and the members that buckle."""
    critical = assessment.analysis_results.stability.critical_mode
    if critical is None:
        return "Critical load factor: none, as the loads cause no buckling."
    factor = np.format_float_positional(1 / critical.ratio, precision=3, fractional=False, trim="-")
    members = f", at {format_members(assessment.structure.geometry, critical.members)}" * bool(critical.members)
    return f"Critical load factor: {factor} under {assessment.combinations[critical.case]}{members}."


def tabulate_lengths(assessment: Assessment) -> TextTable:
    """Tabulate each group's range of buckling lengths, with their sources. It is empty without a buckling check."""
    structure = assessment.structure
    analysis_results = assessment.analysis_results
    keys = LENGTH_KEYS if structure.frame_topology else LENGTH_KEYS[:2]
    has_lengths = structure.limits.has_member_buckling
    order = np.argsort(structure.geometry.group, kind="stable")
    group_members = np.split(order, np.bincount(structure.geometry.group).cumsum()[:-1])
    rows = [
        [
            group.name,
            *(
                _format_lengths(
                    analysis_results.lengths[members, column], analysis_results.length_sources[members, column]
                )
                for column in range(len(keys))
            ),
        ]
        for group, members in zip(structure.groups, group_members, strict=True)
        if has_lengths
    ]
    return TextTable(
        "Lengths for buckling", ["Group", *(append_unit(key, structure.units.length) for key in keys)], rows
    )


def _format_lengths(lengths: np.ndarray, sources: np.ndarray) -> str:
    bounds = (
        np.format_float_positional(bound, precision=4, fractional=False, trim="-")
        for bound in (lengths.min(), lengths.max())
    )
    labels = ", ".join(LENGTH_SOURCE_LABELS[source] for source in np.unique(sources).tolist())
    return f"{' to '.join(dict.fromkeys(bounds))} ({labels})"


def list_assumptions(assessment: Assessment) -> list[str]:
    """Return one note for each modeling assumption behind `assessment`."""
    structure = assessment.structure
    lines = _describe_frame(assessment) if structure.frame_topology else _describe_truss(assessment)
    sources = np.unique(assessment.analysis_results.length_sources).tolist()
    lines += filter(None, (_SOURCE_NOTES.get(LENGTH_SOURCE_LABELS[source]) for source in sources))
    has_code = structure.limits.find_code_groups()
    if not has_code.all():
        scope = " in the groups" if has_code.any() else ""
        lines.append(f"Shear, local buckling and partial factors are left out{scope} without a design code.")
    return [*lines, *structure.limits.design_basis]


def _describe_truss(assessment: Assessment) -> list[str]:
    structure = assessment.structure
    order = "in first order"
    if assessment.analysis_results.is_second_order:
        order = "in the deformed shape"
    elif assessment.analysis_results.is_stable and structure.second_order is None:
        order += (
            f", as the deformed shape changes no force or displacement by {SECOND_ORDER_THRESHOLD:.0%} of the largest"
        )
    lines = [f"The analysis is elastic, with pinned joints, {order}. Joints are not checked."]
    if len(structure.geometry.axes) == 2:
        is_restrained = structure.restraints.lateral_nodes
        nodes = (
            "every node" if is_restrained is None else f"{is_restrained.sum():,} of its {len(is_restrained):,} nodes"
        )
        lines.append(f"The truss is held out of its plane at {nodes}. Set lateral_restraints to change that.")
    return lines


def _describe_frame(assessment: Assessment) -> list[str]:
    structure = assessment.structure
    order = "second order (P-Δ and P-δ)" if structure.second_order else "first order"
    shear = (
        "with shear strain where a section's dimensions are known"
        if structure.shear_deformation
        else "without shear strain"
    )
    lines = [
        f"The analysis is elastic, in {order}, {shear}.",
        "Joints are rigid unless released. Rigid floors and tension-only bracing are not modelled.",
        "Unless stated, each length runs between the points that the structure holds in that direction.",
        "Loads on members act on the top flange, unless load_height says otherwise.",
        "Connections and bases are not checked.",
    ]
    if len(structure.geometry.axes) == 2:
        lines.insert(
            3, "Out of its plane the frame is held at its supports and loaded joints, or at lateral_restraints."
        )
    return lines
