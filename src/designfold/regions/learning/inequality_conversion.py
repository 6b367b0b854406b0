"""Conversion of fitted constraints to rounded inequalities in the user's units."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import Basis, BasisInequality
from designfold.regions.conditions import AllOf, AnyOf, Condition, Inequality
from designfold.regions.learning.canonical_forms import build_canonical_forms
from designfold.regions.learning.coefficient_rounding import CoefficientRounder
from designfold.regions.learning.conjunction import ConjunctionModel, evaluate_conjunction, to_unit_clauses
from designfold.regions.learning.training_set import TrainingSet

# The odds that a round value needs, depending on whether the model's parameters as a whole appear to be round.
_LENIENT_MIN_ODDS = 1.2
_STRICT_MIN_ODDS = 10.0
_MAX_SNAPPED_TERM_COUNT = 16  # a constraint with more terms is not snapped to round values


def convert_constraints(
    basis: Basis, constraints: Sequence[BasisInequality], points: Floats, passed: Bools
) -> Condition:
    """Return the conjunction of `constraints` in canonical form, with the digits that `points` and `passed` support."""
    model = evaluate_conjunction(TrainingSet(basis, points, passed), to_unit_clauses(constraints))
    return convert_model(model, refine=False)


def convert_model(model: ConjunctionModel, *, refine: bool = True) -> AllOf:
    """Return `model` as inequalities in canonical form, the simplest first.

    If `refine`, drop redundant constraints, move the others to their posterior means, and snap to round values.
    """
    min_odds = np.inf
    if refine:
        model = _remove_redundant_constraints(model)
        min_odds = _select_min_odds(model)
    inequalities: list[Inequality] = []
    for index in range(len(model.constraints)):
        inequalities.append(_convert_constraint(model, index, refine, min_odds))
        # Later constraints must exclude the rows that this one no longer excludes.
        model = model.replace_values(index, inequalities[-1].evaluate_constraint(model.data.points))
    clauses = [
        sorted((inequalities[index] for index in np.flatnonzero(model.clause_indices == clause)), key=_get_sort_key)
        for clause in range(len(model.clauses))
    ]
    clauses.sort(key=lambda clause: (len(clause), _get_sort_key(clause[0])))
    return AllOf(tuple(clause[0] if len(clause) == 1 else AnyOf(tuple(clause)) for clause in clauses))


def _convert_constraint(model: ConjunctionModel, index: int, refine: bool, min_odds: float) -> Inequality:
    """Return the constraint at `index` as an inequality, in the form with the best evidence for round values."""
    constraint = model.constraints[index]
    rounders = _build_rounders(model, index, all_forms=refine)
    if not rounders:
        form = build_canonical_forms(model.data.basis, constraint)[0]
        return form.to_inequality(form.initial_parameters)
    if refine:
        min_odds = min_odds if len(constraint.terms) <= _MAX_SNAPPED_TERM_COUNT else np.inf
        estimates = [rounder.snap_parameters(rounder.estimate_posterior(), min_odds) for rounder in rounders]
    else:
        estimates = [rounder.estimate_from_margin() for rounder in rounders]
    best = int(np.argmax([estimate.log_odds - 0.5 * rank for rank, estimate in enumerate(estimates)]))
    return rounders[best].round_to_inequality(estimates[best])


def _remove_redundant_constraints(model: ConjunctionModel) -> ConjunctionModel:
    """Remove the constraints of `model` that do not lower its error count.

    A soft constraint can outweigh its penalty by making failures more probable without correcting any prediction.
    """
    for index in range(len(model.constraints)):
        trial = evaluate_conjunction(model.data, model.replace_constraints({index: None}))
        if trial.error_count <= model.error_count:
            return _remove_redundant_constraints(replace(trial, noise_rates=model.noise_rates))
    return model


def _get_sort_key(inequality: Inequality) -> tuple[object, ...]:
    """Order the shortest formulas first, and a lower bound before the upper bound."""
    formulas = [formula for _, formula in inequality.terms]
    return len("".join(formulas)), formulas, inequality.sense == "<="


def _build_rounders(model: ConjunctionModel, index: int, *, all_forms: bool) -> list[CoefficientRounder]:
    """Return a rounder for the first or `all_forms` of the constraint at `index`, or none if it governs no row."""
    data = model.data
    is_governed = model.find_governed_rows(index)
    if not is_governed.any():
        return []
    forms = build_canonical_forms(data.basis, model.constraints[index])[: None if all_forms else 1]
    return [
        CoefficientRounder(form, data.points[is_governed], data.passed[is_governed], model.noise_rates)
        for form in forms
    ]


def _select_min_odds(model: ConjunctionModel) -> float:
    """Return the odds that a round value needs, from the evidence that the parameters of `model` are round overall."""
    evidence = 0.0
    for index, constraint in enumerate(model.constraints):
        if len(constraint.terms) <= _MAX_SNAPPED_TERM_COUNT:
            for rounder in _build_rounders(model, index, all_forms=False):
                candidates = rounder.propose_round_values(rounder.estimate_posterior())
                evidence += sum(log(0.3 + 0.25 * min(candidate.odds, 40)) for candidate in candidates)
    return _LENIENT_MIN_ODDS if evidence > 0.5 else _STRICT_MIN_ODDS
