"""Export of a region as a Pyomo block, with GDP disjunctions for its holes and pieces."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import prod
from textwrap import indent

from designfold.regions.conditions import NEVER, AllOf, AnyOf, Condition, Inequality, Input, Region, Term
from designfold.regions.exports.python import (
    LOGICAL_FUNCTION_NAMES,
    PythonNotation,
    assemble_module,
    format_input_comment,
)
from designfold.regions.notation import ATOM, Fragment, get_condition_columns, get_term_columns, make_unique_names
from designfold.regions.simplification import (
    LevelAssignment,
    get_categorical_columns,
    get_conjuncts,
    simplify_condition,
    split_into_cases,
)

_MAX_CASE_COUNT = 64
_INTRINSIC_FUNCTIONS = ("sqrt", "exp", "log", "log10", "sin", "cos", "tan")
_HELPER_SOURCES = {
    "minimum": "def minimum(a, b):\n    return (a + b - abs(a - b)) / 2",
    "maximum": "def maximum(a, b):\n    return (a + b + abs(a - b)) / 2",
    "where": "def where(test, a, b):\n    return pyo.Expr_if(test == 0, b, a)",
    "is_zero": "def is_zero(a):\n    return pyo.Expr_if(a == 0, 1, 0)",
    "not_equal": "def not_equal(a, b):\n    return pyo.Expr_if(a == b, 0, 1)",
    "both": "def both(a, b):\n    return pyo.Expr_if(a * b == 0, 0, 1)",
    "either": "def either(a, b):\n    return pyo.Expr_if(abs(a) + abs(b) == 0, 0, 1)",
}
for _operator in ("<", "<=", ">", ">=", "=="):
    _name = LOGICAL_FUNCTION_NAMES[_operator]
    _HELPER_SOURCES[_name] = f"def {_name}(a, b):\n    return pyo.Expr_if(a {_operator} b, 1, 0)"
_MODULE_HEADER = '''"""A feasible region for Pyomo.

block.x[name] is a number within the range of the data. block.level[name, level] is 1 for a category's level, else 0.
Add an objective. If there are disjunctions, apply pyo.TransformationFactory("gdp.bigm").apply_to(model) before solving.
"""

import pyomo.environ as pyo
from pyomo.gdp import Disjunct, Disjunction

'''
_VARIABLE_DECLARATIONS = """block.x = pyo.Var(
    list(RANGES), bounds=lambda _, name: RANGES[name], initialize=lambda _, name: sum(RANGES[name]) / 2
)
block.level = pyo.Var([(name, level) for name in LEVELS for level in LEVELS[name]], within=pyo.Binary)
block.one_level = pyo.ConstraintList()
for name in LEVELS:
    block.one_level.add(sum(block.level[name, level] for level in LEVELS[name]) == 1)"""
_BUILD_MODEL_SOURCE = "def build_model():\n    model = pyo.ConcreteModel()\n    add_region(model)\n    return model"


class _PyomoNotation(PythonNotation):
    """Pyomo expressions. `keys` holds each input's unique key in ``block.x`` or ``block.level``."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        super().__init__(inputs, ["block", "pyo", "name", "Disjunct", "Disjunction", "RANGES", "LEVELS"])
        self.keys = make_unique_names(spec.name for spec in inputs)

    def visit_variable(self, column: int) -> Fragment:
        level_count = len(self.inputs[column].levels)
        if not level_count:
            return super().visit_variable(column)
        summands = (f"{level} * {self.visit_indicator(column, level).text}" for level in range(level_count))
        return Fragment("(" + " + ".join(summands) + ")", ATOM)

    def visit_indicator(self, column: int, level: int) -> Fragment:
        return Fragment(f"block.level[{self.keys[column]!a}, {self.inputs[column].levels[level]!a}]")

    def format_call(self, function: str, *operands: Fragment) -> Fragment:
        return super().format_call(f"pyo.{function}" if function in _INTRINSIC_FUNCTIONS else function, *operands)


def _expand_level_products(inequality: Inequality, inputs: Sequence[Input]) -> Condition:
    """Rewrite `inequality` as a disjunction over levels if a term combines a categorical input with another input.

    An inequality that is linear for each level then stays linear in the model.
    """
    columns = get_categorical_columns([inequality], inputs)
    columns_by_term = (get_term_columns([term]) for term in inequality.terms)
    has_interaction = any(
        len(term_columns) > 1 and set(term_columns) & set(columns) for term_columns in columns_by_term
    )
    if not has_interaction or prod(len(inputs[column].levels) for column in columns) > _MAX_CASE_COUNT:
        return simplify_condition(inequality)

    def build_selector(levels: LevelAssignment) -> Inequality:
        indicators = tuple(Term(1.0, f"x{column} == {level}") for column, level in levels.items())
        return Inequality(indicators, ">=", len(levels))

    cases = split_into_cases(inequality, inputs)
    disjuncts = tuple(AllOf((build_selector(levels), case)) for case in cases for levels in cases[case])
    return simplify_condition(AnyOf(disjuncts))


def _generate_statements(
    block_name: str, condition: Condition, notation: _PyomoNotation, counter: Iterator[int]
) -> Iterator[str]:
    """Yield the statements that add `condition` to the block `block_name`. `counter` numbers the components."""
    for part in get_conjuncts(condition):
        name = f"{block_name}.{'limit' if isinstance(part, Inequality) else 'choice'}_{next(counter)}"
        if isinstance(part, Inequality):
            yield f"{name} = pyo.Constraint(expr={notation.format_left_side(part)} {part.sense} {float(part.bound)!r})"
        elif part == NEVER:
            yield f"{block_name}.zero = pyo.Var(bounds=(0, 0), initialize=0)"
            yield f"{block_name}.never = pyo.Constraint(expr={block_name}.zero >= 1)"
        else:
            disjunct_names = [f"{block_name}.option_{next(counter)}" for _ in part.parts]
            for disjunct_name, disjunct in zip(disjunct_names, part.parts, strict=True):
                yield f"{disjunct_name} = Disjunct()"
                yield from _generate_statements(disjunct_name, disjunct, notation, counter)
            yield f"{name} = Disjunction(expr=[{', '.join(disjunct_names)}])"


def generate_pyomo_source(region: Region) -> str:
    """Generate a module that defines ``add_region(block)`` and ``build_model()`` for `region`."""
    inputs = region.inputs
    notation = _PyomoNotation(inputs)
    condition = simplify_condition(region.condition, lambda inequality: _expand_level_products(inequality, inputs))
    inputs_by_key = dict(zip(notation.keys, inputs, strict=True))
    ranges = {key: (float(spec.low), float(spec.high)) for key, spec in inputs_by_key.items() if not spec.levels}
    levels = {key: spec.levels for key, spec in inputs_by_key.items() if spec.levels}
    statements = [_VARIABLE_DECLARATIONS]
    statements += [
        f"{notation.names[column]} = block.x[{notation.keys[column]!a}]{format_input_comment(inputs[column])}"
        for column in get_condition_columns(condition)
        if not inputs[column].levels
    ]
    statements += _generate_statements("block", condition, notation, count(1))
    body = "def add_region(block):\n" + indent("\n".join(statements), "    ") + "\n\n\n" + _BUILD_MODEL_SOURCE
    return assemble_module(f"{_MODULE_HEADER}RANGES = {ranges!a}\nLEVELS = {levels!a}", body, _HELPER_SOURCES)
