"""The map of a catalog: its intrinsic dimension, families, latent coordinates and substitutes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy.sparse import csr_array

from designfold._notebook import render_html
from designfold._numerics import Floats, Ints
from designfold.files import format_list
from designfold.files.arguments import validate_type
from designfold.files.numbers import parse_number_candidates
from designfold.manifolds.attributes import ColumnSelection, impute_missing_values, select_columns
from designfold.manifolds.charts import Chart
from designfold.manifolds.dimension import IntrinsicDimension, intrinsic_dimension
from designfold.manifolds.embeddings import EMBEDDINGS, embed
from designfold.manifolds.families import MAX_DIMENSION, MAX_FAMILY_COUNT, learn_families
from designfold.manifolds.graphs import neighbour_graph
from designfold.manifolds.manifold import Manifold, best_embedding
from designfold.manifolds.redundancy import Redundancy, find_redundancies
from designfold.manifolds.substitutes import Substitute, find_substitutes
from designfold.space import Catalog

_LANDMARK_COUNT = 500
# Larger than for optimization, so that a report shows only the few families that differ visibly.
_FAMILY_TOLERANCE = 0.005


@dataclass(frozen=True)
class Family:
    """The parts that lie on one chart. The field names are JSON keys.

    Attributes
    ----------
    parts : tuple of str
        The part names, by increasing distance from the family's centroid.
    dimension : int
        The dimension of the chart.
    mean_error : float
        The mean squared distance from the chart (equation 5.13).
    kinds : dict of str to float
        The relative frequency of each value of the text column that best separates the families. Empty if none does.
    """

    parts: tuple[str, ...]
    dimension: int
    mean_error: float
    kinds: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class CatalogMap:
    """The result of `map_catalog`.

    Attributes
    ----------
    catalog : Catalog
        The mapped catalog.
    columns : ColumnSelection
        The attributes used, and the reason for excluding each other column.
    points : ndarray, shape (row_count, attribute_count)
        The attributes scaled to [0, 1], with missing values imputed. Errors and distances are in these units.
    estimate : IntrinsicDimension
        The intrinsic dimension, with its correlations.
    charts : dict of str to Chart
        Each embedding's chart, with its `mean_error` and `largest_error`.
    embedding : str
        The name of the embedding with the lowest mean error.
    coordinates : ndarray, shape (row_count, latent_dimension)
        The latent coordinates of each part in that embedding.
    picture : ndarray, shape (row_count, 2)
        The coordinates to plot: the first two of `coordinates` or, if there is only one, the principal coordinates.
    manifold : Manifold
        The families' charts, and each part's `family`.
    graph : csr_array, shape (row_count, row_count)
        The graph that connects each part to its five nearest neighbours.
    redundant : tuple of Redundancy
        The attributes that a formula computes from others.

    Examples
    --------
    >>> diameters = np.arange(10.0, 110, 10)
    >>> catalog_map = map_catalog(Catalog({"A": diameters**2, "I": diameters**4}))
    >>> catalog_map
    <Map of 10 parts: dimension 1, families 1>
    >>> catalog_map.attributes, len(catalog_map.families[0].parts)
    (('A', 'I'), 10)
    """

    catalog: Catalog
    columns: ColumnSelection
    points: Floats
    estimate: IntrinsicDimension
    charts: dict[str, Chart]
    embedding: str
    coordinates: Floats
    picture: Floats
    manifold: Manifold
    graph: csr_array
    redundant: tuple[Redundancy, ...]

    def _repr_html_(self) -> str:
        return render_html(self, "summarize_map")

    def __repr__(self) -> str:
        return f"<Map of {len(self.catalog)} parts: dimension {self.dimension}, families {len(self.manifold.charts)}>"

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of the attributes used, in the column order of `points`."""
        return tuple(attribute.name for attribute in self.columns.used_attributes)

    @property
    def dimension(self) -> int:
        """The intrinsic dimension (equation 4.12), or 0 if no attribute varies."""
        return min(self.estimate.dimension, len(self.attributes))

    @property
    def families(self) -> list[Family]:
        """The families, by decreasing size."""
        labels = self.manifold.family
        categories = _select_category_column(self.columns, labels)
        families = []
        for label, chart in enumerate(self.manifold.charts):
            rows = np.flatnonzero(labels == label)
            squared_distances = np.square(self.points[rows] - self.points[rows].mean(axis=0)).sum(axis=1)
            rows = rows[squared_distances.argsort(stable=True)]
            counts = Counter(categories[row] for row in rows if categories)
            frequencies = {category: count / len(rows) for category, count in counts.most_common()}
            part_names = tuple(self.catalog.names[row] for row in rows)
            families.append(Family(part_names, chart.dimension, chart.mean_error, frequencies))
        return families

    @property
    def notes(self) -> list[str]:
        """Messages on missing values, text in numeric columns, and limits that the map reached."""
        notes = []
        if headers := [
            column.header for column in self.catalog.table.columns if parse_number_candidates(column.header)
        ]:
            notes.append(f"The header holds numbers ({format_list(headers, 3)}). If that row is a part, add a header.")
        for attribute in self.columns.used_attributes:
            if attribute.missing_count:
                parts = format_list((self.catalog.names[row] for row in np.flatnonzero(np.isnan(attribute.values))), 3)
                notes.append(f"{attribute.name} has no value for {parts}. The map estimates it from similar parts.")
        for attribute in (*self.columns.used_attributes, *self.columns.unused_attributes):
            if attribute.unparsed_cells:
                cells = format_list(attribute.unparsed_cells, 3)
                notes.append(f"{attribute.name} holds text, which counts as blank: {cells}.")
        if self.attributes and (duplicate_count := len(self.points) - len(np.unique(self.points, axis=0))):
            notes.append(f"Parts whose attributes repeat another's, and so share its place: {duplicate_count:,}.")
        if len(self.points) > _LANDMARK_COUNT:
            notes.append(f"The map is fitted to a sample of the parts, and all {len(self.points):,} are placed on it.")
        if self.attributes and len(self.charts[self.embedding].coefficients) >= len(self.points):
            notes.append("With so few parts a quadratic passes through them all, so the embeddings' errors say little.")
        if len(self.manifold.charts) > 1:
            notes.append(
                "A family is what one quadratic fits. Where families merge, another seed may divide them anew."
            )
        if len(self.manifold.charts) == MAX_FAMILY_COUNT:
            notes.append(f"No more than {MAX_FAMILY_COUNT} families are sought. There may be more.")
        if max(self.manifold.dimensions) > self.dimension:
            notes.append(
                "A family has more dimensions than the whole: its chart also follows variation "
                "that is too small to change the distances across the catalog."
            )
        if self.dimension > MAX_DIMENSION:
            notes.append(f"The embeddings and the families are limited to {MAX_DIMENSION} dimensions.")
        return notes

    def near(self, name: object, count: int = 5) -> list[Substitute]:
        """Find the parts that are most similar to a given part. Similarity does not prove that one is adequate.

        Parameters
        ----------
        name : object
            The name of a part in the catalog.
        count : int
            The maximum number of parts to return.

        Returns
        -------
        list of Substitute
            The nearest first, each with its `name`, `distance`, `differences` and `text_columns`.

        Raises
        ------
        InputError
            If `name` is unknown, the part has no values to compare, or `count` is less than 1.
        """
        return find_substitutes(self.catalog.part(name), self.columns, self.points, count)

    def to_json(self) -> dict[str, object]:
        """Convert the map to JSON-serializable data.

        Returns
        -------
        dict
            The map's keys in the output of ``designfold map --json``.
        """
        numeric_attributes = (*self.columns.used_attributes, *self.columns.unused_attributes)
        return {
            "rows": len(self.catalog),
            "dimension": self.dimension,
            "correlations": self.estimate.correlations.tolist(),
            "attributes": list(self.attributes),
            "logarithmic": [attribute.name for attribute in self.columns.used_attributes if attribute.is_logarithmic],
            "blanks": {
                attribute.name: attribute.missing_count for attribute in numeric_attributes if attribute.missing_count
            },
            "left_out": self.columns.exclusion_reasons,
            "redundant": [asdict(redundancy) for redundancy in self.redundant],
            "embedding": self.embedding,
            "embeddings": {
                name: {"mean_error": chart.mean_error, "largest_error": chart.largest_error}
                for name, chart in self.charts.items()
            },
            "families": [asdict(family) for family in self.families],
            "notes": self.notes,
        }


