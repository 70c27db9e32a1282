"""Dense products, k-means, neighbours and array operations in float32, beside their peers."""

import ctypes
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.fft

from anysize import _core, dense
from engines import dense_cells, dense_checks, dense_gpu, dense_gpu_sweep, dense_sweep
from harness import OURS, Row, Settings, guarded, median_seconds, require, timed

CASES = [
    *dense_gpu.CASES,
    *dense_gpu_sweep.CASES,
    "cpu-product",
    "cpu-fft",
    "cpu-chain",
    "cpu-sweep",
    "cells",
    "million-cells",
    "resident-memory",
    "narrow-points",
]

_CPU = "Product of order 4,096 on the CPU, s"
_FFT = "Fourier transform of 2²² complex numbers on one CPU thread, s"
_CHAIN = "sum(exp(-((x - m) / s) ** 2)) of 2²⁵ numbers on one CPU thread, s"
_RESIDENT = "Resident memory beyond a tiny run's, file to file on ten times --host-memory 128MB, MB"
_NARROW = "k-means on 16-bit points in a file ten times --host-memory 128MB"
_HOST_BUDGET = 128_000_000


def _cpu_product(seed: int) -> Iterator[Row]:
    """NumPy's wheel brings its own OpenBLAS, so the one that we use is also called bare."""
    a, b = np.random.default_rng(seed).standard_normal((2, 4096, 4096), np.float32)
    ours, theirs = np.empty((2, *a.shape), np.float32)
    library = distribution("scipy-openblas32").locate_file("scipy_openblas32/lib")
    sgemm = ctypes.CDLL(f"{library}/libscipy_openblas.so").scipy_cblas_sgemm
    n, one, zero = len(a), ctypes.c_float(1), ctypes.c_float(0)
    left, right, out = (ctypes.c_void_p(x.ctypes.data) for x in (a, b, theirs))
    row_major, plain = 101, 111
    runs = {
        OURS: lambda: dense.multiply(a, b, ours, device="cpu"),
        "Same BLAS": lambda: sgemm(
            row_major, plain, plain, n, n, n, one, left, n, right, n, zero, out, n
        ),
        "NumPy": lambda: np.matmul(a, b, theirs),
    }
    times = {name: median_seconds(timed(run), 3) for name, run in runs.items()}
    require(
        np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs), "It differs from NumPy's."
    )
    yield Row(_CPU, "cpu-product", times, at_most=1.1 * times["Same BLAS"])


def _cpu_fft(seed: int) -> Iterator[Row]:
    """Run it with OMP_NUM_THREADS=1, or other threads help with our copies in and out."""
    parts = np.random.default_rng(seed).standard_normal((2, 1 << 22))
    for dtype, tolerance in ("complex64", 1e-6), ("complex128", 1e-14):
        x = (parts[0] + 1j * parts[1]).astype(dtype)
        runs = {OURS: partial(dense.fft.fft, x, device="cpu"), "SciPy": partial(scipy.fft.fft, x)}
        ours, theirs = (run() for run in runs.values())
        is_right = np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)
        require(is_right, "It differs from SciPy's.")
        times = {name: median_seconds(timed(run), 1) for name, run in runs.items()}
        note = f"with {_core.thread_count()} threads for copies" * (_core.thread_count() > 1)
        yield Row(_FFT, dtype, times, at_most=1.2 * times["SciPy"], note=note)


def _cpu_chain(seed: int) -> Iterator[Row]:
    """Run it with OMP_NUM_THREADS=1."""
    for dtype in "float32", "float64":
        x = np.random.default_rng(seed).standard_normal(1 << 25).astype(dtype)
        runs = {
            OURS: partial(dense_gpu.bell, dense, dense.Array(x, device="cpu")),
            "NumPy": partial(dense_gpu.bell, np, x),
        }
        require(np.isclose(runs[OURS](), runs["NumPy"](), 1e-5), "It differs from NumPy's.")
        times = {name: median_seconds(timed(run), 1) for name, run in runs.items()}
        note = f"with {_core.thread_count()} threads" * (_core.thread_count() > 1)
        yield Row(_CHAIN, dtype, times, at_most=times["NumPy"], note=note)


