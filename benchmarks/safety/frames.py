"""Portals and small multi-storey frames. In space, the frames span along x and are repeated along y."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from .builder import PINNED, SLAB, Case, CaseBuilder, Point, draw_uniform, make_gravity_loads, state_lengths


@dataclass(frozen=True)
class _Portal:
    span: float
    height: float
    rise: float
    spacing: float
    is_clamped: bool
    dead: float
    snow: float
    wind: float


def generate_planar_portal(rng: np.random.Generator) -> Case:
    """Generate a flat or pitched portal, with or without purlins, under snow, wind and uplift."""
    builder = CaseBuilder(rng)
    portal = _draw_portal(rng, builder, has_purlins=rng.random() < 0.6)
    _add_portal(builder, portal, None, state_lengths(2 * np.hypot(portal.span / 2, portal.rise)))
    return builder.build_case()


def generate_space_portal(rng: np.random.Generator) -> Case:
    """Generate portals with eaves and ridge struts and one braced wall bay. Only roof bracing restrains the ridge."""
    builder = CaseBuilder(rng)
    portal = _draw_portal(rng, builder, has_purlins=False)
    ys = portal.spacing * np.arange(rng.integers(2, 4))
    is_roof_braced = rng.random() < 0.4
    half_length = np.hypot(portal.span / 2, portal.rise)
    # Only the column's bending restrains the eaves against twist, hence the 20% on the unbraced length. The rise of an
    # unrestrained ridge lowers the critical moment as a load that much higher above the centroid does.
    lengths = state_lengths(2 * half_length, Lb=2.4 * half_length + 15 * portal.rise)
    if is_roof_braced:
        lengths = state_lengths(2 * half_length, half_length, 2.4 * half_length) | {"Lb_top": 1.2 * half_length}
    for y in ys:
        _add_portal(builder, portal, y, lengths)
    builder.add_group("strut", "tube")
    builder.add_group("brace", "tube")
    ridge = (portal.span / 2, portal.height + portal.rise)
    for (x, z), (y0, y1) in product([(0, portal.height), ridge, (portal.span, portal.height)], pairwise(ys)):
        builder.add_members("strut", [(x, y0, z), (x, y1, z)], releases=PINNED)
    for x in (0, portal.span):
        builder.add_members("brace", [(x, 0, 0), (x, ys[1], portal.height)], releases=PINNED)
        builder.add_nodal_load("W", (x, 0, portal.height), fy=portal.wind * portal.height)
        if is_roof_braced:
            builder.add_members("brace", [(x, ys[1], portal.height), (ridge[0], 0, ridge[1])], releases=PINNED)
    return builder.build_case()


def generate_braced_frame(rng: np.random.Generator) -> Case:
    """Generate a planar or space frame with continuous columns, pinned beams and diagonal bracing."""
    return _generate_storeys(rng, is_braced=True)


def generate_moment_frame(rng: np.random.Generator) -> Case:
    """Generate a planar or space frame with rigid joints and clamped bases."""
    return _generate_storeys(rng, is_braced=False)


def _locate(x: float, y: float | None, z: float) -> Point:
    """Return a point of a space model, or of a planar one if `y` is None."""
    return (x, z) if y is None else (x, y, z)


def _draw_portal(rng: np.random.Generator, builder: CaseBuilder, *, has_purlins: bool) -> _Portal:
    """Draw a portal's dimensions and its loads per length, and add its groups and limits."""
    span = draw_uniform(rng, 8, 20 if has_purlins else 15)
    spacing = draw_uniform(rng, 4.5, 6.5)
    pitch = np.radians(rng.choice([0, 3, 6, 10, 15]))
    dead, snow, wind = spacing * rng.uniform([0.25, 0.5, 0.4], [0.6, 1.2, 0.8])
    height = draw_uniform(rng, 4, 7)
    portal = _Portal(span, height, round(span / 2 * np.tan(pitch), 2), spacing, rng.random() < 0.4, dead, snow, wind)
    purlin_spacing = round(float(np.hypot(span / 2, portal.rise) / np.ceil(span / 4)), 4)
    builder.add_group("column", "heavy")
    restraints = {"Lz": purlin_spacing, "Lb_top": purlin_spacing} if has_purlins else None
    builder.add_group("rafter", "beam" if has_purlins and span < 14 else "heavy", restraints)
    builder.add_limit("drift", ratio=int(rng.choice([100, 150, 200])), groups=["column"])
    builder.add_limit("deflection", ratio=int(rng.choice([200, 250])), groups=["rafter"])
    return portal


