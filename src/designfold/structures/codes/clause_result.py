"""The result of one clause of a design code, and its constructors for each type of clause."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats

IntermediateValues = Mapping[str, Floats | float]

# An interaction that exceeds strong-axis bending by no more than this fraction is reported as that bending.
_MINOR_INTERACTION_FRACTION = 0.02


class ClauseDetails(NamedTuple):
    """A clause's demand, its design capacity, and its intermediate values by the code's symbols."""

    demand: Floats | float
    capacity: Floats | float
    intermediate_values: IntermediateValues


class ClauseResult(NamedTuple):
    """The result of one clause for an array of members.

    A search reads only `utilization`, so the other values are computed on request. They have the shape of
    `utilization`, are in the model's units, and are NaN where the clause does not apply.

    Attributes
    ----------
    id
        The clause's number and title, such as "H1-1 axial force and bending".
    utilization
        Demand over capacity: finite, not negative, and 0 where the clause does not apply. There are two exceptions.
        Strong-axis bending may be up to 2% higher (`merge_minor_interaction`), and a scope limit that is met gives 0.
    compute_details
        Returns the values behind `demand`, `capacity` and `intermediate_values`, not yet broadcast.
    """

    id: str
    utilization: Floats
    compute_details: Callable[[], ClauseDetails]

    @property
    def demand(self) -> Floats:
        """The design force, the value of an interaction equation, or the quantity that a scope limit bounds."""
        return self._broadcast(self.compute_details().demand)

    @property
    def capacity(self) -> Floats:
        """The design resistance with the code's factor, 1 for an interaction equation, or the scope limit."""
        return self._broadcast(self.compute_details().capacity)

    @property
    def intermediate_values(self) -> dict[str, Floats]:
        """The values on the way to the capacity, by the code's symbols, such as "Fcr", "Cb", "chi" or "Mcr"."""
        return {name: self._broadcast(value) for name, value in self.compute_details().intermediate_values.items()}

    def with_utilization(self, utilization: Floats) -> "ClauseResult":
        """Return a copy with another `utilization`."""
        return ClauseResult(self.id, utilization, self.compute_details)

    def _broadcast(self, value: Floats | float) -> Floats:
        return value + np.zeros(self.utilization.shape)


def check_capacity(
    clause_id: str, demand: Floats, capacity: Floats, compute_values: Callable[[], IntermediateValues] = dict
) -> ClauseResult:
    """Return the result of `demand` ≤ `capacity`. `compute_values` returns the intermediate values on request."""
    return ClauseResult(clause_id, demand / capacity, lambda: ClauseDetails(demand, capacity, compute_values()))


def check_interaction(clause_id: str, value: Floats, compute_values: Callable[[], IntermediateValues]) -> ClauseResult:
    """Return the result of the interaction equation `value` ≤ 1. `compute_values` returns its terms on request."""
    return ClauseResult(clause_id, value, lambda: ClauseDetails(value, 1.0, compute_values()))


def check_scope_limit(
    clause_id: str, value: Floats, limit: Floats | float, is_applicable: Bools | bool = True
) -> ClauseResult:
    """Return the result of a limit on what the checks cover: `value` / `limit` where that exceeds 1, else 0."""
    ratio = value / limit
    utilization = np.where((ratio > 1) & is_applicable, ratio, 0.0)
    return ClauseResult(clause_id, utilization, mask_details(lambda: ClauseDetails(value, limit, {}), is_applicable))


def mask_details(
    compute_details: Callable[[], ClauseDetails], is_applicable: Bools | bool
) -> Callable[[], ClauseDetails]:
    """Wrap `compute_details` so that its values are NaN where `is_applicable` is false."""

    def compute_masked_details() -> ClauseDetails:
        details = compute_details()
        return ClauseDetails(
            np.where(is_applicable, details.demand, np.nan),
            np.where(is_applicable, details.capacity, np.nan),
            {name: np.where(is_applicable, value, np.nan) for name, value in details.intermediate_values.items()},
        )

    return compute_masked_details


def restrict_results(is_applicable: Bools, results: list[ClauseResult]) -> list[ClauseResult]:
    """Return `results` with a utilization of 0 where `is_applicable` is false, or none if it is false everywhere."""
    if is_applicable.all():
        return results
    if not is_applicable.any():
        return []
    return [
        ClauseResult(clause_id, np.where(is_applicable, utilization, 0.0), mask_details(compute_details, is_applicable))
        for clause_id, utilization, compute_details in results
    ]


def merge_minor_interaction(bending: Floats, interaction: Floats) -> Floats:
    """Raise the utilization `bending` to an `interaction` up to 2% higher, so that bending governs a beam's report."""
    is_minor = interaction <= (1 + _MINOR_INTERACTION_FRACTION) * bending
    return np.where(is_minor, np.maximum(bending, interaction), bending)
