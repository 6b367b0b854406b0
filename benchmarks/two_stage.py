"""The two-stage searches beside the figures of sections 5.5, 5.6 and 6.3 of Gao (2019). Prints Markdown tables.

python benchmarks/two_stage.py [--quick]
"""

import argparse
import json
import time
from collections.abc import Sequence
from functools import cache

import numpy as np
from markdown_tables import print_header, print_row
from sizing import MODEL_DIRECTORY
from threadpoolctl import threadpool_limits

from designfold import Structure, build_structure, read_structure, size
from designfold.study import Result

# The settings that the thesis states. No run reaches the budget.
CHAPTER_5_OPTIONS = {"embedding": "lle", "dimension": 2, "rounding": "distance"}
CHAPTER_6_OPTIONS = {"learner": "genetic", "families": 3, "dimension": 2, "rounding": "distance"}
UNLIMITED_BUDGET = 10**7
DOME_START = (13,) * 7

# The reported results. Tables 5.2, 5.3 and 5.14 to 5.17 map (order, neighbours) to (energy, evaluation count).
START_RESULTS = (
    ("gao-ten-bar", (15,) * 4, 17.0417),
    ("gao-ten-bar", (14,) * 4, 14.2483),
    ("gao-ten-bar", (12, 13, 50, 53), 16.3481),
    ("gao-dome", DOME_START, 2.9934),
)
TWO_STAGE_RESULTS = {
    (1, 4): (3.0330, 56), (1, 5): (3.0291, 72), (1, 6): (3.0574, 66), (1, 7): (3.0574, 138),
    (2, 4): (2.9954, 1318), (2, 5): (2.9873, 2652), (2, 6): (2.9874, 2737), (2, 7): (2.9897, 3182),
    (3, 4): (2.9860, 11900), (3, 5): (2.9879, 9143), (3, 6): (2.9856, 35219), (3, 7): (2.9863, 34613),
}  # fmt: skip
FAST_TWO_STAGE_RESULTS = {
    (1, 5): (3.0027, 21), (2, 4): (3.0106, 94), (2, 5): (3.0035, 136), (2, 6): (3.0027, 274), (2, 7): (3.0047, 432),
    (3, 5): (3.0035, 480),
}  # fmt: skip
# Table 5.13 maps the neighbour count to the energies of CMA-ES and of annealing.
BASELINE_RESULTS = {4: (5.8993, 3.5588), 5: (5.3224, 3.3175), 6: (5.4198, 3.4192), 7: (4.9322, 3.4052)}
K_MANIFOLDS_RESULTS = (  # model, mass limit, load factor, initial design, energy
    ("gao-ten-bar", 700, 1, (30, 36, 50, 89), 8.6243),
    ("gao-dam", 3000, 1, (36, 45, 57), 18.9408),
    ("gao-dome", 10_000, 6, (45,) * 7, 65.5528),
)
TARGETS = (("two-stage", 2.9954, 3200), ("two-stage-fast", 3.0106, 450), ("k-manifolds", 3.0106, 3200))


