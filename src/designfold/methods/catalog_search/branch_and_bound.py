"""Large neighbourhood search for the knapsack subproblem, with branch and bound in each neighbourhood.

Each round frees a few variables that affect the same constraints, and optimizes them jointly. Constraints enter a merit
function with adaptive penalties, which rise while they are violated, so the search can pass through infeasible designs.
Some rounds force a change and accept a worse merit, as in simulated annealing.
"""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints, kernel

_MAX_FREE_VARIABLES = 24
_MAX_COMBINATIONS = 8_000  # a neighbourhood grows until it has this many
_MAX_NODES = 1_500


class KnapsackProblem(NamedTuple):
    """A subproblem with its Lagrangian bound. Each variable's candidates are sorted by `reduced_costs`.

    Attributes
    ----------
    changes, values, starts, objective_count
        As described in `designfold.methods.catalog_search.lp_relaxation`.
    multipliers : (response_count,)
        The Lagrange multipliers.
    reduced_costs, lower_bound
        The objective of a feasible design is at least `lower_bound` plus the reduced costs of its candidates.
    zobrist_keys, visited_hashes
        The hash of a design is the exclusive or of its candidates' keys. The sorted `visited_hashes` are excluded.
    cumulative_response_weights : (variable_count, response_count)
    cumulative_variable_weights : (response_count, variable_count)
        Cumulative sums of the coupling between variables and responses, for sampling one given the other.
    """

    changes: Floats
    values: Floats
    starts: Ints
    objective_count: int
    multipliers: Floats
    reduced_costs: Floats
    lower_bound: float
    zobrist_keys: Ints
    visited_hashes: Ints
    cumulative_response_weights: Floats
    cumulative_variable_weights: Floats


class _Workspace(NamedTuple):
    """The current neighbourhood and preallocated arrays. Level d of the search tree decides ``variables[d]``.

    A response is *active* if the free variables can make it the objective or a violated constraint.
    """

    variables: Ints
    level_starts: Ints  # the candidates of level d are `candidates[level_starts[d]:level_starts[d + 1]]`
    candidates: Ints
    min_changes: Floats  # (level_count, response_count)
    response_bounds: Floats  # (3, response_count): scratch rows for `_select_active_responses`
    active_responses: Ints
    active_penalties: Floats
    increments: Floats  # (candidate_count, active_count), flattened: each change minus its level's minimum
    node_bounds: Floats  # (level_count + 1, active_count), flattened: each response's lower bound at each level
    level_state: Ints  # (3, level_count + 1), with the rows named below
    lagrangian_bounds: Floats  # (level_count + 1,)


_NEXT_POSITION, _PARTIAL_HASH, _BEST_CANDIDATE = range(3)  # the rows of `level_state`
_LOWER_BOUND, _UPPER_BOUND, _MAX_CHANGE = range(3)  # the rows of `response_bounds`


