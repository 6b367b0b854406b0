"""Peer optimizers, each a function of the search space, an evaluator, the constraint count and a seed.

They run until the evaluator stops them. A catalog with few attributes is an integer variable, ordered by its first
attribute. Any other choice is categorical for Optuna and egobox, and an integer for the other peers.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from designfold import Choice, Integer, Real
from designfold._numerics import Floats
from designfold.space import Variable, from_unit

Evaluate = Callable[[Floats], Floats]  # encoded design to objectives, then constraints; all NaN for a crash
_MAX_ORDERED_ATTRIBUTE_COUNT = 10


class PeerSpace:
    """The variables as the peers see them: a Real in [0, 1], and any other variable as a zero-based index."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.names = list(variables)
        self.variables = list(variables.values())
        self.orders = list(map(_compute_choice_order, self.variables))
        self.is_integer = np.array([not isinstance(variable, Real) for variable in self.variables])
        self.upper_bounds = np.array(
            [1.0 if isinstance(variable, Real) else variable.value_count - 1.0 for variable in self.variables]
        )
        self.is_category = [
            isinstance(variable, Choice) and order is None
            for variable, order in zip(self.variables, self.orders, strict=True)
        ]

    def to_encoded_design(self, point: Floats) -> Floats:
        """Convert a peer's `point` to designfold's encoding, after clipping and rounding it."""
        point = np.clip(point, 0, self.upper_bounds)
        unit_point = np.where(self.is_integer, (np.rint(point) + 0.5) / (self.upper_bounds + 1), point)
        encoded_design = from_unit(self.variables, unit_point[None])[0]
        return np.array(
            [
                value if order is None else order[int(value)]
                for value, order in zip(encoded_design, self.orders, strict=True)
            ],
            float,
        )


def _compute_choice_order(variable: Variable) -> np.ndarray | None:
    """Return the indices that sort the options of a choice, or None if `variable` has no such ordering."""
    if isinstance(variable, Real | Integer):
        return None
    if variable.numeric_options is not None:
        return np.argsort(variable.numeric_options)
    return (
        np.argsort(variable.catalog.feature_matrix[:, 0])
        if 0 < len(variable.catalog.features) <= _MAX_ORDERED_ATTRIBUTE_COUNT
        else None
    )


def penalize_crashes(evaluate: Evaluate) -> Evaluate:
    """Wrap `evaluate` so that a crash returns the worst values so far plus 10% of their range."""
    history: list[Floats] = []

    def evaluate_with_penalty(encoded_design: Floats) -> Floats:
        values = evaluate(encoded_design)
        if not np.isnan(values[0]):
            history.append(values)
            return values
        return np.max(history, axis=0) + 0.1 * np.ptp(history, axis=0) if history else np.full(len(values), 1e3)

    return evaluate_with_penalty


class OptunaStudy:
    """An Optuna study whose first trial is the centre of the box, which is a better start than a random point."""

    def __init__(
        self, sampler: str, space: PeerSpace, seed: int, objective_count: int = 1, is_noisy: bool = False
    ) -> None:
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        samplers = {
            "TPE": optuna.samplers.TPESampler,
            "GP": partial(optuna.samplers.GPSampler, deterministic_objective=not is_noisy),
        }
        self.space = space
        self.objective_count = objective_count
        self.distributions = {}
        self.study = optuna.create_study(
            sampler=samplers[sampler](seed=seed), directions=["minimize"] * objective_count
        )
        centre = {}
        for name, upper_bound, is_integer, is_category in zip(
            space.names, space.upper_bounds, space.is_integer, space.is_category, strict=True
        ):
            if is_category:
                self.distributions[name] = CategoricalDistribution(range(int(upper_bound) + 1))
            else:
                self.distributions[name] = (
                    IntDistribution(0, int(upper_bound)) if is_integer else FloatDistribution(0, 1)
                )
                centre[name] = int(upper_bound) // 2 if is_integer else 0.5
        self.study.enqueue_trial(centre)

    def to_encoded_design(self, trial: object) -> Floats:
        return self.space.to_encoded_design(np.array([trial.params[name] for name in self.space.names], dtype=float))

    def run_trial(self, evaluate: Evaluate) -> None:
        """Ask for one trial, evaluate it, and tell the study its objectives and constraints."""
        trial = self.study.ask(self.distributions)
        values = evaluate(self.to_encoded_design(trial))
        for index, value in enumerate(values[self.objective_count :]):
            trial.set_constraint(str(index), value)
        self.study.tell(trial, values[: self.objective_count].tolist())


