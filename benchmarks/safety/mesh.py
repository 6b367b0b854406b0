"""The finite element mesh of both analyses: subdivided members, pins, supports and the implied restraints.

No buckling length is derived here. Only the physical conventions of the model format are applied.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .members import Member, MemberEnd, find_aligned_pairs, group_ends_by_joint, is_planar, read_members, read_vector

# In kN/m and kNm/rad. It is 1,000 times the axial stiffness of a heavy member, and costs few significant digits.
PENALTY_STIFFNESS = 1e10
_SPACE_DOFS = {"x": [0], "y": [1], "z": [2], "rx": [3], "ry": [4], "rz": [5]}
_PLANAR_DOFS = {"x": [0], "y": [2], "rz": [3, 4, 5]}  # a clamped base is clamped about both axes


@dataclass(frozen=True)
class Link:
    """Penalty springs between coincident nodes in `dofs`: 0 to 2 along the rows of `axes`, and 3 to 5 about them.

    If there is a `girder`, `node` is attached to that member's top flange at `joint_node`.
    """

    node: int
    joint_node: int
    axes: np.ndarray
    dofs: tuple[int, ...]
    girder: Member | None = None


@dataclass
class Mesh:
    """Nodes with six degrees of freedom each. `member_nodes` lists a member's nodes from its start to its end.

    `girders` has the deepest unreleased beam at each joint without a column. `continuous_pairs` has the member ends
    through which one section continues. The joints are the first nodes.
    """

    model: dict
    members: list[Member]
    coordinates: list[np.ndarray] = field(default_factory=list)
    joint_nodes: dict[str, int] = field(default_factory=dict)
    member_nodes: dict[Member, list[int]] = field(default_factory=dict)
    fixed_dofs: set[tuple[int, int]] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)
    girders: dict[str, Member] = field(default_factory=dict)
    continuous_pairs: list[tuple[MemberEnd, MemberEnd]] = field(default_factory=list)

    @property
    def is_truss(self) -> bool:
        return self.model["structure"] == "truss"

    def add_node(self, point: np.ndarray) -> int:
        self.coordinates.append(point)
        return len(self.coordinates) - 1

    def get_end_node(self, member: Member, side: int) -> int:
        return self.member_nodes[member][-side]

    def list_elements(self) -> list[tuple[Member, int, int]]:
        """Return each element's member, start node and end node."""
        return [(member, *pair) for member, nodes in self.member_nodes.items() for pair in pairwise(nodes)]

    def fix_dofs(self, node: int, dofs: list[int]) -> None:
        self.fixed_dofs.update((node, dof) for dof in dofs)

    def restrain_twist(self, member: Member, side: int) -> None:
        node = self.get_end_node(member, side)
        ground_node = self.add_node(self.coordinates[node])
        self.fix_dofs(ground_node, list(range(6)))
        self.links.append(Link(node, ground_node, member.axes, (3,)))


def build_mesh(model: dict, design: dict[str, str], element_count: int) -> Mesh:
    """Return the mesh of `model` with the sections of `design`, and at least `element_count` elements a member."""
    mesh = Mesh(model, read_members(model, design))
    planar = is_planar(model)
    for node in model["nodes"]:
        mesh.joint_nodes[node["id"]] = mesh.add_node(read_vector(node, "", planar))
    ends_by_joint = group_ends_by_joint(mesh.members)
    for joint, ends in ends_by_joint.items():
        _classify_joint(mesh, joint, ends)
    for member in mesh.members:
        _subdivide_member(mesh, member, element_count)
    dofs_by_name = _PLANAR_DOFS if planar else _SPACE_DOFS
    for support in model["supports"]:
        mesh.fix_dofs(mesh.joint_nodes[support["node"]], [dof for name in support["fix"] for dof in dofs_by_name[name]])
    if planar and mesh.is_truss:
        _restrain_planar_truss(mesh, ends_by_joint)
    elif planar:
        _restrain_planar_frame(mesh, ends_by_joint)
    elif not mesh.is_truss:
        _restrain_columns_at_floors(mesh, ends_by_joint)
    return mesh


