import numpy as np
import pytest
from scipy.optimize import approx_fprime

from designfold.files import InputError
from designfold.regions import AllOf, AnyOf, Input, fit_forms
from designfold.regions.aggregation import aggregate, objective
from designfold.regions.basis import Basis, DesignMatrixCache
from designfold.regions.parametric.constraints import ParametricModel
from designfold.regions.parametric.form_parser import parse_forms
from designfold.space.sampling import sample_box

PLANE_INPUTS = (Input("a"), Input("b"))
EVOLUTION_SOLVERS = ["differential-evolution", "cma-es"]


def make_rng(seed=0):
    return np.random.default_rng(seed)


def sample_square(row_count=800, seed=0):
    return make_rng(seed).uniform(-1, 1, (row_count, 2))


def count_errors(condition, points, passed):
    return int(((condition.evaluate_constraint(points) <= 0) != passed).sum())


def fit_condition(forms, points, passed, inputs=PLANE_INPUTS, **settings):
    return fit_forms(forms, inputs, points, passed, make_rng(), **settings)


def is_in_notched_polygon(a, b):
    return (a + b < 1) & (abs(a) < 0.8) & ((a + 0.3) ** 2 + b**2 > 0.1)


def test_sample_box_stratified_fills_each_cell_and_slice():
    unit_points = (sample_box("stratified", [1, 10, -5], [2, 30, 5], 200, make_rng()) - [1, 10, -5]) / [1, 20, 10]
    assert len(unit_points) == len(np.unique((6 * unit_points).astype(int), axis=0)) == 216
    assert (np.sort((216 * unit_points).astype(int), axis=0) == np.arange(216)[:, None]).all()


def test_sample_box_mesh_includes_corners_at_exact_size():
    assert sample_box("mesh", [0, 2], [1, 4], 4, make_rng()).tolist() == [[0, 2], [0, 4], [1, 2], [1, 4]]
    assert len(sample_box("mesh", [0] * 5, [1] * 5, 5**5, make_rng())) == 5**5
    assert sample_box("random", 0, 1, 7, make_rng()).shape == (7, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("stratifed", [0], [1], 5), 'Did you mean "stratified"'),
        (("mesh", [0] * 40, [1] * 40, 5), "random"),
        (("mesh", [0, 0], [1], 5), "equally long"),
        (("mesh", [2], [1], 5), "Swap"),
        (("mesh", [0], [1], 0), "whole number"),
    ],
)
def test_sample_box_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        sample_box(*arguments, make_rng())


def test_aggregate_matches_formula_without_overflow():
    values = make_rng().standard_normal((5, 30))
    assert aggregate(values, 3) == pytest.approx(np.log(np.exp(3 * values).sum(axis=0)) / 3)
    assert aggregate(values, 3, outer=True) == pytest.approx(np.log(np.exp(3 * values).mean(axis=0)) / 3)
    extreme_values = np.array([[1e308, -1e308, np.inf, -np.inf], [-1e308, -1e308, 0, -np.inf]])
    assert (
        aggregate(extreme_values, 1e9).tolist()
        == aggregate(extreme_values, 1e9, outer=True).tolist()
        == extreme_values[0].tolist()
    )


def test_objective_matches_manual_calculation():
    aggregated = np.array([0.5, -1, -0.25, 0, 0, 2])
    passed = np.array([True, True, False, False, True, False])
    assert objective(aggregated, passed, np.array([3, -4.0]), 0.01) == pytest.approx(0.75 + 3 + 0.07)


@pytest.mark.parametrize(
    ("form", "term_counts"),
    [
        ("bounds", [2] * 6),
        ("linear", [4]),
        ("sphere", [5]),
        ("parabola", [6]),
        ("interaction", [7]),
        ("purequad", [7]),
        ("Pure Quadratic", [7]),
        ("ellipsoid", [10]),
        ("tensor3", [64]),
        ("poly3", [20]),
    ],
)
def test_parse_forms_term_counts_in_three_dimensions(form, term_counts):
    points = make_rng().random((20, 3))
    explicit_forms, _ = parse_forms([form], Basis([*PLANE_INPUTS, Input("c")], points), points)
    assert [len(set(term_sets[0])) for term_sets in explicit_forms] == term_counts


