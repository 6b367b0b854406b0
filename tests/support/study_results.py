"""A builder of study results from given designs, without running a search."""

import numpy as np

from designfold import Crash, Design, Problem, Trial
from designfold.space import find_pareto_front
from designfold.study import Result


def build_result(function, variables, designs, objectives=("mass",), limits=(), signs=None, **result_fields):
    """Evaluate `designs`, a list of encoded designs or a number to sample, and return them as a `Result`.

    `function` returns the objectives to minimize, followed by the constraint values.
    """
    problem = Problem(function, variables)
    if isinstance(designs, int):
        designs = problem.rules.sample(designs, np.random.default_rng(0))
    trials = []
    for number, encoded_design in enumerate(np.array(designs), 1):
        design = Design(problem, encoded_design)
        try:
            trials.append(Trial(number, design, *np.split(np.array(function(design), float), [len(objectives)])))
        except Crash as crash:
            trials.append(Trial(number, design, np.full(1, np.nan), np.empty(0), crash=str(crash)))
    best = min(trials, key=lambda trial: trial.sort_key)
    violations = {name: value for name, value in zip(limits, best.constraints, strict=False) if value > 0}
    signs = np.array(signs or [1.0] * len(objectives))
    return Result(
        best,
        tuple(trials),
        "budget",
        find_pareto_front(trials),
        problem,
        objectives,
        limits,
        signs,
        violations,
        **result_fields,
    )
