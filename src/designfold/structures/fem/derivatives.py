"""Design sensitivities by direct differentiation: exact derivatives by each group's stiffness and weight.

All derivatives come from one factorization of K. Multiplying group g's EA by 1 + s changes the displacements u by
``-s (I + s M)⁻¹ M u``, where M = K⁻¹ K_g has its eigenvalues t in [0, 1]. Two solves give M u and M² u, that is, the
first and second derivatives. Interpolating 1 / (1 + s t) at the two Gauss points t₁ and t₂ of M's spectrum, weighted
by u, gives a rational approximation for large steps:

    Δu = (-s (1 + s (t₁ + t₂)) M u + s² M² u) / ((1 + s t₁) (1 + s t₂)).

This is exact for a group of one or two deformation modes, and for a statically determinate structure. In a frame, a
"group" in this module is one section property of a member group: the deformation modes that depend on A, Iy, Iz or J.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.fem import sensitivity_kernels
from designfold.structures.fem.solver import LinearSolver

_MAX_BLOCK_SIZE = 1_000_000  # values in one block of displacement fields; larger blocks exceed the processor cache

# Indices into the first axis of `ResponseDerivatives.terms`.
FIRST_ORDER_TERM = 0  # the response to M u
SECOND_ORDER_TERM = 1  # the response to M² u
SELF_WEIGHT_TERM = 2  # the response to a unit mass per length; present only under self-weight


class StiffnessSystem(NamedTuple):
    """The factorized stiffness matrix K = Bᵀ diag(k) B, with the group of each deformation mode.

    Attributes
    ----------
    dofs, weights : (mode_count, n)
        The rows of B, as `StiffnessAssembler` takes them.
    group_indices, basic_stiffness : (mode_count,)
        The group and k of each deformation mode.
    """

    dofs: Ints
    weights: Floats
    group_indices: Ints
    basic_stiffness: Floats
    group_count: int
    dof_count: int
    solve: LinearSolver


class LinearFunctionals(NamedTuple):
    """Responses that are linear in the displacements.

    Response r is the sum of ``weights[r]`` times the displacements at ``dofs[r]`` in the analysis case ``cases[r]``.
    """

    dofs: Ints
    weights: Floats
    cases: Ints


@dataclass(frozen=True)
class ResponseDerivatives:
    """The derivatives of some responses, followed by those of the strain energy in each analysis case.

    Attributes
    ----------
    terms : (term_count, response_count, group_count)
        The responses to M u, to M² u and, under self-weight, to a unit mass per length.
    cases : (response_count,)
        The analysis case of each response.
    mean_eigenvalues, gauss_point_sums, gauss_point_products : (case_count, group_count)
        The mean of t, t₁ + t₂ and t₁ t₂.
    """

    terms: Floats
    cases: Ints
    mean_eigenvalues: Floats
    gauss_point_sums: Floats
    gauss_point_products: Floats

    def predict_changes(self, group_indices: Ints, group_starts: Ints, steps: Floats, added_mass: Floats) -> Floats:
        """Return the (response_count, candidate_count) changes of the responses.

        Candidate c multiplies the stiffness of ``group_indices[c]`` by ``1 + steps[c]``, and adds ``added_mass[c]``
        per length. The candidates are sorted by group, and those of group g begin at ``group_starts[g]``.
        """
        linear_factors = 1 + self.gauss_point_sums[:, group_indices] * steps
        rational_steps = steps / (linear_factors + self.gauss_point_products[:, group_indices] * steps**2)
        term_factors = np.empty((len(self.terms), *rational_steps.shape))
        term_factors[FIRST_ORDER_TERM] = -rational_steps * linear_factors
        term_factors[SECOND_ORDER_TERM] = rational_steps * steps
        term_factors[SELF_WEIGHT_TERM:] = added_mass
        return sensitivity_kernels.predict_response_changes(self.terms, self.cases, term_factors, group_starts)

    def select_groups(self, groups: slice, *, include_self_weight: bool) -> "ResponseDerivatives":
        """Return the derivatives by `groups` alone, without the self-weight term unless `include_self_weight`."""
        term_count = SELF_WEIGHT_TERM + include_self_weight
        return ResponseDerivatives(
            np.ascontiguousarray(self.terms[:term_count, :, groups]),
            self.cases,
            self.mean_eigenvalues[:, groups],
            self.gauss_point_sums[:, groups],
            self.gauss_point_products[:, groups],
        )

    def add_self_weight(
        self, responses: LinearFunctionals, weight_displacements: Floats, weight_work: Floats, gravity: Floats
    ) -> "ResponseDerivatives":
        """Return a copy with the self-weight term.

        Parameters
        ----------
        responses
            The functionals that were differentiated.
        weight_displacements : (dof_count, member_group_count)
            The displacements under a unit weight per length on each group.
        weight_work : (case_count, member_group_count)
            The work of that weight on each case's displacements.
        gravity : (case_count,)
            The factored weight of a unit mass.
        """
        term = np.zeros((1, *self.terms.shape[1:]))
        fields = np.ascontiguousarray(weight_displacements)[:, None]
        sensitivity_kernels.accumulate_responses(*responses, np.ones((1, len(gravity))), fields, term[0])
        term[0, len(responses.cases) :, : fields.shape[2]] = weight_work
        return replace(self, terms=np.concatenate([self.terms, term * gravity[self.cases, None]]))


def differentiate_responses(
    system: StiffnessSystem, elastic_forces: Floats, responses: LinearFunctionals, load_case_count: int
) -> ResponseDerivatives:
    """Return the derivatives of `responses` and of the strain energies by the stiffness of each group of `system`.

    `elastic_forces` (mode_count, case_count) is each mode's basic stiffness times its deformation. The analysis cases
    are linear combinations of `load_case_count` load cases, exactly so in first order, so only a basis of that many
    is solved for.
    """
    case_count = elastic_forces.shape[1]
    response_count = len(responses.cases)
    is_reduced = load_case_count < case_count
    basis_to_cases = np.eye(case_count)
    if is_reduced:
        energies = elastic_forces.T @ (elastic_forces / system.basic_stiffness[:, None])
        norms = np.sqrt(energies.diagonal()) + 1e-150
        basis = np.linalg.eigh(energies / norms / norms[:, None])[1][:, -load_case_count:]
        elastic_forces = elastic_forces @ (basis / norms[:, None])
        basis_to_cases = np.ascontiguousarray(basis.T * norms)
    terms = np.zeros((2, response_count + case_count, system.group_count))
    forces = np.empty((3, *elastic_forces.shape))  # of each mode under u, M u and M² u
    forces[0] = elastic_forces
    block_size = max(1, _MAX_BLOCK_SIZE // max(1, system.dof_count * system.group_count))
    for start in range(0, len(basis_to_cases), block_size):
        block = slice(start, start + block_size)
        for order in range(2):
            fields, forces[order + 1, :, block] = _solve_pseudo_loads(system, forces[order, :, block])
            sensitivity_kernels.accumulate_responses(*responses, basis_to_cases[block], fields, terms[order])
    if is_reduced:
        forces = forces @ basis_to_cases
    moments = sensitivity_kernels.compute_spectral_moments(
        forces, system.basic_stiffness, system.group_indices, system.group_count
    )
    terms[:, response_count:] = moments[:2] / 2
    cases = np.concatenate([responses.cases, np.arange(case_count)])
    return ResponseDerivatives(terms, cases, *_compute_gauss_points(moments))


def _solve_pseudo_loads(system: StiffnessSystem, basic_forces: Floats) -> tuple[Floats, Floats]:
    """Apply each group's M to the displacement field that gives its modes the `basic_forces`.

    Return the (dof_count, column_count, group_count) fields, and each mode's force under its own group's field.
    """
    modes = system.dofs, system.weights, system.group_indices
    forces = np.ascontiguousarray(basic_forces)
    loads = sensitivity_kernels.assemble_group_loads(*modes, forces, system.dof_count, system.group_count)
    fields = system.solve(loads.reshape(system.dof_count, loads.shape[1] * loads.shape[2]))
    fields = np.ascontiguousarray(fields).reshape(loads.shape)
    return fields, sensitivity_kernels.compute_group_forces(*modes, system.basic_stiffness, fields)


def _compute_gauss_points(moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean, and the sum and product of the two Gauss points, of a distribution on [0, 1].

    `moments` has the unnormalized moments of order 0 to 3 along its first axis. The Gauss points are the eigenvalues
    of the 2 × 2 Jacobi matrix, whose diagonal is `mean` and `second_diagonal`.
    """
    mean, second_moment, third_moment = moments[1:] / np.maximum(moments[0], 1e-300)
    variance = np.maximum(second_moment - mean**2, 1e-14)
    second_diagonal = np.minimum(np.maximum((third_moment - 2 * mean * second_moment + mean**3) / variance, 0), 1)
    midpoint = (mean + second_diagonal) / 2
    half_distance = np.sqrt((mean - second_diagonal) ** 2 / 4 + variance)
    lower = np.minimum(np.maximum(midpoint - half_distance, 0), 1)
    upper = np.minimum(midpoint + half_distance, 1)
    return np.minimum(mean, 1), lower + upper, lower * upper
