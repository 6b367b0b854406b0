"""Detection of Ctrl-C, even if a bare `except` or an import suppresses or replaces the `KeyboardInterrupt`."""

import signal
import threading
from types import FrameType


class InterruptMonitor:
    """A SIGINT handler that records the signal, installed from construction until `close`.

    It replaces only Python's default handler, never one that the user installed.

    Attributes
    ----------
    was_interrupted
        Whether SIGINT has been received.
    """

    def __init__(self) -> None:
        self.was_interrupted = False
        has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if has_default_handler and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._handle_signal)

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self.was_interrupted = True
        raise KeyboardInterrupt

    def raise_if_interrupted(self) -> None:
        """Raise `KeyboardInterrupt` again if SIGINT has been received."""
        if self.was_interrupted:
            raise KeyboardInterrupt

    def close(self) -> None:
        """Restore the default handler, unless other code has replaced this one."""
        if signal.getsignal(signal.SIGINT) == self._handle_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)
