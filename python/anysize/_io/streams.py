"""The bytes of a file, whether it is plain, compressed, or a member of a zip or tar archive."""

import functools
import gzip
import importlib
import io
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from anysize._inputs import note_input
from anysize._io import archives, lz4_java
from anysize._io.blame import blamed_on, damage_means
from anysize._io.limits import GREATEST_RATIOS
from anysize._io.names import endings, is_archive, split_name

BLOCK_BYTES = 1 << 20
_DAMAGED = "its compressed data is damaged"
_PIECE_BYTES = 1 << 16
_MOST_BYTES = 2**63 - 1


class _Checked(io.RawIOBase):
    """Each library has errors of its own for damage. `at_end` verifies what lies beyond."""

    def __init__(self, stream: Any, at_end: Callable[[], object] = bool) -> None:
        self._stream, self._at_end = stream, at_end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with damage_means(_DAMAGED):
            if not (piece := self._stream.read(len(buffer))):
                self._at_end()
        buffer[: len(piece)] = piece
        return len(piece)


def _decompressor(compression: str) -> Any:
    if compression == ".bz2":
        import bz2

        return bz2.BZ2Decompressor()
    if compression == ".xz":
        import lzma

        return lzma.LZMADecompressor()
    zstd = importlib.import_module(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )
    return zstd.ZstdDecompressor()


class _Joined:
    """Streams one after another, as parallel compressors write them.

    `bz2.open` and `lzma.open` take a later one that is damaged for the end of the file.
    """

    def __init__(self, file: IO[bytes], compression: str) -> None:
        self._file, self._compression = file, compression
        self._current = _decompressor(compression)

    def _next_stream(self) -> bytes:
        """Its first bytes, after any padding."""
        rest: bytes = self._current.unused_data.lstrip(b"\0")
        while not rest and (more := self._file.read(_PIECE_BYTES)):
            rest = more.lstrip(b"\0")
        if rest:
            self._current = _decompressor(self._compression)
        return rest

    def read(self, size: int) -> bytes:
        piece = b""
        while not piece:
            packed = b""
            if self._current.eof:
                if not (packed := self._next_stream()):
                    break
            elif self._current.needs_input and not (packed := self._file.read(_PIECE_BYTES)):
                raise EOFError("its compressed data ends early")
            piece = self._current.decompress(packed, size)
        return piece


def _expanded(file: IO[bytes], compression: str) -> Any:
    if compression == ".gz":
        return gzip.GzipFile(fileobj=file)
    if compression == ".lz4":
        return io.BufferedReader(lz4_java.Reader(file))
    if not compression:
        return file
    with damage_means(_DAMAGED):
        return io.BufferedReader(_Checked(_Joined(file, compression)), _PIECE_BYTES)


@functools.lru_cache(maxsize=64)
def _member_of(file: Path, name: str | None, _version: object) -> archives.Member:
    ending, compression = endings(file)
    with file.open("rb") as stored:
        return archives.choose(file, _expanded(stored, compression), ending, name)


def _member(path: Path) -> archives.Member | None:
    """Finding one in a compressed tar takes a pass, so the answer is kept."""
    file, name = split_name(path)
    if not is_archive(file):
        return None
    with blamed_on(path):
        state = file.stat()
        return _member_of(file, name, (state.st_ino, state.st_size, state.st_ctime_ns))


def content_name(path: Path) -> Path:
    """The name that tells the format: an archive's member's, or else the file's."""
    file = split_name(path)[0]
    if (member := _member(path)) is None:
        return file
    inner = archives.own_name(file, member)
    if endings(inner)[0] or endings(file)[0] != ".zip":
        return inner
    return Path(inner.name + Path(file.stem).suffix)  # as in x.csv.zip, whose member is "-"


def is_plain(path: Path) -> bool:
    """Whether its bytes can be used where they lie."""
    file = split_name(path)[0]
    return not (is_archive(file) or endings(file)[1])


def bytes_at_most(path: Path) -> int:
    """The most that the file can expand to."""
    file = split_name(path)[0]
    if not file.is_file():
        return _MOST_BYTES
    size = file.stat().st_size * GREATEST_RATIOS[endings(file)[1]]
    if member := _member(path):
        size = min(member.size, size * member.greatest_ratio)
        size *= GREATEST_RATIOS[endings(archives.own_name(file, member))[1]]
    return min(size, _MOST_BYTES)


def require_room_for(path: Path, size: int) -> None:
    """Refuses a header that promises more bytes than the file could expand to."""
    if size > (most := bytes_at_most(path)):
        raise EOFError(f"its header needs {size:,} bytes, and it holds at most {most:,}")


def _open(path: Path, opened: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """The file as it is stored, and its content."""
    file, member = split_name(path)[0], _member(path)
    stored = opened.enter_context(file.open("rb"))
    ending, compression = endings(file)
    stream = _expanded(stored, compression)
    if member:
        inner, at_end = opened.enter_context(archives.opened(stream, ending, member))
        stream = io.BufferedReader(_Checked(inner, at_end), _PIECE_BYTES)
        stream = _expanded(stream, endings(archives.own_name(file, member))[1])
    return stored, stream


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    with blamed_on(path), ExitStack() as opened:
        yield _open(path, opened)[1]


class Feed:
    """A file's content for the library's readers: see bindings/inputs.cpp."""

    def __init__(self, path: Path) -> None:
        self._path, opened = path, ExitStack()
        weakref.finalize(self, opened.close)
        with blamed_on(path):
            self._stored, self._stream = _open(path, opened)
            self.file_bytes = split_name(path)[0].stat().st_size
            self.bytes_at_most = bytes_at_most(path)
        self.file_bytes_read = 0

    def read(self, size: int) -> bytes:
        try:
            piece = self._stream.read(size)
        except Exception:
            with blamed_on(self._path):
                raise
        if self.file_bytes:
            self.file_bytes_read = max(self.file_bytes_read, self._stored.tell())
        return piece


def feed(path: Path) -> Feed | None:
    """None for a plain or gzipped file, which the library reads itself."""
    file = split_name(path)[0]
    if is_archive(file) or endings(file)[1] not in ("", ".gz"):
        return Feed(path)
    note_input(path)
    return None


def compressed(compression: str, block: bytes) -> bytes:
    """One piece of a stream, of at most `BLOCK_BYTES`. An empty block ends the stream."""
    if compression == ".gz":
        return gzip.compress(block, compresslevel=1, mtime=0)
    return lz4_java.packed(block) if compression == ".lz4" else block
