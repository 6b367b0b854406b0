"""Relaxed designs, whose parts lie between the rows of a catalog."""

import numpy as np
import pytest
from support.frames import generate_random_frame
from support.trusses import build_triangle_model, generate_random_truss

from designfold import Catalog, Choice, Design, Outcome, Problem, build_structure, check, steel_catalog
from designfold.space import CandidateRows, relax_problem
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.sizing.problem import build_sizing_problem


def evaluate_relaxed(problem, points, rows=None) -> Outcome:
    relaxed = relax_problem(problem, [np.atleast_2d(point) for point in points])
    return problem.function(Design(relaxed, np.zeros(len(points)) if rows is None else rows))


def test_relaxed_part_is_clipped_and_has_nearest_row_text():
    bolts = Catalog({"d": [8, 10, 12], "k": [1, 1, 1], "gap": [1, None, 2], "head": ["hex", "cap", "pan"]}, names="abc")
    problem = Problem(lambda design: design["bolt"], {"bolt": Choice(bolts)})
    part = evaluate_relaxed(problem, [[10.4]])
    assert bolts.features == ("d",)
    assert (part.name, part["d"], part["k"], part["head"]) == ("near b", 10.4, 1, "cap")
    assert evaluate_relaxed(problem, [[-3.0]])["d"] == 8


def test_relaxed_truss_matches_closed_form():
    outcome = evaluate_relaxed(
        build_sizing_problem(build_analysis(build_structure(build_triangle_model()))), [[5e-4], [3e-4]]
    )
    assert outcome.objective == pytest.approx(7850 * (5 * 5e-4 + 4 * 3e-4))
    assert outcome.constraints[:2] + 1 == pytest.approx([250e3 / 3 / 5e-4 / 150e6, 200e3 / 3 / 3e-4 / 200e6])


def generate_structures():
    for seed in (1, 3, 4, 5):
        yield build_structure(generate_random_truss(seed))
    for seed, limit in enumerate([{"check": "stress", "tension": 2e5, "compression": 2e5}, {"check": "en-1993"}]):
        catalogs = {"sections": steel_catalog("heb")}
        yield build_structure(generate_random_frame(seed, space=seed, limits=[limit], catalogs=catalogs))


@pytest.mark.parametrize("structure", list(generate_structures()))
def test_relaxed_problem_matches_catalog_rows_and_finite_differences(structure):
    problem = build_sizing_problem(build_analysis(structure))
    rows = problem.select_initial_rows()
    variable_count = len(problem.variables)
    points = [catalog.feature_matrix[row] for catalog, row in zip(problem.catalogs, rows, strict=True)]
    exact = problem.function(Design(problem, rows))
    relaxed = evaluate_relaxed(problem, points)
    assert np.r_[relaxed.objective, relaxed.constraints] == pytest.approx(np.r_[exact.objective, exact.constraints])

    midpoints = [
        (point + catalog.feature_matrix.mean(axis=0)) / 2
        for point, catalog in zip(points, problem.catalogs, strict=True)
    ]
    pairs = [
        [midpoint, midpoint + 1e-5 * (point - midpoint)] for point, midpoint in zip(points, midpoints, strict=True)
    ]
    outcome = evaluate_relaxed(problem, pairs)
    values, changes = outcome.sensitivities.predict_objective(
        CandidateRows(np.repeat(range(variable_count), 2), np.tile([0, 1], variable_count))
    )
    finite_differences = (
        np.array([evaluate_relaxed(problem, pairs, unit_vector).objective for unit_vector in np.eye(variable_count)])
        - outcome.objective
    )
    assert changes[values.argmax(), 1::2] == pytest.approx(
        finite_differences, rel=2e-3, abs=1e-3 * np.abs(finite_differences).max()
    )


def test_relaxed_evaluation_leaves_base_analysis_unchanged():
    structure = build_structure(build_triangle_model())
    problem = build_sizing_problem(build_analysis(structure))
    evaluate_relaxed(problem, [[5e-4], [3e-4]]).sensitivities.predict_constraints(
        CandidateRows(np.arange(2), np.zeros(2, dtype=int))
    )
    mass = check(structure, {"rafters": "L", "tie": "S"}).objectives["mass"]
    assert problem.function(Design(problem, [3, 1])).objective == mass
