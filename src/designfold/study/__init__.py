"""Execution of an optimization method on a problem: workers, retries, the journal and the result."""

from designfold.study.optimizer import Optimizer
from designfold.study.result import Result
from designfold.study.search import minimize
from designfold.study.status import Status, read_status
from designfold.study.study import Progress

__all__ = ["Optimizer", "Progress", "Result", "Status", "minimize", "read_status"]
