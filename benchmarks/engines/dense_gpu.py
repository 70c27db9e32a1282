"""The dense cases that need a GPU. CuPy makes the inputs; PyTorch and cuBLASXt are peers."""

import ctypes
import importlib.util
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import anysize
from anysize import dense
from anysize._job import Job
from anysize._tensors import copy_into, to_tensor
from engines import dense_checks
from harness import OURS, Row, clean_gpu, guarded, median_seconds, require, timed

_PRODUCTS = "Products from and to ordinary host memory, s"
_MINING = "Data mining on the GPU, s"
_ARRAYS = "Array operations on 1 GiB on the GPU, ms"
_STREAMED = "A function of 8 GiB from host array to host array under --memory 1GiB, s"
_XT_BLOCK = 8192  # the better of two sizes on an H100
_PEER_SCORES = 1 << 28  # in one of PyTorch's chunks


def synchronised(cupy: Any, work: Callable[[], object]) -> Callable[[], float]:
    return timed(lambda: (work(), cupy.cuda.Device().synchronize()))


def _cublas_xt(cupy: Any, a: Any, b: Any, out: Any) -> float:
    """`a` is in either order, and `b` and `out` in C order."""
    library = ctypes.CDLL(f"libcublas.so.{cupy.cuda.runtime.runtimeGetVersion() // 1000}")
    handle, device = ctypes.c_void_p(), ctypes.c_int(cupy.cuda.Device().id)
    one, zero = (ctypes.byref(ctypes.c_float(x)) for x in (1, 0))
    m, k, n = map(ctypes.c_size_t, (*a.shape, b.shape[1]))
    left, right, result = (ctypes.c_void_p(x.ctypes.data) for x in (a, b, out))
    transposed = not a.flags.c_contiguous

    def call(name: str, *arguments: Any) -> None:
        require(getattr(library, f"cublasXt{name}")(*arguments) == 0, f"cublasXt{name} failed.")

    call("Create", ctypes.byref(handle))
    call("DeviceSelect", handle, 1, ctypes.byref(device))
    call("SetBlockDim", handle, _XT_BLOCK)
    operands = right, n, left, m if transposed else k
    run = timed(
        lambda: call("Sgemm", handle, 0, int(transposed), n, m, k, one, *operands, zero, result, n)
    )
    seconds = min(run(), run())
    call("Destroy", handle)
    return seconds


def _torch() -> Any:
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def _products(cupy: Any, case: str, seed: int) -> Iterator[Row]:
    rng = cupy.random.default_rng(seed)
    shapes = [(256, 40_000), (256, 80_000)] if case == "wide" else [(24_576, 24_576)] * 2
    a, b = (rng.standard_normal(shape, cupy.float32).get() for shape in shapes)
    a = a.T if case == "wide" else a
    out = np.empty((len(a), b.shape[1]), np.float32)
    probe = np.random.default_rng(seed).standard_normal(b.shape[1], np.float32)
    expected = a @ (b @ probe)
    gpu = f"cuda:{cupy.cuda.Device().id}"

    def ours(memory: str | None) -> float:
        out[::7, ::1001] = np.nan
        seconds = median_seconds(
            timed(lambda: dense.multiply(a, b, out, device=gpu, memory=memory))
        )
        error = np.linalg.norm(out @ probe - expected) / np.linalg.norm(expected)
        require(error < 2e-5, f"C times a vector is off by {error:.1e}.")
        return seconds

    times = {OURS: ours(None)}
    note = f"{anysize.last_run().tiles} tiles"
    tight = ours("1GiB") if case == "wide" else None
    tight_note = f"{anysize.last_run().tiles} tiles, {anysize.last_run().peak_bytes >> 20} MiB"
    times["cuBLASXt"] = _cublas_xt(cupy, a, b, out)
    if torch := _torch():
        left, right, result = map(torch.from_numpy, (a, b, out))
        run = timed(lambda: result.copy_(left.to(gpu) @ right.to(gpu)))
        times["PyTorch"] = min(run(), run())
        torch.cuda.empty_cache()
    if tight is not None:
        times["NumPy"] = timed(lambda: np.matmul(a, b, out))()
    yield Row(_PRODUCTS, case, times, at_most=0.5 if case == "wide" else 0.33, note=note)
    if tight is not None:
        yield Row(_PRODUCTS, "wide, --memory 1GiB", {OURS: tight}, at_most=0.6, note=tight_note)


