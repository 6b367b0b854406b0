"""Each member's buckling lengths, unbraced lengths and deflection spans, and the origin of each length."""

from dataclasses import replace

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures import schema
from designfold.structures.model import (
    LB_TOP,
    LY,
    LZ,
    EndCondition,
    EndPairs,
    FrameSpans,
    FrameTopology,
    Geometry,
    LengthSource,
    Loading,
    Restraints,
    Segments,
    find_columns,
    find_end_pairs,
)
from designfold.structures.preprocessing import out_of_plane
from designfold.structures.preprocessing.chain_topology import ChainTopology
from designfold.structures.preprocessing.chains import (
    MAX_KINK_ANGLE,
    STRAIGHT_ANGLE,
    Chains,
    match_ends,
    select_segments,
)
from designfold.structures.preprocessing.flanges import add_post_heights, split_by_flange
from designfold.structures.preprocessing.supports import Supports, find_supports


def build_truss_restraints(
    model: schema.ModelDefinition, geometry: Geometry, loading: Loading, uses_member_length: Bools
) -> Restraints:
    """Return the buckling lengths of a truss, and the out-of-plane restraints of a planar one.

    `uses_member_length` (member_count,) marks the members whose buckling check assumes a restraint at every node.
    """
    member_count = len(geometry.members)
    is_restrained = out_of_plane.read_lateral_restraints(model, geometry)
    lengths = np.tile(geometry.lengths[:, None], 4)
    sources = np.full((member_count, 4), LengthSource.MEMBER)
    chains = None
    if len(geometry.axes) == 2:
        if is_restrained is None:
            is_unchecked = np.bincount(geometry.ends[~uses_member_length].ravel(), minlength=len(geometry.nodes)) == 0
            is_restrained = geometry.fixed.any(axis=1) | out_of_plane.find_loaded_nodes(loading) | is_unchecked
        chains = out_of_plane.trace_lateral_chains(geometry, find_end_pairs(geometry), is_restrained)
        segments = out_of_plane.split_lateral_chains(chains, is_restrained)
        lateral_lengths, lateral_sources = _compute_effective_lengths(geometry, segments)
        is_rolled = geometry.is_rolled
        is_lateral = np.column_stack([is_rolled, *[~is_rolled] * 3])
        if model.lateral_restraints is None:
            is_lateral &= ~uses_member_length[:, None]
        lengths = np.where(is_lateral, lateral_lengths[:, None], lengths)
        sources = np.where(is_lateral, lateral_sources[:, None], sources)
        # Where the lengths on both sides are specified, they replace the lateral analysis.
        is_specified = ~np.isnan(geometry.specified_lengths[np.arange(member_count), np.where(is_rolled, LY, LZ)])
        is_specified = (is_specified | uses_member_length & (model.lateral_restraints is None))[chains.members]
        is_between_specified = is_specified[:-1] & is_specified[1:] & ~chains.is_terminal[:-1, 1]
        is_restrained[chains.nodes[:-1, 1][is_between_specified]] = True
    # Lb_top and Lb_bottom default to a specified Lz.
    specified = geometry.specified_lengths.copy()
    specified[:, LB_TOP:] = np.where(np.isnan(specified[:, LB_TOP:]), specified[:, LZ, None], specified[:, LB_TOP:])
    restraints = _apply_specified_lengths(specified, lengths, sources)
    if chains is None or is_restrained is None or is_restrained.all():
        return restraints
    continued = np.flatnonzero(~chains.is_terminal[:, 1])
    ends = 2 * chains.members + chains.is_reversed
    return replace(
        restraints,
        lateral_nodes=is_restrained,
        lateral_joins=np.column_stack([ends[continued] ^ 1, ends[continued + 1]]),
    )


