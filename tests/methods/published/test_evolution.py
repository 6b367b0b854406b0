import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from support.trusses import MODEL_DIRECTORY

from designfold import Catalog, Choice, Crash, InputError, Outcome, minimize, read_structure, size
from designfold.manifolds import neighbour_graph
from designfold.methods.published.evolution.graph import GraphCoding, scale_attributes
from designfold.methods.published.evolution.ranking import (
    argsort_trials,
    compute_crowding_distances,
    compute_objective_ranks,
)
from designfold.methods.published.evolution.simplex import SimplexCoding

parametrize_methods = pytest.mark.parametrize("method", ["graph-evolution", "simplex-evolution"])
SAMPLE_COUNT = 40_000


def assert_sample_distribution(probabilities, samples):
    """Assert that each count is within five standard deviations, and is 0 where the probability is 0."""
    probabilities = np.asarray(probabilities)
    counts = np.bincount(samples, minlength=len(probabilities))
    assert not counts[probabilities == 0].any()
    assert (
        np.abs(counts - len(samples) * probabilities)
        <= 5 * np.sqrt(len(samples) * probabilities * (1 - probabilities)) + 2
    ).all()


def trace_path(predecessors, source, node):
    return [node] if node == source else [*trace_path(predecessors, source, predecessors[source, node]), node]


def build_spring_problem(count=4, rows=12, *, objectives=2, order=None, unit=1.0, offset=0.0, crash=False):
    """Build springs in series, with mass and elongation both minimized and constrained. Two rows are identical."""
    rng = np.random.default_rng(1)
    mass = np.round(rng.uniform(1, 10, rows))
    stiffness = np.round(mass * rng.uniform(0.6, 1.4, rows), 1)
    lengths = rng.uniform(1, 3, count)
    mass[-1] = mass[0]
    stiffness[-1] = stiffness[0]
    order = np.arange(rows) if order is None else order
    columns = {"mass": mass[order] * unit, "k": stiffness[order] / unit + offset}
    catalog = Catalog(columns, names=[str(row) for row in order])

    def compute_responses(row_indices):
        return np.array([mass[row_indices] @ lengths, (1 / stiffness[row_indices]) @ lengths]).T

    def function(design):
        row_indices = order[design.rows]
        if crash and row_indices.sum() % 3:
            raise Crash
        weight, elongation = compute_responses(row_indices)
        constraints = [(elongation - 0.55 * count) * unit, (weight - 14 * count) / unit]
        return Outcome([weight * unit, elongation / unit][:objectives], constraints)

    def enumerate_front():
        row_indices = np.array(list(itertools.product(range(rows), repeat=count)))
        responses = compute_responses(row_indices[row_indices.sum(axis=1) % 3 == 0] if crash else row_indices).round(9)
        responses = np.unique(responses[(responses <= [14 * count, 0.55 * count]).all(axis=1)], axis=0)
        return responses[responses[:, 1] < np.minimum.accumulate([np.inf, *responses[:-1, 1]])]

    return function, {f"spring {index}": Choice(catalog) for index in range(count)}, enumerate_front


def get_part_names(result):
    return [[part.name for part in trial.design.values()] for trial in result.trials]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "attenuation"), [(30, 0.5), (30, 1), (700, 0.4), (700, 0.9)])
def test_graph_mutation_weights_rows_by_hop_count(rows, attenuation):
    points = scale_attributes(np.random.default_rng(0).random((rows, 2)))
    predecessors = dijkstra(neighbour_graph(points, neighbours=4), return_predecessors=True)[1]
    hop_counts = np.array([len(trace_path(predecessors, 7, row)) - 1 for row in range(rows)])
    weights = np.where(hop_counts > 0, attenuation**hop_counts, 0)
    samples = GraphCoding(points, 4, attenuation).mutate_genes(np.full(SAMPLE_COUNT, 7), np.random.default_rng(1))
    assert_sample_distribution(weights / weights.sum(), samples)
    assert_sample_distribution(np.bincount(hop_counts, weights) / weights.sum(), hop_counts[samples])


def test_graph_mutation_with_tiny_attenuation_selects_adjacent_rows():
    coding = GraphCoding(scale_attributes(np.arange(300.0)[:, None] ** 2), 1, 1e-320)
    assert set(coding.mutate_genes(np.full(100, 50), np.random.default_rng(0))) == {49, 51}


def test_graph_crossover_on_chain_extends_by_half():
    coding = GraphCoding(scale_attributes(np.arange(21.0)[:, None] ** 1.01), 1, 0.5)
    for first, second, low, high in [(8, 12, 6, 14), (12, 8, 6, 14), (1, 9, 0, 13), (5, 5, 5, 5)]:
        samples = coding.cross_genes(np.full(5000, first), np.full(5000, second), np.random.default_rng(0))
        assert_sample_distribution([(low <= row <= high) / (high - low + 1) for row in range(21)], samples)


