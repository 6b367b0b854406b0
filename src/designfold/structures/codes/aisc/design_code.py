"""The resistance factors, analysis parameters and design basis of ANSI/AISC 360-22, LRFD."""

from dataclasses import dataclass

from designfold.files import UnitSystem
from designfold.structures.codes.aisc.clauses import check_clauses
from designfold.structures.codes.clause_result import ClauseResult
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.interface import DesignCode, DesignForces, DesignLengths, format_factor


@dataclass(frozen=True, kw_only=True)
class Aisc360(DesignCode):
    """ANSI/AISC 360-22, LRFD, with the direct analysis method.

    Attributes
    ----------
    phi
        The resistance factor φ of every limit state that is checked, except the next.
    phi_stocky_web
        The resistance factor for shear in a rolled I-section's web with h / tw ≤ 2.24 √(E / Fy) (G2.1).
    """

    phi: float = 0.9
    phi_stocky_web: float = 1.0

    notional_load_ratio = 0.002
    stiffness_factor = 0.8
    uses_tangent_modulus = True
    analysis_method = (
        "Forces come from the direct analysis method: notional loads of 0.002, and stiffnesses times 0.8 and τb."
    )
    amplifies_bar_moments = True
    uncovered_shape_clause_id = "B4 section shape not covered"

    @property
    def design_basis(self) -> tuple[str, ...]:
        """The report's sentences, with this instance's factors."""
        return (
            f"Members are checked to ANSI/AISC 360-22, LRFD, with φ = {format_factor(self.phi)}, "
            f"or {format_factor(self.phi_stocky_web)} for shear in stocky rolled webs.",
            "The largest forces along a span are taken to act together.",
            "Cb follows F1-1, up to 3, between two restraints that the model shows. Elsewhere it is 1.",
            "An I-section without a root radius is taken as welded. Its torque passes up to a stress of 0.05 Fy.",
            "Tension is checked on the gross section. Rupture of the net section is not checked.",
            "Connections, concentrated forces, stated braces, fatigue, fire and seismic rules are not checked.",
        )

    def _check_covered_sections(
        self, section: CrossSection, forces: DesignForces, lengths: DesignLengths, units: UnitSystem
    ) -> list[ClauseResult]:
        return check_clauses(section, forces, lengths, self.phi, self.phi_stocky_web)
