"""The axial capacity of each option of a truss member, found by inverting the member checks numerically."""

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.axial_checks import BarForces
from designfold.structures.checks.constraints import UTILIZATION_TOLERANCE
from designfold.structures.checks.truss_analysis import TrussAnalysis, TrussMemberCheck

# The search interval for a capacity, in multiples of EA.
_MIN_STRAIN = 1e-13
_MAX_STRAIN = 1e2
_BISECTION_COUNT = 44


class AxialCapacities:
    """A cache of the axial capacities in `analysis`, computed on first use and shared by equivalent members.

    Members are in one equivalence class if they have the same length, options and checks, and load combinations if
    they have the same checks. A cache key encodes a member class, a combination class, and tension or compression.

    Attributes
    ----------
    combination_classes : (combination_count,)
        The equivalence class of each load combination.
    """

    def __init__(self, analysis: TrussAnalysis) -> None:
        structure = analysis.structure
        geometry = structure.geometry
        bars = analysis.bars
        checks = analysis.member_checks
        self._analysis = analysis

        checked_groups = np.array([check.limit.groups for check in checks]).reshape(-1, len(structure.groups))
        discrete_features = np.vstack(
            [analysis.sections.offsets[geometry.group], checked_groups[:, geometry.group], geometry.is_rolled]
        )
        # A code check includes the bending under self-weight, which depends on the slope and on the load factor.
        has_bending = bool(structure.limits.code_limits and bars.gravity.any())
        lengths = np.vstack([bars.buckling_lengths, has_bending * bars.unit_weight_moments / geometry.lengths])
        length_features = np.round(np.vstack([np.log(geometry.lengths), lengths / geometry.lengths]), 12)
        self._representative_members, self._member_classes = _classify_columns(
            np.vstack([length_features, discrete_features])
        )
        checked_combinations = np.array([check.limit.combinations for check in checks]).reshape(-1, len(bars.gravity))
        self._representative_combinations, self.combination_classes = _classify_columns(
            np.vstack([checked_combinations, has_bending * bars.gravity])
        )

        self._option_counts = np.array([len(group.candidates) for group in structure.groups])
        key_count = len(self._representative_members) * len(self._representative_combinations) * 2
        self._table_rows = np.full(key_count, -1)
        self._table = np.empty((0, self._option_counts.max()))

    def compute_keys(self, members: Ints, combinations: Ints, signs: Floats) -> Ints:
        """Return the cache keys of forces in `members` under `combinations`, with `signs` positive for tension."""
        class_count = len(self._representative_combinations)
        class_pairs = self._member_classes[members] * class_count + self.combination_classes[combinations]
        return np.asarray(2 * class_pairs + (signs < 0))

    def look_up_capacities(self, keys: Ints) -> tuple[Floats, Ints]:
        """Return the (row_count, option_count) table of capacities at utilization 1, and the row of each of `keys`."""
        rows = self._table_rows[keys]
        if rows.min(initial=0) < 0:
            missing_keys = np.unique(keys[rows < 0])
            self._table_rows[missing_keys] = len(self._table) + np.arange(len(missing_keys))
            self._table = np.vstack([self._table, self.compute_capacities(missing_keys, np.ones(len(missing_keys)))])
        return self._table, self._table_rows[keys]

    def compute_capacities(self, keys: Ints, levels: Floats) -> Floats:
        """Return (len(keys), option_count): the force magnitudes at which the utilizations reach `levels`."""
        analysis = self._analysis
        member_classes, combination_classes = np.divmod(keys // 2, len(self._representative_combinations))
        members = self._representative_members[member_classes]
        combinations = self._representative_combinations[combination_classes]
        groups = analysis.structure.geometry.group[members]
        option_indices = np.minimum(np.arange(self._table.shape[1]), self._option_counts[groups, None] - 1)
        section_indices = analysis.sections.offsets[groups, None] + option_indices
        signs = np.where(keys % 2, -1.0, 1.0)
        capacities = np.full(section_indices.shape, np.inf)
        for check in analysis.member_checks:
            is_checked = check.limit.groups[groups] & check.limit.combinations[combinations]
            check_capacities = self._invert_check(
                check,
                signs[is_checked, None],
                members[is_checked, None],
                combinations[is_checked, None],
                section_indices[is_checked],
                levels[is_checked, None] + UTILIZATION_TOLERANCE / 2,
            )
            capacities[is_checked] = np.minimum(capacities[is_checked], check_capacities)
        return capacities

    def _invert_check(
        self,
        check: TrussMemberCheck,
        signs: Floats,
        members: Ints,
        combinations: Ints,
        section_indices: Ints,
        levels: Floats,
    ) -> Floats:
        """Return the capacities under `check`. An option that fails at zero force gets minus its relative excess."""
        sections = self._analysis.sections
        signs, members, combinations, section_indices, levels = np.broadcast_arrays(
            signs, members, combinations, section_indices, levels
        )

        def compute_excess(forces: Floats, index: tuple[Ints, ...] | slice = slice(None)) -> Floats:
            demand = BarForces(signs[index] * forces, members[index], combinations[index])
            utilizations = check.evaluate_candidates(sections, section_indices[index], demand)
            return np.where(np.isnan(utilizations), np.inf, utilizations - levels[index])

        rigidities = sections.axial_rigidity[section_indices]
        lower = _MIN_STRAIN * rigidities
        upper = _MAX_STRAIN * rigidities
        unloaded_excess = compute_excess(0 * lower)
        lower_excess = compute_excess(lower)
        upper_excess = compute_excess(upper)
        with np.errstate(all="ignore"):
            # Most checks are linear in the force, and the secant through the interval's ends is then exact.
            capacities = lower + (upper - lower) * lower_excess / (lower_excess - upper_excess)
            is_exact = np.abs(compute_excess(capacities)) < 1e-11 * levels
            is_nonlinear = (lower_excess <= 0) & (upper_excess > 0) & ~is_exact
        if is_nonlinear.any():
            nonlinear_index = is_nonlinear.nonzero()
            lower = lower[nonlinear_index]
            upper = upper[nonlinear_index]
            for _ in range(_BISECTION_COUNT):
                middle = np.sqrt(lower * upper)
                is_satisfied = compute_excess(middle, nonlinear_index) <= 0
                lower = np.where(is_satisfied, middle, lower)
                upper = np.where(is_satisfied, upper, middle)
            capacities[nonlinear_index] = lower
        capacities[upper_excess <= 0] = np.inf
        capacities[lower_excess > 0] = 0.0
        always_fails = (lower_excess > 0) & (unloaded_excess > 0)
        return np.where(always_fails, -np.minimum(unloaded_excess / levels, 10.0), capacities)


def _classify_columns(features: Floats) -> tuple[Ints, Ints]:
    """Return the first index of each distinct column of `features`, and the class of every column."""
    _, representatives, classes = np.unique(features, axis=1, return_index=True, return_inverse=True)
    return representatives, classes.ravel()
