"""A study file's command as the function of a problem."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from designfold.files import InputError
from designfold.simulators.commands import Command
from designfold.simulators.outputs import RESULTS_FILE, OutputPattern, read_outputs
from designfold.simulators.placeholders import Placeholders, flatten_design_content
from designfold.simulators.process_supervisor import (
    CONTROL_DIRECTORY,
    JOB_FILE,
    LOCK_FILE,
    STATUS_FILE,
    STDERR_FILE,
    STDOUT_FILE,
    SUPERVISOR_LOST_REASON,
    SUPERVISOR_SCRIPT,
    read_control_file,
)
from designfold.simulators.templates import TemplateDirectory, compute_file_digest
from designfold.space import Crash, Design, MachineFailure, Outcome
from designfold.study.external_program import ExternalProgram
from designfold.study.journal import is_locked
from designfold.study.run_records import Job, Run, RunRecord

DESIGN_FILE = "design.json"
_MAX_TAIL_LINES = 12
_MAX_TAIL_BYTES = 4_000
if sys.platform == "win32":
    _DETACH_OPTIONS: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    _DETACH_OPTIONS: dict[str, Any] = {"start_new_session": True}


@dataclass(frozen=True)
class _RunSpecification:
    """The input of one run, shared by all its attempts.

    Attributes
    ----------
    directory_name
        The first attempt's directory, relative to the output directory. Later attempts append "-2", "-3" and so on.
    design_content
        The content of `design.json`.
    fingerprint
        The identifier that distinguishes this run's directories from those of other runs. Job files store it as "mark".
    """

    directory_name: str
    design_content: Mapping[str, Any]
    fingerprint: str


@dataclass(frozen=True, eq=False)
class CommandProgram(ExternalProgram):
    """An external program that runs `command` in a new directory for each attempt. No directory is overwritten.

    Attributes
    ----------
    command
        The command line.
    template
        The directory that is copied for each attempt, if any.
    placeholders
        The placeholders of the problem's variables.
    output_patterns
        The pattern of each output that is extracted from a text file, by name.
    writes_results_file
        Whether the program writes `results.json`.
    output_directory
        The absolute path under which the run directories are created.
    timeout, max_retries, retry_delay
        See `ExternalProgram`.
    """

    command: Command
    template: TemplateDirectory | None
    placeholders: Placeholders
    output_patterns: Mapping[str, OutputPattern]
    writes_results_file: bool
    output_directory: Path
    timeout: float | None
    max_retries: int
    retry_delay: float

    @cached_property
    def identity(self) -> dict[str, str]:
        """The command, the template's digests and the output patterns. Journals store these keys."""
        identity = {"the command": json.dumps(self.command.arguments, ensure_ascii=False)}
        if self.template:
            identity |= {f'the template\'s file "{name}"': digest for name, digest in self.template.digests.items()}
        for name, pattern in self.output_patterns.items():
            identity[f'the output "{name}"'] = f"{pattern.file_name}: {pattern.regex.pattern}"
        return identity

    @cached_property
    def file_digests(self) -> dict[str, str]:
        """The digest of each readable file that the command references, by its argument."""
        files = self.command.referenced_files
        return {argument: compute_file_digest(path) for argument, path in files.items() if os.access(path, os.R_OK)}

    def require_executable(self) -> None:
        """Raise `InputError` if the executable is not found on this machine."""
        self.command.resolve_executable(self.output_directory)

    def __call__(self, design: Design) -> Outcome:
        """Run the program on `design` outside any study, and return its outputs or raise `Crash`."""
        run_record = self.run_standalone(design)
        if run_record.crash is not None:
            raise Crash(run_record.crash)
        return Outcome((), outputs=run_record.outputs)

    def run_standalone(self, design: Design) -> RunRecord:
        """Run the program on `design` in a "trial" directory, outside any study."""
        specification = _RunSpecification("trial", self.placeholders.build_design_content(design), uuid.uuid4().hex)
        try:
            return self._execute_run(specification)
        except KeyboardInterrupt:
            self._get_stop_path(specification).touch()
            raise

    def create_job(self, run: Run) -> Job:
        """Clear any earlier stop request for `run`, and return the callable that executes it."""
        specification = self._build_specification(run)
        self._get_stop_path(specification).unlink(missing_ok=True)
        return partial(self._execute_run, specification)

    def request_stop(self, run: Run) -> None:
        """Create the stop file of `run`, which its supervisor polls."""
        with suppress(OSError):
            self._get_stop_path(self._build_specification(run)).touch()

    def has_started(self, run: Run) -> bool:
        """Return whether an attempt at `run` has a live supervisor, or has ended without a machine failure."""
        for directory in self._iterate_attempt_directories(self._build_specification(run)):
            if not directory.exists():
                break
            if is_locked(directory / LOCK_FILE) or "crash" in (read_control_file(directory / STATUS_FILE) or ()):
                return True
        return False

    def read_log_tail(self, run_directory: str) -> str:
        """Return the tail of stdout and stderr in `run_directory`, which is relative to the output directory."""
        lines = []
        for file_name in (STDOUT_FILE, STDERR_FILE):
            path = self.output_directory / run_directory / file_name
            if tail := _read_tail(path):
                lines += [f"The end of {path}:", *(f"  {line}" for line in tail)]
        return "\n".join(lines) or "The program printed nothing."

    def _build_specification(self, run: Run) -> _RunSpecification:
        content = self.placeholders.build_design_content(run.design)
        canonical_json = json.dumps([self.identity, run.start_time, content], sort_keys=True)
        fingerprint = hashlib.sha256(canonical_json.encode()).hexdigest()[:16]
        return _RunSpecification(f"runs/{run.number:04d}", content, fingerprint)

    def _get_stop_path(self, specification: _RunSpecification) -> Path:
        return (self.output_directory / specification.directory_name).with_name(f".stop-{specification.fingerprint}")

    def _get_relative_name(self, directory: Path) -> str:
        return directory.relative_to(self.output_directory).as_posix()

    def _iterate_attempt_directories(self, specification: _RunSpecification) -> Iterator[Path]:
        """Yield the directories of this run's attempts and then unused paths, skipping those of other runs."""
        for attempt_number in count(1):
            suffix = f"-{attempt_number}" if attempt_number > 1 else ""
            directory = self.output_directory / (specification.directory_name + suffix)
            if (
                not directory.exists()
                or (read_control_file(directory / JOB_FILE) or {}).get("mark") == specification.fingerprint
            ):
                yield directory

    def _execute_run(self, specification: _RunSpecification) -> RunRecord:
        """Return the results of a completed or running attempt, or else those of a new attempt.

        Earlier attempts that ended in a machine failure are skipped. A new one that does raises `MachineFailure`.
        """
        directories = self._iterate_attempt_directories(specification)
        try:
            while True:
                directory = next(directories)
                if self._get_stop_path(specification).exists():
                    raise MachineFailure("it was stopped")
                is_new_attempt = not directory.exists()
                if is_new_attempt:
                    self._create_run_directory(directory, specification)
                status = read_control_file(directory / STATUS_FILE) or _run_supervisor(directory)
                if "crash" in status:
                    return self._read_run_record(directory, status["crash"], status.get("timeout"))
                if is_new_attempt and "missing" in status:
                    raise InputError(
                        f"command: {status['missing']}. Check that it is a program for this machine. A script needs "
                        'a first line such as "#!/bin/sh", without a Windows line end.'
                    )
                if is_new_attempt:
                    failure = MachineFailure(status["machine"])
                    failure.add_note(self.read_log_tail(self._get_relative_name(directory)))
                    raise failure
        except OSError as error:
            raise MachineFailure(f"{error.filename or self.output_directory}: {error.strerror or error}") from error

    def _create_run_directory(self, directory: Path, specification: _RunSpecification) -> None:
        """Create `directory` atomically, with the template's files, `design.json` and the job file."""
        values = flatten_design_content(specification.design_content)
        job = {
            "mark": specification.fingerprint,
            "command": self.command.build_argv(directory, values),
            "timeout": self.timeout,
            "stop": f"../{self._get_stop_path(specification).name}",
            "results": [RESULTS_FILE, *(pattern.file_name for pattern in self.output_patterns.values())],
        }
        temporary_path = directory.with_name(f".{directory.name}-{uuid.uuid4().hex}")
        try:
            (temporary_path / CONTROL_DIRECTORY).mkdir(parents=True)
            if self.template:
                self.template.render_files(temporary_path, values)
            design_json = format_design_json(specification.design_content)
            (temporary_path / DESIGN_FILE).write_text(design_json, encoding="utf-8")
            (temporary_path / JOB_FILE).write_text(json.dumps(job), encoding="utf-8")
            temporary_path.rename(directory)
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)

    def _read_run_record(self, directory: Path, crash: str | None, exceeded_timeout: float | None) -> RunRecord:
        """Read the outputs in `directory` or, after a `crash`, append the last line of stderr to its reason."""
        outputs = {}
        try:
            if crash is None:
                outputs = read_outputs(directory, self.output_patterns, include_results_file=self.writes_results_file)
            elif tail := _read_tail(directory / STDERR_FILE):
                crash += f" ({tail[-1].strip()[:200]})"
        except Crash as error:
            crash = str(error)
        run_directory = self._get_relative_name(directory)
        return RunRecord(outputs=outputs, crash=crash, exceeded_timeout=exceeded_timeout, run_directory=run_directory)


def _read_tail(path: Path) -> list[str]:
    """Return the last lines of the file at `path`, or none if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _MAX_TAIL_BYTES, 0))
        return file.read().decode(errors="replace").strip().splitlines()[-_MAX_TAIL_LINES:]
    return []


def format_design_json(content: Mapping[str, Any]) -> str:
    """Format `content` as JSON with one line for each variable, so that a shell script can parse it too."""
    return "{\n" + ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in content.items()) + "\n}\n"


def _run_supervisor(run_directory: Path) -> dict[str, Any]:
    """Start a supervisor on `run_directory`, wait for it, and return the run's status.

    The supervisor shares neither a terminal nor a pipe with the study, so it outlives both.
    """
    with (run_directory / STDERR_FILE).open("ab") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-P", SUPERVISOR_SCRIPT, str(run_directory)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd=run_directory,
            **_DETACH_OPTIONS,
        )
    process.wait()
    return read_control_file(run_directory / STATUS_FILE) or {"machine": SUPERVISOR_LOST_REASON}
