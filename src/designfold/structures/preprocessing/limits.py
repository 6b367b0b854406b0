"""The limits of a model definition, with the default ones, as masks over groups and combinations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Formula, InputError, UnitSystem, prefix_errors
from designfold.files.units import STRESS
from designfold.structures import schema
from designfold.structures.codes import DESIGN_CODES
from designfold.structures.ids import NameIndex
from designfold.structures.model import (
    COLUMN_SLOPE,
    BucklingLimit,
    CodeLimit,
    DeflectionLimit,
    DisplacementLimit,
    DriftLimit,
    EulerLimit,
    FormulaLimit,
    FrameTopology,
    Geometry,
    Limits,
    Loading,
    MassLimit,
    MemberLimit,
    SlendernessLimit,
    SpanLimit,
    StabilityLimit,
    StressLimit,
)
from designfold.structures.preprocessing.coverage import CoverageGap, find_member_coverage_gaps, list_load_notes
from designfold.structures.sections.plausibility import validate_material_property
from designfold.structures.sections.section_catalog import SectionCatalog


def build_limits(
    model: schema.ModelDefinition,
    geometry: Geometry,
    frame_topology: FrameTopology | None,
    loading: Loading,
    catalogs: Sequence[SectionCatalog],
    units: UnitSystem,
) -> Limits:
    """Return the user-specified and the default limits of `model`. `catalogs` has each group's catalog."""
    group_ids = NameIndex("group", (group.name for group in model.groups))
    builder = _MemberLimitBuilder(model, geometry, frame_topology, units)
    specified_limits: list[tuple[schema.MemberLimitDefinition, Bools]] = []
    member_limits: list[MemberLimit] = []
    span_limits: list[SpanLimit] = []
    displacement_limits: list[DisplacementLimit] = []
    mass_limits: list[MassLimit] = []
    for entry_number, limit in enumerate(model.limits, 1):
        name = limit.name or limit.check
        location = f"limits, entry {entry_number} ({name})"
        if isinstance(limit, schema.MassLimitDefinition):
            mass_limits.append(MassLimit(name, limit.max, group_ids.build_mask(limit.groups, location)))
        elif isinstance(limit, schema.DisplacementLimitDefinition):
            combinations = _select_combinations(loading, limit.combinations, "service", location)
            translations, member_axes = _select_translations(limit, geometry, frame_topology, location)
            displacement_limits.append(DisplacementLimit(name, limit.max, translations, member_axes, combinations))
        elif isinstance(limit, schema.MovementLimitDefinition):
            groups = group_ids.build_mask(limit.groups, location)
            combinations = _select_combinations(loading, limit.combinations, "service", location)
            spans = _select_spans(limit, geometry, frame_topology, groups, location)
            limit_type = DeflectionLimit if limit.check == "deflection" else DriftLimit
            span_limits.append(limit_type(name, limit.ratio, groups, spans, combinations))
        else:
            groups = group_ids.build_mask(limit.groups, location)
            specified_limits.append((limit, groups))
            combinations = _select_combinations(loading, limit.combinations, "strength", location)
            with prefix_errors(location):
                member_limits.append(builder.build_limit(name, limit, groups, combinations))

    defaults = _build_default_limits(model, loading, specified_limits, catalogs, is_frame=frame_topology is not None)
    member_limits += defaults.member_limits

    gaps = find_member_coverage_gaps(model, specified_limits, defaults.has_default_buckling, catalogs)
    has_service_limit = bool(span_limits or displacement_limits)
    if not has_service_limit:
        gaps.append(CoverageGap("displacement", "Displacements are not limited."))
    notes = [gap.note for gap in gaps]
    has_deflection_limit = any(limit.check == "deflection" for limit in model.limits)
    has_deflection_limit |= any(limit.member_axes.any() for limit in displacement_limits)
    if frame_topology and has_service_limit and not has_deflection_limit:
        notes.append("Deflections within spans are not limited.")
    strength_masks = [limit.combinations for limit in member_limits]
    service_masks = [limit.combinations for limit in span_limits]
    service_masks += [limit.combinations for limit in displacement_limits]
    has_specified_buckling = any(
        isinstance(limit, schema.BucklingLimitDefinition | schema.CodeLimitDefinition) for limit, _ in specified_limits
    )
    return Limits(
        members=tuple(member_limits),
        spans=tuple(span_limits),
        displacements=tuple(displacement_limits),
        stability=defaults.stability,
        masses=tuple(mass_limits),
        allowable_compression=_compute_allowable_compression(specified_limits, len(group_ids)),
        specified_checks=tuple(limit.check for limit in model.limits),
        has_member_buckling=bool(defaults.has_default_buckling.any()) or has_specified_buckling,
        formula_names=tuple(limit.name or limit.check for limit in model.limits if limit.check == "formula"),
        not_checked=tuple(dict.fromkeys(gap.check_type for gap in gaps if gap.check_type)),
        notes=(*notes, *list_load_notes(loading, strength_masks, service_masks)),
        design_basis=tuple(dict.fromkeys(builder.design_basis)),
    )


