"""Products that PyTorch can differentiate. Importing this module imports PyTorch.

For C = A · B with the gradient G, A's is G · Bᴴ and B's is Aᴴ · G. A sparse operand gets only the
entries of its own pattern: from a masked product if G is sparse, else from a sampled one.
"""

from typing import Any, NamedTuple

import torch

from anysize import _core, sparse
from anysize._errors import InvalidInput
from anysize._job import JobKeywords
from anysize.sparse._rules import Rules
from anysize.sparse._torch import detached, expand, wants_gradient


class Settings(NamedTuple):
    transpose_a: bool
    transpose_b: bool
    rules: Rules | None
    validate: bool
    keywords: JobKeywords


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _coordinates(x: Any) -> tuple[Any, Any]:
    """Rows and columns in the order of the values. A COO tensor must be coalesced."""
    if x.layout == torch.sparse_coo:
        return x.indices()[0], x.indices()[1]
    if x.layout == torch.sparse_csr:
        return expand(x.crow_indices(), x._nnz()), x.col_indices().long()
    return x.row_indices().long(), expand(x.ccol_indices(), x._nnz())


def _coalesced(x: Any) -> Any:
    return x.coalesce() if x.layout == torch.sparse_coo else x


def _with_values(pattern: Any, values: Any) -> Any:
    how = {"size": pattern.shape, "device": pattern.device, "check_invariants": False}
    if pattern.layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(pattern.indices(), values, is_coalesced=True, **how)
    # Copies, since PyTorch adds later gradients into this one in place.
    if pattern.layout == torch.sparse_csr:
        indices = pattern.crow_indices().clone(), pattern.col_indices().clone()
    else:
        indices = pattern.ccol_indices().clone(), pattern.row_indices().clone()
    return torch.sparse_compressed_tensor(*indices, values, layout=pattern.layout, **how)


def _values_at(x: Any, pattern: Any) -> Any:
    """The elements of `x`, dense or sparse, at each entry of `pattern`."""
    x = x.to(pattern.device)
    rows, columns = _coordinates(pattern)
    if _is_dense(x):
        return x[rows, columns]
    x = _coalesced(x)
    if not x._nnz():
        return x.values().new_zeros(len(rows))
    x_rows, x_columns = _coordinates(x)
    stored, order = (x_rows * x.shape[1] + x_columns).sort()
    wanted = rows * x.shape[1] + columns
    places = torch.searchsorted(stored, wanted).clamp_(max=len(stored) - 1)
    return torch.where(stored[places] == wanted, x.values()[order[places]], 0)


def _as_gradient_of(operand: Any, conjugate: Any) -> Any:
    values = conjugate.conj().resolve_conj() if operand.is_complex() else conjugate.real
    return values.to(operand.device, operand.dtype)


def _gradient(operand: Any, factors: tuple[Any, ...], settings: Settings) -> Any:
    """The conjugate of op(x) · op(y), in the layout and on the pattern of `operand`."""
    x, y, flips = factors
    reproducible = bool(settings.rules and settings.rules.reproducible)
    how: dict[str, Any] = {"transpose_a": flips[0], "transpose_b": flips[1], **settings.keywords}
    if _is_dense(operand):
        return _as_gradient_of(operand, sparse.multiply(x, y, reproducible=reproducible, **how))
    pattern = _coalesced(operand)
    if _is_dense(x) or _is_dense(y):
        x, y = (z.T if flip else z for z, flip in zip((x, y), flips, strict=True))
        product = sparse.sampled(pattern, x, y, **settings.keywords)
    else:
        product = sparse.multiply(x, y, mask=pattern, reproducible=reproducible, **how)
    return _with_values(pattern, _as_gradient_of(operand, _values_at(product, pattern)))


class _Multiply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, a: Any, b: Any, settings: Settings) -> Any:
        rules = settings.rules._asdict() if settings.rules else {}
        rules.pop("semiring", None)
        c = sparse.multiply(
            detached(a),
            detached(b),
            transpose_a=settings.transpose_a,
            transpose_b=settings.transpose_b,
            validate=settings.validate,
            **rules,
            **settings.keywords,
        )
        if not isinstance(c, torch.Tensor):
            raise InvalidInput(
                f"An operand requires a gradient, but the other makes C a {type(c).__name__}. "
                "Give both as tensors, or call .detach()."
            )
        ctx.settings, ctx.is_square = settings, a is b
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in (a, b)]
        tensors = (x if isinstance(x, torch.Tensor) else None for x in (a, b))
        ctx.save_for_backward(*tensors, None if _is_dense(c) else c)
        return c

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, g: Any) -> tuple[Any, Any, None]:
        *tensors, c = map(detached, ctx.saved_tensors)
        a, b = (y if x is None else x for x, y in zip(tensors, ctx.others, strict=True))
        # Conjugating G and the results spares the operands, which need not be tensors.
        if c is None:
            g = g.to_dense().conj().resolve_conj()
        else:
            g = _with_values(c, _values_at(g, c).conj().resolve_conj())
        settings = ctx.settings
        flip_a, flip_b = settings.transpose_a, settings.transpose_b
        for_a = (b, g, (flip_b, True)) if flip_a else (g, b, (False, not flip_b))
        for_b = (g, a, (True, flip_a)) if flip_b else (a, g, (not flip_a, False))
        wanted = ctx.needs_input_grad
        da: Any = _gradient(a, for_a, settings) if wanted[0] else None
        db: Any = _gradient(b, for_b, settings) if wanted[1] else None
        if ctx.is_square:  # Not every build of PyTorch can add CSR tensors.
            da, db = _with_values(da, da.values() + db.values()), None
        return da, db, None


class _Aliases(torch.autograd.Function):  # type: ignore[misc]
    """One tensor for several products, whose gradients all come on its pattern."""

    @staticmethod
    def forward(ctx: Any, x: Any, count: int) -> tuple[Any, ...]:
        return tuple(x.detach() for _ in range(count))

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, None]:
        return _with_values(gradients[0], sum(g.values() for g in gradients)), None


def distinct(*operands: Any) -> list[Any]:
    """The operands, with aliases for a repeated CSR tensor: not every PyTorch can add those."""
    result = list(operands)
    for x in operands:
        places = [i for i, other in enumerate(result) if other is x]
        if len(places) > 1 and wants_gradient(x) and x.layout == torch.sparse_csr:
            for i, alias in zip(places, _Aliases.apply(x, len(places)), strict=True):
                result[i] = alias
    return result


def multiply(a: Any, b: Any, settings: Settings, on_host: bool) -> Any:
    if on_host:
        raise InvalidInput(
            "An operand requires a gradient, which a file or a SciPy result cannot pass back. "
            "Leave out `out` and `result`, or call .detach()."
        )
    if settings.rules and settings.rules.semiring != _core.CsrSemiring.plus_times:
        raise InvalidInput(
            "An operand requires a gradient, which only the plus-times semiring gives. "
            "Call .detach()."
        )
    if any(wants_gradient(x) and x.is_leaf and x.layout == torch.sparse_csc for x in (a, b)):
        raise InvalidInput(
            "An operand requires a gradient, which PyTorch cannot keep for a CSC leaf. Make it CSR "
            "or COO, or call .detach()."
        )
    # A vector is a matrix of one row on the left, or of one column on the right.
    if _is_dense(a) and a.ndim == 1:
        return _Multiply.apply(a[None], b, settings._replace(transpose_a=False))[0]
    if _is_dense(b) and b.ndim == 1:
        return _Multiply.apply(a, b[:, None], settings._replace(transpose_b=False))[:, 0]
    return _Multiply.apply(a, a if b is None else b, settings)
