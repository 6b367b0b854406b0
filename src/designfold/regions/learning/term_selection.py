"""Stepwise selection of one constraint's terms: backward elimination, forward selection and changes of variable."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.regions.basis import (
    SPHERE,
    Basis,
    BasisInequality,
    Monomial,
    Terms,
    build_polynomial_terms,
    build_sphere_terms,
    compute_total_degree,
    get_sphere_squares,
    get_variable_indices,
    sort_monomials,
)
from designfold.regions.learning.complexity import DERIVED_FEATURE_PENALTIES
from designfold.regions.learning.conjunction import ConjunctionModel
from designfold.regions.learning.expectation_propagation import condition_on_zero

_MAX_TERM_COUNT = 70
_MAX_DEGREE = 6
_BAND_HALF_WIDTH = 9.0  # a row is near the boundary if its softened value is smaller than this in magnitude


class _BoundaryBand(NamedTuple):
    """The rows near a constraint's boundary, and the loss's first and second derivative in each row's value."""

    rows: Ints
    slopes: Floats
    curvatures: Floats


@cache
def _list_divisors(monomial: Monomial) -> frozenset[Monomial]:
    """Return the lower-order terms that `monomial` requires, so that a term set is invariant to centring."""
    if monomial[:1] == (SPHERE,):
        return frozenset([(), *((variable,) for variable in monomial[1:])])
    return frozenset(divisor for degree in range(len(monomial)) for divisor in combinations(monomial, degree))


def _list_removable_terms(terms: Sequence[Monomial]) -> list[Monomial]:
    """Return those of `terms` that no other term requires."""
    required_terms = {()}.union(*(_list_divisors(monomial) for monomial in terms))
    return [monomial for monomial in terms if monomial not in required_terms]


def _expand_sphere(terms: Terms) -> Terms:
    """Return `terms` with a sphere term replaced by independent squares."""
    return sort_monomials([*(monomial for monomial in terms if monomial[:1] != (SPHERE,)), *get_sphere_squares(terms)])


def toggle_log_transform(basis: Basis, terms: Terms) -> Terms | None:
    """Return `terms` in the logarithms of their inputs or, if they use derived features, in the plain inputs.

    Return None if `basis` lacks a required variable, or if `terms` has a sphere term or only category levels.
    """
    variable_types = {basis.variables[index].variable_type for index in get_variable_indices(terms)} - {"level"}
    if not variable_types or get_sphere_squares(terms):
        return None
    targets = basis.select_variables("log" if variable_types == {"plain"} else "plain")
    target_by_column = {basis.variables[index].columns[0]: index for index in targets}
    substitutions: dict[int, list[int]] = {}
    for index in get_variable_indices(terms):
        variable = basis.variables[index]
        if variable.variable_type == "level":
            substitutions[index] = [index]
        elif all(column in target_by_column for column in variable.columns):
            substitutions[index] = [target_by_column[column] for column in variable.columns]
        else:
            return None
    if "pair" in variable_types:
        return build_polynomial_terms(sorted({index for indices in substitutions.values() for index in indices}), 1)
    return sort_monomials([tuple(sorted(substitutions[index][0] for index in monomial)) for monomial in terms])


