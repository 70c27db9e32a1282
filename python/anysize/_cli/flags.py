"""Flags that several commands have, so that they are spelt and read alike."""

from pathlib import Path
from typing import Annotated, Any

import typer

from anysize._errors import InvalidInput
from anysize._job import Job


def flag(text: str, *names: str, metavar: str | None = None, panel: str | None = None) -> Any:
    """A choice among words may be typed in any letter case."""
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, case_sensitive=False
    )


def output_flag(metavar: str, text: str) -> Any:
    return flag(text, "--output", "-o", metavar=metavar)


TransposeA = Annotated[bool, flag("Transpose A.", "--transpose-a")]
TransposeB = Annotated[bool, flag("Transpose B.", "--transpose-b")]


def writing_to(output: Path | None, job: Job) -> Job:
    """The job, spilling beside `-o`, which only a plan can do without."""
    if output is None and not job.plan_only:
        raise InvalidInput("No output is named. Give one with -o, or use --plan.")
    return job.beside(output) if output else job
