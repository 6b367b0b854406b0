"""An optimization problem, and a design of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any, overload

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.files import InputError, format_unknown_name, prefix_errors
from designfold.files.arguments import validate_type
from designfold.space.catalog import Catalog, Part
from designfold.space.outcome import Outcome
from designfold.space.rules import Rules, RulesLike
from designfold.space.variables import Choice, EncodedDesign, Variable, encode_unbounded


class _RulesField:
    """A dataclass field descriptor that accepts rules in any form, and stores them as `Rules` on the variables."""

    @overload
    def __get__(self, problem: None, owner: type) -> None: ...
    @overload
    def __get__(self, problem: "Problem", owner: type) -> Rules: ...
    def __get__(self, problem: "Problem | None", owner: type) -> Rules | None:
        return None if problem is None else vars(problem)["rules"]

    def __set__(self, problem: "Problem", rules: RulesLike) -> None:
        validate_type("variables", problem.variables, Mapping, 'Give them by name, as in {"span": Real(2, 6)}.')
        vars(problem)["variables"] = dict(problem.variables)  # a copy, because the rules are compiled against it
        vars(problem)["rules"] = Rules(rules, problem.variables, partial(Design, problem))


@dataclass(frozen=True, eq=False)
class Problem:
    """Variables, a function of them to minimize, and the constraints on its inputs and outputs.

    Attributes
    ----------
    function : callable
        Takes a `Design`, and returns an `Outcome`, a number, or whether the design is feasible.
    variables : mapping
        A `Real`, an `Integer` or a `Choice` for each name.
    tolerance : float, default 0
        A constraint is satisfied at or below this value.
    costs : sequence of arrays, optional
        If the objective is a sum of one term for each variable: for each variable, that term for each catalog row.
    likely : array of int, optional
        The rows of a design that is probably feasible, for catalogs whose attributes do not indicate one.
    rules : Rule, str, callable, FeasibleRegion or a list of them, optional
        What every design must satisfy before it is evaluated: see `Rule`. They are stored as `Rules`.
    limits : sequence of str, optional
        Constraints on the function's named outputs, such as "stress <= 235". They follow its own constraints.
    valid : sequence of str, optional
        Comparisons like `limits`, but an evaluation that violates one counts as crashed.
    objectives : mapping, optional
        Named outputs that replace the function's objective, each with 1 to minimize it or −1 to maximize it.
    units : mapping, optional
        The units of variables and outputs, by name. They label the report, and nothing is converted.

    Raises
    ------
    InputError
        If `variables`, `rules`, `objectives` or `costs` is invalid.

    Examples
    --------
    >>> from designfold import Choice, Problem, minimize
    >>> variables = {"a": Choice([1, 2, 3]), "b": Choice([1, 2, 3])}
    >>> problem = Problem(lambda design: design["a"] + design["b"], variables, rules="a > b")
    >>> minimize(problem, method="exhaustive").design
    {'a': 2, 'b': 1}
    """

    function: Callable[["Design"], Outcome | float | bool]
    variables: Mapping[str, Variable]
    tolerance: float = 0.0
    costs: Sequence[Floats] | None = None
    likely: Ints | None = None
    rules: _RulesField = _RulesField()
    limits: Sequence[str] = ()
    valid: Sequence[str] = ()
    objectives: Mapping[str, int] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.objectives, Mapping) or any(sign not in (1, -1) for sign in self.objectives.values()):
            raise InputError(f'objectives is {self.objectives!r:.60}. Give 1 or -1 for each, as in {{"mass": 1}}.')
        if self.costs is not None:
            expected_shapes = [(len(catalog),) for catalog in self.catalogs]
            shapes = list(map(np.shape, self.costs))
            if shapes != expected_shapes or not all(np.isfinite(row_costs).all() for row_costs in self.costs):
                raise InputError("the costs do not fit the variables. Give each one finite number for every row.")

    @cached_property
    def catalogs(self) -> tuple[Catalog, ...]:
        """The catalog of each `Choice` variable."""
        return tuple(variable.catalog for variable in self.variables.values() if isinstance(variable, Choice))

    @cached_property
    def has_only_choices(self) -> bool:
        """Whether every variable is a `Choice`."""
        return len(self.catalogs) == len(self.variables)

    @cached_property
    def variable_indices(self) -> dict[str, int]:
        """The index of each variable in an encoded design, by name."""
        return {name: index for index, name in enumerate(self.variables)}

    @cached_property
    def design_count(self) -> int:
        """The number of designs, whether or not they satisfy the rules."""
        return prod(variable.value_count for variable in self.variables.values())

    def allows(self, codes: EncodedDesign) -> Bools:
        """Test whether encoded designs lie within the bounds and satisfy the rules.

        Parameters
        ----------
        codes : array_like of shape (design_count, variable_count)
            The designs, each encoded as in `Design`.

        Returns
        -------
        ndarray of bool, shape (design_count,)
            True for each allowed design.
        """
        return self.rules.allows(codes)

    def format_unknown_variable(self, name: object) -> str:
        """Return the error message for a `name` that is not a variable."""
        return format_unknown_name("variable", str(name), map(str, self.variables))

    def stack_designs(self, encoded_designs: Iterable[EncodedDesign]) -> Floats:
        """Stack `encoded_designs` as floats with shape (design_count, variable_count), even if there are none."""
        return np.array(list(encoded_designs), dtype=float).reshape(-1, len(self.variables))

    def select_initial_rows(self) -> Ints:
        """Return the rows of a search's default start: `likely`, or else each catalog's upper-quartile row."""
        if self.likely is not None:
            return self.likely
        row_by_catalog = {
            catalog: catalog.find_upper_quartile_row(catalog.features) for catalog in dict.fromkeys(self.catalogs)
        }
        return np.array([row_by_catalog[catalog] for catalog in self.catalogs])

    def encode(self, values: Mapping[str, object], *, bounded: bool = True) -> EncodedDesign:
        """Encode a design that is given by named values.

        Parameters
        ----------
        values : mapping
            A value for each variable. A part may be given by its name.
        bounded : bool, default True
            Whether each number must lie within its variable's bounds, as it must in a design to evaluate.

        Returns
        -------
        ndarray of shape (variable_count,)
            The encoding that `Design` describes.

        Raises
        ------
        InputError
            If a name is unknown, or a value is missing or invalid.

        Examples
        --------
        >>> from designfold import Choice, Problem, Real
        >>> problem = Problem(len, {"x": Real(0, 1), "fluid": Choice(["water", "glycol"])})
        >>> problem.encode({"x": 0.25, "fluid": "glycol"}).tolist()
        [0.25, 1.0]
        """
        if not hasattr(values, "keys"):
            validate_type("the design", values, Mapping, "Give one design, with a value for each variable by its name.")
        if unknown_names := set(values.keys()) - self.variables.keys():
            raise InputError(self.format_unknown_variable(next(iter(unknown_names))))
        encoded_values = []
        for name, variable in self.variables.items():
            with prefix_errors(f'variable "{name}"'):
                if name not in values:
                    noun = "part" if isinstance(variable, Choice) and variable.options is None else "value"
                    raise InputError(f"it has no {noun}. Give one for every variable.")
                encoded_values.append(
                    variable.encode(values[name]) if bounded else encode_unbounded(variable, values[name])
                )
        return Design(self, np.array(encoded_values)).codes.copy()


class Design(Mapping[str, Any]):
    """A read-only mapping from each variable's name to its value: a float, an int, a `Part`, or a plain option.

    Parameters
    ----------
    problem : Problem
        The problem that defines the variables.
    codes : array_like of shape (variable_count,)
        The encoded design: for each variable, its value or, for a `Choice`, its row index.

    Attributes
    ----------
    problem : Problem
        As given.
    codes : ndarray of shape (variable_count,)
        A read-only copy, of integers if all variables are choices, and otherwise of floats.

    Examples
    --------
    >>> from designfold import Choice, Design, Integer, Problem
    >>> problem = Problem(len, {"n": Integer(1, 8), "fluid": Choice(["water", "glycol"])})
    >>> design = Design(problem, [3, 1])
    >>> design["fluid"], design
    ('glycol', {'n': 3, 'fluid': 'glycol'})
    """

    def __init__(self, problem: Problem, codes: EncodedDesign) -> None:
        self.problem = problem
        # Adding 0 converts −0.0 to 0.0, so that both are the same design.
        self.codes: EncodedDesign = np.array(codes, dtype=np.int64) if problem.has_only_choices else np.add(codes, 0.0)
        self.codes.flags.writeable = False

    @property
    def rows(self) -> Ints:
        """The row index of each variable. The attribute exists only if all variables are choices."""
        if not self.problem.has_only_choices:
            raise AttributeError("a design with a Real or an Integer has codes, and no rows")
        return self.codes

    @property
    def real(self) -> bool:
        """Whether the parts exist. It is False for a relaxed design, whose parts lie between catalog rows."""
        return not self.problem.has_only_choices or not self.problem.catalogs[0].is_relaxed

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(self.problem.format_unknown_variable(name))
        return self.problem.variables[name].decode(self.codes[self.problem.variable_indices[name]])

    def __contains__(self, name: object) -> bool:
        return name in self.problem.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.problem.variables)

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return repr({name: value.name if isinstance(value, Part) else value for name, value in self.items()})
