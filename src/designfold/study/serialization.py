"""JSON serialization of problems and designs, complete enough to read a journal without its study."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from math import isfinite
from typing import Any

import numpy as np

from designfold.files import InputError
from designfold.space import Catalog, Choice, Design, Integer, Part, Problem, Real, Variable, relax_problem
from designfold.study.journal import JournalRecord


def serialize_catalog_columns(catalog: Catalog) -> dict[str, list[Any]]:
    """Return the cells of each column of `catalog` except the name column.

    A numeric column has floats, with None for a blank cell. Any other column has strings.
    """
    columns: dict[str, list[Any]] = {}
    for column, name in catalog.table.build_unique_names().items():
        if column is not catalog.name_column and column.name:
            columns[name] = list(column.texts)
            if column.is_numeric:
                with suppress(InputError):
                    values = catalog.table.parse_numbers(column, allow_blanks=True).tolist()
                    columns[name] = [value if isfinite(value) else None for value in values]
    return columns


def decode_scalar(variable: Variable, encoded_value: float) -> str | float | bool:
    """Decode `encoded_value` of `variable` to a JSON scalar. A part, or a choice that is no scalar, gives its name."""
    value = variable.decode(encoded_value)
    is_json_scalar = isinstance(value, str | int | float) and value == value  # excludes NaN
    if is_json_scalar or not isinstance(variable, Choice):
        return value
    return variable.catalog.names[int(encoded_value)]


def get_scalar_values(design: Design) -> dict[str, Any]:
    """Return the value of each variable of `design` as a JSON scalar, by name."""
    pairs = zip(design.problem.variables.items(), design.codes, strict=True)
    return {name: decode_scalar(variable, encoded_value) for (name, variable), encoded_value in pairs}


def serialize_design(design: Design) -> dict[str, Any]:
    """Serialize `design` for the journal.

    An interpolated part is stored as two feature vectors: that of its adjacent catalog part, and then its own.
    """
    if design.real:
        return get_scalar_values(design)
    return {name: part.catalog.feature_matrix[[0, part.row]].tolist() for name, part in design.items()}


def deserialize_design(problem: Problem, values: Mapping[str, Any]) -> Design | None:
    """Return the design of `problem` that `serialize_design` stored as `values`. It may lie outside the bounds.

    Return None if `problem` has no such design, as when a row has been removed from its catalog.
    """
    with suppress(InputError):
        if not any(isinstance(value, list) for value in values.values()):
            design = build_unbounded_design(problem, values)
            parts = ((design[name], values[name]) for name in design if isinstance(design[name], Part))
            return design if all(_matches_stored_name(part, stored_name) for part, stored_name in parts) else None
        feature_arrays = [np.array(values[name]) for name in problem.variables]
        feature_counts = [features.shape[1] for features in feature_arrays]
        if feature_counts == [len(catalog.features) for catalog in problem.catalogs]:
            return Design(relax_problem(problem, feature_arrays), np.ones(len(feature_arrays)))
    return None


def _matches_stored_name(part: Part, stored_name: object) -> bool:
    # A journal of release 0.3.0 stores row numbers for a catalog with duplicate names.
    return part.name == stored_name or part.catalog.find_numbered_row(str(stored_name)) == part.row


def build_unbounded_design(problem: Problem, values: Mapping[str, object]) -> Design:
    """Build the design of `problem` that has these `values`, which need not lie within the bounds."""
    return Design(problem, problem.encode(values, bounded=False))


def serialize_problem(problem: Problem) -> JournalRecord:
    """Serialize `problem` without its function and rules. A catalog that several variables share is stored once."""
    catalog_indices: dict[Catalog, int] = {}
    variables: dict[str, Any] = {}
    for name, variable in problem.variables.items():
        if not isinstance(variable, Choice):
            variables[name] = asdict(variable)
        elif variable.options is None:
            variables[name] = {"catalog": catalog_indices.setdefault(variable.catalog, len(catalog_indices))}
        else:
            variables[name] = {"choices": [decode_scalar(variable, row) for row in range(variable.value_count)]}
    return {
        "variables": variables,
        "catalogs": [
            {"names": catalog.names, "columns": serialize_catalog_columns(catalog), "units": catalog.units}
            for catalog in catalog_indices
        ],
        "objectives": dict(problem.objectives),
        "limits": list(problem.limits),
        "valid": list(problem.valid),
        "tolerance": problem.tolerance,
        "units": dict(problem.units),
    }


def deserialize_problem(definition: JournalRecord) -> Problem:
    """Rebuild the problem that `serialize_problem` stored in `definition`, without a function or rules."""
    catalogs = list(map(_deserialize_catalog, definition["catalogs"]))
    variables: dict[str, Variable] = {}
    for name, fields in definition["variables"].items():
        if "low" in fields:
            variables[name] = Real(**fields) if "log" in fields else Integer(**fields)
        else:
            variables[name] = Choice(fields["choices"] if "choices" in fields else catalogs[fields["catalog"]])
    keys = definition.keys() & {"objectives", "limits", "valid", "tolerance", "units"}
    return Problem(raise_missing_function, variables, **{key: definition[key] for key in keys})


def _deserialize_catalog(content: JournalRecord) -> Catalog:
    units = content["units"]
    columns = {
        f"{name} [{units[name]}]" if name in units else name: cells for name, cells in content["columns"].items()
    }
    return Catalog(columns, names=content["names"]) if columns else Catalog({"name": content["names"]})


def raise_missing_function(design: Design) -> float:
    """Raise `InputError` for `design`. This is the function of a problem whose results come only from `tell`."""
    raise InputError(f"there is no program to run {design}. Give a command, or use ask and tell.")
