"""A generated double-layer roof truss for the benchmarks."""

import numpy as np

from designfold import Catalog, Structure, build_truss


def build_tube_catalog(diameter_count: int = 30, thickness_count: int = 4) -> Catalog:
    """Return circular tubes from 30 to 500 mm in diameter, with walls of 1/40 to 1/10 of the diameter."""
    outer_diameters = np.repeat(np.geomspace(0.03, 0.5, diameter_count), thickness_count)
    inner_diameters = outer_diameters * (1 - 2 / np.tile(np.geomspace(40, 10, thickness_count), diameter_count))
    return Catalog(
        {
            "A": np.pi / 4 * (outer_diameters**2 - inner_diameters**2),
            "I": np.pi / 64 * (outer_diameters**4 - inner_diameters**4),
        }
    )


def build_roof_grid(bays: int = 36, zones: int = 5, catalog: Catalog | None = None) -> Structure:
    """Build an edge-supported square-on-square double-layer grid: 8 · bays² members in 4 · zones² groups."""
    pitch = 2.0
    depth = 0.1 * bays
    top = np.arange((bays + 1) ** 2).reshape(bays + 1, bays + 1)
    bottom = top.size + np.arange(bays**2).reshape(bays, bays)
    nodes = np.array(
        [(pitch * i, pitch * j, depth) for i, j in np.ndindex(top.shape)]
        + [(pitch * (i + 0.5), pitch * (j + 0.5), 0) for i, j in np.ndindex(bottom.shape)]
    )
    layers = [
        [(top[:-1], top[1:]), (top[:, :-1], top[:, 1:])],
        [(bottom[:-1], bottom[1:]), (bottom[:, :-1], bottom[:, 1:])],
        [(bottom, top[:-1, :-1]), (bottom, top[1:, 1:])],
        [(bottom, top[:-1, 1:]), (bottom, top[1:, :-1])],
    ]
    pairs = [np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in layer]) for layer in layers]
    members = np.vstack(pairs)
    layer = np.repeat(range(4), [len(pair) for pair in pairs])
    zone_indices = np.minimum(nodes[members, :2].mean(axis=1) / (pitch * bays) * zones, zones - 1).astype(int)

    fixed = np.zeros(nodes.shape, dtype=bool)
    fixed[np.concatenate([top[0], top[-1], top[:, 0], top[:, -1]]), 2] = True
    fixed[top[0], 0] = fixed[top[:, 0], 1] = True
    dead, snow, wind = np.zeros((3, *nodes.shape))
    dead[top, 2] = -0.5 * pitch**2
    snow[top, 2] = -1.0 * pitch**2
    wind[top[: bays // 2]] = 0.1 * pitch**2, 0, 1.2 * pitch**2
    return build_truss(
        nodes,
        members,
        groups=(layer * zones + zone_indices[:, 0]) * zones + zone_indices[:, 1],
        fixed=fixed,
        loads={"dead": dead, "snow": snow, "wind": wind},
        self_weight="dead",
        combinations=[
            {"name": "snow", "factors": {"dead": 1.35, "snow": 1.5}, "use": "strength"},
            {"name": "wind", "factors": {"dead": 0.9, "wind": 1.5}, "use": "strength"},
            {"name": "service", "factors": {"dead": 1, "snow": 1}, "use": "service"},
        ],
        catalog=catalog or build_tube_catalog(),
        material={"E": 210e6, "density": 7850},
        units={"length": "m", "force": "kN", "mass": "kg"},
        limits=[
            {"check": "stress", "tension": 235e3, "compression": 235e3},
            {"check": "displacement", "max": pitch * bays / 400},
        ],
        title=f"Roof grid of {len(members):,} members",
    )