def build_frame_restraints(
    model: schema.ModelDefinition, geometry: Geometry, frame: FrameTopology, loading: Loading
) -> Restraints:
    """Return the buckling lengths and unbraced lengths of a frame, with the segments that define them."""
    pairs = find_end_pairs(geometry)
    chains = Chains.from_partners(geometry, match_ends(geometry, pairs, ~frame.releases))
    topology = ChainTopology(chains, frame)
    supports = find_supports(topology)
    strong, weak = _split_by_local_axis(topology, supports.buckling)
    deflection = _split_by_local_axis(topology, supports.deflection)
    is_restrained = out_of_plane.read_lateral_restraints(model, geometry)
    backspans = np.zeros((len(geometry.members), 4))
    torsional_bracing = None
    if len(geometry.axes) == 3:
        top, bottom, torsional_bracing = split_by_flange(topology, supports, pairs, strong, loading)
    else:
        if is_restrained is None:
            is_propped = supports.buckling[0]
            is_restrained = out_of_plane.find_frame_restraints(topology, loading, is_propped)
        lateral_chains = out_of_plane.trace_lateral_chains(geometry, pairs, is_restrained)
        top = bottom = out_of_plane.split_lateral_chains(lateral_chains, is_restrained)
        is_rolled = geometry.is_rolled
        strong = select_segments(is_rolled, top, strong)
        weak = select_segments(is_rolled, weak, top)
        in_plane = select_segments(is_rolled, deflection[1], deflection[0])
        deflection = (in_plane, in_plane)
        backspans[np.arange(len(is_rolled)), np.where(is_rolled, LY, LZ)] = _compute_backspan_lengths(
            lateral_chains, top
        )

    top = add_post_heights(top, geometry, frame, loading)
    bottom = add_post_heights(bottom, geometry, frame, loading)
    buckling = (strong, weak, top, bottom)
    lengths_and_sources = np.array([_compute_effective_lengths(geometry, segments) for segments in buckling])
    lengths, sources = lengths_and_sources.transpose(1, 2, 0)
    straight = _split_straight_spans(topology, supports)
    sway = _select_sway_segments(topology, supports, (strong, weak), straight)
    spans = FrameSpans(
        buckling=buckling,
        torsional_bracing=torsional_bracing,
        straight=straight,
        deflection=deflection,
        sway=sway,
        fixity_factors=_compute_fixity_factors(topology, sway),
        load_heights=_read_load_heights(model, geometry, frame),
        is_arched=np.isin(frame.span, frame.span[_find_kinked_members(geometry, pairs)]),
    )
    restraints = _apply_specified_lengths(geometry.specified_lengths, lengths + backspans, sources.astype(np.int64))
    return replace(restraints, spans=spans)


def _compute_effective_lengths(geometry: Geometry, segments: Segments) -> tuple[Floats, np.ndarray]:
    """Return the effective length of each member's segment, and its `LengthSource`."""
    condition = segments.end_condition
    sources = np.select(
        [
            condition == EndCondition.CANTILEVER,
            condition == EndCondition.FREE_TO_TWIST,
            segments.length > geometry.lengths * (1 + 1e-9),
        ],
        [LengthSource.CANTILEVER, LengthSource.FREE_TO_TWIST, LengthSource.RESTRAINTS],
        LengthSource.MEMBER,
    )
    return segments.length * np.where(condition == EndCondition.RESTRAINED, 1, 2), sources


def _apply_specified_lengths(specified: Floats, lengths: Floats, sources: np.ndarray) -> Restraints:
    """Override the derived `lengths` and `sources` wherever `specified` is not NaN. All are (member_count, 4)."""
    # A specified length that differs only by rounding is the derived one, with its moment diagram.
    is_derived = np.isnan(specified) | np.isclose(specified, lengths, rtol=1e-6, atol=0)
    return Restraints(
        lengths=np.where(is_derived, lengths, specified),
        sources=np.where(np.isnan(specified), sources, LengthSource.USER_SPECIFIED),
        is_derived=is_derived,
    )


def _compute_backspan_lengths(chains: Chains, segments: Segments) -> Floats:
    """Return for an overhang the length of the span behind it, which lets its root rotate, and else 0."""
    index = segments.index[chains.members]
    lengths = segments.length[chains.members]
    backspans = np.zeros(index.max() + 1)
    rows = np.flatnonzero(~chains.is_terminal[:-1, 1] & (np.diff(index) != 0))
    np.maximum.at(backspans, index[rows], lengths[rows + 1])
    np.maximum.at(backspans, index[rows + 1], lengths[rows])
    return np.where(segments.end_condition == EndCondition.CANTILEVER, backspans[segments.index], 0.0)


def _split_by_local_axis(topology: ChainTopology, is_restrained: Bools) -> tuple[Segments, Segments]:
    """Return the segments for bending about the strong and the weak axis."""
    free_end_conditions = np.full(is_restrained.shape, EndCondition.CANTILEVER)
    return topology.split_by_direction(2, is_restrained, free_end_conditions), topology.split_by_direction(
        1, is_restrained, free_end_conditions
    )


