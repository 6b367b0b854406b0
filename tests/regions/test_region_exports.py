import json
import re
import shutil
import subprocess
import sys
import zipfile
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyomo.environ as pyo
import pytest
from python_calamine import CalamineWorkbook
from scipy.optimize import minimize
from support.region_conditions import TYPE_INPUT, XYZ_INPUTS, all_of, any_of, at_least, at_most, generate_inequality

from designfold.files import Formula, InputError
from designfold.files.tables import workbook_writer
from designfold.regions.conditions import Input, Region
from designfold.regions.exports import export, scipy_constraints, write_workbook
from designfold.regions.formatting import Line, describe, format_region_lines
from designfold.regions.storage import load, save

SPECIAL_NAMES = [
    'a"""b',
    "it's\nnew",
    "back\\slash",
    "=cmd|x",
    "50%_$&#{}~^",
    "class",
    "row",
    "COLUMNS",
    "exp",
    "x y",
    "x_y",
    "",
    "λ",
]


def execute_export(region, format):
    namespace = {}
    exec(export(region, format), namespace)
    return namespace


def decode_row(region, point):
    pairs = zip(region.inputs, point.tolist(), strict=True)
    return [("unheard of" if np.isnan(x) else spec.levels[int(x)]) if spec.levels else x for spec, x in pairs]


def sample_points(rng, count=60):
    """Sample `count` random points, and add grid points at which terms are undefined or equal."""
    return np.vstack([rng.uniform(-3, 3, (count, 3)), list(product([-1.0, 0.0, 2.0], repeat=3))])


CONDITION_WITH_HOLE = all_of(
    at_least(-2, "x0"), at_most(3, "x0", "x1"), any_of(at_most(-1, "x0"), at_least(1, "x0"), at_least(2, "x1"))
)
MIXED_REGION = Region(
    (Input("Torque", "Nm", 3.8, 76.6), Input("speed", "rpm", 1168, 2886), TYPE_INPUT),
    any_of(
        all_of(at_most(85900, "x0*x1"), at_most(50, "x0", (-10, "x2 == 1"))),
        all_of(at_least(70, "x0"), any_of(at_most(1200, "x1"), at_least(7.9, "log(x1)"))),
    ),
)


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (at_least(4, "(x0 - 2.0)**2", "(x1 - 1.0)**2"), "(x − 2)² + (y − 1)² ≥ 4"),
        (at_most(85900, "x0*x1"), "x · y ≤ 85900"),
        (at_most(1.5e-7, (0.1 + 0.2, "x0**1.5*x1/x2")), "0.30000000000000004 · x^1.5 · y/z ≤ 1.5e-7"),
        (at_most(2, "x1**-0.47", (-3, "1/x0"), (2, "x0/x1*x2")), "y^−0.47 − 3/x + 2 · (x/y) · z ≤ 2"),
        (all_of(at_most(7, "x0"), at_most(2, "x1"), at_most(-1, (-1, "x0")), at_most(9, "x0")), "1 ≤ x ≤ 7\ny ≤ 2"),
        (at_least(0.5, "x3 == 1"), "Type = L"),
        (at_most(0.5, "x3 == 1"), "Type ≠ L"),
        (
            at_most(0.3, "x0", (0.1, "x3 == 1"), (0.2, "x0*(x3 == 1)")),
            "depending on Type:\n  if Type is one of H, M: x ≤ 0.3\n  if Type = L: 1.2 · x ≤ 0.2",
        ),
        (CONDITION_WITH_HOLE, "x ≥ −2\nx + y ≤ 3\neither x ≤ −1 or x ≥ 1 or y ≥ 2"),
        (
            any_of(all_of(at_most(1, "x0"), at_most(1, "x1")), at_least(2, "x2")),
            "Piece 1:\n  x ≤ 1\n  y ≤ 1\nor piece 2:\n  z ≥ 2",
        ),
        (all_of(), "Every point passes."),
        (any_of(all_of(any_of()), at_most(-1)), "No point passes."),
    ],
)
def test_describe_matches_expected_text(condition, text):
    assert describe(Region((*XYZ_INPUTS, TYPE_INPUT), condition)) == text


