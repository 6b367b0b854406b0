"""Checks that a journal's runs remain valid after the study definition has changed."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from designfold.files import InputError, format_list
from designfold.study.history import History
from designfold.study.journal import JournalRecord

_RESTART_HINT = "Undo the change, or start a new study with another --out (in Python, another journal)."
_logger = logging.getLogger(__name__)


class Invalidation(NamedTuple):
    """The part of a history that a new study definition invalidates.

    Attributes
    ----------
    run_numbers
        The runs that no longer count.
    discards_definitions
        Whether the earlier definitions are excluded from future compatibility checks.
    """

    run_numbers: list[int]
    discards_definitions: bool


def check_compatibility(history: History, definition: JournalRecord, *, accept_changes: bool) -> Invalidation:
    """Compare the new study `definition` with those in `history`, and return what it invalidates.

    If all runs that the study executed itself have failed, any change counts as a fix and invalidates those runs.

    Raises
    ------
    InputError
        If earlier runs remain although a variable was added, removed or changed in type or, without
        `accept_changes`, although the external program or a catalog value has changed.
    """
    _validate_choice_names(definition)
    if not history.definitions:
        return Invalidation([], discards_definitions=False)
    latest = history.definitions[-1]
    results = history.result_records
    variable_change = next(_describe_variable_changes(latest, definition), None)
    value_change = next(
        (change for previous in history.definitions for change in _describe_value_changes(previous, definition)), None
    )
    edited_files = [name for name, digest in definition["files"].items() if latest["files"].get(name, digest) != digest]
    executed_runs = [run_number for run_number, record in results.items() if not record.get("told")]
    has_changed = bool(variable_change or value_change or (edited_files and executed_runs))
    is_fix = has_changed and all(results[run_number].get("failed") for run_number in executed_runs)

    retained_count = len(results) - len(executed_runs) if is_fix else len(results)
    if retained_count:
        predicate = "runs no longer fit" if retained_count > 1 else "run no longer fits"
        consequence = f"so the {retained_count:,} earlier {predicate} the study."
        if variable_change:
            raise InputError(f"{variable_change}, {consequence} {_RESTART_HINT}")
        if value_change and not accept_changes:
            raise InputError(
                f"{value_change}, {consequence} {_RESTART_HINT} If it alters no result, pass --accept-changes "
                "(in Python, accept_changes=True)."
            )

    if is_fix and executed_runs:
        _logger.warning(
            "The study has changed since its %d runs all failed, so they no longer count.", len(executed_runs)
        )
    elif edited_files and executed_runs and not accept_changes:
        _logger.warning(
            "%s changed since the earlier runs, which still count. If that alters results, start afresh with "
            "another --out.",
            format_list(edited_files),
        )
    run_numbers = [*executed_runs, *history.pending_records] if is_fix and (executed_runs or variable_change) else []
    return Invalidation(run_numbers, discards_definitions=bool(variable_change or value_change))


def _validate_choice_names(definition: JournalRecord) -> None:
    """Reject a choice whose repr contains a memory address, which differs between processes."""
    for name, variable in definition["variables"].items():
        for choice in variable.get("choices", ()):
            if " at 0x" in str(choice):
                raise InputError(
                    f'the choice {choice} of "{name}" could not be found again on resuming. '
                    "Choose among names instead, or give it a __repr__."
                )


def _describe_variable_type(variable: JournalRecord) -> str:
    if "low" in variable:
        return "a range"
    return "a catalog" if "catalog" in variable else "a list of choices"


def _describe_variable_changes(old_definition: JournalRecord, new_definition: JournalRecord) -> Iterator[str]:
    """Yield a message for each variable that was added, removed or changed in type."""
    old_variables = old_definition["variables"]
    new_variables = new_definition["variables"]
    for name in {**old_variables, **new_variables}:
        if name not in old_variables:
            yield f'the variable "{name}" is new'
        elif name not in new_variables:
            yield f'the variable "{name}" was removed'
        else:
            old_type = _describe_variable_type(old_variables[name])
            new_type = _describe_variable_type(new_variables[name])
            if old_type != new_type:
                yield f'the variable "{name}" was {old_type} and is now {new_type}'


def _describe_value_changes(old_definition: JournalRecord, new_definition: JournalRecord) -> Iterator[str]:
    """Yield a message for each change to the external program's identity or to a catalog's values."""
    for setting in {**old_definition["identity"], **new_definition["identity"]}:
        old_value = old_definition["identity"].get(setting)
        new_value = new_definition["identity"].get(setting)
        is_added_or_removed_output = None in (old_value, new_value) and setting.startswith("the output ")
        if old_value != new_value and not is_added_or_removed_output:
            shows_values = setting == "the command" and old_value and new_value
            yield f"{setting} has changed" + (f" from {old_value} to {new_value}" if shows_values else "")
    old_variables = old_definition["variables"]
    name_by_catalog_indices = {
        (old_variables[name]["catalog"], variable["catalog"]): name
        for name, variable in new_definition["variables"].items()
        if "catalog" in variable and "catalog" in old_variables.get(name, ())
    }
    for (old_index, new_index), name in name_by_catalog_indices.items():
        old_catalog = old_definition["catalogs"][old_index]
        new_catalog = new_definition["catalogs"][new_index]
        for change in _describe_catalog_changes(old_catalog, new_catalog):
            yield f'in the catalog of "{name}", {change}'


def _describe_catalog_changes(old_catalog: JournalRecord, new_catalog: JournalRecord) -> Iterator[str]:
    """Yield a message for each changed unit or cell. Rows and columns may be added, removed and reordered."""
    new_rows = {name: row for row, name in enumerate(new_catalog["names"])}
    if new_rows.keys().isdisjoint(old_catalog["names"]):
        new_rows = {str(row + 1): row for row in new_rows.values()}  # the old names were row numbers
    for column, old_values in old_catalog["columns"].items():
        if column not in new_catalog["columns"]:
            continue
        old_unit = old_catalog["units"].get(column)
        new_unit = new_catalog["units"].get(column, old_unit)
        if old_unit and new_unit != old_unit:
            yield f'the unit of "{column}" has changed from {old_unit} to {new_unit}'
        for name, old_value in zip(old_catalog["names"], old_values, strict=True):
            if name in new_rows and (new_value := new_catalog["columns"][column][new_rows[name]]) != old_value:
                yield f'"{column}" of "{name}" has changed from {old_value} to {new_value}'
