"""The fronts of chapter 4 of Gao (2019), beside pymoo's NSGA-II, in one run on one thread. Prints Markdown tables.

python benchmarks/fronts.py [--quick]

A hypervolume is a share of that of the best known front, with the objectives scaled between that front's ideal and
nadir and the reference at 1.1. Each is given twice: for the objectives, and for their logarithms. Figures are medians
over the seeds, and times are processor times.
"""

import argparse
import itertools
import time
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import moocore
import numpy as np
from front_models import build_dome_variants, build_front_structures
from markdown_tables import print_header, print_row
from peers import run_nsga2
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits

from designfold import Design, Problem, minimize
from designfold._numerics import Bools, Floats
from designfold.space.fronts import TIE_TOLERANCE, compute_dense_ranks
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem

MAX_ANALYSIS_COUNT = 8_000
BUDGETS = {"auto": 800, "graph-evolution": MAX_ANALYSIS_COUNT, "simplex-evolution": MAX_ANALYSIS_COUNT}
MAX_ENUMERATION_SIZE = 200_000
# Section 4.5: plain tournament selection, and crossover on every variable. The dam's population is not given.
THESIS_OPTIONS = {"crossover": 0.9, "mutation": 0.03, "elite": 0, "mates": 1}
THESIS_POPULATION_OPTIONS = {
    "dome-1": {"population": 12, "generations": 50, "patience": 2},
    "dome-7": {"population": 200, "generations": 40},
    "dam": {"population": 200, "generations": 40},
    "frame": {"population": 100, "generations": 40},
}
GENERATIONS = range(10, 61, 10)


class FrontRun(NamedTuple):
    """The history of one run with two objectives."""

    objectives: Floats  # of each analysis in order; infinite unless the design is feasible
    seconds: Floats  # at the end of each analysis, or of the last analysis only

    def compute_front(self, analysis_count: int | None = None) -> Floats:
        """Return the Pareto front of the first `analysis_count` analyses, or of all."""
        return filter_nondominated(self.objectives[:analysis_count])


class FrontResults(NamedTuple):
    """The runs on one problem by method, and the best known front."""

    peer_runs: dict[str, list[FrontRun]]
    method_runs: dict[str, list[FrontRun]]
    thesis_runs: list[FrontRun]
    best_front: Floats
    is_exact: bool


def filter_nondominated(objectives: Floats) -> Floats:
    """Return the finite, non-dominated rows of `objectives`."""
    feasible = objectives[np.isfinite(objectives).all(axis=1)]
    return feasible[moocore.is_nondominated(compute_dense_ranks(feasible))] if len(feasible) else feasible


def compute_hypervolume_ratios(front: Floats, best_front: Floats) -> Floats:
    """Return the hypervolume of `front` over that of `best_front`: of the objectives, and of their logarithms."""
    ratios = []
    for points, best_points in ((front, best_front), (np.log(front), np.log(best_front))):
        ideal = best_points.min(axis=0)
        span = np.ptp(best_points, axis=0)
        volumes = [
            moocore.hypervolume((values - ideal) / span, ref=1.1) if len(values) else 0
            for values in (points, best_points)
        ]
        ratios.append(volumes[0] / volumes[1])
    return np.array(ratios)


def compute_dominance(first: Floats, second: Floats) -> Bools:
    """Return a matrix of whether each row of `first` dominates each row of `second`, beyond rounding error."""
    differences = first[:, None] / second - 1
    return (differences <= TIE_TOLERANCE).all(axis=2) & (differences < -TIE_TOLERANCE).any(axis=2)


def run_method(
    problem: Problem, method: str, seed: int, budget: int = MAX_ANALYSIS_COUNT, **options: float
) -> FrontRun:
    """Run `method`, and record the objectives and the processor time of each analysis."""
    times = []
    start_time = time.process_time()
    result = minimize(
        problem,
        method=method,
        budget=budget,
        seed=seed,
        options=options,
        progress=lambda *_: times.append(time.process_time()),
    )
    objectives = [trial.objectives if trial.feasible else (np.inf, np.inf) for trial in result.trials]
    return FrontRun(np.array(objectives), np.array(times) - start_time)


def run_peer(problem: Problem, seed: int, sort_by_area: bool, distribution_index: float) -> FrontRun:
    """Run NSGA-II, and record the objectives of each analysis and the total processor time."""
    start_time = time.process_time()
    objectives = run_nsga2(
        problem,
        min(MAX_ANALYSIS_COUNT, 10 * problem.design_count),
        seed,
        sort_by_area=sort_by_area,
        distribution_index=distribution_index,
    )
    return FrontRun(objectives, np.array([time.process_time() - start_time]))


