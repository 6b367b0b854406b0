import json

import numpy as np
import pytest
from support.trusses import (
    BEST_KNOWN,
    MODEL_DIRECTORY,
    STRESS_LIMIT,
    build_triangle_model,
    enumerate_designs,
    generate_random_truss,
)

from designfold import Catalog, InputError, build_structure, check, read_structure, size


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(70))
def test_truss_search_matches_enumeration(seed):
    model = generate_random_truss(seed)
    objectives, utilizations = enumerate_designs(model)
    result = size(build_structure(model), seed=seed)
    assert result.feasible == (utilizations <= 1).any()
    if result.feasible:
        assert result.objectives[model["minimize"][0]] == pytest.approx(objectives[utilizations <= 1].min(), rel=1e-8)
    else:
        assert result.utilization == pytest.approx(utilizations.min(), rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BEST_KNOWN if name != "942-bar"])
def test_size_reaches_best_known_design(name):
    structure = read_structure(MODEL_DIRECTORY / f"{name}.json")
    reference = BEST_KNOWN[name]
    result = size(structure)
    assert result.feasible
    assert result.search.stopped == "converged"
    assert result.objectives[reference["objective"]] <= float(reference["value"]) * (1 + 1e-7)
    assert check(structure, result.design).objectives == result.objectives
    assert len({trial.design.rows.tobytes() for trial in result.search.trials}) == result.search.evaluations


def build_ten_bar(order=slice(None), length=1.0, units=None):
    model = json.loads((MODEL_DIRECTORY / "10-bar.json").read_text())
    catalog = Catalog.read(MODEL_DIRECTORY / model["catalogs"]["sections"])
    model["catalogs"]["sections"] = Catalog({"A [in2]": catalog["A"][order]}, names=np.array(catalog.names)[order])
    model["units"] |= units or {}
    model["nodes"] = [node | {axis: node[axis] * length for axis in "xy"} for node in model["nodes"]]
    model["materials"]["aluminium"] = {"E": 1e4 / length**2, "density": 0.1 / length**3}
    model["limits"] = [
        {"check": "stress", "tension": 25 / length**2, "compression": 25 / length**2},
        {"check": "displacement", "max": 2 * length},
    ]
    return build_structure(model)


def format_trials(result):
    return [repr(trial.design) for trial in result.search.trials]


@pytest.mark.slow
def test_trials_depend_only_on_seed():
    first = size(build_ten_bar(), seed=1)
    assert format_trials(size(build_ten_bar(), seed=1)) == format_trials(first)
    assert format_trials(size(build_ten_bar(), seed=2)) != format_trials(first)
    assert format_trials(size(build_ten_bar(np.random.default_rng(0).permutation(42)), seed=1)) == format_trials(first)


@pytest.mark.parametrize(("unit", "length"), [("m", 0.0254), ("mm", 25.4)])
def test_optimum_is_independent_of_units(unit, length):
    assert size(build_ten_bar(length=length, units={"length": unit})).objectives["mass"] == pytest.approx(5490.7379)


def test_size_stops_at_budget():
    search = size(build_ten_bar(), budget=3).search
    assert (search.evaluations, search.stopped) == (3, "budget")


def test_size_with_locked_group_several_catalogs_and_materials():
    model = build_triangle_model(minimize=["cost"], limits=[{"check": "formula", "utilization": "abs(N) / (A * fy)"}])
    model["materials"]["strong"] = {"E": 200e9, "density": 7850, "fy": 700e6, "price": 1.5}
    model["catalogs"]["rods"] = Catalog({"Area (mm2)": [90, 100, 290]}, names=["R9", "R10", "R29"])
    model["groups"][0]["section"] = "L"
    model["groups"][1] |= {"catalog": "rods", "material": ["steel", "strong"]}
    result = size(build_structure(model))
    assert (result.design, result.materials) == ({"rafters": "L", "tie": "R10"}, {"tie": "strong"})
    assert result.objectives["cost"] == pytest.approx(7850 * (5 * 1e-3 + 1.5 * 4 * 1e-4))


def test_size_with_single_option_runs_one_analysis():
    search = size(build_structure(build_triangle_model(catalogs={"bars": Catalog({"A": [1e-3]})}))).search
    assert (search.evaluations, search.stopped, search.feasible) == (1, "exhausted", True)


@pytest.mark.parametrize(("excess", "tie"), [(0, "40"), (1e-7, "41")])
def test_section_exactly_at_limit_is_feasible(excess, tie):
    catalogs = {"bars": Catalog({"A": np.arange(1, 200) * 1e-5})}
    limits = [STRESS_LIMIT | {"tension": 200e3 / 3 / 4e-4 / (1 + excess)}]
    assert size(build_structure(build_triangle_model(catalogs=catalogs, limits=limits))).design["tie"] == tie


def test_infeasible_design_violates_only_unavoidable_limits():
    model = build_triangle_model(catalogs={"bars": Catalog({"A": np.arange(1, 200) * 1e-5})})
    model["groups"][0]["section"] = 10
    result = size(build_structure(model))
    assert (result.feasible, result.design) == (False, {"rafters": "10", "tie": "34"})


def test_size_finds_outlier_section_in_large_catalog():
    areas = np.geomspace(5e-4, 2e-2, 1500)
    inertias = areas**2 / 12
    inertias[100] = 3e-7  # the one tube among solid bars
    result = size(
        build_structure(
            build_triangle_model(
                catalogs={"bars": Catalog({"A": areas, "I": inertias})}, limits=[STRESS_LIMIT, {"check": "buckling"}]
            )
        )
    )
    assert result.design == {"rafters": "101", "tie": "1"}
    assert result.search.evaluations_to_best <= 15


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limits": []}, "limits has no strength or stiffness check"),
        ({"limits": [{"check": "mass", "max": 50}]}, "limits has no strength or stiffness check"),
        ({"minimize": ["strain_energy", "utilization"], "limits": []}, "no strength or stiffness check"),
    ],
)
def test_size_rejects_model_without_structural_limit(changes, message):
    with pytest.raises(InputError, match=message):
        size(build_structure(build_triangle_model(**changes)))
