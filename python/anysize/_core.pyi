import enum
import os
from collections.abc import Sequence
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
    def require_room(self, size: int, /) -> None: ...
    def map(self, size: int, /) -> Array: ...
    def write_at(self, position: int, content: bytes, /) -> None: ...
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
def csr_plan_stream(
    a: Csr, b: Csr, writer: CsrWriter, how: CsrMultiplyOptions, job: Job, /
) -> dict[str, Any]: ...
def csr_plan(
    a: Csr, b: Csr, how: CsrMultiplyOptions, streamed: bool, job: Job, /
) -> dict[str, Any]: ...

class Place(enum.Enum):
    host = ...
    gpu = ...
    anywhere = ...

class Tensor:
    @staticmethod
    def from_dlpack(capsule: object, /) -> Tensor: ...
    @staticmethod
    def on_host(
        owner: object,
        address: int,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int],
        mapping: int,
        mapping_bytes: int,
        /,
    ) -> Tensor: ...
    @staticmethod
    def unread(dtype: str, shape: Sequence[int], /) -> Tensor: ...
    def view(self, offset: int, shape: Sequence[int], strides: Sequence[int], /) -> Tensor: ...
    def share(self) -> Any: ...
    def slice(self, axis: int, begin: int, end: int, step: int, /) -> Tensor: ...
    def permuted(self, axes: Sequence[int], /) -> Tensor: ...
    def transposed(self) -> Tensor: ...
    def broadcast_to(self, shape: Sequence[int], /) -> Tensor: ...
    def reshaped(self, shape: Sequence[int], /) -> Tensor | None: ...
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int
    is_contiguous: bool
    is_mapped: bool
    dtype: str
    gpu: int | None

_Dense = tuple[Tensor, dict[str, Any]]

def dense_copy(call: object, source: Tensor, dtype: str, /) -> _Dense: ...
def dense_product_type(a: str, b: str, /) -> str: ...
def dense_multiply(
    call: object,
    a: Tensor,
    b: Tensor,
    alpha: complex,
    beta: complex,
    conjugate_a: bool,
    conjugate_b: bool,
    tf32: bool,
    /,
) -> _Dense: ...

# Array operations.

# Linear algebra and transforms.

# Nearest neighbours and k-means.

class SearchMetric(enum.Enum):
    euclidean = ...
    cosine = ...
    inner_product = ...

def dense_knn(
    call: object, points: Tensor, queries: Tensor, k: int, metric: SearchMetric, /
) -> tuple[tuple[Tensor, Tensor], dict[str, Any]]: ...
def dense_kmeans(
    call: object,
    points: Tensor,
    k: int,
    seed: int,
    init: Tensor | None,
    iterations: int,
    tolerance: float,
    /,
) -> tuple[tuple[Tensor, Tensor, float, int], dict[str, Any]]: ...
