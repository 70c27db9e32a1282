"""The tree of commands."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import anysize
from anysize._cli.doctor import doctor
from anysize._engines import ENGINES
from anysize._errors import InvalidInput

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"anysize {anysize.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """GPU engines that run a job of any size on the hardware at hand."""


@app.command()
def demo(
    engine: Annotated[
        str | None, typer.Argument(metavar="ENGINE", help=f"One of: {', '.join(ENGINES)}.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Folder for files and pictures.")
    ] = Path("anysize-demo"),
) -> None:
    """Run every engine, or one, on generated samples, and check the results."""
    from anysize._demo import run_demos

    if engine is not None and engine not in ENGINES:
        raise InvalidInput(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")
    run_demos(ENGINES if engine is None else [engine], output)


app.command()(doctor)
for _engine in ENGINES:
    app.add_typer(importlib.import_module(f"anysize._cli.{_engine}").app, name=_engine)


def run(arguments: Sequence[str]) -> int:
    """Runs a command. Usage errors and Ctrl-C come out as exceptions, like any other failure."""
    try:
        code = app(list(arguments) or ["--help"], prog_name="anysize", standalone_mode=False)
    except typer.BadParameter.__bases__ as error:  # type: ignore[misc]  # Typer hides UsageError
        command = error.ctx.command_path if error.ctx else "anysize"
        raise InvalidInput(f"{error.format_message()} See '{command} --help'.") from None
    if code == _INTERRUPTED:
        raise KeyboardInterrupt
    return int(code or 0)
