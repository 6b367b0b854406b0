"""The response predictor of a truss.

Member forces are predicted, not stresses, and each is compared with the candidate section's own capacity. So a
nonsmooth design rule causes no loss of accuracy.
"""

from functools import cached_property

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.space import PredictedResponses
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.checks.truss_analysis import TrussAnalysis, TrussSolution
from designfold.structures.codes.derived_attributes import WEAK_INERTIA
from designfold.structures.fem import sensitivity_kernels
from designfold.structures.fem.derivatives import (
    SELF_WEIGHT_TERM,
    LinearFunctionals,
    ResponseDerivatives,
    StiffnessSystem,
    differentiate_responses,
)
from designfold.structures.fem.element_layout import AXIAL_RIGIDITY, BENDING_RIGIDITY, SIZING_RIGIDITY_COUNT
from designfold.structures.sizing.capacities import AxialCapacities
from designfold.structures.sizing.predictor import CandidateMoves, ResponsePredictor, SizingContext
from designfold.structures.sizing.truss_responses import TrussResponses, select_responses


class TrussSizingContext(SizingContext):
    """The `SizingContext` of a truss."""

    analysis: TrussAnalysis

    @cached_property
    def capacities(self) -> AxialCapacities:
        """The axial capacities of the candidate sections, which all predictors share."""
        return AxialCapacities(self.analysis)

    def build_predictor(self, solution: TrussSolution, utilizations: Floats) -> "TrussPredictor":
        """Return the predictor around `solution` and its `utilizations`."""
        return TrussPredictor(self, solution, utilizations)


