"""One run of a design, and its raw results before the problem's objectives and limits are applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.space import Crash, Design, Outcome, Sensitivities

FunctionValue = Outcome | float | bool  # what the user's function may return
_EMPTY_ARRAY = np.empty(0)


class Run(NamedTuple):
    """A design that has been issued for evaluation.

    Attributes
    ----------
    number
        The run number, counted from 1 in order of issue.
    design
        The design to evaluate.
    start_time
        The time of issue in ISO 8601, which distinguishes runs of different studies with the same number and design.
    """

    number: int
    design: Design
    start_time: str = ""


@dataclass(frozen=True, eq=False)
class RunRecord:
    """The raw results of one run. The journal stores all fields except `sensitivities`.

    Attributes
    ----------
    objectives, constraints
        The values that the function returned, as 1-D arrays.
    objective_names, constraint_names
        Their names, or empty if the function gave none.
    outputs, gradients, sensitivities
        As in `Outcome`.
    has_sensitivity_model
        Whether the function returned `sensitivities`.
    crash
        Why the run failed, or None.
    exceeded_timeout
        The timeout in seconds, if the run exceeded it.
    run_directory
        The directory of an external program's run, relative to the study's output directory.
    is_imported
        Whether the results came from `tell`, and not from a run that the study executed.
    """

    objectives: Floats = field(default_factory=lambda: _EMPTY_ARRAY)
    constraints: Floats = field(default_factory=lambda: _EMPTY_ARRAY)
    objective_names: tuple[str, ...] = ()
    constraint_names: tuple[str, ...] = ()
    outputs: Mapping[str, float] = field(default_factory=dict)
    gradients: Mapping[str, Mapping[str, ArrayLike]] | None = None
    sensitivities: Sensitivities | None = None
    has_sensitivity_model: bool = False
    crash: str | None = None
    exceeded_timeout: float | None = None
    run_directory: str | None = None
    is_imported: bool = False

    @property
    def has_derivatives(self) -> bool:
        """Whether the function returned gradients or a sensitivity model."""
        return self.has_sensitivity_model or self.gradients is not None


Job = Callable[[], RunRecord]  # what a worker calls to execute a run


def record_evaluation(function: Callable[[Design], FunctionValue], design: Design) -> RunRecord:
    """Call `function` on `design`, and return the record of its value or of the `Crash` that it raised."""
    try:
        function_value = function(design)
    except Crash as crash:
        return build_run_record(crash)
    return build_run_record(function_value)


def build_run_record(function_value: FunctionValue | Crash) -> RunRecord:
    """Validate `function_value` and convert it to a record. A non-finite objective or constraint is a crash."""
    if isinstance(function_value, Crash):
        return RunRecord(crash=str(function_value) or "crashed")
    outcome = _convert_to_outcome(function_value)
    objectives, objective_names = _parse_values("objective", outcome.objective, "one number, or an Outcome")
    constraints, constraint_names = _parse_values("constraints", outcome.constraints, "a list or a mapping of numbers")
    _reject_boolean_constraints(outcome.constraints)
    if not hasattr(outcome.outputs, "keys"):
        raise InputError(f'the function gave the outputs {outcome.outputs!r:.60}. Name them, as in {{"stress": 180}}.')
    outputs = dict(outcome.outputs)
    if not (np.isfinite(objectives).all() and np.isfinite(constraints).all()):
        return RunRecord(outputs=outputs, crash="the objective or a constraint is not a finite number")
    return RunRecord(
        objectives=objectives,
        constraints=constraints,
        objective_names=objective_names,
        constraint_names=constraint_names,
        outputs=outputs,
        gradients=outcome.gradients,
        sensitivities=outcome.sensitivities,
        has_sensitivity_model=outcome.sensitivities is not None,
    )


def _reject_boolean_constraints(constraints: ArrayLike | Mapping[str, float]) -> None:
    """Reject booleans: as a number, True means violated, whereas ``stress <= 235`` is True when satisfied."""
    values = list(constraints.values()) if isinstance(constraints, Mapping) else constraints
    items = values if isinstance(values, list | tuple) else [values]
    if any(not isinstance(item, float) and np.size(item) and np.asarray(item).dtype == bool for item in items):
        raise InputError(
            "the function gave True or False as a constraint, which could mean that it holds or that it is broken. "
            "Give a number that holds at or below 0: for stress <= 235, give stress - 235."
        )


def _convert_to_outcome(function_value: FunctionValue) -> Outcome:
    """Wrap a number or a boolean. Reject a tuple, which could be two objectives or an objective and a constraint."""
    if isinstance(function_value, Outcome):
        return function_value
    if isinstance(function_value, bool | np.bool_):
        return Outcome(0.0, [0.0 if function_value else 1.0])
    if isinstance(function_value, tuple | Mapping) or np.size(function_value) != 1:
        raise InputError(
            f"the function gave {function_value!r:.60}. Return one number, or an Outcome: "
            "Outcome(objective, constraints), or Outcome([first, second], constraints) for several objectives."
        )
    return Outcome(function_value)


def _parse_values(
    field_name: str, raw_values: ArrayLike | Mapping[str, float], expected_description: str
) -> tuple[Floats, tuple[str, ...]]:
    """Return `raw_values` as a 1-D float array, and their names if they are a mapping."""
    names = tuple(map(str, raw_values)) if isinstance(raw_values, Mapping) else ()
    try:
        flattened = np.ravel(list(raw_values.values()) if isinstance(raw_values, Mapping) else raw_values)
        values = np.concatenate([flattened], dtype=float)  # unlike astype, this rejects strings and None
        if not names or len(names) == len(values):
            return values, names
    except (TypeError, ValueError):
        pass
    raise InputError(f"the function gave the {field_name} {raw_values!r:.60}. Return {expected_description}.")
