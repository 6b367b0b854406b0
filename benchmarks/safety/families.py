"""The generator of each family of structures."""

from zlib import crc32

import numpy as np

from . import beams, columns, frames, trusses
from .builder import Case

FAMILIES = {
    "floor": beams.generate_floor,
    "twin-girders": beams.generate_twin_girders,
    "cambered-beam": beams.generate_cambered_beam,
    "cantilever": beams.generate_cantilever,
    "balcony": beams.generate_balcony,
    "railed-columns": columns.generate_railed_columns,
    "strutted-column": columns.generate_strutted_column,
    "stepped-column": columns.generate_stepped_column,
    "planar-portal": frames.generate_planar_portal,
    "space-portal": frames.generate_space_portal,
    "braced-frame": frames.generate_braced_frame,
    "moment-frame": frames.generate_moment_frame,
    "roof-truss": trusses.generate_roof_truss,
    "planar-mast": trusses.generate_planar_mast,
    "space-mast": trusses.generate_space_mast,
    "shallow-dome": trusses.generate_shallow_dome,
    "deep-dome": trusses.generate_deep_dome,
}


def generate_case(family: str, seed: int) -> Case:
    """Return the structure that `family` and `seed` identify, whichever other families exist."""
    return FAMILIES[family](np.random.default_rng([crc32(family.encode()), seed]))
