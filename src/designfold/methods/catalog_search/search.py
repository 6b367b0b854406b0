"""The entry point of the catalog search."""

import numpy as np

from designfold._numerics import Ints
from designfold.methods.catalog_search.descent import Descent
from designfold.methods.catalog_search.front import FrontSearch
from designfold.methods.catalog_search.local_search import Iterate, LocalSearch
from designfold.methods.registry import Evaluate
from designfold.space import Problem

_MAX_INITIAL_CRASHES = 50


def search(
    problem: Problem, evaluate: Evaluate, start: Ints | None, rng: np.random.Generator, *, budget: int | None = None
) -> None:
    """Find a design that does not crash, then search from it for the optimum or the Pareto front.

    This is a `Method`. If `budget` is given, a front is refined without a minimum gap size.
    """
    trial, sensitivities = evaluate(problem.select_initial_rows() if start is None else start)
    for _ in range(_MAX_INITIAL_CRASHES):
        if sensitivities is not None:
            local_search = LocalSearch(problem, evaluate, rng, trial, sensitivities)
            initial = Iterate(trial, sensitivities, local_search.neighbourhood.get_indices(trial.design.rows))
            if len(trial.objectives) == 1:
                Descent(local_search, initial).run()
            else:
                FrontSearch(local_search, initial).run(refine_fully=budget is not None)
            return
        random_rows = np.array([rng.choice(np.argsort(catalog.names)) for catalog in problem.catalogs])
        trial, sensitivities = evaluate(random_rows)
