"""Projection of designs onto the feasible set of the rules.

`designs` are encoded, with shape (design_count, variable_count). Masks such as `is_movable` are over the variables.
"""

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.space.rules.constraint_system import ConstraintSystem

_PROJECTION_TOLERANCE = 1e-13  # of an equality
_INTERIOR_MARGIN = 1e-13  # how far inside an inequality the first step aims, so that rounding error cannot violate it
_FINITE_DIFFERENCE_STEP = 1e-7
_MAX_NONLINEAR_ITERATIONS = 20
_MAX_LINEAR_ITERATIONS = 4
_MAX_NEWTON_ITERATIONS = 40


def repair_designs(system: ConstraintSystem, designs: Floats) -> Floats:
    """Make `designs` satisfy the comparisons by moving continuous variables or, if that fails, integers too.

    A design that cannot be repaired is returned unchanged.
    """
    bounds = system.bounds
    is_used = system.is_involved & system.incidence.any(axis=0)
    is_used_integer = is_used & bounds.is_integer
    repaired, is_repaired = project_designs(system, designs, is_used & bounds.is_continuous)
    if not is_repaired.all() and is_used_integer.any():
        is_failed = ~is_repaired
        relaxed, _ = project_designs(system, designs[is_failed], is_used & ~bounds.is_choice)
        rounded = _adjust_integers(system, np.where(is_used_integer, np.rint(relaxed), relaxed), is_used_integer)
        repaired[is_failed], is_repaired[is_failed] = project_designs(system, rounded, is_used & bounds.is_continuous)
    return np.where(is_repaired[:, None], round_onto_equalities(system, repaired, repaired != designs), designs)


def round_onto_equalities(system: ConstraintSystem, designs: Floats, is_roundable: Bools) -> Floats:
    """Round the values where `is_roundable` if that worsens no equality, so that "a = 0.3" gives exactly 0.3."""
    if not system.is_equality.any():
        return designs
    rounded = np.where(is_roundable, system.bounds.round_continuous_values(designs), designs)
    old_differences = system.compute_differences(designs)
    new_differences, constraint_values = system.evaluate_relations(rounded)
    is_worse = system.is_equality & (constraint_values <= 0) & (np.abs(new_differences) > np.abs(old_differences))
    return np.where((system.is_satisfied(constraint_values) & ~is_worse.any(axis=1))[:, None], rounded, designs)


