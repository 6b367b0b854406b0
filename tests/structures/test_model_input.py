"""Validation of a model's input, and the error messages for invalid input."""

import json

import numpy as np
import pytest
from support.trusses import STRESS_LIMIT, build_triangle_model

from designfold import Catalog, InputError, build_structure, build_truss, check, read_structure, size


def build_edited_model(key, index, **changes):
    model = build_triangle_model()
    model[key][index] = {name: value for name, value in (model[key][index] | changes).items() if value is not None}
    return model


def build_model_with_catalog(**columns):
    return build_triangle_model(catalogs={"bars": Catalog(columns, names=["P", "Q"])})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build_edited_model("members", 2, end="tpo"), 'member "3": there is no node "tpo". Those known are: a, b, top'),
        (build_edited_model("members", 2, group="tei"), 'member "3": there is no group "tei"'),
        (build_edited_model("members", 2, id="1"), 'members, entry 3: member "1" is repeated from entry 1'),
        (build_edited_model("nodes", 1, id="a"), 'node "a" is repeated'),
        (build_edited_model("groups", 1, name="rafters"), 'group "rafters" is repeated'),
        (build_edited_model("groups", 1, catalog="bar"), 'group "tie": there is no catalog "bar". Did you mean "bars"'),
        (build_edited_model("groups", 1, material="steal"), 'no material "steal"'),
        (build_edited_model("groups", 1, section="XL"), 'group "tie", section: .* no row "XL"'),
        (build_edited_model("members", 2, group="rafters"), 'group "tie": no member is in it'),
        (
            build_edited_model("members", 2, start=None, strat="a"),
            r'members, entry 3 \(id 3\): .* "strat". Did you mean "start"',
        ),
        (build_edited_model("members", 2, start=None), r'members, entry 3 \(id 3\): "start" is missing'),
        (build_triangle_model(limit=[]), 'no key "limit". Did you mean "limits"'),
        (build_edited_model("limits", 0, check="stres"), 'no check "stres". Did you mean "stress"'),
        (build_edited_model("limits", 0, tension=-1), "tension: found -1. It should be greater than 0"),
        (build_edited_model("limits", 0, nodes=["a"]), 'no key "nodes"'),
        (build_edited_model("limits", 0, groups=[]), "groups: it is empty"),
        (build_edited_model("limits", 0, combinations=["Q"]), 'no combination "Q"'),
        (build_edited_model("nodes", 2, x=0, y=0), r'member "1": it has zero length.* \(0, 0\)'),
        (build_edited_model("nodes", 2, x="2,5"), r'nodes, entry 3 \(id top\), x: found "2,5"'),
        (build_edited_model("nodes", 2, x=float("nan")), "finite"),
        (build_edited_model("nodes", 2, z=1), 'node "a": it has no z'),
        (build_edited_model("supports", 1, fix=["uy"]), 'found "uy"'),
        (build_edited_model("loads", 0, fz=-5), "fz = -5, but the truss is planar"),
        (build_edited_model("loads", 0, mz=5), "only forces on its nodes"),
        (build_edited_model("loads", 0, node=None), "holds no load"),
        (build_triangle_model(loads=[{"case": "G", "self_weight": True}] * 2), "self_weight is given twice"),
        (
            build_triangle_model(combinations=[{"name": "C", "factors": {"P": 1, "W": 1}}]),
            'combination "C".*no load case "W"',
        ),
        (
            build_triangle_model(combinations=[{"name": "C", "factors": {"P": 0}}]),
            'load case "P": it is in no combination',
        ),
        (
            build_triangle_model(combinations=[{"name": "C", "factors": {"P": 1}, "use": "service"}]),
            "no combination is for strength",
        ),
        (
            build_triangle_model(limits=[{"check": "displacement", "max": 1, "nodes": ["a"]}]),
            "supports hold everything",
        ),
        (build_triangle_model(limits=[{"check": "buckling"}]), "needs a second moment or a radius"),
        (
            build_triangle_model(limits=[{"check": "formula", "utilization": "N / Anet"}]),
            'the limit "formula" needs "Anet"',
        ),
        (
            build_triangle_model(
                limits=[{"check": "formula", "utilization": "N / fy"}],
                materials={"steel": {"E": 2e11, "density": 7850}},
            ),
            'material "steel": .* needs its "fy"',
        ),
        (build_triangle_model(units={"length": "kN", "force": "N", "mass": "kg"}), "units, length: .* wrong kind"),
        (build_triangle_model(structure="frame"), 'a frame needs "Iy"'),
        (build_triangle_model(lateral_restraints=["apex"]), 'lateral_restraints: there is no node "apex"'),
        (build_model_with_catalog(A=[1e-3, "n/a"]), r'row 2 \(Q\), column "A": "n/a" is not a number'),
        (build_model_with_catalog(A=[1e-3, -2e-3]), r'row 2 \(Q\), column "A": "-0.002" is not positive'),
        (
            build_model_with_catalog(A=[1e-3, 2e-3], Iy=[1e-6, 2e-6], Iz=[1e-6, None]),
            r'\(Q\), column "Iz": the cell is empty',
        ),
        (build_model_with_catalog(size=[1, 2]), 'needs "A"'),
        (build_model_with_catalog(**{"A [cm]": [1, 2]}), "wrong kind"),
    ],
)
def test_model_error_names_location_and_value(model, message):
    with pytest.raises(InputError, match=message):
        build_structure(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build_model_with_catalog(A=[7.6, 28.5]), r"far too large .* probably in cm²"),
        (build_model_with_catalog(A=[0.5, 1.2]), r"far too large .* probably in cm²"),
        (build_model_with_catalog(A=[760, 2850]), r"far too large .* probably in mm²"),
        (build_model_with_catalog(**{"A [mm2]": [7.6e-4, 2.85e-3]}), r"far too small .* probably in m²"),
        (
            build_model_with_catalog(A=[7.6e-4, 2.85e-3], Iz=[8.5, 142]),
            r'"Iz": 8.5 m⁴ cannot belong .* probably in cm⁴',
        ),
        (build_model_with_catalog(**{"A [cm2]": [7.6, 28.5], "Iz [cm4]": [8.5e4, 1.42e6]}), "probably in mm⁴"),
        (build_model_with_catalog(**{"A [mm2]": [760, 2850], "Ix [mm4]": [0.8, 19.4]}), r"probably in 10\^6 mm⁴"),
        (build_model_with_catalog(A=[7.6e-4, 2.85e-3], r=[10.5, 22.4]), "probably in mm"),
        (
            build_triangle_model(materials={"steel": {"E": 210e3, "density": 7850}}),
            r"probably in MPa: if so, write 2.1e\+11",
        ),
        (build_triangle_model(materials={"steel": {"E": 210e9, "density": 7.85}}), "write 7850"),
        (build_triangle_model(limits=[STRESS_LIMIT | {"tension": 235}]), "probably in MPa"),
    ],
)
def test_unit_error_suggests_likely_unit(model, message):
    with pytest.raises(InputError, match=message):
        build_structure(model)


