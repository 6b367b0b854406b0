"""Floors, twin girders, cambered beams and cantilevers."""

from itertools import pairwise

import numpy as np

from .builder import PINNED, SLAB, Case, CaseBuilder, draw_uniform, make_gravity_loads, state_lengths

# The effective length factor for lateral-torsional buckling of a cantilever with a free tip, a load on its top flange
# and a root that can warp (BS 5950-1, table 14).
_CANTILEVER_LB_FACTOR = 2.5


def generate_floor(rng: np.random.Generator) -> Case:
    """Generate two or three girders that carry pinned or rigid secondary beams, under a slab or bare."""
    builder = CaseBuilder(rng)
    bay_count = int(rng.integers(2, 5))
    spacing = draw_uniform(rng, 2.2, 3.2)
    width = draw_uniform(rng, 4, 7)
    has_slab, is_braced, is_rigid = rng.random(3) < (0.35, 0.4, 0.3)
    xs = spacing * np.arange(bay_count + 1)
    ys = width * np.arange(rng.integers(2, 4))
    dead = draw_uniform(rng, 2.5, 4) if has_slab else draw_uniform(rng, 0.5, 1.5)
    live = draw_uniform(rng, 2, 5)
    builder.add_group("girder", "heavy", SLAB if has_slab else None)
    builder.add_group("secondary", "beam", SLAB if has_slab else None)
    # Plan bracing holds the top flange only. A rigid secondary beam holds the twist only.
    lengths = state_lengths(xs[-1], spacing if is_braced else xs[-1], spacing if is_rigid else xs[-1])
    _add_girders(builder, xs, ys, lengths | ({"Lb_top": spacing} if is_braced else {}))
    loads = make_gravity_loads(dead * spacing, live * spacing, "wz")
    for x in xs[1:-1]:
        for y0, y1 in pairwise(ys):
            releases = () if is_rigid else PINNED
            builder.add_span(builder.add_members("secondary", [(x, y0, 0), (x, y1, 0)], releases=releases, loads=loads))
    if is_braced:
        _add_plan_bracing(builder, xs, width)
    builder.add_limit("deflection", ratio=int(rng.choice([250, 300, 360])), groups=["girder", "secondary"])
    return builder.build_case()


def generate_twin_girders(rng: np.random.Generator) -> Case:
    """Generate two equally loaded girders joined by pinned cross beams, which brace them only with plan bracing."""
    builder = CaseBuilder(rng)
    span = draw_uniform(rng, 8, 15)
    width = draw_uniform(rng, 2, 4)
    xs = np.linspace(0, span, rng.integers(3, 6))
    is_braced = rng.random() < 0.35
    builder.add_group("girder", "heavy" if span > 11 else "beam")
    builder.add_group("cross", "beam")
    lengths = state_lengths(span) | ({"Lz": xs[1], "Lb_top": xs[1]} if is_braced else {})
    loads = make_gravity_loads(draw_uniform(rng, 1, 4), draw_uniform(rng, 3, 8), "wz")
    _add_girders(builder, xs, [0, width], lengths, loads)
    for x in xs[1:-1]:
        builder.add_members("cross", [(x, 0, 0), (x, width, 0)], releases=PINNED)
    if is_braced:
        _add_plan_bracing(builder, xs, width)
    builder.add_limit("deflection", ratio=int(rng.choice([200, 250, 360])), groups=["girder"])
    return builder.build_case()


def generate_cambered_beam(rng: np.random.Generator) -> Case:
    """Generate a simply supported planar beam, drawn as a polygon on a parabola."""
    builder = CaseBuilder(rng)
    span = draw_uniform(rng, 7, 15)
    camber = span / rng.choice([600, 300, 150, 60])
    points = [(span * t, 4 * camber * t * (1 - t)) for t in np.linspace(0, 1, rng.integers(3, 8))]
    builder.add_group("beam", "heavy" if span > 11 else "beam", SLAB if rng.random() < 0.25 else None)
    loads = make_gravity_loads(draw_uniform(rng, 2, 6), draw_uniform(rng, 2, 8), "wy")
    # Camber lowers the critical moment as a load that much higher above the centroid does.
    lengths = state_lengths(span, Lb=span + 15 * camber)
    builder.add_span(builder.add_members("beam", points, lengths, loads=loads))
    builder.add_support(points[0], "x y")
    builder.add_support(points[-1], "y")
    builder.add_limit("deflection", ratio=int(rng.choice([200, 250, 360])))
    return builder.build_case()


