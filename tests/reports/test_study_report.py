import csv
import html
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from support.study_results import build_result

from designfold import Catalog, Choice, Crash, Integer, Outcome, Real, minimize, read_status
from designfold.reports import STUDY_FILES, summarize_study, write_study, write_trials
from designfold.reports.search_figures import plot_history
from designfold.reports.study.topography import embed_trials
from designfold.study import Optimizer

UNIT_SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}


def get_tables(result):
    return {table.title: table for table in summarize_study(result).tables}


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_page(directory, result, **options):
    """Write the report of `result`, and return its HTML and the texts of each figure, which must be valid XML."""
    page = write_study(directory, result, **options)[0].read_text("utf-8")
    figures = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", page, re.DOTALL))
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*"', "", page))
    assert not re.search(r'(src|href)="http', page)
    return page, [[text.strip() for text in figure.itertext() if text.strip()] for figure in figures]


def evaluate_with_crashes(design):
    if design["x"] > 0.8:
        raise Crash(f"diverged at {design['x']:.3f}" if design["y"] < 0.9 else "no mesh")
    return [-design["x"] - design["y"], design["y"] - 0.5]


RUNS = [[0.1, 0.2], [0.9, 0.1], [0.7, 0.9], [0.7123456789012, 0.25], [0.85, 0.3], [1, 1], [0.3, 0.3]]
LIFT_RESULT = build_result(evaluate_with_crashes, UNIT_SQUARE, RUNS, ("lift",), ("y <= 0.5",), [-1.0])


def test_summary_maximized_objective_and_full_precision():
    answer = summarize_study(LIFT_RESULT).answer
    tables = get_tables(LIFT_RESULT)
    assert answer.is_satisfied
    assert "meets the limits, with lift = 0.962346 (maximized)" in answer.headline
    assert re.search("run 4 of 7; the budget ran out.*3 crashed and 3 met the limits", answer.remarks[0])
    assert tables["The design"].rows[0] == ["x", "0.7123456789012", "0 to 1"]
    assert tables["Limits"].rows == [["y <= 0.5", "0.25", "–", "1"]]
    assert tables["Crashes"].rows == [["2", "diverged at 0.900", "2, 5"], ["1", "no mesh", "6"]]


def test_summary_groups_crashes_by_error_code():
    def raise_status_crash(design):
        raise Crash(f"status {1 + (design['y'] > 0.5)} (Re = {design['x'] * 1e4:.0f})")

    summary = summarize_study(build_result(raise_status_crash, UNIT_SQUARE, [[0.1, 0], [0.2, 0], [0.3, 1]]))
    assert [row[2] for row in summary.tables[0].rows] == ["1, 2", "3"]


def test_summary_infeasible_names_violation():
    result = build_result(
        lambda d: [d["x"], -1, 2 - d["x"]], {"x": Real(0, 1)}, [[0.5], [1]], limits=("other", "x >= 2")
    )
    answer = summarize_study(result).answer
    tables = get_tables(result)
    assert not answer.is_satisfied
    assert answer.headline.endswith('breaks "x >= 2" by 1.')
    assert tables["The least bad design"].rows == [["x", "1", "0 to 1", "at its upper bound"]]
    assert tables["Limits"].rows[0] == ["x >= 2", "–", "1", "2"]
    assert tables["Limits"].failing_rows == [0]


def test_summary_noise_table():
    result = replace(LIFT_RESULT, noise={"lift": 0.1, "y <= 0.5": 0.02}, predicted={"lift": 0.9, "y <= 0.5": -0.2})
    assert "0.962346 (maximized; in that run; about 0.9 on average)" in summarize_study(result).answer.headline
    assert get_tables(result)["Noise"].rows == [
        ["lift", "0.962346", "0.9", "0.1"],
        ["margin of y <= 0.5", "0.25", "0.2", "0.02"],
    ]


def test_write_trials_exact_values(tmp_path):
    write_trials(tmp_path / "t.csv", LIFT_RESULT)
    rows = read_rows(tmp_path / "t.csv")
    assert list(rows[0]) == ["run", "status", "x", "y", "lift", "excess of y <= 0.5", "crash"]
    assert [row["status"] for row in rows[:3]] == ["feasible", "crashed", "infeasible"]
    assert [[float(row["x"]), float(row["y"])] for row in rows] == RUNS
    assert float(rows[3]["lift"]) == LIFT_RESULT.objective
    assert (rows[1]["lift"], rows[5]["crash"]) == ("", "no mesh")


