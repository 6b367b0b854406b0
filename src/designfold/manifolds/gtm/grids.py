"""The latent grid of a GTM and its Gaussian radial basis functions.

Nodes and basis centres both lie on regular grids, so the matrix Φ of basis values at the nodes is a Kronecker power of
one small matrix. It is applied one axis at a time, and never formed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats

# Smaller exponentials change no sum, and their products would be subnormal numbers, which are slow.
MIN_EXPONENT = -60.0


class GtmShape(NamedTuple):
    """The size of a GTM: latent dimension L, with K = nodes_per_axisᴸ nodes and M = bases_per_axisᴸ basis functions."""

    dimension: int
    nodes_per_axis: int
    bases_per_axis: int


@dataclass(frozen=True)
class LatentGrid:
    """The nodes and basis functions over the latent space [−1, 1]ᴸ, in row-major order.

    Attributes
    ----------
    shape : Shape
    basis_width : float
        The standard deviation σ of a basis function, in units of the spacing between basis centres.
    """

    shape: GtmShape
    basis_width: float

    @cached_property
    def nodes(self) -> Floats:
        """The latent coordinates of the nodes, shape (K, L)."""
        dimension, nodes_per_axis, _ = self.shape
        return np.linspace(-1, 1, nodes_per_axis)[np.indices((nodes_per_axis,) * dimension).reshape(dimension, -1).T]

    @cached_property
    def _kronecker_factor(self) -> Floats:
        return self._evaluate_axis_basis(np.linspace(-1, 1, self.shape.nodes_per_axis))

    def _evaluate_axis_basis(self, coordinates: Floats) -> Floats:
        """Evaluate the one-dimensional Gaussians at `coordinates`, giving shape (point_count, bases_per_axis)."""
        centres, spacing = np.linspace(-1, 1, self.shape.bases_per_axis, retstep=True)
        exponents = -0.5 * ((coordinates[:, None] - centres) / (spacing * self.basis_width)) ** 2
        return np.exp(np.maximum(exponents, MIN_EXPONENT))

    def _multiply_kronecker(self, matrix: Floats, values: Floats) -> Floats:
        """Compute (matrix ⊗ … ⊗ matrix) @ values, with L factors."""
        column_count = values.shape[1]
        for _ in range(self.shape.dimension):
            values = values.reshape(matrix.shape[1], -1).T @ matrix.T
        return values.reshape(column_count, -1).T

    def evaluate_at_nodes(self, weights: Floats) -> Floats:
        """Compute Φ W, shape (K, column_count), for `weights` W of shape (M, column_count)."""
        return self._multiply_kronecker(self._kronecker_factor, weights)

    def evaluate_at_points(self, latent: Floats, weights: Floats) -> Floats:
        """Compute Φ(x) W for `latent` points x of shape (point_count, L) and `weights` W of shape (M, column_count)."""
        basis = np.ones((len(latent), 1))
        for coordinates in latent.T:
            basis = (basis[:, :, None] * self._evaluate_axis_basis(coordinates)[:, None]).reshape(len(latent), -1)
        return basis @ weights

    def solve_ridge_regression(self, node_counts: Floats, target_sums: Floats, ridge: float) -> Floats:
        """Solve (Φᵀ diag(node_counts) Φ + ridge I) W = Φᵀ target_sums for the weights W, shape (M, column_count).

        `node_counts` has shape (K,), and `target_sums` has shape (K, column_count).
        """
        dimension, nodes_per_axis, bases_per_axis = self.shape
        factor = self._kronecker_factor
        # Each pass contracts one node axis into a pair of basis axes.
        products = node_counts
        for _ in range(dimension):
            products = (products.reshape(nodes_per_axis, -1).T[:, None] * factor.T).reshape(-1, nodes_per_axis) @ factor
        products = products.reshape((bases_per_axis,) * 2 * dimension)
        gram = products.transpose(*range(0, 2 * dimension, 2), *range(1, 2 * dimension, 2))
        gram = gram.reshape(bases_per_axis**dimension, -1).copy()
        # Wide basis functions are nearly linearly dependent, so the ridge must exceed the rounding error.
        gram[np.diag_indices_from(gram)] += max(ridge, 1e-13 * np.trace(gram))
        return np.asarray(np.linalg.solve(gram, self._multiply_kronecker(factor.T, target_sums)), dtype=float)
