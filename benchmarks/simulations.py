"""The default search without gradients beside its peers, on one thread. Prints Markdown tables.

python benchmarks/simulations.py [--quick] [--data FOLDER] [--part PART ...] [--only ours|peers] [--case NAME ...]

The folder holds arylation_*.csv and perovskites*.csv. Optuna's GP sampler needs torch. It runs on Linux and macOS.

A cell gives the median evaluations until solved, or a dash if half the seeds or more are not, and the seeds solved.
Ours has each problem's budget, and constraints rescaled at random. The peers have the constraints as written, near 1
in size, and their repeats are free. cma restarts within ten times the budget, and COBYLA and COBYQA within three.
A star marks a peer that reached its cap of processor time. After two such seeds the median is known, and the third
is left out.
"""

import argparse
import os

# Set before the imports, because the libraries read these variables once.
os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
)

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markdown_tables import print_header, print_row
from optuna_comparison import (
    COMPARISON_CASES,
    score_designfold,
    score_optuna,
    time_designfold_proposal,
    time_optuna_proposal,
)
from simulation_cases import CASES, SimulationCase, read_measured_cases
from simulation_peers import PEERS
from simulation_runs import SolveResult, solve_with_designfold, solve_with_peer
from simulation_unseen import UNSEEN_CASES

PARTS = ("reference", "unseen", "optuna", "time")
TARGET_EVALUATION_COUNTS = {
    "branin": 18, "wing_weight": 14, "hartmann6": 32, "rotated50": 55, "welded_beam": 14, "cliff": 22, "truss10": 40,
    "portal_frame": 30, "arylation": 16, "perovskites": 15,
}  # fmt: skip


class RunSettings(NamedTuple):
    """The seed counts of designfold and of the peers. A count of 0 omits that side."""

    seed_count: int
    peer_seed_count: int
    quick: bool


def format_cell(runs: Sequence[SolveResult]) -> str:
    """Format the median evaluation count, the number of solved runs, and a star if any run timed out."""
    counts = [run.evaluation_count for run in runs]
    median = f"{np.median(counts):,g}" if np.isfinite(np.median(counts)) else "–"
    return f"{median} ({np.isfinite(counts).sum()}/{len(runs)}){'*' * any(run.timed_out for run in runs)}"


def collect_peer_runs(name: str, case: SimulationCase, seed_count: int, timeout: float) -> list[SolveResult]:
    """Run peer `name` for `seed_count` seeds, or until timeouts determine the median."""
    runs: list[SolveResult] = []
    while len(runs) < seed_count and 2 * sum(run.timed_out for run in runs) <= seed_count:
        runs.append(solve_with_peer(name, case, len(runs), timeout))
    return runs


def print_evaluation_counts(title: str, cases: Iterable[SimulationCase], settings: RunSettings, timeout: float) -> None:
    """Print the evaluations that designfold and each peer need to solve each of `cases`."""
    peers = list(PEERS) if settings.peer_seed_count else []
    print_header(
        title + f", peers capped at {timeout:g} s" * bool(peers),
        "Budget",
        "Target",
        *["Ours"] * bool(settings.seed_count),
        *peers,
    )
    for case in cases:
        designfold_cells = (
            [format_cell([solve_with_designfold(case, seed) for seed in range(settings.seed_count)])]
            if settings.seed_count
            else []
        )
        peer_cells = (format_cell(collect_peer_runs(name, case, settings.peer_seed_count, timeout)) for name in peers)
        print_row(case.name, case.budget, TARGET_EVALUATION_COUNTS.get(case.name, ""), *designfold_cells, *peer_cells)


