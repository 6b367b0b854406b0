"""The global stability of a frame: its sway modes as constraints, and its elastic critical load.

The member checks assume that the ends of each buckling segment are restrained. In a sway mode these ends translate,
so the sway modes show whether the restraints are stiff enough.
"""

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.checks.array_indices import (
    BENDING_RIGIDITIES,
    EA,
    FLEXURAL_LENGTHS,
    RIGIDITY_COUNT,
    SHEAR_RIGIDITIES,
)
from designfold.structures.checks.stability import (
    GOVERNING_FRACTION,
    Instability,
    ModeUtilizations,
    compute_mode_utilizations,
    find_buckling_members,
)
from designfold.structures.fem.buckling_modes import BucklingProblem
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.fem.frame_statics import FrameSolver
from designfold.structures.fem.mesh import MODE_COUNT
from designfold.structures.fem.solver import build_compatibility_matrix
from designfold.structures.model import EndCondition, Restraints

_LANCZOS_STEP_COUNT = 12
_CASE_COUNT = 2  # the number of analysis cases whose modes become constraints
_MODE_COUNT = 3  # for each of those cases

# An element's deformation modes are: axial, torsional, two bending modes per plane, and a chord rotation per plane.
_ELASTIC_DEFORMATIONS = slice(0, 6)
_BENDING_DEFORMATIONS = slice(2, 6)
_CHORD_ROTATIONS = slice(6, None)
# For each of EA, EIy, EIz and GJ: the elastic deformation modes whose stiffness is proportional to it.
_RIGIDITY_MASKS = np.array([[1, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1], [0, 1, 0, 0, 0, 0]], float)
# By release (none, start, end, both): the geometric stiffness of a plane's two bending modes, over N L.
_BOWING_COEFFICIENTS = np.array([[1 / 12, 1 / 20], [1 / 5, 0], [1 / 5, 0], [0, 0]])


