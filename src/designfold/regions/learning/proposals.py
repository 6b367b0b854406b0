"""Candidates for one more constraint, fitted to the rows that are still inside a model."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints, kernel
from designfold.regions.basis import BasisInequality, Terms, compute_total_degree
from designfold.regions.learning.conjunction import ConjunctionModel
from designfold.regions.learning.likelihood import MAX_INSIDE_FAILURE_RATE, NoiseRates

_SEED_CANDIDATE_COUNT = 6  # random failing rows, of which the deepest in its class becomes the seed
_CONTRAST_ROW_COUNT = 300  # a seed is first separated from this many nearest passing rows, and as many others


class ConstraintProposal(NamedTuple):
    """A new `constraint`, and the `gain` in nats by which it lowers the loss if the other constraints stay fixed."""

    gain: float
    constraint: BasisInequality


class _InsideCounts(NamedTuple):
    """The class counts of the rows inside a model, and the bounds on the noise rates after a split."""

    fail_count: int
    pass_count: int
    min_inside_rate: float
    min_outside_rate: float
    max_outside_rate: float


@kernel
def _compute_bernoulli_loss(error_count: int, correct_count: int, min_rate: float, max_rate: float) -> float:
    """Return the negative log-likelihood of the counts at the best error rate from `min_rate` to `max_rate`."""
    rate = min(max(error_count / max(error_count + correct_count, 1), min_rate), max_rate)
    return -error_count * math.log(rate) - correct_count * math.log1p(-rate)


@kernel
def _compute_split_gain(inside: _InsideCounts, fail_count: int, pass_count: int) -> float:
    """Return the loss decrease from excluding `fail_count` failing and `pass_count` passing rows of those `inside`."""
    initial_loss = _compute_bernoulli_loss(
        inside.fail_count, inside.pass_count, inside.min_inside_rate, MAX_INSIDE_FAILURE_RATE
    )
    inside_loss = _compute_bernoulli_loss(
        inside.fail_count - fail_count, inside.pass_count - pass_count, inside.min_inside_rate, MAX_INSIDE_FAILURE_RATE
    )
    outside_loss = _compute_bernoulli_loss(pass_count, fail_count, inside.min_outside_rate, inside.max_outside_rate)
    return initial_loss - inside_loss - outside_loss


@kernel
def _find_best_threshold(inside: _InsideCounts, values: Floats, passed: Bools, is_lower: bool) -> tuple[float, int]:
    """Return the gain of the best bound on the ascending `values`, and the index of the last row below it, or −1.

    The optimum lies between rows that differ in value and, unless there are ties, in label. Only those are tested.
    """
    best_gain = -np.inf
    best_index = -1
    pass_count = 0
    last = len(values) - 1
    for i in range(last):
        pass_count += passed[i]
        has_tie = (i > 0 and values[i - 1] == values[i]) or (i + 1 < last and values[i + 1] == values[i + 2])
        if values[i] < values[i + 1] and (has_tie or passed[i] != passed[i + 1]):
            fail_count = i + 1 - pass_count
            if is_lower:
                gain = _compute_split_gain(inside, fail_count, pass_count)
            else:
                gain = _compute_split_gain(inside, inside.fail_count - fail_count, inside.pass_count - pass_count)
            if gain > best_gain:
                best_gain = gain
                best_index = i
    return best_gain, best_index


class ConstraintProposer:
    """A generator of constraints that exclude failing rows that are inside `model`."""

    def __init__(self, model: ConjunctionModel, rng: np.random.Generator) -> None:
        self.data = model.data
        self.rng = rng
        self.inside_rows = np.flatnonzero(~model.is_outside)
        self.passed = self.data.passed[self.inside_rows]
        self.fail_count = int((~self.passed).sum())
        self.pass_count = int(self.passed.sum())
        min_rate = self.data.min_noise_rate
        failure_rate = min(max(self.fail_count / max(len(self.inside_rows), 1), min_rate), MAX_INSIDE_FAILURE_RATE)
        pass_rate = min(model.noise_rates.outside_pass, (1 - failure_rate) / 2)
        self.noise_rates = NoiseRates(failure_rate, pass_rate)
        # A new constraint may reveal more label noise than has been estimated so far.
        max_pass_rate = max(pass_rate, min(0.25, 3 * failure_rate))
        self._counts = _InsideCounts(self.fail_count, self.pass_count, min_rate, pass_rate, max_pass_rate)

    def propose_bounds(self, variables: Sequence[int]) -> Iterator[ConstraintProposal]:
        """Yield the best lower and upper bound (decision stump) on each of `variables`."""
        if not self.fail_count or not self.pass_count:
            return
        for variable in variables:
            values = self.data.monomial_values[variable,][self.inside_rows]
            order = values.argsort()
            sorted_values = values[order]
            sorted_passed = self.passed[order]
            for sign in (-1, 1):
                gain, index = _find_best_threshold(self._counts, sorted_values, sorted_passed, sign < 0)
                if index >= 0:
                    low, high = sorted_values[index : index + 2]
                    weights = sign * min(8 / (high - low), 3e3) * np.array([-(low + high) / 2, 1])
                    yield ConstraintProposal(gain, BasisInequality(((), (variable,)), weights))

    def propose_global(self, term_sets: Sequence[Terms]) -> Iterator[ConstraintProposal]:
        """Yield a constraint for each of `term_sets`, initialized on all failing rows."""
        if self.fail_count and self.pass_count:
            for terms in term_sets:
                yield self._fit_proposal(terms, self.inside_rows)

    def propose_seeded(self, term_sets: Sequence[Terms], seed_count: int) -> Iterator[ConstraintProposal]:
        """Yield a constraint for each of `term_sets` and each of up to `seed_count` seeds.

        A seed is a few failing rows that lie close together and far from passing rows.
        """
        failing_rows = self.inside_rows[~self.passed]
        passing_rows = self.inside_rows[self.passed]
        points = self.data.scaled_points
        if not len(passing_rows) or not term_sets:
            return
        is_uncovered = np.ones(len(failing_rows), dtype=bool)
        seed_size = max(1, min(3 * points.shape[1] + 2, len(failing_rows) // 4))
        for _ in range(seed_count):
            if not is_uncovered.any():
                return
            candidates = failing_rows[self.rng.permutation(np.flatnonzero(is_uncovered))[:_SEED_CANDIDATE_COUNT]]
            to_failing = _compute_squared_distances(points[candidates], points[failing_rows])
            to_passing = _compute_squared_distances(points[candidates], points[passing_rows])
            seed = int(
                (_select_third_nearest(to_passing) / (_select_third_nearest(to_failing) + 1e-12) ** 0.5).argmax()
            )
            neighbours = to_failing[seed].argsort()[:seed_size]
            is_uncovered[neighbours] = False
            contrast_rows = passing_rows
            if len(passing_rows) > 2 * _CONTRAST_ROW_COUNT:
                nearest = to_passing[seed].argpartition(_CONTRAST_ROW_COUNT)[:_CONTRAST_ROW_COUNT]
                stride = len(passing_rows) // _CONTRAST_ROW_COUNT
                contrast_rows = np.union1d(passing_rows[nearest], passing_rows[::stride])
            for terms in term_sets:
                proposal = self._fit_proposal(terms, np.concatenate([contrast_rows, failing_rows[neighbours]]))
                yield proposal
                if compute_total_degree(terms) == 1:
                    is_uncovered &= self.data.evaluate_constraint(proposal.constraint)[failing_rows] <= 0

    def _fit_proposal(self, terms: Terms, initial_rows: Ints) -> ConstraintProposal:
        """Separate `initial_rows` with `terms`, then refit to all inside rows to exclude further failing rows."""
        constraint, _ = self.data.fit_logistic(terms, initial_rows, 1e-3)
        constraint, _ = self.data.fit_constraint(constraint, self.inside_rows, self.noise_rates, 1e-3, 1e-7)
        excluded_labels = self.passed[self.data.evaluate_constraint(constraint)[self.inside_rows] > 0]
        pass_count = int(np.count_nonzero(excluded_labels))
        gain = _compute_split_gain(self._counts, len(excluded_labels) - pass_count, pass_count)
        return ConstraintProposal(gain, constraint)


def _compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return the squared Euclidean distances between two point sets, shape (len(first), len(second))."""
    return np.maximum((first**2).sum(axis=1)[:, None] - 2 * first @ second.T + (second**2).sum(axis=1), 0)


def _select_third_nearest(distances: Floats) -> Floats:
    """Return the third smallest entry in each row of `distances`, which is robust to one mislabelled neighbour."""
    rank = min(2, distances.shape[1] - 1)
    return np.partition(distances, rank, axis=1)[:, rank]
