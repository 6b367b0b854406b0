"""Equivalent forms of a condition: flattened, abbreviated, and with levels substituted for categorical inputs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import product

import numpy as np

from designfold.regions.conditions import (
    ALWAYS,
    NEVER,
    AllOf,
    AnyOf,
    Condition,
    Inequality,
    Input,
    Term,
    evaluate_formula,
)
from designfold.regions.notation import Fragment, Notation, get_term_columns, visit_formula

LevelAssignment = Mapping[int, int]  # the column of a categorical input -> a level index

# Matches a scaled variable such as ((x0 - 350.0)/60.0).
_SCALED_VARIABLE = re.compile(r"(?<![\w.])\((?:x\d+|\(x\d+ [-+] [\d.e+-]+\))/[\d.e+-]+\)")
_MIN_ABBREVIATED_OCCURRENCES = 4


def _fold_constant_inequality(inequality: Inequality) -> Condition:
    """Replace `inequality` by `ALWAYS` or `NEVER` if it uses no input."""
    if get_term_columns(inequality.terms):
        return inequality
    return ALWAYS if inequality.evaluate_constraint(np.empty((1, 0)))[0] <= 0 else NEVER


def simplify_condition(
    condition: Condition, transform: Callable[[Inequality], Condition] = _fold_constant_inequality
) -> Condition:
    """Apply `transform` to each inequality of `condition`, and flatten the result.

    No part of the result is constant, a duplicate, an only child, or of the same type as its parent.
    """
    if isinstance(condition, Inequality):
        return transform(condition)
    parts: list[Condition] = []
    for original_part in condition.parts:
        part = simplify_condition(original_part, transform)
        if isinstance(part, Inequality):
            parts.append(part)
        elif type(part) is type(condition):
            parts += part.parts
        elif part.parts:
            parts.append(part)
        else:
            return part  # NEVER within a conjunction, or ALWAYS within a disjunction
    parts = list(dict.fromkeys(parts))
    return parts[0] if len(parts) == 1 else type(condition)(tuple(parts))


def abbreviate_scaled_variables(condition: Condition, input_count: int) -> tuple[Condition, list[str]]:
    """Replace each frequent scaled variable in `condition` by an auxiliary input, numbered from `input_count`.

    Return the simplified condition and the formula of each auxiliary input.
    """
    formulas = (term.formula for inequality in condition.inequalities() for term in inequality.terms)
    occurrence_counts = Counter(text for formula in formulas for text in _SCALED_VARIABLE.findall(formula))
    definitions = [text for text, count in occurrence_counts.items() if count >= _MIN_ABBREVIATED_OCCURRENCES]
    definitions.sort(key=lambda text: get_term_columns([Term(1, text)]))
    auxiliary_names = {text: f"x{column}" for column, text in enumerate(definitions, input_count)}

    def abbreviate_inequality(inequality: Inequality) -> Inequality:
        terms = tuple(
            Term(coefficient, _SCALED_VARIABLE.sub(lambda match: auxiliary_names.get(match[0], match[0]), formula))
            for coefficient, formula in inequality.terms
        )
        return replace(inequality, terms=terms)

    return simplify_condition(simplify_condition(condition), abbreviate_inequality), definitions


def get_conjuncts(condition: Condition) -> tuple[Condition, ...]:
    """Return the parts of `condition` if it is an `AllOf`, and otherwise `condition` alone."""
    return condition.parts if isinstance(condition, AllOf) else (condition,)


def get_disjuncts(condition: Condition) -> tuple[Condition, ...]:
    """Return the parts of `condition` if it is an `AnyOf`, and otherwise `condition` alone."""
    return condition.parts if isinstance(condition, AnyOf) else (condition,)


class _LevelSubstitution(Notation):
    """A notation that replaces categorical inputs by the level indices in `levels`, and folds constants."""

    def __init__(self, inputs: Sequence[Input], levels: LevelAssignment) -> None:
        super().__init__(inputs)
        self.levels = levels

    def visit_variable(self, column: int) -> Fragment:
        return self.visit_number(self.levels[column]) if column in self.levels else super().visit_variable(column)

    def visit_operation(self, operation: str, *operands: Fragment) -> Fragment:
        values = [operand.value for operand in operands]
        fragment = super().visit_operation(operation, *operands)
        if None not in values and np.isfinite(value := evaluate_formula(fragment.text, np.empty((1, 0)))[0]):
            return self.visit_number(float(value))
        if operation == "*" and 1 in values:
            return operands[1 - values.index(1)]
        if (operation == "*" and 0 in values) or (operation == "/" and values[0] == 0):
            return self.visit_number(0)
        return fragment


def substitute_levels(inequality: Inequality, inputs: Sequence[Input], levels: LevelAssignment) -> Condition:
    """Substitute `levels` for the categorical `inputs` in `inequality`, and add like terms in decimal arithmetic.

    A term that is multiplied by 0 is dropped, even where it would be undefined.
    """
    substitution = _LevelSubstitution(inputs, levels)
    bound = Decimal(repr(float(inequality.bound)))
    coefficient_sums: dict[str, Decimal] = {}
    for coefficient, formula in inequality.terms:
        fragment = visit_formula(formula, substitution)
        decimal_coefficient = Decimal(repr(float(coefficient)))
        if fragment.value is None:
            coefficient_sums[fragment.text] = coefficient_sums.get(fragment.text, Decimal(0)) + decimal_coefficient
        else:
            bound -= decimal_coefficient * Decimal(repr(float(fragment.value)))
    terms = tuple(Term(float(total), formula) for formula, total in coefficient_sums.items() if total)
    return _fold_constant_inequality(Inequality(terms, inequality.sense, float(bound)))


def get_categorical_columns(inequalities: Iterable[Inequality], inputs: Sequence[Input]) -> list[int]:
    """Return the sorted columns of the categorical `inputs` that `inequalities` use."""
    columns = get_term_columns(term for inequality in inequalities for term in inequality.terms)
    return [column for column in columns if inputs[column].levels]


def enumerate_levels(inputs: Sequence[Input], columns: Sequence[int]) -> Iterable[LevelAssignment]:
    """Yield every assignment of levels to the categorical `inputs` at `columns`."""
    for levels in product(*(range(len(inputs[column].levels)) for column in columns)):
        yield dict(zip(columns, levels, strict=True))


def split_into_cases(inequality: Inequality, inputs: Sequence[Input]) -> dict[Condition, list[LevelAssignment]]:
    """Group the level assignments of the categorical `inputs` by the condition to which `inequality` reduces."""
    cases: dict[Condition, list[LevelAssignment]] = {}
    for levels in enumerate_levels(inputs, get_categorical_columns([inequality], inputs)):
        cases.setdefault(substitute_levels(inequality, inputs, levels), []).append(levels)
    return cases
