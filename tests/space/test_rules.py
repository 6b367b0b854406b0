import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from designfold import (
    Catalog,
    Choice,
    Crash,
    FeasibleRegion,
    InputError,
    Integer,
    Outcome,
    Problem,
    Real,
    Rule,
    minimize,
)
from designfold.files import Comparison
from designfold.regions import AllOf, Inequality, Input, Region, Term
from designfold.space import Design, from_unit

UNIT_INTERVAL = Real(0, 1)
FOUR_REALS = dict.fromkeys("abcd", UNIT_INTERVAL)
BEAMS = Catalog(
    {"A [cm2]": [10, 20, 30, 40], "web depth": [4, 3, 2, 1], "family": ["I", "I", "H", "H"]},
    names=["S", "M", "L", "XL"],
)
MIXED_VARIABLES = {
    "a": Real(-1, 2), "b": Real(0.01, 10, log=True), "n": Integer(1, 8), "fluid": Choice(["water", "oil", "air"]),
    "beam": Choice(BEAMS), "column": Choice(BEAMS), "inlet T": Real(0, 200), "lambda": Choice([0.5, 2, 4]),
    "braced": Choice([True, False]),
}  # fmt: skip


def build_problem(variables, rules):
    return Problem(lambda design: 0.0, variables, rules=rules)


def sample_uniform(variables, count=300):
    return from_unit(variables.values(), np.random.default_rng(0).random((count, len(variables))))


def sample_feasible(variables, rules, count=400):
    problem = build_problem(variables, rules)
    encoded_designs = problem.rules.sample(count, np.random.default_rng(1))
    assert problem.allows(encoded_designs).all()
    assert len(np.unique(encoded_designs, axis=0)) == len(encoded_designs) <= count
    return encoded_designs


def build_variables(count, variable=UNIT_INTERVAL):
    return {f"x{index}": variable for index in range(count)}


@pytest.mark.parametrize(
    ("text", "predicate"),
    [
        ("n <= 2 * b", lambda d: d["n"] <= 2 * d["b"]),
        ("1 <= a/b <= 3", lambda d: 1 <= d["a"] / d["b"] <= 3),
        ("a² + b^2 ≥ 1e0", lambda d: d["a"] ** 2 + d["b"] ** 2 >= 1),
        ("beam.A > column.A", lambda d: d["beam"]["A"] > d["column"]["A"]),
        ("beam.`web depth` >= n", lambda d: d["beam"]["web depth"] >= d["n"]),
        ('fluid != "water" or `inlet T` < 100', lambda d: d["fluid"] != "water" or d["inlet T"] < 100),
        ("'oil' = fluid and inlet T > 50", lambda d: d["fluid"] == "oil" and d["inlet T"] > 50),
        ("not (n < 3 or (a > 0 and n != 5))", lambda d: not (d["n"] < 3 or (d["a"] > 0 and d["n"] != 5))),
        ("beam.family = column.family", lambda d: d["beam"]["family"] == d["column"]["family"]),
        ('beam != column and beam not in ["S", "L"]', lambda d: d["beam"].name not in ("S", "L", d["column"].name)),
        ("n in [2, 4] or lambda == 2", lambda d: d["n"] in (2, 4) or d["lambda"] == 2),
        ("braced = True or n > 6", lambda d: d["braced"] or d["n"] > 6),
        ("braced != false", lambda d: d["braced"]),
        ('n <= where(fluid = "air", 2, 6)', lambda d: d["n"] <= (2 if d["fluid"] == "air" else 6)),
        ("abs(a - 1) <= min(b, 0.5)", lambda d: abs(d["a"] - 1) <= min(d["b"], 0.5)),
        ("abs(a) >= 0.5 and max(a, b) > 1", lambda d: abs(d["a"]) >= 0.5 and max(d["a"], d["b"]) > 1),
        ("not sqrt(a) > 1", lambda d: 0 <= d["a"] <= 1),
    ],
)
def test_text_rule_matches_python_predicate(text, predicate):
    problem = build_problem(MIXED_VARIABLES, text)
    encoded_designs = sample_uniform(MIXED_VARIABLES)
    expected = np.array([predicate(Design(problem, encoded_design)) for encoded_design in encoded_designs])
    assert 0 < expected.mean() < 1
    assert (problem.rules.holds(encoded_designs) == expected).all()
    assert (build_problem(MIXED_VARIABLES, predicate).rules.holds(encoded_designs) == expected).all()
    inequalities, equalities = problem.rules.residuals(encoded_designs)
    assert ((inequalities <= 0).all(axis=1) & (equalities == 0).all(axis=1) == expected).all()
    repaired = problem.rules.repair(encoded_designs)
    assert (repaired[expected] == encoded_designs[expected]).all()
    assert (problem.allows(repaired) | (repaired == encoded_designs).all(axis=1)).all()


