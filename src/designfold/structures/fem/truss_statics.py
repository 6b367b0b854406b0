"""The finite element model of a pin-jointed truss, for linear statics."""

import numpy as np

from designfold.structures.fem.solver import DofMap, StiffnessAssembler, build_compatibility_matrix
from designfold.structures.model import Geometry


class TrussModel(DofMap):
    """The degrees of freedom of a truss `geometry`, and the matrices that do not depend on its sections.

    Attributes
    ----------
    member_dofs : (member_count, 2 * axis_count)
        The DOF indices of both ends of each member, or -1 where a DOF is restrained.
    direction_cosines : (member_count, 2 * axis_count)
        The member's elongation for a unit displacement of each of those DOFs.
    compatibility_matrix : (member_count, dof_count)
        The same as the sparse compatibility matrix B. Bᵀ maps member forces to the loads in equilibrium with them.
    assembler : StiffnessAssembler
        Assembles and factorizes K from the members' EA / L.
    """

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        super().__init__(~geometry.fixed, geometry.ends, geometry.coordinates)

        directions = geometry.member_vectors / geometry.lengths[:, None]
        self.direction_cosines = np.hstack([-directions, directions])
        self.member_dofs = self.dof_index[geometry.ends].reshape(self.direction_cosines.shape)
        self.compatibility_matrix = build_compatibility_matrix(self.member_dofs, self.direction_cosines, self.dof_count)
        self.assembler = StiffnessAssembler(self.member_dofs, self.direction_cosines, self.dof_count)
