"""Sizes at which other libraries' 32-bit counts wrap. Each is checked to the last element."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anysize import dense

pytestmark = [pytest.mark.slow, pytest.mark.gpu]


@pytest.mark.parametrize(
    ("m", "k", "n"), [(40_000, 256, 80_000), (38_970, 256, 176_965), (46_341, 64, 46_341)]
)
def test_products_past_32_bits(m, k, n):
    """Small whole numbers make every sum exact, and PyTorch checks each in float64."""
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    f = rng.integers(-4, 5, (k, m)).astype(np.float32)
    g = f if m == n else rng.integers(-4, 5, (k, n)).astype(np.float32)

    c = dense.multiply(f.T, g, device="cuda:0")

    assert c.shape == (m, n)
    left, right = (torch.from_numpy(x).cuda().double() for x in (f, g))

    def is_right(first):
        rows = slice(first, first + 500)
        return torch.equal(torch.from_numpy(c[rows]).cuda().double(), left.T[rows] @ right)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(0, m, 500)))


@pytest.mark.parametrize("memory", [None, "2GiB"])
def test_kmeans_past_32_bits(memory):
    n, d, k = 12_500_000, 256, 25
    rng = np.random.default_rng(0)
    centres = rng.integers(-50, 50, (k, d)).astype(np.float32)
    period = np.concatenate([centres + 1, centres - 1] * 1000)
    x = np.empty((n, d), np.float32)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda part: np.copyto(part, period), x.reshape(-1, *period.shape)))

    found = dense.kmeans(x, k, device="cuda:0", memory=memory)

    assert np.array_equal(found.centers[found.labels[:k]], centres)
    assert (found.labels.reshape(-1, k) == found.labels[:k]).all()
    assert found.inertia == n * d
