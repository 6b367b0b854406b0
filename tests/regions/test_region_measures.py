from itertools import product
from math import gamma, pi, sqrt

import numpy as np
import pytest
from scipy.ndimage import distance_transform_cdt
from scipy.optimize import linprog
from support.region_conditions import TYPE_INPUT, XYZ_INPUTS, all_of, any_of, at_least, at_most, generate_inequality

from designfold.files import InputError
from designfold.regions.conditions import Input, Region
from designfold.regions.flexibility.index import best_setpoint, flexibility_index
from designfold.regions.flexibility.intervals import IntervalEvaluator
from designfold.regions.measures import area_and_perimeter, volume


def build_cube_inputs(dimension):
    return tuple(Input(f"v{column}", "", -3, 3) for column in range(dimension))


def format_squares(centre):
    return [f"(x{column} - {float(value)})**2" for column, value in enumerate(centre)]


def build_ball(centre, radius):
    return at_most(radius**2, *format_squares(centre))


def build_hole(centre, radius):
    return at_least(radius**2, *format_squares(centre))


def build_half_space(normal, bound):
    return at_most(float(bound), *((float(weight), f"x{column}") for column, weight in enumerate(normal)))


@pytest.mark.parametrize(
    ("condition", "area", "perimeter"),
    [
        (build_ball([0.3, 0.1], 2), 4 * pi, 4 * pi),
        (all_of(build_ball([0, 0], 2), build_hole([0.5, 0], 1)), 3 * pi, 6 * pi),
        (any_of(build_ball([-2, 0], 0.5), build_ball([3, 3], 2)), 1.25 * pi, 2 * pi + 4),
        (build_half_space([1, 2], 0), 18, 12 + sqrt(45)),
        (at_most(0, "log(x0)"), 6, 14),
        (all_of(), 36, 24),
        (any_of(), 0, 0),
    ],
)
def test_area_and_perimeter_match_closed_forms(condition, area, perimeter):
    assert area_and_perimeter(Region(build_cube_inputs(2), condition)) == pytest.approx((area, perimeter), rel=1e-3)


def test_area_of_slice_with_badly_scaled_units():
    inputs = (Input("p", "Pa", 1e5, 5e5), TYPE_INPUT, Input("gap", "m", 1e-4, 4e-4))
    region = Region(inputs, at_most(40, "x0*x2", (-10, "x1 == 1")))
    assert area_and_perimeter(region, {"Type": "L"})[0] == pytest.approx(7.5 + 50 * np.log(4) - 37.5, rel=1e-4)
    with pytest.raises(InputError, match="two inputs"):
        area_and_perimeter(region)


@pytest.mark.parametrize("dimension", [1, 3, 6])
def test_volume_of_ball_matches_closed_form(dimension):
    result = volume(Region(build_cube_inputs(dimension), build_ball([0] * dimension, 2.5)))
    expected = pi ** (dimension / 2) / gamma(dimension / 2 + 1) * 2.5**dimension
    assert abs(result.volume - expected) < 5 * result.error + 1e-4
    assert 5 * result.error + 1e-4 < 0.05 * expected
    assert result.share == pytest.approx(result.volume / 6**dimension)


def test_volume_averages_over_free_levels():
    region = Region((*build_cube_inputs(1), TYPE_INPUT), at_most(0, "x0", (-3, "x1 == 1")))
    assert [volume(region).volume, volume(region, {"Type": "L"}).volume] == pytest.approx([4, 6], rel=1e-3)


@pytest.mark.slow
def test_intervals_enclose_values_and_gradients():
    rng = np.random.default_rng(0)
    for _ in range(400):
        inequality = generate_inequality(rng)
        low = rng.uniform(-2, 2, (30, 3))
        high = low + rng.choice([0, 0.01, 0.3, 3], low.shape)
        lower_bound, upper_bound, gradient_bounds = IntervalEvaluator(XYZ_INPUTS, low, high).bound_constraint(
            inequality
        )
        for _ in range(5):
            first, second = low + np.clip(rng.uniform(-0.3, 1.3, (2, *low.shape)), 0, 1) * (high - low)
            constraint_values = inequality.evaluate_constraint(first)
            tolerance = 1e-9 * (1 + np.abs(lower_bound) + np.abs(upper_bound))
            assert not (
                (constraint_values < lower_bound - tolerance) | (constraint_values > upper_bound + tolerance)
            ).any(), inequality
            with np.errstate(all="ignore"):
                difference = constraint_values - inequality.evaluate_constraint(second)
                max_difference = (gradient_bounds * (first - second)).max(axis=0).sum(axis=1)
                assert not (difference > max_difference + tolerance).any(), inequality


