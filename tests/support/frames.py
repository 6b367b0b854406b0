"""Frame models for the tests."""

import itertools

import numpy as np

from designfold import Catalog

IPE300 = Catalog(
    {
        "A [cm2]": [53.8],
        "Iy [cm4]": [8356],
        "Iz [cm4]": [603.8],
        "J [cm4]": [20.1],
        "Wy [cm3]": [557],
        "Wz [cm3]": [80.5],
    }
)
ALL_DOFS = "x y z rx ry rz"


def build_frame_model(points, members, supports, loads, **overrides):
    """Return a frame model in m and kN, with `overrides` merged in.

    Each of `members` is (start, end) or (start, end, member_keys). `supports` maps a node to its fixed DOFs, as "x y".
    """
    members = [
        {"id": index, "start": start, "end": end, "group": "all", **dict(*member_keys)}
        for index, (start, end, *member_keys) in enumerate(members)
    ]
    catalog = overrides.pop("catalog", IPE300)
    return {
        "structure": "frame",
        "units": {"length": "m", "force": "kN", "mass": "kg"},
        "materials": {"steel": {"E": 210e6, "G": 81e6, "density": 7850, "fy": 355e3}},
        "catalogs": {"sections": catalog},
        "nodes": [
            {"id": index, **dict(zip("xyz", map(float, point), strict=False))} for index, point in enumerate(points)
        ],
        "supports": [{"node": node, "fix": fixed_dofs.split()} for node, fixed_dofs in supports.items()],
        "groups": [
            {"name": name, "catalog": "sections", "material": "steel"}
            for name in dict.fromkeys(member["group"] for member in members)
        ],
        "members": members,
        "loads": [{"case": "P", **load} for load in loads],
        "skip": ["buckling"],
    } | overrides


def use_imperial_units(model):
    """Return `model` with its units and material replaced by inches, kips and A992 steel."""
    steel = {"E": 29000, "density": 0.2836, "fy": 50}
    return model | {"units": {"length": "in", "force": "kip", "mass": "lb"}, "materials": {"steel": steel}}


def generate_random_frame(seed, *, space, irregular=True, **overrides):
    """Return a frame of two storeys and one bay in each direction, in three groups, with every load type.

    `space` selects three dimensions. `irregular` adds random node offsets, roll angles, releases and lateral loads.
    """
    rng = np.random.default_rng(seed)
    grid = list(itertools.product(*[range(2)] * (1 + space), range(3)))
    points = np.array(grid) * [*rng.uniform(4, 8, 1 + space), 3.5] + irregular * rng.uniform(
        -0.4, 0.4, (len(grid), 2 + space)
    )
    members = []
    loads = []
    axes = "xyz"[: 2 + space]
    for (start_node, start_position), (end_node, end_position) in itertools.combinations(enumerate(grid), 2):
        if np.abs(np.subtract(start_position, end_position)).sum() == 1 and end_position[-1]:
            is_beam = start_position[-1] == end_position[-1]
            member_keys = {"group": "beams" if is_beam else f"columns {end_position[-1]}"}
            if irregular:
                member_keys["roll"] = rng.uniform(-90, 90) if space else 90.0 * (rng.random() < 0.2)
                member_keys["releases"] = [end for end in ("start", "end") if is_beam and rng.random() < 0.3]
            if is_beam:
                loads.append({"case": "D", "member": len(members), f"w{axes[-1]}": -rng.uniform(10, 30)})
            if irregular or is_beam:
                forces = {f"f{axis}": rng.normal() * 10 for axis in (axes if irregular else axes[-1])}
                loads.append({"case": "W", "member": len(members), "at": rng.uniform(0.5, 2), **forces})
            if irregular:
                loads.append({"case": "W", "member": len(members), "wx": rng.normal()})
            members.append((start_node, end_node, member_keys))
    loads += [{"case": "W", "node": len(grid) - 1, "fx": rng.uniform(10, 40), "mz": 3.0 * irregular}]
    combinations = [{"name": "gravity", "factors": {"D": 1.4}}, {"name": "wind", "factors": {"D": 1.2, "W": 1.5}}]
    supports = {node: ALL_DOFS for node, position in enumerate(grid) if not position[-1]}
    return build_frame_model(points, members, supports, loads, combinations=combinations) | overrides


def split_members(model, seed):
    """Return an equivalent frame with each member split at a random point, and the second part reversed."""
    rng = np.random.default_rng(seed)
    nodes = list(model["nodes"])
    members = []
    loads = [load for load in model["loads"] if "member" not in load]
    axes = [axis for axis in "xyz" if axis in nodes[0]]
    nodes_by_id = {node["id"]: node for node in nodes}
    for member in model["members"]:
        start, end = (np.array([nodes_by_id[member[key]][axis] for axis in axes]) for key in ("start", "end"))
        fraction = rng.uniform(0.2, 0.8)
        length = np.linalg.norm(end - start)
        member_id = member["id"]
        releases = member.get("releases", [])
        nodes.append(
            {"id": f"n{member_id}", **dict(zip(axes, (start + fraction * (end - start)).tolist(), strict=True))}
        )
        members.append(
            member | {"id": f"{member_id}a", "end": f"n{member_id}", "releases": ["start"] * ("start" in releases)}
        )
        reversed_keys = {
            "start": member["end"],
            "roll": -member.get("roll", 0),
            "releases": ["start"] * ("end" in releases),
        }
        members.append(member | {"id": f"{member_id}b", "end": f"n{member_id}"} | reversed_keys)
        for load in (load for load in model["loads"] if load.get("member") == member_id):
            if "at" not in load:
                loads += [load | {"member": f"{member_id}{part}"} for part in "ab"]
            elif load["at"] < fraction * length:
                loads.append(load | {"member": f"{member_id}a"})
            else:
                loads.append(load | {"member": f"{member_id}b", "at": length - load["at"]})
    return model | {"nodes": nodes, "members": members, "loads": loads}
