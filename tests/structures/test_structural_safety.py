"""The independent analysis of `benchmarks/safety` against closed forms, and sized structures against that analysis."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from opensees_loader import import_opensees
from safety.evaluation import evaluate_case, size_model
from safety.families import FAMILIES, generate_case
from safety.members import UNITS
from safety.mesh import build_mesh
from safety.sections import Section, read_section
from safety.serviceability import Span, find_worst_service_ratio
from safety.verification import MIN_LOAD_FACTOR, find_buckling_factor, find_path_factor, verify_design
from threadpoolctl import threadpool_limits

from designfold import build_structure, check

E = 210e6
G = E / 2.6
IPE = read_section("ipe", "IPE 400")
TUBE = read_section("chs", "CHS 114.3x4.0")
IPE_DESIGN = {"all": "IPE 400"}
TUBE_DESIGN = {"all": "CHS 114.3x4.0"}


@pytest.fixture(autouse=True)
def _limit_threads():
    with threadpool_limits(1):
        yield


@pytest.fixture
def opensees():
    try:
        return import_opensees()
    except ImportError as error:
        pytest.skip(str(error))


def build_model(points, supports, loads, *, structure="frame", catalog="ipe", **group_keys):
    """Return a model whose node i is at `points[i]`, and whose member i runs from node i to node i + 1."""
    return {
        "structure": structure,
        "units": UNITS,
        "materials": {"steel": {"E": E, "density": 7850}},
        "catalogs": {catalog: catalog},
        "nodes": [{"id": index, **dict(zip("xyz", point, strict=False))} for index, point in enumerate(points)],
        "supports": [{"node": node, "fix": dofs.split()} for node, dofs in supports.items()],
        "groups": [{"name": "all", "catalog": catalog, "material": "steel", **group_keys}],
        "members": [{"id": i, "start": i, "end": j, "group": "all"} for i, j in pairwise(range(len(points)))],
        "loads": [{"case": "F", **load} for load in loads],
        "combinations": [{"name": "C", "factors": {"F": 1}}],
        "limits": [],
    }


def build_beam(length, loads, **group_keys):
    return build_model([(0, 0), (length / 2, 0), (length, 0)], {0: "x y", 2: "y"}, loads, **group_keys)


def build_column(height, load, *, is_cantilever=False, **group_keys):
    supports = {0: "x y rz"} if is_cantilever else {0: "x y", 1: "x"}
    return build_model([(0, 0), (0, height)], supports, [{"node": 1, "fy": -load}], **group_keys)


def compute_euler_load(inertia, length):
    return np.pi**2 * E * inertia / length**2


def compute_critical_moment(length, C1, C2, load_height):
    """Return Mcr of the IPE 400 between fork supports, by the three-factor formula (NCCI SN003)."""
    euler_load = compute_euler_load(IPE.Iz, length)
    root = np.sqrt(IPE.Cw / IPE.Iz + G * IPE.J / euler_load + (C2 * load_height) ** 2)
    return C1 * euler_load * (root - C2 * load_height)


@pytest.mark.parametrize(("is_cantilever", "length_factor"), [(False, 1), (True, 2)])
def test_buckling_factor_matches_euler_load(is_cantilever, length_factor):
    factor, _ = find_buckling_factor(build_column(6, 1, is_cantilever=is_cantilever), IPE_DESIGN)
    assert factor == pytest.approx(compute_euler_load(IPE.Iz, 6 * length_factor), rel=1e-3)


def test_buckling_factor_with_braces_matches_euler_load_between_braces():
    factor, _ = find_buckling_factor(build_column(9, 1, Lz=3, Lb_top=3, Lb_bottom=3), IPE_DESIGN)
    assert factor == pytest.approx(compute_euler_load(IPE.Iz, 3), rel=0.01)


@pytest.mark.parametrize(("restraints", "offset"), [({"Lz": 0}, 0), ({"Lz": 0, "Lb_top": 0}, IPE.depth / 2)])
def test_buckling_factor_with_restrained_axis_matches_torsional_load(restraints, offset):
    resistance = G * IPE.J + compute_euler_load(IPE.Cw + IPE.Iz * offset**2, 6)
    factor, _ = find_buckling_factor(build_column(6, 1, **restraints), IPE_DESIGN)
    assert factor == pytest.approx(resistance / ((IPE.Iy + IPE.Iz) / IPE.A + offset**2), rel=2e-3)


@pytest.mark.parametrize(("load_height", "depth_fraction"), [("top", 0.5), ("centre", 0), ("bottom", -0.5)])
@pytest.mark.parametrize(
    ("loads", "moment", "C1", "C2"),
    [([{"member": 0, "wy": -1}, {"member": 1, "wy": -1}], 8, 1.127, 0.454), ([{"node": 1, "fy": -1}], 2, 1.365, 0.553)],
    ids=["uniform", "point"],
)
def test_buckling_factor_matches_critical_moment(loads, moment, C1, C2, load_height, depth_fraction):
    factor, _ = find_buckling_factor(build_beam(8, loads, load_height=load_height), IPE_DESIGN)
    assert factor * moment == pytest.approx(compute_critical_moment(8, C1, C2, depth_fraction * IPE.depth), rel=0.015)


def test_buckling_factor_of_cantilever_matches_prandtl_load():
    # At this length warping is negligible, and Pcr = 4.013 √(E Iz G J) / L².
    model = build_model([(0, 0), (100, 0)], {0: "x y rz"}, [{"node": 1, "fy": -1}], load_height="centre")
    factor, _ = find_buckling_factor(model, IPE_DESIGN)
    assert factor == pytest.approx(4.013 * np.sqrt(E * IPE.Iz * G * IPE.J) / 100**2, rel=5e-3)


@pytest.mark.parametrize(("direction", "expected"), [(1, 1.088), (-1, 0.680)])
def test_buckling_factor_of_right_angle_frame_matches_published_load(direction, expected, monkeypatch):
    # The clamped frame of 30 × 0.6 strip in Argyris et al. (1979), which tests moment equilibrium at a corner.
    strip = Section(A=18, Iy=1350, Iz=0.54, J=2.16, Cw=0, depth=30, shear_area_y=15, shear_area_z=15)
    monkeypatch.setattr("safety.members.read_section", lambda *_: strip)
    points = [(0, 0, 0), (240, 0, 0), (240, 0, 240)]
    model = build_model(points, {0: "x y z rx ry rz"}, [{"node": 2, "fx": direction}])
    model["materials"]["steel"] |= {"E": 71240, "G": 27191}
    factor, _ = find_buckling_factor(model, IPE_DESIGN)
    assert factor == pytest.approx(expected, rel=5e-3)


def test_buckling_factor_of_twin_girders_ignores_pinned_cross_beam():
    points = [(x, y, 0) for y in (0, 4) for x in (0, 4, 8)]
    supports = {0: "x y z rx", 2: "y z rx", 3: "x y z rx", 5: "y z rx"}
    model = build_model(points, supports, [{"member": 2, "wz": -0.5}], load_height="centre")
    model["members"][2] |= {"start": 1, "end": 4, "releases": ["start", "end"]}
    factor, _ = find_buckling_factor(model, IPE_DESIGN)
    assert factor * 2 == pytest.approx(compute_critical_moment(8, 1.365, 0.553, IPE.depth / 2), rel=0.015)


@pytest.mark.usefixtures("opensees")
@pytest.mark.parametrize(("load_ratio", "expected"), [(0.9, 1), (1.5, 1 / 1.5)])
def test_path_factor_matches_euler_load(load_ratio, expected):
    model = build_column(6, load_ratio * compute_euler_load(IPE.Iz, 12), is_cantilever=True)
    factor, _ = find_path_factor(model, IPE_DESIGN)
    assert factor == pytest.approx(expected, rel=0.02)


@pytest.mark.usefixtures("opensees")
@pytest.mark.parametrize(("load_ratio", "expected"), [(0.95, 1), (1.1, 1 / 1.1), (1.5, 1 / 1.5), (4, 1 / 4)])
def test_path_factor_matches_snap_through_load(load_ratio, expected):
    limit_load = 2 * E * TUBE.A * np.sin(np.arctan(0.1 / 2)) ** 3 / (3 * np.sqrt(3))
    loads = [{"node": 1, "fy": -load_ratio * limit_load}]
    model = build_model([(0, 0), (2, 0.1), (4, 0)], {0: "x y", 2: "x y"}, loads, structure="truss", catalog="chs")
    factor, _ = find_path_factor(model, TUBE_DESIGN)
    assert factor == pytest.approx(expected, rel=0.02)


@pytest.mark.usefixtures("opensees")
def test_service_ratio_matches_timoshenko_deflection():
    model = build_beam(4, [{"member": 0, "wy": -50}, {"member": 1, "wy": -50}])
    model["limits"] = [{"check": "deflection", "ratio": 360}]
    ratio, _ = find_worst_service_ratio(build_mesh(model, IPE_DESIGN, 8), (Span((0, 1)),))
    deflection = 5 * 50 * 4**4 / (384 * E * IPE.Iy) + 50 * 4**2 / (8 * G * 0.4 * 0.0086)
    assert ratio == pytest.approx(deflection / (4 / 360), rel=1e-3)


@pytest.mark.usefixtures("opensees")
def test_service_ratio_matches_second_order_drift():
    axial_load = compute_euler_load(TUBE.Iy, 8) / 2
    model = build_column(4, axial_load, is_cantilever=True, catalog="chs")
    model["loads"].append({"case": "F", "node": 1, "fx": 1})
    model["limits"] = [{"check": "drift", "ratio": 200}]
    ratio, _ = find_worst_service_ratio(build_mesh(model, TUBE_DESIGN, 8), (Span((0,)),))
    k = np.sqrt(axial_load / (E * TUBE.Iy))
    assert ratio == pytest.approx((np.tan(4 * k) / k - 4) / axial_load / (4 / 200), rel=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_case_is_reproducible(family):
    assert generate_case(family, 3) == generate_case(family, 3)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_default_sizing_passes_independent_analysis(family, request):
    case = generate_case(family, 0)
    sizing = size_model(case.model)
    assert sizing.status == "feasible", sizing.message
    factor, location = find_buckling_factor(case.model, sizing.design)
    assert factor >= MIN_LOAD_FACTOR, location
    request.getfixturevalue("opensees")
    verification = verify_design(case.model, sizing.design, case.spans)
    assert not verification.is_unstable, verification
    assert not verification.exceeds_service_limit, verification


@pytest.mark.parametrize("spacing", [1.0, 4.0])
@pytest.mark.parametrize("cross_section", ["IPE 80", "IPE 160", "IPE 400"])
def test_torsional_bracing_by_rigid_cross_beam_is_below_eigenvalue(cross_section, spacing):
    model = json.loads((Path(__file__).parents[1] / "samples" / "structures" / "twin-girders.json").read_text("utf-8"))
    model["members"][-1]["releases"] = []
    model["nodes"] = [node | {"y": node["y"] * spacing / 4} for node in model["nodes"]]
    model["combinations"][0]["use"] = "strength"
    design = {"girder": "IPE 500", "cross": cross_section}
    ratio = check(build_structure(model), design).critical_load_factor / find_buckling_factor(model, design)[0]
    assert 0.45 < ratio < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "seed"),
    [("balcony", 102), ("floor", 114), ("space-portal", 106), ("shallow-dome", 207)],
    ids=["tip-load-height", "brace-strength", "twist-restraint", "bowed-bars"],
)
def test_sized_structure_with_weak_restraint_is_safe(family, seed, opensees):
    evaluation = evaluate_case(family, seed, False)
    assert evaluation.verification.is_safe


def test_pitched_rafters_under_thrust_fail_when_they_buckle_as_an_arch():
    model = generate_case("space-portal", 206).model
    design = {"column": "HEA 450", "rafter": "HEA 700", "strut": "CHS 88.9x3.2", "brace": "CHS 42.4x2.6"}
    assert check(build_structure(model), design).utilization > 1 / find_buckling_factor(model, design)[0] > 1
