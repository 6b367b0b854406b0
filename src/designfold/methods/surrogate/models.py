"""Warped Gaussian process regression of one output, which learns a power of each input and a logarithm of the output.

Results are independent of units. A constraint written as stress − 235 is fitted as log(stress) if that is simpler.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.gaussian_process import (
    FAILED_LOSS,
    LENGTHSCALES_START,
    LOG_NUGGET,
    LOG_QUADRATIC_VARIANCE,
    LOG_SIGNAL_VARIANCE,
    OUTPUT_WARP,
    GpPosterior,
    factorize_covariance,
    unpack_hyperparameters,
    warp_targets,
)
from designfold.methods.surrogate.map_estimation import HierarchicalNormalPrior, optimize_hyperparameters
from designfold.methods.surrogate.priors import NOISY_PRIORS, select_priors

# The limits on the L-BFGS iterations of one fit.
_QUICK_ITERATIONS = 2
_WARM_START_ITERATIONS = 15
_COLD_START_ITERATIONS = 40


@dataclass(frozen=True, eq=False)
class WarpedGp:
    """A fitted model of one output. Its `posterior` predicts warped values; see `warp_values`.

    Attributes
    ----------
    hyperparameters, is_rbf, log_ranges
        As for `compute_negative_log_likelihood`.
    low, high
        The output values that the warping maps to 0 and 1.
    points : (point_count, input_count)
    values : (point_count,)
        The training data, in the output's units.
    variance_inflation
        The factor on the fitted process variance. A higher one favours exploration.
    """

    hyperparameters: Floats
    is_rbf: bool
    low: float
    high: float
    log_ranges: Floats
    points: Floats
    values: Floats
    variance_inflation: float

    def normalize_values(self, values: Floats) -> Floats:
        """Map `values` linearly, so that `low` becomes 0 and `high` becomes 1."""
        return (values - self.low) / (self.high - self.low)

    def warp_values(self, values: Floats) -> Floats:
        """Convert `values` from the output's units to the scale on which the GP is fitted."""
        return warp_targets(self.normalize_values(values), self.hyperparameters[OUTPUT_WARP])

    def unwarp_values(self, warped: Floats) -> Floats:
        """Convert `warped` values to the output's units."""
        warp = self.hyperparameters[OUTPUT_WARP]
        return self.low + (self.high - self.low) * (np.expm1(warp * warped) / np.expm1(warp) if warp else warped)

    @cached_property
    def posterior(self) -> GpPosterior:
        """The GP conditioned on the training data."""
        parameters = unpack_hyperparameters(self.hyperparameters, self.log_ranges, self.points.shape[1], self.is_rbf)
        inverse_cholesky = factorize_covariance(self.points, parameters, np.full(len(self.points), parameters.nugget))
        warped = self.warp_values(self.values)
        whitened = inverse_cholesky @ (warped - warped.mean())
        process_variance = max(whitened @ whitened / len(warped), 1e-18) * self.variance_inflation
        alpha = whitened @ inverse_cholesky
        return GpPosterior(self.points, parameters, inverse_cholesky, alpha, warped.mean(), process_variance)

    def condition_on_pending(self, pending_points: Floats) -> GpPosterior:
        """Return the posterior after observing its own mean at `pending_points` (the kriging believer heuristic)."""
        posterior = self.posterior
        if not len(pending_points):
            return posterior
        points = np.vstack([posterior.training_points, pending_points])
        noise_variances = np.full(len(points), posterior.parameters.nugget)
        return posterior._replace(
            training_points=points,
            inverse_cholesky_factor=factorize_covariance(points, posterior.parameters, noise_variances),
            alpha=np.pad(posterior.alpha, (0, len(pending_points))),
        )

    @property
    def noise_std(self) -> float:
        """The fitted standard deviation of the noise, on the warped scale."""
        posterior = self.posterior
        return float(np.sqrt(posterior.process_variance / self.variance_inflation * posterior.parameters.nugget))

    @property
    def has_large_nugget(self) -> bool:
        """Whether the model no longer interpolates its training data."""
        return bool(self.hyperparameters[LOG_NUGGET] > -9)

    @property
    def suggests_noise(self) -> bool:
        """Whether the fit indicates a noisy output. A non-smooth deterministic output can give the same fit."""
        return len(self.points) >= 16 and self.has_large_nugget and self.noise_std > 1e-3

    def compute_noisy_means(self, warped_means: Floats) -> Floats:
        """Return the means of noisy evaluations whose warped values have `warped_means`, by two-point quadrature."""
        noise_std = self.noise_std
        return (self.unwarp_values(warped_means - noise_std) + self.unwarp_values(warped_means + noise_std)) / 2

    def to_warm_start(self) -> list[Any]:
        """Return the JSON-serializable list from which `GpFitter.fit_model` can resume. The journal stores it."""
        return [self.is_rbf, self.low, self.high, *self.hyperparameters.round(4).tolist()]


