"""The cases of Aladağ's thesis with its own forms, beside its figures, and the speed against differential evolution."""

import argparse
from collections import Counter
from collections.abc import Callable
from time import process_time
from typing import Any

import numpy as np
from markdown_tables import print_header, print_row
from region_cases import CASES, RegionCase, evaluate_heart_complement
from scipy.optimize import differential_evolution, linprog
from threadpoolctl import threadpool_limits

from designfold._numerics import Bools, Floats
from designfold.regions.aggregation import aggregate, count_misclassified, objective
from designfold.regions.estimator import FeasibleRegion
from designfold.regions.measures import area_and_perimeter
from designfold.regions.peripheries import Periphery
from designfold.regions.zones import boundary_zone

SPEED_SECTIONS = ("6.4", "6.5", "8.4", "8.6")
# The two settings of each classifier in chapter 10, and the violations that the thesis reports.
CLASSIFIER_VIOLATIONS = {
    "pnn": {0.5: 20, 0.1: 0},
    "knn": {17: 14, 3: 0},
    "svm": {1: 27, 0.2: 0},
    "gpr": {None: 0},
    "cart": {16: 18, 1: 0},
}


def fit_case(case: RegionCase, seed: int) -> tuple[FeasibleRegion, int, float]:
    """Fit the forms of `case`, and return the region, its violation count and the processor seconds."""
    points, passed = case.sample(seed)
    start_time = process_time()
    region = FeasibleRegion(forms=case.forms, random_state=seed).fit(points, passed)
    seconds = process_time() - start_time
    return region, int((region.predict(points) != passed).sum()), seconds


def check_separability(case: RegionCase, points: Floats, passed: Bools) -> bool | None:
    """Return whether a linear program separates `points` without violations.

    Return None unless the forms of `case` are one bivariate polynomial, with or without bounds.
    """
    forms = [form for form in case.forms if form != "bounds"]
    if len(forms) != 1 or not (forms[0].startswith("tensor") or forms[0] == "interaction"):
        return None
    degree = 1 if forms[0] == "interaction" else int(forms[0].removeprefix("tensor"))
    if "bounds" in case.forms:
        is_inside = ((points[passed].min(axis=0) <= points) & (points <= points[passed].max(axis=0))).all(axis=1)
        points = points[is_inside]
        passed = passed[is_inside]
    scaled_points = 2 * (points - points.min(axis=0)) / np.ptp(points, axis=0) - 1
    signed_features = (
        np.polynomial.legendre.legvander2d(*scaled_points.T, (degree, degree)) * np.where(passed, 1, -1)[:, None]
    )
    cost = np.append(np.zeros(signed_features.shape[1]), -1)
    constraint_matrix = np.column_stack([signed_features, np.ones(len(signed_features))])
    return bool(-linprog(cost, constraint_matrix, np.zeros(len(signed_features)), bounds=(-1, 1)).fun > 1e-9)


def format_comparison(measured: object, reported: object) -> str:
    return str(measured) if reported is None else f"{measured} ({reported})"


def print_sample_counts() -> None:
    """Print the feasible and boundary-zone point counts, with those of the thesis in parentheses."""
    print_header("Case", "Feasible points", "Zone: feasible", "Zone: infeasible")
    for case in (case for case in CASES.values() if case.feasible or case.zone):
        points, passed = case.sample()
        counts = ["", ""]
        if case.zone:
            zone = boundary_zone(points, passed, case.zone[0])
            counts = [
                format_comparison((zone & side).sum(), reported)
                for side, reported in zip((passed, ~passed), case.zone[1:], strict=True)
            ]
        print_row(case.section, format_comparison(passed.sum(), case.feasible), *counts)


def print_fit_results(seed_count: int) -> None:
    """Print the violations, test error, area, perimeter and fit time of each case."""
    print_header("Case", "Forms", "No violations", "Median violations", "Fresh error", "Area", "Perimeter", "Time")
    for case in (case for case in CASES.values() if case.forms):
        regions, violation_counts, seconds = zip(*(fit_case(case, seed) for seed in range(seed_count)), strict=True)
        separable_flags = [check_separability(case, *case.sample(seed)) for seed in np.flatnonzero(violation_counts)]
        points, passed = case.sample_test_set(20_000)
        size_cells = ["", ""]  # area and perimeter
        if case.area:
            area, perimeter = area_and_perimeter(regions[0].region_)
            if case.constraints is evaluate_heart_complement:  # the thesis measures the infeasible heart
                side_lengths = np.array(
                    [region_input.high - region_input.low for region_input in regions[0].region_.inputs]
                )
                area = side_lengths.prod() - area
                perimeter = perimeter - 2 * side_lengths.sum()
            size_cells = [
                format_comparison(f"{area:.2f}", f"{case.area:.2f}"),
                format_comparison(f"{perimeter:.2f}", f"{case.perimeter:.2f}"),
            ]
        print_row(
            case.section,
            ", ".join(f"{form_count} × " * (form_count > 1) + form for form, form_count in Counter(case.forms).items()),
            f"{violation_counts.count(0)} of {seed_count}"
            + f"; {separable_flags.count(False)} impossible" * (False in separable_flags),
            format_comparison(f"{np.median(violation_counts):g}", case.violations),
            f"{np.mean([region.predict(points) != passed for region in regions]):.2%}",
            *size_cells,
            f"{1000 * np.median(seconds):.0f} ms",
        )


