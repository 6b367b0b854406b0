"""The lowest modes of the linear buckling problem K φ = α Gᵀ diag(c) G φ, by the Lanczos method.

A row of G is a chord's relative translation, or another deformation on which compression does work, and c is
the geometric stiffness loss that the design loads cause there. Results are given as load ratios 1 / α.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Floats, Ints
from designfold.structures.fem.solver import LinearSolver


class BucklingModes(NamedTuple):
    """Buckling modes in descending order of load ratio.

    Attributes
    ----------
    shapes : (dof_count, mode_count)
        The mode shapes, normalized to φᵀ K φ = 1.
    load_ratios, cases : (mode_count,)
        Each mode's 1 / α and its analysis case.
    """

    shapes: Floats
    load_ratios: Floats
    cases: Ints


class BucklingProblem:
    """The buckling eigenproblem for G = `deformations`, with a Lanczos start vector that all designs share."""

    def __init__(self, deformations: sparse.csr_array) -> None:
        self.deformations = deformations
        self._transpose = deformations.T.tocsr()
        self._start_vector = np.random.default_rng(0).standard_normal(deformations.shape[0])

    def build_basis(self, solve: LinearSolver, losses: Floats, step_count: int) -> Floats:
        """Return (dof_count, at most `step_count`) K-orthonormal vectors of the Krylov space of c = `losses`."""
        dof_count = self.deformations.shape[1]
        vectors = np.zeros((min(step_count, dof_count), dof_count))
        loads = np.zeros(vectors.shape)
        load = self._transpose @ (losses * self._start_vector)
        for step in range(len(vectors)):
            vector = solve(load[:, None])[:, 0]
            initial_energy = vector @ load
            overlaps = loads[:step] @ vector
            vector -= overlaps @ vectors[:step]
            load -= overlaps @ loads[:step]
            energy = vector @ load
            if not energy > 1e-8 * initial_energy:
                return vectors[:step].T
            vectors[step] = vector / np.sqrt(energy)
            loads[step] = load / np.sqrt(energy)
            load = self._transpose @ (losses * (self.deformations @ vectors[step]))
        return vectors.T

    def _project_geometric_stiffness(self, basis: Floats, losses: Floats) -> Floats:
        """Return Gᵀ diag(c) G projected onto `basis`, for each column c of `losses`."""
        deformations = self.deformations @ basis
        return np.asarray((deformations.T * losses.T[:, None, :]) @ deformations)

    def compute_load_ratios(self, basis: Floats, losses: Floats) -> Floats:
        """Return the largest Ritz value for each column of `losses`, or 0 if there is none."""
        return np.asarray(np.linalg.eigvalsh(self._project_geometric_stiffness(basis, losses)).max(axis=1, initial=0))

    def find_modes(self, basis: Floats, losses: Floats, case_count: int, mode_count: int) -> BucklingModes:
        """Return the lowest `mode_count` Ritz modes of each of the `case_count` most critical columns of `losses`.

        A Ritz value never exceeds the true load ratio. Modes that the loads stiffen are omitted.
        """
        if not basis.shape[1]:
            return BucklingModes(basis, np.empty(0), np.empty(0, dtype=np.int64))
        matrices = self._project_geometric_stiffness(basis, losses)
        cases = np.arange(len(matrices))
        if len(cases) > case_count:
            cases = np.argsort(-np.linalg.eigvalsh(matrices)[:, -1], kind="stable")[:case_count]
        eigenvalues, eigenvectors = np.linalg.eigh(matrices[cases])
        rows, columns = (eigenvalues[:, -mode_count:] > 1e-12).nonzero()
        columns += max(basis.shape[1] - mode_count, 0)
        order = np.argsort(-eigenvalues[rows, columns], kind="stable")
        rows = rows[order]
        columns = columns[order]
        return BucklingModes(basis @ eigenvectors[rows, :, columns].T, eigenvalues[rows, columns], cases[rows])
