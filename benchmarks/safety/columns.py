"""Columns that are restrained in one direction, and stepped columns. A column's strong axis resists loads along x."""

from itertools import pairwise

import numpy as np

from .builder import PINNED, Case, CaseBuilder, draw_uniform, make_gravity_loads, state_lengths


def generate_railed_columns(rng: np.random.Generator) -> Case:
    """Generate a row of columns along y with pinned rails, which restrain them only if one bay is braced."""
    builder = CaseBuilder(rng)
    height = draw_uniform(rng, 6, 10)
    zs = np.linspace(0, height, rng.integers(3, 5))
    ys = draw_uniform(rng, 4, 6) * np.arange(rng.integers(2, 5))
    is_braced = rng.random() < 0.5
    builder.add_group("column", str(rng.choice(["beam", "column"])))
    builder.add_group("rail", "tube")
    builder.add_group("brace", "tube")
    lengths = state_lengths(height, zs[1] if is_braced else height, height)
    wind = {"W": {"wx": draw_uniform(rng, 1, 4)}}
    axial_load = draw_uniform(rng, 40, 250)
    for y in ys:
        builder.add_span(builder.add_members("column", [(0, y, z) for z in zs], lengths, loads=wind))
        _add_pinned_ends(builder, y, height, axial_load)
    for z in zs[1:-1]:
        for y0, y1 in pairwise(ys):
            builder.add_members("rail", [(0, y0, z), (0, y1, z)], releases=PINNED)
    for z0, z1 in pairwise(zs[:-1] if is_braced else []):
        builder.add_members("brace", [(0, ys[0], z0), (0, ys[1], z1)], releases=PINNED)
    builder.add_limit("deflection", ratio=int(rng.choice([200, 300])), groups=["column"])
    return builder.build_case()


def generate_strutted_column(rng: np.random.Generator) -> Case:
    """Generate a column that is restrained near mid-height along x, y or both, by struts or by a support."""
    builder = CaseBuilder(rng)
    height = draw_uniform(rng, 6, 10)
    level = round(height * rng.uniform(0.4, 0.6), 1)
    directions = str(rng.choice(["x", "x", "y", "x y"]))
    builder.add_group("column", str(rng.choice(["heavy", "column"])))
    builder.add_group("strut", "tube")
    segments = []
    for z0, z1 in pairwise([0, level, height]):
        lengths = state_lengths(*(z1 - z0 if axis in directions else height for axis in "xy"), height)
        wind = {"W": {"wx": draw_uniform(rng, 1, 3)}}
        segments.append(builder.add_members("column", [(0, 0, z0), (0, 0, z1)], lengths, loads=wind))
    for member_ids in segments if "x" in directions else [segments[0] + segments[1]]:
        builder.add_span(member_ids)
    _add_pinned_ends(builder, 0, height, draw_uniform(rng, 150, 600))
    if rng.random() < 0.3:
        builder.add_support((0, 0, level), directions)
    else:
        for axis in directions.split():
            anchor = (3, 0, level) if axis == "x" else (0, 3, level)
            builder.add_members("strut", [(0, 0, level), anchor], releases=PINNED)
            builder.add_support(anchor, "x y z rx ry rz")
    builder.add_limit("deflection", ratio=300, groups=["column"])
    return builder.build_case()


def generate_stepped_column(rng: np.random.Generator) -> Case:
    """Generate a planar crane column with a bracket at its step: propped at the top, or two in a portal."""
    builder = CaseBuilder(rng)
    step = draw_uniform(rng, 4, 7)
    height = step + draw_uniform(rng, 2, 3.5)
    span = draw_uniform(rng, 10, 16)
    is_portal, is_clamped = rng.random(2) < (0.35, 0.6)
    crane_load = draw_uniform(rng, 150, 600)
    eccentricity = draw_uniform(rng, 0.3, 0.6)
    builder.add_group("lower", "column")
    builder.add_group("upper", "heavy")
    builder.add_group("bracket", "column")
    for x, inward in ((0, 1), (span, -1)) if is_portal else ((0, 1),):
        # The lower shaft leans on the lighter upper one, so its effective length exceeds the column's height.
        lower = builder.add_members("lower", [(x, 0), (x, step)], state_lengths(1.2 * height))
        upper = builder.add_members("upper", [(x, step), (x, height)], state_lengths(1.2 * height))
        builder.add_span(lower + upper)
        tip = (x + inward * eccentricity, step)
        builder.add_members("bracket", [(x, step), tip], state_lengths(2.5 * eccentricity))
        builder.add_nodal_load("L", tip, fy=-crane_load * (1 if inward > 0 else 0.4))
        builder.add_nodal_load("W", (x, step), fx=0.04 * crane_load)
        builder.add_support((x, 0), "x y rz" if is_clamped or is_portal else "x y")
    if is_portal:
        builder.add_group("roof", "heavy", {"Lz": span / 6, "Lb_top": span / 6})
        loads = make_gravity_loads(draw_uniform(rng, 2, 4), draw_uniform(rng, 3, 6), "wy")
        builder.add_span(builder.add_members("roof", [(0, height), (span, height)], loads=loads))
        builder.add_limit("deflection", ratio=250, groups=["roof"])
        builder.add_limit("drift", ratio=300, groups=["lower", "upper"])
    else:
        builder.add_support((0, height), "x")
        builder.add_nodal_load("D", (0, height), fy=-draw_uniform(rng, 30, 120))
        builder.add_limit("deflection", ratio=400, groups=["lower", "upper"])
    return builder.build_case()


def _add_pinned_ends(builder: CaseBuilder, y: float, height: float, axial_load: float) -> None:
    builder.add_support((0, y, 0), "x y z rz")
    builder.add_support((0, y, height), "x y rz")
    for case in "DL":
        builder.add_nodal_load(case, (0, y, height), fz=-axial_load)
