"""The continuous relaxation of a catalog, for methods that search between its rows."""

from collections.abc import Sequence

import numpy as np

from designfold._numerics import Floats
from designfold.files import Column
from designfold.space.catalog import Catalog
from designfold.space.problem import Problem
from designfold.space.variables import Choice


class RelaxedCatalog(Catalog):
    """A few fictitious parts, close to each other, with arbitrary values of a catalog's `features`.

    Parameters
    ----------
    base_catalog
        The catalog to relax.
    feature_values
        Shape (part_count, feature_count). They are clipped to the range of `base_catalog`.

    Attributes
    ----------
    nearest_row
        The row of `base_catalog` nearest to the first part. It supplies every column that is not a feature.
    """

    is_relaxed = True

    def __init__(self, base_catalog: Catalog, feature_values: Floats) -> None:
        self.base_catalog = base_catalog
        self.table = base_catalog.table
        self.name_column = base_catalog.name_column
        self.features = base_catalog.features
        self.attributes = base_catalog.attributes
        base_values = base_catalog.feature_matrix
        self.feature_matrix = np.clip(feature_values, base_values.min(axis=0), base_values.max(axis=0))
        is_nearest = (base_values == base_values[base_catalog.find_nearest_row(self.feature_matrix[0])]).all(axis=1)
        # Ties are broken by name, so that the order of the rows does not matter.
        self.nearest_row: int = min(np.flatnonzero(is_nearest).tolist(), key=base_catalog.names.__getitem__)
        self.names = (f"near {base_catalog.names[self.nearest_row]}",) * len(feature_values)

    def __getitem__(self, attribute: str) -> Floats:
        if (name := self.table.get_column(attribute).name) in self.features:
            return self.feature_matrix[:, self.features.index(name)]
        return np.full(len(self), self.base_catalog[attribute][self.nearest_row])

    def get_text(self, column: Column, row: int) -> str:
        """Return the text of `column` in the nearest row of the base catalog, for any `row`."""
        return self.base_catalog.get_text(column, self.nearest_row)


def relax_problem(problem: Problem, feature_values: Sequence[Floats]) -> Problem:
    """Return `problem` with each catalog replaced by its entry of `feature_values`, (part_count, feature_count).

    The sensitivities of a design of that problem predict its other parts, so parts a small step apart give derivatives.
    """
    pairs = zip(problem.catalogs, feature_values, strict=True)
    choices = (Choice(RelaxedCatalog(catalog, values)) for catalog, values in pairs)
    return Problem(problem.function, dict(zip(problem.variables, choices, strict=True)), problem.tolerance)
