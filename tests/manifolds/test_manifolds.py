from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from support.trusses import MODEL_DIRECTORY

from designfold.manifolds import (
    EMBEDDINGS,
    KERNELS,
    Chart,
    UnitBox,
    embed,
    evolve_families,
    intrinsic_dimension,
    learn_families,
    learn_manifold,
    neighbour_graph,
    weighted_pca,
)

rng = np.random.default_rng
CLOUD = rng(0).random((60, 3)) * [1, 0.7, 0.4]
DEGENERATE_POINTS = {
    "one row": np.array([[0.3, 0.4, 0.5]]),
    "two rows": CLOUD[:2],
    "three rows": CLOUD[:3],
    "equidistant": np.eye(3),
    "one attribute": CLOUD[:9, :1],
    "no attribute": np.zeros((4, 0)),
    "identical rows": np.full((15, 2), 0.1),
    "constant column": np.column_stack([CLOUD[:20, :2], np.full(20, 0.7)]),
    "duplicates": np.repeat(CLOUD[:4], 12, axis=0),
    "disconnected": np.vstack([CLOUD[:25], CLOUD[25:] + 9]),
    "more attributes than rows": rng(1).random((5, 30)),
}


def load_gao_105():
    points = np.loadtxt(MODEL_DIRECTORY / "catalogs" / "gao-105.csv", delimiter=",", skiprows=1)[:, 1:]
    return UnitBox.of(points).scale(points)


def sample_manifold_union(seed, attribute_count, dimensions, row_count, noise=0.004):
    """Sample curved manifolds of these `dimensions`, randomly rotated and translated. Return points and labels."""
    generator = rng(seed)
    components = []
    for dimension in dimensions:
        latent = generator.uniform(-1, 1, (row_count, dimension))
        codimension = attribute_count - dimension
        heights = 0.25 * np.cos(latent @ generator.normal(size=(dimension, codimension)) * 0.4)
        rotation = np.linalg.qr(generator.normal(size=(attribute_count, attribute_count)))[0]
        components.append(np.hstack([latent, heights]) @ rotation + 0.5 * generator.normal(size=attribute_count))
    points = np.vstack(components)
    return points + noise * generator.normal(size=points.shape), np.repeat(range(len(dimensions)), row_count)


def compute_numerical_jacobian(function, position, step=1e-7):
    steps = step * np.eye(len(position))
    return np.transpose([(function(position + offset) - function(position - offset)) / (2 * step) for offset in steps])


def compute_reference_error(points, dimension):
    """Compute equation 6.9 for one family, by scikit-learn's PCA and a least-squares fit."""
    if len(points) <= dimension + 1:
        return 0.0
    latent = np.column_stack([np.ones(len(points)), PCA(dimension).fit_transform(points)])
    terms = (latent[:, :, None] * latent[:, None]).reshape(len(points), -1)
    return np.square(terms @ np.linalg.lstsq(terms, points, rcond=1e-10)[0] - points).sum()


def test_unit_box_round_trip():
    points = np.array([[2.0, 5, -1], [6, 5, 3], [3, 5, 0]])
    box = UnitBox.of(points)
    assert box.scale(points).tolist() == [[0, 0, 0], [1, 0, 1], [0.25, 0, 0.25]]
    assert box.unscale(box.scale(points)).tolist() == points.tolist()
    assert box.spans.tolist() == [4, 0, 4]


def test_neighbour_graph_matches_scikit_learn_and_brute_force():
    expected = kneighbors_graph(CLOUD, 5, mode="distance").toarray()
    np.testing.assert_allclose(neighbour_graph(CLOUD).toarray(), np.maximum(expected, expected.T))
    distances = cdist(CLOUD, CLOUD)
    np.testing.assert_allclose(neighbour_graph(CLOUD, radius=0.4).toarray(), distances * (distances <= 0.4))


def test_neighbour_graph_joins_components_by_minimum_spanning_tree():
    tree = minimum_spanning_tree(cdist(CLOUD, CLOUD)).toarray()
    for options in ({"radius": 0.0}, {"neighbours": 1}):
        np.testing.assert_allclose(neighbour_graph(CLOUD, **options).toarray(), tree + tree.T)


