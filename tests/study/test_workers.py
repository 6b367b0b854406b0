"""Functions on worker processes and executors."""

import faulthandler
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from support.studies import RandomProposer, is_process_alive, list_encoded_designs, patch_proposer, wait_until

from designfold import Choice, Crash, InputError, Integer, MachineFailure, Real, minimize, read_status

X = {"x": Real(0, 1)}


@pytest.fixture(autouse=True)
def scatter(monkeypatch):
    monkeypatch.setattr("designfold.study.runner.DEFAULT_RETRY_DELAY", 0)
    return patch_proposer(monkeypatch, RandomProposer)


@pytest.mark.slow
@pytest.mark.parametrize("worker_type", ["workers", "threads", "processes"])
def test_a_closure_gives_the_same_on_every_worker_type_of_worker(worker_type):
    offset = 10

    def function(design):
        if design["n"] == 2:
            raise Crash("two")
        return offset + design["n"]

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn) if worker_type == "processes" else ThreadPoolExecutor(2) as executor:
        result = minimize(
            function, {"n": Integer(1, 5)}, workers=2, executor=None if worker_type == "workers" else executor
        )
        assert executor.submit(abs, -1).result() == 1
    results_by_design = {trial.design["n"]: trial.crash or trial.objective for trial in result.trials}
    assert results_by_design == {1: 11, 2: "two", 3: 13, 4: 14, 5: 15}
    assert result.stopped == "exhausted"


def test_idle_worker_is_refilled_during_slow_run(scatter):
    call_indices = iter(range(99))
    done = threading.Event()

    def function(design):
        return float(next(call_indices) > 0 or done.wait(60))

    with ThreadPoolExecutor(2) as threads:
        result = minimize(function, X, executor=threads, progress=lambda trial, _: trial.number == 6 and done.set())
    assert [trial.objective for trial in result.trials] == [1] * 7
    assert [running for _, running, _ in scatter[0].seen] == [0, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("method", ["boundary", "exhaustive"])
def test_batch_methods_use_all_workers_with_same_designs(method, tmp_path):
    variables = dict.fromkeys("ab", Choice(range(6)))
    barrier = threading.Barrier(4, timeout=60)
    calls = iter(range(99))

    def is_feasible(design):
        return design["a"] + design["b"] > 4

    def evaluate_concurrently(design):
        return is_feasible(design) if next(calls) >= 4 or barrier.wait() + 1 else None

    with ThreadPoolExecutor(4) as threads:
        result = minimize(
            evaluate_concurrently, variables, method=method, budget=14, executor=threads, journal=tmp_path
        )
    assert sorted(list_encoded_designs(result)) == sorted(
        list_encoded_designs(minimize(is_feasible, variables, method=method, budget=14))
    )
    assert minimize(pytest.fail, variables, method=method, budget=14, journal=tmp_path).stopped == "budget"


@pytest.mark.slow
def test_segfault_or_timeout_affects_no_other_run(tmp_path, monkeypatch):
    monkeypatch.setattr("designfold.study.runner.DEFAULT_MAX_RETRIES", 1)

    def function(design):
        n = design["n"]
        pid_path = tmp_path / str(design["n"])
        is_first_attempt = not pid_path.exists()
        with pid_path.open("a") as file:
            file.write(f"{os.getpid()}\n")
        if n == 1:
            faulthandler.disable()
            signal.raise_signal(signal.SIGSEGV)
        if n == 2 and is_first_attempt:
            os._exit(1)
        time.sleep(600 * (n == 3))
        return n

    result = minimize(function, {"n": Integer(1, 5)}, workers=3, timeout=2)
    results_by_design = {trial.design["n"]: trial.crash or trial.objective for trial in result.trials}
    assert results_by_design == {1: "its worker process died, 2 times", 2: 2, 3: "timed out after 2 s", 4: 4, 5: 5}
    pids = [(tmp_path / str(n)).read_text().split() for n in range(1, 6)]
    assert list(map(len, pids)) == [2, 2, 1, 1, 1]
    assert not any(is_process_alive(int(pid)) for attempt_pids in pids for pid in attempt_pids)


@pytest.mark.slow
def test_worker_error_propagates_and_unpicklable_function_is_reported():
    with pytest.raises(ZeroDivisionError):
        minimize(lambda design: 1 / 0, X, workers=2, budget=1)
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to a worker"):
        minimize(lambda design: float(lock.locked()), X, workers=2, budget=1)


def test_running_jobs_reach_journal_after_error(tmp_path, caplog):
    call_indices = iter(range(9))
    barrier = threading.Barrier(2, timeout=60)

    def function(design):
        barrier.wait()
        if next(call_indices) == 0:
            raise KeyError("bug")
        wait_until(lambda: "waits for the runs under way" in caplog.text)
        return 1.0

    with ThreadPoolExecutor(2) as threads, pytest.raises(KeyError, match="bug"):
        minimize(function, X, executor=threads, journal=tmp_path)
    assert read_status(tmp_path).evaluations == 1


def test_machine_failures_are_retried_without_trials():
    calls = []

    def fail_intermittently(design):
        calls.append(design)
        if len(calls) % 3:
            raise MachineFailure("no licence")
        return design["x"]

    result = minimize(fail_intermittently, X)
    assert list_encoded_designs(result) == list_encoded_designs(minimize(lambda design: design["x"], X))
    assert len(calls) == 21
    assert not any(trial.crash for trial in result.trials)


def test_persistent_machine_failure_defers_run():
    def function(design):
        if design["x"] == 0.5:
            raise MachineFailure
        return design["x"]

    result = minimize(function, X, start={"x": 0.5})
    assert result.evaluations == 7
    assert [0.5] not in list_encoded_designs(result)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_workers_release_lock_of_killed_study(tmp_path):
    script = (
        "import os, time, multiprocessing as m, concurrent.futures as f; from designfold import Real, minimize\n"
        "minimize(lambda d: open(f'{os.getpid()}.pid', 'w').close() or time.sleep(120), {'x': Real(0, 1)},\n"
        "    executor=f.ProcessPoolExecutor(1, m.get_context('fork')), journal='.', method='boundary')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as study:
        wait_until(lambda: any(tmp_path.glob("*.pid")))
        study.kill()
    try:
        assert not read_status(tmp_path).running
    finally:
        os.kill(int(next(tmp_path.glob("*.pid")).stem), signal.SIGKILL)


@pytest.mark.slow
def test_workers_and_children_exit_with_killed_study(tmp_path):
    script = (
        "import os, subprocess, sys; from pathlib import Path; from designfold import Real, minimize\n"
        "def run(design):\n"
        "    with subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(600)']) as child:\n"
        "        Path(str(os.getpid())).touch(), Path(str(child.pid)).touch()\n"
        "minimize(run, {'x': Real(0, 1)}, workers=2)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as study:
        wait_until(lambda: len(list(tmp_path.iterdir())) == 4)
        study.kill()
    wait_until(lambda: not any(is_process_alive(int(path.name)) for path in tmp_path.iterdir()))
