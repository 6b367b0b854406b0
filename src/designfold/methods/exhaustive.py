"""Exhaustive enumeration: ``method="exhaustive"``.

If the objective is a sum of known costs, designs are evaluated by ascending cost, so the first feasible one is optimal.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice, product
from typing import TypeVar

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.files import InputError
from designfold.methods.registry import Evaluate, StopReason, evaluate_batch
from designfold.methods.row_order import compute_row_orders
from designfold.space import Problem

DEFAULT_BUDGET = 500_000  # every trial stays in memory, and this many take about a gigabyte
_BATCH_SIZE = 1_000  # designs in one test of the rules, and designs evaluated before the total work is estimated
# The count of designs that cost less than some feasible design overestimates the work, as that is seldom the optimum.
_MAX_ENUMERATION_SIZE = 20 * DEFAULT_BUDGET
_HISTOGRAM_BIN_COUNT = 2_000

DesignT = TypeVar("DesignT")


def enumerate_designs(
    problem: Problem, evaluate: Evaluate, start: Ints | None, rng: np.random.Generator, *, budget: int | None
) -> StopReason | None:
    """Enumerate the designs of `problem`. This is a `Method`.

    Raises
    ------
    InputError
        If the enumeration is too large to finish, or `problem.costs` do not sum to the objective.
    """
    row_orders = compute_row_orders(problem)
    may_exceed_budget = budget is None and problem.design_count > DEFAULT_BUDGET
    if problem.rules and problem.costs is None:
        if problem.design_count > _MAX_ENUMERATION_SIZE:
            reason = f"there are {_format_count(problem.design_count)} designs to check against the rules"
            raise _build_size_error(reason, suggest_budget=False)
        if may_exceed_budget:
            allowed_count = sum(1 for _ in _filter_by_rules(problem, product(*row_orders)))
            if allowed_count > DEFAULT_BUDGET:
                raise _build_size_error(f"{allowed_count:,} designs meet the rules")
    elif may_exceed_budget and problem.costs is None:
        raise _build_size_error(f"there are {_format_count(problem.design_count)} designs")
    if start is not None:
        evaluate(start)
    if problem.costs is None:
        evaluate_batch(evaluate, map(np.array, _filter_by_rules(problem, product(*row_orders))))
        return "exhausted"

    costs = [np.asarray(cost, dtype=float)[order] for cost, order in zip(problem.costs, row_orders, strict=True)]
    checker = _FeasibilityChecker(problem, evaluate, row_orders, costs)
    designs = enumerate_by_cost(costs)
    if problem.rules:  # designs that violate the rules use no budget, so the enumeration needs its own bound
        designs = _filter_by_rules(problem, islice(designs, _MAX_ENUMERATION_SIZE), checker.get_rows)
    if any(map(checker.is_feasible, islice(designs, _BATCH_SIZE))):
        return "proven"
    if may_exceed_budget:
        _validate_enumeration_size(problem, costs, checker.is_feasible)
    if any(map(checker.is_feasible, designs)):
        return "proven"
    return "budget" if problem.rules and problem.design_count > _MAX_ENUMERATION_SIZE else "exhausted"


def _filter_by_rules(
    problem: Problem, designs: Iterator[DesignT], get_rows: Callable[[Ints], Ints] = np.asarray
) -> Iterator[DesignT]:
    """Yield the `designs` that satisfy the rules. `get_rows` converts an array of them to catalog rows."""
    while batch := list(islice(designs, _BATCH_SIZE)):
        yield from compress(batch, problem.rules.holds(get_rows(np.array(batch))))


def enumerate_by_cost(costs: Sequence[Floats]) -> Iterator[Ints]:
    """Yield every combination of one rank (index) in each of the ascending arrays `costs`, in ascending total.

    This is a best-first search. With the arrays sorted by their first increment, each combination has exactly one
    parent, whose total is no higher. It follows from the parent by incrementing the last nonzero rank, by setting the
    next array's rank to 1, or by doing the latter in place of a last rank of 1. So the heap grows by at most two
    entries for each combination.
    """
    variables = sorted((i for i, cost in enumerate(costs) if len(cost) > 1), key=lambda i: costs[i][1] - costs[i][0])
    increments = [(costs[i] - costs[i][0]).tolist() for i in variables]
    yield np.zeros(len(costs), dtype=np.int64)
    if not increments:
        return
    # An entry has the total above the minimum, the nonzero ranks as (array, rank), and the total without the last one.
    heap: list[tuple[float, tuple[tuple[int, int], ...], float]] = [(increments[0][1], ((0, 1),), 0.0)]
    while heap:
        total, path, prefix_total = heapq.heappop(heap)
        ranks = np.zeros(len(costs), dtype=np.int64)
        for array, rank in path:
            ranks[variables[array]] = rank
        yield ranks
        prefix = path[:-1]
        array, rank = path[-1]
        if rank + 1 < len(increments[array]):
            heapq.heappush(
                heap, (prefix_total + increments[array][rank + 1], (*prefix, (array, rank + 1)), prefix_total)
            )
        if array + 1 < len(increments):
            first_increment = increments[array + 1][1]
            heapq.heappush(heap, (total + first_increment, (*path, (array + 1, 1)), total))
            if rank == 1:
                heapq.heappush(heap, (prefix_total + first_increment, (*prefix, (array + 1, 1)), prefix_total))


class _FeasibilityChecker:
    """An evaluator of designs that are given by the rank of each variable's row in its `row_orders` entry."""

    def __init__(
        self, problem: Problem, evaluate: Evaluate, row_orders: Sequence[Ints], costs: Sequence[Floats]
    ) -> None:
        self._rules = problem.rules
        self._evaluate = evaluate
        self._rows = np.concatenate(row_orders)
        self._costs = np.concatenate(costs)
        self._starts = np.cumsum([0, *map(len, row_orders)])[:-1]
        self._objective_offset: float | None = None

    def get_rows(self, ranks: Ints) -> Ints:
        """Return the catalog rows at `ranks`."""
        return self._rows[self._starts + ranks]

    def is_feasible(self, ranks: Ints) -> bool:
        """Evaluate the design at `ranks`, and return whether it is feasible.

        The proof of optimality relies on the costs, so their sum must equal the objective up to a constant.
        """
        if self._rules and not self._rules.holds(self.get_rows(ranks))[0]:
            return False
        trial, _ = self._evaluate(self.get_rows(ranks))
        if trial.crash is None:
            costs = self._costs[self._starts + ranks]
            offset = trial.objective - float(costs.sum())
            if self._objective_offset is None:
                self._objective_offset = offset
            if abs(offset - self._objective_offset) > 1e-7 * (abs(trial.objective) + np.abs(costs).sum()):
                raise InputError(
                    f"the objective of {trial.design} is {trial.objective:g}, but its costs sum to "
                    f"{costs.sum() + self._objective_offset:g}. Give costs only if they add up to the objective."
                )
        return trial.feasible