@kernel
def run_large_neighbourhood_search(
    problem: KnapsackProblem, design: Ints, penalties: Floats, max_stall_rounds: int, temperature: float, seed: int
) -> tuple[Ints, float]:
    """Search for the best feasible, unvisited design with an objective below 0.

    Parameters
    ----------
    problem
        The problem to solve.
    design : (variable_count,)
        The initial candidate of each variable. It is overwritten.
    penalties : (response_count,)
        The initial penalty weights. They are overwritten.
    max_stall_rounds
        The number of rounds without improvement after which the search stops.
    temperature
        The initial annealing temperature, in units of the objective. With 0, no change is forced.
    seed
        The seed of Numba's random number generator.

    Returns
    -------
    incumbent : (variable_count,)
        The best design found, which is meaningless if `objective` is 0.
    objective
        Its objective, or 0 if there is none.
    """
    np.random.seed(seed)
    changes = problem.changes
    response_count = len(problem.values)
    responses = problem.values.copy()
    incumbent = design.copy()
    best_objective = 0.0
    last_improved_round = 0
    for candidate in design:
        for k in range(response_count):
            responses[k] += changes[candidate, k]
    workspace = _allocate_workspace(problem)
    for round_index in range(4 * max_stall_rounds):
        stall_rounds = round_index - last_improved_round
        if stall_rounds > max_stall_rounds:
            break
        merit, critical_response = _update_penalties(problem, responses, penalties)
        is_forced = temperature > 0 and np.random.random() < 0.5 * (1 - stall_rounds / max_stall_rounds)
        merit += (
            -temperature * 0.1 ** (round_index / max_stall_rounds) * np.log(np.random.random()) if is_forced else -1e-12
        )
        level_count, is_whole_problem = _select_free_variables(
            problem, design, critical_response, best_objective, workspace
        )
        if not level_count:
            break
        active_count, active_objective_count = _select_active_responses(
            problem, design, responses, penalties, level_count, workspace
        )
        has_moved, objective, is_complete = _run_branch_and_bound(
            problem, design, incumbent, level_count, active_count, active_objective_count, merit, best_objective,
            is_forced, workspace,
        )  # fmt: skip
        if objective < best_objective:
            best_objective = objective
            last_improved_round = round_index
        if is_whole_problem and is_complete and not is_forced:
            break
        for level in range(level_count if has_moved else 0):
            new = workspace.level_state[_BEST_CANDIDATE, level]
            old = design[workspace.variables[level]]
            design[workspace.variables[level]] = new
            for k in range(response_count if new != old else 0):
                responses[k] += changes[new, k] - changes[old, k]
    return incumbent, best_objective


@kernel
def _allocate_workspace(problem: KnapsackProblem) -> _Workspace:
    candidate_count, response_count = problem.changes.shape
    level_count = _MAX_FREE_VARIABLES
    return _Workspace(
        np.empty(level_count, np.int64),
        np.zeros(level_count + 1, np.int64),
        np.empty(candidate_count, np.int64),
        np.empty((level_count, response_count)),
        np.empty((3, response_count)),
        np.empty(response_count, np.int64),
        np.empty(response_count),
        np.empty(candidate_count * response_count),
        np.empty((level_count + 1) * response_count),
        np.empty((3, level_count + 1), np.int64),
        np.empty(level_count + 1),
    )


@kernel
def _update_penalties(problem: KnapsackProblem, responses: Floats, penalties: Floats) -> tuple[float, int]:
    """Adapt `penalties` in place, and return the merit of `responses` and the index of a critical one.

    That is a random violated constraint, or else the largest of several objective responses, or else -1.
    """
    largest = 0
    for k in range(problem.objective_count):
        largest = k if responses[k] > responses[largest] else largest
    merit = responses[largest]
    critical_response = largest if problem.objective_count > 1 else -1
    violated_count = 0
    for k in range(problem.objective_count, len(responses)):
        if responses[k] > 0:
            penalties[k] = min(1.3 * penalties[k], 1e6)
            merit += penalties[k] * responses[k]
            violated_count += 1
            critical_response = k if np.random.random() * violated_count < 1 else critical_response
        else:  # a penalty below the multiplier would reward violating the constraint
            penalties[k] = max(0.99 * penalties[k], 1.05 * problem.multipliers[k], 1e-3)
    return merit, critical_response


@kernel
def _bisect_left(sorted_values: Floats | Ints, value: float) -> int:
    """Return the number of `sorted_values` below `value`."""
    low = 0
    high = len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        if sorted_values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _sample_index(cumulative_weights: Floats) -> int:
    return _bisect_left(cumulative_weights, np.random.random() * cumulative_weights[-1])