def test_write_trials_header_collision(tmp_path):
    write_trials(
        tmp_path / "t.csv", build_result(lambda d: [7], {"run": Integer(3, 4), "mass": Real(0, 1)}, [[4, 0.5]])
    )
    assert read_rows(tmp_path / "t.csv") == [
        {"run (2)": "1", "status": "feasible", "run": "4", "mass": "0.5", "mass (2)": "7.0"}
    ]


def test_history_incumbent_ignores_infeasible_trials():
    lines = {
        line.get_label(): line.get_xydata() for line in plot_history(LIFT_RESULT, "lift", "Run").figure.axes[0].lines
    }
    assert lines["best so far"].ravel() == pytest.approx([1, 0.3, 4, 0.96234568, 7, 0.96234568])
    assert lines["crashed"][:, 0].tolist() == [2, 5, 6]
    assert lines["breaks a limit"].tolist() == [[3, 1.6]]


@pytest.mark.parametrize("low", [0.4, 0.02, 1e-6])
def test_log_axis_tick_count(tmp_path, low):
    result = build_result(lambda d: [-d["x"]], {"x": Real(1.1 * low, 0.9, log=True)}, [[1.1 * low], [0.9]])
    response = write_page(tmp_path, result)[1][-1]
    assert 3 <= response.index("x") <= 9


def test_report_marks_trial_outside_bounds(tmp_path):
    optimizer = Optimizer(UNIT_SQUARE, rules=["x <= y"])
    for x, y in ((-1, 0), (0.2, 0.4), (0.1, 0.05), (0.5, 0.6), (0.6, 0.9)):
        optimizer.tell({"x": x, "y": y}, Outcome(x + y, outputs={"stress": 2 * x}))
    page, figures = write_page(tmp_path, optimizer.result())
    rows = read_rows(tmp_path / "trials.csv")
    assert [row["status"] for row in rows[:3]] == ["outside", "feasible", "outside"]
    assert rows[1]["stress"] == "0.4"
    assert "objective = 0.6" in page
    assert "never the answer: 2 runs" in page
    assert "outside bounds or rules" in figures[-1]


@pytest.mark.slow
def test_report_section_order_and_figures(tmp_path):
    def function(design):
        return [*evaluate_with_crashes(design)[:1], design["x"] ** 2, design["y"] - 0.7]

    variables = UNIT_SQUARE | {"idle": Choice(["a", "b"]), "fixed": Real(5, 5)}
    result = build_result(function, variables, 40, ("lift", "drag"), ("y <= 0.7",), [-1.0, 1.0])
    page, (front, runs, importances, panels) = write_page(tmp_path / "new", result, title="Wing")
    assert page.index("<h1>Wing") < page.index("The front has") < page.index("<svg")
    assert "lift (maximized)" in runs
    assert "the front" in front
    assert "Influence on drag" in importances
    assert {"lift", "drag", "x", "y", "idle", "crashed", "breaks a limit"} <= set(panels)
    assert "fixed" not in panels
    assert importances[:3] == ["x", "y", "idle"]
    rows = read_rows(tmp_path / "new" / "front.csv")
    assert [float(row["lift"]) for row in rows] == [-trial.objective for trial in result.front]
    assert sorted(path.name for path in (tmp_path / "new").glob("[!.]*")) == sorted(STUDY_FILES)
    assert write_study(tmp_path / "new", LIFT_RESULT) == sorted((tmp_path / "new").glob("[!.]*"))


def test_embed_trials_preserves_neighbors():
    latent_points = np.random.default_rng(0).random((150, 2))
    points = np.column_stack([latent_points, np.sin(3 * latent_points)])
    ranks = np.where(latent_points[:, :1] > 0.8, np.nan, latent_points[:, 1:])
    assert trustworthiness(latent_points, embed_trials(points, ranks)) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("extent", "runs", "is_sparse"), [(1, 20, False), (0.2, 20, True), (1, 9, True)])
