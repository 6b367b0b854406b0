"""Active learning of a feasible region's boundary."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from designfold import Catalog, Choice, Crash, FeasibleRegion, InputError, Integer, Outcome, Real, minimize
from designfold.regions.adaptive import next_points
from designfold.space import Design, Trial, relax_problem

SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}
TEST_POINTS = np.random.default_rng(0).random((40_000, 2))
BEAMS = Catalog({"A [cm²]": np.arange(1.0, 21), "grade": [1] * 20}, names=[f"B{size}" for size in range(1, 21)])


def sample_boundary(is_feasible, budget, seed=0):
    return minimize(
        lambda design: is_feasible(design["x"], design["y"]), SQUARE, method="boundary", budget=budget, seed=seed
    )


def compute_error_rate(region, is_feasible):
    return (region.predict(TEST_POINTS) != is_feasible(*TEST_POINTS.T)).mean()


def is_in_clipped_disc(x, y):
    return ((x - 0.4713) ** 2 + (y - 0.5291) ** 2 < 0.1437) & (x + 0.613 * y < 0.9871)


@pytest.mark.slow
def test_boundary_beats_uniform_sample_four_times_larger():
    ratios = []
    for seed in range(3):
        points = np.random.default_rng(seed + 1).random((480, 2))
        uniform_error = compute_error_rate(
            FeasibleRegion().fit(points, is_in_clipped_disc(*points.T)), is_in_clipped_disc
        )
        ratios.append(
            compute_error_rate(sample_boundary(is_in_clipped_disc, 120, seed).region(), is_in_clipped_disc)
            / uniform_error
        )
    assert np.median(ratios) < 1


def test_next_points_skips_known_facet():
    rng = np.random.default_rng(0)
    positions = np.linspace(0.02, 0.55, 12)
    known = np.c_[0.3 + 1e-4 * (-1) ** np.arange(12), positions]
    rows = np.vstack([rng.random((70, 2)), known])
    passed = (rows[:, 0] >= 0.3) & (rows[:, 1] + 0.47 * rows[:, 0] <= 0.83)
    x, y = np.array([design.codes for design in next_points(SQUARE, rows, passed, count=12)]).T
    assert (abs(y + 0.47 * x - 0.83) < 0.07).sum() >= 9
    assert not ((abs(x - 0.3) < 0.005) & (y < 0.55)).any()


@pytest.mark.slow
def test_boundary_exhausts_categorical_space():
    variables = {"a": Choice(list("pqrs")), "b": Choice(list("uvwxyz"))}
    result = minimize(lambda design: design["a"] in "pq" and design["b"] != "u", variables, method="boundary")
    assert (result.evaluations, sum(trial.feasible for trial in result.trials)) == (24, 10)


@pytest.mark.slow
def test_boundary_finds_hole_and_disconnected_component():
    def is_feasible(x, y):
        return (x < 0.52) & (np.hypot(x - 0.21, y - 0.7) > 0.13) | (np.hypot(x - 0.81, y - 0.25) < 0.13)

    region = sample_boundary(is_feasible, 200).region()
    assert region.predict([[0.21, 0.7], [0.81, 0.25], [0.2, 0.2], [0.8, 0.8]]).tolist() == [False, True, True, False]
    assert compute_error_rate(region, is_feasible) < 0.03


def test_boundary_follows_constraints_to_small_region():
    def function(design):
        return Outcome(0, [sum((value - 0.7) ** 2 for value in design.values()) - 0.1**2])

    result = minimize(function, dict.fromkeys("abcd", Real(0, 1)), method="boundary", budget=120)
    assert result.feasible
    assert not any(trial.feasible for trial in result.trials[:18])


@pytest.mark.parametrize("label", [True, False])
def test_boundary_with_one_class_fills_space_and_has_no_region(label):
    result = sample_boundary(lambda x, y: label, 60)
    points = np.array([trial.design.codes for trial in result.trials])
    assert (result.evaluations, result.stopped) == (60, "budget")
    assert np.linalg.norm(TEST_POINTS[:2000, None] - points, axis=2).min(axis=1).max() < 0.14
    with pytest.raises(InputError, match=f"all 60 trials {'passed' if label else 'failed'}"):
        result.region()


@pytest.mark.slow
def test_boundary_with_mixed_variables_crashes_and_constraints():
    def function(design):
        if design["n"] > 6:
            raise Crash("diverged")
        return Outcome(design["k"], [design["x"] / design["beam"]["A"] - 0.01, -1])

    variables = {"x": Real(1e-3, 0.2, log=True), "n": Integer(1, 8), "beam": Choice(BEAMS), "k": Real(5, 5)}
    variables |= {"fluid": Choice(["water", "glycol"]), "size": Choice([8, 2.5])}
    start = {"x": 0.1, "n": 2, "beam": "B3", "k": 5, "fluid": "water", "size": 8}
    result = minimize(function, variables, method="boundary", budget=120, start=start)
    designs = [trial.design for trial in result.trials]
    assert designs[0].codes.tolist() == [0.1, 2, 2, 5, 0, 0]
    assert len(set(map(repr, designs))) == 120
    assert all(1e-3 <= item["x"] <= 0.2 and item["n"] in range(1, 9) and item["k"] == 5 for item in designs)
    region = result.region()
    inputs = [(item.name, item.unit, item.levels) for item in region.region_.inputs]
    assert inputs[2::2] == [("beam.A", "cm²", ()), ("fluid", "", ("water", "glycol"))]
    rows = [[x, n, A, 5, "water", 8] for x, n, A in [(0.05, 3, 15), (0.05, 8, 15), (0.15, 3, 5)]]
    assert region.predict(np.array(rows, dtype=object)).tolist() == [True, False, False]


@pytest.mark.slow
def test_boundary_is_reproducible_by_seed():
    runs = [
        [repr(trial.design) for trial in sample_boundary(is_in_clipped_disc, 24, seed).trials] for seed in (1, 1, 2)
    ]
    assert runs[0] == runs[1] != runs[2]


def test_boundary_exhausts_space_with_duplicate_attributes():
    variables = {"n": Integer(1, 3), "part": Choice(Catalog({"A": [1, 1, 2, 2]}, names="abcd"))}
    result = minimize(lambda design: design["n"] > design["part"]["A"], variables, method="boundary", budget=20)
    assert (result.evaluations, result.stopped) == (12, "exhausted")


def test_region_uses_only_catalog_trials_of_any_method():
    def function(design):
        return Outcome(design["a"]["A"] + design["b"]["A"], [21.5 - design["a"]["A"] - design["b"]["A"]])

    variables = dict.fromkeys("ab", Choice(BEAMS))
    grid = np.indices((20, 20)).reshape(2, -1).T + 1
    result = minimize(function, variables, method="exhaustive")
    region = result.region()
    assert (region.predict(grid) == (grid.sum(axis=1) > 21.5)).all()
    assert "a.A" in str(region)
    relaxed_design = Design(relax_problem(result.design.problem, [np.array([[19.5]])] * 2), np.zeros(2))
    extended_result = replace(
        result, trials=(*result.trials, *[Trial(0, relaxed_design, np.zeros(1), np.zeros(1))] * 50)
    )
    assert extended_result.region().region_ == region.region_


@pytest.mark.slow
def test_next_points_converges_to_threshold():
    variables = {"T": Real(20, 90), "salt": Choice(["NaCl", "KCl"])}
    rows = []
    for _ in range(8):
        table = pd.DataFrame(rows, columns=["salt", "T", "notes"])
        rows += [(d["salt"], d["T"], "") for d in next_points(variables, table, table["T"] < 61.37, count=6)]
    temperatures = np.array([row[1] for row in rows])
    assert len(set(rows)) == 48
    assert temperatures[temperatures > 61.37].min() - temperatures[temperatures < 61.37].max() < 0.2
    assert next_points({"n": Integer(1, 3)}, [[1], {"n": 3}], [True, False]) == [{"n": 2}]


@pytest.mark.parametrize(
    ("rows", "passed", "message"),
    [([[0, 0]], [1], "True or False"), ([[0, 0]], [], "each of the 1 rows"), ([[0]], [True], "each of x, y"),
     ([[0, 0], [0, 2]], [True, False], 'row 1, counted from 0: variable "y"')],
)  # fmt: skip
def test_next_points_rejects_invalid_rows(rows, passed, message):
    with pytest.raises(InputError, match=message):
        next_points(SQUARE, rows, passed)


@pytest.mark.slow
def test_region_with_gradients_selects_columns_by_name():
    def function(design):
        return Outcome(0.0, [design["a"] - 2 * design["b"]], gradients={"a": {"a": [0, 1]}})

    region = minimize(function, {"a": Real(0, 1), "b": Real(0, 1)}, method="boundary", budget=40).region()
    assert region.predict(pd.DataFrame({"b": [0.9, 0.1], "a": [0.1, 0.9]})).tolist() == [True, False]
    with pytest.raises(InputError, match=r'no column "a"\. Did you mean "A"'):
        region.predict(pd.DataFrame({"b": [0.9], "A": [0.1]}))
