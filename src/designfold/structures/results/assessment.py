"""The public result of analysing one design of a structure and checking it against every limit."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from designfold._notebook import render_html
from designfold._numerics import Floats, Ints
from designfold.files.units import FORCE, MASS, Dimension
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.ids import NameIndex
from designfold.structures.model import Structure
from designfold.structures.results.analysis_results import AnalysisResults
from designfold.structures.results.check_results import (
    GroupResult,
    LighterSectionResult,
    LimitResult,
    MemberResult,
    analyze_design,
    assess_lighter_section,
    list_group_results,
    list_limit_results,
    list_member_results,
)
from designfold.structures.results.named_responses import MemberResponse, NodeResponse

_MAX_CHORD_ROTATION = 0.05  # rad: a member that rotates this far changes the forces by several per cent
_MAX_REANALYSIS_SIZE = 20_000  # group count times member count, above which lighter sections are not analysed


@dataclass(frozen=True, eq=False)
class Assessment:
    """The analysis of one design, checked against every limit. `check` returns it.

    Values are in the model's units, and arrays follow the order of its nodes and members. If the structure has no
    stable equilibrium, `forces`, `displacements`, `reactions` and `member_utilizations` are NaN.

    Attributes
    ----------
    structure : Structure
        The structure that was analysed.
    groups : tuple of GroupResult
        For each group: its name `group`, its `section`, `material` and `mass`, whether it is `locked`, and its largest
        `utilization` with the governing `limit`, `clause`, `member`, `combination` and `position`.
    limits : tuple of LimitResult
        For each limit: its name `limit`, its largest `utilization`, whether it `holds`, and the governing location
        `where`, `combination` and `clause`.
    quantities : dict of str to float
        Each of "mass", "cost", "strain_energy" and "utilization" that the model has the data for, minimized or not.
    combinations : tuple of str
        The names along the last axis of the arrays. Under a design code, a frame's load combination has one entry for
        each direction of sway imperfection.
    total_loads : ndarray of shape (load_case_count, axis_count)
        The resultant force of each load case, including self-weight.
    forces : ndarray of shape (member_count, combination_count)
        The axial forces, positive in tension. In a frame, the value of largest magnitude along each member.
    displacements : ndarray of shape (node_count, axis_count, combination_count)
        The translations along the global axes.
    reactions : ndarray of shape (node_count, 6, combination_count)
        The forces and moments of the supports on the structure, in global axes.
    member_utilizations : ndarray of shape (member_count,)
        Each member's largest demand over capacity. NaN where no limit covers the member.
    notes : tuple of str
        What was not checked, and other remarks that a checking engineer needs.
    analysis : Analysis
        The prepared structure. It is internal, and not part of the public API.
    analysis_results : AnalysisResults
        The internal results from which the properties and the reports are computed.

    Examples
    --------
    A simply supported beam, with its top flange restrained:

    >>> from designfold import StructureBuilder, check
    >>> builder = StructureBuilder("frame", length="m", force="kN", mass="kg")
    >>> builder.add_material("S355", E=210e6, density=7850, fy=355e3)
    >>> builder.add_node("A", 0, 0)
    >>> builder.add_node("B", 6, 0)
    >>> builder.add_support("A", "pinned")
    >>> builder.add_support("B", "y")
    >>> builder.add_member("beam", "A", "B", catalog="ipe", Lb_top=0)
    >>> builder.add_load("Q", member="beam", wy=-20)
    >>> builder.add_combination("ULS", {"Q": 1.5})
    >>> builder.add_limit("en-1993")
    >>> result = check(builder.build(), {"beam": "IPE 270"})
    >>> result.feasible, round(result.utilization, 2)
    (True, 0.79)
    >>> result.groups[0].limit, round(result.groups[0].position, 2)
    ('en-1993', 3.0)
    >>> round(result.get_member("beam").get_forces("ULS", position=3).My, 1)
    135.0
    >>> round(result.get_node("B").get_reaction("ULS").fy, 1)
    90.0
    >>> result.lighter["beam"].section, result.lighter["beam"].holds
    ('IPE 240', False)
    """

    structure: Structure
    groups: tuple[GroupResult, ...]
    limits: tuple[LimitResult, ...]
    quantities: dict[str, float]
    combinations: tuple[str, ...]
    total_loads: Floats = field(repr=False)
    forces: Floats = field(repr=False)
    displacements: Floats = field(repr=False)
    reactions: Floats = field(repr=False)
    member_utilizations: Floats = field(repr=False)
    notes: tuple[str, ...]
    analysis: Analysis[Any] = field(repr=False)
    analysis_results: AnalysisResults = field(repr=False)

    @property
    def feasible(self) -> bool:
        """Whether the design satisfies every limit."""
        return all(limit.holds for limit in self.limits)

    @property
    def utilization(self) -> float:
        """The largest demand over capacity among all limits."""
        return max([0.0, *(limit.utilization for limit in self.limits)])

    @property
    def design(self) -> dict[str, str]:
        """The name of each group's section, by group name."""
        return {group.group: group.section for group in self.groups}

    @property
    def materials(self) -> dict[str, str]:
        """The name of the material of each group that has several to choose from, by group name."""
        pairs = zip(self.groups, self.structure.groups, strict=True)
        return {result.group: result.material for result, group in pairs if len(group.candidates.materials) > 1}

    @property
    def objectives(self) -> dict[str, float]:
        """The entries of `quantities` that the model minimizes."""
        return {name: self.quantities[name] for name in self.structure.objectives if name in self.quantities}

    @property
    def not_checked(self) -> tuple[str, ...]:
        """The names of the failure modes that the model's limits do not cover, such as "buckling"."""
        return self.structure.limits.not_checked

    @cached_property
    def members(self) -> tuple[MemberResult, ...]:
        """Each member's `id`, `group` and `utilization`, and the lengths that its checks used.

        The lengths are `Ly`, `Lz`, `Lb_top` and `Lb_bottom`, and `length_sources` gives the origin of each.
        """
        return list_member_results(self.structure, self.analysis_results)

    @property
    def critical_load_factor(self) -> float | None:
        """The factor αcr on the strength loads at which the elastic structure buckles or snaps through, or None."""
        critical_mode = self.analysis_results.stability.critical_mode
        return None if critical_mode is None else 1 / critical_mode.ratio

    @property
    def buckling_members(self) -> tuple[str, ...]:
        """The ids of the members that buckle at `critical_load_factor`, by descending contribution to the mode."""
        critical_mode = self.analysis_results.stability.critical_mode
        members = critical_mode.members if critical_mode else ()
        return tuple(self.structure.geometry.members[member] for member in members)

    @cached_property
    def lighter(self) -> dict[str, LighterSectionResult]:
        """The result of changing one group to its next lighter section, by the name of each group that has one.

        Each value has the `section` and its `material`, the `worst` limit of the changed design, and whether that
        design `holds`. Each takes another analysis, so this is empty for an infeasible design or a very large model.
        """
        if not self.feasible or not self._should_assess_lighter_sections():
            return {}
        section_indices = self.analysis_results.solution.section_indices
        return {
            group.group: result
            for index, group in enumerate(self.groups)
            if (result := assess_lighter_section(self.analysis, section_indices, index))
        }

    def _should_assess_lighter_sections(self) -> bool:
        """Return whether one more analysis for each group has an acceptable cost."""
        return len(self.groups) * len(self.forces) <= _MAX_REANALYSIS_SIZE

    def get_member(self, name: str | int) -> MemberResponse:
        """Return the forces, deflections and utilizations of one member.

        Parameters
        ----------
        name : str or int
            The member's id.

        Returns
        -------
        MemberResponse
            The results, which are queried by combination and position.

        Raises
        ------
        InputError
            If no member has the id `name`.
        """
        index = self._member_ids.get_index(str(name), "get_member")
        return MemberResponse(self._member_ids.names[index], index, self.structure, self.analysis_results)

    def get_node(self, name: str | int) -> NodeResponse:
        """Return the displacements and reactions of one node.

        Parameters
        ----------
        name : str or int
            The node's id.

        Returns
        -------
        NodeResponse
            The results, which are queried by combination.

        Raises
        ------
        InputError
            If no node has the id `name`.
        """
        index = self._node_ids.get_index(str(name), "get_node")
        return NodeResponse(self._node_ids.names[index], index, self.structure, self.analysis_results)

    @cached_property
    def _member_ids(self) -> NameIndex:
        return NameIndex("member", self.structure.geometry.members)

    @cached_property
    def _node_ids(self) -> NameIndex:
        return NameIndex("node", self.structure.geometry.nodes)

    def _repr_html_(self) -> str:
        return render_html(self, "summarize_structure")

    def unit_of(self, quantity: str) -> str:
        """Return the unit of a quantity in the model's units.

        Parameters
        ----------
        quantity : str
            A key of `quantities`, or "load".

        Returns
        -------
        str
            The unit's symbol, such as "kg". It is empty for a quantity with no unit, such as "utilization".
        """
        dimensions = {"mass": MASS, "strain_energy": Dimension(length=1, force=1), "load": FORCE}
        return self.structure.units.format_unit(dimensions.get(quantity, Dimension()))

    def to_json(self) -> dict[str, Any]:
        """Return the results as JSON-serializable data.

        Returns
        -------
        dict
            The content that `designfold check --json` prints.
        """
        structure = self.structure
        lighter = {name: asdict(result) | {"holds": result.holds} for name, result in self.lighter.items()}
        components = [f"f{axis}" for axis in structure.geometry.axes]
        resultants = [dict(zip(components, resultant, strict=True)) for resultant in self.total_loads.tolist()]
        return {
            "feasible": self.feasible,
            "design": self.design,
            **({"materials": self.materials} if self.materials else {}),
            "objectives": self.objectives,
            "utilization": self.utilization,
            "critical_load_factor": self.critical_load_factor,
            "buckling_members": list(self.buckling_members),
            "not_checked": list(self.not_checked),
            "notes": list(self.notes),
            "broken": [vars(limit) for limit in self.limits if not limit.holds],
            "limits": [vars(limit) for limit in self.limits],
            "groups": [vars(group) | {"next_lighter": lighter.get(group.group)} for group in self.groups],
            "members": [vars(member) for member in self.members],
            "basis": list(structure.limits.design_basis),
            "total_loads": dict(zip(structure.loading.cases, resultants, strict=True)),
            "units": vars(structure.units),
            "columns": [vars(column_mapping) for column_mapping in structure.column_mappings],
        }


