"""HDF5's arrays, with all that they depend on: links, other files and filters.

The HDF5 library reads zeros in place of a missing source, so each is looked for here first.
"""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._inputs import note_input
from anysize._io.blame import blamed_on, damage_means
from anysize._io.limits import (
    MOST_NESTING,
    MOST_OBJECTS,
    MOST_SMALL_CHUNK_BYTES,
    require_at_most,
    too_deep,
)


@contextmanager
def blamed_on_hdf5(path: Path) -> Iterator[None]:
    with blamed_on(path), damage_means("it is damaged, or not laid out as expected"):
        yield


def open_file(path: Path) -> Any:
    """It stays open for as long as any of its objects lives."""
    path.open("rb").close()  # for the system's own words, if it cannot be
    return h5py.File(path, "r")


def attribute(item: Any, name: str) -> str:
    value = np.ravel(item.attrs.get(name, ""))
    first = value[0] if value.size else ""
    return (first.decode(errors="replace") if isinstance(first, bytes) else str(first)).strip()


def _located(home: Any, name: str, variable: str) -> Path | None:
    """Where the HDF5 library finds the file that `home` calls `name`. It is noted as an input."""
    origin, path = Path(home.filename), Path(name)
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(origin.parent))
    folders = [*map(Path, filter(None, prefixes.split(os.pathsep))), origin.parent, Path()]
    rest = path.name if path.is_absolute() else name
    places = [path] * path.is_absolute() + [f / rest for f in (*folders, origin.resolve().parent)]
    if found := next(filter(os.path.isfile, places), None):
        note_input(found)
    return found


def everything_in(group: Any) -> dict[str, Any]:
    """Groups and arrays at any depth, by their paths from `group`. A link to another file gives
    what it leads to, or None, and is not searched.
    """
    names: list[bytes] = []

    def note(name: bytes) -> bool | None:
        names.append(name)
        return len(names) > MOST_OBJECTS or name.count(b"/") >= MOST_NESTING or None

    if group.id.links.visit(note):
        require_at_most(len(names), MOST_OBJECTS, "groups and arrays")
        raise too_deep()
    items, seen = {}, set()
    for name in names:
        kind = group.id.links.get_info(name).type
        if kind == h5py.h5l.TYPE_EXTERNAL:
            _located(group.file, os.fsdecode(group.id.links.get_val(name)[0]), "HDF5_EXT_PREFIX")
        if kind != h5py.h5l.TYPE_SOFT and ((item := group.get(name)) is None or item not in seen):
            items[name.decode(errors="replace")] = item
            seen.add(item)
    return items


def has_link(group: Any, name: str) -> bool:
    """Whether it leads anywhere or not."""
    return isinstance(group, h5py.Group) and group.id.links.exists(name.encode())


def dangling(group: Any, name: str) -> str:
    link = group.get(name, getlink=True)
    where = f" in '{link.filename}'" if isinstance(link, h5py.ExternalLink) else ""
    return f"'{group.name.rstrip('/')}/{name}' links to '{link.path}'{where}"


def refuse_links(file: Any, links: list[str]) -> InvalidInput:
    return InvalidInput(
        f"'{file.filename}' has a dangling link: {'; '.join(links)}. Put the linked file where "
        "the link expects it."
    )


def follow(group: Any, name: str, depth: int = 0) -> Any:
    """What `name` leads to, or None if there is no such name. Each file on the way is noted."""
    if depth == MOST_NESTING:
        raise too_deep()
    item = group.file if name.startswith("/") else group
    for part in (part for part in name.split("/") if part not in ("", ".")):
        if not has_link(item, part):
            return None
        link, parent = item.get(part, getlink=True), item
        if (item := parent.get(part)) is None:
            raise refuse_links(parent.file, [dangling(parent, part)])
        if isinstance(link, h5py.SoftLink):
            follow(parent, link.path, depth + 1)
        elif isinstance(link, h5py.ExternalLink):
            note_input(Path(item.file.filename))
            if other := _located(parent.file, link.filename, "HDF5_EXT_PREFIX"):
                follow(open_file(other), link.path, depth + 1)
    return item


def _require_filters(dataset: Any, settings: Any) -> None:
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  This registers its filters.
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"'{dataset.name}' is compressed with the filter {code} "
                f"('{name.decode(errors='replace')}'), which hdf5plugin does not have. Point "
                "HDF5_PLUGIN_PATH at its plugin"
            )


