"""Human-readable text for a region, with the user's names and units."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from math import pi, prod
from typing import ClassVar, NamedTuple

from designfold.regions.conditions import ALWAYS, NEVER, AllOf, AnyOf, Condition, Inequality, Input, Region, Term
from designfold.regions.digits import format_shortest
from designfold.regions.notation import (
    ATOM,
    NEGATIVE,
    POWER,
    PRODUCT,
    QUOTIENT,
    Fragment,
    Notation,
    get_condition_columns,
    get_term_columns,
    make_unique_names,
    visit_formula,
)
from designfold.regions.simplification import (
    LevelAssignment,
    abbreviate_scaled_variables,
    get_categorical_columns,
    get_conjuncts,
    split_into_cases,
)

_MAX_CASE_COUNT = 12  # with more level combinations, one line with [Type = L] indicators is easier to read
_MAX_CASE_TERM_COUNT = 6  # repeating a longer inequality for each case would hide the differences
_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_UNQUOTED_NAME = r"(?!π$)[^\W\d]\w*([ .]\w+)*"
_UNQUOTED_LEVEL = r"[\w.-]+( [\w.-]+)*"


class Line(NamedTuple):
    """An item of a nested list: its `text`, and the `children` that are indented below it."""

    text: str
    children: tuple["Line", ...] = ()


def _escape_unprintable(text: str) -> str:
    """Replace line breaks and terminal control codes in `text` by their escape sequences."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _quote_if_ambiguous(text: str, unquoted_pattern: str) -> str:
    """Quote `text` unless it matches `unquoted_pattern` and contains no logical keyword."""
    if re.fullmatch(unquoted_pattern, text) and not {"and", "or", "either"} & set(text.split()):
        return text
    return '"' + _escape_unprintable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


class UnicodeNotation(Notation):
    """Mathematical notation in Unicode. A name that could be read as arithmetic is quoted."""

    symbols: ClassVar[dict[str, str]] = {
        "-": " − ", "*": " · ", "/": "/", "**": "^", "<=": " ≤ ", ">=": " ≥ ", "==": " = ", "!=": " ≠ ",
    }  # fmt: skip
    indicator_template: ClassVar[str] = "[{}]"

    def __init__(self, inputs: Sequence[Input]) -> None:
        names = make_unique_names(spec.name for spec in inputs)
        super().__init__(inputs, [self.format_text(_quote_if_ambiguous(name, _UNQUOTED_NAME)) for name in names])

    def format_text(self, text: str) -> str:
        """Format `text` as prose, not mathematics. The LaTeX notation overrides this."""
        return text

    def format_level(self, column: int, level: int) -> str:
        """Format the name of the level with index `level` of the input at `column`."""
        return self.format_text(_quote_if_ambiguous(self.inputs[column].levels[level], _UNQUOTED_LEVEL))

    def visit_number(self, value: float) -> Fragment:
        """Format `value` with a Unicode minus sign, or as π."""
        text = "π" if value == pi else re.sub("^-", "−", format_shortest(value))
        return super().visit_number(value)._replace(text=text)

    def visit_variable(self, column: int) -> Fragment:
        """Format the input at `column`. As a base, an unquoted name with a space or superscript gets parentheses."""
        name = self.names[column]
        return Fragment(name, POWER if re.search("[ ⁰¹²³⁴⁵⁶⁷⁸⁹]", name) and '"' not in name else ATOM)

    def visit_indicator(self, column: int, level: int) -> Fragment:
        """Format the indicator of `level` of the input at `column` as an Iverson bracket."""
        equation = self.names[column] + self.get_symbol("==") + self.format_level(column, level)
        return Fragment(self.indicator_template.format(equation))

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        """Format `operation` on `operands`, with superscript exponents, |x| for abs(x), and a/b for a · 1/b."""
        left = operands[0]
        right = operands[-1]
        if operation == "**" and right.value is not None:
            is_small_integer = right.value in range(-99, 100)
            exponent = format_shortest(right.value).translate(_SUPERSCRIPTS) if is_small_integer else "^" + right.text
            return Fragment(self.parenthesize(left, ATOM) + exponent, POWER)
        if operation == "abs" and "|" not in left.text:
            return Fragment(f"|{left.text}|")
        if operation == "*":
            left_text = self.parenthesize(left, POWER if left.precedence == QUOTIENT else NEGATIVE)
            if right.precedence == QUOTIENT and right.text.startswith("1/"):
                return Fragment(left_text + right.text[1:], NEGATIVE if left.precedence == NEGATIVE else QUOTIENT)
            text = left_text + self.get_symbol("*") + self.parenthesize(right, PRODUCT)
            return Fragment(text, NEGATIVE if left.precedence == NEGATIVE else PRODUCT)
        fragment = super().visit_operation(operation, *operands)
        if operation == "/" and fragment.precedence == PRODUCT:
            return fragment._replace(precedence=QUOTIENT)
        return fragment

    def format_term(self, coefficient: float, formula: str) -> Fragment:
        """Format `coefficient` times `formula`, writing a coefficient of −1 as a minus sign."""
        if coefficient == -1:
            operand = self.parenthesize(visit_formula(formula, self), PRODUCT)
            return Fragment(self.get_symbol("-").strip() + operand, NEGATIVE)
        return super().format_term(coefficient, formula)

    def format_sum(self, terms: Sequence[Term]) -> str:
        """Format the sum of `terms`."""
        return "".join(self.format_summands(terms))


