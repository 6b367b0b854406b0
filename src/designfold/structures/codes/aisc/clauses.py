"""The clauses of ANSI/AISC 360-22, chapters D to H. `phi` is the resistance factor φ throughout."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.structures.codes.aisc.strengths import (
    NominalStrengths,
    compute_compressive_strength,
    compute_ltb_strengths,
    compute_nominal_strengths,
)
from designfold.structures.codes.clause_result import (
    ClauseDetails,
    ClauseResult,
    IntermediateValues,
    check_capacity,
    check_interaction,
    check_scope_limit,
    mask_details,
    merge_minor_interaction,
    restrict_results,
)
from designfold.structures.codes.column_buckling import (
    compute_flexural_buckling_ratio,
    compute_torsional_buckling_ratio,
)
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.codes.lateral_torsional import build_flange_checks, compute_quarter_moments
from designfold.structures.codes.scope import NEGLIGIBLE_UTILIZATION, check_open_section_torsion


class _LimitState(NamedTuple):
    """A `ClauseResult` without its id, which depends on the section's shape."""

    utilization: Floats
    compute_details: Callable[[], ClauseDetails]


class _FlangeBuckling(NamedTuple):
    """Lateral-torsional buckling of one flange. `Mn` includes `Cb`, and `nominal_ratio` is `moment` / `Mn`."""

    moment: Floats
    Lb: Floats
    Cb: Floats
    Mn: Floats
    nominal_ratio: Floats


def check_clauses(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, phi: float, phi_stocky_web: float
) -> list[ClauseResult]:
    """Return the results of all clauses in reporting order, for the resistance factors of `Aisc360`."""
    nominal = compute_nominal_strengths(section, phi_stocky_web / phi)
    results = [
        check_capacity("D2 tension yielding", forces.tension, phi * section.fy * section.A),
        *_check_compression(section, forces, lengths, phi),
    ]
    axial_ratio = reduce(np.maximum, (result.utilization for result in results))
    bending = _check_strong_axis_bending(section, forces, lengths, nominal.moment, phi)
    weak_bending = _check_strength(forces.weak_moment, phi * nominal.weak_moment)
    shear, weak_shear = _check_shear(section, forces, nominal, phi)
    bending_ratio = bending.utilization + weak_bending.utilization
    interaction = _check_axial_force_and_bending(axial_ratio, bending_ratio)
    bending = _LimitState(
        merge_minor_interaction(bending.utilization, interaction.utilization), bending.compute_details
    )

    if section.has_i_sections:
        is_compact = section.width / (2 * section.tf) <= 0.38 * np.sqrt(section.E / section.fy)
        compact = ClauseResult("F2 bending and lateral-torsional buckling", *bending)
        noncompact = ClauseResult("F3 bending, flange and lateral-torsional buckling", *bending)
        results += restrict_results(section.is_i_section & is_compact, [compact])
        results += restrict_results(section.is_i_section & ~is_compact, [noncompact])
        i_section_results = [
            ClauseResult("F6 weak-axis bending", *weak_bending),
            ClauseResult("G2 shear", *shear),
            ClauseResult("G6 weak-axis shear", *weak_shear),
        ]
        results += restrict_results(section.is_i_section, i_section_results)
    if section.has_boxes:
        box_results = [
            ClauseResult("F7 bending", *bending),
            ClauseResult("F7 weak-axis bending", *weak_bending),
            ClauseResult("G4 shear", *shear),
            ClauseResult("G4 weak-axis shear", *weak_shear),
        ]
        results += restrict_results(section.is_box, box_results)
    if section.has_pipes:
        pipe_bending = ClauseResult(
            "F8 bending",
            np.maximum(bending.utilization, weak_bending.utilization),
            lambda: ClauseDetails(np.maximum(forces.strong_moment, forces.weak_moment), phi * nominal.moment, {}),
        )
        results += restrict_results(section.is_pipe, [pipe_bending, ClauseResult("G5 shear", *shear)])
    results.append(interaction)
    if not section.is_i_section.all():
        torsion = check_capacity("H3-1 torsion", forces.torque, phi * nominal.torque)
        shear_ratio = np.maximum(shear.utilization, weak_shear.utilization)
        combined = _check_combined_torsion(axial_ratio + bending_ratio, shear_ratio, torsion.utilization)
        results += restrict_results(section.is_pipe | section.is_box, [torsion, combined])
    return results + _check_scope(section, forces, bending_ratio)


