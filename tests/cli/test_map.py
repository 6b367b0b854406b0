import csv
import json
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from support.trusses import MODEL_DIRECTORY
from typer.testing import CliRunner

from designfold import Catalog, InputError, map_catalog, steel_catalog
from designfold.cli import app

B, H = np.array(list(product([20.0, 30, 45, 70, 100], [40.0, 60, 90, 140, 200, 300]))).T
NAMES = [f"R{b:g}x{h:g}" for b, h in zip(B, H, strict=True)]


def build_bar_catalog(**extra_columns):
    return Catalog({"b": B, "h": H} | extra_columns, names=NAMES)


def run_map(*arguments):
    return CliRunner().invoke(app, ["map", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_map_catalog_redundant_attribute_formulas():
    noise = np.random.default_rng(0).uniform(1, 2, len(B))
    catalog_map = map_catalog(
        build_bar_catalog(I=B * H**3 / 12, girth=2 * B + 2 * H, clear=H - 50, price=B * noise, mass=7.85 * B)
    )
    assert {relation.attribute: relation.formula for relation in catalog_map.redundant} == {
        "I": "0.083333 · b · h^3",
        "girth": "2 · b + 2 · h",
        "clear": "h - 50",
        "mass": "7.85 · b",
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ipe", "chs"])
def test_map_catalog_formula_errors_match(name):
    catalog = steel_catalog(name)
    values = {attribute: catalog[attribute] for attribute in catalog.attributes}
    redundant = map_catalog(catalog).redundant
    assert len(redundant) > 5
    for relation in redundant:
        actual = values[relation.attribute]
        errors = np.abs(eval(relation.formula.replace("·", "*").replace("^", "**"), dict(values)) - actual)
        assert (errors / (actual if relation.relative else np.ptp(actual))).max() == pytest.approx(
            relation.error, abs=1e-12
        )


@pytest.mark.slow
def test_map_catalog_independent_attributes_not_redundant():
    for rows in (4, 8, 15, 40):
        columns = np.random.default_rng(rows).uniform(1, 50, (10, rows))
        assert not map_catalog(Catalog({f"a{index}": column for index, column in enumerate(columns)})).redundant


@pytest.mark.slow
def test_substitutes_similar_at_every_size():
    catalog_map = map_catalog(steel_catalog("aisc-w"))
    for name in ("W6X9", "W8X31", "W14X90", "W36X652"):
        for substitute in catalog_map.near(name, 2):
            assert all(0.6 < 1 + substitute.differences[key].change < 1.6 for key in ("A", "Wy", "Wz")), (
                name,
                substitute.name,
            )


def test_substitutes_invariant_to_units_and_order():
    order = np.random.default_rng(0).permutation(len(B))
    other = Catalog({"b": B[order] / 25.4, "h": H[order] * 1e300}, names=np.array(NAMES)[order])
    expected = map_catalog(build_bar_catalog()).near("r45x90")
    actual = map_catalog(other).near("R45x90")
    assert [substitute.name for substitute in expected] == [substitute.name for substitute in actual]
    assert expected[0].name == "R45x60"
    assert expected[0].distance == pytest.approx(np.log(90 / 60) / np.log(300 / 40) / np.sqrt(2))
    assert expected[0].differences["h"].change == pytest.approx(-1 / 3)


def test_map_catalog_logarithmic_scale_selection():
    even = np.linspace(0.01, 1, len(B))
    columns = {"I": B * H**3, "even": even, "signed": H - 50, "melts [°C]": H, "Cw": np.where(B > 20, H**6, 0)}
    catalog_map = map_catalog(build_bar_catalog(**columns))
    assert catalog_map.to_json()["logarithmic"] == ["b", "h", "I", "Cw"]
    assert catalog_map.near("R45x90")[0].differences["melts"].change is None


@pytest.mark.slow
def test_map_catalog_reports_excluded_columns():
    count = len(B)
    rng = np.random.default_rng(0)
    columns = {
        "Article no.": 10_000 + 7 * rng.permutation(count),
        "supplier_id": rng.integers(3, size=count),
        "UDI": rng.permutation(count) + 1,
        "finish": ["hot", "cold"] * (count // 2),
        "E": [210] * count,
        "root": [3, 5] + [None] * (count - 2),
        "remark": [""] * count,
        "length": [f"{b:g} mm" for b in B],
        "teeth": np.arange(count) + 12,
    }
    catalog_map = map_catalog(build_bar_catalog(**columns))
    assert catalog_map.attributes == ("b", "h", "teeth")
    assert catalog_map.to_json()["left_out"] == dict.fromkeys(
        ["Article no.", "supplier_id", "UDI"], "an identifier"
    ) | {
        "finish": "text",
        "E": "constant",
        "root": "too many blanks",
        "remark": "empty",
        "length": "units in the cells; move them to the header",
    }
    assert map_catalog(build_bar_catalog(**columns), columns=["UDI", "root"]).attributes == ("UDI", "root")
    assert map_catalog(build_bar_catalog(**columns), ignore="Teeth").attributes == ("b", "h")
    assert map_catalog(Catalog({"ID": B, "OD": B + H}, names=NAMES)).attributes == ("ID", "OD")


def test_map_catalog_reports_missing_values():
    price = [*(B * H)]
    price[NAMES.index("R45x60")] = None
    price[0] = "on request"
    catalog_map = map_catalog(build_bar_catalog(price=price))
    assert catalog_map.to_json()["blanks"] == {"price": 2}
    assert "R20x40, R45x60" in catalog_map.notes[0]
    assert '"on request" in row 1' in catalog_map.notes[1]
    complete_map = map_catalog(build_bar_catalog(price=B * H))
    assert np.abs(catalog_map.points - complete_map.points)[1:].max() < 0.15
    incomplete, complete = (
        {substitute.name: substitute for substitute in mapped.near("R45x90", 99)}["R45x60"]
        for mapped in (catalog_map, complete_map)
    )
    assert incomplete.differences["price"].value is None
    assert incomplete.distance > complete.distance


def test_substitutes_exclude_part_without_values():
    catalog_map = map_catalog(Catalog({"A": [1, 2, None, 4, 5], "I": [1, 5, None, 9, 30]}, names="abcde"))
    assert {substitute.name for substitute in catalog_map.near("b")} == set("ade")
    with pytest.raises(InputError, match="no values to compare"):
        catalog_map.near("c")


def test_map_catalog_family_composition():
    parts = Catalog.read(MODEL_DIRECTORY / "catalogs" / "gao-105.csv")
    columns = {name: parts[name] for name in parts.attributes}
    catalog_map = map_catalog(
        Catalog(columns | {"stock": ["yes", "no", "no"] * 35, "shape": ["I"] * 40 + ["box"] * 65})
    )
    assert catalog_map.dimension == 2
    assert [(len(family.parts), family.kinds) for family in catalog_map.families] == [
        (53, {"box": 1}),
        (40, {"I": 1}),
        (12, {"box": 1}),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "dimension", "near"),
    [
        ("name,A,I\na,1,2\n", 0, []),
        ("name,A,I\na,1,2\nb,1,2\n", 0, ["b"]),
        ("name,A,I\na,1,2\nb,3,2\n", 1, ["b"]),
        ("name;A [cm²];A [in²]\na;1,5;2\nb;9,5;3\nc;1,5;2\n", 1, ["c", "b"]),
        ("name,A,I\na,1,\nb,2,\nc,,3\nd,,4\n", 2, ["b"]),
    ],
)
def test_map_command_tiny_catalog(text, dimension, near):
    Path("parts.csv").write_text(text, encoding="utf-8")
    result = json.loads(run_map("parts.csv", "--near", "a", "--json").stdout)
    assert (result["dimension"], [substitute["name"] for substitute in result["near"]]) == (dimension, near)


@pytest.mark.slow
def test_map_command_bundled_catalog():
    result = run_map("IPE", "--near", "ipe300", "--count", 2, "--columns", "A,Iy", "--columns", "Iz", "--out", "here")
    assert result.exit_code == 0
    for expected in (
        "18 parts with 3 attributes: intrinsic dimension 1",
        "11,767 (+41%)",
        "not equivalent",
        "Wy [cm3] *",
    ):
        assert expected in result.stdout
        assert expected in Path("here/report.html").read_text("utf-8")
    with Path("here/coordinates.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == list(steel_catalog("ipe").names)
    assert (np.diff([float(row["x1"]) for row in rows]) > 0).all()


@pytest.mark.slow
def test_map_command_sheet_with_name_column():
    with xlsxwriter.Workbook("book.xlsx") as book:
        for title, scale in (("old", 1), ("new", 2)):
            sheet = book.add_worksheet(title)
            for row, cells in enumerate([["size", "b, mm", "h"], *([600 + i, scale * B[i], H[i]] for i in range(12))]):
                sheet.write_row(row, 0, cells)
    result = json.loads(run_map("book.xlsx", "--sheet", "new", "--names", "size", "--near", "600", "--json").stdout)
    assert result["attributes"] == ["b", "h"]
    assert result["near"][0]["differences"]["b"]["original"] == 40


@pytest.mark.slow
def test_map_command_escapes_user_text():
    names = ["<script>x</script>", "=1+1", "[red]$a^$", "\x1b[31mred", "</svg>&"]
    with Path("parts.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[name, index**2, 9 - index, "<iframe>" * index] for index, name in enumerate(names)]
        csv.writer(file).writerows([["name", "<blink>$A^$", "[bold]I", "<video>"], *rows])
    result = run_map("parts.csv", "--near", "=1+1")
    assert "\x1b" not in result.stdout
    assert "[red]$a^$" in result.stdout
    assert "[bold]I" in result.stdout
    tags = set()
    texts = []
    links = []

    class PageParser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for key, value in attributes if key.endswith(("href", "src")))

        def handle_data(self, data):
            texts.append(data)

    PageParser().feed(Path("parts-map/report.html").read_text("utf-8"))
    assert "svg" in tags
    assert not tags & {"script", "iframe", "blink", "video"}
    assert texts.count("<script>x</script>") >= 2  # in the picture and in the table
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "'=1+1," in Path("parts-map/coordinates.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "cannot be read"),
        (["upn"], "no file or bundled catalog"),
        (["ipe", "--sheet", "A"], "no sheets"),
        (["ipe", "--near", "IPE 301"], "Did you mean"),
        (["ipe", "--columns", "A,Iyy"], 'Did you mean "Iy"'),
        (["ipe", "--columns", "shape"], "does not hold numbers"),
        (["ipe", "--columns", "A", "--ignore", "A"], "also to be ignored"),
        (["words.csv"], "needs a column of numbers"),
        (["coordinates.csv", "--out", "."], "would be overwritten"),
        (["coordinates.csv", "--out", "words.csv"], "cannot be written"),
    ],
)
def test_map_command_invalid_input(arguments, message):
    files = {Path("words.csv"): "name,colour\na,red\nb,blue\n", Path("coordinates.csv"): "name,A\na,1\nb,2\n"}
    for path, text in files.items():
        path.write_text(text)
    result = run_map(*arguments, "--json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert {path: path.read_text() for path in Path().iterdir()} == files