def _normalize_sign(inequality: Inequality) -> Inequality:
    """Multiply `inequality` by −1 if its first coefficient is negative."""
    if not inequality.terms or inequality.terms[0].coefficient >= 0:
        return inequality
    terms = tuple(Term(-coefficient, formula) for coefficient, formula in inequality.terms)
    return Inequality(terms, ">=" if inequality.sense == "<=" else "<=", -inequality.bound)


class ConditionFormatter:
    """A formatter of conditions as nested lists of lines, in one `notation`."""

    def __init__(self, notation: UnicodeNotation) -> None:
        self.notation = notation
        self.inputs = notation.inputs
        self._format_text = notation.format_text

    def format_condition(self, condition: Condition) -> list[Line]:
        """Format `condition`, followed by the definitions of any abbreviated scaled variables."""
        condition, formulas = abbreviate_scaled_variables(condition, len(self.inputs))
        if not formulas:
            return self._format_pieces(condition)
        letters = make_unique_names(islice(cycle("uvwpqrs"), len(formulas)), [spec.name for spec in self.inputs], "")
        notation = type(self.notation)([*self.inputs, *map(Input, letters)])
        definitions = [
            name + notation.get_symbol("==") + visit_formula(formula, notation).text
            for name, formula in zip(notation.names[len(self.inputs) :], formulas, strict=True)
        ]
        definition_line = Line(self._format_text("where ") + self._format_text("; ").join(definitions))
        return [*ConditionFormatter(notation)._format_pieces(condition), definition_line]

    def format_notes(self, condition: Condition) -> list[Line]:
        """Format the units of the inputs that `condition` uses, and explain the indicator notation if it occurs."""
        note_lines = []
        columns = get_condition_columns(condition)
        units = [
            self.notation.names[column] + self._format_text(" in " + _escape_unprintable(self.inputs[column].unit))
            for column in columns
            if self.inputs[column].unit
        ]
        if units:
            note_lines.append(Line(self._format_text("Units: ") + self._format_text("; ").join(units)))
        condition_text = "".join(line.text for _, line in flatten_lines(self.format_condition(condition)))
        indicators = (
            self.notation.visit_indicator(column, level).text
            for column in columns
            for level in range(len(self.inputs[column].levels))
        )
        if example := next((indicator for indicator in indicators if indicator in condition_text), None):
            note_lines.append(Line(example + self._format_text(" is 1 where it holds and 0 elsewhere.")))
        return note_lines

    def _format_pieces(self, condition: Condition) -> list[Line]:
        """Format the top level of `condition`. A disjunction of conjunctions gets a numbered title for each."""
        if condition in (ALWAYS, NEVER):
            return [Line(self._format_text("Every point passes." if condition == ALWAYS else "No point passes."))]
        if isinstance(condition, AnyOf) and any(isinstance(part, AllOf) for part in condition.parts):
            piece_lines = []
            for number, part in enumerate(condition.parts, 1):
                title = f"{'Piece' if number == 1 else 'or piece'} {number}:"
                piece_lines.append(Line(self._format_text(title), self._format_conjunction(part)))
            return piece_lines
        return list(self._format_conjunction(condition))

    def _format_conjunction(self, condition: Condition) -> tuple[Line, ...]:
        """Format one line for each conjunct of `condition`, merging numeric inequalities with equal left sides."""
        groups: dict[object, list[Condition]] = {}
        for part in get_conjuncts(condition):
            if isinstance(part, Inequality) and not get_categorical_columns([part], self.inputs):
                groups.setdefault(_normalize_sign(part).terms, []).append(part)
            else:
                groups[part] = [part]
        return tuple(map(self._format_group, groups.values()))

    def _format_group(self, group: list[Condition]) -> Line:
        """Format `group`, which is one disjunction, one categorical inequality, or bounds on one expression."""
        first = group[0]
        if not isinstance(first, Inequality):
            return self._format_disjunction(first.parts)
        columns = get_categorical_columns([first], self.inputs)
        has_few_cases = prod(len(self.inputs[column].levels) for column in columns) <= _MAX_CASE_COUNT
        if columns and (has_few_cases or get_term_columns(first.terms) == columns[:1]):
            cases = split_into_cases(first, self.inputs)
            term_counts = (len(inequality.terms) for case in cases for inequality in case.inequalities())
            if all(count <= _MAX_CASE_TERM_COUNT for count in term_counts):
                return self._format_cases(cases)
        return Line(self._format_bounds([inequality for part in group for inequality in part.inequalities()]))

    def _format_bounds(self, inequalities: list[Inequality]) -> str:
        """Format `inequalities`, which bound one expression, as a chained comparison with the tightest bounds."""
        inequalities = list(map(_normalize_sign, inequalities))
        notation = self.notation
        lower_bounds = [inequality.bound for inequality in inequalities if inequality.sense == ">="]
        upper_bounds = [inequality.bound for inequality in inequalities if inequality.sense == "<="]
        expression = notation.format_sum(inequalities[0].terms)
        if not upper_bounds:
            return expression + notation.get_symbol(">=") + notation.visit_number(max(lower_bounds)).text
        prefix = notation.visit_number(max(lower_bounds)).text + notation.get_symbol("<=") if lower_bounds else ""
        return prefix + expression + notation.get_symbol("<=") + notation.visit_number(min(upper_bounds)).text

    def _format_disjunction(self, parts: Sequence[Condition]) -> Line:
        """Format up to three single-line `parts` on one line, and any others as a nested list."""
        options = [self._format_conjunction(part) for part in parts]
        if len(options) <= 3 and all(len(option) == 1 and not option[0].children for option in options):
            texts = (option[0].text for option in options)
            return Line(self._format_text("either ") + self._format_text(" or ").join(texts))
        items = [option[0] if len(option) == 1 else Line(self._format_text("all of:"), option) for option in options]
        return Line(self._format_text("at least one of:"), tuple(items))

    def _format_cases(self, cases: dict[Condition, list[LevelAssignment]]) -> Line:
        """Format `cases`, the result of `split_into_cases`."""
        if len(cases) == 1:
            return Line(self._format_case(next(iter(cases))))
        if cases.keys() == {ALWAYS, NEVER}:
            allowed = cases[ALWAYS]
            excluded = cases[NEVER]
            if len(excluded) < len(allowed) and len(excluded[0]) == 1:
                return Line(self._format_assignments(excluded, "!="))
            return Line(self._format_assignments(allowed, "=="))
        case_lines = []
        for case, assignments in cases.items():
            premise = self._format_text("if ") + self._format_assignments(assignments, "==")
            case_lines.append(Line(premise + self._format_text(": ") + self._format_case(case)))
        names = [self.notation.names[column] for column in next(iter(cases.values()))[0]]
        title = self._format_text("depending on ") + self._format_text(" and ").join(names) + self._format_text(":")
        return Line(title, tuple(case_lines))

    def _format_case(self, case: Condition) -> str:
        if isinstance(case, Inequality):
            return self._format_bounds([case])
        return self._format_text("always" if case == ALWAYS else "never")

    def _format_assignments(self, assignments: list[LevelAssignment], operator: str) -> str:
        """Format a membership test on `assignments`, where `operator` is "==" or "!="."""
        notation = self.notation
        texts = [
            self._format_text(" and ").join(
                notation.names[column] + notation.get_symbol(operator) + notation.format_level(column, level)
                for column, level in assignment.items()
            )
            for assignment in assignments
        ]
        if len(texts) == 1:
            return texts[0]
        if len(assignments[0]) > 1:
            return self._format_text(" or ").join(map(notation.parentheses_template.format, texts))
        (column,) = assignments[0]
        level_names = [notation.format_level(column, assignment[column]) for assignment in assignments]
        membership = self._format_text(" is one of " if operator == "==" else " is none of ")
        return notation.names[column] + membership + self._format_text(", ").join(level_names)


