"""Warnings, error messages and exit statuses of the subcommands."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

import designfold

EXIT_INVALID_INPUT = 2
EXIT_INFEASIBLE = 3
EXIT_INTERRUPTED = 130


def print_stderr(text: str) -> None:
    """Print `text` to standard error, without any control characters from the output of a user's program."""
    with suppress(OSError):  # a study must continue after its terminal is closed
        typer.echo(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text), err=True)


class _StderrHandler(logging.Handler):
    """A logging handler that prints each record to standard error as a note."""

    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(f"Note: {record.getMessage()}")


@contextmanager
def handle_errors() -> Iterator[None]:
    """Print the library's warnings, and convert an expected error into one message and an exit status."""
    logger = logging.getLogger("designfold")
    handler = _StderrHandler(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print_stderr("\n".join(["Stopped.", *getattr(interrupt, "__notes__", ())]))
        raise typer.Exit(EXIT_INTERRUPTED) from interrupt
    except (designfold.InputError, OSError, MemoryError, ImportError) as error:
        message = str(error)
        # Loading an extension module without enough memory raises ImportError. Any other ImportError is unexpected.
        if isinstance(error, ImportError) and not re.search("failed to map|allocate memory|paging file", message):
            raise
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: it cannot be written ({error.strerror}). Close it, or choose another --out."
        elif isinstance(error, MemoryError | ImportError):
            detail = f" ({message})" if message else ""
            message = f"out of memory{detail}. Close other programs, or reduce the size of the input."
        print_stderr("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
        raise typer.Exit(EXIT_INVALID_INPUT) from error
    finally:
        logger.removeHandler(handler)
