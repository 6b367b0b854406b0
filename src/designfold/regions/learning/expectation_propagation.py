"""The posterior of an inequality's parameters, by expectation propagation (EP; Minka, 2001).

Many inequalities separate the same samples. Their posterior mean, the Bayes point, has a lower error on new points
than the minimizer of a loss.
"""

import math

import numpy as np
from scipy.special import ndtr

from designfold._expectation_propagation import apply_site_update
from designfold._numerics import Floats, kernel

_PRECISION, _NATURAL_MEAN = range(2)  # the rows of `site_parameters`
_MAX_SWEEPS = 12
_FULL_SWEEP_PERIOD = 3  # the other sweeps skip the samples that lie far from the boundary
_DAMPING = 0.8


@kernel
def run_expectation_propagation(
    margins: Floats,
    margin_gradients: Floats,
    probit_noise_std: float,
    label_noise: Floats,
    mean: Floats,
    covariance: Floats,
    site_parameters: Floats,
) -> None:
    """Turn a Gaussian prior on a parameter step into its EP posterior, in place.

    Sample i is classified correctly if ``margins[i] + margin_gradients[i] @ step + error`` is positive.

    Parameters
    ----------
    margins : (sample_count,)
        The signed margins at a step of zero.
    margin_gradients : (sample_count, parameter_count)
        Their derivatives with respect to the step.
    probit_noise_std
        The standard deviation of the Gaussian error.
    label_noise : (sample_count,)
        The likelihood of a misclassified sample, relative to that of a correctly classified one.
    mean : (parameter_count,)
    covariance : (parameter_count, parameter_count)
        The prior on entry, and the posterior on return.
    site_parameters : (2, sample_count)
        Zeros on entry. On return, the precision and the natural mean of each sample's site.
    """
    sample_count, parameter_count = margin_gradients.shape
    site_precisions = site_parameters[_PRECISION]
    site_natural_means = site_parameters[_NATURAL_MEAN]
    cross_covariance = np.empty(parameter_count)
    is_far = np.zeros(sample_count, np.bool_)
    for sweep in range(_MAX_SWEEPS):
        is_full_sweep = sweep % _FULL_SWEEP_PERIOD == _FULL_SWEEP_PERIOD - 1
        max_mean_change = 0.0
        for sample in range(sample_count):
            if is_far[sample] and not is_full_sweep:
                continue
            marginal_variance = 0.0
            marginal_mean = 0.0
            for i in range(parameter_count):
                total = 0.0
                covariance_row = covariance[i]
                gradient = margin_gradients[sample]
                for j in range(parameter_count):
                    total += covariance_row[j] * gradient[j]
                cross_covariance[i] = total
                marginal_variance += total * margin_gradients[sample, i]
                marginal_mean += mean[i] * margin_gradients[sample, i]
            if marginal_variance <= 0 or marginal_variance * site_precisions[sample] > 0.999:
                continue

            # The cavity distribution is the marginal without this sample's site.
            cavity_variance = marginal_variance / (1 - marginal_variance * site_precisions[sample])
            cavity_mean = marginal_mean + cavity_variance * (
                site_precisions[sample] * marginal_mean - site_natural_means[sample]
            )
            std = math.sqrt(cavity_variance + probit_noise_std * probit_noise_std)
            z = max((margins[sample] + cavity_mean) / std, -8.0)
            is_far[sample] = z > 4.5 and site_precisions[sample] * marginal_variance < 1e-4
            if is_far[sample]:
                continue

            # Match the moments of the tilted distribution, which is the cavity times the exact likelihood.
            likelihood = label_noise[sample] + (1 - label_noise[sample]) * math.erfc(-z / math.sqrt(2)) / 2
            hazard = (1 - label_noise[sample]) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / likelihood
            tilted_variance = cavity_variance * (
                1 - cavity_variance / std**2 * min(max(hazard * (hazard + z), 0.0), 0.99)
            )
            precision = 1 / tilted_variance - 1 / cavity_variance
            tilted_mean = cavity_mean + cavity_variance * hazard / std
            natural_mean = tilted_mean / tilted_variance - cavity_mean / cavity_variance
            precision_change = _DAMPING * (precision - site_precisions[sample])
            natural_mean_change = _DAMPING * (natural_mean - site_natural_means[sample])
            site_precisions[sample] += precision_change
            site_natural_means[sample] += natural_mean_change
            mean_gain = apply_site_update(
                mean,
                covariance,
                cross_covariance,
                marginal_mean,
                marginal_variance,
                precision_change,
                natural_mean_change,
            )
            max_mean_change = max(max_mean_change, abs(mean_gain) * math.sqrt(marginal_variance))
        if max_mean_change < 0.05 and is_full_sweep:
            return


def condition_on_zero(mean: Floats, covariance: Floats, index: int) -> tuple[Floats, Floats]:
    """Return the `mean` and `covariance` of a Gaussian vector, conditioned on its entry `index` being 0."""
    gain = covariance[index] / max(covariance[index, index], 1e-300)
    return mean - mean[index] * gain, covariance - np.outer(covariance[index], gain)


def compute_log_evidence(
    margins: Floats,
    margin_gradients: Floats,
    probit_noise_std: float,
    label_noise: Floats,
    mean: Floats,
    covariance: Floats,
    site_parameters: Floats,
) -> float:
    """Return the EP approximation of the log marginal likelihood under a standard normal prior.

    The parameters are those of `run_expectation_propagation`, after it has run.
    """
    site_precisions, site_natural_means = site_parameters
    variances = np.maximum(((margin_gradients @ covariance) * margin_gradients).sum(axis=1), 1e-300)
    means = margin_gradients @ mean
    cavity_variances = variances / np.maximum(1 - variances * site_precisions, 1e-3)
    cavity_means = means + cavity_variances * (site_precisions * means - site_natural_means)
    z = (margins + cavity_means) / np.sqrt(cavity_variances + probit_noise_std**2)
    likelihoods = label_noise + (1 - label_noise) * ndtr(z)
    corrections = cavity_means**2 / cavity_variances - means**2 / variances + np.log(cavity_variances / variances)
    log_site_scales = np.log(likelihoods) + corrections / 2
    return float(log_site_scales.sum() + (np.linalg.slogdet(covariance)[1] + site_natural_means @ means) / 2)
