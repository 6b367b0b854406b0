"""The generation loop of an elitist evolutionary algorithm."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from designfold._numerics import Ints
from designfold.methods.published.evolution.breeding import Breeder, BreedingOptions, GeneCoding
from designfold.methods.published.evolution.ranking import argsort_trials, compute_objective_ranks
from designfold.methods.registry import Evaluate, StopReason
from designfold.methods.row_order import compute_row_orders
from designfold.space import Catalog, Problem, Trial, find_pareto_front


@dataclass(frozen=True)
class EvolutionOptions:
    """The options that both codings share. For `max_generation_count` and `max_stall_count`, 0 means no limit."""

    population_size: int
    max_generation_count: int
    max_stall_count: int
    breeding: BreedingOptions


def run_evolution(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    build_coding: Callable[[Catalog, Ints], GeneCoding],
    options: EvolutionOptions,
) -> StopReason:
    """Run a (μ + μ) evolution: create as many children as parents, and keep the better half of both.

    A gene is an index into a canonical order of the catalog's rows, so the input order has no effect. `build_coding`
    receives a catalog and that order. The first four parameters are those of every `Method`.
    """
    row_orders = compute_row_orders(replace(problem, costs=None))
    order_by_catalog = dict(zip(problem.catalogs, row_orders, strict=True))
    codings = {catalog: build_coding(catalog, order) for catalog, order in order_by_catalog.items()}
    row_counts = np.array([len(order) for order in row_orders])
    flat_rows = np.concatenate(row_orders)
    row_offsets = np.cumsum(row_counts) - row_counts
    initial_rows = problem.select_initial_rows() if start is None else start
    initial_genome = np.flatnonzero(flat_rows == np.repeat(initial_rows, row_counts)) - row_offsets
    breeder = Breeder(row_counts, [codings[catalog] for catalog in problem.catalogs], options.breeding, rng)

    children = breeder.create_initial_population(initial_genome, options.population_size)
    parents = children[:0]
    parent_trials: list[Trial] = []
    generation_count = 0
    stall_detector = _FrontStallDetector(options.max_stall_count)
    while len(children):
        child_trials = [evaluate(design)[0] for design in flat_rows[row_offsets + children]]
        generation_count += 1
        if stall_detector.record_generation(child_trials):
            break
        if generation_count == options.max_generation_count:
            return "budget"
        # Children come first and therefore win ties, so the population can drift across plateaus and crashes.
        trials = child_trials + parent_trials
        survivors = argsort_trials(trials)[: options.population_size]
        parents = np.vstack([children, parents])[survivors]
        parent_trials = [trials[index] for index in survivors]
        children = breeder.create_children(parents, compute_objective_ranks(parent_trials), options.population_size)
    return "converged"


class _FrontStallDetector:
    """The stopping criterion of section 4.5.1: the Pareto front is unchanged for `max_stall_count` generations."""

    def __init__(self, max_stall_count: int) -> None:
        self._max_stall_count = max_stall_count
        self._stall_count = 0
        self._front: tuple[Trial, ...] = ()

    def record_generation(self, new_trials: list[Trial]) -> bool:
        """Update the front with `new_trials`, and return whether to stop."""
        if not self._max_stall_count:
            return False
        previous_front = self._front
        self._front = find_pareto_front([*previous_front, *new_trials])
        self._stall_count = self._stall_count + 1 if previous_front and self._front == previous_front else 0
        return self._stall_count == self._max_stall_count
