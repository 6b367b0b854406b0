"""The search for the conjunction of minimum description length: greedy construction, then ruin and recreate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools
from designfold.regions.basis import (
    BasisInequality,
    Terms,
    build_polynomial_terms,
    build_sphere_terms,
    compute_total_degree,
    sort_monomials,
)
from designfold.regions.learning.clusters import find_clusters
from designfold.regions.learning.conjunction import (
    Clause,
    ConjunctionModel,
    evaluate_conjunction,
    fit_conjunction,
    to_unit_clauses,
)
from designfold.regions.learning.model_edits import MIN_IMPROVEMENT, ModelEditor, count_dependent_rows
from designfold.regions.learning.proposals import ConstraintProposer
from designfold.regions.learning.subsampling import SMALL_SAMPLE_SIZE
from designfold.regions.learning.training_set import TrainingSet

_SEED_COUNT = 3
_MAX_STALL_COUNT = 4  # consecutive rebuilds without an improvement
_WORK_BUDGET = 1.2e6  # penalty times row count, summed over all rebuilds: a deterministic limit on run time


class _RuinMove(NamedTuple):
    """The constraints whose clauses are removed, and the arguments of `build_model` for the rebuild."""

    removed_indices: list[int]
    start_nonlinear: bool
    penalty_exponent: float


class StructureSearch:
    """A search over the number, terms and weights of the constraints of one conjunction on `data`.

    If `allow_excluded_regions`, a clause may have several constraints. Such a clause is found by a nested search on the
    inverted labels.
    """

    def __init__(self, data: TrainingSet, rng: np.random.Generator, *, allow_excluded_regions: bool = True) -> None:
        self.data = data
        self.rng = rng
        self.allow_excluded_regions = allow_excluded_regions
        self.bound_variables = data.select_variables("plain", "level")
        self.linear_term_sets = _list_linear_term_sets(data)
        self.all_term_sets = self.linear_term_sets + _list_quadratic_term_sets(data)
        self.editor = ModelEditor(data, allow_excluded_regions=allow_excluded_regions)

    def ruin_and_recreate(self, model: ConjunctionModel) -> ConjunctionModel:
        """Remove clauses of `model` and rebuild it until the score stalls. Return the best model."""
        best = model
        stall_count = 0
        work = 0.0
        max_stall_count = _MAX_STALL_COUNT * (3 if self.data.total_row_count < SMALL_SAMPLE_SIZE else 1)
        while stall_count < max_stall_count and work < _WORK_BUDGET and best.constraints and not _is_near_optimal(best):
            move = self._select_ruin_move(best)
            removed_clauses = set(best.clause_indices[move.removed_indices].tolist())
            clauses = [clause for index, clause in enumerate(best.clauses) if index not in removed_clauses]
            trial = evaluate_conjunction(self.data, clauses)
            trial = self.build_model(trial, move.start_nonlinear, move.penalty_exponent, best.score)
            is_reproduced = not clauses and abs(trial.score - best.score) < 1
            stall_count += 2 if is_reproduced else 1
            if trial.score < best.score - 5 * MIN_IMPROVEMENT:
                stall_count = 0
            if trial.score < best.score:
                best = trial
            work += trial.penalty * max(len(self.data), SMALL_SAMPLE_SIZE)
        return best

    def build_model(
        self,
        model: ConjunctionModel,
        start_nonlinear: bool = True,
        penalty_exponent: float = 1.0,
        score_cutoff: float = np.inf,
        *,
        thorough: bool = True,
    ) -> ConjunctionModel:
        """Add constraints to `model` greedily, simplify it, and refine it.

        Parameters
        ----------
        model : ConjunctionModel
            The initial model, which may be empty.
        start_nonlinear : bool
            If False, try linear constraints and excluded regions before any quadratic constraint.
        penalty_exponent : float
            Proposals are ranked by ``gain / penalty ** penalty_exponent``.
        score_cutoff : float
            Skip the refinement if the penalty alone exceeds this.
        thorough : bool
            Whether to refine for up to 6 rounds instead of 1.

        Returns
        -------
        ConjunctionModel
            The completed model.
        """
        max_penalty = 1.2 * score_cutoff + 20
        if not start_nonlinear:
            model = self._add_constraints(model, self.linear_term_sets, penalty_exponent, max_penalty=max_penalty)
            if model.penalty < max_penalty:
                model = self._add_excluded_regions(model)
        model = self._add_constraints(model, self.all_term_sets, penalty_exponent, max_penalty=max_penalty)
        if model.penalty < max_penalty:
            model = self.editor.simplify_model(model)
        return model if model.penalty > score_cutoff else self._refine_model(model, 6 if thorough else 1)

    def _refine_model(self, model: ConjunctionModel, max_rounds: int) -> ConjunctionModel:
        """Correct the errors of `model` with more terms, excluded regions and constraints."""
        for _ in range(max_rounds):
            previous_score = model.score
            if model.error_count:
                model = self.editor.simplify_model(self._add_excluded_regions(self.editor.extend_terms(model)))
            if model.score > previous_score - 5 * MIN_IMPROVEMENT:
                break
            model = self.editor.simplify_model(self._add_constraints(model, self.all_term_sets))
        return model

    def _add_constraints(
        self,
        model: ConjunctionModel,
        term_sets: Sequence[Terms],
        penalty_exponent: float = 1.0,
        *,
        seed_count: int = _SEED_COUNT,
        max_penalty: float = np.inf,
    ) -> ConjunctionModel:
        """Add bounds or constraints with `term_sets` while the score falls and the penalty is below `max_penalty`."""
        penalty = self.data.penalty
        while model.penalty < max_penalty:
            proposer = ConstraintProposer(model, self.rng)
            if proposer.fail_count * np.log(self.data.total_row_count) < penalty.per_term:
                return model
            proposals = [
                *proposer.propose_bounds(self.bound_variables),
                *proposer.propose_global(term_sets),
                *proposer.propose_seeded(term_sets, seed_count),
            ]
            proposals = [
                proposal
                for proposal in proposals
                if proposal.gain > min(0.4 * penalty(proposal.constraint.terms), 3 * penalty.per_term)
            ]
            proposals.sort(
                key=lambda proposal: -proposal.gain / self._estimate_penalty(proposal.constraint) ** penalty_exponent
            )
            for proposal in proposals[:2]:
                trial = fit_conjunction(self.data, [*model.clauses, (proposal.constraint,)], 1e-4)
                trial = self.editor.reduce_terms(trial, len(trial.constraints) - 1)
                if trial.score < model.score - MIN_IMPROVEMENT:
                    model = self.editor.prune_constraints(trial)
                    break
            else:
                break
        return model

    def _estimate_penalty(self, constraint: BasisInequality) -> float:
        """Estimate the penalty of `constraint` after `reduce_terms`, since a proposal uses all variables."""
        term_count = len(constraint.terms)
        return self.data.penalty.per_term * min(term_count - 0.6, 2 + 1.5 * np.sqrt(term_count))

    def _add_excluded_regions(self, model: ConjunctionModel) -> ConjunctionModel:
        """Add facets to clauses that exclude passing rows, then new clauses around failing rows that are inside."""
        if not self.allow_excluded_regions:
            return model
        for clause_index in range(len(model.clauses)):
            is_governed = ~np.asarray(np.delete(model.is_clause_violated, clause_index, axis=0).any(axis=0))
            false_fail_count = int((is_governed & model.is_outside & self.data.passed).sum())
            indices = np.flatnonzero(model.clause_indices == clause_index).tolist()
            if false_fail_count > 2 and self.editor.register_move("add_facet", model, indices, false_fail_count):
                model = self._fit_excluded_region(model, is_governed, clause_index)
        while True:
            is_false_pass = ~model.is_outside & ~self.data.passed
            false_pass_count = is_false_pass.sum()
            if false_pass_count <= 3 or not self.editor.register_move("add_clause", model, [], false_pass_count):
                return model
            clusters = find_clusters(self.data.scaled_points, is_false_pass, ~model.is_outside)
            is_single_cluster = len(clusters) == 1 and clusters[0].sum() == false_pass_count
            for is_target in clusters if is_single_cluster else [*clusters[:2], is_false_pass]:
                is_selected = ~model.is_outside & (self.data.passed | is_target)
                trial = self._fit_excluded_region(model, is_selected, len(model.clauses))
                if trial is not model:
                    model = trial
                    break

    def _fit_excluded_region(self, model: ConjunctionModel, is_selected: Bools, clause_index: int) -> ConjunctionModel:
        """Enclose the failing rows in `is_selected` with the clause at `clause_index`, or with a new one past the end.

        Return `model` itself unless the score improves.
        """
        inverted_data = self.data.select_rows(is_selected, invert_labels=True)
        clauses = list(model.clauses)
        facets = _negate_constraints(clauses[clause_index]) if clause_index < len(clauses) else ()
        initial_region = evaluate_conjunction(inverted_data, to_unit_clauses(facets))
        search = StructureSearch(inverted_data, self.rng, allow_excluded_regions=False)
        seed_count = int(len(inverted_data) < SMALL_SAMPLE_SIZE)
        region = search._add_constraints(initial_region, search.linear_term_sets, seed_count=seed_count)
        if region is initial_region:
            return model
        region = search._add_constraints(region, search.linear_term_sets)
        if len(region.constraints) < 2:
            return model
        clause = _negate_constraints(search.editor.simplify_model(region).constraints)
        if not clause:
            return model
        clauses[clause_index : clause_index + 1] = [clause]
        trial = fit_conjunction(self.data, clauses, 1e-5, model.score)
        is_better = trial.score < model.score - MIN_IMPROVEMENT and len(trial.clauses) >= len(model.clauses)
        return trial if is_better else model

    def _select_ruin_move(self, model: ConjunctionModel) -> _RuinMove:
        """Return the first untried move against the constraints most likely to be wrong, or else a random move."""
        dependent_counts = count_dependent_rows(model)
        term_sets = [constraint.terms for constraint in model.constraints]
        indices = list(range(len(term_sets)))
        nonlinear_indices = [index for index in indices if compute_total_degree(term_sets[index]) > 1]
        nonlinear_indices.sort(key=lambda index: -len(term_sets[index]))
        weak_indices = [
            index
            for index in indices
            if (len(term_sets[index]) > 2 and index not in nonlinear_indices) or dependent_counts[index] < 6
        ]
        single_moves = [_RuinMove([index], False, 1.0) for index in nonlinear_indices]
        group_moves = [
            _RuinMove(weak_indices, True, 0.0),
            _RuinMove(indices, False, 1.0),
            _RuinMove(indices, True, 0.0),
        ]
        for move in [*single_moves[:2], *group_moves, *single_moves[2:]]:
            # A restart from an empty model is the same move for every model.
            key_indices = move.removed_indices if len(move.removed_indices) < len(indices) else []
            if move.removed_indices and self.editor.register_move(
                "ruin", model, key_indices, move.start_nonlinear, move.penalty_exponent
            ):
                return move
        # Remove one constraint, preferably a weak one, and a few that exclude the same rows.
        weights = 1 / (np.array(dependent_counts) + 3.0)
        first = int(self.rng.choice(len(indices), p=weights / weights.sum()))
        overlaps = ((model.values > 0) & (model.values[first] > 0)).sum(axis=1) * self.rng.random(len(indices))
        removed_indices = [first, *np.argsort(-overlaps)[: self.rng.integers(1, 4)].tolist()]
        return _RuinMove(removed_indices, bool(self.rng.random() < 0.7), float(self.rng.choice([0, 0.5, 1])))


def _list_linear_term_sets(data: TrainingSet) -> list[Terms]:
    """Return the terms of a hyperplane and of a power law, each if `data` has at least two variables for it."""
    linear_variables = data.select_variables("plain", "level")
    log_variables = data.select_variables("log")
    term_sets = []
    if len(linear_variables) > 1:
        term_sets.append(build_polynomial_terms(linear_variables, 1))
    if len(log_variables) > 1:
        term_sets.append(build_polynomial_terms(sorted((*log_variables, *data.select_variables("level"))), 1))
    return term_sets


def _list_quadratic_term_sets(data: TrainingSet) -> list[Terms]:
    """Return the terms of a sphere, an axis-aligned quadric and a general quadric, as suits the dimension of `data`."""
    variables = data.select_variables("plain")
    linear_terms = build_polynomial_terms(data.select_variables("plain", "level"), 1)
    term_sets = []
    if len(variables) > 1:
        term_sets.append(sort_monomials([*linear_terms, *build_sphere_terms(variables)]))
    if len(variables) == 1 or len(variables) > 2:
        term_sets.append(sort_monomials([*linear_terms, *((index, index) for index in variables)]))
    if 1 < len(variables) <= 6:
        term_sets.append(sort_monomials([*linear_terms, *build_polynomial_terms(variables, 2)]))
    return term_sets


def _negate_constraints(constraints: Sequence[BasisInequality]) -> Clause:
    return tuple(BasisInequality(terms, -weights) for terms, weights in constraints)


def _is_near_optimal(model: ConjunctionModel) -> bool:
    """Return whether `model` has no errors and is too simple for another model to score much better."""
    term_counts = [len(constraint.terms) for constraint in model.constraints]
    has_only_bounds = all(term_count == 2 for term_count in term_counts)
    return not model.error_count and (has_only_bounds or (len(term_counts) == 1 and term_counts[0] <= 4))
