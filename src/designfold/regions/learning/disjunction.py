"""The search for a region that is a union of conjunctions."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import compute_total_degree
from designfold.regions.learning.conjunction import ConjunctionModel, evaluate_conjunction
from designfold.regions.learning.likelihood import LikelihoodData, compute_hard_loss, fit_weights
from designfold.regions.learning.partitioning import propose_partitions
from designfold.regions.learning.search_stages import build_initial_model, improve_model
from designfold.regions.learning.training_set import TrainingSet

_DISJUNCT_PENALTY = 3.0  # nats
_MAX_SIMPLE_SIZE = 7  # parameters plus errors: a union cannot beat a conjunction this small


def search_disjuncts(
    data: TrainingSet, initial_model: ConjunctionModel, score_cutoff: float, rng: np.random.Generator, depth: int = 0
) -> list[ConjunctionModel]:
    """Search for the union of one or more conjunctions with the lowest score.

    Parameters
    ----------
    data : TrainingSet
        The rows to describe.
    initial_model : ConjunctionModel
        A single conjunction to start from.
    score_cutoff : float
        The score of a competing model. Candidates far above it get less effort.
    rng : numpy.random.Generator
        The source of all random draws.
    depth : int
        The recursion depth. Disjuncts are not split further from depth 2.

    Returns
    -------
    list of ConjunctionModel
        The disjuncts.
    """
    candidates = []
    score_cutoff = min(compute_union_score(data, [initial_model]), score_cutoff)
    term_sets = [constraint.terms for constraint in initial_model.constraints]
    is_simple = initial_model.error_count + sum(len(terms) - 1 for terms in term_sets) <= _MAX_SIMPLE_SIZE
    is_linear_fit = (
        all(compute_total_degree(terms) == 1 for terms in term_sets) and initial_model.error_count <= len(data) // 1000
    )
    if not (is_simple or is_linear_fit or depth > 1):
        for partition in propose_partitions(evaluate_conjunction(data, initial_model.clauses), rng):
            if disjuncts := _fit_union(data, partition, score_cutoff, rng, depth):
                candidates.append(disjuncts)
                score_cutoff = min(score_cutoff, compute_union_score(data, disjuncts))
                if all(
                    compute_total_degree(constraint.terms) < 3
                    for model in disjuncts
                    for constraint in model.constraints
                ):
                    break
    candidates.append([improve_model(data, initial_model, rng, score_cutoff + 0.3 * initial_model.penalty)])
    return min(candidates, key=partial(compute_union_score, data))


def _fit_union(
    data: TrainingSet, partition: Sequence[Bools], score_cutoff: float, rng: np.random.Generator, depth: int
) -> list[ConjunctionModel]:
    """Fit a disjunct to each group in `partition`, then backfit each to the rows that the others do not cover.

    Return an empty list if the union cannot score below `score_cutoff`.
    """
    disjuncts: list[ConjunctionModel] = []
    for is_member in partition:
        disjunct = build_initial_model(data.select_rows(is_member | ~data.passed), (), rng)
        if disjunct.constraints:
            disjuncts.append(disjunct)
        if sum(model.penalty for model in disjuncts) > score_cutoff:
            return []
    for is_final_pass in (False, True):
        for disjunct in list(disjuncts):
            others = [model for model in disjuncts if model is not disjunct]
            uncovered_data = select_uncovered_rows(data, others)
            if is_final_pass:
                remaining_score = score_cutoff - sum(model.penalty for model in others)
                replacements = search_disjuncts(uncovered_data, disjunct, remaining_score, rng, depth + 1)
            else:
                replacements = [build_initial_model(uncovered_data, disjunct.clauses, rng)]
            disjuncts = min([*others, *replacements], others, key=partial(compute_union_score, data))
        if compute_union_score(data, disjuncts) > score_cutoff + 0.1 * sum(model.penalty for model in disjuncts):
            return []
    return disjuncts if all(model.constraints for model in disjuncts) else []


def _evaluate_union(data: TrainingSet, disjuncts: Sequence[ConjunctionModel]) -> Floats:
    """Return a value for each row of `data` that is positive outside all `disjuncts`."""
    values = (evaluate_conjunction(data, model.clauses).max_clause_values for model in disjuncts)
    return reduce(np.minimum, values, np.full(len(data), np.inf))


def compute_union_loss(data: TrainingSet, disjuncts: Sequence[ConjunctionModel]) -> float:
    """Return the negative log-likelihood of `data` under `disjuncts`, with the better of a hard and a soft boundary."""
    values = _evaluate_union(data, disjuncts)
    hard_loss, noise_rates = compute_hard_loss(values > 0, data.passed, data.min_noise_rate)
    likelihood_data = LikelihoodData(np.clip(values, -50, 50)[None], data.passed, np.arange(2), np.arange(2))
    soft_loss = fit_weights(likelihood_data, np.ones(1), np.array(noise_rates), 1e-3, 1e-3, data.min_noise_rate, np.inf)
    return min(hard_loss, soft_loss)


def compute_union_score(data: TrainingSet, disjuncts: Sequence[ConjunctionModel]) -> float:
    """Return the description length of the labels of `data` under `disjuncts`, in nats."""
    return compute_union_loss(data, disjuncts) + sum(model.penalty + _DISJUNCT_PENALTY for model in disjuncts)


def select_uncovered_rows(data: TrainingSet, disjuncts: Sequence[ConjunctionModel]) -> TrainingSet:
    """Return the rows of `data` that are outside all `disjuncts`."""
    return data.select_rows(_evaluate_union(data, disjuncts) > 0) if disjuncts else data
