"""The generation of candidate designs: the initial design, random samples, and mutation operators.

A *design* is an array with each variable's number or catalog row. *Bounds* named `low` and `high` have an entry for
each numeric variable of the `InputEncoding`.
"""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from designfold._numerics import Floats
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.space import Problem, Variable, from_unit
from designfold.space.sampling import sample_maximin_hypercube

_MAX_ENUMERATION_SIZE = 4096  # the acquisition function is evaluated on all designs of a space up to this size
_INITIAL_DESIGN_WIDTH = 0.65  # as a fraction of each range
_MAXIMIN_CANDIDATE_COUNT = 8  # with more, the farthest design would always be a corner


def make_design_key(design: Floats) -> bytes:
    """Return a hashable key of `design`, in which −0.0 equals 0.0."""
    return (design + 0.0).tobytes()


class DesignSampler:
    """A generator of designs of `problem`. See `InputEncoding` for `model_variables`.

    Attributes
    ----------
    encoding
        The encoding of the problem's variables.
    centre : (variable_count,)
        The design at the centre of the space.
    """

    def __init__(self, problem: Problem, model_variables: Sequence[Variable] | None = None) -> None:
        self.problem = problem
        self.encoding = InputEncoding(list(problem.variables.values()), model_variables)
        self.centre = self.decode_unit_points(np.full((1, len(problem.variables)), 0.5))[0]

    def decode_unit_points(self, unit_points: Floats) -> Floats:
        """Convert `unit_points` of the unit cube to designs, with each catalog sorted along its main direction."""
        designs = from_unit(self.encoding.variables, unit_points).astype(float)
        for index, choice in self.encoding.choices.items():
            designs[:, index] = choice.row_order[designs[:, index].astype(int)]
        return designs

    @cached_property
    def all_designs_if_few(self) -> Floats | None:
        """All designs that satisfy the rules, or None if there are too many to score in each iteration."""
        designs = self._all_designs
        return designs if designs is not None and len(designs) <= _MAX_ENUMERATION_SIZE else None

    @cached_property
    def _all_designs(self) -> Floats | None:
        """All designs that satisfy the rules, or None if they cannot be enumerated."""
        designs = self.problem.rules.every()
        if designs is None:
            return None
        if len(designs) > _MAX_ENUMERATION_SIZE:
            return designs.astype(float)
        ranks = designs.astype(float)
        for index, choice in self.encoding.choices.items():  # so that the result is independent of file order
            ranks[:, index] = np.argsort(choice.row_order)[designs[:, index].astype(int)]
        return designs[np.lexsort(ranks.T)].astype(float)

    def clip_to_bounds(self, designs: Floats) -> Floats:
        """Return `designs` with the constants at their values and the numeric variables within their bounds."""
        encoding = self.encoding
        numeric = encoding.numeric_indices
        is_constant = [variable.value_count == 1 for variable in encoding.variables]
        clipped = np.where(is_constant, self.centre, designs)
        clipped[..., numeric] = np.clip(clipped[..., numeric], encoding.low, encoding.high)
        return clipped

    def repair_designs(self, designs: Floats) -> Floats:
        """Repair the `designs` that violate the rules, and drop those that still do."""
        if not self.problem.rules:
            return designs
        designs = self.problem.rules.repair(designs)
        return designs[self.problem.rules.holds(designs)]

    def compute_rule_residuals(self, designs: Floats) -> tuple[Floats, Floats]:
        """Return the inequality and the equality residuals of `designs`, each of shape (rule_count, design_count)."""
        if not self.problem.rules:
            return np.empty((0, len(designs))), np.empty((0, len(designs)))
        inequalities, equalities = self.problem.rules.residuals(designs)
        return inequalities.T, equalities.T

    def sample_initial_design(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` designs: the centre, then a maximin Latin hypercube that avoids the ends of the ranges."""
        widths = np.full(len(self.centre), _INITIAL_DESIGN_WIDTH)
        widths[[index for index, choice in self.encoding.choices.items() if choice.is_mainly_categorical]] = 1.0
        unit_points = 0.5 + widths * (sample_maximin_hypercube(count - 1, len(self.centre), rng) - 0.5)
        return np.vstack([self.centre, self.decode_unit_points(unit_points)])

    def sample_farthest_design(
        self, known_designs: Floats, excluded_keys: Container[bytes], rng: np.random.Generator
    ) -> Floats | None:
        """Sample a few designs outside `excluded_keys`, and return the farthest from `known_designs`.

        Return None if no design is left.
        """

        def compute_min_distance(design: Floats) -> float:
            return self.encoding.compute_squared_distances(known_designs, design).min(initial=np.inf)

        for sample in self._generate_growing_samples(rng):
            new_designs = (design for design in sample if make_design_key(design) not in excluded_keys)
            if candidates := list(islice(new_designs, _MAXIMIN_CANDIDATE_COUNT)):
                return max(candidates, key=compute_min_distance)
        return None

    def _generate_growing_samples(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield random samples of increasing size, and finally all designs if they can be enumerated."""
        if self.all_designs_if_few is None:
            for count in (32, 4096):
                yield self.problem.rules.sample(count, rng).astype(float)
        if self._all_designs is not None:
            yield rng.permutation(self._all_designs)

    def sample_uniform(self, count: int, low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
        """Return `count` random designs between `low` and `high`. About 9% of the values lie on those bounds."""
        encoding = self.encoding
        designs = np.tile(self.centre, (count, 1))
        fractions = rng.uniform(-0.05, 1.05, (count, len(low))).clip(0, 1)
        values = encoding.apply_steps(low, encoding.compute_steps(low, high) * fractions)
        designs[:, encoding.numeric_indices] = np.where(encoding.is_real, values, values.round())
        for index, choice in encoding.choices.items():
            designs[:, index] = choice.row_order[rng.integers(len(choice.row_order), size=count)]
        return designs

    def apply_differential_mutation(
        self, designs: Floats, starts: Floats, ends: Floats, scale_factors: Floats, low: Floats, high: Floats
    ) -> Floats:
        """Return ``designs + scale_factors * (ends - starts)``, as the nearest designs between `low` and `high`.

        A choice without attributes has no differences, and keeps its row.
        """
        encoding = self.encoding
        numeric = encoding.numeric_indices
        designs = designs.copy()
        steps = scale_factors * encoding.compute_steps(starts[:, numeric], ends[:, numeric])
        values = encoding.apply_steps(designs[:, numeric], steps)
        designs[:, numeric] = np.clip(np.where(encoding.is_real, values, values.round()), low, high)
        for index, choice in encoding.choices.items():
            if choice.continuous_inputs.size:
                base, start, end = (
                    choice.continuous_inputs[array[:, index].astype(int)] for array in (designs, starts, ends)
                )
                designs[:, index] = choice.find_nearest_rows(base + scale_factors * (end - start))
        return designs

    def mutate_designs(
        self, designs: Floats, max_step_size: float, low: Floats, high: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return `designs` with one, a few or all variables changed at random, between `low` and `high`.

        A real variable takes a Gaussian step whose size is log-uniform up to `max_step_size`, as a fraction of its
        range. A choice with attributes usually moves to a near row.
        """
        encoding = self.encoding
        count = len(designs)
        mutation_rates = np.array([0.0, 1 / encoding.free_count, 3 / encoding.free_count, 1.0])
        design_rates = mutation_rates[rng.integers(4, size=(count, 1))]
        is_mutated = rng.random(designs.shape) < design_rates
        is_mutated[np.arange(count), rng.choice(encoding.variable_indices, count)] = True
        designs = designs.copy()
        if len(numeric := encoding.numeric_indices):
            values = designs[:, numeric]
            step_sizes = np.where(encoding.is_real, max_step_size, 0.5) * np.exp(rng.uniform(-4, 0, (count, 1)))
            steps = is_mutated[:, numeric] * step_sizes * rng.standard_normal(values.shape)
            moved = encoding.apply_steps(values, steps)
            if not encoding.is_real.all():
                moved = np.where(encoding.is_real, moved, values + np.sign(steps) * np.ceil(np.abs(moved - values)))
            designs[:, numeric] = np.minimum(np.maximum(moved, low), high)
        for index, choice in encoding.choices.items():
            mutated = np.flatnonzero(is_mutated[:, index])
            draws = rng.random(len(mutated))
            new_rows = choice.row_order[(draws * 1e6).astype(int) % len(choice.row_order)]
            if choice.continuous_inputs.size:
                neighbour_count = choice.nearest_neighbours.shape[1]
                ranks = ((neighbour_count + 1) ** (draws / 0.9) ** 1.5).astype(int) - 1
                old_rows = designs[mutated, index].astype(int)
                near_rows = choice.nearest_neighbours[old_rows, np.minimum(ranks, neighbour_count - 1)]
                new_rows = np.where(draws < 0.9, near_rows, new_rows)
            designs[mutated, index] = new_rows
        return designs
