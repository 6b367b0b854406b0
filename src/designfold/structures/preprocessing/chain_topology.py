"""The members and supports that meet each chain of a frame at each of its nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model import COLUMN_SLOPE, EndCondition, FrameTopology, Segments
from designfold.structures.preprocessing.chains import Chains, select_segments
from designfold.structures.preprocessing.kinematics import UnitSprings

_MIN_CROSSING_SINE = 0.3
_MAX_SKEW_COSINE = 0.1  # a section that is rotated by more than about 6° needs restraint in both directions


@dataclass(frozen=True, eq=False)
class ChainTopology:
    """The connections of a frame's chains.

    Unless a docstring gives another shape, a mask has the shape (member_count, 2): by row of `chains`, and by end.
    """

    chains: Chains
    frame: FrameTopology

    @cached_property
    def vertical(self) -> Floats:
        """(3,): the upward unit vector."""
        return np.eye(3)[len(self.chains.geometry.axes) - 1]

    @cached_property
    def is_column(self) -> Bools:
        """(member_count,): whether the row's chain is steeper than 60° on average."""
        chains = self.chains
        lengths = chains.geometry.lengths[chains.members]
        heights = np.bincount(chains.index, lengths * np.abs(chains.directions @ self.vertical))
        return np.asarray(heights >= COLUMN_SLOPE * np.bincount(chains.index, lengths))[chains.index]

    @cached_property
    def normals(self) -> Floats:
        """(2, member_count, 3): the two directions across each row.

        A beam's lie in the vertical plane and across it. A column's are those of its first member's web and flanges.
        In a planar frame the second is global z.
        """
        chains = self.chains
        second = np.broadcast_to(np.eye(3)[2], chains.directions.shape)
        if len(chains.geometry.axes) == 3:
            first_members = chains.members[chains.is_terminal[:, 0]][chains.index]
            horizontal = np.cross(self.vertical, chains.directions)
            is_oriented_by_section = self.is_column | (np.linalg.norm(horizontal, axis=1) < 1e-3)
            second = np.where(is_oriented_by_section[:, None], self.frame.local_axes[first_members, 1], horizontal)
        first = np.cross(chains.directions, second)
        normals = np.stack([first, np.cross(first, chains.directions)])
        return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12))

    @cached_property
    def is_fixed(self) -> Bools:
        """(node_count, 3): the translations that supports restrain, and z in a planar frame."""
        fixed = self.chains.geometry.fixed
        return np.pad(fixed, ((0, 0), (0, 3 - fixed.shape[1])), constant_values=True)

    @cached_property
    def is_rigid(self) -> Bools:
        """Which ends have no moment release."""
        return ~self.chains.orient_ends(self.frame.releases)

    @cached_property
    def is_bracket(self) -> Bools:
        """(member_count,): rows that lead to a free tip, and so restrain nothing."""
        return self.frame.is_cantilever[self.frame.span[self.chains.members]]

    @cached_property
    def is_junction(self) -> Bools:
        """Where a chain ends, or meets another member or a support outside a span that the model names."""
        chains = self.chains
        geometry = chains.geometry
        degrees = np.bincount(geometry.ends.ravel(), minlength=len(geometry.nodes))
        is_shared = (degrees > 2) | geometry.fixed.any(axis=1) | self.frame.fixed_rotations.any(axis=1)
        return chains.is_terminal | is_shared[chains.nodes]

    @cached_property
    def is_span_end(self) -> Bools:
        """Where a span ends. Nothing restrains a chain within a span, whether derived or named."""
        is_boundary = np.r_[True, np.diff(self.frame.span[self.chains.members]) != 0, True]
        return self.chains.is_terminal | np.column_stack([is_boundary[:-1], is_boundary[1:]])

    def sum_over_other_chains(self, values: Floats) -> Floats:
        """Sum (member_count, 2, ...) values over the ends of the other chains that share each end's node."""
        chains = self.chains
        totals = np.zeros((len(chains.geometry.nodes), *values.shape[2:]))
        np.add.at(totals, chains.nodes, values)
        own_chain_sums = values.astype(float)
        continued = np.flatnonzero(~chains.is_terminal[:, 1])
        own_chain_sums[continued, 1] += own_chain_sums[continued + 1, 0]
        own_chain_sums[continued + 1, 0] = own_chain_sums[continued, 1]
        return np.asarray(totals[chains.nodes] - own_chain_sums)

    def project_other_chains(self, is_counted: Bools, directions: Floats) -> Floats:
        """Return the sum of cos² between `directions` (member_count, 3) and the counted members at each end."""
        products = self.chains.directions[:, None, :, None] * self.chains.directions[:, None, None, :]
        tensors = self.sum_over_other_chains(
            products * np.broadcast_to(is_counted, self.is_rigid.shape)[..., None, None]
        )
        return np.asarray(np.einsum("meab,ma,mb->me", tensors, directions, directions))

    def find_crossings(self, is_counted: Bools) -> Bools:
        """Return where a counted member of another chain meets this one at an angle, excluding brackets."""
        is_counted = is_counted & ~self.is_bracket[:, None]
        first, second = (self.project_other_chains(is_counted, normal) for normal in self.normals)
        return np.asarray(first + second > _MIN_CROSSING_SINE**2)

    def find_local_braces(self, directions: Floats, min_cosine: float) -> Bools:
        """Return where a support or another chain acts along `directions`."""
        support = np.einsum("mea,ma->me", self.is_fixed[self.chains.nodes], directions**2)
        return np.asarray(support + self.project_other_chains(~self.is_bracket[:, None], directions) > min_cosine**2)

    @cached_property
    def is_clamped(self) -> Bools:
        """Where a support or another chain may take a moment from this one."""
        has_partner = self.sum_over_other_chains(self.is_rigid.astype(float)) > 0.5
        return self.is_rigid & (has_partner | self.frame.fixed_rotations[self.chains.nodes].any(axis=2))

    @cached_property
    def is_isolated(self) -> Bools:
        """The ends of chains that no other member meets."""
        return self.chains.is_terminal & (self.sum_over_other_chains(np.ones(self.is_rigid.shape)) < 0.5)

    def find_intervals(self, is_marked: Bools) -> tuple[Ints, Ints]:
        """Return the first and the last row of each interval between two marked nodes of a chain."""
        is_first = is_marked[:, 0] | self.chains.is_terminal[:, 0]
        first_rows = np.flatnonzero(is_first)
        last_rows = np.r_[first_rows[1:], len(is_first)] - 1
        is_closed = is_marked[first_rows, 0] & is_marked[last_rows, 1]
        return first_rows[is_closed], last_rows[is_closed]

    def build_springs(self, first_rows: Ints, last_rows: Ints, directions: Floats | None = None) -> UnitSprings:
        """Return a spring across each interval, along `directions` or else along its chord."""
        nodes = np.column_stack([self.chains.nodes[first_rows, 0], self.chains.nodes[last_rows, 1]])
        if directions is None:
            chords = np.diff(self.chains.geometry.points[nodes], axis=1)[:, 0]
            directions = chords / np.maximum(np.linalg.norm(chords, axis=1, keepdims=True), 1e-300)
        return UnitSprings(nodes, directions)

    def build_ground_springs(self, is_selected: Bools, directions: Floats) -> UnitSprings:
        """Return springs from the ground to the selected rows' junctions, along `directions` (member_count, 3)."""
        rows, ends = (is_selected[:, None] & self.is_junction).nonzero()
        return UnitSprings.from_ground(self.chains.nodes[rows, ends], directions[rows])

    def find_required_directions(self, local_axis: int) -> Bools:
        """Return (2, member_count): along which `normals` each member moves with its `local_axis`, in model order."""
        axes = self.frame.local_axes[self.chains.members, local_axis]
        is_required = np.abs(np.einsum("dma,ma->dm", self.normals, axes)) > _MAX_SKEW_COSINE
        return np.asarray(is_required[:, np.argsort(self.chains.members)])

    def split_by_direction(self, local_axis: int, is_restrained: Bools, free_end_conditions: Ints) -> Segments:
        """Return each member's segment between nodes restrained in all directions that `local_axis` requires.

        `is_restrained` and `free_end_conditions` are as in `Chains.split_into_segments`, for each of the `normals`.
        """
        is_required = self.find_required_directions(local_axis)
        first, second = (
            self.chains.split_into_segments(*pair) for pair in zip(is_restrained, free_end_conditions, strict=True)
        )
        segments = select_segments(is_required[0], first, second)
        requires_both = is_required[0] & is_required[1]
        if not requires_both.any():
            return segments
        conditions = np.where(is_restrained, EndCondition.RESTRAINED, free_end_conditions).max(axis=0)
        both = self.chains.split_into_segments(is_restrained[0] & is_restrained[1], conditions)
        return select_segments(requires_both, both, segments)
