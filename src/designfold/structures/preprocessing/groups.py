"""Construction of each group's candidates: its sections in its materials, with the attributes that checks use."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError, UnitSystem, prefix_errors
from designfold.structures import schema
from designfold.structures.checks.axial_checks import build_axial_check
from designfold.structures.checks.member_checks import build_member_check
from designfold.structures.codes import derived_attributes
from designfold.structures.codes.cross_section import COVERED_SHAPE
from designfold.structures.model import (
    MIN_INERTIA,
    BucklingLimit,
    CodeLimit,
    FrameTopology,
    Geometry,
    Group,
    Limits,
    MemberLimit,
    SectionCandidates,
)
from designfold.structures.model.section_shapes import SECTION_ATTRIBUTES
from designfold.structures.preprocessing.limits import find_bending_axes
from designfold.structures.preprocessing.principal_axes import compute_principal_angles, transform_attributes
from designfold.structures.sections.plausibility import validate_areas, validate_material_property
from designfold.structures.sections.section_catalog import SectionCatalog

_DEFAULT_MODULUS_RATIO = 2.6  # E / G for a Poisson's ratio of 0.3


def compute_axis_angles(model: schema.ModelDefinition, catalogs: Sequence[SectionCatalog]) -> Floats:
    """Return the angle of each group's principal axes: that of its section, or its catalog's median."""
    angles = {catalog: _compute_catalog_angles(catalog) for catalog in dict.fromkeys(catalogs)}
    return np.array([
        np.median(angles[catalog][_find_allowed_rows(group, catalog)])
        for group, catalog in zip(model.groups, catalogs, strict=True)
    ])  # fmt: skip


def _compute_catalog_angles(catalog: SectionCatalog) -> Floats:
    """Return each section's angle from y to its major principal axis in radians, or 0 if it is unknown."""
    strong_inertia, min_inertia = map(catalog.get_known_attribute, ("Iy", MIN_INERTIA))
    if not catalog.has_oblique_axis:
        return np.zeros(len(min_inertia))
    return np.nan_to_num(compute_principal_angles(strong_inertia, catalog.leg_inertias, min_inertia))


def _find_allowed_rows(group: schema.GroupDefinition, catalog: SectionCatalog) -> slice:
    """Return the slice of candidates that `group` allows: all, or its specified section in each material."""
    if group.section is None:
        return slice(None)
    with prefix_errors(f'group "{group.name}", section'):
        return slice(catalog.catalog.part(group.section).row, None, len(catalog.catalog))


def build_groups(
    model: schema.ModelDefinition,
    geometry: Geometry,
    frame_topology: FrameTopology | None,
    limits: Limits,
    catalogs: Sequence[SectionCatalog],
    axis_angles: Floats,
) -> tuple[Group, ...]:
    """Return the groups of `model`. Those with identical candidates share one `SectionCandidates`.

    `catalogs` has each group's catalog, and `axis_angles` the rotation of its members' local axes in radians.
    """
    candidates_by_key: dict[object, SectionCandidates] = {}
    attributes_by_limit = {limit: _list_required_attributes(limit, frame_topology) for limit in limits.members}
    has_bending = find_bending_axes(geometry, frame_topology, len(catalogs))
    groups = []
    for index, (group, catalog) in enumerate(zip(model.groups, catalogs, strict=True)):
        materials = {name: model.materials[name] for name in group.material}
        # Both mappings go from an attribute's name to what requires it, for error messages. An attribute that only
        # a design code requires may be blank for the shapes that the code does not cover.
        required = dict.fromkeys(("A", "E", "density"), "every member")
        required_by_code: dict[str, str] = {}
        if "cost" in model.minimize or all(material.price for material in model.materials.values()):
            required["price"] = "the cost"
        if frame_topology is not None:
            inertia_names = compress(("Iy", "Iz"), has_bending[index])
            torsion_names = ("J", "G") if geometry.axes == "xyz" else ()
            required |= dict.fromkeys(("Iy", *inertia_names, *torsion_names), "a frame")
        needs_derived = frame_topology is not None or bool(catalog.inertia_columns)
        for limit, names in attributes_by_limit.items():
            if limit.groups[index]:
                requirements = required_by_code if isinstance(limit, CodeLimit) else required
                needs_derived |= not set(names).isdisjoint(derived_attributes.ATTRIBUTE_NAMES)
                excluded = (*requirements, *derived_attributes.ATTRIBUTE_NAMES, COVERED_SHAPE)
                requirements |= {name: f'the limit "{limit.name}"' for name in names if name not in excluded}
        allowable_stress = limits.allowable_compression[index] if needs_derived else None
        key = (
            catalog,
            tuple(materials),
            frozenset(required),
            frozenset(required_by_code),
            allowable_stress,
            axis_angles[index],
        )
        if key not in candidates_by_key:
            attributes = {
                name: _read_candidate_attribute(name, required_by, catalog, materials, is_strict=name in required)
                for name, required_by in (required_by_code | required).items()
            }
            if allowable_stress is not None:
                axis_angle = None if frame_topology is None else float(axis_angles[index])
                attributes |= _derive_attributes(catalog, materials, allowable_stress, axis_angle, geometry, attributes)
            candidates_by_key[key] = SectionCandidates(catalog.catalog, tuple(materials), attributes)
        candidates = candidates_by_key[key]
        allowed_indices = np.arange(len(candidates))[_find_allowed_rows(group, catalog)]
        is_locked = group.section is not None
        groups.append(Group(group.name, candidates, allowed_indices, is_locked))
    return tuple(groups)


