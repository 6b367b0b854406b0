"""The restraints of frame members, by direction. Lengths are (Ly, Lz, Lb_top, Lb_bottom)."""

import itertools

import numpy as np
import pytest
from support.frames import ALL_DOFS, build_frame_model

from designfold import build_structure, check

PINNED = {"releases": ["start", "end"]}
COLUMN_BASE = "x y z rz"


def build_frame(members, supports, loaded=(), *, angle=0.0, **changes):
    """Return a model whose nodes are given by coordinates, rotated in plan by `angle` and rounded to millimetres."""
    points = list(dict.fromkeys(point for member in members for point in member[:2]))
    rotation = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    coordinates = np.round(points @ rotation, 3) if angle else points
    vertical = "xyz"[len(points[0]) - 1]
    loads = [{"member": index, f"w{vertical}": -1.0} for index in loaded] or [{"node": 1, f"f{vertical}": -1.0}]
    records = [(points.index(start), points.index(end), *rest) for start, end, *rest in members]
    return build_frame_model(
        coordinates, records, {points.index(point): fix for point, fix in supports.items()}, loads, **changes
    )


def get_lengths(model, member=0):
    return pytest.approx(build_structure(model).restraints.lengths[member].tolist(), rel=1e-3)


def get_deflection_span(model, member=0):
    return pytest.approx(build_structure(model).restraints.spans.deflection[0].length[member], rel=1e-3)


def connect_points(points, keys=None):
    return [(start, end, keys or {}) for start, end in itertools.pairwise(points)]


def build_floor(secondary_keys, *, is_braced=False, camber=0.0, angle=0.0, girder_keys=None):
    """Return two girders of 9 m, with secondary beams at their third points."""
    lines = [[(x, y, camber * (0 < x < 9)) for x in (0, 3, 6, 9)] for y in (0, 4)]
    members = connect_points(lines[0], girder_keys) + connect_points(lines[1], girder_keys)
    members += [(lines[0][index], lines[1][index], secondary_keys) for index in (1, 2)]
    members += [(lines[0][index], lines[1][index + 1], PINNED) for index in range(3 * is_braced)]
    return build_frame(members, {line[index]: "x y z rx ry" for line in lines for index in (0, 3)}, angle=angle)


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 0.3])
@pytest.mark.parametrize("camber", [0, 0.02])
def test_restraints_parallel_girders_are_independent(camber, angle):
    model = build_floor(PINNED, camber=camber, angle=angle)
    assert get_lengths(model) == [9, 9, 9, 9]
    assert get_deflection_span(model) == 9
    assert get_lengths(model, 6) == [4, 4, 4, 4]


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 0.3])
@pytest.mark.parametrize("camber", [0, 0.02])
@pytest.mark.parametrize(("keys", "bottom"), [(PINNED, 9), ({}, 3)])
def test_restraints_plan_bracing_is_lateral_only(keys, bottom, camber, angle):
    model = build_floor(keys, is_braced=True, camber=camber, angle=angle)
    assert get_lengths(model) == [9, 3, 3, bottom]
    assert get_deflection_span(model) == 9


def test_unbraced_length_slab_with_rigid_secondary_beams():
    assert get_lengths(build_floor({}, girder_keys={"Lz": 0, "Lb_top": 0})) == [9, 0, 0, 3]


def test_deflection_span_continuous_secondary_beam():
    members = connect_points([(3, y, 0) for y in (0, 4, 8)])
    members += [member for y in (0, 4, 8) for member in connect_points([(x, y, 0) for x in (0, 3, 6)])]
    model = build_frame(members, {(x, y, 0): "x y z rx" for x in (0, 6) for y in (0, 4, 8)})
    assert get_deflection_span(model) == 4
    assert get_deflection_span(model, 4) == 6


def test_restraints_crossing_beams_give_no_vertical_support():
    members = connect_points([(-3, 0, 0), (0, 0, 0), (3, 0, 0)]) + connect_points([(0, -4, 0), (0, 0, 0), (0, 4, 0)])
    model = build_frame(members, dict.fromkeys([(-3, 0, 0), (3, 0, 0), (0, -4, 0), (0, 4, 0)], ALL_DOFS))
    assert get_lengths(model) == [6, 3, 3, 3]
    assert get_deflection_span(model, 2) == 8


@pytest.mark.parametrize("keys", [PINNED, {}])
def test_restraints_cantilevers_with_joined_tips(keys):
    members = [((0, y, 0), (3, y, 0), {}) for y in (0, 4, 8)] + connect_points([(3, y, 0) for y in (0, 4, 8)], keys)
    model = build_frame(members, {(0, y, 0): ALL_DOFS for y in (0, 4, 8)})
    assert get_lengths(model, 1) == [6, 6, 6, 6]
    assert get_deflection_span(model, 3) == 4


def test_buckling_length_cantilevers_meeting_at_corner():
    model = build_frame([((0, 0, 0), (3, 0, 0)), ((3, 2, 0), (3, 0, 0))], {(0, 0, 0): ALL_DOFS, (3, 2, 0): ALL_DOFS})
    assert build_structure(model).restraints.lengths[:, :2].tolist() == [[6, 3], [4, 2]]


def test_buckling_length_overhang_includes_backspan():
    model = build_frame(connect_points([(8, 0), (6, 0), (0, 0)]), {(0, 0): "x y", (6, 0): "y"}, loaded=[0, 1])
    assert get_lengths(model) == [4, 10, 4, 4]
    assert get_lengths(model, 1) == [6, 6, 6, 6]


