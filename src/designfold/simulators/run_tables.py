"""Tables of runs: the export of designs for manual evaluation, and the import of their results or of earlier runs."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, InputError, Table, build_table_writer, format_as_text, read_table
from designfold.files.atomic_write import Writer
from designfold.files.names import normalize_column_name
from designfold.simulators.run_matching import RunIndex, is_rounding_of, restore_design, restore_value
from designfold.space import Choice, Design, Problem, Trial, Variable
from designfold.space.variables import encode_unbounded
from designfold.study.run_records import Run, RunRecord
from designfold.study.serialization import get_scalar_values
from designfold.study.study import Study

_FAILURE_KEYWORDS = ("failed", "fail", "crashed", "crash", "nan")
_logger = logging.getLogger(__name__)


class RunRow(NamedTuple):
    """A parsed table row, with its `location` for messages. `run_number` is its request number, if it has one."""

    location: str
    run_number: int | None
    design: Design
    run_record: RunRecord

    def restore_outputs(self, trial: Trial) -> dict[str, float]:
        """Return the row's outputs, with those of `trial` wherever the two differ only by rounding."""
        return {name: restore_value(value, trial.outputs.get(name)) for name, value in self.run_record.outputs.items()}


@dataclass
class ImportSummary:
    """The changes that importing a table makes to a study.

    Attributes
    ----------
    new_runs
        The results that the study does not have yet.
    corrected_runs
        The results that replace recorded ones.
    known_count
        The number of rows that repeat a recorded result.
    incomplete_count
        The number of rows whose results are incomplete.
    """

    new_runs: list[tuple[Run, RunRecord]] = field(default_factory=list)
    corrected_runs: list[tuple[Run, RunRecord]] = field(default_factory=list)
    known_count: int = 0
    incomplete_count: int = 0

    def add_repeated_row(self, run_number: int, trial: Trial, row: RunRow, *, has_changed: bool) -> None:
        """Count `row`, which describes the finished run `run_number` with this `trial`, as corrected or known.

        It is a correction if its design or a required output `has_changed` or, for an imported run, if it adds or
        changes any other output.
        """
        if has_changed or not (trial.folder or row.restore_outputs(trial).items() <= trial.outputs.items()):
            self.corrected_runs.append((Run(run_number, restore_design(row.design, trial.design)), row.run_record))
        else:
            self.known_count += 1


