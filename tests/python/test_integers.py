"""Integers stay exact, or are refused: float64 never rounds them unseen."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import anysize
from anysize import dense, sparse

STAMP = 1_700_000_000_123_456_789  # a time in nanoseconds
STAMPS = sp.csr_array(np.array([[STAMP, 0], [0, 3]]))
ONE = sp.eye_array(2, dtype=int, format="csr")
ROOT = sp.csr_array(np.full((2, 2), 2**27 + 1))  # whose square float64 rounds
HALF = sp.csr_array(np.array([[2**52 + 1, 2**52 + 2]]))
DURATION = sp.coo_array(([STAMP, 7 - STAMP], ([0, 0], [0, 0])), shape=(1, 1))

ROUNDED = {
    **{
        f"transpose of {layout}": lambda how, layout=layout: sparse.transpose(
            STAMPS.asformat(layout), **how
        )
        for layout in ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
    },
    "negative": lambda how: sparse.transpose(-STAMPS, **how),
    "unsigned": lambda how: sparse.transpose(STAMPS.astype("u8"), **how),
    "repeats that cancel": lambda how: sparse.transpose(DURATION, **how),
    "Matrix": lambda how: sparse.Matrix(STAMPS, **how),
    "max": lambda how: sparse.max(STAMPS, **how),
    "from_coo": lambda how: sparse.from_coo([0], [0], [STAMP], (1, 1), **how),
    "times one": lambda how: sparse.multiply(STAMPS, ONE, **how),
    "square": lambda how: sparse.multiply(ROOT, **how),
    "min-plus": lambda how: sparse.multiply(HALF.T, HALF, semiring="min-plus", **how),
    "galerkin": lambda how: sparse.galerkin(None, ONE, ROOT, **how),
    "new values": lambda how: sparse.Product(ONE, **how)([STAMP, 1]),
    "new values' products": lambda how: sparse.Product(ONE, **how)([2**27 + 1, 1]),
    "add": lambda how: sparse.add(HALF, HALF[:, ::-1], **how),
    "elementwise": lambda how: sparse.multiply_elementwise(ROOT, ROOT, **how),
    "sum": lambda how: sparse.sum(HALF, axis=1, **how),
    "times a vector": lambda how: sparse.multiply(ONE, np.array([STAMP, 1]), **how),
    "a matrix times": lambda how: sparse.multiply(ROOT.toarray(), ROOT, **how),
    "sampled": lambda how: sparse.sampled(ONE, ROOT.toarray(), ROOT.toarray(), **how),
    "dense times one": lambda how: dense.multiply([[STAMP]], [[1]], **how),
    "dense square": lambda how: dense.multiply(*[ROOT.toarray().astype("i4")] * 2, **how),
    "knn": lambda how: dense.knn([[STAMP], [STAMP + 1]], [[STAMP + 1]], 1, **how),
    "cdist": lambda how: dense.cdist([[STAMP]], [[STAMP + 1]], **how),
    "weights": lambda how: dense.histogram([1, 1], 1, weights=HALF.data, **how),
}


@pytest.mark.parametrize("name", ROUNDED)
def test_what_would_be_rounded_is_refused(device, name):
    with pytest.raises(anysize.InvalidInput, match=r"float64 rounds those past 2\^53"):
        ROUNDED[name]({"device": device})


def test_saving_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(anysize.InvalidInput, match=r"2\^53"):
        sparse.save(tmp_path / "a.npz", STAMPS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.npz", "a.mtx"])
def test_files_are_refused(tmp_path, cli, name):
    path, write = tmp_path / name, sp.save_npz if name.endswith("npz") else scipy.io.mmwrite
    for matrix in [STAMPS] + [DURATION] * name.endswith("npz"):  # mmwrite adds repeats
        write(path, matrix)
        with pytest.raises(anysize.InvalidInput, match=rf"{name}.*2\^53"):
            sparse.load(path)
        assert "2^53" in cli("sparse", "multiply", path, "-o", tmp_path / "c.npz").err
    write(path, HALF)
    assert sparse.load(path).data.astype(np.int64).tolist() == HALF.data.tolist()


def test_tensors_are_refused(device):
    torch = pytest.importorskip("torch")
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    tensor = torch.tensor(STAMPS.toarray(), device=device)
    for matrix in tensor.to_sparse(), tensor.to_sparse_csr():
        with pytest.raises(anysize.InvalidInput, match=r"2\^53"):
            sparse.transpose(matrix)


def test_large_integers_that_fit_are_exact(device):
    rng = np.random.default_rng(0)
    a = sp.csr_array(rng.integers(-(2**23), 2**23, (60, 60)) * (rng.random((60, 60)) < 0.3))
    expected = (a @ a).toarray()
    for found in (
        sparse.multiply(a, device=device).toarray(),
        sparse.multiply(a, a.toarray(), device=device),
        dense.multiply(a.toarray(), a.toarray(), device=device),
    ):
        assert (found.astype(np.int64) == expected).all()
    assert int(sparse.transpose(ONE * (2**53 - 1), device=device).data[0]) == 2**53 - 1
    diagonal = sp.eye_array(5000, dtype=int, format="csr") * (2**26 + 1)
    assert (sparse.multiply(diagonal, device=device).data == (2**26 + 1) ** 2).all()


def test_values_that_are_not_used_may_be_any(device):
    how = {"device": device}
    assert sparse.count(STAMPS, **how) == 2
    assert sparse.multiply(ROOT, ONE, mask=STAMPS, **how).nnz == 2
    assert sparse.multiply(STAMPS, semiring="or-and", **how).data.tolist() == [1, 1]
    assert sparse.sampled(STAMPS, np.eye(2), np.eye(2), **how).data.tolist() == [1, 1]


def test_floats_may_round(device):
    assert sparse.multiply(STAMPS.astype(float), ONE, device=device)[0, 0] == float(STAMP)
    assert dense.multiply([[STAMP]], [[1.0]], device=device) == float(STAMP)


def test_array_functions_are_exact(device):
    values = STAMP + np.array([5, -3, 0, 11, 0, 1])
    x = dense.Array(values, device=device)
    for name in "sort", "argsort", "unique", "min", "max", "argmax", "cumsum", "sum", "floor":
        expected = values if name == "floor" else getattr(np, name)(values)
        assert getattr(dense, name)(x).tolist() == expected.tolist(), name
    assert (x // 7).tolist() == (values // 7).tolist()
    assert (x == STAMP).tolist() == (values == STAMP).tolist()
    assert dense.clip(x, STAMP, STAMP + 2).tolist() == values.clip(STAMP, STAMP + 2).tolist()
    assert dense.kron(x, [1]).tolist() == dense.convolve(x, [1]).tolist() == values.tolist()
    assert dense.arange(STAMP, STAMP + 2, device=device).tolist() == [STAMP, STAMP + 1]
    counts, edges = dense.histogram(x, STAMP + np.array([-3, 0, 1, 11]))
    assert (counts.tolist(), (edges - STAMP).tolist()) == ([1, 2, 3], [-3, 0, 1, 11])


@pytest.mark.parametrize("decimals", [-1, -2, -9, -18, -19])
def test_rounding_is_exact(device, decimals):
    values = [STAMP, -STAMP, STAMP - 4, STAMP + 6, STAMP + 61, 15, 25, -15, -25, 250, 0]
    found = dense.round(np.array(values), decimals, device=device)
    assert found.tolist() == [round(value, decimals) for value in values]
