"""The parser and evaluator of formulas. A formula is arithmetic on arrays and cannot execute other code."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats
from designfold.files.errors import InputError, format_unknown_name

MAX_FORMULA_LENGTH = 5_000  # characters
MAX_FORMULA_DEPTH = 150

_Evaluator = Callable[[Mapping[str, ArrayLike]], Any]
_ArrayFunction = Callable[..., Any]


def _propagate_nan(predicate: _ArrayFunction) -> _ArrayFunction:
    """Wrap `predicate` to return 1 or 0, and NaN where an operand is NaN, so that no branch hides a NaN."""
    return lambda *operands: np.where(reduce(np.logical_or, map(np.isnan, operands)), np.nan, predicate(*operands))


def _select_branch(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))


# On some processors NumPy's power, exp, log, log10 and tan differ in the last bit from those of the C library.
# A formula uses the C library's, so that it agrees exactly with the same expression in plain Python.
def _compute_exp(values: Any) -> Any:
    from scipy.special import inv_boxcox

    return inv_boxcox(values, 0.0)


def _compute_log(values: Any) -> Any:
    from scipy.special import xlogy

    return xlogy(1.0, values)


def _vectorize_math_function(name: str) -> _ArrayFunction:
    """Return the function `name` of the math module for arrays, with NumPy's result where that is not finite."""

    def evaluate(values: Any) -> Any:
        results = np.array(getattr(np, name)(values), dtype=float)
        is_finite = np.isfinite(results)
        results[is_finite] = list(map(getattr(math, name), np.asarray(values)[is_finite].tolist()))
        return results

    return evaluate


_OPERATORS: dict[type[ast.AST], _ArrayFunction] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: _propagate_nan(np.logical_not),
    ast.And: _propagate_nan(np.logical_and),
    ast.Or: _propagate_nan(np.logical_or),
    ast.Lt: _propagate_nan(np.less),
    ast.LtE: _propagate_nan(np.less_equal),
    ast.Gt: _propagate_nan(np.greater),
    ast.GtE: _propagate_nan(np.greater_equal),
    ast.Eq: _propagate_nan(np.equal),
    ast.NotEq: _propagate_nan(np.not_equal),
}
_UNARY_FUNCTIONS: dict[str, _ArrayFunction] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": _compute_exp,
    "log": _compute_log,
    "log10": _vectorize_math_function("log10"),
    "sin": np.sin,
    "cos": np.cos,
    "tan": _vectorize_math_function("tan"),
}
_VARIADIC_FUNCTIONS: dict[str, _ArrayFunction] = {"min": np.minimum, "max": np.maximum}
_FUNCTION_NAMES = (*_UNARY_FUNCTIONS, *_VARIADIC_FUNCTIONS, "where")
_SYMBOL_TRANSLATION = str.maketrans(
    {"^": "**", "×": "*", "·": "*", "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "π": "pi", "\n": " ", "\r": " "}
)
_SUPERSCRIPT_TRANSLATION = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


def parse_formula(text: str, *, display_text: str = "") -> ast.expr:
    """Return the syntax tree of the formula `text`, without validating its node types.

    Error messages quote `display_text` in place of `text`, if it is given.
    """
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"the formula has {len(text):,} characters; shorten it to {MAX_FORMULA_LENGTH:,}.")
    source = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", r"^\g<0> ", text)
    source = source.translate(_SUPERSCRIPT_TRANSLATION).translate(_SYMBOL_TRANSLATION)
    try:
        if "#" in source:  # Python would drop the rest as a comment
            raise SyntaxError('"#" is not allowed')
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f'the formula "{display_text or text}" cannot be read ({getattr(error, "msg", "nested too deeply")}). '
            "Check its brackets, and write * between factors."
        ) from error
    nodes = [tree]
    for _ in range(MAX_FORMULA_DEPTH + 1):
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if not nodes:
            return tree
    raise InputError(f"the formula is nested more than {MAX_FORMULA_DEPTH} operations deep. Simplify it.")


