"""Manifold learning beside Gao's thesis (2019), and its speed, on one thread. Prints Markdown tables.

python benchmarks/manifolds.py [--quick]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from markdown_tables import print_header, print_row
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist
from sklearn.datasets import make_s_curve, make_swiss_roll
from sklearn.manifold import Isomap, trustworthiness
from threadpoolctl import threadpool_limits

from designfold import Catalog
from designfold.files import write_table
from designfold.manifolds import Chart, UnitBox, embed, evolve_families, intrinsic_dimension, learn_families
from designfold.manifolds.alignment import align_families

CATALOG_DIRECTORY = Path(__file__).parent / "models" / "catalogs"
# The methods of section 3.6, with their seconds on S-curves of 1,000 to 4,000 points in table 3.2.
METHODS = {
    "PCA": ({"embedding": "pca"}, (7.5e-4, 8.5e-4, 9.2e-4, 9.4e-4)),
    "MDS": ({"embedding": "mds"}, (0.52, 2.4, 6.26, 13)),
    "Isomap, 7": ({"embedding": "isomap", "neighbours": 7}, (21.8, 112, 314, 682)),
    "Isomap, 10": ({"embedding": "isomap", "neighbours": 10}, (21.7, 115, 309, 699)),
    "LLE, 7": ({"embedding": "lle", "neighbours": 7}, (0.13, 0.41, 0.74, 1.38)),
    "LLE, 10": ({"embedding": "lle", "neighbours": 10}, (0.15, 0.42, 0.81, 1.39)),
    "KPCA, Gaussian": ({"embedding": "kpca", "kernel": "gaussian"}, (1.37, 6.85, 15.8, 32)),
    "KPCA, polynomial": ({"embedding": "kpca", "kernel": "polynomial"}, (0.41, 2.61, 7.58, 18.8)),
}
# C(m) in tables 4.2 and 4.3, and the dimension that the thesis concludes.
THESIS_CORRELATIONS = {
    "gao-bars-54": ((0.9503, 0.9665, 0.9674), 2),
    "gao-beams-54": ((0.7950, 0.8355, 0.8873, 0.8944), 3),
}
SHAPE_LABELS = np.repeat([0, 1, 2], [40, 49, 16])  # of gao-105: I, square tube, rectangular tube


def time_call(function: Callable, *arguments: object, **options: object) -> tuple:
    """Return the result of `function` and its processor seconds, which depend least on the machine's load."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def read_attributes(name: str) -> np.ndarray:
    """Return the attributes of catalog `name`, of shape (row_count, attribute_count)."""
    catalog = Catalog.read(CATALOG_DIRECTORY / f"{name}.csv")
    return np.column_stack([catalog[attribute] for attribute in catalog.attributes])


def scale_to_unit_box(points: np.ndarray) -> np.ndarray:
    return UnitBox.of(points).scale(points)


def compute_i_section(h, b, t):
    """Return A, Iy and Iz of an I-section of depth `h`, width `b` and thickness `t`."""
    return (
        2 * b * t + (h - 2 * t) * t,
        (b * h**3 - (b - t) * (h - 2 * t) ** 3) / 12,
        (2 * b**3 + (h - 2 * t) * t**2) * t / 12,
    )


def compute_box_section(h, b, t):
    """Return A, Iy and Iz of a rectangular tube of depth `h`, width `b` and thickness `t`."""
    inner_h = h - 2 * t
    inner_b = b - 2 * t
    return b * h - inner_b * inner_h, (b * h**3 - inner_b * inner_h**3) / 12, (h * b**3 - inner_h * inner_b**3) / 12


def compute_tube_section(r, t):
    """Return A, Iy and Iz of a circular tube of outer radius `r` and thickness `t`."""
    inertia = np.pi / 4 * (r**4 - (r - t) ** 4)
    return np.pi * (r**2 - (r - t) ** 2), inertia, inertia


