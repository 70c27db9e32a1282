"""Operands from files: Matrix Market through the library, and SciPy's `.npz` here."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._host import Staging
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


def read(path: Path, staging: Staging) -> Operand:
    if path.suffix.lower() != ".npz":
        return Operand(_core.csr_read_matrix_market(path, staging.rest()))
    try:
        with closing(Archive(path)) as archive:
            return _read_npz(archive, staging)
    except InvalidInput as error:
        raise InvalidInput(f"Cannot use '{path}'. {error}") from None
