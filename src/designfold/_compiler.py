"""Numba compilation with an on-disk cache, and a warning that explains the delay of a first run."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Sums may be reassociated so that loops vectorize. Infinities and NaNs keep their IEEE semantics.
_JIT_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
_logger = logging.getLogger(__name__)


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """A listener that logs one warning per process. Numba sends its compile event only on a cache miss."""

    has_warned = False

    def on_start(self, compile_event: Any) -> None:
        """Log the warning if `compile_event` is the first that belongs to a designfold kernel."""
        dispatcher = compile_event.data["dispatcher"]
        if self.has_warned or not dispatcher.py_func.__module__.startswith("designfold."):
            return
        self.has_warned = True
        if dispatcher.stats.cache_path is None:
            hint = "No cache directory is writable, so every run compiles. Set NUMBA_CACHE_DIR to a writable directory."
        else:
            hint = "Later runs skip this."
        _logger.warning("Compiling, which takes up to half a minute. %s", hint)

    def on_end(self, compile_event: Any) -> None:
        """Ignore `compile_event`; the listener interface requires this method."""


event.register("numba:compile", _CompilationListener())


def compile_kernel(function: Callable[..., Any], inline: str = "never") -> Any:
    """Return the Numba dispatcher of `function`, with Numba's option `inline`.

    The machine code is cached beside the source or, if that is read-only, in the user's cache directory.
    """
    try:
        return numba.njit(cache=True, inline=inline, **_JIT_OPTIONS)(function)
    except RuntimeError:  # neither directory is writable
        return numba.njit(inline=inline, **_JIT_OPTIONS)(function)
