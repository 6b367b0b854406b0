"""Irregular input files give the same result as clean ones, or an error that names the cause."""

import csv
import json
import re
import zipfile
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from support.trusses import build_triangle_model

from designfold import (
    Catalog,
    InputError,
    build_structure,
    check,
    read_design,
    read_sample,
    read_structure,
    read_study,
    steel_catalog,
)
from designfold.files import Column, read_document, read_table, write_table
from designfold.files.numbers import BLANK_CELLS, parse_column_candidates, parse_number_candidates
from designfold.files.tables import grids, workbook_reader
from designfold.files.tables.workbook_writer import write_workbook
from designfold.regions.reading.tables import read_points
from designfold.simulators.outputs import read_outputs

SEEDED_SETTINGS = settings(max_examples=150, derandomize=True, deadline=None, database=None)
DESIGN = {"rafters": "L", "tie": "M"}
MASS = 7850 * (5 * 1e-3 + 4 * 6e-4)
RAFTER_UTILIZATION = 100e3 / 2 * 2.5 / 1.5 / 1e-3 / 150e6  # the rafters' utilization


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_input_file(text, name="t.csv"):
    Path(name).write_bytes(text.encode())
    return name


def read_text_rows(text, expect=("name",)):
    table = read_table(write_input_file(text), expected_columns=expect)
    return [list(row) for row in zip(*(column.texts for column in table.columns), strict=True)]


def assert_triangle_results(model, design=DESIGN):
    assessment = check(build_structure(model), design)
    assert (assessment.objectives["mass"], assessment.utilization) == pytest.approx((MASS, RAFTER_UTILIZATION))


@pytest.mark.parametrize("first_row", ["M1,N1,N2,G1", "m,N,G,t", "T1,in,ft,kN", "[a],b,c,d"])
def test_read_table_first_row_of_names_is_not_unit_row(first_row):
    assert read_text_rows(f"id,start,end,group\n{first_row}\nM2,N2,N3,G1\n", ["id"])[0] == first_row.split(",")


@pytest.mark.parametrize("units", [",rpm,°C", "-,1/min,K", "unit,[rpm],(°C)", ",m,%"])
def test_catalog_read_accepts_any_unit_row(units):
    catalog = Catalog.read(write_input_file(f"name,n,T\n{units}\nP,1,2\n"))
    assert catalog.names == ("P",)
    assert list(catalog.units.values()) == re.sub(r"[\[\]()]", "", units).split(",")[1:]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,3,30", "Total mass:,,,30.1", "Sum,kg,3,30", "Average,,1.5,15\nTotal,,3,30", "Total,,7,70",
        "Source: the maker's list", "* not stocked", "```", "name,maker,A,m", "# sold out, 2024",
    ],
)  # fmt: skip
def test_read_table_drops_totals_footnotes_and_repeated_headers(footer):
    assert [row[0] for row in read_text_rows(f"name,maker,A,m\nP,x,1,10\nQ,y,2,20\n{footer}\n")] == ["P", "Q"]


@pytest.mark.parametrize(
    "last_rows",
    ["Average,x,5,9", "Total,x,5,9", "Total Quartz,,5,9", "Total,x,3,9\nTotal,x,3,9", "Summit,,3,30", "none,,,"],
)
def test_read_table_keeps_data_row_named_like_total(last_rows):
    assert read_text_rows(f"name,maker,A,m\nP,x,1,10\nQ,y,2,20\n{last_rows}\n")[2:] == [
        r.split(",") for r in last_rows.split("\n")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,A,m\nDead,3,1\nTotal,3,100\n", 'row 3: it is called "Total", but its numbers are not the sums'),
        ('name,A,note\nP,1,"big\nQ,2,\n', "row 2: .* runs on into the rows below it"),
        ('name,A,note\nP,1,x\nQ,2,"\nR,3,"\nS,4,y\n', "row 3: .* runs on into the rows below it"),
        ('name, A, note\nP, 1, "big\nQ, 2, x\n', "row 2: .* never closed"),
        ("name\tA\tI\nP\t1.250\t7,5\n", '"1.250" could be 1.25 or 1250'),
        ("name,A\nP,1\nQ,\nR,x\n", r'row 3 \(Q\), column "A": the cell is empty. See also row 4 \("x"\)'),
    ],
)
def test_catalog_read_rejects_ambiguous_table(text, message):
    with pytest.raises(InputError, match=message):
        Catalog.read(write_input_file(text))["A"]


