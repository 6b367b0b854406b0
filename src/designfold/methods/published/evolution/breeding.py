"""Parent selection, crossover and mutation, with elimination of duplicate designs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from designfold._numerics import Bools, Ints

# A duplicate child is mutated again up to this many times, and then replaced by a random design.
_MAX_MUTATION_RETRIES = 4
_MAX_SAMPLING_ATTEMPTS = 10


class GeneCoding(Protocol):
    """The genetic operators on one catalog. A gene is a row index, and all arrays have shape (gene_count,)."""

    def cross_genes(self, first_genes: Ints, second_genes: Ints, rng: np.random.Generator) -> Ints:
        """Return one child gene for each pair from `first_genes` and `second_genes`."""

    def mutate_genes(self, genes: Ints, rng: np.random.Generator) -> Ints:
        """Return a different row for each of `genes`."""


@dataclass(frozen=True)
class BreedingOptions:
    """The options `elite`, `mates`, `crossover`, `blend` and `mutation` of `graph_evolution`."""

    elite_fraction: float
    mate_count: int
    crossover_rate: float
    blend_rate: float
    mutation_rate: float


class Breeder:
    """A generator of populations, shape (design_count, variable_count), that never repeats a genome.

    `row_counts` and `codings` have one entry for each variable.
    """

    def __init__(
        self, row_counts: Ints, codings: Sequence[GeneCoding], options: BreedingOptions, rng: np.random.Generator
    ) -> None:
        self._row_counts = row_counts
        self._options = options
        self._rng = rng
        self._free_variables = np.flatnonzero(row_counts > 1)
        self._variable_masks: dict[GeneCoding, Bools] = {}
        for variable in self._free_variables.tolist():
            self._variable_masks.setdefault(codings[variable], np.zeros(len(row_counts), dtype=bool))[variable] = True
        self._seen_genomes: set[bytes] = set()

    def create_initial_population(self, initial_genome: Ints, population_size: int) -> Ints:
        """Return `initial_genome` followed by random genomes, up to `population_size` in total."""
        self._register_genomes(initial_genome[None])
        return np.vstack([initial_genome, self._sample_new_genomes(population_size - 1)])

    def create_children(self, parents: Ints, objective_ranks: Ints, child_count: int) -> Ints:
        """Return up to `child_count` new genomes from `parents`, which are sorted best first.

        `objective_ranks`, shape (parent_count, objective_count), is each parent's rank in each objective.
        """
        children = self._apply_crossover(*parents[self._select_parent_pairs(objective_ranks, child_count)])
        self._mutate_in_place(children, self._rng.random(children.shape) < self._options.mutation_rate)
        is_new = self._register_genomes(children)
        if not self._options.mutation_rate:
            return children[is_new]
        for _ in range(_MAX_MUTATION_RETRIES):
            duplicates = np.flatnonzero(~is_new)
            mutation_mask = np.zeros(children.shape, dtype=bool)
            mutation_mask[duplicates, self._rng.choice(self._free_variables, len(duplicates))] = True
            self._mutate_in_place(children, mutation_mask)
            is_new[duplicates] = self._register_genomes(children[duplicates])
        return np.vstack([children[is_new], self._sample_new_genomes(child_count - int(is_new.sum()))])

    def _select_parent_pairs(self, objective_ranks: Ints, pair_count: int) -> Ints:
        """Return parent indices, shape (2, pair_count), by binary tournament selection with mating restriction.

        The first parent is a tournament winner or the best in one objective. The second is the nearest in
        `objective_ranks` among several more winners.
        """
        rng = self._rng
        winners = rng.integers(len(objective_ranks), size=(2, pair_count, 1 + self._options.mate_count)).min(axis=0)
        if objective_ranks.shape[1] == 1:
            # With one objective there is no front, and mating restriction would cause premature convergence.
            return winners[:, :2].T
        elites = rng.choice(objective_ranks.argmin(axis=0), pair_count)
        first_parents = np.where(rng.random(pair_count) < self._options.elite_fraction, elites, winners[:, 0])
        mate_candidates = winners[:, 1:]
        distances = np.abs(objective_ranks[mate_candidates] - objective_ranks[first_parents, None]).sum(axis=2)
        nearest_mates = np.where(distances > 0, distances, np.inf).argmin(axis=1)
        return np.array([first_parents, mate_candidates[np.arange(pair_count), nearest_mates]])

    def _apply_crossover(self, first_parents: Ints, second_parents: Ints) -> Ints:
        """Apply uniform crossover, then replace some of the crossed genes by their coding's crossover."""
        rng = self._rng
        has_two_parents = rng.random((len(first_parents), 1)) < self._options.crossover_rate
        is_crossed = (first_parents != second_parents) & has_two_parents
        children = np.where(is_crossed & (rng.random(is_crossed.shape) < 0.5), second_parents, first_parents)
        is_blended = is_crossed & (rng.random(is_crossed.shape) < self._options.blend_rate)
        for coding, variable_mask in self._variable_masks.items():
            if (gene_mask := is_blended & variable_mask).any():
                children[gene_mask] = coding.cross_genes(first_parents[gene_mask], second_parents[gene_mask], rng)
        return children

    def _mutate_in_place(self, genomes: Ints, mutation_mask: Bools) -> None:
        for coding, variable_mask in self._variable_masks.items():
            if (gene_mask := mutation_mask & variable_mask).any():
                genomes[gene_mask] = coding.mutate_genes(genomes[gene_mask], self._rng)

    def _sample_new_genomes(self, count: int) -> Ints:
        """Sample up to `count` unseen genomes uniformly."""
        variable_count = len(self._row_counts)
        genomes = np.empty((0, variable_count), dtype=np.int64)
        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            if len(genomes) < count:
                samples = self._rng.integers(self._row_counts, size=(count - len(genomes), variable_count))
                genomes = np.vstack([genomes, samples[self._register_genomes(samples)]])
        return genomes

    def _register_genomes(self, genomes: Ints) -> Bools:
        """Mark `genomes` as seen, and return which of them were not seen before."""
        is_new = np.zeros(len(genomes), dtype=bool)
        for index, genome in enumerate(genomes):
            key = genome.tobytes()
            is_new[index] = key not in self._seen_genomes
            self._seen_genomes.add(key)
        return is_new
