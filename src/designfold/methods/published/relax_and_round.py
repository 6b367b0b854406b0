"""Sequential quadratic programming in attribute space, followed by rounding (section 4.5.2 of Gao, 2019).

If the rounded design is infeasible and the initial design is feasible, the method backtracks towards the initial design
and rounds again, which corresponds to rounding up by hand. With several objectives, it minimizes each alone and then
weighted sums, to approximate the Pareto front.
"""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from designfold._numerics import Floats, Ints
from designfold.methods.options import validate_count_option
from designfold.methods.published.relaxation import (
    ContinuousRelaxation,
    LinearizedResponses,
    LinearizedTrial,
    StageBudgetExhausted,
)
from designfold.methods.published.smooth_problem import (
    CONSTRAINT_ROWS,
    OBJECTIVE_ROW,
    ScalarObjective,
    SmoothProblem,
    compute_smooth_objectives,
    estimate_response_ranges,
)
from designfold.methods.registry import Evaluate, StopReason
from designfold.space import Problem

DEFAULT_BUDGET = 15_000
_MAX_ITERATIONS = 100
# Fractions of the distance from the relaxed optimum back to the initial design.
_BACKTRACKING_FRACTIONS = (0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)
# A small budget reduces the number of weighted sums, so that each still gets this many iterations.
_MIN_ITERATIONS = 10


def run_relax_and_round(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    weights: int = 11,
) -> StopReason:
    """Solve the continuous relaxation from the initial design, and evaluate the nearest discrete design.

    Parameters
    ----------
    weights : int
        With several objectives: the maximum number of weighted sums, including those of each objective alone.
    """
    validate_count_option("weights", weights, 1)
    relaxation = ContinuousRelaxation(problem, evaluate, budget or DEFAULT_BUDGET)
    solver = _WeightedSumSolver(relaxation, relaxation.find_initial_design(start, rng))
    objective_count = len(solver.initial_objectives)
    affordable_count = max(1, relaxation.remaining_budget // (_MIN_ITERATIONS * solver.evaluations_per_iteration))
    weight_vectors = build_weight_grid(objective_count, min(weights, affordable_count))
    run_count = len(weight_vectors)
    anchor_count = min(objective_count, run_count)
    anchor_points = np.array(
        [solver.solve_and_round(weight_vectors[index], run_count - index) for index in range(anchor_count)]
    )
    ranges = np.ptp(anchor_points, axis=0)
    magnitudes = np.abs(anchor_points).max(axis=0)
    scales = np.where(ranges > 1e-6 * magnitudes, ranges, magnitudes)
    for index in range(anchor_count, run_count):
        solver.solve_and_round(weight_vectors[index] / np.where(scales > 0, scales, 1), run_count - index)
    return solver.stop_reason


def build_weight_grid(objective_count: int, max_count: int) -> Floats:
    """Return up to `max_count` weight vectors on a simplex lattice, one in each row, with the unit vectors first."""
    division_count = 1
    while objective_count > 1 and comb(division_count + objective_count, division_count + 1) <= max_count:
        division_count += 1
    multisets = combinations_with_replacement(range(objective_count), division_count)
    grid = np.array([np.bincount(multiset, minlength=objective_count) for multiset in multisets]) / division_count
    return grid[np.argsort(grid.max(axis=1) < 1, kind="stable")][:max_count]


class _WeightedSumSolver:
    """The solver of weighted sums of the objectives. All start from one discrete design, which is linearized once."""

    def __init__(self, relaxation: ContinuousRelaxation, initial_indices: Ints) -> None:
        points = relaxation.get_points(initial_indices)
        self._relaxation = relaxation
        self._start = np.concatenate(points)
        self.initial_objectives = relaxation.evaluate_discrete(initial_indices).objectives
        previous_trial_count = len(relaxation.trials)
        self._initial = relaxation.try_linearize_design(points) if len(self._start) else None
        self.evaluations_per_iteration = max(len(relaxation.trials) - previous_trial_count, 1)
        is_over_budget = self._initial is None and relaxation.remaining_budget <= len(self._start)
        self.stop_reason: StopReason = "budget" if is_over_budget else "converged"

    def solve_and_round(self, weights: Floats, remaining_run_count: int) -> Floats:
        """Minimize the sum with these `weights`, round the optimum, and return the objectives before rounding.

        The remaining budget is divided equally among `remaining_run_count` runs, including this one.
        """
        relaxation = self._relaxation
        initial = self._initial
        if initial is None:
            return self.initial_objectives
        relaxation.stage_trial_limit = len(relaxation.trials) + relaxation.remaining_budget // remaining_run_count - 1
        max_constraint_count = max(2 * len(self._start), len(initial.trial.constraints), 20)
        objective = _build_weighted_sum(weights, initial)
        problem = SmoothProblem(self._linearize_position, objective, self._start, initial, max_constraint_count)
        try:
            _run_slsqp(problem, self._start)
        except StageBudgetExhausted:
            self.stop_reason = "budget"
        for fraction in _BACKTRACKING_FRACTIONS[: 1 if initial.trial.violation else None]:
            position = problem.best_position + fraction * (self._start - problem.best_position)
            indices = relaxation.round_by_distance(relaxation.split_by_variable(position))
            if relaxation.evaluate_discrete(indices).feasible:
                break
        return problem.best.trial.objectives

    def _linearize_position(self, position: Floats) -> LinearizedTrial | None:
        return self._relaxation.linearize_design(self._relaxation.split_by_variable(position))


def _build_weighted_sum(weights: Floats, initial: LinearizedTrial) -> ScalarObjective:
    """Return the sum of the objectives with these `weights`, shifted to 0 at `initial` and scaled by its range."""
    origin = compute_smooth_objectives(initial)
    initial_sum = LinearizedResponses(weights[None] @ origin.values, weights[None] @ origin.jacobian)
    scaled_weights = weights[None] / estimate_response_ranges(initial_sum)

    def compute_objective(position: Floats, linearized: LinearizedTrial) -> LinearizedResponses:
        values, jacobian = compute_smooth_objectives(linearized)
        return LinearizedResponses(scaled_weights @ (values - origin.values), scaled_weights @ jacobian)

    return compute_objective


def _run_slsqp(problem: SmoothProblem, start: Floats) -> None:
    """Run SciPy's SLSQP from `start`. `problem` records the best position."""

    def evaluate_responses(position: Floats) -> LinearizedResponses:
        return problem.evaluate_responses(np.clip(position, 0, 1))

    def compute_objective(position: Floats) -> tuple[float, Floats]:
        values, jacobian = evaluate_responses(position)
        return float(values[OBJECTIVE_ROW]), jacobian[OBJECTIVE_ROW].copy()

    constraints = NonlinearConstraint(
        lambda position: evaluate_responses(position).values[CONSTRAINT_ROWS],
        -np.inf,
        0,
        jac=lambda position: evaluate_responses(position).jacobian[CONSTRAINT_ROWS],
    )
    minimize(
        compute_objective,
        start,
        jac=True,
        method="SLSQP",
        bounds=Bounds(0, 1),
        constraints=[constraints] if problem.constraint_count else [],
        options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-8},
    )