def _check_strength(demand: Floats, capacity: Floats) -> _LimitState:
    return _LimitState(demand / capacity, lambda: ClauseDetails(demand, capacity, {}))


def _check_compression(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, phi: float
) -> list[ClauseResult]:
    """Check flexural buckling about both axes (E3), and torsional buckling of I-sections (E4)."""
    mode_ratios = [
        compute_flexural_buckling_ratio(section, section.Iy, lengths.Ly),
        compute_flexural_buckling_ratio(section, section.Iz, lengths.Lz),
    ]
    if section.has_i_sections:
        mode_ratios.append(compute_torsional_buckling_ratio(section, lengths))
    # The modes are stacked along a first axis, so that one call evaluates them all.
    buckling_ratios = np.stack(np.broadcast_arrays(section.is_covered, *mode_ratios)[1:])
    strength = compute_compressive_strength(section, buckling_ratios)
    capacities = phi * strength.Pn

    def compute_values(mode: int) -> IntermediateValues:
        with np.errstate(divide="ignore"):
            Fe = section.fy / buckling_ratios[mode]
        return {
            "slenderness": np.pi * np.sqrt(section.E / Fe),  # Lc / r, or its equivalent in torsion
            "Fe": Fe,
            "Fcr": strength.Fcr[mode],
            "Ae": np.broadcast_to(strength.Ae, capacities.shape)[mode],
            "Pn": strength.Pn[mode],
        }

    def check_mode(clause_id: str, mode: int) -> ClauseResult:
        return check_capacity(clause_id, forces.compression, capacities[mode], partial(compute_values, mode))

    results = [
        check_mode("E3 flexural buckling, strong axis", mode=0),
        check_mode("E3 flexural buckling, weak axis", mode=1),
    ]
    if section.has_i_sections:
        clause_id, utilization, compute_details = check_mode("E4 torsional buckling", mode=2)
        # E4 applies to a rolled shape only where the torsional unbraced length exceeds the lateral one.
        has_longer_torsional_length = np.maximum(lengths.Lb_top, lengths.Lb_bottom) > lengths.Lz * (1 + 1e-9)
        is_applicable = section.is_i_section & (section.is_welded | (lengths.rise > 0) | has_longer_torsional_length)
        results.append(
            ClauseResult(clause_id, utilization * is_applicable, mask_details(compute_details, is_applicable))
        )
    return results


def _check_strong_axis_bending(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, section_strength: Floats, phi: float
) -> _LimitState:
    """Check both flanges for lateral-torsional buckling, and `section_strength`: Mn for yielding and local buckling."""
    peak_moment = forces.strong_moment
    nominal_ratio = peak_moment / section_strength
    flanges = _compute_flange_buckling(section, forces, lengths) if peak_moment.any() else []
    for flange in flanges:
        nominal_ratio = np.maximum(nominal_ratio, flange.nominal_ratio)

    def compute_details() -> ClauseDetails:
        top, bottom = flanges or _compute_flange_buckling(section, forces, lengths)
        is_top = top.nominal_ratio >= bottom.nominal_ratio
        governing = _FlangeBuckling._make(np.where(is_top, *pair) for pair in zip(top, bottom, strict=True))
        is_ltb_governing = governing.nominal_ratio >= nominal_ratio
        Mn = np.where(is_ltb_governing, np.minimum(governing.Mn, section_strength), section_strength)
        values = {"Lb": governing.Lb, "Cb": governing.Cb, "Mn_section": section_strength, "Mn": Mn}
        return ClauseDetails(np.where(is_ltb_governing, governing.moment, peak_moment), phi * Mn, values)

    return _LimitState(nominal_ratio / phi, compute_details)


def _compute_flange_buckling(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths
) -> list[_FlangeBuckling]:
    """Return the lateral-torsional buckling values of the top flange and of the bottom flange."""
    checks = build_flange_checks(section, forces, lengths, _compute_cb)
    uniform_strengths = compute_ltb_strengths(section, [check.length for check in checks])
    flanges = []
    for (moment, Lb, Cb), uniform_strength in zip(checks, uniform_strengths, strict=True):
        Mn = Cb * uniform_strength
        flanges.append(_FlangeBuckling(moment, Lb, Cb, Mn, moment / Mn))
    return flanges


