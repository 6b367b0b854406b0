"""Section tables as manufacturers publish them, and catalogs with repeated names."""

import shutil
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from support.studies import run_cli, run_cli_json

from designfold import Catalog, Choice, InputError, build_structure, check, minimize, size, steel_catalog
from designfold.files import parse_unit, read_table

SAMPLES = Path(__file__).parents[1] / "samples" / "tables"
MODEL = tomllib.loads((SAMPLES / "truss.toml").read_text("utf-8"))
# Each rafter is 5 m long and carries 500 kN.
EULER_RATIO = 500 / (np.pi**2 * 210e6 * 481e-8 / 5**2)
TUBES = [("CHS 88.9x4", 10.7, 96), ("CHS 139.7x5", 21.2, 481), ("CHS 193.7x5", 29.6, 1320)]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_model(source, **changes):
    return build_structure(MODEL | {"catalogs": {"sections": source}} | changes)


def compute_euler_ratio(source, section="CHS 139.7x5"):
    structure = build_model(source, limits=[{"check": "buckling"}], second_order=False)
    return check(structure, {"rafters": section, "tie": section}).members[0].utilization


def get_attributes(source, section, names):
    """Return a section's attributes in centimetres, as a formula sees them."""
    limits = [{"check": "formula", "name": "all", "utilization": " + ".join(names)}]
    options = build_model(source, limits=limits).groups[0].candidates
    row = options.catalog.part(section).row
    powers = {"A": 2, "I": 4, "J": 4, "W": 3, "Z": 3, "C": 6}
    return {name: options.attributes[name][row] * 100 ** powers.get(name[0], 1) for name in names}


