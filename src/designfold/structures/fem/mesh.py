"""The finite element mesh of a frame, in the natural (basic) deformation modes of its elements.

Each element has eight uncoupled deformation modes, so a frame assembles as K = Bᵀ diag(k) B, like a truss. They are
elongation, twist, two bending modes about the strong axis, two about the weak axis, and the relative translation of
the ends along local z and y, whose stiffness N / L is the P-Δ effect. An element carries only a uniform load: members
are subdivided at their point loads, and where their axial force varies.
"""

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Floats, Ints
from designfold.structures.fem.solver import DofMap, StiffnessAssembler, build_compatibility_matrix
from designfold.structures.fem.subdivision import subdivide_members
from designfold.structures.fem.sway_chords import build_sway_chords
from designfold.structures.model import FrameTopology, Geometry, MemberLoads, Restraints, Segments

# The indices of the deformation modes. Plane 0 is the strong plane and plane 1 the weak plane.
AXIAL_MODE = 0
TORSION_MODE = 1
BENDING_MODE = 2  # plus twice the plane: the first of the plane's two bending modes
CHORD_MODE = 6  # plus the plane
MODE_COUNT = 8
BENDING_MODES = (slice(2, 4), slice(4, 6))  # by plane
ELASTIC_MODES = slice(0, CHORD_MODE)
CHORD_MODES = slice(CHORD_MODE, MODE_COUNT)

ELEMENT_DOF_COUNT = 12

# A release code adds 1 for a moment release at the start of an element, and 2 for one at its end.
NO_RELEASE = 0
BOTH_RELEASED = 3
# By release code: what each of a plane's two bending modes adds to the moment at the start and at the end.
END_MOMENT_FACTORS = np.array([[[1, 1], [-1, 1]], [[0, 1], [0, 0]], [[1, 0], [0, 0]], [[0, 0], [0, 0]]], dtype=float)


