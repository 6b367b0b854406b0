"""Conversion of a model file, or of its content, to a `Structure`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from designfold.files import InputError, UnitSystem, prefix_errors, read_document, validate_document
from designfold.files.arguments import validate_type
from designfold.files.names import normalize_name
from designfold.files.schema_types import resolve_key
from designfold.files.units import FORCE, LENGTH, MASS
from designfold.structures import schema
from designfold.structures.fem import frame_mechanisms, truss_mechanisms
from designfold.structures.fem.mesh import Mesh
from designfold.structures.formats.records import RECORD_CLASSES, read_records, validate_record_count
from designfold.structures.ids import NameIndex
from designfold.structures.model import FrameTopology, Geometry, Structure
from designfold.structures.preprocessing.connectivity import validate_connectivity
from designfold.structures.preprocessing.frame_topology import build_frame_topology
from designfold.structures.preprocessing.geometry import build_geometry
from designfold.structures.preprocessing.groups import build_groups, compute_axis_angles, validate_magnitudes
from designfold.structures.preprocessing.limits import build_limits
from designfold.structures.preprocessing.loads import build_loading
from designfold.structures.preprocessing.principal_axes import rotate_member_axes
from designfold.structures.preprocessing.restraints import build_frame_restraints, build_truss_restraints
from designfold.structures.sections.columns import ColumnReader
from designfold.structures.sections.sources import TableLoader, load_group_catalogs
from designfold.structures.sections.unread_columns import validate_unread_columns


def read_structure(path: str | Path) -> Structure:
    """Read a structure from a model file.

    Parameters
    ----------
    path : str or Path
        A TOML or JSON file. The paths in it are relative to its directory.

    Returns
    -------
    Structure
        The validated structure. Its title defaults to the file's name without the suffix.

    Raises
    ------
    InputError
        If the model or one of its tables is invalid, or the structure is a mechanism.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("tie.toml").write_text('''
    ... structure = "truss"
    ... units = { length = "m", force = "kN", mass = "kg" }
    ... materials.steel = { E = 210e6, density = 7850, fy = 355e3 }
    ... catalogs.tubes = "chs"
    ... nodes = [{ id = "A", x = 0, y = 0 }, { id = "B", x = 3, y = 0 }]
    ... supports = [{ node = "A", fix = ["x", "y"] }, { node = "B", fix = ["y"] }]
    ... groups = [{ name = "tie", catalog = "tubes", material = "steel" }]
    ... members = [{ id = "AB", start = "A", end = "B", group = "tie" }]
    ... loads = [{ case = "Q", node = "B", fx = 100 }]
    ... ''')
    >>> read_structure("tie.toml")
    <Structure 'tie': 1 members, 1 groups>
    """
    path = Path(path)
    structure = build_structure(read_document(path), folder=path.parent, source=str(path))
    return replace(structure, title=structure.title or path.stem, files=(path, *structure.files))


def build_structure(content: Mapping[str, Any], *, folder: str | Path = ".", source: str = "the model") -> Structure:
    """Build a structure from the keys of a model file.

    Parameters
    ----------
    content : mapping
        The keys and values of a model file. A catalog may also be a `Catalog`.
    folder : str or Path, default "."
        The directory that the paths in `content` are relative to.
    source : str, default "the model"
        The name of the model in error messages.

    Returns
    -------
    Structure
        The validated structure.

    Raises
    ------
    InputError
        If the model or one of its tables is invalid, or the structure is a mechanism.

    Examples
    --------
    >>> structure = build_structure({
    ...     "structure": "frame",
    ...     "units": {"length": "m", "force": "kN", "mass": "kg"},
    ...     "materials": {"steel": {"E": 210e6, "density": 7850, "fy": 355e3}},
    ...     "catalogs": {"beams": "ipe"},
    ...     "nodes": [{"id": "A", "x": 0, "y": 0}, {"id": "B", "x": 6, "y": 0}],
    ...     "supports": [{"node": "A", "fix": ["x", "y"]}, {"node": "B", "fix": ["y"]}],
    ...     "groups": [{"name": "beam", "catalog": "beams", "material": "steel"}],
    ...     "members": [{"id": "AB", "start": "A", "end": "B", "group": "beam"}],
    ...     "loads": [{"case": "Q", "member": "AB", "wy": -20}],
    ... })
    >>> structure.geometry.lengths.tolist()
    [6.0]
    """
    validate_type("content", content, Mapping, "Give the model's keys as a dictionary. For a file, use read_structure.")
    with prefix_errors(source):
        loader = TableLoader(Path(folder))
        model = validate_document(schema.ModelDefinition, _load_record_tables(content, loader))
        units = _build_units(model.units)
        _normalize_group_references(model)
        node_ids = NameIndex("node", (node.id for node in model.nodes))
        geometry = build_geometry(model, node_ids, NameIndex("group", (group.name for group in model.groups)))
        frame_topology = _build_optional_frame_topology(model, geometry, node_ids)
        loading = build_loading(model, node_ids, geometry, frame_topology, units)
        catalogs = load_group_catalogs(model, units, loader)
        validate_magnitudes(model, geometry, frame_topology, catalogs, units)
        validate_connectivity(model, geometry)
        axis_angles = np.zeros(len(catalogs))
        if frame_topology is not None and len(geometry.axes) == 3:
            axis_angles = compute_axis_angles(model, catalogs)
            frame_topology = rotate_member_axes(frame_topology, axis_angles[geometry.group])
        limits = build_limits(model, geometry, frame_topology, loading, catalogs, units)
        groups = build_groups(model, geometry, frame_topology, limits, catalogs, axis_angles)
        checks_buckling = "buckling" not in model.skip
        if checks_buckling:
            for catalog in dict.fromkeys(catalogs):
                validate_unread_columns(catalog)
        second_order = model.second_order
        if frame_topology is None:
            truss_mechanisms.validate_kinematic_stability(geometry)
            has_inertia = [bool(catalog.inertia_columns) for catalog in catalogs]
            uses_member_length = ~(limits.stability.has_column_curve & has_inertia) & ~limits.find_code_groups()
            restraints = build_truss_restraints(model, geometry, loading, uses_member_length[geometry.group])
        else:
            frame_mechanisms.validate_kinematic_stability(Mesh(geometry, frame_topology, loading.member_loads), loading)
            restraints = build_frame_restraints(model, geometry, frame_topology, loading)
            if second_order is None:
                second_order = bool(limits.code_limits) or checks_buckling
        if second_order is None and not checks_buckling:
            second_order = False
    catalog_notes = (note for catalog in dict.fromkeys(catalogs) for note in catalog.notes)
    return Structure(
        definition=model,
        title=model.title or "",
        source=source,
        units=units,
        geometry=geometry,
        frame_topology=frame_topology,
        restraints=restraints,
        second_order=second_order,
        shear_deformation=model.shear_deformation,
        groups=groups,
        loading=loading,
        limits=replace(limits, notes=(*limits.notes, *catalog_notes)),
        objectives=tuple(dict.fromkeys(model.minimize)),
        column_mappings=tuple(mapping for reader in loader.column_readers for mapping in reader.column_mappings),
        files=tuple(loader.files),
    )


def _normalize_group_references(model: schema.ModelDefinition) -> None:
    """Rewrite each group's catalog and material names, in place, in the letter case of their definitions."""
    catalogs = NameIndex("catalog", model.catalogs)
    materials = NameIndex("material", model.materials)
    for group in model.groups:
        location = f'group "{group.name}"'
        group.catalog = catalogs.names[catalogs.get_index(group.catalog, location)]
        group.material = [materials.names[materials.get_index(name, location)] for name in group.material]


