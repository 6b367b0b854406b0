"""Rounding of constraints of user-specified forms to few digits, preserving each row's prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.basis import Basis, BasisInequality, DesignMatrixCache, compute_total_degree
from designfold.regions.conditions import AllOf, Inequality, Term, evaluate_formula
from designfold.regions.digits import round_to_step
from designfold.regions.learning.canonical_forms import build_canonical_forms
from designfold.regions.learning.inequality_conversion import convert_constraints
from designfold.regions.parametric.constraints import ParametricModel

_MAX_EVALUATED_ROW_COUNT = 20_000
_NEAREST_ROWS_PER_TERM = 8  # their distance from the boundary determines the number of digits


def round_constraints(basis: Basis, constraints: Sequence[BasisInequality], points: Floats, passed: Bools) -> AllOf:
    """Return the conjunction of `constraints` with as few digits as the rows `points` and `passed` allow.

    Bounds, hyperplanes and quadrics without errors are rounded within their margins, which is fast. Anything else
    needs `convert_constraints`, which is several times slower than the fit itself.
    """
    monomial_values = DesignMatrixCache(basis, points)
    constraints = sorted(constraints, key=lambda item: (len(item.terms), item.terms, item.weights[-1]))
    values_by_constraint = [monomial_values(constraint) for constraint in constraints]
    violation_counts = sum((values > 0 for values in values_by_constraint), np.zeros(len(points), np.int16))
    if ((violation_counts == 0) == passed).all():
        inequalities = []
        for constraint, values in zip(constraints, values_by_constraint, strict=True):
            if compute_total_degree(constraint.terms) > 2:
                break
            violation_counts -= values > 0
            governed_rows = np.flatnonzero(violation_counts == 0)
            inequality = _round_within_margin(basis, constraint, points, governed_rows, values[governed_rows])
            if inequality is None:
                break
            violation_counts += inequality.evaluate_constraint(points) > 0
            inequalities.append(inequality)
        else:
            return AllOf(tuple(inequalities))
    return AllOf(tuple(convert_constraints(basis, constraints, points, passed).inequalities()))


def _round_within_margin(
    basis: Basis, constraint: BasisInequality, points: Floats, rows: Ints, values: Floats
) -> Inequality | None:
    """Round `constraint` without changing the sign of its `values` at `rows`. Return None if that fails."""
    satisfied_rows = rows[values <= 0]
    violated_rows = rows[values > 0]
    if not len(satisfied_rows) or not len(violated_rows):
        return None
    for inequality in _generate_roundings(basis, constraint, points, rows, values):
        rounded_values = inequality.evaluate_constraint(points)
        sign = 1 if inequality.sense == "<=" else -1
        low = rounded_values[satisfied_rows].max()
        high = rounded_values[violated_rows].min()
        gap = high - low
        midpoint = inequality.bound + sign * (low + high) / 2
        if 1e-10 * abs(midpoint) < gap < np.inf:
            bounds = (round_to_step(midpoint, gap * factor) for factor in (100, 10, 1, 0.1))
            return replace(inequality, bound=next(bound for bound in bounds if abs(bound - midpoint) < 0.4 * gap))
    return None


def _generate_roundings(
    basis: Basis, constraint: BasisInequality, points: Floats, rows: Ints, values: Floats
) -> Iterator[Inequality]:
    """Yield `constraint` in canonical form with increasingly many digits. The caller sets the bound."""
    if len(constraint.terms) == 2 and (variable := basis.variables[constraint.terms[1][0]]).variable_type == "plain":
        yield Inequality((Term(1.0, variable.formula),), "<=" if constraint.weights[1] > 0 else ">=", variable.centre)
        return
    form = build_canonical_forms(basis, constraint)[0]
    last_rank = min(_NEAREST_ROWS_PER_TERM * len(constraint.terms), len(rows) - 1)
    nearest_rows = rows[np.abs(values).argpartition(last_rank)[: last_rank + 1]]
    margins, jacobian = form.linearize(form.initial_parameters, points[nearest_rows])
    resolutions = np.abs(margins).mean() / len(margins) / (jacobian.std(axis=1) + 1e-100)
    resolutions = np.minimum(resolutions, np.abs(form.initial_parameters))
    for factor in (1, 0.1, 0.01):
        pairs = zip(form.initial_parameters, factor * resolutions * form.is_free, strict=True)
        yield form.to_inequality(np.array([round_to_step(value, resolution) for value, resolution in pairs]))


def round_model(model: ParametricModel, parameters: Floats, monomial_values: DesignMatrixCache) -> AllOf:
    """Return `model` at `parameters` as rounded inequalities with the same predictions at `monomial_values.points`."""
    points = monomial_values.points
    constraints = model.to_explicit_constraints(parameters)
    is_satisfied = np.ones(len(points), bool)
    for constraint in constraints:
        is_satisfied &= monomial_values(constraint) <= 0
    explicit_condition = round_constraints(monomial_values.basis, constraints, points, is_satisfied)
    is_satisfied = AllOf(tuple(model.to_network_inequalities(parameters))).evaluate_constraint(points) <= 0
    for resolution in (1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 0.0):
        network_condition = AllOf(tuple(model.to_network_inequalities(parameters, resolution)))
        if ((network_condition.evaluate_constraint(points) <= 0) == is_satisfied).all():
            break
    outputs = (_round_network_output(inequality, points) for inequality in network_condition.inequalities())
    return AllOf((*explicit_condition.parts, *outputs))


def _round_network_output(inequality: Inequality, points: Floats) -> Inequality:
    """Round the coefficients and the bound of `inequality` without changing its prediction at any of `points`."""
    values = inequality.evaluate_constraint(points)
    finite_rows = np.flatnonzero(np.isfinite(values))
    if not inequality.terms or not finite_rows.size:
        return inequality
    nearest_points = points[finite_rows[np.argsort(np.abs(values[finite_rows]))[:_MAX_EVALUATED_ROW_COUNT]]]
    term_values = np.array([evaluate_formula(formula, nearest_points) for _, formula in inequality.terms])
    # The boundary may shift by a fraction of the typical spacing of the rows next to it.
    margins = np.abs(inequality.evaluate_constraint(nearest_points[:10]))
    for tolerance in (margins[-1] / len(margins) or 1e-300) * 0.25 ** np.arange(1, 20):
        trial = _round_coefficients(inequality, term_values[:, :200], tolerance)
        if ((trial.evaluate_constraint(points) <= 0) == (values <= 0)).all():
            return trial
    return inequality


def _round_coefficients(inequality: Inequality, term_values: Floats, tolerance: float) -> Inequality:
    """Round `inequality` so that its value changes by about `tolerance`.

    The bound absorbs the mean rounding error over `term_values`, shape (term_count, row_count), near the boundary.
    """
    stds = np.maximum(term_values.std(axis=1), 1e-3 * np.abs(term_values).max(axis=1)) + 1e-300
    exact_coefficients = [term.coefficient for term in inequality.terms]
    coefficients = [
        round_to_step(coefficient, 3 * tolerance / std / len(stds) ** 0.5)
        for coefficient, std in zip(exact_coefficients, stds, strict=True)
    ]
    mean_error = (np.array(coefficients) - exact_coefficients) @ term_values.mean(axis=1)
    terms = tuple(
        Term(coefficient, term.formula)
        for coefficient, term in zip(coefficients, inequality.terms, strict=True)
        if coefficient
    )
    return Inequality(
        terms or inequality.terms, inequality.sense, round_to_step(inequality.bound + mean_error, 2 * tolerance)
    )