def test_unbraced_length_doubles_without_twist_restraint():
    model = build_frame([((0, 0, 0), (6, 0, 0))], {(0, 0, 0): "x y z rx", (6, 0, 0): "y z"})
    assert get_lengths(model) == [6, 6, 12, 12]


@pytest.mark.parametrize(("has_diagonals", "expected"), [(False, [6, 6, 6, 6]), (True, [6, 3, 6, 6])])
def test_restraints_rails_require_diagonal_bracing(has_diagonals, expected):
    members = [member for y in (0, 5, 10) for member in connect_points([(0, y, z) for z in (0, 3, 6)])]
    members += connect_points([(0, y, 3) for y in (0, 5, 10)], PINNED)
    members += [((0, 10, 0), (0, 5, 3), PINNED)] * has_diagonals
    supports = {(0, y, z): fix for y in (0, 5, 10) for z, fix in ((0, COLUMN_BASE), (6, "x y rz"))}
    assert get_lengths(build_frame(members, supports)) == expected


def build_building(storey_count, system, angle=0.0):
    """Return a grid of 3 by 3 columns. The inner one is first, and only the perimeter resists sway."""
    grid = [(6, 6), *(point for point in itertools.product((0, 6, 12), repeat=2) if point != (6, 6))]
    members = [
        member for x, y in grid for member in connect_points([(x, y, 4 * level) for level in range(storey_count + 1)])
    ]
    for z in range(4, 4 * storey_count + 1, 4):
        for line in (0, 6, 12):
            keys = {} if system == "moment" and line != 6 else PINNED
            members += connect_points([(x, line, z) for x in (0, 6, 12)], keys) + connect_points(
                [(line, y, z) for y in (0, 6, 12)], keys
            )
        members += [((x, y, z), (x + 6, y + 6, z), PINNED) for x in (0, 6) for y in (0, 6)]
        if system == "braced":
            members += [((0, line, z - 4), (6, line, z), PINNED) for line in (0, 12)]
            members += [((line, 0, z - 4), (line, 6, z), PINNED) for line in (0, 12)]
    return build_frame(
        members, {(x, y, 0): ALL_DOFS if system == "cantilever" else COLUMN_BASE for x, y in grid}, angle=angle
    )


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 0.4])
@pytest.mark.parametrize("storey_count", [1, 3, 30])
@pytest.mark.parametrize("system", ["braced", "moment"])
def test_restraints_floors_brace_columns_at_every_storey(system, storey_count, angle):
    structure = build_structure(build_building(storey_count, system, angle))
    np.testing.assert_allclose(structure.restraints.lengths, np.tile(structure.geometry.lengths[:, None], 4), rtol=1e-6)


def test_restraints_cantilever_columns_are_independent():
    assert get_lengths(build_building(2, "cantilever")) == [16, 16, 16, 16]


@pytest.mark.parametrize("base", ["x y", ALL_DOFS])
def test_restraints_exclude_portal_apex(base):
    members = connect_points([(0, 0), (0, 6), (10, 7), (20, 6), (20, 0)])
    model = build_frame(members, {(0, 0): base, (20, 0): base}, loaded=[1, 2])
    assert get_lengths(model) == [6, 6, 6, 6]
    assert get_lengths(model, 1) == [2 * np.hypot(10, 1)] * 4
    assert get_deflection_span(model, 1) == 2 * np.hypot(10, 1)
    assert get_lengths(model | {"lateral_restraints": [1, 2, 3]}, 1) == [2 * np.hypot(10, 1), *[np.hypot(10, 1)] * 3]


@pytest.mark.parametrize(("loaded", "lateral_length"), [([0], 6), ([2], 3)])
def test_out_of_plane_restraint_requires_loaded_beam(loaded, lateral_length):
    members = [*connect_points([(0, 0), (0, 3), (0, 6)]), ((0, 3), (5, 3), PINNED)]
    model = build_frame(members, {(0, 0): "x y", (0, 6): "x", (5, 3): "x y"}, loaded)
    assert get_lengths(model) == [3, *[lateral_length] * 3]


@pytest.mark.parametrize("has_diagonals", [True, False])
def test_restraints_girder_chord_buckles_by_panel_and_deflects_by_span(has_diagonals):
    top, bottom = ([(x, y) for x in range(0, 13, 3)] for y in (2, 0))
    members = connect_points(bottom) + connect_points(top) + [(a, b, {}) for a, b in zip(bottom, top, strict=True)]
    members += [(bottom[index], top[index + 1], PINNED) for index in range(4 * has_diagonals)]
    model = build_frame(members, {bottom[0]: "x y", bottom[-1]: "y"}, loaded=range(4, 8))
    assert get_lengths(model, 1) == [3, 12, 12, 12]
    assert get_deflection_span(model, 1) == 12


def test_deflection_check_between_joints_of_overestimated_span():
    """A stiff girder carries a continuous beam, though each could stand without the other."""
    members = connect_points([(-6, 0, 0), (0, 0, 0), (6, 0, 0)]) + connect_points(
        [(0, -0.5, 0), (0, 0, 0), (0, 0.5, 0)]
    )
    supports = {(-6, 0, 0): "x y z rx", (6, 0, 0): "y z rx", (0, -0.5, 0): "x y z ry", (0, 0.5, 0): "x z ry"}
    result = check(
        build_structure(build_frame(members, supports, [0, 1], limits=[{"check": "deflection", "ratio": 300}]))
    )
    assert result.members[0].utilization == pytest.approx(6**3 / (185 * 210e6 * 8356e-8) * 300, rel=0.01)
