"""What a problem's function returns or raises."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from numpy.typing import ArrayLike

from designfold.space.sensitivities import Sensitivities


class Crash(Exception):
    """The exception that a function raises for a design that cannot be evaluated.

    The design counts as infeasible, the message is recorded as the trial's `crash`, and the search continues.

    Examples
    --------
    >>> from designfold import Choice, Crash, minimize
    >>> def simulate(design):
    ...     if design["step"] > 2:
    ...         raise Crash("diverged")
    ...     return -design["step"]
    >>> minimize(simulate, {"step": Choice([1, 2, 4])}, method="exhaustive").design
    {'step': 2}
    """


class MachineFailure(Exception):
    """The exception that a function raises for a failure that the design did not cause.

    The evaluation is retried, and the search does not learn from the failure.

    Examples
    --------
    >>> from designfold import MachineFailure
    >>> def simulate(design):
    ...     try:
    ...         return run_solver(design)
    ...     except ConnectionError as error:
    ...         raise MachineFailure("the licence server is unreachable") from error
    """


@dataclass(frozen=True)
class Outcome:
    """The result of evaluating one design.

    Attributes
    ----------
    objective : float, sequence or mapping
        The value to minimize, or several values, optionally by name.
    constraints : sequence or mapping, optional
        Values that are satisfied at or below 0, optionally by name.
    gradients : mapping, optional
        ``gradients[variable][attribute]`` lists the derivatives with respect to that attribute, of each objective and
        then of each constraint.
    sensitivities : Sensitivities, optional
        A local model that replaces `gradients`, where it predicts changes more accurately.
    outputs : mapping, optional
        Further named values to record with the trial. The `limits` of `minimize` apply to them.

    Examples
    --------
    A tie of 3 m under 100 kN, with mass 7850 · 3 · A and a stress of at most 235 MPa:

    >>> A = 5e-4
    >>> utilization = 100e3 / A / 235e6
    >>> outcome = Outcome(23550 * A, [utilization - 1], gradients={"tie": {"A": [23550, -utilization / A]}})
    """

    objective: ArrayLike | Mapping[str, float]
    constraints: ArrayLike | Mapping[str, float] = ()
    _: KW_ONLY
    gradients: Mapping[str, Mapping[str, ArrayLike]] | None = None
    sensitivities: Sensitivities | None = None
    outputs: Mapping[str, float] = field(default_factory=dict)
