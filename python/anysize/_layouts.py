"""Output files that hold one plain array, which is then computed in place, in a mapping."""

import io
import math
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._host import to_numpy

COPIED_BYTES = 1 << 24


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


def map_array(
    file: _core.OutputFile, layout: Layout, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[NDArray[Any], tuple[int, int]]:
    """Writes all but the array. Gives its elements, and the address and size of their mapping."""
    mapping = to_numpy(file.map(layout.size))
    after = layout.offset + math.prod(shape) * dtype.itemsize
    for first, end in (0, layout.offset), (after, layout.size):
        if layout.base:
            with layout.base.open("rb") as base:
                for at in range(base.seek(first), end, COPIED_BYTES):
                    file.write_at(at, base.read(min(COPIED_BYTES, end - at)))
        for at, piece in layout.pieces:
            if (low := max(at, first)) < (high := min(at + len(piece), end)):
                file.write_at(low, piece[low - at : high - at])
    return mapping[layout.offset : after].view(dtype), (mapping.ctypes.data, layout.size)
