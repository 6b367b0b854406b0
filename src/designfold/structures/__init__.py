"""Trusses and frames: their file format, their analysis, and their sizing as a `Problem`."""

from designfold.space.catalog import steel_catalog
from designfold.structures.api.arrays import build_truss
from designfold.structures.api.reading import build_structure, read_structure
from designfold.structures.api.sizing import FrontDesign, SizedStructure, check, size
from designfold.structures.builder import StructureBuilder
from designfold.structures.formats.designs import read_design
from designfold.structures.model import Structure
from designfold.structures.results.assessment import Assessment
from designfold.structures.results.named_responses import InternalForces, MemberResponse, NodeResponse

__all__ = [
    "Assessment",
    "FrontDesign",
    "InternalForces",
    "MemberResponse",
    "NodeResponse",
    "SizedStructure",
    "Structure",
    "StructureBuilder",
    "build_structure",
    "build_truss",
    "check",
    "read_design",
    "read_structure",
    "size",
    "steel_catalog",
]
