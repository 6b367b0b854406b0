"""Active learning of the boundary of the feasible region: ``method="boundary"``. It minimizes nothing."""

import numpy as np

from designfold.methods.registry import Evaluate, StopReason, evaluate_batch
from designfold.regions.adaptive import propose_designs
from designfold.regions.domains import Domain
from designfold.space import EncodedDesign, Problem, Trial

DEFAULT_BUDGET = 200
_INITIAL_BATCH_FRACTION = 0.15  # of the budget, for the space-filling sample
_BATCH_FRACTION = 0.1  # of the trial count, for each later batch
_MIN_BATCH_SIZE = 4


def sample_boundary(
    problem: Problem,
    evaluate: Evaluate,
    start: EncodedDesign | None,
    rng: np.random.Generator,
    *,
    budget: int | None = None,
) -> StopReason:
    """Evaluate a space-filling sample, then batches where the boundary is most uncertain. This is a `Method`."""
    domain = Domain(problem.variables, problem.rules)
    budget = budget or DEFAULT_BUDGET
    trials: list[Trial] = [] if start is None else [evaluate(start)[0]]
    batch_size = max(round(_INITIAL_BATCH_FRACTION * budget), _MIN_BATCH_SIZE)
    while remaining_budget := budget - len(trials):
        designs = problem.stack_designs(trial.design.codes for trial in trials)
        is_feasible = np.array([trial.feasible for trial in trials], dtype=bool)
        max_constraints = np.array([trial.constraints.max() if len(trial.constraints) else np.nan for trial in trials])
        batch = propose_designs(domain, designs, is_feasible, min(batch_size, remaining_budget), rng, max_constraints)
        if not len(batch):
            return "converged"
        trials += evaluate_batch(evaluate, batch)
        batch_size = max(round(_BATCH_FRACTION * len(trials)), _MIN_BATCH_SIZE)
    return "budget"
