"""The labelled cases of Aladağ's 2023 thesis (chapters 6, 8, 9, 10 and 12), with its reported results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.regions.conditions import Input
from designfold.space.sampling import sample_box

Constraints = Callable[..., list[Floats]]  # one array per variable in, one per constraint out; feasible where <= 0


@dataclass(frozen=True)
class RegionCase:
    """A feasible region, the sampling plan of the thesis, and the results that the thesis reports.

    `feasible` and `violations` count the feasible and the misclassified sample points. `area` and `perimeter` are those
    of the region that the thesis fits, not of the true region.
    """

    section: str
    constraints: Constraints
    lower_bounds: Sequence[float]
    upper_bounds: Sequence[float]
    plan: str
    sample_count: int
    forms: tuple[str, ...] = ()
    evaluation_count: int | None = None
    feasible: int | None = None
    zone: tuple[float, int, int] | None = None  # boundary zone: percentile, feasible count, infeasible count
    area: float | None = None
    perimeter: float | None = None
    note: str = ""  # a misprint or omission in the thesis, and the interpretation used
    violations: int = 0
    noisy_constraints: Constraints | None = None  # labels the training sample, if its labels are noisy

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(
            Input(f"z{i + 1}", "", *bounds)
            for i, bounds in enumerate(zip(self.lower_bounds, self.upper_bounds, strict=True))
        )

    @property
    def true_constraint_count(self) -> int | None:
        """The number of constraints, or None unless all are linear or quadratic."""
        return (
            None
            if self.constraints in NON_QUADRATIC_CONSTRAINTS
            else len(self.constraints(*np.array([self.lower_bounds]).T))
        )

    def label(self, points: Floats) -> Bools:
        """Return whether each of `points`, of shape (point_count, dimension), is truly feasible."""
        return np.max(self.constraints(*points.T), axis=0) <= 0

    def sample(self, seed: int = 0) -> tuple[Floats, Bools]:
        """Return the training points and their observed labels."""
        points = sample_box(
            self.plan, self.lower_bounds, self.upper_bounds, self.sample_count, np.random.default_rng(seed)
        )
        return points, np.max((self.noisy_constraints or self.constraints)(*points.T), axis=0) <= 0

    def sample_test_set(self, point_count: int = 100_000, seed: int = 12345) -> tuple[Floats, Bools]:
        """Return `point_count` uniformly distributed test points and their true labels."""
        points = sample_box("random", self.lower_bounds, self.upper_bounds, point_count, np.random.default_rng(seed))
        return points, self.label(points)


def build_ball(centre: Sequence[float], squared_radius: float) -> Constraints:
    return lambda *z: [sum((v - c) ** 2 for v, c in zip(z, centre, strict=True)) - squared_radius]


def evaluate_ellipse(a: Floats, b: Floats) -> list[Floats]:
    a = a - 4
    b = b - 2.5
    return [a * a + 2 * b * b - 2 * a * b - 6]


def evaluate_ellipsoid(a: Floats, b: Floats, c: Floats) -> list[Floats]:
    a = a - 4
    b = b - 2.5
    c = c - 5
    return [1.5 * a * a + 3 * b * b + 1.5 * c * c + a * b + 2 * a * c + 1.5 * b * c - 15]


def evaluate_rectangle(a: Floats, b: Floats) -> list[Floats]:
    return [a - 7, 1 - a, b - 5, -b]


def evaluate_cuboid(a: Floats, b: Floats, c: Floats) -> list[Floats]:
    return [a - 8, 1 - a, b - 5, -b, c - 6, -c - 1]


def evaluate_pentagon(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_rectangle(a, b), a + b - 10]


def evaluate_hexagon(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_pentagon(a, b), 3.5 - 1.5 * a - b]


def evaluate_pentagon_minus_disc(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_pentagon(a, b), 4 - (a - 2) ** 2 - (b - 1) ** 2]


def evaluate_notched_pentagon(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_pentagon_minus_disc(a, b), b - 2 - 10 * (a - 5) ** 2]


def evaluate_holed_pentagon(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_pentagon(a, b), 0.9 - (a - 4) ** 2 - (b - 2) ** 2]


def evaluate_holed_notched_pentagon(a: Floats, b: Floats) -> list[Floats]:
    return [*evaluate_pentagon(a, b), 1 - (a - 2.5) ** 2 - (b - 1.5) ** 2, b - 2 - 10 * (a - 5) ** 2]


def evaluate_hyperbolas(a: Floats, b: Floats) -> list[Floats]:
    a = a - 4
    b = b - 2.5
    return [1 - 0.05 * a * a - 0.1 * b * b + s * a * b for s in (0.2, -0.2)]


def evaluate_cube_minus_ball(a: Floats, b: Floats, c: Floats) -> list[Floats]:
    return [a - 2, -a, b - 2, -b, c - 2, -c, 2.5 - a * a - (b - 1) ** 2 - (c - 1.5) ** 2]


def evaluate_heart(a: Floats, b: Floats) -> list[Floats]:
    return [a * a + (1.25 * b - 2 * np.sqrt(np.abs(a))) ** 2 - 5]


def evaluate_heart_complement(a: Floats, b: Floats) -> list[Floats]:
    return [-evaluate_heart(a, b)[0]]


def evaluate_cstr(residence_time: Floats, feed_ratio: Floats) -> list[Floats]:
    """Evaluate a stirred-tank reactor for A + B -> C -> D + E in closed form, with r1 = k1 CA CB and r2 = k2 CC."""
    a0 = 0.53
    b0 = 0.53 * feed_ratio
    t1 = 0.31051 * residence_time
    t2 = 0.026650 * residence_time
    s = 1 + t1 * (a0 + b0)
    extent = 2 * t1 * a0 * b0 / (s + np.sqrt(s * s - 4 * t1 * t1 * a0 * b0))
    c = extent / (1 + t2)
    return [0.9 - t2 / (1 + t2), 0.2 - t2 * c / (a0 + b0 - 2 * extent + c)]


# Table 12.1: ethane-benzene at 160 C; liquid and vapour mole fractions, pressure in atm.
LIQUID = np.r_[0.0001, 0.02 * np.arange(1, 36)]
VAPOUR = np.array([
    0.0020466, 0.285, 0.437, 0.531, 0.594, 0.640, 0.674, 0.700, 0.721, 0.738, 0.751, 0.762,
    0.771, 0.779, 0.785, 0.789, 0.793, 0.796, 0.798, 0.799, 0.800, 0.799, 0.798, 0.797,
    0.794, 0.791, 0.787, 0.782, 0.777, 0.770, 0.762, 0.752, 0.741, 0.728, 0.712, 0.711
])  # fmt: skip
PRESSURE = np.array([
    7.0285, 10.221, 13.442, 16.676, 19.921, 23.177, 26.441, 29.714, 32.993, 36.277, 39.563,
    42.851, 46.137, 49.418, 52.693, 55.957, 59.208, 62.440, 65.649, 68.830, 71.976, 75.080,
    78.135, 81.131, 84.057, 86.900, 89.645, 92.275, 94.767, 97.095, 99.228, 101.13, 102.74,
    103.99, 104.80, 104.98
])  # fmt: skip


def build_phase_envelope(noise: float = 0.0) -> Constraints:
    """Return the constraints of the two-phase region, with uniform error of half-width `noise` on table 12.1."""
    x, y = np.array([LIQUID, VAPOUR]) + np.random.default_rng(0).uniform(-noise, noise, (2, len(LIQUID)))
    return lambda z, p: [np.interp(p, PRESSURE, x, np.inf, np.inf) - z, z - np.interp(p, PRESSURE, y)]


def evaluate_williams_otto(fb: Floats, temperature: Floats) -> list[Floats]:
    """Solve equations 12.11 to 12.16 by successive substitution, and return the constraint values.

    `fa` and `fb` are the feed rates of A and B. `a`, `b`, `c`, `e`, `g` and `p` are the flows of the components.
    """
    rate_constants = [
        a * np.exp(-b / temperature) * 30 * 50 for a, b in ((5.9755e9, 12e3), (2.5962e12, 15e3), (9.6283e15, 20e3))
    ]
    fa = 13_000.0
    recycle = 0.1
    purge_fraction = 1 - recycle
    a = fa + 0 * fb
    b = fb
    c, e, g, p = np.zeros((4, len(fb)))
    for _ in range(500):
        total = a + b + c + e + g + p
        previous_b = b
        k1, k2, k3 = (k / total**2 for k in rate_constants)
        a = fa / (purge_fraction + k1 * b)
        c = 2 * k1 * a * b / (purge_fraction + 2 * k2 * b + k3 * p)
        e = 2 * k2 * b * c / purge_fraction
        p = (k2 * b * c + recycle * 0.1 * e) / (1 + 0.5 * k3 * c)
        g = 1.5 * k3 * c * p
        b = (b + fb / (purge_fraction + k1 * a + k2 * c)) / 2
        if np.allclose(b, previous_b, rtol=1e-11, atol=0):
            return [
                fb - 65_000,
                610 - temperature,
                temperature - 675,
                a / total - 0.185,
                g / total - 0.045,
                p - 0.1 * e - 5000,
            ]
    raise ArithmeticError("the Williams-Otto mass balances did not converge in 500 iterations")


evaluate_two_phase_region = build_phase_envelope()
NON_QUADRATIC_CONSTRAINTS = (
    evaluate_heart,
    evaluate_heart_complement,
    evaluate_cstr,
    evaluate_two_phase_region,
    evaluate_williams_otto,
)

WIDE_BOUNDS = (-1, -2), (9, 7)
MEDIUM_BOUNDS = (0, -1), (8, 6)
TIGHT_BOUNDS = (0.75, -0.25), (7.25, 5.25)
HEART_BOUNDS = (-3, -2.5), (3, 4)
ENVELOPE_BOUNDS = (0, 0), (1, 110)
_RECTANGLE_CASE = RegionCase(
    "8.1a",
    evaluate_rectangle,
    *WIDE_BOUNDS,
    "stratified",
    5000,
    ("linear",) * 4,
    591_494,
    1682,
    (1, 480, 529),
    30.011,
    21.611,
)
_PENTAGON_CASE = RegionCase(
    "9.1", evaluate_pentagon, *MEDIUM_BOUNDS, "stratified", 2000, ("nn30x1",), 250_001, 1016, None, 28.036, 20.796
)
_HOLED_CASE = RegionCase(
    "9.5",
    evaluate_holed_notched_pentagon,
    *TIGHT_BOUNDS,
    "stratified",
    1500,
    ("nn25x1:peak",),
    324_601,
    970,
    None,
    22.872,
    31.312,
)

# The positional arguments after the forms are the reported evaluation count, feasible count, zone, area and perimeter.
CASES: dict[str, RegionCase] = {case.section: case for case in [
    RegionCase("6.1.1", build_ball((4, 2.5), 10), *WIDE_BOUNDS, "mesh", 2500, ("sphere",),
               32_652, 832, (2, 296, 342),
               note="20,274 evaluations on the zone alone."),
    RegionCase("6.1.2", build_ball((3.5, 2.5, 4), 12), (-1, -2, -1), (9, 7, 8), "mesh", 2500, ("sphere",),
               61_516, 476, (2, 352, 500),
               note="57,960 evaluations on the zone alone."),
    RegionCase("6.1.3a", build_ball((6.4, 2.5, 5, 8), 20), (-1, -2, -2, -1), (11, 7, 8, 12), "stratified", 2500,
               ("sphere",), 161_307, 536, (1, 427, 611)),
    RegionCase("6.1.3b", build_ball((2.7, 3, 4, 1, 5, 1.5, 7, 5), 35), (-1, -2, -1, -2, -2, -1, -2, -2),
               (6, 5, 9, 5, 9, 5, 10, 8), "stratified", 5000, ("sphere",), 921_261, 788, (1, 773, 1685)),
    RegionCase("6.2.1", evaluate_ellipse, *WIDE_BOUNDS, "mesh", 2500, ("quadratic",),
               326_370, 502, (1, 164, 179)),
    RegionCase("6.2.2", evaluate_ellipsoid, (-1, -2, 0), (9, 7, 10), "mesh", 5000, ("quadratic",),
               2_556_624, 724, (0.3, 336, 409)),
    RegionCase("6.3.1", evaluate_rectangle, *WIDE_BOUNDS, "stratified", 2500, ("bounds",),
               12_668, 833, (1, 239, 260)),
    RegionCase("6.3.2", evaluate_cuboid, (-1, -2, -2), (9, 7, 8), "stratified", 5000, ("bounds",),
               14_590, 1584, (0.5, 885, 1121)),
    RegionCase("6.4", evaluate_hexagon, *WIDE_BOUNDS, "stratified", 2500, ("linear",) * 6,
               371_467, 739, (1, 206, 224)),
    RegionCase("6.5", evaluate_notched_pentagon, *WIDE_BOUNDS, "stratified", 5000,
               ("bounds", "linear", "sphere", "parabola"), 100_505, 1000, (1, 431, 453),
               note="The sphere form 5.3 cannot exclude a disc; the appendix gives it a free sign."),
    _RECTANGLE_CASE,
    replace(_RECTANGLE_CASE, section="8.1b", forms=("pure-quadratic",) * 2, evaluation_count=438_808,
            zone=(1, 480, 532), area=29.970, perimeter=21.774),
    RegionCase("8.2", evaluate_notched_pentagon, *WIDE_BOUNDS, "stratified", 3500,
               ("bounds", "linear", "pure-quadratic", "pure-quadratic"), 287_298, 729, (1, 311, 324), 17.924, 24.941),
    RegionCase("8.3", evaluate_holed_pentagon, *WIDE_BOUNDS, "stratified", 2500, ("bounds", "linear", "pure-quadratic"),
               112_980, 700, (1, 292, 291), 24.975, 26.751),
    RegionCase("8.4", evaluate_hyperbolas, (-4, -6), (18, 20), "stratified", 5000, ("quadratic",) * 2,
               709_363, 1876, (1, 653, 745), 198.398, 108.587,
               "The area in the box is about 213.7, as the thesis's own feasible count implies."),
    RegionCase("8.5", evaluate_cube_minus_ball, (-1, -1, -1), (3, 3, 3), "stratified", 6000,
               ("bounds", "pure-quadratic"), 324_869, 342, (1, 288, 365)),
    RegionCase("8.6", evaluate_pentagon_minus_disc, *WIDE_BOUNDS, "mesh", 2000, ("tensor4",),
               4_095_108, 450, None, 21.245, 20.535),
    RegionCase("8.7a", evaluate_holed_pentagon, *WIDE_BOUNDS, "mesh", 3000, ("tensor5",),
               2_287_780, 857, None, 26.69, 27.054),
    RegionCase("8.7b", evaluate_notched_pentagon, *MEDIUM_BOUNDS, "mesh", 1500, ("tensor7",),
               1_000_051, 474, None, 18.921, 24.524),
    RegionCase("8.8a", evaluate_heart, *HEART_BOUNDS, "stratified", 2500, ("tensor4",),
               6_414_268, 808, None, 12.598, 15.486),
    RegionCase("8.8b", evaluate_heart_complement, *HEART_BOUNDS, "stratified", 2500, ("tensor4",),
               16_313_253, 1692, None, 12.598, 15.843, "The area is the infeasible heart's."),
    RegionCase("8.9", build_ball((0.5, 0.5), 0.0625), (0, 0), (1, 1), "stratified", 2500, ("bounds",) + ("linear",) * 4,
               zone=(3, 211, 301), violations=8,
               note="8.18 prints +0.0625, an empty set. Box not given: the unit square matches the "
                    "feasible zone count only."),
    _PENTAGON_CASE,
    replace(_PENTAGON_CASE, section="9.2", forms=("nn20x1:resech",), feasible=1013, area=28.03, perimeter=20.794),
    replace(_PENTAGON_CASE, section="9.3", forms=("nn10x5",), evaluation_count=1_642_440, feasible=1017, area=28.142,
            perimeter=20.878),
    replace(_PENTAGON_CASE, section="9.4", forms=("elm10x5",), evaluation_count=1_336_299, feasible=1009, area=27.916,
            perimeter=20.715),
    _HOLED_CASE,
    replace(_HOLED_CASE, section="9.6", forms=("elm50x1:peak",), evaluation_count=276_701, feasible=971, area=22.733,
            perimeter=31.189),
    replace(_HOLED_CASE, section="9.7", forms=("nn15x3:peak",), evaluation_count=237_601, feasible=975, area=22.775,
            perimeter=31.745),
    RegionCase("10", evaluate_holed_notched_pentagon, *MEDIUM_BOUNDS, "mesh", 1500, feasible=600,
               note="Classifiers only. The text cites equation 9.7 and means 9.6."),
    RegionCase("12.1", evaluate_cstr, (0, 0), (550, 6), "stratified", 2500, ("bounds", "interaction"),
               note="Rate laws 12.3 are missing from the text. Box not given: 12.4 is used."),
    RegionCase("12.2", evaluate_two_phase_region, *ENVELOPE_BOUNDS, "stratified", 7500, ("tensor3",),
               note="Both signs in 12.8 are swapped. Box not given. The thesis reports no violations, "
                    "but tensor3 does not separate every sample drawn here."),
    RegionCase("12.3", evaluate_two_phase_region, *ENVELOPE_BOUNDS, "stratified", 5000, ("tensor3",),
               noisy_constraints=build_phase_envelope(0.02), violations=71,
               note="Box and noise size not given; 0.02 in mole fraction is assumed."),
    RegionCase("12.4", evaluate_williams_otto, (20_000, 600), (70_000, 690), "stratified", 1500,
               ("bounds", "interaction", "interaction"),
               note="The text says 68,000; 12.16a and the fit 12.17a say 65,000. Box not given: "
                    "the upper corner is the scaling of 12.17, the lower one is assumed."),
]}  # fmt: skip
