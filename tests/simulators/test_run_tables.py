"""The verbs ask, tell, status and region, and importing earlier runs."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.studies import (
    RandomProposer,
    disable_reports,
    patch_proposer,
    read_solver_log,
    run_cli,
    run_cli_json,
    write_scripted_study,
)

from designfold import FeasibleRegion, read_status, write_trials
from designfold.files.tables.workbook_writer import write_workbook

REQUESTS_PATH = Path("s-results/designs.csv")
STUDY_TEXT = """\
maximize = ["yield"]
limits = ["cost <= 10"]
[variables]
T = { low = 20, high = 90 }
part = { catalog = "parts.csv" }
dose = { choices = [0.5, 2] }
"""


@pytest.fixture(autouse=True)
def create_study_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    disable_reports(monkeypatch)
    patch_proposer(monkeypatch, RandomProposer)
    Path("s.toml").write_text(STUDY_TEXT)
    Path("parts.csv").write_text("name,A\n007,1\n=1+1,2\n")


def read_rows(path=REQUESTS_PATH):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(table, path=REQUESTS_PATH, **dialect):
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, table[0], **dialect)
        writer.writeheader()
        writer.writerows(table)


def read_trials():
    return read_status("s-results").trials


def test_ask_tell_round_trip_through_spreadsheet():
    proposed_designs = run_cli_json("ask", "s.toml", "--count", "5")["designs"]
    table = read_rows()
    assert list(table[0]) == ["request", "T", "part", "dose", "yield", "cost"]
    assert {row["part"] for row in table} == {"007", "'=1+1"}
    results = [("61,5", "3"), ("FAILED", ""), ("80", "4,25"), ("", ""), ("99", "")]
    for row, (value, cost) in zip(table, results, strict=True):
        row |= {"T": f"{float(row['T']):.7g}".replace(".", ","), "dose": row["dose"].replace(".", ",")}
        row |= {"part": row["part"].replace("007", "7"), "yield": value, "cost": cost, "who": "me"}
    table[2]["T"] = "55"
    write_rows(table[::-1], delimiter=";")
    assert "not told yet" in run_cli("ask", "s.toml", expected_status=2).stderr
    report = run_cli_json("tell", "s.toml")
    assert (report["told"], report["pending"], report["crashed"], report["objectives"]) == (3, 2, 1, {"yield": 80})
    assert report["design"] == proposed_designs[2] | {"T": 55}
    assert read_trials()[2].design["T"] == proposed_designs[0]["T"]
    assert run_cli_json("tell", "s.toml").items() >= {"told": 0, "known": 3, "evaluations": 3}.items()
    filled_bytes = REQUESTS_PATH.read_bytes()
    run_cli("ask", "s.toml")
    assert [row["request"] for row in read_rows()] == ["4", "5", "6"]
    assert REQUESTS_PATH.with_stem("designs-1").read_bytes() == filled_bytes
    assert "Ended: 3 runs. Pending: 3." in run_cli("status", "s-results").stdout


def test_tell_keeps_small_edit_of_large_number():
    Path("s.toml").write_text('minimize = "f"\nvariables.x = { low = 1e6, high = 1000001, start = 1000000.25 }')
    run_cli("ask", "s.toml")
    write_rows([read_rows()[0] | {"x": 1000000.75, "f": 1}])
    assert run_cli_json("tell", "s.toml")["design"] == {"x": 1000000.75}


def test_tell_corrects_result_and_rejects_conflicting_row():
    run_cli("ask", "s.toml")
    for value in (900, 90):
        write_rows([read_rows()[0] | {"yield": value, "cost": 1}])
        report = run_cli_json("tell", "s.toml")
    assert (report["corrected"], report["evaluations"], report["objectives"]) == (1, 1, {"yield": 90})
    write_rows([read_rows()[0] | {"T": 21, "yield": 5}])
    assert "has ended already" in run_cli("tell", "s.toml", expected_status=2).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"yield": "n/a"}, 'row 3, column "yield": "n/a" is not a number. Fill in a number or "failed"'),
        ({"part": "008"}, 'row 3, column "part": in parts.csv there is no row "008"'),
        ({"dose": "3"}, 'no choice "3"'),
        ({"T": ""}, 'column "T": the cell is empty'),
        ({"request": "1"}, "is repeated"),
    ],
)
def test_tell_invalid_table_records_nothing(change, message):
    run_cli("ask", "s.toml", "-n", "2")
    first, second = (row | {"yield": 1, "cost": 1} for row in read_rows())
    write_rows([first, second | change])
    assert message in run_cli("tell", "s.toml", expected_status=2).stderr
    assert not read_trials()


@pytest.mark.slow
def test_ask_reports_exhausted_space_or_budget():
    Path("s.toml").write_text(STUDY_TEXT.replace("{ low = 20, high = 90 }", "{ choices = [1, 2, 3] }"))
    assert "the budget is used up" in run_cli("ask", "s.toml", "-n", "5", "--budget", "4").stdout
    assert [len(run_cli_json("ask", "s.toml", "-n", "4")["designs"]) for _ in range(3)] == [4, 4, 0]
    assert "the space is used up" in run_cli("ask", "s.toml").stdout
    assert len({(row["T"], row["part"], row["dose"]) for row in read_rows()}) == 12


@pytest.mark.slow
def test_import_is_idempotent_and_counts_toward_budget():
    write_scripted_study()
    write_workbook(
        Path("old.xlsx"), {"runs": (["X", "f", "g"], [[0.3, 0, 1], [0.3, 0, 1], [2, -1, 1], [1, "failed", ""]])}
    )
    for _ in range(2):
        content = run_cli_json("optimize", "s.toml", "--import", "old.xlsx", "--budget", "5")
    assert (content["evaluations"], content["crashed"], content["design"]) == (5, 1, {"x": 0.3})
    assert len(read_solver_log("began")) == 1
    assert read_trials()[0].outputs == {"f": 0, "g": 1}
    write_trials("trials.csv", read_status("s-results").result)
    reimported = run_cli_json("tell", "s.toml", "trials.csv", "--out", "other")
    assert all(reimported[key] == content[key] for key in ("evaluations", "crashed", "design", "objectives"))


@pytest.mark.slow
def test_region_from_study_follows_pass_criterion():
    Path("s.toml").write_text('minimize = "f"\nlimits = "f <= 0.7"\nvariables.x = { low = 0, high = 1 }')
    write_rows([{"x": x, "f": x if x > 0.3 else "failed"} for x in np.linspace(0.005, 0.995, 100)], "old.csv")
    run_cli("tell", "s.toml", "old.csv")
    for options, expected in (((), [False, True, False]), (("--pass", "ran", "--form", "linear"), [False, True, True])):
        run_cli("region", "s-results", *options)
        region = FeasibleRegion.load("s-results-region/region.json")
        assert region.predict(pd.DataFrame({"x": [0.25, 0.5, 0.75]})).tolist() == expected


def test_commands_report_missing_journal_or_table():
    assert "there is no journal here" in run_cli("status", ".", expected_status=2).stderr
    assert "there is no journal here" in run_cli("region", ".", expected_status=2).stderr
    assert "Run designfold ask first" in run_cli("tell", "s.toml", expected_status=2).stderr


def test_ask_preserves_edits_of_pending_rows():
    proposed_designs = run_cli_json("ask", "s.toml", "-n", "2")["designs"]
    first, second = read_rows()
    write_rows(
        [first | {"T": "55,125", "yield": "1,5"}, second | {"T": f"{proposed_designs[1]['T']:.8g}"}], delimiter=";"
    )
    Path(REQUESTS_PATH).write_text(REQUESTS_PATH.read_text("utf-8").replace(".", ","), "utf-8")
    run_cli("ask", "s.toml")
    assert read_rows()[:2] == [first | {"T": "55.125", "yield": "1.5"}, second]


def test_tell_corrects_extra_output_and_excludes_runs_without_it():
    run_cli("ask", "s.toml", "-n", "2")
    report = [row | {"yield": value, "cost": 1} for row, value in zip(read_rows(), (1, 2), strict=True)]
    for first in (9, 3):
        write_rows([report[0] | {"p_bar": first}, report[1] | {"p_bar": ""}])
        content = run_cli_json("tell", "s.toml")
    assert (content["corrected"], content["known"]) == (1, 1)
    Path("s.toml").write_text(STUDY_TEXT.replace('"cost <= 10"', '"cost <= 10", "p_bar <= 5"'))
    content = run_cli_json("tell", "s.toml")
    assert (content["feasible"], content["objectives"]) == (True, {"yield": 1})
    assert (content["evaluations"], content["crashed"], len(read_trials())) == (2, 0, 1)


def test_tell_keeps_columns_with_unit_like_suffixes():
    Path("s.toml").write_text(STUDY_TEXT.replace("dose", "T_in").replace("cost", "yield_kg"))
    proposed_designs = run_cli_json("ask", "s.toml")["designs"]
    assert "no run has ended yet" in run_cli("region", "s-results", expected_status=2).stderr
    write_rows([read_rows()[0] | {"yield": 1, "yield_kg": 2}])
    content = run_cli_json("tell", "s.toml")
    assert (content["design"], content["outputs"]) == (proposed_designs[0], {"yield": 1, "yield_kg": 2})


def test_ask_omits_out_of_bounds_pending_run_and_tell_accepts_it():
    run_cli("ask", "s.toml")
    Path("s.toml").write_text(STUDY_TEXT.replace("low = 20, high = 90", "low = 1, high = 2"))
    write_rows([read_rows()[0] | {"yield": 1, "cost": 1}], "late.csv")
    assert "no longer asked for: 1." in run_cli("ask", "s.toml", "--budget", "1").stderr
    assert [row["request"] for row in read_rows()] == ["2"]
    assert run_cli_json("tell", "s.toml", "late.csv").items() >= {"told": 1, "pending": 1, "design": None}.items()