@pytest.mark.slow
@pytest.mark.parametrize("points", DEGENERATE_POINTS.values(), ids=DEGENERATE_POINTS)
def test_learners_accept_degenerate_points(points):
    graph = neighbour_graph(points)
    assert connected_components(graph)[0] == 1
    assert np.isfinite(shortest_path(graph)).all()
    assert (graph.data > 0).all()
    assert not graph.diagonal().any()
    assert not (graph != graph.T).nnz
    assert np.diff(graph.indptr).min() >= min(5, len(points) - 1)
    for name, kernel in [*product(EMBEDDINGS, ["gaussian"]), *product(["kpca"], KERNELS)]:
        latent = embed(points, name, 4, kernel=kernel)
        assert latent.shape == (len(points), 4)
        assert np.isfinite(latent).all()
    evolved = evolve_families(points, 3, 2, population=8, generations=3, rng=rng(0))
    for manifold in (learn_manifold(points), learn_families(points), learn_families(points, families=3), evolved):
        images = np.array([manifold.at(position)[0] for position in manifold.latent])
        assert np.square(images - points).sum() == pytest.approx(manifold.error, abs=1e-12)
        assert manifold.at(manifold.latent[0] + 0.1)[1].shape == (points.shape[1], manifold.latent.shape[1])
        assert set(manifold.family) == set(range(len(manifold.charts)))


@pytest.mark.slow
def test_learners_are_invariant_to_row_order():
    points = load_gao_105()
    order = rng(3).permutation(105)
    for name in EMBEDDINGS:
        np.testing.assert_allclose(embed(points[order], name, 2), embed(points, name, 2)[order], atol=1e-9)
    assert (learn_families(points[order]).family == learn_families(points).family[order]).all()
    grid = np.array(list(product(range(15), range(7))), dtype=float)  # full of ties
    assert (neighbour_graph(grid[order]).toarray() == neighbour_graph(grid).toarray()[np.ix_(order, order)]).all()


def test_weighted_pca_integer_weights_equal_repeated_rows():
    weights = rng(1).integers(0, 4, len(CLOUD))
    actual = weighted_pca(CLOUD, weights)
    expected = PCA(2).fit(np.repeat(CLOUD, weights, axis=0))
    np.testing.assert_allclose(np.abs(actual.project(CLOUD)), np.abs(expected.transform(CLOUD)), atol=1e-12)
    np.testing.assert_allclose(actual.variances, expected.explained_variance_ * (1 - 1 / weights.sum()))
    assert actual.preserved == pytest.approx(expected.explained_variance_ratio_.sum())


