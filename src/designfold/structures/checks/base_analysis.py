"""The base class of the truss and the frame analysis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Generic, Self, TypeVar

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.constraints import (
    UTILIZATION_TOLERANCE,
    ConstraintLayout,
    DisplacementCheck,
    MassCheck,
    StaticSolution,
)
from designfold.structures.model import Group, Structure
from designfold.structures.sections.table import SectionTable

_RELEVANT_UTILIZATION = 0.7  # once a buckling mode reaches this, a search computes the modes of every design

SolutionT = TypeVar("SolutionT", bound=StaticSolution)


class Analysis(ABC, Generic[SolutionT]):
    """A structure prepared for repeated analysis: from section indices to a solution, and on to utilizations.

    Attributes
    ----------
    sections
        The candidate sections of all groups. `section_indices` are rows of this table.
    layout
        The position of each check in the result of `compute_utilizations`.
    group_lengths : (group_count,)
        The total length of each group's members.
    is_stability_relevant
        Whether any design so far has approached global buckling.
    """

    displacement_checks: Sequence[DisplacementCheck]

    def __init__(self, structure: Structure, *, has_stability: bool) -> None:
        self.structure = structure
        self.sections = SectionTable(structure)
        self.layout = ConstraintLayout.from_structure(structure, has_stability=has_stability)
        self.mass_checks = [
            MassCheck(limit, index) for index, limit in enumerate(structure.limits.masses, self.layout.masses.start)
        ]
        self.group_lengths = np.bincount(structure.geometry.group, structure.geometry.lengths).astype(float)
        self.is_stability_relevant = "utilization" in structure.objectives

    @abstractmethod
    def solve(self, section_indices: Ints, *, is_searching: bool = False) -> SolutionT:
        """Solve every analysis case. With `is_searching`, speed takes priority over start-up time."""

    @abstractmethod
    def compute_utilizations(self, solution: SolutionT) -> Floats:
        """Return the utilization of each constraint, in the order of `layout`."""

    def replace_groups(self, groups: tuple[Group, ...]) -> Self:
        """Return the analysis of the same members, mesh and checks with the candidate sections of `groups`."""
        analysis = copy(self)
        analysis.structure = replace(self.structure, groups=groups)
        analysis.sections = SectionTable(analysis.structure)
        return analysis

    def can_defer_stability(self, utilizations: Floats) -> bool:
        """Return whether a search may skip the buckling modes of a design with these other `utilizations`.

        Most structures are far from global buckling. Until one design shows otherwise, the modes are computed
        only for those that meet all other limits, which are the only ones that could be returned as feasible.
        """
        return not self.is_stability_relevant and utilizations.max() > 1 + UTILIZATION_TOLERANCE

    def record_stability(self, utilization: float) -> None:
        """Update `is_stability_relevant` with the stability `utilization` of one design."""
        self.is_stability_relevant |= utilization > _RELEVANT_UTILIZATION

    def compute_group_masses(self, solution: StaticSolution) -> Floats:
        """Return the (group_count,) masses of the design in `solution`."""
        return self.group_lengths * self.sections.line_mass[solution.section_indices]

    def compute_mass_utilizations(self, solution: StaticSolution) -> list[float]:
        """Return the utilization of each of `mass_checks`."""
        return [check.compute_utilization(self.compute_group_masses(solution)) for check in self.mass_checks]

    def compute_objective(self, name: str, solution: StaticSolution, utilizations: Floats) -> float:
        """Return the objective `name`: "mass", "cost", "strain_energy" or "utilization"."""
        if name == "strain_energy":
            return float(solution.strain_energies.max())
        if name == "utilization":  # a mass limit bounds the material, so it is not part of the safety margin
            return float(utilizations[self.layout.structural].max())
        per_length = self.sections.line_mass if name == "mass" else self.sections.line_cost
        return float(self.group_lengths @ per_length[solution.section_indices])
