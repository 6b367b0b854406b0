"""Interval branch and bound, which proves that a box lies in a region or finds a counterexample.

A *clause* is a disjunction of inequalities. The region's condition is the conjunction of its clauses, so a point fails
where all the inequalities of one clause are violated.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog, minimize

from designfold._numerics import Floats
from designfold.regions.conditions import (
    ALWAYS,
    NEVER,
    AllOf,
    AnyOf,
    Condition,
    Inequality,
    Region,
    Term,
    combine_constraint_values,
)
from designfold.regions.flexibility.intervals import IntervalEvaluator
from designfold.regions.flexibility.quadratics import QuadraticExpansion
from designfold.regions.inputs import compute_constraint_scales
from designfold.regions.notation import get_condition_columns
from designfold.regions.simplification import get_disjuncts, simplify_condition

_BATCH_SIZE = 2048  # boxes in one iteration
_MIN_ITERATION_COST = 64  # in boxes: an iteration on fewer is dominated by overhead
_MAX_CLAUSE_COUNT = 256
_FINITE_DIFFERENCE_STEP = 1e-6  # as a fraction of each input's range


class VerificationResult(NamedTuple):
    """Whether a box `is_proven` to pass, or a `counterexample` in it. It has neither if the budget was exhausted."""

    is_proven: bool
    counterexample: Floats | None = None


def _convert_to_clauses(condition: Condition) -> list[Condition]:
    """Convert `condition` to conjunctive normal form, except for disjunctions that would give too many clauses."""
    if isinstance(condition, Inequality):
        return [condition]
    clauses_by_part = [_convert_to_clauses(part) for part in condition.parts]
    if isinstance(condition, AllOf):
        return [clause for clauses in clauses_by_part for clause in clauses]
    if prod(map(len, clauses_by_part)) > _MAX_CLAUSE_COUNT:
        return [condition]
    return [simplify_condition(AnyOf(combination)) for combination in product(*clauses_by_part)]


def minimize_last_variable(compute_constraints: Callable[[Floats], tuple[Floats, Floats]], start: Floats) -> Floats:
    """Minimize the last entry of z by SLSQP from `start`, which is returned if the solver's result is not finite.

    `compute_constraints(z)` returns values that must be at least 0, and their Jacobian.
    """
    compute_cached = lru_cache(1)(lambda z_bytes: compute_constraints(np.frombuffer(z_bytes)))
    problem: Any = {
        "fun": lambda z: z[-1],
        "jac": lambda z: np.eye(len(z))[-1],
        "constraints": {
            "type": "ineq",
            "fun": lambda z: compute_cached(z.tobytes())[0],
            "jac": lambda z: compute_cached(z.tobytes())[1],
        },
        "options": {"maxiter": 60, "ftol": 1e-14},
    }
    solution = minimize(x0=start, method="SLSQP", **problem).x
    return solution if np.isfinite(solution).all() else start


class BoxVerifier:
    """The verification of boxes against `region`. Constraint values are divided by each inequality's scale.

    Attributes
    ----------
    data_bounds : ndarray, shape (2, input_count)
        The lower and upper corners of the data's bounding box, which are 0 for categorical inputs.
    widths : ndarray, shape (input_count,)
        The side lengths of that box.
    """

    def __init__(self, region: Region) -> None:
        self.inputs = region.inputs
        self.condition = simplify_condition(region.condition)
        self.scales = compute_constraint_scales(region)
        self.data_bounds = np.array([(0, 0) if spec.levels else (spec.low, spec.high) for spec in self.inputs], float).T
        data_low, data_high = self.data_bounds
        self.widths = data_high - data_low

    def evaluate_scaled(self, condition: Condition, points: Floats) -> Floats:
        """Return the scaled constraint value of `condition` at each row of `points`."""
        return combine_constraint_values(
            condition, lambda inequality: inequality.evaluate_constraint(points) / self.scales[inequality], len(points)
        )

    def linearize_clause(self, clause: list[Inequality], point: Floats) -> tuple[Floats, Floats]:
        """Return the scaled values of the inequalities in `clause` at `point`, and their Jacobian.

        The Jacobian, from central differences, has shape (inequality_count, input_count), and is 0 where undefined.
        """
        steps = np.diag(_FINITE_DIFFERENCE_STEP * self.widths)
        stencil = np.vstack([point, point + steps, point - steps])
        values = np.array([self.evaluate_scaled(inequality, stencil) for inequality in clause])
        forward_values, backward_values = np.split(values[:, 1:], 2, axis=1)
        with np.errstate(all="ignore"):
            jacobian = (forward_values - backward_values) / (2 * _FINITE_DIFFERENCE_STEP * self.widths)
        return np.minimum(values[:, 0], 1e6), np.where(np.isfinite(jacobian), jacobian, 0.0)

    def find_violated_clause(self, point: Floats, condition: Condition | None = None) -> list[Inequality]:
        """Return the inequalities of the most violated clause of `condition`, by default the region's, at `point`."""
        condition = self.condition if condition is None else condition
        if isinstance(condition, Inequality):
            return [condition]
        if isinstance(condition, AllOf):
            most_violated = max(condition.parts, key=lambda part: self.evaluate_scaled(part, point[None])[0])
            return self.find_violated_clause(point, most_violated)
        return [inequality for part in condition.parts for inequality in self.find_violated_clause(point, part)]

    def compute_surrogate_weights(self, clause: list[Inequality], point: Floats, low: Floats, high: Floats) -> Floats:
        """Return the weights of a convex combination of the inequalities in `clause`.

        They minimize the maximum, over the box from `low` to `high`, of the combination's linearization at `point`.
        """
        inequality_count = len(clause)
        input_count = len(point)
        if inequality_count == 1:
            return np.ones(1)
        values, jacobian = self.linearize_clause(clause, point)
        centre_values = values + jacobian @ ((low + high) / 2 - point)
        half_changes = jacobian * (high - low) / 2
        # The LP's variables are the weights, and then for each input a bound on |weights @ half_changes|.
        costs = np.r_[centre_values, np.ones(input_count)]
        bound_rows = np.block([[half_changes.T, -np.eye(input_count)], [-half_changes.T, -np.eye(input_count)]])
        weight_sum_row = np.r_[np.ones(inequality_count), np.zeros(input_count)]
        solution = linprog(costs, bound_rows, np.zeros(2 * input_count), weight_sum_row[None], [1.0]).x
        if solution is None:
            return np.full(inequality_count, 1 / inequality_count)
        return np.maximum(solution[:inequality_count], 0)

    def verify_box(self, low: Floats, high: Floats, box_budget: int, hint: Floats | None = None) -> VerificationResult:
        """Verify the box from `low` to `high`, examining at most `box_budget` sub-boxes for each clause.

        `hint` is a failing point near the box, which indicates where the proof will be tight.
        """
        evaluator = IntervalEvaluator(self.inputs, low[None], high[None])

        def fold_if_constant(inequality: Inequality) -> Condition:
            bounds = evaluator.bound_constraint(inequality)
            return ALWAYS if bounds.high[0] <= 0 else NEVER if bounds.low[0] > 0 else inequality

        is_proven = True
        for clause in _convert_to_clauses(simplify_condition(self.condition, fold_if_constant)):
            result = self._branch_and_bound(clause, [], low, high, _MIN_ITERATION_COST)
            if not result.is_proven and result.counterexample is None:
                inequalities = [part for part in get_disjuncts(clause) if isinstance(part, Inequality)]
                start = (low + high) / 2 if hint is None else np.clip(hint, low, high)
                worst_point = self._find_worst_point(inequalities, low, high, start)
                if self.evaluate_scaled(clause, worst_point[None])[0] > 0:
                    return VerificationResult(False, worst_point)
                surrogates = self._build_surrogates(inequalities, low, high, worst_point)
                result = self._branch_and_bound(clause, surrogates, low, high, box_budget)
            if result.counterexample is not None:
                return result
            is_proven &= result.is_proven
        return VerificationResult(is_proven)

    def _find_worst_point(self, clause: list[Inequality], low: Floats, high: Floats, start: Floats) -> Floats:
        """Maximize the minimum constraint value of `clause` over the box, by a local search from `start`."""
        if not clause:
            return start
        # z holds the free coordinates' offsets from `start` in box widths, and then the negated minimum value.
        is_free = low < high
        directions = np.diag(high - low)[is_free]
        free_count = len(directions)
        min_offsets, max_offsets = np.array([low - start, high - start])[:, is_free] / (high - low)[is_free]
        bound_rows = np.vstack([np.eye(free_count, free_count + 1), -np.eye(free_count, free_count + 1)])

        def decode_point(z: Floats) -> Floats:
            return np.clip(start + z[:-1] @ directions, low, high)

        def compute_constraints(z: Floats) -> tuple[Floats, Floats]:
            values, jacobian = self.linearize_clause(clause, decode_point(z))
            clause_rows = np.column_stack([jacobian @ directions.T, np.ones(len(clause))])
            bound_slacks = bound_rows @ z + np.r_[-min_offsets, max_offsets]
            return np.r_[values + z[-1], bound_slacks], np.vstack([clause_rows, bound_rows])

        start_values, _ = self.linearize_clause(clause, start)
        initial_z = np.r_[np.zeros(free_count), -start_values.min()]
        return decode_point(minimize_last_variable(compute_constraints, initial_z))

    def _build_surrogates(
        self, clause: list[Inequality], low: Floats, high: Floats, worst_point: Floats
    ) -> list[Inequality]:
        """Build at most one surrogate constraint, which implies `clause` and is easy to prove around `worst_point`.

        It is a convex combination of the inequalities. Each concave one is replaced by its tangent plane, which is an
        upper bound on it.
        """
        if not clause:
            return []
        weights = self.compute_surrogate_weights(clause, worst_point, low, high).tolist()
        terms: list[Term] = []
        bound = 0.0
        for weight, inequality in zip(weights, clause, strict=True):
            expansion = QuadraticExpansion.from_inequality(inequality, self.inputs, worst_point, self.widths)
            majorant = expansion.build_tangent_inequality() if expansion and expansion.is_concave else inequality
            multiplier = weight / self.scales[inequality] * (1 if majorant.sense == "<=" else -1)
            if multiplier:
                terms += [Term(multiplier * coefficient, formula) for coefficient, formula in majorant.terms]
                bound += multiplier * majorant.bound
        return [Inequality(tuple(terms), "<=", bound)] if terms else []

    def _branch_and_bound(
        self, clause: Condition, surrogates: list[Inequality], low: Floats, high: Floats, box_budget: int
    ) -> VerificationResult:
        """Verify `clause` on the box by depth-first bisection. Any of `surrogates` also proves a sub-box."""
        stack = np.array([[low, high]])  # shape (box_count, 2, input_count)
        while len(stack) and box_budget > 0:
            low, high = stack[-_BATCH_SIZE:].swapaxes(0, 1)
            stack = stack[:-_BATCH_SIZE]
            box_budget -= max(len(low), _MIN_ITERATION_COST)
            low, high, gradient_bounds = self._prune_boxes(clause, surrogates, low, high)
            # The candidate counterexamples are each box's centre and its uphill corner.
            is_increasing = np.nan_to_num(gradient_bounds.sum(axis=0)) > 0
            candidates = np.vstack([(low + high) / 2, np.where(is_increasing, high, low)])
            values = self.evaluate_scaled(clause, candidates)
            if values.max(initial=0) > 0:
                return VerificationResult(False, candidates[values.argmax()])
            stack = np.concatenate([stack, self._bisect_boxes(clause, low, high, gradient_bounds)])
        return VerificationResult(not len(stack))

    def _prune_boxes(
        self, clause: Condition, surrogates: list[Inequality], low: Floats, high: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Discard the proven boxes, and apply the monotonicity test to the others.

        Along an input in which all undecided inequalities are monotonic in the same direction, a box shrinks to its
        worst face. Return the remaining corners, and the bounds on those inequalities' scaled gradients, with shape
        (2, box_count, input_count).
        """
        evaluator = IntervalEvaluator(self.inputs, low, high)
        inequalities = (*clause.inequalities(), *surrogates)
        bounds_by_inequality = {inequality: evaluator.bound_constraint(inequality) for inequality in inequalities}

        def flag_unproven(inequality: Inequality) -> Floats:
            return np.where(bounds_by_inequality[inequality].high <= 0, 0.0, 1.0)

        is_unproven = combine_constraint_values(AnyOf((clause, *surrogates)), flag_unproven, len(low)) > 0
        min_gradient = np.zeros(low.shape)
        max_gradient = np.zeros(low.shape)
        for inequality in clause.inequalities():
            bounds = bounds_by_inequality[inequality]
            is_decided = (bounds.low > 0) | (bounds.high <= 0)
            gradient_low, gradient_high = np.where(is_decided[:, None], 0.0, bounds.gradient / self.scales[inequality])
            min_gradient = np.minimum(min_gradient, gradient_low)
            max_gradient = np.maximum(max_gradient, gradient_high)
        low = np.where(min_gradient >= 0, high, low)
        high = np.where(max_gradient <= 0, low, high)
        return low[is_unproven], high[is_unproven], np.array([min_gradient, max_gradient])[:, is_unproven]

    def _bisect_boxes(self, clause: Condition, low: Floats, high: Floats, gradient_bounds: Floats) -> Floats:
        """Bisect each box along the input with the largest smear: its width times the bound on the derivative.

        Return the halves, shape (box_count, 2, input_count). A box that is one point is dropped, because that point has
        been evaluated.
        """
        columns = [column for column in get_condition_columns(clause) if self.widths[column]]
        box_widths = np.zeros_like(low)
        box_widths[:, columns] = (high - low)[:, columns]
        with np.errstate(all="ignore"):
            smears = np.abs(gradient_bounds).max(axis=0) * box_widths
            relative_widths = box_widths / np.where(self.widths, self.widths, 1)
        has_valid_smears = np.isfinite(smears).all(axis=1) & smears.any(axis=1)
        split_columns = np.where(has_valid_smears[:, None], smears, relative_widths).argmax(axis=1)
        is_split = split_columns[:, None] == np.arange(low.shape[1])
        centres = (low + high) / 2
        halves = np.array([[low, np.where(is_split, centres, high)], [np.where(is_split, centres, low), high]])
        return halves[:, :, box_widths.any(axis=1)].transpose(2, 0, 1, 3).reshape(-1, 2, low.shape[1])
