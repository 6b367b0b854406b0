"""A problem's rules, with the operations that search methods need: testing, repair and sampling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import InputError
from designfold.space.rules.constraint_system import ConstraintSystem
from designfold.space.rules.feasibility_search import enumerate_feasible_designs, find_feasible_designs
from designfold.space.rules.quantities import Quantities
from designfold.space.rules.random_walk import mix_designs, run_random_walk
from designfold.space.rules.repair import repair_designs
from designfold.space.rules.rule import Rule, RulesLike, normalize_rules
from designfold.space.variables import EncodedDesign, Variable, validate_variables

_FRACTION_SAMPLE_COUNT = 2_048  # for estimating the feasible fraction of the box
_MIN_REJECTION_FRACTION = 0.02  # below this feasible fraction, rejection sampling is too slow
_POOL_SIZE = 256
_BURN_IN_STEPS_PER_VARIABLE = 150
_MAX_BURN_IN_STEPS = 1_800
_BURN_IN_STAGE_COUNT = 10  # each stage takes its differential moves from the result of the previous one
_DECORRELATION_STEP_COUNT = 9

_DesignDecoder = Callable[[EncodedDesign], Mapping[str, object]]


class Rules:
    """The collection of a problem's rules, available as ``problem.rules``. It is falsy if it is empty.

    Parameters
    ----------
    rules : Rule, str, callable, FeasibleRegion, a list of them, or None
        The rules.
    variables : mapping
        The problem's variables.
    decode_design : callable
        Converts one encoded design to the `Design` that a function rule receives.

    Examples
    --------
    >>> from designfold import Integer, Problem
    >>> rules = Problem(len, {"a": Integer(0, 2), "b": Integer(0, 2)}, rules=["a + b = 2", "a > 0"]).rules
    >>> rules.holds([[1, 1], [0, 2]]).tolist()
    [True, False]
    >>> rules.broken([0, 2])
    ['a > 0']
    >>> rules.every().tolist()
    [[1.0, 1.0], [2.0, 0.0]]
    """

    def __init__(self, rules: RulesLike, variables: Mapping[str, Variable], decode_design: _DesignDecoder) -> None:
        validate_variables(variables)
        self._rules = normalize_rules(rules)
        self._quantities = Quantities(variables)
        self._compiled_rules = [
            rule.build_comparison(self._quantities) or partial(_call_function_rule, rule, decode_design)
            for rule in self._rules
        ]
        if self._rules:  # built eagerly, so that errors in the rules are raised now
            self._system = self._build_system(range(len(self)))

    def __len__(self) -> int:
        return len(self._rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __repr__(self) -> str:
        return f"Rules({list(map(str, self))})"

    def holds(self, codes: EncodedDesign) -> Bools:
        """Test whether designs satisfy the inequalities exactly, and the equalities within 1e-9.

        Parameters
        ----------
        codes : array_like of shape (design_count, variable_count)
            The designs, each encoded as in `Design`. Their bounds are not checked.

        Returns
        -------
        ndarray of bool, shape (design_count,)
            True for each design that satisfies every rule.
        """
        return self._system.is_feasible(_convert_to_matrix(codes))

    def allows(self, codes: EncodedDesign) -> Bools:
        """Return whether each encoded design in `codes` lies within the bounds and satisfies the rules."""
        designs = _convert_to_matrix(codes)
        is_allowed = self._system.bounds.contains(designs)
        is_allowed[is_allowed] = self.holds(designs[is_allowed])
        return is_allowed

    def broken(self, codes: EncodedDesign) -> list[str]:
        """List the rules that one design violates.

        Parameters
        ----------
        codes : array_like of shape (variable_count,)
            The design, encoded as in `Design`.

        Returns
        -------
        list of str
            The name or the text of each violated rule.
        """
        return [
            str(rule)
            for index, rule in enumerate(self)
            if not self._build_system([index]).is_feasible(_convert_to_matrix(codes))[0]
        ]

    def repair(self, codes: EncodedDesign) -> Floats:
        """Project designs onto the rules, within the bounds.

        Each `Real` moves. In unit coordinates the move is the shortest onto linear rules, and approximately so onto
        others. An `Integer` moves only if that is not enough. A `Choice` never changes, and function rules are ignored.

        Parameters
        ----------
        codes : array_like of shape (design_count, variable_count)
            The designs, each encoded as in `Design`.

        Returns
        -------
        ndarray of shape (design_count, variable_count)
            The repaired designs. One that cannot be repaired is unchanged, so filter them with `holds`.
        """
        return repair_designs(self._system, _convert_to_matrix(codes))

    def residuals(self, codes: EncodedDesign) -> tuple[Floats, Floats]:
        """Compute constraint values for a gradient method, scaled to about 1. Function rules have none.

        Parameters
        ----------
        codes : array_like of shape (design_count, variable_count)
            The designs, each encoded as in `Design`.

        Returns
        -------
        inequalities : ndarray of shape (design_count, inequality_count)
            Values that are satisfied at or below 0.
        equalities : ndarray of shape (design_count, equality_count)
            Values that are satisfied at 0.
        """
        return self._system.compute_residuals(_convert_to_matrix(codes))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Sample distinct designs about uniformly from those that satisfy the rules.

        Parameters
        ----------
        count : int
            The maximum number of designs.
        rng : numpy.random.Generator
            The source of random numbers.

        Returns
        -------
        ndarray of shape (design_count, variable_count)
            From 1 to `count` designs, each encoded as in `Design`.

        Raises
        ------
        InputError
            If no design is found. The message names the conflicting rules.
        """
        system = self._system
        if self._feasible_fraction >= _MIN_REJECTION_FRACTION:
            proposals = system.sample_uniform(int(1.3 * count / self._feasible_fraction) + 16, rng)
            if len(designs := proposals[system.is_feasible(proposals)]):
                return system.bounds.remove_duplicates(designs)[:count]
        pool, is_exhaustive = self._feasible_pool
        designs = pool[np.resize(rng.permutation(len(pool)), count)]
        designs = np.where(system.is_involved, designs, system.sample_uniform(count, rng))
        if not is_exhaustive:
            designs = run_random_walk(system, designs, pool, _DECORRELATION_STEP_COUNT, rng)
        return system.bounds.remove_duplicates(designs)

    def every(self) -> Floats | None:
        """Enumerate all designs that satisfy the rules.

        Returns
        -------
        ndarray of shape (design_count, variable_count), or None
            The encoded designs, or None if a `Real` is not constant or there are over 200,000 combinations to test.
        """
        return enumerate_feasible_designs(self._system, self._system.bounds.low < self._system.bounds.high)

    @cached_property
    def _system(self) -> ConstraintSystem:
        """The system of all the rules. This lazy default applies only if there are none."""
        return self._build_system([])

    def _build_system(self, rule_indices: Sequence[int]) -> ConstraintSystem:
        return ConstraintSystem(self._quantities, [self._compiled_rules[index] for index in rule_indices])

    @cached_property
    def _feasible_fraction(self) -> float:
        """A Monte Carlo estimate of the fraction of the box that satisfies the rules."""
        return float(self.holds(self._system.sample_uniform(_FRACTION_SAMPLE_COUNT, np.random.default_rng(0))).mean())

    @cached_property
    def _feasible_pool(self) -> tuple[Floats, bool]:
        """Feasible designs to start from, and whether they cover every combination of the involved variables."""
        system = self._system
        rng = np.random.default_rng(0)
        designs, is_exhaustive = find_feasible_designs(system, rng)
        if not len(designs):
            raise self._build_conflict_error(is_exhaustive)
        if is_exhaustive:
            return designs, True
        designs = mix_designs(system, designs[np.resize(rng.permutation(len(designs)), _POOL_SIZE)], rng)
        step_count = min(_BURN_IN_STEPS_PER_VARIABLE * int(system.is_involved.sum()), _MAX_BURN_IN_STEPS)
        for _ in range(_BURN_IN_STAGE_COUNT):
            designs = run_random_walk(system, designs, designs, step_count // _BURN_IN_STAGE_COUNT, rng)
        return designs, False

    def _build_conflict_error(self, is_proven: bool) -> InputError:
        """Return an error that names an irreducible infeasible subset of the rules, found by a deletion filter.

        `is_proven` is whether all the rules together are proven infeasible. If so, the subset must be proven too.
        """
        conflict_indices = list(range(len(self)))
        for index in range(len(self)):
            if other_indices := [other for other in conflict_indices if other != index]:
                subsystem = self._build_system(other_indices)
                designs, is_exhaustive = find_feasible_designs(subsystem, np.random.default_rng(0))
                if not len(designs) and (is_exhaustive or not is_proven):
                    conflict_indices = other_indices
                    is_proven = is_exhaustive
        names = " and ".join(f'"{self._rules[index]}"' for index in conflict_indices)
        conflict = f"the rule {names}" if len(conflict_indices) == 1 else f"the rules {names} together"
        if is_proven:
            return InputError(f"no design within the bounds meets {conflict}. Relax a rule, or widen the bounds.")
        return InputError(
            f"no design within the bounds was found that meets {conflict}, though one may exist. "
            "Relax a rule, or bring the bounds closer to a design that you know."
        )


def _call_function_rule(rule: Rule, decode_design: _DesignDecoder, encoded_design: Floats) -> bool:
    """Return whether the function of `rule` allows `encoded_design`. It must return a Boolean."""
    assert callable(rule.source)
    result = rule.source(decode_design(encoded_design))
    if not isinstance(result, bool | np.bool_):
        raise InputError(
            f'the rule "{rule}" gave {result!r:.60} for {decode_design(encoded_design)}. Return True or False.'
        )
    return bool(result)


def _convert_to_matrix(designs: EncodedDesign) -> Floats:
    return np.atleast_2d(np.asarray(designs, dtype=float))
