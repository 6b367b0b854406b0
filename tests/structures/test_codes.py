"""Member checks against worked examples, other programs and closed forms. The manual names the sources."""

import numpy as np
import pytest
from scipy.linalg import eigh
from support.design_codes import (
    AISC_EXAMPLES,
    EUROCODE_EXAMPLES,
    HD_320,
    INCHES,
    IPE_300,
    MILLIMETRES,
    PARABOLA,
    STATIONS,
    UB_457,
    UNCOVERED_SECTION,
    build_girder,
    build_random_members,
    build_sharp_box,
    build_tube,
    evaluate_aisc,
    evaluate_eurocode,
    evaluate_metric,
    get_governing_clause,
    get_max_utilization,
)

from designfold.structures.codes import DESIGN_CODES
from designfold.structures.codes.eurocode.member_clauses import compute_uniform_moment_factor
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.fem.analysis_cases import compute_tangent_modulus_ratio
from designfold.structures.model.section_shapes import I_SECTION, SECTION_ATTRIBUTES


@pytest.mark.parametrize(("example", "section", "inputs", "clause"), AISC_EXAMPLES)
def test_aisc_utilization_is_1_at_example_design_strength(example, section, inputs, clause):
    utilizations = evaluate_aisc(section, **inputs)
    # The examples round to three figures at each step.
    assert 0.994 < get_max_utilization(utilizations) < 1.012, example
    assert get_governing_clause(utilizations).startswith(clause)


def test_aisc_h1_matches_example_with_biaxial_bending():
    utilizations = evaluate_aisc("W14X99", span=168, compression=400, sagging=250 * 12, weak_moment=80 * 12)
    assert (
        utilizations["H1-1 axial force and bending"]
        == get_max_utilization(utilizations)
        == pytest.approx(0.929, rel=0.003)
    )


@pytest.mark.parametrize(("axial", "bending"), [(0.1, 0.95), (0.2, 0.9), (0.6, 0.45)])
def test_aisc_h1_is_1_on_both_interaction_lines(axial, bending):
    assert get_max_utilization(
        evaluate_aisc("W14X82", tension=axial * 1080, sagging=bending * 45 * 139)
    ) == pytest.approx(1)


def test_aisc_h3_6_is_1_at_equation_limit():
    inputs = {"sagging": 0.51 * 45 * 8.53, "shear": 0.2 * 66.7, "torque": 0.5 * 273}
    assert evaluate_aisc("HSS6X4X1/4", **inputs)["H3-6 torsion with other actions"] == pytest.approx(1, rel=0.003)


def test_aisc_e4_with_one_restrained_flange():
    ho = 18 - 0.57
    offset = 9
    Fe = (np.pi**2 * 29000 * 40.1 / 300**2 * (ho**2 / 4 + offset**2) + 11200 * 1.24) / (840.1 + 14.7 * offset**2)
    utilizations = evaluate_aisc("W18X50", span=300, Lz=0, Lb_top=0, compression=0.9 * 0.877 * Fe * 14.7)
    assert Fe < 50 / 2.25
    assert utilizations["E4 torsional buckling"] == get_max_utilization(utilizations) == pytest.approx(1, rel=0.002)


@pytest.mark.parametrize(("t", "stress"), [(0.2, 0.021 * 29000 / 100 + 50), (0.1, 0.33 * 29000 / 200)])
def test_aisc_local_buckling_of_thin_pipe(t, stress):
    section = build_tube(20, t)
    area = (0.038 * 580 * t / 20 + 2 / 3) * section["A"]
    assert get_max_utilization(evaluate_aisc(section, sagging=0.9 * stress * section["Wy"])) == pytest.approx(1)
    assert get_max_utilization(evaluate_aisc(section, compression=45 * area)) == pytest.approx(1)


def test_aisc_tau_b_values():
    assert DESIGN_CODES["aisc-360"].uses_tangent_modulus
    assert compute_tangent_modulus_ratio(np.array([0, 0.5, 0.75, 1, 3])) == pytest.approx([1, 1, 0.75, 0.05, 0.05])


@pytest.mark.parametrize(("section", "inputs", "clause"), EUROCODE_EXAMPLES)
def test_eurocode_utilization_is_1_at_design_resistance(section, inputs, clause):
    utilizations = evaluate_eurocode(section, **inputs)
    assert get_max_utilization(utilizations) == pytest.approx(1, rel=0.005)
    assert get_governing_clause(utilizations).startswith(clause)