def build_99_sections() -> np.ndarray:
    """Return table 3.1 in mm. Its steps give 36 I-sections and the text counts 48, so the widths extend to 110."""
    i_sections = [compute_i_section(h, b, 5) for b, h in product(range(40, 111, 10), range(50, 101, 10))]
    squares = [compute_box_section(b, b, t) for b, t in product(range(40, 81, 5), range(4, 8))]
    return np.array(
        [*i_sections, *squares, *(compute_tube_section(r, t) for r, t in product(range(40, 61, 5), range(5, 8)))]
    )


def print_intrinsic_dimensions() -> None:
    """Print the estimated intrinsic dimensions beside those of tables 4.2 and 4.3."""
    print_header("Catalog", "Attributes", "Neighbours", "C(1), C(2), ...", "Dimension")
    for name, (reported, dimension) in THESIS_CORRELATIONS.items():
        print_row(name, "thesis", "not given", ", ".join(f"{correlation:.4f}" for correlation in reported), dimension)
        for (label, scale), neighbours in product(
            {"0 to 1": scale_to_unit_box, "unscaled": np.array}.items(), (3, 5, 10)
        ):
            estimate = intrinsic_dimension(scale(read_attributes(name)), neighbours=neighbours)
            print_row(
                name,
                label,
                neighbours,
                ", ".join(f"{correlation:.4f}" for correlation in estimate.correlations),
                estimate.dimension,
            )


def print_chart_errors() -> None:
    """Print the chart error of each embedding beside its rank in the thesis."""
    print_header("Chart of order 2", "Thesis's rank", "gao-87: mean", "largest", "gao-87-exact: mean", "largest")
    cases = [("PCA", "pca", 10, 3), ("MDS", "mds", 10, 3), *((f"Isomap, {k}", "isomap", k, 2) for k in (6, 10, 15))]
    catalogs = [scale_to_unit_box(read_attributes(name)) for name in ("gao-87", "gao-87-exact")]
    for label, name, neighbours, rank in [*cases, ("LLE, 10", "lle", 10, 1), ("KPCA, Gaussian", "kpca", 10, 4)]:
        charts = [Chart.fit(embed(points, name, 2, neighbours=neighbours), points) for points in catalogs]
        print_row(
            label, rank, *(f"{error:.2e}" for chart in charts for error in (chart.mean_error, chart.largest_error))
        )


