"""Latent coordinates of the rows, with a continuous map from latent space back to the attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Floats, Ints
from designfold.manifolds.charts import Chart
from designfold.manifolds.dimension import intrinsic_dimension
from designfold.manifolds.embeddings import EMBEDDINGS, embed
from designfold.manifolds.samples import validate_points


@dataclass(frozen=True, eq=False)
class Manifold:
    """One or several families of rows in one latent space.

    `learn_manifold`, `learn_families` and `evolve_families` return one.

    Attributes
    ----------
    latent : ndarray, shape (row_count, latent_dimension)
        The latent coordinates of each row. Families do not overlap.
    family : ndarray, shape (row_count,)
        The family index of each row. Families are numbered from 0 by decreasing size.
    charts : tuple of Chart
        Each family's polynomial, in the shared latent coordinates.
    embedding : str
        The name of the embedding that computed `latent`.
    gap : float
        The minimum latent distance between two families, over which `at` blends their charts.

    Examples
    --------
    >>> x = np.linspace(0, 1, 11)
    >>> manifold = learn_manifold(np.column_stack([x, 2 * x]), dimension=1, embedding="pca")
    >>> point, jacobian = manifold.at(manifold.latent[5])
    >>> point.round(6).tolist(), jacobian.shape
    ([0.5, 1.0], (2, 1))
    """

    latent: Floats
    family: Ints
    charts: tuple[Chart, ...]
    embedding: str = "pca"
    gap: float = 1.0

    @property
    def error(self) -> float:
        """The sum of each row's squared distance from its family's chart (equation 6.10)."""
        return float(sum(chart.errors.sum() for chart in self.charts))

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The dimension of each family."""
        return tuple(chart.dimension for chart in self.charts)

    def at(self, position: Floats) -> tuple[Floats, Floats]:
        """Map one latent position to attribute space.

        Within a family, this evaluates its chart. Between families the charts are blended, so that the map is
        continuous everywhere (section 6.3). A chart's weight falls from 1 to 0 as its family becomes `gap` farther
        from `position` than the nearest family.

        Parameters
        ----------
        position : ndarray, shape (latent_dimension,)
            The latent coordinates.

        Returns
        -------
        point : ndarray, shape (attribute_count,)
            The reconstructed attributes.
        jacobian : ndarray, shape (attribute_count, latent_dimension)
            The derivatives of `point` with respect to `position`.
        """
        position = np.asarray(position, dtype=float)
        if len(self.charts) == 1:
            return self.charts[0](position), self.charts[0].jacobian(position)
        offsets = position - np.array([tree.data[tree.query(position)[1]] for tree in self._family_trees])
        distances = np.linalg.norm(offsets, axis=1)
        distance_gradients = offsets / np.maximum(distances, np.finfo(float).tiny)[:, None]
        excess_distances = (distances - distances.min()) / self.gap
        active_families = np.flatnonzero(excess_distances < 1)
        # The weight is 1 − smoothstep(t), where t is the excess distance.
        t = excess_distances[active_families]
        t_gradients = (distance_gradients[active_families] - distance_gradients[distances.argmin()]) / self.gap
        weights = (1 - t) ** 2 * (1 + 2 * t)
        weight_gradients = (6 * t * (t - 1))[:, None] * t_gradients
        points = np.array([self.charts[family](position) for family in active_families])
        jacobians = np.array([self.charts[family].jacobian(position) for family in active_families])
        point = weights @ points / weights.sum()
        return point, (np.tensordot(weights, jacobians, 1) + (points - point).T @ weight_gradients) / weights.sum()

    @cached_property
    def _family_trees(self) -> list[KDTree]:
        return [KDTree(self.latent[self.family == family]) for family in range(len(self.charts))]


def learn_manifold(
    points: Floats, *, dimension: int | None = None, embedding: str = "auto", order: int = 2, neighbours: int = 10
) -> Manifold:
    """Embed all rows as one family, and fit its chart (section 5.3).

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points.
    dimension : int, optional
        The latent dimension. By default the intrinsic dimension.
    embedding : str
        One of `EMBEDDINGS`, or "auto" for the one whose chart has the lowest mean error.
    order : int
        The polynomial degree of the chart.
    neighbours : int
        The neighbour count for the intrinsic dimension, Isomap and LLE.

    Returns
    -------
    Manifold
        The latent coordinates, with one chart.

    Raises
    ------
    ValueError
        If `embedding` is unknown, or `dimension` or `order` is less than 1.

    Examples
    --------
    >>> x = np.linspace(0, 1, 30)
    >>> learn_manifold(np.column_stack([x, x**2])).dimensions
    (1,)
    """
    points = validate_points(points)
    if dimension is None:
        dimension = intrinsic_dimension(points, neighbours=neighbours).dimension
    names = EMBEDDINGS if embedding == "auto" else (embedding,)
    latents = {name: embed(points, name, dimension, neighbours=neighbours) for name in names}
    charts = {name: Chart.fit(latent, points, order) for name, latent in latents.items()}
    best_name = best_embedding(charts)
    return Manifold(latents[best_name], np.zeros(len(points), dtype=np.int64), (charts[best_name],), best_name)


def best_embedding(charts: Mapping[str, Chart]) -> str:
    """Select the embedding whose chart has the lowest mean error.

    Parameters
    ----------
    charts : mapping of str to Chart
        The fitted chart of each embedding, by name.

    Returns
    -------
    str
        The best name. Of errors that differ only by rounding, the first is selected.

    Examples
    --------
    >>> x = np.linspace(0, 1, 9)[:, None]
    >>> best_embedding({"cubed": Chart.fit(x**3, x), "identity": Chart.fit(x, x)})
    'identity'
    """
    min_error = min(chart.mean_error for chart in charts.values())
    return next(name for name, chart in charts.items() if chart.mean_error <= min_error * (1 + 1e-6) + 1e-16)
