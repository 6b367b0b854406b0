"""The validated structure that analysis and sizing start from."""

from dataclasses import dataclass
from pathlib import Path

from designfold.files import UnitSystem
from designfold.structures import schema
from designfold.structures.model.geometry import FrameTopology, Geometry
from designfold.structures.model.groups import ColumnMapping, Group
from designfold.structures.model.limits import Limits
from designfold.structures.model.loads import Loading
from designfold.structures.model.restraints import Restraints


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """A validated truss or frame with its catalogs, loads and limits.

    `read_structure`, `build_structure`, `build_truss` and `StructureBuilder.build` create one. Pass it to `check` or
    `size`. All numbers are in the model's units.

    Attributes
    ----------
    definition
        The validated keys of the model, with the records of node, member and load tables filled in. Catalogs remain
        references, with paths relative to the model's directory. Changing it does not change the structure.
    title : str
        The title of reports.
    source : str
        The name of the model in error messages, usually its path.
    units : Units
        The length, force and mass units.
    geometry : Geometry
        The nodes, supports and members.
    frame_topology : Framing or None
        The member axes, end releases and spans of a frame. None for a truss.
    restraints : Restraints
        The buckling lengths and unbraced lengths of the members.
    second_order : bool or None
        Whether the analysis is second-order. None, for a truss, means wherever that changes the results.
    shear_deformation : bool
        Whether the analysis of a frame includes shear deformation.
    groups : tuple of Group
        The member groups, with their candidate sections.
    loading : Loading
        The load cases and load combinations.
    limits : Limits
        The user-specified and the default limits.
    objectives : tuple of str
        The names of the quantities to minimize.
    column_mappings : tuple
        The interpretation and the unit of each column of the model's tables.
    files : tuple of Path
        The files that were read.

    Examples
    --------
    >>> from designfold import StructureBuilder
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg", title="Cantilever")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 3, 0)
    >>> builder.add_support("A", "fixed")
    >>> builder.add_member("beam", "A", "B", catalog="ipe")
    >>> builder.add_load("Q", node="B", fy=-10)
    >>> structure = builder.build()
    >>> structure.title, structure.objectives
    ('Cantilever', ('mass',))
    >>> [group.name for group in structure.groups]
    ['beam']
    """

    definition: schema.ModelDefinition
    title: str
    source: str
    units: UnitSystem
    geometry: Geometry
    frame_topology: FrameTopology | None
    restraints: Restraints
    second_order: bool | None
    shear_deformation: bool
    groups: tuple[Group, ...]
    loading: Loading
    limits: Limits
    objectives: tuple[str, ...]
    column_mappings: tuple[ColumnMapping, ...]
    files: tuple[Path, ...]

    def __repr__(self) -> str:
        return f"<Structure {self.title!r}: {len(self.geometry.members)} members, {len(self.groups)} groups>"