class TrussPredictor(ResponsePredictor):
    """The predictor of a truss's responses around one `solution`."""

    context: TrussSizingContext

    def __init__(self, context: TrussSizingContext, solution: TrussSolution, utilizations: Floats) -> None:
        super().__init__(context, solution, utilizations)
        self.analysis = context.analysis
        self.solution = solution

    @cached_property
    def responses(self) -> TrussResponses:
        """The forces and displacements that may come to govern."""
        return select_responses(self.analysis, self.solution, self.context.capacities.combination_classes)

    @cached_property
    def derivatives(self) -> ResponseDerivatives:
        """The derivatives of `responses` and of the strain energies."""
        solution = self.solution
        truss = self.analysis.truss
        loads = self.analysis.loads
        system = StiffnessSystem(
            dofs=truss.member_dofs,
            weights=truss.direction_cosines,
            group_indices=truss.geometry.group,
            basic_stiffness=solution.stiffness,
            group_count=len(solution.section_indices),
            dof_count=truss.dof_count,
            solve=solution.solve,
        )
        functionals = LinearFunctionals(self.responses.dofs, self.responses.weights, self.responses.combinations)
        load_case_count = len(self.analysis.structure.loading.cases)
        derivatives = differentiate_responses(system, solution.forces, functionals, load_case_count)
        if loads.unit_weight_loads is None:
            return derivatives
        weight_displacements = solution.solve(loads.unit_weight_loads.toarray())
        weight_work = np.asarray((loads.unit_weight_loads.T @ solution.displacements).T)
        return derivatives.add_self_weight(functionals, weight_displacements, weight_work, loads.gravity)

    @cached_property
    def _capacity_keys(self) -> Ints:
        """The key in `AxialCapacities` of each force among `responses`."""
        responses = self.responses
        combinations = responses.combinations[: len(responses.members)]
        return self.context.capacities.compute_keys(responses.members, combinations, responses.signs)

    def get_attribute_matrix(self, variable_index: int) -> Floats:
        """Return EA for each option of group `variable_index`, and the cost per length if it has several materials."""
        section_indices = self.context.get_allowed_sections(variable_index)
        rigidities = self.analysis.sections.axial_rigidity
        if len(self.analysis.structure.groups[variable_index].candidates.materials) == 1:
            return rigidities[section_indices, None]
        return np.column_stack([rigidities[section_indices], self.context.cost_per_length[section_indices]])

    def estimate_relative_utilizations(self, level: float) -> Floats:
        """Return each option's utilization under the current forces divided by `level`."""
        context = self.context
        force_count = len(self._capacity_keys)
        demands = self.responses.values[:force_count] / level
        groups = self.responses.constraint_indices[:force_count]
        table, rows = context.capacities.look_up_capacities(self._capacity_keys)
        return sensitivity_kernels.compute_option_utilizations(
            demands, groups, table, rows, context.section_indices, context.group_starts, self.analysis.sections.offsets
        )

    def predict_energy_changes(self, moves: CandidateMoves) -> Floats:
        """Return the (combination_count, candidate_count) changes of the strain energy by `moves`."""
        _, changes = self._predict_changes(moves)
        return changes[len(self.responses.values) :]

    def predict_margins(self, moves: CandidateMoves, levels: Floats | None) -> tuple[Floats, Floats]:
        """Return the margins of the forces, displacements and buckling modes over `levels`, and their changes."""
        responses = self.responses
        offsets = self.analysis.sections.offsets
        force_count = len(self._capacity_keys)
        steps, changes = self._predict_changes(moves)
        changes = changes[: len(responses.values)]
        demands = responses.values[:force_count]
        groups = responses.constraint_indices[:force_count]
        displacement_ratios = responses.values[force_count:]
        if levels is None:
            table, rows = self.context.capacities.look_up_capacities(self._capacity_keys)
        else:
            table = self.context.capacities.compute_capacities(self._capacity_keys, levels[groups])
            rows = np.arange(force_count)
            displacement_levels = levels[responses.constraint_indices[force_count:]]
            changes[force_count:] /= displacement_levels[:, None]
            displacement_ratios = displacement_ratios / displacement_levels
        current_options = self.solution.section_indices - offsets
        candidate_options = moves.section_indices - offsets[moves.group_indices]
        mean_eigenvalues = self.derivatives.mean_eigenvalues[responses.combinations[:force_count], groups]
        weight_forces = self.derivatives.terms[SELF_WEIGHT_TERM:, np.arange(force_count), groups].sum(axis=0)
        # The kernel also converts the force rows of `changes`, in place, to changes of the margins.
        force_margins = sensitivity_kernels.compute_capacity_constraints(
            demands, groups, table, rows, current_options, candidate_options, moves.group_starts, steps,
            mean_eigenvalues, weight_forces, moves.added_mass, changes,
        )  # fmt: skip
        margins = np.concatenate([force_margins, displacement_ratios - 1 - UTILIZATION_TOLERANCE / 2])
        stability = self.solution.stability
        if stability is None or not len(stability.modes.utilizations):
            return margins, changes
        stability_level = 1.0 if levels is None else levels[self.analysis.layout.stability].item()
        modes = stability.modes.increase_governing_utilization(stability.collapse.ratio if stability.collapse else 0.0)
        mode_margins = modes.predict_constraint_values(
            stability_level + UTILIZATION_TOLERANCE / 2,
            moves.group_indices,
            self._compute_rigidity_steps(moves, steps),
            is_stable=not stability.collapse,
        )
        return PredictedResponses.concatenate_blocks([(margins, changes), mode_margins])

    def _predict_changes(self, moves: CandidateMoves) -> tuple[Floats, Floats]:
        """Return the relative changes of EA by `moves`, and the changes of `responses` and the strain energies."""
        rigidities = self.analysis.sections.axial_rigidity
        steps = rigidities[moves.section_indices] / rigidities[moves.current_section_indices] - 1
        return steps, self.derivatives.predict_changes(moves.group_indices, moves.group_starts, steps, moves.added_mass)

    def _compute_rigidity_steps(self, moves: CandidateMoves, axial_steps: Floats) -> Floats:
        """Return (4, candidate_count) relative changes of EA, EIy, EIz and GJ. Only EA and EIz affect a truss."""
        attributes = self.analysis.sections.attributes
        steps = np.zeros((SIZING_RIGIDITY_COUNT, len(axial_steps)))
        steps[AXIAL_RIGIDITY] = axial_steps
        if (inertias := attributes.get(WEAK_INERTIA)) is not None:
            rigidities = attributes["E"] * inertias
            ratios = rigidities[moves.section_indices] / rigidities[moves.current_section_indices]
            steps[BENDING_RIGIDITY + 1] = np.nan_to_num(ratios - 1)
        return steps
