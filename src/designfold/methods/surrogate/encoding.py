"""The encoding of designs as GP inputs. A catalog row is encoded by its attributes and as a category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Floats, Ints
from designfold.space import Choice, Real, Variable
from designfold.space.rules.variable_bounds import VariableBounds

_MAX_ATTRIBUTE_COUNT = 8  # more are replaced by their principal components
_COMPONENT_COUNT = 6
_NEIGHBOUR_COUNT = 48
_MAX_EXTRAPOLATION = 2  # a variable's range is widened if the trials' extent exceeds it by this factor
# The weight of a row's category: beside a few attributes, beside attributes that some rows share, and beside principal
# components.
_CATEGORY_WEIGHT_WITH_ATTRIBUTES = 0.02
_CATEGORY_WEIGHT_WITH_DUPLICATES = 0.5
_CATEGORY_WEIGHT_WITH_COMPONENTS = 0.8


@dataclass(frozen=True, eq=False)
class ChoiceEncoding:
    """The encoding of the rows of one `Choice`.

    Attributes
    ----------
    continuous_inputs : (row_count, continuous_count)
        The continuous inputs of each row, in [0, 1].
    log_ranges, weights : (continuous_count,)
        As `log_ranges` and `input_weights` of an `InputEncoding`.
    category_weight
        The weight of the categorical input, or 0 if the choice is among numbers and so needs none.
    row_order : (row_count,)
        The rows sorted along their main direction, independently of their order in the file.
    """

    continuous_inputs: Floats
    log_ranges: Floats
    weights: Floats
    category_weight: float
    row_order: Ints

    @property
    def is_mainly_categorical(self) -> bool:
        """Whether the continuous inputs are expected to carry little information about a row."""
        return self.category_weight >= _CATEGORY_WEIGHT_WITH_COMPONENTS

    @cached_property
    def nearest_neighbours(self) -> Ints:
        """The nearest other rows of each row, nearest first, of shape (row_count, neighbour_count)."""
        return self.find_nearest_rows(self.continuous_inputs, range(2, min(_NEIGHBOUR_COUNT, len(self.row_order)) + 1))

    def find_nearest_rows(self, points: Floats, ranks: int | range = 1) -> Ints:
        """Return the rows that have these `ranks` in distance from each of `points`, where 1 is the nearest."""
        _, indices = self._tree.query(points * self.weights, ranks)
        return self.row_order[indices]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree((self.continuous_inputs * self.weights)[self.row_order])


def _encode_choice(choice: Choice) -> ChoiceEncoding:
    """Scale the varying attributes of `choice` to [0, 1], on a logarithmic scale where they are positive."""
    attributes = choice.catalog.feature_matrix if choice.numeric_options is None else choice.numeric_options[:, None]
    attributes = attributes[:, np.ptp(attributes, axis=0) > 0]
    name_order = np.argsort(choice.catalog.names)
    if not attributes.size:
        return ChoiceEncoding(attributes, np.empty(0), np.empty(0), 1.0, name_order)
    is_positive = attributes.min(axis=0) > 0
    attributes = np.where(is_positive, np.log(np.where(is_positive, attributes, 1.0)), attributes)
    ranges = np.ptp(attributes, axis=0)
    inputs = (attributes - attributes.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    log_ranges = ranges * is_positive
    weights = np.full(len(ranges), len(ranges) ** -0.5)
    category_weight = 0.0 if choice.numeric_options is not None else _CATEGORY_WEIGHT_WITH_ATTRIBUTES
    if len(ranges) > _MAX_ATTRIBUTE_COUNT:
        inputs, weights = _compute_principal_components(inputs)
        log_ranges = np.zeros(len(weights))
        category_weight = _CATEGORY_WEIGHT_WITH_COMPONENTS
    if len(np.unique(inputs, axis=0)) < len(inputs):
        category_weight = max(category_weight, _CATEGORY_WEIGHT_WITH_DUPLICATES)
    centred = inputs - inputs.mean(axis=0)
    projections = centred @ np.where(centred.T @ centred[:, 0] < 0, -weights, weights)
    order = name_order[np.argsort(projections[name_order].round(12), kind="stable")]
    return ChoiceEncoding(inputs, log_ranges, weights, category_weight, order)


def _compute_principal_components(inputs: Floats) -> tuple[Floats, Floats]:
    """Return the leading principal component scores of `inputs`, scaled to [0, 1], and their weights."""
    from designfold.manifolds.pca import weighted_pca

    if len(inputs) < inputs.shape[1]:  # QR preserves the distances and leaves no more columns than rows
        inputs = np.linalg.qr(inputs.T).R.T
    axes = weighted_pca(inputs, dimension=_COMPONENT_COUNT)
    scores = axes.project(inputs)[:, axes.variances > 1e-5 * axes.variances[0]]
    ranges = np.ptp(scores, axis=0)
    return (scores - scores.min(axis=0)) / ranges, ranges / np.linalg.norm(ranges)


def widen_variables(variables: Sequence[Variable], designs: Floats) -> list[Variable]:
    """Return `variables`, with each range widened to `designs` (design_count, variable_count) that lie far outside."""
    widened = list(variables)
    for index, variable in enumerate(variables):
        if not isinstance(variable, Choice):
            low = float(designs[:, index].min(initial=variable.low))
            high = float(designs[:, index].max(initial=variable.high))
            if high - low > _MAX_EXTRAPOLATION * (variable.high - variable.low):
                widened[index] = Real(low, high, log=isinstance(variable, Real) and variable.log and low > 0)
    return widened


class InputEncoding:
    """The map from *designs*, which hold each variable's number or row, to *points*, which hold the GP inputs.

    A point has the continuous inputs of the numeric variables (`Real` and `Integer`), then those of the choices, and
    then the categorical inputs. Constants have no input.

    Parameters
    ----------
    variables
        The variables of the search.
    model_variables
        The same variables over wider ranges. If given, they define the points.

    Attributes
    ----------
    free_count
        The number of variables that are not constant.
    numeric_indices, real_indices
        The indices of the free numeric variables, and of the `Real` ones among them.
    low, high, is_real : (numeric_count,)
        The bounds and the type of each numeric variable.
    choices
        The encoding of each free `Choice`, by its index.
    log_ranges : (continuous_count,)
        For an input that is the logarithm of a quantity which may be raised to any power, its range. Otherwise 0.
    input_weights, variable_indices : (input_count,)
        The expected relevance of each input, and its variable.
    """

    log_ranges: Floats
    input_weights: Floats
    variable_indices: Ints

    def __init__(self, variables: Sequence[Variable], model_variables: Sequence[Variable] | None = None) -> None:
        self.variables = variables
        self.choices: dict[int, ChoiceEncoding] = {}
        numeric_variables = {}
        catalog_encodings: dict[object, ChoiceEncoding] = {}
        for index, variable in enumerate(variables):
            if variable.value_count <= 1:
                continue
            if isinstance(variable, Choice):
                if variable.catalog not in catalog_encodings:
                    catalog_encodings[variable.catalog] = _encode_choice(variable)
                self.choices[index] = catalog_encodings[variable.catalog]
            else:
                numeric_variables[index] = variable
        self.free_count = len(numeric_variables) + len(self.choices)

        self._box = box = VariableBounds(numeric_variables.values())
        self.numeric_indices = np.array(list(numeric_variables), dtype=int)
        self.real_indices = self.numeric_indices[box.is_continuous]
        self.low = box.low
        self.high = box.high
        self.is_real = box.is_continuous
        self._is_positive = self.low > 0
        self._numeric_log_ranges = np.log1p((self.high - self.low) / np.where(self._is_positive, self.low, np.inf))
        low_tolerance, high_tolerance = 1e-13 * np.where(box.is_log_scale, [self.low, self.high], self.high - self.low)
        self._snap_low = self.low + low_tolerance
        self._snap_high = self.high - high_tolerance

        choices = self.choices.values()
        self._categorical_indices = [index for index, choice in self.choices.items() if choice.category_weight]
        category_weights = [self.choices[index].category_weight for index in self._categorical_indices]
        attribute_variables = [index for index, choice in self.choices.items() for _ in choice.log_ranges]
        self.log_ranges = np.concatenate(
            [self._numeric_log_ranges * ~box.is_log_scale, *(choice.log_ranges for choice in choices)]
        )
        self.input_weights = np.concatenate(
            [np.ones(len(numeric_variables)), *(choice.weights for choice in choices), category_weights]
        )
        self.variable_indices = np.array(
            [*numeric_variables, *attribute_variables, *self._categorical_indices], dtype=int
        )

        self._model_encoding = None if model_variables is None else InputEncoding(model_variables)
        if self._model_encoding:
            self.log_ranges = self._model_encoding.log_ranges
            self.input_weights = self._model_encoding.input_weights
            self.variable_indices = self._model_encoding.variable_indices

    @property
    def is_all_real(self) -> bool:
        """Whether every free variable is a `Real`."""
        return len(self.real_indices) == self.free_count

    def encode_designs(self, designs: Floats) -> Floats:
        """Convert `designs` (design_count, variable_count) to points (design_count, input_count)."""
        if self._model_encoding:
            return self._model_encoding.encode_designs(designs)
        values = designs[:, self.numeric_indices]
        numeric_inputs = (values - self.low) / (self.high - self.low)
        if self._is_positive.any():
            low = self.low[self._is_positive]
            # Earlier trials may lie far below the current bounds.
            relative_offsets = np.maximum((values[:, self._is_positive] - low) / low, -0.999)
            log_ranges = self._numeric_log_ranges[self._is_positive]
            numeric_inputs[:, self._is_positive] = np.log1p(relative_offsets) / log_ranges
        if not self.choices:
            return np.ascontiguousarray(numeric_inputs)
        choice_inputs = [
            choice.continuous_inputs[designs[:, index].astype(int)] for index, choice in self.choices.items()
        ]
        return np.ascontiguousarray(np.hstack([numeric_inputs, *choice_inputs, designs[:, self._categorical_indices]]))

    def compute_steps(self, old_values: Floats, new_values: Floats) -> Floats:
        """Return the steps from `old_values` to `new_values` of the numeric variables, as fractions of the ranges."""
        return self._box.compute_steps(old_values, new_values)

    def apply_steps(self, values: Floats, steps: Floats) -> Floats:
        """Return the numeric `values` after `steps` (fractions of the ranges), within the bounds but not rounded."""
        moved = self._box.apply_steps(values, np.maximum(np.minimum(steps, 1), -1))
        return np.where(moved < self._snap_low, self.low, np.where(moved > self._snap_high, self.high, moved))

    def compute_squared_distances(self, designs: Floats, centre: Floats) -> Floats:
        """Return the squared distances of `designs` from the design `centre`. Each variable adds at most about 1."""
        steps = self.compute_steps(centre[self.numeric_indices], designs[:, self.numeric_indices])
        squared_distances = (steps**2).sum(axis=1)
        for index, choice in self.choices.items():
            rows = designs[:, index].astype(int)
            centre_row = int(centre[index])
            squared_distances += (
                choice.continuous_inputs[rows] - choice.continuous_inputs[centre_row]
            ) ** 2 @ choice.weights**2
            squared_distances += choice.category_weight**2 * (rows != centre_row)
        return squared_distances
