"""The candidate sections of all groups in one table."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.codes.cross_section import CODE_ATTRIBUTES, COVERED_SHAPE, find_covered_shapes
from designfold.structures.model import Structure

# EI about the axis that a planar frame does not bend about, and GAv if shear deformation is neglected.
RIGID = 1e100


class SectionTable:
    """The validated attributes of every candidate section, in the model's units.

    A row is one section in one material. A design is an array `section_indices`, with one row index for each group.
    The properties below exist for frames only.

    Attributes
    ----------
    offsets : (group_count,)
        The row of each group's first candidate. Groups with the same candidates share their rows.
    attributes
        A (row_count,) array for each name, with NaN in the rows of groups that do not need it.
    axial_rigidity, line_mass, line_cost : (row_count,)
        EA, and the mass and the cost per length.
    """

    def __init__(self, structure: Structure) -> None:
        self._groups = structure.groups
        self._has_shear_deformation = structure.shear_deformation
        blocks = list(dict.fromkeys(group.candidates for group in structure.groups))
        first_rows = dict(zip(blocks, np.cumsum([0, *map(len, blocks)]), strict=False))
        self.offsets = np.array([first_rows[group.candidates] for group in structure.groups])
        self.attributes = {
            name: np.concatenate([block.attributes.get(name, np.full(len(block), np.nan)) for block in blocks])
            for name in {name for block in blocks for name in block.attributes}
        }
        if self.attributes.keys() >= set(CODE_ATTRIBUTES):
            self.attributes[COVERED_SHAPE] = find_covered_shapes(self.attributes)
        self.axial_rigidity = self.attributes["E"] * self.attributes["A"]
        self.line_mass = self.attributes["density"] * self.attributes["A"]
        self.line_cost = self.line_mass * self.attributes.get("price", np.nan)

    def get_attributes(self, names: Iterable[str], section_indices: Ints) -> dict[str, Floats]:
        """Return the attributes in `names`, each in the shape of `section_indices`."""
        return {name: self.attributes[name].take(section_indices) for name in names}

    def get_section_name(self, group_index: int, section_index: int) -> str:
        """Return the catalog name of row `section_index`, which is a candidate of the group `group_index`."""
        return self._groups[group_index].candidates.get_section_name(section_index - self.offsets[group_index])

    @cached_property
    def rigidities(self) -> Floats:
        """(row_count, 4): EA, EIy, EIz and GJ, with NaN for those that a planar frame does not need."""
        missing = np.nan * self.axial_rigidity
        return np.column_stack([
            self.attributes.get(modulus, missing) * self.attributes.get(name, missing)
            for modulus, name in (("E", "A"), ("E", "Iy"), ("E", "Iz"), ("G", "J"))
        ])  # fmt: skip

    @cached_property
    def shear_rigidities(self) -> Floats:
        """(row_count, 2): GAv in the strong and the weak plane, or `RIGID` if shear deformation is neglected."""
        areas = np.column_stack([self.attributes[derived.WEB_SHEAR_AREA], self.attributes[derived.FLANGE_SHEAR_AREA]])
        if not self._has_shear_deformation:
            return np.full(areas.shape, RIGID)
        return np.minimum(areas * self.attributes[derived.SHEAR_MODULUS][:, None], RIGID)

    @property
    def squash_loads(self) -> Floats:
        """(row_count,): the effective area times the strength."""
        return self.attributes[derived.EFFECTIVE_SQUASH_LOAD]

    @cached_property
    def imperfection_factors(self) -> Floats:
        """(row_count, 2): α of the column curves about the strong and the weak axis."""
        names = (derived.STRONG_IMPERFECTION, derived.WEAK_IMPERFECTION)
        return np.column_stack([self.attributes[name] for name in names])
