"""The `AnalysisResults` of one design of a frame."""

from functools import cache, partial

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.array_indices import (
    COMPRESSION,
    DEFLECTION_ROWS,
    FORCE_ROWS,
    PEAK_MOMENTS,
    POINT_RESULT_COUNT,
    TENSION,
)
from designfold.structures.checks.frame_analysis import FrameAnalysis
from designfold.structures.checks.frame_checks import FrameDisplacementCheck, SegmentCheck
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.fem import beam_columns
from designfold.structures.fem.mesh import MODE_COUNT, Mesh
from designfold.structures.model import LengthSource
from designfold.structures.results.analysis_results import (
    AnalysisResults,
    CheckResults,
    ForceTable,
    MemberDisplacement,
    MemberSample,
    ResponseProfile,
    interpolate_chord,
    verify_equilibrium,
)
from designfold.structures.results.frame_stability_results import assess_frame_stability

_STATION_COUNT = 13  # along each element, in a `ResponseProfile`


def build_frame_results(analysis: FrameAnalysis, solution: FrameSolution) -> AnalysisResults:
    """Verify the equilibrium of `solution`, and collect its results under the checks of `analysis`."""
    mesh = analysis.mesh
    response = solution.response
    # The model's nodes come first in the mesh, before those that subdivide members.
    node_count = len(analysis.structure.geometry.nodes)
    axis_count = mesh.vertical_axis + 1
    nodal_forces = _assemble_nodal_forces(analysis, solution)
    verify_equilibrium(mesh.gather_dof_values(nodal_forces), response.loads, np.abs(response.force_envelope[0]).max())
    reactions = analysis.loads.compute_reactions(nodal_forces, analysis.sections.line_mass[solution.section_indices])

    check_results = [_build_check_results(solution, check) for check in analysis.segment_checks]
    segment_utilizations = np.full(len(analysis.segments.first_members), np.nan)
    for check, results in zip(analysis.segment_checks, check_results, strict=True):
        np.fmax.at(segment_utilizations, check.selection.rows, results.utilizations)

    lengths, length_sources = _collect_lengths(analysis, solution)
    translations = mesh.scatter_to_nodes(response.displacements)[:, :3]
    return AnalysisResults(
        solution=solution,
        case_names=tuple(case.name for case in analysis.cases),
        case_combinations=np.array([case.combination for case in analysis.cases]),
        check_results=check_results,
        member_utilizations=segment_utilizations[analysis.segments.member_segments],
        dof_indices=mesh.dof_index[:node_count, :axis_count],
        displacements=translations[:node_count, :axis_count],
        axial_forces=_find_extreme_axial_forces(mesh, solution),
        reactions=reactions[:node_count],
        lengths=lengths,
        length_sources=length_sources,
        stability=assess_frame_stability(analysis, solution),
        compute_profile=partial(_compute_profile, mesh, solution),
        compute_force_table=cache(partial(_compute_force_table, mesh, solution)),
        sample_member=partial(_sample_member, mesh, solution, translations),
        compute_case_utilizations=cache(partial(_compute_case_utilizations, analysis, solution)),
        member_displacements={
            check.limit: _find_largest_displacement(solution, check)
            for check in analysis.displacement_checks
            if check.gauges
        },
        is_stable=response.unstable_case is None,
        is_second_order=analysis.statics.second_order,
    )


def _assemble_nodal_forces(analysis: FrameAnalysis, solution: FrameSolution) -> Floats:
    """Return the (mesh_node_count, 6, case_count) internal forces at the nodes, including the sway chords' P-Δ."""
    mesh = analysis.mesh
    response = solution.response
    nodal_forces = np.zeros((len(mesh.points), 6, len(analysis.cases)))
    end_forces = np.einsum("emnd,ems->ends", mesh.mode_weights.reshape(-1, MODE_COUNT, 2, 6), response.basic_forces)
    np.add.at(nodal_forces, mesh.end_nodes, end_forces)
    chord_forces = analysis.statics.compute_chord_forces(response.axial_forces, response.displacements)
    chord_weights = mesh.chords.weights[mesh.active_chord_indices].reshape(-1, 2, 6, 1)
    np.add.at(
        nodal_forces, mesh.chords.end_nodes[mesh.active_chord_indices], chord_weights * chord_forces[:, None, None]
    )
    return nodal_forces


