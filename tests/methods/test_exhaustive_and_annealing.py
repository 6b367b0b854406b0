"""Exhaustive enumeration and simulated annealing."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.trusses import enumerate_designs, generate_random_truss

from designfold import Catalog, Choice, Crash, InputError, Outcome, Problem, build_structure, minimize, size
from designfold.methods.exhaustive import enumerate_by_cost


def create_spring_problem(count=4, rows=9, *, seed=0, costs=True, shuffle_seed=None, limit_factor=1.0):
    """Return a problem of springs in series, without gradients. Stiffness is loosely correlated with mass."""
    rng = np.random.default_rng(seed)
    mass = np.round(rng.uniform(1, 10, rows), 1)
    stiffness = mass * rng.uniform(0.6, 1.4, rows)
    lengths = rng.uniform(1, 3, count)
    order = np.arange(rows) if shuffle_seed is None else np.random.default_rng(shuffle_seed).permutation(rows)
    mass = mass[order]
    stiffness = stiffness[order]
    catalog = Catalog({"mass": mass, "k": stiffness}, names=[f"S{row}" for row in order])

    def function(design):
        elongation = (lengths / stiffness[design.rows]).sum()
        return Outcome(lengths @ mass[design.rows], [elongation / (limit_factor * lengths.sum() / 5) - 1])

    variables = {f"spring {index}": Choice(catalog) for index in range(count)}
    return Problem(function, variables, costs=[length * mass for length in lengths] if costs else None)


def evaluate_all_designs(problem):
    """Return each design's objective, and whether it is feasible."""
    designs = itertools.product(*(range(len(catalog)) for catalog in problem.catalogs))
    outcomes = [problem.function(type("Design", (), {"rows": np.array(rows)})) for rows in designs]
    return np.array([outcome.objective for outcome in outcomes]), np.array(
        [outcome.constraints[0] <= 0 for outcome in outcomes]
    )


def get_row_names(result):
    return [[part.name for part in trial.design.values()] for trial in result.trials]


@pytest.mark.parametrize("seed", range(20))
def test_enumerate_by_cost_yields_each_design_once_in_order(seed):
    rng = np.random.default_rng(seed)
    costs = [np.sort(rng.integers(-3, 6, rng.integers(1, 6))).astype(float) for _ in range(rng.integers(1, 6))]
    designs = [tuple(ranks) for ranks in enumerate_by_cost(costs)]
    assert sorted(designs) == list(itertools.product(*(range(len(cost)) for cost in costs)))
    totals = [sum(cost[rank] for cost, rank in zip(costs, design, strict=True)) for design in designs]
    assert totals == sorted(totals)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_exhaustive_stops_at_first_feasible_design(seed):
    objectives, feasible = evaluate_all_designs(problem := create_spring_problem(seed=seed))
    result = minimize(problem, method="exhaustive")
    optimum = objectives[feasible].min()
    assert (result.objective, result.stopped) == (pytest.approx(optimum), "proven")
    assert result.evaluations == result.evaluations_to_best <= (objectives <= optimum + 1e-9).sum()
    result = minimize(replace(problem, costs=None), method="exhaustive")
    assert (result.objective, result.stopped, result.evaluations) == (pytest.approx(optimum), "exhausted", 9**4)


def test_exhaustive_stop_reason_without_proof():
    result = minimize(create_spring_problem(), method="exhaustive", budget=10)
    assert (result.stopped, result.evaluations, result.feasible) == ("budget", 10, False)
    result = minimize(create_spring_problem(2, limit_factor=0.01), method="exhaustive")
    assert (result.stopped, result.evaluations, result.feasible) == ("exhausted", 81, False)


def test_exhaustive_rejects_inconsistent_costs():
    problem = create_spring_problem()
    with pytest.raises(InputError, match="add up to the objective"):
        minimize(replace(problem, costs=[2 * cost for cost in problem.costs]), method="exhaustive")
    with pytest.raises(InputError, match="one finite number for every row"):
        replace(problem, costs=problem.costs[1:])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"costs": False}, {}, {"limit_factor": 0.01}])
