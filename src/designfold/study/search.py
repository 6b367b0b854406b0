"""The `minimize` entry point, which runs one method on one problem."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from numbers import Real
from os import PathLike

import numpy as np

from designfold.files import InputError
from designfold.files.arguments import validate_integer, validate_type
from designfold.methods.auto import is_catalog_search_applicable, try_catalog_search
from designfold.methods.registry import StopReason, get_method_spec, load_method
from designfold.space import Design, EncodedDesign, Problem, RulesLike, Variable
from designfold.study.argument_validation import build_problem, encode_start
from designfold.study.external_program import ExternalProgram
from designfold.study.method_requirements import MethodRequirements
from designfold.study.proposing import ProposerDriver, run_proposer
from designfold.study.replay import ReplayEvaluator, StopSearch
from designfold.study.result import Result
from designfold.study.result_selection import build_result
from designfold.study.run_records import FunctionValue
from designfold.study.runner import Runner
from designfold.study.study import Progress, Study, open_study
from designfold.study.workers import create_worker_pool

_MAX_TIMEOUT = 1e9  # seconds
_logger = logging.getLogger(__name__)


def minimize(
    function: Callable[[Design], FunctionValue] | Problem,
    variables: Mapping[str, Variable] | None = None,
    *,
    budget: int | None = None,
    seed: int = 0,
    method: str = "auto",
    options: Mapping[str, object] | None = None,
    rules: RulesLike = (),
    limits: Sequence[str] = (),
    units: Mapping[str, str] | None = None,
    start: Mapping[str, object] | None = None,
    workers: int | Executor | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    journal: str | PathLike[str] | None = None,
    accept_changes: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Find the feasible design with the lowest objective, or the Pareto front of several objectives.

    Parameters
    ----------
    function
        Takes a design and returns an `Outcome`, a number, or a boolean that is True if the design is feasible. It
        raises `Crash`, or returns NaN, if the design fails, and raises `MachineFailure` to request a retry. Any other
        exception stops the study and propagates. A `Problem` replaces both `function` and `variables`.
    variables
        A `Choice`, a `Real` or an `Integer` for each name. Only "auto", "gtm" and "boundary" accept the last two.
    budget
        The maximum number of evaluations, including those in the journal. By default the catalog search has no limit
        and stops on convergence. Each other method has its own default.
    seed
        The random seed. With one worker, the same seed gives the same trials.
    method
        "auto" is the catalog search if all variables are choices, there are no rules or limits, and the function
        returns gradients. Otherwise it is the surrogate search. "gtm" is the method of Viswanath et al.
        "graph-evolution", "two-stage", "two-stage-fast" and "k-manifolds" are those of Gao (2019), and
        "simplex-evolution", "annealing", "cma-es" and "relax-and-round" are their baselines. "exhaustive" enumerates
        every design or, for a `Problem` with `costs`, the designs in order of cost up to the first feasible one.
        "boundary" ignores the objective, and samples to locate the feasible region: see `Result.region`.
    options
        The method's own settings, such as ``{"order": 3}`` for "two-stage".
    rules
        Conditions that a design must satisfy to be evaluated at all, such as "ribs <= 2 * span". See `Rule`.
    limits
        Constraints on the `Outcome`'s named outputs, such as "stress <= 235".
    units
        The units of variables and outputs by name, such as ``{"span": "m"}``. They label the report, and nothing is
        converted.
    start
        The first design: a value for each variable. A part may be given by its name.
    workers
        The number of concurrent evaluations, each in its own process. By default, evaluations run one at a time in
        this process. An `Executor` given here is used as `executor`.
    executor
        A `concurrent.futures` executor or a Dask client that runs the evaluations. By default all its workers are used.
    timeout
        Seconds after which a run is terminated and counts as crashed. The function then runs in another process.
    journal
        The file that records every trial before it is used. If it exists, the study resumes from it.
    accept_changes
        Whether to keep the journal's runs although a catalog's values, or an external program, have changed.
    progress
        A callback that receives the latest trial and the best trial after each evaluation.

    Returns
    -------
    Result
        The best design, whether it is feasible, why the search stopped, and all trials.

    Raises
    ------
    InputError
        If an argument or a return value of `function` is invalid, the method does not support the problem, or the
        journal is damaged, locked or incompatible.
    KeyboardInterrupt
        After Ctrl-C. Its attribute `result` is the unfinished `Result`, or None if no run has ended.

    Examples
    --------
    >>> from designfold import Catalog, Choice, Outcome
    >>> bars = Catalog({"A": [1.0, 2.0, 4.0, 8.0]}, names=["S", "M", "L", "XL"])
    >>> def evaluate_tie(design):
    ...     area = design["bar"]["A"]
    ...     return Outcome(area, outputs={"stress": 600 / area})
    >>> minimize(evaluate_tie, {"bar": Choice(bars)}, limits=["stress <= 235"]).design
    {'bar': 'L'}
    """
    if isinstance(workers, Executor):
        executor = workers
        workers = None
    validate_integer("budget", 1 if budget is None else budget, 1)
    validate_integer("workers", 1 if workers is None else workers, 1)
    validate_integer("seed", seed, 0)
    if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < _MAX_TIMEOUT):
        raise InputError(f"timeout is {timeout!r}. Give a number of seconds above 0.")
    validate_type("progress", progress or print, Callable, "Give a function of the latest trial and the best so far.")
    problem = build_problem(function, variables, rules, limits, units)
    encoded_start = encode_start(problem, start)
    requirements = MethodRequirements(method, problem)

    method_entry = get_method_spec(method)
    driver = ProposerDriver(problem, method, options, budget, seed, encoded_start)
    may_use_catalog_search = method == "auto" and not options and is_catalog_search_applicable(problem)
    if not method_entry.is_proposer:
        run_search, budget = load_method(method, budget, options)
    elif not may_use_catalog_search:
        budget = driver.budget
    is_external = isinstance(problem.function, ExternalProgram)
    worker_pool = create_worker_pool(workers, executor, timeout, is_external_program=is_external)
    if worker_pool.worker_count > 1 and not (method_entry.is_proposer or method_entry.evaluates_batches):
        _logger.warning('The method "%s" runs one design at a time, so it uses only one worker.', method)

    settings = {"method": method, "options": options or {}, "budget": budget, "timeout": timeout}
    with (
        open_study(problem, journal, settings, accept_changes) as study,
        _attach_unfinished_result(study),
        Runner(study, worker_pool, requirements, progress) as runner,
    ):
        rng = np.random.default_rng(seed)
        estimates = None
        try:
            if not method_entry.is_proposer:
                stop_reason: StopReason = (
                    run_search(problem, ReplayEvaluator(runner, budget), encoded_start, rng) or "converged"
                )
            elif may_use_catalog_search and _run_catalog_search(runner, driver, budget, encoded_start, rng):
                stop_reason = "converged"
            else:
                stop_reason = run_proposer(runner, driver)
                estimates = driver.estimate_means(study)
        except StopSearch as stop:
            stop_reason = stop.reason
        study.record_stop(stop_reason)
        return build_result(study, stop_reason, estimates)


@contextmanager
def _attach_unfinished_result(study: Study) -> Iterator[None]:
    """Set the attribute `result` of a `KeyboardInterrupt` to the result so far, or to None before the first trial."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["result"] = build_result(study, "unfinished") if study.best_trial else None
        raise


def _run_catalog_search(
    runner: Runner,
    driver: ProposerDriver,
    budget: int | None,
    encoded_start: EncodedDesign | None,
    rng: np.random.Generator,
) -> bool:
    """Run the catalog search and return True, or return False if the function provides no derivatives.

    Until that is known, several workers evaluate the proposals of `driver`, so that none is idle.
    """
    study = runner.study
    if study.provides_derivatives is None and runner.workers.worker_count > 1:
        run_proposer(runner, driver, should_stop=lambda: study.provides_derivatives)
        if not study.provides_derivatives:
            return False
    if study.provides_derivatives is False:
        return False
    return try_catalog_search(study.problem, ReplayEvaluator(runner, budget), encoded_start, rng, budget)
