"""Truss sizing beside pymoo's GA and OpenSeesPy, in one run on one thread. Prints Markdown tables.

python benchmarks/sizing.py [--quick]
"""

import argparse
import csv
import resource
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markdown_tables import print_header, print_row
from peers import OpenSeesTruss, run_genetic_algorithm
from roof_grid import build_roof_grid
from threadpoolctl import threadpool_limits

from designfold import Design, SizedStructure, Structure, Trial, read_structure, size
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem

MODEL_DIRECTORY = Path(__file__).parent / "models"
GA_BUDGET = 10_000


class SizingRun(NamedTuple):
    """The result and wall time of one sizing. The fields `…_to_goal` are infinite if the goal was not reached."""

    sized: SizedStructure
    analyses_to_goal: float
    seconds_to_goal: float
    seconds: float


def time_sizing(structure: Structure, goal: float, seed: int) -> SizingRun:
    """Size `structure`, and record when a feasible objective first reaches `goal`."""
    cost_to_goal = []
    start_time = time.perf_counter()

    def record_goal(trial: Trial, best: Trial) -> None:
        if best.feasible and best.objective <= goal and not cost_to_goal:
            cost_to_goal.extend((trial.number, time.perf_counter() - start_time))

    sized = size(structure, seed=seed, progress=record_goal)
    return SizingRun(sized, *(cost_to_goal or (np.inf, np.inf)), time.perf_counter() - start_time)


def get_group_areas(sized: SizedStructure) -> np.ndarray:
    groups = zip(sized.structure.groups, sized.search.design.rows, strict=True)
    return np.array(
        [group.candidates.attributes["A"][group.allowed_indices[section_index]] for group, section_index in groups]
    )


def verify_forces(sized: SizedStructure) -> None:
    """Raise `AssertionError` unless OpenSees computes the same member forces as `sized` holds."""
    forces = np.transpose(OpenSeesTruss(sized.structure, "BandSPD").compute_forces(get_group_areas(sized)))
    np.testing.assert_allclose(forces, sized.forces, atol=1e-7 * np.abs(forces).max())


def print_search_quality(seed_count: int, ga_seed_count: int) -> None:
    """Print the default search beside pymoo's GA on each model of goals.csv."""
    print_header(
        "Model", "Goal", "Found", "Seeds at the goal", "Analyses to the goal", "Analyses in all", "Time to the goal",
        "Time in all", "GA's time", "GA's time ÷ ours to the goal", "GA's excess",
    )  # fmt: skip
    with (MODEL_DIRECTORY / "goals.csv").open(encoding="utf-8") as file:
        goals = {record["model"]: float(record["goal"]) for record in csv.DictReader(file)}
    for name, goal in goals.items():
        structure = read_structure(MODEL_DIRECTORY / f"{name}.json")
        size(structure, budget=20)  # warm-up
        runs = [time_sizing(structure, goal, seed) for seed in range(seed_count)]
        for run in runs:
            verify_forces(run.sized)
        start_time = time.perf_counter()
        ga_objectives = [
            run_genetic_algorithm(build_sizing_problem(build_analysis(structure)), GA_BUDGET, seed)
            for seed in range(ga_seed_count)
        ]
        ga_seconds = (time.perf_counter() - start_time) / ga_seed_count
        analyses_to_goal = np.median([run.analyses_to_goal for run in runs])
        seconds_to_goal = np.median([run.seconds_to_goal for run in runs])
        seconds = np.median([run.seconds for run in runs])
        median_objective = np.median([run.sized.search.objective for run in runs])
        print_row(
            name, f"{goal:,.8g}", f"{median_objective:,.8g}",
            f"{sum(np.isfinite(run.analyses_to_goal) for run in runs)} of {seed_count}",
            f"{analyses_to_goal:g}", f"{np.median([run.sized.search.evaluations for run in runs]):g}",
            f"{seconds_to_goal * 1e3:.0f} ms", f"{seconds:.2f} s", f"{ga_seconds:.2f} s",
            f"{ga_seconds / seconds_to_goal:.0f}", f"{np.median(ga_objectives) / median_objective - 1:z.2%}",
        )  # fmt: skip


def measure_median_seconds(function: Callable[[np.ndarray], object], inputs: Iterable[np.ndarray]) -> float:
    """Return the median wall time of `function` over `inputs`."""
    times = []
    for values in inputs:
        start_time = time.perf_counter()
        function(values)
        times.append(time.perf_counter() - start_time)
    return float(np.median(times))


def time_reanalysis(structure: Structure, repeat_count: int) -> tuple[float, float, str]:
    """Return the seconds per random design of designfold, with all checks, and of OpenSees, and its fastest solver."""
    problem = build_sizing_problem(build_analysis(structure))
    areas = structure.groups[0].candidates.attributes["A"]
    designs = np.random.default_rng(0).integers(len(areas), size=(repeat_count, len(structure.groups)))
    designfold_seconds = measure_median_seconds(
        lambda section_indices: problem.function(Design(problem, section_indices)), designs
    )
    solver_seconds = {
        name: measure_median_seconds(OpenSeesTruss(structure, name).compute_forces, areas[designs])
        for name in OpenSeesTruss.SYSTEMS
    }
    return designfold_seconds, min(solver_seconds.values()), min(solver_seconds, key=solver_seconds.get)


def print_speed(seed_count: int, bays: int) -> None:
    """Print the re-analysis times, and the time to size a roof grid of `bays` × `bays` bays."""
    print_header("Re-analysis", "designfold", "OpenSeesPy", "Its solver", "Ratio")
    roof = build_roof_grid(bays)
    cases = [(name, read_structure(MODEL_DIRECTORY / f"{name}.json"), 300) for name in ("200-bar", "942-bar")]
    for name, structure, repeat_count in [*cases, ("roof grid", roof, 7)]:
        designfold_seconds, opensees_seconds, system = time_reanalysis(structure, repeat_count)
        print_row(
            name,
            f"{designfold_seconds * 1e3:.3g} ms",
            f"{opensees_seconds * 1e3:.3g} ms",
            system,
            f"{opensees_seconds / designfold_seconds:.1f}",
        )

    print_header("Model", "Mass", "Analyses in all", "Time", "In OpenSeesPy re-analyses", "Peak memory of this run")
    runs = [time_sizing(roof, 0, seed) for seed in range(seed_count)]
    assert all(run.sized.feasible for run in runs)
    mass, analysis_count, seconds = np.median(
        [(run.sized.search.objective, run.sized.search.evaluations, run.seconds) for run in runs], axis=0
    )
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB
    print_row(
        roof.title,
        f"{mass:,.0f} kg",
        f"{analysis_count:g}",
        f"{seconds:.0f} s",
        f"{seconds / opensees_seconds:,.0f}",
        f"{peak_megabytes:.0f} MB",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one seed for the GA and the roof, and a roof of 18 bays, not 36: under five minutes",
    )
    quick = parser.parse_args().quick
    with threadpool_limits(1):
        print_search_quality(seed_count=10, ga_seed_count=1 if quick else 10)
        print_speed(seed_count=1 if quick else 10, bays=18 if quick else 36)
