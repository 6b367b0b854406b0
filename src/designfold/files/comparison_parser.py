"""The parser of comparisons, whose names may contain dots, spaces and symbols, or be categorical."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from designfold.files.errors import InputError, format_unknown_name
from designfold.files.formulas import MAX_FORMULA_LENGTH, parse_formula

# For each categorical name, the number that encodes each of its values.
CategoryEncodings = Mapping[str, Mapping[str, float]]

_WORD_CHARACTER = r"[^\W⁰¹²³⁴⁵⁶⁷⁸⁹]"  # a superscript digit is an exponent
_QUOTED_TEXT = r""""[^"]*"|'[^']*'|`[^`]*`"""
_NAME_SEGMENT = rf"(?:{_QUOTED_TEXT}|(?!\d){_WORD_CHARACTER}+)"
_RESERVED_WORDS = ("and", "or", "not", "in", "if", "else", "pi", "π")
_BOOLEAN_LITERALS = ("true", "false")  # case-insensitive, because TOML, JSON and Python differ


def build_name_pattern(names: Iterable[str]) -> str:
    """Return a regular expression that matches any of `names`, preferring the longest."""
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"


def parse_comparison(source: str, display_text: str, example: str) -> ast.expr:
    """Return the syntax tree of the comparison `source`, in which = means ==.

    Error messages quote `display_text`, and suggest `example` if `source` is not a comparison.
    """
    tree = parse_formula(re.sub(r"(?<![<>=!])=(?![=<>])", "==", source), display_text=display_text)
    if isinstance(tree, ast.Tuple):
        raise InputError('it has a stray comma. Write numbers like 1250.5, and join comparisons with "and".')
    if not isinstance(tree, ast.Compare | ast.BoolOp) and not isinstance(getattr(tree, "op", None), ast.Not):
        raise InputError(f'it compares nothing. Write it like "{example}".')
    return tree


class ComparisonParser(ast.NodeTransformer):
    """A parser that reduces chains, "in" and categorical tests to binary comparisons of numbers.

    Parameters
    ----------
    text
        The comparison.
    valid_names
        The names that `text` may use. None allows any name.
    categories
        The encoding of each categorical name.
    name_type
        What error messages call a name, such as "column".

    Attributes
    ----------
    tree
        The syntax tree, in which the placeholders _0, _1, ... replace the `tokens`.
    tokens
        The names and categorical values in `text`, unquoted.
    """

    def __init__(
        self, text: str, valid_names: Collection[str] | None, categories: CategoryEncodings, name_type: str
    ) -> None:
        self.tokens: list[str] = []
        self._is_string_literal: list[bool] = []
        self._comparison_count = 0
        self._valid_names = valid_names
        self._categories = categories
        self._name_type = name_type
        irregular_names = [
            name
            for name in valid_names or ()
            if name in text and not re.fullmatch(rf"(?!\d){_WORD_CHARACTER}+|[\d\W]*", name)
        ]
        dotted_name = rf"{_NAME_SEGMENT}(?:\.{_NAME_SEGMENT})*"
        pattern = rf"(?<![\w.])(?:(?:{build_name_pattern(irregular_names)})(?!\.)|{dotted_name})(?!{_WORD_CHARACTER})"
        source = re.sub(pattern, self._substitute_token, text)
        self.tree: ast.expr = self.visit(parse_comparison(source, text, "x <= 2 * y"))

    def _substitute_token(self, match: re.Match[str]) -> str:
        """Return a new placeholder for the matched token, unless it is a function name, a keyword or a Boolean."""
        token = match[0]
        is_valid_name = token in (self._valid_names or ())
        is_call = match.string[match.end() :].lstrip().startswith("(")
        if is_call or (token in _RESERVED_WORDS and not is_valid_name):
            return token
        if (
            token.casefold() in _BOOLEAN_LITERALS
            and not is_valid_name
            and not any(token in encoding for encoding in self._categories.values())
        ):
            return token.capitalize()
        unquoted = token if is_valid_name else re.sub(_QUOTED_TEXT, lambda quoted: quoted[0][1:-1], token)
        self.tokens.append(unquoted)
        self._is_string_literal.append(unquoted != token and token[0] != "`")
        return f" _{len(self.tokens) - 1} "

    def _get_token(self, node: ast.expr) -> str | None:
        """Return the token that `node` replaces, or None if `node` is not a placeholder."""
        return self.tokens[int(node.id[1:])] if isinstance(node, ast.Name) and node.id.startswith("_") else None

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Visit the arguments, but not the function name."""
        return ast.Call(node.func, list(map(self.visit, node.args)), node.keywords)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """Validate that a name that is used as a number exists and is not categorical."""
        if (name := self._get_token(node)) is None:
            return node
        if name in self._categories:
            example = f'{name} = "{next(iter(self._categories[name]))}"'
            raise InputError(f'"{name}" is not numeric. Compare it with = or != to a value in quotes, as in {example}.')
        if self._valid_names is not None and name not in self._valid_names:
            raise InputError(format_unknown_name(self._name_type, name, self._valid_names))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """Split a chained comparison into a conjunction of binary ones."""
        pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        return _build_conjunction([self._build_comparison(left, op, right) for (left, right), op in pairs])

    def _build_comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        """Return ``left op right`` with "in" expanded and categorical values encoded."""
        self._comparison_count += 1
        # The middle operand of a chain is visited twice, so nested chains grow exponentially.
        if self._comparison_count > MAX_FORMULA_LENGTH:
            raise InputError(f"it has too many comparisons, over {MAX_FORMULA_LENGTH:,} once expanded. Simplify it.")
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise InputError('"in" must be followed by a non-empty list. Write it like "n in [2, 4, 8]".')
            not_in = _build_conjunction([self._build_comparison(left, ast.NotEq(), item) for item in right.elts])
            return not_in if isinstance(op, ast.NotIn) else ast.UnaryOp(ast.Not(), not_in)
        if isinstance(op, ast.Eq | ast.NotEq):
            for category, other in ((left, right), (right, left)):
                name = self._get_token(category) or ""
                if name in self._categories and self._get_token(other) is not None:
                    return ast.Compare(category, [op], [self._encode_operand(name, other)])
        return ast.Compare(self.visit(left), [op], [self.visit(right)])

    def _encode_operand(self, category: str, node: ast.expr) -> ast.expr:
        """Return the number that encodes `node` as a value of `category`, or `node` if it names another category."""
        assert isinstance(node, ast.Name)
        token_index = int(node.id[1:])
        token = self.tokens[token_index]
        encoding = self._categories[category]
        if token in self._categories and not (self._is_string_literal[token_index] and token in encoding):
            return node
        if token not in encoding:
            raise InputError(f'for "{category}" {format_unknown_name("value", token, encoding)}')
        return ast.Constant(encoding[token])


def _build_conjunction(operands: list[ast.expr]) -> ast.expr:
    return operands[0] if len(operands) == 1 else ast.BoolOp(ast.And(), operands)
