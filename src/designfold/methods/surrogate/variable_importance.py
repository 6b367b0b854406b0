"""Global sensitivity analysis: the total Sobol indices of a cross-validated GP, with credible intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.methods.surrogate.designs import DesignSampler
from designfold.methods.surrogate.gaussian_process import compute_covariance
from designfold.methods.surrogate.history import TrialHistory
from designfold.methods.surrogate.models import GpFitter, WarpedGp
from designfold.space import Problem, Trial

MIN_R2 = 0.8  # the cross-validated coefficient of determination that a model needs
_MIN_TRIAL_COUNT = 8
_MAX_TRIAL_COUNT = 150
_MIN_SQUARED_DISTANCE = 1e-3  # per variable: closer trials would predict one another and inflate the score
_FOLD_COUNT = 5
_CONCLUSIVE_R2 = 0.95  # above this leave-one-out score, refitting the hyperparameters cannot change the decision
_PATH_COUNT = 200  # posterior sample paths
_PATH_POINT_COUNT = 96


class SobolIndices(NamedTuple):
    """The importance of each variable. The rows of an objective whose score is below `MIN_R2` are NaN.

    Attributes
    ----------
    total_indices : (objective_count, variable_count)
        The total Sobol indices, normalized to a sum of 1.
    lower_bounds, upper_bounds : (objective_count, variable_count)
        Their 98% credible intervals, widened because the unexplained variance may belong to any variable.
    r2_scores : (objective_count,)
        The cross-validated R².
    """

    total_indices: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    r2_scores: Floats


def estimate_sobol_indices(problem: Problem, trials: Sequence[Trial]) -> SobolIndices | None:
    """Estimate the total Sobol indices of each objective of `problem` from `trials`, or None if they are too few.

    It applies Jansen's estimator over the whole space, in each objective's own units.
    """
    sampler = DesignSampler(problem)
    encoding = sampler.encoding
    history = TrialHistory.from_trials(problem, [trial for trial in trials if trial.design.real]).mask_penalty_values()
    if not encoding.free_count or not history.is_success.any():
        return None
    training_indices = _select_space_filling_trials(sampler, history)
    if len(training_indices) < _MIN_TRIAL_COUNT:
        return None
    rng = np.random.default_rng(0)
    fitter = GpFitter(encoding)
    points = encoding.encode_designs(history.designs[training_indices])
    quantiles = np.full((3, history.objective_count, len(problem.variables)), np.nan)
    scores = np.zeros(history.objective_count)
    for objective in range(history.objective_count):
        values = history.outputs[training_indices, objective]
        if np.ptp(values):
            model = fitter.fit_model(points, values, is_constraint=False)
            scores[objective] = _cross_validate(fitter, model, encoding.free_count)
            if scores[objective] >= MIN_R2:
                samples = _sample_total_indices(sampler, model, rng)
                quantiles[:, objective] = np.quantile(samples, [0.5, 0.01, 0.99], axis=0)
    medians, lower, upper = quantiles
    total_indices = medians / np.maximum(medians.sum(axis=1, keepdims=True), 1e-300)
    lower = scores[:, None] * np.minimum(lower, total_indices)
    upper = 1 - scores[:, None] * (1 - np.maximum(upper, total_indices))
    return SobolIndices(total_indices, lower, upper, scores)


def _select_space_filling_trials(sampler: DesignSampler, history: TrialHistory) -> Ints:
    """Return trial indices by farthest-point sampling, because a search clusters its trials around the optimum."""
    encoding = sampler.encoding
    # Earlier trials may lie far outside the bounds, or have other values of what is now a constant.
    constants = [index for index, variable in enumerate(encoding.variables) if variable.value_count == 1]
    numeric = encoding.numeric_indices
    is_near = (np.abs(encoding.compute_steps(sampler.centre[numeric], history.designs[:, numeric])) <= 1).all(axis=1)
    has_same_constants = (history.designs[:, constants] == sampler.centre[constants]).all(axis=1)
    candidates = np.flatnonzero(history.is_success & is_near & has_same_constants)
    designs = history.designs[candidates]
    squared_distances = np.full(len(designs), np.inf)
    min_squared_distance = _MIN_SQUARED_DISTANCE * encoding.free_count
    selected: list[int] = []
    while len(selected) < _MAX_TRIAL_COUNT and squared_distances.max(initial=0) > min_squared_distance:
        selected.append(int(squared_distances.argmax()))
        new_distances = encoding.compute_squared_distances(designs, designs[selected[-1]])
        squared_distances = np.minimum(squared_distances, new_distances)
    return candidates[selected]


def _unwarp_to_targets(model: WarpedGp, warped: Floats) -> Floats:
    """Convert `warped` to normalized values, clipped to [−1, 2] because the inverse warping is exponential."""
    with np.errstate(over="ignore"):
        return np.clip(model.normalize_values(model.unwarp_values(warped)), -1, 2)


def _predict_targets(model: WarpedGp, points: Floats) -> Floats:
    warped_means, _ = model.posterior.predict(points)
    return _unwarp_to_targets(model, warped_means)


def _compute_r2(predicted: Floats, targets: Floats) -> float:
    return float(1 - np.mean((predicted - targets) ** 2) / targets.var())


def _cross_validate(fitter: GpFitter, model: WarpedGp, variable_count: int) -> float:
    """Return the leave-one-out R² or, where hyperparameters fitted to all trials may inflate that, the k-fold R²."""
    targets = model.normalize_values(model.values)
    residuals = model.posterior.alpha / (model.posterior.inverse_cholesky_factor**2).sum(axis=0)
    score = _compute_r2(_unwarp_to_targets(model, model.warp_values(model.values) - residuals), targets)
    if score < MIN_R2 or (score > _CONCLUSIVE_R2 and len(targets) >= 6 * variable_count):
        return score
    predicted = np.empty(len(targets))
    for fold in range(_FOLD_COUNT):
        is_held_out = np.arange(len(targets)) % _FOLD_COUNT == fold
        fold_model = fitter.fit_model(model.points[~is_held_out], model.values[~is_held_out], is_constraint=False)
        fold_targets = _predict_targets(fold_model, model.points[is_held_out])
        values = fold_model.low + fold_targets * (fold_model.high - fold_model.low)
        predicted[is_held_out] = model.normalize_values(values)
    return _compute_r2(predicted, targets)


def _sample_total_indices(sampler: DesignSampler, model: WarpedGp, rng: np.random.Generator) -> Floats:
    """Return posterior samples of the normalized total indices, of shape (path_count, variable_count).

    Each is the estimate for the posterior mean at many points, plus one sample path's deviation from it at a few.
    """
    encoding = sampler.encoding
    sample_count = int(np.clip(40_000 // encoding.free_count, 512, 8192))
    unit_samples = rng.random((2, sample_count, len(encoding.variables)))
    points_a, points_b = (
        encoding.encode_designs(sampler.decode_unit_points(unit_points)) for unit_points in unit_samples
    )
    means_a = _predict_targets(model, points_a)
    normals = rng.standard_normal((2 * _PATH_POINT_COUNT, _PATH_COUNT))
    effects = np.zeros((_PATH_COUNT, len(encoding.variables)))
    for variable in np.unique(encoding.variable_indices):
        points_ab = np.where(encoding.variable_indices == variable, points_b, points_a)
        squared_changes = (_predict_targets(model, points_ab) - means_a) ** 2
        path_points = np.vstack([points_a[:_PATH_POINT_COUNT], points_ab[:_PATH_POINT_COUNT]])
        paths_a, paths_ab = np.split(_unwarp_to_targets(model, _sample_paths(model, path_points, normals)), 2)
        deviations = ((paths_a - paths_ab) ** 2).mean(axis=0) - squared_changes[:_PATH_POINT_COUNT].mean()
        sampling_errors = rng.normal(0, squared_changes.std() / np.sqrt(sample_count), _PATH_COUNT)
        effects[:, variable] = np.maximum(squared_changes.mean() + deviations + sampling_errors, 0)
    return effects / np.maximum(effects.sum(axis=1, keepdims=True), 1e-300)


def _sample_paths(model: WarpedGp, points: Floats, normals: Floats) -> Floats:
    """Convert `normals` (point_count, path_count) to joint posterior samples at `points`, on the warped scale."""
    posterior = model.posterior
    training_count = len(posterior.training_points)
    joint = np.tril(compute_covariance(np.vstack([posterior.training_points, points]), posterior.parameters))
    whitened = joint[training_count:, :training_count] @ posterior.inverse_cholesky_factor.T
    covariance = joint[training_count:, training_count:] - whitened @ whitened.T
    # Rounding leaves the matrix slightly indefinite, so its negative eigenvalues are dropped.
    eigenvalues, eigenvectors = np.linalg.eigh(covariance, UPLO="L")
    square_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    means, _ = posterior.predict(points)
    process_std = np.sqrt(posterior.process_variance / model.variance_inflation)
    return np.asarray(means[:, None] + process_std * square_root @ normals)