def test_read_table_row_longer_than_field_size_limit():
    titles = [f"{'x' * 200}{index}" for index in range(700)]
    assert read_text_rows(f"name,{','.join(titles)}\nP{',1' * 700}\n") == [["P", *"1" * 700]]


def test_read_table_long_table_keeps_rows_and_line_numbers():
    lines = [f"P{row},{row},{'x' * (row > 1200)}" if row % 97 else "" for row in range(2, 1500)]
    table = read_table(write_input_file("\n".join(["name,line,note", *lines])))
    assert (
        table.parse_numbers(table.get_column("line")).tolist()
        == list(table.line_numbers)
        == [n for n in range(2, 1500) if n % 97]
    )
    cells = [column.cells[row] for row in (700, -1, 0) for column in table.columns[::2]]
    assert cells == [f"P{table.line_numbers[700]}", "", "P1499", "x", "P2", ""]


def test_read_table_multiline_cell():
    assert read_text_rows('name,note\nP,"one,\ntwo, three"\nQ,x\n') == [["P", "one,\ntwo, three"], ["Q", "x"]]


@pytest.mark.parametrize(
    "text",
    [
        "solvent,family,density\nwater,polar,\nglycol,polar,1110\n",
        "solvent,family,density\nwater,polar,n/a\nglycol,polar,1110\n",
        "solvent,family,density\nwater,profile,998\nglycol,polar,1110\n",
        "Name,Solvents\nname,family,density\nwater,polar,998\nglycol,polar,1110\n",
    ],
)
def test_header_detection_skips_titles_and_data_rows(text):
    assert Catalog.read(write_input_file(text)).names == ("water", "glycol")


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("tan(a)", "tan(a)", ""), ("log10(P) [-]", "log10(P)", "-"), ("2 sin(t)", "2 sin(t)", ""),
        ("max(stress)", "max(stress)", ""), ("max(mm)", "max", "mm"), ("T(K)", "T", "K"), ("Titan(kg)", "Titan", "kg"),
        ("k [W/(m K)]", "k", "W/(m K)"), ("cp (J/(kg K))", "cp", "J/(kg K)"), ("sensor T1", "sensor T1", ""),
        ("flow N2", "flow N2", ""), ("q kN/m1", "q", "kN/m1"),
    ],
)  # fmt: skip
def test_column_header_splits_into_name_and_unit(header, name, unit):
    assert (Column.from_header(header).name, Column.from_header(header).unit) == (name, unit)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("pipe,OD,ID\nDN20,27,22\nDN25,34,27\n", ("DN20", "DN25")),
        ("ID [mm],t\n22,2\n27,3\n", ("1", "2")),
        ("I.D.,t\n21.7,2\n27.3,3\n", ("1", "2")),
        ("ID,t\n22,2\n27,3\n", ("22", "27")),
        ("ID,OD\nP,27\nQ,34\n", ("P", "Q")),
    ],
)
def test_catalog_inner_diameter_is_not_name_column(text, names):
    catalog = Catalog.read(write_input_file(text))
    assert catalog.names == names
    assert len(catalog.attributes) == (1 if names[0] in ("22", "P") else 2)


