"""One HTML page on a sort, which needs no other file and no script."""

import html
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from anysize import _core
from anysize.spikes import _drawings
from anysize.spikes._probe import listed
from anysize.spikes._recording import Recording
from anysize.spikes._result import Result, remarks

# A browser slows beyond this many units with pictures. The table has them all.
_MOST_DRAWN = 2000
_STYLE = """
body{font:14px/1.4 system-ui,sans-serif;color:#222;background:#fff;max-width:1120px;margin:2em auto;
padding:0 1em}
table{border-collapse:collapse}td,th{padding:2px 10px;text-align:right}
th{position:sticky;top:0;background:#eee}tbody tr{border-top:1px solid #e4e4e4}
.facts td{text-align:left;vertical-align:top;overflow-wrap:anywhere}
.facts td:first-child{white-space:nowrap;color:#666}
td svg{width:240px;height:64px;display:block}td .lags{width:130px}
path,polyline{fill:none;stroke:#2166ac;vector-effect:non-scaling-stroke}
.lags path{fill:#555;stroke:none}svg path.bad{fill:#e0821444;stroke:none}
.plot{width:100%}.plot rect{fill:none;stroke:#888}text{font-size:12px;text-anchor:middle}
"""
_HEADINGS = (
    *("Unit", "Label", "Channel", "Spikes", "Rate, Hz", "SNR", "Refractory violations"),
    *("Contami&shy;nation", "Presence", "Amplitude cut-off", "Waveform", "Correlogram"),
)


def _text(value: object) -> str:
    """Even a file name with markup or undecodable bytes."""
    return html.escape(os.fsencode(str(value)).decode(errors="replace"))


def _rows(rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"<tr><td>{'<td>'.join(cells)}\n" for cells in rows)


def _facts(facts: Iterable[tuple[str, Any]]) -> str:
    return f'<table class="facts">{_rows((_text(k), _text(v)) for k, v in facts)}</table>'


def _units(result: Result) -> str:
    numbers = np.flatnonzero(result.units["spikes"])
    if not len(numbers):
        return "<p>No unit was found.</p>"
    drawn = np.sort(numbers[np.argsort(-result.units["snr"][numbers])[:_MOST_DRAWN]])
    both = _drawings.waveforms(result, drawn), _drawings.correlograms(result, drawn)
    pictures = dict(zip(drawn.tolist(), zip(*both, strict=True), strict=True))
    units = result.units[numbers]
    columns = [
        ("{}", numbers),
        ("{}", np.where(units["good"], "good", "multi-unit")),
        ("{}", result.probe.channels[units["contact"]]),
        ("{:,}", units["spikes"]),
        ("{:.2f}", units["rate_hz"]),
        ("{:.1f}", units["snr"]),
        ("{:,}", units["refractory_violations"]),
        ("{:.1%}", units["contamination"]),
        ("{:.0%}", units["presence"]),
        ("{:.1%}", units["amplitude_cutoff"]),
    ]
    cells = zip(*(map(form.format, values.tolist()) for form, values in columns), strict=True)
    rows = _rows((*row, *pictures.get(int(row[0]), ())) for row in cells)
    some = f" The {len(drawn):,} with the highest SNR are drawn." * (len(drawn) < len(numbers))
    return (
        "<p>Waveforms are whitened, and shown on the nearest contacts. Correlograms span "
        f"±{result.correlograms.shape[1]} ms, with ±2 ms shaded.{some}</p>"
        f"<table><thead><tr><th>{'<th>'.join(_HEADINGS)}</thead><tbody>{rows}</tbody></table>"
    )


def described(recording: Recording, span: tuple[int, int]) -> list[tuple[str, str]]:
    """What was read, for the terminal and the report."""
    rate = recording.rate or 1
    duration = f"{recording.samples / rate:.6g} s"
    if span != (0, recording.samples):
        duration = f"{span[0] / rate:.8g} to {span[1] / rate:.8g} s of {duration}"
    if len(recording.parts) > 1:
        duration += f" in {len(recording.parts):,} parts"
    layout = f"{recording.columns:,} channels of {recording.dtype.name} at {rate:.8g} Hz"
    return [("Recording", f"{recording.format}, {layout}, {duration}")]


def report(result: Result, recording: Recording) -> bytes:
    name = recording.files[0].name if recording.files else "an array"
    facts = [*described(recording, result.span), *remarks(result)]
    if recording.files:
        facts.insert(0, ("Files", listed(file.absolute() for file in recording.files)))
    excluded = listed((f"{a:.8g} to {b:.8g} s" for a, b in result.settings["exclude"]), 100)
    settings = result.settings | {"exclude": excluded or None}
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Spike sorting of {_text(name)}</title><style>{_STYLE}</style>
<h1>Spike sorting of {_text(name)}</h1>
{_facts(facts)}
<h2>Drift map</h2>
<p>Spikes by time and depth, after any correction: a steady unit is a level line. Excluded
stretches are shaded.</p>
{_drawings.drift_map(result)}
{_drawings.drift_lines(result)}
<h2>Units</h2>
{_units(result)}
<h2>Settings</h2>
{_facts([("anysize", _core.version), *settings.items()])}
</html>
"""
    return page.encode()
