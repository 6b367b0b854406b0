"""Bundled catalogs, section tables in American and European notation, and row filters."""

import numpy as np
import pytest
from support.trusses import build_triangle_model

from designfold import Catalog, InputError, build_structure, size
from designfold.files import UnitSystem, validate_document
from designfold.space.catalog import steel_catalog
from designfold.space.steel import STEEL_CATALOGS
from designfold.structures import schema
from designfold.structures.model.section_shapes import (
    I_SECTION,
    OTHER_SHAPE,
    RECTANGULAR_HOLLOW,
    ROUND_HOLLOW,
    SECTION_ATTRIBUTES,
)
from designfold.structures.sections.section_catalog import SectionCatalog
from designfold.structures.sections.sources import TableLoader, load_group_catalogs

INCH = UnitSystem("in", "kip", "lb")
CM = UnitSystem("cm", "kN", "kg")
METRE = UnitSystem("m", "N", "kg")
NAN = np.nan

# In the layout of AISC's database, in inches. W is the weight, h and b a tube's flat sides, and T a web's depth.
AISC = """AISC_Manual_Label,Type,W,A,d,Ht,h,OD,bf,B,b,tw,tf,t,tdes,kdes,Ix,Zx,Sx,rx,Iy,Zy,Sy,Iz,rz,J,Cw,H,T
W21X44,W,44,13,20.7,,,,6.5,,,0.35,0.45,,,0.95,843,95.4,81.6,8.06,20.7,10.2,6.37,,,0.77,2110,,18.375
HSS8X4X1/4,HSS,19.02,5.24,,8,7.3,,,4,3.3,,,,0.233,,42.5,13.3,10.6,2.85,14.4,8.2,7.21,,,35.3,,,
HSS6.625X0.280,HSS,18.99,5.2,,,,6.625,,,,,,,0.26,,26.4,10.5,7.96,2.25,26.4,10.5,7.96,,,52.7,,,
C10X20,C,20,5.87,10,,,,2.74,,,0.379,0.436,,,1,78.9,19.4,15.8,3.67,2.8,2.7,1.31,,,0.368,56.9,0.9,8
L6X4X1/2,L,16.2,4.75,4,,,,,,6,,,0.5,,1,17.3,7.71,4.31,1.91,6.22,3.69,2.06,3.54,0.864,0.407,0.843,,
2L4X4X1/2,2L,25.6,7.5,4,,,,,,4,,,0.5,,,11,7,3.92,1.21,21.4,8.85,5.35,,,,,0.834,
"""
IPE = {"h [mm]": [300], "b [mm]": [150], "tw [mm]": [7.1], "tf [mm]": [10.7], "r [mm]": [15], "d [mm]": [248.6]}
IPE |= {"A": [53.8], "Iy": [8356], "Iz": [604], "iy": [12.5], "iz": [3.35], "It": [20.1], "Iw [10^3 cm6]": [126]}
MODULI = {"Wel,y": [557], "Wel,z": [80.5], "Wpl,y": [628], "Wpl,z": [125]}


def get_attributes(sections, row=0):
    return {name: sections.require_code_attribute(name, "the check")[row] for name in SECTION_ATTRIBUTES}


def read_group_sections(directory, source, *filters, units=INCH):
    """Return the sections of one group for each filter, and the tables that were read."""
    model = build_triangle_model(catalogs={"bars": source})
    model["groups"] = [
        {"name": index, "catalog": "bars", "material": "steel", "filter": text}
        for index, text in enumerate(filters or [None])
    ]
    tables = TableLoader(directory)
    return load_group_catalogs(validate_document(schema.ModelDefinition, model), units, tables), tables


def read_aisc_sections(directory, *, text=AISC, model_units=INCH, **source):
    (directory / "aisc.csv").write_text(text)
    return read_group_sections(directory, {"source": "aisc.csv", **source}, units=model_units)[0][0]