def _validate_enumeration_size(problem: Problem, costs: Sequence[Floats], is_feasible: Callable[[Ints], bool]) -> None:
    """Raise `InputError` unless a heuristic finds a feasible design with few enough cheaper designs."""
    ranks = _find_cheap_feasible_design(np.array([len(cost) - 1 for cost in costs]), is_feasible)
    if ranks is None:
        raise _build_size_error(
            f"there are {_format_count(problem.design_count)} designs, and a preliminary search found no feasible one"
        )
    cost_gap = sum(cost[rank] - cost[0] for cost, rank in zip(costs, ranks, strict=True))
    bins_per_cost = _HISTOGRAM_BIN_COUNT / cost_gap if cost_gap else 0
    histogram = np.ones(1)  # design counts by total cost above the minimum
    for cost in costs:
        increments = cost - cost[0]
        bins = np.rint(increments[increments <= cost_gap] * bins_per_cost).astype(int)
        histogram = np.convolve(histogram, np.bincount(bins))[: _HISTOGRAM_BIN_COUNT + 1]
        if cost_gap and histogram.sum() > _MAX_ENUMERATION_SIZE:
            raise _build_size_error(
                f"over {_MAX_ENUMERATION_SIZE:,} designs precede the best feasible one that a preliminary search found"
            )


def _find_cheap_feasible_design(max_ranks: Ints, is_feasible: Callable[[Ints], bool]) -> Ints | None:
    """Find a feasible design on the diagonal from 0 to `max_ranks`, then lower one rank at a time by bisection."""
    diagonal: list[Ints] = [np.rint(fraction * max_ranks).astype(np.int64) for fraction in np.linspace(0, 1, 41)]
    ranks = next(filter(is_feasible, diagonal), None)
    if ranks is None:
        return None
    for variable in islice(np.tile(np.flatnonzero(max_ranks), 2), 100):
        min_rank = 0
        while min_rank < ranks[variable]:
            candidate = ranks.copy()
            candidate[variable] = (min_rank + ranks[variable]) // 2
            if is_feasible(candidate):
                ranks = candidate
            else:
                min_rank = int(candidate[variable]) + 1
    return ranks


def _format_count(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"about 10^{count.bit_length() * np.log10(2):.0f}"


def _build_size_error(reason: str, suggest_budget: bool = True) -> InputError:
    if suggest_budget:
        hint = "Use another method, leave fewer rows to choose from, or give a budget to go on regardless."
    else:
        hint = "Use another method, or leave fewer rows to choose from."
    return InputError(f'{reason}, so "exhaustive" is unlikely to finish. {hint}')
