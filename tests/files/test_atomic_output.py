"""Output is all or nothing, and Ctrl-C keeps the best design."""

import errno
import json
import os
import shutil
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support.studies import run_cli
from support.trusses import build_triangle_model

import designfold
from designfold import InputError, Real, minimize
from designfold.files import atomic_write
from designfold.files.tables.workbook_writer import write_workbook
from designfold.reports import page
from designfold.reports.output_directory import MANIFEST_FILE
from designfold.structures.checks.truss_analysis import TrussAnalysis

COMMANDS = {
    "size": "size m.json",
    "check": "check m.json --design chosen.csv",
    "map": "map bars.csv",
    "region": "region t.csv --label ok --form linear --points t.csv",
    "status": "status s-results",
}


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "render_svg", lambda *arguments: "")
    Path("bars.csv").write_text("name,A\nS,0.0004\nM,0.0006\nL,0.001\n")
    Path("m.json").write_text(json.dumps(build_triangle_model(catalogs={"bars": "bars.csv"})))
    Path("chosen.csv").write_text("group,section\nrafters,L\ntie,L\n")
    Path("t.csv").write_text("x,ok\n" + "".join(f"{x},{x < 0.5}\n" for x in np.random.default_rng(0).random(40)))
    Path("s.toml").write_text('minimize = ["f"]\n[variables]\nx = { low = 0, high = 1 }\n')
    Path("runs.csv").write_text("x,f\n0.25,1\n")


def read_directory(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def inject_failure(patch, owner, name, call_index, error):
    """Make one call of `owner.name` raise `error`."""
    original = getattr(owner, name)
    calls = count()

    def fail_once(*arguments):
        if next(calls) == call_index:
            raise error
        return original(*arguments)

    patch.setattr(owner, name, fail_once)


@pytest.mark.slow
@pytest.mark.parametrize("verb", COMMANDS)
def test_verb_failing_at_its_last_write_keeps_earlier_files_and_can_be_retried(verb, monkeypatch):
    run_cli("tell", "s.toml", "runs.csv")
    arguments = (*COMMANDS[verb].split(), "--out", "out")
    run_cli(*arguments)
    before = read_directory("out")
    with monkeypatch.context() as patch:
        inject_failure(patch, os, "fsync", len(before) - 2, OSError(errno.ENOSPC, "No space left on device"))
        message = run_cli(*arguments, expected_status=2).stderr
    assert any(f"{path}: the file cannot be written (No space left" in message for path in before)
    assert read_directory("out") == before
    run_cli(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "name", "call_count"), [(os, "fsync", 7), (Path, "replace", 14)])
@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "in use"), KeyboardInterrupt()])
def test_write_results_failing_at_each_step_changes_nothing(owner, name, call_count, error, monkeypatch):
    structure = designfold.read_structure("m.json")
    sized = designfold.size(structure)
    designfold.write_results("out", designfold.size(structure, budget=1))
    before = read_directory("out")
    for call_index in range(call_count):
        with monkeypatch.context() as patch, pytest.raises(InputError if isinstance(error, OSError) else type(error)):
            inject_failure(patch, owner, name, call_index, error)
            designfold.write_results("out", sized)
        assert read_directory("out") == before
    designfold.write_results("out", sized)
    assert read_directory("out") != before


def test_single_file_writers_keep_earlier_file_on_failure(monkeypatch):
    sized = designfold.size(designfold.read_structure("m.json"))
    result = minimize(lambda design: design["x"], {"x": Real(0, 1)}, budget=2)
    for write, content in (
        (designfold.write_report, sized),
        (designfold.write_design, sized),
        (designfold.write_trials, result),
    ):
        Path("earlier").write_text("earlier")
        before = read_directory(".")
        with monkeypatch.context() as patch, pytest.raises(InputError, match="earlier: the file cannot be written"):
            inject_failure(patch, os, "fsync", 0, OSError(errno.EFBIG, "File too large"))
            write("earlier", content)
        assert read_directory(".") == before


@pytest.mark.parametrize("command", ["ask s.toml --out out", "example office --out out"])
def test_ask_and_example_keep_earlier_files_on_failure(command, monkeypatch):
    run_cli(*command.split())
    before = {path: content for path, content in read_directory("out").items() if "journal" not in path.name}
    inject_failure(monkeypatch, Path, "replace", 1, PermissionError(errno.EACCES, "in use"))
    run_cli(*command.split(), expected_status=2)
    assert {path: content for path, content in read_directory("out").items() if "journal" not in path.name} == before


