import csv
import json
import re
import runpy
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from designfold import FeasibleRegion, InputError, read_image, read_sample
from designfold.cli import app
from designfold.examples import load_examples

RNG = np.random.default_rng(0)
SPEED = RNG.uniform(1000, 3000, 200).round(1)
FEED = RNG.uniform(0.1, 0.5, 200).round(4)
PASSED = SPEED / 1000 + 5 * FEED <= 3.5
LABELS = np.where(PASSED, "pass", "fail")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(arguments, status=0):
    result = CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_region_json(arguments):
    return json.loads(run_command(f"region {arguments} --json").stdout)


def write_sample_table(columns=None, name="t.csv", **options):
    table = pd.DataFrame({"Speed [rpm]": SPEED, "feed": FEED} | ({"result": LABELS} if columns is None else columns))
    table.to_csv(name, index=False, **options)
    return table


def get_input_names(sample):
    return [variable.name for variable in sample.inputs]


def read_figure_texts(directory):
    page = Path(directory, "report.html").read_text(encoding="utf-8")
    return [" ".join(ElementTree.fromstring(svg).itertext()) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]


@pytest.mark.slow
def test_region_command_outputs_are_consistent():
    table = write_sample_table({"run": range(1, 201), "result": LABELS})
    Path("new.csv").write_text("name;feed;Speed [rpm]\nA;0,2;1500\nB;0,45;2900\nC;0,2;500\n")
    result = run_region_json(
        "t.csv --label result --nominal speed=1500,feed=0.2 --deviation speed=100,feed=0.02 --setpoint"
    )
    assert [Path(file).suffix for file in result["files"]] == [".html", ".json", ".py", ".tex", ".xlsx"]
    assert result["left_out"]["run"] == "an identifier"
    assert result["supported"]
    assert not result["warnings"]
    assert result["error"]["low"] <= result["error"]["share"] <= result["error"]["high"] < 0.08
    assert result["flexibility"]["index"] == pytest.approx(5, rel=0.05)
    assert result["area"] == pytest.approx(400, rel=0.05)
    region = FeasibleRegion.load("t-region/region.json")
    feasible = runpy.run_path("t-region/region.py")["feasible"]
    assert str(region) == result["region"]
    assert region.predict(table).tolist() == list(map(feasible, zip(SPEED, FEED, strict=True)))
    assert (region.predict(table) != PASSED).sum() == result["misfits"] <= 2
    assert "outside the range of the data" in run_command("region t-region/region.json --points new.csv").stdout
    with Path("new-verdicts/verdicts.csv").open() as file:
        rows = [(row["name"], row["feed"], row["passes"], row["outside"]) for row in csv.DictReader(file)]
    assert rows[:2] == [("A", "0.2", "True", "False"), ("B", "0.45", "False", "False")]
    assert rows[2][3] == "True"
    assert run_region_json("t.csv --label result --periphery knn")["files"] == [str(Path("t-region/report.html"))]
    assert [file.name for file in Path("t-region").glob("[!.]*")] == ["report.html"]


@pytest.mark.slow
def test_region_command_warnings_and_tightening():
    write_sample_table({"load": SPEED / 1000 + 5 * FEED, "result": LABELS, "coin": RNG.choice(["ok", "ng"], 200)})
    assert "run again with --ignore load." in run_command("region t.csv --label result --ignore coin").stdout
    assert "support no region" in run_command("region t.csv --label coin --inputs speed,feed --form linear").stdout
    tightened = run_region_json("t.csv --label result --inputs 1-2 --terms 'Speed; feed' --failures-passed 5%")
    assert tightened["inequalities"] == 1
    assert "at most 5% of new failures" in " ".join(tightened["notes"])


@pytest.mark.parametrize(
    ("header", "pass_label", "fail_label", "passing"),
    [
        ("result", "feasible", "infeasible", []),
        ("passed", "TRUE", "FALSE", []),
        ("failed", "no", "yes", []),
        ("is_failure", "false", "true", []),
        ("failure", "0.0", "1.0", ["0"]),
        ("state", "Dry", "wet", ["dry"]),
    ],
)
def test_read_sample_label_values(header, pass_label, fail_label, passing):
    write_sample_table({header: np.where(PASSED, pass_label, fail_label)})
    assert (read_sample("t.csv", label=header, passing=passing).passed == PASSED).all()


