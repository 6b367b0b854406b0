"""The cross-sections that the design codes cover: I-sections, pipes (round tubes) and boxes (rectangular tubes)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.structures.model.section_shapes import (
    I_SECTION,
    OTHER_SHAPE,
    RECTANGULAR_HOLLOW,
    ROUND_HOLLOW,
    SECTION_ATTRIBUTES,
)

CODE_ATTRIBUTES = (*SECTION_ATTRIBUTES, "E", "G", "fy")
# The attribute that stores the result of `find_covered_shapes`. No formula can refer to a name with a space.
COVERED_SHAPE = "covered shape"

# Attribute values that keep the arithmetic finite for a section that is not covered. Its results are discarded.
_PLACEHOLDERS = dict.fromkeys(("A", "Iy", "Iz", "J", "Wy", "Wz", "Zy", "Zz", "depth", "width", "E", "G", "fy"), 1.0)
_PLACEHOLDERS |= {"tw": 0.1, "tf": 0.1}


def find_covered_shapes(attributes: Mapping[str, Floats]) -> Floats:
    """Return each section's shape, or `OTHER_SHAPE` if one of its `attributes` is missing or impossible."""
    shape = attributes["shape"]
    root_radius = attributes["root"]
    clear_depth = attributes["depth"] - 2 * attributes["tf"]
    is_i_section = (shape == I_SECTION) & (attributes["Cw"] > 0) & (root_radius >= 0) & (clear_depth > 2 * root_radius)
    has_valid_walls = (clear_depth > 0) & (attributes["width"] > 2 * attributes["tw"])
    is_covered = (is_i_section | (shape == ROUND_HOLLOW) | (shape == RECTANGULAR_HOLLOW)) & has_valid_walls
    for name in _PLACEHOLDERS:
        is_covered = is_covered & (attributes[name] > 0)
    return np.where(is_covered, shape, OTHER_SHAPE)


@dataclass(frozen=True)
class CrossSection:
    """Arrays of section and material properties, all finite, named as in `SECTION_ATTRIBUTES`.

    Exactly one of `is_i_section`, `is_pipe` and `is_box` is true where `is_covered` is, and none elsewhere.
    `has_i_sections`, `has_pipes` and `has_boxes` state whether that shape occurs at all.
    """

    is_covered: Bools
    is_i_section: Bools
    is_pipe: Bools
    is_box: Bools
    has_i_sections: bool
    has_pipes: bool
    has_boxes: bool
    is_welded: Bools
    is_hot_finished: Bools
    Cw: Floats
    root_radius: Floats
    A: Floats
    Iy: Floats
    Iz: Floats
    J: Floats
    Wy: Floats
    Wz: Floats
    Zy: Floats
    Zz: Floats
    depth: Floats
    width: Floats
    tw: Floats
    tf: Floats
    E: Floats
    G: Floats
    fy: Floats

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Floats]) -> Self:
        """Build sections from `attributes`, which holds `CODE_ATTRIBUTES`.

        They are validated by `find_covered_shapes`, unless `attributes` has its result as `COVERED_SHAPE`.
        """
        shape = attributes[COVERED_SHAPE] if COVERED_SHAPE in attributes else find_covered_shapes(attributes)
        warping_constant = attributes["Cw"]
        root_radius = attributes["root"]
        is_covered = shape != OTHER_SHAPE
        properties = {name: attributes[name] for name in _PLACEHOLDERS}
        if not is_covered.all():
            properties = {name: np.where(is_covered, value, _PLACEHOLDERS[name]) for name, value in properties.items()}
        is_i_section = shape == I_SECTION
        is_pipe = shape == ROUND_HOLLOW
        is_box = shape == RECTANGULAR_HOLLOW
        return cls(
            is_covered=is_covered,
            is_i_section=is_i_section,
            is_pipe=is_pipe,
            is_box=is_box,
            has_i_sections=bool(is_i_section.any()),
            has_pipes=bool(is_pipe.any()),
            has_boxes=bool(is_box.any()),
            is_welded=is_i_section & (root_radius == 0),
            is_hot_finished=attributes["hot"] == 1,
            Cw=np.where(is_i_section, warping_constant, 0.0),
            root_radius=np.where(is_i_section, root_radius, 0.0),
            **properties,
        )

    def compute_flat_width(self, side_length: Floats) -> Floats:
        """Return the flat width of a box's wall. Both codes allow `side_length` less three wall thicknesses."""
        return np.maximum(side_length - 3 * self.tw, 0.1 * self.tw)

    @cached_property
    def web_depth(self) -> Floats:
        """The depth of a web between its fillets or corners."""
        between_fillets = self.depth - 2 * (self.tf + self.root_radius)
        return np.where(self.is_i_section, between_fillets, self.compute_flat_width(self.depth))

    @cached_property
    def torsion_modulus(self) -> Floats:
        """The torque per unit of St Venant shear stress. A box has corners of outer radius 2t (AISC H3.1)."""
        t = self.tw
        midline_area = (self.depth - t) * (self.width - t)
        box_modulus = np.maximum(2 * midline_area - 4.5 * (4 - np.pi) * t**2, midline_area) * t
        pipe_modulus = np.minimum(2 * self.J / self.depth, np.pi / 2 * midline_area * t)
        hollow_modulus = np.where(self.is_pipe, pipe_modulus, box_modulus)
        return np.where(self.is_i_section, self.J / np.maximum(self.tf, t), hollow_modulus)

    def evaluate_by_shape(self, *formulas: Callable[[Self], tuple[Floats, ...]]) -> tuple[Floats, ...]:
        """Return each section's values from the three `formulas`: for I-sections, for pipes and for boxes.

        The formula of an absent shape is not called, so the result is empty if no section is covered.
        """
        selected: tuple[Floats, ...] = ()
        shapes = (self.has_i_sections, self.is_i_section), (self.has_pipes, self.is_pipe), (self.has_boxes, self.is_box)
        for (is_present, has_shape), formula in zip(shapes, formulas, strict=True):
            if is_present:
                values = formula(self)
                selected = tuple(np.where(has_shape, *pair) for pair in zip(values, selected or values, strict=True))
        return selected
