import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.utils.estimator_checks import check_estimator

from designfold import InputError
from designfold.manifolds import GTM
from designfold.manifolds.gtm import (
    GtmModel,
    GtmShape,
    GtmTrainingOptions,
    HoldoutSplit,
    LatentGrid,
    run_genetic_algorithm,
    train_gtm,
)
from designfold.manifolds.gtm.selection import compute_rmse
from designfold.manifolds.gtm.training import refine_model
from designfold.space.sampling import sample_maximin_hypercube

SMALL_SHAPES = [GtmShape(1, 9, 4), GtmShape(2, 5, 3), GtmShape(3, 4, 2), GtmShape(4, 3, 2)]


def build_helix(angles):
    return np.column_stack([np.cos(angles), np.sin(angles), 0.3 * angles])


def sample_noisy_helix(count, seed=0):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 4.5, count)
    return angles, build_helix(angles) + 0.04 * rng.standard_normal((count, 3))


def build_grid(count, dimensions):
    return np.array(list(itertools.product(np.linspace(-1, 1, count), repeat=dimensions)))


def build_basis_matrix(shape, width, latent):
    sigma = width * 2 / (shape.bases_per_axis - 1)
    return np.exp(-cdist(latent, build_grid(shape.bases_per_axis, shape.dimension), "sqeuclidean") / (2 * sigma**2))


@pytest.mark.parametrize(("count", "dimensions"), [(0, 3), (1, 1), (2, 2), (7, 1), (10, 10), (60, 3), (4, 0)])
def test_maximin_hypercube_has_one_point_per_stratum(count, dimensions):
    points = sample_maximin_hypercube(count, dimensions, np.random.default_rng(0))
    assert points.shape == (count, dimensions)
    assert (np.arange(count) == np.sort(np.floor(points * count), axis=0).T).all()


@pytest.mark.slow
@pytest.mark.parametrize(("count", "dimensions"), [(10, 10), (20, 2), (100, 10)])
def test_maximin_hypercube_beats_best_random_hypercube(count, dimensions):
    rng = np.random.default_rng(0)
    best_random_distance = max(pdist(rng.random((count, dimensions)).argsort(axis=0) / count).min() for _ in range(50))
    assert (
        np.median([pdist(sample_maximin_hypercube(count, dimensions, rng)).min() for _ in range(3)])
        > best_random_distance
    )


@pytest.mark.parametrize("shape", SMALL_SHAPES)
def test_gtm_model_matches_dense_reference(shape):
    rng = np.random.default_rng(1)
    points = rng.random((12, 5)) + 100
    nodes = build_grid(shape.nodes_per_axis, shape.dimension)
    basis = build_basis_matrix(shape, 0.8, nodes)
    mean = points.mean(axis=0)
    model = GtmModel(LatentGrid(shape, 0.8), mean, 0.2 * rng.standard_normal((basis.shape[1], 5)), 0.05, 0.3)
    centres = mean + basis @ model.weights
    densities = np.array(
        [[math.exp(-(math.dist(t, y) ** 2) / 0.1) / (0.1 * math.pi) ** 2.5 for y in centres] for t in points]
    )
    responsibilities = densities / densities.sum(axis=1, keepdims=True)
    assert model.compute_log_likelihoods(points) == pytest.approx(np.log(densities.mean(axis=1)))
    assert model.project_to_latent(points) == pytest.approx(responsibilities @ nodes)
    latent = rng.uniform(-1, 1, (3, shape.dimension))
    assert model.map_to_data_space(latent) == pytest.approx(
        mean + build_basis_matrix(shape, 0.8, latent) @ model.weights, abs=1e-9
    )

    gram = basis.T @ np.diag(responsibilities.sum(axis=0)) @ basis + 0.3 * 0.05 * np.eye(basis.shape[1])
    weights = np.linalg.solve(gram, basis.T @ responsibilities.T @ (points - mean))
    updated_model = model.run_em_iteration(points)
    assert updated_model.weights == pytest.approx(weights)
    assert updated_model.noise_variance == pytest.approx(
        (responsibilities * cdist(points, mean + basis @ weights, "sqeuclidean")).sum() / 60
    )

    likelihoods = np.exp(-cdist(points[:, :4], centres[:, :4], "sqeuclidean") / 0.1)
    errors = likelihoods @ centres[:, 4] / likelihoods.sum(axis=1) - points[:, 4]
    assert compute_rmse(model, points, -1) == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_em_iterations_match_ugtm():
    """The expected values are from ugtm 2.3.0, with the same initial weights and no bias column."""
    t = np.arange(40.0)
    points = np.column_stack([np.sin(t), np.cos(0.7 * t), np.sin(t) * np.cos(0.7 * t)])
    model = GtmModel(
        LatentGrid(GtmShape(2, 6, 3), 1.0), points.mean(axis=0), np.sin(np.arange(27.0)).reshape(9, 3) / 2, 0.3, 0.1
    )
    for _ in range(5):
        model = model.run_em_iteration(points)
    assert model.noise_variance == pytest.approx(0.39576164062)
    assert model.project_to_latent(points)[:2].ravel() == pytest.approx(
        [-0.23818402, -0.04503123, -0.35306247, -0.09188538]
    )


