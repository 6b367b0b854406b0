"""The time of every command and public Python function, on a typical input and on one ten times as large.

Run as `python benchmarks/interfaces.py [--quick] [command] [python] [first]`. `--quick` times each once.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from interface_inputs import compute_outputs, write_inputs
from markdown_tables import print_header, print_row
from roof_grid import build_roof_grid

import designfold as df

BASELINE_COMMAND = [sys.executable, "-c", "import scipy.linalg, scipy.sparse"]
# In execution order: later commands read the output of earlier ones.
COMMANDS = """\
--help
example
demo
size truss.json
check truss.json --design truss-results/design.csv
size frame.json
check frame.json --design frame-results/design.csv
map pumps.csv
optimize program.json --budget RUNS
optimize program.json --budget RUNS --json
status program-results
tell lab.json earlier.csv
ask lab.json --count 4
region lab-results
region tests.csv --label result
region tests-region/region.json --points tests.csv --setpoint
region shape.png
""".splitlines()
COMPILING_COMMANDS = "size frame.json", "optimize program.json --budget RUNS", "region tests.csv --label result"
Step = tuple[str, Callable[[], object]]


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_process(arguments: list[str], **environment: str) -> float:
    return time_call(lambda: subprocess.run(arguments, check=True, capture_output=True, env=os.environ | environment))


def time_command(command: str, scale: int, **environment: str) -> float:
    """Return the wall time of the designfold `command`, with RUNS replaced by a budget of 40 · `scale`."""
    return time_process(
        [sys.executable, "-m", "designfold", *command.replace("RUNS", str(40 * scale)).split()], **environment
    )


def remove_output_directories() -> None:
    for path in filter(Path.is_dir, Path().glob("*-*")):
        shutil.rmtree(path)


def time_commands(scale: int) -> dict[str, float]:
    """Return the seconds of each command, and of the baseline command that only imports SciPy."""
    remove_output_directories()
    times = {"baseline": min(time_process(BASELINE_COMMAND) for _ in range(3))}
    return times | {command: time_command(command, scale) for command in COMMANDS}


def generate_python_steps(scale: int) -> Iterator[Step]:
    """Yield the name and the callable of each step. A step stores its result in `results` for later steps."""
    results = {}

    def build_step(name: str, call: Callable[[], object]) -> Step:
        return name, lambda: results.update({name: call()})

    yield build_step("read_structure", lambda: df.read_structure("frame.json"))
    yield build_step("build_truss", lambda: build_roof_grid(round(6 * scale**0.5)))
    yield build_step("size", lambda: df.size(results["read_structure"]))
    yield build_step("check", lambda: df.check(results["read_structure"], results["size"].design))
    yield build_step("write_results", lambda: df.write_results("frame-results", results["size"]))
    yield build_step("read_design", lambda: df.read_design("frame-results/design.csv"))
    yield build_step("Catalog.read", lambda: df.Catalog.read("pumps.csv"))
    yield build_step("map_catalog", lambda: df.map_catalog(results["Catalog.read"]))
    yield build_step("write_map", lambda: df.write_map("pumps-map", results["map_catalog"]))

    variables = {f"x{index}": df.Real(0, 1) for index in range(6)}

    def evaluate_design(design: df.Design) -> df.Outcome:
        return df.Outcome(*compute_outputs(design.codes[None]))

    def ask_and_tell() -> None:
        optimizer = df.Optimizer(variables, journal="told-results/", budget=40 * scale)
        while designs := optimizer.ask():
            optimizer.tell(designs[0], evaluate_design(designs[0]))

    for method in ("auto", "gtm", "boundary"):
        yield build_step(
            f"minimize, {method}", partial(df.minimize, evaluate_design, variables, budget=40 * scale, method=method)
        )
    yield build_step("Optimizer, with a journal", ask_and_tell)
    yield build_step("read_status", lambda: df.read_status("told-results"))
    yield build_step("write_study", lambda: df.write_study("told-results", results["minimize, auto"]))
    yield build_step("Result.region", lambda: results["minimize, boundary"].region())

    yield build_step("read_sample", lambda: df.read_sample("tests.csv", label="result"))
    yield build_step("read_image", lambda: df.read_image("shape.png"))
    X = results["read_sample"].points
    y = results["read_sample"].passed
    yield build_step("FeasibleRegion.fit", lambda: df.FeasibleRegion().fit(X, y))
    region = results["FeasibleRegion.fit"]
    yield build_step("FeasibleRegion.predict, on 100 times the rows", lambda: region.predict(np.tile(X, (100, 1))))
    yield build_step(
        "FeasibleRegion.export",
        lambda: [region.export(format_name) for format_name in ("python", "scipy", "pyomo", "latex")],
    )
    yield build_step("FeasibleRegion.best_setpoint", region.best_setpoint)
    yield build_step("find_region", lambda: df.find_region(results["read_sample"]))
    yield build_step("write_region", lambda: df.write_region("tests-region", results["find_region"]))
    yield build_step("next_points", lambda: df.next_points(dict.fromkeys("abcd", df.Real(1, 5)), X.tolist(), y))
    yield build_step("boundary_zone", lambda: df.boundary_zone(X, y))
    yield build_step("Periphery.fit", lambda: df.Periphery().fit(X, y))
    yield build_step("GTM.fit", lambda: df.GTM().fit(X))


def time_python_steps(scale: int) -> dict[str, float]:
    remove_output_directories()
    return {name: time_call(call) for name, call in generate_python_steps(scale)}


def measure_min_times(
    directories: dict[int, Path], time_steps: Callable[[int], dict[str, float]], repeat_count: int
) -> list[dict[str, float]]:
    """Return, for each scale, the minimum times over `repeat_count` runs, after one warm-up run that compiles."""
    with chdir(directories[1]):
        time_steps(1)
    min_times = []
    for scale, directory in directories.items():
        with chdir(directory):
            repeats = [time_steps(scale) for _ in range(repeat_count)]
        min_times.append({name: min(times[name] for times in repeats) for name in repeats[0]})
    return min_times


def main() -> None:
    parts = set(sys.argv[1:]) - {"--quick"} or {"command", "python", "first"}
    repeat_count = 1 if "--quick" in sys.argv else 3
    with tempfile.TemporaryDirectory() as temporary_directory:
        directories = {scale: Path(temporary_directory, str(scale)) for scale in (1, 10)}
        for scale, directory in directories.items():
            write_inputs(directory, scale)
        if "command" in parts:
            small_times, large_times = measure_min_times(directories, time_commands, repeat_count)
            baseline_seconds = small_times.pop("baseline")
            print_header("Command", "Usual", f"In yardsticks of {baseline_seconds:.2f} s", "Ten times as large")
            for name, seconds in small_times.items():
                print_row(
                    f"`{name}`", f"{seconds:.2f} s", f"{seconds / baseline_seconds:.1f}", f"{large_times[name]:.2f} s"
                )
        if "python" in parts:
            small_times, large_times = measure_min_times(directories, time_python_steps, repeat_count)
            print_header("Python", "Usual", "Ten times as large", "Ratio")
            for name, seconds in small_times.items():
                print_row(
                    name,
                    f"{1000 * seconds:,.1f} ms",
                    f"{1000 * large_times[name]:,.1f} ms",
                    f"{large_times[name] / seconds:.1f}",
                )
        if "first" in parts:
            print_header("First run, which compiles", "Time")
            for command in COMPILING_COMMANDS:
                with chdir(directories[1]), tempfile.TemporaryDirectory() as cache_directory:
                    remove_output_directories()
                    print_row(f"`{command}`", f"{time_command(command, 1, NUMBA_CACHE_DIR=cache_directory):.0f} s")


if __name__ == "__main__":
    main()
