"""NumPy's `.npz` archives, read in chunks. Only numbers and short text are read, never pickles."""

import dataclasses
import io
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._host import Staging
from anysize._limits import GREATEST_DEFLATE_RATIO, MOST_ZIP_DIRECTORY_BYTES
from anysize._npy import read_header

# The most that each of NumPy's two methods can shrink data by.
_GREATEST_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: GREATEST_DEFLATE_RATIO}
_SMALL_BYTES = 1024
# What zipfile and `read_header` raise for damaged files.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    OverflowError,
    EOFError,
    RuntimeError,
    ValueError,
)


@dataclasses.dataclass(frozen=True)
class Member:
    """An array whose header has been read and checked against the archive."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool
    header_bytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror}. Copy it again.") from None
    except _DAMAGE as error:
        raise InvalidInput(
            f"It is truncated, damaged or not an .npz file ({str(error) or 'it ends early'}). "
            "Copy or save it again."
        ) from None


class _File(io.BufferedReader):
    """zipfile takes in the list of members with one read, which is refused if that is too long."""

    is_listing = True

    def read(self, size: int | None = -1) -> bytes:
        if self.is_listing and (size or 0) > MOST_ZIP_DIRECTORY_BYTES:
            raise InvalidInput(
                f"Its list of arrays is past the limit of {MOST_ZIP_DIRECTORY_BYTES:,} bytes. "
                "Save the matrix alone."
            )
        return super().read(size)


class Archive:
    """Takes over an open file. Errors speak of it as "it": the caller adds the name."""

    def __init__(self, raw: io.FileIO) -> None:
        with _reading(), ExitStack() as opened:
            file = opened.enter_context(_File(raw))
            self._file_bytes = os.fstat(file.fileno()).st_size
            self._zip = opened.enter_context(zipfile.ZipFile(file))
            file.is_listing = False
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.namelist()

    def member(self, name: str) -> Member:
        if name not in self:
            raise InvalidInput(f"It has no array '{name}'. Check what wrote it.")
        info = self._zip.getinfo(f"{name}.npy")
        if info.compress_type not in _GREATEST_RATIO:
            raise InvalidInput("It is compressed in a way that NumPy does not use. Save it again.")
        with _reading(), self._zip.open(info) as stream:
            shape, fortran_order, dtype, header_bytes = read_header(stream)
        member = Member(name, shape, dtype, fortran_order, header_bytes)
        if dtype.kind not in "biufcSU":
            raise InvalidInput(f"Its '{name}' holds {dtype}, which is never read. Save numbers.")
        stored = min(info.compress_size, self._file_bytes - info.header_offset)
        held = min(info.file_size, stored * _GREATEST_RATIO[info.compress_type])
        held -= member.header_bytes
        if member.size * dtype.itemsize != held:
            raise InvalidInput(
                f"The header of its '{name}' promises {member.size * dtype.itemsize} bytes, for "
                f"shape {shape}, and the file holds {held}. Copy or save it again."
            )
        return member

    def small(self, name: str) -> Any:
        """A few numbers or a word, as Python values."""
        member = self.member(name)
        # An array with no elements still makes a list for each of its rows.
        if math.prod(filter(None, member.shape)) * member.dtype.itemsize > _SMALL_BYTES:
            raise InvalidInput(f"Its '{name}' has the shape {member.shape}. Check what wrote it.")
        with _reading(), self._zip.open(f"{name}.npy") as stream:
            content = stream.read(member.header_bytes + _SMALL_BYTES)[member.header_bytes :]
            return np.frombuffer(content, member.dtype).reshape(member.shape).tolist()

    def read(self, member: Member, dtype: np.dtype[Any], staging: Staging) -> NDArray[Any]:
        """The whole array, converted to `dtype`. Its checksum is verified at the end."""
        array = staging.allocate(f"'{member.name}'", dtype, member.size)
        with _reading():
            stream = self._zip.open(f"{member.name}.npy")
            stream.read(member.header_bytes)
        with stream:
            for chunk in staging.chunks("Reading", member.size):
                count = chunk.stop - chunk.start
                with _reading():
                    content = stream.read(count * member.dtype.itemsize)
                    array[chunk] = np.frombuffer(content, member.dtype, count)
        with _reading():
            return array.reshape(member.shape, order="F" if member.fortran_order else "C")