def test_eurocode_annex_b_with_one_end_moment():
    utilizations = evaluate_eurocode(HD_320, span=6000, compression=2500e3, sagging=150e6, diagram=STATIONS)
    # The source has χLT = 1 by the factor f, which is left out here.
    chi = utilizations["6.2.5 bending"] / utilizations["6.3.2 bending and lateral-torsional buckling"]
    my = 150e6 / (chi * 2720e3 * 355)
    n = 2500e3 / (20100 * 355)
    assert 0.94 < chi < 1
    assert utilizations["6.3.3 compression and bending, strong axis"] == pytest.approx(
        n / 0.8569 + 0.68818 * my, rel=1e-3
    )
    assert utilizations["6.3.3 compression and bending, weak axis"] == pytest.approx(
        n / 0.52565 + 0.80956 * my, rel=1e-3
    )
    weak = evaluate_eurocode(HD_320, span=6000, compression=2500e3, weak_moment=0.1 * 1190e3 * 355)
    assert get_max_utilization(weak) == pytest.approx(n / 0.52565 + 0.193314, rel=1e-3)


@pytest.mark.parametrize(
    ("section", "length", "chi"),
    [
        (build_tube(168.3, 10) | {"hot": 1}, "Ly", 0.6656),
        (build_tube(168.3, 10), "Ly", 0.5399),
        (IPE_300, "Ly", 0.6656),
        (IPE_300, "Lz", 0.5970),
        (build_girder(400, 300, 15, 20), "Ly", 0.5970),
        (build_girder(400, 300, 15, 20), "Lz", 0.5399),
    ],
)
def test_eurocode_buckling_curves_at_slenderness_1(section, length, chi):
    squash = section["A"] * 235
    euler = np.pi * np.sqrt(210000 * section["I" + length[1]] / squash)
    assert get_max_utilization(
        evaluate_eurocode(section, fy=235, compression=chi * squash, **{length: euler})
    ) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("start", "middle", "end", "Cm"),
    [(1, 1, 1, 1), (1, 0.5, 0, 0.6), (1, 0, -1, 0.4), (0, 1, 0, 0.95), (-1, 0.5, -1, 0.5), (-0.5, 1, -0.5, 0.95)],
)
def test_uniform_moment_factor_matches_table_b3(start, middle, end, Cm):
    diagram = start + (end - start) * STATIONS + (middle - (start + end) / 2) * PARABOLA
    assert compute_uniform_moment_factor(diagram[:, None], np.ones(1)) == pytest.approx(Cm, abs=0.026)


@pytest.mark.parametrize("load", ["none", "uniform", 0.5, 0.375, 0.25, 0.125])
@pytest.mark.parametrize("ends", [(0, 0), (-1, 0), (-1, 1), (-0.5, -0.5), (-2 / 3, -2 / 3), (-0.75, 0)])
def test_c1_is_conservative_against_ritz_solution(load, ends):
    x = np.linspace(0, 1, 401)
    span = 20000
    moments = ends[0] + (ends[1] - ends[0]) * x + (load == "uniform") * 4 * x * (1 - x) + 1e-9
    if not isinstance(load, str):
        moments += np.minimum(x / load, (1 - x) / (1 - load))
    moments /= np.abs(moments).max()
    k = np.arange(1, 13) * np.pi / span
    waves = np.sin(np.outer(k * span, x)) * moments
    stiffness = np.diag(210000 * 0.126e12 * k**4 + 81000 * 19.9e4 * k**2) / 2
    critical = np.sqrt(210000 * 604e4 / eigh(waves @ waves.T / 400, stiffness, eigvals_only=True)[-1])
    moments *= np.sign(moments[np.abs(moments).argmax()])
    peaks = {"sagging": critical, "hogging": critical * max(-moments.min(), 0)}
    # At this slenderness χLT is at or near its cap of 1 / λ², where Mb,Rd = Mcr.
    assert get_max_utilization(evaluate_eurocode(IPE_300, span=span, diagram=moments[::100], **peaks)) > 0.995