@kernel
def _select_free_variables(
    problem: KnapsackProblem, design: Ints, critical_response: int, best_objective: float, workspace: _Workspace
) -> tuple[int, bool]:
    """Write to `workspace` random variables that share constraints, with the candidates that may improve.

    Return the number of free variables, and whether every variable was considered.
    """
    variable_count = len(design)
    level_count = 0
    combination_count = 1.0
    remaining_count = len(design)
    is_considered = np.zeros(variable_count, np.bool_)
    variable = int(np.random.random() * variable_count)
    if critical_response >= 0 and np.random.random() < 0.7:
        variable = _sample_index(problem.cumulative_variable_weights[critical_response])
    for attempt in range(3 * _MAX_FREE_VARIABLES + variable_count):
        if not is_considered[variable]:
            is_considered[variable] = True
            remaining_count -= 1
            start = workspace.level_starts[level_count]
            end = start
            for candidate in range(problem.starts[variable], problem.starts[variable + 1]):
                bound = problem.lower_bound + problem.reduced_costs[candidate]
                if candidate == design[variable] or bound <= best_objective:
                    workspace.candidates[end] = candidate
                    end += 1
            if end - start > 1 or not (remaining_count or level_count):
                combination_count *= end - start
                workspace.variables[level_count] = variable
                workspace.level_starts[level_count + 1] = end
                level_count += 1
            if combination_count > _MAX_COMBINATIONS or level_count == _MAX_FREE_VARIABLES or not remaining_count:
                break
        if attempt >= 3 * _MAX_FREE_VARIABLES - 1:
            variable = (variable + 1) % variable_count
        elif level_count and np.random.random() < 0.9:
            free_variable = workspace.variables[int(np.random.random() * level_count)]
            response = _sample_index(problem.cumulative_response_weights[free_variable])
            variable = _sample_index(problem.cumulative_variable_weights[response])
        else:
            variable = int(np.random.random() * variable_count)
    return level_count, not remaining_count


@kernel
def _select_active_responses(
    problem: KnapsackProblem,
    design: Ints,
    responses: Floats,
    penalties: Floats,
    level_count: int,
    workspace: _Workspace,
) -> tuple[int, int]:
    """Copy the active responses to `workspace`. Return their number, and how many of them belong to the objective."""
    changes = problem.changes
    response_count = len(responses)
    min_changes = workspace.min_changes
    lower_bounds = workspace.response_bounds[_LOWER_BOUND]
    upper_bounds = workspace.response_bounds[_UPPER_BOUND]
    max_changes = workspace.response_bounds[_MAX_CHANGE]
    for k in range(response_count):
        lower_bounds[k] = upper_bounds[k] = responses[k]
    for level in range(level_count):
        current = design[workspace.variables[level]]
        for k in range(response_count):
            min_changes[level, k] = max_changes[k] = changes[current, k]
        for position in range(workspace.level_starts[level], workspace.level_starts[level + 1]):
            candidate = workspace.candidates[position]
            for k in range(response_count):
                change = changes[candidate, k]
                low = min_changes[level, k]
                high = max_changes[k]
                min_changes[level, k] = change if change < low else low
                max_changes[k] = change if change > high else high
        for k in range(response_count):
            lower_bounds[k] += min_changes[level, k] - changes[current, k]
            upper_bounds[k] += max_changes[k] - changes[current, k]

    min_objective = -1e300
    active_count = 0
    active_objective_count = 0
    for k in range(problem.objective_count):
        min_objective = max(min_objective, min(lower_bounds[k], upper_bounds[k]))
    for k in range(response_count):
        if upper_bounds[k] >= min_objective if k < problem.objective_count else upper_bounds[k] > 0:
            workspace.active_responses[active_count] = k
            workspace.node_bounds[active_count] = lower_bounds[k]
            workspace.active_penalties[active_count] = penalties[k] * (k >= problem.objective_count)
            active_count += 1
            active_objective_count += k < problem.objective_count
    active = workspace.active_responses
    increments = workspace.increments
    for level in range(level_count):
        for position in range(workspace.level_starts[level], workspace.level_starts[level + 1]):
            candidate = workspace.candidates[position]
            for j in range(active_count):
                increments[position * active_count + j] = changes[candidate, active[j]] - min_changes[level, active[j]]
    return active_count, active_objective_count


