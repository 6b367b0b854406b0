"""The flexibility of a structure's nodes under unit springs, which is independent of loads and sections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats, Ints
from designfold.structures.fem.solver import (
    DofMap,
    SingularStiffnessError,
    StiffnessAssembler,
    build_compatibility_matrix,
)

# Flexibilities in multiples of one bar's. Bars at an angle θ to the normal give 1 / (2 θ²).
BRACE_FLEXIBILITY = 1e3
# The top of a lattice tower of 50 square panels reaches this, and a mechanism gives 1 / (_SHIFT · its node count).
MECHANISM_FLEXIBILITY = 1e5
_SHIFT = 1e-11
_SAMPLE_COUNT = 16
GROUND = -1


class UnitSprings(NamedTuple):
    """Springs on the relative translation of two `nodes` (n, 2) along `directions` (n, 3). One may be `GROUND`."""

    nodes: Ints
    directions: Floats

    @classmethod
    def from_ground(cls, nodes: Ints, directions: Floats) -> "UnitSprings":
        """Return springs between the ground and each of `nodes` (n,), along `directions` (n, 3) or (3,)."""
        return cls(np.column_stack([np.full(len(nodes), GROUND), nodes]), np.broadcast_to(directions, (len(nodes), 3)))

    def select_rows(self, rows: Bools) -> "UnitSprings":
        """Return the springs that the mask `rows` marks."""
        return UnitSprings(self.nodes[rows], self.directions[rows])


class KinematicModel:
    """The translations of a structure's nodes, less those that `is_fixed` (node_count, 3) marks.

    `node_pairs` (n, 2) lists the nodes that springs may join, for a narrow band.
    """

    def __init__(self, points: Floats, is_fixed: Bools, node_pairs: Ints) -> None:
        self._dof_map = DofMap(~is_fixed, node_pairs, points)

    def sample_displacements(self, spring_sets: Sequence[UnitSprings]) -> Floats:
        """Return (node_count, 3, sample_count) displacements whose covariance is the flexibility of the springs."""
        dof_map = self._dof_map
        if not dof_map.dof_count:
            return dof_map.scatter_to_nodes(np.zeros((0, _SAMPLE_COUNT)))
        nodes, directions = map(np.concatenate, zip(*spring_sets, strict=True))
        dofs = np.vstack([dof_map.dof_index, np.full(3, -1)])[nodes].reshape(-1, 6)
        weights = np.hstack([-directions, directions])
        assembler = StiffnessAssembler(dofs, weights, dof_map.dof_count)
        # A diagonal shift makes the stiffness matrix of a mechanism positive definite.
        shift = _SHIFT
        while True:
            try:
                solve = assembler.factorize_stiffness(np.ones(len(dofs)), shift=shift)
                break
            except SingularStiffnessError:
                shift *= 10
        rng = np.random.default_rng(0)
        loads = build_compatibility_matrix(dofs, weights, dof_map.dof_count).T @ rng.standard_normal(
            (len(dofs), _SAMPLE_COUNT)
        )
        return dof_map.scatter_to_nodes(solve(loads + np.sqrt(shift) * rng.standard_normal(loads.shape)))


def estimate_flexibility(displacement_samples: Floats) -> Floats:
    """Return the variance over the last axis, which is a flexibility for the samples of a `KinematicModel`."""
    return np.asarray(np.mean(displacement_samples**2, axis=-1))
