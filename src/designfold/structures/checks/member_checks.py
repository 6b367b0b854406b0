"""The check of each type of `MemberLimit`: named clauses of the design forces, independent of the mesh."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import reduce

import numpy as np

from designfold._numerics import Floats
from designfold.structures.checks.array_indices import COMPRESSION, TENSION, WEAK_MOMENT
from designfold.structures.checks.member_buckling import (
    BUCKLING_ATTRIBUTES,
    SLENDERNESS_ATTRIBUTES,
    compute_buckling_clauses,
    compute_slenderness_clauses,
)
from designfold.structures.codes import DESIGN_CODES
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.codes.cross_section import CODE_ATTRIBUTES, COVERED_SHAPE
from designfold.structures.codes.interface import DesignCode, DesignForces, DesignLengths
from designfold.structures.model import (
    MIN_INERTIA,
    BucklingLimit,
    CodeLimit,
    EulerLimit,
    FormulaLimit,
    MemberLimit,
    SlendernessLimit,
    StressLimit,
)

AttributeValues = Mapping[str, Floats]
Clauses = dict[str, Floats]


class MemberCheck(ABC):
    """The utilizations of members, by clause name.

    Attributes
    ----------
    attribute_names
        The section and material attributes that `compute_clauses` reads.
    code
        The design code, if any. A frame is then analysed with that code's imperfections.
    covers_buckling
        Whether it limits the flexural buckling of a member.
    uses_moment_diagrams
        Whether it reads the moment diagrams in `DesignForces`, which are costly to compute.
    includes_brace_forces
        Whether a brace must also carry the force with which it restrains other members.
    scales_with_forces
        False if only the signs and proportions of the forces matter.
    governing_forces
        The leading fields of `DesignForces` whose maxima may govern another candidate section.
    """

    attribute_names: tuple[str, ...]
    code: DesignCode | None = None
    covers_buckling = False
    uses_moment_diagrams = False
    includes_brace_forces = False
    scales_with_forces = True
    governing_forces = slice(TENSION, WEAK_MOMENT + 1)  # axial forces and moments

    @abstractmethod
    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return each clause's utilization. `values` holds `attribute_names`, and all arrays broadcast together."""


class StressCheck(MemberCheck):
    """|N|/A + |My|/Wy + |Mz|/Wz at one point, against the allowable stress on each side."""

    def __init__(self, limit: StressLimit) -> None:
        self.tension = limit.tension
        self.compression = limit.compression
        self.attribute_names = ("A", *limit.section_moduli)

    def compute_unit_stresses(self, values: AttributeValues) -> list[Floats]:
        """Return 1/A, 1/Wy and 1/Wz, with 0 for an axis that the members do not bend about."""
        return [1 / values[name] if name in self.attribute_names else 0 * values["A"] for name in ("A", "Wy", "Wz")]

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the utilization of the extreme fibre on each side."""
        per_axial_force, per_strong_moment, per_weak_moment = self.compute_unit_stresses(values)
        axial_stress = (forces.tension - forces.compression) * per_axial_force
        strong_moment = np.maximum(forces.sagging, forces.hogging)
        bending_stress = strong_moment * per_strong_moment + forces.weak_moment * per_weak_moment
        return {
            "tension side": (bending_stress + axial_stress) / self.tension,
            "compression side": (bending_stress - axial_stress) / self.compression,
        }


class EulerCheck(MemberCheck):
    """The compression over Euler's critical load. `weak_inertia_name` is the attribute for the weak axis."""

    covers_buckling = True
    governing_forces = slice(COMPRESSION, COMPRESSION + 1)

    def __init__(self, weak_inertia_name: str = MIN_INERTIA) -> None:
        self.attribute_names = ("E", weak_inertia_name, derived.STRONG_INERTIA)

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the utilization about each axis."""
        modulus, weak_inertia, strong_inertia = (values[name] for name in self.attribute_names)
        load = forces.compression / (np.pi**2 * modulus)
        return {
            "Euler's load about the weak axis": load * lengths.Lz**2 / weak_inertia,
            "Euler's load about the strong axis": load * lengths.Ly**2 / strong_inertia,
        }


class BucklingCheck(MemberCheck):
    """The buckling resistance of members that no design code covers."""

    attribute_names = BUCKLING_ATTRIBUTES
    covers_buckling = True
    uses_moment_diagrams = True
    includes_brace_forces = True

    def __init__(self, limit: BucklingLimit) -> None:
        self._has_bending = limit.has_bending

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the utilization in each buckling mode, and in their interaction."""
        return compute_buckling_clauses(forces, lengths, values, has_bending=self._has_bending)


class SlendernessCheck(MemberCheck):
    """The recommended limits on L/r."""

    attribute_names = SLENDERNESS_ATTRIBUTES
    includes_brace_forces = True
    scales_with_forces = False

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the utilization in compression and in tension."""
        return compute_slenderness_clauses(forces, lengths, values)


class FormulaCheck(MemberCheck):
    """A user's formula, at the maximum and at the minimum axial force of a design segment."""

    def __init__(self, limit: FormulaLimit) -> None:
        self.formula = limit.formula
        self.attribute_names = tuple(name for name in limit.formula.names if name not in ("N", "L"))

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the greater of the two values as one unnamed clause."""
        max_force = np.where(forces.tension > 0, forces.tension, -forces.compression)
        min_force = np.where(forces.compression > 0, -forces.compression, forces.tension)
        utilizations = [self.formula({**values, "N": force, "L": lengths.span}) for force in (max_force, min_force)]
        return {"": np.maximum(*utilizations)}


class CodeCheck(MemberCheck):
    """The member checks of a design code."""

    code: DesignCode
    attribute_names = (*CODE_ATTRIBUTES, COVERED_SHAPE)
    covers_buckling = True
    uses_moment_diagrams = True
    includes_brace_forces = True

    def __init__(self, limit: CodeLimit) -> None:
        self.code = DESIGN_CODES[limit.code_name]
        self._units = limit.units

    def compute_clauses(self, forces: DesignForces, lengths: DesignLengths, values: AttributeValues) -> Clauses:
        """Return the utilization of each clause that applies to these sections."""
        return self.code.compute_utilizations(forces, lengths, values, self._units)


def build_member_check(limit: MemberLimit) -> MemberCheck:
    """Return the check that evaluates `limit`."""
    match limit:
        case StressLimit():
            return StressCheck(limit)
        case EulerLimit():
            return EulerCheck()
        case BucklingLimit():
            return BucklingCheck(limit)
        case SlendernessLimit():
            return SlendernessCheck()
        case FormulaLimit():
            return FormulaCheck(limit)
        case CodeLimit():
            return CodeCheck(limit)
    raise TypeError(f"limit has the type {type(limit).__name__}, for which there is no check.")


def compute_max_utilization(clauses: Clauses, shape: tuple[int, ...]) -> Floats:
    """Return the elementwise maximum over `clauses`, broadcast to `shape`."""
    return np.asarray(reduce(np.maximum, clauses.values(), np.full(shape, -np.inf)))


def find_governing_clauses(clauses: Clauses, shape: tuple[int, ...]) -> list[str]:
    """Return the name of the largest clause for each entry of `shape`. Within rounding error, the first one governs."""
    names = list(clauses)
    utilizations = np.array([np.broadcast_to(utilization, shape) for utilization in clauses.values()])
    return [names[index] for index in (utilizations >= utilizations.max(axis=0) - 1e-9).argmax(axis=0)]
