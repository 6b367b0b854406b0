"""Min-max scaling of attributes."""

from dataclasses import dataclass

import numpy as np

from designfold._numerics import Floats


@dataclass(frozen=True, eq=False)
class UnitBox:
    """A min-max scaler, which maps each attribute's range to [0, 1] (section 5.3.1).

    Attributes
    ----------
    lows : ndarray, shape (attribute_count,)
        The minimum of each attribute.
    spans : ndarray, shape (attribute_count,)
        The range of each attribute. A constant attribute has span 0: it scales to 0, and unscales to its value.

    Examples
    --------
    >>> points = np.array([[2.0, 7.0], [6.0, 7.0]])
    >>> UnitBox.of(points).scale(np.array([3.0, 7.0])).tolist()
    [0.25, 0.0]
    """

    lows: Floats
    spans: Floats

    @classmethod
    def of(cls, points: Floats) -> "UnitBox":
        """Fit the scaler to the bounding box of `points`.

        Parameters
        ----------
        points : ndarray, shape (row_count, attribute_count)
            Points in the original units.

        Returns
        -------
        UnitBox
            The fitted scaler.
        """
        points = np.asarray(points, dtype=float)
        return cls(points.min(axis=0), np.ptp(points, axis=0))

    def scale(self, points: Floats) -> Floats:
        """Convert `points` from the original units to fractions of each attribute's range.

        Parameters
        ----------
        points : ndarray, shape (..., attribute_count)
            Points in the original units.

        Returns
        -------
        ndarray, shape (..., attribute_count)
            The scaled points. Those outside the bounding box are not clipped.
        """
        return (points - self.lows) / np.where(self.spans > 0, self.spans, np.inf)

    def unscale(self, points: Floats) -> Floats:
        """Convert scaled `points` back to the original units.

        Parameters
        ----------
        points : ndarray, shape (..., attribute_count)
            Fractions of each attribute's range.

        Returns
        -------
        ndarray, shape (..., attribute_count)
            The points in the original units.
        """
        return self.lows + points * self.spans
