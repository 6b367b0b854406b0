"""Local coordinates around the best trials, for kinks and narrow valleys that a global model would smooth over."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats

# The side of the unit cube and the radius of the search region, in standard deviations of the best points.
_CUBE_SIDE = 12
_SEARCH_RADIUS = 3
_MIN_AXIS_RATIO = 0.1  # relative to the longest axis


class LocalPcaTransform(NamedTuple):
    """A whitening along the principal axes of the best points, which maps the best to the centre of the unit cube.

    Attributes
    ----------
    centre : (input_count,)
        The best point.
    is_real : (input_count,)
        The inputs of real variables. A point that differs from `centre` in any other is outside the search region.
    whitening_matrix : (real_count, real_count)
    """

    centre: Floats
    is_real: Bools
    whitening_matrix: Floats

    @classmethod
    def from_ranked_points(cls, points: Floats, is_real: Bools) -> "LocalPcaTransform":
        """Fit the transform to the `is_real` columns of `points`, best first, with the rank weights of CMA-ES."""
        offsets = (points[1 : 3 * is_real.sum() + 3] - points[0])[:, is_real]
        weights = np.log((len(offsets) + 1) / np.arange(1, len(offsets) + 1))
        variances, axes = np.linalg.eigh((offsets.T * weights / weights.sum()) @ offsets)
        stds = np.sqrt(variances + _MIN_AXIS_RATIO**2 * variances[-1] + 1e-12)
        return cls(points[0], is_real, axes / (_CUBE_SIDE * stds))

    def transform_points(self, points: Floats) -> Floats:
        """Return the local coordinates of `points`, of shape (point_count, real_count)."""
        return 0.5 + (points - self.centre)[:, self.is_real] @ self.whitening_matrix

    def compute_distances(self, points: Floats) -> Floats:
        """Return the Mahalanobis distances of `points` from the centre, scaled so that the search region ends at 1."""
        mismatch_counts = (points != self.centre)[:, ~self.is_real].sum(axis=1)
        norms = np.linalg.norm(self.transform_points(points) - 0.5, axis=1)
        return norms * (_CUBE_SIDE / _SEARCH_RADIUS) + 2 * mismatch_counts

    @property
    def semi_major_axis(self) -> float:
        """The longest semi-axis of the search region, in the original inputs."""
        return float(_SEARCH_RADIUS / _CUBE_SIDE / np.linalg.norm(self.whitening_matrix, axis=0).min())
