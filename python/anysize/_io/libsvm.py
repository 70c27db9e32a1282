"""LibSVM's text: a label, then index:value for each feature that is not zero."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._io.lines import Line, is_number, line_blocks, may_be_rounded, refuse, rounding_of
from anysize._job import Job

ENDINGS = (".libsvm", ".svm", ".svmlight")

_FLOAT = np.dtype(np.float64)
_SNIFFED_LINES = 50
_LIKELY_LINE = re.compile(r"\s*(\S+\s+)?(qid:\d+\s+)?\d+:[^\s:]+(\s|$)")
_PLAIN_LINE = re.compile(r"[-+]?\d+(?:\.\d*)?((?:[ \t]+\d{1,9}:[-+.\deE]+)*)\s*", re.ASCII)


class Block(NamedTuple):
    """Some rows: the number of features in each, then all their indices and values."""

    lengths: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]


class Size(NamedTuple):
    rows: int
    entries: int


@dataclasses.dataclass
class Features:
    """The indices that a command's LibSVM files use between them, since none states its width."""

    first: int = 1
    last: int = 0

    @property
    def count(self) -> int:
        return self.last - self.first + 1


def is_likely(path: Path, job: Job) -> bool:
    lines = next(line_blocks(path, job), [])[:_SNIFFED_LINES]
    return 2 * sum(bool(_LIKELY_LINE.match(text)) for _, text in lines) > len(lines)


def _parse_line(path: Path, number: int, text: str) -> tuple[list[int], list[float]]:
    """The indices and values of a line, without its label and query."""
    words = text.partition("#")[0].split()
    if words and ":" not in words[0] and not all(map(is_number, words.pop(0).split(","))):
        refuse(path, number, f"{text[:40]!r} does not start with a label.")
    indices, values = [], []
    for word in words:
        index, _, value = word.partition(":")
        if index != "qid":
            if not (index.isdecimal() and len(index) < 10 and is_number(value)) or "," in value:
                refuse(path, number, f"{word[:40]!r} is not index:value, with a decimal point.")
            if len(value) > 15 and (cause := rounding_of(value)):
                refuse(path, number, f"{cause}.")
            indices.append(int(index))
            values.append(float(value))
    if len(set(indices)) < len(indices):
        refuse(path, number, "an index is given twice.")
    return indices, values


def _parse_plain(lines: list[Line]) -> Block | None:
    """All at once, if each line is one label and rising indices with decimal values."""
    matches = (_PLAIN_LINE.fullmatch(text) for _, text in lines)
    rows = [match[1] for match in matches if match]
    if len(rows) < len(lines):
        return None
    try:
        numbers = np.array("".join(rows).replace(":", " ").split(), _FLOAT)
    except ValueError:
        return None
    if may_be_rounded(numbers).any():
        return None
    lengths = np.array([row.count(":") for row in rows])
    indices = numbers[::2].astype(np.int64)
    falls = np.flatnonzero(indices[1:] <= indices[:-1]) + 1
    is_rising = np.isin(falls, np.cumsum(lengths)).all()
    return Block(lengths, indices, numbers[1::2]) if is_rising else None


def _parse(path: Path, lines: list[Line]) -> Block:
    """The slow way takes more, and names the place of a fault."""
    rows = [_parse_line(path, *line) for line in lines]
    return Block(
        np.array([len(indices) for indices, _ in rows]),
        np.array([index for indices, _ in rows for index in indices], np.int64),
        np.array([value for _, values in rows for value in values], _FLOAT),
    )


def blocks(path: Path, job: Job) -> Iterator[Block]:
    for lines in line_blocks(path, job):
        yield _parse_plain(lines) or _parse(path, lines)


def survey(path: Path, job: Job, features: Features) -> Size:
    """Widens `features` to hold the file's."""
    rows = entries = 0
    for block in blocks(path, job):
        features.first = int(block.indices.min(initial=features.first))
        features.last = int(block.indices.max(initial=features.last))
        rows, entries = rows + block.lengths.size, entries + block.indices.size
    if not rows:
        raise InvalidInput(f"'{path}' has no rows. Copy or write it again.")
    return Size(rows, entries)
