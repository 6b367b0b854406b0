"""Bounds for the knapsack subproblem: interval bounds on each response, and the LP relaxation of the objective.

A response is its entry of `values` plus the `changes` of the chosen candidates, and must end at or below zero. The
functions share these parameters:

changes : (candidate_count, response_count)
values : (response_count,)
starts : (variable_count + 1,)
    The candidates of variable g are ``starts[g]:starts[g + 1]``.
objective_count
    The objective is the maximum of this many leading responses. The other responses are constraints.
"""

import numpy as np

from designfold._numerics import Bools, Floats, Ints, kernel

_MAX_GENERATED_ROWS = 60  # stopping early is safe, because the multipliers give a valid bound at every iteration


@kernel
def compute_change_bounds(changes: Floats, starts: Ints, is_allowed: Bools) -> tuple[Floats, Floats]:
    """Return the minimum and the maximum of `changes` over each variable's candidates in `is_allowed`.

    Both have shape (variable_count, response_count).
    """
    min_changes = np.full((len(starts) - 1, changes.shape[1]), 1e300)
    max_changes = np.full(min_changes.shape, -1e300)
    for variable in range(len(min_changes)):
        for candidate in range(starts[variable], starts[variable + 1]):
            if is_allowed[candidate]:
                for k in range(changes.shape[1]):
                    change = changes[candidate, k]
                    low = min_changes[variable, k]
                    high = max_changes[variable, k]
                    min_changes[variable, k] = change if change < low else low
                    max_changes[variable, k] = change if change > high else high
    return min_changes, max_changes


@kernel
def propagate_bounds(changes: Floats, values: Floats, starts: Ints, is_allowed: Bools) -> Floats:
    """Clear `is_allowed`, in place, for the candidates that are infeasible for every choice of the other variables.

    Return an upper bound on each response.
    """
    lower_bounds = np.empty(len(values))
    upper_bounds = np.empty(len(values))
    for _ in range(8):
        min_changes, max_changes = compute_change_bounds(changes, starts, is_allowed)
        for k in range(len(values)):
            lower_bounds[k] = upper_bounds[k] = values[k]
        for variable in range(len(min_changes)):
            for k in range(len(values)):
                lower_bounds[k] += min_changes[variable, k]
                upper_bounds[k] += max_changes[variable, k]
        removed_count = 0
        for variable in range(len(min_changes)):
            for candidate in range(starts[variable], starts[variable + 1]):
                if is_allowed[candidate]:
                    violated_count = 0
                    for k in range(len(values)):
                        violated_count += lower_bounds[k] + (changes[candidate, k] - min_changes[variable, k]) > 0
                    is_allowed[candidate] = violated_count == 0
                    removed_count += violated_count > 0
        if not removed_count:
            break
    return upper_bounds


