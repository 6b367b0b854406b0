"""The archive of non-dominated points, with the gaps in which a new point could lie.

A *gap* is the box below one local upper bound; see `designfold.methods.box_decomposition`.
"""

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.methods.box_decomposition import update_local_upper_bounds
from designfold.space.fronts import TIE_TOLERANCE

_UNBOUNDED_GAP_WIDTH = 0.1  # the assumed width of a gap at an end of the front, as a fraction of the front's extent


class ParetoArchive:
    """A Pareto front that grows point by point, and its gaps.

    Attributes
    ----------
    points : (point_count, objective_count)
        The front.
    upper_bounds : (gap_count, objective_count)
        The local upper bound of each gap, which is infinite at an end of the front.
    lower_bounds : (gap_count, objective_count)
        The minimum of the points that define each gap.
    failed_step_counts : (gap_count,)
        The number of steps that aimed at each gap and missed it. It is infinite once the gap is assumed to be empty.
    """

    def __init__(self, objective_count: int) -> None:
        self.points = np.empty((0, objective_count))
        self.upper_bounds = np.full((1, objective_count), np.inf)
        self.lower_bounds = np.full((1, objective_count), np.inf)
        self.failed_step_counts = np.zeros(1)

    def add_point(self, point: Floats) -> Bools | None:
        """Append `point` and return the mask of the earlier points that remain, or None if it is weakly dominated."""
        tolerance = TIE_TOLERANCE * np.abs(point)
        is_split = np.asarray((point + tolerance < self.upper_bounds).all(axis=1))
        if not is_split.any():
            return None
        is_retained = np.asarray((self.points < point - tolerance).any(axis=1))
        self.points = np.vstack([self.points[is_retained], point])
        new_upper = update_local_upper_bounds(self.upper_bounds, is_split, point)
        minima = [self.points[self.find_defining_points(bound)].min(axis=0, initial=np.inf) for bound in new_upper]
        new_lower = np.minimum(np.reshape(minima, new_upper.shape), new_upper)
        self.upper_bounds = np.vstack([self.upper_bounds[~is_split], new_upper])
        self.lower_bounds = np.vstack([self.lower_bounds[~is_split], new_lower])
        self.failed_step_counts = np.r_[self.failed_step_counts[~is_split], np.zeros(len(new_upper))]
        return is_retained

    def find_defining_points(self, upper_bound: Floats) -> Bools:
        """Return the mask of the points on the boundary of the box below `upper_bound`."""
        return np.asarray((self.points - 2 * TIE_TOLERANCE * np.abs(self.points) <= upper_bound).all(axis=1))

    def find_gap(self, upper_bound: Floats) -> Bools:
        """Return the mask of the gap with this `upper_bound`. It is all false once a point has split that gap."""
        return np.asarray((self.upper_bounds == upper_bound).all(axis=1))

    def compute_gap_sizes(self) -> Floats:
        """Return the geometric mean of each gap's side lengths, in normalized objectives."""
        sides = self.normalize_objectives(self.upper_bounds) - self.normalize_objectives(self.lower_bounds)
        return np.where(sides > 0, sides, _UNBOUNDED_GAP_WIDTH).prod(axis=1) ** (1 / sides.shape[1])

    def compute_gap_centre(self, gap: int) -> Floats:
        """Return the mean of the bounds of `gap`: geometric where they are positive, and otherwise arithmetic."""
        upper = self.upper_bounds[gap]
        lower = self.lower_bounds[gap]
        ratio = np.divide(upper, lower, out=np.ones_like(upper), where=lower > 0)
        return np.where(lower > 0, np.abs(lower) * np.sqrt(ratio), (upper + lower) / 2)

    def normalize_objectives(self, values: Floats) -> Floats:
        """Map the objective `values` to [0, 1] over the front.

        The result is the mean of a linear and a logarithmic scale, because a front may span orders of magnitude.
        """
        ideal = self.points.min(axis=0)
        nadir = self.points.max(axis=0)
        offsets = np.clip(values, ideal, nadir) - ideal
        extent = np.where(nadir > ideal, nadir - ideal, 1.0)
        log_unit = np.where(ideal > 0, ideal, 1e9 * extent)
        logarithmic = np.log1p(offsets / log_unit) / np.log1p(extent / log_unit)
        return (offsets / extent + logarithmic) / 2 + _UNBOUNDED_GAP_WIDTH * np.isinf(values)
