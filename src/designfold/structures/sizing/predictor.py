"""The prediction of objectives and constraints after a change of one group's section, for trusses and frames."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.space import CandidateRows, PredictedResponses
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE, StaticSolution
from designfold.structures.fem import sensitivity_kernels
from designfold.structures.fem.derivatives import LinearFunctionals

_MIN_DISPLACEMENT_FRACTION = 0.4  # of the largest displacement: smaller ones are not predicted


class SizingContext(ABC):
    """The data that all evaluations of one sizing problem share.

    Variable g is group g, and its rows are the group's allowed options.

    Attributes
    ----------
    section_indices : (option_count,)
        The index in the `SectionTable` of each allowed option, group after group.
    group_starts : (group_count + 1,)
        Where each group's options begin in `section_indices`.
    cost_per_length : (section_count,)
        The cost per length if cost is an objective, and otherwise the mass per length.
    """

    def __init__(self, analysis: Analysis[Any]) -> None:
        groups = analysis.structure.groups
        sections = analysis.sections
        self.analysis = analysis
        self.objectives = analysis.structure.objectives
        self.section_indices = np.concatenate(
            [offset + group.allowed_indices for offset, group in zip(sections.offsets, groups, strict=True)]
        )
        self.group_starts = np.cumsum([0, *(len(group.allowed_indices) for group in groups)])
        self.cost_per_length = sections.line_cost if "cost" in self.objectives else sections.line_mass

    def get_allowed_sections(self, group_index: int) -> Ints:
        """Return the section indices of the allowed options of the group `group_index`."""
        return self.section_indices[self.group_starts[group_index] : self.group_starts[group_index + 1]]

    @abstractmethod
    def build_predictor(self, solution: Any, utilizations: Floats) -> "ResponsePredictor":
        """Return the predictor around `solution`, which the analysis gave together with `utilizations`."""


class CandidateMoves(NamedTuple):
    """Candidate changes of one group's section each, sorted by group.

    Attributes
    ----------
    group_indices : (candidate_count,)
        The group that each candidate changes.
    section_indices, current_section_indices : (candidate_count,)
        The group's new and current section.
    added_mass : (candidate_count,)
        The change of the mass per length.
    group_starts : (group_count + 1,)
        Where each group's candidates begin.
    option_indices : (candidate_count,)
        The candidates' indices into `SizingContext.section_indices`.
    """

    group_indices: Ints
    section_indices: Ints
    current_section_indices: Ints
    added_mass: Floats
    group_starts: Ints
    option_indices: Ints


class ResponsePredictor(ABC):
    """The `Sensitivities` of one `solution` and its `utilizations`. Everything is computed on first use."""

    def __init__(self, context: SizingContext, solution: StaticSolution, utilizations: Floats) -> None:
        self.context = context
        self.utilizations = utilizations
        self._static_solution = solution

    @abstractmethod
    def get_attribute_matrix(self, variable_index: int) -> Floats:
        """Return, for each option of group `variable_index`, the properties in which predictions are approximate."""

    @abstractmethod
    def predict_margins(self, moves: CandidateMoves, levels: Floats | None) -> tuple[Floats, Floats]:
        """Return each active response's excess over its constraint's allowed utilization, and the changes by `moves`.

        `levels` (constraint_count,) are the allowed utilizations, by default 1. The results have the shapes
        (response_count,) and (response_count, candidate_count).
        """

    @abstractmethod
    def predict_energy_changes(self, moves: CandidateMoves) -> Floats:
        """Return the (case_count, candidate_count) changes of the strain energy by `moves`."""

    @abstractmethod
    def estimate_relative_utilizations(self, level: float) -> Floats:
        """Return each option's utilization under the current forces, relative to the allowed utilization `level`."""

    def estimate_utilizations(self, targets: Floats | None = None) -> Floats:
        """Estimate each option's utilization, relative to the utilization objective's value in `targets`, if any."""
        levels = {} if targets is None else dict(zip(self.context.objectives, targets, strict=True))
        return self.estimate_relative_utilizations(float(np.clip(levels.get("utilization", 1), 1e-9, 1)))

    @property
    def memory_bytes(self) -> int:
        """The approximate size in bytes of the factorization, the responses and their derivatives."""
        dof_count, case_count = self._static_solution.displacements.shape
        group_count = len(self._static_solution.section_indices)
        return 8 * (dof_count * min(dof_count, 300) + 30 * dof_count * case_count + 300 * group_count**2)

    def predict_objective(
        self, candidates: CandidateRows, index: int = 0, target: float | None = None
    ) -> PredictedResponses:
        """Predict the responses whose maximum is objective `index` for `candidates`, most accurately at `target`."""
        analysis = self.context.analysis
        name = self.context.objectives[index]
        moves = self._build_moves(candidates)
        if name == "strain_energy":
            return PredictedResponses(self._static_solution.strain_energies, self.predict_energy_changes(moves))
        current_value = analysis.compute_objective(name, self._static_solution, self.utilizations)
        if name == "utilization":
            # The margins are taken at one utilization level, and are exact where they cross it.
            level = target or current_value or 1.0
            strict_level = max(
                level * (1 - 1e-8) - UTILIZATION_TOLERANCE / 2, level / 2
            )  # so that a tie is no improvement
            margins, changes = self.predict_margins(moves, np.full(len(self.utilizations), strict_level))
            return PredictedResponses(level * (1 + margins), level * changes)
        per_length = analysis.sections.line_mass if name == "mass" else analysis.sections.line_cost
        increases = per_length[moves.section_indices] - per_length[moves.current_section_indices]
        return PredictedResponses(
            np.array([current_value]), increases[None] * analysis.group_lengths[moves.group_indices]
        )

    def predict_constraints(self, candidates: CandidateRows, allowance: Floats | None = None) -> PredictedResponses:
        """Predict the active constraints for `candidates`, each relaxed by its entry in `allowance`."""
        analysis = self.context.analysis
        moves = self._build_moves(candidates)
        levels = None if allowance is None else 1 + allowance
        blocks = [self.predict_margins(moves, levels)]
        for check in analysis.mass_checks:
            level = 1.0 if levels is None else levels[check.constraint_index]
            lengths = (analysis.group_lengths * check.limit.groups)[moves.group_indices]
            changes = moves.added_mass[None] * lengths / (check.limit.max_mass * level)
            blocks.append(
                (self.utilizations[[check.constraint_index]] / level - 1 - UTILIZATION_TOLERANCE / 2, changes)
            )
        return PredictedResponses.concatenate_blocks(blocks)

    def _build_moves(self, candidates: CandidateRows) -> CandidateMoves:
        """Convert `candidates` from the problem's variables and rows to groups and sections."""
        line_mass = self.context.analysis.sections.line_mass
        design_sections = self._static_solution.section_indices
        group_indices = candidates.variable_indices
        option_indices = self.context.group_starts[group_indices] + candidates.row_indices
        new_sections = self.context.section_indices[option_indices]
        current_sections = design_sections[group_indices]
        added_mass = line_mass[new_sections] - line_mass[current_sections]
        group_starts = np.searchsorted(group_indices, np.arange(len(design_sections) + 1))
        return CandidateMoves(group_indices, new_sections, current_sections, added_mass, group_starts, option_indices)


