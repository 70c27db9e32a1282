"""What the engines' readers share: errors, and scratch space."""

import errno
import functools
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from anysize._core import format_size
from anysize._errors import DoesNotFit, Error, InvalidInput
from anysize._inputs import note_input
from anysize._job import Job
from anysize._outputs import nearest_existing

HDF5_ENDINGS = (".h5", ".hdf5", ".hdf")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turns what readers raise on a missing or damaged file into `InvalidInput`."""
    try:
        note_input(path)
        yield
    except Error:
        raise
    except EOFError as error:
        raise InvalidInput(f"'{path}' is truncated: {error}. Copy or write it again.") from None
    except (OSError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"Cannot read '{path}': {cause}.") from None


@contextmanager
def damage_means(cause: str) -> Iterator[None]:
    """For other packages' parsers, which raise errors of any type for a damaged file."""
    try:
        yield
    except (Error, EOFError, OSError, ValueError):
        raise
    except Exception as error:
        raise ValueError(f"{cause} ({str(error) or type(error).__name__})") from None


class Spool:
    """Elements that arrive in order: in RAM while they are few, then in a scratch file."""

    _RAM_SHARE = 8
    _MOST_RAM_BYTES = 1 << 30

    def __init__(self, job: Job, dtype: np.dtype[Any]) -> None:
        self._job, self._dtype = job, dtype
        self._room = self._MOST_RAM_BYTES
        if job.host_memory is not None:
            self._room = job.host_memory // self._RAM_SHARE
        self._file: IO[bytes] = io.BytesIO()
        self.size = 0

    def require_room(self, size: int) -> None:
        """Refuses at once what would fill the scratch folder's disk."""
        folder = self._job.scratch or Path(tempfile.gettempdir())
        nearest = nearest_existing(folder)
        if size > max(self._room, free := shutil.disk_usage(nearest).free):
            raise DoesNotFit(
                f"Too little disk: the decoded input needs {format_size(size)}, and '{folder}' "
                f"has {format_size(free)} free. Point --scratch at another disk.",
                size,
            )

    def append(self, block: NDArray[Any]) -> None:
        self.size += block.size
        needed = self.size * self._dtype.itemsize
        try:
            if isinstance(self._file, io.BytesIO) and needed > self._room:
                if self._job.scratch:
                    self._job.scratch.mkdir(parents=True, exist_ok=True)
                kept = self._file.getbuffer()
                self._file = tempfile.TemporaryFile(dir=self._job.scratch)  # noqa: SIM115
                self._file.write(kept)
            self._file.write(np.ascontiguousarray(block, self._dtype).ravel().view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            advice = "Point --scratch at another disk."
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                text = f"Too little disk: the decoded input needs over {format_size(needed)}."
                raise DoesNotFit(f"{text} {advice}", needed) from None
            raise InvalidInput(f"Cannot use the scratch folder: {error}. {advice}") from None

    @functools.cached_property
    def elements(self) -> NDArray[Any]:
        """All of them. No more can be appended after this."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), self._dtype)
        with self._file:
            return np.memmap(self._file, self._dtype, "r+", shape=self.size)
