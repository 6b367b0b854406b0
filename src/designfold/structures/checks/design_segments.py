"""The design segments of a frame, which are the units to which member checks apply.

A design segment is the part of a span that has one section and one set of buckling lengths. A buckling segment
(`Segments`) is the part of a chain of members between two restraints, and may contain several design segments.
"""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import (
    COMPRESSION,
    FLANGE_COLUMNS,
    FLEXURAL_LENGTHS,
    LB_BOTTOM,
    LB_TOP,
    LY,
    LZ,
    MY,
    MZ,
    VY,
    VZ,
    WEAK_MOMENT,
    N,
    T,
)
from designfold.structures.checks.constraints import FORCE_NOISE_RATIO
from designfold.structures.checks.member_checks import AttributeValues, StressCheck
from designfold.structures.checks.moment_diagrams import MomentDiagrams
from designfold.structures.checks.stepped_segments import SteppedSegments
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.fem import beam_columns
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.fem.loads import FrameLoads
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.row_groups import RowGroups
from designfold.structures.model import EndCondition, Restraints, Segments

# For each peak force: the internal force that it is the maximum of, and its sign, or 0 for the absolute value.
PEAK_COMPONENTS = np.array([N, N, MY, MY, MZ, VZ, VY, T])
PEAK_SIGNS = np.array([1.0, -1, 1, -1, 0, 0, 0, 0])
_BUCKLING_LENGTH_PEAKS = [COMPRESSION, WEAK_MOMENT]  # these are maxima over the whole buckling length
_FIXED_END_FACTORS = np.array([0.5, 0.699, 1.0])  # the effective length factor K between fixed nodes, by release count


class ElementPoints(NamedTuple):
    """Points on `elements`, at the natural coordinates `etas`: η is -1 at the start and 1 at the end."""

    elements: Ints
    etas: Floats


