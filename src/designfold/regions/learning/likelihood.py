"""The likelihood of labels under a conjunction of clauses, and Newton's method for its weights.

A row is outside with probability σ(C). C is the Kreisselmeier-Steinhauser (KS) aggregate (4.7) of the clauses, and a
clause's value is the smooth minimum of its constraints. The norm of the weights acts as the KS parameter ρ, so a noisy
boundary stays soft. Label noise is a two-component mixture with the rates in `NoiseRates`.
"""

import math
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints, kernel

MAX_INSIDE_FAILURE_RATE = 0.98
MAX_OUTSIDE_PASS_RATE = 0.35  # prevents a constraint where rows merely fail more often
_SATURATED_LOGIT = 13.0  # a row with a larger |C| does not affect the weights
_NEGLIGIBLE_EXPONENT = -8.0  # nor does a constraint this far from the governing one

# The first index of a confusion matrix, and the index into an array of `NoiseRates`.
_INSIDE = 0
_OUTSIDE = 1
# The second index of a confusion matrix.
_FAILED = 0
_PASSED = 1
# The columns of `row_derivatives`: d(loss)/dC, d²(loss)/dC², and then dC/d(value) for each constraint.
_SLOPE = 0
_CURVATURE = 1
_PARTIALS = 2


class NoiseRates(NamedTuple):
    """The label noise of a model.

    Attributes
    ----------
    inside_failure : float
        The probability that a row inside fails, through noise or a constraint that the model lacks.
    outside_pass : float
        The probability that a row outside passes.
    """

    inside_failure: float
    outside_pass: float


NO_NOISE = NoiseRates(0.0, 0.0)


class LikelihoodData(NamedTuple):
    """The labels and the model structure, as arrays for the compiled kernels.

    Attributes
    ----------
    design_matrix : ndarray, shape (weight_count, row_count)
        The term values of all constraints, stacked.
    passed : ndarray of bool, shape (row_count,)
        The labels.
    weight_offsets : ndarray of int, shape (constraint_count + 1,)
        The index of each constraint's first weight, followed by weight_count.
    clause_offsets : ndarray of int, shape (clause_count + 1,)
        The index of each clause's first constraint, followed by constraint_count.
    """

    design_matrix: Floats
    passed: Bools
    weight_offsets: Ints
    clause_offsets: Ints


@kernel
def _evaluate_constraints(data: LikelihoodData, weights: Floats, values: Floats) -> None:
    """Write the constraint values at `weights` into `values`, shape (constraint_count, row_count)."""
    for constraint in range(len(values)):
        output = values[constraint]
        output[:] = 0.0
        for term in range(data.weight_offsets[constraint], data.weight_offsets[constraint + 1]):
            weight = weights[term]
            term_values = data.design_matrix[term]
            for row in range(len(output)):
                output[row] += weight * term_values[row]


@kernel
def _aggregate_row(values: Floats, clause_offsets: Ints, row: int, max_clause_value: float, partials: Floats) -> float:
    """Return the KS aggregate C of `row`, and write dC/d(value) for each constraint into `partials`."""
    total = 0.0
    for clause in range(len(clause_offsets) - 1):
        start = clause_offsets[clause]
        stop = clause_offsets[clause + 1]
        clause_value = values[start, row]
        clause_total = 0.0
        for constraint in range(start + 1, stop):
            clause_value = min(clause_value, values[constraint, row])
        for constraint in range(start, stop):
            partials[constraint] = 0.0
        if clause_value - max_clause_value > _NEGLIGIBLE_EXPONENT:
            for constraint in range(start, stop):
                gap = clause_value - values[constraint, row]
                partials[constraint] = 1.0 if gap == 0 else math.exp(gap) if gap > _NEGLIGIBLE_EXPONENT else 0.0
                clause_total += partials[constraint]
            clause_weight = (
                1.0 if clause_value == max_clause_value else math.exp(clause_value - max_clause_value)
            ) / clause_total
            total += clause_weight
            for constraint in range(start, stop):
                partials[constraint] *= clause_weight / clause_total
    if total == 1.0:
        return max_clause_value
    for constraint in range(len(partials)):
        partials[constraint] /= total
    return max_clause_value + math.log(total)


