import numpy as np
import pytest
from Pynite import FEModel3D
from support.frames import ALL_DOFS, build_frame_model, generate_random_frame, split_members, use_imperial_units

from designfold import Catalog, InputError, build_structure, check

EI = 210e6 * 8356e-8
EIZ = 210e6 * 603.8e-8
STRESS = {"check": "stress", "tension": 235e3, "compression": 235e3}
W14X48 = Catalog({"A": [14.1], "Iy": [484], "Iz": [51.4], "Wy": [70.2]})


def check_model(model):
    return check(build_structure(model))


def find_peak_moment(result):
    table = result.analysis_results.compute_force_table()
    row = np.abs(table.forces[:, 4]).argmax()
    return abs(table.forces[row, 4]), table.positions[row]


def build_simple_beam(loads, **changes):
    return build_frame_model([(0, 0), (6, 0)], [(0, 1)], {0: "x y", 1: "y"}, loads, **changes)


def test_peak_moment_is_found_within_span_after_combination():
    loads = [{"case": "D", "member": 0, "wy": -10}, {"case": "L", "member": 0, "fy": -15, "at": 2}]
    result = check_model(
        build_simple_beam(loads, combinations=[{"name": "U", "factors": {"D": 1.2, "L": 1.6}}], limits=[STRESS])
    )
    assert find_peak_moment(result) == pytest.approx((242 / 3, 7 / 3))
    assert result.groups[0].utilization == pytest.approx(242 / 3 / 557e-6 / 235e3)
    assert result.groups[0].position == pytest.approx(7 / 3, abs=1e-4)
    assert result.reactions[:, 1, 0] == pytest.approx([52, 44])
    assert result.total_loads.tolist() == [[0, -60], [0, -15]]


@pytest.mark.parametrize(
    ("tip", "roll", "load", "stiffness"),
    [
        ((3, 0, 0), 0, "fz", EI),
        ((3, 0, 0), 0, "fy", EIZ),
        ((3, 0, 0), 90, "fz", EIZ),
        ((3, 0), 0, "fy", EI),
        ((3, 0), 90, "fy", EIZ),
        *[(tip, 0, "fx", EI) for tip in ((0, 0, 3), (0, 3e-6, 3), (3e-6, 0, 3), (0, -3e-6, -3))],
    ],
)
def test_cantilever_bends_about_expected_axis(tip, roll, load, stiffness):
    result = check_model(
        build_frame_model([(0,) * len(tip), tip], [(0, 1, {"roll": roll})], {0: ALL_DOFS}, [{"node": 1, load: 10}])
    )
    assert result.displacements[1, "xyz".index(load[1]), 0] == pytest.approx(10 * 27 / (3 * stiffness))


def test_roll_is_right_handed():
    result = check_model(
        build_frame_model([(0, 0, 0), (3, 0, 0)], [(0, 1, {"roll": 45})], {0: ALL_DOFS}, [{"node": 1, "fz": 10}])
    )
    assert result.displacements[1, 1, 0] == pytest.approx(45 * (1 / EIZ - 1 / EI))  # local y is (0, 1, 1) / √2


PINNED = {"releases": ["start", "end"]}


def test_fully_released_frame_matches_truss():
    truss_arguments = [(0, 0), (4, 0), (2, 1.5)], [(0, 2, PINNED), (1, 2, PINNED), (0, 1, PINNED)], {0: "x y", 1: "y"}
    assert check_model(build_frame_model(*truss_arguments, [{"node": 2, "fy": -10}])).forces[:, 0] == pytest.approx(
        [-25 / 3, -25 / 3, 20 / 3]
    )
    with pytest.raises(InputError, match='node "2" has mz = 1, but every member is released'):
        check_model(build_frame_model(*truss_arguments, [{"node": 2, "mz": 1}]))
    points = [(3, 0, 0), (-1.5, 1.5 * 3**0.5, 0), (-1.5, -1.5 * 3**0.5, 0), (0, 0, 4)]
    tripod = build_frame_model(
        points,
        [(support, 3, PINNED) for support in range(3)],
        dict.fromkeys(range(3), "x y z"),
        [{"node": 3, "fz": -12}],
    )
    assert check_model(tripod).forces[:, 0] == pytest.approx([-5] * 3)


