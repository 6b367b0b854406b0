"""Models that pass under an unsafe assumption, each with the utilization that follows from a closed form."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq
from support.frames import ALL_DOFS, build_frame_model
from support.trusses import build_triangle_model, compute_resistance

from designfold import Catalog, InputError, build_structure, check, read_structure, size, steel_catalog, write_results

SAMPLES = Path(__file__).parents[1] / "samples" / "structures"
with (SAMPLES / "expected.csv").open(encoding="utf-8") as file:
    EXPECTED = {row["model"].removesuffix(".json"): row for row in csv.DictReader(file)}
E = 210e6
G = 81e6
STRESS = {"check": "stress", "tension": 235e3, "compression": 235e3}
ULS = [{"name": "ULS", "factors": {"P": 1}}]


def load_sample(name, **changes):
    return json.loads((SAMPLES / f"{name}.json").read_text(encoding="utf-8")) | changes


def check_model(model, section=None):
    design = section and {group["name"]: section for group in model["groups"]}
    return check(build_structure(model, folder=SAMPLES), design)


def get_utilization(result, limit_name):
    return max(limit.utilization for limit in result.limits if limit.limit == limit_name)


def scale_loads(model, factor):
    loads = [
        {key: factor * value if key[0] in "fw" else value for key, value in load.items()} for load in model["loads"]
    ]
    return model | {"loads": loads}


def get_section(catalog, name):
    """Return the properties of the bundled European section `name`, in metres."""
    part = steel_catalog(catalog).part(name)
    scales = {"A": 1e-4, "Iy": 1e-8, "Iz": 1e-8, "J": 1e-8, "Wy": 1e-6, "depth": 1e-3, "tw": 1e-3}
    return {key: part[key] * scale for key, scale in scales.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, row in EXPECTED.items() if row["verdict"] != "refused"])
def test_sample_has_expected_feasibility_and_utilization(name):
    result = check(read_structure(SAMPLES / f"{name}.json"))
    assert result.feasible == (EXPECTED[name]["verdict"] == "passes")
    assert result.utilization >= 0.99 * float(EXPECTED[name]["utilization"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "limit_name"),
    [
        ("girder-deflection", {"shear_deformation": False}, "deflection"),
        ("balcony-deflection", {"shear_deformation": False}, "deflection"),
        ("displacement-between-nodes", {"shear_deformation": False}, "displacement"),
        ("finely-cut-cantilever", {"shear_deformation": False}, "displacement"),
        ("first-order-near-critical", {"shear_deformation": False}, "stress"),
        ("shear-deformation", {}, "deflection"),
        ("column-support-one-way", {}, "en-1993"),
        ("column-strut-one-way", {}, "en-1993"),
        ("column-held-both-ways", {}, "en-1993"),
        ("top-flange-load", {}, "en-1993"),
        ("strut-self-weight", {}, "en-1993"),
        ("euler-without-column-curve", {}, "buckling"),
        ("distributed-axial-load", {}, "buckling"),
        ("snap-through", {}, "buckling"),
        ("two-unstable-combinations", {"shear_deformation": False}, "buckling"),
        ("cantilever-weak-axis", {"limits": [{"check": "buckling"}]}, "buckling"),
        ("stepped-column", {"limits": [{"check": "buckling"}]}, "buckling"),
    ],
)
def test_sample_matches_closed_form(name, changes, limit_name):
    result = check_model(load_sample(name, **changes))
    assert get_utilization(result, limit_name) == pytest.approx(float(EXPECTED[name]["utilization"]), rel=0.005)


def test_lattice_mast_buckles_globally_when_restrained_out_of_plane():
    result = check_model(load_sample("lattice-mast", lateral_restraints="all"))
    assert not result.feasible
    assert result.critical_load_factor == pytest.approx(0.5, rel=0.01)
    assert {member[0] for member in result.buckling_members} == {"L", "R"}


def test_lattice_mast_below_euler_load_fails_on_column_curve():
    result = check_model(scale_loads(load_sample("lattice-mast", lateral_restraints="all"), 0.49))
    assert result.critical_load_factor > 1
    assert [limit.clause for limit in result.limits if not limit.holds] == ["column curve"]


def test_lattice_mast_sway_is_amplified():
    model = scale_loads(load_sample("lattice-mast", lateral_restraints="all"), 0.25)
    model["loads"].append({"case": "F", "node": "L40", "fx": 0.1})
    first_order, second_order = (
        check_model(model | {"second_order": order}).displacements[-1, 0, 0] for order in (False, None)
    )
    lateral_load_model = model | {"second_order": False, "loads": model["loads"][-1:]}
    lateral_load_sway = check_model(lateral_load_model).displacements[-1, 0, 0]
    assert first_order == pytest.approx(lateral_load_sway, rel=0.2)
    assert second_order / first_order == pytest.approx(2, rel=0.05)


@pytest.mark.slow
def test_chord_lateral_restraints_set_its_length():
    model = load_sample("chord-under-uplift")
    assert check_model(model).critical_load_factor == pytest.approx(1 / 3, rel=0.06)
    lengths = [check_model(model | {"lateral_restraints": nodes}).members[0].Lz for nodes in ("all", ["B3"], [])]
    assert lengths == pytest.approx([3, 9, 18])
    assert check_model(model | {"lateral_restraints": "ALL"}).feasible


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.5, 0.97, 1.03, 2, 3, 4.5, 10, 40])
@pytest.mark.parametrize("structure", ["truss", "frame"])
def test_snap_through_is_found_at_any_overload(structure, factor):
    model = scale_loads(load_sample("snap-through", structure=structure, limits=[STRESS]), factor / 1.5)
    model["members"] = [member | {"Ly": 0, "Lz": 0, "releases": ["start", "end"]} for member in model["members"]]
    result = check_model(model)
    assert result.analysis_results.is_stable == (factor < 1)
    assert result.critical_load_factor == pytest.approx(1 / factor, rel=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two-unstable-combinations", "first-order-near-critical", "snap-through"])
def test_utilization_rises_with_load(name):
    model = load_sample(name)
    utilizations = [check_model(scale_loads(model, factor)).utilization for factor in np.geomspace(0.3, 4, 24)]
    assert utilizations == sorted(utilizations)


@pytest.mark.parametrize("member_count", [1, 3])
def test_column_under_distributed_axial_load_matches_greenhill(member_count):
    points = [(0, 6 * index / member_count) for index in range(member_count + 1)]
    members = [(index, index + 1, {"Lz": 0}) for index in range(member_count)]
    model = build_frame_model(
        points, members, {0: ALL_DOFS}, [{"member": index, "wy": -100} for index in range(member_count)]
    )
    assert check_model(model).critical_load_factor == pytest.approx(7.837 * E * 8356e-8 / (100 * 216), rel=0.01)


@pytest.mark.parametrize("supports", [{0: "x y", 2: "x"}, {0: ALL_DOFS}])
def test_stepped_column_matches_timoshenko(supports):
    """A load at the top of a column whose upper half is lighter, about its weak axis."""
    members = [(0, 1, {"group": "lower"}), (1, 2, {"group": "upper"})]
    model = build_frame_model(
        [(0, 0), (0, 3), (0, 6)], members, supports, [{"node": 2, "fy": -100}], catalog="heb", skip=[]
    )
    result = check(build_structure(model), {"lower": "HEB 240", "upper": "HEB 160"})
    lower, upper = (E * get_section("heb", name)["Iz"] for name in ("HEB 240", "HEB 160"))

    def compute_determinant(load):
        a = np.sqrt(load / lower)
        b = np.sqrt(load / upper)
        if len(supports) == 2:
            return b * np.sin(3 * a) * np.cos(3 * b) + a * np.cos(3 * a) * np.sin(3 * b)
        return a * np.sin(3 * a) * np.sin(3 * b) - b * np.cos(3 * a) * np.cos(3 * b)

    bounds = np.pi**2 * np.array([upper, lower]) / (6 * (3 - len(supports))) ** 2
    assert result.critical_load_factor == pytest.approx(brentq(compute_determinant, *bounds * [1, 0.7]) / 100, rel=2e-3)
    assert result.members[0].length_sources["Lz"] == "stepped"


@pytest.mark.parametrize("releases", [[], ["start"], ["start", "end"]])
def test_shear_deformation_lowers_critical_load_by_engesser(releases):
    members = [(0, 1, {"Lz": 0, "Lb_top": 0, "Lb_bottom": 0, "releases": releases})]
    model = build_frame_model([(0, 0), (0, 3)], members, {0: "x y", 1: "x"}, [{"node": 1, "fy": -1000}], catalog="ipe")
    section = get_section("ipe", "IPE 400")
    flexibility = 9 / (np.pi**2 * E * section["Iy"]) + 1 / (G * section["depth"] * section["tw"])
    assert check_model(model, "IPE 400").critical_load_factor == pytest.approx(1 / (1000 * flexibility), rel=1e-6)


def test_shear_deformation_of_propped_cantilever_shifts_reaction():
    model = build_frame_model(
        [(0, 0), (2, 0)], [(0, 1)], {0: ALL_DOFS, 1: "y"}, [{"member": 0, "wy": -100}], catalog="ipe"
    )
    section = get_section("ipe", "IPE 400")
    bending = E * section["Iy"]
    shear = G * section["depth"] * section["tw"]
    expected = 100 * (16 / (8 * bending) + 4 / (2 * shear)) / (8 / (3 * bending) + 2 / shear)
    assert check_model(model, "IPE 400").reactions[1, 1, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("load_height", "load", "offset"),
    [("top", -1, 1), ("centre", -1, 0), ("bottom", -1, 0), ("top", 1, 0), ("bottom", 1, 1)],
)
def test_load_height_sets_critical_moment(load_height, load, offset):
    model = scale_loads(load_sample("top-flange-load"), -load)
    model["groups"][0]["load_height"] = load_height
    height = 0.454 * 0.2 * offset
    euler_load = np.pi**2 * E * 1318e-8 / 36
    moment = 1.127 * euler_load * (np.sqrt(490e-9 / 1318e-8 + E / 2.6 * 51.08e-8 / euler_load + height**2) - height)
    assert check_model(model).critical_load_factor == pytest.approx(moment / (44.6143 * 4.5), rel=0.01)


def test_cantilever_with_top_flange_load_is_limited_by_torsion():
    """With its root free to warp, a tip load P at a height z causes buckling before P z = GJ / L."""
    model = build_frame_model(
        [(0, 0), (1.5, 0)], [(0, 1)], {0: ALL_DOFS}, [{"node": 1, "fy": -100}], catalog="ipe", skip=[]
    )
    upper_bound = G * get_section("ipe", "IPE 400")["J"] / (1.5 * 0.2 * 100)
    assert 0.9 * upper_bound < check_model(model, "IPE 400").critical_load_factor < upper_bound


@pytest.mark.parametrize("member_count", [1, 2, 5])
def test_specified_length_applies_in_stability_analysis(member_count):
    points = [(9 * index / member_count, 0, 0) for index in range(member_count + 1)]
    members = [(index, index + 1, {"Lz": 4.5}) for index in range(member_count)]
    model = build_frame_model(
        points, members, {0: "x y z rx", member_count: "y z rx"}, [{"node": member_count, "fx": -100}]
    )
    assert check_model(model).critical_load_factor == pytest.approx(np.pi**2 * E * 603.8e-8 / (4.5**2 * 100), rel=1e-6)


@pytest.mark.parametrize("member_count", [1, 3])
@pytest.mark.parametrize(("far_end", "length_factor"), [("y z rx", 0.7), ("y z rx ry rz", 0.5)])
def test_specified_length_of_clamped_member_counts_fixity_once(member_count, far_end, length_factor):
    points = [(9 * index / member_count, 0, 0) for index in range(member_count + 1)]
    loads = [{"node": member_count, "fx": -300}, *({"member": index, "wy": 0.1} for index in range(member_count))]
    results = [
        check_model(
            build_frame_model(
                points,
                [(index, index + 1, keys) for index in range(member_count)],
                {0: ALL_DOFS, member_count: far_end},
                loads,
            )
            | {"second_order": True}
        )
        for keys in ({}, {"Lz": 9 * length_factor})
    ]
    assert results[1].forces == pytest.approx(results[0].forces, rel=1e-9, abs=1e-9)


def test_weak_brace_fails_on_column_curve():
    """A brace of a fifth of the ideal stiffness leaves the column elastically stable, but far below its resistance."""
    catalogs = {"sections": "hea", "spring": Catalog({"A": [1e-4], "Iy": [1e-7], "Iz": [1e-7], "J": [2e-7]})}
    members = [(0, 1), (1, 2), (1, 3, {"group": "brace", "releases": ["start", "end"], "Ly": 0, "Lz": 0})]
    supports = {0: "x y z rz", 1: "x rz", 2: "x y rz", 3: "x y z rx ry rz"}
    points = [(0, 0, 0), (0, 0, 3), (0, 0, 6), (0, 25, 3)]
    model = build_frame_model(
        points, members, supports, [{"node": 2, "fz": -1800}], catalogs=catalogs, skip=[], combinations=ULS
    )
    model["groups"][0]["section"] = "HEA 240"
    model["groups"][1]["catalog"] = "spring"
    result = check_model(model | {"limits": [{"check": "en-1993", "groups": "all"}]})
    assert result.members[0].Lz == 3
    assert 1.3 < result.critical_load_factor < 1.6
    expected = 1800 / compute_resistance(76.84e-4 * 355e3, 1800 * result.critical_load_factor, 0.49)
    assert result.utilization == pytest.approx(expected, rel=0.02)


def test_angle_bends_about_principal_axes():
    result = check_model(load_sample("angle-beam", limits=[{"check": "displacement", "max": 0.006, "directions": "z"}]))
    assert get_utilization(result, "displacement") == pytest.approx(1.445, rel=1e-3)


def test_angle_in_planar_frame_has_stress_of_unsymmetric_bending():
    model = build_frame_model(
        [(0, 0), (3, 0)], [(0, 1)], {0: "x y", 1: "y"}, [{"member": 0, "wy": -2}], limits=[STRESS]
    )
    result = check_model(model | {"catalogs": {"sections": "angle.csv"}})
    # At the heel, 28.2 mm from the centroid, and at the toe; M y / I about each principal axis.
    toe = 2.25 / np.sqrt(2) * (0.1 / np.sqrt(2) / 281e-8 + (0.1 - 2 * 0.0282) / np.sqrt(2) / 73e-8)
    assert toe <= 235e3 * result.utilization <= 1.25 * toe


@pytest.mark.parametrize(("force", "limit"), [(-1e3, 200), (1e3, 300)])
def test_slenderness_limit_applies_under_code_check(force, limit):
    model = build_triangle_model(catalogs={"bars": "chs"}, limits=[{"check": "aisc-360"}], combinations=ULS)
    model["loads"][0]["fy"] = -force
    section = get_section("chs", "CHS 33.7x2.6")
    result = check_model(model, "CHS 33.7x2.6")
    assert result.members[2].utilization == pytest.approx(4 / np.sqrt(section["Iy"] / section["A"]) / limit)
    skipped = check_model(model | {"skip": ["slenderness"]}, "CHS 33.7x2.6")
    assert "slenderness" not in [limit_result.limit for limit_result in skipped.limits]
    assert "buckling" not in skipped.not_checked
    assert not any("direct analysis" in line for line in result.structure.limits.design_basis)


def test_tau_b_uses_effective_area():
    """W24X55 has a slender web, so Pr / Pns passes 0.5 before Pr / Py does."""
    lengths = {"Ly": 0, "Lz": 0, "Lb_top": 0, "Lb_bottom": 0}
    loads = [{"node": 1, "fy": -400}, {"node": 1, "mz": 100}]
    model = build_frame_model(
        [(0, 0), (0, 200)], [(0, 1, lengths)], {0: "x y", 1: "x"}, loads, catalog="aisc-w", combinations=ULS
    )
    model |= {"units": {"length": "in", "force": "kip", "mass": "lb"}, "shear_deformation": False}
    model["materials"] = {"steel": {"E": 29000, "density": 0.2836, "fy": 50}}
    result = check_model(model | {"limits": [{"check": "aisc-360"}]}, "W24X55")
    web_height = 54.6 * 0.395
    root = np.sqrt(29000 / 50) * 1.49 * 1.31 / 54.6
    ratio = 400 / (50 * (16.2 - web_height * 0.395 * (1 - (1 - 0.18 * root) * root)))
    rigidity = 0.8 * 4 * ratio * (1 - ratio) * 29000 * 1350
    midspan = np.abs(result.analysis_results.compute_profile().displacements[0, 6, 0, 0])
    assert midspan == pytest.approx(100 * 200**2 / (16 * rigidity), rel=2e-3)


def test_truss_code_check_without_combinations_is_rejected():
    with pytest.raises(InputError, match='List them under "combinations"'):
        read_structure(SAMPLES / "truss-without-combinations.json")


def test_node_on_member_is_rejected_unless_separate():
    with pytest.raises(InputError, match=r'node "B" at \(5, 4\) lies on member "A-C"'):
        read_structure(SAMPLES / "node-on-member.json")
    assert check_model(load_sample("node-on-member", separate_nodes=["B"])).feasible


@pytest.mark.parametrize("gap", [0, 1e-4])
def test_coincident_nodes_are_rejected(gap):
    model = build_frame_model(
        [(0, 0), (3, 0), (3 + gap, 0), (6, 0)], [(0, 1), (2, 3)], {0: ALL_DOFS, 3: ALL_DOFS}, [{"node": 1, "fy": -1}]
    )
    with pytest.raises(InputError, match='nodes "2" and "1" are both at'):
        build_structure(model)


def test_wrong_length_unit_error_names_coordinates_not_bundled_catalog():
    model = build_frame_model([(0, 0), (0.006, 0)], [(0, 1)], {0: ALL_DOFS}, [{"node": 1, "fy": -1}], catalog="ipe")
    with pytest.raises(InputError, match="Check that the coordinates are in m") as error:
        build_structure(model)
    assert "column" not in str(error.value)


@pytest.mark.slow
def test_outputs_show_lengths_and_critical_load(tmp_path):
    result = check(read_structure(SAMPLES / "column-strut-one-way.json"))
    content = json.loads(json.dumps(result.to_json(), allow_nan=False))
    member = content["members"][0]
    assert (member["id"], member["Ly"], member["Lz"]) == ("A-B", 3, 6)
    assert member["length_sources"]["Lz"] == "between restraints"
    assert content["critical_load_factor"] == pytest.approx(np.pi**2 * E * 2769e-8 / 36 / 1314.1, rel=0.01)
    assert set(content["buckling_members"]) == {"A-B", "B-C"}
    write_results(tmp_path, result)
    assert "6 (between restraints)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "A-B,column,1.25" in (tmp_path / "lengths.csv").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["lattice-mast", "snap-through", "chord-under-uplift", "stepped-column", "twin-girders"]
)
def test_search_from_unstable_design_matches_enumeration(name):
    model = load_sample(name, **({"lateral_restraints": "all"} if name == "lattice-mast" else {}))
    start = {group["name"]: group.pop("section") for group in model["groups"]}
    structure = build_structure(model)
    result = size(structure, start=start)
    assert result.feasible
    assert result.objectives == pytest.approx(size(structure, method="exhaustive").objectives)
    assert not any(lighter.holds for lighter in result.lighter.values())


def test_load_on_post_acts_at_its_height():
    points = [(0, 0), (3, 0), (6, 0), (3, 1)]
    model = build_frame_model(
        points, [(0, 1), (1, 2), (1, 3)], {0: "x y", 2: "y"}, [{"node": 3, "fy": -50}], catalog="ipe", skip=[]
    )
    height = 0.553 * 1.0
    euler_load = np.pi**2 * E * 1318e-8 / 36
    moment = 1.365 * euler_load * (np.sqrt(490e-9 / 1318e-8 + G * 51.08e-8 / euler_load + height**2) - height)
    assert 0.6 * moment / 75 < check_model(model, "IPE 400").critical_load_factor < moment / 75


def test_web_without_second_moment_does_not_restrain_chord():
    model = load_sample("chord-under-uplift")
    model["catalogs"]["web"] = Catalog({"A": [1e-3]})
    model["groups"].append({"name": "web", "catalog": "web", "material": "S355"})
    for member in model["members"]:
        member["group"] = "bar" if member["start"][0] == member["end"][0] else "web"
    assert check_model(model).members[0].Lz == 18
