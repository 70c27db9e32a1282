"""The files that a job reads, so that no output replaces them and no change to them is missed."""

from pathlib import Path


def note_input(path: Path) -> None:
    """A reader calls this for each file before it reads it, also for one that another links to."""
