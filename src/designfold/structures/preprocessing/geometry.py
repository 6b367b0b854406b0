"""Conversion of a model's node, support and member records to arrays."""

import numpy as np

from designfold.files import InputError
from designfold.structures import schema
from designfold.structures.codes.interface import LENGTH_KEYS
from designfold.structures.ids import NameIndex
from designfold.structures.model import Geometry


def build_geometry(model: schema.ModelDefinition, node_ids: NameIndex, group_ids: NameIndex) -> Geometry:
    """Return the geometry of `model`. Reject a mix of planar and spatial nodes, empty groups and zero lengths."""
    planar_nodes = [node for node in model.nodes if node.z is None]
    if planar_nodes and len(planar_nodes) < len(node_ids):
        raise InputError(f'node "{planar_nodes[0].id}": it has no z, but other nodes do. Give z for all nodes or none.')
    axes = "xy" if planar_nodes else "xyz"
    coordinates = np.array([[getattr(node, axis) for axis in axes] for node in model.nodes])

    is_fixed = np.zeros(coordinates.shape, dtype=bool)
    for entry_number, support in enumerate(model.supports, 1):
        node_index = node_ids.get_index(support.node, f"supports, entry {entry_number}")
        is_fixed[node_index] |= [axis in support.fix for axis in axes]

    member_ids = NameIndex("member", (member.id for member in model.members))
    end_nodes = np.array([
        [node_ids.get_index(name, f'member "{member.id}"') for name in (member.start, member.end)]
        for member in model.members
    ])  # fmt: skip
    group_indices = np.array([group_ids.get_index(member.group, f'member "{member.id}"') for member in model.members])
    empty_groups = np.setdiff1d(np.arange(len(group_ids)), group_indices)
    if empty_groups.size:
        name = group_ids.names[empty_groups[0]]
        raise InputError(f'group "{name}": no member is in it. Give it members or remove it.')

    # A member's lengths override those of its group.
    specified_lengths = np.full((len(member_ids), len(LENGTH_KEYS)), np.nan)
    for records, rows in ((model.groups, group_indices), (model.members, np.arange(len(member_ids)))):
        lengths = np.array([[getattr(record, key) for key in LENGTH_KEYS] for record in records], dtype=float)[rows]
        specified_lengths = np.where(np.isnan(lengths), specified_lengths, lengths)

    is_rolled = np.array([member.roll % 180 == 90 for member in model.members])
    geometry = Geometry(
        node_ids.names, coordinates, is_fixed, member_ids.names, end_nodes, group_indices, specified_lengths, is_rolled
    )
    degenerate_members = np.flatnonzero(geometry.lengths <= 1e-9 * geometry.lengths.max())
    if degenerate_members.size:
        index = degenerate_members[0]
        member = model.members[index]
        position = ", ".join(f"{value:g}" for value in coordinates[end_nodes[index, 0]])
        raise InputError(
            f'member "{member.id}": it has zero length, as its nodes "{member.start}" and "{member.end}" '
            f"are both at ({position}). Move one of them, or remove the member."
        )
    return geometry
