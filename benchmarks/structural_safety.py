"""Size generated structures with the defaults, and verify each design independently. Prints Markdown tables.

python benchmarks/structural_safety.py [--quick | --count N] [--seed S] [--family NAME ...] [--workers N]
python benchmarks/structural_safety.py --family NAME --seed S --dump model.json [--stated]

The exit status is 1 if a design that was sized as feasible is unstable or more than 3% over a service limit.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from markdown_tables import print_header, print_row
from safety.evaluation import Evaluation, evaluate_case
from safety.families import FAMILIES, generate_case


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500, help="structures in all, shared among the families")
    parser.add_argument("--quick", action="store_true", help="three structures a family")
    parser.add_argument("--seed", type=int, default=0, help="each family's first seed")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES), metavar="NAME")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument("--stated", action="store_true", help="verify or dump the model with its true lengths stated")
    parser.add_argument("--dump", type=Path, help="write the model of --family and --seed to this JSON file, and exit")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.workers < 1:
        parser.error(f"--count and --workers must be at least 1, got {arguments.count} and {arguments.workers}")
    if arguments.dump and len(arguments.family) != 1:
        parser.error(f"--dump needs one --family, from: {', '.join(FAMILIES)}")
    return arguments


def run_cases(arguments: argparse.Namespace) -> list[Evaluation]:
    """Evaluate the cases, cycling through the families and then incrementing the seed."""
    family_count = len(arguments.family)
    indices = range(3 * family_count if arguments.quick else arguments.count)
    families = [arguments.family[index % family_count] for index in indices]
    seeds = [arguments.seed + index // family_count for index in indices]
    if arguments.workers == 1:
        return list(map(evaluate_case, families, seeds, repeat(arguments.stated)))
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as executor:
        return list(executor.map(evaluate_case, families, seeds, repeat(arguments.stated)))


def print_summary_row(name: str, evaluations: list[Evaluation]) -> None:
    """Print the counts, the extreme ratios and the mass ratio percentiles of `evaluations`."""
    verifications = [evaluation.verification for evaluation in evaluations if evaluation.verification]
    mass_ratios = [evaluation.mass_ratio for evaluation in evaluations if evaluation.mass_ratio]
    print_row(
        name,
        len(evaluations),
        sum(evaluation.default.status == "refused" for evaluation in evaluations),
        sum(evaluation.default.status == "feasible" for evaluation in evaluations),
        sum(verification.is_unstable for verification in verifications),
        sum(verification.exceeds_service_limit for verification in verifications),
        f"{min(verification.load_factor for verification in verifications):.2f}" if verifications else "",
        f"{max(verification.service_ratio for verification in verifications):.2f}" if verifications else "",
        *(f"{np.percentile(mass_ratios, percent):.3f}" if mass_ratios else "" for percent in (50, 90)),
    )


def print_summary(evaluations: list[Evaluation]) -> None:
    """Print one row for each family, a total row and the run times."""
    counts = ("Count", "Refused", "Feasible", "Unstable", "Over a deflection limit")
    print_header(
        "Family", *counts, "Least load factor", "Worst deflection ratio", "Median mass ratio", "90th percentile"
    )
    for family in dict.fromkeys(evaluation.family for evaluation in evaluations):
        print_summary_row(family, [evaluation for evaluation in evaluations if evaluation.family == family])
    print_summary_row("All", evaluations)
    sizing_seconds = sum(evaluation.sizing_seconds for evaluation in evaluations)
    verification_seconds = sum(evaluation.verification_seconds for evaluation in evaluations)
    print(f"\nSizing took {sizing_seconds:.0f} s, and verification {verification_seconds:.0f} s.")


def print_failures(failures: list[Evaluation]) -> None:
    """Print the verification result and the design of each unsafe case."""
    print_header("Failing family", "Seed", "Buckling factor", "Stable load path up to", "Deflection ratio", "Design")
    for failure in failures:
        result = failure.verification
        print_row(
            failure.family,
            failure.seed,
            f"{result.buckling_factor:.3f} ({result.buckling_location})",
            f"{result.path_factor:.3f}" + (f" ({result.path_combination})" if result.path_factor < 1 else ""),
            f"{result.service_ratio:.3f} ({result.service_location})",
            ", ".join(f"{group}: {section}" for group, section in failure.verified_design.items()),
        )


def print_unsized(evaluations: list[Evaluation]) -> None:
    """Print each model for which sizing returned no feasible design."""
    unsized = [
        (evaluation.family, evaluation.seed, name, sizing.status, sizing.message)
        for evaluation in evaluations
        for name, sizing in (("default", evaluation.default), ("stated", evaluation.stated))
        if sizing.status != "feasible"
    ]
    if unsized:
        print_header("Unsized family", "Seed", "Model", "Status", "Reason")
    for cells in unsized:
        print_row(*cells)


def main() -> int:
    arguments = parse_arguments()
    if arguments.dump:
        case = generate_case(arguments.family[0], arguments.seed)
        arguments.dump.write_text(json.dumps(case.stated_model if arguments.stated else case.model, indent=1))
        return 0
    evaluations = run_cases(arguments)
    print_summary(evaluations)
    failures = [
        evaluation for evaluation in evaluations if evaluation.verification and not evaluation.verification.is_safe
    ]
    if failures:
        print_failures(failures)
    print_unsized(evaluations)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
