"""A canonical order of each variable's catalog rows, independent of their order in the file."""

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.files import InputError
from designfold.space import Catalog, Problem


def compute_row_orders(problem: Problem) -> list[Ints]:
    """Return each variable's row indices, sorted by cost if `problem` has costs, then by attributes, then by name."""
    ranks = {catalog: _rank_rows(catalog) for catalog in dict.fromkeys(problem.catalogs)}
    costs = [np.zeros(len(catalog)) for catalog in problem.catalogs] if problem.costs is None else problem.costs
    return [np.lexsort((ranks[catalog], cost)) for catalog, cost in zip(problem.catalogs, costs, strict=True)]


def _rank_rows(catalog: Catalog) -> Ints:
    """Return each row's lexicographic rank by the numeric columns of `catalog`, left to right, then by name."""
    sort_keys: list[Floats] = []
    for column in catalog.table.columns:
        if column.is_numeric and column is not catalog.name_column:
            try:
                sort_keys.append(catalog.table.parse_numbers(column, allow_blanks=True))
            except InputError:  # the function may never read this column, so an invalid value is not an error
                continue
    return np.argsort(np.lexsort((np.array(catalog.names), *reversed(sort_keys))))