@pytest.mark.parametrize("section", [HD_320, build_sharp_box(200, 100, 10)])
def test_eurocode_section_interaction_matches_6_2_9_with_exponents_1(section):
    A = section["A"]
    t = section["tf"]
    aw, af = (min(1 - 2 * section[side] * t / A, 0.5) for side in ("width", "depth"))
    kz = 1 - aw if section["shape"] == I_SECTION else 1 - af / 2
    for n, fraction in np.random.default_rng(0).random((50, 2)):
        my = fraction * min(1, (1 - n) / (1 - aw / 2))
        mz = (1 - fraction) * min(1, (1 - n) / kz)
        moments = {"sagging": my * section["Zy"] * 355, "weak_moment": mz * section["Zz"] * 355}
        utilizations = evaluate_eurocode(section, tension=n * A * 355, **moments)
        assert utilizations["6.2.9 section under combined actions"] == pytest.approx(1)


def test_eurocode_web_class_depends_on_axial_force():
    def evaluate_bending(compression):
        return evaluate_eurocode(UB_457, compression=compression, sagging=1e6 * 355)["6.2.5 bending"]

    assert evaluate_bending(1e3) == pytest.approx(1 / 1.47, rel=1e-3)
    assert evaluate_bending(800e3) == pytest.approx(1 / 1.3)
    assert get_max_utilization(evaluate_eurocode(UB_457, compression=1.0)) < 1e-6
    assert get_governing_clause(evaluate_eurocode(UB_457, compression=2000e3)) == "5.5 class 4 section not covered"


def test_eurocode_compression_uses_effective_width_of_slender_web():
    plate = 408 / 8.5 / (28.4 * np.sqrt(235 / 355) * 2)
    area = 8550 - (1 - (plate - 0.22) / plate**2) * 408 * 8.5
    assert get_max_utilization(evaluate_eurocode(UB_457, compression=0.2 * area * 355)) == pytest.approx(0.2)


@pytest.mark.parametrize(("tf", "fy", "reduced_fy"), [(40, 355, 355), (41, 355, 335), (60, 235, 215), (80, 460, 430)])
def test_eurocode_yield_strength_is_reduced_for_thick_plates(tf, fy, reduced_fy):
    section = build_girder(400, 400, 30, tf)
    assert get_max_utilization(evaluate_eurocode(section, fy=fy, tension=reduced_fy * section["A"])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("code", "section", "inputs", "clause"),
    [
        ("aisc-360", UNCOVERED_SECTION, {}, "B4"),
        ("aisc-360", IPE_300 | {"Cw": np.nan}, {}, "B4"),
        ("aisc-360", build_girder(900, 300, 6, 20), {"sagging": 1e6}, "F4"),
        ("aisc-360", build_sharp_box(900, 100, 5), {"hogging": 1e6}, "F7"),
        ("aisc-360", build_tube(900, 3), {"compression": 1e3}, "F8"),
        ("aisc-360", IPE_300, {"torque": 0.5e6}, "H3.3"),
        ("en-1993", UNCOVERED_SECTION, {}, "5.5 section shape"),
        ("en-1993", build_girder(900, 300, 6, 20), {"sagging": 1e6}, "5.5 class 4"),
        ("en-1993", build_girder(300, 300, 10, 10), {"weak_moment": 1e6}, "5.5 class 4"),
        ("en-1993", build_sharp_box(200, 200, 4), {"compression": 1e3}, "5.5 class 4"),
        ("en-1993", build_sharp_box(300, 100, 5), {"weak_moment": 1e7}, "5.5 class 4"),
        ("en-1993", build_tube(500, 4), {"sagging": 1e6}, "5.5 class 4"),
        ("en-1993", build_girder(700, 300, 10, 20), {"shear": 1e3}, "6.2.6(6)"),
        ("en-1993", IPE_300, {"torque": 0.5e6}, "6.2.7"),
        ("en-1993", build_girder(500, 400, 50, 90), {}, "3.2.1 thickness"),
        ("en-1993", IPE_300, {"fy": 690}, "3.2.1 fy"),
    ],
)
def test_scope_limit_fails_uncovered_member(code, section, inputs, clause):
    utilizations = evaluate_metric(code, section, **inputs)
    assert get_max_utilization(utilizations) > 1
    assert get_governing_clause(utilizations).startswith(clause)
    assert get_governing_clause(utilizations).endswith("not covered")


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_scope_limit_ignores_thin_walls_in_tension(code):
    assert get_max_utilization(evaluate_metric(code, build_sharp_box(200, 200, 4), tension=1e5)) < 0.11


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_bending_governs_with_minor_interaction(code):
    utilizations = evaluate_metric(code, IPE_300, span=4000, sagging=1e8, compression=100, weak_moment=1e3, torque=1e4)
    assert get_governing_clause(utilizations).endswith("bending and lateral-torsional buckling")


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_ltb_uses_unbraced_length_of_compression_flange(code):
    def evaluate_beam(**inputs):
        return get_max_utilization(evaluate_metric(code, IPE_300, span=6000, **inputs))

    assert evaluate_beam(sagging=1e8, Lb_top=0) == evaluate_beam(hogging=1e8, Lb_bottom=0) < 0.5
    assert (
        evaluate_beam(hogging=1e8, Lb_top=0)
        == evaluate_beam(sagging=1e8, Lb_bottom=0)
        == evaluate_beam(sagging=1e8)
        > 1
    )


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_moment_gradient_applies_only_where_diagram_describes_segment(code):
    def evaluate_column(**inputs):
        return get_max_utilization(
            evaluate_metric(code, IPE_300, compression=1e5, sagging=5e7, weak_moment=2e6, **inputs)
        )

    sloped = {"diagram": STATIONS, "weak_diagram": STATIONS}
    segment_lengths = dict.fromkeys(DesignLengths._fields[1:5], 4000)
    uniform = evaluate_column(span=4000)
    assert evaluate_column(span=4000, **sloped) < 0.9 * uniform
    assert evaluate_column(span=4000, is_regular=False, **sloped) == pytest.approx(uniform)
    assert evaluate_column(span=8000, **segment_lengths, **sloped) == pytest.approx(uniform)
    assert evaluate_column(span=4000, diagram=np.zeros(5), weak_diagram=np.zeros(5)) == pytest.approx(uniform)


