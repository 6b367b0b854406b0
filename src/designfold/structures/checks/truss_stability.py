"""The global stability of a truss: in-plane and out-of-plane buckling modes, and snap-through."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from designfold._numerics import Floats, Ints
from designfold.structures.checks.array_indices import EA, EIZ, FLEXURAL_LENGTHS, RIGIDITY_COUNT
from designfold.structures.checks.member_buckling import apply_column_curve
from designfold.structures.checks.stability import (
    GOVERNING_FRACTION,
    MIN_LOAD_RATIO,
    SNAP_THROUGH_FACTOR,
    Instability,
    ModeUtilizations,
    compute_mode_utilizations,
    find_lowest_mode,
    select_stability_combinations,
)
from designfold.structures.codes import derived_attributes as derived
from designfold.structures.fem.bowed_bars import compute_bowed_load_ratios
from designfold.structures.fem.buckling_modes import BucklingModes, BucklingProblem
from designfold.structures.fem.large_displacements import Equilibrium, LargeDisplacementTruss
from designfold.structures.fem.lateral_chords import LateralChords
from designfold.structures.fem.solver import LinearSolver, build_compatibility_matrix
from designfold.structures.fem.truss_statics import TrussModel
from designfold.structures.model import Structure

# Second-order effects below this fraction of the largest force and displacement are ignored, unless requested.
SECOND_ORDER_THRESHOLD = 0.02
_CASE_COUNT = 3  # the number of load combinations whose modes become constraints
_MODE_COUNT = 3  # for each of those combinations
_SCREENING_STEP_COUNT = 10  # Lanczos steps for the estimates of the load ratios
_LANCZOS_STEP_COUNT = 30
_MIN_MODE_LOAD_RATIO = 0.01  # at lower load ratios a mode adds nothing to the member checks
_BOW_IMPERFECTION = 1e-3  # a member's initial bow over its length
# A two-bar truss snaps through at a fifth of its linear critical load, which is 2.4 times this load ratio.
_MIN_SNAP_THROUGH_RATIO = 0.08
_MAX_PATH_STEP = 0.1  # the load increment along an equilibrium path, over the linear critical load
_MAX_LOAD_FACTOR = 1.5  # a search follows the equilibrium path up to this
_BUILT_UP_IMPERFECTION_FACTOR = 0.34  # curve b, which is close to the bow of L / 500 in EN 1993-1-1, 6.4.1


class TrussStabilityState(NamedTuple):
    """The result of `TrussStability.assess_design`.

    Attributes
    ----------
    modes
        The lowest buckling modes.
    equilibrium
        The second-order equilibrium, or None if the first-order one applies. After a collapse it is the last stable
        equilibrium, scaled to the full loads.
    collapse
        The limit point, if it is below the applied loads.
    """

    modes: ModeUtilizations
    equilibrium: Equilibrium | None
    collapse: Instability | None


class TrussDesign(NamedTuple):
    """One design of a truss, with its first-order solution.

    Attributes
    ----------
    attributes
        The section attributes by name, with one entry for each row of the `SectionTable`.
    section_indices, stiffness, solve, loads, first_order
        As in `TrussSolution`.
    """

    attributes: Mapping[str, Floats]
    section_indices: Ints
    stiffness: Floats
    solve: LinearSolver
    loads: Floats
    first_order: Equilibrium


class TrussStability:
    """The linear buckling and large-displacement analysis of the `truss` of `structure`.

    Attributes
    ----------
    large_displacements
        The geometrically nonlinear solver.
    cases
        The indices of the load combinations under which stability is checked.
    """

    def __init__(self, structure: Structure, truss: TrussModel) -> None:
        self._structure = structure
        self._geometry = geometry = structure.geometry
        self.large_displacements = LargeDisplacementTruss(truss)
        dimension = len(geometry.axes)
        member_count = len(geometry.lengths)
        # The geometric stiffness acts on the relative displacement of each bar's ends along its transverse axes.
        transverse_axes = np.linalg.svd(geometry.directions[:, None, :dimension])[2][:, 1:]
        weights = np.concatenate([-transverse_axes, transverse_axes], axis=2).reshape(-1, 2 * dimension)
        dofs = np.repeat(truss.member_dofs, dimension - 1, axis=0)
        self._problem = BucklingProblem(build_compatibility_matrix(dofs, weights, truss.dof_count))
        self._compatibility_matrix = truss.compatibility_matrix
        self._group_summation = sparse.csr_array((np.ones(member_count), (geometry.group, np.arange(member_count))))
        self._has_column_curve = structure.limits.stability.has_column_curve[geometry.group]
        self.cases = np.flatnonzero(select_stability_combinations(structure))

    @cached_property
    def _lateral_chords(self) -> LateralChords | None:
        """The out-of-plane model of a planar truss's chords, if it has one."""
        restraints = self._structure.restraints
        if restraints.lateral_nodes is None or restraints.lateral_joins is None:
            return None
        return LateralChords(self._geometry, restraints.lateral_nodes, restraints.lateral_joins)

    def _get_member_attribute(self, design: TrussDesign, name: str) -> Floats:
        """Return the attribute `name` of each member, with NaN where its catalog has no bending properties."""
        values = design.attributes.get(name, np.full(len(design.attributes["A"]), np.nan))
        return values[design.section_indices][self._geometry.group]

    def _compute_stiffness_losses(self, forces: Floats) -> Floats:
        """Return -N / L, the negative geometric stiffness, with one row for each transverse axis of each member."""
        return np.repeat(-forces / self._geometry.lengths[:, None], len(self._geometry.axes) - 1, axis=0)

    def _estimate_load_ratios(self, design: TrussDesign) -> tuple[float, Floats]:
        """Return the load ratio of the compression envelope, which bounds all cases, and an estimate for each case."""
        stiffness_losses = self._compute_stiffness_losses(design.first_order.forces)
        envelope = stiffness_losses.max(axis=1, initial=0)
        basis = self._problem.build_basis(design.solve, envelope, _SCREENING_STEP_COUNT)
        load_ratios = self._problem.compute_load_ratios(basis, np.column_stack([envelope, stiffness_losses]))
        return float(load_ratios[0]), load_ratios[1:]

    def _find_in_plane_modes(self, design: TrussDesign, estimated_ratios: Floats) -> BucklingModes:
        """Return the lowest modes of the cases with the largest `estimated_ratios`."""
        cases = self.cases[np.argsort(-estimated_ratios[self.cases], kind="stable")[:_CASE_COUNT]]
        stiffness_losses = self._compute_stiffness_losses(design.first_order.forces)
        return _find_modes(self._problem, design.solve, stiffness_losses, cases)

    def assess_design(self, design: TrussDesign) -> TrussStabilityState:
        """Return the buckling modes of `design` as constraints, and its second-order equilibrium."""
        max_ratio, estimated_ratios = self._estimate_load_ratios(design)
        in_plane_modes = None
        if max_ratio > _MIN_MODE_LOAD_RATIO:
            in_plane_modes = self._find_in_plane_modes(design, estimated_ratios)
            np.maximum.at(estimated_ratios, in_plane_modes.cases, in_plane_modes.load_ratios)
        equilibrium, limit_point = self._find_equilibrium(design, max_ratio, estimated_ratios)

        mode_sets = [ModeUtilizations.build_empty(len(design.section_indices), len(design.stiffness))]
        if in_plane_modes is not None:
            mode_sets.append(self._assess_in_plane_modes(design, in_plane_modes, limit_point))
        if self._structure.limits.stability.is_checked and self._lateral_chords is not None:
            mode_sets.append(self._assess_lateral_modes(design, self._lateral_chords))
        modes = ModeUtilizations.concatenate(mode_sets)
        if limit_point is None or limit_point.ratio <= 1:
            return TrussStabilityState(modes, equilibrium, None)
        lowest_mode = find_lowest_mode(modes)
        collapse = limit_point._replace(members=lowest_mode.members if lowest_mode else ())
        return TrussStabilityState(modes, equilibrium, collapse)

    def _find_equilibrium(
        self, design: TrussDesign, max_ratio: float, estimated_ratios: Floats
    ) -> tuple[Equilibrium | None, Instability | None]:
        """Return the second-order equilibrium unless it is negligible, and the lowest limit point, if any.

        `max_ratio` and `estimated_ratios` are the results of `_estimate_load_ratios`.
        """
        solver = self.large_displacements
        second_order = self._structure.second_order
        first_order = design.first_order
        arguments = design.stiffness, design.solve, design.loads, first_order
        may_snap_through = (estimated_ratios > _MIN_SNAP_THROUGH_RATIO) | (max_ratio > 0.5)
        is_optional = not (second_order or may_snap_through.any())
        # Two iterations are enough to show that the second-order effects are negligible.
        if is_optional and (
            second_order is False or _is_negligible(first_order, solver.iterate_to_equilibrium(*arguments, 2)[0])
        ):
            return None, None
        iterated, is_converged = solver.iterate_to_equilibrium(*arguments)
        displacements = iterated.displacements.copy()
        forces = iterated.forces.copy()
        limit_point = None
        for case in np.flatnonzero(may_snap_through | ~is_converged).tolist():
            loads = design.loads[:, [case]]
            step = _MAX_PATH_STEP / max(estimated_ratios[case], _MAX_PATH_STEP)
            start = _build_unloaded_state(loads, len(forces))
            load_factor, equilibrium = solver.follow_path(design.stiffness, loads, start, 1.0, step)
            load_factor = max(load_factor, MIN_LOAD_RATIO * step)
            displacements[:, [case]] = equilibrium.displacements / load_factor
            forces[:, [case]] = equilibrium.forces / load_factor
            if load_factor == 1:
                load_factor = solver.follow_path(design.stiffness, loads, (1.0, equilibrium), _MAX_LOAD_FACTOR, step)[0]
            is_limit_point = load_factor < _MAX_LOAD_FACTOR and (load_factor < 1 or case in self.cases)
            if is_limit_point and (not limit_point or 1 / load_factor > limit_point.ratio):
                limit_point = Instability(1 / load_factor, case)
        equilibrium = Equilibrium(displacements, forces)
        is_linear = second_order is False or (second_order is None and _is_negligible(first_order, equilibrium))
        return (None if is_linear else equilibrium), limit_point

    def _assess_in_plane_modes(
        self, design: TrussDesign, modes: BucklingModes, limit_point: Instability | None
    ) -> ModeUtilizations:
        """Check `modes` against the members' buckling resistances, as for a built-up column.

        If `limit_point` is below the lowest critical load, all load ratios are scaled up to match it.
        """
        geometry = self._geometry
        compression = -design.first_order.forces[:, modes.cases]
        transverse_displacements = (self._problem.deformations @ modes.shapes).reshape(
            len(compression), len(geometry.axes) - 1, len(modes.cases)
        )
        work = (transverse_displacements**2).sum(axis=1) * compression / geometry.lengths[:, None]
        load_ratios = modes.load_ratios
        if limit_point is not None and len(load_ratios):
            load_ratios = load_ratios * max(1.0, limit_point.ratio / load_ratios.max())
        yield_ratios = np.maximum(compression, 0) / self._compute_squash_loads(design)[:, None]
        euler_ratios = np.maximum(compression, 0) * self._compute_inverse_euler_loads(design)[:, None]
        imperfection_factors = np.nan_to_num(self._get_member_attribute(design, derived.WEAK_IMPERFECTION))[:, None]
        member_ratios = apply_column_curve(euler_ratios, yield_ratios, imperfection_factors) * (yield_ratios > 0)
        energies = design.stiffness[:, None] * (self._compatibility_matrix @ modes.shapes) ** 2
        built_up_factors = np.full((len(work), 1), _BUILT_UP_IMPERFECTION_FACTOR)
        modes = modes._replace(load_ratios=load_ratios)
        curve_modes = self._build_mode_utilizations(modes, work, member_ratios, built_up_factors, energies, EA)

        # An initial bow reduces a bar's axial stiffness. The resulting load ratio governs where it is the larger.
        areas = self._get_member_attribute(design, "A")
        inertias = self._get_member_attribute(design, derived.WEAK_INERTIA)
        squared_bow_ratios = np.nan_to_num((_BOW_IMPERFECTION * geometry.lengths) ** 2 * areas / inertias)
        squared_bow_ratios *= self._has_column_curve
        bowed_ratios, bow_fractions = compute_bowed_load_ratios(load_ratios, energies, squared_bow_ratios, euler_ratios)
        is_governing = (bowed_ratios > curve_modes.utilizations) & (bowed_ratios > load_ratios * (1 + 1e-3))
        elasticities = np.zeros(curve_modes.elasticities.shape)
        elasticities[EA] = np.asarray(self._group_summation @ energies) * (1 - bow_fractions.sum(axis=0))
        elasticities[EIZ] = np.asarray(self._group_summation @ bow_fractions)
        return curve_modes._replace(
            utilizations=np.where(is_governing, bowed_ratios, curve_modes.utilizations),
            elasticities=np.where(is_governing, elasticities, curve_modes.elasticities),
        )

    def _assess_lateral_modes(self, design: TrussDesign, chords: LateralChords) -> ModeUtilizations:
        """Check the out-of-plane buckling modes of `chords` against the members' squash loads."""

        def get_lateral_attribute(strong_name: str, weak_name: str) -> Floats:
            strong_values = self._get_member_attribute(design, strong_name)
            return np.where(self._geometry.is_rolled, strong_values, self._get_member_attribute(design, weak_name))

        inertias = get_lateral_attribute(derived.STRONG_INERTIA, derived.WEAK_INERTIA)
        imperfection_factors = get_lateral_attribute(derived.STRONG_IMPERFECTION, derived.WEAK_IMPERFECTION)
        # A chord with no known second moment of area is treated as a solid square bar.
        inertias = np.where(np.isnan(inertias), self._get_member_attribute(design, "A") ** 2 / 12, inertias)
        rigidities = self._get_member_attribute(design, "E") * inertias
        stiffness_losses = chords.compute_stiffness_losses(design.first_order.forces)
        modes = _find_modes(chords.problem, chords.factorize_stiffness(rigidities), stiffness_losses, self.cases)
        lowest_indices = np.argsort(-modes.load_ratios)[: _CASE_COUNT * _MODE_COUNT]
        modes = BucklingModes._make(values[..., lowest_indices] for values in modes)
        squared_deformations = (chords.problem.deformations @ modes.shapes) ** 2
        work, energies = (
            (squared_deformations * stiffness).reshape(len(rigidities), 3, len(modes.cases)).sum(axis=1)
            for stiffness in (stiffness_losses[:, modes.cases], chords.compute_stiffness(rigidities)[:, None])
        )
        compression = np.maximum(-design.first_order.forces[:, modes.cases], 0)
        yield_ratios = compression / self._compute_squash_loads(design)[:, None]
        # Only the chords bend. A web member's compression is balanced by the tension of the adjacent one.
        chord_work = np.where(energies > 0, work, 0.0)
        imperfection_factors = np.nan_to_num(imperfection_factors)[:, None]
        return self._build_mode_utilizations(modes, chord_work, yield_ratios, imperfection_factors, energies, EIZ)

    def _compute_squash_loads(self, design: TrussDesign) -> Floats:
        """Return each member's area times its strength, or infinity where no column curve applies."""
        squash_loads = self._get_member_attribute(design, "A") * self._get_member_attribute(design, derived.STRENGTH)
        return np.where(self._has_column_curve & ~np.isnan(squash_loads), squash_loads, np.inf)

    def _compute_inverse_euler_loads(self, design: TrussDesign) -> Floats:
        """Return 1 / Ncr of each member, between its nodes or over its user-specified lengths, or 0 if unknown."""
        specified_lengths = self._geometry.specified_lengths[:, FLEXURAL_LENGTHS].T
        lengths = np.where(np.isnan(specified_lengths), self._geometry.lengths, specified_lengths)
        inertias = [self._get_member_attribute(design, name) for name in (derived.STRONG_INERTIA, derived.WEAK_INERTIA)]
        moduli = self._get_member_attribute(design, "E")
        return np.nan_to_num((lengths**2 / inertias).max(axis=0) / (np.pi**2 * moduli))

    def _build_mode_utilizations(
        self,
        modes: BucklingModes,
        work: Floats,
        member_ratios: Floats,
        imperfection_factors: Floats,
        energies: Floats,
        rigidity_index: int,
    ) -> ModeUtilizations:
        """Apply a column curve to `modes`, with `member_ratios` and `imperfection_factors` averaged by `work`.

        The arrays broadcast to (member_count, mode_count). `member_ratios` are the members' forces over their
        resistances, and `energies` are their strain energies, which depend on the rigidity at `rigidity_index`.
        """
        weights = np.maximum(work, 0) / (np.maximum(work, 0).sum(axis=0) + 1e-300)
        yield_ratios = (weights * member_ratios).sum(axis=0)
        utilizations, elastic_fractions = compute_mode_utilizations(
            modes.load_ratios, yield_ratios, (weights * imperfection_factors).sum(axis=0)
        )
        elasticities = np.zeros((RIGIDITY_COUNT, self._group_summation.shape[0], len(utilizations)))
        elasticities[rigidity_index] = np.asarray(self._group_summation @ (energies * elastic_fractions))
        yield_elasticities = weights * member_ratios * (1 - elastic_fractions) / np.maximum(yield_ratios, 1e-300)
        elasticities[EA] += self._group_summation @ yield_elasticities
        return ModeUtilizations(utilizations, modes.load_ratios, modes.cases, elasticities, work)

    def find_critical_loads(
        self, design: TrussDesign, state: TrussStabilityState
    ) -> tuple[Instability | None, Instability | None]:
        """Return the lowest global instability of `design`, and the lowest one including member buckling.

        `state` is the result of `assess_design`. Either result is None if there is no such instability.
        """
        _, estimated_ratios = self._estimate_load_ratios(design)
        modes = self._assess_in_plane_modes(design, self._find_in_plane_modes(design, estimated_ratios), None)
        linear_mode = find_lowest_mode(modes)
        candidates = [mode for mode in (state.collapse, linear_mode, find_lowest_mode(state.modes)) if mode]
        if not state.collapse and linear_mode and linear_mode.ratio > 0.1 * _MIN_SNAP_THROUGH_RATIO:
            loads = design.loads[:, [linear_mode.case]]
            start = _build_unloaded_state(loads, len(design.stiffness))
            end_factor = 1 / (SNAP_THROUGH_FACTOR * linear_mode.ratio)
            step = _MAX_PATH_STEP / linear_mode.ratio
            load_factor = self.large_displacements.follow_path(design.stiffness, loads, start, end_factor, step)[0]
            if load_factor < end_factor:
                candidates.append(linear_mode._replace(ratio=1 / max(load_factor, MIN_LOAD_RATIO * step)))
        global_mode = max(candidates, default=None)

        euler_ratios = -design.first_order.forces[:, self.cases] * self._compute_inverse_euler_loads(design)[:, None]
        column = euler_ratios.max(axis=0).argmax()
        members = tuple(np.flatnonzero(euler_ratios[:, column] >= GOVERNING_FRACTION * euler_ratios.max()).tolist())
        lowest_mode = max([*candidates, Instability(float(euler_ratios.max()), int(self.cases[column]), members)])
        return global_mode, lowest_mode if lowest_mode.ratio > MIN_LOAD_RATIO else None


