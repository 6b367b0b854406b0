"""Sections, worked examples and builders for the tests of the design codes."""

import numpy as np

from designfold.files import UnitSystem
from designfold.structures.codes import DESIGN_CODES
from designfold.structures.codes.interface import DesignForces, DesignLengths
from designfold.structures.model.section_shapes import (
    I_SECTION,
    OTHER_SHAPE,
    RECTANGULAR_HOLLOW,
    ROUND_HOLLOW,
    SECTION_ATTRIBUTES,
)

INCHES = UnitSystem("in", "kip", "lb")
MILLIMETRES = UnitSystem("mm", "N", "kg")
STATIONS = np.linspace(0, 1, 5)
PARABOLA = 4 * STATIONS * (1 - STATIONS)
FORCE_NAMES = DesignForces._fields[:8]


def build_rolled(A, Iy, Iz, J, Wy, Wz, Zy, Zz, depth, width, tw, tf, root, Cw):
    values = (I_SECTION, A, Iy, Iz, J, Cw, Wy, Wz, Zy, Zz, depth, width, tw, tf, root, 0)
    return dict(zip(SECTION_ATTRIBUTES, values, strict=True))


def build_box(A, Iy, Iz, J, Wy, Wz, Zy, Zz, depth, width, t):
    return build_rolled(A, Iy, Iz, J, Wy, Wz, Zy, Zz, depth, width, t, t, 0, 0) | {"shape": RECTANGULAR_HOLLOW}


def build_pipe(A, inertia, W, Z, diameter, t):
    return build_box(A, inertia, inertia, 2 * inertia, W, W, Z, Z, diameter, diameter, t) | {"shape": ROUND_HOLLOW}


def build_tube(D, t):
    d = D - 2 * t
    inertia = np.pi * (D**4 - d**4) / 64
    return build_pipe(np.pi * (D**2 - d**2) / 4, inertia, 2 * inertia / D, (D**3 - d**3) / 6, D, t)


def build_sharp_box(h, b, t):
    hi = h - 2 * t
    bi = b - 2 * t
    Iy = (b * h**3 - bi * hi**3) / 12
    Iz = (h * b**3 - hi * bi**3) / 12
    J = 2 * t * ((h - t) * (b - t)) ** 2 / (h + bi)
    Zy = (b * h**2 - bi * hi**2) / 4
    Zz = (h * b**2 - hi * bi**2) / 4
    return build_box(h * b - hi * bi, Iy, Iz, J, 2 * Iy / h, 2 * Iz / b, Zy, Zz, h, b, t)


def build_girder(h, b, tw, tf):
    hw = h - 2 * tf
    Iy = (b * h**3 - (b - tw) * hw**3) / 12
    Iz = tf * b**3 / 6
    J = (2 * b * tf**3 + hw * tw**3) / 3
    moduli = 2 * Iy / h, 2 * Iz / b, b * tf * (h - tf) + tw * hw**2 / 4, tf * b**2 / 2
    return build_rolled(2 * b * tf + hw * tw, Iy, Iz, J, *moduli, h, b, tw, tf, 0, Iz * (h - tf) ** 2 / 4)


