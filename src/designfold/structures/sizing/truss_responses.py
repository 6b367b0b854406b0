"""Constraint screening for a truss: the selection of the few responses that may come to govern."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.truss_analysis import TrussAnalysis, TrussSolution
from designfold.structures.fem import sensitivity_kernels
from designfold.structures.sizing.predictor import select_nodal_displacements

_MAX_FORCES_PER_GROUP = 4  # for each sign, ranked by force and again by force times length squared
_MIN_FORCE_FRACTION = 0.6  # of the group's largest


class TrussResponses(NamedTuple):
    """Member forces, followed by displacements as fractions of their limits. Each is signed to be positive.

    Response r is the sum of ``weights[r]`` times the displacements at ``dofs[r]`` under ``combinations[r]``, and
    belongs to the constraint ``constraint_indices[r]``. Only the forces have entries in `members` and `signs`.
    """

    values: Floats
    dofs: Ints
    weights: Floats
    combinations: Ints
    constraint_indices: Ints
    members: Ints
    signs: Floats


def select_responses(analysis: TrussAnalysis, solution: TrussSolution, combination_classes: Ints) -> TrussResponses:
    """Select the forces and displacements of `solution` that may come to govern.

    Combinations with equal `combination_classes` have the same member checks, so their forces are ranked together.
    """
    forces = _select_forces(analysis, solution, combination_classes)
    if not analysis.displacement_checks:
        return forces
    values, functionals, constraint_indices = select_nodal_displacements(analysis, solution, forces.weights.shape[1])
    displacements = TrussResponses(values, *functionals, constraint_indices, constraint_indices[:0], values[:0])
    return TrussResponses._make(np.concatenate(pair) for pair in zip(forces, displacements, strict=True))


def _select_forces(analysis: TrussAnalysis, solution: TrussSolution, combination_classes: Ints) -> TrussResponses:
    """Select the most critical member forces for each group, combination class and sign."""
    truss = analysis.truss
    groups = truss.geometry.group
    combination_count = len(combination_classes)
    forces = analysis.compute_design_forces(solution)
    bins = ((combination_classes * len(solution.section_indices) + groups[:, None]) * 2 + (forces < 0)).ravel()
    magnitudes = np.abs(forces)
    buckling_lengths = analysis.bars.buckling_lengths[:2].max(axis=0)[:, None]
    is_selected = np.zeros(len(bins) + 1, dtype=bool)  # the last entry absorbs the padding index, -1
    for scores, max_count in (
        (magnitudes, _MAX_FORCES_PER_GROUP),  # for stress
        (magnitudes * buckling_lengths**2, _MAX_FORCES_PER_GROUP),  # for buckling
        (np.repeat(buckling_lengths, combination_count), 1),  # for slenderness
    ):
        is_selected[sensitivity_kernels.find_top_scores(scores.ravel(), bins, max_count, _MIN_FORCE_FRACTION)] = True
    members, combinations = np.divmod(np.flatnonzero(is_selected[:-1]), combination_count)
    signs = np.where(forces[members, combinations] < 0, -1.0, 1.0)
    is_elastic = (forces == solution.forces)[members, combinations]  # a bracing force is predicted as constant
    weights = truss.direction_cosines[members] * (is_elastic * signs * solution.stiffness[members])[:, None]
    values = magnitudes[members, combinations]
    dofs = truss.member_dofs[members]
    return TrussResponses(values, dofs, weights, combinations, groups[members], members, signs)
