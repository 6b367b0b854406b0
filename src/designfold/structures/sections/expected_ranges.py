"""The plausible range of each section attribute, given the other attributes of the same section."""

from collections.abc import Callable

import numpy as np

from designfold._numerics import Floats
from designfold.structures.model.section_shapes import I_SECTION, RECTANGULAR_HOLLOW, ROUND_HOLLOW
from designfold.structures.sections.plausibility import ExpectedRange

DIMENSION_NAMES = ("depth", "width", "tw", "tf")
HOLLOW_SHAPES = (ROUND_HOLLOW, RECTANGULAR_HOLLOW)
_AREA_AND_INERTIA = "the area and the second moment"


def list_expected_ranges(name: str, read_reference: Callable[[str], Floats]) -> list[ExpectedRange]:
    """Return the ranges in which the attribute `name` must lie.

    Wide ranges apply to any shape, and narrow ones to the shapes that the design codes cover.

    Parameters
    ----------
    name
        One of `DIMENSION_NAMES`, a section modulus, "J" or "Cw".
    read_reference
        A function from another attribute's name to its (row_count,) values, with NaN where they are unknown.

    Returns
    -------
    list of Expected
        Each has a nominal value for every row, and the minimum and maximum ratios to it. NaN exempts a row.
    """
    area = read_reference("A")
    inertia = read_reference("Iz" if name in ("Wz", "Zz", "width", "J", "Cw") else "Iy")
    if name in ("tw", "tf"):
        return [ExpectedRange(0.1 * np.sqrt(area), 0.08, 12, "the area")]
    if name in ("depth", "width"):
        # No radius of gyration exceeds half the depth. A double angle is twice as wide as the listed leg.
        min_ratio = 0.6 if name == "depth" else 0.15
        return [
            ExpectedRange(3 * np.sqrt(inertia / area), min_ratio, 4, _AREA_AND_INERTIA),
            ExpectedRange(3 * np.sqrt(area), 0.03, 20, "the area"),
        ]

    shape = read_reference("shape")
    depth, width, tw, tf = map(read_reference, DIMENSION_NAMES)
    is_hollow = np.isin(shape, HOLLOW_SHAPES)
    # Each of these factors is 1 for its shapes and NaN for the others, which limits a range to those shapes.
    only_i_sections = np.where(shape == I_SECTION, 1.0, np.nan)
    only_hollow = np.where(is_hollow, 1.0, np.nan)
    only_code_shapes = np.fmin(only_i_sections, only_hollow)
    inertia = np.where(np.isnan(inertia) & (shape == ROUND_HOLLOW), read_reference("Iy"), inertia)
    if name == "J":
        polar_inertia = read_reference("Iy") + inertia
        return [
            ExpectedRange(
                only_i_sections * (2 * width * tf**3 + (depth - 2 * tf) * tw**3) / 3, 0.6, 2.5, "the dimensions"
            ),
            ExpectedRange(only_hollow * 2 * inertia, 0.5, 2.2, "the second moments of a tube"),
            ExpectedRange(0.02 * area**2, 0.005, 1e4, "the area"),
            ExpectedRange(0.1 * polar_inertia, 0, 20, "the second moments"),
        ]
    if name == "Cw":
        return [
            ExpectedRange(only_i_sections * inertia * (depth - tf) ** 2 / 4, 0.7, 1.3, "the dimensions"),
            ExpectedRange(np.where(is_hollow, np.nan, 0.3 * area**3), 1e-5, 1e4, "the area"),
        ]

    # A section modulus is at most sqrt(A · I), which two thin flanges reach.
    ranges = [
        ExpectedRange(0.7 * np.sqrt(area * inertia), 0.15, 3, _AREA_AND_INERTIA),
        ExpectedRange(area**1.5, 0.005, 30, "the area"),
    ]
    if name in ("Zy", "Zz"):
        elastic_modulus = read_reference("Wy" if name == "Zy" else "Wz")
        return [
            *ranges,
            ExpectedRange(elastic_modulus, 0.99, 10, "the elastic modulus"),
            ExpectedRange(elastic_modulus * only_code_shapes, 0.99, 2, "the elastic modulus"),
        ]
    extent = depth if name == "Wy" else width
    return [*ranges, ExpectedRange(only_code_shapes * 2 * inertia / extent, 0.94, 1.06, "the dimensions")]
