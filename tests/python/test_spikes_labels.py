"""What is good, multi-unit activity or noise, and labelling again."""

import numpy as np
import pytest

from anysize import InvalidInput, spikes
from spikes_support import RATE, Scene, accuracies, columns, shape, simulate, tetrodes


def labels_of(result, train):
    """Of the units that are mostly that train."""
    near = np.abs(result.times[:, None] - train).min(axis=1) < 40
    shares = np.bincount(result.labels, near) / result.units["spikes"]
    return set(result.units["label"][shares > 0.7].tolist())


def ringing(scene):
    ms = np.arange(-30, 31) * 1000 / scene.rate
    return 200 * scene.footprint(0, 150), np.cos(2 * np.pi * 2 * ms) * np.exp(
        -0.5 * (ms / 0.6) ** 2
    )


def slow_ringing(scene):
    ms = np.arange(-60, 60) * 1000 / scene.rate
    return 250 * np.exp(-scene.positions[::-1, 1] / 150), np.sin(9 * ms) * np.exp(-(ms**2) / 0.3)


def square_pulse(scene):
    distances = np.linalg.norm(scene.positions - (12, 190), axis=1)
    return 400 * np.exp(-distances / 60), np.ones(scene.rate // 1000)


ARTEFACTS = {
    "uneven on all contacts": lambda scene: (scene.rng.normal(300, 80, 24), None),
    "a gradient": lambda scene: (np.linspace(-200, 300, 24), None),
    "one contact": lambda scene: (200 * np.eye(24)[15], None),
    "ringing": ringing,
    "slow ringing": slow_ringing,
    "a square pulse": square_pulse,
    "one sample": lambda scene: (300 * scene.footprint(25, 160), np.ones(1)),
}


@pytest.mark.parametrize("kind", ARTEFACTS)
def test_an_artefact_is_noise_and_a_neuron_is_good(kind):
    scene = Scene(columns(24), 8, 30_000)
    neurons = [scene.neuron(0, 40), scene.neuron(25, 100)]
    artefact = scene.add(scene.train(12), *ARTEFACTS[kind](scene))
    result = scene.sort()
    assert labels_of(result, artefact) == {"noise"}
    assert accuracies(result, neurons).min() > 0.9
    assert result.units["good"].sum() == 2


@pytest.mark.parametrize("reference", ["auto", "median"])
@pytest.mark.parametrize(("channels", "lowest"), [(16, -200), (24, 100)])
def test_a_gradient_along_a_short_probe_is_noise(reference, channels, lowest):
    scene = Scene(columns(channels), 6)
    neuron = scene.neuron(0, 40)
    artefact = scene.add(scene.train(12), np.linspace(lowest, 300, channels))
    result = scene.sort(reference=reference)
    assert labels_of(result, artefact) == {"noise"}
    assert labels_of(result, neuron) == {"good"}


def test_a_neuron_with_a_steep_fall_between_even_lobes_is_good():
    scene = Scene(columns(4), 6, 15_000)
    ms = np.arange(-15, 25) / 15
    wave = 1.3 * np.exp(-0.5 * (ms / 0.1) ** 2) - 0.85 * np.exp(-0.5 * ((ms - 0.3) / 0.22) ** 2)
    scene.add(scene.train(20), 150 * scene.footprint(0, 0), wave)
    assert scene.sort().units["label"].tolist() == ["good"]


def test_broad_neurons_on_a_small_probe_are_good():
    truth = simulate(columns(16), [(0, 30), (25, 70), (0, 110)], 6)
    result = spikes.sort(truth.traces, truth.positions, rate=RATE)
    assert result.referenced
    assert result.units["label"].tolist() == ["good"] * 3


def test_large_neighbours_that_are_alike_are_good():
    scene = Scene(columns(12), 10)
    trains = [scene.add(scene.train(20), 320 * scene.footprint(5, y)) for y in (46, 54)]
    result = scene.sort()
    assert accuracies(result, trains).min() > 0.9
    assert result.units["label"].tolist() == ["good"] * 2


def test_what_all_tetrodes_see_at_once_is_noise():
    probe = tetrodes(3)
    scene = Scene(probe.positions, 8)
    neuron = scene.neuron(0, 0)
    artefact = scene.add(scene.train(12), scene.rng.uniform(90, 140, 12))
    result = scene.sort(probe)
    assert labels_of(result, artefact) == {"noise"}
    assert labels_of(result, neuron) == {"good"}


def test_only_spikes_that_are_lost_count_as_cut_off():
    scene = Scene(columns(2, 1, 400), 30)
    settling, fading = scene.train(15), scene.train(25)
    scene.add(settling, [200, 0], gains=1 + 0.33 * np.exp(-settling / 8))
    true = scene.add(fading, [0, 42], shape(scene.rate), scene.rng.normal(0.8, 0.3, len(fading)))
    large, small = scene.sort(unit_threshold=6).units
    assert large["amplitude_cutoff"] < 0.03
    assert large["good"]
    assert small["spikes"] < 0.8 * len(true)
    assert small["amplitude_cutoff"] > 0.1
    assert not small["good"]


@pytest.fixture
def sorted_pair(tmp_path):
    scene = Scene(columns(8), 6)
    scene.neuron(0, 10, scene.train(15))
    scene.neuron(25, 50, scene.train(60))
    return scene, scene.sort(out=tmp_path / "phy")


def test_labelling_again_gives_what_a_sort_would(cli, sorted_pair, tmp_path):
    scene, result = sorted_pair
    assert result.units["label"].tolist() == ["good", "good"]
    strict = scene.sort(criteria={"min_spikes": 150}, out=tmp_path / "strict")
    assert strict.units[["label", "reason"]].tolist() == [("mua", "spikes"), ("good", "")]
    assert spikes.label(result, "min_spikes=150").units.tobytes() == strict.units.tobytes()

    done = cli("spikes", "label", result.folder, "--criteria", "min_spikes=150")
    assert "2, of which 1 are good" in done.out
    for path in [*strict.folder.glob("*.tsv"), strict.folder / "report.html"]:
        assert (result.folder / path.name).read_text() == path.read_text(), path.name
    assert spikes.label(result.folder, {"max_lobes": 0}).tolist() == ["noise", "noise"]
    assert spikes.label(result.folder, {"max_lobes": 3}).tolist() == ["mua", "good"]
    scene.sort(out=result.folder)  # None of that was curation.


def test_curation_and_bad_limits_are_refused(sorted_pair, tmp_path):
    folder = sorted_pair[1].folder
    for criteria, cause in [
        ({"spikes": 3}, "Choose among .*min_spikes"),
        ("min_spikes", "a name and a number"),
        ({"min_spikes": np.nan}, "finite"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            spikes.label(folder, criteria)
    with pytest.raises(InvalidInput, match="Give a sort's folder"):
        spikes.label(tmp_path)
    (folder / "cluster_group.tsv").write_text(mine := "cluster_id\tgroup\n0\tnoise\n")
    with pytest.raises(InvalidInput, match="curation"):
        spikes.label(folder, {"min_spikes": 1})
    assert (folder / "cluster_group.tsv").read_text() == mine
