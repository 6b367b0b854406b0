from .adaptive import next_points
from .conditions import AllOf, AnyOf, Condition, Inequality, Input, Region, Term
from .envelopes import envelope_rows
from .estimator import FeasibleRegion
from .exports import export, scipy_constraints, write_workbook
from .findings import Findings, find_region
from .fitting import Recipe
from .flexibility.index import Flexibility, best_setpoint, flexibility_index
from .formatting import describe
from .measures import area_and_perimeter, volume
from .parametric import fit_forms
from .peripheries import PERIPHERIES, Periphery
from .reading.images import read_image
from .reading.tables import read_sample
from .samples import Sample
from .states import solved_rows
from .validation.validation import Share, Trust
from .zones import boundary_zone

__all__ = [
    "PERIPHERIES", "AllOf", "AnyOf", "Condition", "FeasibleRegion", "Findings", "Flexibility", "Inequality", "Input",
    "Periphery", "Recipe", "Region", "Sample", "Share", "Term", "Trust", "area_and_perimeter", "best_setpoint",
    "boundary_zone", "describe", "envelope_rows", "export", "find_region", "fit_forms", "flexibility_index",
    "next_points", "read_image", "read_sample", "scipy_constraints", "solved_rows", "volume", "write_workbook",
]  # fmt: skip
