"""Member groups, their candidate sections, and the table columns that these were read from."""

from collections.abc import Mapping
from dataclasses import dataclass

from designfold._numerics import Floats, Ints
from designfold.space import Catalog

# The name of the attribute for a section's second moment about its minor principal axis.
MIN_INERTIA = "I_least"


@dataclass(frozen=True)
class ColumnMapping:
    """The interpretation of one column of a table. The field names are keys of the `--json` output.

    Attributes
    ----------
    table, column
        The source of the table, and the header of the column.
    used_as
        The key or attribute that was read from the column. Empty if the column was not needed.
    unit
        The unit of the column's values.
    stated
        Whether `unit` was specified for the column. Otherwise it is the model's unit.
    factor
        The conversion factor to the model's units.
    """

    table: str
    column: str
    used_as: str
    unit: str = ""
    stated: bool = False
    factor: float = 1.0


@dataclass(frozen=True, eq=False)
class SectionCandidates:
    """The candidates of a group: candidate ``m * len(catalog) + s`` is section s in material m.

    Attributes
    ----------
    catalog, materials
        The sections, and the names of the materials.
    attributes
        A (candidate_count,) array for each section or material property that is needed, in the model's units.
    """

    catalog: Catalog
    materials: tuple[str, ...]
    attributes: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.catalog) * len(self.materials)

    def get_section_name(self, candidate_index: int) -> str:
        """Return the section name of the candidate `candidate_index`."""
        return self.catalog.names[candidate_index % len(self.catalog)]

    def get_material_name(self, candidate_index: int) -> str:
        """Return the material name of the candidate `candidate_index`."""
        return self.materials[candidate_index // len(self.catalog)]


@dataclass(frozen=True, eq=False)
class Group:
    """A set of members that share one section and one material.

    Attributes
    ----------
    candidates
        The candidates, which groups with the same catalog, materials and required attributes share.
    allowed_indices : (allowed_count,)
        The indices of the candidates that the search may select.
    is_locked
        Whether the model specifies the section, so that only the material can vary.
    """

    name: str
    candidates: SectionCandidates
    allowed_indices: Ints
    is_locked: bool
