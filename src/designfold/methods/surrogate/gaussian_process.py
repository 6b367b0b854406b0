"""The compiled core of Gaussian process (GP) regression: kernel, warping, marginal likelihood and prediction.

A point has *continuous* inputs in [0, 1], followed by *categorical* inputs, which are only compared for equality.
Input warping raises the quantity behind each continuous input to a power. Rescaled and centred, that gives z. With
the fields of `KernelParameters`, the covariance of two points is

    1 + Σ linear_variance·z·z' + Σ linear_variance·[same category]
      + quadratic_variance·(|z|²·|z'|² + Σ z²·z'²) + signal_variance·k(r),
    r² = Σ (inverse_lengthscale·(z − z'))² + Σ inverse_lengthscale²·[different category],

where k is a Matérn 5/2 or an RBF kernel with automatic relevance determination (ARD). The terms before the last are the
*trend* kernel. All are relative to one process variance, whose maximum likelihood estimate has a closed form.
"""

from math import exp, expm1, log, sqrt
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, kernel

# The layout of the hyperparameter vector: four scalars, the log inverse lengthscale of each input, the log linear
# variance of each input, and the power of each continuous input.
LOG_SIGNAL_VARIANCE, LOG_NUGGET, LOG_QUADRATIC_VARIANCE, OUTPUT_WARP, LENGTHSCALES_START = range(5)
FAILED_LOSS = 1e30  # the loss where the covariance matrix is not positive definite
_JITTER = 1e-10  # relative to the signal variance, so that near-duplicate points can be factorized
# Numba would compile a callee once more for each plain True or False.
_SYMMETRIC = np.True_
_RECTANGULAR = np.False_


class KernelParameters(NamedTuple):
    """The parameters of the covariance function in the module's docstring.

    Attributes
    ----------
    inverse_lengthscales, linear_variances : (input_count,)
    input_warp_exponents : (continuous_count,)
        Each input's power times its entry of `Encoding.log_ranges`. 0 leaves the input unchanged.
    signal_variance, quadratic_variance
        The weights of the stationary and the quadratic kernel.
    nugget
        The noise variance.
    is_rbf
        Whether the stationary kernel is the RBF (squared exponential) rather than the Matérn 5/2.
    """

    inverse_lengthscales: Floats
    linear_variances: Floats
    input_warp_exponents: Floats
    signal_variance: float
    quadratic_variance: float
    nugget: float
    is_rbf: bool


@kernel
def unpack_hyperparameters(
    hyperparameters: Floats, log_ranges: Floats, input_count: int, is_rbf: bool
) -> KernelParameters:
    """Convert the vector `hyperparameters` to kernel parameters, given the `log_ranges` of an `Encoding`."""
    powers_start = LENGTHSCALES_START + 2 * input_count
    signal_variance = exp(hyperparameters[LOG_SIGNAL_VARIANCE])
    return KernelParameters(
        np.exp(hyperparameters[LENGTHSCALES_START : LENGTHSCALES_START + input_count]),
        np.exp(hyperparameters[LENGTHSCALES_START + input_count : powers_start]),
        hyperparameters[powers_start:] * log_ranges,
        signal_variance,
        exp(hyperparameters[LOG_QUADRATIC_VARIANCE]),
        exp(hyperparameters[LOG_NUGGET]) + _JITTER * signal_variance + 1e-12,
        is_rbf,
    )


@kernel
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for index in range(length):
        total += first[index] * second[index]
    return total


@kernel
def _warp_inputs(points: Floats, parameters: KernelParameters) -> tuple[Floats, Floats]:
    """Return z divided by the lengthscales, and z with |z|² as a last row. Both have a column for each point."""
    continuous_count = len(parameters.input_warp_exponents)
    scaled = np.zeros((continuous_count, len(points)))
    features = np.zeros((continuous_count + 1, len(points)))
    for d in range(continuous_count):
        exponent = parameters.input_warp_exponents[d]
        normalizer = expm1(exponent)
        for i in range(len(points)):
            z = (expm1(exponent * points[i, d]) / normalizer if abs(exponent) > 1e-7 else points[i, d]) - 0.5
            features[d, i] = z
            features[continuous_count, i] += z * z
            scaled[d, i] = z * parameters.inverse_lengthscales[d]
    return scaled, features


