"""The buckling resistance of members to EN 1993-1-1:2005, section 6.3 and Annex B."""

from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.codes.clause_result import (
    ClauseDetails,
    ClauseResult,
    IntermediateValues,
    check_capacity,
    check_interaction,
)
from designfold.structures.codes.column_buckling import (
    compute_flexural_buckling_ratio,
    compute_reduction_factor,
    compute_torsional_buckling_ratio,
)
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.eurocode.classification import CharacteristicResistance, apply_partial_factor
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.codes.lateral_torsional import (
    END_STATION,
    INNER_STATIONS,
    START_STATION,
    build_flange_checks,
    compute_c1,
    compute_critical_moment,
)

# The imperfection factors α of the buckling curves (tables 6.1 and 6.3).
CURVE_A = 0.21
CURVE_B = 0.34
CURVE_C = 0.49
CURVE_D = 0.76
_CURVES = np.array([CURVE_A, CURVE_B, CURVE_C, CURVE_D])


class MemberBucklingResults(NamedTuple):
    """The results of 6.3.1 to 6.3.3. `torsional` is meaningful only for I-sections."""

    strong_flexural: ClauseResult
    weak_flexural: ClauseResult
    torsional: ClauseResult
    lateral_torsional: ClauseResult
    strong_interaction: ClauseResult
    weak_interaction: ClauseResult


class _ColumnMode(NamedTuple):
    """A buckling mode in compression: its relative slenderness λ̄, and the check of NEd against Nb,Rd."""

    slenderness: Floats
    result: ClauseResult


class _ColumnModes(NamedTuple):
    """Flexural buckling about y and about z, and torsional buckling."""

    strong: _ColumnMode
    weak: _ColumnMode
    torsional: _ColumnMode


class _FlangeBuckling(NamedTuple):
    """Lateral-torsional buckling of one flange. `capacity` is Mb,Rd, and `utilization` is `moment` / `capacity`."""

    moment: Floats
    capacity: Floats
    utilization: Floats
    Lb: Floats
    C1: Floats
    Mcr: Floats
    slenderness: Floats
    alpha: Floats
    chi: Floats


class _InteractionFactors(NamedTuple):
    """The factors of tables B.1 to B.3."""

    kyy: Floats
    kyz: Floats
    kzy: Floats
    kzz: Floats
    Cmy: Floats
    Cmz: Floats | float
    CmLT: Floats


def select_buckling_curves(section: CrossSection, mm: float) -> tuple[Floats, Floats]:
    """Return the imperfection factors about y and z, from table 6.2 for S235 to S420.

    `mm` is one millimetre in the units of `section`.
    """
    is_thick = section.tf > 40 * mm * (1 + 1e-9)
    is_wide = section.depth <= 1.2 * section.width * (1 + 1e-9)
    curve_index = np.where(section.is_welded, 1 + is_thick, is_thick | is_wide)
    hollow_alpha = np.where(section.is_hot_finished, CURVE_A, CURVE_C)
    return (
        np.where(section.is_i_section, _CURVES[curve_index], hollow_alpha),
        np.where(section.is_i_section, _CURVES[curve_index + 1], hollow_alpha),
    )


def check_member_buckling(
    section: CrossSection,
    forces: DesignForces,
    lengths: DesignLengths,
    resistance: CharacteristicResistance,
    mm: float,
    gamma_M1: float,
) -> MemberBucklingResults:
    """Check buckling in compression, in bending and in both (6.61, 6.62), against `resistance` / `gamma_M1`.

    `mm` is one millimetre in the units of `section`.
    """
    modes = _check_column_buckling(section, forces, lengths, resistance.compression, mm, gamma_M1)
    lateral_torsional, is_torsionally_flexible = _check_ltb(section, forces, lengths, resistance.moment, gamma_M1)
    ny = modes.strong.result.utilization
    nz = np.maximum(modes.weak.result.utilization, modes.torsional.result.utilization)
    my = lateral_torsional.utilization
    mz = forces.weak_moment / apply_partial_factor(resistance.weak_moment, gamma_M1)

    def compute_factors() -> _InteractionFactors:
        return _compute_interaction_factors(
            section, forces, lengths, modes, nz, resistance.is_plastic, is_torsionally_flexible
        )

    def compute_values() -> IntermediateValues:
        return {"ny": ny, "nz": nz, "my": my, "mz": mz} | compute_factors()._asdict()

    about_y = ny
    about_z = nz
    if my.any() or mz.any():
        factors = compute_factors()
        about_y = ny + factors.kyy * my + factors.kyz * mz
        about_z = nz + factors.kzy * my + factors.kzz * mz
    return MemberBucklingResults(
        modes.strong.result,
        modes.weak.result,
        modes.torsional.result,
        lateral_torsional,
        check_interaction("6.3.3 compression and bending, strong axis", about_y, compute_values),
        check_interaction("6.3.3 compression and bending, weak axis", about_z, compute_values),
    )


