"""The critical load and the global stability of one design of a frame, as they are reported."""

from dataclasses import replace

import numpy as np

from designfold.structures.checks.design_segments import build_design_forces
from designfold.structures.checks.frame_analysis import FrameAnalysis
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.checks.member_buckling import (
    BUCKLING_ATTRIBUTES,
    LATERAL_TORSIONAL_CLAUSE,
    STRONG_AXIS_CLAUSE,
    TORSIONAL_CLAUSE,
    WEAK_AXIS_CLAUSE,
    compute_buckling_clauses,
)
from designfold.structures.checks.stability import (
    GOVERNING_FRACTION,
    MIN_LOAD_RATIO,
    SNAP_THROUGH_FACTOR,
    Instability,
    StabilityResult,
    find_governing_imperfect_mode,
)
from designfold.structures.codes.derived_attributes import STRENGTH

_AMPLIFICATION_LOAD_RATIO = 0.99  # a frame with no equilibrium is checked with the amplification at this load ratio


def assess_frame_stability(analysis: FrameAnalysis, solution: FrameSolution) -> StabilityResult:
    """Return the critical load of `solution` and the results of the global stability checks of `analysis`."""
    structure = analysis.structure
    statics = analysis.statics
    check = analysis.stability_check
    unstable_case = solution.response.unstable_case
    linear_mode = check.find_critical_load(solution)
    global_mode = linear_mode
    if linear_mode and statics.is_arched and structure.second_order:
        # An arch may snap through below its linear critical load.
        stiffness_factor = statics.stiffness_factors[linear_mode.case]
        min_ratio = SNAP_THROUGH_FACTOR * linear_mode.ratio / stiffness_factor
        ratio = _find_collapse_ratio(analysis, solution, linear_mode.case, min_ratio)
        global_mode = linear_mode._replace(ratio=max(linear_mode.ratio, ratio * float(stiffness_factor)))
    lowest_mode = max(filter(None, [global_mode, _find_member_buckling(analysis, solution)]), default=None)
    if unstable_case is None:
        if not structure.limits.stability.is_checked:
            return StabilityResult(lowest_mode, None)
        elastic_mode = global_mode or Instability(0.0, int(check.cases[0]))
        if structure.second_order:
            elastic_mode = elastic_mode._replace(ratio=min(elastic_mode.ratio, 1.0))
        return StabilityResult(lowest_mode, elastic_mode, find_governing_imperfect_mode(check.compute_modes(solution)))

    # A code's reduced stiffness, and the redistribution of forces with sway, cause collapse below the critical load.
    linear_mode = linear_mode or Instability(0.0, unstable_case)
    case = linear_mode.case if linear_mode.ratio > 1 else unstable_case
    ratio = max(linear_mode.ratio, 1.001)
    if statics.stiffness_factors[case] < 1 or linear_mode.ratio <= 1:
        ratio = max(ratio, _find_collapse_ratio(analysis, solution, case, ratio))
    elastic_mode = Instability(max(ratio, global_mode.ratio if global_mode else 0.0), case, linear_mode.members)
    amplified_utilization = _compute_amplified_utilization(analysis, solution, linear_mode)
    return StabilityResult(lowest_mode, elastic_mode, amplified_utilization=amplified_utilization)


def _find_collapse_ratio(analysis: FrameAnalysis, solution: FrameSolution, case: int, min_ratio: float) -> float:
    """Return the loads of `case` over the largest with a stable equilibrium, or 0 if that is below `min_ratio`."""
    squash_loads = analysis.sections.squash_loads[solution.section_indices[analysis.mesh.group_indices]]
    line_mass = analysis.sections.line_mass[solution.section_indices]
    return analysis.statics.find_collapse_ratio(solution.response, squash_loads, line_mass, case, min_ratio)


def _compute_amplified_utilization(analysis: FrameAnalysis, solution: FrameSolution, linear_mode: Instability) -> float:
    """Return the largest utilization with the geometric stiffness just below the critical load of `linear_mode`."""
    response = solution.response
    load_ratio = max(linear_mode.ratio, solution.min_load_ratio)
    axial_forces = response.first_order_axial_forces[:, linear_mode.case] * _AMPLIFICATION_LOAD_RATIO / load_ratio
    line_mass = analysis.sections.line_mass[solution.section_indices]
    amplified_response = analysis.statics.compute_amplified_response(response, line_mass, axial_forces)
    amplified_solution = replace(solution, response=amplified_response, min_load_ratio=np.inf)
    utilizations = [check.compute_utilizations(amplified_solution).max() for check in analysis.segment_checks]
    utilizations += [check.compute_utilization(amplified_solution) for check in analysis.displacement_checks]
    modes = analysis.stability_check.compute_modes(solution)
    return float(max([*utilizations, *modes.utilizations, 0.0]))


def _find_member_buckling(analysis: FrameAnalysis, solution: FrameSolution) -> Instability | None:
    """Return the lowest elastic mode that the frame analysis omits: torsional, lateral-torsional or out-of-plane."""
    segments = analysis.segments
    checked_rows = [check.selection.rows for check in analysis.member_checks if check.member_check.covers_buckling]
    if not checked_rows or solution.min_load_ratio > MIN_LOAD_RATIO:
        return None
    rows = np.unique(np.concatenate(checked_rows))[:, None]
    cases = analysis.stability_check.cases
    diagrams = segments.diagrams.compute_moments(solution.response, rows, cases)
    forces = build_design_forces(solution.peak_forces[:, rows, cases], diagrams, solution.force_scale)
    values = analysis.sections.get_attributes(
        BUCKLING_ATTRIBUTES, solution.section_indices[segments.group_indices[rows]]
    )
    # With an infinite strength, each utilization is the load over the elastic critical load.
    values[STRENGTH] = np.full(rows.shape, np.inf)
    lengths = solution.restraint_state.get_lengths(rows, cases)
    clauses = compute_buckling_clauses(forces, lengths, values, has_bending=True)
    is_out_of_plane = ~analysis.mesh.can_bend[segments.find_first_elements()][rows]
    ratios = np.maximum.reduce([
        clauses[STRONG_AXIS_CLAUSE] * is_out_of_plane[..., 0],
        clauses[WEAK_AXIS_CLAUSE] * is_out_of_plane[..., 1],
        clauses[LATERAL_TORSIONAL_CLAUSE],
        clauses.get(TORSIONAL_CLAUSE, 0 * forces.compression),
    ])  # fmt: skip
    if ratios.max() < MIN_LOAD_RATIO:
        return None
    column = ratios.max(axis=0).argmax()
    governing_segments = rows[ratios[:, column] >= GOVERNING_FRACTION * ratios.max()]
    members = np.flatnonzero(np.isin(segments.member_segments, governing_segments))
    return Instability(float(ratios.max()), int(cases[column]), tuple(members.tolist()))
