"""Bayesian optimization with many crashes, disconnected fronts, out-of-bounds trials and equalities; Sobol indices."""

import itertools

import moocore
import numpy as np
import pytest

from designfold import Catalog, Choice, InputError, Optimizer, Outcome, Real, minimize
from designfold.methods.surrogate import estimate_sobol_indices


@pytest.mark.slow
def test_search_of_mostly_crashing_catalog_ignores_file_order():
    rng = np.random.default_rng(0)
    shape = (11, 29, 4)
    values = np.where(rng.random(shape) < 0.08, rng.random(shape), np.nan)
    variables = {
        f"part{axis}": Choice(Catalog(dict(zip("abc", rng.random((3, size)), strict=True))))
        for axis, size in enumerate(shape)
    }
    result = minimize(lambda design: values[tuple(design.rows)], variables, budget=80)
    indices = [np.ravel_multi_index(tuple(trial.design.rows), shape) for trial in result.trials]
    assert np.mean(np.diff(indices) == 1) < 0.05


@pytest.mark.slow
def test_search_avoids_categories_that_crash():
    """Of the designs, 1 in 15 succeeds: those with one of 3 of 15 first parts and one of 4 of 12 second parts."""
    variables = {
        name: Choice([f"{name}{row}" for row in range(size)]) for name, size in zip("abc", (15, 12, 6), strict=True)
    }

    def evaluate(design):
        first, second, third = design.rows
        return first + second + third if first % 5 == 2 and second % 3 == 1 else np.nan

    result = minimize(evaluate, variables, budget=70)
    assert sum(trial.crash is None for trial in result.trials) > 3 * 70 / 15


@pytest.mark.slow
def test_front_with_five_segments_is_covered():
    def evaluate_zdt3(x):
        g = 1 + 9 * x[1:].mean()
        return [x[0], g * (1 - np.sqrt(x[0] / g) - x[0] / g * np.sin(10 * np.pi * x[0]))]

    variables = {f"x{index}": Real(0, 1) for index in range(6)}
    result = minimize(lambda design: Outcome(evaluate_zdt3(design.codes)), variables, budget=80)
    front = np.array([trial.objectives for trial in result.front])
    exact = [evaluate_zdt3(np.array([x, 0.0])) for x in np.linspace(0, 1, 2000)]
    assert moocore.hypervolume(front, ref=[0.94, 1.18]) > 0.95 * moocore.hypervolume(exact, ref=[0.94, 1.18])
    assert set(np.digitize(front[:, 0], [0.13, 0.33, 0.53, 0.73])) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("temperature", [Real(80, 80), Real(110, 120)])
def test_trials_outside_bounds_guide_first_proposals(temperature):
    gains = {"best": 1.0, "good": 0.8, "poor": 0.4, "worst": 0.1}
    optimizer = Optimizer({"temperature": temperature, "dose": Real(0.5, 2.5), "ligand": Choice(list(gains))})
    runs = np.random.default_rng(0).uniform([60, 0.5], [100, 2.5], (32, 2))
    for (value, dose), ligand in zip(runs, itertools.cycle(gains)):
        optimizer.tell({"temperature": value, "dose": dose, "ligand": ligand}, -gains[ligand] * dose)
    assert np.mean([gains[design["ligand"]] * design["dose"] for design in optimizer.ask(4)]) > 2


def test_trials_outside_bounds_model_constant_variable():
    optimizer = Optimizer({"x": Real(0, 1), "t": Real(0.8, 0.8)})
    for x, t in np.random.default_rng(0).random((25, 2)):
        optimizer.tell({"x": x, "t": t}, (x - t) ** 2)
    assert optimizer.ask(1)[0]["x"] == pytest.approx(0.8, abs=0.05)


def evaluate_can(design):
    radius = design["radius"]
    height = design["height"]
    return Outcome(2 * np.pi * radius * (radius + height), outputs={"volume": np.pi * radius**2 * height})


@pytest.mark.slow
def test_output_equality_is_met_within_tolerance():
    result = minimize(evaluate_can, {"radius": Real(1, 10), "height": Real(1, 20)}, limits=["volume = 330"], budget=40)
    assert result.feasible
    assert result.best.outputs["volume"] == pytest.approx(330, rel=1.001e-4)
    assert result.objective == pytest.approx(6 * np.pi * (330 / (2 * np.pi)) ** (2 / 3), rel=1e-3)


@pytest.mark.parametrize(("limit", "count", "expected"), [("n = 20000", 20001, False), ("n = 0", 0, True)])
def test_output_equality_of_integers_is_exact(limit, count, expected):
    result = minimize(lambda design: Outcome(1, outputs={"n": count}), {"x": Real(0, 1)}, limits=[limit], budget=1)
    assert result.feasible == expected


def test_output_equality_to_zero_requires_tolerance():
    with pytest.raises(InputError, match="0 has no relative tolerance"):
        minimize(evaluate_can, {"radius": Real(1, 10), "height": Real(1, 20)}, limits=["volume - 330 = 0"])


def compute_influence(function, run_count):
    optimizer = Optimizer(dict.fromkeys("abc", Real(-np.pi, np.pi)))
    for point in np.random.default_rng(0).uniform(-np.pi, np.pi, (run_count, 3)):
        optimizer.tell(dict(zip("abc", point, strict=True)), function(*point))
    result = optimizer.result()
    return estimate_sobol_indices(result.problem, result.trials)


@pytest.mark.parametrize("penalty", [lambda c: 9999, lambda c: 1e30, lambda c: 1e20 * c])
def test_influence_excludes_penalty_values(penalty):
    influence = compute_influence(lambda a, b, c: penalty(c) if c > 1.5 else 3 * a + b, 40)
    assert influence.total_indices[0] == pytest.approx([0.9, 0.1, 0], abs=0.02)


@pytest.mark.slow
def test_influence_interval_covers_ishigami_total_indices():
    influence = compute_influence(lambda a, b, c: np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2, 200)
    expected = np.array([0.5576, 0.4424, 0.2437]) / 1.2437
    assert (influence.lower_bounds[0] < expected).all()
    assert (expected < influence.upper_bounds[0]).all()
    assert np.argsort(-influence.total_indices[0]).tolist() == [0, 1, 2]


def test_influence_of_pure_noise_is_nan():
    rng = np.random.default_rng(1)
    assert np.isnan(compute_influence(lambda *point: rng.normal(), 40).total_indices).all()
