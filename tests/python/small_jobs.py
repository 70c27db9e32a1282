"""A small command of each kind, for the tests of what all engines promise."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import scipy.io
import scipy.sparse as sp
import tifffile

import spikes_support
from ct_support import exact, scan_of
from mcgpu_support import write_input, write_named_files

ANYSIZE = [sys.executable, "-m", "anysize"]
NEVER = 1 << 60  # The number of an event that no job reaches.
_DRAWN_OR_TIMED = (".png", ".html", ".json")


def write_inputs(folder):
    random = np.random.default_rng(0)
    lengths = random.zipf(1.6, 600).clip(0, 200)[:, None]
    pattern = random.random((600, 600)).argsort(axis=1) < lengths - 1
    sp.save_npz(folder / "a.npz", sp.csr_array(pattern * random.random((600, 600))))
    np.save(folder / "x.npy", random.standard_normal((700, 24)))
    np.save(folder / "wide.npy", random.standard_normal((24, 500)))
    geometry, volume, projections = exact(scan_of(20, 12))
    geometry.save(folder / "geometry.json")
    np.save(folder / "scan.npy", projections)
    np.save(folder / "volume.npy", volume)
    write_named_files(folder)
    write_input(folder, views=3)
    places = spikes_support.columns(16)
    drift = lambda share, _: 20 * share  # noqa: E731
    made = spikes_support.simulate(
        places, [(0, 30), (25, 70), (0, 110)], 13, rate=20_000, drift=drift
    )
    made.traces[50_000:51_000] = 0
    made.traces.tofile(folder / "recording.bin")
    probe = {"chanMap": list(range(16)), "xc": places[:, 0].tolist(), "yc": places[:, 1].tolist()}
    (folder / "probe.json").write_text(json.dumps(probe))


_SPARSE = "sparse multiply {}/a.npz --reproducible"
_CT = "ct reconstruct {0}/scan.npy --geometry {0}/geometry.json --no-picture --mask"
_SORT = "spikes sort {0}/recording.bin --probe {0}/probe.json --rate 20000"
_XRAY = "xray run {}/run.in --histories 3e4"

# The words of each, with the inputs' folder to fill in, and its output's name.
JOBS = {
    "sparse": (_SPARSE, "c.npz"),
    "sparse text": (_SPARSE, "c.mtx.gz"),
    "top-k": (f"{_SPARSE} --threshold 0.01 --top-k 40", "c.npz"),
    "dense": ("dense multiply {0}/x.npy {0}/wide.npy", "c.npy"),
    "dense text": ("dense multiply {0}/x.npy {0}/wide.npy --host-memory 1MiB", "c.csv"),
    "kmeans": ("dense kmeans {}/x.npy -k 5 --iterations 8", "clusters"),
    "knn": ("dense knn {}/x.npy -k 3", "neighbours"),
    "fdk": (_CT, "volume.tif"),
    "sirt": (f"{_CT} --method sirt --iterations 5 --init fdk", "volume.npy"),
    "project": ("ct project {0}/volume.npy --geometry {0}/geometry.json", "scan.npy"),
    "xray": (f"{_XRAY} --flat-field", "results"),
    "xray by rule": ("xray run {}/run.in --uncertainty 0.02 --scoring forced", "results"),
    "spikes": (_SORT, "phy"),
}


def command(name, inputs, folder, device):
    """The job's words, and its output in `folder`."""
    words, output = JOBS[name]
    folder.mkdir(exist_ok=True)
    words = [word.format(inputs) for word in words.split()]
    return [*words, "-o", str(folder / output), "--device", device, "--json"], folder / output


def _contents(path):
    if path.name.endswith(".mtx.gz"):
        with gzip.open(path) as file:
            return scipy.io.mmread(file).toarray()
    readers = {
        ".npz": lambda: sp.load_npz(path).toarray(),
        ".npy": lambda: np.load(path),
        ".csv": lambda: np.loadtxt(path, delimiter=","),
        ".tif": lambda: tifffile.imread(path),
        ".raw": lambda: np.fromfile(path, np.uint32),
    }
    return readers.get(path.suffix, lambda: np.zeros(0))()


def result_at(output):
    """The arrays in a file, or in a folder's files, by name."""
    paths = sorted(output.glob("*.*")) if output.is_dir() else [output]
    return {path.name: _contents(path) for path in paths if path.suffix not in _DRAWN_OR_TIMED}


def assert_same_result(name, found, expected, *, same_budget=True):
    """To the bit where the engine promises that, and otherwise to the stated tolerance."""
    assert found.keys() == expected.keys()
    assert sum(array.size for array in expected.values()) > 100
    is_exact = name.startswith(("sparse", "top-k", "xray")) or (name == "spikes" and same_budget)
    for key, array in expected.items():
        if is_exact or array.dtype.kind != "f":
            np.testing.assert_array_equal(found[key], array, key)
        else:
            tolerance = 1e-5 if array.dtype == np.float32 else 1e-12
            assert np.linalg.norm(found[key] - array) <= tolerance * np.linalg.norm(array), key


def on_ranks(count, words, **keywords):
    """Runs a command under mpirun. A hang fails the test."""
    allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(count)]
    return subprocess.run(
        [*launcher, *keywords.pop("program", ANYSIZE), *words, "--mpi"],
        env=os.environ
        | allowed
        | {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_mpi_yield_when_idle": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