def test_read_table_workbook_gives_displayed_values():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet("Loads")
        hidden = book.add_worksheet("Old")
        for worksheet in (sheet, hidden):
            worksheet.write_row(0, 0, ["case", "node", "fx", "fy", "fz"])
            worksheet.write_column(1, 1, [1, 2])
        hidden.hide()
        sheet.merge_range("A2:A3", "wind")
        sheet.write_formula("C2", "=1/0", None, "#DIV/0!")
        sheet.write_formula("D3", "=2*3")
        sheet.write_formula("E3", "=2*3", None, 6)
    table = read_table("t.xlsx", expected_columns=["case"])
    assert table.get_column("case").texts == ["wind", "wind"]
    assert table.parse_numbers(table.get_column("fz"), allow_blanks=True)[1] == 6
    for name, message in (("fx", '"#DIV/0!" is not a number'), ("fy", r"=2\*3 \(never calculated\)")):
        with pytest.raises(InputError, match=message):
            table.parse_numbers(table.get_column(name), allow_blanks=True)
    assert len(read_table("t.xlsx", sheet="OLD")) == 2


@pytest.mark.slow
def test_read_table_rejects_table_over_size_limits(monkeypatch):
    for text, limit_name in (("a\n" + "\n" * grids.MAX_ROWS, "rows"), ("a," * grids.MAX_COLUMNS + "\n1\n", "columns")):
        with pytest.raises(InputError, match=f"more than .* {limit_name}"):
            read_table(write_input_file(text))
    with pytest.raises(InputError, match="50,000,000 cells"):
        read_table(write_input_file("a,b\n" + "1,2\n" * 4_000 + "," * 16_000))
    with pytest.raises(InputError, match="field larger"):
        read_table(write_input_file("a,b\n" + "1" * 200_000 + ",2\n"))
    with Path("t.csv").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(InputError, match="the limit is 200,000,000"):
        read_table("t.csv")
    with xlsxwriter.Workbook("far.xlsx") as book:
        book.add_worksheet().write_column("XFD1048575", ["x", "y"])
        book.worksheets()[0].write("A1", "a")
    with pytest.raises(InputError, match="far from the table"):
        read_table("far.xlsx")
    monkeypatch.setattr(workbook_reader, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile("far.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", " " * 10**6)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table("far.xlsx")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.json", '{"a": ' + "[" * 60 + "]" * 60 + "}", "nested more than 50 deep"),
        ("m.toml", "a = " + "[" * 9999 + "]" * 9999, "nested more than 50 deep"),
        ("m.toml", 'a = 1\rtitle =\u00a0"x"', r"line 2, .*title =\\xa0"),
        ("m.json", '// a roof\n{"a": 1}', "line 1 .*// a roof"),
    ],
    ids=range(4),
)
def test_read_document_error_quotes_invalid_text(name, text, message):
    with pytest.raises(InputError, match=message):
        read_document(Path(write_input_file(text, name)))


def test_build_structure_is_case_insensitive():
    write_input_file("ID;X;Y\nA;0;0\nB;4;0\nTop;2;1,5\n", "nodes.csv")
    write_input_file("Case,Node,FY,Member,Self weight\nP,TOP,-1E5,-,0.0\n", "loads.csv")
    model = build_triangle_model(nodes="nodes.csv", loads={"Source": "loads.csv"}, minimize="Mass", structure="Truss")
    model["groups"][0] |= {"catalog": "BARS", "material": "Steel"}
    model["supports"][1] = {"Node": "b", "Fix": "Y"}
    model["limits"] = [{"Check": "Stress", "Tension": 200e6, "COMPRESSION": 150e6}]
    design, _ = read_design(write_input_file("GROUP,Section\nRAFTERS,l\nTie,m\n"))
    assert_triangle_results({key.title(): value for key, value in model.items()}, design)


