"""The automatic region learner beside tuned scikit-learn classifiers, in one run on one thread. Prints Markdown tables.

python benchmarks/regions.py [--quick] [--data FOLDER]

The folder holds ai4i2020.csv, climate.dat and hplc.csv. Times are warm processor times.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from classifiers import tune_classifiers
from markdown_tables import print_header, print_row
from region_cases import CASES, RegionCase
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits
from unseen import Dataset, generate_dataset

from designfold import FeasibleRegion
from designfold._numerics import Bools, Floats

UNSEEN_SEEDS = range(480, 528)  # the learner was developed on lower seeds
TEST_POINT_COUNT = 20_000
Value = TypeVar("Value")


class Comparison(NamedTuple):
    """The test error and fit time of the region learner, and those of the best peer."""

    name: str
    error: float
    seconds: float
    best_peer: str
    peer_error: float
    peer_seconds: float

    @property
    def error_ratio(self) -> float:
        """The peer's error over the learner's, each counted as at least one misclassified test point."""
        return max(self.peer_error, 1 / TEST_POINT_COUNT) / max(self.error, 1 / TEST_POINT_COUNT)


def time_call(function: Callable[[], Value]) -> tuple[Value, float]:
    """Return the result of `function` and its processor seconds."""
    start = time.process_time()
    return function(), time.process_time() - start


def count_inequalities(region: FeasibleRegion) -> int:
    return len(list(region.region_.condition.inequalities()))


def list_distinct_cases() -> list[RegionCase]:
    """Return the thesis cases, keeping one of those that differ only in their forms."""
    cases: dict[bytes, RegionCase] = {}
    for case in CASES.values():
        cases.setdefault(b"".join(array.tobytes() for array in case.sample()), case)
    return list(cases.values())


def print_constraint_recovery(seed_count: int) -> None:
    """Print how often the learner finds the true number of constraints without violations."""
    print_header("Case", "Constraints", "Seeds with that number and no violations", "Time")
    for case in (case for case in list_distinct_cases() if case.true_constraint_count):
        recovered_count = 0
        times = []
        for seed in range(seed_count):
            points, passed = case.sample(seed)
            region, seconds = time_call(lambda: FeasibleRegion(random_state=seed).fit(points, passed))  # noqa: B023
            recovered_count += (
                count_inequalities(region) == case.true_constraint_count and (region.predict(points) == passed).all()
            )
            times.append(seconds)
        print_row(
            case.section, case.true_constraint_count, f"{recovered_count} of {seed_count}", f"{np.median(times):.2f} s"
        )


def compare_with_peers(dataset: Dataset) -> Comparison:
    """Compare the learner with the peer of lowest test error, a selection that favours the peers."""
    name, points, passed, test_points, test_labels = dataset
    region, seconds = time_call(lambda: FeasibleRegion().fit(points, passed))
    peers, peer_seconds = time_call(lambda: dict(tune_classifiers(points, passed)))
    errors = {
        key: (model.predict(test_points[:TEST_POINT_COUNT]) != test_labels[:TEST_POINT_COUNT]).mean()
        for key, model in {"designfold": region, **peers}.items()
    }
    best_peer = min(peers, key=errors.get)
    return Comparison(name, errors["designfold"], seconds, best_peer, errors[best_peer], peer_seconds)


def print_comparisons(title: str, datasets: Iterable[Dataset]) -> None:
    """Print one comparison for each of `datasets`, and the geometric mean of the error ratios."""
    print_header(title, "Error", "Best peer", "Its error", "Ratio", "Time", "Time to tune the peers")
    results = []
    for result in map(compare_with_peers, datasets):
        results.append(result)
        errors = f"{result.error:.3%}", result.best_peer, f"{result.peer_error:.3%}", f"{result.error_ratio:.2f}"
        print_row(result.name, *errors, f"{result.seconds:.2f} s", f"{result.peer_seconds:.1f} s")
    mean_ratio = np.exp(np.mean([np.log(result.error_ratio) for result in results]))
    totals = (
        f"{sum(result.seconds for result in results):.0f} s",
        f"{sum(result.peer_seconds for result in results):.0f} s",
    )
    print_row("Geometric mean; total", "", "", "", f"{mean_ratio:.2f}", *totals)


def print_scaling(seeds: Iterable[int]) -> None:
    """Print the fit times at 100,000 and 1,000,000 rows."""
    print_header("Region", "100,000 rows", "1,000,000 rows", "Ratio", "Error at 1,000,000")
    for seed in seeds:
        datasets = [generate_dataset(seed, row_count) for row_count in (100_000, 1_000_000)]
        fits = [
            time_call(lambda dataset=dataset: FeasibleRegion().fit(dataset.points, dataset.passed))
            for dataset in datasets
        ]
        (_, small_seconds), (region, large_seconds) = fits
        error = (region.predict(datasets[1].test_points) != datasets[1].test_labels).mean()
        print_row(
            datasets[1].name,
            f"{small_seconds:.1f} s",
            f"{large_seconds:.1f} s",
            f"{large_seconds / small_seconds:.1f}",
            f"{error:.3%}",
        )


def read_real_tables(data_directory: Path) -> Iterator[tuple[str, Any, Floats, Bools]]:
    """Yield each table's name, its inputs, the inputs with one-hot categories for the peers, and its labels."""
    machines = pd.read_csv(data_directory / "ai4i2020.csv")
    inputs = machines.iloc[:, 2:8]
    passed = (machines[["HDF", "PWF", "OSF"]] == 0).all(axis=1).to_numpy()
    yield "ai4i2020", inputs, pd.get_dummies(inputs).to_numpy(float), passed
    climate = np.loadtxt(data_directory / "climate.dat")
    hplc = np.loadtxt(data_directory / "hplc.csv", delimiter=",")
    yield "climate", pd.DataFrame(climate[:, 2:20]), climate[:, 2:20], climate[:, 20] == 1
    yield "hplc", pd.DataFrame(hplc[:, :6]), hplc[:, :6], hplc[:, 6] > 0


