"""PyTorch's sparse tensors to and from the library. PyTorch is imported only once one is seen."""

from typing import Any

from anysize import _core
from anysize._errors import InvalidInput
from anysize._frameworks import from_torch, is_instance, to_torch
from anysize.sparse._layouts import Operand, Shape, to_shape


def wants_gradient(value: Any) -> bool:
    if not getattr(value, "requires_grad", False):
        return False
    import torch

    return bool(torch.is_grad_enabled())


def detached(value: Any) -> Any:
    return value.detach() if is_instance(value, "torch", "Tensor") else value


def as_values(data: Any) -> Any:
    """In the type that they are multiplied in."""
    import torch

    if wants_gradient(data):
        raise InvalidInput(
            "It requires a gradient, which only multiply and galerkin give. Call .detach()."
        )
    if data.is_complex():
        return data.to(torch.complex128 if data.element_size() == 16 else torch.complex64)
    narrow = data.is_floating_point() and data.element_size() <= 4
    return data.to(torch.float32 if narrow else torch.float64)


def _compress(tensor: Any, shape: Shape, validated: bool) -> tuple[Any, Any, Any]:
    """A COO tensor's offsets, columns and values, with repeats added."""
    import torch

    indices = tensor._indices()
    if not validated and indices.numel():  # PyTorch's own routines trust them
        extremes = torch.stack(torch.aminmax(indices, dim=1), dim=1).tolist()
        for name, size, found in zip(("row", "column"), shape, extremes, strict=True):
            if outside := [index for index in found if not 0 <= index < size]:
                raise InvalidInput(f"Its {name} {outside[0]} is out of range: it has {size}.")
    tensor = as_values(tensor).coalesce()
    rows, columns = tensor.indices().contiguous()
    offsets = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=rows.device))
    return offsets, columns, tensor.values()


def from_tensor(tensor: Any, validated: bool) -> Operand:
    import torch

    if tensor.layout not in (torch.sparse_csr, torch.sparse_csc, torch.sparse_coo):
        raise InvalidInput(f"It has the layout {tensor.layout}. Call .to_sparse_csr() first.")
    shape = to_shape(tuple(tensor.shape))
    if tensor.dense_dim():
        raise InvalidInput("It has a dense dimension. Give a tensor that is sparse in both.")
    by_column, is_coo = tensor.layout == torch.sparse_csc, tensor.layout == torch.sparse_coo
    if is_coo:
        parts = _compress(tensor, shape, validated)
    elif by_column:
        parts = tensor.ccol_indices(), tensor.row_indices(), as_values(tensor.values())
    else:
        parts = tensor.crow_indices(), tensor.col_indices(), as_values(tensor.values())
    rows, cols = shape[::-1] if by_column else shape
    offsets, columns, values = map(from_torch, parts)
    matrix = _core.Csr(rows, cols, offsets, columns, values, validated)
    return Operand(matrix, by_column, "torch_coo" if is_coo else "torch")


def expand(offsets: Any, entries: int) -> Any:
    """The row of each entry, in 64 bits."""
    import torch

    return torch.repeat_interleave(offsets.diff().long(), output_size=entries)


def to_csr_tensor(matrix: _core.Csr) -> Any:
    import torch

    offsets, columns, values = map(to_torch, (matrix.offsets, matrix.columns, matrix.values))
    shape = (matrix.rows, matrix.cols)
    return torch.sparse_csr_tensor(
        offsets, columns, values, shape, device=values.device, check_invariants=False
    )


def to_coo_tensor(matrix: _core.Csr) -> Any:
    import torch

    offsets, columns, values = map(to_torch, (matrix.offsets, matrix.columns, matrix.values))
    indices = torch.stack([expand(offsets, len(columns)), columns.long()])
    shape = (matrix.rows, matrix.cols)
    return torch.sparse_coo_tensor(
        indices, values, shape, device=values.device, check_invariants=False, is_coalesced=True
    )
