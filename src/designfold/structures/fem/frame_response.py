"""The static response of a frame to all of its analysis cases."""

from dataclasses import dataclass
from functools import cached_property

from designfold._numerics import Floats
from designfold.structures.fem import beam_columns
from designfold.structures.fem.solver import LinearSolver


@dataclass(frozen=True, eq=False)
class FrameResponse:
    """The response of one design of a frame in every analysis case.

    Attributes
    ----------
    rigidities : (element_count, 6)
        EA, EIy, EIz, GJ, and GAv in the strong and the weak plane.
    solve, stiffness_factor
        The last factorization of the analysis, and the factor on `rigidities` in it.
    linear_solve, linear_stiffness
        The first-order factorization and (element_count, mode_count) basic stiffness, with the full `rigidities`.
    loads, displacements : (dof_count, case_count)
    basic_stiffness : (element_count, mode_count, case_count)
    basic_forces : (element_count, mode_count, case_count)
        The basic force in each deformation mode.
    element_coefficients : (element_count, case_count, 16)
        The coefficients of the solution along each element, for the functions of `beam_columns`.
    first_order_axial_forces : (element_count, case_count)
        The first-order axial forces, positive in tension.
    axial_forces : (element_count, case_count)
        The axial forces in the geometric stiffness, which are zero in first order.
    unstable_case : int or None
        An analysis case with no stable equilibrium. If there is one, all results are those of first order.
    """

    rigidities: Floats
    solve: LinearSolver
    stiffness_factor: float
    linear_solve: LinearSolver
    linear_stiffness: Floats
    loads: Floats
    displacements: Floats
    basic_stiffness: Floats
    basic_forces: Floats
    element_coefficients: Floats
    first_order_axial_forces: Floats
    axial_forces: Floats
    unstable_case: int | None

    @cached_property
    def force_envelope(self) -> tuple[Floats, Floats]:
        """The peak internal forces along each element and their η, both (8, element_count, case_count)."""
        return beam_columns.compute_force_envelope(self.element_coefficients)