@pytest.mark.parametrize(
    "limits",
    [
        ["Tensile strength >= 35", "e <= 2"],
        ["tensile strength [MPa] ≥ 3.5e1 and 0 < e <= 2"],
        ['"Tensile strength">=35 MPa', "4 <= 2"],
        ["#3 / 35 >= 1", "column 4 <= 2"],
    ],
)
def test_read_sample_limit_column_references(limits):
    write_sample_table({"Tensile strength [MPa]": SPEED / 50, "e": 5 * FEED})
    sample = read_sample("t.csv", limits=limits)
    assert get_input_names(sample) == ["Speed", "feed"]
    assert (sample.passed == ((SPEED >= 1750) & (FEED <= 0.4))).all()


def test_read_sample_excludes_only_identifiers():
    identifiers = {
        "Part ID": [f"P{n % 9}" for n in range(200)],
        "sampleId": 500 + 3 * np.arange(200),
        "UDI": range(200),
    }
    quantities = {"Reynolds number": RNG.permutation(10**5)[:200], "ribs": np.arange(200) % 4, "pipe ID": FEED * 9}
    write_sample_table(
        identifiers
        | quantities
        | {"note": ["odd", *[""] * 199], "site": "A", "fluid": ["oil", "air"] * 100, "result": LABELS}
    )
    sample = read_sample("t.csv", label="result", categories=["ribs"])
    assert get_input_names(sample) == ["Speed", "feed", *quantities, "fluid"]
    assert sample.inputs[3].levels == ("0", "1", "2", "3")


