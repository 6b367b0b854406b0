"""The assembly and factorization of K = Bᵀ diag(k) B, where only the basic stiffness k changes between designs.

The rows of the compatibility matrix B are passed as two (row_count, n) arrays: `dofs`, the DOF indices with -1 for a
restrained DOF, and `weights`, their coefficients.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sparse
from scipy.linalg.lapack import dpbtrf, dpbtrs

from designfold._numerics import Bools, Floats, Ints

LinearSolver = Callable[[Floats], Floats]  # maps loads to displacements, both of shape (dof_count, column_count)

_MAX_BANDWIDTH = 400  # up to this half-bandwidth, a banded factorization is faster than a sparse one
_COMPILED_BANDWIDTHS = range(24, 66)  # LAPACK's unblocked factorization is slow at these
_MAX_LAPACK_COLUMN_COUNT = 6  # the compiled substitution is faster for more right-hand sides


class SingularStiffnessError(ArithmeticError):
    """The error for a stiffness matrix that is not positive definite in floating point."""


def _order_nodes(end_nodes: Ints, coordinates: Floats) -> Ints:
    """Return the node order with the least bandwidth among reverse Cuthill-McKee, the input and coordinate sweeps."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    node_count = len(coordinates)
    edges = end_nodes[:, 0], end_nodes[:, 1]
    graph = sparse.csr_array((np.ones(len(end_nodes)), edges), shape=(node_count, node_count))
    # On towers and grids, a sweep along an axis often gives a smaller bandwidth than reverse Cuthill-McKee.
    sweeps = [np.lexsort(np.roll(coordinates, shift, axis=1).T) for shift in range(coordinates.shape[1])]
    orders: list[Ints] = [reverse_cuthill_mckee(graph).astype(np.int64), np.arange(node_count), *sweeps]
    return min(orders, key=lambda order: np.ptp(np.argsort(order)[end_nodes], axis=1).max())


class DofMap:
    """A numbering of the free degrees of freedom (DOFs) that gives K a small bandwidth.

    Parameters
    ----------
    is_free : (node_count, component_count)
        Which displacement components are unknown.
    end_nodes : (element_count, 2)
        The element connectivity.
    coordinates : (node_count, axis_count)
        The node coordinates.

    Attributes
    ----------
    dof_count : int
        The number of free DOFs.
    dof_index : (node_count, component_count)
        The index of each DOF, or -1 where it is restrained.
    """

    def __init__(self, is_free: Bools, end_nodes: Ints, coordinates: Floats) -> None:
        order = _order_nodes(end_nodes, coordinates)
        self.dof_count = int(is_free.sum())
        self.dof_index = np.empty(is_free.shape, dtype=np.int64)
        self.dof_index[order] = np.where(is_free[order], is_free[order].cumsum().reshape(is_free.shape) - 1, -1)

    def gather_dof_values(self, nodal_values: Floats) -> Floats:
        """Convert `nodal_values` from (node_count, component_count, n) to (dof_count, n)."""
        dof_values = np.empty((self.dof_count, nodal_values.shape[2]))
        dof_values[self.dof_index[self.dof_index >= 0]] = nodal_values[self.dof_index >= 0]
        return dof_values

    def scatter_to_nodes(self, dof_values: Floats) -> Floats:
        """Convert `dof_values` from (dof_count, n) to (node_count, component_count, n), with zeros at the supports."""
        return np.vstack([dof_values, np.zeros(dof_values.shape[1])])[self.dof_index]


def build_compatibility_matrix(dofs: Ints, weights: Floats, dof_count: int) -> sparse.csr_array:
    """Return the sparse (row_count, `dof_count`) compatibility matrix B with the rows `dofs` and `weights`."""
    is_nonzero = (dofs >= 0) & (weights != 0)
    indices = is_nonzero.nonzero()[0], dofs[is_nonzero]
    return sparse.csr_array((weights[is_nonzero], indices), (len(weights), dof_count))


def find_lowest_mode(
    assembler: "StiffnessAssembler", basic_stiffness: Floats, dof_scales: Floats | float = 1.0
) -> Floats:
    """Return the (dof_count, 1) eigenvector of K with the lowest eigenvalue, by shifted inverse iteration.

    K is that of `assembler` for `basic_stiffness`. The eigenvector times `dof_scales` has a norm of 1.
    """
    shift = 1e-14 * min(1.0, basic_stiffness.max())
    while True:
        try:
            solve = assembler.factorize_stiffness(basic_stiffness, shift=shift)
            break
        except SingularStiffnessError:
            shift *= 10
    mode = np.random.default_rng(0).standard_normal((assembler.dof_count, 1))
    for _ in range(6):
        mode = solve(mode * dof_scales**2)
        mode /= np.linalg.norm(mode * dof_scales)
    return mode


