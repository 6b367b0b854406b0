import numpy as np
import pytest
from support.frames import generate_random_frame
from support.trusses import STRESS_LIMIT, build_triangle_model, generate_random_truss, solve_dense

from designfold import Catalog, Design, build_structure, steel_catalog
from designfold.space import CandidateRows
from designfold.structures.checks.analysis import build_analysis
from designfold.structures.fem import derivatives as derivatives_module
from designfold.structures.sizing.capacities import AxialCapacities
from designfold.structures.sizing.problem import build_sizing_context, build_sizing_problem


def compute_predicted_and_exact(model, steps, added_mass):
    """Return the predicted and the exact active responses and energies after a change of each group separately."""
    analysis = build_analysis(build_structure(model))
    groups = np.arange(len(model["groups"]))
    solution = analysis.solve(analysis.sections.offsets + groups % 2, is_searching=True)
    predictor = build_sizing_context(analysis).build_predictor(solution, analysis.compute_utilizations(solution))
    responses = predictor.responses
    changes = predictor.derivatives.predict_changes(
        groups, np.arange(len(groups) + 1), np.full(len(groups), steps), np.full(len(groups), added_mass)
    )
    predicted = np.r_[responses.values, solution.strain_energies][:, None] + changes

    unit_vectors = np.eye(len(groups))
    rigidity = analysis.sections.axial_rigidity[solution.section_indices]
    line_mass = analysis.sections.line_mass[solution.section_indices]
    _, _, displacements, energies = solve_dense(
        model, rigidity * (1 + steps * unit_vectors), line_mass + added_mass * unit_vectors
    )
    order = [int(case) for case in analysis.structure.loading.cases]
    fields = np.array([analysis.truss.gather_dof_values(field[..., order]) for field in displacements])
    terms = fields[:, responses.dofs, responses.combinations[:, None]] * (responses.dofs >= 0)
    return predicted, np.vstack([(terms * responses.weights).sum(axis=2).T, energies[:, order].T])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("steps", "added_mass"), [(1e-4, 0), (0, 1e-2)])
def test_derivatives_match_central_differences(seed, steps, added_mass):
    forward, backward = (
        compute_predicted_and_exact(generate_random_truss(seed), sign * steps, sign * added_mass) for sign in (1, -1)
    )
    scale = np.abs(forward[1]).max(axis=1, keepdims=True).clip(1e-2)
    np.testing.assert_allclose(
        (forward[0] - backward[0]) / scale, (forward[1] - backward[1]) / scale, rtol=1e-5, atol=1e-11
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("steps", [-0.8, 4.0])
def test_large_steps_are_exact_for_groups_of_two_members(seed, steps, monkeypatch):
    monkeypatch.setattr(derivatives_module, "_MAX_BLOCK_SIZE", 1 if seed % 2 else 10**6)
    model = generate_random_truss(seed)
    model["members"] = [member | {"group": member["id"] // 2} for member in model["members"]]
    model["groups"] = [model["groups"][0] | {"name": name} for name in range(model["members"][-1]["group"] + 1)]
    predicted, exact = compute_predicted_and_exact(model, steps, 0)
    scale = np.abs(exact).max(axis=1, keepdims=True).clip(1e-2)
    np.testing.assert_allclose(predicted / scale, exact / scale, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "tension", "compression"),
    [
        ("N / (A * fy)", 94e3, np.inf),
        ("0.36 + (N / (A * fy))^2", 0.8 * 94e3, 0.8 * 94e3),
        ("L / r / where(N < 0, 200, 300)", np.inf, 0),
    ],
)
def test_capacities_invert_formula_limit(formula, tension, compression):
    catalogs = {"bars": Catalog({"A": [4e-4], "r": [0.016]})}
    model = build_triangle_model(
        catalogs=catalogs, skip=["buckling"], limits=[{"check": "formula", "utilization": formula}]
    )
    capacities = AxialCapacities(build_analysis(build_structure(model)))
    table, rows = capacities.look_up_capacities(
        capacities.compute_keys(np.array([2, 2]), np.array([0, 0]), np.array([1, -1]))
    )
    assert table[rows, 0] == pytest.approx([tension, compression], rel=1e-8)


def test_self_weight_force_prediction_is_exact_for_determinate_truss():
    model = build_triangle_model(
        loads=[{"case": "P", "self_weight": True}], limits=[STRESS_LIMIT | {"compression": 1e6}], skip=["buckling"]
    )
    problem = build_sizing_problem(build_analysis(build_structure(model)))
    candidates = CandidateRows(np.array([0, 0, 1]), np.array([0, 3, 0]))
    values, changes = problem.function(Design(problem, [0, 0])).sensitivities.predict_constraints(candidates)
    # The apex carries half of each rafter, so both the force and the capacity grow with the area.
    forces = 7850 * 9.80665 * 2.5 * np.array([2e-4, 1e-3]) / 1.2
    capacities = 1e6 * np.array([2e-4, 1e-3])
    assert values[0] + changes[0, :2] == pytest.approx((forces - capacities) / max(forces[0], capacities[0]), rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_frame_energy_prediction_is_accurate_for_large_step(seed):
    model = generate_random_frame(
        seed, space=seed % 2, catalogs={"sections": steel_catalog("heb")}, minimize="strain_energy"
    )
    model["loads"] += [{"case": "D", "self_weight": True}] * (seed > 2)
    problem = build_sizing_problem(build_analysis(build_structure(model | {"shear_deformation": seed % 3 > 0})))
    outcome = problem.function(Design(problem, [6, 6, 6]))
    values, changes = outcome.sensitivities.predict_objective(CandidateRows(np.repeat(range(3), 2), np.tile([3, 9], 3)))
    exact = [
        problem.function(Design(problem, 6 + step * unit_vector)).objective
        for unit_vector in np.eye(3)
        for step in (-3, 3)
    ]
    assert (values[:, None] + changes).max(axis=0) == pytest.approx(exact, rel=0.03)
