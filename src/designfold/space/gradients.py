"""Predicted responses from a function's gradients with respect to catalog attributes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from designfold._numerics import Floats, Ints
from designfold.files import InputError, format_unknown_name, prefix_errors
from designfold.space.problem import Design
from designfold.space.sensitivities import CandidateRows, PredictedResponses

_ARRAY_OVERHEAD_BYTES = 200


class GradientSensitivities:
    """`Sensitivities` by convex linearization of attribute gradients.

    A response is approximated as linear in an attribute where it increases with it, as mass does with area, and as
    linear in the reciprocal where it decreases, as stress and deflection do. An attribute that is not positive
    throughout its catalog has no reciprocal, and is always treated as linear.

    Parameters
    ----------
    design
        The evaluated design, whose variables are all choices.
    objectives, constraints
        Its responses, with shapes (objective_count,) and (constraint_count,).
    gradients
        As in `Outcome`.
    previous
        The model of the previous design. If this model underestimates an objective there, a term in the squared
        distance makes up the difference. That lets the search converge to an optimum where no constraint is active.
    """

    def __init__(
        self,
        design: Design,
        objectives: Floats,
        constraints: Floats,
        gradients: Mapping[str, Mapping[str, ArrayLike]],
        previous: "GradientSensitivities | None",
    ) -> None:
        self._rows = design.rows
        self._objective_count = len(objectives)
        self._responses = np.concatenate([objectives, constraints])
        self._attribute_matrices: list[Floats] = []  # for each variable, (row_count, attribute_count)
        self._jacobians: list[Floats] = []  # for each variable, (response_count, attribute_count)
        response_count = len(self._responses)
        variables = design.problem.variables
        if unknown_names := gradients.keys() - variables.keys():
            raise InputError(f"gradients: {format_unknown_name('variable', next(iter(unknown_names)), variables)}")
        for name, catalog in zip(variables, design.problem.catalogs, strict=True):
            gradient_by_attribute = gradients.get(name, {})
            with prefix_errors(f'gradients of "{name}"'):
                if not gradient_by_attribute and len(catalog) > 1:
                    raise InputError("there are none. Give them for each attribute that the function uses.")
                derivatives = [
                    _validate_gradient(attribute, gradient, response_count)
                    for attribute, gradient in gradient_by_attribute.items()
                ]
                self._jacobians.append(np.reshape(derivatives, (len(derivatives), response_count)).T)
                attribute_values = [catalog[attribute] for attribute in gradient_by_attribute]
                self._attribute_matrices.append(np.reshape(attribute_values, (-1, len(catalog))).T)
        self._curvatures = np.zeros(self._objective_count)
        if previous is not None:
            self._fit_curvatures(previous)

    def _fit_curvatures(self, previous: "GradientSensitivities") -> None:
        """Set the smallest non-negative curvatures with which no objective of `previous` is underestimated."""
        moves = [(variable_index, row[None]) for variable_index, row in enumerate(previous._rows)]
        predicted_changes = sum(self._predict_changes(*move)[:, 0] for move in moves)
        residuals = (previous._responses - self._responses - predicted_changes)[: self._objective_count]
        squared_distances = np.sum([self._compute_squared_distances(*move)[:, 0] for move in moves], axis=0)
        np.divide(np.maximum(residuals, 0), squared_distances, out=self._curvatures, where=squared_distances > 0)

    def get_attribute_matrix(self, variable_index: int) -> Floats:
        """Return the attributes with gradients for `variable_index`, with shape (row_count, attribute_count)."""
        return self._attribute_matrices[variable_index]

    @property
    def memory_bytes(self) -> int:
        """The approximate memory use, in bytes."""
        return sum(array.nbytes + _ARRAY_OVERHEAD_BYTES for array in (*self._attribute_matrices, *self._jacobians))

    def estimate_utilizations(self, targets: Floats | None = None) -> Floats:
        """Return a utilization for the rows of all variables, concatenated. `targets` is ignored.

        It is at most 1 if changing to that row alone is predicted to violate no satisfied constraint, and to worsen no
        violated one.
        """
        changes = np.hstack(
            [self._predict_changes(index, np.arange(len(rows))) for index, rows in enumerate(self._attribute_matrices)]
        )
        changes = changes[self._objective_count :]
        nonzero_counts = np.maximum((changes != 0).sum(axis=1, keepdims=True), 1)
        mean_changes = np.abs(changes).sum(axis=1, keepdims=True) / nonzero_counts
        constraint_values = changes + np.minimum(self._responses[self._objective_count :, None], 0)
        return np.asarray(1 + (constraint_values / (mean_changes + 1e-100)).max(axis=0, initial=-1))

    def predict_objective(
        self, candidates: CandidateRows, index: int = 0, target: float | None = None
    ) -> PredictedResponses:
        """Predict the objective at `index` for `candidates`, as one response. `target` is ignored."""
        return PredictedResponses(self._responses[[index]], self._predict_candidate_changes(candidates)[[index]])

    def predict_constraints(self, candidates: CandidateRows, allowance: Floats | None = None) -> PredictedResponses:
        """Predict every constraint for `candidates`, minus its entry of `allowance`."""
        values = self._responses[self._objective_count :] - (0 if allowance is None else allowance)
        return PredictedResponses(values, self._predict_candidate_changes(candidates)[self._objective_count :])

    def _predict_candidate_changes(self, candidates: CandidateRows) -> Floats:
        """Return the changes of all responses, with shape (response_count, candidate_count)."""
        rows_by_variable = np.split(
            candidates.row_indices, np.searchsorted(candidates.variable_indices, np.arange(1, len(self._rows)))
        )
        return np.hstack([self._predict_changes(index, rows) for index, rows in enumerate(rows_by_variable)])

    def _predict_changes(self, variable_index: int, rows: Ints) -> Floats:
        """Return the changes of all responses if one variable moves to each of `rows`, (response_count, len(rows))."""
        attributes = self._attribute_matrices[variable_index]
        jacobian = self._jacobians[variable_index]
        current = attributes[self._rows[variable_index]]
        steps = attributes[rows] - current
        is_positive = (attributes > 0).all(axis=0)
        reciprocal_steps = steps * np.divide(current, attributes[rows], out=np.ones_like(steps), where=is_positive)
        changes = np.maximum(jacobian, 0) @ steps.T + np.minimum(jacobian, 0) @ reciprocal_steps.T
        if self._curvatures.any():
            squared_distances = self._compute_squared_distances(variable_index, rows)
            changes[: self._objective_count] += self._curvatures[:, None] * squared_distances
        return np.asarray(changes)

    def _compute_squared_distances(self, variable_index: int, rows: Ints) -> Floats:
        """Return the squared distances from the current row to `rows`, with shape (objective_count, len(rows)).

        Each is over the attributes that affect that objective, scaled by their ranges.
        """
        attributes = self._attribute_matrices[variable_index]
        steps = (attributes[rows] - attributes[self._rows[variable_index]]) / (np.ptp(attributes, axis=0) + 1e-300)
        return (self._jacobians[variable_index][: self._objective_count] != 0) @ (steps**2).T


def _validate_gradient(attribute: str, gradient: ArrayLike, response_count: int) -> Floats:
    """Return `gradient` as a flat array, which must have `response_count` finite entries."""
    values = np.ravel(np.asarray(gradient, dtype=float))
    if len(values) != response_count or not np.isfinite(values).all():
        raise InputError(
            f'"{attribute}" has {values.tolist()}. Give {response_count} finite numbers: the derivative of each '
            "objective, then that of each constraint."
        )
    return values
