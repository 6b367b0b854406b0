"""The maximization of the acquisition function: an evolutionary algorithm, then local refinement of real variables."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.methods.surrogate.acquisition import AcquisitionFunction
from designfold.methods.surrogate.designs import DesignSampler, make_design_key
from designfold.methods.surrogate.local_refinement import refine_design

_POPULATION_SIZE = 16
_OFFSPRING_COUNT = 96
_DIFFERENTIAL_OFFSPRING_COUNT = 64
_MIN_GENERATIONS = 3
_MAX_GENERATIONS = 50
_MAX_STALL_GENERATIONS = 4
_SMOOTHING_SCHEDULE = (0.1, 0.04, 0.016, 0.0064)  # extra standard deviations, on the warped scale of the outputs


class ScoredDesign(NamedTuple):
    """A design and its acquisition value."""

    design: Floats
    acquisition_value: float


@dataclass
class AcquisitionOptimizer:
    """One maximization of an acquisition function.

    Attributes
    ----------
    sampler
        The generator of candidate designs.
    acquisition
        The function to maximize.
    excluded_keys
        The keys of the designs that must not be returned.
    is_eligible
        A filter that takes an array of designs and marks those that may be returned.
    centre, radius
        The trust region of the real variables: a design, and a fraction of each range.
    rng
        The only source of random numbers.
    """

    sampler: DesignSampler
    acquisition: AcquisitionFunction
    excluded_keys: Container[bytes]
    is_eligible: Callable[[Floats], Bools]
    centre: Floats
    radius: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._encoding = encoding = self.sampler.encoding
        self._population = np.empty((0, len(self.centre)))  # best first
        self._scores = np.empty(0)
        self._extra_std = 0.0
        level_counts = [
            float(variable.value_count)
            for index, variable in enumerate(encoding.variables)
            if index not in encoding.real_indices
        ]
        self._has_many_discrete_combinations = np.prod(level_counts) > _POPULATION_SIZE
        centre_values = self.centre[encoding.numeric_indices]
        radii = np.where(encoding.is_real, self.radius, 1.0)
        self._low = encoding.apply_steps(centre_values, -radii)
        self._high = encoding.apply_steps(centre_values, radii)

    def maximize(self, seed_designs: Floats) -> list[ScoredDesign]:
        """Return the best designs found, best first. The initial population includes mutations of `seed_designs`."""
        if self.sampler.all_designs_if_few is not None:
            self._select_survivors(self.rng.permutation(self.sampler.all_designs_if_few))  # break ties at random
        else:
            self._evolve_population(seed_designs)
            if len(self._encoding.real_indices) and len(self._population):
                self._refine_best_designs()
        return list(map(ScoredDesign, self._population, self._scores.tolist()))

    def _evolve_population(self, seed_designs: Floats) -> None:
        """Initialize the population, and run generations until it stalls."""
        sampled_seeds = seed_designs[self.rng.integers(len(seed_designs), size=64)]
        parents = np.vstack([np.tile(self.centre, (64, 1)), sampled_seeds])
        uniform_sample = self.sampler.sample_uniform(128, self._low, self._high, self.rng)
        self._add_candidates(np.vstack([uniform_sample, self._mutate_designs(parents, self.radius)]))
        max_stall_count = 0
        if not self._encoding.is_all_real:
            self._run_graduated_optimization(seed_designs)
            max_stall_count = _MAX_STALL_GENERATIONS
        stall_count = 0
        for generation in range(_MAX_GENERATIONS):
            if generation >= _MIN_GENERATIONS and stall_count >= max_stall_count:
                break
            previous_best = self._scores.max(initial=-np.inf)
            self._run_generation(seed_designs)
            stall_count = 0 if self._scores.max(initial=-np.inf) > previous_best + 0.02 else stall_count + 1

    def _run_graduated_optimization(self, seed_designs: Floats) -> None:
        """Evolve the population while an extra predictive standard deviation decreases to zero.

        With confident models, the acquisition function is high only on a narrow ridge between no improvement and
        infeasibility. Local refinement follows that ridge in real variables, but a discrete step leaves it.
        """
        archive = self._population
        for extra_std in (*_SMOOTHING_SCHEDULE, 0.0):
            self._extra_std = extra_std
            self._population = self._population[:0]
            self._scores = self._scores[:0]
            self._select_survivors(archive)
            for _ in range(_MIN_GENERATIONS if extra_std else 0):
                self._run_generation(seed_designs)
            archive = np.vstack([archive, self._population])

    def _run_generation(self, seed_designs: Floats) -> None:
        """Create offspring by rank-biased selection, uniform crossover and mutation, and keep the best designs."""
        rng = self.rng
        parents = self._population if len(self._population) else seed_designs
        first, second = parents[(len(parents) * rng.random((2, _OFFSPRING_COUNT)) ** 2).astype(int)]
        is_from_second = rng.random(first.shape) < 0.5 * (rng.random((_OFFSPRING_COUNT, 1)) < 0.3)
        offspring = self._mutate_designs(np.where(is_from_second, second, first), self.radius)
        if not self._encoding.is_all_real:
            # As in differential evolution: the differences between good designs point along the ridge.
            count = _DIFFERENTIAL_OFFSPRING_COUNT
            starts, ends = parents[rng.integers(len(parents), size=(2, count))]
            scale_factors = rng.uniform(0.3, 1.2, (count, 1))
            mutants = self.sampler.apply_differential_mutation(
                first[:count], starts, ends, scale_factors, self._low, self._high
            )
            offspring = np.vstack([offspring, mutants])
        self._add_candidates(offspring)

    def _refine_best_designs(self) -> None:
        """Add the local optima found from the best designs and from the centre, with small mutations of them."""
        starts = (*self._population[: 3 if self._has_many_discrete_combinations else 1], self.centre)
        optima = np.array(
            [refine_design(self.sampler, self.acquisition, start, self._low, self._high) for start in starts]
        )
        self._add_candidates(np.vstack([optima, self._mutate_designs(np.repeat(optima, 30, axis=0), self.radius / 20)]))

    def _mutate_designs(self, designs: Floats, max_step_size: float) -> Floats:
        return self.sampler.mutate_designs(designs, max_step_size, self._low, self._high, self.rng)

    def _add_candidates(self, designs: Floats) -> None:
        self._select_survivors(self.sampler.repair_designs(designs))

    def _select_survivors(self, designs: Floats) -> None:
        """Score the eligible `designs`, and keep the best distinct ones of them and the current population."""
        designs = designs[self.is_eligible(designs)]
        if not len(designs):
            return
        encoding = self._encoding
        cutoff = self._scores[-1] if len(self._scores) == _POPULATION_SIZE else -np.inf
        scores = self.acquisition.evaluate_points(encoding.encode_designs(designs), cutoff, self._extra_std)
        designs = np.vstack([self._population, designs])
        scores = np.concatenate([self._scores, np.fmax(scores, -1e300)])
        # In a mixed space each combination of discrete values survives only once, which leaves time for the real
        # variables of the other combinations to improve.
        niches = designs
        if len(encoding.real_indices) and self._has_many_discrete_combinations:
            niches = np.delete(designs, encoding.real_indices, axis=1)
        best_by_niche: dict[bytes, int] = {}
        for index in np.argsort(-scores, kind="stable").tolist():
            if make_design_key(designs[index]) not in self.excluded_keys:
                best_by_niche.setdefault(niches[index].tobytes(), index)
                if len(best_by_niche) == _POPULATION_SIZE:
                    break
        survivors = list(best_by_niche.values())
        self._population = designs[survivors]
        self._scores = scores[survivors]
