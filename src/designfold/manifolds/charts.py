"""Polynomial regression from latent coordinates to attributes."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.manifolds.pca import weighted_pca
from designfold.manifolds.samples import validate_points

# A direction with less than this fraction of the largest variance is rounding noise.
MIN_VARIANCE_RATIO = 1e-14


@dataclass(frozen=True, eq=False)
class Chart:
    """The least-squares polynomial from latent coordinates to points (equations 5.6 to 5.12).

    Create one with `Chart.fit`, and call it to evaluate the polynomial.

    Attributes
    ----------
    centre : ndarray, shape (latent_dimension,)
        The mean of the fitted latent coordinates.
    frame : ndarray, shape (latent_dimension, dimension)
        The whitening matrix. The polynomial's variables are ``(latent - centre) @ frame``: the directions in which the
        fitted rows vary, scaled to unit variance. The chart is constant in all other directions.
    order : int
        The total degree of the polynomial.
    coefficients : ndarray, shape (term_count, attribute_count)
        The coefficient of each monomial for each attribute.
    errors : ndarray, shape (row_count,)
        The squared reconstruction error of each fitted row (equation 5.11).

    Examples
    --------
    >>> latent = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> chart = Chart.fit(latent, latent**2)
    >>> chart(np.array([1.5])).round(6).tolist(), chart.jacobian(np.array([1.5])).round(6).tolist()
    ([2.25], [[3.0]])
    """

    centre: Floats
    frame: Floats
    order: int
    coefficients: Floats
    errors: Floats

    @classmethod
    def fit(cls, latent: Floats, points: Floats, order: int = 2) -> "Chart":
        """Fit a polynomial from `latent` to `points` by least squares.

        Parameters
        ----------
        latent : ndarray, shape (row_count, latent_dimension)
            The latent coordinates of each row.
        points : ndarray, shape (row_count, attribute_count)
            The scaled attributes of each row.
        order : int
            The total degree. It is reduced if a lower degree already has at least `row_count` terms.

        Returns
        -------
        Chart
            The fitted polynomial.

        Raises
        ------
        ValueError
            If `order` is less than 1.
        """
        if order < 1:
            raise ValueError(f"a chart's order must be at least 1, not {order}")
        latent = validate_points(latent)
        points = validate_points(points)
        pca = weighted_pca(latent, dimension=latent.shape[1])
        reference_variance = max(pca.variances.max(initial=0), MIN_VARIANCE_RATIO * np.square(latent).max(initial=0))
        has_variance = pca.variances > MIN_VARIANCE_RATIO * reference_variance
        frame = pca.axes[:, has_variance] / np.sqrt(pca.variances[has_variance])
        while order > 1 and count_terms(frame.shape[1], order - 1) >= len(points):
            order -= 1
        terms = compute_monomials(((latent - pca.mean) @ frame).T, order).T
        coefficients = np.linalg.lstsq(terms, points, rcond=1e-10)[0].astype(float)
        return cls(pca.mean, frame, order, coefficients, np.square(terms @ coefficients - points).sum(axis=1))

    @property
    def dimension(self) -> int:
        """The number of latent directions in which the fitted rows vary."""
        return self.frame.shape[1]

    @property
    def mean_error(self) -> float:
        """The mean squared reconstruction error (equation 5.13)."""
        return float(self.errors.mean())

    @property
    def largest_error(self) -> float:
        """The maximum squared reconstruction error (equation 5.14)."""
        return float(self.errors.max())

    def __call__(self, latent: Floats) -> Floats:
        """Evaluate the polynomial.

        Parameters
        ----------
        latent : ndarray, shape (..., latent_dimension)
            The latent coordinates.

        Returns
        -------
        ndarray, shape (..., attribute_count)
            The reconstructed points.
        """
        return self._compute_factors(latent).prod(axis=-1) @ self.coefficients

    def jacobian(self, latent: Floats) -> Floats:
        """Compute the Jacobian of the polynomial.

        Parameters
        ----------
        latent : ndarray, shape (..., latent_dimension)
            The latent coordinates.

        Returns
        -------
        ndarray, shape (..., attribute_count, latent_dimension)
            The derivative of each attribute with respect to each latent coordinate.
        """
        factors = self._compute_factors(latent)
        factor_indices = _build_factor_indices(self.dimension, self.order)
        factor_gradients = np.vstack([np.zeros(len(self.centre)), self.frame.T])
        # The product rule: differentiate one factor of each monomial at a time.
        term_gradients = sum(
            np.delete(factors, index, axis=-1).prod(axis=-1)[..., None] * factor_gradients[factor_indices[:, index]]
            for index in range(self.order)
        )
        return self.coefficients.T @ term_gradients

    def _compute_factors(self, latent: Floats) -> Floats:
        """Return the factors of each monomial at `latent`, shape (..., term_count, order)."""
        variables = (latent - self.centre) @ self.frame
        padded = np.concatenate([np.ones((*variables.shape[:-1], 1)), variables], axis=-1)
        return padded[..., _build_factor_indices(self.dimension, self.order)]


def count_terms(dimension: int, order: int) -> int:
    """Count the monomials in `dimension` variables of total degree up to `order`."""
    return comb(dimension + order, order)


def compute_monomials(variables: Floats, order: int) -> Floats:
    """Compute all monomials of total degree up to `order` (equations 5.7, 5.9).

    `variables` has shape (..., dimension, row_count), and the result has shape (..., term_count, row_count).
    """
    padded = np.concatenate([np.ones((*variables.shape[:-2], 1, variables.shape[-1])), variables], axis=-2)
    first_indices, *remaining_indices = _build_factor_indices(variables.shape[-2], order).T
    terms = padded[..., first_indices, :]
    for indices in remaining_indices:
        terms *= padded[..., indices, :]
    return terms


@cache
def _build_factor_indices(dimension: int, order: int) -> Ints:
    """Return the `order` factors of each monomial, where index 0 is the constant 1 and index k is variable k."""
    return np.array(list(combinations_with_replacement(range(dimension + 1), order)))
