"""The supervisor of one run: it starts the program, enforces the timeout, and records the exit status.

It runs as a script that outlives the study, and imports nothing from designfold. Any number of supervisors may start
on one run directory. A lock serializes them, so the first runs the program and the others wait for it.

`STATUS_FILE` has one of these keys, with the reason as its value:

- "crash": the program ran. The value is None on success. After a timeout, "timeout" gives the limit in seconds.
- "machine": a machine failure, after which the run may be retried.
- "missing": the executable cannot be started.
"""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

# Paths relative to the run directory.
CONTROL_DIRECTORY = ".designfold"
JOB_FILE = f"{CONTROL_DIRECTORY}/job.json"
STATUS_FILE = f"{CONTROL_DIRECTORY}/status.json"
LOCK_FILE = f"{CONTROL_DIRECTORY}/lock"
PROCESS_FILE = f"{CONTROL_DIRECTORY}/process.json"
STDOUT_FILE = "stdout.txt"
STDERR_FILE = "stderr.txt"

SUPERVISOR_SCRIPT = __file__
MACHINE_FAILURE_EXIT_CODE = 75  # EX_TEMPFAIL of sysexits.h
SUPERVISOR_LOST_REASON = "the process that watched the program was lost"

_POLL_INTERVAL = 0.1  # seconds between checks of the timeout and the stop file
_GRACE_PERIOD = 2.0  # seconds that a process has to exit after a signal
_MIN_FREE_BYTES = 2**16  # a disk with less counts as full
_PR_SET_CHILD_SUBREAPER = 36


def read_control_file(path: Path) -> dict[str, Any] | None:
    """Return the JSON object in the file at `path`, or None if the file is missing or malformed."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def supervise_run(run_directory: Path) -> None:
    """Execute the job in `run_directory` and write its status atomically, unless it already has one."""
    with FileLock(run_directory / LOCK_FILE):
        if read_control_file(run_directory / STATUS_FILE) is not None:
            return
        job = json.loads((run_directory / JOB_FILE).read_bytes())
        if (run_directory / PROCESS_FILE).exists():
            _terminate_orphan(read_control_file(run_directory / PROCESS_FILE))
            status: dict[str, Any] = {"machine": SUPERVISOR_LOST_REASON}
        else:
            (run_directory / PROCESS_FILE).touch()
            status = _run_program(run_directory, job)
        # Sync the results first, or a power failure could leave a status without them.
        for file_name in (JOB_FILE, *job["results"]):
            with suppress(OSError), (run_directory / file_name).open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path = run_directory / f"{STATUS_FILE}.part"
        with temporary_path.open("w") as status_file:
            json.dump(status, status_file)
            status_file.flush()
            os.fsync(status_file.fileno())
        temporary_path.replace(run_directory / STATUS_FILE)


def _run_program(run_directory: Path, job: dict[str, Any]) -> dict[str, Any]:
    """Run the command of `job` until it exits, times out or is stopped, and return its status."""
    if sys.platform == "linux":  # orphaned descendants are then reparented to this process
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        with (run_directory / STDOUT_FILE).open("ab") as stdout, (run_directory / STDERR_FILE).open("ab") as stderr:
            process = subprocess.Popen(
                job["command"],
                cwd=run_directory,
                env=os.environ | {"PWD": str(run_directory)},
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
    except OSError as error:
        is_permanent = error.errno in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.EINVAL)
        return {"missing" if is_permanent else "machine": f"{job['command'][0]} cannot be started ({error.strerror})"}
    with suppress(psutil.Error, OSError):
        (run_directory / PROCESS_FILE).write_text(json.dumps(_get_process_identity(psutil.Process(process.pid))))
    start_time = time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            exit_code = process.wait(_POLL_INTERVAL)
            _terminate_session(process.pid)
            return _classify_exit_code(exit_code, run_directory)
        has_timed_out = job["timeout"] is not None and time.monotonic() - start_time > job["timeout"]
        if has_timed_out or (run_directory / job["stop"]).exists():
            _terminate_processes(lambda: psutil.Process().children(recursive=True), process.pid)
            if has_timed_out:
                return {"crash": f"it timed out after {job['timeout']:g} s", "timeout": job["timeout"]}
            return {"machine": "it was stopped"}


def _classify_exit_code(exit_code: int, run_directory: Path) -> dict[str, str | None]:
    """Return the status for `exit_code`, which is the negated signal number if a signal ended the program."""
    if exit_code == MACHINE_FAILURE_EXIT_CODE:
        return {"machine": f"the program ended with status {MACHINE_FAILURE_EXIT_CODE}"}
    # On a full disk, even a successful program may have written partial results. Some file systems report a size of 0.
    disk_usage = shutil.disk_usage(run_directory)
    if disk_usage.free < _MIN_FREE_BYTES < disk_usage.total:
        return {"machine": "the disk is full"}
    if exit_code >= 0:
        return {"crash": f"the program ended with status {exit_code}" if exit_code else None}
    signal_number = -exit_code
    if sys.platform != "win32" and signal_number in (signal.SIGTERM, signal.SIGKILL, signal.SIGHUP):
        # If the machine or the batch job is shutting down, this process is killed next and must not record a crash.
        time.sleep(_GRACE_PERIOD)
    return {"crash": f"the program was ended by signal {signal_number} ({signal.strsignal(signal_number)})"}


def _get_process_identity(process: psutil.Process) -> dict[str, Any]:
    """Return values that identify `process` across hosts and despite the reuse of process ids."""
    return {"host": socket.gethostname(), "pid": process.pid, "created": process.create_time()}


def _terminate_orphan(identity: dict[str, Any] | None) -> None:
    """Terminate the program of a lost supervisor, if the process with this `identity` is still running."""
    with suppress(psutil.Error):
        if identity and _get_process_identity(process := psutil.Process(identity["pid"])) == identity:
            _terminate_processes(lambda: [process, *process.children(recursive=True)], process.pid)


def _terminate_session(session_id: int) -> None:
    """Terminate the processes that remain in the program's session, after a grace period.

    A daemon has its own session and keeps running, because other runs may share it.
    """

    def find_session_processes() -> Iterator[psutil.Process]:
        for process in psutil.Process().children(recursive=True):
            with suppress(OSError):
                if sys.platform != "win32" and os.getsid(process.pid) == session_id:
                    yield process

    psutil.wait_procs(list(find_session_processes()), _GRACE_PERIOD)
    _terminate_processes(find_session_processes, session_id)


def _terminate_processes(find_processes: Callable[[], Iterable[psutil.Process]], process_group_id: int) -> None:
    """Terminate a process group and the processes from `find_processes`.

    SIGTERM comes first, so that launchers such as mpirun can clean up. Two rounds of SIGKILL follow.
    """
    processes: list[psutil.Process] = []
    for is_graceful in (True, False, False):
        with suppress(psutil.Error):
            processes += find_processes()
        for process in processes:
            with suppress(psutil.Error):
                if is_graceful:
                    process.terminate()
                else:
                    process.kill()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(process_group_id, signal.SIGTERM if is_graceful else signal.SIGKILL)
        _, processes = psutil.wait_procs(processes, _GRACE_PERIOD)


if __name__ == "__main__":
    supervise_run(Path(sys.argv[1]))