def _compute_outer_products(dofs: Ints, weights: Floats) -> tuple[Ints, Ints, Ints, Floats]:
    """Return, for each pair of nonzero coefficients in a row of B: that row, their two DOFs and their product."""
    is_nonzero = (dofs >= 0) & (weights != 0)
    rows = is_nonzero.nonzero()[0]
    dofs = dofs[is_nonzero]
    weights = weights[is_nonzero]
    nonzero_counts = is_nonzero.sum(axis=1)
    pair_counts = nonzero_counts[rows]
    first = np.repeat(np.arange(len(rows)), pair_counts)
    second = np.arange(len(first)) + np.repeat(nonzero_counts.cumsum()[rows] - pair_counts.cumsum(), pair_counts)
    return rows[first], dofs[first], dofs[second], weights[first] * weights[second]


class StiffnessAssembler:
    """The sparsity pattern of K, computed once, and the assembly and factorization of K for any k.

    Parameters
    ----------
    dofs, weights : (row_count, n)
        The rows of B: the DOF indices, with -1 for a restrained DOF, and their coefficients.
    dof_count
        The order of K.
    """

    def __init__(self, dofs: Ints, weights: Floats, dof_count: int) -> None:
        self.dof_count = dof_count
        modes, rows, columns, products = _compute_outer_products(dofs, weights)
        self.bandwidth = int((rows - columns).max(initial=0)) + 1
        self.is_banded = self.bandwidth <= _MAX_BANDWIDTH
        if self.is_banded:
            is_lower = rows >= columns
            entry_count = dof_count * self.bandwidth
            modes = modes[is_lower]
            products = products[is_lower]
            entry_indices = (columns * (self.bandwidth - 1) + rows)[is_lower]
        else:
            # Zeros stay in the pattern: without full nodal blocks, the fill-reducing ordering is many times worse.
            blocks = np.unique(dofs[weights.any(axis=1)], axis=0)
            incidence = build_compatibility_matrix(blocks, np.ones(blocks.shape), dof_count)
            sparsity = sparse.csc_array(incidence.T @ incidence).sorted_indices()
            self._row_indices = sparsity.indices
            self._column_starts = sparsity.indptr
            entry_count = sparsity.nnz
            flat_indices = np.repeat(dof_count * np.arange(dof_count), np.diff(sparsity.indptr)) + sparsity.indices
            entry_indices = np.searchsorted(flat_indices, columns * dof_count + rows)
        self._assembly_matrix = sparse.csc_array((products, (entry_indices, modes)), (entry_count, len(dofs)))

    def factorize_stiffness(
        self, basic_stiffness: Floats, *, shift: float = 0.0, compiled: bool = False
    ) -> LinearSolver:
        """Factorize K + `shift` · I for the (row_count,) `basic_stiffness`, and return the function that solves it.

        `compiled` allows the kernels of `banded_cholesky`, whose loading time is recovered over many designs.
        Raise `SingularStiffnessError` if the matrix is not positive definite.
        """
        entries = np.asarray(self._assembly_matrix @ basic_stiffness)
        if not self.is_banded:
            return self._factorize_sparse(entries, shift)
        band = entries.reshape(self.dof_count, self.bandwidth)
        if shift:
            band[:, 0] += shift
        if compiled:
            from designfold.structures.fem import banded_cholesky
        if compiled and self.bandwidth in _COMPILED_BANDWIDTHS:
            has_failed = not banded_cholesky.factor_band(band)
        else:
            cholesky_factor, has_failed = dpbtrf(band.T, lower=1, overwrite_ab=1)
            band = cholesky_factor.T
        if has_failed:
            raise SingularStiffnessError

        def solve(loads: Floats) -> Floats:
            if compiled and loads.shape[1] > _MAX_LAPACK_COLUMN_COUNT:
                return banded_cholesky.solve_band(band, np.ascontiguousarray(loads))
            return np.asarray(dpbtrs(band.T, loads, lower=1)[0]) if self.dof_count else loads

        return solve

    def _factorize_sparse(self, entries: Floats, shift: float) -> LinearSolver:
        """Factorize K + `shift` · I with SuperLU, from the `entries` of K in compressed sparse column order."""
        from scipy.sparse.linalg import splu

        matrix = sparse.csc_array(
            (entries, self._row_indices, self._column_starts), shape=(self.dof_count, self.dof_count)
        )
        if shift:
            matrix.setdiag(matrix.diagonal() + shift)
        try:
            factorization = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        except RuntimeError as error:
            if "singular" not in str(error):  # SuperLU reports a failed allocation in the same way
                raise MemoryError(str(error)) from error
            raise SingularStiffnessError from error
        if factorization.U.diagonal().min() <= 0:  # unlike a Cholesky factorization, splu accepts an indefinite matrix
            raise SingularStiffnessError
        return lambda loads: np.asarray(factorization.solve(loads))
