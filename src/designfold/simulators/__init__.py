"""An external program as a `Problem`: the study file, the runs of its command, and tables of manual runs."""

from designfold.simulators.study_file import StudyFile
from designfold.simulators.study_reader import read_study

__all__ = ["StudyFile", "read_study"]
