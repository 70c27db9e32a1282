"""Float32 products on tensor cores are no further from float64's than SGEMM's are."""

import numpy as np
import pytest

import anysize
from anysize import dense

M, K, N = 1801, 1203, 1777


def with_one(value):
    def make(rng, a, b):
        a[5, 7] = b[900, 11] = value
        return a, b

    return make


def cancelling(rng, a, b):
    a[:, 1::2], b[1::2] = -a[:, :-1:2], b[:-1:2] * (1 + 1e-4 * b[1::2])
    return a, b


def wide_range(decades):
    return lambda rng, *both: [x * 10 ** rng.uniform(-decades, decades, x.shape) for x in both]


KINDS = {
    "plain": lambda _, a, b: (a, b),
    "positive": lambda _, a, b: (abs(a), abs(b)),
    "offset": lambda _, a, b: (1000 + a, 1 + b / 1e4),
    "all alike": lambda _, a, b: (0 * a + 0.1, 0 * b + 0.7),
    "cancelling": cancelling,
    "wide range": wide_range(7),
    "wider range": wide_range(17),
    "graded": lambda _, a, b: (a * np.logspace(-7, 7, K), b * np.logspace(7, -7, K)[:, None]),
    "subnormal": lambda _, a, b: (a * 1e-40, b * 1e30),
    "subnormal result": lambda _, a, b: (a * 1e-21, b * 1e-21),
    "infinity": with_one(np.inf),
    "NaN": with_one(np.nan),
    "largest": with_one(3.4e38),
}


def is_in_parts(report):
    return any("bfloat16" in buffer["name"] and buffer["bytes"] for buffer in report.buffers)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_the_error_is_no_worse_than_sgemms(kind):
    rng = np.random.default_rng(1)
    a, b = KINDS[kind](rng, rng.standard_normal((M, K)), rng.standard_normal((K, N)))
    a, b = a.astype("f4"), b.astype("f4")
    with np.errstate(all="ignore"):
        exact, scale = a.astype(float) @ b, abs(a).astype(float) @ abs(b)
    ours, sgemm = (dense.multiply(a, b, device="cuda:0", like=card) for card in (None, "a100"))
    finite = np.isfinite(sgemm)
    np.testing.assert_array_equal(ours[~finite], sgemm[~finite])
    errors = [abs(c[finite] - exact[finite]) / scale[finite] for c in (ours, sgemm)]
    assert errors[0].max() <= 1.001 * errors[1].max()
    assert errors[0].mean() <= 1.001 * errors[1].mean()


@pytest.mark.gpu
def test_what_sgemm_gives_exactly_stays_exact():
    rng = np.random.default_rng(2)
    a, order = rng.standard_normal((M, N), "f4"), rng.permutation(N)
    permutation = np.eye(N, dtype="f4")[:, order]
    np.testing.assert_array_equal(dense.multiply(a, permutation, device="cuda:0"), a[:, order])
    a, b = rng.integers(-300, 300, (M, K)), rng.integers(0, 40, (K, N))
    found = dense.multiply(a.astype("f4"), b.astype("f4"), device="cuda:0")
    np.testing.assert_array_equal(found, a.astype(float) @ b)


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CCC", "FFF", "CFF", "FCC"])
@pytest.mark.parametrize("memory", [None, "60MB"])
def test_layouts_scales_and_splits(orders, memory):
    rng = np.random.default_rng(3)
    shapes = (M, K), (K, N), (M, N)
    a, b, c = (rng.random(s).astype("f4", order=o) for s, o in zip(shapes, orders, strict=True))
    expected = 0.5 * (a.astype(float) @ b) - 3 * c
    dense.multiply(a, b, c, alpha=0.5, beta=-3, device="cuda:0", memory=memory)
    np.testing.assert_allclose(c, expected, 3e-6)
    assert anysize.last_run().peak_bytes <= anysize.last_run().planned_bytes


def test_only_hopper_plans_parts():
    a = np.broadcast_to(np.float32(1), (4096, 4096))
    for card in "a100", "b200", "p5000":
        assert not is_in_parts(anysize.plan(dense.multiply, a, a, like=card))


@pytest.mark.gpu
def test_a_busy_gpu_gives_the_same_product_every_time():
    a = np.random.default_rng(4).integers(-40, 40, (4096, 4096)).astype("f4")
    expected, held = a @ a, dense.asarray(a, device="cuda:0").copy()
    for _ in range(20):
        np.testing.assert_array_equal(dense.multiply(held, held).numpy(), expected)
