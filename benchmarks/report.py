"""Tables and a chart, from an engine's results."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anysize._pictures import PictureFile
from harness import OURS, Row

_PEER_COLOURS = ("#e08214", "#7f7f7f", "#5aae61", "#9970ab")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def _figures(row: Row) -> dict[str, float]:
    return row.measured | {f"{name} (recorded)": value for name, value in row.recorded.items()}


def _target(row: Row) -> str:
    if row.at_most is not None:
        return f"at most {_number(row.at_most)}"
    return "" if row.at_least is None else f"at least {_number(row.at_least)}"


def _by_table(rows: list[Row]) -> dict[str, list[Row]]:
    return {row.table: [other for other in rows if other.table == row.table] for row in rows}


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys([OURS, *(name for row in rows for name in _figures(row))]))


def line(row: Row) -> str:
    figures = ", ".join(f"{name} {_number(value)}" for name, value in _figures(row).items())
    parts = [figures, f"{_target(row)} {row.verdict}".strip(), row.failure or row.note]
    return f"{row.table} | {row.case}: {'; '.join(filter(None, parts))}"


def markdown(machine: str, rows: list[Row]) -> str:
    lines = [f"{machine}. Figures marked as recorded were measured earlier on an H100, not rerun."]
    for title, table in _by_table(rows).items():
        names = _columns(table)
        grid = [
            ["Case", *names, "Target", "Result", "Note"],
            ["---", *["---:"] * len(names), "---", "---", "---"],
        ]
        for row in table:
            note = " ".join((row.failure or row.note).replace("|", "/").split())
            figures = [_number(_figures(row).get(name)) for name in names]
            grid.append([row.case, *figures, _target(row), row.verdict, note])
        lines += ["", f"### {title}", "", *(f"| {' | '.join(cells)} |" for cells in grid)]
    return "\n".join(lines) + "\n"


def _draw(axes: Axes, title: str, rows: list[Row]) -> None:
    names = _columns(rows)
    width = 0.8 / len(names)
    for place, name in enumerate(names):
        values = [_figures(row).get(name, math.nan) for row in rows]
        bars = axes.bar(
            [i + (place + 0.5) * width - 0.4 for i in range(len(rows))],
            values,
            width,
            label=name,
            color="#2166ac" if name == OURS else _PEER_COLOURS[(place - 1) % len(_PEER_COLOURS)],
            log=all(value > 0 for row in rows for value in _figures(row).values()),
        )
        axes.bar_label(bars, fmt=lambda v: "" if math.isnan(v) else _number(v), fontsize=7)
    axes.set_xticks(range(len(rows)), [row.case for row in rows], fontsize=9)
    axes.set_title(title, loc="left", fontsize=11)
    axes.margins(y=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, fontsize=8, frameon=False)


def chart(machine: str, rows: list[Row], path: Path) -> None:
    """One panel for each table that compares several cases."""
    tables = _by_table([row for row in rows if not row.failure])
    tables = {title: table for title, table in tables.items() if len(table) > 2} or tables

    def draw() -> Figure:
        figure = Figure(figsize=(12, 0.5 + 3 * len(tables)), layout="constrained")
        figure.suptitle(machine, fontsize=10)
        for place, (title, table) in enumerate(tables.items(), 1):
            _draw(figure.add_subplot(len(tables), 1, place), title, table)
        return figure

    PictureFile(path).save(draw)
