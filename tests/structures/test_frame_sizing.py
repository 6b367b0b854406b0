import csv
import itertools
import json

import numpy as np
import pytest
from python_calamine import CalamineWorkbook
from support.frames import ALL_DOFS, build_frame_model, generate_random_frame, use_imperial_units
from support.trusses import build_triangle_model

from designfold import Catalog, Design, build_structure, check, read_structure, size, steel_catalog, write_results
from designfold.space import CandidateRows
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem

STRESS = {"check": "stress", "tension": 235e3, "compression": 200e3}
DRIFT = {"check": "drift", "ratio": 400}
DEFLECTION = {"check": "deflection", "ratio": 400}


def build_floor_beam(catalog):
    """AISC Design Example F.1-1: 35 ft, continuously braced."""
    loads = [{"case": "D", "member": 0, "wy": -0.45 / 12}, {"case": "L", "member": 0, "wy": -0.75 / 12}]
    combinations = [
        {"name": "1.2D+1.6L", "factors": {"D": 1.2, "L": 1.6}, "use": "strength"},
        {"name": "L", "factors": {"L": 1}, "use": "service"},
    ]
    members = [(0, 1, {"Lz": 0, "Lb_top": 0, "Lb_bottom": 0})]
    limits = [{"check": "aisc-360"}, DEFLECTION | {"ratio": 360}]
    options = {"catalog": catalog, "combinations": combinations, "limits": limits, "skip": []}
    return use_imperial_units(build_frame_model([(0, 0), (420, 0)], members, {0: "x y", 1: "y"}, loads, **options))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("catalog", "section", "inertia", "strength"),
    [
        ("aisc-w", "W21X44", 843, 0.9 * 50 * 95.4),
        ({"source": "aisc-w", "filter": "depth <= 18"}, "W18X50", 800, 0.9 * 50 * 101),
    ],
)
def test_size_reproduces_aisc_floor_beam_example(catalog, section, inertia, strength):
    result = size(build_structure(build_floor_beam(catalog)))
    assert (result.design, result.not_checked) == ({"all": section}, ())
    bending, deflection = (limit for limit in result.limits if limit.limit in ("aisc-360", "deflection"))
    assert bending.utilization == pytest.approx(1.74 / 12 * 420**2 / 8 / strength, rel=1e-3)
    assert "F2" in bending.clause
    row = steel_catalog("aisc-w").part(section)
    shear_deflection = 0.75 / 12 * 420**2 / (8 * 29000 / 2.6 * row["depth"] * row["tw"])
    bending_deflection = 5 * 0.75 / 12 * 420**4 / (384 * 29000 * inertia)
    assert deflection.utilization == pytest.approx((bending_deflection + shear_deflection) * 360 / 420)
    assert not result.lighter["all"].holds
    assert all(
        any(text in line for line in result.structure.limits.design_basis) for text in ("360-22", "0.9", "fy = 50")
    )


