"""The header of NumPy's `.npy`, and such a file as a mapping. Pickles are never read."""

import io
import math
import struct
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from anysize._io.blame import blamed_on, damage_means
from anysize._io.limits import MOST_NPY_HEADER_BYTES, require_at_most


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    size: int


def read_header(stream: IO[bytes]) -> Header:
    """NumPy reads as many bytes as a header claims before it applies its limit."""
    is_first = np.lib.format.read_magic(stream) == (1, 0)
    length = struct.Struct("<H" if is_first else "<I")
    if len(field := stream.read(length.size)) < length.size:
        raise EOFError("it ends inside its header")
    (size,) = length.unpack(field)
    require_at_most(size, MOST_NPY_HEADER_BYTES, "bytes of header")
    text = io.BytesIO(field + stream.read(size))
    with damage_means("its header is damaged"):
        shape, fortran_order, dtype = (
            np.lib.format.read_array_header_1_0(text)
            if is_first
            else np.lib.format.read_array_header_2_0(text)
        )
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * (dtype.itemsize or 1) >= 2**63:
        raise ValueError(f"it is damaged: its header gives the shape {shape}")
    shape = tuple(map(int, shape))
    return Header(shape, fortran_order, dtype, np.lib.format.MAGIC_LEN + length.size + size)


def map_npy(path: Path) -> np.memmap[Any, np.dtype[Any]]:
    with blamed_on(path):
        with path.open("rb") as file:
            shape, fortran_order, dtype, offset = read_header(file)
        if dtype.kind not in "biufc":
            raise ValueError(
                f"it holds {'Python objects' if dtype.hasobject else dtype}, not numbers"
            )
        size = offset + math.prod(shape) * dtype.itemsize
        if (held := path.stat().st_size) < size:
            raise EOFError(f"its header needs {size:,} bytes, and it holds {held:,}")
        order: Literal["C", "F"] = "F" if fortran_order else "C"
        return np.memmap(path, dtype, "r", offset, shape, order)
