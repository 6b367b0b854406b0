"""Buckling lengths, and the segments between restraints that they follow from."""

from dataclasses import dataclass
from enum import IntEnum

import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints


class EndCondition(IntEnum):
    """The restraint at the far end of a segment."""

    RESTRAINED = 0
    FREE_TO_TWIST = 1
    CANTILEVER = 2


class LengthSource(IntEnum):
    """The origin of a buckling length or an unbraced length."""

    USER_SPECIFIED = 0
    MEMBER = 1
    RESTRAINTS = 2
    CANTILEVER = 3
    FREE_TO_TWIST = 4
    STEPPED = 5


@dataclass(frozen=True, eq=False)
class Segments:
    """For each member, the part of its chain between two nodes that are restrained in one direction.

    Attributes
    ----------
    index : (member_count,)
        Equal for the members of one segment.
    end_nodes : (member_count, 2)
        A cantilever's root comes first.
    length : (member_count,)
        Measured along the members.
    positions : (member_count, 2)
        Where the member starts and ends, from 0 at the first of `end_nodes` to 1 at the second.
    end_condition : (member_count,)
        An `EndCondition`.
    rise : (member_count,)
        The segment's largest distance from its chord and, for a flange, the height of a loaded post on it.
    """

    index: Ints
    end_nodes: Ints
    length: Floats
    positions: Floats
    end_condition: Ints
    rise: Floats


@dataclass(frozen=True, eq=False)
class TorsionalBracing:
    """Cross beams that restrain the twist of beams by their bending stiffness, which must be checked.

    Attributes
    ----------
    lengths, spacings : (member_count,)
        The length that the member would buckle over without them, and the shortest one's span. 0 if it has none.
    stiffness_weights : (member_count, member_count)
        The linear map from each member's EIy to the torsional bracing stiffness per length of the braced members.
    """

    lengths: Floats
    spacings: Floats
    stiffness_weights: sparse.csr_array


@dataclass(frozen=True, eq=False)
class FrameSpans:
    """A frame's segments. Pairs are for bending about the strong and the weak axis.

    Attributes
    ----------
    buckling
        The segments that define Ly, Lz, Lb_top and Lb_bottom.
    torsional_bracing
        The cross beams that the unbraced lengths rely on, or None.
    straight
        The segments between consecutive joints or kinks.
    deflection
        The segments between the nodes that support a member.
    sway
        The chords whose rotation is sway. Buckling within them is member buckling.
    fixity_factors : (member_count, 2)
        The effective length factor from a sway segment's end fixity, which a specified length must not count twice.
    load_heights : (member_count, 2)
        Whether loads may act on the top flange, and on the bottom flange.
    is_arched : (member_count,)
        The members beside a shallow kink, whose chord shortening the analysis must include.
    """

    buckling: tuple[Segments, Segments, Segments, Segments]
    torsional_bracing: TorsionalBracing | None
    straight: Segments
    deflection: tuple[Segments, Segments]
    sway: tuple[Segments, Segments]
    fixity_factors: Floats
    load_heights: Bools
    is_arched: Bools


@dataclass(frozen=True, eq=False)
class Restraints:
    """The buckling lengths and unbraced lengths of all members.

    Attributes
    ----------
    lengths, sources, is_derived : (member_count, 4)
        Ly, Lz, Lb_top and Lb_bottom; the `LengthSource` of each; and whether it is the one that the geometry gives.
    spans
        The segments of a frame. None for a truss.
    lateral_nodes : (node_count,)
        Where a planar truss is restrained out of its plane. None if that is everywhere.
    lateral_joins : (join_count, 2)
        The member ends, as indices into ``geometry.ends.ravel()``, through which its chords are continuous.
    """

    lengths: Floats
    sources: Ints
    is_derived: Bools
    spans: FrameSpans | None = None
    lateral_nodes: Bools | None = None
    lateral_joins: Ints | None = None
