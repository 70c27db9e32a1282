"""Whether a table's row that has numbers in it names the columns, as in `country,1990,2000`."""

import itertools
import math
import re
from collections.abc import Sequence

from anysize._io.lines import SHEET_ERROR, are_numbers, has_numbers, is_number

Row = list[str]

_MISSING = re.compile(rf"|[-?.]|n/?a|null|none|{SHEET_ERROR.pattern}", re.I)
_YEAR = re.compile(r"(18|19|20)\d\d|2100")
# Fewer numbers than these are often evenly spaced, or in order, by chance.
_LEAST_BESIDE_WORDS, _LEAST_ALONE, _LEAST_IN_ORDER = 3, 5, 8


def is_word(cell: str) -> bool:
    return not (is_number(cell) or _MISSING.fullmatch(cell))


def has_words(row: Row) -> bool:
    return not are_numbers(row) and any(map(is_word, row))


def _is_numeric(rows: Sequence[Row], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row)]
    return has_numbers(cells) and not any(map(is_word, cells))


def _words_over_numbers(rows: Sequence[Row]) -> int:
    """How many words the first row has in columns that hold only numbers below it."""
    body = rows[1:]
    return sum(is_word(cell) and _is_numeric(body, at) for at, cell in enumerate(rows[0]))


def is_header(rows: Sequence[Row]) -> bool:
    """Whether the first row is one beyond doubt, though a name such as 'inf' reads as a number."""
    corner, *names = rows[0]
    if not corner:  # It is over the names of the rows.
        return counts_up(names) or not any(is_number(row[0]) or not row[0] for row in rows[1:])
    words = _words_over_numbers(rows) if has_words(rows[0]) else 0
    return words > 1 and words > sum(map(is_number, rows[0]))


def counts_up(cells: Row) -> bool:
    return all(cell == str(at) for at, cell in enumerate(cells))


def _has_only_years(row: Row) -> bool:
    return all(map(_YEAR.fullmatch, filter(is_number, row)))


def _is_axis(row: Row, is_labelled: bool) -> bool:
    """Whether its numbers run as years, wavelengths or the numbers of columns do."""
    cells = list(filter(is_number, row)) if is_labelled else row
    if not cells or not (is_labelled or all(map(str.isdecimal, cells))):
        return False
    values = (float(cell.replace(",", ".")) for cell in cells)
    steps = [after - before for before, after in itertools.pairwise(values)]
    if not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return False
    if _has_only_years(cells):
        return is_labelled or len(cells) > 1
    if is_labelled and len(cells) >= _LEAST_IN_ORDER:
        return True
    least = _LEAST_BESIDE_WORDS if is_labelled or counts_up(cells) else _LEAST_ALONE
    return len(cells) >= least and all(math.isclose(step, steps[0]) for step in steps)


def may_be_header(rows: Sequence[Row]) -> bool:
    """Whether the first row is unlike the others in a way that a header would be."""
    top, *body = rows
    is_labelled = has_words(top)
    if is_labelled and _words_over_numbers(rows):
        return True
    numbers = list(filter(is_number, top)) if is_labelled else top
    if counts_up(numbers) and body:  # as pandas names columns that have no names
        are_whole = (c.lstrip("-").isdigit() for row in body for c in row if is_number(c))
        if len(numbers) > 1 and not all(are_whole):
            return True
        if len(top) == 1 and len(body) >= _LEAST_ALONE and not any(are_whole):
            return True
    if not _is_axis(top, is_labelled):
        return False
    alike = (_is_axis(row, True) or _has_only_years([*top, *row]) for row in body)
    return 2 * sum(alike) < len(body)


def lacks_only_numbers(rows: Sequence[Row]) -> bool:
    """Whether the first row has text where the others do, and gaps where they have numbers."""
    return not (has_numbers(rows[0]) or _words_over_numbers(rows))