def _find_modes(problem: BucklingProblem, solve: LinearSolver, stiffness_losses: Floats, cases: Ints) -> BucklingModes:
    """Return the lowest modes of `problem` for each of `cases`, which are columns of `stiffness_losses`."""
    mode_sets = [BucklingModes(np.empty((problem.deformations.shape[1], 0)), np.empty(0), cases[:0])]
    for case in cases.tolist():
        basis = problem.build_basis(solve, stiffness_losses[:, case], _LANCZOS_STEP_COUNT)
        modes = problem.find_modes(basis, stiffness_losses[:, [case]], 1, _MODE_COUNT)
        mode_sets.append(modes._replace(cases=modes.cases + case))
    return BucklingModes._make(np.concatenate(arrays, axis=-1) for arrays in zip(*mode_sets, strict=True))


def _build_unloaded_state(loads: Floats, member_count: int) -> tuple[float, Equilibrium]:
    """Return the load factor and the equilibrium at the start of the path of `loads` (dof_count, 1)."""
    return 0.0, Equilibrium(0 * loads, np.zeros((member_count, 1)))


def _is_negligible(first_order: Equilibrium, second_order: Equilibrium) -> bool:
    """Return whether `second_order` is within `SECOND_ORDER_THRESHOLD` of `first_order` in every load combination."""
    for linear_values, nonlinear_values in zip(first_order, second_order, strict=True):
        differences = np.abs(nonlinear_values - linear_values).max(axis=0, initial=0)
        if not (differences <= SECOND_ORDER_THRESHOLD * np.abs(linear_values).max(axis=0, initial=0)).all():
            return False
    return True
