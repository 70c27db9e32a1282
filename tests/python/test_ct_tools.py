"""Phantoms, noise and the measures of quality, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import ndimage, stats

import anysize
from anysize import InvalidInput, ct
from workloads import ct as workload


def test_the_head_is_the_workloads(device):
    scan = workload.CASES["asymmetric"]
    for memory in None, "64KiB":
        head = ct.phantom(scan.n_voxel, device=device, memory=memory)
        assert np.allclose(head, workload.phantom(scan), atol=1e-6)
        assert head.min() == 0
    assert ct.phantom(9, "kak_slaney", device=device)[4, 4, 4] == pytest.approx(1.02)


def test_many_ellipsoids_add_up(device):
    z, y, x = np.meshgrid(*[(np.arange(20) - 9.5) / 10] * 3, indexing="ij")
    radii = np.linspace(0.1, 0.9, 40)
    balls = [(1, 0.1, 0, -0.2, r, r, r, 30) for r in radii]

    expected = sum((x - 0.1) ** 2 + y**2 + (z + 0.2) ** 2 <= r**2 for r in radii)
    assert np.array_equal(ct.phantom(20, balls, device=device), expected)


@pytest.mark.parametrize("photons", [4 * np.e, 1e4])
def test_counts_follow_poissons_law(device, photons):
    noisy = ct.add_noise(np.full((20, 50, 50), 3.0), photons=photons, device=device)

    counts = np.floor(photons * np.exp(-noisy.astype(float) / 3) + 0.1).ravel()
    levels = np.unique(counts)
    found = np.searchsorted(np.sort(counts), levels, "right") / counts.size
    assert np.abs(found - stats.poisson.cdf(levels, photons / np.e)).max() < 0.01


def test_gaussian_noise(device):
    clean = np.ones((20, 50, 50), np.float32)

    alone = ct.add_noise(clean, photons=None, mean=0.5, sigma=0.1, device=device)
    both = ct.add_noise(clean, photons=1e4, sigma=80, scale=2, device=device)

    assert stats.kstest(alone.ravel(), stats.norm(1.5, 0.1).cdf).statistic < 0.01
    assert np.var(1e4 * np.exp(-both / 2)) == pytest.approx(1e4 * np.exp(-0.5) + 80**2, rel=0.03)


def test_noise_depends_on_the_seed_and_not_on_the_split(device):
    clean = np.random.default_rng(0).random((7, 33, 65), np.float32)
    whole = ct.add_noise(clean, sigma=3, seed=5, device=device)
    assert not np.any(
        ct.add_noise(clean, photons=None, sigma=3, seed=6)
        == ct.add_noise(clean, photons=None, sigma=3)
    )

    split = np.asfortranarray(clean)
    ct.add_noise(
        split, sigma=3, seed=5, out=split, device=device, memory="8KiB", like="p5000,p5000"
    )

    assert np.array_equal(split, whole)


@pytest.mark.parametrize("shape", [(30, 41), (3, 20, 25), (5, 400, 400)])
def test_the_measures(shape):
    rng = np.random.default_rng(0)
    b = 100 + ndimage.gaussian_filter(rng.standard_normal(shape), 1)
    a = np.asfortranarray(1.01 * b + 0.1 * rng.standard_normal(shape), np.float32)

    found = ct.quality(a, b)

    a = a.astype(float)

    def local(x):
        return ndimage.uniform_filter(x, 7, axes=(-2, -1))[..., 3:-3, 3:-3]

    ma, mb = local(a), local(b)
    variances = 49 / 48 * (local(a * a) + local(b * b) - ma**2 - mb**2)
    covariance = 49 / 48 * (local(a * b) - ma * mb)
    c1, c2 = (0.01 * np.ptp(b)) ** 2, (0.03 * np.ptp(b)) ** 2
    ssim = (2 * ma * mb + c1) * (2 * covariance + c2) / ((ma**2 + mb**2 + c1) * (variances + c2))
    (va, cov), (_, vb) = np.cov(a.ravel(), b.ravel())
    uqi = 4 * cov * a.mean() * b.mean() / ((va + vb) * (a.mean() ** 2 + b.mean() ** 2))
    rmse, cc = np.sqrt(np.mean((a - b) ** 2)), stats.pearsonr(a.ravel(), b.ravel())[0]
    assert found == pytest.approx((rmse, cc, ssim.mean(), uqi), rel=1e-7)
    assert ct.quality(b, b) == pytest.approx((0, 1, 1, 1))


def test_plans_touch_nothing():
    huge = np.broadcast_to(np.float32(np.nan), (3000, 2000, 2000))
    card = {"device": "cuda", "like": "gt650m"}
    for call in (ct.phantom, huge.shape), (ct.add_noise, huge), (ct.quality, huge, huge):
        assert anysize.plan(*call, **card).planned_bytes <= 1 << 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ct.phantom((4, 4)), "three axes"),
        (lambda x: ct.phantom(4, "cat"), "kak_slaney"),
        (lambda x: ct.phantom(4, [[1, 2]]), "8 numbers"),
        (lambda x: ct.phantom(4, [[1, 0, 0, 0, 1, 0, 1, 0]]), "above 0"),
        (lambda x: ct.add_noise(x, photons=0), "photons is 0"),
        (lambda x: ct.add_noise(x, sigma=-1), "sigma"),
        (lambda x: ct.add_noise(x * np.nan), "NaN"),
        (lambda x: ct.add_noise(x, out=x[::-1]), "overlaps"),
        (lambda x: ct.quality(x, x[1:]), "one shape"),
        (lambda x: ct.quality(x, x * np.inf), "reference holds NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InvalidInput, match=message):
        call(np.ones((3, 8, 8), np.float32))
