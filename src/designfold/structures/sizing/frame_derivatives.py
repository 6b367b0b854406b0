"""The derivatives of a frame's responses by each group's EA, EIy, EIz and GJ."""

from functools import cached_property

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.frame_analysis import FrameAnalysis
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.fem.derivatives import (
    LinearFunctionals,
    ResponseDerivatives,
    StiffnessSystem,
    differentiate_responses,
)
from designfold.structures.fem.element_layout import BENDING_RIGIDITIES, SHEAR_RIGIDITIES
from designfold.structures.fem.mesh import ELASTIC_MODES, MODE_COUNT
from designfold.structures.sizing.predictor import CandidateMoves

_MODE_RIGIDITIES = np.array([0, 3, 1, 1, 2, 2])  # the rigidity of each elastic mode: EA, EIy, EIz or GJ


class FrameDifferentiator:
    """The sensitivity analysis of one `solution` of a frame's `analysis`.

    Attributes
    ----------
    rigidity_indices
        The indices of those of EA, EIy, EIz and GJ that affect the frame.
    case_keys : (case_count,)
        The imperfect cases of a load combination differ little, so they share a key and are represented by their mean.
    """

    def __init__(self, analysis: FrameAnalysis, solution: FrameSolution) -> None:
        self._analysis = analysis
        self._solution = solution
        self._group_count = len(solution.section_indices)
        self.rigidity_indices = np.flatnonzero(analysis.has_rigidity.any(axis=0))
        self.case_keys = np.array([2 * case.combination + (not case.is_imperfect) for case in analysis.cases])

    def compute_derivatives(
        self, functional_blocks: list[LinearFunctionals], *, include_all_cases: bool
    ) -> list[ResponseDerivatives]:
        """Return the derivatives of `functional_blocks` by each of `rigidity_indices`.

        The strain energy's derivatives follow for each case key in use, or for every one if `include_all_cases`.
        """
        analysis = self._analysis
        system, mode_rows = self._build_stiffness_system()
        dofs, weights, cases = map(np.concatenate, zip(*functional_blocks, strict=True))
        keys = np.unique(self.case_keys if include_all_cases else self.case_keys[cases])
        functionals = LinearFunctionals(dofs, weights, np.searchsorted(keys, self.case_keys[cases]))
        has_key = self.case_keys[:, None] == keys
        averaging_matrix = has_key / has_key.sum(axis=0)
        displacements = self._solution.displacements @ averaging_matrix
        elastic_forces = (
            system.basic_stiffness[:, None] * (analysis.mesh.compatibility_matrix @ displacements)[mode_rows]
        )
        load_case_count = len(analysis.structure.loading.cases)
        derivatives = differentiate_responses(system, elastic_forces, functionals, load_case_count)
        if analysis.loads.has_self_weight:
            weight_loads = analysis.loads.compute_unit_weight_loads()
            weight_work = displacements.T @ weight_loads
            gravity = analysis.loads.gravity @ averaging_matrix
            derivatives = derivatives.add_self_weight(functionals, system.solve(weight_loads), weight_work, gravity)
        # The self-weight term belongs to the first rigidity alone, so that it is counted once.
        return [
            derivatives.select_groups(
                slice(index * self._group_count, (index + 1) * self._group_count), include_self_weight=index == 0
            )
            for index in range(len(self.rigidity_indices))
        ]

    def compute_rigidity_steps(self, moves: CandidateMoves) -> Floats:
        """Return the (4, candidate_count) relative changes of EA, EIy, EIz and GJ by `moves`.

        Shear deformation acts in series with bending, so it is included in the changes of EIy and EIz.
        """
        sections = self._analysis.sections
        current = moves.current_section_indices
        flexibility_ratios = sections.rigidities[current] / sections.rigidities[moves.section_indices]
        if self._analysis.structure.shear_deformation:
            bending_ratios = flexibility_ratios[:, BENDING_RIGIDITIES]
            shear_ratios = sections.shear_rigidities[current] / sections.shear_rigidities[moves.section_indices]
            # A section with unknown dimensions has no shear deformation, and gives no finite ratio.
            shear_ratios = np.where(shear_ratios < 1e9, shear_ratios, bending_ratios)
            shear_fractions = self._shear_fractions[moves.group_indices]
            flexibility_ratios[:, BENDING_RIGIDITIES] += shear_fractions * (shear_ratios - bending_ratios)
        steps = 1 / flexibility_ratios.T - 1
        return np.ascontiguousarray(np.where(np.isnan(steps), 0.0, steps))

    @cached_property
    def _shear_fractions(self) -> Floats:
        """The (group_count, 2) fraction of the flexibility in each plane that is due to shear, over a few cases."""
        case_count = len(self._analysis.cases)
        sampled_cases = np.arange(case_count - 1, -1, -max(1, case_count // 4))
        element_energies = self._solution.compute_energy_components(sampled_cases).sum(axis=2)
        group_energies = np.zeros((self._group_count, len(element_energies)))
        np.add.at(group_energies, self._analysis.mesh.group_indices, element_energies.T)
        shear_energies = group_energies[:, SHEAR_RIGIDITIES]
        return np.asarray(shear_energies / (group_energies[:, BENDING_RIGIDITIES] + shear_energies + 1e-300))

    def _build_stiffness_system(self) -> tuple[StiffnessSystem, Ints]:
        """Return the elastic modes, grouped by rigidity and then by member group, and their rows in the mesh's B."""
        response = self._solution.response
        mesh = self._analysis.mesh
        stiffness = response.stiffness_factor * response.linear_stiffness
        elements, modes = (
            mesh.mode_weights[:, ELASTIC_MODES].any(axis=2) & (stiffness[:, ELASTIC_MODES] > 0)
        ).nonzero()
        group_offsets = np.searchsorted(self.rigidity_indices, _MODE_RIGIDITIES[modes]) * self._group_count
        system = StiffnessSystem(
            dofs=mesh.element_dofs[elements],
            weights=mesh.mode_weights[elements, modes],
            group_indices=group_offsets + mesh.group_indices[elements],
            basic_stiffness=stiffness[elements, modes],
            group_count=self._group_count * len(self.rigidity_indices),
            dof_count=mesh.dof_count,
            solve=response.solve,
        )
        return system, MODE_COUNT * elements + modes
