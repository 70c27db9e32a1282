"""One dataset of an HDF5 file as an output. All else that the file holds is kept.

The dataset is computed in a file of its own, which takes the output's place if that holds nothing
else. Otherwise both are copied into a third. So what the file gains while a job runs, or before it
resumes, is kept too.
"""

import fcntl
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._folder_change import LOCK, locked
from anysize._layouts import COPIED_BYTES, Layout, Recorder, map_array


class Hdf5Dataset:
    """`file` is the output at `path`. Whatever would stop the writing fails at once."""

    def __init__(self, file: _core.OutputFile, path: Path, name: str) -> None:
        self._file, self._path, self._name = file, path, name
        self._elements: NDArray[Any] = np.empty(1, np.float32)
        self._attributes: Mapping[str, Any] = {}
        with self._base() as base:
            self._layout(self._elements.shape, self._elements.dtype, base)
            self._other_bytes = base.stat().st_size if base else 0

    def _refusal(self, cause: object, remedy: str = "Name another output.") -> InvalidInput:
        return InvalidInput(f"Cannot write '{self._name}' in '{self._path}': {cause}. {remedy}")

    @contextmanager
    def _base(self) -> Iterator[Path | None]:
        """The file, if it holds anything else. Meanwhile HDF5 lets no program write it."""
        with ExitStack() as stack:
            with suppress(OSError):  # There is no such file, or its file system has no locks.
                try:
                    held = stack.enter_context(self._path.open("rb"))
                    fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    cause = "it is open for writing, and what is written there later would be lost"
                    raise self._refusal(cause, "Close it first.") from None
            yield self._path if self._has_others() else None

    def _has_others(self) -> bool:
        import h5py

        try:
            if not (self._path.exists() and h5py.is_hdf5(self._path)):
                return False
            with h5py.File(self._path, "r") as file:
                for parent in map(str, PurePosixPath(self._name).parents):
                    if (
                        group := file.get(parent)
                    ) is not None and group.id.fileno != file.id.fileno:
                        raise self._refusal(f"'{parent}' is a link to another file")
                link = file.get(self._name, getlink=True)
                if isinstance(link, h5py.HardLink) and not isinstance(
                    file[self._name], h5py.Dataset
                ):
                    raise self._refusal("a group has that name")
                others = set(file) - {self._name.lstrip("/")}
                return bool(others or file.attrs or file.userblock_size)
        except (OSError, KeyError, RuntimeError) as error:
            raise self._refusal(f"it cannot be read, to keep its other data ({error})") from None

    def _layout(self, shape: tuple[int, ...], dtype: np.dtype[Any], base: Path | None) -> Layout:
        import h5py

        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        with ExitStack() as stack:
            recorder = Recorder(stack.enter_context(base.open("rb")) if base else None)
            mode = "r+" if base else "w"
            try:
                with h5py.File(
                    recorder, mode, alignment_threshold=1, alignment_interval=64
                ) as file:
                    if file.get(self._name, getlink=True) is not None:
                        del file[self._name]
                    made = file.create_dataset(
                        self._name, shape, dtype, dcpl=early, fill_time="never"
                    )
                    made.attrs.update(self._attributes)
                    offset = made.id.get_offset() or 0
            except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
                raise self._refusal(error) from None
        return Layout(recorder.pieces, offset, recorder.size, base)

    def disk_bytes(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
        """The least room that the writing needs."""
        size = math.prod(shape) * dtype.itemsize
        return size + (max(size, self._other_bytes) if self._other_bytes else 0)

    def map(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], attributes: Mapping[str, Any]
    ) -> tuple[NDArray[Any], tuple[int, int]]:
        """As `map_array`."""
        self._attributes = attributes
        elements, mapping = map_array(self._file, self._layout(shape, dtype, None), shape, dtype)
        self._elements = elements.reshape(shape)
        return elements, mapping

    def _joined_with(self, base: Path) -> _core.OutputFile:
        shape, dtype = self._elements.shape, self._elements.dtype
        file, layout = _core.OutputFile(self._path), self._layout(shape, dtype, base)
        map_array(file, layout, shape, dtype)
        content = self._elements.reshape(-1).view(np.uint8)
        for at in range(0, len(content), COPIED_BYTES):
            file.write_at(layout.offset + at, content[at : at + COPIED_BYTES])
        return file

    def commit(self) -> None:
        """Jobs that write to one file take turns here."""
        target = self._path.resolve()
        with locked(target.parent, f"{LOCK}-{zlib.crc32(os.fsencode(target.name)):08x}"):
            _core.note_updated_output(self._path)
            with self._base() as base:
                (self._joined_with(base) if base else self._file).commit(b"")
