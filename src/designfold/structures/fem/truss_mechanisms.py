"""The detection of truss mechanisms from the geometry alone, so that loads and stiffnesses cannot affect it."""

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.structures.fem.solver import find_lowest_mode
from designfold.structures.fem.truss_statics import TrussModel
from designfold.structures.model import Geometry

# The tolerances are on the norm of the member elongations under a displacement of unit norm.
# A node between members that are collinear except for rounded coordinates gives about 1e-4.
_NODAL_MECHANISM_TOLERANCE = 2e-3
# A stable cantilever of 1,000 square bays gives 2e-6.
_GLOBAL_MECHANISM_TOLERANCE = 2e-7


def validate_kinematic_stability(geometry: Geometry) -> None:
    """Raise an `InputError` that names a node and a direction if the truss `geometry` can move without strain."""
    mode = _find_nodal_mechanism(geometry)
    if mode is None:
        mode = _find_global_mechanism(TrussModel(geometry))
    if mode is None:
        return
    node = int(np.linalg.norm(mode, axis=1).argmax())
    dominant_axis = int(np.abs(mode[node]).argmax())
    unit_vector = mode[node] / np.linalg.norm(mode[node]) * np.sign(mode[node, dominant_axis])
    direction = geometry.axes[dominant_axis]
    if unit_vector[dominant_axis] < 0.999:
        direction = f"mostly {direction}, along ({', '.join(f'{component:z.2f}' for component in unit_vector)})"
    hint = "Add a member or a support that restrains it."
    if node not in geometry.ends:
        hint = "No member is connected to it: connect it or remove it."
    elif len(unit_vector) == 3 and np.ptp(geometry.coordinates[:, dominant_axis]) == 0:
        hint = "All nodes lie in one plane: for a planar truss give only x and y, with y up."
    raise InputError(
        f'the truss is a mechanism: node "{geometry.nodes[node]}" can move in direction {direction} '
        f"without straining any member. {hint}"
    )


def _find_nodal_mechanism(geometry: Geometry) -> Floats | None:
    """Return a (node_count, axis_count) mode that moves one node whose members are collinear or coplanar, or None."""
    directions = geometry.member_vectors / geometry.lengths[:, None]
    is_free = ~geometry.fixed
    nodal_stiffness = np.zeros((*is_free.shape, is_free.shape[1]))
    np.add.at(nodal_stiffness, geometry.ends, (directions[:, :, None] * directions[:, None, :])[:, None])
    nodal_stiffness = np.where(is_free[:, :, None] & is_free[:, None, :], nodal_stiffness, np.eye(is_free.shape[1]))
    eigenvalues, eigenvectors = np.linalg.eigh(nodal_stiffness)
    node = eigenvalues[:, 0].argmin()
    if eigenvalues[node, 0] > _NODAL_MECHANISM_TOLERANCE**2:
        return None
    mode = np.zeros(is_free.shape)
    mode[node] = eigenvectors[node, :, 0]
    return mode


def _find_global_mechanism(truss: TrussModel) -> Floats | None:
    """Return the lowest eigenvector of BᵀB as (node_count, axis_count) if it strains no member, or None."""
    if not truss.dof_count:
        return None
    mode = find_lowest_mode(truss.assembler, np.ones(len(truss.direction_cosines)))
    is_strained = np.linalg.norm(truss.compatibility_matrix @ mode) > _GLOBAL_MECHANISM_TOLERANCE
    return None if is_strained else truss.scatter_to_nodes(mode)[:, :, 0]
