"""No neuron is lost for when it fires or for how rarely, and none is counted twice."""

import json

import numpy as np
import pytest

from anysize import spikes
from spikes_support import Scene, accuracies, columns, shape, tetrodes


def evoked(scene, latency_ms, jitter_ms, own_hertz):
    pulses = np.arange(0.1, scene.seconds - 0.1, 0.1)
    times = pulses + (latency_ms + scene.rng.normal(0, jitter_ms, len(pulses))) / 1000
    own = scene.train(own_hertz) if own_hertz else np.empty(0)
    return np.append(times, own[np.abs(own[:, None] - times).min(axis=1) > 0.004])


@pytest.mark.parametrize(("jitter_ms", "own_hertz"), [(0.1, 3), (0.1, 0), (0, 0)])
def test_neurons_on_other_tetrodes_that_answer_one_stimulus(jitter_ms, own_hertz):
    probe = tetrodes(4)
    scene = Scene(probe.positions, 12)
    trains = [
        scene.add(
            evoked(scene, 3 + 0.4 * k, jitter_ms, own_hertz),
            np.kron(np.eye(4)[k], height * np.array([1, 0.6, 0.4, 0.3])),
        )
        for k, height in enumerate([300, 200, 140, 90])
    ]
    result = scene.sort(probe)
    assert accuracies(result, trains).min() > 0.9
    assert result.units["label"].tolist() == ["good"] * 4


@pytest.mark.parametrize(("jitter_ms", "own_hertz"), [(0.15, 4), (0.5, 3)])
def test_neurons_along_a_probe_that_answer_one_stimulus(jitter_ms, own_hertz):
    scene = Scene(columns(64), 15)
    trains = [
        scene.neuron(k % 2 * 25, 130 + 80 * k, evoked(scene, 3, jitter_ms, own_hertz))
        for k in range(4)
    ]
    assert accuracies(scene.sort(), trains).min() > 0.9


def test_neurons_that_move_the_reference_together_stay_whole():
    scene = Scene(columns(32), 15, seed=6)
    trains = [scene.neuron(k % 2 * 25, 90 + 40 * k, evoked(scene, 3, 0.15, 4)) for k in range(4)]
    assert accuracies(scene.sort(), trains).min() > 0.9


def test_a_small_neuron_is_rid_of_smaller_ones_spikes():
    scene = Scene(tetrodes(1).positions, 40)
    train = scene.add(scene.train(4), 42 * np.array([1, 0.7, 0.5, 0.4]))
    for _ in range(3):
        scene.add(scene.train(25), 19 * np.array([1, 0.5, 0.8, 0.2]))
    assert accuracies(scene.sort(), [train]).min() > 0.88  # With all that its template fits, 0.81.


@pytest.mark.parametrize("delay_ms", [0, 0.5, 1.5])
def test_neurons_on_one_tetrode_that_answer_one_stimulus(delay_ms):
    scene = Scene(tetrodes(1).positions, 20)
    trains = [
        scene.add(evoked(scene, 3, 0.15, 6), [220, 130, 80, 50]),
        scene.add(evoked(scene, 3 + delay_ms, 0.15, 6), [30, 50, 90, 150]),
    ]
    assert accuracies(scene.sort(), trains).min() > 0.85


def stimulated_tetrode(seed, apart_seconds=0):
    """SpikeInterface's waveforms. Four neurons answer within 4 ms, and fire 30% of spikes alone."""
    core = pytest.importorskip("spikeinterface.core")
    rng, pulses, trains = np.random.default_rng(seed), np.arange(0.2, 19.8, 0.125), []
    for k in range(4):
        times = pulses[rng.random(len(pulses)) < 0.9] + 0.005 + rng.uniform(0, 0.004)
        times += k * apart_seconds + rng.normal(0, 0.0003, len(times))
        times = np.sort(np.append(times, rng.uniform(0.1, 19.9, int(len(times) * (1 - 0.7) / 0.7))))
        trains.append((times[np.diff(times, prepend=0) > 0.003] * 30_000).astype(int))
    sorting = core.NumpySorting.from_unit_dict(dict(enumerate(trains)), 30_000)
    recording, _ = core.generate_ground_truth_recording(
        [20.0], 30_000, num_channels=4, num_units=4, sorting=sorting, seed=seed
    )
    return recording.get_traces(), recording.get_channel_locations(), trains


@pytest.mark.parametrize(
    ("seed", "neurons"),
    [(95, [0]), (207, [3]), (203, [0, 1, 2, 3]), (224, [0, 1, 2]), (232, [0, 1, 3])],
    ids=["evoked template", "like a larger one", "beside a small one", "hidden", "two as one"],
)
def test_a_neuron_keeps_the_spikes_that_meet_a_neighbours(seed, neurons):
    """The others of seeds 224 and 232 are near the noise."""
    traces, positions, trains = stimulated_tetrode(seed)
    result = spikes.sort(traces, positions, rate=30_000, device="cpu")
    assert accuracies(result, trains)[neurons].min() > 0.85