@kernel
def _compute_kernel_terms(
    points: Floats, other_points: Floats, parameters: KernelParameters, is_symmetric: bool | np.bool_
) -> tuple[Floats, Floats, Floats]:
    """Return the trend kernel, the stationary kernel, and −2 times the latter's derivative with respect to r².

    Each has shape (point_count, other_count). If `is_symmetric`, the two sets of points must be the same, and only the
    lower triangles are computed. Otherwise the derivative is empty.
    """
    continuous_count = len(parameters.input_warp_exponents)
    scaled, features = _warp_inputs(points, parameters)
    other_scaled, other_features = (scaled, features) if is_symmetric else _warp_inputs(other_points, parameters)
    other_categories = other_points[:, continuous_count:].T.copy()
    trend = np.ones((len(points), len(other_points)))
    stationary = np.zeros((len(points), len(other_points)))
    radial_derivative = np.zeros((len(points) if is_symmetric else 0, len(other_points)))
    for i in range(len(points)):
        column_count = i + 1 if is_symmetric else len(other_points)
        trend_row = trend[i]
        stationary_row = stationary[i]  # it accumulates r² before it receives the kernel's value
        for d in range(len(scaled)):
            value = scaled[d, i]
            others = other_scaled[d]
            for j in range(column_count):
                stationary_row[j] += (value - others[j]) ** 2
        for d in range(continuous_count + 1):
            linear = features[d, i] * (
                parameters.linear_variances[d] if d < continuous_count else parameters.quadratic_variance
            )
            others = other_features[d]
            quadratic = parameters.quadratic_variance * features[d, i] ** 2 if d < continuous_count else 0.0
            for j in range(column_count):
                trend_row[j] += (linear + quadratic * others[j]) * others[j]
        for d in range(continuous_count, points.shape[1]):
            category = points[i, d]
            others = other_categories[d - continuous_count]
            mismatch_distance = parameters.inverse_lengthscales[d] ** 2
            match_covariance = parameters.linear_variances[d]
            for j in range(column_count):
                stationary_row[j] += mismatch_distance * (category != others[j])
                trend_row[j] += match_covariance * (category == others[j])
        for j in range(column_count):
            if parameters.is_rbf:
                stationary_row[j] = derivative = parameters.signal_variance * exp(-stationary_row[j] / 2)
            else:
                s = sqrt(5 * stationary_row[j])
                decay = parameters.signal_variance * exp(-s)
                stationary_row[j] = (1 + s + s * s / 3) * decay
                derivative = (1 + s) * decay * 5 / 3
            if is_symmetric:
                radial_derivative[i, j] = derivative
    return trend, stationary, radial_derivative


def compute_covariance(points: Floats, parameters: KernelParameters) -> Floats:
    """Return the covariance matrix of `points` under `parameters`, without the nugget. Use only its lower triangle."""
    trend, stationary, _ = _compute_kernel_terms(points, points, parameters, True)
    return trend + stationary


@kernel
def _compute_inverse_cholesky(matrix: Floats, diagonal: Floats) -> Floats:
    """Return L⁻¹, where L·Lᵀ is `matrix` (its lower triangle) plus `diagonal`, or an empty array if no L exists."""
    size = len(matrix)
    factor = np.zeros((size, size))
    inverse = np.zeros((size, size))
    for i in range(size):
        factor_row = factor[i]
        inverse_row = inverse[i]
        for j in range(i):
            factor_row[j] = (matrix[i, j] - _dot(factor_row, factor[j], j)) * inverse[j, j]
        pivot = matrix[i, i] + diagonal[i] - _dot(factor_row, factor_row, i)
        if not pivot > 0:
            return np.zeros((0, 0))
        inverse_row[i] = 1 / sqrt(pivot)
        for j in range(i):
            multiplier = factor_row[j] * inverse_row[i]
            earlier_row = inverse[j]
            for k in range(j + 1):
                inverse_row[k] -= multiplier * earlier_row[k]
    return inverse


def factorize_covariance(points: Floats, parameters: KernelParameters, noise_variances: Floats) -> Floats:
    """Return the inverse Cholesky factor of the covariance of `points` under `parameters`, plus `noise_variances`.

    The noise is increased tenfold until the matrix is positive definite.
    """
    covariance = compute_covariance(points, parameters)
    while not len(inverse_cholesky_factor := _compute_inverse_cholesky(covariance, noise_variances)):
        noise_variances = 10 * noise_variances + 1e-12 * covariance[0, 0]
    return inverse_cholesky_factor


