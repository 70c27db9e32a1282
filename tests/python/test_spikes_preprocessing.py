"""Each step before the sorting, against SciPy or what was put in."""

import numpy as np
import pytest
from scipy import signal

import anysize
from anysize import spikes
from spikes_support import NOISE, RATE, accuracies, columns, simulate


@pytest.fixture(scope="module")
def plain():
    return simulate(columns(20), [(0, 40), (25, 90), (0, 150)], 4)


def preprocessed(traces, positions, folder, **how):
    result = spikes.sort(
        traces, positions, out=folder, save_preprocessed=True, **{"rate": RATE} | how
    )
    return result, np.load(folder / "preprocessed.npy")


def whiten(result, data):
    return (data[:, np.maximum(result.whitening_contacts, 0)] * result.whitening).sum(2)


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize(
    ("reference", "count", "rate", "corner", "dtype"),
    [
        ("median", 20, 30_000, 300, np.int16),
        ("median", 17, 20_000.5, 150, np.uint16),
        ("mean", 20, 12_500, 600, np.int32),
        ("none", 3, 96_000, 300, np.float32),
    ],
)
def test_against_scipy(plain, device, tmp_path, reference, count, rate, corner, dtype):
    slow = 300 * np.sin(np.arange(len(plain.traces)) / 900)[:, None]
    traces = (plain.traces[:, :count] + slow + 2000 + 50 * np.arange(count)).astype(dtype)
    how = {"rate": rate, "reference": reference, "highpass_hz": corner, "device": device}
    result, ours = preprocessed(traces, plain.positions[:count], tmp_path / "phy", **how)
    filtered = signal.sosfiltfilt(
        signal.butter(3, corner, "high", fs=rate, output="sos"), traces.astype(float), axis=0
    )
    if reference != "none":
        filtered -= getattr(np, reference)(filtered, axis=1, keepdims=True)
    assert relative_error(ours[3000:-3000], whiten(result, filtered)[3000:-3000]) < 5e-4


def test_correlated_noise_is_whitened(device, tmp_path):
    rng = np.random.default_rng(1)
    positions = columns(48)
    mixing = np.exp(-np.linalg.norm(positions[:, None] - positions, axis=2) / 20)
    traces = rng.standard_normal((60_000, 48)) @ mixing * rng.uniform(1e-5, 2e-5, 48)  # volts
    result, ours = preprocessed(
        traces, positions, tmp_path / "phy", reference="none", device=device
    )
    assert np.abs(np.cov(ours.T) - np.eye(48)).max() < 0.15
    np.testing.assert_allclose(result.noise, traces.std(0), rtol=0.06)
    assert not len(result.units)


def test_splits_give_the_cpus_unsplit_data(plain, device, tmp_path):
    _, whole = preprocessed(plain.traces, plain.positions, tmp_path / "whole", device="cpu")
    with pytest.raises(anysize.DoesNotFit) as refusal:
        spikes.sort(plain.traces, plain.positions, rate=RATE, device=device, memory=1)
    for how in ({"memory": refusal.value.minimum_bytes}, {"like": "gt650m,gtx680,quadro4000"}):
        _, split = preprocessed(
            plain.traces, plain.positions, tmp_path / "split", device=device, **how
        )
        assert relative_error(split, whole) < 1e-4


def test_bad_channels_are_found_and_left_out(plain, device):
    traces = plain.traces.copy()
    traces[:, 2], traces[:, 7] = 511, traces[:, 7] // 30
    traces[:, 13] += np.random.default_rng(2).normal(0, 20 * NOISE, len(traces)).astype(np.int16)
    result = spikes.sort(traces, plain.positions, rate=RATE, bad_channels=[19], device=device)
    found = {c: state for c, state in enumerate(result.channels) if state != "good"}
    assert found == {2: "dead", 7: "dead", 13: "noisy", 19: "excluded"}
    assert not np.isin(result.template_contacts, list(found)).any()
    assert accuracies(result, plain.trains).min() > 0.95


@pytest.mark.parametrize("cause", ["artifact", "excluded", "flat"])
def test_blanking_leaves_no_ringing_and_moves_no_spike(plain, device, tmp_path, cause):
    traces, starts = plain.traces.copy(), np.arange(3000, 117_000, 6000)
    for start in starts:
        traces[start : start + 60] += (np.linspace(1, 0.1, 20) * 9000).astype(np.int16)
        if cause == "flat":
            traces[start : start + 60] = 32767
    how = {
        "artifact": {"artifact_threshold": 800},
        "excluded": {"exclude": [(start / RATE, (start + 60) / RATE) for start in starts]},
    }.get(cause, {})
    result, data = preprocessed(traces, plain.positions, tmp_path / "phy", device=device, **how)
    assert 60 * len(starts) <= getattr(result, f"{cause}_samples") < 300 * len(starts)
    assert not data[starts[:, None] + np.arange(60)].any()
    assert np.abs(data).max() < 30
    assert len(result.units) == 3
    assert accuracies(result, plain.trains).min() > 0.88


