"""`StructureBuilder` against hand-written model content and closed forms."""

import json

import numpy as np
import pytest
from support.trusses import STEEL, STRESS_LIMIT, build_triangle_model

from designfold import InputError, StructureBuilder, build_structure, check, read_structure, size


def create_builder(structure="frame", **settings):
    builder = StructureBuilder(structure, length="m", force="N", mass="kg", **settings)
    builder.add_material("steel", **STEEL)
    return builder


def create_cantilever(*coordinates):
    builder = create_builder(second_order=False, shear_deformation=False)
    builder.add_member("beam", "root", "tip", catalog="ipe", section="IPE 300")
    builder.add_support("root", "fixed")
    builder.add_node("root", 0, *coordinates)
    builder.add_node("tip", 3, *coordinates)
    builder.add_load("P", node="tip", **{"fz" if len(coordinates) == 2 else "fy": -1e4})
    return builder


def test_builder_matches_model_content():
    model = build_triangle_model()
    builder = create_builder("truss")
    for node in model["nodes"]:
        builder.add_node(node["id"], np.float64(node["x"]), node["y"])
    builder.add_support("a", "pinned")
    builder.add_support("b", ["y"])
    for name in ("rafters", "tie"):
        builder.add_group(name, model["catalogs"]["bars"])
    for member in model["members"]:
        builder.add_member(np.int64(member["id"]), member["start"], member["end"], member["group"])
    builder.add_load("P", node="top", fy=-100e3)
    builder.add_limit(**STRESS_LIMIT)
    actual = size(builder.build())
    expected = size(build_structure(model))
    assert actual.design == expected.design
    assert actual.utilization == expected.utilization
    assert len(builder.to_dict()["catalogs"]) == 1


@pytest.mark.parametrize("coordinates", [(0,), (0, 0)], ids=["planar", "space"])
def test_fixed_support_gives_cantilever_deflection(coordinates):
    result = check(create_cantilever(*coordinates).build())
    assert result.displacements[1, -1, 0] == pytest.approx(-1e4 * 3**3 / (3 * STEEL["E"] * 8356.1e-8), rel=1e-6)


def test_to_dict_round_trips_through_json(tmp_path):
    builder = create_cantilever(0)
    builder.add_self_weight("G")
    builder.add_combination("ULS", {"G": 1.35, "P": 1.5}, use="strength")
    builder.add_limit("en-1993")
    path = tmp_path / "model.json"
    path.write_text(json.dumps(builder.to_dict()), encoding="utf-8")
    assert check(read_structure(path)).utilization == check(builder.build()).utilization


def test_added_catalog_keeps_its_filter():
    builder = create_cantilever(0)
    builder.add_catalog("Deep", "ipe", filter="depth >= 0.5")
    builder.add_node("end", 4, 0)
    builder.add_member("extension", "tip", "end", catalog="deep")
    builder.add_limit(**STRESS_LIMIT)
    assert size(builder.build()).design == {"beam": "IPE 300", "extension": "IPE 500"}


@pytest.mark.parametrize(
    ("method", "arguments", "options", "message"),
    [
        ("add_node", ("C", "1", 0), {}, 'node "C".*x.*number'),
        ("add_support", ("tip", "x q"), {}, 'support "tip".*q'),
        ("add_material", ("steel",), STEEL, 'material "steel" is already defined'),
        ("add_member", ("m", "root", "tip"), {}, "neither a group nor a catalog"),
        ("add_member", ("m", "root", "tip", "beam"), {"section": "IPE 80"}, 'those of group "beam"'),
        ("add_member", ("m", "root", "tip"), {"catalog": "ipe", "release": "end"}, "releases"),
        ("add_load", ("P",), {"node": "tip", "fyy": 1}, 'load of case "P".*fyy'),
        ("add_combination", ("C", {}), {}, 'combination "C".*empty'),
    ],
)
def test_invalid_record_is_rejected_and_not_added(method, arguments, options, message):
    builder = create_cantilever(0)
    expected = builder.to_dict()
    with pytest.raises(InputError, match=message):
        getattr(builder, method)(*arguments, **options)
    assert builder.to_dict() == expected


def test_default_material_needs_exactly_one():
    builder = create_cantilever(0)
    builder.add_material("stronger", **STEEL | {"fy": 460e6})
    with pytest.raises(InputError, match=r'group "beam".*2 materials'):
        builder.build()


def test_settings_exclude_records():
    with pytest.raises(InputError, match='"loads" is not a setting'):
        create_builder(loads=[])