def test_exhaustive_rejects_oversized_enumeration_early(options):
    trials = []
    problem = create_spring_problem(12, 40, **options)
    with pytest.raises(InputError, match="unlikely to finish"):
        minimize(problem, method="exhaustive", progress=lambda trial, best: trials.append(trial))
    assert len(trials) < 2000
    assert minimize(problem, method="exhaustive", budget=50).stopped == "budget"


@pytest.mark.slow
def test_exhaustive_solves_large_space_with_cheap_feasible_design():
    result = minimize(create_spring_problem(8, 40, limit_factor=5.2), method="exhaustive")
    assert result.stopped == "proven"
    assert result.evaluations > 1000


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5])
def test_truss_optimum_matches_independent_enumeration(seed):
    model = generate_random_truss(seed)
    objectives, utilizations = enumerate_designs(model)
    is_feasible = utilizations <= 1 + 1e-9
    for method, budget in (("exhaustive", None), ("annealing", len(utilizations) // 2)):
        result = size(build_structure(model), method=method, budget=budget).search
        assert result.feasible == is_feasible.any()
        assert not is_feasible.any() or result.objective == pytest.approx(objectives[is_feasible].min())


@pytest.mark.slow
@pytest.mark.parametrize("costs", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_annealing_finds_optimum_with_small_budget(seed, costs):
    objectives, feasible = evaluate_all_designs(problem := create_spring_problem(4, 12, seed=seed, costs=costs))
    result = minimize(problem, method="annealing", budget=2000, seed=seed)
    assert result.objective == pytest.approx(objectives[feasible].min())


@pytest.mark.slow
def test_annealing_uses_whole_budget():
    problem = create_spring_problem(20, 40)
    short = minimize(problem, method="annealing", budget=1000)
    long = minimize(problem, method="annealing")
    assert (short.evaluations, long.evaluations, long.stopped) == (1000, 15_000, "budget")
    # The bound lets the springs mix rows freely: the best Lagrangian dual over a grid of multipliers.
    mass = problem.catalogs[0]["mass"]
    stiffness = problem.catalogs[0]["k"]
    length = sum(cost[0] for cost in problem.costs) / mass[0]
    bound = length * max(
        (mass + multiplier / stiffness).min() - multiplier / 5 for multiplier in np.linspace(0, 60, 601)
    )
    assert short.feasible
    assert long.feasible
    assert bound <= long.objective < 1.02 * bound


@pytest.mark.parametrize("costs", [True, False])
@pytest.mark.parametrize("method", ["annealing", "exhaustive"])
def test_trajectory_is_independent_of_row_order(method, costs):
    first, second = (
        minimize(create_spring_problem(3, 30, costs=costs, shuffle_seed=s), method=method, budget=300) for s in (1, 2)
    )
    assert get_row_names(first) == get_row_names(second)


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_annealing_terminates_in_space_smaller_than_budget(rows):
    result = minimize(create_spring_problem(3, rows), method="annealing", budget=10**9)
    assert result.stopped == ("exhausted" if result.evaluations == rows**3 else "converged")


@pytest.mark.parametrize("method", ["annealing", "exhaustive"])
def test_plain_function_with_crashes_and_start(method):
    def function(design):
        x = design["x"]["value"]
        y = design["y"]["value"]
        if x + y > 25:
            raise Crash("diverged")
        return 1e-9 * ((x - 7) ** 2 + (y - 12) ** 2 - 50)

    values = Choice(Catalog({"value": range(30)}, names=range(30)))
    result = minimize(function, {"x": values, "y": values}, method=method, budget=400, start={"x": 29, "y": 28})
    assert get_row_names(result)[0] == ["29", "28"]
    assert [part.name for part in result.design.values()] == ["7", "12"]
