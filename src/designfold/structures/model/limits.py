"""The limits of a structure, as data. The `checks` package evaluates them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Formula, UnitSystem


@dataclass(frozen=True, eq=False)
class MemberLimit:
    """A limit on the forces in members.

    Attributes
    ----------
    groups : (group_count,)
        The groups that it applies to.
    combinations : (combination_count,)
        The load combinations that it applies to.
    """

    name: str
    groups: Bools
    combinations: Bools


@dataclass(frozen=True, eq=False)
class StressLimit(MemberLimit):
    """Allowable normal stresses, infinite on a side with no limit.

    `section_moduli` contains "Wy" and "Wz" where the members bend about those axes.
    """

    tension: float
    compression: float
    section_moduli: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class EulerLimit(MemberLimit):
    """Euler's critical load. `uses_member_length` is true where the model sets no other buckling length."""

    uses_member_length: bool


@dataclass(frozen=True, eq=False)
class BucklingLimit(MemberLimit):
    """The default buckling resistance, from column curves. `has_bending` is false for the bars of a truss."""

    has_bending: bool


@dataclass(frozen=True, eq=False)
class SlendernessLimit(MemberLimit):
    """The recommended maximum of L/r, which accompanies each `CodeLimit`."""


@dataclass(frozen=True, eq=False)
class FormulaLimit(MemberLimit):
    """A user's formula for the utilization, in terms of N, L and section attributes."""

    formula: Formula


@dataclass(frozen=True, eq=False)
class CodeLimit(MemberLimit):
    """The member checks of the design code `code_name`, such as "aisc-360", for a model in `units`."""

    code_name: str
    units: UnitSystem


@dataclass(frozen=True, eq=False)
class SpanLimit:
    """A serviceability limit of length / `ratio` on the spans of a frame that the mask `spans` marks."""

    name: str
    ratio: float
    groups: Bools
    spans: Bools
    combinations: Bools


@dataclass(frozen=True, eq=False)
class DeflectionLimit(SpanLimit):
    """A limit on the deflection of a span from its chord."""


@dataclass(frozen=True, eq=False)
class DriftLimit(SpanLimit):
    """A limit on the relative horizontal displacement of a column's ends."""


@dataclass(frozen=True, eq=False)
class DisplacementLimit:
    """A limit on translations along the global axes.

    Attributes
    ----------
    translations : (node_count, axis_count)
        The nodal translations that are limited.
    member_axes : (axis_count,)
        The directions that are also limited between the nodes of a frame.
    """

    name: str
    max_displacement: float
    translations: Bools
    member_axes: Bools
    combinations: Bools


@dataclass(frozen=True, eq=False)
class MassLimit:
    """A limit on the total mass of the groups that the mask `groups` marks."""

    name: str
    max_mass: float
    groups: Bools


@dataclass(frozen=True, eq=False)
class StabilityLimit:
    """The stability of the whole structure.

    Attributes
    ----------
    combinations : (combination_count,)
        The load combinations under which it is checked. All false if it is not checked.
    has_column_curve : (group_count,)
        The groups for which the check allows for imperfections.
    """

    combinations: Bools
    has_column_curve: Bools

    @cached_property
    def is_checked(self) -> bool:
        """Whether any load combination is checked."""
        return bool(self.combinations.any())


@dataclass(frozen=True, eq=False)
class Limits:
    """All limits of a structure, both user-specified and default.

    Attributes
    ----------
    members, spans, displacements, stability, masses
        The limits, by type.
    allowable_compression : (group_count,)
        Each group's minimum allowable compressive stress, or infinity.
    specified_checks
        The `check` key of each user-specified limit.
    has_member_buckling
        Whether any limit checks the buckling of individual members.
    formula_names
        The names of the limits that are formulas.
    not_checked, notes
        The types of check that some part of the structure lacks, and sentences on which part and why.
    design_basis
        Sentences on the design codes, for a report.
    """

    members: tuple[MemberLimit, ...]
    spans: tuple[SpanLimit, ...]
    displacements: tuple[DisplacementLimit, ...]
    stability: StabilityLimit
    masses: tuple[MassLimit, ...]
    allowable_compression: Floats
    specified_checks: tuple[str, ...]
    has_member_buckling: bool
    formula_names: tuple[str, ...]
    not_checked: tuple[str, ...]
    notes: tuple[str, ...]
    design_basis: tuple[str, ...]

    @property
    def code_limits(self) -> tuple[CodeLimit, ...]:
        """The member limits that are design codes."""
        return tuple(limit for limit in self.members if isinstance(limit, CodeLimit))

    def find_code_groups(self, code_name: str | None = None) -> Bools:
        """Return the (group_count,) mask of the groups that the code `code_name`, by default any code, covers."""
        is_covered = np.zeros(len(self.allowable_compression), dtype=bool)
        for limit in self.code_limits:
            if code_name in (None, limit.code_name):
                is_covered |= limit.groups
        return is_covered
