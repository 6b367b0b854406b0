"""The `AnalysisResults` of one design of a truss."""

from dataclasses import replace
from functools import cache

import numpy as np

from designfold._numerics import Floats
from designfold.structures.checks.array_indices import N
from designfold.structures.checks.stability import (
    ModeUtilizations,
    StabilityResult,
    find_governing_imperfect_mode,
    find_lowest_mode,
)
from designfold.structures.checks.truss_analysis import TrussAnalysis, TrussMemberCheck, TrussSolution
from designfold.structures.checks.truss_stability import TrussStabilityState
from designfold.structures.results.analysis_results import (
    FORCE_COMPONENTS,
    AnalysisResults,
    CheckResults,
    ForceTable,
    MemberSample,
    ResponseProfile,
    interpolate_chord,
    verify_equilibrium,
)

_MIN_REPORTED_LOAD_RATIO = 0.1  # below this, global buckling is not listed among the limits


def build_truss_results(
    analysis: TrussAnalysis, solution: TrussSolution, *, skips_critical_load: bool
) -> AnalysisResults:
    """Verify the equilibrium of `solution`, and collect its results.

    With `skips_critical_load`, stability is analysed only as far as the limits of `analysis` require.
    """
    structure = analysis.structure
    geometry = structure.geometry
    truss = analysis.truss
    forces = solution.forces
    member_count, case_count = forces.shape
    axis_count = len(geometry.axes)
    verify_equilibrium(np.asarray(truss.compatibility_matrix.T @ solution.first_order.forces), solution.loads)

    design_forces = analysis.compute_design_forces(solution)
    check_results = [_build_check_results(analysis, solution, check) for check in analysis.member_checks]
    member_utilizations = np.full(member_count, np.nan)
    for results in check_results:
        member_utilizations[results.members] = np.fmax(member_utilizations[results.members], results.utilizations)
    displacements = truss.scatter_to_nodes(solution.displacements)

    def compute_profile() -> ResponseProfile:
        internal_forces = np.zeros((len(FORCE_COMPONENTS), member_count, 2, case_count))
        internal_forces[N] = forces[:, None]
        points = geometry.coordinates[geometry.ends]
        transverse_axes = np.zeros((member_count, 2, axis_count))
        return ResponseProfile(
            np.arange(member_count), points, displacements[geometry.ends], internal_forces, transverse_axes
        )

    def compute_force_table() -> ForceTable:
        members, cases = np.indices(forces.shape).reshape(2, -1)
        return ForceTable(members, cases, np.zeros(forces.size), np.outer(forces, np.eye(len(FORCE_COMPONENTS))[N]))

    def sample_member(member: int, positions: Floats) -> MemberSample:
        internal_forces = np.zeros((len(FORCE_COMPONENTS), len(positions), case_count))
        internal_forces[N] = forces[member]
        end_translations = np.pad(displacements[geometry.ends[member]], ((0, 0), (0, 3 - axis_count), (0, 0)))
        translations = interpolate_chord(end_translations, positions / geometry.lengths[member])
        return MemberSample(internal_forces, translations, np.zeros_like(translations[:2]))

    @cache
    def compute_case_utilizations() -> Floats:
        utilizations = np.full(forces.shape, np.nan)
        for check in analysis.member_checks:
            values = check.compute_utilizations(analysis.sections, solution.section_indices, design_forces)
            np.fmax.at(utilizations, np.ix_(check.selection.rows, check.selection.cases), values)
        return utilizations

    return AnalysisResults(
        solution=solution,
        case_names=structure.loading.combinations,
        case_combinations=np.arange(case_count),
        check_results=check_results,
        member_utilizations=member_utilizations,
        dof_indices=truss.dof_index,
        displacements=displacements,
        axial_forces=forces,
        reactions=_compute_reactions(analysis, solution),
        lengths=structure.restraints.lengths,
        length_sources=structure.restraints.sources,
        stability=_assess_stability(analysis, solution, skips_critical_load=skips_critical_load),
        compute_profile=compute_profile,
        compute_force_table=compute_force_table,
        sample_member=sample_member,
        compute_case_utilizations=compute_case_utilizations,
        is_stable=not (solution.stability and solution.stability.collapse),
        is_second_order=solution.is_second_order,
    )


def _build_check_results(analysis: TrussAnalysis, solution: TrussSolution, check: TrussMemberCheck) -> CheckResults:
    """Return the governing combination and clause of each member that `check` covers."""
    design_forces = analysis.compute_design_forces(solution)
    utilizations = check.compute_utilizations(analysis.sections, solution.section_indices, design_forces)
    cases = check.selection.cases[utilizations.argmax(axis=1)]
    clauses = check.find_clause_names(analysis.sections, solution.section_indices, design_forces, cases)
    return CheckResults(check.limit.name, check.selection.rows, utilizations.max(axis=1), cases, clauses=clauses)


def _compute_reactions(analysis: TrussAnalysis, solution: TrussSolution) -> Floats:
    """Return the (node_count, 6, case_count) reactions. In second order the bar forces follow the deformed shape."""
    geometry = analysis.structure.geometry
    axis_count = len(geometry.axes)
    reactions = np.zeros((len(geometry.nodes), 6, solution.forces.shape[1]))
    directions = geometry.directions[:, :axis_count, None]
    if solution.is_second_order:
        directions = analysis.stability.large_displacements.compute_deformed_geometry(solution.displacements)[0]
    end_forces = directions * solution.forces[:, None]
    np.add.at(reactions[:, :axis_count], geometry.ends, np.stack([-end_forces, end_forces], axis=1))
    line_mass = analysis.sections.line_mass[solution.section_indices]
    reactions[:, :axis_count] = analysis.loads.compute_reactions(reactions[:, :axis_count], line_mass)
    return reactions


def _assess_stability(
    analysis: TrussAnalysis, solution: TrussSolution, *, skips_critical_load: bool
) -> StabilityResult:
    """Return the critical load of `solution` and the results of its global stability checks."""
    no_modes = ModeUtilizations.build_empty(len(solution.section_indices), len(analysis.structure.geometry.members))
    state = solution.stability or TrussStabilityState(no_modes, None, None)
    if skips_critical_load:
        global_mode = state.collapse or find_lowest_mode(state.modes)
        lowest_mode = global_mode
    else:
        global_mode, lowest_mode = analysis.stability.find_critical_loads(analysis.get_design(solution), state)
    if state.collapse:
        utilizations = analysis.compute_utilizations(replace(solution, stability=None))
        amplified_utilization = float(max([*utilizations, *state.modes.utilizations]))
        return StabilityResult(lowest_mode, global_mode, amplified_utilization=amplified_utilization)
    if not analysis.structure.limits.stability.is_checked:
        return StabilityResult(lowest_mode, None)
    is_reported = global_mode is not None and global_mode.ratio >= _MIN_REPORTED_LOAD_RATIO
    return StabilityResult(
        lowest_mode, global_mode if is_reported else None, find_governing_imperfect_mode(state.modes)
    )
