"""Single-cell counts from an `.h5ad` file to clusters: on the CPU beside Scanpy, and on a GPU.

On the CPU each side has a process of its own, whose CPU time and peak resident memory are taken
whole, with its imports. Scanpy has no k-means, so its side uses scikit-learn's.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
import time
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse

from anysize import dense, sparse
from anysize._demo.cells import write_h5ad
from engines import dense_checks
from harness import OURS, Row, clean_gpu, require

TABLE = "50,000 cells x 20,000 genes to 50 components, 15 neighbours and clusters on the CPU"
LARGE_TABLE = "The same for a million cells with 1e9 counts, from a cached file on the GPU, s"

_CELLS, _GENES, _COUNTS_PER_CELL = 50_000, 20_000, 1000
_KINDS, _PROGRAMMES = 20, 60
_CELLS_AT_ONCE = 500

_PROGRAMS = {
    OURS: """
from anysize import dense, sparse
counts = sparse.Matrix(sys.argv[1], device="cpu")
levels = (counts * (1e4 / counts.sum(axis=1))[:, None]).log1p()
del counts
axes = dense.pca(levels, 50)
scores = axes.transform(levels)
graph, clusters = dense.knn_graph(scores, 15), dense.kmeans(scores, 20)
variances = axes.explained_variance
""",
    "Scanpy": """
