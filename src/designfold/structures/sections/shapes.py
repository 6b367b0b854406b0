"""The section shapes that design codes cover: their names in tables, and their properties from dimensions."""

from collections.abc import Mapping

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files.names import normalize_column_name
from designfold.structures.model.section_shapes import I_SECTION, OTHER_SHAPE, RECTANGULAR_HOLLOW, ROUND_HOLLOW

SHAPE_NAMES = {I_SECTION: "an I-section", ROUND_HOLLOW: "a round tube", RECTANGULAR_HOLLOW: "a rectangular tube"}

_TYPE_NAMES = {
    I_SECTION: "i isection ibeam h w m s hp ipe he hea heb hem hd ub uc",
    ROUND_HOLLOW: "roundhollow circularhollow roundhss hssround chs pipe",
    RECTANGULAR_HOLLOW: "rectangularhollow squarehollow rhs shs",
    OTHER_SHAPE: "other c mc u upn upe pfc channel l 2l angle t wt mt st tee",
}
_SHAPES_BY_TYPE_NAME = {name: shape for shape, names in _TYPE_NAMES.items() for name in names.split()}

# Bounds on a tabulated value over the result of `compute_properties_from_dimensions`. They allow for rounding,
# and for fillets and corners of unknown radius. A channel differs from an I-section only in Iz, by a factor of 1.4
# or more.
_RATIO_BOUNDS = {
    I_SECTION: {"A": (0.94, 1.1), "Iy": (0.94, 1.12), "Iz": (0.92, 1.08)},
    ROUND_HOLLOW: {"A": (0.96, 1.04), "Iy": (0.95, 1.05), "Iz": (0.95, 1.05)},
    RECTANGULAR_HOLLOW: {"A": (0.94, 1.07), "Iy": (0.88, 1.15), "Iz": (0.88, 1.15)},
}
_TAPERED_FLANGE_IZ_RATIO = 0.75  # the fraction of Iz that remains with tapered flanges


def parse_shape_names(type_names: list[str], has_diameter: Bools) -> Floats:
    """Return the shape for each of the `type_names`, or NaN. AISC's "HSS" is round where `has_diameter` is true."""
    is_hss = np.array([normalize_column_name(name) == "hss" for name in type_names])
    shapes = [_SHAPES_BY_TYPE_NAME.get(normalize_column_name(name), np.nan) for name in type_names]
    return np.where(is_hss, np.where(has_diameter, ROUND_HOLLOW, RECTANGULAR_HOLLOW), shapes)


def compute_properties_from_dimensions(shape: float, dimensions: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return A, Iy and Iz of `shape` from the depth, width, tw, tf and root in `dimensions`.

    The area of a fillet or corner is lumped at its centroid.
    """
    h, b, tw, tf = (dimensions[name] for name in ("depth", "width", "tw", "tf"))
    if shape == ROUND_HOLLOW:
        inner_diameter = h - 2 * tw
        inertia = np.pi * (h**4 - inner_diameter**4) / 64
        return {"A": np.pi * (h**2 - inner_diameter**2) / 4, "Iy": inertia, "Iz": inertia}
    if shape == RECTANGULAR_HOLLOW:
        outer = _compute_rounded_rectangle(h, b, 2 * tw)
        inner = _compute_rounded_rectangle(h - 2 * tf, b - 2 * tw, tw)
        return {name: outer[name] - inner[name] for name in outer}
    web_depth = h - 2 * tf
    fillet_area, offset = _compute_spandrels(dimensions["root"])
    return {
        "A": 2 * b * tf + web_depth * tw + fillet_area,
        "Iy": (b * h**3 - (b - tw) * web_depth**3) / 12 + fillet_area * (web_depth / 2 - offset) ** 2,
        "Iz": (2 * tf * b**3 + web_depth * tw**3) / 12 + fillet_area * (tw / 2 + offset) ** 2,
    }


def find_inconsistent_properties(
    shape: float, attributes: Mapping[str, Floats], *, is_declared: bool
) -> dict[str, Bools]:
    """Return, for A, Iy and Iz in `attributes`, the rows that contradict the dimensions of `shape`.

    NaN contradicts nothing. If the table `is_declared` the shape, an I-section may have tapered flanges.
    """
    is_inconsistent = {}
    for name, expected in compute_properties_from_dimensions(shape, attributes).items():
        min_ratio, max_ratio = _RATIO_BOUNDS[shape][name]
        if is_declared and shape == I_SECTION:
            min_ratio = _TAPERED_FLANGE_IZ_RATIO if name == "Iz" else min_ratio - 0.04
        is_inconsistent[name] = (attributes[name] < min_ratio * expected) | (attributes[name] > max_ratio * expected)
    return is_inconsistent


def infer_shapes(attributes: Mapping[str, Floats]) -> Floats:
    """Return the shape for which the dimensions in `attributes` give each row's A, Iy and Iz, or `OTHER_SHAPE`."""
    shapes = np.full(len(attributes["A"]), OTHER_SHAPE)
    is_complete = ~np.isnan(sum(attributes[name] for name in ("A", "Iy", "depth", "tw", "tf")))
    is_square = np.isnan(attributes["width"]) | (attributes["width"] == attributes["depth"])
    has_weak_inertia = ~np.isnan(attributes["Iz"])
    has_uniform_wall = attributes["tw"] == attributes["tf"]
    candidates = {
        I_SECTION: has_weak_inertia & ~np.isnan(attributes["width"]),
        RECTANGULAR_HOLLOW: has_uniform_wall & (has_weak_inertia | is_square),
        ROUND_HOLLOW: has_uniform_wall & is_square,
    }
    with_width = {**attributes, "width": np.where(is_square, attributes["depth"], attributes["width"])}
    is_y_strong_axis = ~(attributes["Iz"] > attributes["Iy"])
    for shape, is_candidate in candidates.items():
        is_inconsistent = np.logical_or.reduce(
            list(find_inconsistent_properties(shape, with_width, is_declared=False).values())
        )
        shapes[is_complete & is_y_strong_axis & is_candidate & ~is_inconsistent] = shape
    return shapes


def _compute_spandrels(radius: Floats) -> tuple[Floats, Floats]:
    """Return the area between four square corners and arcs of `radius`, and a centroid's distance from the sides."""
    return (4 - np.pi) * radius**2, 0.2234 * radius


def _compute_rounded_rectangle(h: Floats, b: Floats, radius: Floats) -> dict[str, Floats]:
    """Return A, Iy and Iz of a solid rectangle of depth `h` and width `b`, with corners of `radius`."""
    corner_area, offset = _compute_spandrels(radius)
    return {
        "A": b * h - corner_area,
        "Iy": b * h**3 / 12 - corner_area * (h / 2 - offset) ** 2,
        "Iz": h * b**3 / 12 - corner_area * (b / 2 - offset) ** 2,
    }