@pytest.mark.parametrize(
    ("seed", "apart_seconds"),
    [(221, 0), (435, 0), (415, 0), (417, 0), (219, 0.02)],
    ids=["tails", "like answers", "a part taken", "small", "nearly the sum of two"],
)
def test_all_four_neurons_of_a_stimulated_tetrode_are_found(seed, apart_seconds):
    traces, positions, trains = stimulated_tetrode(seed, apart_seconds)
    result = spikes.sort(traces, positions, rate=30_000, device="cpu")
    assert accuracies(result, trains).min() > 0.8


def test_a_spike_that_a_larger_one_nearly_hides_is_found():
    scene = Scene(tetrodes(1).positions, 15)
    alone, met = scene.train(12), np.arange(0.0503, 14.9, 0.1)
    alone = alone[np.abs(alone[:, None] - met).min(axis=1) > 0.004]
    late = met + scene.rng.uniform(-0.0003, 0.0003, len(met))
    trains = [
        scene.add(np.append(alone[::2], met), [400, 300, 150, 100]),
        scene.add(np.append(alone[1::2], late), [70, 110, 30, 90]),
    ]
    assert accuracies(scene.sort(), trains).min() > 0.95


def test_like_neurons_that_answer_in_turn_stay_apart():
    scene = Scene(tetrodes(1).positions, 20)
    scene.add(evoked(scene, 3, 0.15, 3), [300, 200, 120, 80])
    later = scene.add(evoked(scene, 7, 0.15, 3), [290, 140, 170, 80])
    scene.add(evoked(scene, 4, 0.15, 3), [20, 30, 40, 100])
    assert accuracies(scene.sort(), [later]).min() > 0.85  # Joined with the first, it has 0.5.


