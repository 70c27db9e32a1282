"""Checks of the small arguments of linear algebra and transforms."""

import operator
from collections.abc import Sequence
from typing import Any

from anysize._errors import InvalidInput


def index_of(value: object, name: str, choices: Sequence[object]) -> int:
    """The place of `value` among `choices`."""
    if not isinstance(value, str | int | None) or value not in choices:
        raise InvalidInput(f"{name} is {value!r}. Give one of {', '.join(map(repr, choices))}.")
    return choices.index(value)


def whole_number(value: Any, name: str, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} is {value!r}. Give a whole number.") from None
    if number.bit_length() >= bits:
        raise InvalidInput(f"{name} is {number}, which is out of range. Give a smaller number.")
    return number