def sample_catalog(name, count, seed):
    table = steel_catalog(name).table
    rows = np.random.default_rng(seed).choice(len(table) * 2 // 3, count, replace=False)
    return Catalog({column.header: [column.cells[row] for row in rows] for column in table.columns})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_frame_search_matches_enumeration(seed):
    limits = [[STRESS, DRIFT], [{"check": "en-1993"}, DEFLECTION], [{"check": "aisc-360"}, DRIFT]][seed % 3]
    catalogs = {"sections": sample_catalog("heb" if seed % 4 else "rhs", 7, seed)}
    model = generate_random_frame(seed, space=seed % 2, irregular=seed > 8, limits=limits, catalogs=catalogs, skip=[])
    model["loads"].append({"case": "D", "self_weight": True})
    if seed in (3, 6):
        model |= {
            "minimize": "strain_energy" if seed == 3 else "utilization",
            "limits": [*limits, {"check": "mass", "max": 1000 * (9 - seed)}],
        }
    structure = build_structure(model)
    problem = build_sizing_problem(build_analysis(structure))
    outcomes = [problem.function(Design(problem, rows)) for rows in itertools.product(range(7), repeat=3)]
    violation, objective = min((round(max(0, *outcome.constraints), 9), outcome.objective) for outcome in outcomes)
    result = size(structure).search
    assert result.best.violation == pytest.approx(violation, abs=1e-8)
    if violation == 0:
        assert result.objective == pytest.approx(objective)


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["A", "Iy", "Iz", "J"])
@pytest.mark.parametrize(
    "limit", [STRESS, DRIFT, DEFLECTION, {"check": "displacement", "max": 0.01}], ids=lambda limit: limit["check"]
)
@pytest.mark.parametrize("seed", range(2))
def test_predictions_match_central_differences(seed, limit, attribute):
    section = {"A": 1.5e-2, "Iy": 2.5e-4, "Iz": 8.5e-5, "J": 2e-5, "Wy": 1.7e-3, "Wz": 5.7e-4}
    columns = {key: value * (1 + 1e-4 * (key == attribute) * np.array([0, -1, 1])) for key, value in section.items()}
    model = generate_random_frame(seed, space=True, limits=[limit], catalogs={"sections": Catalog(columns)})
    model["combinations"].append({"name": "reversed", "factors": {"D": 0.9, "W": -1.5}})
    problem = build_sizing_problem(build_analysis(build_structure(model)))
    outcome = problem.function(Design(problem, np.zeros(3)))
    level = 1 + outcome.constraints.max()
    candidates = CandidateRows(np.repeat(range(3), 3), np.tile(range(3), 3))
    values, changes = outcome.sensitivities.predict_constraints(candidates, 0 * outcome.constraints + level - 1)
    predicted = changes[values.argmax()].reshape(3, 3) @ [0, -1, 1]
    max_constraints = [
        [problem.function(Design(problem, row * unit_vector)).constraints.max() for row in (1, 2)]
        for unit_vector in np.eye(3)
    ]
    assert predicted == pytest.approx(np.diff(max_constraints).ravel() / level, rel=1e-3, abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("second_order", [False, True])
def test_search_recovers_from_unstable_design(second_order):
    inertias = np.geomspace(1e-6, 1e-4, 60)
    catalog = Catalog({"A": np.sqrt(inertias), "Iy": inertias, "Iz": inertias})
    limits = [{"check": "formula", "utilization": "-N / (A * fy)"}, *[{"check": "buckling"}] * (not second_order)]
    model = build_frame_model(
        [(0, 0), (0, 6)], [(0, 1)], {0: ALL_DOFS}, [{"node": 1, "fy": -900}], catalog=catalog, limits=limits
    )
    result = size(build_structure(model | {"second_order": second_order, "skip": ["buckling"] * second_order}))
    assert result.design["all"] == str(1 + np.searchsorted(inertias, 900 * 12**2 / (np.pi**2 * 210e6)))


@pytest.mark.slow
def test_truss_code_check_uses_buckling_lengths():
    model = build_triangle_model(catalogs={"bars": "chs"}, limits=[{"check": "en-1993"}], skip=["slenderness"])
    model["combinations"] = [{"name": "ULS", "factors": {"P": 1}}]
    design = dict.fromkeys(("rafters", "tie"), "CHS 76.1x3.2")
    model["groups"][0]["Lz"] = 3.0
    rafters, tie = check(build_structure(model), design).groups
    area = np.pi * 3.2 * 72.9e-6
    inertia = np.pi / 64 * (76.1**4 - 69.7**4) * 1e-12
    slenderness = np.sqrt(area * 235e6 * 3.0**2 / (np.pi**2 * 200e9 * inertia))
    phi = (1 + 0.21 * (slenderness - 0.2) + slenderness**2) / 2
    assert rafters.utilization == pytest.approx(
        250e3 / 3 * (phi + np.sqrt(phi**2 - slenderness**2)) / (area * 235e6), rel=1e-3
    )
    assert (rafters.clause[:5], tie.utilization) == ("6.3.1", pytest.approx(200e3 / 3 / (area * 235e6), rel=1e-3))
    structure = build_structure(model)
    assert size(structure).design == size(structure, method="exhaustive").design
    euler = check(build_structure(model | {"limits": [{"check": "buckling"}]}), design)
    assert euler.utilization == pytest.approx(250e3 / 3 * 9 / (np.pi**2 * 200e9 * inertia), rel=1e-3)


def test_section_outside_code_scope_is_infeasible():
    channel = Catalog({"Type": ["C"], "A": [14.7], "Ix": [4040], "Iy": [110]})
    result = check(build_structure(build_floor_beam(channel)))
    assert not result.feasible
    assert "not covered" in result.groups[0].clause


@pytest.mark.slow
def test_size_reads_csv_tables_and_writes_result_tables(tmp_path):
    tables = {
        "members": "id;start;end;group;releases;roll [°];Lz [mm]\n=1+1;0;1;all;Both;0;0\n",
        "loads": "case,member,wy [N/m],fy [kN],at [mm],axes\nP,=1+1,-10000,,,Global\nP,=1+1,,-6,2000,\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
    model = build_frame_model([(0, 0), (6, 0)], [(0, 1)], {0: "x y", 1: "y"}, [], catalog="ipe", limits=[STRESS])
    (tmp_path / "m.json").write_text(json.dumps(model | {name: f"{name}.csv" for name in tables}))
    write_results(tmp_path / "out", size(read_structure(tmp_path / "m.json")))

    workbook = CalamineWorkbook.from_path(tmp_path / "out" / "results.xlsx")
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in workbook.sheet_names
    }
    assert sheets["reactions"] == [
        ["node", "combination", "fx [kN]", "fy [kN]", "mz [kN·m]"],
        ["0", "P", 0, 34, 0],
        ["1", "P", 0, 32, 0],
    ]
    assert max(sheets["forces"][1:], key=lambda row: row[-1]) == ["=1+1", "all", "P", 2.8, 0, 0, 51.2]
    assert (sheets["design"][1][1], sheets["design"][1][-2]) == ("IPE 240", "IPE 220")
    assert "reaches 1.016" in sheets["design"][1][-1]
    with (tmp_path / "out" / "forces.csv").open(encoding="utf-8") as file:
        assert [float(row["My [kN·m]"]) for row in csv.DictReader(file)] == [row[-1] for row in sheets["forces"][1:]]


def test_unstable_frame_report_omits_forces(tmp_path):
    result = check(
        build_structure(
            build_frame_model([(0, 0), (0, 9)], [(0, 1)], {0: ALL_DOFS}, [{"node": 1, "fy": -900}], second_order=True)
        )
    )
    write_results(tmp_path, result)
    content = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (content["feasible"], content["groups"][0]["utilization"]) == (False, None)
    assert all(len((tmp_path / name).read_bytes().splitlines()) == 1 for name in ("forces.csv", "reactions.csv"))
    assert "no stable equilibrium" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_truss_reactions_match_statics():
    result = check(build_structure(build_triangle_model()), {"rafters": "M", "tie": "S"})
    np.testing.assert_allclose(result.reactions[:, :2, 0], [[0, 50e3], [0, 50e3], [0, 0]], atol=1e-6)


@pytest.mark.slow
def test_next_lighter_section_reports_governing_limit_of_full_check():
    """A pinned-base portal buckles in sway well before its columns buckle between their ends."""
    points = [(0, 0), (0, 6), (5, 6), (5, 0)]
    members = [(node, node + 1, {"Lz": 0}) for node in range(3)]
    seen = set()
    for load, allowed in itertools.product((100, 200, 300), (9e5, 6e4)):
        loads = [{"case": "P", "node": node, "fy": -load} for node in (1, 2)]
        limits = [{"check": "stress", "tension": allowed, "compression": allowed}, {"check": "buckling"}]
        model = build_frame_model(
            points, members, {0: "x y", 3: "x y"}, loads, catalog="hea", limits=limits, second_order=False
        )
        structure = build_structure(model)
        for lighter in check(structure, {"all": "HEA 200"}).lighter.values():
            worst = max(check(structure, {"all": lighter.section}).limits, key=lambda limit: limit.utilization)
            assert (lighter.worst.where, lighter.worst.utilization) == (worst.where, pytest.approx(worst.utilization))
            seen.add(("critical load" in worst.where, worst.holds))
    assert seen >= {(True, True), (True, False), (False, True)}


@pytest.mark.slow
@pytest.mark.parametrize("span", [40, 80, 160])
def test_search_of_beam_with_shear_strain_matches_enumeration(span):
    members = [(0, 1, {"Lz": 0, "Lb_top": 0, "Lb_bottom": 0})]
    limits = [{"check": "deflection", "ratio": 2000}]
    model = build_frame_model(
        [(0, 0), (span, 0)], members, {0: "x y", 1: "y"}, [{"member": 0, "wy": -3}], catalog="aisc-w", limits=limits
    )
    shapes = steel_catalog("aisc-w")
    deflections = (
        3 * span**2 / 29000 * (5 * span**2 / (384 * shapes["Iy"]) + 2.6 / (8 * shapes["depth"] * shapes["tw"]))
    )
    expected = 0.2836 * span * shapes["A"][deflections <= span / 2000].min()
    assert size(build_structure(use_imperial_units(model))).objectives["mass"] == pytest.approx(expected)