@pytest.mark.parametrize(
    ("points", "members", "supports", "message"),
    [
        (
            [(0, 0), (2, 0), (5, 0)],
            [(0, 1, {"releases": "end"}), (1, 2)],
            {0: "x y", 2: "y"},
            'node "1" .* direction y',
        ),
        ([(0, 0), (0, 3), (4, 3), (4, 0)], [(0, 1), (1, 2, PINNED), (3, 2)], {0: "x y", 3: "x y"}, "direction x"),
        ([(0, 0, 0), (5, 0, 0)], [(0, 1)], {0: "x y z", 1: "y z"}, "direction rx"),
        (
            [(0, 0, 0), (5, 0, 0), (5, 2, 0)],
            [(0, 1, {"releases": "start"}), (1, 2)],
            {0: "x y z", 1: "y z"},
            'node "2" .* direction z',
        ),
    ],
)
def test_frame_mechanism_is_rejected_under_axial_load(points, members, supports, message):
    with pytest.raises(InputError, match=f"mechanism: .*{message}"):
        check_model(build_frame_model(points, members, supports, [{"node": 1, "fx": 1}]))


def build_column(supports, loads, members=((0, 1),), **changes):
    return use_imperial_units(
        build_frame_model([(0, 0), (0, 336)], members, supports, loads, catalog=W14X48, second_order=True, **changes)
    )


@pytest.mark.parametrize("ends", [{}, PINNED, {"releases": "start"}, {"releases": "end"}])
@pytest.mark.parametrize("axial", [-450, 450])
def test_second_order_pinned_beam_column_matches_closed_form(ends, axial):
    result = check_model(
        build_column({0: "x y", 1: "x"}, [{"member": 0, "wx": 0.2 / 12}, {"node": 1, "fy": axial}], [(0, 1, ends)])
    )
    k = np.sqrt(-axial / (29000 * 484) + 0j)
    assert find_peak_moment(result) == pytest.approx(((0.2 / 12 / k**2 * (1 / np.cos(168 * k) - 1)).real, 168))
    if axial < 0:
        assert find_peak_moment(result)[0] == pytest.approx(375.4, rel=1e-3)


def test_second_order_cantilever_matches_reference():
    result = check_model(build_column({0: ALL_DOFS}, [{"node": 1, "fx": 1, "fy": -200}]))
    assert (find_peak_moment(result)[0], result.displacements[1, 0, 0]) == pytest.approx((849, 2.565), rel=1e-3)


EULER = np.pi**2 * 29000 * 484 / 336**2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("supports", "ends", "critical"),
    [
        ({0: ALL_DOFS}, {}, EULER / 4),
        ({0: "x y", 1: "x"}, {}, EULER),
        ({0: "x y", 1: "x"}, PINNED, EULER),
        ({0: ALL_DOFS, 1: "x"}, {}, EULER * (4.4934095 / np.pi) ** 2),
        ({0: ALL_DOFS, 1: "x rz"}, {}, 4 * EULER),
    ],
)
@pytest.mark.parametrize("load_ratio", [0.98, 1.02, 5.0])
def test_results_are_finite_only_below_critical_load(supports, ends, critical, load_ratio):
    model = build_column(supports, [{"node": 1, "fy": -load_ratio * critical}], [(0, 1, ends | {"Lz": 0})])
    result = check_model(model)
    is_stable = load_ratio < 1
    assert result.feasible == is_stable
    assert np.isfinite(result.displacements).all() == is_stable
    assert np.isfinite(result.forces).all() == is_stable
    first_order = check_model(model | {"limits": [{"check": "buckling"}], "second_order": False})
    assert first_order.limits[0].utilization == pytest.approx(load_ratio, rel=1e-6)
    assert result.critical_load_factor == pytest.approx(1 / load_ratio, rel=1e-6)


def test_planar_frame_checks_weak_axis_buckling_over_span():
    points = [(0, 0), (0, 2), (0, 5)]
    loads = [{"node": 2, "fy": -100}]
    model = build_frame_model(points, [(0, 1), (1, 2)], {0: "x y", 2: "x"}, loads, limits=[{"check": "buckling"}])
    assert check_model(model).utilization == pytest.approx(100 * 25 / (np.pi**2 * EIZ))
    model["groups"][0]["Lz"] = 2.5
    assert check_model(model).utilization == pytest.approx(100 * 2.5**2 / (np.pi**2 * EIZ))


