"""Principal components against NumPy's SVD in float64."""

import itertools

import numpy as np
import pytest

import anysize
from anysize import dense
from dense_support import assert_close, assert_within, minimum_budget, relative_error


def points(n, d, dtype="float64", offset=0.0):
    rng = np.random.default_rng(n + d)
    rank = min(n, d, 12)
    scores = rng.standard_normal((n, rank)) * 20 * 0.7 ** np.arange(rank)
    return (scores @ rng.standard_normal((rank, d)) + offset).astype(dtype)


def assert_matches_svd(found, x, tolerance=1e-9):
    k, x = len(found.components), x.astype(np.float64)
    _, s, vh = np.linalg.svd(x - x.mean(0), full_matrices=False)
    signs = np.sign(vh[np.arange(k), np.abs(vh[:k]).argmax(1)])
    assert relative_error(found.components, vh[:k] * signs[:, None]) < tolerance
    assert relative_error(found.explained_variance, s[:k] ** 2 / (len(x) - 1)) < tolerance
    assert relative_error(found.explained_variance_ratio, s[:k] ** 2 / (s**2).sum()) < tolerance
    assert_close(found.mean, x.mean(0))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "int64"])
@pytest.mark.parametrize("shape", [(501, 37), (37, 501), (9, 5)])
def test_matches_svd(device, dtype, shape):
    x = points(*shape, dtype, offset=100)
    found = dense.pca(x, 4, device=device)
    assert_matches_svd(found, x)
    scores = found.transform(x)
    assert scores.dtype == ("float32" if dtype in ("float16", "float32") else "float64")
    assert_close(scores, (x - found.mean) @ found.components.T)


@pytest.mark.parametrize("shape", [(1501, 21), (150, 70), (70, 150)])
@pytest.mark.parametrize("order", "CF")
def test_splits_agree_far_from_the_origin(device, shape, order):
    x = np.array(points(*shape, "float32", offset=1e6), order=order)
    found = dense.pca(x, 5, device=device, memory="48KiB", like="p5000,p5000")
    assert_within(48 << 10)
    assert anysize.last_run().devices == 2
    assert_matches_svd(found, x)
    assert anysize.plan(found.transform, x).tiles > 1
    out = np.empty((len(x), 5), np.float32, order=order)
    assert found.transform(x, out) is out
    assert_close(out, (x - found.mean) @ found.components.T)


def test_streams_a_file_under_the_smallest_budget(device, tmp_path):
    np.save(tmp_path / "x.npy", points(300, 20, "float32"))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    least = minimum_budget(dense.pca, x, 3, device=device)
    found = dense.pca(x, 3, device=device, memory=least, host_memory="64MiB")
    assert_within(least)
    assert_matches_svd(found, x)


def test_components_without_variance_are_still_orthonormal(device):
    for x in points(6, 30), np.ones((6, 30)), np.ones((30, 6)):
        found = dense.pca(x, 6, device=device)
        assert_close(found.components @ found.components.T, np.eye(6))
        assert found.explained_variance_ratio[-1] < 1e-12


def test_iterates_when_both_sides_are_long(device):
    rng = np.random.default_rng(1)
    scores = points(4100, 60)
    axes = np.linalg.qr(rng.standard_normal((4099, 60)))[0].T
    scores += rng.standard_normal(scores.shape)
    found = dense.pca(scores @ axes + 50, 3, device=device)
    assert anysize.last_run().counts["converged"]
    expected = dense.pca(scores, 3, device=device)
    assert relative_error(found.explained_variance_ratio, expected.explained_variance_ratio) < 1e-9
    assert relative_error(np.abs(found.components @ axes.T), np.abs(expected.components)) < 1e-6


def test_bad_input_is_refused(device):
    x = points(400, 6)
    for words, data, k in [
        ("k from 1 to 6", x, 7),
        ("k from 1 to 4", x[:4], 5),
        ("k from 1 to 6", x, 0),
        ("whole number", x, 2.5),
        ("2 points", x[:1], 1),
        ("complex", x * 1j, 1),
        ("too large for float64", x * 1e200, 1),
    ]:
        with pytest.raises(anysize.InvalidInput, match=words):
            dense.pca(data, k, device=device)
    with pytest.raises(anysize.InvalidInput, match="5 dimensions"):
        dense.pca(x, 2, device=device).transform(x[:, :5])
    x[333, 4] = np.nan
    with pytest.raises(anysize.InvalidInput, match="row 333, column 4"):
        dense.pca(x, 2, device=device, memory="8KiB")


@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        *itertools.product([(2000, 7), (40, 90)], [[1e9], [1e12, 1e6], [1e12, 1e12]]),
        ((4100, 4100), [1e9]),
    ],
)
def test_wide_columns_spoil_no_other_component(device, shape, widths):
    narrow = points(*shape)
    wide = np.random.default_rng(0).standard_normal((len(narrow), len(widths))) * widths
    x = np.insert(narrow, [2] * len(widths), wide, axis=1)

    found = dense.pca(x, len(widths) + 3, device=device)

    # The wide columns take from the others whatever lies along them, and leave the rest.
    basis = np.linalg.qr((wide - wide.mean(0)) / widths)[0]
    rest = narrow - narrow.mean(0)
    rest -= basis @ (basis.T @ rest)
    thin = rest @ np.linalg.qr(rest[:30].T)[0]  # which spans the 12 directions of the points
    expected = np.linalg.svd(thin, compute_uv=False)[:3] ** 2 / (len(x) - 1)
    np.testing.assert_allclose(found.explained_variance[len(widths) :], expected, 1e-6)
    scores = found.transform(x)
    np.testing.assert_allclose(scores.var(axis=0, ddof=1), found.explained_variance, 1e-6)
    assert_close(found.components @ found.components.T, np.eye(len(widths) + 3))


def test_components_beyond_the_rank_are_orthonormal(device):
    x = np.repeat(points(300, 2), 3, axis=1) * [1, 1, 1, 1e8, 0, 1]
    for memory in None, "48KiB":
        found = dense.pca(x, 6, device=device, memory=memory)
        assert_close(found.components @ found.components.T, np.eye(6))
        assert (found.explained_variance[2:] < 1e-9 * found.explained_variance[1]).all()
