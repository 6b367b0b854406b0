"""Demands, capacities, intermediate values and factors of the design codes' clauses."""

import numpy as np
import pytest
from support.design_codes import (
    AISC_EXAMPLES,
    EUROCODE_EXAMPLES,
    FORCE_NAMES,
    HD_320,
    IPE_300,
    MILLIMETRES,
    PARABOLA,
    STATIONS,
    UB_457,
    build_parabola,
    build_random_members,
    build_tube,
    check_metric_member,
    check_us_member,
    get_governing_clause,
    get_result,
    get_utilizations,
    get_values,
)

from designfold.structures.codes import DESIGN_CODES, Aisc360, En1993


def get_governing_result(results):
    return results[get_governing_clause(get_utilizations(results))]


@pytest.mark.parametrize(("example", "section", "inputs", "clause"), AISC_EXAMPLES)
def test_aisc_demand_and_capacity_match_example(example, section, inputs, clause):
    result = get_governing_result(check_us_member(section, **inputs))
    [design_strength] = [value for name, value in inputs.items() if name in FORCE_NAMES]
    assert result.id.startswith(clause)
    assert result.demand.item() == design_strength
    assert result.capacity.item() == pytest.approx(design_strength, rel=0.012), example


@pytest.mark.parametrize(("section", "inputs", "clause"), EUROCODE_EXAMPLES)
def test_eurocode_demand_and_capacity_match_example(section, inputs, clause):
    result = get_governing_result(check_metric_member(section, **inputs))
    is_interaction = clause in ("6.2.7", "6.2.9")
    [expected] = [1] if is_interaction else [value for name, value in inputs.items() if name in FORCE_NAMES]
    assert result.demand.item() == pytest.approx(expected, rel=0.005)
    assert result.capacity.item() == pytest.approx(expected, rel=0.005)


def test_aisc_compression_values_match_example_e1d():
    result = get_result(check_us_member("W14X90", compression=927, span=180, Ly=360), "E3 flexural buckling, strong")
    slenderness = 360 / np.sqrt(999 / 26.5)
    expected = [slenderness, np.pi**2 * 29000 / slenderness**2, 927 / (0.9 * 26.5), 26.5, 927 / 0.9]
    assert get_values(result, "slenderness", "Fe", "Fcr", "Ae", "Pn") == pytest.approx(expected, rel=0.002)


def test_aisc_effective_area_of_thin_pipe():
    section = build_tube(20, 0.2)
    result = get_result(check_us_member(section, compression=1), "E3")
    expected = [0, np.inf, 50, (0.038 * 580 * 0.2 / 20 + 2 / 3) * section["A"]]
    assert get_values(result, "slenderness", "Fe", "Fcr", "Ae") == pytest.approx(expected)


@pytest.mark.parametrize("moment_name", ["sagging", "hogging"])
def test_aisc_bending_values_match_example_f1_3b(moment_name):
    results = check_us_member("W18X50", span=210, diagram=build_parabola(0, 0.5), **{moment_name: 0.9 * 3840})
    Cb = 12.5 / (2.5 + 3 * 0.4375 + 4 * 0.75 + 3 * 0.9375)
    values = get_values(get_result(results, "F2"), "Lb", "Cb", "Mn_section", "Mn")
    assert values == pytest.approx([210, Cb, 50 * 101, 3840], rel=0.005)


def test_aisc_bending_capacity_includes_ltb_without_moment():
    unloaded = get_result(check_us_member("W18X50", span=210), "F2")
    loaded = get_result(check_us_member("W18X50", span=210, sagging=1), "F2")
    assert unloaded.capacity == pytest.approx(loaded.capacity)


def test_aisc_interaction_values_match_example_h1():
    results = check_us_member("W14X99", span=168, compression=400, sagging=250 * 12, weak_moment=80 * 12)
    result = get_result(results, "H1-1")
    axial_ratio, bending_ratio = get_values(result, "axial_ratio", "bending_ratio")
    assert axial_ratio == pytest.approx(400 / get_result(results, "E3 flexural buckling, weak").capacity.item())
    assert axial_ratio + 8 / 9 * bending_ratio == pytest.approx(0.929, rel=0.003)
    assert result.capacity == 1


@pytest.mark.parametrize(
    ("axis", "inertia", "alpha", "chi"), [("strong", "Iy", 0.34, 0.8569), ("weak", "Iz", 0.49, 0.52565)]
)
def test_eurocode_flexural_buckling_values(axis, inertia, alpha, chi):
    result = check_metric_member(HD_320, span=6000, compression=1)[f"6.3.1 flexural buckling, {axis} axis"]
    Ncr = np.pi**2 * 210000 * HD_320[inertia] / 6000**2
    expected = [Ncr, np.sqrt(20100 * 355 / Ncr), alpha, chi]
    assert get_values(result, "Ncr", "slenderness", "alpha", "chi") == pytest.approx(expected, rel=1e-3)


