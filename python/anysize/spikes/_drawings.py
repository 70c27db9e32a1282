"""The report's pictures, as SVG. Thousands take milliseconds, as no number is formatted alone."""

import base64
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize.spikes._result import Result, blocks

_MAP_WIDTH, _MAP_HEIGHT, _MARGIN = 1000, 560, 60
# More spikes than this only darken the map.
_MOST_DOTS = 500_000
_MOST_DRIFT_LINES = 8
_CHANNELS_DRAWN, _MOST_POINTS, _HALF_HEIGHT = 4, 61, 45
_REFRACTORY_MS = 2
_LONGEST_STEP = 2 * _HALF_HEIGHT


def _png(grey: NDArray[np.uint8]) -> str:
    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = struct.pack(">IIBBBBB", *grey.shape[::-1], 8, 0, 0, 0, 0)
    rows = zlib.compress(np.pad(grey, ((0, 0), (1, 0))).tobytes(), 1)
    chunks = map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND"))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)).decode()


def _ticks(low: float, high: float) -> NDArray[np.float64]:
    decade = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if (high - low) / (decade * factor) < 9)
    return np.asarray(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0)


class _Axes:
    """Seconds across, and micrometres up."""

    def __init__(self, result: Result, low: float, high: float, height: int) -> None:
        self._rate, self._height = result.rate, height
        self._span, self._depths = result.span, (low, high)

    def x(self, samples: Any) -> NDArray[np.float64]:
        return np.asarray(np.interp(samples, self._span, (0, _MAP_WIDTH - 1)))

    def y(self, depths: Any) -> NDArray[np.float64]:
        return np.asarray(np.interp(depths, self._depths, (self._height - 1, 0)))

    def line(self, samples: NDArray[Any], depths: NDArray[Any]) -> str:
        step = max(1, len(samples) // _MAP_WIDTH)
        points = zip(self.x(samples[::step]).tolist(), self.y(depths[::step]).tolist(), strict=True)
        return f'<polyline points="{" ".join(f"{x:.0f},{y:.1f}" for x, y in points)}"/>'

    def around(self, content: str, label: str) -> str:
        bottom = self._height + 16
        marks = [
            f'<text x="{self.x(seconds * self._rate):.0f}" y="{bottom}">{seconds:.8g}</text>'
            for seconds in _ticks(self._span[0] / self._rate, self._span[1] / self._rate)
        ]
        marks += [
            f'<text x="-22" y="{self.y(depth) + 4:.0f}">{depth:g}</text>'
            for depth in _ticks(*self._depths)
        ]
        return (
            f'<svg class="plot" role="img" aria-label="{label}" viewBox="{-_MARGIN} -10 '
            f'{_MAP_WIDTH + _MARGIN + 30} {self._height + 50}">{content}{"".join(marks)}'
            f'<rect width="{_MAP_WIDTH}" height="{self._height}"/>'
            f'<text x="{_MAP_WIDTH // 2}" y="{bottom + 18}">Time, s</text>'
            f'<text transform="rotate(-90)" x="{-self._height // 2}" y="-48">{label}</text></svg>'
        )


def drift_map(result: Result) -> str:
    """Each spike's depth against its time, darker where spikes are larger or more."""
    depths = result.probe.positions[:, 1]
    axes = _Axes(result, float(depths.min()) - 20, float(depths.max()) + 20, _MAP_HEIGHT)
    ink = np.zeros(_MAP_HEIGHT * _MAP_WIDTH, np.float32)
    step = len(result.times) // _MOST_DOTS + 1
    for rows in blocks(len(result.times), result.times.itemsize):
        row = axes.y(np.nan_to_num(result.positions[rows][::step, 1])).astype(int)
        column = axes.x(result.times[rows][::step]).astype(int)
        np.add.at(ink, row * _MAP_WIDTH + column, np.abs(result.amplitudes[rows][::step]))
    inked = ink[ink > 0]
    grey = 15 * np.exp(-0.6 * np.nan_to_num(ink) / (np.median(inked) if len(inked) else 1))
    image = _png((17 * np.rint(grey).astype(np.uint8)).reshape(_MAP_HEIGHT, _MAP_WIDTH))
    content = f'<image width="{_MAP_WIDTH}" height="{_MAP_HEIGHT}" href="data:image/png;base64,'
    content += f'{image}"/>'
    ends = axes.x(np.reshape(result.settings["exclude"], (-1, 2)) * result.rate).astype(int)
    for left, right in np.unique(ends, axis=0).tolist():
        content += f'<path class="bad" d="M{left} 0H{right + 1}V{_MAP_HEIGHT}H{left}"/>'
    return axes.around(content, "Depth, µm")


def drift_lines(result: Result) -> str:
    if not result.drift_um.size:
        return ""
    reach = max(1.0, 1.1 * float(np.abs(result.drift_um).max()))
    axes = _Axes(result, -reach, reach, _MAP_HEIGHT // 3)
    count = result.drift_um.shape[1]
    shown = np.linspace(0, count - 1, min(count, _MOST_DRIFT_LINES)).astype(int)
    lines = [axes.line(result.drift_times, result.drift_um[:, depth]) for depth in shown]
    return axes.around("".join(lines), "Drift, µm")


def _paths(heights: NDArray[Any], word: str) -> list[str]:
    """For each row of `heights`, `word` with each step from one to the next."""
    words = np.array([word.format(step) for step in range(-_LONGEST_STEP, _LONGEST_STEP + 1)], "S")
    steps = np.diff(np.rint(np.nan_to_num(heights)).astype(int), prepend=0)
    text = words[np.clip(-steps, -_LONGEST_STEP, _LONGEST_STEP) + _LONGEST_STEP]
    return [row.tobytes().replace(b"\0", b"").decode() for row in text]


def waveforms(result: Result, units: NDArray[np.intp]) -> list[str]:
    """Each unit's on its nearest contacts, side by side and scaled to its peak."""
    step = (result.templates.shape[1] - 1) // _MOST_POINTS + 1
    waves = result.templates[:, ::step, :_CHANNELS_DRAWN][units].transpose(0, 2, 1)
    count, length = waves.shape[1:]
    peaks = np.abs(waves).max(axis=(1, 2), keepdims=True, initial=1e-30)
    paths = _paths((_HALF_HEIGHT * waves / peaks).reshape(len(units) * count, length), " 1 {}")
    head = f'<svg viewBox="0 -50 {count * (length + 4)} 100" preserveAspectRatio="none"><path d="'
    present = result.template_contacts[units, :count] >= 0
    return [
        head
        + "".join(f"M{c * (length + 4)} 0l{paths[k * count + c]}" for c in range(count) if has[c])
        + '"/></svg>'
        for k, has in enumerate(present.tolist())
    ]


def correlograms(result: Result, units: NDArray[np.intp]) -> list[str]:
    counts = result.correlograms[units]
    lags = counts.shape[1]
    heights = _LONGEST_STEP * counts / counts.max(axis=1, keepdims=True, initial=1)
    head = (
        f'<svg class="lags" viewBox="{-lags} -95 {2 * lags} 95" preserveAspectRatio="none">'
        f'<path class="bad" d="M{-_REFRACTORY_MS} 0v-95H{_REFRACTORY_MS}V0"/><path d="M{-lags} 0'
    )
    both = np.hstack([heights[:, ::-1], heights])
    return [f'{head}{path}V0"/></svg>' for path in _paths(both, "v{}h1")]
