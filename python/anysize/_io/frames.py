"""The headers of data frames that one row of names does not describe.

pandas writes a row for each level of the columns, and then one for the names of the index. A frame
that pandas or R has printed has no name over its index.
"""

import itertools
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from anysize._io.headings import Row, counts_up, has_words, is_word
from anysize._io.lines import Line, are_numbers, has_numbers, is_number, refuse
from anysize._notes import note

_MOST_LEVELS = 4
# Fewer rows may count from 0 or 1 by chance.
_LEAST_COUNTED = 3
_WORD = re.compile(r"\S+")


class Heading(NamedTuple):
    # Which row is the first of the data.
    first: int
    names: list[str]
    # How many columns, on the left, label the rows.
    index_columns: int


def _leading(flags: list[bool]) -> int:
    return len(list(itertools.takewhile(bool, flags)))


def _aligned(text: str, below: str, index: int) -> list[str] | None:
    """The names, which may have spaces in them, if each ends where a cell below does."""
    ends = [word.end() for word in _WORD.finditer(below)][index - 1 :]
    name_ends = {word.end() for word in _WORD.finditer(text)}
    if len(ends) < 2 or ends[-1] != len(text.rstrip()) or not name_ends.issuperset(ends[1:]):
        return None
    names = [text[start:end].strip() for start, end in itertools.pairwise(ends)]
    return None if any("  " in name for name in names) else names


def _printed_at(texts: list[str], header: bool | None) -> Heading | None:
    text, below, *rest = texts
    labels = below.split()
    # The line of the index's names is padded as far as the others.
    if rest and below.endswith(" ") and len(below) == len(text) and all(map(is_word, labels)):
        first, below = 2, rest[0]
    else:
        indent = len(text) - len(text.lstrip(" "))
        first, labels = 1, ["" for word in _WORD.finditer(below) if word.end() < indent]
    if not labels or below[0] == " " or not (names := _aligned(text, below, len(labels))):
        return None
    if not has_numbers(below.split()[len(labels) :]):
        return None
    if first == 1 and are_numbers(names):  # It may be a row that lacks its first value.
        if not (counts_up(names) if header is None else header):
            return None
    elif first == len(names) == 1 and (labels[1:] or "." in below.split()[0]):
        return None  # a title that ends there by chance
    return Heading(first, labels + names, len(labels))


def printed(path: Path, lines: list[Line], rows: list[Row], header: bool | None) -> Heading | None:
    """For a table with spaces between its cells."""
    numeric = next(at for at, row in enumerate(rows) if has_numbers(row))
    for at in range(min(numeric + 2, len(rows) - 1)):
        if at > numeric and len(rows[numeric]) >= len(rows[-1]):
            break
        if found := _printed_at([text for _, text in lines[at : at + 3]], header):
            return found._replace(first=at + found.first)
    if not numeric or header is False or '"' in lines[numeric - 1][1]:
        return None
    names, body = rows[numeric - 1], rows[numeric:]
    labels = [row[0] for row in body]
    counts = len(body) >= _LEAST_COUNTED and (counts_up(labels) or counts_up(["0", *labels]))
    is_headed = any(len(row) == len(body[0]) for row in rows[:numeric])
    if is_headed or not (counts and len(names) == len(body[0]) - 1 > 1):
        return None
    if header is None:
        number, text = lines[numeric - 1]
        cause = f"{text[:40]!r} may be a header with no name for the rows' numbers, or a title."
        refuse(path, number, f"{cause} Say which, with --header or --no-header.")
    return Heading(numeric, ["", *names], 1)


def _groups(levels: list[Row]) -> list[list[int]]:
    """The sets of columns that these levels do not tell apart."""
    columns = defaultdict(list)
    for at, key in enumerate(zip(*levels, strict=True)):
        if any(key):
            columns[key].append(at)
    return [group for group in columns.values() if len(group) > 1]


def _may_be_level(row: Row, groups: list[list[int]]) -> bool:
    """Whether it tells the columns of each group apart, as labels would and values seldom do."""
    labels = [[row[at] for at in group] for group in groups]
    if not labels or not all(are_numbers(some) and len(set(some)) == len(some) for some in labels):
        return False
    if len(labels) > 1 and all(some == labels[0] for some in labels):
        return True
    values = [[float(cell.replace(",", ".")) for cell in some] for some in labels]
    return all(some == sorted(some) for some in values) and (
        all(cell.isdecimal() for some in labels for cell in some) or is_word(row[0])
    )


def _names_index(row: Row) -> bool:
    count = _leading(list(map(is_word, row)))
    return count > 0 and not any(row[count:]) and count < len(row)


def _names(levels: list[Row], index: int) -> list[str]:
    """Those of the first level that tells the columns apart, or else of all, joined."""
    levels = [row[index:] for row in levels]
    joined = ["_".join(filter(None, key)) for key in zip(*levels, strict=True)]
    return next((row for row in levels if all(row) and len(set(row)) == len(row)), joined)


def _count_levels(rows: list[Row]) -> tuple[int, bool]:
    """How many rows at the top may be levels, and whether that is beyond doubt."""
    is_grouped = bool(_groups(rows[:1]))
    for at in range(1, min(_MOST_LEVELS, len(rows) - 2)) if is_grouped or not rows[0][0] else ():
        corner, *names = rows[at]
        is_text = has_words(names) and not has_numbers(names)
        if not (is_text or (any(names) and (not corner or _groups(rows[:at])))):
            break
        if _names_index(rows[at + 1]):
            return at + 1, True
    worded = _leading([not has_numbers(row) for row in rows])
    blank = 1 + _leading([not row[0] for row in rows[1:]])
    if max(worded, 1) < blank <= _MOST_LEVELS and all(row[0] for row in rows[blank:]):
        if is_grouped or not rows[0][0]:
            return blank, is_grouped and has_words(rows[0])
    elif 0 < worded < len(rows) - 1 and _may_be_level(rows[worded], _groups(rows[:worded])):
        return worded + 1, False
    return 0, False


def levelled(
    path: Path, lines: list[Line], rows: list[Row], width: int, header: bool | None
) -> Heading | None:
    """For a table with delimiters, whose columns may have several levels of names."""
    top = _leading([is_word(row[0]) and not any(row[1:]) for row in rows])  # past the titles
    rows = rows[top:]
    if len(rows) < 3 or any(len(row) not in (width, width - 1) for row in rows[:3]):
        return None
    rows = [(row + [""] * width)[:width] for row in rows]
    if not rows[0][0]:  # A spreadsheet names only the first of merged cells.
        for at in range(1, width):
            rows[0][at] = rows[0][at] or rows[0][at - 1]
    elif not has_words(rows[0]):
        return None
    count, is_certain = _count_levels(rows)
    if not 0 < count < len(rows) or (header is False and not is_certain):
        return None
    levels, (number, text) = rows[:count], lines[top + count - 1]
    if header is None and not is_certain:
        cause = f"{text[:40]!r} may be another level of the header, or data."
        refuse(path, number, f"{cause} Say which, with --header or --no-header.")
    if has_numbers(levels[-1]):
        note(f"Line {number} of '{path}' is read as a level of the header, and not as data.")
    if is_named := is_certain and _names_index(rows[count]):
        labels = list(filter(None, rows[count]))
    else:
        are_blank = [not any(key) for key in zip(*levels, strict=True)]
        are_blank[0] |= is_word(levels[-1][0]) and is_number(levels[-1][-1])  # the levels' names
        labels = [""] * _leading(are_blank)
    return Heading(top + count + is_named, labels + _names(levels, len(labels)), len(labels))
