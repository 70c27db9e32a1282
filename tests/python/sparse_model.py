"""Semirings and filters by their definition: list every product, reduce, then select.

The matrices here hold small integers, so that sums are exact in any order, and ties are common.
"""

import numpy as np
import scipy.sparse as sp

import anysize
from sparse_support import random_csr

SEMIRINGS = {
    "plus-times": (np.add, np.multiply),
    "min-plus": (np.minimum, np.add),
    "max-times": (np.maximum, np.multiply),
    "or-and": (np.logical_or, np.logical_and),
}

# A row's entries, the entries of each of its rows of B, and their span. Up to 8 entries and 64
# products a row is one thread's; the teams' classes end at 2^13, 2^15, 2^17 and 2^19 products, and
# where shared memory ends, which the spans cross.
SHORT = [(n, m, s) for n in (1, 7, 8, 9, 32, 33) for m in (1, 7, 8, 9, 33) for s in (40, 70_000)]
SHORT += [(1, 64, 99), (1, 65, 99), (5, 13, 99), (0, 0, 1), (3, 0, 1)]
WIDE = [(12, 1 << bits, 5 << (2 * bits)) for bits in range(3, 11)]
LONG = [(n, 1 << bits, 3 << bits) for bits in (7, 9, 11) for n in (64, 65)]
LONG += [(256, 2048, 2500), (257, 2048, 2500), (1, 20_000, 30_000), (1100, 3, 900)]
SIZE_CLASSES = SHORT + WIDE + LONG


def _rows(matrix):
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int64), np.diff(matrix.indptr))


def _all_entries(a, b, semiring):
    """Positions in C, counted along its rows, and values."""
    add, times = SEMIRINGS[semiring]
    lengths = np.diff(b.indptr)[a.indices].astype(np.int64)
    left = np.repeat(np.arange(a.nnz), lengths)
    right = np.arange(left.size) + (b.indptr[a.indices] - (np.cumsum(lengths) - lengths))[left]
    positions = _rows(a)[left] * b.shape[1] + b.indices[right]
    order = np.argsort(positions, kind="stable")
    positions, starts = np.unique(positions[order], return_index=True)
    with np.errstate(invalid="ignore"):
        values = add.reduceat(times(a.data[left], b.data[right])[order], starts)
    return positions, values.astype(np.result_type(a.dtype, b.dtype))


def _best(rows, values, top_k, semiring):
    if np.iscomplexobj(values):
        badness = -(values.real.astype(float) ** 2 + values.imag.astype(float) ** 2)
    else:
        badness = values if semiring == "min-plus" else -values
    is_number = ~np.isnan(badness)
    order = np.lexsort((np.where(is_number, badness, 0), is_number, rows))
    return np.sort(order[np.arange(rows.size) - np.searchsorted(rows, rows) < top_k])


def select(full, semiring="plus-times", mask=None, complement=False, threshold=None, top_k=None):
    width = full.shape[1]
    rows, kept = _rows(full), np.ones(full.nnz, bool)
    if mask is not None:
        mask = mask.tocoo()
        stored = mask.row.astype(np.int64) * width + mask.col
        kept &= np.isin(rows * width + full.indices, stored) != complement
    if threshold is not None:
        kept &= ~(abs(full.data) < threshold)
    kept = np.flatnonzero(kept)
    if top_k is not None:
        kept = kept[_best(rows[kept], full.data[kept], top_k, semiring)]
    offsets = np.searchsorted(rows[kept], np.arange(full.shape[0] + 1))
    return sp.csr_array((full.data[kept], full.indices[kept], offsets), full.shape)


def model(a, b, semiring="plus-times", **filters):
    a, b = sp.csr_array(a), sp.csr_array(b)
    positions, values = _all_entries(a, b, semiring)
    rows, columns = np.divmod(positions, max(b.shape[1], 1))
    offsets = np.searchsorted(rows, np.arange(a.shape[0] + 1))
    full = sp.csr_array((values, columns, offsets), (a.shape[0], b.shape[1]))
    return select(full, semiring, **filters)


def refilled(matrix, seed=0, dtype=None, special=0):
    """With new values from -3 to 3, and the share `special` of NaN and infinities."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype or matrix.dtype)
    values = rng.integers(-3, 4, matrix.nnz).astype(dtype)
    if dtype.kind == "c":
        values += 1j * rng.integers(-3, 4, matrix.nnz)
    elif special:
        chosen = rng.random(matrix.nnz) < special
        values[chosen] = rng.choice([np.nan, np.inf, -np.inf], chosen.sum())
    result = matrix.copy()
    result.data = values
    return result


def integer_csr(rows, cols, density, dtype=np.float64, seed=0, special=0):
    return refilled(random_csr(rows, cols, density, dtype, seed), seed, special=special)


def with_rows_of(kinds, seed=0):
    """A and B, with a row of A for each (its entries, those of its rows of B, their span)."""
    rng = np.random.default_rng(seed)
    b_rows = [
        np.sort(rng.choice(span, b_length, replace=False))
        for a_length, b_length, span in kinds
        for _ in range(a_length)
    ]
    columns, b_offsets = np.concatenate(b_rows), np.cumsum([0, *map(len, b_rows)])
    shape = len(b_rows), max(span for *_, span in kinds)
    b = sp.csr_array((np.ones(columns.size), columns.astype("i4"), b_offsets.astype("i4")), shape)
    a_offsets = np.cumsum([0, *(kind[0] for kind in kinds)], dtype="i4")
    a = sp.csr_array((np.ones(shape[0]), np.arange(shape[0], dtype="i4"), a_offsets))
    return refilled(a, seed), refilled(b, seed + 1)


def assert_equal(c, expected):
    assert (c.format, c.shape, c.dtype) == ("csr", expected.shape, expected.dtype)
    np.testing.assert_array_equal(c.indptr, expected.indptr)
    np.testing.assert_array_equal(c.indices, expected.indices)
    np.testing.assert_array_equal(c.data, expected.data)


def within(budget, function, *operands, **keywords):
    """The result under `budget`, or under the least that a refusal names; and the budget used."""
    try:
        return function(*operands, **keywords, memory=budget), budget
    except anysize.DoesNotFit as refusal:
        budget = refusal.minimum_bytes
    return function(*operands, **keywords, memory=budget), budget
