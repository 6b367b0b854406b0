"""A conjunction of clauses as a model of the labels, and its maximum-likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import sqrt

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.regions.basis import BasisInequality
from designfold.regions.learning.likelihood import NO_NOISE, LikelihoodData, NoiseRates, compute_hard_loss, fit_weights
from designfold.regions.learning.training_set import MIN_RIDGE, TrainingSet

Clause = tuple[BasisInequality, ...]  # a disjunction: a row violates it by violating all of its constraints


@dataclass(eq=False)
class ConjunctionModel:
    """The region where all `clauses` hold, evaluated on a training set.

    Methods identify a constraint by its index in `constraints`.

    Attributes
    ----------
    data : TrainingSet
        The rows that the model is evaluated on.
    clauses : tuple of Clause
        The model in conjunctive normal form.
    loss : float
        The negative log-likelihood of the labels, in nats.
    noise_rates : NoiseRates
        The estimated label noise.
    values : ndarray, shape (constraint_count, row_count)
        The constraint values, positive where violated.
    """

    data: TrainingSet
    clauses: tuple[Clause, ...]
    loss: float
    noise_rates: NoiseRates
    values: Floats

    @cached_property
    def constraints(self) -> list[BasisInequality]:
        """The constraints of all clauses, in order."""
        return [constraint for clause in self.clauses for constraint in clause]

    @cached_property
    def clause_indices(self) -> Ints:
        """The index of each constraint's clause."""
        return np.repeat(np.arange(len(self.clauses)), [len(clause) for clause in self.clauses])

    @cached_property
    def columns(self) -> frozenset[int]:
        """The indices of the inputs that the constraints use."""
        return frozenset().union(
            *(self.data.basis.get_input_columns(constraint.terms) for constraint in self.constraints)
        )

    @cached_property
    def penalty(self) -> float:
        """The complexity penalty in nats: that of the constraints, plus 1 for each "or"."""
        constraint_penalty = sum(self.data.penalty(constraint.terms) for constraint in self.constraints)
        return constraint_penalty + len(self.constraints) - len(self.clauses)

    @property
    def score(self) -> float:
        """The description length of the labels in nats. Lower is better."""
        return self.loss + self.penalty

    @cached_property
    def _clause_values(self) -> Floats:
        if len(self.constraints) == len(self.clauses):
            return self.values
        return np.array([self.values[self.clause_indices == index].min(axis=0) for index in range(len(self.clauses))])

    @property
    def max_clause_values(self) -> Floats:
        """The largest clause value of each row, positive outside the region."""
        return self._clause_values.max(axis=0, initial=-np.inf)

    @cached_property
    def is_clause_violated(self) -> Bools:
        """The mask of violated clauses, shape (clause_count, row_count)."""
        return self._clause_values > 0

    @cached_property
    def is_outside(self) -> Bools:
        """The mask of the rows that violate any clause."""
        return np.asarray(self.is_clause_violated.any(axis=0))

    @cached_property
    def error_count(self) -> int:
        """The number of misclassified rows."""
        return int((self.is_outside == self.data.passed).sum())

    def find_governed_rows(self, *indices: int) -> Bools:
        """Return the mask of the rows whose prediction depends only on the constraints at `indices`."""
        is_other_clause = np.ones(len(self.clauses), dtype=bool)
        is_other_clause[self.clause_indices[list(indices)]] = False
        is_sibling = ~is_other_clause[self.clause_indices]
        is_sibling[list(indices)] = False
        is_governed = ~self.is_clause_violated[is_other_clause].any(axis=0)
        if is_sibling.any():
            is_governed = is_governed & (self.values[is_sibling] > 0).all(axis=0)
        return np.asarray(is_governed)

    def replace_values(self, index: int, values: Floats) -> "ConjunctionModel":
        """Return a copy in which the constraint at `index` has `values`, shape (row_count,)."""
        return replace(self, values=np.vstack([self.values[:index], values, self.values[index + 1 :]]))

    def replace_constraints(self, replacements: dict[int, BasisInequality | None]) -> list[Clause]:
        """Return the clauses with `replacements` applied by constraint index. None removes a constraint."""
        clauses: list[list[BasisInequality]] = [[] for _ in self.clauses]
        for index, clause_index in enumerate(self.clause_indices.tolist()):
            if (constraint := replacements.get(index, self.constraints[index])) is not None:
                clauses[clause_index].append(constraint)
        return [tuple(clause) for clause in clauses if clause]


def to_unit_clauses(constraints: Sequence[BasisInequality]) -> list[Clause]:
    """Return one clause for each of `constraints`, so that all must hold."""
    return [(constraint,) for constraint in constraints]


def evaluate_conjunction(data: TrainingSet, clauses: Sequence[Clause]) -> ConjunctionModel:
    """Evaluate `clauses` on `data` without fitting. The loss is that of a hard boundary."""
    values = [data.evaluate_constraint(constraint) for clause in clauses for constraint in clause]
    model = ConjunctionModel(data, tuple(clauses), 0.0, NO_NOISE, np.reshape(values, (len(values), len(data))))
    model.loss, model.noise_rates = compute_hard_loss(model.is_outside, data.passed, data.min_noise_rate)
    return model


def fit_conjunction(
    data: TrainingSet, clauses: Sequence[Clause], ridge: float = 1e-5, score_cutoff: float = np.inf
) -> ConjunctionModel:
    """Fit the weights of all constraints and the noise rates jointly.

    Parameters
    ----------
    data : TrainingSet
        The rows to fit.
    clauses : sequence of Clause
        The model structure and the initial weights.
    ridge : float
        The initial L2 penalty. A larger one starts from a softer boundary, which can move further.
    score_cutoff : float
        Stop early once the score evidently cannot fall below this.

    Returns
    -------
    ConjunctionModel
        The fitted model.
    """
    initial_model = evaluate_conjunction(data, clauses)
    if not (constraints := initial_model.constraints):
        return initial_model
    weight_offsets = np.cumsum([0, *(len(constraint.terms) for constraint in constraints)])
    clause_offsets = np.cumsum([0, *map(len, clauses)])
    design_matrix = np.vstack([data.get_design_matrix(constraint.terms) for constraint in constraints])
    # Scale each constraint's weights w down to a ridge penalty of at most 3 nats.
    weights = np.concatenate([w * min(1, sqrt(6 / (ridge * float(w @ w) + 1e-300))) for _, w in constraints])
    rates = np.array(initial_model.noise_rates)
    likelihood_data = LikelihoodData(design_matrix, data.passed, weight_offsets, clause_offsets)
    loss_cutoff = score_cutoff - initial_model.penalty + 15
    loss = fit_weights(likelihood_data, weights, rates, ridge, MIN_RIDGE, data.min_noise_rate, loss_cutoff)
    fitted_constraints = [
        BasisInequality(constraint.terms, weights[start:stop])
        for constraint, (start, stop) in zip(constraints, pairwise(weight_offsets), strict=True)
    ]
    fitted_clauses = tuple(tuple(fitted_constraints[start:stop]) for start, stop in pairwise(clause_offsets))
    values = np.array([data.evaluate_constraint(constraint) for constraint in fitted_constraints])
    return ConjunctionModel(data, fitted_clauses, loss, NoiseRates(*rates.tolist()), values)