@cache
def build_thesis_structure(
    name: str, catalog: str = "gao-87", mass_limit: float | None = None, load_factor: float = 1
) -> Structure:
    """Build model `name` with a buckling limit about each axis, so that its attributes are A, Iy and Iz."""
    model = json.loads((MODEL_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
    max_mass = mass_limit or next(limit["max"] for limit in model["limits"] if limit["check"] == "mass")
    buckling_limits = [
        {"check": "formula", "name": f"buckling {axis}", "utilization": f"-N * L^2 / (pi^2 * E * I{axis})"}
        for axis in "yz"
    ]
    model |= {
        "catalogs": {"sections": f"catalogs/{catalog}.csv"},
        "combinations": [{"name": "all", "factors": {load["case"]: load_factor for load in model["loads"]}}],
        "limits": [{"check": "mass", "max": max_mass}, *buckling_limits],
        "skip": ["buckling"],
    }
    return build_structure(model, folder=MODEL_DIRECTORY)


def run_search(
    structure: Structure,
    method: str,
    start: Sequence[int] | None,
    budget: int | None = UNLIMITED_BUDGET,
    seed: int = 0,
    **options: object,
) -> Result:
    """Size `structure` with `method` from `start`, which holds one section for each group."""
    initial_design = start and {group.name: section for group, section in zip(structure.groups, start, strict=True)}
    return size(structure, method=method, options=options, start=initial_design, budget=budget, seed=seed).search


def run_dome_search(method: str, order: int, neighbours: int) -> Result:
    return run_search(
        build_thesis_structure("gao-dome"), method, DOME_START, order=order, neighbours=neighbours, **CHAPTER_5_OPTIONS
    )


def format_energy(result: Result) -> str:
    return f"{result.objective:.4f}" + ", infeasible" * (not result.feasible)


def format_cells(result: Result) -> tuple[str, str]:
    """Return two table cells: the energy, and the analysis count with that of relaxed designs in parentheses."""
    return format_energy(result), f"{result.evaluations:,} ({sum(not trial.design.real for trial in result.trials)})"


def print_start_results() -> None:
    """Reproduce the runs of section 5.5 from each initial design."""
    print_header(
        "5.5", "Start", "Thesis, J", "Its settings, J", "Analyses (in between)", "Defaults, J", "Analyses", "`auto`, J"
    )
    for name, start, reported_energy in START_RESULTS:
        structure = build_thesis_structure(name)
        thesis_result = run_search(structure, "two-stage", start, **CHAPTER_5_OPTIONS)
        default_result = run_search(structure, "two-stage", start)
        print_row(
            name,
            " ".join(map(str, start)),
            reported_energy,
            *format_cells(thesis_result),
            *format_cells(default_result),
            format_energy(size(structure).search),
        )


def print_order_results(
    title: str, method: str, reported_results: dict[tuple[int, int], tuple[float, int]], quick: bool
) -> None:
    """Reproduce the dome runs of `method` by order and neighbour count."""
    print_header(title, "Neighbours", "Thesis, J", "Its evaluations", "Ours, J", "Analyses (in between)")
    for (order, neighbours), (reported_energy, evaluation_count) in reported_results.items():
        if not (quick and evaluation_count > 20_000):
            print_row(
                f"order {order}",
                neighbours,
                f"{reported_energy:.4f}",
                f"{evaluation_count:,}",
                *format_cells(run_dome_search(method, order, neighbours)),
            )


def print_baseline_results(seed_count: int) -> None:
    """Reproduce table 5.13, as means over the seeds.

    As in the thesis, CMA-ES is scored by its one final rounded design, which may be infeasible.
    """
    print_header(
        "Table 5.13: analyses", "CMA-ES, thesis", "Ours, rounded at the end", "Of these, feasible",
        "Ours, each rounded", "Annealing, thesis", "Ours", "Two-stage, thesis", "Ours",
    )  # fmt: skip
    structure = build_thesis_structure("gao-dome")
    for neighbours, (cma_energy, annealing_energy) in BASELINE_RESULTS.items():
        reported_energy, budget = TWO_STAGE_RESULTS[2, neighbours]
        rounded_at_end, rounded_always, annealed = (
            [run_search(structure, method, DOME_START, budget, seed, **options) for seed in range(seed_count)]
            for method, options in (("cma-es", {"rounding": "end"}), ("cma-es", {}), ("annealing", {}))
        )
        assert all(result.feasible for result in rounded_always + annealed)
        final_trials = [result.trials[-1] for result in rounded_at_end]
        means = [f"{np.mean([run.objective for run in runs]):.4f}" for runs in (final_trials, rounded_always, annealed)]
        two_stage_result = run_search(
            structure, "two-stage", DOME_START, budget, neighbours=neighbours, **CHAPTER_5_OPTIONS
        )
        feasible_cell = f"{sum(trial.feasible for trial in final_trials)} of {seed_count}"
        print_row(
            f"{budget:,}",
            cma_energy,
            means[0],
            feasible_cell,
            means[1],
            annealing_energy,
            means[2],
            reported_energy,
            format_energy(two_stage_result),
        )


def print_k_manifolds_results(quick: bool) -> None:
    """Reproduce the runs of section 6.3."""
    print_header("6.3", "Thesis, J", "Its settings, J", "Analyses (in between)", "Defaults, J", "Analyses", "`auto`, J")
    quick_options = {"population": 200, "generations": 50} if quick else {}
    for name, mass_limit, load_factor, start, reported_energy in K_MANIFOLDS_RESULTS:
        structure = build_thesis_structure(name, "gao-105", mass_limit, load_factor)
        thesis_result = run_search(structure, "k-manifolds", start, **CHAPTER_6_OPTIONS, **quick_options)
        default_result = run_search(structure, "k-manifolds", start)
        print_row(
            name,
            reported_energy,
            *format_cells(thesis_result),
            *format_cells(default_result),
            format_energy(size(structure).search),
        )


def print_target_results(start_count: int) -> None:
    """Print each method's results with default options, from the default start and from random starts."""
    print_header(
        "gao-dome", "Target", "Found, J", "Analyses to the target", "Analyses (in between)", "Time",
        "Without a budget, J", "Random starts at the target", "Their median, J", "Their worst, J",
    )  # fmt: skip
    structure = read_structure(MODEL_DIRECTORY / "gao-dome.json")
    random_starts = np.random.default_rng(0).integers(1, 88, (start_count, len(structure.groups))).tolist()
    for method, goal, budget in TARGETS:
        unlimited = run_search(structure, method, None, None)
        start_time = time.perf_counter()
        result = run_search(structure, method, None, budget)
        seconds = time.perf_counter() - start_time
        analyses_to_goal = min(
            (trial.number for trial in result.trials if trial.feasible and trial.objective <= goal), default="never"
        )
        runs = (run_search(structure, method, start, budget) for start in random_starts)
        energies = np.array([run.objective if run.feasible else np.inf for run in runs])
        print_row(
            f"`{method}`",
            f"{goal} J in {budget:,}",
            format_energy(result),
            analyses_to_goal,
            format_cells(result)[1],
            f"{seconds:.2f} s",
            format_energy(unlimited),
            f"{(energies <= goal).sum()} of {start_count}",
            f"{np.median(energies):.4f}",
            f"{energies.max():.4f}",
        )


def main(quick: bool) -> None:
    with threadpool_limits(1):
        print_start_results()
        print_order_results("Tables 5.2, 5.3", "two-stage", TWO_STAGE_RESULTS, quick)
        print_baseline_results(seed_count=1 if quick else 5)
        print_order_results("Tables 5.14 to 5.17, pruned", "two-stage-fast", FAST_TWO_STAGE_RESULTS, quick)
        print_k_manifolds_results(quick)
        print_target_results(5 if quick else 40)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, fewer starts, and not the longest runs")
    main(parser.parse_args().quick)
