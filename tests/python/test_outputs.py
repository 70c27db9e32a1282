"""What is replaced and what is kept, beyond the rules that test_path_rules.py tries everywhere."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

from anysize import DeviceFault, InvalidInput, _core, dense
from anysize._folder_change import MARKER
from anysize._inputs import note_input
from anysize._outputs import LEDGER, ResultFolder
from mcgpu_support import write_input, write_named_files
from small_jobs import command

NAMES = [f"{number}.txt" for number in range(30)]


def write(path, text):
    folder = ResultFolder(path, NAMES)
    with folder.staging(0) as staging:
        for name in NAMES:
            (staging / name).write_text(text)
        folder.publish(staging)


def contents(path):
    assert sorted(file.name for file in path.iterdir()) == sorted([*NAMES, LEDGER])
    return {(path / name).read_text() for name in NAMES}


def test_writers_that_race_leave_one_whole_result(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        for number in range(20):
            path = tmp_path / str(number // 2)
            list(pool.map(write, [path] * 6, "abcdef"))
            assert len(contents(path)) == 1
    assert len(list(tmp_path.iterdir())) == 10


@pytest.mark.parametrize("turn", [1, 2, 17, 33, 62])
def test_a_failed_rename_is_undone(tmp_path, monkeypatch, turn):
    write(tmp_path, "earlier")
    rename, turns = Path.rename, iter(range(1000))

    def rename_or_fail(source, target):
        if next(turns) == turn:
            raise OSError(5, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(DeviceFault, match="Input/output error"):
        write(tmp_path, "later")
    assert contents(tmp_path) == {"earlier"}


def test_what_a_killed_job_left_is_removed_by_the_next(tmp_path):
    code = (
        "import os, sys, pathlib; from anysize._outputs import ResultFolder\n"
        "with ResultFolder(pathlib.Path(sys.argv[1]), []).staging(0): os.kill(os.getpid(), 9)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, tmp_path / "out"]).returncode == -signal.SIGKILL
    )
    assert len(list(tmp_path.iterdir())) == 1
    write(tmp_path / "out", "new")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def killed_at(turn, path):
    """Writes in a child process, which is killed before that change to the file system."""
    if (child := os.fork()) == 0:
        turns = itertools.count()

        def hook(event, _):
            if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(turns) == turn:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            write(path, "later")
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("exchanges", [True, False])
def test_a_killed_change_is_whole_or_is_finished_by_the_next_reader(
    tmp_path, monkeypatch, exchanges
):
    if not exchanges:
        monkeypatch.setattr(_core, "exchange", lambda *_: False)
    seen = []
    for turn in itertools.count(0, 5):
        write(path := tmp_path / str(turn), "earlier")
        (path / "notes").write_text("mine")
        if not killed_at(turn, path):
            break
        if is_marked := (path / MARKER).exists():
            note_input(path / NAMES[0])
        (text,) = {(path / name).read_text() for name in NAMES}
        seen.append("marked" if is_marked else text)
        write(path, "last")
        assert (path / "notes").read_text() == "mine"
        (path / "notes").unlink()
        assert contents(path) == {"last"}
    assert set(seen) - {"marked"} == {"earlier", "later"}
    assert ("marked" in seen) != exchanges


def test_a_marker_names_nothing_outside_its_folder(tmp_path):
    (tmp_path / "out/.anysize-change/new").mkdir(parents=True)
    (tmp_path / "mine").touch()
    fields = {"format": "anysize unfinished folder", "version": 1, "kept": [], "aside": "a"}
    (tmp_path / "out" / MARKER).write_text(json.dumps(fields | {"discarded": ["../mine"]}))
    with pytest.raises(InvalidInput, match="is half written"):
        write(tmp_path / "out", "new")
    assert (tmp_path / "mine").exists()


def test_only_results_of_the_same_inputs_are_deleted(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, k in (0, 2), (0, 3), (1, 4):
        np.save("x.npy", np.random.default_rng(seed).random((50, 2)))
        done = cli("dense", "kmeans", "x.npy", "-k", k, "-o", "out")
        assert ("set aside" in done.err) == (seed == 1)
    (aside,) = Path("out").glob("replaced-*")
    assert [len(np.load(folder / "centers.npy")) for folder in (aside, aside.parent)] == [3, 4]


@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize("name", ["", ":scan/new", ":scan/raw"])
def test_writing_one_dataset_keeps_the_rest_of_the_file(tmp_path, name, version):
    path, x = tmp_path / "all.h5", np.random.default_rng(0).random((300, 70))
    with h5py.File(path, "w", libver=version, userblock_size=512 * (name == "")) as file:
        file.attrs["sample"] = "bone"
        file.create_dataset("scan/raw", data=2 * x, compression="gzip")
        file["scan/alias"] = file["scan/raw"]
        file["data"], file["other"] = x[:100], 3 * x
    for factor in 5, 7:
        dense.save(f"{path}{name}", factor * x)
    with h5py.File(path) as file:
        assert file.attrs["sample"] == "bone"
        for key, factor in (name[1:] or "data", 7), ("scan/alias", 2), ("other", 3):
            np.testing.assert_array_equal(file[key], factor * x)
    with pytest.raises(InvalidInput, match="a group has that name"):
        dense.save(f"{path}:scan", x)


def test_a_link_is_followed_unless_its_file_is_missing(tmp_path):
    (tmp_path / "link.npy").symlink_to("real.npy")
    with pytest.raises(InvalidInput, match="link to a missing file"):
        dense.save(tmp_path / "link.npy", np.eye(2))
    (tmp_path / "real.npy").touch()
    dense.save(tmp_path / "link.npy", np.eye(2))
    np.testing.assert_array_equal(np.load(tmp_path / "real.npy"), np.eye(2))


@pytest.mark.parametrize("mapped", [False, True])
def test_an_input_that_is_cut_short_is_an_error(tmp_path, device, mapped):
    path = tmp_path / "x.npy"
    np.save(path, np.random.default_rng(0).random((20_000, 50)))
    x = np.load(path, "r") if mapped else path
    job = {"device": device, "memory": "1MiB", "progress": lambda *_: os.truncate(path, 4096)}
    with pytest.raises(InvalidInput, match=r"x\.npy' changed while"):
        dense.kmeans(x, 5, **job)


def test_an_array_never_writes_to_the_file_that_it_came_from(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1000, 100)))
    x = dense.Array(np.load(tmp_path / "x.npy", "r+"), device="cpu", host_memory=1)
    x += 1
    assert (float(x.sum()), np.load(tmp_path / "x.npy").sum()) == (2e5, 1e5)


def test_the_rest_of_a_replaced_simulation_is_set_aside(cli, tmp_path):
    write_named_files(tmp_path)
    for folder, views in ("out", 3), ("out", 2), ("alone", 2):
        write_input(tmp_path, views=views)
        words = "xray", "run", tmp_path / "run.in", "--histories", 1000, "-o", tmp_path / folder
        assert cli(*words).code == 0
    (aside,) = (tmp_path / "out").glob("replaced-*")
    assert len(list(aside.glob("*0002*"))) == 2
    names = [{path.name for path in (tmp_path / f).iterdir()} for f in ("out", "alone")]
    assert names[0] == names[1] | {aside.name}


@pytest.mark.parametrize(
    "words",
    [
        "sparse multiply a.npz -o a.npz",
        "sparse multiply b.npz --mask a.npz -o a.npz",
        "dense multiply x.npy x.npy --transpose-b -o x.npy",
        "dense multiply x*.npy x*.npy --transpose-b -o x.npy",
    ],
)
def test_no_command_replaces_its_input(cli, small_inputs, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    for name, source in ("a.npz", "a.npz"), ("b.npz", "a.npz"), ("x.npy", "x.npy"):
        shutil.copy(small_inputs / source, name)
    assert "is an input, and would be lost" in cli(*words.split()).err


@pytest.mark.parametrize("name", ["kmeans", "xray", "spikes"])
def test_a_plan_refuses_a_file_in_the_place_of_a_folder(cli, small_inputs, tmp_path, name):
    words, output = command(name, small_inputs, tmp_path, "cpu")
    output.touch()
    assert cli(*words, "--plan").code == 2
