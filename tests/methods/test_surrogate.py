"""Bayesian optimization, the default method without gradients, through the public API."""

import itertools

import moocore
import numpy as np
import pytest

from designfold import Catalog, Choice, Crash, Integer, Optimizer, Outcome, Real, minimize
from designfold.methods.surrogate import estimate_sobol_indices

SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}


def stack_designs(result):
    return np.array([trial.design.codes for trial in result.trials])


@pytest.mark.slow
def test_optimum_on_crash_boundary_is_found_with_few_crashes():
    def evaluate_quadratic(design):
        x, y = design.values()
        return np.nan if x + y > 1.2 else (x - 0.7) ** 2 + (y - 0.7) ** 2

    results = [minimize(evaluate_quadratic, SQUARE, budget=60, seed=seed) for seed in range(10)]
    is_solved = [run.objective < 0.025 and sum(trial.crash is not None for trial in run.trials) < 30 for run in results]
    assert sum(is_solved) >= 9
    assert min(run.objective for run in results) >= 0.02 - 1e-12


@pytest.mark.slow
def test_small_crash_free_region_is_found_and_searched():
    def evaluate_inside_square(design):
        if max(abs(design["x"] - 0.8), abs(design["y"] - 0.15)) > 0.15:
            raise Crash("diverged")
        return (design["x"] - 0.85) ** 2 + (design["y"] - 0.2) ** 2

    assert minimize(evaluate_inside_square, SQUARE, budget=70).objective < 1e-3


@pytest.mark.slow
def test_constants_and_log_bounds_are_exact():
    variables = {
        "fixed": Real(5, 5),
        "only": Choice(Catalog({"A": [2.0]}, names=["one"])),
        "rate": Real(1e-4, 0.2, log=True),
    }
    for sign, bound in ((1, 1e-4), (-1, 0.2)):
        result = minimize(lambda design, sign=sign: sign * np.log(design["rate"]), variables, budget=15)
        assert all(trial.design["fixed"] == 5 for trial in result.trials)
        assert all(1e-4 <= trial.design["rate"] <= 0.2 for trial in result.trials)
        assert (result.design["only"].name, result.design["rate"]) == ("one", bound)


def test_space_of_constants_takes_one_evaluation():
    result = minimize(lambda design: design["x"], {"x": Real(5, 5), "n": Integer(2, 2)})
    assert (result.objective, result.evaluations, result.stopped) == (5, 1, "exhausted")


@pytest.mark.parametrize("seed", range(3))
def test_corner_optimum_equals_bounds(seed):
    variables = {"a": Real(0, 0.7), "b": Real(0.1, 0.3), "c": Real(-3.3, 1.1)}
    result = minimize(lambda design: design["a"] - design["b"] - design["c"] / 9, variables, budget=15, seed=seed)
    assert result.design == {"a": 0, "b": 0.3, "c": 1.1}


def evaluate_can(design, objective_scale=1.0, constraint_scale=1.0):
    """The minimum surface area for a volume of 1 is 3·(2π)^(1/3), at a height of twice the radius."""
    r = design["r"]
    h = design["h"]
    return Outcome(objective_scale * 2 * np.pi * r * (r + h), [constraint_scale * (1 - np.pi * r * r * h)])


@pytest.mark.slow
@pytest.mark.parametrize(("objective_scale", "constraint_scale"), [(1, 1), (1e9, 1e-6), (1e-8, 1e7)])
def test_constrained_optimum_is_found_in_any_units(objective_scale, constraint_scale):
    result = minimize(
        lambda design: evaluate_can(design, objective_scale, constraint_scale),
        {"r": Real(0.1, 2), "h": Real(0.1, 4)},
        budget=25,
    )
    assert result.feasible
    assert result.objective / objective_scale == pytest.approx(3 * (2 * np.pi) ** (1 / 3), rel=1e-3)


@pytest.mark.slow
def test_best_design_is_evaluated_and_no_design_repeats():
    calls = []

    def evaluate_mixed(design):
        value = (
            (design["x"] - 0.3) ** 2 + abs(design["n"] - 7) / 10 + {"oil": 0.3, "water": 0, "air": 0.5}[design["fluid"]]
        )
        calls.append((dict(design), value))
        return value

    result = minimize(
        evaluate_mixed, {"x": Real(0, 1), "n": Integer(1, 12), "fluid": Choice(["oil", "water", "air"])}, budget=40
    )
    assert (result.design, result.objective) == min(calls, key=lambda call: call[1])
    assert (result.design["n"], result.design["fluid"], result.noise) == (7, "water", None)
    assert result.objective < 1e-3
    assert len(np.unique(stack_designs(result), axis=0)) == len(calls) == 40