def test_rule_attribute_with_unit_like_suffix_keeps_full_name():
    pipes = {"pipe": Choice(Catalog({"d_in": [3, 1], "d": [1, 3], "t_mm": [1, 2]}))}
    for text, row in (("pipe.d_in > 2", 0), ("pipe.d > 2", 1), ("pipe.t_mm < 2", 0), ("pipe.t > 1", 1)):
        assert build_problem(pipes, text).rules.every().tolist() == [[row]]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("beam.AA > 1", 'the rule "beam.AA > 1": there is no variable or attribute "beam.AA". Did you mean "beam.A"'),
        ('fluid = "watter"', 'no value "watter". Did you mean "water"'),
        ("beam > 2", '"beam" is not numeric'),
        ("fluid = 1", '"fluid" is not numeric'),
        ("a + b", "compares nothing"),
        ("a <= 0,5", "stray comma"),
        ("n = 1 or 2", "take comparisons"),
        ("1 < 2", "contains no variable"),
        ("a <= 2 b", "cannot be read"),
        ("a[0] < 1", 'formula "a.0. < 1" holds something other than arithmetic'),
        ("a" + "+a" * 400 + " < 1", "nested more than"),
        ("sqr(a) < 1", 'Did you mean "sqrt"'),
        (3, "a rule is 3. Give a text"),
        (FeasibleRegion(), "not fitted"),
    ],
)
def test_invalid_rule_raises_input_error(rule, message):
    with pytest.raises(InputError, match=message):
        build_problem(MIXED_VARIABLES, [rule])


def test_function_rule_must_return_boolean():
    with pytest.raises(InputError, match=r'the rule "slack" gave .* Return True or False'):
        sample_feasible(FOUR_REALS, Rule(lambda design: design["a"] - 0.5, name="slack"))


def test_comparison_constraint_values_are_unscaled():
    limit = Comparison.from_text("0 < x.stress <= 235 and abs(`the gain` - 10) <= 0.5")
    assert limit.names == ("x.stress", "the gain")
    constraint_values = limit.compute_constraint_values(
        {"x.stress": np.array([250.0, 0.0]), "the gain": np.array([9.0, np.nan])}
    )
    assert constraint_values[0].tolist() == [-250, 15, -1.5, 0.5]
    assert (constraint_values[1] > 0).tolist() == [True, False, True, True]


def test_problem_copy_and_pickle_keep_rules():
    problem = Problem(bool, FOUR_REALS, rules=["a + b = 1", Rule("c < d", name="order")])
    assert not build_problem(FOUR_REALS, None).rules
    assert not replace(problem, rules=[]).rules
    for copy in (replace(problem, tolerance=1.0), pickle.loads(pickle.dumps(problem))):
        assert copy.rules.broken([0.5, 0.5 + 2e-9, 0.3, 0.3]) == ["a + b = 1", "order"]
        assert copy.allows([[0.5, 0.5 + 5e-10, 0, 1], [1.5, -0.5, 0, 1]]).tolist() == [True, False]


