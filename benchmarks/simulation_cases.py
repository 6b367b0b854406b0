"""Reference problems for derivative-free search. Catalog rows are shuffled, so their order carries no information."""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from designfold import Catalog, Choice, Crash, Outcome, Real
from designfold._numerics import Floats
from designfold.space import Design, Variable

FEASIBILITY_TOLERANCE = 1e-4  # a constraint is satisfied up to this value, before rescaling


class SimulationCase(NamedTuple):
    """A problem with a known `optimum`, which `solution` attains. `constraint_count` is the number of constraints."""

    name: str
    variables: Mapping[str, Variable]
    function: Callable[[Design], Outcome]
    constraint_count: int
    optimum: float
    tolerance: float
    budget: int
    solution: tuple[object, ...]

    def is_solved(self, outcome: Outcome) -> bool:
        """Return whether `outcome` is feasible and within `tolerance` of the optimum."""
        is_feasible = np.all(np.asarray(outcome.constraints) <= FEASIBILITY_TOLERANCE)
        return bool(is_feasible and outcome.objective <= self.optimum + self.tolerance)


def build_real_variables(**bounds: tuple[float, float]) -> dict[str, Variable]:
    return {name: Real(*interval) for name, interval in bounds.items()}


def build_box_variables(variable_count: int, lower_bound: float, upper_bound: float) -> dict[str, Variable]:
    return {f"x{index + 1}": Real(lower_bound, upper_bound) for index in range(variable_count)}


def build_shuffled_catalog(attributes: tuple[str, ...], rows: object, seed: int) -> Catalog:
    """Return a catalog of `rows` in random order. Each part is named by its zero-based index before the shuffle."""
    table = np.reshape(rows, (-1, len(attributes))).astype(float)
    order = np.random.RandomState(seed).permutation(len(table))
    return Catalog(dict(zip(attributes, table[order].T, strict=True)), names=[f"part {row}" for row in order])


def draw_orthonormal_basis(variable_count: int, direction_count: int, seed: int) -> Floats:
    """Return a dense random matrix of shape (variable_count, direction_count) with orthonormal columns."""
    q, r = np.linalg.qr(np.random.RandomState(seed).standard_normal((variable_count, direction_count)))
    return q * np.sign(np.diag(r))


def evaluate_branin(design: Design) -> Outcome:
    """Return Branin's function plus 5 x1 (Forrester, Sóbester and Keane, 2008), which has three local minima."""
    a, b = design.codes
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return Outcome(valley**2 + 10 * ((1 - 1 / (8 * np.pi)) * np.cos(a) + 1) + 5 * a)


def evaluate_wing_weight(design: Design) -> Outcome:
    """Return the weight of a light aircraft's wing in lb, with paint. The optimum is not at a corner of the box."""
    area, fuel, aspect, sweep, q, taper, thickness, load_factor, gross, paint = design.codes
    cos_sweep = np.cos(np.radians(sweep))
    weight = 0.036 * area**0.758 * fuel**0.0035 * (aspect / cos_sweep**2) ** 0.6 * q**0.006
    weight *= taper**0.04 * (100 * thickness / cos_sweep) ** -0.3 * (load_factor * gross) ** 0.49
    return Outcome(weight + area * paint)