def enumerate_front(problem: Problem) -> Floats:
    """Return the exact Pareto front, by evaluating every design."""
    designs = itertools.product(*(range(len(catalog)) for catalog in problem.catalogs))
    outcomes = (problem.function(Design(problem, section_indices)) for section_indices in designs)
    return filter_nondominated(
        np.array([outcome.objective for outcome in outcomes if outcome.constraints.max() <= problem.tolerance])
    )


def run_all_methods(name: str, problem: Problem, seeds: range, distribution_indices: Iterable[float]) -> FrontResults:
    """Run every method on `problem`. The best front is exact if enumerable, and otherwise merges all runs."""
    for method in BUDGETS:
        run_method(problem, method, 0, budget=150)  # warm-up
    peer_runs = {
        f"NSGA-II, {order}, η = {distribution_index}": [
            run_peer(problem, seed, order == "by area", distribution_index) for seed in seeds
        ]
        for order, distribution_index in itertools.product(("by area", "file order"), distribution_indices)
    }
    method_runs = {
        method: [run_method(problem, method, seed, budget) for seed in seeds] for method, budget in BUDGETS.items()
    }
    thesis_runs = [
        run_method(problem, "graph-evolution", seed, blend=1, **THESIS_OPTIONS, **THESIS_POPULATION_OPTIONS[name])
        for seed in seeds
        if name in THESIS_POPULATION_OPTIONS
    ]
    is_exact = problem.design_count <= MAX_ENUMERATION_SIZE
    fronts = [run.compute_front() for runs in (*peer_runs.values(), *method_runs.values(), thesis_runs) for run in runs]
    return FrontResults(
        peer_runs,
        method_runs,
        thesis_runs,
        enumerate_front(problem) if is_exact else filter_nondominated(np.vstack(fronts)),
        is_exact,
    )


def compute_median_hypervolumes(runs: list[FrontRun], best_front: Floats) -> Floats:
    return np.median([compute_hypervolume_ratios(run.compute_front(), best_front) for run in runs], axis=0)


def format_summary(runs: list[FrontRun], best_front: Floats) -> list[str]:
    """Return table cells for the median hypervolumes, front size, analysis count and time of `runs`."""
    point_count, analysis_count, seconds = np.median(
        [(len(run.compute_front()), len(run.objectives), run.seconds[-1]) for run in runs], axis=0
    )
    return [
        *(f"{ratio:.4f}" for ratio in compute_median_hypervolumes(runs, best_front)),
        f"{point_count:g}",
        f"{analysis_count:g}",
        f"{seconds:.2f} s",
    ]


def find_cost_to_goal(run: FrontRun, goal: Floats, best_front: Floats) -> tuple[float, float]:
    """Return the analysis count and the seconds at which both hypervolumes of `run` reach `goal`, or infinities."""
    index = bisect_left(
        range(len(run.objectives)),
        True,
        key=lambda index: all(compute_hypervolume_ratios(run.compute_front(index + 1), best_front) >= goal - 1e-9),
    )
    return (index + 1, run.seconds[index]) if index < len(run.objectives) else (np.inf, np.inf)


def print_best_fronts(cases: dict[str, FrontResults]) -> None:
    """Print the size and the objective ranges of each best known front."""
    print_header("Problem", "Best front", "Its designs", "Mass [kg]", "Second objective")
    for name, case in cases.items():
        min_mass, min_second = case.best_front.min(axis=0)
        max_mass, max_second = case.best_front.max(axis=0)
        front_type = "exact" if case.is_exact else "of all runs"
        print_row(
            name,
            front_type,
            len(case.best_front),
            f"{min_mass:,.0f} to {max_mass:,.0f}",
            f"{max_second:,.6g} to {min_second:,.6g}",
        )


