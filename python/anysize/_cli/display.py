"""Text, tables and progress for the terminal. Nothing shown here is ever read as markup."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from anysize._job import ProgressFunction

if TYPE_CHECKING:
    from rich.console import Console

# Shorter work shows no progress.
_QUIET_SECONDS = 0.5
# Between lines of progress in a log, where a bar cannot be redrawn.
_LOG_SECONDS = 10


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_facts(facts: Sequence[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in facts)
    for label, text in facts:
        print(f"{label:{width}}  {text}")


def print_table(title: str, rows: Iterable[dict[str, str]]) -> None:
    """Each row maps the same headings to its cells."""
    from rich import box
    from rich.table import Table

    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        if not table.columns:
            for heading in row:
                table.add_column(heading, justify="right" if table.columns else "left")
        table.add_row(*row.values())
    _console().print(table)


@contextmanager
def progress_bar() -> Iterator[ProgressFunction]:
    """A job's `progress` function, which draws on stderr once the work has proved long."""
    from rich import progress

    console = _console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    due = time.monotonic() + _QUIET_SECONDS

    def show(stage: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if not console.is_interactive:
            console.print(f"{stage}: {done / total:.0%}" if total else stage)
            due = time.monotonic() + _LOG_SECONDS
            return
        if bar.tasks and (bar.tasks[0].description, bar.tasks[0].total) != (stage, total or None):
            bar.remove_task(bar.task_ids[0])
        if not bar.tasks:
            bar.start()
            bar.add_task(stage, total=total or None, completed=done)
        bar.update(bar.task_ids[0], completed=done)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
