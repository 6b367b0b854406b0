"""The resistance of cross-sections to EN 1993-1-1:2005, section 6.2.

n, my and mz are the axial force and the moments about y and z, each over its design resistance.
"""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.structures.codes.clause_result import (
    ClauseDetails,
    ClauseResult,
    check_capacity,
    check_interaction,
    check_scope_limit,
    restrict_results,
)
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.eurocode.classification import CharacteristicResistance, apply_partial_factor
from designfold.structures.codes.interface import DesignForces
from designfold.structures.codes.scope import NEGLIGIBLE_UTILIZATION, check_open_section_torsion

# Keeps utilizations finite where shear or torsion leaves no strength.
_MIN_STRENGTH_FRACTION = 0.01


class CrossSectionResults(NamedTuple):
    """The results of 6.2.3 to 6.2.9."""

    tension: ClauseResult
    compression: ClauseResult
    bending: ClauseResult
    weak_bending: ClauseResult
    shear_and_torsion: list[ClauseResult]
    interaction: ClauseResult


class _ShearResults(NamedTuple):
    """The results of 6.2.6, the shear area Av along the web, and TEd / TRd of a hollow section (else 0)."""

    strong: ClauseResult
    weak: ClauseResult
    area: Floats
    torsion_ratio: Floats


def check_cross_section(
    section: CrossSection, forces: DesignForces, resistance: CharacteristicResistance, gamma_M0: float
) -> CrossSectionResults:
    """Check `section` under each of the `forces` and under all together, against `resistance` / `gamma_M0`."""
    fyd = apply_partial_factor(section.fy, gamma_M0)
    tension = check_capacity("6.2.3 tension", forces.tension, section.A * fyd, lambda: {"fy": section.fy})
    compression = check_capacity(
        "6.2.4 compression",
        forces.compression,
        apply_partial_factor(resistance.compression, gamma_M0),
        lambda: {"fy": section.fy, "Aeff": resistance.compression / section.fy},
    )
    bending = check_capacity(
        "6.2.5 bending",
        forces.strong_moment,
        apply_partial_factor(resistance.moment, gamma_M0),
        lambda: {"fy": section.fy, "W": resistance.moment / section.fy},
    )
    weak_bending = check_capacity(
        "6.2.5 weak-axis bending",
        forces.weak_moment,
        apply_partial_factor(resistance.weak_moment, gamma_M0),
        lambda: {"fy": section.fy, "W": resistance.weak_moment / section.fy},
    )
    shear = _check_shear(section, forces, fyd)
    shear_and_torsion = [shear.strong, shear.weak]
    if not section.is_i_section.all():
        shear_and_torsion += restrict_results(~section.is_i_section, [_check_torsion_and_shear(shear)])
    n = np.maximum(tension.utilization, compression.utilization)
    interaction = _check_combined_forces(section, resistance, shear, n, bending.utilization, weak_bending.utilization)
    return CrossSectionResults(tension, compression, bending, weak_bending, shear_and_torsion, interaction)


def _check_shear(section: CrossSection, forces: DesignForces, fyd: Floats) -> _ShearResults:
    """Check both shear forces on the areas of 6.2.6(3), with η = 1. A pipe's first result is for their resultant."""
    shear_strength = fyd / np.sqrt(3)
    web_area = (section.depth - 2 * section.tf) * section.tw
    flange_area = (2 * section.width - section.tw - 2 * section.root_radius) * section.tf
    rolled_area = np.maximum(section.A - flange_area, web_area)
    hollow_area = section.A * np.where(section.is_pipe, 2 / np.pi, section.depth / (section.depth + section.width))
    area = np.where(section.is_i_section, np.where(section.is_welded, web_area, rolled_area), hollow_area)
    weak_area = np.where(
        section.is_i_section, 2 * section.width * section.tf, hollow_area * section.width / section.depth
    )
    torsion_ratio = forces.torque / (shear_strength * section.torsion_modulus)
    # Equation 6.26. The cap of 0.5 lies beyond the scope limit on an I-section's torque.
    torsion_reduction = np.sqrt(1 - section.is_i_section * np.minimum(torsion_ratio, 0.5) / 1.25)
    capacity = area * shear_strength * torsion_reduction
    weak_capacity = weak_area * shear_strength * torsion_reduction
    weak = check_capacity("6.2.6 weak-axis shear", forces.weak_shear, weak_capacity, lambda: {"Av": weak_area})
    utilization = forces.shear / capacity
    if section.has_pipes:
        utilization = np.where(section.is_pipe, np.hypot(utilization, weak.utilization), utilization)

    def compute_details() -> ClauseDetails:
        demand = np.where(section.is_pipe, np.hypot(forces.shear, forces.weak_shear), forces.shear)
        return ClauseDetails(demand, capacity, {"Av": area})

    strong = ClauseResult("6.2.6 shear", utilization, compute_details)
    return _ShearResults(strong, weak, area, torsion_ratio * ~section.is_i_section)


