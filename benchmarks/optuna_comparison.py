"""Comparison with Optuna: with noise, with two objectives, with 100 variables, and in time per proposal."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import moocore
import numpy as np
from simulation_cases import SimulationCase, build_box_variables, build_real_variables
from simulation_peers import OptunaStudy, PeerSpace
from simulation_runs import evaluate_responses

from designfold import Optimizer, Outcome, Problem, minimize
from designfold._numerics import Floats
from designfold.space import Design, Variable, from_unit

_STARTUP_TRIAL_COUNT = 10  # Optuna's first trials are random and take no time, so they are not timed


class ComparisonCase(NamedTuple):
    """A problem whose `function` returns the noise-free objectives."""

    name: str
    metric: str
    variables: Mapping[str, Variable]
    function: Callable[[Floats], Sequence[float]]
    noise_std: float = 0.0
    reference_point: tuple[float, ...] = ()

    def build_noisy_function(self, seed: int) -> Callable[[Floats], Floats]:
        """Return `function` with added Gaussian noise of standard deviation `noise_std`."""
        rng = np.random.default_rng([seed, 2])
        return lambda x: np.array(self.function(x)) + self.noise_std * rng.normal()

    def compute_score(self, reported_designs: Sequence[Floats]) -> float:
        """Return the true hypervolume of `reported_designs` or, without a `reference_point`, the true objective."""
        values = np.array([self.function(x) for x in reported_designs])
        return moocore.hypervolume(values / self.reference_point, ref=[1, 1]) if self.reference_point else values[0, 0]


def evaluate_moulding(x: Floats) -> list[float]:
    """Return the scrap of a mould in percent, from short shots, flash, warping and burns. The minimum is 3.599."""
    melt, mould, pressure, speed, hold, cooling = x
    fluidity = (melt - 230) / 30 + (mould - 55) / 70 + np.log(speed / 60) / 2
    short_shots = np.logaddexp(0, 2 * (0.2 - fluidity - (pressure - 80) / 50))
    flash = np.exp((pressure - 110) / 30 + fluidity / 2)
    warping = 4 * np.exp(-cooling / 12) * (mould / 50) ** 2 + 2 * np.log(hold / 4) ** 2 + cooling / 15
    return [2 * short_shots + 2 * flash + warping + 1.5 * np.exp((melt - 255) / 15 + (speed - 90) / 60)]


def evaluate_mast(x: Floats) -> list[float]:
    """Return the mass in kg and the sway in mm of a mast of three 4 m tubes, with wind proportional to diameter."""
    diameters = x[:3] / 1e3
    walls = x[3:] / 1e3
    heights = np.arange(0.25, 12, 0.5)
    loads = np.repeat(600 * diameters, 8)
    inertias = np.repeat(np.pi / 8 * (diameters - walls) ** 3 * walls, 8)
    moments = np.maximum(heights - heights[:, None], 0) @ loads + 1500 * (12 - heights)
    sway = (moments * (12 - heights) / (210e9 * inertias)).sum() * 0.5
    return [7850 * 4 * np.pi * (diameters - walls) @ walls, 1e3 * sway]


_SPANS, _MOMENTS = np.random.RandomState(7).lognormal(0, [[1.2], [0.9]], (2, 100))


def evaluate_girders(x: Floats) -> list[float]:
    """Return the mass plus compliance of 100 girders of very unequal spans, with a penalty on steps in depth.

    The minimum is 1.313.
    """
    return [_SPANS @ (x + _MOMENTS**2 / x**3 / 3) / _SPANS.sum() + 0.2 * np.mean(np.diff(x) ** 2)]


_MOULDING_VARIABLES = build_real_variables(
    melt=(200, 280), mould=(20, 90), pressure=(40, 140), speed=(20, 150), hold=(1, 12), cooling=(5, 40)
)
_MAST_VARIABLES = build_real_variables(d1=(150, 500), d2=(100, 400), d3=(60, 300), t1=(3, 12), t2=(3, 12), t3=(3, 12))
COMPARISON_CASES = (
    ComparisonCase(
        "moulding, noise 0.3",
        "true value of the reported design ↓",
        _MOULDING_VARIABLES,
        evaluate_moulding,
        noise_std=0.3,
    ),
    ComparisonCase("mast, two objectives", "hypervolume ↑", _MAST_VARIABLES, evaluate_mast, reference_point=(900, 400)),
    ComparisonCase("girders, 100 variables", "best value ↓", build_box_variables(100, 0.6, 3), evaluate_girders),
)


def score_designfold(case: ComparisonCase, seed: int, budget: int) -> float:
    """Return the score of the designs that designfold reports after `budget` evaluations."""
    evaluate = case.build_noisy_function(seed)
    result = minimize(lambda design: Outcome(evaluate(design.codes)), case.variables, budget=budget, seed=seed)
    return case.compute_score(
        [trial.design.codes for trial in (result.front if case.reference_point else [result.best])]
    )


def score_optuna(sampler: str, case: ComparisonCase, seed: int, budget: int) -> float:
    """Return the score of the designs that Optuna's `sampler` reports after `budget` evaluations."""
    study = OptunaStudy(sampler, PeerSpace(case.variables), seed, len(case.reference_point) or 1, bool(case.noise_std))
    evaluate = case.build_noisy_function(seed)
    for _ in range(budget):
        study.run_trial(evaluate)
    return case.compute_score(list(map(study.to_encoded_design, study.study.best_trials)))


