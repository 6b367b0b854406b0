"""The simplex coding of Filomeno Coelho (2014), as described in section 4.1."""

from dataclasses import dataclass

import numpy as np

from designfold._numerics import Ints


@dataclass(frozen=True)
class SimplexCoding:
    """Rows as the vertices of a regular simplex. Real-coded operators move a point, then round it to a vertex.

    With the unit vectors as vertices, the nearest vertex is the index of the point's largest coordinate. The operators
    therefore have a closed form, and no coordinates are stored.
    """

    row_count: int

    def cross_genes(self, first_genes: Ints, second_genes: Ints, rng: np.random.Generator) -> Ints:
        """Round a random point on the line through each pair of genes, extended by half at each end (equation 4.13).

        At (1 − t) · first + t · second, the only non-zero coordinates are 1 − t and t.
        """
        t = rng.uniform(-0.5, 1.5, len(first_genes))
        return np.where(1 - t > t, first_genes, second_genes)

    def mutate_genes(self, genes: Ints, rng: np.random.Generator) -> Ints:
        """Round a Gaussian step that leaves each of `genes`. By symmetry, all other vertices are equally likely."""
        return (genes + rng.integers(1, self.row_count, len(genes))) % self.row_count
