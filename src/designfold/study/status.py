"""The status of a study, read from its journal alone."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from designfold.files import InputError
from designfold.methods.registry import METHODS
from designfold.space import Problem, Trial
from designfold.study.history import History
from designfold.study.journal import Journal, is_journal_locked, resolve_journal_path
from designfold.study.proposing import ProposerDriver
from designfold.study.result import Result
from designfold.study.result_selection import build_result, infer_stop_reason
from designfold.study.serialization import deserialize_problem
from designfold.study.study import Study


@dataclass(frozen=True)
class Status:
    """A snapshot of a study, as returned by `read_status`.

    Attributes
    ----------
    running
        Whether a process holds the journal's lock.
    evaluations
        The number of finished runs.
    pending
        The number of runs that were issued and have no result yet.
    budget
        The maximum number of evaluations, or None.
    latest
        The time of the journal's last record, in ISO 8601.
    trials
        All trials, in order of completion.
    result
        The result so far. None until a run within the bounds and rules has finished.

    Examples
    --------
    >>> from designfold import Optimizer, Real
    >>> optimizer = Optimizer({"x": Real(0, 1)}, budget=5, journal="snapshot.jsonl")
    >>> trial = optimizer.tell({"x": 0.5}, 2.0)
    >>> status = read_status("snapshot.jsonl")
    >>> status.running, status.evaluations, status.pending, status.budget
    (False, 1, 0, 5)
    """

    running: bool
    evaluations: int
    pending: int
    budget: int | None
    latest: str
    trials: tuple[Trial, ...]
    result: Result | None

    def _repr_html_(self) -> str | None:
        return self.result._repr_html_() if self.result else None

    def to_json(self) -> dict[str, Any]:
        """Convert the status to JSON-compatible values.

        Returns
        -------
        dict
            The content that `designfold status --json` prints.
        """
        content = self.result.to_json() if self.result else {"feasible": False, "design": None, "objectives": None}
        return content | {
            "running": self.running,
            "evaluations": self.evaluations,
            "pending": self.pending,
            "budget": self.budget,
            "latest": self.latest,
        }


def read_status(journal: str | PathLike[str], problem: Problem | None = None) -> Status:
    """Read the status of a study from its journal, even while the study is running.

    Parameters
    ----------
    journal
        The journal file, or the directory that contains it. It is not modified.
    problem
        The study's problem. By default it is rebuilt from the journal, without a function or rules.

    Returns
    -------
    Status
        The run counts, the trials and the result so far.

    Raises
    ------
    InputError
        If the journal is missing or damaged.

    Examples
    --------
    >>> from designfold import Choice, minimize
    >>> result = minimize(lambda d: d["ribs"], {"ribs": Choice([2, 3])}, method="exhaustive", journal="ribs.jsonl")
    >>> read_status("ribs.jsonl").result.design
    {'ribs': 2}
    """
    path = resolve_journal_path(journal)
    records = Journal(path).records
    if not records:
        raise InputError(f"{path}: there is no journal here. Give the output directory of a study.")
    history = History(records)
    definition = history.definitions[-1]
    method = definition["method"]
    budget = definition["budget"]
    study = Study(problem or deserialize_problem(definition))
    study.load_history(history, use_recorded_rule_violations=True)
    result = None
    if study.best_trial is not None:
        uses_proposer = method in METHODS and METHODS[method].is_proposer and not study.provides_derivatives
        driver = ProposerDriver(study.problem, method, definition["options"], budget)
        stop_reason = history.stop_reason or infer_stop_reason(study, budget)
        result = build_result(study, stop_reason, driver.estimate_means(study) if uses_proposer else None)
    return Status(
        running=is_journal_locked(path),
        evaluations=study.evaluation_count,
        pending=len(study.pending_runs),
        budget=budget,
        latest=next(record["time"] for record in reversed(records) if "time" in record),
        trials=tuple(study.trials),
        result=result,
    )
