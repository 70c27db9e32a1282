"""The page that comes before a sort."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import anysize
from anysize import InvalidInput, spikes
from spikes_support import Scene, columns


@pytest.fixture(scope="module")
def scene():
    made = Scene(columns(32), 10)
    gaps = np.linalg.norm(made.positions[:, None] - made.positions, axis=2)
    made.traces = made.traces @ np.exp(-gaps / 20).astype(np.float32)
    for y in range(40, 280, 45):
        made.neuron(y % 25, y, moved=lambda time: 3 * time)
    made.traces[:, 9] = 0
    return made


def test_the_command_writes_one_page(cli, scene, tmp_path):
    np.save(tmp_path / "raw.npy", scene.traces[:, :8])
    done = cli(
        "spikes", "preview", tmp_path / "raw.npy", "--rate", 20_000, "-o", tmp_path / "a.html"
    )
    assert done.code == 0, done.err
    page = (tmp_path / "a.html").read_text()
    headings = ["Probe", "Raw traces", "Cleaned traces", "Correlations", "Drift map"]
    assert re.findall("<h2>(.*?)</h2>", page) == headings
    assert page.count("<circle") == 8
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "raw.npy"]


def test_bad_channels_and_a_wrong_map_are_named(scene, device):
    how = {"rate": scene.rate, "device": device}
    right = spikes.preview(scene.traces, scene.positions, **how)
    assert np.flatnonzero(right.channels != "good").tolist() == [9]
    assert not len(right.strays)
    swapped = scene.positions.copy()
    swapped[[4, 25]] = swapped[[25, 4]]
    wrong = spikes.preview(scene.traces, swapped, **how)
    assert {4, 25} <= set(wrong.strays.tolist())
    assert wrong.facts[0][0] == "Warning"
    shared = np.random.default_rng(0).normal(0, 50, (len(scene.traces), 1))
    shared = shared + 200 * (np.arange(len(shared)) % 200 < 4)[:, None] * np.isin(
        range(32), (0, 31)
    )
    assert {4, 25} <= set(spikes.preview(scene.traces + shared, swapped, **how).strays.tolist())


def test_the_work_does_not_grow_with_the_recording():
    def tiles(hours):
        silence = np.broadcast_to(np.int16(0), (hours * 3600 * 30_000, 384))
        return anysize.plan(spikes.preview, silence, columns(384), rate=30_000).tiles

    assert tiles(1) == tiles(13)


def test_bad_input_is_refused(scene, tmp_path):
    with pytest.raises(InvalidInput, match=r"End it in \.html"):
        spikes.preview(scene.traces, scene.positions, rate=scene.rate, out=tmp_path / "a.png")
    with pytest.raises(InvalidInput, match="is nan"):
        spikes.preview(np.full((9000, 4), np.nan, np.float32), rate=scene.rate)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.parametrize("page", ["preview.html", "report.html"])
def test_a_browser_draws_the_page(scene, tmp_path, page):
    scene.sort(out=tmp_path)
    spikes.preview(scene.traces, scene.positions, rate=scene.rate, out=tmp_path / "preview.html")
    offline = ["--disable-background-networking", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND")
    words = ["--headless", "--no-sandbox", "--window-size=1200,3000", "--screenshot=shot.png"]
    words += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / page).as_uri()]
    subprocess.run(["chromium", *offline, *words], cwd=tmp_path, check=True, capture_output=True)
    rows = np.asarray(Image.open(tmp_path / "shot.png").convert("L")).min(axis=1)
    assert np.sum(rows < 200) > 1000
