"""The repeated analysis of one truss with different sections."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from designfold._numerics import Floats, Ints
from designfold.structures.checks.axial_checks import BarForces, BarTable, build_axial_check
from designfold.structures.checks.base_analysis import Analysis
from designfold.structures.checks.bracing_requirements import COLUMN_BRACE_RATIO, find_truss_braces
from designfold.structures.checks.constraints import (
    FORCE_NOISE_RATIO,
    CheckSelection,
    DisplacementCheck,
    build_non_finite_error,
)
from designfold.structures.checks.member_checks import find_governing_clauses
from designfold.structures.checks.stability import COLLAPSE_PENALTY
from designfold.structures.checks.truss_stability import TrussDesign, TrussStability, TrussStabilityState
from designfold.structures.fem.large_displacements import Equilibrium
from designfold.structures.fem.loads import TrussLoads
from designfold.structures.fem.solver import LinearSolver
from designfold.structures.fem.truss_statics import TrussModel
from designfold.structures.model import DisplacementLimit, MemberLimit, Structure, find_end_pairs
from designfold.structures.sections.table import SectionTable


@dataclass(frozen=True, eq=False)
class TrussSolution:
    """The response of one design to every load combination.

    Attributes
    ----------
    section_indices : (group_count,)
        Each group's row in the `SectionTable`.
    stiffness : (member_count,)
        EA / L.
    solve
        The factorization of the first-order stiffness matrix.
    loads, displacements : (dof_count, combination_count)
        At the free degrees of freedom.
    forces : (member_count, combination_count)
        Positive in tension.
    first_order
        The first-order displacements and forces.
    stability
        None where global stability was not assessed.
    cache
        The results that the analysis has derived from this solution.
    """

    section_indices: Ints
    stiffness: Floats
    solve: LinearSolver
    loads: Floats
    displacements: Floats
    forces: Floats
    first_order: Equilibrium
    stability: TrussStabilityState | None = None
    cache: dict[str, Floats] = field(default_factory=dict)

    @property
    def is_second_order(self) -> bool:
        """Whether `forces` and `displacements` are those of the equilibrium in the deformed shape."""
        return self.forces is not self.first_order.forces

    @property
    def strain_energies(self) -> Floats:
        """The (combination_count,) strain energies."""
        return np.asarray(np.einsum("uc,uc->c", self.loads, self.displacements) / 2)


class TrussMemberCheck:
    """The check of a `MemberLimit` on one truss.

    Attributes
    ----------
    selection
        The members and the load combinations that the limit covers.
    groups : (selected_member_count,)
        The group of each of those members.
    """

    def __init__(self, structure: Structure, bars: BarTable, limit: MemberLimit) -> None:
        self.limit = limit
        self.axial_check = build_axial_check(limit)
        self._structure = structure
        self._bars = bars
        members = np.flatnonzero(limit.groups[structure.geometry.group])
        is_complete = bool(limit.groups.all() and limit.combinations.all())
        self.selection = CheckSelection(members, np.flatnonzero(limit.combinations), is_complete)
        self.groups = structure.geometry.group[members]

    def evaluate_candidates(self, sections: SectionTable, candidates: Ints, demand: BarForces) -> Floats:
        """Return the utilizations of the rows `candidates` of `sections`, in the shape of `demand.forces`."""
        values = sections.get_attributes(self.axial_check.attribute_names, candidates)
        utilizations = self.axial_check.compute_utilizations(self._bars, demand, values)
        shape = demand.forces.shape
        return utilizations if utilizations.shape == shape else np.broadcast_to(utilizations, shape)

    def compute_utilizations(self, sections: SectionTable, section_indices: Ints, forces: Floats) -> Floats:
        """Return the utilizations within `selection`, from the (member_count, combination_count) design `forces`."""
        members, combinations, _ = self.selection
        demand = BarForces(self.selection.select(forces), members[:, None], combinations)
        utilizations = self.evaluate_candidates(sections, section_indices.take(self.groups)[:, None], demand)
        if not np.isfinite(utilizations.sum()):
            row, column = np.argwhere(~np.isfinite(utilizations))[0]
            raise build_non_finite_error(
                self._structure, sections, section_indices, self.limit.name, members[row], utilizations[row, column]
            )
        return utilizations

    def find_clause_names(
        self, sections: SectionTable, section_indices: Ints, forces: Floats, combinations: Ints
    ) -> list[str]:
        """Return the governing clause of each selected member under its entry of `combinations`."""
        members = self.selection.rows
        demand = BarForces(forces[members, combinations], members, combinations)
        values = sections.get_attributes(self.axial_check.attribute_names, section_indices[self.groups])
        return find_governing_clauses(self.axial_check.compute_clauses(self._bars, demand, values), members.shape)


class TrussAnalysis(Analysis[TrussSolution]):
    """The analysis of a truss. It has a stability constraint if that is checked or second order is required."""

    def __init__(self, structure: Structure) -> None:
        limits = structure.limits
        self.has_stability = limits.stability.is_checked or bool(structure.second_order)
        super().__init__(structure, has_stability=self.has_stability)
        self.is_stability_relevant |= bool(structure.second_order) or structure.restraints.lateral_nodes is not None
        self.truss = TrussModel(structure.geometry)
        self.loads = TrussLoads(self.truss, structure.loading)
        self.bars = BarTable.from_structure(structure, self.loads.gravity)
        self.member_checks = [TrussMemberCheck(structure, self.bars, limit) for limit in limits.members]
        self.displacement_checks = [
            DisplacementCheck(limit, index, self._select_dofs(limit))
            for index, limit in enumerate(limits.displacements, self.layout.displacements.start)
        ]
        self._braces, self._braced_members = self._find_checked_braces()

    def _select_dofs(self, limit: DisplacementLimit) -> CheckSelection:
        dofs = np.sort(self.truss.dof_index[limit.translations])
        is_complete = bool(len(dofs) == self.truss.dof_count and limit.combinations.all())
        return CheckSelection(dofs, np.flatnonzero(limit.combinations), is_complete)

    def _find_checked_braces(self) -> tuple[Ints, Ints]:
        """Return pairs of a bar that is checked for its bracing force, and a member that it braces."""
        geometry = self.structure.geometry
        is_checked = np.zeros(len(self.structure.groups), dtype=bool)
        for check in self.member_checks:
            is_checked |= check.limit.groups & check.axial_check.includes_brace_forces
        if not is_checked.any():
            return np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)
        braces, braced_members = find_truss_braces(geometry, find_end_pairs(geometry))
        is_kept = is_checked[geometry.group[braces]]
        return braces[is_kept], braced_members[is_kept]

    @cached_property
    def stability(self) -> TrussStability:
        """The global stability analysis."""
        return TrussStability(self.structure, self.truss)

    def solve(self, section_indices: Ints, *, is_searching: bool = False) -> TrussSolution:
        """Solve in first order and, where the stability assessment requires it, in the deformed shape."""
        solution = self._solve_first_order(section_indices, compiled=is_searching)
        if not self.has_stability:
            return solution
        if is_searching and self.can_defer_stability(self._compute_limit_utilizations(solution)):
            return solution
        state = self.stability.assess_design(self.get_design(solution))
        self.record_stability(
            np.inf if state.equilibrium or state.collapse else state.modes.utilizations.max(initial=0)
        )
        if state.equilibrium is None:
            return replace(solution, stability=state)
        displacements, forces = map(np.ascontiguousarray, state.equilibrium)
        return replace(solution, displacements=displacements, forces=_remove_noise(forces), stability=state, cache={})

    def _solve_first_order(self, section_indices: Ints, *, compiled: bool) -> TrussSolution:
        """Factor the stiffness matrix once, and solve for every combination."""
        geometry = self.structure.geometry
        stiffness = self.sections.axial_rigidity.take(section_indices).take(geometry.group) / geometry.lengths
        solve = self.truss.assembler.factorize_stiffness(stiffness, compiled=compiled)
        loads = self.loads.compute_dof_loads(self.sections.line_mass.take(section_indices))
        displacements = np.ascontiguousarray(solve(loads))
        forces = _remove_noise(stiffness[:, None] * (self.truss.compatibility_matrix @ displacements))
        first_order = Equilibrium(displacements, forces)
        return TrussSolution(section_indices, stiffness, solve, loads, displacements, forces, first_order)

    def get_design(self, solution: TrussSolution) -> TrussDesign:
        """Return the part of `solution` that `stability` needs."""
        return TrussDesign(
            self.sections.attributes,
            solution.section_indices,
            solution.stiffness,
            solution.solve,
            solution.loads,
            solution.first_order,
        )

    def compute_design_forces(self, solution: TrussSolution) -> Floats:
        """Return the forces that members are checked for. An unloaded bar must still carry its force as a brace."""
        if not len(self._braces):
            return solution.forces
        if "design forces" not in solution.cache:
            demands = np.zeros(solution.forces.shape)
            np.maximum.at(demands, self._braces, -COLUMN_BRACE_RATIO * solution.forces[self._braced_members])
            solution.cache["design forces"] = np.where(np.abs(solution.forces) < demands, -demands, solution.forces)
        return solution.cache["design forces"]

    def _compute_limit_utilizations(self, solution: TrussSolution) -> Floats:
        """Return the utilizations of all constraints, with 0 for stability."""
        if "utilizations" not in solution.cache:
            forces = self.compute_design_forces(solution)
            group_utilizations = np.zeros(len(solution.section_indices))
            for check in self.member_checks:
                utilizations = check.compute_utilizations(self.sections, solution.section_indices, forces)
                np.maximum.at(group_utilizations, check.groups, np.ascontiguousarray(utilizations.T).max(axis=0))
            solution.cache["utilizations"] = self.layout.assemble_utilizations(
                group_utilizations,
                [check.compute_nodal_utilizations(solution).max() for check in self.displacement_checks],
                self.compute_mass_utilizations(solution),
            )
        return solution.cache["utilizations"]

    def compute_utilizations(self, solution: TrussSolution) -> Floats:
        """Return the utilization of each constraint, in the order of `layout`."""
        utilizations = self._compute_limit_utilizations(solution)
        if (state := solution.stability) is not None:
            utilization = state.modes.utilizations.max(initial=0) * self.structure.limits.stability.is_checked
            if state.collapse:
                utilization = COLLAPSE_PENALTY * max(utilization, state.collapse.ratio)
            utilizations = utilizations.copy()
            utilizations[self.layout.stability] = utilization
        return utilizations


def _remove_noise(forces: Floats) -> Floats:
    """Set the `forces` that are rounding noise to 0, in place."""
    magnitudes = np.abs(forces)
    forces[magnitudes < FORCE_NOISE_RATIO * magnitudes.max()] = 0.0
    return forces
