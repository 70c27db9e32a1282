"""Output files that hold one plain array, which is then computed in place, in a mapping."""

import io
import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._host import to_numpy

_COPIED_BYTES = 1 << 24


class Recorder(io.RawIOBase):
    """A file for a library to lay out, which keeps what is written and not the gaps between.

    It starts with the content of `earlier`, which is only read.
    """

    def __init__(self, earlier: IO[bytes] | None = None) -> None:
        self.pieces: list[tuple[int, bytes]] = []
        self._earlier = earlier or io.BytesIO()
        self.size = self._earlier.seek(0, io.SEEK_END)
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        first = self._earlier.seek(self._position)
        end = self.seek(max(0, min(len(buffer), self.size - first)), io.SEEK_CUR)
        content = bytearray(self._earlier.read(end - first).ljust(end - first, b"\0"))
        for at, piece in self.pieces:
            if (low := max(at, first)) < (high := min(at + len(piece), end)):
                content[low - first : high - first] = piece[low - at : high - at]
        memoryview(buffer)[: len(content)] = content
        return len(content)

    def write(self, content: Any) -> int:
        self.pieces.append((self._position, bytes(content)))
        self.size = max(self.size, self.seek(len(content), io.SEEK_CUR))
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self.size = size or 0
        return self.size


class Layout(NamedTuple):
    """The array's offset, the file's size, and its other bytes: `pieces`, over those of `base`."""

    pieces: list[tuple[int, bytes]]
    offset: int
    size: int
    base: Path | None = None

    @staticmethod
    def after(header: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Layout":
        return Layout([(0, header)], len(header), len(header) + math.prod(shape) * dtype.itemsize)


def npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


class Hdf5Dataset:
    """One dataset of an HDF5 file. All else that the file holds goes into the one that replaces it."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        _core.note_updated_output(path)
        self._has_others = self._look()
        self.layout((1,), np.dtype(np.float32), {})

    def _refusal(self, cause: object) -> InvalidInput:
        return InvalidInput(
            f"Cannot write '{self._name}' in '{self._path}': {cause}. Give another -o."
        )

    def _look(self) -> bool:
        import h5py

        if not (self._path.exists() and h5py.is_hdf5(self._path)):
            return False
        try:
            with h5py.File(self._path, "r") as file:
                link = file.get(self._name, getlink=True)
                if isinstance(link, h5py.HardLink) and not isinstance(
                    file[self._name], h5py.Dataset
                ):
                    raise self._refusal("a group has that name")
                return bool(set(file) - {self._name} or file.attrs or file.userblock_size)
        except (OSError, KeyError, RuntimeError) as error:
            raise self._refusal(f"it cannot be read, to keep its other data ({error})") from None

    def layout(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], attributes: Mapping[str, Any]
    ) -> Layout:
        import h5py

        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        base = self._path if self._has_others else None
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
                    made.attrs.update(attributes)
                    offset = made.id.get_offset() or 0
            except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
                raise self._refusal(error) from None
        return Layout(recorder.pieces, offset, recorder.size, base)


def map_array(
    file: _core.OutputFile, layout: Layout, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[NDArray[Any], tuple[int, int]]:
    """Writes all but the array. Gives its elements, and the address and size of their mapping."""
    mapping = to_numpy(file.map(layout.size))
    after = layout.offset + math.prod(shape) * dtype.itemsize
    for first, end in (0, layout.offset), (after, layout.size):
        if layout.base:
            with layout.base.open("rb") as base:
                for at in range(base.seek(first), end, _COPIED_BYTES):
                    file.write_at(at, base.read(min(_COPIED_BYTES, end - at)))
        for at, piece in layout.pieces:
            if (low := max(at, first)) < (high := min(at + len(piece), end)):
                file.write_at(low, piece[low - at : high - at])
    return mapping[layout.offset : after].view(dtype), (mapping.ctypes.data, layout.size)
