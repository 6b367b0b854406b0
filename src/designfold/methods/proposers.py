"""The protocol of model-based methods, which propose one design from the finished and the pending trials."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from designfold._numerics import Floats
from designfold.space import EncodedDesign, Trial

# It must be small and survive a round trip through JSON. If it is empty, a proposer starts from the trials alone.
ProposerState = Mapping[str, Any]


class OutputEstimates(NamedTuple):
    """The estimated means and noise levels of the outputs of noisy trials.

    Attributes
    ----------
    means : (trial_count, objective_count + constraint_count)
        NaN for a crashed trial. A noise-free output keeps its observed values.
    noise_stds : (objective_count + constraint_count,)
        The standard deviation of one evaluation.
    """

    means: Floats
    noise_stds: Floats


class Proposer(Protocol):
    """A model-based method, constructed from a `Problem` and keyword-only options.

    The return values of its methods depend only on their arguments.
    """

    @property
    def default_budget(self) -> int:
        """The number of evaluations if the user gives no budget."""
        ...

    def propose(
        self, trials: Sequence[Trial], pending: Sequence[EncodedDesign], state: ProposerState, rng: np.random.Generator
    ) -> tuple[EncodedDesign | None, ProposerState]:
        """Propose the next design.

        Parameters
        ----------
        trials
            The finished trials. They may violate the bounds and the rules.
        pending
            The designs that are still being evaluated.
        state
            The state that the previous call returned, or an empty mapping.
        rng
            The only source of random numbers.

        Returns
        -------
        design
            A design that satisfies the bounds and the rules, or None if no design is left. It repeats a trial only
            to measure noise, and must then be evaluated again.
        state
            The state for the next call.
        """
        ...

    def estimate_outputs(self, trials: Sequence[Trial]) -> OutputEstimates | None:
        """Estimate the mean outputs of `trials`. Return None unless they show noise."""
        ...
