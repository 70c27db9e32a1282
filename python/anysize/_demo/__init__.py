"""`anysize demo`. Each engine has a module here with `TITLE`, `run` and `next_step`.

`run` fills a folder that is then published. Trials that store their inputs' paths come after that,
in `run_on_published`.
"""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from anysize._cli.display import print_facts, print_table
from anysize._core import format_size
from anysize._errors import DeviceFault, DoesNotFit
from anysize._job import Report, plan
from anysize._outputs import ResultFolder

# A tight budget is this many times less than what the unsplit job planned for.
_SQUEEZE = 8


class Trial(NamedTuple):
    sample: str
    result: str
    report: Report
    correct: bool
    budget: int | None = None
    picture: Path | None = None


class _Folder(ResultFolder):
    def leftovers(self) -> list[Path]:
        """An earlier demo's pictures, in case one cannot be drawn again."""
        return [path for path in self.target.glob("*.png") if path.name in self._read_ledger()]


def tight_budget(function: Callable[..., Any], *args: Any, **keywords: Any) -> int:
    """A `memory` under which the job must split, yet runs."""
    budget = int(plan(function, *args, **keywords).planned_bytes) // _SQUEEZE
    try:
        plan(function, *args, **keywords, memory=budget)
    except DoesNotFit as error:
        return error.minimum_bytes
    return budget


def _row(trial: Trial) -> dict[str, str]:
    return {
        "Sample": trial.sample,
        "Result": trial.result,
        "Budget": format_size(trial.budget) if trial.budget else "default",
        "Peak": format_size(trial.report.peak_bytes),
        "Tiles": f"{trial.report.tiles:,}",
        "ms": f"{trial.report.seconds * 1e3:.1f}",
        "Check": "ok" if trial.correct else "WRONG",
    }


def run_demos(engines: Sequence[str], folder: Path) -> None:
    for engine in engines:
        module = importlib.import_module(f"anysize._demo.{engine}")
        results = _Folder(folder / engine, [])
        with results.staging(0) as staging:
            trials: list[Trial] = list(module.run(staging))
            results.publish(staging, "a demo")
        if hasattr(module, "run_on_published"):
            trials = [*module.run_on_published(results.path), *trials]
        pictures = [
            results.path / str(trial.picture).removeprefix(f"{staging}/")
            for trial in trials
            if trial.picture
        ]
        print_table(module.TITLE, map(_row, trials))
        report = trials[0].report
        print_facts(
            [
                ("Device", f"{report.device} ({report.device_note})"),
                *(("Picture", str(path)) for path in pictures if path.exists()),
                ("Try", module.next_step(folder / engine)),
            ]
        )
        wrong = sorted({trial.sample for trial in trials if not trial.correct})
        if wrong:
            raise DeviceFault(
                f"The {engine} engine gave wrong results for {', '.join(wrong)}. "
                "Run 'anysize doctor'."
            )
