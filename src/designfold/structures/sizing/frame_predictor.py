"""The response predictor of a frame.

The peak forces of each active design segment are predicted for every candidate. For a candidate of the segment's own
group, the check is then evaluated with the candidate's section. For the other groups it is linearized in the forces.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.space import PredictedResponses
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.checks.frame_analysis import FrameAnalysis
from designfold.structures.checks.frame_checks import FrameMemberCheck, SegmentForces
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.checks.member_checks import compute_max_utilization
from designfold.structures.checks.stability import COLLAPSE_PENALTY, ModeUtilizations
from designfold.structures.fem.derivatives import FIRST_ORDER_TERM, LinearFunctionals, ResponseDerivatives
from designfold.structures.fem.element_layout import BENDING_RIGIDITIES, PEAK_COUNT, SIZING_RIGIDITY_COUNT
from designfold.structures.sizing.frame_derivatives import FrameDifferentiator
from designfold.structures.sizing.frame_responses import (
    DisplacementResponses,
    linearize_peak_forces,
    select_displacement_responses,
    select_segment_forces,
)
from designfold.structures.sizing.predictor import CandidateMoves, ResponsePredictor, SizingContext

_PEAK_RIGIDITIES = np.array([0, 0, 1, 1, 2, 1, 2, 3])  # the rigidity that resists each peak: EA, EIy, EIz or GJ
_COLLAPSE_UTILIZATION = 1.15  # the least utilization of the lowest buckling mode of an unstable frame
_MAX_FIXED_END_RATIO = 0.999
_MIN_MARGIN_SCALE = 0.05  # margins are relative to the utilization, but to no less than this


class ActiveConstraints(NamedTuple):
    """The design segments and analysis cases that may come to govern under one member `check`.

    Attributes
    ----------
    forces, group_indices
        The internal forces and the group of each of the n active constraints.
    functionals
        Their 8 · n peak forces as linear functions of the displacements.
    elastic_forces : (8 * n,)
        The part of each peak that is proportional to the rigidity of its own group.
    """

    check: FrameMemberCheck
    forces: SegmentForces
    group_indices: Ints
    functionals: LinearFunctionals
    elastic_forces: Floats


class _LinearizedCheck(NamedTuple):
    """The (n,) `utilizations` of some active constraints, and their (8, n) `gradients` by the peak forces."""

    utilizations: Floats
    gradients: Floats


class _Linearization(NamedTuple):
    """Each option's utilization under the current forces, and one of `checks` for each `ActiveConstraints`."""

    option_utilizations: Floats
    checks: list[_LinearizedCheck]


class FrameSizingContext(SizingContext):
    """The `SizingContext` of a frame. `rankings` caches each group's options by cost, with their rigidities."""

    analysis: FrameAnalysis

    def __init__(self, analysis: FrameAnalysis) -> None:
        super().__init__(analysis)
        self.rankings: dict[int, tuple[Ints, Floats]] = {}

    def build_predictor(self, solution: FrameSolution, utilizations: Floats) -> "FramePredictor":
        """Return the predictor around `solution` and its `utilizations`."""
        return FramePredictor(self, solution, utilizations)


