"""Constraint screening for a frame: the responses that may come to govern, as functionals of the displacements."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.constraints import FORCE_NOISE_RATIO
from designfold.structures.checks.deflections import GAUGE_DOF_COUNT, DisplacementGauges
from designfold.structures.checks.frame_analysis import FrameAnalysis
from designfold.structures.checks.frame_checks import (
    DeflectionCheck,
    DriftCheck,
    FrameDisplacementCheck,
    FrameMemberCheck,
    SegmentForces,
    SpanCheck,
)
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.fem import beam_columns
from designfold.structures.fem import element_layout as layout
from designfold.structures.fem.derivatives import LinearFunctionals
from designfold.structures.fem.mesh import (
    AXIAL_MODE,
    BENDING_MODES,
    ELEMENT_DOF_COUNT,
    END_MOMENT_FACTORS,
    MODE_COUNT,
    TORSION_MODE,
)
from designfold.structures.sizing.predictor import find_largest_entries, select_nodal_displacements

_FUNCTIONAL_WIDTH = GAUGE_DOF_COUNT  # the DOFs in each functional, with padding
_MAX_UTILIZATIONS_PER_GROUP = 3
_MAX_DISPLACEMENTS_PER_BIN = 4  # a bin is a group, or a group in one analysis case
_GOVERNING_FORCE_COUNT = 5  # a check's `governing_forces` are among the axial forces and moments
_MIN_FRACTION = 0.6  # of the largest in the bin: smaller responses are not selected


class DisplacementResponses(NamedTuple):
    """Displacements, deflections or drifts, as fractions of their limits.

    Attributes
    ----------
    values, constraint_indices : (response_count,)
    functionals
        The responses as linear functions of the nodal displacements.
    local_parts : (2, response_count)
        The part of each response that is due to the loads on its element, and so proportional to 1 / EIy and 1 / EIz
        of its group in `groups`.
    """

    values: Floats
    functionals: LinearFunctionals
    constraint_indices: Ints
    groups: Ints
    local_parts: Floats


def select_segment_forces(analysis: FrameAnalysis, solution: FrameSolution, check: FrameMemberCheck) -> SegmentForces:
    """Select each group's design segments and analysis cases with the highest utilization under `check`.

    Also select those with the largest of each internal force, which may govern another section.
    """
    segments, cases, _ = check.selection
    utilizations = check.compute_utilizations(solution)
    groups = analysis.segments.group_indices[segments, None]
    is_selected = np.zeros(utilizations.shape, dtype=bool)
    is_selected[find_largest_entries(utilizations, groups, _MAX_UTILIZATIONS_PER_GROUP, _MIN_FRACTION)] = True
    if not check.member_check.scales_with_forces:
        return check.compute_segment_forces(solution, *is_selected.nonzero())
    peaks = solution.peak_forces[check.member_check.governing_forces].take(cases, axis=2)[:, segments]
    peaks = peaks.reshape(-1, len(cases))
    force_indices, rows = np.divmod(np.arange(len(peaks)), len(segments))
    bins = groups[rows] * _GOVERNING_FORCE_COUNT + force_indices[:, None]
    peak_rows, columns = find_largest_entries(np.maximum(peaks, 0) * np.maximum(utilizations, 0)[rows], bins, 1, 1.0)
    is_loaded = peaks[peak_rows, columns] > FORCE_NOISE_RATIO * solution.force_scale
    is_selected[rows[peak_rows[is_loaded]], columns[is_loaded]] = True
    return check.compute_segment_forces(solution, *is_selected.nonzero())


def linearize_peak_forces(
    analysis: FrameAnalysis, solution: FrameSolution, forces: SegmentForces
) -> tuple[LinearFunctionals, Floats]:
    """Return the 8 · n peaks of `forces` as functionals at fixed locations, and the values of those functionals.

    A value is the part of the peak that is due to the nodal displacements, without the fixed-end forces.
    """
    mesh = analysis.mesh
    elements, etas = forces.locations
    end_factors = END_MOMENT_FACTORS[mesh.release_codes[elements]]
    moment_factors = (end_factors[..., 0] * (1 - etas[..., None]) + end_factors[..., 1] * (1 + etas[..., None])) / 2
    shear_factors = (end_factors[..., 1] - end_factors[..., 0]) / mesh.lengths[elements, None]
    strong_modes, weak_modes = BENDING_MODES
    mode_factors = np.zeros((*elements.shape, MODE_COUNT))
    mode_factors[layout.PEAK_TENSION, :, AXIAL_MODE] = 1
    mode_factors[layout.PEAK_COMPRESSION, :, AXIAL_MODE] = 1
    mode_factors[layout.PEAK_SAGGING, :, strong_modes] = moment_factors[layout.PEAK_SAGGING]
    mode_factors[layout.PEAK_HOGGING, :, strong_modes] = moment_factors[layout.PEAK_HOGGING]
    mode_factors[layout.PEAK_WEAK_MOMENT, :, weak_modes] = moment_factors[layout.PEAK_WEAK_MOMENT]
    mode_factors[layout.PEAK_SHEAR, :, strong_modes] = shear_factors[layout.PEAK_SHEAR]
    mode_factors[layout.PEAK_WEAK_SHEAR, :, weak_modes] = shear_factors[layout.PEAK_WEAK_SHEAR]
    mode_factors[layout.PEAK_TORQUE, :, TORSION_MODE] = 1
    stiffness = mode_factors * forces.signs[..., None] * solution.response.basic_stiffness[elements, :, forces.cases]
    weights = np.einsum("fnm,fnmu->fnu", stiffness, mesh.mode_weights[elements]).reshape(-1, ELEMENT_DOF_COUNT)
    dofs = mesh.element_dofs[elements.ravel()]
    cases = np.tile(forces.cases, layout.PEAK_COUNT)
    displacements = _get_displacements(solution.displacements, dofs, cases)
    return _pad_functionals(dofs, weights, cases), (weights * displacements).sum(axis=1)


def select_displacement_responses(analysis: FrameAnalysis, solution: FrameSolution) -> list[DisplacementResponses]:
    """Select the displacements of nodes and of members in `solution`, followed by the deflections and drifts."""
    values, functionals, constraints = select_nodal_displacements(analysis, solution, _FUNCTIONAL_WIDTH)
    return [
        DisplacementResponses(values, functionals, constraints, constraints, np.zeros((2, len(values)))),
        *(_select_member_displacements(solution, check) for check in analysis.displacement_checks if check.gauges),
        *(_select_span_responses(solution, check) for check in analysis.span_checks),
    ]


def _select_span_responses(solution: FrameSolution, check: SpanCheck) -> DisplacementResponses:
    """Select each group's largest deflections or drifts in each analysis case of `check`."""
    utilizations = check.compute_utilizations(solution)
    case_count = utilizations.shape[1]
    groups = check.segments.group_indices[check.selection.rows]
    bins = groups[:, None] * case_count + np.arange(case_count)
    rows, columns = find_largest_entries(utilizations, bins, _MAX_DISPLACEMENTS_PER_BIN, _MIN_FRACTION)
    if isinstance(check, DeflectionCheck):
        gauge_indices, etas = check.find_governing_gauges(solution, rows, columns)
        cases = check.selection.cases[columns]
        functionals, local_parts = _linearize_gauges(check.gauges, solution, gauge_indices, etas, cases)
    else:
        assert isinstance(check, DriftCheck)
        functionals = _linearize_drifts(check, solution, rows, columns)
        local_parts = np.zeros((2, len(rows)))
    return DisplacementResponses(utilizations[rows, columns], functionals, groups[rows], groups[rows], local_parts)


