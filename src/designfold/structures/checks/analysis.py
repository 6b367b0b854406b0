"""The choice between the truss and the frame analysis."""

from typing import Any

from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.model import Structure


def build_analysis(structure: Structure) -> Analysis[Any]:
    """Build the analysis of `structure`. Only the one that is needed is imported, which shortens start-up."""
    if structure.frame_topology is None:
        from designfold.structures.checks.truss_analysis import TrussAnalysis

        return TrussAnalysis(structure)
    from designfold.structures.checks.frame_analysis import FrameAnalysis

    return FrameAnalysis(structure)
