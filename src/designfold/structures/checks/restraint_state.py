"""The buckling lengths, restraint stiffnesses and brace forces of a frame that depend on its design."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.array_indices import (
    BENDING_RIGIDITIES,
    COMPRESSION,
    EIY,
    HOGGING,
    LENGTH_COUNT,
    LY,
    LZ,
    SAGGING,
    UNBRACED_LENGTHS,
)
from designfold.structures.checks.bracing_requirements import (
    BEAM_BRACE_RATIO,
    COLUMN_BRACE_RATIO,
    TorsionalEndRestraints,
    find_frame_braces,
)
from designfold.structures.checks.constraints import FORCE_NOISE_RATIO
from designfold.structures.checks.design_segments import DesignSegments
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.codes.interface import DesignLengths
from designfold.structures.model import Structure, find_end_pairs

_FIRST_LENGTH_FIELD = DesignLengths._fields.index("Ly")


class RestraintModel:
    """The restraints between the design `segments` of a frame, independent of its design.

    Attributes
    ----------
    brace_segments, braced_segments : (pair_count,)
        The design segment of each point brace, and the one that it restrains laterally.
    is_flange_length_derived : (2, member_count)
        Whether Lb_top and Lb_bottom are derived, not user-specified.
    lengths
        The design segments' lengths, by field.
    torsional_bracing, end_restraints
        The restraints against twist by cross beams along a beam, and at its ends. None where there are none.
    """

    def __init__(self, structure: Structure, segments: DesignSegments) -> None:
        geometry = structure.geometry
        restraints = structure.restraints
        assert restraints.spans is not None
        assert structure.frame_topology is not None
        self.segments = segments
        self.lengths = DesignLengths._make(segments.lengths)
        self.is_flange_length_derived = restraints.is_derived[:, UNBRACED_LENGTHS].T
        pairs = find_end_pairs(geometry)
        is_bar = self.lengths.is_bar[segments.member_segments] > 0
        braces, braced_members = find_frame_braces(geometry, restraints, pairs, is_bar)
        self.brace_segments = segments.member_segments[braces]
        self.braced_segments = segments.member_segments[braced_members]
        self.torsional_bracing = restraints.spans.torsional_bracing
        self.end_restraints: TorsionalEndRestraints | None = None
        if len(geometry.axes) == 3:
            end_restraints = TorsionalEndRestraints(geometry, structure.frame_topology, restraints, pairs)
            if end_restraints.is_required:
                self.end_restraints = end_restraints


@dataclass(frozen=True, eq=False)
class RestraintState:
    """The restraints of one design under its loads.

    Attributes
    ----------
    model
        The part that does not depend on the design.
    attributes
        The section attributes by name, with one entry for each row of the `SectionTable`.
    section_indices : (group_count,)
        Each group's row in that table.
    rigidities : (member_count, 4)
        EA, EIy, EIz and GJ.
    axial_forces : (element_count, case_count)
        Positive in tension.
    peak_forces : (8, segment_count, case_count)
        In the order of `Actions`.
    force_scale
        The largest axial or shear force.
    """

    model: RestraintModel
    attributes: Mapping[str, Floats]
    section_indices: Ints
    rigidities: Floats
    axial_forces: Floats
    peak_forces: Floats
    force_scale: float

    @cached_property
    def length_factors(self) -> Floats:
        """The (4, segment_count, case_count) factors on Ly, Lz, Lb_top and Lb_bottom: 1 unless a member is stepped."""
        factors = np.ones((LENGTH_COUNT, *self.peak_forces.shape[1:]))
        for column, stepped in self.model.segments.stepped_segments.items():
            if column in (LY, LZ):
                factors[column, stepped.design_segments] = stepped.compute_buckling_length_factors(
                    self.attributes, self.section_indices, column, -self.axial_forces, self.peak_forces[COMPRESSION]
                )
            else:
                factors[column, stepped.design_segments] = stepped.compute_unbraced_length_factors(
                    self.attributes, self.section_indices
                )
        return factors

    @cached_property
    def brace_stiffness(self) -> Floats:
        """The (segment_count,) torsional bracing stiffness per length that cross beams provide."""
        model = self.model
        assert model.torsional_bracing is not None
        member_stiffness = model.torsional_bracing.stiffness_weights @ self.rigidities[:, EIY]
        return np.asarray(member_stiffness)[model.segments.first_members]

    @cached_property
    def end_flexibility(self) -> Floats:
        """The (2, segment_count) flexibility of each flange's torsional end restraints; 0 for a user-specified Lb."""
        model = self.model
        assert model.end_restraints is not None
        compression = self.peak_forces[COMPRESSION].max(axis=1)[model.segments.member_segments]
        flexibility = model.end_restraints.compute_flexibility(self.rigidities[:, BENDING_RIGIDITIES], compression)
        return np.asarray((flexibility * model.is_flange_length_derived)[:, model.segments.first_members])

    @cached_property
    def brace_forces(self) -> Floats:
        """The (segment_count, case_count) required strength of each bar as a point brace (AISC 360, appendix 6)."""
        model = self.model
        braced_segments = model.braced_segments
        peak_forces = self.peak_forces[:, braced_segments]
        section_indices = self.section_indices[model.segments.group_indices[braced_segments]]
        is_unbraced = model.lengths.Lb_top[braced_segments] > 0
        is_susceptible = self.attributes[derived.IS_LTB_SUSCEPTIBLE][section_indices] * is_unbraced
        moments = np.maximum(peak_forces[SAGGING], peak_forces[HOGGING])
        flange_forces = moments * (is_susceptible / self.attributes[derived.DEPTH][section_indices])[:, None]
        demands = COLUMN_BRACE_RATIO * np.maximum(peak_forces[COMPRESSION], 0) + BEAM_BRACE_RATIO * flange_forces
        forces = np.zeros(self.peak_forces.shape[1:])
        np.maximum.at(forces, model.brace_segments, demands)
        return forces * (forces > FORCE_NOISE_RATIO * self.force_scale)

    def get_lengths(self, segments: Ints, cases: Ints | None) -> DesignLengths:
        """Return the lengths of the design `segments`, with `length_factors` in `cases` applied unless that is None."""
        model = self.model
        fields = list(model.segments.lengths.take(segments, axis=1))
        if cases is not None:
            for column in model.segments.stepped_segments:
                field = _FIRST_LENGTH_FIELD + column
                fields[field] = fields[field] * self.length_factors[column, segments, cases]
        lengths = DesignLengths._make(fields)
        if model.torsional_bracing is not None:
            lengths = lengths._replace(brace_stiffness=self.brace_stiffness[segments])
        if model.end_restraints is not None:
            top_flexibility, bottom_flexibility = self.end_flexibility[:, segments]
            lengths = lengths._replace(top_flexibility=top_flexibility, bottom_flexibility=bottom_flexibility)
        return lengths
