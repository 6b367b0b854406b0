"""The repeated analysis of one frame with different sections."""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.checks.case_selection import build_analysis_cases
from designfold.structures.checks.design_segments import DesignSegments
from designfold.structures.checks.frame_checks import (
    FrameDisplacementCheck,
    SegmentCheck,
    build_displacement_check,
    build_frame_member_check,
    build_span_check,
)
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.checks.frame_stability_check import FrameStabilityCheck
from designfold.structures.checks.restraint_state import RestraintModel
from designfold.structures.checks.stability import MIN_LOAD_RATIO
from designfold.structures.fem.frame_statics import FrameSolver
from designfold.structures.fem.loads import FrameLoads
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.subdivision import count_elements
from designfold.structures.model import Structure
from designfold.structures.sections.table import RIGID


class FrameAnalysis(Analysis[FrameSolution]):
    """The analysis of a frame.

    Attributes
    ----------
    segments
        The design segments, to which the member and span checks apply.
    cases
        The analysis cases, which are the columns of a solution's arrays.
    has_rigidity : (element_count, 4)
        Which of EA, EIy, EIz and GJ take part in the analysis. In a planar frame only two do.
    stability_check
        The check of global stability.
    segment_checks
        `member_checks`, and then `span_checks`.
    """

    displacement_checks: Sequence[FrameDisplacementCheck]

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure, has_stability=True)
        restraints = structure.restraints
        assert restraints.spans is not None
        self.mesh = mesh = _build_mesh(structure)
        self.cases = cases = build_analysis_cases(structure)
        self.loads = FrameLoads(mesh, structure.loading, cases)
        self.segments = segments = DesignSegments(mesh, self.loads, restraints)
        self.restraint_model = RestraintModel(structure, segments)
        self.statics = FrameSolver(
            mesh,
            self.loads,
            cases,
            second_order=bool(structure.second_order),
            is_arched=restraints.spans.is_arched[mesh.member_indices],
        )
        element_count = len(mesh.member_indices)
        self.has_rigidity = np.column_stack(
            [np.ones(element_count, bool), mesh.can_bend, np.full(element_count, mesh.vertical_axis == 2)]
        )

        limits = structure.limits
        self.member_checks = [build_frame_member_check(structure, limit, segments, cases) for limit in limits.members]
        self.span_checks = [build_span_check(structure, limit, segments, cases) for limit in limits.spans]
        self.segment_checks: list[SegmentCheck] = [*self.member_checks, *self.span_checks]
        self.displacement_checks = [
            build_displacement_check(limit, index, mesh, cases)
            for index, limit in enumerate(limits.displacements, self.layout.displacements.start)
        ]
        self.stability_check = FrameStabilityCheck(structure, self.statics, segments)

    def solve(self, section_indices: Ints, *, is_searching: bool = False) -> FrameSolution:
        """Solve every analysis case. With `is_searching`, the critical load is computed only where it may govern."""
        sections = self.sections
        element_sections = section_indices[self.mesh.group_indices]
        rigidities = np.hstack([
            np.where(self.has_rigidity, sections.rigidities[element_sections], RIGID),
            np.where(self.mesh.can_bend, sections.shear_rigidities[element_sections], RIGID),
        ])  # fmt: skip
        squash_loads = sections.squash_loads[element_sections]
        response = self.statics.compute_response(rigidities, squash_loads, sections.line_mass[section_indices])
        # A stable second-order equilibrium already shows that the loads are below the critical load.
        min_load_ratio = np.inf if self.structure.second_order else 1.0
        if not is_searching or "utilization" in self.structure.objectives:
            min_load_ratio = MIN_LOAD_RATIO
        return FrameSolution(sections, section_indices, response, self.restraint_model, min_load_ratio)

    def compute_utilizations(self, solution: FrameSolution) -> Floats:
        """Return the utilization of each constraint, in the order of `layout`."""
        group_utilizations = np.zeros(len(solution.section_indices))
        for check in self.segment_checks:
            groups = self.segments.group_indices[check.selection.rows]
            np.maximum.at(group_utilizations, groups, check.compute_utilizations(solution).max(axis=1))
        utilizations = self.layout.assemble_utilizations(
            group_utilizations,
            [check.compute_utilization(solution) for check in self.displacement_checks],
            self.compute_mass_utilizations(solution),
        )
        if not self.is_stability_deferred(solution, utilizations):
            stability_utilization = self.stability_check.compute_utilization(solution)
            utilizations[self.layout.stability] = stability_utilization
            self.record_stability(stability_utilization)
        return utilizations

    def is_stability_deferred(self, solution: FrameSolution, utilizations: Floats) -> bool:
        """Return whether the stability constraint of `solution` is left at 0. See `can_defer_stability`."""
        is_stable = solution.response.unstable_case is None and np.isinf(solution.min_load_ratio)
        return bool(is_stable and self.can_defer_stability(utilizations))


def _build_mesh(structure: Structure) -> Mesh:
    """Return a mesh of `structure` that is fine enough for the self-weight of any candidate material."""
    geometry = structure.geometry
    loading = structure.loading
    assert structure.frame_topology is not None
    density_ratios = np.array(
        [
            (group.candidates.attributes["density"] / group.candidates.attributes["E"]).max()
            for group in structure.groups
        ]
    )
    unit_weight_strains = np.abs(loading.gravity).max() * density_ratios[geometry.group]
    element_counts = count_elements(geometry, structure.frame_topology, loading.member_loads, unit_weight_strains)
    return Mesh(geometry, structure.frame_topology, loading.member_loads, structure.restraints, element_counts)
