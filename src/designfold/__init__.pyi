from .files import InputError
from .manifolds import GTM, CatalogMap, map_catalog
from .regions import FeasibleRegion, Periphery, Region, boundary_zone, find_region, next_points, read_image, read_sample
from .reports import write_design, write_map, write_region, write_report, write_results, write_study, write_trials
from .simulators import StudyFile, read_study
from .space import Catalog, Choice, Crash, Design, Integer, MachineFailure, Outcome, Part, Problem, Real, Rule, Trial
from .structures import (
    Assessment,
    SizedStructure,
    Structure,
    StructureBuilder,
    build_structure,
    build_truss,
    check,
    read_design,
    read_structure,
    size,
    steel_catalog,
)
from .study import Optimizer, Result, Status, minimize, read_status

__all__ = [
    "GTM", "Assessment", "Catalog", "CatalogMap", "Choice", "Crash", "Design", "FeasibleRegion", "InputError",
    "Integer", "MachineFailure", "Optimizer", "Outcome", "Part", "Periphery", "Problem", "Real", "Region", "Result",
    "Rule", "SizedStructure", "Status", "Structure", "StructureBuilder", "StudyFile", "Trial", "boundary_zone",
    "build_structure", "build_truss", "check", "find_region", "map_catalog", "minimize", "next_points", "read_design",
    "read_image",
    "read_sample", "read_status", "read_structure", "read_study", "size", "steel_catalog", "write_design", "write_map",
    "write_region", "write_report", "write_results", "write_study", "write_trials",
]  # fmt: skip
