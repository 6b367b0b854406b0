"""Member checks to steel design codes, with one subpackage for each code."""

from designfold.structures.codes.aisc import Aisc360
from designfold.structures.codes.clause_result import ClauseResult
from designfold.structures.codes.eurocode import En1993
from designfold.structures.codes.interface import DesignCode

# The codes with their default factors, by the value of a limit's "check" key.
DESIGN_CODES: dict[str, DesignCode] = {"aisc-360": Aisc360(), "en-1993": En1993()}

__all__ = ["DESIGN_CODES", "Aisc360", "ClauseResult", "DesignCode", "En1993"]