class Formula:
    """A compiled formula such as ``-N / (A * where(L/r <= 120, 1300 - (L/r)^2/24, 1e7/(L/r)^2))``.

    Parameters
    ----------
    text
        The formula.
    display_text
        What error messages quote in place of `text`.

    Attributes
    ----------
    names : tuple of str
        The variables that it uses, in order of appearance.

    Examples
    --------
    >>> float(Formula("max(a, b)^2")({"a": 2.0, "b": -3.0}))
    4.0
    """

    def __init__(self, text: str, *, display_text: str = "") -> None:
        self.text = text
        self.names: tuple[str, ...] = ()
        self._display_text = display_text
        self._evaluator = self._compile_node(parse_formula(text, display_text=display_text))

    def __reduce__(self) -> tuple[type["Formula"], tuple[str]]:
        return Formula, (self.text,)

    def __call__(self, values: Mapping[str, ArrayLike]) -> Floats:
        """Evaluate at `values`, arrays by name that broadcast together. Undefined results are NaN or infinite."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluator(values), dtype=float)

    def _compile_node(self, node: ast.expr) -> _Evaluator:
        """Return a closure that evaluates `node`, and add the variables in it to `names`."""

        def compile_call(function: _ArrayFunction, *operands: ast.expr) -> _Evaluator:
            evaluators = list(map(self._compile_node, operands))
            return lambda values: function(*[evaluate(values) for evaluate in evaluators])

        match node:
            case ast.Constant(value=int() | float() as constant) if abs(constant) < 1e308:
                return lambda values: float(constant)
            case ast.Name(id="pi"):
                return lambda values: np.pi
            case ast.Name(id=name):
                self.names = tuple(dict.fromkeys((*self.names, name)))
                return lambda values: values[name]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return compile_call(_OPERATORS[type(op)], operand)
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=2)):
                return compile_call(partial(np.square, dtype=float), left)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return compile_call(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op=op, values=operands):
                return compile_call(_make_variadic(_OPERATORS[type(op)]), *operands)
            case ast.Compare(left=left, ops=ops, comparators=comparators) if {*map(type, ops)} <= _OPERATORS.keys():
                return compile_call(_chain_predicates([_OPERATORS[type(op)] for op in ops]), left, *comparators)
            case ast.IfExp(test=condition, body=if_true, orelse=if_false):
                return compile_call(_select_branch, condition, if_true, if_false)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return compile_call(_resolve_function(name, len(arguments)), *arguments)
        location = "" if self._display_text else f", at character {node.col_offset + 1}"
        raise InputError(
            f'the formula "{self._display_text or self.text}" holds something other than arithmetic{location}. '
            "Use numbers with decimal points, names, + - * / ^, comparisons and "
            f"the functions {', '.join(_FUNCTION_NAMES)}."
        )


def _make_variadic(binary_function: _ArrayFunction) -> _ArrayFunction:
    return lambda *operands: reduce(binary_function, operands)


def _chain_predicates(predicates: list[_ArrayFunction]) -> _ArrayFunction:
    """Return the conjunction of `predicates`, each applied to two consecutive operands as in a < b <= c."""
    return lambda *operands: reduce(
        np.multiply, [predicate(*operands[index : index + 2]) for index, predicate in enumerate(predicates)]
    )


def _resolve_function(name: str, argument_count: int) -> _ArrayFunction:
    """Return the function called `name`, case-insensitively, after validating `argument_count`."""
    key = name.casefold()
    if key in _UNARY_FUNCTIONS:
        function = _UNARY_FUNCTIONS[key]
        is_valid_count = argument_count == 1
        expected = "one value"
    elif key in _VARIADIC_FUNCTIONS:
        function = _make_variadic(_VARIADIC_FUNCTIONS[key])
        is_valid_count = argument_count >= 2
        expected = "two or more values"
    elif key == "where":
        function = _select_branch
        is_valid_count = argument_count == 3
        expected = "a condition and two values"
    else:
        raise InputError(format_unknown_name("function", name, _FUNCTION_NAMES))
    if not is_valid_count:
        raise InputError(f"{name}() is given {argument_count} values. Give it {expected}.")
    return function
