"""What a job has to say beside its result. A note that cannot be delivered is dropped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

LOGGER = logging.getLogger("anysize")


def note(text: str) -> None:
    LOGGER.warning("%s", text)


@contextmanager
def extra(what: str) -> Iterator[None]:
    """For work that the result does not need: its failure is only a note."""
    try:
        yield
    except Exception as error:
        note(f"{what} is left out: {str(error).strip() or type(error).__name__}")


@contextmanager
def no_notes() -> Iterator[None]:
    """For a rank that does not lead: it reads what the leader reads, and would say the same."""
    was_disabled, LOGGER.disabled = LOGGER.disabled, True
    try:
        yield
    finally:
        LOGGER.disabled = was_disabled


@contextmanager
def each_note_once() -> Iterator[None]:
    """For a command whose steps would each say the same."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.getMessage() in said
        said.add(record.getMessage())
        return not known

    LOGGER.addFilter(is_new)
    try:
        yield
    finally:
        LOGGER.removeFilter(is_new)
