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
