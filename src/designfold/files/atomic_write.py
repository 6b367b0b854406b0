"""Atomic output: either all the files of a result are written, or none is changed."""

import errno
import glob
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from designfold.files.errors import InputError

Writer = Callable[[BinaryIO], object]  # writes the content to an open binary file


def build_text_writer(text: str) -> Writer:
    """Return a writer that encodes `text` as UTF-8."""
    return lambda file: file.write(text.encode("utf-8", "backslashreplace"))


def write_files(writers: Mapping[Path, Writer | None], backup_paths: Mapping[Path, Path] | None = None) -> None:
    """Write each file under a temporary name, and then rename them all, the last one first.

    After an error or Ctrl-C, every path is unchanged. A symbolic link is replaced, not followed.

    Parameters
    ----------
    writers
        For each path, the function that writes to the open file. None removes the file.
    backup_paths
        For some of those paths, where to move the existing file. Other existing files are deleted.
    """
    backup_paths = backup_paths or {}
    temporary_paths = {path: _build_temporary_path(path) for path, writer in writers.items() if writer}
    # A single rename is atomic by itself. Several need the earlier files, to roll back.
    displaced_paths = {path: _build_temporary_path(path) for path in writers if len(writers) > 1 or not writers[path]}
    try:
        for path, writer in writers.items():
            with _report_failure(path):
                if path.is_dir():
                    raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
                if writer:
                    _stage_file(path, temporary_paths[path], writer)
        _commit_files(list(reversed(list(writers))), temporary_paths, displaced_paths | dict(backup_paths))
    finally:
        for path in temporary_paths.values():
            with suppress(OSError):
                path.unlink()
    for path in writers:
        with suppress(OSError):
            if path in displaced_paths:
                displaced_paths[path].unlink(missing_ok=True)
            _remove_stale_files(path)


def write_file(path: str | Path, writer: Writer) -> None:
    """Write the file at `path` atomically, following symbolic links. A device or a pipe is written directly."""
    path = Path(path)
    with _report_failure(path):
        if path.exists() and not (path.is_file() or path.is_dir()):
            with path.open("wb") as file:
                writer(file)
        elif path.is_file() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        else:
            write_files({path.resolve() if path.is_symlink() else path: writer})


def create_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, or raise an `InputError`."""
    with _report_failure(directory):
        directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def _report_failure(path: Path) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: the file cannot be written ({error.strerror or error}). No earlier file was changed. "
            "Close the file if it is open, check its directory and the free space, or choose another --out."
        ) from error


def _build_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{os.getpid()}.{uuid4().hex[:8]}.tmp")


def _stage_file(path: Path, temporary_path: Path, writer: Writer) -> None:
    """Write and sync `temporary_path`, with the permissions of the existing file at `path`."""
    with temporary_path.open("xb+") as file:
        writer(file)
        file.flush()
        os.fsync(file.fileno())
    if path.is_file():
        with suppress(OSError):  # some network drives have no permission bits
            shutil.copymode(path, temporary_path)


def _commit_files(paths: list[Path], temporary_paths: Mapping[Path, Path], backup_paths: Mapping[Path, Path]) -> None:
    """Move existing files to `backup_paths` and staged files to `paths`. Roll back on any exception."""
    renames: list[tuple[Path, Path]] = []
    try:
        for path in paths:
            steps = [(path, backup_paths[path])] if path in backup_paths and os.path.lexists(path) else []
            steps += [(temporary_paths[path], path)] if path in temporary_paths else []
            for source, target in steps:
                renames.append((source, target))
                with _report_failure(path):
                    target.parent.mkdir(exist_ok=True)
                    source.replace(target)
    except BaseException:
        # A single completed rename is a complete result, and has no backup to restore.
        for source, target in reversed(renames if backup_paths else []):
            if not os.path.lexists(source):
                with suppress(OSError):
                    target.replace(source)
        raise


def _remove_stale_files(path: Path) -> None:
    """Remove the temporary files for `path` of processes that were killed."""
    for stale_path in path.parent.glob(f".{glob.escape(path.name[:40])}.*.{'[0-9a-f]' * 8}.tmp"):
        from psutil import pid_exists

        process_id = stale_path.name.split(".")[-3]
        if process_id.isdecimal() and not pid_exists(int(process_id)):
            stale_path.unlink()
