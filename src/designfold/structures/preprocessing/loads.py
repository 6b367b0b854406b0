"""Conversion of a model's load and combination records to arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError, UnitSystem, prefix_errors
from designfold.files.names import group_by, normalize_name
from designfold.files.units import FORCE, GRAVITY, MASS
from designfold.structures import schema
from designfold.structures.ids import NameIndex
from designfold.structures.model import FrameTopology, Geometry, Loading, MemberLoads

# The prefixes are f for a force, m for a moment and w for a uniform load.
_COMPONENT_KEYS = [prefix + axis for prefix in "fmw" for axis in "xyz"]


class _MemberLoadRow(NamedTuple):
    """One row of `MemberLoads`."""

    member: int
    case: int
    position: float
    force: Floats


def build_loading(
    model: schema.ModelDefinition,
    node_ids: NameIndex,
    geometry: Geometry,
    frame_topology: FrameTopology | None,
    units: UnitSystem,
) -> Loading:
    """Return the validated load cases and combinations of `model`, in global axes."""
    case_ids = _collect_load_cases(model)
    member_ids = NameIndex("member", geometry.members)
    is_planar = geometry.axes == "xy"
    nodal_loads = np.zeros((len(node_ids), 6, len(case_ids)))
    gravity = np.zeros(len(case_ids))
    rows: list[_MemberLoadRow] = []
    for entry_number, load in enumerate(model.loads, 1):
        location = f'loads, entry {entry_number} (case "{load.case}")'
        case = case_ids.get_index(load.case, location)
        with prefix_errors(location):
            _validate_load_keys(load, is_planar=is_planar, is_frame=frame_topology is not None)
        if load.self_weight:
            if gravity[case]:
                raise InputError(f"{location}: self_weight is given twice in this case. Remove one.")
            gravity[case] = GRAVITY * units.compute_si_scale(MASS) / units.compute_si_scale(FORCE)
        elif load.node is not None:
            nodal_loads[node_ids.get_index(load.node, location), :, case] += _get_components(load, "fm")
        elif load.member is not None and frame_topology is not None:
            member = member_ids.get_index(load.member, location)
            local_axes = frame_topology.local_axes[member]
            length = geometry.lengths[member]
            uniform_load = _transform_to_global(_get_components(load, "w"), load.axes, local_axes, is_planar=is_planar)
            if uniform_load.any():
                rows.append(_MemberLoadRow(member, case, np.nan, uniform_load))
            if load.at is not None:
                if load.at > length * (1 + 1e-6):
                    raise InputError(
                        f"{location}: found at = {load.at:g}, but the member is {length:g} long. Correct it."
                    )
                system = load.axes.replace("projected", "global")
                force = _transform_to_global(_get_components(load, "f"), system, local_axes, is_planar=is_planar)
                rows.append(_MemberLoadRow(member, case, min(load.at, length), force))

    combinations = model.combinations or [schema.Combination(name=case, factors={case: 1}) for case in case_ids.names]
    combination_ids = NameIndex("combination", (combination.name for combination in combinations))
    member_loads = MemberLoads(
        member_count=len(member_ids),
        case_count=len(case_ids),
        members=np.array([row.member for row in rows], dtype=np.int64),
        cases=np.array([row.case for row in rows], dtype=np.int64),
        positions=np.array([row.position for row in rows], dtype=float),
        forces=np.array([row.force for row in rows], dtype=float).reshape(-1, 3),
    )
    return Loading(
        cases=case_ids.names,
        forces=nodal_loads[:, : len(geometry.axes)],
        moments=nodal_loads[:, 3:],
        member_loads=member_loads,
        gravity=gravity,
        combinations=combination_ids.names,
        factors=_build_load_factors(combinations, case_ids),
        uses=tuple(combination.use for combination in combinations),
    )


def _build_load_factors(combinations: Sequence[schema.Combination], case_ids: NameIndex) -> Floats:
    """Return (case_count, combination_count) load factors. Reject a load case that is repeated or never used."""
    factors = np.zeros((len(case_ids), len(combinations)))
    for column, combination in enumerate(combinations):
        location = f'combination "{combination.name}", factors'
        for name, factor in combination.factors.items():
            case = case_ids.get_index(name, location)
            if factors[case, column]:
                raise InputError(f'{location}: the load case "{case_ids.names[case]}" is given twice. Remove one.')
            factors[case, column] = factor
    unused_cases = np.flatnonzero(~factors.any(axis=1)).tolist()
    if unused_cases:
        raise InputError(
            f'load case "{case_ids.names[unused_cases[0]]}": it is in no combination, so nothing would be designed '
            "for it. Give it a factor in a combination, or remove its loads."
        )
    return factors


def _collect_load_cases(model: schema.ModelDefinition) -> NameIndex:
    """Return the names of the load cases.

    Names that differ only in letter case are distinct only if the combinations use both. Otherwise a typing error
    would split one load case, and each part would be applied without the other.
    """
    factor_names = dict.fromkeys(name for combination in model.combinations for name in combination.factors)
    referenced_ids = NameIndex("load case", factor_names)
    names: list[str] = []
    for spellings in group_by(dict.fromkeys(load.case for load in model.loads), normalize_name).values():
        if len(spellings) > 1 and not model.combinations:
            raise InputError(
                f'loads: the cases "{spellings[0]}" and "{spellings[1]}" could be one. Spell them alike, or tell them '
                'apart in "combinations".'
            )
        names += spellings if len(spellings) == 1 else dict.fromkeys(map(referenced_ids.resolve_case, spellings))
    return NameIndex("load case", names)


def _get_components(load: schema.Load, prefixes: str) -> Floats:
    """Return the x, y and z components of `load` for each of `prefixes`, with 0 for a missing key."""
    return np.array([getattr(load, prefix + axis) or 0.0 for prefix in prefixes for axis in "xyz"])


def _transform_to_global(components: Floats, system: str, local_axes: Floats, *, is_planar: bool) -> Floats:
    """Convert `components` (3,) from `system` to global axes, for a member with the rows `local_axes` (3, 3)."""
    x_axis, y_axis, z_axis = local_axes
    if system == "projected":  # per length of the member's projection normal to the load
        return components * np.sqrt(np.maximum(1 - x_axis**2, 0))
    if system == "local" and is_planar:
        # Local y is 90° anticlockwise from x, and z follows the web or the flange, whichever lies in the plane.
        local_axes = np.array([x_axis, np.cross([0, 0, 1], x_axis), z_axis if z_axis[2] == 0 else y_axis])
    return components @ local_axes if system == "local" else components


def _validate_load_keys(load: schema.Load, *, is_planar: bool, is_frame: bool) -> None:
    """Reject a `load` that is empty, has several targets, or has a value that the analysis would ignore."""
    components = {key: value for key in _COMPONENT_KEYS if (value := getattr(load, key)) is not None}
    targets = [key for key in ("node", "member", "self_weight") if getattr(load, key)]
    if len(targets) > 1 or (load.self_weight and any(components.values())):
        raise InputError(f"it has both {' and '.join([*targets, 'a force'][:2])}. Make them two entries.")
    if not targets or not (components or load.self_weight):
        raise InputError("it holds no load. Give a node or a member with its forces, or self_weight = true.")
    if load.member and not is_frame:
        raise InputError(f'found member = "{load.member}", but a truss takes only forces on its nodes. Use fx, fy, fz.')
    if load.axes != "global" and not load.member:
        raise InputError(f'found axes = "{load.axes}", which is for loads on members. Remove it.')
    for key, value in components.items():
        prefix = key[0]
        reason = ""
        if prefix != "f" and not is_frame:
            reason = "a truss takes only forces on its nodes. Use fx, fy, fz"
        elif prefix == ("m" if load.member else "w"):
            reason = "moments act on nodes and uniform loads on members. Move it there"
        elif prefix == "f" and load.member and load.at is None:
            reason = 'a point load on a member needs "at". Add that, or use wx, wy, wz for a uniform load'
        elif is_planar and key in ("fz", "wz", "mx", "my") and load.axes != "local":
            in_plane_key = "mz" if prefix == "m" else f"{prefix}y"
            reason = f"the {'frame' if is_frame else 'truss'} is planar, with y up. Use {in_plane_key}"
        if reason and value:
            raise InputError(f"found {key} = {value:g}, but {reason}.")
    if load.at and (load.node or _get_components(load, "w").any()):
        raise InputError(f"found at = {load.at:g}, which is for a point load on a member. Give that its own entry.")