@kernel
def _compute_loss(
    data: LikelihoodData, values: Floats, rates: Floats, confusion: Floats, active_rows: Ints, row_derivatives: Floats
) -> float:
    """Return the negative log-likelihood at the constraint `values` and noise `rates`, and fill three outputs.

    `confusion[is_outside, passed]` receives the expected row counts. `active_rows` receives the indices of the rows
    with a non-negligible gradient, terminated by −1. `row_derivatives` receives one row for each of those.
    """
    offsets = data.clause_offsets
    row_count = values.shape[1]
    max_clause_values = np.full(row_count, -np.inf)
    clause_values = np.empty(row_count)
    for clause in range(len(offsets) - 1):
        for constraint in range(offsets[clause], offsets[clause + 1]):
            for row in range(row_count):
                clause_values[row] = (
                    values[constraint, row]
                    if constraint == offsets[clause]
                    else min(clause_values[row], values[constraint, row])
                )
        for row in range(row_count):
            max_clause_values[row] = max(max_clause_values[row], clause_values[row])
    saturated_counts = np.zeros((2, 2))
    loss = 0.0
    product = 1.0
    active_count = 0
    confusion[:] = 0.0
    for row in range(row_count):
        max_clause_value = max_clause_values[row]
        passed = int(data.passed[row])
        is_outside = int(max_clause_value > 0)
        if abs(max_clause_value) > _SATURATED_LOGIT and (is_outside != passed or rates[is_outside] > 0):
            saturated_counts[is_outside, passed] += 1
            continue
        logit = (
            max_clause_value
            if len(values) == 1
            else _aggregate_row(values, offsets, row, max_clause_value, row_derivatives[active_count, _PARTIALS:])
        )
        odds = math.exp(-min(abs(logit), 30.0))
        if logit > 0:
            p_outside = 1 / (1 + odds)
            p_inside = odds / (1 + odds)
        else:
            p_outside = odds / (1 + odds)
            p_inside = 1 / (1 + odds)
        joint_outside = p_outside * (rates[_OUTSIDE] if passed else 1 - rates[_OUTSIDE])
        likelihood = joint_outside + p_inside * (1 - rates[_INSIDE] if passed else rates[_INSIDE])
        loss += max(abs(logit) - 30, 0) if is_outside == passed else 0
        product *= likelihood
        if product < 1e-200:  # take one logarithm for many rows, before the product underflows
            loss = loss - math.log(product)
            product = 1.0
        responsibility = joint_outside / likelihood  # the posterior probability that the row is outside
        confusion[_OUTSIDE, passed] += responsibility
        confusion[_INSIDE, passed] += 1 - responsibility
        slope = p_outside - responsibility
        if abs(slope) > 1e-6:
            row_derivatives[active_count, _SLOPE] = slope
            curvature = max(p_outside * p_inside - responsibility * (1 - responsibility), 0.05 * p_outside * p_inside)
            row_derivatives[active_count, _CURVATURE] = curvature + 1e-6 * abs(slope)
            if len(values) == 1:
                row_derivatives[active_count, _PARTIALS] = 1.0
            active_rows[active_count] = row
            active_count += 1
    active_rows[active_count] = -1
    for is_outside in range(2):
        for passed in range(2):
            if saturated_counts[is_outside, passed]:
                confusion[is_outside, passed] += saturated_counts[is_outside, passed]
                loss -= saturated_counts[is_outside, passed] * math.log(
                    rates[is_outside] if is_outside == passed else 1 - rates[is_outside]
                )
    return loss - math.log(product)


