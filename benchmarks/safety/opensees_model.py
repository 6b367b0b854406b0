"""The parts of an OpenSees model that the strength and the service analysis share. A node's tag is its index."""

import os
from types import ModuleType

import numpy as np
from opensees_loader import import_opensees

from .mesh import PENALTY_STIFFNESS, Mesh


def start_model(mesh: Mesh, coordinates: np.ndarray, nodal_loads: np.ndarray) -> ModuleType:
    """Replace OpenSees's model with the nodes, supports, links and reference loads of `mesh`. Return OpenSees.

    The links take the element tags below `len(mesh.links)`.
    """
    ops = import_opensees()
    ops.wipe()
    ops.logFile(os.devnull, "-noEcho")  # a step that fails is a result here, and no warning
    ops.model("basic", "-ndm", 3, "-ndf", 6)
    for node, point in enumerate(coordinates.tolist()):
        ops.node(node, *point)
    for node in sorted({node for node, _ in mesh.fixed_dofs}):
        ops.fix(node, *(int((node, dof) in mesh.fixed_dofs) for dof in range(6)))
    ops.uniaxialMaterial("Elastic", 1, PENALTY_STIFFNESS)
    for tag, link in enumerate(mesh.links):
        springs = ["-mat", *[1] * len(link.dofs), "-dir", *(dof + 1 for dof in link.dofs)]
        ops.element("zeroLength", tag, link.joint_node, link.node, *springs, "-orient", *link.axes[:2].ravel().tolist())
    ops.timeSeries("Linear", 1)
    ops.pattern("Plain", 1, 1)
    for node in np.flatnonzero(nodal_loads.any(axis=1)).tolist():
        ops.load(node, *nodal_loads[node].tolist())
    return ops


def define_analysis(ops: ModuleType, system: str) -> None:
    """Define a load-controlled Newton analysis with the linear solver `system`."""
    ops.constraints("Plain")
    ops.numberer("RCM")
    ops.system(system)
    ops.test("NormDispIncr", 1e-5, 15)
    ops.algorithm("Newton")
    ops.integrator("LoadControl", 1.0)
    ops.analysis("Static")


def apply_load_step(ops: ModuleType, increment: float) -> bool:
    """Add `increment` to the load factor and return True, or keep the last state and return False."""
    ops.integrator("LoadControl", increment)
    return ops.analyze(1) == 0


def read_translations(ops: ModuleType, node_count: int) -> np.ndarray:
    return np.array([ops.nodeDisp(node)[:3] for node in range(node_count)])
