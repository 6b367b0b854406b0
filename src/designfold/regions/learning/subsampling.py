"""Selection of the rows that a search works on.

Few rows determine a boundary. The others are needed only to verify it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Bools, Ints
from designfold.regions.learning.conjunction import ConjunctionModel
from designfold.regions.learning.training_set import TrainingSet

INITIAL_SAMPLE_SIZE = 6_000  # rows on which the model structure is found
SMALL_SAMPLE_SIZE = 600  # up to this many rows, a search is cheap and overfits easily
_HIGH_DIMENSION_SAMPLE_SIZE = 3_000
_NEAR_BOUNDARY_SAMPLE_SIZE = 3_000
_BACKGROUND_SAMPLE_SIZE = 300
_GROWTH_FACTOR = 8
_MAX_OUTLIER_COUNT = 200  # more errors than this, far from the boundary, are label noise


def draw_stratified_sample(
    passed: Bools, sample_size: int, rng: np.random.Generator, min_class_fraction: float = 1 / 3
) -> Bools:
    """Return a mask of about `sample_size` random rows, stratified by the labels `passed`.

    Each class gets at least `min_class_fraction` of the sample and about 300 rows, if it has that many.
    """
    pass_fraction = passed.mean()
    min_class_fraction = max(min_class_fraction, min(300 / sample_size, 0.5))
    target_fraction = min(max(pass_fraction, min_class_fraction), 1 - min_class_fraction)
    fail_weight = (1 - target_fraction) / max(1 - pass_fraction, 1e-300)
    pass_weight = target_fraction / max(pass_fraction, 1e-300)
    probabilities = np.array([fail_weight, pass_weight]) * sample_size / len(passed)
    return rng.random(len(passed)) < probabilities[passed.astype(int)] + (len(passed) <= sample_size)


def draw_progressive_samples(passed: Bools, rng: np.random.Generator) -> Iterator[Ints | slice]:
    """Yield the indices of geometrically growing samples, up to all rows. The first oversamples the minority class."""
    order = rng.permutation(len(passed))
    sample_size = INITIAL_SAMPLE_SIZE
    minority_rows = order[passed[order] == (passed.mean() < 0.5)]
    yield np.union1d(order[:sample_size], minority_rows[: sample_size // 10])
    while (sample_size := _GROWTH_FACTOR * sample_size) < len(passed) / 1.5:
        yield np.sort(order[:sample_size])
    if len(passed) > INITIAL_SAMPLE_SIZE:
        yield slice(None)


def select_boundary_rows(data: TrainingSet, rng: np.random.Generator) -> Bools:
    """Return a mask of the rows of `data` near the opposite class (3.2), plus a few random rows.

    In more than 4 dimensions nearest neighbours are uninformative, so the rows are random.
    """
    is_selected = np.zeros(len(data), dtype=bool)
    if len(data) <= SMALL_SAMPLE_SIZE:
        return ~is_selected
    if data.scaled_points.shape[1] > 4:
        is_selected[rng.permutation(len(data))[:_HIGH_DIMENSION_SAMPLE_SIZE]] = True
        minority_rows = np.flatnonzero(data.passed == (data.passed.mean() < 0.5))
        is_selected[minority_rows[: _HIGH_DIMENSION_SAMPLE_SIZE // 5]] = True
        return is_selected
    neighbours = np.asarray(KDTree(data.scaled_points).query(data.scaled_points, 7)[1])
    has_opposite_neighbour = (data.passed[neighbours] != data.passed[:, None]).any(axis=1)
    is_selected[neighbours[has_opposite_neighbour, :4]] = True
    is_selected[rng.permutation(len(data))[:_BACKGROUND_SAMPLE_SIZE]] = True
    return is_selected


def select_informative_rows(model: ConjunctionModel, rng: np.random.Generator) -> Bools:
    """Return a mask of the rows that matter for refitting `model`.

    These are the governed rows nearest to each constraint's boundary, a few random rows, and the misclassified rows
    unless their number indicates label noise.
    """
    row_count = len(model.data)
    is_selected = np.zeros(row_count, dtype=bool)
    is_misclassified = model.is_outside == model.data.passed
    is_selected[rng.integers(row_count, size=_BACKGROUND_SAMPLE_SIZE)] = True
    if row_count > INITIAL_SAMPLE_SIZE and is_misclassified.sum() > _MAX_OUTLIER_COUNT:
        is_selected[rng.integers(row_count, size=INITIAL_SAMPLE_SIZE)] = True
    term_count = sum(len(constraint.terms) for constraint in model.constraints)
    row_budget = min(row_count // 6, _NEAR_BOUNDARY_SAMPLE_SIZE)
    row_budget += min(3 * int(is_misclassified.sum()), 4 * _NEAR_BOUNDARY_SAMPLE_SIZE)
    for index, constraint in enumerate(model.constraints):
        rows = np.flatnonzero(model.find_governed_rows(index))
        quota = 30 + row_budget * len(constraint.terms) // term_count
        if quota < len(rows):
            rows = rows[np.abs(model.values[index, rows]).argpartition(quota)[:quota]]
        is_selected[rows] = True
    if row_count <= INITIAL_SAMPLE_SIZE or (is_misclassified & ~is_selected).sum() <= _MAX_OUTLIER_COUNT:
        return is_selected | is_misclassified
    return is_selected
