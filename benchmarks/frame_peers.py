"""The peers of frame sizing: conventional iterative resizing, and OpenSeesPy's analysis."""

import numpy as np
from peers import begin_combination, ops, prepare_analysis

from designfold import Design, Structure
from designfold._numerics import Ints
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem


def size_by_iterative_resizing(structure: Structure) -> float:
    """Return the lowest feasible mass found by assigning each group its lightest adequate section and re-analysing.

    A section is adequate if it resists the current forces and, where the group exceeds a deflection or drift limit, is
    stiffer in proportion. After 30 iterations without convergence, areas may only increase.
    """
    analysis = build_analysis(structure)
    problem = build_sizing_problem(analysis)
    group_indices = np.arange(len(structure.groups))
    areas = structure.groups[0].candidates.attributes["A"]
    inertias = structure.groups[0].candidates.attributes["Iy"]
    order = np.lexsort((-inertias, areas))
    section_indices = np.full(len(group_indices), order[len(order) // 2])
    best_mass = np.inf
    for iteration in range(100):
        outcome = problem.function(Design(problem, section_indices))
        if np.max(outcome.constraints) <= 1e-9:
            best_mass = min(best_mass, outcome.objective)
        predictor = outcome.sensitivities
        displacement_ratios = np.zeros(len(group_indices))
        for response in predictor.displacement_responses[1:]:
            np.maximum.at(displacement_ratios, response.groups, response.values)
        # A beam takes the largest drift ratio of the columns at its ends.
        node_ratios = np.zeros(len(structure.geometry.nodes))
        ends = structure.geometry.ends
        member_groups = structure.geometry.group
        np.maximum.at(node_ratios, ends, displacement_ratios[member_groups, None])
        end_ratios = node_ratios[ends].max(axis=1) * (displacement_ratios[member_groups] == 0)
        np.maximum.at(displacement_ratios, member_groups, end_ratios)
        required_inertias = inertias[section_indices] * displacement_ratios
        is_adequate = (predictor.option_utilizations.reshape(len(group_indices), -1) <= 1) & (
            inertias >= required_inertias[:, None]
        )
        is_adequate &= (iteration < 30) | (areas >= areas[section_indices, None])
        next_indices: Ints = order[np.where(is_adequate.any(axis=1), is_adequate[:, order].argmax(axis=1), -1)]
        if (next_indices == section_indices).all():
            break
        section_indices = next_indices
    return best_mass


class OpenSeesFrame:
    """A space frame of one design, built once. An analysis is one factorization and a solve per combination."""

    SYSTEMS = ("BandSPD", "SparseSYM", "UmfPack")

    def __init__(self, structure: Structure, section_indices: Ints, system: str) -> None:
        geometry = structure.geometry
        frame_topology = structure.frame_topology
        loading = structure.loading
        self.member_count = len(geometry.members)
        self.combination_count = len(loading.combinations)
        ops.wipe()
        ops.model("basic", "-ndm", 3, "-ndf", 6)
        restraints = np.hstack([geometry.fixed, frame_topology.fixed_rotations])
        for node, (point, restrained) in enumerate(zip(geometry.points.tolist(), restraints, strict=True), 1):
            ops.node(node, *point)
            if restrained.any():
                ops.fix(node, *restrained.astype(int).tolist())
        group_properties = [
            [group.candidates.attributes[key][section_index] for key in ("A", "E", "G", "J", "Iy", "Iz", "density")]
            for group, section_index in zip(structure.groups, section_indices, strict=True)
        ]
        A, E, G, J, Iy, Iz, density = np.array(group_properties)[geometry.group].T
        element_properties = np.column_stack([A, E, G, J, Iy, Iz])
        for member, ends in enumerate((geometry.ends + 1).tolist(), 1):
            ops.geomTransf("Linear", member, *frame_topology.local_axes[member - 1, 2].tolist())
            ops.element("elasticBeamColumn", member, *ends, *element_properties[member - 1].tolist(), member)
        uniform_loads = loading.member_loads.uniform_loads.copy()
        uniform_loads[:, 2] -= np.outer(A * density, loading.gravity)
        for step, factors in enumerate(loading.factors.T, 1):
            begin_combination(step)
            for node, force in enumerate((loading.forces @ factors).tolist(), 1):
                if any(force):
                    ops.load(node, *force, 0, 0, 0)
            local_loads = np.einsum("mia,ma->mi", frame_topology.local_axes, uniform_loads @ factors)
            for member, (x, y, z) in enumerate(local_loads.tolist(), 1):
                ops.eleLoad("-ele", member, "-type", "-beamUniform", y, z, x)
        prepare_analysis(system)

    def compute_end_forces(self) -> list[list[list[float]]]:
        """Return the first-order local end forces, of shape (combination_count, member_count, 12)."""
        ops.reset()
        ops.algorithm("Linear", "-factorOnce")
        forces = []
        for _ in range(self.combination_count):
            ops.analyze(1)
            forces.append([ops.eleResponse(member, "localForce") for member in range(1, self.member_count + 1)])
        return forces
