"""Member buckling without a design code, and the slenderness limits that accompany a design code."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.codes.column_buckling import compute_reduction_factor, compute_torsional_flexibility
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.codes.lateral_torsional import build_flange_checks, compute_c1, compute_critical_moment

WEAK_AXIS_CLAUSE = "flexural buckling, weak axis"
STRONG_AXIS_CLAUSE = "flexural buckling, strong axis"
TORSIONAL_CLAUSE = "torsional buckling"
LATERAL_TORSIONAL_CLAUSE = "lateral-torsional buckling"
MAX_COMPRESSION_SLENDERNESS = 200.0  # AISC 360 E2
MAX_TENSION_SLENDERNESS = 300.0  # AISC 360 D1
_MAX_ROD_INERTIA_RATIO = 0.085  # I / A² is 0.080 for a solid round bar, and 0.083 for a square one
_BEAM_STRESS_RATIO = 0.1  # with less axial stress than this fraction of its bending stress, a member is a beam
# Bending enters the interaction fully once buckling adds this much to a utilization. Without buckling, the
# interaction would only repeat the stress check.
_INTERACTION_ONSET = 0.02
# Lateral-torsional buckling curve c of EN 1993-1-1, 6.3.2.3.
_LTB_IMPERFECTION_FACTOR = 0.49
_LTB_PLATEAU = 0.4
_LTB_BETA = 0.75


class ElasticSection(NamedTuple):
    """The section and material properties that determine the elastic critical loads. y is the strong axis."""

    A: Floats
    E: Floats
    G: Floats
    Iy: Floats
    Iz: Floats
    J: Floats
    Cw: Floats
    depth: Floats

    @classmethod
    def from_attributes(cls, values: Mapping[str, Floats]) -> "ElasticSection":
        """Return the properties in `values`, which holds `ELASTIC_SECTION_NAMES`."""
        return cls(*(values[name] for name in ELASTIC_SECTION_NAMES))


ELASTIC_SECTION_NAMES = (
    "A", "E", derived.SHEAR_MODULUS, derived.STRONG_INERTIA, derived.WEAK_INERTIA, derived.TORSION_CONSTANT,
    derived.WARPING_CONSTANT, derived.DEPTH,
)  # fmt: skip
BUCKLING_ATTRIBUTES = (
    *ELASTIC_SECTION_NAMES, derived.STRENGTH, derived.STRONG_IMPERFECTION, derived.WEAK_IMPERFECTION,
    derived.STRONG_MODULUS, derived.WEAK_MODULUS, derived.IS_LTB_SUSCEPTIBLE,
)  # fmt: skip
SLENDERNESS_ATTRIBUTES = ("A", derived.STRONG_INERTIA, derived.WEAK_INERTIA, derived.STRONG_MODULUS)


def apply_column_curve(
    critical_ratio: Floats,
    yield_ratio: Floats,
    imperfection_factor: Floats | float,
    plateau: float = 0.2,
    beta: float = 1.0,
) -> Floats:
    """Return the demand over the buckling resistance, by the column curve of EN 1993-1-1, 6.3.1.2.

    Parameters
    ----------
    critical_ratio : ndarray
        The demand over the elastic critical load.
    yield_ratio : ndarray
        The demand over the yield resistance. Where it is 0, as with no known strength, the curve is Euler's.
    imperfection_factor : ndarray or float
        The curve's α.
    plateau, beta : float
        The slenderness up to which there is no reduction, and the factor β of 6.3.2.3.
    """
    slenderness = np.sqrt(critical_ratio / np.maximum(yield_ratio, 1e-12 * critical_ratio + 1e-300))
    reduction_factor = compute_reduction_factor(slenderness, imperfection_factor, plateau, beta)
    return np.maximum(critical_ratio, yield_ratio / reduction_factor)


def compute_buckling_clauses(
    forces: DesignForces, lengths: DesignLengths, values: Mapping[str, Floats], *, has_bending: bool
) -> dict[str, Floats]:
    """Return the utilizations in flexural, torsional and lateral-torsional buckling, with no partial factor.

    `values` holds `BUCKLING_ATTRIBUTES`. `has_bending` is false for the bars of a truss.
    """
    section = ElasticSection.from_attributes(values)
    strength = values[derived.STRENGTH]
    squash_ratio = forces.compression / (section.A * strength)
    euler_factor = forces.compression / (np.pi**2 * section.E)
    modes = {
        WEAK_AXIS_CLAUSE: (euler_factor * lengths.Lz**2 / section.Iz, derived.WEAK_IMPERFECTION),
        STRONG_AXIS_CLAUSE: (euler_factor * lengths.Ly**2 / section.Iy, derived.STRONG_IMPERFECTION),
    }
    if np.any(section.Cw):
        torsional_ratio = forces.compression * compute_torsional_flexibility(section, lengths, section.Cw > 0)
        modes[TORSIONAL_CLAUSE] = (torsional_ratio, derived.WEAK_IMPERFECTION)
    critical_ratios = np.array([ratio for ratio, _ in modes.values()])
    imperfection_factors = np.array([values[name] for _, name in modes.values()])
    broadcast_axes = [1] * (critical_ratios.ndim - imperfection_factors.ndim)
    imperfection_factors = imperfection_factors.reshape(len(modes), *broadcast_axes, *imperfection_factors.shape[1:])
    utilizations = apply_column_curve(critical_ratios, squash_ratio * (critical_ratios > 0), imperfection_factors)
    clauses = dict(zip(modes, utilizations, strict=True))
    if not has_bending:
        return clauses

    axial_utilization = utilizations.max(axis=0)
    yield_moment = values[derived.STRONG_MODULUS] * strength
    bending_ratio = np.maximum(forces.sagging, forces.hogging) / yield_moment
    ltb_utilization = bending_ratio
    is_susceptible: Bools = values[derived.IS_LTB_SUSCEPTIBLE] > 0
    if is_susceptible.any():
        flanges = build_flange_checks(section, forces, lengths, compute_c1)
        critical_ratios = np.array([
            is_susceptible * (length > 0) * moment / (gradient_factor * compute_critical_moment(section, length))
            for moment, length, gradient_factor in flanges
        ])  # fmt: skip
        yield_ratios = np.array([flange.moment / yield_moment for flange in flanges])
        ltb_utilization = apply_column_curve(
            critical_ratios, yield_ratios, _LTB_IMPERFECTION_FACTOR, _LTB_PLATEAU, _LTB_BETA
        ).max(axis=0)
    ltb_increment = ltb_utilization - bending_ratio
    ltb_weight = np.minimum(ltb_increment / _INTERACTION_ONSET, 1)
    clauses[LATERAL_TORSIONAL_CLAUSE] = np.maximum(ltb_utilization * ltb_weight, ltb_increment)
    bending_weight = np.minimum(np.maximum(axial_utilization - squash_ratio, 0) / _INTERACTION_ONSET + ltb_weight, 1)
    weak_bending_ratio = forces.weak_moment / (values[derived.WEAK_MODULUS] * strength)
    bending_term = np.maximum(bending_weight * (ltb_utilization + weak_bending_ratio), ltb_increment)
    clauses["buckling in compression and bending"] = axial_utilization + bending_term
    return clauses


def compute_slenderness_clauses(
    forces: DesignForces, lengths: DesignLengths, values: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Return L/r over its recommended limits, excluding rods in tension and beams with little axial force.

    `values` holds `SLENDERNESS_ATTRIBUTES`.
    """
    area = values["A"]
    strong_inertia = values[derived.STRONG_INERTIA]
    flexibility = np.maximum(lengths.Ly**2 / strong_inertia, lengths.Lz**2 / values[derived.WEAK_INERTIA])
    # A section with no second moment is one that the code does not cover, and fails as such.
    slenderness = np.nan_to_num(np.sqrt(area * flexibility))
    moment = np.maximum(forces.sagging, forces.hogging) + forces.weak_moment
    min_force = _BEAM_STRESS_RATIO * moment * area / values[derived.STRONG_MODULUS] * np.logical_not(lengths.is_bar)
    is_strut = forces.compression > min_force
    is_stiffer_than_rod = strong_inertia > _MAX_ROD_INERTIA_RATIO * area**2
    is_tie = np.logical_or(lengths.is_bar, forces.tension > min_force) & is_stiffer_than_rod
    return {
        "L/r up to 200 in compression": is_strut * slenderness / MAX_COMPRESSION_SLENDERNESS,
        "L/r up to 300 in tension": is_tie * slenderness / MAX_TENSION_SLENDERNESS,
    }
