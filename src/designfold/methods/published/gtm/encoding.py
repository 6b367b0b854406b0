"""The encoding of designs as real vectors for the GTM, and its inverse. The paper has only real variables."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from designfold._numerics import Floats
from designfold.manifolds.scaling import UnitBox
from designfold.methods.surrogate.encoding import ChoiceEncoding, InputEncoding
from designfold.space import Problem

_MAX_ONE_HOT_COUNT = 12


def _encode_choice(rows: ChoiceEncoding) -> Floats:
    """Return one vector for each of `rows`: its attributes, or else a one-hot code, or a binary code for many rows."""
    if rows.continuous_inputs.size:
        return rows.continuous_inputs * rows.weights
    ranks = np.argsort(rows.row_order)[:, None]
    if len(ranks) <= _MAX_ONE_HOT_COUNT:
        return 0.5 * (ranks == np.arange(len(ranks)))
    bit_count = (len(ranks) - 1).bit_length()
    return (ranks >> np.arange(bit_count) & 1) / np.sqrt(2 * bit_count)


def scale_to_unit_interval(values: Floats) -> Floats:
    """Scale `values` to [0, 1]. Dividing by the largest magnitude first prevents overflow."""
    values = values / (np.abs(values).max() or 1)
    return UnitBox.of(values).scale(values)


class GtmEncoding:
    """The encoding of the designs of `problem` as points.

    A numeric variable is one column in [0, 1]. A choice is several columns with a combined extent of about 1. A
    constant has no column.

    Attributes
    ----------
    free_variable_indices : list of int
        The indices of the variables that are not constants.
    row_orders : dict of int to ndarray
        For each choice, by variable index: its rows sorted by their attributes, or else by name.
    """

    def __init__(self, problem: Problem) -> None:
        self._variables = list(problem.variables.values())
        choices = InputEncoding(self._variables).choices
        self._choice_points = {index: _encode_choice(rows) for index, rows in choices.items()}
        self.row_orders = {index: rows.row_order for index, rows in choices.items()}
        self.free_variable_indices = [
            index for index, variable in enumerate(self._variables) if variable.value_count > 1
        ]
        column_counts = [
            self._choice_points[index].shape[1] if index in choices else 1 for index in self.free_variable_indices
        ]
        self._split_indices = np.cumsum(column_counts, dtype=int)

    def encode_designs(self, designs: Floats, variable_indices: Sequence[int] | None = None) -> Floats:
        """Encode `designs`, shape (design_count, variable_count), as points.

        Only `variable_indices` are encoded, by default all that are not constants. Values outside a variable's bounds
        are clipped to [−1, 2].
        """
        blocks = [np.empty((len(designs), 0))]
        for index in self.free_variable_indices if variable_indices is None else variable_indices:
            if index in self._choice_points:
                blocks.append(self._choice_points[index][designs[:, index].astype(int)])
            else:
                with np.errstate(all="ignore"):
                    unit_values = self._variables[index].to_unit(designs[:, [index]])
                blocks.append(np.clip(np.nan_to_num(unit_values, nan=-1), -1, 2))
        return np.hstack(blocks)

    def decode_points(self, points: Floats) -> Floats:
        """Return the designs within the bounds that are nearest to `points`, shape (point_count, variable_count)."""
        designs = np.tile([variable.from_unit(np.zeros(1))[0] for variable in self._variables], (len(points), 1))
        for index, block in zip(self.free_variable_indices, np.hsplit(points, self._split_indices), strict=False):
            if index in self._choice_points:
                row_order = self.row_orders[index]
                designs[:, index] = row_order[cdist(block, self._choice_points[index][row_order]).argmin(axis=1)]
            else:
                designs[:, index] = self._variables[index].from_unit(np.clip(block[:, 0], 0, 1))
        return designs
