"""Inputs that break other libraries."""

import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

import anysize
from anysize.sparse import load, multiply, save
from sparse_support import arrow, assert_same, assert_within_budget, random_csr, reference


def assert_matches_dense(c, a, b):
    """For products so full that a dense one is the quicker reference."""
    a_ones, b_ones = ((m != 0).toarray().astype(np.float32) for m in (a, b))
    pattern = a_ones @ b_ones > 0
    expected = sp.csr_array(pattern).astype(np.float64)
    expected.data = (a.toarray() @ b.toarray())[pattern]
    assert_same(c, expected)


@pytest.mark.parametrize("order", [1024, 2048])
@pytest.mark.parametrize("empty", [-1, 0, slice(None)], ids=["last", "first", "all"])
def test_empty_rows(device, order, empty):
    dense = random_csr(order, order, 0.2).toarray()
    dense[empty] = 0
    a = sp.csr_array(dense)
    assert_matches_dense(multiply(a, device=device), a, a)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 9, 9), (9, 0, 9), (9, 9, 0), (0, 0, 0), (4, 7, 4)])
def test_thin_shapes(device, m, k, n):
    a, b = random_csr(m, k, 0.6, seed=1), random_csr(k, n, 0.6, seed=2)
    assert_same(multiply(a, b, device=device), reference(a, b))


def test_gram_matrix_with_over_two_billion_products(device):
    rng = np.random.default_rng(0)
    rows, cols, per_row = 50_000, 5_000, 250
    columns = np.arange(0, cols, 20) + rng.integers(0, 20, (rows, per_row))
    offsets = np.arange(rows + 1) * per_row
    x = sp.csr_array((rng.uniform(0.5, 1.5, columns.size), columns.ravel(), offsets), (rows, cols))

    c = multiply(x, transpose_a=True, device=device)

    assert anysize.last_run().counts["products"] == rows * per_row**2 > 2**31
    probe, sample = rng.uniform(0.5, 1.5, cols), [0, 1234, cols - 1]
    np.testing.assert_allclose(c @ probe, x.T @ (x @ probe), rtol=1e-11)
    assert_same(c[sample], reference(x[:, sample].T, x))


def test_full_matrix_stored_as_sparse(device):
    a = sp.csr_array(np.random.default_rng(0).uniform(0.5, 1.5, (2000, 2000)))
    assert_matches_dense(multiply(a, device=device), a, a)


def rows_of(archive, name, order):
    with archive.open(f"{name}.npy") as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        assert shape == (order**2,)
        for _ in range(order):
            yield np.frombuffer(stream.read(order * dtype.itemsize), dtype)


@pytest.mark.parametrize("order", [1_500, pytest.param(46_500, marks=pytest.mark.slow)])
def test_arrow_matrix_streams_to_disk(device, order, cli, tmp_path):
    source, output = save(tmp_path / "arrow.mtx", arrow(order)), tmp_path / "c.npz"
    budget = order**2 // 2
    flags = ["--device", device, "--memory", budget, "--host-memory", 8 * budget, "--json"]

    done = cli("sparse", "multiply", source, "-o", output, *flags)

    assert done.code == 0, done.err
    assert_within_budget(anysize.Report(done.json), budget)
    with np.load(output) as arrays:
        assert np.array_equal(arrays["indptr"], np.arange(order + 1) * order)
    with zipfile.ZipFile(output) as archive:
        every_column = np.arange(order)
        rows = zip(rows_of(archive, "indices", order), rows_of(archive, "data", order), strict=True)
        for row, (columns, values) in enumerate(rows):
            expected = np.full(order, 1.0 if row else 2.0)
            expected[[0, row]] = 2 if row else order
            assert np.array_equal(columns, every_column)
            assert np.array_equal(values, expected)
    output.unlink()


@pytest.mark.parametrize(
    "text",
    [
        "%%MatrixMarket matrix coordinate real general\n\n%\n2 2 3\n\n1 1 1\n1 2 2\n\n2 2 3\n\n",
        "%%matrixMARKET Matrix COORDINATE Real General\n2 2 3\n1 1 1\n1 2 2\n2 2 3\n",
        "%%MatrixMarket matrix coordinate real general\r\n2 2 3\r\n1 1 1\r\n1 2 2\r\n2 2 3\r\n",
        "%%MatrixMarket matrix coordinate real general\n2 2 4\n1 2 .5\n1 1 1\n1 2 1.5\n2 2 3\n",
        "%%MatrixMarket matrix coordinate real general\n2 2 3\n2 2 3\n1 2 2\n1 1 1",
    ],
    ids=["blank lines", "mixed case", "CRLF", "duplicates", "unsorted"],
)
def test_untidy_matrix_market(device, text, tmp_path):
    (tmp_path / "a.mtx").write_bytes(text.encode())
    multiply(tmp_path / "a.mtx", out=tmp_path / "c.mtx", device=device)
    assert_same(load(tmp_path / "c.mtx"), sp.csr_array([[1.0, 8], [0, 9]]))