def _measured(*words: object) -> tuple[dict[str, Any], int]:
    """A command's report, and its peak resident bytes.

    Those are as its own process sees it: a child inherits its parent's `ru_maxrss`.
    """
    program = (
        "import sys; from anysize._cli.main import main; code = main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(code)"
    )
    command = [sys.executable, "-c", program, "dense", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require(done.returncode == 0, done.stderr)
    report, peak = done.stdout.splitlines()
    return json.loads(report), 1024 * int(peak)


def _clusters_in(folder: Path, count: int, copies: int) -> Any:
    """Of the first `count` points, which the file repeats."""
    return SimpleNamespace(
        centers=np.load(folder / "centers.npy"),
        labels=np.load(folder / "labels.npy", "r")[-count:],
        inertia=float(np.load(folder / "inertia.npy").item()) / copies,
    )


def _check_files(command: str, folder: Path, block: Any, weights: Any, copies: int) -> None:
    """The points were so many copies of `block`."""
    if command == "multiply":
        last = np.load(folder / "c.npy", "r")[-len(block) :]
        require(np.allclose(last, block @ weights, atol=1e-4), "The product is wrong.")
        (folder / "c.npy").unlink()
    elif command == "kmeans":
        dense_checks.labelling(np, block, _clusters_in(folder, len(block), copies))
    elif command == "knn":
        nearest = [dense_checks.exact_squares(np, query, block).argmin() for query in weights]
        expected = np.add.outer(nearest, len(block) * np.arange(5))
        require(np.array_equal(np.load(folder / "indices.npy"), expected), "A neighbour is wrong.")
    else:
        variances, axes = np.linalg.eigh(np.cov(block.T, bias=True))
        cosines = np.load(folder / "components.npy") @ axes[:, :-5:-1]
        require(np.allclose(abs(cosines), np.eye(4), atol=1e-4), "An axis is wrong.")
        found = np.load(folder / "explained_variance.npy")
        require(np.allclose(found, variances[:-5:-1]), "A variance is wrong.")


def _resident_memory(device: str, seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        block, weights = (
            rng.standard_normal((50_000, 64), np.float32),
            rng.standard_normal((64, 64), np.float32),
        )
        np.save(folder / "tiny.npy", block[:1000])
        np.save(folder / "weights.npy", weights)
        copies = 10 * _HOST_BUDGET // block.nbytes
        large = np.lib.format.open_memmap(
            folder / "large.npy", "w+", np.float32, (copies * len(block), 64)
        )
        large.reshape(copies, *block.shape)[:] = block
        commands: dict[str, list[object]] = {
            "multiply": [folder / "weights.npy", "-o", folder / "c.npy"],
            "kmeans": ["-k", 8, "--iterations", 2, "-o", folder],
            "knn": ["-q", folder / "weights.npy", "-k", 5, "-o", folder],
            "pca": ["-k", 4, "-o", folder],
        }
        for command, words in commands.items():
            flags = [*words, "--device", device, "--host-memory", _HOST_BUDGET]
            tiny, whole = (
                _measured(command, folder / x, *flags)[1] for x in ("tiny.npy", "large.npy")
            )
            _check_files(command, folder, block, weights, copies)
            yield Row(
                _RESIDENT,
                command,
                {OURS: (whole - tiny) / 1e6},
                at_most=_HOST_BUDGET / 1e6 + 100,
                note=f"on {device}",
            )


def _narrow_points(device: str, seed: int) -> Iterator[Row]:
    """The same points as uint16, and as float32 in a file of twice the size."""
    block = np.random.default_rng(seed).integers(0, 4096, (50_000, 64), np.uint16)
    copies = 10 * _HOST_BUDGET // block.nbytes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "start.npy", block[:8].astype(np.float32))
        words: list[object] = ["kmeans", folder / "x.npy", "-k", 8, "--init", folder / "start.npy"]
        words += ["--iterations", 3, "--device", device, "--host-memory", _HOST_BUDGET]

        def clustered(dtype: str, count: int, *more: object) -> tuple[dict[str, Any], int]:
            x = np.lib.format.open_memmap(folder / "x.npy", "w+", dtype, (count * len(block), 64))
            x.reshape(count, *block.shape)[:] = block
            x.flush()
            return _measured(*words, "-o", folder / f"{dtype}-{count}", *more)

        tiny, (narrow, resident) = clustered("uint16", 1)[1], clustered("uint16", copies)
        plan, wide = _measured(*words, "--plan")[0], clustered("float32", copies)[0]
        found = _clusters_in(folder / f"uint16-{copies}", len(block), copies)
        dense_checks.labelling(np, block, found)
    require(np.isclose(narrow["inertia"], wide["inertia"]), "It differs from float32's result.")
    times, note = {OURS: narrow["seconds"], "As float32": wide["seconds"]}, f"on {device}"
    yield Row(f"{_NARROW}, s", "time", times, at_most=wide["seconds"], note=note)
    sizes = {OURS: (resident - tiny) / 1e6, "Planned": plan["host_bytes"] / 1e6}
    yield Row(
        f"{_NARROW}, MB beyond a tiny run", "resident", sizes, at_most=sizes["Planned"], note=note
    )


def run(settings: Settings) -> Iterator[Row]:
    cases = settings.only or CASES
    if settings.gpu:
        yield from dense_gpu.run(cases, settings.gpu, settings.seed)
        yield from dense_gpu_sweep.run(cases, settings.gpu, settings.seed)
    if "cpu-product" in cases:
        yield from guarded(_CPU, "cpu-product", _cpu_product(settings.seed))
    if "cpu-fft" in cases:
        yield from guarded(_FFT, "cpu-fft", _cpu_fft(settings.seed))
    if "cpu-chain" in cases:
        yield from guarded(_CHAIN, "cpu-chain", _cpu_chain(settings.seed))
    if "cells" in cases:
        yield from guarded(dense_cells.TABLE, "cells", dense_cells.rows(settings.seed))
    if settings.gpu and "million-cells" in cases:
        rows = dense_cells.large_rows(settings.gpu, settings.seed, settings.inputs)
        yield from guarded(dense_cells.LARGE_TABLE, "all", rows)
    if "cpu-sweep" in cases:
        yield from dense_sweep.rows(settings.seed)
    if "resident-memory" in cases:
        yield from guarded(_RESIDENT, "all", _resident_memory(settings.gpu or "cpu", settings.seed))
    if "narrow-points" in cases:
        yield from guarded(_NARROW, "all", _narrow_points(settings.gpu or "cpu", settings.seed))
