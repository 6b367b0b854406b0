"""One iteration of Bayesian optimization: update the trust region, fit the models, and maximize the acquisition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.methods.proposers import ProposerState
from designfold.methods.surrogate.acquisition import ConstraintModels, build_acquisition_function
from designfold.methods.surrogate.acquisition_optimizer import AcquisitionOptimizer, ScoredDesign
from designfold.methods.surrogate.designs import DesignSampler, make_design_key
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.failure_classifier import FailureClassifier, fit_failure_classifier
from designfold.methods.surrogate.history import MIN_TRAINING_SIZE, TrialHistory, subsample_ranked
from designfold.methods.surrogate.local_pca import LocalPcaTransform
from designfold.methods.surrogate.models import GpFitter, WarpedGp
from designfold.methods.surrogate.noise import create_near_replicate, detect_noise
from designfold.methods.surrogate.trust_region import MAX_RADIUS, TrustRegion
from designfold.space import Real

# The keys of the state. Existing journals depend on them.
_TRUST_REGION_KEY = "focus"
_NEXT_MULTI_START_KEY = "refit"
_WARM_STARTS_KEY = "models"

_MAX_TRAINING_SIZE = 80  # so that an iteration takes no longer in a long study
# A Pareto front may be disconnected. So every second iteration extends the reference point far beyond its ends, and
# every sixth rewards only designs beyond them, with an inflated variance.
_EXTENDED_REFERENCE_PERIOD = 2
_EXTREME_POINT_PERIOD = 6
_EXTREME_POINT_VARIANCE_INFLATION = 4.0
# Radii and distances are fractions of the variables' ranges.
_GLOBAL_RADIUS = 1.0
_STALLED_RADIUS = 0.12  # a smaller trust region uses the local PCA models
_IMPROVING_RADIUS = 0.2  # a larger one has improved recently
_MIN_DISTANCE = 1e-6  # between a proposal and any other design
# The exclusion radius around a pending design, as a fraction of its distance from the nearest trial. It is smaller
# after new results, which may call for a small correction. While no trial is admissible, it is an absolute radius.
_PENDING_EXCLUSION_FRACTION = 0.45
_PENDING_EXCLUSION_FRACTION_AFTER_RESULTS = 0.05
_INADMISSIBLE_EXCLUSION_RADIUS = 0.1
# An acquisition value is negligible below the first constant plus the second for each objective.
_MIN_LOG_ACQUISITION = -7.0
_MIN_LOG_ACQUISITION_PER_OBJECTIVE = -3.0


class BayesianIteration:
    """The models and the decisions of one proposal. The constructor fits the models.

    Parameters
    ----------
    sampler
        The generator of candidate designs.
    history
        The finished trials, of which at least one succeeded.
    pending_designs : (pending_count, variable_count)
        The designs that are being evaluated.
    excluded_keys
        The keys of the finished and the pending designs.
    state
        The result of the previous iteration's `to_state`. Any key may be missing.
    rng
        The only source of random numbers.
    """

    def __init__(
        self,
        sampler: DesignSampler,
        history: TrialHistory,
        pending_designs: Floats,
        excluded_keys: frozenset[bytes],
        state: ProposerState,
        rng: np.random.Generator,
    ) -> None:
        self._sampler = sampler
        self._encoding = sampler.encoding
        self._history = history
        self._trial_count = len(history.designs)
        self._pending_designs = pending_designs
        self._excluded_keys = excluded_keys
        self._rng = rng
        self._next_multi_start: int = state.get(_NEXT_MULTI_START_KEY, 0)  # a trial count
        self._warm_starts: list[list[float]] = state.get(_WARM_STARTS_KEY, [])
        self._noise = detect_noise(history, sampler)
        self._is_noisy = bool(self._noise.is_noisy.any())

        previous_region = TrustRegion.from_state(state[_TRUST_REGION_KEY]) if _TRUST_REGION_KEY in state else None
        self._has_new_results = previous_region is None or previous_region.trial_count != self._trial_count
        self._region = self._update_trust_region(previous_region)
        self._is_secondary_basin = (
            history.objective_count == 1 and not self._is_noisy and self._region.centre_index != history.incumbent_index
        )

        nearest = np.argsort(self._encoding.compute_squared_distances(history.designs, self._centre), kind="stable")
        self._training_indices = self._select_training_trials(nearest[history.is_success[nearest]])
        self._failure_classifier = self._fit_failure_classifier(subsample_ranked(nearest, _MAX_TRAINING_SIZE))
        self._fitter = GpFitter(self._encoding)
        self._local_pca = self._fit_local_pca()
        self._models = self._fit_models() if self._local_pca is None else self._fit_local_models(self._local_pca)
        if self._is_noisy:
            self._denoise_history()

    def to_state(self) -> ProposerState:
        """Return the state for the next iteration. Call it after `propose_design`."""
        return {
            _TRUST_REGION_KEY: self._region.to_state(),
            _NEXT_MULTI_START_KEY: self._next_multi_start,
            _WARM_STARTS_KEY: self._warm_starts,
        }

    def propose_design(self) -> Floats | None:
        """Return the next design to evaluate, or None to request a space-filling design."""
        if (replicate := self._propose_replicate()) is not None:
            return replicate
        objective_count = self._history.objective_count
        objectives = self._models[:objective_count]
        constraints = [(model, self._history.constraint_tolerance) for model in self._models[objective_count:]]
        if self._is_noisy and objective_count == 1 and self._is_centre_feasible and self._trial_count % 4 == 0:
            # Exploit the posterior mean, because only an evaluated design can be the result.
            objectives = [replace(objectives[0], variance_inflation=0.05)]
        best = self._maximize_acquisition(objectives, self._reference_front, constraints, self._select_search_radius())
        min_acquisition = _MIN_LOG_ACQUISITION + _MIN_LOG_ACQUISITION_PER_OBJECTIVE * objective_count
        if best is not None and best.acquisition_value >= min_acquisition:
            return best.design

        # The models predict no improvement. Alternate between relying on them and increasing their uncertainty.
        self._region = self._region.record_low_acquisition(self._is_secondary_basin, self._models[0].is_rbf)
        is_odd = self._trial_count % 2 == 1
        if is_odd and not self._is_centre_feasible and self._is_centre_admissible:
            return self._minimize_max_violation()
        if is_odd and self._region.exhausted_indices and not self._is_secondary_basin and self._encoding.is_all_real:
            return None
        should_explore = best is None or len(self._pending_designs) or not (is_odd or self._is_secondary_basin)
        if should_explore and self._local_pca is None:
            increase_uncertainty = self._fitter.increase_uncertainty
            objectives = [increase_uncertainty(model) for model in objectives]
            if not self._is_centre_feasible:
                constraints = [(increase_uncertainty(model), threshold) for model, threshold in constraints]
            best = self._maximize_acquisition(objectives, self._reference_front, constraints, _GLOBAL_RADIUS)
        return None if best is None else best.design

    # The trust region.

    @property
    def _centre(self) -> Floats:
        return self._history.designs[self._region.centre_index]

    @property
    def _is_centre_feasible(self) -> bool:
        return bool(self._history.violations[self._region.centre_index] == 0)

    @property
    def _is_centre_admissible(self) -> bool:
        """Whether the centre satisfies the bounds and rules. If it does not, no successful trial does."""
        return bool(self._history.is_admissible[self._region.centre_index])

    def _update_trust_region(self, previous: TrustRegion | None) -> TrustRegion:
        """Return this iteration's trust region. With several objectives, its centre is a random Pareto point."""
        history = self._history
        if history.objective_count > 1 and len(history.pareto_indices):
            return TrustRegion(int(self._rng.choice(history.pareto_indices)), trial_count=self._trial_count)
        if previous is None:
            return TrustRegion(history.incumbent_index, trial_count=self._trial_count)
        if (
            self._is_noisy
            and previous.trial_count <= self._trial_count
            and np.isfinite(history.violations[previous.centre_index])
        ):
            return TrustRegion(previous.centre_index, trial_count=self._trial_count)
        return previous.update_from_history(history, self._encoding)

    def _select_search_radius(self) -> float:
        """Alternate between the trust region and the whole space, which is searched less often with more variables."""
        encoding = self._encoding
        if self._local_pca is not None:
            return min(self._local_pca.semi_major_axis, MAX_RADIUS)
        may_be_noisy = self._is_noisy or not self._noise.has_replicates
        if encoding.is_all_real and self._models[0].has_large_nugget and may_be_noisy:
            return MAX_RADIUS
        if self._is_secondary_basin:
            return self._region.radius
        # If half the centre's numeric variables are at a bound, the others are likely to end at one too.
        # Near crashes, such long steps would fail too often.
        values = self._centre[encoding.numeric_indices]
        active_bound_count = np.count_nonzero((values == encoding.low) | (values == encoding.high))
        is_approaching_corner = (
            2 * active_bound_count >= len(values)
            and self._region.radius > _IMPROVING_RADIUS
            and self._failure_classifier is None
        )
        is_global_iteration = self._trial_count % max(2, encoding.free_count // 2) == 0
        if is_approaching_corner or is_global_iteration or not encoding.is_all_real or not self._is_centre_feasible:
            return _GLOBAL_RADIUS
        return self._region.radius

    def _is_outside_exhausted_basins(self, designs: Floats) -> Bools:
        return self._region.is_outside_exhausted_basins(self._history, self._encoding, designs)

    # The surrogate models.

    def _select_training_trials(self, nearest: Ints) -> Ints:
        """Subsample the trials `nearest`, which are sorted by their distance from the centre."""
        if self._is_secondary_basin:  # trials in the exhausted basins would attract the search back to them
            outside = nearest[self._is_outside_exhausted_basins(self._history.designs[nearest])]
            if len(outside) >= MIN_TRAINING_SIZE:
                nearest = outside
        return subsample_ranked(nearest, _MAX_TRAINING_SIZE)

    def _fit_failure_classifier(self, indices: Ints) -> FailureClassifier | None:
        """Fit the classifier to the trials at `indices`. Return None if none of them crashed."""
        history = self._history
        if history.is_success[indices].all():
            return None
        points = self._encoding.encode_designs(history.designs[indices])
        return fit_failure_classifier(self._encoding, points, history.is_success[indices], history.is_success)

    def _fit_models(self) -> list[WarpedGp]:
        """Fit a model to each output, and update the warm starts. A multi-start fit is run only periodically."""
        history = self._history
        multi_start = self._trial_count >= self._next_multi_start
        if multi_start:
            self._next_multi_start = self._trial_count + int(np.clip(self._trial_count // 6, 2, 20))
        points = self._encoding.encode_designs(history.designs[self._training_indices])
        outputs = history.outputs[self._training_indices]
        # A constraint that is far from its threshold throughout the neighbourhood needs only a rough fit.
        nearby = outputs[: max(8, len(outputs) // 2)]
        is_inactive = (nearby.max(axis=0) < -np.ptp(nearby, axis=0) / 4) & (self._trial_count > 12)
        is_inactive[: history.objective_count] = False
        has_warm_starts = len(self._warm_starts) == outputs.shape[1]
        models = [
            self._fitter.fit_model(
                points,
                values,
                is_constraint=output >= history.objective_count,
                is_noisy=self._noise.is_noisy[output],
                warm_start=self._warm_starts[output] if has_warm_starts else None,
                multi_start=multi_start and not is_inactive[output],
                quick=is_inactive[output],
            )
            for output, values in enumerate(outputs.T)
        ]
        self._warm_starts = [model.to_warm_start() for model in models]
        return models

    @cached_property
    def _same_discrete_indices(self) -> Ints:
        """The training trials that differ from the centre only in real variables."""
        discrete = np.delete(self._history.designs, self._encoding.real_indices, axis=1)
        is_same = (discrete[self._training_indices] == discrete[self._region.centre_index]).all(axis=1)
        return self._training_indices[is_same]

    def _fit_local_pca(self) -> LocalPcaTransform | None:
        """Return a local transform in most iterations where small steps fail, unless noise or crashes are the cause.

        It fixes the discrete variables. So a mixed problem uses it less often, and not at all after a long stall.
        """
        history = self._history
        encoding = self._encoding
        real_count = len(encoding.real_indices)
        if not real_count or history.objective_count != 1 or not self._is_centre_feasible or self._is_noisy:
            return None
        crashes_often = self._failure_classifier is not None and self._failure_classifier.safety_margin > 0
        if self._region.radius >= _STALLED_RADIUS or crashes_often:
            return None
        if encoding.is_all_real:
            is_local_iteration = self._trial_count % 6 != 0
        else:
            is_local_iteration = self._trial_count % 3 != 0 and self._region.stall_count < 4 * (real_count + 2)
        if not is_local_iteration or len(self._same_discrete_indices) < 5 * real_count + 5:
            return None
        ranked = history.ranking[np.isin(history.ranking, self._same_discrete_indices)]
        ranked = ranked[np.argmax(ranked == self._region.centre_index) :]
        if len(ranked) <= 2 * real_count:
            return None
        is_real_input = np.isin(encoding.variable_indices, encoding.real_indices)
        return LocalPcaTransform.from_ranked_points(encoding.encode_designs(history.designs[ranked]), is_real_input)

    def _fit_local_models(self, local_pca: LocalPcaTransform) -> list[WarpedGp]:
        """Fit a model to each output in the coordinates of `local_pca`, on the trials nearest to its centre."""
        real_count = len(self._encoding.real_indices)
        points = self._encoding.encode_designs(self._history.designs[self._same_discrete_indices])
        nearest = np.argsort(local_pca.compute_distances(points), kind="stable")[: 10 * real_count + 4]
        local_points = local_pca.transform_points(points[nearest])
        outputs = self._history.outputs[self._same_discrete_indices[nearest]]
        fitter = GpFitter(InputEncoding([Real(0, 1)] * real_count))
        return [
            fitter.fit_model(local_points, values, is_constraint=output > 0) for output, values in enumerate(outputs.T)
        ]

    def _denoise_history(self) -> None:
        """Replace noisy outputs by their posterior means, move the centre accordingly, and allow replicates."""
        history = self._history
        outputs = history.outputs.copy()
        points = self._encoding.encode_designs(history.designs[history.is_success])
        for output in np.flatnonzero(self._noise.is_noisy):
            model = self._models[output]
            warped_means, _ = model.posterior.predict(points)
            outputs[history.is_success, output] = model.unwarp_values(warped_means.clip(0, 1))
        self._history = replace(history, outputs=outputs)
        self._excluded_keys = frozenset(map(make_design_key, self._pending_designs))
        if history.objective_count == 1:
            ranking = self._history.ranking
            ranked_training = ranking[np.isin(ranking, self._training_indices)]
            self._region = replace(self._region, centre_index=int(ranked_training[0]))

    # The choice of a design.

    @property
    def _reference_front(self) -> Floats:
        """The objective values to improve on, of shape (point_count, objective_count).

        While no trial is feasible they are the worst values, so that any feasible design is an improvement.
        """
        history = self._history
        objectives = history.outputs[:, : history.objective_count]
        if not self._is_centre_feasible:
            return objectives[self._training_indices].max(axis=0, keepdims=True)
        return objectives[history.pareto_indices if history.objective_count > 1 else [self._region.centre_index]]

    def _propose_replicate(self) -> Floats | None:
        """Return an exact or near-replicate that tests for noise, if the trials or the models suggest noise."""
        history = self._history
        if self._noise.unconfirmed_index is not None:
            replicate = history.designs[self._noise.unconfirmed_index]
        elif (
            not self._noise.has_replicates
            and self._is_centre_admissible
            and any(model.suggests_noise for model in self._models)
        ):
            replicate = create_near_replicate(self._sampler, self._centre)
        else:
            return None
        # Do not repeat a replicate that is pending or has crashed.
        attempted = np.vstack([self._pending_designs, history.designs[~history.is_success]])
        was_attempted = (self._encoding.compute_squared_distances(attempted, replicate) < _MIN_DISTANCE**2).any()
        return None if was_attempted else replicate

    def _minimize_max_violation(self) -> Floats | None:
        """Return a design that is expected to reduce the largest constraint value, for when none appears feasible."""
        history = self._history
        is_usable = history.is_success & history.is_admissible
        constraint_values = np.where(is_usable[:, None], history.outputs[:, history.objective_count :], np.inf)
        best_values = constraint_values[constraint_values.max(axis=1).argmin()]
        max_violation = best_values.max()
        models = self._models[history.objective_count :]
        most_violated = models[best_values.argmax()]
        others = [(model, max_violation) for model in models if model is not most_violated]
        best = self._maximize_acquisition([most_violated], np.full((1, 1), max_violation), others, _GLOBAL_RADIUS)
        return None if best is None else best.design

    def _maximize_acquisition(
        self, objectives: Sequence[WarpedGp], front: Floats, constraints: ConstraintModels, radius: float
    ) -> ScoredDesign | None:
        """Return the best new design within `radius` of the centre, or None. See `build_acquisition_function`."""
        history = self._history
        encoding = self._encoding
        # The predictions for pending designs are not used until an admissible trial has confirmed the models.
        believed_designs = self._pending_designs if self._is_centre_admissible else self._pending_designs[:0]
        if len(objectives) > 1 and self._trial_count % _EXTREME_POINT_PERIOD == 0:
            objectives = [
                replace(model, variance_inflation=_EXTREME_POINT_VARIANCE_INFLATION * model.variance_inflation)
                for model in objectives
            ]
            front = front.min(axis=0, keepdims=True)
            radius = _GLOBAL_RADIUS
        acquisition = build_acquisition_function(
            objectives,
            front,
            constraints,
            self._failure_classifier,
            encoding.encode_designs(believed_designs),
            self._local_pca,
            extend_reference_point=self._trial_count % _EXTENDED_REFERENCE_PERIOD == 0,
        )
        centre = self._centre if self._is_centre_admissible else self._sampler.clip_to_bounds(self._centre)
        optimizer = AcquisitionOptimizer(
            self._sampler, acquisition, self._excluded_keys, self._is_eligible, centre, radius, self._rng
        )
        known_designs = self._pending_designs if self._is_noisy else np.vstack([history.designs, self._pending_designs])
        for candidate in optimizer.maximize(self._select_seed_designs()):
            if not len(encoding.real_indices):
                return candidate
            if encoding.compute_squared_distances(known_designs, candidate.design).min(initial=1.0) > _MIN_DISTANCE**2:
                return candidate
        return None

    def _select_seed_designs(self) -> Floats:
        """Return good designs around which the acquisition optimizer starts."""
        history = self._history
        has_front = history.objective_count > 1 and len(history.pareto_indices)
        best = history.pareto_indices if has_front else history.ranking[:5]
        if not self._is_centre_admissible:
            return self._sampler.clip_to_bounds(history.designs[best])
        return self._centre[None] if self._is_secondary_basin else history.designs[best[history.is_admissible[best]]]

    def _is_eligible(self, designs: Floats) -> Bools:
        """Mark the `designs` that are clear of the pending ones and, in a secondary basin, of the exhausted basins."""
        is_eligible = np.ones(len(designs), dtype=bool)
        if self._is_secondary_basin:
            is_eligible = self._is_outside_exhausted_basins(designs)
        for pending, squared_radius in zip(self._pending_designs, self._squared_exclusion_radii, strict=True):
            is_eligible &= self._encoding.compute_squared_distances(designs, pending) >= squared_radius
        return is_eligible

    @cached_property
    def _squared_exclusion_radii(self) -> list[float]:
        """One for each pending design. Without them, a confident model would put a whole batch at one point."""
        if not self._is_centre_admissible:
            return [_INADMISSIBLE_EXCLUSION_RADIUS**2] * len(self._pending_designs)
        fraction = _PENDING_EXCLUSION_FRACTION_AFTER_RESULTS if self._has_new_results else _PENDING_EXCLUSION_FRACTION
        return [
            fraction**2 * self._encoding.compute_squared_distances(self._history.designs, pending).min()
            for pending in self._pending_designs
        ]
