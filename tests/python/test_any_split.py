"""float32 results over hard data agree to 1e-5 under any split, and with float64's."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.signal
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from anysize import ct, dense, sparse
from dense_support import assert_within, minimum_budget, relative_error
from hard_data import KINDS, hard

LONG = 150_000


class Case(NamedTuple):
    function: object
    reference: object  # of the operands in float64, or None where only the splits must agree
    shapes: list
    keywords: dict = {}  # noqa: RUF012
    sparse_operands: int = 0


def both(name, shape, **keywords):
    return Case(getattr(dense, name), getattr(np, name), [shape], keywords)


def distances(metric, features):
    return Case(dense.cdist, cdist, [(9, features), (7, features)], {"metric": metric})


CASES = {
    "dot": Case(dense.multiply, np.matmul, [(1, LONG), (LONG, 1)]),
    "matrix times vector": Case(dense.multiply, np.matmul, [(300, 9000), (9000, 1)]),
    "vector times matrix": Case(dense.multiply, np.matmul, [(1, 2000), (2000, 3000)]),
    "thin product": Case(dense.multiply, np.matmul, [(3, LONG), (LONG, 2)]),
    "deep product": Case(dense.multiply, np.matmul, [(70, 20_000), (20_000, 66)]),
    "short product": Case(dense.multiply, np.matmul, [(40, 500), (500, 30)]),
    "sum": both("sum", (LONG,)),
    "column sums": both("sum", (LONG, 3), axis=0),
    "mean": both("mean", (2, LONG), axis=1),
    "std": both("std", (LONG, 2), axis=0),
    "cumsum": both("cumsum", (LONG,)),
    "fft": Case(dense.fft.fft2, np.fft.fft2, [(120, 131)]),
    "direct convolution": Case(dense.convolve, np.convolve, [(5000,), (500,)]),
    "convolution": Case(dense.convolve, scipy.signal.convolve, [(90, 80), (30, 25)]),
    "euclidean": distances("euclidean", 2000),
    "long euclidean": distances("euclidean", 30_000),
    "cityblock": distances("cityblock", 30_000),
    "cosine": distances("cosine", 300),
    "sparse times vector": Case(sparse.multiply, lambda a, x: a @ x, [(3, LONG), (LONG,)], {}, 1),
    "sparse times matrix": Case(sparse.multiply, lambda a, x: a @ x, [(2, LONG), (LONG, 9)], {}, 1),
    "sparse sums": Case(sparse.sum, lambda a, axis: a.sum(axis), [(2, LONG)], {"axis": 1}, 1),
    "sampled": Case(sparse.sampled, lambda _, x, y: x @ y, [(2, 3), (2, LONG), (LONG, 3)], {}, 1),
    "sparse product": Case(sparse.multiply, None, [(2, 20_000), (20_000, 3)], {}, 2),
}


def as_dense(result):
    values = result.toarray() if sp.issparse(result) else np.asarray(result)
    return values.astype(np.result_type(values, np.float64))


def splits(function, *operands, **keywords):
    """From the least budget up, and on several devices."""
    least = minimum_budget(function, *operands, **keywords)
    for budget in (max(least, 16 << 10), 2 * least + 300_000):
        yield function(*operands, **keywords, memory=budget)
        assert_within(budget)
    yield function(*operands, **keywords, like=["p5000"] * 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CASES)
def test_every_split_agrees(device, name, kind):
    function, reference, shapes, keywords, sparse_operands = CASES[name]
    operands = [hard(kind, *shape, seed=i) for i, shape in enumerate(shapes)]
    operands[:sparse_operands] = map(sp.csr_array, operands[:sparse_operands])

    whole = as_dense(function(*operands, **keywords, device=device))

    # What is 0 but for rounding has no relative error.
    floor = 1e-12 * (kind == "all alike")
    if reference:
        expected = reference(*(x.astype(np.float64) for x in operands), **keywords)
        assert np.linalg.norm(whole - expected) <= 1e-5 * np.linalg.norm(expected) + floor
    for result in splits(function, *operands, **keywords, device=device):
        assert np.linalg.norm(as_dense(result) - whole) <= 1e-5 * np.linalg.norm(whole) + floor


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("depth", [3000, 24_000, 70_000])
def test_long_products_with_large_results_agree(device, kind, depth):
    if device == "cpu" and depth > 3000:
        pytest.skip("only a GPU's runs depend on the size of the result")
    a, b = hard(kind, 1500, depth), hard(kind, depth, 1300)
    expected = a[:50].astype(np.float64) @ b
    for memory in None, "24MiB", "3MiB":
        found = dense.multiply(a, b, device=device, memory=memory)
        assert relative_error(found[:50], expected) < 5e-6


@pytest.mark.parametrize("kind", ["positive", "offset", "tiny", "huge"])
def test_principal_components_agree(device, kind):
    x = hard(kind, 30_000, 4) * np.float32([1, 2, 4, 8])
    expected = np.linalg.eigvalsh(np.cov(x.astype(np.float64).T))[::-1]
    for found in splits(dense.pca, x, 4, device=device):
        np.testing.assert_allclose(found.explained_variance, expected, 1e-9)


@pytest.mark.parametrize("kind", ["positive", "offset", "tiny", "huge"])
def test_centres_agree(device, kind):
    x = hard(kind, 30_000, 3)
    exact = x.astype(np.float64)
    labels = cdist(exact, exact[:4]).argmin(1)
    expected = np.array([exact[labels == c].mean(0) for c in range(4)])
    for found in splits(dense.kmeans, x, 4, init=x[:4], iterations=1, device=device):
        assert relative_error(found.centers, expected) < 1e-7


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", ["joseph", "siddon"])
def test_long_rays_agree(device, model, kind):
    sizes = {"nVoxel": (1, 6, 8000), "dVoxel": 1, "nDetector": (1, 6), "dDetector": 1}
    geometry, volume = ct.Geometry(mode="parallel", angles=[0], **sizes), hard(kind, 1, 6, 8000)
    expected = volume.sum(2, dtype=float)[None]
    how = {"model": model, "device": device}
    whole = ct.project(volume, geometry, **how)
    assert relative_error(whole, expected) < 1e-5
    for found in splits(ct.project, volume, geometry, **how):
        assert relative_error(found, whole) < 1e-5


@pytest.mark.parametrize("kind", ["all alike", "offset"])
@pytest.mark.parametrize("function", [ct.backproject, ct.reconstruct])
def test_many_views_agree(device, function, kind):
    sizes = {"nVoxel": (4, 8, 8), "dVoxel": 5, "nDetector": (6, 12), "dDetector": 8}
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    geometry, views = (
        ct.Geometry(DSO=1000, DSD=1536, angles=angles, **sizes),
        hard(kind, 5000, 6, 12),
    )
    whole = function(views, geometry, device=device)
    for found in splits(function, views, geometry, device=device):
        assert relative_error(found, whole) < 1e-5


@pytest.mark.parametrize("dtype", ["complex64", "float16"])
def test_long_products_of_other_types_add_to_out(device, dtype):
    a, b = (hard("all alike", *shape).astype(dtype) for shape in [(3, LONG), (LONG, 2)])
    a *= 1 + 2j if dtype == "complex64" else 1
    out = np.ones((3, 2), dtype, order="F")
    dense.multiply(a, b, out, alpha=2, beta=100, device=device, memory="256KiB")
    expected = 2 * (a.astype(np.complex128) @ b) + 100
    assert relative_error(out, expected) < (1e-5 if dtype == "complex64" else 1e-3)


def test_a_sparse_row_of_very_many_terms_agrees(device):
    a, b = (sp.csr_array(hard("positive", *shape)) for shape in [(2, 70_000), (70_000, 3)])
    whole = as_dense(sparse.multiply(a, b, device=device))
    assert relative_error(whole, as_dense(a) @ as_dense(b)) < 1e-4
    for found in splits(sparse.multiply, a, b, device=device):
        assert relative_error(as_dense(found), whole) < 1e-5