@pytest.mark.slow
def test_equality_tolerance_follows_scale():
    assert not build_problem({"a": Real(0, 1e-9)}, "a = 5e-10").rules.holds([[6e-10]])[0]
    assert not build_problem(dict.fromkeys("ab", Real(0, 1e8)), "a * b = 1").rules.holds([[1, 1.001]])[0]
    encoded_designs = sample_feasible(dict.fromkeys("ab", Real(0, 1e11)), "a + 0.3 * b = 7e10")
    assert len(encoded_designs) > 100
    assert encoded_designs @ [1, 0.3] == pytest.approx(7e10, rel=1e-14)


def test_repair_finds_nearest_design_under_linear_rules():
    variables = {"a": UNIT_INTERVAL, "b": Real(0, 10), "c": Real(-2, 2), "d": UNIT_INTERVAL}
    low = np.array([0, 0, -2, 0])
    span = np.array([1, 10, 4, 1])
    encoded_designs = sample_uniform(variables, 40)
    repaired = build_problem(variables, ["a + b + c = 1", "d <= 2*a", "c >= d - 0.5"]).rules.repair(encoded_designs)
    coefficients = np.array([[1, 1, 1, 0], [-2, 0, 0, 1], [0, 0, -1, 1]])
    limits = np.array([[1, -9, -9], [1, 0, 0.5]]) - coefficients @ low
    linear_constraints = list(map(optimize.LinearConstraint, coefficients * span, *limits))
    for start, unit_point in zip((encoded_designs - low) / span, (repaired - low) / span, strict=True):
        options = {"constraints": linear_constraints, "bounds": [(0, 1)] * 4, "method": "SLSQP", "tol": 1e-13}
        nearest = optimize.minimize(lambda x, start=start: ((x - start) ** 2).sum(), start, **options).x
        assert unit_point == pytest.approx(nearest, abs=1e-5)


def test_repair_of_chain_matches_isotonic_regression():
    variables = build_variables(12)
    encoded_designs = sample_uniform(variables, 50)
    repaired = build_problem(variables, " <= ".join(variables)).rules.repair(encoded_designs)
    assert repaired == pytest.approx(
        np.array([optimize.isotonic_regression(encoded_design).x for encoded_design in encoded_designs]), abs=1e-9
    )
    assert (np.diff(repaired) >= 0).all()


def test_repair_handles_nonlinear_log_disjunctive_and_integer_rules():
    encoded_designs = 0.15 + 0.85 * sample_uniform(FOUR_REALS)
    circle = build_problem(FOUR_REALS, "a² + b² = 0.25").rules.repair(encoded_designs)
    assert circle[:, :2] == pytest.approx(
        0.5 * encoded_designs[:, :2] / np.hypot(*encoded_designs.T[:2])[:, None], abs=1e-5
    )
    assert (circle[:, 2:] == encoded_designs[:, 2:]).all()
    log_variables = dict.fromkeys("ab", Real(1e-4, 1, log=True))
    assert build_problem(log_variables, "a * b = 1e-4").rules.repair([[1e-2, 1]]) == pytest.approx(
        np.array([[1e-3, 0.1]])
    )
    disjunction_designs = build_problem({"a": UNIT_INTERVAL}, "a = 0 or a >= 0.8").rules.repair([[0.3], [0.5]])
    assert disjunction_designs[0, 0] == 0
    assert disjunction_designs[1, 0] == pytest.approx(0.8)
    integer_variables = build_variables(6, Integer(0, 40))
    integer_designs = build_problem(integer_variables, " + ".join(integer_variables) + " = 40").rules.repair(
        sample_uniform(integer_variables)
    )
    assert (integer_designs.sum(axis=1) == 40).all()
    assert (integer_designs % 1 == 0).all()
    assert integer_designs.min() >= 0


@pytest.mark.slow
def test_sample_returns_exact_single_feasible_design():
    assert sample_feasible({"a": UNIT_INTERVAL, "b": Real(-3, 9)}, ["a = 0.3", "a + b = 0.3"]).tolist() == [[0.3, 0]]
    assert sample_feasible({"a": UNIT_INTERVAL, "b": UNIT_INTERVAL}, "a + b = 2").tolist() == [[1, 1]]