def test_deflection_is_relative_to_chord_or_cantilever_support():
    limits = [{"check": "deflection", "ratio": 360}]
    beam = check_model(build_simple_beam([{"member": 0, "fy": -20, "at": 2}], limits=limits))
    assert beam.utilization == pytest.approx(20 * 2 * 32**1.5 / (9 * 3**0.5 * 6 * EI) * 60)
    assert beam.groups[0].position == pytest.approx(6 - (32 / 3) ** 0.5, abs=1e-4)
    cantilever = check_model(
        build_frame_model(
            [(0, 0), (1, 0), (3, 0)], [(1, 0), (2, 1)], {0: ALL_DOFS}, [{"node": 2, "fy": -10}], limits=limits
        )
    )
    assert cantilever.utilization == pytest.approx(90 / EI * 120)
    suspended_beam = build_frame_model(
        [(0, 0), (6, 0), (6, 9)],
        [(0, 1), (1, 2, PINNED)],
        {0: "x y", 2: "x y"},
        [{"member": 0, "wy": -10}, {"node": 1, "fy": -900}],
    )
    assert check_model(suspended_beam | {"limits": limits}).utilization == pytest.approx(
        5 * 10 * 6**4 / (384 * EI) * 60
    )


def test_named_span_joins_members_through_junction():
    members = [(0, 1, {"span": "girder"}), (1, 2, {"span": "girder"}), (1, 3, {"group": "post"})]
    limits = [{"check": "deflection", "ratio": 300, "groups": "all"}]
    model = build_frame_model(
        [(0, 0), (3, 0), (6, 0), (3, 1)], members, {0: "x y", 2: "y", 3: "x"}, [{"node": 3, "fy": -20}], limits=limits
    )
    assert check_model(model).utilization == pytest.approx(20 * 216 / (48 * EI) * 50)
    model["members"][2]["span"] = "girder"
    with pytest.raises(InputError, match="do not form one straight"):
        check_model(model)


def test_bracket_does_not_shorten_buckling_length():
    model = build_frame_model(
        [(0, 0), (0, 2), (0, 5), (1, 2)],
        [(0, 1), (1, 2), (1, 3)],
        {0: "x y", 2: "x"},
        [{"node": 2, "fy": -100}],
        limits=[{"check": "buckling"}],
    )
    assert check_model(model).utilization == pytest.approx(100 * 25 / (np.pi**2 * EIZ))


def test_drift_is_per_column_span():
    members = [(0, 1), (1, 2), (1, 3)]
    model = build_frame_model(
        [(0, 0), (0, 3), (0, 6), (1, 3)],
        members,
        {0: ALL_DOFS},
        [{"node": 2, "fx": 10}],
        limits=[{"check": "drift", "ratio": 400}],
    )
    assert check_model(model).utilization == pytest.approx(10 * (72 - 22.5) / EI / 3 * 400)


@pytest.mark.parametrize(
    ("load", "total"),
    [
        ({"wy": -2}, [0, -10]),
        ({"wy": -2, "axes": "projected"}, [0, -8]),
        ({"wx": 2, "axes": "projected"}, [6, 0]),
        ({"wy": -2, "axes": "local"}, [6, -8]),
        ({"wz": -2, "axes": "local"}, [6, -8]),
        ({"fx": 5, "at": 5, "axes": "local"}, [4, 3]),
        ({"fy": -5, "at": 0.001}, [0, -5]),
    ],
)
def test_inclined_member_loads_balance_reactions(load, total):
    result = check_model(build_frame_model([(0, 0), (4, 3)], [(0, 1)], {0: "x y", 1: "y"}, [{"member": 0, **load}]))
    assert result.total_loads[0] == pytest.approx(total)
    assert result.reactions[:, :2, 0].sum(axis=0) == pytest.approx(-np.array(total))


