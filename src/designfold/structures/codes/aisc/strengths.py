"""Nominal strengths to ANSI/AISC 360-22, which depend only on the section and its lengths.

AISC's x and y axes are y and z here, and its elastic modulus S is W.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.structures.codes.cross_section import CrossSection


class NominalStrengths(NamedTuple):
    """Nominal strengths without lateral-torsional buckling. `shear` is scaled so that one φ applies to all."""

    moment: Floats
    weak_moment: Floats
    shear: Floats
    weak_shear: Floats
    torque: Floats


class CompressiveStrength(NamedTuple):
    """The critical stress, the effective area at that stress, and their product, the nominal strength."""

    Fcr: Floats
    Ae: Floats
    Pn: Floats


def compute_nominal_strengths(section: CrossSection, stocky_web_scale: float) -> NominalStrengths:
    """Return the strengths of `section`. `stocky_web_scale` is φ for shear in a stocky rolled web over the usual φ."""
    compute_i_section_strengths = partial(_compute_i_section_strengths, stocky_web_scale=stocky_web_scale)
    return NominalStrengths(
        *section.evaluate_by_shape(compute_i_section_strengths, _compute_pipe_strengths, _compute_box_strengths)
    )


def compute_compressive_strength(section: CrossSection, buckling_ratio: Floats) -> CompressiveStrength:
    """Return the strength for `buckling_ratio` = Fy / Fe (E3-2, E3-3), on the effective area of E7."""
    inelastic_fraction = 0.658 ** np.minimum(buckling_ratio, 2.25)
    elastic_fraction = 0.877 / np.maximum(buckling_ratio, 2.25)
    Fcr = np.where(buckling_ratio <= 2.25, inelastic_fraction, elastic_fraction) * section.fy
    Ae = compute_effective_area(section, Fcr)
    return CompressiveStrength(Fcr, Ae, Fcr * Ae)


def compute_effective_area(section: CrossSection, stress: Floats) -> Floats:
    """Return Ae of E7 for `section` at a compressive `stress`."""
    sqrt_E_Fn = np.sqrt(section.E / stress)

    def compute_for_i_section(section: CrossSection) -> tuple[Floats]:
        flange_limit = np.where(section.is_welded, 0.64 * np.sqrt(_compute_kc(section)), 0.56) * sqrt_E_Fn
        flange_loss = 4 * _compute_ineffective_area(section.width / 2, section.tf, flange_limit, 0.22, 1.49)
        web_loss = _compute_ineffective_area(section.web_depth, section.tw, 1.49 * sqrt_E_Fn, 0.18, 1.31)
        return (section.A - flange_loss - web_loss,)

    def compute_for_pipe(section: CrossSection) -> tuple[Floats]:
        slenderness = section.depth / section.tw * section.fy / section.E
        return (section.A * np.where(slenderness <= 0.11, 1.0, np.minimum(0.038 / slenderness + 2 / 3, 1.0)),)

    def compute_for_box(section: CrossSection) -> tuple[Floats]:
        limit = 1.40 * sqrt_E_Fn
        web_loss = _compute_ineffective_area(section.compute_flat_width(section.depth), section.tw, limit, 0.20, 1.38)
        flange_loss = _compute_ineffective_area(
            section.compute_flat_width(section.width), section.tw, limit, 0.20, 1.38
        )
        return (section.A - 2 * (web_loss + flange_loss),)

    (area,) = section.evaluate_by_shape(compute_for_i_section, compute_for_pipe, compute_for_box) or (section.A,)
    return np.maximum(area, 0.01 * section.A)


def compute_ltb_strengths(section: CrossSection, unbraced_lengths: list[Floats]) -> tuple[Floats, ...]:
    """Return Mn for lateral-torsional buckling over each of the `unbraced_lengths`, with Cb = 1 (F2.2, F7.4)."""
    Mp = section.fy * section.Zy
    Mr = 0.7 * section.fy * section.Wy
    radius_of_gyration = np.sqrt(section.Iz / section.A)

    def compute_for_i_section(section: CrossSection) -> tuple[Floats, ...]:
        rts = np.sqrt(np.sqrt(section.Iz * np.where(section.is_i_section, section.Cw, 1.0)) / section.Wy)
        torsion_term = section.J / (section.Wy * (section.depth - section.tf))
        strain = 0.7 * section.fy / section.E
        Lp = 1.76 * radius_of_gyration * np.sqrt(section.E / section.fy)
        Lr = 1.95 * rts / strain * np.sqrt(torsion_term + np.sqrt(torsion_term**2 + 6.76 * strain**2))
        strengths = []
        for Lb in unbraced_lengths:
            slenderness_squared = (np.maximum(Lb, Lr) / rts) ** 2
            Fcr = np.pi**2 * section.E / slenderness_squared * np.sqrt(1 + 0.078 * torsion_term * slenderness_squared)
            strengths.append(_interpolate_moment(Lb, Lp, Lr, Mp, Mr, Fcr * section.Wy))
        return tuple(strengths)

    def compute_for_box(section: CrossSection) -> tuple[Floats, ...]:
        stiffness = section.E * radius_of_gyration * np.sqrt(section.J * section.A)
        Lp = 0.13 * stiffness / Mp
        Lr = 2 * stiffness / Mr
        strengths = []
        for Lb in unbraced_lengths:
            Mn = _interpolate_moment(Lb, Lp, Lr, Mp, Mr, 2 * stiffness / np.maximum(Lb, Lr))
            strengths.append(np.where(section.Iy > section.Iz, Mn, Mp))
        return tuple(strengths)

    return section.evaluate_by_shape(compute_for_i_section, lambda _: (Mp,) * len(unbraced_lengths), compute_for_box)


def _interpolate_moment(
    slenderness: Floats, lambda_p: Floats, lambda_r: Floats, Mp: Floats, Mr: Floats, elastic_moment: Floats
) -> Floats:
    """Evaluate chapter F's curve: `Mp` up to `lambda_p`, linear to `Mr` at `lambda_r`, then `elastic_moment`."""
    fraction = np.maximum(slenderness - lambda_p, 0.0) / np.maximum(lambda_r - lambda_p, 1e-9 * lambda_r)
    return np.minimum(Mp, np.where(slenderness <= lambda_r, Mp - (Mp - Mr) * fraction, elastic_moment))


