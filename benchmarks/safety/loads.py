"""The factored loads of one combination on a mesh."""

from dataclasses import dataclass

import numpy as np

from .members import Member, is_planar, read_vector
from .mesh import Mesh

_GRAVITY = np.array([0.0, 0.0, -9.80665e-3])  # kN/kg
_SUPPORTED_KEYS = {"case", "self_weight", "node", "fx", "fy", "fz", "member", "wx", "wy", "wz"}


@dataclass(frozen=True)
class Loads:
    """Loads in global axes.

    `joint_forces` has shape (node_count, 3). `applied` and `total` give each member's uniform load without and with
    its self-weight. `nodal`, of shape (node_count, 6), is the consistent load vector of all of them.
    """

    joint_forces: np.ndarray
    applied: dict[Member, np.ndarray]
    total: dict[Member, np.ndarray]
    nodal: np.ndarray


def select_combinations(model: dict, use: str) -> list[dict]:
    """Return the combinations for `use`, which is "strength" or "service"."""
    return [combination for combination in model["combinations"] if combination.get("use", "both") in (use, "both")]


def combine_loads(mesh: Mesh, factors: dict[str, float]) -> Loads:
    """Return the sum of the load cases times their `factors`. A truss's self-weight acts at its joints."""
    planar = is_planar(mesh.model)
    members_by_id = {member.id: member for member in mesh.members}
    joint_forces = np.zeros((len(mesh.coordinates), 3))
    applied = {member: np.zeros(3) for member in mesh.members}
    self_weight_factor = 0.0
    for load in mesh.model["loads"]:
        if not load.keys() <= _SUPPORTED_KEYS:
            raise ValueError(f"only nodal forces, global uniform loads and self-weight are supported, got {load}")
        factor = factors.get(load["case"], 0.0)
        if "node" in load:
            joint_forces[mesh.joint_nodes[load["node"]]] += factor * read_vector(load, "f", planar)
        elif "member" in load:
            applied[members_by_id[load["member"]]] += factor * read_vector(load, "w", planar)
        else:
            self_weight_factor += factor
    total = {}
    for member in mesh.members:
        weight = self_weight_factor * member.density * member.section.A * _GRAVITY
        if mesh.is_truss:
            joint_forces[[mesh.joint_nodes[joint] for joint in member.joints]] += weight * member.length / 2
        total[member] = applied[member] if mesh.is_truss else applied[member] + weight
    return Loads(joint_forces, applied, total, _assemble_load_vector(mesh, joint_forces, total))


def _assemble_load_vector(mesh: Mesh, joint_forces: np.ndarray, uniform_loads: dict[Member, np.ndarray]) -> np.ndarray:
    nodal = np.hstack([joint_forces, np.zeros_like(joint_forces)])
    for member, nodes in mesh.member_nodes.items():
        length = member.length / (len(nodes) - 1)
        nodal[nodes[:-1], :3] += uniform_loads[member] * length / 2
        nodal[nodes[1:], :3] += uniform_loads[member] * length / 2
        # The fixed-end moments of equal elements cancel at the interior nodes.
        moment = np.cross(member.axes[0], uniform_loads[member]) * length**2 / 12
        nodal[nodes[0], 3:] += moment
        nodal[nodes[-1], 3:] -= moment
    return nodal
