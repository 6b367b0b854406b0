"""Validation, deduplication and subsampling of the input points."""

import numpy as np

from designfold._numerics import Floats, Ints

DEFAULT_LANDMARK_COUNT = 1000


def validate_points(points: Floats) -> Floats:
    """Return `points` as a float array. Raise ValueError unless it is two-dimensional, has rows, and is finite."""
    points = np.asarray(points, dtype=float)
    if points.ndim != 2 or not len(points):
        raise ValueError(f"points must have shape (rows, attributes) and at least one row, not {points.shape}")
    if not np.isfinite(points).all():
        raise ValueError("points must be finite: fill in or remove the rows with NaN or infinity")
    return points


def find_unique_rows(points: Floats) -> tuple[Floats, Ints]:
    """Return the unique rows of `points`, and the index of each input row among them.

    The unique rows are sorted, so that the input order has no effect on results computed from them.
    """
    unique_points, inverse_indices = np.unique(validate_points(points), axis=0, return_inverse=True)
    return unique_points, inverse_indices.reshape(-1)


def select_landmarks(row_count: int, landmark_count: int | None) -> Ints:
    """Return the sorted indices of a uniform sample of `landmark_count` out of `row_count` rows, with a fixed seed.

    Return all indices if `landmark_count` is None or at least `row_count`.
    """
    if landmark_count is None or row_count <= landmark_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, landmark_count, replace=False))
