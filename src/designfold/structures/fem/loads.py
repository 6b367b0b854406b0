"""The factored loads on the finite element model of a truss or a frame, with self-weight and notional loads.

Self-weight depends on the design, through `line_mass`: the (group_count,) mass per length of each group's section.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Floats
from designfold.structures.fem.analysis_cases import AnalysisCase
from designfold.structures.fem.mesh import Mesh
from designfold.structures.fem.truss_statics import TrussModel
from designfold.structures.model import Loading


class TrussLoads:
    """The loads on a truss under each load combination.

    Attributes
    ----------
    gravity : (combination_count,)
        The factored weight of a unit mass.
    unit_weight_loads : (dof_count, group_count)
        The loads of a unit weight per length on each group, half to each end. None without self-weight.
    """

    def __init__(self, truss: TrussModel, loading: Loading) -> None:
        self._geometry = truss.geometry
        self._nodal_forces = loading.forces @ loading.factors
        self._dof_loads = truss.gather_dof_values(self._nodal_forces)
        self.gravity = loading.gravity @ loading.factors
        self.unit_weight_loads: sparse.csr_array | None = None
        if self.gravity.any():
            geometry = truss.geometry
            vertical_dofs = truss.dof_index[geometry.ends, -1]
            members = (vertical_dofs >= 0).nonzero()[0]
            indices = vertical_dofs[vertical_dofs >= 0], geometry.group[members]
            shape = truss.dof_count, geometry.group.max() + 1
            self.unit_weight_loads = sparse.csr_array((-geometry.lengths[members] / 2, indices), shape)

    def compute_dof_loads(self, line_mass: Floats) -> Floats:
        """Return the (dof_count, combination_count) loads, with the self-weight of `line_mass`."""
        if self.unit_weight_loads is None:
            return self._dof_loads
        return self._dof_loads + np.outer(self.unit_weight_loads @ line_mass, self.gravity)

    def compute_reactions(self, resisting_forces: Floats, line_mass: Floats) -> Floats:
        """Return the support reactions, from the (node_count, axis_count, combination_count) `resisting_forces`."""
        geometry = self._geometry
        half_weights = np.outer(line_mass[geometry.group] * geometry.lengths / 2, self.gravity)
        reactions = resisting_forces.copy()
        np.add.at(reactions[:, -1], geometry.ends, half_weights[:, None])
        return (reactions - self._nodal_forces) * geometry.fixed[:, :, None]


class DesignLoads(NamedTuple):
    """The loads on one design of a frame.

    Attributes
    ----------
    dof_loads : (dof_count, case_count)
        They include half of each uniform load at each end of its element.
    uniform_loads : (element_count, 3, case_count)
        Per length, along the element's local axes.
    """

    dof_loads: Floats
    uniform_loads: Floats


class FrameLoads:
    """The loads on a frame's mesh in each analysis case.

    Attributes
    ----------
    gravity : (case_count,)
        The factored weight of a unit mass.
    has_point_load : (node_count,)
        The nodes with a force in any load case, or with more than two elements.
    has_line_load : (element_count,)
        The elements with a uniform load along local z, other than self-weight, in any load case.
    """

    def __init__(self, mesh: Mesh, loading: Loading, cases: list[AnalysisCase]) -> None:
        self._mesh = mesh
        self._cases = cases
        self._chain_end_transfer = mesh.build_chain_end_transfer()
        nodal_loads = _assemble_concentrated_loads(mesh, loading)
        uniform_loads = loading.member_loads.uniform_loads[mesh.member_indices]
        node_degrees = np.bincount(mesh.end_nodes.ravel(), minlength=len(mesh.points))
        self.has_point_load = nodal_loads[:, :3].any(axis=(1, 2)) | (node_degrees > 2)
        self.has_line_load = np.abs(np.einsum("ea,eac->ec", mesh.axes[:, 2], uniform_loads)).max(axis=1) > 0
        np.add.at(nodal_loads[:, :3], mesh.end_nodes, (uniform_loads * mesh.lengths[:, None, None] / 2)[:, None])

        factors = loading.factors[:, [case.combination for case in cases]]
        self._nodal_loads = self._add_notional_loads(nodal_loads @ factors)
        self._applied_loads = DesignLoads(
            mesh.gather_dof_values(self._nodal_loads), mesh.axes @ (uniform_loads @ factors)
        )
        self.gravity = loading.gravity @ factors
        self.has_self_weight = bool(self.gravity.any())
        # The vertical nodal forces of a unit weight per length on each group.
        self._unit_weight_forces = sparse.csr_array(
            (np.repeat(-mesh.lengths / 2, 2), (mesh.end_nodes.ravel(), np.repeat(mesh.group_indices, 2))),
            (len(mesh.points), mesh.group_indices.max() + 1),
        )

    def compute_design_loads(self, line_mass: Floats) -> DesignLoads:
        """Return the loads, with the self-weight of `line_mass`."""
        if not self.has_self_weight:
            return self._applied_loads
        mesh = self._mesh
        line_weights = (mesh.axes[:, :, mesh.vertical_axis] * line_mass[mesh.group_indices, None])[
            :, :, None
        ] * self.gravity
        return DesignLoads(
            self._applied_loads.dof_loads + mesh.gather_dof_values(self._compute_self_weight(line_mass)),
            self._applied_loads.uniform_loads - line_weights,
        )

    def compute_unit_weight_loads(self) -> Floats:
        """Return (dof_count, group_count): the loads of a unit weight per length on each group."""
        return self._mesh.gather_dof_values(self._expand_vertical_forces(self._unit_weight_forces.toarray()))

    def compute_reactions(self, resisting_forces: Floats, line_mass: Floats) -> Floats:
        """Return the support reactions, from the elements' (node_count, 6, case_count) `resisting_forces`."""
        nodal_loads = self._nodal_loads + (self._compute_self_weight(line_mass) if self.has_self_weight else 0.0)
        return (resisting_forces - nodal_loads) * self._mesh.is_fixed[:, :, None]

    def _compute_self_weight(self, line_mass: Floats) -> Floats:
        """Return the (node_count, 6, case_count) self-weight of `line_mass`, with its notional loads."""
        vertical_forces = np.outer(np.asarray(self._unit_weight_forces @ line_mass), self.gravity)
        return self._add_notional_loads(self._expand_vertical_forces(vertical_forces))

    def _expand_vertical_forces(self, vertical_forces: Floats) -> Floats:
        """Return the (node_count, n) `vertical_forces` as (node_count, 6, n) nodal loads."""
        nodal_loads = np.zeros((len(vertical_forces), 6, vertical_forces.shape[1]))
        nodal_loads[:, self._mesh.vertical_axis] = vertical_forces
        return nodal_loads

    def _add_notional_loads(self, nodal_loads: Floats) -> Floats:
        """Add each analysis case's notional horizontal loads (AISC 360 C2.2b, EN 1993-1-1 5.3.2).

        `nodal_loads` has shape (node_count, 6, case_count), factored and in global axes. Return a copy.
        """
        gravity_loads = -(self._chain_end_transfer @ nodal_loads[:, self._mesh.vertical_axis])
        total_loads = nodal_loads.copy()
        for column, case in enumerate(self._cases):
            if case.is_imperfect:
                total_loads[:, case.notional_load_axis, column] += case.notional_load_ratio * gravity_loads[:, column]
        return total_loads


def _assemble_concentrated_loads(mesh: Mesh, loading: Loading) -> Floats:
    """Return (node_count, 6, load_case_count): the loads on nodes, and the point loads on members."""
    model_node_count = len(mesh.geometry.nodes)
    nodal_loads = np.zeros((len(mesh.points), 6, len(loading.cases)))
    nodal_loads[:model_node_count, : mesh.vertical_axis + 1] = loading.forces
    nodal_loads[:model_node_count, 3:] = loading.moments
    table = loading.member_loads
    for row, node, fraction, offset in mesh.point_load_transfers:
        force = fraction * table.forces[row]
        moment = np.cross(offset * mesh.frame_topology.local_axes[table.members[row], 0], force)
        nodal_loads[node, :, table.cases[row]] += np.r_[force, moment]
    return nodal_loads
