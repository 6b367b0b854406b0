"""The schema of a structural model, for TOML files, JSON files and models built in Python.

Each field name is a key of the model file. Values are in the model's units.
"""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from designfold.files import format_as_text
from designfold.files.schema_types import (
    CASE_INSENSITIVE,
    DocumentSchema,
    Number,
    PositiveNumber,
    resolve_key,
    validate_number,
    wrap_in_list,
)
from designfold.space import Catalog


def _parse_name(value: object) -> str:
    """Return a string or number `value` as a non-empty name."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)) or not (name := format_as_text(value)):
        raise ValueError("It should be a name or a number")
    return name


def _normalize_limit(value: object) -> object:
    """Normalize the spelling of a limit's "check" key and lower-case its value, which is the discriminator."""
    if not isinstance(value, dict):
        return value
    limit = {resolve_key(key, ["check"]) if "check" not in value else key: item for key, item in value.items()}
    return limit | {"check": limit["check"].strip().casefold()} if isinstance(limit.get("check"), str) else limit


def _normalize_centre(value: object) -> object:
    return "centre" if value == "center" else value


def _parse_node_selection(value: object) -> object:
    return "all" if isinstance(value, str) and value.strip().casefold() == "all" else wrap_in_list(value)


def _expand_source(value: object) -> object:
    """Expand a path, a bundled catalog's name or a `Catalog` to the keys of a `TableSource`."""
    return {"source": value} if isinstance(value, str | Catalog) else value


Name = Annotated[str, BeforeValidator(_parse_name)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(wrap_in_list)]
Length = Annotated[float, Field(ge=0), BeforeValidator(validate_number)]
Axis = Annotated[Literal["x", "y", "z"], CASE_INSENSITIVE]
DofName = Annotated[Literal["x", "y", "z", "rx", "ry", "rz"], CASE_INSENSITIVE]
Objective = Annotated[Literal["mass", "cost", "strain_energy", "utilization"], CASE_INSENSITIVE]


class UnitNames(DocumentSchema):
    """The names of the model's base units."""

    length: str
    force: str
    mass: str


class Material(DocumentSchema):
    """A material: its elastic moduli `E` and `G`, mass `density`, yield strength `fy` and `price` per mass."""

    E: PositiveNumber
    density: PositiveNumber
    G: PositiveNumber | None = None
    fy: PositiveNumber | None = None
    price: PositiveNumber | None = None


class TableSource(DocumentSchema):
    """A table's location and reading options.

    `columns` maps attribute names to headers, and `units` maps column names to units. `ignore` lists columns to omit,
    and `filter` is a condition that selects rows.
    """

    source: str | Catalog
    sheet: str | None = None
    columns: dict[str, str] = {}
    units: dict[str, str] = {}
    ignore: list[str] = []
    filter: str | None = None


class Node(DocumentSchema):
    """A node and its coordinates. A planar model has no `z`."""

    id: Name
    x: Number
    y: Number
    z: Number | None = None


class Support(DocumentSchema):
    """The restrained degrees of freedom of a node."""

    node: Name
    fix: Annotated[list[DofName], Field(min_length=1), BeforeValidator(wrap_in_list)]


class BracingDefinition(DocumentSchema):
    """Buckling lengths, the flanges' unbraced lengths, and the load height. A length of 0 is continuous restraint."""

    Ly: Length | None = None
    Lz: Length | None = None
    Lb_top: Length | None = None
    Lb_bottom: Length | None = None
    load_height: (
        Annotated[Literal["top", "centre", "bottom"], BeforeValidator(_normalize_centre), CASE_INSENSITIVE] | None
    ) = None


class GroupDefinition(BracingDefinition):
    """Members that share one section from `catalog` and one of the materials in `material`."""

    name: Name
    catalog: Name
    material: Names
    section: Name | None = None
    filter: str | None = None


class Member(BracingDefinition):
    """A member from node `start` to node `end`, with its `roll` angle in degrees and its moment `releases`."""

    id: Name
    start: Name
    end: Name
    group: Name
    roll: Number = 0
    releases: Annotated[list[Annotated[Literal["start", "end"], CASE_INSENSITIVE]], BeforeValidator(wrap_in_list)] = []
    span: Name | None = None