@pytest.mark.parametrize("dimension", [2, 5, 10])
def test_flexibility_index_matches_closed_forms(dimension):
    rng = np.random.default_rng(dimension)
    origin = np.zeros(dimension)
    ones = np.ones(dimension)
    ball_result = flexibility_index(Region(build_cube_inputs(dimension), build_ball(0.3 * ones, 2)), origin, ones)
    assert ball_result.index == pytest.approx(2 / sqrt(dimension) - 0.3, rel=1e-6)
    assert list(ball_result.critical.values()) == pytest.approx(-ball_result.index * ones, rel=1e-4)

    normals = rng.normal(size=(12, dimension))
    (down, up) = rng.uniform(0.1, 1, (2, dimension))
    half_spaces = [build_half_space(normal, 1) for normal in normals]
    max_scales = 1 / np.maximum(normals * up, -normals * down).sum(axis=1)
    result = flexibility_index(
        Region(build_cube_inputs(dimension), all_of(*half_spaces)), origin, list(zip(down, up, strict=True))
    )
    assert result.index == pytest.approx(max_scales.min(), rel=1e-6)
    assert result.condition == half_spaces[max_scales.argmin()]


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 5, 10])
def test_flexibility_index_finds_small_hole_away_from_vertices(dimension):
    centre = [1, *np.linspace(-0.6, 0.5, dimension - 1)]
    region = Region(
        build_cube_inputs(dimension),
        all_of(build_half_space(np.ones(dimension), 2 * dimension), build_hole(centre, 1e-3)),
    )
    result = flexibility_index(region, np.zeros(dimension), np.ones(dimension))
    assert 0.999 - 1e-5 < result.index <= 0.999
    assert 0.999 <= result.at_most < 0.999 + 1e-5
    assert list(result.critical.values()) == pytest.approx([0.999, *centre[1:]], abs=1e-3)
    assert not region.contains(np.array([list(result.critical.values())]))[0]


@pytest.mark.parametrize("dimension", [2, 6, 10])
def test_flexibility_index_with_rotated_hole_matches_linear_program(dimension):
    axes = np.linalg.qr(np.random.default_rng(dimension).normal(size=(dimension, dimension)))[0]
    normals = np.vstack([axes, -axes])
    eye = np.eye(dimension)
    bounds = normals[:, 0] * 1.5 + 0.2
    rows = np.block([[normals, np.zeros((2 * dimension, 1))], [np.vstack([eye, -eye]), -np.ones((2 * dimension, 1))]])
    expected = linprog(np.eye(dimension + 1)[-1], rows, np.r_[bounds, np.zeros(2 * dimension)], bounds=(None, None)).fun
    region = Region(build_cube_inputs(dimension), any_of(*map(build_half_space, -normals, -bounds)))
    assert flexibility_index(region, np.zeros(dimension), np.ones(dimension)).index == pytest.approx(expected, rel=2e-5)


@pytest.mark.slow
def test_flexibility_index_matches_grid_on_random_formulas():
    rng = np.random.default_rng(1)
    unit_points = np.array(list(product(np.linspace(-1, 1, 31), repeat=3)))
    checked_count = 0
    tight_count = 0
    while checked_count < 10:
        parts = [generate_inequality(rng, logical=False) for _ in range(4)]
        region = Region(XYZ_INPUTS, any_of(all_of(*parts[:2]), all_of(*parts[2:])))
        nominal = rng.uniform(-1, 1, 3)
        if region.contains(nominal[None])[0]:
            result = flexibility_index(region, nominal, [1, 0.5, 2])
            checked_count += 1
            assert region.contains(nominal + result.index * unit_points * [1, 0.5, 2]).all(), region
            assert result.limited_by_range == region.contains(np.array([list(result.critical.values())]))[0]
            tight_count += result.index > 0.99 * result.at_most
    assert tight_count >= 8


def test_flexibility_index_spans_overlapping_pieces():
    region = Region(build_cube_inputs(2), any_of(build_ball([-0.75, 0], 1.5), build_ball([0.75, 0], 1.5)))
    assert flexibility_index(region, [0, 0], [1, 1]).index == pytest.approx(sqrt(1.5**2 - 0.75**2), rel=1e-6)


CATEGORICAL_REGION = Region(
    (Input("x", "", 0, 10), Input("y", "", 0, 4), TYPE_INPUT), at_most(2, "x0", (-1, "x2 == 1"), (-4, "x2 == 2"))
)