def _compute_cb(forces: DesignForces, diagram: Floats) -> Floats:
    """Return Cb of equation F1-1 for `diagram`, up to 3."""
    first, middle, last = compute_quarter_moments(diagram, forces.strong_moment)
    return np.minimum(12.5 / (2.5 + 3 * first + 4 * middle + 3 * last), 3.0)


def _check_shear(
    section: CrossSection, forces: DesignForces, nominal: NominalStrengths, phi: float
) -> tuple[_LimitState, _LimitState]:
    """Check shear along the web and along the flanges. For a pipe, the first result is for their resultant."""
    capacity = phi * nominal.shear
    weak_shear = _check_strength(forces.weak_shear, phi * nominal.weak_shear)
    utilization = forces.shear / capacity
    if section.has_pipes:
        utilization = np.where(section.is_pipe, np.hypot(utilization, weak_shear.utilization), utilization)

    def compute_details() -> ClauseDetails:
        demand = np.where(section.is_pipe, np.hypot(forces.shear, forces.weak_shear), forces.shear)
        return ClauseDetails(demand, capacity, {})

    return _LimitState(utilization, compute_details), weak_shear


def _check_axial_force_and_bending(axial_ratio: Floats, bending_ratio: Floats) -> ClauseResult:
    """Check H1-1 for `axial_ratio` = Pr / Pc and `bending_ratio` = Mrx / Mcx + Mry / Mcy.

    H1-1a and H1-1b bound a convex region, so their maximum passes the same members as the switch at Pr / Pc = 0.2.
    Unlike the switch, it is continuous and proportional to the forces.
    """
    return check_interaction(
        "H1-1 axial force and bending",
        np.maximum(axial_ratio + 8 / 9 * bending_ratio, axial_ratio / 2 + bending_ratio),
        lambda: {"axial_ratio": axial_ratio, "bending_ratio": bending_ratio},
    )


def _check_combined_torsion(normal_ratio: Floats, shear_ratio: Floats, torsion_ratio: Floats) -> ClauseResult:
    """Check H3-6, as the factor by which the forces exceed its limit. `normal_ratio` is Pr / Pc + Mr / Mc.

    The clause starts at `torsion_ratio` = Tr / Tc = 0.2. It is scaled down below that, to keep it continuous.
    """
    load_factor = (normal_ratio + np.hypot(normal_ratio, 2 * (shear_ratio + torsion_ratio))) / 2
    return check_interaction(
        "H3-6 torsion with other actions",
        load_factor * np.minimum(torsion_ratio / 0.2, 1.0) ** 2,
        lambda: {"normal_ratio": normal_ratio, "shear_ratio": shear_ratio, "torsion_ratio": torsion_ratio},
    )


def _check_scope(section: CrossSection, forces: DesignForces, bending_ratio: Floats) -> list[ClauseResult]:
    """Check the limits on wall slenderness and on an I-section's torque, beyond which no clause is implemented."""
    sqrt_E_Fy = np.sqrt(section.E / section.fy)
    negligible_moment = NEGLIGIBLE_UTILIZATION * section.fy * section.Zy
    results = []
    if section.has_i_sections:
        is_applicable = section.is_i_section & (forces.strong_moment > negligible_moment)
        slenderness = section.web_depth / section.tw
        results += [
            check_scope_limit("F4 noncompact or slender web not covered", slenderness, 3.76 * sqrt_E_Fy, is_applicable),
            check_open_section_torsion("H3.3 torsion of an open section not covered", section, forces),
        ]
    if section.has_boxes:
        is_loaded = (bending_ratio > NEGLIGIBLE_UTILIZATION) | (forces.torque > negligible_moment)
        slenderness = section.compute_flat_width(np.maximum(section.depth, section.width)) / section.tw
        limit = np.minimum(5.70 * sqrt_E_Fy, 260.0)
        results.append(check_scope_limit("F7 slender web not covered", slenderness, limit, section.is_box & is_loaded))
    if section.has_pipes:
        slenderness = section.depth / section.tw
        limit = 0.45 * sqrt_E_Fy**2
        results.append(check_scope_limit("F8 D/t above 0.45 E/Fy not covered", slenderness, limit, section.is_pipe))
    return results
