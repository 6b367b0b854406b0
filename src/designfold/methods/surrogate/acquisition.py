"""The acquisition function: constrained log expected (hypervolume) improvement.

It is LogEI or LogEHVI, plus the log probabilities that each constraint holds and that the evaluation does not crash.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats
from designfold.methods.box_decomposition import compute_non_dominated_boxes
from designfold.methods.surrogate.expected_improvement import compute_log_ehvi, compute_log_feasibility
from designfold.methods.surrogate.failure_classifier import FailureClassifier
from designfold.methods.surrogate.gaussian_process import GpPosterior
from designfold.methods.surrogate.local_pca import LocalPcaTransform
from designfold.methods.surrogate.models import WarpedGp

# In standard deviations. The local solver uses a lower confidence bound of the objective and upper ones of constraints.
_CONFIDENCE_MULTIPLIER = 0.5

# Each constraint's model, and the threshold that its output must not exceed.
ConstraintModels = Sequence[tuple[WarpedGp, float]]


@dataclass(frozen=True, eq=False)
class AcquisitionFunction:
    """The function to maximize. Create it with `build_acquisition_function`.

    Attributes
    ----------
    objectives
        The posterior of each objective.
    boxes
        The `lower_bounds`, `upper_bounds` and `log_weights` of `compute_log_ehvi`, on the warped scale.
    constraints
        The posterior and the warped threshold of each constraint.
    failure_classifier
        None if no nearby trial crashed.
    local_pca
        If given, the posteriors take its local coordinates, and points outside its search region are penalized.
    """

    objectives: Sequence[GpPosterior]
    boxes: tuple[Floats, Floats, Floats]
    constraints: Sequence[tuple[GpPosterior, float]]
    failure_classifier: FailureClassifier | None
    local_pca: LocalPcaTransform | None

    def evaluate_points(self, points: Floats, cutoff: float = -np.inf, extra_std: float = 0.0) -> Floats:
        """Return the acquisition values of `points`, with `extra_std` added to each output's standard deviation.

        The remaining constraints are skipped for a point once its value is at or below `cutoff`.
        """
        if self.failure_classifier is None:
            values = np.zeros(len(points))
        else:
            values = self.failure_classifier.compute_penalized_log_success(points)
        if self.local_pca is not None:
            values -= 1e3 * np.maximum(self.local_pca.compute_distances(points) - 1, 0)
            points = self.local_pca.transform_points(points)
        values += self._compute_log_improvement(points, extra_std)
        for posterior, threshold in self.constraints:
            remaining = np.flatnonzero(values > cutoff)
            if not len(remaining):
                break
            means, stds = posterior.predict(points[remaining])
            values[remaining] += compute_log_feasibility(threshold, means, stds + extra_std)
        return values

    def evaluate_smooth_problem(self, points: Floats) -> Floats:
        """Return a smooth stand-in for the acquisition function at `points`, for a gradient-based solver.

        The result has a column for each point. Row 0 is to be minimized, and the other rows must be at most 0.
        """
        region_constraints = []
        if self.failure_classifier is not None:
            clearances, _ = self.failure_classifier.predict_clearances(points)
            region_constraints.append(-clearances)
        if self.local_pca is not None:
            region_constraints.append((self.local_pca.compute_distances(points) ** 2 - 1) / 16)
            points = self.local_pca.transform_points(points)
        if len(self.objectives) == 1:
            means, stds = self.objectives[0].predict(points)
            rows = [means - _CONFIDENCE_MULTIPLIER * stds]
        else:
            rows = [-self._compute_log_improvement(points) / 10]
        for posterior, threshold in self.constraints:
            means, stds = posterior.predict(points)
            rows.append(means + _CONFIDENCE_MULTIPLIER * stds - threshold + 1e-7)
        return np.array(rows + region_constraints)

    def _compute_log_improvement(self, points: Floats, extra_std: float = 0.0) -> Floats:
        """Return LogEI or LogEHVI at `points`, with the factor of augmented EI for each noisy objective."""
        predictions = np.array([posterior.predict(points) for posterior in self.objectives])
        means = predictions[:, 0].copy()
        stds = predictions[:, 1]
        values = compute_log_ehvi(means, stds + extra_std, *self.boxes)
        for posterior, objective_stds in zip(self.objectives, stds, strict=True):
            noise_variance = posterior.process_variance * posterior.parameters.nugget
            if noise_variance > 1e-8:
                # An evaluation is uninformative where noise exceeds the posterior variance (Huang and others, 2006).
                values += 1.5 * np.log(1 + 1e-12 - (1 + objective_stds**2 / noise_variance) ** -0.5) / len(predictions)
        return values


def build_acquisition_function(
    objectives: Sequence[WarpedGp],
    front: Floats,
    constraints: ConstraintModels,
    failure_classifier: FailureClassifier | None,
    pending_points: Floats,
    local_pca: LocalPcaTransform | None,
    *,
    extend_reference_point: bool = False,
) -> AcquisitionFunction:
    """Build the acquisition function for improving on `front`.

    Parameters
    ----------
    objectives
        The model of each objective.
    front : (point_count, objective_count)
        The Pareto front, or the incumbent's objective.
    constraints
        Each constraint's model and threshold. Those with constant training values are ignored.
    failure_classifier, local_pca
        See `AcquisitionFunction`.
    pending_points : (pending_count, input_count)
        The points that are being evaluated, which are assumed to return their predicted values.
    extend_reference_point
        Whether the hypervolume's reference point lies beyond the worst observed value of each objective.

    Returns
    -------
    AcquisitionFunction
    """
    warped_constraints = [
        (model, float(model.warp_values(np.array([threshold]))[0]))
        for model, threshold in constraints
        if np.ptp(model.values)
    ]
    # The most often violated come first, so that `evaluate_points` can skip the others.
    warped_constraints.sort(key=lambda constraint: -_compute_violation_rate(*constraint))
    will_succeed = np.ones(len(pending_points), dtype=bool)
    if failure_classifier is not None and len(pending_points):
        means, stds = failure_classifier.latent_posterior.predict(pending_points)
        will_succeed = means > 3 * stds
    if local_pca is not None:
        pending_points = local_pca.transform_points(pending_points)
    if will_succeed.any():
        fantasies = _fantasize_objectives(objectives, warped_constraints, pending_points[will_succeed])
        front = np.vstack([front, fantasies])
    return AcquisitionFunction(
        [model.condition_on_pending(pending_points) for model in objectives],
        _compute_warped_boxes(objectives, front, extend_reference_point),
        [(model.condition_on_pending(pending_points), threshold) for model, threshold in warped_constraints],
        failure_classifier,
        local_pca,
    )


def _compute_violation_rate(model: WarpedGp, warped_threshold: float) -> float:
    return float(np.mean(model.warp_values(model.values) > warped_threshold))


def _fantasize_objectives(
    objectives: Sequence[WarpedGp], warped_constraints: ConstraintModels, pending_points: Floats
) -> Floats:
    """Return the objectives, at the mean plus one standard deviation, of the `pending_points` predicted feasible."""
    is_feasible = np.ones(len(pending_points), dtype=bool)
    for model, threshold in warped_constraints:
        means, _ = model.posterior.predict(pending_points)
        is_feasible &= means <= threshold
    values = [model.unwarp_values(np.add(*model.posterior.predict(pending_points))) for model in objectives]
    return np.transpose(values)[is_feasible]


def _compute_warped_boxes(
    objectives: Sequence[WarpedGp], front: Floats, extend_reference_point: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the corners of the non-dominated boxes of `front` on the warped scale, and their log weights.

    The weights make each box count by its volume in the objectives' own units, whatever the warping.
    """
    ranges = np.array([model.high - model.low for model in objectives])
    reference_point = np.array([model.high for model in objectives]) + ranges / 2 if extend_reference_point else -np.inf
    lower_bounds, upper_bounds = compute_non_dominated_boxes(front, ranges, reference_point)
    log_weights = np.zeros(len(lower_bounds))
    for model, scale, lower, upper in zip(objectives, ranges, lower_bounds.T, upper_bounds.T, strict=True):
        is_unbounded = np.isinf(lower)
        widths = np.where(is_unbounded, 1e-6 * scale, upper - lower)
        lower[:] = model.warp_values(upper - widths)
        upper[:] = model.warp_values(upper)
        if len(objectives) > 1:
            log_weights += np.log(widths / scale / np.maximum(upper - lower, 1e-12 * widths / scale))
        lower[is_unbounded] = -np.inf
    return lower_bounds, upper_bounds, log_weights