def run_optuna(sampler: str, space: PeerSpace, evaluate: Evaluate, constraint_count: int, seed: int) -> None:
    """Run Optuna with `sampler`. Crashes are penalized, because its samplers ignore failed trials."""
    study = OptunaStudy(sampler, space, seed)
    evaluate = penalize_crashes(evaluate)
    while True:
        study.run_trial(evaluate)


def run_egobox(space: PeerSpace, evaluate: Evaluate, constraint_count: int, seed: int) -> None:
    """Run Egor with imputed crashes and, as its manual advises for many variables, KPLS."""
    import egobox as egx

    specs = [
        egx.XSpec(egx.XType.ENUM, [upper_bound + 1])
        if is_category
        else egx.XSpec(egx.XType.INT if is_integer else egx.XType.FLOAT, [0, upper_bound])
        for upper_bound, is_integer, is_category in zip(
            space.upper_bounds, space.is_integer, space.is_category, strict=True
        )
    ]
    settings = {"n_cstr": constraint_count, "failsafe_strategy": egx.FailsafeStrategy.IMPUTATION}
    egor = egx.Egor(specs, gp_config=egx.GpConfig(kpls_dim=3 if len(specs) > 10 else None), **settings)
    for restart in count():
        egor.minimize(
            lambda x: np.array([evaluate(space.to_encoded_design(row)) for row in x]),
            max_iters=1000,
            seed=1000 * seed + restart,
        )


def run_cma(space: PeerSpace, evaluate: Evaluate, constraint_count: int, seed: int) -> None:
    """Run CMA-ES, doubling the population at each restart. Rank by violation, then objective, with crashes last."""
    import cma

    def get_sort_key(values: Floats) -> tuple[float, float]:
        return (np.inf, 0) if np.isnan(values[0]) else (np.maximum(values[1:], 0).sum(), values[0])

    rng = np.random.default_rng(seed)
    margins = space.is_integer / 2
    settings = {
        "bounds": [-margins, space.upper_bounds + margins],
        "CMA_stds": space.upper_bounds + 2 * margins,
        "verbose": -9,
    }
    settings |= {
        "integer_variables": np.flatnonzero(space.is_integer).tolist(),
        "tolfun": 0,
        "tolfunhist": 0,
        "tolx": 1e-5,
    }
    for restart in count():
        start = space.upper_bounds * (rng.random(len(margins)) if restart else 0.5)
        restart_settings = {
            "seed": 1000 * seed + restart + 1,
            "popsize": int(4 + 3 * np.log(len(margins))) * 2**restart,
        }
        strategy = cma.CMAEvolutionStrategy(start, 0.25, settings | restart_settings)
        history: list[tuple[float, float]] = []
        while set(strategy.stop()) <= {"tolstagnation"} and len(history) < 300 * len(margins) * 2**restart:
            points = strategy.ask()
            sort_keys = [get_sort_key(evaluate(space.to_encoded_design(point))) for point in points]
            history += sort_keys
            strategy.tell(points, [float(sorted(sort_keys).index(key)) for key in sort_keys])


def run_scipy(method: str, space: PeerSpace, evaluate: Evaluate, constraint_count: int, seed: int) -> None:
    """Run SciPy's `method` in the unit cube, from the centre and then from random points. COBYQA accepts NaN."""
    rng = np.random.default_rng(seed)
    dimension = len(space.upper_bounds)
    evaluate = penalize_crashes(evaluate) if method == "COBYLA" else evaluate

    def evaluate_unit_point(unit_point: Floats) -> Floats:
        return evaluate(space.to_encoded_design(unit_point * space.upper_bounds))

    radius_option_names = ("rhobeg", "tol") if method == "COBYLA" else ("initial_tr_radius", "final_tr_radius")
    constraints = [NonlinearConstraint(lambda unit_point: evaluate_unit_point(unit_point)[1:], -np.inf, 0)] * bool(
        constraint_count
    )
    settings = {
        "bounds": Bounds(np.zeros(dimension), np.ones(dimension)),
        "options": dict(zip(radius_option_names, (0.25, 1e-4), strict=True)),
    }
    for restart in count():
        start = rng.random(dimension) if restart else np.full(dimension, 0.5)
        minimize(
            lambda unit_point: evaluate_unit_point(unit_point)[0],
            start,
            method=method,
            constraints=constraints,
            **settings,
        )


# The search function, and its budget as a multiple of the problem's budget.
PEERS = {
    "egobox": (run_egobox, 1),
    "Optuna GP": (partial(run_optuna, "GP"), 1),
    "Optuna TPE": (partial(run_optuna, "TPE"), 1),
    "cma": (run_cma, 10),
    "COBYLA": (partial(run_scipy, "COBYLA"), 3),
    "COBYQA": (partial(run_scipy, "COBYQA"), 3),
}
