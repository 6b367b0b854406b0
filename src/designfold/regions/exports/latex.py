"""Export of a region as LaTeX, with the layout of the printed text. The output requires amsmath."""

import re
import unicodedata
from collections.abc import Sequence
from math import pi
from typing import ClassVar

from designfold.regions.conditions import Region, Term
from designfold.regions.digits import format_shortest
from designfold.regions.formatting import ConditionFormatter, UnicodeNotation, flatten_lines
from designfold.regions.notation import ATOM, POWER, PRODUCT, Fragment, Notation

_TERMS_PER_LINE = 4
_TEXT_REPLACEMENTS = {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}", "−": "-", "′": "'",
}  # fmt: skip
_MATH_COMMANDS = {
    "≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "∞": "infty", "√": "surd", "∆": "Delta", "∂": "partial",
    "∑": "Sigma", "∅": "emptyset", "⌀": "emptyset", "⋅": "cdot", "ℓ": "ell", "ς": "varsigma", "ϕ": "phi",
    "ϑ": "vartheta", "ϵ": "epsilon",
}  # fmt: skip
_GREEK_WITH_COMMANDS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_FUNCTION_COMMANDS = {"log": r"\ln", "log10": r"\log_{10}", "where": r"\operatorname{where}"}


def _build_escape_table() -> dict[str, str]:
    """Map each character that pdfLaTeX cannot typeset in text mode to its replacement."""
    escapes = {character: "\\" + character for character in "#$%&_{}"} | _TEXT_REPLACEMENTS
    escapes |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))  # Greek letters with Latin glyphs
    commands = dict(_MATH_COMMANDS)
    for letter in _GREEK_WITH_COMMANDS:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        commands[letter] = name.lower() if letter.islower() else name.title()
    escapes |= {character: rf"\ensuremath{{\{command}}}" for character, command in commands.items()}
    for script_operator, characters in (("^", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"), ("_", "₀₁₂₃₄₅₆₇₈₉₊₋")):
        for character, ascii_character in zip(characters, "0123456789+-", strict=True):
            escapes[character] = rf"\ensuremath{{{{}}{script_operator}{ascii_character}}}"
    return escapes


_ESCAPES = _build_escape_table()


class _LatexNotation(UnicodeNotation):
    """Mathematical notation in LaTeX's math mode."""

    parentheses_template = r"\left({}\right)"
    indicator_template = r"\left[{}\right]"
    symbols: ClassVar[dict[str, str]] = {
        "*": r" \cdot ", "<=": r" \le ", ">=": r" \ge ", "==": " = ", "!=": r" \ne ",
        "and": r" \land ", "or": r" \lor ", "not": r" \lnot ",
    }  # fmt: skip

    def format_text(self, text: str) -> str:
        escaped = "".join(_ESCAPES.get(character, character) for character in unicodedata.normalize("NFC", text))
        # The empty group prevents the ligatures -- and ''.
        return r"\text{" + re.sub(r"([-'])(?=\1)", r"\1{}", escaped) + "}"

    def visit_number(self, value: float) -> Fragment:
        text = r"\pi" if value == pi else re.sub(r"e(.*)", r" \\times 10^{\1}", format_shortest(value))
        sign_precedence = Notation.visit_number(self, value).precedence
        return Fragment(text, min(sign_precedence, PRODUCT if "^" in text else ATOM), value)

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        left = operands[0]
        right = operands[-1]
        if operation == "**":
            return Fragment(f"{self.parenthesize(left, ATOM)}^{{{right.text}}}", POWER)
        if operation == "/":
            return Fragment(rf"\frac{{{left.text}}}{{{right.text}}}", POWER)
        if operation == "sqrt":
            return Fragment(rf"\sqrt{{{left.text}}}", POWER)
        if operation == "abs":
            return Fragment(rf"\left|{left.text}\right|")
        return super().visit_operation(operation, *operands)

    def format_call(self, function: str, *operands: Fragment) -> Fragment:
        arguments = self.parentheses_template.format(", ".join(operand.text for operand in operands))
        return Fragment(_FUNCTION_COMMANDS.get(function, "\\" + function) + arguments, POWER)

    def format_sum(self, terms: Sequence[Term]) -> str:
        summands = self.format_summands(terms)
        starts = range(0, len(summands), _TERMS_PER_LINE)
        return " \\\\\n&\\qquad\\qquad {}".join("".join(summands[start : start + _TERMS_PER_LINE]) for start in starts)


def generate_latex_source(region: Region) -> str:
    """Generate an ``align*`` environment with the condition of `region` and its notes."""
    formatter = ConditionFormatter(_LatexNotation(region.inputs))
    items = flatten_lines([*formatter.format_condition(region.condition), *formatter.format_notes(region.condition)])
    rows = " \\\\\n".join("&" + r"\quad " * nesting_depth + line.text for nesting_depth, line in items)
    return f"\\begin{{align*}}\n{rows}\n\\end{{align*}}\n"
