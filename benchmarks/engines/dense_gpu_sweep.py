"""Whole calls on a GPU with their defaults, over shapes, k, types and kinds of data.

Operands and results are on the GPU. Each table ends in its worst case.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from anysize import dense
from engines import dense_checks
from engines.dense_gpu import synchronised, torch_kmeans, torch_knn, torch_times
from harness import OURS, Row, clean_gpu, guarded, median_seconds, require, timed, with_worst

_NEIGHBOURS = "Neighbours on the GPU, s"
_CLUSTERS = "Ten iterations of k-means on the GPU, and the labels, s"
_SORTS = "Sorting 1 GiB on the GPU, s"
_PRODUCTS = "Float32 products on the GPU, s"
_CHECKED = 20


def points(cupy: Any, rng: Any, kind: str, count: int, features: int, dtype: str) -> Any:
    x = rng.standard_normal((count, features), dtype)
    if kind.endswith("clumps"):
        clumps, width = int(kind.split()[0]), 1e-3 if "tight" in kind else 0.2
        return x[rng.integers(0, clumps, count)] + width * x
    if kind == "duplicated":
        return x[rng.integers(0, count // 1000, count)]
    return x + 1e3 if kind == "far off" else x


# Points, features, queries, k, the kind of data and its type, and a target if there is one.
SEARCHES: list[tuple[int, int, int, int, str, str, float | None]] = [
    (10**6, 128, 10**4, 10, "normal", "float32", 0.006),
    (10**6, 128, 10**4, 1000, "normal", "float32", 0.02),
    (10**6, 2, 10**4, 10, "normal", "float32", 0.02),
    (10**6, 3, 10**4, 10, "normal", "float32", 0.02),
    (10**6, 128, 10**4, 10, "20 tight clumps", "float32", 0.02),
    (10**6, 128, 10**4, 10, "1000 tight clumps", "float32", 0.02),
    (10**6, 128, 10**4, 10, "20 loose clumps", "float32", 0.02),
    (10**6, 128, 10**4, 10, "duplicated", "float32", None),
    (10**6, 128, 10**4, 10, "far off", "float32", None),
    (10**6, 128, 10**4, 10, "normal", "float64", None),
    (10**6, 3, 10**4, 1000, "normal", "float32", None),
    (10**6, 12, 10**4, 100, "normal", "float32", None),
    (200_000, 960, 10**4, 10, "normal", "float32", None),
    (10**6, 128, 10, 10, "normal", "float32", None),
    (20_000, 32, 1000, 20_000, "normal", "float32", None),
    (10**6, 32, 10, 10**6, "normal", "float32", None),
]


def _search(cupy: Any, case: Any, seed: int) -> Iterator[Row]:
    count, features, asked, k, kind, dtype, target = case
    x = points(cupy, cupy.random.default_rng(seed), kind, count + asked, features, dtype)
    x, queries = x[:count], x[count:]
    found = dense.knn(x, queries, k)
    for row in range(0, asked, -(-asked // _CHECKED)):
        squares = dense_checks.exact_squares(cupy, queries[row], x)
        best = cupy.sort(squares)[:k]
        require(cupy.allclose(squares[found.indices[row]], best, 1e-12, 0), "A neighbour is wrong.")
        require(cupy.allclose(found.distances[row] ** 2, best, 1e-6, 0), "A distance is wrong.")
        require(len(cupy.unique(found.indices[row])) == k, "A neighbour is repeated.")
    times = {OURS: median_seconds(timed(lambda: dense.knn(x, queries, k)), 0.05, warm=True)}
    times |= torch_times(cupy, partial(torch_knn, x, queries, k), plain=False)
    name = f"{count:,} x {features} {dtype}, {kind}, {asked:,} queries, k = {k:,}"
    yield Row(_NEIGHBOURS, name, times, at_most=target)


CLUSTERINGS = [
    (10**6, 128, 1024, "normal"),
    (10**6, 128, 1024, "20 tight clumps"),
    (10**6, 128, 1024, "far off"),
    (10**6, 128, 8, "normal"),
    (10**7, 2, 256, "normal"),
    (10**6, 3, 16384, "normal"),
    (200_000, 960, 1024, "normal"),
]


def _clustering(cupy: Any, case: Any, seed: int) -> Iterator[Row]:
    count, features, k, kind = case
    x = points(cupy, cupy.random.default_rng(seed), kind, count, features, "float32")
    ours = partial(dense.kmeans, x, k, init=x[:k].copy(), iterations=10, tolerance=0)
    found = ours()
    dense_checks.iteration(cupy, x, ours(iterations=found.iterations - 1), found)
    times = {OURS: median_seconds(timed(ours), 0.05, warm=True)}
    step = torch_times(cupy, partial(torch_kmeans, x, x[:k]), plain=False)
    times |= {peer: (found.iterations + 1) * seconds for peer, seconds in step.items()}
    yield Row(_CLUSTERS, f"{count:,} x {features}, {kind}, k = {k:,}", times)


SORTS = [
    ("sort", "float32", "distinct"),
    ("sort", "float64", "distinct"),
    ("sort", "int32", "few"),
    ("sort", "float32", "rows of 64"),
    ("argsort", "float32", "distinct"),
    ("argsort", "int64", "few"),
    ("unique", "float32", "distinct"),
    ("unique", "int32", "few"),
]


def _sort(cupy: Any, case: Any, seed: int) -> Iterator[Row]:
    name, dtype, kind = case
    count = 2**30 // cupy.dtype(dtype).itemsize
    x = cupy.random.default_rng(seed).standard_normal(count, "float32") * 30
    x = x.astype(dtype).reshape((-1, 64) if kind.startswith("rows") else -1)
    ours, theirs = partial(getattr(dense, name), x), partial(getattr(cupy, name), x)
    require(cupy.array_equal(cupy.from_dlpack(ours()), theirs()), "It differs from CuPy's.")
    runs = {OURS: timed(ours), "CuPy": synchronised(cupy, theirs)}
    times = {who: median_seconds(run, 0.05, warm=True) for who, run in runs.items()}
    yield Row(_SORTS, f"{name} {dtype}, {kind}", times, at_most=times["CuPy"])


PRODUCTS = [(8192,) * 3, (2048,) * 3, (1024,) * 3, (5000, 3000, 7001), (100_000, 512, 512)]


def _product(cupy: Any, case: Any, seed: int) -> Iterator[Row]:
    m, k, n = case
    rng = cupy.random.default_rng(seed)
    a, b = rng.standard_normal((m, k), "float32"), rng.standard_normal((k, n), "float32")
    out = cupy.empty((m, n), "float32")
    exact = a[::97].astype(float) @ b.astype(float)
    calls = {
        OURS: partial(dense.multiply, a, b, out),
        "cuBLAS": partial(cupy.matmul, a, b, out=out),
    }
    times, errors = {}, {}
    for who, call in calls.items():
        times[who] = median_seconds(synchronised(cupy, call), 0.05)
        errors[who] = float(cupy.linalg.norm(out[::97] - exact) / cupy.linalg.norm(exact))
    require(errors[OURS] <= 1.1 * errors["cuBLAS"], f"The errors are {errors}.")
    note = "errors " + " and ".join(f"{error:.1e}" for error in errors.values())
    yield Row(_PRODUCTS, f"{m:,} x {k:,} x {n:,}", times, note=note)


CASES: dict[str, tuple[str, list[Any], Callable[[Any, Any, int], Iterator[Row]]]] = {
    "knn-sweep": (_NEIGHBOURS, SEARCHES, _search),
    "kmeans-sweep": (_CLUSTERS, CLUSTERINGS, _clustering),
    "sort-sweep": (_SORTS, SORTS, _sort),
    "product-sweep": (_PRODUCTS, PRODUCTS, _product),
}


def run(wanted: list[str], gpu: str, seed: int) -> Iterator[Row]:
    for table, cases, measure in (CASES[name] for name in CASES if name in wanted):
        yield from with_worst(
            row
            for case in cases
            for row in guarded(table, str(case), measure(clean_gpu(gpu), case, seed))
        )
