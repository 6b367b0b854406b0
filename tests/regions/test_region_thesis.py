"""The cases of Aladağ's thesis, against its published counts and against closed forms."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from region_cases import CASES, LIQUID, PRESSURE, VAPOUR
from scipy.optimize import linprog
from sklearn.utils.estimator_checks import check_estimator

from designfold.examples import get_example_path
from designfold.files import InputError
from designfold.regions import PERIPHERIES, Periphery, boundary_zone, fit_forms
from designfold.regions.envelopes import envelope_rows
from designfold.regions.states import solved_rows
from designfold.space import Crash

MESH_CASES = [case for case in CASES.values() if case.plan == "mesh"]
SEPARABLE_CASES = [case for case in CASES.values() if case.forms and not case.violations and case.section != "12.2"]


def get_case_id(case):
    return case.section


def count_violations(case, seed):
    points, passed = case.sample(seed)
    condition = fit_forms(case.forms, case.inputs, points, passed, np.random.default_rng(seed))
    return int(((condition.evaluate_constraint(points) <= 0) != passed).sum())


@pytest.mark.parametrize("case", MESH_CASES, ids=get_case_id)
def test_mesh_cases_match_published_counts(case):
    points, passed = case.sample()
    assert passed.sum() == case.feasible
    if case.zone:
        percentile, *expected_counts = case.zone
        zone = boundary_zone(points, passed, percentile)
        # On a mesh, many neighbours are equidistant.
        assert [(zone & passed).sum(), (zone & ~passed).sum()] == pytest.approx(expected_counts, rel=0.011)


def test_boundary_zone_invalid_labels_and_percentile():
    with pytest.raises(InputError, match="same label"):
        boundary_zone(np.eye(3), np.ones(3, bool))
    with pytest.raises(InputError, match="percentile"):
        boundary_zone(np.eye(3), np.arange(3) > 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", SEPARABLE_CASES, ids=get_case_id)
def test_fit_forms_no_violations_on_separable_cases(case):
    assert count_violations(case, 0) == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_fit_forms_cubic_separability_matches_linear_program(seed):
    points, passed = CASES["12.2"].sample(seed)
    signed_features = (
        np.polynomial.legendre.legvander2d(*(points / [0.5, 55] - 1).T, (3, 3)) * np.where(passed, 1, -1)[:, None]
    )
    lp_matrix = np.column_stack([signed_features, np.ones(len(signed_features))])
    margin = -linprog([0] * 16 + [-1], lp_matrix, np.zeros(len(lp_matrix)), bounds=(-1, 1)).fun
    assert (count_violations(CASES["12.2"], seed) == 0) == (margin > 1e-9)


@pytest.mark.slow
def test_fit_forms_violations_near_published_counts():
    assert np.median([count_violations(CASES["8.9"], seed) for seed in range(5)]) <= 11
    assert count_violations(CASES["12.3"], 0) <= 71


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "setting", "expected_count"),
    [
        ("pnn", 0.1, 0),
        ("knn", 17, 14),
        ("knn", 3, 0),
        ("svm", 1, 27),
        ("svm", 0.2, 0),
        ("gpr", None, 0),
        ("cart", 1, 0),
    ],
)
def test_periphery_violations_match_published_counts(kind, setting, expected_count):
    points, passed = CASES["10"].sample()
    violation_count = (Periphery(kind, setting, scaled=False).fit(points, passed).predict(points) != passed).sum()
    assert violation_count == pytest.approx(expected_count, rel=0.15)


@pytest.mark.parametrize("kind", PERIPHERIES)
def test_periphery_outlines_badly_scaled_ring(kind):
    unit_points = np.random.default_rng(0).uniform(-1, 1, (700, 2))
    periphery = Periphery(kind).fit(unit_points * [1e3, 1e-3], abs(np.hypot(*unit_points.T) - 0.65) < 0.25)
    areas = [(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in map(np.transpose, periphery.outline(80))]
    assert [max(areas), min(areas)] == pytest.approx([np.pi * 0.81, -np.pi * 0.16], abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", PERIPHERIES)
def test_periphery_passes_scikit_learn_checks(kind):
    check_estimator(Periphery(kind), on_skip=None)


@pytest.mark.parametrize(
    ("periphery", "message"), [(Periphery("svc"), "pnn, knn"), (Periphery("knn", 2.5), "positive whole number")]
)
def test_periphery_invalid_parameters(periphery, message):
    with pytest.raises(InputError, match=message):
        periphery.fit(np.eye(3), [0, 1, 1])


def find_script(example):
    (path,) = get_example_path(example).parent.glob("*.py")
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("example", "section"), [("cstr", "12.1"), ("williams-otto", "12.4")])
def test_example_limits_match_independent_solutions(example, section):
    plant = runpy.run_path(str(find_script(example)))
    points, passed, states = plant["sample"](225)
    limits = np.array([plant["limits"](*pair) for pair in zip(points, states, strict=True)])
    assert pytest.approx(np.array(CASES[section].constraints(*points.T)), rel=1e-6, abs=1e-7) == limits.T
    assert (passed == CASES[section].label(points)).all()


@pytest.mark.parametrize("residual_scale", [1e-14, 1, 1e14])
def test_solved_rows_without_solution_fail_at_any_residual_scale(residual_scale):
    def compute_residuals(parameters, state):
        if parameters[0] > 3:
            raise Crash("diverged")
        return residual_scale * (state**2 - parameters)

    rng = np.random.default_rng(0)
    points, passed, states = solved_rows(
        compute_residuals, lambda *_: -1, -1, -2, 4, 30, rng, state_bounds=(-np.inf, 0)
    )
    assert (passed == ((points[:, 0] > 0) & (points[:, 0] <= 3))).all()
    assert states[passed] == pytest.approx(-np.sqrt(points[passed]))
    assert np.isnan(states[~passed]).all()


def test_solved_rows_too_few_equations():
    with pytest.raises(InputError, match="1 equations for 2 state variables"):
        solved_rows(lambda p, x: x[0], lambda p, x: -1, [1, 1], 0, 1, 3, np.random.default_rng(0))


def test_envelope_rows_independent_of_curve_order():
    def sample_envelope(*table, noise=0.0):
        return envelope_rows(*table, [0, 0], [1, 110], 2500, np.random.default_rng(0), noise=noise)

    points, is_inside = sample_envelope(PRESSURE[::-1], VAPOUR[::-1], LIQUID[::-1])
    assert (is_inside == CASES["12.2"].label(points)).all()
    relabelled_points = points[sample_envelope(PRESSURE, LIQUID, VAPOUR, noise=0.02)[1] != is_inside]
    assert len(relabelled_points) > 10
    assert np.abs(CASES["12.2"].constraints(*relabelled_points.T)).min(axis=0).max() <= 0.02
    with pytest.raises(InputError, match="given twice"):
        sample_envelope([1, 1], [0, 0], [1, 1])


@pytest.mark.slow
@pytest.mark.parametrize("example", ["cstr", "envelope", "noisy-envelope", "williams-otto"])
def test_example_script_reproduces_table(example, tmp_path):
    example_directory = Path(shutil.copytree(get_example_path(example).parent, tmp_path / example))
    (example_directory / f"{example}.csv").unlink()
    runpy.run_path(str(example_directory / find_script(example).name), run_name="__main__")
    assert (example_directory / f"{example}.csv").read_text("utf-8") == get_example_path(example).read_text("utf-8")
