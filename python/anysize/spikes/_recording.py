"""A recording as the sorter takes it: arrays of [sample, channel] that follow one another."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._io.blame import blamed_on
from anysize._tensors import from_numpy
from anysize.spikes._probe import Probe, listed

_OWN_TYPES = ("int16", "uint16", "int32", "float32")
_MOST_CHANNELS = 1 << 16
_COUNTS_SHOWN = 16


@dataclasses.dataclass
class Recording:
    """`parts` have a shape and a dtype, and their slices are arrays."""

    parts: list[Any]
    format: str
    rate: float | None = None
    probe: Probe | None = None
    # Why the headers gave no probe.
    no_probe: str = ""
    # Columns that no electrode feeds, such as sync channels.
    others: tuple[int, ...] = ()
    # The files that hold the parts, each after `offset` bytes, and the headers that were read.
    files: list[Path] = dataclasses.field(default_factory=list)
    offset: int = 0
    headers: list[Path] = dataclasses.field(default_factory=list)
    # The part of a sample by which each column is digitised late, if the recording says.
    sample_shifts: NDArray[Any] | None = None
    # Whether it is a copy in which those may have been undone.
    may_be_aligned: bool = False
    # Each column's group from 0, if there are several.
    groups: NDArray[Any] | None = None
    # What SpikeInterface calls each column.
    channel_ids: list[Any] = dataclasses.field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(part.shape[0] for part in self.parts)

    @property
    def columns(self) -> int:
        return int(self.parts[0].shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.parts[0].dtype
        return dtype

    @property
    def core_type(self) -> np.dtype[Any]:
        if self.dtype.name in _OWN_TYPES:
            return np.dtype(self.dtype.name)
        return np.dtype(np.int16 if self.dtype.itemsize == 1 else np.float32)

    def _in_place(self, part: Any) -> bool:
        usable = isinstance(part, np.ndarray) and part.flags.c_contiguous and part.flags.aligned
        return bool(usable and part.dtype == self.core_type)

    def rows(self, part: int, begin: int, end: int) -> NDArray[np.uint8]:
        """The bytes of some samples, in `core_type`."""
        rows = np.require(self.parts[part][begin:end], self.core_type, ["C", "A", "E"])
        if rows.shape != (end - begin, self.columns):
            raise InvalidInput(
                f"The recording gave the shape {rows.shape} for samples {begin} to {end} of its "
                f"{self.columns} channels."
            )
        return rows.view(np.uint8)

    def _read(self, part: int, begin: int, end: int) -> _core.Tensor:
        return from_numpy(self.rows(part, begin, end))

    def for_core(self) -> tuple[list[_core.Tensor], Any]:
        """The parts as bytes. If they must be converted, their shapes and a function that reads."""
        if all(map(self._in_place, self.parts)):
            return [from_numpy(part.view(np.uint8)) for part in self.parts], None
        width = self.columns * self.core_type.itemsize
        return [_core.Tensor.unread("uint8", (p.shape[0], width)) for p in self.parts], self._read


def _counts_that_divide(values: int) -> list[int]:
    return list((np.flatnonzero(values % np.arange(1, _MOST_CHANNELS + 1) == 0) + 1).tolist())


def file_size(path: Path) -> int:
    with blamed_on(path):
        size = path.stat().st_size
    if not path.is_file():
        raise InvalidInput(f"'{path}' is not a regular file. Save the recording in one.")
    return size


def map_samples(
    path: Path,
    channels: int,
    dtype: np.dtype[Any],
    offset: int,
    *,
    source: str,
    advice: str,
    unfinished: bool = False,
) -> NDArray[Any]:
    """`source` says where `channels` is from. An `unfinished` file may stop inside a sample."""
    size = file_size(path) - offset
    samples, rest = divmod(size, channels * dtype.itemsize)
    after = f" after --offset {offset}" * bool(offset)
    if size <= 0 or (unfinished and not samples):
        raise InvalidInput(f"'{path}' has no samples{after}.")
    if size % dtype.itemsize and not unfinished:
        raise InvalidInput(
            f"'{path}' has {size:,} bytes{after}, which is no whole number of {dtype} values. "
            f"{advice}"
        )
    if rest and not unfinished:
        counts = _counts_that_divide(size // dtype.itemsize)
        nearest = sorted(counts, key=lambda count: abs(math.log(count / channels)))[:_COUNTS_SHOWN]
        raise InvalidInput(
            f"'{path}' has {size:,} bytes{after}, which {channels} channels of {dtype} ({source}) "
            f"do not divide. The nearest counts that would are "
            f"{listed(sorted(nearest), _COUNTS_SHOWN)}. {advice}"
        )
    with blamed_on(path):
        return np.memmap(path, dtype, "r", offset, (samples, channels))


def joined(recordings: list[Recording]) -> Recording:
    first = recordings[0]
    for number, other in enumerate(recordings[1:], 2):
        rates = first.rate or 0, other.rate or 0
        shifts = np.array(first.sample_shifts), np.array(other.sample_shifts)
        differences = {
            f"formats, {first.format} and {other.format}": first.format != other.format,
            f"channel counts, {first.columns} and {other.columns}": first.columns != other.columns,
            f"types, {first.dtype} and {other.dtype}": first.dtype != other.dtype,
            f"rates, {rates[0]:g} and {rates[1]:g} Hz": not math.isclose(*rates, rel_tol=1e-4),
            "electrodes": first.probe != other.probe or first.others != other.others,
            "shifts between their channels' samples": not np.array_equal(*shifts),
        }
        if causes := [cause for cause, differs in differences.items() if differs]:
            names = f"Recordings 1 and {number}"
            if first.files and other.files:
                names = f"'{first.files[0]}' and '{other.files[0]}'"
            raise InvalidInput(f"{names} have different {causes[0]}. Sort them one at a time.")
    on_disk = all(r.files and r.offset == first.offset for r in recordings)
    return dataclasses.replace(
        first,
        parts=[part for r in recordings for part in r.parts],
        files=[file for r in recordings for file in r.files] if on_disk else [],
        headers=[file for r in recordings for file in r.headers],
    )
