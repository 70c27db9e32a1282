"""The engine's public functions."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import scipy.sparse

from anysize import _core
from anysize._errors import InvalidInput
from anysize._host import Staging
from anysize._job import (
    JobKeywords,
    PathLike,
    ProgressFunction,
    is_path,
    make_job,
    plannable,
    to_path,
)
from anysize.sparse import _results
from anysize.sparse._layouts import in_order
from anysize.sparse._operands import to_operand
from anysize.sparse._product import Product

if TYPE_CHECKING:
    from typing_extensions import Unpack


@plannable
def multiply(
    a: Any,
    b: Any = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out: Any = None,
    result: Literal["host"] | None = None,
    validate: bool = True,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Computes C = op(A) · op(B) in CSR, with sorted, unique columns.

    Entries that cancel stay as stored zeros. Integers and booleans multiply as float64, and
    float16 as float32. The operands are never modified.

    Parameters
    ----------
    a, b
        SciPy sparse matrices or arrays in any format, CuPy or PyTorch ones in CSR or CSC, or paths
        of `.mtx`, `.mtx.gz` or `.npz` files. `b` defaults to `a`.
    transpose_a, transpose_b
        Whether to transpose that operand, without conjugating it.
    out
        A path, to which C is streamed without ever being held whole; or a SciPy CSR of C's shape,
        whose arrays are replaced with C's.
    result
        "host" gives a SciPy result whatever the operands. A result on a GPU counts towards
        `memory`, while one on the host can be of any size.
    validate
        False promises that CSR and CSC indices are in range, sorted and unique, and skips the pass
        that checks them. A false promise can crash the process.
    device, memory, host_memory, scratch, like, progress
        As for every job: see `help(anysize)`.

    Returns
    -------
    C, of the operands' kind and on their device; or `out`, as a `Path` if it names a file.
    """
    job = make_job(**keywords)
    if result not in (None, "host"):
        raise InvalidInput(f"result is {result!r}. Give 'host', or None for the operands' device.")
    if is_path(out):
        path = to_path(out, "out")
        with closing(_core.CsrWriter(path)) as writer:
            product = Product(a, b, job.beside(path), transpose_a, transpose_b, validate)
            if job.plan_only:
                return product.plan_stream(writer)
            product.stream(writer)
        return path

    if out is not None and not (scipy.sparse.issparse(out) and out.format == "csr"):
        raise InvalidInput(f"out is a {type(out).__name__}. Give a path or a SciPy CSR.")
    product = Product(a, b, job, transpose_a, transpose_b, validate)
    if out is not None and out.shape != product.shape:
        raise InvalidInput(f"out has shape {out.shape}. Give one of C's shape, {product.shape}.")
    kind = _results.choose(product.a, product.b, on_host=result == "host" or out is not None)
    if job.plan_only:
        return product.plan(kind.place, kind.indices)
    c = product.compute(kind.place, kind.indices)
    return kind.wrap(c) if out is None else _results.fill(out, c)


def load(
    path: PathLike,
    *,
    host_memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: ProgressFunction | None = None,
) -> scipy.sparse.csr_array:
    """Reads an `.mtx`, `.mtx.gz` or SciPy `.npz` file, with sorted columns and repeats added.

    Arrays beyond `host_memory` are mapped files in `scratch`, which go when the matrix does.
    """
    staging = Staging(make_job(host_memory=host_memory, scratch=scratch, progress=progress))
    matrix = in_order(to_operand(to_path(path, "path"), "path", staging), staging)
    return _results.to_scipy(_results.with_same_width(matrix, staging), scipy.sparse.csr_array)


def save(
    path: PathLike,
    matrix: Any,
    *,
    host_memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: ProgressFunction | None = None,
) -> Path:
    """Writes a sparse matrix in host memory as `.mtx`, `.mtx.gz` or `.npz`, by the name's ending.

    The file appears whole or not at all.
    """
    target = to_path(path, "path")
    job = make_job(host_memory=host_memory, scratch=scratch, progress=progress).beside(target)
    with closing(_core.CsrWriter(target)) as writer:
        staging = Staging(job)
        operand = to_operand(matrix, "The matrix", staging)
        if operand.on_gpu:
            raise InvalidInput("The matrix is on a GPU. Move it with .get() or .cpu() first.")
        _core.csr_write(in_order(operand, staging), writer, job)
    return target
