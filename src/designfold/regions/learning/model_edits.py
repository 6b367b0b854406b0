"""Local search moves on a model's existing constraints: prune, change terms, split and merge."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from designfold.regions.basis import (
    BasisInequality,
    Terms,
    build_polynomial_terms,
    compute_total_degree,
    sort_monomials,
)
from designfold.regions.learning.conjunction import ConjunctionModel, fit_conjunction
from designfold.regions.learning.term_selection import TermSelector, toggle_log_transform
from designfold.regions.learning.training_set import TrainingSet

MIN_IMPROVEMENT = 0.1  # nats: the smallest decrease of the score that justifies a move
_SCORE_SLACK = 10.0  # nats by which new terms may worsen the score before the joint refit


def count_dependent_rows(model: ConjunctionModel) -> list[int]:
    """Count, for each constraint of `model`, the rows that would become misclassified without it."""
    is_unit_clause = np.bincount(model.clause_indices)[model.clause_indices] == 1
    is_correct = model.is_outside != model.data.passed
    return [
        int((is_correct & model.find_governed_rows(index) & (model.is_outside == is_unit)).sum())
        for index, is_unit in enumerate(is_unit_clause.tolist())
    ]


class ModelEditor:
    """Moves on models of `data`, with a tabu list of those already tried.

    A method returns the model that it was given if no move is accepted. Clauses of several constraints are created only
    if `allow_excluded_regions`.
    """

    def __init__(self, data: TrainingSet, *, allow_excluded_regions: bool = True) -> None:
        self.data = data
        self._allow_excluded_regions = allow_excluded_regions
        self._tabu_list: set[object] = set()

    def register_move(self, move: str, model: ConjunctionModel, indices: Sequence[int], *context: object) -> bool:
        """Add `move` on the constraints at `indices` to the tabu list, and return whether it was new.

        Constraints count as equal if they have the same terms and exclude about as many rows. The values in `context`
        are part of the key.
        """
        signatures = [(model.constraints[index].terms, int((model.values[index] > 0).sum()) // 4) for index in indices]
        key = (move, *signatures, *context)
        is_new = key not in self._tabu_list
        self._tabu_list.add(key)
        return is_new

    def simplify_model(self, model: ConjunctionModel) -> ConjunctionModel:
        """Apply every move that lowers the penalty of `model` at about the same loss."""
        model = self.prune_constraints(model, thorough=True)
        for index in range(len(model.constraints)):
            model = self.reduce_terms(model, index)
        return self._merge_constraints(self.prune_constraints(self._split_quadratics(model)))

    def prune_constraints(self, model: ConjunctionModel, *, thorough: bool = False) -> ConjunctionModel:
        """Remove constraints on which few rows depend, if refitting the others lowers the score.

        A constraint is tried if it has at most 1 dependent row per term, or 5 if `thorough`.
        """
        while model.constraints:
            dependent_counts = count_dependent_rows(model)
            for index in np.argsort(dependent_counts, kind="stable").tolist():
                dependent_count = dependent_counts[index]
                if dependent_count > len(model.constraints[index].terms) * (5 if thorough else 1):
                    continue
                if dependent_count > 2 and not self.register_move("prune", model, [index], dependent_count):
                    continue
                ridge = 1e-3 if dependent_count > 2 else 1e-5
                trial = fit_conjunction(self.data, model.replace_constraints({index: None}), ridge, model.score)
                if trial.score < model.score:
                    model = trial
                    break
            else:
                break
        return model

    def reduce_terms(self, model: ConjunctionModel, index: int) -> ConjunctionModel:
        """Give the constraint at `index` simpler terms for as long as the score decreases."""
        while len(model.constraints[index].terms) > 2:
            context = (len(model.constraints), model.error_count, round(model.loss))
            if not self.register_move("reduce", model, [index], *context):
                break
            selector = TermSelector(model, index)
            for terms in selector.propose_simpler_terms():
                if terms == selector.constraint.terms:
                    continue
                trial = self._replace_terms(model, index, selector, terms)
                if trial is not None and trial.score < model.score:
                    model = trial
                    break
            else:
                break
        return model

    def extend_terms(self, model: ConjunctionModel) -> ConjunctionModel:
        """Add terms to the constraints of `model` that have misclassified rows near their boundary."""
        penalty = self.data.penalty
        for index in range(len(model.constraints)):
            while model.error_count:
                if not self.register_move("extend", model, [index], len(model.constraints), model.error_count):
                    break
                selector = TermSelector(model, index)
                if not selector.has_errors_near_boundary():
                    break
                candidates = []
                for terms in selector.propose_richer_terms():
                    extra_penalty = penalty(terms) - penalty(selector.constraint.terms)
                    constraint, loss = selector.fit_terms(terms, selector.loss)
                    # `reduce_terms` may recover much of the penalty of several terms, so discount it.
                    candidates.append((loss + min(extra_penalty, penalty.per_term + 0.4 * extra_penalty), constraint))
                penalized_loss, constraint = min(
                    candidates, key=lambda candidate: candidate[0], default=(np.inf, selector.constraint)
                )
                if penalized_loss > selector.loss:
                    break
                trial = fit_conjunction(self.data, model.replace_constraints({index: constraint}), 1e-6)
                trial = self.reduce_terms(trial, index)
                if trial.score > model.score - MIN_IMPROVEMENT:
                    break
                model = trial
        return model

    def _replace_terms(
        self, model: ConjunctionModel, index: int, selector: TermSelector, terms: Terms
    ) -> ConjunctionModel | None:
        """Refit `model` with `terms` for the constraint at `index`. Return None if that constraint alone fits badly."""
        penalty = self.data.penalty
        max_loss = selector.loss + penalty(selector.constraint.terms) - penalty(terms) + _SCORE_SLACK
        constraint, loss = selector.fit_terms(terms, max_loss + 5)
        if loss < max_loss:
            clauses = model.replace_constraints({index: constraint})
            return fit_conjunction(self.data, clauses, 1e-6, model.score + _SCORE_SLACK)
        return None

    def _split_quadratics(self, model: ConjunctionModel) -> ConjunctionModel:
        """Replace each univariate quadratic a x² + b x + c that has real roots by two bounds."""
        for index, (terms, weights) in enumerate(model.constraints):
            if len(terms) != 3 or terms[2] != terms[1] * 2:
                continue
            c, b, a = weights
            if b**2 > 4 * c * a:
                slopes = np.array([-1, 1]) * np.sqrt(b**2 - 4 * c * a)
                first, second = (
                    BasisInequality(terms[:2], slope * np.array([(b - slope) / (2 * a), 1])) for slope in slopes
                )
                clauses = model.replace_constraints({index: first})
                clause_index = model.clause_indices[index]
                if a < 0 and self._allow_excluded_regions:
                    clauses[clause_index] += (second,)
                elif a > 0 and len(clauses[clause_index]) == 1:
                    clauses.append((second,))
                else:
                    continue
                return self._split_quadratics(fit_conjunction(self.data, clauses, 1e-7))
        return model

    def _merge_constraints(self, model: ConjunctionModel) -> ConjunctionModel:
        """Replace pairs of similar constraints by one, nonlinear if necessary, while the score decreases."""
        for first, second in _find_similar_pairs(model):
            if not self.register_move("merge", model, (first, second)):
                continue
            is_correct = model.is_outside != self.data.passed
            correct_rows = np.flatnonzero(model.find_governed_rows(first, second) & is_correct)
            for terms in self._propose_merged_terms(model.constraints[first].terms, model.constraints[second].terms):
                constraint, loss = self.data.fit_logistic(terms, correct_rows, 1e-7)
                if loss < 12:
                    clauses = model.replace_constraints({first: constraint, second: None})
                    trial = self.reduce_terms(fit_conjunction(self.data, clauses, 1e-6), first)
                    trial = self.prune_constraints(trial, thorough=True)
                    if trial.score < model.score:
                        return self._merge_constraints(trial)
                    break
        return model

    def _propose_merged_terms(self, first_terms: Terms, second_terms: Terms) -> list[Terms]:
        """Return linear, power-law, quadratic and cubic term sets in the inputs of both term sets."""
        basis = self.data.basis
        all_terms = sort_monomials(list(chain(first_terms, second_terms)))
        columns = basis.get_input_columns(all_terms)
        plain_variables = basis.select_variables("plain", columns=columns)
        linear_terms = build_polynomial_terms(basis.select_variables("plain", "level", columns=columns), 1)
        term_sets = [linear_terms, toggle_log_transform(basis, linear_terms) or linear_terms]
        if len(plain_variables) <= 8:
            degrees = (2, 3) if len(plain_variables) < 3 and compute_total_degree(all_terms) > 1 else (2,)
            term_sets += [
                sort_monomials([*linear_terms, *build_polynomial_terms(plain_variables, degree)]) for degree in degrees
            ]
        return list(dict.fromkeys(term_sets))


def _find_similar_pairs(model: ConjunctionModel) -> list[tuple[int, int]]:
    """Pair each constraint with its most similar one, and return the index pairs in descending similarity.

    Both must be unit clauses, compared by the Jaccard index of the rows that violate them, or belong to one clause,
    compared by that of the rows that satisfy them.
    """
    is_unit_clause = np.bincount(model.clause_indices)[model.clause_indices] == 1
    if len(is_unit_clause) < 2:
        return []
    row_sets = (model.values > 0) == is_unit_clause[:, None]
    similarity = row_sets.astype(float) @ row_sets.T
    similarity /= similarity.diagonal() + similarity.diagonal()[:, None] - similarity + 1
    similarity *= (is_unit_clause & is_unit_clause[:, None]) | (model.clause_indices == model.clause_indices[:, None])
    np.fill_diagonal(similarity, 0)
    pairs = {(min(index, other), max(index, other)) for index, other in enumerate(similarity.argmax(axis=1).tolist())}
    pairs = {
        pair
        for pair in pairs
        if similarity[pair] > 0.1 and sum(len(model.constraints[index].terms) for index in pair) > 4
    }
    return sorted(pairs, key=lambda pair: -similarity[pair])
