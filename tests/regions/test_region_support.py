"""Row numbers, blank inputs, and regions that the data do not support."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.studies import run_cli, run_cli_json

from designfold import FeasibleRegion, InputError, Real, minimize, read_sample

SAMPLES = Path(__file__).parents[1] / "samples" / "tables"
NOISE_TABLE = str(SAMPLES / "noise-labels.csv")
ROW_NUMBERS = np.arange(100)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_input_names(header, values):
    x = np.random.default_rng(0).random(len(values))
    lines = (
        f"{value},{x_value},{'pass' if x_value < 0.5 else 'fail'}\n" for value, x_value in zip(values, x, strict=True)
    )
    Path("t.csv").write_text(f"{header},x,result\n{''.join(lines)}")
    return [spec.name for spec in read_sample("t.csv", label="result").inputs]


def test_read_sample_excludes_row_index():
    sample = read_sample(SAMPLES / "row-index.csv", label="result")
    assert [spec.name for spec in sample.inputs] == ["temperature", "pressure"]


@pytest.mark.parametrize("header", ["", "index", "Row", "Unnamed: 0", "No.", "run", "lfd"])
@pytest.mark.parametrize(
    "values",
    [
        np.where(ROW_NUMBERS % 17 == 5, ROW_NUMBERS - 1, ROW_NUMBERS),
        np.where(ROW_NUMBERS % 17 == 5, ROW_NUMBERS - 1, ROW_NUMBERS)[::-1],
        np.random.default_rng(0).permutation(np.where(ROW_NUMBERS % 17 == 5, ROW_NUMBERS - 1, ROW_NUMBERS)),
        np.delete(ROW_NUMBERS, [3, 40, 41, 77]),
        [*ROW_NUMBERS[:50], "", *ROW_NUMBERS[51:]],
    ],
)
def test_read_sample_excludes_row_number_with_repeats_or_gaps(header, values):
    assert read_input_names(header, values) == ["x"]


@pytest.mark.parametrize("values", [ROW_NUMBERS + 20, ROW_NUMBERS % 10, np.random.default_rng(0).integers(1, 100, 100)])
def test_read_sample_keeps_integer_setting(values):
    assert read_input_names("speed", values) == ["speed", "x"]


@pytest.mark.slow
def test_region_command_drops_and_counts_incomplete_rows():
    source = str(SAMPLES / "missing-inputs.csv")
    content = run_cli_json("region", source, "--label", "result", "--form", "linear", "--points", source)
    assert content["rows"] == 117
    assert content["incomplete_rows"] == 3
    assert content["misfits"] == 0
    assert "Left out (a blank input): 3 rows: 7, 52, 97." in content["notes"]
    assert not content["points"]["passes"][5]


@pytest.mark.parametrize("blank", ["", "NaN", "n/a", "-", "?"])
def test_read_sample_treats_missing_value_words_as_blank(blank):
    read_input_names("speed", [blank, *np.linspace(1, 2, 29)])
    assert read_sample("t.csv", label="result").incomplete_lines == (2,)


def test_estimator_drops_incomplete_rows():
    table = pd.read_csv(SAMPLES / "missing-inputs.csv")
    complete = table.dropna()
    with pytest.warns(UserWarning, match="3 of 120 rows have a blank"):
        region = FeasibleRegion(["linear"]).fit(table.iloc[:, :2], table["result"])
    assert region.region_ == FeasibleRegion(["linear"]).fit(complete.iloc[:, :2], complete["result"]).region_


@pytest.fixture(scope="module", params=["command", "estimator"])
def unsupported_region(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("noise")
    if request.param == "command":
        content = run_cli_json(
            "region", NOISE_TABLE, "--label", "result", "--setpoint", "--workers", "1", "--out", str(directory)
        )
        assert "setpoint" not in content
        assert [Path(file).name for file in content["files"]] == ["report.html", "region.json"]
    else:
        table = pd.read_csv(NOISE_TABLE)
        FeasibleRegion().fit(table.iloc[:, :-1], table["result"]).save(directory / "region.json")
    return directory / "region.json"


@pytest.mark.slow
def test_saved_region_keeps_validation(unsupported_region):
    validation = json.loads(unsupported_region.read_text("utf-8"))["extra"]["designfold.validation"]
    assert not validation["supported"]
    assert validation["error"] >= 9 / 40 - 0.05
    assert str(FeasibleRegion.load(unsupported_region)).startswith("The data support no region")
    assert run_cli_json("region", str(unsupported_region))["supported"] is False


def test_unsupported_region_rejects_export_setpoint_and_rule(unsupported_region):
    region = FeasibleRegion.load(unsupported_region)
    variables = {f"x{index}": Real(10, 90) for index in range(1, 7)}
    for operation in (
        *(lambda name=name: region.export(name) for name in ("python", "latex", "scipy", "pyomo")),
        lambda: region.write_workbook("r.xlsx"),
        region.best_setpoint,
        lambda: region.flexibility_index([50] * 6),
        lambda: minimize(lambda design: 0, variables, rules=[region], budget=1),
    ):
        with pytest.raises(InputError, match="the data support no region"):
            operation()
    assert (
        "support no region"
        in run_cli("region", str(unsupported_region), "--points", NOISE_TABLE, expected_status=2).stderr
    )
