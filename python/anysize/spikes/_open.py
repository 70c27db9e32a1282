"""From what the caller names to one recording, with its rate and its probe."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from anysize._checks import to_natural, to_real
from anysize._errors import InvalidInput
from anysize._io.names import ARCHIVE_ENDINGS, COMPRESSIONS, CONTAINER_ENDINGS
from anysize._io.npy import map_npy
from anysize._job import is_path, to_path
from anysize.spikes import _libraries, _openephys, _spikeglx
from anysize.spikes._plausible import check_reading
from anysize.spikes._probe import MOST_UNPLACED, Probe, listed, unplaced
from anysize.spikes._probe_files import to_probe
from anysize.spikes._recording import Recording, file_size, joined, map_samples

_OTHER_FORMATS = (
    *(".continuous", ".csv", ".json", ".mda", ".ncs", ".ns5", ".ns6", ".pl2"),
    *(".plx", ".prb", ".rec", ".txt", ".wav"),
    *(ARCHIVE_ENDINGS + COMPRESSIONS + CONTAINER_ENDINGS),
)
# From an Open Ephys session down to a recording, or from a SpikeGLX run down to a probe.
_FOLDER_DEPTH = 4
# A rate that is given may refine a header's by this much, as a calibration does.
_RATE_TOLERANCE = 0.01


@dataclasses.dataclass(frozen=True)
class _Given:
    channels: int | None
    dtype: np.dtype[Any] | None
    offset: int
    stream: str | None
    flat: bool
    probe: Probe | None


def _to_dtype(value: Any, name: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(value.lower() if isinstance(value, str) and len(value) > 3 else value)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    # C and NumPy disagree about what these mean.
    if dtype.kind not in "iuf" or str(value).lower() in ("int", "uint", "float"):
        raise InvalidInput(f"{name} is {value}. Give int16, uint16, int32 or float32.")
    return dtype


def _flat(path: Path, given: _Given) -> Recording:
    file_size(path)
    if not given.flat and re.search(r"\.(lf|lfp)(\.bin)?$", path.name, re.I):
        raise InvalidInput(
            f"By its name '{path}' is an LFP stream, which has no spikes. Give the spike band's "
            "file, or --flat to read it all the same."
        )
    if not given.flat and path.suffix.lower() in _OTHER_FORMATS:
        raise InvalidInput(
            f"A {path.suffix} file such as '{path}' is not read as a recording. Convert it to flat "
            "binary, or open it with SpikeInterface and pass that to anysize.spikes.sort. If it "
            "is flat binary, give --flat."
        )
    channels = given.channels or (given.probe and given.probe.columns)
    if not channels:
        raise InvalidInput(f"'{path}' has no header. Give --channels or --probe.")
    source = "from --channels" if given.channels else "from the probe"
    advice = "Set --channels, with any sync channels, and check --dtype and --offset."
    dtype = np.dtype("<i2") if given.dtype is None else given.dtype
    part = map_samples(path, channels, dtype, given.offset, source=source, advice=advice)
    if not given.flat:
        check_reading(path, part, bool(given.channels))
    return Recording([part], "flat binary", files=[path], offset=given.offset)


def _within(folder: Path, stream: str | None) -> Path:
    """The one recording below a folder."""
    if (folder / "continuous.dat").exists():
        return folder / "continuous.dat"
    names = _openephys.HEADER, "*.ap.meta"
    patterns = ["*/" * depth + name for depth in range(_FOLDER_DEPTH) for name in names]
    found = sorted(path for pattern in patterns for path in folder.glob(pattern))
    found = [path for path in found if not path.name.startswith(".")]
    if stream is not None:
        found = [p for p in found if p.suffix != ".meta" or stream.lower() in p.name.lower()]
    if not found:
        raise InvalidInput(
            f"The folder '{folder}' has no {_openephys.HEADER} and no .ap.meta file"
            f"{f' for --stream {stream}' * bool(stream)}. Name the recording's file."
        )
    if len(found) > 1:
        raise InvalidInput(
            f"The folder '{folder}' has {len(found)} recordings: "
            f"{listed(path.relative_to(folder) for path in found)}. Name those to sort, in order."
        )
    return found[0]


def _from_path(path: Path, given: _Given) -> Recording:
    if given.flat:
        return _flat(path, given)
    if path.is_dir() and path.suffix.lower() != ".zarr":
        path = _within(path, given.stream)
    if path.suffix.lower() == ".meta" and not _spikeglx.beside(path, ".bin").exists():
        path = compressed if (compressed := path.with_suffix(".cbin")).exists() else path
    if (ending := path.suffix.lower()) in _libraries.FORMATS:
        return _libraries.read(path, given.stream, given.probe is None)
    if ending == ".oebin":
        return _openephys.read(path, given.stream)
    if ending == ".meta":
        return _spikeglx.read(path, _spikeglx.beside(path, ".bin"))
    if ending == ".bin" and (meta := _spikeglx.beside(path, ".meta")).exists():
        return _spikeglx.read(meta, path)
    folder = path.absolute().parent
    if (
        path.name == "continuous.dat"
        and (header := folder.parent.parent / _openephys.HEADER).exists()
    ):
        return _openephys.read(header, folder.name)
    if ending == ".npy":
        array = map_npy(path)
        files = [path] if array.flags.c_contiguous else []
        recording = _from_array(array)
        return dataclasses.replace(recording, files=files, offset=array.offset, headers=[path])
    return _flat(path, given)


def _from_array(array: Any) -> Recording:
    """NumPy's, or one that gives them when it is sliced, such as HDF5's or Zarr's."""
    try:
        first = array[:1]
    except (TypeError, LookupError):
        first = None
    if not isinstance(first, np.ndarray) or isinstance(first, np.ma.MaskedArray):
        raise InvalidInput(
            f"The recording is a {type(array).__name__}. Give a path, a NumPy array of [sample, "
            "channel], a SpikeInterface recording, or a list of those."
        )
    _to_dtype(array.dtype, "The recording's type")
    array = array[:, None] if isinstance(array, np.ndarray) and array.ndim == 1 else array
    if len(array.shape) != 2 or not array.shape[0] >= array.shape[1] > 0:
        raise InvalidInput(
            f"The recording has the shape {array.shape}. Give [sample, channel], with more samples "
            "than channels; transpose it if it is the other way round."
        )
    return Recording([array], "array")


