"""The GTM optimization algorithm of section 4.2, as a proposer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from designfold._numerics import Floats
from designfold.manifolds.gtm import (
    PUBLISHED_SHAPES,
    GtmModel,
    GtmShape,
    GtmTrainingOptions,
    HoldoutSplit,
    list_candidate_shapes,
    select_shape,
    train_gtm,
)
from designfold.manifolds.gtm.selection import describe_size_error
from designfold.methods.options import validate_choice_option, validate_count_option, validate_option
from designfold.methods.proposers import OutputEstimates, ProposerState
from designfold.methods.published.gtm.encoding import GtmEncoding
from designfold.methods.published.gtm.schedule import BudgetSchedule
from designfold.methods.published.gtm.training_data import OBJECTIVE_COLUMN, GtmTrainingData
from designfold.methods.published.gtm.updates import find_exploration_points, find_infill_points
from designfold.methods.surrogate.designs import DesignSampler, make_design_key
from designfold.space import EncodedDesign, Problem, Trial
from designfold.space.sampling import sample_maximin_hypercube

_UPDATE_STRATEGIES = ("exploitation", "exploration", "lower-bound")
# Updates improve on the trials only where the model extrapolates beyond them. A stronger prior, or fewer EM iterations
# than the 12 of section 6.2, prevents that.
DEFAULT_TRAINING_OPTIONS = GtmTrainingOptions(regularization=1e-5, min_iterations=12, scoring_set="training")
_VALIDATION_FRACTION = 0.2
_MIN_COMPLETED_TRIALS = 3
# Exploration avoids this many of the most recent models.
_MODEL_HISTORY_LENGTH = 5

# The keys of the proposer's state, which is stored in the journal.
_SEED_KEY = "seed"
_SCHEDULE_KEY = "schedule"  # A `BudgetSchedule`, stored so that a larger budget on resuming only adds updates.
_PRIOR_DESIGN_COUNT_KEY = "given"  # The number of designs that existed before the first proposal.
_MODEL_HISTORY_KEY = "sheets"  # The number of trials on which each recent model was trained.
_SHAPE_KEY = "shape"


class GtmProposer:
    """A proposer that samples a maximin Latin hypercube, then proposes the best point of a GTM retrained each time.

    Parameters
    ----------
    problem : Problem
    budget : int, optional
        The evaluation count that the schedule divides. By default 11 for each variable, and at least 40.
    update : {"exploitation", "exploration", "lower-bound"}
        Minimize the prediction (section 5.1); do the same, with an exploration phase halfway through (5.2); or
        minimize the weighted lower bound (5.3).
    weight : float
        w of the lower bound, from 0 to 1.
    samples : int, optional
        The size of the Latin hypercube. By default 70/110 of the budget.
    shape : {"table", "rmse"}
        How to select those of `dimensions`, `mesh` and `bases` that are not given: from table 1, with two dimensions,
        or by the validation RMSE of the objective.
    dimensions, mesh, bases : int, optional
        The latent dimension, and the numbers of nodes and of basis functions along each latent axis.
    cycles : int
        The minimum number of EM iterations. EM continues while the validation likelihood increases.
    generations : int
        The number of generations of the genetic refinement.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        budget: int | None = None,
        update: str = "exploitation",
        weight: float = 0.9,
        samples: int | None = None,
        shape: str = "table",
        dimensions: int | None = None,
        mesh: int | None = None,
        bases: int | None = None,
        cycles: int = DEFAULT_TRAINING_OPTIONS.min_iterations,
        generations: int = DEFAULT_TRAINING_OPTIONS.generation_count,
    ) -> None:
        validate_choice_option("update", update, _UPDATE_STRATEGIES)
        validate_choice_option("shape", shape, ("table", "rmse"))
        validate_option("weight", weight, 0 <= weight <= 1, "a number from 0 to 1")
        validate_option("dimensions", dimensions, dimensions in (None, *PUBLISHED_SHAPES), "1, 2, 3 or 4")
        validate_count_option("samples", samples, 1)
        validate_count_option("mesh", mesh, 2)
        validate_count_option("bases", bases, 2)
        validate_count_option("cycles", cycles, 1)
        validate_count_option("generations", generations, 0)
        samples, dimensions, mesh, bases = (value and int(value) for value in (samples, dimensions, mesh, bases))
        self._problem = problem
        self._design_sampler = DesignSampler(problem)
        self._encoding = GtmEncoding(problem)
        variable_count = max(len(self._encoding.free_variable_indices), 1)
        if shape == "table":
            self._shapes = list_candidate_shapes(dimensions or 2, mesh, bases, variable_count)[-1:]
        else:
            self._shapes = list_candidate_shapes(dimensions, mesh, bases, variable_count)
        for candidate in self._shapes:
            size_error = describe_size_error(candidate)
            sizes = (candidate.nodes_per_axis, candidate.bases_per_axis)
            validate_option("mesh and bases", sizes, not size_error, f"smaller ones: {size_error}")
        self.default_budget = max(11 * variable_count, 40)
        max_evaluations = min(budget or self.default_budget, problem.design_count)
        self._schedule = BudgetSchedule.from_budget(max_evaluations, samples, update == "exploration")
        self._weight = weight if update == "lower-bound" else 1.0
        self._training_options = replace(DEFAULT_TRAINING_OPTIONS, min_iterations=cycles, generation_count=generations)
        # Both are pure functions of their arguments, and many consecutive proposals use the same result.
        self._get_initial_sample = lru_cache(1)(self._build_initial_sample)
        self._get_exploration_designs = lru_cache(1)(self._build_exploration_designs)

    def estimate_outputs(self, trials: Sequence[Trial]) -> OutputEstimates | None:
        """Return None for any `trials`: the paper's method does not model noise."""
        return None

    def propose(
        self, trials: Sequence[Trial], running: Sequence[EncodedDesign], state: ProposerState, rng: np.random.Generator
    ) -> tuple[EncodedDesign | None, ProposerState]:
        """Return a design that is in neither `trials` nor `running`, or None if there is none, and the next `state`."""
        existing_designs = self._problem.stack_designs([*(trial.design.codes for trial in trials), *running])
        existing_keys = set(map(make_design_key, existing_designs))
        new_state: dict[str, Any] = dict(state)
        if _SCHEDULE_KEY not in new_state:
            new_state = {
                _SEED_KEY: int(rng.integers(2**31)),
                _SCHEDULE_KEY: list(self._schedule),
                _PRIOR_DESIGN_COUNT_KEY: len(existing_designs),
                _MODEL_HISTORY_KEY: [],
            }
        sample_count = BudgetSchedule(*new_state[_SCHEDULE_KEY]).sample_count
        candidates: Iterable[Floats] = ()
        if len(existing_designs) < sample_count:
            hypercube_size = max(sample_count - new_state[_PRIOR_DESIGN_COUNT_KEY], 1)
            candidates = self._get_initial_sample(hypercube_size, new_state[_SEED_KEY])
        elif self._encoding.free_variable_indices and _has_enough_trials(trials):
            candidates = self._find_model_candidates(trials, existing_designs, new_state, rng)
        design = next((candidate for candidate in candidates if make_design_key(candidate) not in existing_keys), None)
        if design is None:
            return self._design_sampler.sample_farthest_design(existing_designs, existing_keys, rng), new_state
        return design.copy(), new_state

    def _find_model_candidates(
        self, trials: Sequence[Trial], existing_designs: Floats, state: dict[str, Any], rng: np.random.Generator
    ) -> Iterable[Floats]:
        """Return the candidates of the exploration or update phase, best first, and update `state` in place."""
        sample_count, early_update_count, exploration_count = state[_SCHEDULE_KEY]
        seed = state[_SEED_KEY]
        data = GtmTrainingData.from_trials(trials, self._encoding)
        if tuple(state.get(_SHAPE_KEY, ())) not in self._shapes:
            split = _split_data(data, sample_count, seed)
            state[_SHAPE_KEY] = list(select_shape(self._shapes, split, self._training_options, OBJECTIVE_COLUMN, rng))
        shape = GtmShape(*state[_SHAPE_KEY])
        trial_counts = state[_MODEL_HISTORY_KEY]
        if 0 <= len(existing_designs) - sample_count - early_update_count < exploration_count:
            trial_counts = [count for count in trial_counts if _has_enough_trials(trials[:count])] or [len(trials)]
            state[_MODEL_HISTORY_KEY] = trial_counts
            trial_sets = tuple(tuple(trials[:count]) for count in trial_counts)
            return self._get_exploration_designs(trial_sets, exploration_count, shape, sample_count, seed)
        state[_MODEL_HISTORY_KEY] = sorted({*trial_counts, len(trials)})[-_MODEL_HISTORY_LENGTH:]
        pending_points = self._encoding.encode_designs(existing_designs[len(trials) :])
        model = self._train_model(data, shape, sample_count, seed)
        return self._decode_and_repair(find_infill_points(model, data, pending_points, self._weight, rng))

    def _build_initial_sample(self, sample_count: int, seed: int) -> Floats:
        """Sample a Latin hypercube. Drop designs that violate a rule: repaired, they would cluster on its boundary."""
        unit_points = sample_maximin_hypercube(sample_count, len(self._problem.variables), np.random.default_rng(seed))
        designs = self._design_sampler.decode_unit_points(unit_points)
        return designs[self._problem.allows(designs)]

    def _train_model(self, data: GtmTrainingData, shape: GtmShape, sample_count: int, seed: int) -> GtmModel:
        rng = np.random.default_rng([seed, len(data.matrix)])
        return train_gtm(shape, _split_data(data, sample_count, seed), self._training_options, rng).model

    def _build_exploration_designs(
        self, trial_sets: tuple[Sequence[Trial], ...], design_count: int, shape: GtmShape, sample_count: int, seed: int
    ) -> Iterable[Floats]:
        """Return designs far from the earlier models. Those are too large to store, so retrain them on `trial_sets`."""
        models = [
            self._train_model(GtmTrainingData.from_trials(trials, self._encoding), shape, sample_count, seed)
            for trials in trial_sets
        ]
        random_designs = self._problem.rules.sample(max(2_000, 20 * design_count), np.random.default_rng(seed))
        centroids = find_exploration_points(models, self._encoding.encode_designs(random_designs), design_count)
        return list(self._decode_and_repair(centroids))

    def _decode_and_repair(self, points: Floats) -> Iterable[Floats]:
        """Yield the designs nearest to `points` that satisfy the rules.

        The first is usually accepted, so the others are repaired lazily, in a second batch.
        """
        rules = self._problem.rules
        for batch in filter(len, np.split(points, [1])):
            designs = self._encoding.decode_points(batch)
            designs = rules.repair(designs) if rules else designs
            yield from designs[rules.allows(designs)]


def _has_enough_trials(trials: Sequence[Trial]) -> bool:
    return sum(trial.crash is None for trial in trials) >= _MIN_COMPLETED_TRIALS


def _split_data(data: GtmTrainingData, sample_count: int, seed: int) -> HoldoutSplit:
    """Hold out validation points among the first `sample_count` rows, so that every update is in the training set."""
    eligible_count = min(sample_count, len(data.matrix))
    return HoldoutSplit.from_points(data.matrix, _VALIDATION_FRACTION, np.random.default_rng(seed), eligible_count)
