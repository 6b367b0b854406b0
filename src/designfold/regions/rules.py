"""Conversion of a region to a rule on a problem's variables."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column, Comparison, Formula, InputError, format_list, format_unknown_name
from designfold.files.comparisons import Clause, CompoundClause, NamedValues, Relation, RelationSide, Sense
from designfold.regions.conditions import AllOf, Condition, Inequality, Input, Region
from designfold.regions.notation import get_term_columns
from designfold.space import Real
from designfold.space.rules import Quantities

# A fraction of the data's range, added on each side, because a sample never reaches the bounds it was drawn within.
_RANGE_PADDING = 0.1
_ZERO = RelationSide(Formula("0"), {})


class _InputBinding(NamedTuple):
    """The problem quantity `name` that supplies an input.

    For a categorical input, `level_indices` maps the problem's encoded values to the region's level indices, or NaN.
    """

    name: str
    level_indices: Floats | None


@dataclass(frozen=True)
class _ConstraintFunction:
    """The constraint value of `inequality` as a function of a problem's quantities. `bindings` is keyed by column."""

    inequality: Inequality
    bindings: dict[int, _InputBinding]

    def __call__(self, values: NamedValues) -> Floats:
        row_count = max((np.size(values[binding.name]) for binding in self.bindings.values()), default=1)
        points = np.empty((row_count, max(self.bindings, default=0) + 1), order="F")
        for column, (name, level_indices) in self.bindings.items():
            if level_indices is None:
                points[:, column] = values[name]
            else:
                points[:, column] = level_indices[np.asarray(values[name], dtype=int)]
        return self.inequality.evaluate_constraint(points)


def build_region_comparison(region: Region, quantities: Quantities, extrapolate: bool) -> Comparison:
    """Express `region` as a comparison on a problem's `quantities`.

    Unless `extrapolate` is True, the comparison also restricts each input to the padded range or the levels of the
    region's data, and a warning lists the restrictions.
    """
    names = _match_input_names(region.inputs, quantities)

    def bind_column(column: int) -> _InputBinding:
        spec = region.inputs[column]
        name = names[column]
        if name is None:
            error = format_unknown_name("variable or attribute", spec.name, quantities)
            raise InputError(f"it depends on {spec.name}, but {error} For a fixed value, add Real(value, value).")
        return _bind_input(spec, name, quantities)

    def build_clause(condition: Condition) -> Clause:
        if not isinstance(condition, Inequality):
            return CompoundClause(
                "and" if isinstance(condition, AllOf) else "or", tuple(map(build_clause, condition.parts))
            )
        bindings = {column: bind_column(column) for column in get_term_columns(condition.terms)}
        used_names = tuple(binding.name for binding in bindings.values())
        return Relation(_ConstraintFunction(condition, bindings), "<=", _ZERO, used_names)

    if not any(region.condition.inequalities()):
        raise InputError("it has no inequality, as its data support none. Fit it to more rows, or leave it out.")
    region.require_supported()
    clauses = [build_clause(region.condition)]
    restrictions = []
    for spec, name in zip(region.inputs, names, strict=True):
        if name is None or extrapolate:
            continue
        _bind_input(spec, name, quantities)  # also validates the inputs that no inequality uses
        restrict = _restrict_levels if spec.levels else _restrict_range
        restricting_clauses, description = restrict(spec, name, quantities)
        if restricting_clauses:
            clauses += restricting_clauses
            restrictions.append(description)
    if restrictions:
        warnings.warn(
            f"The region's data do not cover the variables, so the search keeps to {format_list(restrictions, 5)}. "
            "To go beyond, give Rule(region, extrapolate=True).",
            stacklevel=2,
        )
    return Comparison.from_clauses("the region", clauses)


