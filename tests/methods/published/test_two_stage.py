"""Tests of the methods that use a continuous relaxation of the catalog."""

import itertools
from math import comb

import numpy as np
import pytest
from support.springs import LOADS, build_spring_catalog, build_spring_problem, compute_spring_responses
from support.trusses import MODEL_DIRECTORY, build_triangle_model, enumerate_designs, generate_random_truss

from designfold import (
    Catalog,
    Choice,
    Crash,
    InputError,
    Outcome,
    Problem,
    build_structure,
    minimize,
    read_structure,
    size,
)
from designfold.manifolds import learn_manifold, neighbour_graph
from designfold.methods.published.relax_and_round import build_weight_grid
from designfold.methods.published.relaxation import ContinuousRelaxation
from designfold.methods.published.two_stage.neighbours import count_neighbours, generate_neighbours
from designfold.methods.published.two_stage.parameterization import ManifoldParameterization
from designfold.study.method_requirements import MethodRequirements
from designfold.study.replay import ReplayEvaluator
from designfold.study.runner import Runner
from designfold.study.study import Study
from designfold.study.workers import WorkerPool

TWO_STAGE_METHODS = ["two-stage", "two-stage-fast", "k-manifolds"]
RELAXATION_METHODS = [*TWO_STAGE_METHODS, "cma-es", "relax-and-round"]


def compute_feasible_masses(catalogs):
    """Return the mass of every design, indexed by each variable's row, and infinite where it is infeasible."""
    grids = (np.meshgrid(*(catalog[name] for catalog in catalogs), indexing="ij") for name in ("mass", "k", "d"))
    mass, *constraints = compute_spring_responses(*(np.stack(grid, axis=-1) for grid in grids))
    return np.where(np.max(constraints, axis=0) <= 0, mass, np.inf)


def get_discrete_part_names(result):
    return [[part.name for part in trial.design.values()] for trial in result.trials if trial.design.real]


@pytest.mark.parametrize("gradients", [True, False])
def test_linearize_design_derivatives_on_box_faces(gradients):
    catalog = build_spring_catalog()
    problem = build_spring_problem([catalog] * 2, gradients=gradients)
    with Runner(Study(problem), WorkerPool(), MethodRequirements("two-stage", problem)) as runner:
        relaxation = ContinuousRelaxation(problem, ReplayEvaluator(runner, None), 100)
        relaxation.find_initial_design(None, np.random.default_rng(0))
        linearized = relaxation.linearize_design([np.array([1.0, 0.0, 0.4]), np.array([0.0, 1.0, 1.0])])
    (mass, k, d) = np.ptp(catalog.feature_matrix, axis=0)
    (min_stiffness, max_stiffness) = np.sort(catalog["k"])[[0, -1]]
    elongation_derivatives = -k * LOADS[:2] / np.array([min_stiffness, max_stiffness]) ** 2 / (3 / 3.5)
    assert linearized.objectives[0].jacobian[0] == pytest.approx([mass, 0, 0, mass, 0, 0], abs=1e-6)
    expected = [[0, elongation_derivatives[0], 0, 0, elongation_derivatives[1], 0], [0, 0, -d / 2, 0, 0, 0]]
    assert linearized.constraints.jacobian == pytest.approx(np.array(expected), rel=1e-4, abs=1e-6)
    assert len(relaxation.trials) == (2 if gradients else 8)


