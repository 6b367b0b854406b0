"""Nodes, supports and members, and the additional topology of a frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints

# The columns of an array of buckling lengths and unbraced lengths, in the order of `LENGTH_KEYS`.
LY, LZ, LB_TOP, LB_BOTTOM = range(4)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The nodes, supports and members of a structure.

    Attributes
    ----------
    nodes, members
        The ids of the nodes and of the members.
    coordinates : (node_count, axis_count)
        The last axis points up.
    fixed : (node_count, axis_count)
        The translations that supports restrain.
    ends : (member_count, 2)
        The indices of each member's start and end nodes.
    group : (member_count,)
        The index of each member's group.
    specified_lengths : (member_count, 4)
        The user-specified Ly, Lz, Lb_top and Lb_bottom, or NaN where the model gives none.
    is_rolled : (member_count,)
        Whether the section is rotated by 90° about the member's axis.
    """

    nodes: tuple[str, ...]
    coordinates: Floats
    fixed: Bools
    members: tuple[str, ...]
    ends: Ints
    group: Ints
    specified_lengths: Floats
    is_rolled: Bools

    @property
    def axes(self) -> str:
        """The names of the global axes: "xy" for a planar structure, else "xyz"."""
        return "xyz"[: self.coordinates.shape[1]]

    @cached_property
    def points(self) -> Floats:
        """(node_count, 3): the coordinates in space, with z = 0 in a planar structure."""
        return np.pad(self.coordinates, ((0, 0), (0, 3 - len(self.axes))))

    @cached_property
    def member_vectors(self) -> Floats:
        """(member_count, axis_count): the vector from each member's start to its end."""
        return self.coordinates[self.ends[:, 1]] - self.coordinates[self.ends[:, 0]]

    @cached_property
    def lengths(self) -> Floats:
        """(member_count,): the length of each member."""
        return np.asarray(np.linalg.norm(self.member_vectors, axis=1))

    @cached_property
    def directions(self) -> Floats:
        """(member_count, 3): unit vectors from start to end."""
        return (self.points[self.ends[:, 1]] - self.points[self.ends[:, 0]]) / self.lengths[:, None]


@dataclass(frozen=True, eq=False)
class FrameTopology:
    """The rotational supports, member axes, end releases and spans of a frame.

    A collinear chain is a straight line of members whose shared nodes have no other member and no support. A span is
    one such chain, or several that have the same `span` key or are separated only by attached cantilevers.

    Attributes
    ----------
    fixed_rotations : (node_count, 3)
        The rotations that supports restrain.
    local_axes : (member_count, 3, 3)
        The unit vectors of local x, y and z, as rows. The web lies along z.
    releases : (member_count, 2)
        Whether the start and the end of each member are pinned.
    collinear_chain : (member_count,)
        The index of each member's collinear chain.
    collinear_chain_ends : (chain_count, 2)
        The end nodes of each collinear chain.
    span : (member_count,)
        The index of each member's span.
    span_ends : (span_count, 2)
        The end nodes of each span. A cantilever's root comes first.
    is_cantilever : (span_count,)
        Whether each span is a cantilever.
    """

    fixed_rotations: Bools
    local_axes: Floats
    releases: Bools
    collinear_chain: Ints
    collinear_chain_ends: Ints
    span: Ints
    span_ends: Ints
    is_cantilever: Bools
