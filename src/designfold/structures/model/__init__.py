"""A structure as frozen arrays: validated, in one system of units, and ready to analyse."""

from designfold.structures.model.geometry import LB_BOTTOM, LB_TOP, LY, LZ, FrameTopology, Geometry
from designfold.structures.model.groups import MIN_INERTIA, ColumnMapping, Group, SectionCandidates
from designfold.structures.model.joints import COLUMN_SLOPE, EndPairs, find_columns, find_end_pairs
from designfold.structures.model.limits import (
    BucklingLimit,
    CodeLimit,
    DeflectionLimit,
    DisplacementLimit,
    DriftLimit,
    EulerLimit,
    FormulaLimit,
    Limits,
    MassLimit,
    MemberLimit,
    SlendernessLimit,
    SpanLimit,
    StabilityLimit,
    StressLimit,
)
from designfold.structures.model.loads import Loading, MemberLoads
from designfold.structures.model.restraints import (
    EndCondition,
    FrameSpans,
    LengthSource,
    Restraints,
    Segments,
    TorsionalBracing,
)
from designfold.structures.model.structure import Structure

__all__ = [
    "COLUMN_SLOPE",
    "LB_BOTTOM",
    "LB_TOP",
    "LY",
    "LZ",
    "MIN_INERTIA",
    "BucklingLimit",
    "CodeLimit",
    "ColumnMapping",
    "DeflectionLimit",
    "DisplacementLimit",
    "DriftLimit",
    "EndCondition",
    "EndPairs",
    "EulerLimit",
    "FormulaLimit",
    "FrameSpans",
    "FrameTopology",
    "Geometry",
    "Group",
    "LengthSource",
    "Limits",
    "Loading",
    "MassLimit",
    "MemberLimit",
    "MemberLoads",
    "Restraints",
    "SectionCandidates",
    "Segments",
    "SlendernessLimit",
    "SpanLimit",
    "StabilityLimit",
    "StressLimit",
    "Structure",
    "TorsionalBracing",
    "find_columns",
    "find_end_pairs",
]