def test_parameterization_reproduces_rows_and_derivatives():
    sides = np.random.default_rng(0).random((40, 2)) ** 3
    points = np.column_stack([sides, sides @ [0.3, 0.7]])
    parameterization = ManifoldParameterization(points, learn_manifold(points, dimension=2, embedding="pca"))
    assert np.array(
        [parameterization.compute_point(position)[0] for position in parameterization.positions]
    ) == pytest.approx(points, abs=1e-9)
    assert (
        max(parameterization.compute_extrapolation_penalty(position)[0] for position in parameterization.positions)
        < 1e-20
    )
    corner = max(
        np.array(list(itertools.product([0.01, 0.99], repeat=2))),
        key=lambda position: parameterization.compute_extrapolation_penalty(position)[0],
    )
    assert parameterization.compute_extrapolation_penalty(corner)[0] > 0
    for function in (parameterization.compute_point, parameterization.compute_extrapolation_penalty):
        steps = [(function(corner + step)[0] - function(corner - step)[0]) / 2e-6 for step in 1e-6 * np.eye(2)]
        assert function(corner)[1] == pytest.approx(np.transpose(steps), rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_generate_neighbours_matches_enumeration(order):
    current = np.zeros(4, dtype=int)
    candidates = [np.arange(1, 1 + count) for count in (2, 0, 3, 1)]
    designs = itertools.product(range(3), range(1), range(4), range(2))
    expected = [design for design in designs if 1 <= np.count_nonzero(design) <= order]
    assert sorted(map(tuple, generate_neighbours(current, candidates, order))) == expected
    assert count_neighbours([2, 0, 3, 1], order) == len(expected)
    assert count_neighbours([5] * 100, order) == sum(comb(100, count) * 5**count for count in range(1, order + 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "budget"),
    [({"order": 1, "neighbours": 2}, None), ({}, None), ({"neighbours": 3}, 400), ({"order": 3, "radius": 0.3}, None)],
)
def test_two_stage_result_is_local_optimum_of_its_order(options, budget):
    catalog = build_spring_catalog(seed=1)
    result = minimize(build_spring_problem([catalog] * 4), method="two-stage", options=options, budget=budget)
    points = (catalog.feature_matrix - catalog.feature_matrix.min(axis=0)) / np.ptp(catalog.feature_matrix, axis=0)
    adjacency = (
        neighbour_graph(points, neighbours=options.get("neighbours", 5), radius=options.get("radius")).toarray() > 0
    )
    masses = compute_feasible_masses([catalog] * 4)
    optimum = result.design.rows
    designs = np.array(list(itertools.product(*([row, *np.flatnonzero(adjacency[row])] for row in optimum))))
    neighbours = designs[(designs != optimum).sum(axis=1) <= options.get("order", 2)]
    assert result.stopped == "converged"
    assert result.objective == pytest.approx(masses[tuple(neighbours.T)].min())


@pytest.mark.slow
@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("method", [*TWO_STAGE_METHODS, "cma-es"])
def test_methods_approach_enumerated_optimum_with_different_catalogs(method, gradients):
    catalogs = [build_spring_catalog(rows, seed=rows) for rows in (20, 16, 24, 12)]
    result = minimize(build_spring_problem(catalogs, gradients=gradients), method=method, budget=1200)
    masses = compute_feasible_masses(catalogs)
    assert result.objective == pytest.approx(masses[tuple(result.design.rows)])
    assert result.objective <= masses.min() * (1.05 if method in ("two-stage-fast", "cma-es") else 1.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3, 5])
def test_two_stage_with_full_neighbourhood_matches_enumeration(seed):
    objectives, utilizations = enumerate_designs(model := generate_random_truss(seed, max_design_count=400))
    result = size(build_structure(model), method="two-stage", options={"order": 4, "radius": 9}).search
    is_feasible = utilizations <= 1 + 1e-9
    assert result.feasible == is_feasible.any()
    assert not is_feasible.any() or result.objective == pytest.approx(objectives[is_feasible].min())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "budget", "energy"),
    [("two-stage", 3200, 2.9954), ("two-stage-fast", 450, 3.0106), ("k-manifolds", 3200, 3.0106)],
)
def test_dome_strain_energy_matches_thesis(method, budget, energy):
    dome = read_structure(MODEL_DIRECTORY / "gao-dome.json")
    for start in (None, {group.name: "13" for group in dome.groups}):
        sized = size(dome, method=method, budget=budget, start=start)
        assert sized.feasible
        assert 2.98463 <= sized.search.objective <= energy


