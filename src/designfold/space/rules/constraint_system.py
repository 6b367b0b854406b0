"""Vectorized evaluation of rules on many designs."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Comparison
from designfold.files.comparisons import Clause, CompoundClause, Relation, convert_to_constraint_values, evaluate_clause
from designfold.space.rules.quantities import Quantities
from designfold.space.rules.variable_bounds import VariableBounds
from designfold.space.variables import from_unit

_EQUALITY_TOLERANCE = 1e-9
_SMALL_SCALE = 1e-3  # if an equality's scale is smaller, its tolerance shrinks in proportion
_ROUNDING_TOLERANCE = 4 * np.finfo(float).eps  # relative to the magnitudes of an equality's sides
_SCALE_SAMPLE_COUNT = 64
_MAX_RESIDUAL = 1e3  # also replaces a residual that is undefined

DesignPredicate = Callable[[Floats], bool]  # takes one encoded design


class ConstraintSystem:
    """The `rules` on `quantities`, compiled for evaluation on arrays.

    `designs` are encoded, with shape (design_count, variable_count). A relation's *difference* is its left side minus
    its right side, and its *constraint value* is at most 0 exactly where it is satisfied. Arrays of either have shape
    (design_count, relation_count).

    Attributes
    ----------
    bounds
        The bounds of the variables.
    is_equality, is_linear : ndarray of shape (relation_count,)
        The type of each relation.
    is_unconditional : ndarray of shape (relation_count,)
        Whether each relation must always be satisfied, because it is not within a disjunction.
    incidence : ndarray of shape (relation_count, variable_count)
        Whether each relation depends on each variable.
    """

    def __init__(self, quantities: Quantities, rules: Sequence[Comparison | DesignPredicate]) -> None:
        self._quantities = quantities
        self._predicates = [rule for rule in rules if not isinstance(rule, Comparison)]
        conjuncts = tuple(conjunct for rule in rules if isinstance(rule, Comparison) for conjunct in rule.conjuncts)
        self._disjunctions = [conjunct for conjunct in conjuncts if isinstance(conjunct, CompoundClause)]
        relations = [relation for conjunct in conjuncts for relation in conjunct.iter_relations()]
        self._relations = relations
        self._relation_indices = {relation: index for index, relation in enumerate(relations)}
        self._names = tuple(dict.fromkeys(name for relation in relations for name in relation.names))
        self._is_strict = np.array([relation.sense == "<" for relation in relations], dtype=bool)
        self.bounds = VariableBounds(quantities.variables.values())
        self.is_equality = np.array([relation.sense == "=" for relation in relations], dtype=bool)
        self.is_linear = np.array([relation.is_linear for relation in relations], dtype=bool)
        self.is_unconditional = np.array([relation in conjuncts for relation in relations], dtype=bool)
        self.incidence = np.zeros((len(relations), len(quantities.variables)), dtype=bool)
        for index, relation in enumerate(relations):
            self.incidence[index, list(map(quantities.get_variable_index, relation.names))] = True
        for name in self._names:
            quantities.get_row_values(name)  # rejects a column with missing values now, instead of during the search

    @cached_property
    def is_involved(self) -> Bools:
        """Whether each variable can affect feasibility. A function rule may depend on any variable."""
        return (self.incidence.any(axis=0) | bool(self._predicates)) & (self.bounds.low < self.bounds.high)

    @cached_property
    def _scales(self) -> Floats:
        """The median magnitude of each relation's finite, nonzero differences over random designs."""
        designs = self.sample_uniform(_SCALE_SAMPLE_COUNT, np.random.default_rng(0))
        magnitudes = np.abs(self.compute_differences(designs))
        samples = [column[np.isfinite(column) & (column > 0)] for column in magnitudes.T]
        return np.array([np.median(column) if len(column) else 1.0 for column in samples])

    @cached_property
    def constant_jacobian(self) -> Floats | None:
        """The derivatives of the differences by normalized steps, or None unless they are the same everywhere.

        The shape is (relation_count, variable_count), and the column of a choice is 0.
        """
        bounds = self.bounds
        if not self.is_linear.all() or (bounds.is_log_scale & self.is_involved).any():
            return None
        corners = bounds.low + np.diag((bounds.high - bounds.low) * ~bounds.is_choice)
        with np.errstate(invalid="ignore"):
            return (self.compute_differences(corners) - self.compute_differences(bounds.low[None])).T

    def sample_uniform(self, design_count: int, rng: np.random.Generator) -> Floats:
        """Return `design_count` random designs within the bounds, ignoring the rules."""
        return from_unit(self._quantities.variables.values(), rng.random((design_count, len(self.bounds.low))))

    def _evaluate_sides(self, designs: Floats) -> tuple[Floats, Floats]:
        values = self._quantities.compute_values(self._names, designs)
        left, right = np.empty((2, len(self._relations), len(designs)))
        for index, relation in enumerate(self._relations):
            left[index] = relation.left(values)
            right[index] = relation.right(values)
        return left.T, right.T

    def compute_differences(self, designs: Floats) -> Floats:
        """Return the differences of the relations at `designs`."""
        with np.errstate(all="ignore"):
            return np.subtract(*self._evaluate_sides(designs))

    def evaluate_relations(self, designs: Floats, tolerance: float = _EQUALITY_TOLERANCE) -> tuple[Floats, Floats]:
        """Return the differences and the constraint values at `designs`, with `tolerance` for the equalities."""
        left, right = self._evaluate_sides(designs)
        with np.errstate(all="ignore"):
            differences = left - right
            constraint_values = convert_to_constraint_values(differences, self._is_strict, self.is_equality)
            if self.is_equality.any():
                tolerances = np.fmax(
                    tolerance * np.minimum(self._scales / _SMALL_SCALE, 1),
                    _ROUNDING_TOLERANCE * (np.abs(left) + np.abs(right)),
                )
                has_tolerance = self.is_equality & np.isfinite(differences)
                np.subtract(constraint_values, tolerances, out=constraint_values, where=has_tolerance)
        return differences, constraint_values

    def _evaluate_clause(self, clause: Clause, constraint_values: Floats) -> Floats:
        """Return the constraint value of `clause`, (design_count,), from the relations' `constraint_values`."""
        clause_values = evaluate_clause(clause, lambda relation: constraint_values[:, self._relation_indices[relation]])
        return np.broadcast_to(clause_values, len(constraint_values))

    def _evaluate_conjuncts(self, constraint_values: Floats) -> Floats:
        """Return the constraint values of the unconditional relations, followed by those of the disjunctions."""
        disjunction_values = [self._evaluate_clause(clause, constraint_values) for clause in self._disjunctions]
        return np.column_stack([constraint_values[:, self.is_unconditional], *disjunction_values])

    def is_satisfied(self, constraint_values: Floats) -> Bools:
        """Return whether each row of `constraint_values` satisfies all the comparisons."""
        return self._evaluate_conjuncts(constraint_values).max(axis=1, initial=0) <= 0

    def is_feasible(self, designs: Floats) -> Bools:
        """Return whether each of `designs` satisfies the comparisons and the function rules, ignoring the bounds."""
        _, constraint_values = self.evaluate_relations(designs)
        is_feasible = self.is_satisfied(constraint_values)
        for predicate in self._predicates:
            is_feasible[is_feasible] = list(map(predicate, designs[is_feasible]))
        return is_feasible

    def compute_total_violation(self, designs: Floats) -> Floats:
        """Return the sum of the scaled violations of each of `designs`, as the objective of a local search."""
        _, constraint_values = self.evaluate_relations(designs)
        scaled_values = constraint_values / self._scales + 1e-6 * (constraint_values > 0)
        return np.clip(self._evaluate_conjuncts(scaled_values), 0, 1e100).sum(axis=1)

    def compute_residuals(self, designs: Floats) -> tuple[Floats, Floats]:
        """Return the scaled, finite inequality and equality residuals at `designs`, as `Rules.residuals` describes."""
        differences, constraint_values = self.evaluate_relations(designs)
        differences = np.nan_to_num(
            differences / self._scales, nan=_MAX_RESIDUAL, posinf=_MAX_RESIDUAL, neginf=_MAX_RESIDUAL
        )
        scaled_values = np.where(np.isfinite(constraint_values), constraint_values / self._scales, _MAX_RESIDUAL)
        # An alternative that depends on no continuous variable must not mask the gradient of one that does.
        is_discrete_alternative = ~(self.incidence & self.bounds.is_continuous).any(axis=1) & ~self.is_unconditional
        saturated_values = np.where(constraint_values > 0, _MAX_RESIDUAL, -1.0)
        scaled_values = np.where(is_discrete_alternative, saturated_values, scaled_values)
        disjunction_values = [self._evaluate_clause(clause, scaled_values) for clause in self._disjunctions]
        is_inequality = self.is_unconditional & ~self.is_equality
        inequalities = np.column_stack([scaled_values[:, is_inequality], *disjunction_values])
        return np.minimum(inequalities, _MAX_RESIDUAL), differences[:, self.is_unconditional & self.is_equality]

    def select_required_relations(self, distances: Floats) -> Bools:
        """Return which relations each design must satisfy, taking the nearest alternative of each disjunction.

        `distances` are from each design to each relation, with the same shape as the result.
        """
        is_required = np.tile(self.is_unconditional, (len(distances), 1))

        def mark_clause(clause: Clause, is_selected: Bools) -> None:
            if isinstance(clause, Relation):
                is_required[:, self._relation_indices[clause]] = is_selected
            elif clause.operands:
                nearest = np.argmin([self._evaluate_clause(operand, distances) for operand in clause.operands], axis=0)
                for index, operand in enumerate(clause.operands):
                    mark_clause(operand, is_selected if clause.operator == "and" else is_selected & (nearest == index))

        for disjunction in self._disjunctions:
            mark_clause(disjunction, np.ones(len(distances), dtype=bool))
        return is_required
