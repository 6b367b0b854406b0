"""The bounds of a problem's variables as arrays, and steps in normalized coordinates."""

from collections.abc import Iterable

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.space.variables import Choice, Integer, Real, Variable


class VariableBounds:
    """The bounds and types of `variables`, as arrays of shape (variable_count,).

    The methods take encoded `designs` of shape (design_count, variable_count). A normalized step is a fraction of a
    variable's range, measured on the log scale where it has one.

    Attributes
    ----------
    low, high
        The inclusive bounds. Those of a choice are its first and last row index.
    is_continuous, is_integer, is_choice
        Whether each variable is a `Real`, an `Integer` or a `Choice`.
    is_log_scale
        Whether each variable is a `Real` on a log scale.
    """

    def __init__(self, variables: Iterable[Variable]) -> None:
        variables = list(variables)
        limits = [
            (0, variable.value_count - 1) if isinstance(variable, Choice) else (variable.low, variable.high)
            for variable in variables
        ]
        self.low, self.high = np.array(limits, dtype=float).reshape(-1, 2).T
        self.is_continuous = np.array([isinstance(variable, Real) for variable in variables], dtype=bool)
        self.is_integer = np.array([isinstance(variable, Integer) for variable in variables], dtype=bool)
        self.is_choice = ~(self.is_continuous | self.is_integer)
        self.is_log_scale = np.array(
            [isinstance(variable, Real) and variable.log for variable in variables], dtype=bool
        )
        self._has_log_scale = self.is_log_scale.any()
        widths = self.high - self.low
        self._spans = np.where(self.is_log_scale, np.log1p(widths / np.where(self.is_log_scale, self.low, 1)), widths)
        self._nonzero_spans = np.where(self._spans > 0, self._spans, 1)

    def contains(self, designs: Floats) -> Bools:
        """Return whether each of `designs` lies within the bounds, with integers for its discrete variables."""
        return (
            (designs >= self.low) & (designs <= self.high) & (self.is_continuous | (designs == np.rint(designs)))
        ).all(axis=1)

    def normalize_designs(self, designs: Floats) -> Floats:
        """Return the normalized steps from the lower bounds to `designs`."""
        return self.compute_steps(self.low, designs)

    def compute_steps(self, origins: Floats, targets: Floats) -> Floats:
        """Return the normalized steps from `origins` to `targets`.

        On a log scale, a target of 0 or less gives a step to far below the lower bound.
        """
        changes = targets - origins
        if self._has_log_scale:
            with np.errstate(all="ignore"):
                changes = np.where(self.is_log_scale, np.log(np.maximum(targets / origins, 1e-300)), changes)
        return changes / self._nonzero_spans

    def apply_steps(self, designs: Floats, normalized_steps: Floats) -> Floats:
        """Return `designs` after `normalized_steps`, without clipping or rounding."""
        changes = normalized_steps * self._spans
        shifted = designs + changes
        return (
            np.where(self.is_log_scale, designs * np.exp(changes * self.is_log_scale), shifted)
            if self._has_log_scale
            else shifted
        )

    def round_continuous_values(self, designs: Floats) -> Floats:
        """Round each `Real` in `designs` to 12 significant digits of its larger bound or, on a log scale, of itself."""
        magnitudes = np.where(self.is_log_scale, designs, np.maximum(self.high, -self.low))
        factors = 10 ** np.clip(11 - np.floor(np.log10(magnitudes + 1e-300)), 0, 22)
        return np.where(self.is_continuous, np.clip(np.rint(designs * factors) / factors, self.low, self.high), designs)

    def remove_duplicates(self, designs: Floats) -> Floats:
        """Return `designs` in order, without those that equal an earlier one up to rounding error."""
        keys = np.where(self.is_continuous, self.normalize_designs(designs).round(10), designs)
        _, first_indices = np.unique(keys, axis=0, return_index=True)
        return designs[np.sort(first_indices)]
