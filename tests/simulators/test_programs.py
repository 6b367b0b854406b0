"""`designfold optimize`: external programs, their failures, and studies that are killed."""

import csv
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.studies import (
    RandomProposer,
    disable_reports,
    is_process_alive,
    patch_proposer,
    read_solver_log,
    run_cli,
    run_cli_json,
    start_cli_process,
    wait_until,
    write_scripted_study,
)

from designfold import read_status, read_study

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fast_study(monkeypatch):
    disable_reports(monkeypatch)
    return patch_proposer(monkeypatch, RandomProposer)


def run_optimize(budget, *arguments, status=0):
    return run_cli("optimize", "s.toml", "--budget", str(budget), *arguments, expected_status=status)


def read_trials():
    return read_status("s-results").trials


@pytest.mark.slow
def test_optimize_heat_sink_example_writes_report():
    run_cli("example", "heat-sink")
    content = run_cli_json("optimize", "heat-sink.toml", "--budget", "8", "--workers", "2")
    assert content["feasible"]
    assert (content["evaluations"], content["stopped"]) == (8, "budget")
    design = content["design"]
    directory = Path("heat-sink-results")
    density = {"aluminium 6063": 2.7, "cast aluminium": 2.74, "magnesium": 1.81, "copper": 8.94}[design["metal"]]
    volume = 60 * (60 * 3 + design["fins"] * design["thickness"] * design["height"]) / 1000
    assert content["objectives"] == {"mass": pytest.approx(density * volume)}
    with (directory / "trials.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 8
    assert float(rows[content["evaluations_to_best"] - 1]["height"]) == design["height"]
    assert (directory / "report.html").exists()
    assert (directory / content["folder"] / "results.json").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_optimize_ngspice_example_matches_transfer_function():
    run_cli("example", "filter")
    assert "R1 in mid 10000" in run_cli("optimize", "filter.toml", "--trial").stdout
    for trial in read_study("filter.toml").optimize(budget=4, workers=2).trials:
        r1, r2, c1, c2 = (part["ohms" if name[0] == "R" else "farads"] for name, part in trial.design.items())
        s = 2j * np.pi * np.array([1e3, 5e3])
        loss = 20 * np.log10(np.abs(1 + s * c2 * (r1 + r2) + s**2 * r1 * r2 * c1 * c2))
        assert [trial.outputs["droop"], trial.outputs["rejection"]] == pytest.approx(loss, abs=0.01)
        assert c1 >= c2


@pytest.mark.slow
def test_optimize_infeasible_limit_returns_least_violation_and_status_3(monkeypatch):
    disable_reports(monkeypatch)
    write_scripted_study(keys='minimize = ["f"]\nlimits = ["g >= 2"]')
    content = run_cli_json("optimize", "s.toml", "--budget", "8", expected_status=3)
    assert content["design"] == {"x": pytest.approx(1)}
    assert not content["feasible"]
    assert content["broken"] == [{"limit": "g >= 2", "shortfall": pytest.approx(1)}]
    assert 'breaks "g >= 2" by 1' in run_optimize(8, status=3).stdout
    assert len(read_solver_log("began")) == 8


@pytest.mark.slow
def test_optimize_parallel_runs_exhaust_space(monkeypatch):
    disable_reports(monkeypatch)
    variables = "x = { choices = [1, 2, 3] }\nfluid = { choices = ['a', 'b', 'c', 'd'] }"
    write_scripted_study(
        "while calls() < 4: time.sleep(0.01)", keys='maximize = ["g"]\ntimeout = 60', variables=variables
    )
    assert "the space is used up" in run_optimize(20, "--workers", "4").stdout
    assert len({repr(trial.design) for trial in read_trials()}) == len(read_solver_log("began")) == 12
    assert run_cli_json("status", "s-results")["objectives"] == {"g": 3}


def test_optimize_substitutes_placeholders_and_extracts_patterns(fast_study):
    name = "=$(touch hacked); {{ x }} & 'q\""
    with Path("parts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["name", "A", "count"], [name, "0.1234567890123456", "12"]])
    Path("case/deep").mkdir(parents=True)
    deck = 'caf\xe9 {{x}} {{ x:.2f }} {{ beam.A }} {{ beam.count }} {{1, 2}} {{ "{{" }}\r\n'
    Path("case/deep/in.txt").write_bytes(deck.encode("cp1252"))
    Path("case/mesh.bin").write_bytes(b"\0{{ no }}")
    Path("case/wide.txt").write_text("{{ x }}", encoding="utf-16")
    keys = """template = "case"
minimize = ["f"]
outputs = { f = { file = "out.txt", pattern = 'F = ([\\d.]+)' }, g = 'stress' }"""
    script = """
        Path("out.txt").write_text("F = 9.0\\n F = 1.5D+03\\n")
        Path("argv.json").write_text(json.dumps(sys.argv[1:]))
        print("stress = -0.25-100")
    """
    variables = "x = { low = 0, high = 1, start = 0.30000000000000004 }\nbeam = { catalog = 'parts.csv' }"
    write_scripted_study(
        script, keys=keys, variables=variables, arguments=["{{ beam }}", "--x={{ x }}", "parts.csv", "design.json"]
    )
    Path("design.json").write_text("{}")
    assert json.loads(run_optimize(1, "--json").stdout)["outputs"] == {"f": 1500, "g": -0.25e-100}
    directory = Path("s-results/runs/0001")
    expected_deck = b"caf\xe9 0.30000000000000004 0.30 0.1234567890123456 12 {{1, 2}} {{\r\n"
    assert (directory / "deep/in.txt").read_bytes() == expected_deck
    assert (directory / "mesh.bin").read_bytes() == b"\0{{ no }}"
    assert (directory / "wide.txt").read_text("utf-16") == "0.30000000000000004"
    expected_argv = [name, "--x=0.30000000000000004", str(Path("parts.csv").absolute()), "design.json"]
    assert json.loads((directory / "argv.json").read_text()) == expected_argv
    assert not list(Path().rglob("hacked"))
    beam = {"name": name, "A": 0.1234567890123456, "count": 12}
    assert json.loads((directory / "design.json").read_text()) == {"x": 0.30000000000000004, "beam": beam}


@pytest.mark.slow
def test_optimize_records_each_failure_type_as_crash(fast_study):
    Path("case").mkdir()
    Path("case/results.json").write_text('{"f": -1, "g": 0}')
    script = """
        if x == 1: sys.exit(0)
        if x == 2: sys.exit("diverged")
        if x == 3: results["f"] = float("nan")
        if x == 4: del results["f"]
        if x == 5: sys.exit(Path("results.json").write_text('{"f": 1') * 0)
    """
    keys = 'template = "case"\nminimize = ["f"]\nvalid = ["g <= 6"]'
    write_scripted_study(script, keys=keys, variables="x = { low = 1, high = 7, integer = true }")
    assert json.loads(run_optimize(9, "--json", "--workers", "2").stdout)["design"] == {"x": 6}
    reasons = {trial.design["x"]: trial.crash for trial in read_trials()}
    expected = ("wrote no results.json", "status 1 (diverged)", "not a finite", 'no output "f"', "cannot be read")
    assert all(text in reasons[x] for x, text in enumerate(expected, 1))
    assert "with g = 7" in reasons[7]
    assert len(read_solver_log("began")) == 7


@pytest.mark.slow
@requires_posix
def test_timeout_terminates_solver_and_descendants(fast_study):
    script = """
        import signal
        if x == 1:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if os.fork() == 0:
                if sys.platform == "linux":
                    os.setsid()
                if os.fork():
                    os._exit(0)
            log("family.log")
            time.sleep(600)
    """
    write_scripted_study(script, keys='minimize = ["f"]\ntimeout = 1', variables="x = { choices = [1, 2] }")
    run_optimize(2, "--workers", "2")
    assert [trial.crash for trial in read_trials()] == [None, "it timed out after 1 s"]
    assert len(read_solver_log("family")) == 2
    assert not any(is_process_alive(pid) for _, pid in read_solver_log("family"))


@pytest.mark.slow
def test_machine_failure_is_retried_and_never_recorded(fast_study):
    write_scripted_study('if calls() in (1, 2) or (home / "down").exists(): print("no licence"); sys.exit(75)')
    assert "status 75. It is tried again" in run_optimize(1).stderr
    assert len({x for x, _ in read_solver_log("began")}) == 1
    assert read_trials()[0].folder == "runs/0001-3"
    Path("down").touch()
    stderr = run_optimize(3, status=2).stderr
    assert "the machine failed run 3 every time" in stderr
    assert "  no licence" in stderr
    assert len(read_trials()) == 1
    Path("down").unlink()
    run_optimize(3)
    assert [trial.crash for trial in read_trials()] == [None] * 3
    assert len({x for x, _ in read_solver_log("began")}) == 3


@pytest.mark.slow
def test_initial_crashes_stop_study_and_are_invalidated_by_fix(fast_study):
    write_scripted_study('print("reading the mesh"); sys.exit("bad \\x1b[31mcard")')
    stderr = run_optimize(30, "--workers", "3", status=2).stderr
    assert "first 10 runs all failed" in stderr
    assert "\n  reading the mesh\n" in stderr
    assert "bad  [31mcard" in stderr
    assert len(read_solver_log("began")) == 10
    write_scripted_study()
    assert "no longer count" in run_optimize(2).stderr
    assert [trial.crash for trial in read_trials()] == [None] * 2


@pytest.mark.slow
def test_initial_crashes_do_not_stop_slow_successful_run(fast_study):
    script = """
        if x != 0.5:
            sys.exit(1)
        while calls() < 10:
            time.sleep(0.01)
        time.sleep(0.5)
    """
    write_scripted_study(
        script, keys='minimize = ["f"]\ntimeout = 60', variables="x = { low = 0, high = 1, start = 0.5 }"
    )
    assert json.loads(run_optimize(12, "--workers", "3", "--json").stdout)["crashed"] == 11


@pytest.mark.slow
def test_misspelled_output_stops_after_one_recorded_run(fast_study):
    write_scripted_study('results["stress"] = 1', keys='minimize = ["f"]\nlimits = ["stres <= 2"]')
    for _ in range(2):
        assert 'no output "stres". Did you mean "stress"?' in run_optimize(5, status=2).stderr
    assert 'Did you mean "stress"' in run_cli("optimize", "s.toml", "--trial", expected_status=2).stderr
    write_scripted_study('results["stress"] = 1', keys='minimize = ["f"]\nlimits = ["stress <= 2"]')
    assert json.loads(run_optimize(1, "--json").stdout)["feasible"]
    assert len(read_solver_log("began")) == 2
    write_scripted_study('results["stress"] = 1', keys='minimize = ["f"]\nlimits = ["sag <= 2"]')
    assert 'no output "sag"' in run_optimize(5, status=2).stderr


@pytest.mark.slow
def test_dry_run_reports_inputs_and_outputs_without_journal():
    Path("case").mkdir()
    Path("case/in.txt").write_text("title\nwidth {{ x }}\n")
    write_scripted_study(keys='template = "case"\nminimize = ["f"]\nlimits = ["g <= 0.25"]')
    stdout = " ".join(run_cli("optimize", "s.toml", "--trial").stdout.split())
    assert "in.txt 2 width 0.5" in stdout
    assert "g 0.5 results.json" in stdout
    assert 'breaks "g <= 0.25" by 0.25' in stdout
    content = run_cli_json("optimize", "s.toml", "--trial")
    assert content["outputs"] == pytest.approx({"f": 0.04, "g": 0.5})
    assert content["folder"].endswith("trial-2")
    assert not Path("s-results/journal.jsonl").exists()


@pytest.mark.slow
def test_resume_rejects_changed_command_or_template(fast_study):
    Path("case").mkdir()
    Path("case/in.txt").write_text("{{ x }}")
    keys = 'template = "case"\nminimize = ["f"]'
    write_scripted_study(keys=keys)
    run_optimize(1)
    journal = Path("s-results/journal.jsonl").read_bytes()
    write_scripted_study(keys=keys, arguments=["--fine"])
    assert "the command has changed" in run_optimize(2, status=2).stderr
    write_scripted_study(keys=keys)
    Path("case/in.txt").write_text("{{ x }} 2")
    stderr = run_optimize(2, status=2).stderr
    assert '"in.txt" has changed' in stderr
    assert "--out" in stderr
    assert Path("s-results/journal.jsonl").read_bytes() == journal
    run_optimize(2, "--accept-changes")
    write_scripted_study("pass", keys='template = "case"\nmaximize = ["g"]')
    finished = run_optimize(2, "--json")
    assert "solver.py changed" in finished.stderr
    assert json.loads(finished.stdout)["objectives"] == {"g": max(x for x, _ in read_solver_log("ended"))}


@pytest.mark.slow
def test_template_edit_during_study_raises_error(fast_study):
    Path("case").mkdir()
    Path("case/mesh.txt").write_text("coarse")
    write_scripted_study('(home / "case/mesh.txt").write_text("finer")', keys='template = "case"\nminimize = ["f"]')
    assert "changed while the study runs" in run_optimize(3, status=2).stderr
    assert len(read_trials()) == 1


@pytest.mark.slow
def test_new_study_ignores_stale_run_directories(fast_study):
    write_scripted_study()
    run_optimize(1)
    Path("s-results/journal.jsonl").unlink()
    write_scripted_study('results["f"] = 7')
    assert json.loads(run_optimize(1, "--json").stdout)["objectives"] == {"f": 7}


@pytest.mark.slow
def test_resume_after_kill_loses_and_repeats_no_run(monkeypatch):
    """One ends while the study is down, one is still under way, and one is lost with its supervisor."""
    disable_reports(monkeypatch)
    write_scripted_study('if not (home / "again").exists(): wait_for(f"go{os.getpid()}")')
    with start_cli_process("optimize", "s.toml", "--budget", "5", "--workers", "3") as study:
        wait_until(lambda: len(read_solver_log("began")) == 3)
        assert run_cli_json("status", "s-results").items() >= {"running": True, "pending": 3, "evaluations": 0}.items()
        assert "another study is running" in run_optimize(5, status=2).stderr
        study.kill()
        study.communicate(timeout=60)
    (_, finished), (_, slow), (lost_x, lost) = read_solver_log("began")
    Path(f"go{finished}").touch()
    psutil.Process(lost).parent().kill()
    wait_until(lambda: not is_process_alive(finished))
    Path("again").touch()

    def create_release_callback(study):
        return lambda trial, best: trial.number == 4 and Path(f"go{slow}").touch()

    monkeypatch.setattr("designfold.cli.study_output.build_progress_callback", create_release_callback)
    run_optimize(5, "--workers", "3")
    assert sorted(trial.design["x"] for trial in read_trials()) == sorted(x for x, _ in read_solver_log("ended"))
    started_values = [x for x, _ in read_solver_log("began")]
    assert len(started_values) == 6
    assert started_values.count(lost_x) == 2
    assert not is_process_alive(lost)


@pytest.mark.slow
@requires_posix
def test_sigint_terminates_solvers_and_study_resumes(monkeypatch):
    disable_reports(monkeypatch)
    write_scripted_study('if calls() > 1: wait_for("go")')
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on "ignore"
    with start_cli_process("optimize", "s.toml", "--budget", "3") as study:
        signal.signal(signal.SIGINT, handler)
        wait_until(lambda: len(read_solver_log("began")) == 2)
        os.kill(study.pid, signal.SIGINT)
        stderr = study.communicate(timeout=60)[1]
    assert study.returncode == 130
    assert "Run the same command" in stderr
    assert "Traceback" not in stderr
    assert not is_process_alive(read_solver_log("began")[1][1])
    assert len(read_trials()) == 1
    Path("go").touch()
    run_optimize(3)
    assert [trial.crash for trial in read_trials()] == [None] * 3
    assert read_trials()[1].design["x"] == read_solver_log("began")[1][0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps orphans among the children")
def test_supervisor_terminates_leftover_processes_except_daemons(fast_study):
    script = """
        if os.fork():
            sys.exit(0)
        if os.fork() == 0:
            os.setsid()
            log("daemon.log")
            wait_for("over")
            os._exit(0)
        time.sleep(0.05)
        Path("results.json").write_text(json.dumps(results))
        log("left.log")
        time.sleep(600)
    """
    write_scripted_study(script)
    run_optimize(1)
    is_running = [is_process_alive(pid) for _, pid in read_solver_log("left") + read_solver_log("daemon")]
    Path("over").touch()
    assert is_running == [False, True]


@pytest.mark.slow
def test_longer_timeout_reruns_timed_out_designs(fast_study):
    script = 'x == 0.3 and wait_for("go")'
    variables = "x = { choices = [0.3] }"
    write_scripted_study(script, keys='minimize = ["f"]\ntimeout = 0.2', variables=variables)
    run_optimize(3, status=3)
    Path("go").touch()
    assert json.loads(run_optimize(3, "--json", status=3).stdout)["evaluations"] == 1
    write_scripted_study(script, keys='minimize = ["f"]\ntimeout = 60', variables=variables)
    assert "all 1 runs so far are left out, as they ran out of a shorter timeout" in run_optimize(1, status=2).stderr
    content = json.loads(run_optimize(3, "--json").stdout)
    assert (content["objectives"], content["evaluations"], content["crashed"]) == ({"f": 0}, 2, 0)
    assert len(read_trials()) == 1


@pytest.mark.slow
def test_interpolated_part_values_reach_program(fast_study):
    Path("bars.csv").write_text("name,d_mm,maker\nS,1,p\nM,2,q\nL,4,r\n")
    script = 'results["f"] = float(sys.argv[1]); assert design["bar"]["d"] == design["bar"]["d_mm"] == results["f"]'
    write_scripted_study(script, variables='bar = { catalog = "bars.csv" }', arguments=["{{ bar.d_mm }}"])
    run_optimize(4, "--method", "relax-and-round")
    assert [trial.objective for trial in read_trials()] == [trial.design["bar"]["d"] for trial in read_trials()]
    assert not all(trial.design.real for trial in read_trials())


def test_placeholder_name_may_start_with_digit(fast_study):
    script = 'results["f"] = float(sys.argv[1]); assert sys.argv[2] == "{{2, 1}}"'
    write_scripted_study(script, variables="2theta = { low = 7, high = 7 }", arguments=["{{ 2theta }}", "{{2, 1}}"])
    assert json.loads(run_optimize(1, "--json").stdout)["objectives"] == {"f": 7}
