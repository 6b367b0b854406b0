import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from designfold import FeasibleRegion, InputError

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, (400, 2))
X_TEST = RNG.uniform(0, 10, (5000, 2))


def is_feasible(points):
    return points[:, 0] + points[:, 1] <= 12


def make_table(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"Torque [Nm]": rng.uniform(0, 80, row_count), "grade": rng.choice(["low", "high"], row_count)}
    )
    return table, table["Torque [Nm]"] <= np.where(table["grade"] == "high", 60, 30)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The labels do not say", "ignore:Skipping check")
def test_estimator_passes_scikit_learn_checks():
    check_estimator(FeasibleRegion())


@pytest.mark.slow
def test_cli_and_conditions_do_not_import_scikit_learn():
    code = "import sys, designfold.cli, designfold.regions.conditions; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_predict_matches_inequalities_and_python_export():
    region = FeasibleRegion().fit(X.tolist(), is_feasible(X).tolist())
    namespace = {}
    exec(region.export("python"), namespace)
    predicted = region.predict(X_TEST)
    assert (predicted != is_feasible(X_TEST)).mean() < 0.02
    assert predicted.tolist() == region.region_.contains(X_TEST).tolist() == list(map(namespace["feasible"], X_TEST))
    assert "x0" in str(region)
    assert str(region) == str(FeasibleRegion().fit(X, is_feasible(X)))
    assert roc_auc_score(is_feasible(X_TEST), region.decision_function(X_TEST)) > 0.99


@pytest.mark.parametrize(
    ("pass_label", "fail_label"),
    [(1, 0), (1, -1), (True, False), ("feasible", "infeasible"), ("OK", "NG"), ("completed", "failed"), ("yes", "no")],
)
def test_passing_label_inferred_from_meaning(pass_label, fail_label, tmp_path):
    region = FeasibleRegion(["linear"]).fit(X, np.where(is_feasible(X), pass_label, fail_label))
    region.save(tmp_path / "r.json")
    for estimator in (region, FeasibleRegion.load(tmp_path / "r.json")):
        assert estimator.region_.contains(np.array([[1.0, 1.0], [9.0, 9.0]])).tolist() == [True, False]
        assert estimator.predict([[1, 1], [9, 9]]).tolist() == [pass_label, fail_label]


def test_passing_label_ambiguous_requires_parameter():
    labels = np.where(is_feasible(X), "dry", "wet")
    with pytest.warns(UserWarning, match="'wet' is taken"):
        FeasibleRegion(["linear"]).fit(X, labels)
    assert FeasibleRegion(["linear"], passing="dry").fit(X, labels).region_.contains(np.ones((1, 2))).all()
    assert FeasibleRegion(["linear"], passing=0).fit(X, 1 - is_feasible(X)).region_.contains(np.ones((1, 2))).all()
    with pytest.raises(InputError, match="no label"):
        FeasibleRegion(passing="damp").fit(X, labels)


def test_fit_data_frame_keeps_names_units_and_categories(tmp_path):
    region = FeasibleRegion().fit(*make_table())
    test_table, passed = make_table(2000, 1)
    assert [(column.name, column.unit, column.levels) for column in region.region_.inputs] == [
        ("Torque", "Nm", ()),
        ("grade", "", ("high", "low")),
    ]
    region.save(tmp_path / "r.json")
    for estimator in (region, FeasibleRegion.load(tmp_path / "r.json"), pickle.loads(pickle.dumps(region))):
        assert str(estimator) == str(region)
        assert (estimator.predict(test_table) != passed).mean() < 0.02
        assert (
            estimator.predict(test_table.assign(note="")[["note", "grade", "Torque [Nm]"]])
            == region.predict(test_table)
        ).all()
    new_table = pd.DataFrame({"Torque [Nm]": [10, 10, 10, -5], "grade": ["low", "other", None, "low"]})
    assert region.predict(new_table)[:3].tolist() == [True, False, False]
    assert region.outside(new_table).tolist() == [False, True, True, True]


def test_fit_numeric_categories_and_row_lists():
    table, passed = make_table()
    categorical_table = table.assign(grade=pd.Categorical(np.where(table["grade"] == "high", 7, 3)))
    assert FeasibleRegion().fit(categorical_table, passed).region_.inputs[1].levels == ("3", "7")
    region = FeasibleRegion().fit(table.to_numpy().tolist(), passed)
    assert region.predict([[45, "high"], [45, "low"]]).tolist() == [True, False]


def test_predict_unknown_category_matches_export():
    region = FeasibleRegion().fit([[*row, "ab"[index % 2]] for index, row in enumerate(X.tolist())], is_feasible(X))
    rows = [[1, 1, "a"], [1, 1, "c"]]
    namespace = {}
    exec(region.export("python"), namespace)
    assert region.predict(rows).tolist() == list(map(namespace["feasible"], rows)) == [True, True]
    assert region.outside(rows).tolist() == [False, True]


def test_measures_match_closed_form():
    grid = np.indices((41, 41)).reshape(2, -1).T / 4
    region = FeasibleRegion().fit(grid, grid.sum(axis=1) < 10.1)
    assert region.area_and_perimeter() == pytest.approx((51.2, 20.25 + 9.875 * 2**0.5), rel=0.03)
    assert region.flexibility_index([4, 4], [1, 1]).index == pytest.approx(1.06, abs=0.07)
    assert region.best_setpoint([1, 1]).index == pytest.approx(2.53, abs=0.04)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1, 2], [3, np.inf], [5, 6], [7, -np.inf]], [0, 1, 0, 1], '"x1": .* in rows 1, 3'),
        ([[1, 2], [3, "n/a"], [5, 6]], [0, 1, 0], '"x1": .* in rows 1,'),
        (pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [None, "x", None]}), [0, 1, 0], "every row has"),
        (pd.DataFrame({"id": [f"r{row}" for row in range(100)]}), [0, 1] * 50, "100 different texts"),
        ([[1], [2], [3]], ["ok", None, "ng"], "in rows 1,"),
        ([[1], [2], [3]], [1, 1, 1], "one class only"),
    ],
)
def test_fit_invalid_data_reports_rows(rows, labels, message):
    with pytest.raises(InputError, match=message):
        FeasibleRegion().fit(rows, labels)


def test_export_before_fit_raises():
    assert str(FeasibleRegion()) == "FeasibleRegion()"
    with pytest.raises(NotFittedError):
        FeasibleRegion().export("python")
