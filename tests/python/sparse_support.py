"""Matrices to multiply, and SciPy's answer to compare with."""

import numpy as np
import pytest
import scipy.sparse as sp

import anysize


def random_csr(rows, cols, density, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    count = round(rows * cols * density)
    row, col = np.divmod(rng.choice(rows * cols, count, replace=False), max(cols, 1))
    values = rng.uniform(-1, 1, count)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * rng.uniform(-1, 1, count)
    coordinates = row.astype(np.int32), col.astype(np.int32)
    return sp.csr_array((values.astype(dtype), coordinates), shape=(rows, cols))


def arrow(order):
    """The first row and column and the diagonal, all ones: its square is full."""
    rest = np.arange(1, order)
    row = np.concatenate([[0], 0 * rest, rest, rest])
    col = np.concatenate([[0], rest, 0 * rest, rest])
    return sp.csr_array((np.ones(row.size), (row.astype(np.int32), col.astype(np.int32))))


def _positions(matrix):
    rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int64), np.diff(matrix.indptr))
    return rows * matrix.shape[1] + matrix.indices


def reference(a, b):
    """SciPy drops entries that cancel, so the pattern comes from a product of ones."""
    a, b = (sp.csr_array(m, dtype=np.result_type(m.dtype, np.float64)) for m in (a, b))
    ones = [sp.csr_array((np.ones(m.nnz), m.indices, m.indptr), m.shape) for m in (a, b)]
    pattern, product = (ones[0] @ ones[1]).sorted_indices(), (a @ b).sorted_indices()
    if product.nnz == pattern.nnz:
        return product
    data = np.zeros(pattern.nnz, product.dtype)
    data[np.searchsorted(_positions(pattern), _positions(product))] = product.data
    return sp.csr_array((data, pattern.indices, pattern.indptr), pattern.shape)


def assert_same(c, expected):
    assert (c.format, c.shape) == ("csr", expected.shape)
    assert c.indptr.dtype == c.indices.dtype
    assert np.array_equal(c.indptr, expected.indptr)
    assert np.array_equal(c.indices, expected.indices)
    tolerance = 1e-5 if c.dtype in (np.float32, np.complex64) else 1e-12
    assert np.linalg.norm(c.data - expected.data) <= tolerance * np.linalg.norm(expected.data)


def assert_within_budget(report, budget=None):
    assert report.peak_bytes <= report.planned_bytes <= report.budget_bytes
    assert budget is None or report.budget_bytes <= budget


def smallest_budget(*operands, **keywords):
    with pytest.raises(anysize.DoesNotFit) as refusal:
        anysize.sparse.multiply(*operands, **keywords, memory=0)
    return refusal.value.minimum_bytes
