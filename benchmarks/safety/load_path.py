"""The load path of the imperfect structure, with OpenSees's corotational elastic beams.

These beams have no warping stiffness, so with their own J they would twist far below the true buckling load. Open
sections are therefore stiff in torsion here, and torsional modes are left to `buckling`.
"""

from types import ModuleType

import numpy as np
from opensees_loader import import_opensees

from .loads import Loads
from .members import Member
from .mesh import Mesh
from .opensees_model import apply_load_step, define_analysis, read_translations, start_model

_BOW = 1 / 1000
_SWAY = 1 / 500
_FIRST_STEP = 1 / 64
_MAX_STEP = 1 / 2
_MIN_STEP = 1 / 256
# A step may have jumped over a limit point if a joint's displacement per load exceeds the last step's by this factor.
_MAX_COMPLIANCE_GROWTH = 3.0
# In radians: 64 times the end slope of a bow, and 100 times the sway.
_RUNAWAY_ROTATION = 0.2
_MAX_BRACING_FACTOR = 100.0


def find_stable_load_factor(mesh: Mesh, loads: Loads) -> float:
    """Return the largest load factor, up to 1, that is reached along a stable path.

    The path ends where the tangent stiffness is not positive definite (its Cholesky factorization fails), at a limit
    point, or where an element has rotated by more than 0.2 rad.
    """
    coordinates = _add_imperfections(mesh, loads)
    # The sparse solver is several times faster but accepts negative pivots, so its last state is factorized again.
    # SparseSYM is no substitute: it corrupts memory on a disconnected mesh.
    if _trace_path(mesh, coordinates, loads, "UmfPack", min_step=_MAX_STEP / 4) == 1:
        ops = import_opensees()
        ops.wipeAnalysis()
        define_analysis(ops, "BandSPD")
        if apply_load_step(ops, 0.0):
            return 1.0
    return _trace_path(mesh, coordinates, loads, "BandSPD", min_step=_MIN_STEP)


def _trace_path(mesh: Mesh, coordinates: np.ndarray, loads: Loads, system: str, min_step: float) -> float:
    """Return the load factor reached with the linear solver `system`, halving each rejected step down to `min_step`."""
    starts, ends = np.array([nodes for _, *nodes in mesh.list_elements()]).T
    lengths = np.linalg.norm(coordinates[ends] - coordinates[starts], axis=1)
    ops = _build_model(mesh, coordinates, loads, system)
    accepted_steps = []
    translations = np.zeros_like(coordinates)
    compliance = np.inf
    step = _FIRST_STEP
    while sum(accepted_steps) < 1 and step >= (min_step if accepted_steps else _MIN_STEP):
        step = min(step, 1 - sum(accepted_steps))
        if not apply_load_step(ops, step):
            step /= 2
            continue
        trial = read_translations(ops, len(coordinates))
        trial_compliances = np.abs(trial - translations) / step
        has_jumped = trial_compliances[: len(mesh.joint_nodes)].max() > _MAX_COMPLIANCE_GROWTH * compliance
        rotation = (np.linalg.norm(trial[ends] - trial[starts], axis=1) / lengths).max()
        if rotation > _RUNAWAY_ROTATION or has_jumped:
            ops = _build_model(mesh, coordinates, loads, system)  # OpenSees cannot revert a step that has converged
            for accepted_step in accepted_steps:
                apply_load_step(ops, accepted_step)
            step /= 2
            continue
        accepted_steps.append(step)
        translations = trial
        compliance = trial_compliances.max()
        if accepted_steps == [_FIRST_STEP]:
            step = _MAX_STEP
    return float(sum(accepted_steps))


def _add_imperfections(mesh: Mesh, loads: Loads) -> np.ndarray:
    """Return coordinates with a sway towards the horizontal loads, and each member bowed about both axes."""
    coordinates = np.array(mesh.coordinates)
    sway = _SWAY * np.where(loads.nodal[:, :2].sum(axis=0) < -1e-9, -1.0, 1.0)
    coordinates[:, :2] += np.outer(coordinates[:, 2] - coordinates[:, 2].min(), sway)
    for member, nodes in mesh.member_nodes.items():
        shape = np.sin(np.linspace(0, np.pi, len(nodes)))[1:-1]
        direction = (member.axes[1] - member.axes[2]) / np.sqrt(2)
        coordinates[nodes[1:-1]] += np.outer(shape, _BOW * member.length * direction)
    return coordinates


def _build_model(mesh: Mesh, coordinates: np.ndarray, loads: Loads, system: str) -> ModuleType:
    ops = start_model(mesh, coordinates, loads.nodal)
    for tag, (member, start, end) in enumerate(mesh.list_elements(), len(mesh.links)):
        section = member.section
        torsion_constant = section.Iy if section.Cw else section.J
        properties = (section.A, member.E, member.G, torsion_constant, section.Iy, _compute_braced_inertia(member))
        ops.geomTransf("Corotational", tag, *member.axes[2].tolist())
        ops.element("elasticBeamColumn", tag, start, end, *properties, tag)
    define_analysis(ops, system)
    return ops


def _compute_braced_inertia(member: Member) -> float:
    """Return an Iz that gives the unbraced member at least the Euler load that its stated lateral braces give it."""
    spacing = min(member.properties.get(key, np.inf) for key in ("Lz", "Lb_top", "Lb_bottom"))
    return member.section.Iz * (_MAX_BRACING_FACTOR if spacing < member.length else 1.0)
