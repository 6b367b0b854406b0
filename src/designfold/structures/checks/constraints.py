"""The constraint vector of a structure, and the checks that trusses and frames share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.files import InputError
from designfold.structures.model import DisplacementLimit, MassLimit, Structure
from designfold.structures.sections.table import SectionTable

UTILIZATION_TOLERANCE = 1e-9  # a limit is satisfied if its utilization exceeds 1 by at most this
FORCE_NOISE_RATIO = 1e-11  # a force below this fraction of the largest is rounding noise, whose sign must not matter


class StaticSolution(Protocol):
    """The response of one design to every analysis case."""

    @property
    def section_indices(self) -> Ints:
        """Each group's row in the `SectionTable`, with the shape (group_count,)."""

    @property
    def displacements(self) -> Floats:
        """The (dof_count, case_count) displacements of the free degrees of freedom."""

    @property
    def strain_energies(self) -> Floats:
        """The (case_count,) strain energies."""


@dataclass(frozen=True)
class ConstraintLayout:
    """The slice of the constraint vector that each type of check fills with its utilizations.

    Attributes
    ----------
    groups
        For each group, the maximum over its member, deflection and drift checks.
    displacements, masses
        One entry for each limit.
    stability
        One entry for global stability, or none in a truss whose stability is not assessed.
    """

    groups: slice
    displacements: slice
    stability: slice
    masses: slice

    @classmethod
    def from_structure(cls, structure: Structure, *, has_stability: bool) -> Self:
        """Lay out the constraints of `structure`, with an entry for stability if `has_stability`."""
        groups = slice(0, len(structure.groups))
        displacements = slice(groups.stop, groups.stop + len(structure.limits.displacements))
        stability = slice(displacements.stop, displacements.stop + has_stability)
        masses = slice(stability.stop, stability.stop + len(structure.limits.masses))
        return cls(groups, displacements, stability, masses)

    @property
    def structural(self) -> slice:
        """All constraints but the mass limits."""
        return slice(0, self.masses.start)

    def assemble_utilizations(self, groups: Floats, displacements: Sequence[float], masses: Sequence[float]) -> Floats:
        """Return the constraint vector of these utilizations, with 0 for stability."""
        utilizations = np.zeros(self.masses.stop)
        utilizations[self.groups] = groups
        utilizations[self.displacements] = displacements
        utilizations[self.masses] = masses
        return utilizations


class CheckSelection(NamedTuple):
    """The entries of a result array that a check covers.

    Attributes
    ----------
    rows
        Indices of members, design segments or degrees of freedom.
    cases
        Indices of analysis cases, which in a truss are the load combinations.
    is_complete
        Whether that is the whole array, so that `select` needs no copy.
    """

    rows: Ints
    cases: Ints
    is_complete: bool = False

    def select(self, values: Floats) -> Floats:
        """Return the covered entries of the two-dimensional array `values`."""
        return values if self.is_complete else values.take(self.rows, axis=0).take(self.cases, axis=1)


@dataclass(frozen=True, eq=False)
class DisplacementCheck:
    """The check of a `DisplacementLimit` at the nodes. The rows of `selection` are degrees of freedom."""

    limit: DisplacementLimit
    constraint_index: int
    selection: CheckSelection

    def compute_nodal_utilizations(self, solution: StaticSolution) -> Floats:
        """Return the utilization of each selected degree of freedom in each selected case."""
        return np.abs(self.selection.select(solution.displacements)) / self.limit.max_displacement


@dataclass(frozen=True, eq=False)
class MassCheck:
    """The check of a `MassLimit`."""

    limit: MassLimit
    constraint_index: int

    def compute_utilization(self, group_masses: Floats) -> float:
        """Return the utilization of a design with the (group_count,) `group_masses`."""
        return group_masses[self.limit.groups].sum() / self.limit.max_mass


def build_non_finite_error(
    structure: Structure, sections: SectionTable, section_indices: Ints, limit_name: str, member: int, value: float
) -> InputError:
    """Return the error for the non-finite utilization `value` that the limit `limit_name` gives for `member`."""
    group = structure.geometry.group[member]
    subject = f'member "{structure.geometry.members[member]}" with section '
    subject += f'"{sections.get_section_name(group, section_indices[group])}"'
    if limit_name not in structure.limits.formula_names:
        return InputError(
            f'{structure.source}: {subject} has forces that are too large to compute its limit "{limit_name}". '
            "Check the units of the loads, the coordinates and the material."
        )
    return InputError(
        f'{structure.source}: the limit "{limit_name}" gives {value} for {subject}. Make its formula give a number '
        "for every force, for instance with where(condition, value, otherwise)."
    )