def _build_optional_frame_topology(
    model: schema.ModelDefinition, geometry: Geometry, node_ids: NameIndex
) -> FrameTopology | None:
    """Return the topology of a frame, or None for a truss, whose members must have no `span` key."""
    if model.structure == "frame":
        return build_frame_topology(model, geometry, node_ids)
    for member in model.members:
        if member.span is not None:
            raise InputError(
                f'member "{member.id}": found span = "{member.span}", but a truss has no spans. Use Ly and Lz.'
            )
    return None


def _build_units(unit_names: schema.UnitNames) -> UnitSystem:
    """Return the model's units, after validating the dimension of each of `unit_names`."""
    units = UnitSystem(unit_names.length, unit_names.force, unit_names.mass)
    for key, dimension in (("length", LENGTH), ("force", FORCE), ("mass", MASS)):
        with prefix_errors(f"units, {key}"):
            units.compute_si_scale(dimension)
    return units


def _load_record_tables(content: Mapping[str, Any], loader: TableLoader) -> dict[str, Any]:
    """Return a copy of `content` in which each reference to a table of records is replaced by the records."""
    content = dict(content)
    input_keys = {resolve_key(key, [*RECORD_CLASSES, "units"]): key for key in content}
    for record_type, record_class in RECORD_CLASSES.items():
        value = content.get(input_keys.get(record_type, record_type))
        if isinstance(value, list):
            with prefix_errors(record_type):
                validate_record_count(record_type, len(value))
        elif isinstance(value, str) or (isinstance(value, Mapping) and "source" in map(normalize_name, value)):
            if not isinstance(content.get(input_keys.get("units", "")), Mapping):
                raise InputError('"units" is missing. Add it, with length, force and mass.')
            with prefix_errors("units"):
                unit_names = validate_document(schema.UnitNames, content[input_keys["units"]])
            units = _build_units(unit_names)
            with prefix_errors(record_type):
                source = validate_document(schema.TableSource, {"source": value} if isinstance(value, str) else value)
                reader = ColumnReader(loader.open_records(record_type, source, record_class.model_fields), units)
                loader.column_readers.append(reader)
                content[input_keys[record_type]] = read_records(record_type, reader)
    return content
