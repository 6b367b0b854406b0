"""Held-out problems. Only `reactor` and `damper` were used in developing the search.

Each optimum is published, or comes from enumeration or differential evolution. To recompute them all, run `python
benchmarks/simulation_unseen.py`.
"""

from itertools import product

import numpy as np
from scipy.optimize import differential_evolution
from simulation_cases import SimulationCase, build_box_variables, build_real_variables, build_shuffled_catalog

from designfold import Choice, Crash, Integer, Outcome, Problem, Real
from designfold.space import Design, from_unit


def evaluate_pressure_vessel(design: Design) -> Outcome:
    """Evaluate Sandgren's pressure vessel. Plate thicknesses are multiples of 1/16 inch."""
    shell, head, radius, length = design.codes * [0.0625, 0.0625, 1, 1]
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
    volume = np.pi * radius**2 * (length + 4 / 3 * radius)
    return Outcome(cost, [0.0193 * radius - shell, 0.00954 * radius - head, 1 - volume / 1_296_000])


def evaluate_spring(design: Design) -> Outcome:
    """Evaluate Arora's coil spring, with constraints on deflection, shear, surge frequency and diameter."""
    wire, coil, turns = design.codes
    if coil <= wire:
        raise Crash(f"the coil diameter {coil} is not greater than the wire diameter {wire}")
    shear = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    constraints = [1 - coil**3 * turns / (71785 * wire**4), shear - 1, 1 - 140.45 * wire / (coil**2 * turns)]
    return Outcome((turns + 2) * coil * wire**2, [*constraints, (wire + coil) / 1.5 - 1])


def evaluate_speed_reducer(design: Design) -> Outcome:
    """Evaluate Golinski's speed reducer."""
    b, m, z, l1, l2, d1, d2 = design.codes
    weight = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934) - 1.508 * b * (d1**2 + d2**2)
    weight += 7.4777 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)
    utilizations = [
        27 / (b * m**2 * z), 397.5 / (b * m**2 * z**2), 1.93 * l1**3 / (m * z * d1**4), 1.93 * l2**3 / (m * z * d2**4),
        np.sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (110 * d1**3),
        np.sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (85 * d2**3),
        m * z / 40, 5 * m / b, b / (12 * m), (1.5 * d1 + 1.9) / l1, (1.1 * d2 + 1.9) / l2,
    ]  # fmt: skip
    return Outcome(weight, np.array(utilizations) - 1)


def evaluate_gear_train(design: Design) -> Outcome:
    """Evaluate Sandgren's train of four gears. A ratio within 0.1% of 1/6.931 solves it."""
    a, b, c, d = design.codes
    return Outcome((1 / 6.931 - a * b / (c * d)) ** 2)


def evaluate_cantilever(design: Design) -> Outcome:
    """Evaluate Svanberg's cantilever of five hollow square segments."""
    return Outcome(0.0624 * design.codes.sum(), [np.array([61, 37, 19, 7, 1]) @ design.codes**-3.0 - 1])


PIPES = build_shuffled_catalog(
    ("bore", "rating", "price"),
    [
        (d * (1 - 2 / ratio), 200 / (ratio - 1), 9 + 11_000 * d**2 / ratio)
        for d in np.geomspace(0.09, 0.63, 15)
        for ratio in (9, 11, 17, 26)
    ],
    seed=5,
)
PUMPS = build_shuffled_catalog(
    ("best_flow", "shutoff_head", "efficiency", "price"),
    [
        (q, h, 0.88 - 0.03 / q**0.5 * (h / 60) ** 0.3, 3000 + 1500 * (q * h) ** 0.8)
        for q in np.geomspace(0.015, 0.2, 7)
        for h in np.geomspace(45, 180, 8)
    ],
    seed=6,
)
_LININGS = {"none": (0.026, 1.0), "cement": (0.021, 1.12), "epoxy": (0.016, 1.3)}  # friction and price factors


