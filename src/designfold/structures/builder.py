"""Incremental construction of a structure in Python, with the keys of a model file."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from designfold.files import InputError, prefix_errors, validate_document
from designfold.space import Catalog
from designfold.structures import schema
from designfold.structures.api.reading import build_structure
from designfold.structures.model import Structure

Name = str | int
CatalogSource = str | Path | Catalog
_SUPPORT_TYPES = {"fixed": "x y z rx ry rz", "pinned": "x y z"}
_OUT_OF_PLANE_DIRECTIONS = {"z", "rx", "ry"}


class StructureBuilder:
    """A truss or frame that is defined one record at a time.

    Each method takes the keys of the corresponding record of a model file, and validates them at once.
    References between records are resolved by `build`, so records can be added in any order.

    Parameters
    ----------
    structure : {"frame", "truss"}
        The type of structure.
    length, force, mass : str
        The units of every number, such as "m", "kN" and "kg".
    **settings
        Other top-level keys of a model file, such as `title`, `minimize` or `second_order`.

    Examples
    --------
    >>> from designfold import StructureBuilder, size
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
    >>> size(builder.build()).design
    {'beam': 'IPE 270'}
    """

    def __init__(
        self, structure: Literal["frame", "truss"], *, length: str, force: str, mass: str, **settings: Any
    ) -> None:
        units = {"length": length, "force": force, "mass": mass}
        self._settings = {"structure": structure, "units": units, **settings}
        self._materials: dict[str, dict[str, Any]] = {}
        self._catalogs: dict[str, dict[str, Any]] = {}
        record_types = ("nodes", "supports", "groups", "members", "loads", "combinations", "limits")
        self._records: dict[str, list[dict[str, Any]]] = {record_type: [] for record_type in record_types}
        if reserved_keys := sorted(settings.keys() & {"units", "materials", "catalogs", *record_types}):
            raise InputError(f'"{reserved_keys[0]}" is not a setting of StructureBuilder. Use its add_ methods.')

    def add_material(self, name: Name, *, E: float, density: float, **properties: float) -> None:
        """Add a material.

        Parameters
        ----------
        name : str or int
            The name by which groups refer to it.
        E : float
            Young's modulus, in force / length².
        density : float
            Mass per volume.
        **properties
            The shear modulus `G` (default E / 2.6), the yield strength `fy`, and the `price` per mass.
        """
        material = _validate_record(schema.Material, f'material "{name}"', E=E, density=density, **properties)
        _insert_unique(self._materials, "material", name, material)

    def add_catalog(self, name: Name, source: CatalogSource, **options: Any) -> None:
        """Add a catalog of sections. A catalog that needs no options can be passed to `add_group` directly.

        Parameters
        ----------
        name : str or int
            The name by which groups refer to it.
        source : str, Path or Catalog
            A bundled catalog's name, the path of a table, or a catalog.
        **options
            `filter`, `sheet`, `columns`, `units` and `ignore`, as in a model file.
        """
        source = str(source) if isinstance(source, Path) else source
        catalog = _validate_record(schema.TableSource, f'catalog "{name}"', source=source, **options)
        _insert_unique(self._catalogs, "catalog", name, catalog)

    def add_node(self, name: Name, x: float, y: float, z: float | None = None) -> None:
        """Add a node.

        Parameters
        ----------
        name : str or int
            The node's id.
        x, y, z : float
            Its coordinates. Without `z` the structure is planar and y is up; otherwise z is up.
        """
        self._records["nodes"].append(_validate_record(schema.Node, f'node "{name}"', id=name, x=x, y=y, z=z))

    def add_support(self, node: Name, fix: str | Sequence[str]) -> None:
        """Add a support.

        Parameters
        ----------
        node : str or int
            The supported node.
        fix : str or sequence of str
            "fixed", "pinned" (all translations), or the restrained directions among x, y, z, rx, ry and rz,
            such as "x y rz".
        """
        support_type = fix.strip().casefold() if isinstance(fix, str) else ""
        directions = _SUPPORT_TYPES.get(support_type, fix)
        directions = directions.replace(",", " ").split() if isinstance(directions, str) else directions
        support = _validate_record(schema.Support, f'support "{node}"', node=node, fix=directions)
        self._records["supports"].append(support | {"is_generic": support_type in _SUPPORT_TYPES})

    def add_group(
        self,
        name: Name,
        catalog: CatalogSource,
        *,
        material: Name | Sequence[Name] | None = None,
        section: Name | None = None,
        **options: Any,
    ) -> None:
        """Add a group of members that share one section.

        Parameters
        ----------
        name : str or int
            The name by which members and results refer to it.
        catalog : str, Path or Catalog
            The name of an added catalog, or any source that `add_catalog` accepts.
        material : str or sequence of str, optional
            Its material, or several to choose from. It may be omitted if the model has only one.
        section : str, optional
            The section to use. By default `size` selects it.
        **options
            `filter`, the lengths `Ly`, `Lz`, `Lb_top` and `Lb_bottom`, and `load_height`.
        """
        catalog = str(catalog) if isinstance(catalog, Path) else catalog
        # The catalog and the default material are resolved by `build`, so placeholders are validated here.
        group = _validate_record(
            schema.GroupDefinition,
            f'group "{name}"',
            name=name,
            catalog="catalog" if isinstance(catalog, Catalog) else catalog,
            material="material" if material is None else material,
            section=section,
            **options,
        )
        if isinstance(catalog, Catalog):
            group["catalog"] = catalog
        if material is None:
            del group["material"]
        self._records["groups"].append(group)

    def add_member(
        self,
        name: Name,
        start: Name,
        end: Name,
        group: Name | None = None,
        *,
        catalog: CatalogSource | None = None,
        material: Name | Sequence[Name] | None = None,
        section: Name | None = None,
        **options: Any,
    ) -> None:
        """Add a member, either to a group or with a group of its own.

        Parameters
        ----------
        name : str or int
            The member's id.
        start, end : str or int
            Its nodes. Local x runs from `start` to `end`.
        group : str or int, optional
            The group that it belongs to.
        catalog, material, section : optional
            In place of `group`: the arguments of `add_group` for a new group with the member's name.
        **options
            `releases`, `roll`, `span`, the lengths `Ly`, `Lz`, `Lb_top` and `Lb_bottom`, and `load_height`.
        """
        location = f'member "{name}"'
        if group is None and catalog is None:
            raise InputError(f"{location}: it has neither a group nor a catalog. Give one of them.")
        if group is not None and any(value is not None for value in (catalog, material, section)):
            raise InputError(f'{location}: its catalog, material and section are those of group "{group}". Omit them.')
        group_name = name if group is None else group
        member = _validate_record(schema.Member, location, id=name, start=start, end=end, group=group_name, **options)
        if catalog is not None:
            self.add_group(name, catalog, material=material, section=section)
        self._records["members"].append(member)

    def add_load(self, case: Name, *, node: Name | None = None, member: Name | None = None, **components: Any) -> None:
        """Add a load on a node or a member.

        Parameters
        ----------
        case : str or int
            Its load case.
        node, member : str or int, optional
            The loaded node or member.
        **components
            On a node, `fx`, `fy`, `fz`, `mx`, `my` and `mz`. On a member, the uniform `wx`, `wy` and `wz` per length,
            or `fx`, `fy` and `fz` at the distance `at` from its start. They are positive along the global axes,
            unless `axes` is "local" or "projected".
        """
        load = _validate_record(
            schema.Load, f'load of case "{case}"', case=case, node=node, member=member, **components
        )
        self._records["loads"].append(load)

    def add_self_weight(self, case: Name) -> None:
        """Add the weight of all members, which follows their sections.

        Parameters
        ----------
        case : str or int
            Its load case.
        """
        self.add_load(case, self_weight=True)

    def add_combination(
        self, name: Name, factors: Mapping[Name, float], *, use: Literal["strength", "service", "both"] = "both"
    ) -> None:
        """Add a load combination.

        Parameters
        ----------
        name : str or int
            The name by which limits and results refer to it.
        factors : mapping
            The factor on each load case.
        use : {"both", "strength", "service"}
            The limits that it applies to.
        """
        combination = _validate_record(schema.Combination, f'combination "{name}"', name=name, factors=factors, use=use)
        self._records["combinations"].append(combination)

    def add_limit(self, check: str, **options: Any) -> None:
        """Add a limit, which `build` validates.

        Parameters
        ----------
        check : str
            "aisc-360", "en-1993", "stress", "buckling", "formula", "deflection", "drift", "displacement" or "mass".
        **options
            The keys of that check in a model file, such as `ratio=360` or `groups=["beams"]`.
        """
        self._records["limits"].append({"check": check, **deepcopy(options)})

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the equivalent model file.

        Returns
        -------
        dict
            A new dictionary, which `json.dump` can write unless a catalog was given as a `Catalog`.
        """
        catalogs = {name: dict(source) for name, source in self._catalogs.items()}
        records = {record_type: [dict(record) for record in rows] for record_type, rows in self._records.items()}
        for group in records["groups"]:
            group["catalog"] = _register_catalog(catalogs, group["catalog"])
            if "material" not in group:
                group["material"] = self._get_default_material(group["name"])
        is_planar = all("z" not in node for node in records["nodes"])
        for support in records["supports"]:
            if support.pop("is_generic") and is_planar:
                support["fix"] = [axis for axis in support["fix"] if axis not in _OUT_OF_PLANE_DIRECTIONS]
        return {**deepcopy(self._settings), "materials": deepcopy(self._materials), "catalogs": catalogs, **records}

    def build(self) -> Structure:
        """Validate the whole model and return it as a structure. The builder can be extended afterwards.

        Returns
        -------
        Structure
            The input of `size` and `check`.

        Raises
        ------
        InputError
            If a reference is unknown, a record is missing or repeated, or the structure is a mechanism.
        """
        return build_structure(self.to_dict())

    def _get_default_material(self, group_name: str) -> str:
        if len(self._materials) != 1:
            raise InputError(
                f'group "{group_name}": it has no material, and the model has {len(self._materials)} materials. '
                "Add one with add_material, and name it if there are several."
            )
        return next(iter(self._materials))


