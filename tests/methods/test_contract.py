"""The contract of every method, with and without gradients. Results are checked against the function itself."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.trusses import build_triangle_model
from typer.testing import CliRunner

from designfold import Catalog, Choice, Crash, InputError, Outcome, Real, build_structure, minimize, size
from designfold.cli import app
from designfold.methods.registry import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)
with_and_without_gradients = pytest.mark.parametrize("gradients", [False, True], ids=["values", "gradients"])

LENGTHS = {"a": 1.0, "b": 2.5, "c": 1.7}
BUDGET = 24


def create_variables(row_count=8, shuffle_seed=None):
    rng = np.random.default_rng(1)
    mass = np.sort(rng.uniform(1, 10, 8))[-row_count:]
    stiffness = mass * rng.uniform(0.7, 1.3, row_count)
    order = np.arange(row_count) if shuffle_seed is None else np.random.default_rng(shuffle_seed).permutation(row_count)
    catalog = Catalog({"mass": mass[order], "k": stiffness[order]}, names=[f"S{row}" for row in order])
    return dict.fromkeys(LENGTHS, Choice(catalog))


def compute_mass_and_elongation(design):
    parts = [(length, design[name]) for name, length in LENGTHS.items()]
    return sum(length * part["mass"] for length, part in parts), sum(length / part["k"] for length, part in parts)


class SpringChain:
    """Springs in series with a limit on their elongation. It records its calls."""

    def __init__(self, gradients, max_elongation=1.0, crashes=lambda design: False, raise_at=None):
        self.gradients = gradients
        self.max_elongation = max_elongation
        self.crashes = crashes
        self.raise_at = raise_at
        self.calls = []

    def __call__(self, design):
        if len(self.calls) == self.raise_at:
            raise ZeroDivisionError("the user's own bug")
        self.calls.append(get_design_key(design))
        if self.crashes(design):
            raise Crash("diverged")
        mass, elongation = compute_mass_and_elongation(design)
        gradients = {n: {"mass": [size, 0], "k": [0, -size / design[n]["k"] ** 2]} for n, size in LENGTHS.items()}
        return Outcome(mass, [elongation - self.max_elongation], gradients=gradients if self.gradients else None)


def get_design_key(design):
    return tuple((part.name, round(part["mass"], 9), round(part["k"], 9)) for part in design.values())


def get_trajectory(result):
    return [get_design_key(trial.design) for trial in result.trials]


def assert_result_matches_calls(result, chain):
    """Assert that `result` is the best catalog design that `chain` evaluated, and reports its feasibility."""
    assert get_trajectory(result) == chain.calls
    assert result.evaluations == len(chain.calls)
    assert [trial.number for trial in result.trials] == list(range(1, result.evaluations + 1))
    real_designs = [trial.design for trial in result.trials if trial.design.real]
    assert len(set(map(get_design_key, real_designs))) == len(real_designs)
    assert result.design.real
    assert get_design_key(result.design) == chain.calls[result.evaluations_to_best - 1]
    successes = [compute_mass_and_elongation(design) for design in real_designs if not chain.crashes(design)]
    feasible_masses = [mass for mass, elongation in successes if elongation <= chain.max_elongation]
    assert result.feasible == bool(feasible_masses)
    if feasible_masses:
        assert result.objective == compute_mass_and_elongation(result.design)[0] == min(feasible_masses)
    elif successes:
        assert compute_mass_and_elongation(result.design)[1] == min(elongation for _, elongation in successes)
        assert list(result.broken.values()) == [compute_mass_and_elongation(result.design)[1] - chain.max_elongation]


@pytest.mark.slow
@with_and_without_gradients
@pytest.mark.parametrize("budget", [1, 2, 5, BUDGET])
def test_method_respects_budget_and_reports_correct_result(method, gradients, budget):
    result = minimize(chain := SpringChain(gradients), create_variables(), method=method, budget=budget)
    assert_result_matches_calls(result, chain)
    assert result.evaluations <= budget
    assert result.stopped in ("budget", "converged")


@pytest.mark.slow
@with_and_without_gradients
def test_method_evaluates_start_first_and_ends_no_worse(method, gradients):
    start = dict.fromkeys(LENGTHS, "S6")
    result = minimize(SpringChain(gradients), create_variables(), method=method, budget=BUDGET, start=start)
    first = result.trials[0]
    assert [part.name for part in first.design.values()] == ["S6"] * 3
    assert first.feasible
    assert result.feasible
    assert result.objective <= first.objective


@pytest.mark.slow
@with_and_without_gradients
@pytest.mark.parametrize("crash_rate", [0.3, 1], ids=["some", "all"])
def test_method_continues_after_crashes(method, gradients, crash_rate):
    chain = SpringChain(gradients, crashes=lambda design: (7 * compute_mass_and_elongation(design)[0]) % 1 < crash_rate)
    result = minimize(chain, create_variables(), method=method, budget=BUDGET)
    assert_result_matches_calls(result, chain)
    assert [bool(trial.crash) for trial in result.trials] == [chain.crashes(trial.design) for trial in result.trials]


@pytest.mark.slow
@with_and_without_gradients
def test_method_reports_infeasibility(method, gradients):
    result = minimize(
        chain := SpringChain(gradients, max_elongation=0.1), create_variables(), method=method, budget=BUDGET
    )
    assert_result_matches_calls(result, chain)
    assert not result.feasible


@pytest.mark.slow
@with_and_without_gradients
@pytest.mark.parametrize("row_count", [1, 2])
def test_method_terminates_in_tiny_space(method, gradients, row_count):
    result = minimize(chain := SpringChain(gradients), create_variables(row_count), method=method, budget=400)
    assert_result_matches_calls(result, chain)
    assert (result.stopped == "exhausted") == (sum(trial.design.real for trial in result.trials) == row_count**3)


@pytest.mark.slow
@with_and_without_gradients
def test_method_trajectory_depends_only_on_seed(method, gradients):
    """It depends on neither NumPy's global generator, which stays unchanged, nor the order of the catalog's rows."""
    trajectories = []
    for state, shuffle_seed in enumerate([None, None if method == "boundary" else 1]):  # it samples row indices
        np.random.seed(state)  # noqa: NPY002
        trajectories.append(
            get_trajectory(
                minimize(
                    SpringChain(gradients),
                    create_variables(shuffle_seed=shuffle_seed),
                    method=method,
                    budget=BUDGET,
                    seed=4,
                )
            )
        )
        assert np.random.random() == np.random.RandomState(state).random()  # noqa: NPY002
    assert trajectories[0] == trajectories[1]


@pytest.mark.slow
@with_and_without_gradients
def test_method_resumes_identically_after_exception(method, gradients, tmp_path):
    options = {"method": method, "budget": BUDGET, "seed": 2}
    uninterrupted = minimize(SpringChain(gradients), create_variables(), **options)
    failing_chain = SpringChain(gradients, raise_at=uninterrupted.evaluations // 2)
    fixed_chain = SpringChain(gradients)
    with pytest.raises(ZeroDivisionError, match="own bug"):
        minimize(failing_chain, create_variables(), journal=tmp_path, **options)
    resumed = minimize(fixed_chain, create_variables(), journal=tmp_path, **options)
    assert get_trajectory(resumed) == failing_chain.calls + fixed_chain.calls == get_trajectory(uninterrupted)
    assert (get_design_key(resumed.design), resumed.stopped) == (
        get_design_key(uninterrupted.design),
        uninterrupted.stopped,
    )


def solve_two_objectives(method):
    result = minimize(
        lambda design: Outcome(compute_mass_and_elongation(design)), create_variables(), method=method, budget=BUDGET
    )
    objectives = {compute_mass_and_elongation(trial.design) for trial in result.trials if trial.design.real}
    non_dominated = [a for a in objectives if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in objectives)]
    assert [tuple(trial.objectives) for trial in result.front] == sorted(non_dominated)


def solve_with_rule(method):
    result = minimize(SpringChain(False), create_variables(), method=method, budget=12, rules=["a.mass + 1 <= b.mass"])
    assert all(trial.design["a"]["mass"] + 1 <= trial.design["b"]["mass"] for trial in result.trials)


def solve_real_variable(method):
    result = minimize(lambda design: (design["x"] - 2.4) ** 2, {"x": Real(2, 3)}, method=method, budget=12)
    assert result.evaluations == 12
    assert all(2 <= trial.design["x"] <= 3 for trial in result.trials)


def solve_categorical(method):
    result = minimize(lambda design: len(design["x"]), {"x": Choice(["water", "oil", "glycol"])}, method=method)
    assert result.design["x"] == "oil"


@pytest.mark.slow
@pytest.mark.parametrize("solve", [solve_two_objectives, solve_with_rule, solve_real_variable, solve_categorical])
def test_method_solves_problem_type_or_lists_alternatives(method, solve):
    try:
        solve(method)
    except InputError as error:
        compatible = re.findall(r'"(\S+?)"', str(error).partition("These methods fit:")[2])
        assert "auto" in compatible
        assert method not in compatible
        solve(compatible[list(METHODS).index(method) % len(compatible)])


@pytest.mark.slow
def test_method_sizes_truss(method):
    """The rafters carry 83.3 kN at 150 MPa, and the tie 66.7 kN at 200 MPa."""
    sized = size(build_structure(build_triangle_model()), method=method, budget=200)
    areas = {"XS": 2e-4, "S": 4e-4, "M": 6e-4, "L": 1e-3}
    rafters, tie = (areas[sized.design[group]] for group in ("rafters", "tie"))
    assert sized.feasible
    assert rafters >= 83.4e3 / 150e6
    assert tie >= 66.7e3 / 200e6
    assert sized.objectives["mass"] == pytest.approx(7850 * (5 * rafters + 4 * tie))


def test_method_rejects_unknown_option_before_evaluating(method):
    with pytest.raises(InputError, match='no option "colour"'):
        minimize(chain := SpringChain(True), create_variables(), method=method, options={"colour": 1})
    assert not chain.calls


def test_method_appears_in_manual_and_cli_help(method):
    assert f"`{method}`" in (Path(__file__).parents[2] / "docs/reference/methods.md").read_text("utf-8")
    assert method in re.sub(r"-\s+", "-", CliRunner().invoke(app, ["size", "--help"]).stdout)
