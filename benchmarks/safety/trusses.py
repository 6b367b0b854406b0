"""Roof trusses, lattice masts and lattice domes, all of circular tubes."""

from itertools import pairwise

import numpy as np

from .builder import Case, CaseBuilder, draw_uniform, state_lengths


def generate_roof_truss(rng: np.random.Generator) -> Case:
    """Generate a planar Warren truss under snow and uplift. Its bottom chord is restrained only where stated."""
    builder = _start_truss(rng, "top", "bottom", "web")
    panel_count = int(rng.choice([4, 6, 8]))
    panel = draw_uniform(rng, 2, 3)
    span = panel_count * panel
    depth = round(span / rng.uniform(10, 16), 2)
    slope = rng.choice([0, 0.05, 0.1])
    bottom = [(panel * index, 0) for index in range(panel_count + 1)]
    top = [(x, depth + slope * min(x, span - x)) for x in panel * (np.arange(panel_count) + 0.5)]
    restraint_interval = int(rng.choice([panel_count, panel_count, panel_count // 2, 1]))
    builder.add_members("top", top)
    builder.add_members("bottom", bottom, state_lengths(panel, restraint_interval * panel))
    for index, point in enumerate(top):
        builder.add_members("web", [bottom[index], point, bottom[index + 1]])
    if restraint_interval < panel_count:
        builder.model["lateral_restraints"] = [builder.add_node(point) for point in top + bottom[::restraint_interval]]
    dead, snow, uplift = panel * draw_uniform(rng, 4.5, 7) * rng.uniform([0.25, 0.5, 0.6], [0.5, 1.3, 1.2])
    for point in top:
        for case, force in (("D", -dead), ("L", -snow), ("U", uplift)):
            builder.add_nodal_load(case, point, fy=force)
    builder.add_support(bottom[0], "x y")
    builder.add_support(bottom[-1], "y")
    builder.add_limit("displacement", max=round(span / rng.choice([250, 400]), 4), directions=["y"])
    return builder.build_case()


def generate_planar_mast(rng: np.random.Generator) -> Case:
    """Generate a slender planar mast with a heavy head. Wind loads every node, which restrains it out of plane."""
    return _generate_mast(rng, leg_count=2)


def generate_space_mast(rng: np.random.Generator) -> Case:
    """Generate a slender triangular mast with a heavy head."""
    return _generate_mast(rng, leg_count=3)


def generate_shallow_dome(rng: np.random.Generator) -> Case:
    """Generate a lattice dome whose rise of 1/25 to 1/12 of its span lets it snap through."""
    return _generate_dome(rng, rise_ratio=1 / rng.uniform(12, 25))


def generate_deep_dome(rng: np.random.Generator) -> Case:
    """Generate a lattice dome with a rise of 1/7 to 1/3 of its span."""
    return _generate_dome(rng, rise_ratio=1 / rng.uniform(3, 7))


def _start_truss(rng: np.random.Generator, *group_names: str) -> CaseBuilder:
    builder = CaseBuilder(rng, "truss")
    for name in group_names:
        builder.add_group(name, "tube")
    return builder


def _generate_mast(rng: np.random.Generator, leg_count: int) -> Case:
    builder = _start_truss(rng, "leg", "diagonal", "horizontal")
    is_planar = leg_count == 2
    width = draw_uniform(rng, 0.5, 0.9)
    zs = round(width * rng.uniform(1.5, 2.2), 2) * np.arange(rng.integers(9, 15) if is_planar else rng.integers(6, 9))
    corners = [(0,), (width,)] if is_planar else [(0, 0), (width, 0), (width / 2, width * np.sqrt(0.75))]
    faces = list(pairwise(corners if is_planar else [*corners, corners[0]]))
    head_load = draw_uniform(rng, 20, 120)
    wind = draw_uniform(rng, 0.1, 0.3) * zs[1] / leg_count
    for corner in corners:
        builder.add_members("leg", [(*corner, z) for z in zs])
        builder.add_support((*corner, 0), "x y" if is_planar else "x y z")
        for case in "DL":
            builder.add_nodal_load(case, (*corner, zs[-1]), **{"fy" if is_planar else "fz": -head_load})
        for z in zs[1:]:
            builder.add_nodal_load("W", (*corner, z), fx=wind)
    for index, (z0, z1) in enumerate(pairwise(zs)):
        for face in faces:
            first, second = face[::-1] if index % 2 else face
            builder.add_members("diagonal", [(*first, z0), (*second, z1)])
            builder.add_members("horizontal", [(*first, z1), (*second, z1)])
    if rng.random() < 0.6:
        builder.add_limit("displacement", max=round(zs[-1] / rng.choice([50, 100, 200]), 4))
    return builder.build_case()


def _generate_dome(rng: np.random.Generator, rise_ratio: float) -> Case:
    """Generate a spherical cap of a crown, one free ring, and a supported ring with twice as many nodes or as many."""
    builder = _start_truss(rng, "crown", "ring", "outer")
    radius = draw_uniform(rng, 4, 8)
    rise = 2 * radius * rise_ratio
    sphere_radius = (radius**2 + rise**2) / (2 * rise)
    sector_count = int(rng.choice([5, 6, 8]))
    has_radial_ribs = rng.random() < 0.5

    def locate(distance: float, sector: float) -> tuple[float, float, float]:
        angle = 2 * np.pi * (sector % sector_count) / sector_count
        z = np.sqrt(sphere_radius**2 - distance**2) - sphere_radius + rise
        return tuple(np.round([distance * np.cos(angle), distance * np.sin(angle), z], 3))

    crown = locate(0, 0)
    dead, snow = np.pi * radius**2 / (2 * sector_count + 1) * rng.uniform([0.3, 0.5], [0.6, 1.2])
    builder.add_nodal_load("D", crown, fz=-dead)
    builder.add_nodal_load("L", crown, fz=-snow)
    for sector in range(sector_count):
        point = locate(radius / 2, sector)
        builder.add_members("crown", [crown, point])
        builder.add_members("ring", [point, locate(radius / 2, sector + 1)])
        for shift in (-0.5, 0, 0.5) if has_radial_ribs else (-0.5, 0.5):
            builder.add_members("outer", [point, locate(radius, sector + shift)])
            if shift >= 0:
                builder.add_support(locate(radius, sector + shift), "x y z")
        builder.add_nodal_load("D", point, fz=-dead)
        builder.add_nodal_load("L", point, fz=-snow)
        builder.add_nodal_load("W", point, fx=0.1 * snow, fz=0.3 * snow * np.cos(2 * np.pi * sector / sector_count))
    if rng.random() < 0.5:
        builder.add_limit("displacement", max=round(2 * radius / 250, 4))
    return builder.build_case()
