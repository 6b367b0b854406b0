import numpy as np
import pytest
from scipy.stats import binomtest

from designfold import FeasibleRegion, InputError
from designfold.regions import AllOf, AnyOf, Inequality, Input, Region, Sample, Share, Term, find_region
from designfold.regions.validation.leaks import find_leakage_candidates
from designfold.regions.validation.margins import compute_depths, shrink_condition
from designfold.regions.validation.tightening import tighten_region
from designfold.regions.validation.validation import OutOfFoldPredictions, cross_validate

INPUTS = (Input("a", "", 0, 1), Input("b", "", 0, 1000))


def sample_noisy_half_plane(rng, row_count):
    points = rng.random((row_count, 2)) * [1, 1000]
    return points, points[:, 0] + points[:, 1] / 1000 + rng.normal(0, 0.15, row_count) < 1.1


def predict_nearest_neighbour(points, passed, test_points):
    """Predict with a 1-nearest-neighbour classifier, which memorizes its training rows."""
    return np.where(passed[np.linalg.norm(test_points[:, None] - points, axis=2).argmin(axis=1)], 1.0, -1.0)


@pytest.mark.parametrize(("count", "total"), [(0, 3), (1, 46), (20, 500), (7, 7)])
def test_share_interval_matches_clopper_pearson_with_duplicates(count, total):
    indicators = np.arange(total) < count
    groups = np.arange(total)
    for proportion in (
        Share.from_indicators(indicators, groups),
        Share.from_indicators(np.tile(indicators, 4), np.tile(groups, 4)),
    ):
        assert (proportion.low, proportion.high) == pytest.approx(tuple(binomtest(count, total).proportion_ci()))


def test_cross_validation_keeps_duplicates_in_one_fold():
    rng = np.random.default_rng(0)
    points = np.tile(rng.random((150, 2)), (4, 1))
    passed = np.tile(rng.random(150) < 0.5, 4)
    trust = cross_validate(predict_nearest_neighbour, points, passed, 0).compute_error_rates()
    assert trust.error.low < 0.5 < trust.error.high
    assert not trust.supported


def test_cross_validation_splits_replicated_factorial():
    points = np.tile(np.indices((2, 2)).reshape(2, -1).T, (10, 1)).astype(float)
    trust = cross_validate(predict_nearest_neighbour, points, points[:, 0] != points[:, 1], 0).compute_error_rates()
    assert trust.error.share == 0
    assert trust.supported


@pytest.mark.parametrize("failure_count", [1, 2, 5])
def test_cross_validation_tests_each_rare_failure_once(failure_count):
    points = np.random.default_rng(0).random((60, 2))
    trust = cross_validate(predict_nearest_neighbour, points, np.arange(60) >= failure_count, 0).compute_error_rates()
    assert trust.failures_passed.total == failure_count
    assert trust.failures_passed.high > 0.5
    assert not trust.supported


@pytest.mark.slow
def test_find_region_is_independent_of_worker_count():
    points, passed = sample_noisy_half_plane(np.random.default_rng(0), 200)
    sample = Sample("runs", (Input("x", "", 0, 1), Input("y", "", 0, 1)), points, passed, "")
    serial, parallel = (find_region(sample, workers=workers) for workers in (1, 2))
    assert serial.region == parallel.region
    assert serial.trust == parallel.trust
    assert serial.trust.folds == 5


def test_cross_validation_subsamples_large_table_and_keeps_rare_failures():
    points = np.random.default_rng(0).random((200_000, 1))
    fits = []

    def fit_and_predict(train_points, labels, test_points):
        fits.append((len(labels), int((~labels).sum())))
        return train_points[labels].max() - test_points[:, 0]

    cross_validate(fit_and_predict, points, points[:, 0] < 0.7, 0)
    assert len(fits) == 1
    assert fits[0][0] <= 100_000
    passed = points[:, 0] < 0.9995
    assert (
        cross_validate(fit_and_predict, points, passed, 0).compute_error_rates().failures_passed.total
        == (~passed).sum()
    )
    assert sum(failure_count for _, failure_count in fits[1:]) == 4 * (~passed).sum()


@pytest.mark.slow
def test_validate_interval_covers_test_error_and_rejects_noise():
    rng = np.random.default_rng(1)
    (test_points, test_passed) = sample_noisy_half_plane(rng, 50_000)
    covered_count = 0
    false_support_count = 0
    for points, passed in (sample_noisy_half_plane(rng, 200) for _ in range(10)):
        region = FeasibleRegion(["linear"]).fit(points, passed)
        trust = region.validate(points, passed)
        covered_count += (
            trust.supported and trust.error.low < 1 - region.score(test_points, test_passed) < trust.error.high
        )
        false_support_count += region.validate(points, rng.permutation(passed)).supported
    assert covered_count >= 8
    assert false_support_count <= 1