def _validate_record(record_type: type[BaseModel], location: str, /, **fields: Any) -> dict[str, Any]:
    """Return a copy of the `fields` that are not None, validated against `record_type`."""
    content = {key: value.item() if isinstance(value, np.generic) else value for key, value in fields.items()}
    with prefix_errors(location):
        record = validate_document(record_type, {key: value for key, value in content.items() if value is not None})
    return {key: value for key, value in record if key in record.model_fields_set}


def _insert_unique(records: dict[str, dict[str, Any]], record_type: str, name: Name, record: dict[str, Any]) -> None:
    if str(name) in records:
        raise InputError(f'{record_type} "{name}" is already defined. Use another name.')
    records[str(name)] = record


def _register_catalog(catalogs: dict[str, dict[str, Any]], catalog: str | Catalog) -> str:
    """Return the name of `catalog` among `catalogs`, adding it if it is a source that is not yet listed."""
    if isinstance(catalog, str):
        name = next((name for name in catalogs if name.casefold() == catalog.casefold()), catalog)
    else:
        unfiltered_names = (name for name, options in catalogs.items() if len(options) == 1)
        name = next((name for name in unfiltered_names if catalogs[name]["source"] is catalog), "")
        name = name or f"<catalog {len(catalogs) + 1}>"
    catalogs.setdefault(name, {"source": catalog})
    return name
