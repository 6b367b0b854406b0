"""The state of a study: the runs and trials of one problem, kept consistent with its journal."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress
from math import inf
from os import PathLike

import numpy as np

from designfold.files import InputError, prefix_errors
from designfold.methods.proposers import ProposerState
from designfold.methods.registry import StopReason
from designfold.space import Design, Problem, Trial
from designfold.study.external_program import ExternalProgram
from designfold.study.history import History, build_result_record, build_start_record, parse_result_record
from designfold.study.journal import Journal, JournalRecord, lock_journal, resolve_journal_path, serialize_json
from designfold.study.journal_compatibility import check_compatibility
from designfold.study.run_records import Run, RunRecord
from designfold.study.serialization import deserialize_design, serialize_problem
from designfold.study.trial_evaluation import TrialEvaluator

Progress = Callable[[Trial, Trial], None]  # receives the latest trial and the best trial
_DEFAULT_SETTINGS: JournalRecord = {"method": "auto", "options": {}, "budget": None}
_logger = logging.getLogger(__name__)


class Study:
    """The runs and trials of `problem`. With a journal, every change is written there before it takes effect.

    A design key is the bytes of the encoded design.

    Attributes
    ----------
    trials
        The trials, in order of completion.
    run_numbers
        The run number of each trial.
    eligible_trials
        The candidates for the result: trials of real designs within the current bounds and rules.
    eligible_design_keys
        The design keys of `eligible_trials`.
    best_trial
        The best of `eligible_trials`.
    excluded_run_counts
        The number of earlier runs that do not apply to the current problem, by reason.
    pending_runs
        The runs that were issued and have no result, by run number.
    unproposed_design_keys
        The keys of the issued designs that came from no proposer.
    derivative_records
        The raw results that had gradients or a sensitivity model, by trial number. The model itself is dropped.
    provides_derivatives
        Whether the first successful run had gradients or a sensitivity model. None before that run.
    proposer_state
        The proposer's state after its last proposal.
    last_run_number
        The highest run number so far, or 0.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.trial_evaluator = TrialEvaluator(problem)
        self.journal: Journal | None = None
        self.trials: list[Trial] = []
        self.run_numbers: list[int] = []
        self.eligible_trials: list[Trial] = []
        self.eligible_design_keys: set[bytes] = set()
        self.best_trial: Trial | None = None
        self.excluded_run_counts: Counter[str] = Counter()
        self.pending_runs: dict[int, Run] = {}
        self.unproposed_design_keys: set[bytes] = set()
        self.derivative_records: dict[int, RunRecord] = {}
        self.provides_derivatives: bool | None = None
        self.proposer_state: ProposerState = {}
        self.last_run_number = 0
        self._recorded_stop_reason: StopReason | None = None  # set while the journal ends with a "stop" record

    @property
    def evaluation_count(self) -> int:
        """The number of finished runs, including the excluded ones."""
        return len(self.trials) + self.excluded_run_counts.total()

    @property
    def allowed_pending_runs(self) -> list[Run]:
        """The pending runs that lie within the current bounds and rules."""
        runs = self.pending_runs.values()
        return list(compress(runs, self.compute_allowed_mask([run.design for run in runs])))

    def is_allowed(self, design: Design) -> bool:
        """Return whether `design` lies within the bounds and rules."""
        return self.compute_allowed_mask([design])[0]

    def compute_allowed_mask(self, designs: Sequence[Design]) -> list[bool]:
        """Return whether each of `designs` lies within the bounds and rules.

        Interpolated designs are allowed only in a problem that has only choices and no rules.
        """
        if not designs or (self.problem.has_only_choices and not self.problem.rules):
            return [True] * len(designs)
        encoded_designs = np.array([design.codes if design.real else 0 * design.codes for design in designs])
        mask = self.problem.allows(encoded_designs)
        return [bool(is_allowed) and design.real for is_allowed, design in zip(mask, designs, strict=True)]

    def begin_run(self, design: Design, proposer_state: ProposerState | None = None) -> Run:
        """Issue a run of `design`. If a proposer chose it, `proposer_state` is the state after that proposal."""
        if not self.is_allowed(design):
            raise RuntimeError(f"the method asked for {design}, which breaks the bounds or the rules")
        if proposer_state is not None:
            proposer_state = json.loads(serialize_json(proposer_state))  # as a resumed study would read it
        run = Run(self.last_run_number + 1, design, _get_timestamp())
        if self.journal:
            self.journal.append_records(build_start_record(run, proposer_state))
            self._recorded_stop_reason = None
        self.last_run_number = run.number
        self.pending_runs[run.number] = run
        if proposer_state is None:
            self.unproposed_design_keys.add(design.codes.tobytes())
        else:
            self.proposer_state = proposer_state
        return run

    def finish_run(self, run: Run, run_record: RunRecord) -> Trial:
        """Record `run_record` as the result of `run`, and return its trial."""
        return self.finish_runs([(run, run_record)])[0]

    def finish_runs(self, results: Sequence[tuple[Run, RunRecord]]) -> list[Trial]:
        """Record all `results` atomically, and return their trials. A run need not be pending."""
        trials = [
            self.trial_evaluator.build_trial(number, run.design, run_record)
            for number, (run, run_record) in enumerate(results, len(self.trials) + 1)
        ]
        allowed_mask = self.compute_allowed_mask([run.design for run, _ in results])
        rows = list(zip(results, trials, allowed_mask, strict=True))
        if self.journal and results:
            self._recorded_stop_reason = None
            for (_, run_record), trial, _ in rows:
                # Validate the gradients first: in the journal, invalid ones would fail on every resume.
                self.trial_evaluator.build_gradient_sensitivities(trial.design, trial, run_record, None)
            records = [
                build_result_record(*result, _get_timestamp(), has_failed=bool(trial.crash), is_allowed=is_allowed)
                for result, trial, is_allowed in rows
            ]
            self.journal.append_records(*records)
        for (run, run_record), trial, is_allowed in rows:
            self.pending_runs.pop(run.number, None)
            self.last_run_number = max(self.last_run_number, run.number)
            self._add_trial(run.number, trial, run_record, is_allowed)
        return trials

    def record_stop(self, reason: StopReason) -> None:
        """Append a "stop" record with `reason`, unless the journal already ends with it."""
        if self.journal and reason != self._recorded_stop_reason:
            self.journal.append_records({"record": "stop", "time": _get_timestamp(), "reason": reason})
            self._recorded_stop_reason = reason

    def _add_trial(self, run_number: int, trial: Trial, run_record: RunRecord, is_allowed: bool) -> None:
        self.trials.append(trial)
        self.run_numbers.append(run_number)
        if run_record.has_derivatives:
            self.derivative_records[trial.number] = replace(run_record, sensitivities=None)
        if self.provides_derivatives is None and trial.crash is None:
            self.provides_derivatives = run_record.has_derivatives
        if is_allowed and trial.design.real:
            self.eligible_trials.append(trial)
            self.eligible_design_keys.add(trial.design.codes.tobytes())
            if self.best_trial is None or trial.sort_key < self.best_trial.sort_key:
                self.best_trial = trial

    def load_history(self, history: History, *, use_recorded_rule_violations: bool = False) -> list[int]:
        """Load the runs of `history`, and return the numbers of the finished ones outside the bounds and rules.

        With `use_recorded_rule_violations`, the runs that `history` marks as disallowed are also outside. A problem
        rebuilt from a journal needs this, because it has no rules.
        """
        results = list(self._deserialize_designs(history.result_records.values()))
        # Unlike item assignment, += adds no key for a count of 0.
        self.excluded_run_counts += {"their designs no longer exist": len(history.result_records) - len(results)}
        timeout = history.definitions[-1].get("timeout") or inf
        required_outputs = self.trial_evaluator.required_outputs
        allowed_mask = self.compute_allowed_mask([design for _, design in results])
        disallowed_run_numbers = []
        for (record, design), is_allowed in zip(results, allowed_mask, strict=True):
            run_number = record["run"]
            run_record = parse_result_record(record)
            trial = self.trial_evaluator.build_trial(len(self.trials) + 1, design, run_record)
            if (run_record.exceeded_timeout or inf) < timeout:
                self.excluded_run_counts["they ran out of a shorter timeout"] += 1
            elif not record.get("failed") and any(name not in run_record.outputs for name in required_outputs):
                self.excluded_run_counts["they lack an output that is needed now"] += 1
            else:
                if use_recorded_rule_violations and run_number in history.disallowed_run_numbers:
                    is_allowed = False
                self._add_trial(run_number, trial, run_record, is_allowed)
                if not is_allowed:
                    disallowed_run_numbers.append(run_number)
        for record, design in self._deserialize_designs(history.pending_records.values()):
            self.pending_runs[record["run"]] = Run(record["run"], design, record["time"])
        self.unproposed_design_keys = {
            design.codes.tobytes() for _, design in self._deserialize_designs(history.unproposed_records.values())
        }
        self.proposer_state = history.proposer_state
        self.last_run_number = history.last_run_number
        return disallowed_run_numbers

    def _deserialize_designs(self, records: Iterable[JournalRecord]) -> Iterator[tuple[JournalRecord, Design]]:
        """Yield each of `records` with its design, skipping the designs that the problem no longer has."""
        for record in records:
            if (design := deserialize_design(self.problem, record["design"])) is not None:
                yield record, design

    def attach_journal(self, journal: Journal, settings: Mapping[str, object], *, accept_changes: bool) -> None:
        """Resume from the locked `journal`, and append the study definition if it has changed.

        See `open_study` for `settings` and `accept_changes`. An incompatible journal raises `InputError` and is not
        modified.
        """
        history = History(journal.records)
        previous_definition = history.definitions[-1] if history.definitions else {}
        previous_disallowed = sorted(history.disallowed_run_numbers)
        previous_stop_reason = history.stop_reason
        definition = self._build_definition(previous_definition, settings)
        with prefix_errors(str(journal.path)):
            invalidation = check_compatibility(history, definition, accept_changes=accept_changes)
            record = {
                "record": "study",
                "study": definition,
                "outside": [],
                "void": invalidation.run_numbers,
                "afresh": invalidation.discards_definitions,
            }
            history.apply_record(record)
            record["outside"] = sorted(self.load_history(history))
            added_outputs = set(self.trial_evaluator.required_outputs) - set(previous_definition.get("outputs", ()))
            self.trial_evaluator.validate_observed_outputs(added_outputs)
        journal.truncate_partial_record()
        has_changed = definition != {"units": {}} | previous_definition  # older journals have no "units"
        if has_changed or record["outside"] != previous_disallowed or invalidation.discards_definitions:
            journal.append_records(record | {"time": _get_timestamp()})
        else:
            self._recorded_stop_reason = previous_stop_reason
        for reason, run_count in self.excluded_run_counts.items():
            _logger.warning("Of the earlier runs, %d are left out, as %s.", run_count, reason)
        self.journal = journal

    def _build_definition(self, previous_definition: JournalRecord, settings: Mapping[str, object]) -> JournalRecord:
        """Update `previous_definition` with the problem and `settings`, normalized by a round trip through JSON."""
        definition = (previous_definition or _DEFAULT_SETTINGS) | serialize_problem(self.problem) | dict(settings)
        definition |= {"outputs": self.trial_evaluator.required_outputs, "rules": list(map(str, self.problem.rules))}
        function = self.problem.function
        if isinstance(function, ExternalProgram):
            definition["identity"] = dict(function.identity)
            definition["files"] = dict(function.file_digests)
            definition["timeout"] = function.timeout
        else:
            definition |= {"identity": {}, "files": {}}
        return json.loads(serialize_json(definition))


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat()


@contextmanager
def open_study(
    problem: Problem,
    journal_path: str | PathLike[str] | None,
    settings: Mapping[str, object],
    accept_changes: bool = False,
    cached_study: Study | None = None,
) -> Iterator[Study]:
    """Yield a study of `problem` with the runs of its journal, holding the journal's lock for the block.

    Parameters
    ----------
    problem
        The current problem.
    journal_path
        The journal file or its directory, or None for a study in memory.
    settings
        Any of "method", "options", "budget" and "timeout". An omitted setting keeps its recorded value.
    accept_changes
        Whether to keep the recorded runs although the external program or a catalog's values have changed.
    cached_study
        The study from an earlier call. It is reused unless the journal has changed since.
    """
    if journal_path is None:
        yield cached_study or Study(problem)
        return
    if not isinstance(journal_path, str | PathLike):
        raise InputError(f"journal is {journal_path!r:.60}. Give the path of a file.")
    with lock_journal(resolve_journal_path(journal_path), cached_study.journal if cached_study else None) as journal:
        study = cached_study
        if study is None or journal is not study.journal:
            study = Study(problem)
            study.attach_journal(journal, settings, accept_changes=accept_changes)
        yield study
