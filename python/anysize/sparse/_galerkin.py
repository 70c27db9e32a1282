"""The triple product of multigrid."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from anysize import _core
from anysize._host import Staging
from anysize._job import JobKeywords, Report, make_job, plannable, record
from anysize.sparse import _results
from anysize.sparse._api import multiply
from anysize.sparse._held import with_settings
from anysize.sparse._integers import require_exact_factors
from anysize.sparse._layouts import Operand
from anysize.sparse._operands import to_mask, to_operand
from anysize.sparse._rules import PLUS_TIMES, make_rules
from anysize.sparse._torch import detached, wants_gradient

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _say_in_result(x: Operand) -> tuple[bool, ...]:
    """The order of `_results.choose`."""
    origin = x.origin
    return origin == "matrix", x.on_gpu, "torch" in origin, "array" in origin, origin != "file"


@plannable
def galerkin(
    r: Any,
    a: Any,
    p: Any,
    *,
    mask: Any = None,
    complement: bool = False,
    top_k: int | None = None,
    threshold: float | None = None,
    semiring: str = PLUS_TIMES,
    reproducible: bool = False,
    result: Literal["host"] | None = None,
    validate: bool = True,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Computes R · A · P in CSR. `r=None` stands for the transpose of P, without conjugation.

    The operands, the keywords and the result are as for `multiply`. `mask`, `threshold` and `top_k`
    apply to the final product only.
    """
    settings = with_settings(keywords, r, a, p)
    job = make_job(**settings)
    rules = make_rules(mask, complement, top_k, threshold, semiring, reproducible)
    on_host = _results.is_on_host(result)
    if not job.plan_only and any(map(wants_gradient, (r, a, p))):
        from anysize.sparse._gradients import distinct

        first, a, p = distinct(p if r is None else r, a, p)
        both: dict[str, Any] = {"semiring": semiring, "reproducible": reproducible, **keywords}
        return multiply(
            first,
            multiply(a, p, validate=validate, **both),
            transpose_a=r is None,
            mask=mask,
            complement=complement,
            top_k=top_k,
            threshold=threshold,
            result=result,
            validate=validate,
            **both,
        )

    staging = Staging(job.share_of_host(2))
    middle = to_operand(detached(a), "A", staging, validate)
    right = to_operand(detached(p), "P", staging, validate)
    left = right.oriented(True) if r is None else to_operand(detached(r), "R", staging, validate)
    factors = {"R": left.integers, "A": middle.integers, "P": right.integers}
    require_exact_factors(factors, map(Operand.most_in_row, (left, middle)), rules)
    deciding = sorted((left, middle, right), key=_say_in_result, reverse=True)
    kind = _results.choose(deciding[0], deciding[1], on_host, settings)
    how = _core.CsrMultiplyOptions(False, False, kind.place, kind.indices)
    if rules:
        rules.apply(how, None if mask is None else to_mask(mask, staging, validate))
    matrices = left.matrix, middle.matrix, right.matrix
    flips = left.transposed, middle.transposed, right.transposed
    with job.within_share_of_host(2 if staging.used else 1) as share:
        c, report = _core.csr_galerkin(*matrices, *flips, how, share)
    if c is None:
        return Report(report)
    record(report)
    return kind.wrap(c)
