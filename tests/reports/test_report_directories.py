"""Writing a report never overwrites a user's file or a study."""

import json
import shutil
from contextlib import chdir
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from support.studies import run_cli
from support.trusses import build_triangle_model

import designfold
from designfold import InputError
from designfold.reports import page

COMMANDS = {
    "size": "size m.json",
    "map": "map bars.csv",
    "region": "region t.csv --label ok --form linear --points t.csv",
    "status": "status a-results",
}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """Create inputs, two studies, and a result directory per subcommand. SVG rendering is stubbed for speed."""
    with pytest.MonkeyPatch.context() as patch, chdir(directory := tmp_path_factory.mktemp("template")):
        patch.setattr(page, "render_svg", lambda *arguments: "")
        Path("bars.csv").write_text("name,A\nS,0.0004\nM,0.0006\nL,0.001\n")
        Path("m.json").write_text(json.dumps(build_triangle_model(catalogs={"bars": "bars.csv"})))
        Path("two.json").write_text(
            json.dumps(build_triangle_model(catalogs={"bars": "bars.csv"}, minimize=["mass", "utilization"]))
        )
        Path("t.csv").write_text("x,ok\n" + "".join(f"{x},{x < 0.5}\n" for x in np.random.default_rng(0).random(40)))
        for name, x in (("a", 0.25), ("b", 0.75)):
            Path(f"{name}.toml").write_text('minimize = ["f"]\n[variables]\nx = { low = 0, high = 1 }\n')
            Path(f"{name}.csv").write_text(f"x,f\n{x},1\n")
            run_cli("tell", f"{name}.toml", f"{name}.csv")
        for name, command in COMMANDS.items():
            run_cli(*command.split(), "--out", name)
        yield directory


@pytest.fixture(autouse=True)
def _use_template_copy(template_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template_directory, tmp_path / "copy"))


def read_files(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("[!.]*") if path.is_file()}


def run_rejected_command(command, out):
    before = read_files()
    message = run_cli(*command.split(), "--out", out, expected_status=2).stderr
    assert read_files() == before
    return message


@pytest.mark.slow
def test_output_directory_shared_between_commands():
    for subcommand, other in permutations(COMMANDS, 2):
        if other == "status":
            assert "this folder holds the results of a study" in run_rejected_command(COMMANDS[subcommand], other)
            continue
        before = read_files(out := shutil.copytree(other, f"{subcommand}-{other}"))
        run_cli(*COMMANDS[subcommand].split(), "--out", out)
        assert [path.name for path in before if path.read_bytes() != before[path]] == ["report.html"]


def test_ask_rejects_user_file_before_running():
    Path("out").mkdir()
    Path("out/trials.csv").write_text("mine")
    assert "not from an earlier report" in run_rejected_command("ask a.toml", "out")


def test_output_directory_with_journal_is_protected():
    for name in ("report.html", "trials.csv"):
        Path("b-results", name).unlink()
    assert "journal of another study" in run_rejected_command(COMMANDS["status"], "b-results")
    for command in (COMMANDS["size"], COMMANDS["map"], COMMANDS["region"]):
        assert "results of a study" in run_rejected_command(command, "b-results")
    run_cli("status", "b-results", "--out", "b-results")


def test_tell_recognizes_journal_after_variable_reordering():
    x = "x = { low = 0, high = 1 }\n"
    y = "y = { low = 0, high = 1 }\n"
    for variables, row in ((x + y, "0.1,0.2,1"), (y + x, "0.3,0.4,2")):
        Path("c.toml").write_text(f'minimize = ["f"]\n[variables]\n{variables}')
        Path("c.csv").write_text(f"x,y,f\n{row}\n")
        run_cli("tell", "c.toml", "c.csv")
    assert "run 1 of 2" in Path("c-results/report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("subcommand", COMMANDS)
def test_command_replaces_only_generated_files(subcommand):
    names = [path.name for path in Path(subcommand).glob("[!.]*")]
    for name in names:
        Path(name).write_text("group,section\nmine,too\n")
        assert f"{name}: this file is not from an earlier report" in run_rejected_command(COMMANDS[subcommand], ".")
        Path(name).unlink()
    Path(subcommand, "report.html").unlink()
    Path(subcommand, "notes.txt").write_text("mine")
    run_cli(*COMMANDS[subcommand].split(), "--out", subcommand)
    assert sorted(path.name for path in Path(subcommand).glob("[!.]*")) == sorted([*names, "notes.txt"])


@pytest.mark.slow
def test_output_links_are_replaced_not_followed():
    before = read_files("size")
    Path("out").mkdir()
    Path("out/forces.csv").hardlink_to("size/forces.csv")
    try:
        Path("out/report.html").symlink_to("../size/report.html")
        Path("out/design.csv").symlink_to("../size/nothing")
        Path("out/reactions.csv").symlink_to("../bars.csv")
    except OSError:
        pytest.skip("this account may not make links")
    assert "is an input" in run_rejected_command("size two.json", "out")
    Path("out/reactions.csv").unlink()
    Path("bars.csv").write_text("name,A\nXL,0.002\n")
    run_cli("size", "two.json", "--out", "out")
    assert read_files("size") == before
    Path("size/front.csv").symlink_to("../t.csv")
    run_cli("size", "m.json", "--out", "size")
    assert Path("size/front.csv").is_symlink()


@pytest.mark.slow
def test_front_file_removed_by_size_not_by_check():
    run_cli("size", "two.json", "--out", "size")
    run_cli("check", "two.json", "--design", "size/front.csv", "--pick", "2", "--out", "size")
    assert Path("size/front.csv").exists()
    run_cli("size", "m.json", "--out", "size")
    assert not Path("size/front.csv").exists()


@pytest.mark.slow
def test_obsolete_name_keeps_user_file():
    for name in ("front.csv", "region.py"):
        Path(name).write_text("mine")
    for command in (COMMANDS["size"], "region t.csv --label ok --periphery knn", COMMANDS["status"]):
        run_cli(*command.split(), "--out", ".")
        Path("report.html").unlink()
    assert Path("front.csv").read_text() == Path("region.py").read_text() == "mine"


@pytest.mark.slow
def test_write_functions_reject_input_paths():
    sized = designfold.size(designfold.read_structure("m.json"))
    catalog = designfold.Catalog.read("bars.csv")
    result = designfold.minimize(lambda d: d["bar"]["A"], {"bar": designfold.Choice(catalog)}, method="exhaustive")
    catalog_map = designfold.map_catalog(designfold.Catalog.read("map/coordinates.csv"))
    for write, path, content in (
        (designfold.write_report, "m.json", sized),
        (designfold.write_design, "bars.csv", sized),
        (designfold.write_trials, "bars.csv", result),
        (designfold.write_map, "map", catalog_map),
    ):
        with pytest.raises(InputError, match="is an input"):
            write(path, content)
