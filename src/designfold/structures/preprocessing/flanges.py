"""The lateral restraints of each flange in a space frame, and the height of loads above the flange."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.model import (
    LZ,
    EndCondition,
    EndPairs,
    FrameTopology,
    Geometry,
    Loading,
    Segments,
    TorsionalBracing,
)
from designfold.structures.preprocessing.chain_topology import ChainTopology
from designfold.structures.preprocessing.chains import select_segments
from designfold.structures.preprocessing.frame_topology import label_components
from designfold.structures.preprocessing.out_of_plane import find_loaded_nodes
from designfold.structures.preprocessing.supports import Supports

_MIN_BRACE_COSINE = 0.5  # between a beam's axis and the axis that a cross beam bends about


def split_by_flange(
    topology: ChainTopology, supports: Supports, pairs: EndPairs, spans: Segments, loading: Loading
) -> tuple[Segments, Segments, TorsionalBracing | None]:
    """Return the unbraced segments of the top and the bottom flange, and the torsional bracing that they rely on.

    Twist is restrained by a support, by a rigidly joined member, or by members that restrain the chain in both
    directions. A pinned member that restrains a beam only laterally restrains its upper flange. `spans` are the
    segments for bending about the strong axis.
    """
    chains = topology.chains
    frame = topology.frame
    is_supported = np.einsum("mea,ma->me", frame.fixed_rotations[chains.nodes], chains.directions**2) > 0.5
    meets_member = topology.find_crossings(np.ones((1, 1), dtype=bool))
    meets_rigidly = topology.is_rigid & topology.find_crossings(topology.is_rigid)
    span_lengths = np.bincount(frame.span, chains.geometry.lengths)[frame.span]
    has_specified_braces = chains.geometry.specified_lengths[:, LZ] <= span_lengths * (1 + 1e-6)
    is_lateral = supports.buckling | (has_specified_braces[chains.members, None] & topology.is_span_end & meets_member)
    is_twist_restrained = is_supported | is_lateral & meets_member & (meets_rigidly | supports.buckling[::-1])
    is_upper_restrained = is_twist_restrained | is_lateral & meets_member & ~topology.is_column[:, None]
    is_upper_restrained[0] = is_twist_restrained[0]
    is_tip = ~supports.buckling.all(axis=0)
    free_end_conditions = np.stack([np.where(is_tip, EndCondition.CANTILEVER, EndCondition.FREE_TO_TWIST)] * 2)
    # A tip that is free to move sideways is that of a cantilever, even if it cannot twist.
    can_restrain = topology.is_span_end & ~(chains.is_terminal & ~is_lateral)
    # Where every other member is pinned, nothing takes the torque from the end of a loaded beam.
    is_loaded = chains.count_per_chain(np.tile(loading.member_loads.is_loaded[chains.members, None], 2)) > 0
    is_loaded_end = chains.is_terminal & (is_loaded[chains.index] & ~topology.is_column)[:, None]
    can_restrain &= ~is_loaded_end | is_supported | topology.find_crossings(topology.is_rigid)

    def split_at_restraints(is_restrained: Bools) -> Segments:
        return topology.split_by_direction(1, is_restrained & can_restrain, free_end_conditions)

    bracing, braced_ends = _find_torsional_bracing(topology, pairs, split_at_restraints(is_twist_restrained), spans)
    is_braced = np.zeros(chains.geometry.ends.shape, dtype=bool)
    is_braced.ravel()[braced_ends] = True
    is_braced = chains.orient_ends(is_braced)
    upper = split_at_restraints(is_upper_restrained | is_braced)
    lower = split_at_restraints(is_twist_restrained | is_braced)
    is_upright = frame.local_axes[:, 2] @ topology.vertical >= 0
    return select_segments(is_upright, upper, lower), select_segments(is_upright, lower, upper), bracing


def _find_torsional_bracing(
    topology: ChainTopology, pairs: EndPairs, segments: Segments, spans: Segments
) -> tuple[TorsionalBracing | None, Ints]:
    """Return the cross beams that are joined rigidly within `segments`, and the member ends that they brace."""
    frame = topology.frame
    geometry = topology.chains.geometry
    ends, cross_ends = np.vstack([pairs.ends, pairs.ends[:, ::-1]]).T
    members = ends // 2
    cross_members = cross_ends // 2
    is_beam = ~topology.is_column[np.argsort(topology.chains.members)]
    positions = segments.positions.ravel()[ends]
    cosines = np.einsum("na,na->n", geometry.directions[members], frame.local_axes[cross_members, 1])
    is_brace = (np.abs(positions - 0.5) < 0.5 - 1e-9) & (np.abs(cosines) > _MIN_BRACE_COSINE)
    is_brace &= is_beam[members] & is_beam[cross_members] & ~frame.releases.ravel()[cross_ends]
    is_brace &= segments.end_condition[members] == EndCondition.RESTRAINED
    is_brace &= spans.end_condition[cross_members] == EndCondition.RESTRAINED
    if not is_brace.any():
        return None, ends[:0]

    index = segments.index[members[is_brace]]
    cross_lengths = spans.length[cross_members[is_brace]]
    # A cross beam in single curvature has the stiffness 2 EI / L. Spread over a half sine wave that counts twice, and
    # a real brace needs twice the ideal stiffness. Each brace is found from the members on both sides of it.
    weights = (np.sin(np.pi * positions) * cosines)[is_brace] ** 2 / (
        cross_lengths * segments.length[members[is_brace]]
    )
    segment_count = segments.index.max() + 1
    shape = (segment_count, len(geometry.members))
    spacings = np.full(segment_count, np.inf)
    np.minimum.at(spacings, index, cross_lengths)
    is_braced = np.isfinite(spacings[segments.index])
    bracing = TorsionalBracing(
        lengths=segments.length * is_braced,
        spacings=np.where(is_braced, spacings[segments.index], 0.0),
        stiffness_weights=sparse.csr_array((weights, (index, cross_members[is_brace])), shape)[segments.index],
    )
    return bracing, ends[is_brace]


def add_post_heights(segments: Segments, geometry: Geometry, frame: FrameTopology, loading: Loading) -> Segments:
    """Return `segments` with the height of each loaded post that stands within one added to its rise."""
    is_post = frame.is_cantilever[frame.span]
    heights = geometry.coordinates[:, -1]
    is_loaded = find_loaded_nodes(loading)
    is_loaded[geometry.ends[loading.member_loads.is_loaded & is_post]] = True
    trees = label_components(len(heights), geometry.ends[is_post])
    load_heights: Floats = np.full(trees.max() + 1, -np.inf)
    np.maximum.at(load_heights, trees[is_loaded], heights[is_loaded])
    is_inside = (np.abs(segments.positions - 0.5) < 0.5 - 1e-9) & ~is_post[:, None]
    post_heights = np.maximum(load_heights[trees] - heights, 0)[geometry.ends] * is_inside
    rises = np.zeros(segments.index.max() + 1)
    np.maximum.at(rises, segments.index, post_heights.max(axis=1))
    return replace(segments, rise=segments.rise + rises[segments.index])