@pytest.mark.parametrize(
    ("name", "model", "scale"),
    [
        ("pca", PCA(2), 1),
        ("mds", PCA(2), 1),
        ("isomap", Isomap(n_neighbors=10), 1),
        ("lle", LocallyLinearEmbedding(n_neighbors=10), np.sqrt(len(CLOUD))),
    ],
)
def test_embed_matches_scikit_learn(name, model, scale):
    np.testing.assert_allclose(pdist(embed(CLOUD, name, 2)), scale * pdist(model.fit_transform(CLOUD)), atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
def test_embed_kernels_match_their_equations(kernel):
    products = CLOUD @ CLOUD.T
    matrix = {
        "linear": products,
        "polynomial": (products + 1) ** 3,
        "gaussian": np.exp(-cdist(CLOUD, CLOUD, "sqeuclidean") / 0.7**2),
        "sigmoid": np.tanh(products - 0.5),
    }[kernel]
    centring = np.eye(len(CLOUD)) - 1 / len(CLOUD)
    values, vectors = np.linalg.eigh(centring @ matrix @ centring)
    actual = embed(CLOUD, "kpca", 2, kernel=kernel, degree=3, width=0.7, offset=-0.5)
    np.testing.assert_allclose(pdist(actual), pdist(vectors[:, -2:] * np.sqrt(values[-2:])), atol=1e-9)


def test_embed_iterative_solver_matches_dense_solver():
    points = rng(4).random((1100, 3)) * [1, 0.7, 0.4]
    np.testing.assert_allclose(
        embed(points, "mds", 2, landmarks=None), embed(points, "pca", 2, landmarks=None), atol=1e-9
    )


@pytest.mark.slow
def test_embed_with_landmarks_unrolls_swiss_roll():
    points, angles = make_swiss_roll(2000, random_state=1)
    unrolled = np.column_stack([(angles * np.hypot(1, angles) + np.arcsinh(angles)) / 2, points[:, 1]])
    assert np.corrcoef(pdist(embed(points, "isomap", 2, landmarks=100)), pdist(unrolled))[0, 1] > 0.999
    assert intrinsic_dimension(points, threshold=0.001, landmarks=200).dimension == 2


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_embed_extends_to_rows_outside_landmarks(name):
    points = sample_manifold_union(2, 3, [2], 500, noise=0)[0]
    points = UnitBox.of(points).scale(points)
    assert Chart.fit(embed(points, name, 2, landmarks=150), points, 3).mean_error < 0.03 * points.var(axis=0).sum()


def test_intrinsic_dimension_correlations_match_equation_4_11():
    estimate = intrinsic_dimension(CLOUD, neighbours=7)
    models = [Isomap(n_neighbors=7, n_components=m).fit(CLOUD) for m in (1, 2, 3)]
    expected = np.array(
        [np.corrcoef(squareform(m.dist_matrix_, checks=False), pdist(m.embedding_))[0, 1] for m in models]
    )
    np.testing.assert_allclose(estimate.correlations, expected)
    np.testing.assert_allclose(estimate.latent, embed(CLOUD, "isomap", 3, neighbours=7))
    np.testing.assert_allclose(estimate.errors, 1 - expected / expected[-1], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_intrinsic_dimension_of_curved_manifold(dimension):
    points = sample_manifold_union(dimension, 7, [dimension], 300)[0]
    assert intrinsic_dimension(points).dimension == dimension
    assert learn_families(points).dimensions == (dimension,)


def test_chart_recovers_cubic_and_jacobian():
    def evaluate_cubic(latent):
        u, v = latent.T
        return np.transpose([u**2 * v, 1 + u - v**3, u * v])

    latent = CLOUD[:, :2] + 5
    test_latent = np.array([[5.2, 5.9], [4.9, 5.1]])
    chart = Chart.fit(latent, evaluate_cubic(latent), order=3)
    np.testing.assert_allclose(chart(test_latent), evaluate_cubic(test_latent))
    np.testing.assert_allclose(
        chart.jacobian(test_latent),
        [compute_numerical_jacobian(evaluate_cubic, position) for position in test_latent],
        atol=1e-5,
    )


def test_chart_errors_are_squared_distances():
    u = CLOUD[:, 0]
    squared_errors = sum((np.polyval(np.polyfit(u, values, 2), u) - values) ** 2 for values in CLOUD.T)
    chart = Chart.fit(CLOUD[:, :1], CLOUD)
    assert (chart.mean_error, chart.largest_error) == pytest.approx((squared_errors.mean(), squared_errors.max()))


def test_learn_manifold_selects_embedding_with_lowest_error():
    angles = np.linspace(0, 5, 80)
    spiral = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + angles[:, None] / 10)
    errors = {name: learn_manifold(spiral, embedding=name, order=5).error for name in EMBEDDINGS}
    best = learn_manifold(spiral, order=5)
    assert best.error == min(errors.values()) == errors[best.embedding] < errors["pca"] / 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attributes", "dimensions"), [(2, [1, 1, 1]), (3, [1, 2]), (4, [2, 2, 2, 2]), (6, [1, 2, 3]), (12, [3, 3])]
)
@pytest.mark.parametrize("seed", [101, 102])
def test_learn_families_recovers_union_of_manifolds(seed, attributes, dimensions):
    points, labels = sample_manifold_union(seed, attributes, dimensions, 70)
    manifold = learn_families(points)
    assert sorted(manifold.dimensions) == dimensions
    assert adjusted_rand_score(labels, manifold.family) > 0.9


