"""Truss models for the tests, and a dense reference solver that shares no code with the package."""

import csv
import itertools
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from designfold import Catalog

MODEL_DIRECTORY = Path(__file__).parents[2] / "benchmarks" / "models"
with (MODEL_DIRECTORY / "best-known.csv").open(encoding="utf-8") as file:
    BEST_KNOWN = {row["model"]: row for row in csv.DictReader(file)}

STEEL = {"E": 200e9, "density": 7850, "fy": 235e6, "price": 1.0}
ALUMINIUM = {"E": 70e9, "density": 2700, "fy": 160e6, "price": 2.5}
STRESS_LIMIT = {"check": "stress", "tension": 200e6, "compression": 150e6}


def build_triangle_model(**overrides):
    """Return a truss of span 4 m and rise 1.5 m with 100 kN at the apex: -83.33 kN in the rafters, 66.67 in the tie."""
    return {
        "structure": "truss",
        "units": {"length": "m", "force": "N", "mass": "kg"},
        "materials": {"steel": dict(STEEL)},
        "catalogs": {"bars": Catalog({"A": [2e-4, 4e-4, 6e-4, 1e-3]}, names=["XS", "S", "M", "L"])},
        "nodes": [{"id": "a", "x": 0, "y": 0}, {"id": "b", "x": 4, "y": 0}, {"id": "top", "x": 2, "y": 1.5}],
        "supports": [{"node": "a", "fix": ["x", "y"]}, {"node": "b", "fix": ["y"]}],
        "groups": [{"name": name, "catalog": "bars", "material": "steel"} for name in ("rafters", "tie")],
        "members": [
            {"id": 1, "start": "a", "end": "top", "group": "rafters"},
            {"id": 2, "start": "b", "end": "top", "group": "rafters"},
            {"id": 3, "start": "a", "end": "b", "group": "tie"},
        ],
        "loads": [{"case": "P", "node": "top", "fy": -100e3}],
        "limits": [dict(STRESS_LIMIT)],
    } | overrides


