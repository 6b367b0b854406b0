"""The visitor over a formula's syntax tree, and the infix notation that printing and all exports extend."""

import ast
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, reduce
from math import pi
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from designfold.files.formulas import Formula, parse_formula
from designfold.regions.conditions import Condition, Input, Term
from designfold.regions.digits import format_shortest

T = TypeVar("T")

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERATIONS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.USub: "negative", ast.Not: "not",
    ast.And: "and", ast.Or: "or", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip

# Operator precedences, from the lowest to the highest.
LOGICAL, SUM, NEGATIVE, PRODUCT, QUOTIENT, POWER, ATOM = range(7)


class FormulaVisitor(Protocol[T]):
    """The callbacks with which `visit_formula` turns each node of a formula into a value of type T."""

    @property
    def inputs(self) -> Sequence[Input]:
        """The inputs that x0, x1, ... refer to."""
        ...

    def visit_number(self, value: float) -> T:
        """Visit the constant `value`."""
        ...

    def visit_variable(self, column: int) -> T:
        """Visit the input at `column`."""
        ...

    def visit_indicator(self, column: int, level: int) -> T:
        """Visit the indicator that is 1 where the categorical input at `column` has the index `level`, else 0."""
        ...

    def visit_operation(self, operation: str, *operands: T) -> T:
        """Visit `operation`: a Python operator, "negative", or a function of `Formula`.

        Only "where" has three `operands`.
        """
        ...


class _ParsedFormula(NamedTuple):
    tree: ast.expr
    columns: frozenset[int]


@lru_cache(4096)
def _parse_formula(formula: str) -> _ParsedFormula:
    return _ParsedFormula(parse_formula(formula), frozenset(int(name[1:]) for name in Formula(formula).names))


def get_term_columns(terms: Iterable[Term]) -> list[int]:
    """Return the sorted columns of the inputs that `terms` use."""
    return sorted({column for term in terms for column in _parse_formula(term.formula).columns})


def get_condition_columns(condition: Condition) -> list[int]:
    """Return the sorted columns of the inputs that `condition` uses."""
    return get_term_columns(term for inequality in condition.inequalities() for term in inequality.terms)


def visit_formula(formula: str, visitor: FormulaVisitor[T]) -> T:
    """Traverse `formula` bottom-up with `visitor`, in the evaluation order of `Formula`."""

    def fold_left(operation: str, operands: Iterable[T]) -> T:
        return reduce(lambda left, right: visitor.visit_operation(operation, left, right), operands)

    def visit_node(node: ast.expr) -> T:
        match node:
            case ast.Constant(value=int() | float() as number):
                return visitor.visit_number(float(number))
            case ast.Name(id=name):
                return visitor.visit_number(pi) if name == "pi" else visitor.visit_variable(int(name[1:]))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return visitor.visit_number(-float(number))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return visit_node(operand)
            case ast.UnaryOp(op=operator, operand=operand):
                return visitor.visit_operation(_OPERATIONS[type(operator)], visit_node(operand))
            case ast.BinOp(left=left, op=operator, right=right):
                return visitor.visit_operation(_OPERATIONS[type(operator)], visit_node(left), visit_node(right))
            case ast.BoolOp(op=operator, values=operands):
                return fold_left(_OPERATIONS[type(operator)], map(visit_node, operands))
            case ast.Compare(ast.Name(id=name), [ast.Eq()], [ast.Constant(value=int() | float() as level)]) if (
                name != "pi" and level in range(len(visitor.inputs[int(name[1:])].levels))
            ):
                return visitor.visit_indicator(int(name[1:]), int(level))
            case ast.Compare(left=left, ops=operators, comparators=comparators):
                sides = list(map(visit_node, [left, *comparators]))
                comparisons = [
                    visitor.visit_operation(_OPERATIONS[type(operator)], sides[index], sides[index + 1])
                    for index, operator in enumerate(operators)
                ]
                return fold_left("and", comparisons)
            case ast.IfExp(test=test, body=if_true, orelse=if_false):
                return visitor.visit_operation("where", visit_node(test), visit_node(if_true), visit_node(if_false))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                function = name.casefold()
                values = list(map(visit_node, arguments))
                if function in ("min", "max"):
                    return fold_left(function, values)
                return visitor.visit_operation(function, *values)
        raise AssertionError(f"Formula rejects the node type {type(node).__name__}")

    return visit_node(_parse_formula(formula).tree)


class Fragment(NamedTuple):
    """The `text` of a subexpression, the `precedence` of its outermost operator, and its `value` if it is constant."""

    text: str
    precedence: int = ATOM
    value: float | None = None