class TermSelector:
    """The constraint at `index` of `model`, on the rows that it governs.

    Its values are multiplied by `scale` (at most 1). This softens the boundary enough for a quadratic approximation of
    the loss to estimate the significance of terms.
    """

    def __init__(self, model: ConjunctionModel, index: int) -> None:
        self.model = model
        self.data = model.data
        self.constraint = model.constraints[index]
        self.governed_rows = np.flatnonzero(model.find_governed_rows(index))
        self.passed = self.data.passed[self.governed_rows]
        values = model.values[index, self.governed_rows]
        magnitudes = np.abs(values)
        # The band must contain rows on both sides, and some of the misclassified rows.
        rows_per_side = 3 * len(self.constraint.terms) + 6
        sides = (magnitudes[values > 0], magnitudes[values <= 0])
        widths = [np.sort(side)[:rows_per_side][-1] for side in sides if len(side)]
        self.scale = min(1.0, 2 / (np.mean(widths) + 1e-300)) if widths else 1.0
        self.values = values * self.scale

    @cached_property
    def loss(self) -> float:
        """The negative log-likelihood of the constraint on its governed rows."""
        ridge = 0.02 / (float(self.constraint.weights @ self.constraint.weights) + 1e-9)
        _, loss = self.data.fit_constraint(self.constraint, self.governed_rows, self.model.noise_rates, ridge, ridge)
        return loss

    def has_errors_near_boundary(self) -> bool:
        """Return whether any row in the boundary band is misclassified."""
        return bool(((self.values > 0) == self.passed)[np.abs(self.values) < _BAND_HALF_WIDTH].any())

    def fit_terms(self, terms: Terms, loss_cutoff: float) -> tuple[BasisInequality, float]:
        """Fit a constraint with `terms` to the governed rows, and return it with its loss.

        The fit stops early if the loss cannot fall below `loss_cutoff`.
        """
        initial = self._project_constraint(terms)
        values = initial.weights @ self.data.get_design_matrix(terms).take(self.governed_rows, axis=1)
        was_correct = (self.values > 0) != self.passed
        if (((values > 0) == self.passed) & was_correct & (np.abs(values) > 5)).sum() > 1:
            # The projection extrapolates badly far from the boundary.
            initial, _ = self.data.fit_logistic(terms, self.governed_rows[was_correct], 1e-4)
        ridge = min(3 / (float(initial.weights @ initial.weights) + 1e-9), 1e-2)
        return self.data.fit_constraint(
            initial, self.governed_rows, self.model.noise_rates, ridge, loss_cutoff=loss_cutoff
        )

    def propose_simpler_terms(self) -> list[Terms]:
        """Return term sets with no higher penalty that may fit as well, in ascending order of penalty."""
        terms = self.constraint.terms
        basis = self.data.basis
        penalty = self.data.penalty
        term_sets: list[Terms] = []
        if len(terms) > 2:
            term_sets += self._eliminate_backward(_expand_sphere(terms), (3 * penalty.per_term, penalty.per_term, 1.0))
            columns = basis.get_input_columns(terms)
            level_terms = [(index,) for index in basis.select_variables("level") if (index,) in terms]
            plain_variables = basis.select_variables("plain", columns=columns)
            if compute_total_degree(terms) > 1 and len(plain_variables) > 1:
                term_sets.append(sort_monomials([*build_sphere_terms(plain_variables), *level_terms]))
            if len(plain_variables) <= 3:
                pairs = [
                    index
                    for index in basis.select_variables("pair")
                    if columns.issuperset(basis.variables[index].columns)
                ]
                term_sets += [sort_monomials([(), (index,), *level_terms]) for index in pairs]
            plain_linear_terms = sort_monomials([*build_polynomial_terms(plain_variables, 1), *level_terms])
            for linear_terms in (build_polynomial_terms(get_variable_indices(terms), 1), plain_linear_terms):
                if transformed_terms := toggle_log_transform(basis, linear_terms):
                    term_sets.append(transformed_terms)
        max_penalty = penalty(terms) + 0.35
        return sorted((option for option in dict.fromkeys(term_sets) if penalty(option) < max_penalty), key=penalty)

    def propose_richer_terms(self) -> list[Terms]:
        """Return larger or transformed term sets that may correct errors, the most promising first."""
        terms = self.constraint.terms
        basis = self.data.basis
        expanded_terms = _expand_sphere(terms)
        term_sets = self._select_forward(expanded_terms)
        term_sets += [expanded_terms, toggle_log_transform(basis, terms) or terms]
        numeric_variables = [
            index for index in get_variable_indices(terms) if basis.variables[index].variable_type != "level"
        ]
        if len(numeric_variables) > 1:
            for degree in (max(compute_total_degree(terms), 2), compute_total_degree(terms) + 1):
                if degree <= _MAX_DEGREE and len(numeric_variables) * degree <= 20:
                    term_sets.append(
                        sort_monomials([*expanded_terms, *build_polynomial_terms(numeric_variables, degree)])
                    )
        return [option for option in dict.fromkeys(term_sets) if option != terms and len(option) <= _MAX_TERM_COUNT]

    @cached_property
    def _band(self) -> _BoundaryBand:
        indices = np.flatnonzero(np.abs(self.values) < _BAND_HALF_WIDTH)
        passed = self.passed[indices]
        failure_rate, pass_rate = self.model.noise_rates
        p_outside = 1 / (1 + np.exp(-self.values[indices]))
        joint_outside = p_outside * np.where(passed, pass_rate, 1 - pass_rate)
        joint_inside = (1 - p_outside) * np.where(passed, 1 - failure_rate, failure_rate)
        responsibility = joint_outside / (joint_outside + joint_inside)
        return _BoundaryBand(self.governed_rows[indices], p_outside - responsibility, p_outside * (1 - p_outside))

    def _approximate_loss(self, terms: Terms) -> tuple[Floats, Floats]:
        """Return the design matrix of `terms` in the band, weighted by sqrt(curvature), and the inverse Hessian."""
        band = self._band
        design_matrix = self.data.get_design_matrix(terms).take(band.rows, axis=1) * np.sqrt(band.curvatures)
        hessian = design_matrix @ design_matrix.T
        jitter = (1e-9 * hessian.trace() + 1e-12) / len(terms)
        return design_matrix, np.linalg.inv(hessian + jitter * np.eye(len(terms)))

    def _project_constraint(self, terms: Terms) -> BasisInequality:
        """Return the weighted least-squares projection of the softened constraint onto `terms`, in the band."""
        if set(self.constraint.terms) <= set(terms):
            weights = dict(zip(self.constraint.terms, self.constraint.weights * self.scale, strict=True))
            return BasisInequality(terms, np.array([weights.get(monomial, 0.0) for monomial in terms]))
        design_matrix, covariance = self._approximate_loss(terms)
        targets = self.values[np.abs(self.values) < _BAND_HALF_WIDTH] * np.sqrt(self._band.curvatures)
        return BasisInequality(terms, covariance @ design_matrix @ targets)

    def _eliminate_backward(self, terms: Terms, thresholds: Sequence[float]) -> Iterator[Terms]:
        """Yield subsets of `terms` found by backward elimination with the Wald statistic.

        First come up to two subsets that lack one insignificant term. Then, for each of `thresholds` (the largest
        first), comes the subset reached before a statistic exceeds it. A sphere may add a sphere in fewer variables.
        """
        weights = self._project_constraint(terms).weights
        _, covariance = self._approximate_loss(terms)
        remaining_terms = list(terms)
        path: list[tuple[float, Terms]] = []
        while len(remaining_terms) > 2:
            indices = [terms.index(monomial) for monomial in _list_removable_terms(remaining_terms)]
            statistics = weights[indices] ** 2 / np.maximum(covariance[indices, indices], 1e-300)
            if not path:
                for weakest in np.argsort(statistics)[:2]:
                    if statistics[weakest] < 2 * thresholds[0]:
                        yield tuple(monomial for monomial in terms if monomial != terms[indices[weakest]])
            if statistics.min() > thresholds[0]:
                break
            removed_index = indices[int(statistics.argmin())]
            weights, covariance = condition_on_zero(weights, covariance, removed_index)
            remaining_terms.remove(terms[removed_index])
            path.append((statistics.min(), tuple(remaining_terms)))
        for threshold in thresholds:
            step_count = next((step for step, (statistic, _) in enumerate(path) if statistic > threshold), len(path))
            if step_count:
                _, subset = path[step_count - 1]
                yield subset
        if get_sphere_squares(self.constraint.terms):
            variables = [monomial[0] for monomial in terms if len(monomial) == 1]
            squared_variables = [
                index
                for index in variables
                if (index, index) in remaining_terms and weights[terms.index((index, index))]
            ]
            if 1 < len(squared_variables) < len(variables):
                yield build_sphere_terms(squared_variables)

    def _select_forward(self, terms: Terms) -> list[Terms]:
        """Return `terms` extended by the best one, two and four candidates, by Rao's score statistic."""
        basis = self.data.basis
        band = self._band
        per_term_penalty = self.data.penalty.per_term
        if not (candidates := self._list_candidate_terms(terms)) or len(band.rows) < len(terms):
            return []
        root_curvatures = np.sqrt(band.curvatures)
        design_matrix, covariance = self._approximate_loss(terms)
        if len(self.data) > 4 * len(band.rows):
            candidate_values = self.data.select_rows(band.rows).monomial_values.build_matrix(candidates)
        else:
            candidate_values = self.data.monomial_values.build_matrix(candidates).take(band.rows, axis=1)
        # Orthogonalize the candidates against the current terms, and later against each selected candidate.
        residuals = candidate_values * root_curvatures
        jitter = 1e-9 * (residuals**2).sum(axis=1) + 1e-300
        residuals -= residuals @ design_matrix.T @ covariance @ design_matrix
        current_terms = set(terms)
        current_variables = set(get_variable_indices(terms))
        extra_penalties = np.array(
            [len(_list_divisors(term) - current_terms) * per_term_penalty for term in candidates]
        )
        extra_penalties += [
            sum(
                DERIVED_FEATURE_PENALTIES.get(basis.variables[index].variable_type, 0)
                for index in set(term) - current_variables
            )
            for term in candidates
        ]
        term_sets = []
        extended_terms = list(terms)
        for added_count in range(1, 5):
            squared_norms = (residuals**2).sum(axis=1) + jitter
            statistics = (residuals @ (band.slopes / root_curvatures)) ** 2 / squared_norms
            statistics = statistics / (1 + extra_penalties / per_term_penalty / 2)
            best = int(statistics.argmax())
            if statistics[best] < 0.3:
                break
            extended_terms += [candidates[best], *_list_divisors(candidates[best])]
            if added_count != 3:
                term_sets.append(sort_monomials(extended_terms))
            residuals = residuals - np.outer(residuals @ residuals[best] / squared_norms[best], residuals[best])
        return term_sets

    def _list_candidate_terms(self, terms: Terms) -> list[Monomial]:
        """Return the terms that may join `terms`: any variable, and products with variables of the same type."""
        basis = self.data.basis
        current_variables = get_variable_indices(terms)
        is_power_law = all(basis.variables[index].variable_type in ("log", "level") for index in current_variables)
        factors = sorted({*basis.select_variables("log" if is_power_law else "plain", "level"), *current_variables})
        candidates: list[Monomial] = [(index,) for index in range(len(basis.variables))]
        for monomial in terms[1:]:
            if len(monomial) < _MAX_DEGREE:
                variables = [basis.variables[index] for index in monomial]
                categories = {variable.columns for variable in variables if variable.variable_type == "level"}
                allowed_factors = (index for index in factors if basis.variables[index].columns not in categories)
                candidates += [tuple(sorted((*monomial, index))) for index in allowed_factors]
        candidates += [(index, index) for index in factors if basis.variables[index].variable_type != "level"]
        current_terms = set(terms)
        return [
            term
            for term in dict.fromkeys(candidates)
            if term not in current_terms and len(_list_divisors(term) - current_terms) <= 2
        ]
