"""Worker utilization, parallel efficiency, recovery from kills, and resume time of a study.

Run as `python benchmarks/studies.py [--quick] [busy] [parallel] [kills] [resume]`.
"""

import heapq
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from markdown_tables import print_header, print_row
from simulation_cases import CASES, SimulationCase

from designfold import Design, Optimizer, Outcome, Problem, minimize, read_status, read_study
from designfold.study.run_records import record_evaluation
from designfold.study.study import open_study

SOLVER_SCRIPT = """\
import json, random, sys, time
from pathlib import Path
start_time = time.time()
design = json.loads(Path("design.json").read_text())
with open(sys.argv[1] + "/started.jsonl", "a") as file:
    file.write(json.dumps(design) + "\\n")
time.sleep(random.Random(str(design)).uniform(float(sys.argv[2]), float(sys.argv[3])))
Path("results.json").write_text(json.dumps({"f": sum((x - 0.3) ** 2 + (7 * x) % 1 for x in design.values())}))
with open(sys.argv[1] + "/finished.jsonl", "a") as file:
    file.write(json.dumps([design, start_time, time.time()]) + "\\n")
"""


def write_sleeping_study(directory: Path, min_seconds: float, max_seconds: float) -> Path:
    """Write a study whose solver sleeps from `min_seconds` to `max_seconds`, and return the path of its file.

    The solver writes its own logs, as an independent record to compare with the journal.
    """
    (directory / "solver.py").write_text(SOLVER_SCRIPT)
    command = [sys.executable, "-S", "solver.py", str(directory), str(min_seconds), str(max_seconds)]
    variables = {name: {"low": 0, "high": 1} for name in "abcdef"}
    (directory / "study.json").write_text(json.dumps({"command": command, "minimize": "f", "variables": variables}))
    return directory / "study.json"


def read_json_lines(path: Path) -> list:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def print_worker_utilization(directory: Path, quick: bool) -> None:
    """Print the fraction of the time during which the workers run the solver."""
    worker_count = 8
    budget = 48 if quick else 160
    study = read_study(write_sleeping_study(directory, 5, 15), directory / "out")
    start_time = time.time()
    study.optimize(budget=budget, workers=worker_count)
    intervals = np.array([entry[1:] for entry in read_json_lines(directory / "finished.jsonl")])

    def format_utilization(end_time: float) -> str:
        return f"{np.ptp(np.minimum(intervals, end_time), axis=1).sum() / (worker_count * (end_time - start_time)):.1%}"

    print_header(
        "Workers", "Runs of 5 to 15 s", "Busy, from the call to the last start (target 95%)", "To the very end"
    )
    print_row(worker_count, budget, format_utilization(intervals[:, 0].max()), format_utilization(intervals.max()))


def count_evaluations_to_solve(case: SimulationCase, worker_count: int, seed: int) -> float:
    """Return the number of finished runs when `case` is solved, or infinity. Runs take 5 to 15 simulated seconds."""
    optimizer = Optimizer(case.variables, seed=seed, budget=case.budget)
    rng = np.random.default_rng(seed)
    running: list[tuple[float, Design]] = []
    now = 0.0
    for evaluation_count in range(1, case.budget + 1):
        for design in optimizer.ask(worker_count - len(running)):
            heapq.heappush(running, (now + rng.uniform(5, 15), design))
        if not running:
            break
        now, design = heapq.heappop(running)
        record = record_evaluation(case.function, design)
        outcome = np.nan if record.crash else Outcome(record.objectives[0], record.constraints)
        optimizer.tell(design, outcome)
        if not record.crash and case.is_solved(outcome):
            return evaluation_count
    return np.inf


def print_parallel_efficiency(directory: Path, quick: bool) -> None:
    """Print the evaluations needed with 4 workers, relative to those with 1."""
    names = ["branin", "wing_weight", "welded_beam", "cliff"] + ["hartmann6", "truss10", "portal_frame"] * (not quick)
    seeds = range(3 if quick else 15)
    ratios = []
    print_header("Problem", "Median runs to solve it, 1 worker", "4 workers", "Ratio (target 1.5)")
    for name in names:
        serial_count, parallel_count = (
            median(count_evaluations_to_solve(CASES[name], worker_count, seed) for seed in seeds)
            for worker_count in (1, 4)
        )
        ratios.append(parallel_count / serial_count)
        print_row(name, f"{serial_count:g}", f"{parallel_count:g}", f"{ratios[-1]:.2f}")
    print_row("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}")