def _find_extreme_axial_forces(mesh: Mesh, solution: FrameSolution) -> Floats:
    """Return the (member_count, case_count) axial forces of largest magnitude, positive in tension."""
    element_peaks, _ = solution.response.force_envelope
    maxima = np.full((2, len(mesh.geometry.members), element_peaks.shape[2]), -np.inf)
    np.maximum.at(maxima.swapaxes(0, 1), mesh.member_indices, element_peaks[[TENSION, COMPRESSION]].swapaxes(0, 1))
    tension, compression = maxima
    return np.where(tension >= compression, tension, -compression)


def _collect_lengths(analysis: FrameAnalysis, solution: FrameSolution) -> tuple[Floats, Ints]:
    """Return the members' lengths and their sources. A stepped member's are those under its largest compression."""
    segments = analysis.segments
    restraints = analysis.structure.restraints
    lengths = restraints.lengths.copy()
    sources = restraints.sources.copy()
    for column, stepped in segments.stepped_segments.items():
        members = np.flatnonzero(np.isin(segments.member_segments, stepped.design_segments))
        rows = segments.member_segments[members]
        cases = solution.peak_forces[COMPRESSION, rows].argmax(axis=1)
        lengths[members, column] *= solution.restraint_state.length_factors[column, rows, cases]
        sources[members, column] = LengthSource.STEPPED
    return lengths, sources


def _find_largest_displacement(solution: FrameSolution, check: FrameDisplacementCheck) -> MemberDisplacement:
    """Return the point along the members with the largest utilization of `check`."""
    gauges = check.gauges
    assert gauges is not None
    utilizations, etas = check.find_gauge_maxima(solution)
    row, column = np.unravel_index(utilizations.argmax(), utilizations.shape)
    element = gauges.elements[row]
    return MemberDisplacement(
        utilization=float(utilizations[row, column]),
        member=int(gauges.mesh.member_indices[element]),
        position=float(_compute_positions(gauges.mesh, element, etas[row, column])),
        axis=int(gauges.directions[row, 0].argmax()),
        case=int(check.selection.cases[column]),
    )


def _compute_positions(mesh: Mesh, elements: Ints, etas: Floats) -> Floats:
    """Return the distance from the member's start of the points at `etas` on `elements`."""
    return mesh.start_positions[elements] + mesh.lengths[elements] * (1 + etas) / 2


def _build_check_results(solution: FrameSolution, check: SegmentCheck) -> CheckResults:
    """Return the governing case, point and clause of each design segment that `check` covers."""
    mesh = check.segments.mesh
    utilizations = check.compute_utilizations(solution)
    columns = utilizations.argmax(axis=1)
    (elements, etas), clause_names = check.locate_maxima(solution, columns)
    cases = check.selection.cases[columns]
    positions = _compute_positions(mesh, elements, etas)
    return CheckResults(
        check.name, mesh.member_indices[elements], utilizations.max(axis=1), cases, positions, clause_names
    )


