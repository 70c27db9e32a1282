"""Operands from files: the choice of reader, and the reader of SciPy's `.npz`.

The readers that share the dense engine's streams are imported only for their own files.
"""

import io
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._files import blamed_on
from anysize._host import Staging
from anysize._job import Job
from anysize._npz import Archive
from anysize.sparse import _layouts
from anysize.sparse._layouts import Operand


def _read_npz(archive: Archive, staging: Staging) -> Operand:
    if "format" not in archive:
        raise InvalidInput("It holds no sparse matrix. Write it with scipy.sparse.save_npz.")
    layout = archive.small("format")
    if isinstance(layout, bytes):
        layout = layout.decode(errors="replace")
    if layout not in ("csr", "csc", "coo", "bsr", "dia"):
        raise InvalidInput(f"Its format is {layout!r}. Save it as csr, csc, coo, bsr or dia.")
    shape = _layouts.to_shape(archive.small("shape"))

    names = ["indptr", "indices"]
    if layout == "dia":
        names = ["offsets"]
    elif layout == "coo":
        names = ["coords"] if "coords" in archive else ["row", "col"]
    # Every header is checked before any bulk is read.
    members = [archive.member(name) for name in names]
    data = archive.member("data")
    value_type = _layouts.value_type(data.dtype)

    indices = [archive.read(m, _layouts.index_type(m.dtype), staging) for m in members]
    values: NDArray[Any]
    if staging.job.plan_only and layout != "dia":  # only there does the pattern depend on values
        values = np.broadcast_to(np.zeros((), value_type), data.shape)
    else:
        values = archive.read(data, value_type, staging)

    if layout == "dia":
        return _layouts.diagonals(shape, indices[0], values, staging)
    if names == ["coords"]:
        if indices[0].shape[:-1] != (2,):
            raise InvalidInput(f"Its coordinates have shape {indices[0].shape}. Give two rows.")
        indices = list(indices[0])
    first, second = indices
    if layout == "coo":
        return _layouts.coordinates(shape, first, second, values, staging)
    if layout == "bsr":
        return _layouts.blocks(shape, first, second, values, staging)
    return _layouts.compressed(shape, layout == "csc", first, second, values, staging)


def _format_of(path: Path, job: Job) -> Literal["npz", "market", "smat", "libsvm"]:
    """By the name, or else by the first lines, which a pipe cannot give twice."""
    name = path.name.lower()
    if name.endswith(".npz"):
        return "npz"
    if name.endswith((".mtx", ".mtx.gz")):
        return "market"
    from anysize.dense._files import libsvm, streams

    ending = streams.endings(path)[0]
    if ending in (".bz2", ".xz", ".zip", ".zst"):
        raise InvalidInput(f"'{path}' is compressed as {ending}. Decompress it, or use gzip.")
    if ending in (".smat", ".sdmat"):
        return "smat"
    with suppress(InvalidInput):  # What is not text is left to Matrix Market's reader.
        if ending in libsvm.ENDINGS or (path.is_file() and libsvm.is_likely(path, job)):
            return "libsvm"
    return "market"


def read_alike(paths: Sequence[Path], stagings: Sequence[Staging]) -> list[Operand]:
    """Files whose columns mean the same. LibSVM's state no width, so they get a common one."""
    if all(_format_of(path, stagings[0].job) == "libsvm" for path in paths):
        from anysize.sparse import _libsvm

        return _libsvm.read(paths, stagings)
    return [read(path, staging) for path, staging in zip(paths, stagings, strict=True)]


def read(path: Path, staging: Staging) -> Operand:
    kind = _format_of(path, staging.job)
    if kind == "market":
        return Operand(_core.csr_read_matrix_market(path, staging.rest()))
    if kind == "libsvm":
        from anysize.sparse import _libsvm

        return _libsvm.read([path], [staging])[0]
    if kind == "smat":
        from anysize.sparse import _smat

        return _smat.read(path, staging)
    with blamed_on(path):
        file = io.FileIO(path)
    try:
        with closing(Archive(file)) as archive:
            return _read_npz(archive, staging)
    except InvalidInput as error:
        raise InvalidInput(f"Cannot use '{path}'. {error}") from None
