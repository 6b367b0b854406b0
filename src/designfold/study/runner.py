"""The scheduling of runs on workers. Results are recorded as they arrive, and machine failures are retried."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from designfold.files import InputError
from designfold.space import Design, MachineFailure, Problem, Trial
from designfold.study.external_program import ExternalProgram
from designfold.study.interrupts import InterruptMonitor
from designfold.study.method_requirements import MethodRequirements
from designfold.study.run_records import Job, Run, RunRecord, record_evaluation
from designfold.study.study import Progress, Study
from designfold.study.workers import WorkerLostError, WorkerPool

DEFAULT_MAX_RETRIES = 3
DEFAULT_RETRY_DELAY = 0.5  # seconds before the first retry. It doubles with each further retry
_MAX_INITIAL_CRASHES = 10  # the study stops after this many crashes of an external program without any success
_MAX_CONSECUTIVE_DEFERRALS = 2  # the study stops after this many consecutive runs have exhausted their retries
_POLL_INTERVAL = 1.0  # seconds. Windows also needs a finite wait in order to deliver Ctrl-C
_logger = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    """One attempt at `run`, after `failure_count` machine failures. A retry starts at the monotonic `due_time`."""

    run: Run
    failure_count: int = 0
    due_time: float = 0.0


class Runner:
    """A scheduler of a study's runs. Use it as a context manager, which leaves nothing running on exit.

    Parameters
    ----------
    study
        The study that records the results.
    workers
        The pool that executes the jobs. It is closed on exit.
    requirements
        The method's requirements, which are validated against each result.
    progress
        The callback for each finished run.
    """

    def __init__(
        self, study: Study, workers: WorkerPool, requirements: MethodRequirements, progress: Progress | None = None
    ) -> None:
        self.study = study
        self.workers = workers
        self._requirements = requirements
        self._progress = progress
        function = study.problem.function
        self._program = function if isinstance(function, ExternalProgram) else None
        self._worker_problem = Problem(function, study.problem.variables)  # workers need no rules or limits
        self._running_attempts: dict[Future[RunRecord], _Attempt] = {}
        self._scheduled_retries: list[_Attempt] = []
        self._queued_runs: deque[Run] = deque()
        # Runs that exhausted their retries. They stay pending, so that a resumed study executes them.
        self._deferred_runs: list[Run] = []
        self._consecutive_deferral_count = 0
        self._last_deferral_error = InputError("")
        # None once any run of the external program has succeeded.
        self._initial_crash_count: int | None = None
        executed_trials = [trial for trial in study.trials if trial.folder]
        if all(trial.crash for trial in executed_trials):
            self._initial_crash_count = len(executed_trials) % _MAX_INITIAL_CRASHES

    def __enter__(self) -> "Runner":
        self._interrupt_monitor = InterruptMonitor()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        """Stop the active runs. After an error other than Ctrl-C, first wait for them if a journal can record them."""
        self._interrupt_monitor.close()
        self._progress = None
        self._scheduled_retries = []
        was_interrupted = self._interrupt_monitor.was_interrupted
        try:
            self._drain_running_attempts(
                should_wait=self.study.journal is not None and isinstance(error, Exception) and not was_interrupted,
                # Ctrl-C also reaches the child processes of a function, so it may have caused the crash.
                discard_crashes=was_interrupted and not self._program,
            )
        finally:
            if self._program:
                for run in (*self._active_runs, *filter(self._program.has_started, self._queued_runs)):
                    self._program.request_stop(run)
            for future in self._running_attempts:
                future.cancel()
            self.workers.close()
        if not isinstance(error, KeyboardInterrupt):
            self._interrupt_monitor.raise_if_interrupted()

    def _drain_running_attempts(self, *, should_wait: bool, discard_crashes: bool) -> None:
        """Record the attempts that have completed and, if `should_wait`, those that are still running."""
        if should_wait and self._running_attempts:
            _logger.warning("The study must stop. It waits for the runs under way, which Ctrl-C would end.")
        while self._running_attempts:
            completed_futures = self._wait_for_completion(_POLL_INTERVAL if should_wait else 0)
            if not completed_futures and not should_wait:
                break
            for future in completed_futures:
                with suppress(Exception):  # only the original error is reported
                    run = self._running_attempts.pop(future).run
                    run_record = self.workers.get_result(future)
                    if not (discard_crashes and run_record.crash):
                        self.study.finish_run(run, run_record)

    @property
    def unfinished_runs(self) -> list[Run]:
        """The runs that are executing, scheduled for a retry, or deferred."""
        return [*self._active_runs, *self._deferred_runs]

    @property
    def _active_runs(self) -> list[Run]:
        return [attempt.run for attempt in (*self._running_attempts.values(), *self._scheduled_retries)]

    @property
    def _has_capacity(self) -> bool:
        """Whether another run may start.

        Crashes often finish before successful runs do. `_MAX_INITIAL_CRASHES` therefore applies to the first runs
        that start, and not to the first that finish.
        """
        active_count = len(self._running_attempts) + len(self._scheduled_retries)
        crash_count = self._initial_crash_count
        may_reach_crash_limit = self._program and crash_count and crash_count + active_count >= _MAX_INITIAL_CRASHES
        return active_count < self.workers.worker_count and not (active_count and may_reach_crash_limit)

    def execute_runs(self, begin_next_run: Callable[[], Run | None], budget: int | None) -> bool:
        """Execute the study's pending runs and then new ones, keeping all workers busy.

        Parameters
        ----------
        begin_next_run
            Begins and returns a new run. If it returns None, it is called again after another run has ended.
        budget
            The maximum evaluation count of the study, or None for no limit.

        Returns
        -------
        bool
            True if `begin_next_run` had no more runs, and False if `budget` was reached.
        """
        self._queued_runs = deque(self._select_pending_runs(budget))
        ended_count_at_exhaustion = None
        while True:
            self._collect_results(block=False)
            active_count = len(self._active_runs)
            ended_count = self.study.evaluation_count + len(self._deferred_runs)
            is_exhausted = ended_count_at_exhaustion == ended_count
            is_within_budget = budget is None or self.study.evaluation_count + active_count < budget
            if self._has_capacity and self._queued_runs:
                self._submit_run(self._queued_runs.popleft())
            elif self._has_capacity and is_within_budget and not is_exhausted:
                if run := begin_next_run():
                    self._submit_run(run)
                else:
                    ended_count_at_exhaustion = ended_count
            elif active_count:
                self._collect_results(block=True)
            elif is_exhausted and self._deferred_runs:
                raise self._last_deferral_error
            else:
                return is_exhausted

    def execute_single_run(self, run: Run) -> tuple[Trial, RunRecord]:
        """Execute `run`, and return its trial and raw results. No other run may be active."""
        self._submit_run(run)
        while self._running_attempts or self._scheduled_retries:
            if results := self._collect_results(block=True):
                return results[0]
        raise self._last_deferral_error

    def _select_pending_runs(self, budget: int | None) -> list[Run]:
        """Return the pending runs that have started, which cost nothing more, then the allowed ones within `budget`."""
        started_runs: list[Run] = []
        unstarted_runs: list[Run] = []
        deferred_numbers = {run.number for run in self._deferred_runs}
        for run in self.study.pending_runs.values():
            if run.number in deferred_numbers:
                continue
            if self._program and self._program.has_started(run):
                started_runs.append(run)
            elif self.study.is_allowed(run.design):
                unstarted_runs.append(run)
        remaining_budget = None if budget is None else max(budget - self.study.evaluation_count - len(started_runs), 0)
        return started_runs + unstarted_runs[:remaining_budget]

    def _submit_run(self, run: Run, failure_count: int = 0) -> None:
        self._interrupt_monitor.raise_if_interrupted()
        future = self.workers.submit_job(self._create_job(run))
        self._running_attempts[future] = _Attempt(run, failure_count)

    def _create_job(self, run: Run) -> Job:
        if self._program:
            return self._program.create_job(run)
        design = run.design
        if type(self.workers) is not WorkerPool and design.real:  # the job may be pickled
            design = Design(self._worker_problem, design.codes)
        return partial(record_evaluation, self._worker_problem.function, design)

    def _collect_results(self, *, block: bool) -> list[tuple[Trial, RunRecord]]:
        """Submit the retries that are due, and record the completed runs. If `block`, wait briefly for one."""
        self._interrupt_monitor.raise_if_interrupted()
        self._scheduled_retries.sort(key=lambda retry: retry.due_time)
        while self._scheduled_retries and self._scheduled_retries[0].due_time <= time.monotonic():
            retry = self._scheduled_retries.pop(0)
            self._submit_run(retry.run, retry.failure_count)
        timeout = 0.0
        if block:
            timeout = min([_POLL_INTERVAL, *(retry.due_time - time.monotonic() for retry in self._scheduled_retries)])
        results = []
        for future in self._wait_for_completion(max(timeout, 0)):
            attempt = self._running_attempts.pop(future)
            run_record = self._get_run_record(future, attempt)
            if run_record is not None:
                results.append((self._finish_run(attempt.run, run_record), run_record))
        if block and not results:
            self.workers.refresh_worker_count()
        return results

    def _wait_for_completion(self, timeout: float) -> list[Future[RunRecord]]:
        """Wait up to `timeout` seconds for any attempt to complete, and return the completed futures."""
        if timeout and not self._running_attempts:
            time.sleep(timeout)
        elif timeout and not any(future.done() for future in self._running_attempts):
            wait(self._running_attempts, timeout, FIRST_COMPLETED)
        return [future for future in self._running_attempts if future.done()]

    def _get_run_record(self, future: Future[RunRecord], attempt: _Attempt) -> RunRecord | None:
        """Return the result of the completed `future`, or None if its run stays pending after a machine failure."""
        try:
            return self.workers.get_result(future)
        except MachineFailure as failure:
            return self._handle_machine_failure(attempt, failure)
        except Exception as error:
            self._requirements.raise_if_interpolation_error(attempt.run.design, error)
            raise

    def _handle_machine_failure(self, attempt: _Attempt, failure: MachineFailure) -> RunRecord | None:
        """Schedule a retry with exponential backoff or, after the last retry, defer the run.

        Return a crash record instead of deferring if a Python function has killed its worker on the last retry.
        """
        max_retries = self._program.max_retries if self._program else DEFAULT_MAX_RETRIES
        retry_delay = self._program.retry_delay if self._program else DEFAULT_RETRY_DELAY
        run = attempt.run
        reason = str(failure) or "the machine failed"
        if not self.study.is_allowed(run.design):
            return None
        if attempt.failure_count < max_retries:
            _logger.warning("Run %d: %s. It is tried again.", run.number, reason)
            due_time = time.monotonic() + retry_delay * 2**attempt.failure_count
            self._scheduled_retries.append(_Attempt(run, attempt.failure_count + 1, due_time))
        elif isinstance(failure, WorkerLostError) and not self._program:
            return RunRecord(crash=f"{reason}, {max_retries + 1} times")
        else:
            self._deferred_runs.append(run)
            self._consecutive_deferral_count += 1
            self._last_deferral_error = InputError(
                f"the machine failed run {run.number} every time: {reason}. No result was recorded. "
                "Fix the machine, and run the study again."
            )
            self._last_deferral_error.__notes__ = getattr(failure, "__notes__", [])
            if self._consecutive_deferral_count == _MAX_CONSECUTIVE_DEFERRALS:
                raise self._last_deferral_error
            _logger.warning("Run %d: %s. It is put off, and nothing is learned from it.", run.number, reason)
        return None

    def _finish_run(self, run: Run, run_record: RunRecord) -> Trial:
        """Record `run_record` before validating it, so that no error loses the run, and report progress."""
        trial = self.study.finish_run(run, run_record)
        self._consecutive_deferral_count = 0
        self.study.trial_evaluator.validate_observed_outputs()
        self._requirements.validate_objective_count(len(trial.objectives))
        if self._progress and self.study.best_trial:
            self._progress(trial, self.study.best_trial)
        if self._program and self._initial_crash_count is not None:
            self._initial_crash_count = self._initial_crash_count + 1 if trial.crash else None
            if (self._initial_crash_count or 0) >= _MAX_INITIAL_CRASHES and not self._active_runs:
                raise self._build_initial_crashes_error(self._program, trial)
        return trial

    def _build_initial_crashes_error(self, program: ExternalProgram, last_trial: Trial) -> InputError:
        executed_count = sum(bool(trial.folder) for trial in self.study.trials)
        error = InputError(
            f"the first {executed_count} runs all failed. The last, in {last_trial.folder}: {last_trial.crash}. "
            "Debug it with --trial. Once the command, its files or the template are changed, these runs no longer "
            "count; after a change of names or of the timeout they are re-evaluated. If the cause lay elsewhere, use "
            "a new --out. If designs do fail that often, run again."
        )
        error.add_note(program.read_log_tail(last_trial.folder or ""))
        return error
