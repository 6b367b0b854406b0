"""Several objectives: the front, the catalog search for it, and its files."""

import csv
import itertools
import json

import numpy as np
import pytest
from support.frames import generate_random_frame
from support.trusses import (
    MODEL_DIRECTORY,
    STRESS_LIMIT,
    build_triangle_model,
    enumerate_designs,
    generate_random_truss,
)
from typer.testing import CliRunner

from designfold import (
    Catalog,
    Choice,
    Crash,
    InputError,
    Outcome,
    Problem,
    build_structure,
    check,
    minimize,
    read_design,
    read_structure,
    size,
    steel_catalog,
    write_results,
)
from designfold.cli import app
from designfold.methods.catalog_search import front as front_search
from designfold.methods.catalog_search.archive import ParetoArchive

BARS = Catalog({"A": [1.0, 1.5, 2.0, 3.0, 4.5, 6.0, 9.0]}, names="abcdefg")
LOADS = {"x": 1.0, "y": 2.3, "z": 0.6}
VARIABLES = dict.fromkeys(LOADS, Choice(BARS))


def filter_non_dominated(values):
    values = np.unique(np.array([[float(f"{value:.9e}") for value in row] for row in values]), axis=0)
    return values[(values[:, None] >= values).all(axis=2).sum(axis=1) == 1]


def get_front_objectives(result):
    return np.array([trial.objectives for trial in result.front])


def compute_epsilon_indicator(front, exact):
    """Return the smallest fraction by which `front` must improve to weakly dominate every point of `exact`."""
    return (front[:, None] / exact).max(axis=2).min(axis=0).max() - 1


def evaluate_bars(design, scales=(1, 1), shift=0):
    """Return the mass and elongation of three bars in series, of which x must be at least half of y."""
    areas = {name: part["A"] for name, part in design.items()}
    mass = sum(areas.values())
    stretch = sum(LOADS[name] / area for name, area in areas.items())
    gradients = {
        name: {"A": [scales[0], -scales[1] * LOADS[name] / area**2, {"x": -2, "y": 1, "z": 0}[name]]}
        for name, area in areas.items()
    }
    objectives = [scales[0] * mass + shift, scales[1] * stretch + shift]
    return Outcome(objectives, [areas["y"] - 2 * areas["x"]], gradients=gradients)


FEASIBLE_AREAS = np.array([areas for areas in itertools.product(BARS["A"], repeat=3) if areas[1] <= 2 * areas[0]])
EXACT_FRONT = filter_non_dominated(
    np.column_stack([FEASIBLE_AREAS.sum(axis=1), (1 / FEASIBLE_AREAS) @ list(LOADS.values())])
)


@pytest.mark.parametrize("objectives", [2, 3, 4])
@pytest.mark.parametrize("seed", range(4))
def test_archive_gaps_equal_non_dominated_region(objectives, seed):
    rng = np.random.default_rng(seed)
    archive = ParetoArchive(objectives)
    points = rng.integers(-2, 4, (25, objectives)).astype(float)
    for point in points:
        archive.add_point(point)
    probes = np.array(list(itertools.product(range(-3, 5), repeat=objectives)))
    assert np.unique(archive.points, axis=0).tolist() == filter_non_dominated(points).tolist()
    assert len(archive.points) == len(filter_non_dominated(points))
    assert (
        (probes[:, None] < archive.upper_bounds).all(axis=2).any(axis=1)
        != (probes[:, None] >= points).all(axis=2).any(axis=1)
    ).all()
    assert (archive.compute_gap_sizes() > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "exhaustive"])
@pytest.mark.parametrize(("scales", "shift"), [((1, 1), 0), ((1e-6, 1e7), 0), ((1, 1), -8)])
def test_front_matches_enumeration_in_any_units(method, scales, shift):
    result = minimize(lambda design: evaluate_bars(design, scales, shift), VARIABLES, method=method)
    unscaled = (get_front_objectives(result) - shift) / scales
    assert compute_epsilon_indicator(EXACT_FRONT, unscaled) < 1e-8
    assert compute_epsilon_indicator(unscaled, EXACT_FRONT) < (0.02 if method == "auto" else 1e-8)
    assert unscaled == pytest.approx(filter_non_dominated(unscaled))
    assert result.best is result.front[0]
    assert result.objectives.tolist() == get_front_objectives(result)[0].tolist()
    assert method == "exhaustive" or result.evaluations < len(BARS) ** 3 / 2


