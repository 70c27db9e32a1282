"""What long jobs add to a command of each engine: checkpoints, two ranks' messages, flushing.

Saves are asked for often, to time several. By default they are a minute or more apart. Each result
is compared with that of a plain run.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from anysize import dense
from engines import ct, spikes
from harness import OURS, Row, Settings, guarded, median_seconds, require, timed
from workloads import ct as scans
from workloads import sparse, xray
from workloads.spikes import RATE

_SAVES = "One checkpoint, as a percentage of the minute between two"
_RANKS = "What the first of two ranks sends and receives, MB"
_FLUSH = "Writing a .npy file in the temporary folder, ms"
_MOST_PERCENT = 3
_CAN_RUN_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def _normal(name: Path, shape: tuple[int, ...], settings: Settings) -> None:
    np.save(name, np.random.default_rng(settings.seed).standard_normal(shape, np.float32))


def _sparse(folder: Path, settings: Settings) -> str:
    scipy.sparse.save_npz(folder / "a.npz", sparse.generate("rmat", settings.seed), False)
    return "sparse multiply a.npz -o c.npz"


def _product(folder: Path, settings: Settings) -> str:
    _normal(folder / "a.npy", (16_384, 4096), settings)
    return "dense multiply a.npy a.npy --transpose-b -o c.npy"


def _kmeans(folder: Path, settings: Settings) -> str:
    _normal(folder / "x.npy", (1_000_000, 128), settings)
    return "dense kmeans x.npy -k 4096 --iterations 200 --tolerance 0 -o clusters"


def _reconstruction(method: str) -> Callable[[Path, Settings], str]:
    def prepare(folder: Path, settings: Settings) -> str:
        ct.geometry_of(scans.CASES["cone512"]).save(folder / "scan.json")
        _normal(folder / "scan.npy", (720, 512, 512), settings)
        return f"ct reconstruct scan.npy --geometry scan.json --no-picture -o v.npy {method}"

    return prepare


def _xray(folder: Path, _: Settings) -> str:
    data = Path(os.environ["ANYSIZE_TEST_DATA"]).resolve() / "xray"
    xray.write_vox(folder / "thorax.vox", *xray.thorax(128))
    text = xray.input_file("thorax", data, 128, histories=4e9, voxel_dose=True)
    (folder / "thorax.in").write_text(text)
    return "xray run thorax.in -o results"


def _spikes(folder: Path, settings: Settings) -> str:
    made = spikes.recording_of("static", settings.seed, settings.inputs or folder)
    (folder / "static").symlink_to(made.absolute())
    return f"spikes sort static/recording.bin --probe static/probe.json --rate {RATE} -o phy"


_JOBS = {
    "long-sparse": _sparse,
    "long-product": _product,
    "long-kmeans": _kmeans,
    "long-fdk": _reconstruction("--method fdk"),
    "long-sirt": _reconstruction("--method sirt --iterations 5 --no-extend"),
    "long-xray": _xray,
    "long-spikes": _spikes,
}
CASES = [*_JOBS, "flush"]


def _arrays_at(output: Path) -> Iterator[tuple[str, Any]]:
    for path in sorted(output.iterdir()) if output.is_dir() else [output]:
        if path.suffix == ".npz":
            with np.load(path) as members:
                yield from ((name, members[name]) for name in ("indptr", "indices", "data"))
        elif path.suffix == ".npy":
            yield path.name, np.load(path)
        elif path.suffix == ".raw":
            yield path.name, np.fromfile(path, np.uint32)


def require_same(output: Path, expected: Path) -> None:
    """Integers and x-ray tallies exactly, and floats as closely as two splits."""
    found, wanted = dict(_arrays_at(output)), dict(_arrays_at(expected))
    require(wanted and found.keys() == wanted.keys(), "Its arrays are not the plain run's.")
    for name, array in wanted.items():
        if array.dtype.kind == "f" and array.shape == found[name].shape:
            tolerance = 1e-5 if array.dtype == np.float32 else 1e-12
            is_same = bool(np.linalg.norm(found[name] - array) <= tolerance * np.linalg.norm(array))
        else:
            is_same = np.array_equal(found[name], array)
        require(is_same, f"{name} differs from the plain run's.")


def _measure(case: str, settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        words = _JOBS[case](Path(folder), settings).split()
        command = [sys.executable, "-m", "anysize", *words, "--device", str(settings.gpu), "--json"]

        def report_of(*line: str) -> Any:
            variables = os.environ | _CAN_RUN_AS_ROOT
            return json.loads(subprocess.check_output(line, cwd=folder, env=variables))

        alone = report_of(*command)["seconds"]
        output = Path(folder, words[words.index("-o") + 1])
        Path(folder, "plain").mkdir()
        plain = output.rename(Path(folder, "plain", output.name))
        saving = report_of(*command, "--checkpoint-seconds", f"{min(1, alone / 3)}")
        require(saving["checkpoints"], "It saved no checkpoint.")
        require_same(output, plain)
        each = saving["checkpoint_seconds"] / saving["checkpoints"]
        note = f"{saving['checkpoints']} of {each:.3f} s made {alone:.2f} s {saving['seconds']:.2f}"
        yield Row(_SAVES, case, {OURS: 100 * each / 60}, at_most=_MOST_PERCENT, note=note)
        if shutil.which("mpirun"):
            launcher = "mpirun", "--oversubscribe", "--bind-to", "none", "-n", "2"
            shared = report_of(*launcher, *command, "--mpi")
            require_same(output, plain)
            note = f"{shared['seconds']:.2f} s, with both on one GPU"
            yield Row(_RANKS, case, {OURS: shared["rank_bytes"] / 1e6}, note=note)


def _flushing(settings: Settings) -> Iterator[Row]:
    def by_numpy(path: Path, array: Any, flushes: bool) -> None:
        with path.open("wb") as file:
            np.save(file, array)
            if flushes:
                file.flush()
                os.fsync(file.fileno())

    def milliseconds(write: Callable[[Path], object], array: Any) -> float:
        def once() -> float:
            with tempfile.TemporaryDirectory() as folder:
                seconds = timed(lambda: write(Path(folder, "x.npy")))()
                require(np.array_equal(np.load(Path(folder, "x.npy")), array), "It differs.")
                return seconds

        return 1e3 * median_seconds(once)

    for case, size in ("4 KiB", 1 << 10), ("1 GiB", 1 << 28):
        array = np.random.default_rng(settings.seed).random(size, np.float32)
        writers: dict[str, Callable[[Path], object]] = {
            OURS: functools.partial(dense.save, array=array),
            "NumPy and fsync": functools.partial(by_numpy, array=array, flushes=True),
            "NumPy, unflushed": functools.partial(by_numpy, array=array, flushes=False),
        }
        yield Row(_FLUSH, case, {name: milliseconds(w, array) for name, w in writers.items()})


def run(settings: Settings) -> Iterator[Row]:
    cases = settings.only or CASES
    for case in _JOBS if settings.gpu else ():
        if case in cases:
            yield from guarded(_SAVES, case, _measure(case, settings))
    if "flush" in cases:
        yield from guarded(_FLUSH, "flush", _flushing(settings))