@dataclass(frozen=True)
class RunTableFormat:
    """The columns of a problem's run tables: the request number, the variables and the outputs.

    Attributes
    ----------
    problem
        The problem that defines the variables.
    required_outputs
        The outputs without which a row stays pending.
    optional_outputs
        The other declared outputs.
    """

    problem: Problem
    required_outputs: Sequence[str]
    optional_outputs: Sequence[str]

    def __post_init__(self) -> None:
        if not self.required_outputs:
            raise InputError("the objectives and limits name only variables, so there is no result to tell.")

    @property
    def _request_header(self) -> str:
        """The header of the run numbers: "request", with "#" appended until no variable or output has that name."""
        used_names = set(
            map(normalize_column_name, (*self.problem.variables, *self.required_outputs, *self.optional_outputs))
        )
        header = "request"
        while header in used_names:
            header += "#"
        return header

    def build_writer(self, runs: Iterable[Run], previous_rows: Iterable[RunRow] = ()) -> Writer:
        """Build the writer of a table of `runs`, keeping the edited inputs and partial results of `previous_rows`."""
        rows_by_number = {row.run_number: row for row in previous_rows}
        previous_outputs = (row.run_record.outputs for row in rows_by_number.values())
        names = dict.fromkeys(chain(self.required_outputs, self.optional_outputs, *previous_outputs))
        output_names = [name for name in names if name not in self.problem.variables]
        rows = []
        for run in runs:
            previous_row = rows_by_number.get(run.number, RunRow("", None, run.design, RunRecord()))
            input_values = get_scalar_values(restore_design(previous_row.design, run.design)).values()
            rows.append([run.number, *input_values, *map(previous_row.run_record.outputs.get, output_names)])
        return build_table_writer([self._request_header, *self.problem.variables, *output_names], rows)

    def read_pending_rows(self, path: Path) -> list[RunRow]:
        """Read the rows with incomplete results from the table at `path`."""
        return list(self._parse_rows(self._read_table(path), is_finished=False))

    def _read_table(self, path: Path, sheet: str | None = None) -> Table:
        return read_table(path, sheet=sheet, expected_columns=[*self.problem.variables, *self.required_outputs])

    def plan_import(self, path: Path, study: Study, sheet: str | None = None) -> ImportSummary:
        """Match the finished rows of the table at `path` to the runs of `study`, without recording anything.

        A row matches by its request number, or else by its values up to rounding. Each run matches at most one row,
        so importing a table again adds nothing. `sheet` selects the worksheet of a workbook.
        """
        table = self._read_table(path, sheet)
        rows = list(self._parse_rows(table, is_finished=True))
        summary = ImportSummary(incomplete_count=len(table) - len(rows))
        pending_runs = dict(study.pending_runs)
        trials = dict(zip(study.run_numbers, study.trials, strict=True))
        referenced_numbers = {row.run_number for row in rows}
        finished_index = RunIndex(
            {
                number: self._get_match_values(trial.design, trial.outputs)
                for number, trial in trials.items()
                if number not in referenced_numbers
            }
        )
        pending_index = RunIndex(
            {
                run.number: run.design.codes.tolist()
                for run in pending_runs.values()
                if run.number not in referenced_numbers
            }
        )
        last_run_number = study.last_run_number

        def matches_finished_run(row: RunRow, run_number: int) -> bool:
            return all(self._compare_with_trial(row, trials[run_number]))

        def matches_pending_run(row: RunRow, run_number: int) -> bool:
            return is_rounding_of(row.design, pending_runs[run_number].design)

        for row in sorted(rows, key=lambda row: row.run_number is None):
            match_values = self._get_match_values(row.design, row.run_record.outputs)
            if row.run_number in trials:
                trial = trials[row.run_number]
                agreements = self._compare_with_trial(row, trial)
                # An executed run cannot be corrected. An imported one can, in its design or its outputs but not both.
                if not (all(agreements) if trial.folder else any(agreements)):
                    raise InputError(
                        f"{row.location}: request {row.run_number} has ended already, and not as this row says. "
                        f'To add the row as a further run, clear its "{self._request_header}".'
                    )
                summary.add_repeated_row(row.run_number, trial, row, has_changed=not all(agreements))
            elif row.run_number in pending_runs:
                run = pending_runs.pop(row.run_number)
                summary.new_runs.append((Run(run.number, restore_design(row.design, run.design)), row.run_record))
            elif number := finished_index.pop_match(match_values, partial(matches_finished_run, row)):
                summary.add_repeated_row(number, trials[number], row, has_changed=False)
            elif number := pending_index.pop_match(row.design.codes.tolist(), partial(matches_pending_run, row)):
                summary.new_runs.append((pending_runs.pop(number), row.run_record))
            else:
                last_run_number += 1
                summary.new_runs.append((Run(last_run_number, row.design), row.run_record))
        return summary

    def _get_match_values(self, design: Design, outputs: Mapping[str, float]) -> list[float | None]:
        return [*design.codes.tolist(), *map(outputs.get, self.required_outputs)]

    def _compare_with_trial(self, row: RunRow, trial: Trial) -> tuple[bool, bool]:
        """Return whether `row` has the design of `trial`, and whether it has its required outputs, up to rounding."""
        outputs = row.restore_outputs(trial)
        has_same_outputs = all(outputs.get(name) == trial.outputs.get(name) for name in self.required_outputs)
        return is_rounding_of(row.design, trial.design), has_same_outputs

    def _parse_rows(self, table: Table, *, is_finished: bool) -> Iterator[RunRow]:
        """Yield the rows of `table` that are complete or marked as failed or, unless `is_finished`, the others."""
        columns = table.get_distinct_columns([*self.problem.variables, *self.required_outputs])
        request_column = table.find_column(self._request_header)
        extra_columns = [
            column for column in table.columns if column not in (*columns.values(), request_column) and column.name
        ]
        failed_mask = _find_failed_rows([columns[name] for name in self.required_outputs], extra_columns)
        outputs = {name: _parse_output_column(table, columns[name], failed_mask) for name in self.required_outputs}
        is_filled = np.isfinite(list(outputs.values()))  # shape (required_output_count, row_count)
        if is_finished:
            for row_index in np.flatnonzero(is_filled.any(axis=0) & ~is_filled.all(axis=0)).tolist():
                _logger.warning(
                    "%s: not all its results are filled in, so it stays pending.", table.format_location(row_index)
                )
        outputs |= self._parse_extra_outputs(table, extra_columns, failed_mask)

        row_indices = np.flatnonzero(np.logical_or(failed_mask, is_filled.all(axis=0)) == is_finished).tolist()
        subtable = table.select_rows(row_indices)
        subcolumns = dict(zip(table.columns, subtable.columns, strict=True))
        encoded_columns = [
            _encode_column(subtable, subcolumns[columns[name]], variable)
            for name, variable in self.problem.variables.items()
        ]
        run_numbers: Sequence[int | None] = [None] * len(row_indices)
        if request_column:
            run_numbers = _parse_run_numbers(subtable, subcolumns[request_column])
        for row_index, run_number, *encoded_design in zip(row_indices, run_numbers, *encoded_columns, strict=True):
            run_record = RunRecord(
                outputs={
                    name: float(values[row_index]) for name, values in outputs.items() if isfinite(values[row_index])
                },
                crash="it was told as failed" if failed_mask[row_index] else None,
                is_imported=True,
            )
            design = Design(self.problem, np.array(encoded_design))
            yield RunRow(table.format_location(row_index), run_number, design, run_record)

    def _parse_extra_outputs(
        self, table: Table, extra_columns: Iterable[Column], failed_mask: Sequence[bool]
    ) -> dict[str, Floats]:
        """Parse the optional outputs and any other numeric columns, except those that a table of trials derives."""
        names = {column: name for name, column in table.map_names_to_columns().items()}
        names |= {column: name for name in self.optional_outputs if (column := table.find_column(name))}
        reserved_names = {*self.required_outputs, *self.problem.variables, "run"}
        outputs = {}
        for column in extra_columns:
            name = names[column]
            if name in self.optional_outputs:
                outputs[name] = _parse_output_column(table, column, failed_mask)
            elif name not in outputs and name not in reserved_names and not name.startswith("excess of "):
                with suppress(InputError):  # a column of comments
                    outputs[name] = _parse_output_column(table, column, failed_mask)
        return outputs


