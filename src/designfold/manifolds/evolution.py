"""k-manifolds learning by the genetic algorithm of section 6.2.4."""

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.alignment import align_families
from designfold.manifolds.manifold import Manifold
from designfold.manifolds.residuals import build_memberships, compute_squared_residuals
from designfold.manifolds.samples import validate_points


def evolve_families(
    points: Floats,
    families: int,
    dimension: int,
    *,
    population: int = 800,
    generations: int = 100,
    rng: np.random.Generator,
    crossover: float = 0.9,
    mutation: float = 0.05,
    order: int = 2,
) -> Manifold:
    """Assign the rows to charts by a genetic algorithm that minimizes the total error (equations 6.10 to 6.13).

    A row's angles (equation 6.12) are only sampled, crossed and mutated together, so its gene is its family index.
    The thesis does not specify the operators. These are binary tournament selection, uniform crossover and (μ + λ)
    survivor selection.

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points.
    families : int
        The number of families. Any that end up empty are dropped.
    dimension : int
        The dimension of every family.
    population : int
        The population size.
    generations : int
        The number of generations.
    rng : numpy.random.Generator
        The random number generator.
    crossover : float
        The probability that a child is produced by crossover.
    mutation : float
        The probability that a child has one row reassigned to another family.
    order : int
        The polynomial degree of the charts.

    Returns
    -------
    Manifold
        Each row's family and latent coordinates, and each family's chart.

    Raises
    ------
    ValueError
        If `families`, `dimension` or `population` is less than 1.

    Examples
    --------
    >>> x = np.linspace(0, 1, 6)
    >>> points = np.vstack([np.column_stack([x, x**2]), np.column_stack([x, 2 - x])])
    >>> manifold = evolve_families(points, 2, 1, population=50, generations=20, rng=np.random.default_rng(0))
    >>> manifold.dimensions
    (1, 1)
    """
    if min(families, dimension, population) < 1:
        raise ValueError(
            f"families, dimension and population must each be at least 1, not {families}, {dimension} and {population}"
        )
    points = validate_points(points)
    genomes = rng.integers(families, size=(population, len(points)))
    errors = _compute_total_errors(points, genomes, families, dimension, order)
    for _ in range(generations if families > 1 else 0):
        first_entrants, second_entrants = rng.integers(population, size=(2, 2, population))
        winners = np.where(errors[first_entrants] <= errors[second_entrants], first_entrants, second_entrants)
        first_parents, second_parents = genomes[winners]
        crossover_mask = (rng.random(genomes.shape) < 0.5) & (rng.random((population, 1)) < crossover)
        children = np.where(crossover_mask, second_parents, first_parents)
        mutants = np.flatnonzero(rng.random(population) < mutation)
        children[mutants, rng.integers(len(points), size=len(mutants))] += rng.integers(1, families, len(mutants))
        children %= families
        errors = np.concatenate([errors, _compute_total_errors(points, children, families, dimension, order)])
        survivors = np.argsort(errors, kind="stable")[:population]
        genomes = np.vstack([genomes, children])[survivors]
        errors = errors[survivors]
    return align_families(points, genomes[errors.argmin()], [dimension] * families, order)


def _compute_total_errors(points: Floats, genomes: Ints, family_count: int, dimension: int, order: int) -> Floats:
    """Return the sum of squared residuals of each of `genomes`, shape (population_size, row_count)."""
    memberships = build_memberships(genomes, family_count).reshape(-1, len(points))
    squared_residuals = compute_squared_residuals(points, memberships, dimension, order)
    return (squared_residuals * memberships).reshape(len(genomes), -1).sum(axis=1)