def _compute_ineffective_area(width: Floats, thickness: Floats, limit: Floats, c1: float, c2: float) -> Floats:
    """Return the area of a plate outside its effective width (E7-3). `limit` is λr · √(Fy / Fn)."""
    limit_ratio = np.minimum(limit * thickness / width, 1.0)
    effective_fraction = np.where(limit_ratio < 1, np.minimum((1 - c1 * c2 * limit_ratio) * c2 * limit_ratio, 1.0), 1.0)
    return (1 - effective_fraction) * width * thickness


def _compute_kc(section: CrossSection) -> Floats:
    """Return kc, the local buckling coefficient of an I-section's flange."""
    return np.minimum(np.maximum(4 / np.sqrt(section.web_depth / section.tw), 0.35), 0.76)


def _compute_cv2(section: CrossSection, slenderness: Floats, kv: float) -> Floats:
    """Return the shear buckling coefficient Cv2 (G2-9 to G2-11) of a plate with `slenderness` = h / t."""
    limit_ratio = np.sqrt(kv * section.E / section.fy) / slenderness
    return np.where(1.37 * limit_ratio >= 1, np.minimum(1.10 * limit_ratio, 1.0), 1.51 * limit_ratio**2)


def _compute_i_section_strengths(section: CrossSection, stocky_web_scale: float) -> NominalStrengths:
    """Return the strengths of F3.2, F6, G2.1 and G6. Torsion is not covered, so `torque` is a placeholder."""
    E = section.E
    Fy = section.fy
    sqrt_E_Fy = np.sqrt(E / Fy)
    flange_slenderness = section.width / (2 * section.tf)
    web_slenderness = section.web_depth / section.tw
    kc = _compute_kc(section)
    lambda_p = 0.38 * sqrt_E_Fy
    moment = _interpolate_moment(
        flange_slenderness,
        lambda_p,
        lambda_r=sqrt_E_Fy * np.where(section.is_welded, 0.95 * np.sqrt(kc / 0.7), 1.0),
        Mp=Fy * section.Zy,
        Mr=0.7 * Fy * section.Wy,
        elastic_moment=0.9 * E * kc * section.Wy / flange_slenderness**2,
    )
    weak_moment = _interpolate_moment(
        flange_slenderness,
        lambda_p,
        lambda_r=sqrt_E_Fy,
        Mp=Fy * np.minimum(section.Zz, 1.6 * section.Wz),
        Mr=0.7 * Fy * section.Wz,
        elastic_moment=0.7 * E * section.Wz / flange_slenderness**2,
    )
    is_stocky = ~section.is_welded & (web_slenderness <= 2.24 * sqrt_E_Fy)
    Cv1 = np.minimum(1.10 * 5.34**0.5 * sqrt_E_Fy / web_slenderness, 1.0)
    shear = 0.6 * Fy * section.depth * section.tw * np.where(is_stocky, stocky_web_scale, Cv1)
    weak_shear = 1.2 * Fy * section.width * section.tf * _compute_cv2(section, flange_slenderness, 1.2)
    return NominalStrengths(moment, weak_moment, shear, weak_shear, torque=Fy * section.Wy)


