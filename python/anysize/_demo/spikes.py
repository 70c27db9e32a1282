"""A short simulated recording with known spikes, sorted into a folder for Phy."""

import functools
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core, spikes
from anysize._demo import Trial, tight_budget
from anysize._job import last_run

TITLE = "Spike sorting, checked against the simulated spike times"

_RATE, _SECONDS, _CHANNELS, _UNITS = 30_000, 15, 16, 6
_NOISE = 10
# A spike counts as found within this many samples, and a unit at this accuracy.
_WINDOW, _LEAST_ACCURACY = 15, 0.9


@functools.cache
def _simulate() -> tuple[dict[str, bytes], list[NDArray[np.int64]]]:
    """The files of a recording and its probe, and each unit's spike times."""
    random = np.random.default_rng(0)
    x, y = 32.0 * (np.arange(_CHANNELS) % 2), 20.0 * (np.arange(_CHANNELS) // 2)
    traces = _NOISE * random.standard_normal((_RATE * _SECONDS, _CHANNELS), np.float32)
    lags = np.arange(-20, 41)
    trains = []
    for unit in range(_UNITS):
        width = random.uniform(2, 4)
        wave = 0.35 * np.exp(-0.5 * (lags / width / 2 - 2) ** 2) - np.exp(
            -0.5 * (lags / width) ** 2
        )
        distances = np.hypot(x - 32 * (unit % 2), y - y.max() * (unit + 0.5) / _UNITS)
        shape = random.uniform(12, 22) * _NOISE * np.outer(wave, 1 / (1 + (distances / 25) ** 2))
        times = np.cumsum(0.003 * _RATE + random.exponential(_RATE / 15, 30 * _SECONDS))
        trains.append(times[times < len(traces) - len(lags)].astype(np.int64))
        traces[trains[-1][:, None] + lags] += shape
    probe = {"chanMap": list(range(_CHANNELS)), "xc": x.tolist(), "yc": y.tolist()}
    samples = np.rint(traces).astype("<i2").tobytes()
    return {"recording.bin": samples, "probe.json": json.dumps(probe).encode()}, trains


def _accuracy(true: NDArray[np.int64], found: NDArray[np.int64]) -> float:
    ends = np.searchsorted(found, [true - _WINDOW, true + _WINDOW])
    hits = np.count_nonzero(ends[1] - ends[0])
    return float(hits / (len(true) + len(found) - hits))


def _trial(result: spikes.Result, **more: Any) -> Trial:
    found = [result.train(unit) for unit in range(len(result.units))]
    best = [max((_accuracy(true, times) for times in found), default=0) for true in _simulate()[1]]
    count = sum(accuracy >= _LEAST_ACCURACY for accuracy in best)
    sample = f"{_CHANNELS} channels"
    return Trial(sample, f"{count} of {_UNITS} units", last_run(), count == _UNITS, **more)


def run(folder: Path) -> Iterator[Trial]:
    for name, content in _simulate()[0].items():
        _core.OutputFile(folder / name).commit(content)
    files = folder / "recording.bin", folder / "probe.json"
    budget = tight_budget(spikes.sort, *files, rate=_RATE)
    yield _trial(spikes.sort(*files, rate=_RATE, memory=budget), budget=budget)


def run_on_published(folder: Path) -> Iterator[Trial]:
    files = folder / "recording.bin", folder / "probe.json"
    result = spikes.sort(*files, rate=_RATE, out=folder / "phy")
    yield _trial(result, picture=Path("phy", "report.html"))


def next_step(folder: Path) -> str:
    words = [folder / "recording.bin", "--probe", folder / "probe.json", "--rate", _RATE]
    return shlex.join(["anysize", "spikes", "sort", *map(str, words), "-o", str(folder / "mine")])