def test_build_structure_merges_or_rejects_load_case_spellings():
    loads = [{"case": case, "node": "top", "fy": -50e3} for case in ("Snow", "snow")]
    assert_triangle_results(build_triangle_model(loads=loads, combinations=[{"name": "all", "factors": {"snow": 1}}]))
    assert_triangle_results(
        build_triangle_model(loads=loads, combinations=[{"name": "all", "factors": {"snow": 0.5, "Snow": 1.5}}])
    )
    with pytest.raises(InputError, match='"Snow" and "snow" could be one'):
        build_structure(build_triangle_model(loads=loads))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"materials": {"steel": {"E": 2e11, "density": 7850, "g": 9.81}}}, 'no key "g"'),
        ({"title": "a", "Title": "b"}, '"title" is given twice'),
        ({"combinations": [{"name": "c", "factors": {"P": 1, "p": 2}}]}, '"P" is given twice'),
        ({"members": [{}] * 200_001}, "members: there are 200,001"),
        ({"members": "t.csv"}, 'row 3 .* starts with "#"'),
        (
            {
                "structure": "frame",
                "members": [
                    m | {"span": span} for m, span in zip(build_triangle_model()["members"], "Bbc", strict=True)
                ],
            },
            'span "b" meets the span "B"',
        ),
    ],
)
def test_build_structure_rejects_ambiguous_model(changes, message):
    write_input_file("id,start,end,group\n1,a,top,rafters\n#2,b,top,rafters\n3,a,b,tie\n")
    with pytest.raises(InputError, match=message):
        build_structure(build_triangle_model(**changes))


def test_catalog_file_takes_precedence_over_bundled_name():
    assert Catalog.read("IPE").names == steel_catalog("ipe").names
    write_input_file("name,A\nL,1e-3\nM,6e-4\n", "pipe")
    write_input_file(json.dumps(build_triangle_model(catalogs={"bars": "pipe"})), "m.json")
    assert check(read_structure("m.json"), DESIGN).objectives["mass"] == pytest.approx(MASS)


def test_read_study_accepts_bundled_catalog():
    text = 'Minimize = ["sag "]\nrules = ["beam.Iy >= 8000"]\n[Variables]\nbeam = { Catalog = "ipe" }'
    study = read_study(write_input_file(text, "s.toml"))
    assert all(run.design["beam"]["depth"] >= 300 for run in study.ask(2)[0])
    assert list(study.problem.objectives) == ["sag"]


@pytest.mark.slow
def test_study_tell_deduplicates_rounded_runs():
    study = read_study(write_input_file('minimize = "y"\n[variables]\nx = { low = -1, high = 1 }', "s.toml"))
    runs = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    runs[100:200] = runs[0]  # repeats
    runs[200:, 1] = 1  # equal results
    for digits, row_step, new_count in ((17, 1, 300), (15, -1, 0), (6, 1, 0)):
        np.savetxt("t.csv", runs[::row_step], f"%.{digits}g", ",", header="x,y", comments="")
        summary = study.tell("t.csv")
        assert (len(summary.new_runs), summary.known_count, summary.corrected_runs) == (new_count, 300 - new_count, [])
    np.savetxt("t.csv", runs * [1, 1.0001], delimiter=",", header="x,y", comments="")
    assert len(study.tell("t.csv").new_runs) == 300


def test_read_outputs_accepts_nonstandard_json():
    write_input_file('{"mass": 1.5D+01, "spare": -nan, "far": inf, "ok": True, "nan": "True",}', "results.json")
    outputs = read_outputs(Path(), {}, include_results_file=True)
    np.testing.assert_equal(outputs, {"mass": 15, "spare": np.nan, "far": np.nan, "ok": 1})


def test_read_sample_merges_category_spellings():
    fluids = ["water", "WATER", "water", "Öl", normalize("NFD", "Öl"), "Öl", "Co", "CO"] * 2
    write_input_file(
        "fluid,result\n" + "".join(f"{fluid},{('ok', 'ng')[row > 9]}\n" for row, fluid in enumerate(fluids))
    )
    sample = read_sample("t.csv", label="result")
    assert sample.inputs[0].levels == ("CO", "Co", "water", "Öl")
    assert sample.points[:8, 0].tolist() == [2, 2, 2, 3, 3, 3, 1, 0]
    assert [*read_points(write_input_file("Fluid\nWater\n"), sample.inputs)[1].values()] == [2]


