"""Results by name, against closed forms and the arrays of an assessment."""

import numpy as np
import pytest
from support.trusses import STEEL, build_triangle_model

from designfold import InputError, StructureBuilder, build_structure, check

RIGIDITY = STEEL["E"] * 8356.1e-8  # IPE 300
SECTION = {"catalog": "ipe", "section": "IPE 300"}


def create_builder(end, **settings):
    builder = StructureBuilder("frame", length="m", force="N", mass="kg", shear_deformation=False, **settings)
    builder.add_material("steel", **STEEL)
    builder.add_node("A", *np.zeros(len(end)))
    builder.add_node("B", *end)
    return builder


def check_beam(end=(6, 0), **load):
    builder = create_builder(end, skip="buckling")
    builder.add_support("A", "x y z rx" if len(end) == 3 else "pinned")
    builder.add_support("B", "pinned")
    builder.add_member("beam", "A", "B", **SECTION)
    builder.add_load("Q", member="beam", **load)
    builder.add_combination("ULS", {"Q": 1.5}, use="strength")
    builder.add_combination("SLS", {"Q": 1}, use="service")
    builder.add_limit("stress", tension=200e6, compression=200e6)
    builder.add_limit("deflection", ratio=300)
    return check(builder.build())


def check_column(load):
    builder = create_builder((0, 3))
    builder.add_support("A", "fixed")
    builder.add_member("column", "A", "B", **SECTION, Lz=0)
    builder.add_load("P", node="B", fx=1e3, fy=-load)
    builder.add_combination("C", {"P": 1})
    builder.add_limit("aisc-360")
    builder.add_limit("drift", ratio=100)
    return check(builder.build())


@pytest.mark.parametrize(("end", "axis"), [((6, 0), "y"), ((6, 0, 0), "z")])
def test_uniform_load_matches_closed_forms(end, axis):
    result = check_beam(end, **{f"w{axis}": -1e4})
    beam = result.get_member("beam")
    x = np.linspace(0, 6, 8).reshape(2, 4)
    forces = beam.get_forces("ULS", x)
    deflection = -1e4 * x * (6**3 - 12 * x**2 + x**3) / (24 * RIGIDITY)
    np.testing.assert_allclose(forces.My, 1.5e4 * x * (6 - x) / 2, atol=1e-6)
    np.testing.assert_allclose(forces.Vz, 1.5e4 * (3 - x), atol=1e-6)
    np.testing.assert_allclose(beam.get_deflection("sls", x).z, deflection, atol=1e-10)
    np.testing.assert_allclose(getattr(beam.get_displacement("SLS", x), axis), deflection, atol=1e-10)
    assert beam.get_utilization("ULS") == pytest.approx(1.5e4 * 36 / 8 / 557.07e-6 / 200e6, rel=1e-4)
    assert beam.get_utilization("SLS") == pytest.approx(5e4 * 6**4 / (384 * RIGIDITY) / (6 / 300))
    assert getattr(result.get_node("B").get_reaction("SLS"), f"f{axis}") == pytest.approx(3e4)


def test_point_load_matches_closed_forms():
    beam = check_beam(fy=-9e3, at=2).get_member("beam")
    assert beam.get_forces("SLS", [0, 1.9, 2, 6]).Vz == pytest.approx([6e3, 6e3, -3e3, -3e3])
    assert beam.get_forces("SLS", 5).My == pytest.approx(3e3)
    assert beam.get_deflection("SLS", 2).z == pytest.approx(-9e3 * 4 * 16 / (3 * RIGIDITY * 6))


def test_combination_with_sway_gives_extreme_forces_and_nominal_displacement():
    result = check_column(5e5)
    column = result.get_member("column")
    moments = [column.get_forces(name).My for name in result.combinations if "sway" in name]
    wavenumber = np.sqrt(5e5 / RIGIDITY)
    sway = 1e3 * (np.tan(3 * wavenumber) / wavenumber - 3) / 5e5
    assert abs(moments[0] - moments[1]) > 1e3
    assert column.get_forces("C").My == max(moments, key=abs)
    assert result.get_node("B").get_displacement("C").x == pytest.approx(sway, rel=1e-6)
    assert column.get_displacement("C", 3).x == pytest.approx(sway, rel=1e-6)
    assert column.get_deflection("C", [0, 3]).z == pytest.approx([0, 0], abs=1e-12)
    assert column.get_utilization("C") == pytest.approx(result.member_utilizations[0])


def test_unstable_structure_gives_nan():
    result = check_column(5e7)
    assert np.isnan(result.get_member("column").get_forces("C", 1)).all()
    assert np.isnan(result.get_member("column").get_utilization("C"))
    assert np.isnan(result.get_node("A").get_reaction("C")).all()


def test_truss_bar_matches_statics():
    result = check(build_structure(build_triangle_model()), {"rafters": "L", "tie": "M"})
    tie = result.get_member(3)
    assert tie.get_forces("P", 1) == pytest.approx([200e3 / 3, 0, 0, 0, 0, 0])
    assert tie.get_displacement("P", 1).x == pytest.approx(200e3 / 3 / (STEEL["E"] * 6e-4))
    assert tie.get_deflection("P", 2) == (0, 0)
    assert tie.get_utilization("P") == pytest.approx(200e3 / 3 / 6e-4 / 200e6)


@pytest.mark.parametrize(
    ("member", "combination", "position", "message"),
    [
        ("baem", "ULS", 0, 'member.*"baem".*beam'),
        ("beam", "ULS2", 0, 'combination.*"ULS2"'),
        ("beam", "ULS", [1, 6.1], "position is 6.1"),
        ("beam", "ULS", np.nan, "position is nan"),
        ("beam", "ULS", "middle", "position is 'middle'"),
    ],
)
def test_invalid_query_is_rejected(member, combination, position, message):
    with pytest.raises(InputError, match=message):
        check_beam(wy=-1).get_member(member).get_forces(combination, position)
