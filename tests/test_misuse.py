"""Incorrect calls to the public API raise an error instead of giving a wrong result."""

import numpy as np
import pandas as pd
import pytest

import designfold as df
from designfold import InputError, Optimizer, Outcome, Problem, Real, minimize

VARIABLES = {"x": Real(0, 1)}


def fail_if_called(design):
    raise AssertionError("the function was evaluated before the arguments were validated")


@pytest.mark.parametrize(
    "constraints",
    [True, [False], [0.2, np.True_], {"stress": True}, np.array([True, False]), pd.Series([True]), [[True]]],
    ids=repr,
)
def test_boolean_constraint_raises_input_error(constraints):
    with pytest.raises(InputError, match="True or False as a constraint"):
        minimize(lambda design: Outcome(design["x"], constraints), VARIABLES)
    with pytest.raises(InputError, match="True or False as a constraint"):
        Optimizer(VARIABLES).tell({"x": 0.5}, Outcome(1, constraints))


@pytest.mark.parametrize("constraints", [[], [0, 1], np.array([], dtype=bool), np.arange(2), {"stress": -1}])
def test_integer_constraints_are_accepted(constraints):
    trial = Optimizer(VARIABLES).tell({"x": 0.5}, Outcome(1, constraints))
    assert trial.feasible == (len(constraints) < 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: minimize(VARIABLES, fail_if_called), "Give the function first"),
        (lambda: minimize(fail_if_called, [Real(0, 1)]), "variables is of type list"),
        (lambda: Optimizer(Real(0, 1)), "variables is of type Real"),
        (lambda: minimize(fail_if_called, VARIABLES, method=None), 'no method "None"'),
        (lambda: minimize(fail_if_called, VARIABLES, options=["order"]), "options is of type list"),
        (lambda: minimize(fail_if_called, VARIABLES, start=[0.5]), "start: the design is of type list"),
        (lambda: minimize(fail_if_called, VARIABLES, limits=fail_if_called), "list of texts"),
        (lambda: minimize(fail_if_called, VARIABLES, progress=True), "progress is True"),
        (lambda: minimize(lambda design: Outcome(1, outputs=[1]), VARIABLES), "Name them"),
        (lambda: Optimizer(VARIABLES).tell(Optimizer(VARIABLES).ask(), 1.0), "Give one design"),
        (lambda: Problem(fail_if_called, VARIABLES, objectives={"mass": "max"}), "Give 1 or -1"),
        (lambda: Problem(fail_if_called, VARIABLES, objectives=["mass"]), "Give 1 or -1"),
        (lambda: df.size("model.toml"), "read_structure"),
        (lambda: df.check({}), "read_structure"),
        (lambda: df.write_report("report.html", minimize(lambda design: 1.0, VARIABLES, budget=1)), "use write_study"),
        (lambda: df.write_study(minimize(lambda design: 1.0, VARIABLES, budget=1), "out"), "Give the folder, and then"),
        (lambda: df.build_structure("model.toml"), "use read_structure"),
        (lambda: df.find_region(np.eye(2)), "FeasibleRegion"),
        (lambda: df.write_region("out", df.FeasibleRegion()), "what find_region returns"),
        (lambda: df.map_catalog("ipe"), "Give a Catalog"),
    ],
)
def test_argument_of_wrong_type_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_tell_accepts_data_frame_row_as_design():
    assert Optimizer(VARIABLES).tell(pd.DataFrame({"x": [0.25]}).iloc[0], 1.0).design["x"] == 0.25


def test_design_lookup_of_misspelled_name_suggests_variable():
    with pytest.raises(KeyError, match='Did you mean "span"'):
        minimize(lambda design: design["Span"], {"span": Real(0, 1)})
    assert minimize(lambda design: design.get("Span", 7) + ("Span" in design), VARIABLES, budget=1).objective == 7
