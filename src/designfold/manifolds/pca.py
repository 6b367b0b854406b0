"""Weighted principal component analysis."""

from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats
from designfold.manifolds.samples import validate_points


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The principal components of weighted points, as returned by `weighted_pca`.

    Attributes
    ----------
    mean : ndarray, shape (attribute_count,)
        The weighted mean (equation 6.1).
    axes : ndarray, shape (attribute_count, dimension)
        Orthonormal columns, by decreasing variance (equation 6.3). Columns beyond `attribute_count` are 0.
    variances : ndarray, shape (dimension,)
        The variance along each axis (equation 6.4).
    preserved : float
        The explained variance ratio of all the axes together (equation 3.5).

    Examples
    --------
    >>> pca = weighted_pca(np.array([[0.0, 1.0], [4.0, 1.0]]), dimension=1)
    >>> pca.mean.tolist(), pca.variances.round(6).tolist(), round(pca.preserved, 6)
    ([2.0, 1.0], [4.0], 1.0)
    """

    mean: Floats
    axes: Floats
    variances: Floats
    preserved: float

    def project(self, points: Floats) -> Floats:
        """Project `points` onto the principal axes (equation 3.4).

        Parameters
        ----------
        points : ndarray, shape (..., attribute_count)
            Any points, not only the fitted ones.

        Returns
        -------
        ndarray, shape (..., dimension)
            The principal coordinates, relative to `mean`.
        """
        return (points - self.mean) @ self.axes


def weighted_pca(points: Floats, weights: Floats | None = None, dimension: int = 2) -> PrincipalAxes:
    """Compute the principal axes of weighted points (equations 6.1 to 6.4).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points.
    weights : ndarray, shape (row_count,), optional
        The non-negative weight of each row. By default all are equal.
    dimension : int
        The number of axes to keep.

    Returns
    -------
    PrincipalAxes
        The weighted mean, the axes and their variances.

    Raises
    ------
    ValueError
        If `weights` has the wrong shape, has a negative entry, or sums to 0.

    Examples
    --------
    >>> points = np.array([[0.0, 0.0], [2.0, 0.0], [9.0, 9.0]])
    >>> weighted_pca(points, np.array([1.0, 1.0, 0.0]), dimension=1).project(points).ravel().tolist()
    [-1.0, 1.0, 8.0]
    """
    points = validate_points(points)
    weights = np.ones(len(points)) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != (len(points),) or (weights < 0).any() or not weights.sum() > 0:
        raise ValueError(f"weights must be {len(points)} numbers that are not negative and not all 0")
    mean, variances, axes = (batch[0] for batch in compute_batched_pca(points, weights[None]))
    total_variance = variances.sum()
    kept_variances = resize_last_axis(variances, dimension)
    explained_ratio = float(kept_variances.sum() / total_variance) if total_variance else 1.0
    return PrincipalAxes(mean, normalize_signs(resize_last_axis(axes, dimension)), kept_variances, explained_ratio)


def compute_batched_pca(points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Compute a full weighted PCA of `points` for each row of `weights`.

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
    weights : ndarray, shape (batch_size, row_count)

    Returns
    -------
    means : ndarray, shape (batch_size, attribute_count)
    variances : ndarray, shape (batch_size, attribute_count)
        In decreasing order.
    axes : ndarray, shape (batch_size, attribute_count, attribute_count)
        One axis in each column.
    """
    normalized_weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    means = normalized_weights @ points
    centred = points.T - means[:, :, None]
    variances, axes = np.linalg.eigh((centred * normalized_weights[:, None]) @ centred.mT)
    return means, np.maximum(variances[:, ::-1], 0), axes[:, :, ::-1]


def resize_last_axis(values: Floats, length: int) -> Floats:
    """Truncate or zero-pad the last axis of `values` to `length` entries."""
    truncated = values[..., :length]
    return np.concatenate([truncated, np.zeros((*truncated.shape[:-1], length - truncated.shape[-1]))], axis=-1)


def normalize_signs(columns: Floats) -> Floats:
    """Flip `columns` so that each one's entry of largest magnitude is positive: an eigenvector's sign is arbitrary."""
    return columns * np.where(columns.max(axis=0, initial=0) < -columns.min(axis=0, initial=0), -1, 1)
