"""The three methods of chapters 5 and 6 of Gao (2019), and their options."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds import (
    EMBEDDINGS,
    Manifold,
    evolve_families,
    intrinsic_dimension,
    learn_families,
    learn_manifold,
)
from designfold.methods.options import validate_choice_option, validate_count_option, validate_option
from designfold.methods.published.relaxation import ContinuousRelaxation
from designfold.methods.published.two_stage.continuous import solve_continuous_stage
from designfold.methods.published.two_stage.neighbours import NeighbourSearch
from designfold.methods.published.two_stage.parameterization import ManifoldParameterization
from designfold.methods.published.two_stage.rounding import round_by_gradients
from designfold.methods.registry import Evaluate
from designfold.space import Problem

# Learns a manifold from a catalog's scaled attributes. None means that the attributes are used as coordinates.
ManifoldLearner = Callable[[Floats], Manifold | None]

DEFAULT_BUDGET = 15_000
_CONTINUOUS_BUDGET_FRACTION = 0.5


def run_two_stage(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    order: int = 2,
    neighbours: int = 5,
    radius: float | None = None,
    rounding: str = "gradient",
    embedding: str = "auto",
    dimension: int | None = None,
) -> None:
    """Run MMA on each catalog's chart (section 5.3), round (5.4.1), and search the neighbourhood (5.4.2).

    Parameters
    ----------
    order : int
        The maximum number of variables that one move changes.
    neighbours : int
        The number of nearest rows that are a row's neighbours.
    radius : float, optional
        If given, a row's neighbours are instead those within this distance, with attributes scaled to [0, 1].
    rounding : {"gradient", "distance"}
        Round to the nearest row with a penalty on the predicted constraint violation, or by distance alone.
    embedding : {"auto", "pca", "mds", "isomap", "lle", "kpca"}
        "auto" selects the one whose chart has the lowest error (section 5.3.3).
    dimension : int, optional
        The dimension of the chart. By default the catalog's intrinsic dimension, and at least 2 as in section 5.3.3.
    """
    learn = _build_single_chart_learner(embedding, dimension)
    search = _TwoStageSearch(learn, order, neighbours, radius, rounding, use_pruning=False)
    search.run_stages(problem, evaluate, start, rng, budget)


def run_two_stage_fast(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    order: int = 2,
    neighbours: int = 5,
    radius: float | None = None,
    rounding: str = "gradient",
    embedding: str = "auto",
    dimension: int | None = None,
) -> None:
    """Run the two-stage method, skipping the neighbours that the gradient predicts to be worse (section 5.6).

    The options are those of `run_two_stage`.
    """
    learn = _build_single_chart_learner(embedding, dimension)
    search = _TwoStageSearch(learn, order, neighbours, radius, rounding, use_pruning=True)
    search.run_stages(problem, evaluate, start, rng, budget)


def run_k_manifolds(
    problem: Problem,
    evaluate: Evaluate,
    start: Ints | None,
    rng: np.random.Generator,
    *,
    budget: int | None,
    order: int = 2,
    neighbours: int = 5,
    radius: float | None = None,
    rounding: str = "gradient",
    learner: str = "fast",
    families: int | None = None,
    dimension: int | None = None,
    population: int = 800,
    generations: int = 100,
) -> None:
    """Run the two-stage method on each catalog's families, aligned in one latent space (section 6.3).

    Parameters
    ----------
    order, neighbours, radius, rounding
        As in `run_two_stage`.
    learner : {"fast", "genetic"}
        `learn_families`, or the genetic algorithm of section 6.2.4.
    families, dimension : int, optional
        The number of families, and the dimension of each. By default the fast learner selects them, and the genetic
        learner uses 3 and 2 as in section 6.2.5.
    population, generations : int
        The population size and generation count of the genetic learner.
    """
    validate_choice_option("learner", learner, ("fast", "genetic"))
    validate_count_option("families", families, 1)
    validate_count_option("dimension", dimension, 1)
    validate_count_option("population", population, 1)

    def learn_charts(points: Floats) -> Manifold:
        row_count, attribute_count = points.shape
        family_count = _clamp_option(families, row_count)
        chart_dimension = _clamp_option(dimension, attribute_count)
        if learner == "fast":
            return learn_families(points, families=family_count, dimension=chart_dimension)
        return evolve_families(
            points, family_count or 3, chart_dimension or 2, population=population, generations=generations, rng=rng
        )

    search = _TwoStageSearch(learn_charts, order, neighbours, radius, rounding, use_pruning=False)
    search.run_stages(problem, evaluate, start, rng, budget)


def _build_single_chart_learner(embedding: str, dimension: int | None) -> ManifoldLearner:
    """Validate the options `embedding` and `dimension`, and return a learner that fits one chart to all rows."""
    validate_choice_option("embedding", embedding, ("auto", *EMBEDDINGS))
    validate_count_option("dimension", dimension, 1)

    def learn_chart(points: Floats) -> Manifold | None:
        attribute_count = points.shape[1]
        chart_dimension = _clamp_option(dimension, attribute_count)
        if chart_dimension is None:
            # A curve fitted through scattered rows restricts the search too much, and can fold back on itself.
            chart_dimension = max(2, intrinsic_dimension(points).dimension) if attribute_count > 2 else 2
        if chart_dimension == attribute_count and embedding == "auto":
            return None  # No chart fits better than the identity.
        return learn_manifold(points, dimension=chart_dimension, embedding=embedding)

    return learn_chart


def _clamp_option(value: int | None, maximum: int) -> int | None:
    """Limit `value` to `maximum`, because one option applies to catalogs of all sizes. None stays None."""
    return None if value is None else min(int(value), maximum)


@dataclass(frozen=True)
class _TwoStageSearch:
    """The validated options that the three methods share, and the sequence of stages."""

    learn: ManifoldLearner
    order: int
    neighbour_count: int
    radius: float | None
    rounding: str
    use_pruning: bool

    def __post_init__(self) -> None:
        validate_count_option("order", self.order, 1)
        validate_count_option("neighbours", self.neighbour_count, 1)
        validate_choice_option("rounding", self.rounding, ("distance", "gradient"))
        validate_option("radius", self.radius, self.radius != 0, "a distance above 0, where 1 is an attribute's range")

    def run_stages(
        self, problem: Problem, evaluate: Evaluate, start: Ints | None, rng: np.random.Generator, budget: int | None
    ) -> None:
        """Run the continuous stage, round its result, and run the neighbourhood search."""
        relaxation = ContinuousRelaxation(problem, evaluate, budget or DEFAULT_BUDGET)
        initial_indices = relaxation.find_initial_design(start, rng)
        continuous_budget = int(_CONTINUOUS_BUDGET_FRACTION * relaxation.remaining_budget)
        relaxation.stage_trial_limit = len(relaxation.trials) + continuous_budget
        by_catalog = {
            catalog: self._build_parameterization(catalog.points) for catalog in dict.fromkeys(relaxation.catalogs)
        }
        parameterizations = [by_catalog[catalog] for catalog in relaxation.catalogs]
        points = solve_continuous_stage(relaxation, parameterizations, initial_indices)

        relaxation.stage_trial_limit = relaxation.budget - 1
        if self.rounding == "distance":
            rounded_indices = relaxation.round_by_distance(points)
        else:
            rounded_indices = round_by_gradients(relaxation, points)

        search = NeighbourSearch(relaxation, self.order, self.neighbour_count, self.radius, self.use_pruning)
        final_indices = search.find_local_optimum(rounded_indices)
        # The result is the best of all trials. If that is still the initial design, it too must be a local optimum.
        if search.compute_rank(final_indices) > search.compute_rank(initial_indices):
            search.find_local_optimum(initial_indices)

    def _build_parameterization(self, points: Floats) -> ManifoldParameterization:
        return ManifoldParameterization(points, self.learn(points) if points.shape[1] > 1 else None)
