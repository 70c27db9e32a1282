"""The dense product against NumPy in float64, in every layout and under every split."""

import numpy as np
import pytest

import anysize
from anysize import dense
from dense_support import (
    FLOATS,
    assert_close,
    assert_within,
    laid_out,
    minimum_budget,
    relative_error,
    sample,
)


def wide(array):
    return array.astype(np.result_type(array, np.float64))


@pytest.mark.parametrize("seed", range(8))
def test_any_product_under_any_budget(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40 if device == "cpu" else 10):
        m, k, n = rng.choice([0, 1, 2, 17, 33, 70, 130], 3, p=[0.04, 0.1, 0.06, 0.2, 0.2, 0.2, 0.2])
        dtype = rng.choice([*FLOATS, "float16"])
        a, b = sample(rng, (m, k), dtype), sample(rng, (k, n), rng.choice([dtype, "float16"]))
        earlier = sample(rng, (m, n), dtype)
        alpha, beta = rng.choice([1, 0.5]), rng.choice([0, 0, 1, -2])
        alpha = alpha * 1j if earlier.dtype.kind == "c" else alpha
        flags = {
            name: bool(rng.integers(2))
            for name in ("transpose_a", "transpose_b", "conjugate_a", "conjugate_b")
        }
        left, right = (x.conj() if flags[f"conjugate_{s}"] else x for x, s in ((a, "a"), (b, "b")))
        expected = alpha * wide(left) @ wide(right) + beta * wide(earlier)
        a, b = (
            laid_out(rng, x.T if flags[f"transpose_{s}"] else x) for x, s in ((a, "a"), (b, "b"))
        )
        out = laid_out(rng, earlier if beta else earlier * np.nan)
        like = ["p5000"] * rng.choice([1, 1, 2, 3, 5])
        keywords = {"alpha": alpha, "beta": beta, "device": device, "like": like, **flags}
        budget = minimum_budget(dense.multiply, a, b, out, **keywords) * rng.choice([1, 3, 9, 1e5])

        assert dense.multiply(a, b, out, memory=int(budget), **keywords) is out

        assert_close(out, expected)
        assert_within(budget)


def test_numpy_in_gives_numpy_out_and_vectors_lose_their_axis(device):
    rng = np.random.default_rng(0)
    a, v = sample(rng, (5, 5)), sample(rng, 5)
    for left, right in (a, a), (a, v), (v, a), (v, v):
        c = dense.multiply(left, right, device=device)
        assert type(c) is np.ndarray
        assert_close(c, wide(left) @ wide(right))


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float16", "float16", "float16"),
        ("float16", "float32", "float32"),
        ("float64", "complex64", "complex128"),
        ("uint8", "float32", "float32"),
        ("int16", "bool", "float64"),
        (">f4", "float32", "float32"),
    ],
)
def test_types_are_promoted(device, left, right, result):
    a, b = np.arange(6).reshape(2, 3).astype(left), np.eye(3).astype(right)
    c = dense.multiply(a, b, device=device)
    assert c.dtype == result
    assert np.array_equal(c, a)


@pytest.mark.parametrize("memory", [None, "64KiB"])
def test_float16_accumulates_in_float32(device, memory):
    ones = np.ones((16, 20_000), np.float16)  # a float16 sum of ones stops at 2048
    assert (dense.multiply(ones, ones.T, device=device, memory=memory) == 20_000).all()


def test_every_float16_converts_both_ways():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:, None]
    one = np.ones((1, 1), np.float32)
    with np.errstate(all="ignore"):
        assert np.array_equal(dense.multiply(every, one, device="cpu"), every, equal_nan=True)
        for scale in 0.7501220703125, 1.5:
            expected = (every.astype(np.float32) * np.float32(scale)).astype(np.float16)
            found = dense.multiply(every, one.astype(np.float16), alpha=scale, device="cpu")
            assert np.array_equal(found, expected, equal_nan=True)