def compute_max_utilization(code, forces, lengths, attributes, units=MILLIMETRES):
    return np.max(list(DESIGN_CODES[code].compute_utilizations(forces, lengths, attributes, units).values()), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("code", DESIGN_CODES)
def test_utilizations_are_finite_and_monotonic_in_forces(code):
    forces, lengths, attributes = build_random_members(500, 8)
    previous = np.zeros((500, 8))
    for factor in (0, *np.geomspace(0.01, 10, 60), 1e6):
        utilizations = DESIGN_CODES[code].compute_utilizations(
            DesignForces(*(factor * a for a in forces)), lengths, attributes, MILLIMETRES
        )
        values = np.array(list(utilizations.values()))
        assert np.isfinite(values).all()
        assert values.min() >= 0
        assert (values.max(axis=0) >= np.minimum(previous, 1.5) * (1 - 1e-9)).all()
        previous = values.max(axis=0)


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_utilization_is_independent_of_batch_and_broadcasting(code):
    forces, lengths, attributes = build_random_members(60, 3)
    batched = compute_max_utilization(code, forces, lengths, attributes)
    for row, case in np.ndindex(batched.shape):
        member_forces = DesignForces(*(values[..., row, case, None] for values in forces))
        member_lengths = DesignLengths(*(values[row] for values in lengths[:16]))
        member_attributes = {name: values[row] for name, values in attributes.items()}
        assert compute_max_utilization(code, member_forces, member_lengths, member_attributes) == pytest.approx(
            batched[row, case]
        )
    first = DesignForces(*(a[..., :1] for a in forces))
    options = compute_max_utilization(code, first, lengths, {name: values.T for name, values in attributes.items()})
    assert options.diagonal() == pytest.approx(batched[:, 0])


@pytest.mark.parametrize("code", DESIGN_CODES)
def test_utilization_is_independent_of_units(code):
    forces, lengths, attributes = build_random_members(200, 3)
    mm = INCHES.compute_conversion_factor("mm")
    N = INCHES.compute_conversion_factor("N")
    powers = dict(zip(SECTION_ATTRIBUTES, (0, 2, 4, 4, 4, 6, 3, 3, 3, 3, 1, 1, 1, 1, 1, 0), strict=True))
    converted = (
        DesignForces(
            *(a * N * mm**power for a, power in zip(forces, (0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1), strict=True))
        ),
        DesignLengths(
            *(a * mm for a in lengths[:5]), *lengths[5:11], *(a * mm for a in lengths[11:14]), *lengths[14:16]
        ),
        {name: a * (mm ** powers[name] if name in powers else N / mm**2) for name, a in attributes.items()},
    )
    assert compute_max_utilization(code, *converted, INCHES) == pytest.approx(
        compute_max_utilization(code, forces, lengths, attributes)
    )