def test_flexibility_index_with_levels_and_range_limits():
    result = flexibility_index(CATEGORICAL_REGION, {"x": 2, "y": 1, "Type": "L"}, {"x": (1, 2)})
    assert result.index == pytest.approx(0.5)
    assert result.limit == "x ≤ 3"
    assert result.critical["Type"] == "L"
    result = flexibility_index(CATEGORICAL_REGION, [3, 1, "M"], [1, 1, None])
    assert result.index == 1
    assert result.limit == "the data end at y = 0"
    assert result.limited_by_range is True
    assert flexibility_index(CATEGORICAL_REGION, [3, 5, "M"], {"x": 1}).index == 0
    result = flexibility_index(CATEGORICAL_REGION, [3, 1, "H"])
    assert result.index == 0
    assert result.critical == result.nominal
    assert result.limit == "x ≤ 2"


@pytest.mark.parametrize(
    ("nominal", "deviations", "message"),
    [
        ({"x": 1}, None, "no value for y, Type"),
        ([1, 1], None, "one for each of x, y, Type"),
        ([1, np.nan, "L"], None, "finite number"),
        ([1, 1, "Q"], None, 'no level "Q"'),
        ([1, 1, "L"], {"X": 1}, 'Did you mean "x"'),
        ([1, 1, "L"], {"x": -1}, "0 or more"),
        ([1, 1, "L"], {"x": (1, 2, 3)}, "down and up"),
        ([1, 1, "L"], {"Type": 1}, "cannot deviate"),
        ([1, 1, "L"], {}, "all are 0"),
    ],
)
def test_flexibility_index_invalid_arguments_raise(nominal, deviations, message):
    with pytest.raises(InputError, match=message):
        flexibility_index(CATEGORICAL_REGION, nominal, deviations)


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 5, 10])
def test_best_setpoint_matches_closed_forms(dimension):
    ones = np.ones(dimension)
    result = best_setpoint(Region(build_cube_inputs(dimension), build_ball(0.3 * ones, 0.5)), ones)
    assert result.index == pytest.approx(0.5 / sqrt(dimension), rel=1e-4)
    assert list(result.nominal.values()) == pytest.approx(0.3 * ones, abs=1e-3)
    hole_result = best_setpoint(Region(build_cube_inputs(dimension), build_hole([1, *0.2 * ones[1:]], 0.01)), ones)
    assert (hole_result.index, hole_result.nominal["v0"]) == pytest.approx((1.995, -1.005), rel=1e-4)

    normals = np.vstack(
        [
            np.random.default_rng(dimension).normal(size=(3 * dimension, dimension)),
            np.eye(dimension),
            -np.eye(dimension),
        ]
    )
    rows = np.column_stack([normals, np.abs(normals).sum(axis=1)])
    expected = -linprog(-np.eye(dimension + 1)[-1], rows, 2 + normals[:, 0], bounds=(None, None)).fun
    region = Region(build_cube_inputs(dimension), all_of(*map(build_half_space, normals, 2 + normals[:, 0])))
    assert best_setpoint(region, ones).index == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_best_setpoint_with_holes_and_pieces_matches_grid():
    rng = np.random.default_rng(2)
    grid = np.array(list(product(np.linspace(-3, 3, 401), repeat=2)))
    for _ in range(3):
        holes = [build_hole(rng.uniform(-3, 3, 2), rng.uniform(0.05, 0.7)) for _ in range(5)]
        region = Region(
            build_cube_inputs(2),
            any_of(all_of(build_half_space(rng.normal(size=2), 0.5), *holes), build_ball(rng.uniform(-2, 2, 2), 1)),
        )
        clearance = distance_transform_cdt(np.pad(region.contains(grid).reshape(401, 401), 1)).max() * 0.015
        assert best_setpoint(region, [1, 1]).index == pytest.approx(clearance, abs=0.025)


def test_best_setpoint_between_hole_and_corner():
    region = Region(
        (Input("x", "", 0, 8), Input("y", "", 0, 6)), all_of(at_least(1, "x0"), at_most(7, "x0"), build_hole([3, 2], 1))
    )
    assert best_setpoint(region, [1, 1]).index == pytest.approx(2 - sqrt(0.125), rel=1e-5)


def test_best_setpoint_selects_level_and_balances_slack():
    result = best_setpoint(CATEGORICAL_REGION, {"x": 1, "y": 0.1})
    assert result.nominal == {"x": pytest.approx(3, abs=1e-4), "y": pytest.approx(2), "Type": "M"}
    assert result.limit == "x ≤ 6"
    assert result.limited_by_range is False
    assert best_setpoint(CATEGORICAL_REGION, at={"Type": "H", "y": 1}).index == pytest.approx(0.2, rel=1e-4)
    with pytest.raises(InputError, match="no setpoint"):
        best_setpoint(Region(build_cube_inputs(2), at_least(9, "x0")))
