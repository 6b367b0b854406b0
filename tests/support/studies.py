"""Shared fixtures of the study tests: a command runner, a scripted solver and a random proposer."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
from typer.testing import CliRunner

from designfold.cli import app
from designfold.space import from_unit

SOLVER_TEMPLATE = """\
import json, os, subprocess, sys, time
from pathlib import Path
home = Path(__file__).parent
design = json.loads(Path("design.json").read_text())
x = design.get("x")
def log(name):
    with (home / name).open("a") as file:
        file.write(json.dumps([x, os.getpid()]) + "\\n")
def calls():
    return len((home / "began.log").read_text().splitlines())
def wait_for(name):
    for _ in range(3000):
        if (home / name).exists():
            return
        time.sleep(0.02)
log("began.log")
results = {"f": (x - 0.3) ** 2, "g": x} if x is not None else {}
%s
Path("results.json").write_text(json.dumps(results))
log("ended.log")
"""


def write_scripted_study(script="", *, keys='minimize = ["f"]', variables="x = { low = 0, high = 1 }", arguments=()):
    """Write the study s.toml and solver.py, which runs `script` before it writes its `results`."""
    Path("solver.py").write_text(SOLVER_TEMPLATE % textwrap.dedent(script), encoding="utf-8")
    command = json.dumps([sys.executable, "-S", "solver.py", *arguments])
    Path("s.toml").write_text(f"command = {command}\nretry_pause = 0\n{keys}\n[variables]\n{variables}\n", "utf-8")


def read_solver_log(name):
    """Return [x, process id] of each solver run in the log `name`, which is "began" or "ended"."""
    path = Path(f"{name}.log")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run_cli(*arguments, expected_status=0):
    """Invoke the CLI in this process, assert that it exits with `expected_status`, and return the result."""
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result


def run_cli_json(*arguments, expected_status=0):
    """Invoke the CLI with --json, and return the parsed output."""
    return json.loads(run_cli(*arguments, "--json", expected_status=expected_status).stdout)


def start_cli_process(*arguments):
    """Start the CLI in a subprocess with captured output, and return the process."""
    command = [sys.executable, "-m", "designfold", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    """Poll `condition` until it is true. Raise `AssertionError` after a timeout of 120 s."""
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError(f"condition {condition!r} was still false after a timeout of 120 s")


def is_process_alive(pid):
    """Return whether process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def list_encoded_designs(result):
    """Return the encoded design of each trial of `result`, as lists."""
    return [trial.design.codes.tolist() for trial in result.trials]


class RandomProposer:
    """A proposer of random designs, which counts its proposals in its state.

    `seen` records the trial count, the running count and the state of each call.
    """

    default_budget = 7

    def __init__(self, problem):
        self.problem = problem
        self.seen = []

    def propose(self, trials, running, state, rng):
        self.seen.append((len(trials), len(running), dict(state)))
        existing = {tuple(encoded_design) for encoded_design in (*(trial.design.codes for trial in trials), *running)}
        candidates = from_unit(self.problem.variables.values(), rng.random((200, len(self.problem.variables))))
        new_candidates = (
            encoded_design
            for encoded_design in candidates[self.problem.allows(candidates)]
            if tuple(encoded_design) not in existing
        )
        return next(new_candidates, None), {"count": state.get("count", 0) + 1, "pair": (1, np.float64(2))}

    def estimate_outputs(self, trials):
        return None


def patch_proposer(monkeypatch, proposer_class):
    """Make every study use `proposer_class`, and return the list that collects its instances."""
    proposers = []
    target = "designfold.study.proposing.create_proposer"
    monkeypatch.setattr(
        target, lambda method, problem, *rest: proposers.append(proposer_class(problem)) or proposers[-1]
    )
    return proposers


def disable_reports(monkeypatch):
    """Disable the study report, which takes longer to render than the study takes to run."""
    monkeypatch.setattr("designfold.write_study", lambda *arguments, **options: [])
