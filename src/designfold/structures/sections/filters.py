"""Conditions that select rows of a catalog, such as ``Type == "W" and depth <= 0.45``."""

import ast
import re
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.files import Formula, InputError, Table, format_as_text, format_unknown_name
from designfold.files.comparison_parser import parse_comparison
from designfold.files.names import normalize_part_name

# A converted value, such as 450 mm in metres, differs from the typed literal by rounding error.
_RELATIVE_TOLERANCE = 1e-9
_STRING_LITERAL = re.compile(r"""(?P<quote>["'])(?P<text>.*?)(?P=quote)""")
# The signs of left minus right for which each comparison is true.
_SATISFYING_SIGNS: dict[type[ast.AST], tuple[int, ...]] = {
    ast.Lt: (-1,), ast.LtE: (-1, 0), ast.Eq: (0,), ast.NotEq: (-1, 1), ast.GtE: (0, 1), ast.Gt: (1,),
}  # fmt: skip


class RowFilter:
    """A condition on the rows of a table. `and` and `or` short-circuit for each row.

    Parameters
    ----------
    expression
        The text of the condition.
    table
        The table whose rows are selected.
    read_attribute
        Returns the values of a named numeric attribute at the given row indices.
    """

    def __init__(self, expression: str, table: Table, read_attribute: Callable[[str, Ints], Floats]) -> None:
        self.expression = expression
        self.table = table
        self.read_attribute = read_attribute

    def select_rows(self, rows: Ints) -> Ints:
        """Return the indices in `rows` that satisfy the condition, or raise `InputError` if none does."""
        try:
            selected_rows = rows[self._evaluate_condition(self._parse_expression(), rows)]
        except RecursionError as error:
            raise InputError("it is nested too deeply. Simplify it.") from error
        if not len(selected_rows):
            raise InputError(
                f"no row of {self.table.source} meets {self.expression}. "
                "Check it: its numbers are in the model's units."
            )
        return selected_rows

    def _parse_expression(self) -> ast.expr:
        """Parse the expression with its string literals emptied, so that a × or # in a name is not arithmetic."""
        literals = iter(match["text"] for match in _STRING_LITERAL.finditer(self.expression))
        tree = parse_comparison(_STRING_LITERAL.sub('""', self.expression), self.expression, "depth <= 0.45")
        placeholders = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node.value == ""]
        for node in sorted(placeholders, key=lambda node: node.col_offset):
            node.value = next(literals)
        return tree

    def _evaluate_condition(self, node: ast.expr, rows: Ints) -> Bools:
        """Return whether each of the `rows` satisfies the condition `node`."""
        match node:
            case ast.BoolOp(op=operator, values=operands):
                identity = isinstance(operator, ast.And)
                is_satisfied = np.full(len(rows), identity)
                for operand in operands:
                    is_undecided = is_satisfied == identity
                    is_satisfied[is_undecided] = self._evaluate_condition(operand, rows[is_undecided])
                return is_satisfied
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self._evaluate_condition(operand, rows)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if _get_strings(left):
                return self._compare_text(right, comparison, left, rows)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if _get_strings(right):
                return self._compare_text(left, comparison, right, rows)
            case ast.Compare(ops=comparisons) if {*map(type, comparisons)} <= _SATISFYING_SIGNS.keys():
                return self._compare_numbers(node, rows)
        raise InputError(f'{ast.unparse(node)} is not a condition. Write one like depth <= 0.45 or Type == "W".')

    def _compare_numbers(self, node: ast.Compare, rows: Ints) -> Bools:
        """Evaluate the chain of numeric comparisons `node` in `rows`."""
        operands = [self._evaluate_formula(operand, rows) for operand in (node.left, *node.comparators)]
        is_satisfied = np.ones(len(rows), dtype=bool)
        for comparison, (left, right) in zip(node.ops, pairwise(operands), strict=True):
            signs = np.sign(left - right) * ~np.isclose(left, right, rtol=_RELATIVE_TOLERANCE, atol=0)
            is_satisfied &= np.isin(signs, _SATISFYING_SIGNS[type(comparison)])
        return is_satisfied

    def _evaluate_formula(self, node: ast.expr, rows: Ints) -> Floats:
        """Return the finite value of the arithmetic expression `node` in each of the `rows`."""
        formula = Formula(ast.unparse(node))
        # The attributes are read even without rows, so that a misspelt name is always an error.
        attributes = {name: self.read_attribute(name, rows) for name in formula.names}
        if not len(rows):
            return np.empty(0)
        values = np.broadcast_to(formula(attributes), rows.shape)
        invalid_rows = rows[~np.isfinite(values)]
        if len(invalid_rows):
            location = self.table.format_location(int(invalid_rows[0]))
            raise InputError(f"{location}: {formula.text} is not a finite number. Correct one of the two.")
        return values

    def _compare_text(self, subject: ast.expr, comparison: ast.cmpop, literals: ast.expr, rows: Ints) -> Bools:
        """Compare the column that `subject` names with one string or a list of strings, `literals`."""
        is_single = isinstance(literals, ast.Constant)
        valid_comparisons = (ast.Eq, ast.NotEq) if is_single else (ast.In, ast.NotIn)
        if not isinstance(subject, ast.Name) or not isinstance(comparison, valid_comparisons):
            raise InputError('text is compared like Type == "W", Type != "L" or Type in ("W", "HP").')
        column = self.table.find_column(subject.id) if subject.id == "name" else self.table.get_column(subject.id)
        cells = [format_as_text(cell) for cell in column.cells] if column else self.table.row_labels
        normalized_cells = np.array([normalize_part_name(cell) for cell in cells])
        strings = _get_strings(literals)
        for string in strings:
            if normalize_part_name(string) not in normalized_cells:
                raise InputError(
                    f"in {self.table.source} {format_unknown_name(subject.id, string, filter(None, cells))}"
                )
        empty_rows = rows[normalized_cells[rows] == ""]
        if len(empty_rows):
            location = self.table.format_location(int(empty_rows[0]), column)
            raise InputError(f"{location}: the cell is empty. Fill it in or remove the row.")
        is_negated = isinstance(comparison, ast.NotEq | ast.NotIn)
        return np.isin(normalized_cells[rows], [normalize_part_name(string) for string in strings], invert=is_negated)


def _get_strings(node: ast.expr) -> list[str]:
    """Return the values of `node` if it is a string literal or a list or tuple of them, else an empty list."""
    elements = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    strings = [item.value for item in elements if isinstance(item, ast.Constant) and isinstance(item.value, str)]
    return strings if len(strings) == len(elements) else []
