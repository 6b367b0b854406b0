"""The record of one evaluation in a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from designfold._numerics import Floats
from designfold.space.problem import Design


@dataclass(frozen=True, eq=False)
class Trial:
    """One evaluated design, with its responses.

    Attributes
    ----------
    number : int
        The trial's sequence number in its study.
    design : Design
        The evaluated design.
    objectives : ndarray of shape (objective_count,)
        The objective values, which are NaN after a crash.
    constraints : ndarray of shape (constraint_count,)
        The constraint values, which are satisfied at or below the problem's `tolerance`.
    outputs : mapping
        The named outputs of the `Outcome`.
    crash : str or None
        The reason why the evaluation crashed, if it did.
    folder : str or None
        For an external program, the directory that it ran in, relative to the study's directory.

    Examples
    --------
    >>> from designfold import Optimizer, Outcome, Real
    >>> trial = Optimizer({"x": Real(0, 1)}).tell({"x": 0.5}, Outcome(2.0, [0.25, -1.0]))
    >>> trial.design, trial.objective, trial.violation, trial.feasible
    ({'x': 0.5}, 2.0, 0.25, False)
    """

    number: int
    design: Design
    objectives: Floats
    constraints: Floats
    outputs: Mapping[str, float] = field(default_factory=dict)
    crash: str | None = None
    folder: str | None = None

    @property
    def objective(self) -> float:
        """The first of the `objectives`."""
        return float(self.objectives[0])

    @cached_property
    def violation(self) -> float:
        """The largest constraint violation: 0 if all constraints are satisfied, and inf after a crash."""
        if self.crash is not None:
            return np.inf
        max_violation = float(self.constraints.max(initial=0.0))
        return max_violation if max_violation > self.design.problem.tolerance else 0.0

    @property
    def feasible(self) -> bool:
        """Whether there is no `violation` and the design can be built, which a relaxed design cannot."""
        return self.violation == 0 and self.design.real

    @cached_property
    def sort_key(self) -> tuple[float, ...]:
        """The key that sorts the best trial first: the largest violation, the total violation, then the objectives."""
        if self.crash is not None:
            return np.inf, np.inf, np.inf
        total_violation = 0.0 if self.violation == 0 else float(np.maximum(self.constraints, 0).sum())
        # Ten significant digits, so that rounding error does not decide between equally infeasible designs.
        return float(f"{self.violation:.9e}"), float(f"{total_violation:.9e}"), *self.objectives.tolist()
