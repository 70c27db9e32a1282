"""Recordings: flat files, arrays, SpikeGLX, Open Ephys and SpikeInterface."""

import gzip
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anysize import InvalidInput
from anysize._tensors import to_numpy
from anysize.spikes import Probe, read_probe
from anysize.spikes._open import open_recording

DATA = np.arange(4000, dtype=np.int16).reshape(1000, 4)


def as_the_core_reads(recording):
    parts, read = recording.for_core()
    if read:
        parts = [read(index, 0, part.shape[0]) for index, part in enumerate(parts)]
    return np.vstack([to_numpy(part).view(recording.core_type) for part in parts])


def hollow(path, size):
    """A file that takes no room."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)
    return path


def line(count):
    return np.column_stack([np.zeros(count), 20 * np.arange(count)])


@given(
    dtype=st.sampled_from(["int16", "uint16", "int32", "float32", ">i2", "int8", "float64"]),
    channels=st.integers(1, 8),
    offset=st.integers(0, 9),
    lengths=st.lists(st.integers(8, 50), min_size=1, max_size=3),
)
def test_files_and_arrays_give_their_samples(tmp_path_factory, dtype, channels, offset, lengths):
    folder, random = tmp_path_factory.mktemp("flat"), np.random.default_rng(channels)
    arrays = [random.integers(0, 100, (length, channels)).astype(dtype) for length in lengths]
    files = [folder / f"{index}.dat" for index in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        file.write_bytes(b"h" * offset + array.tobytes())
        np.save(file.with_suffix(".npy"), array)

    for recording in (
        open_recording(files, rate=2e4, channels=channels, dtype=dtype, offset=offset),
        open_recording([file.with_suffix(".npy") for file in files], rate=2e4),
        open_recording(arrays, rate=2e4),
        open_recording([np.asfortranarray(array) for array in arrays], rate=2e4),
    ):
        assert np.array_equal(as_the_core_reads(recording), np.vstack(arrays))
        assert recording.probe.channels.tolist() == list(range(channels))


def test_a_file_is_mapped_and_not_copied(tmp_path):
    path = hollow(tmp_path / "day.bin", 8 * (2**31 + 5))

    (part,), read = open_recording(path, rate=3e4, channels=4).for_core()

    assert (part.shape, part.dtype, part.is_mapped, read) == ((2**31 + 5, 8), "uint8", True, None)


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        ("a.bin", {"channels": 3}, "counts that would are 1, 2, 4, 5, 8, .*channels="),
        ("a.bin", {"channels": None}, "channels="),
        ("a.bin", {"channels": 0}, "at least 1"),
        ("a.bin", {"channels": 10}, "Give probe="),
        ("a.bin", {"rate": None}, "Give rate="),
        ("a.bin", {"rate": float("nan")}, "rate= is nan"),
        ("a.bin", {"probe": line(6)}, "names channels 4, 5, but the recording has only 4"),
        ("a.bin", {"offset": 1}, "no whole number of int16"),
        ("a.bin", {"offset": 8000}, "no samples after offset="),
        ("a.bin", {"dtype": "complex64"}, "Give int16"),
        ("a.bin", {"dtype": "float"}, "Give int16"),
        ("a.bin", {"stream": "ProbeA"}, "stream= is for"),
        ("a.imec0.lf.bin", {}, "LFP"),
        ("a.ns6", {}, "SpikeInterface"),
        ("a.npy", {}, "Cannot read"),
    ],
)
def test_bad_flat_files(tmp_path, name, keywords, cause):
    DATA.tofile(tmp_path / name)

    with pytest.raises(InvalidInput, match=cause):
        open_recording(tmp_path / name, **{"rate": 3e4, "channels": 4} | keywords)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.bin", "No such file"),
        ([], "empty"),
        (None, "NoneType"),
        (DATA.T, "transpose"),
        (DATA.tolist(), "list of rows"),
        (DATA > 0, "type is bool"),
        ([DATA, DATA[:, :3]], "channel counts, 4 and 3"),
        ([DATA, DATA.astype("f4")], "types, int16 and float32"),
    ],
)
def test_bad_sources(source, cause):
    with pytest.raises(InvalidInput, match=cause):
        open_recording(source, rate=3e4)


def test_spikeinterface_recordings(tmp_path):
    core = pytest.importorskip("spikeinterface.core")
    source = core.generate_recording(num_channels=12, durations=[0.1, 0.05], seed=0)
    source = source.select_channels(source.channel_ids[[9, 2, 3, 7]])
    source.set_channel_groups([0, 0, 1, 1])
    DATA.tofile(tmp_path / "a.raw")

    recording = open_recording(source)
    on_disk = open_recording(core.read_binary(tmp_path / "a.raw", 2e4, "int16", num_channels=4))

    order = np.argsort(recording.probe.channels)
    assert np.array_equal(
        as_the_core_reads(recording), np.vstack([source.get_traces(i) for i in (0, 1)])
    )
    assert np.array_equal(recording.probe.positions[order], source.get_channel_locations())
    assert (recording.rate, recording.probe.shanks[order].tolist()) == (3e4, [0, 0, 1, 1])
    assert on_disk.files == [tmp_path / "a.raw"]


META = """fileSizeBytes=8000
imSampRate=30000.25
nSavedChans=4
snsApLfSy=3,0,1
snsSaveChanSubset=0,2:3,768
typeThis=imec
~snsGeomMap=(NP2014,4,250,70)(0:27:0:1)(1:59:15:0)(2:27:30:1)
"""


def spikeglx(folder, text=META, name="run_g0_t0.imec0.ap"):
    folder.mkdir(exist_ok=True)
    DATA.tofile(folder / f"{name}.bin")
    (folder / f"{name}.meta").write_text(text, "utf-8-sig", newline="\r\n")
    return folder / f"{name}.bin"


def test_spikeglx_by_either_file_or_its_folder(tmp_path):
    path = spikeglx(tmp_path / "imec0")
    spikeglx(tmp_path / "imec0", name="run_g0_t0.imec0.lf")

    for source in path, path.with_suffix(".meta"), tmp_path:
        recording = open_recording(source)
        assert (recording.rate, recording.probe) == (
            30000.25,
            Probe([[27, 0], [527, 30]], [0, 2], [0, 2]),
        )
        assert np.array_equal(as_the_core_reads(recording), DATA)
    assert open_recording(path, probe=line(4)).probe.channels.tolist() == [0, 1, 2]

    other = spikeglx(tmp_path / "imec1", META.replace("2:27:30", "2:27:45"), "run_g0_t0.imec1.ap")
    assert open_recording(tmp_path, stream="IMEC1").files == [other]
    for source, cause in (
        (tmp_path, "2 recordings"),
        ([path, other], "electrodes"),
        ([path, path.parent], "once"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            open_recording(source)


def test_spikeglx_maps_that_kept_unsaved_channels(tmp_path):
    path = spikeglx(tmp_path, META.replace("(1:59", "(3:0:0:1)(1:59"))

    assert open_recording(path).probe.positions.tolist() == [[27, 0], [527, 30]]


@pytest.mark.parametrize(
    ("old", "new", "keywords", "cause"),
    [
        ("=8000", "=16000", {}, "has 8,000 bytes, and .* says 16,000.*flat=True"),
        ("3,0,1", "0,3,1", {}, "LFP"),
        ("3,0,1", "4,0,1", {}, "adds up to 5"),
        ("30000.25", "30000,25", {}, "imSampRate=30000,25"),
        ("nSavedChans=4", "", {}, "no nSavedChans"),
        ("", "", {"channels": 3}, "channels= is 3, but .* has 4"),
        ("", "", {"rate": 20000}, "rate= is 20000"),
        ("", "", {"dtype": "uint16"}, "dtype= is uint16"),
    ],
)
def test_bad_spikeglx_headers(tmp_path, old, new, keywords, cause):
    path = spikeglx(tmp_path, META.replace(old, new))

    with pytest.raises(InvalidInput, match=cause):
        open_recording(path, **keywords)
    assert open_recording(path, flat=True, rate=3e4, channels=4).samples == 1000


def test_real_spikeglx_headers_read_as_probeinterface_reads_them(real_data, tmp_path):
    probeinterface = pytest.importorskip("probeinterface")
    headers = sorted((real_data / "spikes/spikeglx").iterdir())
    assert len(headers) == 14
    for header in headers:
        text = header.read_text()
        (tmp_path / header.name).write_text(text)
        size = re.search(r"fileSizeBytes=(\d+)", text)
        path = hollow(
            (tmp_path / header.name).with_suffix(".bin"), int(size[1]) if size else 99_999
        )
        if "nidq" in header.name:
            with pytest.raises(InvalidInput, match="auxiliary nidq"):
                open_recording(path)
            continue

        recording, theirs = open_recording(path), probeinterface.read_spikeglx(header)

        probe, count = recording.probe, theirs.get_contact_count()
        assert probe == read_probe(header)
        assert count - 10 <= len(probe) <= count == recording.columns - len(recording.others)
        assert abs(recording.rate - 30000) < 1
        assert not np.ptp(
            probe.positions - theirs.contact_positions[probe.channels], axis=0
        ).any(), header
        if theirs.shank_ids is not None:
            assert np.array_equal(probe.shanks, theirs.shank_ids[probe.channels].astype(int))
        path.unlink()


def open_ephys(node, streams, experiment=1):
    folder = node / f"experiment{experiment}/recording1"
    entries = []
    for name, channels in streams.items():
        hollow(folder / f"continuous/Neuropix-PXI-100.{name}/continuous.dat", 2000 * len(channels))
        entry = {
            "folder_name": f"Neuropix-PXI-100.{name}/",
            "stream_name": name,
            "sample_rate": 3e4,
        }
        entry |= {"num_channels": len(channels), "source_processor_id": 100}
        entries.append(entry | {"channels": [{"channel_name": channel} for channel in channels]})
    (folder / "structure.oebin").write_text(
        json.dumps({"GUI version": "0.6.7", "continuous": entries})
    )
    return folder


def settings_xml(*depths):
    probes = "".join(
        f'<NP_PROBE isEnabled="{int(y is not None)}"><CHANNELS CH2="0:1" CH0="0:0" CH1="0:0"/>'
        '<ELECTRODE_XPOS CH2="258" CH0="8" CH1="40"/>'
        f'<ELECTRODE_YPOS CH2="{y}" CH0="{y}" CH1="{y}"/></NP_PROBE>'
        for y in depths
    )
    streams = "".join(f'<STREAM name="{name}"/>' for name in ("ProbeA-AP", "ProbeA-LFP", "ProbeC"))
    source = f'<PROCESSOR nodeId="100">{streams}<EDITOR>{probes}</EDITOR></PROCESSOR>'
    return f"<SETTINGS>{source}</SETTINGS>"


def test_open_ephys_streams_and_their_positions(tmp_path):
    streams = {
        "ProbeA-AP": ["AP1", "AP2", "AP3", "AP_SYNC"],
        "ProbeA-LFP": ["LFP1"],
        "ProbeC": ["CH3", "CH2"],
    }
    first, second = (open_ephys(tmp_path, streams, experiment) for experiment in (1, 2))
    (tmp_path / "settings.xml").write_text(settings_xml(0, None, 100))
    (tmp_path / "settings_2.xml").write_text(settings_xml(0, None, 700))

    assert open_recording(first, stream="probea").probe == Probe(
        [[8, 0], [40, 0], [258, 0]], None, [0, 0, 1]
    )
    assert open_recording(first, stream="ProbeC").probe == Probe(
        [[258, 100], [40, 100]], None, [1, 0]
    )
    data = second / "continuous/Neuropix-PXI-100.ProbeC/continuous.dat"
    assert open_recording(data).probe.positions[0, 1] == 700
    for stream, cause in (
        (None, "2 streams. Give stream="),
        ("B", "2 streams"),
        ("Z", "no streams"),
        ("ProbeA-LFP", "LFP"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            open_recording(first, stream=stream)


@pytest.mark.parametrize("first", [0, 1])
def test_open_ephys_sites_tell_what_a_subsets_names_count_from(tmp_path, first):
    kept = range(2, 7)
    folder = open_ephys(tmp_path, {"A": [f"CH{n + first}" for n in kept]})
    header = json.loads((folder / "structure.oebin").read_text())
    for n, channel in zip(kept, header["continuous"][0]["channels"], strict=True):
        channel["channel_metadata"] = [{"name": "electrode_index", "value": [100 + n]}]
    (folder / "structure.oebin").write_text(json.dumps(header))
    tables = {
        "CHANNELS": ["0:0"] * 10,
        "ELECTRODE_XPOS": [8, 40] * 5,
        "ELECTRODE_YPOS": np.arange(10) // 2 * 15,
    }
    elements = "".join(
        f"<{tag} " + " ".join(f'CH{n}="{value}"' for n, value in enumerate(values)) + "/>"
        for tag, values in tables.items()
    )
    (tmp_path / "settings.xml").write_text(
        f'<S><PROCESSOR nodeId="100"><NP_PROBE>{elements}</NP_PROBE></PROCESSOR></S>'
    )
    expected = [[8, 15], [40, 15], [8, 30], [40, 30], [8, 45]]
    assert open_recording(folder).probe.positions.tolist() == expected


def test_open_ephys_tetrodes_without_their_auxiliary_channels(tmp_path):
    folder = open_ephys(tmp_path, {"Rhythm": ["CH1", "CH2", "A1_AUX1", "CH3", "CH4", "ADC1"]})
    assert open_recording(tmp_path).probe.channels.tolist() == [0, 1, 3, 4]

    np.save(folder / "continuous/Neuropix-PXI-100.Rhythm/sample_numbers.npy", np.arange(1200))
    with pytest.raises(InvalidInput, match=r"1,000 samples .* counts 1,200"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("name", "columns", "electrodes", "rate"),
    [("gui-0.6.7", 16, 16, 4e4), ("np1", 384, 384, 3e4), ("np2-4shank", 385, 384, 3e4)],
)
def test_real_open_ephys_headers(real_data, tmp_path, name, columns, electrodes, rate):
    (header,) = (real_data / "spikes/openephys" / name).iterdir()
    content = (
        gzip.decompress(header.read_bytes()) if header.suffix == ".gz" else header.read_bytes()
    )
    (tmp_path / "structure.oebin").write_bytes(content)
    with pytest.raises(InvalidInput, match=r"continuous\.dat.*No such file"):
        open_recording(tmp_path)
    for stream in json.loads(content)["continuous"]:
        hollow(
            tmp_path / "continuous" / stream["folder_name"] / "continuous.dat",
            2000 * stream["num_channels"],
        )

    recording = open_recording(tmp_path, probe=line(columns))

    assert (recording.samples, len(recording.probe), recording.rate) == (1000, electrodes, rate)
    with pytest.raises(InvalidInput, match=r"no positions.*settings\.xml.*probe="):
        open_recording(tmp_path)


def test_real_recordings(real_data):
    hippocampus = open_recording(real_data / "spikes/openephys/gui-0.4.5", probe=line(16))
    locust = open_recording(
        real_data / "spikes/locust/locust_trial_01.raw", probe=line(4), rate=15e3
    )

    assert (hippocampus.samples, hippocampus.rate) == (66438, 4e4)
    assert abs(as_the_core_reads(locust).mean() - 2056) < 5
