"""Worker pools: the calling thread, threads, processes, a user's executor, or a Dask cluster."""

import os
import signal
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pickle import PicklingError
from typing import Any

from designfold.files import InputError
from designfold.space import MachineFailure
from designfold.study.run_records import Job, RunRecord


class WorkerLostError(MachineFailure):
    """The death of the process that ran a job. If it persists for a Python function, the design counts as crashed."""


class WorkerPool:
    """The base class of worker pools, which executes each job synchronously in the calling thread.

    Attributes
    ----------
    worker_count
        The number of jobs to keep running concurrently.
    """

    worker_count = 1

    def submit_job(self, job: Job) -> Future[RunRecord]:
        """Schedule `job`, and return its future."""
        future: Future[RunRecord] = Future()
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        return future

    def get_result(self, future: Future[RunRecord]) -> RunRecord:
        """Return the result of the completed `future`, or raise its exception."""
        return future.result()

    def refresh_worker_count(self) -> None:
        """Update `worker_count`, in a pool whose size varies."""

    def close(self) -> None:
        """Shut down the threads and processes that this pool started."""


class ThreadWorkerPool(WorkerPool):
    """A pool of `worker_count` threads, for jobs that only wait for another process."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._thread_executor = ThreadPoolExecutor(worker_count, "designfold")

    def submit_job(self, job: Job) -> Future[RunRecord]:
        """Schedule `job` on a thread."""
        return self._thread_executor.submit(job)

    def close(self) -> None:
        """Cancel the queued jobs, and wait for the running ones."""
        self._thread_executor.shutdown(cancel_futures=True)


class ProcessWorkerPool(ThreadWorkerPool):
    """A pool of `worker_count` processes, which terminates a job after `timeout` seconds.

    Each thread manages its own single-process executor. In a shared executor, one dead worker would fail every job.
    """

    def __init__(self, worker_count: int, timeout: float | None) -> None:
        super().__init__(worker_count)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._executors_by_thread: dict[int, Any] | None = {}  # None once closed

    def submit_job(self, job: Job) -> Future[RunRecord]:
        """Schedule `job` on a worker process."""
        return self._thread_executor.submit(self._execute_job, job)

    def _execute_job(self, job: Job) -> RunRecord:
        """Execute `job` in the current thread's worker process, which is started if necessary."""
        from loky import ProcessPoolExecutor
        from loky.process_executor import TerminatedWorkerError

        with self._lock:
            if self._executors_by_thread is None:
                raise WorkerLostError("the study has stopped")
            executor = self._executors_by_thread.get(threading.get_ident())
            if executor is None:
                executor = ProcessPoolExecutor(1, initializer=_initialize_worker, initargs=(os.getpid(),))
                self._executors_by_thread[threading.get_ident()] = executor
        try:
            if self._timeout:
                # Unpickle the job once beforehand, so that startup and imports do not count toward the timeout.
                executor.submit(callable, job).result()
            future = executor.submit(job)
            if wait([future], self._timeout).done:
                return future.result()
        except TerminatedWorkerError as error:
            self._kill_current_worker()
            raise WorkerLostError("its worker process died") from error
        except PicklingError as error:
            raise InputError(
                "the function cannot be sent to a worker process, as it references an unpicklable object such as an "
                "open file or a lock. Create that inside the function, or give executor=ThreadPoolExecutor(...)."
            ) from error
        self._kill_current_worker()
        return RunRecord(crash=f"timed out after {self._timeout:g} s", exceeded_timeout=self._timeout)

    def _kill_current_worker(self) -> None:
        with self._lock:
            if self._executors_by_thread:
                self._executors_by_thread.pop(threading.get_ident()).shutdown(kill_workers=True)

    def close(self) -> None:
        """Kill all worker processes, and shut down their threads."""
        with self._lock:
            executors = self._executors_by_thread or {}
            self._executors_by_thread = None
        for executor in executors.values():
            executor.shutdown(kill_workers=True)
        super().close()


