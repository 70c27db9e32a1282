"""NumPy's `.npz` archives, read in chunks. Only numbers and short text are read, never pickles."""

import dataclasses
import functools
import io
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._host import CHUNK, Staging
from anysize._io.blame import blamed_on, speaking_of
from anysize._io.contents import Dense, Entry, Unknown
from anysize._io.limits import (
    GREATEST_DEFLATE_RATIO,
    MOST_OBJECTS,
    MOST_ZIP_DIRECTORY_BYTES,
    require_at_most,
)
from anysize._io.npy import Header, read_header
from anysize._io.spool import spooled
from anysize._io.streams import BLOCK_BYTES
from anysize._job import Job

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
        return f"{name}.npy" in self._zip.NameToInfo

    @property
    def names(self) -> list[str]:
        return [name[:-4] for name in self._zip.namelist() if name.endswith(".npy")]

    @property
    def is_sparse(self) -> bool:
        """Whether SciPy's `save_npz` may have written it."""
        return all(name in self for name in ("format", "shape", "data"))

    def header(self, name: str) -> Header:
        if name not in self:
            raise InvalidInput(f"It has no array '{name}'. Check what wrote it.")
        info = self._zip.getinfo(f"{name}.npy")
        if info.compress_type not in _GREATEST_RATIO:
            raise InvalidInput("It is compressed in a way that NumPy does not use. Save it again.")
        with _reading(), self._zip.open(info) as stream:
            return read_header(stream)

    def member(self, name: str) -> Member:
        shape, fortran_order, dtype, header_bytes = self.header(name)
        info = self._zip.getinfo(f"{name}.npy")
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

    def pieces(self, member: Member, step: int) -> Iterator[NDArray[Any]]:
        """Its elements as they are stored. Its checksum is verified with the last."""
        with _reading(), self._zip.open(f"{member.name}.npy") as stream:
            stream.read(member.header_bytes)
            for first in range(0, member.size, step):
                count = min(step, member.size - first)
                yield np.frombuffer(stream.read(count * member.dtype.itemsize), member.dtype, count)

    def read(self, member: Member, dtype: np.dtype[Any], staging: Staging) -> NDArray[Any]:
        """The whole array, converted to `dtype`."""
        array = staging.allocate(f"'{member.name}'", dtype, member.size)
        chunks = staging.chunks("Reading", member.size)
        for chunk, piece in zip(chunks, self.pieces(member, CHUNK), strict=True):
            array[chunk] = piece
        with _reading():
            return array.reshape(member.shape, order="F" if member.fortran_order else "C")


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    with blamed_on(path):
        file = io.FileIO(path)
    with speaking_of(path), closing(Archive(file)) as archive:
        yield archive


def _load(path: Path, member: Member, job: Job, dtype: np.dtype[Any]) -> NDArray[Any]:
    with opened(path) as archive:
        pieces = archive.pieces(member, BLOCK_BYTES // member.dtype.itemsize)
        elements = spooled(job, (member.size,), dtype, pieces)
    return elements.reshape(member.shape, order="F" if member.fortran_order else "C")


def contents(path: Path) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    with blamed_on(path), opened(path) as archive:
        require_at_most(len(archive.names), MOST_OBJECTS, "arrays")
        for name in archive.names:
            dtype = archive.header(name).dtype
            if dtype.kind in "biufc":
                member = archive.member(name)
                found[name] = Dense(member.shape, dtype, functools.partial(_load, path, member))
            elif dtype.kind in "OV":
                found[name] = Unknown("pickled objects" if dtype.hasobject else "a list of records")
    return found
