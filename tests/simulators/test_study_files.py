"""Reading study files, and the outputs of programs."""

import math
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.studies import run_cli

from designfold import Crash, FeasibleRegion, read_study
from designfold.simulators.outputs import OutputPattern, read_outputs

VALID_KEYS = {"command": '["python", "-V"]', "minimize": '["mass"]'}
VARIABLES = 'x = { low = 0, high = 4 }\nbeam = { catalog = "beams.csv" }'


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beams.csv").write_text("name,A,J\nS,1,\nM,2,5\n")
    Path("case").mkdir()
    Path("case/in.txt").write_text("title\n{{ beam.B }}\n")


def write_study_file(variables=VARIABLES, **keys):
    lines = [f"{key} = {value}" for key, value in (VALID_KEYS | keys).items() if value is not None]
    Path("s.toml").write_text("\n".join([*lines, "[variables]", variables]), encoding="utf-8")
    return "s.toml"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": '"python solver.py"'}, "command: .*list of arguments"),
        ({"command": '["no-such-solver"]'}, '"no-such-solver" is not found'),
        ({"command": '["python solver.py"]'}, "each argument apart"),
        ({"command": '["{{ beam }}"]'}, "Name it"),
        ({"command": '["python", "{{ y }}"]'}, 'no variable or attribute "y"'),
        ({"command": '["python", "{{ beam.J }}"]'}, "rows without this value"),
        ({"command": '["python", "{{ beam:.3f }}"]'}, "no format"),
        ({"command": None}, 'no "command".*ask and tell'),
        ({"timout": "5"}, 'Did you mean "timeout"'),
        ({"timeout": "0"}, "greater than 0"),
        ({"template": '"case"'}, r'in.txt, line 2, {{ beam.B }}: .*Did you mean "beam.[AJ]"'),
        ({"template": '"cases"'}, "no such directory"),
        ({"template": '"."'}, "contains the study file"),
        ({"minimize": None}, "no objective"),
        ({"maximize": '"mass"'}, "given twice"),
        ({"rules": '["y <= 2"]'}, 'no variable or attribute "y"'),
        ({"rules": '["x >= 5"]'}, "no design within the bounds"),
        ({"rules": '["gone.json"]'}, "gone.json"),
        ({"limits": '["beam.I <= 2"]'}, 'no output or variable "beam.I"'),
        ({"limits": '["stres <= 2"]', "outputs": '["mass", "stress"]'}, 'limits, "stres <= 2": .*mean "stress"'),
        ({"outputs": "{ weight = 'm = (.*)' }"}, 'no output or variable "mass"'),
        ({"outputs": "{ mass = '(' }"}, "not a valid regular expression"),
        ({"outputs": "{ mass = '(a)(b)' }"}, "2 groups"),
        ({"outputs": "{ mass = { file = '../m', pattern = 'm' } }"}, "outside the run directory"),
        ({"outputs": "{ mass = { file = 'm' } }"}, "no pattern"),
        ({"variables": "x = { low = 2, high = 1 }"}, 'variable "x": .*Swap'),
        ({"variables": "x = { low = 2 }"}, "Give either low and high"),
        ({"variables": "x = { low = 1, high = 2, choices = [1] }"}, "Give either"),
        ({"variables": "x = { low = 1, high = nan }"}, "finite"),
        ({"variables": "x = { low = 1.5, high = 4, integer = true }"}, "whole ends"),
        ({"variables": "x = { low = 1, high = 2, start = 3 }"}, 'start: variable "x": it is 3'),
        ({"variables": "x = { low = 1, high = 2, start = 2 }", "rules": '["x < 2"]'}, "breaks the rule"),
        ({"variables": 'x = { catalog = "bems.csv" }'}, "bems.csv: the file cannot be read"),
        ({"variables": VARIABLES + "\ntimeout = 5"}, r'"timeout" is inside \[variables\]. Move it'),
        ({"variables": VARIABLES + "\n[outputs]\nmass = 'm'\nlimits = 'mass <= 1'"}, '"limits" is inside'),
        ({"variables": ""}, "variables: it is empty"),
    ],
)
def test_invalid_study_file_fails_before_any_run_or_write(keys, message):
    stderr = run_cli("optimize", write_study_file(**keys), expected_status=2).stderr
    assert re.search(message, stderr)
    assert stderr.count("\n") == 1
    assert not Path("s-results").exists()