def test_graph_crossover_samples_shortest_path_uniformly():
    rng = np.random.default_rng(2)
    angles = rng.uniform(0, 5, 150)
    height = rng.random(150)
    points = scale_attributes(np.column_stack([np.cos(angles), np.sin(angles), height]))
    predecessors = dijkstra(neighbour_graph(points, neighbours=5), return_predecessors=True)[1]
    coding = GraphCoding(points, 5, 0.5)
    for a, b in rng.integers(150, size=(8, 2)):
        ya, yb = coding.latent[[a, b]]
        start_row, end_row = (np.linalg.norm(coding.latent - ya - t * (yb - ya), axis=1).argmin() for t in (-0.5, 1.5))
        on_path = np.isin(
            np.arange(150),
            trace_path(predecessors, start_row, a)
            + trace_path(predecessors, a, b)
            + trace_path(predecessors, b, end_row),
        )
        assert_sample_distribution(on_path / on_path.sum(), coding.cross_genes(np.full(2000, a), np.full(2000, b), rng))


@pytest.mark.slow
def test_simplex_operators_match_explicit_vertices():
    vertices = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])  # a regular tetrahedron
    rng = np.random.default_rng(0)
    coding = SimplexCoding(4)
    reference_count = 10 * SAMPLE_COUNT

    def count_nearest_vertices(points):
        return np.bincount(np.linalg.norm(points[:, None] - vertices, axis=2).argmin(axis=1), minlength=4)

    crossover_counts = count_nearest_vertices(
        vertices[1] + rng.uniform(-0.5, 1.5, (reference_count, 1)) * (vertices[3] - vertices[1])
    )
    assert_sample_distribution(
        crossover_counts / reference_count, coding.cross_genes(np.full(SAMPLE_COUNT, 1), np.full(SAMPLE_COUNT, 3), rng)
    )
    mutation_counts = count_nearest_vertices(vertices[2] + 3 * rng.normal(size=(reference_count, 3))) * [1, 1, 0, 1]
    assert_sample_distribution(
        mutation_counts / mutation_counts.sum(), coding.mutate_genes(np.full(SAMPLE_COUNT, 2), rng)
    )


def test_argsort_trials_follows_nsga2_order():
    outcomes = [
        Outcome([np.nan, 0], [0, 0]),
        Outcome([0, 0], [2e-9, 5e9]),
        Outcome([5, 5], [0, 0]),
        Outcome([1, 9], [0, -1]),
        Outcome([2, 8], [0, 0]),
        Outcome([0, 0], [1e-9, -1]),
        Outcome([4, 4], [0, 0]),
        Outcome([9, 1], [0, 0]),
    ]
    variables = {"x": Choice(Catalog({"x": range(8)}))}
    trials = minimize(lambda design: outcomes[design.rows[0]], variables, method="exhaustive").trials
    trials = sorted(trials, key=lambda trial: trial.design.rows[0])
    order = argsort_trials(trials)
    assert order.tolist() == [3, 7, 6, 4, 2, 5, 1, 0]
    assert compute_objective_ranks([trials[i] for i in order]).T.tolist() == [
        [0, 4, 2, 1, 3, 5, 6, 7],
        [4, 0, 1, 3, 2, 5, 6, 7],
    ]
    assert compute_crowding_distances(np.array([[1.0, 9], [2, 8], [4, 4], [9, 1]])).tolist() == [
        np.inf,
        1,
        1.75,
        np.inf,
    ]


@pytest.mark.slow
@parametrize_methods
@pytest.mark.parametrize("crash", [False, True])
def test_evolution_finds_enumerated_front_and_optimum(method, crash):
    function, variables, enumerate_front = build_spring_problem(crash=crash)
    result = minimize(function, variables, method=method, budget=4000)
    assert (result.evaluations, result.stopped) == (4000, "budget")
    front = {tuple(trial.objectives.round(9)) for trial in result.front}
    assert len(front & set(map(tuple, enumerate_front()))) >= 0.9 * len(enumerate_front()) > 10
    single_objective_result = minimize(*build_spring_problem(objectives=1, crash=crash)[:2], method=method, budget=3000)
    assert single_objective_result.feasible
    assert single_objective_result.objective == pytest.approx(enumerate_front()[0, 0])


@pytest.mark.slow
def test_graph_evolution_keeps_extremes_of_three_objectives():
    variables = dict.fromkeys("abc", Choice(Catalog({"x": range(30)})))
    centres = np.array([[3, 4, 5], [25, 4, 5], [3, 20, 22]])

    def function(design):
        return Outcome(((design.rows - centres) ** 2).sum(axis=1))

    front = minimize(function, variables, method="graph-evolution", budget=3000).front
    assert not np.min([trial.objectives for trial in front], axis=0).any()


