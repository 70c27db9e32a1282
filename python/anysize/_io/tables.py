"""Delimited tables of numbers, which give float64."""

import csv
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._io.columns import Chooser, Layout
from anysize._io.lines import SHEET_ERROR, Line, is_number, line_blocks, refuse
from anysize._job import Job

_FLOAT = np.dtype(np.float64)
_MOST_HEADER_LINES = 50
# Columns are judged by so many cells at the top, and by some rows however wide they are.
_JUDGED_CELLS, _JUDGED_ROWS = 5000, 10
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(r"(grand )?totals?:?|(sum|mean|average):?", re.I)
_MISSING = re.compile(rf"|[-?.]|n/?a|null|none|{SHEET_ERROR.pattern}", re.I)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [cell.strip('"') for cell in line.split()]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in (cells[:-1] if cells[1:] and not cells[-1].strip() else cells)]


def _delimiter(lines: list[Line]) -> str:
    """The one that finds the most numbers, or on a tie the first: commas may be decimal."""

    def numbers(delimiter: str) -> int:
        rows = (_cells(line, delimiter) for _, line in lines)
        return sum(is_number(cell) for row in rows if len(row) > 1 for cell in row)

    found = {delimiter: numbers(delimiter) for delimiter in "\t;, "}
    # Splitting at decimal commas finds a few numbers too, but leaves cells that are none.
    for delimiter in "\t;":
        if found[delimiter]:
            return delimiter
    return max(", ", key=found.__getitem__) if any(found.values()) else ","


def _heads_row_names(rows: list[list[str]]) -> bool:
    """Whether the first row, though of numbers, is a header with an empty cell over row names."""
    corner, *headings = rows[0]
    counts_up = headings == [str(i) for i in range(len(headings))]
    has_names = not any(is_number(row[0]) or not row[0] for row in rows[1:])
    return not corner and (counts_up or has_names)


def _mixes_whole_and_padded(cells: list[str]) -> bool:
    return any(map(str.isdigit, cells)) and any(c[-1:] == "0" and "." in c for c in cells)