def _check_column_buckling(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, NRk: Floats, mm: float, gamma_M1: float
) -> _ColumnModes:
    """Check 6.3.1. Without I-sections, the weak-axis mode also fills the torsional field."""
    strong_alpha, weak_alpha = select_buckling_curves(section, mm)
    squash_load = section.A * section.fy
    NRd = apply_partial_factor(NRk, gamma_M1)

    def check_mode(clause_id: str, buckling_ratio: Floats, alpha: Floats) -> _ColumnMode:
        """Check the mode whose critical load is `squash_load` / `buckling_ratio`."""
        slenderness = np.sqrt(buckling_ratio * NRk / squash_load)
        chi = compute_reduction_factor(slenderness, alpha)

        def compute_values() -> IntermediateValues:
            with np.errstate(divide="ignore"):
                return {"Ncr": squash_load / buckling_ratio, "slenderness": slenderness, "alpha": alpha, "chi": chi}

        return _ColumnMode(slenderness, check_capacity(clause_id, forces.compression, chi * NRd, compute_values))

    strong_ratio = compute_flexural_buckling_ratio(section, section.Iy, lengths.Ly)
    weak_ratio = compute_flexural_buckling_ratio(section, section.Iz, lengths.Lz)
    strong = check_mode("6.3.1 flexural buckling, strong axis", strong_ratio, strong_alpha)
    weak = check_mode("6.3.1 flexural buckling, weak axis", weak_ratio, weak_alpha)
    if not section.has_i_sections:
        return _ColumnModes(strong, weak, weak)
    torsional_ratio = compute_torsional_buckling_ratio(section, lengths)
    return _ColumnModes(strong, weak, check_mode("6.3.1.4 torsional buckling", torsional_ratio, weak_alpha))


def _check_ltb(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, MRk: Floats, gamma_M1: float
) -> tuple[ClauseResult, Bools]:
    """Return the result of 6.3.2, and where the member is susceptible to torsional deformation (table B.2)."""
    peak_moment = forces.strong_moment
    MRd = apply_partial_factor(MRk, gamma_M1)
    utilization = peak_moment / MRd
    is_torsionally_flexible = section.is_i_section & (np.maximum(lengths.Lb_top, lengths.Lb_bottom) > 0)
    is_ltb_susceptible = section.is_i_section | (section.is_box & (section.Iy > section.Iz))

    def compute_flanges() -> list[_FlangeBuckling]:
        return _compute_flange_buckling(section, forces, lengths, MRk * is_ltb_susceptible, MRd)

    if peak_moment.any() and is_ltb_susceptible.any():
        for flange in compute_flanges():
            utilization = np.maximum(utilization, flange.utilization)
            is_torsionally_flexible = is_torsionally_flexible | (flange.chi < 1)

    def compute_details() -> ClauseDetails:
        top, bottom = compute_flanges()
        is_top = top.utilization >= bottom.utilization
        governing = _FlangeBuckling._make(np.where(is_top, *pair) for pair in zip(top, bottom, strict=True))
        values = {
            "Lb": governing.Lb,
            "C1": governing.C1,
            "Mcr": governing.Mcr,
            "slenderness": governing.slenderness,
            "alpha": governing.alpha,
            "chi": governing.chi,
        }
        return ClauseDetails(governing.moment, governing.capacity, values)

    result = ClauseResult("6.3.2 bending and lateral-torsional buckling", utilization, compute_details)
    return result, is_torsionally_flexible


def _compute_flange_buckling(
    section: CrossSection, forces: DesignForces, lengths: DesignLengths, MRk: Floats, MRd: Floats
) -> list[_FlangeBuckling]:
    """Return the lateral-torsional buckling values of the top flange and of the bottom flange.

    Rolled I-sections follow 6.3.2.3 without the factor f. Welded ones and boxes follow 6.3.2.2.
    `MRk` sets the slenderness, and is 0 for a section that is not susceptible.
    """
    is_rolled = section.is_i_section & ~section.is_welded
    is_deep = section.depth > 2 * section.width * (1 + 1e-9)
    rolled_alpha = np.where(is_deep, CURVE_C, CURVE_B)
    alpha = np.where(is_rolled, rolled_alpha, np.where(section.is_welded & ~is_deep, CURVE_C, CURVE_D))
    plateau = np.where(is_rolled, 0.4, 0.2)
    beta = np.where(is_rolled, 0.75, 1.0)
    flanges = []
    for moment, Lb, C1 in build_flange_checks(section, forces, lengths, compute_c1):
        Mcr = C1 * compute_critical_moment(section, Lb)
        slenderness = np.sqrt(MRk / Mcr)
        # 6.3.2.2(4) allows buckling to be ignored up to a slenderness of 0.4.
        chi = np.where(slenderness > 0.4, compute_reduction_factor(slenderness, alpha, plateau, beta), 1.0)
        capacity = chi * MRd
        flanges.append(_FlangeBuckling(moment, capacity, moment / capacity, Lb, C1, Mcr, slenderness, alpha, chi))
    return flanges