def generate_cantilever(rng: np.random.Generator) -> Case:
    """Generate a planar cantilever, clamped or the overhang of a beam, with a uniform load and a load at its tip."""
    builder = CaseBuilder(rng)
    length = draw_uniform(rng, 1.5, 4.5)
    builder.add_group("beam", "beam", SLAB if rng.random() < 0.3 else None)
    loads = make_gravity_loads(draw_uniform(rng, 1, 6), draw_uniform(rng, 2, 8), "wy")
    points = [(x, 0) for x in np.linspace(0, length, rng.integers(2, 4))]
    lengths = state_lengths(2 * length, Lb=_CANTILEVER_LB_FACTOR * length)
    builder.add_span(builder.add_members("beam", points, lengths, loads=loads), is_cantilever=True)
    builder.add_nodal_load("L", points[-1], fy=-draw_uniform(rng, 2, 25))
    if rng.random() < 0.4:
        anchor = (-round(length * rng.uniform(1.5, 2.5), 1), 0)
        builder.add_span(builder.add_members("beam", [anchor, points[0]], loads=loads))
        builder.add_support(anchor, "x y")
        builder.add_support(points[0], "y")
    else:
        builder.add_support(points[0], "x y rz")
    builder.add_limit("deflection", ratio=int(rng.choice([125, 180, 250])))
    return builder.build_case()


def generate_balcony(rng: np.random.Generator) -> Case:
    """Generate clamped arms whose tips are joined by a pinned or a rigid edge beam."""
    builder = CaseBuilder(rng)
    length = draw_uniform(rng, 1.5, 3.5)
    ys = draw_uniform(rng, 2.5, 5) * np.arange(rng.integers(2, 5))
    has_slab, is_rigid = rng.random(2) < (0.35, 0.3)
    dead = draw_uniform(rng, 1, 4)
    live = draw_uniform(rng, 2.5, 5)
    builder.add_group("arm", "beam", SLAB if has_slab else None)
    builder.add_group("edge", "beam", SLAB if has_slab else None)
    lengths = state_lengths(2 * length, Lb=_CANTILEVER_LB_FACTOR * length)
    for y in ys:
        builder.add_span(builder.add_members("arm", [(0, y, 0), (length, y, 0)], lengths), is_cantilever=True)
        builder.add_support((0, y, 0), "x y z rx ry rz")
    loads = make_gravity_loads(dead * length / 2 + 1, live * length / 2, "wz")
    for y0, y1 in pairwise(ys):
        releases = () if is_rigid else PINNED
        builder.add_span(
            builder.add_members("edge", [(length, y0, 0), (length, y1, 0)], releases=releases, loads=loads)
        )
    builder.add_limit("deflection", ratio=int(rng.choice([180, 250])))
    return builder.build_case()


def _add_girders(
    builder: CaseBuilder, xs: np.ndarray, ys: np.ndarray, lengths: dict, loads: dict | None = None
) -> None:
    for y in ys:
        builder.add_span(builder.add_members("girder", [(x, y, 0) for x in xs], lengths, loads=loads))
        builder.add_support((xs[0], y, 0), "x y z rx")
        builder.add_support((xs[-1], y, 0), "y z rx")


def _add_plan_bracing(builder: CaseBuilder, xs: np.ndarray, width: float) -> None:
    builder.add_group("brace", "tube")
    for index, (x0, x1) in enumerate(pairwise(xs)):
        y0, y1 = (0, width) if index % 2 else (width, 0)
        builder.add_members("brace", [(x0, y0, 0), (x1, y1, 0)], releases=PINNED)