_HARTMANN_A = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
_HARTMANN_P = 1e-4 * np.array([
    [1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
    [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381],
])  # fmt: skip


def evaluate_hartmann6(design: Design) -> Outcome:
    """Return the Hartmann-6 function. Its second-best local minimum, −3.203, is outside the tolerance."""
    return Outcome(-np.exp(-(_HARTMANN_A * (design.codes - _HARTMANN_P) ** 2).sum(axis=1)) @ [1.0, 1.2, 3.0, 3.2])


_BASIS = draw_orthonormal_basis(50, 4, seed=1)
_SHIFT = np.array([0.9, -0.7, 0.6, -0.8])


def evaluate_rotated50(design: Design) -> Outcome:
    """Return a curved valley function of 4 directions, each a linear combination of all 50 variables."""
    a, b, c, d = design.codes @ _BASIS - _SHIFT
    return Outcome(a**2 + 4 * (b - 0.5 * a**2) ** 2 + 2 * (np.exp(c) - c - 1) + 3 * np.log1p((d + 0.5 * c) ** 2))


def evaluate_welded_beam(design: Design) -> Outcome:
    """Return the cost and the constraints of a welded cantilever, in Coello's formulation."""
    weld, length, depth, width = design.codes
    load = 6000.0
    span = 14.0
    elastic_modulus = 30e6
    shear_modulus = 12e6
    squared_radius = length**2 / 4 + (weld + depth) ** 2 / 4
    polar_inertia = 2 * np.sqrt(2) * weld * length * (length**2 / 12 + (weld + depth) ** 2 / 4)
    direct_shear = load / (np.sqrt(2) * weld * length)
    torsional_shear_rate = load * (span + length / 2) / polar_inertia
    shear = np.sqrt(
        direct_shear**2 + direct_shear * torsional_shear_rate * length + torsional_shear_rate**2 * squared_radius
    )
    buckling_load = 4.013 * elastic_modulus * depth * width**3 / 6 / span**2
    buckling_load *= 1 - depth / (2 * span) * np.sqrt(elastic_modulus / (4 * shear_modulus))
    bar_cost = 0.04811 * depth * width * (span + length)
    constraints = [
        shear / 13600 - 1,
        6 * load * span / (width * depth**2) / 30000 - 1,
        weld - width,
        (0.10471 * weld**2 + bar_cost) / 5 - 1,
        0.125 - weld,
        4 * load * span**3 / (elastic_modulus * depth**3 * width) / 0.25 - 1,
        1 - buckling_load / load,
    ]
    return Outcome(1.10471 * weld**2 * length + bar_cost, constraints)


def evaluate_cliff(design: Design) -> Outcome:
    """Return an objective that raises `Crash` on 40% of the box, and decreases up to the boundary of that region."""
    a, b, c, d = design.codes
    is_past_boundary = a + 0.8 * b + 0.5 * c**2 + 0.15 * np.sin(4 * d) > 1.28
    if is_past_boundary or (a - 0.2) ** 2 + (b - 0.2) ** 2 + (c - 0.7) ** 2 + (d - 0.3) ** 2 < 0.11:
        raise Crash("solver diverged")
    quadratic = 6 * (a - 0.8) ** 2 + 4 * (b - 0.7) ** 2 + 5 * (c - 0.3 - 0.2 * a) ** 2
    return Outcome(1 + quadratic + 3 * np.log1p(4 * (d - 0.7) ** 2) + 0.1 * np.sin(7 * a + 5 * c))


_AREAS = (
    1.62, 1.80, 1.99, 2.13, 2.38, 2.62, 2.63, 2.88, 2.93, 3.09, 3.13, 3.38, 3.47, 3.55, 3.63, 3.84, 3.87, 3.88, 4.18,
    4.22, 4.49, 4.59, 4.80, 4.97, 5.12, 5.74, 7.22, 7.97, 11.5, 13.5, 13.9, 14.2, 15.5, 16.0, 16.9, 18.8, 19.9, 22.0,
    22.9, 26.5, 30.0, 33.5,
)  # fmt: skip
BARS = build_shuffled_catalog(("area",), _AREAS, seed=2)
_NODES = 360.0 * np.array([[2, 1], [2, 0], [1, 1], [1, 0], [0, 1], [0, 0]])  # the last two nodes are pinned
_MEMBER_NODES = np.array([[4, 2], [2, 0], [5, 3], [3, 1], [2, 3], [0, 1], [4, 3], [5, 2], [2, 1], [3, 0]])
_INCIDENCE = np.eye(6)[_MEMBER_NODES[:, 1]] - np.eye(6)[_MEMBER_NODES[:, 0]]
_MEMBER_VECTORS = _INCIDENCE @ _NODES
_LENGTHS = np.linalg.norm(_MEMBER_VECTORS, axis=1)
_STRAIN_MATRIX = (_INCIDENCE[:, :4, None] * _MEMBER_VECTORS[:, None, :]).reshape(10, 8) / _LENGTHS[:, None] ** 2


def evaluate_truss10(design: Design) -> Outcome:
    """Return the ten-bar truss's weight in lb, with 10 stress (25 ksi) and 8 displacement (2 in) constraints."""
    volumes = BARS["area"][design.rows] * _LENGTHS
    elastic_modulus = 1e4
    displacements = np.linalg.solve(
        elastic_modulus * (_STRAIN_MATRIX.T * volumes) @ _STRAIN_MATRIX, [0, 0, 0, -100.0, 0, 0, 0, -100.0]
    )
    return Outcome(
        0.1 * volumes.sum(),
        np.abs(np.concatenate([elastic_modulus * _STRAIN_MATRIX @ displacements / 25, displacements / 2])) - 1,
    )


def _compute_i_section(depth: float, width_ratio: float, thickness_factor: float) -> list[float]:
    """Return the area, major inertia, section modulus and minor inertia of an I-section, in SI units."""
    width = width_ratio * depth
    flange_thickness = thickness_factor * (0.006 + 0.018 * depth)
    web_thickness = 0.6 * flange_thickness
    web_depth = depth - 2 * flange_thickness
    major_inertia = (width * depth**3 - (width - web_thickness) * web_depth**3) / 12
    return [
        2 * width * flange_thickness + web_depth * web_thickness,
        major_inertia,
        2 * major_inertia / depth,
        (2 * flange_thickness * width**3 + web_depth * web_thickness**3) / 12,
    ]


SECTIONS = build_shuffled_catalog(
    ("area", "inertia", "section_modulus", "weak_inertia"),
    [
        _compute_i_section(depth, ratio, thickness_factor)
        for depth in np.geomspace(0.16, 0.9, 14)
        for ratio in (0.35, 0.55, 0.9)
        for thickness_factor in (0.8, 1.15, 1.7)
    ],
    seed=3,
)
MATERIALS = build_shuffled_catalog(
    ("young", "strength", "density", "price"),
    [[210e9, 235e6, 7850, 1.00], [210e9, 355e6, 7850, 1.12], [210e9, 460e6, 7850, 1.35], [70e9, 240e6, 2700, 3.20]],
    seed=4,
)


def evaluate_portal_frame(design: Design) -> Outcome:
    """Return the cost per metre of a building of pinned portal frames, and its constraints, in SI units."""
    column_area, column_inertia, column_modulus, column_minor_inertia = SECTIONS.feature_matrix[design["column"].row]
    beam_area, beam_inertia, beam_modulus, beam_minor_inertia = SECTIONS.feature_matrix[design["beam"].row]
    elastic_modulus, strength, density, price = MATERIALS.feature_matrix[design["material"].row]
    spacing = design["spacing"]
    span = 14.0
    height = 5.0
    load = 2500 * spacing + 9.81 * density * beam_area
    wind = 2200 * spacing
    stiffness_ratio = beam_inertia * height / (column_inertia * span)
    knee_moment = load * span**2 / (4 * (2 * stiffness_ratio + 3))
    peak_moment = knee_moment + wind * height / 2
    axial_force = load * span / 2 + wind * height / span
    deflection = (5 * load * span**4 / 384 - knee_moment * span**2 / 8) / (elastic_modulus * beam_inertia)
    sway = wind * height**3 * (2 + 1 / stiffness_ratio) / (12 * elastic_modulus * column_inertia)
    beam_moment = max(peak_moment, load * span**2 / 8 - knee_moment)
    frame_cost = price * density * (2 * height * column_area + span * beam_area) + 400
    utilizations = [
        1.5 * (peak_moment / column_modulus + axial_force / column_area) / strength,
        1.5 * beam_moment / beam_modulus / strength,
        3 * axial_force * height**2 / (np.pi**2 * elastic_modulus * column_minor_inertia),
        3 * beam_moment / beam_modulus * beam_area * 2.0**2 / (np.pi**2 * elastic_modulus * beam_minor_inertia),
        deflection / (span / 250),
        sway / (height / 150),
    ]
    return Outcome(frame_cost / spacing + 9 * spacing**1.5, np.array(utilizations) - 1)


_WING_VARIABLES = build_real_variables(
    area=(150, 200), fuel=(220, 300), aspect=(6, 10), sweep=(-10, 10), q=(16, 45), taper=(0.5, 1),
    thickness=(0.08, 0.18), load_factor=(2.5, 6), gross=(1700, 2500), paint=(0.025, 0.08),
)  # fmt: skip
_WELD_VARIABLES = build_real_variables(weld=(0.1, 2), length=(0.1, 10), depth=(0.1, 10), width=(0.1, 2))
_TRUSS_VARIABLES = {f"bar{index + 1}": Choice(BARS) for index in range(10)}
_TRUSS_SOLUTION = tuple(
    f"part {_AREAS.index(area)}" for area in (33.5, 1.62, 22.9, 14.2, 1.62, 1.62, 7.97, 22.9, 22.0, 1.62)
)
_PORTAL_VARIABLES = {
    "column": Choice(SECTIONS),
    "beam": Choice(SECTIONS),
    "material": Choice(MATERIALS),
    "spacing": Real(3, 9),
}
_PORTAL_SOLUTION = (SECTIONS.names[120], SECTIONS.names[120], MATERIALS.names[1], 5.4115)
_WING_SOLUTION = (150, 220, 6, 0, 16, 0.5, 0.18, 2.5, 1700, 0.025)
_HARTMANN_SOLUTION = (0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573)
CASES = {
    case.name: case
    for case in (
        SimulationCase(
            "branin",
            build_real_variables(x1=(-5, 10), x2=(0, 15)),
            evaluate_branin,
            0,
            -16.64402,
            0.05,
            60,
            (-3.689285, 13.629987),
        ),
        SimulationCase("wing_weight", _WING_VARIABLES, evaluate_wing_weight, 0, 123.25367, 0.6, 110, _WING_SOLUTION),
        SimulationCase(
            "hartmann6", build_box_variables(6, 0, 1), evaluate_hartmann6, 0, -3.32237, 0.033, 200, _HARTMANN_SOLUTION
        ),
        SimulationCase(
            "rotated50", build_box_variables(50, -1, 1), evaluate_rotated50, 0, 0.0, 0.002, 400, tuple(_BASIS @ _SHIFT)
        ),
        SimulationCase(
            "welded_beam",
            _WELD_VARIABLES,
            evaluate_welded_beam,
            7,
            1.724852,
            0.017,
            150,
            (0.20573, 3.470489, 9.036624, 0.20573),
        ),
        SimulationCase(
            "cliff",
            build_box_variables(4, 0, 1),
            evaluate_cliff,
            0,
            1.171887,
            0.03,
            150,
            (0.671515, 0.629046, 0.359936, 0.717101),
        ),
        SimulationCase("truss10", _TRUSS_VARIABLES, evaluate_truss10, 18, 5490.738, 55.0, 300, _TRUSS_SOLUTION),
        SimulationCase(
            "portal_frame", _PORTAL_VARIABLES, evaluate_portal_frame, 6, 450.338, 4.5, 200, _PORTAL_SOLUTION
        ),
    )
}


def _read_csv_rows(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def _build_lookup_case(
    name: str, variables: dict[str, Variable], table: dict[tuple, float], goal: float, budget: int
) -> SimulationCase:
    """Return a case whose objective is looked up in `table`, and which is solved at `goal`."""

    def look_up_outcome(design: Design) -> Outcome:
        return Outcome(table[tuple(getattr(value, "name", value) for value in design.values())])

    return SimulationCase(name, variables, look_up_outcome, 0, goal, 0.0, budget, min(table, key=table.__getitem__))


def read_arylation_case(data_directory: Path) -> SimulationCase:
    """Read the 1,728 reactions of Shields and others (2021), with all DFT descriptors. The goal is a 99% yield."""
    variables: dict[str, Variable] = {}
    for name, stem in (("base", "base"), ("ligand", "ligand-boltzmann"), ("solvent", "solvent")):
        header, *rows = _read_csv_rows(data_directory / f"arylation_{stem}_dft.csv")
        columns = dict(zip(header, zip(*rows, strict=True), strict=True))
        variables[name] = Choice(Catalog(columns, names=columns[f"{name}_SMILES"]))
    rows = _read_csv_rows(data_directory / "arylation_experiment_index.csv")[1:]
    table = {(*row[1:4], float(row[4]), float(row[5])): -float(row[6]) for row in rows}
    for index, name in ((3, "concentration"), (4, "temperature")):
        variables[name] = Choice(sorted({key[index] for key in table}))
    return _build_lookup_case("arylation", variables, table, -99.0, 100)


def read_perovskite_case(data_directory: Path) -> SimulationCase:
    """Read the 192 perovskites of the Olympus collection. The goal is the lowest band gap.

    The descriptor file has the same values for every part, so the variables are effectively categorical.
    """
    descriptors: dict[str, dict[str, dict[str, float]]] = {"organic": {}, "cation": {}, "anion": {}}
    for component, part, descriptor, value in _read_csv_rows(data_directory / "perovskites_descriptors.csv"):
        descriptors[component].setdefault(descriptor, {})[part] = float(value)
    variables: dict[str, Variable] = {}
    for component, columns in descriptors.items():
        names = list(next(iter(columns.values())))
        variables[component] = Choice(
            Catalog({key: [values[name] for name in names] for key, values in columns.items()}, names=names)
        )
    table = {tuple(row[:3]): float(row[3]) for row in _read_csv_rows(data_directory / "perovskites.csv")}
    return _build_lookup_case("perovskites", variables, table, min(table.values()), 100)


def read_measured_cases(data_directory: Path) -> dict[str, SimulationCase]:
    return {case.name: case for case in (read_arylation_case(data_directory), read_perovskite_case(data_directory))}