US_SECTIONS = {
    "W24X62": build_rolled(18.2, 1550, 34.5, 1.71, 131, 9.8, 153, 15.7, 23.7, 7.04, 0.43, 0.59, 0.5, 4620),
    "W21X48": build_rolled(14.1, 959, 38.7, 0.803, 93, 9.52, 107, 14.9, 20.6, 8.14, 0.35, 0.43, 0.5, 3950),
    "W18X50": build_rolled(14.7, 800, 40.1, 1.24, 88.9, 10.7, 101, 16.6, 18, 7.5, 0.355, 0.57, 0.402, 3040),
    "W16X31": build_rolled(9.13, 375, 12.4, 0.461, 47.2, 4.49, 54, 7.03, 15.9, 5.53, 0.275, 0.44, 0.402, 739),
    "W14X132": build_rolled(38.8, 1530, 548, 12.3, 209, 74.5, 234, 113, 14.7, 14.7, 0.645, 1.03, 0.6, 25500),
    "W14X99": build_rolled(29.1, 1110, 402, 5.37, 157, 55.2, 173, 83.6, 14.2, 14.6, 0.485, 0.78, 0.6, 18000),
    "W14X90": build_rolled(26.5, 999, 362, 4.06, 143, 49.9, 157, 75.6, 14, 14.5, 0.44, 0.71, 0.6, 16000),
    "W14X82": build_rolled(24, 881, 148, 5.07, 123, 29.3, 139, 44.8, 14.3, 10.1, 0.51, 0.855, 0.595, 6710),
    "W12X58": build_rolled(17, 475, 107, 2.1, 78, 21.4, 86.4, 32.5, 12.2, 10, 0.36, 0.64, 0.6, 3570),
    "HSS12X10X3/8": build_box(14.6, 310, 234, 421, 51.6, 46.9, 61.1, 54, 12, 10, 0.349),
    "HSS12X8X3/16": build_box(6.76, 140, 75.7, 153, 23.4, 18.9, 27.8, 21.1, 12, 8, 0.174),
    "HSS10X6X3/16": build_box(5.37, 74.6, 34.1, 73.8, 14.9, 11.4, 18, 12.7, 10, 6, 0.174),
    "HSS8X8X3/16": build_box(5.37, 54.4, 54.4, 84.5, 13.6, 13.6, 15.7, 15.7, 8, 8, 0.174),
    "HSS6X4X3/8": build_box(6.18, 28.3, 14.9, 32.8, 9.43, 7.47, 11.9, 8.94, 6, 4, 0.349),
    "HSS6X4X1/4": build_box(4.3, 20.9, 11.1, 23.6, 6.96, 5.56, 8.53, 6.45, 6, 4, 0.233),
    "HSS3-1/2X3-1/2X1/8": build_box(1.54, 2.9, 2.9, 4.58, 1.66, 1.66, 1.93, 1.93, 3.5, 3.5, 0.116),
    "HSS16.000X0.375": build_pipe(17.2, 526, 65.7, 85.5, 16, 0.349),
    "HSS5.000X0.250": build_pipe(3.49, 9.94, 3.97, 5.3, 5, 0.233),
    "Pipe10STD": build_pipe(11.5, 151, 28.1, 36.9, 10.75, 0.34),
    "Pipe8XS": build_pipe(11.9, 100, 23.1, 31, 8.625, 0.465),
}
IPE_300 = build_rolled(5380, 8356e4, 604e4, 19.9e4, 557e3, 80.5e3, 628e3, 125e3, 300, 150, 7.1, 10.7, 15, 0.126e12)
HEB_340 = build_rolled(17090, 36656e4, 9690e4, 257e4, 2156e3, 646e3, 2408e3, 986e3, 340, 300, 12, 21.5, 27, 2.454e12)
HD_320 = build_rolled(20100, 39600e4, 11800e4, 425e4, 2400e3, 782e3, 2720e3, 1190e3, 330, 303, 14.5, 25.5, 27, 2.74e12)
UB_457 = build_rolled(
    8550, 29400e4, 1450e4, 37.1e4, 1300e3, 153e3, 1470e3, 237e3, 453.4, 189.9, 8.5, 12.7, 10, 0.705e12
)
UNCOVERED_SECTION = dict.fromkeys(SECTION_ATTRIBUTES, np.nan) | {"shape": OTHER_SHAPE, "A": 1000}
METRIC_SECTIONS = [
    IPE_300, HEB_340, UB_457, build_girder(900, 300, 6, 10), build_girder(400, 400, 30, 60),
    build_tube(168.3, 10), build_tube(500, 4),
    build_sharp_box(200, 100, 10), build_sharp_box(300, 100, 5), build_sharp_box(200, 200, 4), UNCOVERED_SECTION,
]  # fmt: skip


def build_lengths(span, *lengths, is_regular):
    """Build lengths with a moment diagram for each segment that is as long as `span`."""
    return DesignLengths(span, *lengths, *(1.0 * (is_regular & (length == span)) for length in lengths))