def flatten_lines(items: Sequence[Line], nesting_depth: int = 0) -> Iterator[tuple[int, Line]]:
    """Yield `items` and their descendants in pre-order, each after its depth, counted from `nesting_depth`."""
    for item in items:
        yield nesting_depth, item
        yield from flatten_lines(item.children, nesting_depth + 1)


def format_region_lines(region: Region) -> list[Line]:
    """Format the condition of `region` as a nested list. Siblings are conjuncts unless their parent says otherwise."""
    return ConditionFormatter(UnicodeNotation(region.inputs)).format_condition(region.condition)


def format_region_notes(region: Region) -> list[str]:
    """Format the footnotes to the condition of `region`, such as its units."""
    return [line.text for line in ConditionFormatter(UnicodeNotation(region.inputs)).format_notes(region.condition)]


def describe(region: Region) -> str:
    """Format a region as text, with exactly the digits that it uses.

    Parameters
    ----------
    region : Region
        The region to format.

    Returns
    -------
    str
        One line for each conjunct, followed by notes such as the units.

    Examples
    --------
    >>> sides = Inequality((Term(1, "x0"),), ">=", 1), Inequality((Term(1, "x0"),), "<=", 7)
    >>> disc = Inequality((Term(1, "(x0 - 2.0)**2"), Term(1, "(x1 - 1.0)**2")), ">=", 4)
    >>> print(describe(Region((Input("x", "mm"), Input("y", "mm")), AllOf((*sides, disc)))))
    1 ≤ x ≤ 7
    (x − 2)² + (y − 1)² ≥ 4
    Units: x in mm; y in mm
    """
    condition_lines = [
        "  " * nesting_depth + line.text for nesting_depth, line in flatten_lines(format_region_lines(region))
    ]
    return "\n".join([*condition_lines, *format_region_notes(region)])