@pytest.mark.parametrize(
    ("catalog", "name", "units", "published"),
    [
        ("aisc-w", "W21X44", INCH, {"A": 13, "Iy": 843, "Iz": 20.7, "Zy": 95.4, "Cw": 2110, "root": 0.5}),
        ("aisc-hss", "HSS6X6X1/2", INCH, {"A": 9.74, "Iy": 48.3, "Zy": 19.8, "J": 81.1, "tw": 0.465, "hot": 0}),
        ("aisc-hss-round", "HSS6.625X0.280", INCH, {"A": 5.2, "Iz": 26.4, "width": 6.625, "tf": 0.26, "Cw": 0}),
        ("aisc-pipe", "Pipe6STD", INCH, {"A": 5.2, "Iy": 26.5, "shape": ROUND_HOLLOW}),
        ("ipe", "IPE 300", CM, {"A": 53.81, "Iy": 8356, "Iz": 603.8, "Wy": 557.1, "Zy": 628.4, "Zz": 125.2}),
        ("ipe", "IPE 300", CM, {"J": 20.12, "Cw": 125.9e3, "root": 1.5, "depth": 30}),
        ("hea", "HEA 200", CM, {"A": 53.83, "Iy": 3692, "Iz": 1336, "Zy": 429.5, "J": 20.98, "Cw": 108e3}),
        ("heb", "HEB 300", CM, {"A": 149.1, "Iy": 25170, "Wz": 570.9, "Zz": 870.1, "J": 185, "Cw": 1688e3}),
        ("hem", "HEM 200", CM, {"A": 131.3, "Iy": 10640, "Iz": 3651, "Zy": 1135, "J": 259.4}),
        ("chs", "CHS 114.3x4.0", CM, {"A": 13.9, "Iy": 211, "Wy": 36.9, "Zy": 48.7, "J": 422, "hot": 1}),
        ("shs", "SHS 100x100x5.0", CM, {"A": 18.7, "Iy": 279, "Wy": 55.9, "Zy": 66.4, "J": 439}),
        ("rhs", "RHS 200x100x8.0", CM, {"A": 44.8, "Iy": 2234, "Iz": 739, "Zy": 282, "Zz": 172, "J": 1804}),
    ],
)
def test_bundled_section_has_published_properties(catalog, name, units, published):
    actual = get_attributes(SectionCatalog(steel_catalog(catalog), units), steel_catalog(catalog).part(name).row)
    assert {key: actual[key] for key in published} == pytest.approx(published, rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", STEEL_CATALOGS)
def test_bundled_catalog_is_complete_and_shape_is_inferable(name, tmp_path):
    declared = SectionCatalog(steel_catalog(name), METRE)
    [inferred], _ = read_group_sections(tmp_path, {"source": name.upper(), "ignore": ["shape"]}, units=METRE)
    for key in SECTION_ATTRIBUTES:
        assert np.array_equal(declared.require_attribute(key, "a test"), inferred.require_code_attribute(key, "a test"))
    assert not declared.notes


@pytest.mark.parametrize(
    ("catalog", "query", "name"),
    [
        ("w", "w6 x 8.5", "W6X8.5"),
        ("IPE", "ipe300", "IPE 300"),
        ("chs", "CHS114.3×4", "CHS 114.3x4.0"),
        ("hss", "hss 3-1/2x3-1/2x1/4", "HSS3-1/2X3-1/2X1/4"),
        ("pipe", "Pipe 1-1/2 STD", "Pipe1-1/2STD"),
    ],
)
def test_part_lookup_ignores_case_and_spacing(catalog, query, name):
    assert steel_catalog(catalog).part(query).name == name


def test_part_lookup_keeps_space_between_digits():
    with pytest.raises(InputError, match="no row"):
        Catalog({"A": [1]}, names=["L 11/2"]).part("L 1 1/2")


@pytest.mark.slow
def test_model_resolves_bundled_catalog_by_name():
    structure = build_structure(build_triangle_model(catalogs={"bars": {"source": "CHS", "filter": "depth >= 0.0603"}}))
    assert {reading.table for reading in structure.column_mappings} == {"chs"}
    assert not structure.files
    assert size(structure).to_json()["design"]["tie"] == "CHS 60.3x2.6"
    with pytest.raises(InputError, match=r'no file or bundled catalog "upn".* aisc-w, .* rhs'):
        build_structure(build_triangle_model(catalogs={"bars": "upn"}))


@pytest.mark.parametrize("ignore", [[], ["Type"]])
def test_attributes_from_aisc_table(tmp_path, ignore):
    sections = read_aisc_sections(tmp_path, ignore=ignore)
    expected = [
        (I_SECTION, 13, 843, 20.7, 0.77, 2110, 81.6, 6.37, 95.4, 10.2, 20.7, 6.5, 0.35, 0.45, 0.5, 0),
        (RECTANGULAR_HOLLOW, 5.24, 42.5, 14.4, 35.3, 0, 10.6, 7.21, 13.3, 8.2, 8, 4, 0.233, 0.233, 0, 0),
        (ROUND_HOLLOW, 5.2, 26.4, 26.4, 52.7, 0, 7.96, 7.96, 10.5, 10.5, 6.625, 6.625, 0.26, 0.26, 0, 0),
        (OTHER_SHAPE, 5.87, 78.9, 2.8, 0.368, 56.9, 15.8, 1.31, 19.4, 2.7, 10, 2.74, 0.379, 0.436, NAN, 0),
        (OTHER_SHAPE, 4.75, 17.3, 3.54, 0.407, 0.843, 4.31, 2.06, 7.71, 3.69, 6, 4, 0.5, 0.5, NAN, 0),
        (OTHER_SHAPE, 7.5, 11, 21.4, NAN, NAN, 3.92, 5.35, 7, 8.85, 4, 4, 0.5, 0.5, NAN, 0),
    ]
    for row, values in enumerate(expected):
        assert tuple(get_attributes(sections, row).values()) == pytest.approx(values, nan_ok=True)
    assert "strong axis x" in sections.notes[0]
    with pytest.raises(InputError, match=r'\(2L4X4X1/2\), column "J": the cell is empty'):
        sections.require_attribute("J", "a space frame")


def test_attributes_are_unchanged_by_renamed_aisc_columns(tmp_path):
    sections = read_aisc_sections(tmp_path, columns={"Iy": "Ix", "Iz": "Iy", "Wy": "Sx"})
    assert get_attributes(sections) == get_attributes(read_aisc_sections(tmp_path))
    assert sections.require_attribute("r", "buckling")[4] == pytest.approx(0.864)


@pytest.mark.parametrize(
    "moduli",
    [
        MODULI,
        {"Wy": [557], "Wz": [80.5], "Wply": [628], "Wplz": [125], "Sy": [314]},
        {"Zyy": [557], "Zzz": [80.5], "Syy": [628], "Szz": [125]},
    ],
)
def test_attributes_from_european_table(moduli):
    expected = (I_SECTION, 53.8, 8356, 604, 20.1, 126e3, 557, 80.5, 628, 125, 30, 15, 0.71, 1.07, 1.5, 0)
    assert tuple(get_attributes(SectionCatalog(Catalog(IPE | moduli), CM)).values()) == pytest.approx(expected)


def test_root_radius_is_not_read_from_radius_of_gyration():
    assert get_attributes(SectionCatalog(Catalog(IPE | MODULI | {"r [mm]": [33.5]}), CM))["root"] == 0


def test_single_inertia_applies_to_both_axes_only_for_round_tube():
    tube = {"D [mm]": [114.3], "t [mm]": [4], "A": [13.9], "I": [211], "W": [36.9], "Wpl": [48.7]}
    expected = (ROUND_HOLLOW, 13.9, 211, 211, 422, 0, 36.9, 36.9, 48.7, 48.7, 11.43, 11.43, 0.4, 0.4, 0, 0)
    assert tuple(get_attributes(SectionCatalog(Catalog(tube), CM)).values()) == pytest.approx(expected)
    beam = SectionCatalog(Catalog({"A": [53.8], "I": [8356], "W": [557]}), CM)
    assert (beam.require_attribute("Iy", "a frame"), beam.require_attribute("Wy", "a frame")) == (8356, 557)
    with pytest.raises(InputError, match='needs "Iz"'):
        beam.require_attribute("Iz", "a frame")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Wel,y": [557e3]}, r'"Wel,y".* probably in mm³'),
        ({"Wpl,z": [0.125]}, r'"Wpl,z".* does not fit'),
        ({"It": [201e3]}, r'"It".* probably in mm⁴'),
        ({"Iw [10^3 cm6]": [0.126]}, r'"Iw .* does not fit'),
        ({"h [mm]": [30]}, r'"h \[mm\]".* probably in cm'),
        ({"Wpl,y": [500]}, "does not fit the elastic modulus"),
        ({"shape": ["I"], "Wel,y": [628]}, "does not fit the dimensions"),
        ({"shape": ["I"], "tw [mm]": [17.1]}, "but an I-section of its dimensions has"),
    ],
)
def test_inconsistent_attributes_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        get_attributes(SectionCatalog(Catalog(IPE | MODULI | changes), CM))


