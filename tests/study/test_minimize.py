"""`minimize` on catalog problems with gradients, and the subproblems of its search."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from support.tie_bar import TIE_VARIABLES, evaluate_tie

from designfold import Catalog, Choice, Crash, InputError, Outcome, Problem, minimize
from designfold.methods.catalog_search.lp_relaxation import solve_lp_relaxation
from designfold.methods.catalog_search.subproblem import Subproblem
from designfold.space import SeparableModel


def build_stepped_cantilever(seed, segments, rows, crashes):
    """Build a least-mass problem with randomly scaled deflection and stress limits, and return it with its optimum."""
    rng = np.random.default_rng(seed)
    areas = np.exp(rng.uniform(np.log(2e-3), np.log(3e-2), rows))
    inertias = areas**2 * np.exp(rng.uniform(-0.5, 1.8, rows))
    moduli = np.sqrt(inertias * areas) / 1.25
    arms = np.linspace(6, 0, segments + 1)
    scales = 10 ** rng.uniform(-4, 6, segments + 1)
    bending = -np.diff(arms**3) * 2e4 / 6e11 / 0.04
    stressing = 2e4 * arms[:-1] / 2e8

    def compute_constraints(inertia, modulus):
        return np.concatenate([(bending / inertia).sum(-1, keepdims=True), stressing / modulus], axis=-1) - 1

    def function(design):
        area, inertia, modulus = (np.array([part[key] for part in design.values()]) for key in "AIW")
        if crashes and compute_constraints(inertia, modulus).max() > 0.3:
            raise Crash("it yields")
        unit = np.diag(np.r_[1, scales])
        gradients = {
            name: {
                "A": unit[0],
                "I": -unit[1] * bending[index] / inertia[index] ** 2,
                "W": -unit[2 + index] * stressing[index] / modulus[index] ** 2,
            }
            for index, name in enumerate(design)
        }
        return Outcome(area.sum(), compute_constraints(inertia, modulus) * scales, gradients=gradients)

    all_designs = np.array(list(itertools.product(range(rows), repeat=segments)))
    optimum = (
        areas[all_designs]
        .sum(axis=1)[(compute_constraints(inertias[all_designs], moduli[all_designs]) <= 0).all(axis=1)]
        .min()
    )
    catalog = Catalog({"A": areas, "I": inertias, "W": moduli, "unused": [None, *range(rows - 1)]})
    return function, {f"segment {index}": Choice(catalog) for index in range(segments)}, optimum


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("segments", "rows", "crashes"), [(4, 12, False), (4, 12, True), (2, 300, False)])
def test_minimize_with_gradients_reaches_enumerated_optimum(seed, segments, rows, crashes):
    function, variables, optimum = build_stepped_cantilever(seed, segments, rows, crashes)
    calls = []
    result = minimize(lambda design: calls.append(repr(design)) or function(design), variables, seed=seed)
    assert result.feasible
    assert result.objective == pytest.approx(optimum, rel=1e-12)
    assert len(set(calls)) == len(calls) == result.evaluations
    assert result.evaluations_to_best <= (40 if crashes else 15)


def test_minimize_finds_unconstrained_optimum():
    centre = np.array([0.52, -1.27, 2.01])
    grid = Choice(Catalog({"x": np.arange(-30, 31) / 10}))

    def evaluate_quadratic(design):
        offset = np.array([part["x"] for part in design.values()]) - centre
        return Outcome(
            offset @ offset - 5, gradients={name: {"x": 2 * offset[index]} for index, name in enumerate(design)}
        )

    result = minimize(evaluate_quadratic, dict.fromkeys("abc", grid))
    assert [part["x"] for part in result.design.values()] == [0.5, -1.3, 2.0]


def test_minimize_accepts_problem_start_and_progress():
    seen = []
    result = minimize(
        Problem(evaluate_tie, TIE_VARIABLES), start={"bar": "5"}, progress=lambda trial, best: seen.append(best)
    )
    assert (result.trials[0].design["bar"].name, result.design["bar"].name) == ("5", "31")
    assert result.best.outputs == {"stress": 30.5 / 31}
    assert seen[-1] is result.best
    assert len(seen) == result.evaluations


def test_minimize_recovers_from_initial_crashes():
    result = minimize(lambda design: np.nan if design["bar"]["A"] > 50 else evaluate_tie(design), TIE_VARIABLES)
    assert result.trials[0].crash
    assert result.objective == 31


def test_minimize_all_crashes_gives_infeasible_result():
    result = minimize(lambda design: np.nan, TIE_VARIABLES)
    assert not result.feasible
    assert np.isnan(result.objective)


def test_minimize_infeasible_problem_gives_least_violation():
    result = minimize(evaluate_tie, {"bar": Choice(Catalog({"A": np.arange(1.0, 21)}))})
    assert (result.feasible, result.objective) == (False, 20)


def test_minimize_propagates_function_error():
    with pytest.raises(ZeroDivisionError):
        minimize(lambda design: 1 / 0, TIE_VARIABLES)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda design: None, {}, "Return one number"),
        (lambda design: (1.0, [0.5, 0.2]), {}, "Return one number"),
        (lambda design: Outcome(1, [0], gradients={"bar": {"A": [1]}}), {}, "Give 2 finite numbers"),
        (lambda design: Outcome(1, gradients={"bars": {"A": [1]}}), {}, 'Did you mean "bar"'),
        (lambda design: Outcome(1, gradients={"bar": {"B": [1]}}), {}, 'no column "B"'),
        (evaluate_tie, {"method": "atuo"}, 'no method "atuo"'),
        (evaluate_tie, {"budget": 0}, "budget is 0"),
        (evaluate_tie, {"start": {"bar": "huge"}}, 'no row "huge"'),
    ],
)
def test_minimize_rejects_invalid_input(function, options, message):
    with pytest.raises(InputError, match=message):
        minimize(function, TIE_VARIABLES, **options)


def build_choice_problem(seed, variables=5, rows=4):
    rng = np.random.default_rng(seed)
    objectives = 1 + seed % 3
    variable = np.repeat(np.arange(variables), rows)
    return rng.normal(size=objectives + 6) - 0.5, rng.normal(size=(objectives + 6, len(variable))), objectives, variable


@pytest.mark.parametrize("seed", range(30))
def test_lp_relaxation_matches_highs(seed):
    values, changes, objectives, variable = build_choice_problem(seed)
    is_objective = np.arange(len(values)) < objectives
    expected = linprog(
        np.r_[0 * variable, 1],
        np.column_stack([changes, -1.0 * is_objective]),
        -values,
        np.column_stack([variable == np.arange(5)[:, None], np.zeros(5)]),
        np.ones(5),
        bounds=[(0, 1)] * len(variable) + [(None, None)],
    )
    feasible, multipliers, _ = solve_lp_relaxation(changes.T.copy(), values, np.arange(0, 21, 4), objectives)
    assert feasible == expected.success
    if feasible:
        bound = values @ multipliers + (multipliers @ changes).reshape(5, 4).min(axis=1).sum()
        assert bound == pytest.approx(expected.fun, abs=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_subproblem_selects_best_unvisited_design(seed):
    values, changes, objectives, variable = build_choice_problem(seed)
    all_designs = np.array(list(itertools.product(range(4), repeat=5))) + 4 * np.arange(5)
    totals = values[:, None] + changes[:, all_designs].sum(axis=2)
    is_feasible = (totals[objectives:] <= 0).all(axis=0)
    ranked = all_designs[is_feasible][totals[:objectives, is_feasible].max(axis=0).argsort()]
    rng = np.random.default_rng(seed)
    keys = rng.integers(2**62, size=20)
    seen = np.sort(np.bitwise_xor.reduce(keys[ranked[:2]], axis=1))
    problem = Subproblem.from_responses(SeparableModel(values, changes, objectives), variable, np.inf)
    chosen = problem and problem.solve(np.arange(20) % 4 == 0, keys, seen, rng, use_annealing=True)
    assert ([] if chosen is None else [chosen.tolist()]) == ranked[2:3].tolist()
