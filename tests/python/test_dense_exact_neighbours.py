"""Over hard data, neighbours are those of exact distances, for every metric and split."""

import numpy as np
import pytest

import anysize
from anysize import dense
from dense_support import minimum_budget

METRICS = ["euclidean", "cosine", "inner_product"]
K = 5


def clumps(rng, noise):
    return 1e3 * rng.standard_normal((4, noise.shape[1]))[np.arange(len(noise)) % 4] + noise / 100


def with_zeros_and_twins(rng, noise):
    noise[rng.integers(len(noise), size=30)] = 0
    noise[::7] = noise[1]
    return noise


KINDS = {
    "plain": lambda _, noise: noise,
    "offset": lambda _, noise: 1e5 + noise,
    "tiny": lambda _, noise: 1e-30 * noise,
    "huge": lambda _, noise: 1e16 * noise,
    "one wide column": lambda _, noise: noise * np.r_[1e6, np.ones(noise.shape[1] - 1)],
    "one far column": lambda _, noise: noise + np.r_[1e7, np.zeros(noise.shape[1] - 1)],
    "rows of all sizes": lambda rng, noise: noise * 10 ** rng.uniform(-25, 12, (len(noise), 1)),
    "tight clumps": clumps,
    "zeros and twins": with_zeros_and_twins,
}


def exact_keys(x, queries, metric):
    """In extended precision, and by formulas that cancel nothing."""
    x, queries = x.astype(np.longdouble), queries.astype(np.longdouble)
    if metric == "inner_product":
        return -queries @ x.T
    if metric == "euclidean":
        return np.sqrt(((queries[:, None] - x) ** 2).sum(2))
    lengths = [np.sqrt((rows**2).sum(1, keepdims=True)) for rows in (queries, x)]
    left, right = (
        rows / np.where(n > 0, n, 1) for rows, n in zip((queries, x), lengths, strict=True)
    )
    return np.where(lengths[0] * lengths[1].T > 0, ((left[:, None] - right) ** 2).sum(2) / 2, 1)


def assert_exact(found, keys, metric):
    """Only what float64 cannot tell apart may change places."""
    best = np.sort(keys, axis=1)[:, :K]
    slack = 1e-13 * abs(best) + (1e-15 * np.sqrt(best) + 1e-29 if metric == "cosine" else 0)
    assert (abs(np.take_along_axis(keys, found.indices, 1) - best) <= slack).all()
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()
    limits = np.finfo(found.distances.dtype)
    signed = -found.distances if metric == "inner_product" else found.distances
    assert (abs(signed - best) <= limits.eps * abs(best) + slack + limits.tiny).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "count", "features"), [("f4", 1500, 7), ("f4", 300, 700), ("f8", 700, 33)]
)
def test_neighbours_are_exact(device, metric, kind, dtype, count, features):
    rng = np.random.default_rng(features)
    points = KINDS[kind](rng, rng.standard_normal((count + 12, features))).astype(dtype)
    x, queries = points[:count], points[count - 4 :]
    keys = exact_keys(x, queries, metric)
    how = {"metric": metric, "device": device}

    whole = dense.knn(x, queries, K, **how)
    budget = minimum_budget(dense.knn, x, queries, K, **how) + 20_000
    split = dense.knn(x, queries, K, **how, memory=budget, like=["p5000"] * 2)

    assert_exact(whole, keys, metric)
    np.testing.assert_array_equal(split.indices, whole.indices)
    np.testing.assert_array_equal(split.distances, whole.distances)


def test_queries_keep_their_precision(device):
    x = np.float32([[0], [1]])
    found = dense.knn(x, np.array([[0.5 + 1e-12], [0.5 - 1e-12]]), 1, device=device)
    assert found.indices.tolist() == [[1], [0]]
    assert found.distances.dtype == np.float32


def test_points_too_small_to_square_are_refused(device):
    x = 1e-200 * np.random.default_rng(0).standard_normal((50, 3))
    with pytest.raises(anysize.InvalidInput, match="too small to square"):
        dense.knn(x, x, 1, device=device)
    assert_exact(
        dense.knn(x, x, K, metric="cosine", device=device), exact_keys(x, x, "cosine"), "cosine"
    )


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_distances_whose_squares_leave_float32(device, scale):
    x = np.float32(scale * np.random.default_rng(0).standard_normal((20, 3)))
    for metric in "euclidean", "cosine":
        found = dense.cdist(x[:5], x[5:], metric, device=device)
        np.testing.assert_allclose(found, exact_keys(x[5:], x[:5], metric).astype(float), 1e-5)