def print_kill_recovery(directory: Path, quick: bool) -> None:
    """Kill a study repeatedly, and print the number of lost and repeated runs.

    Most kills occur at a random time after the first write to the journal, and the others during startup.
    """
    kill_count = 30 if quick else 200
    rng = np.random.default_rng(0)
    output_directory = directory / "out"
    study = write_sleeping_study(directory, 0, 0.4)
    journal = output_directory / "journal.jsonl"
    command = [sys.executable, "-m", "designfold", "optimize", str(study), "--out", str(output_directory), "--json"]
    designs: list[str] = []
    truncation_count = 0
    for _ in range(kill_count):
        journal_size = _get_file_size(journal)
        with subprocess.Popen([*command, "--budget", "100000", "--workers", str(rng.integers(1, 5))]) as process:
            while rng.random() > 0.002 and process.poll() is None and journal_size >= _get_file_size(journal):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.7))
            assert process.poll() is None, f"the study exited with status {process.returncode} before the kill"
            process.kill()
        if _get_file_size(journal):
            previous_designs = designs
            designs = [json.dumps(dict(trial.design)) for trial in read_status(output_directory).trials]
            truncation_count += designs[: len(previous_designs)] != previous_designs
    status = read_status(output_directory)
    result = read_study(study, output_directory).optimize(budget=status.evaluations + status.pending, workers=4)
    recorded = Counter(json.dumps(dict(trial.design)) for trial in result.trials if trial.crash is None)
    started = Counter(map(json.dumps, read_json_lines(directory / "started.jsonl")))
    finished = Counter(json.dumps(entry[0]) for entry in read_json_lines(directory / "finished.jsonl"))
    print_header("Kills", "Runs that ended", "In the journal", "Lost", "Repeated", "False crashes")
    lost_count = (finished - recorded).total() + truncation_count
    crash_count = result.evaluations - recorded.total()
    print_row(kill_count, finished.total(), result.evaluations, lost_count, (started - recorded).total(), crash_count)


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def print_resume_times(directory: Path, quick: bool) -> None:
    """Print the time to read a journal of random trials with real proposer states, and to make one more run."""
    case = CASES["welded_beam"]
    rng = np.random.default_rng(0)
    times = []
    problem = Problem(case.function, case.variables)
    minimize(problem, budget=20, journal=directory / "first.jsonl")
    state = next(entry["state"] for entry in reversed(read_json_lines(directory / "first.jsonl")) if "state" in entry)
    print_header("Trials in the journal", "Size", "Time to resume and make one more run", "Ratio (target 12)")
    for trial_count in (1_000, 10_000):
        journal = directory / f"{trial_count}.jsonl"
        with open_study(problem, journal, {}) as study:
            for encoded_design in problem.rules.sample(trial_count, rng):
                run = study.begin_run(Design(problem, encoded_design), state)
                study.finish_run(run, record_evaluation(case.function, run.design))
        content = journal.read_bytes()
        durations = []
        for _ in range(3 if quick else 7):
            journal.write_bytes(content)
            start = time.perf_counter()
            assert minimize(problem, budget=trial_count + 1, journal=journal).evaluations == trial_count + 1
            durations.append(time.perf_counter() - start)
        times.append(min(durations))
        print_row(
            f"{trial_count:,}", f"{len(content) / 1e6:.1f} MB", f"{times[-1]:.2f} s", f"{times[-1] / times[0]:.1f}"
        )


if __name__ == "__main__":
    warm_up_case = CASES["cliff"]
    # The first search after installation compiles the kernels.
    minimize(warm_up_case.function, warm_up_case.variables, budget=25)
    benchmarks = {
        "busy": print_worker_utilization,
        "parallel": print_parallel_efficiency,
        "kills": print_kill_recovery,
        "resume": print_resume_times,
    }
    for name in [name for name in benchmarks if name in sys.argv] or benchmarks:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmarks[name](Path(temporary_directory), "--quick" in sys.argv)
