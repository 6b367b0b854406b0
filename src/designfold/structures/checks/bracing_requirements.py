"""Bracing requirements: the bars that act as point braces, and the stiffness of torsional restraints.

A member end has the index ``2 * member + end``, where `end` is 0 or 1.
"""

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import (
    FLANGE_COLUMNS,
    FLEXURAL_LENGTHS,
    LB_TOP,
    LY,
    LZ,
    UNBRACED_LENGTHS,
)
from designfold.structures.model import EndCondition, EndPairs, FrameTopology, Geometry, Restraints, find_columns

# AISC 360, appendix 6: the required strength of a point brace, over a column's force and over a beam's flange force.
COLUMN_BRACE_RATIO = 0.01
BEAM_BRACE_RATIO = 0.02
_MIN_BRACE_SINE = 0.3  # of the angle between two members: below it, one continues the other and does not brace it
_MAX_OTHER_RESTRAINT = 0.05**2  # the sum of cos² of a node's other bars, below which a bar is that node's only brace
_MIN_STIFFNESS_RATIO = 0.05  # the lower bound on the fraction of EI that remains under compression


def _list_ordered_pairs(pairs: EndPairs) -> tuple[Ints, Ints]:
    """Return the first and the second member ends of `pairs`, with each pair in both orders."""
    return np.concatenate(pairs.ends.T), np.concatenate(pairs.ends.T[::-1])


def _find_continued_ends(geometry: Geometry, pairs: EndPairs) -> Bools:
    """Return the mask of member ends at which another member continues in nearly the same direction."""
    is_continued = np.zeros(geometry.ends.size, dtype=bool)
    is_continued[pairs.ends[pairs.angles < np.arcsin(_MIN_BRACE_SINE)]] = True
    return is_continued


def find_truss_braces(geometry: Geometry, pairs: EndPairs) -> tuple[Ints, Ints]:
    """Return two arrays of member indices of a truss: the braces, and the member that each one braces.

    A bar is a brace if its node would be unrestrained in one direction without it. It braces every other bar at that
    node. `pairs` are the member ends of `geometry` that share a node.
    """
    directions = geometry.directions[:, : len(geometry.axes)]
    outer_products = directions[:, :, None] * directions[:, None, :]
    node_tensors = geometry.fixed[:, :, None] * np.eye(len(geometry.axes))
    np.add.at(node_tensors, geometry.ends, outer_products[:, None])
    min_eigenvalues = np.linalg.eigvalsh(node_tensors[geometry.ends] - outer_products[:, None])[..., 0]
    is_only_brace = min_eigenvalues.ravel() < _MAX_OTHER_RESTRAINT
    brace_ends, braced_ends = _list_ordered_pairs(pairs)
    # If two bars restrain each other, as at an apex, neither is a brace.
    is_brace = is_only_brace[brace_ends] & ~is_only_brace[braced_ends]
    return brace_ends[is_brace] // 2, braced_ends[is_brace] // 2