@pytest.mark.parametrize("shape", SMALL_SHAPES)
@pytest.mark.parametrize("width", [0.25, 1, 4])
def test_em_iteration_never_lowers_penalized_likelihood(shape, width):
    points = sample_noisy_helix(60)[1]
    model = GtmModel.from_pca(LatentGrid(shape, width), points, 0.1)
    scores = []
    for _ in range(20):
        scores.append(
            model.compute_log_likelihoods(points).sum() - 0.5 * model.prior_precision * np.square(model.weights).sum()
        )
        model = model.run_em_iteration(points)
    assert np.diff(scores).min() > -1e-8
    assert scores[-1] > scores[0]


def test_train_stops_at_best_validation_likelihood():
    rng = np.random.default_rng(0)
    split = HoldoutSplit.from_points(sample_noisy_helix(40)[1], 0.25, rng)
    grid = LatentGrid(GtmShape(2, 12, 6), 1.0)
    model = GtmModel.from_pca(grid, split.training, 0.1)
    scores = []
    for _ in range(40):
        model = model.run_em_iteration(split.training)
        scores.append(model.compute_log_likelihoods(split.validation).sum())
    assert scores[-1] < max(scores) - 5
    assert (
        train_gtm(grid.shape, split, GtmTrainingOptions([1.0], generation_count=0), rng).iteration_count
        == np.argmax(scores) + 1
    )
    assert (
        train_gtm(
            grid.shape, split, GtmTrainingOptions([1.0], min_iterations=30, generation_count=0), rng
        ).iteration_count
        >= 30
    )


def test_split_holds_out_only_eligible_points():
    split = HoldoutSplit.from_points(np.arange(30.0)[:, None], 0.2, np.random.default_rng(0), eligible_count=10)
    assert len(split.validation) == 2
    assert split.validation.max() < 10
    assert sorted(np.vstack(split).ravel()) == list(range(30))


def test_train_keeps_most_likely_width_and_refinement_improves():
    rng = np.random.default_rng(0)
    shape = GtmShape(1, 30, 8)
    split = HoldoutSplit.from_points(sample_noisy_helix(80)[1], 0.2, rng)
    models = [
        train_gtm(shape, split, GtmTrainingOptions([width], generation_count=0), rng).model for width in (0.25, 1, 4)
    ]
    expected = max(models, key=lambda model: model.compute_log_likelihoods(split.training).sum())
    selected = train_gtm(
        shape, split, GtmTrainingOptions([0.25, 1, 4], generation_count=0, scoring_set="training"), rng
    ).model
    assert selected.grid == expected.grid
    initial_model = GtmModel.from_pca(selected.grid, split.training, 0.1).run_em_iteration(split.training)
    before, after = (
        candidate.compute_log_likelihoods(split.training).sum()
        for candidate in (initial_model, refine_model(initial_model, split.training, 8, rng))
    )
    assert after > before + 1