def _list_required_attributes(limit: MemberLimit, frame_topology: FrameTopology | None) -> tuple[str, ...]:
    """Return the attributes that the check of `limit` reads, or that its derived attributes follow from."""
    check = build_axial_check(limit) if frame_topology is None else build_member_check(limit)
    return (*check.attribute_names, MIN_INERTIA) if isinstance(limit, BucklingLimit) else check.attribute_names


def _derive_attributes(
    catalog: SectionCatalog,
    materials: Mapping[str, schema.Material],
    allowable_stress: float,
    axis_angle: float | None,
    geometry: Geometry,
    attributes: Mapping[str, Floats],
) -> dict[str, Floats]:
    """Return the derived attributes and, in a frame, those of `attributes` that change with the principal axes.

    `allowable_stress` replaces a missing fy. `axis_angle` is None for a truss.
    """
    names = (*SECTION_ATTRIBUTES, MIN_INERTIA)
    properties = {name: np.tile(catalog.get_known_attribute(name), len(materials)) for name in names}
    properties |= {
        name: _read_candidate_attribute(name, "buckling", catalog, materials, is_strict=True) for name in ("E", "G")
    }
    properties["fy"] = np.repeat(
        [material.fy or allowable_stress for material in materials.values()], len(catalog.catalog)
    )
    min_inertia = np.where(
        np.isnan(properties[MIN_INERTIA]), np.fmin(properties["Iy"], properties["Iz"]), properties[MIN_INERTIA]
    )
    if not catalog.has_weak_axis:
        # No rolled or hollow shape is weaker than a solid square of its area.
        min_inertia = np.where(
            np.isnan(properties["Iz"]), np.minimum(min_inertia, properties["A"] ** 2 / 12), min_inertia
        )
    is_oblique = np.tile(_compute_catalog_angles(catalog) != 0, len(materials))
    updated_attributes = {}
    if axis_angle is not None and is_oblique.any():
        leg_inertias = np.tile(catalog.leg_inertias, len(materials))
        transformed = transform_attributes(
            properties, leg_inertias, min_inertia, axis_angle, is_planar=geometry.axes == "xy"
        )
        properties |= transformed
        updated_attributes = {name: values for name, values in transformed.items() if name in attributes}
    units = catalog.columns.units
    return updated_attributes | derived_attributes.compute_derived_attributes(
        properties, min_inertia, is_oblique, units
    )


def _read_candidate_attribute(
    name: str, required_by: str, catalog: SectionCatalog, materials: Mapping[str, schema.Material], *, is_strict: bool
) -> Floats:
    """Return (candidate_count,): the section or material attribute `name` of each section in each material.

    `required_by` is for error messages. Unless `is_strict`, shapes that no design code covers may have NaN.
    """
    section_count = len(catalog.catalog)
    if name == "G":
        moduli = [material.G or material.E / _DEFAULT_MODULUS_RATIO for material in materials.values()]
        return np.repeat(moduli, section_count)
    if name not in schema.Material.model_fields:
        values = (
            catalog.require_attribute(name, required_by)
            if is_strict
            else catalog.require_code_attribute(name, required_by)
        )
        return np.tile(values, len(materials))
    for material_name, material in materials.items():
        if getattr(material, name, None) is None:
            raise InputError(f'material "{material_name}": {required_by} needs its "{name}", which is missing. Add it.')
    return np.repeat([getattr(material, name) for material in materials.values()], section_count)


def validate_magnitudes(
    model: schema.ModelDefinition,
    geometry: Geometry,
    frame_topology: FrameTopology | None,
    catalogs: Sequence[SectionCatalog],
    units: UnitSystem,
) -> None:
    """Reject the areas in `catalogs`, and material properties, whose magnitudes imply other units than `units`."""
    max_area = max(catalog.areas.max() for catalog in set(catalogs))
    lengths = geometry.lengths
    if frame_topology is not None:
        # A member that is subdivided counts with the length of its collinear chain.
        lengths = np.asarray(np.bincount(frame_topology.collinear_chain, lengths), dtype=float)[
            frame_topology.collinear_chain
        ]
    for catalog in dict.fromkeys(catalogs):
        uses_catalog = np.array([other is catalog for other in catalogs])[geometry.group]
        validate_areas(catalog.columns, catalog.area_column, catalog.areas, lengths[uses_catalog], max_area)
    for key, quantity in (("E", "E"), ("density", "density"), ("fy", "strength")):
        errors = []
        values = {name: value for name, material in model.materials.items() if (value := getattr(material, key))}
        for name, value in values.items():
            try:
                validate_material_property(f'material "{name}", {key}', quantity, value, units)
            except InputError as error:
                errors.append(error)
        # If one material is plausible, an extreme modulus or density models a rigid link, a spring or a weightless bar.
        if errors and (key == "fy" or len(errors) == len(values)):
            raise errors[0]