def evaluate_pumping_main(design: Design) -> Outcome:
    """Return the annual cost of lifting 0.12 m³/s by 40 m over 3 km with parallel pumps, and the constraints."""
    pipe = design["pipe"]
    pump = design["pump"]
    pump_count = design["pumps"]
    friction, price_factor = _LININGS[design["lining"]]
    velocity = 0.12 / (np.pi / 4 * pipe["bore"] ** 2)
    flow_ratio = 0.12 / pump_count / pump["best_flow"]
    required_head = 40 + friction * 3000 / pipe["bore"] * velocity**2 / 19.62
    pump_head = pump["shutoff_head"] * (1 - 0.22 * flow_ratio**2)
    power = (
        9.81
        * 0.12
        * max(required_head, pump_head)
        / (pump["efficiency"] * (0.3 + 0.7 * np.exp(-2 * (flow_ratio - 1) ** 2)))
    )
    cost = 0.08 * 3000 * pipe["price"] * price_factor + 0.15 * (pump_count + 1) * pump["price"] + 400 * power
    surge_pressure = pump["shutoff_head"] / 10.2 + 3 * velocity
    return Outcome(cost, [(required_head - pump_head) / 40, surge_pressure / pipe["rating"] - 1, flow_ratio / 1.3 - 1])


def evaluate_reactor(design: Design) -> Outcome:
    """Return the loss of a stirred tank for A → B → C. Raise `Crash` if heat generation exceeds jacket cooling."""
    temperature, residence_time, feed, area, catalyst = design.codes
    k1 = 0.25 * catalyst**0.7 * np.exp(7000 * (1 / 350 - 1 / temperature))
    k2 = 0.012 * np.exp(9500 * (1 / 350 - 1 / temperature))
    conversion = k1 * residence_time / (1 + k1 * residence_time)
    if feed * conversion / residence_time * 7000 / temperature**2 * 60 > 0.4 * area:
        raise Crash("thermal runaway")
    product = feed * conversion / (1 + k2 * residence_time)
    return Outcome(
        10
        - (40 * product - 15 * feed) / residence_time
        + 0.45 * area**1.5
        + 0.8 * catalyst
        + 0.02 * (temperature - 320)
    )


_WAVELENGTHS = np.linspace(480, 620, 15)  # nm


def evaluate_coating(design: Design) -> Outcome:
    """Return the mean reflectance in percent of three films on glass, with a local minimum every half wavelength."""
    admittance = np.full(len(_WAVELENGTHS), 1.52, dtype=complex)
    for refractive_index, thickness in zip((1.7, 2.1, 1.38), design.codes, strict=True):
        c = np.cos(2 * np.pi * refractive_index * thickness / _WAVELENGTHS)
        s = np.sin(2 * np.pi * refractive_index * thickness / _WAVELENGTHS)
        admittance = (admittance * c + 1j * refractive_index * s) / (c + 1j * admittance * s / refractive_index)
    return Outcome(100 * np.mean(np.abs((1 - admittance) / (1 + admittance)) ** 2))


_FREQUENCY_RATIOS = np.linspace(0.5, 1.5, 401)


def evaluate_damper(design: Design) -> Outcome:
    """Return a machine's peak response with a tuned mass damper, plus a mass penalty. The optimum is non-smooth."""
    mass, stiffness, damping = design.codes
    complex_stiffness = stiffness + 1j * damping * _FREQUENCY_RATIOS
    inertia = mass * _FREQUENCY_RATIOS**2
    response = 1 / (
        1
        - _FREQUENCY_RATIOS**2
        + 0.02j * _FREQUENCY_RATIOS
        - inertia * complex_stiffness / (complex_stiffness - inertia)
    )
    return Outcome(
        np.abs(response).max() + 40 * mass, [np.abs(response * inertia / (complex_stiffness - inertia)).max() / 15 - 1]
    )