def _classify_joint(mesh: Mesh, joint: str, ends: list[MemberEnd]) -> None:
    rigid_ends = [(member, side) for member, side in ends if not member.is_pinned[side]]
    if not rigid_ends:
        mesh.fix_dofs(mesh.joint_nodes[joint], [3, 4, 5])
    elif not any(member.is_column for member, _ in rigid_ends):
        mesh.girders[joint] = max((member for member, _ in rigid_ends), key=lambda member: member.section.depth)
    for first, second in find_aligned_pairs(rigid_ends):
        if first[0].section == second[0].section:
            mesh.continuous_pairs.append((first, second))


def _subdivide_member(mesh: Mesh, member: Member, element_count: int) -> None:
    end_nodes = []
    for joint, point, is_pinned in zip(member.joints, member.points, member.is_pinned, strict=True):
        node = mesh.joint_nodes[joint]
        if is_pinned:
            node = mesh.add_node(point)
            mesh.links.append(Link(node, mesh.joint_nodes[joint], member.axes, (0, 1, 2, 3), mesh.girders.get(joint)))
        end_nodes.append(node)
    for key in ("Lz", "Lb_top", "Lb_bottom"):
        if spacing := member.properties.get(key):  # a half-wave between braces needs two elements
            element_count = max(element_count, 2 * round(member.length / spacing))
    interior_nodes = map(mesh.add_node, np.linspace(*member.points, element_count + 1)[1:-1])
    mesh.member_nodes[member] = [end_nodes[0], *interior_nodes, end_nodes[1]]


def _restrain_planar_truss(mesh: Mesh, ends_by_joint: dict[str, list[MemberEnd]]) -> None:
    """Make the chords continuous out of plane, and fix the joints that the model restrains out of plane.

    Those are the supports, `lateral_restraints`, and the ends of a member whose stated `Lz` is at most its length.
    """
    loaded_joints = [load["node"] for load in mesh.model["loads"] if "node" in load]
    restrained_joints = mesh.model.get("lateral_restraints", loaded_joints)
    if restrained_joints == "all":
        restrained_joints = list(mesh.joint_nodes)
    braced_members = [member for member in mesh.members if member.properties.get("Lz", np.inf) <= member.length + 1e-6]
    braced_joints = [joint for member in braced_members for joint in member.joints]
    for joint in restrained_joints + braced_joints + [support["node"] for support in mesh.model["supports"]]:
        mesh.fix_dofs(mesh.joint_nodes[joint], [1])
    for ends in ends_by_joint.values():
        for first, second in find_aligned_pairs(ends):
            mesh.links.append(Link(mesh.get_end_node(*first), mesh.get_end_node(*second), first[0].axes, (5,)))


def _restrain_planar_frame(mesh: Mesh, ends_by_joint: dict[str, list[MemberEnd]]) -> None:
    """Fix the supports, and the joints of a loaded beam with a column, out of plane and against twist."""
    loaded_ids = {load["member"] for load in mesh.model["loads"] if "member" in load}
    supported_joints = {support["node"] for support in mesh.model["supports"]}
    for joint, ends in ends_by_joint.items():
        has_column = any(member.is_column for member, _ in ends)
        has_loaded_beam = any(member.id in loaded_ids and not member.is_column for member, _ in ends)
        if joint in supported_joints or (has_column and has_loaded_beam):
            mesh.fix_dofs(mesh.joint_nodes[joint], [1])
            for member, side in ends:
                if not member.is_pinned[side]:
                    mesh.restrain_twist(member, side)


def _restrain_columns_at_floors(mesh: Mesh, ends_by_joint: dict[str, list[MemberEnd]]) -> None:
    """Restrain a column's twist where pinned beams meet it in two directions. A rigid beam does so by bending."""
    for ends in ends_by_joint.values():
        columns = [(member, side) for member, side in ends if member.is_column and not member.is_pinned[side]]
        beams = [(member, side) for member, side in ends if abs(member.axes[0, 2]) < 0.1]
        if columns and len(beams) > 1 and all(member.is_pinned[side] for member, side in beams):
            directions = np.array([member.axes[0, :2] for member, _ in beams])
            if np.linalg.matrix_rank(directions, tol=0.1) == 2:
                mesh.restrain_twist(*columns[0])
