"""The detection of frame mechanisms, and of nodal moments that no member can resist."""

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.structures.fem.mesh import AXIAL_MODE, ELASTIC_MODES, MODE_COUNT, Mesh
from designfold.structures.fem.solver import find_lowest_mode
from designfold.structures.model import Loading

_MECHANISM_TOLERANCE = 2e-7  # on the deformations under a displacement of unit norm, as in `truss_mechanisms`
_COMPONENT_NAMES = ("x", "y", "z", "rx", "ry", "rz")


def validate_kinematic_stability(mesh: Mesh, loading: Loading) -> None:
    """Raise an `InputError` if `mesh` can move without strain, or if `loading` has a moment at a hinged node."""
    _validate_nodal_moments(mesh, loading)
    mode = _find_mechanism(mesh)
    if mode is None:
        return
    nodes = mesh.geometry.nodes
    magnitudes = np.abs(mesh.scatter_to_nodes(mode)[: len(nodes), :, 0])
    # A rotation is reported only if the translations are negligible.
    magnitudes[:, 3:] *= magnitudes[:, :3].max() < 1e-3 * magnitudes.max()
    node, component = divmod(int(magnitudes.argmax()), 6)
    raise InputError(
        f'the frame is a mechanism: node "{nodes[node]}" can move in direction {_COMPONENT_NAMES[component]} '
        "without straining any member. Add a member or a support that restrains it, or remove a release."
    )


def _validate_nodal_moments(mesh: Mesh, loading: Loading) -> None:
    """Raise an `InputError` if `loading` has a moment on a free rotation of a hinged node."""
    nodes = mesh.geometry.nodes
    is_unrestrained = mesh.is_hinged[: len(nodes), None] & ~mesh.is_fixed[: len(nodes), 3:]
    is_unresisted = (np.abs(loading.moments) > 0) & is_unrestrained[:, :, None]
    if is_unresisted.any():
        node, axis, case = np.argwhere(is_unresisted)[0].tolist()
        raise InputError(
            f'load case "{loading.cases[case]}": node "{nodes[node]}" has m{"xyz"[axis]} = '
            f"{loading.moments[node, axis, case]:g}, but every member is released there. "
            "Remove the moment or a release."
        )


def _find_mechanism(mesh: Mesh) -> Floats | None:
    """Return the scaled (dof_count, 1) displacements of a mechanism of `mesh`, or None if there is none."""
    if not mesh.dof_count:
        return None
    # Unit stiffnesses, with each rotation scaled to the translation that it causes over the median element length.
    length = np.median(mesh.lengths)
    unit_stiffness = np.zeros((len(mesh.lengths), MODE_COUNT))
    unit_stiffness[:, ELASTIC_MODES] = length**2
    unit_stiffness[:, AXIAL_MODE] = 1
    is_rotation = mesh.gather_dof_values(np.tile(np.repeat([0.0, 1.0], 3)[:, None], (len(mesh.points), 1, 1)))
    # A hinged node may rotate freely. With such nodes restrained, nothing may move; otherwise, nothing may translate.
    criteria = [(length**2, np.where(is_rotation, length, 1.0))]
    if len(mesh.unrestrained_dofs):
        criteria.append((1e-16 * length**2, 1 - is_rotation))
    for hinge_stiffness, dof_scales in criteria:
        if not dof_scales.any():
            continue
        stiffness = np.r_[unit_stiffness.ravel(), np.full(len(mesh.unrestrained_dofs), hinge_stiffness)]
        mode = find_lowest_mode(mesh.assembler, stiffness, dof_scales)
        element_deformations = np.sqrt(unit_stiffness.ravel()) * (mesh.compatibility_matrix @ mode)[:, 0]
        hinge_deformations = np.sqrt(hinge_stiffness) * mode[mesh.unrestrained_dofs, 0]
        if np.linalg.norm(np.r_[element_deformations, hinge_deformations]) <= _MECHANISM_TOLERANCE:
            return mode * dof_scales
    return None
