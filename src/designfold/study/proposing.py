"""Asynchronous proposals: each idle worker gets a design that takes the runs in progress into account."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import compress

import numpy as np

from designfold.methods.proposers import OutputEstimates, Proposer
from designfold.methods.registry import StopReason, create_proposer
from designfold.space import Design, EncodedDesign, Problem, Trial
from designfold.study.run_records import Run
from designfold.study.runner import Runner
from designfold.study.study import Study


class ProposerDriver:
    """An adapter that supplies a method's `Proposer` with a study's trials and state, and begins its proposals.

    Parameters
    ----------
    problem, method, options, budget
        The arguments from which the proposer is constructed, on first use.
    seed
        The random seed. Each proposal has its own generator, seeded by `seed` and the last run number.
    encoded_start
        The user's first design, if any.
    """

    def __init__(
        self,
        problem: Problem,
        method: str,
        options: Mapping[str, object] | None = None,
        budget: int | None = None,
        seed: int = 0,
        encoded_start: EncodedDesign | None = None,
    ) -> None:
        self._problem = problem
        self._method = method
        self._options = options
        self._budget = budget
        self._seed = seed
        self._start_design = None if encoded_start is None else Design(problem, encoded_start)

    @cached_property
    def proposer(self) -> Proposer:
        """The method's proposer."""
        return create_proposer(self._method, self._problem, self._budget, self._options)

    @property
    def budget(self) -> int:
        """The user's budget, or else the proposer's default."""
        return self._budget or self.proposer.default_budget

    @cached_property
    def _limit_to_one_thread(self) -> Callable[[], AbstractContextManager[object]]:
        """A factory of context managers that limit the BLAS and OpenMP thread pools to one thread.

        The proposer's matrices are small, the workers need the cores, and proposals must not depend on the core count.
        """
        from threadpoolctl import ThreadpoolController

        controller = ThreadpoolController()
        return lambda: controller.limit(limits=1)

    def propose_run(self, study: Study, unfinished_runs: Sequence[Run]) -> Run | None:
        """Begin the next run of `study`, given its `unfinished_runs`. Return None if no design is left."""
        encoded_designs = [run.design.codes for run in unfinished_runs]
        is_allowed = study.compute_allowed_mask([run.design for run in unfinished_runs])
        unfinished_keys = {x.tobytes() for x in compress(encoded_designs, is_allowed)} - study.eligible_design_keys
        if self._start_design is not None:
            start_key = self._start_design.codes.tobytes()
            if start_key not in study.eligible_design_keys and start_key not in study.unproposed_design_keys:
                return study.begin_run(self._start_design)
        if len(study.eligible_design_keys) + len(unfinished_keys) >= study.problem.design_count:
            return None
        proposer = self.proposer  # first, so that the thread limit covers the libraries that it imports
        rng = np.random.default_rng([self._seed, study.last_run_number])
        with self._limit_to_one_thread():
            proposal, state = proposer.propose(_get_real_trials(study), encoded_designs, study.proposer_state, rng)
        return None if proposal is None else study.begin_run(Design(study.problem, proposal), state)

    def estimate_means(self, study: Study) -> OutputEstimates | None:
        """Estimate the noise and the mean responses of the real designs in `study`. Return None without noise."""
        if all(trial.crash is not None for trial in study.eligible_trials):
            return None
        proposer = self.proposer
        with self._limit_to_one_thread():
            return proposer.estimate_outputs(_get_real_trials(study))


def _get_real_trials(study: Study) -> list[Trial]:
    return [trial for trial in study.trials if trial.design.real]


def run_proposer(
    runner: Runner, driver: ProposerDriver, should_stop: Callable[[], object] = lambda: False
) -> StopReason:
    """Execute the proposals of `driver` on `runner` up to the budget, and return the stop reason.

    No further design is proposed once `should_stop` returns a true value.
    """
    study = runner.study

    def propose_run() -> Run | None:
        return None if should_stop() else driver.propose_run(study, runner.unfinished_runs)

    is_exhausted = runner.execute_runs(propose_run, driver.budget)
    return "exhausted" if is_exhausted or len(study.eligible_design_keys) == study.problem.design_count else "budget"