def map_catalog(
    catalog: Catalog, *, columns: Sequence[str] | None = None, ignore: Sequence[str] = (), seed: int = 0
) -> CatalogMap:
    """Compute a catalog's intrinsic dimension, embedding, families and redundant attributes.

    Each attribute is scaled to [0, 1], on a logarithmic scale if its values grow geometrically, as sizes do.

    Parameters
    ----------
    catalog : Catalog
        The catalog to map.
    columns : sequence of str, optional
        The attributes to use. By default all numeric columns except identifiers, constants and those with more than
        a quarter of their values missing.
    ignore : sequence of str
        The columns to exclude.
    seed : int
        The random seed of the search for families.

    Returns
    -------
    CatalogMap
        The results. Its method `near` finds substitutes for a part.

    Raises
    ------
    InputError
        If a column name is unknown, one of `columns` is ignored or not numeric, or no numeric column remains.

    Examples
    --------
    >>> sides = np.arange(10.0, 110, 10)
    >>> bars = Catalog({"A": sides**2, "I": sides**4 / 12}, names=[f"S{side:g}" for side in sides])
    >>> catalog_map = map_catalog(bars)
    >>> catalog_map.dimension, catalog_map.redundant[0].formula
    (1, '0.083333 · A^2')
    >>> [substitute.name for substitute in catalog_map.near("S50", 2)]
    ['S60', 'S40']
    """
    validate_type("catalog", catalog, Catalog, "Give a Catalog: from Catalog.read, steel_catalog or Catalog(frame).")
    requested_names, ignored_names = ([names] if isinstance(names, str) else names or () for names in (columns, ignore))
    selection = select_columns(catalog, requested_names, ignored_names)
    scaled_columns = [attribute.scale_values() for attribute in selection.used_attributes]
    points = impute_missing_values(np.reshape(scaled_columns, (-1, len(catalog))).T)
    estimate = intrinsic_dimension(points, landmarks=_LANDMARK_COUNT)
    dimension = min(estimate.dimension, MAX_DIMENSION)
    latents = {
        name: embed(points, name, dimension, landmarks=_LANDMARK_COUNT) for name in EMBEDDINGS if name != "isomap"
    }
    latents["isomap"] = estimate.latent[:, :dimension]
    charts = {name: Chart.fit(latents[name], points) for name in EMBEDDINGS}
    best_name = best_embedding(charts)
    coordinates = _orient_axes(latents[best_name], points)
    return CatalogMap(
        catalog=catalog,
        columns=selection,
        points=points,
        estimate=estimate,
        charts=charts,
        embedding=best_name,
        coordinates=coordinates,
        picture=coordinates[:, :2] if dimension > 1 else _orient_axes(embed(points, "pca", 2), points),
        manifold=learn_families(points, rng=np.random.default_rng(seed), tolerance=_FAMILY_TOLERANCE),
        graph=neighbour_graph(points),
        redundant=find_redundancies(selection.used_attributes),
    )


def _orient_axes(latent: Floats, points: Floats) -> Floats:
    """Flip each column of `latent` that correlates negatively with the sum of the attributes in `points`."""
    return latent * np.where((points - points.mean(axis=0)).sum(axis=1) @ latent < 0, -1, 1)


def _select_category_column(columns: ColumnSelection, labels: Ints) -> list[str]:
    """Return the cells of the text column that the family `labels` predict best, or [] if none beats its mode."""

    def count_mode(cells: Sequence[str]) -> int:
        return max(Counter(cells).values())

    def compute_gain(cells: list[str]) -> int:
        groups = ([cells[row] for row in np.flatnonzero(labels == label)] for label in range(labels.max() + 1))
        return sum(map(count_mode, groups)) - count_mode(cells)

    candidates = [
        cells
        for cells in columns.text_columns.values()
        if len(set(cells)) <= len(cells) / 4 and compute_gain(cells) > 0
    ]
    return max(candidates, key=compute_gain, default=[])
