"""Detection of inequalities of degree at most 2, whose curvature is known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.regions.conditions import Inequality, Input, Term
from designfold.regions.notation import visit_formula


class _DegreeInfo(NamedTuple):
    """The polynomial `degree` of a subexpression, and its `value` if it is a literal."""

    degree: float
    value: float | None = None


@dataclass(frozen=True)
class _DegreeVisitor:
    """A `FormulaVisitor` for the degree in the numeric inputs, which is infinite unless the formula is a polynomial."""

    inputs: Sequence[Input]

    def visit_number(self, value: float) -> _DegreeInfo:
        return _DegreeInfo(0, value)

    def visit_variable(self, column: int) -> _DegreeInfo:
        return _DegreeInfo(0 if self.inputs[column].levels else 1)

    def visit_indicator(self, column: int, level: int) -> _DegreeInfo:
        return _DegreeInfo(0)

    def visit_operation(self, operation: str, *operands: _DegreeInfo) -> _DegreeInfo:
        degrees = [operand.degree for operand in operands]
        right_value = operands[-1].value
        if operation in ("+", "-", "negative") or not any(degrees) or (operation == "/" and right_value):
            return _DegreeInfo(max(degrees))
        if operation == "**" and right_value in (1, 2):
            return _DegreeInfo(degrees[0] * (right_value or 1))
        return _DegreeInfo(sum(degrees) if operation == "*" else inf)


@dataclass(frozen=True, eq=False)
class QuadraticExpansion:
    """The exact second-order expansion of a constraint about `point`, in steps of `step_sizes` along each input.

    Attributes
    ----------
    point, step_sizes : ndarray, shape (input_count,)
        In the user's units.
    value : float
        The constraint value at `point`.
    gradient : ndarray, shape (input_count,)
        The change in the constraint value per step.
    hessian_eigenvalues : ndarray, shape (input_count,)
        Those at the level of rounding error are set to 0.
    """

    point: Floats
    step_sizes: Floats
    value: float
    gradient: Floats
    hessian_eigenvalues: Floats

    @classmethod
    def from_inequality(
        cls, inequality: Inequality, inputs: Sequence[Input], point: Floats, step_sizes: Floats
    ) -> "QuadraticExpansion | None":
        """Expand `inequality` about `point`, or return None if its degree in `inputs` exceeds 2 or it is not finite.

        Finite differences are exact for a quadratic, whatever the `step_sizes`.
        """
        if any(visit_formula(term.formula, _DegreeVisitor(inputs)).degree > 2 for term in inequality.terms):
            return None
        # values[i, j] is at point + steps[i] + steps[j], where steps[0] is the zero vector.
        steps = np.vstack([np.zeros(len(step_sizes)), np.diag(step_sizes)])
        stencil = point + (steps[:, None] + steps).reshape(-1, len(step_sizes))
        values = inequality.evaluate_constraint(stencil).reshape(len(steps), -1)
        if not np.isfinite(values).all():
            return None
        hessian = values[1:, 1:] - values[:1, 1:] - values[1:, :1] + values[0, 0]
        eigenvalues = np.linalg.eigvalsh(hessian)
        eigenvalues[np.abs(eigenvalues) < 1e-12 * np.ptp(values)] = 0
        gradient = values[0, 1:] - values[0, 0] - np.diag(hessian) / 2
        return cls(point, step_sizes, float(values[0, 0]), gradient, eigenvalues)

    @property
    def is_convex(self) -> bool:
        """Whether the Hessian is positive semidefinite."""
        return bool(self.hessian_eigenvalues.min() >= 0)

    @property
    def is_concave(self) -> bool:
        """Whether the Hessian is negative semidefinite."""
        return bool(self.hessian_eigenvalues.max() <= 0)

    def build_tangent_inequality(self) -> Inequality:
        """Build the inequality that the linearization about `point` is at most 0."""
        terms = tuple(
            Term(self.gradient[column] / self.step_sizes[column], f"x{column} - {float(self.point[column])!r}")
            for column in np.flatnonzero(self.step_sizes).tolist()
        )
        return Inequality(terms, "<=", -self.value)