def test_interrupted_workbook_leaves_no_file():
    class InterruptingText(str):
        def encode(self, *arguments):
            raise KeyboardInterrupt

    Path("out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        write_workbook(Path("out/book.xlsx"), {"sheet": (["a"], [[1], [InterruptingText()], [3]])})
    assert read_directory("out") == {}


def test_workbook_keeps_numpy_text_as_text():
    write_workbook(Path("book.xlsx"), {"sheet": (["a"], [[text] for text in np.array(["{=1+1}", "=1+1"])])})
    with zipfile.ZipFile("book.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on the size of a file")
def test_size_under_file_size_limit_names_file_and_prints_design():
    run_cli("size", "m.json", "--out", "out")
    before = read_directory("out")
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); import designfold.__main__"
    process = subprocess.run([sys.executable, "-c", script, "size", "m.json", "--out", "out"], capture_output=True)
    assert process.returncode == 2
    assert b"report.html: the file cannot be written" in process.stderr
    assert b"rafters: M" in process.stderr
    assert read_directory("out") == before


def test_temporary_file_of_killed_process_is_removed_by_next_write():
    stale_path = Path(f".table.csv.{2**22 + 1}.0123abcd.tmp")
    live_path = Path(f".table.csv.{os.getpid()}.0123abcd.tmp")
    stale_path.touch()
    live_path.touch()
    atomic_write.write_file("table.csv", atomic_write.build_text_writer("a"))
    assert (stale_path.exists(), live_path.exists()) == (False, True)


def test_edited_result_is_not_overwritten():
    run_cli("size", "m.json", "--out", "out")
    Path("out/design.csv").write_text(Path("out/design.csv").read_text() + "my note\n")
    assert (
        "design.csv: this file was changed after" in run_cli("size", "m.json", "--out", "out", expected_status=2).stderr
    )


@pytest.mark.slow
def test_result_without_manifest_is_kept_in_subdirectory():
    run_cli("size", "m.json", "--out", "out")
    Path("out", MANIFEST_FILE).unlink()
    shutil.copytree("out", "copy")
    run_cli("size", "m.json", "--out", "out")
    assert list(read_directory("out/previous-1").values()) != []
    for path, content in read_directory("copy").items():
        assert Path("out/previous-1", path.name).read_bytes() == content


@pytest.mark.slow
def test_size_interrupted_writes_best_design_as_unfinished(monkeypatch):
    run_cli("size", "m.json", "--out", "out")
    finished_design = Path("out/design.csv").read_bytes()
    inject_failure(monkeypatch, TrussAnalysis, "compute_utilizations", 1, KeyboardInterrupt())
    content = json.loads(run_cli("size", "m.json", "--out", "out", "--json", expected_status=130).stdout)
    assert (content["stopped"], content["evaluations"], content["feasible"]) == ("unfinished", 1, True)
    assert "The search is unfinished" in Path("out/report.html").read_text("utf-8")
    assert designfold.read_design("out/design.csv")[0] == content["design"]
    assert Path("out/previous-1/design.csv").read_bytes() == finished_design


def test_size_interrupted_before_first_analysis_writes_nothing(monkeypatch):
    inject_failure(monkeypatch, TrussAnalysis, "compute_utilizations", 0, KeyboardInterrupt())
    run_cli("size", "m.json", "--out", "out", expected_status=130)
    assert not Path("out").exists()


def test_minimize_interrupted_attaches_result():
    values = iter([3.0, 1.0, 2.0])

    def evaluate(design):
        if (value := next(values, None)) is None:
            raise KeyboardInterrupt
        return value

    with pytest.raises(KeyboardInterrupt) as raised:
        minimize(evaluate, {"x": Real(0, 1)})
    assert (raised.value.result.objective, raised.value.result.stopped) == (1.0, "unfinished")


def test_out_of_memory_is_a_message(monkeypatch):
    inject_failure(monkeypatch, TrussAnalysis, "compute_utilizations", 0, MemoryError())
    assert "out of memory" in run_cli("size", "m.json", expected_status=2).stderr