def compute_uniform_moment_factor(diagram: Floats, peak_moment: Floats) -> Floats:
    """Return Cm of table B.3 for `diagram`, with the factors of a uniform load, which bound those of a point load.

    Ms is the midspan moment of a nearly linear diagram. As the offset from its chord grows relative to `peak_moment`,
    Cm moves to its largest value at the three inner stations, because a load may be off centre.
    """
    start = diagram[START_STATION]
    end = diagram[END_STATION]
    Ms = diagram[INNER_STATIONS]
    Mh = np.where(np.abs(start) >= np.abs(end), start, end)
    nonzero_Mh = Mh + (Mh == 0)
    psi = np.minimum((start + end - Mh) / nonzero_Mh, 0.0)
    is_end_larger = np.abs(Ms) < np.abs(Mh)
    # The ratio is αs where the end moment is the larger, and αh elsewhere.
    alpha = np.where(is_end_larger, Ms, Mh) / np.where(is_end_larger, nonzero_Mh, Ms + (Ms == 0))
    has_reversal = alpha < 0
    station_factors = np.where(
        is_end_larger,
        np.maximum(np.where(has_reversal, 0.1 * (1 - psi), 0.2) + 0.8 * np.abs(alpha), 0.4),
        0.95 + 0.05 * alpha * (1 + 2 * psi * has_reversal),
    )
    _, midspan_factor, _ = station_factors
    chord_offset = np.abs(Ms - start - np.multiply.outer((0.25, 0.5, 0.75), end - start)).max(axis=0)
    weight = np.minimum(np.maximum(5 * chord_offset / np.where(peak_moment > 0, peak_moment, 1.0) - 0.25, 0.0), 1.0)
    return np.where(diagram.any(axis=0), midspan_factor + weight * (station_factors.max(axis=0) - midspan_factor), 1.0)


def _compute_interaction_factors(
    section: CrossSection,
    forces: DesignForces,
    lengths: DesignLengths,
    modes: _ColumnModes,
    nz: Floats,
    is_plastic: Bools,
    is_torsionally_flexible: Bools,
) -> _InteractionFactors:
    """Return the factors of Annex B. `nz` is the larger utilization of the weak-axis and torsional `modes`."""
    # Above n = 1 the member has already failed, and the factors would become negative.
    ny = np.minimum(modes.strong.result.utilization, 1.0)
    nz = np.minimum(nz, 1.0)
    lambda_y = np.minimum(modes.strong.slenderness, 1.0)
    lambda_z = np.minimum(modes.weak.slenderness, 1.0)

    peak_moment = forces.strong_moment
    Cmy = compute_uniform_moment_factor(forces.diagram, peak_moment)
    CmLT = Cmy
    if forces.top_diagram is not forces.diagram:
        CmLT = np.maximum(
            compute_uniform_moment_factor(forces.top_diagram, peak_moment),
            compute_uniform_moment_factor(forces.bottom_diagram, peak_moment),
        )
    Cmy = np.where(lengths.has_diagram, Cmy, 1.0)
    CmLT = np.where(lengths.has_top_diagram * lengths.has_bottom_diagram, CmLT, 1.0)

    kyy = Cmy * (1 + np.where(is_plastic, lambda_y - 0.2, 0.6 * lambda_y) * ny)
    plastic_coefficient = np.where(section.is_i_section, 2 * lambda_z - 0.6, lambda_z - 0.2)
    kzz = 1 + np.where(is_plastic, plastic_coefficient, 0.6 * lambda_z) * nz
    Cmz: Floats | float = 1.0
    if forces.weak_moment.any():
        Cmz = np.where(
            lengths.has_weak_diagram, compute_uniform_moment_factor(forces.weak_diagram, forces.weak_moment), 1.0
        )
        kzz = kzz * Cmz
    kyz = np.where(is_plastic, 0.6, 1.0) * kzz
    kzy = 1 - np.where(is_plastic, 0.1, 0.05) * lambda_z * nz / (CmLT - 0.25)
    max_plastic_kzy = 0.6 + np.maximum(modes.weak.slenderness, modes.torsional.slenderness)
    kzy = np.where(is_plastic, np.minimum(kzy, max_plastic_kzy), kzy)
    kzy = np.where(is_torsionally_flexible, kzy, np.where(is_plastic, 0.6, 0.8) * kyy)
    return _InteractionFactors(kyy, kyz, kzy, kzz, Cmy, Cmz, CmLT)
