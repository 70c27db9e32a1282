"""The member of a zip or tar archive that is meant. None is ever written to the disk."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from anysize._errors import InvalidInput
from anysize._io.blame import damage_means
from anysize._io.limits import (
    GREATEST_RATIOS,
    MOST_OBJECTS,
    MOST_ZIP_DIRECTORY_BYTES,
    require_at_most,
)

_DAMAGED = "it is truncated, damaged or not such an archive"
_PIECE_BYTES = 1 << 18
_ZIP_METHODS = {0: "", 8: ".gz", 12: ".bz2", 14: ".xz", 93: ".zst"}
_SUITESPARSE_ENDINGS = (".mtx", ".rb")


class Member(NamedTuple):
    name: str
    size: int
    # Of its bytes, in a tar.
    offset: int = 0
    greatest_ratio: int = 1


class _Metered:
    """zipfile and tarfile take in a list of members, or a member's header, whatever its size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.taken = file, 0
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        self.taken += max(size, 0)
        require_at_most(self.taken, MOST_ZIP_DIRECTORY_BYTES, "bytes in its list of members")
        return self._file.read(size)


class _Forwards:
    """A stream that seeks by reading."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position = stream, 0

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        piece = self._stream.read(size)
        self._position += len(piece)
        return piece

    def seek(self, position: int) -> None:
        while self._position < position:
            if not self.read(min(position - self._position, _PIECE_BYTES)):
                raise EOFError("it ends inside a member")


def _in_zip(file: Any) -> Iterator[Member]:
    import zipfile

    metered: Any = _Metered(file)
    for info in zipfile.ZipFile(metered).infolist():
        if not info.is_dir():
            ratio = GREATEST_RATIOS[_ZIP_METHODS.get(info.compress_type, ".bz2")]
            yield Member(info.filename, info.file_size, greatest_ratio=ratio)


def _in_tar(stream: Any) -> Iterator[Member]:
    import tarfile

    forwards: Any = _Forwards(stream)
    metered: Any = _Metered(forwards)
    for count, info in enumerate(tarfile.TarFile(fileobj=metered), 1):
        require_at_most(count, MOST_OBJECTS, "members")
        metered.taken -= min(metered.taken, 4 * tarfile.BLOCKSIZE)
        if info.issparse():
            raise ValueError(f"'{info.name}' is stored with holes. Unpack it first")
        if info.isfile():
            yield Member(info.name.removeprefix("./"), info.size, info.offset_data)


def _is_the_data(name: PurePosixPath) -> bool:
    """The SuiteSparse collection has NAME/NAME.mtx or .rb, and KONECT has NAME/out.NAME."""
    folder = name.parent.name
    is_suitesparse = name.stem == folder and name.suffix in _SUITESPARSE_ENDINGS
    return is_suitesparse or name.name == f"out.{folder}"


def own_name(path: Path, member: Member) -> Path:
    """What tells the member's format. pandas calls the member of x.csv.tar.gz just that."""
    name = Path(member.name)
    return Path(name.name.rpartition(".tar")[0] or name) if name.name == path.name else name


def choose(path: Path, stream: IO[bytes], ending: str, name: str | None) -> Member:
    """The named member, else the one that a collection defines as the data, else the only one."""
    members, defined = [], []
    with damage_means(_DAMAGED):
        for member in (_in_zip if ending == ".zip" else _in_tar)(stream):
            inner = PurePosixPath(member.name)
            if member.name == name:
                return member
            if name is None and _is_the_data(inner):
                # With the archive's own name, it is known without expanding all that follows.
                if path.name.startswith(f"{inner.parent.name}.t"):
                    return member
                defined.append(member)
            if not inner.name.startswith("."):  # as macOS adds
                members.append(member)
    named = [member for member in members if PurePosixPath(member.name).name == name]
    if len(found := named if name else defined or members) == 1:
        return found[0]
    if not members:
        raise InvalidInput(f"'{path}' holds no file. Copy or write it again.")
    missing = "" if name is None else f" no single '{name}', but"
    listing = ", ".join(f"'{member.name}'" for member in members[:20])
    raise InvalidInput(f"'{path}' holds{missing} {listing}. Name one as '{path}:NAME'.")


class _Part:
    """The next `size` bytes of a stream."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._left = stream, size

    def read(self, size: int) -> bytes:
        size = min(size, self._left)
        self._left -= size
        if len(piece := self._stream.read(size)) < size:
            raise EOFError("it ends inside a member")
        return piece


def _drain(stream: IO[bytes]) -> None:
    while stream.read(_PIECE_BYTES):
        pass


@contextmanager
def opened(
    stream: IO[bytes], ending: str, member: Member
) -> Iterator[tuple[Any, Callable[[], object]]]:
    """The member's bytes, and what to call after them so that the checksum is verified."""
    if ending != ".zip":
        _Forwards(stream).seek(member.offset)
        yield _Part(stream, member.size), functools.partial(_drain, stream)
        return
    import zipfile

    with damage_means(_DAMAGED):
        archive = zipfile.ZipFile(stream)
        if archive.getinfo(member.name).flag_bits & 1:
            raise ValueError("it is encrypted. Unpack it first")
        inner = archive.open(member.name)
    with archive, inner:
        yield inner, bool
