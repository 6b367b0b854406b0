"""Alignment of several families in one latent space, without overlap."""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.charts import Chart
from designfold.manifolds.manifold import Manifold
from designfold.manifolds.pca import resize_last_axis, weighted_pca

# The gap between families, as a fraction of the range of the first principal coordinate of all rows.
_GAP_FRACTION = 0.05


def align_families(points: Floats, labels: Ints, dimensions: Sequence[int], order: int) -> Manifold:
    """Compute each family's principal coordinates, and move them rigidly into one latent space (section 6.2.5).

    Each family is rotated to match the principal coordinates of all rows, then translated clear of the larger
    families. A rigid motion does not change a chart's error.

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
    labels : ndarray, shape (row_count,)
        The family of each row, as an index into `dimensions`.
    dimensions : sequence of int
        The dimension of each family.
    order : int
        The polynomial degree of the charts.

    Returns
    -------
    Manifold
        Its families are renumbered by decreasing size. Empty families are dropped.
    """
    unique_labels, sizes = np.unique(labels, return_counts=True)
    # Ties in size are broken by the sum of coordinates, so that the result does not depend on the label values.
    sorted_labels = unique_labels[np.lexsort(([points[labels == label].sum() for label in unique_labels], -sizes))]
    latent_dimension = max(1, *(dimensions[label] for label in sorted_labels))
    global_coordinates = weighted_pca(points, dimension=latent_dimension).project(points)
    gap = _GAP_FRACTION * float(np.ptp(global_coordinates[:, 0])) or 1.0
    latent = np.zeros_like(global_coordinates)
    new_labels = np.full(len(points), -1)
    charts = []
    for new_label, label in enumerate(sorted_labels):
        is_member = labels == label
        local_coordinates = weighted_pca(points[is_member], dimension=dimensions[label]).project(points[is_member])
        aligned = _align_procrustes(
            resize_last_axis(local_coordinates, latent_dimension), global_coordinates[is_member]
        )
        if new_label:
            aligned = aligned + _compute_separating_translation(aligned, latent[new_labels >= 0], gap)
        latent[is_member] = aligned
        new_labels[is_member] = new_label
        charts.append(Chart.fit(latent[is_member], points[is_member], order))
    return Manifold(latent, new_labels, tuple(charts), "pca", gap)


def _align_procrustes(centred_points: Floats, target_points: Floats) -> Floats:
    """Move `centred_points` rigidly to minimize their distance from `target_points` (orthogonal Procrustes)."""
    u, _, vt = np.linalg.svd(centred_points.T @ target_points)
    return centred_points @ u @ vt + target_points.mean(axis=0)


def _compute_separating_translation(moving_points: Floats, fixed_points: Floats, gap: float) -> Floats:
    """Return the shortest translation along an axis or diagonal that puts `moving_points` `gap` past `fixed_points`."""
    axes = np.eye(moving_points.shape[1])
    first, second = np.triu_indices(len(axes), 1)
    directions = np.vstack([axes, (axes[first] + axes[second]) / np.sqrt(2), (axes[first] - axes[second]) / np.sqrt(2)])
    directions = np.vstack([directions, -directions])
    distances = (fixed_points @ directions.T).max(axis=0) - (moving_points @ directions.T).min(axis=0) + gap
    return distances.min() * directions[distances.argmin()]
