"""Vlasov beam elements of doubly symmetric section, with cubic deflection and twist.

A node's degrees of freedom are u, v, w, the rotation vector φ, and the rate of twist. With the internal force F and
moment M, the second-order energy per length is

    Fx (φy² + φz² + r0² φx'²) / 2 − φx (Fy φy + Fz φz) / 2 − M · (φ × φ') / 2 + (q · a) φx² / 2,

where the load q acts at the offset a. This is the expansion of a geometrically exact beam's strains in φ, so the
moments are semitangential and stay in equilibrium at a joint of members at an angle (Argyris et al., 1979).
"""

import numpy as np

from .members import Member

_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)
_FRACTIONS = (_GAUSS_POINTS + 1) / 2
_HERMITE_COEFFICIENTS = np.array([[1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1]], dtype=float).T
_FIELD_DOFS = {"v": [1, 5, 8, 12], "w": [2, 4, 9, 11], "twist": [3, 6, 10, 13]}


def evaluate_shapes(name: str, order: int, lengths: np.ndarray, fractions: np.ndarray = _FRACTIONS) -> np.ndarray:
    """Return derivative `order` of the field "v", "w" or "twist", with shape (element_count, point_count, 14)."""
    values = np.polynomial.polynomial.polyval(fractions, np.polynomial.polynomial.polyder(_HERMITE_COEFFICIENTS, order))
    slope_sign = -1.0 if name == "w" else 1.0  # φy = −w'
    scales = np.where([False, True, False, True], slope_sign * lengths[:, None], 1.0) / lengths[:, None] ** order
    shapes = np.zeros((len(lengths), len(fractions), 14))
    shapes[:, :, _FIELD_DOFS[name]] = values.T * scales[:, None]
    return shapes


class ThinWalledElements:
    """Local matrices, of shape (element_count, 14, 14), of elements with the given `members` and `lengths`."""

    def __init__(self, members: list[Member], lengths: np.ndarray) -> None:
        self.lengths = lengths
        self._rotations = self._evaluate_rotations(0)
        self._curvatures = self._evaluate_rotations(1)
        sections = [member.section for member in members]
        A, Iy, Iz, J, Cw = np.array([[s.A, s.Iy, s.Iz, s.J, s.Cw] for s in sections]).T[:, :, None]
        E, G = np.array([[member.E, member.G] for member in members]).T[:, :, None]
        self._polar_radius_squared = (Iy + Iz) / A
        axial_strain = np.zeros_like(self._rotations[0])
        axial_strain[:, :, [0, 7]] = np.array([-1.0, 1.0]) / lengths[:, None, None]
        strains = [axial_strain, *self._curvatures, evaluate_shapes("twist", 2, lengths)]
        rigidities = [E * A, G * J, E * Iy, E * Iz, E * Cw]
        self.stiffness = sum(map(self._integrate, rigidities, strains, strains))

    def compute_geometric_stiffness(
        self, displacements: np.ndarray, uniform_loads: np.ndarray, height_terms: np.ndarray
    ) -> np.ndarray:
        """Return the geometric stiffness matrices of a first-order state.

        `displacements` (element_count, 14) and `uniform_loads` (element_count, 3) are in local axes, and
        `height_terms` (element_count,) is q · a.
        """
        forces, moments = self._compute_internal_forces(displacements, uniform_loads)
        rotations = self._rotations
        curvatures = self._curvatures
        matrices = self._integrate(forces[0] * self._polar_radius_squared, curvatures[0], curvatures[0])
        matrices += self._integrate(height_terms[:, None], rotations[0], rotations[0])
        for axis in (1, 2):
            matrices += self._integrate(forces[0], rotations[axis], rotations[axis])
            matrices -= self._integrate(forces[axis], rotations[0], rotations[axis])
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            matrices -= self._integrate(moments[i], rotations[j], curvatures[k])
            matrices += self._integrate(moments[i], rotations[k], curvatures[j])
        return (matrices + matrices.transpose(0, 2, 1)) / 2

    def _compute_internal_forces(self, displacements: np.ndarray, uniform_loads: np.ndarray) -> np.ndarray:
        """Return F and M on the positive face, with shape (2, 3, element_count, point_count)."""
        lengths = self.lengths[:, None, None]
        loads = uniform_loads[:, None]
        x = lengths * _FRACTIONS[:, None]
        axis = np.eye(3)[0]
        end_forces = np.einsum("eij,ej->ei", self.stiffness, displacements)[:, None]
        start_force = loads * lengths / 2 - end_forces[:, :, :3]
        start_moment = np.cross(axis, loads) * lengths**2 / 12 - end_forces[:, :, 3:6]
        moments = start_moment - np.cross(axis, start_force * x - loads * x**2 / 2)
        return np.array([start_force - loads * x, moments]).transpose(0, 3, 1, 2)

    def _evaluate_rotations(self, order: int) -> list[np.ndarray]:
        return [
            evaluate_shapes("twist", order, self.lengths),
            -evaluate_shapes("w", order + 1, self.lengths),
            evaluate_shapes("v", order + 1, self.lengths),
        ]

    def _integrate(self, factor: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        weights = factor * self.lengths[:, None] * _GAUSS_WEIGHTS / 2
        return (left * weights[:, :, None]).transpose(0, 2, 1) @ right