@pytest.mark.parametrize(
    ("forms", "settings", "message"),
    [
        (["sphear"], {}, 'Did you mean "sphere"'),
        ([], {}, "at least one"),
        ([3], {}, "Give a name"),
        (["tensor999999999"], {}, "more than 2,000 parameters"),
        (["nn999999x1"], {}, "more than 2,000 parameters"),
        (["quadratic"] * 400, {}, "more than 2,000 parameters"),
        (["nn0x1"], {}, "no nodes"),
        (["nn5x1:tanh"], {}, "relu, resech, peak"),
        ([["a", "depth"]], {}, 'no column "depth"'),
        ([["log(a)"]], {}, "undefined in some rows"),
        ([["a.real"]], {}, "other than arithmetic"),
        ([["2"]], {}, "uses no column"),
        (["linear"], {"solver": "cmaes"}, 'Did you mean "cma-es"'),
        (["linear"], {"options": {"rho": 5}}, 'no option "rho"'),
        (["linear"], {"solver": "cma-es", "options": {"population": 2}}, "from 5"),
        (["linear"], {"solver": "cma-es", "options": {"evaluations": np.inf}}, "whole number"),
    ],
)
def test_fit_forms_invalid_forms_and_options(forms, settings, message):
    with pytest.raises(InputError, match=message):
        fit_condition(forms, sample_square(), sample_square()[:, 0] > 0, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["newton", *EVOLUTION_SOLVERS])
@pytest.mark.parametrize(
    ("forms", "is_feasible"),
    [
        (["bounds"], lambda a, b: (abs(a) < 0.5) & (b > -0.2)),
        (["linear", "sphere"], lambda a, b: (a + b < 0.8) & (a**2 + b**2 > 0.2)),
        (["elm6x1:resech"], lambda a, b: a + b < 0.3),
        (["nn3x1"], lambda a, b: b > abs(a) - 0.5),
        ([["b", "sin(4*a)"]], lambda a, b: b < 0.5 * np.sin(4 * a)),
    ],
)
def test_fit_forms_every_solver_and_form_type(solver, forms, is_feasible):
    points = sample_square(200)
    test_points = sample_square(5000, 1)
    condition = fit_condition(forms, points, is_feasible(*points.T), solver=solver)
    assert count_errors(condition, points, is_feasible(*points.T)) == 0
    assert count_errors(condition, test_points, is_feasible(*test_points.T)) < 250


@pytest.mark.parametrize("solver", EVOLUTION_SOLVERS)
def test_evolution_is_deterministic_and_respects_budget(solver, monkeypatch):
    batches = []
    compute_values = ParametricModel.compute_values

    def record_batch(self, parameters):
        batches.append(parameters)
        return compute_values(self, parameters)

    monkeypatch.setattr(ParametricModel, "compute_values", record_batch)
    points = sample_square(100)
    settings = {"solver": solver, "options": {"evaluations": 333, "aggregation": "outer"}}
    condition = fit_condition(["linear"], points, is_in_notched_polygon(*points.T), **settings)
    assert sum(len(batch) for batch in batches if batch.ndim == 2) == 333
    assert condition == fit_condition(["linear"], points, is_in_notched_polygon(*points.T), **settings)


@pytest.mark.parametrize("solver", EVOLUTION_SOLVERS)
def test_evolution_classifies_rows_outside_zone(solver):
    points = sample_square()
    passed = (points**2).sum(axis=1) < 0.3
    assert (
        count_errors(fit_condition(["poly3"], points, passed, solver=solver, options={"zone": 0.1}), points, passed)
        == 0
    )


