"""`sparse.Product`: one analysis for many products with the same patterns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from anysize._host import Staging
from anysize._job import JobKeywords, make_job, record
from anysize.sparse import _results
from anysize.sparse._held import with_settings
from anysize.sparse._integers import require_exact_factors
from anysize.sparse._pattern import Pattern
from anysize.sparse._product import Multiplication
from anysize.sparse._rules import PLUS_TIMES, make_rules

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Product:
    """C = op(A) · op(B), analysed once and then computed for new values in the same patterns.

    The arguments are those of `multiply`, and hold for every call. It keeps its own copy of the
    patterns. `validate=False` also promises that later matrices have the same patterns, which saves
    comparing them.

    Attributes
    ----------
    shape
        C's shape.
    nnz
        C's number of entries.
    report
        The report of the analysis.
    """

    __module__ = "anysize.sparse"

    def __init__(
        self,
        a: Any,
        b: Any = None,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        semiring: str = PLUS_TIMES,
        reproducible: bool = False,
        result: Literal["host"] | None = None,
        validate: bool = True,
        **keywords: Unpack[JobKeywords],
    ) -> None:
        settings = with_settings(keywords, a, b)
        job = make_job(**settings)
        rules = make_rules(semiring=semiring, reproducible=reproducible)
        on_host = _results.is_on_host(result)
        product = Multiplication(a, b, job, transpose_a, transpose_b, validate, rules)
        kind = _results.choose(product.a, product.b, on_host, settings)
        self._analysis = product.analyse(kind.place, kind.indices)
        self._job, self._wrap, self._b_is_a = job, kind.wrap, b is None

        staging = Staging(job.share_of_host(2))
        self._a = self._b = Pattern("A", a, product.a.oriented(transpose_a), staging, validate)
        self._left = self._right = self._a.kept(
            a, product.a.matrix.values, product.a.integers, staging
        )
        if b is not None:
            self._b = Pattern("B", b, product.b.oriented(transpose_b), staging, validate)
            self._right = self._b.kept(b, product.b.matrix.values, product.b.integers, staging)
        self._rules, self._terms = rules, product.a.most_in_row()
        self.shape: tuple[int, int] = product.shape
        self.nnz: int = self._analysis.entries
        self.report = record(self._analysis.report)

    def multiply(self, a: Any = None, b: Any = None) -> Any:
        """C for new values. Calling the object does the same.

        Parameters
        ----------
        a, b
            A matrix that differs from the analysed one only in its values. Or, if that was CSR or
            CSC, its values alone, in the order of its own. None uses the last values again,
            which must not have been changed. If the Product was made without `b`, a new `a`
            stands for both unless `b` is given.

        Returns
        -------
        C, of the analysed operands' kind. It owns its values. In host memory it owns its indices
        too, but results on a GPU share them: copy one before changing its pattern in place.
        """
        staging = Staging(self._job)
        left = self._left.again("A") if a is None else self._a.values_of(a, staging)
        if b is not None:
            right = self._b.values_of(b, staging)
        else:
            right = left if self._b_is_a and a is not None else self._right.again("B")
        if left.integers or right.integers:
            require_exact_factors(
                {"A": left.integers, "B": right.integers}, [self._terms], self._rules
            )
        c, report = self._analysis.multiply(left.array, right.array, self._job)
        self._left, self._right = left, right
        record(report)
        return self._wrap(c)

    __call__ = multiply

    def __repr__(self) -> str:
        return f"<sparse.Product: {self.shape[0]:,} x {self.shape[1]:,}, {self.nnz:,} entries>"
