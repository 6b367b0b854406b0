"""The first stage: the method of moving asymptotes (MMA) in each catalog's latent coordinates (section 5.3.4)."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import nlopt
import numpy as np

from designfold._numerics import Floats, Ints
from designfold.methods.published.relaxation import (
    WORST_RANK,
    ContinuousRelaxation,
    DesignRank,
    LinearizedResponses,
    LinearizedTrial,
    StageBudgetExhausted,
    UnitCatalog,
)
from designfold.methods.published.smooth_problem import (
    CONSTRAINT_ROWS,
    FEASIBILITY_TOLERANCE,
    OBJECTIVE_ROW,
    ScalarObjective,
    SmoothProblem,
    compute_smooth_objectives,
    estimate_response_ranges,
)
from designfold.methods.published.two_stage.parameterization import ManifoldParameterization

# MMA's steps shrink permanently where two constraints swap order or a design rule is discontinuous. It is therefore
# restarted after a few evaluations.
_MAX_EVALUATIONS_PER_RUN = 20
_MAX_RUN_COUNT = 15
# A run that improves the scaled responses by less than this is the last.
_MIN_IMPROVEMENT = 1e-3
_MIN_CONSTRAINT_COUNT = 30
_MAX_CONSTRAINT_COUNT = 300  # NLopt is slow with more.
# The objective is scaled so that each variable changes it by about 1.
_EXTRAPOLATION_PENALTY_WEIGHT = 3.0


class _LocalOptimum(NamedTuple):
    position: Floats
    rank: DesignRank


def solve_continuous_stage(
    relaxation: ContinuousRelaxation, parameterizations: Sequence[ManifoldParameterization], initial_indices: Ints
) -> list[Floats]:
    """Optimize `relaxation` from the discrete design `initial_indices`, and return each variable's scaled attributes.

    `parameterizations` has one entry for each variable. A local search rarely crosses between two families (section
    6.3). If there are several, the search is restarted in each, from its rows nearest to the best design so far.
    """
    optimizer = _LatentOptimizer(relaxation, parameterizations)
    initial_points = relaxation.get_points(initial_indices)
    if not any(map(len, initial_points)):
        return initial_points
    best = optimizer.find_local_optimum(initial_indices)
    if best.rank.violation == np.inf:
        return initial_points
    family_count = max(parameterization.family_labels.max() + 1 for parameterization in parameterizations)
    for family in range(family_count if family_count > 1 else 0):
        best_points = optimizer.compute_clipped_points(best.position)
        indices = map(partial(_find_nearest_in_family, family), relaxation.catalogs, parameterizations, best_points)
        best = min(best, optimizer.find_local_optimum(np.array(list(indices))), key=lambda optimum: optimum.rank)
    return optimizer.compute_clipped_points(best.position)


def _find_nearest_in_family(
    family: int, catalog: UnitCatalog, parameterization: ManifoldParameterization, point: Floats
) -> int:
    """Return the index of the part nearest to `point` in `family` or, if `catalog` has no such family, in any."""
    return int(np.lexsort((catalog.compute_distances(point), parameterization.family_labels != family))[0])


class _LatentOptimizer:
    """Local optimization over a position vector that concatenates the positions of all variables."""

    def __init__(self, relaxation: ContinuousRelaxation, parameterizations: Sequence[ManifoldParameterization]) -> None:
        self._relaxation = relaxation
        self._parameterizations = parameterizations
        coordinate_counts = [parameterization.positions.shape[1] for parameterization in parameterizations]
        self._split_indices = np.cumsum(coordinate_counts)[:-1]

    def compute_clipped_points(self, position: Floats) -> list[Floats]:
        """Return each variable's scaled attributes at `position`, clipped to the unit box."""
        points, _ = self._compute_points(position)
        return [np.clip(point, 0, 1) for point in points]

    def _compute_points(self, position: Floats) -> tuple[Sequence[Floats], Sequence[Floats]]:
        """Return each variable's scaled attributes at `position`, and their Jacobians."""
        positions = np.split(position, self._split_indices)
        results = map(ManifoldParameterization.compute_point, self._parameterizations, positions)
        points, jacobians = zip(*results, strict=True)
        return points, jacobians

    def find_local_optimum(self, indices: Ints) -> _LocalOptimum:
        """Minimize from the discrete design `indices`. If that ends infeasible, continue with finite differences."""
        pairs = zip(self._parameterizations, indices, strict=True)
        start = np.concatenate([parameterization.positions[index] for parameterization, index in pairs])
        optimum = self._run_restarted_mma(start, force_finite_differences=False)
        if not 0 < optimum.rank.violation < np.inf:
            return optimum
        # Sensitivities may model a constraint, such as slenderness, as a step although its value has a gradient.
        repaired = self._run_restarted_mma(optimum.position, force_finite_differences=True)
        refined = repaired
        if not repaired.rank.violation:
            refined = self._run_restarted_mma(repaired.position, force_finite_differences=False)
        return min(refined, repaired, optimum, key=lambda candidate: candidate.rank)

    def _run_restarted_mma(self, position: Floats, force_finite_differences: bool) -> _LocalOptimum:
        """Restart MMA from `position` while it improves. Forced finite differences are costly, so stop if feasible."""
        relaxation = self._relaxation

        def linearize_position(position: Floats) -> LinearizedTrial | None:
            points, jacobians = self._compute_points(position)
            return relaxation.linearize_design(points, jacobians, force_finite_differences=force_finite_differences)

        try:
            current = linearize_position(position)
        except StageBudgetExhausted:
            current = None
        if current is None:
            return _LocalOptimum(position, WORST_RANK)
        # There can be one active constraint for each coordinate.
        constraint_count = min(max(2 * len(position), _MIN_CONSTRAINT_COUNT), _MAX_CONSTRAINT_COUNT)
        for _ in range(_MAX_RUN_COUNT):
            objective = self._build_objective(current)
            problem = SmoothProblem(linearize_position, objective, position, current, constraint_count)
            with suppress(StageBudgetExhausted):
                _run_mma(problem, position)
            position = problem.best_position
            current = problem.best
            if problem.improvement < _MIN_IMPROVEMENT or (force_finite_differences and problem.is_feasible):
                break
        if problem.is_feasible:
            return _LocalOptimum(position, DesignRank(0.0, current.trial.objective))
        return _LocalOptimum(position, relaxation.compute_rank(current.trial))

    def _build_objective(self, initial: LinearizedTrial) -> ScalarObjective:
        """Return the objective, scaled by its gradient at `initial`, plus the extrapolation penalty."""
        origin = compute_smooth_objectives(initial)
        scale = estimate_response_ranges(origin)[0] / len(self._parameterizations)

        def compute_objective(position: Floats, linearized: LinearizedTrial) -> LinearizedResponses:
            values, jacobian = compute_smooth_objectives(linearized)
            positions = np.split(position, self._split_indices)
            results = map(ManifoldParameterization.compute_extrapolation_penalty, self._parameterizations, positions)
            penalties, penalty_gradients = zip(*results, strict=True)
            return LinearizedResponses(
                (values - origin.values) / scale + _EXTRAPOLATION_PENALTY_WEIGHT * sum(penalties),
                jacobian / scale + _EXTRAPOLATION_PENALTY_WEIGHT * np.concatenate(penalty_gradients),
            )

        return compute_objective


