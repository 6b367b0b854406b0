"""The search for designs that satisfy the rules, however small the feasible set, or for a proof that it is empty."""

from math import prod

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.space.rules.constraint_system import ConstraintSystem
from designfold.space.rules.repair import project_designs, repair_designs

_MAX_ENUMERATED_DESIGNS = 200_000
_START_COUNT = 128
_ROUND_COUNT = 6
_MILP_ROUND = 2  # the round, from 0, after which integer programming is tried
_MUTATION_COUNT = 60  # in each round
_MILP_COUNT = 6
_MILP_NODE_LIMIT = 2_000
_MILP_INFEASIBLE_STATUS = 2  # of scipy.optimize.milp


def find_feasible_designs(system: ConstraintSystem, rng: np.random.Generator) -> tuple[Floats, bool]:
    """Find designs that satisfy `system`, by enumeration, or by repair, local search and integer programming.

    Returns
    -------
    designs : ndarray of shape (design_count, variable_count)
        The encoded designs. There may be none.
    is_exhaustive : bool
        Whether they cover every feasible combination of the involved variables. With no designs, it proves
        infeasibility.
    """
    enumerated = enumerate_feasible_designs(system, system.is_involved)
    if enumerated is not None:
        return np.where(system.is_involved, enumerated, system.sample_uniform(len(enumerated), rng)), True
    population = system.sample_uniform(32 * _START_COUNT, rng)
    feasible_batches = [population[system.is_feasible(population)]]
    population = population[:_START_COUNT]
    for round_index in range(_ROUND_COUNT):
        repaired = repair_designs(system, population)
        feasible_batches.append(repaired[system.is_feasible(repaired)])
        feasible_count = sum(map(len, feasible_batches))
        if feasible_count >= _START_COUNT // 4:
            break
        if round_index == _MILP_ROUND and feasible_count < _MILP_COUNT:
            milp_designs = _solve_linear_rules(system, rng)
            if milp_designs is None:
                return np.vstack(feasible_batches), feasible_count == 0
            population = np.vstack([population, milp_designs])
            repaired = repair_designs(system, milp_designs)
            feasible_batches.append(repaired[system.is_feasible(repaired)])
        population = _reduce_violations(system, population, rng)
    return np.vstack(feasible_batches), False


def enumerate_feasible_designs(system: ConstraintSystem, is_varied: Bools) -> Floats | None:
    """Return every feasible combination of the variables where `is_varied`, with the others at their lower bounds.

    Return None if one of them is continuous, or if there are too many combinations.
    """
    bounds = system.bounds
    value_counts = np.where(is_varied, bounds.high - bounds.low + 1, 1)
    if (is_varied & bounds.is_continuous).any() or prod(value_counts.tolist()) > _MAX_ENUMERATED_DESIGNS:
        return None
    strides = np.cumprod([1, *value_counts[:0:-1]])[::-1]
    designs = bounds.low + np.arange(value_counts.prod())[:, None] // strides % value_counts
    return designs[system.is_feasible(designs)]


def _reduce_violations(system: ConstraintSystem, designs: Floats, rng: np.random.Generator) -> Floats:
    """Return `designs` after a stochastic local search, with the worst quarter restarted at random.

    Each mutation resamples about 1.5 involved variables, and is accepted unless the violation increases.
    """
    violations = system.compute_total_violation(designs)
    mutation_rate = 1.5 / max(system.is_involved.sum(), 1)
    for _ in range(_MUTATION_COUNT):
        is_mutated = rng.random(designs.shape) < mutation_rate
        mutants = np.where(is_mutated, system.sample_uniform(len(designs), rng), designs)
        mutant_violations = system.compute_total_violation(mutants)
        designs = np.where((mutant_violations <= violations)[:, None], mutants, designs)
        violations = np.minimum(mutant_violations, violations)
    is_movable = system.incidence.any(axis=0) & system.is_involved & system.bounds.is_continuous
    designs, _ = project_designs(system, designs, is_movable)
    worst_indices = np.argsort(-system.compute_total_violation(designs))[: len(designs) // 4]
    designs[worst_indices] = system.sample_uniform(len(worst_indices), rng)
    return designs


def _solve_linear_rules(system: ConstraintSystem, rng: np.random.Generator) -> Floats | None:
    """Return designs that satisfy the unconditional linear relations, or None if they are proven infeasible.

    Each design solves a mixed-integer linear program (MILP) with a random objective. An `Integer` has one column, its
    offset from the lower bound. A `Real` has that offset as a fraction of its range. A `Choice` is one-hot encoded.
    """
    from scipy.linalg import block_diag
    from scipy.optimize import Bounds, LinearConstraint, milp

    bounds = system.bounds
    widths = bounds.high - bounds.low
    is_included = system.is_unconditional & system.is_linear
    used_variables = np.flatnonzero(system.incidence[is_included].any(axis=0))
    intercepts = system.compute_differences(bounds.low[None])[0, is_included]
    if not len(used_variables) or not np.isfinite(intercepts).all():
        return np.empty((0, len(widths)))

    # For each variable, the offset from its lower bound that one unit of each of its columns causes.
    offsets = [
        np.arange(widths[index] + 1)
        if bounds.is_choice[index]
        else np.array([widths[index] if bounds.is_continuous[index] else 1.0])
        for index in used_variables
    ]
    column_variables = np.repeat(used_variables, list(map(len, offsets)))
    column_offsets = np.concatenate(offsets)[:, None] * (column_variables[:, None] == np.arange(len(widths)))
    is_integral = ~bounds.is_continuous[column_variables]
    upper_bounds = np.where(bounds.is_integer, widths, 1)
    column_upper_bounds = upper_bounds[column_variables]

    coefficients = (system.compute_differences(bounds.low + column_offsets)[:, is_included] - intercepts).T
    row_scales = np.maximum(np.abs(coefficients).max(axis=1), 1e-300)
    # HiGHS treats a coefficient below 1e-9 as 0, which could give a false proof of infeasibility.
    is_well_scaled = ((coefficients == 0) | (np.abs(coefficients) > 1e-8 * row_scales[:, None])).all()
    row_upper_bounds = np.clip(-intercepts, -1e18 * row_scales, 1e18 * row_scales) / row_scales
    row_lower_bounds = np.where(system.is_equality[is_included], row_upper_bounds, -np.inf)
    constraints = [
        LinearConstraint(coefficients / row_scales[:, None], row_lower_bounds, row_upper_bounds),
        # The columns of a choice sum to 1.
        LinearConstraint(
            block_diag(*map(np.ones_like, offsets)),
            np.where(bounds.is_choice[used_variables], 1, 0),
            upper_bounds[used_variables],
        ),
    ]

    designs: list[Floats] = []
    for _ in range(_MILP_COUNT):
        result = milp(
            rng.normal(size=len(column_variables)) / np.maximum(column_upper_bounds, 1),
            constraints=constraints,
            integrality=is_integral,
            bounds=Bounds(0, column_upper_bounds),
            options={"node_limit": _MILP_NODE_LIMIT, "mip_rel_gap": 1.0, "presolve": False},
        )
        if result.x is None:
            if result.status == _MILP_INFEASIBLE_STATUS and is_well_scaled and not designs:
                return None
            break
        solution = np.where(is_integral, np.rint(result.x), result.x)
        design = np.clip(bounds.low + solution @ column_offsets, bounds.low, bounds.high)
        designs.append(np.where(column_offsets.any(axis=0), design, system.sample_uniform(1, rng)[0]))
    return np.reshape(designs, (-1, len(widths)))