class _MapEstimate(NamedTuple):
    loss: float
    hyperparameters: Floats
    is_rbf: bool


class GpFitter:
    """The multi-start MAP fitting of `WarpedGp` models on the inputs of `encoding`."""

    def __init__(self, encoding: InputEncoding) -> None:
        self._encoding = encoding
        self._log_ranges = encoding.log_ranges
        self._priors = select_priors(encoding)
        self._prior = self._priors.build_prior(encoding)
        # Slices of the hyperparameter vector.
        input_count = len(encoding.input_weights)
        variances_start = LENGTHSCALES_START + input_count
        powers_start = variances_start + input_count
        self._lengthscale_slice = slice(LENGTHSCALES_START, variances_start)
        self._category_variance_slice = slice(variances_start + len(self._log_ranges), powers_start)
        self._power_slice = slice(powers_start, None)

    def fit_model(
        self,
        points: Floats,
        values: Floats,
        *,
        is_constraint: bool,
        is_noisy: bool = False,
        warm_start: list[Any] | None = None,
        multi_start: bool = True,
        quick: bool = False,
    ) -> WarpedGp:
        """Fit a model to one output.

        Parameters
        ----------
        points : (point_count, input_count)
        values : (point_count,)
            The training data.
        is_constraint
            Whether the scale of the targets must include the threshold 0.
        is_noisy
            Whether to use the priors of a noisy output.
        warm_start
            The result of `WarpedGp.to_warm_start` of an earlier fit.
        multi_start
            Whether to try the cold starts even if the warm start succeeds.
        quick
            Whether to improve the warm start for only a few iterations.

        Returns
        -------
        WarpedGp
            The model with the highest posterior density among all starts.
        """
        priors = NOISY_PRIORS if is_noisy else self._priors
        prior = priors.build_prior(self._encoding) if is_noisy else self._prior
        low, high = _compute_target_scale(values, is_constraint, priors.target_padding)
        targets = (values - low) / (high - low)
        if values.min() == values.max():
            return WarpedGp(prior.means, False, low, high, self._log_ranges, points, values, priors.variance_inflation)

        def optimize_from(start: Floats, is_rbf: bool, max_iterations: int) -> _MapEstimate:
            hyperparameters, loss = optimize_hyperparameters(
                start, prior, points, targets, self._log_ranges, is_rbf, max_iterations
            )
            return _MapEstimate(loss, hyperparameters, is_rbf)

        estimates = []
        if warm_start is not None and len(warm_start) == len(prior.means) + 3:
            max_iterations = _QUICK_ITERATIONS if quick else _WARM_START_ITERATIONS
            estimates.append(optimize_from(*_load_warm_start(warm_start, low, high), max_iterations))
        if multi_start or not estimates or estimates[0].loss == FAILED_LOSS:
            for start in self._generate_cold_starts(prior, points, targets):
                estimates.append(optimize_from(start, True, _COLD_START_ITERATIONS))
            for start, is_rbf in self._generate_restarts(prior, _select_best(estimates), len(points)):
                estimates.append(optimize_from(start, is_rbf, _COLD_START_ITERATIONS))
        _, hyperparameters, is_rbf = _select_best(estimates)
        return WarpedGp(hyperparameters, is_rbf, low, high, self._log_ranges, points, values, priors.variance_inflation)

    def increase_uncertainty(self, model: WarpedGp) -> WarpedGp:
        """Return `model` with a Matérn kernel, a minimum signal variance, and lengthscales at most the prior's."""
        hyperparameters = model.hyperparameters.copy()
        hyperparameters[LOG_SIGNAL_VARIANCE] = max(hyperparameters[LOG_SIGNAL_VARIANCE], -2.0)
        lengthscales = self._lengthscale_slice
        hyperparameters[lengthscales] = np.maximum(hyperparameters, self._prior.means)[lengthscales]
        return replace(model, hyperparameters=hyperparameters, is_rbf=False)

    def _generate_cold_starts(
        self, prior: HierarchicalNormalPrior, points: Floats, targets: Floats
    ) -> Iterator[Floats]:
        """Yield starts for a trend in the input quantities, in their logarithms, and in their reciprocals."""
        has_input_warping = self._log_ranges.any()
        for power in (1.0, 0.0, -1.0) if has_input_warping else (1.0,):
            start = prior.means.copy()
            start[self._power_slice] = power
            start[LOG_SIGNAL_VARIANCE] = -3.0 if has_input_warping else 0.0
            start[OUTPUT_WARP] = self._search_output_warp(start, points, targets)
            yield start

    def _generate_restarts(
        self, prior: HierarchicalNormalPrior, best: _MapEstimate, point_count: int
    ) -> Iterator[tuple[Floats, bool]]:
        """Yield starts that no gradient leads to from `best`: the other kernel, category effects, and noise."""
        _, hyperparameters, is_rbf = best
        yield hyperparameters, not is_rbf
        log_category_variances = hyperparameters[self._category_variance_slice]
        if point_count >= 8 and (log_category_variances < -6).any():
            start = hyperparameters.copy()
            start[self._category_variance_slice] = np.maximum(log_category_variances, -3)
            yield start, is_rbf
        if point_count >= 10 and hyperparameters[LOG_NUGGET] < hyperparameters[LOG_SIGNAL_VARIANCE] - 9:
            start = prior.means.copy()
            start[LOG_SIGNAL_VARIANCE] = 0.0
            start[LOG_NUGGET] = NOISY_PRIORS.log_nugget_mean
            start[LOG_QUADRATIC_VARIANCE] = hyperparameters[LOG_QUADRATIC_VARIANCE]
            start[self._power_slice] = hyperparameters[self._power_slice]
            yield start, is_rbf

    def _search_output_warp(self, hyperparameters: Floats, points: Floats, targets: Floats) -> float:
        """Return the MAP estimate of the output warp on a grid, with the other `hyperparameters` fixed."""
        parameters = unpack_hyperparameters(hyperparameters, self._log_ranges, points.shape[1], True)
        inverse_cholesky = factorize_covariance(points, parameters, np.full(len(points), 1e-6))
        warps = np.linspace(-11.9, 16.1, 57)
        warped = np.log(1 - targets + np.exp(warps[:, None]) * targets) / warps[:, None]
        squared_norms = (((warped - warped.mean(axis=1, keepdims=True)) @ inverse_cholesky.T) ** 2).sum(axis=1)
        losses = len(targets) * (np.log(squared_norms + 1e-300) / 2 - np.log(np.expm1(warps) / warps))
        losses += warps * warped.sum(axis=1)
        return float(warps[np.argmin(losses + (warps / self._prior.stds[OUTPUT_WARP]) ** 2 / 2)])


