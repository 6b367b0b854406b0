"""Random regions in 2 to 10 dimensions, with non-round coefficients and random units and ranges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from designfold._numerics import Bools, Floats

ConstraintFunction = Callable[[Floats], Floats]  # of points in the box [−1, 1]ⁿ; feasible where <= 0
Generator = np.random.Generator


def _shift_to_quantile(
    function: ConstraintFunction, rng: Generator, dimension: int, volume_fraction: float
) -> ConstraintFunction:
    """Shift `function` by a constant, so that it is negative on `volume_fraction` of the box."""
    level = np.quantile(function(rng.uniform(-1, 1, (4000, dimension))), volume_fraction)
    return lambda u: function(u) - level


def _intersect_regions(constraints: list[ConstraintFunction]) -> ConstraintFunction:
    return lambda u: np.max([constraint(u) for constraint in constraints], axis=0)


def _unite_regions(constraints: list[ConstraintFunction]) -> ConstraintFunction:
    return lambda u: np.min([constraint(u) for constraint in constraints], axis=0)


def _draw_input_mask(rng: Generator, dimension: int, min_input_count: int, max_input_count: int) -> Bools:
    """Return a mask that selects from `min_input_count` to `max_input_count` random inputs."""
    return rng.permutation(dimension) < rng.integers(min_input_count, max_input_count + 1)


def _draw_half_space(
    rng: Generator, dimension: int, volume_fraction: float, max_input_count: int = 10
) -> ConstraintFunction:
    normal = rng.normal(size=dimension) * _draw_input_mask(
        rng, dimension, min(dimension, max_input_count) // 2 + 1, max_input_count
    )
    return _shift_to_quantile(lambda u: u @ normal, rng, dimension, volume_fraction)


def _draw_ellipsoid(
    rng: Generator, dimension: int, volume_fraction: float, centre: Floats, max_input_count: int = 4
) -> ConstraintFunction:
    """Return a randomly rotated ellipsoid about `centre` in the first `max_input_count` inputs."""
    is_active = np.arange(dimension) < max_input_count
    axes = np.linalg.qr(rng.normal(size=(is_active.sum(),) * 2))[0] * rng.uniform(0.7, 1.5, is_active.sum())
    return _shift_to_quantile(
        lambda u: (((u - centre)[:, is_active] @ axes) ** 2).sum(axis=1), rng, dimension, volume_fraction
    )


def _draw_box(rng: Generator, dimension: int, volume_fraction: float, centre: Floats) -> ConstraintFunction:
    scales = rng.uniform(0.7, 1.4, dimension) * (np.arange(dimension) < 3)
    return _shift_to_quantile(lambda u: np.abs((u - centre) * scales).max(axis=1), rng, dimension, volume_fraction)


def generate_polytope(rng: Generator, dimension: int) -> ConstraintFunction:
    return _intersect_regions(
        [_draw_half_space(rng, dimension, rng.uniform(0.7, 0.88)) for _ in range(rng.integers(3, 7))]
    )


def generate_cut_ellipsoid(rng: Generator, dimension: int) -> ConstraintFunction:
    return _intersect_regions(
        [
            _draw_ellipsoid(rng, dimension, 0.5, rng.uniform(-0.2, 0.2, dimension), 5),
            _draw_half_space(rng, dimension, 0.75, 4),
        ]
    )


def generate_round_hole(rng: Generator, dimension: int) -> ConstraintFunction:
    hole = _draw_ellipsoid(rng, dimension, 0.1, rng.uniform(-0.25, 0.25, dimension), 3)
    return _intersect_regions(
        [
            _draw_box(rng, dimension, 0.7, np.zeros(dimension)),
            _draw_half_space(rng, dimension, 0.85, 3),
            lambda u: -hole(u),
        ]
    )


def generate_square_hole(rng: Generator, dimension: int) -> ConstraintFunction:
    hole = _draw_box(rng, dimension, 0.15, rng.uniform(-0.6, 0.6, dimension))
    return _intersect_regions(
        [_draw_half_space(rng, dimension, 0.85, 3), _draw_half_space(rng, dimension, 0.85, 3), lambda u: -hole(u)]
    )


def generate_union(rng: Generator, dimension: int) -> ConstraintFunction:
    """Return the union of two or three small ellipsoids and boxes."""
    centres = rng.uniform(0.3, 0.6, (3, dimension)) * np.array([[1, 1], [-1, -1], [1, -1]])[:, np.arange(dimension) % 2]
    generators = [_draw_ellipsoid, _draw_box, _draw_ellipsoid][: rng.integers(2, 4)]
    return _unite_regions(
        [
            draw_region(rng, dimension, rng.uniform(0.08, 0.14), centre)
            for draw_region, centre in zip(generators, centres, strict=False)
        ]
    )


def _scale_to_positive(u: Floats) -> Floats:
    """Map `u` from [−1, 1] to [1, 7], which is proportional to the inputs that `generate_dataset` returns."""
    return 4 + 3 * u


def generate_power_laws(rng: Generator, dimension: int) -> ConstraintFunction:
    """Return the intersection of two or three monomial constraints."""

    def draw_power_law() -> ConstraintFunction:
        exponents = rng.choice([-2, -1, -0.5, 0.8, 1, 1, 1.5, 2, 3], dimension) * _draw_input_mask(rng, dimension, 2, 4)
        return _shift_to_quantile(
            lambda u: np.log(_scale_to_positive(u)) @ exponents, rng, dimension, rng.uniform(0.65, 0.85)
        )

    return _intersect_regions([draw_power_law() for _ in range(rng.integers(2, 4))])


def generate_physical_limits(rng: Generator, dimension: int) -> ConstraintFunction:
    """Return the intersection of a limit on a sum of two stresses, a limit on a reaction rate, and a bound."""
    a, b, c, d = (rng.permutation(max(dimension, 4))[:4] % dimension).tolist()
    stress_weight = rng.uniform(0.5, 2)
    activation_energy = rng.uniform(5, 15)

    def compute_stress(u: Floats) -> Floats:
        x = _scale_to_positive(u).T
        return x[a] / x[b] + stress_weight * x[c] / x[b] ** 2

    def compute_rate(u: Floats) -> Floats:
        x = _scale_to_positive(u).T
        return -x[d] * np.exp(-activation_energy / (x[c] + 3))

    return _intersect_regions(
        [
            _shift_to_quantile(compute_stress, rng, dimension, 0.7),
            _shift_to_quantile(compute_rate, rng, dimension, 0.8),
            lambda u: u[:, b] - 0.731,
        ]
    )


def generate_sinusoids(rng: Generator, dimension: int) -> ConstraintFunction:
    """Return a non-polynomial region: a level set of a sum of sinusoids in up to three inputs."""
    frequencies = rng.normal(size=(dimension, 5)) * (np.arange(dimension) < 3)[:, None] * 2.2
    phases = rng.uniform(0, 2 * np.pi, 5)
    return _shift_to_quantile(
        lambda u: np.sin(u @ frequencies + phases).sum(axis=1), rng, dimension, rng.uniform(0.3, 0.6)
    )


# The name that the tables print, and the generator.
REGION_TYPES = (
    ("polytope", generate_polytope),
    ("cut ellipsoid", generate_cut_ellipsoid),
    ("round hole", generate_round_hole),
    ("square hole", generate_square_hole),
    ("pieces", generate_union),
    ("power laws", generate_power_laws),
    ("physical", generate_physical_limits),
    ("wavy", generate_sinusoids),
)
# The row count, the probability of a flipped label, and the input noise as a fraction of the half range.
SAMPLE_SETTINGS = {
    "clean": (3000, 0, 0),
    "200 rows": (200, 0, 0),
    "3% flipped": (3000, 0.03, 0),
    "blurred": (3000, 0, 0.03),
}


class Dataset(NamedTuple):
    """Training points with their observed labels, and test points with their true labels."""

    name: str
    points: Floats
    passed: Bools
    test_points: Floats
    test_labels: Bools


def generate_dataset(seed: int, row_count: int | None = None) -> Dataset:
    """Return the data set of the region that `seed` determines. Half of every 48 consecutive seeds are clean."""
    rng = np.random.default_rng(seed)
    type_name, generate_region = REGION_TYPES[seed % len(REGION_TYPES)]
    setting = ("clean", "3% flipped", "clean", "200 rows", "clean", "blurred")[seed // len(REGION_TYPES) % 6]
    default_row_count, flip_probability, input_noise = SAMPLE_SETTINGS[setting]
    dimension = int(rng.integers(2, 11 if default_row_count > 200 else 5))
    constraint = generate_region(rng, dimension)
    unit_scales = 10 ** rng.uniform(-4, 5, dimension)
    offsets = (
        4 / 3
        if generate_region in (generate_power_laws, generate_physical_limits)
        else rng.choice([0, 1.1, 3, 50], dimension) * rng.uniform(1, 1.2)
    )
    test_points, points = (rng.uniform(-1, 1, (size, dimension)) for size in (40_000, row_count or default_row_count))
    noisy_points = np.clip(points + input_noise * rng.normal(size=points.shape), -1.2, 1.2)
    passed = (constraint(noisy_points) <= 0) ^ (rng.random(len(points)) < flip_probability)
    name = f"{type_name}, {dimension}-D, {setting}"
    return Dataset(
        name,
        (points + offsets) * unit_scales,
        passed,
        (test_points + offsets) * unit_scales,
        constraint(test_points) <= 0,
    )