@pytest.mark.slow
def test_large_catalog_search_is_independent_of_row_order():
    areas = np.geomspace(1, 100, 283)
    required_areas = dict(zip("abcdefghij", np.geomspace(2, 60, 10), strict=True))

    def evaluate_ties(design):
        return Outcome(
            sum(bar["A"] for bar in design.values()), [required_areas[k] / bar["A"] - 1 for k, bar in design.items()]
        )

    results = []
    for order in (np.arange(283), np.random.default_rng(0).permutation(283)):
        catalog = Catalog({"A": areas[order], "I": areas[order] ** 2}, names=[f"S{row}" for row in order])
        results.append(minimize(evaluate_ties, dict.fromkeys(required_areas, Choice(catalog)), budget=30))
    optimum = sum(areas[areas >= required][0] for required in required_areas.values())
    assert all(result.feasible for result in results)
    assert all(optimum <= result.objective < 1.01 * optimum for result in results)
    assert results[0].objective == results[1].objective


def test_search_with_correlated_descriptors_finds_best_row():
    rng = np.random.default_rng(1)
    latent = rng.normal(size=(400, 3))
    table = latent @ rng.normal(size=(3, 300)) + 0.05 * rng.normal(size=(400, 300))
    catalog = Catalog({f"d{column}": values for column, values in enumerate(table.T)})
    losses = ((latent - [0.8, -0.5, 0.3]) ** 2).sum(axis=1)
    result = minimize(lambda design: losses[int(design.codes[0])], {"solvent": Choice(catalog)}, budget=30)
    assert result.objective == losses.min()


@pytest.mark.slow
def test_second_basin_is_found():
    def evaluate_two_wells(design):
        x = design["x"]
        return -np.exp(-(((x - 0.45) / 0.15) ** 2)) - 1.5 * np.exp(-(((x - 0.9) / 0.05) ** 2))

    assert all(
        minimize(evaluate_two_wells, {"x": Real(0, 1)}, budget=30, seed=seed).objective < -1.49 for seed in range(3)
    )


@pytest.mark.slow
def test_search_improves_with_100_variables():
    weights = 1 / np.arange(1, 101) ** 2
    centre = np.random.default_rng(0).uniform(0.1, 0.9, 100)
    variables = {f"x{index}": Real(0, 1) for index in range(100)}
    result = minimize(lambda design: weights @ (design.codes - centre) ** 2, variables, budget=60)
    assert result.objective < 0.3 * weights @ (0.5 - centre) ** 2


@pytest.mark.slow
def test_noise_is_detected_and_best_design_has_best_mean():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        result = minimize(
            lambda design, rng=rng: 10 * ((design.codes - 0.3) ** 2).sum() + 0.2 * rng.normal(), SQUARE, budget=60
        )
        (noise,) = result.noise.values()
        (predicted,) = result.predicted.values()
        true_mean = 10 * ((result.design.codes - 0.3) ** 2).sum()
        assert 0.1 < noise < 0.35
        assert abs(predicted - true_mean) < abs(min(trial.objectives[0] for trial in result.trials) - true_mean)
        errors.append(true_mean)
    assert np.mean(errors) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("function", [lambda x: np.floor(8 * x).sum(), lambda x: x.sum() + 0.1 * np.sin(900 * x).sum()])
def test_nonsmooth_deterministic_function_is_not_noisy(function):
    result = minimize(lambda design: function(design.codes), SQUARE, budget=50)
    assert result.noise is None
    assert result.objective == min(trial.objectives[0] for trial in result.trials)
    assert len(np.unique(stack_designs(result), axis=0)) == 50


@pytest.mark.slow
@pytest.mark.parametrize(("objective_count", "min_fraction"), [(2, 0.95), (3, 0.85)])
def test_front_covers_most_of_true_hypervolume(objective_count, min_fraction):
    """The Pareto set of the squared distances to several corners is their convex hull."""
    corners = np.array([[0.1, 0.1], [0.9, 0.3], [0.4, 0.9]])[:objective_count]

    def compute_squared_distances(points):
        return ((points[..., None, :] - corners) ** 2).sum(axis=-1)

    result = minimize(lambda design: Outcome(compute_squared_distances(design.codes)), SQUARE, budget=45)
    true_front = compute_squared_distances(np.random.default_rng(0).dirichlet(np.ones(objective_count), 3000) @ corners)
    front = np.array([trial.objectives for trial in result.front])
    assert moocore.hypervolume(front, ref=true_front.max(axis=0)) > min_fraction * moocore.hypervolume(
        true_front, ref=true_front.max(axis=0)
    )


