"""The surrogate models and acquisition kernels, compared with finite differences, quadrature and other libraries."""

import moocore
import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from designfold import Real
from designfold.methods.box_decomposition import compute_non_dominated_boxes
from designfold.methods.surrogate import gaussian_process
from designfold.methods.surrogate.encoding import InputEncoding
from designfold.methods.surrogate.expected_improvement import compute_log_ehvi, compute_log_normal_cdf
from designfold.methods.surrogate.failure_classifier import fit_failure_classifier
from designfold.methods.surrogate.gaussian_process import GpPosterior, factorize_covariance
from designfold.methods.surrogate.models import GpFitter


@pytest.mark.parametrize("is_rbf", [True, False])
def test_negative_log_likelihood_gradient_matches_finite_differences(is_rbf):
    rng = np.random.default_rng(0)
    points = np.c_[rng.random((14, 3)), rng.integers(3, size=14)]
    targets = rng.random(14)
    hyperparameters = 0.5 * rng.normal(size=gaussian_process.LENGTHSCALES_START + 2 * 4 + 3)

    def compute_loss(vector):
        return gaussian_process.compute_negative_log_likelihood(
            vector, points, targets, np.array([0, 1.5, 2.0]), is_rbf
        )

    differences = [
        (compute_loss(hyperparameters + step)[0] - compute_loss(hyperparameters - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(hyperparameters))
    ]
    assert compute_loss(hyperparameters)[1] == pytest.approx(differences, abs=1e-6)


@pytest.mark.parametrize(("is_rbf", "kernel"), [(True, RBF([0.5, 0.25])), (False, Matern([0.5, 0.25], nu=2.5))])
def test_gp_posterior_matches_scikit_learn(is_rbf, kernel):
    rng = np.random.default_rng(0)
    training_points = rng.random((12, 2))
    test_points = rng.random((5, 2))
    values = rng.normal(size=12)
    parameters = gaussian_process.KernelParameters(
        np.array([2.0, 4.0]), np.ones(2), np.zeros(2), 3.0, 0.0, 1e-3, is_rbf
    )
    inverse_cholesky = factorize_covariance(training_points, parameters, np.full(12, 1e-3))
    reference_gp = GaussianProcessRegressor(3 * kernel + DotProduct(1.0), alpha=1e-3, optimizer=None).fit(
        training_points - 0.5, values
    )
    predicted = GpPosterior(
        training_points, parameters, inverse_cholesky, inverse_cholesky @ values @ inverse_cholesky
    ).predict(test_points)
    assert np.array(predicted) == pytest.approx(np.array(reference_gp.predict(test_points - 0.5, return_std=True)))


def test_log_normal_cdf_matches_scipy_in_tail():
    for z in (-1e4, -40.0, -25.1, -24.9, -3.0, 0.0, 5.0):
        assert compute_log_normal_cdf(z) == pytest.approx(stats.norm.logcdf(z), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("z", [-40.0, -20.0, -2.0, 0.0, 3.0])
def test_log_ei_matches_quadrature(z):
    scaled = integrate.quad(lambda improvement: improvement * np.exp(z * improvement - improvement**2 / 2), 0, np.inf)[
        0
    ]
    boxes = *compute_non_dominated_boxes(np.array([[1 + 2 * z]]), np.ones(1)), np.zeros(1)
    log_value = compute_log_ehvi(np.ones((1, 1)), np.full((1, 1), 2.0), *boxes)[0]
    assert log_value == pytest.approx(np.log(2 * scaled) + stats.norm.logpdf(z), abs=1e-4)


@pytest.mark.parametrize("objective_count", [2, 3])
def test_log_ehvi_matches_quasi_monte_carlo(objective_count):
    rng = np.random.default_rng(objective_count)
    front = rng.dirichlet(np.ones(objective_count), 6)
    lower_bounds, upper_bounds = compute_non_dominated_boxes(front, np.ones(objective_count))
    mean = np.full(objective_count, 0.3)
    std = np.linspace(0.1, 0.2, objective_count)
    reference = upper_bounds.max(axis=0)
    draws = mean + std * stats.qmc.MultivariateNormalQMC(np.zeros(objective_count), seed=0).random(2048)
    improvement = np.mean([moocore.hypervolume(np.vstack([front, draw]), ref=reference) for draw in draws])
    log_value = compute_log_ehvi(mean[:, None], std[:, None], lower_bounds, upper_bounds, np.zeros(len(lower_bounds)))[
        0
    ]
    assert np.exp(log_value) == pytest.approx(improvement - moocore.hypervolume(front, ref=reference), rel=0.01)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_warped_gp_learns_shifted_power_law_from_few_points(unit):
    encoding = InputEncoding([Real(1, 10)] * 3)
    designs = np.random.default_rng(0).uniform(1, 10, (100, 3))
    stress = 900 * designs[:, 0] / designs[:, 1] / designs[:, 2] ** 2
    model = GpFitter(encoding).fit_model(
        encoding.encode_designs(designs[:14]), unit * (stress[:14] - 235), is_constraint=True
    )
    predicted = model.unwarp_values(model.posterior.predict(encoding.encode_designs(designs[14:]))[0]) / unit + 235
    assert np.median(np.abs(predicted / stress[14:] - 1)) < 0.05


def test_failure_classifier_learns_disc():
    points = np.random.default_rng(0).random((600, 2))
    is_success = ((points - 0.4) ** 2).sum(axis=1) < 0.15
    means, _ = fit_failure_classifier(
        InputEncoding([Real(0, 1)] * 2), points[:80], is_success[:80], is_success
    ).latent_posterior.predict(points[80:])
    assert np.mean((means > 0) == is_success[80:]) > 0.93


def test_failure_classifier_finds_one_relevant_input_of_many():
    points = np.random.default_rng(0).random((600, 12))
    is_success = points[:, 5] < 0.7
    means, _ = fit_failure_classifier(
        InputEncoding([Real(0, 1)] * 12), points[:25], is_success[:25], is_success
    ).latent_posterior.predict(points[25:])
    assert np.mean((means > 0) == is_success[25:]) > 0.92
