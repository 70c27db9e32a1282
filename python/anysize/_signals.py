"""The signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOPPING = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], Any]) -> Iterator[dict[int, Any]]:
    """Gives the earlier handlers. A signal that is ignored, or the program's own, is left alone."""
    usual = signal.SIG_DFL, signal.default_int_handler
    is_main = threading.current_thread() is threading.main_thread()
    earlier: dict[int, Any] = {
        number: signal.signal(number, handler)
        for number in STOPPING
        if is_main and signal.getsignal(number) in usual
    }
    try:
        yield earlier
    finally:
        for number, theirs in earlier.items():
            if signal.getsignal(number) == handler:
                signal.signal(number, theirs)
