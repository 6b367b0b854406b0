"""The fit of a feasible region to a study's trials."""

from collections.abc import Iterable

import numpy as np

from designfold.files import InputError, format_unknown_name
from designfold.regions.domains import Domain
from designfold.regions.estimator import FeasibleRegion
from designfold.regions.fitting import Recipe
from designfold.regions.forms import Forms
from designfold.regions.samples import Sample, build_input
from designfold.space import Trial

_CRITERION_DESCRIPTIONS = {
    "feasible": "A run passes if it ran and met its limits.",
    "ran": "A run passes if it did not crash.",
}


def build_trial_sample(trials: Iterable[Trial], source: str = "the study", pass_criterion: str = "feasible") -> Sample:
    """Build a labelled sample from the `trials` of real designs.

    Parameters
    ----------
    trials
        The trials of one problem. Both labels must occur.
    source
        The sample's name in reports.
    pass_criterion
        "feasible" if a trial passes by satisfying its constraints, or "ran" if it passes by not crashing.
    """
    if pass_criterion not in _CRITERION_DESCRIPTIONS:
        raise InputError(format_unknown_name("kind of passing run", pass_criterion, _CRITERION_DESCRIPTIONS))
    real_trials = [trial for trial in trials if trial.design.real]
    if not real_trials:
        raise InputError("no run has ended yet, so there is no region. Run the study first.")
    labels = np.array([trial.crash is None if pass_criterion == "ran" else trial.feasible for trial in real_trials])
    if labels.all() or not labels.any():
        raise InputError(
            f"all {len(real_trials):,} trials {'passed' if labels.all() else 'failed'}, so they show no boundary. "
            'Widen the ranges, or sample more with method="boundary".'
        )
    problem = real_trials[0].design.problem
    domain = Domain(problem.variables)
    points = domain.decode_designs(problem.stack_designs(trial.design.codes for trial in real_trials))
    inputs = tuple(
        build_input(domain_input.name, domain_input.unit, points[:, column], domain_input.levels)
        for column, domain_input in enumerate(domain.inputs)
    )
    input_names = tuple(sample_input.name for sample_input in inputs)
    return Sample(source, inputs, points, labels, _CRITERION_DESCRIPTIONS[pass_criterion], input_names)


def fit_trial_region(trials: Iterable[Trial], forms: Forms | None, seed: int) -> FeasibleRegion:
    """Fit the feasible region of `trials`. `forms` and `seed` are the `forms` and `random_state` of the estimator."""
    sample = build_trial_sample(trials)
    region = Recipe(forms, seed=seed).fit_region(sample.inputs, sample.points, sample.passed)
    return FeasibleRegion.from_region(region).set_params(forms=forms, random_state=seed)