def write_csv(header, rows=TUBES):
    Path("t.csv").write_text(header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
    return "t.csv"


def write_sheets(**sheets):
    with xlsxwriter.Workbook("t.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return "t.xlsx"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["descriptive-headers", "duplicate-headers", "multirow-header", "unlabeled-column"])
def test_sample_table_gives_euler_load_and_design(name):
    source = str(SAMPLES / f"{name}.csv")
    assert compute_euler_ratio(source) == pytest.approx(EULER_RATIO, rel=0.003)
    assert size(build_model(source)).design["rafters"] == "CHS 193.7x5"


@pytest.mark.parametrize(
    "header",
    [
        "Profile,Cross-sectional area (cm²),Moment of inertia (cm⁴)",
        "Profil,Fläche A [cm2],Trägheitsmoment I [cm4]",
        "Profile,Area A [×102 mm2],Second moment of area I [×104 mm4]",
        "Designation,Area of section,Second moment of area\n,A,I\n,cm2,cm4",
        "Designation,Area of section,Second moment of area\n,cm2,cm4\n,A,I",
        "Designation,A,I\n,mm2,mm4\n,x102,x104",
        "Tubes,,\nProject:,Shed,\nname,A [cm2],I [cm4]",
    ],
)
def test_header_spelling_gives_euler_load(header):
    assert compute_euler_ratio(write_csv(header)) == pytest.approx(EULER_RATIO)


@pytest.mark.parametrize(("strong", "weak"), [("y-y", "z-z"), ("x-x", "y-y")])
def test_grouped_header_with_split_designation_gives_attributes(strong, weak):
    axes = [f"Axis {strong}", f"Axis {weak}"]
    rows = [
        ["Beams: dimensions and properties"],
        [],
        ["Section designation", "", "Dimensions", "", "", "", "", "", "Properties"],
        ["", "", "Mass per metre", "Depth of section", "Width of section", "Thickness", "", "Root radius",
         "Second moment of area", "", "Elastic modulus", "", "Warping constant", "Area of section"],
        ["", "", "", "", "", "Web", "Flange", "", *axes, *axes],
        ["", "", "", "D", "B", "t", "T", "r", "", "", "", "", "H", "A"],
        ["", "", "kg/m", "mm", "mm", "mm", "mm", "mm", "cm4", "cm4", "cm3", "cm3", "dm6", "cm2"],
        ["300 x 150", "x 42", 42.2, 300, 150, 7.1, 10.7, 15, "8,356", "603.8", 557, 80.5, 0.126, 53.8],
        ["", "x 36", 36.5, 297, 150, 6.1, 9.2, 15, "7,173", "519.0", 483, 69.2, 0.107, 46.5, "", 7],
        [],
        ["These values were typed for a test of the reader."],
    ]  # fmt: skip
    expected = {"A": 46.5, "Iy": 7173, "Iz": 519, "Wy": 483, "Wz": 69.2, "Cw": 107e3, "depth": 29.7, "tf": 0.92}
    assert get_attributes(write_sheets(beams=rows), "300 x 150 x 36", expected) == pytest.approx(expected)


@pytest.mark.parametrize("systems", [("in",), ("mm",), ("in", "mm"), ("mm", "in")])
def test_aisc_layout_gives_attributes_in_either_system(systems):
    names = ["W14X90", "W12X26", "W8X31"]
    parts = [steel_catalog("aisc-w").part(name) for name in names]
    header = ["Type"]
    rows = [["W"] for _ in parts]
    for system in systems:
        header += ["AISC_Manual_Label", "W", "A", "Ix", "rx", "Iy"]
        weight, length, scale = (3.403, 1, 1) if system == "in" else (7.85e-3, 25.4, 1e-6)
        for row, part in zip(rows, parts, strict=True):
            area = part["A"] * length**2
            inertias = [part[name] * length**4 * scale for name in ("Iy", "Iz")]
            row += [part.name, weight * area, area, inertias[0], length * np.sqrt(part["Iy"] / part["A"]), inertias[1]]
    readme = [["Column", "Variable", "Meaning"], ["F", "A", "The area of the section. " * 5], ["G", "d", "Depth"]]
    expected = {"A": 7.65 * 2.54**2, "Iy": 204 * 2.54**4, "Iz": 17.3 * 2.54**4}
    source = write_sheets(Readme=readme, Database=[header, *rows])
    assert get_attributes(source, "W12X26", expected) == pytest.approx(expected)


def test_repeated_column_with_other_values_is_resolved_by_named_key():
    source = write_csv("name,A [cm2],I [cm4],A [cm2]", [(*row, row[1] / 2) for row in TUBES])
    with pytest.raises(InputError, match=r'columns = { "A" = "A \[cm2\] \(column 2\)" }'):
        build_model(source)
    assert compute_euler_ratio({"source": source, "columns": {"A": "A [cm2] (column 2)"}}) == pytest.approx(EULER_RATIO)


@pytest.mark.parametrize("header", ["Bøjningsinertimoment [cm4]", "stiffness", "MOI (quartic)"])
def test_unread_column_never_disables_buckling(header):
    source = write_csv(f"name,A [cm2],{header}")
    with pytest.raises(InputError, match=r"could not be recognised.*columns = { I ="):
        build_model(source)
    named = {"source": source, "columns": {"I": header}, "units": {"I": "cm4"}}
    assert compute_euler_ratio(named) == pytest.approx(EULER_RATIO)
    assert "buckling" in size(build_model({"source": source, "ignore": [header]})).not_checked


def test_unread_lower_second_moment_is_rejected():
    source = write_csv("name,A [cm2],I [cm4],schwache Achse [cm4]", [(*row, row[2] / 3) for row in TUBES])
    with pytest.raises(InputError, match='"schwache Achse" could not be recognised'):
        build_model(source)


def test_mass_and_price_do_not_count_as_unread():
    assert "buckling" in size(build_model(write_csv("name,A [cm2],G [kg/m]"))).not_checked


def test_isolated_values_and_series_headings_are_skipped():
    rows = [["name", "A [cm2]", "I [cm4]", "G [kg/m]"], ["Hot-finished"], *([*row, 1] for row in TUBES), [""] * 6 + [3]]
    rows[2] += ["", 12.5]
    assert compute_euler_ratio(write_sheets(tubes=rows)) == pytest.approx(EULER_RATIO)


@pytest.mark.parametrize("first_row", ["P0,n/a,n/a,n/a", "P0,1O,2O,3O", "P0,ask,ask,ask"])
def test_invalid_first_row_is_not_read_as_header(first_row):
    assert (
        len(read_table(write_csv(f"name,A,I,G\n{first_row}", [(*row, 1) for row in TUBES]), expected_columns=["A"]))
        == 4
    )


@pytest.mark.parametrize(
    ("unit", "expected"), [("×106 mm4", 1e-6), ("103 mm3", 1e-6), ("mm4 x 10^4", 1e-8), ("x109 mm6", 1e-9)]
)
def test_flattened_exponent_is_a_power_of_ten(unit, expected):
    assert parse_unit(unit)[0] == pytest.approx(expected)


def test_ods_cell_merged_downwards_counts_in_each_row():
    def build_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    rows = [
        build_cell("node") + build_cell("fy"),
        build_cell("a") + build_cell("-5", 'table:number-rows-spanned="2"'),
        build_cell("b") + "<table:covered-table-cell/>",
    ]
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    namespaces = " ".join(f'xmlns:{name}="{prefix}:{name}:1.0"' for name in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="loads">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table("t.ods").get_column("fy").texts == ["-5", "-5"]


@pytest.mark.slow
def test_duplicate_names_are_disambiguated():
    source = str(SAMPLES / "repeated-names.csv")
    assert run_cli_json("map", source, "--near", "M-20")["near"][0]["name"] == "M-30 (cells = 3)"
    assert (
        "Take one of: M-10 (cells = 2), M-10 (cells = 3)"
        in run_cli("map", source, "--near", "M-10", expected_status=2).stderr
    )


def test_journal_with_row_numbers_for_repeated_names_resumes():
    shutil.copy(SAMPLES.parent / "journal-row-numbers.jsonl", "journal.jsonl")
    variables = {"motor": Choice(Catalog.read(SAMPLES / "repeated-names.csv"))}
    result = minimize(lambda design: 999, variables, budget=3, journal="journal.jsonl")
    motors = [trial.design["motor"] for trial in result.trials]
    assert [trial.objective for trial in result.trials] == [motor["mass_g"] + motor["cells"] for motor in motors]
    assert len(motors) == 3


@pytest.mark.parametrize(
    ("header", "suffix"), [("Radius of gyration v-v [mm]", " mm"), ("Smallest gyration radius (oblique) [mm]", "")]
)
def test_unread_lower_radius_of_gyration_is_rejected(header, suffix):
    rows = "".join(f"{name},{area},{inertia},15{suffix}\n" for name, area, inertia in TUBES)
    Path("angles.csv").write_text(f"name,A [cm2],I [cm4],{header}\n{rows}", encoding="utf-8")
    with pytest.raises(InputError, match=r"lower second moment.*columns = \{ rv = "):
        build_model("angles.csv")


@pytest.mark.parametrize("header", ["Iweak", "Smallest gyration radius"])
def test_unread_inertia_without_unit_is_rejected(header):
    rows = "".join(f"{name},{area},{inertia},15\n" for name, area, inertia in TUBES)
    Path("angles.csv").write_text(f"name,A [cm2],I [cm4],{header}\n{rows}", encoding="utf-8")
    with pytest.raises(InputError, match=f'"{header}" could not be recognised'):
        build_model("angles.csv")


def test_mapped_radius_of_gyration_governs_buckling():
    rows = "".join(f"{name},{area},{inertia},15\n" for name, area, inertia in TUBES)
    Path("angles.csv").write_text(f"name,A [cm2],I [cm4],Least gyration [mm]\n{rows}", encoding="utf-8")
    ratio = compute_euler_ratio({"source": "angles.csv", "columns": {"rv": "Least gyration"}})
    assert ratio == pytest.approx(EULER_RATIO * 481 / (21.2 * 1.5**2))
