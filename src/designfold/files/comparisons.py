"""Comparisons such as "stress <= 235" or "1 <= a/b <= 3", as constraint values that are satisfied at or below 0."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats
from designfold.files.comparison_parser import CategoryEncodings, ComparisonParser
from designfold.files.errors import InputError
from designfold.files.formulas import Formula

NamedValues = Mapping[str, ArrayLike]
Sense = Literal["<=", "<", "="]

_STRICT_MARGIN = np.finfo(float).tiny  # the violation of a strict inequality whose sides are equal
_NEGATED_OPERATORS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Relation:
    """One equality or inequality, ``left sense right``.

    Attributes
    ----------
    left, right
        Functions of named values.
    sense
        The comparison operator.
    names
        The names that the two sides use.
    is_linear
        Whether both sides are linear.
    """

    left: Callable[[NamedValues], ArrayLike]
    sense: Sense
    right: Callable[[NamedValues], ArrayLike]
    names: tuple[str, ...]
    is_linear: bool = False

    def compute_constraint_value(self, values: NamedValues) -> Floats:
        """Return left − right at `values`, in absolute value for an equality, or inf where a side is undefined."""
        with np.errstate(all="ignore"):
            return convert_to_constraint_values(
                np.subtract(self.left(values), self.right(values)), self.sense == "<", self.sense == "="
            )

    def iter_relations(self) -> Iterator["Relation"]:
        """Yield this relation, which is a leaf of the clause tree."""
        yield self


@dataclass(frozen=True, eq=False)
class CompoundClause:
    """A conjunction or a disjunction of clauses."""

    operator: Literal["and", "or"]
    operands: tuple["Clause", ...]

    def iter_relations(self) -> Iterator[Relation]:
        """Yield the leaves of the clause tree, from left to right."""
        for operand in self.operands:
            yield from operand.iter_relations()


Clause = Relation | CompoundClause


def convert_to_constraint_values(difference: Floats, is_strict: ArrayLike, is_equality: ArrayLike) -> Floats:
    """Convert `difference` (left − right) to constraint values: at most 0 if satisfied, and inf if not finite."""
    constraint_values = np.where(is_equality, np.abs(difference), difference) + np.multiply(is_strict, _STRICT_MARGIN)
    return np.where(np.isfinite(difference), constraint_values, np.inf)


def evaluate_clause(clause: Clause, evaluate_relation: Callable[[Relation], Floats]) -> Floats:
    """Return the constraint value of `clause`: the maximum of `evaluate_relation` over "and", the minimum over "or"."""
    if isinstance(clause, Relation):
        return evaluate_relation(clause)
    is_conjunction = clause.operator == "and"
    reducer = np.maximum if is_conjunction else np.minimum
    identity = np.array(-np.inf if is_conjunction else np.inf)
    return reduce(reducer, (evaluate_clause(operand, evaluate_relation) for operand in clause.operands), identity)


@dataclass(frozen=True)
class Comparison:
    """A Boolean expression over named values, as the `conjuncts` that must all be satisfied.

    A chain, an "and", and a bound on abs, max or min give one conjunct for each term, so that each is smooth.

    Examples
    --------
    >>> limit = Comparison.from_text("abs(amplifier.gain - 10) <= 0.5")
    >>> limit.names, limit.compute_constraint_values({"amplifier.gain": 11}).tolist()
    (('amplifier.gain',), [0.5, -1.5])
    """

    text: str
    conjuncts: tuple[Clause, ...]

    @classmethod
    def from_text(
        cls,
        text: str,
        valid_names: Collection[str] | None = None,
        categories: CategoryEncodings | None = None,
        name_type: str = "name",
    ) -> Self:
        """Parse comparisons joined by "and", "or" and "not".

        Parameters
        ----------
        text
            The expression. A name may contain dots, and any character if it is quoted.
        valid_names
            The names that `text` may use. By default any.
        categories
            For each categorical name, the number that encodes each of its values.
        name_type
            What error messages call a name, such as "column".
        """
        parser = ComparisonParser(text, valid_names, categories or {}, name_type)
        Formula(ast.unparse(parser.tree), display_text=text)  # rejects anything but arithmetic
        comparison = cls.from_clauses(text, [_ClauseBuilder(parser.tokens).build_clause(parser.tree, is_negated=False)])
        if not comparison.names:
            raise InputError(f'it contains no {name_type}. Write it like "x <= 2 * y".')
        return comparison

    @classmethod
    def from_clauses(cls, text: str, clauses: Iterable[Clause]) -> Self:
        """Return the conjunction of `clauses`, which messages show as `text`."""
        return cls(text, tuple(conjunct for clause in clauses for conjunct in _iter_conjuncts(clause)))

    @property
    def relations(self) -> tuple[Relation, ...]:
        """The equalities and inequalities, in order of appearance."""
        return tuple(relation for conjunct in self.conjuncts for relation in conjunct.iter_relations())

    @property
    def names(self) -> tuple[str, ...]:
        """The distinct names, in order of appearance."""
        return tuple(dict.fromkeys(name for relation in self.relations for name in relation.names))

    def relax_equalities(self, tolerance: float) -> Self:
        """Replace each equality by two inequalities with a relative `tolerance`. Integers still compare exactly."""
        return self.from_clauses(self.text, [_relax_clause(conjunct, tolerance) for conjunct in self.conjuncts])

    def compute_constraint_values(self, values: NamedValues) -> Floats:
        """Return each conjunct's constraint value at `values`, with shape (..., conjunct_count).

        A constraint value is in the units of its comparison: positive if violated, and inf where it is undefined.
        """
        constraint_values = [
            evaluate_clause(conjunct, lambda relation: relation.compute_constraint_value(values))
            for conjunct in self.conjuncts
        ]
        return np.stack(np.broadcast_arrays(*constraint_values), axis=-1)


@dataclass(frozen=True)
class _UpperTolerance:
    """The largest value of the left side of `relation` that counts as equal to its right side."""

    relation: Relation
    tolerance: float

    def __call__(self, values: NamedValues) -> Floats:
        left = np.asarray(self.relation.left(values))
        right = np.asarray(self.relation.right(values))
        is_integer = (left % 1 == 0) & (right % 1 == 0)
        return np.asarray(right + np.where(is_integer, 0.0, self.tolerance * np.abs(right)))


def _relax_clause(clause: Clause, tolerance: float) -> Clause:
    """Replace each equality in `clause` by two inequalities with a relative `tolerance`."""
    if isinstance(clause, CompoundClause):
        return CompoundClause(clause.operator, tuple(_relax_clause(operand, tolerance) for operand in clause.operands))
    if clause.sense != "=":
        return clause
    sides = (clause, replace(clause, left=clause.right, right=clause.left))
    return CompoundClause(
        "and", tuple(Relation(side.left, "<=", _UpperTolerance(side, tolerance), side.names) for side in sides)
    )


def _iter_conjuncts(clause: Clause) -> Iterator[Clause]:
    """Yield the operands of `clause` with nested conjunctions flattened."""
    if isinstance(clause, CompoundClause) and (clause.operator == "and" or len(clause.operands) == 1):
        for operand in clause.operands:
            yield from _iter_conjuncts(operand)
    else:
        yield clause


@dataclass(frozen=True)
class RelationSide:
    """One side of a relation: a `formula` in placeholders, and the name that each placeholder replaces."""

    formula: Formula
    name_by_placeholder: Mapping[str, str]

    def __call__(self, values: NamedValues) -> Floats:
        """Evaluate the formula at `values`, which are keyed by the original names."""
        return self.formula({placeholder: values[name] for placeholder, name in self.name_by_placeholder.items()})


@dataclass(frozen=True)
class _ClauseBuilder:
    """A converter from the tree of a `ComparisonParser` to a `Clause` in negation normal form."""

    tokens: list[str]

    def build_clause(self, node: ast.expr, is_negated: bool) -> Clause:
        """Convert `node`, pushing "not" down to the relations by De Morgan's laws."""
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.build_clause(operand, not is_negated)
            case ast.BoolOp(op=op, values=operands):
                clauses = tuple(self.build_clause(operand, is_negated) for operand in operands)
                return CompoundClause("and" if isinstance(op, ast.And) != is_negated else "or", clauses)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                operator_type = _NEGATED_OPERATORS[type(op)] if is_negated else type(op)
                if operator_type is ast.NotEq:
                    less = self._build_relation(left, "<", right)
                    greater = self._build_relation(right, "<", left)
                    return CompoundClause("or", (less, greater))
                if operator_type is ast.Eq:
                    return self._build_relation(left, "=", right)
                sense: Sense = "<" if operator_type in (ast.Lt, ast.Gt) else "<="
                if operator_type in (ast.Lt, ast.LtE):
                    return self._build_inequality(left, sense, right)
                return self._build_inequality(right, sense, left)
        raise InputError('"and", "or" and "not" take comparisons. Write each in full, as in "n = 1 or n = 2".')

    def _build_inequality(self, lower: ast.expr, sense: Sense, upper: ast.expr) -> Clause:
        """Return ``lower sense upper``, with one relation for each term of a max in `lower` or a min in `upper`."""
        if terms := _get_extremum_terms(lower, "max"):
            return CompoundClause("and", tuple(self._build_inequality(term, sense, upper) for term in terms))
        if terms := _get_extremum_terms(upper, "min"):
            return CompoundClause("and", tuple(self._build_inequality(lower, sense, term) for term in terms))
        return self._build_relation(lower, sense, upper)

    def _build_relation(self, left: ast.expr, sense: Sense, right: ast.expr) -> Relation:
        left_side = self._build_side(left)
        right_side = self._build_side(right)
        names = tuple(
            dict.fromkeys([*left_side.name_by_placeholder.values(), *right_side.name_by_placeholder.values()])
        )
        return Relation(left_side, sense, right_side, names, max(_compute_degree(left), _compute_degree(right)) <= 1)

    def _build_side(self, node: ast.expr) -> RelationSide:
        formula = Formula(ast.unparse(node))
        return RelationSide(formula, {placeholder: self.tokens[int(placeholder[1:])] for placeholder in formula.names})


def _get_extremum_terms(node: ast.expr, function_name: str) -> list[ast.expr]:
    """Return the arguments of `node` if it calls `function_name`, "max" or "min". abs(x) counts as max(x, −x)."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name.casefold() == "abs" and function_name == "max":
            return [argument, ast.UnaryOp(ast.USub(), argument)]
        case ast.Call(func=ast.Name(id=name), args=arguments) if name.casefold() == function_name:
            return arguments
    return []


def _compute_degree(node: ast.AST) -> int:
    """Return 0 if `node` is constant, 1 if it is syntactically linear, and 2 or more otherwise."""
    match node:
        case ast.Name(id=name):
            return int(name.startswith("_"))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return _compute_degree(operand)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return max(_compute_degree(left), _compute_degree(right))
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
            return _compute_degree(left) + _compute_degree(right) * (2 if isinstance(op, ast.Div) else 1)
    return 2 * any(map(_compute_degree, ast.iter_child_nodes(node)))