@pytest.mark.slow
def test_front_omits_only_crashing_designs():
    def evaluate_or_crash(design):
        if design["y"].name == "f":
            raise Crash("diverged")
        return evaluate_bars(design)

    areas = FEASIBLE_AREAS[FEASIBLE_AREAS[:, 1] != 6]
    exact = filter_non_dominated(np.column_stack([areas.sum(axis=1), (1 / areas) @ list(LOADS.values())]))
    assert (
        compute_epsilon_indicator(get_front_objectives(minimize(evaluate_or_crash, VARIABLES, budget=300)), exact)
        < 0.01
    )


@pytest.mark.slow
def test_front_with_aligned_objectives_or_infeasible_constraints():
    def evaluate_aligned(design, min_area=0):
        area = sum(part["A"] for part in design.values())
        return Outcome([area, 2 * area], [min_area - area], gradients={name: {"A": [1, 2, -1]} for name in design})

    assert get_front_objectives(minimize(evaluate_aligned, VARIABLES)).tolist() == [[3, 6]]
    result = minimize(lambda design: evaluate_aligned(design, 100), VARIABLES)
    assert (result.front, result.feasible, result.objective) == ((), False, 27)


def test_front_ignores_rounding_differences():
    result = minimize(
        lambda d: Outcome([d["x"]["A"], 1 - 1e-15 * d["x"]["A"]]), {"x": Choice(BARS)}, method="exhaustive"
    )
    assert [trial.design["x"].name for trial in result.front] == ["a"]


def test_front_of_single_objective_is_best_trial():
    result = minimize(lambda design: design["x"]["A"], {"x": Choice(BARS)}, method="exhaustive")
    assert result.front == (result.best,)


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (
            Problem(evaluate_bars, VARIABLES),
            "annealing",
            'one objective, but there are 2.*fit: "auto", "graph-evolution", "simplex',
        ),
        (Problem(lambda design: [1, 2], VARIABLES), "exhaustive", r"Outcome\(\[first, second\]"),
        (Problem(lambda design: Outcome([1] * (1 + design["z"].row)), VARIABLES), "exhaustive", "2 objectives"),
        (Problem(evaluate_bars, VARIABLES, costs=[BARS["A"]] * 3), "exhaustive", "costs and several objectives"),
    ],
)
def test_invalid_multi_objective_problem_raises(problem, method, message):
    with pytest.raises(InputError, match=message):
        minimize(problem, method=method)


@pytest.mark.slow
def test_truss_front_matches_independent_solver():
    choices = [["mass", "strain_energy"], ["utilization", "cost"], ["mass", "strain_energy", "utilization"]]
    epsilons = []
    for seed in range(12):
        model = generate_random_truss(seed) | {"minimize": choices[seed % 3]}
        columns = [enumerate_designs(model | {"minimize": [name]}) for name in model["minimize"]]
        exact = (
            filter_non_dominated(
                np.column_stack([values for values, _ in columns])[columns[0][1] <= 1].reshape(-1, len(columns))
            )
            if (columns[0][1] <= 1).any()
            else ()
        )
        result = size(build_structure(model), budget=400).search
        assert bool(result.front) == bool(len(exact))
        if len(exact):
            assert (
                compute_epsilon_indicator(exact, get_front_objectives(result)) < 1e-8
            )  # no reported point dominates the exact front
            epsilons.append(compute_epsilon_indicator(get_front_objectives(result), exact))
    assert len(epsilons) > 7
    assert np.median(epsilons) < 1e-8
    assert max(epsilons) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("second", ["strain_energy", "utilization"])
