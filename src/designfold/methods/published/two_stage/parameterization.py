"""The parameterization of a catalog's manifold by the coordinates of the continuous search."""

from itertools import combinations

import numpy as np

from designfold._numerics import Floats
from designfold.manifolds import Manifold, UnitBox

# The number of sides of the polygon that bounds the rows in each coordinate plane.
_POLYGON_SIDE_COUNT = 32
_MAX_WARP_RATE = 6.0


class ManifoldParameterization:
    """A map from a position in the unit box to a point of `manifold` or, if that is None, of the box around `points`.

    Each latent coordinate is an exponential function of the position, with the median row at 0.5. Catalog sizes usually
    grow geometrically, so a step then has the same relative effect on small and large parts.

    Attributes
    ----------
    positions : ndarray, shape (row_count, coordinate_count)
        The position of each row.
    family_labels : ndarray, shape (row_count,)
        The family of each row.
    """

    def __init__(self, points: Floats, manifold: Manifold | None) -> None:
        latent = points if manifold is None else manifold.latent
        self._manifold = manifold
        self._latent_box = UnitBox.of(latent)
        self.family_labels = np.zeros(len(points), dtype=np.int64) if manifold is None else manifold.family
        scaled_latent = self._latent_box.scale(latent)
        medians = np.clip(np.median(scaled_latent, axis=0), 0.01, 0.99)
        warp_rates = np.clip(2 * np.log(1 / medians - 1), -_MAX_WARP_RATE, _MAX_WARP_RATE)
        self._warp_rates = np.where(np.abs(warp_rates) < 1e-3, 1e-3, warp_rates)
        self.positions = np.clip(np.log1p(scaled_latent * np.expm1(self._warp_rates)) / self._warp_rates, 0, 1)
        self._hull_normals = _build_polygon_normals(latent.shape[1])
        self._hull_offsets = (scaled_latent @ self._hull_normals.T).max(axis=0)

    def compute_point(self, position: Floats) -> tuple[Floats, Floats]:
        """Return the scaled attributes at `position`, and their Jacobian, shape (attribute_count, coordinate_count)."""
        scaled_latent, warp_derivatives = self._warp_position(position)
        latent = self._latent_box.unscale(scaled_latent)
        point, jacobian = (latent, np.eye(len(latent))) if self._manifold is None else self._manifold.at(latent)
        return point, jacobian * (self._latent_box.spans * warp_derivatives)

    def compute_extrapolation_penalty(self, position: Floats) -> tuple[float, Floats]:
        """Return a quadratic penalty on `position` outside the rows' bounding polygons, and its gradient."""
        scaled_latent, warp_derivatives = self._warp_position(position)
        violations = np.maximum(self._hull_normals @ scaled_latent - self._hull_offsets, 0)
        return float(violations @ violations), 2 * violations @ self._hull_normals * warp_derivatives

    def _warp_position(self, position: Floats) -> tuple[Floats, Floats]:
        """Return the latent coordinates at `position` as fractions of their ranges, and their derivatives."""
        numerators = np.expm1(self._warp_rates * position)
        denominators = np.expm1(self._warp_rates)
        return numerators / denominators, self._warp_rates * (1 + numerators) / denominators


def _build_polygon_normals(dimension: int) -> Floats:
    """Return the outward unit normals of a regular polygon in each coordinate plane, one in each row."""
    angles = 2 * np.pi * np.arange(_POLYGON_SIDE_COUNT) / _POLYGON_SIDE_COUNT
    normals = [
        np.outer(np.cos(angles), first_axis) + np.outer(np.sin(angles), second_axis)
        for first_axis, second_axis in combinations(np.eye(dimension), 2)
    ]
    return np.vstack([np.empty((0, dimension)), *normals])