def test_output_directory_never_overwrites_input():
    Path("beams.csv").rename("trials.csv")
    study = write_study_file('beam = { catalog = "trials.csv" }')
    assert "is an input" in run_cli("optimize", study, "--out", ".", expected_status=2).stderr
    assert "this is a file" in run_cli("optimize", study, "--out", study, expected_status=2).stderr


@pytest.mark.slow
def test_partial_start_is_completed_within_rules():
    variables = "a = { low = 0, high = 1, start = 0.8 }\nb = { low = 0, high = 1 }\nc = { low = 0, high = 1 }"
    assert read_study(write_study_file(variables, rules='["a + b + c = 1"]')).first == pytest.approx(
        {"a": 0.8, "b": 0.1, "c": 0.1}
    )


def test_saved_region_is_accepted_as_rule(tmp_path):
    x = np.linspace(0, 4, 60)
    FeasibleRegion(forms=["linear"], random_state=0).fit(pd.DataFrame({"x": x}), x > 3).save("works.json")
    for rule in ('"works.json"', '{ region = "works.json" }'):
        new_runs, _ = read_study(write_study_file(rules=f"[{rule}]"), tmp_path / str(len(rule))).ask(5)
        assert len(new_runs) == 5
        assert all(new_run.design["x"] > 2.9 for new_run in new_runs)


def test_resolve_executable_falls_back_to_current_python(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert read_study(write_study_file()).program.command.resolve_executable(Path()) == sys.executable


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        (r"m = (\S+)", "m = 1\nm = -1.25D+03\n", -1250),
        (r"m = (\S+)", "m = 1.5, n = 2", 1.5),
        (r"m = (\S+)", "m = .5d-1", 0.05),
        (r"m = (\S+)", "m = 0,5", 0.5),
        (r"m = (\S+)", "m = 1.250", 1.25),
        (r"m = ([\d.]+)", "m = 2.E-2", 0.02),
        (r"m = ([\d.E]+)", "m = 2.0E-2", 0.02),
        (r"m = ([\d.]+)", "m = 0.5-100", 0.5e-100),
        (r"m = ([\d.]+)", "m = 3.0deg", 3),
        (r"^mass", "mass :  7\r\nthe mass 8", 7),
        (r"^m=(\S+)", "m=1\rm=2\r", 2),
        (r"(?<=m=)\d+$", "m=4\r\n", 4),
        (r"m = (\S+)", "m = 1\nm = ******", math.nan),
        (r"m = (\S+)", "m = 1,250", math.nan),
        (r"m = (\S+)", "m = Infinity", math.nan),
        (r"m =(.*)", "m = 15 200", math.nan),
    ],
)
def test_output_pattern_extracts_number(pattern, text, value):
    Path("out").write_bytes(b"\xfe\0\n" + text.encode())
    outputs = read_outputs(
        Path(), {"m": OutputPattern("out", re.compile(pattern, re.MULTILINE))}, include_results_file=False
    )
    assert outputs == {"m": pytest.approx(value, rel=1e-15, abs=0, nan_ok=True)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_json_accepts_lenient_syntax(encoding):
    text = '{"σ1": 1.0D+03, "b": {"c": -.5, "d": "2e1"}, "ok": true, "list": [1], "text": "run 1D5", "e": 0.1,}'
    Path("results.json").write_text(text, encoding=encoding)
    assert read_outputs(Path(), {}, include_results_file=True) == {
        "σ1": 1000,
        "b.c": -0.5,
        "b.d": 20,
        "ok": 1,
        "e": 0.1,
    }


@pytest.mark.parametrize("text", ["", "[1]", '{"a": 1,5}', '{"a": 1'])
def test_malformed_results_json_raises_crash(text):
    Path("results.json").write_text(text)
    with pytest.raises(Crash, match="cannot be read"):
        read_outputs(Path(), {}, include_results_file=True)
