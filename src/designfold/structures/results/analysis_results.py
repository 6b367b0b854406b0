"""The results of analysing one design, in a form that is common to trusses and frames."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.constraints import StaticSolution
from designfold.structures.checks.stability import StabilityResult
from designfold.structures.fem.solver import SingularStiffnessError
from designfold.structures.model import DisplacementLimit

FORCE_COMPONENTS = ("N", "Vy", "Vz", "T", "My", "Mz")
_EQUILIBRIUM_TOLERANCE = 1e-5  # on the residual forces, as a fraction of the largest load


class CheckResults(NamedTuple):
    """The governing result of one limit for each of the n bars or design segments that it covers.

    Attributes
    ----------
    limit_name
        The name of the limit.
    members, utilizations, cases : (n,)
        The governing member, its utilization, and the analysis case.
    positions : (n,) or None
        The distance from the member's start. None in a truss.
    clauses : sequence of str or None
        The governing clause, if the limit has clauses.
    """

    limit_name: str
    members: Ints
    utilizations: Floats
    cases: Ints
    positions: Floats | None = None
    clauses: Sequence[str] | None = None

    def get_clause(self, row: int) -> str | None:
        """Return the governing clause in `row`, or None if it has no name."""
        return (self.clauses[row] or None) if self.clauses else None


class ResponseProfile(NamedTuple):
    """The results at equally spaced stations along each element, for the deflected shape and the force diagrams.

    Attributes
    ----------
    members : (element_count,)
        Each element's member.
    points : (element_count, station_count, axis_count)
        The undeformed coordinates.
    displacements : (element_count, station_count, axis_count, case_count)
        The displacements in global axes.
    forces : (6, element_count, station_count, case_count)
        The internal forces, in the order of `FORCE_COMPONENTS`.
    transverse_axes : (element_count, 2, axis_count)
        The unit vectors of local y and z.
    """

    members: Ints
    points: Floats
    displacements: Floats
    forces: Floats
    transverse_axes: Floats


class ForceTable(NamedTuple):
    """The internal forces at member ends, point loads and moment maxima.

    Attributes
    ----------
    members : (row_count,)
        Each row's member.
    cases : (row_count,)
        Each row's analysis case.
    positions : (row_count,)
        The distance from the member's start.
    forces : (row_count, 6)
        In the order of `FORCE_COMPONENTS`.
    """

    members: Ints
    cases: Ints
    positions: Floats
    forces: Floats


class MemberSample(NamedTuple):
    """The results at given positions along one member.

    Attributes
    ----------
    forces : ndarray of shape (6, position_count, case_count)
        In the order of `FORCE_COMPONENTS`.
    displacements : ndarray of shape (3, position_count, case_count)
        In global axes.
    deflections : ndarray of shape (2, position_count, case_count)
        Along local y and z, from the line through the member's displaced ends.
    """

    forces: Floats
    displacements: Floats
    deflections: Floats


class MemberDisplacement(NamedTuple):
    """The `utilization` of a displacement along a global `axis` in `case`, at `position` from a member's start."""

    utilization: float
    member: int
    position: float
    axis: int
    case: int


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisResults:
    """The results of one design, by index of node, member and analysis case.

    An analysis case is a load combination, or one of its variants with a sway imperfection.

    Attributes
    ----------
    solution
        The static solution from which the rest is derived.
    case_names, case_combinations : (case_count,)
        Each case's name, and the index of its load combination.
    check_results
        One entry for each member, deflection or drift limit.
    member_utilizations : (member_count,)
        The maximum over those limits, with NaN where none applies.
    dof_indices : (node_count, axis_count)
        Each translation's row in the solution's displacements.
    displacements : (node_count, axis_count, case_count)
        In global axes.
    axial_forces : (member_count, case_count)
        Positive in tension. In a frame, the value of largest magnitude along each member.
    reactions : (node_count, 6, case_count)
        In global axes.
    lengths, length_sources : (member_count, 4)
        Ly, Lz, Lb_top and Lb_bottom as the checks used them, and the `LengthSource` of each.
    stability
        The critical load and the global stability checks.
    compute_profile : callable
        Returns the results at stations along each element.
    compute_force_table : callable
        Returns the table of internal forces.
    sample_member : callable
        Returns the results of a member, given its index and distances from its start.
    compute_case_utilizations : callable
        Returns the (member_count, case_count) utilizations, with NaN where no limit applies.
    member_displacements
        The largest displacement for each limit that applies between a frame's nodes.
    is_stable : bool
        False beyond the buckling load in second order. The forces and displacements are then invalid.
    is_second_order : bool
        Whether equilibrium was solved in the deformed shape.
    """

    solution: StaticSolution
    case_names: tuple[str, ...]
    case_combinations: Ints
    check_results: Sequence[CheckResults]
    member_utilizations: Floats
    dof_indices: Ints
    displacements: Floats
    axial_forces: Floats
    reactions: Floats
    lengths: Floats
    length_sources: Ints
    stability: StabilityResult
    compute_profile: Callable[[], ResponseProfile]
    compute_force_table: Callable[[], ForceTable]
    sample_member: Callable[[int, Floats], MemberSample]
    compute_case_utilizations: Callable[[], Floats]
    member_displacements: Mapping[DisplacementLimit, MemberDisplacement] = field(default_factory=dict)
    is_stable: bool = True
    is_second_order: bool = False


def interpolate_chord(end_translations: Floats, fractions: Floats) -> Floats:
    """Return the (3, point_count, case_count) translations at `fractions` (point_count,) of a straight chord.

    `end_translations` has shape (2, 3, case_count), or (point_count, 2, 3, case_count) for one chord per point.
    """
    return np.einsum("...e,...eac->a...c", np.column_stack([1 - fractions, fractions]), end_translations)


def verify_equilibrium(internal_forces: Floats, loads: Floats, force_scale: float = 0.0) -> None:
    """Raise `SingularStiffnessError` unless `internal_forces` equal `loads`.

    The tolerance is relative to the larger of `loads` and `force_scale`.
    """
    max_residual = np.abs(internal_forces - loads).max(initial=0)
    # The negated comparison also rejects NaN.
    if not max_residual <= _EQUILIBRIUM_TOLERANCE * np.abs(loads).max(initial=force_scale):
        raise SingularStiffnessError
