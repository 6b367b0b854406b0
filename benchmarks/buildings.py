"""Building frames for the benchmarks, in kips and inches, from AISC W shapes."""

import itertools
from typing import Any

import numpy as np

from designfold import Catalog, Structure, build_structure, steel_catalog

STRESS_LIMIT = {"check": "stress", "tension": 30, "compression": 30}
PLANAR_COMBINATIONS = [
    {"name": "1.2D+1.6L", "factors": {"D": 1.2, "L": 1.6}, "use": "strength"},
    {"name": "1.2D+L+W", "factors": {"D": 1.2, "L": 1, "Wx": 1}, "use": "strength"},
    {"name": "1.2D+L-W", "factors": {"D": 1.2, "L": 1, "Wx": -1}, "use": "strength"},
    {"name": "D+0.7W", "factors": {"D": 1, "Wx": 0.7}, "use": "service"},
]
SPACE_COMBINATIONS = [
    *PLANAR_COMBINATIONS,
    {"name": "1.4D", "factors": {"D": 1.4}, "use": "strength"},
    {"name": "1.2D+L+Wy", "factors": {"D": 1.2, "L": 1, "Wy": 1}, "use": "strength"},
    {"name": "1.2D+L-Wy", "factors": {"D": 1.2, "L": 1, "Wy": -1}, "use": "strength"},
    {"name": "0.9D+W", "factors": {"D": 0.9, "Wx": 1}, "use": "strength"},
    {"name": "0.9D+Wy", "factors": {"D": 0.9, "Wy": 1}, "use": "strength"},
    {"name": "D+0.7Wy", "factors": {"D": 1, "Wy": 0.7}, "use": "service"},
]


def generate_building_model(
    grid_lines: list[list[float]],
    storey_count: int,
    storeys_per_tier: int,
    limits: list[dict[str, Any]],
    *,
    catalog: Catalog | str = "aisc-w",
    wind_load: float = 5.0,
) -> dict[str, Any]:
    """Return the model of a moment frame on `grid_lines`: one list of coordinates if planar, two if in space.

    Each tier of `storeys_per_tier` storeys has groups of outer columns, inner columns, and beams in each direction. A
    slab restrains the top flanges of the beams. `wind_load` is the force on a windward roof node, in kips.
    """
    axes = "xyz"[: len(grid_lines) + 1]
    grid_shape = [len(line) for line in grid_lines]
    grid_positions = list(itertools.product(range(storey_count + 1), *map(range, grid_shape)))
    node_ids = {position: node for node, position in enumerate(grid_positions)}
    nodes = []
    members = []
    loads: list[dict[str, Any]] = [{"case": "D", "self_weight": True}]
    for node, (level, *plan_position) in enumerate(grid_positions):
        point = [*(line[index] for line, index in zip(grid_lines, plan_position, strict=True)), 150.0 * level]
        nodes.append({"id": node, **dict(zip(axes, point, strict=True))})
        if not level:
            continue
        tier = (level - 1) // storeys_per_tier
        column_type = (
            "outer"
            if any(index in (0, count - 1) for index, count in zip(plan_position, grid_shape, strict=True))
            else "inner"
        )
        members.append(
            {"start": node_ids[level - 1, *plan_position], "end": node, "group": f"{column_type} columns {tier}"}
        )
        for axis, index in enumerate(plan_position):
            if not index:
                loads.append(
                    {
                        "case": f"W{axes[axis]}",
                        "node": node,
                        f"f{axes[axis]}": wind_load * (0.6 + 0.4 * level / storey_count),
                    }
                )
                continue
            previous_node = node_ids[
                level, *(np.array(plan_position) - np.eye(len(plan_position), dtype=int)[axis]).tolist()
            ]
            # In a space frame, the beams in the two directions each carry half of the floor load.
            loads += [
                {"case": case, "member": len(members), f"w{axes[-1]}": -line_load / len(plan_position)}
                for case, line_load in (("D", 0.11), ("L", 0.07))
            ]
            members.append(
                {
                    "start": previous_node,
                    "end": node,
                    "group": f"{axes[axis]} beams {tier}",
                    "Lz": 0,
                    "Lb_top": 0,
                    "Lb_bottom": 80,
                }
            )
    group_names = dict.fromkeys(member["group"] for member in members)
    return {
        "title": f"{storey_count} storeys",
        "structure": "frame",
        "units": {"length": "in", "force": "kip", "mass": "lb"},
        "materials": {"A992": {"E": 29000, "density": 0.2836, "fy": 50}},
        "catalogs": {"W": catalog},
        "nodes": nodes,
        "supports": [{"node": node, "fix": [*"xyz", "rx", "ry", "rz"]} for node in range(np.prod(grid_shape))],
        "groups": [{"name": name, "catalog": "W", "material": "A992"} for name in group_names],
        "members": [member | {"id": index} for index, member in enumerate(members)],
        "loads": loads,
        "combinations": PLANAR_COMBINATIONS if len(grid_lines) == 1 else SPACE_COMBINATIONS,
        "limits": limits,
    }


def build_building(*arguments: Any, is_idealized: bool = False, **options: Any) -> Structure:
    """Build the structure of `generate_building_model(*arguments, **options)`.

    `is_idealized` disables shear deformation and the slenderness limit. Without a code check, it also selects
    first-order analysis and Euler buckling loads.
    """
    model = generate_building_model(*arguments, **options)
    if is_idealized:
        model |= {"shear_deformation": False, "skip": ["slenderness"]}
        if STRESS_LIMIT in model["limits"]:
            model |= {"second_order": False, "limits": [*model["limits"], {"check": "buckling"}]}
    return build_structure(model)


def build_small_frame(seed: int, *, is_idealized: bool = False) -> Structure:
    """Build a frame of three groups, with 60 random W shapes. An odd `seed` selects the code check."""
    rng = np.random.default_rng(seed)
    shapes = steel_catalog("aisc-w")
    section_indices = rng.choice(np.flatnonzero(shapes["A"] < 50), 60, replace=False)
    columns = {column.header: np.array(column.cells, dtype=object)[section_indices] for column in shapes.table.columns}
    grid_lines = np.r_[0, rng.uniform(200, 340, rng.integers(2, 4))].cumsum().tolist()
    storey_count = int(rng.integers(2, 5))
    limits = [{"check": "aisc-360"} if seed % 2 else STRESS_LIMIT, {"check": "drift", "ratio": rng.uniform(300, 600)}]
    return build_building(
        [grid_lines],
        storey_count,
        storey_count,
        limits,
        catalog=Catalog(columns),
        wind_load=rng.uniform(5, 20),
        is_idealized=is_idealized,
    )


def build_tall_frame(storey_count: int, *, has_code_check: bool, is_idealized: bool = False) -> Structure:
    """Build a planar frame of three bays with a storey drift limit."""
    return build_building(
        [[0, 300, 540, 840]],
        storey_count,
        3,
        [{"check": "aisc-360"} if has_code_check else STRESS_LIMIT, {"check": "drift", "ratio": 400}],
        wind_load=9,
        is_idealized=is_idealized,
    )


def build_space_frame(*, has_code_check: bool, is_idealized: bool = False) -> Structure:
    """Build a space frame of 2,140 members in 40 groups."""
    grid_lines = [np.arange(count) * 280.0 for count in (8, 5)]
    limits = [{"check": "aisc-360"} if has_code_check else STRESS_LIMIT, {"check": "drift", "ratio": 400}]
    return build_building([line.tolist() for line in grid_lines], 20, 2, limits, is_idealized=is_idealized)