def complex_wave(rate, spikelets):
    ms = np.arange(-rate // 1000, 12 * rate // 1000) * 1000 / rate
    return sum(
        size * (0.3 * np.exp(-0.5 * ((ms - at - 0.45) / 0.2) ** 2))
        - size * np.exp(-0.5 * ((ms - at) / 0.13) ** 2)
        for at, size in [(0, 1), *spikelets]
    )


@pytest.mark.parametrize(
    "spikelets",
    [[(1.5, 0.8), (3.1, 0.7), (4.8, 0.65)], [(1.8, 0.45), (3.4, 0.4), (5.5, 0.3), (7.5, 0.3)]],
    ids=["large spikelets", "small spikelets"],
)
def test_a_complex_spike_counts_once(spikelets):
    scene = Scene(columns(12), 15)
    times = np.cumsum(scene.rng.uniform(0.03, 0.2, 200))
    wave = complex_wave(scene.rate, spikelets)
    trains = [scene.add(times[times < 14.9], 250 * scene.footprint(0, 40), wave)]
    trains.append(scene.neuron(25, 80))
    result = scene.sort()
    assert accuracies(result, trains).min() > 0.9
    assert len(result.units) == 2


@pytest.mark.parametrize("seed", [1, 3])
def test_a_complex_spike_whose_spikelets_keep_no_fixed_times_counts_once(seed):
    scene = Scene(columns(12), 15, seed=seed)
    train = []
    for time in np.cumsum(scene.rng.uniform(0.03, 0.18, 120)):
        pace = scene.rng.normal(1, 0.08)
        wave = complex_wave(scene.rate, [(1.5 * pace, 0.8), (3.1 * pace, 0.7), (4.8 * pace, 0.65)])
        train += list(scene.add([time], 250 * scene.footprint(0, 40), wave))
    trains = [np.array(train), scene.neuron(25, 80)]
    result = scene.sort()
    assert accuracies(result, trains).min() > 0.9
    assert len(result.units) == 2


def test_the_few_spikelets_that_match_the_first_peak_are_no_spikes():
    scene = Scene(tetrodes(1).positions, 20)
    train = []
    for time in np.cumsum(scene.rng.uniform(0.03, 0.12, 220)):
        lags = np.cumsum(scene.rng.normal([1.4, 1.7, 1.9], 0.1))
        sizes = scene.rng.choice([0.5, 0.8], p=[0.9, 0.1]), 0.47, 0.4
        wave = complex_wave(scene.rate, list(zip(lags, sizes, strict=True)))
        train += list(scene.add([time], [250, 160, 110, 60], wave))
    result = scene.sort()
    assert accuracies(result, [np.array(train)]).min() > 0.99
    assert result.units["label"].tolist() == ["good"]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_purkinje_cells_complex_spikes_are_a_unit_beside_its_simple_ones(seed):
    scene = Scene(columns(12), 15, seed=seed)
    footprint, starts = 250 * scene.footprint(0, 40), np.arange(0.1, 14.9, 0.25)
    simple = scene.train(60)
    simple = simple[np.abs(simple[:, None] - starts - 0.008).min(axis=1) > 0.012]
    trains = [scene.add(simple, footprint, complex_wave(scene.rate, [])), []]
    for time, pace in zip(starts, scene.rng.normal(1, 0.08, len(starts)), strict=True):
        wave = complex_wave(scene.rate, [(1.6 * pace, 0.5), (3.2 * pace, 0.65), (5.2 * pace, 0.7)])
        trains[1] += list(scene.add([time], footprint, wave))
    result = scene.sort()
    assert accuracies(result, map(np.array, trains)).min() > 0.9
    assert result.units["label"].tolist() == ["good", "good"]


@pytest.mark.parametrize("seed", [0, 3])
def test_spikelets_nearly_as_large_as_the_simple_spikes_make_no_unit(seed):
    scene = Scene(columns(12), 40, seed=seed)
    footprint = 250 * scene.footprint(0, 40)
    starts = np.cumsum(scene.rng.uniform(0.2, 1, 100))
    starts, simple = starts[starts < 39.8], scene.train(60)
    simple = simple[np.abs(simple[:, None] - starts - 0.008).min(axis=1) > 0.012]
    train = []
    for time in starts:
        pace = scene.rng.normal(1, 0.08)
        wave = complex_wave(scene.rate, [(1.5 * pace, 0.8), (3.1 * pace, 0.7), (4.8 * pace, 0.65)])
        train += list(scene.add([time], footprint, wave))
    trains = [scene.add(simple, footprint, complex_wave(scene.rate, [])), np.array(train)]
    trains.append(scene.neuron(25, 80))
    result = scene.sort()
    assert accuracies(result, trains).min() > 0.95
    assert len(result.units) == 3


def test_quick_bursts_among_single_spikes_are_no_complex_spikes():
    scene = Scene(tetrodes(1).positions, 15)
    firsts = np.cumsum(scene.rng.uniform(0.02, 0.04, 400))
    times = np.concatenate([firsts, firsts[::8] + 0.0024, firsts[::8] + 0.005])
    gains = np.where(np.isin(np.sort(times), firsts), 1, 0.82)
    train = scene.add(times, [110, 70, 50, 30], gains=gains)
    assert accuracies(scene.sort(), [train]).min() > 0.95


def test_a_long_tail_is_matched_with_its_spike():
    scene = Scene(tetrodes(1).positions, 10)
    ms = np.arange(-20, 60) * 1000 / scene.rate
    wave = 0.2 * np.exp(-0.5 * ((ms - 1) / 0.4) ** 2) - np.exp(-0.5 * (ms / 0.15) ** 2)
    train = scene.add(scene.train(15), [900, 700, 500, 400], wave)
    result = scene.sort()
    assert result.settings["waveform_ms"] == 4
    assert accuracies(result, [train]).tolist() == [1]
    assert len(result.units) == 1
    assert scene.sort(waveform_ms=2).templates.shape[1] == 41
    plain = Scene(tetrodes(1).positions, 10)
    plain.add(plain.train(15), [300, 200, 100, 50])
    assert plain.sort().settings["waveform_ms"] == 2


def test_a_burst_keeps_all_its_spikes():
    scene = Scene(tetrodes(1).positions, 15)
    firsts = np.cumsum(scene.rng.uniform(0.05, 0.2, 100))
    times = firsts[:, None] + np.cumsum(scene.rng.uniform(0.0032, 0.005, (100, 3)), axis=1)
    train = scene.add(times.ravel(), [150, 90, 60, 30], gains=np.tile([1, 0.92, 0.85], 100))
    assert accuracies(scene.sort(), [train]).min() > 0.95


def test_a_late_lobe_is_dropped_and_stays_in_the_report(tmp_path):
    scene = Scene(tetrodes(1).positions, 10)
    wave = shape(scene.rate)
    wave = np.concatenate([wave, np.zeros(40), -0.4 * wave])
    train = scene.add(np.cumsum(scene.rng.uniform(0.02, 0.08, 150)), [300, 180, 120, 60], wave)
    result = scene.sort(out=tmp_path)
    assert accuracies(result, [train]).tolist() == [1]
    assert len(result.units) == 1
    (lobe,) = result.dropped[result.dropped["spikes"] > 100]
    assert (lobe["reason"], lobe["part_of"]) == ("echo", 0)
    assert "those of unit 0" in (tmp_path / "report.html").read_text()
    assert len(json.loads((tmp_path / "sorting.json").read_text())["dropped"]) == len(
        result.dropped
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_neurons_that_the_sample_misses_are_found(seed):
    scene = Scene(tetrodes(1).positions, 120, 12_000, seed)
    plan = [
        (scene.train(8), [1, 0.6, 0.3, 0.2]),
        (scene.train(8), [0.2, 0.3, 0.6, 1]),
        (scene.train(0.8), [0.6, 1, 0.2, 0.5]),
        (scene.train(15, 36, 42), [1, 0.2, 0.3, 0.9]),  # much like the sum of the first two
        (scene.train(15, 76, 82), [2, 1.2, 0.6, 0.4]),  # the first, twice as large
    ]
    wave = shape(scene.rate, 0.16)
    trains = [scene.add(times, 150 * np.array(sizes), wave) for times, sizes in plan]
    result = scene.sort(learn_seconds=11)
    assert accuracies(result, trains).min() > 0.9
    assert len(result.units) == len(trains)