def assess_design(analysis: Analysis[Any], candidate_indices: Ints) -> Assessment:
    """Analyse and check the design in which each group of `analysis` takes its entry of `candidate_indices`.

    Each index counts within the group's own candidate sections.
    """
    structure = analysis.structure
    results = analyze_design(analysis, analysis.sections.offsets + candidate_indices)
    utilizations = analysis.compute_utilizations(results.solution)
    names = ("mass", "cost", "strain_energy", "utilization") if results.is_stable else ("mass", "cost")
    quantities = {name: analysis.compute_objective(name, results.solution, utilizations) for name in names}
    validity_factor = 1.0 if results.is_stable else np.nan
    return Assessment(
        structure=structure,
        groups=list_group_results(analysis, results),
        limits=list_limit_results(analysis, results),
        quantities={name: value for name, value in quantities.items() if np.isfinite(value)},
        combinations=results.case_names,
        total_loads=structure.loading.compute_resultants(structure.geometry.lengths, quantities["mass"]),
        forces=validity_factor * results.axial_forces,
        displacements=validity_factor * results.displacements,
        reactions=validity_factor * results.reactions,
        member_utilizations=validity_factor * np.maximum(results.member_utilizations, 0),
        notes=(*structure.limits.notes, *_list_analysis_notes(structure, results)),
        analysis=analysis,
        analysis_results=results,
    )


def _list_analysis_notes(structure: Structure, results: AnalysisResults) -> list[str]:
    """Return a warning if `results` are invalid because of instability or large rotations."""
    if not results.is_stable:
        structure_type = "frame" if structure.frame_topology else "truss"
        return [f"The {structure_type} is past its buckling load, so it has no forces or displacements to report."]
    geometry = structure.geometry
    relative_displacements = results.displacements[geometry.ends[:, 1]] - results.displacements[geometry.ends[:, 0]]
    chord_rotations = np.linalg.norm(relative_displacements, axis=1).max(axis=1) / geometry.lengths
    # The second-order analysis of a truss is geometrically exact, however large the displacements.
    if chord_rotations.max() <= _MAX_CHORD_ROTATION or (results.is_second_order and not structure.frame_topology):
        return []
    return [
        f"The ends of member {geometry.members[chord_rotations.argmax()]} move against each other by "
        f"{chord_rotations.max():.0%} of its length. The analysis is not reliable at such displacements: limit them."
    ]
