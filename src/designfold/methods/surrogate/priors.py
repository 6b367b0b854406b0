"""The priors on the hyperparameters of the Gaussian processes.

Outputs of physical quantities, such as sizes, often follow laws that a few evaluations reveal, so their priors are
weak. Categories and principal components carry little information, and weak priors would overfit there.
"""

from typing import NamedTuple

import numpy as np

from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.map_estimation import HierarchicalNormalPrior


class HyperparameterPriors(NamedTuple):
    """The constants of a prior. Each `_std` is the standard deviation of a kernel parameter's logarithm.

    Each `_stds` is a pair: that of an individual hyperparameter, and that of the offset which its group shares.

    Attributes
    ----------
    variance_inflation
        The factor on the fitted process variance.
    lengthscale
        The expected lengthscale, as a fraction of the diagonal of the input space.
    target_padding
        How far the scale of the targets extends beyond the observed values, as a fraction of their range.
    log_nugget_mean
        The expected logarithm of the nugget.
    """

    variance_inflation: float
    lengthscale: float
    target_padding: float
    signal_variance_std: float
    continuous_lengthscale_stds: tuple[float, float]
    continuous_linear_variance_std: float
    categorical_lengthscale_stds: tuple[float, float]
    categorical_linear_variance_stds: tuple[float, float]
    log_nugget_mean: float = -18.0

    def build_prior(self, encoding: InputEncoding) -> HierarchicalNormalPrior:
        """Return the prior on the hyperparameter vector of a GP on the inputs of `encoding`."""
        continuous_count = len(encoding.log_ranges)
        weights = encoding.input_weights
        log_inverse_lengthscales = np.log(weights / (self.lengthscale * np.linalg.norm(weights)))
        log_linear_variances = 2 * np.log(weights)
        groups = [  # (means, standard deviation, that of the shared offset), in the order of the vector
            ([0.0], self.signal_variance_std, 0),
            ([self.log_nugget_mean], 9.0, 0),
            ([-1.0 if len(encoding.numeric_indices) else -4.0], 3.0, 0),  # the log quadratic variance
            ([0.0], 1.5, 0),  # the output warp
            (log_inverse_lengthscales[:continuous_count], *self.continuous_lengthscale_stds),
            (log_inverse_lengthscales[continuous_count:], *self.categorical_lengthscale_stds),
            (log_linear_variances[:continuous_count], self.continuous_linear_variance_std, 0),
            (log_linear_variances[continuous_count:] - 1, *self.categorical_linear_variance_stds),
            (np.full(continuous_count, 0.25), 0.25, 1.2),  # the powers of the input warping
        ]
        means, stds, offset_stds = zip(*groups, strict=True)
        group_indices = np.repeat(np.arange(len(groups)), list(map(len, means)))
        return HierarchicalNormalPrior(
            np.concatenate(means), np.array(stds)[group_indices], group_indices, np.maximum(offset_stds, 1e-6)
        )


_WEAK_PRIORS = HyperparameterPriors(
    variance_inflation=0.6,
    lengthscale=0.4,
    target_padding=0.02,
    signal_variance_std=3.5,
    continuous_lengthscale_stds=(0.7, 0.7),
    continuous_linear_variance_std=2.0,
    categorical_lengthscale_stds=(1.0, 1.0),
    categorical_linear_variance_stds=(2.0, 4.0),
)
_STRONG_PRIORS = HyperparameterPriors(
    variance_inflation=1.7,
    lengthscale=0.55,
    target_padding=0.1,
    signal_variance_std=1.5,
    continuous_lengthscale_stds=(0.35, 0.35),
    continuous_linear_variance_std=1.0,
    categorical_lengthscale_stds=(0.4, 0.5),
    categorical_linear_variance_stds=(1.0, 1.0),
)
NOISY_PRIORS = _WEAK_PRIORS._replace(
    variance_inflation=2.5, lengthscale=0.27, target_padding=0.15, log_nugget_mean=-4.0
)


def select_priors(encoding: InputEncoding) -> HyperparameterPriors:
    """Return the priors of a noise-free output: strong if at least half the variables of `encoding` are categorical."""
    categorical_count = sum(choice.is_mainly_categorical for choice in encoding.choices.values())
    return _STRONG_PRIORS if 2 * categorical_count >= encoding.free_count else _WEAK_PRIORS