def project_designs(
    system: ConstraintSystem, designs: Floats, is_movable: Bools, only_equalities: bool = False
) -> tuple[Floats, Bools]:
    """Project `designs` onto the comparisons of `system` by Gauss-Newton iterations.

    Each step is the shortest one onto the linearized relations, so linear rules give the nearest feasible design.

    Parameters
    ----------
    is_movable
        The variables that may change. They are treated as continuous.
    only_equalities
        Whether the steps ignore the inequalities.

    Returns
    -------
    designs : ndarray of shape (design_count, variable_count)
        A projected copy, within the bounds.
    is_satisfied : ndarray of shape (design_count,)
        Whether each satisfies all the comparisons.
    """
    bounds = system.bounds
    designs = designs.copy()
    rows = np.arange(len(designs))  # the designs that are still being iterated
    max_iterations = 0
    if is_movable.any():
        max_iterations = _MAX_NONLINEAR_ITERATIONS if system.constant_jacobian is None else _MAX_LINEAR_ITERATIONS
    for iteration in range(max_iterations):
        differences, constraint_values = system.evaluate_relations(designs[rows], _PROJECTION_TOLERANCE)
        is_violated = ~system.is_satisfied(constraint_values)
        if only_equalities:
            is_violated &= (constraint_values[:, system.is_equality] > 0).any(axis=1)
        if not is_violated.any():
            break
        rows = rows[is_violated]
        differences = differences[is_violated]
        constraint_values = constraint_values[is_violated]
        current = designs[rows]
        unit_points = bounds.normalize_designs(current)

        with np.errstate(all="ignore"):
            jacobians = _compute_jacobians(system, current, differences, is_movable, unit_points)
            gradient_norms = np.sqrt((jacobians**2).sum(axis=2))
            distances = np.where(constraint_values > 0, constraint_values / gradient_norms, 0)
            is_required = system.select_required_relations(distances)
            is_required &= system.is_equality | (not only_equalities)
            is_enforced = is_required & (gradient_norms > 0) & np.isfinite(differences)
            # A design is abandoned if it violates a required relation that has no usable gradient.
            is_repairable = ~(is_required & ~is_enforced & (constraint_values > 0)).any(axis=1)
            is_enforced &= is_repairable[:, None]
            margins = ~system.is_equality * _INTERIOR_MARGIN * 10.0 ** min(iteration, 5)
            offsets = np.where(is_enforced, differences / gradient_norms + margins, 0)
            normals = jacobians * np.where(is_enforced, 1 / gradient_norms, 0)[..., None]

        steps = np.zeros(current.shape)
        steps[:, is_movable] = _solve_minimum_norm_steps(
            normals, offsets, system.is_equality, -unit_points[:, is_movable], 1 - unit_points[:, is_movable]
        )
        updated = np.clip(bounds.apply_steps(current, steps), bounds.low, bounds.high)
        is_at_low = (steps < 0) & (steps <= -unit_points)
        is_at_high = (steps > 0) & (steps >= 1 - unit_points)
        designs[rows] = np.where(is_at_low, bounds.low, np.where(is_at_high, bounds.high, updated))
        rows = rows[is_repairable & (np.abs(steps).max(axis=1) > 0)]
    _, constraint_values = system.evaluate_relations(designs)
    return designs, system.is_satisfied(constraint_values)


def _compute_jacobians(
    system: ConstraintSystem, designs: Floats, differences: Floats, is_movable: Bools, unit_points: Floats
) -> Floats:
    """Return the derivatives of `differences` by normalized steps, (design_count, relation_count, movable_count).

    They are one-sided finite differences towards the centre of the box. If the Jacobian is constant, the first axis has
    length 1.
    """
    if system.constant_jacobian is not None:
        return system.constant_jacobian[None][..., is_movable]
    steps = np.where(unit_points < 0.5, _FINITE_DIFFERENCE_STEP, -_FINITE_DIFFERENCE_STEP)
    perturbed = np.repeat(designs[None], is_movable.sum(), axis=0)
    movable_count = len(perturbed)
    shifted = system.bounds.apply_steps(designs, steps)
    perturbed[np.arange(movable_count), :, np.flatnonzero(is_movable)] = shifted.T[is_movable]
    perturbed_differences = system.compute_differences(perturbed.reshape(-1, designs.shape[1]))
    changes = perturbed_differences.reshape(movable_count, len(designs), -1) - differences
    jacobians = changes.transpose(1, 2, 0) / steps[:, None, is_movable]
    return np.where(np.isfinite(jacobians), jacobians, 0)


