"""`anysize spikes sort` and `spikes.sort`: what they pass to the sorter, and give back."""

import collections
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import anysize
from anysize import InvalidInput, _core, spikes
from anysize._demo.spikes import _simulate

RATE = 30_000


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Six units on 16 channels, for 15 seconds."""
    folder = tmp_path_factory.mktemp("sample")
    for name, content in _simulate()[0].items():
        (folder / name).write_bytes(content)
    return folder / "recording.bin", folder / "probe.json"


@pytest.fixture(scope="module")
def first(sample, tmp_path_factory):
    return spikes.sort(*sample, rate=RATE, out=tmp_path_factory.mktemp("first"), device="cpu")


@pytest.fixture
def sort(cli, sample, tmp_path):
    words = "spikes", "sort", sample[0], "--probe", sample[1], "--rate", RATE, "--device", "cpu"
    return lambda *more: cli(*words, "-o", tmp_path / "phy", *more)


def test_the_command_writes_what_the_function_gives(sort, first, tmp_path):
    done = sort("--json")

    assert done.code == 0, done.err
    assert (done.json["counts"]["units"], done.json["counts"]["spikes"]) == (6, len(first.times))
    assert "writing" in done.json["stage_seconds"]
    for path in first.folder.glob("[!.]*"):
        assert path.read_bytes() == (tmp_path / "phy" / path.name).read_bytes(), path.name
    assert np.array_equal(np.load(first.folder / "spike_times.npy"), first.times)


def test_phylib_and_spikeinterface_load_a_real_sort(first, tmp_path):
    phy = pytest.importorskip("phylib.io.model")
    extractors = pytest.importorskip("spikeinterface.extractors")
    folder = shutil.copytree(first.folder, tmp_path / "phy")

    model = phy.load_model(folder / "params.py")

    assert extractors.read_phy(folder).get_num_units() == model.n_templates == 6
    for unit in range(6):
        template = model.get_template(unit)
        snippets = model.get_waveforms(model.get_cluster_spikes(unit), template.channel_ids)
        # Phy centres a snippet on the spike's time, and a template peaks before its middle.
        at_spike, peak = snippets[:, 30].mean(axis=0), template.template[:, 0].argmin()
        np.testing.assert_allclose(template.template[peak], at_spike, atol=-0.3 * at_spike.min())


def test_arrays_and_spikeinterface_give_the_files_result(sample, first, tmp_path, monkeypatch):
    core = pytest.importorskip("spikeinterface.core")
    monkeypatch.chdir(tmp_path)
    data = np.fromfile(sample[0], np.int16).reshape(-1, 16)
    halves = np.split(data, [200_001])

    for source in halves, np.asfortranarray(data, ">i2"), core.NumpyRecording(halves, RATE):
        result = spikes.sort(source, sample[1], rate=RATE, device="cpu")
        assert np.array_equal(result.times, first.times)
        assert np.array_equal(result.labels, first.labels)
    assert not list(tmp_path.iterdir())


class Unreadable:
    shape, dtype = (10**8, 4), np.dtype(np.int16)

    def __getitem__(self, rows):
        if rows.stop > 1:
            raise LookupError("unreadable")
        return np.zeros((1, 4), self.dtype)


def test_a_plan_reads_nothing_and_a_readers_error_reaches_the_caller():
    assert anysize.plan(spikes.sort, Unreadable(), rate=RATE, like="rtx2070").stages

    with pytest.raises(LookupError, match="unreadable"):
        spikes.sort(Unreadable(), rate=RATE, end=5)


def test_the_plan_shows_stages_and_assumptions_and_writes_nothing(sort, tmp_path):
    plan, text = sort("--plan", "--json").json, sort("--plan", "--save-preprocessed").out

    assert all(stage["name"] in text for stage in plan["stages"])
    assert f"{plan['counts']['assumed_units']:,} units and " in text
    assert not list(tmp_path.iterdir())


def test_settings_take_effect_and_are_saved(sort, tmp_path):
    (tmp_path / "laser.csv").write_text("start;end\n8;8,5\n")
    words = "--start 2 --end 12 --bad-channels 3 --drift Non-Rigid --waveform-ms 3 --reference NONE"

    done = sort(
        *words.split(),
        "--exclude",
        "4-5",
        "--exclude",
        tmp_path / "laser.csv",
        "--save-preprocessed",
    )

    assert done.code == 0, done.err
    assert "excluded 3" in done.out
    out = tmp_path / "phy"
    summary = json.loads((out / "sorting.json").read_text())
    used = summary["settings"]
    assert (used["exclude"], used["drift"], used["start"]) == ([[4, 5], [8, 8.5]], "nonrigid", 2)
    assert used["match_threshold"] == _core.SpikesSettings().match_threshold
    assert not summary["referenced"]
    counts, _ = np.histogram(np.load(out / "spike_times.npy") / RATE, [0, 2, 4, 5, 8, 8.5, 12, 15])
    assert (counts > 0).tolist() == [False, True, False, True, False, True, False]
    assert 3 not in np.load(out / "channel_map.npy")
    assert np.load(out / "templates.npy").shape[1:] == (91, 15)
    whitened = np.load(out / "preprocessed.npy")
    assert whitened.shape == (10 * RATE, 16)
    assert 0.7 < whitened[:RATE, 0].std() < 1.5
    assert not whitened[2 * RATE + 500 : 3 * RATE - 500].any()

    assert sort("--end", 3).code == 0
    assert not (out / "preprocessed.npy").exists()


def test_given_templates_keep_their_numbers(sample, first, tmp_path):
    for name in "channel_map.npy", "whitening_mat_inv.npy":
        shutil.copy(first.folder / name, tmp_path)
    templates = np.load(first.folder / "templates.npy")[::-1]
    np.save(tmp_path / "templates.npy", np.concatenate([templates, 0 * templates[:1]]))

    for given in tmp_path / "templates.npy", templates:
        result = spikes.sort(*sample, rate=RATE, templates=given, device="cpu")
        np.testing.assert_allclose(
            result.units["spikes"][:6], first.units["spikes"][::-1], rtol=0.03
        )
        assert not result.units["spikes"][6:].any()


def test_given_templates_must_be_at_the_recordings_rate(sample, first):
    with pytest.raises(InvalidInput, match="at 30000 Hz, and the recording is at 20000"):
        spikes.sort(*sample, rate=20_000, templates=first.folder)
    assert anysize.plan(spikes.sort, *sample, rate=RATE + 0.3, templates=first.folder).stages


def test_given_templates_decide_the_waveforms_length(sample, first):
    longer = np.pad(np.load(first.folder / "templates.npy"), ((0, 0), (10, 20), (0, 0)))
    keywords = {"rate": RATE, "templates": longer, "end": 1, "device": "cpu"}

    for length in None, 3:
        assert spikes.sort(*sample, **keywords, waveform_ms=length).settings["waveform_ms"] == 3
    with pytest.raises(InvalidInput, match="is 2, but templates= are 3 ms"):
        spikes.sort(*sample, **keywords, waveform_ms=2)


def test_curation_is_kept_without_overwrite(sort, first, tmp_path):
    out = shutil.copytree(first.folder, tmp_path / "phy")
    (out / "cluster_group.tsv").write_text("cluster_id\tgroup\n0\tnoise\n")

    done = sort()

    assert (done.code, "--overwrite" in done.err) == (2, True)
    assert "is an input" in sort("--overwrite", "--templates", out / "templates.npy").err
    assert sort("--overwrite", "--end", 3).code == 0


@pytest.mark.parametrize("noise", [0, 10])
def test_nothing_to_find_is_reported(cli, tmp_path, noise):
    np.random.default_rng(0).normal(0, noise, (2 * RATE, 4)).astype("<i2").tofile(
        tmp_path / "a.bin"
    )

    done = cli(
        "spikes", "sort", tmp_path / "a.bin", "--rate", RATE, "--channels", 4, "-o", tmp_path
    )

    assert done.code == 0, done.err
    assert "none: nothing passed" in done.out
    assert np.load(tmp_path / "spike_times.npy").shape == (0,)


def test_too_little_disk_is_refused_before_any_sample_is_read(tmp_path, monkeypatch):
    usage = collections.namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(10**5))

    with pytest.raises(anysize.DoesNotFit, match=r"Too little disk.*scratch=") as caught:
        spikes.sort(Unreadable(), rate=RATE, out=tmp_path / "phy", save_preprocessed=True)

    assert caught.value.minimum_bytes > 16 * 10**8
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--channels 17", "counts that would"),
        ("--channels 8", "names channels 8, 9"),
        ("--drift sideways", "'off', 'rigid' or 'nonrigid'"),
        ("--reference car", "'median'"),
        ("--start 15", "lasts 15 s"),
        ("--start 5 --end 5", "not after the start"),
        ("--exclude 3000-4000", "lasts 15 s"),
        ("--exclude 7", "no range or file"),
        ("--bad-channels 16", "only 16"),
        ("--shanks 1", "shanks are 0"),
        ("--templates missing.npy", "No such file"),
        ("--waveform-ms nan", "waveform"),
        ("--match-threshold -1", "threshold"),
    ],
)
def test_bad_flags(sort, tmp_path, words, cause):
    done = sort(*words.split())

    assert (done.code, cause in done.err) == (2, True), done.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"save_preprocessed": True}, "Give out"),
        ({"templates": np.zeros((2, 61, 5), np.float32)}, "probe has 16 channels"),
        ({"radius_um": "far"}, "Give a number"),
    ],
)
def test_bad_keywords(sample, keywords, cause):
    with pytest.raises(InvalidInput, match=cause):
        spikes.sort(*sample, rate=RATE, **keywords)


def test_a_sort_loads_no_package_that_it_can_do_without(sample, tmp_path):
    words = (
        "spikes",
        "sort",
        sample[0],
        "--probe",
        sample[1],
        "--rate",
        RATE,
        "--end",
        2,
        "-o",
        tmp_path,
    )
    command = [sys.executable, "-X", "importtime", "-m", "anysize", *map(str, words)]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"matplotlib", "probeinterface", "scipy", "spikeinterface"}