def _compute_pipe_strengths(section: CrossSection) -> NominalStrengths:
    """Return the strengths of F8, G5 and H3.1(a), without the higher buckling stresses of short members."""
    E = section.E
    Fy = section.fy
    slenderness = section.depth / section.tw
    Mp = Fy * section.Zy
    bending_stress = np.where(slenderness <= 0.31 * E / Fy, 0.021 * E / slenderness + Fy, 0.33 * E / slenderness)
    moment = np.where(slenderness <= 0.07 * E / Fy, Mp, np.minimum(bending_stress * section.Wy, Mp))
    shell_stress = E / slenderness**1.5
    shear = np.minimum(0.78 * shell_stress, 0.6 * Fy) * section.A / 2
    torque = np.minimum(0.60 * shell_stress, 0.6 * Fy) * section.torsion_modulus
    return NominalStrengths(moment, moment, shear, shear, torque)


def _compute_box_strengths(section: CrossSection) -> NominalStrengths:
    """Return the strengths of F7.1 to F7.3, G4 and H3.1(b). h and b are the flat widths of the walls."""
    Fy = section.fy
    sqrt_E_Fy = np.sqrt(section.E / Fy)
    t = section.tw
    h = section.compute_flat_width(section.depth)
    b = section.compute_flat_width(section.width)

    def compute_moment(web: Floats, flange: Floats, depth: Floats, inertia: Floats, W: Floats, Z: Floats) -> Floats:
        """Return Mn about the axis with the flat widths `web` and `flange`, and the moduli `W` and `Z`."""
        limit_ratio = sqrt_E_Fy / np.maximum(flange / t, 1.40 * sqrt_E_Fy)
        ineffective_area = np.maximum(flange - 1.92 * t * sqrt_E_Fy * (1 - 0.38 * limit_ratio), 0.0) * t
        # Removing the ineffective width from both flanges leaves the neutral axis unchanged, and is conservative.
        We = W * np.maximum(1 - ineffective_area * ((depth - t) ** 2 / 2 + t**2 / 6) / inertia, 0.01)
        Mp = Fy * Z
        My = Fy * W
        return np.minimum(
            _interpolate_moment(flange / t, 1.12 * sqrt_E_Fy, 1.40 * sqrt_E_Fy, Mp, My, Fy * We),
            _interpolate_moment(web / t, 2.42 * sqrt_E_Fy, 5.70 * sqrt_E_Fy, Mp, My, My),
        )

    wall_ratio = sqrt_E_Fy * t / np.maximum(h, b)
    torsional_stress_ratio = np.where(
        3.07 * wall_ratio >= 1, 0.6 * np.minimum(2.45 * wall_ratio, 1.0), 0.458 * np.pi**2 * wall_ratio**2
    )
    return NominalStrengths(
        moment=compute_moment(h, b, section.depth, section.Iy, section.Wy, section.Zy),
        weak_moment=compute_moment(b, h, section.width, section.Iz, section.Wz, section.Zz),
        shear=1.2 * Fy * h * t * _compute_cv2(section, h / t, 5.0),
        weak_shear=1.2 * Fy * b * t * _compute_cv2(section, b / t, 5.0),
        torque=torsional_stress_ratio * Fy * section.torsion_modulus,
    )
