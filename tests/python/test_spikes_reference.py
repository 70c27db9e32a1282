"""The default reference of a small probe takes artefacts, and mixes no neurons."""

import numpy as np
import pytest
from scipy import signal

from anysize import spikes
from spikes_support import NOISE, Scene, accuracies, assert_same, columns, shape, tetrodes


def add_bursts(scene, count, samples=400):
    """Noise on all channels, as from chewing. Gives where it is."""
    is_loud = np.zeros(len(scene.traces), bool)
    for start in scene.rng.integers(1000, len(is_loud) - 2000, count):
        is_loud[start : start + samples] = True
    scene.traces += (is_loud * scene.rng.normal(0, 15 * NOISE, len(is_loud)))[:, None]
    return is_loud


def locked_neurons(scene):
    """Broad ones, each of which fires a fifth of its spikes alone."""
    pulses, trains = np.arange(0.1, scene.seconds - 0.1, 0.1), []
    for k, y in enumerate(np.linspace(0, scene.positions[:, 1].max(), 7)):
        times = pulses[scene.rng.random(len(pulses)) < 0.85] + scene.rng.uniform(0, 0.001)
        times += scene.rng.normal(0, 0.00015, len(times))
        own = scene.train(2)
        own = own[np.abs(own[:, None] - times).min(axis=1) > 0.004]
        footprint = scene.rng.uniform(120, 220) * scene.footprint(k % 2 * 25, y) ** 0.7
        wave = shape(scene.rate, scene.rng.uniform(0.09, 0.16))
        trains.append(scene.add(np.append(times, own), footprint, wave))
    return trains


def a_locked_pair(scene):
    """At the probe's ends."""
    pulses = scene.train(40)
    return [
        scene.neuron(0, y, pulses[scene.rng.random(len(pulses)) < 0.7])
        for y in (0, scene.positions[:, 1].max())
    ]


@pytest.mark.parametrize("shared", [0, 2])
def test_neurons_that_all_fire_together_stay_apart(shared):
    scene = Scene(columns(16, pitch=25), 20, seed=1)
    scene.traces += scene.rng.normal(0, shared * NOISE, (len(scene.traces), 1))
    trains = locked_neurons(scene)
    assert accuracies(scene.sort(), trains).min() > 0.8  # With the median, 0.5.


@pytest.mark.parametrize("bursts", [30, 150], ids=["rare", "frequent"])
def test_artefacts_on_all_channels_make_no_unit_and_split_none(bursts):
    scene = Scene(columns(16), 15)
    trains = [scene.neuron(k % 2 * 25, 50 + 40 * k, scene.train(10)) for k in range(2)]
    trains += a_locked_pair(scene)
    add_bursts(scene, bursts)
    result = scene.sort()
    assert accuracies(result, trains).min() > 0.98
    assert len(result.units) == 4


def test_it_is_the_median_during_an_artefact_and_nothing_elsewhere(device, tmp_path):
    scene = Scene(columns(20), 6)
    a_locked_pair(scene)
    is_loud = add_bursts(scene, 6)
    how = {"rate": scene.rate, "device": device, "save_preprocessed": True, "drift": "off"}
    spikes.sort(scene.traces, scene.positions, out=tmp_path, **how)
    ours = np.load(tmp_path / "preprocessed.npy") @ np.load(tmp_path / "whitening_mat_inv.npy")
    filtered = signal.sosfiltfilt(
        signal.butter(3, 300, "high", fs=scene.rate, output="sos"), scene.traces, axis=0
    )
    referenced = filtered - np.median(filtered, axis=1, keepdims=True)
    is_far = np.convolve(is_loud, np.ones(400), "same") == 0
    is_far[:1000] = is_far[-1000:] = False
    assert np.std((ours - referenced)[is_loud]) < 0.02 * NOISE
    assert np.std((ours - filtered)[is_far]) < 0.02 * NOISE


@pytest.mark.parametrize("reference", ["auto", "median"])
def test_what_unequal_gains_leave_of_a_stimulus_is_noise(reference):
    scene = Scene(columns(16), 10)
    pulses = np.arange(0.1, 9.9, 0.1)
    left = scene.add(pulses, 100 * NOISE * (1 + 0.15 * scene.footprint(25, 30)))
    answer = scene.neuron(0, 120, pulses + scene.rng.normal(0.003, 0.0002, len(pulses)))
    result = scene.sort(reference=reference)
    assert accuracies(result, [left, answer]).min() > 0.9
    assert result.units["label"].tolist() == ["noise", "good"]


def test_bouts_of_chewing_are_neither_motion_nor_neurons():
    places = [(x, y) for x in (0, 300) for y in range(0, 160, 20)]
    probe, scene = spikes.Probe(places, None, np.arange(16) // 8), Scene(places, 30)
    trains = [scene.neuron(x, y, scene.train(4)) for x in (0, 300) for y in (20, 65, 110)]
    seconds = np.arange(len(scene.traces)) / scene.rate
    bouts = (seconds % 10 < 2.5) * np.sin(2 * np.pi * 5 * seconds).clip(0)
    band = signal.butter(2, (300, 2500), "band", fs=scene.rate, output="sos")
    muscle = signal.sosfilt(band, scene.rng.normal(0, 45 * NOISE, len(seconds)))
    scene.traces += np.outer(bouts * muscle, scene.rng.normal(1, 0.1, 16))
    result = scene.sort(probe)
    assert result.drift_note.startswith("No drift was found")
    assert accuracies(result, trains).min() > 0.85
    assert result.units["good"].sum() <= 6


def test_shanks_that_fire_together_are_left_their_shared_noise(tmp_path):
    probe = tetrodes(4)
    for apart_seconds, keeps in (0, True), (0.01, False):
        scene = Scene(probe.positions, 10)
        for k in range(4):
            times = np.arange(0.1, 9.9, 0.05) + scene.rng.normal(k * apart_seconds, 3e-4, 196)
            scene.neuron(1000 * k, 0, times)
        result = scene.sort(probe, out=tmp_path / str(keeps), save_preprocessed=True)
        cleaned = np.load(tmp_path / str(keeps) / "preprocessed.npy")
        cleaned = cleaned @ np.load(tmp_path / str(keeps) / "whitening_mat_inv.npy")
        assert (np.median(cleaned, axis=1).std() > 0.2 * NOISE) == keeps
        np.testing.assert_allclose(result.units["spikes"], [196] * 4, atol=3)


def test_neurons_that_fire_apart_get_the_median():
    scene = Scene(columns(16), 6)
    scene.traces += scene.rng.normal(0, NOISE, (len(scene.traces), 1))
    for k in range(5):
        scene.neuron(k % 2 * 25, 35 * k)
    assert_same(scene.sort(), scene.sort(reference="median"))
