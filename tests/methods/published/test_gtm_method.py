import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from designfold import Catalog, Choice, Crash, Design, InputError, Integer, Outcome, Problem, Real, Trial, minimize
from designfold.manifolds.gtm import GtmModel, GtmShape, LatentGrid
from designfold.methods.published.gtm import GtmEncoding, GtmProposer
from designfold.methods.published.gtm.schedule import BudgetSchedule
from designfold.methods.published.gtm.training_data import GtmTrainingData
from designfold.methods.published.gtm.updates import find_exploration_points, find_infill_points

UNIT_SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}
FAST_OPTIONS = {"mesh": 10, "generations": 1}
AREAS = [8.0, 1.0, 5.0, 2.0, 13.0, 3.0]
MIXED_VARIABLES = {
    "bar": Choice(Catalog({"A": AREAS}, names=list("eadbfc"))),
    "ribs": Integer(1, 9),
    "gap": Real(1e-4, 0.2, log=True),
    "fluid": Choice(["water", "glycol", "oil"]),
    "supplier": Choice([f"s{number}" for number in range(30)]),
    "fixed": Real(5, 5),
    "only": Choice(["this"]),
}


def compute_quadratic(design):
    return (design["x"] - 0.7) ** 2 + (design["y"] - 0.7) ** 2


def run_gtm(function, variables, budget, seed=0, rules=(), **options):
    return minimize(
        function, variables, method="gtm", budget=budget, seed=seed, rules=rules, options=FAST_OPTIONS | options
    )


def build_trial(problem, number, codes):
    design = Design(problem, np.array(codes))
    return Trial(number, design, np.array([problem.function(design)]), np.empty(0))


@pytest.mark.slow
def test_gtm_wing_weight_matches_table_1():
    """Table 1 reports up to 161 lb, and sampling alone gives about 171. The benchmark averages many seeds."""

    def compute_weight(design):
        area, fuel, aspect, sweep, q, taper, thickness, factor, gross, paint = design.codes
        c = np.cos(np.radians(sweep))
        shape = (aspect / c**2) ** 0.6 * taper**0.04 * (100 * thickness / c) ** -0.3
        return 0.036 * area**0.758 * fuel**0.0035 * shape * q**0.006 * (factor * gross) ** 0.49 + area * paint

    low = (150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025)
    high = (200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08)
    variables = {f"x{number}": Real(*bounds) for number, bounds in enumerate(zip(low, high, strict=True))}
    results = [minimize(compute_weight, variables, method="gtm", seed=seed) for seed in range(2)]
    assert [result.evaluations for result in results] == [110, 110]
    assert 123.25 < np.mean([result.objective for result in results]) < 157


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"update": "exploration"},
        {"update": "lower-bound"},
        {"shape": "rmse"},
        {"dimensions": 3, "mesh": 6},
        {"dimensions": 4, "mesh": 5, "bases": 3},
    ],
)
def test_gtm_updates_improve_on_sample_without_duplicates(options):
    calls = []
    result = run_gtm(
        lambda design: calls.append(design) or compute_quadratic(design), UNIT_SQUARE, 22, samples=12, **options
    )
    initial_sample = np.array([design.codes for design in calls[:12]])
    assert (np.arange(12) == np.sort(np.floor(12 * initial_sample), axis=0).T).all()
    assert len(calls) == result.evaluations == 22 == len({design.codes.tobytes() for design in calls})
    values = [trial.objective for trial in result.trials]
    assert min(values[12:]) < np.quantile(values[:12], 0.25)


def test_budget_schedule_matches_paper():
    assert BudgetSchedule.from_budget(110, 100, False) == (100, 5, 0)
    assert BudgetSchedule.from_budget(40, 20, True) == (20, 5, 10)
    assert BudgetSchedule.from_budget(1, None, True) == (1, 0, 0)


def build_linear_model():
    """Build a GTM of the line y = 0.5, along which the objective is x."""
    grid = LatentGrid(GtmShape(1, 41, 9), 2.0)
    weights = grid.solve_ridge_regression(np.ones(41), grid.nodes * [0.5, 0, 0.5], 1e-9)
    return GtmModel(grid, np.full(3, 0.5), weights, 0.01, 1.0)


@pytest.mark.parametrize("weight", [0, 0.3, 0.6, 1])
def test_find_infill_points_minimizes_lower_bound(weight):
    evaluated_x = np.array([0.03, 0.2, 0.71, 0.9])
    grid_x = np.linspace(0, 1, 10_001)
    data = GtmTrainingData(np.column_stack([evaluated_x, np.full(4, 0.5), evaluated_x]), np.empty((0, 2)), None)
    bounds = weight * grid_x - (1 - weight) * np.abs(grid_x[:, None] - evaluated_x).min(axis=1)
    best_point = find_infill_points(build_linear_model(), data, np.empty((0, 2)), weight, np.random.default_rng(0))[0]
    assert best_point == pytest.approx([grid_x[bounds.argmin()], 0.5], abs=1e-3)


def test_find_infill_points_avoids_crashed_and_running_designs():
    data = GtmTrainingData(np.array([[0.5, 0.5, 0.5]]), np.array([[0.1, 0.5]]), None)
    rng = np.random.default_rng(0)
    assert find_infill_points(build_linear_model(), data, np.empty((0, 2)), 1, rng)[0, 0] == pytest.approx(
        0.3, abs=2e-3
    )
    assert find_infill_points(build_linear_model(), data, np.array([[0.3, 0.5]]), 1, rng)[0, 0] == pytest.approx(
        0.35, abs=2e-3
    )


