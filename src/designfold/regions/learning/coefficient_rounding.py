"""The final parameters of a constraint: the posterior mean, rounded as far as the data support.

A parameter snaps to a round value if the Bayes factor favours it. The others keep only their significant digits.
"""

from collections.abc import Iterator
from math import ceil, exp, log, log10, pi, sqrt
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import Inequality
from designfold.regions.digits import round_to_step
from designfold.regions.learning.canonical_forms import CanonicalForm
from designfold.regions.learning.expectation_propagation import run_expectation_propagation
from designfold.regions.learning.likelihood import NoiseRates

_POSTERIOR_ROW_COUNT = 1_200  # the rows nearest to the boundary, which determine the posterior


class RoundingCandidate(NamedTuple):
    """A round `value` for the parameter at `parameter_index`, with its posterior `odds` against an arbitrary value."""

    odds: float
    parameter_index: int
    value: float


class ParameterEstimate(NamedTuple):
    """A Gaussian distribution of the parameters of a `CanonicalForm`.

    Attributes
    ----------
    parameters : ndarray, shape (parameter_count,)
        The mean.
    is_free : ndarray of bool, shape (parameter_count,)
        The mask of the parameters that are not fixed.
    covariance_factor : ndarray, shape (free_count, rank)
        The matrix L for which L Lᵀ is the covariance of the free parameters.
    log_odds : float
        The summed log odds of the round values that were accepted, each relative to the acceptance threshold.
    """

    parameters: Floats
    is_free: Bools
    covariance_factor: Floats
    log_odds: float = 0.0