@pytest.mark.parametrize("gap", [1e-6, 1e-3, 2e-3, 1e-2, 0.1])
@pytest.mark.parametrize("second_order", [False, True])
def test_closely_spaced_point_loads_keep_accuracy(gap, second_order):
    positions = np.array([gap, 4, 4 + gap, 6 - gap])
    loads = [{"member": 0, "fy": -1, "at": float(at)} for at in positions]
    result = check_model(build_frame_model([(0, 0), (6, 0)], [(0, 1)], {0: ALL_DOFS}, loads, second_order=second_order))
    assert result.displacements[1, 1, 0] == pytest.approx(-(positions**2 * (18 - positions)).sum() / (6 * EI), rel=3e-8)
    assert result.reactions[0, 5, 0] == pytest.approx(positions.sum(), rel=3e-8)


def test_self_weight_moment_and_energy_match_closed_form():
    result = check_model(build_simple_beam([{"self_weight": True}]))
    weight = 7850 * 53.8e-4 * 9.80665e-3
    assert find_peak_moment(result) == pytest.approx((weight * 4.5, 3))
    assert result.quantities["strain_energy"] == pytest.approx(weight**2 * 6**5 / (240 * EI))


def build_pynite_model(model):
    reference = FEModel3D()
    reference.add_material("steel", 210e6, 81e6, 0.3, 0)
    reference.add_section("I", 53.8e-4, 603.8e-8, 8356e-8, 20.1e-8)

    def to_pynite_axes(values):  # PyNite has Y up, and bends about its local z in the vertical plane
        return values[0], values[2], -values[1]

    for node in model["nodes"]:
        reference.add_node(str(node["id"]), *to_pynite_axes([node[axis] for axis in "xyz"]))
    for support in model["supports"]:
        reference.def_support(str(support["node"]), *[True] * 6)
    for member in model["members"]:
        reference.add_member(
            str(member["id"]), str(member["start"]), str(member["end"]), "steel", "I", rotation=member["roll"]
        )
        start, end = (side in member["releases"] for side in ("start", "end"))
        reference.def_releases(str(member["id"]), Ryi=start, Rzi=start, Ryj=end, Rzj=end)
    for load in model["loads"]:
        for prefix in "fmw":
            for axis, value in zip("XYZ", to_pynite_axes([load.get(prefix + axis, 0) for axis in "xyz"]), strict=True):
                if value and "node" in load:
                    reference.add_node_load(str(load["node"]), prefix.upper() + axis, value, load["case"])
                elif value and prefix == "f":
                    reference.add_member_pt_load(str(load["member"]), "F" + axis, value, load["at"], load["case"])
                elif value:
                    reference.add_member_dist_load(str(load["member"]), "F" + axis, value, value, case=load["case"])
    reference.add_load_combo("wind", {"D": 1.2, "W": 1.5})
    return reference


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_second_order_matches_pynite_on_refined_mesh(seed):
    model = generate_random_frame(seed, space=True, second_order=True)
    model["loads"] = [load | {"wz": -8.0} if "wz" in load else load for load in model["loads"]]
    model["members"] = [member | {"releases": []} for member in model["members"]]  # PyNite is approximate at hinges
    actual, first_order = (
        check_model(model | {"second_order": order}).displacements[:, :, 1] for order in (True, False)
    )
    reference = build_pynite_model(split_members(split_members(model, 0), 1))
    reference.analyze_PDelta()
    expected = [[node.DX["wind"], -node.DZ["wind"], node.DY["wind"]] for node in reference.nodes.values()][
        : len(actual)
    ]
    second_order_effect = np.abs(actual - first_order).max()
    assert second_order_effect > 0.03 * np.abs(first_order).max()
    assert np.abs(actual - expected).max() < 0.02 * second_order_effect


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_frame_matches_pynite(seed):
    model = generate_random_frame(seed, space=True)
    result = check_model(model)
    reference = build_pynite_model(model)
    reference.analyze_linear()

    expected_displacements = [[node.DX["wind"], -node.DZ["wind"], node.DY["wind"]] for node in reference.nodes.values()]
    np.testing.assert_allclose(
        result.displacements[:, :, 1], expected_displacements, atol=1e-8 * np.abs(expected_displacements).max()
    )
    expected_reactions = [
        [node.RxnMX["wind"], -node.RxnMZ["wind"], node.RxnMY["wind"]] for node in reference.nodes.values()
    ]
    np.testing.assert_allclose(
        result.reactions[:, 3:, 1], expected_reactions, atol=1e-8 * np.abs(expected_reactions).max()
    )
    table = result.analysis_results.compute_force_table()
    rows = np.flatnonzero(table.cases == 1)
    expected_moments = [
        [
            reference.members[str(table.members[row])].moment(axis, table.positions[row] * (1 - 1e-14), "wind")
            for axis in ("Mz", "My")
        ]
        for row in rows
    ]
    np.testing.assert_allclose(
        np.abs(table.forces[rows, 4:]), np.abs(expected_moments), atol=1e-8 * np.abs(expected_moments).max()
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("code", [None, "aisc-360", "en-1993"])
def test_member_subdivision_preserves_results(seed, code):
    limits = [
        STRESS,
        {"check": "deflection", "ratio": 250},
        {"check": "drift", "ratio": 300},
        *[{"check": code}] * bool(code),
    ]
    model = generate_random_frame(
        seed, space=seed % 2, limits=limits, second_order=seed > 1, skip=[], catalogs={"sections": "heb"}
    )
    model["loads"].append({"case": "D", "self_weight": True})
    for group in model["groups"]:
        group["section"] = "HEB 300"
    undivided = check_model(model)
    subdivided = check_model(split_members(model, seed))
    assert [limit.utilization for limit in subdivided.limits] == pytest.approx(
        [limit.utilization for limit in undivided.limits], rel=1e-3
    )
    # In second order, shorter elements follow an axial force that varies along a member more closely.
    tolerance = 1e-3 if seed > 1 else 1e-6
    assert subdivided.quantities == pytest.approx(undivided.quantities, rel=tolerance)
    np.testing.assert_allclose(
        subdivided.reactions[: len(undivided.reactions)],
        undivided.reactions,
        atol=tolerance * undivided.reactions.max(),
    )


@pytest.mark.parametrize(("code", "sway", "stiffness"), [("aisc-360", 0.002, 0.8), ("en-1993", 0.005, 1.0)])
def test_code_check_enables_second_order_and_notional_loads(code, sway, stiffness):
    lengths = {"Ly": 336, "Lz": 0, "Lb_top": 0, "Lb_bottom": 0}
    overrides = {"limits": [{"check": code}], "catalogs": {"sections": "aisc-w"}, "shear_deformation": False}
    model = build_column({0: ALL_DOFS}, [{"node": 1, "fy": -150}], [(0, 1, lengths)]) | overrides
    del model["second_order"]
    model["groups"][0]["section"] = "W14X48"
    with pytest.raises(InputError, match='List them under "combinations"'):
        check_model(model)
    model["combinations"] = [{"name": "U", "factors": {"P": 1}}]
    result = check_model(model)
    k = np.sqrt(150 / (stiffness * 29000 * 484))
    assert result.combinations == ("U, sway +x", "U, sway -x")
    assert result.reactions[0, 5] == pytest.approx(np.array([1, -1]) * sway * 150 * np.tan(336 * k) / k)
    del model["members"][0]["Lz"]
    assert check_model(model).members[0].Lz == 2 * 336


@pytest.mark.parametrize(
    ("load", "message"),
    [
        ({"member": 0, "fy": -1}, 'needs "at"'),
        ({"member": 0, "fy": -1, "at": 7}, "the member is 6 long"),
        ({"member": 0, "wy": -1, "at": 2}, "for a point load"),
        ({"member": 0, "wz": -1}, "planar, with y up. Use wy"),
        ({"member": 0, "mz": 1}, "moments act on nodes"),
        ({"node": 1, "wy": 1}, "uniform loads on members"),
        ({"node": 1, "my": 1}, "Use mz"),
        ({"node": 1, "member": 0, "fy": 1}, "both node and member"),
        ({"node": 1, "fy": 1, "axes": "local"}, "for loads on members"),
        ({"member": 4, "wy": 1}, 'no member "4"'),
    ],
)
def test_inapplicable_load_is_rejected(load, message):
    with pytest.raises(InputError, match=message):
        check_model(build_simple_beam([load]))