def test_source_overrides_column_names_and_units():
    catalog = Catalog({"A": [1, 1], "Fläche": [4, 6], "r": [0, 0]}, names=["S", "M"])
    source = {"source": catalog, "columns": {"A": "Fläche"}, "units": {"A": "cm2"}, "ignore": ["r"]}
    structure = build_structure(build_triangle_model(catalogs={"bars": source}))
    assert size(structure).design == {"rafters": "M", "tie": "S"}
    reading = next(reading for reading in structure.column_mappings if reading.used_as == "A")
    assert (reading.column, reading.unit, reading.factor) == ("Fläche", "cm2", pytest.approx(1e-4))


def test_records_from_tables_match_inline_records(tmp_path):
    tables = {
        "nodes": "Node;X [mm];Y [mm];Note\na;0;0;pin\nb;4000;0;\ntop;2000;1500,0;\n",
        "supports": "node,fix\na,X Y\nb,y\n",
        "members": "id,start,end,group\n1,a,top,rafters\n2,b,top,rafters\n3,a,b,tie\n",
        "loads": "case,node,fx,fy [kN]\nP,top,,-100\n",
        "bars": "name,A\nS,0.0004\nM,0.0006\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    model = build_triangle_model(catalogs={"bars": ".\\bars.csv"}) | {name: f"{name}.csv" for name in list(tables)[:4]}
    (tmp_path / "m.json").write_text(json.dumps(model))
    results = [
        check(structure, {"rafters": "M", "tie": "S"})
        for structure in (read_structure(tmp_path / "m.json"), build_structure(build_triangle_model()))
    ]
    np.testing.assert_allclose(results[0].displacements, results[1].displacements)

    (tmp_path / "loads.csv").write_text("case,node,fx,Py\nP,top,1,-100\n")
    with pytest.raises(InputError, match=r'loads\.csv: there is no column "Py"'):
        read_structure(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.json", '{"title": "a", "title": "b"}', 'the key "title" is given twice'),
        ("m.json", "[1]", "should hold keys"),
        ("m.toml", "title = \n", "line 1"),
        ("m.yaml", "", "Give a .toml or .json file"),
    ],
)
def test_invalid_model_file_error_names_file(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_structure(tmp_path / name)


def test_build_truss_rejects_wrong_array_shape():
    other_arguments = {"catalog": Catalog({"A": [1]}), "material": {}, "units": {}}
    with pytest.raises(InputError, match=r"fixed has the shape \(2,\). Give it the shape \(2, 2\)"):
        build_truss([[0, 0], [1, 0]], [[0, 1]], fixed=[0, 1], loads=np.zeros((2, 2)), **other_arguments)
