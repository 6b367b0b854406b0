"""The parts of the global stability check that trusses and frames share.

A load ratio is the applied load over the elastic critical load: the reciprocal of the critical load factor αcr.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import RIGIDITY_COUNT
from designfold.structures.checks.member_buckling import apply_column_curve
from designfold.structures.model import Structure

# In a search, a design with no stable equilibrium ranks below every stable design with a lower utilization than this.
COLLAPSE_PENALTY = 10.0
MIN_LOAD_RATIO = 1e-6  # below this load ratio, a structure is reported to have no critical load
GOVERNING_FRACTION = 0.999  # of the largest load ratio: members above it buckle at the same load
SNAP_THROUGH_FACTOR = 1.25  # a limit point is reported if the linear critical load exceeds it by this factor
_MIN_WORK_FRACTION = 0.5  # of the largest: members that do less work in a mode are not reported as buckling


class ModeUtilizations(NamedTuple):
    """The lowest buckling modes as constraints.

    Attributes
    ----------
    utilizations, load_ratios : (mode_count,)
        Each mode's demand over capacity, with and without imperfections.
    cases : (mode_count,)
        Each mode's analysis case.
    elasticities : (4, group_count, mode_count)
        The logarithmic derivatives of each utilization by 1 / EA, 1 / EIy, 1 / EIz and 1 / GJ of each group.
    member_work : (member_count, mode_count)
        The work of each member's axial force.
    """

    utilizations: Floats
    load_ratios: Floats
    cases: Ints
    elasticities: Floats
    member_work: Floats

    @classmethod
    def build_empty(cls, group_count: int, member_count: int) -> "ModeUtilizations":
        """Return no modes, for a structure with `group_count` groups and `member_count` members."""
        return cls(
            utilizations=np.empty(0),
            load_ratios=np.empty(0),
            cases=np.empty(0, dtype=np.int64),
            elasticities=np.empty((RIGIDITY_COUNT, group_count, 0)),
            member_work=np.empty((member_count, 0)),
        )

    @classmethod
    def concatenate(cls, mode_sets: Sequence["ModeUtilizations"]) -> "ModeUtilizations":
        """Return the modes of all `mode_sets`, in order."""
        return cls._make(np.concatenate(arrays, axis=-1) for arrays in zip(*mode_sets, strict=True))

    def increase_governing_utilization(self, utilization: float) -> "ModeUtilizations":
        """Return a copy whose governing mode has at least `utilization`, to represent a failure that no mode shows."""
        is_governing = self.utilizations == self.utilizations.max(initial=0)
        return self._replace(utilizations=np.maximum(self.utilizations, utilization * is_governing))

    def predict_constraint_values(
        self, max_utilization: float, groups: Ints, relative_changes: Floats, *, is_stable: bool
    ) -> tuple[Floats, Floats]:
        """Predict the constraint value of each mode for candidate sections.

        Parameters
        ----------
        max_utilization : float
            The permitted value of the stability constraint.
        groups : ndarray of shape (candidate_count,)
            The group that each candidate changes.
        relative_changes : ndarray of shape (4, candidate_count)
            The relative change of that group's EA, EIy, EIz and GJ.
        is_stable : bool
            Whether the present design has a stable equilibrium. If not, the constraint includes `COLLAPSE_PENALTY`.

        Returns
        -------
        values : ndarray of shape (mode_count,)
            The present constraint values, which are positive if violated.
        changes : ndarray of shape (mode_count, candidate_count)
            Their predicted changes.
        """
        if is_stable:
            # However large `max_utilization` is, a stable design must not be replaced by an unstable one.
            stability_bounds = np.maximum(0.95 * self.utilizations / np.maximum(self.load_ratios, 1e-300), 1.0)
            ratios = self.utilizations / np.minimum(max_utilization, stability_bounds)
        else:
            ratios = self.utilizations / max(max_utilization / COLLAPSE_PENALTY, 1.0)
        changes = np.einsum("acm,ac->mc", self.elasticities[:, groups], 1 / (1 + relative_changes) - 1)
        return ratios - 1, ratios[:, None] * changes


def select_stability_combinations(structure: Structure) -> Bools:
    """Return the mask of load combinations under which the critical load of `structure` is computed.

    These are the combinations of its stability limit, or else its strength combinations, or else all.
    """
    is_strength = np.isin(structure.loading.uses, ("strength", "both"))
    return next(mask for mask in (structure.limits.stability.combinations, is_strength, ~is_strength) if mask.any())


def compute_mode_utilizations(
    load_ratios: Floats, yield_ratios: Floats, imperfection_factors: Floats | float
) -> tuple[Floats, Floats]:
    """Apply a column curve to global buckling modes, by the general method of EN 1993-1-1, 6.3.4.

    Parameters
    ----------
    load_ratios : ndarray of shape (mode_count,)
        The loads over the elastic critical load.
    yield_ratios : ndarray of shape (mode_count,)
        The loads over the members' resistance without global buckling.
    imperfection_factors : ndarray of shape (mode_count,) or float
        The column curve's α.

    Returns
    -------
    utilizations, elastic_fractions : ndarray of shape (mode_count,)
        Each utilization, and its logarithmic derivative by the load ratio, from a forward difference.
    """
    perturbed_ratios = np.outer([1, 1.0001], load_ratios)
    utilizations, perturbed_utilizations = apply_column_curve(perturbed_ratios, yield_ratios, imperfection_factors)
    # On the curve's plateau the mode adds nothing to the member checks.
    is_reduced = utilizations > yield_ratios * (1 + 1e-12)
    elastic_fractions = np.where(is_reduced, 1e4 * (perturbed_utilizations / utilizations - 1), 1.0).clip(0, 1)
    return np.where(is_reduced, utilizations, load_ratios), elastic_fractions


def find_buckling_members(member_work: Floats) -> tuple[int, ...]:
    """Return the members that contribute most to a mode, by descending `member_work` (member_count,)."""
    order = np.argsort(-np.round(member_work / max(member_work.max(), 1e-300), 6), kind="stable")
    return tuple(order[member_work[order] >= _MIN_WORK_FRACTION * member_work.max()].tolist())


class Instability(NamedTuple):
    """A loss of stability. Instances are ordered by `ratio`.

    Attributes
    ----------
    ratio : float
        The load over the buckling resistance.
    case : int
        The index of the analysis case.
    members : tuple of int
        The members that buckle.
    """

    ratio: float
    case: int
    members: tuple[int, ...] = ()


@dataclass(frozen=True)
class StabilityResult:
    """The global stability of one design.

    Attributes
    ----------
    critical_mode : Instability or None
        The lowest elastic critical or snap-through load, with the full stiffness. None if there is none.
    elastic_mode : Instability or None
        The elastic instability as it is checked: with a design code's stiffness, and with a ratio above 1 for a design
        with no equilibrium.
    imperfect_mode : Instability or None
        The governing mode on a column curve, where that is checked.
    amplified_utilization : float
        For a design with no stable equilibrium, the largest utilization just below the collapse load.
    """

    critical_mode: Instability | None
    elastic_mode: Instability | None
    imperfect_mode: Instability | None = None
    amplified_utilization: float = 0.0


def _select_mode(modes: ModeUtilizations, ratios: Floats) -> Instability | None:
    """Return the one of `modes` with the largest of `ratios`, or None if all are 0."""
    if not ratios.any():
        return None
    mode = ratios.argmax()
    return Instability(float(ratios[mode]), int(modes.cases[mode]), find_buckling_members(modes.member_work[:, mode]))


def find_lowest_mode(modes: ModeUtilizations) -> Instability | None:
    """Return the one of `modes` with the lowest critical load, if there is any."""
    return _select_mode(modes, modes.load_ratios)


def find_governing_imperfect_mode(modes: ModeUtilizations) -> Instability | None:
    """Return the mode with the largest utilization, among the `modes` whose utilization exceeds their load ratio."""
    return _select_mode(modes, np.where(modes.utilizations > modes.load_ratios, modes.utilizations, 0.0))
