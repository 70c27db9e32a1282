"""What every job command shares: its flags, its progress bar, and its summary or JSON."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from anysize._checkpoint import Checkpoint, folder_for
from anysize._cli.display import print_facts, progress_bar
from anysize._cli.flags import flag
from anysize._cli.streams import require_delivered
from anysize._core import format_size
from anysize._errors import DoesNotFit, Error, InvalidInput
from anysize._footprint import Footprint
from anysize._inputs import watching_files
from anysize._job import Job, ProgressFunction, Report, Served, make_job
from anysize._notes import no_notes, note
from anysize._signals import handling_stops
from anysize._spelling import with_flags


class Outcome(NamedTuple):
    """A command's report, and the engine's own lines of the summary."""

    report: Report
    facts: list[tuple[str, str]]


Command = Callable[..., Outcome]


class _Flags(NamedTuple):
    job: Job
    as_json: bool
    restart: bool
    checkpoint_seconds: float | None


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return flag(text, name, metavar=metavar, panel="Flags of every job")


def _read_flags(
    *,
    device: Annotated[str, _flag("--device", "auto, cpu, cuda or cuda:0,1.", "DEVICE")] = "auto",
    memory: Annotated[
        str | None, _flag("--memory", "Hard budget per device, such as 2GiB.", "SIZE")
    ] = None,
    host_memory: Annotated[
        str | None, _flag("--host-memory", "Hard budget for RAM; beyond it, use disk.", "SIZE")
    ] = None,
    scratch: Annotated[
        Path | None, _flag("--scratch", "Where spills go; by default beside the output.", "DIR")
    ] = None,
    like: Annotated[
        str | None,
        _flag(
            "--like",
            "Run within these cards' limits, such as t4,t4, or a file of doctor --json.",
            "CARDS",
        ),
    ] = None,
    resume: Annotated[
        bool, _flag("--resume", "Go on from the checkpoint, if there is one, as by default.")
    ] = False,
    restart: Annotated[bool, _flag("--restart", "Discard any checkpoint first.")] = False,
    checkpoint_seconds: Annotated[
        float | None,
        _flag(
            "--checkpoint-seconds", "Time between checkpoints; by default 60 or more.", "SECONDS"
        ),
    ] = None,
    mpi: Annotated[bool, _flag("--mpi", "Share the work among the ranks of mpirun.")] = False,
    plan: Annotated[bool, _flag("--plan", "Show the plan and stop.")] = False,
    as_json: Annotated[bool, _flag("--json", "Print one JSON object.")] = False,
) -> _Flags:
    if resume and restart:
        raise InvalidInput("Give either --resume or --restart.")
    job = make_job(
        device=device, memory=memory, host_memory=host_memory, scratch=scratch, like=like
    )
    job = dataclasses.replace(job, plan_only=plan)
    if mpi:
        from anysize._mpi import World

        job = World().place(job)
    return _Flags(job, as_json, restart, checkpoint_seconds)


_SHARED = inspect.signature(_read_flags).parameters


@contextmanager
def _checkpoint_of(output: Path | None, flags: _Flags) -> Iterator[Checkpoint | None]:
    if output is None or flags.job.plan_only or not flags.job.leads:
        yield None
        return
    folder = folder_for(output)
    with Checkpoint(folder, resume=not flags.restart, seconds=flags.checkpoint_seconds) as saved:
        try:
            yield saved
        except BaseException as error:
            is_refused = str(error).startswith("Cannot resume from")
            if (saved.saves or saved.resumed) and saved.holds_progress and not is_refused:
                note(f"The progress is saved in '{folder}'. The same job goes on from there.")
            elif isinstance(error, DoesNotFit) and "disk" in str(error) and folder.exists():
                note(f"'{folder}' holds earlier work on that disk. --restart discards it.")
            raise


@contextmanager
def _progress_of(checkpoint: Checkpoint | None) -> Iterator[ProgressFunction]:
    """The bar, after a line that says so if the job has resumed."""
    unannounced = [checkpoint] if checkpoint else []

    def announce() -> None:
        if unannounced and unannounced[0].resumed:
            note(f"Going on from the checkpoint '{unannounced.pop().folder}'.")

    with progress_bar() as show:

        def progress(stage: str, done: int, total: int) -> None:
            announce()
            show(stage, done, total)

        yield progress
    announce()


@contextmanager
def _naming_flags(parameters: list[inspect.Parameter]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        flags = [f"--{each.name.replace('_', '-')}" for each in parameters]
        error.args = (with_flags(str(error), [*flags, "-o"]), *error.args[1:])
        raise


def _lasting_facts(report: Report, job: Job) -> list[tuple[str, str]]:
    """Adds them to the report too."""
    facts = []
    if job.ranks is not None:
        report |= {"ranks": job.ranks.count, "rank_bytes": job.ranks.passed_bytes}
        facts.append(("Ranks", f"{job.ranks.count}; the figures below are the first one's"))
    if (saved := job.checkpoint) is not None:
        report |= {
            "resumed": saved.resumed,
            "checkpoints": saved.saves,
            "checkpoint_seconds": saved.saving_seconds,
        }
        parts = ["resumed from one"] * saved.resumed
        parts += [f"{saved.saves:,} saved, in {saved.saving_seconds:.3f} s"] * (saved.saves > 0)
        parts += [f"{saved.skipped:,} left out, for a full disk or another job"] * (
            saved.skipped > 0
        )
        facts += [("Checkpoints", "; ".join(parts))] * bool(parts)
    return facts


def _shared_facts(report: Report, plan_only: bool) -> list[tuple[str, str]]:
    device = report.device + (f" ({report.device_note})" if report.device_note else "")
    if report.devices > 1:
        device += f", as {report.devices} devices"
    memory = f"{format_size(report.planned_bytes)} planned, of {format_size(report.budget_bytes)}"
    host = f"{format_size(report.host_bytes)} of RAM, {format_size(report.disk_bytes)} of scratch"
    facts = [("Device", device), ("Tiles", f"{report.tiles:,}")]
    if plan_only:
        buffers = [
            (f"  {buffer['name']}", format_size(buffer["bytes"])) for buffer in report.buffers
        ]
        facts += [("Memory", memory), *buffers, ("Host", f"at most {host}")]
        if "output_bytes" in report:
            facts.append(("Output", f"about {format_size(report.output_bytes)}"))
        if saved := report.counts.get("checkpoint_bytes"):
            facts.append(("Checkpoint", f"up to about {format_size(saved)}"))
        return facts
    memory = f"{format_size(report.peak_bytes)} at the peak, {memory}"
    return [*facts, ("Memory", memory), ("Host", host), ("Time", f"{report.seconds:.3f} s")]


@watching_files
def _run(
    function: Command, parameters: list[inspect.Parameter], arguments: dict[str, Any]
) -> tuple[_Flags, Outcome]:
    """The flags are read here, since they may name an input."""
    flags = _read_flags(**{name: arguments.pop(name) for name in _SHARED})
    with (
        _naming_flags(parameters),
        nullcontext() if flags.job.leads else no_notes(),
        # The leading rank saves, and then ends the others.
        nullcontext() if flags.job.leads else handling_stops(lambda *_: None),
        _checkpoint_of(arguments.get("output"), flags) as checkpoint,
        _progress_of(checkpoint) as progress,
        Footprint() as footprint,
    ):
        shown = progress if flags.job.leads else None
        job = dataclasses.replace(flags.job, progress=shown, checkpoint=checkpoint)
        report, facts = function(job, **arguments)
        job.end_unless_leading()
    footprint.add_to(report)
    return flags, Outcome(report, facts + _lasting_facts(report, job))


def job_command(app: typer.Typer) -> Callable[[Command], Command]:
    """Adds `function(job, ...)` to `app`, with the flags of every job in place of `job`."""

    def register(function: Command) -> Command:
        own = list(inspect.signature(function).parameters.values())[1:]

        def command(**arguments: Any) -> None:
            try:
                flags, (report, facts) = _run(function, parameters, arguments)
            except Served:
                return
            if flags.as_json:
                print(json.dumps(report))
            else:
                print_facts(facts + _shared_facts(report, flags.job.plan_only))
            if arguments.get("output") is None or flags.job.plan_only:
                require_delivered()

        parameters = [*own, *_SHARED.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, help=function.__doc__)(command)
        return function

    return register