def _is_failure_keyword(cell: object) -> bool:
    return str(cell).casefold() in _FAILURE_KEYWORDS


def _find_failed_rows(output_columns: Iterable[Column], extra_columns: Iterable[Column]) -> list[bool]:
    """Return whether each row has a failure keyword in an output or, if an output is blank, in a "status" column."""
    output_rows = list(zip(*(column.cells for column in output_columns), strict=True))
    failed_mask = [any(map(_is_failure_keyword, cells)) for cells in output_rows]
    for column in extra_columns:
        if normalize_column_name(column.name) == "status":  # as in a table of trials
            for row_index, cell in enumerate(column.cells):
                failed_mask[row_index] |= _is_failure_keyword(cell) and "" in output_rows[row_index]
    return failed_mask


def _parse_output_column(table: Table, column: Column, failed_mask: Iterable[bool]) -> Floats:
    """Parse `column` as numbers, with NaN for blank cells and for the rows in `failed_mask`."""
    cells = tuple("" if has_failed else cell for cell, has_failed in zip(column.cells, failed_mask, strict=True))
    hint = 'Fill in a number or "failed", or leave it blank.'
    return table.parse_numbers(replace(column, cells=cells), allow_blanks=True, hint=hint, max_magnitude=np.inf)


def _encode_column(table: Table, column: Column, variable: Variable) -> list[float]:
    """Encode each cell of `column` as a value of `variable`."""
    cells = list(column.cells) if isinstance(variable, Choice) else table.parse_numbers(column).tolist()
    encoded_values = {}
    for cell in dict.fromkeys(cells):
        try:
            value = _normalize_choice(variable, cell) if isinstance(variable, Choice) else cell
            encoded_values[cell] = encode_unbounded(variable, value)
        except InputError as error:
            raise InputError(f"{table.format_location(cells.index(cell), column)}: {error}") from error
    return [encoded_values[cell] for cell in cells]


def _normalize_choice(variable: Choice, cell: object) -> object:
    """Return the name of the part or plain choice in `cell`, which a spreadsheet may have reformatted."""
    with suppress(InputError):
        return variable.catalog.part(cell).name
    return cell


def _parse_run_numbers(table: Table, column: Column) -> list[int | None]:
    """Parse the request `column` as distinct integers, with None for a blank cell."""
    values = table.parse_numbers(column, allow_blanks=True).tolist()
    seen_values = set()
    for row_index, value in enumerate(values):
        if isfinite(value) and (value % 1 or value in seen_values):
            raise InputError(
                f'{table.format_location(row_index, column)}: "{format_as_text(value)}" is repeated, '
                "or is not an integer. For a run that was not asked for, leave it blank."
            )
        seen_values.add(value)
    return [int(value) if isfinite(value) else None for value in values]
