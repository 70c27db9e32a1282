"""Checks of the arguments that functions share: types, shapes, axes, numbers and choices."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize import _core
from anysize._errors import IndexOutOfRange, InvalidInput
from anysize.dense._call import Call
from anysize.dense._tensors import from_numpy, own_type

_SCALAR_KINDS = {bool: 0, int: 1, float: 2, complex: 3}
_ARRAY_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_LARGEST_SIZE = 2**63 - 1


def to_type(dtype: Any) -> str:
    try:
        return own_type(np.dtype(dtype), "dtype").name
    except TypeError:
        raise InvalidInput(f"dtype is {dtype!r}. Give a type such as 'float32'.") from None


def index_of(value: object, name: str, choices: Sequence[object]) -> int:
    """The place of `value` among two or more `choices`."""
    if not isinstance(value, str | int | None) or value not in choices:
        *others, last = map(repr, choices)
        raise InvalidInput(f"{name} is {value!r}. Give {', '.join(others)} or {last}.")
    return choices.index(value)


def to_integer(value: Any, name: str, largest: int = _LARGEST_SIZE) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} is {value!r}. Give a whole number.") from None
    if abs(number) > largest:
        raise InvalidInput(f"{name} is {number}. Give at most {largest}.")
    return number


def to_natural(value: Any, name: str, largest: int = _LARGEST_SIZE) -> int:
    number = to_integer(value, name, largest)
    if number < 0:
        raise InvalidInput(f"{name} is {number}. Give a whole number that is not negative.")
    return number


def to_seed(seed: Any) -> int:
    return to_natural(seed, "seed", 2**64 - 1)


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
            return np.int64 if abs(value) <= _LARGEST_SIZE else np.float64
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