class DesignSegments:
    """The design segments of a frame, with their lengths and the reduction of element results to them.

    Attributes
    ----------
    first_members, span_indices : (segment_count,)
        Each design segment's first member, and its span.
    group_indices : (segment_count,)
        Each design segment's group.
    member_segments : (member_count,)
        Each member's design segment.
    element_segments : (element_count,)
        Each element's design segment.
    elements
        The elements of each design segment.
    end_nodes : (segment_count, 2)
        The end nodes of the span.
    chord_vectors : (segment_count, 3)
        The vector from the first of those nodes to the second.
    diagrams
        The stations of the moment diagrams.
    lengths : (field_count, segment_count)
        The fields of `DesignLengths`, before any correction that depends on the design.
    stepped_segments
        The buckling segments whose section changes, by length column. A column that has none is absent.
    """

    def __init__(self, mesh: Mesh, loads: FrameLoads, restraints: Restraints) -> None:
        assert restraints.spans is not None
        self.mesh = mesh
        self._restraints = restraints
        self._spans = spans = restraints.spans
        topology = mesh.frame_topology
        keys = [topology.span, mesh.geometry.group, *(segments.index for segments in (*spans.buckling, spans.straight))]
        keys += [*restraints.lengths.T, *restraints.is_derived.T, *spans.load_heights.T]
        _, self.first_members, member_segments = np.unique(
            np.column_stack(keys), axis=0, return_index=True, return_inverse=True
        )
        self.member_segments = member_segments.ravel()
        self.element_segments = self.member_segments[mesh.member_indices]
        self.span_indices = topology.span[self.first_members]
        self.group_indices = mesh.geometry.group[self.first_members]
        self.elements = RowGroups(self.element_segments)
        self.end_nodes = topology.span_ends[self.span_indices]
        self.chord_vectors = mesh.points[self.end_nodes[:, 1]] - mesh.points[self.end_nodes[:, 0]]

        self.diagrams = MomentDiagrams(mesh, loads, restraints, self.first_members)
        self.lengths = np.array(np.broadcast_arrays(*self._build_lengths()), dtype=float)
        self.stepped_segments = {
            column: SteppedSegments(mesh, segments, is_stepped[mesh.member_indices], self.element_segments)
            for column, segments in enumerate(spans.buckling)
            if (is_stepped := self._find_stepped_members(segments, restraints.is_derived[:, column])).any()
        }
        self._buckling_elements, self._buckling_labels = self._group_by_buckling_length()

    def find_first_elements(self) -> Ints:
        """Return the (segment_count,) index of each design segment's first element."""
        return np.unique(self.element_segments, return_index=True)[1]

    def _find_stepped_members(self, segments: Segments, is_derived: Bools) -> Bools:
        """Return the mask of members whose buckling segment has several groups and no user-specified length."""
        groups = self.mesh.geometry.group
        _, first_members, labels = np.unique(segments.index, return_index=True, return_inverse=True)
        has_step = np.bincount(labels, groups != groups[first_members[labels]]) > 0
        return np.asarray(has_step & (np.bincount(labels, ~is_derived) == 0))[labels]

    def _group_by_buckling_length(self) -> tuple[RowGroups | None, Ints]:
        """Return the sets of elements over which `_BUCKLING_LENGTH_PEAKS` are taken, and each design segment's set.

        That is the largest of three: its own elements, and those of its group within Ly and within Lz. The first
        result is None if every design segment takes its own elements.
        """
        mesh = self.mesh
        labels = [self.element_segments]
        for segments in (self._spans.buckling[LY], self._spans.buckling[LZ]):
            keys = segments.index[mesh.member_indices] * (mesh.group_indices.max() + 1) + mesh.group_indices
            labels.append(labels[-1].max() + 1 + np.unique(keys, return_inverse=True)[1])
        element_counts = np.bincount(np.concatenate(labels))
        candidate_labels = np.array(labels)[:, self.find_first_elements()]
        is_derived = self._restraints.is_derived[self.first_members, FLEXURAL_LENGTHS].T
        is_allowed = np.vstack([np.ones(len(self.first_members), bool), is_derived])
        choices = (element_counts[candidate_labels] * is_allowed).argmax(axis=0)
        segment_labels = candidate_labels[choices, np.arange(len(choices))]
        if not choices.any():
            return None, segment_labels
        return RowGroups(
            np.concatenate(labels), np.tile(np.arange(len(mesh.member_indices)), len(labels))
        ), segment_labels

    def _build_lengths(self) -> DesignLengths:
        """Return the lengths and the parameters of lateral-torsional buckling that do not depend on the design."""
        members = self.first_members
        spans = self._spans
        lengths = self._restraints.lengths[members].T
        is_derived = self._restraints.is_derived[members].T
        load_fractions = []
        free_lengths = []
        for flange, column in enumerate(FLANGE_COLUMNS):
            segments = spans.buckling[column]
            has_load = self.diagrams.has_load[column] & spans.load_heights[members, flange]
            ratios = lengths[column] / self.diagrams.lengths[column]
            # The work of a uniform load scales with the square of the brace spacing, and that of a point load linearly.
            scales = np.maximum(ratios**2, ratios * self.diagrams.has_point_load[column])
            has_free_end = segments.end_condition[members] != EndCondition.RESTRAINED
            load_fractions.append(has_load * np.where(has_free_end & is_derived[column], 1.0, scales))
            free_lengths.append(segments.length[members] * has_free_end)
        end_conditions = [spans.buckling[column].end_condition[members] for column in FLANGE_COLUMNS]
        is_cantilever = np.any([condition == EndCondition.CANTILEVER for condition in end_conditions], 0)
        # A user-specified length of a cantilever accounts for its root fixity, but not for a destabilizing load height.
        has_destabilizing_load = is_cantilever & (lengths[LB_TOP] >= free_lengths[0] * (1 - 1e-9))
        has_destabilizing_load &= load_fractions[0] + load_fractions[1] > 0
        free_lengths = [
            free_length * (is_derived[column] | has_destabilizing_load & (lengths[column] >= free_length * (1 - 1e-9)))
            for column, free_length in zip(FLANGE_COLUMNS, free_lengths, strict=True)
        ]
        # A kinked segment can rotate about its chord only if neither flange has an intermediate restraint.
        rises = np.min([spans.buckling[column].rise[members] * is_derived[column] for column in FLANGE_COLUMNS], axis=0)
        is_bar = (self._count_releases() == 2) & ~self.diagrams.has_load.any(axis=0)
        bracing = spans.torsional_bracing
        uses_bracing = is_derived[LB_TOP] | is_derived[LB_BOTTOM]
        bracing_lengths = (
            (bracing.lengths[members] * uses_bracing, bracing.spacings[members]) if bracing else (0.0, 0.0)
        )
        # The brace stiffness and the two flexibilities depend on the design: `RestraintState` sets them.
        return DesignLengths._make([
            np.linalg.norm(self.chord_vectors, axis=1), *lengths, *self.diagrams.is_exact, *load_fractions, rises,
            *free_lengths, is_cantilever, is_bar, *bracing_lengths, 0.0, 0.0, 0.0,
        ])  # fmt: skip

    def _count_releases(self) -> Ints:
        """Return the number of moment releases in each design segment's straight span."""
        labels = self._spans.straight.index
        release_counts = np.bincount(labels, self.mesh.frame_topology.releases.sum(axis=1)).astype(np.int64)
        return release_counts[labels[self.first_members]]

    def compute_fixed_end_lengths(self, stiffness_factor: float) -> Floats:
        """Return a copy of `lengths` whose Ly and Lz are the effective lengths between fixed nodes.

        They give the load at which the analysis, with its stiffness times `stiffness_factor`, finds a design segment
        to buckle even if no node moves.
        """
        mesh = self.mesh
        factors = (mesh.chords.bowing_factors * mesh.can_bend)[self.find_first_elements()].T / stiffness_factor
        span_lengths = self._spans.straight.length[self.first_members] * _FIXED_END_FACTORS[self._count_releases()]
        strong_lengths, weak_lengths = span_lengths * np.sqrt(factors)
        return np.array(DesignLengths._make(self.lengths)._replace(Ly=strong_lengths, Lz=weak_lengths))

    def compute_peak_forces(self, envelope: Floats) -> Floats:
        """Reduce the force `envelope` (8, element_count, case_count) to the shape (8, segment_count, case_count)."""
        peak_forces = self.elements.compute_maxima(envelope)
        if self._buckling_elements is not None:
            maxima = self._buckling_elements.compute_maxima(envelope[_BUCKLING_LENGTH_PEAKS])
            peak_forces[_BUCKLING_LENGTH_PEAKS] = maxima[:, self._buckling_labels]
        return peak_forces

    def find_peak_elements(self, envelope: Floats, segments: Ints, cases: Ints) -> Ints:
        """Return the (8, n) elements with the peak forces of `envelope`, for n pairs of `segments` and `cases`."""
        return np.array([
            self._buckling_elements.find_governing_rows(element_peaks, self._buckling_labels[segments], cases)
            if self._buckling_elements is not None and peak_index in _BUCKLING_LENGTH_PEAKS
            else self.elements.find_governing_rows(element_peaks, segments, cases)
            for peak_index, element_peaks in enumerate(envelope)
        ])  # fmt: skip

    def compute_stress_utilizations(
        self, response: FrameResponse, cases: Ints, check: StressCheck, values: AttributeValues
    ) -> tuple[Floats, Floats]:
        """Return (element_count, len(cases)) arrays of the maximum utilization of `check`, and of its η.

        `values` holds the section attributes of each element.
        """
        # The five terms are 1/A, 1/Wy, 1/Wz, and the reciprocals of the two allowable stresses.
        terms = np.empty((len(self.element_segments), len(cases), 5))
        terms[:, :, :3] = np.nan_to_num(np.column_stack(check.compute_unit_stresses(values)))[:, None]
        terms[:, :, 3:] = 1 / check.tension, 1 / check.compression
        return beam_columns.find_maxima(response.element_coefficients, np.arange(len(terms)), cases, terms)

    def compute_drift_ratios(self, response: FrameResponse, segments: Ints, cases: Ints) -> Floats:
        """Return the relative horizontal displacement of each span's ends over its height.

        The result is signed, and has the shape (len(segments), horizontal_axis_count, len(cases)).
        """
        displacements = self.mesh.scatter_to_nodes(response.displacements[:, cases])[:, : self.mesh.vertical_axis]
        end_nodes = self.end_nodes[segments]
        heights = np.abs(self.chord_vectors[segments, self.mesh.vertical_axis])
        return (displacements[end_nodes[:, 1]] - displacements[end_nodes[:, 0]]) / heights[:, None, None]


def build_design_forces(peak_forces: Floats, diagrams: Floats, force_scale: float) -> DesignForces:
    """Return the forces that a member check reads.

    Parameters
    ----------
    peak_forces : ndarray of shape (8, ...)
        The maximum forces, in the order of `DesignForces`.
    diagrams : ndarray of shape (2 or 4, 5, ...)
        The moment diagrams. With two, both flanges take the strong-axis diagram.
    force_scale : float
        The largest force in the structure. A peak that is negative, or rounding noise relative to it, becomes 0.
    """
    is_unsigned = PEAK_SIGNS.reshape(-1, *[1] * (peak_forces.ndim - 1)) == 0
    peak_forces = np.where(is_unsigned, np.abs(peak_forces), peak_forces)
    peak_forces = np.where(peak_forces > FORCE_NOISE_RATIO * force_scale, peak_forces, 0.0)
    strong_diagram, weak_diagram, *flange_diagrams = diagrams
    return DesignForces._make([*peak_forces, strong_diagram, weak_diagram, *(flange_diagrams or [strong_diagram] * 2)])
