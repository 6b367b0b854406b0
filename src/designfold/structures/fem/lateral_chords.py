"""The out-of-plane buckling of a planar truss between its laterally restrained nodes.

Chords are continuous through the other nodes, and web members are pinned, as leaning columns.
"""

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.fem.buckling_modes import BucklingProblem
from designfold.structures.fem.solver import DofMap, LinearSolver, StiffnessAssembler, build_compatibility_matrix
from designfold.structures.model import Geometry

_STABILIZING_STIFFNESS = 1e-9  # of the least EI / L³: keeps K regular for chords that only support each other
_ELASTIC_FACTORS = np.array(
    [1.0, 3.0, 0.0]
)  # times EI / L: single curvature, double curvature and the chord's rotation
_GEOMETRIC_FACTORS = np.array([1 / 12, 1 / 20, 1.0])  # times N L, for cubic shapes


class LateralChords:
    """The out-of-plane beam model of a planar truss.

    Parameters
    ----------
    geometry
        The truss.
    is_restrained : (node_count,)
        The laterally restrained nodes.
    continuous_ends : (n, 2)
        The pairs of member ends that are continuous, as indices into the flattened end nodes.
    """

    def __init__(self, geometry: Geometry, is_restrained: Bools, continuous_ends: Ints) -> None:
        lengths = geometry.lengths
        self.lengths = lengths
        end_nodes = geometry.ends.ravel()
        continuous_ends = continuous_ends[~is_restrained[end_nodes[continuous_ends[:, 0]]]]
        is_chord = np.isin(np.arange(len(lengths)), continuous_ends // 2)
        # Each end of a chord has a slope, measured along the member. Joined ends share one.
        slope_indices = np.arange(len(end_nodes))
        slope_indices[continuous_ends[:, 1]] = continuous_ends[:, 0]
        signs = np.ones(len(end_nodes))
        signs[continuous_ends[:, 1]] = np.where(continuous_ends[:, 0] % 2 == continuous_ends[:, 1] % 2, -1.0, 1.0)
        has_slope = np.repeat(is_chord, 2) & (slope_indices == np.arange(len(end_nodes)))
        is_free = np.r_[~is_restrained, has_slope]
        points = np.column_stack([geometry.ends, len(is_restrained) + slope_indices.reshape(-1, 2)])
        coordinates = np.vstack([geometry.coordinates, geometry.coordinates[end_nodes]])
        edges = np.vstack([points[:, [0, 1]], points[:, [0, 2]], points[:, [1, 3]]])
        dof_map = DofMap(is_free[:, None], edges, coordinates)

        rotations = np.column_stack([-1 / lengths, 1 / lengths, 0 * lengths, 0 * lengths])
        slopes = np.pad(signs.reshape(-1, 2), ((0, 0), (2, 0)))
        bending = np.stack([slopes * [0, 0, 1, -1], slopes - 2 * rotations], axis=1) * is_chord[:, None, None]
        weights = np.concatenate([bending, rotations[:, None]], axis=1).reshape(-1, 4)
        dofs = np.repeat(dof_map.dof_index[points, 0], 3, axis=0)
        self.problem = BucklingProblem(build_compatibility_matrix(dofs, weights, dof_map.dof_count))
        node_dofs = dof_map.dof_index[: len(is_restrained)][~is_restrained]
        self._node_count = len(node_dofs)
        self._assembler = StiffnessAssembler(
            np.vstack([dofs, np.repeat(node_dofs, 4, axis=1)]),
            np.vstack([weights, np.tile(np.eye(4)[0], (len(node_dofs), 1))]),
            dof_map.dof_count,
        )

    def compute_stiffness(self, rigidities: Floats) -> Floats:
        """Return the stiffness of each row, three for each member, from the members' EI."""
        return np.outer(rigidities / self.lengths, _ELASTIC_FACTORS).ravel()

    def factorize_stiffness(self, rigidities: Floats) -> LinearSolver:
        """Factorize the elastic stiffness for the (member_count,) out-of-plane EI in `rigidities`."""
        stabilizing_stiffness = np.full(self._node_count, _STABILIZING_STIFFNESS * (rigidities / self.lengths**3).min())
        return self._assembler.factorize_stiffness(np.r_[self.compute_stiffness(rigidities), stabilizing_stiffness])

    def compute_stiffness_losses(self, forces: Floats) -> Floats:
        """Return each row's loss of stiffness under (member_count, case_count) axial `forces`."""
        losses = -(forces * self.lengths[:, None])[:, None] * _GEOMETRIC_FACTORS[:, None]
        return np.asarray(losses.reshape(-1, forces.shape[1]))
