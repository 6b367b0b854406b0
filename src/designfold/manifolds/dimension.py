"""Intrinsic dimension estimation by Isomap."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from designfold._numerics import Floats
from designfold.manifolds.embeddings import compute_classical_mds, compute_geodesic_distances, embed
from designfold.manifolds.pca import normalize_signs, resize_last_axis
from designfold.manifolds.samples import DEFAULT_LANDMARK_COUNT, find_unique_rows, select_landmarks

DEFAULT_ERROR_THRESHOLD = 0.01


@dataclass(frozen=True, eq=False)
class IntrinsicDimension:
    """The smallest dimension that preserves geodesic distances, as returned by `intrinsic_dimension`.

    Attributes
    ----------
    dimension : int
        The estimate. It is at least 1, even if all rows are equal.
    correlations : ndarray, shape (M,)
        The correlation C(m) between geodesic and embedded distances (equation 4.11), for m = 1, 2, ... up to the
        number M of attributes.
    errors : ndarray, shape (M,)
        The relative errors |C(m) − C(M)| / C(M) (equation 4.12).
    latent : ndarray, shape (row_count, M)
        The Isomap coordinates from which `correlations` was computed.

    Examples
    --------
    >>> estimate = intrinsic_dimension(np.outer(np.arange(20.0), [1.0, 2.0]))
    >>> estimate.dimension, estimate.correlations.round(6).tolist()
    (1, [1.0, 1.0])
    """

    dimension: int
    correlations: Floats
    errors: Floats
    latent: Floats


def intrinsic_dimension(
    points: Floats,
    *,
    neighbours: int = 10,
    threshold: float = DEFAULT_ERROR_THRESHOLD,
    landmarks: int | None = DEFAULT_LANDMARK_COUNT,
) -> IntrinsicDimension:
    """Find the smallest dimension at which Isomap's error is within `threshold` (equations 4.11, 4.12).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points. Duplicate rows count once.
    neighbours : int
        The neighbour count of Isomap's graph.
    threshold : float
        The maximum relative error of the correlation between geodesic and embedded distances.
    landmarks : int or None
        The maximum number of rows to fit, as in `embed`.

    Returns
    -------
    IntrinsicDimension
        The dimension, with the correlation and the error at every dimension.

    Examples
    --------
    >>> angle = np.linspace(0, 9, 200)
    >>> intrinsic_dimension(np.column_stack([np.cos(angle), np.sin(angle), angle / 3])).dimension
    1
    """
    unique_points, inverse_indices = find_unique_rows(points)
    max_dimension = max(unique_points.shape[1], 1)
    if len(unique_points) < 3:
        latent = embed(points, "mds", max_dimension)
        return IntrinsicDimension(1, np.ones(max_dimension), np.zeros(max_dimension), latent)
    landmark_indices = select_landmarks(len(unique_points), landmarks)
    geodesic_distances = compute_geodesic_distances(unique_points, landmark_indices, neighbours)
    latent = compute_classical_mds(geodesic_distances, landmark_indices, min(max_dimension, len(landmark_indices) - 1))
    latent = normalize_signs(resize_last_axis(latent, max_dimension))
    pairwise_geodesics = squareform(geodesic_distances[landmark_indices], checks=False)
    squared_distances = np.zeros_like(pairwise_geodesics)
    correlations = np.empty(max_dimension)
    for axis in range(max_dimension):
        squared_distances += pdist(latent[landmark_indices, axis, None], "sqeuclidean")
        correlations[axis] = _compute_correlation(pairwise_geodesics, np.sqrt(squared_distances))
    errors = np.abs(correlations - correlations[-1]) / max(abs(correlations[-1]), np.finfo(float).eps)
    return IntrinsicDimension(int(np.argmax(errors <= threshold)) + 1, correlations, errors, latent[inverse_indices])


def _compute_correlation(first: Floats, second: Floats) -> float:
    """Return Pearson's correlation coefficient, or 1 if both arrays are constant and 0 if only one is."""
    is_constant = [bool(np.ptp(distances) <= 1e-9 * distances.max()) for distances in (first, second)]
    return float(all(is_constant)) if any(is_constant) else float(np.corrcoef(first, second)[0, 1])
