"""From projections to a volume, and the denoising of a volume."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from anysize import _core
from anysize._call import JOB_KEYWORDS, Call
from anysize._checks import member, to_natural, to_real
from anysize._errors import InvalidInput
from anysize._job import JobKeywords, plannable
from anysize.ct._geometry import Geometry, to_core
from anysize.ct._projectors import Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

Filter = Literal["ram_lak", "shepp_logan", "cosine", "hamming", "hann"]
Order = Literal["angular_distance", "ordered", "random"]

methods: Mapping[str, tuple[str, ...]] = MappingProxyType(_core.ct_methods())
"""Each method's name, with the names of its settings."""


@plannable
def reconstruct(
    projections: Any,
    geometry: Geometry,
    method: str = "fdk",
    *,
    iterations: int = 20,
    filter: Filter = "ram_lak",
    parker: bool | None = None,
    wang: bool | None = None,
    pad: bool = True,
    mask: bool = False,
    model: Model = "joseph",
    matched: bool = False,
    order: Order = "angular_distance",
    init: Any = None,
    prior: Any = None,
    extend: bool = False,
    callback: Callable[[int, float], object] | None = None,
    out: Any = None,
    **keywords: Any,
) -> Any:
    """The volume whose line integrals are `projections`, by one of `ct.methods`.

    `parker` (for a short scan) and `wang` (for an offset detector) are chosen from the geometry
    unless they are given. `pad` continues truncated rows before filtering, and `mask` clears what
    is outside the field of view.

    The iterative methods start from `init`: "fdk", "multigrid" or a volume. `prior` is for PICCS.
    With `extend`, an object that reaches past the volume is solved for on a larger one, which is
    then cropped. `callback(iteration, residual)` follows each iteration, and stops the method by
    returning True. Other keywords are the method's settings, under TIGRE's names, or a job's.
    """
    if not isinstance(method, str) or not method.isprintable():
        raise InvalidInput(f"method is {method!r}. Give one of {', '.join(methods)}.")
    if callback is not None and not callable(callback):
        raise InvalidInput(f"callback is {callback!r}. Give a function of (iteration, residual).")
    job = {name: value for name, value in keywords.items() if name in JOB_KEYWORDS}
    call = Call([projections], job, out)
    start, init = (init, None) if isinstance(init, str) else ("zero", init)
    return call.finish(
        _core.ct_reconstruct(
            call,
            call.tensor(projections, "The array of projections"),
            to_core(geometry),
            method=method,
            iterations=to_natural(iterations, "iterations"),
            filter=member(filter, "filter", _core.CtFilter),
            parker=None if parker is None else bool(parker),
            wang=None if wang is None else bool(wang),
            pad=bool(pad),
            mask=bool(mask),
            model=member(model, "model", _core.CtModel),
            matched=bool(matched),
            order=member(order, "order", _core.CtOrder),
            start=member(start, "init", _core.CtStart),
            init=None if init is None else call.tensor(init, "init"),
            prior=None if prior is None else call.tensor(prior, "prior"),
            extend=bool(extend),
            callback=callback,
            settings={
                name: to_real(value, name)
                for name, value in keywords.items()
                if name not in job and value is not None
            },
        )
    )


@plannable
def denoise_tv(
    volume: Any,
    iterations: int = 20,
    *,
    proximal: bool = False,
    alpha: float | None = None,
    lmbda: float | None = None,
    adaptive: bool = False,
    delta: float | None = None,
    out: Any = None,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Lowers the volume's total variation (TV). `out` may be the volume itself.

    By default it takes steps down the gradient, of L2 length `alpha`: 1% of the volume's norm
    unless given. With `proximal`, or with `lmbda`, it approaches the minimum of TV plus `lmbda` / 2
    times the squared change, for the volume scaled to a range of 1; the default is 15. With
    `adaptive`, or with `delta`, it is AwTV: a difference d has the weight exp(-(d / delta)²), and
    `delta` is by default the volume's root mean square.
    """
    proximal = bool(proximal) or lmbda is not None
    if proximal and alpha is not None:
        raise InvalidInput("alpha is for descent, and lmbda for the proximal form. Give one form.")
    call = Call([volume], keywords, out)
    return call.finish(
        _core.ct_denoise_tv(
            call,
            call.tensor(volume, "The volume"),
            to_natural(iterations, "iterations"),
            proximal,
            None if alpha is None else to_real(alpha, "alpha"),
            to_real(15 if lmbda is None else lmbda, "lmbda"),
            bool(adaptive) or delta is not None,
            None if delta is None else to_real(delta, "delta"),
        )
    )
