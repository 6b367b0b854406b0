"""The template directory, which is copied for each run with its placeholders substituted."""

import codecs
import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from designfold.files import InputError
from designfold.simulators.placeholders import Placeholders, PlaceholderValues, substitute_placeholders

_IGNORE_PATTERNS = ("__pycache__", ".DS_Store", "Thumbs.db", "*~", ".*.sw?", ".git", ".designfold")
_BINARY_PROBE_SIZE = 4096  # a file is binary if these first bytes contain a NUL character


class DecodedText(NamedTuple):
    """A file's `text`, and the `encoding` that reproduces its bytes with the "surrogateescape" error handler."""

    text: str
    encoding: str


def decode_text(content: bytes) -> DecodedText:
    """Decode `content` losslessly, as UTF-16 if it has that byte order mark and otherwise as UTF-8."""
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")
    try:
        return DecodedText(content.decode(encoding, "surrogateescape"), encoding)
    except UnicodeDecodeError:
        return DecodedText(content.decode("utf-8", "surrogateescape"), "utf-8")


def compute_file_digest(path: Path) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class TemplateDirectory:
    """The input files of each run, indexed and validated on construction.

    Parameters
    ----------
    directory
        The template's path.
    placeholders
        The valid placeholders.
    excluded_files
        The relative paths of the files that a run generates. They are not copied, so that a stale one is never read
        as a result.

    Attributes
    ----------
    digests
        The digest of each file, by its relative path.
    parameterized_files
        The content of each file that has placeholders, by its relative path.
    """

    def __init__(self, directory: Path, placeholders: Placeholders, excluded_files: Collection[str]) -> None:
        if not directory.is_dir():
            raise InputError(f"{directory}: there is no such directory. Put the files that each run needs into one.")
        self._directory = directory.resolve()
        self.digests: dict[str, str] = {}
        self.parameterized_files: dict[str, DecodedText] = {}
        self._stat_signatures: dict[str, tuple[int, int]] = {}
        self._subdirectories: list[str] = []
        excluded_names = {name.casefold() for name in excluded_files}  # some file systems are case-insensitive
        for name in self._scan_directory():
            try:
                if name.casefold() not in excluded_names:
                    self._index_file(name, placeholders, str(directory / name))
            except OSError as error:
                raise InputError(f"{directory / name}: it cannot be read ({error.strerror}). Remove it.") from error

    def _scan_directory(self) -> Iterator[str]:
        """Yield the relative path of each file, and record each directory in `_subdirectories`."""
        for root, directory_names, file_names in os.walk(self._directory, followlinks=True):
            relative_root = Path(root).relative_to(self._directory)
            self._subdirectories.append(relative_root.as_posix())
            directory_names[:] = _filter_ignored_names(directory_names)
            yield from ((relative_root / name).as_posix() for name in _filter_ignored_names(file_names))

    def _index_file(self, name: str, placeholders: Placeholders, location: str) -> None:
        """Record the digest of the file `name`, and its text if it has placeholders. `location` is for errors."""
        path = self._directory / name
        self._stat_signatures[name] = _get_stat_signature(path)
        self.digests[name] = compute_file_digest(path)
        with path.open("rb") as file:
            head = file.read(_BINARY_PROBE_SIZE)
            if "\0" not in decode_text(head).text:
                content = decode_text(head + file.read())
                if placeholders.validate_text(content.text, location):
                    self.parameterized_files[name] = content

    def render_files(self, target_directory: Path, values: PlaceholderValues) -> None:
        """Copy the files to `target_directory`, substituting `values`. Raise `InputError` if one has changed."""
        for name in self._subdirectories:
            (target_directory / name).mkdir(exist_ok=True)
        for name in self.digests:
            source_path = self._directory / name
            target_path = target_directory / name
            if self._has_changed(name):
                raise InputError(
                    f"{source_path}: the template has changed while the study runs, or this worker cannot see it. "
                    "Undo the change, or put the study on a shared disk, and run it again."
                )
            if name in self.parameterized_files:
                text, encoding = self.parameterized_files[name]
                target_path.write_bytes(substitute_placeholders(text, values).encode(encoding, "surrogateescape"))
            else:
                shutil.copyfile(source_path, target_path)
            target_path.chmod(source_path.stat().st_mode | 0o200)  # writable by the owner

    def _has_changed(self, name: str) -> bool:
        """Return whether the file `name` is missing or modified. It is hashed only if its size or mtime differs."""
        path = self._directory / name
        if not path.exists():
            return True
        has_same_stat = _get_stat_signature(path) == self._stat_signatures[name]
        return not has_same_stat and compute_file_digest(path) != self.digests[name]


def _filter_ignored_names(names: Collection[str]) -> list[str]:
    return sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in _IGNORE_PATTERNS))


def _get_stat_signature(path: Path) -> tuple[int, int]:
    file_stat = path.stat()
    return file_stat.st_size, file_stat.st_mtime_ns
