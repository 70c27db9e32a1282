"""A call of the toolkit, whose operands and results may be sparse."""

import importlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from anysize import _call, _core
from anysize._errors import InvalidInput
from anysize._host import Staging
from anysize._job import Report, record
from anysize._tensors import ArrayBase
from anysize.sparse import _results
from anysize.sparse._held import MatrixBase, with_settings
from anysize.sparse._integers import Integers, require_exact_values
from anysize.sparse._layouts import Operand
from anysize.sparse._operands import to_operand
from anysize.sparse._torch import wants_gradient

Reference = tuple[_core.Csr | _core.HeldMatrix, bool]


def to_csr(parts: _core.CsrParts) -> _core.Csr:
    return _core.Csr(parts.rows, parts.cols, parts.offsets, parts.columns, parts.values, True)


class Call(_call.Call):
    """`dense` decides a dense result's kind, and the operands that `matrix` read a sparse one's."""

    def __init__(
        self, sparse: list[Any], dense: list[Any], keywords: Mapping[str, Any], out: Any = None
    ) -> None:
        super().__init__(dense, with_settings(keywords, *sparse), out)
        if not self.job.plan_only and any(map(wants_gradient, sparse + dense)):
            raise InvalidInput(
                "An operand requires a gradient, which only sparse.multiply gives. Call .detach()."
            )
        self._host_shares = 2 * max(len(sparse), 1)
        self.operands: list[Operand] = []

    def matrix(
        self,
        value: Any,
        name: str,
        transpose: bool = False,
        validate: bool = True,
        *,
        uses_values: bool = True,
    ) -> Reference:
        staging = Staging(self.job.share_of_host(self._host_shares))
        operand = to_operand(value, name, staging, validate).oriented(transpose)
        if uses_values:
            require_exact_values(operand.integers, name)
        self.operands.append(operand)
        return value._held if isinstance(value, MatrixBase) else operand.matrix, operand.transposed

    def integers_of(self, tensor: _core.Tensor, name: str) -> Integers | None:
        """Those of a dense operand, which are refused if float64 would round them."""
        if np.dtype(tensor.dtype).kind not in "biu" or self.job.plan_only or not tensor.size:
            return None
        from anysize import dense

        array = ArrayBase._wrap(tensor, self.settings)
        largest = float(max(abs(int(extreme(array))) for extreme in (dense.min, dense.max)))
        integers = Integers(largest, largest * math.sqrt(tensor.size))
        require_exact_values(integers, name)
        return integers

    def give_dense_like_operand(self) -> None:
        operand = self.operands[0]
        if operand.origin == "matrix":
            importlib.import_module("anysize.dense")  # which defines the public Array
            self.kind, self.place = "array", _core.Place.anywhere
        elif operand.origin.startswith(("cupy", "torch")):
            self.kind = "cupy" if operand.origin.startswith("cupy") else "torch"
            self.place = _core.Place.gpu if operand.on_gpu else _core.Place.host

    def give_sparse(self, result: object) -> None:
        """Chooses the kind and the place of a sparse result, as `multiply` does."""
        operands = self.operands
        on_host = _results.is_on_host(result)
        self._sparse_kind = _results.choose(operands[0], operands[-1], on_host, self.settings)
        if on_host:
            self.place = _core.Place.host
        elif any(operand.origin == "matrix" for operand in operands):
            self.place = _core.Place.anywhere
        else:
            on_gpu = any(operand.on_gpu for operand in operands)
            self.place = _core.Place.gpu if on_gpu else _core.Place.host

    def give_sparse_like_dense(self, result: object) -> None:
        """The same for a call whose operands are all dense."""
        if _results.is_on_host(result):
            self.kind, self.place = "numpy", _core.Place.host
        self._sparse_kind = _results.of_framework(self.kind, self.settings)

    def finish_sparse(self, outcome: tuple[_core.CsrParts, dict[str, Any]]) -> Any:
        """The plan, or the result in the kind that `give_sparse` chose."""
        parts, fields = outcome
        if self.job.plan_only:
            return Report(fields)
        record(fields)
        narrow = self._sparse_kind.indices == _core.CsrIndices.only_32_bit
        if narrow and max(parts.rows, parts.cols, parts.columns.size) >= 2**31:
            raise InvalidInput(
                f"The result is {parts.rows} x {parts.cols} with {parts.columns.size} entries, "
                "which CuPy's 32-bit indices cannot hold. Use sparse.Matrix, or result='host'."
            )
        return self._sparse_kind.wrap(to_csr(parts))