def _select_member_displacements(solution: FrameSolution, check: FrameDisplacementCheck) -> DisplacementResponses:
    """Select each group's largest displacements between the nodes."""
    gauges = check.gauges
    assert gauges is not None
    ratios, etas = check.find_gauge_maxima(solution)
    groups = gauges.mesh.group_indices[gauges.elements]
    interior_ratios = np.where((np.abs(etas) < 1) & (ratios > _MIN_FRACTION * ratios.max()), ratios, 0.0)
    rows, columns = find_largest_entries(interior_ratios, groups[:, None], _MAX_DISPLACEMENTS_PER_BIN, _MIN_FRACTION)
    # Element ends within a member are not nodes of the model, so each group's overall maximum is selected too.
    largest_rows, largest_columns = find_largest_entries(ratios, groups[:, None], 1, 1.0)
    rows = np.r_[rows, largest_rows]
    columns = np.r_[columns, largest_columns]
    cases = check.selection.cases[columns]
    functionals, local_parts = _linearize_gauges(gauges, solution, rows, etas[rows, columns], cases)
    constraint_indices = np.full(len(rows), check.constraint_index)
    return DisplacementResponses(ratios[rows, columns], functionals, constraint_indices, groups[rows], local_parts)


def _linearize_drifts(check: DriftCheck, solution: FrameSolution, rows: Ints, columns: Ints) -> LinearFunctionals:
    """Return the entries (`rows`, `columns`) of the check's utilizations as functionals."""
    mesh = check.segments.mesh
    segments = check.selection.rows[rows]
    drifts = check.compute_drifts(solution)[rows, :, columns]
    axes = np.abs(drifts).argmax(axis=1)
    heights = check.segments.chord_vectors[segments, mesh.vertical_axis]
    weights = np.copysign(check.limit.ratio / heights, drifts[np.arange(len(rows)), axes])
    dofs = mesh.dof_index[check.segments.end_nodes[segments], axes[:, None]]
    return _pad_functionals(dofs, np.outer(weights, [-1, 1]), check.selection.cases[columns])


