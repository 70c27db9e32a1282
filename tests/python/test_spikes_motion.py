"""Motion of each kind against what was put in, and motion from outside."""

import numpy as np
import pytest

from anysize import InvalidInput, spikes
from spikes_support import Scene, accuracies, columns


def crowd(positions, seconds, moved, depths, seed=0):
    scene = Scene(positions, seconds, 12_000, seed)
    places = [(scene.rng.uniform(0, 25), y + scene.rng.uniform(-10, 10)) for y in depths]
    return scene, [scene.neuron(x, y, moved=moved) for x, y in places]


def error_um(result, moved, column=0):
    """The usual one, less a constant."""
    errors = result.drift_um[:, column] - moved(result.drift_times / result.rate)
    return np.median(np.abs(errors - np.median(errors)))


def breath(seconds):
    return 18 * np.sin(2 * np.pi * 0.4 * seconds)


@pytest.fixture(scope="module")
def breathing():
    return crowd(columns(24), 16, breath, range(35, 200, 20))


def test_breathing_is_followed(breathing):
    scene, trains = breathing
    result = scene.sort()
    assert result.drift_note.startswith("Rigid fast motion")
    assert error_um(result, breath) < 2.5
    assert np.sum(accuracies(result, trains) > 0.8) >= len(trains) - 1


@pytest.mark.parametrize("size_um", [50, -170, 260])
def test_a_jump_that_leaves_an_overlap(size_um):
    def jump(seconds):
        return size_um * (seconds > 9.1)

    depths = np.arange(-300, 800, 35)
    scene, trains = crowd(columns(24, 1), 15, jump, depths)
    result = scene.sort()
    assert not result.drift_failed
    assert result.drift_um[-1, 0] - result.drift_um[0, 0] == pytest.approx(size_um, abs=4)
    in_view = (np.minimum(depths, depths + size_um) > 30) & (
        np.maximum(depths, depths + size_um) < 430
    )
    assert np.median(accuracies(result, trains)[in_view]) > 0.95


def test_a_jump_that_leaves_none_is_reported_first(tmp_path):
    scene, _ = crowd(columns(16, 1), 16, lambda time: 500 * (time > 8), range(-500, 320, 30))
    result = scene.sort(out=tmp_path / "phy")
    assert result.drift_failed
    page = (tmp_path / "phy/report.html").read_text()
    assert page.index("Drift correction failed") < page.index("Recording")
    assert "corrected" not in page + result.drift_note


@pytest.mark.parametrize("size_um", [8, 11])
def test_a_motion_too_fast_to_follow_is_reported(size_um):
    scene, _ = crowd(
        columns(32), 14, lambda time: size_um * np.sin(30 * time), range(0, 310, 18), 1
    )
    result = scene.sort()
    assert result.drift_failed
    assert "failed: the tissue moves faster" in result.drift_note


@pytest.mark.parametrize(("hertz", "size_um"), [(5, 5), (10, 4)])
def test_a_small_fast_motion_splits_no_neuron_and_is_named(hertz, size_um):
    def pulse(seconds):
        return size_um * np.sin(2 * np.pi * hertz * seconds)

    scene, trains = crowd(columns(32), 14, pulse, range(0, 310, 18), 3)
    result = scene.sort()
    assert "too fast to follow" in result.drift_note
    assert not result.drift_failed
    assert np.sum(accuracies(result, trains) > 0.8) >= len(trains) - 1


def test_each_shank_has_its_own_motion(tmp_path):
    motions = [lambda time: 3 * time, lambda time: 0 * time, lambda time: -2 * time]
    made = [crowd(columns(10, 1), 14, m, range(40, 150, 25), k) for k, m in enumerate(motions)]
    places = np.vstack([columns(10, 1) + np.array([500 * k, 0]) for k in range(3)])
    probe = spikes.Probe(places, None, np.arange(30) // 10)
    traces = np.hstack([scene.traces for scene, _ in made])
    result = spikes.sort(traces, probe, rate=12_000, out=tmp_path)
    assert result.drift_shanks.tolist() == [0, 2]
    assert "left alone on shank 1" in result.drift_note
    assert max(error_um(result, motions[0], 0), error_um(result, motions[2], 1)) < 2.5
    assert all(np.median(accuracies(result, trains)) > 0.9 for _, trains in made)

    again = spikes.sort(traces, probe, rate=12_000, motion=tmp_path)
    assert again.drift_shanks.tolist() == [0, 2]
    assert max(error_um(again, motions[0], 0), error_um(again, motions[2], 1)) < 2.5


def test_neurons_that_come_and_go_are_no_motion():
    scene, _ = crowd(columns(16, 1), 16, lambda _: 0, [50, 150, 250])
    for y, start in (100, 0), (200, 8):
        scene.add(scene.train(80, start, start + 8), 200 * scene.footprint(0, y))
    assert scene.sort().drift_note.startswith("No drift was found")


@pytest.mark.parametrize("seed", [1, 13])
def test_neurons_that_fire_in_a_fixed_order_are_no_motion(seed):
    scene = Scene(columns(16, pitch=25), 20, seed=seed)
    pulses = np.arange(0.1, 19.9, 0.05)
    for y, latency in scene.rng.uniform(0, [175, 0.012], (10, 2)):
        x = scene.rng.uniform(0, 25)
        scene.neuron(x, y, pulses + scene.rng.normal(latency, 5e-4, len(pulses)))
    assert not scene.sort().drift_failed


def test_spikeinterfaces_motion_is_obeyed_and_checked(breathing, tmp_path):
    core = pytest.importorskip("spikeinterface.core")
    scene, trains = breathing
    seconds = np.arange(0, 16, 0.05)
    core.Motion(breath(seconds)[:, None], seconds, np.array([100.0])).save(tmp_path / "motion")
    result = scene.sort(motion=tmp_path / "motion")
    assert result.drift_note.endswith("as given.")
    assert error_um(result, breath) < 0.5
    assert np.sum(accuracies(result, trains) > 0.8) >= len(trains) - 1

    backwards = core.Motion(-breath(seconds)[:, None], seconds, np.array([100.0]))
    note = scene.sort(motion=backwards, end=9).drift_note
    assert "better without the given motion" in note
    assert "the sign of the given motion" in note
    assert "give the motion" not in note


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"motion": 3}, "SpikeInterface's Motion"),
        ({"motion": "."}, "no folder of a sort"),
        ({"motion": ([0, 16], [0], [0, 1, 2])}, r"\[time, depth\]"),
        ({"motion": ([100, 116], [0], [0, 1])}, "covers 100 to 116 s"),
        ({"motion": ([16, 0], [0], [0, 1])}, "must each rise"),
        ({"motion": ([0, 16], [0], [0, np.nan])}, "NaN"),
        ({"motion": {4: ([0, 16], [0], [0, 1])}}, "shanks that the probe lacks: 4"),
        ({"motion": ([0, 16], [0], [0, 1]), "drift": "off"}, "Leave one out"),
    ],
)
def test_a_motion_that_cannot_be_used_is_refused(breathing, how, cause):
    with pytest.raises(InvalidInput, match=cause):
        breathing[0].sort(**how)
