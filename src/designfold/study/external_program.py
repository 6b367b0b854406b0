"""The interface of an objective function that is an external program."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from designfold.space import Design, Outcome
from designfold.study.run_records import Job, Run


class ExternalProgram(ABC):
    """A function whose runs outlive the study's process, so that a resumed study reattaches to its pending runs.

    Attributes
    ----------
    timeout
        Seconds after which a run is terminated, or None for no limit.
    max_retries
        Number of times that a run is retried after a `MachineFailure`.
    retry_delay
        Seconds before the first retry. The delay doubles with each further retry.
    """

    timeout: float | None
    max_retries: int
    retry_delay: float

    @property
    @abstractmethod
    def identity(self) -> Mapping[str, str]:
        """The value or digest of each setting that determines the results, by a description such as "the command"."""

    @property
    @abstractmethod
    def file_digests(self) -> Mapping[str, str]:
        """The digests of further files, by name. A change to one of them may or may not alter the results."""

    @abstractmethod
    def __call__(self, design: Design) -> Outcome:
        """Run the program on `design` outside any study, and return its outputs."""

    @abstractmethod
    def create_job(self, run: Run) -> Job:
        """Return the callable that executes `run` on a local or remote worker. It may raise `MachineFailure`."""

    @abstractmethod
    def has_started(self, run: Run) -> bool:
        """Return whether `run` is executing or has completed, so that its job would not start the program again."""

    @abstractmethod
    def request_stop(self, run: Run) -> None:
        """Request the termination of `run`, without waiting for it."""

    @abstractmethod
    def read_log_tail(self, run_directory: str) -> str:
        """Return the tail of the program's stdout and stderr in `run_directory`, as named by a `RunRecord`."""
