"""The fit of constraints with user-specified terms, minimizing the number of misclassified rows."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import Basis, BasisInequality, Terms
from designfold.regions.learning.conjunction import (
    ConjunctionModel,
    evaluate_conjunction,
    fit_conjunction,
    to_unit_clauses,
)
from designfold.regions.learning.line_search import refine_weights
from designfold.regions.learning.proposals import ConstraintProposer
from designfold.regions.learning.set_cover import FormTermSets, solve_set_cover
from designfold.regions.learning.subsampling import draw_stratified_sample
from designfold.regions.learning.training_set import MIN_RIDGE, TrainingSet

_SEARCH_SAMPLE_SIZE = 6_000  # rows for the search that allows label noise
_FINAL_SAMPLE_SIZE = 200_000  # rows for the final fit of its result
_MAX_MISFIT_ERROR_RATE = 0.01  # up to this rate, errors are attributed to the forms and not to label noise


def fit_fixed_forms(
    basis: Basis,
    forms: Sequence[FormTermSets],
    points: Floats,
    passed: Bools,
    rng: np.random.Generator,
    max_attempts: int = 60,
) -> list[BasisInequality]:
    """Fit at most one constraint per form, first assuming correct labels and then, if errors remain, label noise.

    Parameters
    ----------
    basis : Basis
        The variables of the terms.
    forms : sequence of sequence of Shape
        The alternative term sets of each constraint. A univariate linear one that occurs twice is a pair of bounds.
    points : ndarray, shape (row_count, input_count)
        Input values in the user's units.
    passed : ndarray of bool, shape (row_count,)
        The labels, of both classes.
    rng : numpy.random.Generator
        The source of all random draws.
    max_attempts : int
        The limit on randomized restarts.

    Returns
    -------
    list of Cut
        The constraints, all of which must hold.
    """
    data = TrainingSet(basis, points, passed)
    cover, error_count = solve_set_cover(data, forms, rng, max_attempts)
    if not error_count:
        return cover
    search_data = data.select_rows(draw_stratified_sample(passed, _SEARCH_SAMPLE_SIZE, rng, 0))
    final_data = data.select_rows(draw_stratified_sample(passed, _FINAL_SAMPLE_SIZE, rng, 0))
    if len(forms) == 1 and len(forms[0]) == 1:
        noisy_model = _fit_single_constraint(search_data, forms[0][0])
    else:
        noisy_model = _search_with_label_noise(search_data, forms, cover, rng, max_attempts // 2)
    candidates = (cover, noisy_model.constraints, fit_conjunction(final_data, noisy_model.clauses).constraints)
    models = [evaluate_conjunction(data, to_unit_clauses(constraints)) for constraints in candidates]
    best = min(models, key=attrgetter("error_count"))
    if best.error_count <= min(_MAX_MISFIT_ERROR_RATE * len(data), 200):
        best = refine_weights(best, rng)
    return best.constraints


def _fit_single_constraint(data: TrainingSet, terms: Terms) -> ConjunctionModel:
    """Return the best of logistic regression with `terms` and two refits that treat the hardest rows as label noise."""
    constraint, _ = data.fit_logistic(terms, np.arange(len(data)), MIN_RIDGE)
    model = evaluate_conjunction(data, [(constraint,)])
    refits = [fit_conjunction(data, model.clauses, ridge) for ridge in (1e-4, 1e-9)]
    return min(model, *refits, key=attrgetter("error_count"))


def _search_with_label_noise(
    data: TrainingSet,
    forms: Sequence[FormTermSets],
    initial: list[BasisInequality],
    rng: np.random.Generator,
    max_attempts: int,
) -> ConjunctionModel:
    """Replace up to 3 constraints of the best model per attempt, until a third of `max_attempts` in a row fail."""
    warm_start = fit_conjunction(data, to_unit_clauses(initial), 1e-3)
    best = min(warm_start, _complete_model(data, forms, [], rng), key=attrgetter("error_count"))
    stall_count = 0
    for _ in range(max_attempts):
        if not best.error_count or not best.constraints or stall_count > max_attempts / 3:
            break
        retained_indices = rng.permutation(len(best.constraints))[rng.integers(1, 4) :]
        trial = _complete_model(data, forms, [best.constraints[index] for index in retained_indices], rng)
        if trial.error_count < best.error_count:
            best = trial
            stall_count = 0
        else:
            stall_count += 1
    return best


def _complete_model(
    data: TrainingSet, forms: Sequence[FormTermSets], constraints: list[BasisInequality], rng: np.random.Generator
) -> ConjunctionModel:
    """Add to `constraints` one for each unused form that lowers the loss, bounds first, then fit all jointly."""
    while True:
        unused_forms = list(forms)
        for constraint in constraints:
            unused_forms.remove(next(form for form in unused_forms if constraint.terms in form))
        term_sets = list(dict.fromkeys(terms for form in unused_forms for terms in form))
        proposer = ConstraintProposer(evaluate_conjunction(data, to_unit_clauses(constraints)), rng)
        bound_variables = [terms[1][0] for terms in term_sets if len(terms) == 2]
        proposals = [proposal for proposal in proposer.propose_bounds(bound_variables) if proposal.gain > 3]
        if not proposals:
            larger_term_sets = [terms for terms in term_sets if len(terms) > 2]
            proposals = [*proposer.propose_global(larger_term_sets), *proposer.propose_seeded(larger_term_sets, 2)]
            proposals = [proposal for proposal in proposals if proposal.gain > 0]
        if not proposals:
            return fit_conjunction(data, to_unit_clauses(constraints), 10 ** rng.uniform(-5, -3))
        best = max(proposals, key=lambda proposal: proposal.gain / len(proposal.constraint.terms) ** 0.3)
        constraints = [*constraints, best.constraint]