@pytest.mark.slow
def test_batch_avoids_pending_designs():
    optimizer = Optimizer(SQUARE)
    for _ in range(6):
        batch = [*optimizer.ask(2), *optimizer.ask(2)]
        assert all(np.abs(a.codes - b.codes).max() > 1e-6 for a, b in itertools.combinations(batch, 2))
        for design in batch:
            optimizer.tell(design, ((design.codes - 0.3) ** 2).sum())
    assert optimizer.result().objective < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    "function", [lambda x: 3.0, lambda x: 1e300 * x[0], lambda x: 1e-300 * x[0], lambda x: 1e12 + x[0]]
)
def test_search_handles_constant_huge_and_tiny_objectives(function):
    result = minimize(lambda design: function(design.codes), SQUARE, budget=25)
    assert (result.evaluations, result.objective) == (25, function([0.0]))


@pytest.mark.slow
def test_penalty_value_does_not_hide_optimum():
    result = minimize(
        lambda design: 1e10 if design["x"] > 0.7 else ((design.codes - 0.3) ** 2).sum(), SQUARE, budget=40
    )
    assert result.objective < 1e-3


def test_influence_equals_variance_fractions():
    """Each term of a sum adds its own variance: a²/12 for a·x, and 1/4 for a step of 1."""
    variables = {**SQUARE, "unused": Real(0, 1), "lid": Choice(["on", "off"])}
    optimizer = Optimizer(variables)
    rng = np.random.default_rng(0)
    for x, y, unused, lid in rng.random((40, 4)):
        optimizer.tell({"x": x, "y": y, "unused": unused, "lid": "on" if lid > 0.5 else "off"}, 3 * x + y + (lid > 0.5))
    result = optimizer.result()
    variances = np.array([9 / 12, 1 / 12, 0, 1 / 4])
    assert estimate_sobol_indices(result.problem, result.trials).total_indices[0] == pytest.approx(
        variances / variances.sum(), abs=0.06
    )


@pytest.mark.slow
def test_nonsmooth_minimax_optimum_is_found():
    """With stresses c/x² the best design is fully stressed, and t + Σ√(c/t) is minimal at t = (Σ√c / 2)^(2/3)."""
    loads = np.array([9, 4, 1])
    variables = {name: Real(0.5, 5) for name in "abc"}
    results = [
        minimize(lambda design: (loads / design.codes**2).max() + design.codes.sum(), variables, budget=70, seed=seed)
        for seed in range(3)
    ]
    assert np.median([result.objective for result in results]) == pytest.approx(3 * 3 ** (2 / 3), rel=2e-3)


@pytest.mark.slow
def test_nonsmooth_optimum_is_found_with_choice():
    loads = np.array([9, 4, 1])
    extras = {"welded": 0.4, "bolted": 0.0, "glued": 0.9}
    variables = {**{name: Real(0.5, 5) for name in "abc"}, "joint": Choice(list(extras))}

    def evaluate_cost(design):
        return (loads / design.codes[:3] ** 2).max() + design.codes[:3].sum() + extras[design["joint"]]

    objectives = [minimize(evaluate_cost, variables, budget=100, seed=seed).objective for seed in range(3)]
    assert np.median(objectives) == pytest.approx(3 * 3 ** (2 / 3), rel=2e-3)


@pytest.mark.slow
def test_second_basin_is_found_with_choice():
    def evaluate_two_wells(design):
        x = design["x"]
        extra = {"oil": 0.2, "water": 0.0}[design["fluid"]]
        return extra - np.exp(-(((x - 0.45) / 0.15) ** 2)) - 1.5 * np.exp(-(((x - 0.9) / 0.05) ** 2))

    variables = {"x": Real(0, 1), "fluid": Choice(["oil", "water"])}
    assert all(minimize(evaluate_two_wells, variables, budget=50, seed=seed).objective < -1.49 for seed in range(3))


@pytest.mark.slow
def test_constrained_integer_optimum_matches_enumeration():
    lengths = np.array([3.1, 1.3, 2.2, 1.7])
    loads = np.array([40, 150, 90, 15])
    grid = np.indices((29,) * 4).reshape(4, -1).T + 2.0
    optimum = (grid @ lengths)[grid**-2 @ loads <= 1].min()
    variables = {name: Integer(2, 30) for name in "abcd"}
    result = minimize(lambda d: Outcome(lengths @ d.codes, [loads @ d.codes**-2.0 - 1]), variables, budget=25)
    assert (result.feasible, result.objective) == (True, pytest.approx(optimum))


def test_penalty_values_do_not_bias_noisy_means():
    optimizer = Optimizer({"x": Real(0, 1)})
    rng = np.random.default_rng(0)
    for x in np.repeat(np.linspace(0, 1, 21), 3):
        optimizer.tell({"x": x}, 1e30 if x > 0.8 else 20 * (x - 0.3) ** 2 + 0.1 * rng.normal())
    result = optimizer.result()
    assert result.design["x"] == pytest.approx(0.3)
    assert (result.predicted["objective"], result.noise["objective"]) == pytest.approx((0, 0.1), abs=0.06)
