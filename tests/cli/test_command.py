import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.trusses import build_triangle_model
from typer.testing import CliRunner

from designfold.cli import app
from designfold.examples import load_structure_titles


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def write_model(catalog="Section,Area [cm²],maker\nS,4,x\nM,6,x\nL,10,x\n", name="bars.csv", **changes):
    Path(name).write_text(catalog, encoding="utf-8")
    Path("m.json").write_text(json.dumps(build_triangle_model(catalogs={"bars": name}, **changes)))


@pytest.mark.slow
def test_size_prints_summary():
    write_model()
    text = run_command("size", "m.json").stdout
    assert re.search(r"tie +S +12.56 +0.833 +stress +3 +P", text)
    assert re.search(r"P +0 +-100000", text)
    assert re.search(r"Area \[cm²\] +A +cm², times 0.0001", text)
    assert re.search("maker +not used", text)
    assert "Buckling is not checked" in text
    assert "mass 36.11 kg" in text


@pytest.mark.slow
def test_size_json_keys():
    write_model()
    content = json.loads(run_command("size", "m.json", "--json", "--out", ".", "--seed", "3", "--workers", "2").stdout)
    assert content["design"] == {"rafters": "M", "tie": "S"}
    assert content["feasible"] is True
    assert content["objectives"] == pytest.approx({"mass": 36.11})
    assert content["utilization"] == pytest.approx(25 / 27)
    assert content["evaluations_to_best"] <= content["evaluations"] <= 9
    assert content["stopped"] in ("converged", "exhausted")
    assert content["not_checked"] == ["buckling", "displacement"]


@pytest.mark.slow
@pytest.mark.parametrize("name", load_structure_titles())
def test_size_example_passes_check(name):
    assert name in run_command("example").stdout
    run_command("example", name)
    sized = json.loads(run_command("size", f"{name}.toml", "--json").stdout)
    checked = json.loads(
        run_command("check", f"{name}.toml", "--design", f"{name}-results/design.csv", "--json").stdout
    )
    assert sized["feasible"]
    assert all(checked[key] == sized[key] for key in ("design", "objectives", "utilization"))


@pytest.mark.slow
def test_demo_report_is_self_contained():
    process = subprocess.run([sys.executable, "-m", "designfold", "demo", "--json"], capture_output=True, check=True)
    assert json.loads(process.stdout)["feasible"]
    assert not process.stderr
    page = Path("demo-results/report.html").read_text(encoding="utf-8")
    figures = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]
    ids = [element.get("id") for figure in figures for element in figure.iter() if element.get("id")]
    assert len(figures) == 7
    assert len(ids) == len(set(ids))
    assert not re.search(r'(src|href)="(?!#|data:)|<script|<link|@import', page)


@pytest.mark.slow
def test_progress_bar_on_stderr_terminal(monkeypatch):
    write_model()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = run_command("size", "m.json", "--json")
    assert "best mass 36.11" in result.stderr
    assert json.loads(result.stdout)["feasible"]


@pytest.mark.slow
def test_size_infeasible_exit_status():
    write_model("name,A\nXS,0.0001\nS,0.0004\n")
    assert "breaks: stress at 1.389 (member 1 of group rafters)" in run_command("size", "m.json", status=3).stdout
    content = json.loads(run_command("check", "m.json", "--design", "m-results/design.csv", "--json", status=3).stdout)
    assert (content["design"], content["broken"][0]["limit"]) == ({"rafters": "S", "tie": "S"}, "stress")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("size", "none.toml"), "none.toml: the file cannot be read"),
        (("size", "m.json", "--method", "magic"), 'no method "magic"'),
        (("size", "m.json", "--out", "m.json"), "m.json: it cannot be written"),
        (("check", "m.json"), 'group "rafters": it has no section'),
        (("example", "rof"), 'Did you mean "roof"'),
    ],
)
def test_command_invalid_input_exit_status(arguments, message):
    write_model()
    result = run_command(*arguments, "--json", status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout


def test_command_preserves_input_files():
    write_model(name="design.csv")
    assert "would be overwritten" in run_command("size", "m.json", "--out", ".", status=2).stderr
    Path("tubes.csv").write_text("mine")
    run_command("example", "roof", status=2)
    assert Path("design.csv").read_bytes().startswith(b"Section")
    assert Path("tubes.csv").read_text() == "mine"
    assert not Path("roof.toml").exists()


@pytest.mark.slow
def test_size_escapes_user_text():
    name = "=<b>[red]$x$ {{7*7}}"
    write_model(f"name,A\n{name},0.001\n", title=name, loads=[{"case": name, "node": "top", "fy": -1}])
    assert run_command("size", "m.json").stdout.count(name) >= 4
    page = Path("m-results/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "=&lt;b&gt;[red]$x$ {{7*7}}" in page
    with Path("m-results/design.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["section"] == "'" + name
    run_command("check", "m.json", "--design", "m-results/design.csv")


@pytest.mark.slow
def test_help_and_check_skip_heavy_imports():
    write_model("name,A\nL,0.001\n")
    script = (
        "import sys; from designfold.cli import app; app({}, standalone_mode=False); assert {!r} not in sys.modules"
    )
    for arguments, module in ((["--help"], "numpy"), (["check", "m.json"], "numba")):
        subprocess.run([sys.executable, "-c", script.format(arguments, module)], check=True, capture_output=True)


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_demo_unwritable_directory_fails_before_search(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("designfold.size", lambda *arguments, **options: pytest.fail("the search ran"))
    (tmp_path / "file").write_text("kept")
    result = CliRunner().invoke(app, ["demo", "--out", out])
    assert result.exit_code == 2
    assert "or is no folder" in result.stderr
    assert (tmp_path / "file").read_text() == "kept"
