"""Maxima over fixed groups of rows, such as the elements of each span."""

import numpy as np

from designfold._numerics import Floats, Ints


class RowGroups:
    """A grouping in which ``rows[i]`` belongs to group ``labels[i]``. Groups are not empty, and may overlap."""

    def __init__(self, labels: Ints, rows: Ints | None = None) -> None:
        order = np.argsort(labels, kind="stable")
        self._rows = order if rows is None else rows[order]
        self._starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))

    def compute_maxima(self, values: Floats) -> Floats:
        """Reduce `values` from (..., row_count, column_count) to (..., group_count, column_count)."""
        values = values.take(self._rows, axis=-2)
        if len(self._rows) == len(self._starts) - 1:
            return values
        return np.maximum.reduceat(values, self._starts[:-1], axis=-2)

    def find_governing_rows(self, values: Floats, groups: Ints, columns: Ints) -> Ints:
        """Return for each of `groups` its row with the largest of `values` (row_count, column_count) in its column."""
        first = self._starts[groups, None]
        last = self._starts[groups + 1, None] - 1
        rows = self._rows[np.minimum(first + np.arange((last - first).max(initial=0) + 1), last)]
        return np.asarray(rows[np.arange(len(groups)), values[rows, columns[:, None]].argmax(axis=1)])