def print_nsga2_comparison(cases: dict[str, FrontResults]) -> None:
    """Print the cost of matching the highest median of the NSGA-II variants in each of the two hypervolumes."""
    print_header(
        "Problem", "Method", "Hypervolume", "Of logarithms", "Front", "Analyses", "Time", "Seeds that match NSGA-II",
        "Analyses to match", "Time to match",
    )  # fmt: skip
    for name, case in cases.items():
        volumes = {label: compute_median_hypervolumes(runs, case.best_front) for label, runs in case.peer_runs.items()}
        goal = np.max(list(volumes.values()), axis=0)
        for label in dict.fromkeys(max(volumes, key=lambda label: volumes[label][index]) for index in (0, 1)):
            print_row(name, label, *format_summary(case.peer_runs[label], case.best_front), "", "", "")
        for method, runs in case.method_runs.items():
            costs = np.array([find_cost_to_goal(run, goal, case.best_front) for run in runs])
            analysis_count, seconds = np.median(costs, axis=0)
            cost_cells = (f"{analysis_count:g}", f"{seconds:.2f} s") if analysis_count < np.inf else ("–", "–")
            count_cell = f"{np.isfinite(costs[:, 0]).sum()} of {len(runs)}"
            print_row(name, f"`{method}`", *format_summary(runs, case.best_front), count_cell, *cost_cells)


def print_thesis_results(cases: dict[str, FrontResults]) -> None:
    print_header("The thesis's settings", "Population", "Hypervolume", "Of logarithms", "Front", "Analyses", "Time")
    for name, options in THESIS_POPULATION_OPTIONS.items():
        print_row(name, options["population"], *format_summary(cases[name].thesis_runs, cases[name].best_front))


def print_rounding_results(problems: dict[str, Problem], cases: dict[str, FrontResults]) -> None:
    """Reproduce sections 4.5.2 and 4.5.4, against the front of the first evolution run with the thesis's settings."""
    print_header(
        "`relax-and-round`", "Analyses", "Rounded designs", "Feasible", "Dominated by the evolution",
        "By the best front", "Hypervolume", "Share of the best front that one relaxed design dominates",
    )  # fmt: skip
    for name in THESIS_POPULATION_OPTIONS:
        case = cases[name]
        trials = minimize(problems[name], method="relax-and-round").trials
        rounded = [trial for trial in trials[1:] if trial.design.real]
        feasible = np.reshape([trial.objectives for trial in rounded if trial.feasible], (-1, 2))
        relaxed = np.array([trial.objectives for trial in trials if not trial.design.real and not trial.violation])
        fronts = (case.thesis_runs[0].compute_front(), case.best_front)
        print_row(
            name,
            len(trials),
            len(rounded),
            len(feasible),
            *(compute_dominance(front, feasible).any(axis=0).sum() for front in fronts),
            f"{compute_hypervolume_ratios(feasible, case.best_front)[0]:.4f}",
            f"{compute_dominance(relaxed, case.best_front).mean(axis=1).max():.0%}",
        )


def print_encoding_comparison(problem: Problem, best_front: Floats, seeds: range) -> None:
    """Compare the graph and simplex encodings (section 4.5.4) by the two-sided Mann–Whitney test."""
    print_header("Frame, settings", "Generation", "Graph", "Simplex", "Graph's deviation", "Simplex's deviation", "p")
    population_size = THESIS_POPULATION_OPTIONS["frame"]["population"]
    size_options = {"population": population_size, "generations": GENERATIONS[-1]}
    for label, shared_options, graph_options in (("the thesis's", THESIS_OPTIONS, {"blend": 1}), ("default", {}, {})):
        runs = [
            [run_method(problem, method, seed, **size_options, **shared_options, **method_options) for seed in seeds]
            for method, method_options in (("graph-evolution", graph_options), ("simplex-evolution", {}))
        ]
        for generation in GENERATIONS:
            volumes = [
                [
                    compute_hypervolume_ratios(run.compute_front(generation * population_size), best_front)[0]
                    for run in method_runs
                ]
                for method_runs in runs
            ]
            statistics = (*np.median(volumes, axis=1), *np.std(volumes, axis=1, ddof=1))
            print_row(
                label,
                generation,
                *(f"{statistic:.4f}" for statistic in statistics),
                f"{mannwhitneyu(*volumes).pvalue:.2g}",
            )


def main(quick: bool) -> None:
    structures = build_front_structures() | ({} if quick else build_dome_variants())
    problems = {name: build_sizing_problem(build_analysis(structure)) for name, structure in structures.items()}
    seeds, distribution_indices = (range(2), (15,)) if quick else (range(7), (3, 15))
    with threadpool_limits(1):
        cases = {
            name: run_all_methods(name, problem, seeds, distribution_indices) for name, problem in problems.items()
        }
        print_best_fronts(cases)
        print_nsga2_comparison(cases)
        print_thesis_results(cases)
        print_rounding_results(problems, cases)
        print_encoding_comparison(problems["frame"], cases["frame"].best_front, range(4 if quick else 20))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two seeds, and four runs of each coding")
    main(parser.parse_args().quick)
