"""Canonical parameterizations of a constraint, such as a centre and a radius, or exponents and a bound."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, product
from math import prod
from typing import Protocol

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.basis import (
    Basis,
    BasisInequality,
    Monomial,
    compute_total_degree,
    get_sphere_squares,
    get_variable_indices,
)
from designfold.regions.conditions import Inequality, Term, evaluate_formula

_MAX_PIVOT_COUNT = 3  # terms that are each tried as the pivot, the term with coefficient 1
_MAX_UNSCALED_TERM_COUNT = 15  # a longer polynomial uses variables of about ±1, so that its coefficients are comparable
_MAX_CENTRE_DISTANCE = 4.0  # in half ranges: a centre or an origin further from the data is hard to interpret


class CanonicalForm(Protocol):
    """A constraint as a function of the parameters that its inequality shows."""

    @property
    def initial_parameters(self) -> Floats:
        """The parameters of the fitted constraint. The bounds come last."""
        ...

    @property
    def is_free(self) -> Bools:
        """The mask of the parameters that may vary. The others are 1."""
        ...

    @property
    def scale(self) -> float:
        """The approximate ratio of the fitted constraint's value to this form's value."""
        ...

    @property
    def exponent_count(self) -> int:
        """The number of leading parameters that are exponents. If it is positive, the others are logarithms."""
        ...

    def linearize(self, parameters: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Return the values at `points` (at most 0 where satisfied) and their Jacobian (parameter_count, row_count)."""
        ...

    def to_inequality(self, parameters: Floats) -> Inequality:
        """Return the inequality with `parameters`, in the user's units."""
        ...


