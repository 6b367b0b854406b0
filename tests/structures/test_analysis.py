from pathlib import Path

import numpy as np
import pytest
from support.trusses import (
    BEST_KNOWN,
    MODEL_DIRECTORY,
    STEEL,
    STRESS_LIMIT,
    build_triangle_model,
    compute_resistance,
    generate_random_truss,
    solve_dense,
)

from designfold import Catalog, InputError, build_structure, build_truss, check, examples, read_structure
from designfold.files import UnitSystem
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.fem.solver import SingularStiffnessError

SI = {"length": "m", "force": "N", "mass": "kg"}
DESIGN = {"rafters": "M", "tie": "S"}


def build_bar_truss(nodes, members, fixed, loads, areas=(1e-3,), **options):
    catalog = Catalog({"A": areas})
    return build_truss(nodes, members, fixed=fixed, loads=loads, catalog=catalog, material=STEEL, units=SI, **options)


def test_triangle_matches_statics_and_virtual_work():
    result = check(build_structure(build_triangle_model()), DESIGN)
    rafter = -250e3 / 3
    tie = 200e3 / 3
    deflection = (2 * rafter**2 * 2.5 / 6e-4 + tie**2 * 4 / 4e-4) / 200e9 / 100e3
    assert result.forces[:, 0] == pytest.approx([rafter, rafter, tie])
    assert result.displacements[2, 1, 0] == pytest.approx(-deflection)
    assert result.quantities["strain_energy"] == pytest.approx(100e3 * deflection / 2)
    assert result.objectives == pytest.approx({"mass": 7850 * (5 * 6e-4 + 4 * 4e-4)})
    assert [group.utilization for group in result.groups] == pytest.approx([-rafter / 6e-4 / 150e6, tie / 4e-4 / 200e6])
    assert (result.groups[1].limit, result.groups[1].member, result.groups[1].combination) == ("stress", "3", "P")
    assert result.not_checked == ("buckling", "displacement")


@pytest.mark.parametrize(
    ("units", "gravity"),
    [
        (("m", "kN", "kg"), 9.80665e-3),
        (("mm", "N", "t"), 9806.65),
        (("in", "kip", "lb"), 1e-3),
        (("cm", "kgf", "kg"), 1),
    ],
)
def test_self_weight_uses_force_unit_and_section_area(units, gravity):
    scale = UnitSystem(*units).compute_conversion_factor
    model = build_triangle_model(
        units=dict(zip(SI, units, strict=True)),
        materials={"steel": {"E": 200 * scale("GPa"), "density": 7850 * scale("kg/m3")}},
        catalogs={"bars": Catalog({"A [cm2]": [4, 6]}, names=["S", "M"])},
        nodes=[node | {axis: node[axis] * scale("m") for axis in "xy"} for node in build_triangle_model()["nodes"]],
        loads=[{"case": "G", "self_weight": True}],
        limits=[],
    )
    for rafters, area in (("S", 4e-4), ("M", 6e-4)):
        result = check(build_structure(model), {"rafters": rafters, "tie": "S"})
        weight = 7850 * scale("kg") * gravity
        assert result.total_loads[0] == pytest.approx([0, -weight * (5 * area + 4 * 4e-4)])
        assert result.forces[2, 0] == pytest.approx(2 / 3 * weight * 2.5 * area)


def test_limits_use_their_own_combinations():
    model = build_triangle_model(
        loads=[{"case": "D", "node": "top", "fy": -40e3}, {"case": "L", "node": "top", "fy": -60e3}],
        combinations=[
            {"name": "ULS", "factors": {"D": 1.2, "L": 1.6}, "use": "strength"},
            {"name": "SLS", "factors": {"L": 1}, "use": "service"},
        ],
        limits=[STRESS_LIMIT, {"check": "displacement", "max": 0.001, "nodes": ["b"], "directions": ["x"]}],
    )
    stress, displacement = check(build_structure(model), DESIGN).limits
    assert (stress.utilization, stress.combination) == (pytest.approx(144e3 * 5 / 6 / 6e-4 / 150e6), "ULS")
    assert (displacement.utilization, displacement.combination) == (pytest.approx(40e3 * 4 / 8e7 / 0.001), "SLS")