@pytest.mark.parametrize("separator", [",", ";", "\t", "   "])
@pytest.mark.parametrize("preamble", ["", "Second batch\n", "# made by hand\n"])
def test_read_sample_without_header(separator, preamble):
    rows = zip(np.arange(200) // 50 + 1, np.arange(200) % 50 + 1, SPEED, FEED, PASSED * 1, strict=True)
    Path("t.dat").write_text(preamble + "".join(f" {separator.join(map(str, row))}\n" for row in rows))
    sample = read_sample("t.dat", label="5", passing=["1"])
    assert get_input_names(sample) == ["c3", "c4"]
    assert (sample.points.T == [SPEED, FEED]).all()
    assert (sample.passed == PASSED).all()


def test_read_sample_ambiguous_header_and_integer_grid():
    np.savetxt("t.txt", np.column_stack([SPEED, FEED, PASSED]), header="Speed [rpm] feed ok")
    assert get_input_names(read_sample("t.txt", label="ok", passing=["1"])) == ["Speed", "feed"]
    pd.DataFrame(np.column_stack([SPEED, FEED, PASSED])).to_csv("t.csv", index=False)
    assert len(read_sample("t.csv", limits=["#3 > 0"]).passed) == 200
    x, y = np.indices((40, 40)).reshape(2, -1)
    np.savetxt("t.txt", np.column_stack([x, y, x < y]), fmt="%d")
    assert get_input_names(read_sample("t.txt", label="3", passing=["1"])) == ["c1", "c2"]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("a,y\n1,0\n2,1\n", "--label y", "do not say which of them passes"),
        ("a,cracked\n1,yes\n2,no\n", "--label cracked", "do not say which of them passes"),
        ("a,y\n1,ok\n2,ok\n3,ok\n", "--label y", 'all of rows 2 to 4 say "ok"'),
        ("a,y\n1,5\n2,6\n", "--limit y>0", "all of rows 2 to 3 pass"),
        (
            "a,y\n1,ok\n,ng\n3,ok\nn/a,ng\n5,ok\n",
            "--label y",
            "the 3 rows with no blank input do not hold both outcomes",
        ),
        ("a,y\n1,ok\n2,\n3,ng\n4,?\n", "--label y --pass ok", 'the cell is empty. See also row 5 ("?")'),
        ("a,y\n1,1\n2,0\n3,l\n", "--label y --pass 1", 'row 4, column "y": "l" is not a label'),
        ("a,y\n1,1\n2,\n3,7\n", "--limit y>2", 'row 3, column "y": the cell is empty'),
        ("a,y\n1%,ok\n2%,ok\n3%,ng\n4%,ng\n", "--label y", "its cells hold units"),
        ("1,x,1\n2,3,0\n3,4,1\n4,5,0\n", "--label 3 --pass 1", 'row 1, column "c2": "x" is not a number'),
        ("1 2 1\n2 0\n3 4 0\n", "--label 3 --pass 1", "row 2: it has 2 values"),
        ("1,5,1\n2,3,0\n", "--label y", "the table has no header"),
        ("a,y\n1,ok\n2,ng\n", "", "say which rows pass"),
        ("a,y\n1,ok\n2,ng\n", "--label y --pass good", 'no label "good"'),
        ("a,stress\n1,1\n2,3\n", "--limit stres>2", 'Did you mean "stress"'),
        ("a,y\n1,1\n2,3\n", "--limit y+2", "it compares nothing"),
        ("a,y\n1,1\n2,3\n", "--limit y>2 --inputs a,y", '"y" is limited'),
        ("a,y\n1,ok\n2,ng\n", "--label y --invert", "does not apply to a table"),
        ("a,y\n1,ok\n2,ng\n", "--label y --solver cma-es", "apply to given forms"),
        ("a,y\n1,ok\n2,ng\n", "--label y --failures-passed 1%", "takes 299 different failing rows"),
        ("a,y\n1,ok\n2,ng\n", "--label y --nominal b=1", 'no column "b"'),
        ("a,y\n1,ok\n2,ng\n", "--label y --periphery tree", 'no periphery "tree"'),
        ("a,y\n1,ok\n2,ng\n", "--label y --points verdicts.csv --out .", "would be overwritten"),
    ],
)
def test_region_command_invalid_input(text, arguments, message):
    Path("verdicts.csv").write_text(text)
    result = run_command(f"region verdicts.csv {arguments} --json", 2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout
    assert [file.read_text() for file in Path().iterdir()] == [text]


@pytest.mark.slow
@pytest.mark.parametrize(("dimensions", "count"), [(1, 1), (2, 1), (3, 2), (4, 1)])
def test_region_report_axis_labels_and_escaping(dimensions, count):
    headers = [f"=<b>$v{index}$ [m]" for index in range(dimensions)]
    points = np.random.default_rng(0).random((300, dimensions))
    pd.DataFrame(points, columns=headers).assign(ok=points.mean(axis=1) < 0.5).to_csv("t.csv", index=False)
    assert "=<b>$v0$" in run_command("region t.csv --label ok --form linear").stdout
    figure_texts = read_figure_texts("t-region")
    page = Path("t-region/report.html").read_text(encoding="utf-8")
    assert len(figure_texts) == count
    assert all(header in figure for figure in figure_texts for header in headers)
    assert "<b>" not in page
    assert page.index("=&lt;b&gt;") < page.index("Cross-validated") < page.index("<svg")


SHAPE = np.zeros((32, 48), bool)
SHAPE[8:16, 8:24] = True  # up and to the left


def build_image(shape, background, dtype=np.uint8):
    return Image.fromarray(np.array([background, shape], dtype)[SHAPE * 1])


def build_rotated_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    return build_image(0, 255).transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("dark.png", build_image(0, 255), {}),
        ("light.bmp", build_image(255, 0), {}),
        ("deep.png", build_image(1000, 4000, np.uint16), {}),
        ("float.tif", build_image(0.2, 0.7, np.float32), {}),
        ("black-on-clear.png", build_image((0, 0, 0, 255), (0, 0, 0, 0)), {}),
        ("white-on-clear.png", build_image((255, 255, 255, 255), (255, 255, 255, 0)), {}),
        ("palette.gif", build_image((200, 0, 0), (255, 255, 200)).quantize(), {}),
        ("keyed.png", build_image(1, 0).convert("P"), {"transparency": 0}),
        ("turned.jpg", *build_rotated_image()),
    ],
)
def test_read_image_formats(name, image, options):
    image.save(name, **options)
    sample = read_image(name, x_range=(100, 148), y_range=(-32, 0))
    x, y = sample.points.T
    assert (sample.passed == ((abs(x - 116) < 8) & (abs(y + 12) < 4))).all()
    assert (read_image(name, invert=True).passed != sample.passed).all()


@pytest.mark.slow
def test_region_command_image():
    build_image(0, 255).save("p.png")
    result = run_region_json("p.png --x-range 0 48 --y-range -32 0 --x-name 'T [K]'")
    assert "dark pixels pass" in result["rule"]
    assert result["area"] == pytest.approx(128, rel=0.1)
    assert "T [K]" in read_figure_texts("p-region")[0]
    assert not read_image("p.png", passing="light").passed.mean() < 0.5


def test_read_image_invalid_input():
    Image.new("1", (8000, 8000)).save("huge.png")
    Image.new("L", (9, 9), 80).save("flat.png")
    Path("text.png").write_text("a,b")
    for name, message in (("huge", "more than 50,000,000"), ("flat", "one shade"), ("text", "cannot be read")):
        with pytest.raises(InputError, match=message):
            read_image(f"{name}.png")


@pytest.mark.slow
def test_example_command_prints_next_command():
    for name, example in load_examples().items():
        command = run_command(f"example {name}").stdout.splitlines()[-1]
        assert command.startswith(f"Next: designfold {example.subcommand} ")
        assert Path(command.split()[3]).exists()
        assert example.file.suffix != ".png" or 0.1 < read_image(example.file).passed.mean() < 0.5
