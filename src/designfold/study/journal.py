"""The journal file: append-only JSON lines, each with the format version and a CRC-32 checksum."""

import json
import logging
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from designfold.files import InputError

JOURNAL_FILE = "journal.jsonl"
FORMAT_VERSION = 1
JournalRecord = dict[str, Any]

_LINE_PREFIX = b'{"version": '
_FIRST_LINE_PREFIX = b'%s%d, "record": "study"' % (_LINE_PREFIX, FORMAT_VERSION)
_CHECKSUM_KEY = b', "check": '
_CHECKSUM_PATTERN = re.compile(_CHECKSUM_KEY + rb'"\w{8}".*}')
_TAIL_SIZE = 200  # bytes, enough to include the checksum of the last line
_LOCK_TIMEOUT = 1.0  # seconds. It is not 0, because `is_journal_locked` holds the lock briefly
_logger = logging.getLogger(__name__)


def serialize_json(content: object) -> str:
    """Serialize `content` to JSON, converting arrays to lists and other unsupported values to their repr.

    Unsupported keys are skipped, so that an unusual output never causes the loss of a run.
    """
    return json.dumps(content, skipkeys=True, default=_convert_unsupported_value)


def _convert_unsupported_value(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _append_checksum(body: bytes) -> bytes:
    """Complete a line with the checksum of `body`, a JSON object without its closing brace."""
    return b'%s%s"%08x"}' % (body, _CHECKSUM_KEY, zlib.crc32(body))


class Journal:
    """The journal file at `path`. Write to it only within `lock_journal`.

    Attributes
    ----------
    records
        The records that the file held when it was read. Empty if the file does not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            content = b""
        except OSError as error:
            raise InputError(f"{path}: the journal cannot be read ({error.strerror}). Check its path.") from error
        self.records: list[JournalRecord] = []
        self._valid_size = 0  # bytes, excluding a partially written last line
        lines = content.splitlines(keepends=True)
        for line_number, line in enumerate(lines, 1):
            if line.strip():
                record = self._parse_line(line_number, line.strip(), is_last=line_number == len(lines))
                if record is None:
                    break
                self.records.append(record)
            self._valid_size += len(line)
        self._has_partial_record = self._valid_size < len(content)
        self._tail = content[: self._valid_size][-_TAIL_SIZE:]

    def is_current(self) -> bool:
        """Return whether the file's size and tail are unchanged, so that no other process has appended to it."""
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(self._valid_size - len(self._tail))
            return file.read() == self._tail
        return False

    def _parse_line(self, line_number: int, line: bytes, *, is_last: bool) -> JournalRecord | None:
        """Parse and verify `line`. Return None if it is a partially written last line."""
        try:
            record = json.loads(line.decode())
        except (ValueError, RecursionError):
            if is_last and self._is_partial_line(line):
                return None
            record = None
        location = f"{self.path}, line {line_number}"
        if isinstance(record, dict) and line.startswith(_LINE_PREFIX) and record["version"] != FORMAT_VERSION:
            raise InputError(
                f"{location}: the format's version is {record['version']!r:.20}, and this release "
                f"reads version {FORMAT_VERSION}. Upgrade designfold."
            )
        if not self.records and not line.startswith(_FIRST_LINE_PREFIX):
            raise InputError(
                f"{location}: this file is not a designfold journal, or its start is damaged. "
                "Nothing was changed. Restore it from a copy, or choose another path for the study."
            )
        if record is None or line != _append_checksum(line.rpartition(_CHECKSUM_KEY)[0]):
            hint = ", or delete that line to continue without it" if self.records else ""
            raise InputError(
                f"{location}: the journal is damaged there. Nothing was changed. Restore it from a copy{hint}."
            )
        return record

    def _is_partial_line(self, line: bytes) -> bool:
        """Return whether the unparsable `line` results from an interrupted write, and not from later corruption."""
        # After a power failure, parts of the last write may read as zeros. Otherwise a checksum shows a complete write.
        is_truncated = b"\0" in line or not _CHECKSUM_PATTERN.search(line)
        prefix = line.rstrip(b"\0")[: len(_FIRST_LINE_PREFIX)]
        return is_truncated and (bool(self.records) or _FIRST_LINE_PREFIX.startswith(prefix))

    def truncate_partial_record(self) -> None:
        """Remove a partially written last line, if there is one."""
        if self._has_partial_record:
            os.truncate(self.path, self._valid_size)
            self._has_partial_record = False
            _logger.warning("%s: the last line was only half written, and is dropped.", self.path)

    def append_records(self, *records: Mapping[str, object]) -> None:
        """Append `records` and sync them to disk. On failure, none of them remains in the file."""
        bodies = (serialize_json({"version": FORMAT_VERSION, **record})[:-1].encode() for record in records)
        separator = b"" if self._tail[-1:] in (b"", b"\n") else b"\n"
        content = separator + b"".join(_append_checksum(body) + b"\n" for body in bodies)
        try:
            with self.path.open("ab") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            with suppress(OSError):
                os.truncate(self.path, self._valid_size)
            raise _build_write_error(self.path, error) from error
        if not self._valid_size:
            _sync_directory(self.path.parent)
        self._valid_size += len(content)
        self._tail = (self._tail + content)[-_TAIL_SIZE:]


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # unsupported on Windows and some network file systems
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _build_write_error(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path}: the journal cannot be written ({error.strerror}). Its existing records are intact. "
        "Free disk space, or grant write permission, and run again."
    )


def resolve_journal_path(location: str | PathLike[str]) -> Path:
    """Return `location` as a path or, if it is a directory, the path of the journal in it."""
    path = Path(location)
    return path / JOURNAL_FILE if path.is_dir() or fspath(location).endswith(("/", "\\")) else path


def _get_lock_path(journal_path: Path) -> Path:
    resolved_path = journal_path.resolve()
    return resolved_path.with_name(f"{resolved_path.name}.lock")


@contextmanager
def lock_journal(path: Path, cached_journal: Journal | None = None) -> Iterator[Journal]:
    """Lock the journal at `path` exclusively, and yield it. Yield `cached_journal` if the file is unchanged.

    The operating system releases the lock however the process ends.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(_get_lock_path(path), timeout=_LOCK_TIMEOUT)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{path}: another study is running with this journal. Wait for it, stop it, or choose another path."
        ) from error
    except OSError as error:
        raise _build_write_error(path, error) from error
    try:
        yield cached_journal if cached_journal and cached_journal.is_current() else Journal(path)
    finally:
        lock.release()


def is_journal_locked(journal_path: Path) -> bool:
    """Return whether a study holds the lock of the journal at `journal_path`."""
    return is_locked(_get_lock_path(journal_path))


def is_locked(lock_path: Path) -> bool:
    """Return whether the lock file at `lock_path` is held."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock_path, timeout=0):
            pass
    except Timeout:
        return True
    except OSError:  # a read-only directory
        pass
    return False
