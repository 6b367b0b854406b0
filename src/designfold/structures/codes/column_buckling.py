"""Flexural and torsional buckling of columns: the elastic critical loads and the European buckling curves."""

from typing import Protocol

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.interface import DesignLengths
from designfold.structures.codes.lateral_torsional import RISE_FACTOR, BeamSection


class ColumnSection(BeamSection, Protocol):
    """The properties that torsional buckling depends on."""

    @property
    def A(self) -> Floats:
        """The gross area."""


def compute_flexural_buckling_ratio(section: CrossSection, inertia: Floats, length: Floats) -> Floats:
    """Return the squash load over the Euler load for `inertia` and `length`: Fy / Fe, or λ̄² of the gross section."""
    return section.A * section.fy * length**2 / (np.pi**2 * section.E * inertia)


def compute_torsional_buckling_ratio(section: CrossSection, lengths: DesignLengths) -> Floats:
    """Return an I-section's squash load over its torsional buckling load (AISC E4), and 0 for a hollow section."""
    return section.A * section.fy * compute_torsional_flexibility(section, lengths, section.is_i_section)


def compute_torsional_flexibility(section: ColumnSection, lengths: DesignLengths, is_i_section: Bools) -> Floats:
    """Return the inverse of the torsional buckling load where `is_i_section` is true, and 0 elsewhere.

    Twist is restrained only where both flanges are. Lateral restraints between those points may be on one flange,
    which forces the section to rotate about that flange and can lower the load.
    """
    length = np.maximum(lengths.Lz, np.maximum(lengths.Lb_top, lengths.Lb_bottom))
    polar_inertia = section.Iy + section.Iz
    length_squared = length**2
    stiffness = np.pi**2 * section.E * section.Cw + section.G * section.J * length_squared
    offset_squared = np.where(lengths.Lz < length, section.depth**2 / 4, 0.0)
    stiffness_about_flange = stiffness + np.pi**2 * section.E * section.Iz * offset_squared
    about_centre = polar_inertia / np.where(is_i_section, stiffness, 1.0)
    about_flange = (polar_inertia + section.A * offset_squared) / np.where(is_i_section, stiffness_about_flange, 1.0)
    flexibility = length_squared / section.A * np.maximum(about_centre, about_flange)
    if np.any(lengths.rise):
        # An arch twists as it buckles laterally, so its torsional flexibility adds to the inverse of the Euler load.
        twist_flexibility = length_squared / np.where(stiffness > 0, stiffness, 1.0) + lengths.top_flexibility
        euler_flexibility = lengths.Lz**2 / (np.pi**2 * section.E * section.Iz)
        arch_flexibility = euler_flexibility + (8 / np.pi**2 * RISE_FACTOR * lengths.rise) ** 2 * twist_flexibility
        flexibility = np.maximum(flexibility, arch_flexibility * (lengths.rise > 0))
    return np.where(is_i_section, flexibility, 0.0)


def compute_reduction_factor(
    slenderness: Floats, alpha: Floats | float, plateau: Floats | float = 0.2, beta: Floats | float = 1.0
) -> Floats:
    """Return the buckling reduction factor χ of EN 1993-1-1, equations 6.49, 6.56 and 6.57.

    Parameters
    ----------
    slenderness
        The relative slenderness λ̄.
    alpha
        The imperfection factor of the buckling curve.
    plateau
        The slenderness up to which χ is 1.
    beta
        The factor on λ̄² in equation 6.57.
    """
    slenderness_squared = np.maximum(slenderness, plateau) ** 2
    phi = (1 + alpha * np.maximum(slenderness - plateau, 0.0) + beta * slenderness_squared) / 2
    chi = np.minimum(1 / (phi + np.sqrt(phi**2 - beta * slenderness_squared)), 1 / np.maximum(slenderness_squared, 1.0))
    return np.where(slenderness <= plateau, 1.0, chi)