class _DefaultLimits(NamedTuple):
    """The limits that apply unless the model skips them. `has_default_buckling` is a (group_count,) mask."""

    member_limits: list[MemberLimit]
    stability: StabilityLimit
    has_default_buckling: Bools


def _build_default_limits(
    model: schema.ModelDefinition,
    loading: Loading,
    specified_limits: Sequence[tuple[schema.MemberLimitDefinition, Bools]],
    catalogs: Sequence[SectionCatalog],
    *,
    is_frame: bool,
) -> _DefaultLimits:
    """Return the buckling, slenderness and stability limits. `specified_limits` has each limit with its groups."""
    checks_buckling = "buckling" not in model.skip
    has_default_buckling = np.array([bool(catalog.inertia_columns) and checks_buckling for catalog in catalogs])
    for limit, groups in specified_limits:
        if (
            isinstance(limit, schema.BucklingLimitDefinition | schema.CodeLimitDefinition)
            and limit.combinations is None
        ):
            has_default_buckling &= ~groups

    member_limits: list[MemberLimit] = []
    stability_combinations = np.zeros(len(loading.uses), dtype=bool)
    if has_default_buckling.any():
        combinations = _select_combinations(loading, None, "strength", "the buckling check")
        stability_combinations |= combinations
        member_limits.append(BucklingLimit("buckling", has_default_buckling, combinations, has_bending=is_frame))
    elif checks_buckling:
        stability_combinations |= np.isin(loading.uses, ("strength", "both"))
    has_column_curve = np.full(len(catalogs), checks_buckling)
    for limit, groups in specified_limits:
        combinations = _select_combinations(loading, limit.combinations, "strength", "limits")
        if isinstance(limit, schema.BucklingLimitDefinition):
            stability_combinations |= combinations
            has_column_curve &= has_default_buckling | ~groups
        elif isinstance(limit, schema.CodeLimitDefinition) and "slenderness" not in model.skip:
            member_limits.append(SlendernessLimit("slenderness", groups, combinations))
    return _DefaultLimits(member_limits, StabilityLimit(stability_combinations, has_column_curve), has_default_buckling)


def _compute_allowable_compression(
    specified_limits: Sequence[tuple[schema.MemberLimitDefinition, Bools]], group_count: int
) -> Floats:
    """Return (group_count,): each group's minimum allowable compressive stress, or infinity."""
    stresses = np.full(group_count, np.inf)
    for limit, groups in specified_limits:
        if isinstance(limit, schema.StressLimitDefinition) and limit.compression:
            stresses[groups] = np.minimum(stresses[groups], limit.compression)
    return stresses


def _select_combinations(loading: Loading, names: list[str] | None, use: str, location: str) -> Bools:
    """Return the mask of the combinations in `names`, or by default of those for `use`: "strength" or "service"."""
    if names is not None:
        return NameIndex("combination", loading.combinations).build_mask(names, location)
    is_selected = np.isin(loading.uses, (use, "both"))
    if not is_selected.any():
        raise InputError(f'{location}: no combination is for {use}. Add one with use = "{use}" or "both".')
    return is_selected


def _select_translations(
    limit: schema.DisplacementLimitDefinition, geometry: Geometry, frame_topology: FrameTopology | None, location: str
) -> tuple[Bools, Bools]:
    """Return the masks of the nodal translations that `limit` covers, and of the directions covered between nodes."""
    directions = NameIndex("direction", geometry.axes).build_mask(limit.directions, location)
    translations = (
        np.outer(NameIndex("node", geometry.nodes).build_mask(limit.nodes, location), directions) & ~geometry.fixed
    )
    member_axes = directions & (frame_topology is not None and limit.nodes is None)
    if not (translations.any() or member_axes.any()):
        raise InputError(f"{location}: supports hold everything that it names. Name nodes that can move.")
    return translations, member_axes


