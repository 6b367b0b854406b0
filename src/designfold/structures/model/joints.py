"""The orientation of members, and the angles between those that meet at a node."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model.geometry import Geometry

COLUMN_SLOPE = np.sin(np.radians(60))  # a member whose slope has a greater sine is a column


class EndPairs(NamedTuple):
    """Every two member ends that share a node, by increasing turning angle.

    Attributes
    ----------
    ends : (pair_count, 2)
        Indices into ``geometry.ends.ravel()``.
    angles : (pair_count,)
        In radians, 0 for members in line.
    """

    ends: Ints
    angles: Floats


def find_columns(geometry: Geometry) -> Bools:
    """Return which members are steeper than 60°."""
    return np.abs(geometry.member_vectors[:, -1]) >= COLUMN_SLOPE * geometry.lengths


def find_end_pairs(geometry: Geometry) -> EndPairs:
    """Return every two member ends of `geometry` that share a node."""
    end_nodes = geometry.ends.ravel()
    order = np.argsort(end_nodes, kind="stable")
    partner_counts = np.searchsorted(end_nodes[order], end_nodes[order], side="right") - np.arange(len(order)) - 1
    first = np.repeat(np.arange(len(order)), partner_counts)
    second = first + 1 + np.arange(len(first)) - np.repeat(partner_counts.cumsum() - partner_counts, partner_counts)
    ends = np.column_stack([order[first], order[second]])
    outward = geometry.directions[ends // 2] * (1 - 2 * (ends % 2))[:, :, None]
    angles = 2 * np.arcsin(np.minimum(np.linalg.norm(outward.sum(axis=1), axis=1) / 2, 1))
    # Rounding makes the order of symmetric pairs independent of floating-point noise.
    by_angle = np.argsort(np.round(angles, 9), kind="stable")
    return EndPairs(ends[by_angle], angles[by_angle])
