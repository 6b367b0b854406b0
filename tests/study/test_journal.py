"""Resuming from a journal, and what it survives."""

import errno
import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.springs import build_spring_catalog, build_spring_problem
from support.studies import RandomProposer, list_encoded_designs, patch_proposer
from support.trusses import build_triangle_model

from designfold import (
    Catalog,
    Choice,
    Crash,
    InputError,
    Integer,
    Optimizer,
    Outcome,
    Real,
    build_structure,
    minimize,
    read_status,
)
from designfold.methods import boundary
from designfold.methods.registry import METHODS
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem

X = {"x": Real(0, 1)}
BEAMS = {"A": [1.0, 2.0, 4.0], "maker": ["p", "q", "r"]}


class SimulatedKill(BaseException):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study" / "journal.jsonl"


@pytest.fixture
def scatter(monkeypatch):
    return patch_proposer(monkeypatch, RandomProposer)


def record_calls(function, calls, max_call_count=None):
    def recording_function(design):
        if len(calls) == max_call_count:
            raise SimulatedKill
        calls.append(design)
        return function(design)

    return recording_function


def evaluate_quadratic(design):
    return Outcome((design["x"] - 0.3) ** 2, outputs={"y": design["x"], "gap": np.nan, "note": "ü"})


def summarize_trials(result):
    return [(repr(t.design), t.design.real, t.objectives.tobytes(), t.constraints.tobytes()) for t in result.trials]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_resume_after_kill_matches_uninterrupted_run(method, path):
    problem = build_spring_problem([build_spring_catalog()] * 3)
    calls = []
    budget = 60 if "two" in method or "k-" in method else 20
    uninterrupted = minimize(problem, method=method, budget=budget, seed=1)
    with pytest.raises(SimulatedKill):
        interrupted_problem = replace(
            problem, function=record_calls(problem.function, calls, uninterrupted.evaluations // 2)
        )
        minimize(interrupted_problem, method=method, budget=budget, seed=1, journal=path)
    problem = replace(problem, function=record_calls(problem.function, calls))
    for _ in range(2):
        before = path.read_bytes()
        resumed = minimize(problem, method=method, budget=budget, seed=1, journal=path)
        assert summarize_trials(resumed) == summarize_trials(uninterrupted)
        assert resumed.stopped == uninterrupted.stopped
        assert len(calls) == uninterrupted.evaluations
        assert path.read_bytes().startswith(before)
    assert path.read_bytes() == before
    assert read_status(path).result.to_json() == uninterrupted.to_json()


@pytest.mark.slow
@pytest.mark.parametrize("killed", [True, False])
def test_resume_surrogate_search_matches_uninterrupted_run(killed, path):
    variables = X | {"n": Integer(1, 9), "beam": Choice(Catalog(BEAMS))}
    calls = []

    def function(d):
        return np.nan if d["x"] > 0.8 else Outcome(d["n"] * d["beam"]["A"] - d["x"], [3 - d["n"] * d["x"]])

    if killed:
        with pytest.raises(SimulatedKill):
            minimize(record_calls(function, calls, 9), variables, budget=20, journal=path)
    else:
        minimize(record_calls(function, calls), variables, budget=9, journal=path)
    resumed = minimize(record_calls(function, calls), variables, budget=20, journal=path)
    assert summarize_trials(resumed) == summarize_trials(minimize(function, variables, budget=20))
    assert len(calls) == 20


def test_resume_recomputes_structure_sensitivities(path):
    problem = build_sizing_problem(build_analysis(build_structure(build_triangle_model())))
    minimize(problem, budget=2, journal=path)
    assert summarize_trials(minimize(problem, journal=path)) == summarize_trials(minimize(problem))


def test_journal_keeps_trials_after_function_error(path, scatter):
    calls = []
    with pytest.raises(ZeroDivisionError):
        minimize(record_calls(lambda d: 1 / (4 - len(calls)), calls), X, journal=path)
    status = read_status(path.parent)
    assert (status.evaluations, status.pending, status.running) == (3, 1, False)
    assert minimize(evaluate_quadratic, X, journal=path).trials[3].design == calls[3]


def test_journal_syncs_each_trial_before_use(path, scatter, monkeypatch):
    synced = []
    sync = os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (sync(file), synced.append(path.read_bytes())))

    def progress(trial, best):
        assert json.loads(synced[-1].splitlines()[-1])["objectives"] == [trial.objective]

    minimize(evaluate_quadratic, X, journal=path, progress=progress)
    lines = [json.loads(line, parse_constant=pytest.fail) for line in path.read_bytes().splitlines()]
    assert {line["version"] for line in lines} == {1}


