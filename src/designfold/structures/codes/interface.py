"""The interface of a design code and its inputs. All arrays broadcast together, and are in the model's units."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import UnitSystem
from designfold.structures.codes.clause_result import ClauseDetails, ClauseResult, mask_details, restrict_results
from designfold.structures.codes.cross_section import CrossSection

LENGTH_KEYS = ("Ly", "Lz", "Lb_top", "Lb_bottom")

_ZERO = np.zeros(())
_UNCOVERED_UTILIZATION = 2.0


class DesignForces(NamedTuple):
    """The design forces of a span: its largest internal forces, none negative, and its moment diagrams.

    Attributes
    ----------
    tension, compression
        Axial forces.
    sagging, hogging
        Moments about the strong axis that compress the top flange and the bottom flange.
    weak_moment, torque
        Moments about the weak axis and about the member's axis.
    shear, weak_shear
        Shear forces along the web and along the flanges.
    diagram, weak_diagram, top_diagram, bottom_diagram : (5, ...)
        Signed moments at the ends, quarter points and midpoint of the segments of Ly, Lz, Lb_top and Lb_bottom.
    """

    tension: Floats
    compression: Floats
    sagging: Floats
    hogging: Floats
    weak_moment: Floats
    shear: Floats
    weak_shear: Floats
    torque: Floats
    diagram: Floats
    weak_diagram: Floats
    top_diagram: Floats
    bottom_diagram: Floats

    @property
    def strong_moment(self) -> Floats:
        """The larger of `sagging` and `hogging`."""
        return np.maximum(self.sagging, self.hogging)


class DesignLengths(NamedTuple):
    """A span's lengths and restraint conditions. Each flag is 1.0 or 0.0.

    Attributes
    ----------
    span
        The length of the span.
    Ly, Lz, Lb_top, Lb_bottom
        The buckling lengths about y and z, and the flanges' unbraced lengths. 0 means continuous restraint.
    has_diagram, has_weak_diagram, has_top_diagram, has_bottom_diagram
        1 where that diagram of `DesignForces` describes a prismatic segment between two restraints.
    top_load, bottom_load
        The fraction of the diagram's transverse load that acts on that flange between its braces.
    rise
        The offset of a kinked segment from its chord.
    free_top, free_bottom
        The length of the flange's segment if its far end is free to twist, else 0.
    is_cantilever
        1 where that end is also free to translate.
    is_bar
        1 for a member without transverse load.
    braced_length, brace_spacing, brace_stiffness
        Where only cross beams restrain the twist: the length without them, their span, and their stiffness per length.
    top_flexibility, bottom_flexibility
        The term that the torsional restraints at the ends of the flange's segment add to 1 / GJ.
    """

    span: Floats
    Ly: Floats
    Lz: Floats
    Lb_top: Floats
    Lb_bottom: Floats
    has_diagram: Floats = _ZERO
    has_weak_diagram: Floats = _ZERO
    has_top_diagram: Floats = _ZERO
    has_bottom_diagram: Floats = _ZERO
    top_load: Floats = _ZERO
    bottom_load: Floats = _ZERO
    rise: Floats = _ZERO
    free_top: Floats = _ZERO
    free_bottom: Floats = _ZERO
    is_cantilever: Floats = _ZERO
    is_bar: Floats = _ZERO
    braced_length: Floats = _ZERO
    brace_spacing: Floats = _ZERO
    brace_stiffness: Floats = _ZERO
    top_flexibility: Floats = _ZERO
    bottom_flexibility: Floats = _ZERO


@dataclass(frozen=True)
class DesignCode(ABC):
    """A steel design code. The fields of a subclass are its resistance factors or partial factors.

    Attributes
    ----------
    notional_load_ratio
        The notional horizontal load, as a fraction of the vertical load.
    stiffness_factor
        The factor on all stiffnesses under strength combinations.
    uses_tangent_modulus
        Whether EI is further reduced by τb, a function of the compression over the effective squash load Ae · fy.
    analysis_method
        The report's sentence for a frame with the second-order analysis that the code requires.
    amplifies_bar_moments
        Whether the interaction equation expects second-order moments, so that a truss bar needs AISC's B1.
    uncovered_shape_clause_id
        The id of the clause that fails a section whose shape is not covered.
    """

    notional_load_ratio: ClassVar[float]
    stiffness_factor: ClassVar[float]
    uses_tangent_modulus: ClassVar[bool] = False
    analysis_method: ClassVar[str]
    amplifies_bar_moments: ClassVar[bool]
    uncovered_shape_clause_id: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            factor = getattr(self, field.name)
            if not 0 < factor < np.inf:
                raise ValueError(f"{field.name} must be positive and finite, but is {factor!r}.")

    @property
    @abstractmethod
    def design_basis(self) -> tuple[str, ...]:
        """The report's sentences: the edition and its factors, then the assumptions and what is not checked."""

    @abstractmethod
    def _check_covered_sections(
        self, section: CrossSection, forces: DesignForces, lengths: DesignLengths, units: UnitSystem
    ) -> list[ClauseResult]:
        """Evaluate the code's clauses. The results are discarded where `section.is_covered` is false."""

    def check_members(
        self, forces: DesignForces, lengths: DesignLengths, attributes: Mapping[str, Floats], units: UnitSystem
    ) -> list[ClauseResult]:
        """Evaluate every clause for an array of members.

        Parameters
        ----------
        forces, lengths
            The members' design forces, lengths and restraint conditions.
        attributes
            The values of `SECTION_ATTRIBUTES`, E, G and fy.
        units
            The units of all inputs.

        Returns
        -------
        list of ClauseResult
            The clauses for the section shapes that occur, each with the broadcast shape of all inputs. Clauses for
            one force precede their interaction, so the first of equal utilizations is the one to report. A member
            outside the scope of the checks has a utilization above 1 in a "not covered" clause.
        """
        section = CrossSection.from_attributes(attributes)
        is_covered = section.is_covered
        results = self._check_covered_sections(section, forces, lengths, units) if is_covered.any() else []
        if not is_covered.all():
            utilization = np.where(is_covered, 0.0, _UNCOVERED_UTILIZATION)
            compute_details = mask_details(lambda: ClauseDetails(utilization, 1.0, {}), ~is_covered)
            results = restrict_results(is_covered, results)
            results.append(ClauseResult(self.uncovered_shape_clause_id, utilization, compute_details))
        shape = np.broadcast(
            is_covered, forces.tension, forces.compression, forces.sagging, forces.hogging, forces.weak_moment,
            forces.shear, forces.weak_shear, forces.torque, forces.diagram[0], forces.weak_diagram[0],
            lengths.span, lengths.Ly, lengths.Lz, lengths.Lb_top, lengths.Lb_bottom,
        ).shape  # fmt: skip
        return [
            result
            if result.utilization.shape == shape
            else result.with_utilization(result.utilization + np.zeros(shape))
            for result in results
        ]

    def compute_utilizations(
        self, forces: DesignForces, lengths: DesignLengths, attributes: Mapping[str, Floats], units: UnitSystem
    ) -> dict[str, Floats]:
        """Return the utilizations of `check_members` by clause id, in the same order."""
        return {result.id: result.utilization for result in self.check_members(forces, lengths, attributes, units)}


def format_factor(factor: float) -> str:
    """Format `factor` for a report, with two to four decimals."""
    return np.format_float_positional(factor, precision=4, min_digits=2)