def _solve_minimum_norm_steps(
    normals: Floats, offsets: Floats, is_equality: Bools, lower_bounds: Floats, upper_bounds: Floats
) -> Floats:
    """For each design, minimize ‖s‖²/2 within the bounds, with offsets + normals · s ≤ 0, or = 0 where `is_equality`.

    This quadratic program is solved in its dual. For multipliers λ, the minimizer is s = clip(−λ · normals). A damped
    Newton method maximizes the dual value over λ, and increases the damping whenever a step would decrease that value.

    Parameters
    ----------
    normals : ndarray of shape (design_count, relation_count, variable_count)
    offsets : ndarray of shape (design_count, relation_count)
    is_equality : ndarray of shape (relation_count,)
    lower_bounds, upper_bounds : ndarray of shape (design_count, variable_count)
        The bounds on s, which lie within ±1.
    """
    design_count, relation_count, variable_count = normals.shape
    best_steps = np.zeros((design_count, variable_count))
    rows = np.arange(design_count)  # the designs that are still being iterated
    multipliers = np.zeros(offsets.shape)
    dual_values = np.zeros(design_count)
    damping = np.full(design_count, 1e-14)
    residuals = offsets
    is_free = np.ones(best_steps.shape, dtype=bool)  # where s is not clipped
    identity = np.eye(relation_count)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        is_active = is_equality | (multipliers > 0) | (residuals > 0)
        # Within the bounds the primal value is at most variable_count / 2, so a larger dual value proves infeasibility.
        is_running = (np.abs(residuals * is_active).max(axis=1) > 2e-14) & (dual_values <= variable_count / 2)
        if not is_running.all():
            if not is_running.any():
                break
            rows, normals, offsets, lower_bounds, upper_bounds = (
                array[is_running] for array in (rows, normals, offsets, lower_bounds, upper_bounds)
            )
            multipliers, dual_values, damping, residuals, is_free, is_active = (
                array[is_running] for array in (multipliers, dual_values, damping, residuals, is_free, is_active)
            )

        active_normals = normals * (is_active[:, :, None] & is_free[:, None, :])
        hessians = active_normals @ active_normals.transpose(0, 2, 1) + damping[:, None, None] * identity
        new_multipliers = multipliers + np.linalg.solve(hessians, (residuals * is_active)[..., None])[..., 0]
        new_multipliers = np.where(is_equality, new_multipliers, np.maximum(new_multipliers, 0))
        unclipped_steps = -np.einsum("nr,nrs->ns", new_multipliers, normals)
        steps = np.clip(unclipped_steps, lower_bounds, upper_bounds)
        new_residuals = offsets + np.einsum("nrs,ns->nr", normals, steps)
        primal_values = np.einsum("ns,ns->n", steps, steps) / 2
        new_dual_values = primal_values + np.einsum("nr,nr->n", new_multipliers, new_residuals)

        is_accepted = new_dual_values >= dual_values * (1 - 1e-12)
        damping = np.where(is_accepted, np.maximum(damping / 30, 1e-14), np.maximum(damping * 10, 1e-2))
        best_steps[rows[is_accepted]] = steps[is_accepted]
        dual_values = np.where(is_accepted, new_dual_values, dual_values)
        is_accepted_row = is_accepted[:, None]
        multipliers = np.where(is_accepted_row, new_multipliers, multipliers)
        residuals = np.where(is_accepted_row, new_residuals, residuals)
        is_free = np.where(is_accepted_row, unclipped_steps == steps, is_free)
    return best_steps


def _adjust_integers(system: ConstraintSystem, designs: Floats, is_integer: Bools) -> Floats:
    """Reduce the violation that rounding caused in `designs`, in place, by greedy ±1 steps where `is_integer`."""
    bounds = system.bounds
    rows = np.arange(len(designs))
    violations = system.compute_total_violation(designs)
    unit_vectors = np.eye(len(is_integer))[is_integer]
    for _ in range(len(unit_vectors)):
        if not len(rows := rows[violations[rows] > 0]):
            break
        neighbours = np.clip(designs[rows, None] + np.vstack([unit_vectors, -unit_vectors]), bounds.low, bounds.high)
        new_violations = system.compute_total_violation(neighbours.reshape(-1, len(is_integer))).reshape(len(rows), -1)
        # A tie goes to the step with the most slack to its bound, so that no variable is favoured.
        slack = np.hstack([(bounds.high - designs[rows])[:, is_integer], (designs[rows] - bounds.low)[:, is_integer]])
        best = np.where(new_violations <= new_violations.min(axis=1, keepdims=True), slack, -1).argmax(axis=1)
        improved = np.flatnonzero(new_violations.min(axis=1) < violations[rows])
        rows = rows[improved]
        designs[rows] = neighbours[improved, best[improved]]
        violations[rows] = new_violations[improved, best[improved]]
    return designs