@pytest.mark.slow
def test_resume_from_truncated_journal_gives_same_trials(path, scatter, caplog):
    uninterrupted = minimize(evaluate_quadratic, X, budget=2, journal=path)
    content = path.read_bytes()
    newline_offsets = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    for size in (0, 3, *newline_offsets - 30, *newline_offsets - 1, *newline_offsets, *newline_offsets + 1):
        for padding in (b"", b"\0" * 40):
            caplog.clear()
            path.write_bytes(content[:size] + padding)
            assert summarize_trials(minimize(evaluate_quadratic, X, budget=2, journal=path)) == summarize_trials(
                uninterrupted
            )
            assert ("half written" in caplog.text) == bool(
                padding or size not in (0, *newline_offsets, *newline_offsets + 1)
            )
            assert read_status(path).evaluations == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(b'"run": 2', b'"run": 3', 1), "line 4: the journal is damaged"),
        (lambda text: text.replace(b'"budget", "check', b'"proven", "check'), "line 16: the journal is damaged"),
        (lambda text: text.replace(b'"budget", "check', b'"budget, "check'), "line 16: the journal is damaged"),
        (lambda text: text.replace(b'"result"', b"\xff\0", 1), "line 3: the journal is damaged"),
        (lambda text: text.replace(b'"version": 1', b'"version": 2'), "version is 2.*Upgrade"),
        (lambda text: text.split(b"\n", 1)[1], "line 1: .*its start is damaged"),
        (lambda text: b"x,y", "not a designfold journal"),
    ],
)
def test_damaged_journal_raises_and_is_not_modified(damage, message, path, scatter):
    minimize(evaluate_quadratic, X, journal=path)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        minimize(pytest.fail, X, budget=9, journal=path)
    assert path.read_bytes() == damaged


def test_journal_accepts_crlf_line_endings(path, scatter):
    minimize(evaluate_quadratic, X, journal=path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert minimize(pytest.fail, X, journal=path).evaluations == 7


def test_full_disk_raises_and_leaves_journal_intact(path, scatter, monkeypatch):
    def raise_disk_full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    minimize(evaluate_quadratic, X, budget=3, journal=path)
    before = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"No space left.*Free disk space"):
        patch.setattr(os, "fsync", raise_disk_full)
        minimize(pytest.fail, X, budget=5, journal=path)
    assert path.read_bytes() == before
    assert minimize(evaluate_quadratic, X, budget=5, journal=path).evaluations == 5


def test_journal_lock_blocks_second_study_but_not_status(path, scatter, monkeypatch):
    monkeypatch.setattr("designfold.study.journal._LOCK_TIMEOUT", 0)

    def function(design):
        status = read_status(path)
        assert (status.running, status.pending, status.result) == (True, 1, None)
        with pytest.raises(InputError, match="another study is running"):
            minimize(pytest.fail, X, journal=path)
        return 1.0

    assert minimize(function, X, budget=1, journal=path).feasible


def test_resume_accepts_changed_bounds_rules_and_limits(path, scatter):
    xs = sorted(x for (x,) in list_encoded_designs(minimize(evaluate_quadratic, X, budget=20, journal=path)))
    for variables, options in (({"x": Real(0.6, 2)}, {}), (X, {"rules": "x >= 0.6"}), (X, {"limits": ["y >= 0.6"]})):
        result = minimize(pytest.fail, variables, budget=20, journal=path, **options)
        assert result.design["x"] == next(x for x in xs if x >= 0.6) == read_status(path).result.design["x"]
    with pytest.raises(InputError, match="none of the 20 runs so far lies within"):
        minimize(pytest.fail, {"x": Real(2, 3)}, budget=20, journal=path)
    assert minimize(evaluate_quadratic, {"x": Real(2, 3)}, budget=21, journal=path).evaluations_to_best == 21
    assert scatter[-1].seen == [(20, 0, {})]


def test_resume_surrogate_search_with_out_of_bounds_trials(path):
    minimize(evaluate_quadratic, X, budget=8, journal=path)
    result = minimize(evaluate_quadratic, {"x": Real(0.6, 0.9)}, budget=14, journal=path)
    assert all(0.6 <= x <= 0.9 for (x,) in list_encoded_designs(result)[8:])
    assert result.design["x"] == pytest.approx(0.6, abs=0.01)


