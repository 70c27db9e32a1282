"""Checks of the arguments that functions share: types, shapes, axes and numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize import _core
from anysize._checks import LARGEST_SIZE, to_integer
from anysize._errors import IndexOutOfRange, InvalidInput
from anysize._tensors import from_numpy, own_type
from anysize.dense._call import Call

_SCALAR_KINDS = {bool: 0, int: 1, float: 2, complex: 3}
_ARRAY_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def to_type(dtype: Any) -> str:
    try:
        return own_type(np.dtype(dtype), "dtype").name
    except TypeError:
        raise InvalidInput(f"dtype is {dtype!r}. Give a type such as 'float32'.") from None


def to_integers(values: Any, name: str) -> list[int]:
    several = isinstance(values, Sequence) or (isinstance(values, np.ndarray) and values.ndim > 0)
    return [to_integer(value, name) for value in (values if several else [values])]


def to_axis(axis: Any, rank: int) -> int:
    number = to_integer(axis, "axis")
    if not -rank <= number < rank:
        raise IndexOutOfRange(f"An array with {rank} axes has no axis {number}.")
    return number % rank


def completed_shape(shape: Any, size: int) -> list[int]:
    """`shape`, with the extent that makes `size` elements in place of a -1."""
    extents = to_integers(shape, "An extent")
    if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0 and size % known == 0:
        extents[extents.index(-1)] = size // known
    return extents


def number_tensor(value: Any, dtype: Any = None) -> _core.Tensor:
    try:
        with np.errstate(over="ignore"):
            number = np.array(value, dtype)
    except (OverflowError, TypeError, ValueError):
        raise InvalidInput(f"{value!r} does not fit in {dtype}. Use a wider type.") from None
    return from_numpy(number.astype(own_type(number.dtype, repr(value)), copy=False), (0, 0))


def is_weak(value: Any) -> bool:
    """Whether it is a Python number, which takes the type of the arrays that it meets."""
    return type(value) in _SCALAR_KINDS


def _weak_type(value: Any, strong: np.dtype[Any], widens: bool) -> Any:
    if _SCALAR_KINDS[type(value)] > _ARRAY_KINDS[strong.kind]:
        narrow = isinstance(value, complex) and strong.kind == "f" and strong.itemsize <= 4
        return np.complex64 if narrow else type(value)
    if widens and strong.kind in "iu" and not 0 <= value < 128:
        limits = np.iinfo(strong)
        if not limits.min <= value <= limits.max:
            return np.int64 if abs(value) <= LARGEST_SIZE else np.float64
    return strong


def promoted(call: Call, operands: Sequence[Any], widens: bool = False) -> list[_core.Tensor]:
    """As tensors. With `widens`, a Python integer may be too large for the arrays' type."""
    tensors = [None if is_weak(value) else call.tensor(value, "An operand") for value in operands]
    if None not in tensors:
        return tensors  # type: ignore[return-value]
    strong = np.result_type(bool, *(tensor.dtype for tensor in tensors if tensor is not None))
    return [
        tensor or number_tensor(value, _weak_type(value, strong, widens))
        for value, tensor in zip(operands, tensors, strict=True)
    ]


def finish(call: Call, outcome: tuple[Any, dict[str, Any]]) -> Any:
    """`call.finish`, but a NumPy result with no axes becomes a scalar, as in NumPy."""
    result = call.finish(outcome)
    return (
        result[()]
        if call.out is None and type(result) is np.ndarray and not result.ndim
        else result
    )
