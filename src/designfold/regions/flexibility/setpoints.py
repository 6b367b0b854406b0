"""The command line's flexibility options, such as "--nominal T=350,P=2", and their results."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from designfold.files import Column, InputError, Table, format_list, prefix_errors
from designfold.files.numbers import MAX_MAGNITUDE, parse_cli_number
from designfold.regions.conditions import Input, Region

if TYPE_CHECKING:
    from designfold.regions.flexibility.index import Flexibility


@dataclass(frozen=True)
class FlexibilityResult:
    """The flexibility index at a nominal point or at the best setpoint, with the `deviations` that it multiplies."""

    analysis_type: Literal["flexibility", "setpoint"]  # also the key under which --json prints it
    deviations: Mapping[str, float | str]
    flexibility: "Flexibility"

    def to_json(self) -> dict[str, Any]:
        """Return the result as plain data, with the keys that ``--json`` prints."""
        return {
            "index": self.flexibility.index,
            "nominal": self.flexibility.nominal,
            "critical": self.flexibility.critical,
            "limit": self.flexibility.limit,
            "limited_by_range": self.flexibility.limited_by_range,
            "deviations": dict(self.deviations),
        }


@dataclass(frozen=True)
class FlexibilityRequest:
    """A request for the flexibility index at `nominal`, if not empty, and at the best setpoint if `setpoint`."""

    nominal: Mapping[str, float | str]
    deviations: Mapping[str, float | str]
    setpoint: bool

    @classmethod
    def from_options(
        cls, inputs: Sequence[Input], nominal: Sequence[str], deviations: Sequence[str], *, setpoint: bool
    ) -> "FlexibilityRequest":
        """Parse `nominal` and `deviations`, lists of NAME=VALUE for `inputs`. Deviations default to half ranges."""
        if deviations and not (nominal or setpoint):
            raise InputError("--deviation needs a point to deviate from. Add --nominal or --setpoint.")
        point = _parse_assignments(inputs, nominal, "--nominal")
        if nominal and (missing_names := [spec.name for spec in inputs if spec.name not in point]):
            raise InputError(
                f"--nominal: there is no value for {format_list(missing_names)}. Give one for every input."
            )
        half_ranges = {spec.name: (spec.high - spec.low) / 2 for spec in inputs if not spec.levels}
        if (nominal or setpoint) and not half_ranges:
            raise InputError("all the inputs are categories, which cannot deviate. Leave out --nominal and --setpoint.")
        return cls(point, _parse_assignments(inputs, deviations, "--deviation") or half_ranges, setpoint)

    def compute_results(self, region: Region) -> list[FlexibilityResult]:
        """Compute the requested flexibility indices of `region`."""
        if not (self.nominal or self.setpoint):
            return []
        from designfold.regions.flexibility.index import best_setpoint, flexibility_index

        results = []
        if self.nominal:
            flexibility = flexibility_index(region, self.nominal, self.deviations)
            results.append(FlexibilityResult("flexibility", self.deviations, flexibility))
        if self.setpoint:
            results.append(FlexibilityResult("setpoint", self.deviations, best_setpoint(region, self.deviations)))
        return results


def _parse_assignments(inputs: Sequence[Input], arguments: Sequence[str], option: str) -> dict[str, float | str]:
    """Parse the NAME=VALUE pairs in the `arguments` of `option`, matching names and reading numbers as in a table."""
    inputs_by_column = {Column(f"{spec.name} [{spec.unit}]", spec.name, spec.unit, ()): spec for spec in inputs}
    table = Table(option, tuple(inputs_by_column), ())
    values: dict[str, float | str] = {}
    for assignment in (part for argument in arguments for part in re.split(r",(?=[^,]*=)", argument)):
        name, separator, text = (part.strip() for part in assignment.rpartition("="))
        if not separator:
            raise InputError(f'{option}: "{assignment}" has no name. Write it as NAME=VALUE.')
        spec = inputs_by_column[table.get_column(name)]
        with prefix_errors(f"{option} {name}"):
            values[spec.name] = text if spec.levels else parse_cli_number(text)
            if not spec.levels and abs(parse_cli_number(text)) > MAX_MAGNITUDE:
                raise InputError(f'"{text}" is not within ±{MAX_MAGNITUDE:g}. Correct the value.')
    return values