@pytest.mark.parametrize("form", ["nn4x2", "nn4x2:resech", "nn3x1:peak", "elm4x3:peak"])
def test_network_matches_formulas_and_finite_differences(form):
    points = np.column_stack([sample_square(30) * [1e-4, 300] + [0.01, -2000], np.arange(30) % 3])
    basis = Basis([*PLANE_INPUTS, Input("kind", levels=("x", "y", "z"))], points)
    rng = make_rng()
    explicit_forms, networks = parse_forms(["quadratic", form], basis, points)
    model = ParametricModel(DesignMatrixCache(basis, points), explicit_forms[0], networks, rng)
    parameters = model.draw_initial_parameters(rng) + 0.1 * rng.standard_normal(model.parameter_count)
    values = model.compute_values(parameters)
    formula_values = np.array(
        [inequality.evaluate_constraint(points) for inequality in model.to_network_inequalities(parameters)]
    )
    assert values[1:] == pytest.approx(formula_values, abs=1e-9)
    output_weights = rng.random(values.shape)
    differences = approx_fprime(parameters, lambda x: (output_weights * model.compute_values(x)).sum(axis=0), 1e-8)
    assert pytest.approx(differences, abs=1e-4) == model.compute_gradients(parameters, np.arange(30), output_weights).T


@pytest.mark.slow
@pytest.mark.parametrize(
    "forms", [["bounds", "linear", "purequad"], ["quadratic"] * 3, ["bounds", "nn8x1:resech"], ["nn10x3"], ["tensor6"]]
)
def test_fit_forms_badly_scaled_inputs(forms):
    passed = is_in_notched_polygon(*sample_square().T)
    points = sample_square() * [1e-6, 2e7] + [1e-2, 0]
    assert count_errors(fit_condition(forms, points, passed), points, passed) == 0


def test_fit_forms_term_list_with_special_column_names():
    points = sample_square() + 2
    inputs = (Input("Air temp."), Input("e"))
    passed = points[:, 0] ** 2 / points[:, 1] < 2 + 0.1 * (points[:, 1] > 2)
    assert (
        count_errors(fit_condition([["1", "1e0*Air temp.²/e", "e > 2"]], points, passed, inputs), points, passed) == 0
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_fit_forms_parabola_along_either_axis(axis):
    points = sample_square()
    passed = points[:, axis] > 3 * points[:, 1 - axis] ** 2 - 0.5
    assert count_errors(fit_condition(["parabola"], points, passed), points, passed) == 0


def test_fit_forms_category_offsets():
    level_indices = np.arange(800) % 3
    points = np.column_stack([sample_square(), level_indices])
    passed = sample_square().sum(axis=1) < np.array([-0.5, 0.6, 0])[level_indices]
    assert (
        count_errors(
            fit_condition(["linear"], points, passed, (*PLANE_INPUTS, Input("kind", levels=("x", "y", "z")))),
            points,
            passed,
        )
        == 0
    )


@pytest.mark.slow
def test_fit_forms_label_noise():
    points = sample_square(3000)
    test_points = sample_square(20_000, 1)
    condition = fit_condition(
        ["bounds", "linear", "sphere"], points, is_in_notched_polygon(*points.T) ^ (make_rng(2).random(3000) < 0.04)
    )
    assert count_errors(condition, test_points, is_in_notched_polygon(*test_points.T)) < 150


def test_fit_forms_ten_facets_in_six_dimensions():
    normals = make_rng(3).standard_normal((6, 10))
    points = make_rng().uniform(-1, 1, (3000, 6))
    passed = (points @ normals < 0.7 * np.linalg.norm(normals, axis=0)).all(axis=1)
    assert (
        count_errors(fit_condition(["linear"] * 10, points, passed, [Input(name) for name in "abcdef"]), points, passed)
        == 0
    )


@pytest.mark.slow
@pytest.mark.parametrize("forms", [["linear"] * 3, ["nn6x3"]])
def test_fit_forms_large_table_without_errors(forms):
    points = sample_square(30_000)
    passed = (points[:, 1] > -0.5) & (points[:, 1] < 0.8 - 2 * abs(points[:, 0]))
    assert count_errors(fit_condition(forms, points, passed), points, passed) == 0


def test_fit_forms_single_class_gives_constant_condition():
    assert fit_condition(["linear"], sample_square(), np.ones(800, bool)) == AllOf(())
    assert isinstance(fit_condition(["linear"], sample_square(), np.zeros(800, bool)), AnyOf)
