"""The global stability constraint of a frame."""

import numpy as np

from designfold.structures.checks.case_selection import select_strength_cases
from designfold.structures.checks.design_segments import DesignSegments
from designfold.structures.checks.frame_checks import FixedEndBucklingCheck
from designfold.structures.checks.frame_solution import FrameSolution
from designfold.structures.checks.frame_stability import FrameStability
from designfold.structures.checks.member_checks import build_member_check
from designfold.structures.checks.stability import (
    COLLAPSE_PENALTY,
    Instability,
    ModeUtilizations,
    select_stability_combinations,
)
from designfold.structures.fem.frame_statics import FrameSolver
from designfold.structures.model import Structure

_AISC_IMPERFECTION_FACTOR = 0.21  # its column curve is the nearest to AISC 360 E3
_AISC_RESISTANCE_FACTOR = 0.9


class FrameStabilityCheck:
    """The check of the `StabilityLimit`, and of the existence of a second-order equilibrium.

    Attributes
    ----------
    cases
        The indices of the analysis cases under which the critical load is computed.
    fixed_end_check
        None unless the analysis is of second order and some group has no limit on member buckling.
    """

    def __init__(self, structure: Structure, statics: FrameSolver, segments: DesignSegments) -> None:
        limits = structure.limits
        self._limit = limits.stability
        self._mesh = statics.mesh
        self._is_second_order = statics.second_order
        self._stability = FrameStability(statics, structure.restraints, self._limit.has_column_curve)
        self._is_aisc = limits.find_code_groups("aisc-360")

        self.cases = select_strength_cases(statics.cases, select_stability_combinations(structure))

        is_unchecked = np.full(len(structure.groups), self._is_second_order)
        for limit in limits.members:
            if build_member_check(limit).covers_buckling:
                is_unchecked &= ~limit.groups
        self.fixed_end_check = (
            FixedEndBucklingCheck(structure, is_unchecked, segments, statics.cases) if is_unchecked.any() else None
        )

    def compute_utilization(self, solution: FrameSolution) -> float:
        """Return the value of the stability constraint, which exceeds 1 if `solution` has no stable equilibrium."""
        utilization = float(self.compute_modes(solution).utilizations.max(initial=0))
        if solution.response.unstable_case is not None:
            return COLLAPSE_PENALTY * max(1.0, utilization, *self.compute_fixed_end_ratios(solution))
        if not self._limit.is_checked:
            return 0.0
        critical_load = self.find_critical_load(solution)
        load_ratio = critical_load.ratio if critical_load else 0.0
        return max(utilization, min(load_ratio, 1.0) if self._is_second_order else load_ratio)

    def compute_modes(self, solution: FrameSolution) -> ModeUtilizations:
        """Return the lowest sway modes, or none if neither the limit nor a second-order analysis needs them."""
        return solution.memoize(self._compute_modes)

    def _compute_modes(self, solution: FrameSolution) -> ModeUtilizations:
        sections = solution.sections
        section_indices = solution.section_indices
        if not (self._limit.is_checked or self._is_second_order):
            return ModeUtilizations.build_empty(len(section_indices), len(self._mesh.geometry.members))
        imperfection_factors = sections.imperfection_factors[section_indices]
        imperfection_factors = np.where(self._is_aisc[:, None], _AISC_IMPERFECTION_FACTOR, imperfection_factors)
        squash_loads = sections.squash_loads[section_indices] * np.where(self._is_aisc, _AISC_RESISTANCE_FACTOR, 1.0)
        groups = self._mesh.group_indices
        return self._stability.compute_modes(
            solution.response, self.cases, squash_loads[groups], imperfection_factors[groups]
        )

    def find_critical_load(self, solution: FrameSolution) -> Instability | None:
        """Return the loads over the elastic critical load, or None if that is below `solution.min_load_ratio`."""
        return solution.memoize(self._find_critical_load)

    def _find_critical_load(self, solution: FrameSolution) -> Instability | None:
        if np.isinf(solution.min_load_ratio):
            return None
        cases = self.cases if solution.response.unstable_case is None else np.arange(solution.displacements.shape[1])
        return self._stability.find_critical_load(solution.response, cases, solution.min_load_ratio)

    def compute_fixed_end_ratios(self, solution: FrameSolution) -> list[float]:
        """Return a list of the maximum utilization of `fixed_end_check`, which is empty without that check."""
        check = self.fixed_end_check
        return [] if check is None else [float(check.compute_utilizations(solution).max())]
