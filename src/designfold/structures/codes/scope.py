"""The scope limits that all design codes share. A member outside the scope fails a "not covered" clause."""

from designfold.structures.codes.clause_result import ClauseResult, check_scope_limit
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.interface import DesignForces

# A force below this fraction of its resistance is rounding error, and does not trigger a scope limit.
NEGLIGIBLE_UTILIZATION = 1e-6
# The St Venant stress, over fy, up to which an I-section's torque is accepted as compatibility torsion.
_MAX_OPEN_TORSION_STRESS_RATIO = 0.05


def check_open_section_torsion(clause_id: str, section: CrossSection, forces: DesignForces) -> ClauseResult:
    """Check the torque in `forces` against the limit up to which an I-section needs no torsion check."""
    max_torque = _MAX_OPEN_TORSION_STRESS_RATIO * section.fy * section.torsion_modulus
    return check_scope_limit(clause_id, forces.torque, max_torque, section.is_i_section)