class FrameStability:
    """The linear buckling analysis of a frame.

    Parameters
    ----------
    statics : Statics
        The frame's static solver.
    restraints : Restraints
        Its buckling segments.
    has_column_curve : ndarray of shape (group_count,)
        The mask of groups whose modes are checked with imperfections.
    """

    def __init__(self, statics: FrameSolver, restraints: Restraints, has_column_curve: Bools) -> None:
        assert restraints.spans is not None
        self._statics = statics
        self._mesh = mesh = statics.mesh
        self._chords = chords = mesh.chords
        self._problem = BucklingProblem(build_compatibility_matrix(chords.dofs, chords.weights, mesh.dof_count))
        self._chord_stiffness = chords.build_stiffness_matrix(chords.total_weights)
        bowing_lengths = chords.bowing_factors * mesh.lengths[:, None]
        self._bowing_stiffness = _BOWING_COEFFICIENTS[mesh.release_codes][:, None] * bowing_lengths[:, :, None]
        elements = np.arange(len(mesh.member_indices))
        self._group_summation = sparse.csr_array((np.ones(len(elements)), (mesh.group_indices, elements)))
        self._member_summation = sparse.csr_array((np.ones(len(elements)), (mesh.member_indices, elements)))
        self._stiffness_factors = statics.stiffness_factors
        # A user-specified length already accounts for sway, and so does one that exceeds the sway chord's length.
        is_braced = np.column_stack([
            (buckling.end_condition == EndCondition.RESTRAINED) & (buckling.length <= sway.length * (1 + 1e-9))
            for buckling, sway in zip(restraints.spans.buckling, restraints.spans.sway, strict=False)
        ])  # fmt: skip
        is_braced &= np.isnan(mesh.geometry.specified_lengths[:, FLEXURAL_LENGTHS])
        self._has_column_curve = is_braced[mesh.member_indices] & has_column_curve[mesh.group_indices, None]

    def compute_modes(
        self, response: FrameResponse, cases: Ints, squash_loads: Floats, imperfection_factors: Floats
    ) -> ModeUtilizations:
        """Return the lowest sway modes with their utilizations.

        Parameters
        ----------
        response : Response
            The static solution, whose first-order axial forces give the geometric stiffness.
        cases : ndarray of int
            The analysis cases to consider.
        squash_loads : ndarray of shape (element_count,)
            The axial resistance of each cross-section.
        imperfection_factors : ndarray of shape (element_count, 2)
            The column curve's α for each plane.
        """
        mesh = self._mesh
        stiffness_losses = -(self._chord_stiffness @ response.first_order_axial_forces[:, cases])
        loss_envelope = stiffness_losses.max(axis=1, initial=0)
        basis = self._problem.build_basis(response.linear_solve, loss_envelope, _LANCZOS_STEP_COUNT)
        scaled_losses = stiffness_losses / self._stiffness_factors[cases]
        modes = self._problem.find_modes(basis, scaled_losses, _CASE_COUNT, _MODE_COUNT)
        mode_cases = cases[modes.cases]
        mode_count = len(mode_cases)
        deformations = (mesh.compatibility_matrix @ modes.shapes).reshape(
            len(mesh.member_indices), MODE_COUNT, mode_count
        )
        compression = -response.first_order_axial_forces[:, mode_cases]
        work = self._compute_unit_work(response, modes.shapes, deformations) * compression[:, None]
        load_ratios = np.maximum(work.sum(axis=(0, 1)), 1e-12)

        # A mode's yield ratio and imperfection factor are means over the elements, weighted by destabilizing work.
        weights = np.maximum(work, 0)
        weights /= weights.sum(axis=(0, 1)) + 1e-300
        yield_terms = np.einsum("epm,ep->em", weights, self._has_column_curve) * compression / squash_loads[:, None]
        yield_ratios = yield_terms.sum(axis=0)
        utilizations, elastic_fractions = compute_mode_utilizations(
            load_ratios, yield_ratios, np.einsum("epm,ep->m", weights, imperfection_factors)
        )
        load_ratios = load_ratios / self._stiffness_factors[mode_cases]
        elastic_fractions = np.where(load_ratios > utilizations, 1.0, elastic_fractions)

        # The elastic fraction is distributed by strain energy, and the remainder by `yield_terms`, which vary as 1 / A.
        basic_stiffness = response.linear_stiffness[:, _ELASTIC_DEFORMATIONS, None]
        energies = basic_stiffness * deformations[:, _ELASTIC_DEFORMATIONS] ** 2
        element_elasticities = _RIGIDITY_MASKS @ energies * elastic_fractions
        element_elasticities[:, EA] += yield_terms * ((1 - elastic_fractions) / np.maximum(yield_ratios, 1e-300))
        elasticities = self._group_summation @ element_elasticities.reshape(len(energies), RIGIDITY_COUNT * mode_count)
        elasticities = elasticities.reshape(len(elasticities), RIGIDITY_COUNT, mode_count)
        return ModeUtilizations(
            utilizations=np.maximum(utilizations, load_ratios),
            load_ratios=load_ratios,
            cases=mode_cases,
            elasticities=elasticities.swapaxes(0, 1),
            member_work=self._member_summation @ work.sum(axis=1),
        )

    def _compute_unit_work(self, response: FrameResponse, mode_shapes: Floats, deformations: Floats) -> Floats:
        """Return twice the work of a unit compression in each plane, with the shape (element_count, 2, mode_count).

        `deformations` (element_count, 8, mode_count) are those of `mode_shapes` (dof_count, mode_count).
        """
        mesh = self._mesh
        squares = deformations**2
        bending_squares = squares[:, _BENDING_DEFORMATIONS].reshape(len(squares), 2, 2, mode_shapes.shape[1])
        rigidities = response.rigidities
        shear_terms = rigidities[:, SHEAR_RIGIDITIES] * mesh.lengths[:, None] ** 2
        shear_ratios = 12 * rigidities[:, BENDING_RIGIDITIES] / shear_terms
        # Shear deformation reduces the bowing (P-δ) of the second bending mode, which is double curvature.
        double_curvature_stiffness = self._bowing_stiffness[:, :, 1] / (1 + shear_ratios * mesh.can_bend) ** 2
        bowing_work = self._bowing_stiffness[:, :, :1] * bending_squares[:, :, 0]
        bowing_work += double_curvature_stiffness[:, :, None] * bending_squares[:, :, 1]
        sway_work = (self._chords.sway_factors / mesh.lengths[:, None])[:, :, None] * squares[:, _CHORD_ROTATIONS]
        chord_squares = (self._problem.deformations @ mode_shapes)[self._chords.chord_index] ** 2
        return np.asarray(bowing_work + sway_work + self._chords.extra_weights[:, :, None] * chord_squares)

    def find_critical_load(self, response: FrameResponse, cases: Ints, min_load_ratio: float) -> Instability | None:
        """Return the lowest elastic critical load among `cases`, or None if its ratio is below `min_load_ratio`."""
        mesh = self._mesh
        ratio, column, solve = self._statics.find_critical_load_ratio(
            response.rigidities, response.first_order_axial_forces[:, cases], min_load_ratio
        )
        if solve is None:
            return None
        compression = -response.first_order_axial_forces[:, cases[column]]
        element_ratios = self._statics.compute_element_buckling_ratios(response.rigidities, -compression).max(axis=1)
        if element_ratios.max() > GOVERNING_FRACTION * ratio:
            # An element buckles between its nodes, which no nodal mode shape shows.
            member_work = np.zeros(len(mesh.geometry.members))
            member_work[mesh.member_indices[element_ratios > GOVERNING_FRACTION * ratio]] = 1
        else:
            # Two steps of inverse iteration suffice, as the factorization is nearly singular.
            mode_shape = solve(np.random.default_rng(0).standard_normal((mesh.dof_count, 1)))
            mode_shape = solve(mode_shape / np.abs(mode_shape).max())
            mode_shape /= np.abs(mode_shape).max()
            deformations = (mesh.compatibility_matrix @ mode_shape).reshape(len(mesh.member_indices), MODE_COUNT, 1)
            work = self._compute_unit_work(response, mode_shape, deformations).sum(axis=(1, 2)) * compression
            member_work = self._member_summation @ work
        return Instability(ratio, int(cases[column]), find_buckling_members(member_work))