def test_exploration_points_are_centroids_of_distant_regions():
    centroids = find_exploration_points([build_linear_model()], np.random.default_rng(0).random((4000, 2)), 2)
    assert centroids[centroids[:, 1].argsort()].ravel() == pytest.approx([0.5, 1 / 16, 0.5, 15 / 16], abs=0.04)


def test_design_encoding_round_trip():
    problem = Problem(compute_quadratic, MIXED_VARIABLES)
    codes = problem.rules.sample(50, np.random.default_rng(0))
    coordinates = GtmEncoding(problem)
    assert coordinates.decode_points(coordinates.encode_designs(codes)) == pytest.approx(codes)
    assert problem.allows(coordinates.decode_points(9 * coordinates.encode_designs(codes) - 4)).all()


@pytest.mark.slow
@pytest.mark.parametrize("update", ["exploitation", "exploration"])
def test_gtm_handles_mixed_variables_with_crashes_constraints_and_rules(update):
    def simulate(design):
        if design["gap"] > 0.05:
            raise Crash("diverged")
        return Outcome(design["bar"]["A"] + design["ribs"], [1e6 * (9 - design["bar"]["A"] * design["ribs"])])

    result = run_gtm(simulate, MIXED_VARIABLES, 40, rules=["ribs <= 7"], update=update)
    assert result.problem.allows(np.array([trial.design.codes for trial in result.trials])).all()
    assert result.evaluations == 40
    assert result.feasible
    assert result.objective <= 7


@pytest.mark.slow
def test_gtm_constraint_handling_is_invariant_to_units():
    def run_constrained(unit):
        return run_gtm(lambda d: Outcome(d["x"] + d["y"], [unit * (0.6 - d["x"])]), UNIT_SQUARE, 30, samples=15)

    unscaled = run_constrained(1.0)
    scaled = run_constrained(2.0**40)
    assert unscaled.design.codes == pytest.approx(scaled.design.codes)
    assert unscaled.feasible
    assert unscaled.objective < 0.75


@pytest.mark.slow
def test_gtm_satisfies_equality_rule_in_every_trial():
    variables = {name: Real(0, 1) for name in "xyz"}
    result = run_gtm(compute_quadratic, variables, 20, rules=["x + y + z = 1"], update="exploration")
    assert [trial.design.codes.sum() for trial in result.trials] == pytest.approx([1] * 20, abs=1e-9)


@pytest.mark.parametrize("function", [lambda design: np.nan, lambda design: 1.0, lambda design: 1e307 * design["x"]])
def test_gtm_handles_nan_constant_and_huge_objectives(function):
    assert run_gtm(function, UNIT_SQUARE, 12, update="exploration").evaluations == 12


@pytest.mark.slow
@pytest.mark.parametrize(("rules", "count"), [((), 12), (["a <= b"], 9)])
def test_gtm_exhausts_small_design_space(rules, count):
    result = run_gtm(lambda d: d["a"] + d["b"], {"a": Integer(1, 3), "b": Choice([1, 2, 3, 4])}, 20, rules=rules)
    assert (result.evaluations, result.stopped, result.objective) == (count, "exhausted", 2)


def test_propose_with_only_constants_returns_one_design():
    problem = Problem(lambda design: 0.0, {"x": Real(5, 5)})
    rng = np.random.default_rng(0)
    previous_trials = [build_trial(problem, number, [number]) for number in range(1, 5)]
    assert GtmProposer(problem).propose(previous_trials, [], {}, rng)[0] == [5]
    assert GtmProposer(problem).propose(previous_trials, [np.array([5.0])], {}, rng)[0] is None


@pytest.mark.slow
def test_propose_depends_only_on_its_arguments():
    problem = Problem(compute_quadratic, UNIT_SQUARE)
    options = {"budget": 18, "update": "exploration", "samples": 8, **FAST_OPTIONS}
    proposer = GtmProposer(problem, **options)
    trials = []
    state = {}
    for number in range(1, 19):
        repeated = GtmProposer(problem, **options).propose(
            trials, [], json.loads(json.dumps(state)), np.random.default_rng(number)
        )
        codes, state = proposer.propose(trials, [], state, np.random.default_rng(number))
        assert (repeated[0] == codes).all()
        assert repeated[1] == state
        trials.append(build_trial(problem, number, codes))


def test_propose_spreads_batch_within_bounds_after_out_of_bounds_trials():
    problem = Problem(compute_quadratic, {"x": Real(0, 1), "y": Real(0.1, 1, log=True)})
    rng = np.random.default_rng(0)
    trials = [build_trial(problem, number, codes) for number, codes in enumerate(rng.uniform(-0.5, 1.5, (30, 2)), 1)]
    proposer = GtmProposer(problem, **FAST_OPTIONS)
    running = []
    state = {}
    for _ in range(4):
        codes, state = proposer.propose(trials, running, state, rng)
        running.append(codes)
    points = GtmEncoding(problem).encode_designs(np.array(running))
    assert problem.allows(np.array(running)).all()
    assert (cdist(points, points) + np.eye(4)).min() >= 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update": "explore"}, "exploration"),
        ({"weight": 1.5}, "option weight: it is 1.5"),
        ({"dimensions": 5}, "1, 2, 3 or 4"),
        ({"samples": 2.5}, "whole number"),
        ({"dimensions": 4, "mesh": 40}, "2,560,000 nodes"),
    ],
)
def test_gtm_rejects_invalid_options_before_evaluation(options, message):
    with pytest.raises(InputError, match=message):
        run_gtm(pytest.fail, UNIT_SQUARE, 10, **options)