def _linearize_gauges(
    gauges: DisplacementGauges, solution: FrameSolution, rows: Ints, etas: Floats, cases: Ints
) -> tuple[LinearFunctionals, Floats]:
    """Return the values of `gauges` in `rows` at `etas` as functionals, and their (2, len(rows)) local parts."""
    mesh = gauges.mesh
    response = solution.response
    elements = gauges.elements[rows]
    shape_functions = np.column_stack([1 - etas, 1 + etas]) / 2
    dofs = gauges.dofs[rows]
    displacements = _get_displacements(response.displacements, dofs, cases)
    chord_weights = np.einsum("ncsu,ns->ncu", gauges.weights[rows], shape_functions)

    # In each plane: the deflection from the chord that the elastic end moments cause, as a functional.
    bending_weights = np.zeros((2, len(rows), _FUNCTIONAL_WIDTH))
    influences = -((mesh.lengths[elements] ** 2 * shape_functions.prod(axis=1))[:, None] * (1 + shape_functions)) / 6
    for plane, modes in enumerate(BENDING_MODES):
        rigidities = response.rigidities[elements, layout.BENDING_RIGIDITY + plane, None]
        relative_stiffness = response.basic_stiffness[elements, modes, cases] / rigidities
        factors = (
            np.einsum("nms,ns->nm", END_MOMENT_FACTORS[mesh.release_codes[elements]], influences) * relative_stiffness
        )
        bending_weights[plane, :, :ELEMENT_DOF_COUNT] = np.einsum(
            "nm,nmu->nu", factors, mesh.mode_weights[elements, modes]
        )

    point_values = beam_columns.evaluate_internal_forces(response.element_coefficients, elements, cases, etas)
    deflections = point_values[[layout.DEFLECTION_Z, layout.DEFLECTION_Y]]
    chord_components = np.einsum("ncu,nu->nc", chord_weights, displacements)
    components = chord_components + np.einsum("ncp,pn->nc", gauges.deflection_weights[rows], deflections)
    directions = components / (np.linalg.norm(components, axis=1, keepdims=True) + 1e-300)
    plane_weights = np.einsum("nc,ncp->pn", directions, gauges.deflection_weights[rows])
    weights = np.einsum("nc,ncu->nu", directions, chord_weights)
    weights = weights + (bending_weights * plane_weights[:, :, None]).sum(axis=0)
    local_parts = plane_weights * (deflections - (bending_weights * displacements).sum(axis=2))
    return LinearFunctionals(dofs, weights, cases), local_parts


def _get_displacements(displacements: Floats, dofs: Ints, cases: Ints) -> Floats:
    """Return the `displacements` at each row of `dofs` in its one of `cases`, with 0 for a restrained DOF."""
    return np.asarray(np.vstack([displacements, np.zeros(displacements.shape[1])])[dofs, cases[:, None]])


def _pad_functionals(dofs: Ints, weights: Floats, cases: Ints) -> LinearFunctionals:
    """Return the functionals with their DOFs and weights padded to `_FUNCTIONAL_WIDTH` columns."""
    shape = len(cases), _FUNCTIONAL_WIDTH
    functionals = LinearFunctionals(np.full(shape, -1), np.zeros(shape), cases)
    functionals.dofs[:, : dofs.shape[1]] = dofs
    functionals.weights[:, : weights.shape[1]] = weights
    return functionals