class CoefficientRounder:
    """Estimation and rounding of the parameters of `form`. No step adds more errors than chance explains.

    `points` and `passed` are the rows that the constraint governs, and `noise_rates` is the model's label noise.
    """

    def __init__(self, form: CanonicalForm, points: Floats, passed: Bools, noise_rates: NoiseRates) -> None:
        self.form = form
        self.points = points
        self.passed = passed
        values, jacobian = form.linearize(form.initial_parameters, points)
        is_misclassified = (values <= 0) != passed
        self.error_count = int(is_misclassified.sum())
        has_errors_near_boundary = (is_misclassified & (np.abs(values) * form.scale < 3)).any()
        self.probit_noise_std = 1.7 / form.scale if has_errors_near_boundary else 0.0
        self.label_noise = np.where(passed, noise_rates.outside_pass, noise_rates.inside_failure) * bool(
            self.error_count
        )
        # The prior lets the boundary move across a band that contains several rows per free parameter.
        band_rows = np.argsort(np.abs(values))[: 20 + 12 * int(form.is_free.sum())]
        self.band_width = max(float(np.abs(values[band_rows]).max()), self.probit_noise_std, 1e-300)
        sampled_jacobian = jacobian[:, :: 1 + len(points) // 300]
        band_factor = jacobian[:, band_rows] / sqrt(len(band_rows))
        global_factor = 0.03 * sampled_jacobian / sqrt(sampled_jacobian.shape[1])
        self.precision_factor = np.hstack([band_factor, global_factor]) / self.band_width
        self.prior = ParameterEstimate(form.initial_parameters, form.is_free, self._factorize_prior(form.is_free))
        self.relative_margin = float(np.abs(values[band_rows[:8]]).mean()) / self.band_width
        prior_stds = np.linalg.norm(self.prior.covariance_factor.T @ jacobian[form.is_free], axis=0)
        z_scores = np.abs(values) / (prior_stds + self.probit_noise_std + 1e-300)
        self.nearest_rows = np.argsort(z_scores)[:_POSTERIOR_ROW_COUNT]

    def estimate_from_margin(self) -> ParameterEstimate:
        """Return the fitted parameters, with an uncertainty proportional to the margin of the nearest rows."""
        return self.prior._replace(covariance_factor=self.prior.covariance_factor * self.relative_margin)

    def estimate_posterior(self) -> ParameterEstimate:
        """Return the posterior, or `estimate_from_margin` if the posterior mean has too many errors."""
        return self._compute_posterior(self.form.initial_parameters, self.form.is_free) or self.estimate_from_margin()

    def propose_round_values(self, estimate: ParameterEstimate) -> Iterator[RoundingCandidate]:
        """Yield the most probable round value of each free parameter of `estimate`."""
        for index in np.flatnonzero(estimate.is_free).tolist():
            value, std = self._get_marginal(estimate, index)
            magnitude = ceil(log10(abs(value) + std))
            # Each grid is a spacing with its prior weight. Exponents favour integers and halves.
            grids = [(10.0**power / n, 1 / n) for power in range(magnitude, magnitude - 7, -1) for n in (1, 2)]
            if index < self.form.exponent_count:
                grids = [(1.0, 6.0), (0.5, 4.0), *grids[2:6]]
            candidates = []
            for spacing, prior_weight in grids:
                round_value = float(f"{round(value / spacing) * spacing:.8g}") + 0.0
                z = (round_value - value) / std
                relative_spacing = spacing / std if round_value else min(spacing / std, 24)
                if round_value or not self._is_logarithm(index):
                    odds = prior_weight * relative_spacing * exp(-min(z * z / 2, 50)) / sqrt(2 * pi)
                    candidates.append(RoundingCandidate(odds, index, round_value))
            yield max(candidates, default=RoundingCandidate(0.0, index, value))

    def snap_parameters(self, estimate: ParameterEstimate, min_odds: float) -> ParameterEstimate:
        """Fix parameters greedily at round values with odds above `min_odds`, updating the posterior after each."""
        rejected: set[tuple[int, float]] = set()
        while candidates := [
            candidate
            for candidate in self.propose_round_values(estimate)
            if candidate.odds > min_odds and (candidate.parameter_index, candidate.value) not in rejected
        ]:
            odds, index, value = max(candidates)
            conditional = self._fix_parameter(estimate, index, value)
            if posterior := self._compute_posterior(conditional.parameters, conditional.is_free):
                estimate = posterior._replace(log_odds=estimate.log_odds + np.log(min(odds, 100) / min_odds))
            else:
                rejected.add((index, value))
        return estimate

    def round_to_inequality(self, estimate: ParameterEstimate) -> Inequality:
        """Round each free parameter of `estimate` to a fraction of its standard deviation, and return the inequality.

        Later parameters are conditioned on the rounded earlier ones, which compensates for the rounding error.
        """
        extra_error_count = self._count_errors(estimate.parameters) - self.error_count
        for fraction in (0.7, 0.2, 0.03, 1e-3, 1e-6):
            trial = estimate
            for index in np.flatnonzero(estimate.is_free).tolist():
                value, std = self._get_marginal(trial, index)
                trial = self._fix_parameter(trial, index, round_to_step(value, min(fraction * std, 0.3 * abs(value))))
            if self._is_acceptable(trial.parameters, extra_error_count + self._error_tolerance * (fraction > 0.1) / 4):
                return self.form.to_inequality(trial.parameters)
        return self.form.to_inequality(estimate.parameters)

    @property
    def _error_tolerance(self) -> float:
        """The extra errors allowed, because the best fit to noisy labels has fewer errors than the true boundary."""
        return min(self.error_count, 1 + sqrt(self.error_count) + self.form.is_free.sum() / 3)

    def _count_errors(self, parameters: Floats) -> int:
        return int(((self.form.to_inequality(parameters).evaluate_constraint(self.points) <= 0) != self.passed).sum())

    def _is_acceptable(self, parameters: Floats, max_extra_errors: float) -> bool:
        return bool(self._count_errors(parameters) <= self.error_count + max_extra_errors)

    def _is_logarithm(self, index: int) -> bool:
        return 0 < self.form.exponent_count <= index

    def _factorize_prior(self, is_free: Bools) -> Floats:
        """Return the prior covariance factor of the parameters in `is_free`, by QR of the scaled precision factor."""
        if not is_free.any():
            return np.empty((0, 0))
        norms = np.linalg.norm(self.precision_factor[is_free], axis=1) + 1e-300
        regularized_factor = np.vstack([self.precision_factor[is_free].T / norms, 1e-9 * np.eye(len(norms))])
        return np.linalg.inv(np.linalg.qr(regularized_factor, mode="r")) / norms[:, None] / sqrt(len(norms))

    def _compute_posterior(self, parameters: Floats, is_free: Bools) -> ParameterEstimate | None:
        """Run expectation propagation, linearized at `parameters` and if necessary again at the resulting mean.

        Return None if the posterior mean has too many errors.
        """
        prior_factor = self._factorize_prior(is_free)
        if not is_free.any():
            is_acceptable = self._is_acceptable(parameters, self._error_tolerance)
            return ParameterEstimate(parameters, is_free, prior_factor) if is_acceptable else None
        rows = self.nearest_rows
        row_scales = np.where(self.passed[rows], -1, 1) / self.band_width
        noise_std = self.probit_noise_std / self.band_width
        for _ in range(2):
            values, jacobian = self.form.linearize(parameters, self.points[rows])
            slopes = np.ascontiguousarray((prior_factor.T @ jacobian[is_free] * row_scales).T)
            mean = np.zeros(len(prior_factor))
            covariance = np.eye(len(prior_factor))
            site_parameters = np.zeros((2, len(rows)))
            run_expectation_propagation(
                values * row_scales, slopes, noise_std, self.label_noise[rows], mean, covariance, site_parameters
            )
            parameters = parameters.copy()
            parameters[is_free] += prior_factor @ mean
            if np.isfinite(parameters).all() and self._is_acceptable(parameters, self._error_tolerance):
                eigenvalues, eigenvectors = np.linalg.eigh(covariance)
                factor = prior_factor @ eigenvectors * np.sqrt(np.maximum(eigenvalues, 1e-14))
                return ParameterEstimate(parameters, is_free, factor)
        return None

    def _get_marginal(self, estimate: ParameterEstimate, index: int) -> tuple[float, float]:
        """Return the mean and standard deviation of the free parameter at `index`, on the scale that is printed."""
        value = float(estimate.parameters[index])
        factor_row = estimate.covariance_factor[estimate.is_free[:index].sum()]
        std = float(np.linalg.norm(factor_row)) + 1e-15 * abs(value) + 1e-300
        return (exp(value), exp(value) * std) if self._is_logarithm(index) else (value, std)

    def _fix_parameter(self, estimate: ParameterEstimate, index: int, printed_value: float) -> ParameterEstimate:
        """Condition `estimate` on the parameter at `index` being printed as `printed_value`."""
        value = log(printed_value) if self._is_logarithm(index) else printed_value
        parameters = estimate.parameters.copy()
        is_free = estimate.is_free.copy()
        factor = estimate.covariance_factor
        row = int(is_free[:index].sum())
        regression_coefficients = factor @ factor[row] / (factor[row] @ factor[row] + 1e-300)
        parameters[is_free] += regression_coefficients * (value - parameters[index])
        parameters[index] = value
        is_free[index] = False
        conditional_factor = np.delete(factor - np.outer(regression_coefficients, factor[row]), row, axis=0)
        return ParameterEstimate(parameters, is_free, conditional_factor, estimate.log_odds)