def torch_times(cupy: Any, work: Callable[[Any], object], plain: bool = True) -> dict[str, float]:
    times = {}
    if torch := _torch():
        for name, tf32 in [("PyTorch, TF32", True)] + [("PyTorch", False)] * plain:
            torch.backends.cuda.matmul.allow_tf32 = tf32
            run = synchronised(cupy, lambda: work(torch))
            times[name] = min(run(), run())
        torch.cuda.empty_cache()
    return times


def torch_kmeans(x: Any, start: Any, torch: Any) -> Any:
    """One iteration."""
    points, old = torch.from_dlpack(x), torch.from_dlpack(start)
    bias, sums, counts = (old**2).sum(1), torch.zeros_like(old), 0
    for chunk in points.split(_PEER_SCORES // len(old)):
        nearest = torch.addmm(bias, chunk, old.T, alpha=-2).argmin(1)
        sums.index_add_(0, nearest, chunk)
        counts += torch.bincount(nearest, minlength=len(old))
    return sums.T / counts


def torch_knn(x: Any, queries: Any, k: int, torch: Any) -> Any:
    points = torch.from_dlpack(x)
    bias = (points**2).sum(1)
    chunks = torch.from_dlpack(queries).split(4 * _PEER_SCORES // len(x))
    return [torch.addmm(bias, q, points.T, alpha=-2).topk(k, largest=False) for q in chunks]


def _kmeans(cupy: Any, _: str, seed: int) -> Iterator[Row]:
    """An iteration is a fifth of what five more add to a call, whose last pass only labels."""
    x = cupy.random.default_rng(seed).standard_normal((10_000_000, 128), cupy.float32)
    start = x[:4096].copy()

    def ours(iterations: int, like: str | None = None) -> Any:
        return dense.kmeans(
            x, len(start), init=start, iterations=iterations, tolerance=0, like=like
        )

    def seconds(work: Callable[[], object]) -> float:
        return median_seconds(timed(work), 0)

    def by_default(iterations: int) -> Any:
        return dense.kmeans(x, len(start), iterations=iterations, tolerance=0)

    even, stepped = ours(0), ours(1)
    dense_checks.labelling(cupy, x, even, sampled=500)
    dense_checks.iteration(cupy, x, even, stepped)
    dense_checks.iteration(cupy, x, ours(5), ours(6))
    once, six_times = seconds(lambda: ours(1)), seconds(lambda: ours(6))
    iteration = (six_times - once) / 5
    times = {OURS: iteration} | torch_times(cupy, partial(torch_kmeans, x, start))
    note = f"10 M x 128, k = 4,096; a whole call with iterations=1 takes {once:.3f} s"
    yield Row(_MINING, "k-means iteration", times, at_most=0.030, note=note)

    begun = by_default(0)
    dense_checks.start(cupy, x, begun, even.inertia)
    dense_checks.iteration(cupy, x, begun, by_default(1))
    chosen = seconds(lambda: by_default(1)) - once
    note = f"it leaves {begun.inertia / even.inertia:.3f} of an even draw's inertia"
    yield Row(_MINING, "its default start", {OURS: chosen}, at_most=10 * iteration, note=note)

    twice = ours(2)
    for card, target in ("a100-80gb", None), ("v100-32gb", None), ("p5000", 0.30):
        same = cupy.array_equal(ours(1, card).labels, stepped.labels)
        require(same, f"The labels differ as a {card}.")
        dense_checks.iteration(cupy, x, twice, ours(3, card))
        more = seconds(partial(ours, 3, card)) - seconds(partial(ours, 1, card))
        yield Row(_MINING, f"the iteration, like a {card}", {OURS: more / 2}, at_most=target)


def _arrays(cupy: Any, _: str, seed: int) -> Iterator[Row]:
    """Each call is timed from Python until its result is complete."""
    x, y = cupy.random.default_rng(seed).random((2, 1 << 28), cupy.float32)
    out = cupy.empty_like(x)
    ours_x, ours_y, ours_out = map(dense.asarray, (x, y, out))
    cases = {
        "add": (lambda: dense.add(ours_x, ours_y, out=ours_out), lambda: cupy.add(x, y, out=out)),
        "sum": (ours_x.sum, x.sum),
    }
    require(cupy.array_equal(cupy.from_dlpack(cases["add"][0]()), x + y), "The sums differ.")
    require(np.isclose(float(ours_x.sum()), float(x.sum(dtype=cupy.float64))), "The total differs.")
    for name, (ours, theirs) in cases.items():
        runs = {OURS: timed(ours), "CuPy": synchronised(cupy, theirs)}
        times = {who: 1e3 * median_seconds(run) for who, run in runs.items()}
        yield Row(_ARRAYS, name, times, at_most=times["CuPy"])


def bell(xp: Any, x: Any) -> float:
    return float(xp.sum(xp.exp(-(((x - 0.25) / 1.5) ** 2))))


def _chain(cupy: Any, _: str, seed: int) -> Iterator[Row]:
    x = cupy.random.default_rng(seed).standard_normal(1 << 28, cupy.float32)
    ours = dense.Array(x).copy()  # Steps wait only on memory that nothing else holds.
    require(np.isclose(bell(dense, ours), bell(cupy, x), 1e-4), "The totals differ.")
    error = abs(float(ours.sum()) - float(x.sum(dtype=cupy.float64)))
    require(error < 1e-4 * len(x) ** 0.5, f"The sum is off by {error}.")
    runs: dict[str, Callable[[], object]] = {
        OURS: lambda: bell(dense, ours),
        "CuPy": lambda: bell(cupy, x),
        "Our sum(x)": lambda: float(ours.sum()),
    }
    times = {name: 1e3 * median_seconds(timed(run)) for name, run in runs.items()}
    yield Row(_ARRAYS, "sum(exp(-((x - m) / s) ** 2))", times, at_most=1.5 * times["Our sum(x)"])


def _streamed(cupy: Any, _: str, seed: int) -> Iterator[Row]:
    """The floor is one upload and one download of the same arrays, at the same time."""
    gpu = f"cuda:{cupy.cuda.Device().id}"
    there = cupy.random.default_rng(seed).random(1 << 31, cupy.float32)
    x = there.get()
    out, spare = np.zeros_like(x), cupy.empty_like(there)

    def copy(source: Any, target: Any) -> None:
        job = Job(gpu)
        copy_into(to_tensor(target, "out", job), to_tensor(source, "x", job), job)

    def transfers() -> None:
        up = threading.Thread(target=copy, args=(x, spare))
        up.start()
        copy(there, out)
        up.join()

    floor = median_seconds(timed(transfers))
    require(cupy.array_equal(spare, there), "The upload differs.")
    require(np.array_equal(out[::1009], x[::1009]), "The download differs.")
    ours = median_seconds(timed(lambda: dense.exp(x, out=out, device=gpu, memory="1GiB")))
    require(np.allclose(out[::1009], np.exp(x[::1009]), rtol=1e-6), "The results differ.")
    yield Row(_STREAMED, "exp", {OURS: ours, "Transfers alone": floor}, at_most=1.25 * floor)


CASES = {
    "wide": (_PRODUCTS, _products),
    "cube": (_PRODUCTS, _products),
    "kmeans": (_MINING, _kmeans),
    "arrays": (_ARRAYS, _arrays),
    "chain": (_ARRAYS, _chain),
    "streamed": (_STREAMED, _streamed),
}


def run(cases: list[str], gpu: str, seed: int) -> Iterator[Row]:
    for case, (table, rows) in CASES.items():
        if case in cases:
            yield from guarded(table, case, rows(clean_gpu(gpu), case, seed))
