"""Readers of input files as bytes or text, with a size limit and encoding detection."""

from pathlib import Path, PureWindowsPath

from designfold.files.errors import InputError

MAX_FILE_BYTES = 200_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def resolve_relative_path(directory: Path, text: str) -> Path:
    """Return the path `text`, with forward slashes or backslashes, relative to `directory`."""
    return directory / PureWindowsPath(text).as_posix()


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise an `InputError` if it is unreadable or over `MAX_FILE_BYTES`."""
    try:
        if (size := path.stat().st_size) <= MAX_FILE_BYTES:
            return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror}). Check its path.") from error
    except ValueError as error:
        raise InputError(f"{path}: the path is not valid. Write it with forward slashes.") from error
    raise InputError(f"{path}: the file has {size:,} bytes and the limit is {MAX_FILE_BYTES:,}. Split it.")


def read_text(path: Path) -> str:
    """Return the text of the file at `path`, which is encoded as UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # charset_normalizer scores how much a decoding resembles prose, which is meaningless for a table of numbers.
    # The high threshold disables that filter, and the first encoding that decodes is used.
    matches = from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text.")
    return str(match).removeprefix("\ufeff")
