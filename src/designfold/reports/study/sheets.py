"""The spreadsheet table of a study's trials."""

from collections.abc import Container, Iterator, Sequence
from itertools import count
from numbers import Real as Number
from typing import TYPE_CHECKING

import numpy as np

from designfold.reports.trial_status import stack_encoded_designs, stack_objectives
from designfold.space import Choice, Integer, Trial
from designfold.study.serialization import decode_scalar

if TYPE_CHECKING:
    from designfold.study import Result

_NamedColumn = tuple[str, Sequence[object]]


def build_trial_sheet(
    result: "Result", trials: Sequence[Trial], statuses: Sequence[str] = ()
) -> tuple[list[str], Iterator[Sequence[object]]]:
    """Return the header, and a row for each of the `trials` of `result`. Empty `statuses` omit the status column."""
    user_columns = [*_generate_design_columns(result, trials), *_generate_outcome_columns(result, trials)]
    leading_columns: list[_NamedColumn] = [("run", [trial.number for trial in trials])]
    if statuses:
        leading_columns.append(("status", statuses))
    optional_columns: list[_NamedColumn] = [
        ("crash", [trial.crash for trial in trials]),
        ("folder", [trial.folder for trial in trials]),
    ]
    trailing_columns = [(name, cells) for name, cells in optional_columns if any(cells)]
    # The user's columns are named first, so that they keep their names in a collision.
    headers: list[str] = []
    for name, _ in (*user_columns, *leading_columns, *trailing_columns):
        headers.append(_make_unique_header(name, headers))
    start = len(user_columns)
    stop = start + len(leading_columns)
    headers = [*headers[start:stop], *headers[:start], *headers[stop:]]
    return headers, zip(*(cells for _, cells in (*leading_columns, *user_columns, *trailing_columns)), strict=True)


def _make_unique_header(name: str, existing_headers: Container[str]) -> str:
    """Return `name`, with the first free suffix of " (2)", " (3)", … if it is in `existing_headers`."""
    if name not in existing_headers:
        return name
    return next(header for number in count(2) if (header := f"{name} ({number})") not in existing_headers)


def _generate_design_columns(result: "Result", trials: Sequence[Trial]) -> Iterator[_NamedColumn]:
    """Yield a column for each variable. In a relaxed design, parts have no names and their cells are blank."""
    real_flags = [trial.design.real for trial in trials]
    encoded_columns = stack_encoded_designs(result, trials).T
    for (name, variable), encoded_values in zip(result.problem.variables.items(), encoded_columns, strict=True):
        if isinstance(variable, Choice):
            choices = [decode_scalar(variable, row) for row in range(variable.value_count)]
            pairs = zip(encoded_values, real_flags, strict=True)
            yield name, [choices[int(row)] if is_real else None for row, is_real in pairs]
        else:
            yield name, encoded_values.astype(np.int64 if isinstance(variable, Integer) else float).tolist()


def _generate_outcome_columns(result: "Result", trials: Sequence[Trial]) -> Iterator[_NamedColumn]:
    """Yield a column for each objective, constraint and other output."""
    for name, values in zip(result.objective_names, stack_objectives(result, trials).T, strict=True):
        yield name, list(map(_convert_cell, values.tolist()))
    for index, name in enumerate(result.constraint_names):
        yield f"excess of {name}", [trial.constraints.item(index) if trial.crash is None else None for trial in trials]
    for name in dict.fromkeys(name for trial in trials for name in trial.outputs):
        if name not in result.objective_names:
            yield str(name), [_convert_cell(trial.outputs.get(name)) for trial in trials]


def _convert_cell(value: object) -> object:
    """Convert NaN to None, and a non-numeric `value` to a string, in which the writer escapes formulas."""
    if isinstance(value, Number):
        return value if value == value else None
    return None if value is None else str(value)
