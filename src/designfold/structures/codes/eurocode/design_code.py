"""The partial factors, analysis parameters, design basis and clause order of EN 1993-1-1:2005."""

from dataclasses import dataclass

import numpy as np

from designfold.files import UnitSystem
from designfold.structures.codes.clause_result import ClauseResult, merge_minor_interaction, restrict_results
from designfold.structures.codes.cross_section import CrossSection
from designfold.structures.codes.eurocode.classification import classify_section, reduce_yield_strength
from designfold.structures.codes.eurocode.member_clauses import check_member_buckling
from designfold.structures.codes.eurocode.section_clauses import check_cross_section, check_shear_scope
from designfold.structures.codes.interface import DesignCode, DesignForces, DesignLengths, format_factor


@dataclass(frozen=True, kw_only=True)
class En1993(DesignCode):
    """EN 1993-1-1:2005 with the interaction factors of Annex B. The default factors are the recommended ones.

    Attributes
    ----------
    gamma_M0
        The partial factor on the cross-section resistances of 6.2.
    gamma_M1
        The partial factor on the buckling resistances of 6.3. Conservatively, it also applies where χ is 1.
    """

    gamma_M0: float = 1.0
    gamma_M1: float = 1.0

    notional_load_ratio = 1 / 200
    stiffness_factor = 1.0
    analysis_method = "Forces come from a second-order analysis with a sway imperfection of 1/200."
    amplifies_bar_moments = False
    uncovered_shape_clause_id = "5.5 section shape not covered"

    @property
    def design_basis(self) -> tuple[str, ...]:
        """The report's sentences, with this instance's factors."""
        if self.gamma_M0 == self.gamma_M1 == 1:
            factors = "the recommended γM0 = γM1 = 1.00, and no national annex"
        else:
            factors = (
                f"γM0 = {format_factor(self.gamma_M0)} and γM1 = {format_factor(self.gamma_M1)}, "
                "and no other national choice"
            )
        return (
            f"Members are checked to EN 1993-1-1:2005 with {factors}.",
            "Interaction follows Annex B.",
            "fy is the material's up to 40 mm. Above that it is 20 MPa lower, or 30 MPa for grades above S355.",
            "The largest forces along a span are taken to act together.",
            "C1 and Cm follow the moments between two restraints that the model shows. Elsewhere they are 1.",
            "A hollow section is taken as cold-formed unless it is marked as hot-finished.",
            "An I-section without a root radius is taken as welded. Its torque passes up to a stress of 0.05 fy.",
            "Tension is checked on the gross section. The net section is not checked.",
            "Connections, concentrated forces, stated braces, fatigue, fire and seismic rules are not checked.",
        )

    def _check_covered_sections(
        self, section: CrossSection, forces: DesignForces, lengths: DesignLengths, units: UnitSystem
    ) -> list[ClauseResult]:
        MPa = units.compute_conversion_factor("MPa")
        mm = units.compute_conversion_factor("mm")
        section, material_scope = reduce_yield_strength(section, MPa, mm)
        epsilon = np.sqrt(235 * MPa / section.fy)
        resistance, class_4_scope = classify_section(section, forces, epsilon, self.gamma_M0)
        # Member buckling has the largest temporary arrays, so evaluating it first lowers the peak memory.
        member = check_member_buckling(section, forces, lengths, resistance, mm, self.gamma_M1)
        local = check_cross_section(section, forces, resistance, self.gamma_M0)

        # A minor interaction is reported under 6.3.2, and also under 6.2.5 where buckling does not reduce the moment.
        member_interaction = np.maximum(member.strong_interaction.utilization, member.weak_interaction.utilization)
        interaction = np.maximum(local.interaction.utilization, member_interaction)
        merged = merge_minor_interaction(member.lateral_torsional.utilization, interaction)
        bending = local.bending.utilization
        bending = np.where(member.lateral_torsional.utilization > bending, bending, np.maximum(merged, bending))
        return [
            local.tension,
            local.compression,
            local.bending.with_utilization(bending),
            local.weak_bending,
            *local.shear_and_torsion,
            member.strong_flexural,
            member.weak_flexural,
            *restrict_results(section.is_i_section, [member.torsional]),
            *restrict_results(~section.is_pipe, [member.lateral_torsional.with_utilization(merged)]),
            local.interaction,
            member.strong_interaction,
            member.weak_interaction,
            class_4_scope,
            *check_shear_scope(section, forces, epsilon),
            *material_scope,
        ]
