"""Adaptive sampling compared with uniform samples of 1 and 4 times the size, all fitted by the same learner.

Run as `python benchmarks/boundary.py [--quick]`.
"""

import sys
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from markdown_tables import print_header, print_row
from region_cases import CASES
from unseen import REGION_TYPES

from designfold import FeasibleRegion, Real, minimize
from designfold._numerics import Bools, Floats

TEST_POINT_COUNT = 100_000
MIN_ERROR = 1e-4  # a fit that recovers round coefficients has zero error, which would make a geometric mean zero
THESIS_SECTIONS = ("6.1.1", "6.2.2", "6.3.2", "6.4", "6.5", "8.3", "8.4", "8.5", "8.8a", "9.5", "12.1", "12.2")


class SamplingCase(NamedTuple):
    """A box and the true labelling function on it."""

    name: str
    lower_bounds: Floats
    upper_bounds: Floats
    is_feasible: Callable[[Floats], Bools]


def list_thesis_cases() -> Iterator[SamplingCase]:
    for case in map(CASES.get, THESIS_SECTIONS):
        lower_bounds = np.array(case.lower_bounds, float)
        upper_bounds = np.array(case.upper_bounds, float)
        yield SamplingCase(f"thesis {case.section}", lower_bounds, upper_bounds, case.label)


def generate_cases() -> Iterator[SamplingCase]:
    """Yield two regions of each type, in 2 to 6 dimensions, with each input from 1 to 7."""
    for seed in range(100, 100 + 2 * len(REGION_TYPES)):
        name, generate_region = REGION_TYPES[seed % len(REGION_TYPES)]
        dimension = 2 + seed % 5
        constraint = generate_region(np.random.default_rng(seed), dimension)
        bounds = np.outer([1.0, 7.0], np.ones(dimension))
        yield SamplingCase(name, *bounds, lambda points, constraint=constraint: constraint((points - 4) / 3) <= 0)


def compute_test_error(case: SamplingCase, region: FeasibleRegion) -> float:
    """Return the misclassification rate of `region` on uniform test points, and at least `MIN_ERROR`."""
    test_points = np.random.default_rng(12345).uniform(
        case.lower_bounds, case.upper_bounds, (TEST_POINT_COUNT, len(case.lower_bounds))
    )
    return max((region.predict(test_points) != case.is_feasible(test_points)).mean(), MIN_ERROR)


def measure_adaptive_error(case: SamplingCase, budget: int, seed: int) -> float:
    """Return the test error after `budget` evaluations of the method "boundary"."""

    def is_feasible(design):
        return case.is_feasible(np.array([list(design.values())]))[0]

    variables = {
        f"x{column}": Real(*bounds)
        for column, bounds in enumerate(zip(case.lower_bounds, case.upper_bounds, strict=True))
    }
    return compute_test_error(
        case, minimize(is_feasible, variables, method="boundary", budget=budget, seed=seed).region()
    )


def measure_uniform_error(case: SamplingCase, sample_count: int, seed: int) -> float:
    """Return the test error of a region fitted to `sample_count` uniform points."""
    points = np.random.default_rng(seed).uniform(
        case.lower_bounds, case.upper_bounds, (sample_count, len(case.lower_bounds))
    )
    return compute_test_error(case, FeasibleRegion().fit(points, case.is_feasible(points)))


def print_comparison(cases: list[SamplingCase], budget: int, seeds: range) -> None:
    """Print the test errors of the three sampling strategies, as geometric means over `seeds`."""
    print_header(
        "Region", "Inputs", f"Adaptive, {budget}", f"Uniform, {budget}", f"Uniform, {4 * budget}", "Last over first"
    )
    case_errors = []
    for case in cases:
        strategies = (
            (measure_adaptive_error, budget),
            (measure_uniform_error, budget),
            (measure_uniform_error, 4 * budget),
        )
        errors = [
            geometric_mean(measure_error(case, sample_count, seed) for seed in seeds)
            for measure_error, sample_count in strategies
        ]
        case_errors.append(errors)
        print_row(
            case.name, len(case.lower_bounds), *(f"{error:.2%}" for error in errors), f"{errors[2] / errors[0]:.1f}"
        )
    means = list(map(geometric_mean, zip(*case_errors, strict=True)))
    print_row("Geometric mean", "", *(f"{error:.2%}" for error in means), f"{means[2] / means[0]:.1f}")
    win_count = sum(adaptive_error <= uniform_error for adaptive_error, _, uniform_error in case_errors)
    print(f"\nAt or below the error of the larger uniform sample: {win_count} of {len(case_errors)}")


def main(quick: bool) -> None:
    cases = [*list_thesis_cases(), *generate_cases()]
    print_comparison(cases[::4] if quick else cases, 200, range(1 if quick else 2))
    if not quick:
        print_comparison([case for case in cases if len(case.lower_bounds) > 3], 500, range(1))


if __name__ == "__main__":
    main("--quick" in sys.argv)