def _require_raw_files(dataset: Any) -> None:
    prefix = Path(os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()))
    left = dataset.nbytes
    for name, offset, size in dataset.external:
        path, used = prefix / name, min(size, left)
        left -= used
        if used and not path.is_file():
            raise InvalidInput(
                f"'{dataset.name}' in '{dataset.file.filename}' is stored in '{path}', which is "
                "missing. Put it there: the HDF5 library looks from the working folder."
            )
        with blamed_on(path):
            if used and (held := path.stat().st_size) < offset + used:
                raise EOFError(
                    f"'{dataset.name}' needs {offset + used:,} bytes of it, and it holds {held:,}"
                )


def _is_unlimited(space: Any) -> bool:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    return h5py.h5s.UNLIMITED in itertools.chain(*space.get_regular_hyperslab())


def _covers(shape: tuple[int, ...], settings: Any, index: int) -> bool:
    """Whether a source holds all that is taken from it. An acquisition may have stopped early."""
    if _is_unlimited(target := settings.get_virtual_vspace(index)):
        return True
    if (taken := settings.get_virtual_srcspace(index)).get_select_type() == h5py.h5s.SEL_ALL:
        return bool(math.prod(shape) >= target.get_select_npoints())
    bounds = taken.get_select_bounds()
    return not bounds or all(last < extent for last, extent in zip(bounds[1], shape, strict=False))


class _Source(NamedTuple):
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None


class _Checker:
    """Goes through an array and those that it is made of, each once."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, str], _Source | None] = {}

    def chunks(self, dataset: Any, depth: int = 0) -> tuple[int, ...] | None:
        if depth == MOST_NESTING:
            raise too_deep()
        settings = dataset.id.get_create_plist()
        _require_filters(dataset, settings)
        if settings.get_external_count():
            _require_raw_files(dataset)
        chunks: tuple[int, ...] | None = dataset.chunks
        for index in range(settings.get_virtual_count() if dataset.is_virtual else 0):
            for source in self._sources(dataset, settings, index, depth):
                if not chunks and source.chunks and len(source.chunks) <= dataset.ndim:
                    chunks = (1,) * (dataset.ndim - len(source.chunks)) + source.chunks
        return chunks

    def _source(self, home: Any, file_name: str, inner: str, depth: int) -> _Source | None:
        path = _located(home, file_name, "HDF5_VDS_PREFIX")
        if path is None:
            return None
        if (path, inner) not in self._known:
            with blamed_on_hdf5(path):
                item = follow(open_file(path), inner)
                is_array = isinstance(item, h5py.Dataset)
                found = _Source(item.shape, self.chunks(item, depth + 1)) if is_array else None
                self._known[path, inner] = found
        return self._known[path, inner]

    def _sources(self, dataset: Any, settings: Any, index: int, depth: int) -> Iterator[_Source]:
        """Names with %b stand for a numbered series, which ends where one is missing."""
        names = settings.get_virtual_filename(index), settings.get_virtual_dsetname(index)
        is_series = any("%b" in name.replace("%%", "") for name in names)
        for number in range(MOST_OBJECTS if is_series else 1):
            file_name, inner = (
                "%".join(part.replace("%b", str(number)) for part in name.split("%%"))
                for name in names
            )
            if file_name == ".":
                file_name = str(Path(dataset.file.filename).absolute())
            source = self._source(dataset.file, file_name, inner, depth)
            if source is None and number:
                return
            place = Path(dataset.file.filename).parent / file_name
            made_of = f"'{dataset.name}' is made of '{inner}' in '{place}'"
            if source is None:
                raise refuse_links(dataset.file, [made_of])
            if not _covers(source.shape, settings, index):
                raise ValueError(f"{made_of}, whose shape {source.shape} is too small for its part")
            yield source


def checked_chunks(dataset: Any) -> tuple[int, ...]:
    """Refuses an array that cannot be read whole, and gives the box that is expanded at once."""
    return _Checker().chunks(dataset) or (1,) * dataset.ndim


def dataset_at(group: Any, name: str) -> Any:
    """None if there is no such array."""
    item = follow(group, name)
    return item if isinstance(item, h5py.Dataset) else None


def place_of(dataset: Any) -> tuple[Path, int] | None:
    """The file and the offset, if its elements lie there just as NumPy would hold them."""
    offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    if offset is None or dataset.dtype.kind not in "biufc":
        return None
    is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
    return (Path(dataset.file.filename), offset) if is_plain else None


def read_small(dataset: Any, most: int, index: Any = ()) -> NDArray[Any]:
    """Numbers that are not bulk data. A few bytes on disk may describe an array of any size."""
    name = f"'{dataset.name}'"
    if not index:
        require_at_most(dataset.size, most, f"values in {name}")
    chunk_bytes = math.prod(checked_chunks(dataset)) * dataset.dtype.itemsize
    require_at_most(chunk_bytes, MOST_SMALL_CHUNK_BYTES, f"bytes in a chunk of {name}")
    return np.asarray(dataset[index])
