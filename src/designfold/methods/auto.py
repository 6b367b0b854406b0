"""The choice that ``method="auto"`` makes between the catalog search and the surrogate search."""

import numpy as np

from designfold.methods.registry import Evaluate
from designfold.space import Design, EncodedDesign, Problem, Sensitivities, Trial


class _MissingSensitivitiesError(Exception):
    """The signal that aborts the catalog search when the function returns no sensitivities."""


def is_catalog_search_applicable(problem: Problem) -> bool:
    """Return whether the definition of `problem` admits the catalog search.

    The search also needs sensitivities, and only an evaluation shows whether the function returns them.
    """
    return problem.has_only_choices and not (problem.rules or problem.limits or problem.valid or problem.objectives)


def try_catalog_search(
    problem: Problem, evaluate: Evaluate, start: EncodedDesign | None, rng: np.random.Generator, budget: int | None
) -> bool:
    """Run the catalog search to its end, unless the first successful evaluation returns no sensitivities.

    The parameters are those of a `Method`. Return whether any evaluation returned sensitivities.
    """
    from designfold.methods.catalog_search import search

    has_sensitivities = False

    def evaluate_with_sensitivities(design: EncodedDesign | Design) -> tuple[Trial, Sensitivities | None]:
        nonlocal has_sensitivities
        trial, sensitivities = evaluate(design)
        has_sensitivities = has_sensitivities or sensitivities is not None
        if not has_sensitivities and trial.crash is None:
            raise _MissingSensitivitiesError
        return trial, sensitivities

    try:
        search(problem, evaluate_with_sensitivities, start, rng, budget=budget)
    except _MissingSensitivitiesError:
        return False
    return has_sensitivities
