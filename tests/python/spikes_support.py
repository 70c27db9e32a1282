"""Small recordings with known spikes, from another model than the benchmark's."""

from typing import NamedTuple

import numpy as np

RATE = 30_000
NOISE = 10


def columns(count, across=2, pitch=20):
    index = np.arange(count)
    return np.column_stack([index % across * 25.0, index // across * float(pitch)])


def shape(rate=RATE, width_ms=0.12):
    """A trough at a third of 2 ms, and a rebound."""
    length = round(rate / 500) | 1
    ms = (np.arange(length) - length // 3) * 1e3 / rate
    return 0.3 * np.exp(-0.5 * ((ms - 0.45) / 0.2) ** 2) - np.exp(-0.5 * (ms / width_ms) ** 2)


class Simulated(NamedTuple):
    traces: np.ndarray
    positions: np.ndarray
    trains: list


def simulate(positions, places, seconds, *, rate=RATE, hertz=15, drift=None, seed=0):
    """Neurons at `places`, every third one positive. `drift(share of the time, y)` moves them."""
    rng = np.random.default_rng(seed)
    count = round(seconds * rate)
    traces = rng.standard_normal((count, len(positions)), np.float32) * NOISE
    trains = []
    for unit, (x, y) in enumerate(places):
        wave = shape(rate, 0.1 + 0.02 * (unit % 4)) * (-1 if unit % 3 == 2 else 1)
        gaps = 0.003 + rng.exponential(1 / hertz, round(2 * hertz * seconds) + 10)
        times = np.round(np.cumsum(gaps) * rate).astype(int)
        trains.append(times[times < count - len(wave)])
        height = rng.uniform(120, 220)
        for time in trains[-1]:
            place = x, y + (drift(time / count, y) if drift else 0)
            footprint = height * np.exp(-(np.linalg.norm(positions - place, axis=1) ** 2) / 1800)
            first = time - len(wave) // 3
            traces[first : first + len(wave)] += np.outer(wave, footprint)
    return Simulated(traces.round().astype(np.int16), positions, trains)


def accuracies(result, trains, first=0):
    """Of each true train, with the unit that suits it best."""
    near = max(round(result.rate / 5000), 2)
    best = []
    for train in trains:
        after = np.minimum(np.searchsorted(train, result.times - first - near), len(train) - 1)
        hit = np.abs(train[after] + first - result.times) <= near
        hits = np.bincount(result.labels[hit], minlength=len(result.units))
        best.append((hits / (len(train) + result.units["spikes"] - hits)).max(initial=0))
    return np.array(best)


def assert_same(a, b):
    for name in ("times", "labels", "amplitudes", "positions", "features", "templates"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name), name)
