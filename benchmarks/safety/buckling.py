"""The lowest elastic buckling load of a whole structure: flexural, torsional or lateral-torsional."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from .braces import list_braces
from .loads import Loads
from .mesh import PENALTY_STIFFNESS, Mesh
from .thin_walled import ThinWalledElements, evaluate_shapes

# The degrees of freedom and the coefficients of one linear constraint.
_Row = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class BucklingMode:
    """The lowest positive load factor, and the member with the most strain energy in its mode."""

    load_factor: float
    member_id: str


class BucklingAnalysis:
    """Linear buckling about the first-order state. Braces act on the mode only, so that they attract no load."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._members = [member for member, _, _ in mesh.list_elements()]
        lengths = np.array([member.length / (len(mesh.member_nodes[member]) - 1) for member in self._members])
        self._elements = ThinWalledElements(self._members, lengths)
        self._axes = np.array([member.axes for member in self._members])
        self._transforms = np.tile(np.eye(14), (len(lengths), 1, 1))
        for start in (0, 3, 7, 10):
            self._transforms[:, start : start + 3, start : start + 3] = self._axes
        self._dofs = _number_dofs(mesh)
        self._dof_count = self._dofs.max() + 1
        used_dofs = np.union1d(np.arange(6 * len(mesh.coordinates)), self._dofs)
        self._free_dofs = np.setdiff1d(used_dofs, [6 * node + dof for node, dof in mesh.fixed_dofs])
        self._links = self._stack_rows(_list_link_rows(mesh))
        braces = self._stack_rows(self._list_brace_rows())
        stiffness = self._assemble(self._elements.stiffness) + PENALTY_STIFFNESS * self._links.T @ self._links
        self._static_factors = _factorize(self._restrict(stiffness))
        self._stiffness = self._restrict(stiffness + PENALTY_STIFFNESS * braces.T @ braces)
        self._factors = _factorize(self._stiffness) if braces.shape[0] else self._static_factors

    def find_lowest_mode(self, loads: Loads) -> BucklingMode:
        """Solve (K + λ G) d = 0 for the lowest positive λ, which is infinite if no mode exists."""
        load_vector = np.zeros(self._dof_count)
        load_vector[: loads.nodal.size] = loads.nodal.ravel()
        displacements = self._expand(self._static_factors.solve(load_vector[self._free_dofs]))
        element_matrices = self._elements.compute_geometric_stiffness(
            self._localize(displacements),
            np.array([member.axes @ loads.total[member] for member in self._members]),
            np.array([loads.applied[member] @ member.load_offset for member in self._members]),
        )
        geometric = self._assemble(element_matrices) + self._assemble_joint_height_terms(loads, displacements)
        inverse = LinearOperator(self._stiffness.shape, self._factors.solve, dtype=float)
        start = np.random.default_rng(0).standard_normal(len(self._free_dofs))
        values, vectors = eigsh(
            -self._restrict(geometric), 1, self._stiffness, Minv=inverse, which="LA", v0=start, tol=1e-5
        )
        mode = self._localize(self._expand(vectors[:, 0]))
        energies = np.einsum("ei,eij,ej->e", mode, self._elements.stiffness, mode)
        return BucklingMode(1 / values[0] if values[0] > 0 else np.inf, self._members[energies.argmax()].id)

    def _assemble_joint_height_terms(self, loads: Loads, displacements: np.ndarray) -> sparse.csr_array:
        """Return the geometric stiffness of the joint forces and pin reactions that act above a girder's centroid."""
        mesh = self._mesh
        terms = [
            (mesh.joint_nodes[joint], girder, loads.joint_forces[mesh.joint_nodes[joint]] @ girder.load_offset)
            for joint, girder in mesh.girders.items()
        ]
        spring_forces = PENALTY_STIFFNESS * (self._links @ displacements)
        row_index = 0
        for link in mesh.links:
            if link.girder:
                reaction = spring_forces[row_index : row_index + 3] @ link.axes
                terms.append(
                    (link.joint_node, link.girder, reaction @ link.girder.axes[2] * link.girder.section.depth / 2)
                )
            row_index += len(link.dofs)
        twists = self._stack_rows([(6 * node + np.arange(3, 6), girder.axes[0]) for node, girder, _ in terms])
        return twists.T @ twists.multiply(np.array([term for _, _, term in terms]).reshape(-1, 1))

    def _list_brace_rows(self) -> list[_Row]:
        rows = []
        for brace in list_braces(self._mesh):
            first_element = self._members.index(brace.member)
            length = self._elements.lengths[[first_element]]
            index, fraction = divmod(max(brace.position, 0.0) / length[0], 1.0)
            element = first_element + int(index)
            lateral, twist = (evaluate_shapes(name, 0, length, np.array([fraction]))[0, 0] for name in ("v", "twist"))
            coefficients = (lateral - brace.height * twist) @ self._transforms[element]
            chord_dofs = [6 * node + np.arange(3) for node in brace.chord_nodes]
            chord = np.outer([brace.chord_fraction - 1, -brace.chord_fraction], brace.member.axes[1])
            rows.append((np.concatenate([self._dofs[element], *chord_dofs]), np.concatenate([coefficients, *chord])))
        return rows

    def _stack_rows(self, rows: list[_Row]) -> sparse.csr_array:
        if not rows:
            return sparse.csr_array((0, self._dof_count))
        dofs, coefficients = map(np.concatenate, zip(*rows, strict=True))
        row_indices = np.repeat(np.arange(len(rows)), [len(row[0]) for row in rows])
        return sparse.csr_array((coefficients, (row_indices, dofs)), shape=(len(rows), self._dof_count))

    def _assemble(self, local_matrices: np.ndarray) -> sparse.csr_array:
        matrices = self._transforms.transpose(0, 2, 1) @ local_matrices @ self._transforms
        indices = (np.repeat(self._dofs, 14, axis=1).ravel(), np.tile(self._dofs, 14).ravel())
        return sparse.csr_array((matrices.ravel(), indices), shape=(self._dof_count, self._dof_count))

    def _restrict(self, matrix: sparse.csr_array) -> sparse.csc_array:
        return matrix.tocsr()[self._free_dofs].tocsc()[:, self._free_dofs]

    def _expand(self, free_values: np.ndarray) -> np.ndarray:
        values = np.zeros(self._dof_count)
        values[self._free_dofs] = free_values
        return values

    def _localize(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("eij,ej->ei", self._transforms, values[self._dofs])


def _factorize(matrix: sparse.csc_array) -> SuperLU:
    return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})