class Mesh(DofMap):
    """The nodes, elements and degrees of freedom of a frame. Nodal arrays have six components, also in a planar frame.

    Parameters
    ----------
    geometry, frame_topology, member_loads
        The frame and the loads on its members.
    restraints
        The restraints of the members. Without them the mesh has no `chords`.
    element_counts : (member_count,)
        The number of equal parts to divide each member into, besides the division at point loads.

    Attributes
    ----------
    vertical_axis : int
        The index of the vertical axis: 1 in a planar frame and 2 in a space frame.
    points : (node_count, 3)
        The node coordinates. The model's own nodes come first.
    end_nodes : (element_count, 2)
        The start and end node of each element.
    member_indices : (element_count,)
        The member that contains each element.
    group_indices : (element_count,)
        The group of that member.
    start_positions : (element_count,)
        The distance from the start of the member to the start of the element.
    axes : (element_count, 3, 3)
        The local x, y and z axes, as rows.
    can_bend : (element_count, 2)
        Whether the element can bend about its strong and its weak axis.
    release_codes : (element_count,)
        The release codes.
    element_dofs : (element_count, 12)
        The DOF indices of both ends, or -1 where a DOF is restrained.
    mode_weights : (element_count, mode_count, 12)
        The deformation in each mode for a unit displacement of each of those DOFs.
    compatibility_matrix : (element_count * mode_count, dof_count)
        The compatibility matrix B. `equilibrium_matrix` is Bᵀ, and `elongation_matrix` has its axial rows.
    point_load_transfers
        The nodes at which the point loads on members act.
    is_hinged : (node_count,)
        Whether every member is released at the node, so that only torsion restrains its rotations.
    unrestrained_dofs
        The free rotations of the hinged nodes.
    active_chord_indices : (n,)
        The indices of the `chords` that carry part of their elements' geometric stiffness.
    assembler
        Its rows are the elements' modes, stabilizing springs on `unrestrained_dofs`, and `active_chord_indices`.
    """

    def __init__(
        self,
        geometry: Geometry,
        frame_topology: FrameTopology,
        member_loads: MemberLoads,
        restraints: Restraints | None = None,
        element_counts: Ints | None = None,
    ) -> None:
        self.geometry = geometry
        self.frame_topology = frame_topology
        self.vertical_axis = len(geometry.axes) - 1
        is_planar = self.vertical_axis == 1
        subdivision = subdivide_members(geometry, frame_topology, member_loads, element_counts)
        self.points = subdivision.points
        self.member_indices = subdivision.members
        self.end_nodes = subdivision.end_nodes
        self.start_positions = subdivision.starts
        self.lengths = subdivision.lengths
        self.point_load_transfers = subdivision.point_load_transfers
        self.axes = frame_topology.local_axes[self.member_indices]
        self.group_indices = geometry.group[self.member_indices]
        self.can_bend = self.axes[:, 1:, 2] != 0 if is_planar else np.ones((len(self.member_indices), 2), dtype=bool)
        is_released = frame_topology.releases[self.member_indices] & (
            self.end_nodes == geometry.ends[self.member_indices]
        )
        self.release_codes = is_released @ np.array([1, 2])

        self.is_fixed = np.zeros((len(self.points), 6), dtype=bool)
        self.is_fixed[: len(geometry.nodes), : self.vertical_axis + 1] = geometry.fixed
        self.is_fixed[: len(geometry.nodes), 3:] = frame_topology.fixed_rotations
        self.is_hinged = ~np.isin(np.arange(len(self.points)), self.end_nodes[~is_released])
        is_free = ~self.is_fixed
        if is_planar:
            is_free[:, 2:5] = False  # z, rx and ry
            is_free[self.is_hinged, 5] = False  # rz
        super().__init__(is_free, self.end_nodes, self.points)

        self.element_dofs = self.dof_index[self.end_nodes].reshape(-1, ELEMENT_DOF_COUNT)
        self.mode_weights = self._compute_mode_weights()
        hinge_dofs = self.dof_index[self.is_hinged, 3:]
        self.unrestrained_dofs = hinge_dofs[hinge_dofs >= 0]
        mode_dofs = np.repeat(self.element_dofs, MODE_COUNT, axis=0)
        mode_weights = self.mode_weights.reshape(-1, ELEMENT_DOF_COUNT)
        self.compatibility_matrix = build_compatibility_matrix(mode_dofs, mode_weights, self.dof_count)
        self.equilibrium_matrix = self.compatibility_matrix.T.tocsr()
        self.elongation_matrix = self.compatibility_matrix[AXIAL_MODE::MODE_COUNT]

        row_dofs = [mode_dofs, np.repeat(self.unrestrained_dofs[:, None], ELEMENT_DOF_COUNT, axis=1)]
        row_weights = [mode_weights, np.tile(np.eye(ELEMENT_DOF_COUNT)[0], (len(self.unrestrained_dofs), 1))]
        if restraints is not None:
            self.chords = build_sway_chords(
                restraints, self.member_indices, self.lengths, self.axes, self.can_bend, self.dof_index
            )
            self.active_chord_indices = np.unique(self.chords.chord_index[self.chords.extra_weights != 0])
            row_dofs.append(self.chords.dofs[self.active_chord_indices])
            row_weights.append(self.chords.weights[self.active_chord_indices])
        self.assembler = StiffnessAssembler(np.vstack(row_dofs), np.vstack(row_weights), self.dof_count)

    def _compute_mode_weights(self) -> Floats:
        """Return (element_count, mode_count, 12): each mode's deformation per end translation and rotation."""
        x, y, z = self.axes.swapaxes(0, 1)
        zero = np.zeros_like(x)
        weights = np.zeros((len(x), MODE_COUNT, ELEMENT_DOF_COUNT))
        weights[:, AXIAL_MODE] = np.hstack([-x, zero, x, zero])
        weights[:, TORSION_MODE] = np.hstack([zero, -x, zero, x]) * (self.vertical_axis == 2)
        for plane, (transverse_axis, rotation_axis) in enumerate(((z, -y), (y, z))):
            chord = np.hstack([-transverse_axis, zero, transverse_axis, zero]) * self.can_bend[:, plane, None]
            start_slope = np.hstack([zero, rotation_axis, zero, zero])
            end_slope = np.hstack([zero, zero, zero, rotation_axis])
            slopes = np.stack([start_slope, end_slope], axis=1)
            rotations = (slopes - chord[:, None] / self.lengths[:, None, None]) * self.can_bend[:, plane, None, None]
            weights[:, BENDING_MODES[plane]] = (END_MOMENT_FACTORS[self.release_codes] * [-1, 1]) @ rotations
            weights[:, CHORD_MODE + plane] = chord
        return weights

    def locate_elements(self, segments: Segments) -> Floats:
        """Return (element_count, 2): where each element starts and ends on its one of `segments`, from 0 to 1."""
        fractions = (self.start_positions[:, None] + np.outer(self.lengths, [0, 1])) / self.geometry.lengths[
            self.member_indices, None
        ]
        positions = segments.positions[self.member_indices]
        return np.asarray(positions[:, :1] + fractions * np.diff(positions))

    def build_chain_end_transfer(self) -> sparse.csr_array:
        """Return the (node_count, node_count) matrix that moves loads to the ends of their collinear chain.

        A load at a node inside a chain of members is divided by the lever rule.
        """
        chain_end_nodes = self.frame_topology.collinear_chain_ends[
            self.frame_topology.collinear_chain[self.member_indices]
        ]
        start_points, end_points = self.points[chain_end_nodes].swapaxes(0, 1)
        offsets = self.points[self.end_nodes] - start_points[:, None]
        chords = end_points - start_points
        positions = np.einsum("esa,ea->es", offsets, chords) / (chords**2).sum(axis=1, keepdims=True)
        nodes, first_indices = np.unique(self.end_nodes, return_index=True)
        fractions = positions.ravel()[first_indices]
        values = np.column_stack([1 - fractions, fractions]).ravel()
        target_nodes = chain_end_nodes[first_indices // 2]
        return sparse.csr_array((values, (target_nodes.ravel(), np.repeat(nodes, 2))), (len(self.points),) * 2)
