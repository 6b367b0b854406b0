"""Conversion of a run's raw results to a trial, by applying the problem's objectives and limits to named outputs."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from math import isfinite
from numbers import Real
from typing import NamedTuple, TypeGuard

import numpy as np

from designfold._numerics import Floats
from designfold.files import Comparison, InputError, format_list, format_unknown_name, prefix_errors
from designfold.files.comparisons import Clause, Relation, RelationSide
from designfold.space import Crash, Design, Problem, Trial
from designfold.space.gradients import GradientSensitivities
from designfold.space.rules import Quantities
from designfold.study.run_records import RunRecord

EQUALITY_TOLERANCE = 1e-4  # relative, for a limit such as "volume = 330"
_Names = tuple[str, ...]


class _ResponseNames(NamedTuple):
    """The names of the objectives and constraints that the function itself returns."""

    objectives: _Names
    constraints: _Names


class TrialEvaluator:
    """The evaluator of a problem's objectives, limits and validity conditions on the results of its runs.

    A name in those refers to an output or, if the run has no such output, to a variable or its attribute.

    Parameters
    ----------
    problem
        The problem whose `objectives`, `limits` and `valid` are applied.
    declared_outputs
        All outputs that a run can produce, if known in advance. Any other name then raises `InputError`.

    Attributes
    ----------
    required_outputs
        The referenced names that are no variable or attribute, so that each run must produce them.
    """

    def __init__(self, problem: Problem, declared_outputs: Collection[str] | None = None) -> None:
        self._problem = problem
        self._inputs = Quantities(problem.variables)
        valid_names = None if declared_outputs is None else [*declared_outputs, *self._inputs]
        limits = self._parse_comparisons("limits", problem.limits, valid_names)
        self._validity_conditions = self._parse_comparisons("valid", problem.valid, valid_names)
        self._zero_equalities = [
            (limit.text, clause) for limit in limits for clause in limit.conjuncts if _is_equality_to_zero(clause)
        ]
        self._limits = [limit.relax_equalities(EQUALITY_TOLERANCE) for limit in limits]
        comparisons = (*self._limits, *self._validity_conditions)
        compared_names = (name for comparison in comparisons for name in comparison.names)
        self._referenced_names = tuple(dict.fromkeys((*problem.objectives, *compared_names)))
        self.required_outputs = [name for name in self._referenced_names if name not in self._inputs]
        for name in self.required_outputs:
            # Without declared outputs, only an unknown attribute of a variable can be detected before a run.
            is_unknown = name.partition(".")[0] in problem.variables if valid_names is None else name not in valid_names
            if is_unknown:
                raise InputError(format_unknown_name("output or variable", name, valid_names or self._inputs))
        self._response_names: _ResponseNames | None = None  # fixed by the first completed run
        self._observed_outputs: set[str] = set()  # of all completed runs
        self._last_run_record: RunRecord | None = None
        self._inexact_limit: str | None = None  # a limit that equates a non-integer value to 0, with no tolerance

    def _parse_comparisons(
        self, key: str, expressions: Sequence[str], valid_names: Collection[str] | None
    ) -> list[Comparison]:
        """Parse the distinct `expressions` of the problem's field `key`."""
        if isinstance(expressions, str) or not all(isinstance(expression, str) for expression in expressions):
            raise InputError(f'{key} is {expressions!r:.60}. Give a list of texts, such as ["stress <= 235"].')
        comparisons = []
        for expression in dict.fromkeys(expressions):
            with prefix_errors(f'{key}, "{expression}"'):
                comparisons.append(
                    Comparison.from_text(expression, valid_names, self._inputs.categories, "output or variable")
                )
        return comparisons

    @property
    def objective_names(self) -> _Names:
        """The names of the problem's objectives, or else those of the function's."""
        function_names = self._response_names.objectives if self._response_names else ("objective",)
        return tuple(self._problem.objectives) or function_names

    @property
    def constraint_names(self) -> _Names:
        """The names of the function's constraints, followed by one for each side of each limit."""
        function_names = self._response_names.constraints if self._response_names else ()
        limit_names = (
            limit.text if len(limit.conjuncts) == 1 else f"{limit.text} (side {index + 1})"
            for limit in self._limits
            for index in range(len(limit.conjuncts))
        )
        return *function_names, *limit_names

    @property
    def objective_signs(self) -> Floats:
        """For each objective, −1 if it is maximized and otherwise 1."""
        return np.array([self._problem.objectives.get(name, 1) for name in self.objective_names], dtype=float)

    def compute_violations(self, trial: Trial) -> dict[str, float]:
        """Return the value of each constraint or limit that `trial` violates, by name."""
        pairs = zip(self.constraint_names, trial.constraints.tolist(), strict=False)  # a crash has no constraints
        return {name: value for name, value in pairs if value > self._problem.tolerance}

    def build_trial(self, number: int, design: Design, run_record: RunRecord) -> Trial:
        """Build trial `number` from the `run_record` of `design`. A missing or invalid output makes it a crash."""
        outputs = run_record.outputs
        run_directory = run_record.run_directory
        try:
            objectives, constraints = self._compute_responses(design, run_record)
        except Crash as crash:
            return Trial(number, design, np.full(1, np.nan), np.empty(0), outputs, str(crash), run_directory)
        return Trial(number, design, objectives, constraints, outputs, folder=run_directory)

    def _compute_responses(self, design: Design, run_record: RunRecord) -> tuple[Floats, Floats]:
        """Return the objectives to minimize and the constraint values, or raise `Crash`."""
        if run_record.crash is not None:
            raise Crash(run_record.crash)
        objectives, constraints = self._align_function_responses(design, run_record)
        if not self._referenced_names:
            return objectives, constraints
        self._observed_outputs.update(run_record.outputs)
        self._last_run_record = run_record
        values = {name: self._get_named_value(name, design, run_record) for name in self._referenced_names}
        for condition in self._validity_conditions:
            if (condition.compute_constraint_values(values) > 0).any():
                assignments = ", ".join(f"{name} = {values[name]:g}" for name in condition.names)
                raise Crash(f'it is not valid: "{condition.text}" fails with {assignments}')
        for limit_text, equality in self._zero_equalities:
            residual = float(equality.compute_constraint_value(values))
            if isfinite(residual) and residual % 1:
                self._inexact_limit = limit_text
        limit_values = [limit.compute_constraint_values(values) for limit in self._limits]
        for limit, side_values in zip(self._limits, limit_values, strict=True):
            if not np.isfinite(side_values).all():
                raise Crash(f'the limit "{limit.text}" is undefined there')
        if self._problem.objectives:
            objectives = np.array([sign * values[name] for name, sign in self._problem.objectives.items()])
        return objectives, np.concatenate([constraints, *limit_values])

    def _get_named_value(self, name: str, design: Design, run_record: RunRecord) -> float:
        """Return the output, variable or attribute `name`. Raise `Crash` if it is missing or not finite."""
        outputs = run_record.outputs
        if name in outputs:
            value = outputs[name]
        elif name in self._inputs:
            inputs = self._inputs if design.real else Quantities(design.problem.variables)
            value = inputs.compute_values([name], design.codes[None])[name][0]
        else:
            alternatives = f", only {format_list(map(str, outputs), 6)}" if outputs else ""
            raise Crash(f'it gave no output "{name}"{alternatives}')
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real) or not isfinite(value):
            raise Crash(f'the output "{name}" is not a finite number')
        return float(value)

    def _align_function_responses(self, design: Design, run_record: RunRecord) -> tuple[Floats, Floats]:
        """Return the function's objectives and constraints in the order of the first run, which they must match."""
        objectives = run_record.objectives
        constraints = run_record.constraints
        if not len(objectives) and not self._problem.objectives:
            raise InputError(f"the function gave no objective for {design}. Return one number, or an Outcome.")
        if len(objectives) > 1 and self._problem.costs is not None:
            raise InputError("the problem has costs and several objectives. Give costs only with one objective.")
        if self._response_names is None:
            default_names = ("objective",) if len(objectives) == 1 else _generate_names("objective", len(objectives))
            self._response_names = _ResponseNames(
                objectives=run_record.objective_names or default_names,
                constraints=run_record.constraint_names or _generate_names("constraint", len(constraints)),
            )
        expected_names = self._response_names
        return (
            _reorder_values("objectives", objectives, run_record.objective_names, expected_names.objectives, design),
            _reorder_values(
                "constraints", constraints, run_record.constraint_names, expected_names.constraints, design
            ),
        )

    def build_gradient_sensitivities(
        self, design: Design, trial: Trial, run_record: RunRecord, previous: GradientSensitivities | None
    ) -> GradientSensitivities | None:
        """Build the sensitivity model at `design` from the gradients in `run_record` and the `previous` model.

        Return None if there are no gradients, if `trial` crashed or has responses that they do not cover, or if the
        problem has variables other than choices, for which no method uses gradients.
        """
        if run_record.gradients is None or trial.crash is not None:
            return None
        if self._referenced_names or not self._problem.has_only_choices:
            return None
        run_names = _ResponseNames(run_record.objective_names, run_record.constraint_names)
        pairs = zip(run_names, self._response_names or run_names, strict=True)
        if any(names and names != expected_names for names, expected_names in pairs):
            raise InputError(f"the function changed the order of its names for {design}. With gradients, keep one.")
        return GradientSensitivities(design, trial.objectives, trial.constraints, run_record.gradients, previous)

    def validate_observed_outputs(self, added_outputs: Collection[str] = ()) -> None:
        """Raise `InputError` if the runs so far show an error in the problem's objectives or limits.

        One error is a limit that requires a non-integer value to be exactly 0. The other is a required output that no
        run has produced. An external program may merely have failed to write it, so there it is an error only if an
        unreferenced output has a similar name, or if it is in `added_outputs`, which were not required of those runs.
        """
        if self._inexact_limit:
            raise InputError(
                f'limits, "{self._inexact_limit}": a computed value will hardly be exactly 0, and 0 has no relative '
                'tolerance. State one, as in "abs(offset) <= 0.01", or write "leak <= 0".'
            )
        if self._last_run_record is None:
            return
        unreferenced_outputs = [name for name in self._observed_outputs if name not in self._referenced_names]
        for name in self.required_outputs:
            if name in self._observed_outputs:
                continue
            candidates = [output.casefold() for output in unreferenced_outputs]
            is_misspelled = bool(get_close_matches(name.casefold(), candidates, cutoff=0.8))
            if is_misspelled or name in added_outputs or self._last_run_record.run_directory is None:
                raise InputError(
                    f"in the runs so far {format_unknown_name('output', name, sorted(self._observed_outputs))} "
                    "If the name is right, they cannot be evaluated: start a new study with another --out or journal."
                )


def _is_equality_to_zero(clause: Clause) -> TypeGuard[Relation]:
    if not isinstance(clause, Relation) or clause.sense != "=":
        return False
    return any(
        isinstance(side, RelationSide) and not side.name_by_placeholder and side({}) == 0
        for side in (clause.left, clause.right)
    )


def _generate_names(prefix: str, count: int) -> _Names:
    return tuple(f"{prefix} {index + 1}" for index in range(count))


def _reorder_values(field_name: str, values: Floats, names: _Names, expected_names: _Names, design: Design) -> Floats:
    """Reorder `values` from `names` to `expected_names`. Raise `InputError` if their count or names differ."""
    if len(values) != len(expected_names):
        difference = f"{len(values)} {field_name} for {design}, but {len(expected_names)} before"
    elif not names or names == expected_names:
        return values
    elif set(names) == set(expected_names):
        return values[list(map(names.index, expected_names))]
    else:
        difference = f"the {field_name} {', '.join(names)} for {design}, but {', '.join(expected_names)} before"
    raise InputError(f"the function gave {difference}. Give the same ones each time.")