def _compute_profile(mesh: Mesh, solution: FrameSolution) -> ResponseProfile:
    """Return the displacements and internal forces at `_STATION_COUNT` stations along each element."""
    coefficients = solution.response.element_coefficients
    etas = np.linspace(-1, 1, _STATION_COUNT)
    axis_count = mesh.vertical_axis + 1
    shape = (len(coefficients), _STATION_COUNT, coefficients.shape[1])
    elements, stations, cases = np.indices(shape).reshape(3, -1)
    values = beam_columns.evaluate_internal_forces(coefficients, elements, cases, etas[stations]).reshape(
        POINT_RESULT_COUNT, *shape
    )
    end_weights = np.column_stack([1 - etas, 1 + etas]) / 2
    transverse_axes = mesh.axes[:, 1:, :axis_count]
    end_translations = mesh.scatter_to_nodes(solution.displacements)[mesh.end_nodes, :axis_count]
    displacements = np.einsum("pn,enas->epas", end_weights, end_translations)
    displacements += np.einsum("eia,ieps->epas", transverse_axes, values[DEFLECTION_ROWS])
    points = end_weights @ mesh.points[mesh.end_nodes, :axis_count]
    return ResponseProfile(mesh.member_indices, points, displacements, values[FORCE_ROWS], transverse_axes)


def _sample_member(
    mesh: Mesh, solution: FrameSolution, translations: Floats, member: int, positions: Floats
) -> MemberSample:
    """Return the results of `member` at `positions`, the distances from its start.

    `translations` are those of the mesh's nodes, with shape (node_count, 3, case_count).
    """
    member_elements = np.flatnonzero(mesh.member_indices == member)
    elements = member_elements[np.searchsorted(mesh.start_positions[member_elements], positions, side="right") - 1]
    fractions = (positions - mesh.start_positions[elements]) / mesh.lengths[elements]
    coefficients = solution.response.element_coefficients
    shape = (len(positions), coefficients.shape[1])
    points, cases = np.indices(shape).reshape(2, -1)
    values = beam_columns.evaluate_internal_forces(coefficients, elements[points], cases, 2 * fractions[points] - 1)
    values = values.reshape(POINT_RESULT_COUNT, *shape)
    transverse_axes = mesh.axes[member_elements[0], 1:]
    displacements = interpolate_chord(translations[mesh.end_nodes[elements]], fractions)
    displacements += np.tensordot(transverse_axes.T, values[DEFLECTION_ROWS], 1)
    chord = interpolate_chord(translations[mesh.geometry.ends[member]], positions / mesh.geometry.lengths[member])
    return MemberSample(values[FORCE_ROWS], displacements, np.tensordot(transverse_axes, displacements - chord, 1))


def _compute_case_utilizations(analysis: FrameAnalysis, solution: FrameSolution) -> Floats:
    """Return the (member_count, case_count) utilizations, with NaN where no limit applies."""
    utilizations = np.full((len(analysis.segments.first_members), len(analysis.cases)), np.nan)
    for check in analysis.segment_checks:
        indices = np.ix_(check.selection.rows, check.selection.cases)
        np.fmax.at(utilizations, indices, check.compute_utilizations(solution))
    return utilizations[analysis.segments.member_segments]


def _compute_force_table(mesh: Mesh, solution: FrameSolution) -> ForceTable:
    """Return the internal forces at the ends of each element and at its interior moment maxima."""
    element_peaks, peak_etas = solution.response.force_envelope
    moments = element_peaks[PEAK_MOMENTS]
    moment_etas = peak_etas[PEAK_MOMENTS]
    end_etas = np.broadcast_to(np.array([-1.0, 1.0])[:, None, None], (2, *peak_etas.shape[1:]))
    is_interior_maximum = (np.abs(moment_etas) < 1 - 1e-9) & (moments > 1e-9 * moments.max())
    is_listed = np.concatenate([np.ones(end_etas.shape, dtype=bool), is_interior_maximum])
    point_types, elements, cases = (np.ascontiguousarray(indices) for indices in is_listed.nonzero())
    etas = np.concatenate([end_etas, moment_etas])[point_types, elements, cases]
    order = np.lexsort((etas, elements, cases, mesh.member_indices[elements]))
    elements = elements[order]
    cases = cases[order]
    etas = etas[order]
    forces = beam_columns.evaluate_internal_forces(solution.response.element_coefficients, elements, cases, etas)[
        FORCE_ROWS
    ].T
    return ForceTable(mesh.member_indices[elements], cases, _compute_positions(mesh, elements, etas), forces)
