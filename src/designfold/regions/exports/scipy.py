"""Export of a region as constraints for `scipy.optimize.minimize`, as source text or as objects.

Each constraint function returns a margin that is at least 0 where it is satisfied. The margin of a disjunction is the
maximum over its parts, so that a single constraint list represents any region.
"""

from collections.abc import Callable
from functools import partial
from textwrap import indent
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designfold.regions.conditions import NEVER, Condition, Inequality, Region, combine_constraint_values
from designfold.regions.exports.python import (
    HELPER_SOURCES,
    IeeePythonNotation,
    assemble_module,
    format_input_comment,
    format_list_literal,
    format_nested_calls,
)
from designfold.regions.inputs import compute_constraint_scales
from designfold.regions.notation import get_condition_columns
from designfold.regions.simplification import get_conjuncts, get_disjuncts, simplify_condition

_UNDEFINED_MARGIN = -1e6  # replaces NaN, from which solvers cannot backtrack
_HELPER_SOURCES = HELPER_SOURCES | {
    "margin": f"def margin(value):\n    return value if math.isfinite(value) else {_UNDEFINED_MARGIN!r}",
    "position": "def position(value, count):\n"
    "    return float(round(value)) if -0.5 < value < count - 0.5 else math.nan",
}
_MODULE_HEADER = '''"""A feasible region: scipy.optimize.minimize(f, x0, bounds=bounds, constraints=constraints).

x holds a value for each of COLUMNS. A category is its position in LEVELS, and stays as it is in x0.
`bounds` is the range of the data. `pieces` has a list of constraints for each separate piece of the region:
a local solver stays in the piece where it starts, so solve each and take the best.
"""

import math

'''


def _compute_margin(region: Region, condition: Condition, scales: dict[Inequality, float], x: ArrayLike) -> float:
    """Return the scaled margin of `condition` at `x`, with categorical values rounded to level indices."""
    point = np.array([x], dtype=float)
    for column, spec in enumerate(region.inputs):
        if spec.levels:
            is_valid_level = -0.5 < point[0, column] < len(spec.levels) - 0.5
            point[0, column] = point[0, column].round() if is_valid_level else np.nan
    (value,) = combine_constraint_values(
        condition, lambda inequality: inequality.evaluate_constraint(point) / scales[inequality], 1
    )
    return -float(value) if np.isfinite(value) else _UNDEFINED_MARGIN


def scipy_constraints(region: Region) -> list[dict[str, Any]]:
    """Build the `constraints` of ``export(region, "scipy")`` as objects.

    Parameters
    ----------
    region : Region
        The region to convert.

    Returns
    -------
    list of dict
        One inequality constraint of `scipy.optimize.minimize` for each conjunct. Its function takes one value for each
        input, with a level index for a categorical input.

    Raises
    ------
    InputError
        If cross-validation has rejected `region`.

    Examples
    --------
    >>> from designfold.regions import Input, Term
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> (constraint,) = scipy_constraints(region)
    >>> constraint["type"], constraint["fun"]([4]) > 0, constraint["fun"]([6]) > 0
    ('ineq', True, False)
    """
    region.require_supported()
    scales = compute_constraint_scales(region)
    conjuncts = get_conjuncts(simplify_condition(region.condition))
    return [{"type": "ineq", "fun": partial(_compute_margin, region, conjunct, scales)} for conjunct in conjuncts]


def _generate_constraint_function(
    name: str, condition: Condition, notation: IeeePythonNotation, format_margin: Callable[[Inequality], str]
) -> str:
    """Generate the function `name`, which returns the margin of `condition`."""
    statements = []
    for column in get_condition_columns(condition):
        spec = notation.inputs[column]
        value = f"position(x[{column}], {len(spec.levels)})" if spec.levels else f"float(x[{column}])"
        statements.append(f"{notation.names[column]} = {value}{format_input_comment(spec)}")
    if condition == NEVER:
        statements.append(f"return {_UNDEFINED_MARGIN!r}")
    else:
        statements.append("return " + format_nested_calls(condition, format_margin, "min", "max"))
    return f"def {name}(x):\n" + indent("\n".join(statements), "    ")


def generate_scipy_source(region: Region) -> str:
    """Generate a module that defines ``bounds``, ``constraints`` and ``pieces`` for `region`."""
    notation = IeeePythonNotation(region.inputs, ["x", "margin"])
    condition = simplify_condition(region.condition)
    scales = compute_constraint_scales(region)
    disjuncts = get_disjuncts(condition)
    conjuncts = dict.fromkeys(part for conjunction in (*disjuncts, condition) for part in get_conjuncts(conjunction))
    function_names = {part: f"constraint_{number}" for number, part in enumerate(conjuncts, 1)}

    def format_margin(inequality: Inequality) -> str:
        left_side = f"({notation.format_left_side(inequality)})"
        bound = repr(float(inequality.bound))
        difference = f"{left_side} - {bound}" if inequality.sense == ">=" else f"{bound} - {left_side}"
        return f"margin(({difference}) / {scales[inequality]!r})"

    def format_constraint_list(conjunction: Condition) -> str:
        names = (function_names[part] for part in get_conjuncts(conjunction))
        return format_list_literal(f'{{"type": "ineq", "fun": {name}}}' for name in names)

    bounds = [
        (0, len(spec.levels) - 1) if spec.levels else (float(spec.low), float(spec.high)) for spec in region.inputs
    ]
    levels = {column: spec.levels for column, spec in enumerate(region.inputs) if spec.levels}
    header = f"{_MODULE_HEADER}COLUMNS = {tuple(spec.name for spec in region.inputs)!a}\nLEVELS = {levels!a}"
    functions = [
        _generate_constraint_function(name, part, notation, format_margin) for part, name in function_names.items()
    ]
    assignments = (
        f"bounds = {bounds}\n"
        f"constraints = {format_constraint_list(condition)}\n"
        f"pieces = {format_list_literal(map(format_constraint_list, disjuncts))}"
    )
    return assemble_module(header, "\n\n\n".join([*functions, assignments]), _HELPER_SOURCES)