def _select_best(estimates: list[_MapEstimate]) -> _MapEstimate:
    return min(estimates, key=lambda estimate: estimate.loss)


def _compute_target_scale(values: Floats, is_constraint: bool, padding: float) -> tuple[float, float]:
    """Return an interval that contains `values` and, if `is_constraint`, 0.

    Each end is extended by `padding` times its distance from the far quartile, which an outlier cannot inflate.
    """
    minimum = values.min(initial=0 if is_constraint else np.inf)
    maximum = values.max(initial=0 if is_constraint else -np.inf)
    lower_quartile, upper_quartile = np.sort(values)[[len(values) // 4, -1 - len(values) // 4]]
    min_margin = 1e-9 * (maximum - minimum)
    low = minimum - padding * (upper_quartile - minimum) - min_margin
    high = maximum + padding * (maximum - lower_quartile) + min_margin
    return float(low), float(high if high > low else low + max(abs(low), 1.0))


def _load_warm_start(warm_start: list[Any], low: float, high: float) -> tuple[Floats, bool]:
    """Return the hyperparameters and `is_rbf` of `warm_start`, converted to the target scale from `low` to `high`.

    The converted output warp takes the logarithm of the same quantity as before.
    """
    is_rbf, old_low, old_high, *stored_hyperparameters = warm_start
    hyperparameters = np.array(stored_hyperparameters, dtype=float)
    old_targets = (np.array([low, high]) - old_low) / (old_high - old_low)
    quantities = 1 + np.expm1(hyperparameters[OUTPUT_WARP]) * old_targets
    if quantities.min() > 0:
        hyperparameters[OUTPUT_WARP] = np.log(quantities[1] / quantities[0])
    return hyperparameters, bool(is_rbf)