@kernel
def solve_lp_relaxation(
    changes: Floats, values: Floats, starts: Ints, objective_count: int
) -> tuple[bool, Floats, Floats]:
    """Solve the LP relaxation by the dual simplex method with row generation.

    Few constraints are active, so each enters the tableau only when it is violated. The cost is the first objective
    response plus z, the amount by which the largest objective response exceeds it.

    Returns
    -------
    is_feasible
        False if the relaxation was proved infeasible.
    multipliers : (response_count,)
        The Lagrange multipliers.
    fractions : (candidate_count,)
        The primal solution. Each variable's fractions sum to 1.
    """
    candidate_count, response_count = changes.shape
    variable_count = len(starts) - 1
    max_generated = min(response_count, 3 * variable_count + 20, _MAX_GENERATED_ROWS)
    # The columns are the candidates, z, and a slack for each generated row.
    z_column = candidate_count
    first_slack = z_column + 1
    tableau = np.zeros((variable_count + max_generated, first_slack + max_generated))
    reduced_costs = np.zeros(first_slack + max_generated)
    basic_values = np.ones(variable_count + max_generated)
    basis = np.empty(variable_count + max_generated, np.int64)
    reduced_costs[z_column] = 1.0
    for variable in range(variable_count):
        basis[variable] = starts[variable]
        for candidate in range(starts[variable], starts[variable + 1]):
            tableau[variable, candidate] = 1.0
            if changes[candidate, 0] < changes[basis[variable], 0]:
                basis[variable] = candidate
        for candidate in range(starts[variable], starts[variable + 1]):
            if candidate != basis[variable]:  # a small perturbation prevents cycling on ties
                reduced_costs[candidate] = (
                    changes[candidate, 0] - changes[basis[variable], 0] + 1e-11 * (1 + candidate % 7)
                )

    generated_responses = np.empty(max_generated, np.int64)
    row_count = variable_count
    is_feasible = True
    for _ in range(10 * (variable_count + max_generated)):
        leaving = 0
        for row in range(row_count):
            leaving = row if basic_values[row] < basic_values[leaving] else leaving
        if basic_values[leaving] > -1e-9:
            response, violation = _find_most_violated(changes, values, objective_count, basis[:row_count], basic_values)
            if violation < 1e-8 or row_count == len(basis):
                break
            leaving = row_count
            slack = first_slack + row_count - variable_count
            is_objective = response < objective_count
            for candidate in range(candidate_count):
                tableau[leaving, candidate] = changes[candidate, response] - is_objective * changes[candidate, 0]
            tableau[leaving, z_column] = -1.0 * is_objective
            tableau[leaving, slack] = 1.0
            for row in range(row_count):
                _subtract_multiple(tableau[leaving], tableau[leaving, basis[row]], tableau[row], slack)
            basic_values[leaving] = -violation
            basis[leaving] = slack
            generated_responses[leaving - variable_count] = response
            row_count += 1
        column_count = first_slack + row_count - variable_count
        is_feasible = _pivot_row(tableau, reduced_costs, basic_values, basis[:row_count], leaving, column_count)
        if not is_feasible:
            break

    multipliers = np.zeros(response_count)
    fractions = np.zeros(candidate_count)
    multipliers[0] = 1.0
    for row in range(row_count):
        if basis[row] < candidate_count:
            fractions[basis[row]] = basic_values[row]
        if row >= variable_count:
            multiplier = max(reduced_costs[first_slack + row - variable_count], 0.0)
            multipliers[generated_responses[row - variable_count]] += multiplier
            if generated_responses[row - variable_count] < objective_count:
                multipliers[0] = max(multipliers[0] - multiplier, 0.0)
    return is_feasible, multipliers, fractions


@kernel
def _find_most_violated(
    changes: Floats, values: Floats, objective_count: int, basis: Ints, basic_values: Floats
) -> tuple[int, float]:
    """Return the response that the basic solution violates most, and its violation."""
    totals = values.copy()
    z = 0.0
    for row in range(len(basis)):
        if basis[row] < len(changes):
            _subtract_multiple(totals, -basic_values[row], changes[basis[row]], len(totals))
        elif basis[row] == len(changes):
            z = basic_values[row]
    most_violated = 0
    max_violation = 0.0
    for k in range(1, len(totals)):
        violation = totals[k] - (totals[0] + z if k < objective_count else 0.0)
        if violation > max_violation:
            most_violated = k
            max_violation = violation
    return most_violated, max_violation


@kernel
def _pivot_row(
    tableau: Floats, reduced_costs: Floats, basic_values: Floats, basis: Ints, leaving: int, column_count: int
) -> bool:
    """Apply a dual simplex pivot to the row `leaving`, in place. Return False if no column can enter the basis."""
    pivot_row = tableau[leaving]
    entering = -1
    min_ratio = 1e300
    for column in range(column_count):
        if pivot_row[column] < -1e-9 and reduced_costs[column] < -min_ratio * pivot_row[column]:
            entering = column
            min_ratio = -reduced_costs[column] / pivot_row[column]
    if entering < 0:
        return False
    _subtract_multiple(reduced_costs, -min_ratio, pivot_row, column_count)
    inverse_pivot = 1 / pivot_row[entering]
    basic_values[leaving] *= inverse_pivot
    for column in range(column_count):
        pivot_row[column] *= inverse_pivot
    for row in range(len(basis)):
        if row != leaving:
            basic_values[row] -= tableau[row, entering] * basic_values[leaving]
            _subtract_multiple(tableau[row], tableau[row, entering], pivot_row, column_count)
    basis[leaving] = entering
    return True


@kernel
def _subtract_multiple(target: Floats, factor: float, source: Floats, length: int) -> None:
    """Subtract `factor` times `source` from `target`, in place, over the first `length` entries."""
    if abs(factor) > 1e-14:
        for i in range(length):
            target[i] -= factor * source[i]
