"""The largest scale at which a box around a fixed centre lies within a region."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import AnyOf, Inequality
from designfold.regions.flexibility.box_verification import BoxVerifier, minimize_last_variable

_RELATIVE_GAPS = (1e-8, 1e-5, 1e-3)  # below the scale of the critical point, at which proofs are attempted in turn
_BISECTION_COUNT = 8  # after all those attempts have exhausted their budget
_TIE_TOLERANCE = 1e-4
_DEFAULT_BOX_BUDGET = 60_000
_TIE_BOX_BUDGET = 2048
_MAX_ITERATION_COUNT = 40
_SAMPLE_COUNT = 2048


class RangeLimit(NamedTuple):
    """The `scale` at which a box reaches the end of the data's range, the input's `column`, and that `bound`."""

    scale: float
    column: int
    bound: float


def _violates_clause(clause: list[Inequality], points: Floats) -> Bools:
    return AnyOf(tuple(clause)).evaluate_constraint(points) > 0


@dataclass(frozen=True, eq=False)
class ScalableBox:
    """The boxes from `centre` − scale · `lower_deviations` to `centre` + scale · `upper_deviations`."""

    verifier: BoxVerifier
    centre: Floats
    lower_deviations: Floats
    upper_deviations: Floats

    @property
    def unit_widths(self) -> Floats:
        """The side lengths at scale 1, which are 0 for the inputs that do not deviate."""
        return self.lower_deviations + self.upper_deviations

    def compute_corners(self, scale: float) -> tuple[Floats, Floats]:
        """Return the lower and upper corners at `scale`."""
        return self.centre - scale * self.lower_deviations, self.centre + scale * self.upper_deviations

    def compute_scales_by_input(self, points: Floats) -> Floats:
        """Return the scale at which the box reaches each coordinate of `points`, or 0 where the deviation is 0."""
        offsets = points - self.centre
        deviations = np.where(offsets > 0, self.upper_deviations, self.lower_deviations)
        return np.divide(np.abs(offsets), deviations, out=np.zeros_like(offsets), where=deviations > 0)

    def compute_scale(self, point: Floats) -> float:
        """Return the smallest scale at which the box contains `point`."""
        return float(self.compute_scales_by_input(point).max())

    def find_range_limit(self) -> RangeLimit:
        """Find where the box first reaches the end of the data's range. The scale is 0 if the centre is outside it."""
        data_low, data_high = self.verifier.data_bounds
        deviations = np.array([self.lower_deviations, self.upper_deviations])
        slacks = np.array([self.centre - data_low, data_high - self.centre])
        scales = np.divide(slacks, deviations, out=np.full(deviations.shape, np.inf), where=deviations > 0)
        scales[(slacks < 0) & [not spec.levels for spec in self.verifier.inputs]] = -1
        side, column = np.unravel_index(scales.argmin(), scales.shape)
        bound = float(self.verifier.data_bounds[side, column])
        return RangeLimit(max(float(scales[side, column]), 0.0), int(column), bound)

    def is_infeasible(self, points: Floats) -> Bools:
        """Test which `points` violate the region's condition."""
        return self.verifier.condition.evaluate_constraint(points) > 0

    def find_first_violation(self, clause: list[Inequality], violating_point: Floats) -> Floats:
        """Find the first point that violates `clause` between the centre and `violating_point`, by grid refinement."""
        satisfying_point = self.centre
        for _ in range(7):
            points = np.linspace(satisfying_point, violating_point, 65)
            first_index = max(int(_violates_clause(clause, points).argmax()), 1)
            satisfying_point = points[first_index - 1]
            violating_point = points[first_index]
        return violating_point

    def find_nearest_violation(self, clause: list[Inequality], start: Floats) -> Floats:
        """Minimize the scale over the points that violate `clause`, by a local search from one of them, `start`."""
        first_violation = self.find_first_violation(clause, start)
        scale = self.compute_scale(start)
        if not scale:
            return first_violation
        # z holds the free coordinates' offsets from the centre in box widths, and then the scale relative to `scale`.
        free_columns = np.flatnonzero(self.unit_widths)
        widths = scale * self.unit_widths[free_columns]
        deviations = np.r_[self.upper_deviations[free_columns], self.lower_deviations[free_columns]]
        identity = np.eye(len(free_columns))
        box_rows = np.column_stack([np.vstack([-identity, identity]), scale * deviations / np.r_[widths, widths]])

        def decode_point(z: Floats) -> Floats:
            point = self.centre.copy()
            point[free_columns] += z[:-1] * widths
            return np.clip(point, *self.compute_corners(scale))

        def compute_constraints(z: Floats) -> tuple[Floats, Floats]:
            values, jacobian = self.verifier.linearize_clause(clause, decode_point(z))
            clause_rows = np.column_stack([jacobian[:, free_columns] * widths, np.zeros(len(clause))])
            return np.r_[values - 1e-11, box_rows @ z], np.vstack([clause_rows, box_rows])

        initial_z = np.r_[(start - self.centre)[free_columns] / widths, 1.0]
        solution = decode_point(minimize_last_variable(compute_constraints, initial_z))
        # The solver may stop just short of a violation, so also try steps towards `start` and away from the centre.
        steps = np.r_[0, np.geomspace(1e-12, 0.1, 23)][:, None]
        candidates = np.vstack([solution + steps * (start - solution), solution + steps * (solution - self.centre)])
        return min([first_violation, *candidates[_violates_clause(clause, candidates)]], key=self.compute_scale)

    def _refine_counterexample(self, counterexample: Floats) -> Floats:
        return self.find_nearest_violation(self.verifier.find_violated_clause(counterexample), counterexample)

    def _sample_critical_point(self, max_scale: float) -> Floats | None:
        """Find the nearest violation by local searches from a random sample of the box at `max_scale`, if any."""
        rng = np.random.default_rng(0)
        directions = np.clip(rng.uniform(-2, 2, (_SAMPLE_COUNT, len(self.centre))), -1, 1)
        offsets = directions * rng.random((_SAMPLE_COUNT, 1))
        points = self.centre + max_scale * offsets * np.where(offsets > 0, self.upper_deviations, self.lower_deviations)
        violations = points[self.is_infeasible(points)]
        start_by_clause: dict[tuple[Inequality, ...], Floats] = {}
        for start in violations[np.argsort(self.compute_scales_by_input(violations).max(axis=1))[:6]]:
            start_by_clause.setdefault(tuple(self.verifier.find_violated_clause(start)), start)
        candidates = (self.find_nearest_violation(list(clause), start) for clause, start in start_by_clause.items())
        return min(candidates, key=self.compute_scale, default=None)

    def _find_tied_violation(self, max_scale: float) -> Floats | None:
        """Find a violation just beyond `max_scale`, the range limit. The box of an optimal setpoint touches both."""
        corners = self.compute_corners(max_scale * (1 + _TIE_TOLERANCE))
        low, high = np.clip(corners, *np.where(self.unit_widths > 0, self.verifier.data_bounds, self.centre))
        counterexample = self.verifier.verify_box(low, high, _TIE_BOX_BUDGET).counterexample
        return None if counterexample is None else self._refine_counterexample(counterexample)

    def maximize_scale(self, box_budget: int = _DEFAULT_BOX_BUDGET) -> tuple[float, Floats | None]:
        """Find the largest scale whose box is proven to pass, with `box_budget` sub-boxes for each proof.

        Return that scale and the critical point: the nearest violation found within the data's range, or None.
        """
        max_scale = self.find_range_limit().scale
        if self.is_infeasible(self.centre[None])[0]:
            return 0.0, self.centre
        critical_point = self._sample_critical_point(max_scale)
        proven_scale = 0.0
        unproven_scale = np.inf
        remaining_gaps = list(_RELATIVE_GAPS)
        remaining_bisections = _BISECTION_COUNT
        for _ in range(_MAX_ITERATION_COUNT):
            upper_bound = max_scale if critical_point is None else self.compute_scale(critical_point)
            if not remaining_gaps:
                scale = (proven_scale + min(unproven_scale, upper_bound)) / 2
            elif critical_point is None and unproven_scale == np.inf:
                scale = upper_bound
            else:
                scale = upper_bound * (1 - remaining_gaps[0])
            result = self.verifier.verify_box(*self.compute_corners(scale), box_budget, critical_point)
            if result.counterexample is not None:
                critical_point = self._refine_counterexample(result.counterexample)
                continue
            if result.is_proven and remaining_gaps:
                return scale, self._find_tied_violation(scale) if critical_point is None else critical_point
            if result.is_proven:
                proven_scale = scale
            else:
                unproven_scale = scale
            if remaining_gaps:
                remaining_gaps.pop(0)
            elif proven_scale > 0:
                remaining_bisections -= 1
            if not remaining_bisections:
                break
        return proven_scale, critical_point
