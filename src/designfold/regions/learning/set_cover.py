"""Greedy set cover: constraints of given forms that each keep all passing rows and together exclude all failing rows.

The labels are assumed to be correct. Bounds therefore come from the range of the passing rows, and every other
constraint is grown from a few failing rows that are not yet excluded. The fit uses a working set near the boundary and
is verified on all rows.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from designfold._numerics import Bools, Floats, Ints, kernel
from designfold.regions.basis import BasisInequality, Terms
from designfold.regions.learning.likelihood import LikelihoodData, NoiseRates, fit_weights
from designfold.regions.learning.linear_separation import find_separating_constraint
from designfold.regions.learning.training_set import MIN_RIDGE, TrainingSet

FormTermSets = Sequence[Terms]  # the alternative term sets of one form
_ConstraintsByForm = dict[int, BasisInequality]  # keyed by form index
_PROBE_COUNT = 60  # starting rows of the search for the boundary, per class and variable
_MAX_ROUNDS = 16  # of enlarging the working set
_INITIAL_RIDGE = 1e-5


class _Cover(NamedTuple):
    error_count: int
    constraints: _ConstraintsByForm


class _Candidate(NamedTuple):
    """A new constraint, its gain relative to its size, and the failing rows that it does not exclude."""

    merit: float
    constraint: BasisInequality
    uncovered_rows: Ints


def solve_set_cover(
    data: TrainingSet, forms: Sequence[FormTermSets], rng: np.random.Generator, max_attempts: int
) -> tuple[list[BasisInequality], int]:
    """Fit at most one constraint for each of `forms` to `data`, in up to `max_attempts` attempts.

    Return the constraints that some row needs, and the number of misclassified rows.
    """
    univariate_term_sets = [form[0] for form in forms if len(form[0]) == 2]
    bound_term_sets = [terms for terms in dict.fromkeys(univariate_term_sets) if univariate_term_sets.count(terms) > 1]
    other_forms = [form for form in forms if form[0] not in bound_term_sets]
    bounds = [_TightBound(data, terms, sign) for terms in bound_term_sets for sign in (-1.0, 1.0)]
    cover_counts = sum((bound.is_violated for bound in bounds), np.zeros(len(data), np.int16))
    constraints = []
    if other_forms and (~data.passed)[cover_counts == 0].any():
        constraints = _CoverSearch(data, other_forms, cover_counts == 0, rng).find_constraints(max_attempts)
    for constraint in constraints:
        cover_counts += data.evaluate_constraint(constraint) > 0
    constraints += filter(None, [bound.relax_to_midpoint(cover_counts) for bound in bounds])
    return constraints, int(np.count_nonzero((cover_counts > 0) == data.passed))


class _TightBound:
    """An upper (`sign` 1) or lower (`sign` −1) bound on the variable of `terms`, at the extreme passing row."""

    def __init__(self, data: TrainingSet, terms: Terms, sign: float) -> None:
        self.terms = terms
        self.sign = sign
        self.values = sign * data.monomial_values[terms[1]]
        self.threshold = np.where(data.passed, self.values, -np.inf).max()
        self.is_violated = self.values > self.threshold

    def relax_to_midpoint(self, cover_counts: NDArray[np.int16]) -> BasisInequality | None:
        """Return the bound moved halfway to the nearest row that only it excludes, or None if there is no such row.

        `cover_counts`, the number of constraints that exclude each row, is updated in place.
        """
        cover_counts -= self.is_violated
        gap = np.where(self.is_violated & (cover_counts == 0), self.values, np.inf).min() - self.threshold
        if gap == np.inf:
            return None
        cover_counts += self.values > self.threshold + gap / 2
        return BasisInequality(self.terms, min(8 / gap, 1e6) * np.array([-self.threshold - gap / 2, self.sign]))


@kernel
def _find_nearest_rows(coordinates: Floats, query_rows: Ints, candidate_rows: Ints) -> Ints:
    """Return the nearest of `candidate_rows` to each of `query_rows`. `coordinates` is (dimension, row_count)."""
    queries = np.empty((len(coordinates), len(query_rows)), np.float32)
    for axis in range(len(coordinates)):
        for i in range(len(query_rows)):
            queries[axis, i] = coordinates[axis, query_rows[i]]
    min_squared_distances = np.full(len(query_rows), np.inf, np.float32)
    squared_distances = np.zeros(len(query_rows), np.float32)
    nearest_rows = np.zeros(len(query_rows), np.int32)
    for row in candidate_rows:
        for axis in range(len(coordinates)):
            coordinate = np.float32(coordinates[axis, row])
            for i in range(len(query_rows)):
                squared_distances[i] += (queries[axis, i] - coordinate) * (queries[axis, i] - coordinate)
        for i in range(len(query_rows)):
            nearest_rows[i] = np.int32(row) if squared_distances[i] < min_squared_distances[i] else nearest_rows[i]
            min_squared_distances[i] = min(min_squared_distances[i], squared_distances[i])
            squared_distances[i] = 0
    return nearest_rows.astype(np.int64)


class _CoverSearch:
    """An iterated greedy search for constraints of `forms`, on the rows of `data` in `is_within_bounds`."""

    def __init__(
        self, data: TrainingSet, forms: Sequence[FormTermSets], is_within_bounds: Bools, rng: np.random.Generator
    ) -> None:
        self.data = data
        self.forms = forms
        self.is_within_bounds = is_within_bounds
        self.rng = rng
        self.coordinates = data.get_design_matrix(
            tuple((index,) for index in data.basis.select_variables("plain", "level"))
        )
        # Stepping from random rows to the nearest row of the opposite class, and back, finds rows near the boundary.
        self.is_working = np.zeros(len(data), bool)
        passing_rows = np.flatnonzero(data.passed)
        failing_rows = np.flatnonzero(is_within_bounds & ~data.passed)
        for class_rows, opposite_rows in ((passing_rows, failing_rows), (failing_rows, passing_rows)):
            probes = class_rows[rng.integers(len(class_rows), size=_PROBE_COUNT * min(len(self.coordinates), 8))]
            self.is_working[probes[: _PROBE_COUNT // 3]] = True
            for target_rows in (opposite_rows, class_rows):
                probes = _find_nearest_rows(
                    self.coordinates, probes, target_rows[:: 1 + len(target_rows) // 20_000].copy()
                )
                self.is_working[probes] = True

    def find_constraints(self, max_attempts: int) -> list[BasisInequality]:
        """Return the first cover without errors, or the best of `max_attempts`. Each replaces some constraints."""
        current = self._build_cover({})
        best = current
        if best.error_count and len(self.forms) == 1 and len(self.forms[0]) == 1:
            (constraint,) = best.constraints.values()
            return [find_separating_constraint(self.data.select_rows(self.is_within_bounds), constraint) or constraint]
        for _ in range(max_attempts - 1):
            if not best.error_count:
                break
            form_indices = self.rng.permutation(list(current.constraints))
            retained_indices = form_indices[self.rng.integers(1, len(form_indices) + 1) :]
            trial = self._build_cover({index: current.constraints[index] for index in retained_indices.tolist()})
            if trial.error_count <= 1.5 * current.error_count:
                current = trial
            if trial.error_count < best.error_count:
                best = trial
        return list(best.constraints.values())

    def _build_cover(self, constraints: _ConstraintsByForm) -> _Cover:
        """Complete and fit `constraints` on a growing working set, until all rows are correct or it is inseparable."""
        for _ in range(_MAX_ROUNDS):
            constraints = self._fit_jointly(self._add_constraints(constraints))
            values = np.max([self.data.evaluate_constraint(constraint) for constraint in constraints.values()], axis=0)
            is_misclassified = ((values > 0) == self.data.passed) & self.is_within_bounds
            if not is_misclassified.any():
                break
            if (is_misclassified & self.is_working).any() and len(constraints) == len(self.forms):
                break
            self.is_working[self.rng.permutation(np.flatnonzero(is_misclassified))[:200]] = True
            distances = np.where(self.is_within_bounds & ~self.is_working, np.abs(values), np.inf)
            nearest_count = min(40, len(distances) - 1)
            self.is_working |= distances < np.partition(distances, nearest_count)[nearest_count]
        return _Cover(int(np.count_nonzero(is_misclassified)), constraints)

    def _add_constraints(self, constraints: _ConstraintsByForm) -> _ConstraintsByForm:
        """Return `constraints` plus constraints of the unused forms, while a failing working row is uncovered."""
        if len(constraints) == len(self.forms):
            return constraints
        rows = np.flatnonzero(self.is_working)
        passing_rows = rows[self.data.passed[rows]]
        failing_rows = rows[~self.data.passed[rows]]
        for constraint in constraints.values():
            failing_rows = failing_rows[self.data.evaluate_constraint(constraint)[failing_rows] <= 0]
        while len(failing_rows) and len(constraints) < len(self.forms):
            form_indices = {
                terms: index for index, form in enumerate(self.forms) if index not in constraints for terms in form
            }
            seed = self.coordinates[:, failing_rows[self.rng.integers(len(failing_rows))], None]
            seed_rows = failing_rows
            if len(self.forms) > 1:
                seed_rows = failing_rows[np.square(self.coordinates[:, failing_rows] - seed).sum(axis=0).argsort()[:6]]
            candidates = (self._fit_candidate(terms, passing_rows, failing_rows, seed_rows) for terms in form_indices)
            best = max(candidates, key=lambda candidate: candidate.merit)
            failing_rows = best.uncovered_rows
            constraints = constraints | {form_indices[best.constraint.terms]: best.constraint}
        return constraints

    def _fit_candidate(self, terms: Terms, passing_rows: Ints, failing_rows: Ints, seed_rows: Ints) -> _Candidate:
        """Separate `seed_rows` from `passing_rows` with `terms`, then refit to exclude more of `failing_rows`."""
        constraint, _ = self.data.fit_logistic(terms, np.concatenate([passing_rows, seed_rows]), 1e-2)
        if len(seed_rows) < len(failing_rows):
            rows = np.concatenate([passing_rows, failing_rows])
            noise_rates = NoiseRates(inside_failure=len(failing_rows) / len(rows), outside_pass=0.0)
            constraint, _ = self.data.fit_constraint(constraint, rows, noise_rates, 1e-3, 1e-6)
        values = self.data.evaluate_constraint(constraint)
        uncovered_rows = failing_rows[values[failing_rows] <= 0]
        gain = len(failing_rows) - len(uncovered_rows) - 2 * np.count_nonzero(values[passing_rows] > 0)
        return _Candidate(gain / len(terms) ** 0.8, constraint, uncovered_rows)

    def _fit_jointly(self, constraints: _ConstraintsByForm) -> _ConstraintsByForm:
        """Fit all `constraints` to the working set together, without label noise."""
        rows = np.flatnonzero(self.is_working)
        term_sets = [constraint.terms for constraint in constraints.values()]
        offsets = np.cumsum([0, *map(len, term_sets)])
        design_matrix = np.vstack([self.data.get_design_matrix(terms).take(rows, axis=1) for terms in term_sets])
        likelihood_data = LikelihoodData(design_matrix, self.data.passed[rows], offsets, np.arange(len(offsets)))
        # Scale each constraint's weights w down, so that misclassified rows can move its boundary.
        weights = np.concatenate([w / max(1, sqrt(_INITIAL_RIDGE * float(w @ w) / 6)) for _, w in constraints.values()])
        loss_cutoff = 5.0 if len(self.forms) > 1 else np.inf
        fit_weights(likelihood_data, weights, np.zeros(2), _INITIAL_RIDGE, MIN_RIDGE, 0.0, loss_cutoff)
        return {
            index: BasisInequality(terms, weights[start:stop])
            for index, terms, (start, stop) in zip(constraints, term_sets, pairwise(offsets.tolist()), strict=True)
        }
