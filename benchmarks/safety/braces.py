"""The lateral braces that a model's stated lengths stand for."""

from dataclasses import dataclass

import numpy as np

from .members import Member, MemberEnd
from .mesh import Mesh


@dataclass(frozen=True)
class Brace:
    """A restraint along local y, at `position` along `member` and at `height` above its centroid.

    It acts relative to the chord between `chord_nodes`, at `chord_fraction` of the way from the first to the second.
    """

    member: Member
    position: float
    height: float
    chord_nodes: tuple[int, int]
    chord_fraction: float


def list_braces(mesh: Mesh) -> list[Brace]:
    """Return the braces of each chain, equally spaced at no more than its stated `Lz`, `Lb_top` and `Lb_bottom`."""
    braces = []
    for chain in _find_chains(mesh):
        offsets = np.cumsum([0.0] + [member.length for member in chain])
        chord_nodes = (mesh.get_end_node(chain[0], 0), mesh.get_end_node(chain[-1], 1))
        for index, member in enumerate(chain):
            for height, spacing in _read_spacings(member).items():
                # Continuous restraint is one brace an element, or more: the elements cannot buckle between those.
                spacing = spacing or member.length / len(mesh.member_nodes[member])
                interval_count = int(np.ceil(offsets[-1] / spacing - 1e-3))
                for fraction in np.arange(1, interval_count) / interval_count:
                    position = fraction * offsets[-1] - offsets[index]
                    if -1e-9 <= position < member.length - 1e-9:
                        braces.append(Brace(member, position, height, chord_nodes, fraction))
    return braces


def _read_spacings(member: Member) -> dict[float, float]:
    """Return brace spacing by height. `Lz` adds braces at the centroid only if no flange's braces explain it."""
    heights = {"Lb_top": member.section.depth / 2, "Lb_bottom": -member.section.depth / 2}
    spacings = {height: member.properties[key] for key, height in heights.items() if key in member.properties}
    if member.properties.get("Lz", np.inf) < min(spacings.values(), default=np.inf):
        spacings[0.0] = member.properties["Lz"]
    return spacings


def _find_chains(mesh: Mesh) -> list[list[Member]]:
    """Return the members that continue end to start through joints with no support and no column of another chain."""
    supported_joints = {support["node"] for support in mesh.model["supports"]}
    column_joints = {joint for member in mesh.members if member.is_column for joint in member.joints}

    def is_interior(end: MemberEnd) -> bool:
        member, side = end
        joint = member.joints[side]
        return joint not in supported_joints and (member.is_column or joint not in column_joints)

    successors = {}
    for pair in mesh.continuous_pairs:
        following, preceding = sorted(pair, key=lambda end: end[1])
        if following[1] != preceding[1] and is_interior(following):
            successors[preceding[0]] = following[0]
    chains = [[member] for member in mesh.members if member not in successors.values()]
    for chain in chains:
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
    return chains