def _agree(recording: Recording, given: _Given, rate: float | None) -> None:
    """What is given must not contradict what the recording says of itself."""
    header = f"'{recording.headers[0]}'" if recording.headers else "the recording"
    advice = "Leave it out" + ", or give --flat to ignore the header" * bool(recording.headers)
    claims = {
        "channels": (given.channels, recording.columns),
        "dtype": (given.dtype, recording.dtype),
        "offset": (given.offset or None, recording.offset),
    }
    if rate and recording.rate and not math.isclose(rate, recording.rate, rel_tol=_RATE_TOLERANCE):
        claims["rate"] = rate, recording.rate  # type: ignore[assignment]
    for flag, (value, actual) in claims.items():
        if value is not None and value != actual:
            raise InvalidInput(f"--{flag} is {value}, but {header} has {actual}. {advice}.")
    if given.stream is not None and not recording.headers:
        raise InvalidInput("--stream is for Open Ephys and SpikeGLX folders. Leave it out.")


def _placed(recording: Recording, probe: Probe | None) -> Probe:
    probe = probe or recording.probe
    if probe is None:
        columns = np.setdiff1d(range(recording.columns), recording.others)
        if len(columns) > MOST_UNPLACED:
            cause = f": {recording.no_probe}" * bool(recording.no_probe)
            raise InvalidInput(
                f"Where the {len(columns)} channels lie is unknown{cause}. Give --probe. Only "
                f"{MOST_UNPLACED} channels or fewer can do without, as one group."
            )
        groups = None if recording.groups is None else recording.groups[columns]
        probe = Probe(unplaced(len(columns)), columns, groups)
    if len(missing := np.sort(probe.channels[probe.channels >= recording.columns])):
        raise InvalidInput(
            f"The probe names channels {listed(missing)}, but the recording has only "
            f"{recording.columns}, counted from 0. Check --probe and --channels."
        )
    probe = probe.subset(~np.isin(probe.channels, recording.others))
    # What the recording says of its converters holds, whichever file gives the positions.
    shifts, own = recording.sample_shifts, recording.probe
    if shifts is None and own is not None and own.sample_shifts is not None:
        shifts = np.zeros(recording.columns)
        shifts[own.channels] = own.sample_shifts
    if shifts is not None:
        probe.sample_shifts = shifts[probe.channels].astype(np.float32)
    return probe


def open_recording(
    source: Any,
    *,
    probe: Any = None,
    rate: float | None = None,
    channels: int | None = None,
    dtype: Any = None,
    offset: int = 0,
    stream: str | None = None,
    flat: bool = False,
) -> Recording:
    """Maps the samples and reads the headers. The result has a rate and a probe."""
    if channels is not None and not to_natural(channels, "--channels", 2**31 - 1):
        raise InvalidInput("--channels is 0. Give at least 1.")
    if rate is not None and not 0 < (rate := to_real(rate, "--rate")) < math.inf:
        raise InvalidInput(f"--rate is {rate:g}. Give the samples in a second, such as 30000.")
    given = _Given(
        None if channels is None else int(channels),
        None if dtype is None else _to_dtype(dtype, "--dtype"),
        to_natural(offset, "--offset"),
        None if stream is None else str(stream),
        bool(flat),
        None if probe is None else to_probe(probe),
    )
    recordings = []
    named: dict[Path, Path] = {}
    for item in source if isinstance(source, list | tuple) else [source]:
        if is_path(item):
            recordings.append(_from_path(path := to_path(item, "The recording"), given))
            for file in recordings[-1].files:
                if (first := named.setdefault(file.resolve(), path)) != path:
                    raise InvalidInput(f"'{first}' and '{path}' are one recording. Name it once.")
        elif hasattr(item, "get_traces"):
            _to_dtype(item.get_dtype(), "The recording's type")
            recordings.append(_libraries.from_spikeinterface(item, given.probe is None))
        elif isinstance(source, list | tuple) and np.ndim(item) == 1:
            raise InvalidInput("The recording is a list of rows. Make it one NumPy array.")
        else:
            recordings.append(_from_array(item))
        _agree(recordings[-1], given, rate)
    if not recordings:
        raise InvalidInput("The list of recordings is empty. Give at least one.")
    recording = joined(recordings)
    if not (rate := rate or recording.rate):
        raise InvalidInput("The recording has no header to give its sampling rate. Give --rate.")
    return dataclasses.replace(recording, rate=rate, probe=_placed(recording, given.probe))