def _run_mma(problem: SmoothProblem, start: Floats) -> None:
    """Run NLopt's MMA from `start`. `problem` records the best position.

    An exception in a callback is stored and raised afterwards, because NLopt could change its type.
    """
    solver = nlopt.opt(nlopt.LD_MMA, len(start))
    callback_errors: list[BaseException] = []

    def write_responses(rows: slice, values_out: Floats, position: Floats, jacobian_out: Floats) -> None:
        try:
            if not callback_errors:
                responses = problem.evaluate_responses(position)
                values_out[:] = responses.values[rows]
                jacobian_out[:] = responses.jacobian[rows].reshape(jacobian_out.shape)
        except BaseException as error:
            callback_errors.append(error)
            solver.force_stop()

    def compute_objective(position: Floats, gradient_out: Floats) -> float:
        values = np.zeros(1)
        write_responses(slice(OBJECTIVE_ROW, OBJECTIVE_ROW + 1), values, position, gradient_out)
        return float(values[0])

    solver.set_min_objective(compute_objective)
    if problem.constraint_count:
        tolerances = np.full(problem.constraint_count, FEASIBILITY_TOLERANCE)
        solver.add_inequality_mconstraint(lambda *arrays: write_responses(CONSTRAINT_ROWS, *arrays), tolerances)
    solver.set_lower_bounds(0.0)
    solver.set_upper_bounds(1.0)
    solver.set_xtol_abs(1e-4)
    solver.set_maxeval(_MAX_EVALUATIONS_PER_RUN)
    solver.set_param("dual_maxeval", 1000)  # The default of 100,000 can take far longer than the analyses.
    with suppress(nlopt.ForcedStop, nlopt.RoundoffLimited):
        solver.optimize(start)
    if callback_errors:
        raise callback_errors[0]
