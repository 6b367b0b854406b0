"""Export of a region as standard-library Python, and the code generation that the SciPy and Pyomo exports share."""

import builtins
import keyword
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from textwrap import indent

from designfold.regions.conditions import AllOf, Condition, Inequality, Input, Region
from designfold.regions.notation import Fragment, Notation, get_condition_columns, make_unique_names
from designfold.regions.simplification import simplify_condition

_MAX_EXPRESSION_WIDTH = 100
LOGICAL_FUNCTION_NAMES = {
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal",
    "and": "both", "or": "either", "not": "is_zero",
}  # fmt: skip

# The source of the helper functions that generated code may call, by name. They return an infinity or NaN, as IEEE 754
# arithmetic does, where Python's own operators and `math` would raise.
HELPER_SOURCES = {
    "at_most": "def at_most(left, bound):\n    return math.isfinite(left) and left <= bound",
    "at_least": "def at_least(left, bound):\n    return math.isfinite(left) and left >= bound",
    "position": """def position(value, levels):
    if not (isinstance(value, str) and value in levels):
        value = str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
    return float(levels.index(value)) if value in levels else math.nan""",
    "square": "def square(a):\n    return a * a",
    "divide": "def divide(a, b):\n    return a / b if b else a * math.copysign(math.inf, b)",
    "power": """def power(a, b):
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        if a < 0 and b % 1:
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf""",
    "exp": "def exp(a):\n    try:\n        return math.exp(a)\n    except OverflowError:\n        return math.inf",
    "sqrt": "def sqrt(a):\n    return math.sqrt(a) if a >= 0 else math.nan",
    "where": "def where(test, a, b):\n    return math.nan if math.isnan(test) else a if test else b",
    "is_zero": "def is_zero(a):\n    return math.nan if math.isnan(a) else float(a == 0)",
}
for _name in ("log", "log10"):
    HELPER_SOURCES[_name] = (
        f"def {_name}(a):\n    return math.{_name}(a) if a > 0 else -math.inf if a == 0 else math.nan"
    )
for _name in ("sin", "cos", "tan"):
    HELPER_SOURCES[_name] = f"def {_name}(a):\n    return math.{_name}(a) if math.isfinite(a) else math.nan"
_BINARY_EXPRESSIONS = {"minimum": "min(a, b)", "maximum": "max(a, b)"} | {
    name: f"float(bool(a {operator} b))" for operator, name in LOGICAL_FUNCTION_NAMES.items() if operator != "not"
}
for _name, _expression in _BINARY_EXPRESSIONS.items():
    HELPER_SOURCES[_name] = (
        f"def {_name}(a, b):\n    return math.nan if math.isnan(a) or math.isnan(b) else {_expression}"
    )


class PythonNotation(Notation):
    """Python expressions in which each input is a local variable, with a valid identifier derived from its name.

    The identifiers avoid keywords, builtins, the helper functions and `reserved_names`.
    """

    def __init__(self, inputs: Sequence[Input], reserved_names: Collection[str]) -> None:
        sanitized_names = (re.sub(r"[^A-Za-z0-9]+", "_", spec.name).strip("_") for spec in inputs)
        identifiers = (name if name[:1].isalpha() else f"x{column}" for column, name in enumerate(sanitized_names))
        reserved = {*keyword.kwlist, *dir(builtins), *HELPER_SOURCES, "math", *reserved_names}
        super().__init__(inputs, make_unique_names(identifiers, reserved, "_"))

    def visit_number(self, value: float) -> Fragment:
        """Format `value` as a float literal."""
        return super().visit_number(value)._replace(text=repr(float(value)))

    def format_logical(self, operation: str, *operands: Fragment) -> Fragment:
        """Format the comparison or Boolean `operation` on `operands` as a call of its helper function."""
        return self.format_call(LOGICAL_FUNCTION_NAMES[operation], *operands)

    def format_call(self, function: str, *operands: Fragment) -> Fragment:
        """Format a call of `function` with `operands`, replacing the builtins min and max by helper functions."""
        return super().format_call({"min": "minimum", "max": "maximum"}.get(function, function), *operands)

    def format_left_side(self, inequality: Inequality) -> str:
        """Format the left side of `inequality` for use within parentheses, with one term a line if it is long."""
        summands = self.format_summands(inequality.terms)
        if sum(map(len, summands)) <= _MAX_EXPRESSION_WIDTH:
            return "".join(summands)
        return "\n    ".join(map(str.strip, summands))


class IeeePythonNotation(PythonNotation):
    """Python expressions that perform the same floating-point operations as `Formula`, and likewise never raise."""

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        """Format `operation` on `operands`, with helper functions for powers and for divisors that may be 0."""
        if operation == "**":
            base, exponent = operands
            return self.format_call("square", base) if exponent.value == 2 else self.format_call("power", *operands)
        if operation == "/" and not operands[1].value:
            return self.format_call("divide", *operands)
        return super().visit_operation(operation, *operands)


def format_nested_calls(
    condition: Condition, format_inequality: Callable[[Inequality], str], and_function: str, or_function: str
) -> str:
    """Format `condition` as calls of `and_function` and `or_function` on lists, with `format_inequality` for leaves."""
    if isinstance(condition, Inequality):
        return format_inequality(condition)
    parts = (format_nested_calls(part, format_inequality, and_function, or_function) for part in condition.parts)
    return f"{and_function if isinstance(condition, AllOf) else or_function}({format_list_literal(parts)})"


def format_list_literal(items: Iterable[str]) -> str:
    """Format the expressions `items` as a list literal with one item a line."""
    body = "".join(indent(item, "    ") + ",\n" for item in items)
    return f"[\n{body}]" if body else "[]"


def format_input_comment(spec: Input) -> str:
    """Format an inline comment with the name and the unit of the input `spec`."""
    return f"  # {spec.name!a} in {spec.unit!a}" if spec.unit else f"  # {spec.name!a}"


def assemble_module(header: str, body: str, helper_sources: Mapping[str, str]) -> str:
    """Concatenate `header`, those of `helper_sources` that `body` calls, and `body`."""
    used_sources = [source for name, source in helper_sources.items() if re.search(rf"(?<![\w.]){name}\(", body)]
    return "\n\n\n".join([header, *used_sources, body]) + "\n"


def generate_python_source(region: Region) -> str:
    """Generate a module that defines ``feasible(row) -> bool`` for `region`."""
    notation = IeeePythonNotation(region.inputs, ["row", "COLUMNS"])
    condition = simplify_condition(region.condition)

    def format_inequality(inequality: Inequality) -> str:
        function = "at_most" if inequality.sense == "<=" else "at_least"
        return f"{function}({notation.format_left_side(inequality)}, {float(inequality.bound)!r})"

    statements = [
        '"""Whether a row passes. It holds a value for each of COLUMNS, in order; a category is given as its text."""',
        "row = list(row)",
        "if len(row) != len(COLUMNS):",
        '    raise ValueError(f"the row has {len(row)} values. Give one for each of {COLUMNS}.")',
    ]
    for column in get_condition_columns(condition):
        spec = region.inputs[column]
        value = f"position(row[{column}], {spec.levels!a})" if spec.levels else f"float(row[{column}])"
        statements.append(f"{notation.names[column]} = {value}{format_input_comment(spec)}")
    statements.append("return " + format_nested_calls(condition, format_inequality, "all", "any"))
    header = f'"""A feasible region."""\n\nimport math\n\nCOLUMNS = {tuple(spec.name for spec in region.inputs)!a}'
    return assemble_module(header, "def feasible(row):\n" + indent("\n".join(statements), "    "), HELPER_SOURCES)
