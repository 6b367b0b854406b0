"""The governing results of one design, by group, limit and member.

The field names of the result classes are keys of the `--json` output.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from designfold._numerics import Ints
from designfold.files import InputError
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE, DisplacementCheck
from designfold.structures.checks.stability import MIN_LOAD_RATIO
from designfold.structures.codes.interface import LENGTH_KEYS
from designfold.structures.fem.solver import SingularStiffnessError
from designfold.structures.model import MIN_INERTIA, Geometry, LengthSource, Structure
from designfold.structures.results.analysis_results import AnalysisResults, CheckResults

LENGTH_SOURCE_LABELS = {
    LengthSource.USER_SPECIFIED: "stated",
    LengthSource.MEMBER: "member",
    LengthSource.RESTRAINTS: "between restraints",
    LengthSource.CANTILEVER: "cantilever",
    LengthSource.FREE_TO_TWIST: "end free to twist",
    LengthSource.STEPPED: "stepped",
}
_MAX_NAMED_MEMBER_COUNT = 4


@dataclass(frozen=True)
class GroupResult:
    """A group's section and its governing check. An entry of `Assessment.groups`.

    The attributes from `utilization` on are None if no limit covers the group, or if the structure is unstable.

    Attributes
    ----------
    group, section, material : str
        The names of the group, and of its section and material in this design.
    locked : bool
        Whether sizing keeps the group's section.
    mass : float
        The total mass of the group's members.
    utilization : float or None
        The largest demand over capacity among the group's members.
    limit, clause : str or None
        The name of the governing limit, and of its clause if it has any.
    member, combination : str or None
        The governing member's id, and the entry of `Assessment.combinations`.
    position : float or None
        The distance from that member's start. None in a truss.
    """

    group: str
    section: str
    material: str
    locked: bool
    mass: float
    utilization: float | None = None
    limit: str | None = None
    clause: str | None = None
    member: str | None = None
    combination: str | None = None
    position: float | None = None


@dataclass(frozen=True)
class LimitResult:
    """A limit's largest utilization and its location. An entry of `Assessment.limits`.

    Attributes
    ----------
    limit : str
        The limit's name.
    utilization : float
        The demand over the capacity.
    where : str
        A description of the governing member or node.
    combination : str or None
        The governing entry of `Assessment.combinations`. None for a mass limit.
    clause : str or None
        The governing clause, if the limit has any.
    """

    limit: str
    utilization: float
    where: str
    combination: str | None
    clause: str | None = None

    @property
    def holds(self) -> bool:
        """Whether the limit is satisfied: its utilization is at most 1, within rounding error."""
        return self.utilization <= 1 + UTILIZATION_TOLERANCE


@dataclass(frozen=True)
class MemberResult:
    """A member's utilization and the lengths that its checks used. An entry of `Assessment.members`.

    Attributes
    ----------
    id, group : str
        The member's id, and its group's name.
    utilization : float or None
        The largest demand over capacity. None if no limit covers the member, or if the structure is unstable.
    Ly, Lz : float
        The buckling lengths about the strong and the weak axis.
    Lb_top, Lb_bottom : float
        The unbraced length of each flange.
    length_sources : dict of str to str
        The origin of each of those four lengths, such as "stated" or "between restraints".
    """

    id: str
    group: str
    utilization: float | None
    Ly: float
    Lz: float
    Lb_top: float
    Lb_bottom: float
    length_sources: dict[str, str]


@dataclass(frozen=True)
class LighterSectionResult:
    """The result of giving one group its next lighter section. A value of `Assessment.lighter`.

    Attributes
    ----------
    section, material : str
        The names of the lighter section and of its material.
    worst : LimitResult or None
        The governing limit of the changed design. None if the structure has no limits.
    """

    section: str
    material: str
    worst: LimitResult | None

    @property
    def holds(self) -> bool:
        """Whether the changed design satisfies every limit."""
        return self.worst is None or self.worst.holds


def analyze_design(analysis: Analysis[Any], section_indices: Ints, min_load_ratio: float = 0.0) -> AnalysisResults:
    """Solve one design, verify its equilibrium, and collect its results.

    Parameters
    ----------
    analysis : Analysis
        The prepared structure.
    section_indices : ndarray of shape (group_count,)
        Each group's row in the `SectionTable`.
    min_load_ratio : float
        A frame's ratio of load to critical load is slow to compute, and is reported as 0 if it is below this. With any
        positive value, a truss's critical load is computed only as far as its limits require.

    Raises
    ------
    InputError
        If the stiffness matrix is too ill-conditioned for an accurate solution.
    """
    try:
        return _build_results(analysis, section_indices, min_load_ratio)
    except SingularStiffnessError as error:
        rigidities = analysis.sections.axial_rigidity[section_indices]
        groups = analysis.structure.groups
        raise InputError(
            f"{analysis.structure.source}: the equations cannot be solved accurately. The structure is nearly a "
            f"mechanism, or its stiffnesses differ too much: EA is {rigidities.min():g} in group "
            f'"{groups[rigidities.argmin()].name}" and {rigidities.max():g} in "{groups[rigidities.argmax()].name}". '
            "Brace it, or bring the two closer."
        ) from error


def _build_results(analysis: Any, section_indices: Ints, min_load_ratio: float) -> AnalysisResults:
    """Dispatch on the type of structure. Only the module that is needed is imported, which shortens start-up."""
    if analysis.structure.frame_topology is None:
        from designfold.structures.results.truss_results import build_truss_results

        return build_truss_results(analysis, analysis.solve(section_indices), skips_critical_load=min_load_ratio > 0)
    from designfold.structures.results.frame_results import build_frame_results

    solution = replace(analysis.solve(section_indices), min_load_ratio=max(min_load_ratio, MIN_LOAD_RATIO))
    return build_frame_results(analysis, solution)


def _clip_negative(utilization: float) -> float:
    return float(utilization) if utilization > 0 else 0.0


def list_group_results(analysis: Analysis[Any], results: AnalysisResults) -> tuple[GroupResult, ...]:
    """Return the section, the mass and the governing check in `results` of each group of `analysis`."""
    structure = analysis.structure
    candidates = (results.solution.section_indices - analysis.sections.offsets).tolist()
    masses = analysis.compute_group_masses(results.solution).tolist()
    group_results = [
        GroupResult(
            group.name,
            group.candidates.get_section_name(candidate),
            group.candidates.get_material_name(candidate),
            group.is_locked,
            mass,
        )
        for group, candidate, mass in zip(structure.groups, candidates, masses, strict=True)
    ]
    if not results.is_stable:
        return tuple(group_results)
    for check in results.check_results:
        groups = structure.geometry.group[check.members]
        order = np.argsort(-check.utilizations, kind="stable")
        governing_rows = order[np.unique(groups[order], return_index=True)[1]]
        for row in governing_rows.tolist():
            group_result = group_results[groups[row]]
            utilization = _clip_negative(check.utilizations[row])
            if group_result.utilization is None or utilization > group_result.utilization:
                group_results[groups[row]] = replace(
                    group_result,
                    utilization=utilization,
                    limit=check.limit_name,
                    clause=check.get_clause(row),
                    member=structure.geometry.members[check.members[row]],
                    combination=results.case_names[check.cases[row]],
                    position=None if check.positions is None else float(check.positions[row]),
                )
    return tuple(group_results)


def list_member_results(structure: Structure, results: AnalysisResults) -> tuple[MemberResult, ...]:
    """Return the utilization and the lengths in `results` of each member of `structure`."""
    geometry = structure.geometry
    utilizations = np.maximum(results.member_utilizations, 0) * (1.0 if results.is_stable else np.nan)
    return tuple(
        MemberResult(
            member,
            structure.groups[group].name,
            None if np.isnan(utilization) else utilization,
            **dict(zip(LENGTH_KEYS, lengths, strict=True)),
            length_sources={
                key: LENGTH_SOURCE_LABELS[source] for key, source in zip(LENGTH_KEYS, sources, strict=True)
            },
        )
        for member, group, utilization, lengths, sources in zip(
            geometry.members,
            geometry.group.tolist(),
            utilizations.tolist(),
            results.lengths.tolist(),
            results.length_sources.tolist(),
            strict=True,
        )
    )


def list_limit_results(analysis: Analysis[Any], results: AnalysisResults) -> tuple[LimitResult, ...]:
    """Return the governing result in `results` of each limit of `analysis`.

    For an unstable structure, only stability and the mass limits are listed.
    """
    structure = analysis.structure
    limits = _list_stability_results(structure, results)
    if results.is_stable:
        limits += [_summarize_member_check(structure, results, check) for check in results.check_results]
        limits += [_summarize_displacement_check(structure, results, check) for check in analysis.displacement_checks]
    mass_utilizations = analysis.compute_mass_utilizations(results.solution)
    for limit, utilization in zip(structure.limits.masses, mass_utilizations, strict=True):
        location = f"{utilization * limit.max_mass:.6g} of {limit.max_mass:g} {structure.units.mass}"
        limits.append(LimitResult(limit.name, float(utilization), location, None))
    return tuple(limits)


def _list_stability_results(structure: Structure, results: AnalysisResults) -> list[LimitResult]:
    """Return the results of the global stability checks that apply."""
    stability = results.stability
    structure_type = "frame" if structure.frame_topology else "truss"
    limits = []
    if mode := stability.elastic_mode:
        case_name = results.case_names[mode.case]
        if results.is_stable:
            location = f"the {structure_type}'s elastic critical load"
        else:
            location = f"the {structure_type} has no stable equilibrium"
        limits.append(LimitResult("buckling", mode.ratio, location, case_name))
        if stability.amplified_utilization > mode.ratio * (1 + 1e-3):
            location = "the other limits, just short of the collapse"
            limits.append(LimitResult("second order", stability.amplified_utilization, location, case_name))
    if mode := stability.imperfect_mode:
        location = f"the {structure_type} as a whole, at {format_members(structure.geometry, mode.members)}"
        limits.append(LimitResult("buckling", mode.ratio, location, results.case_names[mode.case], "column curve"))
    return limits


def _summarize_member_check(structure: Structure, results: AnalysisResults, check: CheckResults) -> LimitResult:
    """Return the row of `check` with the largest utilization."""
    geometry = structure.geometry
    row = int(check.utilizations.argmax())
    member = check.members[row]
    return LimitResult(
        limit=check.limit_name,
        utilization=_clip_negative(check.utilizations[row]),
        where=f"member {geometry.members[member]} of group {structure.groups[geometry.group[member]].name}",
        combination=results.case_names[check.cases[row]],
        clause=check.get_clause(row),
    )


def _summarize_displacement_check(
    structure: Structure, results: AnalysisResults, check: DisplacementCheck
) -> LimitResult:
    """Return the largest utilization of `check`: at a node, unless a point between the nodes exceeds it."""
    geometry = structure.geometry
    unit = structure.units.length
    utilizations = check.compute_nodal_utilizations(results.solution)
    point = results.member_displacements.get(check.limit)
    if point and (not utilizations.size or point.utilization > utilizations.max() * (1 + 1e-9)):
        displacement = point.utilization * check.limit.max_displacement
        location = f"member {geometry.members[point.member]} at {point.position:.4g} {unit}, "
        location += f"{displacement:.4g} {unit} in {geometry.axes[point.axis]}"
        return LimitResult(check.limit.name, point.utilization, location, results.case_names[point.case])
    row, column = np.unravel_index(utilizations.argmax(), utilizations.shape)
    node, axis = np.argwhere(results.dof_indices == check.selection.rows[row])[0]
    case = check.selection.cases[column]
    displacement = results.displacements[node, axis, case]
    location = f"node {geometry.nodes[node]}, {displacement:.4g} {unit} in {geometry.axes[axis]}"
    return LimitResult(check.limit.name, float(utilizations.max()), location, results.case_names[case])


def format_members(geometry: Geometry, members: Sequence[int]) -> str:
    """Return a phrase with the ids in `geometry` of the first few `members`, and the number of the others."""
    names = ", ".join(geometry.members[member] for member in members[:_MAX_NAMED_MEMBER_COUNT])
    omitted_count = len(members) - _MAX_NAMED_MEMBER_COUNT
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"member{'s' * (len(members) > 1)} {names}{suffix}"


def assess_lighter_section(
    analysis: Analysis[Any], section_indices: Ints, group_index: int
) -> LighterSectionResult | None:
    """Analyse the design `section_indices` with the next lighter section in the group at `group_index`.

    Among sections of equal mass, the stiffest is used. Return None if there is no lighter section, or if the changed
    design cannot be analysed.
    """
    sections = analysis.sections
    group = analysis.structure.groups[group_index]
    offset = sections.offsets[group_index]
    allowed_indices = offset + group.allowed_indices
    current_mass = sections.line_mass[section_indices[group_index]]
    lighter_indices = allowed_indices[sections.line_mass[allowed_indices] < current_mass * (1 - 1e-12)]
    if not len(lighter_indices):
        return None
    stiffness = sections.attributes.get("Iy", sections.attributes.get(MIN_INERTIA, sections.axial_rigidity))
    section_index = lighter_indices[np.lexsort((stiffness[lighter_indices], sections.line_mass[lighter_indices]))[-1]]
    changed_indices = np.where(np.arange(len(section_indices)) == group_index, section_index, section_indices)

    def find_governing_limit(min_load_ratio: float) -> LimitResult | None:
        limits = list_limit_results(analysis, analyze_design(analysis, changed_indices, min_load_ratio))
        return max(limits, key=lambda limit: limit.utilization, default=None)

    try:
        # The critical load is computed only where it can govern.
        governing_limit = find_governing_limit(1.0)
        if governing_limit and governing_limit.utilization < 1 and analysis.structure.limits.stability.is_checked:
            governing_limit = find_governing_limit(governing_limit.utilization)
    except InputError:
        return None  # an error in a design that the user did not request must not prevent the report
    candidate = section_index - offset
    return LighterSectionResult(
        group.candidates.get_section_name(candidate), group.candidates.get_material_name(candidate), governing_limit
    )
