"""The check of each type of `MemberLimit` for pin-ended bars, whose design forces follow from the axial force."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.member_checks import (
    AttributeValues,
    Clauses,
    FormulaCheck,
    MemberCheck,
    build_member_check,
    compute_max_utilization,
)
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.model import MIN_INERTIA, EulerLimit, FormulaLimit, MemberLimit, StressLimit, Structure

_UNIFORM_LOAD_DIAGRAM = np.array([0, 0.75, 1, 0.75, 0])  # the moments at the quarter points, over the maximum
_EULER_FACTOR = -1 / np.pi**2


class BarTable(NamedTuple):
    """The properties of a truss's members that do not depend on their sections.

    Attributes
    ----------
    lengths, is_rolled : (member_count,)
        As in `Geometry`.
    buckling_lengths : (4, member_count)
        Ly, Lz, Lb_top and Lb_bottom.
    unit_weight_moments : (member_count,)
        The moment at midspan under a unit weight per length.
    gravity : (combination_count,)
        The factored weight of a unit mass.
    """

    lengths: Floats
    is_rolled: Bools
    buckling_lengths: Floats
    unit_weight_moments: Floats
    gravity: Floats

    @classmethod
    def from_structure(cls, structure: Structure, gravity: Floats) -> Self:
        """Tabulate the members of the truss `structure`, with the `gravity` of its load combinations."""
        geometry = structure.geometry
        return cls(
            lengths=geometry.lengths,
            is_rolled=geometry.is_rolled,
            buckling_lengths=np.ascontiguousarray(structure.restraints.lengths.T),
            unit_weight_moments=np.linalg.norm(geometry.member_vectors[:, :-1], axis=1) * geometry.lengths / 8,
            gravity=gravity,
        )


class BarForces(NamedTuple):
    """Axial `forces`, positive in tension. The index arrays `members` and `combinations` broadcast with them."""

    forces: Floats
    members: Ints
    combinations: Ints


class AxialMemberCheck(ABC):
    """The utilization of bars. The attributes have the same meaning as in `MemberCheck`."""

    attribute_names: tuple[str, ...]
    includes_brace_forces = False

    @abstractmethod
    def compute_utilizations(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Floats:
        """Return the utilizations under `demand`. `values` holds `attribute_names`, and broadcasts with it."""

    def compute_clauses(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Clauses:
        """Return the utilizations by clause name. By default there is one unnamed clause."""
        return {"": self.compute_utilizations(bars, demand, values)}


class AxialStressCheck(AxialMemberCheck):
    """N / A against the allowable stress in tension and in compression."""

    attribute_names = ("A",)

    def __init__(self, limit: StressLimit) -> None:
        self._signed_stresses = [stress for stress in (limit.tension, -limit.compression) if np.isfinite(stress)]

    def compute_utilizations(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Floats:
        """Return the required area over the area, which is negative if the sign of the force has no limit."""
        with np.errstate(all="ignore"):
            required_area = demand.forces / self._signed_stresses[0]
            for stress in self._signed_stresses[1:]:
                required_area = np.maximum(required_area, demand.forces / stress)
            return required_area / values["A"]


class AxialEulerCheck(AxialMemberCheck):
    """Euler's critical load over the member's own length, about the weakest axis."""

    attribute_names = ("E", MIN_INERTIA)

    def compute_utilizations(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Floats:
        """Return -N L² / (π² E I), which is negative in tension."""
        length = bars.lengths.take(demand.members)
        with np.errstate(all="ignore"):
            return demand.forces * length * length / (values["E"] * values[MIN_INERTIA]) * _EULER_FACTOR


class AxialFormulaCheck(AxialMemberCheck):
    """A user's formula."""

    def __init__(self, limit: FormulaLimit) -> None:
        self._formula = limit.formula
        self.attribute_names = FormulaCheck(limit).attribute_names

    def compute_utilizations(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Floats:
        """Return the formula's value."""
        return self._formula({"N": demand.forces, "L": bars.lengths.take(demand.members), **values})


class AxialClauseCheck(AxialMemberCheck):
    """Any `MemberCheck`, applied to bars. Under a design code, a bar also bends under its self-weight."""

    def __init__(self, member_check: MemberCheck) -> None:
        self._member_check = member_check
        self.includes_brace_forces = member_check.includes_brace_forces
        self.attribute_names = member_check.attribute_names
        if member_check.code is not None:
            self.attribute_names += ("density",)

    def compute_utilizations(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Floats:
        """Return the maximum over the clauses."""
        return compute_max_utilization(self.compute_clauses(bars, demand, values), demand.forces.shape)

    def compute_clauses(self, bars: BarTable, demand: BarForces, values: AttributeValues) -> Clauses:
        """Return the member check's clauses."""
        length = bars.lengths.take(demand.members)
        zero = np.zeros(demand.forces.shape)
        compression = np.maximum(-demand.forces, 0)
        moment = self._compute_self_weight_moment(bars, demand, compression, values)
        is_rolled = 1.0 * bars.is_rolled[demand.members]
        strong_moment = moment * (1 - is_rolled)
        weak_moment = moment * is_rolled
        diagram = np.multiply.outer(_UNIFORM_LOAD_DIAGRAM, strong_moment)
        forces = DesignForces(
            tension=np.maximum(demand.forces, 0),
            compression=compression,
            sagging=strong_moment,
            hogging=zero,
            weak_moment=weak_moment,
            shear=4 * strong_moment / length,
            weak_shear=4 * weak_moment / length,
            torque=zero,
            diagram=diagram,
            weak_diagram=np.multiply.outer(_UNIFORM_LOAD_DIAGRAM, weak_moment),
            top_diagram=diagram,
            bottom_diagram=diagram,
        )
        buckling_lengths = list(bars.buckling_lengths[:, demand.members])
        has_diagrams = [1.0 * (buckling_length == length) for buckling_length in buckling_lengths]
        lengths = DesignLengths(length, *buckling_lengths, *has_diagrams)._replace(is_bar=np.ones(()))
        return self._member_check.compute_clauses(forces, lengths, values)

    def _compute_self_weight_moment(
        self, bars: BarTable, demand: BarForces, compression: Floats, values: AttributeValues
    ) -> Floats:
        """Return the moment at midspan, times AISC's B1 where the code expects second-order moments."""
        zero = np.zeros(compression.shape)
        code = self._member_check.code
        if code is None:
            return zero
        unit_mass_moments = bars.unit_weight_moments[demand.members] * np.abs(bars.gravity[demand.combinations])
        if not unit_mass_moments.any():
            return zero
        moment = zero + unit_mass_moments * values["density"] * values["A"]
        if not code.amplifies_bar_moments:
            return moment
        length = bars.lengths.take(demand.members)
        euler_ratio = compression * length**2 / (np.pi**2 * values["E"] * np.nan_to_num(values["Iy"], nan=np.inf))
        return moment / np.maximum(1 - euler_ratio, 0.01)


def build_axial_check(limit: MemberLimit) -> AxialMemberCheck:
    """Return the check that evaluates `limit` for bars: in closed form, which is faster, where possible."""
    match limit:
        case StressLimit():
            return AxialStressCheck(limit)
        case EulerLimit(uses_member_length=True):
            return AxialEulerCheck()
        case FormulaLimit():
            return AxialFormulaCheck(limit)
    return AxialClauseCheck(build_member_check(limit))
