"""Construction of a frame's member axes, end releases, collinear chains and spans."""

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.files import InputError
from designfold.files.names import normalize_name
from designfold.structures import schema
from designfold.structures.ids import NameIndex
from designfold.structures.model import FrameTopology, Geometry

_VERTICAL_TOLERANCE = 1e-3  # rad
_COLLINEAR_TOLERANCE = 5e-3  # rad: enough for rounded coordinates


def build_frame_topology(model: schema.ModelDefinition, geometry: Geometry, node_ids: NameIndex) -> FrameTopology:
    """Return the topology of the frame `model`, after validating its members' `roll` and `span` keys."""
    is_rotation_fixed = np.zeros((len(node_ids), 3), dtype=bool)
    for support in model.supports:
        is_rotation_fixed[node_ids.get_index(support.node, "supports")] |= [f"r{axis}" in support.fix for axis in "xyz"]
    is_planar = geometry.axes == "xy"
    for member in model.members:
        if is_planar and member.roll % 90:
            raise InputError(
                f'member "{member.id}": found roll = {member.roll:g}, which would bend a planar frame out of its '
                "plane. Use a multiple of 90, or give the nodes a z."
            )
    member_count = len(model.members)
    local_axes = _compute_local_axes(geometry, np.radians([member.roll for member in model.members]))
    directions = local_axes[:, 0]
    releases = np.array([[end in member.releases for end in ("start", "end")] for member in model.members])
    active_rotations = is_rotation_fixed[:, 2:] if is_planar else is_rotation_fixed
    is_supported = np.count_nonzero(np.hstack([geometry.fixed, active_rotations]), axis=1) > 0
    chain_pairs = _find_collinear_pairs(geometry, directions, is_supported, np.arange(member_count))
    chain_indices = label_components(member_count, chain_pairs)
    chain_ends = _find_end_nodes(geometry, directions, chain_indices)

    _validate_span_spellings(model, geometry)
    first_members: dict[str, int] = {}
    named_pairs = [
        (index, first_members.setdefault(member.span, index))
        for index, member in enumerate(model.members)
        if member.span is not None
    ]
    # A bracket or another cantilever restrains nothing, so it does not end the span that it is attached to.
    _, is_cantilever_chain = _find_cantilevers(geometry, chain_indices, chain_ends)
    non_cantilever_members = np.flatnonzero(~is_cantilever_chain[chain_indices])
    span_pairs = np.vstack([
        chain_pairs,
        _find_collinear_pairs(geometry, directions, is_supported, non_cantilever_members),
        np.array(named_pairs, dtype=np.int64).reshape(-1, 2),
    ])  # fmt: skip
    span_indices = label_components(member_count, span_pairs)
    span_ends = _find_end_nodes(geometry, directions, span_indices)
    _validate_named_spans(model, geometry, directions, span_indices, span_ends)
    span_ends, is_cantilever = _find_cantilevers(geometry, span_indices, span_ends)
    return FrameTopology(
        is_rotation_fixed, local_axes, releases, chain_indices, chain_ends, span_indices, span_ends, is_cantilever
    )