@pytest.mark.parametrize(
    ("limit", "passed"),
    [("R² / tan(a) > 1", [1, 0, 1]), ("2theta in [10, 30]", [1, 0, 1]), ("not 2THETA != 20", [0, 1, 0])],
)
def test_read_sample_limits_accept_irregular_column_names(limit, passed):
    write_input_file("x,R²,tan(a),2theta\n0.5,1,0,10\n1.5,1,1,20\n2.5,3,2,30\n")
    assert read_sample("t.csv", limits=[limit]).passed.tolist() == passed


def test_catalog_treats_pandas_na_as_blank():
    catalog = Catalog(pd.DataFrame({"A": pd.array([1, None, None], dtype="Int64")}))
    assert catalog.attributes == ("A",)
    assert catalog.table.columns[0].cells == (1, "", "")


@pytest.mark.slow
@SEEDED_SETTINGS
@given(st.lists(st.text("0019.,e- −d'—\n", max_size=6) | st.sampled_from(["1,138", "1.138", "2,5", ""]), min_size=1))
def test_parse_column_candidates_matches_cell_by_cell_parsing(cells):
    for mark, values in parse_column_candidates(cells).items():
        expected = [np.nan if cell in (*BLANK_CELLS, "−") else parse_number_candidates(cell)[mark] for cell in cells]
        np.testing.assert_array_equal(values, expected)


@pytest.mark.slow
@SEEDED_SETTINGS
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=4),
    marks=st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u202f"), (".", "'")]),
    separator=st.sampled_from(",;\t|"),
    above=st.sampled_from([[], [["Parts"], []], [["Made by", "us"]], [["# a list"]]]),
    below=st.sampled_from([[], [[], [""] * 3], [["Note: prices may change"]]]),
    margin=st.integers(0, 2),
    change_case=st.sampled_from([str.lower, str.upper]),
)
def test_catalog_read_is_independent_of_layout_and_number_format(
    cents, marks, separator, above, below, margin, change_case
):
    texts = [f"{cent / 100:,.2f}".translate(str.maketrans({".": marks[0], ",": marks[1]})) for cent in cents]
    rows = [
        [change_case("name"), change_case("load"), change_case("kind")],
        *([f"N{index}", text, "m"] for index, text in enumerate(texts)),
    ]
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        padded = ([""] * margin + row + [""] * margin for row in (*rows, *below))
        csv.writer(file, delimiter=separator).writerows([*above, *padded])
    assert Catalog.read("t.csv")["load"].tolist() == [cent / 100 for cent in cents]


@pytest.mark.slow
@SEEDED_SETTINGS
@given(st.text("aN1,;\t\"' \n\r#.-[]()m", max_size=30), st.booleans())
def test_read_table_arbitrary_text_gives_table_or_input_error(text, spaces):
    try:
        table = read_table(
            write_input_file(text), expected_columns=["a"], header=None if spaces else True, allow_whitespace=spaces
        )
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert len(table)
        assert {len(column.cells) for column in table.columns} == {len(table)}


@pytest.mark.slow
@settings(SEEDED_SETTINGS, max_examples=40)
@given(st.lists(st.text("=+-@'\"{}A1,; \t", min_size=1, max_size=5), min_size=1, max_size=8))
def test_write_table_arbitrary_text_round_trips_as_text(texts):
    header = ["row", "text"]
    rows = [[row, cell] for row, text in enumerate([*texts, "{=A1}"]) for cell in (text, np.str_(text))]
    write_table(Path("t.csv"), header, rows)
    write_workbook(Path("t.xlsx"), {"t": (header, rows)})
    with Path("t.csv").open(newline="") as file:
        assert not any(row[1].lstrip().startswith(tuple("=+-@")) for row in csv.reader(file))
    assert b"<f" not in zipfile.ZipFile("t.xlsx").read("xl/worksheets/sheet1.xml")
    read_texts = read_table("t.csv", expected_columns=["row"]).get_column("text").texts
    assert [text.strip() for text in read_texts] == [text.strip() for _, text in rows]
