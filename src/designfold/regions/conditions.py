"""The region model: inequalities joined by "and" and "or". Printing, prediction and export all derive from it.

`points` is always an array of shape (row_count, input_count) in the user's units. A categorical value is encoded as its
index in the input's `levels`, or as NaN if the level is unknown. A constraint value is at most 0 exactly where its
condition is satisfied.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal, NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Formula, InputError
from designfold.files.formulas import parse_formula

_BLOCK_ROW_COUNT = 32_768  # small enough for the term values of one block to stay in the CPU cache

_compile_formula = lru_cache(4096)(Formula)


def evaluate_formula(formula: str, points: Floats) -> Floats:
    """Evaluate `formula`, in which x0, x1, ... are the columns of `points`. Undefined values are NaN or infinite."""
    compiled = _compile_formula(formula)
    values = compiled({name: points[:, int(name[1:])] for name in compiled.names})
    return values if values.ndim else np.broadcast_to(values, len(points))


@lru_cache(4096)
def split_factors(formula: str) -> tuple[str, ...]:
    """Split `formula` into the factors whose left-to-right product it is.

    The terms of a polynomial share most of their factors, so callers cache the value of each factor.
    """
    node = parse_formula(formula)
    right_factors: list[str] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        right_factors.insert(0, ast.unparse(node.right))
        node = node.left
    return (ast.unparse(node), *right_factors) if right_factors else (formula,)


@dataclass(frozen=True)
class Input:
    """A numeric or categorical input column of a region.

    Attributes
    ----------
    name : str
        The column name, without its unit.
    unit : str
        The unit, or "" if there is none.
    low, high : float
        The range of the data of a numeric input.
    levels : tuple of str
        The levels of a categorical input. Empty for a numeric input.

    Examples
    --------
    >>> Input("Torque", "Nm", 4.0, 77.0).high
    77.0
    >>> Input("Type", levels=("H", "L", "M")).levels.index("L")
    1
    """

    name: str
    unit: str = ""
    low: float = 0.0
    high: float = 0.0
    levels: tuple[str, ...] = ()


class Term(NamedTuple):
    """One summand of an inequality: a coefficient times a formula.

    Attributes
    ----------
    coefficient : float
        The factor on the formula.
    formula : str
        Arithmetic in x0, x1, ..., the region's inputs in order, such as ``(x0 - 2.5)**2`` or ``x1*x2**-0.5``. For a
        categorical input, ``x3 == 1`` is 1 at the level with index 1 and 0 elsewhere.

    Examples
    --------
    >>> Term(2.0, "x0*x1")
    Term(coefficient=2.0, formula='x0*x1')
    """

    coefficient: float
    formula: str


@dataclass(frozen=True)
class Inequality:
    """A comparison of a sum of terms with a bound. It is violated where the sum is not finite.

    Attributes
    ----------
    terms : tuple of Term
        The summands of the left side, added from left to right.
    sense : {"<=", ">="}
        The direction of the comparison.
    bound : float
        The right side.

    Examples
    --------
    >>> unit_disc = Inequality((Term(1, "x0**2"), Term(1, "x1**2")), "<=", 1)
    >>> Region((Input("x"), Input("y")), unit_disc).contains(np.array([[0.5, 0.5], [1.0, 1.0]])).tolist()
    [True, False]
    """

    terms: tuple[Term, ...]
    sense: Literal["<=", ">="]
    bound: float

    def evaluate_constraint(self, points: Floats) -> Floats:
        """Return the constraint value at each row of `points`: at most 0 where satisfied, infinite where undefined."""
        left_side = np.zeros(len(points))
        factor_values: dict[str, Floats] = {}
        with np.errstate(all="ignore"):
            for coefficient, formula in self.terms:
                factors = split_factors(formula)
                if len(factors) == 1:
                    left_side += coefficient * evaluate_formula(formula, points)
                    continue
                factor_values |= {
                    factor: evaluate_formula(factor, points) for factor in factors if factor not in factor_values
                }
                left_side += coefficient * reduce(np.multiply, map(factor_values.__getitem__, factors))
            constraint_values = left_side - self.bound if self.sense == "<=" else self.bound - left_side
            return np.where(np.isfinite(left_side), constraint_values, np.inf)

    def inequalities(self) -> Iterator["Inequality"]:
        """Yield this inequality, so that every `Condition` can be traversed in the same way."""
        yield self


@dataclass(frozen=True)
class _CompoundCondition:
    """The base class of conjunctions and disjunctions."""

    parts: tuple["Condition", ...]

    def evaluate_constraint(self, points: Floats) -> Floats:
        """Return the constraint value at each row of `points`, which is at most 0 where the condition is satisfied."""
        return combine_constraint_values(self, lambda inequality: inequality.evaluate_constraint(points), len(points))

    def inequalities(self) -> Iterator[Inequality]:
        """Yield the inequalities of all parts, depth first, including duplicates."""
        for part in self.parts:
            yield from part.inequalities()


class AllOf(_CompoundCondition):
    """A conjunction: satisfied where all its parts are, and therefore everywhere if it has none.

    Attributes
    ----------
    parts : tuple of Condition
        The conjuncts.

    Examples
    --------
    >>> interval = AllOf((Inequality((Term(1, "x0"),), ">=", 1), Inequality((Term(1, "x0"),), "<=", 2)))
    >>> Region((Input("x"),), interval).contains(np.array([[1.5], [3.0]])).tolist()
    [True, False]
    """


class AnyOf(_CompoundCondition):
    """A disjunction: satisfied where at least one of its parts is, and therefore nowhere if it has none.

    Attributes
    ----------
    parts : tuple of Condition
        The disjuncts.

    Examples
    --------
    >>> tails = AnyOf((Inequality((Term(1, "x0"),), "<=", 1), Inequality((Term(1, "x0"),), ">=", 2)))
    >>> Region((Input("x"),), tails).contains(np.array([[1.5], [3.0]])).tolist()
    [False, True]
    """


Condition = Inequality | AllOf | AnyOf
ALWAYS = AllOf(())
NEVER = AnyOf(())


def combine_constraint_values(
    condition: Inequality | _CompoundCondition, evaluate_inequality: Callable[[Inequality], Floats], row_count: int
) -> Floats:
    """Combine the values of the inequalities in `condition`: the maximum over "and", the minimum over "or".

    `evaluate_inequality` returns `row_count` constraint values, on any scale, for one inequality.
    """
    if isinstance(condition, Inequality):
        return evaluate_inequality(condition)
    combine, identity = (np.maximum, -np.inf) if isinstance(condition, AllOf) else (np.minimum, np.inf)
    part_values = (combine_constraint_values(part, evaluate_inequality, row_count) for part in condition.parts)
    return reduce(combine, part_values, np.full(row_count, identity))


@dataclass(frozen=True)
class Validation:
    """The cross-validation summary that is saved with a region. The field names are keys of `region.json`.

    Attributes
    ----------
    supported : bool
        Whether `error` is significantly below `baseline_error`.
    error : float
        The cross-validated error rate.
    baseline_error : float
        The error rate of always predicting the majority class.
    """

    supported: bool
    error: float
    baseline_error: float


@dataclass(frozen=True)
class Region:
    """The set of points that pass, defined by a condition on named inputs.

    Attributes
    ----------
    inputs : tuple of Input
        The inputs, which formulas call x0, x1, ...
    condition : Inequality, AllOf or AnyOf
        The learners return an `AllOf`, or an `AnyOf` of those if the region has several pieces. Within an `AllOf`, an
        `AnyOf` of inequalities excludes a hole or a corner.
    validation : Validation or None
        The cross-validation summary, if the region was cross-validated.

    Examples
    --------
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> region.contains(np.array([[4.0], [6.0]])).tolist()
    [True, False]
    """

    inputs: tuple[Input, ...]
    condition: Condition
    validation: Validation | None = None

    @property
    def is_supported(self) -> bool:
        """False only if cross-validation has rejected the region."""
        return self.validation is None or self.validation.supported

    def require_supported(self) -> None:
        """Raise `InputError` if cross-validation has rejected the region."""
        if self.validation and not self.validation.supported:
            raise InputError(
                f"the data support no region: the fit's cross-validated error of {self.validation.error:.1%} is not "
                f"clearly below the {self.validation.baseline_error:.1%} of always guessing the commoner outcome. "
                "Add rows, or the inputs that matter."
            )

    def contains(self, points: Floats) -> Bools:
        """Test which points satisfy the condition.

        Parameters
        ----------
        points : ndarray, shape (row_count, input_count)
            In the user's units. A categorical value is its level index, or NaN for an unknown level.

        Returns
        -------
        ndarray of bool, shape (row_count,)
            True where the point passes.
        """
        if len(points) > _BLOCK_ROW_COUNT:
            starts = range(0, len(points), _BLOCK_ROW_COUNT)
            return np.concatenate([self.contains(points[start : start + _BLOCK_ROW_COUNT]) for start in starts])
        return self.condition.evaluate_constraint(points) <= 0
