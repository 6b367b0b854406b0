"""Box decomposition of the region that a Pareto front does not dominate. All objectives are minimized.

A point is not weakly dominated by the front if and only if it lies strictly below one of the front's *local upper
bounds* in every objective (Klamroth, Lacour and Vanderpooten, 2015). A new point of the front splits each bound above
it into one bound for each objective. Two decompositions build on that step:

- `update_local_upper_bounds` keeps the minimal set of bounds, whose boxes overlap. The catalog search needs every
  one, because it aims at each in turn.
- `compute_non_dominated_boxes` also tracks lower corners, so that its boxes are disjoint and their volumes add up, as
  the expected hypervolume improvement requires. It cannot drop redundant bounds, but may drop small boxes.
"""

import numpy as np

from designfold._numerics import Bools, Floats

_REFERENCE_MARGIN = 0.25  # beyond the front's worst values, as a fraction of its extent
_MAX_BOX_COUNT = 64


def _split_upper_bounds(upper_bounds: Floats, point: Floats) -> Floats:
    """Return an array whose entry [i, j] is ``upper_bounds[i]`` with objective j lowered to ``point[j]``."""
    return np.where(np.eye(len(point), dtype=bool), point, upper_bounds[:, None])


def update_local_upper_bounds(upper_bounds: Floats, is_split: Bools, point: Floats) -> Floats:
    """Return the local upper bounds that replace ``upper_bounds[is_split]`` when `point` joins the front.

    `upper_bounds` has shape (bound_count, objective_count), and `is_split` marks those that lie strictly above `point`.
    A new bound is omitted if its box lies within another's.
    """
    new_bounds = np.unique(_split_upper_bounds(upper_bounds[is_split], point).reshape(-1, len(point)), axis=0)
    is_contained = (new_bounds[:, None] <= np.vstack([upper_bounds[~is_split], new_bounds])).all(axis=2)
    return new_bounds[is_contained.sum(axis=1) == 1]


def compute_non_dominated_boxes(
    front: Floats, objective_ranges: Floats, min_reference_point: Floats | float = -np.inf
) -> tuple[Floats, Floats]:
    """Partition the region that `front` does not dominate into disjoint boxes, and keep the largest.

    Parameters
    ----------
    front : (point_count, objective_count)
    objective_ranges : (objective_count,)
        The scale of each objective, which is used where the front has little or no extent.
    min_reference_point
        The boxes end at a reference point slightly beyond the front, and at least at this one.

    Returns
    -------
    lower_bounds, upper_bounds : (box_count, objective_count)
        The corners. With one objective there is one box, from −∞ to the best value.
    """
    objective_count = front.shape[1]
    if objective_count == 1:
        return np.full((1, 1), -np.inf), front.min(axis=0, keepdims=True)
    extents = np.maximum(np.ptp(front, axis=0), objective_ranges / len(front) ** 2)
    utopia_point = front.min(axis=0) - _REFERENCE_MARGIN * extents
    lower_bounds = np.full((1, objective_count), -np.inf)
    upper_bounds = np.maximum(front.max(axis=0) + _REFERENCE_MARGIN * extents, min_reference_point)[None]
    for point in front[np.argsort(front[:, 0])]:
        is_split = (point < upper_bounds).all(axis=1)
        lower_blocks = [lower_bounds[~is_split]]
        upper_blocks = [upper_bounds[~is_split]]
        remaining_lower = lower_bounds[is_split]
        split_upper = _split_upper_bounds(upper_bounds[is_split], point)
        for objective, value in enumerate(point):
            is_nonempty = remaining_lower[:, objective] < value
            lower_blocks.append(remaining_lower[is_nonempty])
            upper_blocks.append(split_upper[is_nonempty, objective])
            remaining_lower[:, objective] = np.maximum(remaining_lower[:, objective], value)
        lower_bounds = np.vstack(lower_blocks)
        upper_bounds = np.vstack(upper_blocks)
        if len(lower_bounds) > 16 * _MAX_BOX_COUNT:
            lower_bounds, upper_bounds = _select_largest(lower_bounds, upper_bounds, utopia_point, 8 * _MAX_BOX_COUNT)
    return _select_largest(lower_bounds, upper_bounds, utopia_point, _MAX_BOX_COUNT)


def _select_largest(
    lower_bounds: Floats, upper_bounds: Floats, utopia_point: Floats, box_count: int
) -> tuple[Floats, Floats]:
    """Return the corners of the `box_count` boxes that have the largest volume above `utopia_point`."""
    volumes = (upper_bounds - np.maximum(lower_bounds, utopia_point)).prod(axis=1)
    largest = np.argsort(-volumes, kind="stable")[:box_count]
    return lower_bounds[largest], upper_bounds[largest]