def print_classifier_results() -> None:
    """Print the training violations and the test error of the classifiers of chapter 10."""
    case = CASES["10"]
    points, passed = case.sample()
    test_points, test_labels = case.sample_test_set(20_000)
    print_header("Classifier", "Setting", "Violations", "Fresh error")
    for classifier_type, settings in CLASSIFIER_VIOLATIONS.items():
        for setting in dict.fromkeys([*settings, None]):
            periphery = Periphery(classifier_type, setting, scaled=setting is None).fit(points, passed)
            violation_cell = format_comparison(str((periphery.predict(points) != passed).sum()), settings.get(setting))
            print_row(
                classifier_type,
                setting or "default",
                violation_cell,
                f"{1 - periphery.score(test_points, test_labels):.2%}",
            )


def build_thesis_constraints(case: RegionCase, points: Floats) -> tuple[int, Callable[[Floats], Floats]]:
    """Return the parameter count of the planar forms of `case`, and a function that evaluates them (5.5, 7.11).

    The function maps parameters `t` of shape (population_size, parameter_count) to constraint values of shape
    (constraint_count, population_size, point_count).
    """
    a, b = points.T
    ones = np.ones(len(points))
    linear = np.array([ones, a, b])
    quadratic = np.array([ones, a, b, a * b, a * a, b * b])
    bound_terms = np.array([a, b, -a, -b])[:, None]
    forms: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
        "bounds": (4, lambda t: bound_terms + t.T[:, :, None]),
        "linear": (3, lambda t: (t @ linear)[None]),
        "sphere": (4, lambda t: (np.sign(t[:, 3:]) * ((a - t[:, :1]) ** 2 + (b - t[:, 1:2]) ** 2 - t[:, 2:3]))[None]),
        "parabola": (3, lambda t: (b - t[:, :1] - t[:, 1:2] * (a - t[:, 2:]) ** 2)[None]),
        "quadratic": (6, lambda t: (t @ quadratic)[None]),
    }
    monomials = np.array([a**i * b**j for i in range(5) for j in range(5)])
    forms["tensor4"] = (25, lambda t: (t @ monomials)[None])
    parameter_counts, functions = zip(*(forms[form] for form in case.forms), strict=True)
    split_indices = np.cumsum(parameter_counts)[:-1]
    return sum(parameter_counts), lambda t: np.vstack(
        [
            function(form_parameters)
            for function, form_parameters in zip(functions, np.split(t, split_indices, 1), strict=True)
        ]
    )


def time_differential_evolution(case: RegionCase, seed: int, timeout: float) -> tuple[float, bool]:
    """Return the seconds until SciPy finds a fit without violations, and whether `timeout` expired first.

    A run that converges with violations is restarted. The population size, bounds, rho, mu and boundary zone are those
    of the thesis. All other settings are SciPy's defaults.
    """
    points, passed = case.sample(seed)
    start_time = process_time()
    rng = np.random.default_rng(seed)
    is_solved = False
    if case.zone:
        zone = boundary_zone(points, passed, case.zone[0])
        points = points[zone]
        passed = passed[zone]
    parameter_count, evaluate_constraints = build_thesis_constraints(case, points)
    population_size, parameter_bound = (150, 5) if len(case.forms) == 1 else (40, 10)

    def compute_cost(candidates: Floats) -> Floats:
        nonlocal is_solved
        aggregated = aggregate(evaluate_constraints(candidates.T))
        violation_counts = count_misclassified(aggregated, passed)
        is_solved |= not violation_counts.min()
        return objective(aggregated, passed, candidates.T, 1e-6, violation_counts)

    def should_stop(*_: Any, **__: Any) -> bool:
        return is_solved or process_time() - start_time > timeout

    while not should_stop():
        initial_population = rng.uniform(-parameter_bound, parameter_bound, (population_size, parameter_count))
        settings = {"maxiter": 10**9, "polish": False, "updating": "deferred", "vectorized": True}
        differential_evolution(
            compute_cost,
            [(-parameter_bound, parameter_bound)] * parameter_count,
            init=initial_population,
            seed=rng,
            callback=should_stop,
            **settings,
        )
    return process_time() - start_time, not is_solved


def print_speed_comparison(seed_count: int, timeout: float) -> None:
    """Print median fit times. A run that times out counts as `timeout`, so a median marked > is a lower bound."""
    print_header("Case", "Differential evolution", "Capped runs", "Newton", "Ratio", "Evaluations in the thesis")
    for case in (CASES[section] for section in SPEED_SECTIONS):
        fit_case(case, 0)
        _, violation_counts, newton_times = zip(*(fit_case(case, seed) for seed in range(20)), strict=True)
        evolution_times, timeout_flags = zip(
            *(time_differential_evolution(case, seed, timeout) for seed in range(seed_count)), strict=True
        )
        prefix = "> " * (2 * sum(timeout_flags) >= seed_count)
        evolution_median = np.median(evolution_times)
        newton_median = np.median(newton_times)
        ratio = "violations left" if any(violation_counts) else f"{prefix}{evolution_median / newton_median:,.0f}"
        cells = (
            f"{prefix}{evolution_median:.1f} s",
            f"{sum(timeout_flags)} of {seed_count}",
            f"{1000 * newton_median:.1f} ms",
            ratio,
        )
        print_row(case.section, *cells, f"{case.evaluation_count:,}")


def main(quick: bool) -> None:
    with threadpool_limits(1):
        fit_case(CASES["8.9"], 0)
        print_sample_counts()
        print_fit_results(3 if quick else 20)
        print_classifier_results()
        print_speed_comparison(seed_count=3 if quick else 11, timeout=4.0 if quick else 8.0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three seeds, and a lower cap on differential evolution")
    main(parser.parse_args().quick)
