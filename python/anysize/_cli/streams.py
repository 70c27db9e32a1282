"""A command's standard streams. A log that is full, or a pipe that has closed, stops no job."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from anysize._errors import DeviceFault
from anysize._notes import LOGGER


class Forgiving:
    """A stream that drops what it cannot write, and remembers why."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: PTH123, SIM115
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except OSError as error:
            self.failure = self.failure or error
            # Otherwise Python would try its buffer again on leaving, and change the exit code.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(RuntimeError):  # A signal's note may interrupt another line.
            print(f"anysize: {record.getMessage()}", file=sys.stderr)


@contextmanager
def forgiving_streams() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # The streams are not its own.
        yield
        return
    notes, out = _Notes(), Forgiving(sys.stdout)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, Forgiving(sys.stderr))):
        LOGGER.addHandler(notes)
        try:
            yield
        finally:
            out.flush()
            if out.failure:
                LOGGER.warning("The standard output was lost: %s.", out.failure.strerror)
            LOGGER.removeHandler(notes)


def require_delivered() -> None:
    """For a command whose only result is what it has printed."""
    sys.stdout.flush()
    if isinstance(sys.stdout, Forgiving) and sys.stdout.failure:
        raise DeviceFault("Printing the result failed. Check where the standard output goes.")