def test_genetic_algorithm_finds_minimum_on_bound():
    rng = np.random.default_rng(0)
    population = run_genetic_algorithm(
        lambda x: ((x - [0.3, 2]) ** 2).sum(axis=1),
        rng.uniform(-1, 1, (30, 2)),
        30,
        rng,
        max_mutation_std=0.3,
        gene_bound=1,
    )
    assert population[0] == pytest.approx([0.3, 1], abs=1e-3)


@pytest.mark.slow
def test_gtm_recovers_curve_and_noise():
    angles, points = sample_noisy_helix(400)
    gtm = GTM(1, random_state=0).fit(points)
    assert abs(np.corrcoef(gtm.transform(points)[:, 0], angles)[0, 1]) > 0.99
    curve = build_helix(np.linspace(0, 4.5, 500))
    assert cdist(gtm.inverse_transform(np.linspace(-0.9, 0.9, 50)[:, None]), curve).min(axis=1).max() < 0.04
    assert np.sqrt(gtm.noise_variance_) == pytest.approx(0.04, rel=0.2)
    test_points = sample_noisy_helix(500, seed=1)[1]
    true_score = np.log(
        np.exp(-cdist(test_points, curve, "sqeuclidean") / 0.0032).mean(axis=1) / (0.0032 * np.pi) ** 1.5
    ).mean()
    assert true_score - 0.25 < gtm.score(test_points) < true_score


@pytest.mark.slow
def test_gtm_selects_dimension_of_curve_and_surface():
    rng = np.random.default_rng(0)
    latent = rng.uniform(-1, 1, (200, 2))
    saddle = np.column_stack([latent, latent.prod(axis=1)]) + 0.02 * rng.standard_normal((200, 3))
    dimensions = [GTM(None, width=1, random_state=0).fit(X).n_components_ for X in (sample_noisy_helix(200)[1], saddle)]
    assert dimensions == [1, 2]


def test_gtm_is_invariant_to_scale_and_offset():
    points = sample_noisy_helix(60)[1]
    first, second = (GTM(1, mesh=20, random_state=0).fit_transform(X) for X in (points, 1e-6 * points + 0.5))
    assert first == pytest.approx(second, abs=1e-5)


@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[0.1, 2.0]] * 9, [[0.0], [1.0], [2.0]], [[0.0, 0.0], [1.0, 1.0]] * 6])
def test_gtm_reproduces_few_distinct_rows(X):
    gtm = GTM(mesh=8, random_state=0).fit(X)
    assert np.isfinite(gtm.score(X))
    assert cdist(X, gtm.centers_).min(axis=1).max() < 0.01


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Skipping check")
def test_gtm_passes_scikit_learn_estimator_checks():
    check_estimator(GTM(mesh=6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 5}, "n_components is 5. Give 1, 2, 3 or 4, or None"),
        ({"mesh": 2.5}, "mesh is 2.5"),
        ({"response": 3}, "one of the 3 columns"),
        ({"validation_fraction": 1}, "validation_fraction is 1"),
        ({"min_iter": 9, "max_iter": 5}, "max_iter is 5. Give a whole number of 9 or more"),
        ({"n_components": 4, "mesh": 100}, "100,000,000 nodes"),
    ],
)
def test_gtm_rejects_invalid_parameters(options, message):
    with pytest.raises(InputError, match=message):
        GTM(**options).fit(np.eye(3))


@pytest.mark.slow
def test_gtm_method_and_summary_import_without_heavy_modules():
    code = (
        "import sys, designfold.methods.published.gtm; from designfold.reports import summarize_study, write_trials; "
        "assert not {'sklearn', 'matplotlib', 'designfold.structures'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
