"""The posterior update of expectation propagation (EP; Minka, 2001), shared by two probit classifiers.

Both approximate each likelihood term by a Gaussian *site* on one linear projection of a Gaussian vector, and both
revise one site at a time with `apply_site_update`. They compute the new site differently:

- `methods.surrogate.failure_classifier` works in function space, so a projection is one latent value. It runs a fixed
  number of undamped sweeps and sums log probabilities, because it compares kernels by their leave-one-out score.
- `regions.learning.expectation_propagation` works in weight space, where samples far outnumber parameters. Its
  likelihood includes label noise and is not log-concave, so it damps and clips the update. It skips samples far from
  the boundary and stops on convergence.

Numba's cache does not detect a change to this file from those modules: delete their cached code after editing it.
"""

from designfold._numerics import Floats, inline_kernel


@inline_kernel
def apply_site_update(
    mean: Floats,
    covariance: Floats,
    cross_covariance: Floats,
    marginal_mean: float,
    marginal_variance: float,
    precision_change: float,
    natural_mean_change: float,
) -> float:
    """Apply the change of one site to a Gaussian posterior, in place, as a rank-one (Sherman-Morrison) update.

    Parameters
    ----------
    mean : (size,)
    covariance : (size, size)
        The posterior, which is overwritten.
    cross_covariance : (size,)
        The covariance of the vector with the site's projection. It must not be a view of `covariance`.
    marginal_mean, marginal_variance
        The moments of the projection before the update.
    precision_change, natural_mean_change
        The changes of the site's natural parameters: its precision, and its precision times its mean.

    Returns
    -------
    float
        The multiple of `cross_covariance` that was added to `mean`.
    """
    mean_gain = (natural_mean_change - precision_change * marginal_mean) / (1 + precision_change * marginal_variance)
    covariance_gain = precision_change / (1 + precision_change * marginal_variance)
    for i in range(len(cross_covariance)):
        mean[i] += mean_gain * cross_covariance[i]
        factor = covariance_gain * cross_covariance[i]
        row = covariance[i]
        for j in range(len(cross_covariance)):
            row[j] -= factor * cross_covariance[j]
    return mean_gain