def _initialize_worker(study_pid: int) -> None:
    """Make this worker ignore Ctrl-C, which the study handles, and exit with its children when `study_pid` exits."""
    import psutil

    def exit_with_study() -> None:
        try:
            psutil.Process(study_pid).wait()
        finally:
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
            os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=exit_with_study, daemon=True).start()


class ExternalExecutor(WorkerPool):
    """An adapter for the user's `executor`, which is never shut down. By default `worker_count` is its size."""

    def __init__(self, executor: Executor, worker_count: int | None) -> None:
        # Executors have no public size, but those of the standard library and of loky store it in `_max_workers`.
        self.worker_count = worker_count or int(getattr(executor, "_max_workers", 1))
        self._executor = executor

    def submit_job(self, job: Job) -> Future[RunRecord]:
        """Schedule `job`, wrapped so that closures and lambdas can be pickled."""
        from loky import wrap_non_picklable_objects

        return self._executor.submit(wrap_non_picklable_objects(job, keep_wrapper=False))


class DaskWorkerPool(WorkerPool):
    """An adapter for a Dask `client` and its `executor`. By default `worker_count` follows the cluster's size."""

    def __init__(self, client: Any, executor: Any, worker_count: int | None) -> None:
        self._client = client
        self._executor = executor
        self._fixed_worker_count = worker_count
        self.refresh_worker_count()

    def refresh_worker_count(self) -> None:
        """Set `worker_count` to the cluster's current thread count, unless the user fixed it."""
        self._require_connection()
        self.worker_count = self._fixed_worker_count or max(sum(self._client.nthreads().values()), 1)

    def submit_job(self, job: Job) -> Future[RunRecord]:
        """Schedule `job` on the cluster."""
        self._require_connection()
        return self._executor.submit(job, pure=False)  # otherwise Dask answers a retry with the cached failure

    def get_result(self, future: Future[RunRecord]) -> RunRecord:
        """Return the result of `future`. Raise `MachineFailure` if it was cancelled or its workers were lost."""
        from distributed import KilledWorker

        if future.cancelled():
            raise MachineFailure("the cluster gave up the run")
        try:
            return future.result()
        except KilledWorker as error:
            raise WorkerLostError("every worker that took it was lost") from error

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise InputError("the connection to the cluster is lost. Start the cluster again, and then the study.")


def create_worker_pool(
    worker_count: int | None, executor: Any, timeout: float | None, *, is_external_program: bool
) -> WorkerPool:
    """Create the pool for the arguments of `minimize`.

    Parameters
    ----------
    worker_count
        The number of concurrent jobs. By default it is the size of `executor`, or else 1.
    executor
        A `concurrent.futures` executor, a Dask client or its executor, or None for local workers.
    timeout
        The time limit of one job in seconds. It requires local worker processes.
    is_external_program
        Whether the jobs only wait for an external program, so that threads suffice.
    """
    if timeout is not None and (executor is not None or is_external_program):
        raise InputError(
            f"timeout is {timeout!r}, but it applies only to the study's own worker processes, not to an executor or "
            "an external program. Leave it out, and limit the time there."
        )
    if executor is None:
        worker_count = worker_count or 1
        if is_external_program:
            return ThreadWorkerPool(worker_count)
        return ProcessWorkerPool(worker_count, timeout) if timeout or worker_count > 1 else WorkerPool()
    if hasattr(executor, "get_executor"):
        return DaskWorkerPool(executor, executor.get_executor(), worker_count)
    if type(executor).__module__.startswith("distributed."):
        return DaskWorkerPool(executor._client, executor, worker_count)
    if not callable(getattr(executor, "submit", None)):
        raise InputError(f"executor is {executor!r:.60}. Give a concurrent.futures executor or a Dask client.")
    return ExternalExecutor(executor, worker_count)
