"""The ask-and-tell interface, for studies whose designs the user evaluates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike

import numpy as np

from designfold.files import InputError, format_unknown_name
from designfold.files.arguments import validate_integer
from designfold.space import Crash, Design, Problem, RulesLike, Trial, Variable
from designfold.study.argument_validation import build_problem, encode_start
from designfold.study.method_requirements import MethodRequirements
from designfold.study.proposing import ProposerDriver
from designfold.study.result import Result
from designfold.study.result_selection import build_result, infer_stop_reason
from designfold.study.run_records import FunctionValue, Run, build_run_record
from designfold.study.serialization import build_unbounded_design, raise_missing_function
from designfold.study.study import Study, open_study


class Optimizer:
    """An ask-and-tell optimizer: `ask` proposes designs, and `tell` records their results.

    Parameters
    ----------
    variables
        A `Choice`, a `Real` or an `Integer` for each name, or a `Problem` with its variables, rules and limits.
    budget
        The maximum total number of designs that `ask` issues. By default there is no limit.
    seed
        The random seed, 0 or more.
    method
        "auto", which is always the surrogate search here, or "gtm".
    options
        The method's own settings, by name.
    rules
        Conditions on the variables that every proposed design satisfies, such as "ribs <= 2 * span". See `Rule`.
    limits
        Constraints on the `Outcome`'s named outputs, such as "stress <= 235".
    units
        The units of variables and outputs, by name. They label the report, and nothing is converted.
    start
        The first design: a value for each variable. A part may be given by its name.
    journal
        The file that records every run. If it exists, the study resumes from it. It is locked only during each call,
        so another session may resume from it at any time.
    accept_changes
        Whether to keep the journal's runs although a catalog's values have changed.

    Attributes
    ----------
    problem
        The `Problem` built from the arguments.

    Raises
    ------
    InputError
        If an argument is invalid, the method does not support ask and tell, or the journal is incompatible.

    Examples
    --------
    >>> from designfold import Integer
    >>> optimizer = Optimizer({"ribs": Integer(1, 4)})
    >>> while designs := optimizer.ask(3):
    ...     for design in designs:
    ...         trial = optimizer.tell(design, abs(design["ribs"] - 3))
    >>> optimizer.result().design, optimizer.result().stopped
    ({'ribs': 3}, 'exhausted')
    """

    def __init__(
        self,
        variables: Mapping[str, Variable] | Problem,
        *,
        budget: int | None = None,
        seed: int = 0,
        method: str = "auto",
        options: Mapping[str, object] | None = None,
        rules: RulesLike = (),
        limits: Sequence[str] = (),
        units: Mapping[str, str] | None = None,
        start: Mapping[str, object] | None = None,
        journal: str | PathLike[str] | None = None,
        accept_changes: bool = False,
    ) -> None:
        validate_integer("budget", 1 if budget is None else budget, 1)
        validate_integer("seed", seed, 0)
        if not variables:
            raise InputError("there are no variables. Give at least one.")
        problem = variables if isinstance(variables, Problem) else Problem(raise_missing_function, variables)
        self.problem = build_problem(problem, None, rules, limits, units)
        self._requirements = MethodRequirements(method, self.problem)
        self._budget = budget
        self._driver = ProposerDriver(self.problem, method, options, budget, seed, encode_start(self.problem, start))
        self._driver.proposer  # noqa: B018  (rejects a method without a proposer before the journal is written)
        self._journal_path = journal
        self._settings = {"method": method, "options": options or {}, "budget": budget}
        self._accept_changes = accept_changes
        self._cached_study: Study | None = None
        with self.open_study():  # validates the journal, and records the study definition
            pass

    @contextmanager
    def open_study(self) -> Iterator[Study]:
        """Yield the up-to-date `Study`, holding the journal's lock for the duration of the block."""
        with open_study(
            self.problem, self._journal_path, self._settings, self._accept_changes, self._cached_study
        ) as study:
            # An exception may leave the study inconsistent with its journal, which must then be read again.
            self._cached_study = None if study.journal else study
            yield study
            self._cached_study = study

    def ask(self, count: int = 1) -> list[Design]:
        """Propose new designs, taking the `pending` ones into account.

        Parameters
        ----------
        count
            The number of designs to propose, 1 or more.

        Returns
        -------
        list of Design
            Fewer than `count`, or none, once the design space or the budget is exhausted.
        """
        validate_integer("count", count, 1)
        with self.open_study() as study:
            return [run.design for run in self.propose_runs(study, count)]

    def propose_runs(self, study: Study, count: int) -> list[Run]:
        """Begin up to `count` runs, as `ask` does, in the `study` that `open_study` yielded."""
        runs: list[Run] = []
        while len(runs) < count:
            pending_runs = study.allowed_pending_runs
            if self._budget is not None and study.evaluation_count + len(pending_runs) >= self._budget:
                break
            run = self._driver.propose_run(study, pending_runs)
            if run is None:
                break
            runs.append(run)
        return runs

    @property
    def pending(self) -> list[Design]:
        """The designs that `ask` has issued and whose results `tell` has not yet recorded."""
        with self.open_study() as study:
            return [run.design for run in study.pending_runs.values()]

    def tell(
        self, design: Mapping[str, object], outcome: FunctionValue | Crash, *, asked: Mapping[str, object] | None = None
    ) -> Trial:
        """Record the result of a design, whether or not `ask` issued it.

        A design outside the bounds or rules informs the search, but cannot be the best design.

        Parameters
        ----------
        design
            A value for each variable. A part may be given by its name.
        outcome
            What the function of `minimize` would return, or a `Crash`.
        asked
            The pending design that `design` replaces, if the two differ.

        Returns
        -------
        Trial
            The recorded trial.

        Raises
        ------
        InputError
            If `outcome` lacks a required output or `asked` is not pending. Nothing is recorded.
        """
        evaluated_design = build_unbounded_design(self.problem, design)
        run_record = replace(build_run_record(outcome), is_imported=True)
        asked_design = evaluated_design if asked is None else build_unbounded_design(self.problem, asked)
        with self.open_study() as study:
            if run_record.crash is None:  # an invalid outcome must not reach the journal
                self._requirements.validate_objective_count(len(self.problem.objectives or run_record.objectives))
                for name in study.trial_evaluator.required_outputs:
                    if name not in run_record.outputs:
                        detail = format_unknown_name("output", name, run_record.outputs)
                        raise InputError(f"in this outcome {detail} Tell it again.")
            pending_runs = study.pending_runs.values()
            run = next((run for run in pending_runs if np.array_equal(run.design.codes, asked_design.codes)), None)
            if run is None and asked is not None:
                raise InputError(
                    f"asked is {asked_design}, which is not pending. Leave it out, or give a design from ask."
                )
            run_number = study.last_run_number + 1 if run is None else run.number
            return study.finish_run(Run(run_number, evaluated_design), run_record)

    def result(self) -> Result:
        """Return the result so far.

        Returns
        -------
        Result
            The best design and all trials.

        Raises
        ------
        InputError
            If no run within the bounds and rules has been recorded.
        """
        with self.open_study() as study:
            return build_result(study, infer_stop_reason(study, self._budget), self._driver.estimate_means(study))
