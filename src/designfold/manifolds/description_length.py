"""The minimum description length (MDL) criterion, which compares partitions of any family count and dimensions.

Costs are in nats. A row on an m-dimensional chart in D dimensions has D − m coordinates that are encoded relative to
the chart's residual variance instead of the total variance, which shortens the description. The chart's coefficients
and each row's family label lengthen it. Bisecting an unstructured cluster saves only what the labels cost, so an
additional family lowers the cost only if the data has such structure.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.manifolds.charts import count_terms
from designfold.manifolds.residuals import compute_squared_residuals

# A chart of sufficient dimension leaves at most this fraction of its family's variance unexplained.
_MAX_UNEXPLAINED_FRACTION = 0.05
# A family needs this fraction of all rows, because among many rows a few outliers fit a chart by chance.
_MIN_FAMILY_FRACTION = 0.025


class FamilyCosts(NamedTuple):
    """The description lengths of candidate families, in nats.

    Attributes
    ----------
    total_costs : ndarray, shape (candidate_count,)
        The cost of each family.
    row_costs : ndarray, shape (candidate_count, row_count)
        The cost of each row if it is assigned to each family.
    is_dimension_sufficient : ndarray, shape (candidate_count,)
        Whether the chart explains enough of the family's variance.
    """

    total_costs: Floats
    row_costs: Floats
    is_dimension_sufficient: Bools


@dataclass(frozen=True, eq=False)
class DescriptionLength:
    """The MDL criterion for one set of points.

    Attributes
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The centred points.
    order : int
        The polynomial degree of the charts.
    allowed_dimensions : tuple of int
        The dimensions that a family may have, in increasing order.
    resolution : float
        The lower bound on the residual standard deviation. Smaller errors do not lower the cost.
    """

    points: Floats
    order: int
    allowed_dimensions: tuple[int, ...]
    resolution: float

    def compute_min_family_size(self, dimension: int) -> int:
        """Return the minimum row count for `dimension`. A chart interpolates as many rows as it has terms."""
        return max(count_terms(dimension, self.order) + 2, int(_MIN_FAMILY_FRACTION * len(self.points)))

    def compute_costs(self, memberships: Bools, dimension: int) -> FamilyCosts:
        """Compute the costs of the families `memberships`, shape (candidate_count, row_count), at one `dimension`."""
        points = self.points
        sizes = np.maximum(memberships.sum(axis=1), 1)
        term_count = count_terms(dimension, self.order)
        codimension = max(points.shape[1] - dimension, 0)
        squared_residuals = compute_squared_residuals(points, memberships, dimension, self.order)
        residual_sums = (squared_residuals * memberships).sum(axis=1)
        degrees_of_freedom = np.maximum(sizes - term_count, 0)
        variances = np.maximum(residual_sums / np.maximum(codimension * degrees_of_freedom, 1), self.resolution**2)
        base_row_costs = codimension / 2 * (np.log(variances / np.square(points).mean()) - 1)
        data_costs = degrees_of_freedom * base_row_costs + residual_sums / (2 * variances)
        coefficient_costs = codimension * term_count / 2 * np.log(sizes)
        label_costs = sizes * -np.log(sizes / len(points))
        total_squares = (
            memberships @ np.square(points).sum(axis=1) - np.square(memberships @ points).sum(axis=1) / sizes
        )
        return FamilyCosts(
            total_costs=data_costs + coefficient_costs + label_costs,
            row_costs=base_row_costs[:, None] + squared_residuals / (2 * variances[:, None]),
            is_dimension_sufficient=residual_sums <= _MAX_UNEXPLAINED_FRACTION * total_squares,
        )

    def select_dimensions(self, memberships: Bools) -> tuple[tuple[int, ...], Bools]:
        """Select the dimension of each family in `memberships`, shape (family_count, row_count).

        Returns
        -------
        dimensions : tuple of int
            The sufficient dimension of lowest cost or, if there is none, the highest that the family's size allows.
        is_undersized : ndarray, shape (family_count,)
            Whether the family needs a higher dimension than its size allows.
        """
        allowed = self.allowed_dimensions
        sizes = memberships.sum(axis=1)
        best_dimensions = np.full(len(memberships), allowed[0])
        min_costs = np.full(len(memberships), np.inf)
        for dimension in allowed if len(allowed) > 1 else ():
            is_eligible = (sizes >= self.compute_min_family_size(dimension)) | (dimension == allowed[0])
            if not is_eligible.any():
                break
            costs = self.compute_costs(memberships, dimension)
            total_costs = np.where(costs.is_dimension_sufficient, costs.total_costs, np.inf)
            is_better = is_eligible & (total_costs <= min_costs)
            best_dimensions[is_better] = dimension
            min_costs[is_better] = total_costs[is_better]
        return tuple(best_dimensions.tolist()), np.isinf(min_costs) & (best_dimensions < allowed[-1])
