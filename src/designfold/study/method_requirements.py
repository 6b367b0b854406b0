"""Validation of a problem against the requirements of its method."""

from designfold.files import InputError
from designfold.methods.registry import MethodRequirement, build_incompatibility_error, get_method_spec
from designfold.space import Choice, Design, Problem


def _lacks_attributes(choice: Choice) -> bool:
    return choice.options is not None or (choice.value_count > 1 and not choice.catalog.attributes)


class MethodRequirements:
    """The requirements of `method`, validated against `problem` on construction and again after evaluations.

    Only an evaluation reveals the function's objective count, and whether it accepts interpolated parts.
    """

    def __init__(self, method: str, problem: Problem) -> None:
        entry = get_method_spec(method)
        self._method = method
        self._requirements = entry.requirements
        self._problem = problem
        # Includes the requirements of other methods, so that an error can suggest the methods that fit.
        self._unmet_reasons: dict[MethodRequirement, str] = {}
        self.validate_objective_count(len(problem.objectives))
        self._validate_requirements()
        if problem.rules and not entry.supports_rules:
            raise self._build_error("cannot keep to rules on the inputs.")

    def validate_objective_count(self, objective_count: int) -> None:
        """Raise `InputError` if `objective_count` exceeds 1 and the method is single-objective."""
        if objective_count > 1:
            self._unmet_reasons["one objective"] = f"takes one objective, but there are {objective_count}."
            if "one objective" in self._requirements:
                self._validate_requirements()

    def raise_if_interpolation_error(self, design: Design, error: Exception) -> None:
        """Raise `InputError` if the function's `error` mentions the name of an interpolated part of `design`."""
        if design.real:
            return
        for part in design.values():
            if part.name in str(error):
                reason = f'needs parts between the rows, but the function cannot use the name "{part.name}".'
                raise self._build_error(reason, "in-between parts") from error

    def _build_error(self, reason: str, *other_unmet_requirements: MethodRequirement) -> InputError:
        unmet_requirements = [*self._unmet_reasons, *other_unmet_requirements]
        return build_incompatibility_error(
            self._method, reason, unmet_requirements, has_rules=bool(self._problem.rules)
        )

    def _validate_requirements(self) -> None:
        """Record the requirements that the variables do not meet, and raise for the first that the method has."""
        for name, variable in self._problem.variables.items():
            if not isinstance(variable, Choice):
                reason = f'takes only catalogs and choices, but "{name}" is {variable}.'
                self._unmet_reasons.setdefault("choices", reason)
            elif (self._unmet_reasons or "attributes" in self._requirements) and _lacks_attributes(variable):
                self._unmet_reasons["attributes"] = f'needs attributes, but "{name}" has no column of numbers.'
        for requirement in self._requirements:
            if requirement in self._unmet_reasons:
                raise self._build_error(self._unmet_reasons[requirement])
