"""Output directories, whose manifest distinguishes earlier results from the user's files."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, ValidationError

from designfold.files import InputError
from designfold.files.atomic_write import Writer, create_directory, write_files

ResultType = Literal["structure", "study", "map", "region"]
REPORT_FILE = "report.html"
MANIFEST_FILE = ".designfold-manifest.json"

_log = logging.getLogger(__name__)


class _ManifestEntry(BaseModel):
    """The manifest entry of one file.

    `sha256` has the digest of the file and then of its previous version, which remains if the process is killed between
    two renames. The field names are stored keys.
    """

    kind: ResultType
    sha256: list[str]


class _Manifest(BaseModel):
    """The files that designfold wrote into a directory, by name."""

    version: int = 1
    files: dict[str, _ManifestEntry] = {}


def validate_output_path(path: str | Path, inputs: Iterable[str | Path]) -> Path:
    """Return `path`, or raise `InputError` if it is the same file as one of `inputs`."""
    path = Path(path)
    if _is_input(path, inputs):
        raise InputError(f"{path}: this file is an input, and it would be overwritten. Choose another --out.")
    return path


def check_output_directory(
    directory: Path, result_type: ResultType, names: Sequence[str], inputs: Sequence[str | Path] = ()
) -> Path:
    """Check that the files `names` of a `result_type` result can be written to `directory`, and return `directory`.

    Raise `InputError` if it is not writable, or if writing would overwrite one of `inputs`, another file of the user's,
    or the results of a study.
    """
    from designfold.study.journal import JOURNAL_FILE

    existing_ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not (existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK | os.X_OK)):
        raise InputError(f"{existing_ancestor}: it cannot be written to, or is no folder. Choose another --out.")
    paths = [validate_output_path(directory / name, inputs) for name in names]
    entries = _read_manifest(directory)
    is_study = (directory / JOURNAL_FILE).exists() or _find_result_type(directory / "trials.csv", entries) == "study"
    if REPORT_FILE in names and result_type != "study" and is_study:
        raise InputError(f"{directory}: this folder holds the results of a study. Choose another --out.")
    if _has_unlisted_result(directory, entries):
        return directory  # `write_output_directory` moves the existing files into a subdirectory
    for path in paths:
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            continue
        existing_type = _find_result_type(path, entries)
        if existing_type != result_type and not (existing_type and path.name == REPORT_FILE):
            is_edited = existing_type is None and path.name in entries
            cause = f"is not from an earlier report of a {result_type}"
            if is_edited:
                cause = "was changed after it was written"
            raise InputError(
                f"{path}: this file {cause}, and it would be overwritten. Move it, or choose another --out."
            )
    return directory


def write_output_directory(
    directory: str | Path,
    result_type: ResultType,
    writers: Mapping[str, Writer],
    *,
    inputs: Sequence[str | Path] = (),
    obsolete_names: Iterable[str] = (),
    keep_previous: bool = False,
) -> list[Path]:
    """Atomically replace the earlier result in `directory`, and return the paths of the new files.

    Parameters
    ----------
    directory
        The output directory, which is created if necessary.
    result_type
        The type of result, which the manifest records for each file.
    writers
        The function that writes each file, by file name.
    inputs
        Files that must not be overwritten or removed.
    obsolete_names
        Files to remove, if they belong to an earlier result of `result_type`.
    keep_previous
        Whether to move the earlier files into a subdirectory. Those that no manifest lists are always moved.
    """
    directory = check_output_directory(Path(directory), result_type, list(writers), inputs)
    entries = _read_manifest(directory)
    is_unlisted = _has_unlisted_result(directory, entries)
    obsolete_paths = [
        path
        for path in (directory / name for name in obsolete_names if name not in writers)
        if not _is_input(path, inputs)
        and (_find_result_type(path, entries) == result_type or (is_unlisted and path.is_file()))
    ]

    def build_recording_writer(name: str) -> Writer:
        def write_and_record(file: BinaryIO) -> None:
            writers[name](file)
            file.seek(0)
            digests = [_compute_digest(file), *(entries[name].sha256 if name in entries else ())]
            entries[name] = _ManifestEntry(kind=result_type, sha256=list(dict.fromkeys(digests[:2])))

        return write_and_record

    def write_manifest(file: BinaryIO) -> None:
        file.write(json.dumps(_Manifest(files=entries).model_dump(), indent=1, sort_keys=True).encode())

    files: dict[Path, Writer | None] = dict.fromkeys(obsolete_paths)
    files |= {directory / name: build_recording_writer(name) for name in writers}
    backup_paths = {}
    if keep_previous or is_unlisted:
        candidates = (directory / f"previous-{number}" for number in count(1))
        backup_directory = next(path for path in candidates if not os.path.lexists(path))
        backup_paths = {path: backup_directory / path.name for path in files if os.path.lexists(path)}
    create_directory(directory)
    write_files(files | {directory / MANIFEST_FILE: write_manifest}, backup_paths)
    if backup_paths:
        _log.warning("The earlier files are kept in %s.", backup_directory)
    return [directory / name for name in writers]


def _is_input(path: Path, inputs: Iterable[str | Path]) -> bool:
    return path.exists() and any(os.path.exists(file) and path.samefile(file) for file in inputs)  # noqa: PTH110


def _compute_digest(file: BinaryIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _read_manifest(directory: Path) -> dict[str, _ManifestEntry]:
    """Return the entries by file name. A missing or corrupt manifest has no entries."""
    try:
        return _Manifest.model_validate_json((directory / MANIFEST_FILE).read_bytes()).files
    except (OSError, ValidationError):
        return {}


def _find_result_type(path: Path, entries: Mapping[str, _ManifestEntry]) -> ResultType | None:
    """Return the type of result that `path` belongs to, or None if the file is unlisted or was modified."""
    if path.name not in entries or not path.is_file():
        return None
    with path.open("rb") as file:
        return entries[path.name].kind if _compute_digest(file) in entries[path.name].sha256 else None


def _has_unlisted_result(directory: Path, entries: Mapping[str, _ManifestEntry]) -> bool:
    """Return whether `directory` has a report that no manifest lists, as one from 0.3.0 or a copy."""
    page = directory / REPORT_FILE
    if REPORT_FILE in entries or not page.is_file():
        return False
    return bool(re.match(rb"(?s)<!DOCTYPE html>.*<footer>designfold ", page.read_bytes()))
