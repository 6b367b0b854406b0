"""The operations on a study file: automatic optimization, and manual evaluation by ask and tell."""

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from designfold.files import InputError, format_list
from designfold.files.atomic_write import write_files
from designfold.simulators.program import CommandProgram
from designfold.simulators.run_tables import ImportSummary, RunTableFormat
from designfold.space import Problem
from designfold.study import Optimizer, Progress, Result, minimize
from designfold.study.journal import JOURNAL_FILE
from designfold.study.run_records import Run
from designfold.study.status import Status, read_status
from designfold.study.study import open_study
from designfold.study.trial_evaluation import TrialEvaluator

REQUESTS_FILE = "designs.csv"
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StudyFile:
    r"""A study of an external program or of manual experiments, as returned by `read_study`.

    Attributes
    ----------
    title
        The title of reports. By default it is the stem of the file's name.
    problem
        The variables, objectives, limits and rules, with the command as the function.
    first
        The design for a trial run: each variable's start value, or else its midpoint.
    has_start
        Whether any variable has a start value. If so, the search also begins at `first`.
    budget
        The file's maximum number of evaluations, or None.
    outputs
        The names of the outputs that the file declares.
    out
        The output directory, which holds the journal and the runs.
    files
        The study file, followed by the files that it references.

    Examples
    --------
    >>> from designfold import read_study
    >>> _ = Path("dose.toml").write_text('maximize = "yield"\nvariables.dose = { low = 1, high = 5 }')
    >>> _ = Path("dose.csv").write_text("dose,yield\n2,61\n4,80\n")
    >>> study = read_study("dose.toml")
    >>> summary = study.tell("dose.csv")
    >>> study.status().result.design
    {'dose': 4.0}
    """

    title: str
    problem: Problem = field(repr=False)
    first: Mapping[str, object]
    has_start: bool
    budget: int | None
    outputs: tuple[str, ...]
    out: Path
    files: tuple[Path, ...]

    @property
    def journal(self) -> Path:
        """The path of the journal."""
        return self.out / JOURNAL_FILE

    @property
    def requests(self) -> Path:
        """The path of the table that `ask` writes."""
        return self.out / REQUESTS_FILE

    @property
    def program(self) -> CommandProgram:
        """The external program. Access raises `InputError` if the file has no command."""
        if not isinstance(self.problem.function, CommandProgram):
            raise InputError(
                f'{self.files[0]}: there is no "command". Add one, as in command = ["python", "solver.py"], '
                "or run the designs by hand with designfold ask and tell."
            )
        return self.problem.function

    def optimize(
        self,
        *,
        budget: int | None = None,
        seed: int = 0,
        method: str = "auto",
        options: Mapping[str, object] | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        accept_changes: bool = False,
        progress: Progress | None = None,
    ) -> Result:
        """Run or resume the study by executing its command.

        Parameters
        ----------
        budget
            The maximum number of evaluations, including those in the journal. By default it is the file's budget.
        seed, method, options
            The random seed, the method's name and its settings, as for `minimize`.
        workers
            The number of concurrent runs. By default it is the size of `executor`, or else 1.
        executor
            A `concurrent.futures` executor or a Dask client. Its workers must share the file system.
        accept_changes
            Whether to keep the journal's runs although the command, the template or a catalog has changed.
        progress
            A callback that receives the latest trial and the best trial after each evaluation.

        Returns
        -------
        Result
            The best design and all trials.

        Raises
        ------
        InputError
            If the command is missing or cannot start, its first runs all fail, or the journal is incompatible.
        """
        program = self.program
        if executor is None:
            program.require_executable()
        return minimize(
            self.problem,
            budget=budget or self.budget,
            seed=seed,
            method=method,
            options=options,
            start=self.first if self.has_start else None,
            workers=workers,
            executor=executor,
            journal=self.journal,
            accept_changes=accept_changes,
            progress=progress,
        )

    def ask(
        self,
        designs: int = 1,
        *,
        budget: int | None = None,
        seed: int = 0,
        method: str = "auto",
        options: Mapping[str, object] | None = None,
        accept_changes: bool = False,
    ) -> tuple[list[Run], list[Run]]:
        """Propose new designs, and write all pending designs to the table `requests`.

        The previous table is kept under a numbered name.

        Parameters
        ----------
        designs
            The number of new designs. There are fewer once the design space or the budget is exhausted.
        budget
            The maximum total number of runs. By default it is the file's budget.
        seed, method, options
            The random seed, the method's name and its settings, as for `Optimizer`.
        accept_changes
            Whether to keep the journal's runs although the command, the template or a catalog has changed.

        Returns
        -------
        new_runs : list of Run
            The new runs, each with its `number` and `design`.
        pending_runs : list of Run
            All runs in the table, including the new ones.

        Raises
        ------
        InputError
            If the previous table has results that `tell` has not recorded.
        """
        table_format = self._build_table_format()
        optimizer = Optimizer(
            self.problem,
            budget=budget or self.budget,
            seed=seed,
            method=method,
            options=options,
            start=self.first if self.has_start else None,
            journal=self.journal,
            accept_changes=accept_changes,
        )
        with optimizer.open_study() as study:
            summary = table_format.plan_import(self.requests, study) if self.requests.exists() else ImportSummary()
            if summary.new_runs:
                raise InputError(f"{self.requests}: it holds results that are not told yet. Run designfold tell first.")
            previous_rows = table_format.read_pending_rows(self.requests) if summary.incomplete_count else []
            new_runs = optimizer.propose_runs(study, designs)
            pending_runs = study.allowed_pending_runs
            if disallowed_numbers := sorted(study.pending_runs.keys() - {run.number for run in pending_runs}):
                _logger.warning(
                    "These requests break the present bounds or rules, and are no longer asked for: %s. "
                    "If they have been run, they can still be told.",
                    format_list(map(str, disallowed_numbers)),
                )
            if pending_runs:
                numbered_paths = (self.requests.with_stem(f"{self.requests.stem}-{number}") for number in count(1))
                backup_path = next(path for path in numbered_paths if not path.exists())
                writer = table_format.build_writer(pending_runs, previous_rows)
                write_files({self.requests: writer}, {self.requests: backup_path})
                if summary.corrected_runs:
                    _logger.warning(
                        "%s differs from what was told. To correct the study, tell that table.", backup_path
                    )
        return new_runs, pending_runs

    def tell(
        self, table: str | Path | None = None, *, sheet: str | None = None, accept_changes: bool = False
    ) -> ImportSummary:
        """Record the results in a table, which may include runs that `ask` did not issue.

        Parameters
        ----------
        table
            The path of the table. By default it is `requests`.
        sheet
            The worksheet, if the table is a workbook.
        accept_changes
            Whether to keep the journal's runs although the command, the template or a catalog has changed.

        Returns
        -------
        summary
            The new and corrected runs, and the numbers of known and incomplete rows.

        Raises
        ------
        InputError
            If the table is missing or any row is invalid. No run is recorded.
        """
        if table is None and not self.requests.exists():
            raise InputError(f"{self.requests}: there is no such table. Run designfold ask first, or name a table.")
        table_format = self._build_table_format()
        with open_study(self.problem, self.journal, {}, accept_changes) as study:
            summary = table_format.plan_import(Path(table or self.requests), study, sheet)
            study.finish_runs([*summary.corrected_runs, *summary.new_runs])
        for run, _ in summary.corrected_runs:
            _logger.warning("Request %d was told otherwise before, and is corrected.", run.number)
        return summary

    def status(self) -> Status:
        """Read the study's status from its journal.

        Returns
        -------
        Status
            The run counts, the trials and the result so far.

        Raises
        ------
        InputError
            If the journal is missing or damaged.
        """
        return read_status(self.journal, self.problem)

    def _build_table_format(self) -> RunTableFormat:
        required_outputs = TrialEvaluator(self.problem).required_outputs
        optional_outputs = [name for name in self.outputs if name not in required_outputs]
        return RunTableFormat(self.problem, required_outputs, optional_outputs)
