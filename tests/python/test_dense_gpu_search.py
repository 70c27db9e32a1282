"""Every way in which a GPU searches gives the CPU's neighbours, also among many points."""

import numpy as np
import pytest

import anysize
from anysize import dense
from test_dense_exact_neighbours import KINDS

pytestmark = pytest.mark.gpu

# One for each kind of tensor core, and one without.
CARDS = [None, "a100", "t4", "p5000"]
# Points, features, queries and k.
SIZES = {
    "one among few": (3000, 128, 1000, 1),
    "one among many": (70_000, 24, 300, 1),
    "wide": (2100, 300, 260, 5),
    "small groups": (30_001, 33, 270, 100),
    "all": (2500, 40, 20, 2500),
    "a long list": (5000, 40, 400, 1500),
    "a plane": (200_000, 2, 1001, 700),
    "a space": (9000, 3, 1001, 7),
}


def assert_same(found, expected, gaps=1e-12):
    """Indices may differ only where float64 cannot tell their distances apart."""
    np.testing.assert_allclose(found.distances, expected.distances, 2e-7, 1e-37)
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()
    moved = found.indices != expected.indices
    np.testing.assert_allclose(found.distances[moved], expected.distances[moved], gaps)
    assert moved.mean() < 0.01


@pytest.mark.parametrize("kind", ["plain", "tight clumps", "zeros and twins", "offset"])
@pytest.mark.parametrize("size", SIZES)
def test_every_card_finds_the_same(size, kind):
    count, features, asked, k = SIZES[size]
    rng = np.random.default_rng(count)
    x = KINDS[kind](rng, rng.standard_normal((count + asked, features))).astype("f4")
    x, queries = x[:count], x[count - 3 :]
    expected = dense.knn(x, queries, k, device="cpu")
    for card in CARDS:
        assert_same(dense.knn(x, queries, k, device="cuda:0", like=card), expected)
    budget = x.nbytes // 2 + 2_000_000 + 3000 * k
    assert_same(dense.knn(x, queries, k, device="cuda:0", memory=budget), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", KINDS)
def test_crowded_queries_are_exact_on_hard_data(kind, metric, dtype):
    """Each point has hundreds of near copies, so the queries go to the tree."""
    rng = np.random.default_rng(3)
    noise = rng.standard_normal((8, 20))[rng.integers(8, size=6300)]
    x = KINDS[kind](rng, noise + 1e-4 * rng.standard_normal(noise.shape)).astype(dtype)
    found, expected = (
        dense.knn(x[:6000], x[6000:], 4, metric=metric, device=device)
        for device in ("cuda:0", "cpu")
    )
    np.testing.assert_allclose(found.distances, expected.distances, 1e-6, 1e-29)
    assert (np.diff(np.sort(found.indices, axis=1)) > 0).all()


@pytest.mark.parametrize("features", [2, 150])
@pytest.mark.parametrize("kind", ["plain", "tight clumps"])
def test_many_centres_move_as_on_the_cpu(kind, features):
    rng = np.random.default_rng(5)
    x = KINDS[kind](rng, rng.standard_normal((20_000, features))).astype("f4")
    k = 4100 if features == 2 else 1100
    how = {"init": x[:k], "iterations": 1}
    expected = dense.kmeans(x, k, **how, device="cpu")
    for card in CARDS:
        found = dense.kmeans(x, k, **how, device="cuda:0", like=card)
        np.testing.assert_allclose(found.centers, expected.centers, 2e-7, 1e-7)
        assert (found.labels != expected.labels).mean() < 1e-3
        assert found.inertia == pytest.approx(expected.inertia, 1e-5)


@pytest.mark.parametrize("features", [128, 300])
def test_a_busy_gpu_gives_the_same_labels_every_time(features):
    """A race in a kernel's pipeline shows in one label of many millions."""
    x = np.random.default_rng(0).standard_normal((10**8 // features, features), "f")
    points = dense.asarray(x, device="cuda").copy()

    def labels(**how):
        return dense.kmeans(points, 1024, init=x[:1024], iterations=0, **how).labels.numpy()

    expected = labels(like="p5000")
    assert sum((labels() != expected).sum() for _ in range(50)) == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", ["plain", "tight clumps", "zeros and twins", "offset"])
def test_the_start_is_the_cpus_with_room_for_its_screen_or_without(kind, dtype):
    rng = np.random.default_rng(6)
    x = KINDS[kind](rng, rng.standard_normal((30_000, 41))).astype(dtype)
    expected = dense.kmeans(x, 203, iterations=0, device="cpu").centers
    for memory, screens in (None, True), ("1MiB", False):
        found = dense.kmeans(x, 203, iterations=0, device="cuda:0", memory=memory)
        names = [buffer["name"] for buffer in anysize.last_run().buffers]
        assert ("candidate centres" in names) == screens
        np.testing.assert_array_equal(found.centers, expected)


@pytest.mark.parametrize("k", [3, 5000])
def test_a_bad_row_is_named_without_a_shortlist(k):
    x = np.random.default_rng(0).standard_normal((9000, 2))
    x[8765, 1] = np.nan
    with pytest.raises(ValueError, match="Row 8765 of the points"):
        dense.knn(x, x[:5], k, device="cuda:0")
    with pytest.raises(ValueError, match="Row 765 of the queries"):
        dense.knn(x[:8000], x[8000:], k, device="cuda:0")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("memory", [None, "1500kB"])
def test_sorting_all_pairs_gives_ties_to_the_lower_index(metric, memory):
    rng = np.random.default_rng(6)
    x = rng.standard_normal((50, 60))[rng.integers(50, size=9000)]
    found = dense.knn(x, x[:3] + 1, 7000, metric=metric, device="cuda:0", memory=memory)
    expected = dense.knn(x, x[:3] + 1, 7000, metric=metric, device="cpu")
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.distances, expected.distances, 1e-12)
