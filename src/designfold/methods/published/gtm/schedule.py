"""The allocation of the evaluation budget to the phases of the GTM method."""

from typing import NamedTuple

# The evaluation counts of the scheme with exploration in section 6.2.
_PAPER_SAMPLE_COUNT = 70
_PAPER_EXPLORATION_COUNT = 30
_PAPER_BUDGET = 110


class BudgetSchedule(NamedTuple):
    """The evaluation counts of the first three phases. The remaining budget goes to further updates.

    The proposer's state stores these as a list, so their order must not change.

    Attributes
    ----------
    sample_count : int
        The size of the initial sample.
    early_update_count : int
        The number of updates before exploration.
    exploration_count : int
        The number of exploration points.
    """

    sample_count: int
    early_update_count: int
    exploration_count: int

    @classmethod
    def from_budget(cls, budget: int, sample_count: int | None, use_exploration: bool) -> "BudgetSchedule":
        """Divide `budget` in the paper's proportions, with equally many updates before and after exploration.

        `sample_count` overrides the size of the initial sample. Without `use_exploration`, that phase is empty.

        Examples
        --------
        >>> BudgetSchedule.from_budget(110, None, True)
        BudgetSchedule(sample_count=70, early_update_count=5, exploration_count=30)
        """
        sample_count = sample_count or max(budget * _PAPER_SAMPLE_COUNT // _PAPER_BUDGET, 1)
        remaining_budget = max(budget - sample_count, 0)
        exploration_count = 0
        if use_exploration:
            exploration_count = min(budget * _PAPER_EXPLORATION_COUNT // _PAPER_BUDGET, max(remaining_budget - 2, 0))
        return cls(sample_count, (remaining_budget - exploration_count) // 2, exploration_count)
