"""The method "gtm" beside the figures of Viswanath, Forrester and Keane. Prints Markdown tables.

python benchmarks/gtm.py [--quick]
"""

import argparse
import time

import numpy as np
from markdown_tables import print_header, print_row
from simulation_cases import CASES
from threadpoolctl import threadpool_limits

from designfold import Design, Problem, minimize
from designfold.manifolds import GTM
from designfold.manifolds.gtm import PUBLISHED_SHAPES, HoldoutSplit, run_genetic_algorithm, train_gtm
from designfold.methods.published.gtm import GtmEncoding
from designfold.methods.published.gtm.encoding import scale_to_unit_interval
from designfold.methods.published.gtm.proposer import DEFAULT_TRAINING_OPTIONS
from designfold.methods.published.gtm.updates import find_exploration_points
from designfold.space import from_unit
from designfold.space.sampling import sample_maximin_hypercube

PAPER_BRANIN_MEAN = -16.12
# Table 1, by latent dimension: the mean objective of each update scheme, and the seconds of the first scheme.
PAPER_TABLE_1 = {
    1: (159.42, 161.13, 160.01, 31.9),
    2: (157.2, 155.49, 156.86, 47.9),
    3: (146.98, 151.15, 152.16, 287.4),
    4: (151.2, 151.1, 156.26, 750.4),
}
UPDATE_SCHEMES = {
    "exploitation": 100,
    "exploration": 70,
    "lower-bound": 100,
}  # the initial sample count of each update scheme


def run_gtm(case_name: str, budget: int, seed: int, **options: object):
    case = CASES[case_name]
    return minimize(case.function, case.variables, method="gtm", budget=budget, seed=seed, options=options)


