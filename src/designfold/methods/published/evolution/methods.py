"""The graph-coded and simplex-coded evolutionary algorithms, and their options."""

import numpy as np

from designfold._numerics import Ints
from designfold.methods.options import validate_count_option, validate_option
from designfold.methods.published.evolution.breeding import BreedingOptions, GeneCoding
from designfold.methods.published.evolution.loop import EvolutionOptions, run_evolution
from designfold.methods.published.evolution.simplex import SimplexCoding
from designfold.methods.registry import Evaluate, StopReason
from designfold.space import Catalog, Problem

DEFAULT_BUDGET = 8_000
# Memory grows with both options.
_MAX_NEIGHBOURS = 1_000
_MAX_MATES = 1_000


def run_graph_evolution(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    population: int | None = None,
    generations: int = 0,
    patience: int = 0,
    elite: float = 0.2,
    mates: int = 10,
    crossover: float = 0.9,
    blend: float = 0.5,
    mutation: float | None = None,
    attenuation: float = 0.5,
    neighbours: int = 6,
) -> StopReason:
    """Evolve designs with operators on the catalogs' neighbour graphs (section 4.4).

    Parameters
    ----------
    population : int, optional
        The population size. By default 1.5 times the square root of the budget, and at least 8.
    generations : int
        The maximum number of generations, including the initial random one. 0 means no limit.
    patience : int
        Stop when the Pareto front is unchanged for this many generations; section 4.5.1 uses 2. 0 means no limit.
    elite : float
        With several objectives: the fraction of children with a parent that is the best in one objective. Without
        them, the ends of the front converge slowly.
    mates : int
        With several objectives: a parent mates with the nearest of this many candidates, because designs far apart on
        the front rarely have good children. 1 is unrestricted mating.
    crossover : float
        The probability that a child has two parents.
    blend : float
        The probability that a variable of such a child is sampled from the path through its parents' rows (section
        4.4.1). Otherwise it inherits either parent's row. 1 applies the thesis's operator to every variable.
    mutation : float, optional
        The probability that a variable mutates. By default 0.5 variables of each child mutate on average.
    attenuation : float
        α of equation 4.14. Near 0, mutations go to adjacent rows; at 1, to all rows with equal probability.
    neighbours : int
        The number of nearest rows that each row is connected to.
    """
    # This module is slow to import, and the simplex coding does not need it.
    from designfold.methods.published.evolution.graph import GraphCoding, scale_attributes

    validate_option("attenuation", attenuation, 0 < attenuation <= 1, "a number above 0 and at most 1")
    expected_neighbours = f"a whole number from 1 to {_MAX_NEIGHBOURS:,}"
    validate_option("neighbours", neighbours, 1 <= neighbours <= _MAX_NEIGHBOURS, expected_neighbours)
    options = _build_options(
        problem, budget, population, generations, patience, elite, mates, crossover, blend, mutation
    )
    cache: dict[tuple[int, bytes], GeneCoding] = {}

    def build_coding(catalog: Catalog, row_order: Ints) -> GeneCoding:
        points = scale_attributes(catalog.feature_matrix[row_order])
        if (key := (len(points), points.tobytes())) not in cache:
            # Without attributes, all rows are equidistant.
            cache[key] = GraphCoding(points, neighbours, attenuation) if points.size else SimplexCoding(len(points))
        return cache[key]

    return run_evolution(problem, evaluate, start, rng, build_coding, options)


def run_simplex_evolution(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    population: int | None = None,
    generations: int = 0,
    patience: int = 0,
    elite: float = 0.2,
    mates: int = 10,
    crossover: float = 0.9,
    mutation: float | None = None,
) -> StopReason:
    """Evolve designs with all rows of a catalog equidistant: the baseline of section 4.5.4.

    The options are those of `run_graph_evolution`.
    """
    options = _build_options(problem, budget, population, generations, patience, elite, mates, crossover, 1.0, mutation)
    return run_evolution(problem, evaluate, start, rng, lambda catalog, _: SimplexCoding(len(catalog)), options)


def _build_options(
    problem: Problem,
    budget: int | None,
    population_size: int | None,
    max_generation_count: int,
    max_stall_count: int,
    elite_fraction: float,
    mate_count: int,
    crossover_rate: float,
    blend_rate: float,
    mutation_rate: float | None,
) -> EvolutionOptions:
    """Apply the defaults that depend on `problem` and `budget`, and validate the options."""
    max_evaluations = min(budget or DEFAULT_BUDGET, problem.design_count)
    if population_size is None:
        population_size = max(round(1.5 * max_evaluations**0.5), 8)
    if mutation_rate is None:
        mutation_rate = 0.5 / max(sum(len(catalog) > 1 for catalog in problem.catalogs), 1)
    validate_count_option("population", population_size, 2)
    validate_option("mates", mate_count, 1 <= mate_count <= _MAX_MATES, f"a whole number from 1 to {_MAX_MATES:,}")
    rates = {"elite": elite_fraction, "crossover": crossover_rate, "blend": blend_rate, "mutation": mutation_rate}
    for name, rate in rates.items():
        validate_option(name, rate, rate <= 1, "a probability from 0 to 1")
    # One design beyond the budget ends the run, so further ones would never be evaluated.
    population_size = min(int(population_size), max_evaluations + 1)
    breeding = BreedingOptions(elite_fraction, mate_count, crossover_rate, blend_rate, mutation_rate)
    return EvolutionOptions(population_size, max_generation_count, max_stall_count, breeding)
