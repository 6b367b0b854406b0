"""A real-coded genetic algorithm, used to refine a GTM and to search its latent space."""

from collections.abc import Callable

import numpy as np

from designfold._numerics import Floats


def run_genetic_algorithm(
    compute_costs: Callable[[Floats], Floats],
    population: Floats,
    generation_count: int,
    rng: np.random.Generator,
    *,
    max_mutation_std: float | Floats,
    gene_bound: float = np.inf,
) -> Floats:
    """Minimize a function by a genetic algorithm.

    The operators are binary tournament selection, extended line crossover (up to half the parents' distance beyond
    either), Gaussian mutation, and (μ + λ) survivor selection, which never loses the best individual.

    Parameters
    ----------
    compute_costs : callable
        Maps a population to the cost of each individual.
    population : ndarray, shape (population_size, gene_count)
        The initial population.
    generation_count : int
    rng : numpy.random.Generator
    max_mutation_std : float or ndarray, shape (gene_count,)
        The maximum standard deviation of a mutation. Each child's is log-uniform between 1% and 100% of it.
    gene_bound : float
        The maximum absolute value of a child's genes.

    Returns
    -------
    ndarray, shape (population_size, gene_count)
        The final population, by increasing cost.
    """
    population_size = len(population)
    costs = compute_costs(population)
    for _ in range(generation_count):
        first_entrants, second_entrants = rng.integers(population_size, size=(2, 2, population_size))
        winners = np.where(costs[first_entrants] <= costs[second_entrants], first_entrants, second_entrants)
        first_parents, second_parents = population[winners]
        children = first_parents + rng.uniform(-0.5, 1.5, (population_size, 1)) * (second_parents - first_parents)
        children += (
            max_mutation_std * 10 ** rng.uniform(-2, 0, (population_size, 1)) * rng.standard_normal(children.shape)
        )
        children = np.clip(children, -gene_bound, gene_bound)
        costs = np.concatenate([costs, compute_costs(children)])
        survivors = np.argsort(costs, kind="stable")[:population_size]
        population = np.vstack([population, children])[survivors]
        costs = costs[survivors]
    return population[np.argsort(costs, kind="stable")]