def test_importance_caption_warns_of_sparse_sampling(tmp_path, extent, runs, is_sparse):
    result = build_result(
        lambda d: [3 * d["x"] + d["y"]], UNIT_SQUARE, extent * np.random.default_rng(0).random((runs, 2))
    )
    assert ("the shares are rough" in write_page(tmp_path, result)[0]) == is_sparse


def raise_license_crash(design):
    raise Crash("no licence")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "variables", "runs", "expected_text"),
    [
        (lambda d: [1], UNIT_SQUARE, 1, "run 1 of 1"),
        (raise_license_crash, UNIT_SQUARE, 1, "the only run crashed"),
        (raise_license_crash, UNIT_SQUARE, 8, "all 8 runs crashed"),
        (lambda d: [0], UNIT_SQUARE, 8, "topographic"),
        (lambda d: [1], {"x": Real(5, 5)}, 1, "constant"),
        (lambda d: [d["x"]], {"x": Real(1e-4, 1, log=True), "c": Choice(["only"])}, 9, "the one variable"),
        (lambda d: [len(d["c"])], {"c": Choice(["oil", "water"])}, 2, "the one variable"),
        (lambda d: [d.codes.sum()], {"a": Choice(list("abc")), "b": Choice(list(range(20)))}, 20, "topographic"),
        (lambda d: [d["x"] - 0.5 if d["y"] < 0.9 else 1e300], UNIT_SQUARE, 30, "Far off the scale"),
        (lambda d: [d["x"], d["y"], 1], UNIT_SQUARE, 8, "No design was found that meets"),
    ],
)
def test_report_degenerate_study(tmp_path, function, variables, runs, expected_text):
    options = {"objectives": ("a", "b"), "limits": ("g",)} if expected_text.startswith("No") else {}
    assert expected_text in write_page(tmp_path, build_result(function, variables, runs, **options))[0]


@pytest.mark.slow
def test_report_large_study_is_subsampled(tmp_path):
    variables = {f"x{number}": Real(0, 1) for number in range(40)}
    page, figures = write_page(tmp_path, build_result(lambda d: [d["x37"] + d["x38"]], variables, 2_000))
    assert "23 most influential of the 40 variables" in page
    assert "of the 2,000 runs" in page
    assert len(page) < 2e6
    assert {"x37", "x38"} <= set(figures[-1])
    assert len(read_rows(tmp_path / "trials.csv")) == 2_000


@pytest.mark.slow
def test_study_report_escapes_user_text(tmp_path):
    markup_names = ["=<b>&amp;$x^$", "_\x01</svg>", "@<script>"]

    def function(design):
        if design[markup_names[1]] > 0.8:
            raise Crash(markup_names[2])
        return [design[markup_names[1]], -1]

    variables = {
        markup_names[0]: Choice(Catalog({"A": [1, 2]}, names=[markup_names[2], "+1"])),
        markup_names[1]: Real(0, 1),
    }
    page, figures = write_page(
        tmp_path, build_result(function, variables, 20, (markup_names[2],), (markup_names[0],)), title=markup_names[2]
    )
    assert "<script" not in page
    assert "<b>" not in page
    assert markup_names[0] in html.unescape(page)
    assert {markup_names[0], markup_names[2], "_ </svg>"} <= set(figures[-1])
    with (tmp_path / "trials.csv").open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith(("=", "@", "+")) for row in csv.reader(file) for cell in row)


@pytest.mark.slow
def test_report_units_restored_from_journal(tmp_path):
    def function(design):
        return Outcome({"mass": 2 * design["span"]})

    variables = {"span": Real(1, 2)}
    options = {"journal": tmp_path / "j.jsonl", "budget": 6}
    unitless_result = minimize(function, variables, **options)
    minimize(function, variables, units={"span": "m", "mass": "kg"}, **options)
    result = read_status(tmp_path / "j.jsonl").result
    assert [trial.design["span"] for trial in result.trials] == [
        trial.design["span"] for trial in unitless_result.trials
    ]
    page, figures = write_page(tmp_path, result)
    assert "mass = 2 kg." in page
    assert {"span [m]", "mass [kg]"} <= set(figures[-1])
    assert list(read_rows(tmp_path / "trials.csv")[0])[2:4] == ["span", "mass"]
