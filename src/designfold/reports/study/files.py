"""The output files of a study: its page, its trials, and its Pareto front."""

from pathlib import Path

from designfold.files import InputError, build_table_writer, write_table
from designfold.files.arguments import validate_type
from designfold.files.atomic_write import build_text_writer
from designfold.reports.output_directory import (
    REPORT_FILE,
    check_output_directory,
    validate_output_path,
    write_output_directory,
)
from designfold.reports.study.sheets import build_trial_sheet
from designfold.reports.study.summary import DEFAULT_TITLE
from designfold.reports.trial_status import classify_trials
from designfold.space import Choice
from designfold.study import Result
from designfold.study.journal import JOURNAL_FILE, serialize_json
from designfold.study.serialization import get_scalar_values
from designfold.study.status import read_status

_TRIALS_FILE = "trials.csv"
_FRONT_FILE = "front.csv"
STUDY_FILES = (REPORT_FILE, _TRIALS_FILE, _FRONT_FILE)


def list_study_files(objective_count: int) -> tuple[str, ...]:
    """Return the names of the files that `write_study` writes for a study with `objective_count` objectives."""
    return STUDY_FILES if objective_count > 1 else (REPORT_FILE, _TRIALS_FILE)


def write_study(folder: str | Path, result: Result, *, title: str = DEFAULT_TITLE) -> list[Path]:
    """Write a study's report, its trials and, for several objectives, its Pareto front.

    The files replace the earlier report of a study in the same directory.

    Parameters
    ----------
    folder : str or Path
        The output directory, which is created if necessary.
    result : Result
        The result of `minimize`, or of an `Optimizer` or a `StudyFile`.
    title : str, default "Optimization study"
        The heading of the report.

    Returns
    -------
    list of Path
        The paths of ``report.html``, ``trials.csv`` and, for several objectives, ``front.csv``.

    Raises
    ------
    InputError
        If a file cannot be written, an input or another file of the user's would be overwritten, or the directory
        contains the journal of another study.

    Examples
    --------
    >>> from designfold import Choice, minimize, write_study
    >>> result = minimize(lambda design: (design["n"] - 2) ** 2, {"n": Choice([1, 2, 3])}, method="exhaustive")
    >>> [path.name for path in write_study("parabola-results", result, title="Parabola")]
    ['report.html', 'trials.csv']
    """
    from designfold.reports.study.page import render_study_page

    validate_type("result", result, Result, "Give the folder, and then what minimize returns.")
    names = list_study_files(len(result.objective_names))
    inputs = _list_catalog_files(result)
    directory = check_output_directory(Path(folder), "study", names, inputs)
    if (directory / JOURNAL_FILE).exists() and not _contains_best_design(directory / JOURNAL_FILE, result):
        raise InputError(f"{directory}: this folder holds the journal of another study. Choose another --out.")
    writers = {
        REPORT_FILE: build_text_writer(render_study_page(result, title)),
        _TRIALS_FILE: build_table_writer(*build_trial_sheet(result, result.trials, classify_trials(result).tolist())),
    }
    if _FRONT_FILE in names:
        writers[_FRONT_FILE] = build_table_writer(*build_trial_sheet(result, result.front))
    return write_output_directory(directory, "study", writers, inputs=inputs, obsolete_names=STUDY_FILES)


def write_trials(path: str | Path, result: Result) -> None:
    """Write a CSV file with each trial's number, status, design, objectives, constraint values and outputs.

    Numbers are written at full precision, and a maximized objective keeps its original sign. A constraint is satisfied
    where its column, "excess of NAME", is at most 0. The status is "feasible", "infeasible", "crashed", "outside" (the
    current bounds or rules), or "between rows" (of a catalog).

    Parameters
    ----------
    path : str or Path
        The file to write. An existing file is replaced.
    result : Result
        The result of `minimize`, or of an `Optimizer` or a `StudyFile`.

    Raises
    ------
    InputError
        If `path` cannot be written, or is one of the study's catalog files.

    Examples
    --------
    >>> from pathlib import Path
    >>> from designfold import Optimizer, Real, write_trials
    >>> optimizer = Optimizer({"x": Real(0, 1)})
    >>> _ = optimizer.tell({"x": 0.5}, 0.25)
    >>> write_trials("square-trials.csv", optimizer.result())
    >>> Path("square-trials.csv").read_text("utf-8-sig").splitlines()
    ['run,status,x,objective', '1,feasible,0.5,0.25']
    """
    path = validate_output_path(path, _list_catalog_files(result))
    write_table(path, *build_trial_sheet(result, result.trials, classify_trials(result).tolist()))


def _list_catalog_files(result: Result) -> list[str]:
    variables = result.problem.variables.values()
    return [variable.catalog.table.source for variable in variables if isinstance(variable, Choice)]


def _contains_best_design(journal: Path, result: Result) -> bool:
    """Return whether `journal` records the best design of `result`.

    A text search is tried first because it is fast, but it can miss the design if the study's variables have changed.
    """
    best_design = get_scalar_values(result.design)
    if serialize_json(best_design).encode() in journal.read_bytes():
        return True
    return best_design in (
        get_scalar_values(trial.design) for trial in read_status(journal).trials if trial.design.real
    )
