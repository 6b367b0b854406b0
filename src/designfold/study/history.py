"""The journal's record types, and the state that results from replaying them.

The key "record" gives the type:

- "study" defines the problem and settings for the records after it. "void" lists the runs that it invalidates,
  "outside" lists the runs outside its bounds or rules, and "afresh" discards all earlier definitions.
- "start" begins a run. It has a "state" if a proposer chose the design.
- "result" ends a run. A later result of the same run replaces the earlier one.
- "stop" ends a search, with its "reason".
"""

from collections.abc import Iterable
from math import isfinite, nan

import numpy as np

from designfold.methods.proposers import ProposerState
from designfold.methods.registry import StopReason
from designfold.study.journal import JournalRecord
from designfold.study.run_records import Run, RunRecord
from designfold.study.serialization import serialize_design

# The keys of a study definition that may change without invalidating the proposer's state.
_STATE_INDEPENDENT_KEYS = {"budget", "files", "units"}


class History:
    """The state of a study after replaying `records`.

    Attributes
    ----------
    definitions
        The study definitions under which the results were obtained, oldest first.
    result_records
        The latest "result" record of each finished run, by run number.
    pending_records
        The "start" record of each unfinished run, by run number.
    unproposed_records
        The "start" record of each run whose design came from no proposer, by run number.
    disallowed_run_numbers
        The runs that violate the bounds or rules of the latest definition.
    proposer_state
        The proposer's state after its last proposal.
    last_run_number
        The highest run number so far, or 0.
    stop_reason
        Why the search stopped, if the last record is a "stop" record.
    """

    def __init__(self, records: Iterable[JournalRecord]) -> None:
        self.definitions: list[JournalRecord] = []
        self.result_records: dict[int, JournalRecord] = {}
        self.pending_records: dict[int, JournalRecord] = {}
        self.unproposed_records: dict[int, JournalRecord] = {}
        self.disallowed_run_numbers: set[int] = set()
        self.proposer_state: ProposerState = {}
        self.last_run_number = 0
        self.stop_reason: StopReason | None = None
        for record in records:
            self.apply_record(record)

    def apply_record(self, record: JournalRecord) -> None:
        """Update the state with `record`, the journal's next record."""
        self.stop_reason = record.get("reason")
        if record["record"] == "study":
            self._apply_study_record(record)
        elif record["record"] != "stop":
            self._apply_run_record(record)

    def _apply_run_record(self, record: JournalRecord) -> None:
        run_number = record["run"]
        self.last_run_number = max(self.last_run_number, run_number)
        if record["record"] == "start":
            self.pending_records[run_number] = record
            if "state" in record:
                self.proposer_state = record["state"]
            else:
                self.unproposed_records[run_number] = record
            return
        self.pending_records.pop(run_number, None)
        self.result_records[run_number] = record
        if record.get("outside"):
            self.disallowed_run_numbers.add(run_number)
        else:
            self.disallowed_run_numbers.discard(run_number)

    def _apply_study_record(self, record: JournalRecord) -> None:
        definition = record["study"]
        previous = self.definitions[-1] if self.definitions else {}
        for run_number in record["void"]:
            for records in (self.result_records, self.pending_records, self.unproposed_records):
                records.pop(run_number, None)
        # The state describes the previous problem. With an empty state, a proposer restarts from the trials.
        compared_keys = definition.keys() - _STATE_INDEPENDENT_KEYS
        if record["void"] or any(previous.get(key) != definition[key] for key in compared_keys):
            self.proposer_state = {}
        self.definitions = [definition] if record["afresh"] else [*self.definitions, definition]
        self.disallowed_run_numbers = set(record["outside"])


def build_start_record(run: Run, proposer_state: ProposerState | None) -> JournalRecord:
    """Build the "start" record of `run`. `proposer_state` is None if no proposer chose its design."""
    record = {"record": "start", "run": run.number, "time": run.start_time, "design": serialize_design(run.design)}
    return record if proposer_state is None else record | {"state": proposer_state}


def build_result_record(
    run: Run, run_record: RunRecord, end_time: str, *, has_failed: bool, is_allowed: bool
) -> JournalRecord:
    """Build the "result" record of `run`, omitting empty and false values.

    Parameters
    ----------
    run
        The finished run.
    run_record
        Its raw results. An output that is not finite is stored as null.
    end_time
        The time in ISO 8601.
    has_failed
        Whether its trial counts as crashed.
    is_allowed
        Whether its design lies within the bounds and rules.
    """
    outputs = {
        str(name): None if isinstance(value, float | np.floating) and not isfinite(value) else value
        for name, value in run_record.outputs.items()
    }
    gradients = {
        name: {attribute: np.ravel(derivatives).tolist() for attribute, derivatives in by_attribute.items()}
        for name, by_attribute in ({} if run_record.gradients is None else run_record.gradients).items()
    }
    optional_fields = {
        "objectives": run_record.objectives.tolist(),
        "constraints": run_record.constraints.tolist(),
        "outputs": outputs,
        "objective_names": run_record.objective_names,
        "constraint_names": run_record.constraint_names,
        "gradients": gradients,
        "modelled": run_record.has_sensitivity_model,
        "crash": run_record.crash,
        "timeout": run_record.exceeded_timeout,
        "folder": run_record.run_directory,
        "told": run_record.is_imported,
        "failed": has_failed,
        "outside": not is_allowed,
    }
    header = {"record": "result", "run": run.number, "time": end_time, "design": serialize_design(run.design)}
    return header | {key: value for key, value in optional_fields.items() if value}


def parse_result_record(record: JournalRecord) -> RunRecord:
    """Return the raw results stored in the "result" `record`. A null output becomes NaN."""
    return RunRecord(
        objectives=np.array(record.get("objectives", ()), dtype=float),
        constraints=np.array(record.get("constraints", ()), dtype=float),
        objective_names=tuple(record.get("objective_names", ())),
        constraint_names=tuple(record.get("constraint_names", ())),
        outputs={name: nan if value is None else value for name, value in record.get("outputs", {}).items()},
        gradients=record.get("gradients"),
        has_sensitivity_model=record.get("modelled", False),
        crash=record.get("crash"),
        exceeded_timeout=record.get("timeout"),
        run_directory=record.get("folder"),
        is_imported=record.get("told", False),
    )