def test_resume_accepts_changed_catalog_rows_but_not_values(path):
    def run_study(columns, names, function=lambda d: d["beam"]["A"], **options):
        variables = {"beam": Choice(Catalog(columns, names=names))}
        return minimize(function, variables, method="exhaustive", journal=path, **options)

    run_study(BEAMS, ["S", "M", "L"])
    calls = []
    result = run_study(
        {"A": [4, 3, 2], "B": [0, 0, 1]}, ["L", "new", "M"], record_calls(lambda d: d["beam"]["A"], calls)
    )
    assert (result.design["beam"].name, result.evaluations, result.set_aside, len(calls)) == ("M", 4, 1, 1)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r'"A" of "S" has changed from 1.0 to 1.5.*accept_changes'):
        run_study({"A": [1.5, 2]}, ["S", "M"])
    with pytest.raises(InputError, match='the variable "beam" was removed'):
        minimize(pytest.fail, X, journal=path, accept_changes=True)
    assert path.read_bytes() == before
    for accept in (True, False):
        assert run_study({"A": [1.5, 2]}, ["S", "M"], pytest.fail, accept_changes=accept).objective == 1


def test_resume_boundary_method_uses_earlier_runs(path, scatter, monkeypatch):
    sample_sizes = []
    propose = boundary.propose_designs
    monkeypatch.setattr(
        boundary, "propose_designs", lambda *arguments: sample_sizes.append(len(arguments[1])) or propose(*arguments)
    )
    minimize(lambda d: d["x"] > 0.5, X, budget=10, journal=path)
    assert minimize(lambda d: d["x"] > 0.5, X, method="boundary", budget=18, journal=path).evaluations == 18
    assert sample_sizes == [0, 14]


def test_resume_with_other_method_counts_earlier_runs(path):
    problem = build_spring_problem([build_spring_catalog()] * 3)
    first = minimize(problem, method="annealing", budget=10, journal=path)
    second = minimize(problem, method="two-stage", budget=25, journal=path)
    assert second.evaluations <= 25
    assert list_encoded_designs(second)[:10] == list_encoded_designs(first)
    assert second.best.sort_key <= first.best.sort_key


def test_journal_format_1_opens_and_resumes(path):
    path.parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "samples" / "journal-1.jsonl", path)
    status = read_status(path)
    assert (status.evaluations, status.pending, status.budget) == (4, 1, 6)
    assert status.result.to_json()["design"] == {"x": 0.5, "n": 3, "beam": "M", "fluid": "oil"}
    assert status.result.to_json()["objectives"] == {"mass": 6.5}
    assert status.trials[1].crash == "diverged"
    beams = Catalog(BEAMS, names=["S", "M", "L"])
    variables = X | {"n": Integer(1, 9), "beam": Choice(beams), "fluid": Choice(["water", "oil"])}
    result = minimize(lambda d: Outcome({"mass": 99}, outputs={"y": 1}), variables, budget=6, journal=path)
    assert (result.objective, result.evaluations) == (1.25, 6)


@pytest.mark.parametrize("replacement_error", [Crash, ImportError])
def test_suppressed_interrupt_stops_study_without_crash(replacement_error, path, scatter):
    def suppress_interrupt(design):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise replacement_error from None

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    with pytest.raises(KeyboardInterrupt):
        minimize(suppress_interrupt, X, journal=path)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert (read_status(path).evaluations, read_status(path).pending) == (0, 1)


def test_read_status_reports_rule_violations_and_strict_json(path, scatter):
    def evaluate_with_array_output(design):
        return Outcome(design["x"], outputs={"curve": np.array([1, np.nan])})

    minimize(evaluate_with_array_output, X, budget=6, journal=f"{path.parent}/")
    result = minimize(evaluate_with_array_output, X, budget=7, journal=path, rules="x >= 0.5")
    violating_numbers = {trial.number for trial in result.trials if trial.design["x"] < 0.5}
    assert read_status(path).result.outside == result.outside == violating_numbers != set()
    assert read_status(path).to_json()["outputs"] == result.to_json()["outputs"] == {"curve": [1, None]}


def test_tell_invalid_outcome_is_not_recorded(path):
    optimizer = Optimizer(X, limits=["y <= 1"], method="gtm", journal=path)
    for invalid_outcome, message in (
        (1.0, 'no output "y"'),
        (Outcome([1, 2], outputs={"y": 0}), "takes one objective"),
    ):
        with pytest.raises(InputError, match=message):
            optimizer.tell({"x": 0}, invalid_outcome)
    assert optimizer.tell({"x": 0}, evaluate_quadratic({"x": 0})).number == 1


def test_journal_rejects_choices_with_address_repr(path):
    with pytest.raises(InputError, match="could not be found again"):
        minimize(lambda design: 0.0, {"material": Choice([object(), object()])}, journal=path)
