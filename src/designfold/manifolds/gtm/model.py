"""The GTM density: an equally weighted mixture of Gaussians, centred on the images y = mean + Φ(x) W of the nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.gtm.grids import MIN_EXPONENT, LatentGrid
from designfold.manifolds.pca import weighted_pca

# The maximum number of (point, node) pairs in memory at once.
_BLOCK_ELEMENT_COUNT = 200_000
# The floor of the noise variance, relative to the data's. Without it, an interpolating model has infinite likelihood.
_MIN_VARIANCE_RATIO = 1e-8


def compute_mean_variance(points: Floats) -> float:
    """Return the mean variance of the columns of `points`, or 1 if all rows are equal."""
    return float((points - points[0]).var(axis=0).mean()) or 1.0


class _PosteriorBlock(NamedTuple):
    """The E step for the points `rows`: `responsibilities` of shape (block_size, K), and their log-likelihoods."""

    rows: slice
    responsibilities: Floats
    log_likelihoods: Floats


@dataclass(frozen=True, eq=False)
class GtmModel:
    """A smooth map from latent space to data space, with isotropic Gaussian noise.

    In all methods, `points` has shape (point_count, column_count).

    Attributes
    ----------
    grid : Grid
        The K latent nodes and M basis functions.
    mean : ndarray, shape (column_count,)
    weights : ndarray, shape (M, column_count)
    noise_variance : float
        The noise variance in each column, 1/β.
    prior_precision : float
        The precision of the Gaussian prior on `weights`, α.
    """

    grid: LatentGrid
    mean: Floats
    weights: Floats
    noise_variance: float
    prior_precision: float

    @classmethod
    def from_pca(cls, grid: LatentGrid, points: Floats, regularization: float) -> "GtmModel":
        """Initialize a model that maps `grid` linearly onto the principal axes of `points`, with the same variances.

        `regularization` is the prior precision times the mean variance of `points`.
        """
        dimension, nodes_per_axis, _ = grid.shape
        data_variance = compute_mean_variance(points)
        pca = weighted_pca(points, dimension=dimension + 1)
        axis_scales = np.sqrt(pca.variances[:-1]) / grid.nodes[:, 0].std()
        targets = (grid.nodes * axis_scales) @ pca.axes[:, :-1].T
        weights = grid.solve_ridge_regression(np.ones(len(targets)), targets, 1e-4 * len(targets) / len(points))
        half_spacing = axis_scales[0] / (nodes_per_axis - 1)
        noise_variance = max(pca.variances[-1], half_spacing**2, _MIN_VARIANCE_RATIO * data_variance)
        return cls(grid, pca.mean, weights, float(noise_variance), regularization / data_variance)

    @cached_property
    def _centre_offsets(self) -> Floats:
        return self.grid.evaluate_at_nodes(self.weights)

    @property
    def centres(self) -> Floats:
        """The images of the nodes in data space, shape (K, column_count)."""
        return self.mean + self._centre_offsets

    def map_to_data_space(self, latent: Floats) -> Floats:
        """Map `latent` points, shape (point_count, L), to data space."""
        return self.mean + self.grid.evaluate_at_points(latent, self.weights)

    def build_marginal(self, column_indices: Ints) -> "GtmModel":
        """Return the marginal model of the columns `column_indices`."""
        return replace(self, mean=self.mean[column_indices], weights=self.weights[:, column_indices])

    def _iterate_posteriors(self, points: Floats) -> Iterator[_PosteriorBlock]:
        """Yield the E step for consecutive blocks of `points`."""
        variance = self.noise_variance
        node_count = len(self._centre_offsets)
        scaled_offsets = self._centre_offsets / variance
        half_squared_norms = 0.5 * (scaled_offsets * self._centre_offsets).sum(axis=1)
        log_normalizer = np.log(node_count) + 0.5 * len(self.mean) * np.log(2 * np.pi * variance)
        block_size = max(_BLOCK_ELEMENT_COUNT // node_count, 1)
        for start in range(0, len(points), block_size):
            rows = slice(start, start + block_size)
            centred = points[rows] - self.mean
            # A softmax over the nodes, computed in place.
            logits = centred @ scaled_offsets.T
            logits -= half_squared_norms
            max_logits = logits.max(axis=1)
            logits -= max_logits[:, None]
            responsibilities = np.exp(np.maximum(logits, MIN_EXPONENT, out=logits), out=logits)
            totals = responsibilities.sum(axis=1)
            responsibilities *= 1 / totals[:, None]
            log_sums = np.log(totals) + max_logits - np.square(centred).sum(axis=1) / (2 * variance)
            yield _PosteriorBlock(rows, responsibilities, log_sums - log_normalizer)

    def compute_log_likelihoods(self, points: Floats) -> Floats:
        """Return the log-likelihood of each of `points`."""
        return np.concatenate([block.log_likelihoods for block in self._iterate_posteriors(points)])

    def compute_posterior_means(self, points: Floats, node_values: Floats) -> Floats:
        """Return the posterior mean of `node_values`, shape (K, value_count), given each of `points`."""
        return np.vstack([block.responsibilities @ node_values for block in self._iterate_posteriors(points)])

    def project_to_latent(self, points: Floats) -> Floats:
        """Project `points` to their posterior means in latent space, shape (point_count, L) (step 4)."""
        return np.clip(self.compute_posterior_means(points, self.grid.nodes), -1, 1)

    def run_em_iteration(self, points: Floats) -> "GtmModel":
        """Return the model after one EM iteration on `points`, which never lowers log-likelihood − ½ α |W|²."""
        centred = points - self.mean
        node_counts = np.zeros(len(self._centre_offsets))
        target_sums = np.zeros(self._centre_offsets.shape)
        for block in self._iterate_posteriors(points):
            node_counts += block.responsibilities.sum(axis=0)
            target_sums += block.responsibilities.T @ centred[block.rows]
        weights = self.grid.solve_ridge_regression(node_counts, target_sums, self.prior_precision * self.noise_variance)
        offsets = self.grid.evaluate_at_nodes(weights)
        squared_error = np.square(centred).sum() + ((node_counts[:, None] * offsets - 2 * target_sums) * offsets).sum()
        noise_variance = max(squared_error / points.size, _MIN_VARIANCE_RATIO * compute_mean_variance(points))
        return replace(self, weights=weights, noise_variance=float(noise_variance))
