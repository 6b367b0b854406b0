"""Training of a GTM of a given shape (section 4.1 and step 2): EM, basis width selection and genetic refinement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.manifolds.gtm.genetic import run_genetic_algorithm
from designfold.manifolds.gtm.grids import GtmShape, LatentGrid
from designfold.manifolds.gtm.model import GtmModel

DEFAULT_BASIS_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
# Early stopping: EM ends after this many iterations in which the mean validation log-likelihood per column improves by
# no more than `_MIN_IMPROVEMENT`.
_MAX_STALL_COUNT = 3
_MIN_IMPROVEMENT = 1e-3
_POPULATION_SIZE = 6


class HoldoutSplit(NamedTuple):
    """A training set and a validation set, each of shape (point_count, column_count)."""

    training: Floats
    validation: Floats

    @classmethod
    def from_points(
        cls, points: Floats, validation_fraction: float, rng: np.random.Generator, eligible_count: int | None = None
    ) -> "HoldoutSplit":
        """Hold out a random `validation_fraction` of the first `eligible_count` of `points`, by default of all.

        If that rounds to no point, the validation set is the training set.
        """
        eligible_count = len(points) if eligible_count is None else eligible_count
        held_out_indices = rng.permutation(eligible_count)[: int(validation_fraction * eligible_count)]
        validation_points = points[held_out_indices] if len(held_out_indices) else points
        return cls(np.delete(points, held_out_indices, axis=0), validation_points)


@dataclass(frozen=True)
class GtmTrainingOptions:
    """The hyperparameters of GTM training.

    Attributes
    ----------
    basis_widths : sequence of float
        The candidate basis widths.
    regularization : float
        The precision of the prior on the weights, times the mean variance of the points.
    min_iterations, max_iterations : int
        The minimum and maximum number of EM iterations. Between them, early stopping applies.
    generation_count : int
        The number of generations of the genetic refinement.
    scoring_set : {"all", "training"}
        The points whose likelihood selects the basis width and is maximized by the refinement. The paper uses
        "training", which favours a close fit.
    """

    basis_widths: Sequence[float] = DEFAULT_BASIS_WIDTHS
    regularization: float = 0.1
    min_iterations: int = 1
    max_iterations: int = 100
    generation_count: int = 4
    scoring_set: Literal["all", "training"] = "all"


class GtmTrainingResult(NamedTuple):
    """A trained model, and the number of EM iterations that produced it."""

    model: GtmModel
    iteration_count: int


def _run_em(grid: LatentGrid, split: HoldoutSplit, options: GtmTrainingOptions) -> GtmTrainingResult:
    """Run EM with early stopping, and return the iterate with the highest validation likelihood."""
    model = GtmModel.from_pca(grid, split.training, options.regularization)
    best_result = GtmTrainingResult(model, 0)
    best_score = -np.inf
    last_improved_iteration = 0
    for iteration in range(1, max(options.min_iterations, options.max_iterations) + 1):
        model = model.run_em_iteration(split.training)
        if iteration < options.min_iterations:
            continue
        score = model.compute_log_likelihoods(split.validation).mean() / len(model.mean)
        if score > best_score + _MIN_IMPROVEMENT:
            last_improved_iteration = iteration
        if score > best_score:
            best_result = GtmTrainingResult(model, iteration)
            best_score = score
        if iteration >= last_improved_iteration + _MAX_STALL_COUNT:
            break
    return best_result


def refine_model(model: GtmModel, points: Floats, generation_count: int, rng: np.random.Generator) -> GtmModel:
    """Run `generation_count` generations of a genetic algorithm from `model`, maximizing the likelihood of `points`.

    A genome is the logarithm of the noise variance, followed by the weights. The likelihood never decreases.
    """

    def decode_genome(genome: Floats) -> GtmModel:
        return replace(model, weights=genome[1:].reshape(model.weights.shape), noise_variance=float(np.exp(genome[0])))

    def compute_costs(population: Floats) -> Floats:
        return np.array([-decode_genome(genome).compute_log_likelihoods(points).sum() for genome in population])

    if not generation_count:
        return model
    # A mutation of this size in every weight moves a centre by a tenth of the noise standard deviation.
    basis_overlap = max(np.sqrt(np.pi) * model.grid.basis_width, 1) ** model.grid.shape.dimension
    mutation_stds = np.append(0.2, np.full(model.weights.size, 0.1 * np.sqrt(model.noise_variance / basis_overlap)))
    population = np.tile(np.append(np.log(model.noise_variance), model.weights), (_POPULATION_SIZE, 1))
    population[1:] += mutation_stds * rng.standard_normal(population[1:].shape)
    return decode_genome(
        run_genetic_algorithm(compute_costs, population, generation_count, rng, max_mutation_std=mutation_stds)[0]
    )


def train_gtm(
    shape: GtmShape, split: HoldoutSplit, options: GtmTrainingOptions, rng: np.random.Generator
) -> GtmTrainingResult:
    """Train a GTM of this `shape` on `split`: run EM for each width in `options`, and refine the most likely model."""
    points = np.vstack(split) if options.scoring_set == "all" else split.training
    results = (_run_em(LatentGrid(shape, width), split, options) for width in options.basis_widths)
    model, iteration_count = max(results, key=lambda result: float(result.model.compute_log_likelihoods(points).sum()))
    return GtmTrainingResult(refine_model(model, points, options.generation_count, rng), iteration_count)
