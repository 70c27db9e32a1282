"""Readers of .npy, IDX and BIDMat's files."""

import math
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np

from anysize._errors import InvalidInput
from anysize._io.npy import read_header
from anysize._io.streams import reading
from anysize.dense._files.source import Source, raw

# Four little-endian integers: the type, rows, columns and 0. Elements follow column by column.
BIDMAT_HEADER = struct.Struct("<4i")
BIDMAT_TYPES = {
    ".imat": (110, "<i4"),
    ".lmat": (120, "<i8"),
    ".fmat": (130, "<f4"),
    ".dmat": (140, "<f8"),
}
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _unpack(stream: IO[bytes], layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(layout)
    if len(header := stream.read(size)) < size:
        raise EOFError("it ends inside its header")
    return struct.unpack(layout, header)


def read_npy(path: Path) -> Source:
    with reading(path) as stream:
        shape, fortran_order, dtype, offset = read_header(stream)
    if fortran_order:
        return raw(path, offset, shape[::-1], dtype).transposed()
    return raw(path, offset, shape, dtype)


def read_bidmat(path: Path) -> Source:
    with reading(path) as stream:
        code, rows, cols, _ = _unpack(stream, BIDMAT_HEADER.format)
    types = dict(BIDMAT_TYPES.values())
    if code not in types:
        raise InvalidInput(
            f"'{path}' has the type code {code}. BIDMat's dense matrices have 110, 120, 130 or 140."
        )
    source = raw(path, BIDMAT_HEADER.size, (cols, rows), np.dtype(types[code])).transposed()
    source.points_are_columns = True
    return source


def read_idx(path: Path) -> Source:
    """An image is one row."""
    with reading(path) as stream:
        zero, code, rank = _unpack(stream, ">HBB")
        if zero or code not in _IDX_TYPES or not rank:
            raise InvalidInput(f"'{path}' is not an IDX file: its first four bytes are wrong.")
        count, *rest = _unpack(stream, f">{rank}I")
    return raw(path, 4 + 4 * rank, (count, math.prod(rest)), np.dtype(_IDX_TYPES[code]))
