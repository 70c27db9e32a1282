"""Checks of C = A·A that owe nothing to anysize. `xp` is NumPy, or CuPy to check on the GPU."""

from typing import Any, NamedTuple

import numpy as np

from harness import require

_TOLERANCE = 1e-12
# Entries checked at once.
_PIECE = 1 << 25
# Values compared at once: few enough that the temporaries never need fresh pages.
_COMPARED = 1 << 19
# Row sums come from a running sum over a piece, which rounds far more than a product does.
_SUM_TOLERANCE = 1e-13
_SAMPLED_ROWS = 200


class Arrays(NamedTuple):
    """CSR as bare arrays, whose two index types may differ."""

    indptr: Any
    indices: Any
    data: Any


def against_peer(xp: Any, c: Any, peer: Any) -> None:
    """The whole pattern exactly, and every value. The workloads' entries never cancel."""
    require(xp.array_equal(c.indptr, peer.indptr), "The rows' lengths differ from the peer's.")
    require(xp.array_equal(c.indices, peer.indices), "The columns differ from the peer's.")
    for start in range(0, len(peer.data), _COMPARED):
        found, expected = c.data[start : start + _COMPARED], peer.data[start : start + _COMPARED]
        close = abs(found - expected) <= _TOLERANCE * abs(expected)
        require(close.all(), f"Values differ from the peer's, from entry {start} on.")


def without_peer(xp: Any, c: Any, a: Any, seed: int) -> None:
    """Sorted, unique columns and C·x = A·(A·x) in every row; sampled rows against SciPy."""
    rng = np.random.default_rng(seed)
    rows, cols = a.shape
    indptr = np.array(c.indptr.tolist())
    require(len(indptr) == rows + 1 and (np.diff(indptr) >= 0).all(), "The offsets are wrong.")
    require(indptr[0] == 0 and indptr[-1] == len(c.indices) == len(c.data), "Entries are missing.")

    x = rng.uniform(0.5, 1.5, cols)
    expected, x = xp.asarray(a @ (a @ x)), xp.asarray(x)
    cuts = np.searchsorted(indptr, np.arange(_PIECE, indptr[-1], _PIECE))
    for first, last in zip([0, *cuts], [*cuts, rows], strict=True):
        begin, end = int(indptr[first]), int(indptr[last])
        starts = xp.asarray(indptr[first : last + 1] - begin)
        columns, values = xp.asarray(c.indices[begin:end]), xp.asarray(c.data[begin:end])
        where = f"in rows {first} to {last}"
        require(((columns >= 0) & (columns < cols)).all(), f"A column is out of range {where}.")
        rising = xp.ones(end - begin + 1, bool)
        rising[1:-1] = columns[1:] > columns[:-1]
        rising[starts] = True
        require(rising.all(), f"Columns are unsorted or repeated {where}.")
        running = xp.concatenate([xp.zeros(1), xp.cumsum(values * x[columns])])
        error = abs(xp.diff(running[starts]) - expected[int(first) : int(last)])
        bound = _SUM_TOLERANCE * max(1, int(np.diff(indptr).max())) ** 0.5 * running[-1]
        require((error <= bound).all(), f"C·x differs from A·(A·x) {where}.")

    sample = np.unique([0, rows - 1, *rng.integers(0, rows, _SAMPLED_ROWS)])
    peer = (a[sample] @ a).sorted_indices()
    spans = [slice(int(indptr[row]), int(indptr[row + 1])) for row in sample]
    found = Arrays(
        xp.asarray(np.cumsum([0, *np.diff(indptr)[sample]])),
        xp.asarray(np.concatenate([c.indices[span].tolist() for span in spans])),
        xp.asarray(np.concatenate([c.data[span].tolist() for span in spans])),
    )
    against_peer(xp, found, Arrays(*map(xp.asarray, (peer.indptr, peer.indices, peer.data))))
