"""One run of designfold or of a peer, until the problem is solved."""

import multiprocessing
import os
import signal
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from simulation_cases import SimulationCase
from simulation_peers import PEERS, PeerSpace

from designfold import Crash, Outcome, Problem, minimize
from designfold._numerics import Floats
from designfold.space import Design

_MAX_CALLS_PER_EVALUATION = 5  # repeated designs are free, but a peer that only repeats must terminate


class SolveResult(NamedTuple):
    """The cost of solving a problem, and whether the run reached its timeout."""

    evaluation_count: float  # infinite if the problem is not solved
    timed_out: bool = False


class _Solved(Exception):
    """Stops the search when an evaluation solves the problem."""


def solve_with_designfold(case: SimulationCase, seed: int) -> SolveResult:
    """Solve `case` with the defaults, with each constraint multiplied by a random factor from 0.001 to 1,000."""
    factors = 10 ** np.random.default_rng([seed, 1]).uniform(-3, 3, case.constraint_count)
    call_count = 0

    def evaluate_design(design: Design) -> Outcome:
        nonlocal call_count
        call_count += 1
        if case.is_solved(outcome := case.function(design)):
            raise _Solved
        return Outcome(outcome.objective, factors * outcome.constraints)

    try:
        minimize(evaluate_design, case.variables, budget=case.budget, seed=seed)
    except _Solved:
        return SolveResult(call_count)
    return SolveResult(np.inf)


def evaluate_responses(problem: Problem, encoded_design: Floats, constraint_count: int) -> Floats:
    """Return the objective followed by the constraint values, or all NaN for a crash."""
    with suppress(Crash):
        outcome = problem.function(Design(problem, encoded_design))
        return np.append(outcome.objective, outcome.constraints)
    return np.full(1 + constraint_count, np.nan)


def solve_with_peer(name: str, case: SimulationCase, seed: int, timeout: float) -> SolveResult:
    """Solve `case` with peer `name` in a child process, which terminates after `timeout` processor seconds."""
    context = multiprocessing.get_context("fork")
    evaluations_to_solve = context.Value("i", 0)
    process = context.Process(
        target=_run_peer_process, args=(name, case, PeerSpace(case.variables), seed, timeout, evaluations_to_solve)
    )
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGPROF):
        warnings.warn(f"{name} failed on {case.name} with seed {seed}, which counts as not solved.", stacklevel=1)
    return SolveResult(evaluations_to_solve.value or np.inf, process.exitcode == -signal.SIGPROF)


def _run_peer_process(
    name: str, case: SimulationCase, space: PeerSpace, seed: int, timeout: float, evaluations_to_solve: object
) -> None:
    """Run peer `name`, store its evaluation count in the shared `evaluations_to_solve` if it succeeds, and exit."""
    search, budget_factor = PEERS[name]
    problem = Problem(case.function, case.variables)
    cache: dict[bytes, Floats] = {}
    call_count = 0

    def evaluate(encoded_design: Floats) -> Floats:
        nonlocal call_count
        call_count += 1
        if (key := encoded_design.tobytes()) not in cache:
            values = cache[key] = evaluate_responses(problem, encoded_design, case.constraint_count)
            evaluations_to_solve.value = len(cache) * case.is_solved(Outcome(values[0], values[1:]))
        if (
            evaluations_to_solve.value
            or len(cache) == budget_factor * case.budget
            or call_count == _MAX_CALLS_PER_EVALUATION * budget_factor * case.budget
        ):
            os._exit(0)  # not every peer propagates an exception
        return cache[key]

    warnings.simplefilter("ignore")
    signal.setitimer(signal.ITIMER_PROF, timeout)
    search(space, evaluate, case.constraint_count, seed)
