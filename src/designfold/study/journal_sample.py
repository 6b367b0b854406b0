"""A study's journal as a labelled sample for region fitting."""

from pathlib import Path

from designfold.files import prefix_errors
from designfold.regions.samples import Sample
from designfold.study.region_fitting import build_trial_sample
from designfold.study.status import read_status


def read_study_sample(journal_path: Path, pass_criterion: str) -> Sample:
    """Read the trials at `journal_path`, a journal or its directory, and label them by `pass_criterion`.

    See `build_trial_sample` for the criteria.
    """
    trials = read_status(journal_path).trials
    with prefix_errors(str(journal_path)):
        return build_trial_sample(trials, str(journal_path), pass_criterion)
