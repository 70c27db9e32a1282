"""BIDMat's sparse files: a header, then column offsets, rows and values, counting from 0."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anysize import _core
from anysize._errors import InvalidInput
from anysize._host import Staging
from anysize._io.blame import speaking_of
from anysize._io.streams import reading, require_room_for
from anysize.dense._files.binary import BIDMAT_HEADER
from anysize.sparse import _layouts
from anysize.sparse._layouts import Operand

# By type code: the values' type, and whether rows are stored. If not, a column's entries are its
# first rows.
_TYPES = {231: ("<f4", True), 241: ("<f8", True), 331: ("<f4", False), 341: ("<f8", False)}


def _array(
    stream: IO[bytes], name: str, dtype: DTypeLike, count: int, staging: Staging
) -> NDArray[Any]:
    array = staging.allocate(name, dtype, count)
    for chunk in staging.chunks("Reading", count):
        size = array[chunk].nbytes
        if len(block := stream.read(size)) < size:
            raise EOFError(f"it ends inside its {name}")
        array[chunk] = np.frombuffer(block, dtype)
    return array


def _leading_rows(offsets: NDArray[Any], entries: int, staging: Staging) -> NDArray[Any]:
    rows = staging.allocate("rows", np.int32, entries)
    for chunk in staging.chunks("Converting", entries):
        places = np.arange(chunk.start, chunk.stop, dtype=np.int32)
        rows[chunk] = places - offsets[np.searchsorted(offsets, places, "right") - 1]
    return rows


def _read(path: Path, stream: IO[bytes], staging: Staging) -> Operand:
    if len(header := stream.read(BIDMAT_HEADER.size)) < BIDMAT_HEADER.size:
        raise EOFError("it ends inside its header")
    code, height, width, entries = BIDMAT_HEADER.unpack(header)
    if code not in _TYPES:
        raise InvalidInput(
            f"Its type code is {code}, and BIDMat's sparse matrices have 231, 241, 331 or 341. If "
            "it is compressed, end its name in .gz or the like. Save text as Matrix Market."
        )
    if min(height, width, entries) < 0:
        raise InvalidInput(f"Its header is damaged: {height} x {width}, with {entries} entries.")
    dtype, has_rows = _TYPES[code]
    size = len(header) + 4 * (width + 1) + entries * (4 * has_rows + np.dtype(dtype).itemsize)
    require_room_for(path, size)

    offsets = _array(stream, "column offsets", "<i4", width + 1, staging)
    if offsets[0] != 0 or offsets[-1] != entries:
        raise InvalidInput(
            f"Its column offsets run from {offsets[0]} to {offsets[-1]}, and must run from 0 to "
            f"its {entries} entries. Write it again."
        )
    if has_rows:
        rows = _array(stream, "rows", "<i4", entries, staging)
    else:
        rows = _leading_rows(offsets, entries, staging)
    values = _array(stream, "values", dtype, entries, staging)
    if stream.read(1):
        raise InvalidInput(f"It is longer than the {size:,} bytes that its header gives.")
    operand = _layouts.compressed((height, width), True, offsets, rows, values, staging)
    _core.csr_is_canonical(operand.matrix, staging.job)  # so that a bad index names this file
    return operand


def read(path: Path, staging: Staging) -> Operand:
    with reading(path) as stream, speaking_of(path):
        return _read(path, stream, staging)