def generate_surfaces(point_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the points of the Swiss roll and the S-curve, each with their true intrinsic coordinates."""
    roll, angles = make_swiss_roll(point_count, random_state=0)
    curve, positions = make_s_curve(point_count, random_state=0)
    arc_lengths = (angles * np.hypot(1, angles) + np.arcsinh(angles)) / 2
    return [(roll, np.column_stack([arc_lengths, roll[:, 1]])), (curve, np.column_stack([positions, curve[:, 1]]))]


def print_embedding_quality() -> None:
    """Print the correlation of embedded with true distances, and the trustworthiness (1 with no false neighbours)."""
    print_header(
        "Method", "99 sections: distances", "trust", "Swiss roll: distances", "trust", "S-curve: distances", "trust"
    )
    sections = scale_to_unit_box(build_99_sections())
    cases = [(sections, sections), *generate_surfaces(2000)]
    for label, (options, _) in METHODS.items():
        scores = []
        for points, true_coordinates in cases:
            latent = embed(points, dimension=2, landmarks=None, **options)
            scores += [
                np.corrcoef(pdist(latent), pdist(true_coordinates))[0, 1],
                trustworthiness(true_coordinates, latent, n_neighbors=10),
            ]
        print_row(label, *(f"{score:.3f}" for score in scores))


def print_embedding_times(quick: bool) -> None:
    """Print the embedding times on S-curves beside those of table 3.2."""
    point_counts = (1000, 2000) if quick else (1000, 2000, 3000, 4000)
    print_header(
        "Seconds: ours (thesis)",
        *(f"{point_count:,} points" for point_count in point_counts),
        f"{point_counts[-1]:,}, by landmarks",
    )
    curves = [make_s_curve(point_count, random_state=0)[0] for point_count in point_counts]
    for label, (options, reported_times) in METHODS.items():
        measured_times = [time_call(embed, curve, dimension=2, landmarks=None, **options)[1] for curve in curves]
        cells = (
            f"{measured:.2g} ({reported:.3g})"
            for measured, reported in zip(measured_times, reported_times, strict=False)
        )
        print_row(label, *cells, f"{time_call(embed, curves[-1], dimension=2, **options)[1]:.2g}")


def count_correct_assignments(family_labels: np.ndarray, true_labels: np.ndarray) -> int:
    """Return the number of rows in the correct family, under the best matching of families to `true_labels`."""
    confusion = np.zeros((family_labels.max() + 1, true_labels.max() + 1), dtype=int)
    np.add.at(confusion, (family_labels, true_labels), 1)
    return int(confusion[linear_sum_assignment(confusion, maximize=True)].sum())


def print_k_manifolds_results(seed_count: int) -> None:
    """Print the error, the assignment accuracy and the time of each family learner on gao-105."""
    print_header(
        "gao-105", "Dimensions", "Median error", "Least", "Largest", "Seeds below the default",
        "Rows with their shape", "Squares as one shape",
        "Time in Isomap fits",
    )  # fmt: skip
    points = scale_to_unit_box(read_attributes("gao-105"))
    # Four of the rectangular tubes are square.
    labellings = (
        SHAPE_LABELS,
        np.where((SHAPE_LABELS == 2) & np.equal(*read_attributes("gao-105").T[1:]), 1, SHAPE_LABELS),
    )
    isomap_seconds = np.median([time_call(Isomap().fit, points)[1] for _ in range(50)])
    learners = {
        "The true shapes": lambda rng: align_families(points, SHAPE_LABELS, [2, 2, 2], order=2),
        "Default": lambda rng: learn_families(points, rng=rng),
        "Default, told 3 × 2-D": lambda rng: learn_families(points, families=3, dimension=2, rng=rng),
        "Genetic, 800 × 100": lambda rng: evolve_families(points, 3, 2, rng=rng),
    }
    default_error = learn_families(points).error
    for label, learn in learners.items():
        results, seconds = zip(
            *(time_call(learn, np.random.default_rng(seed)) for seed in range(seed_count)), strict=True
        )
        errors = np.quantile([result.error for result in results], [0.5, 0, 1])
        correct_counts = np.median(
            [
                [count_correct_assignments(result.family, true_labels) for true_labels in labellings]
                for result in results
            ],
            axis=0,
        )
        print_row(
            label, " or ".join(sorted({str(result.dimensions) for result in results})),
            *(f"{error:.3e}" for error in errors),
            f"{sum(result.error < default_error * (1 - 1e-9) for result in results)} of {seed_count}",
            *(f"{count:g}" for count in correct_counts),
            f"{np.median(seconds) / isomap_seconds:,.0f} (at most {max(seconds) / isomap_seconds:,.0f})",
        )  # fmt: skip


def print_union_recovery(union_count: int) -> None:
    """Print how often the learner recovers a random union of manifolds.

    The manifolds have sinusoidal curvature, which no chart fits exactly, and random positions, so some intersect.
    """
    print_header(
        "Random unions of 1 to 4 sheets", "Number of families right", "Their dimensions too", "Rows rightly placed"
    )
    for noise in (0.002, 0.02):
        scores = []
        for rng in map(np.random.default_rng, range(1000, 1000 + union_count)):
            ambient_dimension = rng.integers(3, 9)
            true_dimensions = rng.integers(1, min(ambient_dimension, 4), size=rng.integers(1, 5))
            sizes = rng.integers(40, 120, size=len(true_dimensions))
            point_sets = []
            for dimension, size in zip(true_dimensions, sizes, strict=True):
                latent = rng.uniform(-1, 1, (size, dimension))
                codimension = ambient_dimension - dimension
                phases = latent @ rng.normal(0, 0.3, (dimension, codimension)) + rng.uniform(0, 7, codimension)
                rotation = np.linalg.qr(rng.normal(size=(ambient_dimension, ambient_dimension)))[0]
                point_sets.append(
                    np.hstack([latent, 0.3 * np.sin(phases)]) @ rotation + rng.normal(0, 0.5, ambient_dimension)
                )
            result = learn_families(np.vstack(point_sets) + rng.normal(0, noise, (sizes.sum(), ambient_dimension)))
            accuracy = (
                count_correct_assignments(result.family, np.repeat(range(len(true_dimensions)), sizes)) / sizes.sum()
            )
            scores.append(
                [
                    len(result.charts) == len(true_dimensions),
                    sorted(result.dimensions) == sorted(true_dimensions),
                    accuracy,
                ]
            )
        count_matches, dimension_matches, accuracy = np.sum(scores, axis=0)
        print_row(
            f"noise {noise}",
            f"{count_matches:g} of {union_count}",
            f"{dimension_matches:g} of {union_count}",
            f"{accuracy / union_count:.1%}",
        )


def write_sections(path: Path, section_count: int) -> None:
    """Write a catalog of `section_count` random I-sections and boxes, with eight attributes."""
    rng = np.random.default_rng(0)
    h = rng.uniform(100, 1000, section_count)
    b = h * rng.uniform(0.3, 1, section_count)
    t = h * rng.uniform(0.015, 0.06, section_count)
    is_box = rng.random(section_count) < 0.5
    area, Iy, Iz = np.where(is_box, compute_box_section(h, b, t), compute_i_section(h, b, t))
    values = np.column_stack([h, b, t, area, Iy, Iz, 2 * Iy / h, 2 * Iz / b])
    rows = ([f"P{index}", *(f"{value:.4g}" for value in row_values)] for index, row_values in enumerate(values))
    write_table(path, ["name", "h", "b", "t", "A", "Iy", "Iz", "Wy", "Wz"], rows)


def print_large_map_costs() -> None:
    """Print the processor time and the peak memory of `designfold map` on 2,000 and 20,000 rows."""
    print_header("designfold map", "Processor time", "Against 2,000 rows", "Peak memory")
    thread_limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    # VmHWM counts only the child process, whereas the peak memory of getrusage includes that of its parent.
    script = (
        "import atexit, sys, time; from designfold.cli import main; "
        "read_peak = lambda: open('/proc/self/status').read().split('VmHWM:')[1].split()[0]; "
        "atexit.register(lambda: print(time.process_time(), read_peak(), file=sys.stderr)); main()"
    )
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        for row_count in (2000, 20_000):
            write_sections(Path(directory, "parts.csv"), row_count)
            command = [sys.executable, "-c", script, "map", "parts.csv", "--near", "P7"]
            process = subprocess.run(
                command, cwd=directory, env=os.environ | thread_limits, capture_output=True, check=True
            )
            seconds[row_count], peak_kibibytes = map(float, process.stderr.split()[-2:])
            ratio = seconds[row_count] / seconds[2000]
            print_row(
                f"{row_count:,} rows", f"{seconds[row_count]:.1f} s", f"{ratio:.1f}", f"{peak_kibibytes / 1024:.0f} MB"
            )


def main(quick: bool) -> None:
    with threadpool_limits(1):
        print_intrinsic_dimensions()
        print_chart_errors()
        print_embedding_quality()
        print_embedding_times(quick)
        print_k_manifolds_results(seed_count=5 if quick else 20)
        print_union_recovery(union_count=10 if quick else 50)
        print_large_map_costs()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="five seeds and up to 2,000 points: about a minute")
    main(parser.parse_args().quick)