def test_torsion_constant_named_ix_is_not_read_as_strong_axis(tmp_path):
    text = "name,A,Ix,Iy,Iz\nIPE 300,53.8,20.1,8356,604"
    with pytest.raises(InputError, match="If Ix is the torsion constant"):
        read_aisc_sections(tmp_path, text=text).require_attribute("Iy", "a frame")
    sections = read_aisc_sections(tmp_path, text=text, columns={"J": "Ix"})
    assert [sections.require_attribute(name, "a frame")[0] for name in ("J", "Iy", "Iz")] == [20.1, 8356, 604]


def test_metric_aisc_table_requires_each_missing_unit(tmp_path):
    text = "name,Type,A,d,bf,tw,tf,kdes,Ix,Zx,Sx,Iy,Zy,Sy,J,Cw\n"
    text += "W530X66,W,8390,526,165,8.89,11.4,24.1,351,1560,1340,8.62,167,104,320,567"
    units = dict.fromkeys(["Zx", "Sx", "Zy", "Sy"], "10^3 mm3")
    units |= {"Ix": "10^6 mm4", "Iy": "10^6 mm4", "J": "10^3 mm4", "Cw": "10^9 mm6"}
    options = {"text": text, "model_units": UnitSystem("mm", "N", "kg")}
    expected = get_attributes(
        SectionCatalog(read_aisc_sections(tmp_path, units=units, **options).catalog, options["model_units"])
    )
    assert (expected["Iy"], expected["Wz"], expected["Cw"]) == pytest.approx((351e6, 104e3, 567e9))
    for name, unit in units.items():
        other_units = {key: value for key, value in units.items() if key != name}
        with pytest.raises(InputError, match=f'column "{name}".* probably in ' + ("cm³" if "mm3" in unit else "10")):
            get_attributes(read_aisc_sections(tmp_path, units=other_units, **options))
    with pytest.raises(InputError, match='column "Sx"'):
        read_aisc_sections(tmp_path, **options).require_attribute("Sx", "a formula")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('Type == "W"', [0]),
        ("'hss' != Type and 5 < A < 10", [3, 5]),
        ('Type in ("L", "2L") or Iy > 800', [0, 4, 5]),
        ('Type not in ["HSS", "L", "2L"] and bf / tf ≥ 10', [0]),
        ('not (Type == "2L" or J > 0.5)', [3, 4]),
        ('name == "w21×44" or W < 17', [0, 4]),
        ("shape == 2", [2]),
    ],
)
def test_filter_selects_expected_rows(tmp_path, text, rows):
    assert read_aisc_sections(tmp_path, filter=text).catalog.names == tuple(
        read_aisc_sections(tmp_path).catalog.names[row] for row in rows
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bf < 7", r'\(HSS8X4X1/4\), column "bf": the cell is empty'),
        ('Ht == "8"', r'\(W21X44\), column "Ht": the cell is empty'),
        ("depth < 0.45", "no row of .* meets depth < 0.45"),
        ("depth", "it compares nothing"),
        ("A > 1 and 3", "3 is not a condition"),
        ("A > 0 or dept < 3", 'no column "dept"'),
        ('Type != "HS"', 'no Type "HS". Did you mean "HSS"'),
        ('Type < "W"', "text is compared like"),
        ('Type == "W" 3', 'Type == "W" 3" cannot be read'),
        ("A.real > 1", "other than arithmetic"),
        ("sqrt(A - 5) > 1", r"\(L6X4X1/2\): .* not a finite number"),
    ],
)
def test_filter_rejects_invalid_expression(tmp_path, text, message):
    with pytest.raises(InputError, match=f'catalog "bars", filter: .*{message}'):
        read_aisc_sections(tmp_path, filter=text)