@pytest.mark.parametrize(
    ("columns", "min_inertia"),
    [
        ({"Iy": [9e-7], "Iz": [2e-7]}, 2e-7),
        ({"Iy": [2e-7], "Iz": [9e-7]}, 2e-7),
        ({"r": [0.02]}, 6e-4 * 0.02**2),
        ({"Iy": [5e-7], "Iz": [5e-7], "r": [0.018]}, 6e-4 * 0.018**2),
        ({"Ix": [9e-7], "Iy": [3e-7], "Iz": [None]}, 3e-7),
        ({"Ix": [9e-7], "Iy": [3e-7], "Iz": [2e-7]}, 2e-7),
        ({"Iy": [5e-7], "Iz": [5e-7], "Iyz": [-3e-7]}, 2e-7),
        ({"Iy [cm4]": [90], "iy": [3.9], "Iz [cm4]": [20], "iz": [1.8], "r [mm]": [5]}, 2e-7),
        ({"Iy [cm4]": [90], "iz [cm]": [2]}, 6e-4 * 0.02**2),
        ({"Iy [cm4]": [50], "Iz [cm4]": [50], "iv [cm]": [1.8]}, 6e-4 * 0.018**2),
    ],
)
def test_default_buckling_check_uses_weakest_axis(columns, min_inertia):
    model = build_triangle_model(catalogs={"bars": Catalog({"A": [6e-4], **columns})})
    result = check(build_structure(model))
    euler_load = np.pi**2 * 200e9 * min_inertia / 2.5**2
    assert result.critical_load_factor == pytest.approx(euler_load / (250e3 / 3))
    assert result.limits[1].utilization == pytest.approx(250e3 / 3 / compute_resistance(6e-4 * 235e6, euler_load, 0.49))
    assert "buckling" not in result.not_checked
    skipped = check(build_structure(model | {"skip": ["buckling"]}))
    assert ([limit.limit for limit in skipped.limits], skipped.not_checked[0]) == (["stress"], "buckling")


def test_check_reports_incomplete_coverage():
    model = build_triangle_model(
        catalogs={"bars": Catalog({"A": [6e-4], "Iy": [9e-7]})}, limits=[STRESS_LIMIT | {"groups": ["tie"]}]
    )
    result = check(build_structure(model))
    assert result.not_checked == ("stress", "displacement")
    assert "lacks Iz" in result.notes[0]
    assert "in groups rafters" in result.notes[1]
    assert result.critical_load_factor == pytest.approx(np.pi**2 * 200e9 * 6e-4**2 / 12 / 2.5**2 / (250e3 / 3))
    listed = check(build_structure(model | {"limits": [{"check": "buckling"}]}))
    assert (listed.not_checked[0], listed.notes[0][:39]) == ("buckling", "Buckling is checked about one axis only")


def test_default_buckling_check_covers_unlisted_groups():
    model = build_triangle_model(
        catalogs={"bars": Catalog({"A": [6e-4], "I": [5e-8]})}, limits=[{"check": "buckling", "groups": "tie"}]
    )
    assert not check(build_structure(model)).feasible


def test_formula_limit_reads_force_length_section_and_material():
    limit = {"check": "formula", "utilization": "abs(N) * L / (A * fy * k)", "groups": ["tie"]}
    model = build_triangle_model(catalogs={"bars": Catalog({"A": [4e-4], "k [cm]": [500]})}, limits=[limit])
    assert check(build_structure(model)).utilization == pytest.approx(200e3 / 3 * 4 / (4e-4 * 235e6 * 5))
    with pytest.raises(InputError, match='gives nan for member "3"'):
        check(build_structure(model | {"limits": [limit | {"utilization": "k * sqrt(-N)"}]}))


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_check_reproduces_best_known_designs(name):
    structure = read_structure(MODEL_DIRECTORY / f"{name}.json")
    reference = BEST_KNOWN[name]
    sections = zip(structure.groups, reference["design"].split("|"), strict=True)
    result = check(structure, {group.name: section for group, section in sections})
    assert result.objectives[reference["objective"]] == pytest.approx(float(reference["value"]), rel=1e-7)
    assert result.feasible
    assert result.utilization > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_random_truss_matches_dense_solver(seed):
    model = generate_random_truss(seed)
    catalog = model["catalogs"]["bars"]
    groups = range(len(model["groups"]))
    rows = np.random.default_rng(seed).integers(len(catalog), size=len(groups))
    result = check(build_structure(model), dict(enumerate(rows + 1)), dict.fromkeys(groups, "steel"))
    _, forces, displacements, _ = solve_dense(model, 200e9 * catalog["A"][None, rows], 7850 * catalog["A"][None, rows])
    order = [int(case) for case in result.structure.loading.cases]
    np.testing.assert_allclose(result.forces, forces[0][:, order], atol=1e-8 * np.abs(forces).max())
    np.testing.assert_allclose(
        result.displacements, displacements[0][..., order], atol=1e-8 * np.abs(displacements).max()
    )


@pytest.mark.parametrize("name", ["120-bar", "160-bar", "942-bar"])
def test_compiled_band_solver_matches_lapack(name):
    assembler = build_analysis(read_structure(MODEL_DIRECTORY / f"{name}.json")).truss.assembler
    rng = np.random.default_rng(0)
    stiffness = rng.uniform(1, 100, int(name[:3]))
    loads = rng.normal(size=(assembler.dof_count, 19))
    expected = assembler.factorize_stiffness(stiffness)(loads)
    np.testing.assert_allclose(
        assembler.factorize_stiffness(stiffness, compiled=True)(loads), expected, atol=1e-9 * expected.max()
    )
    with pytest.raises(SingularStiffnessError):
        assembler.factorize_stiffness(-stiffness, compiled=True)


