"""Deflections, drifts and displacements under the service combinations, over the spans that the generator knows."""

from dataclasses import dataclass, replace

import numpy as np

from .loads import combine_loads, select_combinations
from .members import is_planar
from .mesh import Mesh
from .opensees_model import apply_load_step, define_analysis, read_translations, start_model


@dataclass(frozen=True)
class Span:
    """Members in order, each from start to end, between two true supports or from a cantilever's root to its tip."""

    member_ids: tuple[str, ...]
    is_cantilever: bool = False


def find_worst_service_ratio(mesh: Mesh, spans: tuple[Span, ...]) -> tuple[float, str]:
    """Return the largest ratio of a movement to its limit, and a description of where it occurs."""
    limits = [limit for limit in mesh.model["limits"] if limit["check"] in ("deflection", "drift", "displacement")]
    ratios = [(0.0, "no limit")]
    for combination in select_combinations(mesh.model, "service") if limits else []:
        name = combination["name"]
        translations = compute_translations(mesh, combination["factors"])
        if translations is None:
            return np.inf, f"no equilibrium under {name}"
        for limit in limits:
            if name not in limit.get("combinations", [name]):
                continue
            if limit["check"] == "displacement":
                ratios.append((_measure_displacement(mesh, translations, limit), f"displacement under {name}"))
                continue
            for span in spans:
                ratio = _measure_span(mesh, translations, limit, span)
                ratios.append((ratio, f"{limit['check']} of {span.member_ids[0]} under {name}"))
    return max(ratios)


def compute_translations(mesh: Mesh, factors: dict[str, float]) -> np.ndarray | None:
    """Return the second-order translations of the perfect structure, (node_count, 3), or None without equilibrium.

    A frame has Timoshenko beams with P-Δ on each element. A truss has corotational bars, and only its joints move.
    """
    coordinates = np.array(mesh.coordinates)
    nodal_loads = combine_loads(mesh, factors).nodal
    if mesh.is_truss:
        joint_count = len(mesh.joint_nodes)
        fixed_dofs = {(node, dof) for node, dof in mesh.fixed_dofs if node < joint_count}
        if is_planar(mesh.model):
            fixed_dofs |= {(node, 1) for node in range(joint_count)}
        coordinates = coordinates[:joint_count]
        ops = start_model(replace(mesh, links=[], fixed_dofs=fixed_dofs), coordinates, nodal_loads[:joint_count])
        for tag, member in enumerate(mesh.members, 2):
            ops.uniaxialMaterial("Elastic", tag, member.E)
            ops.element("corotTruss", tag, *(mesh.joint_nodes[joint] for joint in member.joints), member.section.A, tag)
    else:
        ops = start_model(mesh, coordinates, nodal_loads)
        for tag, member in enumerate(mesh.members):
            section = member.section
            properties = (member.E, section.A, section.Iz, section.Iy, member.G, section.J)
            ops.section("Elastic", tag, *properties, section.shear_area_y / section.A, section.shear_area_z / section.A)
            ops.beamIntegration("Legendre", tag, tag, 2)
            ops.geomTransf("PDelta", tag, *member.axes[2].tolist())
        member_tags = {member: tag for tag, member in enumerate(mesh.members)}
        # OpenSees's ElasticTimoshenkoBeam would be faster, but its P-Δ option has no effect.
        for tag, (member, start, end) in enumerate(mesh.list_elements(), len(mesh.links)):
            ops.element("forceBeamColumn", tag, start, end, member_tags[member], member_tags[member])
    # This solver accepts negative pivots: a member that a slab braces may be above its own Euler load.
    define_analysis(ops, "UmfPack")
    return read_translations(ops, len(coordinates)) if apply_load_step(ops, 1.0) else None


def _measure_displacement(mesh: Mesh, translations: np.ndarray, limit: dict) -> float:
    axes = {"x": 0, "y": 2} if is_planar(mesh.model) else {"x": 0, "y": 1, "z": 2}
    if "nodes" in limit:
        translations = translations[[mesh.joint_nodes[joint] for joint in limit["nodes"]]]
    return float(np.abs(translations[:, [axes[name] for name in limit.get("directions", axes)]]).max() / limit["max"])


def _measure_span(mesh: Mesh, translations: np.ndarray, limit: dict, span: Span) -> float:
    """Return a span's drift, or its deflection in the plane of its web, over `limit`. Return 0 if not covered."""
    members_by_id = {member.id: member for member in mesh.members}
    members = [members_by_id[member_id] for member_id in span.member_ids]
    if "groups" in limit and not any(member.properties["group"] in limit["groups"] for member in members):
        return 0.0
    nodes = [node for member in members for node in mesh.member_nodes[member]]
    offsets = np.array([mesh.coordinates[node] for node in nodes]) - members[0].points[0]
    length = np.linalg.norm(offsets[-1])
    relative = translations[nodes] - translations[nodes[0]]
    if limit["check"] == "drift":
        return float(np.abs(relative[-1, :2]).max() * limit["ratio"] / length) if members[0].is_column else 0.0
    chord = offsets[-1] / length
    if not span.is_cantilever:
        relative -= np.outer(offsets @ chord / length, relative[-1])
    normal = np.cross(chord, members[0].axes[1])
    return float(np.abs(relative @ normal).max() * limit["ratio"] / length)
