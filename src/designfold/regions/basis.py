"""The learners' representation of inequalities that are linear in their parameters (chapter 7)."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations_with_replacement
from math import floor, log10, prod
from typing import Literal, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.regions.conditions import Input, evaluate_formula

# A product of basis variables, as their ascending indices in a `Basis`. The empty tuple is the constant 1.
# A tuple that begins with SPHERE is the sum of the squares of the variables that follow, in the user's units.
Monomial = tuple[int, ...]
Terms = tuple[Monomial, ...]  # the monomials of one inequality, with the constant first
BasisVariableType = Literal["plain", "level", "log", "reciprocal", "pair", "given"]
SPHERE = -1
_MAX_DECIMAL_EXPONENT = 11  # powers of a variable with a larger or smaller magnitude would overflow or underflow


class BasisInequality(NamedTuple):
    """An inequality over a `Basis`: the sum of its monomials, each times its entry of `weights`, is at most 0."""

    terms: Terms
    weights: Floats


class BasisVariable(NamedTuple):
    """A basis variable, (`formula` − `centre`) / `scale`, within about ±1. `columns` are the inputs that it uses."""

    variable_type: BasisVariableType
    formula: str
    columns: tuple[int, ...]
    centre: float = 0.0
    scale: float = 1.0

    @property
    def centred_formula(self) -> str:
        """The text of `formula` − `centre`, parenthesized for use as a factor of a product."""
        if self.centre:
            return f"({self.formula} {'-' if self.centre > 0 else '+'} {abs(self.centre)!r})"
        return self.formula if self.variable_type in ("plain", "log") else f"({self.formula})"


class Basis:
    """The variables of which monomials are products.

    Initially these are the numeric `inputs` and the level indicators that vary over `points`.
    """

    def __init__(self, inputs: Sequence[Input], points: Floats) -> None:
        self.inputs = tuple(inputs)
        self.variables: list[BasisVariable] = []
        for column, spec in enumerate(inputs):
            if not spec.levels:
                self.add_variable("plain", f"x{column}", (column,), points)
            first_level = 1 if len(spec.levels) == 2 else 0  # one indicator determines a binary input
            for level in range(first_level, len(spec.levels)):
                if np.ptp((points[:, column] == level).astype(int)):
                    self.variables.append(BasisVariable("level", f"x{column} == {level}", (column,)))

    def add_variable(
        self, variable_type: BasisVariableType, formula: str, columns: tuple[int, ...], points: Floats
    ) -> int | None:
        """Add `formula`, which uses the inputs at `columns`, as a variable that is centred and scaled over `points`.

        Return its index, or None if it is constant or undefined on `points`.
        """
        values = evaluate_formula(formula, points)
        low = float(values.min())
        high = float(values.max())
        magnitude = max(abs(low), abs(high))
        if not 1e-13 * magnitude < high - low < np.inf:
            return None
        exponent = floor(log10(magnitude))
        if abs(exponent) > _MAX_DECIMAL_EXPONENT:
            return (
                self.add_variable(variable_type, f"({formula}/1e{exponent})", columns, points)
                if exponent > -300
                else None
            )
        # A rounded centre keeps the printed polynomial short.
        centre = round(low / 2 + high / 2, -floor(log10((high - low) / 4))) + 0.0
        self.variables.append(BasisVariable(variable_type, formula, columns, centre, (high - low) / 2))
        return len(self.variables) - 1

    def select_variables(
        self, *variable_types: BasisVariableType, columns: Collection[int] | None = None
    ) -> tuple[int, ...]:
        """Return the indices of the variables of `variable_types` whose first input is in `columns`, if given."""
        return tuple(
            index
            for index, variable in enumerate(self.variables)
            if variable.variable_type in variable_types and (columns is None or variable.columns[0] in columns)
        )

    def evaluate_variable(self, index: int, points: Floats) -> Floats:
        """Evaluate the centred and scaled variable `index` at `points`."""
        variable = self.variables[index]
        return (evaluate_formula(variable.formula, points) - variable.centre) / variable.scale

    def compute_sphere_weights(self, sphere_monomial: Monomial) -> Floats:
        """Return the weight of each scaled variable's square in `sphere_monomial`. The largest is 1."""
        scales = np.array([self.variables[index].scale for index in sphere_monomial[1:]])
        return (scales / scales.max()) ** 2

    def get_input_columns(self, terms: Terms) -> frozenset[int]:
        """Return the columns of the inputs that `terms` use."""
        return frozenset(column for index in get_variable_indices(terms) for column in self.variables[index].columns)

    def expand_inequality(self, inequality: BasisInequality) -> dict[Monomial, float]:
        """Return the coefficient of each product of centred, unscaled variables in `inequality`."""
        coefficients: dict[Monomial, float] = defaultdict(float)
        for monomial, weight in zip(inequality.terms, inequality.weights.tolist(), strict=True):
            products = [(monomial, 1.0)]
            if squares := get_sphere_squares((monomial,)):
                products = list(zip(squares, self.compute_sphere_weights(monomial).tolist(), strict=True))
            for factors, multiplier in products:
                coefficients[factors] += weight * multiplier / prod(self.variables[index].scale for index in factors)
        return coefficients