@kernel
def _assemble_derivatives(
    data: LikelihoodData, active_rows: Ints, row_derivatives: Floats, gradient: Floats, hessian: Floats
) -> None:
    """Fill `gradient` and the lower triangle of `hessian`, omitting its concave parts, from `_compute_loss` outputs."""
    design_matrix = data.design_matrix
    offsets = data.weight_offsets
    active_count = 0
    while active_rows[active_count] >= 0:
        active_count += 1
    max_term_count = 0
    for constraint in range(len(offsets) - 1):
        max_term_count = max(max_term_count, offsets[constraint + 1] - offsets[constraint])
    support = np.empty(active_count, np.int64)  # indices into `active_rows` where a constraint's partial is positive
    shared_rows = np.empty(active_count, np.int64)
    row_weights = np.empty(active_count)
    left = np.empty(active_count)
    right = np.empty((max_term_count, active_count))
    for constraint in range(len(offsets) - 1):
        support_count = 0
        for i in range(active_count):
            support[support_count] = i
            support_count += row_derivatives[i, _PARTIALS + constraint] > 0
        for term in range(offsets[constraint], offsets[constraint + 1]):
            total = 0.0
            for i in support[:support_count]:
                total += (
                    row_derivatives[i, _SLOPE]
                    * row_derivatives[i, _PARTIALS + constraint]
                    * design_matrix[term, active_rows[i]]
                )
            gradient[term] = total
        # The Hessian block of two constraints is left @ right.T over the rows that both affect.
        for other in range(constraint + 1):
            shared_count = 0
            for i in support[:support_count]:
                if row_derivatives[i, _PARTIALS + other] > 0:
                    positive_slope = max(row_derivatives[i, _SLOPE], 0.0)
                    row_weights[shared_count] = row_derivatives[i, _PARTIALS + constraint] * (
                        (row_derivatives[i, _CURVATURE] - positive_slope) * row_derivatives[i, _PARTIALS + other]
                        + positive_slope * (constraint == other)
                    )
                    shared_rows[shared_count] = active_rows[i]
                    shared_count += 1
            for term in range(offsets[other], offsets[other + 1]):
                for i in range(shared_count):
                    right[term - offsets[other], i] = design_matrix[term, shared_rows[i]]
            for term in range(offsets[constraint], offsets[constraint + 1]):
                for i in range(shared_count):
                    left[i] = row_weights[i] * design_matrix[term, shared_rows[i]]
                for column in range(offsets[other], min(offsets[other + 1], term + 1)):
                    total = 0.0
                    right_row = right[column - offsets[other]]
                    for i in range(shared_count):
                        total += left[i] * right_row[i]
                    hessian[term, column] = total


@kernel
def _solve_cholesky(matrix: Floats, vector: Floats) -> None:
    """Overwrite `vector` with ``inv(matrix) @ vector``, and the lower triangle of `matrix` with its Cholesky factor.

    A pivot lost to cancellation is clipped to a positive value, so that the result is still a descent direction.
    """
    size = len(vector)
    for row in range(size):
        for column in range(row + 1):
            value = matrix[row, column]
            for k in range(column):
                value -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column] = value / matrix[column, column]
                vector[row] -= matrix[row, column] * vector[column]
            else:
                matrix[row, row] = math.sqrt(max(value, 1e-13 * matrix[row, row]))
        vector[row] /= matrix[row, row]
    for row in range(size - 1, -1, -1):
        vector[row] /= matrix[row, row]
        for column in range(row):
            vector[column] -= matrix[row, column] * vector[row]


@kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def fit_weights(
    data: LikelihoodData,
    weights: Floats,
    rates: Floats,
    ridge: float,
    final_ridge: float,
    min_rate: float,
    loss_cutoff: float,
) -> float:
    """Minimize the negative log-likelihood by Newton's method, with continuation in a ridge penalty.

    Parameters
    ----------
    data : LikelihoodData
        The labels and the model structure.
    weights : ndarray, shape (weight_count,)
        The initial weights, updated in place.
    rates : ndarray, shape (2,)
        The `NoiseRates`, updated in place if `min_rate` is positive.
    ridge, final_ridge : float
        The first and last coefficient of the L2 penalty. A larger one keeps the boundary softer.
    min_rate : float
        The lower bound of the estimated `rates`, or 0 to keep them fixed.
    loss_cutoff : float
        Stop the continuation once the loss evidently cannot fall below this.

    Returns
    -------
    float
        The negative log-likelihood in nats, without the penalty.
    """
    weight_count = len(weights)
    constraint_count = len(data.weight_offsets) - 1
    row_count = len(data.passed)
    values = np.empty((constraint_count, row_count))
    trial_weights = np.empty(weight_count)
    gradient = np.empty(weight_count)
    step = np.empty(weight_count)
    hessian = np.empty((weight_count, weight_count))
    confusion = np.empty((2, 2))
    active_rows = np.empty(row_count + 1, np.int64)
    row_derivatives = np.empty((row_count, _PARTIALS + constraint_count))
    _evaluate_constraints(data, weights, values)
    loss = _compute_loss(data, values, rates, confusion, active_rows, row_derivatives)
    step_count = 0
    while True:
        # The Newton direction.
        penalty = ridge * _dot(weights, weights) / 2
        _assemble_derivatives(data, active_rows, row_derivatives, gradient, hessian)
        for term in range(weight_count):
            step[term] = gradient[term] = gradient[term] + ridge * weights[term]
            hessian[term, term] += ridge
        _solve_cholesky(hessian, step)

        # Backtracking line search, unless the Newton decrement is negligible.
        objective = loss + penalty
        step_length = 1.0
        decrease = 0.0
        is_significant = _dot(step, gradient) > 0.02 * min(objective, 2.0)
        while is_significant and decrease <= 0 and step_length > 1e-4:
            for term in range(weight_count):
                trial_weights[term] = weights[term] - step_length * step[term]
            _evaluate_constraints(data, trial_weights, values)
            trial_loss = _compute_loss(data, values, rates, confusion, active_rows, row_derivatives)
            decrease = objective - trial_loss - ridge * _dot(trial_weights, trial_weights) / 2
            step_length = step_length / 4
        if decrease > 0:
            loss = trial_loss
            for term in range(weight_count):
                weights[term] = trial_weights[term]
        is_stale = is_significant and decrease <= 0  # the work arrays do not match `weights` and `rates`
        step_count += 1

        # Expectation-maximization update of the noise rates.
        if min_rate and not is_stale:
            inside_failed = confusion[_INSIDE, _FAILED]
            failure_rate = inside_failed / (inside_failed + confusion[_INSIDE, _PASSED] + 1e-9)
            failure_rate = min(max(failure_rate, min_rate), MAX_INSIDE_FAILURE_RATE)
            outside_passed = confusion[_OUTSIDE, _PASSED]
            pass_rate = outside_passed / (confusion[_OUTSIDE, _FAILED] + outside_passed + 1e-9)
            pass_rate = min(pass_rate, MAX_OUTSIDE_PASS_RATE, 0.6 * (1 - failure_rate))
            pass_rate = max(pass_rate, min_rate)
            if abs(math.log(failure_rate / rates[_INSIDE])) + abs(math.log(pass_rate / rates[_OUTSIDE])) > 0.08:
                rates[_INSIDE] = failure_rate
                rates[_OUTSIDE] = pass_rate
                is_stale = True

        # Continuation to the next ridge.
        has_converged = step_count >= 8 or decrease < 0.05 * min(objective, 2.0)
        if has_converged:
            penalty = ridge * _dot(weights, weights) / 2
            is_last_ridge = ridge <= final_ridge or penalty < 0.01 or loss - 7 * penalty > loss_cutoff
            ridge = max(ridge / 20, final_ridge)
            step_count = 0
            # On separable rows a smaller ridge mostly scales the weights up, so extrapolate.
            if not is_last_ridge and loss < 4 * penalty:
                for term in range(weight_count):
                    weights[term] *= 2.0
                is_stale = True
        if is_stale:
            _evaluate_constraints(data, weights, values)
            loss = _compute_loss(data, values, rates, confusion, active_rows, row_derivatives)
        if has_converged and is_last_ridge:
            return loss


def compute_hard_loss(is_outside: Bools, passed: Bools, min_rate: float) -> tuple[float, NoiseRates]:
    """Return the negative log-likelihood of `passed` under a hard boundary, and noise rates of at least `min_rate`.

    `is_outside` and `passed` have shape (row_count,).
    """
    counts = np.bincount(2 * is_outside + passed, minlength=4).tolist()
    inside_failed, inside_passed, outside_failed, outside_passed = counts
    failure_rate = min(max(inside_failed / max(inside_failed + inside_passed, 1), min_rate), MAX_INSIDE_FAILURE_RATE)
    pass_rate = outside_passed / max(outside_failed + outside_passed, 1)
    pass_rate = max(min(pass_rate, MAX_OUTSIDE_PASS_RATE, 0.6 * (1 - failure_rate)), min_rate)
    inside_log_likelihood = inside_failed * math.log(failure_rate) + inside_passed * math.log(1 - failure_rate)
    loss = -inside_log_likelihood - outside_passed * math.log(pass_rate) - outside_failed * math.log(1 - pass_rate)
    return loss, NoiseRates(failure_rate, pass_rate)