def _add_portal(builder: CaseBuilder, portal: _Portal, y: float | None, rafter_lengths: dict[str, float]) -> None:
    vertical = "wy" if y is None else "wz"
    pinned_dofs, clamped_dofs = ("x y", "x y rz") if y is None else ("x y z rz", "x y z rx ry rz")
    for x, pressure_coefficient in ((0, 0.7), (portal.span, 0.3)):
        points = [_locate(x, y, 0), _locate(x, y, portal.height)]
        loads = {"W": {"wx": pressure_coefficient * portal.wind}}
        builder.add_span(builder.add_members("column", points, loads=loads))
        builder.add_support(points[0], clamped_dofs if portal.is_clamped else pinned_dofs)
    points = [_locate(t * portal.span, y, portal.height + rise) for t, rise in ((0, 0), (0.5, portal.rise), (1, 0))]
    loads = make_gravity_loads(portal.dead, portal.snow, vertical) | {"U": {vertical: portal.wind}}
    builder.add_span(builder.add_members("rafter", points, rafter_lengths, loads=loads))


def _generate_storeys(rng: np.random.Generator, *, is_braced: bool) -> Case:
    builder = CaseBuilder(rng)
    is_planar = rng.random() < 0.5
    depth = draw_uniform(rng, 4.5, 6.5)
    xs = draw_uniform(rng, 5, 8) * np.arange(rng.integers(2, 5 if is_planar else 4))
    ys = [None] if is_planar else [0, depth]
    zs = draw_uniform(rng, 3.2, 4.2) * np.arange(rng.integers(3, 6 if is_planar else 5))
    restraints = SLAB if rng.random() < 0.7 else None
    builder.add_group("lower", "column")
    builder.add_group("upper", "column")
    builder.add_group("beam", "beam" if restraints else "heavy", restraints)
    builder.add_group("tie", "beam", restraints)
    tributary_width = depth if is_planar else depth / 2
    dead, live, wind = tributary_width * rng.uniform([2.5, 2, 0.6], [4, 4, 1.2])
    loads = make_gravity_loads(dead, live, "wy" if is_planar else "wz")
    releases = PINNED if is_braced else ()
    pinned_dofs, clamped_dofs = ("x y", "x y rz") if is_planar else ("x y z rz", "x y z rx ry rz")
    for x, y in product(xs, ys):
        builder.add_support(_locate(x, y, 0), pinned_dofs if is_braced else clamped_dofs)
        for z0, z1 in pairwise(zs):
            group = "lower" if z0 < zs[-1] / 2 - 0.1 else "upper"
            builder.add_span(builder.add_members(group, [_locate(x, y, z0), _locate(x, y, z1)]))
    for y, z in product(ys, zs[1:]):
        builder.add_nodal_load("W", _locate(0, y, z), fx=wind * zs[1])
        for x0, x1 in pairwise(xs):
            points = [_locate(x0, y, z), _locate(x1, y, z)]
            builder.add_span(builder.add_members("beam", points, releases=releases, loads=loads))
    for x, z in product([] if is_planar else xs, zs[1:]):
        builder.add_nodal_load("W", (x, 0, z), fy=wind * zs[1] / 2)
        loads = make_gravity_loads(3, 2, "wz")
        builder.add_span(builder.add_members("tie", [(x, 0, z), (x, depth, z)], releases=releases, loads=loads))
    if is_braced:
        _add_bracing(builder, xs, ys, zs)
    builder.add_limit(
        "deflection", ratio=int(rng.choice([250, 360])), groups=["beam"] if is_planar else ["beam", "tie"]
    )
    builder.add_limit("drift", ratio=int(rng.choice([300, 400])), groups=["lower", "upper"])
    return builder.build_case()


def _add_bracing(builder: CaseBuilder, xs: np.ndarray, ys: list, zs: np.ndarray) -> None:
    """Brace one bay of each facade and, in space, each floor in plan."""
    builder.add_group("brace", "tube")
    for z0, z1 in pairwise(zs):
        diagonals = [[_locate(xs[0], y, z0), _locate(xs[1], y, z1)] for y in ys]
        if len(ys) > 1:
            diagonals += [[(x, ys[0], z0), (x, ys[1], z1)] for x in (xs[0], xs[-1])]
            diagonals += [[(x0, ys[0], z1), (x1, ys[1], z1)] for x0, x1 in pairwise(xs)]
        for points in diagonals:
            builder.add_members("brace", points, releases=PINNED)
