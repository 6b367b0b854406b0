"""The solution of one design of a frame, with the derived results that several checks share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.array_indices import (
    BENDING_RIGIDITIES,
    COMPRESSION,
    MY,
    MZ,
    RIGIDITY_COUNT,
    SHEAR,
    SHEAR_RIGIDITIES,
    TENSION,
    VY,
    VZ,
    WEAK_SHEAR,
    N,
    T,
)
from designfold.structures.checks.restraint_state import RestraintModel, RestraintState
from designfold.structures.fem import beam_columns
from designfold.structures.fem.frame_response import FrameResponse
from designfold.structures.sections.table import SectionTable

_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(5)
_FORCE_PEAKS = [TENSION, COMPRESSION, SHEAR, WEAK_SHEAR]
_RIGIDITY_FORCES = [N, MY, MZ, T, VZ, VY]  # the internal force that each of EA, EIy, EIz, GJ and the two GAv resists
_HALF_LENGTH = 11  # the index of L / 2 among an element's coefficients
_AXIAL_MODE = 0  # the index of elongation among an element's deformation modes

ResultT = TypeVar("ResultT")


@dataclass(frozen=True, eq=False)
class FrameSolution:
    """The response of one design to every analysis case.

    Attributes
    ----------
    section_indices : (group_count,)
        Each group's row in `sections`.
    response
        The displacements and internal forces.
    restraint_model
        The restraints that do not depend on the design.
    min_load_ratio
        A ratio of the loads to the elastic critical load below this is not computed.
    """

    sections: SectionTable
    section_indices: Ints
    response: FrameResponse
    restraint_model: RestraintModel
    min_load_ratio: float
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def memoize(self, compute: Callable[["FrameSolution"], ResultT]) -> ResultT:
        """Return ``compute(self)``, which is evaluated once. `compute` is a bound method of a check."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]

    @property
    def displacements(self) -> Floats:
        """The (dof_count, case_count) displacements of the free degrees of freedom."""
        return self.response.displacements

    def compute_energy_components(self, cases: Ints) -> Floats:
        """Return the (6, element_count, len(cases)) strain energies due to EA, EIy, EIz, GJ and GAv in each plane."""
        coefficients = self.response.element_coefficients
        elements, columns, points = np.indices((len(coefficients), len(cases), len(_GAUSS_POINTS))).reshape(3, -1)
        forces = beam_columns.evaluate_internal_forces(coefficients, elements, cases[columns], _GAUSS_POINTS[points])[
            _RIGIDITY_FORCES
        ]
        integrals = forces.reshape(len(forces), len(coefficients), len(cases), -1) ** 2 @ _GAUSS_WEIGHTS
        return np.asarray(integrals * coefficients[:, :1, _HALF_LENGTH] / (2 * self.response.rigidities.T[:, :, None]))

    @cached_property
    def element_energies(self) -> Floats:
        """The (4, element_count, case_count) strain energies: axial, bending and shear per plane, and torsional."""
        energies = self.compute_energy_components(np.arange(self.displacements.shape[1]))
        energies[BENDING_RIGIDITIES] += energies[SHEAR_RIGIDITIES]
        return energies[:RIGIDITY_COUNT]

    @property
    def strain_energies(self) -> Floats:
        """The (case_count,) strain energies."""
        return np.asarray(self.element_energies.sum(axis=(0, 1)))

    @cached_property
    def force_scale(self) -> float:
        """The largest axial or shear force."""
        return float(np.abs(self.response.force_envelope[0][_FORCE_PEAKS]).max())

    @cached_property
    def peak_forces(self) -> Floats:
        """The (8, segment_count, case_count) maximum forces of the design segments, in the order of `Actions`."""
        return self.restraint_model.segments.compute_peak_forces(self.response.force_envelope[0])

    @cached_property
    def restraint_state(self) -> RestraintState:
        """The buckling lengths and brace forces of this design."""
        member_groups = self.restraint_model.segments.mesh.geometry.group
        return RestraintState(
            self.restraint_model,
            self.sections.attributes,
            self.section_indices,
            self.sections.rigidities[self.section_indices[member_groups]],
            self.response.basic_forces[:, _AXIAL_MODE],
            self.peak_forces,
            self.force_scale,
        )
