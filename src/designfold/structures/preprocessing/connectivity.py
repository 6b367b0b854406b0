"""Detection of nodes that touch a member or another node without being connected to it."""

from itertools import chain

import numpy as np

from designfold.files import InputError
from designfold.structures import schema
from designfold.structures.ids import NameIndex
from designfold.structures.model import Geometry

_TOLERANCE = 1e-3  # of a member's length: coordinates that are rounded to a millimetre in a metre


def validate_connectivity(model: schema.ModelDefinition, geometry: Geometry) -> None:
    """Raise an `InputError` for a node that lies on a member, or at its end, without being one of its nodes."""
    from scipy.spatial import KDTree

    points = geometry.coordinates
    starts = points[geometry.ends[:, 0]]
    neighbours = KDTree(points).query_ball_point(
        starts + geometry.member_vectors / 2, geometry.lengths * (0.5 + _TOLERANCE)
    )
    members = np.repeat(np.arange(len(starts)), [len(nodes) for nodes in neighbours])
    nodes = np.fromiter(chain.from_iterable(neighbours), np.int64, len(members))
    offsets = (points[nodes] - starts[members]) / geometry.lengths[members, None]
    directions = geometry.member_vectors[members] / geometry.lengths[members, None]
    fractions = np.einsum("na,na->n", offsets, directions).clip(0, 1)
    is_touching = np.linalg.norm(offsets - fractions[:, None] * directions, axis=1) < _TOLERANCE

    is_separate = NameIndex("node", geometry.nodes).build_mask(model.separate_nodes, "separate_nodes")
    nearest_ends = geometry.ends[members, (fractions > 0.5).astype(np.int64)]
    is_at_end = np.minimum(fractions, 1 - fractions) < _TOLERANCE
    # Two supports at one point restrain their members equally, whether or not they are one node.
    is_exempt = is_separate[nearest_ends] | (geometry.fixed[nodes] & geometry.fixed[nearest_ends]).all(axis=1)
    is_touching &= (nodes != nearest_ends) & ~is_separate[nodes] & ~(is_at_end & is_exempt)
    if not is_touching.any():
        return
    linked_pairs = set(map(frozenset, geometry.ends.tolist()))
    for row in np.flatnonzero(is_touching).tolist():
        if frozenset((nodes[row], nearest_ends[row])) in linked_pairs and is_at_end[row]:
            continue  # a very short member joins the two
        node = geometry.nodes[nodes[row]]
        location = ", ".join(f"{value:g}" for value in points[nodes[row]])
        if is_at_end[row]:
            message = f'nodes "{node}" and "{geometry.nodes[nearest_ends[row]]}" are both at ({location})'
            hint = "Use one of them for all members there"
        else:
            message = f'node "{node}" at ({location}) lies on member "{geometry.members[members[row]]}"'
            hint = "Split the member at that node"
        raise InputError(f'{message}, but they are not connected. {hint}, or list "{node}" under separate_nodes.')