def _check_torsion_and_shear(shear: _ShearResults) -> ClauseResult:
    """Check the sum of a hollow section's utilizations in torsion and in shear, where it has a torque."""
    shear_ratio = np.maximum(shear.strong.utilization, shear.weak.utilization)
    return check_interaction(
        "6.2.7 torsion and shear",
        np.where(shear.torsion_ratio > NEGLIGIBLE_UTILIZATION, shear.torsion_ratio + shear_ratio, 0.0),
        lambda: {"torsion_ratio": shear.torsion_ratio, "shear_ratio": shear_ratio},
    )


def _check_combined_forces(
    section: CrossSection, resistance: CharacteristicResistance, shear: _ShearResults, n: Floats, my: Floats, mz: Floats
) -> ClauseResult:
    """Check 6.2.9, with the reductions for shear and torsion."""
    # 6.2.8 and 6.2.10: a shear force above half the resistance lowers fy by the fraction ρ in the shear area.
    available_fraction = np.maximum(1 - shear.torsion_ratio, _MIN_STRENGTH_FRACTION)
    web_rho = np.minimum(np.maximum(2 * shear.strong.utilization / available_fraction - 1, 0.0), 1.0) ** 2
    flange_rho = np.minimum(np.maximum(2 * shear.weak.utilization / available_fraction - 1, 0.0), 1.0) ** 2
    rho = np.maximum(web_rho, flange_rho)

    def compute_strength_fraction(web_fraction: Floats) -> Floats:
        """Return what shear leaves of a resistance to which the shear area contributes `web_fraction`."""
        return np.maximum(1 - flange_rho - web_fraction * (rho - flange_rho), _MIN_STRENGTH_FRACTION)

    if rho.any():
        area_fraction = np.where(section.is_pipe, 1.0, shear.area / section.A)
        modulus_fraction = (section.depth - 2 * section.tf) ** 2 * section.tw / (4 * section.Zy)
        n = n / compute_strength_fraction(area_fraction)
        my = my / compute_strength_fraction(np.where(section.is_i_section, modulus_fraction, area_fraction))
        mz = mz / compute_strength_fraction(np.where(section.is_i_section, area_fraction, 1.0))
    utilization = _compute_interaction(section, n, my, mz, resistance.is_plastic * (1 - rho))
    if shear.torsion_ratio.any():
        # A tube's torque stresses all its walls, so it enters the yield criterion of 6.2.1(5).
        utilization = np.where(utilization > 0, np.hypot(utilization, shear.torsion_ratio), 0.0)
    return check_interaction(
        "6.2.9 section under combined actions",
        utilization,
        lambda: {"n": n, "my": my, "mz": mz, "rho": rho, "torsion_ratio": shear.torsion_ratio},
    )


def _compute_interaction(section: CrossSection, n: Floats, my: Floats, mz: Floats, plasticity: Floats) -> Floats:
    """Return the factor by which the forces exceed the limit of 6.2.9.

    Each moment's resistance is Mpl · min(1, (1 − n) / k), and the exponents of 6.41 are 1. For an I-section's weak
    axis this is the chord of 6.38. With `plasticity` 0, and for pipes, it is the linear sum of 6.2.1(7).
    """
    aw = np.minimum(np.maximum(1 - 2 * section.width * section.tf / section.A, 0.0), 0.5) * ~section.is_pipe
    af = np.minimum(np.maximum(1 - 2 * section.depth * section.tw / section.A, 0.0), 0.5) * section.is_box
    if section.has_pipes:
        my = np.where(section.is_pipe, np.hypot(my, mz), my)
        mz = mz * ~section.is_pipe
    reduced_my = (1 - plasticity * aw / 2) * my
    reduced_mz = (1 - plasticity * np.where(section.is_i_section, aw, af / 2)) * mz

    def solve_load_factor(reduced: Floats, full: Floats) -> Floats:
        """Return the root u of `reduced` / (u − n) + `full` / u = 1, where n reduces one of the two resistances."""
        return (n + reduced + full + np.sqrt((n - full) ** 2 + reduced * (reduced + 2 * (n + full)))) / 2

    return np.maximum(
        np.maximum(my + mz, n + reduced_my + reduced_mz),
        np.maximum(solve_load_factor(reduced_my, mz), solve_load_factor(reduced_mz, my)),
    )


def check_shear_scope(section: CrossSection, forces: DesignForces, epsilon: Floats) -> list[ClauseResult]:
    """Check the scope limits on shear buckling (6.22, η = 1) and on an I-section's torque.

    `epsilon` is √(235 MPa / fy). The demand for shear buckling is the wall's slenderness over its limit.
    """
    total_shear = forces.shear + forces.weak_shear + forces.torque / section.depth
    has_shear = total_shear > NEGLIGIBLE_UTILIZATION * section.A * section.fy
    wall_depth = np.where(section.is_box, np.maximum(section.depth, section.width), section.depth) - 2 * section.tf
    wall_slenderness = wall_depth / (section.tw * epsilon)
    # 6.2.6 gives no limit for pipes, so the class 3 limit applies to them.
    ratio = np.where(section.is_pipe, section.depth / (90 * section.tw * epsilon**2), wall_slenderness / 72)
    results = [check_scope_limit("6.2.6(6) shear buckling not covered", ratio, 1.0, has_shear)]
    if section.has_i_sections:
        results.append(check_open_section_torsion("6.2.7 torsion of an open section not covered", section, forces))
    return results