def label_components(vertex_count: int, edges: Ints) -> Ints:
    """Return the connected component of each vertex of the undirected graph with `edges` (edge_count, 2)."""
    from scipy.sparse.csgraph import connected_components

    graph = sparse.csr_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(vertex_count, vertex_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _compute_local_axes(geometry: Geometry, roll_angles: Floats) -> Floats:
    """Return (member_count, 3, 3): local x, y and z, with y and z rotated about x by `roll_angles` in radians.

    Before that rotation the web, along z, lies in the vertical plane. In a vertical member it follows global x.
    """
    x_axes = geometry.points[geometry.ends[:, 1]] - geometry.points[geometry.ends[:, 0]]
    x_axes /= geometry.lengths[:, None]
    vertical = np.eye(3)[len(geometry.axes) - 1]
    is_vertical = np.linalg.norm(np.cross(x_axes, vertical), axis=1, keepdims=True) <= _VERTICAL_TOLERANCE
    y_axes = np.cross(np.where(is_vertical, np.eye(3)[0], vertical), x_axes)
    y_axes /= np.linalg.norm(y_axes, axis=1, keepdims=True)
    z_axes = np.cross(x_axes, y_axes)
    cosines = np.cos(roll_angles)[:, None]
    sines = np.sin(roll_angles)[:, None]
    axes = np.stack([x_axes, cosines * y_axes + sines * z_axes, cosines * z_axes - sines * y_axes], axis=1)
    return np.where(np.abs(axes) < 1e-14, 0.0, axes)


def _find_collinear_pairs(geometry: Geometry, directions: Floats, is_supported: Bools, members: Ints) -> Ints:
    """Return (pair_count, 2): the collinear `members` whose shared node has no support and no third one of them."""
    end_nodes = geometry.ends[members].ravel()
    is_splice = (np.bincount(end_nodes, minlength=len(is_supported)) == 2) & ~is_supported
    order = np.argsort(end_nodes, kind="stable")
    pairs, sides = np.divmod(order[is_splice[end_nodes[order]]].reshape(-1, 2), 2)
    outward = directions[members][pairs] * (1 - 2 * sides[:, :, None])
    return members[pairs[np.linalg.norm(outward.sum(axis=1), axis=1) < _COLLINEAR_TOLERANCE]]


def _find_end_nodes(geometry: Geometry, directions: Floats, chain_indices: Ints) -> Ints:
    """Return (chain_count, 2): the outermost nodes of each chain, ordered in the direction of its first member."""
    first_members = np.unique(chain_indices, return_index=True)[1]
    chain_directions = directions[first_members][chain_indices]
    distances = np.einsum("mea,ma->me", geometry.points[geometry.ends], chain_directions).ravel()
    sorted_nodes = geometry.ends.ravel()[np.lexsort((distances, np.repeat(chain_indices, 2)))]
    stops = 2 * np.bincount(chain_indices).cumsum()
    return np.column_stack([sorted_nodes[np.r_[0, stops[:-1]]], sorted_nodes[stops - 1]])


def _validate_span_spellings(model: schema.ModelDefinition, geometry: Geometry) -> None:
    """Reject adjacent spans whose names differ only in case: one span read as two would be too short."""
    spellings: dict[tuple[int, str], str] = {}
    for member, end_nodes in zip(model.members, geometry.ends.tolist(), strict=True):
        if not member.span:
            continue
        for node in end_nodes:
            other = spellings.setdefault((node, normalize_name(member.span)), member.span)
            if other != member.span:
                raise InputError(
                    f'member "{member.id}": its span "{member.span}" meets the span "{other}", and could be the same. '
                    "Spell them alike, or rename one."
                )


def _validate_named_spans(
    model: schema.ModelDefinition, geometry: Geometry, directions: Floats, span_indices: Ints, span_ends: Ints
) -> None:
    """Reject a named span whose members are not collinear and contiguous."""
    chords = geometry.points[span_ends[:, 1]] - geometry.points[span_ends[:, 0]]
    chord_lengths = np.linalg.norm(chords, axis=1)
    deviations = np.linalg.norm(np.cross(directions, chords[span_indices]), axis=1)
    is_skewed = deviations > 4 * _COLLINEAR_TOLERANCE * chord_lengths[span_indices]
    is_discontinuous = np.abs(np.bincount(span_indices, geometry.lengths) - chord_lengths) > 1e-3 * chord_lengths
    for member, is_invalid in zip(model.members, is_skewed | is_discontinuous[span_indices], strict=True):
        if is_invalid and member.span is not None:
            raise InputError(
                f'member "{member.id}": the members of span "{member.span}" do not form one straight, unbroken '
                "line. Give each straight line its own span."
            )


def _find_cantilevers(geometry: Geometry, span_indices: Ints, span_ends: Ints) -> tuple[Ints, Bools]:
    """Return a copy of `span_ends` with each cantilever's root first, and the mask of the cantilevers.

    A cantilever has an end with no transverse support and no adjoining member other than cantilevers.
    """
    chords = geometry.coordinates[span_ends[:, 1]] - geometry.coordinates[span_ends[:, 0]]
    is_transverse = np.abs(chords) < 0.999 * np.linalg.norm(chords, axis=1, keepdims=True)
    is_propped = (geometry.fixed[span_ends] & is_transverse[:, None]).any(axis=2)
    is_cantilever = np.zeros(len(span_ends), dtype=bool)
    span_ends = span_ends.copy()
    while True:
        degrees = np.bincount(geometry.ends[~is_cantilever[span_indices]].ravel(), minlength=len(geometry.nodes))
        is_free = (degrees[span_ends] == 1) & ~is_propped & ~is_cantilever[:, None]
        if not is_free.any():
            return span_ends, is_cantilever
        span_ends[is_free[:, 0]] = span_ends[is_free[:, 0], ::-1]
        is_cantilever |= is_free.any(axis=1)
