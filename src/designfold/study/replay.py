"""The evaluator for methods that run their own search loop.

Such a method is deterministic for a given seed. It resumes by replay: it requests the same designs again, and the
evaluator answers from the journal.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from designfold.methods.registry import StopReason
from designfold.space import Design, EncodedDesign, Sensitivities, Trial
from designfold.space.gradients import GradientSensitivities
from designfold.study.run_records import Run, RunRecord, record_evaluation
from designfold.study.runner import Runner

_DesignKey = tuple[bytes, ...]


class StopSearch(Exception):
    """The exception with which the evaluator exits a method's search loop, for the given `reason`."""

    def __init__(self, reason: StopReason) -> None:
        self.reason = reason


def _compute_design_key(design: Design) -> _DesignKey:
    """Return a hashable key: the encoding of a real design, or the features of each part of an interpolated one."""
    if design.real:
        return (design.codes.tobytes(),)
    return (b"", *(part.catalog.feature_matrix[part.row].tobytes() for part in design.values()))


class ReplayEvaluator:
    """A method's evaluation callback, which replays recorded trials and executes new designs on `runner`.

    Trials are numbered in the order of the method's requests. No real design is evaluated twice. Construction first
    completes the study's pending runs, within `budget`.
    """

    def __init__(self, runner: Runner, budget: int | None) -> None:
        self._runner = runner
        self._study = runner.study
        self._budget = budget
        runner.execute_runs(lambda: None, budget)
        self._replay_queues: dict[_DesignKey, deque[Trial]] = defaultdict(deque)
        self._enqueue_trials(self._study.trials)
        self._initial_evaluation_count = self._study.evaluation_count
        self._returned_trials: dict[_DesignKey, Trial] = {}  # of real designs
        self._trial_count = 0
        self._previous_gradients: GradientSensitivities | None = None

    def __call__(self, candidate: EncodedDesign | Design) -> tuple[Trial, Sensitivities | None]:
        """Return the trial of `candidate` and, on the first request only, any sensitivities.

        Raise `StopSearch` when the budget or the design space is exhausted.
        """
        study = self._study
        design = candidate if isinstance(candidate, Design) else Design(study.problem, candidate)
        key = _compute_design_key(design)
        if key in self._returned_trials:
            return self._returned_trials[key], None
        self._trial_count += 1
        if self._replay_queues.get(key):
            recorded_trial = self._replay_queues[key].popleft()
            trial = replace(recorded_trial, design=design)
            run_record = study.derivative_records.pop(recorded_trial.number, RunRecord())
            if run_record.has_sensitivity_model:  # the journal cannot store the model, so it is recomputed
                run_record = record_evaluation(study.problem.function, design)
        elif self._budget is not None and study.evaluation_count >= self._budget:
            raise StopSearch("budget")
        else:
            trial, run_record = self._runner.execute_single_run(study.begin_run(design))
            study.derivative_records.pop(trial.number, None)
        if trial.number != self._trial_count:
            trial = replace(trial, number=self._trial_count)
        if design.real:
            self._returned_trials[key] = trial
        sensitivities = self._build_sensitivities(design, trial, run_record)
        if len(study.eligible_design_keys) == study.problem.design_count:
            raise StopSearch("exhausted")
        return trial, sensitivities

    def evaluate_batch(self, encoded_designs: Iterable[EncodedDesign]) -> list[Trial]:
        """Evaluate `encoded_designs` in parallel. `evaluate_all` looks this method up by name, and describes it."""
        study = self._study
        remaining = iter(encoded_designs)
        consumed_designs: dict[_DesignKey, Design] = {}

        def begin_next_run() -> Run | None:
            for encoded_design in remaining:
                design = Design(study.problem, encoded_design)
                key = _compute_design_key(design)
                if key in consumed_designs:
                    continue
                consumed_designs[key] = design
                if key not in self._returned_trials and not self._replay_queues.get(key):
                    return study.begin_run(design)
            return None

        if self._runner.workers.worker_count > 1:
            previous_trial_count = len(study.trials)
            self._runner.execute_runs(begin_next_run, self._budget)
            self._enqueue_trials(study.trials[previous_trial_count:])
        trials = [self(design)[0] for design in chain[EncodedDesign | Design](consumed_designs.values(), remaining)]
        # A new evaluation marks the end of the replay, so the trials still queued came from another source.
        if study.evaluation_count > self._initial_evaluation_count:
            unrequested_designs = [
                queue[0].design
                for key, queue in self._replay_queues.items()
                if queue and key not in self._returned_trials
            ]
            trials += [
                self(design)[0]
                for design in unrequested_designs
                if design.real and design.codes.tobytes() in study.eligible_design_keys
            ]
        return trials

    def _enqueue_trials(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._replay_queues[_compute_design_key(trial.design)].append(trial)

    def _build_sensitivities(self, design: Design, trial: Trial, run_record: RunRecord) -> Sensitivities | None:
        """Return the function's own sensitivity model, or else one built from the gradients in `run_record`."""
        # The function's own model does not predict the problem's limits.
        if run_record.sensitivities is not None and not self._study.problem.limits:
            return run_record.sensitivities
        previous = self._previous_gradients if design.real else None
        sensitivities = self._study.trial_evaluator.build_gradient_sensitivities(design, trial, run_record, previous)
        if sensitivities is not None:
            self._previous_gradients = sensitivities if design.real else None
        return sensitivities
