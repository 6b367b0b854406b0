"""Export of a region as a workbook whose formulas classify the rows that are typed into it."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.files.tables import workbook_writer
from designfold.files.tables.workbook_writer import FormulaCell, format_column_letters
from designfold.regions.conditions import AllOf, Condition, Inequality, Input, Region, Term
from designfold.regions.formatting import describe
from designfold.regions.inputs import compute_box_centre
from designfold.regions.notation import ATOM, COMPARISONS, Fragment, Notation, get_term_columns
from designfold.regions.simplification import simplify_condition
from designfold.regions.storage import require_replaceable

_MAX_FORMULA_LENGTH = 8192  # Excel's limit
_MAX_ARGUMENT_COUNT = 255  # Excel's limit
_MAX_PARTIAL_SUM_LENGTH = 3000  # before row numbers replace the placeholder
_ROW_PLACEHOLDER = "§"
_FIRST_DATA_ROW = 2  # Excel counts rows from 1, and row 1 is the header
_FIRST_LEVEL_COLUMN = 4  # in the "inputs" sheet, counted from 0


class _ExcelNotation(Notation):
    """Excel formulas. Unary minus precedes ^ in Excel, so the parentheses around a negated power are required."""

    symbols: ClassVar[dict[str, str]] = {"+": "+", "-": "-", "*": "*", "/": "/", "**": "^", "==": "=", "!=": "<>"}

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        if operation == "/":
            # 1/(1 + exp(1000)) is 0, but an overflow is an error in Excel, so a divisor's exponent is capped below it.
            dividend, divisor = operands
            operands = (dividend, divisor._replace(text=divisor.text.replace("EXP(MIN(710,", "EXP(MIN(700,")))
        return super().visit_operation(operation, *operands)

    def format_logical(self, operation: str, *operands: Fragment) -> Fragment:
        if operation in COMPARISONS:
            test = super().format_logical(operation, *operands)
        else:
            test = self.format_call(operation, *operands)
        return Fragment(f"IF({test.text},1,0)")

    def format_call(self, function: str, *operands: Fragment) -> Fragment:
        arguments = ",".join(operand.text for operand in operands)
        if function == "exp":
            return Fragment(f"EXP(MIN(710,{arguments}))", ATOM)
        name = {"log": "LN", "where": "IF"}.get(function, function.upper())
        return Fragment(f"{name}({arguments})", ATOM)


class _FormulaColumn(NamedTuple):
    """A computed column: its `header`, its `formula` with the row placeholder, and each row's cached value."""

    header: str
    formula: str
    cached_values: list[float] | list[bool]


class _CheckSheetBuilder:
    """The builder of the intermediate `columns` of the "check" sheet, which follow the inputs and "passes"."""

    def __init__(self, inputs: Sequence[Input], points: Floats) -> None:
        self.inputs = inputs
        self.points = points
        self.columns: list[_FormulaColumn] = []
        self._inequality_count = 0
        self._input_cells = [format_column_letters(column) + _ROW_PLACEHOLDER for column in range(len(inputs))]
        references = [
            self._add_level_column(column) if spec.levels else self._input_cells[column]
            for column, spec in enumerate(inputs)
        ]
        self._notation = _ExcelNotation(inputs, references)

    def add_condition(self, condition: Condition) -> str:
        """Add the columns that evaluate the inequalities of `condition`, and return its Boolean formula."""
        if isinstance(condition, Inequality):
            return self._add_inequality(condition)
        function = "AND" if isinstance(condition, AllOf) else "OR"
        arguments = list(map(self.add_condition, condition.parts))
        if not arguments:
            return "TRUE()" if function == "AND" else "FALSE()"
        if len(arguments) > _MAX_ARGUMENT_COUNT:
            starts = range(0, len(arguments), _MAX_ARGUMENT_COUNT)
            arguments = [f"{function}({','.join(arguments[start : start + _MAX_ARGUMENT_COUNT])})" for start in starts]
        return f"{function}({','.join(arguments)})"

    def _add_column(self, header: str, formula: str, cached_values: list[float] | list[bool]) -> str:
        """Append a column, and return the reference to its cell in the current row."""
        self.columns.append(_FormulaColumn(header, formula, cached_values))
        return format_column_letters(len(self.inputs) + len(self.columns)) + _ROW_PLACEHOLDER

    def _add_level_column(self, column: int) -> str:
        """Add a column that looks up the level index of the categorical input at `column`, and return its reference."""
        spec = self.inputs[column]
        row_number = column + _FIRST_DATA_ROW
        first_letters = format_column_letters(_FIRST_LEVEL_COLUMN)
        last_letters = format_column_letters(_FIRST_LEVEL_COLUMN + len(spec.levels) - 1)
        level_range = f"inputs!${first_letters}${row_number}:${last_letters}${row_number}"
        matches = f"EXACT({level_range},{self._input_cells[column]})"
        level_index = f"SUMPRODUCT({matches}*COLUMN({level_range}))-{_FIRST_LEVEL_COLUMN + 1}"
        formula = f"IF(SUMPRODUCT({matches}*1)=1,{level_index},NA())"
        return self._add_column(f"level of {spec.name}", formula, self.points[:, column].tolist())

    def _add_inequality(self, inequality: Inequality) -> str:
        """Add the columns for the left side of `inequality` and for its test, and return the test's reference."""
        self._inequality_count += 1
        header = f"left side {self._inequality_count}"
        expression = ""
        for term_index, summand in enumerate(self._notation.format_summands(inequality.terms)):
            if expression and len(expression + summand) > _MAX_PARTIAL_SUM_LENGTH:
                partial_sums = self._evaluate_sum(inequality.terms[:term_index])
                expression = self._add_column(f"part of {header}", expression, partial_sums)
            expression += summand
        # Excel would treat a blank input as 0.
        references = [self._notation.names[column] for column in get_term_columns(inequality.terms)]
        formula = f"IF(COUNT({','.join(references)})<{len(references)},NA(),{expression})"
        left_side = self._add_column(header, formula, self._evaluate_sum(inequality.terms))
        comparison = inequality.sense + self._notation.visit_number(inequality.bound).text
        is_satisfied = (inequality.evaluate_constraint(self.points) <= 0).tolist()
        return self._add_column(f"{header} {comparison}", f"IFERROR({left_side}{comparison},FALSE())", is_satisfied)

    def _evaluate_sum(self, terms: tuple[Term, ...]) -> list[float]:
        return Inequality(terms, "<=", 0.0).evaluate_constraint(self.points).tolist()


