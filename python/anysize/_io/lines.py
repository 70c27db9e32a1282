"""The lines of text files that stream, within the limits on input."""

import functools
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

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

Line = tuple[int, str]


def refuse(path: Path, number: int, cause: str) -> NoReturn:
    raise InvalidInput(f"'{path}', line {number}: {cause}")


def line_blocks(path: Path, job: Job, comments: list[Line] | None = None) -> Iterator[list[Line]]:
    """Numbered lines, without comments and empty rows, about a megabyte at a time.

    `comments` is left with the last one above the first of those lines.
    """
    with reading(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        block, size, allowance = [], 0, MOST_FILLER_BYTES
        lines = iter(functools.partial(text.readline, MOST_LINE_CHARACTERS), "")
        for number, line in enumerate(lines, 1):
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
                block.append((number, line.rstrip("\n")))
                size += len(line)
                comments = None
                allowance += FILLER_BYTES_PER_ENTRY + len(content) - len(line)
                if allowance > MOST_FILLER_BYTES:
                    allowance = MOST_FILLER_BYTES
            else:
                allowance -= FILLER_BYTES_PER_LINE + len(line)
                if comments is not None and content:
                    comments[:] = [(number, line)]
            if allowance < 0:
                limit = format_size(MOST_FILLER_BYTES)
                cause = f"the comments and blanks up to here are past the limit of {limit}."
                refuse(path, number, f"{cause} Remove them.")
            if size >= BLOCK_BYTES:
                yield block
                block, size = [], 0
                if job.progress:
                    job.progress("Reading", number, 0)
        if block:
            yield block


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("_", "x"))
    except ValueError:
        return False
    return True
