"""How `minimize` and `Optimizer` drive a proposer."""

import itertools
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.studies import RandomProposer, list_encoded_designs, patch_proposer
from support.tie_bar import TIE_VARIABLES, evaluate_tie

from designfold import Choice, Crash, InputError, Integer, Optimizer, Outcome, Problem, Real, minimize
from designfold.methods.proposers import OutputEstimates
from designfold.study.study import Study

X = {"x": Real(0, 1)}
GRID = {"a": Choice([1, 2, 3]), "b": Choice([4, 3, 2, 1])}


def test_minimize_parallel_runs_exhaust_space():
    barrier = threading.Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as threads:
        result = minimize(lambda d: 0 * barrier.wait() + d["a"] * d["b"], GRID, budget=20, workers=threads)
    assert sorted(list_encoded_designs(result)) == list(map(list, itertools.product(range(3), range(4))))
    assert (result.stopped, dict(result.design)) == ("exhausted", {"a": 1, "b": 1})


@pytest.mark.slow
def test_result_reports_violated_limit():
    result = minimize(lambda d: Outcome(d["x"], outputs={"y": d["x"]}), X, limits=["y >= 2"], budget=12)
    assert not result.feasible
    assert result.design["x"] == pytest.approx(1)
    assert result.broken == pytest.approx({"y >= 2": 1})
    content = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert content["broken"] == [{"limit": "y >= 2", "shortfall": pytest.approx(1)}]
    assert content["evaluations"] == 12


def test_minimize_reorders_named_constraints_and_limits_use_variables():
    def function(design):
        pairs = [("low", 2 - design["a"]), ("high", design["b"] - 9)]
        return Outcome({"cost": design["a"] + design["b"]}, dict(pairs[:: (-1) ** design["b"]]), outputs={"y": 4})

    result = minimize(function, GRID, limits=["1 <= y / b <= 2"], method="exhaustive")
    assert dict(result.design) == {"a": 2, "b": 2}
    assert result.objective_names == ("cost",)
    assert result.constraint_names[2:] == ("1 <= y / b <= 2 (side 1)", "1 <= y / b <= 2 (side 2)")
    low_index = result.constraint_names.index("low")
    assert all(trial.constraints[low_index] == 2 - trial.design["a"] for trial in result.trials)


def test_minimize_keeps_sign_of_maximized_output_and_crashes_invalid_run():
    def function(design):
        return Outcome((), outputs={"power": design["a"] * design["b"], "residual": design["b"]})

    result = minimize(Problem(function, GRID, objectives={"power": -1}, valid=["residual < 4"]), method="exhaustive")
    assert (result.objective, result.best.objective, result.to_json()["objectives"]) == (9, -9, {"power": 9})
    assert [trial.design["b"] for trial in result.trials if trial.crash] == [4] * 3


@pytest.mark.slow
def test_minimize_with_gradients_applies_output_limit():
    assert minimize(evaluate_tie, TIE_VARIABLES, limits=["stress <= 0.5"], budget=25).design["bar"]["A"] == 61


def test_proposer_receives_start_budget_and_json_state(monkeypatch):
    made = patch_proposer(monkeypatch, RandomProposer)
    result = minimize(lambda d: d["x"], X | {"c": Real(5, 5)}, start={"x": 0.25, "c": 5})
    assert (result.evaluations, result.stopped, list_encoded_designs(result)[0]) == (7, "budget", [0.25, 5])
    assert made[0].seen[:2] == [(1, 0, {}), (2, 0, {"count": 1, "pair": [1, 2.0]})]
    assert minimize(lambda d: 1.0, {"c": Real(5, 5)}).stopped == "exhausted"


def test_minimize_exhausts_space_restricted_by_rules():
    result = minimize(lambda d: -d["a"], GRID, rules=["a + b <= 3"], budget=20)
    assert sorted((t.design["a"], t.design["b"]) for t in result.trials) == [(1, 1), (1, 2), (2, 1)]
    assert result.stopped == "exhausted"


def test_study_rejects_proposal_that_violates_rule(monkeypatch):
    class RuleViolatingProposer(RandomProposer):
        def propose(self, trials, running, state, rng):
            return np.array([0.9]), {}

    patch_proposer(monkeypatch, RuleViolatingProposer)
    with pytest.raises(RuntimeError, match="breaks the bounds or the rules"):
        minimize(pytest.fail, X, rules=["x <= 0.5"])


def test_noisy_study_selects_best_predicted_mean(monkeypatch):
    class RepeatingProposer(RandomProposer):
        def propose(self, trials, running, state, rng):
            return np.array([len(trials) % 2]), {}

        def estimate_outputs(self, trials):
            values = np.array([[trial.objective] for trial in trials])
            return OutputEstimates(
                np.array([values[row % 2 :: 2].mean(axis=0) for row in range(len(trials))]), np.ones(1)
            )

    patch_proposer(monkeypatch, RepeatingProposer)
    values = iter([0.0, 2.0, 9.0, 3.0, 6.0, 4.0])
    result = minimize(lambda d: next(values), {"n": Integer(0, 9)}, budget=6)
    assert (result.design["n"], result.objective, result.predicted) == (1, 2, {"objective": 3})
    assert result.best is result.trials[1] is result.front[0]
    assert result.noise == {"objective": 1}


