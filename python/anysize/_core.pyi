import enum
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize._job import Job

version: str

def parse_size(text: str, /) -> int: ...
def format_size(size: int, /) -> str: ...
def release_memory() -> None: ...
def diagnose() -> dict[str, Any]: ...
def measure_transfers(size: int, repeats: int, job: Job, /) -> tuple[float, float]: ...

class OutputFile:
    def __init__(self, path: os.PathLike[str], /) -> None: ...
    def commit(self, content: bytes, /) -> None: ...

class Array:
    @staticmethod
    def borrow(array_or_capsule: object, /) -> Array: ...
    @staticmethod
    def unread(size: int, dtype: str, /) -> Array: ...
    def share(self) -> Any: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def gpu(self) -> int | None: ...

class HostMemory:
    def __init__(self, job: Job, /) -> None: ...
    def allocate(self, name: str, dtype: str, count: int, /) -> Array: ...
    @staticmethod
    def trim() -> None: ...
    @property
    def free_bytes(self) -> int: ...

# The sparse engine.

class Csr:
    rows: int
    cols: int
    validated: bool
    offsets: Array
    columns: Array
    values: Array
    def __init__(
        self,
        rows: int,
        cols: int,
        offsets: Array,
        columns: Array,
        values: Array,
        validated: bool,
        /,
    ) -> None: ...

class CsrPlace(enum.Enum):
    with_operands = 0
    host = 1

class CsrIndices(enum.Enum):
    automatic = 0
    same_width = 1
    only_32_bit = 2

class CsrMultiplyOptions:
    def __init__(
        self, transpose_a: bool, transpose_b: bool, result: CsrPlace, indices: CsrIndices, /
    ) -> None: ...

class CsrPattern:
    rows: int
    cols: int
    cell_rows: int
    cell_cols: int
    counts: NDArray[np.int64]

class CsrWriter:
    def __init__(self, path: os.PathLike[str], /) -> None: ...
    def close(self) -> None: ...
    # After count_pattern, the file is held back until commit.
    def count_pattern(self, side: int, /) -> None: ...
    @property
    def pattern(self) -> CsrPattern: ...
    def commit(self) -> None: ...

def csr_is_canonical(matrix: Csr, job: Job, /) -> bool: ...
def csr_write(matrix: Csr, writer: CsrWriter, job: Job, /) -> None: ...
def csr_read_matrix_market(path: os.PathLike[str], job: Job, /) -> Csr: ...
def csr_from_coordinates(
    rows: int, cols: int, row: Array, column: Array, values: Array, job: Job, /
) -> Csr: ...
def csr_pattern(matrix: Csr, side: int, job: Job, /) -> CsrPattern: ...
def csr_multiply(
    a: Csr, b: Csr, how: CsrMultiplyOptions, job: Job, /
) -> tuple[Csr, dict[str, Any]]: ...
def csr_stream(
    a: Csr, b: Csr, writer: CsrWriter, how: CsrMultiplyOptions, job: Job, /
) -> dict[str, Any]: ...
def csr_plan(
    a: Csr, b: Csr, how: CsrMultiplyOptions, streamed: bool, job: Job, /
) -> dict[str, Any]: ...
