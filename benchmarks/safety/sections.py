"""Section properties from the bundled catalogs, in metres."""

from dataclasses import dataclass
from functools import cache

from designfold import steel_catalog

_METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}


@dataclass(frozen=True)
class Section:
    """A doubly symmetric section whose strong axis is y. `shear_area_z` is for shear along the web."""

    A: float
    Iy: float
    Iz: float
    J: float
    Cw: float
    depth: float
    shear_area_y: float
    shear_area_z: float


@cache
def read_section(catalog_name: str, section_name: str) -> Section:
    """Return the properties of an I-section or a hollow section of a bundled catalog."""
    catalog = steel_catalog(catalog_name)
    part = catalog.part(section_name)

    def read_value(column: str) -> float:
        unit = catalog.units[column]
        length_unit = unit.rstrip("2346")
        return float(part[column]) * _METRES_PER_UNIT[length_unit] ** int(unit.removeprefix(length_unit) or 1)

    area, depth, width, tw, tf = map(read_value, ("A", "depth", "width", "tw", "tf"))
    is_open = "Cw" in catalog.units
    return Section(
        A=area,
        Iy=read_value("Iy"),
        Iz=read_value("Iz"),
        J=read_value("J"),
        Cw=read_value("Cw") if is_open else 0.0,
        depth=depth,
        shear_area_y=5 / 3 * width * tf if is_open else area * width / (width + depth),
        shear_area_z=depth * tw if is_open else area * depth / (width + depth),
    )
