"""Automatic model selection: a union of conjunctions of simple constraints, or one smooth polynomial."""

from collections.abc import Sequence
from functools import partial
from math import comb, log

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import Basis, compute_total_degree
from designfold.regions.conditions import AnyOf, Condition
from designfold.regions.learning.conjunction import ConjunctionModel, evaluate_conjunction, fit_conjunction
from designfold.regions.learning.disjunction import (
    compute_union_loss,
    compute_union_score,
    search_disjuncts,
    select_uncovered_rows,
)
from designfold.regions.learning.inequality_conversion import convert_model
from designfold.regions.learning.model_edits import ModelEditor
from designfold.regions.learning.polynomial_model import (
    PolynomialModel,
    fit_polynomial,
    optimize_hyperparameters,
    prune_polynomial,
    select_relevant_columns,
)
from designfold.regions.learning.search_stages import build_initial_model, restart_from_early_rows, verify_model
from designfold.regions.learning.subsampling import (
    INITIAL_SAMPLE_SIZE,
    SMALL_SAMPLE_SIZE,
    draw_progressive_samples,
    select_boundary_rows,
    select_informative_rows,
)
from designfold.regions.learning.training_set import TrainingSet

_POOR_SCORE_PER_ROW = 0.25  # nats
_MAX_SIMPLIFIABLE_TERM_COUNT = 36  # a polynomial up to this size may reduce to a simple constraint


def select_condition(basis: Basis, points: Floats, passed: Bools, rng: np.random.Generator) -> Condition:
    """Select a model in `basis` on a sample of the rows, refine it on growing samples, and return its inequalities.

    `points` has shape (row_count, input_count). `passed` must contain both labels.
    """
    samples = (TrainingSet(basis, points[rows], passed[rows]) for rows in draw_progressive_samples(passed, rng))
    data = next(samples)
    selected = _select_model(data, rng)
    if isinstance(selected, PolynomialModel):
        for data in samples:
            selected = _refit_polynomial(data, selected, rng)
        return convert_model(evaluate_conjunction(data, [(prune_polynomial(selected),)]), refine=False)
    for data in samples:
        for index, disjunct in enumerate(selected):
            uncovered_data = select_uncovered_rows(data, selected[:index] + selected[index + 1 :])
            selected[index] = verify_model(uncovered_data, disjunct, rng)
    conditions = tuple(map(convert_model, selected))
    return conditions[0] if len(conditions) == 1 else AnyOf(conditions)


def _select_model(full_data: TrainingSet, rng: np.random.Generator) -> list[ConjunctionModel] | PolynomialModel:
    """Select the relevant inputs with an initial model, then return the best disjuncts or polynomial in them."""
    initial_model = restart_from_early_rows(full_data, build_initial_model(full_data, (), rng), rng)
    data = full_data.restrict_columns(initial_model.columns or None)
    baseline = fit_conjunction(data, initial_model.clauses, 1e-6)
    polynomial_model = _search_polynomial(data, baseline, rng)
    if polynomial_model is None:
        return search_disjuncts(data, initial_model, np.inf, rng)
    score_cutoff = polynomial_model.score - 0.3 * max(polynomial_model.score - baseline.loss, 0)
    disjuncts = search_disjuncts(data, initial_model, score_cutoff, rng)
    candidates = [disjuncts]
    is_simplifiable = len(polynomial_model.constraint.terms) <= _MAX_SIMPLIFIABLE_TERM_COUNT
    if is_simplifiable and polynomial_model.score < 1.5 * _compute_calibrated_score(data, disjuncts):
        is_working = select_boundary_rows(data, rng)
        boundary_data = data.select_rows(is_working)
        model = fit_conjunction(boundary_data, [(polynomial_model.constraint,)], 1e-6)
        candidates.append([verify_model(full_data, ModelEditor(boundary_data).simplify_model(model), rng, is_working)])
    disjuncts = min(candidates, key=partial(compute_union_score, data))
    term_sets = [constraint.terms for disjunct in disjuncts for constraint in disjunct.constraints]
    contains_polynomial = len(term_sets) == 1 and set(term_sets[0]) >= set(prune_polynomial(polynomial_model).terms)
    if contains_polynomial or _compute_calibrated_score(data, disjuncts) <= polynomial_model.score:
        return disjuncts
    return _refit_polynomial(full_data, polynomial_model, rng)


def _search_polynomial(
    data: TrainingSet, baseline: ConjunctionModel, rng: np.random.Generator
) -> PolynomialModel | None:
    """Return the best polynomial for `data`, or None if none applies or `baseline` is a box without errors."""
    if not baseline.error_count and all(len(constraint.terms) == 2 for constraint in baseline.constraints):
        return None
    # Rows far from the opposite class are uninformative about a smooth boundary, unless the labels are noisy.
    is_selected = select_boundary_rows(data, rng) | (baseline.error_count > len(data) // 100)
    sample = data.select_rows(rng.permutation(np.flatnonzero(is_selected)))
    input_count = len(data.basis.inputs)
    columns = baseline.columns or frozenset(range(input_count))
    score_cutoff = baseline.loss + 2.8 * baseline.penalty + 15
    best = optimize_hyperparameters(sample, columns, baseline.error_count, score_cutoff)
    # A poor baseline on few rows does not identify the relevant inputs.
    is_poor = len(data) <= SMALL_SAMPLE_SIZE and baseline.score > _POOR_SCORE_PER_ROW * len(data)
    if is_poor and (other_columns := select_relevant_columns(sample)) != columns:
        trial = optimize_hyperparameters(sample, other_columns, baseline.error_count, score_cutoff)
        if trial is not None:
            penalized_score = trial.score + log(comb(input_count, len(other_columns))) + 1
            if best is None or penalized_score < best.score:
                return trial._replace(score=penalized_score)
    return best


def _compute_calibrated_score(data: TrainingSet, disjuncts: Sequence[ConjunctionModel]) -> float:
    """Return a score of `disjuncts` on `data` that is comparable with a negative log marginal likelihood.

    The search uses low penalties so that it does not stall. The score of the best of its many models is therefore
    optimistic, especially with nonlinear constraints, which adapt more to the rows.
    """
    term_sets = (constraint.terms for disjunct in disjuncts for constraint in disjunct.constraints)
    penalties = (data.penalty(terms) * (1.55 if compute_total_degree(terms) > 1 else 1.25) for terms in term_sets)
    return compute_union_loss(data, disjuncts) + sum(penalties)


def _refit_polynomial(data: TrainingSet, model: PolynomialModel, rng: np.random.Generator) -> PolynomialModel:
    """Refit `model` to the informative rows of `data`, with the same hyperparameters."""
    is_informative = select_informative_rows(evaluate_conjunction(data, [(model.constraint,)]), rng)
    rows = rng.permutation(np.flatnonzero(is_informative | (len(data) <= INITIAL_SAMPLE_SIZE)))
    return fit_polynomial(data.select_rows(rows), model.columns, model.hyperparameters)
