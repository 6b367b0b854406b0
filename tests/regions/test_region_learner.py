"""Tests of the automatic learner on known regions, and of its components against independent references."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

from designfold import FeasibleRegion
from designfold.regions.basis import (
    Basis,
    BasisInequality,
    DesignMatrixCache,
    build_polynomial_terms,
    build_sphere_terms,
)
from designfold.regions.conditions import AnyOf, Input
from designfold.regions.learning import learn_condition
from designfold.regions.learning.canonical_forms import build_canonical_forms
from designfold.regions.learning.expectation_propagation import compute_log_evidence, run_expectation_propagation
from designfold.regions.learning.features import build_basis
from designfold.regions.learning.likelihood import LikelihoodData, fit_weights
from designfold.regions.learning.polynomial_model import select_relevant_columns
from designfold.regions.learning.training_set import TrainingSet


def fit_and_score(is_feasible, low, high, row_count, *, noise_rate=0.0, seed=0):
    """Fit a region to `row_count` random rows, and return it with its error rate on new points."""
    rng = np.random.default_rng(seed)
    points, test_points = (rng.uniform(low, high, (count, len(low))) for count in (row_count, 20_000))
    region = FeasibleRegion().fit(points, is_feasible(*points.T) ^ (rng.random(row_count) < noise_rate))
    return region, (region.predict(test_points) != is_feasible(*test_points.T)).mean()


def list_inequalities(region):
    return list(region.region_.condition.inequalities())


def test_fit_weights_single_constraint_matches_logistic_regression():
    rng = np.random.default_rng(0)
    design_matrix = np.vstack([np.ones(300), rng.normal(size=(3, 300))])
    passed = rng.random(300) > expit([0.5, 2, -1, 0] @ design_matrix)
    weights = np.zeros(4)
    likelihood_data = LikelihoodData(design_matrix, passed, np.array([0, 4]), np.arange(2))
    fit_weights(likelihood_data, weights, np.zeros(2), 0.5, 0.5, 0.0, np.inf)
    assert weights == pytest.approx(
        LogisticRegression(C=2, fit_intercept=False).fit(design_matrix.T, ~passed).coef_[0], abs=0.03
    )


@pytest.mark.slow
def test_fit_weights_with_excluded_region_reaches_likelihood_optimum():
    rng = np.random.default_rng(1)
    design_matrix = np.vstack([np.ones(2000), rng.uniform(-1, 1, (2, 2000))])
    true_weights = np.array([-6.0, 10, 3, 2, -9, 0, 1, 0, -8])

    def compute_failure_probabilities(weights):
        first, *excluded_region = weights.reshape(3, 3) @ design_matrix
        return 0.02 + 0.95 * expit(logsumexp([first, -logsumexp(-np.array(excluded_region), axis=0)], axis=0))

    def compute_loss(weights):
        return -np.log(
            np.where(passed, 1 - compute_failure_probabilities(weights), compute_failure_probabilities(weights))
        ).sum()

    passed = rng.random(2000) > compute_failure_probabilities(true_weights)
    weights = true_weights / 2
    likelihood_data = LikelihoodData(
        np.tile(design_matrix, (3, 1)), passed, np.array([0, 3, 6, 9]), np.array([0, 1, 3])
    )
    fitted_loss = fit_weights(likelihood_data, weights, np.array([0.02, 0.03]), 1e-2, 1e-8, 0.0, np.inf)
    assert fitted_loss == pytest.approx(compute_loss(weights), abs=0.05)
    assert fitted_loss < minimize(compute_loss, true_weights).fun + 0.3


def test_expectation_propagation_matches_rejection_sampling():
    rng = np.random.default_rng(2)
    slopes = rng.normal(size=(12, 3))
    margins = rng.uniform(0, 1.5, 12)
    draws = rng.normal(size=(400_000, 3))
    accepted_draws = draws[(margins + draws @ slopes.T > 0).all(axis=1)]
    mean = np.zeros(3)
    covariance = np.eye(3)
    site_parameters = np.zeros((2, 12))
    run_expectation_propagation(margins, slopes, 0.0, np.zeros(12), mean, covariance, site_parameters)
    assert mean == pytest.approx(accepted_draws.mean(axis=0), abs=0.03)
    assert covariance == pytest.approx(np.cov(accepted_draws.T), abs=0.03)
    assert compute_log_evidence(margins, slopes, 0.0, np.zeros(12), mean, covariance, site_parameters) == pytest.approx(
        np.log(len(accepted_draws) / 400_000), abs=0.1
    )


@pytest.mark.parametrize("seed", range(12))
def test_canonical_forms_match_constraint_and_finite_differences(seed):
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.uniform([1, 300, 1e-3], [9, 320, 5e-3], (200, 3)), rng.integers(3, size=200)])
    basis = build_basis([Input("a"), Input("b"), Input("c"), Input("kind", levels=("p", "q", "r"))], points)
    plain = basis.select_variables("plain")
    logs = basis.select_variables("log")
    level = basis.select_variables("level")[:1]
    derived = basis.select_variables("reciprocal", "pair")
    terms = [
        build_polynomial_terms(plain, 2),
        build_sphere_terms(plain[:2]),
        build_polynomial_terms(plain[:2], 3),
        build_polynomial_terms((*level, *logs[::2]), 1),
        (*build_polynomial_terms(plain, 1), plain[:1] * 2, level),
        build_polynomial_terms(derived[:2], 2),
    ][seed % 6]
    constraint = BasisInequality(terms, rng.normal(size=len(terms)))
    values = DesignMatrixCache(basis, points)(constraint)
    for form in (forms := build_canonical_forms(basis, constraint)):
        form_values, jacobian = form.linearize(form.initial_parameters, points)
        assert form_values * form.scale == pytest.approx(values, abs=1e-7)
        assert ((form.to_inequality(form.initial_parameters).evaluate_constraint(points) <= 0) == (values <= 0)).all()
        step = 1e-7 * form.initial_parameters * rng.normal(size=len(jacobian))
        change = form.linearize(form.initial_parameters + step, points)[0] - form_values
        assert change == pytest.approx(step @ jacobian, abs=1e-3 * np.abs(change).max())
    assert forms
    assert Basis(basis.inputs, points).variables == basis.variables[:6]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_learner_recovers_notched_polygon_coefficients(seed):
    def is_feasible(x, y):
        return (x >= 1) & (x <= 7) & (y >= 0) & (y <= 5) & (x + y <= 10) & ((x - 2) ** 2 + (y - 1) ** 2 >= 4)

    region, error_rate = fit_and_score(is_feasible, [-1, -2], [9, 7], 4000, seed=seed)
    assert len(list_inequalities(region)) == 6
    assert error_rate < 0.001
    assert "(x0 − 2)² + (x1 − 1)² ≥ 4" in str(region)
    assert "x0 + x1 ≤ 10" in str(region)


def test_learner_does_not_snap_irregular_bounds():
    region, error_rate = fit_and_score(lambda x, y: (x > 0.3137) & (y < 0.7291), [0, 0], [1, 1], 20_000)
    assert [inequality.bound for inequality in list_inequalities(region)] == pytest.approx([0.3137, 0.7291], abs=3e-4)
    assert error_rate < 3e-4


@pytest.mark.slow
@pytest.mark.parametrize("noise_rate", [0, 0.05])
def test_learner_oblique_facets_with_irrelevant_badly_scaled_inputs(noise_rate):
    def is_feasible(a, b, c, d, *_):
        return (2.3e-5 * a + 41 * b < 31.7) & (c - 297 > 6.1e-3 * d)

    region, error_rate = fit_and_score(
        is_feasible, [1e5, 0, 295, -400, 0, 0, 0], [9e5, 0.6, 305, 900, 1, 1e-9, 1e9], 2000, noise_rate=noise_rate
    )
    assert sorted([term.formula for term in inequality.terms] for inequality in list_inequalities(region)) == [
        ["x0", "x1"],
        ["x2", "x3"],
    ]
    assert error_rate < 0.004


def test_learner_recovers_power_law_exponents():
    region, error_rate = fit_and_score(
        lambda P, L, Iy, _: P * L**3 / Iy < 4.37e9, [1e3, 2, 1e-5, 1], [2e4, 9, 4e-4, 2], 3000
    )
    (power_law,) = list_inequalities(region)
    assert power_law.terms[0].formula == "x0*x1**3/x2"
    assert power_law.bound == pytest.approx(4.37e9, rel=0.02)
    assert error_rate < 0.002


@pytest.mark.slow
def test_learner_category_limit_and_excluded_corner():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.uniform([0, 20, 7, 1200], [250, 70, 12, 2000], (6000, 4)), columns=["wear", "T", "dT", "n"]
    )
    table["type"] = rng.choice(["L", "M", "H"], len(table))
    limits = table["type"].map({"L": 9e3, "M": 11e3, "H": 13e3})
    passed = (table.wear * table["T"] <= limits) & ((table.dT >= 8.6) | (table.n >= 1380))
    region = FeasibleRegion().fit(table[:4000], passed[:4000])
    power_law, corner = region.region_.condition.parts
    assert "x0*x1" in [term.formula for term in power_law.terms]
    assert isinstance(corner, AnyOf)
    assert len(corner.parts) == 2
    assert (region.predict(table[4000:]) != passed[4000:]).mean() < 0.003


@pytest.mark.slow
@pytest.mark.parametrize("noise_rate", [0, 0.03])
def test_learner_disconnected_region_is_union(noise_rate):
    def is_feasible(x, y, z, _):
        return ((x - 0.51) ** 2 + (y - 0.43) ** 2 + z**2 < 0.37) | ((x < -0.23) & (y < -0.11) & (z > -0.57))

    region, error_rate = fit_and_score(is_feasible, [-1] * 4, [1] * 4, 3000, noise_rate=noise_rate)
    assert sorted(len(disjunct.parts) for disjunct in region.region_.condition.parts) == [1, 3]
    assert error_rate < 0.005


@pytest.mark.slow
def test_learner_oscillating_boundary_uses_polynomial():
    def is_feasible(x, y):
        return np.sin(4 * x + 1) + np.cos(5 * y - 2 * x) + np.sin(3 * y) > 0.3

    assert fit_and_score(is_feasible, [-1, -1], [1, 1], 2500)[1] < 0.01


@pytest.mark.slow
def test_learner_long_polynomial_has_comparable_coefficients():
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 2000))
    points = np.c_[360 + 30 * a, b / 1000]
    passed = np.sin(2 * a + b) + np.cos(2.7 * b - 0.4 * a) > 0.2
    condition = learn_condition([Input("T"), Input("q")], points, passed, np.random.default_rng(0))
    magnitudes = np.abs([coefficient for inequality in condition.inequalities() for coefficient, _ in inequality.terms])
    assert len(magnitudes) > 15
    assert magnitudes.min() > 1e-4
    assert magnitudes.max() < 10
    assert ((condition.evaluate_constraint(points) <= 0) != passed).sum() <= 2


@pytest.mark.slow
def test_learner_adaptive_sample_recovers_three_power_laws():
    table = np.loadtxt(Path(__file__).parents[1] / "samples" / "closed-in.csv", delimiter=",")  # an adaptive sample
    points = table[:, :5]
    passed = table[:, 5] == 1
    condition = learn_condition(list(map(Input, "abcde")), points, passed, np.random.default_rng(0))
    assert ((condition.evaluate_constraint(points) <= 0) == passed).all()
    assert len(list(condition.inequalities())) == 3


def test_select_relevant_columns_two_of_eight_inputs():
    points = np.random.default_rng(0).uniform(-1, 1, (200, 8))
    passed = np.sin(4 * points[:, 2]) * np.cos(3 * points[:, 5]) > 0
    assert select_relevant_columns(TrainingSet(Basis(list(map(Input, "abcdefgh")), points), points, passed)) == {2, 5}


@pytest.mark.slow
def test_learner_noisy_boundary_does_not_overfit():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (30_000, 3))
    region = FeasibleRegion().fit(points, points @ [1, 0.63, 0] + 0.1 * rng.normal(size=30_000) < 0.27)
    (plane,) = list_inequalities(region)
    assert len(plane.terms) == 2
    assert (region.predict(points) != (points @ [1, 0.63, 0] < 0.27)).mean() < 0.004


@pytest.mark.slow
def test_learner_small_excluded_region_in_large_table():
    def is_feasible(x, y):
        return (x + y < 1.5) & ((x - 0.4) ** 2 + (y - 0.6) ** 2 > 0.008**2)

    region, _ = fit_and_score(is_feasible, [0, 0], [1, 1], 200_000)
    assert region.predict([[0.4, 0.6], [0.42, 0.6]]).tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [4, 23, 0, 1])
def test_learner_random_labels_give_no_inequality(seed):
    rng = np.random.default_rng(seed)
    assert not list_inequalities(FeasibleRegion().fit(rng.random((200, 2)), rng.random(200) < 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-200, 1e-19, 1e23, 1e200])
def test_learner_extreme_input_scales(scale):
    region, error_rate = fit_and_score(lambda x, y: (x / scale - 0.5) ** 2 + y**2 < 0.2, [0, -1], [scale, 1], 1000)
    assert error_rate < 0.01
    assert len(list_inequalities(region)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_learner_degenerate_tables_are_no_worse_than_majority_class(seed):
    rng = np.random.default_rng(seed)
    unit_points = rng.random((rng.choice([2, 3, 5, 30, 100]), rng.integers(1, 5)))
    transforms = [
        np.round,
        np.ones_like,
        lambda x: x + 1e9,
        lambda x: np.exp(20 * x),
        lambda x: unit_points[:, 0],
        lambda x: x,
    ]
    points = np.column_stack([transforms[rng.integers(6)](column) for column in unit_points.T])
    passed = (np.sin(5 * unit_points).sum(axis=1) > 0.3) ^ (rng.random(len(unit_points)) < 0.1)
    first, second = (
        learn_condition([Input("x")] * points.shape[1], points, passed, np.random.default_rng(0)) for _ in range(2)
    )
    assert first == second
    assert ((first.evaluate_constraint(points) <= 0) != passed).sum() <= min(passed.sum(), (~passed).sum())