def check_member(code, units, attributes, span=0.0, is_regular=True, **inputs):
    """Return one member's results by clause id. Lengths default to `span`, and moment diagrams to uniform."""
    lengths = [span, *(inputs.pop(name, span) for name in DesignLengths._fields[1:5])]
    peaks = {name: inputs.pop(name, 0.0) for name in FORCE_NAMES}
    diagram = inputs.pop("diagram", np.ones(5)) * (peaks["sagging"] or -peaks["hogging"])
    weak = inputs.pop("weak_diagram", np.ones(5)) * peaks["weak_moment"]
    assert not inputs
    forces = DesignForces(
        *np.array([*peaks.values()], float)[:, None], diagram[:, None], weak[:, None], *[diagram[:, None]] * 2
    )
    arrays = {name: np.array([value], float) for name, value in attributes.items()}
    member_lengths = build_lengths(*np.array(lengths, float)[:, None], is_regular=is_regular)
    return {result.id: result for result in code.check_members(forces, member_lengths, arrays, units)}


def get_utilizations(results):
    return {clause_id: result.utilization.item() for clause_id, result in results.items()}


def get_result(results, id_prefix):
    return next(result for clause_id, result in results.items() if clause_id.startswith(id_prefix))


def get_values(result, *names):
    return [result.intermediate_values[name].item() for name in names]


def check_us_member(section, fy=50, code=DESIGN_CODES["aisc-360"], **inputs):
    section = US_SECTIONS[section] if isinstance(section, str) else section
    return check_member(code, INCHES, section | {"E": 29000, "G": 11200, "fy": fy}, **inputs)


def check_metric_member(section, fy=355, code=DESIGN_CODES["en-1993"], **inputs):
    return check_member(code, MILLIMETRES, section | {"E": 210000, "G": 81000, "fy": fy}, **inputs)


def evaluate_aisc(section, **inputs):
    return get_utilizations(check_us_member(section, **inputs))


def evaluate_metric(code, section, **inputs):
    return get_utilizations(check_metric_member(section, code=DESIGN_CODES[code], **inputs))


def evaluate_eurocode(section, **inputs):
    return evaluate_metric("en-1993", section, **inputs)


def get_max_utilization(utilizations):
    return max(utilizations.values())


def get_governing_clause(utilizations):
    return max(utilizations, key=utilizations.get)


def build_parabola(start, end):
    """Return a simple span's parabolic moment diagram between the span fractions `start` and `end`."""
    x = start + (end - start) * STATIONS
    return 4 * x * (1 - x)


AISC_EXAMPLES = [
    ("E.1C", "W14X132", {"compression": 892, "span": 360}, "E3"),
    ("E.1D", "W14X90", {"compression": 927, "span": 180, "Ly": 360}, "E3 flexural buckling, strong"),
    ("E.1E", "W16X31", {"compression": 0.9 * 349, "span": 60}, "E3"),
    ("E.1E", "W16X31", {"compression": 0.9 * 210, "span": 120}, "E3"),
    ("E.1E", "W16X31", {"compression": 0.9 * 96.8, "span": 180}, "E3"),
    ("E.9", "HSS12X10X3/8", {"compression": 556, "span": 192}, "E3"),
    ("E.10", "HSS12X8X3/16", {"compression": 151, "span": 288}, "E3"),
    ("E.11", "Pipe10STD", {"compression": 221, "span": 180, "Ly": 360, "fy": 35}, "E3"),
    ("F.1-2B", "W18X50", {"sagging": 0.9 * 4060, "span": 140.4, "diagram": build_parabola(1 / 3, 2 / 3)}, "F2"),
    ("F.1-3B", "W18X50", {"sagging": 0.9 * 3840, "span": 210, "diagram": build_parabola(0, 0.5)}, "F2"),
    ("F.3B", "W21X48", {"sagging": 398 * 12}, "F3"),
    ("F.5", "W12X58", {"weak_moment": 0.9 * 1630}, "F6"),
    ("F.6", "HSS3-1/2X3-1/2X1/8", {"sagging": 7.21 * 12}, "F7"),
    ("F.7B", "HSS10X6X3/16", {"sagging": 59.7 * 12, "span": 252, "diagram": PARABOLA}, "F7"),
    ("F.8B", "HSS8X8X3/16", {"weak_moment": 45.3 * 12}, "F7"),
    ("F.9B", "Pipe8XS", {"hogging": 81.4 * 12, "fy": 35, "span": 192}, "F8"),
    ("G.1B", "W24X62", {"shear": 306}, "G2"),
    ("G.4", "HSS6X4X3/8", {"shear": 93.6}, "G4"),
    ("G.5", "HSS16.000X0.375", {"shear": 232}, "G5"),
    ("G.6", "W21X48", {"weak_shear": 189}, "G6"),
    ("G.8A", build_girder(36, 16, 5 / 16, 1.5), {"shear": 176}, "G2"),
    ("H.3", "W14X82", {"tension": 1080}, "D2"),
    ("H.5A", "HSS6X4X1/4", {"torque": 273}, "H3-1"),
    ("H.5B", "HSS5.000X0.250", {"torque": 215}, "H3-1"),
]