class Load(DocumentSchema):
    """A load in one load `case`: forces (f), moments (m), distributed forces (w) or self-weight."""

    case: Name
    node: Name | None = None
    member: Name | None = None
    fx: Number | None = None
    fy: Number | None = None
    fz: Number | None = None
    mx: Number | None = None
    my: Number | None = None
    mz: Number | None = None
    wx: Number | None = None
    wy: Number | None = None
    wz: Number | None = None
    at: Length | None = None
    axes: Annotated[Literal["global", "local", "projected"], CASE_INSENSITIVE] = "global"
    self_weight: bool = False


class Combination(DocumentSchema):
    """A load combination: the `factors` by load case, and the limit states that it is used for."""

    name: Name
    factors: Annotated[dict[Name, Number], Field(min_length=1)]
    use: Annotated[Literal["strength", "service", "both"], CASE_INSENSITIVE] = "both"


class NamedLimitDefinition(DocumentSchema):
    """A limit with an optional name for reports."""

    name: Name | None = None


class MemberLimitDefinition(NamedLimitDefinition):
    """A limit on members, optionally restricted to some `groups` and `combinations`."""

    groups: Names | None = None
    combinations: Names | None = None


class StressLimitDefinition(MemberLimitDefinition):
    """Allowable stresses in tension and in compression."""

    check: Literal["stress"]
    tension: PositiveNumber | None = None
    compression: PositiveNumber | None = None


class BucklingLimitDefinition(MemberLimitDefinition):
    """A limit of each member's compression to its Euler load."""

    check: Literal["buckling"]


class FormulaLimitDefinition(MemberLimitDefinition):
    """A formula for a member's `utilization`, which must not exceed 1."""

    check: Literal["formula"]
    utilization: str


class CodeLimitDefinition(MemberLimitDefinition):
    """The member checks of a design code."""

    check: Literal["aisc-360", "en-1993"]


class MovementLimitDefinition(MemberLimitDefinition):
    """A limit on deflection or drift, as a length over `ratio`."""

    check: Literal["deflection", "drift"]
    ratio: Annotated[float, Field(ge=1), BeforeValidator(validate_number)]


class DisplacementLimitDefinition(NamedLimitDefinition):
    """An upper bound on nodal displacements."""

    check: Literal["displacement"]
    max: PositiveNumber
    nodes: Names | None = None
    directions: Annotated[list[Axis], Field(min_length=1), BeforeValidator(wrap_in_list)] | None = None
    combinations: Names | None = None


class MassLimitDefinition(NamedLimitDefinition):
    """An upper bound on the mass of some or all groups."""

    check: Literal["mass"]
    max: PositiveNumber
    groups: Names | None = None


LimitDefinition = (
    StressLimitDefinition
    | BucklingLimitDefinition
    | FormulaLimitDefinition
    | CodeLimitDefinition
    | MovementLimitDefinition
    | DisplacementLimitDefinition
    | MassLimitDefinition
)


class ModelDefinition(DocumentSchema):
    """A complete structural model as the user defines it, before its references are resolved."""

    title: str | None = None
    structure: Annotated[Literal["truss", "frame"], CASE_INSENSITIVE]
    units: UnitNames
    materials: Annotated[dict[Name, Material], Field(min_length=1)]
    catalogs: Annotated[dict[Name, Annotated[TableSource, BeforeValidator(_expand_source)]], Field(min_length=1)]
    nodes: Annotated[list[Node], Field(min_length=1)]
    supports: Annotated[list[Support], Field(min_length=1)]
    groups: Annotated[list[GroupDefinition], Field(min_length=1)]
    members: Annotated[list[Member], Field(min_length=1)]
    loads: Annotated[list[Load], Field(min_length=1)]
    combinations: list[Combination] = []
    minimize: Annotated[list[Objective], Field(min_length=1), BeforeValidator(wrap_in_list)] = ["mass"]
    limits: list[Annotated[LimitDefinition, Field(discriminator="check"), BeforeValidator(_normalize_limit)]] = []
    second_order: bool | None = None
    shear_deformation: bool = True
    lateral_restraints: Annotated[list[Name] | Literal["all"], BeforeValidator(_parse_node_selection)] | None = None
    separate_nodes: Annotated[list[Name], BeforeValidator(wrap_in_list)] = []
    skip: Annotated[
        list[Annotated[Literal["buckling", "slenderness"], CASE_INSENSITIVE]], BeforeValidator(wrap_in_list)
    ] = []
