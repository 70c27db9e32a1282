"""Nearest neighbours and k-means against plain float64 NumPy and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import anysize
from anysize import dense
from dense_support import assert_close, assert_within, laid_out, minimum_budget, sample

METRICS = ["euclidean", "cosine", "inner_product"]


def all_keys(x, queries, metric):
    x, queries = x.astype(np.float64), queries.astype(np.float64)
    return -queries @ x.T if metric == "inner_product" else cdist(queries, x, metric)


def assert_nearest(found, x, queries, metric="euclidean"):
    """The true k nearest, up to ties within the rounding of the type."""
    keys = all_keys(x, queries, metric)
    best = np.sort(keys, axis=1)[:, : found.indices.shape[1]]
    sizes = {
        "euclidean": best,
        "cosine": 1,
        "inner_product": np.linalg.norm(queries, axis=1)[:, None] * np.linalg.norm(x, axis=1).max(),
    }
    slack = 16 * np.finfo(found.distances.dtype).eps * sizes[metric]
    assert (np.abs(np.take_along_axis(keys, found.indices, 1) - best) <= slack).all()
    signed = -found.distances if metric == "inner_product" else found.distances
    assert (np.abs(signed - best) <= slack).all()
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()


def blobs(rng, n, d, k, spread=10):
    centres = rng.uniform(-spread, spread, (k, d))
    return (centres[rng.integers(k, size=n)] + rng.standard_normal((n, d))).astype(np.float32)


def lloyd(x, centres, iterations):
    x = x.astype(np.float64)
    for _ in range(iterations):
        labels = cdist(x, centres).argmin(1)
        centres = np.array([x[labels == c].mean(0) for c in range(len(centres))])
    return centres


@pytest.mark.parametrize("seed", range(6))
def test_any_search_under_any_budget(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(12 if device == "cpu" else 6):
        n, q = rng.choice([1, 7, 100, 1100, 2100]), rng.choice([1, 65, 150])
        d, k = rng.choice([2, 31, 33, 96, 128, 200]), min(n, rng.choice([1, 2, 10, 17, 40]))
        dtype, metric = rng.choice(["float32", "float64"]), str(rng.choice(METRICS))
        scale, offset = rng.choice([1, 1e-6, 1e6]), rng.choice([0, 0, 1000])
        x, queries = (
            laid_out(rng, (sample(rng, (m, d), dtype) + int(offset)) * float(scale)) for m in (n, q)
        )
        like = [str(rng.choice(["p5000", "h100"]))] * rng.choice([1, 1, 2, 3])
        keywords = {"metric": metric, "device": device, "like": like}
        budget = int(minimum_budget(dense.knn, x, queries, k, **keywords) * rng.choice([1, 4, 1e4]))

        found = dense.knn(x, queries, k, memory=budget, **keywords)

        assert found.distances.dtype == dtype
        assert_nearest(found, x, queries, metric)
        assert_within(budget)


@pytest.mark.parametrize("k", [1, 10, 50])
@pytest.mark.parametrize(
    "shape", ["normal", "far", "two far clumps", "outlier", "sorted", "far queries"]
)
def test_the_shortlist_never_misses(device, shape, k):
    rng = np.random.default_rng(k)
    x, queries = sample(rng, (20_000, 24)), sample(rng, (100, 24))
    if shape == "far":
        x, queries = x + 30_000, queries + 30_000
    elif shape == "two far clumps":
        x[::2] += 10_000
        queries[::2] += 10_000
    elif shape == "outlier":
        x[0] = 1e12
    elif shape == "sorted":
        x, queries = np.cumsum(x, axis=0), np.cumsum(x, axis=0)[::200] + queries
    elif shape == "far queries":
        queries *= 1e4
    assert_nearest(dense.knn(x, queries, k, device=device), x, queries)


def test_ties_go_to_the_lower_index(device):
    x = np.tile(np.eye(3, dtype=np.float32), (1000, 1))
    for memory in None, "40KiB":
        found = dense.knn(x, x[:3], 4, device=device, memory=memory)
        assert found.indices.tolist() == [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11]]
        assert not found.distances.any()


def test_a_row_of_zeros_is_at_cosine_distance_one(device):
    x = np.array([[0, 0], [-1, 0], [2, 0]], np.float32)
    distances, indices = dense.knn(x, x[[2, 0]], 3, metric="cosine", device=device)
    assert indices.tolist() == [[2, 0, 1], [0, 1, 2]]
    assert distances.tolist() == [[0, 1, 2], [1, 1, 1]]


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("split", [{}, {"memory": "96KiB"}, {"like": "p5000,p5000,h100"}])
def test_iterations_are_lloyds(device, offset, split):
    x = blobs(np.random.default_rng(1), 3000, 20, 9, spread=1) + np.float32(offset)
    found = dense.kmeans(x, 9, init=x[:9], iterations=1, device=device, **split)

    assert_close(found.centers - offset, lloyd(x, x[:9], 1) - offset, "float16")
    assert_close(found.centers, lloyd(x, x[:9], 1))
    keys = cdist(x, found.centers, "sqeuclidean")
    assert np.array_equal(found.labels, keys.argmin(1))
    assert found.inertia == pytest.approx(keys.min(1).sum(), rel=1e-6)
    assert np.array_equal(found.predict(x[:50]), found.labels[:50])


@pytest.mark.parametrize("n", [3_000, 70_000])
def test_the_start_finds_every_blob_under_every_split(device, n):
    x = blobs(np.random.default_rng(2), n, 16, 25)
    whole = dense.kmeans(x, 25, seed=5, device=device)
    assert whole.inertia < 1.02 * n * 16
    assert whole.iterations < 10

    split = dense.kmeans(
        x, 25, seed=5, device=device, like="h100,h100", memory="1MiB", host_memory="1MiB"
    )
    assert_within(1 << 20)
    assert np.array_equal(split.labels, whole.labels)
    assert not np.array_equal(dense.kmeans(x, 25, seed=6, device=device).labels, whole.labels)


def test_the_start_is_as_good_as_scikit_learns():
    cluster = pytest.importorskip("sklearn.cluster")
    x = blobs(np.random.default_rng(3), 40_000, 32, 100, spread=2)
    ours = [dense.kmeans(x, 60, seed=seed, iterations=0).inertia for seed in range(3)]
    starts = [cluster.kmeans_plusplus(x, 60, random_state=seed)[0] for seed in range(3)]
    assert np.mean(ours) < 1.02 * np.mean([cdist(x, s, "sqeuclidean").min(1).sum() for s in starts])


def test_an_empty_cluster_is_reseeded(device):
    x = blobs(np.random.default_rng(4), 900, 5, 3)
    found = dense.kmeans(x, 3, init=[x[0], [1e4] * 5, [2e4] * 5], device=device)
    assert np.bincount(found.labels, minlength=3).min() > 0


def test_fewer_distinct_points_than_clusters_end_at_once(device):
    found = dense.kmeans(np.tile(np.eye(2, dtype=np.uint8), (50, 1)), 5, device=device)
    assert (found.inertia, found.iterations, found.centers.dtype) == (0, 1, np.float32)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("n", [300, 300_000])
def test_unusable_values_are_named_by_row(device, bad, n):
    x = np.random.default_rng(5).random((n, 4), np.float32)
    x[n - 7, 2] = bad
    for call, name in [
        (lambda: dense.kmeans(x, 3, device=device), "the points"),
        (lambda: dense.knn(x, x[:5], 1, device=device), "the points"),
        (lambda: dense.knn(x[:5], x, 1, device=device), "the queries"),
    ]:
        with pytest.raises(anysize.InvalidInput, match=f"Row {n - 7} of {name} has NaN"):
            call()


def test_bad_requests_are_refused():
    x = np.ones((5, 3), np.float32)
    for call, words in [
        (lambda: dense.kmeans(x, 6), "6 clusters.*5 points"),
        (lambda: dense.kmeans(x, 2.5), "whole number"),
        (lambda: dense.kmeans(x, 2, init=x), r"shape \(2, 3\)"),
        (lambda: dense.kmeans(x, 1, init=x[:1] * np.nan), "Row 0 of init"),
        (lambda: dense.kmeans(x[0], 1), "2 axes"),
        (lambda: dense.kmeans(x * 1j, 1), "complex"),
        (lambda: dense.knn(x, x, 6), "6 neighbours.*5 points"),
        (lambda: dense.knn(x, x.T, 1), "3 features.*have 5"),
        (lambda: dense.knn(x, x, 1, metric="manhattan"), "'cosine'"),
    ]:
        with pytest.raises(anysize.InvalidInput, match=words):
            call()


@pytest.mark.parametrize("n", [10, 100, 300, 5000])
def test_the_least_budget_on_a_gpu_is_the_least(n):
    def plan(memory):
        x = np.zeros((n, 20), np.float32)
        return anysize.plan(dense.kmeans, x, 4, device="cuda", like="h100", memory=memory)

    with pytest.raises(anysize.DoesNotFit) as refusal:
        plan(0)
    assert plan(refusal.value.minimum_bytes).planned_bytes == refusal.value.minimum_bytes
    with pytest.raises(anysize.DoesNotFit):
        plan(refusal.value.minimum_bytes - 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_no_tolerance_stops_when_no_point_changes_cluster(device, dtype, offset):
    rng = np.random.default_rng(0)
    x = (blobs(rng, 3000, 8, 6, spread=2) + rng.random((3000, 8)) + offset).astype(dtype)
    found = dense.kmeans(x, 6, init=x[:6], tolerance=0, iterations=1000, device=device)
    assert found.iterations < 100
    assert_close(found.centers, lloyd(x, found.centers, 1))
    again = dense.kmeans(x, 6, init=found.centers, tolerance=0, iterations=1000, device=device)
    assert again.iterations == 1


def test_one_outlier_does_not_end_the_clustering_early(device):
    """The tolerance is relative to the variance of all points, and not of a sample."""
    x = blobs(np.random.default_rng(1), 20_000, 2, 8, spread=3)
    x[0] = 200
    first, last = (
        dense.kmeans(points, 8, init=x[1:9], device=device) for points in (x, np.roll(x, 1, axis=0))
    )
    assert first.iterations == last.iterations > 3