def _measure_mean_seconds(run_trial: Callable[[], object], warm_up_count: int, timed_count: int) -> float:
    """Return the mean processor time of `timed_count` calls, after `warm_up_count` untimed calls."""
    for _ in range(warm_up_count):
        run_trial()
    start = time.process_time()
    for _ in range(timed_count):
        run_trial()
    return (time.process_time() - start) / timed_count


def _draw_unit_points(space: PeerSpace, point_count: int) -> Floats:
    return np.random.default_rng(0).random((point_count, len(space.upper_bounds)))


def time_designfold_proposal(case: SimulationCase, prior_trial_count: int, timed_count: int) -> float:
    """Return the mean seconds of one ask and tell, in a study that starts with `prior_trial_count` random trials."""
    optimizer = Optimizer(case.variables)
    for x in from_unit(case.variables.values(), _draw_unit_points(PeerSpace(case.variables), prior_trial_count)):
        design = Design(optimizer.problem, x)
        optimizer.tell(design, case.function(design))

    def run_trial() -> None:
        (design,) = optimizer.ask()
        optimizer.tell(design, case.function(design))

    return _measure_mean_seconds(run_trial, 1 if prior_trial_count else _STARTUP_TRIAL_COUNT, timed_count)


def time_optuna_proposal(case: SimulationCase, prior_trial_count: int, timed_count: int) -> float:
    """Return the mean seconds of one ask and tell with Optuna's GP sampler.

    A positive `prior_trial_count` requires an unconstrained problem of Real variables.
    """
    from optuna.trial import create_trial

    space = PeerSpace(case.variables)
    problem = Problem(case.function, case.variables)
    study = OptunaStudy("GP", space, 0)
    for point in _draw_unit_points(space, prior_trial_count):
        value = evaluate_responses(problem, space.to_encoded_design(point), 0)[0]
        params = dict(zip(space.names, point.tolist(), strict=True))
        study.study.add_trial(create_trial(params=params, distributions=study.distributions, value=value))
    # With prior trials, the first step evaluates the centre and the second fits the first model.
    warm_up_count = 2 if prior_trial_count else _STARTUP_TRIAL_COUNT
    return _measure_mean_seconds(
        lambda: study.run_trial(lambda x: evaluate_responses(problem, x, case.constraint_count)),
        warm_up_count,
        timed_count,
    )