def _match_input_names(inputs: tuple[Input, ...], quantities: Quantities) -> list[str | None]:
    """Return the name among `quantities` of each of `inputs`, or None. Unnamed inputs match the variables in order."""
    input_names = [spec.name for spec in inputs]
    is_unnamed = input_names == [f"x{column}" for column in range(len(inputs))]
    if is_unnamed and not set(input_names) <= set(quantities):
        if len(inputs) == len(quantities.variables):
            return list(quantities.variables)
        raise InputError(
            f"it was fitted to {len(inputs)} columns without names, and there are {len(quantities.variables)} "
            "variables. Fit it to a DataFrame whose columns are named as the variables."
        )
    variables_by_unitless_name = {Column.from_header(name).name: name for name in quantities.variables}
    return [name if name in quantities else variables_by_unitless_name.get(name) for name in input_names]


def _bind_input(spec: Input, name: str, quantities: Quantities) -> _InputBinding:
    """Bind the input `spec` to the quantity `name`. Raise `InputError` if their types, levels or units conflict."""
    if spec.levels:
        levels = quantities.get_levels(name)
        if not levels:
            raise InputError(f'it takes "{spec.name}" for a category, but here that is a number. Give it as a Choice.')
        level_indices = np.full(int(max(levels.values())) + 1, np.nan)
        for index, level in enumerate(spec.levels):
            if level in levels:
                level_indices[int(levels[level])] = index
        if np.isnan(level_indices).all():
            raise InputError(
                f'it knows "{spec.name}" as {format_list(spec.levels)}, but here that is {format_list(levels)}.'
            )
        return _InputBinding(name, level_indices)
    if name in quantities.categories:
        raise InputError(f'it takes "{spec.name}" for a number, but here "{name}" is none. Name the inputs alike.')
    if spec.unit and (unit := quantities.get_unit(name)) and unit != spec.unit:
        raise InputError(f'it has "{spec.name}" in {spec.unit}, but here that is in {unit}. Give both in one unit.')
    return _InputBinding(name, None)


def _build_bound(name: str, sense: Sense, value: float, *, value_first: bool = False) -> Relation:
    """Build the relation "`name` `sense` `value`", or "`value` `sense` `name`" if `value_first`."""
    quantity = RelationSide(Formula("x"), {"x": name})
    constant = RelationSide(Formula(repr(float(value))), {})
    if value_first:
        return Relation(constant, sense, quantity, (name,), True)
    return Relation(quantity, sense, constant, (name,), True)


def _restrict_levels(spec: Input, name: str, quantities: Quantities) -> tuple[list[Clause], str]:
    """Return the clauses, if any are needed, that restrict `name` to the levels of `spec`, and their description."""
    levels = quantities.get_levels(name)
    shared_levels = [level for level in levels if level in spec.levels]
    clause = CompoundClause("or", tuple(_build_bound(name, "=", levels[level]) for level in shared_levels))
    return [clause] if len(shared_levels) < len(levels) else [], f"{name} in [{format_list(shared_levels)}]"


def _restrict_range(spec: Input, name: str, quantities: Quantities) -> tuple[list[Clause], str]:
    """Return the clauses, if any are needed, that restrict `name` to the range of `spec`, and their description."""
    problem_low, problem_high = quantities.get_range(name)
    variable = quantities.variables.get(name)
    if isinstance(variable, Real) and variable.log and spec.low > 0:
        factor = (spec.high / spec.low) ** _RANGE_PADDING
        low = spec.low / factor
        high = spec.high * factor
    else:
        padding = _RANGE_PADDING * (spec.high - spec.low)
        low = spec.low - padding
        high = spec.high + padding
    if low == high:
        return [] if problem_low == problem_high == low else [_build_bound(name, "=", low)], f"{name} = {low:g}"
    clauses: list[Clause] = []
    if problem_low < low:
        clauses.append(_build_bound(name, "<=", low, value_first=True))
    if problem_high > high:
        clauses.append(_build_bound(name, "<=", high))
    return clauses, f"{max(low, problem_low):.4g} <= {name} <= {min(high, problem_high):.4g}"
