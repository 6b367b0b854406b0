"""Selection of the best design and the Pareto front from a study's trials."""

from dataclasses import replace

import numpy as np

from designfold._numerics import Floats
from designfold.files import InputError
from designfold.methods.proposers import OutputEstimates
from designfold.methods.registry import StopReason
from designfold.space import Trial, find_pareto_front
from designfold.study.result import Result
from designfold.study.study import Study


def build_result(study: Study, stop_reason: StopReason, estimates: OutputEstimates | None = None) -> Result:
    """Build the result of `study`, which stopped for `stop_reason`.

    With `estimates`, which have a row for each trial of a real design, trials are ranked by their predicted means.
    Raise `InputError` if no trial is eligible.
    """
    if study.best_trial is None:
        raise InputError(_describe_missing_result(study))
    evaluator = study.trial_evaluator
    candidates = study.eligible_trials
    best = study.best_trial
    real_trial_numbers = [trial.number for trial in study.trials if trial.design.real]
    if estimates is not None:
        means_by_number = dict(zip(real_trial_numbers, estimates.means, strict=True))
        candidates = [_substitute_means(trial, means_by_number[trial.number]) for trial in candidates]
        best = min(candidates, key=lambda trial: trial.sort_key)
    if len(evaluator.objective_names) > 1:
        front = find_pareto_front(candidates)
        best = front[0] if front else best
    else:
        front = (best,) if best.feasible else ()
    result = Result(
        best=study.trials[best.number - 1],
        trials=tuple(study.trials),
        stopped=stop_reason,
        front=tuple(study.trials[trial.number - 1] for trial in front),
        problem=study.problem,
        objective_names=evaluator.objective_names,
        constraint_names=evaluator.constraint_names,
        signs=evaluator.objective_signs,
        broken=evaluator.compute_violations(best),
        set_aside=study.excluded_run_counts.total(),
        outside=frozenset(real_trial_numbers) - {trial.number for trial in study.eligible_trials},
    )
    if estimates is None:
        return result
    names = (*result.objective_names, *result.constraint_names)
    predicted_means = means_by_number[best.number] * np.r_[result.signs, np.ones(len(result.constraint_names))]
    return replace(
        result,
        noise=dict(zip(names, estimates.noise_stds.tolist(), strict=True)),
        predicted=dict(zip(names, predicted_means.tolist(), strict=True)),
    )


def infer_stop_reason(study: Study, budget: int | None) -> StopReason:
    """Return "exhausted", "budget" or "unfinished" from the run counts of `study`, when no search is running."""
    problem = study.problem
    allowed_designs = problem.rules.every() if problem.rules and not study.pending_runs else None
    if len(study.eligible_design_keys) >= (problem.design_count if allowed_designs is None else len(allowed_designs)):
        return "exhausted"
    return "budget" if budget is not None and study.evaluation_count >= budget else "unfinished"


def _describe_missing_result(study: Study) -> str:
    run_count = study.evaluation_count
    if not run_count:
        return "no run has ended yet, so there is no best design."
    if not study.trials:
        reasons = " or ".join(study.excluded_run_counts)
        return f"all {run_count:,} runs so far are left out, as {reasons}. Allow more runs."
    return f"none of the {run_count:,} runs so far lies within the bounds and rules. Allow more runs, or widen them."


def _substitute_means(trial: Trial, means: Floats) -> Trial:
    """Replace the responses of `trial` with their predicted `means`: the objectives, followed by the constraints.

    Each constraint takes the larger of its mean and its observed value, because both must be satisfied.
    """
    if trial.crash is not None:
        return trial
    objectives, constraints = np.split(means, [len(trial.objectives)])
    return replace(trial, objectives=objectives, constraints=np.maximum(constraints, trial.constraints))