def test_describe_lists_units_once_and_nests_lines():
    assert describe(MIXED_REGION).endswith("\nUnits: Torque in Nm; speed in rpm")
    assert format_region_lines(MIXED_REGION)[1] == Line(
        "or piece 2:", (Line("Torque ≥ 70"), Line("either speed ≤ 1200 or log(speed) ≥ 7.9"))
    )


def test_describe_long_inequality_uses_indicators():
    text = describe(Region((*XYZ_INPUTS, TYPE_INPUT), at_most(1, *(f"x0**{n}" for n in range(2, 10)), (2, "x3 == 2"))))
    assert text.endswith("+ 2 · [Type = M] ≤ 1\n[Type = M] is 1 where it holds and 0 elsewhere.")


@pytest.mark.slow
def test_describe_text_parses_to_same_inequality():
    rng = np.random.default_rng(0)
    for _ in range(300):
        inequality = generate_inequality(rng)
        points = rng.uniform(0.1, 3, (40, 3))
        text = describe(Region(XYZ_INPUTS, inequality))
        constraint_values = inequality.evaluate_constraint(points)
        if "point" not in text:
            text = re.sub(r"\|([^|]*)\|", r"abs(\1)", text).replace(" = ", " == ").replace("≠", "!=")
            parsed_values = Formula(text)(dict(zip("xyz", points.T, strict=True)))
            is_unambiguous = np.isfinite(constraint_values) & (np.abs(constraint_values) > 1e-9)
            assert (np.broadcast_to(parsed_values, 40) == (constraint_values <= 0))[is_unambiguous].all(), text


@pytest.mark.slow
def test_python_export_matches_region_with_undefined_terms():
    rng = np.random.default_rng(1)
    for _ in range(300):
        region = Region(XYZ_INPUTS, generate_inequality(rng))
        points = sample_points(rng)
        assert list(map(execute_export(region, "python")["feasible"], points)) == region.contains(points).tolist(), (
            region
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "term", ["x0**2", "x0**3", "x0**0.5", "x0**-1", "x0**1.5*x1/x2", "exp(x0)", "log(x0)", "log10(x0)", "tan(x0)"]
)
def test_python_export_is_bitwise_equal(term):
    points = np.random.default_rng(2).uniform(0.1, 9, (60, 3))
    terms = [(0.3, term), (-1e-3, "x1*x2"), (1e-3, "x0")]
    for point, left_side in zip(points, at_most(0, *terms).evaluate_constraint(points).tolist(), strict=True):
        boundary_region = Region(XYZ_INPUTS, all_of(at_most(left_side, *terms), at_least(left_side, *terms)))
        assert execute_export(boundary_region, "python")["feasible"](point) is True


def test_python_export_runs_on_standard_library_with_text_levels():
    source = export(MIXED_REGION, "python") + "print([feasible((55, 1500, kind)) for kind in ('L', ' L', 'M', 'l')])"
    assert (
        subprocess.check_output([sys.executable, "-I", "-S", "-c", source], text=True) == "[True, True, False, False]\n"
    )
    with pytest.raises(ValueError, match="has 2 values"):
        execute_export(MIXED_REGION, "python")["feasible"]([1, 2])


@pytest.mark.slow
def test_exports_with_hundreds_of_terms(tmp_path):
    rng = np.random.default_rng(3)
    relu_terms = [
        (round(rng.normal(), 3), f"max(0, {a:.3f}*x0 + {b:.3f}*x1 + 0.5)") for a, b in rng.normal(size=(600, 2))
    ]
    region = Region(XYZ_INPUTS, at_most(1, *relu_terms))
    points = sample_points(rng, 10)
    assert list(map(execute_export(region, "python")["feasible"], points)) == region.contains(points).tolist()
    assert export(region, "latex").count(r"\max") == 600
    assert export(region, "pyomo").count("maximum(0") == 600
    write_workbook(tmp_path / "long.xlsx", region)
    assert 2000 < max(map(len, read_formulas(tmp_path / "long.xlsx").values())) < 8192


