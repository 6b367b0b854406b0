"""The interface of a search method, and the registry of the methods with their requirements."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from designfold.files import InputError, format_unknown_name
from designfold.files.arguments import validate_type
from designfold.methods.proposers import Proposer
from designfold.space import Design, EncodedDesign, Problem, Sensitivities, Trial

StopReason = Literal["converged", "budget", "exhausted", "proven", "unfinished"]
# It takes an encoded design, or a `Design` of a relaxed problem (see `between`). The sensitivities are None after a
# crash, for a repeated design, and if the problem has none.
Evaluate = Callable[[EncodedDesign | Design], tuple[Trial, Sensitivities | None]]
# It takes the problem, the evaluator, the user's starting design or None, and the random number generator.
# It returns the stop reason, where None means "converged". Its options are keyword-only and have defaults.
# If it has the keyword `budget`, that receives the user's budget.
Method = Callable[[Problem, Evaluate, EncodedDesign | None, np.random.Generator], StopReason | None]
MethodRequirement = Literal["one objective", "attributes", "in-between parts", "choices"]


def evaluate_batch(evaluate: Evaluate, designs: Iterable[EncodedDesign]) -> list[Trial]:
    """Evaluate independent `designs`, in parallel if `evaluate` supports it, and return their trials.

    A study's evaluator appends the trials from its journal that the method has not yet received.
    """
    evaluate_in_parallel = getattr(evaluate, "evaluate_batch", None)
    return evaluate_in_parallel(designs) if evaluate_in_parallel else [evaluate(design)[0] for design in designs]


class MethodSpec(NamedTuple):
    """The location, the requirements and the capabilities of a method.

    Attributes
    ----------
    module
        The module's name within `designfold.methods`. Its `DEFAULT_BUDGET`, if any, applies unless a budget is given.
    function
        The name of a `Method` in that module, or of a `Proposer` class if `is_proposer` is true.
    requirements
        The properties that a problem must have.
    supports_rules
        Whether the method evaluates only designs that satisfy the problem's rules.
    is_proposer
        Whether the method is a `Proposer`.
    evaluates_batches
        Whether the method calls `evaluate_batch`, and so can use several workers, as a proposer can.
    """

    module: str
    function: str
    requirements: tuple[MethodRequirement, ...] = ()
    supports_rules: bool = False
    is_proposer: bool = False
    evaluates_batches: bool = False


_RELAXATION_REQUIREMENTS: tuple[MethodRequirement, ...] = ("choices", "attributes", "in-between parts")
METHODS = {
    # The study runs the catalog search instead where that applies; see `designfold.methods.auto`.
    "auto": MethodSpec("surrogate", "BayesianOptimizer", supports_rules=True, is_proposer=True),
    "gtm": MethodSpec("published.gtm", "GtmProposer", ("one objective",), supports_rules=True, is_proposer=True),
    "graph-evolution": MethodSpec("published.evolution", "run_graph_evolution", ("choices", "attributes")),
    "two-stage": MethodSpec("published.two_stage", "run_two_stage", ("one objective", *_RELAXATION_REQUIREMENTS)),
    "two-stage-fast": MethodSpec(
        "published.two_stage", "run_two_stage_fast", ("one objective", *_RELAXATION_REQUIREMENTS)
    ),
    "k-manifolds": MethodSpec("published.two_stage", "run_k_manifolds", ("one objective", *_RELAXATION_REQUIREMENTS)),
    "simplex-evolution": MethodSpec("published.evolution", "run_simplex_evolution", ("choices",)),
    "annealing": MethodSpec("published.annealing", "run_annealing", requirements=("choices", "one objective")),
    "cma-es": MethodSpec("published.cma_es", "run_cma_es", requirements=("choices", "one objective", "attributes")),
    "relax-and-round": MethodSpec(
        "published.relax_and_round", "run_relax_and_round", requirements=_RELAXATION_REQUIREMENTS
    ),
    "exhaustive": MethodSpec(
        "exhaustive", "enumerate_designs", requirements=("choices",), supports_rules=True, evaluates_batches=True
    ),
    "boundary": MethodSpec("boundary", "sample_boundary", supports_rules=True, evaluates_batches=True),
}
# The type that an option's value must have and its name in messages, by the type of the default. Any other default,
# including None, stands for a number.
_OPTION_TYPES: dict[type, tuple[type, str]] = {str: (str, "a name"), int: (Integral, "a whole number of 0 or more")}


def get_method_spec(name: str) -> MethodSpec:
    """Return the registry entry of the method `name`, or raise `InputError` if there is none."""
    if name not in METHODS:
        raise InputError(format_unknown_name("method", str(name), METHODS))
    return METHODS[name]


def load_method(
    name: str, budget: int | None = None, options: Mapping[str, object] | None = None
) -> tuple[Method, int | None]:
    """Return the method `name` with its `options` bound, and `budget` or else the method's default budget."""
    method = _bind_options(name, budget, options)
    return method, budget or getattr(_import_method_module(name), "DEFAULT_BUDGET", None)