def test_frame_front_matches_enumeration_and_passes_checks(second):
    catalogs = {"sections": Catalog(steel_catalog("heb").table, rows=range(1, 17, 2))}
    model = generate_random_frame(
        2, space=False, limits=[{"check": "en-1993"}], catalogs=catalogs, minimize=["mass", second]
    )
    sized = size(structure := build_structure(model), budget=400)
    assert (
        compute_epsilon_indicator(
            get_front_objectives(sized.search), get_front_objectives(size(structure, method="exhaustive").search)
        )
        < 0.02
    )
    for entry in sized.front:
        checked = check(structure, entry.design)
        assert checked.feasible
        assert checked.objectives == pytest.approx(entry.objectives)


@pytest.mark.slow
def test_front_is_accurate_with_minimal_cache(monkeypatch):
    structure = read_structure(MODEL_DIRECTORY / "gao-frame.json")
    reference_front = get_front_objectives(size(structure).search)
    monkeypatch.setattr(front_search, "_MAX_CACHE_BYTES", 0)
    assert compute_epsilon_indicator(get_front_objectives(size(structure).search), reference_front) < 0.01


@pytest.mark.slow
def test_front_is_spanned_with_small_budget():
    structure = read_structure(MODEL_DIRECTORY / "gao-frame.json")
    assert (
        compute_epsilon_indicator(
            get_front_objectives(size(structure, budget=30).search), get_front_objectives(size(structure).search)
        )
        < 0.1
    )


@pytest.mark.slow
def test_front_files_round_trip(tmp_path):
    names = ["=rafters (a)", "_tie"]
    model = build_triangle_model(minimize=["cost", "strain_energy"], limits=[STRESS_LIMIT])
    model["materials"]["soft"] = {"E": 70e9, "density": 2700, "price": 2.5}
    model["groups"] = [{"name": name, "catalog": "bars", "material": ["steel", "soft"]} for name in names]
    model["members"] = [member | {"group": names[member["id"] // 3]} for member in model["members"]]
    sized = size(structure := build_structure(model))
    write_results(tmp_path, sized)
    for number, entry in enumerate(sized.front, 1):
        assert check(structure, *read_design(tmp_path / "front.csv", number)).objectives == pytest.approx(
            entry.objectives
        )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(sized.front) > 3
    assert "Strain energy [N·m]</text>" in page
    assert "_tie: " in page
    for number, message in ((None, "lists the designs of a front"), (99, "no single row is design 99")):
        with pytest.raises(InputError, match=message):
            read_design(tmp_path / "front.csv", number)


@pytest.mark.slow
def test_cli_writes_front_as_json_and_csv(tmp_path):
    model = str(MODEL_DIRECTORY / "gao-frame.json")
    run = CliRunner().invoke
    content = json.loads(run(app, ["size", model, "--json", "--budget", "40", "--out", str(tmp_path)]).stdout)
    with (tmp_path / "front.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["mass [kg]"]) for row in rows] == [entry["objectives"]["mass"] for entry in content["front"]]
    assert content["front"][0] == {"design": content["design"], "objectives": pytest.approx(content["objectives"])}
    pick_options = ["--design", str(tmp_path / "front.csv"), "--pick", "3", "--out", str(tmp_path / "third")]
    assert (
        json.loads(run(app, ["check", model, "--json", *pick_options]).stdout)["design"]
        == content["front"][2]["design"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "objectives", [["mass", "strain_energy", "utilization"], ["mass", "cost", "utilization", "strain_energy"]]
)
@pytest.mark.parametrize("tension", [2e8, 2e7])
def test_report_with_many_objectives_or_empty_front(tmp_path, objectives, tension):
    sized = size(
        build_structure(build_triangle_model(minimize=objectives, limits=[STRESS_LIMIT | {"tension": tension}]))
    )
    write_results(tmp_path, sized)
    assert (
        ("The front has" in (tmp_path / "report.html").read_text(encoding="utf-8")) == sized.feasible == (tension > 1e8)
    )
    assert bool(sized.to_json()["front"]) == sized.feasible