def format_mean(values, digits: int) -> str:
    """Format the mean of `values` and its standard error with `digits` decimals."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def summarize_runs(case_name: str, budget: int, seed_count: int, **options: object) -> tuple[str, str]:
    """Return two table cells: the mean best objective over the seeds, and the mean seconds of a run."""
    start_time = time.process_time()
    values = [run_gtm(case_name, budget, seed, **options).objective for seed in range(seed_count)]
    return format_mean(
        values, 2 if case_name == "branin" else 1
    ), f"{(time.process_time() - start_time) / seed_count:.1f} s"


def run_with_true_function(seed: int) -> tuple[float, int]:
    """Minimize Branin with step 3 of the paper taken literally: the genetic search calls the true function.

    Return the best objective and the evaluation count.
    """
    case = CASES["branin"]
    rng = np.random.default_rng(seed)
    batch_sizes = []
    problem = Problem(case.function, case.variables)

    def evaluate_points(points):
        encoded_designs = from_unit(case.variables.values(), np.clip(points[:, :2], 0, 1))
        batch_sizes.append(len(encoded_designs))
        return np.array(
            [case.function(Design(problem, encoded_design)).objective for encoded_design in encoded_designs]
        )

    points = sample_maximin_hypercube(20, 2, rng)
    models = []
    values = evaluate_points(points)
    for step in range(11):
        if step == 5:
            new_points = find_exploration_points(models, rng.random((2_000, 2)), 10)
        else:
            partition = HoldoutSplit.from_points(
                np.column_stack([points, scale_to_unit_interval(values)]), 0.2, np.random.default_rng(seed), 20
            )
            models.append(train_gtm(PUBLISHED_SHAPES[1], partition, DEFAULT_TRAINING_OPTIONS, rng).model)
            latent = run_genetic_algorithm(
                lambda x: evaluate_points(models[-1].map_to_data_space(x)),
                rng.uniform(-1, 1, (20, 1)),
                9,
                rng,
                max_mutation_std=0.1,
                gene_bound=1,
            )
            new_points = np.clip(models[-1].map_to_data_space(latent[:1])[:, :2], 0, 1)
        points = np.vstack([points, new_points])
        values = np.append(values, evaluate_points(new_points))
    return values.min(), sum(batch_sizes)


def print_branin_results(seed_count: int) -> None:
    """Reproduce figure 5(f) (5 updates, 10 exploration points, 5 updates) and figure 3 (10 updates per weight)."""
    print_header(f"Branin, {seed_count} seeds", "Paper", "Ours")
    for dimensions in (1, 2):
        mean_cell = summarize_runs("branin", 40, seed_count, update="exploration", samples=20, dimensions=dimensions)[0]
        print_row(f"Exploration, L = {dimensions}", PAPER_BRANIN_MEAN if dimensions == 1 else "–", mean_cell)
    large_sample_cell = summarize_runs("branin", 70, seed_count, update="exploration", samples=50, dimensions=1)[0]
    print_row("Exploration, L = 1, 50 samples", PAPER_BRANIN_MEAN, large_sample_cell)
    print_row("As many evaluations, all of them samples", "–", summarize_runs("branin", 70, seed_count, samples=70)[0])
    values, evaluation_counts = np.transpose([run_with_true_function(seed) for seed in range(seed_count)])
    print_row(
        f"Exploration, L = 1, true values in the search: {evaluation_counts[0]:,.0f} evaluations",
        PAPER_BRANIN_MEAN,
        format_mean(values, 2),
    )
    for weight in (0.0, 0.5, 0.8, 0.9, 1.0):
        mean_cell = summarize_runs(
            "branin", 30, seed_count, update="lower-bound", weight=weight, samples=20, dimensions=1
        )[0]
        print_row(f"Lower bound, L = 1, w = {weight}", "the best w" if weight == 0.9 else "–", mean_cell)


def print_table_1(seed_count: int) -> None:
    """Reproduce table 1: the wing weight by latent dimension and update scheme."""
    print_header(
        "L", "K", "M", *(f"{scheme.capitalize()}: paper, ours" for scheme in UPDATE_SCHEMES), "Time: paper, ours"
    )
    for dimensions, mesh, bases in PUBLISHED_SHAPES.values():
        cells = [
            summarize_runs("wing_weight", 110, seed_count, update=update, samples=samples, dimensions=dimensions)
            for update, samples in UPDATE_SCHEMES.items()
        ]
        *means, seconds = PAPER_TABLE_1[dimensions]
        pairs = (f"{paper}, {mean_cell}" for paper, (mean_cell, _) in zip(means, cells, strict=True))
        print_row(dimensions, f"{mesh**dimensions:,}", bases**dimensions, *pairs, f"{seconds} s, {cells[0][1]}")


def print_ablations(seed_count: int) -> None:
    """Print the wing weight with one setting changed at a time."""
    print_header(f"Wing, 110 evaluations, {seed_count} seeds", "Mean", "Time")
    for name, options in (
        ("The defaults: 70 samples and 40 updates", {}),
        ("No genetic refinement", {"generations": 0}),
        ("EM stopped by validation alone", {"cycles": 1}),
        ("Mesh and dimension by RMSE", {"shape": "rmse"}),
        ("100 samples and 10 updates", {"samples": 100}),
        ("110 samples and no update", {"samples": 110}),
    ):
        print_row(name, *summarize_runs("wing_weight", 110, seed_count, **options))


def print_training_statistics(seed_count: int) -> None:
    """Test the claims of section 6.2 about training, on Latin hypercubes of 100 points."""
    statistics = []
    for seed in range(seed_count):
        result = run_gtm("wing_weight", 100, seed, samples=100)
        values = np.array([trial.objective for trial in result.trials])
        points = GtmEncoding(result.problem).encode_designs(np.array([trial.design.codes for trial in result.trials]))
        X = np.column_stack([points, scale_to_unit_interval(values)])
        common_options = {
            "response": -1,
            "regularization": DEFAULT_TRAINING_OPTIONS.regularization,
            "random_state": seed,
        }
        statistics.append([])
        for shape in PUBLISHED_SHAPES.values():
            options = dict(zip(("n_components", "mesh", "bases"), shape, strict=True), width=1.0, **common_options)
            early_stopped, refined = (
                GTM(**options, generations=generation_count).fit(X) for generation_count in (0, 4)
            )
            errors = [model.rmse_ * np.ptp(values) for model in (early_stopped, GTM(**options, min_iter=12).fit(X))]
            statistics[-1].append([early_stopped.n_iter_, *errors, refined.score(X) - early_stopped.score(X)])
    print_header(
        "L", "Cycles by validation", "RMSE then [lb]", "RMSE from 12 cycles on", "Refinement's gain in log-likelihood"
    )
    for dimensions, (cycles, early_rmse, late_rmse, gain) in zip(
        PUBLISHED_SHAPES, np.mean(statistics, axis=0), strict=True
    ):
        print_row(dimensions, f"{cycles:.1f}", f"{early_rmse:.0f}", f"{late_rmse:.0f}", f"{gain:.3f}")


def main(quick: bool) -> None:
    with threadpool_limits(1):
        print_branin_results(10 if quick else 50)
        print_table_1(2 if quick else 5)
        print_ablations(4 if quick else 20)
        print_training_statistics(2 if quick else 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer seeds")
    main(parser.parse_args().quick)