class _Table:
    """The layout of a delimited file, from its first lines."""

    def __init__(
        self, path: Path, start: list[Line], comments: list[Line], header: bool | None
    ) -> None:
        self.path = path
        lines = start[:_MOST_HEADER_LINES]
        self.delimiter = _delimiter(lines)
        rows = [_cells(line, self.delimiter) for _, line in lines]
        widths = [len(row) for row in rows if any(map(is_number, row))]
        if not widths:
            where = f" up to line {lines[-1][0]}" if lines else ""
            raise InvalidInput(f"'{path}' has no numbers{where}. Give a table of numbers.")
        usual = max(widths, key=widths.count)

        first, is_headed = 0, False
        for row in rows:
            has_words = not all(is_number(cell) or _MISSING.fullmatch(cell) for cell in row)
            if not has_words or (any(map(is_number, row)) and (is_headed or len(row) == usual)):
                break
            first, is_headed = first + 1, len(row) == usual
        if not is_headed and (_heads_row_names(rows[first:]) if header is None else header):
            first += 1
        elif header is None and not first:
            self._check_first_row(lines[0][0], rows)
        self.first_line = lines[first - 1][0] + 1 if first else 1
        self.width = len(rows[first]) if first < len(rows) else usual
        self._body = start[first:]
        headings = rows[first - 1] if 0 < first < len(rows) else []
        if len(headings) > self.width and lines[first][1].rstrip(' "').endswith(self.delimiter):
            self.width += 1  # The first row's last cell is empty.
        if 0 < len(headings) == self.width - 1 and re.fullmatch(r'".*[^"\s]', lines[first][1]):
            headings = ["", *headings]  # R's write.table quotes row names, and gives no heading.
        if self.delimiter != " " and len(headings) == self.width:  # Units may follow the names.
            named = (r for r in rows[:first] if len(r) == len(set(r)) == self.width and all(r[1:]))
            headings = next(named, headings)
        self._may_be_words = False
        if not first and comments and header is not False:  # as NumPy's savetxt writes a header
            headings = _cells(comments[0][1].strip().lstrip("#"), self.delimiter)
            headings = [] if any(map(is_number, headings)) or self.width == 1 else headings
            self._may_be_words = self.delimiter == " "
        self.names = headings if len(headings) == self.width else None
        self.kept = list(range(self.width))
        self._mark = ""  # the decimal one, once it has been seen
        self._maybe_thousands: Line | None = None
        self._last: list[Line] = []
        self._doubts_points = self.delimiter == ";"

    def choose(self, chooser: Chooser) -> None:
        lines = self._body[: max(_JUDGED_ROWS, _JUDGED_CELLS // self.width)]
        rows = (_cells(text, self.delimiter) for _, text in lines)
        top = [[*row, ""] for row in rows if len(row) in (self.width, self.width - 1)]
        layout = Layout(self.path, self.width, self.names, self._may_be_words, top)
        self.kept = chooser.choose(layout)
        # Among tabs, three decimals are common. But no program writes 7.400 and 950 in one column.
        if self.delimiter == "\t" and len(top) > 1:
            columns = ([row[column] for row in top] for column in self.kept)
            self._doubts_points = any(map(_mixes_whole_and_padded, columns))

    def _check_first_row(self, number: int, rows: list[list[str]]) -> None:
        counts_up = rows[0] == [str(i) for i in range(len(rows[0]))] and len(rows[0]) > 1
        fractions = any(not cell.lstrip("-").isdigit() for row in rows[1:] for cell in row)
        rest_is_clean = all(is_number(cell) for row in rows[1:] for cell in row)
        if (counts_up and fractions) or (rest_is_clean and not all(map(is_number, rows[0]))):
            shown = self.delimiter.join(rows[0])[:40]
            refuse(
                self.path,
                number,
                f"{shown!r} may be a header or data. Say which, with --header or --no-header.",
            )

    def _parse_plain(self, texts: list[str]) -> NDArray[Any] | None:
        """All at once, if the cells are plain and their decimal mark is a point."""
        delimiter = None if self.delimiter == " " else self.delimiter
        chosen = None if self.kept == list(range(self.width)) else self.kept
        if chosen and any(len(text.split(delimiter)) != self.width for text in texts):
            return None
        if chosen and any(
            cell.count('"') % 2 for t in texts if '"' in t for cell in t.split(delimiter)
        ):
            return None
        try:
            block = np.loadtxt(texts, delimiter=delimiter, comments=None, usecols=chosen, ndmin=2)
        except ValueError:
            return None
        return block if block.shape[1] == len(self.kept) else None

    def parse(self, lines: list[Line]) -> NDArray[Any]:
        lines = [line for line in lines if line[0] >= self.first_line]
        texts = [text for _, text in lines]
        self._last = lines[-1:] or self._last
        block = self._parse_plain(texts) if lines and self._mark != "," else None
        if block is not None and not self._mark and (block != np.floor(block)).any():
            self._mark = "."
        if block is None:  # The slow way takes more, and names the place.
            block = np.array([self._parse_line(*line) for line in lines], _FLOAT)
        if self._doubts_points:
            self._weigh_points(lines)
        return block

    def _weigh_points(self, lines: list[Line]) -> None:
        """Where spreadsheets may mark thousands with a point, one such as 0.5 settles it."""
        for number, text in (line for line in lines if "." in line[1]):
            cells = _cells(text, self.delimiter)
            for cell in (cells[column] for column in self.kept if "." in cells[column]):
                if not _THOUSANDS.fullmatch(cell):
                    self._doubts_points, self._maybe_thousands = False, None
                    return
                self._maybe_thousands = self._maybe_thousands or (number, cell)

    def _refuse_cell(self, number: int, column: int, cell: str) -> None:
        cause = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        name = f"'{self.names[column][:40]}'" if self.names and self.names[column] else "it"
        advice = f"Give only numbers, or leave {name} out with --drop."
        refuse(self.path, number, f"in column {column + 1}, {cause}. {advice}")

    def _parse_line(self, number: int, text: str) -> list[float]:
        cells = _cells(text, self.delimiter)
        if len(cells) == self.width - 1 and text.rstrip(' "').endswith(self.delimiter):
            cells.append("")
        if len(cells) != self.width:
            refuse(
                self.path,
                number,
                f"it has {len(cells)} values, and the first row has {self.width}.",
            )
        for column in self.kept:
            if not is_number(cell := cells[column]):
                self._refuse_cell(number, column, cell)
            if mark := "," * ("," in cell) or "." * ("." in cell):
                if self._mark not in ("", mark):
                    refuse(
                        self.path,
                        number,
                        f"{cell!r} has another decimal mark than earlier numbers. Use one, and no "
                        "thousands separators.",
                    )
                if mark == ",":
                    first = self._maybe_thousands if self._mark else (number, cell)
                    self._maybe_thousands = first if _THOUSANDS.fullmatch(cell) else None
                self._mark = mark
        return [float(cells[column].replace(",", ".")) for column in self.kept]

    def finish(self) -> None:
        for number, text in self._last:  # Its label may be in a column that is left out.
            if label := next(filter(_SUMMARY.fullmatch, _cells(text, self.delimiter)), None):
                refuse(self.path, number, f"the row {label!r} sums up the others. Remove it.")
        if self._maybe_thousands:
            number, cell = self._maybe_thousands
            mark, advice = "comma", "Use a decimal point, and no thousands separators."
            if "." in cell:
                mark, advice = (
                    "point",
                    "Remove any separators of thousands, or save it with commas.",
                )
            cause = f"the {mark} in {cell!r} may mark decimals or thousands."
            refuse(self.path, number, f"{cause} {advice}")


@contextmanager
def _as_table(path: Path) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InvalidInput(f"Cannot read '{path}' as a table: {error}.") from None


def blocks(path: Path, job: Job, header: bool | None, chooser: Chooser) -> Iterator[NDArray[Any]]:
    """The chosen columns, some rows at a time. There is at least one block."""
    comments: list[Line] = []
    lines = line_blocks(path, job, comments)
    start: list[Line] = []
    while len(start) <= _JUDGED_ROWS and (more := next(lines, None)):
        start += more
    with _as_table(path):
        table = _Table(path, start, comments, header)
        table.choose(chooser)
        for some in itertools.chain([start], lines):
            yield table.parse(some).reshape(-1, len(table.kept))
    table.finish()
