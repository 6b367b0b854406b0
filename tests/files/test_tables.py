import csv
import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from designfold import Catalog, InputError
from designfold.files import read_table, write_table

NAMES = ("IPE 80", "007", "NA")
AREAS = [7.64, 10.3, 1320.5]
INERTIAS = [80.1, 171, 318]
CLEAN_CSV = "name,A,Iy\nIPE 80,7.64,80.1\n007,10.3,171\nNA,1320.5,318\n"
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


def read_catalog_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return Catalog.read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        GERMAN_CSV,
        GERMAN_CSV.replace("1320", "1.320"),
        GERMAN_CSV.replace("1320", "1\u00a0320"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", ", "),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace("\n", "\n,,\n\n"),
        CLEAN_CSV.replace("1320.5", '"1,320.5"'),
        CLEAN_CSV.replace("1320.5", "1.3205D+03"),
        CLEAN_CSV.replace("IPE 80", "IPE\u00a080"),
        CLEAN_CSV.replace("name,A,Iy", "Section,a,IY"),
        CLEAN_CSV + "Total,1338.44,569.1\n",
        CLEAN_CSV + "# from the maker's list\n",
        "Steel sections\n\n" + CLEAN_CSV,
        "Sections, hot rolled, 2024\nRevision:,3,\n" + CLEAN_CSV,
        "Sections, hot rolled\n" + GERMAN_CSV,
        "sep=;\n" + GERMAN_CSV,
    ],
)
def test_catalog_read_irregular_file_matches_clean_file(tmp_path, text):
    catalog = read_catalog_text(tmp_path, text)
    assert (catalog.names, list(catalog["A"]), list(catalog["Iy"])) == (NAMES, AREAS, INERTIAS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "header",
    [
        "name;A [cm²];Iy [cm4]",
        "name;A (cm²);Iy (cm4)",
        "name;A_cm²;Iy / cm4",
        "name;A;Iy\n;cm²;cm4",
        "name;A;Iy\n-;[cm²];[cm4]",
    ],
)
def test_catalog_read_detects_units_and_encoding(tmp_path, header, encoding):
    catalog = read_catalog_text(tmp_path, GERMAN_CSV.replace("name;A;Iy", header).replace("NA", "Träger Ø"), encoding)
    assert (catalog.units, catalog.names[2], list(catalog["A"])) == ({"A": "cm²", "Iy": "cm4"}, "Träger Ø", AREAS)


def test_catalog_read_does_not_mistake_utf8_for_cp1252(tmp_path):
    rows = "".join(f"n{row},,,{'−' if row == 0 else ''}15,\n" for row in range(70))
    assert read_catalog_text(tmp_path, "name,fx,fy,fz,note\n" + rows)["fz"][0] == -15


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    values=st.lists(st.lists(st.integers(1, 10**6), min_size=3, max_size=3), min_size=1, max_size=5),
    width=st.integers(1, 3),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,"]),
    title=st.sampled_from(["", "Sections\n", "Tubes, hot finished\n\n", "Rev. 2; draft\n"]),
    name=st.sampled_from(["P{}", "CHS 48,3x{}", 'L2"x{}', "{},5", "O'Neil {}", "Ø{} – 1/2"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_catalog_read_round_trips_any_dialect(tmp_path_factory, values, width, dialect, title, name, encoding):
    text = io.StringIO()
    numbers = np.array(values)[:, :width] / 100
    cells = [
        [name.format(index), *(f"{x:.2f}".replace(".", dialect[1]) for x in row)] for index, row in enumerate(numbers)
    ]
    csv.writer(text, delimiter=dialect[0]).writerows([["name", "A", "Iy", "Iz"][: width + 1], *cells])
    catalog = read_catalog_text(tmp_path_factory.getbasetemp(), title + text.getvalue(), encoding)
    assert list(catalog.names) == [row[0] for row in cells]
    assert np.array_equal([catalog[key] for key in catalog.attributes], numbers.T)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,A\nP1,"1,138"\n', r'row 2 \(P1\), column "A": "1,138" could be 1.138 or 1138'),
        ("name;A\nP1;1.138\n", "could be 1.138 or 1138"),
        ("name,A\nP1,1,62\nP2,1,8\n", '"62" lies beyond the last header'),
        ("name,A\nP1,1\n\nP2,n/a\n", r'row 4 \(P2\), column "A": "n/a" is not a number'),
        ("name,A\nP1,1\nP2,inf\n", "is not a number"),
        ("name,A\nP1,1\nP2,\n", "the cell is empty"),
        ("name,A,A\nP1,1,2\n", 'could each be "A"'),
        ("name,A [cm2]\n,mm2\nP1,1\n", 'the row below says "mm2"'),
        ("name,A\n", "no rows under the header"),
        ("", "the table is empty"),
    ],
)
def test_catalog_read_error_names_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_catalog_text(tmp_path, text)["A"]


def test_decimal_mark_is_inferred_from_other_cells(tmp_path):
    assert list(read_catalog_text(tmp_path, "name;A\nP;1,138\nQ;2,5\n")["A"]) == [1.138, 2.5]
    assert list(read_catalog_text(tmp_path, 'name,A,I\nP,"1,138",0.5\n')["A"]) == [1138]


def test_column_lookup_prefers_exact_case(tmp_path):
    catalog = read_catalog_text(tmp_path, "name,iy,Iy,b,B\nP,1,2,3,4\n")
    assert [catalog[key][0] for key in ("iy", "Iy", "b", "B")] == [1, 2, 3, 4]
    with pytest.raises(InputError, match="could each be"):
        catalog["IY"]


def test_header_detection_without_expected_names(tmp_path):
    catalog = read_catalog_text(
        tmp_path, "Solvents\n\nsolvent,density,boils\n,kg/m3,K\nwater,998,373\nglycol,1110,470\n"
    )
    assert (catalog.names, catalog.attributes) == (("water", "glycol"), ("density", "boils"))


def test_catalog_read_workbook_selects_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Notes", "None yet"])
        sheet = book.add_worksheet("Sections")
        rows = [["Sections"], [], ["Name", "A"], ["", "cm²"], [22, 7.64], ["007", "10,3"]]
        for line, row in enumerate(rows, 1):
            sheet.write_row(line, 1, row)
    catalog = Catalog.read(tmp_path / "t.xlsx")
    assert (catalog.names, list(catalog["A"]), catalog.units) == (("22", "007"), [7.64, 10.3], {"A": "cm²"})
    assert catalog.table.line_numbers == (6, 7)
    with pytest.raises(InputError, match=r'no sheet "Section"\. Did you mean "Sections"'):
        Catalog.read(tmp_path / "t.xlsx", sheet="Section")


def test_write_table_escapes_formula_text(tmp_path):
    names = ["=1+1", "@x", "-top", "'=y", 'a,"b"']
    write_table(tmp_path / "t.csv", ["name", "A"], [[name, -1.5] for name in names])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert read_table(tmp_path / "t.csv").get_column("name").texts == names


def test_catalog_from_data_frame():
    frame = pd.DataFrame({"Section": ["a", "b"], "A [cm2]": [1, 2], "maker": ["x", "x"]})
    for catalog in (Catalog(frame), Catalog(frame.set_index("Section"))):
        assert (catalog.names, catalog.attributes, catalog.units) == (("a", "b"), ("A",), {"A": "cm2"})
        assert (catalog.part("b")["A"], catalog.part("b")["maker"]) == (2, "x")
    with pytest.raises(InputError, match="lengths"):
        Catalog({"A": [1, 2], "I": [1]})