@pytest.mark.slow
@pytest.mark.parametrize("method", ["two-stage", "relax-and-round"])
def test_continuous_stage_reaches_published_72_bar_optimum(method):
    trials = size(read_structure(MODEL_DIRECTORY / "72-bar.json"), method=method, budget=300).search.trials
    relaxed = [trial.objective for trial in trials if not trial.design.real and trial.violation < 1e-4]
    assert min(relaxed) == pytest.approx(379.62, rel=2e-3)


@pytest.mark.slow
def test_two_stage_satisfies_constraint_with_discontinuous_sensitivities():
    areas = np.geomspace(1e-4, 1e-2, 200)
    limits = [{"check": "formula", "utilization": "L * 1e-3 / A"}]
    structure = build_structure(build_triangle_model(catalogs={"bars": Catalog({"A": areas})}, limits=limits))
    sized = size(structure, method="two-stage-fast", start={"rafters": "1", "tie": "1"}, budget=400)
    min_areas = areas[np.searchsorted(areas, [2.5e-3, 4e-3])]
    assert sized.feasible
    assert sized.search.objective == pytest.approx(7850 * min_areas @ [5, 4])


@pytest.mark.slow
def test_k_manifolds_leaves_initial_family():
    side = np.linspace(0, 1, 60)
    catalog = Catalog({"x": np.r_[side, side], "y": np.r_[side**2, 3 - side]})

    def function(design):
        """The global minimum is on the line at x = 0.2, and a local minimum is on the arc at x = 0.8."""
        x = design["part"]["x"]
        y = design["part"]["y"]
        return (x - 0.2) ** 2 if y > 1.5 else 1 + (x - 0.8) ** 2

    options = {"families": 2, "dimension": 1, "neighbours": 2}
    result = minimize(function, {"part": Choice(catalog)}, method="k-manifolds", options=options, start={"part": 1})
    assert result.objective == pytest.approx(((side - 0.2) ** 2).min())
    assert len(get_discrete_part_names(result)) < 10


def build_tie_problem(required_area):
    def function(design):
        area = design["bar"]["A"]
        return Outcome(area, [required_area / area - 1], gradients={"bar": {"A": [1, -required_area / area**2]}})

    return Problem(function, {"bar": Choice(Catalog({"A": range(1, 41)}))})


@pytest.mark.parametrize(("rounding", "row"), [("distance", "7"), ("gradient", "8")])
def test_two_stage_rounding_options(rounding, row):
    result = minimize(build_tie_problem(7.2), method="two-stage", options={"rounding": rounding})
    assert get_discrete_part_names(result)[1] == [row]
    assert result.objective == 8


def test_pruning_skips_rows_predicted_to_be_worse():
    options = {"radius": 2.5 / 39, "rounding": "distance"}
    unpruned, pruned = (
        minimize(build_tie_problem(7.2), method=method, options=options, start={"bar": "40"})
        for method in TWO_STAGE_METHODS[:2]
    )
    # Row 7 is infeasible, so only larger rows are tried from it. Row 8 is feasible, so only lighter ones are.
    assert np.ravel(get_discrete_part_names(pruned)).tolist() == ["40", "7", "8", "9", "6"]
    assert np.ravel(get_discrete_part_names(unpruned)).tolist() == ["40", "7", "5", "6", "8", "9", "10"]


@pytest.mark.parametrize(("method", "options"), [("relax-and-round", {}), ("cma-es", {"rounding": "end"})])
def test_rounding_stays_infeasible_if_start_is_infeasible(method, options):
    result = minimize(build_tie_problem(7.2), method=method, options=options, start={"bar": "2"}, budget=200)
    assert get_discrete_part_names(result) == [["2"], ["7"]]
    assert (result.design["bar"].name, result.feasible) == ("7", False)


