"""What every job command shares: its flags, its progress bar, and its summary or JSON."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from anysize._cli.display import print_facts, progress_bar
from anysize._core import format_size
from anysize._errors import InvalidInput
from anysize._job import Job, Report, make_job


class Outcome(NamedTuple):
    """A command's report, and the engine's own lines of the summary."""

    report: Report
    facts: list[tuple[str, str]]


Command = Callable[..., Outcome]


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel="Flags of every job")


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
        str | None, _flag("--like", "Run within these cards' limits: p5000,p5000.", "CARDS")
    ] = None,
    plan: Annotated[bool, _flag("--plan", "Show the plan and stop.")] = False,
    as_json: Annotated[bool, _flag("--json", "Print one JSON object.")] = False,
) -> tuple[Job, bool]:
    job = make_job(
        device=device, memory=memory, host_memory=host_memory, scratch=scratch, like=like
    )
    return dataclasses.replace(job, plan_only=plan), as_json


def required_output(output: Path | None) -> Path:
    """For `-o`, which only a plan can do without."""
    if output is None:
        raise InvalidInput("No output is named. Give one with -o, or use --plan.")
    return output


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
        return [*facts, ("Memory", memory), *buffers, ("Host", f"at most {host}")]
    memory = f"{format_size(report.peak_bytes)} at the peak, {memory}"
    return [*facts, ("Memory", memory), ("Host", host), ("Time", f"{report.seconds:.3f} s")]


def job_command(app: typer.Typer) -> Callable[[Command], Command]:
    """Adds `function(job, ...)` to `app`, with the flags of every job in place of `job`."""

    def register(function: Command) -> Command:
        own = list(inspect.signature(function).parameters.values())[1:]
        shared = inspect.signature(_read_flags).parameters

        def command(**arguments: Any) -> None:
            job, as_json = _read_flags(**{name: arguments.pop(name) for name in shared})
            with progress_bar() as progress:
                report, facts = function(dataclasses.replace(job, progress=progress), **arguments)
            if as_json:
                print(json.dumps(report))
            else:
                print_facts(facts + _shared_facts(report, job.plan_only))

        parameters = [*own, *shared.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__, help=function.__doc__)(command)
        return function

    return register