@pytest.mark.slow
def test_filter_tolerates_rounding_at_boundary(tmp_path):
    for part in steel_catalog("heb"):
        limit = f"{part['depth'] / 1000:g}"
        (inclusive, exclusive), _ = read_group_sections(
            tmp_path, "heb", f"depth <= {limit}", f"depth < {limit} or A < 0.003", units=METRE
        )
        assert inclusive.catalog.names[-1] == part.name
        assert len(exclusive.catalog) == max(part.row, 1)


def test_filter_skips_validation_of_excluded_rows(tmp_path):
    text = AISC + 2 * "W0,draft,1,n/a,-3\n"
    assert len(read_aisc_sections(tmp_path, text=text, filter='Type != "draft" and depth > 7').areas) == 3


def test_decimal_mark_detection_uses_excluded_rows(tmp_path):
    assert read_aisc_sections(tmp_path, text="name;A\nP;1,138\nQ;2,5\n", filter='name == "P"').areas == pytest.approx(
        [1.138]
    )


def test_group_filter_follows_catalog_filter_and_is_cached(tmp_path):
    source = {"source": "ipe", "filter": "depth <= 0.2"}
    (first, second, third), tables = read_group_sections(tmp_path, source, "Wy > 1e-4", None, "Wy > 1e-4", units=METRE)
    assert first is third
    assert first.catalog.names == ("IPE 160", "IPE 180", "IPE 200")
    assert len(second.catalog) == 7
    first.require_attribute("J", "a frame")
    [columns] = tables.column_readers
    assert {reading.used_as for reading in columns.column_mappings} == {"", "name", "depth", "Wy", "J"}
    with pytest.raises(InputError, match='the filter leaves out "IPE 300"'):
        first.catalog.part("IPE300")