@pytest.mark.slow
def test_graph_evolution_sizes_truss():
    sized = size(read_structure(MODEL_DIRECTORY / "gao-dam.json"), method="graph-evolution", budget=3000)
    assert sized.feasible
    assert sized.search.objective == pytest.approx(19.094, rel=2e-3)  # by enumeration


@pytest.mark.slow
@parametrize_methods
def test_evolution_is_invariant_to_row_order_and_units(method):
    def run_search(**changes):
        return get_part_names(minimize(*build_spring_problem(rows=40, **changes)[:2], method=method, budget=600))

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert (
        run_search()
        == run_search(order=np.random.default_rng(0).permutation(40))
        == run_search(unit=25.4e3, offset=0.001)
    )
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@parametrize_methods
def test_evolution_evaluates_start_first_and_depends_on_seed(method):
    function, variables, _ = build_spring_problem()
    start = dict(zip(variables, "3141", strict=True))
    runs = [
        get_part_names(minimize(function, variables, method=method, budget=30, start=start, seed=seed))
        for seed in (0, 1)
    ]
    assert runs[0][0] == runs[1][0] == list("3141")
    assert runs[0] != runs[1]


@parametrize_methods
@pytest.mark.parametrize("sizes", [(1,), (2,), (3,), (1, 2, 3), (1, 1, 40)])
@pytest.mark.parametrize("duplicate_count", [1, 2, 100])
def test_evolution_exhausts_small_catalogs_with_duplicates(method, sizes, duplicate_count):
    variables = {
        f"v{i}": Choice(Catalog({"x": np.arange(n) // duplicate_count, "y": [1] * n})) for i, n in enumerate(sizes)
    }
    result = minimize(lambda design: Outcome([design.rows.sum(), design.rows[0]]), variables, method=method)
    assert (result.evaluations, result.stopped) == (np.prod(sizes), "exhausted")


@pytest.mark.slow
def test_graph_evolution_converges_on_large_catalog():
    points = np.random.default_rng(0).random((20_000, 2))
    variables = dict.fromkeys("ab", Choice(Catalog({"x": points[:, 0], "y": points[:, 1]})))

    def function(design):
        return np.abs(points[design.rows] - [[0.2, 0.7], [0.9, 0.1]]).sum()

    # A random design has a probability of 1 in 2,000,000 of being this close.
    assert minimize(function, variables, method="graph-evolution", budget=1500).objective < 0.03


@pytest.mark.slow
def test_only_graph_evolution_requires_attributes():
    variables = dict.fromkeys("abcdef", Choice(Catalog({"name": list("uvwxyz")})))

    def function(design):
        return sum(part.name != letter for part, letter in zip(design.values(), "zuzvwx", strict=True))

    assert minimize(function, variables, method="simplex-evolution", budget=1000).objective == 0
    with pytest.raises(InputError, match="simplex-evolution"):
        minimize(function, variables, method="graph-evolution")


@pytest.mark.slow
@parametrize_methods
def test_evolution_handles_all_crashed_or_infeasible_designs(method):
    variables = build_spring_problem()[1]
    crashed = minimize(lambda design: np.nan, variables, method=method, budget=200)
    assert (crashed.evaluations, crashed.feasible) == (200, False)
    infeasible = minimize(
        lambda d: Outcome([1, 2], [1 + p["k"] for p in d.values()]), variables, method=method, budget=999
    )
    assert not infeasible.front
    assert infeasible.constraints.max() == 1 + variables["spring 0"].catalog["k"].min()


@pytest.mark.slow
@parametrize_methods
def test_evolution_stopping_criteria(method):
    function, variables, _ = build_spring_problem()

    def run_search(function, **options):
        result = minimize(function, variables, method=method, options={"population": 12} | options)
        return result.evaluations, result.stopped

    assert run_search(function, generations=5) == (60, "budget")
    assert run_search(lambda design: Outcome([1, 2]), patience=2) == (36, "converged")
    assert run_search(function, patience=2)[0] > 36
    assert run_search(function, crossover=0, mutation=0) == (12, "converged")
    assert run_search(function, mutation=0)[1] == "converged"


@pytest.mark.parametrize(
    "options",
    [
        {"population": 1},
        {"population": 2.5},
        {"crossover": 1.1},
        {"blend": 2},
        {"mutation": 3},
        {"elite": 1.5},
        {"mates": 0},
        {"mates": 10**9},
        {"attenuation": 0},
        {"attenuation": 1.5},
        {"neighbours": 0},
    ],
)
def test_evolution_rejects_out_of_range_options(options):
    with pytest.raises(InputError, match=f"option {next(iter(options))}"):
        minimize(*build_spring_problem()[:2], method="graph-evolution", options=options)
