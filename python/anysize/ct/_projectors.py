"""Forward and back projection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from anysize import _core
from anysize._call import Call
from anysize._checks import member
from anysize._job import JobKeywords, plannable
from anysize.ct._geometry import Geometry, to_core

if TYPE_CHECKING:
    from typing_extensions import Unpack

Model = Literal["joseph", "siddon"]


@plannable
def project(
    volume: Any,
    geometry: Geometry,
    *,
    model: Model = "joseph",
    matched: bool = False,
    out: Any = None,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Line integrals through the volume, as [view, v, u].

    "joseph" interpolates in each slice, and "siddon" takes each ray's exact length in each voxel.
    `matched` changes nothing here, and is taken so that both directions can share their keywords.
    """
    call = Call([volume], keywords, out)
    how = to_core(geometry), member(model, "model", _core.CtModel), bool(matched)
    return call.finish(_core.ct_project(call, call.tensor(volume, "The volume"), *how, False))


@plannable
def backproject(
    projections: Any,
    geometry: Geometry,
    *,
    model: Model = "joseph",
    matched: bool = False,
    out: Any = None,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Spreads the projections back along their rays, without filtering.

    With `matched`, it is the exact transpose of `project` with the same `model`. Otherwise it is
    voxel-driven, which is several times as fast, and weighted to be near that transpose. It then
    takes no other `model`.
    """
    call = Call([projections], keywords, out)
    how = to_core(geometry), member(model, "model", _core.CtModel), bool(matched)
    source = call.tensor(projections, "The array of projections")
    return call.finish(_core.ct_project(call, source, *how, True))