def build_special_name_region():
    inputs = (
        *(Input(name, name, 0, 1) for name in [*SPECIAL_NAMES, "x y"]),
        Input("\r\x1b[2J", levels=tuple(SPECIAL_NAMES)),
    )
    last_column = len(inputs) - 1
    levels = [(0.1 * index, f"x{last_column} == {index}") for index in range(len(SPECIAL_NAMES))]
    return Region(inputs, at_most(7.6, *(f"x{column}" for column in range(last_column)), *levels))


def test_exports_escape_special_names(tmp_path):
    region = build_special_name_region()
    rng = np.random.default_rng(4)
    points = np.column_stack(
        [
            rng.random((len(SPECIAL_NAMES) * 4, len(SPECIAL_NAMES) + 1)),
            np.arange(len(SPECIAL_NAMES) * 4) % len(SPECIAL_NAMES),
        ]
    )
    feasible = execute_export(region, "python")["feasible"]
    (constraint,) = execute_export(region, "scipy")["constraints"]
    expected = region.contains(points).tolist()
    assert [feasible(decode_row(region, point)) for point in points] == expected
    assert [constraint["fun"](point) >= 0 for point in points] == expected
    assert len(execute_export(region, "pyomo")["build_model"]().x) == len(SPECIAL_NAMES) + 1
    assert all(line.isprintable() for line in describe(region).split("\n"))
    latex = export(region, "latex")
    assert r"50\%\_\$\&\#\{\}\textasciitilde{}\textasciicircum{}" in latex
    assert r"\slash" not in latex
    write_workbook(tmp_path / "odd.xlsx", region, points)
    assert not any("cmd" in text for text in read_formulas(tmp_path / "odd.xlsx").values())
    assert (
        CalamineWorkbook.from_path(tmp_path / "odd.xlsx")
        .get_sheet_by_name("inputs", load_merged_cells=False)
        .to_python()[-1][4:]
        == SPECIAL_NAMES
    )
    save(tmp_path / "odd.json", region)
    assert load(tmp_path / "odd.json") == (region, {})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_export_compiles_with_special_names(tmp_path):
    symbol_region = Region((Input("∆T ≈ ϕ′ -- `Ο`", "√m"), Input("e\u0301", "°C")), at_most(1, "x0", "x1"))
    body = export(build_special_name_region(), "latex") + export(symbol_region, "latex")
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}", encoding="utf-8"
    )
    process = subprocess.run(["pdflatex", "-halt-on-error", "-draftmode", "a.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0
    assert "-{}-" in body


def test_describe_abbreviates_repeated_scaled_variable():
    u = "((x0 - 2.0)/0.5)"
    v = "(x1/3.0)"
    inequality = at_most(1, u, (2, f"{u}**2"), f"{u}*{v}", f"{u}**3", f"sin{v}")
    assert describe(Region((Input("u"), Input("y")), inequality)).split("\n") == [
        "u2 + 2 · u2² + u2 · y/3 + u2³ + sin(y/3) ≤ 1",
        "where u2 = (u − 2)/0.5",
    ]


@pytest.mark.parametrize("write", [save, write_workbook])
def test_writers_replace_only_same_format(tmp_path, write):
    (csv_path := tmp_path / "runs.csv").write_text("x,y\n1,2\n")
    workbook_writer.write_workbook(workbook := tmp_path / "runs.xlsx", {"check": (["x"], [[1]])})
    for path in (csv_path, workbook):
        previous_bytes = path.read_bytes()
        with pytest.raises(InputError, match="this file exists, and it is not a"):
            write(path, MIXED_REGION)
        assert path.read_bytes() == previous_bytes
    (region_path := tmp_path / "own").touch()
    write(region_path, MIXED_REGION)
    previous_bytes = region_path.read_bytes()
    write(region_path, Region(XYZ_INPUTS, CONDITION_WITH_HOLE))
    assert region_path.read_bytes() != previous_bytes
    assert len(list(tmp_path.iterdir())) == 3
    with pytest.raises(InputError, match="cannot be written"):
        write(tmp_path / "missing" / "own", MIXED_REGION)


def test_latex_export_matches_expected_text():
    region = Region(XYZ_INPUTS, at_most(2e-7, (1, "x0**1.5/sqrt(x1)"), (-3, "(x2 - 2)**2")))
    body = r"&\frac{\text{x}^{1.5}}{\sqrt{\text{y}}} - 3 \cdot \left(\text{z} - 2\right)^{2} \le 2 \times 10^{-7}"
    assert export(region, "latex") == f"\\begin{{align*}}\n{body}\n\\end{{align*}}\n"
    assert export(Region((Input("σ₁", "m⁻³"),), at_most(1, "x0")), "latex").isascii()
    with pytest.raises(InputError, match='Did you mean "latex"'):
        export(region, "latx")


@pytest.mark.parametrize(
    "region",
    [
        MIXED_REGION,
        Region(XYZ_INPUTS, CONDITION_WITH_HOLE),
        Region(XYZ_INPUTS, all_of()),
        Region(XYZ_INPUTS, any_of()),
        Region(XYZ_INPUTS, at_most(0, "log(x0)")),
    ],
)
def test_scipy_export_margins_match_region(region):
    namespace = execute_export(region, "scipy")
    rng = np.random.default_rng(5)
    points = rng.uniform(*np.transpose(namespace["bounds"]), (200, 3))
    rounded_points = np.where([bool(spec.levels) for spec in region.inputs], points.round(), points)

    def evaluate_constraints(constraints):
        return [all(constraint["fun"](point) >= 0 for constraint in constraints) for point in points]

    expected = region.contains(rounded_points).tolist()
    assert evaluate_constraints(namespace["constraints"]) == expected
    assert evaluate_constraints(scipy_constraints(region)) == expected
    assert (
        np.any([[False] * 200, *map(evaluate_constraints, namespace["pieces"])], axis=0)
        == region.contains(rounded_points)
    ).all()


def test_scipy_export_solves_each_piece():
    discs = [at_most(1, f"(x0 - {centre})**2", "x1**2") for centre in (-2, 1.5)]
    namespace = execute_export(Region(XYZ_INPUTS[:2], any_of(*discs)), "scipy")
    solutions = [
        minimize(lambda x: x @ x, [-2, 0.5], bounds=namespace["bounds"], constraints=c).x for c in namespace["pieces"]
    ]
    assert np.array(solutions) == pytest.approx(np.array([[-1, 0], [0.5, 0]]), abs=1e-3)


def solve_pyomo_model(region, weights):
    model = execute_export(region, "pyomo")["build_model"]()
    model.cost = pyo.Objective(expr=sum(weight * x for weight, x in zip(weights, model.x.values(), strict=True)))
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    result = pyo.SolverFactory("appsi_highs").solve(model, load_solutions=False)
    return result.problem.upper_bound if pyo.check_optimal_termination(result) else np.inf


@pytest.mark.slow
def test_pyomo_export_optimum_matches_grid_search():
    rng = np.random.default_rng(6)
    inputs = (*XYZ_INPUTS[:2], TYPE_INPUT)
    grid = np.array(list(product(np.linspace(-3, 3, 121), np.linspace(-3, 3, 121), range(3))))

    def generate_half_space():
        a, b, c, d = rng.normal(size=4).round(1).tolist()
        return at_most(round(rng.normal(), 1), (a, "x0"), (b, "x1"), (c, "x2 == 1"), (d * (d > 0.5), "x0*(x2 == 2)"))

    for _ in range(12):
        region = Region(
            inputs,
            any_of(
                *(
                    all_of(
                        generate_half_space(),
                        generate_half_space(),
                        generate_half_space(),
                        any_of(generate_half_space(), generate_half_space()),
                    )
                    for _ in range(2)
                )
            ),
        )
        weights = rng.normal(size=2)
        grid_minimum = (grid[region.contains(grid), :2] @ weights).min(initial=np.inf)
        assert grid_minimum - 0.35 <= solve_pyomo_model(region, weights) <= grid_minimum + 1e-6
    assert solve_pyomo_model(Region(inputs, all_of()), [1, 1]) == -6
    assert solve_pyomo_model(Region(inputs, any_of()), [1, 1]) == np.inf


@pytest.mark.slow
def test_pyomo_export_expression_values_match():
    rng = np.random.default_rng(7)
    checked_count = 0
    for _ in range(150):
        inequality = generate_inequality(rng)
        point = rng.uniform(0.5, 2, (1, 3))
        constraint_values = inequality.evaluate_constraint(point)[0]
        if abs(constraint_values) < 1e6 and "x" in str(inequality.terms).replace("exp", "").replace("max", ""):
            try:
                model = execute_export(Region(XYZ_INPUTS, inequality), "pyomo")["build_model"]()
                model.x.set_values(dict(zip("xyz", point[0].tolist(), strict=True)))
                slack = model.limit_1.slack() if hasattr(model, "limit_1") else -constraint_values
            except (ArithmeticError, ValueError, TypeError):  # Pyomo raises on an infinite or NaN intermediate value
                continue
            checked_count += 1
            assert slack == pytest.approx(-constraint_values, abs=1e-6), inequality
    assert checked_count > 60


def read_formulas(path):
    with zipfile.ZipFile(path) as workbook:
        cells = ElementTree.fromstring(workbook.read("xl/worksheets/sheet1.xml")).findall(".//{*}c[{*}f]")
    return {cell.get("r"): cell.findtext("{*}f") for cell in cells}


def test_workbook_contains_formulas_and_cached_values(tmp_path):
    region = Region(XYZ_INPUTS[:2], all_of(at_most(1, "-x0**2", (-2, "x1**-0.5")), at_least(0, "log(x0)")))
    path = tmp_path / "r.xlsx"
    write_workbook(path, region, np.array([[2.0, 4.0], [-1.0, 1.0]]))
    cell_formulas = read_formulas(path)
    assert cell_formulas["D2"] == "IF(COUNT(A2,B2)<2,NA(),-(A2^2)-2*B2^(-0.5))"
    assert cell_formulas["C3"] == "AND(E3,G3)"
    assert cell_formulas["G3"] == "IFERROR(F3>=0,FALSE())"
    header, first, second = (
        CalamineWorkbook.from_path(path).get_sheet_by_name("check", load_merged_cells=False).to_python()
    )
    assert header[:3] == ["x", "y", "passes"]
    assert first[2:5] == [True, -5, True]
    assert second[2] is False


def test_load_reads_version_1():
    assert load(Path(__file__).parents[1] / "samples" / "region-1.json") == (
        MIXED_REGION,
        {"classes": ["fail", "pass"], "passing": "pass"},
    )


def test_save_round_trips_digits_and_nesting(tmp_path):
    region = Region(XYZ_INPUTS, any_of(all_of(), all_of(any_of(), at_most(0.1 + 0.2, (np.float64(1 / 3), "x0")))))
    save(tmp_path / "no-suffix", region, {"labels": [0, 1]})
    assert load(tmp_path / "no-suffix") == (region, {"labels": [0, 1]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version is 2.*Upgrade designfold"),
        ('"designfold region"', '"model"', "not a saved region"),
        ('"inputs": [', '"inputs": ', "damaged"),
        ("x0*x1", "__import__('os').getcwd()", "any, entry 1: all, entry 1: .*other than arithmetic"),
        ("x0*x1", "x0*x3", 'uses "x3". Use x0 to x2'),
        ("85900.0", "NaN", "bound: found NaN"),
        ('"<="', '"<"', "sense"),
        ('"any"', '"none"', "condition"),
        ('"M"', '"H"', "each level once"),
        ("76.6", "1.0", "low that is no more"),
    ],
)
def test_load_damaged_file_raises(tmp_path, old, new, message):
    save(path := tmp_path / "region.json", MIXED_REGION)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match="region.json: .*" + message):
        load(path)


@pytest.mark.parametrize("value", ["1", "[1]", "null"])
def test_load_non_object_validation_raises(tmp_path, value):
    save(path := tmp_path / "region.json", MIXED_REGION)
    path.write_text(path.read_text().replace('"extra": {}', f'"extra": {{"designfold.validation": {value}}}'))
    with pytest.raises(InputError, match=r"designfold\.validation: found"):
        load(path)


def test_save_failure_keeps_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    save(path := tmp_path / "region.json", MIXED_REGION)
    with pytest.raises(InputError, match="cannot be saved"):
        save(path, MIXED_REGION, {"labels": object()})
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        save(path, Region(XYZ_INPUTS, all_of()))
    assert list(tmp_path.iterdir()) == [path]
    assert json.loads(path.read_text())["inputs"][0]["name"] == "Torque"