@kernel
def warp_targets(targets: Floats, warp: float) -> Floats:
    """Apply output warping to `targets`, which maps [0, 1] onto itself.

    The result is the normalized logarithm of a quantity that is linear in `targets` and grows by the factor e^`warp`
    from 0 to 1. It tends to the identity as `warp` tends to 0.
    """
    warp = warp if abs(warp) > 1e-6 else 1e-6
    return np.log(np.maximum(1 - targets + exp(warp) * targets, 1e-300)) / warp


@kernel
def compute_negative_log_likelihood(
    hyperparameters: Floats, points: Floats, targets: Floats, log_ranges: Floats, is_rbf: bool
) -> tuple[float, Floats]:
    """Return the negative log marginal likelihood, up to a constant, and its gradient.

    The process variance is profiled out, and the Jacobian of the output warping is included.

    Parameters
    ----------
    hyperparameters
        The vector whose layout is given at the top of this module.
    points : (point_count, input_count)
    targets : (point_count,)
        The observed values, scaled to [0, 1] but not warped.
    log_ranges : (continuous_count,)
        See `Encoding`.
    is_rbf
        See `KernelParameters`.

    Returns
    -------
    loss
        `FAILED_LOSS` if the covariance matrix is not positive definite.
    gradient
        The derivatives with respect to `hyperparameters`.
    """
    n, input_count = points.shape
    continuous_count = len(log_ranges)
    parameters = unpack_hyperparameters(hyperparameters, log_ranges, input_count, is_rbf)
    gradient = np.zeros(len(hyperparameters))
    trend, stationary, radial_derivative = _compute_kernel_terms(points, points, parameters, _SYMMETRIC)
    inverse_cholesky = _compute_inverse_cholesky(trend + stationary, np.full(n, parameters.nugget))
    if not len(inverse_cholesky):
        return FAILED_LOSS, gradient

    # The loss, and its derivative with respect to the output warp. alpha is K⁻¹·(y − mean(y)).
    warp = hyperparameters[OUTPUT_WARP] if abs(hyperparameters[OUTPUT_WARP]) > 1e-6 else 1e-6
    y = warp_targets(targets, warp)
    whitened = inverse_cholesky @ (y - y.mean())
    alpha = whitened @ inverse_cholesky
    process_variance = whitened @ whitened / n + 1e-18
    loss = n * (log(process_variance) / 2 - log(expm1(warp) / warp)) + warp * y.sum()
    gradient[OUTPUT_WARP] = n * (1 / warp - exp(warp) / expm1(warp))
    mean_alpha = alpha.mean()
    for i in range(n):
        loss -= log(inverse_cholesky[i, i])
        log_derivative = targets[i] * exp(warp * (1 - y[i]))  # of warp·y[i] with respect to warp
        gradient[OUTPUT_WARP] += (
            log_derivative + (alpha[i] - mean_alpha) * (log_derivative - y[i]) / warp / process_variance
        )

    # A change dK of the covariance changes the loss by sum(W·dK) / 2, where W = K⁻¹ − alpha·alphaᵀ / process_variance.
    w = inverse_cholesky.T @ inverse_cholesky
    w_radial = np.zeros((n, n))
    for i in range(n):
        for j in range(n):
            w[i, j] -= alpha[i] * alpha[j] / process_variance
        for j in range(i):
            gradient[LOG_SIGNAL_VARIANCE] += w[i, j] * stationary[i, j]
            w_radial[i, j] = w_radial[j, i] = w[i, j] * radial_derivative[i, j]
        gradient[LOG_SIGNAL_VARIANCE] += w[i, i] * parameters.signal_variance * (1 + _JITTER) / 2
        gradient[LOG_NUGGET] += w[i, i] * exp(hyperparameters[LOG_NUGGET]) / 2

    # The categorical inputs.
    for d in range(continuous_count, input_count):
        categories = points[:, d].copy()
        mismatch_sum = 0.0
        match_sum = 0.0
        for i in range(n):
            for j in range(n):
                mismatch_sum += w_radial[i, j] * (categories[i] != categories[j])
                match_sum += w[i, j] * (categories[i] == categories[j])
        gradient[LENGTHSCALES_START + d] = -mismatch_sum * parameters.inverse_lengthscales[d] ** 2 / 2
        gradient[LENGTHSCALES_START + input_count + d] = match_sum * parameters.linear_variances[d] / 2

    # The continuous inputs. With zero row sums, a product with `w_radial` sums over the differences of pairs.
    for i in range(n):
        w_radial[i, i] = -w_radial[i].sum()
    scaled, features = _warp_inputs(points, parameters)
    w_features = features @ w
    w_squares = (features * features) @ w
    gradient[LOG_QUADRATIC_VARIANCE] = (
        parameters.quadratic_variance * _dot(w_features[continuous_count], features[continuous_count], n) / 2
    )
    w_scaled = scaled @ w_radial if continuous_count else scaled
    powers_start = LENGTHSCALES_START + 2 * input_count
    for d in range(continuous_count):
        gradient[LENGTHSCALES_START + d] = _dot(w_scaled[d], scaled[d], n)
        gradient[LENGTHSCALES_START + input_count + d] = (
            parameters.linear_variances[d] * _dot(w_features[d], features[d], n) / 2
        )
        gradient[LOG_QUADRATIC_VARIANCE] += parameters.quadratic_variance * _dot(w_squares[d], features[d] ** 2, n) / 2
        exponent = parameters.input_warp_exponents[d]
        normalizer = expm1(exponent)
        for i in range(n if log_ranges[d] else 0):
            x = points[i, d]
            z = features[d, i]
            dloss_dz = (
                w_scaled[d, i] * parameters.inverse_lengthscales[d] + w_features[d, i] * parameters.linear_variances[d]
            )
            dloss_dz += 2 * z * parameters.quadratic_variance * (w_features[continuous_count, i] + w_squares[d, i])
            if abs(exponent) > 1e-5:
                dz_dexponent = (x * (1 + (z + 0.5) * normalizer) - (z + 0.5) * (normalizer + 1)) / normalizer
            else:
                dz_dexponent = x * (x - 1) / 2
            gradient[powers_start + d] += dloss_dz * dz_dexponent * log_ranges[d]
    return loss, gradient


