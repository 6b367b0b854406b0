"""The outer logic of Bayesian optimization: a small initial design, then one model-based iteration per proposal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from designfold.methods.proposers import OutputEstimates, ProposerState
from designfold.methods.surrogate.designs import DesignSampler, make_design_key
from designfold.methods.surrogate.encoding import widen_variables
from designfold.methods.surrogate.history import MIN_TRAINING_SIZE, TrialHistory
from designfold.methods.surrogate.iteration import BayesianIteration
from designfold.methods.surrogate.noise import estimate_noisy_outputs
from designfold.space import EncodedDesign, Problem, Trial

_INITIAL_DESIGN_SIZE = 4  # a larger one does not pay off, even with 100 variables
_MAX_SPACE_FILLING_COUNT = 10  # after this many designs, one successful trial is enough to fit the models


class BayesianOptimizer:
    """The `Proposer` of Bayesian optimization for `problem`.

    Its state holds the seed of the initial design, and the entries of `BayesianIteration.to_state`.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._sampler = DesignSampler(problem)
        self._history: TrialHistory | None = None
        self._model_variables = list(problem.variables.values())

    @property
    def default_budget(self) -> int:
        """The number of evaluations if the user gives no budget."""
        return min(40 + 10 * self._sampler.encoding.free_count, 300)

    def estimate_outputs(self, trials: Sequence[Trial]) -> OutputEstimates | None:
        """Estimate the mean outputs of `trials`. Return None unless they show noise."""
        history = self._update_history(trials)
        return estimate_noisy_outputs(history, self._sampler)

    def propose(
        self, trials: Sequence[Trial], pending: Sequence[EncodedDesign], state: ProposerState, rng: np.random.Generator
    ) -> tuple[EncodedDesign | None, ProposerState]:
        """Return the next design and the new state; see `Proposer.propose`. The fallback is a space-filling design."""
        history = self._update_history(trials).mask_penalty_values()
        sampler = self._sampler
        pending_designs = self._problem.stack_designs(pending)
        excluded_keys = history.design_keys
        if len(pending_designs):
            excluded_keys = excluded_keys.union(map(make_design_key, pending_designs))
        new_state: dict[str, Any] = {"seed": int(rng.integers(2**31)), **state}
        design_count = len(trials) + len(pending_designs)
        min_success_count = MIN_TRAINING_SIZE if design_count < _MAX_SPACE_FILLING_COUNT else 1
        if design_count < _INITIAL_DESIGN_SIZE:
            initial = sampler.sample_initial_design(_INITIAL_DESIGN_SIZE, np.random.default_rng(new_state["seed"]))
            repaired = sampler.repair_designs(initial[[design_count]])
            if len(repaired) and make_design_key(repaired[0]) not in excluded_keys:
                return repaired[0], new_state
        elif sampler.encoding.free_count and history.is_success.sum() >= min_success_count:
            iteration = BayesianIteration(sampler, history, pending_designs, excluded_keys, new_state, rng)
            if (design := iteration.propose_design()) is not None:
                return design, {**new_state, **iteration.to_state()}
        return sampler.sample_farthest_design(
            np.vstack([history.designs, pending_designs]), excluded_keys, rng
        ), new_state

    def _update_history(self, trials: Sequence[Trial]) -> TrialHistory:
        """Return the history of `trials`, and widen the models' ranges if some lie far outside the bounds."""
        self._history = TrialHistory.from_trials(self._problem, trials, self._history)
        variables = list(self._problem.variables.values())
        model_variables = widen_variables(variables, self._history.designs[~self._history.is_admissible])
        if model_variables != self._model_variables:
            self._model_variables = model_variables
            self._sampler = DesignSampler(self._problem, None if model_variables == variables else model_variables)
        return self._history