def test_a_step_between_files_does_not_ring(plain, device, tmp_path):
    parts = [
        plain.traces[:50_001],
        plain.traces[50_001:] + 5000 * np.arange(20, dtype=np.int16) // 20,
    ]
    result, data = preprocessed(parts, plain.positions, tmp_path / "phy", device=device)
    assert np.abs(data[49_900:50_100]).max() < 30
    assert accuracies(result, plain.trains).min() > 0.95


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_no_number_is_refused_with_its_place(plain, value):
    traces = plain.traces.astype(np.float32)
    traces[110_000, 0] = value
    with pytest.raises(
        anysize.InvalidInput, match=r"Sample 110000 .* of channel 0 .*bad_channels="
    ):
        spikes.sort(traces, plain.positions, rate=RATE)
    result = spikes.sort(traces, plain.positions, rate=RATE, bad_channels=[0])
    assert accuracies(result, plain.trains).min() > 0.95
    assert np.isfinite(result.features).all()


def rigid(share, _depth):
    return 70 * abs(2 * share - 1)


def bending(share, depth):
    return 24 * share * depth / 900


@pytest.mark.parametrize(
    ("drift", "pitch", "across", "kind"), [(rigid, 15, 2, "Rigid"), (bending, 20, 1, "Non-rigid")]
)
def test_drift_is_found_and_undone(device, drift, pitch, across, kind):
    positions = columns(48, across, pitch)
    depths = np.arange(40, positions[-1, 1] - 90, 45)
    truth = simulate(
        positions, [(i % across * 25, y) for i, y in enumerate(depths)], 30, drift=drift
    )
    result = spikes.sort(truth.traces, positions, rate=RATE, device=device)
    assert result.drift_note.startswith(kind)
    true = drift(result.drift_times[:, None] / len(truth.traces), result.drift_depths_um)
    assert np.std(result.drift_um - true, axis=0).max() < 2.5
    assert len(result.units) == len(depths)
    assert accuracies(result, truth.trains).min() > 0.95


@pytest.mark.parametrize(
    ("pitch", "how", "note"),
    [(20, {}, "No drift was found"), (100, {}, "too sparse"), (20, {"drift": "off"}, "was off")],
)
def test_drift_is_left_alone(pitch, how, note):
    truth = simulate(columns(12, 1, pitch), [(0, 2 * pitch), (0, 8 * pitch)], 10)
    result = spikes.sort(truth.traces, truth.positions, rate=RATE, **how)
    assert note in result.drift_note
    assert not result.drift_um.size


@pytest.mark.parametrize(
    ("value", "length"), [(32767, 1), (32767, 9000), (-2000, 1), (2000, 300), (0, 60_000)]
)
def test_one_channel_that_jumps_or_sticks_costs_no_unit(plain, device, value, length):
    traces = plain.traces.copy()
    traces[60_000 : 60_000 + length, 16] = value
    result = spikes.sort(traces, plain.positions, rate=RATE, device=device)
    assert accuracies(result, plain.trains).min() > 0.9
    assert (result.channels[16] == "dead") == (length == 60_000)
    assert result.flat_on_contacts[16] == pytest.approx(length % 60_000, abs=32)
    assert result.flat_on_contacts.sum() == result.flat_on_contacts[16]


def test_coarse_steps_and_large_offsets_change_nothing(plain):
    coarse = np.round(plain.traces / (2 * NOISE)).astype(np.int16)
    for traces in coarse, plain.traces.astype(np.int32) + 2**30:
        result = spikes.sort(traces, plain.positions, rate=RATE)
        assert len(result.units) == 3
        assert accuracies(result, plain.trains).min() > 0.95


@pytest.mark.parametrize("how", [{"artifact_threshold": 1}, {"exclude": [(0, 4)]}, {"end": 0.001}])
def test_nothing_left_to_measure_is_refused(plain, how):
    with pytest.raises(anysize.InvalidInput, match="noise cannot be measured"):
        spikes.sort(plain.traces, plain.positions, rate=RATE, **how)