def create_proposer(
    name: str, problem: Problem, budget: int | None = None, options: Mapping[str, object] | None = None
) -> Proposer:
    """Create the proposer `name` for `problem` with `budget` and `options`. Raise `InputError` for other methods."""
    if not get_method_spec(name).is_proposer:
        proposer_names = ", ".join(f'"{other_name}"' for other_name, spec in METHODS.items() if spec.is_proposer)
        raise InputError(f'the method "{name}" has to run the designs itself. These methods fit: {proposer_names}.')
    return _bind_options(name, budget, options)(problem)


def _import_method_module(name: str) -> object:
    return import_module(f"designfold.methods.{get_method_spec(name).module}")


def _bind_options(name: str, budget: int | None, options: Mapping[str, object] | None) -> Callable[..., Any]:
    """Validate `options` against the signature of the method `name`, and bind them and `budget` to it."""
    validate_type("options", options or {}, Mapping, 'Give them by name, as in {"order": 3}.')
    function = getattr(_import_method_module(name), METHODS[name].function)
    defaults = {
        parameter.name: parameter.default
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind == parameter.KEYWORD_ONLY
    }
    arguments: dict[str, object] = {"budget": budget} if "budget" in defaults else {}
    defaults.pop("budget", None)
    for option, value in (options or {}).items():
        if option not in defaults:
            raise InputError(f'method "{name}": {format_unknown_name("option", option, defaults)}')
        _validate_option_type(f'method "{name}", option {option}', value, defaults[option])
        arguments[option] = value
    return partial(function, **arguments)


def _validate_option_type(location: str, value: object, default: object) -> None:
    """Raise `InputError` unless `value` has the type of `default` and, if numeric, is finite and non-negative."""
    expected_type, description = _OPTION_TYPES.get(type(default), (Real, "a number of 0 or more"))
    if not isinstance(value, expected_type) or (isinstance(value, Real) and not 0 <= float(value) < np.inf):
        raise InputError(f"{location}: it is {value!r}. Give {description}.")


def build_incompatibility_error(
    name: str, reason: str, unmet_requirements: Collection[MethodRequirement], *, has_rules: bool
) -> InputError:
    """Build the error for a problem that a method cannot solve. The message lists the methods that can.

    Parameters
    ----------
    name
        The method's name.
    reason
        The rest of the sentence that starts with the method's name.
    unmet_requirements
        The properties that the problem lacks.
    has_rules
        Whether the problem has rules.
    """
    compatible_names = [
        f'"{other_name}"'
        for other_name, spec in METHODS.items()
        if not set(spec.requirements) & set(unmet_requirements) and (spec.supports_rules or not has_rules)
    ]
    return InputError(f'the method "{name}" {reason} These methods fit: {", ".join(compatible_names)}.')