def _number_dofs(mesh: Mesh) -> np.ndarray:
    """Return each element's 14 degrees of freedom. Warping is free at a member's end unless its section continues."""
    next_dof = 6 * len(mesh.coordinates)
    warping_dofs = {}
    for member, nodes in mesh.member_nodes.items():
        warping_dofs |= {(member, node): next_dof + index for index, node in enumerate(nodes)}
        next_dof += len(nodes)
    for first, second in mesh.continuous_pairs:
        node = mesh.get_end_node(*first)
        warping_dofs[second[0], node] = warping_dofs[first[0], node]
    return np.array(
        [
            [dof for node in nodes for dof in (*range(6 * node, 6 * node + 6), warping_dofs[member, node])]
            for member, *nodes in mesh.list_elements()
        ]
    )


def _list_link_rows(mesh: Mesh) -> list[_Row]:
    """Return the elongation of each spring of each link."""
    rows = []
    for link in mesh.links:
        for dof in link.dofs:
            direction = link.axes[dof % 3]
            components = np.arange(3) + 3 * (dof // 3)
            dofs = [6 * link.node + components, 6 * link.joint_node + components]
            coefficients = [direction, -direction]
            if link.girder and dof < 3:  # a twist φx moves the top flange by −φx h / 2 along local y
                axis, lateral, _ = link.girder.axes
                dofs.append(6 * link.joint_node + np.arange(3, 6))
                coefficients.append(axis * (direction @ lateral) * link.girder.section.depth / 2)
            rows.append((np.concatenate(dofs), np.concatenate(coefficients)))
    return rows
