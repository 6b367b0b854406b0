"""Extreme input values raise an error that names their location, and extreme results are still reported."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.studies import run_cli
from support.trusses import build_triangle_model

from designfold import Catalog, FeasibleRegion, InputError, Optimizer, Real, build_structure, write_study


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("section", "key", "value", "expected"),
    [
        ("nodes", "x", 1e200, r"nodes, entry 1 \(id a\), x: found 1e\+200"),
        ("loads", "fy", -1e300, r"loads, entry 1 .*fy: found -1e\+300"),
        ("loads", "fy", 10**400, r"loads, entry 1 .*fy: found 1000"),
        ("groups", "name", "a\ud800", r"groups, entry 1 .*a\\ud800\" holds a lone surrogate"),
    ],
    ids=["coordinate", "load", "integer", "surrogate"],
)
def test_build_structure_rejects_extreme_value(section, key, value, expected):
    model = build_triangle_model()
    model[section][0] |= {key: value}
    with pytest.raises(InputError, match=expected):
        build_structure(model)


def test_build_structure_rejects_tiny_modulus():
    with pytest.raises(InputError, match="E: found 1e-300"):
        build_structure(build_triangle_model(materials={"steel": {"E": 1e-300, "density": 7850}}))


@pytest.mark.parametrize("command", ["region t.csv --label result", "map t.csv", "tell s.toml t.csv"])
def test_table_extreme_value_error_names_row(command):
    Path("t.csv").write_text("x,f,result\n0.1,1,pass\n1e308,2,fail\n0.3,4,pass\n0.7,3,fail\n")
    Path("s.toml").write_text('minimize = ["f"]\n[variables]\nx = { low = 0, high = 1 }\n')
    message = run_cli(*command.split(), expected_status=2).stderr
    assert "row 3" in message
    assert '"1e308" is not within' in message


def test_python_api_rejects_extreme_values():
    with pytest.raises(InputError, match=r"rows 1, counted from 0, such as '1e\+308'"):
        FeasibleRegion().fit([[0], [1e308], [2]], [True, False, False])
    with pytest.raises(InputError, match=r"1e\+308"):
        Real(0, 1e308)
    with pytest.raises(InputError, match=r"row 2.*lone surrogate"):
        Catalog({"A": [1, 2]}, names=["a", json.loads('"\\udc00"')])


@pytest.mark.slow
def test_write_study_trial_far_outside_bounds():
    optimizer = Optimizer({"x": Real(1, 2), "y": Real(1, 2)})
    for x, y in [(1e100, 1), *np.random.default_rng(0).uniform(1, 2, (12, 2))]:
        optimizer.tell({"x": x, "y": y}, y)
    assert "Influence on" in write_study("out", optimizer.result())[0].read_text("utf-8")


@pytest.mark.slow
def test_write_study_maximum_float_objective():
    optimizer = Optimizer({"x": Real(0, 1)})
    for x in np.linspace(0, 1, 6):
        optimizer.tell({"x": x}, np.finfo(float).max if x > 0.7 else 1 + x)
    write_study("out", optimizer.result())
    assert "1.7976931348623157e+308" in Path("out/trials.csv").read_text()
