"""The spreadsheet tables of a structure: groups, reactions, member forces, buckling lengths and the Pareto front."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from designfold._numerics import Floats
from designfold.files import Dimension
from designfold.reports.structure.summary import describe_lighter_section
from designfold.reports.text import append_unit
from designfold.structures import Assessment, SizedStructure
from designfold.structures.codes.interface import LENGTH_KEYS
from designfold.structures.formats.designs import MATERIAL_HEADER_PREFIX, SECTION_HEADER_PREFIX
from designfold.structures.results.analysis_results import FORCE_COMPONENTS
from designfold.structures.results.check_results import GroupResult

HeaderAndRows = tuple[Sequence[str], Sequence[Sequence[object]]]

# Components are ordered as three forces and then three moments. A planar structure has only some of them.
_REACTION_COMPONENTS = ("fx", "fy", "fz", "mx", "my", "mz")
_PLANAR_REACTIONS = (0, 1, 5)
_PLANAR_FORCES = (0, 2, 4)
_PLANAR_ROLLED_FORCES = (0, 1, 2, 4, 5)  # a rolled member also bends about its weak axis


def build_sheets(assessment: Assessment) -> dict[str, HeaderAndRows]:
    """Return the header and rows of each table of `assessment`, by sheet name."""
    sheets = {
        "design": build_design_sheet(assessment),
        "reactions": _build_reaction_sheet(assessment),
        "forces": _build_force_sheet(assessment),
        "lengths": _build_length_sheet(assessment),
    }
    if isinstance(assessment, SizedStructure) and len(assessment.structure.objectives) > 1:
        return {"front": _build_front_sheet(assessment)} | sheets
    return sheets


def _build_front_sheet(sized: SizedStructure) -> HeaderAndRows:
    header = [append_unit(name, sized.unit_of(name)) for name in sized.structure.objectives]
    header += [SECTION_HEADER_PREFIX + group for group in sized.design] + [
        MATERIAL_HEADER_PREFIX + group for group in sized.materials
    ]
    return ["design", *header], [
        [number, *solution.objectives.values(), *solution.design.values(), *solution.materials.values()]
        for number, solution in enumerate(sized.front, 1)
    ]


def build_design_sheet(assessment: Assessment) -> HeaderAndRows:
    """Return a row for each group of `assessment`: its `GroupResult` fields, and its next lighter section."""
    units = assessment.structure.units
    lighter_sections = assessment.lighter
    keys = [field.name for field in fields(GroupResult) if field.name != "locked"]
    header = [append_unit(key, {"mass": units.mass, "position": units.length}.get(key, "")) for key in keys]
    rows = []
    for group in assessment.groups:
        lighter = lighter_sections.get(group.group)
        lighter_cells = [lighter.section, describe_lighter_section(lighter)] if lighter else [None, None]
        rows.append([*(getattr(group, key) for key in keys), *lighter_cells])
    return [*header, "next lighter", "with it"], rows


def _build_length_sheet(assessment: Assessment) -> HeaderAndRows:
    unit = assessment.structure.units.length
    header = [heading for key in LENGTH_KEYS for heading in (append_unit(key, unit), f"{key} from")]
    return ["member", "group", "utilization", *header], [
        [
            member.id,
            member.group,
            member.utilization,
            *(cell for key in LENGTH_KEYS for cell in (round(getattr(member, key), 9), member.length_sources[key])),
        ]
        for member in assessment.members
    ]


def _select_components(
    assessment: Assessment, names: Sequence[str], planar_indices: Sequence[int]
) -> tuple[list[int], list[str]]:
    """Return the indices and headers of the components that apply to the structure.

    `names` has three forces and then three moments. A planar structure has `planar_indices`, and a truss no moments.
    """
    structure = assessment.structure
    candidates = planar_indices if structure.geometry.axes == "xy" else range(6)
    indices = [index for index in candidates if index < 3 or structure.frame_topology]
    headers = [
        f"{names[index]} [{structure.units.format_unit(Dimension(length=index // 3, force=1))}]" for index in indices
    ]
    return indices, headers


def _round_values(values: Floats) -> list[list[float]]:
    """Round `values` to ten digits of the largest magnitude, which removes floating-point noise."""
    decimal_count = 10 - int(np.log10(np.abs(values).max(initial=1e-100) or 1))
    return (np.round(values, decimal_count) + 0.0).tolist()


def _build_reaction_sheet(assessment: Assessment) -> HeaderAndRows:
    geometry = assessment.structure.geometry
    topology = assessment.structure.frame_topology
    combinations = assessment.combinations
    components, header = _select_components(assessment, _REACTION_COMPONENTS, _PLANAR_REACTIONS)
    is_restrained = np.hstack([geometry.fixed, topology.fixed_rotations]) if topology else geometry.fixed
    nodes = np.flatnonzero(is_restrained.any(axis=1) & assessment.analysis_results.is_stable)
    values = _round_values(assessment.reactions[nodes][:, components].swapaxes(1, 2).reshape(-1, len(components)))
    labels = ((geometry.nodes[node], combination) for node in nodes for combination in combinations)
    return ["node", "combination", *header], [[*label, *row] for label, row in zip(labels, values, strict=True)]


def _build_force_sheet(assessment: Assessment) -> HeaderAndRows:
    structure = assessment.structure
    geometry = structure.geometry
    combinations = assessment.combinations
    force_table = assessment.analysis_results.compute_force_table()
    has_rolled_member = structure.frame_topology is not None and structure.frame_topology.local_axes[:, 2, 2].any()
    planar_indices = _PLANAR_ROLLED_FORCES if has_rolled_member else _PLANAR_FORCES
    components, header = _select_components(assessment, FORCE_COMPONENTS, planar_indices)
    values = np.column_stack([np.round(force_table.positions, 9), _round_values(force_table.forces[:, components])])
    header = [f"position [{structure.units.length}]", *header]
    if not structure.frame_topology:  # a truss member has only a constant axial force
        values = values[:, 1:2]
        header = header[1:2]
    group_names = [structure.groups[group].name for group in geometry.group]
    rows = [
        [geometry.members[member], group_names[member], combinations[case], *row]
        for member, case, row in zip(
            force_table.members.tolist(), force_table.cases.tolist(), values.tolist(), strict=True
        )
    ]
    return ["member", "group", "combination", *header], rows if assessment.analysis_results.is_stable else []
