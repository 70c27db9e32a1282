"""Whether a table of two or three columns is a list of edges, and not a dense matrix."""

import re
from pathlib import Path

from anysize._errors import InvalidInput
from anysize._io.lines import is_number

_CELL_END = re.compile(r"[,;\t]")
_GRAPH_COMMENT = re.compile(r"# *((un)?directed|nodes:)|% *(a?sym|bip)\b", re.I)
# The library's reader knows these, in either order.
_SOURCES = {"source", "from", "src", "fromnodeid", "row"}
_TARGETS = {"target", "to", "dst", "destination", "tonodeid", "col", "column"}
_NODE = r"(node|vertex|user|item|id|idx|index)s?"
_PAIR = re.compile(
    rf"(source|src|from|start|origin|row)({_NODE})* (target|tgt|dst|dest|destination|to|end|col)"
    rf"(umn)?({_NODE})*|u v|i j|head tail|tail head|parent child|citing cited|sender receiver"
    rf"|(?!target|to|dst|dest)\w*{_NODE}[01a]? \w*{_NODE}[12b]?"
)


def _cells(line: str) -> list[str]:
    cells = _CELL_END.split(line) if _CELL_END.search(line) else line.split()
    return [cell.strip(' "') for cell in cells]


def _names_nodes(heading: str) -> bool:
    names = [re.sub(r"[\W_]", "", name[:80].lower()) for name in _cells(heading)[:4]]
    is_known = _SOURCES.intersection(names) and _TARGETS.intersection(names)
    return bool(is_known or _PAIR.fullmatch(" ".join(names[:2])))


def require_evidence(path: Path, start: str, is_table: bool) -> None:
    """Refuses what may as well be dense. `is_table` says that its name ends as a table's does.

    With any other ending, only a header of other names, between commas, raises the doubt.
    """
    above = ""
    for line in filter(None, map(str.strip, start.split("\n"))):
        if _GRAPH_COMMENT.match(line):
            return
        cells = _cells(line.partition("#")[0].rstrip(",; \t"))
        if cells and is_number(cells[0]):
            break
        if line[0] not in "#%" or not above or above[0] in "#%":
            above = line
    else:
        return
    is_headed = "," in line and above.count(",") == len(cells) - 1 and above[:1] not in "#%"
    if len(cells) not in (2, 3) or not (is_table or is_headed) or _names_nodes(above):
        return
    wanted = ("\t" if "\t" in line else ";" if ";" in line else "," if "," in line else " ").join(
        ["source", "target", "weight"][: len(cells)]
    )
    doubt = f"{above[:40]!r} names no source and target" if above else "it has no header"
    if cells == ["0", "1", "2"][: len(cells)] and not above:
        doubt = f"{line[:40]!r} may be an edge, or pandas' numbers of the columns"
    raise InvalidInput(
        f"'{path}' may be a list of edges or a dense table: {doubt}. For edges, give it the header "
        f"{wanted!r}. For a table, use the dense engine, or save it as a sparse matrix."
    )