def test_depth_is_scale_invariant_and_shrinking_removes_shallow_points():
    disc = Inequality((Term(1e6, "(x0 - 0.5)**2"), Term(1, "(x1 - 500)**2")), "<=", 400**2)
    condition = AllOf(
        (disc, AnyOf((Inequality((Term(-3, "x0"),), ">=", -1.5), Inequality((Term(1, "x1"),), "<=", 500))))
    )
    assert compute_depths(condition, INPUTS, np.array([[0.11, 500], [0.48, 700]])) == pytest.approx(
        [0.01, 0.02], rel=0.05
    )
    points = np.random.default_rng(0).random((20_000, 2)) * [1, 1000]
    depths = compute_depths(condition, INPUTS, points)
    is_inside = shrink_condition(condition, INPUTS, 0.05).evaluate_constraint(points) <= 0
    assert not is_inside[depths < 0.05].any()
    assert is_inside[depths > 0.056].all()


@pytest.mark.slow
def test_tightening_meets_rate_at_95_percent_confidence():
    """Failures are uniform along one input, so the false pass rate of a bound equals the bound."""
    rng = np.random.default_rng(0)
    bounds = []
    region = Region(INPUTS[:1], Inequality((Term(1, "x0"),), "<=", 0.5))
    passed = np.arange(201) == 0
    for _ in range(400):
        points = np.append(-1, rng.random(200))[:, None]
        out_of_fold = OutOfFoldPredictions(0.5 - points[:, 0], passed, np.arange(201), 5, 160)
        bounds.append(tighten_region(region, points, passed, out_of_fold, 0.1)[0].condition.bound)
    assert np.mean(np.array(bounds) <= 0.1) >= 0.95
    assert np.mean(bounds) > 0.05


@pytest.mark.slow
def test_tightened_region_meets_rate_on_test_points_and_matches_export():
    rng = np.random.default_rng(0)
    false_pass_rates = []
    test_points, test_passed = sample_noisy_half_plane(rng, 20_000)
    for _ in range(6):
        region = FeasibleRegion(["linear"], failures_passed=0.05).fit(*sample_noisy_half_plane(rng, 500))
        false_pass_rates.append(region.predict(test_points)[~test_passed].mean())
    assert sorted(false_pass_rates)[-2] <= 0.05
    assert region.trust_.margin > 0
    assert region.predict(test_points)[test_passed].mean() > 0.5
    namespace = {}
    exec(region.export("python"), namespace)
    assert region.predict(test_points).tolist() == list(map(namespace["feasible"], test_points))


@pytest.mark.slow
def test_tightening_unattainable_rate_raises():
    points, passed = sample_noisy_half_plane(np.random.default_rng(0), 100)
    for copy_count in (1, 10):
        with pytest.raises(InputError, match=f"takes 299 different failing rows, and there are {(~passed).sum()}"):
            FeasibleRegion(["linear"], failures_passed=0.01).fit(
                np.tile(points, (copy_count, 1)), np.tile(passed, copy_count)
            )
    with pytest.raises(InputError, match="between 0 and 1"):
        FeasibleRegion(failures_passed=5).fit(points, passed)
    line = np.linspace(0, 1, 200)[:, None]
    with pytest.raises(InputError, match="no region is left"):
        FeasibleRegion([["x0"]], failures_passed=0.1).fit(line, (line[:, 0] >= 0.1) & (line[:, 0] < 0.6))


def find_leaking_names(passed, *columns):
    inputs = tuple(Input(f"x{index}") for index in range(len(columns)))
    return [
        candidate.name
        for candidate in find_leakage_candidates(inputs, np.column_stack(columns).astype(float), passed)
        if candidate.leaks
    ]


@pytest.mark.slow
def test_leakage_detects_result_columns():
    a, b, c = np.random.default_rng(0).random((3, 600))
    stress = a * b + c
    passed = a * b + c < 1
    assert find_leaking_names(passed, a, b, c, stress) == ["x3"]
    assert find_leaking_names(passed, a, b, c, ~passed & (c > 0.9)) == ["x3"]
    assert find_leaking_names(a < 0.3, b, c, a < 0.3) == ["x2"]
    assert find_leaking_names(a < 0.3, b, c, (a < 0.3) + c / 10) == ["x2"]
    order = np.argsort(passed, kind="stable")
    assert find_leaking_names(passed[order], a[order], b[order], c[order], 1e9 + 60 * np.arange(600)) == ["x3"]


@pytest.mark.slow
def test_leakage_ignores_true_limits():
    a, b, c = np.random.default_rng(0).random((3, 600))
    order = np.argsort(a)
    level_indices = (3 * c).astype(int)
    assert not find_leaking_names(a < 0.6, a, b, c)
    assert not find_leaking_names(abs(a[order] - 0.5) < 0.2, a[order], b[order], c[order])
    assert not find_leaking_names(np.tile(a[:60] < 0.5, 5), *(np.tile(values[:60], 5) for values in (a, b, c)))
    assert not find_leaking_names(
        (level_indices > 0) & (a < 0.9), a, b, level_indices == 0, level_indices == 1, level_indices == 2
    )
