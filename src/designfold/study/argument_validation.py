"""Validation of the arguments that `minimize` and `Optimizer` share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from designfold.files import InputError, format_list, prefix_errors
from designfold.files.arguments import validate_type
from designfold.space import Design, EncodedDesign, Problem, RulesLike, Variable
from designfold.space.rules.rule import normalize_rules
from designfold.study.run_records import FunctionValue


def build_problem(
    function: Callable[[Design], FunctionValue] | Problem,
    variables: Mapping[str, Variable] | None,
    rules: RulesLike,
    limits: Sequence[str],
    units: Mapping[str, str] | None,
) -> Problem:
    """Build the problem from `function` and `variables`, or from a `Problem`, and add `rules`, `limits` and `units`.

    Raise `InputError` for an argument of the wrong type, and for rules that no design satisfies.
    """
    validate_type("function", function, Callable | Problem, "Give the function first, and then its variables.")
    validate_type("limits", limits or (), Iterable, 'Give a list of texts, such as ["stress <= 235"].')
    if isinstance(function, Problem) == bool(variables):
        raise InputError("give either a function with at least one variable, or a Problem alone.")
    problem = function if isinstance(function, Problem) else Problem(function, variables or {})
    added_rules = list(normalize_rules(rules))
    if added_rules or limits:
        added_limits = [limits] if isinstance(limits, str) else limits
        problem = replace(problem, rules=[*problem.rules, *added_rules], limits=(*problem.limits, *added_limits))
    if units:
        validate_type("units", units, Mapping, 'Give them by name, as in {"span": "m"}.')
        problem = replace(problem, units={**problem.units, **units})
    validate_rules_satisfiable(problem)
    return problem


def validate_rules_satisfiable(problem: Problem) -> None:
    """Raise `InputError` if sampling finds no design that satisfies the rules of `problem`."""
    if problem.rules:
        problem.rules.sample(1, np.random.default_rng(0))


def encode_start(problem: Problem, start: Mapping[str, object] | None) -> EncodedDesign | None:
    """Encode the `start` design, if given. Raise `InputError` if it violates the bounds or rules of `problem`."""
    if start is None:
        return None
    with prefix_errors("start"):
        encoded_start = problem.encode(start)
        if violated_rules := problem.rules.broken(encoded_start):
            names = format_list(f'"{rule}"' for rule in violated_rules)
            raise InputError(
                f"{Design(problem, encoded_start)} breaks the rule {names}. Start from a design that meets it."
            )
    return encoded_start
