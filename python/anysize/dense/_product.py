"""The matrix product."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, Literal

from anysize import _core
from anysize._errors import InvalidInput
from anysize._job import JobKeywords, plannable
from anysize.dense._call import Call

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _with_axis(tensor: _core.Tensor, axis: int) -> _core.Tensor:
    shape, strides = list(tensor.shape), list(tensor.strides)
    shape.insert(axis, 1)
    strides.insert(axis, 1)
    return tensor.view(0, shape, strides)


@plannable
def multiply(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    conjugate_a: bool = False,
    conjugate_b: bool = False,
    precision: Literal["full", "tf32"] | None = "full",
    **keywords: Unpack[JobKeywords],
) -> Any:
    """The matrix product `alpha * op(a) @ op(b) + beta * out`, at any size.

    Parameters
    ----------
    a, b
        Matrices or vectors in any layout: NumPy arrays, memory maps, `dense.Array` or anything
        with DLPack. Integers multiply as float64. Neither is ever copied whole.
    out
        Receives the result. It has the result's shape and type, and overlaps neither operand.
    transpose_a, conjugate_a, transpose_b, conjugate_b
        Both together give the conjugate transpose.
    precision
        "tf32" lets a GPU round float32 and complex64 operands to 10 bits of mantissa.
    device, memory, host_memory, scratch, like, progress
        As for every job: see `help(anysize)`.

    Returns
    -------
    `out`, or a new array of the operands' kind.
    """
    if precision not in (None, "full", "tf32"):
        raise InvalidInput(f"precision is {precision!r}. Give 'full' or 'tf32'.")
    for name, scalar in ("alpha", alpha), ("beta", beta):
        if not isinstance(scalar, numbers.Complex):
            raise InvalidInput(f"{name} is {scalar!r}. Give a number.")
    call = Call([a, b], keywords, out)
    left, right = call.tensor(a, "A"), call.tensor(b, "B")
    left = left.transposed() if transpose_a else left
    right = right.transposed() if transpose_b else right

    # A vector is a matrix of one row on the left, or of one column on the right.
    added = [axis for axis, operand in enumerate((left, right)) if len(operand.shape) == 1]
    left = _with_axis(left, 0) if 0 in added else left
    right = _with_axis(right, 1) if 1 in added else right
    for axis in added:
        call.out_tensor = call.out_tensor and _with_axis(call.out_tensor, axis)

    scalars = complex(alpha), complex(beta)
    flags = bool(conjugate_a), bool(conjugate_b), precision == "tf32"
    c, report = _core.dense_multiply(call, left, right, *scalars, *flags)
    kept = [axis for axis in (0, 1) if axis not in added]
    c = c.view(0, [c.shape[axis] for axis in kept], [c.strides[axis] for axis in kept])
    return call.finish((c, report))
