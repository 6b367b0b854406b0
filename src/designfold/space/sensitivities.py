"""The separable local model that the catalog search uses: the predicted effect of changing each variable alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from designfold._numerics import Floats, Ints


class CandidateRows(NamedTuple):
    """Candidate assignments of one catalog row to one variable, sorted by variable.

    Attributes
    ----------
    variable_indices, row_indices : ndarray of shape (candidate_count,)
        The variable that each candidate changes, and the row that it assigns.
    """

    variable_indices: Ints
    row_indices: Ints


class PredictedResponses(NamedTuple):
    """Responses, each predicted as its current value plus the changes of the selected candidates.

    Attributes
    ----------
    values : ndarray of shape (response_count,)
        The current values.
    changes : ndarray of shape (response_count, candidate_count)
        The change that each candidate causes, which is 0 for a variable's current row.
    """

    values: Floats
    changes: Floats

    @classmethod
    def concatenate_blocks(cls, blocks: Iterable[tuple[Floats, Floats]]) -> "PredictedResponses":
        """Concatenate (values, changes) `blocks` along the response axis."""
        return cls._make(map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True)
class SeparableModel:
    """The predicted responses of one subproblem: those of its objective, followed by its constraints.

    Attributes
    ----------
    values : ndarray of shape (response_count,)
        The current values.
    changes : ndarray of shape (response_count, candidate_count)
        The change that each candidate causes.
    objective_response_count : int
        The objective is the maximum of this many leading responses.
    """

    values: Floats
    changes: Floats
    objective_response_count: int

    @classmethod
    def from_responses(
        cls, objective_responses: PredictedResponses, *constraints: PredictedResponses
    ) -> "SeparableModel":
        """Concatenate `objective_responses` and `constraints`."""
        return cls(
            *PredictedResponses.concatenate_blocks((objective_responses, *constraints)), len(objective_responses.values)
        )


class Sensitivities(Protocol):
    """A local model of the responses around one evaluated design."""

    def predict_objective(
        self, candidates: CandidateRows, index: int = 0, target: float | None = None
    ) -> PredictedResponses:
        """Predict, for `candidates`, the responses whose maximum is the objective at `index`.

        The prediction should be most accurate where the objective equals `target`.
        """
        ...

    def predict_constraints(self, candidates: CandidateRows, allowance: Floats | None = None) -> PredictedResponses:
        """Predict, for `candidates`, the constraints that may become active. They are satisfied at or below 0.

        The selection of constraints varies between designs. `allowance` is a tolerated violation for each constraint.
        """
        ...

    def get_attribute_matrix(self, variable_index: int) -> Floats:
        """Return the attributes in which the model approximates the variable at `variable_index`.

        The shape is (row_count, attribute_count).
        """
        ...

    def estimate_utilizations(self, targets: Floats | None = None) -> Floats:
        """Estimate a utilization for the rows of all variables, concatenated. A row is probably feasible up to 1.

        The estimate may take into account `targets`, which are upper bounds on the objectives.
        """
        ...

    @property
    def memory_bytes(self) -> int:
        """The approximate memory use, in bytes."""
        ...
