"""One product, from the caller's operands to the library's three ways of handling it."""

from typing import Any

from anysize import _core
from anysize._core import CsrIndices, CsrPlace
from anysize._host import Staging
from anysize._job import Job, Report, is_path, record, to_path
from anysize.sparse._operands import to_operand


def _is_same(a: Any, b: Any) -> bool:
    return b is None or b is a or (is_path(a) and is_path(b) and to_path(a, "A") == to_path(b, "B"))


class Product:
    """Operands that are read or converted share half the host budget; the product has the rest."""

    def __init__(
        self,
        a: Any,
        b: Any,
        job: Job,
        transpose_a: bool = False,
        transpose_b: bool = False,
        validate: bool = True,
    ) -> None:
        same = _is_same(a, b)
        share = job.share_of_host(2 if same else 4)
        for_a, for_b = Staging(share), Staging(share)
        self.a = to_operand(a, "A", for_a, validate).oriented(transpose_a)
        if same:
            self.b = self.a.oriented(bool(transpose_a) != bool(transpose_b))
        else:
            self.b = to_operand(b, "B", for_b, validate).oriented(transpose_b)
        self.shape = (self.a.shape[0], self.b.shape[1])
        self._job = job
        self._host_shares = 2 if for_a.used or for_b.used else 1

    def _how(self, place: CsrPlace, indices: CsrIndices) -> _core.CsrMultiplyOptions:
        return _core.CsrMultiplyOptions(self.a.transposed, self.b.transposed, place, indices)

    def plan(self, place: CsrPlace, indices: CsrIndices, streamed: bool = False) -> Report:
        with self._job.within_share_of_host(self._host_shares) as job:
            how = self._how(place, indices)
            return Report(_core.csr_plan(self.a.matrix, self.b.matrix, how, streamed, job))

    def plan_stream(self, writer: _core.CsrWriter | None) -> Report:
        """With a writer, it also checks for room on that writer's disk."""
        if writer is None:
            return self.plan(CsrPlace.host, CsrIndices.same_width, streamed=True)
        with self._job.within_share_of_host(self._host_shares) as job:
            how = self._how(CsrPlace.host, CsrIndices.same_width)
            return Report(_core.csr_plan_stream(self.a.matrix, self.b.matrix, writer, how, job))

    def compute(self, place: CsrPlace, indices: CsrIndices) -> _core.Csr:
        with self._job.within_share_of_host(self._host_shares) as job:
            how = self._how(place, indices)
            c, report = _core.csr_multiply(self.a.matrix, self.b.matrix, how, job)
        record(report)
        return c

    def stream(self, writer: _core.CsrWriter) -> Report:
        with self._job.within_share_of_host(self._host_shares) as job:
            how = self._how(CsrPlace.host, CsrIndices.same_width)
            return record(_core.csr_stream(self.a.matrix, self.b.matrix, writer, how, job))