@pytest.mark.gpu
def test_tf32_is_opt_in():
    a = sample(np.random.default_rng(0), (512, 512))
    exact = wide(a) @ wide(a)
    assert relative_error(dense.multiply(a, a, device="cuda:0"), exact) < 1e-6
    assert 1e-5 < relative_error(dense.multiply(a, a, precision="tf32", like="h100"), exact) < 1e-3


def test_memory_maps_stream_under_a_host_budget(device, tmp_path):
    a = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (900, 700))
    a[:] = sample(np.random.default_rng(0), a.shape)
    out = np.lib.format.open_memmap(tmp_path / "c.npy", "w+", np.float32, (900, 900))
    dense.multiply(a, a.T, out, device=device, memory="1MiB", host_memory="1MiB")
    assert anysize.last_run().tiles > 1
    assert_close(np.load(tmp_path / "c.npy"), wide(a) @ wide(a).T)


def test_copy_on_write_maps_keep_their_changes(device, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((600, 600)))
    a = np.load(tmp_path / "a.npy", mmap_mode="c")
    a[:] = 1
    assert (dense.multiply(a, a, device=device, host_memory="1MiB") == 600).all()
    assert (a == 1).all()


def test_bad_products_are_refused(device):
    a = np.ones((4, 4), np.float32)
    frozen = np.broadcast_to(np.float32(0), (4, 4))
    for arguments, keywords, words in [
        ((a, a[:3]), {}, "4 columns meet 3 rows"),
        ((a, a + 0, a.T), {}, "overlaps A"),
        ((a, a, np.ones((4, 4))), {}, "out is float64"),
        ((a, a, frozen), {}, "read-only"),
        ((a, a), {"beta": 1}, "needs out"),
        ((a, a), {"alpha": 1j}, "complex"),
        ((a, a), {"precision": "fast"}, "'full' or 'tf32'"),
        ((a[None], a), {}, "2 axes"),
        ((a.astype(object), a), {}, "has the type object"),
    ]:
        with pytest.raises(anysize.InvalidInput, match=words):
            dense.multiply(*arguments, device=device, **keywords)


def test_other_columns_of_an_operands_matrix_may_be_out(device):
    both = sample(np.random.default_rng(0), (6, 12), "float64")
    dense.multiply(both[:, :6], both[:, :6], both[:, 6:], device=device)
    assert_close(both[:, 6:], both[:, :6] @ both[:, :6])


def test_a_numpy_result_larger_than_ram_is_refused_up_front(device):
    column = np.ones((2_000_000, 1), np.float32)
    with pytest.raises(anysize.DoesNotFit, match=r"14\.6 TiB.*out=.*dense\.Array") as refusal:
        dense.multiply(column, column.T, device=device)
    assert refusal.value.minimum_bytes == 16 * 10**12


def test_the_wide_product_has_a_plan_on_a_small_card():
    f, g = (np.broadcast_to(np.float32(1), (256, n)) for n in (40_000, 80_000))
    plan = anysize.plan(dense.multiply, f.T, g, device="cuda", like="gt650m", host_memory="64GiB")
    assert plan.planned_bytes <= 1 << 30
    assert plan.tiles * plan.planned_bytes >= 40_000 * 80_000 * 4


@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["cupy", "torch"])
def test_gpu_arrays_stay_on_the_gpu(framework):
    module = pytest.importorskip(framework)
    host = sample(np.random.default_rng(0), (90, 120), "complex64")
    a = module.asarray(host) if framework == "cupy" else module.from_numpy(host).cuda()
    for keywords in {}, {"like": "p5000,p5000", "memory": "200KiB"}, {"device": "cpu"}:
        c = dense.multiply(a[:, ::2], a[:, 1::2].T, conjugate_b=True, **keywords)
        assert type(c) is type(a)
        found = c.get() if framework == "cupy" else c.cpu().numpy()
        assert_close(found, wide(host[:, ::2]) @ wide(host[:, 1::2]).conj().T)
    dense.multiply(a, a.T)
    assert [b["name"] for b in anysize.last_run().buffers] == ["the product", "BLAS workspace"]
