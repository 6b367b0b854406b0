"""Chains of members that continue one another, and their division into segments between restraints."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model import EndCondition, EndPairs, Geometry, Segments, find_columns

STRAIGHT_ANGLE = 5e-3  # rad: enough for rounded coordinates
MAX_KINK_ANGLE = np.radians(45)
_MAX_KNEE_ANGLE = np.radians(20)  # between a column and a beam, a larger turn is a joint and not a kink


def match_ends(geometry: Geometry, pairs: EndPairs, is_joinable: Bools, is_corner_joined: Bools | None = None) -> Ints:
    """Return for each member end the end that continues it, or -1.

    Members in line continue one another. At a node with no such pair, the two with the smallest turn do, if that is
    a kink or if `is_corner_joined` (node_count,) marks the node. `is_joinable` has shape (member_count, 2).
    """
    is_column = find_columns(geometry)[pairs.ends // 2]
    max_angles = np.where(is_column[:, 0] == is_column[:, 1], MAX_KINK_ANGLE, _MAX_KNEE_ANGLE)
    nodes = geometry.ends.ravel()[pairs.ends[:, 0]]
    is_candidate = pairs.angles < max_angles
    if is_corner_joined is not None:
        is_candidate |= is_corner_joined[nodes]
    is_candidate &= is_joinable.ravel()[pairs.ends].all(axis=1)

    partners = [-1] * geometry.ends.size
    joined_nodes: set[int] = set()
    candidates = (pairs.ends[is_candidate].tolist(), nodes[is_candidate].tolist(), pairs.angles[is_candidate].tolist())
    for (first, second), node, angle in zip(*candidates, strict=True):
        if partners[first] < 0 and partners[second] < 0 and (angle < STRAIGHT_ANGLE or node not in joined_nodes):
            partners[first] = second
            partners[second] = first
            joined_nodes.add(node)
    return np.array(partners)


@dataclass(frozen=True, eq=False)
class Chains:
    """All members in the order of their chains. Row i of every array describes member ``members[i]``.

    Attributes
    ----------
    members : (member_count,)
        The member index of each row.
    index : (member_count,)
        The chain of each row, ascending.
    is_reversed : (member_count,)
        Whether the chain runs from the member's end to its start.
    """

    geometry: Geometry
    members: Ints
    index: Ints
    is_reversed: Bools

    @classmethod
    def from_partners(cls, geometry: Geometry, partners: Ints) -> "Chains":
        """Build the chains from `partners`, the result of `match_ends`. A ring is opened at its first member."""
        partner_list = partners.tolist()
        is_visited = [False] * len(geometry.members)
        rows = []
        for first_end in [*np.flatnonzero(partners < 0).tolist(), *range(0, len(partner_list), 2)]:
            end = first_end
            while end >= 0 and not is_visited[end // 2]:
                is_visited[end // 2] = True
                rows.append((end, end == first_end))
                end = partner_list[end ^ 1]  # end ^ 1 is the other end of the same member
        entry_ends, is_first = np.array(rows).T
        return cls(geometry, entry_ends // 2, is_first.cumsum() - 1, entry_ends % 2 == 1)

    def orient_ends(self, values: np.ndarray) -> np.ndarray:
        """Return (member_count, 2) values of the members' ends in the order and direction of the chains."""
        return np.where(self.is_reversed[:, None], values[self.members, ::-1], values[self.members])

    @cached_property
    def nodes(self) -> Ints:
        """(member_count, 2): the end nodes of each row, in the direction of its chain."""
        return self.orient_ends(self.geometry.ends)

    @cached_property
    def directions(self) -> Floats:
        """(member_count, 3): the unit vector of each row, in the direction of its chain."""
        return self.geometry.directions[self.members] * np.where(self.is_reversed, -1.0, 1.0)[:, None]

    @cached_property
    def is_terminal(self) -> Bools:
        """(member_count, 2): which ends are the ends of a chain."""
        is_boundary = np.r_[True, np.diff(self.index) > 0, True]
        return np.column_stack([is_boundary[:-1], is_boundary[1:]])

    def count_per_chain(self, is_marked: Bools) -> Ints:
        """Return how many of each chain's nodes the (member_count, 2) mask marks."""
        node_counts = is_marked[:, 1].astype(np.int64) + (is_marked[:, 0] & self.is_terminal[:, 0])
        return np.bincount(self.index, node_counts).astype(np.int64)

    def split_into_segments(
        self, is_restrained: Bools, free_end_conditions: Ints | int = EndCondition.RESTRAINED
    ) -> Segments:
        """Divide the chains at the ends that `is_restrained` (member_count, 2) marks.

        `free_end_conditions` broadcasts with it, and gives the `EndCondition` of each terminal that is not restrained.
        """
        is_first = self.is_terminal[:, 0] | is_restrained[:, 0]
        is_first[1:] |= is_restrained[:-1, 1]
        segment = is_first.cumsum() - 1
        first_rows = np.flatnonzero(is_first)
        last_rows = np.r_[first_rows[1:], len(segment)] - 1

        member_lengths = self.geometry.lengths[self.members]
        lengths = np.bincount(segment, member_lengths)
        distances = member_lengths.cumsum()[:, None] - np.outer(member_lengths, [1, 0])
        positions = (distances - distances[first_rows[segment], :1]) / lengths[segment, None]
        conditions = np.where(self.is_terminal & ~is_restrained, free_end_conditions, EndCondition.RESTRAINED)
        start_conditions = conditions[first_rows, 0]
        end_conditions = conditions[last_rows, 1]
        is_flipped = start_conditions > end_conditions
        end_nodes = np.column_stack([self.nodes[first_rows, 0], self.nodes[last_rows, 1]])
        end_nodes[is_flipped] = end_nodes[is_flipped, ::-1]
        positions = np.where(is_flipped[segment, None], 1 - positions, positions)

        chord_ends = self.geometry.points[end_nodes[segment]]
        chords = chord_ends[:, 1:] - chord_ends[:, :1]
        offsets = self.geometry.points[self.nodes] - chord_ends[:, :1] - positions[:, :, None] * chords
        rises = np.maximum.reduceat(np.linalg.norm(offsets, axis=2).max(axis=1), first_rows)

        rows = np.argsort(self.members)
        segment = segment[rows]
        return Segments(
            index=segment,
            end_nodes=end_nodes[segment],
            length=lengths[segment],
            positions=np.where(self.is_reversed[:, None], positions[:, ::-1], positions)[rows],
            end_condition=np.maximum(start_conditions, end_conditions)[segment],
            rise=np.where(rises > 1e-9 * lengths, rises, 0.0)[segment],
        )


def select_segments(is_first: Bools, first: Segments, second: Segments) -> Segments:
    """Return each member's segment from `first` where `is_first` is true, else from `second`."""
    values = {}
    for field in fields(Segments):
        first_values = getattr(first, field.name)
        mask = is_first.reshape(-1, *[1] * (first_values.ndim - 1))
        values[field.name] = np.where(mask, first_values, getattr(second, field.name))
    # Members that take the same segment from different tables must keep one index.
    lowest_members = np.where(is_first, _find_lowest_members(first), _find_lowest_members(second))
    node_count = values["end_nodes"].max() + 1
    keys = np.ravel_multi_index((lowest_members, *values["end_nodes"].T), (len(is_first), node_count, node_count))
    values["index"] = np.unique(keys, return_inverse=True)[1]
    return Segments(**values)


def _find_lowest_members(segments: Segments) -> Ints:
    """Return for each member the lowest member index in its segment."""
    _, first_members, inverse = np.unique(segments.index, return_index=True, return_inverse=True)
    return first_members[inverse]