@kernel
def _predict_moments(
    points: Floats, training_points: Floats, parameters: KernelParameters, inverse_cholesky: Floats, alpha: Floats
) -> tuple[Floats, Floats]:
    """Return the posterior means and variances at `points`, for a prior mean of 0 and a process variance of 1."""
    trend, stationary, _ = _compute_kernel_terms(points, training_points, parameters, _RECTANGULAR)
    cross_covariance = trend + stationary
    whitened = cross_covariance @ inverse_cholesky.T
    _, features = _warp_inputs(points, parameters)
    continuous_count = len(parameters.input_warp_exponents)
    variances = np.full(
        len(points), 1 + parameters.signal_variance + parameters.linear_variances[continuous_count:].sum()
    )
    for i in range(len(points)):
        for d in range(continuous_count):
            weight = parameters.linear_variances[d] + parameters.quadratic_variance * features[d, i] ** 2
            variances[i] += weight * features[d, i] ** 2
        variances[i] += parameters.quadratic_variance * features[continuous_count, i] ** 2 - _dot(
            whitened[i], whitened[i], len(training_points)
        )
        variances[i] = max(variances[i], 1e-13 * (1 + parameters.signal_variance))
    return cross_covariance @ alpha, variances


class GpPosterior(NamedTuple):
    """A Gaussian process conditioned on observations.

    Attributes
    ----------
    training_points : (training_count, input_count)
    parameters
        The kernel.
    inverse_cholesky_factor : (training_count, training_count)
        The result of `factorize_covariance`.
    alpha : (training_count,)
        The dual coefficients, K⁻¹·(y − `prior_mean`).
    prior_mean, process_variance
        The constant mean, and the factor on the whole kernel.
    """

    training_points: Floats
    parameters: KernelParameters
    inverse_cholesky_factor: Floats
    alpha: Floats
    prior_mean: float = 0.0
    process_variance: float = 1.0

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the means and the standard deviations of the latent function at `points`, without noise."""
        means, variances = _predict_moments(
            points, self.training_points, self.parameters, self.inverse_cholesky_factor, self.alpha
        )
        return means + self.prior_mean, np.sqrt(self.process_variance * variances)