def _select_spans(
    limit: schema.MovementLimitDefinition,
    geometry: Geometry,
    frame_topology: FrameTopology | None,
    groups: Bools,
    location: str,
) -> Bools:
    """Return the (span_count,) mask of the spans for `limit`: all for deflection, and the columns for drift."""
    if frame_topology is None:
        raise InputError(f'{location}: a truss has no spans. Use check = "displacement".')
    chords = np.diff(geometry.coordinates[frame_topology.span_ends], axis=1)[:, 0]
    is_column = np.abs(chords[:, -1]) >= COLUMN_SLOPE * np.linalg.norm(chords, axis=1)
    is_selected = is_column | (limit.check == "deflection")
    if not (is_selected[frame_topology.span] & groups[geometry.group]).any():
        raise InputError(f"{location}: none of its members is a column, steeper than 60°. Name groups that have one.")
    return np.asarray(is_selected)


@dataclass(frozen=True, eq=False)
class _MemberLimitBuilder:
    """The conversion of user-specified member limits. `design_basis` collects sentences on their design codes."""

    model: schema.ModelDefinition
    geometry: Geometry
    frame_topology: FrameTopology | None
    units: UnitSystem
    design_basis: list[str] = field(default_factory=list)

    def build_limit(
        self, name: str, limit: schema.MemberLimitDefinition, groups: Bools, combinations: Bools
    ) -> MemberLimit:
        """Validate `limit`, and return it for the masks `groups` and `combinations`."""
        if isinstance(limit, schema.FormulaLimitDefinition):
            return FormulaLimit(name, groups, combinations, Formula(limit.utilization))
        if isinstance(limit, schema.CodeLimitDefinition):
            if not self.model.combinations:
                raise InputError('a code check needs the factored loads. List them under "combinations".')
            self._record_design_basis(limit, groups)
            return CodeLimit(name, groups, combinations, limit.check, self.units)
        if isinstance(limit, schema.StressLimitDefinition):
            return self._build_stress_limit(name, limit, groups, combinations)
        uses_member_length = np.isnan(self.geometry.specified_lengths).all() and self.model.lateral_restraints in (
            None,
            "all",
        )
        return EulerLimit(name, groups, combinations, bool(uses_member_length))

    def _build_stress_limit(
        self, name: str, limit: schema.StressLimitDefinition, groups: Bools, combinations: Bools
    ) -> StressLimit:
        """Validate the allowable stresses of `limit`, and select the section moduli that `groups` need."""
        if not (limit.tension or limit.compression):
            raise InputError('it has no allowed stress. Give "tension" and "compression".')
        for side in ("tension", "compression"):
            if allowable_stress := getattr(limit, side):
                validate_material_property(side, "strength", allowable_stress, self.units)
        has_bending = find_bending_axes(self.geometry, self.frame_topology, len(groups))[groups]
        section_moduli = tuple(modulus for axis, modulus in enumerate(("Wy", "Wz")) if has_bending[:, axis].any())
        return StressLimit(
            name, groups, combinations, limit.tension or np.inf, limit.compression or np.inf, section_moduli
        )

    def _record_design_basis(self, limit: schema.CodeLimitDefinition, groups: Bools) -> None:
        """Record the sentences on the design code of `limit`, and on the yield strengths in `groups`."""
        model = self.model
        code = DESIGN_CODES[limit.check]
        self.design_basis.extend(code.design_basis)
        if self.frame_topology is not None and model.second_order is not False:
            # The analysis method follows the first of the code's sentences.
            self.design_basis.insert(-len(code.design_basis) + 1, code.analysis_method)
        material_names = dict.fromkeys(name for group in compress(model.groups, groups) for name in group.material)
        for name in material_names:
            if name in model.materials and (fy := model.materials[name].fy):
                stress = f"{fy:g} {self.units.format_unit(STRESS)}"
                code_unit = "ksi" if limit.check == "aisc-360" else "MPa"
                converted = fy / self.units.compute_conversion_factor(code_unit)
                self.design_basis.append(f"{name} has fy = {stress} ({converted:.4g} {code_unit}).")


def find_bending_axes(geometry: Geometry, frame_topology: FrameTopology | None, group_count: int) -> Bools:
    """Return (group_count, 2): whether any member of each group bends about its local y, and about its local z."""
    has_bending = np.zeros((group_count, 2), dtype=bool)
    if frame_topology is not None:
        # A planar frame bends only about the local axis that has a component along global z.
        is_bending_axis = (frame_topology.local_axes[:, 1:, 2] != 0) | (len(geometry.axes) == 3)
        np.logical_or.at(has_bending, geometry.group, is_bending_axis)
    return has_bending