EUROCODE_EXAMPLES = [
    (HEB_340, {"compression": 4186.2e3, "span": 4335}, "6.3.1 flexural buckling, weak"),
    (HD_320, {"compression": 0.52565 * 20100 * 355, "span": 6000}, "6.3.1 flexural buckling, weak"),
    (HD_320, {"compression": 0.8569 * 20100 * 355, "Ly": 6000}, "6.3.1 flexural buckling, strong"),
    (build_tube(244.5, 10) | {"hot": 1}, {"compression": 2306.4e3, "span": 3941}, "6.3.1"),
    (IPE_300, {"sagging": 0.63133 * 628e3 * 355, "span": 4000, "diagram": PARABOLA}, "6.3.2"),
    (IPE_300, {"tension": 5380 * 355}, "6.2.3"),
    (UB_457, {"hogging": 1470e3 * 355}, "6.2.5"),
    (UB_457, {"weak_moment": 237e3 * 355}, "6.2.5 weak"),
    (UB_457, {"shear": 4088.5 * 355 / 3**0.5}, "6.2.6"),
    (UB_457, {"sagging": 459.69e6, "shear": 700e3}, "6.2.9"),
    (build_tube(168.3, 10), {"shear": 2 * 4970 / np.pi * 355 / 3**0.5}, "6.2.6"),
    (build_tube(168.3, 10), {"torque": np.pi * (168.3**4 - 148.3**4) / (16 * 168.3) * 355 / 3**0.5}, "6.2.7"),
]


def build_random_members(count, cases):
    """Build forces of shape (count, cases), of which half are 0, and lengths and attributes of shape (count, 1)."""
    rng = np.random.default_rng(1)
    section_indices = rng.integers(len(METRIC_SECTIONS), size=(count, 1))
    attributes = {
        name: np.array([row[name] for row in METRIC_SECTIONS], float)[section_indices] for name in SECTION_ATTRIBUTES
    }
    attributes |= {name: np.full((count, 1), value) for name, value in {"E": 21e4, "G": 81e3, "fy": 355.0}.items()}
    spans = rng.uniform(500, 9000, (count, 1))
    lengths = build_lengths(
        spans, *spans * rng.choice([0, 0.5, 1, 1, 1], (4, count, 1)), is_regular=rng.random((count, 1)) < 0.8
    )
    top_load, bottom_load, is_kinked, is_free, is_cantilever, is_bar = 1.0 * (rng.random((6, count, 1)) < 0.3)
    lengths = DesignLengths(
        *lengths[:9], top_load, bottom_load, is_kinked * spans / 100, *[is_free * spans / 2] * 2, is_cantilever, is_bar
    )
    sizes = np.array([5e5, 5e5, 5e7, 5e7, 1e7, 3e5, 1e5, 2e5])[:, None, None]
    peaks = sizes * np.maximum(rng.uniform(-1, 1, (8, count, cases)), 0)
    diagrams = rng.uniform(-1, 1, (2, 5, count, cases)) * np.array([peaks[2:4].max(axis=0), peaks[4]])[:, None]
    return DesignForces(*peaks, *diagrams, diagrams[0], diagrams[0]), lengths, attributes