@dataclass(frozen=True)
class PolynomialForm:
    """A polynomial in centred variables, as a `CanonicalForm`.

    The parameters are the coefficients of `monomials`, the centres of `free_centre_variables`, and the bound.

    Attributes
    ----------
    centres : dict of int to float
        The default centre of each variable, by its index in `basis`.
    divisors : dict of int to float
        The number that a centred variable is divided by, where it has one.
    sign : float
        1 for an upper bound on the polynomial, −1 for a lower bound.
    """

    basis: Basis
    monomials: list[Monomial]
    centres: dict[int, float]
    divisors: dict[int, float]
    free_centre_variables: list[int]
    initial_parameters: Floats
    is_free: Bools
    scale: float
    sign: float
    exponent_count: int = 0

    def _get_centres(self, parameters: Floats) -> dict[int, float]:
        free_centres = parameters[len(self.monomials) : -1].tolist()
        return self.centres | dict(zip(self.free_centre_variables, free_centres, strict=True))

    def linearize(self, parameters: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Return the values at `points` (at most 0 where satisfied) and their Jacobian (parameter_count, row_count)."""
        term_count = len(self.monomials)
        offsets = {
            index: evaluate_formula(self.basis.variables[index].formula, points) - centre
            for index, centre in self._get_centres(parameters).items()
        }
        jacobian = np.zeros((len(parameters), len(points)))
        for term, monomial in enumerate(self.monomials):
            jacobian[term] = prod(offsets[index] / self.divisors.get(index, 1) for index in monomial)
            if self.free_centre_variables and len(monomial) == 2:
                for index, other in zip(monomial, monomial[::-1], strict=True):
                    jacobian[term_count + self.free_centre_variables.index(index)] -= parameters[term] * offsets[other]
        jacobian[-1] = -1
        return self.sign * (parameters[:term_count] @ jacobian[:term_count] - parameters[-1]), self.sign * jacobian

    def to_inequality(self, parameters: Floats) -> Inequality:
        """Return the inequality with `parameters`, in the user's units."""
        centres = self._get_centres(parameters)
        variables = {index: self.basis.variables[index]._replace(centre=centre) for index, centre in centres.items()}
        factors = {index: variable.centred_formula for index, variable in variables.items()}
        factors |= {index: f"({factors[index]}/{divisor!r})" for index, divisor in self.divisors.items()}
        terms = []
        for monomial, coefficient in zip(self.monomials, parameters.tolist(), strict=False):
            if len(monomial) == 1 and not centres[monomial[0]] and monomial[0] not in self.divisors:
                formula = variables[monomial[0]].formula
            else:
                formula = "*".join(_format_power(factors[index], len(list(run))) for index, run in groupby(monomial))
            if coefficient:
                terms.append(Term(coefficient, formula))
        if not self.divisors:
            first_positive = next(index for index, term in enumerate(terms) if term.coefficient > 0)
            terms.insert(0, terms.pop(first_positive))
        return Inequality(tuple(terms), "<=" if self.sign > 0 else ">=", float(parameters[-1]))


@dataclass(frozen=True)
class PowerLawForm:
    """A product of powers of the inputs in `columns`, as a `CanonicalForm`.

    The parameters are the exponents, the logarithm of the bound at each category level in `level_formulas`, and the
    logarithm of the bound elsewhere. `sign` is 1 for an upper bound and −1 for a lower bound.
    """

    columns: list[int]
    level_formulas: list[str]
    initial_parameters: Floats
    is_free: Bools
    scale: float
    sign: float

    @property
    def exponent_count(self) -> int:
        """The number of leading parameters that are exponents."""
        return len(self.columns)

    def linearize(self, parameters: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Return the values at `points` (at most 0 where satisfied) and their Jacobian (parameter_count, row_count)."""
        log_inputs = np.log(points[:, self.columns].T)
        indicators = np.reshape(
            [evaluate_formula(formula, points) for formula in self.level_formulas], (-1, len(points))
        )
        indicators = np.vstack([indicators, 1 - indicators.sum(axis=0)])
        values = parameters[: self.exponent_count] @ log_inputs - parameters[self.exponent_count :] @ indicators
        return self.sign * values, self.sign * np.vstack([log_inputs, -indicators])

    def to_inequality(self, parameters: Floats) -> Inequality:
        """Return the inequality with `parameters`, in the user's units."""
        exponents = parameters[: self.exponent_count].tolist()
        *level_bounds, bound = (float(f"{value:.13g}") for value in np.exp(parameters[self.exponent_count :]))
        powers = [(f"x{column}", exponent) for column, exponent in zip(self.columns, exponents, strict=True)]
        formula = "*".join(_format_power(name, exponent) for name, exponent in powers if exponent > 0)
        formula += "".join(f"/{_format_power(name, -exponent)}" for name, exponent in powers if exponent < 0)
        level_terms = (
            Term(float(f"{bound - level_bound:.12g}"), level_formula)
            for level_formula, level_bound in zip(self.level_formulas, level_bounds, strict=True)
        )
        terms = (Term(1.0, formula), *(term for term in level_terms if term.coefficient))
        return Inequality(terms, "<=" if self.sign > 0 else ">=", bound)


def _format_power(base: str, exponent: float) -> str:
    return base if exponent == 1 else f"{base}**{int(exponent) if exponent % 1 == 0 else exponent!r}"


def build_canonical_forms(basis: Basis, constraint: BasisInequality) -> list[CanonicalForm]:
    """Return equivalent forms of `constraint` in `basis`, the most plausible first.

    They differ in the pivot: the term whose coefficient or exponent is 1.
    """
    coefficients = basis.expand_inequality(constraint)
    power_laws = _build_power_law_forms(basis, constraint, coefficients)
    return power_laws or _build_polynomial_forms(basis, constraint, coefficients)


def _recentre_polynomial(
    basis: Basis, coefficients: dict[Monomial, float], centres: dict[int, float]
) -> dict[Monomial, float]:
    """Expand the polynomial with `coefficients` about `centres` instead of the centres of `basis`."""
    shifts = {index: centre - basis.variables[index].centre for index, centre in centres.items()}
    shifted_coefficients: dict[Monomial, float] = defaultdict(float)
    for monomial, coefficient in coefficients.items():
        # Each factor (x + shift) contributes either x or its shift.
        for choices in product(*((True, False) if shifts[index] else (True,) for index in monomial)):
            factors = list(zip(monomial, choices, strict=True))
            divisor = tuple(index for index, is_variable in factors if is_variable)
            constant = prod(shifts[index] for index, is_variable in factors if not is_variable)
            shifted_coefficients[divisor] += coefficient * constant
    return shifted_coefficients


def _build_power_law_forms(
    basis: Basis, constraint: BasisInequality, coefficients: dict[Monomial, float]
) -> list[CanonicalForm]:
    """Return the forms of `constraint` if it is linear in logarithms and at most one category, or else none."""
    variables = {index: basis.variables[index] for index in get_variable_indices(constraint.terms)}
    logs = [index for index in variables if variables[index].variable_type == "log"]
    levels = [index for index in variables if variables[index].variable_type == "level"]
    categories = {variables[index].columns for index in levels}
    if (
        not logs
        or len(logs) + len(levels) < len(variables)
        or len(categories) > 1
        or compute_total_degree(constraint.terms) > 1
    ):
        return []
    coefficients = _recentre_polynomial(basis, coefficients, dict.fromkeys(variables, 0.0))
    columns = [variables[index].columns[0] for index in logs]
    level_formulas = [variables[index].formula for index in levels]
    importances = {index: abs(coefficients[index,]) * variables[index].scale for index in logs}
    pivots = [index for index in logs if importances[index] >= 0.15 * max(importances.values()) > 0]
    exponent_sum = sum(coefficients[index,] for index in logs)
    # Prefer most factors in the numerator, then the smallest exponent as 1, which often makes the others integers.
    pivots.sort(key=lambda index: (coefficients[index,] * exponent_sum < 0, abs(coefficients[index,])))
    forms: list[CanonicalForm] = []
    for pivot in pivots[:_MAX_PIVOT_COUNT]:
        divisor = coefficients[pivot,]
        exponents = np.array([coefficients[index,] for index in logs]) / divisor
        log_bounds = -(coefficients[()] + np.array([*(coefficients[index,] for index in levels), 0])) / divisor
        # No partial product may overflow, and no level's bound may be lost to cancellation with another's.
        log_magnitude = np.abs(exponents * [variables[index].centre for index in logs]).sum()
        if log_magnitude < 200 and np.ptp(log_bounds) < 12 and np.abs(exponents).max() < 12:
            is_free = np.array([index != pivot for index in logs] + [True] * len(log_bounds))
            parameters = np.r_[exponents, log_bounds]
            sign = float(np.sign(divisor))
            forms.append(PowerLawForm(columns, level_formulas, parameters, is_free, abs(divisor), sign))
    return forms


def _build_polynomial_forms(
    basis: Basis, constraint: BasisInequality, coefficients: dict[Monomial, float]
) -> list[CanonicalForm]:
    """Return the forms of `constraint` as a polynomial, with the square completed for a central quadric."""
    variables = {index: basis.variables[index] for index in get_variable_indices(constraint.terms)}
    nonlinear_variables = get_variable_indices(((), *(monomial for monomial in coefficients if len(monomial) > 1)))
    degree = compute_total_degree(constraint.terms)
    quadric_centre = _find_quadric_centre(basis, coefficients, list(nonlinear_variables)) if degree == 2 else {}
    centres = dict.fromkeys(variables, 0.0)
    for index, variable in variables.items():
        is_origin_far = abs(variable.centre) > _MAX_CENTRE_DISTANCE * variable.scale
        needs_centring = degree > 2 or variable.variable_type == "log" or is_origin_far
        if index in nonlinear_variables and needs_centring and variable.variable_type != "given":
            centres[index] = variable.centre
    coefficients = _recentre_polynomial(basis, coefficients, centres | quadric_centre)
    monomials = [term for term in coefficients if term and not (len(term) == 1 and term[0] in quadric_centre)]
    is_long = degree > 2 and len(monomials) > _MAX_UNSCALED_TERM_COUNT
    monomials.sort(key=lambda term: (len(term) * (1 if is_long else -1), len(set(term)), term))
    term_coefficients = np.array([coefficients[term] for term in monomials])

    importances = np.abs(term_coefficients) * [prod(variables[index].scale for index in term) for term in monomials]
    importances *= [1e-3 if variables[term[-1]].variable_type == "level" else 1 for term in monomials]
    sphere_squares = get_sphere_squares(constraint.terms)
    if sphere_squares:
        pivots = [monomials.index(sphere_squares[0])]
    else:
        pivots = np.flatnonzero(importances >= 0.05 * importances.max()).tolist()
    if degree > 2:
        pivots = sorted(pivots, key=lambda index: -importances[index])[:1]
    else:
        pivots = sorted(pivots, key=lambda index: (len(set(monomials[index])), len(monomials[index])))

    scaled_variables = [index for index in nonlinear_variables if is_long and variables[index].variable_type == "plain"]
    divisors = {index: float(f"{variables[index].scale:.1g}") for index in scaled_variables}
    term_coefficients *= [prod(divisors.get(index, 1) for index in term) for term in monomials]
    forms: list[CanonicalForm] = []
    for pivot in pivots[:_MAX_PIVOT_COUNT]:
        pivot_coefficient = float(term_coefficients[pivot]) or 1.0
        is_term_free = [index != pivot and term not in sphere_squares for index, term in enumerate(monomials)]
        is_free = np.array(is_term_free + [True] * (len(quadric_centre) + 1))
        bound = -coefficients[()] / pivot_coefficient
        parameters = np.r_[term_coefficients / pivot_coefficient, list(quadric_centre.values()), bound]
        form = PolynomialForm(
            basis,
            monomials,
            centres,
            divisors,
            free_centre_variables=list(quadric_centre),
            initial_parameters=np.where(is_free, parameters, 1.0),
            is_free=is_free,
            scale=abs(pivot_coefficient),
            sign=float(np.sign(pivot_coefficient)),
        )
        forms.append(form)
    return forms


def _find_quadric_centre(basis: Basis, coefficients: dict[Monomial, float], indices: list[int]) -> dict[int, float]:
    """Return the stationary point of a quadric in the variables at `indices`, or {} if none lies near the data."""
    variables = [basis.variables[index] for index in indices]
    if any(variable.variable_type != "plain" for variable in variables) or any(
        (i,) not in coefficients for i in indices
    ):
        return {}
    scales = np.array([variable.scale for variable in variables])
    hessian = np.array(
        [[coefficients.get((min(i, j), max(i, j)), 0.0) * (1 + (i == j)) for i in indices] for j in indices]
    )
    hessian = hessian * scales * scales[:, None]
    gradient = scales * [coefficients[i,] for i in indices]
    shift = np.linalg.lstsq(hessian, -gradient, rcond=1e-4)[0]
    residual = np.abs(hessian @ shift + gradient).max()
    if np.abs(shift).max() > _MAX_CENTRE_DISTANCE or residual > 1e-9 * np.abs(hessian).max():
        return {}
    offsets = (shift * scales).tolist()
    return {index: basis.variables[index].centre + offset for index, offset in zip(indices, offsets, strict=True)}