def print_real_table_results(data_directory: Path) -> None:
    """Print the five-fold cross-validation errors on the real tables, and the region of the first table."""
    print_header(
        "Table, 5-fold", "Error", "Failures passed", "Inequalities", "Best peer", "Its error", "Its failures passed"
    )
    regions = []
    for name, inputs, encoded_inputs, passed in read_real_tables(data_directory):
        out_of_fold: dict[str, Bools] = {}
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(encoded_inputs, passed):
            region_predictions = FeasibleRegion().fit(inputs.iloc[train], passed[train]).predict(inputs.iloc[test])
            peer_predictions = {
                key: model.predict(encoded_inputs[test])
                for key, model in tune_classifiers(encoded_inputs[train], passed[train])
            }
            for key, predicted in ({"designfold": region_predictions} | peer_predictions).items():
                out_of_fold.setdefault(key, np.zeros(len(passed), dtype=bool))[test] = predicted
        error_rates = {key: ((labels != passed).mean(), labels[~passed].mean()) for key, labels in out_of_fold.items()}
        best_peer = min(peer_predictions, key=error_rates.get)
        regions.append(FeasibleRegion().fit(inputs, passed))
        cells = [
            [f"{error:.2%}", f"{false_pass_rate:.1%}"]
            for error, false_pass_rate in (error_rates["designfold"], error_rates[best_peer])
        ]
        print_row(name, *cells[0], count_inequalities(regions[-1]), best_peer, *cells[1])
    print(f"\n{regions[0]}")


def main(quick: bool, data_directory: Path | None) -> None:
    with threadpool_limits(1):
        warm_up = generate_dataset(24)
        FeasibleRegion().fit(warm_up.points, warm_up.passed)
        print_constraint_recovery(2 if quick else 20)
        thesis_datasets = (
            Dataset(case.section, *case.sample(), *case.sample_test_set(TEST_POINT_COUNT))
            for case in list_distinct_cases()[:: 1 + 3 * quick]
        )
        print_comparisons("Thesis case", thesis_datasets)
        print_comparisons("Unseen region", map(generate_dataset, UNSEEN_SEEDS[:: 7 if quick else 1]))
        print_scaling([UNSEEN_SEEDS[index] for index in ((2,) if quick else (2, 5, 8, 23, 44))])
        if data_directory:
            print_real_table_results(data_directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a part of the cases: under five minutes without --data")
    parser.add_argument("--data", type=Path, help="the folder of the real tables")
    arguments = parser.parse_args()
    main(arguments.quick, arguments.data)