_VESSEL_VARIABLES = {
    "shell": Integer(1, 99),
    "head": Integer(1, 99),
    **build_real_variables(radius=(10, 200), length=(10, 200)),
}
_SPRING_VARIABLES = build_real_variables(wire=(0.05, 2), coil=(0.25, 1.3), turns=(2, 15))
_REDUCER_VARIABLES = {
    **build_real_variables(width=(2.6, 3.6), module=(0.7, 0.8)), "teeth": Integer(17, 28),
    **build_real_variables(l1=(7.3, 8.3), l2=(7.3, 8.3), d1=(2.9, 3.9), d2=(5, 5.5)),
}  # fmt: skip
_REDUCER_SOLUTION = (3.5, 0.7, 17, 7.3, 7.71532, 3.350215, 5.286654)
_GEAR_VARIABLES = {name: Integer(12, 60) for name in "abcd"}
_PUMPING_VARIABLES = {
    "pipe": Choice(PIPES),
    "pump": Choice(PUMPS),
    "pumps": Integer(1, 6),
    "lining": Choice(list(_LININGS)),
}
_REACTOR_VARIABLES = build_real_variables(
    temperature=(320, 420), time=(1, 20), feed=(0.5, 5), area=(1, 20), catalyst=(0.2, 4)
)
_DAMPER_VARIABLES = {
    "mass": Real(0.005, 0.3, log=True),
    "stiffness": Real(1e-3, 1, log=True),
    "damping": Real(1e-4, 0.3, log=True),
}
# The first five optima are published. Most tolerances are 1% of the optimum.
UNSEEN_CASES = {
    case.name: case
    for case in (
        SimulationCase(
            "pressure_vessel",
            _VESSEL_VARIABLES,
            evaluate_pressure_vessel,
            3,
            6059.714,
            60,
            150,
            (13, 7, 42.098446, 176.636596),
        ),
        SimulationCase(
            "spring", _SPRING_VARIABLES, evaluate_spring, 4, 0.0126652, 0.000127, 150, (0.051689, 0.356718, 11.288966)
        ),
        SimulationCase(
            "speed_reducer", _REDUCER_VARIABLES, evaluate_speed_reducer, 11, 2994.471, 3, 100, _REDUCER_SOLUTION
        ),
        SimulationCase(
            "gear_train", _GEAR_VARIABLES, evaluate_gear_train, 0, 2.700857e-12, 2.08e-8, 200, (16, 19, 43, 49)
        ),
        SimulationCase(
            "cantilever",
            build_box_variables(5, 1, 10),
            evaluate_cantilever,
            1,
            1.339956,
            0.0134,
            100,
            (6.016, 5.3092, 4.4943, 3.5015, 2.1527),
        ),
        SimulationCase(
            "pumping_main",
            _PUMPING_VARIABLES,
            evaluate_pumping_main,
            3,
            57841.86,
            578,
            150,
            ("part 51", "part 41", 1, "cement"),
        ),
        SimulationCase(
            "reactor",
            _REACTOR_VARIABLES,
            evaluate_reactor,
            0,
            5.4669,
            0.055,
            150,
            (383.52917, 1.000073, 2.07287, 11.70745, 3.999985),
        ),
        SimulationCase(
            "coating",
            build_box_variables(3, 10, 300),
            evaluate_coating,
            0,
            0.023637,
            0.01,
            150,
            (238.8255, 257.4673, 97.9477),
        ),
        SimulationCase(
            "damper", _DAMPER_VARIABLES, evaluate_damper, 1, 7.764215, 0.078, 100, (0.0660536, 0.0576743, 0.0194092)
        ),
    )
}


def find_optimum(case: SimulationCase) -> tuple[float, Design]:
    """Return the best objective and design: by enumeration, or the best of three differential evolution runs."""
    problem = Problem(case.function, case.variables)
    variables = list(case.variables.values())

    def compute_penalized_objective(encoded_design: np.ndarray) -> float:
        try:
            outcome = case.function(Design(problem, encoded_design))
        except Crash:
            return 1e15
        violation = np.maximum(outcome.constraints, 0).sum()
        return 1e9 * (1 + violation) if violation else float(outcome.objective)

    if problem.design_count < 10**7:
        ranges = (
            range(getattr(variable, "low", 0), getattr(variable, "low", 0) + variable.value_count)
            for variable in variables
        )
        best = min(map(np.array, product(*ranges)), key=compute_penalized_objective)
    else:
        unit_bounds = [(0, 1)] * len(variables)
        settings = {"tol": 1e-9, "polish": False, "strategy": "rand1bin"}
        runs = [
            differential_evolution(
                lambda x: compute_penalized_objective(from_unit(variables, x[None])[0]),
                unit_bounds,
                seed=seed,
                **settings,
            )
            for seed in range(3)
        ]
        best = from_unit(variables, min(runs, key=lambda run: run.fun).x[None])[0]
    return compute_penalized_objective(best), Design(problem, best)


if __name__ == "__main__":
    for case in UNSEEN_CASES.values():
        print(case.name, "stated:", case.optimum, "found:", *find_optimum(case), flush=True)
