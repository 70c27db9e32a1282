"""A named pipe is read once, or refused at once. Commands run apart, so that a hang fails."""

import gzip
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

TABLE = b"1.5,2\n7.5,4\n"
MARKET = b"%%MatrixMarket matrix array real general\n2 2\n1.5\n7.5\n2\n4\n"


def run(folder, name, content, *words):
    os.mkfifo(pipe := folder / name)
    if content:
        threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    command = [sys.executable, "-m", "anysize", "dense", *words, "--device", "cpu"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", TABLE), ("a", TABLE), ("a.csv.gz", gzip.compress(TABLE)), ("a.mtx", MARKET)],
    ids=["table", "bare", "gzip", "market"],
)
def test_text_is_read_once(tmp_path, name, content):
    done = run(tmp_path, name, content, "multiply", name, name, "-o", "c.npy")

    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "c.npy").tolist() == [[17.25, 11], [41.25, 31]]


def test_a_folder_of_results_does_not_open_it_again(tmp_path):
    done = run(tmp_path, "a.csv", TABLE, "kmeans", "a.csv", "-k", "1", "-o", "out")

    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "out/centers.npy").tolist() == [[4.5, 3]]


def test_nor_is_one_of_starting_centres(tmp_path):
    (tmp_path / "x.csv").write_bytes(TABLE)
    words = ["kmeans", "x.csv", "-k", "2", "--init", "a.csv", "-o", "out"]
    done = run(tmp_path, "a.csv", TABLE, *words)

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.libsvm", "a.zip"])
def test_other_formats_are_refused_without_waiting_for_a_writer(tmp_path, name):
    done = run(tmp_path, name, None, "pca", name, "-k", "1", "-o", "out")

    assert (done.returncode, "is a pipe" in done.stderr) == (2, True)
