"""The first-order and second-order static analysis of a frame, and its elastic critical load."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.fem import beam_columns
from designfold.structures.fem.analysis_cases import AnalysisCase, compute_tangent_modulus_ratio
from designfold.structures.fem.element_layout import AXIAL_RIGIDITY, BENDING_RIGIDITIES, SHEAR_RIGIDITIES
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.fem.loads import FrameLoads
from designfold.structures.fem.mesh import AXIAL_MODE, CHORD_MODES, END_MOMENT_FACTORS, MODE_COUNT, TORSION_MODE, Mesh
from designfold.structures.fem.solver import LinearSolver, SingularStiffnessError, build_compatibility_matrix

_STABILIZING_STIFFNESS = 1e-10  # of the least torsional stiffness: the springs on the mesh's unrestrained DOFs
_CONVERGENCE_TOLERANCE = 1e-9  # on the relative change of the displacements, in the energy norm


class _StiffnessSet(NamedTuple):
    """The data of analysis cases that share one stiffness. `squash_loads` is set if the tangent modulus applies."""

    rigidities: Floats
    dof_loads: Floats
    uniform_loads: Floats
    squash_loads: Floats | None = None

    def select_cases(self, cases: Ints) -> "_StiffnessSet":
        """Return the set with the loads of `cases` alone."""
        uniform_loads = np.ascontiguousarray(self.uniform_loads[:, :, cases])
        return self._replace(dof_loads=self.dof_loads[:, cases], uniform_loads=uniform_loads)

    def compute_stiffness_reduction(self, axial_forces: Floats) -> Floats:
        """Return the factors on EI under the (element_count, case_count) `axial_forces`."""
        if self.squash_loads is None:
            return np.ones(axial_forces.shape)
        reduction = compute_tangent_modulus_ratio(np.maximum(-axial_forces, 0) / self.squash_loads[:, None])
        return np.where(np.isnan(reduction), 1.0, reduction)


class FrameSolver:
    """The static solver of a frame.

    Parameters
    ----------
    mesh, loads, cases
        The finite element model, its loads and its analysis cases.
    second_order
        Whether to include the P-Δ and P-δ effects and the cases' stiffness reductions.
    is_arched : (element_count,)
        The elements whose chord rotation adds to their elongation, which the snap-through of an arch requires.

    Attributes
    ----------
    stiffness_factors : (case_count,)
        The factor on all rigidities in each analysis case.
    """

    def __init__(
        self, mesh: Mesh, loads: FrameLoads, cases: list[AnalysisCase], *, second_order: bool, is_arched: Bools
    ) -> None:
        self.mesh = mesh
        self.loads = loads
        self.cases = cases
        self.second_order = second_order
        self.is_arched = bool(is_arched.any())
        self.stiffness_factors = np.array([case.stiffness_factor if second_order else 1.0 for case in cases])
        self._chord_elongation_factors = is_arched[:, None] / (2 * mesh.lengths[:, None])
        chords = mesh.chords
        self._axial_factors = np.hstack([chords.bowing_factors, chords.sway_factors])
        self._chord_stiffness = chords.build_stiffness_matrix(chords.extra_weights)[mesh.active_chord_indices]
        self._chord_compatibility = build_compatibility_matrix(chords.dofs, chords.weights, mesh.dof_count)[
            mesh.active_chord_indices
        ]
        self._chord_equilibrium = self._chord_compatibility.T.tocsr()
        # A very short element makes K ill-conditioned. Iterative refinement recovers the lost precision.
        self._linear_solve_count = 3 if mesh.lengths.min() < 0.03 * mesh.lengths.max() else 1
        self._end_moment_factors = END_MOMENT_FACTORS[mesh.release_codes]
        set_indices = np.array([case.stiffness_set for case in cases])
        self._cases_by_set = [np.flatnonzero(set_indices == index) for index in dict.fromkeys(set_indices.tolist())]

    def compute_response(self, rigidities: Floats, squash_loads: Floats, line_mass: Floats) -> FrameResponse:
        """Analyze one design in every analysis case.

        `rigidities` has shape (element_count, 6), `squash_loads` (element_count,) is Ae · fy, and `line_mass`
        (group_count,) is the mass per length.
        """
        nominal = _StiffnessSet(rigidities, *self.loads.compute_design_loads(line_mass))
        zero_forces = np.zeros((len(rigidities), len(self.cases)))
        linear_stiffness = self._compute_basic_stiffness(rigidities, np.zeros(len(rigidities)))
        linear_solve = self._factorize(linear_stiffness)
        displacements = np.zeros(nominal.dof_loads.shape)
        for _ in range(self._linear_solve_count):
            displacements += linear_solve(self._compute_residual(nominal, zero_forces, displacements))
        first_order_forces = self._compute_axial_forces(rigidities, displacements)

        solve = linear_solve
        axial_forces = zero_forces
        reduction = zero_forces + 1
        stiffness_factor = 1.0
        unstable_case = None
        chord_elongations = None
        if self.second_order:
            second_order_displacements = displacements.copy()
            axial_forces = first_order_forces.copy()
            for cases in self._cases_by_set:
                stiffness_factor = self.cases[cases[0]].stiffness_factor
                stiffness_set = self._build_stiffness_set(nominal, squash_loads, cases)
                initial_displacements = displacements[:, cases] / stiffness_factor
                second_order_displacements[:, cases], solve, unstable_column = self._iterate_to_equilibrium(
                    stiffness_set, initial_displacements, linear_solve
                )
                if unstable_column is not None:
                    unstable_case = int(cases[unstable_column])
                    break
                set_displacements = second_order_displacements[:, cases]
                axial_forces[:, cases] = self._compute_axial_forces(
                    stiffness_set.rigidities, set_displacements, self._compute_chord_elongations(set_displacements)
                )
                reduction[:, cases] = stiffness_set.compute_stiffness_reduction(axial_forces[:, cases])
            if unstable_case is None:
                displacements = second_order_displacements
                chord_elongations = self._compute_chord_elongations(displacements)
            else:
                solve = linear_solve
                axial_forces = zero_forces
                reduction = zero_forces + 1
                stiffness_factor = 1.0

        stiffness_factors = self.stiffness_factors if unstable_case is None else np.ones(len(self.cases))
        element_results = self._recover_forces(
            nominal, stiffness_factors, reduction, axial_forces, displacements, chord_elongations
        )
        return FrameResponse(
            rigidities, solve, stiffness_factor, linear_solve, linear_stiffness, nominal.dof_loads, displacements,
            *element_results, first_order_forces, axial_forces, unstable_case,
        )  # fmt: skip

    def compute_amplified_response(
        self, response: FrameResponse, line_mass: Floats, axial_forces: Floats
    ) -> FrameResponse:
        """Return `response` recomputed with the geometric stiffness of (element_count,) `axial_forces` in each case."""
        case_count = len(self.cases)
        nominal = _StiffnessSet(response.rigidities, *self.loads.compute_design_loads(line_mass))
        solve = self._factorize(self._compute_basic_stiffness(response.rigidities, axial_forces), axial_forces)
        axial_forces = np.repeat(axial_forces[:, None], case_count, axis=1)
        displacements = solve(self._compute_residual(nominal, axial_forces, 0 * response.displacements))
        basic_stiffness, basic_forces, element_coefficients = self._recover_forces(
            nominal, np.ones(case_count), 1 + 0 * axial_forces, axial_forces, displacements, None
        )
        return replace(
            response,
            displacements=displacements,
            basic_stiffness=basic_stiffness,
            basic_forces=basic_forces,
            element_coefficients=element_coefficients,
            axial_forces=axial_forces,
        )

    def find_collapse_ratio(
        self, response: FrameResponse, squash_loads: Floats, line_mass: Floats, case_index: int, min_ratio: float
    ) -> float:
        """Return the loads of the case `case_index` over the largest with a stable equilibrium, by bisection.

        A ratio below `min_ratio` is returned as 0. `squash_loads` and `line_mass` are those of `compute_response`.
        """
        nominal = _StiffnessSet(response.rigidities, *self.loads.compute_design_loads(line_mass))
        stiffness_set = self._build_stiffness_set(nominal, squash_loads, np.array([case_index]))
        loads = self._compute_residual(stiffness_set, 0 * response.axial_forces[:, :1], 0 * stiffness_set.dof_loads)
        displacements = response.linear_solve(loads) / self.cases[case_index].stiffness_factor

        def is_stable(ratio: float) -> bool:
            scaled_set = stiffness_set._replace(
                dof_loads=stiffness_set.dof_loads / ratio, uniform_loads=stiffness_set.uniform_loads / ratio
            )
            _, _, unstable_column = self._iterate_to_equilibrium(scaled_set, displacements / ratio, response.solve)
            return unstable_column is None

        if is_stable(min_ratio):
            return 0.0
        upper = 2 * min_ratio
        while not is_stable(upper) and upper < 1e6 * min_ratio:
            upper *= 2
        lower = upper / 2
        for _ in range(9):
            middle = np.sqrt(lower * upper)
            if is_stable(middle):
                upper = middle
            else:
                lower = middle
        return float(upper)

    def find_critical_load_ratio(
        self, rigidities: Floats, axial_forces: Floats, min_ratio: float
    ) -> tuple[float, int, LinearSolver | None]:
        """Find the largest ratio of a column of `axial_forces` to its elastic critical load, by bisection.

        Return that ratio, its column, and the factorization just below buckling. A ratio below `min_ratio` is
        returned as 0, without a factorization. `axial_forces` has shape (element_count, column_count).
        """
        ratio = min_ratio
        governing_column = 0
        solve = None
        if self._factorize_tangent(rigidities, axial_forces.min(axis=1) / min_ratio):
            return 0.0, governing_column, solve
        for column in np.argsort(np.minimum(axial_forces, 0).sum(axis=0)).tolist():
            if self._factorize_tangent(rigidities, axial_forces[:, column] / ratio):
                continue
            governing_column = column
            solve = None
            while not solve:
                lower = ratio
                ratio = 4 * ratio
                solve = self._factorize_tangent(rigidities, axial_forces[:, column] / ratio)
            for _ in range(28):
                middle = np.sqrt(lower * ratio)
                if middle_solve := self._factorize_tangent(rigidities, axial_forces[:, column] / middle):
                    ratio = middle
                    solve = middle_solve
                else:
                    lower = middle
        return (float(ratio) if solve else 0.0), governing_column, solve

    def compute_element_buckling_ratios(
        self, rigidities: Floats, axial_forces: Floats, stiffness_reduction: Floats | float = 1.0
    ) -> Floats:
        """Return (element_count, 2): in each plane, the compression over the buckling load between fixed nodes.

        `axial_forces` has shape (element_count,), and `stiffness_reduction` (element_count, 1) multiplies EI.
        """
        mesh = self.mesh
        length_terms = mesh.lengths**2 / (4 * beam_columns.CRITICAL_AXIAL_PARAMETERS[mesh.release_codes])
        bending_terms = length_terms[:, None] / (stiffness_reduction * rigidities[:, BENDING_RIGIDITIES])
        shear_terms = beam_columns.SHEAR_FACTORS[mesh.release_codes, None] / rigidities[:, SHEAR_RIGIDITIES]
        return np.asarray(axial_forces[:, None] * self._axial_factors[:, :2] * (bending_terms - shear_terms))

    def compute_chord_forces(self, axial_forces: Floats, displacements: Floats) -> Floats:
        """Return the transverse forces in each case on `active_chord_indices`, from user-specified lengths."""
        return np.asarray((self._chord_stiffness @ axial_forces) * (self._chord_compatibility @ displacements))

    def _build_stiffness_set(self, nominal: _StiffnessSet, squash_loads: Floats, cases: Ints) -> _StiffnessSet:
        """Return `nominal` for `cases` alone, with the stiffness reductions that they share."""
        case = self.cases[cases[0]]
        return nominal.select_cases(cases)._replace(
            rigidities=case.stiffness_factor * nominal.rigidities,
            squash_loads=squash_loads if case.uses_tangent_modulus else None,
        )

    def _recover_forces(
        self,
        nominal: _StiffnessSet,
        stiffness_factors: Floats,
        reduction: Floats,
        axial_forces: Floats,
        displacements: Floats,
        chord_elongations: Floats | None,
    ) -> tuple[Floats, Floats, Floats]:
        """Return the basic stiffness, the basic forces and the element coefficients for `displacements`."""
        mesh = self.mesh
        inputs = nominal.rigidities, stiffness_factors, reduction, axial_forces, nominal.uniform_loads, mesh.lengths
        stiffness, fixed_end_forces = beam_columns.compute_basic_stiffness(
            *inputs, mesh.release_codes, self._axial_factors
        )
        basic_forces = fixed_end_forces + stiffness * self._compute_deformations(displacements, chord_elongations)
        coefficients = beam_columns.compute_element_coefficients(
            *inputs, self._axial_factors, self._end_moment_factors, basic_forces
        )
        return stiffness, basic_forces, coefficients

    def _compute_chord_elongations(self, displacements: Floats) -> Floats | None:
        """Return the (element_count, case_count) elongations due to chord rotation, or None if nothing is arched."""
        if not self.is_arched:
            return None
        translations = self._compute_deformations(displacements, None)[:, CHORD_MODES]
        return np.asarray((translations**2).sum(axis=1) * self._chord_elongation_factors)

    def _compute_deformations(self, displacements: Floats, chord_elongations: Floats | None) -> Floats:
        """Return the (element_count, mode_count, case_count) basic deformations."""
        deformations = (self.mesh.compatibility_matrix @ displacements).reshape(
            len(self.mesh.lengths), MODE_COUNT, displacements.shape[1]
        )
        if chord_elongations is not None:
            deformations[:, AXIAL_MODE] += chord_elongations
        return np.asarray(deformations)

    def _compute_axial_forces(
        self, rigidities: Floats, displacements: Floats, chord_elongations: Floats | None = None
    ) -> Floats:
        """Return the (element_count, case_count) axial forces, positive in tension."""
        elongations = self.mesh.elongation_matrix @ displacements
        elongations = elongations if chord_elongations is None else elongations + chord_elongations
        return np.asarray((rigidities[:, AXIAL_RIGIDITY, None] / self.mesh.lengths[:, None]) * elongations)

    def _compute_residual(
        self,
        stiffness_set: _StiffnessSet,
        axial_forces: Floats,
        displacements: Floats,
        chord_elongations: Floats | None = None,
    ) -> Floats:
        """Return the (dof_count, case_count) loads minus the resisting forces at `displacements`."""
        mesh = self.mesh
        reduction = stiffness_set.compute_stiffness_reduction(axial_forces)
        stiffness, basic_forces = beam_columns.compute_basic_stiffness(
            stiffness_set.rigidities, np.ones(axial_forces.shape[1]), reduction, axial_forces,
            stiffness_set.uniform_loads, mesh.lengths, mesh.release_codes, self._axial_factors,
        )  # fmt: skip
        stiffness *= self._compute_deformations(displacements, chord_elongations)  # in place, to save an allocation
        basic_forces += stiffness
        residual = stiffness_set.dof_loads - mesh.equilibrium_matrix @ basic_forces.reshape(-1, displacements.shape[1])
        if len(mesh.active_chord_indices):
            residual -= self._chord_equilibrium @ self.compute_chord_forces(axial_forces, displacements)
        return np.asarray(residual)

    def _compute_basic_stiffness(
        self, rigidities: Floats, axial_forces: Floats, reduction: Floats | float = 1.0
    ) -> Floats:
        """Return the (element_count, mode_count) stiffness, or raise `SingularStiffnessError` if an element buckles."""
        mesh = self.mesh
        reduction = np.zeros((len(axial_forces), 1)) + np.reshape(reduction, (-1, 1))
        if axial_forces.any() and self.compute_element_buckling_ratios(rigidities, axial_forces, reduction).max() >= 1:
            raise SingularStiffnessError
        zero_loads = np.zeros((len(axial_forces), 3, 1))
        force_column = np.ascontiguousarray(axial_forces).reshape(-1, 1)
        stiffness, _ = beam_columns.compute_basic_stiffness(
            rigidities,
            np.ones(1),
            reduction,
            force_column,
            zero_loads,
            mesh.lengths,
            mesh.release_codes,
            self._axial_factors,
        )
        return stiffness[:, :, 0]

    def _factorize(self, basic_stiffness: Floats, axial_forces: Floats | None = None) -> LinearSolver:
        """Factorize K for `basic_stiffness`, with the sway chords' geometric stiffness under `axial_forces`."""
        mesh = self.mesh
        stabilizing_stiffness = _STABILIZING_STIFFNESS * basic_stiffness[:, TORSION_MODE].min()
        hinge_stiffness = np.full(len(mesh.unrestrained_dofs), stabilizing_stiffness)
        chord_stiffness = np.zeros(len(mesh.active_chord_indices))
        if axial_forces is not None and len(chord_stiffness):
            chord_stiffness = self._chord_stiffness @ axial_forces
        row_stiffness = np.concatenate([basic_stiffness.ravel(), hinge_stiffness, chord_stiffness])
        return mesh.assembler.factorize_stiffness(row_stiffness, compiled=True)

    def _factorize_tangent(
        self, rigidities: Floats, axial_forces: Floats, reduction: Floats | float = 1.0
    ) -> LinearSolver | None:
        """Factorize the tangent stiffness under (element_count,) `axial_forces`. Return None if it is unstable."""
        try:
            return self._factorize(self._compute_basic_stiffness(rigidities, axial_forces, reduction), axial_forces)
        except SingularStiffnessError:
            return None

    def _iterate_to_equilibrium(
        self, stiffness_set: _StiffnessSet, initial_displacements: Floats, solve: LinearSolver
    ) -> tuple[Floats, LinearSolver, int | None]:
        """Return the displacements, the last factorization or else `solve`, and a column with no stable equilibrium.

        The cases are iterated together first. If that fails, each is iterated separately.
        """
        if result := self._run_modified_newton(stiffness_set, initial_displacements):
            return *result, None
        if initial_displacements.shape[1] == 1:
            return initial_displacements, solve, 0
        displacements = initial_displacements.copy()
        for column in range(displacements.shape[1]):
            single_case = stiffness_set.select_cases(np.array([column]))
            result = self._run_modified_newton(single_case, initial_displacements[:, [column]])
            if result is None:
                return initial_displacements, solve, column
            displacements[:, [column]], solve = result
        return displacements, solve, None

    def _run_modified_newton(
        self, stiffness_set: _StiffnessSet, displacements: Floats
    ) -> tuple[Floats, LinearSolver] | None:
        """Iterate from `displacements` to a stable equilibrium. Return it and the tangent factorization, or None.

        Several cases share one factorization under their mean axial forces, which converges for most frames.
        A single case is refactorized every third iteration.
        """

        def factorize(forces: Floats) -> LinearSolver | None:
            reduction = stiffness_set.compute_stiffness_reduction(forces[:, None])[:, 0]
            return self._factorize_tangent(stiffness_set.rigidities, forces, reduction)

        is_single_case = displacements.shape[1] == 1
        solve = None
        axial_forces = self._compute_axial_forces(stiffness_set.rigidities, displacements)
        chord_elongations = self._compute_chord_elongations(displacements)
        min_errors = np.inf
        for iteration in range(200 if is_single_case else 30):
            if iteration == 0 or (is_single_case and iteration % 3 == 0):
                solve = factorize(axial_forces.mean(axis=1))
            if solve is None:
                return None
            residual = self._compute_residual(stiffness_set, axial_forces, displacements, chord_elongations)
            increment = solve(residual)
            if iteration == 0:
                loads = self._compute_residual(stiffness_set, axial_forces, 0 * displacements)
                load_work = np.abs(np.einsum("us,us->s", displacements + increment, loads))
            displacements = displacements + increment
            # The axial forces use the chord elongations that the increment was solved for, to exclude their change.
            axial_forces = self._compute_axial_forces(stiffness_set.rigidities, displacements, chord_elongations)
            chord_elongations = self._compute_chord_elongations(displacements)
            errors = np.abs(np.einsum("us,us->s", increment, residual))  # squared energy norms
            # Increments that grow again are passing a limit point, toward the equilibrium after snap-through.
            if self.is_arched and iteration > 1 and (errors > np.maximum(2 * min_errors, 1e-6 * load_work)).any():
                return None
            if iteration > 0:
                min_errors = np.minimum(min_errors, errors)
            if not (errors <= 1e6 * load_work + 1e-300).all():
                return None
            if (errors <= _CONVERGENCE_TOLERANCE**2 * load_work + 1e-300).all():
                # All cases are stable if the frame is stable under the largest compression of each element.
                is_stable = factorize(axial_forces.min(axis=1)) or all(factorize(forces) for forces in axial_forces.T)
                return (displacements, solve) if is_stable else None
        return None