def print_optuna_comparison(settings: RunSettings) -> None:
    """Print the median and the range of the scores of designfold at 50 evaluations and of Optuna at 100."""
    samplers = ("TPE", "GP")[: 2 - settings.quick] if settings.peer_seed_count else ()
    print_header(
        "Problem",
        "Median of",
        *["Ours at 50"] * bool(settings.seed_count),
        *(f"Optuna {name} at 100" for name in samplers),
    )
    for case in COMPARISON_CASES:
        scores = [[score_designfold(case, seed, 50) for seed in range(settings.seed_count)]]
        scores += [
            [score_optuna(name, case, seed, 100) for seed in range(settings.peer_seed_count)] for name in samplers
        ]
        cells = (f"{np.median(values):.4g} ({min(values):.4g} to {max(values):.4g})" for values in scores if values)
        print_row(case.name, case.metric, *cells)


def print_proposal_times(settings: RunSettings) -> None:
    """Print the time per proposal as a mean, because both optimizers refit more on some proposals than on others."""
    time_designfold_proposal(CASES["branin"], 0, 2)  # warm-up
    print_header("Time per proposal", "Trials", "Ours", "Optuna GP", "Ratio")
    proposal_count = 10 if settings.quick else 40
    names = ("branin", "hartmann6", "welded_beam", "portal_frame", "rotated50")[: 3 if settings.quick else None]
    rows = [(name, 0, proposal_count, proposal_count) for name in names]
    rows += [("hartmann6", 200, 40, 2 if settings.quick else 10), ("hartmann6", 2000, 40, 0 if settings.quick else 2)]
    for name, prior_trial_count, designfold_count, peer_count in rows:
        designfold_seconds = (
            time_designfold_proposal(CASES[name], prior_trial_count, designfold_count)
            if settings.seed_count
            else np.nan
        )
        optuna_seconds = (
            time_optuna_proposal(CASES[name], prior_trial_count, peer_count)
            if settings.peer_seed_count and peer_count
            else np.nan
        )
        cells = (
            f"{1e3 * designfold_seconds:,.1f} ms",
            f"{1e3 * optuna_seconds:,.1f} ms",
            f"{designfold_seconds / optuna_seconds:.3f}",
        )
        print_row(
            name,
            f"{prior_trial_count:,}" if prior_trial_count else f"11 to {10 + proposal_count}",
            *("" if "nan" in cell else cell for cell in cells),
        )


def main(arguments: argparse.Namespace) -> None:
    quick = arguments.quick
    only = arguments.only
    seed_count = 0 if only == "peers" else arguments.seeds or (2 if quick else 20)
    peer_seed_count = 0 if only == "ours" else (1 if quick else 3)
    settings = RunSettings(seed_count, peer_seed_count, quick)
    if settings.peer_seed_count:  # import now, so that imports do not count against a timeout
        for module in ("cma", "egobox"):
            import_module(module)
        time_optuna_proposal(CASES["branin"], 0, 1)
    reference_cases = CASES | (read_measured_cases(arguments.data) if arguments.data else {})
    if unknown_names := set(arguments.case or ()) - {*reference_cases, *UNSEEN_CASES}:
        raise SystemExit(
            f"No case is called {', '.join(unknown_names)}. There are: {', '.join([*reference_cases, *UNSEEN_CASES])}."
        )
    for part, title, cases, timeout in (
        ("reference", "Problem", reference_cases, 60),
        ("unseen", "Unseen problem", UNSEEN_CASES, 10),
    ):
        selected_cases = [case for name, case in cases.items() if name in (arguments.case or cases)]
        if part in arguments.part and selected_cases:
            print_evaluation_counts(title, selected_cases, settings, 1 if quick else timeout)
    if "optuna" in arguments.part and not arguments.case:
        print_optuna_comparison(settings)
    if "time" in arguments.part and not arguments.case:
        print_proposal_times(settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="few seeds and a cap of 1 s: under five minutes")
    parser.add_argument("--data", type=Path, help="the folder of the measured tables")
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", choices=("ours", "peers"))
    parser.add_argument("--case", nargs="+", help="only these reference or unseen problems")
    parser.add_argument("--seeds", type=int, help="ours, in place of 20")
    main(parser.parse_args())
