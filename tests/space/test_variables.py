import numpy as np
import pytest

from designfold import Catalog, Choice, Design, InputError, Integer, Outcome, Problem, Real, minimize
from designfold.methods.registry import METHODS
from designfold.space import from_unit, to_unit

BEAMS = Catalog({"A": [1.0, 2.0, 4.0]}, names="SML")
MIXED_VARIABLES = {"x": Real(0, 1), "n": Integer(1, 8), "beam": Choice(BEAMS), "fluid": Choice(["water", "glycol"])}


@pytest.mark.parametrize(
    "variable", [Real(1e-4, 0.2, log=True), Real(0.1, 0.3), Real(5, 5), Real(0.3, 0.3, log=True), Real(-1e307, 1e307)]
)
def test_real_from_unit_stays_within_bounds(variable):
    unit_values = np.r_[0, 1, 1e-17, 1 - 1e-16, np.random.default_rng(0).random(2000)]
    values = variable.from_unit(unit_values)
    assert values[:2].tolist() == [variable.low, variable.high] == [values.min(), values.max()]
    assert variable.to_unit(values) == pytest.approx(unit_values if variable.low < variable.high else 0.5, abs=1e-12)


def test_real_log_midpoint_is_geometric_mean():
    assert Real(1, 100, log=True).from_unit(np.array([0.5])) == pytest.approx(10)


def test_from_unit_gives_discrete_values_equal_bins():
    variables = [Integer(-1, 2), Choice(BEAMS)]
    encoded_designs = from_unit(variables, np.tile((np.arange(120)[:, None] + 0.5) / 120, 2))
    assert [np.unique(column, return_counts=True)[1].tolist() for column in encoded_designs.T] == [[30] * 4, [40] * 3]
    assert from_unit(variables, np.array([[0.0, 0.0], [1.0, 1.0]])).tolist() == [[-1, 0], [2, 2]]
    assert (from_unit(variables, to_unit(variables, encoded_designs)) == encoded_designs).all()


def test_design_decodes_each_value_to_its_type():
    problem = Problem(len, MIXED_VARIABLES)
    design = Design(problem, problem.encode({"x": 1, "n": 3.0, "beam": "M", "fluid": "glycol"}))
    assert design.codes.tolist() == [1, 3, 1, 1]
    assert [type(design[name]) for name in ("x", "n", "fluid")] == [float, int, str]
    assert repr(design) == "{'x': 1.0, 'n': 3, 'beam': 'M', 'fluid': 'glycol'}"
    assert (problem.encode(design) == design.codes).all()
    assert not hasattr(design, "rows")


def test_plain_choice_preserves_object_identity():
    options = [None, (1, 2), min, "", " a", 2.5, True, "007"]
    received = []
    minimize(lambda design: received.append(design["v"]) or 0.0, {"v": Choice(options)}, method="exhaustive")
    assert sorted(map(id, received)) == sorted(map(id, options))


@pytest.mark.parametrize("method", ["exhaustive", "annealing", "simplex-evolution"])
def test_catalog_method_accepts_plain_choices(method):
    def compute_cost(design):
        return (design["k"] - 5) ** 2 + len(design["fluid"]) + design["beam"]["A"]

    variables = {"k": Choice([9, 4, 1]), "fluid": MIXED_VARIABLES["fluid"], "beam": MIXED_VARIABLES["beam"]}
    assert (
        minimize(compute_cost, variables, method=method, start={"k": 9, "fluid": "glycol", "beam": "L"}).objective == 7
    )


@pytest.mark.parametrize("method", [name for name in METHODS if "choices" in METHODS[name].requirements])
def test_catalog_method_with_real_variable_suggests_other_methods(method):
    with pytest.raises(
        InputError, match=r'only catalogs and choices, but "x" is Real.*fit: "auto", "gtm", "boundary"\.'
    ):
        minimize(pytest.fail, MIXED_VARIABLES, method=method)


def test_relaxation_method_rejects_plain_choice():
    with pytest.raises(InputError, match=r'"k" has no column of numbers.*"exhaustive"'):
        minimize(pytest.fail, {"beam": MIXED_VARIABLES["beam"], "k": Choice([3])}, method="cma-es")


@pytest.mark.slow
def test_boolean_result_sets_feasibility():
    result = minimize(lambda design: design["beam"]["A"] > 3, {"beam": MIXED_VARIABLES["beam"]}, method="exhaustive")
    assert {trial.design["beam"].name: trial.feasible for trial in result.trials} == {"S": False, "M": False, "L": True}
    assert minimize(lambda design: Outcome(0), {"x": Real(5, 5)}, method="boundary").stopped == "exhausted"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Real(2, 1), "Swap"),
        (lambda: Real(0, np.inf), "not a finite number"),
        (lambda: Real(np.nan, 1), "not a finite number"),
        (lambda: Real("0", 1), "not a finite number"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Integer(0.5, 3), "whole ends"),
        (lambda: Choice([]), "empty"),
        (lambda: Choice("beams.csv"), "Catalog or a list"),
        (lambda: Choice({"A": [1, 2]}), "Catalog or a list"),
        (lambda: Choice({"a", "b"}), "Catalog or a list"),
        (lambda: Choice([1, "1"]), 'named "1"'),
        (lambda: Problem(len, {"x": (0, 1)}), r"Real\(low, high\)"),
        (lambda: Problem(len, {"x": Real(0, 1)}).encode({"x": 2}), '"x": it is 2. Give a number from 0.0 to 1.0'),
        (lambda: Problem(len, {"n": Integer(0, 3)}).encode({"n": 1.5}), "whole number"),
        (lambda: Problem(len, {"f": MIXED_VARIABLES["fluid"]}).encode({"f": "watr"}), 'Did you mean "water"'),
        (lambda: Problem(len, MIXED_VARIABLES).encode({}), '"x": it has no value'),
    ],
)
def test_invalid_variable_or_value_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