class DesignMatrixCache:
    """The design matrices of `basis` at `points`. The values of each monomial are computed once and cached."""

    def __init__(self, basis: Basis, points: Floats) -> None:
        self.basis = basis
        self.points = np.asfortranarray(points)
        self._monomial_values: dict[Monomial, Floats] = {(): np.ones(len(points))}

    def __getitem__(self, monomial: Monomial) -> Floats:
        """Return the values of `monomial`, shape (row_count,)."""
        if monomial not in self._monomial_values:
            if len(monomial) == 1:
                values = self.basis.evaluate_variable(monomial[0], self.points)
            elif monomial[0] == SPHERE:
                values = self.basis.compute_sphere_weights(monomial) @ [self[index, index] for index in monomial[1:]]
            else:
                values = self[monomial[:-1]] * self[monomial[-1:]]
            self._monomial_values[monomial] = values
        return self._monomial_values[monomial]

    def build_matrix(self, monomials: Iterable[Monomial]) -> Floats:
        """Return the values of `monomials`, shape (monomial_count, row_count)."""
        return np.array([self[monomial] for monomial in monomials])

    def __call__(self, inequality: BasisInequality) -> Floats:
        """Return the constraint values of `inequality`, shape (row_count,)."""
        return inequality.weights @ self.build_matrix(inequality.terms)


def build_polynomial_terms(variables: Sequence[int], degree: int) -> Terms:
    """Return every monomial in `variables` up to the total degree `degree`."""
    return tuple(
        monomial for power in range(degree + 1) for monomial in combinations_with_replacement(variables, power)
    )


def build_sphere_terms(variables: Sequence[int]) -> Terms:
    """Return the terms of a sphere in `variables`: the constant, the linear terms and the sum of squares."""
    return (*build_polynomial_terms(variables, 1), (SPHERE, *variables))


def get_sphere_squares(terms: Terms) -> list[Monomial]:
    """Return the squares that the sphere monomials in `terms` sum."""
    return [(index, index) for monomial in terms if monomial[:1] == (SPHERE,) for index in monomial[1:]]


def sort_monomials(monomials: Iterable[Monomial]) -> Terms:
    """Sort the distinct `monomials` by length, and then lexicographically."""
    return tuple(sorted(set(monomials), key=lambda monomial: (len(monomial), monomial)))


def get_variable_indices(terms: Terms) -> tuple[int, ...]:
    """Return the sorted indices of the basis variables that `terms` use."""
    return tuple(sorted({index for monomial in terms for index in monomial} - {SPHERE}))


def compute_total_degree(terms: Terms) -> int:
    """Return the largest total degree among `terms`."""
    return max(2 if monomial[:1] == (SPHERE,) else len(monomial) for monomial in terms)