def find_largest_entries(values: Floats, bins: Ints, max_count: int, min_fraction: float) -> tuple[Ints, Ints]:
    """Return the rows and columns of up to `max_count` of the largest `values` in each bin.

    `bins` broadcasts to the shape of `values`. Entries below `min_fraction` of their bin's maximum are omitted.
    """
    flat_indices = sensitivity_kernels.find_top_scores(
        np.maximum(values, 0).ravel(), np.broadcast_to(bins, values.shape).flatten(), max_count, min_fraction
    )
    return np.divmod(flat_indices[flat_indices >= 0], values.shape[1])


def select_nodal_displacements(
    analysis: Analysis[Any], solution: StaticSolution, functional_width: int
) -> tuple[Floats, LinearFunctionals, Ints]:
    """Select the nodal displacements of `solution` that may come to govern.

    Return their utilizations, their functionals padded to `functional_width` DOFs, and their constraint indices.
    """
    no_indices = np.empty(0, dtype=np.int64)
    blocks = [(np.empty(0), no_indices, np.empty(0), no_indices, no_indices)]
    max_count = 24 + 2 * len(solution.section_indices)
    for check in analysis.displacement_checks:
        utilizations = check.compute_nodal_utilizations(solution)
        if not utilizations.size:
            continue
        rows, columns = find_largest_entries(utilizations, np.zeros(1, np.int64), max_count, _MIN_DISPLACEMENT_FRACTION)
        dofs = check.selection.rows[rows]
        cases = check.selection.cases[columns]
        weights = np.copysign(1 / check.limit.max_displacement, solution.displacements[dofs, cases])
        blocks.append((utilizations[rows, columns], dofs, weights, cases, np.full(len(rows), check.constraint_index)))
    values, dofs, weights, cases, constraint_indices = map(np.concatenate, zip(*blocks, strict=True))
    shape = len(values), functional_width
    functionals = LinearFunctionals(np.full(shape, -1), np.zeros(shape), cases)
    functionals.dofs[:, 0] = dofs
    functionals.weights[:, 0] = weights
    return values, functionals, constraint_indices