@pytest.mark.slow
def test_sample_is_uniform_on_simplex():
    encoded_designs = sample_feasible(build_variables(20), " + ".join(build_variables(20)) + " = 1")
    assert np.abs(encoded_designs.sum(axis=1) - 1).max() < 1e-12
    assert encoded_designs.min() > 0
    assert stats.kstest(encoded_designs.ravel(), stats.beta(1, 19).cdf).statistic < 0.03


@pytest.mark.slow
def test_sample_covers_thin_feasible_sets():
    chain = sample_feasible(build_variables(12), " <= ".join(build_variables(12)))
    assert chain.mean(axis=0) == pytest.approx(np.arange(1, 13) / 13, abs=0.04)
    narrow_values = sample_feasible(FOUR_REALS, "a >= 0.99999")[:, 0]
    assert stats.kstest(narrow_values, stats.uniform(0.99999, 1e-5).cdf).statistic < 0.15
    sums = sample_feasible(build_variables(6, Integer(0, 40)), " + ".join(build_variables(6)) + " = 40")
    assert sums.std() == pytest.approx(stats.betabinom(40, 1, 5).std(), rel=0.15)
    lattice = sample_feasible(build_variables(3, Integer(0, 1000)), "31*x0 + 57*x1 + 73*x2 = 10001")
    assert len(lattice) > 20
    assert (lattice @ [31, 57, 73] == 10001).all()
    areas = np.random.default_rng(0).uniform(1, 100, 283)
    parts = build_variables(10, Choice(Catalog({"A": areas})))
    rows = sample_feasible(parts, " > ".join(f"{name}.A" for name in parts)).astype(int)
    assert len(rows) > 200
    assert (np.diff(areas[rows]) < 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "rules", "message"),
    [
        (
            FOUR_REALS,
            ["a + b >= 1.5", "c < d", "a + b <= 1"],
            'meets the rules "a . b >= 1.5" and "a . b <= 1" together',
        ),
        (FOUR_REALS, ["c < d", "a * b >= 2"], 'was found that meets the rule "a . b >= 2", though one may exist'),
        (build_variables(3, Integer(0, 1000)), "2*x0 + 4*x1 + 6*x2 = 1001", "no design within the bounds meets"),
        (MIXED_VARIABLES, ["beam.A * n = 35", "a > 0"], 'bounds meets the rule "beam.A . n = 35". Relax'),
        (FOUR_REALS, "a < 1/0", "meets the rule"),
        ({"k": Real(5, 5)}, "k < 5", "bounds meets the rule"),
    ],
)
def test_minimize_reports_infeasible_rules_before_evaluating(variables, rules, message):
    with pytest.raises(InputError, match=message):
        minimize(lambda design: pytest.fail("it ran"), variables, rules=rules)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "boundary"])
def test_minimize_evaluates_only_feasible_designs(method):
    def function(design):
        return Outcome(design["b"] - design["d"], [design["a"] - 0.6])

    result = minimize(function, FOUR_REALS, rules=["a + b + c = 1", "d <= 2*a"], method=method, budget=25)
    a, b, c, d = np.array([trial.design.codes for trial in result.trials]).T
    assert len(a) > 5
    assert np.abs(a + b + c - 1).max() <= 1e-9
    assert (d <= 2 * a).all()


@pytest.mark.parametrize("costs", [None, [BEAMS["A"]] * 3])
def test_exhaustive_search_respects_rules(costs):
    def function(design):
        x, y, z = (part["A"] for part in design.values())
        return Outcome(x + y + z, [9000 - x * y * z])

    problem = Problem(function, dict.fromkeys("xyz", Choice(BEAMS)), costs=costs, rules=["x.A > y.A", "z != x"])
    result = minimize(problem, method="exhaustive")
    allowed = {(x, y, z) for x, y, z in product(BEAMS["A"], repeat=3) if x > y and z != x}
    evaluated = {tuple(part["A"] for part in trial.design.values()) for trial in result.trials}
    assert evaluated == allowed if costs is None else evaluated < allowed
    assert result.objective == min(sum(areas) for areas in allowed if np.prod(areas) >= 9000)