@pytest.mark.slow
def test_learn_families_labels_rows_outside_sample():
    points, labels = sample_manifold_union(7, 4, [2, 2], 2000)
    assert adjusted_rand_score(labels, learn_families(points).family) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("attributes", [2, 3, 5])
def test_learn_families_treats_noise_as_one_family(attributes):
    for points in (rng(5).random((200, attributes)), rng(5).normal(size=(200, attributes))):
        assert learn_families(points).dimensions == (attributes,)


@pytest.mark.slow
def test_learn_families_recovers_shapes_of_gao_105():
    points = load_gao_105()
    shapes = np.repeat([0, 1, 2], [40, 49, 16])
    true_partition_error = sum(compute_reference_error(points[shapes == shape], 2) for shape in range(3))
    shapes[[89, 94, 99, 104]] = 1  # the rectangular tubes that are square
    for manifold in (learn_families(points), learn_families(points, families=3, dimension=2, rng=rng(9))):
        assert manifold.dimensions == (2, 2, 2)
        assert adjusted_rand_score(shapes, manifold.family) == 1
        assert manifold.error == pytest.approx(
            sum(compute_reference_error(points[manifold.family == k], 2) for k in range(3))
        )
        assert manifold.error < true_partition_error
    assert len(learn_families(points, families=2).charts) == 2
    assert len(learn_families(points, families=4).charts) == 4


@pytest.mark.slow
def test_evolve_families_finds_enumerated_optimum():
    points = CLOUD[:9, :2]
    partitions = (np.array((False, *rest)) for rest in product([False, True], repeat=8))
    min_error = min(
        compute_reference_error(points[mask], 1) + compute_reference_error(points[~mask], 1) for mask in partitions
    )
    assert evolve_families(points, 2, 1, population=300, generations=30, rng=rng(0)).error == pytest.approx(min_error)


@pytest.mark.slow
@pytest.mark.parametrize(
    "points", [load_gao_105(), sample_manifold_union(11, 3, [1, 2], 50)[0]], ids=["gao-105", "curve and surface"]
)
def test_manifold_is_continuous_between_families(points):
    manifold = learn_families(points)
    for first, second in product(range(len(manifold.charts)), repeat=2):
        if first >= second:
            continue
        first_latent = manifold.latent[manifold.family == first]
        second_latent = manifold.latent[manifold.family == second]
        distances = cdist(first_latent, second_latent)
        assert distances.min() >= manifold.gap * (1 - 1e-9)
        start, end = np.unravel_index(distances.argmin(), distances.shape)
        path = np.linspace(first_latent[start], second_latent[end], 600) + 1e-4
        values, jacobians = map(np.array, zip(*map(manifold.at, path), strict=True))
        # The integral of the Jacobian equals the total change only if there is no discontinuity.
        integrated_change = np.trapezoid(jacobians @ (path[1] - path[0]), axis=0)
        np.testing.assert_allclose(integrated_change, values[-1] - values[0], atol=5e-3)
        for position, jacobian in zip(path[::40], jacobians[::40], strict=True):
            np.testing.assert_allclose(
                jacobian, compute_numerical_jacobian(lambda latent: manifold.at(latent)[0], position), atol=1e-5
            )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embed(CLOUD, "tsne", 2), "isomap"),
        (lambda: embed(CLOUD, "kpca", 2, kernel="rbf"), "gaussian"),
        (lambda: neighbour_graph(np.array([[0.0], [np.nan]])), "finite"),
        (lambda: neighbour_graph(CLOUD, neighbours=0), "at least 1"),
        (lambda: learn_manifold(CLOUD[:, 0]), "shape"),
        (lambda: learn_manifold(CLOUD, dimension=0), "at least 1"),
        (lambda: learn_families(CLOUD, families=0), "at least 1"),
        (lambda: weighted_pca(CLOUD, np.zeros(60)), "not all 0"),
    ],
)
def test_learners_reject_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