def test_relax_and_round_backtracks_towards_feasible_start():
    assert minimize(build_tie_problem(7.2), method="relax-and-round", start={"bar": "15"}).design["bar"].name == "8"


@pytest.mark.parametrize("gradients", [True, False])
def test_weighted_sums_lie_on_true_front(gradients):
    def function(design):
        x = design["x"]["v"]
        y = design["y"]["v"]
        derivatives = {"x": {"v": [2 * x, 2e6 * (x - 20)]}, "y": {"v": [2 * y, 2e6 * (y - 20)]}}
        return Outcome(
            [x**2 + y**2, 1e6 * ((x - 20) ** 2 + (y - 20) ** 2)], gradients=derivatives if gradients else None
        )

    values = Choice(Catalog({"v": range(-5, 30)}))
    result = minimize(function, {"x": values, "y": values}, method="relax-and-round", start={"x": 1, "y": 35})
    assert [[part["v"] for part in trial.design.values()] for trial in result.front] == [
        [v, v] for v in range(0, 21, 2)
    ]


def test_weight_grid_lists_unit_vectors_first():
    grid = build_weight_grid(3, 11)
    assert (grid[:3] == np.eye(3)).all()
    assert len(np.unique(grid, axis=0)) == 10
    assert grid.sum(axis=1) == pytest.approx(1)
    assert build_weight_grid(1, 11).tolist() == [[1]]


@pytest.mark.slow
@pytest.mark.parametrize("method", RELAXATION_METHODS)
def test_methods_are_invariant_to_row_order_and_units(method):
    expected = minimize(build_spring_problem([build_spring_catalog()] * 3), method=method, budget=300)
    rescaled_problem = build_spring_problem(
        [build_spring_catalog(shuffle_seed=1, unit=1024.0)] * 3, unit=1024.0, scales=(2.0**-30, 2.0**25, 2.0**-20)
    )
    assert get_discrete_part_names(minimize(rescaled_problem, method=method, budget=300)) == get_discrete_part_names(
        expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize(
    ("method", "options"), [*((method, {}) for method in RELAXATION_METHODS), ("cma-es", {"rounding": "end"})]
)
def test_methods_return_discrete_design_with_small_budget(method, options, gradients):
    for budget in (1, 2, 3, 12, 40):
        result = minimize(
            build_spring_problem([build_spring_catalog()] * 3, gradients=gradients),
            method=method,
            options=options,
            budget=budget,
        )
        assert result.evaluations <= budget
        assert result.design.real
    assert result.trials[-1].design.real or method == "two-stage-fast"
    assert len(get_discrete_part_names(result)) > 1


@pytest.mark.slow
def test_two_stage_converges_with_budget_below_neighbourhood_size():
    def function(design):
        return float(np.abs(design.rows - 3).sum()) if design.real else np.nan

    values = Choice(Catalog({"v": range(12)}))
    result = minimize(function, {f"x{index}": values for index in range(100)}, method="two-stage", budget=2500)
    assert (result.objective, result.stopped) == (0, "budget")


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in RELAXATION_METHODS),
        ("k-manifolds", {"learner": "genetic", "population": 4, "generations": 2}),
    ],
)
def test_methods_accept_tiny_catalogs(method, options, rows):
    catalogs = [
        build_spring_catalog(8, seed=3),
        build_spring_catalog(rows, seed=4),
        build_spring_catalog(1, seed=5),
        build_spring_catalog(3, seed=4),
    ]
    result = minimize(build_spring_problem(catalogs), method=method, options=options)
    assert method == "relax-and-round" or result.objective == pytest.approx(compute_feasible_masses(catalogs).min())


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[1, 1, 1, 1], [1, 2, 2, 3]])
@pytest.mark.parametrize("method", RELAXATION_METHODS)
def test_methods_reach_rows_differing_only_in_text(method, sizes):
    def function(design):
        return sum((part["d"] - 2) ** 2 + (part["coat"] != "zinc") for part in design.values())

    bolts = Choice(Catalog({"d": sizes, "coat": ["none", "oil", "zinc", "wax"]}, names="abcd"))
    result = minimize(function, {"x": bolts, "y": bolts}, method=method)
    assert method == "relax-and-round" or [part.name for part in result.design.values()] == ["c", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("method", RELAXATION_METHODS)
def test_methods_recover_from_crashes(method, gradients):
    def function(design):
        x = design["x"]["v"]
        y = design["y"]["v"]
        if x + y > 40 or x < 4:
            raise Crash("diverged")
        derivatives = {"x": {"v": [2 * (x - 7)]}, "y": {"v": [2 * (y - 12)]}}
        return Outcome((x - 7) ** 2 + (y - 12) ** 2, gradients=derivatives if gradients else None)

    values = Choice(Catalog({"v": range(30)}, names=range(30)))
    result = minimize(function, {"x": values, "y": values}, method=method, budget=300, start={"x": 29, "y": 28})
    assert result.trials[0].crash
    assert result.objective == 0


@pytest.mark.parametrize("exception_type", [KeyboardInterrupt, ZeroDivisionError, StopIteration])
@pytest.mark.parametrize("method", RELAXATION_METHODS)
def test_methods_propagate_function_exceptions(method, exception_type):
    problem = build_spring_problem([build_spring_catalog()] * 3)
    calls = []
    error = exception_type("raised by the function")

    def function(design):
        calls.append(design)
        if len(calls) == 4:
            raise error
        return problem.function(design)

    with pytest.raises(exception_type) as caught:
        minimize(function, problem.variables, method=method)
    assert caught.value is error
    assert len(calls) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("variables", "options"), [(1, {"population": 3}), (120, {})])
