"""The inner step of k-manifolds learning: chart residuals, vectorized over candidate families."""

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.manifolds.charts import MIN_VARIANCE_RATIO, compute_monomials
from designfold.manifolds.pca import compute_batched_pca

# Keeps the normal equations of a family with too few rows solvable, and is negligible for any other family.
_RIDGE = 1e-9
# Candidates are processed in blocks of about this many array elements, which fit the CPU cache.
_BLOCK_ELEMENT_COUNT = 30_000


def build_memberships(labels: Ints, family_count: int) -> Bools:
    """One-hot encode `labels`, shape (..., row_count), to shape (..., family_count, row_count) (equation 6.6)."""
    return labels[..., None, :] == np.arange(family_count)[:, None]


def compute_squared_residuals(points: Floats, memberships: Bools, dimension: int, order: int) -> Floats:
    """Compute every row's squared distance from each candidate family's chart (equations 6.5 to 6.9).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
    memberships : ndarray, shape (candidate_count, row_count)
        The rows to which each candidate's chart is fitted.
    dimension, order : int
        The latent dimension and the polynomial degree of the charts.

    Returns
    -------
    ndarray, shape (candidate_count, row_count)
    """
    block_size = max(1, _BLOCK_ELEMENT_COUNT // max(points.size, 1))
    blocks = (memberships[start : start + block_size].astype(float) for start in range(0, len(memberships), block_size))
    return np.vstack([_compute_block_residuals(points, weights, dimension, order) for weights in blocks])


def _compute_block_residuals(points: Floats, weights: Floats, dimension: int, order: int) -> Floats:
    """Return the squared residuals for one block of 0/1 `weights`, shape (candidate_count, row_count)."""
    means, variances, axes = compute_batched_pca(points, weights)
    coordinates = axes.mT @ (points.T - means[:, :, None])
    # A chart reproduces the latent coordinates exactly, so only the remaining principal coordinates are fitted.
    latent = coordinates[:, :dimension]
    targets = coordinates[:, dimension:]
    has_variance = variances[:, :dimension] > MIN_VARIANCE_RATIO * np.maximum(variances[:, :1], MIN_VARIANCE_RATIO)
    whitened_latent = latent / np.sqrt(np.where(has_variance, variances[:, :dimension], np.inf))[:, :, None]
    terms = compute_monomials(whitened_latent, order)
    weighted_terms = terms * weights[:, None]
    gram_matrices = weighted_terms @ terms.mT + _RIDGE * np.eye(terms.shape[1])
    coefficients = np.linalg.solve(gram_matrices, weighted_terms @ targets.mT)
    residuals = targets - coefficients.mT @ terms
    squared_residuals = np.einsum("car,car->cr", residuals, residuals)
    if has_variance.all():
        return squared_residuals
    return squared_residuals + np.einsum("ca,car->cr", ~has_variance, latent**2)
