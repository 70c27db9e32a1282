"""Options in messages, as the caller spells them: `--memory` in a command, `memory=` in Python.

Messages are written with a command's flags, or with Python's keywords where no command can give
them. Users' own text stands in single quotes, and is left alone.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

_QUOTED = r"(?<!\w)'.*?'(?!\w)"
_FLAG = r"(?<![^\s(])(?:--device (?:cpu|auto)|--[a-z][a-z0-9]*(?:-[a-z0-9]+)*|-o)(?![\w/-]|\.\w)"
_KEYWORD = r"(?<![^\s(])[a-z][a-z0-9_]*=(?![^\s,.;:)])"
_KEYWORDS = {
    "-o": "out=",
    "--checkpoint-seconds": "seconds=",
    "--device auto": 'device="auto"',
    "--device cpu": 'device="cpu"',
    "--flat": "flat=True",
    "--header": "header=True",
    "--overwrite": "overwrite=True",
    "--restart": "resume=False",
}

_running_commands: list[object] = []


def _replaced(pattern: str, respell: Callable[[str], str], text: str) -> str:
    return re.sub(f"{_QUOTED}|({pattern})", lambda m: respell(m[1]) if m[1] else m[0], text)


def _keyword_for(flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    return _KEYWORDS.get(flag) or (f"{name[3:]}=False" if name.startswith("no_") else f"{name}=")


def spelt(text: str) -> str:
    """For whoever is calling now."""
    return text if _running_commands else _replaced(_FLAG, _keyword_for, text)


def with_flags(text: str, flags: Collection[str]) -> str:
    """Python's keywords become those of a command's `flags` that mean the same."""
    known = {_keyword_for(flag): flag for flag in flags}
    return _replaced(_KEYWORD, lambda keyword: known.get(keyword, keyword), text)


@contextmanager
def as_command() -> Iterator[None]:
    _running_commands.append(None)
    try:
        yield
    finally:
        _running_commands.pop()