def generate_random_truss(seed, max_design_count=1500):
    """Return a statically indeterminate truss with at most `max_design_count` designs.

    `seed` also selects the objective, the limits, the materials and self-weight.
    """
    rng = np.random.default_rng(seed)
    axes = "xyz" if seed % 3 == 0 else "xy"
    points = rng.random((rng.integers(6, 9), len(axes))) * [8, 4, 4][: len(axes)]
    simplices = Delaunay(points).simplices.tolist()
    edges = {tuple(sorted(pair)) for simplex in simplices for pair in itertools.combinations(simplex, 2)}
    edges |= {tuple(sorted(rng.choice(len(points), 2, replace=False).tolist())) for _ in range(3)}
    group_count = int(rng.integers(3, 5))
    materials = ["steel", "aluminium"][: 1 + (seed % 5 == 0)]
    areas = np.exp(
        rng.uniform(np.log(1e-4), np.log(6e-3), int(max_design_count ** (1 / group_count)) // len(materials))
    )
    columns = {"A": areas} | ({"I": areas**2 * np.exp(rng.uniform(-2.5, 1.5, len(areas)))} if seed % 2 else {})
    objective = ["mass", "mass", "cost", "strain_energy", "mass", "utilization", "mass"][seed % 7]
    supported_nodes, free_nodes = np.split(np.argsort(points[:, 0]), [len(axes)])
    limits = [STRESS_LIMIT]
    if seed % 3 != 1:
        limits.append({"check": "displacement", "max": rng.uniform(0.003, 0.03)})
    if objective in ("strain_energy", "utilization"):
        limits.append({"check": "mass", "max": len(edges) * rng.uniform(25, 80)})
    loads = [
        {"case": case, "node": int(node), **{f"f{axis}": rng.normal() * 2e4 for axis in axes}}
        for case in range(rng.integers(1, 4))
        for node in rng.choice(free_nodes, 2)
    ]
    return {
        "structure": "truss",
        "units": {"length": "m", "force": "N", "mass": "kg"},
        "materials": {"steel": STEEL, "aluminium": ALUMINIUM},
        "catalogs": {"bars": Catalog(columns)},
        "nodes": [{"id": node, **dict(zip(axes, point, strict=True))} for node, point in enumerate(points.tolist())],
        "supports": [{"node": int(node), "fix": list(axes)} for node in supported_nodes],
        "groups": [{"name": group, "catalog": "bars", "material": materials} for group in range(group_count)],
        "members": [
            {"id": member, "start": start, "end": end, "group": int(group)}
            for member, ((start, end), group) in enumerate(
                zip(sorted(edges), rng.permutation(len(edges)) % group_count, strict=True)
            )
        ],
        "loads": loads + [{"case": 0, "self_weight": True}] * (seed % 4 == 0),
        "minimize": [objective],
        "limits": limits + [{"check": "buckling"}] * ("I" in columns),
        "skip": ["buckling"],
        "separate_nodes": list(range(len(points))),
    }


def solve_dense(model, rigidity, line_mass):
    """Return the lengths, forces, displacements and strain energies of a `generate_random_truss` model.

    `rigidity` (EA) and `line_mass` (ρA) have shape (design_count, group_count).
    """
    axes = [axis for axis in "xyz" if axis in model["nodes"][0]]
    points = np.array([[node[axis] for axis in axes] for node in model["nodes"]])
    member_groups = [member["group"] for member in model["members"]]
    compatibility = np.zeros((len(member_groups), *points.shape))
    lengths = []
    self_weight = np.zeros((len(member_groups), *points.shape))
    for index, member in enumerate(model["members"]):
        start = member["start"]
        end = member["end"]
        lengths.append(np.linalg.norm(points[end] - points[start]))
        compatibility[index, end] = (points[end] - points[start]) / lengths[-1]
        compatibility[index, start] = -compatibility[index, end]
        self_weight[index, [start, end], -1] = -9.80665 * lengths[-1] / 2
    loads = np.zeros((len(rigidity), *points.shape, 1 + max(load["case"] for load in model["loads"])))
    for load in model["loads"]:
        if load.get("self_weight"):
            loads[..., load["case"]] += np.tensordot(line_mass[:, member_groups], self_weight, 1)
        else:
            loads[:, load["node"], :, load["case"]] += [load[f"f{axis}"] for axis in axes]
    is_free = np.ones(points.shape, dtype=bool)
    is_free[[support["node"] for support in model["supports"]]] = False
    compatibility = compatibility[:, is_free]
    axial_stiffness = rigidity[:, member_groups] / lengths
    displacements = np.zeros(loads.shape)
    displacements[:, is_free] = np.linalg.solve(
        np.einsum("mi,dm,mj->dij", compatibility, axial_stiffness, compatibility), loads[:, is_free]
    )
    forces = axial_stiffness[:, :, None] * (compatibility @ displacements[:, is_free])
    return np.array(lengths), forces, displacements, (forces**2 / axial_stiffness[:, :, None]).sum(axis=1) / 2


def enumerate_designs(model):
    """Return the objective and the largest utilization of every design of a `generate_random_truss` model."""
    catalog = model["catalogs"]["bars"]
    member_groups = [member["group"] for member in model["members"]]
    materials = [model["materials"][name] for name in model["groups"][0]["material"]]
    designs = itertools.product(range(len(catalog) * len(materials)), repeat=len(model["groups"]))
    material_indices, section_indices = np.divmod(np.array(list(designs)), len(catalog))
    E, density, price = (
        np.array([material[key] for material in materials])[material_indices] for key in ("E", "density", "price")
    )
    A = catalog["A"][section_indices]
    lengths, forces, displacements, energies = solve_dense(model, E * A, density * A)
    stress = forces / A[:, member_groups, None]
    utilizations = np.maximum(stress / STRESS_LIMIT["tension"], -stress / STRESS_LIMIT["compression"]).max(axis=(1, 2))
    if "I" in catalog.attributes:
        euler_loads = np.pi**2 * (E * catalog["I"][section_indices])[:, member_groups] / lengths**2
        utilizations = np.maximum(utilizations, (-forces / euler_loads[:, :, None]).max(axis=(1, 2)))
    limits = {limit["check"]: limit.get("max") for limit in model["limits"]}
    utilizations = np.maximum(
        utilizations, np.abs(displacements).max(axis=(1, 2, 3)) / limits.get("displacement", np.inf)
    )
    mass = (density * A)[:, member_groups] @ lengths
    cost = (price * density * A)[:, member_groups] @ lengths
    objectives = {"mass": mass, "cost": cost, "strain_energy": energies.max(axis=1), "utilization": utilizations}
    return objectives[model["minimize"][0]], np.maximum(utilizations, mass / limits.get("mass", np.inf))


def compute_resistance(squash_load, euler_load, imperfection):
    """Return the buckling resistance Nb of EN 1993-1-1, 6.3.1.2, for the imperfection factor `imperfection`."""
    slenderness = np.sqrt(squash_load / euler_load)
    phi = (1 + imperfection * (slenderness - 0.2) + slenderness**2) / 2
    return squash_load * min(1, 1 / (phi + np.sqrt(phi**2 - slenderness**2)))
