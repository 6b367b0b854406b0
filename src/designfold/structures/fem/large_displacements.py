"""The geometrically nonlinear analysis of a truss: its equilibrium path and its limit load."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.fem.solver import (
    LinearSolver,
    SingularStiffnessError,
    StiffnessAssembler,
    build_compatibility_matrix,
)
from designfold.structures.fem.truss_statics import TrussModel

_TOLERANCE = 1e-10  # on the change of the displacements, relative to the largest
_MAX_ITERATION_COUNT = 16
_LIMIT_TOLERANCE = 2e-3  # on the limit load
_MAX_STEP_GROWTH = 3.0  # a step larger than this multiple of its tangent prediction has passed a limit point


class Equilibrium(NamedTuple):
    """An equilibrium state: `displacements` (dof_count, case_count) and axial `forces` (member_count, case_count)."""

    displacements: Floats
    forces: Floats


class LargeDisplacementTruss:
    """Corotational bars of stiffness EA / L in engineering strain, in a mixed force-displacement iteration.

    Taking the forces from the linearized step avoids the spurious elongation of a rotating bar, so slender trusses
    converge as fast as stocky ones.
    """

    def __init__(self, truss: TrussModel) -> None:
        self.truss = truss
        self._spans = truss.geometry.member_vectors[:, :, None]
        self._lengths = truss.geometry.lengths[:, None]
        self._dimension = self._spans.shape[1]
        self._compatibility_matrix = build_compatibility_matrix(
            *self._build_rows(np.eye(self._dimension)), truss.dof_count
        )
        self._equilibrium_matrix = self._compatibility_matrix.T.tocsr()

    def _build_rows(self, directions: Floats) -> tuple[np.ndarray, Floats]:
        """Return the rows of B for each member's relative translation along each of `directions`."""
        dofs = self.truss.member_dofs
        return np.repeat(dofs, len(directions), axis=0), np.tile(np.hstack([-directions, directions]), (len(dofs), 1))

    @cached_property
    def _axis_pairs(self) -> np.ndarray:
        """The (2, pair_count) indices of the upper triangle of a matrix over the axes."""
        return np.array(list(combinations_with_replacement(range(self._dimension), 2))).T

    @cached_property
    def _assembler(self) -> StiffnessAssembler:
        """The assembler with a mode along each axis and each sum of two, which span all symmetric matrices."""
        directions = np.maximum(*np.eye(self._dimension)[self._axis_pairs])
        return StiffnessAssembler(*self._build_rows(directions), self.truss.dof_count)

    def _compute_relative_translations(self, displacements: Floats) -> Floats:
        """Return (member_count, dimension, case_count): the translation of each end relative to its start."""
        return np.asarray(self._compatibility_matrix @ displacements).reshape(len(self._spans), self._dimension, -1)

    def compute_deformed_geometry(self, displacements: Floats) -> tuple[Floats, Floats]:
        """Return the members' (member_count, dimension, case_count) directions, and their elongations."""
        translations = self._compute_relative_translations(displacements)
        chords = self._spans + translations
        lengths = np.sqrt((chords**2).sum(axis=1))
        elongations = ((chords + self._spans) * translations).sum(axis=1) / (lengths + self._lengths)
        return chords / lengths[:, None], elongations

    def compute_nodal_forces(self, directions: Floats, forces: Floats) -> Floats:
        """Return the (dof_count, case_count) resisting forces of the axial `forces` along `directions`."""
        return np.asarray(self._equilibrium_matrix @ (directions * forces[:, None]).reshape(-1, forces.shape[1]))

    def iterate_to_equilibrium(
        self,
        stiffness: Floats,
        solve: LinearSolver,
        loads: Floats,
        linear: Equilibrium,
        step_count: int = _MAX_ITERATION_COUNT,
    ) -> tuple[Equilibrium, Bools]:
        """Run the initial-stiffness iteration from `linear`. Return the result, and which cases have converged.

        `stiffness` (member_count,) is EA / L, `solve` its linear factorization, and `loads` (dof_count, case_count).
        The error falls by the ratio of the loads to the critical load in each step.
        """
        displacements, forces = linear
        initial_directions = self._spans / self._lengths[:, None]
        scales = np.abs(displacements).max(axis=0, initial=0)
        is_converged = scales == 0
        for _ in range(step_count):
            directions, elongations = self.compute_deformed_geometry(displacements)
            extra_forces = stiffness[:, None] * (elongations - self.truss.compatibility_matrix @ displacements)
            nonlinear_forces = self.compute_nodal_forces(directions - initial_directions, forces)
            nonlinear_forces += self.compute_nodal_forces(initial_directions, extra_forces)
            previous = displacements
            displacements = solve(loads - nonlinear_forces)
            forces = stiffness[:, None] * (self.truss.compatibility_matrix @ displacements) + extra_forces
            changes = np.abs(displacements - previous).max(axis=0, initial=0)
            is_converged = changes <= _TOLERANCE * scales
            if is_converged.all() or (changes > scales).any():
                break
        return Equilibrium(displacements, forces), is_converged

    def _factorize_tangent(
        self, stiffness: Floats, directions: Floats, elongations: Floats, forces: Floats
    ) -> LinearSolver:
        """Factorize the material plus geometric stiffness of one deformed configuration."""
        first, second = self._axis_pairs
        geometric_stiffness = forces / (self._lengths + elongations)
        axial_terms = (stiffness[:, None] - geometric_stiffness) * directions[:, :, 0]
        basic_stiffness = axial_terms[:, first] * directions[:, second, 0]
        basic_stiffness[:, first == second] = geometric_stiffness + axial_terms * (
            2 * directions[:, :, 0] - directions.sum(axis=1)
        )
        return self._assembler.factorize_stiffness(basic_stiffness.ravel())

    def _run_newton(
        self, stiffness: Floats, loads: Floats, start: Equilibrium
    ) -> tuple[Equilibrium, LinearSolver] | None:
        """Return the stable equilibrium that Newton's method reaches from `start`, and its tangent, or None."""
        displacements, forces = start
        for _ in range(_MAX_ITERATION_COUNT):
            directions, elongations = self.compute_deformed_geometry(displacements)
            try:
                solve = self._factorize_tangent(stiffness, directions, elongations, forces)
            except SingularStiffnessError:
                return None
            elastic_forces = stiffness[:, None] * elongations
            change = solve(loads - self.compute_nodal_forces(directions, elastic_forces))
            forces = elastic_forces + stiffness[:, None] * (
                directions * self._compute_relative_translations(change)
            ).sum(axis=1)
            displacements = displacements + change
            # Newton's method squares the error, so the next change would be negligible.
            if np.abs(change).max() <= np.sqrt(_TOLERANCE) * np.abs(displacements).max():
                return Equilibrium(displacements, forces), solve
        return None

    def follow_path(
        self, stiffness: Floats, loads: Floats, start: tuple[float, Equilibrium], end_factor: float, max_step: float
    ) -> tuple[float, Equilibrium]:
        """Increase the load factor on one case's `loads` (dof_count, 1) from `start` to `end_factor`.

        Return the factor that was reached and its equilibrium. It is lower at a bifurcation or a limit point.
        """
        factor, equilibrium = start
        step = max_step
        has_failed = False
        while factor < end_factor and step > _LIMIT_TOLERANCE * max(factor, 1e-3 * max_step):
            # A last step that is only a rounding error would be mistaken for a snap-through.
            next_factor = factor + step if factor + 1.2 * step < end_factor else end_factor
            result = self._run_newton(stiffness, next_factor * loads, equilibrium)
            if result is not None:
                next_equilibrium, solve = result
                increment = next_equilibrium.displacements - equilibrium.displacements
                predicted_increment = solve((next_factor - factor) * loads)
                actual = np.abs(self._compute_relative_translations(increment)).max()
                predicted = np.abs(self._compute_relative_translations(predicted_increment)).max()
                result = result if actual <= _MAX_STEP_GROWTH * predicted else None
            if result is None:
                step = (next_factor - factor) / 2
            else:
                factor = next_factor
                equilibrium = next_equilibrium
                step = step if has_failed else min(2 * step, max_step)
            has_failed = result is None
        return factor, equilibrium