def find_frame_braces(geometry: Geometry, restraints: Restraints, pairs: EndPairs, is_bar: Bools) -> tuple[Ints, Ints]:
    """Return two arrays of member indices of a frame: the braces, and the member that each one braces.

    A member in the mask `is_bar` is a brace if it meets a continuous member transversely, at a node where a derived
    length in `restraints` ends. `pairs` are the member ends of `geometry` that share a node.
    """
    assert restraints.spans is not None
    is_restrained = np.zeros(geometry.ends.shape, dtype=bool)
    for column, segments in enumerate(restraints.spans.buckling):
        is_restrained |= (np.abs(segments.positions - 0.5) > 0.5 - 1e-9) & restraints.is_derived[:, column, None]
    is_continued = _find_continued_ends(geometry, pairs)
    brace_ends, braced_ends = _list_ordered_pairs(pairs)
    is_brace = is_bar[brace_ends // 2] & is_restrained.ravel()[braced_ends] & is_continued[braced_ends]
    is_brace &= np.sin(np.tile(pairs.angles, 2)) > _MIN_BRACE_SINE
    is_brace &= ~geometry.fixed[geometry.ends.ravel()[braced_ends]].all(axis=1)
    return brace_ends[is_brace] // 2, braced_ends[is_brace] // 2


class TorsionalEndRestraints:
    """The rotational springs that restrain a space frame's beams against twist where no support does.

    Each spring is the bending stiffness of a member that is rigidly connected to the beam's end.

    Attributes
    ----------
    is_required
        Whether any derived unbraced length depends on such a spring.
    """

    def __init__(self, geometry: Geometry, topology: FrameTopology, restraints: Restraints, pairs: EndPairs) -> None:
        assert restraints.spans is not None
        self._flange_segments = [restraints.spans.buckling[column] for column in FLANGE_COLUMNS]
        flexural_segments = [restraints.spans.buckling[column] for column in (LY, LZ)]
        beam_ends, other_ends = _list_ordered_pairs(pairs)
        is_column = find_columns(geometry)
        is_supported = np.einsum("mea,ma->me", topology.fixed_rotations[geometry.ends], geometry.directions**2) > 0.5
        is_unbraced_beam = ~is_column & (restraints.lengths[:, LB_TOP] > 0)
        is_spring = (is_unbraced_beam[:, None] & ~is_supported).ravel()[beam_ends]
        is_spring &= ~topology.releases.ravel()[other_ends]
        is_spring &= ~topology.is_cantilever[topology.span[other_ends // 2]]
        self._beam_ends = beam_ends[is_spring]
        self._spring_members = members = other_ends[is_spring] // 2
        # The remaining arrays have one row for each spring, and one column for each bending axis of its member.
        beam_directions = geometry.directions[self._beam_ends // 2]
        self._squared_cosines = np.einsum("nia,na->ni", topology.local_axes[members, 1:], beam_directions) ** 2
        self._lengths = np.column_stack([segments.length[members] for segments in flexural_segments])
        self._is_cantilever = np.column_stack(
            [segments.end_condition[members] != EndCondition.RESTRAINED for segments in flexural_segments]
        )
        self._is_continuously_braced = restraints.lengths[members, FLEXURAL_LENGTHS] == 0

        # Where a beam is continuous, a cross beam is checked as torsional bracing instead, and a column's stiffness is
        # divided between the two spans, which doubles the flexibility of each.
        is_continued = _find_continued_ends(geometry, pairs) & ~topology.releases.ravel()
        end_count = geometry.ends.size
        is_bending = self._squared_cosines.sum(axis=1) > _MIN_BRACE_SINE**2
        has_column = np.bincount(self._beam_ends, is_bending & is_column[members], end_count) > 0
        has_spring = np.bincount(self._beam_ends, is_bending, end_count) > 0
        self._flexibility_factors = np.where(is_continued, 2.0 * has_column, has_spring).reshape(-1, 2)
        self.is_required = bool(restraints.is_derived[self._flexibility_factors.any(axis=1), UNBRACED_LENGTHS].any())

    def compute_flexibility(self, bending_rigidities: Floats, compression: Floats) -> Floats:
        """Return the flexibility that the springs add to 1 / GJ over each flange's unbraced length.

        A spring's stiffness is 3 EI / L with its far end pinned, or EI / L for a cantilever, reduced for compression.

        Parameters
        ----------
        bending_rigidities : ndarray of shape (member_count, 2)
            EIy and EIz.
        compression : ndarray of shape (member_count,)
            Each member's maximum compression.

        Returns
        -------
        ndarray of shape (2, member_count)
            For the top and the bottom flange.
        """
        rigidities = bending_rigidities[self._spring_members]
        effective_lengths = self._lengths * (1 + self._is_cantilever)
        reductions = np.maximum(compression[self._spring_members, None], 0) * (effective_lengths / np.pi) ** 2
        reduced_rigidities = rigidities - reductions * ~self._is_continuously_braced
        reduced_rigidities = np.maximum(reduced_rigidities, _MIN_STIFFNESS_RATIO * rigidities)
        stiffness = reduced_rigidities * np.where(self._is_cantilever, 1, 3) / self._lengths
        spring_stiffness = (stiffness * self._squared_cosines).sum(axis=1)
        end_stiffness = np.bincount(self._beam_ends, spring_stiffness, self._flexibility_factors.size).reshape(-1, 2)
        end_flexibility = self._flexibility_factors / np.maximum(end_stiffness, 1e-300)
        flexibility = []
        for segments in self._flange_segments:
            is_restrained = segments.end_condition == EndCondition.RESTRAINED
            is_boundary = (segments.positions < 1e-9) | (segments.positions > 1 - 1e-9) & is_restrained[:, None]
            sums = np.bincount(segments.index, (end_flexibility * is_boundary).sum(axis=1))[segments.index]
            # In a half sine wave each spring k is equivalent to GJ = 4 k L / π², and at a cantilever's root 8 k L / π².
            flexibility.append(np.pi**2 * sums / (np.where(is_restrained, 4, 8) * segments.length))
        return np.array(flexibility)