def _build_input_cell(spec: Input, value: float) -> object:
    """Return the cell content for `value` of the input `spec`: a number, a level name, or None for a blank."""
    if not np.isfinite(value):
        return None
    return spec.levels[int(value)] if spec.levels else value


def _build_formula_cell(column: _FormulaColumn, row_index: int) -> FormulaCell:
    formula = column.formula.replace(_ROW_PLACEHOLDER, str(row_index + _FIRST_DATA_ROW))
    if len(formula) >= _MAX_FORMULA_LENGTH:
        raise InputError(f'"{column.header}" needs a formula longer than Excel allows. Split its longest term.')
    return FormulaCell(formula, column.cached_values[row_index])


def write_workbook(path: str | Path, region: Region, points: Floats | None = None) -> None:
    """Write a workbook whose formulas show whether each row that is typed into it passes.

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced only if it is empty or such a workbook.
    region : Region
        The region to export.
    points : ndarray, shape (row_count, input_count), optional
        The initial rows. By default the centre of the data's range. Copy a row down to classify more points.

    Raises
    ------
    InputError
        If `path` is a file of another format, cross-validation has rejected `region`, or one term exceeds Excel's
        formula length.

    Examples
    --------
    >>> region = Region((Input("x", "mm", 0, 8),), Inequality((Term(1, "x0"),), "<=", 5))
    >>> write_workbook("limit.xlsx", region)
    >>> Path("limit.xlsx").is_file()
    True
    """
    require_replaceable(path, "a region's workbook", _is_region_workbook)
    workbook_writer.write_workbook(Path(path), build_region_sheets(region, points))


def build_region_sheets(region: Region, points: Floats | None = None) -> workbook_writer.WorkbookSheets:
    """Build the sheets that `write_workbook` writes for `region` and `points`."""
    region.require_supported()
    points = compute_box_centre(region)[None] if points is None else np.asarray(points, dtype=float)
    builder = _CheckSheetBuilder(region.inputs, points)
    formula = builder.add_condition(simplify_condition(region.condition))
    columns = [_FormulaColumn("passes", formula, region.contains(points).tolist()), *builder.columns]
    input_headers = [f"{spec.name} [{spec.unit}]" if spec.unit else spec.name for spec in region.inputs]
    check_rows = [
        [*map(_build_input_cell, region.inputs, point), *(_build_formula_cell(column, index) for column in columns)]
        for index, point in enumerate(points.tolist())
    ]
    input_rows = [
        [spec.name, spec.unit, *((None, None) if spec.levels else (spec.low, spec.high)), *spec.levels]
        for spec in region.inputs
    ]
    return {
        "check": (input_headers + [column.header for column in columns], check_rows),
        "region": (["A row passes where"], [[line] for line in describe(region).split("\n")]),
        "inputs": (["name", "unit", "lowest", "highest", "levels"], input_rows),
    }


def _is_region_workbook(path: Path) -> bool:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file).sheet_names == ["check", "region", "inputs"]
    except CalamineError:
        return False