def test_parallel_study_with_gradients_uses_catalog_search():
    with ThreadPoolExecutor(3) as threads:
        result = minimize(evaluate_tie, TIE_VARIABLES, executor=threads)
    assert (result.objective, result.stopped) == (31, "converged")


@pytest.mark.slow
def test_catalog_search_does_not_import_surrogate():
    script = (
        "import sys; from designfold import Catalog, Choice, Outcome, minimize\n"
        "minimize(lambda d: Outcome(1, gradients={'a': {'A': [1]}}), {'a': Choice(Catalog({'A': [1]}))})\n"
        "sys.exit(any(name in sys.modules for name in ('designfold.methods.surrogate', 'loky', 'filelock')))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["a + b >= 8"]}, r'no design within the bounds meets the rule "a \+ b >= 8"'),
        ({"rules": ["a < b"], "start": {"a": 3, "b": 1}}, 'start: .* breaks the rule "a < b"'),
        ({"rules": ["a < b"], "method": "annealing"}, 'rules.*fit: "auto", "gtm", "exhaustive", "boundary"'),
        ({"limits": ["a.size <= 1"]}, 'no output or variable "a.size"'),
        ({"limits": ["stress"]}, "compares nothing"),
        ({"workers": 0}, "workers is 0"),
        ({"seed": None}, "seed is"),
        ({"timeout": -1}, "timeout is -1"),
        ({"executor": "local"}, "executor is 'local'"),
        ({"journal": True}, "path of a file"),
        ({"options": {"speed": 1}}, 'no option "speed"'),
    ],
)
def test_minimize_rejects_invalid_arguments_before_any_run(options, message):
    with pytest.raises(InputError, match=message):
        minimize(pytest.fail, GRID, **options)


def test_misspelled_output_stops_at_first_run():
    with pytest.raises(InputError, match=r'no output "stres". Did you mean "stress"'):
        minimize(evaluate_tie, TIE_VARIABLES, limits=["stres <= 1"])


@pytest.mark.slow
def test_ask_tell_matches_minimize_across_sessions(tmp_path):
    def function(design):
        return (design["x"] - 0.3) ** 2

    for _ in range(8):
        optimizer = Optimizer(X, seed=3, journal=tmp_path / "j.jsonl")
        (design,) = optimizer.ask()
        optimizer.tell(design, function(design))
    assert list_encoded_designs(optimizer.result()) == list_encoded_designs(minimize(function, X, seed=3, budget=8))


def test_optimizers_reread_shared_journal_only_after_change(tmp_path, monkeypatch):
    optimizers = [Optimizer(X, seed=3, limits=["y <= 2"], journal=tmp_path) for _ in range(2)]
    journal_reads = []
    attach_journal = Study.attach_journal
    monkeypatch.setattr(
        Study,
        "attach_journal",
        lambda *arguments, **options: journal_reads.append(attach_journal(*arguments, **options)),
    )

    def function(design):
        return Outcome((design["x"] - 0.3) ** 2, outputs={"y": design["x"]})

    for optimizer in [optimizers[0]] * 3 + [optimizers[1]] * 3 + [optimizers[0]] * 2:
        (design,) = optimizer.ask()
        optimizer.tell(design, function(design))
    assert len(journal_reads) == 2
    with pytest.raises(InputError, match="2 objectives"):
        optimizers[0].tell({"x": 0.5}, Outcome([1, 2], outputs={"y": 0}))
    reference = minimize(function, X, seed=3, limits=["y <= 2"], budget=8)
    assert (
        list_encoded_designs(optimizers[0].result())
        == list_encoded_designs(optimizers[1].result())
        == list_encoded_designs(reference)
    )


def test_ask_does_not_repeat_edited_start(tmp_path):
    optimizer = Optimizer(X, start={"x": 0.123}, journal=tmp_path)
    optimizer.tell({"x": 0.12}, 1.0, asked=optimizer.ask()[0])
    assert optimizer.ask()[0]["x"] != 0.123


def test_tell_accepts_crashes_edits_and_unrequested_designs():
    optimizer = Optimizer(X | {"fluid": Choice(["water", "oil"])}, rules=["x <= 0.9"], budget=6)
    first, second, third = optimizer.ask(3)
    with pytest.raises(InputError, match="no run has ended"):
        optimizer.result()
    optimizer.tell(second, Crash("it leaked"))
    optimizer.tell({"x": 0.5, "fluid": "oil"}, 3.0, asked=third)
    optimizer.tell({"x": 0.95, "fluid": "oil"}, 1.0)
    optimizer.tell({"x": 7, "fluid": "oil"}, 0.0)
    with pytest.raises(InputError, match='no choice "wine"'):
        optimizer.tell({"x": 0.1, "fluid": "wine"}, 0.0)
    result = optimizer.result()
    assert optimizer.pending == [first]
    assert result.trials[0].crash == "it leaked"
    assert (result.objective, result.evaluations, result.stopped) == (3, 4, "unfinished")
    assert len(optimizer.ask(5)) == 1
    with pytest.raises(InputError, match=r'run the designs itself.*"auto", "gtm"'):
        Optimizer(X, method="boundary")
