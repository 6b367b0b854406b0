"""Yield strength, cross-section class and characteristic resistances to EN 1993-1-1:2005, sections 3.2 and 5.5."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.codes.clause_result import ClauseResult, check_scope_limit
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.interface import DesignForces
from designfold.structures.codes.scope import NEGLIGIBLE_UTILIZATION

# The weak-axis bending stress, over fy, above which a box's deep walls are classified as compression flanges.
_WEB_AS_FLANGE_STRESS_RATIO = 0.05


class CharacteristicResistance(NamedTuple):
    """NRk, My,Rk and Mz,Rk for the section's class. `is_plastic` is true for classes 1 and 2."""

    is_plastic: Bools
    compression: Floats
    moment: Floats
    weak_moment: Floats


def apply_partial_factor(characteristic_value: Floats, gamma_M: float) -> Floats:
    """Return the design value, `characteristic_value` / `gamma_M`. A factor of 1 costs no array operation."""
    return characteristic_value if gamma_M == 1 else characteristic_value / gamma_M


def reduce_yield_strength(section: CrossSection, MPa: float, mm: float) -> tuple[CrossSection, list[ClauseResult]]:
    """Return `section` with table 3.1's lower fy above 40 mm, and the scope limits of that table.

    `MPa` and `mm` are those units in the model's units. The scope limits are stated in MPa and mm.
    """
    # The margins keep a value that is on a limit from crossing it in the conversion of units.
    thickness_mm = np.maximum(section.tf, section.tw) / mm * (1 - 1e-9)
    fy_MPa = section.fy / MPa * (1 - 1e-9)
    reduction = np.where(thickness_mm > 40, np.where(fy_MPa > 355, 30 * MPa, 20 * MPa), 0.0)
    max_thickness_mm = np.where(section.is_i_section, 80.0, np.where(section.is_hot_finished, 65.0, 40.0))
    scope_results = [
        check_scope_limit("3.2.1 thickness beyond table 3.1 not covered", thickness_mm, max_thickness_mm),
        check_scope_limit("3.2.1 fy above 460 MPa not covered", fy_MPa, 460),
    ]
    return replace(section, fy=np.maximum(section.fy - reduction, section.fy / 2)), scope_results


def classify_section(
    section: CrossSection, forces: DesignForces, epsilon: Floats, gamma_M0: float
) -> tuple[CharacteristicResistance, ClauseResult]:
    """Classify `section` under `forces` by table 5.2, with `epsilon` = √(235 MPa / fy).

    A web is classified under the actual axial force and the moment that would exhaust the section with it, so a small
    compression leaves a beam in its class for bending. That is unconservative for a strut, so a web that is class 4
    in pure compression resists compression with its effective width only (EN 1993-1-5, 4.4).

    Returns
    -------
    resistance : CharacteristicResistance
        The resistances for that class.
    class_4_scope : ClauseResult
        The scope limit that fails a class 4 section, with c/t over the class 3 limit as its demand.
    """
    # Each slenderness is c / (t ε), or d / (t ε²) for a pipe.
    outstand = (section.width - section.tw - 2 * section.root_radius) / 2
    flange_width = np.where(section.is_i_section, outstand, section.compute_flat_width(section.width))
    flange_slenderness = np.where(section.is_pipe, section.depth / epsilon, flange_width) / (section.tf * epsilon)
    flange_class_2_limit = np.where(section.is_i_section, 10.0, np.where(section.is_pipe, 70.0, 38.0))
    flange_class_3_limit = np.where(section.is_i_section, 14.0, np.where(section.is_pipe, 90.0, 42.0))
    web_slenderness = np.where(section.is_pipe, 0.0, section.web_depth / (section.tw * epsilon))
    web_area = np.where(section.is_box, 2.0, 1.0) * section.web_depth * section.tw
    plate_slenderness = np.maximum(web_slenderness, 42.0) / 56.8
    rho = np.where(web_slenderness > 42, (plate_slenderness - 0.22) / plate_slenderness**2, 1.0)

    fyd = apply_partial_factor(section.fy, gamma_M0)
    axial_stress_ratio = forces.compression / (section.A * fyd)
    strong_stress_ratio = forces.strong_moment / (section.Wy * fyd)
    weak_stress_ratio = forces.weak_moment / (section.Wz * fyd)
    alpha = np.minimum(0.5 + 0.5 * axial_stress_ratio * (section.A / web_area), 1.0)
    psi = np.minimum(2 * axial_stress_ratio - 1, 1.0)
    is_web_a_flange = section.is_box & (weak_stress_ratio > _WEB_AS_FLANGE_STRESS_RATIO)
    web_class_2_limit = np.where(is_web_a_flange, 38.0, 456 / (13 * alpha - 1))
    web_class_3_limit = np.where(is_web_a_flange, 42.0, 42 / (0.67 + 0.33 * psi))
    is_plastic = (flange_slenderness <= flange_class_2_limit) & (web_slenderness <= web_class_2_limit)

    weak_modulus = np.where(is_plastic, section.Zz, section.Wz)
    resistance = CharacteristicResistance(
        is_plastic,
        compression=section.fy * np.maximum(section.A - (1 - rho) * web_area, rho * section.A),
        moment=section.fy * np.where(is_plastic, section.Zy, section.Wy),
        weak_moment=section.fy * np.where(section.is_box & (web_slenderness > 38), rho * section.Wz, weak_modulus),
    )
    class_3_ratio = np.maximum(flange_slenderness / flange_class_3_limit, web_slenderness / web_class_3_limit)
    is_compressed = axial_stress_ratio + weak_stress_ratio + strong_stress_ratio > NEGLIGIBLE_UTILIZATION
    return resistance, check_scope_limit("5.5 class 4 section not covered", class_3_ratio, 1.0, is_compressed)
