"""Load cases and load combinations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class MemberLoads:
    """The table of loads on members, with one row for each uniform load and each point load.

    Attributes
    ----------
    members, cases : (row_count,)
        The index of the member and of the load case.
    positions : (row_count,)
        A point load's distance from the start of its member, and NaN for a uniform load.
    forces : (row_count, 3)
        Along the global axes. A uniform load is per length of the member.
    """

    member_count: int
    case_count: int
    members: Ints
    cases: Ints
    positions: Floats
    forces: Floats

    @cached_property
    def point_rows(self) -> Ints:
        """The indices of the rows that are point loads."""
        return np.flatnonzero(~np.isnan(self.positions))

    @cached_property
    def uniform_loads(self) -> Floats:
        """(member_count, 3, case_count): the sum of the uniform loads on each member."""
        is_uniform = np.isnan(self.positions)
        totals = np.zeros((self.member_count, 3, self.case_count))
        np.add.at(totals.swapaxes(1, 2), (self.members[is_uniform], self.cases[is_uniform]), self.forces[is_uniform])
        return totals

    @property
    def is_loaded(self) -> Bools:
        """(member_count,): which members have a load in any load case."""
        is_loaded = np.asarray(self.uniform_loads.any(axis=(1, 2)))
        is_loaded[self.members[self.point_rows]] = True
        return is_loaded


@dataclass(frozen=True, eq=False)
class Loading:
    """Load cases and their combinations.

    Attributes
    ----------
    cases, combinations
        The names of the load cases and of the load combinations.
    forces : (node_count, axis_count, case_count)
        The nodal forces along the global axes.
    moments : (node_count, 3, case_count)
        The nodal moments about the global axes.
    gravity : (case_count,)
        The weight of a unit mass in the cases with self-weight, else 0.
    factors : (case_count, combination_count)
        The load factor of each case in each combination.
    uses
        "strength", "service" or "both" for each combination.
    """

    cases: tuple[str, ...]
    forces: Floats
    moments: Floats
    member_loads: MemberLoads
    gravity: Floats
    combinations: tuple[str, ...]
    factors: Floats
    uses: tuple[str, ...]

    def compute_resultants(self, member_lengths: Floats, mass: float) -> Floats:
        """Return (case_count, axis_count): the total force of each load case, with the self-weight of `mass`."""
        table = self.member_loads
        axis_count = self.forces.shape[1]
        resultants = (self.forces.sum(axis=0) + np.tensordot(member_lengths, table.uniform_loads[:, :axis_count], 1)).T
        np.add.at(resultants, table.cases[table.point_rows], table.forces[table.point_rows, :axis_count])
        resultants[:, -1] -= self.gravity * mass
        return resultants + 0.0  # turns -0.0 into 0.0