@kernel
def _run_branch_and_bound(
    problem: KnapsackProblem,
    design: Ints,
    incumbent: Ints,
    level_count: int,
    active_count: int,
    active_objective_count: int,
    best_merit: float,
    best_objective: float,
    is_forced: bool,
    workspace: _Workspace,
) -> tuple[bool, float, bool]:
    """Search the neighbourhood depth first for a merit below `best_merit` and for a new incumbent.

    The choice of lowest merit is written to ``workspace.level_state[_BEST_CANDIDATE]``, and a feasible, unvisited
    design below `best_objective` to `incumbent`. If `is_forced`, the first free variable must change. Return whether
    the merit improved, the best objective, and whether the search ended within the node limit.
    """
    level_starts = workspace.level_starts
    candidates = workspace.candidates
    increments = workspace.increments
    node_bounds = workspace.node_bounds
    penalties = workspace.active_penalties
    next_positions = workspace.level_state[_NEXT_POSITION]
    hashes = workspace.level_state[_PARTIAL_HASH]
    lagrangian_bounds = workspace.lagrangian_bounds

    # The root's hash and Lagrangian bound include only the variables that are not free.
    next_positions[0] = level_starts[0]
    hashes[0] = 0
    lagrangian_bounds[0] = problem.lower_bound
    for candidate in design:
        hashes[0] ^= problem.zobrist_keys[candidate]
        lagrangian_bounds[0] += problem.reduced_costs[candidate]
    for level in range(level_count):
        hashes[0] ^= problem.zobrist_keys[design[workspace.variables[level]]]
        lagrangian_bounds[0] -= problem.reduced_costs[design[workspace.variables[level]]]

    excluded_candidate = design[workspace.variables[0]] if is_forced else -1
    level = 0
    node_count = 0
    has_moved = False
    while level >= 0 and node_count < _MAX_NODES:
        position = next_positions[level]
        cutoff = max(best_merit, best_objective)
        if (
            position == level_starts[level + 1]
            or lagrangian_bounds[level] + problem.reduced_costs[candidates[position]] >= cutoff
        ):
            level -= 1
            continue
        next_positions[level] += 1
        node_count += 1
        candidate = candidates[position]
        # With unsigned indices Numba omits the test for negative ones, which would prevent vectorization.
        node_offset = np.uint64(level * active_count)
        candidate_offset = np.uint64(position * active_count)
        stride = np.uint64(active_count)
        objective = -1e300
        penalty = 0.0
        for j in range(np.uint64(active_objective_count)):
            objective = max(objective, node_bounds[node_offset + j] + increments[candidate_offset + j])
        if candidate == excluded_candidate or objective >= cutoff:
            continue
        for j in range(stride):
            response = node_bounds[node_offset + j] + increments[candidate_offset + j]
            penalty += penalties[j] * (response if response > 0 else 0.0)
        improves_incumbent = penalty == 0 and objective < best_objective
        if objective + penalty >= best_merit and not improves_incumbent:
            continue
        design_hash = hashes[level] ^ problem.zobrist_keys[candidate]
        if level < level_count - 1:
            for j in range(stride):
                node_bounds[node_offset + stride + j] = node_bounds[node_offset + j] + increments[candidate_offset + j]
            level += 1
            next_positions[level] = level_starts[level]
            hashes[level] = design_hash
            lagrangian_bounds[level] = lagrangian_bounds[level - 1] + problem.reduced_costs[candidate]
            continue

        # The node is a leaf, so its bounds are exact.
        if improves_incumbent:
            index = _bisect_left(problem.visited_hashes, design_hash)
            if index < len(problem.visited_hashes) and problem.visited_hashes[index] == design_hash:
                continue
            best_objective = objective - 1e-9
            for variable in range(len(design)):
                incumbent[variable] = design[variable]
            for depth in range(level_count):
                incumbent[workspace.variables[depth]] = candidates[next_positions[depth] - 1]
        if objective + penalty < best_merit:
            best_merit = objective + penalty
            has_moved = True
            for depth in range(level_count):
                workspace.level_state[_BEST_CANDIDATE, depth] = candidates[next_positions[depth] - 1]
    return has_moved, best_objective, level < 0
