"""A model of where evaluations crash: probit Gaussian process classification by expectation propagation (EP)."""

from typing import NamedTuple

import numpy as np

from designfold._expectation_propagation import apply_site_update
from designfold._numerics import Bools, Floats, kernel
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.expected_improvement import compute_log_feasibility, compute_log_normal_cdf
from designfold.methods.surrogate.gaussian_process import (
    GpPosterior,
    KernelParameters,
    compute_covariance,
    factorize_covariance,
)

_SWEEP_COUNT = 6
_LOG_SQRT_TWO_PI = 0.9189385332
# The variance of the probit noise, for a deterministic and for a random boundary.
_DETERMINISTIC_NUGGET = 1e-7
_RANDOM_NUGGET = 0.5
# While more than this fraction of the recent trials have crashed, the search keeps a margin from the boundary, and the
# log probability of a likely crash has the extra penalty.
_MAX_CRASH_RATE = 0.2
_RECENT_TRIAL_COUNT = 12
_HIGH_CRASH_RATE_PENALTY = 10.0


class FailureClassifier(NamedTuple):
    """A classifier of successful and crashed evaluations.

    Attributes
    ----------
    latent_posterior
        The latent function, which is positive where evaluations succeed. Its nugget is the probit noise variance.
    safety_margin
        The distance that the search keeps from the boundary, in standard deviations.
    """

    latent_posterior: GpPosterior
    safety_margin: float

    def predict_clearances(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the latent means at `points` minus the safety margin, and the standard deviations with noise."""
        means, stds = self.latent_posterior.predict(points)
        stds = np.sqrt(stds**2 + self.latent_posterior.parameters.nugget)
        return means - self.safety_margin * stds, stds

    def compute_penalized_log_success(self, points: Floats) -> Floats:
        """Return the log probability of success at `points`, minus a penalty on likely crashes.

        Without the penalty the search would keep returning to them, because no crash corrects an optimistic objective.
        """
        clearances, stds = self.predict_clearances(points)
        log_probabilities = compute_log_feasibility(0.0, -clearances, stds)
        # The penalty is finite, so that designs keep their order where all of them are likely to crash.
        extra_term = _HIGH_CRASH_RATE_PENALTY * (self.safety_margin > 0) * np.minimum(log_probabilities + 1, 0)
        return log_probabilities + 4 * np.minimum(log_probabilities + 0.9, 0) + extra_term


def fit_failure_classifier(
    encoding: InputEncoding, points: Floats, is_success: Bools, success_history: Bools
) -> FailureClassifier:
    """Fit a classifier with the candidate kernel that has the best penalized leave-one-out score.

    Parameters
    ----------
    encoding
        The encoding that produced `points`.
    points : (point_count, input_count)
    is_success : (point_count,)
        The training data.
    success_history : (trial_count,)
        Whether each trial succeeded, in chronological order. The recent crash rate sets the safety margin.

    Returns
    -------
    FailureClassifier
    """
    labels = np.where(is_success, 1.0, -1.0)
    fits = []
    for parameters, penalty in _list_candidate_kernels(encoding, points, is_success):
        lower_triangle = np.tril(compute_covariance(points, parameters))
        covariance = lower_triangle + np.tril(lower_triangle, -1).T
        site_precisions, site_means, score = _run_expectation_propagation(covariance, labels, parameters.nugget)
        fits.append((np.nan_to_num(score - penalty, nan=-np.inf), parameters, site_precisions, site_means))
    _, parameters, site_precisions, site_means = max(fits, key=lambda fit: fit[0])
    inverse_cholesky = factorize_covariance(points, parameters, 1 / site_precisions)
    posterior = GpPosterior(points, parameters, inverse_cholesky, inverse_cholesky @ site_means @ inverse_cholesky)
    excess_crash_rate = 0.0
    if len(success_history) >= 10:
        excess_crash_rate = 1 - success_history[-_RECENT_TRIAL_COUNT:].mean() - _MAX_CRASH_RATE
    return FailureClassifier(posterior, float(np.clip(3 * excess_crash_rate, 0, 1.5)))


def _list_candidate_kernels(
    encoding: InputEncoding, points: Floats, is_success: Bools
) -> list[tuple[KernelParameters, float]]:
    """Return the kernels to compare, each with the penalty that is subtracted from its log score."""

    def build_kernel(weights: Floats, quadratic_variance: float) -> KernelParameters:
        return KernelParameters(
            inverse_lengthscales=2 * weights / np.linalg.norm(weights),
            linear_variances=4 * weights**2,
            input_warp_exponents=encoding.log_ranges,
            signal_variance=0.1,
            quadratic_variance=quadratic_variance,
            nugget=_DETERMINISTIC_NUGGET,
            is_rbf=False,
        )

    weights = encoding.input_weights
    default = build_kernel(weights, 2.0)
    candidates = [
        (default, 0.0),
        (default._replace(signal_variance=1.0), 0.0),
        (default._replace(nugget=_RANDOM_NUGGET), 2.0),
    ]
    if np.count_nonzero(~is_success) > 1 and encoding.free_count > 2:
        candidates.append((build_kernel(weights * _compute_input_relevances(encoding, points, is_success), 0.0), 1.0))
    # A catalog row often crashes for a reason that its attributes do not show, so its category gets the full weight.
    category_weights = np.where(np.arange(len(weights)) < len(encoding.log_ranges), weights, 1.0)
    if (category_weights != weights).any():
        candidates.append((build_kernel(category_weights, 2.0), -3.0))
    if encoding.log_ranges.any():  # a boundary is often a power law, which is linear in the logarithms
        log_linear = default._replace(
            input_warp_exponents=0 * encoding.log_ranges, quadratic_variance=0.1, signal_variance=0.01
        )
        candidates.append((log_linear, -1.0))
    return candidates


@kernel
def _run_expectation_propagation(
    prior_covariance: Floats, labels: Floats, noise_variance: float
) -> tuple[Floats, Floats, float]:
    """Return the precision and the mean of the site of each of the ±1 `labels`, and the leave-one-out log score."""
    count = len(labels)
    covariance = prior_covariance.copy()
    means = np.zeros(count)
    site_precisions = np.full(count, 1e-9)
    site_natural_means = np.zeros(count)
    score = 0.0
    for _ in range(_SWEEP_COUNT):
        score = 0.0
        for i in range(count):
            # The cavity distribution is the marginal without site i.
            marginal_variance = max(covariance[i, i], 1e-12)
            cavity_variance = 1 / max(1 / marginal_variance - site_precisions[i], 1e-4)
            cavity_mean = cavity_variance * (means[i] / marginal_variance - site_natural_means[i])
            std = np.sqrt(cavity_variance + noise_variance)
            z = labels[i] * cavity_mean / std
            log_likelihood = compute_log_normal_cdf(z)
            score += log_likelihood

            # Match the moments of the tilted distribution, which is the cavity times the exact likelihood.
            hazard = np.exp(-z * z / 2 - _LOG_SQRT_TWO_PI - log_likelihood)
            tilted_variance = max(cavity_variance - cavity_variance**2 * hazard * (z + hazard) / std**2, 1e-8)
            precision = max(1 / tilted_variance - 1 / cavity_variance, 1e-9)
            tilted_mean = cavity_mean + labels[i] * cavity_variance * hazard / std
            natural_mean = tilted_mean * (precision + 1 / cavity_variance) - cavity_mean / cavity_variance
            precision_change = precision - site_precisions[i]
            cross_covariance = covariance[i].copy()
            natural_mean_change = natural_mean - site_natural_means[i]
            apply_site_update(
                means, covariance, cross_covariance, means[i], marginal_variance, precision_change, natural_mean_change
            )
            site_precisions[i] = precision
            site_natural_means[i] = natural_mean
    return site_precisions, site_natural_means / site_precisions, score


def _compute_input_relevances(encoding: InputEncoding, points: Floats, is_success: Bools) -> Floats:
    """Return about 2 for the input that alone explains most variance of `is_success`, and near 0 for weak inputs.

    A continuous input is scored by its best decision stump, and a categorical input by its category means.
    """
    continuous_inputs = points[:, : len(encoding.log_ranges)]
    categorical_inputs = points[:, len(encoding.log_ranges) :]
    point_count = len(is_success)
    residuals = is_success - is_success.mean()
    order = np.argsort(continuous_inputs, axis=0, kind="stable")
    left_counts = np.arange(1, point_count)[:, None]
    left_sums = np.cumsum(residuals[order], axis=0)[:-1]
    split_gains = left_sums**2 * point_count / (left_counts * (point_count - left_counts))
    is_valid_split = np.diff(np.take_along_axis(continuous_inputs, order, axis=0), axis=0) > 0
    category_gains = []
    for categories in categorical_inputs.T:
        is_same = categories[:, None] == categories
        sizes = is_same.sum(axis=1)
        category_gains.append(max(residuals @ (is_same @ residuals / sizes) - residuals @ (residuals / sizes), 0))
    gains = np.r_[(split_gains * is_valid_split).max(axis=0), category_gains] + 1e-12
    return 0.03 + 2 * (gains / gains.max()) ** 2
