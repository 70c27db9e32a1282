"""What people type: lists of channels, and ranges of time, in a flag or in a file."""

import math
import numbers
import re
from pathlib import Path
from typing import Any

from anysize._errors import InvalidInput
from anysize._io import limits
from anysize._io.blame import blamed_on
from anysize._job import is_path, to_path
from anysize.spikes._probe import whole_numbers

Seconds = tuple[float, float]

_RANGE_ADVICE = "Give a start and an end in seconds, such as 12.5-14."
_THOUSANDS_ADVICE = (
    "where a comma may mark decimals or thousands. Write the seconds with a decimal point and no "
    "commas."
)
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_BETWEEN = r"(?:\s*(?:[-\u2013\u2014:,;|]|to)\s*|\s+)"
_RANGE = re.compile(
    rf"\+?({_NUMBER}) ?s?{_BETWEEN}\+?({_NUMBER}) ?s?(?:[,;|\s]+([^\W\d].*))?", re.I
)
# A line is no title if a number starts it, follows a missing value, or is its second cell.
_MEANT_AS_RANGE = re.compile(r"([^,;\t]*[,;\t] *|(nan|inf|n/?a)\s+)?[-+\u2212(\[]?[.,]?\d", re.I)
# A spreadsheet's errors, such as #N/A, are no comments.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
_OTHER_UNIT = re.compile(
    r"(?<![a-z])(ms|msec|milliseconds?|min|minutes?|samples?|frames?|duration|length)(?![a-z])",
    re.I,
)


def read_text(path: Path, most: int = limits.MOST_TEXT_BYTES) -> str:
    with blamed_on(path):
        text = limits.read_text(path, most)
        if "\0" in text:
            raise ValueError("it is not UTF-8 text. Save it as that")
    return text


def read_lines(path: Path) -> list[str]:
    with blamed_on(path):
        return limits.lines_of(read_text(path))


def read_json(path: Path) -> Any:
    with blamed_on(path):
        return limits.parse_json(read_text(path, limits.MOST_JSON_BYTES))


def to_numbers(value: Any, flag: str) -> list[int]:
    """Whole numbers, or text such as "3,7,10-12"."""
    if not isinstance(value, str):
        items = sorted(value) if isinstance(value, set | frozenset) else value
        return list(whole_numbers(items, f"The values of {flag}").tolist())
    found: list[int] = []
    for word in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*-\s*", "-", value.strip("[] ")))):
        ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not 0 < len(span) <= limits.MOST_CHANNELS - len(found):
            raise InvalidInput(f"{flag} has {word!r}. Give numbers from 0, such as 3,7,10-12.")
        found += span
    return found


def _checked(start: Any, end: Any, where: str) -> Seconds:
    if not (isinstance(start, numbers.Real) and isinstance(end, numbers.Real)):
        raise InvalidInput(f"{where} has {start!r} and {end!r}. {_RANGE_ADVICE}")
    first, last = float(start), float(end)
    if not (0 <= first < last and math.isfinite(first)):
        raise InvalidInput(f"{where} runs from {first:g} to {last:g} s. {_RANGE_ADVICE}")
    return first, last


def _read_ranges(path: Path) -> list[Seconds]:
    """A range on each line, perhaps with a label after it, and with any titles above the first."""
    found: list[Seconds] = []
    title = ""
    for number, line in enumerate(read_lines(path), 1):
        where = f"Line {number} of '{path}'"
        if doubtful := re.search(r'"[1-9]\d{0,2},\d{3}"', line := _COMMENT.sub("", line)):
            raise InvalidInput(f"{where} has {doubtful[0]}, {_THOUSANDS_ADVICE}")
        text = re.sub(r'"(\d+),(\d+)"', r"\1.\2", line)
        text = text.replace('"', "").strip().strip(",;| \t\x1a")
        if not text:
            continue
        if not found and not _MEANT_AS_RANGE.match(text):
            title = text
            continue
        # Commas are decimal where something else parts the two numbers.
        decimal = re.sub(r"(?<=\d),(?=\d)", ".", text)
        ends = _RANGE.fullmatch(decimal) or _RANGE.fullmatch(text)
        if ends and ends.string != text and re.search(r"(?<![\d,])[1-9]\d{0,2},\d{3}\b", text):
            raise InvalidInput(f"{where} is {text!r}, {_THOUSANDS_ADVICE}")
        if not ends or _OTHER_UNIT.fullmatch(ends[3] or ""):
            raise InvalidInput(f"{where} is {text[:60]!r}. {_RANGE_ADVICE}")
        if not found and (word := _OTHER_UNIT.search(title)):
            raise InvalidInput(f"The heading in '{path}' says {word[0]!r}. {_RANGE_ADVICE}")
        found.append(_checked(float(ends[1]), float(ends[2]), where))
    if not found:
        raise InvalidInput(f"No line of '{path}' starts with a time. {_RANGE_ADVICE}")
    return found


def to_ranges(value: Any) -> list[Seconds]:
    """From a pair of seconds, text such as "1-2,5-6", a text file, or a list of any of those."""
    if isinstance(value, str):
        for words in [value], re.split(r"[,;]", value):
            ends = [_RANGE.fullmatch(word.strip()) for word in words]
            pairs = [(float(end[1]), float(end[2])) for end in ends if end and not end[3]]
            if len(pairs) == len(ends):
                return [_checked(*pair, "--exclude") for pair in pairs]
    if is_path(value):
        if not (path := to_path(value, "exclude")).exists():
            raise InvalidInput(f"--exclude is '{path}', which is no range or file. {_RANGE_ADVICE}")
        return _read_ranges(path)
    try:
        items = list(value)
    except TypeError:
        raise InvalidInput(f"--exclude has {value!r}. {_RANGE_ADVICE}") from None
    if len(items) == 2 and isinstance(items[0], numbers.Real):
        return [_checked(items[0], items[1], "--exclude")]
    return [pair for item in items for pair in to_ranges(item)]