def make_unique_names(names: Iterable[str], reserved: Collection[str] = (), separator: str = " ") -> list[str]:
    """Append `separator` and a counter to each of `names` that is a duplicate or is in `reserved`."""
    unique_names: list[str] = []
    for name in names:
        candidate = name
        counter = 1
        while candidate in unique_names or candidate in reserved:
            counter += 1
            candidate = f"{name}{separator}{counter}"
        unique_names.append(candidate)
    return unique_names


class Notation:
    """A `FormulaVisitor` that writes Python's infix notation, with the parentheses that keep the evaluation order.

    Parameters
    ----------
    inputs : sequence of Input
        The inputs that x0, x1, ... refer to.
    names : sequence of str, optional
        The text for each input. By default x0, x1, ...
    """

    parentheses_template: ClassVar[str] = "({})"
    symbols: ClassVar[dict[str, str]] = {}

    def __init__(self, inputs: Sequence[Input], names: Sequence[str] | None = None) -> None:
        self.inputs = inputs
        self.names = [f"x{column}" for column in range(len(inputs))] if names is None else names

    def get_symbol(self, operator: str) -> str:
        """Return the text of `operator`, including the spaces around it."""
        return self.symbols.get(operator, f" {operator} ")

    def parenthesize(self, fragment: Fragment, min_precedence: int) -> str:
        """Return the text of `fragment`, in parentheses if its precedence is below `min_precedence`."""
        if fragment.precedence >= min_precedence:
            return fragment.text
        return self.parentheses_template.format(fragment.text)

    def visit_number(self, value: float) -> Fragment:
        """Format the constant `value`."""
        return Fragment(format_shortest(value), NEGATIVE if value < 0 else ATOM, value)

    def visit_variable(self, column: int) -> Fragment:
        """Format the input at `column`."""
        return Fragment(self.names[column])

    def visit_indicator(self, column: int, level: int) -> Fragment:
        """Format the indicator of `level` of the categorical input at `column`."""
        return self.visit_operation("==", self.visit_variable(column), self.visit_number(level))

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        """Format `operation` applied to `operands`."""
        left = operands[0]
        right = operands[-1]
        symbol = self.get_symbol(operation)
        if operation in ("+", "-"):
            return Fragment(self.parenthesize(left, SUM) + symbol + self.parenthesize(right, PRODUCT), SUM)
        if operation in ("*", "/"):
            text = self.parenthesize(left, NEGATIVE) + symbol + self.parenthesize(right, POWER)
            # A product with a leading minus sign needs parentheses wherever a negation does.
            return Fragment(text, NEGATIVE if left.precedence == NEGATIVE else PRODUCT)
        if operation == "**":
            return Fragment(self.parenthesize(left, ATOM) + symbol + self.parenthesize(right, ATOM), POWER)
        if operation == "negative":
            return Fragment(self.get_symbol("-").strip() + self.parenthesize(left, ATOM), NEGATIVE)
        if operation in (*COMPARISONS, "and", "or", "not"):
            return self.format_logical(operation, *operands)
        return self.format_call(operation, *operands)

    def format_logical(self, operation: str, *operands: Fragment) -> Fragment:
        """Format the comparison or Boolean `operation` applied to `operands`."""
        sides = [self.parenthesize(operand, SUM) for operand in operands]
        if operation == "not":
            sides.insert(0, "")
        return Fragment(self.get_symbol(operation).join(sides).strip(), LOGICAL)

    def format_call(self, function: str, *operands: Fragment) -> Fragment:
        """Format a call of `function` with `operands`."""
        return Fragment(f"{function}({', '.join(operand.text for operand in operands)})")

    def format_term(self, coefficient: float, formula: str) -> Fragment:
        """Format `coefficient` times `formula`, omitting a coefficient of 1."""
        fragment = visit_formula(formula, self)
        return fragment if coefficient == 1 else self.visit_operation("*", self.visit_number(coefficient), fragment)

    def format_summands(self, terms: Sequence[Term]) -> list[str]:
        """Format each of `terms` with its leading sign, so that the concatenated texts are the sum."""
        texts = [self.parenthesize(self.format_term(*terms[0]), SUM) if terms else self.visit_number(0).text]
        for coefficient, formula in terms[1:]:
            sign = self.get_symbol("-" if coefficient < 0 else "+")
            texts.append(sign + self.parenthesize(self.format_term(abs(coefficient), formula), PRODUCT))
        return texts
