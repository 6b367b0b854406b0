"""Section properties for shear deformation and buckling, with a conservative estimate where a catalog lacks one.

Their names contain a space, so that they cannot collide with a catalog column in a formula.
"""

from collections.abc import Mapping

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import UnitSystem
from designfold.structures.codes.aisc.strengths import compute_effective_area
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.eurocode.member_clauses import CURVE_C, select_buckling_curves
from designfold.structures.model import MIN_INERTIA
from designfold.structures.model.section_shapes import I_SECTION, RECTANGULAR_HOLLOW, ROUND_HOLLOW

SHEAR_MODULUS = "shear modulus"
STRENGTH = "buckling strength"  # infinite where none is known
STRONG_INERTIA = "strong-axis inertia"
WEAK_INERTIA = "weak-axis inertia"
TORSION_CONSTANT = "torsion constant"
WARPING_CONSTANT = "warping constant"
DEPTH = "flange distance"
STRONG_MODULUS = "strong-axis modulus"
WEAK_MODULUS = "weak-axis modulus"
STRONG_IMPERFECTION = "strong-axis imperfection"
WEAK_IMPERFECTION = "weak-axis imperfection"
IS_LTB_SUSCEPTIBLE = "is susceptible to lateral-torsional buckling"
WEB_SHEAR_AREA = "web shear area"  # infinite where the dimensions are not known
FLANGE_SHEAR_AREA = "flange shear area"
EFFECTIVE_SQUASH_LOAD = "effective squash load"

ATTRIBUTE_NAMES = (
    SHEAR_MODULUS, STRENGTH, STRONG_INERTIA, WEAK_INERTIA, TORSION_CONSTANT, WARPING_CONSTANT, DEPTH, STRONG_MODULUS,
    WEAK_MODULUS, STRONG_IMPERFECTION, WEAK_IMPERFECTION, IS_LTB_SUSCEPTIBLE, WEB_SHEAR_AREA, FLANGE_SHEAR_AREA,
    EFFECTIVE_SQUASH_LOAD,
)  # fmt: skip
# In interpolation between a catalog's rows, each of these attributes is proportional to a catalog attribute.
INTERPOLATION_SOURCES = {
    STRONG_INERTIA: "Iy",
    WEAK_INERTIA: MIN_INERTIA,
    TORSION_CONSTANT: "J",
    STRONG_MODULUS: "Wy",
    WEAK_MODULUS: "Wz",
    WEB_SHEAR_AREA: "A",
    FLANGE_SHEAR_AREA: "A",
    EFFECTIVE_SQUASH_LOAD: "A",
}


def compute_derived_attributes(
    attributes: Mapping[str, Floats], min_inertia: Floats, is_oblique: Bools, units: UnitSystem
) -> dict[str, Floats]:
    """Return the attributes in `ATTRIBUTE_NAMES` for an array of sections.

    Parameters
    ----------
    attributes
        `SECTION_ATTRIBUTES`, E, G and the strength as fy, with NaN for an unknown value.
    min_inertia
        The second moment about the minor principal axis.
    is_oblique
        True for a section whose principal axes are not y and z.
    units
        The units of the inputs and the results.
    """
    area = attributes["A"]
    shape = attributes["shape"]
    strong_inertia = np.fmax(attributes["Iy"], min_inertia)
    is_i_section = shape == I_SECTION
    is_box = shape == RECTANGULAR_HOLLOW
    is_pipe = shape == ROUND_HOLLOW
    # A solid rectangle's extreme fibre is at √3 r and a tee's is further out, so the fallback depth is 4 r.
    depth = np.where(np.isnan(attributes["depth"]), 2 * strong_inertia / attributes["Wy"], attributes["depth"])
    depth = np.where(np.isnan(depth), 4 * np.sqrt(strong_inertia / area), depth)
    # Half of Saint-Venant's approximation, A⁴ / (40 Ip), lies below J for open and for closed sections.
    torsion_constant = np.where(
        np.isnan(attributes["J"]), area**4 / (80 * (strong_inertia + min_inertia)), attributes["J"]
    )

    strength = np.nan_to_num(attributes["fy"], nan=np.inf, posinf=np.inf)
    section = CrossSection.from_attributes(
        {**attributes, "fy": np.where(np.isinf(strength), attributes["E"], strength)}
    )
    strong_alpha, weak_alpha = select_buckling_curves(section, units.compute_conversion_factor("mm"))
    effective_area = np.where(section.is_covered, compute_effective_area(section, section.fy), area)

    web_length = np.select(
        [is_i_section, is_box], [attributes["depth"], 2 * (attributes["depth"] - attributes["tw"])], np.nan
    )
    flange_length = np.select(
        [is_i_section, is_box], [5 / 3 * attributes["width"], 2 * (attributes["width"] - attributes["tw"])], np.nan
    )
    # In another shape with a web, such as a channel or a tee, that web carries the shear.
    web_area = np.where(np.isnan(web_length), attributes["depth"], web_length) * attributes["tw"]
    return {
        SHEAR_MODULUS: attributes["G"],
        STRENGTH: strength,
        # An angle that is restrained along one leg only can still buckle about its minor principal axis.
        STRONG_INERTIA: np.where(is_oblique, min_inertia, strong_inertia),
        WEAK_INERTIA: min_inertia,
        TORSION_CONSTANT: torsion_constant,
        WARPING_CONSTANT: np.where(is_i_section, np.nan_to_num(attributes["Cw"]), 0.0),
        DEPTH: depth,
        STRONG_MODULUS: np.where(np.isnan(attributes["Wy"]), 2 * strong_inertia / depth, attributes["Wy"]),
        WEAK_MODULUS: np.where(np.isnan(attributes["Wz"]), np.sqrt(min_inertia * area) / 2.5, attributes["Wz"]),
        STRONG_IMPERFECTION: np.where(section.is_covered, strong_alpha, CURVE_C),
        WEAK_IMPERFECTION: np.where(section.is_covered, weak_alpha, CURVE_C),
        IS_LTB_SUSCEPTIBLE: 1.0 * (strong_inertia > 1.02 * min_inertia),
        WEB_SHEAR_AREA: np.where(is_pipe, area / 2, np.where(np.isnan(web_area), np.inf, web_area)),
        FLANGE_SHEAR_AREA: np.where(is_pipe, area / 2, np.nan_to_num(flange_length * attributes["tf"], nan=np.inf)),
        EFFECTIVE_SQUASH_LOAD: effective_area * strength,
    }