import scanpy, sklearn.cluster
cells = scanpy.read_h5ad(sys.argv[1])
scanpy.pp.normalize_total(cells, target_sum=1e4)
scanpy.pp.log1p(cells)
scanpy.pp.pca(cells, 50)
scanpy.pp.neighbors(cells, 15)
clusters = sklearn.cluster.KMeans(20, random_state=0).fit(cells.obsm["X_pca"])
variances = cells.uns["pca"]["variance"]
""",
}
_MEASURING = """
peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(json.dumps([time.process_time(), peak, variances.tolist()]))
"""
_CHECKING = f"""
sys.path.append({str(Path(__file__).parents[1])!r})
from engines.dense_cells import check
check(sys.argv[1], axes, scores, graph, clusters)
"""


def _model(rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """Genes differ widely in level. Kinds of cell, and each cell a little, mix sets of them."""
    base = rng.normal(0, 1.5, _GENES).astype(np.float32)
    sets = rng.normal(size=(_PROGRAMMES, _GENES)) * (rng.random((_PROGRAMMES, _GENES)) < 0.05)
    sets = (sets * np.geomspace(1, 0.3, _PROGRAMMES)[:, None]).astype(np.float32)
    return base, sets, rng.normal(0, 0.7, (_KINDS, _PROGRAMMES))


def _counts(seed: int) -> Any:
    rng = np.random.default_rng(seed)
    base, sets, kinds = _model(rng)
    parts = []
    for _ in range(_CELLS // _CELLS_AT_ONCE):
        mixes = rng.normal(kinds[rng.integers(_KINDS, size=_CELLS_AT_ONCE)], 0.5)
        shares = np.exp(base + mixes.astype(np.float32) @ sets).cumsum(axis=1, dtype=float)
        draws = np.sort(rng.random((_CELLS_AT_ONCE, _COUNTS_PER_CELL))) * shares[:, -1:]
        genes = np.concatenate([*map(np.searchsorted, shares, draws)], dtype=np.int32)
        starts = np.arange(0, genes.size + 1, _COUNTS_PER_CELL, dtype=np.int32)
        ones = np.ones(genes.size, np.float32)
        parts.append(scipy.sparse.csr_array((ones, genes, starts), (_CELLS_AT_ONCE, _GENES)))
        parts[-1].sum_duplicates()
    return scipy.sparse.vstack(parts, "csr")


def check(path: Path, axes: Any, scores: Any, graph: Any, clusters: Any) -> None:
    """Sampled cells' scores, neighbours and labels, from the file's counts by NumPy."""
    scores, graph = scores.numpy(), graph.to_scipy()
    covariance, variances = np.cov(scores.T), axes.explained_variance
    require(np.allclose(covariance.diagonal(), variances, 1e-6), "A variance is wrong.")
    error = np.abs(covariance - np.diag(variances)).max() / variances[0]
    require(error < 1e-5, "The scores are correlated.")
    with h5py.File(path) as file:
        for cell in range(0, len(scores), len(scores) // 4):
            own, levels = slice(*file["X/indptr"][cell : cell + 2]), np.zeros(_GENES)
            counts = file["X/data"][own].astype(float)
            levels[file["X/indices"][own]] = np.log1p(1e4 * counts / counts.sum())
            expected = axes.components @ (levels - axes.mean)
            require(np.allclose(scores[cell], expected, 0, 1e-3), "A cell's scores are wrong.")
            nearest = np.argsort(((scores - scores[cell]) ** 2).sum(1))[1:16]
            require(set(graph[[cell]].indices) == set(nearest), "A cell's neighbours are wrong.")
    arrays = {name: getattr(clusters, name).numpy() for name in ("centers", "labels")}
    dense_checks.labelling(np, scores, types.SimpleNamespace(inertia=clusters.inertia, **arrays))


def _run(side: str, path: Path) -> Any:
    program = f"import json, sys, time{_PROGRAMS[side]}{_MEASURING}{_CHECKING * (side == OURS)}"
    command = [sys.executable, "-c", program, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require(done.returncode == 0, done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def rows(seed: int) -> Iterator[Row]:
    sides = [OURS, *["Scanpy"] * bool(importlib.util.find_spec("scanpy"))]
    with tempfile.TemporaryDirectory() as folder:
        write_h5ad(path := Path(folder, "cells.h5ad"), _counts(seed))
        found = {side: _run(side, path) for side in sides}
    seconds = {side: own[0] for side, own in found.items()}
    peaks = {side: own[1] / 1e6 for side, own in found.items()}
    note, half = "Scanpy is not installed", None
    if "Scanpy" in found:
        error = np.abs(np.divide(found[OURS][2], found["Scanpy"][2]) - 1).max()
        require(error <= 1e-4, f"The explained variances differ by {error:.1e}.")
        note, half = f"explained variances differ by {error:.0e}", peaks["Scanpy"] / 2
    yield Row(TABLE, "CPU seconds", seconds, at_most=seconds.get("Scanpy"), note=note)
    yield Row(TABLE, "peak MB", peaks, at_most=half)


def large_counts(cupy: Any, seed: int, cells: int = 10**6) -> Any:
    """The same model, with Poisson counts that give about 1,000 entries for each cell."""
    rng, draws, step = np.random.default_rng(seed), cupy.random.default_rng(seed), 10_000
    base, sets, kinds = _model(rng)
    poisson = cupy.ElementwiseKernel(
        "float32 rate, float32 u",
        "float32 drawn",
        """float term = expf(-rate), left = u, count = 0;
        for (; left > term && count < 3 * rate + 9; term *= rate / ++count) left -= term;
        drawn = count""",
    )
    room, lengths = 1200 * cells, [np.zeros(1, np.int32)]
    indices, data, filled = np.empty(room, np.int32), np.empty(room, np.float32), 0
    for _ in range(cells // step):
        mixes = rng.normal(kinds[rng.integers(_KINDS, size=step)], 0.5).astype(np.float32)
        rates = cupy.exp(cupy.asarray(base) + cupy.asarray(mixes) @ cupy.asarray(sets))
        rates *= 1510 / rates.sum(1, keepdims=True)
        counts = poisson(rates, draws.random(rates.shape, cupy.float32))
        places = cupy.flatnonzero(counts)
        part = slice(filled, filled := filled + len(places))
        (places % _GENES).astype(np.int32).get(out=indices[part])
        counts.take(places).get(out=data[part])
        lengths.append(cupy.count_nonzero(counts, 1).get())
    indptr = np.concatenate(lengths).cumsum(dtype=np.int32)
    arrays = {"indptr": indptr, "indices": indices[:filled], "data": data[:filled]}
    return types.SimpleNamespace(shape=(cells, _GENES), **arrays)


def analysed(path: Path, **settings: Any) -> tuple[dict[str, float], Any]:
    """Each step's seconds, and the checked variances, neighbours and labels."""
    ends = {"": time.perf_counter()}

    def step(name: str, result: Any) -> Any:
        ends[name] = time.perf_counter()
        return result

    counts = step("read", sparse.Matrix(path, **settings))
    levels = step("scale", (counts * (1e4 / counts.sum(axis=1))[:, None]).log1p())
    del counts
    axes = step("PCA", dense.pca(levels, 50))
    scores = step("scores", axes.transform(levels))
    graph = step("graph", dense.knn_graph(scores, 15))
    clusters = step("clusters", dense.kmeans(scores, 20))
    seconds = dict(zip([*ends][1:], np.diff([*ends.values()]), strict=True))
    check(path, axes, scores, graph, clusters)
    return seconds, (axes.explained_variance, graph.to_scipy().indices, clusters.labels.numpy())


def large_rows(gpu: str, seed: int, inputs: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        if not (path := Path(inputs or folder, f"cells-seed{seed}.h5ad")).exists():
            write_h5ad(path, large_counts(clean_gpu(gpu), seed))
        clean_gpu(gpu)
        first = None
        for budgets in {}, {"memory": "2GiB", "host_memory": "4GiB"}:
            steps, (variances, neighbours, labels) = analysed(path, device=gpu, **budgets)
            first = first or (variances, neighbours, labels)
            require(np.allclose(variances, first[0], 1e-9), "The variances depend on the budget.")
            alike = min(np.mean(neighbours == first[1]), np.mean(labels == first[2]))
            require(alike > 0.999, f"Only {alike:.2%} of neighbours or labels are the same.")
            yield Row(
                LARGE_TABLE,
                "--memory 2GiB --host-memory 4GiB" if budgets else "defaults",
                {OURS: sum(steps.values())},
                at_most=None if budgets else 20,
                note=", ".join(f"{name} {seconds:.1f}" for name, seconds in steps.items()),
            )