class FramePredictor(ResponsePredictor):
    """The predictor of a frame's responses around one `solution`."""

    context: FrameSizingContext

    def __init__(self, context: FrameSizingContext, solution: FrameSolution, utilizations: Floats) -> None:
        super().__init__(context, solution, utilizations)
        self.analysis = context.analysis
        self.solution = solution
        self._differentiator = FrameDifferentiator(self.analysis, solution)
        self._estimates_by_level: dict[float, Floats] = {}
        self._is_stability_deferred = self.analysis.is_stability_deferred(solution, utilizations)

    @cached_property
    def active_constraints(self) -> list[ActiveConstraints]:
        """The active constraints of each check that depends on the magnitude of the forces."""
        return [
            ActiveConstraints(
                check,
                forces,
                self.analysis.segments.group_indices[forces.segments],
                *linearize_peak_forces(self.analysis, self.solution, forces),
            )
            for check, forces in self._selected_forces
            if check.member_check.scales_with_forces
        ]

    @cached_property
    def displacement_responses(self) -> list[DisplacementResponses]:
        """The displacements, deflections and drifts that may come to govern."""
        return select_displacement_responses(self.analysis, self.solution)

    @cached_property
    def derivatives(self) -> list[ResponseDerivatives]:
        """The derivatives of the peak forces, the displacement responses and the strain energies, by each rigidity."""
        blocks = [active.functionals for active in self.active_constraints]
        blocks += [responses.functionals for responses in self.displacement_responses]
        has_energy_objective = "strain_energy" in self.context.objectives
        return self._differentiator.compute_derivatives(blocks, include_all_cases=has_energy_objective)

    @property
    def option_utilizations(self) -> Floats:
        """The utilization of each option under the current forces."""
        return self._linearization.option_utilizations

    def get_attribute_matrix(self, variable_index: int) -> Floats:
        """Return the cost per length and the relevant EIy and EIz for each option of group `variable_index`."""
        analysis = self.analysis
        section_indices = self.context.get_allowed_sections(variable_index)
        can_bend = analysis.has_rigidity[analysis.mesh.group_indices == variable_index, BENDING_RIGIDITIES].any(axis=0)
        rigidities = analysis.sections.rigidities[section_indices, BENDING_RIGIDITIES][:, can_bend]
        return np.column_stack([self.context.cost_per_length[section_indices], rigidities])

    def estimate_relative_utilizations(self, level: float) -> Floats:
        """Return `option_utilizations` over `level`, raised above 1 for each option that a cheaper one dominates."""
        if level not in self._estimates_by_level:
            self._estimates_by_level = {level: self._penalize_dominated_options(self.option_utilizations / level)}
        return self._estimates_by_level[level]

    def predict_margins(self, moves: CandidateMoves, levels: Floats | None) -> tuple[Floats, Floats]:
        """Return the margins of member checks, displacements and buckling modes over `levels`, and their changes."""
        levels = (np.ones(len(self.utilizations)) if levels is None else levels) + UTILIZATION_TOLERANCE / 2
        stability_level = levels[self.analysis.layout.stability].item()
        steps = self._differentiator.compute_rigidity_steps(moves)
        changes_by_rigidity = self._predict_changes(moves, steps)
        changes = sum(changes_by_rigidity[1:], changes_by_rigidity[0])
        blocks = []
        start = 0
        for active, linearized in zip(self.active_constraints, self._linearization.checks, strict=True):
            check_levels = levels[active.group_indices]
            if active.check is self.analysis.stability_check.fixed_end_check:
                fixed_end_level = _MAX_FIXED_END_RATIO * max(1.0, stability_level / COLLAPSE_PENALTY)
                check_levels = np.full(len(check_levels), fixed_end_level)
            rows = slice(start, start + PEAK_COUNT * len(check_levels))
            row_changes = [rigidity_changes[rows] for rigidity_changes in changes_by_rigidity]
            blocks.append(
                self._predict_check_margins(active, linearized, check_levels, moves, steps, changes[rows], row_changes)
            )
            start = rows.stop
        for responses in self.displacement_responses:
            rows = slice(start, start + len(responses.values))
            response_levels = levels[responses.constraint_indices]
            is_own_group = responses.groups[:, None] == moves.group_indices
            local_changes = responses.local_parts.T @ (1 / (1 + steps[BENDING_RIGIDITIES]) - 1) * is_own_group
            margin_changes = (changes[rows] + local_changes) / response_levels[:, None]
            blocks.append((responses.values / response_levels - 1, margin_changes))
            start = rows.stop
        if self._slenderness_ratios.any():
            blocks.append(self._predict_slenderness_margins(moves, levels))
        is_stable = self.solution.response.unstable_case is None
        blocks.append(
            self._sway_modes.predict_constraint_values(stability_level, moves.group_indices, steps, is_stable=is_stable)
        )
        return PredictedResponses.concatenate_blocks(blocks)

    def predict_energy_changes(self, moves: CandidateMoves) -> Floats:
        """Return the (case_count, candidate_count) changes of the strain energy by the candidate moves.

        The energy outside the deformation modes is that of fixed-ended elements under their own loads, which is
        inversely proportional to their rigidity.
        """
        energies = self.solution.element_energies
        steps = self._differentiator.compute_rigidity_steps(moves)
        keys, key_indices = np.unique(self._differentiator.case_keys, return_inverse=True)
        energy_rows = key_indices - len(keys)  # the energies are the last responses
        fixed_end_energies = np.zeros((SIZING_RIGIDITY_COUNT, len(self.solution.section_indices), energies.shape[2]))
        np.add.at(fixed_end_energies.swapaxes(0, 1), self.analysis.mesh.group_indices, energies.swapaxes(0, 1))
        fixed_end_energies[self._differentiator.rigidity_indices] -= [
            derivatives.terms[FIRST_ORDER_TERM, energy_rows].T for derivatives in self.derivatives
        ]
        fixed_end_changes = np.einsum("acs,ac->sc", fixed_end_energies[:, moves.group_indices], 1 / (1 + steps) - 1)
        return sum((changes[energy_rows] for changes in self._predict_changes(moves, steps)), fixed_end_changes)

    @cached_property
    def _selected_forces(self) -> list[tuple[FrameMemberCheck, SegmentForces]]:
        """Each member check, with the forces of its design segments and analysis cases that may come to govern."""
        analysis = self.analysis
        checks = [*analysis.member_checks, *filter(None, [analysis.stability_check.fixed_end_check])]
        return [(check, select_segment_forces(analysis, self.solution, check)) for check in checks]

    @cached_property
    def _slenderness_ratios(self) -> Floats:
        """The slenderness of each option over its limit."""
        context = self.context
        ratios = np.zeros(len(context.section_indices))
        for check, forces in self._selected_forces:
            if not check.member_check.scales_with_forces:
                rows, options = _pair_with_group(
                    self.analysis.segments.group_indices[forces.segments], context.group_starts
                )
                section_indices = context.section_indices[options]
                utilizations = self._evaluate_check(check, forces, rows, section_indices, forces.peak_forces[:, rows])
                np.maximum.at(ratios, options, utilizations)
        return ratios

    @cached_property
    def _linearization(self) -> _Linearization:
        """The options' utilizations, and the checks' gradients by forward differences.

        One evaluation of each check gives both, because its call overhead dominates on a small frame.
        """
        context = self.context
        option_utilizations = self._slenderness_ratios.copy()
        checks = []
        point_count = PEAK_COUNT + 1  # the current forces, and then each peak perturbed
        for check, forces, groups, _, _ in self.active_constraints:
            option_rows, options = _pair_with_group(groups, context.group_starts)
            perturbed_rows = np.tile(np.arange(len(groups)), point_count)
            increments = 1e-4 * np.abs(forces.peak_forces) + 1e-9 * self.solution.force_scale + 1e-100
            perturbations = increments[:, None] * np.eye(PEAK_COUNT, point_count, 1)[:, :, None]
            perturbed_peaks = (forces.peak_forces[:, None] + perturbations).reshape(PEAK_COUNT, -1)
            current_sections = self.solution.section_indices[groups[perturbed_rows]]
            utilizations = self._evaluate_check(
                check,
                forces,
                np.concatenate([option_rows, perturbed_rows]),
                np.concatenate([context.section_indices[options], current_sections]),
                np.hstack([forces.peak_forces[:, option_rows], perturbed_peaks]),
            )
            np.maximum.at(option_utilizations, options, utilizations[: len(options)])
            point_utilizations = utilizations[len(options) :].reshape(point_count, -1)
            current_utilizations = point_utilizations[0]
            differences = point_utilizations[1:] - current_utilizations
            # A check may be discontinuous, as where a section changes class. The gradient there is taken as zero.
            is_continuous = np.abs(differences) < 1e-2 * np.maximum(current_utilizations, _MIN_MARGIN_SCALE)
            checks.append(_LinearizedCheck(current_utilizations, np.where(is_continuous, differences / increments, 0)))
        return _Linearization(option_utilizations, checks)

    @cached_property
    def _sway_modes(self) -> ModeUtilizations:
        """The sway modes. The lowest also represents any instability that no other prediction accounts for."""
        solution = self.solution
        if self._is_stability_deferred:
            return ModeUtilizations.build_empty(len(solution.section_indices), 0)
        check = self.analysis.stability_check
        modes = check.compute_modes(solution)
        group_utilizations = self.utilizations[self.analysis.layout.groups]
        if max([group_utilizations.max(), *check.compute_fixed_end_ratios(solution)]) > 1:
            return modes
        if solution.response.unstable_case is not None:
            return modes.increase_governing_utilization(_COLLAPSE_UTILIZATION)
        return modes.increase_governing_utilization(check.compute_utilization(solution))

    def _evaluate_check(
        self, check: FrameMemberCheck, forces: SegmentForces, rows: Ints, section_indices: Ints, peaks: Floats
    ) -> Floats:
        """Return the finite utilizations under `check` of the `rows` of `forces`, with other sections and `peaks`."""
        diagrams = forces.diagrams[:, :, rows]
        clauses = check.compute_clauses(
            self.solution, forces.segments[rows], forces.cases[rows], section_indices, peaks, diagrams
        )
        utilizations = compute_max_utilization(clauses, rows.shape)
        if np.isfinite(utilizations.sum()):
            return utilizations
        return np.nan_to_num(utilizations, nan=1e3, posinf=1e3, neginf=0)

    def _penalize_dominated_options(self, utilizations: Floats) -> Floats:
        """Raise the options' `utilizations` above 1, in place, where a cheaper option is as stiff and as strong."""
        context = self.context
        for group in range(len(self.solution.section_indices)):
            if group not in context.rankings:
                attributes = self.get_attribute_matrix(group)
                order = np.lexsort((-attributes[:, -1], -attributes[:, 1], attributes[:, 0]))
                rigidities = attributes[:, 1:]
                context.rankings[group] = order, np.vstack([rigidities.T, rigidities.prod(axis=1)])[:, order]
            order, rigidities = context.rankings[group]
            options = context.group_starts[group] + order
            estimates = utilizations[options]
            criteria = np.vstack([rigidities, rigidities * (estimates <= 1), 1 / np.maximum(estimates, 1e-9)])
            efficiencies = (criteria / np.maximum.accumulate(criteria + 1e-300, axis=1)).max(axis=0)
            penalized = np.maximum(estimates, 1.4 - 0.3 * efficiencies)
            utilizations[options] = np.where(efficiencies < 0.97, penalized, estimates)
        return utilizations

    def _predict_changes(self, moves: CandidateMoves, steps: Floats) -> list[Floats]:
        """Return the (response_count, candidate_count) changes that the `steps` of each rigidity cause."""
        return [
            derivatives.predict_changes(moves.group_indices, moves.group_starts, steps[rigidity], moves.added_mass)
            for rigidity, derivatives in zip(self._differentiator.rigidity_indices, self.derivatives, strict=True)
        ]

    def _predict_check_margins(
        self,
        active: ActiveConstraints,
        linearized: _LinearizedCheck,
        levels: Floats,
        moves: CandidateMoves,
        steps: Floats,
        changes: Floats,
        changes_by_rigidity: list[Floats],
    ) -> tuple[Floats, Floats]:
        """Return the margins of the n constraints in `active` over their `levels`, and their changes.

        `changes` (8 * n, candidate_count) is the sum of `changes_by_rigidity`. They are the changes of the peak
        forces due to the displacements, at the current rigidities.
        """
        constraint_count = len(levels)
        peak_changes = changes.reshape(PEAK_COUNT, constraint_count, -1)
        rows, own_moves = _pair_with_group(active.group_indices, moves.group_starts)
        peaks = active.forces.peak_forces[:, rows] + peak_changes[:, rows, own_moves]
        for rigidity, rigidity_changes in zip(self._differentiator.rigidity_indices, changes_by_rigidity, strict=True):
            is_resisted = rigidity == _PEAK_RIGIDITIES
            peak_rows = np.flatnonzero(is_resisted)[:, None] * constraint_count + rows
            elastic_forces = active.elastic_forces[peak_rows] + rigidity_changes[peak_rows, own_moves]
            peaks[is_resisted] += steps[rigidity, own_moves] * elastic_forces
        utilizations = self._evaluate_check(active.check, active.forces, rows, moves.section_indices[own_moves], peaks)
        # Margins are relative to the utilization, so that other groups' effects apply to any section of this group.
        scales = np.maximum(linearized.utilizations, _MIN_MARGIN_SCALE)
        margins = (linearized.utilizations - levels) / scales
        margin_changes = np.einsum("fn,fnc->nc", linearized.gradients / scales, peak_changes)
        own_margins = (utilizations - levels[rows]) / np.maximum(utilizations, _MIN_MARGIN_SCALE)
        margin_changes[rows, own_moves] = own_margins - margins[rows]
        return margins, margin_changes

    def _predict_slenderness_margins(self, moves: CandidateMoves, levels: Floats) -> tuple[Floats, Floats]:
        """Return one margin for each group with a slenderness limit, which depends only on the group's own section."""
        context = self.context
        ratios = self._slenderness_ratios
        new_margins = np.minimum(ratios[moves.option_indices] / levels[moves.group_indices], 2.0) - 1
        is_current = context.section_indices == np.repeat(self.solution.section_indices, np.diff(context.group_starts))
        margins = np.minimum(ratios[is_current] / levels[self.analysis.layout.groups], 2.0) - 1
        groups = np.flatnonzero(np.maximum.reduceat(ratios, context.group_starts[:-1]) > 0)
        return margins[groups], (new_margins - margins[moves.group_indices]) * (groups[:, None] == moves.group_indices)


def _pair_with_group(group_indices: Ints, group_starts: Ints) -> tuple[Ints, Ints]:
    """Return all pairs (i, j) in which j runs from ``group_starts[g]`` up to the next start, for g of row i."""
    counts = np.diff(group_starts)[group_indices]
    rows = np.repeat(np.arange(len(group_indices)), counts)
    return rows, np.arange(len(rows)) + (group_starts[group_indices] - counts.cumsum() + counts)[rows]
