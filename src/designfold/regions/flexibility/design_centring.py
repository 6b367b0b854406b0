"""Design centring: the centre of the largest box in a region, by a multistart cutting-plane method.

Each iteration encloses the current centre with tangent planes, and a linear program finds the largest box behind them.
The planes of a convex constraint exclude no feasible point, so they are kept. Those of a hole do, so each iteration
generates them again.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import KDTree

from designfold._numerics import Floats
from designfold.regions.conditions import Condition, Inequality
from designfold.regions.flexibility.box_scaling import ScalableBox
from designfold.regions.flexibility.quadratics import QuadraticExpansion
from designfold.regions.simplification import get_conjuncts, get_disjuncts

_SAMPLE_COUNT = 8192
_MAX_START_COUNT = 8
_MAX_ITERATION_COUNT = 12
_MAX_LP_COUNT = 120  # in one iteration
_MAX_CORNER_COUNT = 1024  # a box with more corners is tested at a random subset
_BOX_BUDGET = 1500  # for intermediate proofs. Only the final result needs the full budget
_RELATIVE_TOLERANCE = 1e-6
_LOWER = 0  # the row of the lower corner in an array of shape (2, input_count)
_UPPER = 1


class _CuttingPlane(NamedTuple):
    """The half-space behind the plane through `point` with the outward `normal`."""

    normal: Floats
    point: Floats

    def excludes(self, point: Floats) -> bool:
        return bool(self.normal @ (point - self.point) > 0)


class CentringResult(NamedTuple):
    """The `scale` of a box and its `centre`."""

    scale: float
    centre: Floats


class DesignCentring:
    """The search over centres between the corners `low` and `high`, for boxes with the deviations of `box`."""

    def __init__(self, box: ScalableBox, low: Floats, high: Floats) -> None:
        self.box = box
        self.verifier = box.verifier
        self.low = low
        self.high = high
        self._rng = np.random.default_rng(0)
        self._input_scales = np.where(self.verifier.widths > 0, self.verifier.widths, 1.0)
        input_count = len(low)
        # One row of bits for each corner, with 1 where the corner takes the upper bound.
        if 2**input_count <= _MAX_CORNER_COUNT:
            self._corner_bits = np.arange(2**input_count)[:, None] >> np.arange(input_count) & 1
        else:
            self._corner_bits = self._rng.integers(2, size=(_MAX_CORNER_COUNT, input_count))
        self._global_planes = [
            _CuttingPlane(sign * axis, corner)
            for axis in np.eye(input_count)[box.unit_widths > 0]
            for sign, corner in zip((-1, 1), self.verifier.data_bounds, strict=True)
        ]
        self._convex_conjuncts = set(filter(self._is_convex, get_conjuncts(self.verifier.condition)))

    def find_best_centre(self) -> CentringResult | None:
        """Return the largest box found from several starts, or None if no feasible point is found."""
        results: list[CentringResult] = []
        for start in self._generate_starts():
            is_covered = any(self._move_box(result.centre).compute_scale(start) < result.scale for result in results)
            if not is_covered:
                results.append(self._optimize_from(start, max((result.scale for result in results), default=0.0)))
            if self._convex_conjuncts == set(get_conjuncts(self.verifier.condition)):
                break  # a local optimum in a convex region is global
        return max(results, key=lambda result: result.scale, default=None)

    def balance_slack(self, result: CentringResult) -> Floats:
        """Return the centre of `result`, moved to the middle of its slack along each input where the box can slide."""
        centre = result.centre.copy()
        scale = result.scale * (1 - 2 * _RELATIVE_TOLERANCE)
        for column in np.flatnonzero(self.low < self.high).tolist():
            corners = np.array(self._move_box(centre).compute_corners(scale))
            centre[column] += sum(self._measure_slack(corners, column, side) for side in (_LOWER, _UPPER)) / 2
        return centre

    def _is_convex(self, conjunct: Condition) -> bool:
        if not isinstance(conjunct, Inequality):
            return False
        expansion = QuadraticExpansion.from_inequality(conjunct, self.verifier.inputs, self.low, self.verifier.widths)
        return expansion is not None and expansion.is_convex

    def _move_box(self, centre: Floats) -> ScalableBox:
        return replace(self.box, centre=centre)

    def _generate_starts(self) -> Iterator[Floats]:
        """Yield feasible points that are far from infeasible ones and from each other, and then one in each piece."""
        points = self._rng.uniform(self.low, self.high, (_SAMPLE_COUNT, len(self.low)))
        disjuncts = get_disjuncts(self.verifier.condition)
        points = np.vstack([points, *(self._find_feasible_point(disjunct, points) for disjunct in disjuncts)])
        is_infeasible = self.box.is_infeasible(points)
        # In these coordinates, the Chebyshev distance is the scale of a symmetric box.
        half_widths = self.box.unit_widths / 2
        is_deviating = half_widths > 0
        scaled_points = points[:, is_deviating] / half_widths[is_deviating]
        scaled_low, scaled_high = self.verifier.data_bounds[:, is_deviating] / half_widths[is_deviating]
        range_clearances = np.minimum(scaled_points - scaled_low, scaled_high - scaled_points).min(axis=1)
        clearances = np.where(is_infeasible, -np.inf, range_clearances)
        if is_infeasible.any():
            shortlist = np.argsort(-clearances)[:2048]
            distances, _ = KDTree(scaled_points[is_infeasible]).query(scaled_points[shortlist], p=np.inf)
            shortlist_clearances = np.minimum(clearances[shortlist], distances)
            clearances = np.full(len(points), -np.inf)
            clearances[shortlist] = shortlist_clearances
        for _ in range(_MAX_START_COUNT):
            best_index = clearances.argmax()
            if clearances[best_index] < 0:
                break
            yield points[best_index]
            is_near = np.abs(scaled_points - scaled_points[best_index]).max(axis=1) <= 1.5 * clearances[best_index]
            clearances = np.where(is_near, -np.inf, clearances)
        yield from points[_SAMPLE_COUNT:][~is_infeasible[_SAMPLE_COUNT:]]

    def _find_feasible_point(self, disjunct: Condition, points: Floats) -> Floats:
        """Search for a point of `disjunct` by differential evolution from `points`, which may all miss a small one."""
        for _ in range(40):
            values = self.verifier.evaluate_scaled(disjunct, points)
            elite = points[np.argsort(values)[:64]]
            if values.min() <= 0:
                break
            first, second = self._rng.integers(len(elite), size=(2, 1024))
            mutants = elite[np.arange(1024) % 16] + 0.7 * (elite[first] - elite[second])
            points = np.vstack([elite, np.clip(mutants, self.low, self.high)])
        return elite[0]

    def _optimize_from(self, start: Floats, incumbent_scale: float) -> CentringResult:
        """Iterate from `start` until the scale converges, or improves too slowly to exceed `incumbent_scale`."""
        best = CentringResult(-np.inf, start)
        for _ in range(_MAX_ITERATION_COUNT):
            result = self._run_cutting_planes(best.centre)
            improvement = result.scale - best.scale
            if improvement > 0:
                best = result
            if improvement <= _RELATIVE_TOLERANCE * result.scale or best.scale + 5 * improvement < incumbent_scale:
                break
        return best

    def _run_cutting_planes(self, centre: Floats) -> CentringResult:
        """Add planes around `centre` until no violation is found in the largest box behind them."""
        box = self._move_box(centre)
        seen_clauses: set[tuple[Inequality, ...]] = set()
        local_planes: list[_CuttingPlane] = []
        for _ in range(_MAX_LP_COUNT):
            result = self._solve_inscribed_box(box, self._global_planes + local_planes)
            low, high = self._move_box(result.centre).compute_corners(result.scale * (1 - _RELATIVE_TOLERANCE))
            violating_points = self._find_violations(low, high)
            if not len(violating_points):
                return result
            for point in violating_points:
                clause = self.verifier.find_violated_clause(point)
                if len(clause) == 1 and clause[0] in self._convex_conjuncts:
                    self._global_planes.append(
                        self._build_tangent(box, clause, box.find_first_violation(clause, point))
                    )
                    continue
                if tuple(clause) not in seen_clauses:
                    seen_clauses.add(tuple(clause))
                    plane = self._build_tangent(box, clause, box.find_nearest_violation(clause, point))
                    local_planes.append(plane)
                    if plane.excludes(point):
                        continue
                plane = self._build_tangent(box, clause, box.find_first_violation(clause, point))
                if not plane.excludes(point):
                    plane = _CuttingPlane((point - centre) / self._input_scales**2, plane.point)
                local_planes.append(plane)
        # Without convergence, take the better of the first and the last centre.
        fallbacks = []
        for candidate in (centre, result.centre):
            scale, _ = self._move_box(candidate).maximize_scale(_BOX_BUDGET)
            fallbacks.append(CentringResult(scale, candidate))
        return max(fallbacks, key=lambda fallback: fallback.scale)

    def _find_violations(self, low: Floats, high: Floats) -> Floats:
        """Return up to three of the most violating corners of the box, or else any counterexample in it, as rows."""
        corners = np.where(self._corner_bits, high, low)
        values = self.verifier.evaluate_scaled(self.verifier.condition, corners)
        if values.max() > 0:
            return np.unique(corners[np.argsort(-values)[: min(3, (values > 0).sum())]], axis=0)
        counterexample = self.verifier.verify_box(low, high, _BOX_BUDGET).counterexample
        return np.empty((0, len(low))) if counterexample is None else counterexample[None]

    def _build_tangent(self, box: ScalableBox, clause: list[Inequality], point: Floats) -> _CuttingPlane:
        """Build the tangent plane of `clause` at `point`, or a radial one if that would exclude the centre of `box`."""
        weights = self.verifier.compute_surrogate_weights(clause, point, *box.compute_corners(box.compute_scale(point)))
        _, jacobian = self.verifier.linearize_clause(clause, point)
        normal = weights @ jacobian
        if normal @ (point - box.centre) > 0:
            return _CuttingPlane(normal, point)
        return _CuttingPlane((point - box.centre) / self._input_scales**2, point)

    def _solve_inscribed_box(self, box: ScalableBox, planes: list[_CuttingPlane]) -> CentringResult:
        """Find the largest box with the deviations of `box` behind all `planes`, by linear programming."""
        # The LP's variables are the centre's offsets in `_input_scales`, and then the scale in `scale_unit`.
        normals, points = np.array(planes).swapaxes(0, 1)
        normals /= np.linalg.norm(normals * self._input_scales, axis=1, keepdims=True) + 1e-300
        scale_unit = 1 / (box.unit_widths / self._input_scales).max()
        supports = scale_unit * np.maximum(normals * box.upper_deviations, -normals * box.lower_deviations).sum(axis=1)
        distances = ((points - box.centre) * normals).sum(axis=1)
        offset_bounds = (np.array([self.low, self.high]) - box.centre) / self._input_scales
        costs = -np.eye(len(self._input_scales) + 1)[-1]
        rows = np.column_stack([normals * self._input_scales, supports])
        solution = linprog(costs, rows, distances, bounds=[*map(tuple, offset_bounds.T.tolist()), (0, None)]).x
        if solution is None:
            return CentringResult(0.0, box.centre)
        centre = np.clip(box.centre + solution[:-1] * self._input_scales, self.low, self.high)
        return CentringResult(float(solution[-1] * scale_unit), centre)

    def _measure_slack(self, corners: Floats, column: int, side: int) -> float:
        """Return the signed distance by which the face `corners[side, column]` can move outwards and still pass."""
        max_distance = (self.low, self.high)[side][column] - corners[side, column]

        def is_proven(fraction: float) -> bool:
            extended = corners.copy()
            extended[side, column] += fraction * max_distance
            return self.verifier.verify_box(extended[_LOWER], extended[_UPPER], _BOX_BUDGET).is_proven

        if not is_proven(1e-3):
            return 0.0
        if is_proven(1):
            return max_distance
        fraction = 0.0
        for step in 0.5 ** np.arange(1, 21):
            if is_proven(fraction + step):
                fraction += step
        return fraction * max_distance
