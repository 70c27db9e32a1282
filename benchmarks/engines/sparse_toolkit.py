"""A sparse matrix times a vector, and times 32 columns, in row-major float64 on the GPU.

Every time is that of one call from Python into a given result, and of waiting for its stream.
cuSPARSE is called through CuPy's thin bindings, with its descriptors and workspace made beforehand.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

import anysize
from harness import OURS, Row, clean_gpu, guarded, median_seconds, require, timed

WIDTHS = {"vector": 1, "columns": 32}
_TABLES = {"vector": "A times a vector, ms", "columns": "A times 32 columns, ms"}
_CALLS_PER_RUN = 20
_ALLOWANCE = 1.05

# From cusparse.h and library_types.h.
_PLAIN, _INDEX_32, _BASE_ZERO, _FLOAT64, _ROW_MAJOR = 0, 2, 0, 1, 2
_DEFAULT_METHOD, _SPMM_CSR_ALG2 = 0, 6


def _milliseconds(call: Callable[[], object]) -> float:
    def calls() -> None:
        for _ in range(_CALLS_PER_RUN):
            call()

    return median_seconds(timed(calls), 0.1) / _CALLS_PER_RUN * 1e3


def _cusparse(cupy: Any, a: Any, x: Any, y: Any) -> float:
    """The milliseconds of its faster method."""
    from cupy_backends.cuda.libs import cusparse

    scalars = np.array([1.0, 0.0])
    one, zero = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
    handle, wait = (
        cupy.cuda.device.get_cusparse_handle(),
        cupy.cuda.get_current_stream().synchronize,
    )
    arrays = (array.data.ptr for array in (a.indptr, a.indices, a.data))
    with ExitStack() as stack:
        matrix = cusparse.createCsr(
            *a.shape, a.nnz, *arrays, _INDEX_32, _INDEX_32, _BASE_ZERO, _FLOAT64
        )
        stack.callback(cusparse.destroySpMat, matrix)

        def describe(dense: Any) -> Any:
            if dense.ndim == 1:
                made = cusparse.createDnVec(dense.size, dense.data.ptr, _FLOAT64)
            else:
                rows, width = dense.shape
                made = cusparse.createDnMat(
                    rows, width, width, dense.data.ptr, _FLOAT64, _ROW_MAJOR
                )
            stack.callback(cusparse.destroyDnVec if x.ndim == 1 else cusparse.destroyDnMat, made)
            return made

        operands = (handle, *[_PLAIN] * x.ndim, one, matrix, describe(x), zero, describe(y))
        name = "spMV" if x.ndim == 1 else "spMM"
        multiply, query = getattr(cusparse, name), getattr(cusparse, f"{name}_bufferSize")

        def time_of(method: int) -> float:
            workspace = cupy.empty(max(query(*operands, _FLOAT64, method), 1), np.uint8)
            arguments = (*operands, _FLOAT64, method, workspace.data.ptr)

            def call() -> None:
                multiply(*arguments)
                wait()

            return _milliseconds(call)

        return min(map(time_of, (_DEFAULT_METHOD, _SPMM_CSR_ALG2)[: x.ndim]))


def _row(case: str, name: str, a: Any, gpu: str) -> Iterator[Row]:
    cupy = clean_gpu(gpu)
    import cupyx.scipy.sparse

    theirs = cupyx.scipy.sparse.csr_matrix(a)
    theirs.has_canonical_format = True
    ours = anysize.sparse.Matrix(theirs)
    columns = () if WIDTHS[case] == 1 else (WIDTHS[case],)
    count = a.shape[1] * WIDTHS[case]
    x = (cupy.sin(cupy.arange(count, dtype=np.float64)) + 2).reshape(a.shape[1], *columns)
    y, expected = (cupy.zeros((a.shape[0], *columns)) for _ in range(2))
    wait = cupy.cuda.get_current_stream().synchronize

    def through_cupy() -> None:
        theirs @ x
        wait()

    times = {
        OURS: _milliseconds(lambda: ours.dot(x, y)),
        "cuSPARSE": _cusparse(cupy, theirs, x, expected),
        "CuPy's @": _milliseconds(through_cupy),
    }
    for found in y, cupy.from_dlpack(ours @ x):
        error = float(cupy.linalg.norm(found - expected) / cupy.linalg.norm(expected))
        require(error <= 1e-12, f"It differs from cuSPARSE's by {error:.1e}.")
    note = f"With a new result, {_milliseconds(lambda: ours @ x):.4f}"
    yield Row(_TABLES[case], name, times, at_most=_ALLOWANCE * times["cuSPARSE"], note=note)


def rows(cases: list[str], matrices: dict[str, Any], gpu: str) -> Iterator[Row]:
    for case in cases:
        for name, a in matrices.items():
            yield from guarded(_TABLES[case], name, _row(case, name, a, gpu))