def test_eurocode_ltb_values():
    result = get_result(check_metric_member(IPE_300, span=4000, sagging=1e8, diagram=PARABOLA), "6.3.2")
    C1 = 4 / np.sqrt(1 + 8 * 0.75**2 + 7)
    euler_load = np.pi**2 * 210000 * 604e4 / 4000**2
    Mcr = C1 * euler_load * np.sqrt(0.126e12 / 604e4 + 81000 * 19.9e4 / euler_load)
    expected = [4000, C1, Mcr, np.sqrt(628e3 * 355 / Mcr), 0.34]
    assert get_values(result, "Lb", "C1", "Mcr", "slenderness", "alpha") == pytest.approx(expected)
    assert get_values(result, "chi") == pytest.approx([0.63133], rel=0.005)


def test_eurocode_annex_b_factors():
    results = check_metric_member(HD_320, span=6000, compression=2500e3, sagging=150e6, diagram=STATIONS)
    values = get_values(get_result(results, "6.3.3"), "Cmy", "CmLT", "kyy", "kzy", "kzz")
    assert values == pytest.approx([0.6, 0.6, 0.68818, 0.80956, 1.93314], rel=1e-3)


def test_eurocode_shear_area():
    assert get_values(check_metric_member(UB_457)["6.2.6 shear"], "Av") == pytest.approx([4088.5], rel=0.005)


@pytest.mark.parametrize(
    "code", [*DESIGN_CODES.values(), Aisc360(phi=0.6), En1993(gamma_M0=1.05, gamma_M1=1.1)], ids=repr
)
def test_utilization_is_demand_over_capacity_for_all_shapes(code):
    forces, lengths, attributes = build_random_members(300, 4)
    results = code.check_members(forces, lengths, attributes, MILLIMETRES)
    assert [result.id for result in results] == list(
        code.compute_utilizations(forces, lengths, attributes, MILLIMETRES)
    )
    for result in results:
        ratio = result.demand / result.capacity
        assert {value.shape for value in (ratio, *result.intermediate_values.values())} == {(300, 4)}
        expected = np.nan_to_num(ratio)
        if result.id.endswith("not covered"):
            expected = np.where(expected > 1, expected, 0)
        is_strong_axis_bending = result.id.startswith(
            ("F2", "F3", "F7 bending", "F8 bending", "6.2.5 bending", "6.3.2")
        )
        max_factor = 1.02 if is_strong_axis_bending else 1
        assert (result.utilization >= expected * (1 - 1e-12)).all(), result.id
        assert (result.utilization <= expected * (max_factor + 1e-12)).all(), result.id


@pytest.mark.parametrize(("section", "inputs", "clause"), [example[1:] for example in AISC_EXAMPLES])
def test_aisc_phi_scales_capacity(section, inputs, clause):
    default = get_governing_result(check_us_member(section, **inputs))
    halved = check_us_member(section, code=Aisc360(phi=0.45, phi_stocky_web=0.5), **inputs)[default.id]
    assert halved.capacity == pytest.approx(default.capacity / 2), clause
    assert halved.utilization == pytest.approx(2 * default.utilization), clause


def test_aisc_phi_does_not_affect_shear_in_stocky_web():
    result = check_us_member("W24X62", code=Aisc360(phi=0.75), shear=306)["G2 shear"]
    assert result.capacity == pytest.approx(306, rel=0.002)


@pytest.mark.parametrize(("gamma_M0", "gamma_M1"), [(1.0, 1.1), (1.05, 1.0), (1.05, 1.1)])
@pytest.mark.parametrize(("section", "inputs", "clause"), EUROCODE_EXAMPLES)
def test_eurocode_partial_factors_divide_resistances(section, inputs, clause, gamma_M0, gamma_M1):
    default = get_governing_result(check_metric_member(section, **inputs))
    gamma_M = gamma_M1 if clause.startswith("6.3") else gamma_M0
    reduced_inputs = inputs | {name: value / gamma_M for name, value in inputs.items() if name in FORCE_NAMES}
    code = En1993(gamma_M0=gamma_M0, gamma_M1=gamma_M1)
    result = check_metric_member(section, code=code, **reduced_inputs)[default.id]
    assert result.utilization == pytest.approx(default.utilization)


def test_eurocode_gamma_m1_scales_member_interaction():
    forces = {"compression": 2500e3, "sagging": 150e6, "weak_moment": 20e6}
    default = check_metric_member(HD_320, span=6000, **forces)
    reduced_forces = {name: value / 1.1 for name, value in forces.items()}
    factored = check_metric_member(HD_320, code=En1993(gamma_M1=1.1), span=6000, **reduced_forces)
    for axis in ("strong", "weak"):
        clause_id = f"6.3.3 compression and bending, {axis} axis"
        assert factored[clause_id].utilization == pytest.approx(default[clause_id].utilization)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (Aisc360(), "φ = 0.90, or 1.00 for shear"),
        (Aisc360(phi=0.875), "φ = 0.875, or 1.00 for shear"),
        (En1993(), "the recommended γM0 = γM1 = 1.00"),
        (En1993(gamma_M1=1.1), "γM0 = 1.00 and γM1 = 1.10"),
    ],
)
def test_basis_states_factors(code, expected):
    assert expected in code.design_basis[0]


@pytest.mark.parametrize("factor", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize(("code_class", "name"), [(Aisc360, "phi"), (En1993, "gamma_M1")])
def test_design_code_rejects_invalid_factor(code_class, name, factor):
    with pytest.raises(ValueError, match=f"{name} must be positive and finite"):
        code_class(**{name: factor})
