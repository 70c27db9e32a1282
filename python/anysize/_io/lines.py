"""The lines of text files that stream, within the limits on input."""

import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from anysize._core import format_size
from anysize._errors import InvalidInput
from anysize._io.limits import (
    FILLER_BYTES_PER_ENTRY,
    FILLER_BYTES_PER_LINE,
    MOST_FILLER_BYTES,
    MOST_LINE_CHARACTERS,
)
from anysize._io.streams import BLOCK_BYTES, reading
from anysize._job import Job

SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# With all that `str.split` takes for a space, such as a form feed or a no-break space.
_EMPTY_ROW = ',;"' + "".join(filter(str.isspace, map(chr, range(0x3001))))

_OPEN_QUOTE = re.compile(r'(?:^|[,;\t]) *"[^"]*$')
_TIGHT_COMMENT = re.compile(r"#[^\s#]")
_MOST_KEPT = 100
_MOST_LINES_IN_ROW = 1000
_MAY_BE_NUMBER = re.compile(r"[-+.,\d]|inf|nan", re.I)
_WHOLE = re.compile(r"[-+]?\d+")

Line = tuple[int, str]


@dataclasses.dataclass
class Comments:
    """The lines that a table skips, and that may be more than they seem."""

    # The last one above the first line.
    above: str = ""
    # Some with no space after the #, for the reader to judge and clear.
    tight: list[Line] = dataclasses.field(default_factory=list)
    # The first line of each of the first runs that have only delimiters or quotes.
    empty_rows: list[int] = dataclasses.field(default_factory=list)

    def add(self, number: int, line: str, is_above: bool) -> None:
        if is_above:
            self.above = line
        if len(self.tight) < _MOST_KEPT and _TIGHT_COMMENT.match(line.lstrip('" ')):
            self.tight.append((number, line.rstrip("\n")))


def refuse(path: Path, number: int, cause: str) -> NoReturn:
    raise InvalidInput(f"'{path}', line {number}: {cause}")


def _leaves_quote_open(line: str) -> bool:
    return line.count('"') % 2 == 1 and bool(_OPEN_QUOTE.search(line.replace('""', "")))


def _whole_row(path: Path, number: int, start: str, lines: Iterator[Line]) -> str:
    """A quoted cell may have line breaks, which become spaces."""
    parts, size = [start], len(start)
    for _, line in itertools.islice(lines, _MOST_LINES_IN_ROW):
        parts.append(line)
        if (size := size + len(line)) >= MOST_LINE_CHARACTERS:
            break
        if line.count('"') % 2:
            return "".join(parts).replace("\n", " ").rstrip(" ")
    limits = f"{_MOST_LINES_IN_ROW:,} lines and {MOST_LINE_CHARACTERS:,} characters"
    refuse(path, number, f"a quote is not closed within {limits}. Close or remove it.")


def line_blocks(path: Path, job: Job, comments: Comments | None = None) -> Iterator[list[Line]]:
    """Numbered lines, without comments and empty rows, about a megabyte at a time.

    `comments` is given for a table, whose rows may also run over several lines.
    """
    with reading(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        block: list[Line] = []
        size, allowance = 0, MOST_FILLER_BYTES
        last = 0  # The number of the last row, brought up to date only where it is needed.
        lines = enumerate(iter(functools.partial(text.readline, MOST_LINE_CHARACTERS), ""), 1)
        for number, line in lines:
            if "\0" in line:
                refuse(
                    path,
                    number,
                    "this is not UTF-8 text. Save it as that, or if it is binary, end its name as "
                    "its format's do: .npy, .npz, .h5, .mat, .idx or .fmat.",
                )
            if len(line) == MOST_LINE_CHARACTERS:
                refuse(path, number, f"it is past the limit of {len(line):,} characters.")
            content = line.strip(_EMPTY_ROW)
            if content[:1] not in ("", "#") or SHEET_ERROR.match(content):
                if '"' in line and comments and _leaves_quote_open(line):
                    line = _whole_row(path, number, line, lines)
                    content = line.strip(_EMPTY_ROW)
                block.append((number, line.rstrip("\n")))
                size += len(line)
                allowance += FILLER_BYTES_PER_ENTRY + len(content) - len(line)
                if allowance > MOST_FILLER_BYTES:
                    allowance = MOST_FILLER_BYTES
            else:
                allowance -= FILLER_BYTES_PER_LINE + len(line)
                last = block[-1][0] if block else last
                if comments and content:
                    comments.add(number, line, is_above=not last)
                elif comments and last == number - 1 and not line.isspace():
                    comments.empty_rows += [number][: _MOST_KEPT - len(comments.empty_rows)]
            if allowance < 0:
                limit = format_size(MOST_FILLER_BYTES)
                cause = f"the comments and blanks up to here are past the limit of {limit}."
                refuse(path, number, f"{cause} Remove them.")
            if size >= BLOCK_BYTES:
                yield block
                block, size, last = [], 0, block[-1][0]
                if job.progress:
                    job.progress("Reading", number, 0)
        if block:
            yield block


def may_be_rounded(values: NDArray[Any]) -> NDArray[Any]:
    """Which are so large that float64 does not hold every integer near them."""
    return np.asarray((values >= 2.0**53) | (values <= -(2.0**53)))


def rounding_of(cell: str) -> str | None:
    """The cause for which it is refused, if it is an integer that float64 does not hold."""
    if not _WHOLE.fullmatch(cell) or Decimal(cell) == Decimal(float(cell)):
        return None
    return (
        f"the integer {cell[:40]!r} is too large, since float64 rounds those past 2^53. Give it a "
        "decimal point if rounding does no harm"
    )


def are_numbers(cells: list[str]) -> bool:
    """As `is_number` of each, but quick for thousands."""
    try:
        sum(map(float, "\n".join(cells).replace(",", ".").replace("_", "x").split("\n")))
    except ValueError:
        return False
    return True


def has_numbers(cells: list[str]) -> bool:
    return any(map(is_number, filter(_MAY_BE_NUMBER.match, cells)))


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("_", "x"))
    except ValueError:
        return False
    return True