@pytest.mark.slow
def test_saved_region_constrains_later_search(tmp_path):
    def function(design):
        if design["x"] + design["y"] > 1.2:
            raise Crash("diverged")
        return (design["x"] - 0.7) ** 2 + (design["y"] - 0.7) ** 2

    constants = {"k": Real(5, 5), "part": Choice(Catalog({"A": [1.0]})), "fluid": Choice(["water"])}
    variables = {"x": UNIT_INTERVAL, "y": UNIT_INTERVAL, "z": Real(0, 2), **constants}
    minimize(function, variables, rules="z = 2 * x", method="boundary", budget=60).region().save(tmp_path / "r.json")
    rules = ["z = 2 * x", FeasibleRegion.load(tmp_path / "r.json")]
    result = minimize(function, dict(reversed(variables.items())), rules=rules, budget=15)
    assert result.objective == pytest.approx(0.02, abs=0.004)
    assert max(trial.design["x"] + trial.design["y"] for trial in result.trials) < 1.22


def test_region_rule_matches_inputs_by_name_and_agrees_with_predict():
    variables = {"fluid": Choice(["water", "oil"]), "L": Real(1, 5), "beam": Choice(BEAMS), "free": UNIT_INTERVAL}
    problem = build_problem(variables, ())
    encoded_designs = sample_uniform(variables)
    designs = [Design(problem, encoded_design) for encoded_design in encoded_designs]
    table = pd.DataFrame([{"beam.A [cm2]": d["beam"]["A"], "L": d["L"], "fluid": d["fluid"]} for d in designs])
    passed = table["beam.A [cm2]"] >= table["L"] * np.where(table["fluid"] == "oil", 5, 10)
    region = FeasibleRegion().fit(table, passed)
    assert (build_problem(variables, region).rules.holds(encoded_designs) == region.predict(table)).all()
    for change, message in (
        ({"beam": Choice(Catalog({"A [mm2]": [1, 2]}))}, '"beam.A" in cm2, but here that is in mm2'),
        ({"beam": Choice(Catalog({"Ax": [1, 2]}))}, 'depends on beam.A, but .* Did you mean "beam.Ax"'),
        ({"fluid": UNIT_INTERVAL}, "for a category"),
        ({"fluid": Choice(["tea"])}, 'knows "fluid" as oil, water, but here that is tea'),
        ({"L": Choice(["long"])}, "for a number"),
    ):
        with pytest.raises(InputError, match=message):
            build_problem(variables | change, region)
    with pytest.warns(UserWarning, match=r"fluid in \[oil\]"):
        assert not sample_feasible(variables | {"fluid": Choice(["oil", "tea"])}, region)[:, 0].any()


def test_region_rule_limits_extrapolation():
    inequality = AllOf((Inequality((Term(1, "x0"), Term(1, "x1")), "<=", 12),))
    region = FeasibleRegion.from_region(Region((Input("x0", "", 0, 10), Input("x1", "", 0, 10)), inequality))
    variables = {"u": Real(-50, 10), "v": Real(0, 10)}
    encoded_designs = [[-0.9, 5], [-1.1, 5], [8, 5]]
    with pytest.warns(UserWarning, match="keeps to -1 <= u <= 10"):
        assert build_problem(variables, region).rules.holds(encoded_designs).tolist() == [True, False, False]
    assert build_problem(variables, Rule(region, extrapolate=True)).rules.holds(encoded_designs).tolist() == [
        True,
        True,
        False,
    ]
    with pytest.raises(InputError, match="2 columns without names"):
        build_problem(FOUR_REALS, region)