def _split_straight_spans(topology: ChainTopology, supports: Supports) -> Segments:
    """Return the straight segments between joints, with the chains' free tips."""
    chains = topology.chains
    is_tip = topology.is_isolated & ~supports.buckling[: len(chains.geometry.axes) - 1].all(axis=0)
    return chains.split_into_segments(topology.is_span_end & ~is_tip, EndCondition.CANTILEVER)


def _select_sway_segments(
    topology: ChainTopology, supports: Supports, buckling: tuple[Segments, Segments], straight: Segments
) -> tuple[Segments, Segments]:
    """Return for each axis the segments within which a specified length represents braces that the model omits.

    Such braces do not restrain a kink, a cantilever or a storey that sways, so those keep their straight spans.
    """
    chains = topology.chains
    points = chains.geometry.points
    rows = np.argsort(chains.members)
    selected = []
    for segments, axis in zip(buckling, (2, 1), strict=True):
        is_unbraced = chains.is_terminal & ~supports.braced
        has_unbraced_end = (is_unbraced[:, rows].any(axis=2) & topology.find_required_directions(axis)).any(axis=0)
        chords = np.diff(points[segments.end_nodes], axis=1)[:, 0] / segments.length[:, None]
        is_kinked = np.abs(np.einsum("ma,ma->m", chords, topology.frame.local_axes[:, axis])) > STRAIGHT_ANGLE
        keeps_straight_span = has_unbraced_end | is_kinked | (segments.end_condition != EndCondition.RESTRAINED)
        selected.append(
            select_segments(np.bincount(segments.index, keeps_straight_span)[segments.index] == 0, segments, straight)
        )
    return selected[0], selected[1]


def _compute_fixity_factors(topology: ChainTopology, sway: tuple[Segments, Segments]) -> Floats:
    """Return (member_count, 2): K of each member's sway segment, by the number of its ends that are clamped.

    A support that fixes the rotation clamps an end. So does a rigid joint about the strong axis, if the specified
    length is at least half of the segment, and so can express an effective length factor.
    """
    chains = topology.chains
    members = chains.members
    frame = topology.frame
    is_joint = ~chains.is_terminal | (topology.sum_over_other_chains(topology.is_rigid.astype(float)) > 0.5)
    factors = []
    for plane, segments in enumerate(sway):
        is_clamped = (
            np.einsum("mea,ma->me", frame.fixed_rotations[chains.nodes], frame.local_axes[members, 1 + plane] ** 2)
            > 0.5
        )
        if plane == 0:
            is_clamped |= is_joint & (
                chains.geometry.specified_lengths[members, LY, None] >= 0.499 * segments.length[members, None]
            )
        is_segment_end = (chains.nodes[:, :, None] == segments.end_nodes[members, None]).any(axis=2)
        counts = np.bincount(segments.index[members], (is_clamped & is_segment_end & topology.is_rigid).sum(axis=1))
        factors.append(np.interp(counts[segments.index], [0, 1, 2], [1, 0.7, 0.5]))
    return np.column_stack(factors)


def _read_load_heights(model: schema.ModelDefinition, geometry: Geometry, frame: FrameTopology) -> Bools:
    """Return (member_count, 2): whether loads may act on the top flange, and on the bottom flange."""
    heights = np.array([
        member.load_height or model.groups[group].load_height or ""
        for member, group in zip(model.members, geometry.group.tolist(), strict=True)
    ])  # fmt: skip
    # The model does not show on which side a column, or a section that is not upright, takes its loads.
    is_unknown = (heights == "") & (frame.local_axes[:, 2, len(geometry.axes) - 1] < 0.5)
    return np.column_stack([np.isin(heights, ("", "top")), (heights == "bottom") | is_unknown])


def _find_kinked_members(geometry: Geometry, pairs: EndPairs) -> Ints:
    """Return the beams that meet at a small angle with nothing under them, as in an arch that may snap through."""
    is_column = find_columns(geometry)
    is_propped = geometry.fixed[:, -1].copy()
    is_propped[geometry.ends[is_column]] = True
    is_kink = (pairs.angles > STRAIGHT_ANGLE) & (pairs.angles < MAX_KINK_ANGLE)
    slopes = geometry.directions[pairs.ends // 2, len(geometry.axes) - 1] * (1 - 2 * (pairs.ends % 2))
    is_kink &= np.abs(slopes.sum(axis=1)) > STRAIGHT_ANGLE
    return np.unique(pairs.ends[is_kink & ~is_propped[geometry.ends.ravel()[pairs.ends[:, 0]]]] // 2)