@pytest.mark.slow
def test_assembler_uses_sparse_solver_for_large_bandwidth():
    spoke_count = 600
    angles = 2 * np.pi * np.arange(spoke_count) / spoke_count
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    ring = np.arange(1, spoke_count + 1)
    spokes = np.column_stack([0 * ring, ring])
    anchors = np.column_stack([ring, ring + spoke_count])
    nodes = np.vstack([[0, 0], 5 * rim, 5 * rim + rim[:, ::-1] * [-1, 1], 10 * rim])
    fixed = np.arange(len(nodes))[:, None] > [spoke_count, spoke_count]
    loads = np.zeros(nodes.shape)
    loads[0, 0] = 1e6
    truss = build_bar_truss(
        nodes,
        np.vstack([spokes, anchors, anchors + np.array([0, spoke_count])]),
        fixed,
        loads,
        separate_nodes=ring.tolist(),
    )
    assert not build_analysis(truss).truss.assembler.is_banded
    assert check(truss).displacements[0, 0, 0] == pytest.approx(1e6 / (spoke_count / 2 * 200e9 * 1e-3 / 10))


def test_solver_is_accurate_at_stiffness_ratio_of_one_million():
    truss = build_bar_truss(
        [[0, 0], [2, 0], [4, 0]], [[0, 1], [1, 2]], [[1, 1], [0, 1], [0, 1]], [[0, 0], [0, 0], [1, 0]], (1e-8, 1e-2)
    )
    result = check(truss, {0: 1, 1: 2})
    assert result.forces[:, 0] == pytest.approx([1, 1], rel=1e-8)
    assert result.displacements[2, 0, 0] == pytest.approx(2 / 200e9 * (1e8 + 1e2), rel=1e-8)


def build_girder(bays, missing=()):
    nodes = np.array([(bay, level) for bay in range(bays + 1) for level in (0, 1)])
    members = [(2 * bay + a, 2 * bay + b) for bay in range(bays) for a, b in ((0, 2), (1, 3), (2, 3), (0, 3))]
    loads = np.zeros(nodes.shape)
    loads[-1, 0] = 1
    return build_bar_truss(nodes, [pair for pair in members if pair not in missing], nodes[:, [0, 0]] == 0, loads)


@pytest.mark.slow
def test_slender_truss_is_mechanism_only_without_diagonal():
    assert check(build_girder(500)).forces[1, 0] == pytest.approx(1, rel=1e-4)
    with pytest.raises(InputError, match=r'mechanism: node "\d+" can move in direction y'):
        build_girder(500, missing=[(600, 603)])


@pytest.mark.parametrize(
    ("nodes", "members", "fixed", "message"),
    [
        ([[0, 0], [1, 0], [2, 0]], [[0, 1], [1, 2]], [[1, 1], [0, 0], [1, 1]], 'node "1" can move in direction y'),
        ([[0, 0], [1, 0.333], [3, 1]], [[0, 1], [1, 2]], [[1, 1], [0, 0], [1, 1]], 'node "1" .* mostly y'),
        ([[0, 0], [2, 0], [1, 1]], [[0, 1], [1, 2], [0, 2]], [[0, 1], [0, 1], [0, 0]], "direction x"),
        ([[0, 0], [2, 0], [1, 1]], [[0, 1]], [[1, 1], [0, 1], [0, 0]], 'node "2" .* No member is connected to it'),
        (
            [[0, 0, 0], [2, 0, 0], [1, 1, 0]],
            [[1, 2], [0, 2]],
            [[1, 1, 1], [1, 1, 1], [0, 0, 0]],
            "direction z.*one plane",
        ),
    ],
)
def test_truss_mechanism_is_rejected_without_loads(nodes, members, fixed, message):
    with pytest.raises(InputError, match=message):
        build_bar_truss(nodes, members, fixed, np.zeros(np.shape(nodes)))


def test_fully_restrained_truss_has_no_forces():
    assert check(build_bar_truss([[0, 0], [1, 0]], [[0, 1]], np.ones((2, 2)), np.ones((2, 2)))).forces.tolist() == [[0]]


def test_definition_rebuilds_structure_without_record_tables():
    directory = Path(examples.__file__).parent / "tower"
    structure = read_structure(directory / "tower.toml")
    content = structure.definition.model_dump(exclude_unset=True)
    assert len(content["nodes"]) == len(structure.geometry.nodes)
    rebuilt = build_structure(content, folder=directory)
    design = {group.name: group.candidates.get_section_name(group.allowed_indices[-1]) for group in structure.groups}
    assert check(rebuilt, design).limits == check(structure, design).limits
