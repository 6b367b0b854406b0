"""Construction of a truss from arrays."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designfold.files import InputError, format_as_text
from designfold.space import Catalog
from designfold.structures.api.reading import build_structure
from designfold.structures.model import Structure


def build_truss(
    nodes: ArrayLike,
    members: ArrayLike,
    *,
    fixed: ArrayLike,
    loads: ArrayLike | Mapping[str, ArrayLike],
    catalog: Catalog,
    material: Mapping[str, float],
    units: Mapping[str, str],
    groups: ArrayLike | None = None,
    self_weight: str | None = None,
    limits: Sequence[Mapping[str, Any]] = (),
    combinations: Sequence[Mapping[str, Any]] = (),
    minimize: str = "mass",
    skip: Sequence[str] = (),
    title: str | None = None,
    second_order: bool | None = None,
    lateral_restraints: Sequence[int] | str | None = None,
    separate_nodes: Sequence[int] = (),
) -> Structure:
    """Build a truss with one catalog and one material from arrays.

    Nodes and members get the ids 0, 1, 2 and so on. For several catalogs or materials, use `StructureBuilder`.

    Parameters
    ----------
    nodes : array_like of shape (node_count, 2 or 3)
        The coordinates. The last axis points up.
    members : array_like of shape (member_count, 2)
        The indices of each member's start and end nodes.
    fixed : array_like of shape (node_count, 2 or 3)
        True where a support restrains the translation.
    loads : array_like of shape (node_count, 2 or 3), or mapping
        The nodal forces along the global axes, or such an array for each load case by name.
    catalog : Catalog
        The candidate sections of every group.
    material : mapping
        "E" and "density", and optionally "G", "fy" and "price".
    units : mapping
        The "length", "force" and "mass" units of every number.
    groups : array_like of shape (member_count,), optional
        Each member's group, as a name or a number. By default each member is sized independently.
    self_weight : str, optional
        The load case that includes the self-weight. It may be a new one.
    limits : sequence of mappings, optional
        The limits, with the keys of a model file.
    combinations : sequence of mappings, optional
        The load combinations, with the keys of a model file. By default each load case is one combination.
    minimize : str, default "mass"
        The objective: "mass", "cost", "strain_energy" or "utilization".
    skip : sequence of str, optional
        The default checks to omit, such as "buckling".
    title : str, optional
        The title of reports. The default is "Truss".
    second_order : bool, optional
        Whether to solve in the deformed shape. By default that is done wherever it changes the results.
    lateral_restraints : sequence of int or "all", optional
        The nodes at which a planar truss is restrained out of its plane.
    separate_nodes : sequence of int, optional
        The nodes that may lie on a member, or on another node, without being connected to it.

    Returns
    -------
    Structure
        The validated truss.

    Raises
    ------
    InputError
        If an array has the wrong shape, the model is invalid, or the truss is a mechanism.

    Examples
    --------
    >>> from designfold import size
    >>> truss = build_truss(
    ...     nodes=[[0, 0], [4, 0], [2, 1.5]],
    ...     members=[[0, 2], [1, 2], [0, 1]],
    ...     groups=["rafters", "rafters", "tie"],
    ...     fixed=[[True, True], [False, True], [False, False]],
    ...     loads=[[0, 0], [0, 0], [0, -100]],
    ...     catalog=Catalog({"A [cm²]": [2, 3, 4, 6]}, names=["XS", "S", "M", "L"]),
    ...     material={"E": 210e6, "density": 7850},
    ...     units={"length": "m", "force": "kN", "mass": "kg"},
    ...     limits=[{"check": "stress", "tension": 235e3, "compression": 235e3}],
    ... )
    >>> size(truss).design
    {'rafters': 'M', 'tie': 'S'}
    """
    coordinates = _convert_matrix("nodes", nodes, (None, None))
    if coordinates.shape[1] not in (2, 3):
        raise InputError(f"nodes has the shape {coordinates.shape}. Give each node 2 or 3 coordinates.")
    axes = "xyz"[: coordinates.shape[1]]
    end_nodes = _convert_matrix("members", members, (None, 2))
    member_count = len(end_nodes)
    labels = np.arange(member_count) if groups is None else np.asarray(groups)
    if labels.shape != (member_count,):
        raise InputError(f"groups has the shape {labels.shape}. Give one for each of the {member_count} members.")
    group_names = [format_as_text(label) for label in labels.tolist()]
    is_fixed = _convert_matrix("fixed", fixed, coordinates.shape)
    if not np.isin(is_fixed, (0, 1)).all():
        raise InputError(f"fixed holds {is_fixed.max():g}. Give True or False for each node and axis.")

    load_records: list[dict[str, Any]] = [] if self_weight is None else [{"case": self_weight, "self_weight": True}]
    for case, case_loads in (loads if isinstance(loads, Mapping) else {"1": loads}).items():
        forces = _convert_matrix(f'the load case "{case}"', case_loads, coordinates.shape)
        # A load case with no forces gets one zero record, so that combinations can refer to it.
        for node in np.flatnonzero(forces.any(axis=1)).tolist() or [0]:
            components = {f"f{axis}": force for axis, force in zip(axes, forces[node].tolist(), strict=True)}
            load_records.append({"case": case, "node": node, **components})
    content = {
        "title": title or "Truss",
        "structure": "truss",
        "units": units,
        "materials": {"material": material},
        "catalogs": {"sections": catalog},
        "nodes": [
            {"id": node, **dict(zip(axes, point, strict=True))} for node, point in enumerate(coordinates.tolist())
        ],
        "supports": [
            {"node": node, "fix": list(compress(axes, is_fixed[node]))}
            for node in np.flatnonzero(is_fixed.any(axis=1)).tolist()
        ],
        "groups": [
            {"name": name, "catalog": "sections", "material": "material"} for name in dict.fromkeys(group_names)
        ],
        "members": [
            {"id": member, "start": start, "end": end, "group": group_names[member]}
            for member, (start, end) in enumerate(end_nodes.tolist())
        ],
        "loads": load_records,
        "combinations": list(combinations),
        "limits": list(limits),
        "minimize": minimize,
        "skip": skip,
        "second_order": second_order,
        "lateral_restraints": lateral_restraints,
        "separate_nodes": separate_nodes,
    }
    return build_structure(content)


def _convert_matrix(name: str, values: ArrayLike, shape: Sequence[int | None]) -> NDArray[np.float64]:
    """Return the argument `name` as a 2-D float array of `shape`, in which None allows any length."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}). Give rows of equal length.") from error
    if array.ndim != 2 or any(
        expected not in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    ):
        expected_shape = ", ".join("n" if length is None else str(length) for length in shape)
        raise InputError(f"{name} has the shape {array.shape}. Give it the shape ({expected_shape}).")
    return array
