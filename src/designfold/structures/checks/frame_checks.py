"""The checks of a frame's limits: from a `FrameSolution` to the utilizations of its design segments."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import PEAK_COUNT, POINT_RESULT_COUNT
from designfold.structures.checks.case_selection import select_code_cases, select_nominal_cases, select_strength_cases
from designfold.structures.checks.constraints import CheckSelection, DisplacementCheck, build_non_finite_error
from designfold.structures.checks.deflections import (
    DisplacementGauges,
    build_deflection_gauges,
    build_displacement_gauges,
)
from designfold.structures.checks.design_segments import (
    PEAK_COMPONENTS,
    PEAK_SIGNS,
    DesignSegments,
    ElementPoints,
    build_design_forces,
)
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.checks.member_checks import (
    Clauses,
    EulerCheck,
    MemberCheck,
    StressCheck,
    build_member_check,
    compute_max_utilization,
    find_governing_clauses,
)
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.codes.interface import DesignLengths
from designfold.structures.fem import beam_columns
from designfold.structures.fem.analysis_cases import AnalysisCase
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.row_groups import RowGroups
from designfold.structures.model import CodeLimit, DeflectionLimit, DisplacementLimit, MemberLimit, SpanLimit, Structure


class SegmentForces(NamedTuple):
    """The design forces of n pairs of a design segment and an analysis case.

    Attributes
    ----------
    segments, cases : (n,)
        The indices of each pair.
    peak_forces : (8, n)
        The maximum forces, in the order of `Actions`.
    signs : (8, n)
        The factor that converts each internal force to its peak.
    locations
        Where each of the (8, n) peaks occurs.
    diagrams : (diagram_count, 5, n)
        The moment diagrams.
    """

    segments: Ints
    cases: Ints
    peak_forces: Floats
    signs: Floats
    locations: ElementPoints
    diagrams: Floats


class SegmentCheck(ABC):
    """A check that gives a utilization for each design segment and analysis case in its `selection`."""

    def __init__(self, name: str, segments: DesignSegments, selection: CheckSelection) -> None:
        self.name = name
        self.segments = segments
        self.selection = selection

    def compute_utilizations(self, solution: FrameSolution) -> Floats:
        """Return the utilizations, with the rows and the cases of `selection` as axes."""
        return solution.memoize(self._evaluate)

    @abstractmethod
    def _evaluate(self, solution: FrameSolution) -> Floats:
        """Return the result of `compute_utilizations`, which caches it."""

    @abstractmethod
    def locate_maxima(self, solution: FrameSolution, columns: Ints) -> tuple[ElementPoints, list[str] | None]:
        """Return the governing point and clause, if any, of each selected segment in its entry of `columns`."""


class FrameMemberCheck(SegmentCheck):
    """A `MemberCheck` under the maximum forces of each design segment, which are assumed to act together."""

    def __init__(
        self,
        structure: Structure,
        name: str,
        member_check: MemberCheck,
        segments: DesignSegments,
        selection: CheckSelection,
    ) -> None:
        super().__init__(name, segments, selection)
        self.member_check = member_check
        self._structure = structure

    def _evaluate(self, solution: FrameSolution) -> Floats:
        rows, cases, _ = self.selection
        peak_forces = solution.peak_forces.take(cases, axis=2)[:, rows]
        diagrams = np.zeros((2, 5, 1, 1))
        if self.member_check.uses_moment_diagrams:
            diagrams = self.segments.diagrams.compute_moments(solution.response, rows[:, None], cases)
        section_indices = solution.section_indices[self.segments.group_indices[rows], None]
        clauses = self.compute_clauses(solution, rows[:, None], cases, section_indices, peak_forces, diagrams)
        utilizations = compute_max_utilization(clauses, peak_forces.shape[1:])
        if not np.isfinite(utilizations).all():
            row, column = np.argwhere(~np.isfinite(utilizations))[0]
            member = self.segments.mesh.member_indices[self.segments.element_segments == rows[row]][0]
            value = utilizations[row, column]
            raise build_non_finite_error(
                self._structure, solution.sections, solution.section_indices, self.name, member, value
            )
        return utilizations

    def compute_clauses(
        self,
        solution: FrameSolution,
        segments: Ints,
        cases: Ints,
        section_indices: Ints,
        peak_forces: Floats,
        diagrams: Floats,
    ) -> Clauses:
        """Return the utilizations by clause name, for given sections and forces.

        Parameters
        ----------
        solution : FrameSolution
            The design that determines the restraints and the brace forces.
        segments, cases, section_indices : ndarray of int
            The design segments, the analysis cases and the rows of the `SectionTable`. They broadcast with the
            trailing axes of the forces.
        peak_forces, diagrams : ndarray
            The maximum forces (8, ...) and the moment diagrams (2 or 4, 5, ...).
        """
        forces = build_design_forces(peak_forces, diagrams, solution.force_scale)
        if self.member_check.includes_brace_forces and len(solution.restraint_model.brace_segments):
            # A brace with enough tension from the loads is never compressed.
            brace_forces = solution.restraint_state.brace_forces[segments, cases] - forces.tension
            forces = forces._replace(compression=np.maximum(forces.compression, brace_forces))
        values = solution.sections.get_attributes(self.member_check.attribute_names, section_indices)
        return self.member_check.compute_clauses(forces, self._get_lengths(solution, segments, cases), values)

    def _get_lengths(self, solution: FrameSolution, segments: Ints, cases: Ints) -> DesignLengths:
        return solution.restraint_state.get_lengths(segments, cases if self.member_check.scales_with_forces else None)

    def compute_segment_forces(self, solution: FrameSolution, rows: Ints, columns: Ints) -> SegmentForces:
        """Return the design forces that give the entries (`rows`, `columns`) of `compute_utilizations`."""
        segments = self.selection.rows[rows]
        cases = self.selection.cases[columns]
        locations = self._locate_peaks(solution, segments, columns)
        forces = beam_columns.evaluate_internal_forces(
            solution.response.element_coefficients,
            locations.elements.ravel(),
            np.tile(cases, PEAK_COUNT),
            locations.etas.ravel(),
        )
        forces = forces.reshape(POINT_RESULT_COUNT, PEAK_COUNT, -1)[PEAK_COMPONENTS, np.arange(PEAK_COUNT)]
        signs = np.where(PEAK_SIGNS[:, None] == 0, np.copysign(1.0, forces), PEAK_SIGNS[:, None])
        diagrams = self.segments.diagrams.compute_moments(solution.response, segments, cases)
        return SegmentForces(segments, cases, signs * forces, signs, locations, diagrams)

    def _locate_peaks(self, solution: FrameSolution, segments: Ints, columns: Ints) -> ElementPoints:
        """Return the (8, n) locations of the peak forces of n `segments`, each in its entry of `columns`."""
        cases = self.selection.cases[columns]
        element_peaks, etas = solution.response.force_envelope
        elements = self.segments.find_peak_elements(element_peaks, segments, cases)
        return ElementPoints(elements, etas[np.arange(PEAK_COUNT)[:, None], elements, cases])

    def locate_maxima(self, solution: FrameSolution, columns: Ints) -> tuple[ElementPoints, list[str]]:
        """Return the location of the force that adds most to each utilization, and the governing clause."""
        rows = np.arange(len(columns))
        forces = self.compute_segment_forces(solution, rows, columns)
        section_indices = solution.section_indices[self.segments.group_indices[forces.segments]]

        def compute_clauses(peak_forces: Floats) -> Clauses:
            return self.compute_clauses(
                solution, forces.segments, forces.cases, section_indices, peak_forces, forces.diagrams
            )

        clause_names = find_governing_clauses(compute_clauses(forces.peak_forces), rows.shape)
        # The dominant force is the one whose reduction by 1% lowers the utilization most.
        reduced_utilizations = [
            compute_max_utilization(compute_clauses(forces.peak_forces * (1 - unit_vector[:, None] / 100)), rows.shape)
            for unit_vector in np.eye(PEAK_COUNT)
        ]
        dominant = np.argmin(reduced_utilizations, axis=0)
        elements, etas = forces.locations
        return ElementPoints(elements[dominant, rows], etas[dominant, rows]), clause_names


class FrameStressCheck(FrameMemberCheck):
    """A `StressCheck` under the forces that act together at the most stressed point of each design segment."""

    member_check: StressCheck

    def _find_element_maxima(self, solution: FrameSolution) -> tuple[Floats, Floats]:
        """Return (element_count, selected_case_count) arrays of the maximum utilization, and of its η."""
        section_indices = solution.section_indices[self.segments.mesh.group_indices]
        values = solution.sections.get_attributes(self.member_check.attribute_names, section_indices)
        return self.segments.compute_stress_utilizations(
            solution.response, self.selection.cases, self.member_check, values
        )

    def _evaluate(self, solution: FrameSolution) -> Floats:
        utilizations, _ = solution.memoize(self._find_element_maxima)
        return self.segments.elements.compute_maxima(utilizations)[self.selection.rows]

    def _locate_peaks(self, solution: FrameSolution, segments: Ints, columns: Ints) -> ElementPoints:
        utilizations, etas = solution.memoize(self._find_element_maxima)
        elements = self.segments.elements.find_governing_rows(utilizations, segments, columns)
        elements = np.tile(elements, (PEAK_COUNT, 1))
        return ElementPoints(elements, etas[elements, columns])


class FixedEndBucklingCheck(FrameMemberCheck):
    """Euler buckling between fixed ends, for the `groups` whose buckling no limit covers.

    It is not a limit, but the second-order analysis has no solution beyond it, so a search must predict it.
    """

    def __init__(
        self, structure: Structure, groups: Bools, segments: DesignSegments, cases: list[AnalysisCase]
    ) -> None:
        selection = CheckSelection(np.flatnonzero(groups[segments.group_indices]), np.arange(len(cases)))
        super().__init__(structure, "buckling", EulerCheck(derived.WEAK_INERTIA), segments, selection)
        self._lengths = segments.compute_fixed_end_lengths(min(case.stiffness_factor for case in cases))

    def _get_lengths(self, solution: FrameSolution, segments: Ints, cases: Ints) -> DesignLengths:
        return DesignLengths._make(self._lengths.take(segments, axis=1))


class SpanCheck(SegmentCheck):
    """The check of a `SpanLimit`, in the nominal analysis cases."""

    def __init__(self, limit: SpanLimit, segments: DesignSegments, cases: list[AnalysisCase]) -> None:
        self.limit = limit
        self._is_limited = limit.spans[segments.span_indices] & limit.groups[segments.group_indices]
        selection = CheckSelection(np.flatnonzero(self._is_limited), select_nominal_cases(cases, limit.combinations))
        super().__init__(limit.name, segments, selection)


class DeflectionCheck(SpanCheck):
    """The deflection of spans from their chords, measured by `gauges`."""

    def __init__(
        self, structure: Structure, limit: SpanLimit, segments: DesignSegments, cases: list[AnalysisCase]
    ) -> None:
        super().__init__(limit, segments, cases)
        spans = structure.restraints.spans
        assert spans is not None
        self.gauges = build_deflection_gauges(
            segments.mesh, spans, self._is_limited[segments.element_segments], limit.ratio
        )
        segment_rows = self._is_limited.cumsum() - 1
        self._gauges_by_row = RowGroups(segment_rows[segments.element_segments[self.gauges.elements]])

    def _find_gauge_maxima(self, solution: FrameSolution) -> tuple[Floats, Floats]:
        return self.gauges.find_maxima(solution.response, self.selection.cases)

    def _evaluate(self, solution: FrameSolution) -> Floats:
        utilizations, _ = solution.memoize(self._find_gauge_maxima)
        return self._gauges_by_row.compute_maxima(utilizations)

    def find_governing_gauges(self, solution: FrameSolution, rows: Ints, columns: Ints) -> tuple[Ints, Floats]:
        """Return the gauge and the η that give the entries (`rows`, `columns`) of `compute_utilizations`."""
        utilizations, etas = solution.memoize(self._find_gauge_maxima)
        gauge_indices = self._gauges_by_row.find_governing_rows(utilizations, rows, columns)
        return gauge_indices, etas[gauge_indices, columns]

    def locate_maxima(self, solution: FrameSolution, columns: Ints) -> tuple[ElementPoints, None]:
        """Return the point of maximum deflection in each selected segment."""
        gauge_indices, etas = self.find_governing_gauges(solution, np.arange(len(columns)), columns)
        return ElementPoints(self.gauges.elements[gauge_indices], etas), None


class DriftCheck(SpanCheck):
    """The drift of columns along each horizontal axis."""

    def compute_drifts(self, solution: FrameSolution) -> Floats:
        """Return the signed drifts over the height, with the shape (row_count, horizontal_axis_count, case_count)."""
        return self.segments.compute_drift_ratios(solution.response, self.selection.rows, self.selection.cases)

    def _evaluate(self, solution: FrameSolution) -> Floats:
        return np.asarray(self.limit.ratio * np.abs(self.compute_drifts(solution)).max(axis=1))

    def locate_maxima(self, solution: FrameSolution, columns: Ints) -> tuple[ElementPoints, None]:
        """Return the top of each selected segment."""
        mesh = self.segments.mesh
        heights = mesh.points[mesh.end_nodes, mesh.vertical_axis].max(axis=1)[:, None]
        elements = self.segments.elements.find_governing_rows(heights, self.selection.rows, np.zeros_like(columns))
        return ElementPoints(elements, np.sign(mesh.axes[elements, 0, mesh.vertical_axis])), None


@dataclass(frozen=True, eq=False)
class FrameDisplacementCheck(DisplacementCheck):
    """The check of a `DisplacementLimit` on a frame. It has `gauges` if the limit applies between the nodes too."""

    gauges: DisplacementGauges | None

    def find_gauge_maxima(self, solution: FrameSolution) -> tuple[Floats, Floats]:
        """Return (gauge_count, selected_case_count) arrays of the maximum utilization, and of its η."""
        return solution.memoize(self._evaluate_gauges)

    def _evaluate_gauges(self, solution: FrameSolution) -> tuple[Floats, Floats]:
        assert self.gauges is not None
        return self.gauges.find_maxima(solution.response, self.selection.cases)

    def compute_utilization(self, solution: FrameSolution) -> float:
        """Return the maximum utilization."""
        if self.gauges is None:
            return float(self.compute_nodal_utilizations(solution).max())
        return float(self.find_gauge_maxima(solution)[0].max())


def build_frame_member_check(
    structure: Structure, limit: MemberLimit, segments: DesignSegments, cases: list[AnalysisCase]
) -> FrameMemberCheck:
    """Return the check of `limit` on the design `segments` of `structure`, whose analysis has `cases`."""
    if isinstance(limit, CodeLimit):
        case_indices = select_code_cases(cases, limit.combinations, limit.code_name)
    else:
        case_indices = select_strength_cases(cases, limit.combinations)
    selection = CheckSelection(np.flatnonzero(limit.groups[segments.group_indices]), case_indices)
    member_check = build_member_check(limit)
    check_type = FrameStressCheck if isinstance(member_check, StressCheck) else FrameMemberCheck
    return check_type(structure, limit.name, member_check, segments, selection)


def build_span_check(
    structure: Structure, limit: SpanLimit, segments: DesignSegments, cases: list[AnalysisCase]
) -> SpanCheck:
    """Return the check of `limit` on the design `segments` of `structure`, whose analysis has `cases`."""
    if isinstance(limit, DeflectionLimit):
        return DeflectionCheck(structure, limit, segments, cases)
    return DriftCheck(limit, segments, cases)


def build_displacement_check(
    limit: DisplacementLimit, constraint_index: int, mesh: Mesh, cases: list[AnalysisCase]
) -> FrameDisplacementCheck:
    """Return the check of `limit` on `mesh`, in those of `cases` that are nominal."""
    dofs = mesh.dof_index[: len(limit.translations), : mesh.vertical_axis + 1][limit.translations]
    selection = CheckSelection(np.sort(dofs), select_nominal_cases(cases, limit.combinations))
    gauges = None
    if limit.member_axes.any():
        gauges = build_displacement_gauges(mesh, limit.member_axes, limit.max_displacement)
    return FrameDisplacementCheck(limit, constraint_index, selection, gauges)