def test_cma_es_has_no_side_effects(variables, options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = (
        build_tie_problem(7.2)
        if variables == 1
        else build_spring_problem([build_spring_catalog()] * variables, gradients=False)
    )
    before = np.random.get_state()[1:3]  # noqa: NPY002
    runs = [
        get_discrete_part_names(minimize(problem, method="cma-es", options=options, budget=60, seed=s))
        for s in (0, 0, 1)
    ]
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    assert runs[0] == runs[1] != runs[2]
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        *(("two-stage", {"embedding": name, "dimension": 2}) for name in ("mds", "isomap", "lle", "kpca")),
        ("two-stage", {"dimension": 1}),
        ("two-stage", {"dimension": 9, "order": 9}),
        ("k-manifolds", {"families": 2, "dimension": 1}),
        ("k-manifolds", {"learner": "genetic", "families": 2, "population": 10, "generations": 3}),
    ],
)
def test_two_stage_approaches_optimum_with_each_chart_type(method, options):
    catalogs = [build_spring_catalog(24)] * 3
    result = minimize(build_spring_problem(catalogs), method=method, options=options)
    assert result.feasible
    assert result.objective <= 1.03 * compute_feasible_masses(catalogs).min()


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        ("two-stage", "order", 0),
        ("two-stage", "neighbours", 0),
        ("two-stage", "radius", 0),
        ("two-stage-fast", "dimension", 1.5),
        ("two-stage-fast", "embedding", "umap"),
        ("k-manifolds", "rounding", "up"),
        ("k-manifolds", "learner", "slow"),
        ("k-manifolds", "families", 0),
        ("cma-es", "spread", 0),
        ("cma-es", "population", 2),
        ("relax-and-round", "weights", 0),
    ],
)
def test_methods_reject_invalid_option_before_evaluation(method, option, value):
    with pytest.raises(InputError, match=f"option {option}: .*{value}"):
        minimize(pytest.fail, {"x": Choice(build_spring_catalog())}, method=method, options={option: value})
