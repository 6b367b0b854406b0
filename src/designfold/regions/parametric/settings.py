"""Validation of the solver options of `fit_forms`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from designfold.files import InputError, format_unknown_name

_EVOLUTION_OPTIONS = ("evaluations", "population", "rho", "aggregation", "mu", "limit", "zone")
_OPTIONS_BY_SOLVER = {
    "newton": ("attempts",),
    "differential-evolution": _EVOLUTION_OPTIONS,
    "cma-es": _EVOLUTION_OPTIONS,
}
_INTEGER_OPTIONS = ("attempts", "evaluations", "population")
_AGGREGATIONS = ("inner", "outer")


@dataclass(frozen=True)
class FormSolverSettings:
    """The validated `options` of `fit_forms`, which documents each field under the same name."""

    attempts: int | None = None
    evaluations: int = 500_000
    population: int = 40
    rho: float = 500.0
    aggregation: str = "inner"
    mu: float = 1e-6
    limit: float = 10.0
    zone: float | None = None


class _OptionRange(NamedTuple):
    contains: Callable[[float], bool]
    description: str


_POSITIVE_INTEGERS = _OptionRange(lambda value: value >= 1 and value % 1 == 0, "a whole number of 1 or more")
_RANGES = {
    "attempts": _POSITIVE_INTEGERS,
    "evaluations": _POSITIVE_INTEGERS,
    "population": _OptionRange(
        lambda value: 5 <= value <= 10_000 and value % 1 == 0, "a whole number from 5 to 10,000"
    ),
    "rho": _OptionRange(lambda value: 1e-9 <= value <= 1e12, "a number from 1e-9 to 1e12"),
    "mu": _OptionRange(lambda value: 0 <= value <= 1e6, "a number from 0 to 1e6"),
    "limit": _OptionRange(lambda value: 1e-6 <= value <= 1e6, "a number from 1e-6 to 1e6"),
    "zone": _OptionRange(lambda value: 0 < value <= 100, "a percentile above 0 and up to 100"),
}


def parse_solver_settings(solver: str, options: Mapping[str, Any] | None) -> FormSolverSettings:
    """Validate `solver` and its `options`, and return the settings. An option set to None takes its default."""
    if not isinstance(solver, str) or solver not in _OPTIONS_BY_SOLVER:
        raise InputError(format_unknown_name("solver", str(solver), _OPTIONS_BY_SOLVER))
    if not isinstance(options, Mapping | None):
        raise InputError(f'options is {options!r}. Give a mapping of names to values, such as {{"attempts": 100}}.')
    values = {name: value for name, value in (options or {}).items() if value is not None}
    for name, value in values.items():
        if name not in _OPTIONS_BY_SOLVER[solver]:
            raise InputError(f"solver {solver}: {format_unknown_name('option', str(name), _OPTIONS_BY_SOLVER[solver])}")
        if name == "aggregation":
            if value not in _AGGREGATIONS:
                raise InputError(format_unknown_name(name, str(value), _AGGREGATIONS))
        elif not isinstance(value, Real) or not _RANGES[name].contains(float(value)):
            raise InputError(f"option {name}: it is {value!r}. Give {_RANGES[name].description}.")
        elif name in _INTEGER_OPTIONS:
            values[name] = int(float(value))
    return FormSolverSettings(**values)
